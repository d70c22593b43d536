"""What the spelling of a label's two states says about which one is positive."""

import re
from typing import Any

POLAR_PAIRS = (
    ("0", "1"),
    ("-1", "1"),
    ("no", "yes"),
    ("false", "true"),
    ("n", "y"),
    ("f", "t"),
    ("-", "+"),
    ("off", "on"),
    ("neg", "pos"),
    ("negative", "positive"),
    ("absent", "present"),
)
"""The usual ways to write a binary label, each as (negative, positive)."""
_NEGATIONS = frozenset(
    {"no", "not", "non", "none", "never", "without"}
    | {"nein", "nicht", "kein", "keine", "nee", "niet", "geen", "nej", "não", "nie", "нет", "не"}
)
_WORD = re.compile(r"^[+-]|[^\W_]+")


def spelt_positive(first: Any, second: Any) -> int | None:
    """Say which of two states is positive by its spelling, or None if that leaves it open.

    The states come as `match_key` gives them, so yes and true are 1, and no and false are 0.

    >>> spelt_positive("fraud", "not fraud"), spelt_positive(0, "flu"), spelt_positive("a", "b")
    (0, 1, None)
    """
    for rule in (lambda state, _: state == 1, lambda _, other: other == 0, _is_affirmed):
        if (is_second := rule(second, first)) != rule(first, second):
            return int(is_second)
    return None


def _is_affirmed(state: Any, other: Any) -> bool:
    """Compare the words in which two states differ, as in "tested positive", "tested negative"."""
    words, others = (_WORD.findall(str(each)) for each in (state, other))
    own, opposed = set(words) - set(others), set(others) - set(words)
    return (
        not _NEGATIONS.isdisjoint(opposed)
        or any("".join(others) == prefix + "".join(words) for prefix in _NEGATIONS)
        or any((own, opposed) == ({yes}, {no}) for no, yes in POLAR_PAIRS)
    )
