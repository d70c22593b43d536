"""What a search minimises: errors, log loss or costs, over a matrix of log scores."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.special import log_softmax, softmax

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Floats, Indices

ERRORS, LOG_LOSS, COSTS = range(3)

TIE = 1e-10
"""Scores closer than this are equal: they differ only by rounding."""


@dataclass(frozen=True)
class Scoring:
    """A loss for each row. Tied classes or options go to the first."""

    kind: int = ERRORS
    costs: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """Outcomes × options, none negative. The option of least expected cost is taken."""
    choices: Indices = field(default_factory=lambda: np.zeros(1, dtype=np.intp))
    """Where each separate choice's options start, and where all end. Their costs add up."""
    offset: float = 0.0
    """What was taken off the costs to make none negative, as early abandoning needs."""

    @classmethod
    def by_costs(cls, *choices: Floats) -> "Scoring":
        """Score by one or more matrices of outcomes × options."""
        starts = np.cumsum([0, *(costs.shape[1] for costs in choices)])
        costs = np.ascontiguousarray(np.hstack(choices), dtype=np.float64)
        least = min(float(costs.min()), 0.0)
        return cls(COSTS, costs - least, starts, least * len(choices))

    @property
    def n_options(self) -> int:
        """The columns of ``costs``."""
        return self.costs.shape[1]

    @property
    def scale(self) -> float:
        """The size of a typical loss, against which rounding is judged."""
        return float(self.costs.max(initial=0.0)) or 1.0

    def losses(self, log_scores: Floats, truth: Indices) -> Floats:
        """Give each row's loss."""
        if self.kind == ERRORS:
            return _errors(log_scores, truth)
        if self.kind == LOG_LOSS:
            return -log_softmax(log_scores, axis=1)[np.arange(len(truth)), truth]
        risks = softmax(log_scores, axis=1) @ self.costs
        losses = np.zeros(len(truth))
        for start, stop in pairwise(self.choices):
            options = risks[:, start:stop]
            least = options.min(axis=1, keepdims=True)
            losses += self.costs[truth, start + (options <= least * (1 + TIE)).argmax(axis=1)]
        return losses

    def reported(self, loss: float) -> float:
        """Give a mean loss as users know it: errors become accuracy."""
        return 1 - loss if self.kind == ERRORS else loss + self.offset


@compiled
def _errors(log_scores: Floats, truth: Indices) -> Floats:
    errors = np.empty(len(truth))
    for i in range(len(truth)):
        own, wrong = log_scores[i, truth[i]], False
        for k in range(log_scores.shape[1]):
            wrong |= log_scores[i, k] - own > (-TIE if k < truth[i] else TIE)
        errors[i] = wrong
    return errors
