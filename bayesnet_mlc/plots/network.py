"""The picture of a network."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes

from bayesnet_mlc.exchange.tabulate import network_of
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.plots.canvas import Canvas, room_in
from bayesnet_mlc.plots.diagram import ArcStyles, arrange, draw_names, name_sizes, node_keys
from bayesnet_mlc.plots.selection import Selection, focus_names, select, weighted_graph


def plot_network(
    model: Any,
    *,
    focus: str | Iterable[str] | None = None,
    radius: int = 1,
    strongest: int | None = None,
    max_nodes: int | None = None,
    layout: str = "auto",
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
    layout : {"auto", "arcs", "layers"}
        "auto" draws a chain or another dense graph as an arc diagram, and the rest in layers.
        It also turns many arcs from labels to features into numbers on the features.
    legend : bool
    ax : Axes, optional
        By default, a new figure of the size that the drawing needs.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from bayesnet_mlc import Network, TableCPD
    >>> rain = TableCPD("rain", ["no", "yes"], [], [0.8, 0.2])
    >>> wet = TableCPD("wet", ["no", "yes"], ["rain"], [[0.9, 0.1], [0.2, 0.8]])
    >>> [text.get_text() for text in plot_network(Network([rain, wet])).texts]
    ['rain', 'wet']
    """
    network = network_of(model)
    graph = weighted_graph(network)
    centres = focus_names(graph, focus)
    shown = select(graph, centres, radius, strongest, max_nodes, with_badges=layout == "auto")
    placed = arrange(shown, name_sizes(shown), room_in(ax), layout)
    arcs = ArcStyles(shown)
    keys = [*node_keys(shown.graph), *arcs.keys()] if legend else []
    canvas = Canvas(ax, placed.size, keys, _note(network, shown))
    arcs.draw(canvas, placed)
    draw_names(canvas, shown, placed, ringed=centres)
    return canvas.ax


def _note(network: Network | Mixture, shown: Selection) -> str:
    notes = []
    if isinstance(network, Mixture):
        notes.append(f"A mixture of {len(network.members)} networks, with mean strengths.")
    if any(both for *_, both in shown.graph.edges(data="both_ways")):
        notes.append("An arc without a head runs both ways.")
    if shown.badges:
        notes.append("A number on a feature stands for an arc from the target with that number.")
    return " ".join([*notes, shown.note]).strip()
