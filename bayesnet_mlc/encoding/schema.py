"""What a model knows of its training columns, and the reading of new rows by that alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.encoding.frame import Frame, as_seconds, refuse_intervals
from bayesnet_mlc.encoding.identifiers import IDENTIFIER
from bayesnet_mlc.errors import BayesNetError, check_choice, listing, option, warn
from bayesnet_mlc.network.pool import AnyNetwork
from bayesnet_mlc.network.ranges import COARSE, Between
from bayesnet_mlc.network.variable import Variable, factorize

ONE_BIN = "a number that ended with one bin"
KINDS = ("number", "date", "duration", "boolean", "text", "empty")
DIGIT_DATES = "YYYYMMDD"
"""The unit of numbers such as 20240131."""

_UNITS = {"date": "seconds since 1970", "duration": "seconds"}
# Only with the year first is there no doubt which part is the day. Eight digits must start with
# a century from 1800 to 2199, which tells them from most other numbers.
_YEAR_FIRST = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|(1[89]|2[01])\d{6})([T ].+)?")
_DIGIT_DATE_RANGE = 1800_00_00, 2200_00_00
_PLAIN_NUMBERS = {int, float, bool, type(None)}


@dataclass(frozen=True, repr=False)
class Schema:
    """The columns on which a model was fitted: its ``schema_``.

    New rows are read by it, so a column means at ``predict`` what it meant at ``fit``.

    Attributes
    ----------
    kinds : dict
        For each column, in order: "number", "date", "duration", "boolean", "text" or "empty".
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

    def __post_init__(self) -> None:
        for kind in set(self.kinds.values()):
            check_choice("kind of column", kind, KINDS)

    @classmethod
    def learn(cls, frame: Frame, network: AnyNetwork, left_out: Mapping[str, str]) -> "Schema":
        """Describe the columns from which ``network`` was learned."""
        kinds, attrs = dict(frame.kinds), getattr(frame.data, "attrs", {})
        units = {name: unit for name, unit in attrs.get("units", {}).items() if name in kinds}
        units |= {name: _UNITS[kind] for name, kind in kinds.items() if kind in _UNITS}
        for name in _possible_dates_or_empty(frame):
            values = frame.floats(name)
            if np.isnan(values).all():
                kinds[name] = "empty"
            elif _are_digit_dates(values[~np.isnan(values)]):
                units[name] = DIGIT_DATES
        zones = {name: _zone(frame.dtype(name)) for name, kind in kinds.items() if kind == "date"}
        options = dict(attrs.get("read_options", {}))
        unused = dict(left_out) | {
            variable.name: ONE_BIN if variable.edges == () else "one value in every row"
            for variable in map(network.variable, network.features)
            if variable.size == 1 and not variable.is_continuous
        }
        for name in (name for node in network.inputs for name in node.numeric if name in unused):
            if unused[name] == ONE_BIN:  # A chain in the same pool reads it without bins.
                del unused[name]
        unused |= {name: "empty" for name in unused if kinds.get(name) == "empty"}
        schema = cls(kinds, {}, units, zones, unused, options, frame.is_named)
        return schema.with_states(network)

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
        for name, variable in _categories(network).items():
            kinds[name] = Frame(variable.values[: len(_own_states(variable)), None]).kinds["x0"]
        kinds |= dict.fromkeys(dates, "date")
        units = dict.fromkeys(dates, _UNITS["date"])
        left_out = dict.fromkeys(identifiers, IDENTIFIER)
        return cls(kinds, {}, units, {}, left_out, {}, named, recorded=False).with_states(network)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The training columns, in order."""
        return tuple(self.kinds)

    def with_states(self, network: AnyNetwork) -> "Schema":
        """Take the categories' states from a network."""
        found = _categories(network)
        states = {name: _own_states(found[name]) for name in self.names if name in found}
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
        if isinstance(X, pd.Series) and X.name not in self.kinds and self._names_any(X.index):
            X = X.to_dict()
        frame = Frame.of(X, allow_texts=len(self.names) == 1)
        return frame if frame.schema is self else self.convert(self._matched(frame, model))

    def convert(self, frame: Frame) -> Frame:
        """Put whichever training columns the frame has into their units, or refuse them."""
        self._check_units(frame)
        converted = {}
        for name in (*self._times, *self._numbers_held_otherwise(frame)):
            convert = self._converted_coarse if name in frame.coarse_columns else self._converted
            if name in frame and (values := convert(frame, name)) is not None:
                converted[name] = values
        return frame.view(schema=self, converted=converted)

    def __repr__(self) -> str:
        return repr(self.to_frame().fillna(""))

    @cached_property
    def _times(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in _UNITS]

    def _matched(self, frame: Frame, model: str) -> Frame:
        """Match columns by name where both sides have names, and else by position."""
        names = self.names
        if frame.names == names or set(frame.names) == set(names):
            return frame
        is_named = frame.is_named and (self.named or self._names_any(frame.names))
        if is_named or (frame.is_case and not frame.names):
            return frame.respelt(names)
        if len(frame.names) != len(names):
            raise BayesNetError(
                f"X has {len(frame.names)} features, but {model} is expecting {len(names)} "
                "features as input. Unnamed columns are matched by position."
            )
        return frame.renamed(names)

    def _names_any(self, labels: Any) -> bool:
        return not self.kinds.keys().isdisjoint(labels)

    def _check_units(self, frame: Frame) -> None:
        for name, unit in getattr(frame.data, "attrs", {}).get("units", {}).items():
            trained = self.units.get(name, unit)
            if self.kinds.get(name) == "number" and trained not in (unit, DIGIT_DATES):
                raise BayesNetError(
                    f"{name!r} was in {trained!r} in training, and is in {unit!r} here. Convert it."
                )

    def _numbers_held_otherwise(self, frame: Frame) -> list[str]:
        """Name the columns of numbers that now come in another type, and so may be no numbers."""
        data = frame.data
        if not isinstance(data, pd.DataFrame) and data.dtype.kind in "biuf":
            return []
        names = [
            name
            for name, dtype in zip(frame.names, frame.dtypes, strict=True)
            if dtype.kind not in "biuf" and self.kinds.get(name) == "number"
        ]
        if isinstance(data, np.ndarray) and data.dtype == object:
            types = dict(zip(frame.names, data.T.tolist(), strict=True))
            names = [
                name for name in names if not _PLAIN_NUMBERS.issuperset(map(type, types[name]))
            ]
        return [name for name in names if name not in self.left_out]

    def _converted(self, frame: Frame, name: str) -> Floats | None:
        """Give a column in its training unit, or None if it can be read as it is."""
        kind, found = self.kinds[name], frame.cell_kinds(name)
        if found <= {kind}:
            self._check_zone(frame, name)
            return None
        if frame.dtype(name).kind in "Mm":
            return self._times_as_numbers(name, frame.column(name), found)
        positions, distinct = factorize(frame.column(name), name)
        cells = np.asarray(distinct, dtype=object)
        if kind == "number" and not (found & set(_UNITS) or any(map(_is_date_text, cells))):
            return None
        as_durations = kind == "duration" or (kind == "number" and "duration" in found)
        seconds = _parse_durations(cells) if as_durations else _parse_dates(cells)
        if unread := [cell for cell in cells[np.isnan(seconds)] if str(cell).strip()]:
            refuse_intervals(unread, name)
            raise _changed_kind(name, kind, found - {kind}, unread)
        seconds = np.append(seconds, np.nan)[positions]
        if kind == "number":
            return self._times_as_numbers(name, seconds, {"duration" if as_durations else "date"})
        return seconds

    def _converted_coarse(self, frame: Frame, name: str) -> Array | None:
        """Convert a column's values, with the ends of its ranges and the members of its sets."""
        cells = np.asarray(frame.column(name), dtype=object)
        parts: list[Any] = [
            (c.low, c.high) if isinstance(c, Between) else c if isinstance(c, COARSE) else [c]
            for c in cells
        ]
        flat = np.fromiter((value for part in parts for value in part), np.object_)
        if (values := self._converted(Frame(flat[:, None], [name]), name)) is None:
            return None
        numbers, result = iter(None if v != v else v for v in values.tolist()), cells.copy()
        for at, (cell, part) in enumerate(zip(cells, parts, strict=True)):
            own = [next(numbers) for _ in part]
            if isinstance(cell, Between):
                result[at] = Between(*own)
            else:
                result[at] = set(own) if isinstance(cell, COARSE) else own[0]
        return result

    def _times_as_numbers(self, name: str, seconds: Floats, found: set[str]) -> Floats:
        """Read dates or durations in a column that was of another kind, or refuse them."""
        kind = self.kinds[name]
        if found == {"date"} and self.units.get(name) == DIGIT_DATES:
            dates = pd.to_datetime(seconds, unit="s")
            return np.asarray(10_000 * dates.year + 100 * dates.month + dates.day, dtype=np.float64)
        if np.isnan(seconds).all():
            return seconds
        if self.recorded or kind != "number":
            raise _changed_kind(name, kind, found)
        # Format 1 did not note durations, or dates that were stored as objects.
        warn(
            f"{name!r} holds {min(found)}s, which count as seconds. If it held plain numbers in "
            "training, pass those. Fit the model again to have this checked."
        )
        return seconds

    def _check_zone(self, frame: Frame, name: str) -> None:
        if name not in self.zones or frame.dtype(name).kind != "M":
            return
        zones = self.zones[name], _zone(frame.dtype(name))
        if None in zones and not set(zones) <= {None, "UTC"}:
            trained, found = (f"the time zone {zone}" if zone else "no time zone" for zone in zones)
            warn(
                f"{name!r} had {trained} in training, and has {found} here. Times without one "
                "count as UTC. Use tz_localize if they are local times."
            )


