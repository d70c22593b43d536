"""The annotations that a model finds hardest to believe, given each row's other tags."""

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
from bayesnet_mlc.encoding.tagged import read_tags
from bayesnet_mlc.encoding.tags import tag_of_label
from bayesnet_mlc.errors import BayesNetError, check_share, listing, warn
from bayesnet_mlc.inference.forest.answers import ForestAnswers
from bayesnet_mlc.learning.folds import deal_folds
from bayesnet_mlc.models.base import checked_model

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
    model, frame = checked_model(model, fitted=False), Frame.of(X)
    is_fitted, y = hasattr(model, "network_"), in_row_order(y, frame.labels, "y")
    labels, tags, is_known = read_tags(y, frame, getattr(model, "positive", None))
    if len(is_known) != len(frame):
        raise BayesNetError(f"X has {len(frame)} rows and y has {len(is_known)}. They must match.")
    names, rows, parts = [label.name for label in labels], np.flatnonzero(is_known), []
    for train, held in (
        [(rows, slice(None))] if is_fitted else deal_folds(len(rows), 0, n_folds=_N_FOLDS)
    ):
        own, judge = rows[held], model
        if not is_fitted:
            some = Frame(tags[rows[train]].astype(np.int8), names)
            judge = clone(model).fit(frame.rows(rows[train]), some)
        found = _judged(judge, frame.rows(own), _in_labels_of(judge, names, tags[own]), below)
        parts.append(found.assign(row=own[found["row"]]))
    table = pd.concat(parts).sort_values(["probability", "row"], kind="stable", ignore_index=True)
    table = table.assign(row=frame.index.to_flat_index().take(table["row"]))
    table.attrs["exact"] = all(part.attrs["exact"] for part in parts)
    return table


def _in_labels_of(model: Any, names: list[str], tags: Matrix) -> Matrix:
    """Put columns of tags in the order of a model's labels."""
    network = model.network_
    if model.single_target_ or any(network.variable(name).size != 2 for name in network.targets):
        raise BayesNetError(
            "suspect_labels needs a model of binary labels. For classes, see predict_proba."
        )
    places = pd.Index(network.targets).get_indexer(names)
    if (places < 0).all() and names == [f"y{at}" for at in range(len(names))]:
        places = np.arange(len(names)) if len(names) <= len(network.targets) else places
    if (places < 0).all():
        raise BayesNetError(f"y has {listing(names, most=3)}, and none of the model's labels.")
    if unseen := [name for name, place in zip(names, places, strict=True) if place < 0]:
        warn(f"The model has not seen the tags {listing(unseen)}, so they are not judged.")
    moves = sparse.eye_array(len(network.targets) + 1, len(network.targets), format="csr")
    return tags @ moves[places]


def _judged(model: Any, frame: Frame, tags: Matrix, below: float) -> pd.DataFrame:
    """Compare each row's set of tags with those that differ from it in one."""
    answers = model.posterior(frame).answers
    is_forest = isinstance(answers, ForestAnswers)
    top = Shortlist.of(answers, _N_LIKELIEST)
    listed = sparse.csr_array(tags @ answers.forest.implied if is_forest else tags)
    rows, labels = (listed + top.spread(top.p + 1, tags.shape[1])).nonzero()
    # The row's own set is scored as one more change, of nothing.
    order = np.argsort(owners := np.append(rows, np.arange(len(frame))), kind="stable")
    flips = sparse.csr_array(
        (np.ones(len(rows)), (np.arange(len(rows)), labels)), (len(owners), tags.shape[1])
    )
    sets = abs(tags[owners] - flips)[order]
    sets.eliminate_zeros()
    logs, exact = np.empty(len(owners)), True
    if is_forest:
        logs[order] = answers.log_prob_of_sets(owners[order], sets)
    else:
        logs[order], exact = _log_probs(answers, owners[order], sets)
    with np.errstate(invalid="ignore"):
        p = expit(logs[len(rows) :][rows] - logs[: len(rows)])
    has_tag = listed[rows, labels] > 0 if len(rows) else np.empty(0, bool)
    if is_forest:  # A tag that another of the row's tags implies is not in doubt by itself.
        p[has_tag & ((listed - tags)[rows, labels] > 0)] = 1.0
    kept = np.flatnonzero(p < below)
    variables = [answers.variables[at] for at in labels[kept]]
    given = [
        v.states[v.positive if on else 1 - v.positive]
        for v, on in zip(variables, has_tag[kept], strict=True)
    ]
    names = [tag_of_label(variable.name) for variable in variables]
    table = pd.DataFrame(
        {"row": rows[kept], "label": names, "given": given, "probability": p[kept]}
    )
    table.attrs["exact"] = exact
    return table


def _log_probs(answers: Any, rows: Indices, sets: Matrix) -> tuple[Floats, bool]:
    space, step = LabelSpace(answers.variables), max(1, _CELLS_AT_ONCE // sets.shape[1])
    parts = [
        answers.take(rows[at : at + step]).log_prob(
            space.from_flags(sets[at : at + step].toarray() > 0)
        )
        for at in range(0, len(rows), step)
    ]
    return np.concatenate([part.values for part in parts]), all(part.exact.all() for part in parts)
