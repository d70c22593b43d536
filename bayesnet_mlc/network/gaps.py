"""How a chain's node grows unsure when features are missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Array, Floats, Matrix
from bayesnet_mlc.errors import BayesNetError

PROBIT_SCALE = math.pi / 8
"""Normal noise of variance v flattens a logit by about sqrt(1 + v * this) (MacKay, 1992)."""
_LEAST_NOISE, _MODEL_NOISE = 1e-6, 0.01
"""Shares of a logit's variance. The first settles 0 / 0. The second is added when all parts are
missing, and less for fewer, so that a small known part is never magnified into a sure answer."""


@dataclass(frozen=True, eq=False)
class GapModel:
    """Turns a(x), computed with means in the gaps, into what can be expected of the complete row.

    Each feature's part of a logit is taken to be a share of the whole logit, plus noise. The
    known parts then give a normal posterior for the whole, which is averaged out. Features that
    repeat each other have no noise, so one stands in for another, and a row with no known feature
    gets the base rates. Only a(x) changes, so a node stays additive.

    The arrays' last axis has one column for a binary node, and otherwise one for each state.

    Attributes
    ----------
    rates : array of shape (n_states,)
        The base rates.
    parts : array of shape (input.n_parts, 3, n_columns)
        For each feature, its part's mean, share and variance of noise.
    wholes : array of shape (5, n_columns)
        The logit's mean, variance and total noise; the parents' typical term; and the shift that
        makes up for a logit that is not normal.

    Examples
    --------
    The only feature is missing in the second row:

    >>> parts, wholes = np.array([[[0], [1], [0]]]), np.array([[0], [25], [0], [0], [0]])
    >>> model = GapModel(np.array([0.5, 0.5]), parts, wholes)
    >>> model.adjusted(np.array([[3.0], [3.0]]), np.array([[0.0], [1.0]])).tolist()
    [[3.0], [0.0]]
    """

    rates: Floats
    parts: Array
    wholes: Floats

    def __post_init__(self) -> None:
        n_columns = self.wholes.shape[1:]
        if (
            (self.rates.ndim, self.wholes.ndim, len(self.wholes)) != (1, 2, 5)
            or self.parts.shape[1:] != (3, *n_columns)
            or not all(np.isfinite(own).all() for own in (self.rates, self.parts, self.wholes))
            or (self.wholes[1:3] < 0).any()
        ):
            raise BayesNetError("A model of gaps needs finite arrays that fit each other in shape.")

    @classmethod
    def joined(cls, models: Sequence["GapModel"]) -> "GapModel":
        """Give one model for the logits of several binary nodes, side by side."""
        parts = np.concatenate([model.parts for model in models], axis=-1)
        return cls(models[0].rates, parts, np.hstack([model.wholes for model in models]))

    def check(self, n_parts: int, n_states: int) -> None:
        """Refuse a model that was made for another input or variable."""
        shape = n_parts, 3, 1 if n_states == 2 else n_states
        if self.parts.shape != shape or len(self.rates) != n_states:
            raise BayesNetError(f"The node's model of gaps needs parts of shape {shape}.")

    def adjusted(self, logits: Floats, gaps: Matrix) -> Floats:
        """Give new logits, from rows × parts with 1 at each gap. A row with none keeps its own."""
        gaps = sparse.csr_array(gaps)
        rows = np.flatnonzero(np.diff(gaps.indptr))
        offset, share, noise = np.hsplit((gaps @ self._flat_parts)[rows], 3)
        mean, variance, all_noise, pivot, shift = self.wholes
        known = np.maximum(1 - share, 0)
        # The noises sum to zero, so there is none left when every part is missing.
        noise = np.maximum(noise * (1 - noise / (all_noise + 1e-30)), 0)
        noise += (_LEAST_NOISE + _MODEL_NOISE * share * share) * variance + 1e-30
        spread = known * known * variance + noise
        gain, doubt = known * variance / spread, noise / spread
        expected = mean + gain * (columns_of(logits[rows], self.rates) + offset - mean)
        flattening = np.sqrt(1 + PROBIT_SCALE * variance * doubt)
        found, logits = (expected + pivot + doubt * shift) / flattening - pivot, logits.copy()
        logits[rows] = found if len(self.rates) == 2 else found[:, 1:] - found[:, :1]
        return logits

    @cached_property
    def _flat_parts(self) -> Floats:
        return self.parts.reshape(len(self.parts), -1).astype(np.float64)


def columns_of(logits: Floats, rates: Floats) -> Floats:
    """Restate log odds against the first of several states, so that no state is special."""
    if len(rates) == 2:
        return logits
    centre = (logits * rates[1:]).sum(axis=1, keepdims=True)
    return np.hstack([-centre, logits - centre])
