"""What a model does as a whole: its features' importance, curves, bars and heat maps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, pyplot
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.analysis.bootstrap import Bootstrap
from bayesnet_mlc.analysis.contributions import prose_of
from bayesnet_mlc.analysis.effects import PAIR_SIGN, Effects, main_states
from bayesnet_mlc.analysis.levels import Levels
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.plots import style

_PANEL, _MOST_PANELS = (3.7, 2.5), 60
_MOST_BARS, _WORDS_AGAINST, _HISTOGRAM_BINS = 12, 3, 30
_SECONDS_IN_UNIT = {"M": 86_400, "m": 3600}
"""Matplotlib counts dates in days, and durations are drawn in hours."""
_LEAST_PAIR = 0.1
"""A pair is drawn unasked if it has this share of the greatest importance."""
_SKEWED = 20
"""A number whose top is this many times its middle gets a logarithmic axis."""


def plot_effects(
    model: Any,
    X: Any,
    features: Any = None,
    state: Any = None,
    *,
    max_effects: int = 8,
    bootstrap: Bootstrap | None = None,
    level: float = 0.9,
    least_rows: int = 5,
    display_names: style.DisplayNames = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the `importance` of a model's features, and the `effect` of the strongest.

    Parameters
    ----------
    features : name, or list of names and pairs, optional
        Draw just these.
    state, bootstrap, level
        As in `effect`. If no label is named, each of the likeliest gets its words or features.
    max_effects : int
        How many features and pairs to choose, if none are named.
    least_rows : int
        Values that fewer rows have are left out.
    ax : Axes, optional
        Where to draw, if one feature or pair is named.
    """
    check_count("max_effects", max_effects)
    names = style.checked_display_names(display_names)
    if state is None and features is None and ax is None and network_of(model).targets[1:]:
        return draw_labels(model, X, min(max_effects, _MOST_PANELS), least_rows, names)
    effects = Effects(model, X, state, bootstrap, level)
    return draw_effects(effects, features, max_effects, least_rows, names, ax)


def draw_labels(
    model: Any, X: Any, most: int, least_rows: int, names: Mapping[str, str], n_columns: int = 3
) -> Figure:
    """Draw the strongest words, or else features, of each of the likeliest labels."""
    states, prose = main_states(model, X, most), prose_of(model)
    figure, axes = _grid(len(states), n_columns, "What counts most for each label")
    for ax, state in zip(axes, states, strict=True):
        effects = Effects(model, X, state)
        if prose:
            _draw_states(ax, effects.effect(prose[0]).query(f"rows >= {least_rows}"), True)
        else:
            _draw_importance(ax, effects.importance(), names)
        title = _term([names.get(state[0], effects.event.subject)], 32, 2)
        style.set_title(ax, title, style.FONT_SIZE)
    return figure


def draw_effects(
    effects: Effects,
    features: Any,
    max_effects: int,
    least_rows: int,
    names: Mapping[str, str],
    ax: Axes | None = None,
    n_columns: int = 3,
) -> Figure:
    """Draw the figure of `plot_effects`."""
    model = effects.model
    chosen = [features] if isinstance(features, str | tuple) else features
    ranked = None if chosen else effects.importance(with_words=False)
    if ranked is not None:
        sizes, is_pair = ranked["importance"], ranked["kind"] == "pair"
        chosen = ranked.index[sizes > is_pair * _LEAST_PAIR * sizes.max()][:max_effects]
    panels = list(map(effects.names_in, chosen))
    n_panels = len(panels) + (ranked is not None)
    if n_panels > (_MOST_PANELS if ax is None else 1):
        raise BayesNetError(f"One Axes holds one effect, and a figure {_MOST_PANELS}. Name fewer.")
    title = f"Effects on the log odds of\n{style.fitted_name(effects.event.subject, 40, 1)}"
    figure, axes = _grid(n_panels, n_columns, title) if ax is None else (ax.figure.figure, [ax])
    if ranked is not None:
        _draw_importance(axes[0], ranked, names)
        style.set_title(axes.pop(0), "Importance", style.FONT_SIZE)
    curves = []
    for own, panel in zip(axes, panels, strict=True):
        table, shown = effects.effect(panel), [names.get(name, name) for name in panel]
        table = table[table["rows"] >= least_rows]
        if len(panel) == 2:
            _draw_pair(own, table, effects.levels(panel), shown)
        elif "range" in table and (table.index.notna().sum() > 2 or effects.edges(panel[0])):
            unit = model.schema_.units.get(panel[0], "") if table.index.dtype.kind == "f" else ""
            _draw_curve(own, table, effects.edges(panel[0]), unit)
            curves.append(own)
        else:
            _draw_states(own, table, panel[0] in prose_of(model))
        style.set_title(own, _term(shown, 32, 2), style.FONT_SIZE)
    limits = [own.get_ylim() for own in curves]
    for own in curves:  # One scale shows which curves are steep. The rows take its lowest part.
        own.set_ylim(np.min(limits) - 0.2 * np.ptp(limits), np.max(limits))
    return figure


