"""The arcs of a boosted network: where features act together, and where they depend on each other.

Free trees are grown first, as scouts. Pairs of features that share their paths are then linked,
best first, for as long as the tables stay small. Every node's parents are linked to each other, so
each table is a clique of the junction tree, and their total size bounds the cost of any query.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.arcs import ArcLimits
from bayesnet_mlc.learning.boosting.terms import Coded
from bayesnet_mlc.learning.boosting.trees import COLUMN, HIGH, LOW, PARENT, Grove
from bayesnet_mlc.learning.boosting.views import View
from bayesnet_mlc.learning.tables.sample import Scope
from bayesnet_mlc.learning.tables.smoothing import Family
from bayesnet_mlc.network.information import mutual_informations
from bayesnet_mlc.network.network import Network

_MOST_CELLS = 2**19
_CELLS_PER_NAT = 2000
_SLACK = 10
_FEWEST_GROUPS, _MOST_GROUPS, _GROUPS = 5, 16, 28
_BY_ROWS = 0.3
_DEPENDENCE = 0.3
_FINE_SHARE = 0.04
_INTERACTION_CELLS = 0.75
_DEP_PRICE = 300
_RELEVANCE = 0.5
_CELLS_PER_ROW = 50
_DEP_FLOOR = 0


class Gains(NamedTuple):
    """The nats that scouting trees gained by splits below a split on another feature."""

    pairs: Floats
    """Variables × variables, the class first."""
    states: list[Floats]
    """For each variable, by the cut after each ordered state, or by a category's state."""

    @classmethod
    def of(cls, groves: Sequence[Grove], views: Sequence[View], rate: float) -> "Gains":
        """Share each split's gain among the splits above it. Column j is variable j + 1."""
        starts = np.cumsum([0, *(view.size + 1 for view in views)])
        pairs, states = np.zeros((len(views), len(views))), np.zeros(starts[-1])
        for grove in groves:
            nodes = grove.nodes
            features, inner = nodes[:, COLUMN] + 1, np.flatnonzero(nodes[:, COLUMN] >= 0)
            # Bins that are taken from the top end are cut off below.
            is_top = (nodes[:, LOW] > 0) & (nodes[:, LOW] < nodes[:, HIGH])
            places = starts[features] + np.where(is_top, nodes[:, LOW] - 1, nodes[:, HIGH])
            below, above = _ancestors(nodes[:, PARENT], inner)
            is_mixed = features[below] != features[above]
            below, above = below[is_mixed], above[is_mixed]
            shares = rate * grove.gains[below] / np.bincount(below)[below]
            np.add.at(pairs, (features[below], features[above]), shares)
            states += np.bincount(places[np.r_[below, above]], np.tile(shares, 2), len(states))
        return cls(pairs + pairs.T, np.split(states, starts[1:-1]))


def _ancestors(parents: Indices, nodes: Indices) -> Indices:
    """Pair each of the nodes with every node above it."""
    found, above = [np.empty((2, 0), np.intp)], nodes
    while (is_below := parents[above] >= 0).any():
        nodes, above = nodes[is_below], parents[above[is_below]]
        found.append(np.stack([nodes, above]))
    return np.hstack(found)


class Graph:
    """Arcs that run forward in a fixed order, with every node's parents linked to each other."""

    def __init__(self, views: Sequence[View], order: Sequence[int], limits: ArcLimits) -> None:
        self.views, self.limits = views, limits
        self.ranks = {node: rank for rank, node in enumerate(order)}
        self.parents = dict.fromkeys(order, frozenset[int]())
        self.n_cells = 0
        """Of all the tables, beyond those that they have without arcs."""

    def link(self, first: int, second: int, most_cells: float = math.inf) -> bool:
        """Join two nodes, unless that takes a forbidden arc or adds more than ``most_cells``."""
        new, changed, added = {first, second}, {}, 0
        while True:
            child = max(new, key=self.ranks.__getitem__)
            new, old = new - {child} | self.parents[child], self.parents[child]
            if new == old:
                break
            changed[child] = frozenset(new)
            added += self._cells(child, new) - self._cells(child, old)
            arcs = ((self.views[at].feature, self.views[child].feature) for at in new)
            if added > most_cells or not self.limits.forbidden.isdisjoint(arcs):
                return False
        self.parents |= changed
        self.n_cells += added
        return True

    def _cells(self, child: int, parents: "set[int] | frozenset[int]") -> int:
        return math.prod(self.views[at].size for at in (0, child, *parents))


class Plan(NamedTuple):
    """A network's variables and arcs."""

    views: list[View]
    families: list[Family]

    @classmethod
    def of(cls, network: Network, whole: Sequence[View]) -> "Plan":
        """Read the plan of a boosted network, given the views of its class and features."""
        views = list(whole)
        for name in network.hidden:
            (feature, groups), variable = network.groupings[name], network.variable(name)
            at = network.position(feature)
            views.append(View(variable, at, np.append(groups, variable.size), views[at].sign))
        parents = enumerate(network.parent_positions)
        return cls(views, [Family(child, own[:1], own[1:]) for child, own in parents])

    def cliques(self) -> list[Scope]:
        """Give the families that lie in no other. A feature stands for its groups too."""
        inner = {frozenset(family.parents) for family in self.families}
        families = ({family.child, *family.parents} for family in self.families[1:])
        found = (
            tuple(sorted(at for at in own if self.views[at].feature not in own - {at}))
            for own in families
            if own not in inner
        )
        return [clique for clique in found if len(clique) > 1]


