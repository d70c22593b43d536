"""The commands that answer for new cases: predict, query and conformal."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import bayesnet_mlc as bm
from bayesnet_mlc.cli import inputs
from bayesnet_mlc.cli.arguments import given
from bayesnet_mlc.cli.losses import loss_of, refuse_decision_options, states_a_loss
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.cli.output import Tables, format_of, side_by_side
from bayesnet_mlc.decisions.decision import LossLike, as_loss, own_loss
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.tags import tag_of_label
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.network.variable import Variable

_NESTED = ("json", "jsonl", "parquet")  # The formats in which a cell can be a list.
_MOST_CHUNK_CELLS = 2**22  # Rows × targets. With thousands of labels, a chunk has fewer rows.


def predict(arguments: Namespace) -> Tables:
    """Answer for each row of a data file, a chunk at a time."""
    as_tags, k = arguments.tags or arguments.tag_proba, arguments.top_k or arguments.top_labels
    if k or arguments.proba:
        if as_tags:
            raise BayesNetError("--tags lists a decision. For probabilities too, use --tag-proba.")
        refuse_decision_options(arguments, "Leave out --proba, --top-k and --top-labels.")
    if arguments.reasons and (k or arguments.evidence or arguments.do):
        raise BayesNetError(
            "--reasons gives a line for each row as it is. Leave out --top-k, --top-labels, "
            "--evidence and --do."
        )
    model, answers = inputs.saved_model(arguments), AnswerTables()
    model.set_params(**_inference_options(arguments, model))
    usual, targets, labels = own_loss(model), inputs.targets_of(model), labels_of(model)
    if as_tags and not labels:
        raise BayesNetError("--tags is for a model of binary labels. Leave it out.")
    is_usual = not (k or arguments.proba or states_a_loss(arguments))
    if is_usual and not (loss := loss_of(arguments, usual, targets)).by_row:
        hint = " For one column of tags, pass --tags." * (not as_tags)
        tell(f"Deciding under the model's own loss, {loss.name}. --loss names another.{hint}")
    for chunk, kept, features, posterior in _posteriors(model, arguments):
        if k:
            rank = answers.top_k if arguments.top_k else answers.top_labels
            yield numbered(rank(posterior, k), kept)
            continue
        if arguments.proba:
            table, decided = answers.probabilities(posterior, labels), None
        else:
            loss = loss if is_usual else loss_of(arguments, usual, targets, chunk)
            table = answers.decisions(posterior, loss, arguments.risk, as_tags)
            decided = table.iloc[:, 0] if model.single_target_ and not loss.gives_scores else None
        if arguments.tag_proba:
            table = answers.with_probabilities(table, posterior, labels)
        if as_tags and format_of(arguments) not in _NESTED:
            table = joined_lists(table, labels)
        why = [bm.reasons(model, features, arguments.reasons, decided)] if arguments.reasons else []
        yield side_by_side(kept, table, *why)
    answers.report()


def _posteriors(model: Any, arguments: Namespace) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Yield each chunk of the file, its kept columns, its features and their posterior."""
    network, evidence = model.network_, inputs.evidence_of(arguments.evidence, model)
    options = given(on_impossible=arguments.on_impossible)
    options["constraints"] = inputs.constraints_of(arguments, network.targets)
    stated = {name for name, _ in (*arguments.evidence, *arguments.do)}
    chunk_rows = max(1, min(arguments.chunk_rows, _MOST_CHUNK_CELLS // len(network.targets)))
    for chunk, kept in inputs.new_rows(arguments, model, chunk_rows):
        features = model.schema_.read(inputs.features_of(chunk, model))
        features.require([name for name in network.features if name not in stated])
        do = inputs.interventions_of(arguments, chunk)
        yield chunk, kept, features, model.posterior(features, evidence, do=do, **options)


def query(arguments: Namespace) -> Tables:
    """Answer for one case, or for each row of a file."""
    if not states_a_loss(arguments):
        refuse_decision_options(arguments, "Name its loss with --loss.")
    if arguments.keep and arguments.data is None:
        raise BayesNetError("--keep copies a column of a file. Name the file with --data.")
    source, answers = inputs.model_or_network(arguments.source, arguments.trust), AnswerTables()
    network, seed = getattr(source, "network_", source), getattr(source, "random_state", None)
    read = source.schema_.as_evidence if hasattr(source, "schema_") else lambda rows: rows
    options = _inference_options(arguments, source) | given(on_impossible=arguments.on_impossible)
    options["random_state"] = seed if isinstance(seed, int) else 0
    for cases, kept in _cases(source, network, arguments):
        do = inputs.interventions_of(arguments, None if kept is None else cases)
        if do and kept is not None:  # What is set replaces the file's own column.
            cases = cases.drop(columns=list(do.keys() - dict(arguments.evidence)), errors="ignore")
        asked = arguments.variables or _unobserved(network, {**cases, **(do or {})})
        options["constraints"] = inputs.constraints_of(arguments, asked)
        posterior = bm.query(network, asked, read(cases), do=do and read(do), **options)
        if states_a_loss(arguments):
            rows = None if kept is None else kept.assign(**cases)
            loss = loss_of(arguments, None, [*map(network.variable, asked)], rows)
            table = answers.decisions(posterior, loss, arguments.risk)
        elif arguments.top_k:
            table = answers.top_k(posterior, arguments.top_k)
        else:
            table = answers.joint(posterior) if arguments.joint else answers.marginals(posterior)
        yield table if kept is None else numbered(table, kept)
    answers.report()


def _cases(source: Any, network: Any, arguments: Namespace) -> Iterator[tuple[Any, Any]]:
    """Yield the evidence, a chunk of the file at a time, each with its kept columns."""
    evidence = inputs.evidence_of(arguments.evidence, source)
    if arguments.data is None:
        yield evidence, None
        return
    known = [*network.positions, *(name for node in network.inputs for name in node.features)]
    asked = arguments.variables or [name for name in network.targets if name not in evidence]
    usable = set(known) - set(asked) | {name for name, _ in arguments.do}
    for chunk, kept in inputs.new_rows(arguments, source):
        names = dict(zip(chunk, Frame(chunk).respelt(known).names, strict=True))
        cases = chunk.rename(columns=names).filter([n for n in names.values() if n in usable])
        if cases.columns.empty:
            raise BayesNetError(
                f"No column of {arguments.data} is evidence: it has {listing(chunk)}, and the "
                f"network has {listing(known)}."
            )
        unused = [name for name in chunk if names[name] not in usable and name not in kept]
        if unused and 0 in chunk.index:
            tell(f"warning: Columns not used as evidence: {listing(unused)}.")
        yield cases.assign(**{name: [cell] * len(cases) for name, cell in evidence.items()}), kept


def _unobserved(network: Any, cases: Any) -> list[str]:
    """Give the targets that are not observed or, failing any, all such variables."""
    observed = {name for name in cases if cases[name] is not None}
    for names in (network.targets, network.positions):
        if left := [name for name in names if name not in observed]:
            return left
    raise BayesNetError("Every variable is given as evidence. Name the ones to ask about.")


def _inference_options(arguments: Namespace, model: Any) -> dict[str, Any]:
    """Give the settings of a query: those on the command line, else a model's own."""
    limits = {"max_nodes": arguments.max_nodes, "beam_width": arguments.beam_width}
    budget = getattr(model, "budget", None) or bm.Budget()
    return given(
        budget=replace(budget, **given(n_samples=arguments.samples, **limits)),
        method=arguments.method or getattr(model, "method", None),
        memory_limit=arguments.memory_limit or getattr(model, "memory_limit", None),
        n_jobs=arguments.jobs or getattr(model, "n_jobs", None),
    )


def conformal(arguments: Namespace) -> Tables:
    """Calibrate on one file, and answer for another."""
    if (arguments.precision is None) == (arguments.data is None):
        raise BayesNetError("Name either a file of rows to answer, or a --precision to reach.")
    model = inputs.saved_model(arguments)
    X, y = inputs.labelled_rows(arguments, model, arguments.calibration)
    if arguments.precision is not None:
        yield bm.precision_thresholds(model, X, y, arguments.precision).reset_index()
        return
    coverage = given(coverage=arguments.coverage)
    sure = bm.conformal(model, X, y, **coverage, by_class=arguments.by_class)
    tell(f"calibrated on {len(X):,} rows for a coverage of {sure.coverage}")
    if arguments.report:
        report = sure.report(*inputs.labelled_rows(arguments, model, arguments.data))
        yield report.reset_index(names="label")
        return
    for chunk, kept in inputs.new_rows(arguments, model):
        rows = inputs.features_of(chunk, model)
        if arguments.labels:
            yield side_by_side(kept, sure.labels(rows).convert_dtypes())
            continue
        sets = sure.sets(rows, **given(max_size=arguments.max_size))
        if n_empty := len(rows) - sets.index.get_level_values(0).nunique():
            tell(f"{n_empty:,} rows have an empty set, and so no line")
        yield numbered(ranked_lines(sets), kept)


class AnswerTables:
    """Makes flat tables, each indexed by its lines' cases, and counts approximate answers."""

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
        for name in numbers:
            parts.append(moments[name].assign(variable=name)[["variable", "mean", "sd"]])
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
    targets = inputs.targets_of(model)
    are_labels = not model.single_target_ and all(variable.size == 2 for variable in targets)
    return targets if are_labels else []


def joined_lists(table: pd.DataFrame, labels: Sequence[Variable]) -> pd.DataFrame:
    """Write lists in one cell each, with a separator that no tag holds, or else as JSON."""
    free = [mark for mark in ";|" if not any(mark in label.name for label in labels)]

    def joined(cell: Any) -> Any:
        if not isinstance(cell, list):
            return cell
        return free[0].join(map(str, cell)) if free else json.dumps(cell, ensure_ascii=False)

    lists = table.filter(["tags", "probabilities"])
    return table.assign(**{name: column.map(joined) for name, column in lists.items()})


def ranked_lines(vectors: pd.DataFrame) -> pd.DataFrame:
    """Turn the ranks of a table that is laid out like `top_k` into its first column."""
    ranks = pd.DataFrame({"rank": vectors.index.get_level_values(-1)})
    return side_by_side(ranks, vectors).set_axis(vectors.index.get_level_values(0))


def numbered(table: pd.DataFrame, kept: pd.DataFrame) -> pd.DataFrame:
    """Put each line's case first, counted from 0, and then that case's kept columns."""
    return side_by_side(pd.DataFrame({"row": table.index}), kept.loc[table.index], table)
