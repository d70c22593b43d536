"""What a search minimises: errors, log loss or costs, over a matrix of log scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.decisions.loss import Loss
from bayesnet_mlc.decisions.mistakes import CostMatrix, HammingLoss, SubsetLoss
from bayesnet_mlc.learning.tables.held_out import HeldOut
from bayesnet_mlc.learning.tables.options import SearchOptions
from bayesnet_mlc.network.variable import Variable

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


def scoring_of(options: SearchOptions, held: HeldOut) -> Scoring:
    """Score by accuracy, log loss, a cost matrix, or what the model's own decisions lose."""
    scoring, loss, outcomes = options.scoring, as_loss(options.loss), held.outcomes
    labels = held.sample.variables[: held.sample.n_targets]
    if not isinstance(scoring, str):
        costs = scoring if isinstance(scoring, CostMatrix) else CostMatrix(scoring)
        return Scoring.by_costs(costs.matrix(labels[0]))
    if scoring != "loss" or isinstance(loss, SubsetLoss):
        return Scoring(LOG_LOSS if scoring == "log_loss" else ERRORS)
    if loss.gives_scores or not loss.by_row:  # These too are decided by the marginals alone.
        loss = HammingLoss()
    if not isinstance(loss, HammingLoss):
        return Scoring.by_costs(_costs(loss, labels, outcomes, outcomes[:, None, :]))
    choices = []
    for at, label in enumerate(labels):
        guesses = np.repeat(outcomes[:, :, None], label.size, axis=2)
        guesses[at] = np.arange(label.size)
        choices.append(_costs(loss, labels, outcomes, guesses))
    return Scoring.by_costs(*choices)


def _costs(loss: Loss, labels: Sequence[Variable], outcomes: Codes, guesses: Codes) -> Floats:
    """Score labels × outcomes against labels × outcomes × options, as outcomes × options."""
    truths, guesses = np.broadcast_arrays(outcomes[:, :, None], guesses)
    y_true, y_pred = (
        pd.DataFrame({v.name: v.values[row.ravel()] for v, row in zip(labels, codes, strict=True)})
        for codes in (truths, guesses)
    )
    losses = loss.score_rows(y_true, y_pred, classes=[list(label.states) for label in labels])
    return losses.reshape(truths.shape[1:])


@compiled
def _errors(log_scores: Floats, truth: Indices) -> Floats:
    errors = np.empty(len(truth))
    for i in range(len(truth)):
        own, wrong = log_scores[i, truth[i]], False
        for k in range(log_scores.shape[1]):
            wrong |= log_scores[i, k] - own > (-TIE if k < truth[i] else TIE)
        errors[i] = wrong
    return errors
