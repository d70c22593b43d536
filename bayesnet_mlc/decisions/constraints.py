"""Rules that the labels obey, and the cheapest label vector that obeys them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesnet_mlc._typing import Array, Flags, Floats, Indices
from bayesnet_mlc.decisions.ties import first_minimum, simplest_first, smallest
from bayesnet_mlc.errors import BayesNetError, ImpossibleEvidenceError, listing
from bayesnet_mlc.network.variable import Variable

_MAX_LISTED_LABELS = 12  # Trying 4,096 vectors is still far quicker than an integer program.
_ROWS_AT_ONCE = 1024  # Their costs of 4,096 vectors take 32 MB.


@dataclass(frozen=True, init=False, repr=False)
class Constraint:
    """A rule about which of some binary labels may be positive together."""

    labels: tuple[str, ...]
    _inequality: ClassVar[tuple[Any, int, float]]
    """The labels' coefficients, and the least and the most that they may add up to."""

    def __init__(self, *labels: str | Iterable[str]) -> None:
        only = labels[0] if len(labels) == 1 else None
        names = tuple(only) if isinstance(only, Iterable) and not isinstance(only, str) else labels
        named = all(isinstance(name, str) for name in names)
        if not names or not named or len(set(names)) < len(names):
            raise BayesNetError(
                f"{type(self).__name__} takes one or more distinct label names, "
                f"not [{listing(names)}]. Unnamed labels are called 'y0', 'y1' and so on."
            )
        object.__setattr__(self, "labels", tuple(map(str, names)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.labels))})"


class ExactlyOne(Constraint):
    """One of these labels is positive, and no other of them.

    Examples
    --------
    >>> ExactlyOne("red", "green") == ExactlyOne(["red", "green"])
    True
    """

    _inequality = 1, 1, 1


class AtMostOne(Constraint):
    """No two of these labels are positive.

    Examples
    --------
    >>> AtMostOne(["happy", "sad"])
    AtMostOne('happy', 'sad')
    """

    _inequality = 1, 0, 1


class AtLeastOne(Constraint):
    """One or more of these labels are positive.

    Examples
    --------
    >>> AtLeastOne("news", "sport").labels
    ('news', 'sport')
    """

    _inequality = 1, 1, math.inf


class Implies(Constraint):
    """Where ``premise`` is positive, so is ``conclusion``.

    Examples
    --------
    >>> Implies("tennis", "sport")
    Implies('tennis', 'sport')
    """

    _inequality = (-1, 1), 0, 1

    def __init__(self, premise: str, conclusion: str) -> None:
        super().__init__(premise, conclusion)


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

    def cheapest(self, costs: Floats) -> Flags:
        """Give, for each row, the allowed vector whose positive labels cost least in total."""
        chosen = costs < 0
        for labels, part in self._independent_parts():
            broken = np.flatnonzero(~part.allows(chosen[:, labels]))
            for start in range(0, len(broken), _ROWS_AT_ONCE):
                cells = np.ix_(broken[start : start + _ROWS_AT_ONCE], labels)
                chosen[cells] = part._solve(costs[cells])
        return chosen

    def checked(self, refusal: str) -> "CountBounds":
        """Give these bounds, unless no vector is within them."""
        if not self.allows(self.cheapest(np.ones((1, self.coefficients.shape[1])))).all():
            raise ImpossibleEvidenceError(refusal)
        return self

    def _independent_parts(self) -> Iterator[tuple[Indices, "CountBounds"]]:
        involved = sparse.csr_array(self.coefficients != 0, dtype=np.int32)
        n_parts, part_of = connected_components(involved @ involved.T, directed=False)
        for part in range(n_parts):
            own = part_of == part
            labels = np.flatnonzero(self.coefficients[own].any(axis=0))
            coefficients = self.coefficients[own][:, labels]
            yield labels, CountBounds(coefficients, self.lower[own], self.upper[own])

    def _solve(self, costs: Floats) -> Flags:
        """Give no positive label where no vector is allowed, for `checked` to find."""
        n_labels, largest = costs.shape[1], np.abs(costs).max(axis=1, keepdims=True)
        if len(self.coefficients) == 1 and (self.coefficients == 1).all():
            return smallest(costs, (costs < 0).sum(axis=1).clip(self.lower, self.upper)[:, None])
        costs = costs / np.where(largest > 0, largest, 1)
        if n_labels > _MAX_LISTED_LABELS:
            return np.array([self._by_integer_program(row) for row in costs])
        vectors = (np.arange(2**n_labels)[:, None] >> np.arange(n_labels) & 1).astype(bool)
        vectors = vectors[allowed if (allowed := self.allows(vectors)).any() else [0]]
        vectors = vectors[simplest_first(vectors)]
        return vectors[first_minimum(costs @ vectors.T)]

    def _by_integer_program(self, costs: Floats) -> Flags:
        from scipy.optimize import milp

        rules, options = (self.coefficients, self.lower, self.upper), {"mip_rel_gap": 0}
        # The costs are scaled up because the solver ignores gaps under 1e-6.
        found = milp(costs * 1e6, constraints=rules, integrality=1, bounds=(0, 1), options=options)
        return found.x > 0.5 if found.success else np.zeros(len(costs), dtype=bool)


