"""The set of all vectors of some targets, and the way from codes back to the user's values."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesnet_mlc._typing import Array, Codes, Flags, Floats
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.variable import Variable

TIE = 1e-12
"""Expected losses closer than this are equal, so that rounding never breaks a tie."""


class LabelSpace:
    """Targets side by side, so that a loss handles all of them in one array operation."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = tuple(variables)
        self.names = tuple(variable.name for variable in variables)
        self.sizes = np.array([variable.size for variable in variables], dtype=np.int16)
        self.starts = np.cumsum(self.sizes, dtype=np.intp) - self.sizes
        self.positive = np.array([variable.positive for variable in variables], dtype=np.int16)
        self.negative = self.sizes - 1 - self.positive

    def __len__(self) -> int:
        return len(self.variables)

    @property
    def n_vectors(self) -> int:
        """The number of joint states."""
        return math.prod(self.sizes.tolist())

    def require_binary(self, purpose: str, among: Flags | bool = True) -> None:
        """Refuse, by name, a target with more than two states."""
        wide = np.flatnonzero((self.sizes > 2) & among)
        if wide.size:
            variable = self.variables[wide[0]]
            raise BayesNetError(
                f"{purpose} needs binary labels, and {variable.name!r} has {variable.size} states: "
                f"{listing(variable.states)}. Use 'hamming', 'subset' or a callable."
            )

    def p_positive(self, marginals: Array) -> Floats:
        """Pick P(positive), as rows × targets, from rows × states."""
        return marginals.take(self.starts + self.positive, axis=1)

    def from_flags(self, is_positive: Flags) -> Codes:
        """Give the codes of binary labels."""
        return self.negative + is_positive * (self.positive - self.negative)

    def all_vectors(self) -> Codes:
        """List every vector in the order of `positions`."""
        steps = np.arange(self.n_vectors)[:, None] // self._strides
        return (steps % self.sizes).astype(np.int16)

    def positions(self, vectors: Codes) -> Array:
        """Give each vector's place in `all_vectors`."""
        return vectors @ self._strides

    def decode(self, codes: Codes, with_gaps: bool = False) -> Array:
        """Give the user's values. With gaps, code -1 becomes NaN among numbers and else None."""
        values = self._values.take(codes + self.starts)
        if not with_gaps:
            return values
        if values.dtype.kind == "f" or (values.dtype.kind == "i" and self._fits_floats):
            return np.where(codes < 0, np.nan, values)
        values = values.astype(object)
        values[codes < 0] = None
        return values

    @property
    def _fits_floats(self) -> bool:
        return bool(np.abs(self._values).max() <= 2**53)

    @cached_property
    def _strides(self) -> Array:
        return self.n_vectors // np.cumprod(self.sizes, dtype=np.intp)

    @cached_property
    def _values(self) -> Array:
        parts = [variable.values for variable in self.variables]
        same_type = len({part.dtype for part in parts}) == 1
        return np.concatenate(parts, dtype=None if same_type else object)


def first_minimum(risks: Array, scale: float = 1.0) -> Array:
    """Give, for each row, the first column that ties with the smallest."""
    return (risks <= risks.min(axis=1, keepdims=True) + TIE * scale).argmax(axis=1)


def simplest_first(is_positive: Flags) -> Array:
    """Order vectors as ties prefer them: fewer positive labels, then earlier ones."""
    return np.lexsort((*~is_positive.T[::-1], is_positive.sum(axis=1)))
