"""The picture of one node's conditional distribution."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.forms import TableForm
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.bars import Bars
from bayesnet_mlc.plots.canvas import box_key
from bayesnet_mlc.plots.densities import draw_gaussian
from bayesnet_mlc.plots.heat_maps import heat_map

_MOST_STATES = 40  # As many narrow columns as fit across a page.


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
    display_names : dict, optional
        The text to show for some variables in place of their names.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    check_count("max_rows", max_rows)
    cpd = _cpd_of(model, name)
    frame = cpd.to_frame()
    if frame.empty:
        raise BayesNetError(f"{cpd.name!r} has one state, and so no weights to draw.")
    names = style.checked_display_names(display_names)
    family = [cpd.name, *([cpd.input.name] if cpd.input else []), *cpd.parents]
    own, *given = (str(names.get(member, member)) for member in family)
    condition = ", ".join(given) if len(given) <= 4 else f"{given[0]} and {len(given) - 1} more"
    title = f"P({own} | {condition})" if given else f"P({own})"
    if cpd.variable.is_continuous:
        network = None if model is cpd else network_of(model).weighted_members()[0][0]
        return draw_gaussian(cpd, network, names, max_rows, style.fitted_name(title, width=56), ax)
    if isinstance(cpd.form(), TableForm):
        draw, frame = _draw_table, frame.rename_axis([names.get(n, n) for n in frame.index.names])
    else:
        draw, frame = _draw_weights, frame.rename(index=lambda term: _renamed(term, names))
    return draw(frame, max_rows, style.fitted_name(title, width=56), ax)


def _renamed(term: str, names: Mapping[str, str]) -> str:
    """Give a weight's term, which is ``name`` or ``name=state``, with the name to display."""
    name, equals, state = (term, "", "") if term in names else str(term).partition("=")
    return f"{names.get(name, name)}{equals}{state}"


def _cpd_of(model: Any, name: str | None) -> CPD:
    if isinstance(model, CPD):
        return model
    if name is None:
        raise BayesNetError("Name the node whose CPD to draw: plot_cpd(model, name).")
    return network_of(model).cpd(name)


def _draw_table(table: pd.DataFrame, max_rows: int, title: str, ax: Axes | None) -> Axes:
    shown = table.iloc[:max_rows, :_MOST_STATES]
    if table.index.names == [None]:
        shown = shown.set_axis([""] * len(shown))
    note = _left_out(table, shown, "the last {} of {} rows")
    return heat_map(
        shown, (0, 1), unit="probability", number=style.percent, title=title, note=note, ax=ax
    )


def _draw_weights(table: pd.DataFrame, max_rows: int, title: str, ax: Axes | None) -> Axes:
    intercepts, weights = table.iloc[0], table.iloc[1:]
    largest = np.argsort(-weights.abs().max(axis=1).to_numpy(), kind="stable")[:max_rows]
    shown = pd.concat([weights.iloc[largest], table.iloc[:1]]).iloc[:, :_MOST_STATES]
    note = _left_out(weights, shown.iloc[:-1], "the smallest {} of {} terms")
    note = f"Weights are in each feature's own units. {note}".strip()
    if len(intercepts) == 1:
        return _draw_bars(shown.iloc[:, 0], title, note, ax)
    reach = float(shown.abs().max(axis=None)) or 1.0
    unit = "log odds against the first state"
    return heat_map(
        shown, (-reach, reach), unit=unit, number=style.signed, title=title, note=note, ax=ax
    )


def _draw_bars(weights: pd.Series, title: str, note: str, ax: Axes | None) -> Axes:
    """Draw a bar a term. The last, the intercept, is only written: it would dwarf the rest."""
    names = [style.fitted_name(term, lines=1) for term in weights.index]
    lengths = np.append(weights.values[:-1], 0)
    state = style.fitted_name(weights.name, width=16, lines=1)
    keys = [
        (box_key(style.BLUE), f"raises the odds of {state}"),
        (box_key(style.VERMILION), "lowers them"),
    ]
    bars = Bars(ax, names, (lengths.min(), lengths.max()), 0.0, keys, note, title)
    for row, (weight, length) in enumerate(zip(weights, lengths, strict=True)):
        bars.draw(row, 0, length, style.BLUE if weight > 0 else style.VERMILION)
        bars.write(row, length, style.signed(weight), "right" if length < 0 else "left")
    return bars.canvas.ax


def _left_out(whole: pd.DataFrame, shown: pd.DataFrame, rows: str) -> str:
    wordings = (rows, "the last {} of {} states")
    parts = [
        wording.format(f"{n - kept:,}", f"{n:,}")
        for wording, n, kept in zip(wordings, whole.shape, shown.shape, strict=True)
        if kept < n
    ]
    return f"Left out: {' and '.join(parts)}." if parts else ""
