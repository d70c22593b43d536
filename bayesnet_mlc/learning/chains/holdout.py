"""Choosing each node's L2 strength by its log loss on held-out rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.chains.labels import LabelGraph, Labels
from bayesnet_mlc.learning.chains.regression import Rows, fit_nodes
from bayesnet_mlc.learning.chains.scaling import variances

N_FOLDS = 5
ENOUGH_HELD_OUT_CELLS = 5000
"""Further folds are held out until they have this many label cells between them."""

_RUNG = 4.0
_MAX_RUNGS = 10
_FIRST_LOGIT_VARIANCE = 0.1
ROUGH_TOLERANCE = 3e-5

Fold = tuple[Indices, Indices]


@dataclass(frozen=True)
class Validation:
    """What the nodes of one graph did on held-out rows."""

    strengths: Floats
    """Each label's C."""
    starts: dict[int, Floats]
    """Coefficients near the final ones."""
    losses: Floats
    """For each held-out row, fold by fold, the log loss of its known labels."""
    weights: Floats
    """The weights of those rows, relative to the mean."""

    @property
    def log_loss(self) -> float:
        """The mean over the held-out rows."""
        return float(np.average(self.losses, weights=self.weights))

    def on_rows_of(self, other: "Validation") -> "Validation":
        """Keep to the rows of a validation that used only the first of these folds."""
        return replace(self, losses=self.losses[: len(other.losses)], weights=other.weights)


def draw_folds(labels: Labels, seed: int, n_folds: int = N_FOLDS) -> list[Fold]:
    """Give (training rows, held-out rows) for each fold."""
    n_rows = len(labels.weights)
    if n_rows == 1:
        return [(np.arange(1), np.arange(1))]
    shuffled = np.random.default_rng(seed).permutation(n_rows)
    # Dealing the rows out in the order of their label vectors spreads each vector evenly.
    dealt = shuffled[np.lexsort(labels.codes[:, shuffled])]
    folds = np.empty(n_rows, dtype=np.intp)
    folds[dealt] = np.arange(n_rows) % n_folds
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in range(min(n_folds, n_rows))
    ]


def enough_folds(labels: Labels, seed: int) -> list[Fold]:
    """Give as many of the folds as it takes to choose a setting."""
    needed = math.ceil(N_FOLDS * ENOUGH_HELD_OUT_CELLS / max(1, labels.known.sum()))
    return draw_folds(labels, seed)[:needed]


def validate(
    rows: Rows, graph: LabelGraph, folds: list[Fold], C: float | None, n_jobs: int | None
) -> Validation:
    """Score the nodes on held-out rows, at the given C or at the best on a rising ladder.

    A rare label says little about its own C, so each log C has a standard normal prior around
    the value that is best for all labels together. A node climbs for as long as that pays.
    """
    spread = variances(rows.features, rows.labels.weights).sum() * rows.labels.weights.mean()
    ladder = _FIRST_LOGIT_VARIANCE / (spread or 1) * _RUNG ** np.arange(_MAX_RUNGS)
    ladder = ladder if C is None else np.array([C])
    splits = [(rows.select(train), rows.select(held)) for train, held in folds]
    held_out = rows.labels.rows(np.concatenate([held for _, held in folds]))
    weights = held_out.weights / rows.labels.weights.mean()
    n_labels = len(rows.labels)
    scores = np.full((len(ladder), n_labels), np.inf)
    fits: list[dict[int, Floats]] = [{} for _ in splits]
    history: dict[tuple[int, int], tuple[Floats, Floats]] = {}
    climbing = list(range(n_labels))
    for rung, strength in enumerate(ladder):
        strengths = dict.fromkeys(climbing, strength)
        fits = [
            fit_nodes(train, graph, strengths, starts, ROUGH_TOLERANCE, n_jobs)
            for (train, _), starts in zip(splits, fits, strict=True)
        ]
        by_fold = [
            held.logits([fit[label] for label in climbing])
            for (_, held), fit in zip(splits, fits, strict=True)
        ]
        for label, *parts in zip(climbing, *by_fold, strict=True):
            losses = held_out.losses(label, np.vstack(parts))
            scores[rung, label] = weights @ losses
            history[rung, label] = fits[0][label], losses
        criteria = _with_prior(scores)
        best = criteria.argmin(axis=0)
        all_climb = scores.sum(axis=1).argmin() == rung
        climbing = [label for label in climbing if all_climb or best[label] == rung]
        if not climbing:
            break
    starts, chosen = zip(*(history[best[label], label] for label in range(n_labels)), strict=True)
    return Validation(
        ladder[best] * _RUNG ** np.array([_vertex(column) for column in criteria.T]),
        dict(enumerate(starts)),
        np.sum(chosen, axis=0),
        weights,
    )


def _with_prior(scores: Floats) -> Floats:
    pooled = scores.sum(axis=1)
    distances = (np.arange(len(scores)) - pooled.argmin() - _vertex(pooled)) * math.log(_RUNG)
    return scores + distances[:, None] ** 2 / 2


def _vertex(values: Floats) -> float:
    """Give the offset from the least value to the bottom of the parabola through it."""
    at = int(values.argmin())
    if not 0 < at < len(values) - 1 or np.isinf(values[at + 1]):
        return 0.0
    before, after = values[at - 1] - values[at], values[at + 1] - values[at]
    return (before - after) / (before + after) / 2
