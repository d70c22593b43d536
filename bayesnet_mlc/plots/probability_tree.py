"""One case's probability tree, with the greedy path and the mode marked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnet_mlc._typing import Codes, Floats
from bayesnet_mlc.analysis.inquiry import as_evidence
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.inference.query import query
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas, line_key
from bayesnet_mlc.plots.layout.geometry import Pen

_MOST_LEVELS = 10  # As many columns as fit across a page.
# In points: a path's row, the curved and the straight part of a step, the longest bar, and a box.
_ROW, _BEND, _STEP, _BARS, _BOX_HEIGHT = 27.0, 22.0, 34.0, 70.0, 16.0
_SIZE = style.SMALL_FONT_SIZE
_OTHER = style.tint(style.GREY, 0.7)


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
    display_names : dict, optional
        The text to show for some variables in place of their names.
    ax : Axes, optional

    Returns
    -------
    Axes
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
    names = style.checked_display_names(display_names)
    return _Tree(_LabelPaths.of(network, case, k), names).draw(ax)


@dataclass(frozen=True)
class _LabelPaths:
    """Label vectors as paths, sorted so that those with a common prefix are neighbours."""

    network: Network
    case: dict[str, Any]
    labels: list[Variable]
    """In the order of the chain."""
    codes: Codes
    """Paths × labels."""
    probabilities: Floats
    mode: int
    greedy: int
    mode_is_proved: bool
    exact: bool

    @classmethod
    def of(cls, network: Network, case: dict[str, Any], k: int) -> "_LabelPaths":
        """Find the ``k`` likeliest vectors of the unobserved targets, and add the greedy one."""
        in_order = (network.variables[position] for position in network.topological_order)
        labels = [v for v in in_order if v.name in network.targets and v.name not in case]
        names = [label.name for label in labels]
        posterior = query(network, names, case or None)
        mode = posterior.decide("subset")
        greedy = query(network, names, case or None, method="greedy").mode()
        likeliest = posterior.top_k(k).iloc[:, :-1]
        found = np.hstack([Frame(v).codes(labels) for v in (mode.prediction, greedy, likeliest)]).T
        codes, places = np.unique(found, axis=0, return_inverse=True)
        logs = query(network, names, _cases(case, len(codes))).log_prob(_values(labels, codes))
        probabilities, exact = np.exp(logs.to_numpy()), logs.attrs["exact"]
        mode_at, greedy_at = places.ravel()[:2].tolist()
        proved = bool(np.all(mode.exact))
        return cls(network, case, labels, codes, probabilities, mode_at, greedy_at, proved, exact)

    def steps(self, level: int) -> Floats:
        """Give, for each path, the probability of its state at this level given its prefix."""
        prefixes = _values(self.labels[:level], self.codes[:, :level])
        evidence = pd.concat([_cases(self.case, len(self.codes)), prefixes], axis=1)
        posterior = query(self.network, [self.labels[level].name], evidence, on_impossible="mark")
        marginals = np.nan_to_num(posterior.marginals().to_numpy())
        return marginals[np.arange(len(self.codes)), self.codes[:, level]]

    def branches(self, level: int) -> list[list[int]]:
        """Group the paths that agree up to and including this level."""
        differs = (self.codes[1:, : level + 1] != self.codes[:-1, : level + 1]).any(axis=1)
        groups = np.split(np.arange(len(self.codes)), np.flatnonzero(differs) + 1)
        return [group.tolist() for group in groups]


def _cases(case: dict[str, Any], n_rows: int) -> pd.DataFrame:
    return pd.DataFrame([case] * n_rows)


def _values(labels: list[Variable], codes: Codes) -> pd.DataFrame:
    columns = {label.name: label.values[codes[:, at]] for at, label in enumerate(labels)}
    return pd.DataFrame(columns, index=range(len(codes)))


class _Tree:
    """A column for each label that is drawn, and a row for each path."""

    def __init__(self, paths: _LabelPaths, names: Mapping[str, str]) -> None:
        self.paths = paths
        self.levels = _levels_to_draw(paths)
        labels = [paths.labels[level] for level in self.levels]
        self.names = [
            style.fitted_name(names.get(label.name, label.name), width=16) for label in labels
        ]
        self.states = [
            [style.fitted_name(label.states[code], 16, 1) for code in paths.codes[:, level]]
            for level, label in zip(self.levels, labels, strict=True)
        ]
        self.boxes = [max(18, style.text_room(states, _SIZE)[0] + 8) for states in self.states]
        widths = [
            max(_BEND + _STEP + box, style.text_room([name], _SIZE)[0] + 8)
            for name, box in zip(self.names, self.boxes, strict=True)
        ]
        self.edges = np.cumsum([6, *widths]).tolist()
        self.top = style.text_room(self.names, _SIZE)[1] + 10

    def draw(self, ax: Axes | None) -> Axes:
        paths = self.paths
        size = (self.edges[-1] + _BARS + 112, self.top + len(paths.codes) * _ROW)
        mode = "the mode" if paths.mode_is_proved else "the best path found"
        keys = [(line_key(style.BLUE, 2.6), mode), (line_key(style.ORANGE, 5), "the greedy path")]
        canvas = Canvas(ax, size, keys, self._note())
        ys = [self._y(list(range(len(paths.codes))))] * len(paths.codes)
        canvas.box((0, ys[0] - 3), (6, 6), style.INK)
        for column in range(len(self.levels)):
            ys = self._draw_column(canvas, column, ys)
        self._draw_ends(canvas)
        return canvas.ax

    def _draw_column(self, canvas: Canvas, column: int, before: list[float]) -> list[float]:
        """Draw the steps to one label, and give the y at which each path leaves it."""
        level, box, after = self.levels[column], self.boxes[column], list(before)
        start, right = self.edges[column : column + 2]
        steps = self.paths.steps(level)
        heading = {"ha": "right", "va": "bottom", "color": style.SLATE}
        canvas.text(right, self.top - 8, self.names[column], _SIZE, **heading)
        for branch in sorted(self.paths.branches(level), key=lambda b: self._colour(b) != _OTHER):
            first, y = branch[0], self._y(branch)
            route = Pen(start, before[first]).glide(start + _BEND, y).line(right - box, y).route()
            if self.paths.greedy in branch:
                canvas.arc(route, style.ORANGE, 5, head=False)
            if self.paths.mode in branch:
                canvas.arc(route, style.BLUE, 2.6, head=False)
            elif self.paths.greedy not in branch:
                canvas.arc(route, _OTHER, 1, head=False)
            edge = self._colour(branch)
            canvas.box((right - box, y - _BOX_HEIGHT / 2), (box, _BOX_HEIGHT), style.WHITE, edge)
            canvas.text(right - box / 2, y, self.states[column][first], _SIZE)
            step = style.percent(steps[first])
            canvas.text(right - box - 3, y - 8.5, step, 7, ha="right", color=style.SLATE)
            after[branch[0] : branch[-1] + 1] = [y] * len(branch)
        return after

    def _draw_ends(self, canvas: Canvas) -> None:
        paths, left = self.paths, self.edges[-1] + 14
        heading = {"ha": "left", "va": "bottom", "color": style.SLATE}
        canvas.text(left, self.top - 8, "whole path", _SIZE, **heading)
        longest = paths.probabilities.max() or 1.0
        for path, probability in enumerate(paths.probabilities):
            y, length = self._y([path]), _BARS * probability / longest
            canvas.box((left, y - 5), (length, 10), self._colour([path]), rounding=1)
            mode = "mode" if paths.mode_is_proved else "best"
            tags = [mode] * (path == paths.mode) + ["greedy"] * (path == paths.greedy)
            text = f"{style.percent(probability)}  {', '.join(tags)}".strip()
            canvas.text(left + length + 4, y, text, _SIZE, ha="left")

    def _y(self, branch: list[int]) -> float:
        return self.top + (fmean(branch) + 0.5) * _ROW

    def _colour(self, branch: list[int]) -> str:
        if self.paths.mode in branch:
            return style.BLUE
        return style.ORANGE if self.paths.greedy in branch else _OTHER

    def _note(self) -> str:
        paths, notes = self.paths, []
        if len(paths.codes) < math.prod(label.size for label in paths.labels):
            share = style.percent(paths.probabilities.sum())
            notes.append(f"These {len(paths.codes)} paths hold {share} of the probability.")
        if n_hidden := len(paths.labels) - len(self.levels):
            notes.append(f"Left out: {n_hidden} of {len(paths.labels)} labels, where none forks.")
        if not paths.exact:
            notes.append("The probabilities are approximate.")
        return " ".join(notes)


def _levels_to_draw(paths: _LabelPaths) -> list[int]:
    """Keep every fork. Fill the room with labels on which the paths differ."""
    levels = range(len(paths.labels))
    if len(levels) <= _MOST_LEVELS or len(paths.codes) == 1:
        return list(levels[:_MOST_LEVELS])
    forks = np.flatnonzero(np.diff([1, *(len(paths.branches(at)) for at in levels)])).tolist()
    varying = np.flatnonzero((paths.codes != paths.codes[0]).any(axis=0)).tolist()
    return sorted(list(dict.fromkeys(forks + varying))[: max(_MOST_LEVELS, len(forks))])