def _changed_kind(name: str, kind: str, found: set[str], cells: Any = ()) -> BayesNetError:
    held = " and ".join("text" if each == "text" else f"{each}s" for each in sorted(found))
    example = f", such as {listing(cells[:1])}" if len(cells) else ""
    remedies = {
        "number": "Convert it to the numbers that were used in training.",
        "duration": "Convert it with pandas.to_timedelta, which takes the unit.",
        "date": "Format it as dates, or write it as 2024-01-31. A spreadsheet's serial numbers "
        "become dates with pandas.to_datetime(column, unit='D', origin='1899-12-30').",
    }
    return BayesNetError(
        f"{name!r} held {kind}s in training, and holds {held} here{example}. {remedies[kind]}"
    )


def _is_date_text(cell: Any) -> bool:
    text = cell.strip() if isinstance(cell, str) else ""
    return not text.isdigit() and _YEAR_FIRST.fullmatch(text) is not None


def _parse_dates(cells: Any) -> Floats:
    """Give seconds since 1970, or NaN for a cell that is not beyond doubt a date."""
    texts = [re.sub(r"^(\d{8})\.0*$", r"\1", str(cell).strip()) for cell in cells]
    dates = pd.Series([t if _YEAR_FIRST.fullmatch(t) else None for t in texts], dtype=object)
    return as_seconds(pd.to_datetime(dates, format="ISO8601", errors="coerce", utc=True))


