"""The most probable label sets of one row: as a list, and as paths through a chain."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.analysis.inquiry import as_evidence
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.inference.query import query
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas, line_key
from bayesnet_mlc.plots.layout.geometry import Pen

_MOST_LABELS, _MOST_LEVELS = 40, 10  # As many columns of dots, and of steps, as fit across a page.
_ROW, _BARS, _DOT = 18.0, 170.0, 9.0  # A set's row, the longest bar and a dot, in points.
# A path's row, the curved and the straight part of a step, the longest bar, and a state's box.
_PATH_ROW, _BEND, _STEP, _PATH_BARS, _BOX_HEIGHT = 27.0, 22.0, 34.0, 70.0, 16.0
_SIZE = style.SMALL_FONT_SIZE
_OTHER = style.tint(style.GREY, 0.7)


def plot_top_k(
    posterior: Posterior,
    k: int = 10,
    *,
    row: int = 0,
    display_names: style.DisplayNames = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a row's ``k`` most probable label sets: a dot for each label in a set, then a bar.

    Parameters
    ----------
    posterior : Posterior
    k : int
    row : int
        The row's position in the posterior.
    display_names, ax
        As in `plot_network`.
    """
    if not isinstance(posterior, Posterior):
        raise BayesNetError(
            f"Expected a Posterior, such as model.posterior(X), not a {type(posterior).__name__}."
        )
    check_count("row", row, least=0)
    if row >= len(posterior.index):
        raise BayesNetError(f"row must be a position below {len(posterior.index)}, not {row}.")
    sets = posterior.rows([row]).top_k(k)
    if sets.empty:
        raise BayesNetError(f"The evidence of row {row} is impossible, so it has no label sets.")
    probabilities = sets.iloc[:, -1].to_numpy()
    names = style.checked_display_names(display_names)
    variables = map(posterior.network.variable, posterior.targets)
    columns = [_Column(names, v, sets.iloc[:, at]) for at, v in enumerate(variables)]
    present = [column for column in columns if not column.is_empty] or columns
    shown = sorted(present, key=lambda column: column.is_constant)[:_MOST_LABELS]
    shown.sort(key=columns.index)
    note = f"These {len(sets)} hold {style.percent(probabilities.sum())} of the probability."
    if len(present) < len(columns):
        note += f" Left out: {len(columns) - len(present)} of {len(columns)} labels, in no set."
    if len(shown) < len(present):
        note += f" No room for {len(present) - len(shown)} more."
    if not sets.attrs["exact"]:
        note += " Likelier sets may exist: the search is approximate."
    return _draw_sets(shown, probabilities, note, ax)


class _Column:
    """One target in each set: dots for a label that is on or off, else the states' names."""

    def __init__(self, names: Mapping[str, str], variable: Variable, values: pd.Series) -> None:
        self.name = style.fitted_name(names.get(variable.name, variable.name), width=30, lines=1)
        self.is_flag = variable.size == 2 and variable.code(True) >= 0
        self.codes = variable.encode(values.to_numpy())
        self.on = self.codes == variable.positive
        self.texts = [style.fitted_name(variable.states[code], 24, 1) for code in self.codes]
        self.is_empty = self.is_flag and not self.on.any()
        self.is_constant = len(set(self.codes)) == 1
        self.width = 18.0 if self.is_flag else style.text_room(self.texts, _SIZE)[0] + 12


def _draw_sets(columns: list[_Column], probabilities: Floats, note: str, ax: Axes | None) -> Axes:
    name_width = style.text_room([column.name for column in columns], _SIZE)[0]
    upright = (name_width + 8) * len(columns) < 300
    widths = [max(column.width, (name_width + 8) * upright) for column in columns]
    edges, top = np.cumsum([0, *widths]), 15.0 if upright else name_width + 4
    bars, width = edges[-1] + 10, edges[-1] + _BARS + 54
    meanings = {style.INK: "in the set", style.MIST: "not in it"}
    dots = [(line_key(colour, 0, marker="o"), text) for colour, text in meanings.items()]
    keys = dots if any(column.is_flag for column in columns) else []
    canvas = Canvas(ax, (width, top + len(probabilities) * _ROW), keys, note)
    canvas.stripes((0, top), (width, _ROW), len(probabilities))
    for rank, probability in enumerate(probabilities):
        y, length = top + (rank + 0.5) * _ROW, _BARS * probability / (probabilities[0] or 1)
        canvas.box((bars, y - 5), (length, 10), style.BLUE, rounding=1)
        canvas.text(bars + length + 4, y, style.percent(probability), _SIZE, ha="left")
    for column, x in zip(columns, (edges[:-1] + edges[1:]) / 2, strict=True):
        canvas.text(x, top - 3, column.name, _SIZE, va="bottom", rotation=0 if upright else 90)
        if not column.is_flag:
            canvas.column(x, top, _ROW, column.texts, _SIZE, ha="center")
        for rank, on in enumerate(column.on if column.is_flag else ()):
            corner = x - _DOT / 2, top + (rank + 0.5) * _ROW - _DOT / 2
            canvas.box(corner, (_DOT, _DOT), style.INK if on else style.MIST, rounding=_DOT)
    return canvas.ax


