"""The network with each node's prior and posterior distribution inside it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.exchange.tabulate import network_of
from bayesnet_mlc.inference.query import query
from bayesnet_mlc.network.variable import Variable
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas, Size, box_key, room_in
from bayesnet_mlc.plots.case import one_case
from bayesnet_mlc.plots.diagram import NODE_LOOKS, ArcStyles, arrange, draw_names, name_sizes
from bayesnet_mlc.plots.layout import Point
from bayesnet_mlc.plots.selection import focus_names, select, weighted_graph

_MOST_CARDS = 40
_FEW_TARGETS = 20
_MOST_STATES = 5
_ROW, _BAR, _PAD = 13.0, 44.0, 6.0
_STATE_SIZE = 7.5
_OBSERVED_FILL = style.tint(style.ORANGE, 0.3)


def plot_posterior(
    model: Any,
    evidence: Any = None,
    *,
    focus: str | Iterable[str] | None = None,
    radius: int = 1,
    max_nodes: int = _MOST_CARDS,
    method: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw the network with bars in each node: its distribution before and after the evidence.

    Parameters
    ----------
    model : fitted estimator, Network or Mixture
    evidence : dict, Series or one row of a table
        A chain needs all its features here. They count in the prior too, so that its bars show
        what the known labels change.
    focus, radius, max_nodes
        As in `plot_network`. Evidence counts whether or not its node is drawn.
    method : str
        As in `query`. A note says so if the bars are approximate.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    network, case = network_of(model), one_case(model, evidence)
    graph = weighted_graph(network)
    observed = [name for name in case if name in network.positions]
    # A few targets outrank the evidence. Many would crowd it out.
    keep = [*network.targets, *observed] if len(network.targets) <= _FEW_TARGETS else observed
    shown = select(graph, focus_names(graph, focus), radius, None, max_nodes, keep)
    names = [node for node in shown.graph if node in network.positions]
    features = {name: value for name, value in case.items() if name not in observed}
    after = query(network, names, case or None, method=method)
    before = query(network, names, features or None, method=method)
    posteriors, priors = after.marginals(), before.marginals()
    cards = {
        name: _Card(
            network.variable(name),
            priors[name].to_numpy()[0],
            posteriors[name].to_numpy()[0],
            role="observed" if name in observed else graph.nodes[name]["kind"],
        )
        for name in names
    }
    sizes = name_sizes(shown) | {name: card.size for name, card in cards.items()}
    placed = arrange(shown, sizes, room_in(ax))
    arcs = ArcStyles(shown)
    keys = [
        (box_key(style.BLUE), "posterior"),
        (box_key(style.GREY), "prior, given the features" if network.inputs else "prior"),
        *[(box_key(_OBSERVED_FILL, style.ORANGE), "observed")] * bool(observed),
    ]
    caveat = "" if after.exact and before.exact else "The probabilities are approximate. "
    canvas = Canvas(ax, placed.size, [*keys, *arcs.keys()], (caveat + shown.note).strip())
    arcs.draw(canvas, placed)
    draw_names(canvas, shown, placed, skip=cards)
    for name, card in cards.items():
        card.draw(canvas, placed.corners[name], placed.sizes[name])
    return canvas.ax


@dataclass(frozen=True)
class _Card:
    """A node: its name above a row of bars for each state."""

    variable: Variable
    prior: Floats
    posterior: Floats
    role: str

    @cached_property
    def rows(self) -> list[tuple[str, float, float]]:
        """(State, prior, posterior), with the least likely of many states added up."""
        states = [style.display_name(state, width=24, lines=1) for state in self.variable.states]
        rows = list(zip(states, self.prior.tolist(), self.posterior.tolist(), strict=True))
        if len(rows) <= _MOST_STATES + 1:
            return rows
        likeliest, rest = np.split(np.lexsort((-self.prior, -self.posterior)), [_MOST_STATES])
        others = (f"{len(rest)} others", self.prior[rest].sum(), self.posterior[rest].sum())
        return [*(rows[at] for at in likeliest), others]

    @cached_property
    def size(self) -> Size:
        """The width and height that the card needs."""
        name_width, name_height = style.text_room([self._name])
        states_width = style.text_room([state for state, *_ in self.rows], _STATE_SIZE)[0]
        width = max(name_width, states_width + _BAR + self._number_width + 8) + 2 * _PAD
        return width, name_height + 6 + len(self.rows) * _ROW + _PAD

    def draw(self, canvas: Canvas, corner: Point, size: Size) -> None:
        """Draw the card in a box at least as large as it needs."""
        (left, top), header = corner, style.text_room([self._name])[1] + 6
        fill, edge, ink = NODE_LOOKS.get(self.role, (_OBSERVED_FILL, style.ORANGE, style.INK))
        canvas.box(corner, size, style.WHITE, edge)
        canvas.box(corner, (size[0], header), fill, edge)
        canvas.text(left + size[0] / 2, top + header / 2, self._name, color=ink)
        right = left + size[0] - _PAD
        bars = right - self._number_width - 4 - _BAR
        colour = style.ORANGE if self.role == "observed" else style.BLUE
        for at, (state, prior, posterior) in enumerate(self.rows):
            y = top + header + _PAD / 2 + (at + 0.5) * _ROW
            canvas.text(bars - 4, y, state, _STATE_SIZE, ha="right")
            canvas.box((bars, y - 4.5), (_BAR, 9), style.tint(style.MIST, 0.5), rounding=0)
            canvas.box((bars, y - 4.5), (_BAR * posterior, 6), colour, rounding=0)
            canvas.box((bars, y + 2), (_BAR * prior, 2.5), style.GREY, rounding=0)
            canvas.text(right, y, style.percent(posterior), _STATE_SIZE, ha="right")

    @property
    def _name(self) -> str:
        return style.display_name(self.variable.name, width=28)

    @cached_property
    def _number_width(self) -> float:
        return style.text_room([style.percent(row[2]) for row in self.rows], _STATE_SIZE)[0]
