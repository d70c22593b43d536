"""One way to read a column's cells as numbers, and the survey that finds which ways fit.

A survey sees a column one block of rows at a time, and keeps a bounded summary. So a file of any
size can be read in two passes, and no value depends on where a block ends.
"""

import datetime as dt
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.values import numbers, times
from bayesnet_mlc.values.numbers import CURRENCIES, EXACT_INTEGERS, PERCENT, to_number, unit_of

UNITS = {"date": "seconds since 1970", "clock": "hours since midnight", "duration": "seconds"}
"""The kinds of time, and the unit in which each is modelled."""

PLURALS = {"number": "numbers", "date": "dates", "clock": "times of day", "duration": "durations"}
"""What messages call the values of each kind that is read as a number."""

FEW = 10
"""Up to this many distinct values may be codes for categories."""

_BATCH = 500  # Distinct texts that are read before a reading may be given up.
_HOPELESS = 100  # It is given up once so many more of them have failed than have fitted.
_FITS_PER_SLIP = 20  # Words that are rarer than this among values are typing slips.
_LONG_DIGITS = re.compile(r"[-+]?[0-9]{16,}")
_ISO_DAY, _ISO_TIME = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_SLASHED, _ORDERED = r"\d\d?/\d\d?/[12]\d{3} \d\d?:\d\d", {"mdy": "%m/%d/%Y", "dmy": "%d/%m/%Y"}
# In this order, because a bool and a NumPy duration are integers too.
_KIND_OF_TYPE: dict[Any, str] = {
    bool | np.bool_: "boolean",
    dt.timedelta | np.timedelta64: "duration",
    dt.date | np.datetime64: "date",
    dt.time: "clock",
    Real | Decimal: "number",
    object: "text",
}

Example = tuple[int, str]
"""A line number, and a cell on that line."""


def _kind_of_type(cls: type) -> str:
    return next(kind for types, kind in _KIND_OF_TYPE.items() if issubclass(cls, types))


kind_of_type: Callable[[type], str] = cache(_kind_of_type)
"""Says which kind of value a cell of some type is."""


def hours_of(clock: dt.time) -> float:
    """Give a time of day as hours since midnight."""
    return (3600 * clock.hour + 60 * clock.minute + clock.second + clock.microsecond / 1e6) / 3600


@dataclass(frozen=True)
class Reading:
    """How cells become numbers. One that is of another kind, or in doubt, gives NaN.

    Examples
    --------
    >>> Reading("number", ",", "kg").cell("1,5 kg"), Reading("clock").cell("3:30 PM")
    (1.5, 15.5)
    """

    kind: str
    style: str | None = None
    """The decimal mark, or the order of day, month and year. None takes what is beyond doubt."""
    unit: str = ""
    """The word that stands beside each number."""
    zone: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        """The options of `read_dataset` that would ask for this reading."""
        if self.kind == "number":
            return {"decimal": self.style}
        return {"day_first": self.style == "dmy"} if self.style in ("dmy", "mdy") else {}

    def text(self, text: str) -> float:
        """Read a text."""
        if self.kind == "date":
            moment = times.to_date(text, self.style)
            return math.nan if moment is None else times.seconds_of(moment, self.zone)
        if self.kind != "number":
            return times.to_clock(text) if self.kind == "clock" else times.to_duration(text)
        if self.unit not in text:  # Beside 1.5k, 900 is in another unit.
            return math.nan
        text = numbers.without_unit(text, self.unit)
        if self.style:
            return to_number(text, self.style)
        found = {n for mark in ".," if not math.isnan(n := to_number(text, mark))}
        return found.pop() if len(found) == 1 else math.nan

    def texts(self, texts: Array) -> Floats:
        """Read an array of texts."""
        # Python's own float is quicker, but it knows only the point, and takes 1_0 for ten.
        if self.kind == "number" and not self.unit and "_" not in (joined := "\0".join(texts)):
            with suppress(ValueError):
                if self.style == "," and "." not in joined:
                    return np.array(joined.replace(",", ".").split("\0"), object).astype(float)
                if self.style == "." or "." not in joined:
                    return texts.astype(float)
        if self.kind == "date" and (form := self._pandas_format("\0".join(texts) + "\0")):
            with suppress(ValueError):  # One may be impossible, or too far off for pandas.
                dates = pd.to_datetime(texts, format=form, utc=True).tz_convert(None)
                return dates.to_numpy("datetime64[us]").astype(np.int64) / 1e6
        return np.fromiter(map(self.text, texts), float, len(texts))

    def _pandas_format(self, joined: str) -> str | None:
        """Find a format by which pandas reads all these dates as `text` would, and far faster."""
        forms = {rf"{_ISO_DAY}(?:{_ISO_TIME})?": "ISO8601"}
        if self.zone:
            forms = {rf"{_ISO_DAY}{_ISO_TIME}(?:Z|[-+]\d\d:\d\d)": "ISO8601"}
        elif day := _ORDERED.get(self.style or ""):
            forms |= {_SLASHED: f"{day} %H:%M", rf"{_SLASHED}:[0-5]\d": f"{day} %H:%M:%S"}
        fitting = (form for own, form in forms.items() if re.fullmatch(f"(?a:{own}\0)++", joined))
        return next(fitting, None)

    def cell(self, cell: Any) -> float:
        """Read a cell of any type that is not missing."""
        kind = kind_of_type(type(cell))
        if kind == "text" or (kind, self.kind) == ("number", "date"):  # such as 20240131
            return self.text(str(cell).removesuffix(".0" * (kind == "number")))
        if kind != self.kind:
            return math.nan
        if kind == "date":
            moment = cell if isinstance(cell, dt.date) else pd.Timestamp(cell)
            return times.seconds_of(moment, self.zone)
        if kind == "duration":
            return pd.Timedelta(cell).total_seconds()
        return hours_of(cell) if kind == "clock" else float(cell)

    def typed(self, values: Floats) -> Any:
        """Give what was read in the type that pandas has for its kind."""
        if self.kind == "date":
            return times.as_dates(values, self.zone).array
        if self.kind == "clock":
            clocks = times.as_dates(3600 * values, None)
            return np.where(clocks.isna(), None, clocks.time)
        return np.round(1e6 * values).astype("timedelta64[us]") if self.kind in UNITS else values


