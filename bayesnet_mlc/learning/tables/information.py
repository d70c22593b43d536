"""Conditional mutual information from counts, in nats."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import xlogy

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.tables.sample import Pairs, Sample, Scope, check_memory
from bayesnet_mlc.learning.tables.threads import SERIAL, Map

# Most counts are small whole numbers, whose logarithms are quicker to look up.
_SMALL_XLOGX = xlogy(np.arange(512), np.arange(512))


def information(counts: Floats) -> float:
    """Give I(A; B | C) from counts whose last two axes are A and B, and whose others are C."""
    stacked = counts.reshape(-1, *counts.shape[-2:])
    return _information(np.ascontiguousarray(stacked.transpose(1, 2, 0)), np.intp(0))


def pair_information(pairs: Pairs) -> Floats:
    """Give the child's information with each other variable, where both are observed."""
    return _each_information(pairs.counts, pairs.starts)


def information_matrix(sample: Sample, given: Scope = (0,), spread: Map = SERIAL) -> Floats:
    """Give I(A; B | given) for all pairs of features, with zeros on the diagonal."""
    features = sample.features
    check_memory("The matrix of feature pairs", 16 * len(features) ** 2, sample.memory_limit)
    rows = spread(lambda at: pair_information(sample.later_pairs(at, given)), features)
    return symmetric(rows, len(features))


def symmetric(upper_rows: Iterable[Floats], size: int) -> Floats:
    """Make a symmetric matrix from the part of each row that lies right of the diagonal."""
    matrix = np.zeros((size, size))
    for at, row in enumerate(upper_rows):
        matrix[at, at + 1 :] = matrix[at + 1 :, at] = row
    return matrix


@compiled
def _each_information(counts: Floats, starts: Indices) -> Floats:
    found = np.empty(len(starts) - 1)
    for j in range(len(found)):
        found[j] = _information(counts[starts[j] : starts[j + 1]], np.intp(1))
    return found


@compiled
def _information(counts: Floats, first: int) -> float:
    """Give I(A; B | C) from ``counts[a, b, c]``, with the states of A and B from ``first`` on."""
    n_a, n_b, n_c = counts.shape
    by_b = np.empty(n_b)
    total = terms = 0.0
    for c in range(n_c):
        by_b[:], in_context = 0.0, 0.0
        for a in range(first, n_a):
            by_a = 0.0
            for b in range(first, n_b):
                by_a += counts[a, b, c]
                by_b[b] += counts[a, b, c]
                terms += _xlogx(counts[a, b, c])
            terms -= _xlogx(by_a)
            in_context += by_a
        for b in range(first, n_b):
            terms -= _xlogx(by_b[b])
        terms += _xlogx(in_context)
        total += in_context
    return max(terms / total, 0.0) if total > 0 else 0.0


@inlined
def _xlogx(count: float) -> float:
    if count < len(_SMALL_XLOGX) and count == int(count):
        return _SMALL_XLOGX[int(count)]
    return count * math.log(count)
