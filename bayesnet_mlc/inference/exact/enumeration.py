"""The whole joint of binary additive nodes, without an exponential for each cell.

The odds of a node are exp(a(x)) × exp(b(prefix)). The second factor is tabulated once for all
rows, so a row's probability tree costs one division for each prefix.
"""

from functools import cached_property
from itertools import product

import numpy as np

from bayesnet_mlc._compiled import compiled, inlined, vectorised
from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.inference.arithmetic import SMALLEST_SAFE_TOTAL, log_sum, normalise
from bayesnet_mlc.inference.engine import Cases, Estimate, Plan, Scope
from bayesnet_mlc.network.network import Network

# Odds stay below 1e87, so a share that underflows cannot be multiplied back into relevance.
LARGEST_SAFE_LOGIT = 100.0
# A subtree with this many prefixes stays in the processor's cache, and takes milliseconds at most.
_MOST_PREFIXES = 2**17
# So few cells gain little from SIMD lanes, and a sum in their own order can be interpreted.
_FEW_CELLS = 64

Subtree = tuple[Indices, Floats, Floats, Indices]
"""The bits before each level, their weights, exp(b) level after level, and the joint's columns.

The third is empty if the weights are too large for it, and the last if only marginals are wanted.
"""


class Enumeration:
    """The marginals or the joint of ``targets``, from every setting of the ``nodes`` not ``fixed``.

    A large tree is cut below its first free nodes, the trunk, and grown one subtree at a time.
    The i-th free node of a subtree is bit i of a cell's number. A fixed node reweights the cells.
    """

    def __init__(
        self, network: Network, task: str, targets: Scope, nodes: Scope, fixed: frozenset[int]
    ) -> None:
        self.network, self.targets, self.nodes = network, targets, np.array(nodes)
        self._is_joint, self._weights = task == "joint", binary_weights(network, nodes)
        self._target_levels = [nodes.index(node) for node in targets]
        self._is_fixed = np.isin(nodes, [*fixed])
        self._is_bit, self._trunk = ~self._is_fixed, []
        while (2.0 ** self._bits_before[:-1]).sum() > max(_MOST_PREFIXES, len(nodes)):
            self._trunk.append(int(self._is_bit.argmax()))
            self._is_bit[self._trunk[-1]] = False

    def estimate(self, cases: Cases) -> Estimate:
        """Give the marginals side by side, or the joint with the last target varying fastest."""
        logits = cases.logits.take(self.network.logit_starts[self.nodes], axis=1)
        if self._is_fixed.any():
            logits += cases.codes[self.nodes[self._is_fixed]].T @ self._weights[:, self._is_fixed].T
        likelihoods = np.ones((len(cases), len(self.nodes), 2))
        for level, node in enumerate(self.nodes.tolist()):
            if node in cases.pattern.fixed or node in cases.pattern.soft:
                likelihoods[:, level] = cases.likelihood(node).T
        grow = self._all_subtrees if self._trunk else self._one_subtree
        return Estimate.certain(*grow(logits, likelihoods))

    def _one_subtree(self, logits: Floats, likelihoods: Floats) -> tuple[Floats, Floats]:
        """Give the log evidence and the values, where the likelihoods settle all but the bits."""
        n_rows, n_columns = len(logits), 2 ** self._is_bit[self._target_levels].sum()
        log_evidence, joint = np.empty(n_rows), np.empty((n_rows, n_columns * self._is_joint))
        halves = np.sign(likelihoods)
        _enumerate(self._subtree, logits, likelihoods, (log_evidence, halves, joint))
        if self._is_joint:
            return log_evidence, joint
        return log_evidence, halves.take(self._target_levels, axis=1).reshape(n_rows, -1)

    def _all_subtrees(self, logits: Floats, likelihoods: Floats) -> tuple[Floats, Floats]:
        """Observe each setting of the trunk in turn, and mix the answers by their evidence."""
        settings, parts = list(product((0, 1), repeat=len(self._trunk))), []
        for setting in settings:
            observed = likelihoods.copy()
            observed[:, self._trunk] *= np.eye(2)[list(setting)]
            shifted = logits + self._weights[:, self._trunk] @ setting
            parts.append(self._one_subtree(shifted, observed))
        logs = np.array([log for log, _ in parts])
        log_evidence = log_sum(logs, 0)
        shape = (2,) * len(self.targets) if self._is_joint else (2 * len(self.targets),)
        values = np.zeros((len(logits), *shape))
        shares = normalise(logs, log_evidence)[..., None]
        for setting, share, (_, own) in zip(settings, shares, parts, strict=True):
            states = dict(zip(self.nodes[self._trunk].tolist(), setting, strict=True))
            axes = [states.get(node, slice(None)) for node in self.targets if self._is_joint]
            block = values[(slice(None), *axes)]
            block += (share * own).reshape(block.shape)
        return log_evidence, np.minimum(values, 1.0, out=values).reshape(len(logits), -1)

    @property
    def _bits_before(self) -> Indices:
        return np.concatenate([[0], self._is_bit.cumsum()])

    @cached_property
    def _subtree(self) -> Subtree:
        weights, before = np.ascontiguousarray(self._weights[:, self._is_bit]), self._bits_before
        reach = np.maximum(weights.clip(min=0).sum(axis=1), -weights.clip(max=0).sum(axis=1))
        safe = zip(weights, before, strict=False) if reach.max() < LARGEST_SAFE_LOGIT else ()
        multipliers = [over_subsets(np.multiply, np.exp(own[:n_bits])) for own, n_bits in safe]
        bits = [before[level] for level in self._target_levels if self._is_bit[level]]
        places = np.zeros(before[-1], dtype=np.intp)
        places[bits] = 2 ** np.arange(len(bits))[::-1]
        columns = over_subsets(np.add, places) if self._is_joint else places[:0]
        return before, weights, np.concatenate([np.empty(0), *multipliers]), columns


