"""Label vectors in a user's own values and containers, as codes or scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Codes, Floats
from bayesnet_mlc.encoding.frame import Frame, as_array, as_pandas
from bayesnet_mlc.encoding.positive import with_positive_states
from bayesnet_mlc.encoding.tags import on_common_tags, tags_as_labels
from bayesnet_mlc.encoding.training import checked_weights
from bayesnet_mlc.errors import BayesNetError, listing, warn
from bayesnet_mlc.network.variable import (
    MISSING,
    UNKNOWN,
    Variable,
    factorize,
    state_order,
    with_both_states,
)


def vector_table(data: Any, argument: str, names: Sequence[str] | None = None) -> Frame:
    """View rows of label values as a table, lined up with ``names`` if they are given.

    One dimension is a class column, unless ``names`` says that there are several targets.
    """
    several = names is not None and len(names) > 1
    if isinstance(tagged := tags_as_labels(data, names), Frame):
        if names is not None and (others := [n for n in tagged.names if n not in names]):
            message = f"{argument} has tags that are not among the labels, which are left out"
            warn(f"{message}: {listing(others)}.")
        return tagged
    data = as_pandas(data)
    if sparse.issparse(data):
        data = data.toarray()
    elif isinstance(data, pd.Series) and several and set(data.index) == set(names or ()):
        data = data.to_dict()
    elif isinstance(data, pd.Series) and names is None and isinstance(data.name, str):
        data = data.to_frame()
    if not isinstance(data, pd.DataFrame | Mapping) and (data := as_array(data)).ndim < 2:
        data = data.reshape((1, -1) if several else (-1, 1))
    table = Frame(data, prefix="y")
    if names is None or (table.is_named and all(name in table for name in names)):
        return table
    placeholders = all(name == f"y{at}" and name not in table for at, name in enumerate(names))
    if len(table.names) == len(names) and (placeholders or not table.is_named or not several):
        return table.renamed(names)
    found = listing(table.names) if table.is_named else f"{len(table.names)} columns"
    raise BayesNetError(
        f"{argument} needs a column for each of the {len(names)} targets ({listing(names)}), "
        f"and has {found}."
    )


def as_codes(
    table: Frame, variables: Sequence[Variable], argument: str, with_gaps: bool = False
) -> Codes:
    """Encode as rows × targets. A missing cell is -1 if gaps are allowed, and else an error."""
    codes = table.codes(variables).T
    if not with_gaps:
        _refuse_gaps(codes < 0, variables, argument)
    return codes


def as_scores(table: Frame, variables: Sequence[Variable], argument: str) -> Floats:
    """Read a ranking as rows × targets. A label vector ranks its positive labels first."""
    positive = [variable.positive for variable in variables]
    try:
        scores = table.numbers([variable.name for variable in variables])
    except BayesNetError:
        return 1.0 * (as_codes(table, variables, argument) == positive)
    scores = scores.toarray() if sparse.issparse(scores) else scores
    _refuse_gaps(np.isnan(scores), variables, argument)
    if (scores == scores.round()).all():
        codes = table.codes(variables, "ignore").T
        return 1.0 * (codes == positive) if (codes >= 0).all() else scores
    return scores


def read_pair(
    y_true: Any, y_pred: Any, classes: Any, positive: Any, holds_states: bool
) -> tuple[Sequence[Variable], Codes, Frame]:
    """Give the targets, the truth's codes, and the prediction lined up with them.

    A target's states are those in ``classes``, if given, and then those that occur.
    """
    y_true, y_pred = on_common_tags(y_true, y_pred)
    truth = vector_table(y_true, "y_true")
    prediction = vector_table(y_pred, "y_pred", truth.names)
    if len(truth) != len(prediction) or not truth.names:
        raise BayesNetError(
            f"y_true is {len(truth)} × {len(truth.names)}, and y_pred has {len(prediction)} "
            "rows. They need the same rows, and at least one target."
        )
    columns, strangers = [], {}
    for name, declared in zip(truth.names, _declared_states(classes, truth.names), strict=True):
        true = _occurring(truth, name, declared)
        predicted = _occurring(prediction, name, declared) if holds_states else ()
        states = _extended(name, with_true := _extended(name, declared, true), predicted)
        if declared or (predicted and len(states) == len(true) + len(predicted) > 2):
            strangers[name] = with_true[len(declared) :]
        columns.append(states if declared else tuple(sorted(states, key=state_order)) or (0, 1))
    variables = list(map(Variable, truth.names, with_both_states(columns)))
    _warn_of_unseen(strangers)
    if positive is None and classes is not None and isinstance(next(iter(classes)), Variable):
        positive = {n: v.states[v.positive] for n, v in zip(truth.names, classes, strict=True)}
    codes = as_codes(truth, variables, "y_true")
    return with_positive_states(variables, codes.T, positive), codes, prediction


def true_codes(variables: Sequence[Variable], y: Any, n_rows: int) -> Codes:
    """Encode a model's targets as rows × targets, with gaps and states that the model lacks."""
    truth = vector_table(y, "y", [variable.name for variable in variables])
    if len(truth) != n_rows:
        raise BayesNetError(f"X has {n_rows} rows and y has {len(truth)}. They must match.")
    codes, unseen = np.empty((len(variables), n_rows), np.int16), {}
    for variable, own in zip(variables, codes, strict=True):
        own[:] = variable.encode(column := truth.column(variable.name))
        if (own == UNKNOWN).any():
            unseen[variable.name] = pd.unique(column[own == UNKNOWN])
    _warn_of_unseen(unseen)
    return codes.T


