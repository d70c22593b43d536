"""The most probable label sets of one row."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.network.variable import Variable
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas, line_key

_MOST_LABELS = 40  # As many columns of dots as fit across a page.
_ROW, _BARS, _DOT = 18.0, 170.0, 9.0  # A row, the longest bar and a dot, in points.
_SIZE = style.SMALL_FONT_SIZE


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
    display_names : dict, optional
        The text to show for some variables in place of their names.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    sets = _likeliest_sets(posterior, k, row)
    probabilities = sets.iloc[:, -1].to_numpy()
    variables = [posterior.network.variable(name) for name in posterior.targets]
    names = style.checked_display_names(display_names)
    columns = [
        _Column(names.get(v.name, v.name), v, sets.iloc[:, at]) for at, v in enumerate(variables)
    ]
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
    return _draw(shown, probabilities, note, ax)


def _likeliest_sets(posterior: Posterior, k: int, row: int) -> pd.DataFrame:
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
    return sets


class _Column:
    """One target in each set: dots for a label that is on or off, else the states' names."""

    def __init__(self, name: str, variable: Variable, values: pd.Series) -> None:
        self.name = style.fitted_name(name, width=30, lines=1)
        self.is_flag = variable.size == 2 and variable.code(True) >= 0
        self.codes = variable.encode(values.to_numpy())
        self.on = self.codes == variable.positive
        self.texts = [style.fitted_name(variable.states[code], 24, 1) for code in self.codes]
        self.is_empty = self.is_flag and not self.on.any()
        self.is_constant = len(set(self.codes)) == 1
        self.width = 18.0 if self.is_flag else style.text_room(self.texts, _SIZE)[0] + 12


def _draw(columns: list[_Column], probabilities: Floats, note: str, ax: Axes | None) -> Axes:
    name_width = style.text_room([column.name for column in columns], _SIZE)[0]
    upright = (name_width + 8) * len(columns) < 300
    widths = [max(column.width, (name_width + 8) * upright) for column in columns]
    edges, top = np.cumsum([0, *widths]), 15.0 if upright else name_width + 4
    bars, width = edges[-1] + 10, edges[-1] + _BARS + 54
    meanings = {style.INK: "in the set", style.MIST: "not in it"}
    dots = [(line_key(colour, 0, marker="o"), text) for colour, text in meanings.items()]
    keys = dots if any(column.is_flag for column in columns) else []
    canvas = Canvas(ax, (width, top + len(probabilities) * _ROW), keys, note)
    for rank, probability in enumerate(probabilities):
        y, length = top + (rank + 0.5) * _ROW, _BARS * probability / (probabilities[0] or 1)
        if rank % 2 == 0:
            canvas.box((0, y - _ROW / 2), (width, _ROW), style.tint(style.MIST, 0.3))
        canvas.box((bars, y - 5), (length, 10), style.BLUE, rounding=1)
        canvas.text(bars + length + 4, y, style.percent(probability), _SIZE, ha="left")
    for column, x in zip(columns, (edges[:-1] + edges[1:]) / 2, strict=True):
        canvas.text(x, top - 3, column.name, _SIZE, va="bottom", rotation=0 if upright else 90)
        for rank, (text, on) in enumerate(zip(column.texts, column.on, strict=True)):
            y, fill = top + (rank + 0.5) * _ROW, style.INK if on else style.MIST
            if column.is_flag:
                canvas.box((x - _DOT / 2, y - _DOT / 2), (_DOT, _DOT), fill, rounding=_DOT)
            else:
                canvas.text(x, y, text, _SIZE)
    return canvas.ax
