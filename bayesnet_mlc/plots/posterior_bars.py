"""Each variable's prior and posterior as bars: inside the graph, or in a list of many targets."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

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
from bayesnet_mlc.plots import diagram, selection, style
from bayesnet_mlc.plots.canvas import Canvas, LegendEntry, box_key, room_in
from bayesnet_mlc.plots.diagram import ArcStyles, Colours, LayoutChoice, NodeStyles
from bayesnet_mlc.plots.layout import LAYOUTS, arrange
from bayesnet_mlc.plots.layout.geometry import Point, Size
from bayesnet_mlc.plots.parameters import heights_of, span_of

_MOST_CARDS = 40  # As many as a page holds with legible numbers, in a sparse graph.
_MOST_TARGET_CARDS = 12  # Labels are densely linked, and with more cards their text is too small.
_FEW_TARGETS = 20  # Up to half of the cards may be kept for targets before the evidence gets any.
_MOST_STATES = 5  # A taller card would dwarf its neighbours.
_ROW, _BAR, _PAD = 13.0, 44.0, 6.0  # A card's row, its longest bar and its margin, in points.
_CURVE, _NAME_WIDTH = (76.0, 22.0), 28  # A number's curves in points, and a name's line in letters.
_LIST_ROW, _LIST_BAR = 15.0, 150.0  # A list has room for more.
_COLUMN_GAP = 30.0  # Wide, so that a number is not taken for that of the next name.
_ROWS_IN_A_COLUMN = 20  # A longer list is broken into columns, to keep the shape of a page.
_OBSERVED = diagram.NodeLook(style.tint(style.ORANGE, 0.3), style.ORANGE, style.INK)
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
    """
    network, case = network_of(model), as_evidence(model, evidence)
    check_count("max_nodes", max_nodes)
    check_count("radius", radius, least=0)
    if isinstance(layout, str):
        check_choice("layout", layout, (*LAYOUTS, "list"))
    nodes = NodeStyles(graph := network.graph, display_names, colors, model)
    centres = selection.node_names(graph, focus, "focus")
    layout = diagram.chosen_layout(layout, graph, network.layout)
    names = list(network.targets or network.positions)
    if centres:
        near = selection.neighbourhood(graph, centres, radius, selection.find_hub(graph))
        kept = dict.fromkeys([*(name for name in names if name in near), *centres])
        names = [name for name in kept if name in network.positions]
    n_targets = min(len(names), max_nodes) if network.targets else 0
    if layout == "list" or (layout == "auto" and n_targets > _MOST_TARGET_CARDS):
        marginals, caveat = _marginals(network, names, case, method)
        return _draw_list(marginals, nodes, max_nodes, _keys(network, marginals), caveat, ax)

    observed = [name for name in case if name in network.positions]
    keep = [*network.targets, *observed] if len(network.targets) <= _FEW_TARGETS else observed
    graph = selection.without_groupings(selection.weighted_graph(network), network)
    centres = [name for name in centres if name in graph]
    shown = selection.select(graph, centres, radius, None, max_nodes, keep)
    names = [node for node in shown.graph if node in network.positions]
    marginals, caveat = _marginals(network, names, case, method)
    cards = {marginal.variable.name: _Card(marginal, nodes) for marginal in marginals}
    sizes = nodes.sizes(shown) | {name: card.size for name, card in cards.items()}
    placed, arcs = arrange(shown, sizes, room_in(ax), layout), ArcStyles(shown)
    keys = [*_keys(network, marginals), *nodes.keys(shown, among=["hidden"]), *arcs.keys(nodes)]
    canvas = Canvas(ax, placed.size, keys, f"{caveat} {shown.note}")
    arcs.draw(canvas, placed)
    nodes.draw(canvas, shown, placed, [node for node in shown.graph if node not in cards])
    for name, card in cards.items():
        card.draw(canvas, placed.corners[name], placed.sizes[name])
    return canvas.ax


class _Marginal(NamedTuple):
    """The probability of each state, or for a number that between evenly spaced points."""

    variable: Variable
    prior: Floats
    posterior: Floats
    is_observed: bool
    summary: str = ""
    """A number's value, or its mean ± sd."""


