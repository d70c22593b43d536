"""Sugiyama's steps for a connected graph: assign layers, order each, then space it out."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression, linprog

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.plots.layout import Arc

Layers = list[list[Hashable]]

_N_STARTS = 12
_N_SWEEPS = 6
_N_RELAXATIONS = 60
_SLOT_BREADTH = 1.0


@dataclass(frozen=True)
class Layering:
    """Nodes in layers. An arc that skips a layer holds a slot there, so that it meets no node.

    Attributes
    ----------
    layers : list of lists
        Names and slots, in order.
    paths : dict
        For each arc, its nodes and slots from the lower layer to the higher.
    links : networkx.DiGraph
        The steps of all paths.
    """

    layers: Layers
    paths: dict[Arc, list[Hashable]]
    links: nx.DiGraph

    @classmethod
    def of(cls, graph: nx.DiGraph) -> "Layering":
        """Layer a connected graph. Arcs that close a cycle run backward."""
        ranks = _ranks(graph)
        paths: dict[Arc, list[Hashable]] = {}
        links = nx.DiGraph()
        links.add_nodes_from(graph)
        for arc in graph.edges:
            low, high = sorted(arc, key=ranks.__getitem__)
            slots = {(arc, rank): rank for rank in range(ranks[low] + 1, ranks[high])}
            ranks.update(slots.items())
            paths[arc] = [low, *slots, high]
            nx.add_path(links, paths[arc])
        return cls(_untangled(links, ranks), paths, links)

    def offsets(self, breadths: Mapping[Hashable, float], gap: float) -> dict[Hashable, float]:
        """Place each layer's items near their neighbours, in order and ``gap`` apart."""
        packed = [_packed(layer, breadths, gap) for layer in self.layers]
        offsets: dict[Hashable, float] = {}
        for layer, least in zip(self.layers, packed, strict=True):
            offsets.update(zip(layer, least - least.mean(), strict=True))
        pulls = {item: self._pulls(item) for item in self.links}
        sweep = list(zip(self.layers, packed, strict=True)) if len(self.layers) > 1 else []
        for _ in range(_N_RELAXATIONS):
            sweep.reverse()
            for layer, least in sweep:
                totals = np.array([sum(pulls[item].values()) for item in layer])
                sums = [sum(offsets[o] * pull for o, pull in pulls[i].items()) for i in layer]
                # Least squares under "in order and apart" is an isotonic regression.
                shifts = isotonic_regression(sums / totals - least, weights=totals).x
                offsets.update(zip(layer, (shifts + least).tolist(), strict=True))
        return offsets

    def _pulls(self, item: Hashable) -> dict[Hashable, float]:
        """Pull hardest between slots, which straightens long arcs."""
        neighbours = nx.all_neighbors(self.links, item)
        return {other: 2.0 ** (_is_slot(item) + _is_slot(other)) for other in neighbours}


def _is_slot(item: Hashable) -> bool:
    return isinstance(item, tuple)


def _packed(layer: list[Hashable], breadths: Mapping[Hashable, float], gap: float) -> Floats:
    steps = [
        (breadths.get(first, _SLOT_BREADTH) + breadths.get(second, _SLOT_BREADTH)) / 2 + gap
        for first, second in pairwise(layer)
    ]
    return np.cumsum([0.0, *steps])


def _ranks(graph: nx.DiGraph) -> dict[Hashable, int]:
    """Minimise the arcs' total length. The linear programme has a whole-number optimum."""
    if len(graph) == 1:
        return dict.fromkeys(graph, 0)
    finished = {node: at for at, node in enumerate(nx.dfs_postorder_nodes(graph))}
    forward = nx.create_empty_copy(graph)
    forward.add_edges_from(sorted(arc, key=finished.__getitem__)[::-1] for arc in graph.edges)
    lengths = nx.incidence_matrix(forward, oriented=True).T
    solution = linprog(lengths.sum(axis=0), A_ub=-lengths, b_ub=-np.ones(lengths.shape[0])).x
    return dict(zip(forward, np.rint(solution - solution.min()).astype(int).tolist(), strict=True))


def _untangled(links: nx.DiGraph, ranks: dict[Hashable, int]) -> Layers:
    """Order the layers for few crossings, from several seeded starts. A tree gets none."""
    undirected, items = links.to_undirected(), list(links)
    starts = [min(items, key=ranks.__getitem__), *items[:: max(1, len(items) // _N_STARTS)]]
    best: tuple[float, Layers] = (np.inf, [])
    for start in starts[: max(2, 4000 // len(items))]:
        layers: Layers = [[] for _ in range(max(ranks.values()) + 1)]
        for item in nx.dfs_preorder_nodes(undirected, start):
            layers[ranks[item]].append(item)
        for sweep in range(_N_SWEEPS):
            if (n_crossings := _count_crossings(layers, links)) < best[0]:
                best = (n_crossings, [list(layer) for layer in layers])
            if not n_crossings:
                return layers
            _sort_by_neighbours(layers, links, forward=sweep % 2 == 0)
            _swap_neighbours(layers, links)
    return best[1]


def _places(layers: Layers) -> dict[Hashable, int]:
    return {item: at for layer in layers for at, item in enumerate(layer)}


def _sort_by_neighbours(layers: Layers, links: nx.DiGraph, forward: bool) -> None:
    places, behind = _places(layers), links.pred if forward else links.succ
    for layer in layers if forward else layers[::-1]:
        means = {item: fmean(places[o] for o in behind[item]) for item in layer if behind[item]}
        moved = iter(sorted(means, key=means.__getitem__))
        layer[:] = [next(moved) if item in means else item for item in layer]
        places |= _places([layer])


def _swap_neighbours(layers: Layers, links: nx.DiGraph) -> None:
    places, sides = _places(layers), (dict(links.pred.items()), dict(links.succ.items()))
    for layer in layers * 3:
        for at in range(len(layer) - 1):
            first, second = layer[at : at + 2]
            gaps = [places[a] - places[b] for s in sides for a in s[first] for b in s[second]]
            if sum((gap > 0) - (gap < 0) for gap in gaps) > 0:
                layer[at : at + 2] = second, first
                places[first], places[second] = at + 1, at


def _count_crossings(layers: Layers, links: nx.DiGraph) -> int:
    places, n_crossings = _places(layers), 0
    for layer in layers:
        steps = [(places[item], places[other]) for item in layer for other in links.succ[item]]
        n_crossings += sum((a - c) * (b - d) < 0 for (a, b), (c, d) in combinations(steps, 2))
    return n_crossings
