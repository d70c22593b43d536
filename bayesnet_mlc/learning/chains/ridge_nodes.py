"""Logistic nodes for prose and for many rare labels, fitted on calibrated ridge scores.

A rare label has too few rows to choose its own penalty or to learn its own calibration. So:

1. Each state gets a ridge regression of its indicator, with one penalty for all.
2. One logistic regression, shared by all labels, turns held-out scores into logits.
3. `StackedNodes` corrects those logits for each label, also by the scores' principal components.
"""

import math
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from bayesnet_mlc._parallel import as_finished
from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.newton import newton_step
from bayesnet_mlc.learning.chains.nodes import TrainingRows
from bayesnet_mlc.learning.chains.products import LANES, Design
from bayesnet_mlc.learning.chains.scaling import Basis, variances
from bayesnet_mlc.learning.chains.stacking import (
    Scores,
    Stack,
    calibration_rows,
    shared_calibration,
)
from bayesnet_mlc.learning.folds import Fold, deal_folds
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.network.input import dense

_N_FOLDS = 3
"""Every row needs a held-out score. More folds changed no result beyond its noise."""
_TOLERANCE = 1e-4
"""A fit stops when it could explain no more than this share of an outcome's variance."""
_FIRST_PENALTY, _PENALTY_STEP, _MOST_PENALTIES = 64.0, 2.0, 20
"""In units of a row's variance, from far too strong down to no effect."""
_N_COMPONENTS = 24
"""The scores' main patterns, by which labels that go together inform each other."""
_MOST_DIRECT_COLUMNS = 64
"""Beside prose, this many other columns also enter step 3, as one may decide a label by itself."""
_CALIBRATION_PRECISION = 0.25
"""Only keeps the shared weights finite on a handful of rows."""
# Prior precisions in step 3. Unless its rows insist, a node's intercept moves by about a third,
# and its slope by about a seventh. A component varies widely, and is seldom needed.
_INTERCEPT_PRECISION, _SCORE_PRECISION, _COMPONENT_PRECISION = 10.0, 50.0, 600.0
_DIRECT_PRECISION = 0.1
"""A weak prior on the columns beside prose, so that one of them can outweigh the scores."""


def ridge_stack(
    basis: Basis,
    labels: Labels,
    C: float | None,
    n_beside_text: int,
    seed: int,
    n_jobs: int | None,
    sample_of: tuple[Array, Partitions[TrainingRows]] | None = None,
) -> Stack:
    """Give calibrated ridge scores, with the penalty chosen on held-out rows unless C is given.

    The first ``n_beside_text`` columns of the basis are those that stand beside prose. If its rows
    are a sample, ``sample_of`` has their keys and all the rows. Only the sample is then held out.
    """
    matrix, rates, unit = basis.matrix, labels.rates(), labels.weights.mean()
    rows = TrainingRows(matrix, labels, sample_of[0] if sample_of else np.arange(matrix.shape[0]))
    everything = _Ridge(sample_of[1] if sample_of else Partitions([rows]), unit)
    folds = deal_folds(len(rows.keys), seed, n_folds=_N_FOLDS, strata=labels.codes)
    if C is None:
        spread = variances(matrix, labels.weights).sum() or 1
        C = 1 / (unit * _best_penalty(everything, rows, folds[0].held, _FIRST_PENALTY * spread))
    fits, excess = _cross_fitted(everything, rows, folds, 1 / (C * unit), n_jobs)
    excess -= rates.astype(np.float32)
    intercepts, weights = basis.raw(fits[0] - rates, np.asfortranarray(fits[1:]))
    axes = _principal_axes(excess)
    slopes, base = _calibration(labels, excess, seed)
    scores = [Scores(excess @ axes, intercepts @ axes, weights @ axes, _COMPONENT_PRECISION)]
    weights *= slopes
    scores.append(Scores(excess * slopes, intercepts * slopes, weights, _SCORE_PRECISION, own=1.0))
    if 0 < n_beside_text <= _MOST_DIRECT_COLUMNS:
        direct = dense(matrix[:, :n_beside_text])
        raw = basis.raw(np.zeros(n_beside_text), np.eye(matrix.shape[1], n_beside_text))
        scores.append(Scores(direct, *raw, _DIRECT_PRECISION))
    return Stack(scores, base, _INTERCEPT_PRECISION, C)


def _best_penalty(everything: "_Ridge", rows: TrainingRows, held: Indices, penalty: float) -> float:
    """Lower ``penalty`` while the held-out squared error falls, on one fold and a few labels."""
    rates, unseen = rows.labels.rates(), rows.select(held)
    some = np.argsort(rates, kind="stable")[:: -math.ceil(len(rates) / LANES)]
    ridge, (outcomes, weights) = everything.without(unseen.keys), unseen.labels.cells(some)
    # Dividing by its spread keeps the commonest label from deciding alone.
    emphasis = weights / np.sqrt(rates * (1 - rates))[some]
    fit, least = None, math.inf
    for _ in range(_MOST_PENALTIES):
        fit = ridge.solve(some, penalty, fit)
        error = (emphasis * (Design(unseen.block).times(fit) - outcomes) ** 2).sum()
        if error >= least:
            break
        least, penalty = error, penalty / _PENALTY_STEP
    return penalty * _PENALTY_STEP


