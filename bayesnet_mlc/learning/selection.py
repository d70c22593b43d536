"""Choosing among candidates by their log loss on held-out rows.

There is one rule: the simpler candidate stays unless the other is better by more than noise.
`simplest` applies it to a list, `climb` to a path that is scored step by step, and `select` to
candidates that may also be averaged. `selection_table` reports the outcome.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Flags, Floats
from bayesnet_mlc.learning.em import EM

Tried = TypeVar("Tried")

# A less simple candidate must save this share of the log loss, and this many nats a row. Less is
# mostly noise, which falls with the root of the held-out cells past the last number.
_LEAST_SHARE_SAVED, _LEAST_SAVED, _NOISY_CELLS = 0.03, 0.004, 2000
# One label that a candidate was sure of, and wrong about, must not decide the choice by itself.
_MOST_LOSS = -np.log(1e-3)
# Enough to settle the weights of a few members to two decimals.
_POOLING = EM(steps=500, tolerance=1e-8)
# A lighter member would add its whole cost to every query, for almost no gain.
_LEAST_WEIGHT = 0.1
# Only members that model the features can sum out missing cells, which the held-out rows may not
# have. So they get up to this share of the weight, for as long as that costs few nats a row.
_GENERATIVE_SHARE, _MOST_COST = 0.5, 0.02
_SHARE_STEP = 0.05  # Their share is lowered in such steps, until the cost is small enough.


class Verdict(NamedTuple):
    """The outcome for each candidate."""

    log_losses: Floats
    weights: Floats
    reasons: list[str]


def about_as_good(log_losses: Any, best: float, n_cells: float) -> Any:
    """Say which log losses over ``n_cells`` held-out cells are within noise of ``best``."""
    noise = min(1.0, (_NOISY_CELLS / max(n_cells, 1)) ** 0.5)
    return log_losses - best <= noise * (_LEAST_SHARE_SAVED * log_losses + _LEAST_SAVED)


def simplest(log_losses: Sequence[float], n_cells: float) -> Verdict:
    """Keep the first candidate that is about as good as the best. List the simplest first.

    >>> simplest([0.60, 0.405, 0.40], n_cells=1000).weights.tolist()
    [0.0, 1.0, 0.0]
    """
    losses = np.array(log_losses, dtype=np.float64)
    chosen = about_as_good(losses, np.nanmin(losses), n_cells).argmax()
    return verdict(losses, np.eye(len(losses))[chosen])


def climb(
    trials: Iterable[Tried], log_loss: Callable[[Tried], float], n_cells: float, patience: int = 1
) -> tuple[Tried, list[Tried]]:
    """Draw ever less simple trials, until ``patience`` in a row gain nothing beyond noise.

    Give the last one that did gain, and all that were drawn.

    >>> climb(iter([0.9, 0.5, 0.499, 0.1]), float, n_cells=1000)
    (0.5, [0.9, 0.5, 0.499])
    """
    tried, best = [], 0
    for at, trial in enumerate(trials):
        tried.append(trial)
        old, new = log_loss(tried[best]), log_loss(trial)
        if new < old and not about_as_good(old, new, n_cells):
            best = at
        if at - best == patience:
            break
    return tried[best], tried


def select(
    losses: Floats,
    row_weights: Floats,
    *,
    max_members: int,
    readable: Flags,
    generative: Flags | None = None,
    favourite: Flags | None = None,
    optimism: float = 0.0,
    n_targets: int = 1,
) -> Verdict:
    """Average up to ``max_members`` candidates, unless a readable one is about as good alone.

    Parameters
    ----------
    losses : array of shape (n_rows, n_candidates)
        Minus the log probability that each candidate gave to each held-out row's own targets.
    readable, generative : arrays of bool of shape (n_candidates,)
        Which candidates a person can read, and which model the features too.
    favourite : array of bool of shape (n_candidates,), optional
        If one is marked, no other stands in for an average, and its margin never narrows.
    optimism : float
        The share by which the favourite's held-out log loss is taken to be too low.
    """
    generative = np.zeros(len(readable), dtype=bool) if generative is None else generative
    losses = np.fmin(losses, _MOST_LOSS * n_targets)  # NaN counts as the worst answer too.
    least = losses.min(axis=1)
    likelihoods = np.exp(least[:, None] - losses) + np.finfo(float).tiny
    row_weights, alone = row_weights / row_weights.mean(), np.eye(len(readable))
    n_cells = len(losses) * n_targets

    def log_loss(weights: Floats) -> float:
        return float(np.average(least - np.log(likelihoods @ weights), weights=row_weights))

    def best_among(offered: Flags, n_members: int) -> Floats:
        if n_members == 1:
            return min(alone[offered], key=log_loss)
        # Even a member that beats the average is not kept alone, since that is mostly its luck.
        return pool_weights(likelihoods[:, offered], row_weights, n_members) @ alone[offered]

    best = weights = best_among(np.ones(len(alone), dtype=bool), max_members)
    share, n_free = best[generative].sum(), max_members - int(np.count_nonzero(best[~generative]))
    if generative.any() and n_free and share < _GENERATIVE_SHARE:
        ours, theirs = best_among(generative, n_free), best * ~generative / (1 - share)
        shares = np.arange(_GENERATIVE_SHARE, max(share, _LEAST_WEIGHT), -_SHARE_STEP)
        blends = (own * ours + (1 - own) * theirs for own in shares)
        weights = next((w for w in blends if log_loss(w) <= log_loss(best) + _MOST_COST), best)
    means, pooled = np.average(losses, 0, row_weights), log_loss(weights)
    if favourite is not None and favourite.any():
        is_close = favourite & about_as_good(means * (1 + optimism), pooled, n_cells=1)
    else:
        is_close = readable & about_as_good(means, pooled, n_cells)
    if is_close.any():
        weights = alone[np.lexsort((means, ~generative, ~is_close))[0]]
    return verdict(means, weights, pooled)


def pool_weights(likelihoods: Floats, row_weights: Floats, max_members: int) -> Floats:
    """Give the members' weights with the least log loss, from rows × members of likelihoods.

    A Dirichlet(2) prior keeps them away from 0 unless the evidence is strong. The lightest member
    is dropped for as long as it weighs very little, or there are too many.
    """

    def expect(weights: Floats) -> tuple[float, Floats]:
        mixed = likelihoods @ weights
        counts = weights * ((row_weights / mixed) @ likelihoods) + (weights > 0)
        return row_weights @ np.log(mixed) + np.log(weights[weights > 0]).sum(), counts

    weights = np.ones(likelihoods.shape[1])
    for n_members in range(len(weights), 0, -1):
        start, n_rows = weights / weights.sum(), row_weights.sum()
        weights = _POOLING.run([start], expect, lambda n: n / n.sum(), n_rows).parameters
        lightest = np.argmin(np.where(weights > 0, weights, np.inf))
        if weights[lightest] >= _LEAST_WEIGHT and n_members <= max_members:
            break
        weights[lightest] = 0
    return weights


def verdict(log_losses: Floats, weights: Floats, together: float | None = None) -> Verdict:
    """Put into words why each candidate got its weight. ``together`` is an average's log loss."""
    best = np.nanmin(log_losses) if together is None else together
    if np.count_nonzero(weights) > 1:
        reason = f"averaged, for a log loss of {best:.4f}"
    elif log_losses[weights.argmax()] == np.nanmin(log_losses):
        reason = "the least log loss"
    else:
        reason = f"about as good as {best:.4f} from less simple networks"
    return Verdict(log_losses, weights, [reason if w else "adds too little" for w in weights])


