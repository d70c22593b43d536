"""Variable elimination written out as pairwise products, from shapes alone."""

import math
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from bayesnet_mlc.inference.cases import Pattern
from bayesnet_mlc.inference.factors import Leaf, Scope
from bayesnet_mlc.inference.ordering import (
    HOPELESS_CELLS,
    TooWide,
    elimination_order,
    relevant_nodes,
)
from bayesnet_mlc.network.network import Network


class Step(NamedTuple):
    """Multiply two factors, if there are two, and remove a variable, if one is named."""

    left: int
    right: int | None
    removed: int | None
    result: int


class Schedule:
    """The factors of a query, numbered with the leaves first, and the steps that combine them.

    Every scope lists its variables in elimination order, so that factors line up without being
    transposed, and the variable to remove is always the first axis.

    Parameters
    ----------
    last : collection of int
        Variables that go after all others.
    keep_last : bool
        Whether they stay, as the axes of the final factor.
    """

    def __init__(
        self,
        network: Network,
        targets: Scope,
        pattern: Pattern,
        last: Collection[int] = (),
        keep_last: bool = False,
    ) -> None:
        self.sizes = network.sizes
        self.nodes = relevant_nodes(network, (*targets, *pattern.fixed, *pattern.soft))
        self.free = {n for n in self.nodes if n not in pattern.fixed and self.sizes[n] > 1}
        families = {node: self._free_family(network, node) for node in reversed(self.nodes)}
        late = [node for node in last if node in self.free]
        early = sorted(self.free.difference(late))
        stages = [early] if keep_last else [early, late]
        self.order = elimination_order(families.values(), self.sizes, stages)
        self._rank = {node: at for at, node in enumerate(self.order + late * keep_last)}
        self.leaves = self._make_leaves(network, families, pattern.soft)
        self.scopes = [leaf.scope for leaf in self.leaves]
        self.varies = [leaf.varies for leaf in self.leaves]
        self.steps: list[Step] = []
        self._write_steps()

    def cells(self, scope: Collection[int]) -> int:
        """Give the size of a factor for one row."""
        return math.prod(self.sizes[node] for node in scope)

    def product_cells(self, step: Step) -> int:
        """Give the size of a step's product, before its variable is removed."""
        cells = self.cells(self.scopes[step.result])
        return cells if step.removed is None else cells * self.sizes[step.removed]

    def _free_family(self, network: Network, node: int) -> list[int]:
        family = [n for n in (*network.parent_positions[node], node) if n in self.free]
        if (cells := self.cells(family)) > HOPELESS_CELLS:
            raise TooWide(cells)
        return family

    def _sorted(self, nodes: Collection[int]) -> Scope:
        return tuple(sorted(nodes, key=self._rank.__getitem__))

    def _make_leaves(
        self, network: Network, families: dict[int, list[int]], soft: frozenset[int]
    ) -> list[Leaf]:
        # Evidence on the same variables is added up in logs, however many terms it has.
        leaves = []
        evidence: dict[Scope, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for node in self.nodes:
            scope = self._sorted(families[node])
            if node in self.free:
                leaves.append(Leaf(network, scope, [node], []))
            else:
                evidence[scope][0].append(node)
            if node in soft:
                evidence[(node,) if node in self.free else ()][1].append(node)
        return leaves + [Leaf(network, scope, *terms) for scope, terms in evidence.items()]

    def _write_steps(self) -> None:
        buckets: list[list[int]] = [[] for _ in range(len(self.order) + 1)]

        def file(factor: int) -> None:
            scope = self.scopes[factor]
            buckets[min(self._rank[scope[0]], len(self.order)) if scope else -1].append(factor)

        for factor in range(len(self.leaves)):
            file(factor)
        for node, bucket in zip(self.order, buckets, strict=False):
            file(self._combine(bucket, node))
        self.root = self._combine(buckets[-1], None)

    def _combine(self, factors: list[int], removed: int | None) -> int:
        first, *rest = sorted(factors, key=lambda at: (self.cells(self.scopes[at]), at))
        if not rest:
            return first if removed is None else self._add_step(first, None, removed)
        for factor in rest[:-1]:
            first = self._add_step(first, factor, None)
        return self._add_step(first, rest[-1], removed)

    def _add_step(self, left: int, right: int | None, removed: int | None) -> int:
        operands = [left] if right is None else [left, right]
        union = {node for factor in operands for node in self.scopes[factor]}
        self.steps.append(Step(left, right, removed, len(self.scopes)))
        self.scopes.append(self._sorted({node for node in union if node != removed}))
        self.varies.append(any(self.varies[factor] for factor in operands))
        return len(self.scopes) - 1
