"""Learning a chain's graph, or its order, from held-out predictions."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Protocol

import numpy as np

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.arcs import Arc, ArcLimits
from bayesnet_mlc.learning.chains.labels import ChainGraph, Labels
from bayesnet_mlc.learning.chains.logistic_nodes import PARENT_C_FACTOR
from bayesnet_mlc.learning.chains.newton import (
    Block,
    Design,
    Likelihood,
    log_losses,
    logits_of,
    minimise,
    probabilities,
)
from bayesnet_mlc.learning.chains.stacking import StackedNodes
from bayesnet_mlc.learning.folds import Fold, deal_folds
from bayesnet_mlc.learning.tables.structures import limited_forest

_N_FOLDS = 3
"""Every round of a search refits its nodes on each fold, so folds are few."""
_MOST_SEARCHED_LABELS = 32
"""Past this many, refitting nodes to try each arc would take longer than the fit itself."""
_SHORTLIST = 8
"""Only this many parents of a label are scored in full, so the cost is linear in the labels."""
_MOST_ORDER_PASSES = 10
"""Each pass costs a cross-validation of the full chain."""
_LEAST_SWAP_GAIN = 1.0
"""In nats over all rows. A smaller gain from swapping two labels is noise."""
_TOLERANCE = 1e-6
"""In nats a row: over any likely number of rows, far below the gain that an arc must bring."""
_PRECISION = 1 / PARENT_C_FACTOR**2
"""Of the few weights by which an arc is scored. It only keeps them finite."""
_PARENTS_PER_BATCH = 15
"""A batch's cost grows with its square. With the parentless node, this fills 16 vector lanes."""


class Nodes(Protocol):
    """What a search needs from a kind of node."""

    n_jobs: int | None

    def held_out_logits(self, graph: ChainGraph, which: Sequence[int], fold: Fold) -> list[Floats]:
        """Fit some nodes on a fold's training rows, and give their logits on its other rows."""