def _parse_durations(cells: Any) -> Floats:
    """Give seconds, or NaN for a cell that does not state its unit."""
    stated = [cell if re.search("[a-df-z:]", str(cell).lower()) else None for cell in cells]
    return as_seconds(pd.to_timedelta(pd.Series(stated, dtype=object), errors="coerce"))


def _possible_dates_or_empty(frame: Frame) -> list[str]:
    """Name the columns of numbers whose first row is missing, or could be a date in digits."""
    names = [name for name, kind in frame.kinds.items() if kind == "number"]
    if frame.is_sparse or not names:
        return []
    first = frame.rows(slice(1)).numbers(names)[0]
    low, high = _DIGIT_DATE_RANGE
    return [names[at] for at in np.flatnonzero(~((first < low) | (first > high)))]


def _are_digit_dates(values: Floats) -> bool:
    in_range = _DIGIT_DATE_RANGE[0] < values.min() and values.max() < _DIGIT_DATE_RANGE[1]
    return bool(in_range and not np.isnan(_parse_dates(pd.unique(values))).any())


def _zone(dtype: Any) -> str | None:
    zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)
    return None if zone is None else str(zone)


def _categories(network: AnyNetwork) -> dict[str, Variable]:
    variables = [network.variable(name) for name in network.features]
    variables += [variable for node in network.inputs for variable in node.categories]
    return {variable.name: variable for variable in variables if variable.edges is None}


def _own_states(variable: Variable) -> tuple[Any, ...]:
    return variable.states[: variable.size - variable.missing_state]
