"""The arc diagram: nodes on a line, positive arcs on one side and negative on the other."""

import networkx as nx
import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.plots.layout import geometry
from bayesnet_mlc.plots.layout.geometry import Layout, Pen, Point, Size, Sizes
from bayesnet_mlc.plots.selection import magnitude

_BUS_OFFSET = 11.0  # The hub's arcs run this far from the row, which leaves room for their heads.


def arc_layout(graph: nx.DiGraph, hub: str | None, sizes: Sizes, room: Size) -> Layout:
    """Lay the nodes out in a row or a column, whichever suits the room."""
    order = _order(graph.subgraph(node for node in graph if node != hub), list(graph))
    # A row reads best, then a roomy column. A tight column is the last resort.
    candidates = [(_in_a_row(graph, hub, order, sizes, 14, room), 1.4)]
    turned = geometry.swapped(sizes)
    for gap, liking in ((18, 1.25), (4, 1.0)):
        column = _in_a_row(graph, hub, order, turned, gap, room[::-1]).transposed()
        candidates.append((column, liking))
    return geometry.best_fit(candidates, room)


def _order(graph: nx.DiGraph, listed: list[str]) -> list[str]:
    """Follow the arcs. Where they disagree, put strongly linked nodes side by side."""
    nodes = [node for node in listed if node in graph]
    undirected = any(both for *_, both in graph.edges(data="both_ways"))
    if not undirected and nx.is_directed_acyclic_graph(graph):
        return list(nx.lexicographical_topological_sort(graph, key=nodes.index))
    links = np.zeros((len(nodes), len(nodes)))
    for parent, child, arc in graph.edges(data=True):
        links[nodes.index(parent), nodes.index(child)] = magnitude(arc)
    return [nodes[at] for at in geometry.seriation(np.maximum(links, links.T))]


def _in_a_row(
    graph: nx.DiGraph, hub: str | None, order: list[str], sizes: Sizes, gap: float, room: Size
) -> Layout:
    height = max((sizes[node][1] for node in order), default=0)
    sizes = sizes | {node: (sizes[node][0], height) for node in order}
    starts = np.cumsum([0, *(sizes[node][0] + gap for node in order)])
    corners = {node: (x, -height / 2) for node, x in zip(order, starts.tolist(), strict=False)}
    arcs = [arc for arc in graph.edges if hub not in arc]
    sides = {arc: 1 if graph.edges[arc]["strength"] < 0 else -1 for arc in arcs}
    # In this order, the arcs at a node nest and do not cross.
    ways = [(a, corners[b][0] - corners[a][0], arc) for arc in arcs for a, b in (arc, arc[::-1])]
    ends = [(node, sides[arc], (way > 0, -way), arc) for node, way, arc in ways]
    offsets = geometry.ports(ends, lambda node: sizes[node][0] - 12, pitch=6)
    xs = {arc: [corners[n][0] + sizes[n][0] / 2 + offsets[arc, n] for n in arc] for arc in arcs}
    # Flatten the half circles as far as the room's shape asks, within reason.
    spans = np.array([sides[arc] * np.ptp(own) for arc, own in xs.items()])
    depth = spans.max(initial=0) - spans.min(initial=0)
    allowed = 0.85 * starts[-1] * room[1] / room[0] - height
    roundness = float(np.clip(allowed / max(depth, 1), 0.2, 0.5))
    routes = {arc: _bow(a, b, sides[arc], height / 2, roundness) for arc, (a, b) in xs.items()}
    if hub is not None:
        corners[hub] = (-sizes[hub][0] - gap - 8, -sizes[hub][1] / 2)
        routes |= {(hub, node): _bus(hub, node, corners, sizes) for node in graph[hub]}
    return Layout.around(corners, sizes, routes)


def _bow(start: float, end: float, side: int, rim: float, roundness: float) -> Floats:
    foot, middle = side * (rim + 7), (start + end) / 2
    rise = side * (4 + roundness * abs(end - start))
    shoulder, top, reach = foot + 0.55 * rise, foot + rise, 0.55 * (end - middle)
    pen = Pen(start, side * rim).line(start, foot)
    pen.curve((start, shoulder), (middle - reach, top), (middle, top))
    pen.curve((middle + reach, top), (end, shoulder), (end, foot))
    return pen.line(end, side * rim).route()


def _bus(hub: str, node: str, corners: dict[str, Point], sizes: Sizes) -> Floats:
    start, end = corners[hub][0] + sizes[hub][0] / 2, corners[node][0] + 4
    level = max(sizes[hub][1], sizes[node][1]) / 2 + _BUS_OFFSET
    pen = Pen(start, sizes[hub][1] / 2)
    return pen.through((start, level), (end, level), (end, sizes[node][1] / 2)).route()
