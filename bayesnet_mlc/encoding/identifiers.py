"""Columns that name rows rather than describe them, and tests of whether a column predicts."""

import re
from collections.abc import Collection, Iterator
from itertools import compress, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc, xlogy

from bayesnet_mlc._typing import Array, Codes, Flags, Floats
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.rare import LEAST_ROWS, SMALL_NUMBER, are_few
from bayesnet_mlc.errors import warn
from bayesnet_mlc.network.variable import factorize

IDENTIFIER = "an identifier, which differs in nearly every row"
COUNTER = "a row counter"
LONE_NUMBERS = "numbers that only a row or two have, which a model would give away"
EMPTY = "empty"
NO_SIGNAL = "many values that do not predict the targets"

_DISTINCT_SHARE = 0.9
"""Less than 1, because real lists of identifiers have a few repeats."""
_LEAST_TEXT_IDENTIFIERS = 50
"""In fewer rows than this, a real category can differ in nearly every one."""
_LEAST_IDENTIFIERS = 10
"""Fewer rows are enough where the column's name says that it is an identifier."""
_LEAST_COUNTED_ROWS = 30
"""Thirty measurements among sixty whole numbers all differ by chance once in 7,000 times."""
_MOST_CHANGES = 0.1
"""Rows are sorted by class if it changes from one to the next this seldom, relative to chance."""
_MANY_STATES = 20
"""Up to this many states, a category is more likely a designed one than a list of names."""
_ENOUGH_ROWS_PER_STATE = 500
"""A useless category draws a TAN's arcs, and costs accuracy even at 200 rows a state."""
_MOST_PARTNERS = 30
_MOST_TRIES = 300
"""Bounds on the cost of trying a category beside each other feature, for each target."""
_FALSE_KEEP_RATE = 0.01
"""The chance that a category which predicts nothing is kept all the same, at most."""
_FALSE_BLANK_RATE = 0.001
"""The chance that blanks which fall at random are taken to predict."""

_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uid|key|no|nr|number)|unnamed( \d+)?|index|idx|row|record|serial|"
)
"""Such a name only ever counts against a column that predicts nothing."""


def find_identifiers(
    frame: Frame, targets: Codes, keep: Collection[str] = (), has_prose: bool = False
) -> dict[str, str]:
    """Give the columns that are no features, each with the reason.

    Those in ``keep`` stay unless they are text identifiers. ``has_prose`` says that there are
    further features, which the frame leaves out.
    """
    if sparse.issparse(frame.data):
        return {}
    categories = list(filter(frame.is_category, frame.names))
    found = {n: _judge_category(frame, n, None if n in keep else targets) for n in categories}
    dense = (name for name, own in frame.types.items() if not isinstance(own, pd.SparseDtype))
    if names := [n for n in dense if frame.kinds[n] == "number" and not (n in found or n in keep)]:
        # Most columns of numbers leave no doubt after their first rows.
        first = np.sort(_dense(frame.rows(slice(_LEAST_COUNTED_ROWS)), names), axis=0)
        for name in compress(names, _may_count(first)):
            found[name] = _judge_numbers(frame, name, targets, has_prose)
        steady = list(compress(names, _odd_cells(first).sum(axis=0) < LEAST_ROWS))
        found |= dict.fromkeys(compress(steady, _are_lone(_dense(frame, steady))), LONE_NUMBERS)
    return {name: reason for name in frame.names if (reason := found.get(name))}


def find_empty(frame: Frame) -> dict[str, str]:
    """Give the columns that are blank throughout, and so might hold anything in new rows."""
    if frame.is_sparse:
        return {}
    names = compress(frame.names, np.asarray(pd.isna(frame.rows(slice(1)).data))[0])
    return {name: EMPTY for name in names if pd.isna(frame.stored(name)).all()}


def blank_predicts(blank: Flags, targets: Codes, row_copies: Floats | None) -> bool:
    """Test whether rows with a blank differ from the others in some target."""
    rate = _FALSE_BLANK_RATE / len(targets)
    return any(_p_value(blank, target, row_copies) < rate for target in targets)


