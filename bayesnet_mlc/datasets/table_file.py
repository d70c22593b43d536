"""Open a file of any format, settle its columns' types, and give its rows as DataFrames."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._file_kinds import TABLE, ending_of, kind_by_start, mismatch
from bayesnet_mlc._files import check_file, open_bytes
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.datasets.cells import Block, Cells, as_cell
from bayesnet_mlc.datasets.column_types import ColumnType
from bayesnet_mlc.datasets.file_errors import notify
from bayesnet_mlc.datasets.grid import Grid
from bayesnet_mlc.datasets.parsers.arff import read_arff
from bayesnet_mlc.datasets.parsers.delimited import DelimitedFile, NotPlainError
from bayesnet_mlc.datasets.parsers.labelled_lines import SIZES, read_fasttext, read_libsvm
from bayesnet_mlc.datasets.parsers.records import read_json, read_parquet, unnested
from bayesnet_mlc.datasets.parsers.workbook import workbook_rows
from bayesnet_mlc.datasets.table_options import TableOptions, check_dense_size, find_columns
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

    Parameters
    ----------
    targets : list of str, optional
        Given if the table is to be learnt from. An empty list stands for the last column.
    keep : list of str
        Columns that ``parts`` also gives as they were written.
    streamed : bool
        Read a CSV, TSV or Parquet file a second time, rather than hold it in memory.
    """

    def __init__(
        self,
        path: FilePath,
        options: TableOptions,
        *,
        targets: Collection[str] | None = None,
        keep: Collection[str] = (),
        streamed: bool = False,
    ) -> None:
        self.path, self.relation = path, ""
        options = replace(options, for_learning=targets is not None)
        self._options, self._targets, self._keep = options, targets, keep
        self._columns: dict[int, ColumnType] = {}
        """By their place in a block. Dropped columns are not among them."""
        self._blocks: Callable[[], Iterable[Block]] = list
        self._found: dict[str, Any] = {}
        self._units: dict[str, str] = {}
        self._whole: pd.DataFrame | None = None
        """The table of a format whose columns need no survey, and may be very many."""
        self._form = form = _format_of(path, options)
        self._is_streamed = streamed and form in ("delimited", "parquet")
        if not self._is_streamed and not os.path.isdir(path):
            check_file(path)
        if form == "delimited":
            with _minding_ending(path, "CSV"):
                self._survey_delimited(DelimitedFile(path, options))
        elif form == "workbook":
            with _minding_ending(path):
                grid = Grid(workbook_rows(path, options), options, path)
            self._choose_columns(grid.names)
            self._survey(grid.blocks(), None, ".")
            self._note_layout(grid)
        elif form == "arff":
            frame, self.relation = read_arff(path, options)
            self._survey_frames(lambda: [frame])
        elif form == "json":
            self._survey_frames(lambda: [read_json(path, options)])
        elif form == "parquet":
            self._survey_frames(lambda: read_parquet(path, self._is_streamed))
        else:
            frame = (read_libsvm if form == "libsvm" else read_fasttext)(path, options)
            self._whole = frame.drop(columns=find_columns(options.drop, frame, "drop", path))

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

    def _survey_delimited(self, file: DelimitedFile) -> None:
        grid = file.grid()
        if grid.width == 1 and (problem := mismatch(self.path, TABLE, _REMEDY)):
            raise FileFormatError(problem)  # Any text at all could pass for one column.
        decimal, floats = file.float_columns(grid)
        self._choose_columns(grid.names, floats)
        takes_numbers = ("feature", "any", "number")
        bulk = {c.name for c in self._columns.values() if c.role in takes_numbers}
        bulk = bulk.intersection(floats).difference(self._kept)
        self._found["separator"] = file.separator
        self._blocks = lambda: file.bulk_blocks(grid, bulk, decimal, self._is_streamed)
        with suppress(NotPlainError):
            if bulk:
                self._survey(self._blocks(), file.decimal_before, file.usual_decimal, decimal)
                return self._note_layout(grid)
        self._choose_columns(grid.names, floats)
        self._blocks = lambda: file.grid().blocks()
        self._survey(grid.blocks(), file.decimal_before, file.usual_decimal)
        return self._note_layout(grid)

    def _unnested(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Spread out the lists and objects that are several features, rather than tags."""
        options, known = self._options, self._options.precedent.kinds
        if known:
            stems = {name.rpartition(mark)[0] for name in known for mark in "._"}
            return unnested(frame, stems.difference(known), as_before=True)
        targets = () if self._targets is None else self._targets or frame.columns[-1:]
        whole = set(map(name_key, (*targets, *options.text_columns, *options.drop)))
        return unnested(
            frame, {name for name in frame if name_key(name) not in whole}, as_before=False
        )

    def _survey_frames(self, read: Callable[[], Iterable[pd.DataFrame]]) -> None:
        """Survey the columns of strings and of mixed values. ARFF declares even those."""
        loose: dict[str, bool] = {}

        def blocks() -> Iterator[Block]:
            for frame in read() if self._form == "arff" else map(self._unnested, read()):
                if not loose:
                    self._choose_columns(list(frame))
                    for name, dtype in frame.dtypes.items():
                        loose[name] = self._form != "arff" and pd.api.types.is_string_dtype(dtype)
                elif odd := [n for n in frame if n not in loose and frame[n].notna().any()]:
                    raise FileFormatError(
                        f"{self.path} has lists of different lengths, so {odd[0]!r} fits no "
                        f"column. Name theirs in {option('text_columns')} or {option('drop')}."
                    )
                columns = frame.reindex(columns=list(loose)).items()
                yield [
                    self._as_cells(place, series) if loose[name] else stored_array(series)
                    for place, (name, series) in enumerate(columns)
                ]

        self._blocks = blocks
        self._survey(blocks(), None, ".")

    def _as_cells(self, place: int, series: pd.Series) -> Cells:
        values, decimal = series.to_numpy(object, na_value=None), self._options.decimal or "."
        cells = np.array([as_cell(value, decimal) for value in values], dtype=object)
        if column := self._columns.get(place):
            # JSON often has numbers in quotes. Only a leading zero shows that they are codes.
            is_text = pd.api.types.infer_dtype(values) == "string" and (
                self._form == "parquet" or any(re.match(r"0\d", text) for text in cells)
            )
            column.may_hold_numbers &= not is_text or column.role in ("number", "date")
            column.has_nulls = True
        return Cells.pack(cells, series.index.to_numpy())

    def _choose_columns(self, names: list[str], floats: Collection[str] = ()) -> None:
        """Start a survey of each column, with what is known of it beforehand."""
        options, precedent = self._options, self._options.precedent
        dropped = set(find_columns(options.drop, names, "drop", self.path))
        kept = find_columns(self._keep, names, "keep", self.path)
        self._kept = {name: names.index(name) for name in kept}
        used = [name for name in names if name not in dropped]
        if not used:
            raise FileFormatError(f"Every column of {self.path} is dropped. Keep at least one.")
        features = precedent.features_among(used)
        usual_role = "verbatim" if features else "any" if self._targets is None else "feature"
        roles = {name: precedent.role(feature) for name, feature in features.items()}
        if self._targets is not None:
            targets = find_columns(self._targets, used, "targets", self.path) or used[-1:]
            roles |= dict.fromkeys(targets, "target")
        verbatim = find_columns(options.text_columns, names, "text_columns", self.path)
        roles |= dict.fromkeys(verbatim, "verbatim")
        self._columns, measures = {}, set(floats)
        for place, name in enumerate(names):
            if name not in dropped:
                role, feature = roles.get(name, usual_role), features.get(name, "")
                self._columns[place] = ColumnType(name, role, options, self.path, feature)
                self._columns[place].starts_with_floats = name in measures

    def _survey(
        self, blocks: Iterable[Block], before: str | None, usual: str | None, bulk: str = ""
    ) -> None:
        """Settle every column's type.

        Where no cell shows the decimal mark, it is that used ``before``, else the format's
        ``usual`` one. ``bulk`` is the mark under which some columns were parsed already.
        """
        held, n_rows = [], 0
        for block in blocks:
            for place, column in self._columns.items():
                column.add(block[place])
            if not self._is_streamed:
                held.append(block)
                n_rows += len(block[0])
                if any(isinstance(cells, Cells) for cells in block) or bulk:
                    check_dense_size(
                        n_rows, len(block), self.path, "Read it in chunks with iter_table."
                    )
        numbers = [
            (column, [tally.reading.style or "" for tally in column.fitting])
            for column in self._columns.values()
            if column.fitting and column.fitting[0].reading.kind == "number"
        ]
        shown = {marks[0] for _, marks in numbers if len(marks) == 1}
        if bulk:
            in_doubt = any(marks[1:] and "number" in c.survey.doubts for c, marks in numbers)
            if in_doubt or len(shown := shown | {bulk}) > 1:
                raise NotPlainError
        decimal = next(iter(shown)) if len(shown) == 1 else None if shown else before
        for column in self._columns.values():
            column.settle(decimal, None if shown else usual)
        self._found["decimal"] = decimal
        self._units = {c.name: u for c, _ in numbers if c.reading and (u := c.survey.unit)}
        if not self._is_streamed:
            self._blocks = lambda: held

    def _note_layout(self, grid: Grid) -> None:
        for notice in grid.notices:
            notify(f"{self.path}: {notice}")
        self._units = grid.units | self._units
        if self._options.names or not grid.has_header:
            self._found["names"] = grid.names

    def _convert(self, blocks: list[Block]) -> pd.DataFrame:
        columns = {c.name: c.convert([b[p] for b in blocks]) for p, c in self._columns.items()}
        frame = pd.DataFrame(columns)
        if self._options.sparse:
            dense = {n: t for n, t in frame.dtypes.items() if isinstance(t, np.dtype)}
            sparse = {n: pd.SparseDtype(t, 0) for n, t in dense.items() if t.kind in "if"}
            frame = frame.astype(sparse) if sparse else frame
        if self._units:
            frame.attrs["units"] = {n: unit for n, unit in self._units.items() if n in columns}
        if read_options := self._read_options():
            frame.attrs["read_options"] = read_options
        if self._form in ("parquet", "json"):
            frame.attrs["has_nulls"] = True
        return frame

    def _read_options(self) -> dict[str, Any]:
        """Give what a later file of the same kind may not show by itself."""
        options, columns = self._options, self._columns.values()
        orders = {c.read_options.get("day_first") for c in columns} - {None}
        known = self._found | {
            "day_first": orders.pop() if len(orders) == 1 else options.day_first,
            "missing": None if options.missing == MISSING else list(options.missing),
            "tick_boxes": [c.name for c in columns if c.kind == "ticks"] or None,
            "sparse": bool(options.sparse) or None,
            "bags": options.bags,
            "sheet": options.sheet,
        }
        return {name: value for name, value in known.items() if value is not None}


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
    ending = ending_of(path)
    if ending == "json" and start.lstrip()[:1] in b"[{":
        return "json"
    if options.precedent.options.get("format") == "fasttext" and ending in ("", "txt"):
        return "fasttext"  # New texts need no labels.
    return _ENDINGS.get(ending, "delimited")


@contextmanager
def _minding_ending(path: FilePath, taken_for: str = "") -> Iterator[None]:
    """Where a file cannot be read and its name promises another format, give that as the cause."""
    try:
        yield
    except FileFormatError as error:
        if problem := mismatch(path, TABLE, _REMEDY):
            raise FileFormatError(problem) from error
        if taken_for and (ending := ending_of(path)) not in _TEXT_ENDINGS:
            raise FileFormatError(
                f"{error} The file was taken for {taken_for}, whatever its ending, '.{ending}', "
                f"may mean. Is it in another format? {_REMEDY}"
            ) from error
        raise
