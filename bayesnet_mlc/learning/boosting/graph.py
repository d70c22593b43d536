"""The arcs of a boosted network: where features act together, and where they depend on each other.

Free trees are grown first, as scouts. Pairs of features that share their paths are then linked,
best first, for as long as the tables stay small. Every node's parents are linked to each other, so
each table is a clique of the junction tree, and their total size bounds the cost of any query.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.learning.arcs import Arc, ArcLimits
from bayesnet_mlc.learning.boosting.terms import Coded
from bayesnet_mlc.learning.boosting.trees import COLUMN, HIGH, LOW, PARENT, Grove
from bayesnet_mlc.learning.boosting.twins import Twins
from bayesnet_mlc.learning.boosting.views import View
from bayesnet_mlc.learning.tables.sample import Scope
from bayesnet_mlc.learning.tables.tally import Family
from bayesnet_mlc.network.information import mutual_informations
from bayesnet_mlc.network.network import Network

_CELLS_PER_ROW, _FEWEST_CELLS, _MOST_CELLS = 100, 2**15, 2**19
"""What arcs may add to the tables. Four times as many cells gained under 0.5% in log loss."""
_CELLS_PER_NAT, _SLACK = 2000, 10
"""An arc may take so many cells for each nat that it gains, and so many times its fair share."""
_DEPENDENCE = 0.2
"""What the features' own distribution counts for, where the class counts for 1."""
_LEAST_GAIN = 1.0
"""In nats. Trees find about as much in pure noise."""
_GROUPS, _FEWEST_GROUPS, _MOST_GROUPS = 40, 5, 24
"""A feature gets the first times the root of its share in the gains, within the other two."""
_FEW_STATES = 12
"""So few states need no groups, which would hide how each goes with other features."""
_COMMON_ROWS, _COMMON_SHARE = 400, 0.02
"""Such a state gets its own group, or nothing could give the class its rates in that state."""
_BY_ROWS = 0.5
"""Groups follow the gains, and with this weight the rows, which arcs of dependence need."""
_FINE_SHARE = 0.04
"""A pair with this share of the gains may be linked in its fine states too."""


class Gains(NamedTuple):
    """The nats that scouting trees gained by splits below a split on another feature."""

    pairs: Floats
    """Variables × variables, the class first."""
    states: list[Floats]
    """For each variable, by the cut after each ordered state, or by a category's state."""

    @classmethod
    def of(cls, groves: Sequence[Grove], views: Sequence[View], rate: float) -> "Gains":
        """Share each split's gain among the splits above it. Column j is variable j + 1."""
        nodes = np.vstack([np.empty((0, 5), np.intp), *(grove.nodes for grove in groves)])
        gains = rate * np.concatenate([[], *(grove.gains for grove in groves)])
        roots = np.maximum.accumulate(np.arange(len(nodes)) * (nodes[:, PARENT] < 0))
        parents = np.where(nodes[:, PARENT] < 0, -1, roots + nodes[:, PARENT])
        features, starts = nodes[:, COLUMN] + 1, np.cumsum([0, *(v.size + 1 for v in views)])
        # Bins that are taken from the top end are cut off below.
        is_top = (nodes[:, LOW] > 0) & (nodes[:, LOW] < nodes[:, HIGH])
        places = starts[features] + np.where(is_top, nodes[:, LOW] - 1, nodes[:, HIGH])
        below, above = both = _ancestors(parents, np.flatnonzero(features > 0))
        below, above = both = both[:, features[below] != features[above]]
        claims, pairs = np.sqrt(gains[above]), np.zeros((len(views),) * 2)
        shares = gains[below] * claims / np.bincount(below, claims)[below]
        np.add.at(pairs, (features[below], features[above]), shares)
        states = np.bincount(places[both.ravel()], np.tile(shares, 2), starts[-1])
        return cls(pairs + pairs.T, np.split(states, starts[1:-1]))

    def merged(self, leaders: Indices) -> "Gains":
        """Credit each variable's gains to its leader."""
        moves = sparse.eye_array(len(leaders), format="csr")[leaders]
        pairs = moves.T @ self.pairs @ moves
        return Gains(pairs - np.diag(pairs.diagonal()), self.states)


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


