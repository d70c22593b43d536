"""Large boxes packed into columns, for a graph whose layers would leave most of the room empty.

Linked nodes go to neighbouring cells of a grid, which is a quadratic assignment problem. Arcs
then run in the gutters and in the gaps between boxes, so that none meets a box.
"""

import math
from collections import defaultdict
from itertools import pairwise

import networkx as nx
import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.plots.layout.geometry import Arc, Layout, Pen, Size, Sizes, spread
from bayesnet_mlc.plots.layout.layers import TRUNK_OFFSET, Block, Grid, Paths, Spot

_GUTTER, _GAP = 46.0, 26.0  # Room for an arc to bend, and for a straight one to show its stem.
_SPARE_CELLS = 1.06  # A few empty cells let linked nodes come together.
_N_SWAPS = 4000  # For 40 nodes these take a quarter of a second, and more find little better.


def column_layout(graph: nx.DiGraph, hub: str | None, sizes: Sizes, room: Size) -> Layout:
    """Pack the nodes into as many columns as suit the room, with any hub at the top left."""
    columns = _columns(graph, hub, sizes, room)
    tallest = max(sum(sizes[node][1] + _GAP for node in column) for column in columns) - _GAP
    spots: Block = {}
    for at, column in enumerate(columns):
        widths, heights = np.transpose([sizes[node] for node in column])
        gap = min((tallest - heights.sum()) / max(len(column) - 1, 1), 3 * _GAP)
        middles = np.cumsum(heights + gap) - gap - heights / 2
        spots |= {node: Spot(at, y) for node, y in zip(column, middles, strict=True)}
        sizes = sizes | {node: (widths.max(), sizes[node][1]) for node in column}
    stacked = {frozenset(pair) for column in columns for pair in pairwise(column)}
    curved = [arc for arc in graph.edges if hub not in arc and frozenset(arc) not in stacked]
    grid = Grid(spots, sizes, _paths(curved, columns, spots, sizes), (_GUTTER, _GUTTER))
    routes = grid.routes()
    for parent, child in (arc for arc in graph.edges if arc not in routes):
        (x, y), middle = grid.corners[child], sizes[parent][0] / 2
        if parent == hub:
            trunk, spine = x - TRUNK_OFFSET, -TRUNK_OFFSET
            comb = (middle, spine), (trunk, spine), (trunk, y + 8), (x, y + 8)
            routes[parent, child] = Pen(middle, 0).through(*comb, radius=4).route()
        else:  # Boxes that are stacked are joined by a straight line.
            way = np.sign(spots[child].y - spots[parent].y) / 2
            start, end = spots[parent].y + way * sizes[parent][1], y + (0.5 - way) * sizes[child][1]
            routes[parent, child] = Pen(x + middle, start).line(x + middle, end).route()
    return Layout.around(grid.corners, sizes, routes)


def _columns(graph: nx.DiGraph, hub: str | None, sizes: Sizes, room: Size) -> list[list[str]]:
    nodes = [node for node in graph if node != hub]
    widths, heights = np.transpose([sizes[node] for node in nodes])
    # A column is as wide as its widest box.
    width, height = np.quantile(widths, 0.9) + _GUTTER, heights.mean() + _GAP
    n_reserved = 0 if hub is None else round((sizes[hub][1] + _GAP) / height + 0.2)
    n_cells = math.ceil(_SPARE_CELLS * len(nodes)) + n_reserved
    n_columns = max(2, round(math.sqrt(n_cells * height / width * room[0] / room[1])))
    n_rows = max(math.ceil(n_cells / n_columns), n_reserved)
    column, row = np.divmod(np.arange(n_reserved, n_columns * n_rows), n_rows)
    across, down = column - column[:, None], row - row[:, None]
    # Long arcs cost most, above all those that pass a column. Arcs should run right or down.
    costs = 1.6 * across**2.0 + 3 * (abs(across) > 1) + abs(down) ** 1.5
    costs += 1.5 * ((across == 0) & (abs(down) > 1)) + 0.5 * (across < 0) + 0.5 * (down < 0)
    links = np.zeros_like(costs)
    links[: len(nodes), : len(nodes)] = nx.to_numpy_array(graph, nodes, weight=None)
    columns: list[list[str]] = [[] for _ in range(n_columns)]
    columns[0] += [] if hub is None else [hub]
    for cell, node in sorted(zip(_assignment(links, costs), nodes, strict=False)):
        columns[column[cell]].append(node)
    return [own for own in columns if own]


def _assignment(links: Floats, costs: Floats) -> Indices:
    """Give each node a cell so that the links cost little, by Taillard's tabu search.

    SciPy's ``quadratic_assignment`` stops at the first local optimum, where arcs are much longer.
    """
    rng, n = np.random.default_rng(0), len(links)
    cells, barred_until = rng.permutation(n), np.zeros((n, n))
    both_ways = links + links.T
    is_linked = both_ways.any(axis=1)
    is_idle = np.eye(n, dtype=bool) | ~np.logical_or.outer(is_linked, is_linked)
    best = math.inf, cells
    for swap, tenure in enumerate(rng.integers(n // 2, 3 * n // 2 + 1, _N_SWAPS)):
        apart = costs[cells][:, cells]
        moved = links @ apart.T + links.T @ apart  # A node's cost, were it in another's cell.
        own = moved.diagonal()
        if (total := round(own.sum() / 2, 6)) < best[0]:
            best = total, cells.copy()
        changes = (moved + moved.T - own - own[:, None] + both_ways * (apart + apart.T)).round(6)
        is_barred = barred_until[:, cells] > swap
        changes[is_idle | (is_barred & is_barred.T & (total + changes >= best[0]))] = np.inf
        pair = list(divmod(int(changes.argmin()), n))
        barred_until[pair, cells[pair]] = swap + tenure
        cells[pair] = cells[pair[::-1]]
    return best[1]


def _paths(arcs: list[Arc], columns: list[list[str]], spots: Block, sizes: Sizes) -> Paths:
    """Give each arc a slot in the nearest gap of each column that it passes, and add its spot."""
    paths: Paths = {}
    passing = defaultdict(list)
    for arc in arcs:
        (start, first, _), (end, last, _) = (spots[node] for node in arc)
        between = range(start, end, 1 if end > start else -1)[1:]
        paths[arc] = [arc[0], *((arc, column) for column in between), arc[1]]
        for column in between:
            wish = first + (last - first) * (column - start) / (end - start)
            sides = [spots[n].y + way * sizes[n][1] / 2 for n in columns[column] for way in (-1, 1)]
            gaps = np.reshape([sides[0] - 2 * _GAP, *sides, sides[-1] + _GAP], (-1, 2)).mean(axis=1)
            passing[column, gaps[abs(gaps - wish).argmin()]].append((wish, arc))
    for (column, y), own in passing.items():
        for (_, arc), offset in zip(sorted(own), spread(len(own), _GAP / 2, 6), strict=True):
            spots[arc, column] = Spot(column, y + offset - 3)
    return paths