def share_right(variables: Sequence[Variable], y: Any, prediction: Frame, weights: Any) -> float:
    """Give the share of rows that are right in every known target, among those that have one."""
    codes = true_codes(variables, y, len(prediction))
    weights = score_weights(weights, len(codes)) * (codes != MISSING).any(axis=1)
    if not weights.any():
        raise BayesNetError("y has no known target in any row, so there is nothing to score.")
    right = (codes == MISSING) | (codes == prediction.codes(variables).T)
    return float(np.average(right.all(axis=1), weights=weights))


def score_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Give the weights of a mean over rows, which are all 1 by default."""
    if not n_rows:
        raise BayesNetError("A score needs one or more rows.")
    weights = checked_weights(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


def _warn_of_unseen(classes: Mapping[str, Any]) -> None:
    found = [f"{listing(own, most=5)} of {name!r}" for name, own in classes.items() if len(own)]
    if found:
        warn(
            f"The true values {'; '.join(found[:5])} are not among the classes that can be "
            "predicted, so their rows count as errors. Check that both are spelled alike.",
            stacklevel=3,
        )


def _declared_states(classes: Any, names: Sequence[str]) -> list[tuple[Any, ...]]:
    given = () if classes is None else classes
    classes = [each.states if isinstance(each, Variable) else each for each in given]
    if all(np.ndim(states) == 0 for states in classes):
        return [tuple(classes)] * len(names)
    if len(classes) != len(names):
        raise BayesNetError(
            f"classes has {len(classes)} lists of states, and y_true has {len(names)} targets."
        )
    return [tuple(states) for states in classes]


def _occurring(table: Frame, name: str, declared: tuple[Any, ...]) -> tuple[Any, ...]:
    values = tuple(factorize(table.column(name), name)[1].tolist())
    for value in values:
        if isinstance(value, float) and not value.is_integer() and value not in declared:
            raise BayesNetError(
                f"{name!r} holds {value}, and this loss compares labels, not probabilities. "
                "Pass the output of predict, or use a rank loss."
            )
    return values


def _extended(name: str, states: tuple[Any, ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not states:
        return values
    known = Variable(name, states)
    return states + tuple(value for value in values if known.code(value) == UNKNOWN)


def _refuse_gaps(gaps: Any, variables: Sequence[Variable], argument: str) -> None:
    if gaps.any():
        row, column = np.argwhere(gaps)[0]
        raise BayesNetError(
            f"{argument} is missing a value of {variables[column].name!r}, first in row {row}. "
            "Fill it in, or leave such rows out."
        )
