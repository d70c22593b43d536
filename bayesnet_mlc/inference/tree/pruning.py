"""The probability tree of binary additive nodes, without its branches of negligible mass.

With no evidence, a prefix's probability is the total of all the paths below it. Dropping a branch
therefore loses exactly its own mass, and no probability can move by more than the sum of what was
dropped. Each level may drop its part of a fixed allowance, so that bound holds in every row.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayesnet_mlc._compiled import vectorised
from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.inference.engine import Cases, Estimate, Scope
from bayesnet_mlc.inference.exact.enumeration import (
    LARGEST_SAFE_LOGIT,
    binary_weights,
    over_subsets,
)
from bayesnet_mlc.network.network import Network

MOST_DROPPED = 1e-5
"""The allowance. Telling so small a change in a probability from chance takes billions of rows."""
MOST_NODES = 27
"""A prefix's 32-bit code has a bit for each node, and its number of positive targets above them."""

_LOW_BITS = 12  # exp(b(prefix)) is the product of two tables, the larger of which takes 32 KiB.
_FEW_PREFIXES = 256  # So few cost less to keep than their mass is worth to later levels.
_STEPS_PER_CALL = 2**25  # About a tenth of a second, after which Ctrl-C is let in.
_THIRD = MOST_NODES // 3  # Paths are counted by thirds of their code, in three small tables.

Triple = tuple[Array, Array, Array]
Frontier = tuple[Floats, Array]
"""The masses and codes of the prefixes that are kept."""


class Pruning:
    """Answers for rows with no evidence, from the likely settings of ``nodes``."""

    def __init__(self, network: Network, targets: Scope, nodes: Scope) -> None:
        self._columns = network.logit_starts[list(nodes)]
        self._weights = binary_weights(network, nodes)
        self._levels = np.array([nodes.index(node) for node in targets], dtype=np.intp)
        self._positive = np.array([network.variables[node].positive for node in targets])

    @property
    def is_safe(self) -> bool:
        """Whether the parents' weights are small enough for odds to be multiplied."""
        return bool(np.abs(self._weights).sum(axis=1).max() < LARGEST_SAFE_LOGIT)

    def marginals(
        self, most_steps: int, exact: Callable[[Cases], Estimate], cases: Cases
    ) -> Estimate:
        """Give the marginals and their bounds. Rows past ``most_steps`` go to ``exact``."""
        halves, _, dropped = self._grow(cases, MOST_DROPPED, most_steps, by_size=False)
        halves = halves[:, self._levels]
        values = (halves / halves.sum(axis=2, keepdims=True)).reshape(len(cases), -1)
        if len(rows := np.flatnonzero(np.isinf(dropped))):
            values[rows], dropped[rows] = exact(cases.take(rows)).values, 0.0
        errors = dropped[:, None] * np.maximum(values, 1 - values)
        no_samples = np.full(len(cases), np.inf)
        return Estimate(np.zeros(len(cases)), values, dropped == 0, 0, errors, no_samples)

    def by_size(self, allowance: float, most_steps: int, cases: Cases) -> tuple[Floats, Floats]:
        """Give a `SizeTable`'s probabilities, and the mass that is missing from each row's.

        That is infinite for a row that has evidence, or that would take more than ``most_steps``.
        """
        _, sizes, dropped = self._grow(cases, allowance, most_steps, by_size=True)
        total, ones = sizes[..., -1:], sizes[..., self._levels]
        positives = np.where(self._positive == 1, ones, (total - ones).clip(0))
        return np.concatenate([positives, total], axis=2), dropped

    def _grow(self, cases: Cases, allowance: float, most_steps: int, by_size: bool) -> Triple:
        n_rows, n_levels = len(cases), len(self._columns)
        sure = 3 * LARGEST_SAFE_LOGIT  # Past this, a node is certain to 1e-87 whatever its parents.
        scales = np.exp(cases.logits[:, self._columns].clip(-sure, sure), order="C")
        halves, dropped = np.ones((n_rows, n_levels, 2)), np.where(cases.has_evidence, np.inf, 0.0)
        sizes = np.zeros((n_rows, (len(self._levels) + 1) * by_size, n_levels + 1))
        room, row = min(2**n_levels, 2 * most_steps + 2), 0
        frontier, results = (np.empty(room), np.empty(room, np.uint32)), (halves, sizes, dropped)
        while row < n_rows:
            row = _grow_rows(row, scales, self._tables, (allowance, most_steps), frontier, results)
        return results

    @cached_property
    def _tables(self) -> Triple:
        """exp(b) by a code's low and high bits, and what each state 1 adds to the first code."""
        factors = np.exp(self._weights)
        low, high = (
            np.array([over_subsets(np.multiply, own) for own in part])
            for part in (factors[:, :_LOW_BITS], factors[:, _LOW_BITS:])
        )
        moves = np.append(2 ** np.arange(len(factors)), (self._positive == 0).sum() << MOST_NODES)
        moves[self._levels] += (2 * self._positive - 1) << MOST_NODES
        return low, high, moves