def _marginals(
    network: AnyNetwork, names: list[str], case: dict[str, Any], method: str
) -> tuple[list[_Marginal], str]:
    """Give the distributions that are drawn, and what a reader must know about them."""
    if isinstance(network, Pool) and set(names).intersection(network.differing):
        return _pooled_marginals(network, names, case, method)
    inputs = {name: value for name, value in case.items() if name not in network.positions}
    after = query(network, names, case or None, method=method)
    has_evidence = len(inputs) < len(case)
    before = query(network, names, inputs or None, method=method) if has_evidence else after
    found = {name: _curves(name, before, after) for name in names if name in network.continuous}
    if discrete := [name for name in names if name not in found]:
        rows = [own.marginals().iloc[0] for own in (before, after)]
        for name in discrete:
            prior, posterior = (row[name].to_numpy() for row in rows)
            found[name] = _Marginal(network.variable(name), prior, posterior, name in case)
    caveat = "" if after.exact and before.exact else "The probabilities are approximate."
    return [found[name] for name in names], caveat


def _pooled_marginals(
    pool: Pool, names: list[str], case: dict[str, Any], method: str
) -> tuple[list[_Marginal], str]:
    """Let one member speak for each variable on whose states the members disagree."""
    whole, groups, caveat = Inquiry(pool, case, None), defaultdict(list), ""
    found: list[_Marginal] = []
    for name in names:
        groups[pool.member_for(name) if name in pool.differing else pool].append(name)
    for network, own in groups.items():
        inquiry = whole if isinstance(network, Pool) else whole.of_member(network)
        unseen = set(pool.features) - set(inquiry.seen)
        kept = {name: value for name, value in inquiry.case.items() if name not in unseen}
        marginals, own_caveat = _marginals(network, own, kept, method)
        found, caveat = found + marginals, caveat or own_caveat
    found.sort(key=lambda marginal: names.index(marginal.variable.name))
    return found, f"{caveat} Each feature is as one member models it."


def _curves(name: str, before: Posterior, after: Posterior) -> _Marginal:
    prior, posterior = Density.of(before, name), Density.of(after, name)
    points, (mean, sd) = span_of(prior, posterior), after.moments()[name].iloc[0]
    summary = style.number_text(mean, sd or np.ptp(points) / 100)
    summary += f" ± {style.number_text(sd, sd)}" if sd else ""
    is_near = abs(np.arange(len(points) - 1) - np.searchsorted(points[1:-1], mean)) <= 1
    heights = heights_of(posterior, points)[0] if sd else 1.0 * is_near
    return _Marginal(prior.variable, heights_of(prior, points)[0], heights, not sd, summary)


def _keys(network: AnyNetwork, marginals: list[_Marginal]) -> list[LegendEntry]:
    is_given = any(n not in network.positions for node in network.inputs for n in node.features)
    prior = "prior, given the features" if is_given else "prior"
    keys = [(box_key(style.BLUE), "posterior"), (box_key(style.GREY), prior)]
    if any(marginal.is_observed for marginal in marginals):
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