def enumeration_plan(network: Network, task: str, nodes: Scope, fixed: frozenset[int]) -> Plan:
    """Cost the whole probability tree, in which each free node doubles the number of prefixes."""
    cost, cells = 1, 1
    for node in nodes:
        cost += cells
        cells *= 1 if node in fixed else 2
    # A large tree is grown in parts and takes less than this. The whole is still what must fit,
    # because that keeps "auto" from spending minutes on one row.
    memory = 8 * cost + cells * (40 if task == "joint" else 25)
    order = network.names_at(node for node in nodes if node not in fixed)
    return Plan("enumeration", True, cost, cells, memory, order)


def binary_weights(network: Network, nodes: Scope) -> Floats:
    """Give the weights among binary additive nodes, as children × parents."""
    rows, columns = network.logit_starts[list(nodes)], network.state_starts[list(nodes)] + 1
    return network.parent_weights[np.ix_(rows, columns)]


def over_subsets(combine: np.ufunc, terms: Array) -> Array:
    """Give the sum or the product of each subset of the terms, numbered by its bits."""
    table = np.full(2 ** len(terms), combine.identity, dtype=terms.dtype)
    for bit, term in enumerate(terms):
        combine(table[: 2**bit], term, out=table[2**bit : 2 ** (bit + 1)])
    return table


@compiled
def _enumerate(tree: Subtree, logits: Floats, likelihoods: Floats, out: tuple[Floats, ...]) -> None:
    (bits_before, _, multipliers, _), (log_evidence, halves, joint) = tree, out
    cells = np.empty(1 << bits_before[-1])
    for row in range(len(logits)):
        is_safe, total, log_scale = len(multipliers) > 0, 0.0, 0.0
        for logit in logits[row]:
            is_safe &= abs(logit) < LARGEST_SAFE_LOGIT
        if is_safe:
            _grow(tree, cells, logits[row], likelihoods[row])
            total = _read(tree, cells, halves[row], joint[row])
        if total < SMALLEST_SAFE_TOTAL:
            log_scale = _grow_in_logs(tree, cells, logits[row], likelihoods[row])
            total = _read(tree, cells, halves[row], joint[row])
        log_evidence[row] = log_scale + np.log(total)


