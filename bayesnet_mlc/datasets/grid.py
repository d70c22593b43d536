"""Find the table in a grid of text cells: below any title, above any totals."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice, pairwise

import numpy as np

from bayesnet_mlc._typing import Array, FilePath
from bayesnet_mlc.datasets.cells import Block, Cells
from bayesnet_mlc.datasets.file_errors import check_dense_size, excerpt, line_error
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.errors import FileFormatError, listing, option
from bayesnet_mlc.values.numbers import is_number, to_number
from bayesnet_mlc.values.words import MISSING, name_key, tidy, to_truth

HEAD_ROWS = 200
"""Rows from which the layout is judged: more than any title takes, and quick to look at."""

LEAST_HEAD_ROWS = 20
"""Those of a very wide file, in which each row says much and takes long."""

Row = tuple[int, list[str]]
"""A line number and that line's cells."""

_HEAD_CELLS = 2**13  # Looked at in a millisecond or two.
_BLOCK_CELLS = 2**19  # As Python strings, a block takes some 30 MB.
_LEAST_BLOCK_ROWS = 500  # With fewer, the fixed cost for each column would dominate.
_BLANK = frozenset({"", *MISSING})
_NO_UNIT = frozenset({"", "-", "–", "[-]", "(-)"})
TOTALS = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totaal|totale)\s*:?")


