"""Cells of numbers: ranges, the states that a range covers, and columns of single values."""

import datetime
import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.errors import BayesNetError, ImpossibleEvidenceError, listing
from bayesnet_mlc.network.variable import UNOBSERVED, Variable, is_real, match_key
from bayesnet_mlc.values.reading import hours_of


@dataclass(frozen=True, repr=False)
class Between:
    """Evidence that ``low < value <= high``. It stands wherever a value may.

    On a binned number it is exact if its ends are bin edges, or if it lies within one bin.
    Otherwise a bin that it cuts counts by the share of its width that is covered, and the answer
    is flagged as approximate.

    Parameters
    ----------
    low, high : number, date, duration or None
        None leaves that end open.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> die = bm.Network([bm.TableCPD("die", [1, 2, 3, 4], [], [0.25] * 4)])
    >>> bm.query(die, "die", {"die": Between(2, None)}).marginals()["die"]
    state    1    2    3    4
    0      0.0  0.0  0.5  0.5
    """

    low: Any = None
    high: Any = None

    def __post_init__(self) -> None:
        low, high = self.ends
        if not low < high:
            raise BayesNetError(
                f"{self!r} is empty. Between(low, high) means low < value <= high, so give the "
                "smaller end first, or give one value by itself."
            )

    @property
    def ends(self) -> tuple[float, float]:
        """Both ends as numbers, which are infinite if open. A date is seconds since 1970."""
        return _end(self.low, -math.inf), _end(self.high, math.inf)

    def shares(self, variable: Variable) -> Floats:
        """Give the share of each state of a discrete variable that lies in the range."""
        states = variable.own_states
        if variable.edges is not None:
            shares = _shares_of_bins(variable.edges, *self.ends)
        elif all(isinstance(match_key(state), Real) for state in states):
            low, high = self.ends
            shares = np.array([low < match_key(state) <= high for state in states], dtype=float)
            if variable.ordered and not shares.any():  # Beyond the states, or between two.
                shares[variable.code(high if math.isfinite(high) else low + 1)] = 1.0
        else:
            raise BayesNetError(
                f"A range needs numbers, and {variable.name!r} has the states {listing(states)}. "
                "Give a set of those instead."
            )
        if not shares.any():
            raise ImpossibleEvidenceError(
                f"No state of {variable.name!r} lies in {self!r}. It has {listing(states)}."
            )
        return np.pad(shares, (0, variable.size - len(states)))

    def __repr__(self) -> str:
        return f"Between({self.low!r}, {self.high!r})"

    def __str__(self) -> str:
        if self.low is None:
            return "any value" if self.high is None else f"up to {_written(self.high)}"
        low = _written(self.low)
        return f"over {low}" if self.high is None else f"{low} to {_written(self.high)}"


COARSE = Between, set, frozenset
"""The types of a cell that narrows a variable down without giving its value."""


def described(cell: Any) -> Any:
    """Put a range or a set into words, and leave any other cell as it is."""
    if isinstance(cell, set | frozenset):
        return " or ".join(sorted(map(str, cell)))
    return str(cell) if isinstance(cell, Between) else cell


def to_floats(values: Any, name: str) -> Floats:
    """Give a column of any type as floats, with NaN where it is missing, or refuse it."""
    if is_real(values):
        return values.astype(np.float64, copy=False)
    cells = np.asarray(values, dtype=object)
    cells = np.where(pd.isna(cells), np.nan, cells)
    # NumPy would turn its own dates into a count of whichever unit they have.
    if not {np.datetime64, np.timedelta64} & set(map(type, cells)):
        with suppress(TypeError, ValueError, OverflowError):
            return cells.astype(np.float64)
    try:
        keys = (hours_of(c) if isinstance(c, datetime.time) else match_key(c) for c in cells)
        return np.array([np.nan if key == UNOBSERVED else float(key) for key in keys])
    except (TypeError, ValueError, OverflowError) as error:
        refuse_intervals(cells, name)
        problem = f"Column {name!r} must hold numbers, or NaN where one is missing: {error}."
        raise BayesNetError(problem) from None


def refuse_intervals(cells: Any, name: str) -> None:
    """Give the cause and the remedy if cells that could not be read are pandas intervals."""
    if found := next((cell for cell in cells if isinstance(cell, pd.Interval)), None):
        raise BayesNetError(
            f"{name!r} was given a pandas Interval, {found}, which is neither a value nor a state. "
            f"Give the value itself, or the range as Between({found.left!r}, {found.right!r}), "
            "which means low < value <= high."
        )


def _end(value: Any, if_open: float) -> float:
    number = if_open if value is None else match_key(value) if value == value else math.nan
    if not isinstance(number, Real) or math.isnan(number):
        raise BayesNetError(
            f"The ends of a range must be numbers, dates or None, not {value!r}. "
            "For categories, give a set of states."
        )
    return float(number)


def _written(end: Any) -> str:
    is_day = isinstance(end, datetime.datetime) and end.time() == datetime.time()
    return f"{end:.12g}" if isinstance(end, float) else str(end.date() if is_day else end)


def _shares_of_bins(edges: tuple[float, ...], low: float, high: float) -> Floats:
    """Take values to be spread evenly in a bin, and an open bin to be as wide as the next."""
    if (ends := (_snapped(low, edges), _snapped(high, edges)))[0] < ends[1]:
        low, high = ends
    touched = (low < np.array([*edges, np.inf])) & (high > np.array([-np.inf, *edges]))
    if touched.sum() == 1:  # The network knows nothing finer than a bin.
        return touched.astype(float)
    if len(edges) == 1:  # Neither bin has a width to go by.
        return np.where(np.isinf([low, high]), 1.0, 0.5)
    bounds = np.array([2 * edges[0] - edges[1], *edges, 2 * edges[-1] - edges[-2]])
    shares = np.diff(bounds.clip(low, high)) / np.diff(bounds)
    # A finite end leaves out some of an open bin, however far out it lies.
    shares[[0, -1]] *= np.where(np.isinf([low, high]), 1.0, np.nextafter(1.0, 0.0))
    return shares


def _snapped(end: float, edges: tuple[float, ...]) -> float:
    """Take an end for the edge that it equals but for rounding, or that a bin's name shows so."""
    for edge in edges:
        if math.isclose(end, edge, rel_tol=1e-14, abs_tol=1e-300) or end == float(f"{edge:.6g}"):
            return end if end in edges else edge
    return end
