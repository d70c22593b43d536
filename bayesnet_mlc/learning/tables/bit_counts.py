"""Counting pairs of features in each class, 64 rows at a time.

Each state of each feature has a bit for each row. The rows of a class are kept together, so a count
is the number of bits that two states share in that class's words.
"""

from typing import Any

import numpy as np
from scipy.special import xlogy

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Array, Codes, Floats, Indices

# Fewer pairs of cells than this are counted sooner than these loops are loaded.
_LEAST_CELL_PAIRS = 100_000
# Measured: six words take as long as counting one row by itself, and starting on a pair of states
# takes as long as 12 words.
_WORDS_PER_ROW, _WORDS_TO_START = 6, 12
# A compiled call cannot be interrupted, and this many words take well under a second.
_WORDS_PER_CALL = 2**28

_Packed = tuple[Array, Indices, Indices, Indices]


class BitCounts:
    """Unweighted rows whose first variable is a class that is always known."""

    def __init__(self, codes: Codes, sizes: Indices) -> None:
        n_rows = np.bincount(codes[0], minlength=sizes[0])
        self.sizes, self.starts = sizes, np.append(0, sizes.cumsum())
        self.bounds = np.append(0, (-(-n_rows // 64)).cumsum())
        """Where each class's words start."""
        self.bits = _pack(codes, self.starts, self.bounds)
        self.totals = np.add.reduceat(np.bitwise_count(self.bits), self.bounds[:-1], 1, np.intp)
        """States × classes."""
        self.totals[:, n_rows == 0] = 0
        self._arrays = self.bits, self.starts, self.bounds, self.totals
        self._xlogx = xlogy(counts := np.arange(n_rows.max() + 1.0), counts)

    @staticmethod
    def pay_off(sizes: Indices, n_rows: int, memory_limit: float) -> bool:
        """Say whether bits are quicker than counting row by row, and take little memory."""
        n_classes, n_states, n_features = int(sizes[0]), int(sizes[1:].sum()), len(sizes) - 1
        n_words = n_rows / 64 + n_classes * _WORDS_TO_START
        # About half the pairs of states are skipped, as one of the two has no row in the class.
        is_quicker = n_states**2 * n_words / 2 < _WORDS_PER_ROW * n_features**2 * n_rows
        fits = 9 * (n_classes + n_states) * n_words + 16 * n_rows < memory_limit / 2
        return is_quicker and fits and n_features**2 * n_rows / 2 > _LEAST_CELL_PAIRS

    def count(self, features: tuple[int, ...], table: Floats) -> None:
        """Fill in the counts of the class with one or two features."""
        if len(features) == 1:
            table[:] = self.totals[self.starts[features[0]] : self.starts[features[0] + 1]].T
        else:
            _pair_table(self._arrays, *features, table)

    def batches(self) -> list[range]:
        """Split the features so that `later_information` is brief on each part."""
        words = self.bits.size + self.totals.size * _WORDS_TO_START
        step = max(1, _WORDS_PER_CALL // (words * int(self.sizes[1:].max())))
        features = range(1, len(self.sizes))
        return [features[at : at + step] for at in range(0, len(features), step)]

    def later_information(self, features: range) -> list[Floats]:
        """Give each feature's mutual information with those after it, given the class."""
        found = _later_information(self._arrays, self._xlogx, features.start, features.stop)
        return [row[at + 1 :] for at, row in zip(features, found, strict=True)]


@compiled
def _pack(codes: Codes, starts: Indices, bounds: Indices) -> Array:
    bits = np.zeros((starts[-1], bounds[-1] + 1), dtype=np.uint64)
    places, next_places = np.empty(codes.shape[1], dtype=np.uint64), 64 * bounds
    for i in range(len(places)):
        places[i] = next_places[codes[0, i]]
        next_places[codes[0, i]] += 1
    for at in range(1, len(codes)):
        column, own = codes[at], bits[starts[at] :]
        for i in range(len(places)):
            if column[i] >= 0:
                word, bit = places[i] >> np.uint64(6), places[i] & np.uint64(63)
                own[np.uintp(column[i]), word] |= np.uint64(1) << bit
    return bits


@inlined
def _n_shared(bits: Array, a: int, b: int, start: int, stop: int) -> Any:
    """Count the bits that two states share. The compiler turns the sums into one instruction."""
    count = np.uint64(0)
    for word in range(np.uintp(start), np.uintp(stop)):
        x = bits[np.uintp(a), word] & bits[np.uintp(b), word]
        x -= (x >> np.uint64(1)) & np.uint64(0x5555555555555555)
        pairs = np.uint64(0x3333333333333333)
        x = (x & pairs) + ((x >> np.uint64(2)) & pairs)
        x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
        count += (x * np.uint64(0x0101010101010101)) >> np.uint64(56)
    return np.intp(count)


@compiled
def _pair_table(arrays: _Packed, a: int, b: int, table: Floats) -> None:
    bits, starts, bounds, totals = arrays
    for c in range(len(table)):
        for i in range(starts[a], starts[a + 1]):
            for j in range(starts[b], starts[b + 1] if totals[i, c] else 0):
                if totals[j, c]:
                    count = _n_shared(bits, i, j, bounds[c], bounds[c + 1])
                    table[c, i - starts[a], j - starts[b]] = count


@compiled
def _later_information(arrays: _Packed, xlogx: Floats, first: int, stop: int) -> Floats:
    bits, starts, bounds, totals = arrays
    n_variables = len(starts) - 1
    terms, n_rows = np.zeros((stop - first, n_variables)), np.zeros((stop - first, n_variables))
    present, ends = np.empty(starts[-1], dtype=np.intp), np.zeros(n_variables + 1, dtype=np.intp)
    by_b = np.zeros(starts[-1], dtype=np.intp)
    for c in range(len(bounds) - 1):
        for at in range(n_variables):  # List the states that have rows in this class.
            ends[at + 1] = ends[at]
            for state in range(starts[at], starts[at + 1]):
                present[ends[at + 1]] = state
                ends[at + 1] += totals[state, c] > 0
        for a in range(first, stop):
            for b in range(a + 1, n_variables):
                found, whole = 0.0, 0
                for i in range(ends[a], ends[a + 1]):
                    by_a = 0
                    for j in range(ends[b], ends[b + 1]):
                        count = _n_shared(bits, present[i], present[j], bounds[c], bounds[c + 1])
                        found += xlogx[np.uintp(count)]
                        by_a += count
                        by_b[j] += count
                    found -= xlogx[by_a]
                    whole += by_a
                for j in range(ends[b], ends[b + 1]):
                    found -= xlogx[by_b[j]]
                    by_b[j] = 0
                terms[a - first, b] += found + xlogx[whole]
                n_rows[a - first, b] += whole
    for a in range(len(terms)):
        for b in range(n_variables):
            terms[a, b] = max(terms[a, b], 0.0) / max(n_rows[a, b], 1.0)
    return terms
