"""Weka's ARFF format: dense or sparse rows, with words as Weka's tokenizer reads them."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import compress
from operator import call
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_matrix, csr_matrix

from bayesnet_mlc._files import read_lines
from bayesnet_mlc._typing import Array, FilePath
from bayesnet_mlc.datasets.file_errors import check_dense_size, excerpt, line_error, notify
from bayesnet_mlc.datasets.parsers.java_dates import DatePattern
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.errors import FileFormatError, listing, option
from bayesnet_mlc.values.numbers import EXACT_INTEGERS

Lines = Iterator[tuple[int, str]]
"""Numbered lines, stripped, without the blank ones and the comments."""

_SPACE = " \t\n\r\f\v"  # To Weka, the spaces of Unicode beyond ASCII are letters.
_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ENDING = r"[\s,]*+(?:\{\s*+(?P<weight>[-+]?[\d.]++(?:[eE][-+]?\d++)?)\s*+\})?\s*+(?:%.*)?"
"""What may follow a declaration or a row: its weight in braces, then a comment."""


def _syntax(comment: str) -> tuple[str, str, str]:
    """Give patterns for a word, for a value, which may hold spaces, and for a list of values."""
    bare = rf"""(?a:[^\s,{{}}'"%][^\s,{{}}{comment}]*+)"""
    value = rf"(?:{_QUOTED}|{bare}(?: ++{bare})*+)"
    return rf"(?:{_QUOTED}|{bare})", value, rf"{value}(?a:\s*+,?\s*+{value})*+"


# A comment cannot start inside a name or a list of states, or the declaration would be cut short.
_NAME, _STATE, _STATES = _syntax(comment="")
_RELATION = re.compile(rf"(?i)@relation\b\s*+({_QUOTED}|[^%]*).*")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s++({_NAME})\s*+(.+)")
_CLOSINGS = {"@end": re.compile(r"(?i)@end\b.*"), "@data": re.compile(r"(?i)@data\s*+(?:%.*)?")}
_TYPE = re.compile(
    rf"(?i)(?:\{{[{_SPACE},]*+(?P<states>(?:{_STATES})?)[\s,]*+\}}"
    rf"|date(?:\s++(?P<pattern>{_syntax(comment='%')[1]}))?"
    rf"|(?P<kind>numeric|real|integer|string|relational)(?:\s*+[\[(][^%{{]*+)?){_ENDING}"
)
# Java's escapes, and the one that Weka writes for the record separator.
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|u001E|.)")
_ESCAPED = dict(zip([*"abfnrtv", "u001E"], "\a\b\f\n\r\t\v\x1e", strict=True))
# Most rows have no quotes, comments or weights, and str.split reads those much faster.
_PLAIN_SPARSE_ROW = re.compile(r"\{(?: ?\d{1,9}+ [-+.\w]++,?)*+\}", re.ASCII)
_NOT_PLAIN = re.compile(r"""['"%{}]""")


def read_arff(path: FilePath, options: TableOptions) -> tuple[pd.DataFrame, str]:
    """Return all the columns, and the name of the relation."""
    lines = _content(enumerate(read_lines(path, options.encoding), start=1))
    number, line = next(lines, (0, ""))
    if not line:
        raise FileFormatError(f"{path} is empty. Export or download it again.")
    if not (relation := _RELATION.fullmatch(line)):
        raise line_error(path, number, f"ARFF starts with @relation, not {excerpt(line)}.")
    attributes = _read_attributes(lines, path, "@data")
    if weighted := [attribute.name for attribute in attributes if attribute.weight != 1]:
        notify(f"{path} gives weights to the attributes {listing(weighted, 5)}, left out here.")
    bags = [attribute.name for attribute in attributes if attribute.inner]
    if bags and options.bags is None:
        raise FileFormatError(
            f"{path} holds a bag of inner rows in {listing(bags)}. Pass {option('bags', 'concat')} "
            f"to join each bag into one long row, or {option('bags', 'rows')} to make each inner "
            "row a row of its own."
        )
    if len(bags) > 1:
        raise FileFormatError(f"{path} has several bags to a row: {listing(bags)}. Keep only one.")
    rows = _Rows(attributes, path, lines)
    table = rows.flattened(options.bags == "rows") if bags else rows.frame(options.sparse)
    return table, relation[1].strip("'\" ")


class _Attribute:
    """One declared column. Each of its values is held as a number, with NaN for a missing one."""

    def __init__(self, name: str, type_text: str) -> None:
        if not (declared := _TYPE.fullmatch(type_text)):
            raise ValueError(
                f"has the unknown type {excerpt(type_text)}. Use numeric, integer, real, string, "
                "date, relational, or a list of values in braces."
            )
        self.name, self.weight, listed = name, float(declared["weight"] or 1), declared["states"]
        self.kind = (declared["kind"] or ("date" if listed is None else "nominal")).lower()
        self.is_number = self.kind in ("numeric", "real", "integer")
        self.inner: list[_Attribute] = []
        if self.kind == "date":
            self._dates = DatePattern(declared["pattern"] and _unquoted(declared["pattern"]))
        words = re.findall(_STATE if "," in listed else _NAME, listed) if listed else []
        self.has_bare_percent = any("%" in word and word == _unquoted(word) for word in words)
        states = Counter(map(_unquoted, words))
        if repeated := [state for state, count in states.items() if count > 1]:
            raise ValueError(f"lists the value {excerpt(repeated[0])} twice. Remove one of them.")
        if self.kind == "nominal" and not states:
            raise ValueError("lists no values. Write them between the braces.")
        # What a sparse row leaves out is the first state, or a missing text.
        self._codes: dict[Any, int] = {state: at for at, state in enumerate(states or [None])}

    def number(self, word: str) -> float:
        """Give a word's number: itself, its date in milliseconds, or its code."""
        if (word := word.strip(_SPACE)) == "?":
            return np.nan
        text, expected = _unquoted(word), "a number" if self.is_number else "a value"
        if self.kind == "nominal":
            if text == word and text not in self._codes:
                text = word.strip()  # It may have had a stray no-break space.
            if word and text in self._codes:
                return self._codes[text]
            expected = f"one of its declared values ({listing(self._codes)})"
        elif self.is_number or self.kind == "date":
            try:
                return float(text) if self.is_number else self._dates.milliseconds(text)
            except (ValueError, OverflowError):
                expected = expected if self.is_number else f"a date in the form {self._dates.text}"
        elif word:
            return self._codes.setdefault(text, len(self._codes))
        raise ValueError(
            f"attribute {self.name!r} has {excerpt(text)}, which is not {expected}. Correct it, or "
            "write ? for a missing value."
        )

    @property
    def is_plain(self) -> bool:
        """Whether the numbers are the values themselves."""
        return self.is_number or (self.kind == "nominal" and self._codes == {"0": 0, "1": 1})

    def column(self, numbers: Array, places: Array, n_rows: int, sparse: bool) -> Any:
        """Give the values, from the numbers other than zero and their places."""
        if self.is_plain and self.kind in ("integer", "nominal"):
            is_whole = np.all((abs(numbers) < EXACT_INTEGERS) & (numbers == numbers.round()))
            numbers = numbers.astype(np.int64) if is_whole else numbers
        if self.is_plain and sparse:
            stored = csc_matrix((numbers, places, [0, len(numbers)]), shape=(n_rows, 1))
            return pd.arrays.SparseArray.from_spmatrix(stored)
        column = np.zeros(n_rows, dtype=numbers.dtype)
        column[places] = numbers
        if self.is_plain:
            return column
        codes = np.where(missing := np.isnan(column), 0, column).astype(np.int64)
        if self.kind == "date":
            dates = pd.Series(codes.astype("datetime64[ms]")).mask(missing)
            return dates.dt.tz_localize("UTC") if self._dates.has_zone else dates
        if self.kind != "nominal":
            return np.array(list(self._codes), dtype=object)[codes]
        if self._codes == {"1": 0, "0": 1}:
            return 1 - (column if missing.any() else codes)
        return pd.Categorical.from_codes(np.where(missing, -1, codes), list(self._codes))


class _Rows:
    """The lines after ``@data``, or those in a bag, as one sparse matrix of numbers."""

    def __init__(self, attributes: list[_Attribute], source: FilePath, lines: Lines) -> None:
        self._attributes, self._source, self._has_weights = attributes, source, False
        self._readers = [float if a.is_number else cache(a.number) for a in attributes]
        # If a declared value has a % outside quotes, so will the rows.
        word, value, values = _syntax("" if any(a.has_bare_percent for a in attributes) else "%")
        self._word, self._value = re.compile(word), re.compile(value)
        self._dense_row = re.compile(rf"({values}){_ENDING}")
        pairs = rf"(?:\d{{1,9}}+\s++{word}\s*+,?\s*+)*+"
        self._sparse_row = re.compile(rf"(?a)\{{\s*+({pairs})\}}{_ENDING}")
        self._line_numbers, numbers, columns, starts = [], array("d"), array("i"), [0]
        for number, line in lines:
            try:
                places, row = self._sparse(line) if line.startswith("{") else self._dense(line)
            except ValueError as error:
                raise line_error(source, number, str(error)) from None
            numbers.fromlist(list(filter(None, row)))
            columns.fromlist(list(compress(places, row)))
            starts.append(len(numbers))
            self._line_numbers.append(number)
        shape = len(starts) - 1, len(attributes)
        self._matrix = csr_matrix((np.asarray(numbers), np.asarray(columns), starts), shape).tocsc()
        if self._has_weights:
            notify(f"{source} gives its rows weights, which were left out.")

    def frame(self, sparse: bool = False) -> pd.DataFrame:
        """Give a column for each attribute."""
        n_rows, matrix, columns = len(self._line_numbers), self._matrix, {}
        n_dense = sum(not (sparse and attribute.is_plain) for attribute in self._attributes)
        keep_sparse = f"Pass {option('sparse', True)} to keep it sparse."
        remedy = "Declare its columns numeric." if sparse else keep_sparse
        check_dense_size(n_rows, n_dense, self._source, remedy)
        for at, attribute in enumerate(self._attributes):
            own = slice(*matrix.indptr[at : at + 2])
            stored = matrix.data[own], matrix.indices[own]
            columns[attribute.name] = attribute.column(*stored, n_rows, sparse)
        return pd.DataFrame(columns)

    def flattened(self, by_rows: bool) -> pd.DataFrame:
        """Put a bag's inner columns in its place: a row for each inner row, or side by side."""
        table, source, contents = self.frame(), self._source, list[list[tuple[int, str]]]()
        place, bag = next((at, own) for at, own in enumerate(self._attributes) if own.inner)
        for number, text in zip(self._line_numbers, table[bag.name].fillna(""), strict=True):
            contents.append(lines := list(_content((number, own) for own in text.split("\n"))))
            if not lines:
                raise line_error(source, number, "the bag is empty. Remove that row.")
            if not by_rows and len(lines) != len(contents[0]):
                raise FileFormatError(
                    f"{source}, line {number}: this bag has {len(lines)} inner rows and the first "
                    f"has {len(contents[0])}, so they cannot be joined into rows of one length. "
                    f"Pass {option('bags', 'rows')}."
                )
        inner = _Rows(bag.inner, source, (line for lines in contents for line in lines)).frame()
        # By Weka's convention, a name for the bag comes just before it. It is not a feature.
        is_named = place == 1 and self._attributes[0].kind in ("nominal", "string")
        first = int(is_named and table.iloc[:, 0].is_unique)
        if by_rows:
            check_dense_size(len(inner), table.shape[1], source, "Split it into smaller files.")
            table, middle = table.loc[table.index.repeat(list(map(len, contents)))], [inner]
        else:
            size = len(contents[0]) if contents else 1
            middle = [inner[at::size].add_suffix(f"_{at + 1}") for at in range(size)]
        parts = [table.iloc[:, first:place], *middle, table.iloc[:, place + 1 :]]
        flat = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        if repeated := listing(flat.columns[flat.columns.duplicated()]):
            where = "both inside and outside its bag"
            raise FileFormatError(f"{source} uses {repeated} {where}. Rename one.")
        return flat

    def _dense(self, line: str) -> tuple[Sequence[int], list[float]]:
        width, words = len(self._attributes), line.split(",")
        if _NOT_PLAIN.search(line) or len(words) != width:
            words = self._value.findall(values := self._inside(self._dense_row, line))
            if len(words) < width and "," not in values:
                words = self._word.findall(values)
        if len(words) != width:
            remedy = "Quote a value with % in it" if "%" in line else "Write ? for a missing value"
            raise ValueError(f"the row has {len(words)} values for {width} attributes. {remedy}.")
        return self._numbers(range(width), self._readers, words)

    def _sparse(self, line: str) -> tuple[Sequence[int], list[float]]:
        if _PLAIN_SPARSE_ROW.fullmatch(line):
            words = line[1:-1].replace(",", " ").split()
        else:
            words = self._word.findall(self._inside(self._sparse_row, line))
        places, last = list(map(int, words[::2])), len(self._attributes) - 1
        if (most := max(places, default=0)) > last:
            raise ValueError(
                f"position {most} is past the last one, {last}. Positions count from 0."
            )
        if len(set(places)) < len(places):
            repeated = Counter(places).most_common(1)[0][0]
            raise ValueError(f"position {repeated} is given twice. Remove one.")
        return self._numbers(places, map(self._readers.__getitem__, places), words[1::2])

    def _numbers(
        self, places: Sequence[int], readers: Iterable[Any], words: list[str]
    ) -> tuple[Sequence[int], list[float]]:
        try:
            return places, list(map(call, readers, words))
        except ValueError:  # Some number is missing, quoted or wrong.
            pairs = zip(places, words, strict=True)
            return places, [self._attributes[at].number(word) for at, word in pairs]

    def _inside(self, pattern: re.Pattern[str], line: str) -> str:
        """Give a row's values, without its braces, weight and comment."""
        if not (row := pattern.fullmatch(line)):
            raise ValueError(
                f"cannot read the row {excerpt(line)}. Check its quotes, commas and braces: a row "
                "is 'value, value, ...' or '{position value, ...}', with ? for a missing value."
            )
        self._has_weights |= not re.fullmatch(r"1(\.0*)?", row["weight"] or "1")
        return row[1]


def _content(lines: Iterable[tuple[int, str]]) -> Lines:
    for number, line in lines:
        if line.strip()[:1] not in ("", "%"):
            yield number, line.strip() if line.lstrip().startswith("@") else line.strip(_SPACE)


def _read_attributes(lines: Lines, source: FilePath, closing: str) -> list[_Attribute]:
    attributes: dict[str, _Attribute] = {}
    for number, line in lines:
        if attributes and _CLOSINGS[closing].fullmatch(line):
            return list(attributes.values())
        # Text copied from a web page may have a no-break space between the name and the type.
        declared = _ATTRIBUTE.fullmatch(line) or _ATTRIBUTE.fullmatch(" ".join(line.split()))
        if not declared:
            expected = "'@attribute NAME TYPE'" + (f" or {closing}" if attributes else "")
            raise line_error(source, number, f"expected {expected}, not {excerpt(line)}.")
        if (name := _unquoted(declared[1])) in attributes:
            raise line_error(source, number, f"{name!r} is declared twice. Rename one of them.")
        try:
            attributes[name] = _Attribute(name, declared[2])
        except ValueError as error:
            raise line_error(source, number, f"attribute {name!r} {error}") from None
        if attributes[name].kind == "relational":
            if closing == "@end":
                raise line_error(source, number, f"{name!r} is a bag inside a bag. Flatten it.")
            attributes[name].inner = _read_attributes(lines, source, "@end")
    raise FileFormatError(f"{source} ends before its {closing} line. Is it cut off?")


def _unquoted(word: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPED.get(code, code)

    return _ESCAPE.sub(character, word[1:-1]) if word.startswith(("'", '"')) else word
