"""How the nodes and arcs of a graph look, in every picture that has one."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import networkx as nx
from matplotlib.colors import is_color_like, to_hex, to_rgb

from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.network.network import checked_layout
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas, LegendEntry, box_key, line_key
from bayesnet_mlc.plots.layout.geometry import Arc, Layout, Point, Sizes
from bayesnet_mlc.plots.selection import Selection, magnitude, node_names

MUTED = style.tint(style.GREY, 0.5)

_BADGE = 14.0  # A circle of this many points holds two digits.
_THINNEST, _THICKEST = 0.6, 3.2  # Thinner lines vanish on a screen; thicker ones hide their heads.
_SUPPORT, _UNSTABLE = "in {} of resamples", (0, (3, 1.6))  # The legend's wording, and dashes.

Colours = Mapping[str, Any] | None
LayoutChoice = str | Mapping[str, Point]


class NodeLook(NamedTuple):
    """How a node's box is drawn."""

    fill: str
    edge: str
    ink: str
    dashes: Any = "solid"


_KINDS = {
    "target": (NodeLook(style.INK, style.INK, style.WHITE), "target"),
    "feature": (NodeLook("#f5f7fa", style.GREY, style.INK), "feature"),
    "hidden": (NodeLook(style.WHITE, style.INK, style.SLATE, (0, (3, 2))), "hidden"),
    "input": (NodeLook(style.MIST, style.MIST, style.SLATE), "all features, as input"),
}


class NodeStyles:
    """Each node's text and colours: by its kind, unless the caller chose others."""

    def __init__(
        self, graph: nx.DiGraph, display_names: style.DisplayNames, colors: Colours, *models: Any
    ) -> None:
        self._kinds = dict(graph.nodes(data="kind"))
        self._names = style.checked_display_names(display_names)
        if not isinstance(colors, Mapping | None):
            raise BayesNetError(f"colors must be a dict such as {{'age': 'gold'}}, not {colors!r}.")
        self._colours = colors or {}
        # One dict may serve for all of a table's columns, also those that are no nodes.
        columns = (name for model in models for name in getattr(model, "feature_names_", ()))
        known = dict.fromkeys([*graph, *columns])
        node_names(known, list(self._names), "variable in the display names:")
        node_names(known, list(self._colours), "variable in the colours:")
        for node, colour in self._colours.items():
            if not is_color_like(colour):
                raise BayesNetError(
                    f"The colour of {node!r} is {colour!r}. Write it like 'gold' or '#ffd700'."
                )

    def text(self, node: str, width: int = 36, lines: int = 3) -> str:
        """Give what is written for a node."""
        return style.fitted_name(self._names.get(node, node), width, lines)

    def colour(self, node: str) -> str | None:
        """Give the colour that the caller chose for a node, if any."""
        return to_hex(self._colours[node]) if node in self._colours else None

    def look(self, node: str) -> NodeLook:
        """Give a node's look. With a colour of its own, it keeps the outline of its kind."""
        look, _ = _KINDS[self._kinds[node]]
        fill = self.colour(node)
        return look._replace(fill=fill, ink=str(style.ink_on(to_rgb(fill)))) if fill else look

    def sizes(self, shown: Selection) -> Sizes:
        """Give the size of the box around each node's name and badges."""
        sizes = {}
        for node in shown.graph:
            width, height = style.text_room([self.text(node)])
            badges = _BADGE * len(shown.badges.get(node, ()))
            sizes[node] = (max(26, width + 12) + badges, height + 8)
        return sizes

    def draw(self, canvas: Canvas, shown: Selection, layout: Layout, names: Iterable[str]) -> None:
        """Draw some nodes as their names in boxes. Those of the focus are ringed."""
        for node in names:
            (x, y), (width, height) = layout.corners[node], layout.sizes[node]
            look, badges = self.look(node), shown.badges.get(node, [])
            edge, line = (style.ORANGE, 2.2) if node in shown.focus else (look.edge, 0.8)
            canvas.box((x, y), (width, height), look.fill, ec=edge, lw=line, ls=look.dashes)
            middle, width, side = y + height / 2, width - _BADGE * len(badges), _BADGE - 1.5
            canvas.text(x + width / 2, middle, self.text(node), color=look.ink)
            for at, number in enumerate(badges):
                fill = style.tint(style.PALETTE[(number - 1) % len(style.PALETTE)], 0.45)
                centre = x + width + _BADGE * (at + 0.5) - 3
                canvas.box((centre - side / 2, middle - side / 2), (side, side), fill, side)
                canvas.text(centre, middle + 0.3, str(number), 7)

    def keys(self, shown: Selection, among: Collection[str] = _KINDS) -> list[LegendEntry]:
        """Explain these kinds of node, if there are several and some node shows each."""
        drawn = {self._kinds[node] for node in shown.graph}
        plain = {self._kinds[node] for node in shown.graph if node not in self._colours}
        return [
            (box_key(look.fill, look.edge, look.dashes), wording)
            for kind, (look, wording) in _KINDS.items()
            if kind in among and kind in (drawn if kind == "hidden" else plain) and len(drawn) > 1
        ]


