"""Each variable's prior and posterior as bars: inside the graph, or in a list of many targets."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from matplotlib.axes import Axes

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.analysis.inquiry import Inquiry, as_evidence
from bayesnet_mlc.errors import BayesNetError, check_choice, check_count
from bayesnet_mlc.inference.density import Density
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.inference.query import query
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.pool import AnyNetwork, Pool
from bayesnet_mlc.network.variable import Variable
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas, LegendEntry, box_key, room_in
from bayesnet_mlc.plots.densities import draw_curve, heights_of, number_text, span_of
from bayesnet_mlc.plots.diagram import (
    ArcStyles,
    Colours,
    LayoutChoice,
    NodeLook,
    NodeStyles,
    chosen_layout,
)
from bayesnet_mlc.plots.layout import LAYOUTS, arrange
from bayesnet_mlc.plots.layout.geometry import Point, Size
from bayesnet_mlc.plots.selection import (
    find_hub,
    neighbourhood,
    node_names,
    select,
    weighted_graph,
    without_groupings,
)

_MOST_CARDS = 40  # As many as a page holds with legible numbers, in a sparse graph.
_MOST_TARGET_CARDS = 12  # Labels are densely linked, and with more cards their text is too small.
_FEW_TARGETS = 20  # Up to half of the cards may be kept for targets before the evidence gets any.
_MOST_STATES = 5  # A taller card would dwarf its neighbours.
_ROW, _BAR, _PAD = 13.0, 44.0, 6.0  # A card's row, its longest bar and its margin, in points.
_CURVE, _NAME_WIDTH = (76.0, 22.0), 28  # A number's curves in points, and a name's line in letters.
_LIST_ROW, _LIST_BAR = 15.0, 150.0  # A list has room for more.
_COLUMN_GAP = 30.0  # Wide, so that a number is not taken for that of the next name.
_ROWS_IN_A_COLUMN = 20  # A longer list is broken into columns, to keep the shape of a page.
_OBSERVED = NodeLook(style.tint(style.ORANGE, 0.3), style.ORANGE, style.INK)
_SIZE = style.NUMBER_FONT_SIZE


def plot_posterior(
    model: Any,
    evidence: Any = None,
    *,
    focus: str | Iterable[str] | None = None,
    radius: int = 1,
    max_nodes: int = _MOST_CARDS,
    method: str = "auto",
    layout: LayoutChoice = "auto",
    display_names: style.DisplayNames = None,
    colors: Colours = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the network with bars in each node: its distribution before and after the evidence.

    Where more than 12 targets would be drawn, they are listed instead, the likeliest first. A
    continuous variable has curves in place of bars, and its mean ± sd.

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
    layout : {"auto", "arcs", "layers", "list"} or dict
        As in `plot_network`. "list" leaves out the graph and ranks the targets, or all variables
        if there are none. A label's bar is the probability that it applies, and any other
        variable's that of its likeliest state.
    display_names, colors : dict, optional
        As in `plot_network`.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    network, case = network_of(model), as_evidence(model, evidence)
    check_count("max_nodes", max_nodes)
    check_count("radius", radius, least=0)
    if isinstance(layout, str):
        check_choice("layout", layout, (*LAYOUTS, "list"))
    graph = network.graph
    nodes, centres = (
        NodeStyles(graph, display_names, colors, model),
        node_names(graph, focus, "focus"),
    )
    layout = chosen_layout(layout, graph, network.layout)
    listed = _near(graph, network.targets or list(network.positions), centres, radius)
    n_targets = min(len(listed), max_nodes) if network.targets else 0
    if layout == "list" or (layout == "auto" and n_targets > _MOST_TARGET_CARDS):
        return _draw_list(_Marginals.of(network, listed, case, method), nodes, max_nodes, ax)

    observed = [name for name in case if name in network.positions]
    keep = [*network.targets, *observed] if len(network.targets) <= _FEW_TARGETS else observed
    graph = without_groupings(weighted_graph(network), network)
    shown = select(
        graph, [name for name in centres if name in graph], radius, None, max_nodes, keep
    )
    names = [node for node in shown.graph if node in network.positions]
    marginals = _Marginals.of(network, names, case, method)
    cards: dict[str, _Card | _NumberCard] = {
        m.variable.name: _Card(m, nodes) for m in marginals.each
    }
    cards |= {curves.name: _NumberCard(curves, nodes) for curves in marginals.numbers}
    sizes = nodes.sizes(shown) | {name: card.size for name, card in cards.items()}
    placed, arcs = arrange(shown, sizes, room_in(ax), layout), ArcStyles(shown)
    keys = [*marginals.keys(), *nodes.keys(shown, among=["hidden"]), *arcs.keys(nodes)]
    canvas = Canvas(ax, placed.size, keys, f"{marginals.caveat} {shown.note}".strip())
    arcs.draw(canvas, placed)
    nodes.draw(canvas, shown, placed, skip=cards)
    for name, card in cards.items():
        card.draw(canvas, placed.corners[name], placed.sizes[name])
    return canvas.ax


def _near(graph: nx.DiGraph, names: Sequence[str], centres: list[str], radius: int) -> list[str]:
    """Keep the names within the focus's neighbourhood, and add the variables of the focus."""
    if not centres:
        return list(names)
    near = neighbourhood(graph, centres, radius, find_hub(graph))
    kept = [*(name for name in names if name in near), *centres]
    return [name for name in dict.fromkeys(kept) if graph.nodes[name]["kind"] != "input"]


