"""The picture of one node's conditional distribution."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.inference.density import Density
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.forms import GaussianForm, TableForm
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import ContinuousVariable
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Bars, Canvas, box_key
from bayesnet_mlc.plots.heat_maps import RowLabels, Scale, heat_map

_MOST_STATES = 40  # As many narrow columns as fit across a page.
_ROW, _CURVES, _GAP = 22.0, 210.0, 12.0  # In points: a row, the curves' span, and the gap after it.
_N_POINTS = 120  # Enough for a smooth curve of that span.
_TAIL = 0.002  # The probability that a curve leaves out at each end.
_MOST_TERMS = 3  # A longer equation would not fit across a page.
_SIZE = style.NUMBER_FONT_SIZE


def plot_cpd(
    model: Any,
    name: str | None = None,
    *,
    max_rows: int = 30,
    display_names: style.DisplayNames = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a node's table as a heat map, logistic weights as bars, or a Gaussian as curves.

    Parameters
    ----------
    model : fitted estimator, Network or CPD
    name : str
        The node. A CPD needs none.
    max_rows : int
        The first rows of a table, or the largest weights, to show. A note counts the rest.
    display_names, ax
        As in `plot_network`.
    """
    check_count("max_rows", max_rows)
    if name is None and not isinstance(model, CPD):
        raise BayesNetError("Name the node whose CPD to draw: plot_cpd(model, name).")
    cpd = model if isinstance(model, CPD) else network_of(model).cpd(str(name))
    frame = cpd.to_frame()
    if frame.empty:
        raise BayesNetError(f"{cpd.name!r} has one state, and so no weights to draw.")
    names = style.checked_display_names(display_names)
    family = [cpd.name, *([cpd.input.name] if cpd.input else []), *cpd.parents]
    own, *given = (str(names.get(member, member)) for member in family)
    condition = ", ".join(given) if len(given) <= 4 else f"{given[0]} and {len(given) - 1} more"
    title = style.fitted_name(f"P({own} | {condition})" if given else f"P({own})", width=56)
    frame = frame.rename_axis([names.get(name, name) for name in frame.index.names])
    if isinstance(form := cpd.form(), GaussianForm):
        network = None if model is cpd else network_of(model).weighted_members()[0][0]
        return _Gaussian(cpd.variable, form, network, names).draw(frame, max_rows, title, ax)
    if not isinstance(form, TableForm):
        return _draw_weights(frame.rename(index=partial(_renamed, names)), max_rows, title, ax)
    shown = frame.iloc[:max_rows, :_MOST_STATES]
    shown = shown.set_axis([""] * len(shown)) if frame.index.names == [None] else shown
    note = _left_out(frame, shown, "the last {} of {} rows")
    return heat_map(shown, Scale(0, 1, "probability", style.percent), ax, note, title)


def _renamed(names: Mapping[str, str], term: str) -> str:
    """Give a weight's term, which is ``name`` or ``name=state``, with the name to display."""
    name, equals, state = (term, "", "") if term in names else str(term).partition("=")
    return f"{names.get(name, name)}{equals}{state}"


def _draw_weights(table: pd.DataFrame, max_rows: int, title: str, ax: Axes | None) -> Axes:
    """Draw the largest weights, and then the intercept, which is the table's first row."""
    weights = table.iloc[1:]
    largest = np.argsort(-weights.abs().max(axis=1).to_numpy(), kind="stable")[:max_rows]
    shown = table.iloc[[*largest + 1, 0], :_MOST_STATES]
    note = _left_out(weights, shown.iloc[:-1], "the smallest {} of {} terms")
    note = f"Weights are in each feature's own units. {note}"
    if table.shape[1] > 1:
        reach = float(shown.abs().max(axis=None)) or 1.0
        scale = Scale(-reach, reach, "log odds against the first state", style.signed)
        return heat_map(shown, scale, ax, note, title)
    names, values = [style.fitted_name(term, lines=1) for term in shown.index], shown.values[:, 0]
    lengths = np.append(values[:-1], 0)  # The intercept is only written: it would dwarf the rest.
    raises = f"raises the odds of {style.fitted_name(shown.columns[0], 16, 1)}"
    keys = [(box_key(style.BLUE), raises), (box_key(style.VERMILION), "lowers them")]
    bars = Bars(ax, names, lengths, 0.0, keys, note, title)
    for row, (weight, length) in enumerate(zip(values, lengths, strict=True)):
        bars.bar(row, 0, length, style.BLUE if weight > 0 else style.VERMILION)
        bars.number(row, length, style.signed(weight), "right" if length < 0 else "left")
    return bars.ax


def _left_out(whole: pd.DataFrame, shown: pd.DataFrame, rows: str) -> str:
    wordings = (rows, "the last {} of {} states")
    parts = [
        wording.format(f"{n - kept:,}", f"{n:,}")
        for wording, n, kept in zip(wordings, whole.shape, shown.shape, strict=True)
        if kept < n
    ]
    return f"Left out: {' and '.join(parts)}." if parts else ""