def _cross_fitted(
    everything: "_Ridge", rows: TrainingRows, folds: list[Fold], penalty: float, n_jobs: int | None
) -> tuple[Array, Array]:
    """Give the intercept and weights of each score, and the rows' held-out scores."""
    n_logits = len(rows.labels.owners)
    batches = [slice(at, at + LANES) for at in range(0, n_logits, LANES)]
    fits = np.zeros((rows.first_input, n_logits), np.float32)
    scores = np.empty((len(rows.keys), n_logits), np.float32)
    # Folds start from zero: a start from another fold would have seen the held-out rows.
    for _, held in folds:
        ridge, unseen = everything.without(rows.keys[held]), Design(rows.select(held).block)
        for at, fit in as_finished(ridge.solve, batches, repeat(penalty), n_jobs=n_jobs):
            scores[held, batches[at]] = unseen.times(fit)
            fits[:, batches[at]] += fit / len(folds)
    starts = [fits[:, batch] for batch in batches]
    for at, fit in as_finished(everything.solve, batches, repeat(penalty), starts, n_jobs=n_jobs):
        fits[:, batches[at]] = fit
    return fits, scores


def _calibration(labels: Labels, excess: Array, seed: int) -> tuple[Array, Floats]:
    """Give each logit's slope and intercept, as a function of its score less its base rate."""
    rates, rows = labels.rates(), calibration_rows(len(excess), excess.shape[1], seed)
    odds, spreads = logit(rates), np.sqrt(rates * (1 - rates))
    slopes = np.array([1 / spreads, abs(odds) / 4 / spreads, np.ones(len(rates))])
    terms = [odds, np.sign(odds), *(excess[rows] * slope for slope in slopes)]
    fit = shared_calibration(labels.rows(rows), terms, [1, 0, 0, 0, 0], _CALIBRATION_PRECISION)
    return (fit[2:] @ slopes).astype(np.float32), fit[0] * odds + fit[1] * np.sign(odds)


def _principal_axes(excess: Array) -> Array:
    """Give scores × components: the way to the principal components of the standardised scores."""
    from sklearn.utils.extmath import randomized_svd

    spreads = np.maximum(excess.std(axis=0), 1e-6)
    axes = randomized_svd(excess / spreads, min(_N_COMPONENTS, *excess.shape), random_state=0)[2]
    return (axes / spreads).T


class _Ridge(NamedTuple):
    """Weighted ridge regressions of several outcomes on the same rows."""

    partitions: Partitions[TrainingRows]
    unit: float
    """The weight of a typical row."""
    share: float = 1.0
    """Of all the training rows. The penalty shrinks with it, so that scores keep their scale."""

    def without(self, keys: Array) -> "_Ridge":
        """Leave out the rows with these keys, unless they are all."""
        if not (share := 1 - len(keys) / self.partitions.sum(lambda rows: len(rows.keys))):
            return self
        kept = self.partitions.map(lambda own: own.select(np.flatnonzero(~np.isin(own.keys, keys))))
        return _Ridge(kept.kept(), self.unit, share)

    def solve(self, logits: Any, penalty: float, start: Array | None = None) -> Array:
        """Give the intercept, then the weights, for each of some logits' outcomes."""
        parts = self.partitions.map(_Squares, logits, self.unit, start).kept()
        totals, positives = parts.sum(lambda own: own.counts)
        fit = parts.reduce(lambda own: own.fit, lambda fits: fits[0])
        precision = np.full((len(fit), 1, 1), penalty * self.share, np.float32)
        precision[0] = 0
        enough = _TOLERANCE * (positives * (1 - positives / (totals + 1e-30))).ravel() + 1e-12
        return (fit + newton_step(parts, fit, precision, True, enough, is_last=True)[0])[..., 0]


class _Squares:
    """The squared errors of one partition under a fit, whose minimum one Newton step finds."""

    def __init__(self, rows: TrainingRows, logits: Any, unit: float, fit: Array | None) -> None:
        outcomes, weights = rows.labels.cells(logits, unit)
        fit = np.zeros((rows.first_input, weights.shape[1]), np.float32) if fit is None else fit
        self.design, self.fit = Design(rows.block), fit[..., None]
        self.outcomes, self.weights = outcomes[..., None], weights[..., None]
        self.counts = weights.sum(axis=0), (weights * outcomes).sum(axis=0)

    def slopes(self) -> tuple[Array, Array]:
        errors = self.weights * (self.outcomes - self.design.times(self.fit))
        return self.design.gather(errors), self.design.gather(self.weights, with_squares=True)

    def bent(self, direction: Array) -> Array:
        return self.design.gather(self.weights * self.design.times(direction))
