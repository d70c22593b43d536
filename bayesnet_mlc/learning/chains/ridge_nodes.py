"""Logistic nodes for prose and for many rare labels, fitted on calibrated ridge scores.

A rare label has too few rows to choose its own penalty or to learn its own calibration. So:

1. Each state gets a ridge regression of its indicator, with one penalty for all.
2. One logistic regression, shared by all labels, turns held-out scores into logits.
3. `StackedNodes` corrects those logits for each label, also by the scores' principal components.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from scipy.special import logit

from bayesnet_mlc._parallel import as_finished
from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.learning.chains.labels import LOGITS_PER_BATCH, Labels
from bayesnet_mlc.learning.chains.logistic_nodes import TrainingRows
from bayesnet_mlc.learning.chains.newton import Design
from bayesnet_mlc.learning.chains.scaling import Basis, variances
from bayesnet_mlc.learning.chains.stacking import (
    Scores,
    Stack,
    calibration_rows,
    shared_calibration,
)
from bayesnet_mlc.learning.folds import deal_folds
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.network.input import dense

_N_FOLDS = 3
"""Every row needs a held-out score. More folds changed no result beyond its noise."""
_MOST_STEPS, _RESIDUAL_SHARE = 60, 1e-4
"""Conjugate gradients stop when the squared residual falls to this share, in about 15 steps."""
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
    folds = [
        held for _, held in deal_folds(len(rows.keys), seed, n_folds=_N_FOLDS, strata=labels.codes)
    ]
    if C is None:
        spread = variances(matrix, labels.weights).sum() or 1
        C = 1 / (unit * _best_penalty(everything, rows, folds[0], _FIRST_PENALTY * spread))
    fits, gaps = _cross_fitted(everything, rows, folds, 1 / (C * unit), n_jobs)
    gaps -= rates.astype(np.float32)
    intercepts, weights = basis.raw(fits[0] - rates, np.asfortranarray(fits[1:]))
    axes = _principal_axes(gaps)
    slopes, base = _calibration(labels, gaps, seed)
    scores = [Scores(gaps @ axes, intercepts @ axes, weights @ axes, _COMPONENT_PRECISION)]
    weights *= slopes
    scores.append(Scores(gaps * slopes, intercepts * slopes, weights, _SCORE_PRECISION, own=1.0))
    if 0 < n_beside_text <= _MOST_DIRECT_COLUMNS:
        direct = dense(matrix[:, :n_beside_text])
        raw = basis.raw(np.zeros(n_beside_text), np.eye(matrix.shape[1], n_beside_text))
        scores.append(Scores(direct, *raw, _DIRECT_PRECISION))
    return Stack(scores, base, _INTERCEPT_PRECISION, C)


def _best_penalty(everything: "_Ridge", rows: TrainingRows, held: Indices, penalty: float) -> float:
    """Lower ``penalty`` while the held-out squared error falls, on one fold and a few labels."""
    rates, unseen = rows.labels.rates(), rows.select(held)
    some = np.argsort(rates, kind="stable")[:: -math.ceil(len(rates) / LOGITS_PER_BATCH)]
    ridge, (outcomes, weights) = everything.without(unseen.keys), unseen.labels.cells(some)
    # Dividing by its spread keeps the commonest label from deciding alone.
    emphasis = weights / np.sqrt(rates * (1 - rates))[some]
    fit, least = None, math.inf
    for _ in range(_MOST_PENALTIES):
        fit = ridge.solve(some, penalty, fit)
        error = (emphasis * (Design([unseen.block]).times(fit) - outcomes) ** 2).sum()
        if error >= least:
            break
        least, penalty = error, penalty / _PENALTY_STEP
    return penalty * _PENALTY_STEP


def _cross_fitted(
    everything: "_Ridge",
    rows: TrainingRows,
    folds: list[Indices],
    penalty: float,
    n_jobs: int | None,
) -> tuple[Array, Array]:
    """Give the intercept and weights of each score, and the rows' held-out scores."""
    n_logits = len(rows.labels.owners)
    batches = [slice(at, at + LOGITS_PER_BATCH) for at in range(0, n_logits, LOGITS_PER_BATCH)]
    fits = np.zeros((rows.first_parent_term, n_logits), np.float32)
    scores = np.empty((len(rows.keys), n_logits), np.float32)
    # Folds start from zero: a start from another fold would have seen the held-out rows.
    for held in folds:
        ridge, unseen = everything.without(rows.keys[held]), Design([rows.select(held).block])
        found = as_finished(ridge.solve, batches, repeat(penalty), n_jobs=n_jobs)
        for at, fit in found:
            scores[held, batches[at]] = unseen.times(fit)
            fits[:, batches[at]] += fit / len(folds)
    starts = [fits[:, batch] for batch in batches]
    for at, fit in as_finished(everything.solve, batches, repeat(penalty), starts, n_jobs=n_jobs):
        fits[:, batches[at]] = fit
    return fits, scores


