"""The probability above which one class column of two states has its best F-measure."""

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.decisions.loss import LabelSpace

_BETAS = 2.0 ** np.arange(-3, 4)  # The best value changes slowly enough to interpolate between.
F_MEASURES = [f"f{beta:g}" for beta in _BETAS]
_COLUMNS = pd.Index(F_MEASURES)


def fit_class_thresholds(name: str, p: Floats, weights: Floats) -> pd.DataFrame:
    """Give the cut for each of the `F_MEASURES`, from some rows' P(positive).

    For calibrated probabilities, it is the best expected value of the measure over 1 + β².
    """
    order = np.argsort(-p)
    hits, predicted = (p * weights)[order].cumsum(), weights[order].cumsum()
    cuts = (hits / (_BETAS[:, None] ** 2 * hits[-1] + predicted)).max(axis=1)
    return pd.DataFrame(cuts[None], [name], _COLUMNS.copy())


def class_threshold(space: LabelSpace, beta: float) -> float | None:
    """Give the cut of a lone target for any β, if its model has thresholds."""
    table = space.thresholds
    if len(space) > 1 or table is None or list(table.index) != list(space.names):
        return None
    best = table[F_MEASURES].to_numpy()[0] * (1 + _BETAS**2)
    return float(np.interp(np.log(beta), np.log(_BETAS), best) / (1 + beta**2))
