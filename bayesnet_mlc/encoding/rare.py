"""Keeping values that single out a row from becoming states, and so from files and pages."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesnet_mlc._typing import Array, Flags, Floats
from bayesnet_mlc.limits import MAX_STATES
from bayesnet_mlc.network.variable import MISSING, OTHER_STATE, UNKNOWN, Variable, match_key

LEAST_ROWS = 3
"""A value in fewer rows than this singles them out."""
_LEAST_SHARE = 0.05
"""In a small table, one row or two are a fair share, and an ordinary state may have no more."""
_MOST_LONE_STATES = 5
"""More values than this, of one row each, are a list of names however small the table is."""
SMALL_NUMBER = 100
"""Whole numbers below this are counts, ratings and codes, which name nobody."""
_PLAIN_WORD = re.compile(r"(?!.*\d(\W?\d){4})[^@]{0,20}")
"""Short, and neither an e-mail address nor a number of five digits or more."""


def copies(weights: Floats | None, n_rows: int) -> Floats:
    """Give the rows that each row stands for: its weight if all weights are whole, and else 1."""
    are_counts = weights is not None and (weights == np.floor(weights)).all()
    return weights if weights is not None and are_counts else np.ones(n_rows)


def are_few(counts: Array, total: float) -> Flags:
    """Flag the counts of rows that are too small to be shown."""
    return counts < min(LEAST_ROWS, _LEAST_SHARE * total)


def is_plain_word(value: Any) -> bool:
    """Say whether a value looks like a designed category, rather than like free text."""
    return _PLAIN_WORD.fullmatch(str(value)) is not None


def without_rare_states(
    name: str, states: Sequence[Any], codes: Array, row_copies: Floats, ordered: bool = False
) -> tuple[Variable, Array]:
    """Give a category's variable, and its rows' codes.

    Rare values share a pooled state. If they are ``ordered`` numbers, they join the nearest state.
    """
    n_rows = np.bincount(codes + np.intp(1), minlength=len(states) + 1)[1:]
    kept = n_rows >= LEAST_ROWS
    if not kept.all():
        counts = np.bincount(codes + np.intp(1), row_copies, len(states) + 1)[1:]
        total = row_copies.sum()
        # A table of counts has a row for each class, so a heavy row that stands alone is one case.
        is_common = np.where(n_rows > 1, ~are_few(counts, total), counts >= _LEAST_SHARE * total)
        if not ordered and (counts == 1).sum() > _MOST_LONE_STATES:
            is_common &= counts > 1
        for at in np.flatnonzero(~kept).tolist():
            is_ordinary = is_common[at] and (ordered or is_plain_word(states[at]))
            kept[at] = is_ordinary or _names_nobody(states[at])
    if kept.sum() > MAX_STATES - 2:  # Room is left for the pooled state and the missing one.
        kept[np.argsort(-n_rows, kind="stable")[MAX_STATES - 2 :]] = False
    if kept.all():
        return Variable(name, tuple(states), ordered=ordered), codes
    own = tuple(s for s, keep in zip(states, kept, strict=True) if keep and s != OTHER_STATE)
    variable = Variable(name, own or (OTHER_STATE,), ordered=ordered and bool(own))
    recoded = np.array([*map(variable.code, states), MISSING], dtype=np.int16)
    if (recoded == UNKNOWN).any():
        variable = Variable(name, (*own, OTHER_STATE), pooled=True)
        recoded[recoded == UNKNOWN] = len(own)
    return variable, recoded.take(codes)


def _names_nobody(value: Any) -> bool:
    """Recognise a single letter, a truth value and a small whole number."""
    key = match_key(value) if len(str(value)) <= len("false") else None
    if isinstance(key, int | float):
        return abs(key) < SMALL_NUMBER and key == int(key)
    return isinstance(key, str) and len(key) == 1 and key.isascii()
