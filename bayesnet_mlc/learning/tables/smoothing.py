"""From counts to probabilities."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.errors import BayesNetError, check_choice
from bayesnet_mlc.learning.tables.sample import Counts, Scope


class Family(NamedTuple):
    """A variable with its parents, by position."""

    child: int
    given: Scope = ()
    """The class or label parents of a feature. They are in every level of smoothing."""
    parents: Scope = ()
    """The other parents, in the order in which backoff takes them in."""

    @property
    def levels(self) -> list[Scope]:
        """The scopes from no other parent up to all of them."""
        steps = range(len(self.parents) + 1)
        return [(*self.given, *self.parents[:step], self.child) for step in steps]


@dataclass(frozen=True)
class Smoothing:
    """Laplace smoothing of every table, or backoff from each parent to those before it."""

    kind: str = "backoff"
    alpha: float = 1.0
    backoff: float = 5.0

    def __post_init__(self) -> None:
        check_choice("smoothing", self.kind, ("backoff", "laplace"))
        for name in ("alpha", "backoff"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise BayesNetError(f"{name} must be a number of 0 or more, not {value!r}.")
            object.__setattr__(self, name, float(value))

    def levels(self, family: Family) -> list[Scope]:
        """Give the scopes whose counts make a family's table."""
        return family.levels if self.kind == "backoff" else family.levels[-1:]

    def table(self, family: Family, counts: Counts) -> Floats:
        """Give P(child | given, parents), with the axes in that order."""
        first, *later = self.levels(family)
        size = counts[first].shape[-1]
        table = _shrunk(counts[first], 1 / size, self.alpha * size)
        for scope in later:
            table = _shrunk(counts[scope], table[..., None, :], self.backoff)
        return table

    def require_positive(self) -> None:
        """Refuse settings under which a held-out row could have probability zero."""
        if self.alpha == 0 or (self.kind == "backoff" and self.backoff == 0):
            raise BayesNetError(
                "Leave-one-out scoring needs alpha and backoff above 0, or a held-out row could "
                "be impossible under every class."
            )


def _shrunk(counts: Floats, prior: Floats | float, strength: float) -> Floats:
    totals = np.einsum("...i->...", counts)[..., None]  # Much quicker than sum on short rows.
    pull = strength or (totals == 0).astype(np.float64)  # Without data, only the prior is left.
    return (counts + pull * prior) / (totals + pull)