def plan_network(
    whole: Sequence[View],
    rows: Coded,
    gains: Gains,
    twins: Sequence[Twins],
    limits: ArcLimits,
    tied: Sequence[Arc],
) -> Plan:
    """Group the states of features where they are many, and choose the arcs.

    Of each ``tied`` pair, one nearly fixes the other, as a date does its month.
    """
    named = {at for arc in (*limits.required, *limits.forbidden) for at in arc}
    twins = [pair for pair in twins if named.isdisjoint(pair[:2])]
    leaders = _leaders(gains.pairs.sum(axis=0), twins)
    merged = gains.merged(leaders)
    views, coarse = _with_groups(whole, rows, merged, leaders, limits)
    is_leader = leaders == np.arange(len(leaders))
    dependence = _dependence([views[at] for at in coarse], rows) * np.outer(is_leader, is_leader)
    order = _order(_shares(merged.pairs) + _DEPENDENCE * _shares(dependence), limits)
    partners = _partners(twins, is_leader, whole)
    fine = sorted((at for at in order if coarse[at] != at), key=lambda at: not is_leader[at])
    fine = [at for at in fine if at not in partners]
    graph = Graph(views, [*(coarse[at] for at in order if is_leader[at]), *fine, *partners], limits)
    for child, parent in ({at: coarse[at] for at in fine} | partners).items():
        graph.link(parent, child)
    barred = [arc for arc in limits.required if not graph.link(*arc)]
    limits.refuse(barred, "would bring in a forbidden arc, since a node's parents are all linked.")
    budget = np.clip(_CELLS_PER_ROW * len(rows.weights), _FEWEST_CELLS, _MOST_CELLS)
    for pair in tied:
        graph.link(*pair, _MOST_CELLS / len(tied) / 4)
    most = graph.n_cells + (1 - _DEPENDENCE) * budget
    for first, second, price, _ in _offers(merged.pairs, budget):
        graph.link(coarse[first], coarse[second], min(price, most - graph.n_cells))
    for first, second, price, share in _offers(gains.pairs, budget):
        choices = (first, second), (first, coarse[second]), (coarse[first], second)
        if share >= _FINE_SHARE:
            any(graph.link(*ends, min(price, most - graph.n_cells)) for ends in choices)
    most += _DEPENDENCE * budget
    for first, second, price, _ in _offers(_DEPENDENCE * dependence, _DEPENDENCE * budget):
        graph.link(coarse[first], coarse[second], min(price, most - graph.n_cells))
    return _plan_of(graph, dependence)


def _leaders(gains: Floats, twins: Sequence[Twins]) -> Indices:
    """Give the variable that stands for each in the large tables: itself, or a more useful twin."""
    leaders, is_taken = np.arange(len(gains)), np.zeros(len(gains), bool)
    for pair in sorted(twins, key=lambda pair: -max(gains[pair.first], gains[pair.second])):
        leader, other = sorted(pair[:2], key=lambda at: -gains[at])
        if leaders[leader] == leader and not is_taken[other]:
            leaders[other], is_taken[[leader, other]] = leader, True
    return leaders


def _partners(twins: Sequence[Twins], is_leader: Flags, views: Sequence[View]) -> dict[int, int]:
    """Give the twins whose difference is worth a table of both, as parents by child."""
    partners, room = dict[int, int](), _MOST_CELLS
    for first, second, gain in sorted(twins, key=lambda pair: -pair.gain):
        n_cells = math.prod(views[at].size for at in (0, first, second))
        taken = {*partners, *partners.values()}
        children = [at for at in (first, second) if not is_leader[at] and at not in taken]
        if children and n_cells <= min(room, _CELLS_PER_NAT * gain):
            partners[children[0]], room = first + second - children[0], room - n_cells
    return partners


