"""Sugiyama's layered drawing, with the hub's arcs bundled like a comb between the layers.

`_Layering` assigns nodes to layers, orders each layer and spaces it out. `Grid` then turns layers
into columns and routes the arcs. All is worked out from left to right, and transposed for top to
bottom.
"""

import math
from collections.abc import Hashable, Iterator
from itertools import combinations, pairwise
from statistics import fmean
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.optimize import isotonic_regression, linprog

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.plots.layout import geometry
from bayesnet_mlc.plots.layout.geometry import Arc, Layout, Pen, Size, Sizes

# Distances in points, chosen by eye for 9-point names.
_GUTTERS = 36.0, 72.0  # The least and most between columns: room for a bend, and for a head.
_GAP = 9.0  # Between the nodes of a layer.
_COMPONENT_GAP = 12.0  # Wider, so that unconnected parts look apart.
TRUNK_OFFSET = 14.0  # The comb runs this far before a column, within the gutter.
_TIP = 8.0  # An arc ends in a straight piece as long as its head.
_SLOT_BREADTH = 1.0  # An arc that passes through a layer takes only a line's room.

_FOLD_FROM_DEPTH = 10  # More columns than this no longer fit across a page at full size.
# The search for few crossings, sized to take under a second for the 75 nodes that are drawn.
_N_STARTS, _N_SWEEPS, _N_RELAXATIONS = 12, 6, 60
_MOST_ITEMS_IN_ALL_STARTS = 4000

Layers = list[list[Hashable]]
Paths = dict[Arc, list[Any]]
Lengths = dict[Hashable, float]


class Spot(NamedTuple):
    """An item's column, the y of its middle, and whether arcs run right (1) or left (-1) there."""

    column: int
    y: float
    heading: int = 1


Block = dict[Any, Spot]


def layer_layout(graph: nx.DiGraph, hub: str | None, sizes: Sizes, room: Size) -> Layout:
    """Lay a graph out in layers, in the direction and the number of columns that suit the room."""
    parts = [_Layering(part) for part in _components(graph, hub)]
    across = list(_candidates(graph, hub, parts, sizes))
    down = list(_candidates(graph, hub, parts, geometry.swapped(sizes)))
    # People expect a network to run downward, but a class to stand above its comb of arcs.
    bias = 0.8 if hub else 1.15
    down = [(one.transposed(), liking * bias) for one, liking in down]
    return geometry.best_fit([*across, *down], room)


def _components(graph: nx.DiGraph, hub: str | None) -> list[nx.DiGraph]:
    """Split the graph without its hub, largest part first, keeping the order of nodes."""
    parts = []
    for members in nx.weakly_connected_components(nx.restricted_view(graph, [hub], [])):
        part = nx.DiGraph()
        part.add_nodes_from(node for node in graph if node in members)
        part.add_edges_from(arc for arc in graph.edges(list(part)) if hub not in arc)
        parts.append(part)
    return sorted(parts, key=len, reverse=True)


def _candidates(
    graph: nx.DiGraph, hub: str | None, parts: list["_Layering"], sizes: Sizes
) -> Iterator[tuple[Layout, float]]:
    breadths: Lengths = {node: size[1] for node, size in sizes.items()}
    offsets = [part.offsets(breadths) for part in parts]
    paths = {arc: path for part in parts for arc, path in part.paths.items()}
    depth = max((len(part.layers) for part in parts), default=1)
    total = sum(len(part.layers) for part in parts)
    counts = list(range(depth, max(depth, min(total, depth + 8)) + 1))
    if depth >= _FOLD_FROM_DEPTH:
        counts += sorted({math.ceil(depth / n_bands) for n_bands in range(2, 9)} - {1, 2, 3})
    for n_columns in counts:
        blocks = [_folded(*pair, breadths, n_columns) for pair in zip(parts, offsets, strict=True)]
        grid = Grid(_packed(blocks, breadths, n_columns), sizes, paths)
        yield grid.layout(graph, hub), 1.0 if n_columns >= depth else 0.7


