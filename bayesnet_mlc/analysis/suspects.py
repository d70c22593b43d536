"""The annotations that a model finds hardest to believe, given each row's other tags."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone

from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.decisions.loss import LabelSpace
from bayesnet_mlc.decisions.shortlist import Shortlist
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.tagged import in_order_of, read_tags
from bayesnet_mlc.encoding.tags import tag_of_label
from bayesnet_mlc.errors import BayesNetError, check_share, warn
from bayesnet_mlc.inference.forest.answers import ForestAnswers
from bayesnet_mlc.learning.folds import deal_folds
from bayesnet_mlc.models.base import NetworkClassifier, checked_model

_N_LIKELIEST = 24  # A tag that the features put lower than this is not tried as a missing one.
_N_FOLDS = 4
_CELLS_AT_ONCE = 2**22


def suspect_labels(model: Any, X: Any, y: Any, *, below: float = 0.5) -> pd.DataFrame:
    """Name the annotations that the features and the row's other tags make least believable.

    Each tag that a row has is tried as a wrong one, and each of its 24 likeliest as a missing one.
    A model believes the rows that it was fitted to, so to check those, pass it unfitted: each
    quarter of the rows is then judged by a fit to the others.

    Parameters
    ----------
    model : estimator of binary labels, fitted or not
    X : rows
    y : lists of tags, or a table of labels
        A row whose tags are missing is skipped.
    below : float
        Only annotations that are less probable than this are listed.

    Returns
    -------
    DataFrame
        ``row``, ``label``, the value that was ``given``, and its ``probability`` given the features
        and the row's other labels. The least probable comes first.

    Examples
    --------
    >>> from bayesnet_mlc import ProbabilisticClassifierChain
    >>> Y = pd.Series([["cat", "pet"], ["oak"]] * 20)
    >>> model = ProbabilisticClassifierChain(C=10.0).fit([[0], [1]] * 20, Y)
    >>> suspect_labels(model, [[0], [1]], [["cat", "pet"], ["oak", "pet"]]).iloc[:, :3]
       row label  given
    0    1   pet      1
    """
    check_share("below", below, closed=True)
    parts, frame = [], Frame.of(X)
    for judge, rows, tags, n_unseen in unseen_rows(model, frame, y, _N_FOLDS):
        if n_skipped := int(n_unseen.sum()):
            warn(f"{n_skipped:,} annotations have tags that the model lacks, so are skipped.")
        found = _judged(judge, frame.rows(rows), tags, below)
        parts.append(found.assign(row=rows[found["row"]]))
    table = pd.concat(parts).sort_values(["probability", "row"], kind="stable", ignore_index=True)
    table = table.assign(row=frame.index.to_flat_index().take(table["row"]))
    table.attrs["exact"] = all(part.attrs["exact"] for part in parts)
    return table


def unseen_rows(
    model: Any, frame: Frame, y: Any, n_folds: int
) -> Iterator[tuple[NetworkClassifier, Indices, Matrix, Floats]]:
    """Yield a fitted model with all the rows, or else a fit to the others with each fold.

    The rows' tags follow in that model's labels, and then how many of each row's it lacks.
    """
    is_fitted = hasattr(checked_model(model, fitted=False), "network_")
    labels, tags, is_known = read_tags(in_row_order(y, frame.labels, "y"), frame, model.positive)
    if len(is_known) != len(frame):
        raise BayesNetError(f"X has {len(frame)} rows and y has {len(is_known)}. They must match.")
    rows, judge = np.flatnonzero(is_known), model
    for train, held in [(rows, ...)] if is_fitted else deal_folds(len(rows), 0, n_folds=n_folds):
        if not is_fitted:
            table = Frame(tags[rows[train]].astype(np.int8), [label.name for label in labels])
            judge = clone(model).fit(frame.rows(rows[train]), table)
        if judge.single_target_ or any(len(states) != 2 for states in judge.classes_):
            raise BayesNetError(
                "This needs a model of binary labels. For classes, use predict_proba."
            )
        own = in_order_of(judge.network_.targets, labels, tags[rows[held]])
        yield judge, rows[held], own, tags[rows[held]].sum(axis=1) - own.sum(axis=1)


def _judged(model: Any, frame: Frame, tags: Matrix, below: float) -> pd.DataFrame:
    """Compare each row's set of tags with those that differ from it in one."""
    answers = model.posterior(frame).answers
    is_forest = isinstance(answers, ForestAnswers)
    top = Shortlist.of(answers, _N_LIKELIEST)
    listed = sparse.csr_array(tags @ answers.forest.implied if is_forest else tags)
    rows, labels = (listed + top.spread(top.p + 1, tags.shape[1])).nonzero()
    # The row's own set is scored as one more change, of nothing.
    order = np.argsort(owners := np.append(rows, np.arange(len(frame))), kind="stable")
    flips = sparse.eye_array(tags.shape[1] + 1, tags.shape[1], format="csr")
    sets = abs(tags[owners] - flips[np.pad(labels, (0, len(frame)), constant_values=-1)])[order]
    sets.eliminate_zeros()
    logs = np.empty(len(owners))
    logs[order], exact = _log_probs(answers, owners[order], sets)
    with np.errstate(invalid="ignore"):
        p = expit(logs[len(rows) :][rows] - logs[: len(rows)])
    has_tag = listed[rows, labels] > 0 if len(rows) else np.empty(0, bool)
    if is_forest:  # A tag that another of the row's tags implies is not in doubt by itself.
        p[has_tag & ((listed - tags)[rows, labels] > 0)] = 1.0
    kept = np.flatnonzero(p < below)
    cells = [(answers.variables[labels[at]], has_tag[at]) for at in kept]
    table = pd.DataFrame({"row": rows[kept], "label": [tag_of_label(v.name) for v, _ in cells]})
    table["given"] = [v.states[v.positive if on else 1 - v.positive] for v, on in cells]
    table["probability"], table.attrs["exact"] = p[kept], exact
    return table


def _log_probs(answers: Any, rows: Indices, sets: Matrix) -> tuple[Floats, bool]:
    if isinstance(answers, ForestAnswers):
        return answers.log_prob_of_sets(rows, sets), True
    space, step, parts = LabelSpace(answers.variables), max(1, _CELLS_AT_ONCE // sets.shape[1]), []
    for at in range(0, len(rows), step):
        codes = space.from_flags(sets[at : at + step].toarray() > 0)
        parts.append(answers.take(rows[at : at + step]).log_prob(codes))
    return np.concatenate([part.values for part in parts]), all(part.exact.all() for part in parts)