def bounded_total(n_labels: int, least: int, most: int, others: CountBounds | None) -> CountBounds:
    """Bound the number of positive labels, on top of any other bounds."""
    own = np.ones((1, n_labels), dtype=np.int64), np.array([least]), np.array([most])
    if others is None:
        return CountBounds(*own)
    parts = zip((others.coefficients, others.lower, others.upper), own, strict=True)
    return CountBounds(*map(np.concatenate, parts)).checked(
        f"No prediction of {least} to {most} labels satisfies the constraints. Raise k, or widen "
        "the LabelCount."
    )


def as_rules(constraints: Constraint | Iterable[Constraint] | None) -> list[Constraint]:
    """List the constraints, whether there are none, a bare one or several."""
    if isinstance(constraints, str):
        raise BayesNetError(f"constraints takes rules such as ExactlyOne, not {constraints!r}.")
    if isinstance(constraints, Iterable):
        return list(constraints)
    return [] if constraints is None else [constraints]


def count_bounds(
    constraints: Constraint | Iterable[Constraint] | None, variables: Sequence[Variable]
) -> CountBounds | None:
    """Write constraints as bounds over ``variables``, having checked that they can be met."""
    if not (rules := as_rules(constraints)):
        return None
    coefficients = np.zeros((len(rules), len(variables)), dtype=np.int64)
    lower, upper = np.empty((2, len(rules)), dtype=np.int64)
    positions = {variable.name: at for at, variable in enumerate(variables)}
    for at, rule in enumerate(rules):
        columns = _columns(rule, positions, variables)
        coefficients[at, columns], lower[at], most = rule._inequality
        upper[at] = min(most, len(columns))
    return CountBounds(coefficients, lower, upper).checked(
        f"No label vector satisfies the constraints {listing(rules)}. Drop or loosen one."
    )


def _columns(rule: object, positions: dict[str, int], variables: Sequence[Variable]) -> list[int]:
    if not isinstance(rule, Constraint):
        raise BayesNetError(
            f"A constraint must be an ExactlyOne, AtMostOne, AtLeastOne or Implies, not {rule!r}."
        )
    for label in rule.labels:
        if label not in positions:
            raise BayesNetError(
                f"Unknown label {label!r} in {rule}. The targets are {listing(positions)}."
            )
        if len(states := variables[positions[label]].states) != 2:
            raise BayesNetError(
                f"{rule} needs binary labels, and the states of {label!r} are {listing(states)}."
            )
    return [positions[label] for label in rule.labels]
