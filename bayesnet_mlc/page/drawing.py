"""The page's graph: a card for each node, the arcs, and the layouts of them."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import islice

import networkx as nx
import numpy as np

from bayesnet_mlc.errors import counted
from bayesnet_mlc.page.computation import Json
from bayesnet_mlc.plots.layout import arrange
from bayesnet_mlc.plots.layout.columns import column_layout
from bayesnet_mlc.plots.layout.geometry import Layout, Point, Sizes, best_fit, points_along
from bayesnet_mlc.plots.selection import find_hub, magnitude, select

# In CSS pixels, as page.css has them.
_ROOM = 820.0, 720.0
_FONT_SIZE, _TITLE_LINE, _TITLE_PADDING, _ROW = 12, 15, 20, 18
_CARD_PADDING, _PERCENT_WIDTH = 14, 60
_NARROWEST, _WIDEST_FOR_TITLE, _WIDEST = 96, 176, 260
_BOLD = 1.1  # How much wider a title's letters are.
_MOST_TITLE_LINES, _MOST_ROWS = 4, 26  # A card with more states than the alphabet scrolls.
_NUMBER_ROWS = 2  # The height of a number's card, which has no states to list.
_MOST_LISTED_BINS, _HISTOGRAM_ROWS, _HISTOGRAM_WIDTH = 8, 3, 150  # More bins stand side by side.

# More nodes than the first number cannot be read without zooming. The page then opens on the
# targets' Markov blanket, which is cut to the second number if it is too large as well.
_MOST_NODES_AT_FIRST, _NODES_OF_A_CUT_BLANKET = 45, 25
_MOST_NODES = 500  # Laying these out takes a few seconds. The page's list still has the rest.
_MOST_IN_ARC_DIAGRAM = 12  # More cards in one line would need scrolling.
# Layers show the flow from causes to effects, so columns must make the text clearly larger.
_LEGIBLE_SCALE, _LIKING_FOR_LAYERS = 0.9, 1.1
# More arcs a node than the first number are a tangle, so only the strongest are then drawn.
_MOST_ARCS_PER_NODE, _ARCS_PER_NODE_IF_CUT = 2.4, 1.25


def card(place: int | None, label: str, states: Sequence[str], are_bins: bool = False) -> Json:
    """Size a node's card by its text. A number has no states, and an input has no place."""
    rows = max(map(_text_width, states), default=70) + _PERCENT_WIDTH
    is_histogram = are_bins and len(states) > _MOST_LISTED_BINS
    rows = max(rows, _HISTOGRAM_WIDTH * is_histogram)
    title = min(_BOLD * _text_width(label) + _TITLE_PADDING, _WIDEST_FOR_TITLE)
    width = math.ceil(np.clip(max(title, rows), _NARROWEST, _WIDEST))
    if _n_lines(label, width) > 2:
        width = _WIDEST
    lines = min(_n_lines(label, width), _MOST_TITLE_LINES)
    n_rows = 1 if place is None else min(len(states), _MOST_ROWS) or _NUMBER_ROWS
    height = (
        lines * _TITLE_LINE + (_HISTOGRAM_ROWS if is_histogram else n_rows) * _ROW + _CARD_PADDING
    )
    return {"variable": place, "label": label, "isHistogram": is_histogram, "size": (width, height)}


def drawing(
    graph: nx.DiGraph,
    cards: Mapping[str, Json],
    targets: Sequence[str],
    support: Mapping[frozenset[str], float] | None,
    positions: Mapping[str, Point],
) -> Json:
    """Give the cards, the arcs and the whole view. A large graph gets a view for each question."""
    numbers = {node: at for at, node in enumerate(cards)}
    sizes = {node: own["size"] for node, own in cards.items()}
    arcs = {arc: at for at, arc in enumerate(graph.edges)}

    def view(title: str, part: nx.DiGraph, given: Mapping[str, Point]) -> Json:
        return _view(title, graph, *_laid_out(part, sizes, given), numbers, arcs)

    whole = select(graph, strongest=len(graph) ** 2, max_nodes=_MOST_NODES, keep=targets).graph
    questions = [targets, *([node] for node in whole if cards[node]["variable"] is not None)]
    blankets = {
        ",".join(str(cards[node]["variable"]) for node in own): view(*_blanket(graph, own), {})
        for own in dict.fromkeys(map(tuple, questions))
        if own and len(graph) > _MOST_NODES_AT_FIRST
    }
    return {
        "cards": list(cards.values()),
        "arcs": _arcs(graph, numbers, support),
        "whole": view("Whole network" if blankets else "Graph", whole, positions),
        "blankets": blankets,
    }


def _blanket(graph: nx.DiGraph, targets: Sequence[str]) -> tuple[str, nx.DiGraph]:
    """Give the targets' Markov blanket, or if that is large, its part with the strongest arcs."""
    near = {*targets, *(child for target in targets for child in graph.succ[target])}
    near.update(*(graph.pred[node] for node in near))
    title = "Markov blanket"
    if len(near) > _MOST_NODES_AT_FIRST:
        arcs = [*graph.in_edges(targets), *graph.out_edges(targets)]
        arcs.sort(key=lambda arc: -magnitude(graph.edges[arc]))
        first = targets if len(targets) < _NODES_OF_A_CUT_BLANKET else ()
        ranked = dict.fromkeys([*first, *(node for arc in arcs for node in arc), *targets])
        title, near = "Strongest links", set(islice(ranked, _NODES_OF_A_CUT_BLANKET))
    blanket = nx.DiGraph()  # networkx's own subgraph would order the nodes by their hashes.
    blanket.add_nodes_from((node, own) for node, own in graph.nodes(data=True) if node in near)
    blanket.add_edges_from(arc for arc in graph.edges(blanket, data=True) if arc[1] in near)
    return title, blanket


