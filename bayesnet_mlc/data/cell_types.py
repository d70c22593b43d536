"""Decide from all the cells of a column what it holds, then convert them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import FilePath, Flags, Floats
from bayesnet_mlc.data.file_errors import excerpt, line_error, notify
from bayesnet_mlc.data.grid import Cells
from bayesnet_mlc.data.numerals import CURRENCIES, TRUTH, to_number
from bayesnet_mlc.data.table_options import TableOptions, find_columns

_FEW = 10  # Up to this many distinct numbers may be codes for categories.
_LONG_DIGITS = re.compile(r"(?:^|\0)\s*\d{16,}\s*(?:\0|$)")

Sighting = tuple[int, str]
"""A line number and the text found there."""


@dataclass
class _Reading:
    """What a column looks like under one decimal mark."""

    n_numbers: int = 0
    n_strays: int = 0
    first_stray: Sighting = (0, "")
    some_numbers: set[float] = field(default_factory=set)
    some_strays: set[str] = field(default_factory=set)
    is_whole: bool = True

    def add(self, cells: Cells, texts: list[str], numbers: Floats, present: Flags) -> None:
        counts = np.bincount(cells.codes)
        found = ~np.isnan(numbers)
        strays = np.flatnonzero(present & ~found)
        if len(strays) and not self.n_strays:
            self.first_stray = _sighting(cells, texts, strays[0])
        self.n_numbers += counts[found].sum()
        self.n_strays += counts[strays].sum()
        numbers = numbers[found]
        self.is_whole &= bool(np.all((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)))
        if len(self.some_numbers) <= _FEW:
            self.some_numbers.update(numbers[: 2 * _FEW].tolist())
        if len(self.some_strays) <= _FEW:
            self.some_strays.update(texts[k] for k in strays[:_FEW])

    def is_spoilt(self, first_line: int) -> bool:
        """Say whether this is numbers with slips, rather than categories such as 2, 4 and more."""
        if not 0 < self.n_strays < self.n_numbers:
            return False
        are_measures = len(self.some_numbers) > _FEW or not self.is_whole
        if self.n_strays == 1:
            return are_measures or len(self.some_numbers) > 2 or self.first_stray[0] == first_line
        return are_measures and (len(self.some_strays) <= 2 or 20 * self.n_strays < self.n_numbers)


class ColumnType:
    """Surveys a column block by block, in bounded memory, then converts any of its blocks."""

    def __init__(self, name: str, options: TableOptions, *, is_text: bool) -> None:
        self.name = name
        self.missing = {"", *options.missing}
        self.is_text = self.is_verbatim = is_text
        self.readings = {mark: _Reading() for mark in options.decimal or ".,"}
        self.decimal = options.decimal or "."
        self.doubt: Sighting | None = None
        self.has_missing = False
        self.first_line = 0
        self.spellings: set[str] | None = set()  # while they are all words for no and yes
        self.currencies: set[str] = set()

    def survey(self, cells: Cells) -> None:
        """Take note of one more block."""
        texts, present = self._texts(cells)
        self.has_missing |= not present.all()
        self.first_line = self.first_line or cells.line_numbers[0]
        if self.spellings is not None:
            words = set(texts) - self.missing
            self.spellings |= words
            if not all(word.lower() in TRUTH for word in words):
                self.spellings = None
        self.currencies.update(sign for sign in CURRENCIES if sign in cells.packed)
        if self.is_verbatim:
            return
        numbers = self._numbers(cells, texts, present, next(iter(self.readings)))
        # Digits past the precision of a float are an identifier, and rounding would merge them.
        if np.any(np.abs(numbers) >= 2**53) and _LONG_DIGITS.search(cells.packed):
            self.is_text = True
        for mark, reading in self.readings.items():
            if mark == "," and len(self.readings) == 2 and re.search("[.,]", cells.packed):
                if reading.n_strays and "," not in cells.packed:
                    reading.n_strays += len(cells.codes)  # Already ruled out: spare the work.
                    continue
                numbers = self._with_comma(cells, texts, present, numbers)
            reading.add(cells, texts, numbers, present)

    def _with_comma(self, cells: Cells, texts: list[str], present: Flags, point: Floats) -> Floats:
        """Read a block again under the decimal comma, noting the first value that this changes."""
        comma = self._numbers(cells, texts, present, ",")
        for place in np.flatnonzero((comma < point) | (comma > point))[:1]:
            self.doubt = self.doubt or _sighting(cells, texts, place)
        return comma

    @property
    def marks(self) -> list[str]:
        """The decimal marks under which every value is a number."""
        return [mark for mark, reading in self.readings.items() if not reading.n_strays]

    def settle(self, file_mark: str | None, usual_mark: str | None, source: FilePath) -> None:
        """Choose between text and numbers, and the decimal mark."""
        self.is_text |= not self.marks or len(self.currencies) > 1
        if self.is_text:
            return
        self.decimal = self.marks[0]
        if len(self.marks) == 2 and self.doubt:
            line, text = self.doubt
            if (mark := file_mark or ("." in text and usual_mark)) not in (".", ","):
                raise line_error(
                    source,
                    line,
                    f"{text!r} in column {self.name!r} is {to_number(text, '.'):g} with a decimal "
                    f"point and {to_number(text, ','):g} with a decimal comma. Pass decimal='.' "
                    "or decimal=','.",
                )
            self.decimal = str(mark)

    def slip(self) -> Sighting | None:
        """Return the first text that spoils a column of numbers, if there is one."""
        reading = min(self.readings.values(), key=lambda reading: reading.n_strays)
        is_spoilt = self.spellings is None and reading.is_spoilt(self.first_line)
        return reading.first_stray if is_spoilt else None

    def convert(self, blocks: Sequence[Cells]) -> Any:
        """Return the values of some blocks, joined."""
        if self.is_text:
            return self._categories(blocks)
        is_whole = self.readings[self.decimal].is_whole and not self.has_missing
        dtype = np.int64 if is_whole else np.float64
        parts = [
            self._numbers(cells, *self._texts(cells), self.decimal).astype(dtype)[cells.codes]
            for cells in blocks
        ]
        return np.concatenate(parts) if parts else np.empty(0)

    def _categories(self, blocks: Sequence[Cells]) -> pd.Categorical:
        respelt = {} if self.is_verbatim else _one_spelling(self.spellings or set())
        texts = [[respelt.get(text, text) for text in cells.texts] for cells in blocks]
        categories = sorted(set().union(*texts) - self.missing)
        code_of = {text: code for code, text in enumerate(categories)}
        codes = [
            np.array([code_of.get(text, -1) for text in distinct], dtype=np.int32)[cells.codes]
            for distinct, cells in zip(texts, blocks, strict=True)
        ]
        return pd.Categorical.from_codes(np.concatenate(codes) if codes else [], categories)

    def _texts(self, cells: Cells) -> tuple[list[str], Flags]:
        texts = cells.texts
        return texts, ~np.fromiter(map(self.missing.__contains__, texts), bool, len(texts))

    def _numbers(self, cells: Cells, texts: list[str], present: Flags, mark: str) -> Floats:
        numbers = np.full(len(texts), np.nan)
        values = np.array(texts, dtype=object)[present]
        # Python's own float is quicker, but it knows only the point, and takes 1_0 for ten.
        if mark == "." and "_" not in cells.packed:
            with suppress(ValueError):
                numbers[present] = values.astype(float)
                return numbers
        numbers[present] = [to_number(text, mark) for text in values]
        return numbers


def survey_columns(
    names: list[str],
    blocks: Iterable[list[Cells]],
    options: TableOptions,
    usual_decimal: str | None,
    source: FilePath,
) -> list[ColumnType]:
    """Settle the type of every column. One whose decimal mark is in doubt follows the others."""
    text_names = set(find_columns(options.text_columns, names, "text_columns", source))
    columns = [ColumnType(name, options, is_text=name in text_names) for name in names]
    for block in blocks:
        for column, cells in zip(columns, block, strict=True):
            column.survey(cells)
    shown = {column.marks[0] for column in columns if len(column.marks) == 1}
    file_mark = next(iter(shown)) if len(shown) == 1 else None
    for column in columns:
        column.settle(file_mark, None if shown else usual_decimal, source)
    return columns


def report_slips(columns: list[ColumnType], source: FilePath, *, refuse: bool) -> None:
    """Refuse, or warn of, columns of numbers that a stray word would turn into categories."""
    for column in columns:
        if slip := column.slip():
            line, text = slip
            error = line_error(
                source,
                line,
                f"column {column.name!r} holds numbers, but {excerpt(text)} is not one. Correct "
                "it, or remove the line if it holds units or notes. Or list the value in missing=, "
                "pass header_row= or decimal=, or name the column in text_columns=.",
            )
            if refuse:
                raise error
            notify(f"{error} The column was read as text.")


def _sighting(cells: Cells, texts: list[str], code: int) -> Sighting:
    return int(cells.line_numbers[np.argmax(cells.codes == code)]), texts[code]


def _one_spelling(words: set[str]) -> dict[str, str]:
    """Map Yes, YES and true to one word, where a column spells no or yes in several ways."""
    are_letters = all(len(word) == 1 for word in words)  # T and t may be two different codes
    if are_letters or len(words) == len({TRUTH[word.lower()] for word in words}):
        return {}
    pair = ("false", "true") if {"false", "true"} >= {w.lower() for w in words} else ("no", "yes")
    return {word: pair[TRUTH[word.lower()]] for word in words}
