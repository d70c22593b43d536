"""Where nodes and arcs lie, in points, with y growing downward."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from bayesnet_mlc._typing import Floats, Indices

Arc = tuple[str, str]
Point = tuple[float, float]
Size = tuple[float, float]
Sizes = dict[str, Size]


@dataclass(frozen=True)
class Layout:
    """Each node's top left corner and size, and each arc's Bézier control points."""

    corners: dict[str, Point]
    sizes: Sizes
    routes: dict[Arc, Floats]
    size: Size

    @classmethod
    def around(cls, corners: dict[str, Point], sizes: Sizes, routes: dict[Arc, Floats]) -> "Layout":
        """Make a layout whose top left is at (0, 0), and that just holds its parts."""
        starts = np.array(list(corners.values()))
        ends = starts + np.array([sizes[node] for node in corners])
        points = np.vstack([starts, ends, *map(points_along, routes.values())])
        low, high = points.min(axis=0), points.max(axis=0)
        return cls(
            {node: (x - low[0], y - low[1]) for node, (x, y) in corners.items()},
            sizes,
            {arc: route - low for arc, route in routes.items()},
            (high[0] - low[0], high[1] - low[1]),
        )

    def transposed(self) -> "Layout":
        """Swap x and y."""
        routes = {arc: route[:, ::-1] for arc, route in self.routes.items()}
        return Layout(swapped(self.corners), swapped(self.sizes), routes, self.size[::-1])

    def fit(self, room: Size) -> float:
        """Give the scale at which the layout fills the room."""
        return min(room[0] / self.size[0], room[1] / self.size[1])


class Pen:
    """Builds a route out of cubic Bézier curves."""

    def __init__(self, x: float, y: float) -> None:
        self._points = [(x, y)]

    def curve(self, first: Point, second: Point, end: Point) -> "Pen":
        """Go to ``end``, leaving toward ``first`` and arriving from ``second``."""
        self._points += [first, second, end]
        return self

    def line(self, x: float, y: float) -> "Pen":
        """Go straight to a point."""
        start = self._points[-1]
        middle = ((start[0] + x) / 2, (start[1] + y) / 2)
        return self if math.dist(start, (x, y)) < 1e-6 else self.curve(middle, middle, (x, y))

    def glide(self, x: float, y: float) -> "Pen":
        """Go to a point along an S, level at both ends."""
        start = self._points[-1]
        middle = (start[0] + x) / 2
        return self.curve((middle, start[1]), (middle, y), (x, y))

    def through(self, *points: Point, radius: float = 6.0) -> "Pen":
        """Go through points in straight lines, rounding the corners."""
        for corner, following in pairwise(points):
            self.line(*_toward(corner, self._points[-1], radius))
            self.curve(corner, corner, _toward(corner, following, radius))
        return self.line(*points[-1])

    def route(self) -> Floats:
        """Give the control points."""
        return np.array(self._points, dtype=np.float64)


def swapped(pairs: Sizes) -> Sizes:
    """Swap x and y in each pair."""
    return {node: (y, x) for node, (x, y) in pairs.items()}


def spread(n_ports: int, room: float, pitch: float) -> Sequence[float]:
    """Give offsets from the middle of a node's side, ``pitch`` apart if there is room."""
    step = min(pitch, room / max(n_ports - 1, 1))
    return [(at - (n_ports - 1) / 2) * step for at in range(n_ports)]


def ports(
    ends: Iterable[tuple[str, int, Any, Arc]], room: Callable[[str], float], pitch: float
) -> dict[tuple[Arc, str], float]:
    """Give each end of an arc its own offset from the middle of its node's side.

    An end is (node, side, key, arc). Those on one side stand in the order of their keys.
    """
    offsets: dict[tuple[Arc, str], float] = {}
    for (node, _), own in groupby(sorted(ends), key=lambda end: end[:2]):
        arcs = [(arc, node) for *_, arc in own]
        offsets |= dict(zip(arcs, spread(len(arcs), room(node), pitch), strict=True))
    return offsets


def seriation(links: Floats) -> Indices:
    """Order the rows of a symmetric matrix so that strongly linked ones are neighbours."""
    if len(links) < 3:
        return np.arange(len(links))
    distances = squareform(links.max() - links, checks=False)
    return leaves_list(linkage(distances, "average", optimal_ordering=True))


def best_fit(candidates: Iterable[tuple[Layout, float]], room: Size) -> Layout:
    """Pick from (layout, preference) pairs the one with the largest text, times preference."""

    def merit(candidate: tuple[Layout, float]) -> float:
        scale = candidate[0].fit(room)
        # Once the text has its full size, more room counts for little.
        return min(scale, scale**0.25) * candidate[1]

    return max(candidates, key=merit)[0]


def _toward(start: Point, end: Point, distance: float) -> Point:
    dx, dy = end[0] - start[0], end[1] - start[1]
    share = min(0.5, distance / max(abs(dx), abs(dy), 1e-9))
    return start[0] + share * dx, start[1] + share * dy


def points_along(route: Floats, n_per_curve: int = 7) -> Floats:
    """Sample a route. The default is enough to find its extent."""
    steps, powers = np.linspace(0, 1, n_per_curve)[:, None], np.arange(4)
    bernstein = np.array([1, 3, 3, 1]) * steps**powers * (1 - steps) ** powers[::-1]
    return np.vstack([bernstein @ route[at : at + 4] for at in range(0, len(route) - 1, 3)])
