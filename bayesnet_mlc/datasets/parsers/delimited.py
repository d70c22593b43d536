"""The cells of a CSV or TSV file.

Python's csv module reads any file, and says on which line a fault lies. Where the first rows show
columns of plain floats, pandas' C parser reads the file many times faster. It gives up at the
first thing that the two might read differently.
"""

import csv
import gzip
import io
import os
import re
import warnings
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc import limits
from bayesnet_mlc._files import open_bytes, read_blocks, read_lines
from bayesnet_mlc._typing import Array, FilePath, Floats
from bayesnet_mlc.datasets.cells import Block
from bayesnet_mlc.datasets.file_errors import oversized_cell
from bayesnet_mlc.datasets.grid import HEAD_ROWS, LEAST_HEAD_ROWS, TOTALS, Grid, Row
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.errors import FileFormatError, listing, option
from bayesnet_mlc.values.numbers import CERTAIN_DECIMAL, EXACT_INTEGERS

_SEPARATORS = "\t;,|"
_SAMPLE_CHARACTERS = 2**13  # Enough to find the separator, given a few lines at least.
# A bulk block fits the processor's cache, unless pandas' fixed cost for each column would show.
_BULK_CHARACTERS = 2**22, 2**25
_BULK_CHARACTERS_A_COLUMN = 2**15
_MOST_RAW_BYTES = 2**28  # A larger file is read in blocks, so that it is never held twice over.
_WIDE = 50  # columns of numbers for each of text
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?\W*', re.IGNORECASE)
_WEKA_QUOTED = r"'((?:[^'\\\n]|\\.)*+)'"
_WEKA_FIELD = rf""" *+(?:{_WEKA_QUOTED}|[^\s,'"]*+) *+"""
_WEKA_LINE = re.compile(rf"{_WEKA_FIELD}(?:,{_WEKA_FIELD})*+\n?")
# A cell between tabs that starts with a quote. Its group is set if it is quoted as in CSV.
_TAB_CELL = r'(?<![^\t])"(?:((?:[^"]|"")*+(?:" *+(?![^\t\n])%s))|[^\t\n]*+)'
_GUARDED_FORMULA = re.compile(r"''*(?:[\t\n]|\s*[-+=@])")
# Before 3.1, pandas may be wrong in a float's last digit unless asked. Since then, asking warns.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


class NotPlainError(Exception):
    """The file has something that only the csv module's slower reading deals with."""


