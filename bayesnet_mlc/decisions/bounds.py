"""Linear bounds on the positive labels, and the cheapest label vector within them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesnet_mlc._typing import Array, Flags, Floats, Indices
from bayesnet_mlc.decisions.space import first_minimum, simplest_first
from bayesnet_mlc.errors import ImpossibleEvidenceError

_MAX_LISTED_LABELS = 12
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class CountBounds:
    """The vectors with ``lower <= coefficients @ is_positive <= upper``."""

    coefficients: Array
    """Constraints × targets."""
    lower: Array
    upper: Array

    def allows(self, is_positive: Flags) -> Flags:
        """Say which of some vectors × targets are within the bounds."""
        counts = is_positive @ self.coefficients.T.astype(np.float32)
        return np.asarray(((self.lower <= counts) & (counts <= self.upper)).all(axis=-1))

    def with_at_most(self, count: int) -> "CountBounds":
        """Add a cap on the number of positive labels."""
        every_label = np.ones_like(self.coefficients[:1])
        return CountBounds(
            np.vstack([self.coefficients, every_label]),
            np.append(self.lower, 0),
            np.append(self.upper, count),
        )

    def cheapest(self, costs: Floats) -> Flags:
        """Give, for each row, the allowed vector whose positive labels cost least in total."""
        chosen = costs < 0
        for labels, part in self._independent_parts():
            broken = np.flatnonzero(~part.allows(chosen[:, labels]))
            for start in range(0, len(broken), _ROWS_AT_ONCE):
                cells = np.ix_(broken[start : start + _ROWS_AT_ONCE], labels)
                chosen[cells] = part._solve(costs[cells])
        return chosen

    def _independent_parts(self) -> Iterator[tuple[Indices, "CountBounds"]]:
        involved = sparse.csr_array(self.coefficients != 0, dtype=np.int32)
        n_parts, part_of = connected_components(involved @ involved.T, directed=False)
        for part in range(n_parts):
            own = part_of == part
            labels = np.flatnonzero(self.coefficients[own].any(axis=0))
            coefficients = self.coefficients[own][:, labels]
            yield labels, CountBounds(coefficients, self.lower[own], self.upper[own])

    def _solve(self, costs: Floats) -> Flags:
        if len(self.coefficients) == 1 and (self.coefficients == 1).all():
            count = np.clip((costs < 0).sum(axis=1), self.lower[0], self.upper[0])
            return smallest(costs, count[:, None])
        if costs.shape[1] <= _MAX_LISTED_LABELS:
            return self._by_listing(costs)
        return np.array([self._by_integer_program(row) for row in costs])

    def _by_listing(self, costs: Floats) -> Flags:
        n_labels = costs.shape[1]
        vectors = (np.arange(2**n_labels)[:, None] >> np.arange(n_labels) & 1).astype(bool)
        vectors = vectors[self.allows(vectors)]
        if not len(vectors):
            raise _unsatisfiable()
        vectors = vectors[simplest_first(vectors)]
        return vectors[first_minimum(_scaled(costs) @ vectors.T)]

    def _by_integer_program(self, costs: Floats) -> Flags:
        from scipy.optimize import LinearConstraint, milp

        solution = milp(
            _scaled(costs) * 1e6,  # The solver ignores gaps under 1e-6.
            constraints=LinearConstraint(self.coefficients, self.lower, self.upper),
            integrality=1,
            bounds=(0, 1),
            options={"mip_rel_gap": 0},
        )
        if not solution.success:
            raise _unsatisfiable()
        return solution.x > 0.5


def smallest(costs: Floats, count: Array | int) -> Flags:
    """Flag the ``count`` smallest cells of each row. A tie goes to the earlier column."""
    flags = np.empty(costs.shape, dtype=bool)
    order = np.argsort(costs, axis=1, kind="stable")
    np.put_along_axis(flags, order, np.arange(costs.shape[1]) < count, axis=1)
    return flags


def _scaled(costs: Floats) -> Floats:
    largest = np.abs(costs).max(axis=-1, keepdims=True)
    return costs / np.where(largest > 0, largest, 1)


def _unsatisfiable() -> ImpossibleEvidenceError:
    return ImpossibleEvidenceError("No label vector satisfies all the constraints.")
