"""A search over all graphs without cycles: hill climbing with a tabu list and restarts.

A move adds, removes or reverses one arc. A climb mostly ends where some early arcs point the wrong
way. So a restart turns a few arcs of the best graph round and climbs again, on cached scores.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Array, Flags, Floats, Indices
from bayesnet_mlc.inference.exact.schedule import TooWide, elimination_order
from bayesnet_mlc.learning.tables.family_scores import FamilyScorer, Score
from bayesnet_mlc.learning.tables.sample import Sample, Scope, check_memory
from bayesnet_mlc.learning.tables.tally import Family, Smoothing

Graph = list[Scope]
"""The parents of each variable."""

# BDeu can favour ever more parents on noiseless data. No search builds a larger table than this.
_MOST_FAMILY_CELLS = 2**20
# Scores that differ by less than this share of their size differ only by rounding.
_ROUNDING = 1e-11
# The default restarts. On the bnlearn networks, more of them seldom find a better graph.
_RESTARTS_PER_VARIABLE, _MOST_RESTARTS = 6, 1500
# With missing cells: how often they are drawn anew for a further search, and in how many sweeps.
_N_REDRAWS, _N_SWEEPS = 3, 5
_FOR_GOOD = np.iinfo(np.int32).max


class Limits:
    """The graphs that a search may visit.

    ``allowed`` flags arcs as parents × children. ``max_cells`` bounds the largest factor in
    eliminating all the variables.
    """

    def __init__(
        self, sizes: Indices, required: Graph, allowed: Flags, max_parents: float, max_cells: float
    ) -> None:
        self.sizes, self.required, self.max_parents = sizes.tolist(), required, max_parents
        self.max_cells, self._order = max_cells, list(range(len(sizes)))
        self._size_array, self._allowed = sizes, allowed.T & np.outer(sizes > 1, sizes > 1)

    def movable(self, child: int, parents: Scope) -> Flags:
        """Flag the variables that a child may gain or lose as a parent."""
        room = _MOST_FAMILY_CELLS / self._cells((*parents, child))
        fits = self._size_array <= (room if len(parents) < self.max_parents else 0)
        flags = self._allowed[child] & fits
        for parent in parents:
            flags[parent] = parent not in self.required[child]
        return flags

    def family(self, child: int, wanted: Iterable[int]) -> Scope:
        """Give a child its required parents, and as many of the ``wanted`` ones as it may have."""
        parents = self.required[child]
        for parent in wanted:
            fits = self._cells((*parents, parent, child)) <= _MOST_FAMILY_CELLS
            if fits and len(parents) < self.max_parents and self._allowed[child, parent]:
                parents += (parent,) * (parent not in parents)
        return tuple(sorted(parents))

    def admit(self, graph: Graph) -> bool:
        """Say whether a rewired graph is narrow enough, and its required arcs close no cycle."""
        upward = nx.DiGraph(dict(enumerate(graph))) if any(self.required) else None
        return (upward is None or nx.is_directed_acyclic_graph(upward)) and self.is_narrow(graph)

    def is_narrow(self, graph: Graph) -> bool:
        """Say whether the last order of elimination, or else a new one, keeps to ``max_cells``."""
        if self.max_cells == math.inf:
            return True
        scopes = [(*parents, child) for child, parents in enumerate(graph)]
        if self._fits(scopes, self._order):
            return True
        try:
            order = elimination_order(scopes, self.sizes, [range(len(graph))])
        except TooWide:
            return False
        if fits := self._fits(scopes, order):
            self._order = order
        return fits

    def _fits(self, scopes: Sequence[Scope], order: list[int]) -> bool:
        rank = {node: at for at, node in enumerate(order)}.__getitem__
        buckets: list[set[int]] = [set() for _ in order]
        for scope in scopes:
            buckets[min(scope, key=rank)].update(scope)
        for node in order:
            if rest := buckets[node] - {node}:
                if self._cells(buckets[node]) > self.max_cells:
                    return False
                buckets[min(rest, key=rank)] |= rest
        return True

    def _cells(self, scope: Iterable[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))


class Peak(NamedTuple):
    """The best graph of a climb."""

    score: float
    graph: Graph


class DagSearch(NamedTuple):
    """A search's settings. ``restarts`` of None means some for each variable."""

    score: Score
    limits: Limits
    tabu: int
    restarts: int | None
    seed: int

    def run(self, sample: Sample) -> Graph:
        """Give the best graph found.

        Scores on different sets of rows cannot be compared, so missing cells are filled in: first
        by draws from their own columns, then by draws from the graph found so far. This is a
        stochastic form of structural EM (Friedman, 1997).
        """
        generator, gaps = np.random.default_rng(self.seed), sample.codes < 0
        if gaps.any():
            sample = sample.rows(np.arange(len(sample)))  # A copy, to fill in.
            _redraw(sample, gaps, [()] * len(gaps), generator)
        graph = self._restarted(sample, self.limits.required, generator)
        for _ in range(_N_REDRAWS if gaps.any() else 0):
            for _ in range(_N_SWEEPS):
                _redraw(sample, gaps, graph, generator)
            graph = self._restarted(sample, graph, generator)
        return graph

    def _restarted(self, sample: Sample, start: Graph, generator: np.random.Generator) -> Graph:
        climber, n = Climber(sample, self.score, self.limits), len(start)
        best = climber.climb(start, self.tabu)
        usual = min(_RESTARTS_PER_VARIABLE * n, _MOST_RESTARTS)
        n_restarts = usual if self.restarts is None else self.restarts
        for first in range(0, n_restarts, 2 * n):
            # A round tries both ways of rewiring at every variable.
            for choice in generator.permutation(2 * n)[: n_restarts - first].tolist():
                if not best.graph[node := choice // 2]:
                    continue
                rewire = self._uprooted if choice % 2 else self._turned
                if self.limits.admit(graph := rewire(best.graph, node, generator)):
                    found = climber.climb(graph, 0)
                    # An equal graph is taken too, as it has other neighbours.
                    best = found if found.score >= best.score - climber.rounding else best
            climber.forget()
            best = climber.climb(best.graph, self.tabu)
        return climber.climb(best.graph, 0).graph  # A tabu may have barred a last gain.

    def _turned(self, graph: Graph, node: int, generator: np.random.Generator) -> Graph:
        """Reverse one arc into a node, and take all other parents from both its ends."""
        parent, graph = _any_of(graph[node], generator), list(graph)
        graph[node], graph[parent] = self.limits.required[node], self.limits.family(parent, [node])
        return graph

    def _uprooted(self, graph: Graph, node: int, generator: np.random.Generator) -> Graph:
        """Make a node a root, by reversing all arcs into a path that leads down to it."""
        path, graph = [node], list(graph)
        while graph[path[-1]]:
            path.append(_any_of(graph[path[-1]], generator))
        for child in reversed(path):
            for parent in graph[child]:
                graph[parent] = self.limits.family(parent, (child, *graph[parent]))
            graph[child] = self.limits.required[child]
        return graph


def _any_of(nodes: Scope, generator: np.random.Generator) -> int:
    return nodes[int(generator.random() * len(nodes))]


class Climber:
    """A graph, with the gain of every move from it."""

    def __init__(self, sample: Sample, score: Score, limits: Limits) -> None:
        n = len(sample.sizes)
        check_memory("Scoring every arc", 32 * n**2, sample.memory_limit)
        self._scorer, self._limits = FamilyScorer(sample, score), limits
        # Half the memory goes to families that were scored: their gains, and Python's own share.
        self._scored = lru_cache(int(sample.memory_limit / 2 // (8 * n + 500)))(self._score)
        self._graph, self._scores = list(limits.required), [0.0] * n
        self._gains, self._best_gains = np.zeros((n, n)), np.zeros(n)
        self._parents = np.full((n, n), -1, dtype=np.int32)
        self._barred_until, self._step = np.zeros((n, n), dtype=np.int32), 0
        for child, parents in enumerate(self._graph):
            self._set(child, parents)
        self.rounding = _ROUNDING * (1 + abs(sum(self._scores)))

    def climb(self, start: Graph, tabu: int) -> Peak:
        """Take the best move while it gains, and up to ``tabu`` in a row that find nothing better.

        After a move without gain, its two variables are left alone for ``tabu`` moves.
        """
        for child, parents in enumerate(start):
            if parents != self._graph[child]:
                self._set(child, parents)
        score = sum(self._scores)
        best, n_idle = Peak(score, start), 0
        arrays = self._gains, self._best_gains, self._parents, self._barred_until
        while True:
            child, other, reverses, gain = _best_move(*arrays, self._step, self.rounding)
            improves = score + gain > best.score + self.rounding
            if child < 0 or (n_idle >= tabu and not improves):
                self._step += tabu
                return best
            graph, ends = list(self._graph), [(child, other), (other, child)][: 1 + reverses]
            for head, tail in ends:
                graph[head] = tuple(sorted({tail}.symmetric_difference(graph[head])))
            if not self._limits.is_narrow(graph):
                self._barred_until[child, other] = _FOR_GOOD
                continue
            for head, _ in ends:
                self._set(head, graph[head])
            self._step, score = self._step + 1, sum(self._scores)
            if gain <= self.rounding:
                until = self._step + tabu
                self._barred_until[child, other] = self._barred_until[other, child] = until
            best, n_idle = (Peak(score, graph), 0) if improves else (best, n_idle + 1)

    def forget(self) -> None:
        """Allow the moves again that were barred for making the graph too wide."""
        self._barred_until[:] = 0

    def _set(self, child: int, parents: Scope) -> None:
        self._graph[child], scored = parents, self._scored(child, parents)
        self._scores[child], self._gains[child], self._best_gains[child] = scored
        self._parents[child, : len(parents) + 1] = *parents, -1

    def _score(self, child: int, parents: Scope) -> tuple[float, Floats, float]:
        movable = self._limits.movable(child, parents)
        scores = self._scorer.neighbours(child, parents, movable)
        gains = np.where(movable, scores - scores[child], -np.inf)
        return float(scores[child]), gains, gains.max()


@compiled
def _best_move(
    gains: Floats, best_gains: Floats, parents: Array, barred: Array, step: int, rounding: float
) -> tuple[int, int, bool, float]:
    """Give a child, the parent to add or remove, whether to add the reverse arc, and the gain.

    Arrays are children × parents, and -1 ends a child's ``parents``. Among equal arcs, the one
    from the earlier variable wins, so that targets tend to be parents.
    """
    ancestors = _ancestors(parents)
    best, head, tail, reverses = -np.inf, -1, -1, False
    for child in range(len(gains) - 1, -1, -1):
        for other in range(len(gains) if best_gains[child] > best + rounding else 0):
            gain = gains[child, other]
            is_better = gain > best + rounding and barred[child, other] <= step
            if is_better and not _holds(ancestors, other, child):
                best, head, tail, reverses = gain, child, other, False
        for parent in parents[child]:
            if parent < 0:
                break
            gain = gains[child, parent] + gains[parent, child]
            if gain > best + rounding and barred[child, parent] <= step:
                for rival in parents[child]:  # No other path may lead from parent to child.
                    if rival < 0:
                        best, head, tail, reverses = gain, child, parent, True
                    if rival < 0 or _holds(ancestors, rival, parent):
                        break
    return head, tail, reverses, best


@compiled
def _ancestors(parents: Array) -> Array:
    """Give each variable's ancestors as a row of bits."""
    bits, grows = np.zeros((len(parents), len(parents) // 64 + 1), dtype=np.int64), True
    while grows:
        grows = False
        for child in range(len(parents)):
            for parent in parents[child]:
                if parent < 0:
                    break
                for word in range(bits.shape[1]):
                    more = bits[parent, word] | (word == parent >> 6) << (parent & 63)
                    grows |= more & ~bits[child, word] != 0
                    bits[child, word] |= more
    return bits


@inlined
def _holds(bits: Array, row: int, member: int) -> bool:
    return bits[row, member >> 6] >> (member & 63) & 1 != 0


def _redraw(sample: Sample, gaps: Flags, graph: Graph, generator: np.random.Generator) -> None:
    """Count the tables, then draw each of the ``gaps`` given its Markov blanket, in place."""
    families, smoothing = [Family(child, (), p) for child, p in enumerate(graph)], Smoothing()
    counts = sample.count(scope for family in families for scope in family.levels)
    blankets: list[list[tuple[Scope, Floats]]] = [[] for _ in graph]
    for family in families:
        scope, logs = family.levels[-1], np.log(smoothing.table(family, counts))
        for axis, node in enumerate(scope):
            blankets[node].append((scope[:axis] + scope[axis + 1 :], np.moveaxis(logs, axis, -1)))
    for node in np.flatnonzero(gaps.any(axis=1)).tolist():
        rows = np.flatnonzero(gaps[node])
        scores = generator.gumbel(size=(len(rows), sample.sizes[node]))
        for others, logs in blankets[node]:
            scores += logs[tuple(sample.codes[other, rows] for other in others)]
        sample.codes[node, rows] = scores.argmax(axis=1)
