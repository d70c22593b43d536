"""How well models do: the usual curves, reliability, a search's course, and average ranks."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.stats import binomtest
from sklearn import metrics

from bayesnet_mlc._typing import Flags, Floats
from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.decisions.vectors import true_codes
from bayesnet_mlc.encoding.alignment import in_rows_of
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas
from bayesnet_mlc.plots.layout.geometry import Pen, Point

Curve = tuple[Floats, Floats, str]
"""The points of a curve, and its score in words."""
_SIZE = 4.6, 4.0  # Inches: half the width of a page.
_MOST_ROWS_WITH_COUNTS = 30  # Beyond this, the counts would be smaller than they can be read.
_ROW = 15.0  # Points for each arc: a line of text and a gap.
_MOST_NAMED = 40  # A page holds this many rows. Past it, only some arcs are named.
# The lengths of a critical-difference diagram, in points.
_AXIS_LENGTH = 280.0  # With names on both sides, the diagram fills a column of text.
_AXIS_Y = 44.0  # Leaves room above for the ticks and the critical difference.
_OVERHANG = 12.0  # A model's line passes the end of the axis, to clear the other lines.
_BAR_GAP = 7.0  # About twice the thickness of a bar.
_MOST_TICKS = 12  # The numbers of more ticks would touch.


def plot_reliability(
    models: Any, X: Any, y: Any, *, n_bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw how often events happened against the probability that a model gave them.

    The events of all targets are pooled: a binary target's positive state, and each state of any
    other. Bins have equal widths. Whiskers are 95% Wilson intervals, which take the events as
    independent.

    Parameters
    ----------
    models : fitted estimator, or a dict of them by name
    X, y
        Rows on which the models were not fitted. Unknown labels are skipped.
    n_bins : int
    ax : Axes, optional
    """
    check_count("n_bins", n_bins, least=2)
    named = models if isinstance(models, Mapping) else {type(models).__name__: models}
    if not 1 <= len(named) <= len(style.PALETTE):
        raise BayesNetError(f"Compare 1 to {len(style.PALETTE)} models, not {len(named)}.")
    events = {name: _events(model, X, y) for name, model in named.items()}
    ax, keys = style.axes_or_new(ax, 4.8, 4.6), []
    (diagonal,) = ax.plot([0, 1], [0, 1], **style.GUIDE)
    for name, colour, marker in zip(events, style.PALETTE, style.MARKERS, strict=False):
        p, happened = events[name]
        predicted, observed, n = _reliability_curve(p, happened, n_bins, np.ones(len(p)))
        tests = map(binomtest, np.rint(observed * n).astype(int), n.astype(int))
        low, high = np.transpose([test.proportion_ci(method="wilson") for test in tests])
        ax.vlines(predicted, low, high, color=colour, linewidth=1, alpha=0.4)
        (line,) = ax.plot(predicted, observed, color=colour, marker=marker, ms=4.5, linewidth=1.4)
        keys.append((line, style.fitted_name(name)))
    style.style_chart(ax, x="predicted probability", y="share that came true", grid="both")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    style.add_legend(ax, [*keys, (diagonal, "perfectly reliable")], loc="upper left")
    return ax


def _events(model: Any, X: Any, y: Any) -> tuple[Floats, Flags]:
    """Give each event's predicted probability, and whether it happened."""
    network = network_of(model)
    if network is model:
        raise BayesNetError("A reliability curve needs a fitted model, not its network.")
    marginals, predicted, happened = model.posterior(X).marginals(), [], []
    variables = [network.variable(name) for name in network.targets]
    truth = true_codes(variables, in_rows_of(X, y=y)[0], len(marginals))
    for variable, codes in zip(variables, truth.T, strict=True):
        states = [variable.positive] if variable.size == 2 else list(range(variable.size))
        predicted.append(marginals[variable.name].to_numpy()[codes >= 0][:, states].ravel())
        happened.append((codes[codes >= 0, None] == states).ravel())
    if not sum(map(len, happened)):
        raise BayesNetError("y has no known label, so there is nothing to compare with.")
    return np.concatenate(predicted), np.concatenate(happened)


