"""The usual pictures of a classifier's performance."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn import metrics

from bayesnet_mlc._typing import Flags, Floats
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.reliability import reliability_curve

Curve = tuple[Floats, Floats, str]
"""The points of a curve, and its score in words."""


def _roc(true: Flags, p: Floats, weights: Floats) -> Curve:
    x, y, _ = metrics.roc_curve(true, p, sample_weight=weights)
    return x, y, f"AUC {metrics.auc(x, y):.3f}"


def _precision_recall(true: Flags, p: Floats, weights: Floats) -> Curve:
    y, x, _ = metrics.precision_recall_curve(true, p, sample_weight=weights)
    return x, y, f"AP {-np.diff(x) @ y[:-1]:.3f}"


def _reliability(true: Flags, p: Floats, weights: Floats) -> Curve:
    x, y, *_ = reliability_curve(p, true, 10, weights).T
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
_SIZE = 4.6, 4.0  # Inches: half the width of a page.
_MOST_ROWS_WITH_COUNTS = 30  # Beyond this, the counts would be smaller than they can be read.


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
    if len(counts) <= _MOST_ROWS_WITH_COUNTS:
        for (row, column), count in np.ndenumerate(counts.to_numpy()):
            colour = style.WHITE if shares[row, column] > 0.5 else style.INK
            ax.text(
                column,
                row,
                f"{count:.0f}",
                ha="center",
                va="center",
                color=colour,
                size=style.SMALL_FONT_SIZE,
            )
    rows, columns = ([style.fitted_name(name, 24, 1) for name in names] for names in counts.axes)
    ax.set_yticks(range(len(rows)), rows, **style.PLAIN)
    ax.set_xticks(range(len(columns)), columns, rotation=30, ha="right", **style.PLAIN)
    x, y = (str(names.name or "").capitalize() for names in (counts.columns, counts.index))
    style.style_chart(ax, x=x, y=y)
    return ax
