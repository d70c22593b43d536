"""A category's states. Values that single out a row are kept from them, and so from files."""

import re
from typing import Any, NamedTuple

import numpy as np

from bayesnet_mlc._typing import Array, Flags, Floats
from bayesnet_mlc.limits import MAX_STATES
from bayesnet_mlc.network.variable import OTHER_STATE, Variable, match_key, state_order

LEAST_ROWS = 3
"""A value in fewer rows than this singles them out."""
_LEAST_SHARE = 0.05
"""In a small table, one row or two are a fair share, and an ordinary state may have no more."""
_MOST_LONE_STATES = 5
"""More values than this, of one row each, are a list of names however small the table is."""
SMALL_NUMBER = 100
"""Whole numbers below this are counts, ratings and codes, which name nobody."""
_FIRST_ROWS = 1024
"""In a long column, these usually show that no value is rare, and the rest need no count."""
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


class Observed(NamedTuple):
    """The values that a column holds."""

    codes: Array
    """Each cell's position among the states, or -1 if it is missing."""
    states: tuple[Any, ...]
    n_rows: list[int]
    """The rows in each state, though only a lower bound if none of the states is rare."""

    @classmethod
    def of(cls, positions: Array, values: tuple[Any, ...], sort: bool) -> "Observed":
        """Drop the values that no cell has, and ``sort`` the others if that is wanted."""
        is_long = len(positions) > 4 * _FIRST_ROWS
        for part in (positions[:_FIRST_ROWS], positions) if is_long else [positions]:
            n_rows = np.bincount(part + np.intp(1), minlength=len(values) + 1)[1:].tolist()
            if min(n_rows, default=0) >= LEAST_ROWS:
                break
        order = [at for at, count in enumerate(n_rows) if count]
        if sort:
            order.sort(key=lambda at: state_order(values[at]))
        if order == list(range(len(values))):
            return cls(positions, values, n_rows)
        ranks = np.full(len(values) + 1, -1, dtype=np.int32)
        ranks[order] = np.arange(len(order))
        states = tuple(values[at] for at in order)
        return cls(ranks.take(positions), states, [n_rows[at] for at in order])

    def variable(self, name: str, row_copies: Floats, ordered: bool) -> tuple[Variable, Array]:
        """Give a feature's variable, and its rows' codes.

        Rare values share a pooled state. If they are ``ordered`` numbers, they join the nearest.
        """
        codes, states, n_rows = self
        rare = self._rare(row_copies, ordered) if min(n_rows) < LEAST_ROWS else set()
        if len(states) - len(rare) > MAX_STATES - 2:  # Room is left for the pooled and the missing.
            rare.update(np.argsort(-np.array(n_rows), kind="stable")[MAX_STATES - 2 :].tolist())
        if not rare:
            return Variable(name, states, ordered=ordered), codes
        own = tuple(s for at, s in enumerate(states) if at not in rare and s != OTHER_STATE)
        variable = Variable(name, own or (OTHER_STATE,), ordered=ordered and bool(own))
        recoded = np.array([*map(variable.code, states), -1], dtype=np.int16)
        if (is_other := recoded[:-1] < 0).any():
            variable = Variable(name, (*own, OTHER_STATE), pooled=True)
            recoded[:-1][is_other] = len(own)
        return variable, recoded.take(codes)

    def _rare(self, row_copies: Floats, ordered: bool) -> set[int]:
        """Give the positions of the states that would single out their rows."""
        codes, states, n_rows = self.codes, self.states, np.array(self.n_rows)
        counts = np.bincount(codes + np.intp(1), row_copies, len(states) + 1)[1:]
        total = row_copies.sum()
        # A table of counts has a row for each class, so a heavy row that stands alone is one case.
        is_common = np.where(n_rows > 1, ~are_few(counts, total), counts >= _LEAST_SHARE * total)
        if not ordered and (counts == 1).sum() > _MOST_LONE_STATES:
            is_common &= counts > 1
        few = np.flatnonzero(n_rows < LEAST_ROWS).tolist()
        ordinary = {at for at in few if is_common[at] and (ordered or is_plain_word(states[at]))}
        return {at for at in few if not (at in ordinary or _names_nobody(states[at]))}


def _names_nobody(value: Any) -> bool:
    """Recognise a single letter, a truth value and a small whole number."""
    key = match_key(value) if len(str(value)) <= len("false") else None
    if isinstance(key, int | float):
        return abs(key) < SMALL_NUMBER and key == int(key)
    return isinstance(key, str) and len(key) == 1 and key.isascii()