def _reliability_curve(predicted: Floats, happened: Flags, n_bins: int, weights: Floats) -> Floats:
    """Give, for each bin in use, the mean prediction, the share that happened and its weight."""
    bins = np.minimum((predicted * n_bins).astype(int), n_bins - 1)
    sums = np.array([np.bincount(bins, weights * own) for own in (predicted, happened, 1.0)])
    sums = sums[:, sums[2] > 0]
    return np.vstack([sums[:2] / sums[2], sums[2]])


def _roc(true: Flags, p: Floats, weights: Floats) -> Curve:
    x, y, _ = metrics.roc_curve(true, p, sample_weight=weights)
    return x, y, f"AUC {metrics.auc(x, y):.3f}"


def _precision_recall(true: Flags, p: Floats, weights: Floats) -> Curve:
    y, x, _ = metrics.precision_recall_curve(true, p, sample_weight=weights)
    return x, y, f"AP {-np.diff(x) @ y[:-1]:.3f}"


def _reliability(true: Flags, p: Floats, weights: Floats) -> Curve:
    x, y, _ = _reliability_curve(p, true, 10, weights)
    return x, y, f"Brier {np.average((p - true) ** 2, weights=weights):.3f}"


def _gains(true: Flags, p: Floats, weights: Floats) -> Curve:
    passed, found, _ = _roc(true, p, weights)
    share = np.average(true, weights=weights)
    return share * found + (1 - share) * passed, found, f"KS {(found - passed).max():.3f}"


CURVES = {
    "roc": (_roc, "False positive rate", "True positive rate"),
    "precision_recall": (_precision_recall, "Recall", "Precision"),
    "reliability": (_reliability, "Predicted probability", "Observed frequency"),
    "gains": (_gains, "Share of the rows (likeliest first)", "Share of the positive rows"),
}


def draw_overview(plot: Callable[..., Axes], kinds: Sequence[str]) -> Figure:
    """Draw four kinds of picture in one figure, with the ``plot`` of some predictions."""
    figure = Figure(figsize=(9, 7), layout="constrained")
    for kind, ax in zip(kinds, figure.subplots(2, 2).flat, strict=True):
        plot(kind, ax=ax)
    return figure


def draw_curves(
    kind: str, truth: pd.DataFrame, probabilities: pd.DataFrame, weights: Floats, ax: Axes | None
) -> Axes:
    """Draw a curve for each event, or for all together if there are more than there are colours."""
    find_curve, x_label, y_label = CURVES[kind]
    true, p = truth.to_numpy(), probabilities.to_numpy().clip(0, 1)
    shown = np.flatnonzero(true.any(axis=0) & ~true.all(axis=0)).tolist()
    events = {truth.columns[at]: (true[:, at], p[:, at], weights) for at in shown}
    if not 0 < len(events) <= len(style.PALETTE):
        events = {"micro average": (true.ravel(), p.ravel(), weights.repeat(p.shape[1]))}
    ax, entries = style.axes_or_new(ax, *_SIZE), []
    for (name, event), colour in zip(events.items(), style.PALETTE, strict=False):
        x, y, score = find_curve(*event)
        marker = "o" if kind == "reliability" else ""
        (line,) = ax.plot(x, y, color=colour, linewidth=1.4, marker=marker, markersize=3)
        entries.append((line, f"{style.fitted_name(name, 28, 1)} ({score})"))
    if kind != "precision_recall":
        guide = "perfectly reliable" if kind == "reliability" else "a constant"
        entries.append((ax.plot([0, 1], [0, 1], **style.GUIDE)[0], guide))
    elif len(events) == 1:
        share = np.average(event[0], weights=event[2])
        entries.append((ax.plot([0, 1], [share, share], **style.GUIDE)[0], "a constant"))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.style_chart(ax, x=x_label, y=y_label, grid="both")
    style.add_legend(ax, entries, loc="best" if kind == "precision_recall" else "lower right")
    return ax


