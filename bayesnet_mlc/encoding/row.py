"""One row, given as a dict, encoded in microseconds.

Only the usual cells are read here: numbers, known states, times and gaps. A row with any
other goes through `Frame` and the schema, which also word every warning and error.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import getitem, gt, itemgetter, lt
from struct import Struct
from struct import error as StructError
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Codes, Floats, Matrix
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.pool import AnyNetwork, Pool
from bayesnet_mlc.network.variable import MISSING, Variable
from bayesnet_mlc.values.numbers import EXACT_INTEGERS, MOST_SHARE, SHARE
from bayesnet_mlc.values.reading import UNITS, Reading

Row = Mapping[Any, Any]

_ONE_ROW = pd.RangeIndex(1)
_NO_CODES = np.empty((0, 1), dtype=np.int16)
_MANY_COUNTS = 100  # From here on, small whole numbers are quicker to convert by way of bytes.


class UnusualRow(Exception):
    """The row lacks a column, or has a cell that only the schema can read."""


class RowReader:
    """Gives the `Evidence` that ``schema.read`` and `Evidence.gather` would give for one row."""

    def __init__(self, network: AnyNetwork, schema: Schema, on_unknown: str) -> None:
        members = network.members if isinstance(network, Pool) else ()
        self._members = [RowReader(member, schema, on_unknown) for member in members]
        if members:
            return
        self._parts = [
            (name, source, _number_reader(schema, source), partial(schema.part, name))
            for name, (source, _) in schema.derived.items()
        ]
        features = [network.variable(name) for name in network.features]
        categories = [variable for variable in features if variable.edges is None]
        numbers = [variable for variable in features if variable.edges is not None]
        numbers.sort(key=lambda variable: not variable.is_continuous)
        self._cells = _Cells([v.name for v in numbers], categories, schema, on_unknown)
        self._edges = [variable.edges or () for variable in numbers]
        self._gap_codes = [variable.code(None) for variable in numbers]
        self._continuous = [variable.name for variable in numbers if variable.is_continuous]
        continuous = numbers[: len(self._continuous)]
        limits = [getattr(each, "limits", None) or (-math.inf, math.inf) for each in continuous]
        self._lows, self._highs = [low for low, _ in limits], [high for _, high in limits]
        self._unobserved = dict.fromkeys(network.continuous, np.full(1, np.nan))
        places = {variable.name: at for at, variable in enumerate([*numbers, *categories])}
        self._arrange = _getter([places.get(name, -1) for name in network.positions])
        self._pack = Struct(f"{len(network.positions)}h").pack
        self._no_codes = None if features else np.full((len(network.positions), 1), -1, np.int16)
        self._inputs = [_InputReader(node, schema, on_unknown) for node in network.inputs]

    def read(self, row: Row) -> Evidence:
        """Encode the row, or raise `UnusualRow`."""
        try:
            return self._read(row)
        except KeyError:
            raise UnusualRow from None

    def _read(self, row: Row) -> Evidence:
        if self._members:
            members = tuple([member._read(row) for member in self._members])
            return Evidence(_ONE_ROW, _NO_CODES, {}, {}, members=members)
        if self._parts:
            row = {n: part(read(row.get(of, ()))) for n, of, read, part in self._parts} | dict(row)
        designs = {reader.node: reader.design(row) for reader in self._inputs}
        if self._no_codes is not None:
            return Evidence(_ONE_ROW, self._no_codes, {}, designs, numbers=self._unobserved)
        numbers, has_gaps = self._cells.numbers(row)
        floats = numbers.tolist()
        if any(map(gt, self._lows, floats)) or any(map(lt, self._highs, floats)):
            raise UnusualRow
        codes = list(map(bisect_left, self._edges, floats))
        if has_gaps:
            codes = [c if x == x else gap for c, x, gap in zip(codes, floats, self._gap_codes)]  # noqa: B905
        packed = self._pack(*self._arrange([*codes, *self._cells.codes(row), MISSING]))
        found = np.ndarray((len(packed) // 2, 1), np.int16, bytearray(packed))
        observed = self._unobserved.copy()
        if self._continuous:  # They come first among the numbers.
            observed.update(zip(self._continuous, numbers[:, None], strict=False))
        return Evidence(_ONE_ROW, found, {}, designs, None, observed)


class _InputReader:
    """Gives an input's design for one row."""

    def __init__(self, node: Input, schema: Schema, on_unknown: str) -> None:
        self.node, self._cells = node, _Cells(node.numeric, node.categories, schema, on_unknown)
        self._texts = node.text.columns if node.text else ()
        self._is_plain = type(node) is Input and node.is_linear
        self._is_plain &= not (node.coded or node.text or node.flagged)
        self._sizes = np.array([variable.size for variable in node.categories], dtype=np.intp)
        self._starts = self._sizes.cumsum() - self._sizes

    def design(self, row: Row) -> Matrix:
        numbers, has_gaps = self._cells.numbers(row)
        codes = self._cells.codes(row) if len(self._sizes) else []
        if self._is_plain and not has_gaps and MISSING not in codes:
            numbers = self.node.clipped(numbers)
            if not codes:
                return numbers[None]
            indicators = np.zeros(self.node.width - len(numbers))
            indicators[self._starts + codes] = 1.0
            return np.concatenate([numbers, indicators])[None]
        texts = {name: row.get(name, ()) for name in self._texts}
        if not all(isinstance(text, str) or _is_gap(text) for text in texts.values()):
            raise UnusualRow
        states = np.array(codes, dtype=np.int16)[:, None]
        return self.node.design(_ReadColumns(numbers[None], states, texts))