@vectorised
def _grow_rows(
    row: int, scales: Floats, tables: Triple, most: tuple[float, int], kept: Frontier, out: Triple
) -> int:
    """Grow the trees from ``row`` on, level by level, and give the row at which to go on."""
    (low, high, moves), (allowance, most_steps), (masses, codes) = tables, most, kept
    (halves, sizes, dropped), n_levels, all_steps = out, len(low), 0
    thirds = np.zeros((sizes.shape[1], 3, 1 << _THIRD))
    while row < len(scales) and all_steps < _STEPS_PER_CALL:
        masses[0], codes[0], n, steps = 1.0, moves[-1], 1, 0
        for level in range(n_levels):
            steps += n
            if steps > most_steps or dropped[row] == np.inf:
                dropped[row] = np.inf
                break
            first, second = masses[:n], masses[n : 2 * n]
            _look_up(codes[:n], low[level], high[level], second)
            _branch(first, second, scales[row, level], halves[row, level])
            if level == n_levels - 1 and not len(thirds):
                break
            # Few branches come near the cut, so it can be far above an equal part of what is left.
            # It is lowered if they do.
            left = allowance - dropped[row] if n >= _FEW_PREFIXES else 0.0
            part = left / (n_levels - level - (len(thirds) == 0))
            cut = 8 * part / n
            lost = _mass_below(masses[: 2 * n], cut)
            while lost > min(left, 2 * part):
                cut /= 2
                lost = _mass_below(masses[: 2 * n], cut)
            dropped[row] += lost
            n = _keep_above(masses, codes, n, cut, moves[level])
        if len(thirds) and dropped[row] < np.inf:
            _count(masses[:n], codes[:n], thirds, sizes[row])
        row, all_steps = row + 1, all_steps + steps
    return row


@vectorised
def _look_up(codes: Array, low: Floats, high: Floats, factors: Floats) -> None:
    low_mask, high_mask = np.uint32(len(low) - 1), np.uint32(len(high) - 1)
    for at in range(len(codes)):
        code = codes[at]
        factors[at] = low[code & low_mask] * high[code >> np.uint32(_LOW_BITS) & high_mask]


@vectorised
def _branch(first: Floats, second: Floats, scale: float, halves: Floats) -> None:
    """Split each mass in ``first`` at the odds ``scale * second``, and note the two totals."""
    in_first = in_second = 0.0
    for at in range(len(first)):
        odds = scale * second[at]
        mass = first[at] / (1.0 + odds)
        first[at], second[at] = mass, mass * odds
        in_first += mass
        in_second += mass * odds
    halves[0], halves[1] = in_first, in_second


@vectorised
def _mass_below(masses: Floats, cut: float) -> float:
    total = 0.0
    for at in range(len(masses)):
        total += masses[at] if masses[at] < cut else 0.0
    return total


@vectorised
def _keep_above(masses: Floats, codes: Array, n: int, cut: float, move: int) -> int:
    """Close up the children of ``n`` prefixes that reach the cut, and give their number."""
    old, new = codes[:n], codes[n : 2 * n]
    for at in range(n):
        new[at] = old[at] + move
    kept = np.uintp(0)
    for at in range(2 * n):
        mass = masses[at]
        masses[kept], codes[kept] = mass, codes[at]
        kept += np.uintp(mass >= cut)  # Without a branch, which the processor could not predict.
    return np.intp(kept)  # type: ignore[return-value]


@vectorised
def _count(masses: Floats, codes: Array, thirds: Floats, sizes: Floats) -> None:
    """Add up the paths by their number of positive targets: for each node's state 1, then all."""
    mask = np.uint32((1 << _THIRD) - 1)
    for at in range(len(masses)):
        code, mass = codes[at], masses[at]
        size = code >> np.uint32(MOST_NODES)
        for third in range(3):
            thirds[size, third, code >> np.uint32(third * _THIRD) & mask] += mass
    n_levels = sizes.shape[1] - 1
    for size in range(len(sizes)):
        for level in range(n_levels - 1, -1, -1):  # Fold each table in half, from its top bit.
            table, half = thirds[size, level // _THIRD], 1 << level % _THIRD
            for at in range(half):
                sizes[size, level] += table[half + at]
                table[at] += table[half + at]
                table[half + at] = 0.0
        sizes[size, -1] = thirds[size, 0, 0]
        thirds[size, 0, 0] = thirds[size, 1, 0] = thirds[size, 2, 0] = 0.0