def span_of(*densities: Density) -> Floats:
    """Give evenly spaced points, in the user's units, that cover all the rows of the densities."""
    variable = densities[0].variable
    # The far tails of a transformed number would squeeze its bulk into a line.
    tail = 10 * _TAIL if variable.asinh else _TAIL
    ends = np.concatenate([density.quantiles([tail, 1 - tail]) for density in densities])
    low, high = variable.restored(np.array([ends.min(), ends.max()]))
    return np.linspace(low, high, _N_POINTS + 1)


def heights_of(density: Density, points: Floats) -> Floats:
    """Give the probability between neighbouring points, as rows × intervals."""
    return np.diff(density.cdf(density.variable.transformed(points)))


@dataclass(frozen=True)
class _Gaussian:
    """A row for each setting of the discrete parents: the number's curve, and its equation."""

    variable: Any
    form: GaussianForm
    network: Network | None
    names: Mapping[str, str]

    def draw(self, frame: pd.DataFrame, max_rows: int, title: str, ax: Axes | None) -> Axes:
        shown, density, terms = frame.iloc[:max_rows], self._density(), self._largest_terms()
        labels = RowLabels(shown.index if self.form.discrete else pd.Index([""]))
        heading = f"{self._term(self.variable)} = mean ± sd"
        equations = [self._equation(row, terms) for row in shown.to_numpy()]
        left, bottom = labels.edges[-1], (len(shown) + 1) * _ROW
        start = left + (_CURVES + _GAP if density else 0)
        size = start + style.text_room([heading, *equations], _SIZE)[0], bottom + 12
        canvas = Canvas(ax, size, note=self._note(len(frame) - len(shown)), title=title)
        labels.draw(canvas, left - 4, _ROW + 3, _ROW)
        canvas.text(start, _ROW - 5, heading, _SIZE, ha="left", color=style.SLATE, style="italic")
        canvas.column(start, _ROW + 3, _ROW, equations, _SIZE, ha="left")
        if density:
            _draw_curves(canvas, density, len(shown), left)
        return canvas.ax

    def _density(self) -> Density | None:
        """Give the number's density in each setting, which with numeric parents takes a network."""
        form, name = self.form, self.variable.name
        if form.numeric:
            return Density.by_setting(self.network, name, form.discrete) if self.network else None
        means, sds = form.intercept.reshape(1, -1, 1), form.sd.reshape(1, -1, 1)
        return Density(self.variable, np.ones(means.shape), means, sds)

    def _largest_terms(self) -> list[int]:
        """Choose the numeric parents that move the number most."""
        sizes = np.abs(self.form.weights).reshape(self.form.sd.size, -1).mean(axis=0)
        if self.network and len(sizes) > _MOST_TERMS:
            priors = (Density.by_setting(self.network, own.name) for own in self.form.numeric)
            sizes *= [np.ptp(prior.quantiles([0.25, 0.75])) for prior in priors]
        return sorted(np.argsort(-sizes, kind="stable")[:_MOST_TERMS].tolist())

    def _equation(self, row: Floats, terms: list[int]) -> str:
        intercept, *weights, sd = row
        text = style.number_text(intercept, sd)
        for at in terms:
            sign, size = "−" if weights[at] < 0 else "+", style.number_text(abs(weights[at]), 0)
            text += f" {sign} {size} × {self._term(self.form.numeric[at])}"
        return text + " + …" * (len(terms) < len(weights)) + f"  ± {style.number_text(sd, sd)}"

    def _term(self, variable: ContinuousVariable) -> str:
        text = style.fitted_name(self.names.get(variable.name, variable.name), 20, 1)
        return f"asinh({text})" if variable.asinh else text

    def _note(self, n_left_out: int) -> str:
        numeric, note = self.form.numeric, ""
        if numeric and self.network:
            note = "A curve averages over the numbers among the parents."
        if any(each.asinh for each in (self.variable, *numeric)):
            note += " asinh is taken about the centre and scale in that node's .asinh."
        if len(numeric) > _MOST_TERMS:
            note += f" Of {len(numeric):,} terms, the {_MOST_TERMS} largest are written."
        return note + f" Left out: the last {n_left_out:,} rows." * bool(n_left_out)


def _draw_curves(canvas: Canvas, density: Density, n_rows: int, left: float) -> None:
    points, bottom = span_of(density), (n_rows + 1) * _ROW
    for row, heights in enumerate(heights_of(density, points)[:n_rows], start=2):
        canvas.box((left, row * _ROW), (_CURVES, 0.5), style.GREY, rounding=0)
        scaled = heights * (_ROW - 3) / (heights.max() or 1.0)
        canvas.area((left, row * _ROW), _CURVES, scaled, style.BLUE)
    low, high = points[[0, -1]]
    for tick in MaxNLocator(4).tick_values(low, high):
        if low <= tick <= high:
            x = left + _CURVES * (tick - low) / (high - low)
            canvas.box((x - 0.25, _ROW), (0.5, bottom - _ROW + 3), style.MIST, rounding=0)
            text = style.number_text(tick, high - low)
            canvas.text(x, bottom + 9, text, _SIZE, color=style.SLATE)
