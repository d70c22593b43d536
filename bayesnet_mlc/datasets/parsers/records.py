"""Parquet and JSON Lines, whose values carry their own types."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._files import check_size, open_bytes, read_text
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.datasets.file_errors import check_dense_size, excerpt, line_error
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.errors import BayesNetError, FileFormatError

_ROW_NUMBERS = re.compile("__index_level_|__null_dask_index__")
_BATCH_ROWS = 2**16
_LEAST_KEY_USES = 3


def import_pyarrow() -> Any:
    """Return pyarrow with its Parquet module, or say how to install it."""
    try:
        import pyarrow.dataset
        import pyarrow.parquet
    except ImportError:
        raise BayesNetError("Parquet needs pyarrow: pip install 'bayesnet-mlc[parquet]'.") from None
    return pyarrow


def read_parquet(path: FilePath, in_batches: bool) -> Iterator[pd.DataFrame]:
    """Yield the rows of a file or of a folder of parts, without pandas' own row numbers."""
    pyarrow = import_pyarrow()
    try:
        with nullcontext() if os.path.isdir(path) else open_bytes(path) as stream:
            if stream is None:
                source = _parts(pyarrow, path)
            else:
                parquet = pyarrow.dataset.ParquetFileFormat()
                part = parquet.make_fragment(pyarrow.PythonFile(stream, "r"))
                source = pyarrow.dataset.FileSystemDataset([part], part.physical_schema, parquet)
            if len(set(source.schema.names)) < len(source.schema):
                raise FileFormatError(f"{path} has two columns of one name. Rename one of them.")
            names = [name for name in source.schema.names if not _ROW_NUMBERS.match(name)]
            if in_batches and source.count_rows() > _BATCH_ROWS:
                tables = source.to_batches(names, batch_size=_BATCH_ROWS, fragment_readahead=1)
                # Whole numbers with a null anywhere are objects in every batch.
                field, types = pyarrow.dataset.field, {f.name: str(f.type) for f in source.schema}
                wholes = [name for name in names if re.match("u?int|bool", types[name])]
                loose = [n for n in wholes if source.count_rows(filter=field(n).is_null())]
            else:
                groups = [group for part in source.get_fragments() for group in part.row_groups]
                check_size(sum(group.total_byte_size for group in groups), path)
                check_dense_size(source.count_rows(), len(names), path, "Read it with iter_table.")
                tables, loose = [source.to_table(names)], []
            start = 0
            for table in tables:
                frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                frame.index = pd.RangeIndex(start + 1, (start := start + len(frame)) + 1)
                yield frame.astype(dict.fromkeys(loose, object)) if loose else frame
    except (pyarrow.ArrowException, OSError) as error:
        raise FileFormatError(
            f"{path} is a damaged or cut-off Parquet file, or a folder of other files than Parquet "
            f"parts with the same columns ({error}). Copy or write it again, or name one file."
        ) from error


def _parts(pyarrow: Any, folder: FilePath) -> Any:
    """Open a folder's parts as one table, with part 2 before part 10."""
    found = pyarrow.dataset.dataset(os.fspath(folder), partitioning="hive")
    if not found.files:
        raise FileFormatError(f"{folder} is a folder with no Parquet parts. Name a file.")
    files = sorted(found.files, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
    schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
    base = os.fspath(folder)
    return pyarrow.dataset.dataset(files, schema, partitioning="hive", partition_base_dir=base)


def unnested(frame: pd.DataFrame, names: Collection[str], as_before: bool) -> pd.DataFrame:
    """Give a column to each key of an object, and to each place in equally long lists of numbers.

    Only the columns in ``names`` are looked at. Unless a model had them ``as_before``, objects are
    left whole if some key is a rarity, since it is then a value and not a column's name.
    """
    parts = []
    for name, column in frame.items():
        is_wanted = name in names and column.dtype == object
        inner = _inner_columns(name, column.dropna(), as_before) if is_wanted else None
        fits = inner is not None and inner.size and frame.columns.intersection(inner.columns).empty
        parts.append(inner.reindex(frame.index) if inner is not None and fits else column)
    return pd.concat(parts, axis=1) if any(part.ndim == 2 for part in parts) else frame


def _inner_columns(name: str, cells: pd.Series, any_keys: bool) -> pd.DataFrame | None:
    if all(isinstance(cell, dict) for cell in cells):
        uses = Counter(key for cell in cells for key in cell).values()
        if not any_keys and min(uses, default=0) < min(_LEAST_KEY_USES, len(cells) / 2):
            return None
        return pd.DataFrame(cells.tolist(), cells.index, dtype=object).add_prefix(f"{name}.")
    with suppress(ValueError, TypeError, OverflowError):  # They are no even lists of numbers.
        if np.ndim(cells.iloc[0]) == 1 and not any(isinstance(n, str) for n in cells.iloc[0]):
            names = [f"{name}_{at + 1}" for at in range(len(cells.iloc[0]))]
            return pd.DataFrame(np.array(cells.tolist(), dtype=float), cells.index, names)
    return None


def read_json(path: FilePath, options: TableOptions) -> pd.DataFrame:
    """Return a row for each object, indexed by its line, or by its place in one JSON array."""
    records = dict(_records(read_text(path, options.encoding), path))
    for number, record in records.items():
        if not isinstance(record, dict):
            wanted = 'an object such as {"age": 34}'
            raise line_error(path, number, f"a row must be {wanted}, not {excerpt(str(record))}.")
    names = dict.fromkeys(name for record in records.values() for name in record)
    if not names:
        raise FileFormatError(f"{path} is empty: it holds no table.")
    check_dense_size(len(records), len(names), path, "Give its rows the same keys.")
    first, *others = records.values()
    if not others and all(isinstance(value, dict | list) for value in first.values()):
        raise FileFormatError(
            f"{path} is one JSON object of {excerpt(', '.join(names))}, not a table. Save it with "
            "an object for each row, as JSON Lines or as an array."
        )
    return pd.DataFrame(list(records.values()), list(records), list(names), dtype=object)


def _records(text: str, source: FilePath) -> Iterator[tuple[int, Any]]:
    is_array = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_array else text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause, offset = getattr(error, "msg", error), getattr(error, "lineno", 1) - 1
            problem = f"this is not JSON ({cause}). Write each row as one object on one line."
            raise line_error(source, number + offset, problem) from None
        yield from enumerate(value, start=1) if is_array else [(number, value)]