def selection_table(
    names: Sequence[str],
    outcome: Verdict,
    *,
    rows: Any,
    accuracy: Any = np.nan,
    not_tried: Mapping[str, str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Give the ``selection_`` of every estimator, with a row for each candidate.

    Parameters
    ----------
    rows, accuracy, **settings
        One value, or one for each name: the number of rows that a candidate could learn from, its
        held-out accuracy, and further columns that describe it.
    not_tried : dict, optional
        Further candidates, each with the reason why it has no score.

    Examples
    --------
    >>> selection_table(["naive", "tan"], simplest([0.6, 0.4], 1000), rows=1000)
               log_loss  accuracy  weight  rows              reason
    candidate
    naive           0.6       NaN     0.0  1000     adds too little
    tan             0.4       NaN     1.0  1000  the least log loss
    """
    scores = {"log_loss": outcome.log_losses, "accuracy": accuracy, "weight": outcome.weights}
    table = pd.DataFrame(settings | scores | {"rows": rows, "reason": outcome.reasons}, list(names))
    reasons = {name: f"not tried: {why}" for name, why in (not_tried or {}).items()}
    table = table.reindex(pd.Index([*names, *reasons], name="candidate"))
    return table.fillna({"weight": 0.0, "rows": 0, "reason": reasons}).astype({"rows": int})
