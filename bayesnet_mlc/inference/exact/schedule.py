"""Variable elimination planned from shapes alone: the order, the factors, and the steps.

A `Schedule` holds no probabilities and sees no rows, so one serves every batch with its pattern.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from bayesnet_mlc.inference.engine import Pattern, Plan, Scope
from bayesnet_mlc.network.forms import GeneralForm, TableForm
from bayesnet_mlc.network.network import Network

# A table of this size takes 8 TiB, so planning stops at it.
_HOPELESS_CELLS = 2**40
# A variable with more neighbours than this has a table past 8 GiB, whatever their sizes.
_MOST_SCORED_NEIGHBOURS = 30
# An order that costs less runs in less time than trying the second heuristic takes.
_WORTH_A_SECOND_TRY = 2_000
# A matrix product takes this many cells in the time of one step.
_CELLS_PER_MATRIX_STEP = 32

LARGE_TABLE = 2**17
"""From this many cells on, rows share a table where it is, and multiply it as a matrix."""

Neighbours = dict[int, set[int]]
Heuristic = Callable[[int, Neighbours, Sequence[int]], tuple[int, int]]


class TooWide(Exception):
    """Planning met a table so large that there is no point in going on."""

    def __init__(self, cells: int) -> None:
        self.cells = cells


class Leaf(NamedTuple):
    """A starting factor: the product of the terms that have the same unobserved variables."""

    scope: Scope
    tables: list[int]
    """Nodes whose tables are looked up."""
    functions: list[int]
    """Nodes of another form, which are tabulated for each row."""
    likelihoods: list[int]
    """Nodes whose evidence is soft, or is there in some rows only."""

    @property
    def n_terms(self) -> int:
        """How many terms are multiplied."""
        return len(self.tables) + len(self.functions) + len(self.likelihoods)


class Step(NamedTuple):
    """Multiply one or two factors, and remove a variable if one is named."""

    operands: tuple[int, ...]
    removed: int | None
    result: int


class Schedule:
    """The factors of a task, numbered with the leaves first, and the steps that combine them.

    Every scope lists its variables in elimination order, so that factors line up without being
    transposed, and the variable to remove is always the first axis.
    """

    def __init__(
        self, network: Network, task: str, targets: Scope, counters: Scope, pattern: Pattern
    ) -> None:
        self.network, self.targets = network, targets
        fixed, soft = pattern
        if task == "joint":  # Even an observed target is an axis of the joint.
            fixed, soft = fixed.difference(targets), soft | fixed.intersection(targets)
        nodes = relevant_nodes(network, (*targets, *fixed, *soft))
        self.free = {node for node in nodes if node not in fixed and network.sizes[node] > 1}
        families = {node: self._free_family(node) for node in nodes[::-1]}
        # What is asked about goes last. A joint keeps it, and a mode chooses it first on the way
        # back. One target alone then needs no long pass back for its marginal.
        is_lone = task == "marginals" and len(targets) == 1
        asked = {"joint": targets, "top_k": targets + counters}.get(task, targets * is_lone)
        self.last = [node for node in asked if node in self.free]
        kept = self.last if task == "joint" else []
        stages = [sorted(self.free.difference(self.last)), [] if kept else self.last]
        self.order = elimination_order(families.values(), network.sizes, stages)
        self._rank = {node: at for at, node in enumerate(self.order + kept)}
        self.leaves = self._make_leaves(nodes, families, soft, task != "derivatives")
        self.scopes = [leaf.scope for leaf in self.leaves]
        self.varies = [self._varies(leaf) for leaf in self.leaves]
        """For each factor, whether it differs between rows."""
        self.steps: list[Step] = []
        self.operand_scopes: dict[int, tuple[Scope, ...]] = {}
        self.root = self._write_steps()
        self.plan = self._make_plan(task, task in ("marginals", "derivatives") and not is_lone)
        self.general_calls = sum(
            self.cells([other for other in leaf.scope if other != node])
            for leaf in self.leaves
            for node in leaf.functions
            if isinstance(network.forms[node], GeneralForm)
        )

    def cells(self, scope: Collection[int]) -> int:
        """Give the size of a factor for one row."""
        return math.prod(self.network.sizes[node] for node in scope)

    def is_shared(self, leaf: int) -> bool:
        """Say whether a leaf is one whole, large table, which no row needs a copy of."""
        is_table = self.leaves[leaf].n_terms == 1 and not self.varies[leaf]
        return is_table and self.cells(self.scopes[leaf]) >= LARGE_TABLE

    def _free_family(self, node: int) -> list[int]:
        family = [n for n in (*self.network.parent_positions[node], node) if n in self.free]
        if (cells := self.cells(family)) > _HOPELESS_CELLS:
            raise TooWide(cells)
        return family

    def _sorted(self, nodes: Collection[int]) -> Scope:
        return tuple(sorted(nodes, key=self._rank.__getitem__))

    def _make_leaves(
        self, nodes: Scope, families: dict[int, list[int]], soft: frozenset[int], merge: bool
    ) -> list[Leaf]:
        """Give each free node a leaf. Evidence on the same variables may ``merge`` into one."""
        own: list[Leaf] = []
        evidence: dict[Scope, Leaf] = {}
        for node in nodes:
            leaf = Leaf(self._sorted(families[node]), [], [], [])
            if node in self.free or not merge:
                own.append(leaf)
            else:
                leaf = evidence.setdefault(leaf.scope, leaf)
            is_table = isinstance(self.network.forms[node], TableForm)
            (leaf.tables if is_table else leaf.functions).append(node)
            if node in soft:
                scope = (node,) if node in self.free else ()
                evidence.setdefault(scope, Leaf(scope, [], [], [])).likelihoods.append(node)
        return [*own, *evidence.values()]

    def _varies(self, leaf: Leaf) -> bool:
        parents = self.network.parent_positions
        has_observed_member = any(len(parents[node]) >= len(leaf.scope) for node in leaf.tables)
        return has_observed_member or bool(leaf.functions or leaf.likelihoods)

    def _write_steps(self) -> int:
        """Run bucket elimination on the scopes, and give the number of the final factor."""
        buckets: dict[int, list[int]] = defaultdict(list)
        end = len(self.order)

        def file(factor: int) -> None:
            scope = self.scopes[factor]
            buckets[min(self._rank[scope[0]], end) if scope else end].append(factor)

        for factor in range(len(self.leaves)):
            file(factor)
        for rank, node in enumerate(self.order):
            file(self._combine(buckets[rank], node))
        return self._combine(buckets[end], None)

    def _combine(self, factors: list[int], removed: int | None) -> int:
        first, *rest = sorted(factors, key=lambda at: (self.cells(self.scopes[at]), at))
        if not rest and removed is None:
            return first
        for factor in rest[:-1]:
            first = self._add_step((first, factor), None)
        return self._add_step((first, *rest[-1:]), removed)

    def _add_step(self, operands: tuple[int, ...], removed: int | None) -> int:
        self.operand_scopes[len(self.scopes)] = scopes = tuple(self.scopes[at] for at in operands)
        self.steps.append(Step(operands, removed, len(self.scopes)))
        self.scopes.append(self._sorted({n for scope in scopes for n in scope if n != removed}))
        self.varies.append(any(self.varies[factor] for factor in operands))
        return len(self.scopes) - 1

    def _make_plan(self, task: str, goes_back: bool) -> Plan:
        network, stored = self.network, [self.cells(scope) for scope in self.scopes]
        products = [
            stored[step.result] * (1 if step.removed is None else network.sizes[step.removed])
            for step in self.steps
        ]
        largest, matrix_steps, n_shared = max(stored + products), 0, 0
        if task in ("marginals", "joint") and not goes_back:
            shared = set(filter(self.is_shared, range(len(self.leaves))))
            for at, step in enumerate(self.steps):
                if shared.intersection(step.operands):
                    matrix_steps += products[at] // _CELLS_PER_MATRIX_STEP
                    products[at] = 0
            n_shared = sum(stored[at] for at in shared)
            stored = [0 if at in shared else cells for at, cells in enumerate(stored)]
        # The pass back repeats each product for each of its operands, and stores as much again.
        cost = sum(stored[at] * leaf.n_terms for at, leaf in enumerate(self.leaves))
        cost += (3 if goes_back else 1) * sum(products) + matrix_steps
        # While a node is tabulated, each cell holds its parents' codes and two temporaries.
        tabulating = [
            stored[at] * (2 * len(network.parent_positions[node]) + 16)
            for at, leaf in enumerate(self.leaves)
            for node in leaf.functions
        ]
        memory = (16 if goes_back else 8) * sum(stored)
        memory += max([16 * max(stored + products), *tabulating])
        return Plan(
            "elimination", True, cost, largest, memory, network.names_at(self.order), n_shared
        )


def schedule_for_any_evidence(
    network: Network, kept: Iterable[str], refusal: Callable[[int], Exception]
) -> Schedule:
    """Plan the joint of ``kept`` once for whatever is observed. ``refusal`` takes a table size."""
    anything = Pattern(frozenset(), frozenset(range(len(network.cpds))))
    try:
        return Schedule(network, "joint", tuple(map(network.position, kept)), (), anything)
    except TooWide as error:
        raise refusal(error.cells) from None


def relevant_nodes(network: Network, nodes: Iterable[int]) -> Scope:
    """Give the nodes and their ancestors, parents first. The rest are barren: they sum to 1."""
    # With neither targets nor evidence, one root is kept so that there is a factor to sum.
    found = set(nodes) or {network.topological_order[0]}
    for node in reversed(network.topological_order):
        if len(found) == len(network.cpds):
            break
        if node in found:
            found.update(network.parent_positions[node])
    return tuple(node for node in network.topological_order if node in found)


def elimination_order(
    scopes: Iterable[Sequence[int]], sizes: Sequence[int], stages: Sequence[Iterable[int]]
) -> list[int]:
    """Order the variables of each stage in turn, by min-fill or min-size, whichever is cheaper."""
    neighbours: Neighbours = {}
    for scope in scopes:
        for node in scope:
            neighbours.setdefault(node, set()).update(other for other in scope if other != node)
    cost, order = _greedy_order(neighbours, sizes, stages, _by_fill)
    if cost < _WORTH_A_SECOND_TRY:
        return order
    try:
        return min((cost, order), _greedy_order(neighbours, sizes, stages, _by_size))[1]
    except TooWide:
        return order


def _greedy_order(
    graph: Neighbours, sizes: Sequence[int], stages: Sequence[Iterable[int]], heuristic: Heuristic
) -> tuple[int, list[int]]:
    neighbours = {node: set(others) for node, others in graph.items()}

    def score(node: int) -> tuple[int, int]:
        # A hub, such as the class of 2,000 features, is costly to score and goes last anyway.
        if len(neighbours[node]) > _MOST_SCORED_NEIGHBOURS:
            return _HOPELESS_CELLS**2, len(neighbours[node])
        return heuristic(node, neighbours, sizes)

    cost, order = 0, []
    for stage in stages:
        scores = {node: score(node) for node in stage}
        heap = sorted((value, node) for node, value in scores.items())
        while heap:
            value, node = heapq.heappop(heap)
            if scores.get(node) != value:
                continue
            del scores[node]
            clique = neighbours.pop(node)
            cells = sizes[node] * math.prod(sizes[other] for other in clique)
            if cells > _HOPELESS_CELLS:
                raise TooWide(cells)
            cost += cells
            order.append(node)
            for other in clique:
                neighbours[other] |= clique
                neighbours[other] -= {node, other}
            for other in clique & scores.keys():
                scores[other] = score(other)
                heapq.heappush(heap, (scores[other], other))
    return cost, order


def _by_size(node: int, neighbours: Neighbours, sizes: Sequence[int]) -> tuple[int, int]:
    return math.prod(sizes[other] for other in neighbours[node]), -sizes[node]


def _by_fill(node: int, neighbours: Neighbours, sizes: Sequence[int]) -> tuple[int, int]:
    pairs = combinations(neighbours[node], 2)
    fill = sum(sizes[a] * sizes[b] for a, b in pairs if b not in neighbours[a])
    return fill, _by_size(node, neighbours, sizes)[0]
