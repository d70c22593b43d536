"""A variable, and the way from a user's values to its states and back."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing
from bayesnet_mlc.limits import MAX_STATES
from bayesnet_mlc.values.polarity import POLAR_PAIRS, spelt_positive
from bayesnet_mlc.values.reading import Reading, kind_of_type
from bayesnet_mlc.values.times import seconds_of, to_date
from bayesnet_mlc.values.words import TRUTH

MISSING = -1
"""The code of an empty cell."""
UNKNOWN = -2
"""The code of a value that is no state of the variable."""
MISSING_STATE, OTHER_STATE = "(missing)", "(other)"
UNOBSERVED = "(unobserved)"
"""A cell that says nothing, even of a variable for which a blank is a state."""

_NUMPY_SCALARS = np.number, np.bool_, np.str_
# Digits that no program would print for a number, and so are a code: 007, 1.10, 2E5.
_CODE_IN_DIGITS = re.compile(r"0\d.*|\d*\.\d+0|\d+e\d+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([t ]\d\d:[\d:.+z-]+)?")


@dataclass(frozen=True)
class Variable:
    """A named variable with finitely many states.

    Parameters
    ----------
    name : str
    states : tuple
        The user's own values, in the order of the variable's axis in every table.
    edges : tuple of float, optional
        Cut points of a binned number. State ``i`` holds ``edges[i - 1] < value <= edges[i]``.
    missing_state : bool
        Whether the last state stands for a missing cell.
    pooled : bool
        Whether the last state, or the one before a missing state, stands for all other values.
    ordered : bool
        Whether the states are rising numbers, of which any other number takes the nearest.
    positive_state : optional
        The state that is `positive`, in place of the one that the spelling gives.

    Examples
    --------
    >>> age = Variable.binned("age", [18, 65])
    >>> age.states
    ('up to 18', '18 to 65', 'over 65')
    >>> age.encode(np.array([18, 40, np.nan])).tolist()
    [0, 1, -1]
    """

    name: str
    states: tuple[Any, ...]
    edges: tuple[float, ...] | None = None
    missing_state: bool = False
    pooled: bool = False
    ordered: bool = False
    positive_state: Any = None
    is_continuous: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", tuple(map(_plain, self.states)))
        if self.edges is not None:
            object.__setattr__(self, "edges", tuple(map(float, self.edges)))
        self._check()

    @classmethod
    def binned(cls, name: str, edges: Iterable[float], missing_state: bool = False) -> "Variable":
        """Make a variable whose states are the intervals between ``edges``."""
        cuts = tuple(map(float, edges))
        states = range_names(cuts) + (MISSING_STATE,) * missing_state
        return cls(name, states, cuts, missing_state)

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.states)

    @cached_property
    def own_states(self) -> tuple[Any, ...]:
        """The states less the pooled one and the missing one."""
        return self.states[: self.size - self.pooled - self.missing_state]

    @cached_property
    def cuts(self) -> tuple[float, ...] | None:
        """Where a number passes from one state to the next: bin edges, or halfway if `ordered`."""
        if not self.ordered:
            return self.edges
        return tuple(low / 2 + high / 2 for low, high in pairwise(self.own_states))

    @cached_property
    def positive(self) -> int:
        """The code of a binary label's positive state, for every loss, score, constraint and plot.

        It is ``positive_state`` if that is given. Otherwise it is 1, True or yes; the state that
        the other negates, as "not fraud" does "fraud"; the positive word of a pair such as N/Y or
        absent/present; and failing those, the last state. A fit takes the rarer one in that case.
        """
        if self.positive_state is not None:
            return self.states.index(self.positive_state)
        keys = [match_key(state) for state in self.states]
        if self.size == 2 and (spelt := spelt_positive(*keys)) is not None:
            return spelt
        return keys.index(1) if 1 in keys else self.size - 1

    @cached_property
    def values(self) -> Array:
        """The states as an array that keeps their type."""
        return typed_array(self.states)

    def encode(self, values: Any) -> Codes:
        """Give each value's code: ``MISSING`` for an empty cell, ``UNKNOWN`` for no state.

        A value that equals no state may still match one loosely; see `match_key`.
        """
        if self.edges is not None and is_real(values):
            return self._bin(values)
        return self.recode(*distinct_values(values, self.name), type(self).code)

    def recode(self, positions: Array, found: tuple[Any, ...], code: Callable[..., int]) -> Codes:
        """Encode cells that are given by their positions among the values ``found``."""
        if found == self.states and not self.missing_state:
            return positions.astype(np.int16)
        codes = [code(self, value) for value in found]
        return np.array([*codes, self._missing_code], dtype=np.int16).take(positions)

    def code(self, value: Any) -> int:
        """Give the code of one value."""
        if not isinstance(value, Hashable):
            return UNKNOWN
        if (code := self._own_code(value)) != UNKNOWN:
            return code
        if isinstance(value, str) and value == UNOBSERVED:
            return MISSING
        if self.pooled:
            return len(self.own_states)
        return MISSING if is_blank(value) and not self.missing_state else UNKNOWN

    def describe_states(self) -> str:
        """Say, for a message, which values are valid."""
        return ("a number, or " if self.cuts is not None else "") + listing(self.states)

    def _own_code(self, value: Hashable) -> int:
        if isinstance(value, float) and value in self._blurred:
            return UNKNOWN
        if value in self._codes:
            return self._codes[value]
        if pd.isna(value) is True:
            return self._missing_code
        key = match_key(value)
        if self.cuts is not None and isinstance(key, int | float):
            return bisect_left(self.cuts, key)
        if isinstance(key, float) and key in self._blurred:
            return UNKNOWN
        code = self._loose_codes.get(key, UNKNOWN)
        if not isinstance(value, str):
            return code
        if value.strip() in self._codes:
            return self._codes[value.strip()]
        text, state = value.strip().casefold(), self.states[max(code, 0)]
        is_other_code = isinstance(state, str) and state.strip().casefold() != text
        return UNKNOWN if is_other_code and _CODE_IN_DIGITS.fullmatch(text) else code

    @property
    def _missing_code(self) -> int:
        return self.size - 1 if self.missing_state else MISSING

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {state: at for at, state in enumerate(self.states)}

    @cached_property
    def _loose_codes(self) -> dict[Any, int]:
        codes: dict[Any, int] = {}
        for code, state in enumerate(self.states):
            key = match_key(state)
            codes[key] = UNKNOWN if key in codes else code  # Never guess between two states.
        return codes

    @cached_property
    def _blurred(self) -> set[float]:
        """The floats to which several states round, as long whole numbers do."""
        wholes = (key for key in self._loose_codes if isinstance(key, int) and abs(key) < 1e308)
        rounded = Counter(map(float, wholes))
        return {number for number, count in rounded.items() if count > 1}

    def _bin(self, values: Array) -> Codes:
        codes = np.searchsorted(np.array(self.edges), values).astype(np.int16)
        codes[np.isnan(values)] = self._missing_code
        return codes

    def _check(self) -> None:
        if not isinstance(self.name, str):
            raise BayesNetError(f"A variable's name must be a string, not {self.name!r}.")
        if self.size > MAX_STATES:
            raise TooLargeError(
                f"{self.name!r} has {self.size:,} states, and the limit is {MAX_STATES:,}. "
                "Group its rare values, or leave it out."
            )
        name, states = self.name, self.states
        is_hashable = all(issubclass(each, Hashable) for each in set(map(type, states)))
        if not (states and is_hashable and len(set(states)) == len(states)):
            wanted = "one or more distinct states"
            raise BayesNetError(f"{name!r} needs {wanted}, not [{listing(states)}].")
        if self.positive_state is not None and self.positive_state not in states:
            problem = f"The positive state {self.positive_state!r} is no state of {name!r}"
            raise BayesNetError(f"{problem}, which has {listing(states)}.")
        if self.ordered and not are_rising(self.own_states):
            wanted = f"rising numbers, not [{listing(states)}]"
            raise BayesNetError(f"The ordered states of {name!r} must be {wanted}.")
        n_edges = self.size - 1 - self.missing_state
        if self.edges is not None and not (are_rising(self.edges) and len(self.edges) == n_edges):
            raise BayesNetError(
                f"The bin edges of {self.name!r} must be finite, rising, and one fewer than its "
                f"bins, not [{listing(self.edges)}]."
            )


@dataclass(frozen=True)
class ContinuousVariable(Variable):
    """A number that is not binned. Its one state says only that it was observed.

    With ``asinh=(centre, scale)``, it is modelled as ``asinh((value - centre) / scale)``. That is
    straight near the centre and logarithmic far from it (Johnson's SU family). A number
    outside ``limits`` is no valid value, and so is treated as an infinity is.
    """

    states: tuple[Any, ...] = field(default=("any number",), init=False, repr=False)
    edges: tuple[float, ...] | None = field(default=(), init=False, repr=False)
    missing_state: bool = field(default=False, init=False, repr=False)
    pooled: bool = field(default=False, init=False, repr=False)
    ordered: bool = field(default=False, init=False, repr=False)
    positive_state: Any = field(default=None, init=False, repr=False)
    asinh: tuple[float, float] | None = None
    limits: tuple[float, float] | None = field(default=None, compare=False)
    is_continuous: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limits is not None:
            if not (_is_pair(self.limits) and self.limits[0] < self.limits[1]):
                raise BayesNetError(f"limits of {self.name!r} must be two finite, rising numbers.")
            object.__setattr__(self, "limits", tuple(map(float, self.limits)))
        if self.asinh is not None:
            if not (_is_pair(self.asinh) and self.asinh[1] > 0):
                wanted = f"a centre and a positive scale, not {self.asinh!r}"
                raise BayesNetError(f"asinh of {self.name!r} must be {wanted}.")
            object.__setattr__(self, "asinh", tuple(map(float, self.asinh)))

    def code(self, value: Any) -> int:
        if pd.isna(value) is True or (isinstance(value, str) and value == UNOBSERVED):
            return MISSING
        return UNKNOWN if (number := _number(value)) is None or self.is_wild(number) else 0

    def is_wild(self, numbers: Any) -> Any:
        """Flag the numbers that are infinite or outside the ``limits``."""
        if self.limits is None:
            return np.isinf(numbers)
        return (numbers < self.limits[0]) | (numbers > self.limits[1])

    def describe_states(self) -> str:
        if self.limits is None:
            return "a finite number"
        return "a number from {:g} to {:g}".format(*self.limits)

    def numbers(self, values: Any) -> Floats:
        """Give a column as floats, with NaN for every cell that is no valid number."""
        if not is_real(values):
            positions, found = distinct_values(values, self.name)
            values = np.array([*map(_number, found), None], dtype=np.float64).take(positions)
        return np.where(self.is_wild(values), np.nan, values).astype(np.float64, copy=False)

    def transformed(self, numbers: Floats) -> Floats:
        """Put numbers on the scale on which they are modelled."""
        return np.arcsinh((numbers - self.asinh[0]) / self.asinh[1]) if self.asinh else numbers

    def restored(self, transformed: Floats) -> Floats:
        """Undo `transformed`."""
        return self.asinh[0] + self.asinh[1] * np.sinh(transformed) if self.asinh else transformed

    def log_slope(self, numbers: Floats) -> Floats:
        """Give what the transform adds to each log density, which is 0 for a missing number."""
        if self.asinh is None:
            return np.zeros(len(numbers))
        return np.nan_to_num(-np.log(np.hypot(numbers - self.asinh[0], self.asinh[1])))

    def moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Give the number's own mean and variance, from those of its Gaussian transform."""
        if self.asinh is None:
            return mean, variance
        (centre, scale), growth = self.asinh, np.exp(variance)
        spread = np.expm1(variance) * (growth * np.cosh(2 * mean) + 1) / 2
        return centre + scale * np.sqrt(growth) * np.sinh(mean), scale**2 * spread

    def _bin(self, values: Array) -> Codes:
        codes = super()._bin(values)
        codes[self.is_wild(values)] = UNKNOWN
        return codes


def are_rising(values: Sequence[Any]) -> bool:
    """Say whether values are finite numbers, each above the one before."""
    are_numbers = all(isinstance(value, int | float) for value in values)
    return are_numbers and all(a < b for a, b in pairwise((-math.inf, *values, math.inf)))


def _is_pair(values: Any) -> bool:
    pair = np.asarray(values)
    return pair.shape == (2,) and pair.dtype.kind in "iuf" and bool(np.isfinite(pair).all())


def _number(value: Any) -> float | None:
    key = match_key(value)
    return float(key) if isinstance(key, int | float) and abs(key) < 1e308 else None


def match_key(value: Any) -> Any:
    """Reduce a value to what files agree on: ``1``, ``"1.0"``, ``" Yes"`` and ``True`` are one.

    A date becomes seconds since 1970, which is how a column of dates is modelled.
    """
    if (kind := kind_of_type(type(value))) in ("date", "duration"):
        return math.nan if pd.isna(value) else Reading(kind, zone="UTC").cell(value)
    if isinstance(value, Decimal | Fraction):
        return int(value) if math.isfinite(value) and value == int(value) else float(value)
    if not isinstance(value, str):
        return _plain(value)
    text = value.strip().casefold()
    if _ISO_DATE.fullmatch(text) and (date := to_date(text.upper())):
        return seconds_of(date, "UTC")
    if len(text) > 1 and text in TRUTH:  # One letter, such as "f", may stand for anything.
        return TRUTH[text]
    for number_type in (int, float):
        try:
            number = number_type(text)
        except ValueError:
            continue
        return text if "_" in text or number != number else number
    return text


def with_both_states(labels: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Give each constant label its other state, so that it is not taken for always positive.

    That state is the one used by the other labels, or else the usual opposite, as Y is to N.
    """
    everywhere = frozenset(state for states in labels for state in states)
    pairs = {frozenset(states) for states in (*labels, everywhere) if len(states) == 2}

    def completed(state: Any) -> tuple[Any, ...]:
        others = {other for pair in pairs if state in pair for other in pair} - {state}
        other = others.pop() if len(others) == 1 else _opposite(state)
        if other is None:
            return (state,)
        if isinstance(state, int | float) and other in (0, 1):
            other = type(state)(other)
        return tuple(sorted((state, other), key=state_order))

    return [completed(states[0]) if len(states) == 1 else states for states in labels]


def state_order(value: Any) -> tuple[bool, Any]:
    """Give the key by which states are sorted: numbers first, then the rest as text."""
    is_number = isinstance(value, int | float | np.number | np.bool_)
    return not is_number, value if is_number else str(value)


def _opposite(state: Any) -> Any:
    if not isinstance(state, str):
        return {0: 1, 1: 0, -1: 1}.get(state)
    for pair in POLAR_PAIRS:
        if state.lower() in pair:
            other = pair[1 - pair.index(state.lower())]
            return other.upper() if state.isupper() else other.title() if state.istitle() else other
    return None


def typed_array(values: Collection[Any]) -> Array:
    """Give an array of numbers if the values are all of one such type, and else of objects."""
    types = set(map(type, values))
    if len(types) == 1 and types <= {bool, int, float}:
        return np.array(list(values))
    return np.fromiter(values, dtype=object, count=len(values))


def distinct_values(values: Any, name: str) -> tuple[Array, tuple[Any, ...]]:
    """Do as `factorize`, but give Python values, and all those of a pandas category."""
    if not isinstance(values, pd.Categorical):
        positions, found = factorize(values, name)
        return positions, tuple(found.tolist())
    array: Any = values.dtype.categories.array
    if isinstance(array, pd.arrays.ArrowStringArray):  # Six times as quick as through NumPy.
        return values.codes, tuple(array.__arrow_array__().to_pylist())
    return values.codes, tuple(values.categories.tolist())


def factorize(values: Any, name: str) -> tuple[Array, Any]:
    """Give each cell's position among the distinct values (-1 if missing), and those values."""
    try:
        return pd.factorize(values)
    except TypeError as error:
        raise BayesNetError(
            f"Column {name!r} holds lists or other containers ({error}). "
            "Each cell must be a string, a number or missing."
        ) from None


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, _NUMPY_SCALARS) else value


def is_blank(value: Any) -> bool:
    """Say whether a value is a text with nothing in it."""
    return isinstance(value, str) and not value.strip()


def is_real(values: Any) -> bool:
    """Say whether a column is a NumPy array of numbers."""
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def range_names(
    edges: Sequence[float], goes_below: Sequence[bool] | None = None, least_digits: int = 6
) -> tuple[str, ...]:
    """Name bins in words. ``goes_below`` says of each edge whether the lower bin holds it.

    By default it does.

    >>> range_names([18, 2_500_000], [False, True])
    ('under 18', '18 to 2500000', 'over 2500000')
    """
    if not edges:
        return ("any value",)
    goes_below = goes_below or [True] * len(edges)
    for digits in (least_digits, 12, 17):
        texts = [f"{edge:.{digits}g}" for edge in edges]
        if len(set(texts)) == len(texts):
            break
    texts = [
        f"{edge:.0f}" if "e+" in text and abs(edge) < 1e15 else text
        for edge, text in zip(edges, texts, strict=True)
    ]
    tops = [top if below else f"under {top}" for top, below in zip(texts, goes_below, strict=True)]
    first = f"up to {texts[0]}" if goes_below[0] else tops[0]
    last = f"over {texts[-1]}" if goes_below[-1] else f"{texts[-1]} and over"
    return (first, *map("{} to {}".format, texts, tops[1:]), last)
