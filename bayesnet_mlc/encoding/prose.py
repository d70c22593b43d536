"""Telling the feature columns that hold prose from those that hold categories."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import regex

from bayesnet_mlc._typing import Array
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import BayesNetError, listing, option
from bayesnet_mlc.network.text import UNSPACED

_SAMPLE = 500
"""Cells enough to judge a column by."""
_LEAST_WORDS = 2.5
"""On average in a cell. Names and codes have fewer, and short titles have more."""
_SENTENCE_WORDS, _MOST_STOCK_SENTENCES = 6, 50
"""Cells this long are prose even if they repeat, unless they are a few stock answers."""
_WORD = regex.compile(rf"[{UNSPACED}]{{1,2}}|[^\s\p{{L}}]*+\p{{L}}[^\s{UNSPACED}]*")
"""Anything between spaces that has a letter, or two characters of a script without spaces."""


def find_prose(
    frame: Frame, text: str | Sequence[str], categories: Collection[str] = ()
) -> tuple[str, ...]:
    """Give the columns that the option ``text`` names, or under "auto" those that read as prose."""
    if not isinstance(text, str):
        if absent := [name for name in text if name not in frame]:
            raise BayesNetError(
                f"{option('text')} names {listing(absent)}, and the columns are "
                f"{listing(frame.names)}."
            )
        return tuple(name for name in frame.names if name in text)
    return tuple(
        name
        for name, dtype in frame.types.items()
        if dtype.kind in "OUT"
        and frame.kinds[name] == "text"
        and name not in categories
        and _is_prose(*frame.factorized(name))
    )


def _is_prose(positions: Array, values: Sequence[Any]) -> bool:
    counts = np.bincount(positions + np.intp(1))[1:].tolist()
    pairs = zip(values, counts, strict=False)
    texts = {value: n for value, n in pairs if n and isinstance(value, str) and value.strip()}
    distinct = sorted(sorted(texts), key=len)  # So the order of the rows plays no part.
    sample = distinct[:: len(distinct) // _SAMPLE + 1]
    n_words = sum(len(_WORD.findall(cell)) for cell in sample) / max(len(sample), 1)
    if 2 * len(distinct) > sum(texts.values()):
        return n_words >= _LEAST_WORDS
    return n_words >= _SENTENCE_WORDS and len(distinct) > _MOST_STOCK_SENTENCES