def _p_value(groups: Array, target: Array, row_copies: Floats | None = None) -> float:
    """Give the chance of so large a difference in the target between a few groups (a G-test)."""
    n_groups = int(groups.max()) + 1
    cells = n_groups * (target.astype(np.intp) + 1) + groups
    counts = np.bincount(cells, row_copies, n_groups * (int(target.max()) + 2))
    counts = counts.reshape(-1, n_groups)[1:]
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(chdtrc(counts[1:, 1:].size, 2 * xlogy(counts, counts / expected).sum()))


def _dense(frame: Frame, names: list[str]) -> Floats:
    cells: Any = frame.numbers(names) if names else np.empty((len(frame), 0))
    return cells.toarray() if sparse.issparse(cells) else cells


def _may_count(first: Floats) -> Flags:
    """Flag the columns whose first rows, sorted, could be those of an identifier."""
    # Long numbers may be equal only as floats.
    repeats = ((first[1:] == first[:-1]) & (first[1:] < 2**53)).sum(axis=0)
    return ~(first > np.floor(first)).any(axis=0) & (2 * repeats < len(first))


def _odd_cells(cells: Floats) -> Flags:
    """Flag the cells that differ from the median of the first few, a blank being a value."""
    first = np.sort(cells[: 2 * LEAST_ROWS - 1], axis=0)
    usual = first[len(first) // 2]
    return (cells != usual) & ~(np.isnan(cells) & np.isnan(usual))


def _are_lone(cells: Floats) -> Flags:
    """Flag the columns that are blank or constant but for a row or two, with a telling number."""
    # Two quick passes rule out the columns of small numbers without blanks, such as word counts.
    are_lone = ~(np.maximum(cells.max(axis=0), -cells.min(axis=0)) < SMALL_NUMBER)
    odd = _odd_cells(cells := cells[:, are_lone])
    is_blank = np.isnan(cells).sum(axis=0) > len(cells) / 2
    is_telling = (np.abs(cells) >= SMALL_NUMBER) | (is_blank & (cells > np.floor(cells)))
    are_lone[are_lone] = are_few(odd.sum(axis=0), len(cells)) & (odd & is_telling).any(axis=0)
    return are_lone


def _judge_numbers(frame: Frame, name: str, targets: Codes, has_prose: bool) -> str | None:
    """Judge whole numbers that nearly all differ: they stay if they truly predict."""
    numbers = frame.floats(name)
    known = numbers[is_known := ~np.isnan(numbers)]
    if len(known) < _LEAST_IDENTIFIERS or (np.isinf(known) | (known > np.floor(known))).any():
        return None
    steps, is_long = np.diff(known), len(known) >= _LEAST_COUNTED_ROWS
    # A share of a counter's rows, as in a training fold, leaves gaps.
    is_dense = known.max() / 2 - known.min() / 2 < len(known)
    is_named, rises = _IDENTIFIER_NAME.fullmatch(_words(name)), is_long and (steps > 0).all()
    if not (is_named or rises or (is_dense and is_long)):
        return None
    share = len(factorize(frame.column(name), name)[1]) / len(known)
    is_counter = (is_dense or (rises and not np.ptp(steps))) and share == 1
    if share <= _DISTINCT_SHARE or not (is_named or is_counter or rises):
        return None
    reason, in_order = IDENTIFIER if is_named else COUNTER, np.argsort(numbers, kind="stable")
    is_alone = len(frame.names) == 1 and not has_prose
    for target in targets if is_dense or rises else ():
        if _is_sorted(target[in_order[: len(known)]]):
            # Either the file was sorted and then numbered, or the number decides the target. In
            # the second case, the other features would have nothing to do with it.
            if has_prose or _others_predict(frame, name, target):
                return reason
            if not is_alone:
                warn(f"{name!r} alone decides a target. If it only numbers the rows, drop it.")
            return None
    if not is_named and (is_alone or not is_counter):
        return None
    tenths = np.where(is_known, 10 * np.argsort(in_order) // len(known), 10)
    has_trend = min(_p_value(tenths // 5, own) for own in targets) < _FALSE_KEEP_RATE / len(targets)
    return None if has_trend or _predicts(tenths, targets, _partners(frame, name)) else reason


def _is_sorted(target: Array) -> bool:
    """Say whether a target's states come in long runs."""
    counts = np.bincount(known := target[target >= 0], minlength=1)
    by_chance = len(known) - counts @ counts / max(len(known), 1)
    n_beyond_need = np.count_nonzero(np.diff(known)) - (np.count_nonzero(counts) - 1)
    return bool(by_chance >= LEAST_ROWS and n_beyond_need < _MOST_CHANGES * by_chance)


def _others_predict(frame: Frame, name: str, target: Array) -> bool:
    """Test the other features one by one. Among very many, some is taken to predict."""
    rate = _FALSE_KEEP_RATE / len(frame.names)
    is_wide = len(frame.names) > _MOST_PARTNERS
    return is_wide or any(_p_value(own, target) < rate for own in _partners(frame, name))


def _judge_category(frame: Frame, name: str, targets: Codes | None) -> str | None:
    dtype, least = frame.dtype(name), _LEAST_TEXT_IDENTIFIERS
    most = len(dtype.categories) if isinstance(dtype, pd.CategoricalDtype) else np.inf
    if most > _LEAST_IDENTIFIERS and _IDENTIFIER_NAME.fullmatch(_words(name)):
        least = _LEAST_IDENTIFIERS
    if most <= min(least, _MANY_STATES):
        return None
    groups = frame.factorized(name)[0] + np.intp(1)
    counts = np.bincount(groups)[1:]
    n_states, n_rows = np.count_nonzero(counts), counts.sum()
    if n_states > max(least, _DISTINCT_SHARE * n_rows):
        blanks_tell = targets is not None and blank_predicts(groups == 0, targets, None)
        return None if blanks_tell else IDENTIFIER
    has_many = n_states > max(_MANY_STATES, n_rows / _ENOUGH_ROWS_PER_STATE)
    # No name is shared by half the rows, though a country or a product may be.
    if targets is None or not has_many or 2 * counts.max() > n_rows:
        return None
    # Missing cells are a group too, since having a value at all may be what predicts.
    return None if _predicts(groups, targets, _partners(frame, name)) else NO_SIGNAL


def _words(name: str) -> str:
    """Split a name such as "PassengerId" or "row_no." into lower-case words."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _partners(frame: Frame, name: str) -> Iterator[Array]:
    """Split the rows by each other feature in turn: by its states if few, or at its median."""
    for other in (each for each in frame.names if each != name):
        codes, states = factorize(frame.column(other), other)
        if len(states) <= _MANY_STATES:
            yield codes + 1
        elif frame.kinds[other] != "text":
            numbers = frame.floats(other)
            yield (numbers > np.nanquantile(numbers, 0.5, method="lower")).astype(np.intp)


def _predicts(groups: Array, targets: Codes, partners: Iterator[Array]) -> bool:
    """Test whether rows of one group agree on a target, alone or given another feature."""

    def agrees(strata: Array, n_tries: int) -> bool:
        cells = pd.factorize(groups * (strata.max() + 1) + strata)[0]
        # The normal tail beyond z is at most exp(-z² / 2), and every try may pass by chance.
        needed = np.sqrt(2 * np.log(n_tries * len(targets) / _FALSE_KEEP_RATE))
        for target in targets:
            known = target >= 0
            if known.any() and _agreement(cells[known], strata[known], target[known]) > needed:
                return True
        return False

    alone = np.zeros(len(groups), dtype=np.intp)
    tried = islice(partners, min(_MOST_PARTNERS, _MOST_TRIES // len(targets)))
    return agrees(alone, 1) or any(agrees(strata, _MOST_PARTNERS) for strata in tried)


def _agreement(cells: Array, strata: Array, target: Array) -> float:
    """Give the z-score of the agreement between pairs of rows in one cell.

    It is the score test for a random effect. A row's residual is its state's indicator less the
    state's share in the row's stratum, and the statistic sums the products of pairs of residuals.
    A cell's sum is divided by its size, so that large cells do not drown the others.
    """
    states = np.unique(target)
    sizes, total, variance = np.maximum(np.bincount(cells), 1), 0.0, 0.0
    for state in states[1:] if len(states) == 2 else states:
        has_state = target == state
        shares = np.bincount(strata, has_state) / np.maximum(np.bincount(strata), 1)
        residuals = has_state - shares[strata]
        squared = residuals**2
        sums, squares, fourths = (np.bincount(cells, r) for r in (residuals, squared, squared**2))
        total += float(((sums**2 - squares) / sizes).sum())
        variance += 2 * float(((squares**2 - fourths) / sizes**2).sum())
    return total / np.sqrt(variance) if variance > 1e-9 else 0.0
