"""Two structures in one picture."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import pandas as pd
from matplotlib.axes import Axes

from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.exchange.tabulate import network_of
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas, line_key, room_in
from bayesnet_mlc.plots.diagram import arrange, draw_names, name_sizes
from bayesnet_mlc.plots.selection import find_hub, select

_LOOKS: dict[str, tuple[str, float, Any]] = {
    "shared": (style.GREY, 1.2, "solid"),
    "reversed": (style.INK, 1.2, (0, (1, 1.2))),
    "only here": (style.BLUE, 1.8, "solid"),
    "only there": (style.VERMILION, 1.8, (0, (3, 1.4))),
}


def plot_difference(
    first: Any,
    second: Any,
    *,
    names: Sequence[str] = ("the first", "the second"),
    max_nodes: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the arcs of two structures together: shared, reversed, or in only one of them.

    Shared arcs from the class or the input are left out, and so are nodes with no other arc.

    Parameters
    ----------
    first, second : fitted estimator, Network or Mixture
    names : pair of str
        What the legend calls them.
    max_nodes : int, optional
        As in `plot_network`. Nodes at which the two differ are the last to go.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if isinstance(names, str) or len(names) != 2:
        raise BayesNetError(f"names must be a pair, such as ('HCS', 'TAN'), not {names!r}.")
    here, there = network_of(first), network_of(second)
    graph, note = _union(nx.compose(there.graph, here.graph), here.difference(there))
    shown = select(graph, max_nodes=max_nodes, with_hub=False, least="shared ones first")
    placed = arrange(shown, name_sizes(shown), room_in(ax))
    one, other = (style.display_name(name, width=24, lines=1) for name in names)
    wordings = ("in both", f"in both, reversed in {other}", f"only in {one}", f"only in {other}")
    statuses = [status for *_, status in graph.edges(data="status")]
    keys = [
        (line_key(colour, width, linestyle=dashes), f"{wording}: {statuses.count(status)}")
        for wording, (status, (colour, width, dashes)) in zip(wordings, _LOOKS.items(), strict=True)
    ]
    canvas = Canvas(ax, placed.size, keys, f"{note} {shown.note}".strip())
    for parent, child, status in shown.graph.edges(data="status"):
        colour, width, dashes = _LOOKS[status]
        canvas.arc(placed.routes[parent, child], colour, width, dashes=dashes)
    draw_names(canvas, shown, placed)
    return canvas.ax


def _union(whole: nx.DiGraph, arcs: pd.DataFrame) -> tuple[nx.DiGraph, str]:
    """Give the graph of the arcs worth showing, and a note on the others."""
    hub = find_hub(whole)
    plain = (arcs["parent"] == hub) & (arcs["status"] == "shared")
    graph = nx.create_empty_copy(whole)
    for parent, child, status in arcs[~plain].itertuples(index=False):
        strength = float(status != "shared")
        graph.add_edge(parent, child, status=status, strength=strength, both_ways=False)
    loners = list(nx.isolates(graph)) if graph.number_of_edges() else []
    graph.remove_nodes_from(loners)
    parts = [f"{plain.sum()} shared arcs from {style.display_name(hub)}"] if plain.any() else []
    if n_loners := len(set(loners) - {hub}):
        parts.append(f"{n_loners} of {len(whole)} nodes that have no other arc")
    return graph, f"Not drawn: {', and '.join(parts)}." if parts else ""