def _folded(part: "_Layering", offsets: Lengths, breadths: Lengths, n_columns: int) -> Block:
    """Snake a graph that is too deep back and forth, in bands of ``n_columns`` layers."""
    block: Block = {}
    top = 0.0
    for band, start in enumerate(range(0, len(part.layers), n_columns)):
        heading = -1 if band % 2 else 1
        spots = {
            item: Spot(at if heading > 0 else n_columns - 1 - at, heading * offsets[item], heading)
            for at, layer in enumerate(part.layers[start : start + n_columns])
            for item in layer
        }
        halves = {item: breadths.get(item, 0) / 2 for item in spots}
        shift = top - min(spot.y - halves[item] for item, spot in spots.items())
        block |= {item: spot._replace(y=spot.y + shift) for item, spot in spots.items()}
        top = max(block[item].y + halves[item] for item in spots) + 2 * _COMPONENT_GAP
    return block


def _packed(blocks: list[Block], breadths: Lengths, n_columns: int) -> Block:
    """Slide each block up against those before it, in the columns where it gets highest."""
    skyline, spots = np.zeros(n_columns), {}
    for block in blocks:
        span = 1 + max(spot.column for spot in block.values())
        tops, bottoms = np.full(span, np.inf), np.full(span, -np.inf)
        for item, (column, y, _) in block.items():
            half = breadths.get(item, 0) / 2
            tops[column] = min(tops[column], y - half)
            bottoms[column] = max(bottoms[column], y + half)
        # Arcs run between columns, so each column also claims its neighbours' extent.
        tops, bottoms = minimum_filter1d(tops, 3), maximum_filter1d(bottoms, 3)
        drops = [(skyline[at : at + span] - tops).max() for at in range(n_columns - span + 1)]
        first = int(np.argmin(np.round(drops, 6)))
        skyline[first : first + span] = bottoms + drops[first] + _COMPONENT_GAP
        for item, (column, y, heading) in block.items():
            spots[item] = Spot(column + first, y + drops[first], heading)
    return spots