def _with_groups(
    whole: Sequence[View], rows: Coded, gains: Gains, leaders: Indices, limits: ArcLimits
) -> tuple[list[View], list[int]]:
    """Add the views of groups, and give the position of the view that stands for each variable."""
    views, coarse = list(whole), list(range(len(whole)))
    names = {view.variable.name for view in whole}
    required = {at for arc in limits.required for at in arc}
    sizes = np.sqrt(_shares(gains.pairs).sum(axis=0)) * _GROUPS
    for at, view in enumerate(whole[1:], start=1):
        n_groups = int(np.clip(sizes[at], _FEWEST_GROUPS, _MOST_GROUPS))
        can_group = at not in required and (view.variable.cuts is not None or not view.sign)
        has_many = len(view.variable.own_states) > max(_FEW_STATES, 1.5 * n_groups)
        if can_group and has_many and leaders[at] == at:
            worth = gains.states[at] / (gains.states[at].sum() + 5 * _LEAST_GAIN)
            worth += _BY_ROWS * _shares(counts := rows.counts(view))
            if not view.n_ordered:
                is_common = counts[:-1] >= max(_COMMON_ROWS, _COMMON_SHARE * counts.sum())
                worth[:-1] += is_common
                n_groups = min(max(n_groups, is_common.sum() + 2), _MOST_GROUPS)
            coarse[at] = len(views)
            views.append(view.grouped(worth, n_groups, names))
    return views, [coarse[at] for at in leaders]


def _plan_of(graph: Graph, dependence: Floats) -> Plan:
    """Leave out the groups that no arc needs, and put each node's closest parents first."""
    views, n_variables = graph.views, len(dependence)
    ends = Counter(at for child, own in graph.parents.items() for p in own for at in (p, child))
    kept = [at for at in range(len(views)) if at < n_variables or ends[at] > 1]
    places, families = {at: place for place, at in enumerate(kept)}, [Family(0)]
    closeness = dependence + np.diag(np.full(n_variables, np.inf))
    for child in kept[1:]:
        parents = sorted(at for at in graph.parents[child] if at in places)
        ties = closeness[views[child].feature, [views[at].feature for at in parents]]
        ranked = (places[parents[at]] for at in np.argsort(-ties, kind="stable"))
        families.append(Family(places[child], (0,), tuple(ranked)))
    return Plan([views[at] for at in kept], families)


def _dependence(views: Sequence[View], rows: Coded) -> Floats:
    """Give the nats that each arc would save in predicting features, less those of chance.

    They count for less between features that say little about the class.
    """
    sample, found = rows.sample(views), np.zeros((len(views), len(views)))
    for at, later in enumerate(sample.later_information(), start=1):
        found[at, at + 1 :] = np.nan_to_num(later) * rows.weights.sum()
    found = (found - sample.sizes[0] * np.outer(sample.sizes - 1, sample.sizes - 1)).clip(0)
    counts = sample.count((0, at) for at in range(1, len(views)))
    relevance = np.append(0, mutual_informations(counts.values())) + 1e-6
    return (found + found.T) * np.sqrt(np.add.outer(relevance, relevance) / 2 / relevance.max())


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


def _offers(gains: Floats, budget: float) -> Iterator[tuple[int, int, float, float]]:
    """Yield pairs, best first, each with the cells that it is worth and its share of the gains."""
    firsts, seconds = np.nonzero(np.triu(gains) > _LEAST_GAIN)
    own = gains[firsts, seconds]
    prices = np.minimum(_CELLS_PER_NAT * own, _SLACK * budget * (shares := _shares(own)))
    best = np.argsort(-own, kind="stable")[: _SLACK * len(gains)]
    return zip(*(each[best].tolist() for each in (firsts, seconds, prices, shares)), strict=True)


def _shares(amounts: Floats) -> Floats:
    return amounts / (amounts.sum() or 1.0)