def plot_probability_tree(
    model: Any,
    x: Any = None,
    *,
    k: int = 8,
    display_names: style.DisplayNames = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the paths through a chain for one row, marking the greedy path and the mode.

    A step shows P(label | x, earlier labels), and a path ends in the product of its steps.

    Parameters
    ----------
    model : fitted estimator or Network
        For an ensemble, pass one of ``model.network_.members``.
    x : Series, dict or one row of a table
        The features, and any labels that are known. The probabilities take in a known label
        wherever it stands in the chain; the greedy path, as in `predict`, never looks ahead.
    k : int
        How many of the likeliest paths to draw, besides the greedy one.
    display_names, ax
        As in `plot_network`.
    """
    check_count("k", k)
    network, case = network_of(model), as_evidence(model, x)
    if not isinstance(network, Network):
        raise BayesNetError("A mixture has a tree for each member. Pass network_.members[0].")
    if all(name in case for name in network.targets):
        raise BayesNetError(
            "A probability tree needs targets that are not observed. Leave them out of x, or "
            "name them with Network(cpds, targets=[...])."
        )
    return _Tree(network, case, k).draw(style.checked_display_names(display_names), ax)


class _Tree:
    """The ``k`` likeliest vectors of the unobserved targets, and the greedy one, as paths.

    ``codes`` is paths × labels, sorted so that paths with a common prefix are neighbours.
    """

    def __init__(self, network: Network, case: dict[str, Any], k: int) -> None:
        in_order = (network.variables[position] for position in network.topological_order)
        self.labels = [v for v in in_order if v.name in network.targets and v.name not in case]
        names = [label.name for label in self.labels]
        posterior = query(network, names, case or None)
        mode, likeliest = posterior.decide("subset"), posterior.top_k(k).iloc[:, :-1]
        greedy = query(network, names, case or None, method="greedy").mode()
        found = [Frame(own).codes(self.labels) for own in (mode.prediction, greedy, likeliest)]
        self.codes, places = np.unique(np.hstack(found).T, axis=0, return_inverse=True)
        self.mode, self.greedy = places.ravel()[:2].tolist()
        self.network, self.is_proved = network, bool(np.all(mode.exact))
        self.cases = pd.DataFrame([case] * len(self.codes))
        columns = zip(self.labels, self.codes.T, strict=True)
        self.values = pd.DataFrame({label.name: label.values[own] for label, own in columns})
        self.logs = query(network, names, self.cases).log_prob(self.values)

    def draw(self, display_names: Mapping[str, str], ax: Axes | None) -> Axes:
        """Draw a column for each label that is shown, and a row for each path."""
        levels, n_paths = self._levels_to_draw(), len(self.codes)
        shown = [(self.labels[level], self.codes[:, level]) for level in levels]
        names = [style.fitted_name(display_names.get(v.name, v.name), 16) for v, _ in shown]
        states = [[style.fitted_name(v.states[code], 16, 1) for code in own] for v, own in shown]
        boxes = np.array([max(18, style.text_room(own, _SIZE)[0] + 8) for own in states])
        headings = [style.text_room([name], _SIZE)[0] + 8 for name in names]
        edges = np.cumsum([6, *np.maximum(_BEND + _STEP + boxes, headings)])
        top, p = style.text_room(names, _SIZE)[1] + 10, np.exp(self.logs.to_numpy())
        mode = "the mode" if self.is_proved else "the best path found"
        keys = [(line_key(style.BLUE, 2.6), mode), (line_key(style.ORANGE, 5), "the greedy path")]
        size = edges[-1] + _PATH_BARS + 112, top + n_paths * _PATH_ROW
        canvas = Canvas(ax, size, keys, self._note(p.sum(), len(levels)))
        write = partial(canvas.text, size=_SIZE, va="bottom", color=style.SLATE)
        rows = top + (np.arange(n_paths) + 0.5) * _PATH_ROW
        ys = np.full(n_paths, rows.mean())  # Where each path has got to.
        canvas.box((0, ys[0] - 3), (6, 6), style.INK)
        for at, level in enumerate(levels):
            (start, right), box, steps = edges[at : at + 2], boxes[at], self._steps(level)
            write(right, top - 8, names[at], ha="right")
            for branch in sorted(self._branches(level), key=lambda b: self._colour(b) != _OTHER):
                first, y, colour = branch[0], rows[branch].mean(), self._colour(branch)
                route = Pen(start, ys[first]).glide(start + _BEND, y).line(right - box, y).route()
                if self.greedy in branch:
                    canvas.arc(route, style.ORANGE, 5, head=False)
                if colour != style.ORANGE:
                    canvas.arc(route, colour, 2.6 if self.mode in branch else 1, head=False)
                corner = right - box, y - _BOX_HEIGHT / 2
                canvas.box(corner, (box, _BOX_HEIGHT), style.WHITE, ec=colour)
                canvas.text(right - box / 2, y, states[at][first], _SIZE)
                step = style.percent(steps[first])
                canvas.text(right - box - 3, y - 8.5, step, 7, ha="right", color=style.SLATE)
                ys[branch] = y
        write(edges[-1] + 14, top - 8, "whole path", ha="left")
        self._draw_ends(canvas, edges[-1] + 14, rows, p)
        return canvas.ax

    def _draw_ends(self, canvas: Canvas, left: float, ys: Floats, p: Floats) -> None:
        tagged = {"mode" if self.is_proved else "best": self.mode, "greedy": self.greedy}
        for path, (y, length) in enumerate(zip(ys, _PATH_BARS * p / (p.max() or 1), strict=True)):
            canvas.box((left, y - 5), (length, 10), self._colour([path]), rounding=1)
            tags = ", ".join(tag for tag in tagged if tagged[tag] == path)
            text = f"{style.percent(p[path])}  {tags}".strip()
            canvas.text(left + length + 4, y, text, _SIZE, ha="left")

    def _steps(self, level: int) -> Floats:
        """Give, for each path, the probability of its state at this level given its prefix."""
        evidence = pd.concat([self.cases, self.values.iloc[:, :level]], axis=1)
        posterior = query(self.network, [self.labels[level].name], evidence, on_impossible="mark")
        marginals = np.nan_to_num(posterior.marginals().to_numpy())
        return marginals[np.arange(len(self.codes)), self.codes[:, level]]

    def _branches(self, level: int) -> list[Indices]:
        """Group the paths that agree up to and including this level."""
        differs = np.diff(self.codes[:, : level + 1], axis=0).any(axis=1)
        return np.split(np.arange(len(self.codes)), np.flatnonzero(differs) + 1)

    def _levels_to_draw(self) -> list[int]:
        """Keep every fork. Fill the room with labels on which the paths differ."""
        levels = range(len(self.labels))
        if len(levels) <= _MOST_LEVELS or len(self.codes) == 1:
            return list(levels[:_MOST_LEVELS])
        forks = np.flatnonzero(np.diff([1, *(len(self._branches(at)) for at in levels)])).tolist()
        varying = np.flatnonzero((self.codes != self.codes[0]).any(axis=0)).tolist()
        return sorted(list(dict.fromkeys(forks + varying))[: max(_MOST_LEVELS, len(forks))])

    def _colour(self, branch: Any) -> str:
        if self.mode in branch:
            return style.BLUE
        return style.ORANGE if self.greedy in branch else _OTHER

    def _note(self, share: float, n_drawn: int) -> str:
        n_paths, n_labels, note = *self.codes.shape, ""
        if n_paths < math.prod(label.size for label in self.labels):
            note = f"These {n_paths} paths hold {style.percent(share)} of the probability."
        if n_drawn < n_labels:
            note += f" Left out: {n_labels - n_drawn} of {n_labels} labels, where none forks."
        return note + " The probabilities are approximate." * (not self.logs.attrs["exact"])