class _Marginal(NamedTuple):
    variable: Variable
    prior: Floats
    posterior: Floats
    is_observed: bool


class _Curves(NamedTuple):
    """A number's prior and posterior, as the probability between evenly spaced points."""

    name: str
    prior: Floats
    posterior: Floats
    is_observed: bool
    summary: str

    @classmethod
    def of(cls, name: str, before: Posterior, after: Posterior) -> "_Curves":
        prior, posterior = Density.of(before, name), Density.of(after, name)
        points, (mean, sd) = span_of(prior, posterior), after.moments()[name].iloc[0]
        summary = number_text(mean, sd or np.ptp(points) / 100)
        summary += f" ± {number_text(sd, sd)}" if sd else ""
        spike = np.zeros(len(points) - 1)
        spike[max(0, (at := int(np.searchsorted(points[1:-1], mean))) - 1) : at + 2] = 1.0
        heights = heights_of(posterior, points)[0] if sd else spike
        return cls(name, heights_of(prior, points)[0], heights, not sd, summary)

    def draw(self, canvas: Canvas, left: float, base: float, size: Size) -> None:
        """Draw both on one scale, unless the posterior is so sharp that the prior would vanish."""
        prior, posterior = self.prior.max(), self.posterior.max()
        scales = np.clip(posterior, prior, 2 * prior), max(prior, posterior)
        colours = style.GREY, style.ORANGE if self.is_observed else style.BLUE
        for heights, scale, colour in zip(
            (self.prior, self.posterior), scales, colours, strict=True
        ):
            draw_curve(canvas, left, base, size[0], heights * size[1] / scale, colour, 0.7)


class _Marginals(NamedTuple):
    """The distributions that are drawn, and what a reader must know about them."""

    each: list[_Marginal]
    numbers: list[_Curves]
    prior_wording: str
    caveat: str

    @classmethod
    def of(
        cls, network: AnyNetwork, names: list[str], case: dict[str, Any], method: str
    ) -> "_Marginals":
        if isinstance(network, Pool) and set(names).intersection(network.differing):
            return cls._of_pool(network, names, case, method)
        inputs = {name: value for name, value in case.items() if name not in network.positions}
        after = query(network, names, case or None, method=method)
        has_evidence = len(inputs) < len(case)
        before = query(network, names, inputs or None, method=method) if has_evidence else after
        discrete = [name for name in names if name not in network.continuous]
        tables = [own.marginals().iloc[0] for own in (before, after) if discrete]
        each = [
            _Marginal(
                network.variable(n), tables[0][n].to_numpy(), tables[1][n].to_numpy(), n in case
            )
            for n in discrete
        ]
        numbers = [_Curves.of(name, before, after) for name in names if name in network.continuous]
        caveat = "" if after.exact and before.exact else "The probabilities are approximate."
        is_given = any(n not in network.positions for node in network.inputs for n in node.features)
        return cls(each, numbers, "prior, given the features" if is_given else "prior", caveat)

    @classmethod
    def _of_pool(
        cls, pool: Pool, names: list[str], case: dict[str, Any], method: str
    ) -> "_Marginals":
        """Let one member speak for each variable on whose states the members disagree."""
        whole, groups = Inquiry(pool, case, None), defaultdict(list)
        for name in names:
            groups[pool.member_for(name) if name in pool.differing else pool].append(name)
        parts = []
        for network, own in groups.items():
            inquiry = whole if isinstance(network, Pool) else whole.of_member(network)
            kept = {
                n: v for n, v in inquiry.case.items() if n in inquiry.seen or n not in pool.features
            }
            parts.append(cls.of(network, own, kept, method))
        each = sorted(
            (m for p in parts for m in p.each), key=lambda m: names.index(m.variable.name)
        )
        caveats = [*(part.caveat for part in parts), "Each feature is as one member models it."]
        numbers = [curves for part in parts for curves in part.numbers]
        return cls(each, numbers, parts[0].prior_wording, " ".join(dict.fromkeys(caveats)).strip())

    def keys(self) -> list[LegendEntry]:
        keys = [(box_key(style.BLUE), "posterior"), (box_key(style.GREY), self.prior_wording)]
        if any(m.is_observed for m in self.each) or any(c.is_observed for c in self.numbers):
            keys.append((box_key(_OBSERVED.fill, _OBSERVED.edge), "observed"))
        return keys


