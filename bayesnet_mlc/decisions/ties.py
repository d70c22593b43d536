"""Choosing the cheapest option so that rounding never decides a tie."""

import numpy as np

from bayesnet_mlc._typing import Array, Flags, Floats

TIE = 1e-12
"""Expected losses closer than this are equal. It is well above the rounding error of their sums."""


def first_minimum(risks: Array, scale: Floats | float = 1.0) -> Array:
    """Give, for each row, the first column that ties with the smallest."""
    return (risks <= risks.min(axis=1, keepdims=True) + TIE * scale).argmax(axis=1)


def simplest_first(is_positive: Flags) -> Array:
    """Order vectors as ties prefer them: fewer positive labels, then earlier ones."""
    return np.lexsort((*~is_positive.T[::-1], is_positive.sum(axis=1)))


def smallest(costs: Floats, count: Array | int) -> Flags:
    """Flag the ``count`` smallest cells of each row. A tie goes to the earlier column."""
    flags = np.empty(costs.shape, dtype=bool)
    order = np.argsort(costs, axis=1, kind="stable")
    np.put_along_axis(flags, order, np.arange(costs.shape[1]) < count, axis=1)
    return flags