@dataclass(frozen=True)
class Texts:
    """The distinct texts of some cells, without the missing ones."""

    distinct: Array
    codes: Array
    """Each row's place in ``distinct``, or -1."""
    line_numbers: Array

    @classmethod
    def of(cls, texts: list[str], codes: Array, lines: Array, missing: Collection[str]) -> Self:
        """Set aside the texts that mean missing. ``codes`` are places in ``texts``, or -1."""
        present = ~np.fromiter(map(missing.__contains__, texts), bool, len(texts))
        places = np.append(np.where(present, np.cumsum(present) - 1, -1), -1).astype(np.int32)
        return cls(np.array(texts, dtype=object)[present], places[codes], lines)

    @cached_property
    def counts(self) -> Array:
        """The number of rows that have each text."""
        return np.bincount(self.codes + 1, minlength=len(self.distinct) + 1)[1:]

    def example(self, place: int) -> Example:
        """Return a text with the line on which it first appears."""
        return int(self.line_numbers[np.argmax(self.codes == place)]), self.distinct[place]

    def spread(self, values: Any, missing: Any = np.nan) -> Array:
        """Give each row the value of its text."""
        return np.append(values, missing)[self.codes]


@dataclass
class Tally:
    """The cells of a column that fit one reading, and the others, or strays."""

    reading: Reading
    n_fits: int = 0
    n_strays: int = 0
    lead: int = 0
    """How many more distinct texts have fitted than have not."""
    first_stray: Example = (0, "")
    some_values: set[float] = field(default_factory=set)
    some_strays: set[str] = field(default_factory=set)
    is_whole: bool = True
    low: float = math.inf
    high: float = -math.inf

    def add(self, texts: Texts, batch: slice) -> Floats:
        """Read some of the texts, and take note of the outcome."""
        values = self.reading.texts(texts.distinct[batch])
        found, counts = ~np.isnan(values), texts.counts[batch]
        fits, strays = values[found], np.flatnonzero(~found)
        if len(strays) and not self.n_strays:
            self.first_stray = texts.example(batch.start + strays[0])
        self.n_fits += counts[found].sum()
        self.n_strays += counts[strays].sum()
        self.lead += len(fits) - len(strays)
        self.is_whole &= bool(np.all((fits == fits.round()) & (abs(fits) < EXACT_INTEGERS)))
        self.low, self.high = fits.min(initial=self.low), fits.max(initial=self.high)
        if len(self.some_values) <= FEW:
            self.some_values.update(fits[: 2 * FEW].tolist())
        if len(self.some_strays) <= FEW:
            self.some_strays.update(texts.distinct[batch][strays[:FEW]])
        return values

    @property
    def are_measures(self) -> bool:
        """Whether the values are too many or too fine to be codes for categories."""
        return self.are_many or not self.is_whole

    @property
    def are_many(self) -> bool:
        """Whether there are too many distinct values for them to be codes."""
        return len(self.some_values) > FEW

    @property
    def mixes_units(self) -> bool:
        """Whether these are measurements, and the others are too, but in another unit."""
        if not (self.reading.unit and self.are_many and self.n_strays):
            return False
        # Whole numbers before single letters, such as 12A and 12B, are more likely seats.
        is_measure = not self.is_whole or any("." in text for text in self.some_strays)
        bare = (numbers.without_unit(text, unit_of(text)) for text in self.some_strays)
        return is_measure and all(map(numbers.is_number, bare))

    def has_slips(self, first_line: int) -> bool:
        """Say whether these are values with slips, rather than categories such as 2, 4 and more."""
        if self.n_strays == 1 and self.n_fits > 1:
            is_first = self.first_stray[0] == first_line
            return self.are_measures or len(self.some_values) > 2 or is_first
        are_few = len(self.some_strays) <= 2 or _FITS_PER_SLIP * self.n_strays < self.n_fits
        return self.are_measures and are_few and 0 < self.n_strays < self.n_fits