class GraphSearch:
    """Searches that share one set of folds. Ties go to the label that is earlier in Y.

    Every graph obeys ``limits``, provided that an order to keep has each required parent first.
    """

    def __init__(self, nodes: Nodes, labels: Labels, seed: int, limits: ArcLimits) -> None:
        self.limits = limits
        self.nodes, self.seed, self.labels = nodes, seed, labels.with_unit_weights()
        self.folds = deal_folds(len(labels.weights), seed, n_folds=_N_FOLDS)
        self.everyone = range(len(labels))
        # An arc's description length: log(pairs) for its place, and log(rows) / 2 for its weight.
        self.arc_cost = math.log(max(1, math.comb(len(labels), 2)) * len(labels.weights) ** 0.5)

    def tree(self, order: Sequence[int]) -> ChainGraph:
        """Give the maximum spanning forest, each tree rooted at its first label in ``order``."""
        return ChainGraph.from_arcs(self._forest(self._pair_gains, order), order)

    def greedy(
        self, order: Sequence[int], keep_order: bool, max_parents: int, max_width: int
    ) -> ChainGraph:
        """Add arcs in rounds, at most one into each label, while held-out log loss falls.

        With ``keep_order``, arcs point forward in ``order``. Otherwise they point either way,
        and the first round proposes the tree.
        """
        ranks = np.argsort(order) if keep_order else None
        dag, logits = self.limits.graph.copy(), dict(self._alone)
        if bound := [label for label in self.everyone if dag.in_degree(label)]:
            logits |= self._held_out(ChainGraph.from_arcs(dag.edges, order), bound)
        growing = {label for label in self.everyone if dag.in_degree(label) < max_parents}
        arcs = [] if keep_order else self._forest(self._pair_gains, order)
        is_narrow = _width(nx.DiGraph([*dag.edges, *arcs])) <= max_width
        arcs = [arc for arc in arcs if is_narrow and arc not in dag.edges]
        while arcs := arcs or self._proposals(dag, logits, sorted(growing), ranks, max_width):
            graph = ChainGraph.from_arcs([*dag.edges, *arcs], order)
            trial = self._held_out(graph, [child for _, child in arcs])
            for parent, child in arcs:
                helps = self._loss(child, trial[child]) < self._loss(child, logits[child])
                if helps:
                    dag.add_edge(parent, child)
                    logits[child] = trial[child]
                if not helps or dag.in_degree(child) == max_parents:
                    growing.remove(child)
            arcs = []
        return ChainGraph.from_arcs(dag.edges, order)

    def auto(
        self, order: Sequence[int], keep_order: bool, max_parents: int, max_width: int
    ) -> ChainGraph:
        """Give the graph whose arcs pay for themselves, by the best search that is affordable.

        Few labels get the full chain if that beats the greedy graph, as queries stay cheap.
        """
        if len(order) > _MOST_SEARCHED_LABELS:
            return ChainGraph.from_arcs(self._forest(self._screened_gains, order), order)
        greedy = self.greedy(order, keep_order, max_parents, max_width)
        if len(order) > max_width + 1:
            return greedy
        full = ChainGraph.full(order, self.limits.forbidden)
        saving = self._graph_losses(greedy).sum() - self._graph_losses(full).sum()
        return full if saving > self.arc_cost else greedy

    def order(self) -> list[int]:
        """Find an order in which the full chain has a low held-out log loss.

        It starts from the better of Y's order and the order that puts first what the features
        explain best, and then swaps neighbours. One pass tries every other pair in one fit.
        """
        starts = list(self.everyone), sorted(self.everyone, key=self._unexplained)
        legal = (list(ChainGraph.from_arcs(self.limits.required, start).order) for start in starts)
        order, losses = min(((o, self._chain_losses(o)) for o in legal), key=lambda p: p[1].sum())
        idle = 0
        for sweep in range(_MOST_ORDER_PASSES):
            places = range(sweep % 2, len(order) - 1, 2)
            firsts = [at for at in places if not self.limits.graph.has_edge(*order[at : at + 2])]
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
        if isinstance(self.nodes, StackedNodes):  # They have held out every row already.
            return dict(enumerate(self.nodes.logits_alone))
        return self._held_out(ChainGraph.empty(len(self.labels)), self.everyone)

    @cached_property
    def _scorer(self) -> "PairScorer":
        return PairScorer(self.labels, list(self._alone.values()), self.seed)

    @cached_property
    def _pair_gains(self) -> Floats:
        """Labels × labels: the held-out gain of an arc, averaged over both directions if known."""
        candidates = {n: [p for p in self.everyone if p != n] for n in self.everyone}
        gains = self._gains(candidates, self._alone)
        table = np.zeros((len(self.labels),) * 2)
        for (parent, child), gain in gains.items():
            both_ways = (gain + gains.get((child, parent), gain)) / 2
            table[parent, child] = table[child, parent] = both_ways
        return table

    def _forest(self, gains: Floats, order: Sequence[int]) -> list[Arc]:
        """Give the required arcs, and the best forest of arcs whose gains pay for them."""
        weights, dag = np.where(gains > self.arc_cost, gains, -np.inf), self.limits.graph.copy()
        for parent, child in limited_forest(weights, np.array(order), self.limits, 0, pruned=True):
            # The forest knows only one of a label's required parents, so it may close a cycle.
            if self.limits.most_parents < 2 or not nx.has_path(dag, child, parent):
                dag.add_edge(parent, child)
        return list(dag.edges)

    @cached_property
    def _screened_gains(self) -> Floats:
        """Labels × labels: gains from how held-out residuals go together, for all pairs at once.

        Half a pair's score statistic estimates its gain in log likelihood. The statistic's robust
        form keeps a single joint occurrence of two rare labels from looking decisive.
        """
        labels, residuals = self.labels, self._scorer.residuals.astype(np.float32)
        weights = labels.weights.astype(np.float32)[:, None]
        products = (weights * residuals).T @ residuals
        np.square(residuals, out=residuals)
        gains = np.square(products) / (2 * (weights * residuals).T @ residuals + 1e-12)
        owners = np.repeat(self.everyone, [variable.size - 1 for variable in labels.variables])
        table = np.zeros((len(labels),) * 2)
        np.maximum.at(table, np.ix_(owners, owners), gains)  # A pair keeps its best pair of states.
        return np.triu(table, 1) + np.triu(table, 1).T

    def _proposals(
        self,
        dag: "nx.DiGraph",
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
                if parent not in barred
                and (parent, child) not in self.limits.forbidden
                and (ranks is None or ranks[parent] < ranks[child])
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
        own = [logits[child] for child in candidates]
        found = parallel_map(
            self._scorer.best_arcs, candidates, own, candidates.values(), n_jobs=self.nodes.n_jobs
        )
        return {arc: gain for gains in found for arc, gain in gains.items()}

    def _held_out(self, graph: ChainGraph, which: Sequence[int]) -> dict[int, Floats]:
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
        return self._graph_losses(ChainGraph.full(order, self.limits.forbidden))

    def _graph_losses(self, graph: ChainGraph) -> Floats:
        logits = self._held_out(graph, self.everyone)
        return np.array([self._loss(label, logits[label]) for label in self.everyone])


class PairScorer:
    """Measures what one label tells about another beyond the held-out predictions from x.

    A parent enters as its residual: its indicator less its own predicted probability. So what x
    says about both labels adds nothing to the gain.
    """

    def __init__(self, labels: Labels, logits: Sequence[Floats], seed: int) -> None:
        self.labels = labels
        self.halves = deal_folds(len(labels.weights), seed, n_folds=2)
        self.residuals = np.hstack([self._residuals(*pair) for pair in enumerate(logits)])
        self.spreads = labels.weights @ np.square(self.residuals)

    def best_arcs(self, child: int, logits: Floats, parents: Sequence[int]) -> dict[Arc, float]:
        """Give the held-out gains of the parents whose residuals go best with the child's."""
        if len(parents) > _SHORTLIST:
            errors = self._residuals(child, logits) * self.labels.weights[:, None]
            scores = np.square(errors.T @ self.residuals).sum(axis=0) / (self.spreads + 1)
            parents = sorted(parents, key=lambda p: -scores[self.labels.columns([p])].sum())
            parents = parents[:_SHORTLIST]
        held_out, _ = self.gains(child, logits, parents).tolist()
        return {(parent, child): gain for parent, gain in zip(parents, held_out, strict=True)}

    def gains(self, child: int, logits: Floats, parents: Sequence[int]) -> Floats:
        """Give the log likelihood that each parent, alone, adds to the child's ``logits``.

        The first row is held out: each half of the data is scored by weights fitted to the other.
        The second uses the mean of both weights, and is half a likelihood-ratio statistic.
        """
        gains = np.zeros((2, len(parents)))
        for start in range(0, len(parents), _PARENTS_PER_BATCH):
            batch = slice(start, start + _PARENTS_PER_BATCH)
            gains[:, batch] = self._batch_gains(child, logits, parents[batch])
        return gains

    def _batch_gains(self, child: int, logits: Floats, parents: Sequence[int]) -> Floats:
        labels, columns = self.labels, self.labels.columns(parents)
        # A parent steepens the features' effect, so a binary child's own logit gets a weight too.
        own = logits if logits.shape[1] == 1 else logits[:, :0]
        terms, offsets = np.hstack([own, self.residuals[:, columns]]), logits[:, None]
        # The first node has no parent, and is what the others are measured against.
        precision = np.full((1 + terms.shape[1], 1 + len(parents), 1), _PRECISION)
        for at, family in enumerate([[], *([parent] for parent in parents)]):
            precision[1 + own.shape[1] :, at][~np.isin(columns, labels.columns(family))] = np.inf
        start, nodes = (
            np.zeros((*precision.shape[:2], logits.shape[1])),
            [child] * (1 + len(parents)),
        )
        halves = [
            labels.rows(rows).likelihood(Design([Block(terms[rows])]), nodes, 1, offsets[rows])
            for _, rows in self.halves
        ]

        def gain(half: Likelihood, coefficients: Floats) -> Floats:
            totals = (half.weights * log_losses(half.logits(coefficients), half.states)).sum(axis=0)
            return totals[0] - totals[1:]

        fits = [minimise(half, precision, start, _TOLERANCE) for half in reversed(halves)]
        pairs, mean = zip(halves, fits, strict=True), np.mean(fits, axis=0)
        return np.sum([(gain(half, other), gain(half, mean)) for half, other in pairs], axis=0)

    def _residuals(self, label: int, logits: Floats) -> Floats:
        labels = self.labels
        residuals = (labels.outcomes(label) - probabilities(logits)) * labels.known[label][:, None]
        return residuals if labels.variables[label].size == 2 else residuals[:, 1:]


def recalibrated(labels: Labels, label: int, logits: Floats) -> Floats:
    """Rescale held-out logits, so that over- or underconfidence does not pass for dependence."""
    rows = labels.likelihood(Design([Block(logits)]), [label], 1, logits[:, None])
    precision = np.full((rows.design.width, 1, 1), _PRECISION)
    start = np.zeros((rows.design.width, 1, logits.shape[1]))
    return rows.logits(minimise(rows, precision, start, _TOLERANCE))[:, 0]


def _width(dag: "nx.DiGraph") -> int:
    """Give the most neighbours that a label has when summed out, in min-degree order."""
    moral = nx.Graph(dag.edges)
    for child in dag:
        moral.add_edges_from(combinations(dag.predecessors(child), 2))
    return nx.approximation.treewidth_min_degree(moral)[0]