@compiled
def _grow(tree: Subtree, cells: Floats, logits: Floats, likelihoods: Floats) -> None:
    """Fill the cells with P(bits, evidence), splitting each prefix in two at every bit."""
    bits_before, _, multipliers, _ = tree
    cells[0], start = 1.0, 0
    for level in range(len(logits)):
        size = 1 << bits_before[level]
        first, second, factors = cells[:size], cells[size:], multipliers[start:]
        start += size
        scale = np.exp(logits[level])
        keep_first, keep_second = likelihoods[level, 0], likelihoods[level, 1]
        if bits_before[level + 1] == bits_before[level]:
            for prefix in range(size):
                odds = scale * factors[prefix]
                first[prefix] *= (keep_first + odds * keep_second) / (1.0 + odds)
            continue
        for prefix in range(size):
            odds = scale * factors[prefix]
            share = first[prefix] / (1.0 + odds)
            first[prefix] = share * keep_first
            second[prefix] = share * odds * keep_second


@compiled
def _grow_in_logs(tree: Subtree, cells: Floats, logits: Floats, likelihoods: Floats) -> float:
    """Fill the cells, divided by the largest, and give the logarithm of that."""
    bits_before, weights, _, _ = tree
    cells[0], own = 0.0, np.empty(len(cells))
    for level in range(len(logits)):
        own[0], size = logits[level], 1 << bits_before[level]
        for bit in range(bits_before[level]):
            for prefix in range(1 << bit):
                own[(1 << bit) + prefix] = own[prefix] + weights[level, bit]
        keep_first, keep_second = np.log(likelihoods[level, 0]), np.log(likelihoods[level, 1])
        for prefix in range(size):
            likelier = cells[prefix] - np.log1p(np.exp(-abs(own[prefix])))
            first = likelier - max(own[prefix], 0.0) + keep_first
            second = likelier + min(own[prefix], 0.0) + keep_second
            if bits_before[level + 1] == bits_before[level]:
                cells[prefix] = max(first, second)  # The evidence has ruled the other out.
            else:
                cells[prefix], cells[size + prefix] = first, second
    largest = -np.inf
    for cell in range(len(cells)):
        largest = max(largest, cells[cell])
    for cell in range(len(cells)):
        cells[cell] = np.exp(cells[cell] - largest) if largest > -np.inf else 0.0
    return largest


@compiled
def _read(tree: Subtree, cells: Floats, halves: Floats, joint: Floats) -> float:
    """Write each bit's marginal and any joint, and give the total of the cells."""
    bits_before, _, _, columns = tree
    joint[:] = 0.0
    for cell in range(len(columns)):
        joint[columns[cell]] += cells[cell]
    if len(cells) <= _FEW_CELLS:
        _fold(bits_before, cells, halves)
    else:
        _fold_in_lanes(bits_before, cells, halves)
    total = max(cells[0], SMALLEST_SAFE_TOTAL)
    for column in range(len(joint)):
        joint[column] = min(joint[column] / total, 1.0)
    return cells[0]


@vectorised
def _fold_in_lanes(bits_before: Indices, cells: Floats, halves: Floats) -> None:
    _fold(bits_before, cells, halves)


@inlined
def _fold(bits_before: Indices, cells: Floats, halves: Floats) -> None:
    """Sum out the bits from the last, noting the share of each one's two states."""
    for level in range(len(halves) - 1, -1, -1):
        if bits_before[level + 1] > bits_before[level]:
            size, in_first, in_second = 1 << bits_before[level], 0.0, 0.0
            first, second = cells[:size], cells[size:]
            for prefix in range(size):
                in_first += first[prefix]
                in_second += second[prefix]
                first[prefix] += second[prefix]
            total = max(in_first + in_second, SMALLEST_SAFE_TOTAL)
            halves[level, 0], halves[level, 1] = in_first / total, in_second / total