class Grid:
    """Columns as wide as their widest node, with gutters in which the arcs bend.

    An arc's path lists its nodes and slots, and may run against the arc.
    """

    def __init__(self, spots: Block, sizes: Sizes, paths: Paths, gutters: Size = _GUTTERS) -> None:
        self.spots, self.sizes, self.paths, self.widest_gutter = spots, sizes, paths, gutters[1]
        self.widths = np.zeros(1 + max((spot.column for spot in spots.values()), default=0))
        for item, spot in spots.items():
            self.widths[spot.column] = max(self.widths[spot.column], sizes.get(item, (0, 0))[0])
        # An arc that climbs far needs a wider gutter to bend in.
        gutter = np.full(len(self.widths), gutters[0])
        for path in paths.values():
            for here, there in pairwise(spots[item] for item in path):
                at, climb = min(here.column, there.column), abs(here.y - there.y)
                gutter[at] = min(max(climb / 3, gutter[at]), gutters[1])
        self.lefts = np.cumsum([0, *self.widths + gutter]).tolist()
        self.corners = {
            node: (self.lefts[spot.column], spot.y - sizes[node][1] / 2)
            for node, spot in spots.items()
            if node in sizes
        }

    def routes(self) -> dict[Arc, Floats]:
        """Route the paths, each end from its own place on the node's side."""
        ends = []
        for arc, path in self.paths.items():
            sides = [self._sides(self.spots[a], self.spots[b]) for a, b in pairwise(path)]
            (out, _), (_, into) = sides[0], sides[-1]
            for node, other, side in (path[0], path[1], out), (path[-1], path[-2], into):
                here, there = self.spots[node], self.spots[other]
                is_turn = here.column == there.column  # Turns lie outermost, and nest.
                key = (np.sign(there.y - here.y), -there.y) if is_turn else (0, there.y)
                ends.append((node, side, key, arc))
        pitch = 9 if max(height for _, height in self.sizes.values()) > 30 else 5
        offsets = geometry.ports(ends, lambda node: 0.6 * self.sizes[node][1], pitch)
        return {arc: self._route(arc, path, offsets) for arc, path in self.paths.items()}

    def layout(self, graph: nx.DiGraph, hub: str | None) -> Layout:
        """Add the hub above the first column, with its comb."""
        if hub is None:
            return Layout.around(self.corners, self.sizes, self.routes())
        (width, height), routes = self.sizes[hub], self.routes()
        side, spine = width / 2 - TRUNK_OFFSET, -12 - height / 2
        for node in graph[hub]:
            left, y = self.corners[node][0], self.corners[node][1] + 4
            trunk = left - TRUNK_OFFSET
            start = [(trunk, -12.0)] if trunk < side else [(side, spine), (trunk, spine)]
            routes[hub, node] = Pen(*start[0]).through(*start[1:], (trunk, y), (left, y)).route()
        return Layout.around(self.corners | {hub: (side - width, -height - 12)}, self.sizes, routes)

    def _sides(self, here: Spot, there: Spot) -> tuple[int, int]:
        """Give the side, left (-1) or right (1), by which a step leaves and by which it enters."""
        way = there.column - here.column
        return (way, -way) if way else (here.heading, here.heading)

    def _route(self, arc: Arc, path: list[Any], offsets: dict[tuple[Arc, str], float]) -> Floats:
        spots = [self.spots[item] for item in path]
        ys = [spot.y + offsets.get((arc, item), 0) for item, spot in zip(path, spots, strict=True)]
        pen = Pen(self._edge(spots[0], self._sides(*spots[:2])[0], path[0]), ys[0])
        for (here, there), (y, next_y) in zip(pairwise(spots), pairwise(ys), strict=True):
            out, into = self._sides(here, there)
            x, entry = self._edge(here, out), self._edge(there, into)
            entry += into * _TIP * (there is spots[-1])
            pen.line(x, y)
            if here.column == there.column:
                reach = x + out * min(26 + 0.15 * abs(next_y - y), self.widest_gutter)
                pen.curve((reach, y), (reach, next_y), (entry, next_y))
            else:
                pen.glide(entry, next_y)
        route = pen.line(self._edge(there, into, path[-1]), ys[-1]).route()
        return route if path[0] == arc[0] else route[::-1]

    def _edge(self, spot: Spot, side: int, node: str | None = None) -> float:
        """Give the x of one side of a column, or of a node in it."""
        width = self.widths[spot.column] if node is None else self.sizes[node][0]
        return self.lefts[spot.column] + width * (side > 0)


class _Layering:
    """A connected graph in layers. An arc that skips a layer holds a slot there, to meet no node.

    ``paths`` has each arc's nodes and slots from the lower layer to the higher, so an arc that
    closes a cycle runs backward. ``links`` has the steps of all paths.
    """

    def __init__(self, graph: nx.DiGraph) -> None:
        ranks, self.links = _ranks(graph), nx.create_empty_copy(graph)
        self.paths: Paths = {}
        for arc in graph.edges:
            low, high = sorted(arc, key=ranks.__getitem__)
            slots = {(arc, rank): rank for rank in range(ranks[low] + 1, ranks[high])}
            ranks.update(slots.items())
            self.paths[arc] = [low, *slots, high]
            nx.add_path(self.links, self.paths[arc])
        self.layers = _untangled(self.links, ranks)

    def offsets(self, breadths: Lengths) -> Lengths:
        """Place each layer's items near their neighbours, in order and apart."""
        packed = [_closest_offsets(layer, breadths) for layer in self.layers]
        offsets: Lengths = {}
        for layer, least in zip(self.layers, packed, strict=True):
            offsets.update(zip(layer, least - least.mean(), strict=True))
        # Slots, which are tuples, pull hardest. That straightens long arcs.
        force = {item: 2.0 if isinstance(item, tuple) else 1.0 for item in self.links}
        near = self.links.to_undirected()
        pulls = {item: {o: force[o] * force[item] for o in near[item]} for item in near}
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


def _closest_offsets(layer: list[Hashable], breadths: Lengths) -> Floats:
    own = [breadths.get(item, _SLOT_BREADTH) for item in layer]
    return np.cumsum([0.0, *((first + second) / 2 + _GAP for first, second in pairwise(own))])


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
    for start in starts[: max(2, _MOST_ITEMS_IN_ALL_STARTS // len(items))]:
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
