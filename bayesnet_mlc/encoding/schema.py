"""What a model knows of its training columns, and the reading of new rows by that alone."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import is_
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.encoding.derived import possible_parts
from bayesnet_mlc.encoding.frame import Frame, as_seconds
from bayesnet_mlc.encoding.identifiers import EMPTY, IDENTIFIER
from bayesnet_mlc.errors import BayesNetError, check_choice, listing, option, warn
from bayesnet_mlc.network.pool import AnyNetwork
from bayesnet_mlc.network.ranges import Between, refuse_intervals
from bayesnet_mlc.network.variable import (
    UNKNOWN,
    UNOBSERVED,
    Variable,
    factorize,
    is_blank,
    typed_array,
)
from bayesnet_mlc.values import numbers, times
from bayesnet_mlc.values.numbers import PERCENT, SHARE
from bayesnet_mlc.values.reading import PLURALS, UNITS, Reading, kind_of_type
from bayesnet_mlc.values.words import MISSING, Respeller, to_truth

ONE_BIN = "a number that ended with one bin"
KINDS = ("number", *UNITS, "boolean", "text", "empty")
DIGIT_DATES = "YYYYMMDD"
"""The unit of numbers such as 20240131."""

_DIGIT_DATE_RANGE = 1800_00_00, 2200_00_00
_PLAIN_NUMBER = re.compile(r"\s*[-+]?[\d.]+([eE][-+]?\d+)?\s*")
_ANY_DATE = Reading("date", zone="UTC")
_LARGEST = int(np.finfo(float).max)
_REMEDIES = {
    "number": "Convert it to the numbers that were used in training.",
    "clock": "Write it as 15:30.",
    "duration": "Convert it with pandas.to_timedelta, which takes the unit.",
    "date": "Format it as dates, or write it as 2024-01-31. A spreadsheet's serial numbers "
    "become dates with pandas.to_datetime(column, unit='D', origin='1899-12-30').",
}


@dataclass(frozen=True, repr=False)
class Schema:
    """The columns on which a model was fitted: its ``schema_``.

    New rows are read by it, so a column means at ``predict`` what it meant at ``fit``.

    Attributes
    ----------
    kinds : dict
        For each column, in order: "number", "date", "clock" (a time of day), "duration",
        "boolean", "text" or "empty".
    states : dict
        The states of each column that is modelled as a category.
    units : dict
        The unit of each column that has one.
    zones : dict
        The time zone of each column of dates, or None if it had none.
    left_out : dict
        The columns that have no effect on the answers, each with the reason.
    read_options : dict
        The options with which `read_dataset` read the training file.
    named : bool
        Whether the training columns had names.
    recorded : bool
        False for a model saved in format 1, whose kinds were worked out from its network.
    derived : dict
        For each feature such as "when (hour)", the column of dates that it comes from, and the
        part: "hour" (15.5 is 15:30), "weekday" (1 is Monday) or "month", in that column's zone.
    current : bool
        False for a model saved before format 3, which goes on reading new rows as it did then.

    Examples
    --------
    >>> from bayesnet_mlc import AugmentedNaiveBayes
    >>> X = pd.DataFrame({"zone": ["01", "02"], "wet": [True, False]})
    >>> AugmentedNaiveBayes().fit(X, ["a", "b"]).schema_.kinds
    {'zone': 'text', 'wet': 'boolean'}
    """

    kinds: dict[str, str]
    states: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    zones: dict[str, str | None] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    read_options: dict[str, Any] = field(default_factory=dict)
    named: bool = True
    recorded: bool = True
    derived: dict[str, tuple[str, str]] = field(default_factory=dict)
    current: bool = True

    def __post_init__(self) -> None:
        for kind in set(self.kinds.values()):
            check_choice("kind of column", kind, KINDS)
        for source, part in self.derived.values():
            check_choice("column of dates", source, self.kinds)
            check_choice("part of a date", part, times.DATE_PARTS)

    @classmethod
    def of(cls, frame: Frame) -> "Schema":
        """Describe training columns, so that further rows can be read as they were."""
        kinds = {name: kind for name, kind in frame.kinds.items() if name not in frame.derived}
        units = {name: unit for name, unit in frame.attrs.get("units", {}).items() if name in kinds}
        units |= {name: UNITS[kind] for name, kind in kinds.items() if kind in UNITS}
        shares = (n for n in units if units[n] == PERCENT and not (abs(frame.floats(n)) > 1).any())
        units |= dict.fromkeys(shares, SHARE)
        for name in _possible_dates_or_empty(frame, kinds):
            values = frame.floats(name)
            if np.isnan(values).all():
                kinds[name] = "empty"
            elif not any(math.isnan(_ANY_DATE.cell(v)) for v in pd.unique(values) if v == v):
                units[name] = DIGIT_DATES
        zones = {name: frame.zone(name) for name, kind in kinds.items() if kind == "date"}
        options = dict(frame.attrs.get("read_options", {}))
        return cls(kinds, {}, units, zones, {}, options, frame.is_named, derived=frame.derived)

    @classmethod
    def learn(cls, frame: Frame, network: AnyNetwork, left_out: Mapping[str, str]) -> "Schema":
        """Describe the columns from which ``network`` was learned."""
        schema = cls.of(frame)
        used = {*network.features, *(name for node in network.inputs for name in node.features)}
        derived = {n: of for n, of in (possible_parts(frame) | frame.derived).items() if n in used}
        unused = dict(left_out)
        unbinned = {name for node in network.inputs for name in node.numeric}  # as in a pool
        for variable in map(network.variable, network.features):
            is_number = variable.edges is not None
            is_read = variable.is_continuous or (is_number and variable.name in unbinned)
            if variable.size == 1 and not is_read:
                unused[variable.name] = ONE_BIN if is_number else "one value in every row"
        unused |= {name: EMPTY for name in unused if schema.kinds.get(name) == "empty"}
        sources = {source for name, (source, _) in derived.items() if name not in unused}
        unused = {n: why for n, why in unused.items() if n not in derived and n not in sources}
        return replace(schema, left_out=unused, derived=derived).with_states(network)

    @classmethod
    def from_network(
        cls,
        network: AnyNetwork,
        names: Sequence[str],
        dates: Sequence[str],
        identifiers: Sequence[str],
        named: bool,
    ) -> "Schema":
        """Work out a schema from what format 1 kept of the training columns."""
        kinds = dict.fromkeys(names, "number") | dict.fromkeys(identifiers, "text")
        for name, states in cls(kinds).with_states(network).states.items():
            kinds[name] = Frame(typed_array(states)[:, None]).kinds["x0"]
        kinds |= dict.fromkeys(dates, "date")
        units = dict.fromkeys(dates, UNITS["date"])
        left_out = dict.fromkeys(identifiers, IDENTIFIER)
        schema = cls(kinds, {}, units, {}, left_out, {}, named, recorded=False, current=False)
        return schema.with_states(network)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The training columns, in order."""
        return tuple(self.kinds)

    def with_states(self, network: AnyNetwork) -> "Schema":
        """Take the categories' states from a network."""
        variables = [network.variable(name) for name in network.features]
        variables += [variable for node in network.inputs for variable in node.categories]
        found = {v.name: v.own_states for v in variables if v.edges is None}
        states = {name: found[name] for name in self.names if name in found}
        unused = {n: why for n, why in self.left_out.items() if len(states.get(n, ())) < 2}
        return replace(self, states=states, left_out=unused)

    def warn_of_single_bins(self) -> None:
        """Tell the user of numbers that have no effect because they were not cut anywhere."""
        if names := [name for name, reason in self.left_out.items() if reason == ONE_BIN]:
            warn(
                f"{listing(names, most=8)} ended with one bin, and so no effect: no cut predicts "
                f"the targets by itself. For quantile bins instead, pass {option('bins', 5)}."
            )

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each column: its ``kind``, ``states``, ``unit`` and why ``left_out``."""
        parts = self.kinds, self.states, self.units, self.left_out
        rows = [[part.get(name) for part in parts] for name in self.names]
        return pd.DataFrame(rows, list(self.names), ["kind", "states", "unit", "left_out"], object)

    def read(self, X: Any, model: str = "the model") -> Frame:
        """View new rows under the training names, and in the training units."""
        if isinstance(X, pd.Series) and X.name not in self.kinds:  # It may be one row.
            X = X if self.kinds.keys().isdisjoint(X.index) else X.to_dict()
        frame = Frame.of(X, allow_texts=len(self.names) == 1)
        return frame if frame.schema is self else self.convert(self._matched(frame, model))

    def convert(self, frame: Frame) -> Frame:
        """Put whichever training columns the frame has into their units, or refuse them."""
        if frame.schema is not None:  # Another model has read these rows in its own way.
            frame = frame.view(schema=None, converted={})
        self._check_units(frame)
        names = [*(n for n in self._times if n in frame), *self._numbers_held_otherwise(frame)]
        converted = {n: own for n in names if (own := self._converted(frame, n)) is not None}
        frame = frame.view(schema=self, converted=converted)
        wanted = {n: of for n, of in self.derived.items() if of[0] in frame and n not in frame}
        parts = {n: self.part(n, frame.column(of[0])) for n, of in wanted.items()}
        return frame.with_columns(parts).view(derived=frame.derived | wanted) if parts else frame

    def as_evidence(self, rows: Any) -> Any:
        """Put a dict or a DataFrame into the network's own terms, as `query` needs it.

        Times become numbers in their training zone, and the parts of dates are added.
        """
        frame = self.convert(Frame(rows))
        columns = {name: frame.column(name) for name in (*frame.converted, *frame.derived)}
        if isinstance(rows, pd.DataFrame):
            return rows.assign(**columns)
        return {**rows, **{name: c[0] if frame.is_case else c for name, c in columns.items()}}

    def part(self, name: str, seconds: Any) -> Any:
        """Give a derived feature's values from those of its source: one date or an array."""
        source, part = self.derived[name]
        if isinstance(seconds, float) or seconds.dtype.kind != "O":
            return times.date_part(seconds, part, self.zones.get(source))
        # A range of dates says nothing of the hour.
        is_one = np.array([isinstance(cell, float) for cell in seconds], bool)
        parts = self.part(name, np.where(is_one, seconds, np.nan).astype(float))
        return np.where(is_one, parts.astype(object), UNOBSERVED)

    def reading(self, name: str) -> Reading:
        """Give the way in which the cells of a column of numbers or times are read."""
        kind, options = self.kinds[name], self.read_options
        if kind == "date":
            zone = self.zones.get(name) if self.current else "UTC"
            return Reading(kind, times.ORDER_IF_DAY_FIRST[options.get("day_first")], zone=zone)
        return Reading(kind, options.get("decimal"))

    def code(self, variable: Variable, cell: Any) -> int:
        """Give the code of a cell, which may be another spelling of a state."""
        code = variable.code(cell)
        is_new = code == UNKNOWN or (variable.pooled and code == len(variable.own_states))
        if not (is_new and self.current and variable.name in self.states):
            return code
        is_tick_box = variable.missing_state and list(map(to_truth, variable.own_states)) == [1]
        if is_blank(cell) or (is_tick_box and to_truth(cell) == 0):
            return variable.code(None)
        is_text = isinstance(cell, str)
        return variable.code(self._respellers[variable.name](cell)) if is_text else code

    def __repr__(self) -> str:
        return repr(self.to_frame().fillna(""))

    @cached_property
    def _times(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in UNITS]

    @cached_property
    def _numbers(self) -> list[str]:
        return [n for n, kind in self.kinds.items() if kind == "number" and n not in self.left_out]

    @cached_property
    def _respellers(self) -> dict[str, Callable[[str], str]]:
        return {name: Respeller(states) for name, states in self.states.items()}

    def _matched(self, frame: Frame, model: str) -> Frame:
        """Match columns by name where both sides have names, and else by position."""
        names, has_labels = self.names, frame.is_named or frame.is_numbered or not self.current
        if frame.names == names or (has_labels and set(frame.names) == set(names)):
            return frame
        if frame.is_numbered and not self.named and _are_chosen(names) and _are_chosen(frame.names):
            return frame
        is_named = frame.is_named and (self.named or not self.kinds.keys().isdisjoint(frame.names))
        if is_named or (frame.is_case and not frame.names):
            return frame.respelt(names)
        if len(frame.names) != len(names):
            raise BayesNetError(
                f"X has {len(frame.names)} features, but {model} is expecting {len(names)} "
                "features as input. Unnamed columns are matched by position."
            )
        return frame.renamed(names)

    def _check_units(self, frame: Frame) -> None:
        stated = frame.attrs.get("units", {})
        for name, unit in stated.items():
            if self.kinds.get(name) == "number" and not self._fits_unit(name, unit):
                trained = f"was in {self.units[name]!r}" if name in self.units else "had no unit"
                here = f"is in {unit!r} here"
                raise BayesNetError(f"{name!r} {trained} in training, and {here}. Convert it.")
        # A text file would write 250% with its sign, whereas a frame may well hold 2.5.
        signed = (SHARE, PERCENT) if "separator" in frame.attrs.get("read_options", ()) else [SHARE]
        bare = (name for name, unit in self.units.items() if unit in signed and name not in stated)
        for name in filter(frame.__contains__, bare):
            cells = pd.to_numeric(pd.Series(frame.column(name)), errors="coerce")
            if len(large := cells[cells.abs() > numbers.MOST_SHARE]):
                raise BayesNetError(
                    f"{name!r} held percentages in training, and has {large.iloc[0]:g} here. Write "
                    f"it as '{large.iloc[0]:g}%', or divide it by 100."
                )

    def _fits_unit(self, name: str, unit: str) -> bool:
        trained = self.units.get(name)
        if trained is None:  # Nobody knows whether 10% was written as 10 or as 0.1 in training.
            return unit != PERCENT or not self.current
        is_sign = unit in (PERCENT, *numbers.CURRENCIES)  # which earlier formats did not compare
        fits = trained in (unit, DIGIT_DATES) or (trained, unit) == (SHARE, PERCENT)
        return fits or (is_sign and not self.current)

    def _numbers_held_otherwise(self, frame: Frame) -> list[str]:
        """Name the columns of numbers that now come in another type, and so may be no numbers."""
        data = frame.data
        if not self._numbers or (not isinstance(data, pd.DataFrame) and data.dtype.kind in "biuf"):
            return []
        types = frame.types
        names = [name for name in self._numbers if name in types and types[name].kind not in "biuf"]
        if isinstance(data, np.ndarray) and data.dtype == object:
            cells = dict(zip(frame.names, data.T.tolist(), strict=True))
            return [name for name in names if not all(map(_is_plain_number, cells[name]))]
        return names

    def _converted(self, frame: Frame, name: str) -> Array | None:
        """Give a column in its training unit, or None if it can be read as it is."""
        if frame.dtype(name).kind in "Mm":
            return self._converted_times(frame, name)
        reading, column = self.reading(name), frame.column(name)
        read = partial(self._number if reading.kind == "number" else self._time, name, reading)
        if name in frame.coarse_columns:
            return np.fromiter((_throughout(cell, read) for cell in column), object)
        positions, distinct = factorize(column, name)
        cells = np.asarray(distinct, dtype=object).tolist()
        values = list(map(read, cells))
        if cells and all(map(is_, values, cells)) and reading.kind == "number":
            return None
        are_floats = all(isinstance(value, float) for value in values)
        return np.array([*values, np.nan], float if are_floats else object)[positions]

    def _converted_times(self, frame: Frame, name: str) -> Floats | None:
        """Convert a column whose type says that it holds dates or durations."""
        found, seconds = frame.stored_kind(name), frame.column(name)
        if np.isnan(seconds).all():
            return seconds
        if found != self.kinds[name]:
            return self._times_as_numbers(name, seconds, found)
        if found != "date" or (zone := frame.zone(name)) == (trained := self.zones.get(name)):
            return None
        if (zone and trained) or {zone, trained} == {None, "UTC"} or not self.recorded:
            return None
        if not self.current:
            warn(f"{_changed_zone(name, trained, zone)} Times without one count as UTC.")
            return None
        if not trained:
            raise _zone_refusal(name, zone)
        # As in Python's own dates, a repeated hour is its first run and a skipped one moves on.
        rules: Any = {"ambiguous": np.ones(len(seconds), bool), "nonexistent": pd.Timedelta("1h")}
        local = times.as_dates(seconds, None).tz_localize(times.to_zone(trained), **rules)
        return as_seconds(pd.Series(local))

    def _time(self, name: str, reading: Reading, cell: Any) -> Any:
        if isinstance(cell, str) and cell == UNOBSERVED:
            return cell
        if pd.isna(cell) is True or (isinstance(cell, str) and cell.strip() in ("", *MISSING)):
            return math.nan
        if math.isnan(value := reading.cell(cell)):
            raise self._refusal(name, kind_of_type(type(cell)), cell)
        return value

    def _number(self, name: str, reading: Reading, cell: Any) -> Any:
        """Give a cell's number, or else the cell itself, which may be a state or a bin's name."""
        if isinstance(cell, int) and abs(cell) > _LARGEST:
            raise BayesNetError(f"{name!r} has a whole number too large for a float. Correct it.")
        if self.current and isinstance(cell, str) and cell.strip() in ("", *MISSING):
            return math.nan
        found = kind_of_type(type(cell))
        if isinstance(cell, str) and not _PLAIN_NUMBER.fullmatch(cell):
            found = "date" if times.to_date(cell) else found
            unit = numbers.unit_of(cell)
            bare = numbers.without_unit(cell, unit) if unit == self.units.get(name) != "%" else cell
            is_right = self.current and (not unit or self._fits_unit(name, unit))
            if is_right and not math.isnan(number := reading.text(bare)):
                return number
        if found not in UNITS or pd.isna(cell):
            return cell
        seconds = Reading(found, zone="UTC").cell(cell)
        return self._times_as_numbers(name, np.array([seconds]), found).item()

    def _times_as_numbers(self, name: str, seconds: Floats, found: str) -> Floats:
        """Read dates or durations in a column that was of another kind, or refuse them."""
        if found == "date" and self.units.get(name) == DIGIT_DATES:
            dates = times.as_dates(seconds, None)
            return np.asarray(10_000 * dates.year + 100 * dates.month + dates.day, dtype=np.float64)
        if self.recorded or self.kinds[name] != "number":
            raise self._refusal(name, found)
        # Format 1 did not note durations, or dates that were stored as objects.
        warn(
            f"{name!r} holds {found}s, which count as seconds. If it held plain numbers in "
            "training, pass those. Fit the model again to have this checked."
        )
        return seconds

    def _refusal(self, name: str, found: str, *cells: Any) -> BayesNetError:
        """Make the error for a column, or a cell, that is not of its training kind."""
        refuse_intervals(cells, name)
        kind = self.kinds[name]
        if kind == "date" and cells and (zone := times.zone_name(times.to_date(str(cells[0])))):
            return _zone_refusal(name, zone)
        example = f", such as {listing(cells)}" if cells else ""
        return BayesNetError(
            f"{name!r} held {PLURALS[kind]} in training, and holds {PLURALS.get(found, found)} "
            f"here{example}. {_REMEDIES[kind]}"
        )


