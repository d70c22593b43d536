"""Open a file of any format, settle its columns' types, and give its rows as DataFrames."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_string_dtype

from bayesnet_mlc._file_kinds import TABLE, ending_of, kind_by_start, mismatch
from bayesnet_mlc._files import check_file, open_bytes
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.datasets.cells import Block, Cells, as_cell
from bayesnet_mlc.datasets.column_types import ColumnType
from bayesnet_mlc.datasets.file_errors import check_dense_size, notify
from bayesnet_mlc.datasets.grid import Grid
from bayesnet_mlc.datasets.parsers import records
from bayesnet_mlc.datasets.parsers.delimited import DelimitedFile, NotPlainError
from bayesnet_mlc.datasets.parsers.labelled_lines import SIZES, read_fasttext, read_libsvm
from bayesnet_mlc.datasets.table_options import TableOptions, find_columns
from bayesnet_mlc.encoding.frame import stored_array
from bayesnet_mlc.errors import FileFormatError, option
from bayesnet_mlc.values.words import MISSING, name_key

_START_BYTES = 2**16  # Room for the comments that come before an ARFF file's @relation.
_STARTS = {
    "markup": rb"(?i)\s*<(\?xml|!doctype|html|table)\b",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    "arff": rb"(?i)(?:\s|%[^\r\n]*+)*+@relation\b",
    "json": rb'\s*+(?:\[\s*+)?(?:\{\}[\s,]*+)*+\{\s*+"[^"]*+"\s*+:',
    "fasttext": rb"\s*+(?:[^\n]*?\s)??__label__\S",
    "libsvm": rb"(?:#[^\n]*+\n|%b)*+(?:[-+\d.,]*+\s++)*?(?:qid:\d+ )?" % SIZES.encode()
    + rb"(?:\d+:[-+\d.eE]++[ \t]*+)++[\r\n#]",
}
_ENDINGS = {"arff": "arff", "jsonl": "json", "ndjson": "json"}
_ENDINGS |= dict.fromkeys(("svm", "libsvm", "svmlight"), "libsvm")
_TEXT_ENDINGS = ("", "csv", "tsv", "tab", "txt", "dat", "data")
_REMEDY = "Save its table as ARFF, CSV, TSV, xlsx, Parquet or JSON Lines."


class TableFile:
    """A file whose columns have been surveyed.

    ``targets`` are given if the table is to be learnt from, and an empty list stands for the last
    column. With ``keep``, the rows are wanted in `parts`, beside those columns as they were
    written. A CSV, TSV or Parquet file is then read a second time, rather than held in memory.
    """

    def __init__(
        self,
        path: FilePath,
        options: TableOptions,
        targets: Collection[str] | None = None,
        keep: Collection[str] | None = None,
    ) -> None:
        self.path, self.relation, self._form = path, "", _format_of(path, options)
        self._options = replace(options, for_learning=targets is not None)
        self._targets, self._keep = targets, keep or ()
        self._blocks: Callable[[], Iterable[Block]] = list
        self._found: dict[str, Any] = {}
        self._units: dict[str, str] = {}
        self._are_loose: dict[str, bool] = {}
        """For each column of a format with types, whether its cells need a survey."""
        self._whole: pd.DataFrame | None = None
        """The table of a format whose columns need no survey, and may be very many."""
        self._is_streamed = keep is not None and self._form in ("delimited", "parquet")
        if not self._is_streamed and not os.path.isdir(path):
            check_file(path)
        if self._form in ("delimited", "workbook"):
            self._survey_grid()
        elif self._form in ("fasttext", "libsvm"):
            frame = (read_libsvm if self._form == "libsvm" else read_fasttext)(path, options)
            self._whole = frame.drop(columns=find_columns(options.drop, frame, "drop", path))
        else:
            self._survey(self._typed_blocks)

    def frame(self) -> pd.DataFrame:
        """Return all the rows. Its ``attrs`` say how they were read, which a model keeps."""
        return self._convert(list(self._blocks())) if self._whole is None else self._whole

    def parts(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield at least one block of rows, each as its values and as its kept columns."""
        if self._whole is not None:
            yield self._whole, self._whole[find_columns(self._keep, self._whole, "keep", self.path)]
            return
        block = None
        for block in self._blocks():
            cells = {name: block[place] for name, place in self._kept.items()}
            kept = {n: c.as_written() if isinstance(c, Cells) else c for n, c in cells.items()}
            yield self._convert([block]), pd.DataFrame(kept, pd.RangeIndex(len(block[0])))
        if block is None:
            yield self._convert([]), pd.DataFrame(columns=list(self._kept))

    def _survey_grid(self) -> None:
        """Survey a text file or a sheet. If that fails, the file's name may give the cause."""
        path, is_text = self.path, self._form == "delimited"
        try:
            grid = self._survey_delimited() if is_text else self._survey_sheet()
        except FileFormatError as error:
            if problem := mismatch(path, TABLE, _REMEDY):
                raise FileFormatError(problem) from error
            if not is_text or (ending := ending_of(path)) in _TEXT_ENDINGS:
                raise
            raise FileFormatError(
                f"{error} The file was taken for CSV, whatever its ending, '.{ending}', may mean. "
                f"Is it in another format? {_REMEDY}"
            ) from error
        for notice in grid.notices:
            notify(f"{path}: {notice}")
        self._units = grid.units | self._units
        if self._options.names or not grid.has_header:
            self._found["names"] = grid.names

    def _survey_sheet(self) -> Grid:
        from bayesnet_mlc.datasets.parsers.workbook import workbook_rows

        grid = Grid(workbook_rows(self.path, self._options), self._options, self.path)
        self._choose_columns(grid.names)
        self._survey(grid.blocks)
        return grid

    def _survey_delimited(self) -> Grid:
        file = DelimitedFile(self.path, self._options)
        grid, marks = file.grid(), (file.decimal_before, file.usual_decimal)
        if grid.width == 1 and (problem := mismatch(self.path, TABLE, _REMEDY)):
            raise FileFormatError(problem)  # Any text at all could pass for one column.
        self._found["separator"] = file.separator
        decimal, floats = file.float_columns(grid)
        self._choose_columns(grid.names, floats)
        numbers = {c.name for c in self._columns.values() if c.role in ("feature", "any", "number")}
        if bulk := numbers.intersection(floats).difference(self._kept):
            blocks = partial(file.bulk_blocks, grid, bulk, decimal, self._is_streamed)
            with suppress(NotPlainError):
                self._survey(blocks, *marks, decimal)
                return grid
            self._choose_columns(grid.names, floats)
        self._survey(grid.blocks, *marks)
        if self._is_streamed:
            self._blocks = lambda: file.grid().blocks()
        return grid

    def _typed_frames(self) -> Iterator[pd.DataFrame]:
        """Read ARFF, JSON or Parquet. Lists and objects that are several features are spread."""
        options, known = self._options, self._options.precedent.kinds
        if self._form == "arff":
            from bayesnet_mlc.datasets.parsers.arff import read_arff

            frame, self.relation = read_arff(self.path, options)
            yield frame
            return
        frames = records.read_parquet(self.path, self._is_streamed)
        for frame in [records.read_json(self.path, options)] if self._form == "json" else frames:
            if known:
                names = {name.rpartition(mark)[0] for name in known for mark in "._"} - {*known}
            else:
                targets = () if self._targets is None else self._targets or frame.columns[-1:]
                whole = set(map(name_key, (*targets, *options.text_columns, *options.drop)))
                names = {name for name in frame if name_key(name) not in whole}
            yield records.unnested(frame, names, as_before=bool(known))

    def _typed_blocks(self) -> Iterator[Block]:
        """Give strings and mixed values as cells, to be surveyed. ARFF declares even those."""
        for frame in self._typed_frames():
            if not self._are_loose:
                self._choose_columns(list(frame))
                for name, dtype in frame.dtypes.items():
                    self._are_loose[name] = self._form != "arff" and is_string_dtype(dtype)
            elif odd := [n for n in frame if n not in self._are_loose and frame[n].notna().any()]:
                raise FileFormatError(
                    f"{self.path} has lists of different lengths, so {odd[0]!r} fits no column. "
                    f"Name theirs in {option('text_columns')} or {option('drop')}."
                )
            columns = frame.reindex(columns=list(self._are_loose)).items()
            yield [
                self._as_cells(place, series) if self._are_loose[name] else stored_array(series)
                for place, (name, series) in enumerate(columns)
            ]

    def _as_cells(self, place: int, series: pd.Series) -> Cells:
        values, decimal = series.to_numpy(object, na_value=None), self._options.decimal or "."
        cells = np.array([as_cell(value, decimal) for value in values], dtype=object)
        if column := self._columns.get(place):
            # JSON often has numbers in quotes. Only a leading zero shows that they are codes.
            is_text = infer_dtype(values) == "string" and (
                self._form == "parquet" or any(re.match(r"0\d", text) for text in cells)
            )
            column.may_hold_numbers &= not is_text or column.role in ("number", "date")
            column.has_nulls = True
        return Cells.pack(cells, series.index.to_numpy())

    def _choose_columns(self, names: list[str], floats: Collection[str] = ()) -> None:
        """Start a survey of each column that is not dropped, by its place in a block."""
        options, precedent, path = self._options, self._options.precedent, self.path
        dropped = set(find_columns(options.drop, names, "drop", path))
        self._kept = {n: names.index(n) for n in find_columns(self._keep, names, "keep", path)}
        if not (used := {name: at for at, name in enumerate(names) if name not in dropped}):
            raise FileFormatError(f"Every column of {path} is dropped. Keep at least one.")
        features = precedent.features_among(used)
        usual_role = "verbatim" if features else "any" if self._targets is None else "feature"
        roles = dict.fromkeys(used, usual_role) | {n: precedent.role(features[n]) for n in features}
        if self._targets is not None:
            targets = find_columns(self._targets, used, "targets", path) or list(used)[-1:]
            roles |= dict.fromkeys(targets, "target")
        verbatim = find_columns(options.text_columns, names, "text_columns", path)
        roles |= dict.fromkeys(verbatim, "verbatim")
        self._columns = {
            at: ColumnType(name, roles[name], options, path, features.get(name, ""), name in floats)
            for name, at in used.items()
        }

    def _survey(
        self,
        blocks: Callable[[], Iterable[Block]],
        before: str | None = None,
        usual: str | None = ".",
        bulk: str = "",
    ) -> None:
        """Settle every column's type.

        Where no cell shows the decimal mark, it is that used ``before``, else the format's
        ``usual`` one. ``bulk`` is the mark under which some columns were parsed already.
        """
        held, n_rows, remedy = list[Block](), 0, "Read it in chunks with iter_table."
        for block in blocks():
            for place, column in self._columns.items():
                column.add(block[place])
            if not self._is_streamed:
                held.append(block)
                n_rows += len(block[0])
                if self._form != "arff":  # Its columns may be sparse.
                    check_dense_size(n_rows, len(block), self.path, remedy)
        self._blocks = blocks if self._is_streamed else lambda: held
        numbers = {c: marks for c in self._columns.values() if (marks := c.decimal_marks)}
        shown = {marks[0] for marks in numbers.values() if len(marks) == 1} | set(bulk)
        in_doubt = any(marks[1:] and "number" in c.survey.doubts for c, marks in numbers.items())
        if bulk and (in_doubt or len(shown) > 1):
            raise NotPlainError
        decimal = next(iter(shown)) if len(shown) == 1 else None if shown else before
        for column in self._columns.values():
            column.settle(decimal, None if shown else usual)
        self._found["decimal"] = decimal
        self._units = {c.name: unit for c in numbers if c.reading and (unit := c.survey.unit)}

    def _convert(self, blocks: list[Block]) -> pd.DataFrame:
        options, types = self._options, self._columns.values()
        columns = {c.name: c.convert([b[at] for b in blocks]) for at, c in self._columns.items()}
        frame = pd.DataFrame(columns)
        if options.sparse:
            dense = {n: t for n, t in frame.dtypes.items() if isinstance(t, np.dtype)}
            sparse = {n: pd.SparseDtype(t, 0) for n, t in dense.items() if t.kind in "if"}
            frame = frame.astype(sparse) if sparse else frame
        orders = {column.read_options.get("day_first") for column in types} - {None}
        known = self._found | {  # What a later file of the same kind may not show by itself.
            "day_first": orders.pop() if len(orders) == 1 else options.day_first,
            "missing": None if options.missing == MISSING else list(options.missing),
            "tick_boxes": [column.name for column in types if column.kind == "ticks"] or None,
            "sparse": bool(options.sparse) or None,
            "bags": options.bags,
            "sheet": options.sheet,
        }
        attrs = {
            "units": {name: unit for name, unit in self._units.items() if name in columns},
            "read_options": {name: value for name, value in known.items() if value is not None},
            "has_nulls": self._form in ("parquet", "json"),
        }
        frame.attrs = {name: value for name, value in attrs.items() if value}
        return frame


def _format_of(path: FilePath, options: TableOptions) -> str:
    """Tell a file's format from its first bytes and its name, or say what else it is."""
    if os.path.isdir(path):
        return "parquet"
    with open_bytes(path) as stream:
        start = stream.read(_START_BYTES).removeprefix(BOM_UTF8) + b"\n"
    form = next((form for form, mark in _STARTS.items() if re.match(mark, start)), None)
    if form == "markup" or kind_by_start(path) not in (None, TABLE):
        markup = f"{path} is an XML or HTML document. {_REMEDY}"
        raise FileFormatError(mismatch(path, TABLE, _REMEDY) or markup)
    is_table = options.separator or options.names or "separator" in options.precedent.options
    if form and not (is_table and form in ("fasttext", "libsvm")):
        return form
    if (ending := ending_of(path)) == "json" and start.lstrip()[:1] in b"[{":
        return "json"
    if options.precedent.options.get("format") == "fasttext" and ending in ("", "txt"):
        return "fasttext"  # New texts need no labels.
    return _ENDINGS.get(ending, "delimited")
