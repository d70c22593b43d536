"""What the pictures of graphs share: the choice of layout, and how nodes and arcs look."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import networkx as nx

from bayesnet_mlc.errors import check_choice
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.arc_layout import arc_layout
from bayesnet_mlc.plots.canvas import Canvas, LegendEntry, Size, box_key, line_key
from bayesnet_mlc.plots.layer_layout import layer_layout
from bayesnet_mlc.plots.layout import Arc, Layout, Sizes
from bayesnet_mlc.plots.selection import Selection, magnitude

LAYOUTS = ("auto", "arcs", "layers")
MUTED = style.tint(style.GREY, 0.5)

_BADGE = 14.0
_THINNEST, _THICKEST = 0.6, 3.2


class NodeLook(NamedTuple):
    """The colours of a kind of node."""

    fill: str
    edge: str
    ink: str


NODE_LOOKS = {
    "target": NodeLook(style.INK, style.INK, style.WHITE),
    "feature": NodeLook("#f5f7fa", style.GREY, style.INK),
    "input": NodeLook(style.MIST, style.MIST, style.SLATE),
}


def arrange(shown: Selection, sizes: Sizes, room: Size, layout: str = "auto") -> Layout:
    """Use an arc diagram where most pairs are linked or arcs have no direction, else layers."""
    check_choice("layout", layout, LAYOUTS)
    if layout == "auto":
        layout = "arcs" if _is_dense(shown) else "layers"
    place = arc_layout if layout == "arcs" else layer_layout
    return place(shown.graph, shown.hub, sizes, room)


def name_sizes(shown: Selection) -> Sizes:
    """Give the size of the box around each node's name and badges."""
    sizes = {}
    for node in shown.graph:
        width, height = style.text_room([style.display_name(node)])
        sizes[node] = (max(26, width + 12) + _BADGE * len(shown.badges.get(node, ())), height + 8)
    return sizes


def draw_names(
    canvas: Canvas,
    shown: Selection,
    layout: Layout,
    *,
    ringed: Collection[str] = (),
    skip: Collection[str] = (),
) -> None:
    """Draw each node as its name in a box."""
    for node, kind in shown.graph.nodes(data="kind"):
        if node in skip:
            continue
        (x, y), (width, height), look = layout.corners[node], layout.sizes[node], NODE_LOOKS[kind]
        edge, line_width = (style.ORANGE, 2.2) if node in ringed else (look.edge, 0.8)
        canvas.box((x, y), (width, height), look.fill, edge, line_width=line_width)
        badges, middle = shown.badges.get(node, []), y + height / 2
        width -= _BADGE * len(badges)
        canvas.text(x + width / 2, middle, style.display_name(node), color=look.ink)
        for at, number in enumerate(badges):
            _draw_badge(canvas, x + width + _BADGE * (at + 0.5) - 3, middle, number)


def _draw_badge(canvas: Canvas, x: float, y: float, number: int) -> None:
    fill, side = style.tint(style.PALETTE[(number - 1) % len(style.PALETTE)], 0.45), _BADGE - 1.5
    canvas.box((x - side / 2, y - side / 2), (side, side), fill, rounding=side)
    canvas.text(x, y + 0.3, str(number), 7)


def node_keys(graph: nx.DiGraph) -> list[LegendEntry]:
    """Explain the kinds of node, if there are several."""
    kinds = [kind for _, kind in graph.nodes(data="kind")]
    names = {"target": "target", "feature": "feature", "input": "all features, as input"}
    keys = [(box_key(*NODE_LOOKS[kind][:2]), names[kind]) for kind in names if kind in kinds]
    return keys if len(keys) > 1 else []


class ArcStyles:
    """Width by strength and colour by sign. Each unit, and the hub's arcs, has its own scale."""

    def __init__(self, shown: Selection) -> None:
        self._arcs = shown.graph.edges
        # In naive Bayes the class's arcs are all there is to see.
        is_naive = not _has_input(shown) and all(shown.hub in arc for arc in self._arcs)
        self._muted = None if is_naive else shown.hub
        self._fades = _is_dense(shown)
        self._largest: dict[str | None, float] = {}
        for arc in self._arcs:
            scale = self._scale(arc)
            self._largest[scale] = max(self._largest.get(scale, 0), magnitude(self._arcs[arc]))

    def draw(self, canvas: Canvas, layout: Layout) -> None:
        """Draw the arcs, the strongest on top."""
        for arc in sorted(self._arcs, key=lambda arc: (self._muted not in arc, self._share(arc))):
            share, data = self._share(arc), self._arcs[arc]
            if self._muted in arc:
                colour, width = MUTED, _THINNEST + 0.7 * share
            else:
                colour, width = self._stroke(_colour(data), share)
            head = not data["both_ways"]
            canvas.arc(layout.routes[arc], colour, width, head=head)

    def keys(self) -> list[LegendEntry]:
        """Explain the colours, and give the strength of a thick and a thin line."""
        colours = {_colour(self._arcs[arc]) for arc in self._arcs if self._muted not in arc}
        signs = {style.BLUE: "makes more likely", style.VERMILION: "makes less likely"}
        keys = [(line_key(colour), signs[colour]) for colour in signs if colour in colours]
        for scale, largest in self._largest.items():
            if scale and largest > 1e-9:
                for strength in (float(f"{largest:.2g}"), float(f"{largest / 4:.1g}")):
                    key = line_key(*self._stroke(style.SLATE, min(1, strength / largest)))
                    keys.append((key, scale.format(f"{strength:g}")))
            elif scale:
                keys.append((line_key(*self._stroke(style.SLATE, 0)), scale.format(0)))
        if None in self._largest:
            hub = style.display_name(self._muted, width=24, lines=1)
            keys.append((line_key(MUTED, 1.2), f"arc from {hub}"))
        return keys

    def _scale(self, arc: Arc) -> str | None:
        """Give the legend's wording for an arc's unit, or None for an arc from the hub."""
        data = self._arcs[arc]
        if self._muted in arc:
            return None
        if math.isnan(data["strength"]):
            return "arc of unknown strength"
        if "information" in data["measure"]:
            return "{} nats of information"
        return "weight of size {}" if "weight" in data["measure"] else "strength {}"

    def _share(self, arc: Arc) -> float:
        largest = self._largest[self._scale(arc)]
        return magnitude(self._arcs[arc]) / largest if largest > 1e-9 else 0.0

    def _stroke(self, colour: str, share: float) -> tuple[str, float]:
        palest = 0.22 if self._fades else 0.7
        depth = min(1.0, palest + 1.3 * (1 - palest) * share)
        return style.tint(colour, depth), _THINNEST + (_THICKEST - _THINNEST) * share


def _colour(arc: dict[str, Any]) -> str:
    if arc["measure"] != "weight" or not arc["strength"]:
        return style.SLATE
    return style.BLUE if arc["strength"] > 0 else style.VERMILION


def _has_input(shown: Selection) -> bool:
    return shown.hub is not None and shown.graph.nodes[shown.hub]["kind"] == "input"


def _is_dense(shown: Selection) -> bool:
    rest = nx.restricted_view(shown.graph, [shown.hub], [])
    n_nodes, n_arcs = len(rest), rest.number_of_edges()
    if any(both for *_, both in rest.edges(data="both_ways")):
        return True
    complete = n_nodes > 1 and n_arcs == n_nodes * (n_nodes - 1) // 2
    return n_arcs > 2.4 * n_nodes or (_has_input(shown) and (complete or n_arcs > 2 * n_nodes))
