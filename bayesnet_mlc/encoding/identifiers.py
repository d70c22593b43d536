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
from bayesnet_mlc.network.variable import factorize

IDENTIFIER = "an identifier, which differs in nearly every row"
COUNTER = "a row counter"
LONE_NUMBERS = "numbers that only a row or two have, which a model would give away"
NO_SIGNAL = "many values that do not predict the targets"

_DISTINCT_SHARE = 0.9
"""Less than 1, because real lists of identifiers have a few repeats."""
_LEAST_TEXT_IDENTIFIERS = 50
"""In fewer rows than this, a real category can differ in nearly every one."""
_LEAST_NAMED_IDENTIFIERS = 10
"""Fewer rows are enough where the column's name says that it is an identifier."""
_LEAST_COUNTED_ROWS = 30
"""Thirty measurements among sixty whole numbers all differ by chance once in 7,000 times."""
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
# Whole numbers that rise by one a row are a measurement too, if the rows are a series or a sweep.
_MEASUREMENT_NAME = re.compile(
    r"\b(t|time|date|year|quarter|month|week|day|hour|minute|second|period|step|epoch|cycle|age|"
    r"rank|level|dose|size|length|depth|height|weight|distance|position|temp|temperature|speed|"
    r"price|score|amount|value)s?\b"
)


def find_identifiers(
    frame: Frame, targets: Codes | None, keep: Collection[str] = ()
) -> dict[str, str]:
    """Give the columns that are no features, each with the reason.

    Parameters
    ----------
    frame : Frame
    targets : array of targets × rows, or None
        Without them, categories with many values all stay.
    keep : collection of str
        Columns that the user asked for. They stay unless they are text identifiers.
    """
    if sparse.issparse(frame.data):
        return {}
    numbers = [
        name
        for name, dtype in zip(frame.names, frame.dtypes, strict=True)
        if frame.kinds[name] == "number"
        and name not in keep
        and not isinstance(dtype, pd.SparseDtype | pd.CategoricalDtype)
    ]
    found = _among_numbers(frame, numbers, targets) if numbers else {}
    for name, dtype in zip(frame.names, frame.dtypes, strict=True):
        if frame.kinds[name] == "text" or isinstance(dtype, pd.CategoricalDtype):
            found[name] = _judge_category(frame, name, None if name in keep else targets)
    return {name: reason for name in frame.names if (reason := found.get(name))}


def blank_predicts(blank: Flags, targets: Codes, row_copies: Floats) -> bool:
    """Test whether rows with a blank differ from the others in some target (a G-test)."""
    for target in targets:
        cells = 2 * (target.astype(np.intp) + 1) + blank
        counts = np.bincount(cells, row_copies, 2 * int(target.max()) + 4).reshape(-1, 2)[1:]
        counts = counts[counts.any(axis=1)]
        if len(counts) > 1 and counts.any(axis=0).all():
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
            statistic = 2 * xlogy(counts, counts / expected).sum()
            if chdtrc(len(counts) - 1, statistic) < _FALSE_BLANK_RATE / len(targets):
                return True
    return False


def _among_numbers(frame: Frame, names: list[str], targets: Codes | None) -> dict[str, str | None]:
    """Judge the columns of numbers whose first rows leave a doubt."""
    first = np.sort(_dense(frame.rows(slice(_LEAST_COUNTED_ROWS)), names), axis=0)
    found = {n: _judge_numbers(frame, n, targets) for n in compress(names, _may_count(first))}
    nearly_constant = list(compress(names, _odd_cells(first).sum(axis=0) < LEAST_ROWS))
    are_lone = _are_lone(_dense(frame, nearly_constant))
    return found | dict.fromkeys(compress(nearly_constant, are_lone), LONE_NUMBERS)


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


def _judge_numbers(frame: Frame, name: str, targets: Codes | None) -> str | None:
    numbers = frame.floats(name)
    known = numbers[~np.isnan(numbers)]
    if len(known) < _LEAST_NAMED_IDENTIFIERS or not np.isfinite(known).all():
        return None
    words = _words(name)
    is_measurement = _MEASUREMENT_NAME.search(words) and not words.endswith(" id")
    is_named = _IDENTIFIER_NAME.fullmatch(words) and not is_measurement
    # A share of a counter's rows, as in a training fold, leaves gaps.
    is_dense = known.max() / 2 - known.min() / 2 < len(known)
    if not (is_named or is_dense) or (known > np.floor(known)).any():
        return None
    n_distinct = len(factorize(frame.column(name), name)[1])
    if not is_named:
        is_counter = n_distinct == len(known) >= _LEAST_COUNTED_ROWS
        return COUNTER if is_counter and len(frame.names) > 1 and not is_measurement else None
    if n_distinct <= _DISTINCT_SHARE * len(known):
        return None
    # Numbers that count the rows predict whenever the file is sorted, and say nothing of new rows.
    if is_dense or ((known[1:] >= known[:-1]).all() and not words.endswith(" number")):
        return IDENTIFIER
    tenths = np.searchsorted(np.quantile(known, np.arange(1, 11) / 10), numbers)
    return (
        None
        if targets is None or _predicts(tenths, targets, _partners(frame, name))
        else IDENTIFIER
    )


def _judge_category(frame: Frame, name: str, targets: Codes | None) -> str | None:
    dtype, least = frame.dtype(name), _LEAST_TEXT_IDENTIFIERS
    most = len(dtype.categories) if isinstance(dtype, pd.CategoricalDtype) else np.inf
    if most > _LEAST_NAMED_IDENTIFIERS and _IDENTIFIER_NAME.fullmatch(_words(name)):
        least = _LEAST_NAMED_IDENTIFIERS
    if most <= min(least, _MANY_STATES):
        return None
    groups, states = factorize(frame.column(name), name)
    n_states, n_rows = len(states), int((groups >= 0).sum())
    if n_states > max(least, _DISTINCT_SHARE * n_rows):
        has_telling_blanks = (
            targets is not None
            and n_rows < len(groups)
            and blank_predicts(groups < 0, targets, np.ones(len(groups)))
        )
        return None if has_telling_blanks else IDENTIFIER
    has_many = n_states > max(_MANY_STATES, n_rows / _ENOUGH_ROWS_PER_STATE)
    # No name is shared by half the rows, though a country or a product may be.
    if targets is None or not has_many or 2 * np.bincount(groups + 1)[1:].max() > n_rows:
        return None
    # Missing cells are a group too, since having a value at all may be what predicts.
    return None if _predicts(groups + 1, targets, _partners(frame, name)) else NO_SIGNAL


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