class _Bar(NamedTuple):
    """One event: a thick bar for its posterior above a thin one for its prior."""

    text: str
    prior: float
    posterior: float
    colour: str

    def draw(self, canvas: Canvas, left: float, y: float, length: float, right: float) -> None:
        canvas.text(left - 4, y, self.text, _SIZE, ha="right")
        canvas.box((left, y - 4.5), (length, 9), style.tint(style.MIST, 0.5), rounding=0)
        canvas.box((left, y - 4.5), (length * self.posterior, 6), self.colour, rounding=0)
        canvas.box((left, y + 2), (length * self.prior, 2.5), style.GREY, rounding=0)
        canvas.text(right, y, style.percent(self.posterior), _SIZE, ha="right")


def _widths(bars: Sequence[_Bar]) -> tuple[float, float]:
    """Give the room that the texts before the bars need, and the numbers after them."""
    numbers = [style.percent(bar.posterior) for bar in bars]
    texts = [bar.text for bar in bars]
    return style.text_room(texts, _SIZE)[0] + 4, style.text_room(numbers, _SIZE)[0] + 4


@dataclass(frozen=True)
class _Card:
    """A node: its name above a bar for each state."""

    marginal: _Marginal
    nodes: NodeStyles

    @cached_property
    def bars(self) -> list[_Bar]:
        """The states' bars, with the least likely of many states added up."""
        variable, prior, posterior, is_observed = self.marginal
        states = [style.fitted_name(state, width=24, lines=1) for state in variable.states]
        rows = list(zip(states, prior.tolist(), posterior.tolist(), strict=True))
        if len(rows) > _MOST_STATES + 1:
            likeliest, rest = np.split(np.lexsort((-prior, -posterior)), [_MOST_STATES])
            others = (f"{len(rest)} others", prior[rest].sum(), posterior[rest].sum())
            rows = [*(rows[at] for at in likeliest), others]
        return [_Bar(*row, style.ORANGE if is_observed else style.BLUE) for row in rows]

    @cached_property
    def size(self) -> Size:
        """The width and height that the card needs."""
        name_width, name_height = style.text_room([self._text])
        width = max(name_width, sum(_widths(self.bars)) + _BAR) + 2 * _PAD
        return width, name_height + 6 + len(self.bars) * _ROW + _PAD

    def draw(self, canvas: Canvas, corner: Point, size: Size) -> None:
        """Draw the card in a box at least as large as it needs."""
        left, top = corner
        name, is_observed = self.marginal.variable.name, self.marginal.is_observed
        header = _draw_frame(canvas, self.nodes, name, is_observed, corner, size)
        right = left + size[0] - _PAD
        start = right - _widths(self.bars)[1] - _BAR
        for at, bar in enumerate(self.bars):
            bar.draw(canvas, start, top + header + _PAD / 2 + (at + 0.5) * _ROW, _BAR, right)

    @property
    def _text(self) -> str:
        return self.nodes.text(self.marginal.variable.name, width=_NAME_WIDTH)


