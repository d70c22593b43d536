"""The weighted average of the members' probabilities, and how far that may be off."""

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.inference.arithmetic import log_sum, normalise
from bayesnet_mlc.inference.results import Estimate

_UNBOUNDED = 1e12


def mixed(parts: list[Estimate], log_weights: Floats, method: str) -> Estimate:
    """Average with the weights P(member, evidence), given as members × rows."""
    log_evidence = log_sum(log_weights, 0)
    shares = normalise(log_weights, log_evidence)[..., None]
    values = np.zeros(parts[0].values.shape)
    for share, part in zip(shares, parts, strict=True):
        values += share * part.values
    if method == "greedy":  # Vote shares that tie must tie to the bit.
        values = values.round(12)
    np.minimum(values, 1.0, out=values)
    exact = np.logical_and.reduce([part.exact for part in parts])
    if all(part.errors is None for part in parts):
        return Estimate(log_evidence, values, exact)
    if method in ("beam", "greedy"):
        return Estimate(log_evidence, values, exact, _bound(parts, shares, values))
    return Estimate(log_evidence, values, exact, *_standard_errors(parts, shares, values))


def _bound(parts: list[Estimate], shares: Floats, values: Floats) -> Floats:
    """Bound the error by the mass that the members' beams dropped, over the mass that they kept."""
    missed = np.zeros(values.shape)
    for share, part in zip(shares, parts, strict=True):
        assert part.errors is not None
        lost = part.errors / np.maximum(part.values, 1 - part.values)
        missed += share * lost / np.maximum(1 - lost, 1 / _UNBOUNDED)
        missed[np.isinf(part.log_evidence) & ~part.exact] = _UNBOUNDED
    return missed / (1 + missed) * np.maximum(values, 1 - values)


def _standard_errors(
    parts: list[Estimate], shares: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """Also give the effective sample size. The members' weights are estimates too."""
    variance, squares = np.zeros(values.shape), np.zeros((len(values), 1))
    for share, part in zip(shares, parts, strict=True):
        if part.errors is not None and part.sample_size is not None:
            inverse = np.where(part.exact, 0.0, 1 / np.maximum(part.sample_size, 1.0))[:, None]
            variance += share**2 * (part.errors**2 + (part.values - values) ** 2 * inverse)
            squares += share**2 * inverse
    return np.sqrt(variance), 1 / np.maximum(squares[:, 0], 1 / _UNBOUNDED)
