"""The tags in a cell: in a list, in the object of an annotation tool, or between separators."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from bayesnet_mlc.errors import BayesNetError

LISTS = list, tuple, set, frozenset, np.ndarray

SEPARATORS = ";|、；｜•\t\n,，"
"""These stand between tags. A comma comes last, since it may also stand inside one."""

BITS = "0/1"
"""Stands for the separator where each cell has a 0 or a 1 for every label, as 0101 has."""

_DOUBTFUL = "/+&・· "
"""These stand between tags, and just as often within the name of one class."""

# Where spaCy, Prodigy and Label Studio keep a row's tags, from the outside in.
_KEYS = "annotations", "result", "value", "cats", "accept", "choices", "taxonomy", "labels", "name"
_CLASSES_PER_LIST = 10  # A comma in under one text of so many is part of a name.
_LIST = re.compile(r"""\[.*\]|\{.*\}|\((['"].*)?\)""", re.DOTALL)
_INTERVAL = re.compile(r"\[[-\d.]+ ?[-,;] ?[-\d.]+\]")
_BRACKETED = re.compile(r"(<[^<>]+>)+")  # as in Stack Exchange's exports
_BITS = re.compile(r"[01]([ ,;|]{0,2})[01](?:\1[01])*+")
_LEAST_BIT_STRINGS = 3  # Two are as likely to be the codes of two classes.
_JOINT = re.compile(r"\W{1,3}|_+| \w{1,4} ")
_TEXTS_FOR_JOINTS = 300
_QUOTED = re.compile(r"""["](?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")


def tags_in(cell: Any) -> list[Any]:
    """Give the tags in a list or an object. Anything else is one tag.

    >>> tags_in({"pop": 1.0, "rock": 0.0}), tags_in({"choices": ["pop", "rock"]})
    (['pop'], ['pop', 'rock'])
    """
    if isinstance(cell, LISTS):
        return [tag for part in cell for tag in ([part] if type(part) is str else tags_in(part))]
    if not isinstance(cell, Mapping):
        return [] if cell is None else [cell]
    if all(not isinstance(flag, LISTS) and flag in (0, 1, None) for flag in cell.values()):
        return [tag for tag, flag in cell.items() if flag]
    for key in _KEYS:
        if cell.get(key) is not None:
            return tags_in(cell[key])
    raise BayesNetError(
        f"Cannot tell the tags in {str(cell)[:80]}. Give a list of tags for each row, or an "
        "object from each tag to 0 or 1."
    )


def are_flags(cells: Sequence[Any]) -> bool:
    """Say whether cells are equally long lists of 0 and 1, with a place for each label."""
    if not all(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        return False
    is_even = len(set(map(len, cells))) == 1 and len(cells[0]) > 1
    return is_even and all(np.isscalar(flag) and flag in (0, 1) for cell in cells for flag in cell)


def split(text: str, separator: str) -> Any:
    """Read tags that were joined, or written by JSON, Python, NumPy or PostgreSQL."""
    if separator == BITS:
        if not _BITS.fullmatch(text.strip()):
            raise BayesNetError(f"{text[:60]!r} is no string of 0 and 1. Correct that cell.")
        return [int(bit) for bit in text if bit in "01"]
    with suppress(ValueError, RecursionError):
        if text.startswith("["):
            return json.loads(text)
    if text == "set()" or _BRACKETED.fullmatch(text):
        return re.findall("<(.+?)>", text)
    if _LIST.fullmatch(text):
        inner = text[1:-1]
        if not _QUOTED.sub("", inner).strip(", \n"):  # NumPy writes no commas.
            return list(map(_literal, _QUOTED.findall(inner)))
        if not isinstance(value := _literal(text), str):
            return value
        text, separator = inner, separator if separator in inner or "," in inner else " "
        if re.fullmatch(r"([01]\.?0?\s*)+", text):
            return list(map(float, text.split()))
    return [tag for part in text.split(separator) if (tag := part.strip().strip("'\""))]


def are_lists(texts: Sequence[str]) -> bool:
    """Say whether texts are lists or objects, and not merely classes such as [10-20]."""
    if all(map(_BRACKETED.fullmatch, texts)):
        return any("><" in text for text in texts)
    lists = list(filter(_LIST.fullmatch, texts))
    # Label Studio writes one tag bare, and only several in an object.
    if len(lists) < len(texts):
        return any(re.match(r"""[{[]['"]""", text) for text in lists)
    are_intervals = all(map(_INTERVAL.fullmatch, lists)) and not are_flags(
        list(map(_literal, lists))
    )
    return not are_intervals and any(re.search(r"""[,'"]|\d\.? \d|^..$""", text) for text in lists)


def are_bits(texts: Collection[str]) -> bool:
    """Say whether distinct texts are equally long strings of 0 and 1, as no numbers would be."""
    if len(texts) < _LEAST_BIT_STRINGS or not all(map(_BITS.fullmatch, texts)):
        return False
    is_even = len({text.count("0") + text.count("1") for text in texts}) == 1
    return is_even and any(text[0] == "0" or not text.isdigit() for text in texts)


def may_be_bits(texts: Collection[str]) -> bool:
    """Say whether distinct texts could be bit strings, which as numbers lose their first zeros."""
    are_binary = all(re.fullmatch("[01]+", text) for text in texts)
    # 1, 10 and 100 are more likely sizes.
    return are_binary and len(texts) >= _LEAST_BIT_STRINGS and any(t.count("1") > 1 for t in texts)


def find_separator(texts: Sequence[str]) -> str | None:
    """Give the separator between which the parts of distinct texts recur and move about.

    One that is neither `BITS` nor among the `SEPARATORS` is only a guess.
    """
    if are_bits(texts):
        return BITS
    joined = "".join(texts)
    for separator in filter(joined.__contains__, [*SEPARATORS, *_joints(texts), *_DOUBTFUL]):
        is_doubtful = separator not in set(SEPARATORS)
        lists = [[part.strip() for part in text.split(separator) if part.strip()] for text in texts]
        later = [tag for tags in lists for tag in tags[1:]]
        counts = Counter(tag for tags in lists for tag in set(tags))
        recurring = {tag for tag in later if counts[tag] > 1}
        if is_doubtful or separator in ",，":  # The parts of "Salem, OR" keep their places.
            recurring &= {tags[0] for tags in lists if tags}
            if _CLASSES_PER_LIST * len(later) < len(lists):
                continue
        # Most tags may be rare, so what counts first is how often the recurring ones are used.
        are_used = 2 * sum(tag in recurring for tag in later) > len(later)
        if is_doubtful:  # "very good" beside "good" is no list either.
            are_tags = are_used and not recurring.isdisjoint(t[0] for t in lists if t[1:])
        else:
            are_tags = are_used or 2 * len(recurring) >= len(set(later)) > 0
        if are_tags:
            return separator
    return None


def _joints(texts: Sequence[str]) -> list[str]:
    """Find what joins two of the texts into a third, as " and " does."""
    words = {text for text in texts if len(text) < 60 and any(map(str.isalpha, text))}
    found = Counter(
        text[start:stop]
        for text in sorted(words)[:_TEXTS_FOR_JOINTS]
        for start in range(1, len(text))
        if text[:start] in words
        for stop in range(start + 1, len(text))
        if text[stop:] in words and _JOINT.fullmatch(text[start:stop])
    )
    return [joint for joint, _ in found.most_common(1)]


def _literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text.strip("'\"")
