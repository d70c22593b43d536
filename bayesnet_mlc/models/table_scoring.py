"""A user's choice of what a structure search improves, as a `Scoring`."""

from typing import Any

from bayesnet_mlc.decisions.cost_matrix import CostMatrix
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
