"""Heat maps: of the dependence between pairs of variables, and of any labelled table."""

from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.analysis.label_dependence import LabelDependence
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas
from bayesnet_mlc.plots.layout.geometry import Point, Size, seriation

_SIZE = style.SMALL_FONT_SIZE
_NUMBER_SIZE = 7.0  # Cells are the tightest place for a number.
_MOST_NUMBERED_COLUMNS = 16  # More cells wide enough for a number do not fit across a page.
_SCALE_LENGTH = 120.0  # In points: longer than the wording under it.
_AMOUNTS = LinearSegmentedColormap.from_list("amounts", ["#f4f8fb", style.BLUE, "#06304a"])


def plot_cmi(
    source: Any,
    *,
    max_variables: int = 45,
    display_names: style.DisplayNames = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw conditional mutual information, with dependent features side by side.

    Parameters
    ----------
    source : fitted estimator or DataFrame
        A model with a ``cmi_``, whose arcs are then marked with dots, or what
        `conditional_mutual_information` gives.
    max_variables : int
        The features with the strongest links are kept. A note counts the rest.
    display_names : dict, optional
        The text to show for some variables in place of their names.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    matrix = getattr(source, "cmi_", source)
    if not _is_square(matrix):
        raise BayesNetError(
            "Expected a fitted model with a cmi_, such as AugmentedNaiveBayes('tan'), or the "
            f"table from conditional_mutual_information(X, y), not this {type(source).__name__}."
        )
    arcs = None if matrix is source else _adjacency(source.network_.graph.to_undirected(), matrix)
    unit = "information given the class, in nats"
    return _draw_pairs(matrix, arcs, "A dot marks an arc.", unit, max_variables, display_names, ax)


def plot_label_dependence(
    dependence: LabelDependence,
    kind: str = "conditional",
    *,
    max_variables: int = 45,
    display_names: style.DisplayNames = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the dependence of each pair of labels, with a dot where it is significant.

    Parameters
    ----------
    dependence : LabelDependence
        What `label_dependence` gives.
    kind : {"conditional", "unconditional"}
        Whether the features are given. Only conditional dependence helps a chain.
    max_variables : int
        The labels with the strongest links are kept. A note counts the rest.
    display_names : dict, optional
        The text to show for some variables in place of their names.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not isinstance(dependence, LabelDependence):
        raise BayesNetError(
            f"Expected the result of label_dependence(X, Y), not a {type(dependence).__name__}."
        )
    matrix, pairs = dependence.matrix(kind), dependence.pairs
    found = pairs[pairs[f"{kind}_p"] < dependence.significance]
    marks = _adjacency(nx.Graph(list(zip(found["first"], found["second"], strict=True))), matrix)
    note = f"A dot marks p < {dependence.significance:g}."
    return _draw_pairs(
        matrix, marks, note, f"{kind} dependence, in nats", max_variables, display_names, ax
    )


def _adjacency(graph: nx.Graph, matrix: pd.DataFrame) -> pd.DataFrame:
    graph.add_nodes_from(matrix.index)
    return nx.to_pandas_adjacency(graph, list(matrix.index), dtype=bool)


def _is_square(matrix: Any) -> bool:
    return (
        isinstance(matrix, pd.DataFrame) and matrix.size > 0 and matrix.index.equals(matrix.columns)
    )


def _draw_pairs(
    matrix: pd.DataFrame,
    marked: pd.DataFrame | None,
    mark_note: str,
    unit: str,
    max_variables: int,
    display_names: style.DisplayNames,
    ax: Axes | None,
) -> Axes:
    check_count("max_variables", max_variables, least=2)
    values = matrix.to_numpy(dtype=np.float64, copy=True)
    np.fill_diagonal(values, np.nan)
    links = np.nan_to_num(values).clip(min=0)
    kept = np.sort(np.argsort(-links.max(axis=1), kind="stable")[:max_variables])
    order = kept[seriation(links[np.ix_(kept, kept)])]
    names = [style.checked_display_names(display_names).get(n, n) for n in matrix.index[order]]
    shown = pd.DataFrame(values[np.ix_(order, order)], names, names)
    notes = [mark_note] * (marked is not None)
    if n_hidden := len(matrix) - len(order):
        notes.append(f"Left out: {n_hidden:,} of {len(matrix):,} variables (weakest first).")
    largest = float(links.max()) or 1.0
    digits = int(np.clip(1 - np.floor(np.log10(largest)), 2, 6))
    return heat_map(
        shown,
        (0, largest),
        unit=unit,
        number=lambda value: f"{value:z.{digits}f}",
        marked=None if marked is None else marked.iloc[order, order],
        note=" ".join(notes),
        ax=ax,
    )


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
    names = [style.fitted_name(name, width=30, lines=1) for name in table.columns]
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
    frame = pd.DataFrame({at: index.get_level_values(at) for at in range(index.nlevels)})
    repeats = frame.eq(frame.shift()).cummin(axis=1).to_numpy()
    return [
        [
            style.fitted_name("" if name is None else name, width=24, lines=1),
            *(
                "" if repeat else style.fitted_name(label, width=36, lines=1)
                for label, repeat in zip(frame.iloc[:, at], repeats[:, at], strict=True)
            ),
        ]
        for at, name in enumerate(index.names)
    ]


def _colours(values: Floats, limits: tuple[float, float]) -> Floats:
    palette = style.SIGNED if limits[0] < 0 else _AMOUNTS
    colours = palette(Normalize(*limits)(values))
    colours[np.isnan(values)] = to_rgba(style.WHITE)
    return colours


def _fill_cells(
    canvas: Canvas,
    corner: Point,
    cell: Size,
    colours: Floats,
    numbers: dict[tuple[int, ...], str],
    marked: pd.DataFrame | None,
) -> None:
    inks = style.ink_on(colours)
    for (row, column), text in numbers.items():
        x, y = corner[0] + (column + 0.5) * cell[0], corner[1] + (row + 0.5) * cell[1]
        canvas.text(x, y, text, _NUMBER_SIZE, color=inks[row, column])
    for row, column in np.argwhere(marked.to_numpy()) if marked is not None else ():
        x, y = corner[0] + (column + 1) * cell[0] - 5.5, corner[1] + row * cell[1] + 2.2
        canvas.box((x, y), (3.2, 3.2), inks[row, column])


def _draw_scale(
    canvas: Canvas,
    corner: Point,
    limits: tuple[float, float],
    unit: str,
    number: Callable[[float], str],
) -> None:
    (x, y), steps = corner, np.linspace(*limits, 60)[None]
    canvas.cells(corner, (_SCALE_LENGTH / steps.size, 7), _colours(steps, limits))
    canvas.text(x - 4, y + 3.5, number(limits[0]), _SIZE, ha="right")
    canvas.text(x + _SCALE_LENGTH + 4, y + 3.5, number(limits[1]), _SIZE, ha="left")
    canvas.text(x + _SCALE_LENGTH / 2, y + 18, unit, _SIZE, color=style.SLATE)
