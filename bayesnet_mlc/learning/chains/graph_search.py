"""Learning a chain's graph, or its order, from held-out predictions."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Array, Flags, Floats
from bayesnet_mlc.learning.arcs import Arc, ArcLimits
from bayesnet_mlc.learning.chains.labels import ChainGraph, Labels
from bayesnet_mlc.learning.chains.logistic_nodes import PARENT_C_FACTOR
from bayesnet_mlc.learning.chains.newton import log_losses, logits_of, minimise
from bayesnet_mlc.learning.chains.nodes import Nodes
from bayesnet_mlc.learning.chains.options import GraphOptions
from bayesnet_mlc.learning.chains.products import Block, Design
from bayesnet_mlc.learning.chains.stacking import StackedNodes
from bayesnet_mlc.learning.folds import deal_folds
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


class GraphSearch:
    """Searches that share one set of folds. Ties go to the label that is earlier in Y.

    Every graph obeys ``limits``, provided that an order to keep has each required parent first.
    """

    def __init__(self, nodes: Nodes, options: GraphOptions, seed: int, limits: ArcLimits) -> None:
        self.nodes, self.options, self.seed, self.limits = nodes, options, seed, limits
        weights = nodes.labels.weights  # A test of significance counts rows, not weight.
        self.labels = Labels(nodes.labels.variables, nodes.labels.codes, weights / weights.mean())
        self.folds = deal_folds(len(weights), seed, n_folds=_N_FOLDS)
        self.everyone = range(len(self.labels))
        # An arc's description length: log(pairs) for its place, and log(rows) / 2 for its weight.
        self.arc_cost = math.log(max(1, math.comb(len(self.labels), 2)) * len(weights) ** 0.5)

    def graph(self, structure: str, order: Sequence[int], keep_order: bool) -> ChainGraph:
        """Give the ``"tree"``, the ``"greedy"`` graph, or for ``"auto"`` the best affordable one.

        Few labels get the full chain if that beats the greedy graph, as queries stay cheap.
        """
        if structure == "tree":
            return ChainGraph.from_arcs(self._forest(self._pair_gains, order), order)
        if structure == "auto" and len(order) > _MOST_SEARCHED_LABELS:
            return ChainGraph.from_arcs(self._forest(self._scorer.screened(), order), order)
        greedy = self._greedy(order, keep_order)
        if structure == "greedy" or len(order) > self.options.max_width + 1:
            return greedy
        full = ChainGraph.full(order, self.limits.forbidden)
        saving = self._graph_losses(greedy).sum() - self._graph_losses(full).sum()
        return full if saving > self.arc_cost else greedy

    def order(self) -> list[int]:
        """Find an order in which the full chain has a low held-out log loss.

        It starts from the better of Y's order and the order that puts first what the features
        explain best, and then swaps neighbours. One pass tries every other pair in one fit.
        """

        def unexplained(label: int) -> float:
            at_base_rates = self._loss(label, logits_of(self.labels.shares(label))[None])
            return self._loss(label, self._alone[label]) / (at_base_rates or 1)

        def chain_losses(order: Sequence[int]) -> Floats:
            return self._graph_losses(ChainGraph.full(order, self.limits.forbidden))

        starts = list(self.everyone), sorted(self.everyone, key=unexplained)
        legal = (list(ChainGraph.from_arcs(self.limits.required, start).order) for start in starts)
        order, losses = min(((o, chain_losses(o)) for o in legal), key=lambda pair: pair[1].sum())
        idle = 0
        for sweep in range(_MOST_ORDER_PASSES):
            places, swapped = range(sweep % 2, len(order) - 1, 2), order.copy()
            firsts = [at for at in places if not self.limits.graph.has_edge(*order[at : at + 2])]
            for at in firsts:
                swapped[at : at + 2] = order[at + 1], order[at]
            trial, idle = chain_losses(swapped) if firsts else losses, idle + 1
            for at in firsts:
                pair = swapped[at : at + 2]
                if trial[pair].sum() < losses[pair].sum() - _LEAST_SWAP_GAIN:
                    order[at : at + 2], losses[pair], idle = pair, trial[pair], 0
            if idle == 2:
                break
        return order

    def _greedy(self, order: Sequence[int], keep_order: bool) -> ChainGraph:
        """Add arcs in rounds, at most one into each label, while held-out log loss falls.

        With ``keep_order``, arcs point forward in ``order``. Otherwise they point either way,
        and the first round proposes the tree.
        """
        dag, logits, ranks = self.limits.graph.copy(), dict(self._alone), np.argsort(order)
        allowed = self.limits.allowed(len(order)) & ((ranks[:, None] < ranks) | (not keep_order))
        if bound := [label for label in self.everyone if dag.in_degree(label)]:
            logits |= self._held_out(ChainGraph.from_arcs(dag.edges, order), bound)
        arcs = [] if keep_order else self._forest(self._pair_gains, order)
        arcs = [a for a in arcs if a not in dag.edges] if self._is_narrow(dag, arcs) else []
        while arcs := arcs or self._proposals(dag, logits, allowed):
            graph = ChainGraph.from_arcs([*dag.edges, *arcs], order)
            trial = self._held_out(graph, [child for _, child in arcs])
            for parent, child in arcs:
                if self._loss(child, trial[child]) >= self._loss(child, logits[child]):
                    allowed[:, child] = False
                else:
                    dag.add_edge(parent, child)
                    logits[child] = trial[child]
            arcs = []
        return ChainGraph.from_arcs(dag.edges, order)

    def _proposals(self, dag: "nx.DiGraph", logits: dict[int, Floats], allowed: Flags) -> list[Arc]:
        """Give each child its most promising parent, strongest arcs first, within the bounds."""
        for child in self.everyone:
            allowed[[*dag.predecessors(child), *nx.descendants(dag, child)], child] = False
            allowed[:, child] &= dag.in_degree(child) < self.options.max_parents
        gains, grown, chosen = self._gains(logits, allowed), dag.copy(), dict[int, Arc]()
        paying = map(tuple, np.argwhere(gains > self.arc_cost).tolist())
        for parent, child in sorted(paying, key=lambda arc: -gains[arc]):
            is_free = child not in chosen and not nx.has_path(grown, child, parent)
            if is_free and self._is_narrow(grown, [(parent, child)]):
                grown.add_edge(parent, child)
                chosen[child] = parent, child
        return [*chosen.values()]

    def _is_narrow(self, dag: "nx.DiGraph", arcs: list[Arc]) -> bool:
        """Say whether, with these arcs too, labels have few enough neighbours when summed out."""
        dag = nx.DiGraph([*dag.edges, *arcs])
        moral = nx.Graph(dag.edges)
        moral.add_edges_from(pair for child in dag for pair in combinations(dag.pred[child], 2))
        return nx.approximation.treewidth_min_degree(moral)[0] <= self.options.max_width

    def _forest(self, gains: Floats, order: Sequence[int]) -> list[Arc]:
        """Give the required arcs, and the best forest of arcs whose gains pay for them."""
        gains = np.where(np.isnan(gains), gains.T, gains)
        gains, dag = (gains + gains.T) / 2, self.limits.graph.copy()
        weights = np.where(gains > self.arc_cost, gains, -np.inf)
        for parent, child in limited_forest(weights, np.array(order), self.limits, 0, pruned=True):
            # The forest knows only one of a label's required parents, so it may close a cycle.
            if self.limits.most_parents < 2 or not nx.has_path(dag, child, parent):
                dag.add_edge(parent, child)
        return list(dag.edges)

    def _gains(self, logits: dict[int, Floats], allowed: Flags) -> Floats:
        """Give parents × children of held-out gains, with NaN for all but the promising arcs."""
        gains, children = np.full(allowed.shape, np.nan), np.flatnonzero(allowed.any(axis=0))
        promise = np.where(allowed, self._scorer.screened([*logits.values()]), -np.inf)
        best = np.argsort(-promise, axis=0, kind="stable")[:_SHORTLIST]
        lists = [best[allowed[best[:, child], child], child] for child in children]
        own = [logits[child] for child in children.tolist()]
        found = parallel_map(self._scorer.gains, children, own, lists, n_jobs=self.nodes.n_jobs)
        for child, parents, (held_out, _) in zip(children, lists, found, strict=True):
            gains[parents, child] = held_out
        return gains

    @cached_property
    def _alone(self) -> dict[int, Floats]:
        if isinstance(self.nodes, StackedNodes):  # They have held out every row already.
            return dict(enumerate(self.nodes.logits_alone))
        return self._held_out(ChainGraph.empty(len(self.labels)), self.everyone)

    @cached_property
    def _scorer(self) -> "PairScorer":
        return PairScorer(self.labels, [*self._alone.values()], self.seed)

    @cached_property
    def _pair_gains(self) -> Floats:
        return self._gains(self._alone, ~np.eye(len(self.labels), dtype=bool))

    def _held_out(self, graph: ChainGraph, which: Sequence[int]) -> dict[int, Floats]:
        by_fold = [self.nodes.held_out_logits(graph, which, fold) for fold in self.folds]
        unshuffle = np.argsort(np.concatenate([held for _, held in self.folds]))
        return {
            label: recalibrated(self.labels, label, np.vstack(parts)[unshuffle])
            for label, *parts in zip(which, *by_fold, strict=True)
        }

    def _loss(self, label: int, logits: Floats) -> float:
        return float(self.labels.weights @ self.labels.losses(label, logits))

    def _graph_losses(self, graph: ChainGraph) -> Floats:
        return np.array([self._loss(*own) for own in self._held_out(graph, self.everyone).items()])


class PairScorer:
    """Measures what one label tells about another beyond the held-out predictions from x.

    A parent enters as its residual: its indicator less its own predicted probability. So what x
    says about both labels adds nothing to the gain.
    """

    def __init__(self, labels: Labels, logits: Sequence[Floats], seed: int) -> None:
        self.labels = labels
        self.halves = [held for _, held in deal_folds(len(labels.weights), seed, n_folds=2)]
        self.residuals = self._residuals(logits)

    def screened(self, logits: Sequence[Floats] = ()) -> Floats:
        """Estimate parents × children of gains at once, over ``logits`` or else the first ones.

        Half a pair's score statistic estimates its gain in log likelihood. The statistic's robust
        form keeps a single joint occurrence of two rare labels from looking decisive.
        """
        labels, parents = self.labels, self.residuals
        children = self._residuals(logits) if logits else parents
        weights = labels.weights.astype(np.float32)[:, None]
        spreads = (weights * np.square(parents)).T @ np.square(children)
        gains = np.square((weights * parents).T @ children) / (2 * spreads + 1e-12)
        owners = np.repeat(range(len(labels)), [variable.size - 1 for variable in labels.variables])
        table = np.zeros((len(labels),) * 2)
        np.maximum.at(table, np.ix_(owners, owners), gains)  # A pair keeps its best pair of states.
        return table * ~np.eye(len(labels), dtype=bool)

    def gains(self, child: int, logits: Floats, parents: Sequence[int]) -> Floats:
        """Give the log likelihood that each parent, alone, adds to the child's ``logits``.

        The first row is held out: each half of the data is scored by weights fitted to the other.
        The second uses the mean of both weights, and is half a likelihood-ratio statistic.
        """
        if len(parents) > _PARENTS_PER_BATCH:
            batches = np.array_split(parents, math.ceil(len(parents) / _PARENTS_PER_BATCH))
            return np.hstack([self.gains(child, logits, batch.tolist()) for batch in batches])
        labels, columns, n_logits = self.labels, self.labels.columns(parents), logits.shape[1]
        terms, nodes = np.hstack([logits, self.residuals[:, columns]]), 1 + len(parents)
        means = np.eye(1 + terms.shape[1], n_logits, -1)[:, None].repeat(nodes, axis=1)
        # A parent steepens the features' effect, so a binary child's own logit is weighed afresh.
        precision = np.full((len(means), nodes, 1), np.inf)
        precision[: 1 + (n_logits == 1)] = _PRECISION
        for at, parent in enumerate(parents, start=1):  # The first node has no parent.
            precision[1 + n_logits :, at][np.isin(columns, labels.columns([parent]))] = _PRECISION
        halves = [
            labels.rows(rows).likelihood(Design(Block(terms[rows])), [child] * nodes)
            for rows in self.halves
        ]
        fits = [minimise(own, means, precision, _TOLERANCE) for own in reversed(halves)]
        totals = np.zeros((2, nodes))
        for (design, states, weights), other in zip(halves, fits, strict=True):
            both = np.concatenate([other, np.mean(fits, axis=0)], axis=1)
            losses = np.tile(weights, 2) * log_losses(design.times(both), np.tile(states, 2))
            totals += losses.sum(axis=0).reshape(2, nodes)
        return totals[:, :1] - totals[:, 1:]

    def _residuals(self, logits: Sequence[Floats]) -> Array:
        residuals, labels = self.labels.indicators().astype(np.float32), self.labels
        for label, own in enumerate(logits):
            columns = labels.columns([label])
            residuals[:, columns] -= labels.proba(label, own)[:, 1 : 1 + len(columns)]
            residuals[:, columns] *= labels.known[label][:, None]
        return residuals


def recalibrated(labels: Labels, label: int, logits: Floats) -> Floats:
    """Rescale held-out logits, so that over- or underconfidence does not pass for dependence."""
    rows, n_logits = labels.likelihood(Design(Block(logits)), [label]), logits.shape[1]
    means, precision = np.eye(1 + n_logits, n_logits, -1), np.full((1 + n_logits, 1, 1), _PRECISION)
    return rows.design.times(minimise(rows, means[:, None], precision, _TOLERANCE))[:, 0]
