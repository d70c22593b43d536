"""Choosing each node's L2 strength by its log loss on held-out rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.chains.labels import LabelGraph, Labels
from bayesnet_mlc.learning.chains.regression import Rows, fit_nodes
from bayesnet_mlc.learning.chains.scaling import variances

ROUGH_TOLERANCE = 3e-5
"""The gain, in nats a row, below which a fit that is only to be scored stops."""

_N_FOLDS = 5
_ENOUGH_HELD_OUT_CELLS = 5000
_RUNG = 4.0
_MAX_RUNGS = 10
_CLEAR_RISE = 5.0
_PRIOR_DEGREES_OF_FREEDOM = 4
_FIRST_LOGIT_VARIANCE = 0.1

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


def draw_folds(n_rows: int, n_folds: int, seed: int) -> list[Fold]:
    """Give (training rows, held-out rows) for each fold of shuffled rows."""
    return _deal(np.random.default_rng(seed).permutation(n_rows), n_folds)


def tuning_folds(labels: Labels, seed: int) -> list[Fold]:
    """Give as many folds as it takes to choose a setting, each label vector spread evenly.

    These are no test of dependence between labels: its chance part is in every fold alike.
    """
    shuffled = np.random.default_rng(seed).permutation(len(labels.weights))
    needed = math.ceil(_N_FOLDS * _ENOUGH_HELD_OUT_CELLS / max(1, labels.known.sum()))
    return _deal(shuffled[np.lexsort(labels.codes[:, shuffled])], _N_FOLDS)[:needed]


def validate(
    rows: Rows, graph: LabelGraph, folds: list[Fold], C: float | None, n_jobs: int | None
) -> Validation:
    """Score the nodes on held-out rows, at the given C or at the best on a rising ladder.

    A rare label says little about its own C, so each log C has a prior around the value that is
    best for all labels together: Student's t, whose tails let a label that insists go its own
    way. A node climbs for as long as that pays.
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
        # The loss can lie flat for a while before a direction of little variance comes into play.
        all_climb = scores[rung].sum() < scores.sum(axis=1).min() + _CLEAR_RISE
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
    return scores - stats.t.logpdf(distances, _PRIOR_DEGREES_OF_FREEDOM)[:, None]


def _vertex(values: Floats) -> float:
    """Give the offset from the least value to the bottom of the parabola through it."""
    at = int(values.argmin())
    if not 0 < at < len(values) - 1 or np.isinf(values[at + 1]):
        return 0.0
    before, after = values[at - 1] - values[at], values[at + 1] - values[at]
    return (before - after) / (before + after) / 2


def _deal(rows: Indices, n_folds: int) -> list[Fold]:
    if len(rows) == 1:
        return [(rows, rows)]
    folds = np.argsort(rows) % n_folds
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in range(min(n_folds, len(rows)))
    ]
