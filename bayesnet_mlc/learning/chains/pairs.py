"""How much one label tells about another, beyond what held-out predictions already say.

A parent enters as its residual: its indicator less its own predicted probability. What x says
about both labels is then in neither the residual nor the gain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.learning.chains.holdout import draw_folds
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.newton import Objective, log_losses, minimise, probabilities
from bayesnet_mlc.learning.chains.products import Block, Design
from bayesnet_mlc.learning.chains.regression import PARENT_FREEDOM

_TOLERANCE = 1e-6
_PARENTS_PER_BATCH = 15


@dataclass(frozen=True)
class Gains:
    """Log-likelihood gains in nats, summed over the rows, for each of some parents."""

    held_out: Floats
    """With each half of the rows scored by weights that were fitted to the other half."""
    in_sample: Floats
    """With the mean of both halves' weights. Twice this is a likelihood-ratio statistic."""


def recalibrated(labels: Labels, label: int, logits: Floats) -> Floats:
    """Rescale held-out logits, so that boldness or timidity does not pass for dependence."""
    design = Design([Block(logits)])
    free = np.ones((design.width, 1, 1), dtype=bool)
    start = np.zeros((design.width, 1, logits.shape[1]))
    objective = _objective(labels, label, free)
    return (
        logits + design.times(minimise(design, objective, start, _TOLERANCE, logits[:, None]))[:, 0]
    )


class PairScorer:
    """Scores parents, given each label's held-out logits from the features alone."""

    def __init__(self, labels: Labels, logits: Sequence[Floats], seed: int) -> None:
        self.labels = labels
        self.halves = draw_folds(len(labels.weights), 2, seed)
        self.residuals = np.hstack([self._residuals(*pair) for pair in enumerate(logits)])
        self.spreads = labels.weights @ np.square(self.residuals)

    def shortlist(self, child: int, logits: Floats, parents: Sequence[int], most: int) -> list[int]:
        """Keep the parents whose residuals go most closely with the child's."""
        if len(parents) <= most:
            return list(parents)
        errors = self._residuals(child, logits) * self.labels.weights[:, None]
        scores = np.square(errors.T @ self.residuals).sum(axis=0) / (self.spreads + 1)
        return sorted(parents, key=lambda p: -scores[self.labels.columns([p])].sum())[:most]

    def gains(self, child: int, logits: Floats, parents: Sequence[int]) -> Gains:
        """Give what each parent, alone, adds to the child's ``logits``."""
        gains = np.zeros((2, len(parents)))
        for start in range(0, len(parents), _PARENTS_PER_BATCH):
            batch = slice(start, start + _PARENTS_PER_BATCH)
            gains[:, batch] = self._batch_gains(child, logits, parents[batch])
        return Gains(*gains)

    def _batch_gains(self, child: int, logits: Floats, parents: Sequence[int]) -> Floats:
        labels, columns = self.labels, self.labels.columns(parents)
        # A parent steepens the features' effect, so a binary child's own logit gets a weight too.
        own = logits if logits.shape[1] == 1 else logits[:, :0]
        terms, offsets = np.hstack([own, self.residuals[:, columns]]), logits[:, None]
        # The first node has no parent, and is what the others are measured against.
        free = np.ones((1 + terms.shape[1], 1 + len(parents), 1), dtype=bool)
        for at, family in enumerate([[], *([parent] for parent in parents)]):
            free[1 + own.shape[1] :, at, 0] = np.isin(columns, labels.columns(family))
        start = np.zeros((*free.shape[:2], logits.shape[1]))

        def fit(rows: Indices) -> Floats:
            objective = _objective(labels.rows(rows), child, free)
            return minimise(
                Design([Block(terms[rows])]), objective, start, _TOLERANCE, offsets[rows]
            )

        def gain(rows: Indices, coefficients: Floats) -> Floats:
            fitted = offsets[rows] + Design([Block(terms[rows])]).times(coefficients)
            losses = log_losses(fitted, labels.outcomes(child)[rows, None])[..., 0]
            totals = (labels.weights * labels.known[child])[rows] @ losses
            return totals[0] - totals[1:]

        fits = [(held, fit(train)) for train, held in self.halves]
        mean = np.mean([coefficients for _, coefficients in fits], axis=0)
        return np.sum([(gain(held, other), gain(held, mean)) for held, other in fits], axis=0)

    def _residuals(self, label: int, logits: Floats) -> Floats:
        labels = self.labels
        residuals = (labels.outcomes(label) - probabilities(logits)) * labels.known[label][:, None]
        return residuals if labels.variables[label].size == 2 else residuals[:, 1:]


def _objective(labels: Labels, label: int, free: Flags) -> Objective:
    n_nodes = free.shape[1]
    weights = labels.weights * labels.known[label]
    return Objective(
        np.repeat(labels.outcomes(label)[:, None], n_nodes, axis=1),
        np.repeat(weights[:, None, None], n_nodes, axis=1),
        np.full(free.shape, 1 / PARENT_FREEDOM**2),
        free,
    )
