"""Learning a label graph, or an order, from held-out predictions."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Protocol

import networkx as nx
import numpy as np
from networkx.algorithms.approximation import treewidth_min_degree

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.chains.given_graphs import graph_of
from bayesnet_mlc.learning.chains.holdout import Fold, draw_folds
from bayesnet_mlc.learning.chains.labels import LabelGraph, Labels
from bayesnet_mlc.learning.chains.newton import logits_of
from bayesnet_mlc.learning.chains.pairs import PairScorer, recalibrated
from bayesnet_mlc.learning.chains.parallel import run_all

_N_FOLDS = 3
_SHORTLIST = 8
_MOST_ORDER_PASSES = 10
_LEAST_SWAP_GAIN = 1.0

Arc = tuple[int, int]


class Nodes(Protocol):
    """What a search needs from a kind of node."""

    n_jobs: int | None

    def held_out_logits(self, graph: LabelGraph, which: Sequence[int], fold: Fold) -> list[Floats]:
        """Fit some nodes on a fold's training rows, and give their logits on its other rows."""


class GraphSearch:
    """Searches that share one set of folds. Ties go to the label that is earlier in Y."""

    def __init__(self, nodes: Nodes, labels: Labels, seed: int) -> None:
        self.nodes, self.seed, self.labels = nodes, seed, labels.with_unit_weights()
        self.folds = draw_folds(len(labels.weights), _N_FOLDS, seed)
        self.everyone = range(len(labels))
        self.names = [variable.name for variable in labels.variables]
        # What it costs to say which pair an arc joins, and to state its weight.
        self.arc_cost = math.log(max(1, math.comb(len(labels), 2)) * len(labels.weights) ** 0.5)

    def tree(self, order: Sequence[int]) -> LabelGraph:
        """Give the maximum spanning forest, each tree rooted at its first label in ``order``."""
        return graph_of(self._tree_arcs(order), order, self.names)

    def greedy(
        self, order: Sequence[int], keep_order: bool, max_parents: int, max_width: int
    ) -> LabelGraph:
        """Add arcs in rounds, at most one into each label, while held-out log loss falls.

        With ``keep_order``, arcs point forward in ``order``. Otherwise they point either way,
        and the first round proposes the tree.
        """
        ranks = np.argsort(order) if keep_order else None
        dag, logits = nx.empty_graph(self.everyone, nx.DiGraph), dict(self._alone)
        growing = set(self.everyone)
        arcs = [] if keep_order else self._tree_arcs(order)
        while arcs := arcs or self._proposals(dag, logits, sorted(growing), ranks, max_width):
            graph = graph_of([*dag.edges, *arcs], order, self.names)
            trial = self._held_out(graph, [child for _, child in arcs])
            for parent, child in arcs:
                helps = self._loss(child, trial[child]) < self._loss(child, logits[child])
                if helps:
                    dag.add_edge(parent, child)
                    logits[child] = trial[child]
                if not helps or dag.in_degree(child) == max_parents:
                    growing.remove(child)
            arcs = []
        return graph_of(dag.edges, order, self.names)

    def order(self) -> list[int]:
        """Find an order in which the full chain has a low held-out log loss.

        It starts from the better of Y's order and the order that puts first what the features
        explain best, and then swaps neighbours. One pass tries every other pair in one fit.
        """
        starts = list(self.everyone), sorted(self.everyone, key=self._unexplained)
        order, losses = min(((o, self._chain_losses(o)) for o in starts), key=lambda p: p[1].sum())
        idle = 0
        for sweep in range(_MOST_ORDER_PASSES):
            firsts = range(sweep % 2, len(order) - 1, 2)
            swapped = order.copy()
            for at in firsts:
                swapped[at : at + 2] = order[at + 1], order[at]
            trial = self._chain_losses(swapped) if firsts else losses
            idle += 1
            for at in firsts:
                pair = swapped[at : at + 2]
                if trial[pair].sum() < losses[pair].sum() - _LEAST_SWAP_GAIN:
                    order[at : at + 2], losses[pair], idle = pair, trial[pair], 0
            if idle == 2:
                break
        return order

    @cached_property
    def _alone(self) -> dict[int, Floats]:
        return self._held_out(LabelGraph.empty(len(self.labels)), self.everyone)

    @cached_property
    def _scorer(self) -> PairScorer:
        return PairScorer(self.labels, list(self._alone.values()), self.seed)

    @cached_property
    def _forest(self) -> nx.Graph:
        candidates = {n: [p for p in self.everyone if p != n] for n in self.everyone}
        gains = self._gains(candidates, self._alone)
        graph = nx.empty_graph(self.everyone)
        for (parent, child), gain in gains.items():
            if (both_ways := (gain + gains.get((child, parent), gain)) / 2) > self.arc_cost:
                graph.add_edge(parent, child, weight=both_ways)
        return nx.maximum_spanning_tree(graph)

    def _tree_arcs(self, order: Sequence[int]) -> list[Arc]:
        parts = nx.connected_components(self._forest)
        roots = [min(part, key=order.index) for part in parts]
        return [arc for root in roots for arc in nx.bfs_edges(self._forest, root)]

    def _proposals(
        self,
        dag: nx.DiGraph,
        logits: dict[int, Floats],
        children: list[int],
        ranks: Indices | None,
        max_width: int,
    ) -> list[Arc]:
        """Give each child its most promising parent, strongest arcs first, within the bounds."""
        candidates = {}
        for child in children:
            barred = {child, *dag.predecessors(child), *nx.descendants(dag, child)}
            candidates[child] = [
                parent
                for parent in self.everyone
                if parent not in barred and (ranks is None or ranks[parent] < ranks[child])
            ]
        gains = self._gains(candidates, logits)
        grown, chosen = dag.copy(), {}
        for parent, child in sorted(gains, key=lambda arc: -gains[arc]):
            if gains[parent, child] <= self.arc_cost:
                break
            if child in chosen or nx.has_path(grown, child, parent):
                continue
            grown.add_edge(parent, child)
            if _width(grown) <= max_width:
                chosen[child] = parent
            else:
                grown.remove_edge(parent, child)
        return [(parent, child) for child, parent in chosen.items()]

    def _gains(
        self, candidates: dict[int, list[int]], logits: dict[int, Floats]
    ) -> dict[Arc, float]:
        tasks = [(self._scorer, n, logits[n], parents) for n, parents in candidates.items()]
        found = run_all(_shortlisted_gains, tasks, self.nodes.n_jobs)
        return {arc: gain for gains in found for arc, gain in gains.items()}

    def _held_out(self, graph: LabelGraph, which: Sequence[int]) -> dict[int, Floats]:
        by_fold = [self.nodes.held_out_logits(graph, which, fold) for fold in self.folds]
        unshuffle = np.argsort(np.concatenate([held for _, held in self.folds]))
        return {
            label: recalibrated(self.labels, label, np.vstack(parts)[unshuffle])
            for label, *parts in zip(which, *by_fold, strict=True)
        }

    def _loss(self, label: int, logits: Floats) -> float:
        return float(self.labels.weights @ self.labels.losses(label, logits))

    def _unexplained(self, label: int) -> float:
        base_rates = logits_of(self.labels.shares(label))
        return self._loss(label, self._alone[label]) / (self._loss(label, base_rates[None]) or 1)

    def _chain_losses(self, order: Sequence[int]) -> Floats:
        logits = self._held_out(LabelGraph.full(order), self.everyone)
        return np.array([self._loss(label, logits[label]) for label in self.everyone])


def _shortlisted_gains(
    scorer: PairScorer, child: int, logits: Floats, parents: list[int]
) -> dict[Arc, float]:
    parents = scorer.shortlist(child, logits, parents, _SHORTLIST)
    gains = scorer.gains(child, logits, parents).held_out
    return {(parent, child): gain for parent, gain in zip(parents, gains.tolist(), strict=True)}


def _width(dag: nx.DiGraph) -> int:
    """Give the most neighbours that a label has when it is summed out, fewest first."""
    moral = nx.Graph(dag.edges)
    for child in dag:
        moral.add_edges_from(combinations(dag.predecessors(child), 2))
    return treewidth_min_degree(moral)[0]