def _grid(n_panels: int, n_columns: int, title: str) -> tuple[Figure, list[Axes]]:
    """Give each panel a subfigure, so that one's long names take no room from the others."""
    n_columns = min(n_panels, n_columns)
    n_rows = math.ceil(n_panels / n_columns)
    size = _PANEL[0] * n_columns, _PANEL[1] * n_rows + 0.5
    figure = pyplot.figure(figsize=size, layout="constrained")
    figure.suptitle(title, color=style.INK, size=style.TITLE_FONT_SIZE, **style.PLAIN)
    cells = figure.subfigures(n_rows, n_columns, squeeze=False).flat
    return figure, [cell.add_subplot() for cell in cells[:n_panels]]


def _term(names: Sequence[str], width: int, lines: int = 1) -> str:
    own = (style.fitted_name(name, width * lines // len(names), 1) for name in names)
    return style.fitted_name(PAIR_SIGN.join(own), width + len(PAIR_SIGN), lines)


def _bars(ax: Axes, names: Sequence[str], values: Any, colours: Any, label: str) -> None:
    ax.barh(range(len(names)), values, 0.7, color=colours)
    ax.set_yticks(range(len(names)), names, **style.PLAIN)
    ax.set_ylim(max(len(names), 4) - 0.4, -0.6)
    style.style_chart(ax, x=label, grid="x")
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))


def _draw_importance(ax: Axes, ranked: pd.DataFrame, names: Mapping[str, str]) -> None:
    ranked = ranked[:_MOST_BARS]
    terms = [t.split(PAIR_SIGN) if kind == "pair" else [t] for t, kind in ranked["kind"].items()]
    labels = [_term([names.get(name, name) for name in term], 24) for term in terms]
    colours = np.where(ranked["kind"] == "pair", style.GREY, style.SLATE)
    _bars(ax, labels, ranked["importance"], colours, "mean absolute part")


def _draw_states(ax: Axes, table: pd.DataFrame, are_words: bool) -> None:
    """Draw the states that move the most rows the furthest, or the strongest words."""
    shown = table = table.set_index("range") if "range" in table else table
    if len(table) > _MOST_BARS:
        moved = np.argsort(-(table["effect"].abs() * table["rows"]).to_numpy(), kind="stable")
        kept = np.arange(_MOST_BARS) - _WORDS_AGAINST if are_words else moved[:_MOST_BARS]
        shown = table.iloc[kept].sort_values("effect", ascending=False)
    labels = [f"{style.fitted_name(name, 20, 1)} ({n:,})" for name, n in shown["rows"].items()]
    note = f"; {len(shown)} of {len(table):,}" * (len(shown) < len(table))
    colours = np.where(shown["effect"] > 0, style.BLUE, style.VERMILION)
    _bars(ax, labels, shown["effect"], colours, f"log odds (rows){note}")
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    if "low" in shown:
        ax.hlines(range(len(shown)), shown["low"], shown["high"], color=style.INK, linewidth=1)


