"""Label vectors in a user's own values and containers, as codes or scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Codes, Floats
from bayesnet_mlc.encoding.frame import Frame, as_array, as_pandas
from bayesnet_mlc.encoding.tags import tags_as_labels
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
    if names is None:
        return table
    if table.is_named and all(name in table for name in names):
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
    if (scores == scores.round()).all() and (codes := table.codes(variables, "ignore").T).min(
        initial=0
    ) >= 0:
        return 1.0 * (codes == positive)
    return scores


def target_variables(truth: Frame, prediction: Frame | None, classes: Any) -> list[Variable]:
    """Find the targets' states: those in ``classes``, if given, and then those that occur."""
    columns, strangers = [], {}
    for name, declared in zip(truth.names, _declared_states(classes, truth.names), strict=True):
        true = _occurring(truth, name, declared)
        predicted = () if prediction is None else _occurring(prediction, name, declared)
        states = _extended(name, _extended(name, declared, true), predicted)
        if declared:
            strangers[name] = _extended(name, declared, true)[len(declared) :]
        elif predicted and len(states) == len(true) + len(predicted) > 2:
            strangers[name] = true
        columns.append(states if declared else tuple(sorted(states, key=state_order)) or (0, 1))
    variables = list(map(Variable, truth.names, with_both_states(columns)))
    warn_of_unseen(strangers)
    return variables


def share_right(variables: Sequence[Variable], y: Any, prediction: Frame, weights: Any) -> float:
    """Give the share of rows that are right in every known target, among those that have one."""
    truth = vector_table(y, "y", prediction.names)
    if len(truth) != len(prediction):
        raise BayesNetError(
            f"X has {len(prediction)} rows and y has {len(truth)}. They must match."
        )
    columns = [truth.column(variable.name) for variable in variables]
    codes = np.array([v.encode(column) for v, column in zip(variables, columns, strict=True)])
    parts = zip(prediction.names, columns, codes == UNKNOWN, strict=True)
    warn_of_unseen({name: pd.unique(column[unseen]) for name, column, unseen in parts})
    unknown = codes == MISSING
    weights = score_weights(weights, len(truth)) * ~unknown.all(axis=0)
    if not weights.any():
        raise BayesNetError("y has no known target in any row, so there is nothing to score.")
    right = unknown | (codes == prediction.codes(variables))
    return float(np.average(right.all(axis=0), weights=weights))


def score_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Give the weights of a mean over rows, which are all 1 by default."""
    weights = np.ones(n_rows) if sample_weight is None else np.asarray(sample_weight, float)
    usable = np.isfinite(weights).all() and (weights >= 0).all() and weights.any()
    if weights.shape != (n_rows,) or not usable:
        raise BayesNetError(
            f"A score needs one or more rows, and a sample_weight for each of the {n_rows} that "
            "is finite, not negative, and not zero throughout."
        )
    return weights


def warn_of_unseen(classes: Mapping[str, Sequence[Any]]) -> None:
    """Say which true classes of each target can only be scored as errors."""
    if found := [
        f"{listing(own, most=5)} of {name!r}" for name, own in classes.items() if len(own)
    ]:
        warn(
            f"The true values {'; '.join(found[:5])} are not among the classes that can be "
            "predicted, so their rows count as errors. Check that both are spelled alike.",
            stacklevel=3,
        )


def _declared_states(classes: Any, names: Sequence[str]) -> list[tuple[Any, ...]]:
    if classes is None:
        return [()] * len(names)
    classes = [each.states if isinstance(each, Variable) else each for each in classes]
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
