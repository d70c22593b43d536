"""Sums of probabilities that are given as logarithms."""

import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.network.forms import log_of

SMALLEST_SAFE_TOTAL = 1e-200
"""Floats end near 1e-308, so whatever underflowed is negligible beside a total above this."""


def log_sum(logs: Floats, axis: int | tuple[int, ...]) -> Floats:
    """Add up in logs, at a fraction of the time and memory of SciPy's ``logsumexp``."""
    shift = logs.max(axis=axis, keepdims=True)
    shift[np.isinf(shift)] = 0.0
    shares = logs - shift
    return log_of(np.exp(shares, out=shares).sum(axis=axis)) + shift.squeeze(axis)


def normalise(logs: Floats, log_total: Floats) -> Floats:
    """Give probabilities from their logs and the log of their total; zeros if that is zero."""
    return np.exp(logs - np.where(np.isinf(log_total), 0.0, log_total))


def drawn(weights: Floats, uniforms: Floats) -> Indices:
    """Pick a position for each random number, in proportion to the weights."""
    totals = weights.cumsum()
    return totals[:-1].searchsorted(uniforms * totals[-1], "right")
