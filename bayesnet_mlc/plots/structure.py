"""Pictures of a network's structure, alone or against another."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import networkx as nx
import pandas as pd
from matplotlib.axes import Axes

from bayesnet_mlc.analysis.bootstrap import support_by_pair
from bayesnet_mlc.errors import BayesNetError, counted
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork
from bayesnet_mlc.plots import selection, style
from bayesnet_mlc.plots.canvas import Canvas, line_key, room_in
from bayesnet_mlc.plots.diagram import ArcStyles, Colours, LayoutChoice, NodeStyles, chosen_layout
from bayesnet_mlc.plots.layout import arrange
from bayesnet_mlc.plots.selection import Selection, select


def plot_network(
    model: Any,
    *,
    focus: str | Iterable[str] | None = None,
    radius: int = 1,
    strongest: int | None = None,
    max_nodes: int | None = None,
    layout: LayoutChoice = "auto",
    display_names: style.DisplayNames = None,
    colors: Colours = None,
    support: Any = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a network, with arc width for strength and colour for sign.

    Names never overlap: the drawing, text included, is scaled to its Axes. A note below it says
    what was left out.

    Parameters
    ----------
    model : fitted estimator, Network or Mixture
        A mixture shows each linked pair once, with its mean strength in the members that link it.
    focus : str or list of str, optional
        Show only these nodes, and those within ``radius`` arcs of them.
    radius : int
    strongest : int, optional
        Show only this many arcs, besides those from the class or the input. By default a
        graph of over 130 is cut to 70.
    max_nodes : int, optional
        Keep the focus, the targets, and then the nodes with the strongest arcs. By default a
        graph of over 75 nodes is cut to 50.
    layout : {"auto", "arcs", "layers"} or dict
        "auto" uses the network's own ``layout`` if it has one. Otherwise it draws a chain or
        another dense graph as an arc diagram and the rest in layers, and turns many arcs from
        labels to features into numbers on the features. A dict gives nodes their positions, as
        ``{name: (x, y)}`` in any unit, with y growing downwards.
    display_names : dict, optional
        The text to show for some nodes in place of their names.
    colors : dict, optional
        A Matplotlib colour for some nodes.
    support : Bootstrap, or the table of its ``arcs()``, optional
        Draw each arc as wide as its support, and dashed if under half of the resamples have it.
    legend : bool
    ax : Axes, optional
        By default, a new figure of the size that the drawing needs.

    Examples
    --------
    >>> from bayesnet_mlc import Network, TableCPD
    >>> rain = TableCPD("rain", ["no", "yes"], [], [0.8, 0.2])
    >>> wet = TableCPD("wet", ["no", "yes"], ["rain"], [[0.9, 0.1], [0.2, 0.8]])
    >>> [text.get_text() for text in plot_network(Network([rain, wet])).texts]
    ['rain', 'wet']
    """
    network = network_of(model)
    graph = selection.weighted_graph(network)
    absent = "" if support is None else _weigh_by_support(graph, support)
    graph = selection.without_groupings(graph, network)
    nodes = NodeStyles(graph, display_names, colors, model)
    layout = chosen_layout(layout, graph, network.layout)
    shown = select(graph, focus, radius, strongest, max_nodes, with_badges=layout == "auto")
    placed = arrange(shown, nodes.sizes(shown), room_in(ax), layout)
    arcs = ArcStyles(shown)
    keys = [*nodes.keys(shown), *arcs.keys(nodes)] if legend else []
    canvas = Canvas(ax, placed.size, keys, f"{_note(network, shown)} {absent}")
    arcs.draw(canvas, placed)
    nodes.draw(canvas, shown, placed, shown.graph)
    return canvas.ax


def graph_html(model: Any) -> str:
    """Give the picture that `plot_network` draws, as inline SVG that shrinks to fit."""
    _, _, drawing = style.as_svg(partial(plot_network, model)).partition("<svg ")
    size = "max-width: 100%; height: auto"
    return f'<svg role="img" aria-label="The network" style="{size}" {drawing}'