@dataclass(frozen=True)
class _NumberCard:
    """A continuous node: its name above its curves, and its value or its mean ± sd."""

    curves: _Curves
    nodes: NodeStyles

    @cached_property
    def size(self) -> Size:
        """The width and height that the card needs."""
        name = style.text_room([self.nodes.text(self.curves.name, width=_NAME_WIDTH)])
        width = max(name[0], style.text_room([self.curves.summary], _SIZE)[0], _CURVE[0])
        return width + 2 * _PAD, name[1] + 6 + _CURVE[1] + _ROW + _PAD

    def draw(self, canvas: Canvas, corner: Point, size: Size) -> None:
        """Draw the card in a box at least as large as it needs."""
        curves, middle = self.curves, corner[0] + size[0] / 2
        header = _draw_frame(canvas, self.nodes, curves.name, curves.is_observed, corner, size)
        base = corner[1] + header + _PAD / 2 + _CURVE[1]
        curves.draw(canvas, middle - _CURVE[0] / 2, base, _CURVE)
        canvas.text(middle, base + _ROW / 2 + 1, curves.summary, _SIZE)


def _draw_frame(
    canvas: Canvas, nodes: NodeStyles, name: str, is_observed: bool, corner: Point, size: Size
) -> float:
    """Draw a card's box and name, and give the height of the name's band."""
    text, look = nodes.text(name, width=_NAME_WIDTH), nodes.look(name)
    header = style.text_room([text])[1] + 6
    if is_observed:
        look = look._replace(edge=_OBSERVED.edge) if nodes.colour(name) else _OBSERVED
    canvas.box(corner, size, style.WHITE, look.edge, dashes=look.dashes)
    canvas.box(corner, (size[0], header), look.fill, look.edge, dashes=look.dashes)
    canvas.text(corner[0] + size[0] / 2, corner[1] + header / 2, text, color=look.ink)
    return header


def _draw_list(marginals: _Marginals, nodes: NodeStyles, most: int, ax: Axes | None) -> Axes:
    """Rank the variables by their one bar. The observed ones follow, in the room that is left."""
    bars: dict[bool, list[_Bar]] = {True: [], False: []}
    for marginal in marginals.each:
        bars[marginal.is_observed].append(_only_bar(marginal, nodes))
    known, ranked = (sorted(bars[key], key=lambda bar: -bar.posterior) for key in (True, False))
    n_ranked = most - min(len(known), most // 4)  # The evidence must not crowd out the answer.
    shown = [*ranked[:n_ranked], *known][:most]
    numbers = [f"{nodes.text(c.name, lines=1)} = {c.summary}." for c in marginals.numbers[:most]]
    if not shown:
        raise BayesNetError(
            "A list ranks states, and these variables are numbers. Leave layout out."
        )
    notes = [marginals.caveat, *numbers]
    if rest := ranked[n_ranked:]:
        highest = style.percent(rest[0].posterior)
        notes.append(f"Left out: {len(rest):,} of {len(marginals.each):,}, none above {highest}.")
    if n_unlisted := len(marginals.each) - len(rest) - len(shown):
        notes.append(f"No room for {n_unlisted:,} more that are observed.")
    n_columns = math.ceil(math.sqrt(len(shown) / _ROWS_IN_A_COLUMN))
    n_rows, (before, after) = math.ceil(len(shown) / n_columns), _widths(shown)
    pitch = before + _LIST_BAR + after + _COLUMN_GAP
    size = n_columns * pitch - _COLUMN_GAP, n_rows * _LIST_ROW
    canvas = Canvas(ax, size, marginals.keys(), " ".join(notes).strip())
    for at, bar in enumerate(shown):
        column, row = divmod(at, n_rows)
        left = column * pitch + before
        bar.draw(canvas, left, (row + 0.5) * _LIST_ROW, _LIST_BAR, left + _LIST_BAR + after)
    return canvas.ax


def _only_bar(marginal: _Marginal, nodes: NodeStyles) -> _Bar:
    """Give a label's probability of applying, or that of another variable's likeliest state."""
    variable, prior, posterior, is_observed = marginal
    is_ranked_label = variable.size == 2 and not is_observed
    text = nodes.text(variable.name, lines=1)
    state = variable.positive if is_ranked_label else int(posterior.argmax())
    if not (is_ranked_label and variable.code(True) == state):
        text += f" = {style.fitted_name(variable.states[state], width=24, lines=1)}"
    colour = style.ORANGE if is_observed else nodes.colour(variable.name) or style.BLUE
    return _Bar(text, prior[state], posterior[state], colour)