def _calibration(labels: Labels, gaps: Array, seed: int) -> tuple[Array, Floats]:
    """Give each logit's slope and intercept, as a function of its score less its base rate."""
    rates, rows = labels.rates(), calibration_rows(len(gaps), gaps.shape[1], seed)
    odds, spreads = logit(rates), np.sqrt(rates * (1 - rates))
    slopes = np.array([1 / spreads, abs(odds) / 4 / spreads, np.ones(len(rates))])
    terms = [odds, np.sign(odds), *(gaps[rows] * slope for slope in slopes)]
    fit = shared_calibration(labels.rows(rows), terms, [1, 0, 0, 0, 0], _CALIBRATION_PRECISION)
    return (fit[2:] @ slopes).astype(np.float32), fit[0] * odds + fit[1] * np.sign(odds)


def _principal_axes(gaps: Array) -> Array:
    """Give scores × components: the way to the principal components of the standardised scores."""
    from sklearn.utils.extmath import randomized_svd

    spreads = np.maximum(gaps.std(axis=0), 1e-6)
    axes = randomized_svd(gaps / spreads, min(_N_COMPONENTS, *gaps.shape), random_state=0)[2]
    return (axes / spreads).T


@dataclass(frozen=True)
class _Ridge:
    """Weighted ridge regressions of several outcomes on the same rows, by conjugate gradients."""

    partitions: Partitions[TrainingRows]
    unit: float
    """The weight of a typical row."""
    share: float = 1.0
    """Of all the training rows. The penalty shrinks with it, so that scores keep their scale."""

    def without(self, keys: Array) -> "_Ridge":
        """Leave out the rows with these keys, unless they are all."""
        if not (share := 1 - len(keys) / self._n_rows):
            return self
        return _Ridge(self.partitions.map(TrainingRows.without, keys).kept(), self.unit, share)

    @cached_property
    def _n_rows(self) -> int:
        return self.partitions.sum(lambda rows: len(rows.keys))

    def solve(self, logits: Any, penalty: float, start: Array | None = None) -> Array:
        """Give the intercept, then the weights, for each of some logits' outcomes."""
        parts = self.partitions.map(_Outcomes, logits, self.unit).kept()
        means, residual = parts.sum(_Outcomes.sums)
        totals, shrinkage = np.maximum(means[0], 1e-30), np.float32(penalty * self.share)
        rates = residual[0] / totals
        residual -= rates * means
        means /= totals
        means[0] = residual[0] = 0

        def bent_by(direction: Array) -> Array:
            # This intercept centres the scores, while the features stay sparse.
            direction[0] = -_column_sums(means, direction)
            bent = parts.sum(_Outcomes.gathered_scores, direction)
            bent += shrinkage * direction
            bent[0] = 0
            return bent

        enough = _RESIDUAL_SHARE * _column_sums(residual, residual) + 1e-20
        fit = np.zeros_like(residual) if start is None else np.array(start, order="C")
        if start is not None:
            residual -= bent_by(fit)
        direction, size = residual.copy(), _column_sums(residual, residual)
        for _ in range(_MOST_STEPS):
            if not (going := size > enough).any():
                break
            bent = bent_by(direction)
            step = going * size / np.maximum(_column_sums(direction, bent), 1e-30)
            fit += step * direction
            residual -= step * bent
            size, before = _column_sums(residual, residual), size
            direction *= size / np.maximum(before, 1e-30)
            direction += residual
        fit[0] = rates - _column_sums(means, fit)
        return fit


class _Outcomes:
    """What one partition adds to the normal equations of some logits."""

    def __init__(self, rows: TrainingRows, logits: Any, unit: float) -> None:
        self.design = Design([rows.block])
        self.outcomes, self.weights = rows.labels.cells(logits, unit)

    def sums(self) -> tuple[Array, Array]:
        return self.design.gather(self.weights), self.design.gather(self.weights * self.outcomes)

    def gathered_scores(self, coefficients: Array) -> Array:
        return self.design.gather(self.weights * self.design.times(coefficients))


def _column_sums(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right)
