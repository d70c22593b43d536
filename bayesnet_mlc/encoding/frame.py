"""One view of a user's rows, be they a frame of any library, an array or a sparse matrix."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, lru_cache
from itertools import cycle
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc import limits
from bayesnet_mlc._typing import Array, Codes, Floats, Matrix
from bayesnet_mlc.errors import BayesNetError, TooLargeError, check_choice, listing, option, warn
from bayesnet_mlc.network.ranges import COARSE, refuse_intervals, to_floats
from bayesnet_mlc.network.variable import MISSING, UNKNOWN, Variable, distinct_values
from bayesnet_mlc.values.reading import kind_of_type
from bayesnet_mlc.values.times import zone_name
from bayesnet_mlc.values.words import name_key

_EPOCH = pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
_KIND_OF_DTYPE = dict.fromkeys("iuf", "number") | {"b": "boolean", "M": "date", "m": "duration"}
_ANY_OBJECTS = np.dtypes.ObjectDType, pd.CategoricalDtype
_PLAIN_TYPES = {np.dtypes.Float64DType}, {np.dtypes.Int64DType}
_FEW_ROWS = 1000  # Copying these costs less than taking a DataFrame apart by column.
_warned: ContextVar[list[bool]] = ContextVar("warned")


class Frame:
    """Named columns over data that is never altered.

    Unnamed columns take ``names`` if given, and are otherwise called ``x0``, ``x1`` and so on.
    A mapping of single values is a frame of one row.

    Attributes
    ----------
    labels : Index or None
        The row labels. Only pandas objects have any.
    is_numbered : bool
        Whether the columns had integers as labels, which their names keep: 3 becomes ``x3``.
    is_case : bool
        Whether the frame was a mapping of single values, which need name only what is known.
    converted : dict
        Columns that a schema has put into its own units. They stand in for those of ``data``.
    schema : Schema or None
        The schema that has read these rows, so that it need not do so twice.
    omitted : tuple of str
        The columns that `without` took away.
    derived : dict
        The columns that were added as parts of dates, each with its source and its part.
    """

    def __init__(self, data: Any, names: Sequence[str] | None = None, prefix: str = "x") -> None:
        self.data, columns = _rows_and_columns(as_pandas(data))
        self._is_pandas = isinstance(self.data, pd.DataFrame)
        parts = data.values() if isinstance(data, dict) else [data]
        is_labelled = self._is_pandas and any(labels_of(part) is not None for part in parts)
        self.labels = self.data.index if is_labelled else None
        self.is_named = columns is not None and any(isinstance(label, str) for label in columns)
        if columns is None or (names is not None and not self.is_named):
            self.names = tuple(names or _default_names(prefix, self.data.shape[1]))
        else:
            self.names = _text_names(columns, prefix)
        self.is_numbered = columns is not None and not self.is_named and names is None
        self.is_case = isinstance(data, Mapping) and isinstance(self.data, np.ndarray)
        self.converted: dict[str, Array] = {}
        self.schema: Any = None
        self.derived: dict[str, tuple[str, str]] = {}
        self.omitted: tuple[str, ...] = ()
        self._kept: dict[tuple[str, str], Any] = {}  # Views of the same rows share this cache.
        if "c" in {dtype.kind for dtype in self._dtypes}:
            raise BayesNetError("Complex data not supported. Pass real and imaginary parts apart.")

    @classmethod
    def of(cls, data: Any, allow_texts: bool = True) -> "Frame":
        """Wrap ``data``, unless it is a frame already. A list or series of texts is one column."""
        if isinstance(data, cls):
            return data
        cells = as_pandas(data)
        is_flat = isinstance(cells, list) or getattr(cells, "ndim", 2) == 1
        if allow_texts and is_flat and any(isinstance(cell, str) for cell in cells):
            cells = cells.to_frame() if isinstance(cells, pd.Series) else as_array(cells)[:, None]
        return cls(cells)

    def __len__(self) -> int:
        return self.data.shape[0]

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    @property
    def index(self) -> pd.Index:
        """The row labels, or the positions if there are none."""
        return pd.RangeIndex(len(self)) if self.labels is None else self.labels

    @cached_property
    def is_sparse(self) -> bool:
        """Whether the data is a sparse matrix, or a DataFrame with sparse columns."""
        return sparse.issparse(self.data) or pd.SparseDtype in set(map(type, self._dtypes))

    @cached_property
    def types(self) -> dict[str, Any]:
        """The type of each column."""
        return dict(zip(self.names, cycle(self._dtypes)))

    @property
    def attrs(self) -> dict[str, Any]:
        """What `read_dataset` noted of the file from which the rows came."""
        return getattr(self.data, "attrs", {})

    @cached_property
    def kinds(self) -> dict[str, str]:
        """What each column holds, however it is stored. A mixture of kinds counts as text."""
        known = self.schema.kinds if self.schema else {}
        trained = {name: known[name] for name in self.converted if name in known}
        return {name: trained.get(name) or self.stored_kind(name) for name in self.names}

    @cached_property
    def coarse_columns(self) -> frozenset[str]:
        """The columns in which some cell is a range or a set."""
        if not self._is_pandas and self.data.dtype != object:
            return frozenset()
        if not self._is_pandas and len(self) == 1:
            cells = zip(self.names, self.data[0].tolist(), strict=True)
            return frozenset(name for name, cell in cells if isinstance(cell, COARSE))
        return frozenset(
            name
            for name, dtype in self.types.items()
            if isinstance(dtype, _ANY_OBJECTS) and _has_coarse(self._cells(name))
        )

    def stored_kind(self, name: str) -> str:
        """Give a column's kind before any schema has converted it."""
        if kind := _KIND_OF_DTYPE.get(self.types[name].kind):
            return kind
        if isinstance((cells := self._cells(name)).dtype, pd.StringDtype) and len(cells):
            return "text"
        cells = np.asarray(cells, object)
        found = set(map(kind_of_type, set(map(type, cells[~pd.isna(cells)]))))
        return "text" if len(found) > 1 else next(iter(found), "empty")

    def is_category(self, name: str) -> bool:
        """Say whether a column is text or a pandas category, which no learner takes as numbers."""
        return isinstance(self.types[name], pd.CategoricalDtype) or self.kinds[name] == "text"

    def zone(self, name: str) -> str | None:
        """Name the time zone of a column of dates, if it has one."""
        if self.schema and name in self.converted:
            return self.schema.zones.get(name)
        cells = pd.Series(self.stored(name), copy=False).dropna()
        if cells.dtype.kind != "M" and len({zone_name(cell) is None for cell in cells}) > 1:
            return "UTC"
        return zone_name(cells.iloc[0]) if len(cells) else None

    def with_columns(self, columns: Mapping[str, Any]) -> "Frame":
        """Replace or add columns."""
        if not columns:
            return self
        table = self._bare if self._is_pandas else pd.DataFrame(self.data, dtype=self.data.dtype)
        data = table.set_axis(list(self.names), axis=1)
        for name, values in columns.items():
            data[name] = values
        data.attrs = self.attrs
        return self.view(data=data, names=tuple(data.columns), _is_pandas=True)

    def rows(self, rows: slice | Array) -> "Frame":
        """Select rows by position."""
        data = self.data.iloc[rows] if self._is_pandas else self.data[rows]
        labels = None if self.labels is None else data.index
        converted = {name: values[rows] for name, values in self.converted.items()}
        return self.view(data=data, labels=labels, converted=converted)

    def without(self, names: Collection[str]) -> "Frame":
        """Leave columns out."""
        if not names:
            return self
        kept = {name: at for at, name in enumerate(self.names) if name not in names}
        data = (self.data.iloc if self._is_pandas else self.data)[:, list(kept.values())]
        return self.view(data=data, names=tuple(kept), omitted=(*names,), _kept=self._kept)

    def renamed(self, names: Sequence[str]) -> "Frame":
        """Name the columns by position."""
        return self.view(names=tuple(names))

    def respelt(self, names: Sequence[str]) -> "Frame":
        """Give a column the spelling in ``names`` if it is another spelling of one."""
        absent = {name_key(name): name for name in names if name not in self}
        exact = set(names)
        return self.renamed([n if n in exact else absent.pop(name_key(n), n) for n in self.names])

    def view(self, **changes: Any) -> "Frame":
        """Give a frame with some attributes replaced."""
        view, own = object.__new__(Frame), vars(self)
        if "data" in changes or "names" in changes:  # What is cached no longer holds.
            own = {name: own[name] for name in own if not hasattr(Frame, name)} | {"_kept": {}}
        view.__dict__ = own | changes
        return view

    def dtype(self, name: str) -> Any:
        """Give one column's type, without reading the column."""
        return self.types[name]

    def stored(self, name: str) -> Any:
        """Give one column as it is: a NumPy array, or a pandas one where NumPy has no such type."""
        position, matrix = self._positions[name], self._matrix
        if isinstance(matrix, np.ndarray):
            return matrix[:, position]
        if matrix is not None:
            return matrix[:, [position]].toarray().ravel()
        if (array := self._kept.get(("stored", name))) is None:
            array = self._kept["stored", name] = stored_array(self._bare[self._labels[position]])
        return array

    def column(self, name: str) -> Any:
        """Give one column as models read it. Dates become seconds since 1970, durations seconds."""
        if name in self.converted:
            return self.converted[name]
        array = self.stored(name)
        if (dtype := array.dtype).kind in "Mm":
            return as_seconds(pd.Series(array))
        return np.asarray(array) if isinstance(dtype, pd.SparseDtype) else array

    def factorized(self, name: str) -> tuple[Array, tuple[Any, ...]]:
        """Give a column's `distinct_values`. Those of text are kept, as a fit asks often."""
        if name in self.converted or self.types[name].kind != "O":
            return distinct_values(self.column(name), name)
        if (found := self._kept.get(("factorized", name))) is None:
            found = self._kept["factorized", name] = distinct_values(self.column(name), name)
        return found

    def floats(self, name: str) -> Floats:
        """Give one column as floats, with NaN where it is missing."""
        return to_floats(self.column(name), name)

    def numbers(self, names: Sequence[str]) -> Matrix:
        """Give columns as floats, NaN where missing: CSR if the data is sparse, else dense."""
        if self._is_pandas and self.is_sparse:
            return self._sparse_numbers(names)
        dtypes = set(map(self.dtype, names)) if self._is_pandas else {self.data.dtype}
        are_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
        if self.converted or not (are_plain and dtypes):
            return np.array([self.floats(name) for name in names]).reshape(len(names), len(self)).T
        block = self.data
        if names != self.names:
            positions = [self._positions[name] for name in names]
            block = (block.iloc if self._is_pandas else block)[:, positions]
        return block.to_numpy(float) if self._is_pandas else block.astype(float, copy=False)

    def codes(self, variables: Sequence[Variable], on_unknown: str = "raise") -> Codes:
        """Encode one column for each variable, as an array of variables × rows.

        A value that is no state is an error under ``"raise"``. Under ``"warn"`` it counts as
        unobserved, with one warning for the whole frame, and under ``"ignore"`` with none.
        """
        check_choice("on_unknown", on_unknown, ("warn", "raise", "ignore"))
        codes = np.empty((len(variables), len(self)), dtype=np.int16)
        is_one_row = len(self) == 1 and not self._is_pandas
        code = self.schema.code if self.schema else lambda variable, cell: variable.code(cell)
        for at, variable in enumerate(variables):
            if is_one_row:
                codes[at] = code(variable, self.column(variable.name)[0])
            elif variable.edges is None:
                codes[at] = variable.recode(*self.factorized(variable.name), code)
            else:
                codes[at] = variable.encode(self.column(variable.name))
        if codes.size and codes.min() == UNKNOWN:
            pairs = zip(variables, unknown := codes == UNKNOWN, strict=True)
            found = {v: self.column(v.name)[rows] for v, rows in pairs if rows.any()}
            _report_unknown(found, on_unknown)
            codes[unknown] = MISSING
        return codes

    def texts(self, names: Sequence[str]) -> list[list[str]]:
        """Give columns as strings, which are empty where a cell is missing."""
        columns = []
        for name in names:
            cells = np.asarray(self.column(name), dtype=object)
            columns.append(list(map(str, np.where(pd.isna(cells), "", cells))))
            if (longest := max(map(len, columns[-1]), default=0)) > limits.MAX_CELL_CHARACTERS:
                raise TooLargeError(
                    f"A cell of {name!r} has {longest:,} characters, and the limit is "
                    f"{limits.MAX_CELL_CHARACTERS:,} (limits.MAX_CELL_CHARACTERS). Cut it short."
                )
        return columns

    def require(self, names: Sequence[str]) -> None:
        """Refuse a frame that lacks any of these columns."""
        if names != self.names and (absent := [name for name in names if name not in self]):
            raise BayesNetError(
                f"The model needs the feature columns {listing(absent)}, which are not among "
                f"[{listing(self.names)}]. Add them, with NaN where a value is not known."
            )

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _labels(self) -> list[Any]:
        return self.data.columns.tolist()

    @cached_property
    def _dtypes(self) -> list[Any]:
        """The type of each column, or the one type of a matrix, however wide that is."""
        return self._bare.dtypes.tolist() if self._is_pandas else [self.data.dtype]

    @cached_property
    def _bare(self) -> pd.DataFrame:
        """The DataFrame without its ``attrs``, which pandas would copy for every column."""
        return pd.DataFrame(self.data, copy=False) if self.attrs else self.data

    @cached_property
    def _matrix(self) -> Any:
        """The data as one matrix, or None if its columns must be taken one by one."""
        if not self._is_pandas:
            return self.data.tocsc() if self.is_sparse else self.data
        is_plain = set(map(type, self._dtypes)) in _PLAIN_TYPES and len(self) <= _FEW_ROWS
        return self.data.to_numpy() if is_plain else None

    def _cells(self, name: str) -> Any:
        """Give a column or, which is quicker to look through, its categories."""
        dtype = self.types[name]
        return dtype.categories if isinstance(dtype, pd.CategoricalDtype) else self.column(name)

    def _sparse_numbers(self, names: Sequence[str]) -> Matrix:
        rows: list[Array] = [np.empty(0, dtype=np.int32)]
        values = [np.empty(0)]
        for name in names:
            if isinstance(dtype := self.types[name], pd.SparseDtype) and dtype.fill_value == 0:
                rows.append((stored := self.stored(name)).sp_index.indices)
                values.append(to_floats(stored.sp_values, name))
            else:
                rows.append(np.flatnonzero(dense := self.floats(name)))
                values.append(dense[rows[-1]])
        parts = np.concatenate(values), np.concatenate(rows), np.cumsum(list(map(len, rows)))
        return sparse.csc_array(parts, shape=(len(self), len(names))).tocsr()