def _laid_out(
    graph: nx.DiGraph, sizes: Sizes, positions: Mapping[str, Point]
) -> tuple[nx.DiGraph, Layout]:
    """Give the graph, without its weaker arcs if they would be a tangle, and its layout."""
    n_nodes, hub = len(graph), find_hub(graph)
    sizes = {node: sizes[node] for node in graph}
    is_small = n_nodes <= _MOST_IN_ARC_DIAGRAM
    n_arcs = sum(hub not in arc for arc in graph.edges)
    if n_arcs > _MOST_ARCS_PER_NODE * n_nodes and not is_small:
        n_arcs = int(_ARCS_PER_NODE_IF_CUT * n_nodes)
    shown = select(graph, strongest=max(n_arcs, 1), max_nodes=n_nodes)
    layout = arrange(shown, sizes, _ROOM, positions or ("auto" if is_small else "layers"))
    can_be_packed = 2 < n_nodes <= _MOST_NODES_AT_FIRST and n_arcs <= _MOST_ARCS_PER_NODE * n_nodes
    if can_be_packed and not positions and layout.fit(_ROOM) < _LEGIBLE_SCALE:
        packed = column_layout(shown.graph, shown.hub, sizes, _ROOM)
        layout = best_fit([(layout, _LIKING_FOR_LAYERS), (packed, 1.0)], _ROOM)
    return shown.graph, layout


def _arcs(
    graph: nx.DiGraph, numbers: Mapping[str, int], support: Mapping[frozenset[str], float] | None
) -> list[Json]:
    hub = find_hub(graph)
    # In naive Bayes the class's arcs are all there is to see.
    muted = None if all(hub in arc for arc in graph.edges) else hub
    largest: dict[tuple[bool, str], float] = {}
    scales = {}
    for parent, child, arc in graph.edges(data=True):
        unit = "information" if "information" in arc["measure"] else arc["measure"]
        scale = scales[parent, child] = parent == muted, unit
        largest[scale] = max(largest.get(scale, 1e-9), magnitude(arc))

    def tone(parent: str, arc: Json) -> str:
        if parent == muted:
            return "muted"
        is_signed = arc["measure"] in ("weight", "mean weight") and arc["strength"]
        return ("raises" if arc["strength"] > 0 else "lowers") if is_signed else "plain"

    return [
        {
            "parent": numbers[parent],
            "child": numbers[child],
            "strength": arc["strength"] if math.isfinite(arc["strength"]) else None,
            "measure": arc["measure"],
            "share": round(magnitude(arc) / largest[scales[parent, child]], 3),
            "tone": tone(parent, arc),
            "bothWays": arc["both_ways"],
            "support": None if support is None else support.get(frozenset((parent, child)), 0.0),
        }
        for parent, child, arc in graph.edges(data=True)
    ]


def _view(
    title: str,
    whole: nx.DiGraph,
    graph: nx.DiGraph,
    layout: Layout,
    numbers: Mapping[str, int],
    arcs: Mapping[tuple[str, str], int],
) -> Json:
    routes = []
    for arc, route in layout.routes.items():
        start, *rest = (f"{x:.1f} {y:.1f}" for x, y in route)
        routes.append([arcs[arc], f"M{start}C{' '.join(rest)}", *_middle(points_along(route))])
    notes = []
    if len(graph) < len(whole):
        notes.append(f"{len(graph):,} of {counted(len(whole), 'node')}.")
    if len(routes) < (n_arcs := whole.subgraph(graph).number_of_edges()):
        notes.append(f"The strongest {len(routes):,} of {counted(n_arcs, 'arc')}.")
    return {
        "title": title,
        "note": " ".join(notes),
        "width": math.ceil(layout.size[0]),
        "height": math.ceil(layout.size[1]),
        "boxes": [
            [numbers[node], *np.round([*corner, *layout.sizes[node]], 1).tolist()]
            for node, corner in layout.corners.items()
        ],
        "routes": routes,
    }


def _middle(points: np.ndarray) -> list[float]:
    lengths = np.cumsum([0, *np.hypot(*np.diff(points, axis=0).T)])
    return [round(float(np.interp(lengths[-1] / 2, lengths, axis)), 1) for axis in points.T]


def _n_lines(title: str, width: int) -> int:
    """Wrap a title as the browser does: after a space, hyphen or underscore, or else anywhere."""
    room, n_lines, used = (width - _TITLE_PADDING + 1) / _BOLD, 1, 0.0
    for word in map(_text_width, re.split("(?<=[ _-])", title)):
        if used and used + word > room:
            n_lines, used = n_lines + 1, 0.0
        n_full, used = divmod(used + word, room)
        n_lines += int(n_full)
    return n_lines


def _text_width(text: str) -> float:
    """Give a little more than the width of a text in the usual sans-serif fonts."""

    def ems(letter: str) -> float:
        if letter in "ijlft.,:;|!'()[] -/r":
            return 0.36
        if letter in "mwMW%@" or unicodedata.east_asian_width(letter) in "WF":
            return 1.0
        return 0.73 if letter.isupper() or letter == "&" else 0.6

    return _FONT_SIZE * sum(map(ems, text))
