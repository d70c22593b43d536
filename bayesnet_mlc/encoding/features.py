"""Learning how features are encoded: as variables for tables, or as the design of a chain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Codes, Floats
from bayesnet_mlc.encoding.discretise import Bins, binned, rules_by_column
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.identifiers import blank_predicts
from bayesnet_mlc.encoding.rare import Observed
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, check_choice, listing
from bayesnet_mlc.limits import MEMORY_LIMIT
from bayesnet_mlc.network.variable import MISSING_STATE, ContinuousVariable, Variable, is_blank
from bayesnet_mlc.values.numbers import EXACT_INTEGERS

MOST_WHOLE_NUMBER_STATES = 10
"""Ratings and codes seldom have more values than this, and counts and ages seldom have fewer."""


@dataclass(frozen=True)
class Encoding:
    """The options that decide the variables of a table model."""

    categorical: str | Sequence[str] = "auto"
    bins: Bins = "mdl"
    missing: str = "auto"
    """Under "auto", a blank is a state in the columns where it predicts. See `_with_blanks`."""
    memory_limit: float = MEMORY_LIMIT
    numeric: str = "bins"
    """Under "gaussian", a number is binned only if ``bins`` names it or its blank predicts."""

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("auto", "skip", "state", "em"))

    def learn(self, training: TrainingSet) -> tuple[list[Variable], Codes]:
        """Give the variables, targets first, and their codes as variables × rows."""
        frame, targets = training.usable, training.targets
        common_rule, own_rules = rules_by_column(self.bins, training.features.names)
        forced = _forced_names(frame, self.categorical)
        variables, n_targets = list(targets.variables), len(targets.variables)
        codes = np.empty((n_targets + len(frame.names), len(frame)), dtype=np.int16)
        codes[:n_targets], row_copies = targets.codes, training.copies
        for row, name in zip(codes[n_targets:], frame.names, strict=True):
            if category := name not in own_rules and _as_category(frame, name, forced, row_copies):
                variable, row[:] = category
            elif name not in own_rules and self._is_gaussian(training, name):
                variable, row[:] = ContinuousVariable(name), 0
            else:
                values, rule = frame.floats(name), own_rules.get(name, common_rule)
                variable = binned(name, values, rule, targets.codes, training.weights)
                row[:] = variable.encode(values)
            variables.append(variable)
        has_blanks = codes.min(axis=1, initial=0) < 0
        for at in np.flatnonzero(has_blanks[n_targets:]) + n_targets:
            blanks = codes[at], targets.codes, row_copies, self.missing
            variables[at] = _with_blanks(variables[at], *blanks)
        return variables, codes

    def _is_gaussian(self, training: TrainingSet, name: str) -> bool:
        """Say whether a number stays one. It is binned if its blank is to be a state."""
        if self.numeric != "gaussian" or self.missing != "auto":
            return self.numeric == "gaussian"
        blank = np.isnan(training.features.floats(name))
        return not (blank.any() and blank_predicts(blank, training.targets.codes, training.copies))


def _with_blanks(
    variable: Variable, codes: Codes, targets: Codes | None, row_copies: Floats, missing: str
) -> Variable:
    """Add a state for a column's blanks if they are a value, and write it into its ``codes``.

    Under "auto" they are if they predict a target, or beside only one other value, such as "yes".
    """
    is_state = missing == "state"
    if missing == "auto" and MISSING_STATE not in variable.states and codes.min() < 0:
        is_state = variable.size == 1 and variable.edges is None and not variable.pooled
        is_state |= targets is not None and blank_predicts(codes < 0, targets, row_copies)
    if not is_state:
        return variable
    codes[codes < 0] = variable.size
    if variable.states == (1,):  # It is a tick, and so not the nearest state for a later 0.
        variable = replace(variable, ordered=False)
    return with_missing_state(variable)


def with_missing_state(variable: Variable) -> Variable:
    """Add a last state that stands for a missing cell."""
    if MISSING_STATE in variable.states:
        raise BayesNetError(
            f"Column {variable.name!r} has both missing cells and the value {MISSING_STATE!r}, "
            "which missing='state' needs for them. Rename the value."
        )
    return replace(variable, states=(*variable.states, MISSING_STATE), missing_state=True)


def chain_categories(
    frame: Frame, categorical: str | Sequence[str], targets: Codes | None, row_copies: Floats
) -> dict[Variable, Codes]:
    """Give the variables and codes of the columns that a chain takes as categories.

    They are those of a table model, except that sparse columns, counts that are mostly zero, and
    columns of 0 and 1 stay numbers unless ``categorical`` asks otherwise.
    """
    forced, categories = _forced_names(frame, categorical), {}
    for name in _possible_categories(frame, forced):
        if category := _as_category(frame, name, forced, row_copies):
            codes = category[1].astype(np.int16)
            categories[_with_blanks(category[0], codes, targets, row_copies, "auto")] = codes
    return categories


def _forced_names(frame: Frame, categorical: str | Sequence[str]) -> set[str] | None:
    """Give the numbers that are to be categories, or None if their values are to decide."""
    if isinstance(categorical, str) and categorical in ("auto", "all"):
        return set(frame.names) if categorical == "all" else None
    is_list = np.iterable(categorical) and not isinstance(categorical, str)
    if not is_list or any(name not in frame and name not in frame.omitted for name in categorical):
        raise BayesNetError(
            f"categorical must be 'auto', 'all' or a list of names from {listing(frame.names)}, "
            f"not {categorical!r}."
        )
    return set(categorical)


def _as_category(
    frame: Frame, name: str, forced: set[str] | None, row_copies: Floats
) -> tuple[Variable, Any] | None:
    """Give a column's variable and codes, or None if it is to stay a number or is empty.

    Text, booleans and pandas categories are always categories. The states are the values seen,
    less the rare ones. A few whole numbers keep their order.
    """
    is_number = not frame.is_category(name) and frame.kinds[name] != "boolean"
    by_values = is_number and (forced is None or name not in forced)
    if by_values and not (forced is None and _is_whole(frame, name)):
        return None
    if is_number and frame.column(name).dtype.kind not in "iuf":
        numbers = frame.floats(name)
        if frame.kinds[name] != "number" or not (abs(numbers) >= EXACT_INTEGERS).any():
            frame = frame.view(converted={name: numbers})
    has_order = isinstance(frame.column(name), pd.Categorical)
    seen = Observed.of(*frame.factorized(name), sort=not has_order)
    if not seen.states or (by_values and not _are_codes(seen.states)):
        return None
    ordered = by_values and max(-seen.states[0], seen.states[-1]) < EXACT_INTEGERS
    variable, codes = seen.variable(name, row_copies, ordered)
    if (blank := next(filter(is_blank, variable.states), None)) is None:
        return variable, codes
    # An empty text becomes the missing state, so that "" and None mean the same in every row.
    states = (*(state for state in variable.states if state != blank), blank)
    moved = replace(variable, states=states, missing_state=True)
    return moved, np.array([*map(moved.code, variable.states), moved.size - 1]).take(codes)


def _is_whole(frame: Frame, name: str) -> bool:
    if frame.column(name).dtype.kind in "iu":
        return True
    sizes = np.abs(frame.floats(name))
    return not (np.isinf(sizes) | (sizes > np.floor(sizes))).any()


def _are_codes(states: tuple[Any, ...]) -> bool:
    """Say whether sorted whole numbers are few, or so long that floats would merge most of them."""
    if len(states) <= MOST_WHOLE_NUMBER_STATES:
        return True
    is_long = max(-states[0], states[-1]) >= EXACT_INTEGERS
    return is_long and 2 * len(set(map(float, states))) <= len(states)


def _possible_categories(frame: Frame, forced: set[str] | None) -> list[str]:
    """Rule out plain numbers as a block, which is far quicker than column by column."""
    possible = set(forced or ())
    if not sparse.issparse(frame.data):
        possible.update(filter(frame.is_category, frame.names))
        others = (name for name in frame.names if forced is None and name not in possible)
        dense = [name for name in others if not isinstance(frame.dtype(name), pd.SparseDtype)]
        cells = frame.numbers(tuple(dense))
        cells = cells.toarray() if frame.is_sparse else cells
        fractional = (cells > np.floor(cells)).any(axis=0)
        beyond_indicator = ((cells < 0) | (cells > 1)).any(axis=0)
        mostly_zero = 2 * (cells == 0).sum(axis=0) > len(cells)
        one_or_blank = np.isnan(cells).any(axis=0) & ~(cells != 1).any(axis=0, where=cells == cells)
        are_codes = (beyond_indicator & ~fractional & ~mostly_zero) | one_or_blank
        possible.update(dense[at] for at in np.flatnonzero(are_codes))
    return [name for name in frame.names if name in possible]
