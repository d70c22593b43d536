"""The saved form of containers, of the values that states can take, and of pandas' tables."""

import datetime as dt
import math
from collections.abc import Callable
from decimal import Decimal
from operator import methodcaller
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._lazy import nx
from bayesnet_mlc.exchange.record import Record, function_record, typed_record
from bayesnet_mlc.learning.arcs import hidden_nodes

_Time: TypeAlias = dt.date | dt.time | dt.timedelta | pd.Period
Scalar: TypeAlias = int | float | str | bytes | Decimal | pd.Interval | _Time | None

_PANDAS_TYPES = {"str", "string", "category", "boolean", "Int64", "Float64"}
_MERSENNE_WORDS = 624  # The length of a RandomState's key.
_ISO = methodcaller("isoformat")


def _object_array(shape: list[int], items: list[Any]) -> np.ndarray:
    if math.prod(shape) != len(items):
        raise ValueError("an array's shape does not fit its items")
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _csr(
    shape: tuple[int, int], data: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, indptr), shape=shape)
    # SciPy's compiled code trusts the positions, and its own check skips an empty matrix.
    matrix.check_format(full_check=True)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise ValueError("a sparse matrix's rows are out of order")
    return matrix


def _index(levels: list[tuple[np.ndarray, str | None]], names: list[Any]) -> pd.Index:
    arrays = [_column(*level) for level in levels]
    if len(arrays) > 1:
        return pd.MultiIndex.from_arrays(arrays, names=names)
    return pd.Index(arrays[0], dtype=arrays[0].dtype, name=names[0], tupleize_cols=False)


def _series(values: tuple[np.ndarray, str | None], index: pd.Index, name: Any) -> pd.Series:
    return _column(*values).set_axis(index).rename(name)


def _frame(
    values: list[tuple[np.ndarray, str | None]], index: pd.Index, columns: pd.Index
) -> pd.DataFrame:
    by_position = {at: _column(*column).set_axis(index) for at, column in enumerate(values)}
    return pd.DataFrame(by_position, index).set_axis(columns, axis=1)


def _column(values: np.ndarray, dtype: str | None) -> pd.Series:
    if dtype is not None and dtype not in _PANDAS_TYPES:
        raise ValueError(f"{dtype!r} is no column type")
    return pd.Series(values, dtype=dtype or values.dtype)


def _column_fields(column: pd.Series | pd.Index) -> tuple[np.ndarray, str | None]:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy(), None
    name = column.dtype.name
    return column.to_numpy(dtype=object, na_value=None), name if name in _PANDAS_TYPES else None


def _index_fields(index: pd.Index) -> tuple[Any, ...]:
    levels = [_column_fields(index.get_level_values(at)) for at in range(index.nlevels)]
    return levels, list(index.names)


def _frame_fields(frame: pd.DataFrame) -> tuple[Any, ...]:
    return [_column_fields(column) for _, column in frame.items()], frame.index, frame.columns


def _graph(nodes: list[Any], arcs: list[tuple[Any, Any]], hidden: tuple[Any, ...]) -> "nx.DiGraph":
    graph = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_nodes_from(hidden, kind="hidden")
    graph.add_edges_from(arcs)
    return graph


def _graph_fields(graph: "nx.DiGraph") -> tuple[Any, ...]:
    return list(graph), list(graph.edges()), hidden_nodes(graph)


def _random_state(
    key: np.ndarray, position: int, has_gauss: int, gauss: float
) -> np.random.RandomState:
    if not 0 <= position <= _MERSENNE_WORDS:
        raise ValueError("a random state's position is out of range")
    state = np.random.RandomState(0)
    state.set_state(("MT19937", key, position, has_gauss, gauss))
    return state


def _text_record(
    cls: type, field: str, read: Callable[[str], Any], write: Callable[[Any], str] = str
) -> Record:
    return typed_record(cls, {field: str}, read, lambda value: [write(value)])


def _items_record(cls: type, kind: Any, items: Callable[[Any], list[Any]]) -> Record:
    return typed_record(cls, {"items": kind}, cls, lambda value: [items(value)])


# A value takes the first record of which it is an instance, so subclasses come first.
VALUE_RECORDS: dict[str, Record] = {
    "tuple": _items_record(tuple, list, list),
    "float": _text_record(float, "text", float),
    "dict": _items_record(dict, list[list], lambda mapping: list(map(list, mapping.items()))),
    "set": _items_record(set, list, lambda items: sorted(items, key=repr)),
    "range": typed_record(range, {"start": int, "stop": int, "step": int}, range),
    "bytes": _text_record(bytes, "hex", bytes.fromhex, bytes.hex),
    "decimal": _text_record(Decimal, "text", Decimal),
    "timestamp": _text_record(pd.Timestamp, "iso", pd.Timestamp, _ISO),
    "datetime": _text_record(dt.datetime, "iso", dt.datetime.fromisoformat, _ISO),
    "date": _text_record(dt.date, "iso", dt.date.fromisoformat, _ISO),
    "time": _text_record(dt.time, "iso", dt.time.fromisoformat, _ISO),
    "duration": typed_record(pd.Timedelta, {"value": int}),
    "timedelta": typed_record(dt.timedelta, {"days": int, "seconds": int, "microseconds": int}),
    "period": typed_record(
        pd.Period, {"ordinal": int, "freqstr": str}, lambda at, by: pd.Period(ordinal=at, freq=by)
    ),
    "interval": typed_record(pd.Interval, {"left": Any, "right": Any, "closed": str}),
    "objects": function_record(np.ndarray, _object_array, lambda a: (list(a.shape), list(a.flat))),
    "csr": function_record(sparse.csr_array, _csr),
    "index": function_record(pd.Index, _index, _index_fields),
    "series": function_record(pd.Series, _series, lambda s: (_column_fields(s), s.index, s.name)),
    "frame": function_record(pd.DataFrame, _frame, _frame_fields),
    "random_state": function_record(
        np.random.RandomState, _random_state, lambda state: state.get_state()[1:]
    ),
}
LATE_VALUE_RECORDS = {"graph": lambda: function_record(nx.DiGraph, _graph, _graph_fields)}
"""Records that are made only when needed, because their classes are slow to import."""
