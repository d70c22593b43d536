"""Cells as a file's parser finds them."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Self

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Matrix
from bayesnet_mlc.values.reading import Texts
from bayesnet_mlc.values.words import tidy

_STORED = "0E+0000"  # Ends a stored float such as 1.234, so that it cannot pass for 1,234.
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_JSON = json.JSONEncoder(
    ensure_ascii=False, default=lambda v: v.tolist() if isinstance(v, np.ndarray) else str(v)
)


@dataclass(frozen=True)
class Cells:
    """One column of a block of rows. Its distinct texts are packed into one string, for memory."""

    packed: str
    codes: Array
    line_numbers: Array

    @classmethod
    def pack(cls, column: Array, line_numbers: Array) -> Self:
        """Pack an array of strings, none of which holds NUL."""
        codes, texts = pd.factorize(column)
        return cls("\0".join(texts), codes.astype(np.min_scalar_type(len(texts))), line_numbers)

    def __len__(self) -> int:
        return len(self.codes)

    def texts(self, missing: frozenset[str]) -> Texts:
        """Unpack and tidy the texts, and set the missing ones aside."""
        texts = list(map(str.strip if self.packed.isascii() else tidy, self.packed.split("\0")))
        return Texts.of(texts, self.codes, self.line_numbers, missing)

    def as_written(self) -> Array:
        """Return each row's own text, or None for an empty cell."""
        texts = [as_shown(text) or None for text in self.packed.split("\0")]
        return np.array(texts, dtype=object)[self.codes]


Block = list[Cells | Array]
"""Some rows of each column: as text or, where a parser could be sure of them, as values."""


def as_cell(value: object, decimal: str) -> str:
    """Write a value that a file stores with its type as the text that a CSV export would hold."""
    match value:
        case str():
            return value.replace("\0", "")
        case None:
            return ""
        case float():
            text = repr(value).removesuffix(".0")
            return (text + _STORED * bool(_LIKE_THOUSANDS.fullmatch(text))).replace(".", decimal)
        case datetime() if value.time() == time() and not value.tzinfo:
            return value.date().isoformat()
        case timedelta():  # With its days, so that it cannot pass for a time of day.
            return str(pd.Timedelta(value))
        case list() | dict() | np.ndarray():
            return _JSON.encode(value)
    return str(value)


def as_shown(text: str) -> str:
    """Return a cell's text as its file shows it, without what ``as_cell`` may have added."""
    return text.removesuffix(_STORED)


def sparse_frame(matrix: Matrix, names: list[str]) -> pd.DataFrame:
    """Give the columns of a sparse matrix as sparse columns, in which what is not stored is 0."""
    frame = pd.DataFrame.sparse.from_spmatrix(matrix, columns=names)
    # pandas 3.0 alone takes a float that is not stored for NaN.
    return frame.fillna(0) if names and frame.dtypes.iloc[0].fill_value != 0 else frame
