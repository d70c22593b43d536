"""Reliability curves: do things that are given 70% happen 70% of the time?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.stats import binomtest

from bayesnet_mlc._typing import Flags, Floats
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.frame import Frame, as_pandas, labels_of
from bayesnet_mlc.encoding.tags import tags_as_labels
from bayesnet_mlc.encoding.training import target_frame
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.plots import style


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

    Returns
    -------
    Axes
    """
    check_count("n_bins", n_bins, least=2)
    named = models if isinstance(models, Mapping) else {type(models).__name__: models}
    if not 1 <= len(named) <= len(style.PALETTE):
        raise BayesNetError(f"Compare 1 to {len(style.PALETTE)} models, not {len(named)}.")
    events = {name: _events(model, X, y) for name, model in named.items()}
    ax = style.axes_or_new(ax, 4.8, 4.6)
    (diagonal,) = ax.plot([0, 1], [0, 1], **style.GUIDE)
    keys = []
    for name, colour, marker in zip(events, style.PALETTE, style.MARKERS, strict=False):
        predicted, observed, low, high = reliability_curve(*events[name], n_bins).T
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
    y = tags_as_labels(in_row_order(as_pandas(y), labels_of(X), "y"), network.targets)
    marginals, (truth, single) = model.posterior(X).marginals(), target_frame(y)
    if single or not truth.is_named:
        truth = _by_position(truth, network.targets)
    truth.require(network.targets)
    if len(truth) != len(marginals):
        raise BayesNetError(f"X has {len(marginals)} rows, and y has {len(truth)}.")
    variables = [network.variable(name) for name in network.targets]
    predicted, happened = [], []
    for variable, codes in zip(variables, truth.codes(variables, "warn"), strict=True):
        states = [variable.positive] if variable.size == 2 else list(range(variable.size))
        predicted.append(marginals[variable.name].to_numpy()[codes >= 0][:, states].ravel())
        happened.append((codes[codes >= 0, None] == states).ravel())
    if not sum(map(len, happened)):
        raise BayesNetError("y has no known label, so there is nothing to compare with.")
    return np.concatenate(predicted), np.concatenate(happened)


def _by_position(truth: Frame, targets: tuple[str, ...]) -> Frame:
    if len(truth.names) != len(targets):
        raise BayesNetError(f"y has {len(truth.names)} columns, and the model {len(targets)}.")
    return truth.renamed(targets)


def reliability_curve(
    predicted: Floats, happened: Flags, n_bins: int, weights: Floats | None = None
) -> Floats:
    """Give, for each bin in use, the mean prediction, the share that happened and its interval."""
    bins = np.minimum((predicted * n_bins).astype(int), n_bins - 1)
    points = []
    for inside in (bins == at for at in np.unique(bins)):
        own = None if weights is None else weights[inside]
        mean, share = np.average([predicted[inside], happened[inside]], axis=1, weights=own)
        test = binomtest(round(share * inside.sum()), int(inside.sum()))
        points.append((mean, share, *test.proportion_ci(method="wilson")))
    return np.array(points)