class _Card:
    """A node: its name above a bar for each state, or above a number's curves and summary."""

    def __init__(self, marginal: _Marginal, nodes: NodeStyles) -> None:
        self.marginal, name = marginal, marginal.variable.name
        self.text, self.look = nodes.text(name, width=_NAME_WIDTH), nodes.look(name)
        self.colour = style.ORANGE if marginal.is_observed else style.BLUE
        if marginal.is_observed:
            self.look = self.look._replace(edge=style.ORANGE) if nodes.colour(name) else _OBSERVED
        self.bars = [] if marginal.summary else self._bars()
        width, height = sum(_widths(self.bars)) + _BAR, len(self.bars) * _ROW
        if marginal.summary:
            width = max(style.text_room([marginal.summary], _SIZE)[0], _CURVE[0])
            height = _CURVE[1] + _ROW
        name_width, name_height = style.text_room([self.text])
        self.header = name_height + 6
        self.size = max(name_width, width) + 2 * _PAD, self.header + height + _PAD

    def _bars(self) -> list[_Bar]:
        """Give the states' bars, with the least likely of many states added up."""
        variable, prior, posterior, *_ = self.marginal
        states = [style.fitted_name(state, width=24, lines=1) for state in variable.states]
        rows = list(zip(states, prior.tolist(), posterior.tolist(), strict=True))
        if len(rows) > _MOST_STATES + 1:
            likeliest, rest = np.split(np.lexsort((-prior, -posterior)), [_MOST_STATES])
            others = (f"{len(rest)} others", prior[rest].sum(), posterior[rest].sum())
            rows = [*(rows[at] for at in likeliest), others]
        return [_Bar(*row, self.colour) for row in rows]

    def draw(self, canvas: Canvas, corner: Point, size: Size) -> None:
        """Draw the card in a box at least as large as it needs."""
        look, middle, right = self.look, corner[0] + size[0] / 2, corner[0] + size[0] - _PAD
        canvas.box(corner, size, style.WHITE, ec=look.edge, ls=look.dashes)
        canvas.box(corner, (size[0], self.header), look.fill, ec=look.edge, ls=look.dashes)
        canvas.text(middle, corner[1] + self.header / 2, self.text, color=look.ink)
        top, start = corner[1] + self.header + _PAD / 2, right - _widths(self.bars)[1] - _BAR
        for at, bar in enumerate(self.bars):
            bar.draw(canvas, start, top + (at + 0.5) * _ROW, _BAR, right)
        if self.marginal.summary:
            (_, prior, posterior, _, summary), (width, height) = self.marginal, _CURVE
            base, before, after = (middle - width / 2, top + height), prior.max(), posterior.max()
            # Both have one scale, unless the posterior is so sharp that the prior would vanish.
            canvas.area(base, width, prior * height / after.clip(before, 2 * before), style.GREY)
            canvas.area(base, width, posterior * height / max(before, after), self.colour)
            canvas.text(middle, base[1] + _ROW / 2 + 1, summary, _SIZE)


def _draw_list(
    marginals: list[_Marginal], nodes: NodeStyles, most: int, keys: Any, note: str, ax: Axes | None
) -> Axes:
    """Rank the variables by their one bar. The observed ones follow, in the room that is left."""
    bars = [(m.is_observed, _only_bar(m, nodes)) for m in marginals if not m.summary]
    if not bars:
        raise BayesNetError("A list ranks states, and these are numbers. Leave layout out.")
    bars.sort(key=lambda pair: -pair[1].posterior)
    known, ranked = ([bar for own, bar in bars if own == wanted] for wanted in (True, False))
    n_ranked = most - min(len(known), most // 4)  # The evidence must not crowd out the answer.
    shown = [*ranked[:n_ranked], *known][:most]
    for number in [marginal for marginal in marginals if marginal.summary][:most]:
        note += f" {nodes.text(number.variable.name, lines=1)} = {number.summary}."
    if rest := ranked[n_ranked:]:
        highest = style.percent(rest[0].posterior)
        note += f" Left out: {len(rest):,} of {len(bars):,}, none above {highest}."
    if n_unlisted := len(bars) - len(rest) - len(shown):
        note += f" No room for {n_unlisted:,} more that are observed."
    n_columns = math.ceil(math.sqrt(len(shown) / _ROWS_IN_A_COLUMN))
    n_rows, (before, after) = math.ceil(len(shown) / n_columns), _widths(shown)
    pitch = before + _LIST_BAR + after + _COLUMN_GAP
    canvas = Canvas(ax, (n_columns * pitch - _COLUMN_GAP, n_rows * _LIST_ROW), keys, note)
    for at, bar in enumerate(shown):
        column, row = divmod(at, n_rows)
        left = column * pitch + before
        bar.draw(canvas, left, (row + 0.5) * _LIST_ROW, _LIST_BAR, left + _LIST_BAR + after)
    return canvas.ax


def _only_bar(marginal: _Marginal, nodes: NodeStyles) -> _Bar:
    """Give a label's probability of applying, or that of another variable's likeliest state."""
    variable, prior, posterior, is_observed, _ = marginal
    is_ranked_label = variable.size == 2 and not is_observed
    text = nodes.text(variable.name, lines=1)
    state = variable.positive if is_ranked_label else int(posterior.argmax())
    if not (is_ranked_label and variable.code(True) == state):
        text += f" = {style.fitted_name(variable.states[state], width=24, lines=1)}"
    colour = style.ORANGE if is_observed else nodes.colour(variable.name) or style.BLUE
    return _Bar(text, prior[state], posterior[state], colour)