class Grid:
    """The rows of a text file or a sheet, as column names and blocks of cells.

    A row whose cells are all empty keeps its place above other rows, unless ``options`` are for
    rows to learn from. For a model, it is a case even at the end. A blank line is no row, except
    between those of a model's only column.
    """

    def __init__(self, rows: Iterator[Row], options: TableOptions, source: FilePath) -> None:
        self.source = source
        self.empty_lines = deque[int]()
        self.notices: dict[str, None] = {}
        """What was set aside, each thing once."""
        self.units: dict[str, str] = {}
        first = options.header_row or 0
        self._are_cases = bool(options.precedent.kinds)
        rows = self._filled((row for row in rows if row[0] >= first), options.for_learning)
        head = list(islice(rows, LEAST_HEAD_ROWS))
        if not head:
            where = f" from line {first} ({option('header_row')}) on" if first else ""
            raise FileFormatError(f"{source} is empty{where}: it holds no table.")
        n_rows = min(HEAD_ROWS, _HEAD_CELLS // len(head[-1][1]))
        head += islice(rows, max(n_rows - len(head), 0))
        header, n_above = self._find_names(head, options)
        self.has_header = n_above > 0
        self.header_line = head[max(n_above - 1, 0)][0]
        self.width = len(header)
        self.places = [place for place, name in enumerate(header) if name]
        self.names = [header[place] for place in self.places]
        if repeated := listing(name for name, count in Counter(self.names).items() if count > 1):
            raise FileFormatError(
                f"{source}, line {self.header_line}: more than one column is called {repeated}. "
                f"Rename them, or pass {option('header_row')} if the names are on another line."
            )
        self.head = self._without_units(head[n_above:], header, options) if n_above else head
        """The first rows of values."""
        above = head[len(head) - len(self.head) - 1][0] if n_above else 0
        self.empty_lines = deque(number for number in self.empty_lines if number > above)
        may_repeat = n_above and len(self.names) > 1
        self._rows = self._body(chain(self.head, rows), head[n_above - 1][1] if may_repeat else [])

    def blocks(self) -> Iterator[Block]:
        """Yield the rows of values in blocks. This can be done once."""
        size = max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // self.width)
        while rows := list(islice(self._rows, size)):
            check_dense_size(len(rows), self.width, self.source, "Remove its empty columns.")
            fitted = (row[1] if len(row[1]) == self.width else self._fit(*row) for row in rows)
            cells = np.fromiter(chain.from_iterable(fitted), object).reshape(len(rows), self.width)
            yield self.pack(list(cells.T), np.array([number for number, _ in rows]))

    def pack(self, columns: list[Array], line_numbers: Array) -> Block:
        """Make a block of the columns that have names. Those of numbers stay as they are."""
        for place in sorted(set(range(self.width)).difference(self.places)):
            if "".join(columns[place]).strip():
                notice = f"column {place + 1} has no name on line {self.header_line}"
                self._note(f"{notice}, and was left out.")
        named = (columns[place] for place in self.places)
        return [Cells.pack(c, line_numbers) if c.dtype == object else c for c in named]

    def _note(self, notice: str) -> None:
        self.notices[notice] = None

    def _find_names(self, head: list[Row], options: TableOptions) -> tuple[list[str], int]:
        """Return the columns' names, and how many rows of the head come before the values."""
        width = max(len(cells) for _, cells in head)
        if options.names:
            if len(options.names) != len(cells := head[0][1]):
                counts = f"{len(cells)} values, but {option('names')} gives {len(options.names)}"
                problem = f"the row has {counts} names. Give one for each column."
                raise line_error(self.source, head[0][0], problem)
            is_named = list(map(name_key, cells)) == list(map(name_key, options.names))
            return list(options.names), int(is_named or bool(options.header_row))
        if options.header_row == 0:
            return _names_as_before(width, options) or [f"x{k}" for k in range(width)], 0
        place = 0 if options.header_row else _line_of_features(head, options)
        if place is None:
            if names := _names_as_before(width, options):
                return names, 0
            place = self._guess_header(head)
        if place:
            notice = f"line {head[place][0]} was taken for the column names, and the text above"
            self._note(f"{notice} left out. Pass {option('header_row')} to choose the line.")
        return list(map(tidy, head[place][1])), place + 1

    def _guess_header(self, head: list[Row]) -> int:
        place = _count_titles(head)
        number, cells = head[place]
        if _looks_like_data(cells, [row for _, row in head[place + 1 :] if row != cells]):
            raise FileFormatError(
                f"{self.source}, line {number}: {listing(cells, 5)} look like values, not column "
                f"names. Pass {option('header_row', 0)} or {option('names')} if the file has no "
                f"names, or {option('header_row', number)} if these are the names."
            )
        return place

    def _without_units(
        self, rows: list[Row], header: list[str], options: TableOptions
    ) -> list[Row]:
        """Leave out a first row that has no numbers, but words above the columns of numbers."""
        if len(rows) < 2 or any(map(is_number, rows[0][1])):
            return rows
        precedent, gaps = options.precedent, _BLANK.union(options.missing)
        texts = {name_key(name) for name, kind in precedent.kinds.items() if kind == "text"}
        texts.update(map(name_key, options.text_columns))
        n_units = n_others = n_dashes = 0
        for place, (name, cell) in enumerate(zip(header, map(tidy, rows[0][1]), strict=False)):
            if cell in gaps:
                continue
            below = _column([cells for _, cells in rows[1:]], place) - gaps
            if cell in below or to_truth(cell) is not None or cell[0] in "<>≤≥":
                return rows
            is_unit = bool(below) and all(map(is_number, below)) and name_key(name) not in texts
            if cell in _NO_UNIT:
                n_dashes += is_unit
            else:
                n_units, n_others = n_units + is_unit, n_others + (not is_unit)
        # One word above numbers may be a slip in a row of values, if that row has others too.
        if (n_others and n_units < 2) or not (n_units or n_dashes):
            return rows
        self._note(f"line {rows[0][0]} was left out as a row of units.")
        units = zip(header, map(tidy, rows[0][1]), strict=False)
        self.units = {name: unit for name, unit in units if name and unit not in _NO_UNIT}
        return rows[1:]

    def _filled(self, rows: Iterator[Row], forget_empty: bool) -> Iterator[Row]:
        width, blank_lines = 0, list[int]()
        for number, cells in rows:
            if "".join(cells).strip():
                width = max(width, len(cells))
                if blank_lines and width == 1 and self._are_cases:
                    self.empty_lines = deque(sorted([*self.empty_lines, *blank_lines]))
                blank_lines.clear()
                yield number, cells
            elif not forget_empty:
                (self.empty_lines if cells else blank_lines).append(number)

    def _body(self, rows: Iterator[Row], header: list[str]) -> Iterator[Row]:
        """Put the empty rows back. Leave out totals, and the headers of joined exports."""
        for row, following in pairwise(chain(rows, [None])):
            assert row is not None
            if row[1] == header and not any(map(is_number, header)):
                self._note("rows that repeat the column names were left out.")
            elif following is None and _are_totals(row, self.head):
                self._note(f"line {row[0]} was left out as a row of totals.")
                return
            else:
                yield from self._empty_rows(row[0]) if self.empty_lines else ()
                yield row
        yield from self._empty_rows(math.inf) if self._are_cases else ()

    def _empty_rows(self, above: float) -> Iterator[Row]:
        while self.empty_lines and self.empty_lines[0] < above:
            self._note("a row of empty cells was kept, with every value missing.")
            yield self.empty_lines.popleft(), [""] * self.width

    def _fit(self, number: int, cells: list[str]) -> list[str]:
        """Pad or cut a row to the header's width, where that cannot misplace a value."""
        if "".join(cells[self.width :]).strip() or len(cells) <= self.places[-1]:
            raise FileFormatError(
                f"{self.source}, line {number}: the row that starts {excerpt(cells[0])} has "
                f"{len(cells)} values, but line {self.header_line} has {self.width}. Complete or "
                "remove the row, and quote any value that holds the separator; or pass "
                f"{option('separator')} or {option('header_row')}."
            )
        return cells[: self.width] + [""] * (self.width - len(cells))


def _line_of_features(head: list[Row], options: TableOptions) -> int | None:
    """Return the place of the first row that names most of a model's features."""
    precedent = options.precedent
    for place, (_, cells) in enumerate(head if precedent.kinds else ()):
        if 2 * len(precedent.features_among(cells)) > len(precedent.kinds):
            is_title = len(precedent.kinds) == 1 and place < _count_titles(head)
            return None if is_title else place
    return None


def _names_as_before(width: int, options: TableOptions) -> list[str]:
    """Name the columns as in a training file that had no header, with or without its targets."""
    before = options.precedent.options
    names, targets = before.get("names", []), before.get("targets", [])
    layouts = names, [name for name in names if name not in targets], list(options.precedent.kinds)
    return next((list(layout) for layout in layouts if names and len(layout) == width), [])


def _column(rows: list[list[str]], place: int) -> set[str]:
    return {row[place].strip() for row in rows if place < len(row)}


def _count_titles(head: list[Row]) -> int:
    """Count the rows at the top that are too thinly filled to be the column names."""
    length = Counter(len(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    if len(first := head[0][1]) >= max(length, 2) and all(map(str.strip, first)):
        return 0  # The usual case, in which the other rows need no look.
    filled = [sum(1 for cell in cells if cell.strip()) for _, cells in head]
    # One row may have a note beside the table.
    within = sorted(n for n, (_, cells) in zip(filled, head, strict=True) if len(cells) <= length)
    width = min(within[-2:])
    for place, ((number, cells), (next_number, _)) in enumerate(pairwise(head)):
        # In a sheet whose last columns are empty, the names may be the only full row.
        full = max(width, filled[place + 1]) if filled[place] == 1 else width
        follows_row_labels = not cells[0].strip() and filled[place] == full - 1
        is_thin = filled[place] < full and filled[place] <= max(2, full / 2)
        stands_apart = cells[0].startswith("#") or next_number > number + 1
        if not ((is_thin and not follows_row_labels) or (stands_apart and len(cells) < length)):
            return place
    return len(head) - 1


def _looks_like_data(names: list[str], rows: list[list[str]]) -> bool:
    """Say whether supposed names are numbers above numbers, or recur in their own columns."""
    numbers, recur = [], []
    for place, name in enumerate(map(str.strip, names)):
        column = _column(rows, place) - _BLANK
        if name in _BLANK or not column:
            continue
        if not all(map(is_number, column)):
            recur.append(name in column)
        elif is_number(name):
            numbers.append(to_number(name, "."))
        else:
            return False
    if not numbers:
        return len(recur) > 1 and 2 * sum(recur) > len(recur)
    # Evenly rising numbers are names: years, or the positions that pandas writes.
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    return not (len(numbers) > 2 and len(steps) == 1 and steps.pop() >= 1)


def _are_totals(last: Row, head: list[Row]) -> bool:
    (place, label), *rest = [(at, cell.strip()) for at, cell in enumerate(last[1]) if cell.strip()]
    above = [cells for number, cells in head if number < last[0]]
    is_total = TOTALS.fullmatch(label) and all(is_number(cell) for _, cell in rest)
    return bool(is_total) and len(above) > 1 and label not in _column(above, place)
