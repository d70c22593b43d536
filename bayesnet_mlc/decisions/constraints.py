"""Rules that the labels obey. They condition the posterior and bind the decision."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesnet_mlc.decisions.bounds import CountBounds
from bayesnet_mlc.errors import BayesNetError, ImpossibleEvidenceError, listing
from bayesnet_mlc.network.variable import Variable


@dataclass(frozen=True, init=False, repr=False)
class Constraint(ABC):
    """A rule about which of some binary labels may be positive together."""

    labels: tuple[str, ...]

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

    @abstractmethod
    def _inequality(self) -> tuple[int | tuple[int, ...], int, int]:
        """Give the labels' coefficients, and the least and the most that they may add up to."""


class ExactlyOne(Constraint):
    """One of these labels is positive, and no other of them.

    Examples
    --------
    >>> ExactlyOne("red", "green") == ExactlyOne(["red", "green"])
    True
    """

    def _inequality(self) -> tuple[int, int, int]:
        return 1, 1, 1


class AtMostOne(Constraint):
    """No two of these labels are positive.

    Examples
    --------
    >>> AtMostOne(["happy", "sad"])
    AtMostOne('happy', 'sad')
    """

    def _inequality(self) -> tuple[int, int, int]:
        return 1, 0, 1


class AtLeastOne(Constraint):
    """One or more of these labels are positive.

    Examples
    --------
    >>> AtLeastOne("news", "sport").labels
    ('news', 'sport')
    """

    def _inequality(self) -> tuple[int, int, int]:
        return 1, 1, len(self.labels)


class Implies(Constraint):
    """Where ``premise`` is positive, so is ``conclusion``.

    Examples
    --------
    >>> Implies("tennis", "sport")
    Implies('tennis', 'sport')
    """

    def __init__(self, premise: str, conclusion: str) -> None:
        super().__init__(premise, conclusion)

    def _inequality(self) -> tuple[tuple[int, ...], int, int]:
        return (-1, 1), 0, 1


def count_bounds(
    constraints: Constraint | Iterable[Constraint] | None, variables: Sequence[Variable]
) -> CountBounds | None:
    """Write constraints as bounds over ``variables``, having checked that they can be met."""
    if isinstance(constraints, Iterable):
        rules = list(constraints)
    else:
        rules = [] if constraints is None else [constraints]
    if not rules:
        return None
    coefficients = np.zeros((len(rules), len(variables)), dtype=np.int64)
    lower, upper = np.empty((2, len(rules)), dtype=np.int64)
    positions = {variable.name: at for at, variable in enumerate(variables)}
    for at, rule in enumerate(rules):
        columns = _columns(rule, positions, variables)
        coefficients[at, columns], lower[at], upper[at] = rule._inequality()
    bounds = CountBounds(coefficients, lower, upper)
    try:
        bounds.cheapest(np.ones((1, len(variables))))
    except ImpossibleEvidenceError:
        raise ImpossibleEvidenceError(
            f"No label vector satisfies the constraints {listing(rules)}. Drop or loosen one."
        ) from None
    return bounds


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
        states = variables[positions[label]].states
        if len(states) != 2:
            raise BayesNetError(
                f"{rule} needs binary labels, and the states of {label!r} are {listing(states)}."
            )
    return [positions[label] for label in rule.labels]