class Survey:
    """Tries every reading on a column of texts, within what the options allow."""

    def __init__(self, decimal: str | None = None, order: str | None = None) -> None:
        self.tallies = [Tally(Reading("number", mark)) for mark in decimal or ".,"]
        self.doubts: dict[str, Example] = {}
        """For each kind, the first cell to which two readings give different values."""
        self.first: Example = (0, "")
        self.first_line = 0
        self.first_bare: Example | None = None
        """The first cell beside percentages that is too large to be a share, and has no sign."""
        self.clock_forms: dict[int, Example] = {}
        """The first duration with each number of colons. Beside 1:02:10, 59:30 is in doubt."""
        self._has_long_digits = False
        self._order = order
        self._signs = Counter[str]()

    def add(self, texts: Texts) -> None:
        """Take note of one more block."""
        if len(texts.distinct) and not self.first_line:
            self.first, self.first_line = texts.example(0), texts.line_numbers[0]
            self._start(texts.distinct[:3])
        for start in range(0, len(texts.distinct), _BATCH):
            batch, earlier = slice(start, start + _BATCH), dict[str, Floats]()
            for tally in (each for each in self.tallies if each.lead > -_HOPELESS):
                values, kind = tally.add(texts, batch), tally.reading.kind
                other = earlier.setdefault(kind, values)
                for place in np.flatnonzero((values < other) | (values > other))[:1]:
                    self.doubts.setdefault(kind, texts.example(start + place))
            if "duration" in earlier:
                for at, text in enumerate(texts.distinct[batch], start):
                    if text.count(":") not in self.clock_forms:
                        self.clock_forms[text.count(":")] = texts.example(at)
            if "number" in earlier:
                self._note_numbers(texts, start, abs(earlier["number"]))

    def best(self, kind: str | None = None) -> list[Tally]:
        """Give the tallies with the fewest strays: of one kind, or else of the likeliest."""
        tallies = [each for each in self.tallies if kind in (None, each.reading.kind)]
        tallies.sort(key=lambda each: (-each.n_fits, each.n_strays))
        rivals = [each for each in tallies if each.reading.kind == tallies[0].reading.kind]
        return [each for each in rivals if each.n_fits == rivals[0].n_fits]

    @property
    def unit(self) -> str | None:
        """The unit of the numbers, which is "" if they state none and None if they state two."""
        currencies = [sign for sign in self._signs if sign != "%"]
        if 2 * self._signs["%"] > self.best("number")[0].n_fits:
            return PERCENT
        return None if len(currencies) > 1 else "".join(currencies) or self.tallies[0].reading.unit

    @property
    def are_exact(self) -> bool:
        """Whether floats lose nothing: no long identifier is rounded, and no currency dropped."""
        return self.unit is not None and not self._has_long_digits

    def _note_numbers(self, texts: Texts, start: int, sizes: Floats) -> None:
        batch, counts = texts.distinct[start:][: len(sizes)], texts.counts[start:][: len(sizes)]
        self._has_long_digits |= any(map(_LONG_DIGITS.fullmatch, batch[sizes >= EXACT_INTEGERS]))
        for sign in filter("".join(batch).__contains__, "%" + CURRENCIES):
            signed = np.array([sign in text for text in batch])
            self._signs[sign] += counts[signed].sum()
            for place in np.flatnonzero(~signed & (sizes > numbers.MOST_SHARE))[: sign == "%"]:
                self.first_bare = self.first_bare or texts.example(start + place)

    def _start(self, firsts: Array) -> None:
        """Add the readings that the first cells suggest. The others would only cost time."""
        if (unit := unit_of(firsts[0])) and unit not in (PERCENT, *CURRENCIES):
            self.tallies = [Tally(Reading("number", t.reading.style, unit)) for t in self.tallies]
        is_open = not self._order and any(map(times.needs_order, firsts))
        orders: Sequence[str | None] = times.ORDERS if is_open else [self._order]
        dates = (times.to_date(text, order) for text in firsts for order in orders)
        zone = times.zone_name(next(filter(None, dates), None))
        # Of two that fit, the earlier wins: 20240131 is a number, and 15:30 a time of day.
        others = [Reading("date", order, zone=zone) for order in orders]
        others += [Reading("clock"), Reading("duration")]
        self.tallies += [Tally(each) for each in others if not np.isnan(each.texts(firsts)).all()]
