"""How much one label tells about another, beyond what held-out predictions already say.

A parent enters as its residual: its indicator less its own predicted probability. What x says
about both labels is then in neither the residual nor the gain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.chains.holdout import draw_folds
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.newton import Objective, log_losses, minimise, probabilities
from bayesnet_mlc.learning.chains.products import Block, Design
from bayesnet_mlc.learning.chains.regression import PARENT_FREEDOM

_TOLERANCE = 1e-6
_PARENTS_PER_BATCH = 16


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
        self.halves = draw_folds(labels, seed, 2)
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
            gains[:, batch] = self._batch_gains(child, logits[:, None], parents[batch])
        return Gains(*gains)

    def _batch_gains(self, child: int, offsets: Floats, parents: Sequence[int]) -> Floats:
        labels, columns = self.labels, self.labels.columns(parents)
        free = np.zeros((1 + len(columns), len(parents), 1), dtype=bool)
        free[0] = True
        for at, parent in enumerate(parents):
            free[1:, at, 0] = np.isin(columns, labels.columns([parent]))
        residuals = self.residuals[:, columns]
        start = np.zeros((*free.shape[:2], offsets.shape[-1]))

        def fit(rows: Indices) -> Floats:
            objective = _objective(labels.rows(rows), child, free)
            design = Design([Block(residuals[rows])])
            return minimise(design, objective, start, _TOLERANCE, offsets[rows])

        def gain(rows: Indices, coefficients: Floats) -> Floats:
            outcomes, before = labels.outcomes(child)[rows, None], offsets[rows]
            after = before + Design([Block(residuals[rows])]).times(coefficients)
            change = log_losses(before, outcomes) - log_losses(after, outcomes)
            return (labels.weights * labels.known[child])[rows] @ change[..., 0]

        fits = [(held, fit(train)) for train, held in self.halves]
        mean = np.mean([coefficients for _, coefficients in fits], axis=0)
        return np.sum([(gain(held, own), gain(held, mean)) for held, own in fits], axis=0)

    def _residuals(self, label: int, logits: Floats) -> Floats:
        labels = self.labels
        residuals = (labels.outcomes(label) - probabilities(logits)) * labels.known[label][:, None]
        return residuals if labels.variables[label].size == 2 else residuals[:, 1:]


def _objective(labels: Labels, label: int, free: np.ndarray) -> Objective:
    n_nodes = free.shape[1]
    weights = labels.weights * labels.known[label]
    return Objective(
        np.repeat(labels.outcomes(label)[:, None], n_nodes, axis=1),
        np.repeat(weights[:, None, None], n_nodes, axis=1),
        np.full(free.shape, 1 / PARENT_FREEDOM**2),
        free,
    )