def chosen_layout(
    layout: LayoutChoice, graph: nx.DiGraph, own: Mapping[str, Point]
) -> LayoutChoice:
    """Give the named method, or else the network's own positions overlaid by the caller's."""
    if isinstance(layout, Mapping):
        node_names(graph, list(layout), "variable in the layout:")
        return {**own, **checked_layout(layout)}
    return own if own and isinstance(layout, str) and layout == "auto" else layout


class ArcStyles:
    """Width by strength and colour by sign. Each unit, and the hub's arcs, has its own scale."""

    def __init__(self, shown: Selection) -> None:
        self._arcs = shown.graph.edges
        # In naive Bayes the class's arcs are all there is to see.
        is_naive = not shown.has_input and all(shown.hub in arc for arc in self._arcs)
        self._muted = None if is_naive else shown.hub
        self._fades = shown.is_dense
        self._largest: dict[str | None, float] = {}
        for arc in self._arcs:
            scale = self._scale(arc)
            size = 1.0 if scale == _SUPPORT else magnitude(self._arcs[arc])
            self._largest[scale] = max(self._largest.get(scale, 0), size)

    def draw(self, canvas: Canvas, layout: Layout) -> None:
        """Draw the arcs, the strongest on top."""
        for arc in sorted(self._arcs, key=lambda arc: (self._muted not in arc, self._share(arc))):
            share, data = self._share(arc), self._arcs[arc]
            if self._muted in arc:
                colour, width = MUTED, _THINNEST + 0.7 * share
            else:
                colour, width = self._stroke(_colour(data), share)
            is_unstable = data["measure"] == "support" and data["strength"] < 0.5
            dashes = _UNSTABLE if is_unstable else "solid"
            canvas.arc(layout.routes[arc], colour, width, head=not data["both_ways"], dashes=dashes)

    def keys(self, nodes: NodeStyles) -> list[LegendEntry]:
        """Explain the colours, and give the strength of a thick and a thin line."""
        colours = {_colour(self._arcs[arc]) for arc in self._arcs if self._muted not in arc}
        signs = {style.BLUE: "makes more likely", style.VERMILION: "makes less likely"}
        keys = [(line_key(colour), signs[colour]) for colour in signs if colour in colours]
        for scale, largest in self._largest.items():
            if scale == _SUPPORT:
                for share, dashes in (1.0, "solid"), (0.5, "solid"), (0.25, _UNSTABLE):
                    key = line_key(*self._stroke(style.SLATE, share), linestyle=dashes)
                    amount = "under half" if share < 0.5 else f"{share:.0%}"
                    keys.append((key, scale.format(amount)))
            elif scale and largest > 1e-9:
                for strength in (float(f"{largest:.2g}"), float(f"{largest / 4:.1g}")):
                    key = line_key(*self._stroke(style.SLATE, min(1, strength / largest)))
                    keys.append((key, scale.format(f"{strength:g}")))
            elif scale:
                keys.append((line_key(*self._stroke(style.SLATE, 0)), scale.format(0)))
        if self._muted is not None and None in self._largest:
            hub = nodes.text(self._muted, width=24, lines=1)
            keys.append((line_key(MUTED, 1.2), f"arc from {hub}"))
        return keys

    def _scale(self, arc: Arc) -> str | None:
        """Give the legend's wording for an arc's unit, or None for an arc from the hub."""
        data = self._arcs[arc]
        if self._muted in arc:
            return None
        if math.isnan(data["strength"]):
            return "arc of unknown strength"
        if data["measure"] == "support":
            return _SUPPORT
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