def plan_network(views: Sequence[View], rows: Coded, gains: Gains, limits: ArcLimits) -> Plan:
    """Group the states of features where they are many, and choose the arcs."""
    n_variables, names = len(views), {view.variable.name for view in views}
    views, coarse = list(views), list(range(n_variables))
    shares = gains.pairs.sum(axis=0) / (gains.pairs.sum() or 1.0)
    required = {end for arc in limits.required for end in arc}
    for at, view in enumerate(views[1:], start=1):
        n_groups = int(np.clip(_GROUPS * math.sqrt(shares[at]), _FEWEST_GROUPS, _MOST_GROUPS))
        can_group = at not in required and (view.variable.cuts is not None or not view.sign)
        if can_group and len(view.variable.own_states) > 1.5 * n_groups:
            counts, worth = rows.counts(view), gains.states[at]
            worth = worth / (worth.sum() + 5) + _BY_ROWS * counts / counts.sum()
            coarse[at] = len(views)
            views.append(view.grouped(worth, n_groups, names))
    dependence = _dependence([views[at] for at in coarse], rows)
    weights = gains.pairs / (gains.pairs.sum() or 1.0) + _DEPENDENCE * dependence / (
        dependence.sum() or 1.0
    )
    order = _order(weights, limits)
    graph = Graph(
        views, [*(coarse[at] for at in order), *(at for at in order if coarse[at] != at)], limits
    )
    for at in order:
        graph.link(coarse[at], at)
    barred = [arc for arc in limits.required if not graph.link(*arc)]
    limits.refuse(barred, "needs an arc that is forbidden, as the parents of a node are linked.")
    budget = np.clip(_CELLS_PER_ROW * len(rows.weights), 2**14, _MOST_CELLS)
    most = graph.n_cells + budget

    def room(share: float) -> float:
        return most - (1 - share) * budget - graph.n_cells

    total = gains.pairs.sum() / 2
    for first, second in _best_pairs(gains.pairs):
        gain = gains.pairs[first, second]
        price = min(_CELLS_PER_NAT * gain, _SLACK * budget * gain / total)
        graph.link(coarse[first], coarse[second], min(price, room(_INTERACTION_CELLS * 0.8)))
    for first, second in _best_pairs(gains.pairs):
        gain = gains.pairs[first, second]
        if gain < _FINE_SHARE * total:
            break
        price = min(_CELLS_PER_NAT * gain, _SLACK * budget * gain / total, room(_INTERACTION_CELLS))
        if not graph.link(first, second, price):
            any(
                graph.link(*ends, price)
                for ends in [(first, coarse[second]), (coarse[first], second)]
            )
    total = dependence.sum() / 2
    for first, second in _best_pairs(dependence):
        gain = dependence[first, second]
        price = min(_DEP_PRICE * gain, _SLACK * budget * gain / total)
        graph.link(coarse[first], coarse[second], min(price, room(1)))
    # Groups that are linked to their feature alone are left out.
    links = np.bincount(
        [at for child, own in graph.parents.items() for at in (*own, *[child] * len(own))],
        minlength=len(views),
    )
    kept = [at for at in range(len(views)) if at < n_variables or links[at] > 1]
    places = {at: place for place, at in enumerate(kept)}
    families = [Family(0)]
    for child in kept[1:]:
        own = views[child].feature
        parents = sorted(
            graph.parents[child] & places.keys(),
            key=lambda at: (views[at].feature != own, -dependence[views[at].feature, own], at),
        )
        families.append(Family(places[child], (0,), tuple(places[at] for at in parents)))
    return Plan([views[at] for at in kept], families)


def _dependence(views: Sequence[View], rows: Coded) -> Floats:
    """Give the nats that each arc would save in predicting features, less those of chance."""
    sample = rows.sample(views)
    found = np.zeros((len(views), len(views)))
    for at, later in enumerate(sample.later_information(), start=1):
        found[at, at + 1 :] = np.nan_to_num(later) * rows.weights.sum()
    found -= sample.sizes[0] * np.outer(sample.sizes - 1, sample.sizes - 1) + 3
    counts = sample.count((0, at) for at in range(1, len(views)))
    relevance = np.append(0, mutual_informations(counts.values()))
    found *= (np.add.outer(relevance, relevance) / (2 * relevance.max() or 1.0)) ** _RELEVANCE
    return (found := np.triu(found.clip(0), 1)) + found.T


def _order(weights: Floats, limits: ArcLimits) -> list[int]:
    """Put next the feature that is most tied to those before it, so that few links need others."""
    ties, order = 1e-6 * weights.sum(axis=0), []
    n_awaited = np.array([len(limits.parents(at)) for at in range(len(weights))])
    ties[0] = -np.inf
    for _ in range(len(weights) - 1):
        order.append(at := int(np.where(n_awaited, -np.inf, ties).argmax()))
        ties += weights[at]
        ties[at] = -np.inf
        n_awaited[[child for parent, child in limits.required if parent == at]] -= 1
    return order


def _best_pairs(gains: Floats) -> Iterator[tuple[int, int]]:
    firsts, seconds = np.nonzero(np.triu(gains))
    best = np.argsort(-gains[firsts, seconds], kind="stable")[: 10 * len(gains)]
    return zip(firsts[best].tolist(), seconds[best].tolist(), strict=True)
