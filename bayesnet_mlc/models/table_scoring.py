"""A user's choice of what a structure search improves, as a `Scoring`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Codes, Floats
from bayesnet_mlc.decisions.cost_matrix import CostMatrix
from bayesnet_mlc.decisions.linear import HammingLoss
from bayesnet_mlc.decisions.loss import Loss
from bayesnet_mlc.decisions.subset import SubsetLoss
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.tables.scoring import ERRORS, LOG_LOSS, Scoring
from bayesnet_mlc.network.variable import Variable

_NAMED = {"accuracy": ERRORS, "log_loss": LOG_LOSS}


def class_scoring(scoring: Any, target: Variable) -> Scoring:
    """Score by name, or by a `CostMatrix` or anything that makes one."""
    if not isinstance(scoring, str):
        costs = scoring if isinstance(scoring, CostMatrix) else CostMatrix(scoring)
        return Scoring.by_costs(costs.matrix(target))
    if scoring not in _NAMED:
        raise BayesNetError(
            f"Unknown scoring {scoring!r}. Choose 'accuracy', 'log_loss' or a cost matrix."
        )
    return Scoring(_NAMED[scoring])


def label_scoring(scoring: str, loss: Loss, labels: Sequence[Variable], outcomes: Codes) -> Scoring:
    """Score by log loss, or by what the best decision under ``loss`` loses."""
    if scoring == "log_loss" or isinstance(loss, SubsetLoss):
        return Scoring(LOG_LOSS if scoring == "log_loss" else ERRORS)
    if loss.gives_scores:  # A ranking, like a Hamming decision, rests on the marginals.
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