def _draw_curve(ax: Axes, table: pd.DataFrame, edges: Sequence[float] | None, unit: str) -> None:
    """Draw steps where the model has bins, with the rows below, and missing cells as a line."""
    known, kind = table[table.index.notna()], table.index.dtype.kind
    label = "hours" if kind == "m" else style.fitted_name(unit, 30, 1)
    style.style_chart(ax, x=label, y="log odds", grid="y")
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    for _, gap in table[table.index.isna()].iterrows():
        line = ax.axhline(gap["effect"], color=style.INK, linewidth=1, linestyle=(0, (2, 2)))
        style.add_legend(ax, [(line, f"missing ({gap['rows']:,})")], loc="best")
    if known.empty:
        return
    x = known.index - pd.Timestamp(0) if kind == "M" else known.index
    x = np.asarray(x.total_seconds() if kind in "Mm" else x, float)
    ends = _ends_around(x, edges or ())
    x, ends = (own / _SECONDS_IN_UNIT.get(kind, 1) for own in (x, ends))
    places, repeats = (ends.repeat(2)[1:-1], 2) if edges else (x, 1)
    marker = "" if edges else "o"
    ax.plot(places, known["effect"].repeat(repeats), color=style.BLUE, marker=marker, ms=2.5)
    if "low" in known:
        low, high = (known[end].repeat(repeats) for end in ("low", "high"))
        ax.fill_between(places, low, high, color=style.BLUE, alpha=0.2, linewidth=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    if kind == "M":
        ax.xaxis.set_major_locator(ticks := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
    elif (x > 0).any() and x[-1] > _SKEWED * (middle := np.median(x[x > 0])):
        ax.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(middle)))
    scale = ax.xaxis.get_transform()
    start, stop = scale.transform(ends[[0, -1]])
    bars = scale.inverted().transform(np.linspace(start, stop, _HISTOGRAM_BINS + 1))
    rows = np.diff(np.interp(bars, ends, np.cumsum([0, *known["rows"]])))
    below = ax.get_xaxis_transform()
    ax.stairs(0.15 * np.sqrt(rows / rows.max()), bars, color=style.MIST, fill=True, transform=below)


def _ends_around(x: Floats, edges: Sequence[float]) -> Floats:
    """Give the ends of the ranges whose means are x: the model's edges, or else halfway."""
    if len(x) == 1:
        return x + np.array([-0.5, 0.5])
    cuts = np.append(edges, np.inf)[np.searchsorted(edges, x[:-1])]
    inner = np.where(cuts < x[1:], cuts, (x[1:] + x[:-1]) / 2)
    first = 2 * x[0] - inner[0]
    return np.hstack([max(first, 0) if x[0] >= 0 else first, inner, 2 * x[-1] - inner[-1]])


def _draw_pair(ax: Axes, table: pd.DataFrame, levels: list[Levels], names: Sequence[str]) -> None:
    grid = table["effect"].unstack().reindex(index=levels[0].names, columns=levels[1].names)
    if grid.isna().all(axis=None):
        return
    for at, (axis, own) in enumerate(zip((ax.xaxis, ax.yaxis), levels, strict=True)):
        # A number is labelled at the ends of its ranges, and any other level in its middle.
        n_ranges = len(own.ends) + bool(own.ends)
        is_range = np.arange(len(own.names)) < n_ranges
        grid = grid.loc(axis=at)[grid.notna().any(axis=1 - at) | is_range]
        places = [*np.arange(len(own.ends)) + 0.5, *range(n_ranges, grid.shape[at])]
        texts = [style.fitted_name(text, 19, 1) for text in (*own.ends, *grid.axes[at][n_ranges:])]
        slant: Any = {} if at else {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axis.set_ticks(places, texts, **slant, **style.PLAIN)
    colours = style.SIGNED.with_extremes(bad=style.GREY)
    image = ax.imshow(grid.T, cmap=colours, norm=CenteredNorm(), aspect="auto", origin="lower")
    x, y = style.fitted_name(names[0], 30, 1), style.fitted_name(names[1], 20, 1)
    style.style_chart(ax, x=x, y=y)
    ax.tick_params(labelsize=style.NUMBER_FONT_SIZE - 1)
    ax.figure.colorbar(image, ax=ax).ax.tick_params(labelsize=style.NUMBER_FONT_SIZE)
