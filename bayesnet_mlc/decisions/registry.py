"""Losses by name."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from bayesnet_mlc.decisions.function import FunctionLoss
from bayesnet_mlc.decisions.linear import HammingLoss, PrecisionAtK
from bayesnet_mlc.decisions.loss import Loss
from bayesnet_mlc.decisions.overlap import FBetaLoss, JaccardLoss
from bayesnet_mlc.decisions.rank import RankLoss
from bayesnet_mlc.decisions.subset import SubsetLoss
from bayesnet_mlc.errors import BayesNetError, listing

LossLike: TypeAlias = str | Loss | Callable[[Any, Any], float]

NAMED_LOSSES: dict[str, Loss] = {
    loss.name: loss
    for loss in (
        HammingLoss(),
        SubsetLoss(),
        RankLoss(),
        RankLoss(normalize=True),
        FBetaLoss(),
        JaccardLoss(),
    )
}


def as_loss(loss: LossLike) -> Loss:
    """Give the loss object for a name or a function ``loss(y_true, y_pred) -> float``.

    Examples
    --------
    >>> as_loss("f0.5"), as_loss("precision@3")
    (FBetaLoss(beta=0.5), PrecisionAtK(k=3))
    """
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str):
        if loss in NAMED_LOSSES:
            return NAMED_LOSSES[loss]
        if match := re.fullmatch(r"f(\d+(?:\.\d+)?)", loss):
            return FBetaLoss(float(match[1]))
        if match := re.fullmatch(r"precision@(\d+)", loss):
            return PrecisionAtK(int(match[1]))
    elif isinstance(loss, type):
        raise BayesNetError(f"loss must be an instance, {loss.__name__}(...), not the class.")
    elif callable(loss):
        return FunctionLoss(loss)
    raise BayesNetError(
        f"Unknown loss {loss!r}. Choose from {listing(NAMED_LOSSES)}, an F-measure such as 'f0.5', "
        "'precision@K', a loss object such as CostMatrix(...), or a function of (y_true, y_pred)."
    )
