"""Continuous variables as curves: a Gaussian node for each setting, and the shape in a card."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.inference.density import Density
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.forms import GaussianForm
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import ContinuousVariable
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas

_ROW, _CURVES, _GAP = 22.0, 210.0, 12.0  # In points: a row, the curves' span, and between columns.
_N_POINTS = 120  # Enough for a smooth curve of that span.
_TAIL = 0.002  # The probability that a curve leaves out at each end.
_MOST_TERMS = 3  # A longer equation would not fit across a page.
_SIZE = style.NUMBER_FONT_SIZE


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


def draw_curve(
    canvas: Canvas,
    left: float,
    base: float,
    width: float,
    heights: Floats,
    colour: str,
    alpha: float,
) -> None:
    """Fill the area under a curve whose heights are in points."""
    xs = left + np.linspace(0, width, len(heights))
    canvas.ax.fill_between(
        xs, base, base - heights, color=colour, alpha=alpha, linewidth=0, zorder=4, in_layout=False
    )


def number_text(value: float, precision: float) -> str:
    """Write a number with the digits that matter beside an uncertainty of ``precision``."""
    extra = np.log10(abs(value) / precision) if value and precision else 0
    text = f"{value:.{int(np.clip(extra, 0, 10)) + 3}g}"
    return (f"{float(text):,.0f}" if 1e3 <= abs(value) < 1e12 else text).replace("-", "−")


def draw_gaussian(
    cpd: CPD,
    network: Network | None,
    names: Mapping[str, str],
    max_rows: int,
    title: str,
    ax: Axes | None,
) -> Axes:
    """Draw a row for each setting of the discrete parents: the number's curve, and its equation."""
    form, frame = cpd.form(), cpd.to_frame()
    assert isinstance(form, GaussianForm) and isinstance(cpd.variable, ContinuousVariable)
    shown = frame.iloc[:max_rows]
    columns = [
        [style.fitted_name(text, width=24, lines=1) for text in (names.get(n, n), *own)]
        for n, own in (shown.index.to_frame().items() if form.discrete else ())
    ]
    terms = _largest_terms(form, network)
    equations = [_equation(form, row, terms, names) for row in shown.to_numpy()]
    equations.insert(0, f"{_term(cpd.variable, names)} = mean ± sd")
    edges = np.cumsum([0, *(style.text_room(column, _SIZE)[0] + _GAP for column in columns)])
    density = _marginal(cpd.variable, form, network)
    start = edges[-1] + (_CURVES + _GAP if density else 0)
    size = start + style.text_room(equations, _SIZE)[0], (len(shown) + 1) * _ROW + 12
    note = _note(cpd.variable, form, len(frame) - len(shown), density is not None)
    canvas = Canvas(ax, size, note=note, title=title)
    places = [*((edge - _GAP, "right") for edge in edges[1:]), (start, "left")]
    for (x, side), (heading, *texts) in zip(places, [*columns, equations], strict=True):
        canvas.text(x, _ROW / 2, heading, _SIZE, ha=side, color=style.SLATE, style="italic")
        for row, text in enumerate(texts, start=1):
            canvas.text(x, (row + 0.65) * _ROW, text, _SIZE, ha=side)
    if density:
        _draw_curves(canvas, density, len(shown), edges[-1])
    return canvas.ax


def _marginal(
    variable: ContinuousVariable, form: GaussianForm, network: Network | None
) -> Density | None:
    """Give the number's density in each setting, which with numeric parents takes a network."""
    if not form.numeric:
        means, sds = form.intercept.reshape(1, -1, 1), form.sd.reshape(1, -1, 1)
        return Density(variable, np.ones(means.shape), means, sds)
    return Density.by_setting(network, variable.name, form.discrete) if network else None


def _draw_curves(canvas: Canvas, density: Density, n_rows: int, left: float) -> None:
    points, bottom = span_of(density), (n_rows + 1) * _ROW
    for row, heights in enumerate(heights_of(density, points)[:n_rows], start=2):
        canvas.box((left, row * _ROW), (_CURVES, 0.5), style.GREY, rounding=0)
        scaled = heights * (_ROW - 3) / (heights.max() or 1.0)
        draw_curve(canvas, left, row * _ROW, _CURVES, scaled, style.BLUE, 0.8)
    low, high = points[[0, -1]]
    for tick in MaxNLocator(4).tick_values(low, high):
        if low <= tick <= high:
            x = left + _CURVES * (tick - low) / (high - low)
            canvas.box((x - 0.25, _ROW), (0.5, bottom - _ROW + 3), style.MIST, rounding=0)
            canvas.text(x, bottom + 9, number_text(tick, high - low), _SIZE, color=style.SLATE)


def _largest_terms(form: GaussianForm, network: Network | None) -> list[int]:
    """Choose the numeric parents that move the number most."""
    sizes = np.abs(form.weights).reshape(form.sd.size, -1).mean(axis=0)
    if network and len(sizes) > _MOST_TERMS:
        priors = (Density.by_setting(network, parent.name) for parent in form.numeric)
        sizes *= [np.ptp(prior.quantiles([0.25, 0.75])) for prior in priors]
    return sorted(np.argsort(-sizes, kind="stable")[:_MOST_TERMS].tolist())


def _equation(form: GaussianForm, row: Floats, terms: list[int], names: Mapping[str, str]) -> str:
    intercept, *weights, sd = row
    parts = [number_text(intercept, sd)]
    for at in terms:
        sign = "−" if weights[at] < 0 else "+"
        parts.append(
            f"{sign} {number_text(abs(weights[at]), 0)} × {_term(form.numeric[at], names)}"
        )
    parts += ["+ …"] * (len(terms) < len(weights))
    return f"{' '.join(parts)}  ± {number_text(sd, sd)}"


def _term(variable: ContinuousVariable, names: Mapping[str, str]) -> str:
    text = style.fitted_name(names.get(variable.name, variable.name), width=20, lines=1)
    return f"asinh({text})" if variable.asinh else text


def _note(
    variable: ContinuousVariable, form: GaussianForm, n_left_out: int, has_curves: bool
) -> str:
    notes = []
    if has_curves and form.numeric:
        notes.append("A curve averages over the numbers among the parents.")
    if any(each.asinh for each in (variable, *form.numeric)):
        notes.append("asinh is taken about the centre and scale in that node's .asinh.")
    if len(form.numeric) > _MOST_TERMS:
        notes.append(f"Of {len(form.numeric):,} terms, the {_MOST_TERMS} largest are written.")
    return " ".join(notes + [f"Left out: the last {n_left_out:,} rows."] * bool(n_left_out))
