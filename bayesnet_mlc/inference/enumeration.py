"""The whole joint of binary logistic nodes, without an exponential for each cell.

The odds of a node are exp(a(x)) × exp(b(prefix)). The second factor is tabulated once for all
rows, so a row's probability tree costs one division for each prefix.
"""

from functools import cached_property

import numpy as np

from bayesnet_mlc._compiled import inlined, vectorised
from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.inference.cases import Cases
from bayesnet_mlc.inference.elimination import SMALLEST_SAFE_TOTAL
from bayesnet_mlc.inference.factors import Scope
from bayesnet_mlc.inference.flat import parent_weight_matrix, state_starts
from bayesnet_mlc.inference.plan import Plan
from bayesnet_mlc.inference.results import Estimate
from bayesnet_mlc.network.logistic import LogisticCPD
from bayesnet_mlc.network.network import Network

# Odds stay below 1e87, so a share that underflows cannot be multiplied back into relevance.
_LARGEST_SAFE_LOGIT = 100.0
_MOST_KEPT_CELLS = 2**17


def can_enumerate(network: Network, nodes: Scope) -> bool:
    """Say whether the nodes are all binary and logistic."""
    return bool(nodes) and all(
        network.sizes[node] == 2 and isinstance(network.cpds[node], LogisticCPD) for node in nodes
    )


class Enumeration:
    """Marginals or the joint of ``targets``, from every setting of ``nodes``.

    Node ``i`` is bit ``i`` of a cell's number.
    """

    classifier_calls = 0

    def __init__(self, network: Network, targets: Scope, nodes: Scope, joint: bool) -> None:
        self.network, self.nodes, self.joint = network, nodes, joint
        self._levels = np.array([nodes.index(node) for node in targets], dtype=np.intp)
        cells = 2 ** len(nodes)
        order = tuple(network.variables[node].name for node in nodes)
        self.plan = Plan("enumeration", True, cells, cells, cells * (48 if joint else 33), order)

    def estimate(self, cases: Cases) -> Estimate:
        """Give the marginals side by side, or the joint with the last target varying fastest."""
        logits = cases.logits.take(self.network.logit_starts[list(self.nodes)], axis=1)
        likelihoods = np.ones((len(cases), len(self.nodes), 2))
        pattern = cases.pattern()
        for level, node in enumerate(self.nodes):
            if node in pattern.fixed or node in pattern.soft:
                likelihoods[:, level] = cases.likelihood(node).T
        tables = self._kept_tables if self.plan.cost <= _MOST_KEPT_CELLS else self._tables()
        log_evidence, values = _enumerate(logits, likelihoods, *tables, self._levels)
        return Estimate.certain(log_evidence, values)

    @cached_property
    def _kept_tables(self) -> tuple[Floats, Floats, Indices]:
        return self._tables()

    def _tables(self) -> tuple[Floats, Floats, Indices]:
        """Give b and exp(b), with level ``i`` from ``2**i`` on, and each cell's joint column."""
        second_states = state_starts(self.network.sizes)[list(self.nodes)] + 1
        matrix = parent_weight_matrix(self.network)
        shifts = np.zeros(self.plan.cost)
        for level, node in enumerate(self.nodes):
            weights = matrix[self.network.logit_starts[node], second_states[:level]]
            _fill_subset_sums(shifts[2**level : 2 ** (level + 1)], weights)
        columns = np.zeros(self.plan.cost if self.joint else 0, dtype=np.intp)
        if self.joint:
            places = np.zeros(len(self.nodes), dtype=np.intp)
            places[self._levels] = 2 ** np.arange(len(self._levels))[::-1]
            _fill_subset_sums(columns, places)
        is_safe = max(shifts.max(), -shifts.min()) < _LARGEST_SAFE_LOGIT
        return shifts, np.exp(shifts) if is_safe else np.empty(0), columns


def _fill_subset_sums(sums: np.ndarray, terms: np.ndarray) -> None:
    for bit, term in enumerate(terms):
        np.add(sums[: 2**bit], term, out=sums[2**bit : 2 ** (bit + 1)])


@vectorised
def _enumerate(
    logits: Floats,
    likelihoods: Floats,
    shifts: Floats,
    multipliers: Floats,
    columns: Indices,
    levels: Indices,
) -> tuple[Floats, Floats]:
    n_rows, n_nodes = logits.shape
    log_evidence = np.zeros(n_rows)
    values = np.zeros((n_rows, 2 ** len(levels) if len(columns) else 2 * len(levels)))
    cells, halves = np.empty(len(shifts)), np.empty((n_nodes, 2))
    for row in range(n_rows):
        is_safe = len(multipliers) > 0
        for level in range(n_nodes):
            is_safe &= abs(logits[row, level]) < _LARGEST_SAFE_LOGIT
        total = _grow(cells, logits[row], likelihoods[row], multipliers) if is_safe else 0.0
        if total < SMALLEST_SAFE_TOTAL:
            log_evidence[row] = _grow_in_logs(cells, logits[row], likelihoods[row], shifts)
            if log_evidence[row] == -np.inf:
                continue
            total = _total(cells)
        log_evidence[row] += np.log(total)
        if len(columns):
            for cell in range(len(cells)):
                values[row, columns[cell]] += cells[cell] / total
            continue
        _fold(cells, halves)
        for at, level in enumerate(levels):
            for state in range(2):
                values[row, 2 * at + state] = halves[level, state] / _total(halves[level])
    return log_evidence, values


@inlined
def _total(cells: Floats) -> float:
    total = 0.0
    for cell in range(len(cells)):
        total += cells[cell]
    return total


@vectorised
def _grow(cells: Floats, logits: Floats, likelihoods: Floats, multipliers: Floats) -> float:
    cells[0] = 1.0
    for level in range(len(logits)):
        size = 1 << level
        first, second, factors = cells[:size], cells[size:], multipliers[size:]
        scale = np.exp(logits[level])
        keep_first, keep_second = likelihoods[level, 0], likelihoods[level, 1]
        for prefix in range(size):
            odds = scale * factors[prefix]
            share = first[prefix] / (1.0 + odds)
            first[prefix] = share * keep_first
            second[prefix] = share * odds * keep_second
    return _total(cells)


@vectorised
def _grow_in_logs(cells: Floats, logits: Floats, likelihoods: Floats, shifts: Floats) -> float:
    """Fill the cells, divided by the largest, and give the logarithm of that."""
    cells[0] = 0.0
    for level in range(len(logits)):
        size = 1 << level
        keep_first, keep_second = np.log(likelihoods[level, 0]), np.log(likelihoods[level, 1])
        for prefix in range(size):
            logit = logits[level] + shifts[size + prefix]
            likelier = cells[prefix] - np.log1p(np.exp(-abs(logit)))
            cells[prefix] = likelier - max(logit, 0.0) + keep_first
            cells[size + prefix] = likelier + min(logit, 0.0) + keep_second
    largest = -np.inf
    for cell in range(len(cells)):
        largest = max(largest, cells[cell])
    for cell in range(len(cells)):
        cells[cell] = np.exp(cells[cell] - largest)
    return largest


@vectorised
def _fold(cells: Floats, halves: Floats) -> None:
    """Sum out the nodes from the last, noting the mass in each one's two states."""
    for level in range(len(halves) - 1, -1, -1):
        size = 1 << level
        first, second = cells[:size], cells[size:]
        in_first = in_second = 0.0
        for prefix in range(size):
            in_first += first[prefix]
            in_second += second[prefix]
            first[prefix] += second[prefix]
        halves[level, 0], halves[level, 1] = in_first, in_second
