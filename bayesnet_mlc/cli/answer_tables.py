"""A posterior's answers as flat tables, and a count of those that are approximate."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc.cli.inputs import targets_of
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.cli.output import side_by_side
from bayesnet_mlc.decisions.decision import LossLike, as_loss
from bayesnet_mlc.encoding.tags import tag_of_label
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.network.variable import Variable


class AnswerTables:
    """Each table is indexed by the case that a line answers."""

    def __init__(self) -> None:
        self._n_rows = self._n_unproved = self._n_estimated_risks = self._n_estimated = 0

    def decisions(
        self, posterior: Posterior, loss: LossLike, with_risk: bool, as_tags: bool = False
    ) -> pd.DataFrame:
        """Give a line a case: the prediction or its list of tags, and on request its risk."""
        decision = posterior.decide(loss)
        table = decision.tags().to_frame() if as_tags else decision.prediction
        answered = table.notna().any(axis=1)
        self._n_rows += len(decision)
        if as_loss(loss).by_row and not decision.method.startswith("thresholds"):
            self._n_unproved += int((answered & ~decision.exact).sum())
        else:  # Thresholds are never proved, and no option changes that. Marginals can be exact.
            self._n_estimated += len(decision) * (not posterior.exact)
        if not with_risk:
            return table
        self._n_estimated_risks += int((answered & ~decision.risk_exact).sum())
        parts = table, decision.risk.to_frame(), decision.exact.to_frame()
        return side_by_side(*parts).set_axis(posterior.index)

    def with_probabilities(
        self, table: pd.DataFrame, posterior: Posterior, labels: Sequence[Variable]
    ) -> pd.DataFrame:
        """Put each line's tags in order of their probabilities, and add a list of those."""
        names, lists = [tag_of_label(label.name) for label in labels], []
        proba = AnswerTables().probabilities(posterior, labels).to_numpy()
        self._n_estimated = self._n_estimated if posterior.exact else self._n_rows
        for tags, row in zip(table["tags"], proba.tolist(), strict=True):
            own = dict(zip(names, row, strict=True))
            tags = tags and sorted(tags, key=own.__getitem__, reverse=True)
            lists.append((tags, tags and [own[tag] for tag in tags]))
        both = pd.DataFrame(lists, columns=["tags", "probabilities"], dtype=object)
        return side_by_side(both, table.drop(columns="tags"))

    def top_k(self, posterior: Posterior, k: int) -> pd.DataFrame:
        """Give up to ``k`` lines a case: rank, vector and probability."""
        return ranked_lines(self._counted(posterior, posterior.top_k(k)))

    def top_labels(self, posterior: Posterior, k: int) -> pd.DataFrame:
        """Give up to ``k`` lines a case: rank, label and probability."""
        return self._counted(posterior, posterior.top_labels(k)).set_index("row")

    def probabilities(
        self, posterior: Posterior, positives_of: Sequence[Variable] = ()
    ) -> pd.DataFrame:
        """Give a line a case and a column a state, or only the positive states of these labels."""
        table = self._counted(posterior, posterior.marginals())
        if positives_of:
            table = table.iloc[:, [2 * at + v.positive for at, v in enumerate(positives_of)]]
        return table.set_axis([f"P({name}={state})" for name, state in table.columns], axis=1)

    def marginals(self, posterior: Posterior) -> pd.DataFrame:
        """Give a line for each state of each variable of each case, and one for each number."""
        numbers = [name for name in posterior.targets if name in posterior.network.continuous]
        if not numbers:
            return _lines(self._counted(posterior, posterior.marginals()), ["variable", "state"])
        moments, parts = self._counted(posterior, posterior.moments()), []
        if len(numbers) < len(posterior.targets):
            states = _lines(posterior.marginals(), ["variable", "state"])
            parts.append(states.astype({"state": object}))
        parts += [
            moments[name].assign(variable=name)[["variable", "mean", "sd"]] for name in numbers
        ]
        return pd.concat(parts).rename_axis(columns=None).sort_index(kind="stable")

    def joint(self, posterior: Posterior) -> pd.DataFrame:
        """Give a line for each vector of each case."""
        joint = posterior.joint()
        return _lines(self._counted(posterior, joint), list(joint.columns.names))

    def report(self) -> None:
        """Say on standard error which answers are not exact."""
        for count, what in (
            (self._n_unproved, "have a decision that is not proved optimal under the model"),
            (self._n_estimated_risks, "have an estimated risk"),
            (self._n_estimated, "have an answer that is not proved exact"),
        ):
            if count:
                tell(
                    f"approximate: {count:,} of {self._n_rows:,} rows {what}. "
                    "See --method, --samples and --max-nodes."
                )

    def _counted(self, posterior: Posterior, table: pd.DataFrame) -> pd.DataFrame:
        self._n_rows += len(posterior.index)
        if not table.attrs["exact"]:
            self._n_estimated += len(posterior.index)
        return table


def _lines(wide: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    n_cases, width = wide.shape
    labels = wide.columns.to_frame(index=False).set_axis(names, axis=1)
    numbers = pd.DataFrame({"probability": wide.to_numpy().ravel()})
    lines = side_by_side(labels.iloc[np.tile(np.arange(width), n_cases)], numbers)
    return lines.set_axis(wide.index.repeat(width))


def labels_of(model: Any) -> list[Variable]:
    """Give a model's targets if they are binary labels, and else none."""
    targets = targets_of(model)
    are_labels = not model.single_target_ and all(variable.size == 2 for variable in targets)
    return targets if are_labels else []


def joined_lists(table: pd.DataFrame, labels: Sequence[Variable]) -> pd.DataFrame:
    """Write lists in one cell each, with a separator that no tag holds, or else as JSON."""
    free = [mark for mark in ";|" if not any(mark in label.name for label in labels)]

    def joined(cell: Any) -> Any:
        if not isinstance(cell, list):
            return cell
        return free[0].join(map(str, cell)) if free else json.dumps(cell, ensure_ascii=False)

    return table.assign(
        **{n: table[n].map(joined) for n in ("tags", "probabilities") if n in table}
    )


def ranked_lines(vectors: pd.DataFrame) -> pd.DataFrame:
    """Turn the ranks of a table that is laid out like `top_k` into its first column."""
    ranks = pd.DataFrame({"rank": vectors.index.get_level_values(-1)})
    return side_by_side(ranks, vectors).set_axis(vectors.index.get_level_values(0))


def numbered(table: pd.DataFrame, kept: pd.DataFrame) -> pd.DataFrame:
    """Put each line's case first, counted from 0, and then that case's kept columns."""
    return side_by_side(pd.DataFrame({"row": table.index}), kept.loc[table.index], table)
