"""A labelled table as coloured cells."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas, Size

_SIZE = style.SMALL_FONT_SIZE
_NUMBER_SIZE = 7.0
_MOST_NUMBERED_COLUMNS = 16
_SCALE_LENGTH = 120.0
_AMOUNTS = LinearSegmentedColormap.from_list("amounts", ["#f4f8fb", style.BLUE, "#06304a"])
_SIGNED = LinearSegmentedColormap.from_list("signed", [style.VERMILION, "#f7f7f7", style.BLUE])


def heat_map(
    table: pd.DataFrame,
    limits: tuple[float, float],
    *,
    unit: str,
    number: Callable[[float], str],
    marked: pd.DataFrame | None = None,
    title: str = "",
    note: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw a table with a column of names for each level of its index, and a colour scale.

    Limits that start below zero give a diverging scale. NaN is left blank. Cells hold their
    numbers if there is room, and a dot in the corner where ``marked`` is true.
    """
    values = table.to_numpy(dtype=np.float64)
    numbered = table.shape[1] <= _MOST_NUMBERED_COLUMNS
    numbers = {at: number(v) for at, v in np.ndenumerate(values) if numbered and not np.isnan(v)}
    levels = _row_labels(table.index)
    edges = np.cumsum([style.text_room(level, _SIZE)[0] + 8 for level in levels])
    names = [style.display_name(name, width=30, lines=1) for name in table.columns]
    name_width = style.text_room(names, _SIZE)[0]
    cell = (max(26, style.text_room(numbers.values(), _NUMBER_SIZE)[0] + 8), 20.0)
    upright = numbered and (name_width + 6 <= cell[0] or (name_width + 6) * len(names) <= 420)
    cell = (max(cell[0], (name_width + 6) * upright), cell[1]) if numbered else (13.0, 13.0)
    edges += max(0, _SCALE_LENGTH - edges[-1] - cell[0] * table.shape[1] / 2)
    left, top = edges[-1], 16.0 if upright else max(name_width + 4, 16.0)
    right, bottom = left + cell[0] * table.shape[1], top + cell[1] * len(table)
    middle = (left + right) / 2
    canvas = Canvas(ax, (max(right, middle + _SCALE_LENGTH), bottom + 38), note=note, title=title)

    colours = _colours(values, limits)
    canvas.cells((left, top), cell, colours)
    for edge, (heading, *labels) in zip(edges, levels, strict=True):
        canvas.text(
            edge - 5, top - 8, heading, _SIZE, ha="right", color=style.SLATE, style="italic"
        )
        for row, label in enumerate(labels):
            canvas.text(edge - 5, top + (row + 0.5) * cell[1], label, _SIZE, ha="right")
    for column, name in enumerate(names):
        x, turn = left + (column + 0.5) * cell[0], 0 if upright else 90
        canvas.text(x, top - 3, name, _SIZE, va="bottom", rotation=turn)
    _fill_cells(canvas, (left, top), cell, colours, numbers, marked)
    _draw_scale(canvas, (middle - _SCALE_LENGTH / 2, bottom + 14), limits, unit, number)
    return canvas.ax


def _row_labels(index: pd.Index) -> list[list[str]]:
    """Give each level's heading and labels. A label that only repeats the row above is blank."""
    frame = index.to_frame(index=False)
    repeats = frame.eq(frame.shift()).cummin(axis=1).to_numpy()
    return [
        [
            style.display_name("" if name is None else name, width=24, lines=1),
            *(
                "" if repeat else style.display_name(label, width=36, lines=1)
                for label, repeat in zip(frame.iloc[:, at], repeats[:, at], strict=True)
            ),
        ]
        for at, name in enumerate(index.names)
    ]


def _colours(values: Floats, limits: tuple[float, float]) -> Floats:
    palette = _SIGNED if limits[0] < 0 else _AMOUNTS
    colours = palette(Normalize(*limits)(values))
    colours[np.isnan(values)] = to_rgba(style.WHITE)
    return colours


def _fill_cells(
    canvas: Canvas,
    corner: tuple[float, float],
    cell: Size,
    colours: Floats,
    numbers: dict[tuple[int, ...], str],
    marked: pd.DataFrame | None,
) -> None:
    inks = np.where(colours[..., :3] @ [0.3, 0.59, 0.11] < 0.55, style.WHITE, style.INK)
    for (row, column), text in numbers.items():
        x, y = corner[0] + (column + 0.5) * cell[0], corner[1] + (row + 0.5) * cell[1]
        canvas.text(x, y, text, _NUMBER_SIZE, color=inks[row, column])
    for row, column in np.argwhere(marked.to_numpy()) if marked is not None else ():
        x, y = corner[0] + (column + 1) * cell[0] - 5.5, corner[1] + row * cell[1] + 2.2
        canvas.box((x, y), (3.2, 3.2), inks[row, column])


def _draw_scale(
    canvas: Canvas,
    corner: tuple[float, float],
    limits: tuple[float, float],
    unit: str,
    number: Callable[[float], str],
) -> None:
    (x, y), steps = corner, np.linspace(*limits, 60)[None]
    canvas.cells(corner, (_SCALE_LENGTH / steps.size, 7), _colours(steps, limits))
    canvas.text(x - 4, y + 3.5, number(limits[0]), _SIZE, ha="right")
    canvas.text(x + _SCALE_LENGTH + 4, y + 3.5, number(limits[1]), _SIZE, ha="left")
    canvas.text(x + _SCALE_LENGTH / 2, y + 18, unit, _SIZE, color=style.SLATE)