class DelimitedFile:
    """A file of separated values, with its separator found if it is not given."""

    def __init__(self, path: FilePath, options: TableOptions) -> None:
        self.path, self._options = path, options
        before = options.precedent.options
        self._encoding = options.encoding or "utf-8"
        first = max((options.header_row or 0) - 1, 0)
        lines = read_lines(path, self._encoding)
        head = list(islice(lines, first + LEAST_HEAD_ROWS))
        if sum(map(len, head[first:])) < _SAMPLE_CHARACTERS:
            head += islice(lines, HEAD_ROWS - LEAST_HEAD_ROWS)
        hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
        self._n_hints = int(bool(hint))
        head = head[max(first, self._n_hints) :]
        # Weka quotes every value that has a space, and never with double quotes.
        telling = (line for line in head if " " in line or '"' in line or "'" in line)
        self._is_wekas = all(map(_WEKA_LINE.fullmatch, telling))
        self.separator = options.separator or (hint[1] if hint else self._find_separator(head))
        # Where a semicolon separates the fields, a point may well separate thousands.
        self.usual_decimal = None if self.separator == ";" else "."
        self.decimal_before = before.get("decimal")
        is_resaved = self.separator != before.get("separator")
        if is_resaved and self.decimal_before not in (None, self.usual_decimal):
            # Another program may have saved this file, so neither mark can be assumed.
            self.decimal_before = self.usual_decimal = None

    def grid(self) -> Grid:
        """Start to read the file from its top."""
        lines = islice(read_lines(self.path, self._encoding, returns=True), self._n_hints, None)
        rows = self._split(chain(["\n"] * self._n_hints, lines), self.separator)
        return Grid(rows, self._options, self.path)

    def float_columns(self, grid: Grid) -> tuple[str, Collection[str]]:
        """Return the decimal mark that the first rows show, and the columns of plain floats.

        Whole numbers may be codes, so they count only where a model knows them as numbers.
        """
        precedent = self._options.precedent
        features = precedent.features_among(grid.names) if grid.head else {}
        known = {name for name, own in features.items() if precedent.role(own) == "number"}
        rows = [cells for _, cells in grid.head if len(cells) == grid.width]
        texts = list(map("\n".join, zip(*rows, strict=True))) or [""] * grid.width
        gaps = "|".join(map(re.escape, self._options.missing))
        for mark in self._options.decimal or ".,":
            # A leading zero, as in 038.1, may be part of a code.
            cell = rf"(?:[-+]?+(?:0|[1-9]\d*+)(?:[{mark}]\d++)?+(?:[eE][-+]?\d++)?+|{gaps}|)"
            column = re.compile(rf"(?>{cell}\n)*+", re.ASCII)
            floats = {
                name: texts[place]
                for name, place in zip(grid.names, grid.places, strict=True)
                if (mark in texts[place] or name in known) and column.fullmatch(texts[place] + "\n")
            }
            is_shown = any(map(CERTAIN_DECIMAL[mark].search, floats.values()))
            assumed = self._options.decimal or self.decimal_before or self.usual_decimal
            if floats and (is_shown or mark == assumed):
                return mark, floats
        return ".", []

    def bulk_blocks(
        self, grid: Grid, floats: Collection[str], decimal: str, streamed: bool
    ) -> Iterator[Block]:
        """Yield what ``grid.blocks`` would, but with the columns in ``floats`` as numbers."""
        if self.separator in (" ", decimal) or not self.separator.isascii() or grid.empty_lines:
            raise NotPlainError
        numeric = [p for p, name in zip(grid.places, grid.names, strict=True) if name in floats]
        parse = partial(self._parse_bulk, width=grid.width, numeric=numeric, decimal=decimal)
        line = grid.head[0][0]
        if not streamed and (data := self._raw_rows(line - 1)):
            # Given the path, pandas can read with several threads.
            parts: Iterable[tuple[list[Array], int]] = [parse(data, n_above=line - 1)]
        else:
            size = int(np.clip(grid.width * _BULK_CHARACTERS_A_COLUMN, *_BULK_CHARACTERS))
            texts = read_blocks(self.path, self._encoding, size)
            *above, first = next(texts).split("\n", line - 1)
            if len(above) < line - 1:
                raise NotPlainError
            parts = (parse(text.encode()) for text in chain([first], texts))
        for columns, n_lines in parts:
            if columns:
                yield grid.pack(columns, np.arange(line, line + len(columns[0])))
            line += n_lines

    def _raw_rows(self, n_above: int) -> bytes | None:
        """Give the file's bytes below some lines, if `read_blocks` would not alter its rows."""
        is_utf8 = self._encoding.lower() in ("utf-8", "utf-8-sig")
        if not is_utf8 or (size := os.path.getsize(self.path)) > _MOST_RAW_BYTES:
            return None
        with open_bytes(self.path) as stream:
            if isinstance(stream, gzip.GzipFile):
                return None
            above = b"".join(islice(stream, n_above))
            data = stream.read(size - len(above))  # Without a size, it is copied twice.
        has_lone_return = any(b"\r" in x and _LONE_RETURN.search(x) for x in (above, data))
        has_mark = BOM_UTF8[:1] in data and BOM_UTF8 in data
        return None if has_lone_return or has_mark or b"\0" in data else data

    def _parse_bulk(
        self, data: bytes, width: int, numeric: list[int], decimal: str, n_above: int | None = None
    ) -> tuple[list[Array], int]:
        """Give the columns of some lines, unless all are empty, and the number of line ends.

        With ``n_above``, ``data`` is all that the file holds below so many lines.
        """
        others, sep = sorted(set(range(width)).difference(numeric)), self.separator
        n_ends, end = _count(data, "\n"), len(data)
        while end and data[end - 1] in b"\r\n":
            end -= 1
        if not end:
            return [], n_ends
        n_rows = n_ends + 1 - data.count(b"\n", end)
        if b'"' in data:
            n_closing = sum(data.count(f'"{after}'.encode()) for after in (sep, "\n", "\r"))
            if _count(data, '"') != 2 * (n_closing + data.endswith(b'"')):
                raise NotPlainError  # A quote does not simply enclose a cell.
        if b"'" in data and (self._is_wekas or re.search(rb"'\s*[-+=@\t\r]", data)):
            raise NotPlainError
        # Each word costs pandas time for each column, so it gets only those that may occur.
        starts = set(filter(data.__contains__, {w.encode()[:1] for w in self._options.missing}))
        gaps = ["", *(word for word in self._options.missing if word.encode()[:1] in starts)]
        # A dtype costs it time for each column, and a converter for each text cell.
        is_wide = width > _WIDE * (1 + len(others))
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    io.BytesIO(data) if n_above is None else os.path.realpath(self.path),
                    sep=sep,
                    decimal=decimal,
                    header=0 if n_above == 1 else None,  # which is quicker than skipping it
                    names=range(width),
                    skiprows=None if n_above == 1 else n_above,
                    compression=None,
                    skipinitialspace=b" " in data,
                    dtype=None if is_wide else dict.fromkeys(others, object) or None,
                    converters=dict.fromkeys(others, str) if is_wide else None,
                    keep_default_na=False,
                    na_values=dict.fromkeys(numeric, gaps),
                    low_memory=n_above is not None,
                    **_EXACT,
                )
        except (ValueError, OverflowError):
            raise NotPlainError from None
        if frame.shape != (n_rows, width) or not isinstance(frame.index, pd.RangeIndex):
            raise NotPlainError
        texts = {place: frame.pop(place).to_numpy(object) for place in others}
        are_numbers = all(dtype.kind in "if" for dtype in frame.dtypes.tolist())
        if not (are_numbers and _is_plain(numbers := frame.to_numpy(float).T, texts.values())):
            raise NotPlainError
        by_place = texts | dict(zip(numeric, numbers, strict=True))
        columns = [by_place[place] for place in range(width)]
        # pandas pads a short row in silence, which leaves the last column empty.
        if (columns[-1] == "" if width - 1 in texts else np.isnan(columns[-1])).any():
            n_inside = sum("".join(column).count(sep) for column in texts.values())
            if _count(data, sep) - n_inside != n_rows * (width - 1):
                raise NotPlainError
        return columns, n_ends

    def _split(self, lines: Iterable[str], separator: str) -> Iterator[Row]:
        def as_meant() -> Iterator[str]:
            for at, (line, following) in enumerate(pairwise(chain(lines, [""])), start=1):
                # Any other line lies within a quoted cell.
                yield self._requoted(line, following, separator, width) if at == number else line

        # The csv module has one limit for the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
        reader = csv.reader(as_meant(), delimiter=separator, skipinitialspace=True, strict=True)
        number, width = 1, 0
        try:
            for cells in reader:
                if "'" in "".join(cells):  # An apostrophe keeps a spreadsheet from running a text.
                    cells = [cell[bool(_GUARDED_FORMULA.match(cell)) :] for cell in cells]
                yield number, cells
                number, width = reader.line_num + 1, len(cells) or width
        except csv.Error as error:
            if "field limit" in str(error):
                raise oversized_cell(self.path, number) from None
            raise FileFormatError(
                f"{self.path}, line {number}: cannot split the row at {separator!r} ({error}). "
                "Close each quoted value, and double any quote inside it; or name the separator "
                f"with {option('separator')}."
            ) from None

    def _requoted(self, line: str, following: str, separator: str, width: int) -> str:
        """Rewrite a row's first line so that the csv module reads it as its writer meant it."""
        if line.endswith("\r"):
            return self._requoted(line[:-1] + "\n", following, separator, width)[:-1] + "\r"
        if separator == " " or not line.strip(" \n"):
            return line.strip() + "\n"
        if "'" in line and self._is_wekas and separator == "," and _WEKA_LINE.fullmatch(line):
            return re.sub(_WEKA_QUOTED + " *", lambda cell: _quoted(_unescaped(cell[1])), line)
        if '"' not in line:
            return line
        if separator == "\t":  # Many programs quote nothing between tabs.
            is_whole = line.count("\t") == (following or line).count("\t") == width - 1
            cell = _TAB_CELL % ("" if is_whole else r"|\Z")  # or else it goes on in the next line
            line = re.sub(cell, lambda found: found[0] if found[1] else _quoted(found[0]), line)
        if '" ' in line and line.count('"') % 2 == 0:
            return re.sub(rf'("(?:[^"]|"")*+")(?: ++(?={re.escape(separator)}|$))?', r"\1", line)
        return line

    def _find_separator(self, head: list[str]) -> str:
        """Choose the separator that puts the most lines into rows of one width."""
        before = self._options.precedent.options.get("separator", ",")
        text = "".join(head)
        candidates = [s for s in dict.fromkeys(_SEPARATORS + before.strip(" ")) if s in text]
        scores = {separator: self._count_even_lines(head, separator) for separator in candidates}
        best = [separator for separator, n in scores.items() if n == max(scores.values()) > 0]
        if not best:
            n_lines = sum(1 for line in head if line.strip())
            return " " if n_lines > 1 and self._count_even_lines(head, " ") == n_lines else ","
        if len(best) == 1 or best[0] == "\t":
            return best[0]
        if self._options.precedent.options.get("separator") in best:
            return before
        problem = f"{self.path} splits evenly at each of {listing(best)}."
        raise FileFormatError(f"{problem} Say which with {option('separator')}.")

    def _count_even_lines(self, head: list[str], separator: str) -> int:
        widths = []
        with suppress(FileFormatError):  # The wrong separator, or the head ends inside a quote.
            for _, cells in self._split(head, separator):
                if text := "".join(cells).strip():
                    widths += [len(cells)] * (1 + text.count("\n"))
        counts = Counter(width for width in widths if width > 1)
        width, n_even = max(counts.items(), key=lambda item: item[1], default=(1, 0))
        is_table = n_even and (widths[0] > 1 or 2 * n_even > len(widths) - widths.index(width))
        return n_even if is_table else 0


def _count(data: bytes, character: str) -> int:
    """Count a character several times as fast as ``bytes.count``, in blocks that fit a cache."""
    codes, step = np.frombuffer(data, np.uint8), 2**18
    blocks = (codes[start : start + step] for start in range(0, len(codes), step))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _is_plain(numbers: Floats, texts: Collection[Array]) -> bool:
    """Rule out long integers among the floats, blank rows and a last row of totals."""
    if max(np.fmax.reduce(numbers, None), -np.fmin.reduce(numbers, None)) >= EXACT_INTEGERS:
        return False
    rows = np.flatnonzero(np.isnan(numbers[0]))
    rows = rows[np.isnan(numbers[:, rows]).all(axis=0)]
    if not all("".join(column[row] for column in texts).strip() for row in rows):
        return False
    return not any(TOTALS.fullmatch(column[-1].strip()) for column in texts)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _unescaped(text: str) -> str:
    escapes = {"n": "\n", "r": "\n", "t": "\t"}
    return re.sub(r"""\\([nrt\\'"%])""", lambda found: escapes.get(found[1], found[1]), text)
