"""The critical-difference diagram of a Friedman test."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas
from bayesnet_mlc.plots.layout.geometry import Pen, Point

# Lengths are in points.
_AXIS_LENGTH = 280.0  # With names on both sides, the diagram fills a column of text.
_AXIS_Y = 44.0  # Leaves room above for the ticks and the critical difference.
_OVERHANG = 12.0  # A model's line passes the end of the axis, to clear the other lines.
_BAR_GAP = 7.0  # About twice the thickness of a bar.
_MOST_TICKS = 12  # The numbers of more ticks would touch.


def plot_critical_difference(test: Any, *, title: str = "", ax: Axes | None = None) -> Axes:
    """Draw models by average rank, best on the left, and join those that cannot be told apart.

    Parameters
    ----------
    test : FriedmanResult
        From ``bayesnet_mlc.evaluation.friedman``.
    title : str
    ax : Axes, optional
    """
    if not hasattr(test, "critical_difference"):
        raise BayesNetError(
            f"Pass the result of evaluation.friedman(scores), not a {type(test).__name__}."
        )
    ranks = test.ranks.sort_values(kind="stable")
    names = [f"{style.fitted_name(name)}  ({rank:.2f})" for name, rank in ranks.items()]
    groups = alike_groups(ranks.tolist(), test.critical_difference)
    name_width, name_height = style.text_room(names)
    left, row_height = name_width + _OVERHANG + 4, name_height + 4
    per_rank = _AXIS_LENGTH / max(len(ranks) - 1, test.critical_difference)
    right, n_left = left + per_rank * (len(ranks) - 1), math.ceil(len(ranks) / 2)
    top = _AXIS_Y + _BAR_GAP * (len(groups) + 1) + row_height / 2
    size = 2 * left + _AXIS_LENGTH, top + row_height * (n_left - 0.5)
    note = (
        f"Average rank; lower is better. Friedman p = {test.p_value:.2g}. A bar joins models that "
        f"Nemenyi's test does not tell apart at {test.alpha:g}."
    )
    canvas = Canvas(ax, size, note=note, title=title)
    _draw_scale(canvas, left, per_rank, len(ranks), test.critical_difference)
    xs = left + per_rank * (ranks.to_numpy() - 1)
    for place, (name, x) in enumerate(zip(names, xs, strict=True)):
        side, end = (-1, left - _OVERHANG) if place < n_left else (1, right + _OVERHANG)
        y = top + row_height * (place if place < n_left else len(ranks) - 1 - place)
        _line(canvas, [(x, _AXIS_Y), (x, y), (end, y)], style.SLATE)
        canvas.text(end + 4 * side, y, name, ha="left" if side > 0 else "right")
    for level, (first, last) in enumerate(groups, start=1):
        y = _AXIS_Y + _BAR_GAP * level
        _line(canvas, [(xs[first] - 3, y), (xs[last] + 3, y)], style.BLUE, 3.0)
    return canvas.ax


def alike_groups(ranks: Sequence[float], critical_difference: float) -> list[tuple[int, int]]:
    """Give the first and last place of each longest run of sorted ranks within the difference."""
    lasts = np.searchsorted(ranks, np.add(ranks, critical_difference), side="right") - 1
    return [
        (first, int(last))
        for first, last in enumerate(lasts)
        if last > first and (first == 0 or last > lasts[first - 1])
    ]


def _draw_scale(canvas: Canvas, left: float, per_rank: float, n_models: int, gap: float) -> None:
    _line(canvas, [(left, _AXIS_Y), (left + per_rank * (n_models - 1), _AXIS_Y)], style.INK)
    for rank in range(1, n_models + 1, math.ceil(n_models / _MOST_TICKS)):
        x = left + per_rank * (rank - 1)
        _line(canvas, [(x, _AXIS_Y - 4), (x, _AXIS_Y)], style.INK)
        canvas.text(x, _AXIS_Y - 11, str(rank), style.SMALL_FONT_SIZE)
    _line(canvas, [(left, 17), (left + per_rank * gap, 17)], style.VERMILION, 2.0)
    canvas.text(left, 7, f"critical difference {gap:.2f}", style.SMALL_FONT_SIZE, ha="left")


def _line(canvas: Canvas, corners: list[Point], colour: str, width: float = 0.9) -> None:
    canvas.arc(Pen(*corners[0]).through(*corners[1:], radius=0).route(), colour, width, head=False)
