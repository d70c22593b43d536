"""A schedule written out cell by cell, so that one row's pass up and down is a single loop.

The derivative of P(evidence) by a state's indicator is P(state, evidence) (Darwiche, 2003). Where
the targets are maximised out instead, it is the probability of the best vector with that state.
"""

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.inference.arithmetic import SMALLEST_SAFE_TOTAL
from bayesnet_mlc.inference.exact.schedule import Leaf, Schedule


class Circuit:
    """Runs a "top_k" schedule of tables, in which every variable may have evidence.

    Its cells are an indicator for each state, the number 1, the tables, and the steps' results.
    """

    def __init__(self, schedule: Schedule) -> None:
        network, one = schedule.network, schedule.network.state_starts[-1]
        factors = [_cells_of(schedule, leaf, one) for leaf in schedule.leaves]
        self._given = np.append(np.ones(one + 1), network.flat_tables.values)
        n_cells, products, self._n_sums = len(self._given), [], 0
        for operands, removed, result in schedule.steps:
            scope = schedule.scopes[result]
            own = n_cells + np.arange(schedule.cells(scope))
            factors.append(own.reshape([network.sizes[node] for node in scope]))
            axes, n_cells = scope if removed is None else (removed, *scope), n_cells + len(own)
            aligned = [
                factors[at][tuple(slice(None) if n in schedule.scopes[at] else None for n in axes)]
                for at in (result, *operands)
            ]
            products.append(np.reshape(np.broadcast_arrays(*aligned, one)[:3], (3, -1)).T)
            if removed is not None and removed not in schedule.last:
                self._n_sums = sum(map(len, products))
        self._products = np.vstack(products).astype(np.uint32, order="C")
        self._starts = starts = network.state_starts
        self._slots = np.hstack([np.arange(starts[n], starts[n + 1]) for n in schedule.targets])

    def shares(self, codes: Codes, maximise: bool) -> Floats | None:
        """Give each target's marginals, or each state's best vector over the best of all."""
        n_sums = self._n_sums if maximise else len(self._products)
        shares = np.empty(self._starts[-1])
        total = _sweep.dispatcher(self._products, n_sums, self._given, self._starts, codes, shares)
        return shares.take(self._slots) if total > SMALLEST_SAFE_TOTAL else None


def _cells_of(schedule: Schedule, leaf: Leaf, one: int) -> Indices:
    """Give where a leaf's values are. A variable with a single state adds nothing to them."""
    network, shape = schedule.network, [schedule.network.sizes[node] for node in leaf.scope]
    if leaf.tables and (node := leaf.tables[0]) in schedule.free:
        family = [n for n in (*network.parent_positions[node], node) if n in schedule.free]
        cells = one + 1 + np.arange(*network.flat_tables.starts[node : node + 2])
        table = cells.reshape([network.sizes[member] for member in family])
        return table.transpose([family.index(member) for member in leaf.scope])
    if leaf.likelihoods and leaf.scope:
        return network.state_starts[leaf.scope[0]] + np.arange(shape[0])
    return np.full(shape, one)


@compiled
def _sweep(
    products: Indices, n_sums: int, given: Floats, starts: Indices, codes: Codes, shares: Floats
) -> float:
    """Add up the first ``n_sums`` products and maximise over the rest, then go back."""
    root = products[-1, 0]
    values, slopes = np.zeros(root + 1), np.zeros(root + 1)
    for cell in range(len(given)):
        values[cell] = given[cell]
    for node in range(len(codes)):
        for slot in range(starts[node], starts[node + 1]):
            values[slot] = codes[node, 0] < 0 or codes[node, 0] == slot - starts[node]
    for at in range(len(products)):
        cell, term = products[at, 0], values[products[at, 1]] * values[products[at, 2]]
        values[cell] = values[cell] + term if at < n_sums else max(values[cell], term)
    slopes[root], sums_all = 1.0 / values[root], n_sums == len(products)
    for at in range(len(products) - 1, -1 if sums_all else n_sums - 1, -1):
        for own in (1, 2):
            cell, term = products[at, own], slopes[products[at, 0]] * values[products[at, 3 - own]]
            slopes[cell] = slopes[cell] + term if sums_all else max(slopes[cell], term)
    for node in range(len(codes)):
        is_certain = starts[node + 1] == starts[node] + 1
        for slot in range(starts[node], starts[node + 1]):
            shares[slot] = 1.0 if is_certain else min(slopes[slot] * values[slot], 1.0)
    return values[root]
