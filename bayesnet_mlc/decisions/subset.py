"""The subset 0/1 loss, under which the mode is best."""

from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.linear import HammingLoss
from bayesnet_mlc.decisions.loss import Choice, Loss, Risk
from bayesnet_mlc.decisions.space import LabelSpace


@dataclass(frozen=True)
class SubsetLoss(Loss):
    """1 unless every target is right. For one class column it is the error rate.

    Examples
    --------
    >>> SubsetLoss().score([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.5
    """

    name = "subset"

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return (truth != prediction).any(axis=1).astype(np.float64)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        log_prob, exact, _ = beliefs.log_prob(np.ascontiguousarray(prediction))
        return Risk(np.abs(np.expm1(np.minimum(log_prob, 0.0))), exact)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        codes, exact, method = beliefs.mode()
        if beliefs.constraints is not None:
            # Greedy paths vote label by label, and the winners may break a rule that each kept.
            allowed = beliefs.constraints.allows(codes == space.positive)
            if not allowed.all():
                nearest = HammingLoss()._minimise(space, beliefs).values
                codes, exact = np.where(allowed[:, None], codes, nearest), exact & allowed
        return Choice(codes, exact, method)