def draw_risk_coverage(curve: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw the error rate against the share of the predictions that are kept, surest first."""
    ax = style.axes_or_new(ax, *_SIZE)
    ax.plot(curve["coverage"], curve["risk"], color=style.BLUE)
    ax.set(xlim=(0, 1), ylim=(0, None))
    style.style_chart(ax, x="Coverage (surest first)", y="Error rate", grid="both")
    return ax


def draw_confusion(counts: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw a table of counts: true × predicted classes, or labels × kinds of outcome."""
    ax = style.axes_or_new(ax, _SIZE[0] + 0.15 * counts.shape[1], _SIZE[1] + 0.15 * len(counts))
    shares = counts.div(counts.sum(axis=1).clip(1), axis=0).to_numpy()
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    write = partial(ax.text, ha="center", va="center", size=style.SMALL_FONT_SIZE)
    for (y, x), count in np.ndenumerate(counts) if len(counts) <= _MOST_ROWS_WITH_COUNTS else ():
        write(x, y, f"{count:.0f}", color=style.WHITE if shares[y, x] > 0.5 else style.INK)
    rows, columns = ([style.fitted_name(name, 24, 1) for name in names] for names in counts.axes)
    ax.set_yticks(range(len(rows)), rows, **style.PLAIN)
    ax.set_xticks(range(len(columns)), columns, rotation=30, ha="right", **style.PLAIN)
    x, y = (str(names.name or "").capitalize() for names in (counts.columns, counts.index))
    style.style_chart(ax, x=x, y=y)
    return ax


def plot_history(
    model: Any, *, display_names: style.DisplayNames = None, ax: Axes | None = None
) -> Axes:
    """Draw the score after each arc that a search added, from top to bottom.

    These are the scores that the search chose for being good. They overstate how the model does
    on new rows.

    Parameters
    ----------
    model : fitted estimator
        One with a ``history_``, such as ``AugmentedNaiveBayes("hcs")``.
    display_names, ax
        As in `plot_network`.
    """
    network_of(model)
    if not hasattr(model, "history_"):
        raise BayesNetError(
            f"This {type(model).__name__} has no history_. Fit a model that searches for its "
            "arcs, such as AugmentedNaiveBayes('hcs') or AugmentedNaiveBayes('superparent')."
        )
    history, scoring = model.history_, model.scoring if isinstance(model.scoring, str) else "cost"
    if scoring == "loss":
        loss = as_loss(model.loss).name
        scoring = "subset accuracy" if loss == "subset" else f"{loss} loss"
    measure = f"leave-one-out {scoring.replace('_', ' ')} (optimistic)"
    scores = [model.naive_score_, *history["score"]]
    shown = style.checked_display_names(display_names)
    ends = history[["parent", "child"]].map(lambda n: style.fitted_name(shown.get(n, n), 28, 1))
    names = ["start", *(f"{parent} → {child}" for parent, child in ends.to_numpy())]
    height = min(len(names), _MOST_NAMED) * _ROW / style.POINTS_PER_INCH
    width = style.text_room(names, style.SMALL_FONT_SIZE)[0] / style.POINTS_PER_INCH
    ax = style.axes_or_new(ax, 4.4 + width, 1.2 + height)
    steps = np.arange(len(scores))
    ax.plot(scores, steps, color=style.BLUE, linewidth=1.4, marker="o", markersize=4)
    style.style_chart(ax, x=measure, y="arcs added", grid="both")
    n_fitting = max(1, style.axes_size(ax)[1] // (style.LINE_HEIGHT * style.SMALL_FONT_SIZE))
    named = steps[:: int(np.ceil(len(steps) / n_fitting))]
    ax.set_yticks(named, [names[step] for step in named], **style.PLAIN)
    ax.set_ylim(len(scores) - 0.4, -0.6)
    if "accuracy" in measure:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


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