class _ReadColumns(NamedTuple):
    """The `Columns` of one input, already read."""

    floats: Floats
    states: Codes
    prose: Row

    def require(self, names: Sequence[str]) -> None:
        pass

    def numbers(self, names: Sequence[str]) -> Floats:
        return self.floats

    def codes(self, variables: Sequence[Variable], on_unknown: str) -> Codes:
        return self.states

    def texts(self, names: Sequence[str]) -> list[list[str]]:
        return Frame(self.prose).texts(names)


class _Cells:
    """Reads some numbers and some categories. Each is first tried for all cells at once, in C."""

    def __init__(
        self, numbers: Sequence[str], categories: Sequence[Variable], schema: Schema, unknown: str
    ) -> None:
        self._get_numbers, self._pack = _getter(numbers), Struct(f"{len(numbers)}d").pack
        self._readers = [_number_reader(schema, name) for name in numbers]
        self._are_plain = all(reader is _number for reader in self._readers)
        self._get_states, self._categories = _getter([v.name for v in categories]), categories
        self._lookups = [_lookup(v, schema.kinds.get(v.name, "number")) for v in categories]
        self._lenient = {v.name for v in categories if schema.kinds.get(v.name) == "text"}
        self._times = {v.name for v in categories if schema.kinds.get(v.name) in UNITS}
        self._schema, self._ignores_unknown = schema, unknown == "ignore"

    def numbers(self, row: Row) -> tuple[Floats, bool]:
        """Give the numbers, and whether any may be NaN."""
        cells = self._get_numbers(row)
        try:
            # Only numbers have a sum that is a number, and only finite ones a finite sum.
            if self._are_plain and math.isfinite((total := sum(cells)) + 0.0):
                return self._packed(cells, total), False
        except (TypeError, ArithmeticError, StructError):
            pass
        if self._are_plain and set(map(type, cells)) <= {float, int, NoneType}:
            with suppress(OverflowError):
                if not np.isinf(numbers := np.array(cells, dtype=np.float64)).any():
                    return numbers, True
        return np.array([read(cell) for read, cell in zip(self._readers, cells, strict=True)]), True

    def codes(self, row: Row) -> list[int]:
        """Give the categories' codes."""
        cells = self._get_states(row)
        try:
            return list(map(getitem, self._lookups, cells))
        except (KeyError, TypeError):
            return list(map(self._code, self._categories, self._lookups, cells))

    def _packed(self, cells: tuple[Any, ...], total: float) -> Floats:
        if type(total) is int and len(cells) > _MANY_COUNTS:
            with suppress(ValueError):  # Some cell is negative, or above 255.
                return np.frombuffer(bytearray(cells), np.uint8).astype(np.float64)
        return np.frombuffer(bytearray(self._pack(*cells)))

    def _code(self, variable: Variable, lookup: dict[Any, int], cell: Any) -> int:
        try:
            return lookup[cell]
        except (KeyError, TypeError):  # A list or a set is then neither a gap nor a value.
            pass
        if _is_gap(cell):
            return lookup[None]
        if variable.ordered and variable.name not in self._times:
            return variable.code(_number(cell))
        if isinstance(cell, str) and variable.name in self._lenient:
            code = self._schema.code(variable, cell)
            if code >= MISSING or self._ignores_unknown:
                return max(code, MISSING)
        raise UnusualRow


def _lookup(variable: Variable, kind: str) -> dict[Any, int]:
    """Give the code of each value that can be taken as it is, and that of a gap."""
    states = () if kind in UNITS else variable.states
    exact = [s for s in states if not (isinstance(s, int | float) and abs(s) >= EXACT_INTEGERS)]
    return {state: variable.code(state) for state in (*exact, None)}


def _number_reader(schema: Schema, name: str) -> Callable[[Any], float]:
    if schema.kinds.get(name) in UNITS:
        return partial(_time, schema.reading(name))
    return _share if schema.units.get(name) == SHARE else _number


def _number(cell: Any) -> float:
    is_number = type(cell) in (float, int, bool) or isinstance(cell, np.floating | np.bool_)
    if is_number or (isinstance(cell, np.integer) and not isinstance(cell, np.timedelta64)):
        with suppress(OverflowError):
            if not math.isinf(number := float(cell)):
                return number
    return _gap(cell)


def _share(cell: Any) -> float:
    return _gap(cell) if abs(number := _number(cell)) > MOST_SHARE else number


def _time(reading: Reading, cell: Any) -> float:
    if not _is_gap(cell) and not math.isnan(value := reading.cell(cell)):
        return value
    return _gap(cell)


def _gap(cell: Any) -> float:
    if not _is_gap(cell):
        raise UnusualRow
    return math.nan


def _is_gap(cell: Any) -> bool:
    return cell is None or pd.isna(cell) is True


def _getter(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """Give an ``itemgetter`` that returns a tuple however few the keys."""
    return itemgetter(*keys) if len(keys) > 1 else lambda row: tuple([row[key] for key in keys])