def _weigh_by_support(graph: nx.DiGraph, support: Any) -> str:
    """Put support in place of each arc's strength. Give a note on stable arcs that are absent."""
    shares = support_by_pair(support, graph)
    for parent, child, arc in graph.edges(data=True):
        arc.update(strength=shares.pop(frozenset((parent, child)), 0.0), measure="support")
    n_absent = sum(share >= 0.5 for share in shares.values())
    return f"Most resamples have {counted(n_absent, 'arc')} that this fit lacks." * bool(n_absent)


def _note(network: AnyNetwork, shown: Selection) -> str:
    notes = []
    if not isinstance(network, Network):
        kind = type(network).__name__.lower()
        notes.append(f"A {kind} of {len(network.members)} networks, with mean strengths.")
    if any(both for *_, both in shown.graph.edges(data="both_ways")):
        notes.append("An arc without a head runs both ways.")
    if shown.badges:
        notes.append("A number on a feature stands for an arc from the target with that number.")
    return " ".join([*notes, shown.note])


def plot_difference(
    first: Any,
    second: Any,
    *,
    names: Sequence[str] = ("the first", "the second"),
    max_nodes: int | None = None,
    layout: LayoutChoice = "auto",
    display_names: style.DisplayNames = None,
    colors: Colours = None,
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
    layout, display_names, colors
        As in `plot_network`. Where both networks place a node, the first one counts.
    ax : Axes, optional
    """
    if isinstance(names, str) or len(names) != 2:
        raise BayesNetError(f"names must be a pair, such as ('HCS', 'TAN'), not {names!r}.")
    here, there = network_of(first), network_of(second)
    whole = nx.compose(there.graph, here.graph)
    nodes = NodeStyles(whole, display_names, colors, first, second)
    layout = chosen_layout(layout, whole, there.layout | here.layout)
    graph, note = _union(whole, here.difference(there), nodes)
    shown = select(graph, max_nodes=max_nodes, with_hub=False, least="shared ones first")
    placed = arrange(shown, nodes.sizes(shown), room_in(ax), layout)
    one, other = (style.fitted_name(name, width=24, lines=1) for name in names)
    # Each status differs in its dashes or width too, for print in grey.
    looks: dict[str, tuple[str, str, float, Any]] = {
        "shared": ("in both", style.GREY, 1.2, "solid"),
        "reversed": (f"in both, reversed in {other}", style.INK, 1.2, (0, (1, 1.2))),
        "only here": (f"only in {one}", style.BLUE, 1.8, "solid"),
        "only there": (f"only in {other}", style.VERMILION, 1.8, (0, (3, 1.4))),
    }
    statuses = [status for *_, status in graph.edges(data="status")]
    keys = [
        (line_key(colour, width, linestyle=dashes), f"{wording}: {statuses.count(status)}")
        for status, (wording, colour, width, dashes) in looks.items()
    ]
    canvas = Canvas(ax, placed.size, keys, f"{note} {shown.note}")
    for parent, child, status in shown.graph.edges(data="status"):
        _, colour, width, dashes = looks[status]
        canvas.arc(placed.routes[parent, child], colour, width, dashes=dashes)
    nodes.draw(canvas, shown, placed, shown.graph)
    return canvas.ax


def _union(whole: nx.DiGraph, arcs: pd.DataFrame, nodes: NodeStyles) -> tuple[nx.DiGraph, str]:
    """Give the graph of the arcs worth showing, and a note on the others."""
    hub = selection.find_hub(whole)
    plain = (arcs["parent"] == hub) & (arcs["status"] == "shared")
    graph = nx.create_empty_copy(whole)
    for parent, child, status in arcs[~plain].itertuples(index=False):
        strength = float(status != "shared")
        graph.add_edge(parent, child, status=status, strength=strength, both_ways=False)
    loners = list(nx.isolates(graph)) if graph.number_of_edges() else []
    graph.remove_nodes_from(loners)
    parts = [f"{plain.sum()} shared arcs from {nodes.text(hub)}"] if hub and plain.any() else []
    if n_loners := len(set(loners) - {hub}):
        parts.append(f"{n_loners} of {len(whole)} nodes that have no other arc")
    return graph, f"Not drawn: {', and '.join(parts)}." if parts else ""