def as_pandas(data: Any) -> Any:
    """Convert a frame or series of another library, such as polars or Arrow, by name and type.

    Anything else is returned as it is.
    """
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | dict | list):
        return data
    is_record_batch = hasattr(data, "__arrow_c_array__") and hasattr(data, "schema")
    found: Any = nw.from_arrow(data, backend="pyarrow") if is_record_batch else data
    found = nw.from_native(found, pass_through=True, allow_series=True)
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if isinstance(found, nw.DataFrame):
        return pd.DataFrame({series.name: _as_series(series) for series in found.iter_columns()})
    return _as_series(found).rename(found.name or None) if isinstance(found, nw.Series) else data


def as_array(data: Any) -> Array:
    """Convert to an array without turning the numbers in mixed rows into text."""
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(float if data.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(data)
    except ValueError:
        raise BayesNetError("The rows differ in length. Fill the gaps with NaN.") from None
    return np.asarray(data, dtype=object) if array.dtype.kind in "US" else array


def as_seconds(series: pd.Series) -> Floats:
    """Give dates as seconds since 1970, or durations as seconds. No time zone means UTC."""
    arrow = isinstance(series.dtype, pd.ArrowDtype)
    if series.dtype.kind == "M":
        series = pd.to_datetime(series.astype(object) if arrow else series, utc=True) - _EPOCH
    elif arrow:
        series = pd.to_timedelta(series.astype(object))
    return series.dt.total_seconds().to_numpy(dtype=np.float64)


def stored_array(series: pd.Series) -> Any:
    """Give a series' values without a copy: in NumPy's type if it has one, and else in pandas'."""
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def labels_of(data: Any) -> pd.Index | None:
    """Give the row labels of a pandas object or a `Frame`. Other containers have none."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.index
    return data.labels if isinstance(data, Frame) else None


@contextmanager
def one_warning() -> Iterator[None]:
    """Warn of unseen categories at most once, however many blocks or members meet them."""
    token = _warned.set(_warned.get([]))
    try:
        yield
    finally:
        _warned.reset(token)


def _report_unknown(found: Mapping[Variable, Any], on_unknown: str) -> None:
    places = []
    for variable, cells in found.items():
        if not isinstance(variable.states[0], pd.Interval):
            refuse_intervals(cells, variable.name)
        values = listing({repr(cell): cell for cell in cells.tolist()}.values(), most=5)
        if on_unknown == "raise":
            valid = f"Valid states: {variable.describe_states()}."
            raise BayesNetError(f"Unknown state {values} of {variable.name!r}. {valid}")
        places.append(f"{values} in {variable.name!r}")
    if on_unknown == "ignore" or (warned := _warned.get([])):
        return
    warned.append(True)
    more = f" and more in {len(places) - 5} other columns" if len(places) > 5 else ""
    what = "Values that are no numbers, or far beyond those in training,"
    if any(variable.edges is None for variable in found):
        what = "Categories unseen in training"
    warn(
        f"{what} count as unobserved: {'; '.join(places[:5])}{more}. "
        f"Set {option('on_unknown', 'raise')} to refuse them."
    )


def _has_coarse(cells: Any) -> bool:
    is_mixed = pd.api.types.infer_dtype(cells).startswith("mixed")  # A quick pass, in C.
    return is_mixed and any(issubclass(cls, COARSE) for cls in set(map(type, cells)))


def _as_series(series: Any) -> pd.Series:
    """Convert a narwhals series. Its own ``to_pandas`` would need pyarrow, and round integers."""
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        order = series.cat.get_categories().to_list() if nw.is_ordered_categorical(series) else None
        return pd.Series(pd.Categorical(series.to_list(), order))
    if dtype.is_integer() and series.null_count():
        return pd.Series(pd.array(series.to_list(), dtype=str(dtype)))
    converted = pd.Series(series.to_list() if dtype.is_nested() else series.to_numpy())
    if zone := getattr(dtype, "time_zone", None):
        return pd.to_datetime(converted, utc=True).dt.tz_convert(zone)
    return converted


def _rows_and_columns(data: Any) -> tuple[Any, list[Any] | None]:
    """Give a DataFrame, an array or a sparse matrix, and the labels of its columns."""
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = pd.DataFrame(data)
    if isinstance(data, Mapping) and not sparse.issparse(data):
        columns = [value for value in data.values() if not isinstance(value, Hashable | set)]
        if not columns:
            return np.fromiter(data.values(), object, len(data)).reshape(1, -1), list(data)
        try:  # pandas would take a set for a column, and it is one cell of each row.
            sets = {name: [v] * len(columns[0]) for name, v in data.items() if isinstance(v, Set)}
            data = pd.DataFrame({**data, **sets})
        except (TypeError, ValueError):
            problem = "A dict must hold one value for each name, or columns of the same length."
            raise BayesNetError(problem) from None
    if isinstance(data, pd.DataFrame):
        return data, data.columns.tolist()
    rows = data if sparse.issparse(data) else as_array(data)
    if rows.ndim != 2:
        raise BayesNetError(
            f"Expected a 2D table of rows × columns, got a {rows.ndim}D array of shape "
            f"{rows.shape}. Reshape your data: X.reshape(-1, 1) for one feature, "
            "X.reshape(1, -1) or X.iloc[[i]] for one row."
        )
    return sparse.csr_array(rows) if sparse.issparse(rows) else rows, getattr(data, "columns", None)


@lru_cache(maxsize=8)
def _default_names(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{position}" for position in range(count))


def _text_names(columns: list[Any], prefix: str) -> tuple[str, ...]:
    names = tuple(f"{prefix}{label}" if isinstance(label, int) else str(label) for label in columns)
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise BayesNetError(f"Duplicate column names: {listing(repeated)}. Rename or drop them.")
    return names
