"""Heat maps: of the dependence between pairs of variables, and of any labelled table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.analysis.label_dependence import LabelDependence
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas
from bayesnet_mlc.plots.layout.geometry import seriation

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
    display_names, ax
        As in `plot_network`.
    """
    matrix = getattr(source, "cmi_", source)
    is_square = isinstance(matrix, pd.DataFrame) and matrix.index.equals(matrix.columns)
    if not is_square or matrix.empty:
        raise BayesNetError(
            "Expected a fitted model with a cmi_, such as AugmentedNaiveBayes('tan'), or the "
            f"table from conditional_mutual_information(X, y), not this {type(source).__name__}."
        )
    marks = None if matrix is source else (source.network_.graph.edges, "an arc")
    unit = "information given the class, in nats"
    return _draw_pairs(matrix, marks, unit, max_variables, display_names, ax)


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
    display_names, ax
        As in `plot_network`.
    """
    if not isinstance(dependence, LabelDependence):
        raise BayesNetError(
            f"Expected the result of label_dependence(X, Y), not a {type(dependence).__name__}."
        )
    matrix, pairs = dependence.matrix(kind), dependence.pairs
    found = pairs[pairs[f"{kind}_p"] < dependence.significance]
    marks = found[["first", "second"]].to_numpy(), f"p < {dependence.significance:g}"
    unit = f"{kind} dependence, in nats"
    return _draw_pairs(matrix, marks, unit, max_variables, display_names, ax)


def _draw_pairs(
    matrix: pd.DataFrame, marks: Any, unit: str, most: int, names: style.DisplayNames, ax: Any
) -> Axes:
    """Draw a symmetric matrix. ``marks`` has the pairs that get a dot, and what it means."""
    check_count("max_variables", most, least=2)
    values = matrix.to_numpy(dtype=np.float64, copy=True)
    np.fill_diagonal(values, np.nan)
    links = np.nan_to_num(values).clip(min=0)
    kept = np.sort(np.argsort(-links.max(axis=1), kind="stable")[:most])
    order = kept[seriation(links[np.ix_(kept, kept)])]
    places, dots, note = {name: at for at, name in enumerate(matrix.index[order])}, set(), ""
    if marks:
        note, pairs = f"A dot marks {marks[1]}.", [p for p in marks[0] if places.keys() >= set(p)]
        dots = {(places[a], places[b]) for pair in pairs for a, b in (pair, pair[::-1])}
    if n_hidden := len(matrix) - len(order):
        note += f" Left out: {n_hidden:,} of {len(matrix):,} variables (weakest first)."
    texts = [style.checked_display_names(names).get(name, name) for name in places]
    table, largest = pd.DataFrame(values[np.ix_(order, order)], texts, texts), links.max() or 1.0
    digits = int(np.clip(1 - np.floor(np.log10(largest)), 2, 6))
    scale = Scale(0, largest, unit, f"{{:z.{digits}f}}".format)
    return heat_map(table, scale, ax, note, dots=sorted(dots))


class Scale(NamedTuple):
    """What a heat map's colours stand for. One that starts below zero is diverging."""

    low: float
    high: float
    unit: str
    in_words: Callable[[float], str]

    def colours(self, values: Floats) -> Floats:
        """Give RGBA. NaN is left blank."""
        palette = (style.SIGNED if self.low < 0 else _AMOUNTS).with_extremes(bad=style.WHITE)
        return palette(Normalize(self.low, self.high)(values))

    def draw(self, canvas: Canvas, middle: float, y: float) -> None:
        """Draw the key."""
        x, steps = middle - _SCALE_LENGTH / 2, np.linspace(self.low, self.high, 60)[None]
        canvas.cells((x, y), (_SCALE_LENGTH / steps.size, 7), self.colours(steps))
        canvas.text(x - 4, y + 3.5, self.in_words(self.low), _SIZE, ha="right")
        canvas.text(x + _SCALE_LENGTH + 4, y + 3.5, self.in_words(self.high), _SIZE, ha="left")
        canvas.text(middle, y + 18, self.unit, _SIZE, color=style.SLATE)


class RowLabels:
    """A column of names for each level of an index. One that repeats the row above is blank."""

    def __init__(self, index: pd.Index) -> None:
        frame = index.set_names(list(range(index.nlevels))).to_frame(index=False).astype(object)
        frame = frame.mask(frame.eq(frame.shift()).cummin(axis=1), "")
        self.headings = [style.fitted_name("" if n is None else n, 24, 1) for n in index.names]
        self.columns = [[style.fitted_name(n, lines=1) for n in own] for _, own in frame.items()]
        pairs = zip(self.headings, self.columns, strict=True)
        self.edges = np.cumsum([style.text_room([h, *own], _SIZE)[0] + 8 for h, own in pairs])

    def draw(self, canvas: Canvas, right: float, top: float, pitch: float) -> None:
        """Write the names up to ``right``, and their headings above ``top``."""
        xs = self.edges - self.edges[-1] + right - 5
        for x, heading, texts in zip(xs, self.headings, self.columns, strict=True):
            canvas.text(x, top - 8, heading, _SIZE, ha="right", color=style.SLATE, style="italic")
            canvas.column(x, top, pitch, texts, _SIZE)


def heat_map(
    table: pd.DataFrame, scale: Scale, ax: Any, note: str = "", title: str = "", dots: Any = ()
) -> Axes:
    """Draw a table, with its numbers if there is room, and a dot at each (row, column) given."""
    values, labels = table.to_numpy(dtype=np.float64), RowLabels(table.index)
    numbered = table.shape[1] <= _MOST_NUMBERED_COLUMNS
    known = np.argwhere(~np.isnan(values) & numbered)
    numbers = {(row, column): scale.in_words(values[row, column]) for row, column in known}
    names = [style.fitted_name(name, width=30, lines=1) for name in table.columns]
    name_width = style.text_room(names, _SIZE)[0] + 6
    width = max(26, style.text_room(numbers.values(), _NUMBER_SIZE)[0] + 8)
    upright = numbered and (name_width <= width or name_width * len(names) <= 420)
    width, height = (max(width, name_width * upright), 20.0) if numbered else (13.0, 13.0)
    left = max(labels.edges[-1], _SCALE_LENGTH - width * len(names) / 2)
    top = 16.0 if upright else max(name_width - 2, 16.0)
    right, bottom = left + width * len(names), top + height * len(table)
    middle, colours = (left + right) / 2, scale.colours(values)
    canvas = Canvas(ax, (max(right, middle + _SCALE_LENGTH), bottom + 38), note=note, title=title)
    canvas.cells((left, top), (width, height), colours)
    labels.draw(canvas, left, top, height)
    xs, inks = left + (np.arange(len(names)) + 0.5) * width, style.ink_on(colours)
    for x, name in zip(xs, names, strict=True):
        canvas.text(x, top - 3, name, _SIZE, va="bottom", rotation=0 if upright else 90)
    for (row, at), text in numbers.items():
        canvas.text(xs[at], top + (row + 0.5) * height, text, _NUMBER_SIZE, color=inks[row, at])
    for row, at in dots:
        canvas.box((xs[at] + width / 2 - 5.5, top + row * height + 2.2), (3.2, 3.2), inks[row, at])
    scale.draw(canvas, middle, bottom + 14)
    return canvas.ax