def _zone_refusal(name: str, zone: str | None) -> BayesNetError:
    return BayesNetError(
        f"{_changed_zone(name, None, zone)} Convert it to the zone of the training times with "
        ".dt.tz_convert(zone).dt.tz_localize(None), or write it without its zone."
    )


def _changed_zone(name: str, *zones: str | None) -> str:
    trained, found = (f"the time zone {zone}" if zone else "no time zone" for zone in zones)
    return f"{name!r} had {trained} in training, and has {found} here."


def _are_chosen(names: tuple[str, ...]) -> bool:
    """Say whether numbered columns have other numbers than their positions."""
    return any(name != f"x{position}" for position, name in enumerate(names))


def _is_plain_number(cell: Any) -> bool:
    return type(cell) in (float, bool, NoneType) or (type(cell) is int and abs(cell) < _LARGEST)


def _throughout(cell: Any, read: Callable[[Any], Any]) -> Any:
    """Read a value, the ends of a range or the members of a set."""
    if isinstance(cell, Between):
        return Between(*(None if end is None else read(end) for end in (cell.low, cell.high)))
    return set(map(read, cell)) if isinstance(cell, set | frozenset) else read(cell)


def _possible_dates_or_empty(frame: Frame, kinds: dict[str, str]) -> list[str]:
    """Name the columns of numbers whose first row is missing, or could be a date in digits."""
    names = [name for name, kind in kinds.items() if kind == "number"]
    if frame.is_sparse or not names:
        return []
    first = frame.rows(slice(1)).numbers(names)[0]
    low, high = _DIGIT_DATE_RANGE
    return [names[at] for at in np.flatnonzero(~((first < low) | (first > high)))]
