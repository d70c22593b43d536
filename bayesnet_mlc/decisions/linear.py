"""Losses that add up over labels, so that the marginals alone decide."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.bounds import smallest
from bayesnet_mlc.decisions.loss import Choice, Loss, Risk, checked_cost
from bayesnet_mlc.decisions.space import TIE, LabelSpace, first_minimum
from bayesnet_mlc.errors import BayesNetError, ImpossibleEvidenceError, check_count, listing

_COSTS = ("weights", "false_positive", "false_negative")


@dataclass(frozen=True, kw_only=True)
class HammingLoss(Loss):
    """The mean, over labels, of what each wrong label costs. By default, the share that is wrong.

    A label is predicted positive when its marginal exceeds
    ``false_positive / (false_positive + false_negative)``. A tie gives the negative state.

    Parameters
    ----------
    weights, false_positive, false_negative : number, sequence or mapping
        One value for all labels, one for each in order, or values by name with 1 for the rest.
        A mistake costs the label's weight times the cost of its kind.

    Examples
    --------
    >>> HammingLoss(false_negative=3).score([[1, 0]], [[0, 1]])
    2.0
    """

    weights: Any = 1.0
    false_positive: Any = 1.0
    false_negative: Any = 1.0

    def __post_init__(self) -> None:
        for argument in _COSTS:
            object.__setattr__(self, argument, _checked_costs(argument, getattr(self, argument)))

    @property
    def name(self) -> str:
        """``"hamming"``, or ``"weighted_hamming"`` with costs."""
        plain = all(getattr(self, argument) == 1.0 for argument in _COSTS)
        return "hamming" if plain else "weighted_hamming"

    def _check(self, space: LabelSpace) -> None:
        false_positive, false_negative = self._costs(space)
        space.require_binary("A cost for each kind of error", false_positive != false_negative)

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return self._label_losses(space, truth, prediction).mean(axis=1)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        risks, exact = self._label_risks(space, beliefs, prediction)
        return Risk(risks.mean(axis=1), exact)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs, cap: float = math.inf) -> Choice:
        """Minimise the sum of the labels' risks, each counted up to ``cap``."""
        marginals, exact, method = beliefs.marginals()
        false_positive, false_negative = self._costs(space)
        p = space.p_positive(marginals)
        if cap == math.inf:
            total = false_positive + false_negative
            extra = np.multiply(p, -total, out=p)
            extra += false_positive + TIE * total
        else:
            extra = np.minimum(false_positive * (1 - p), cap) - np.minimum(false_negative * p, cap)
        bounds = beliefs.constraints
        codes = space.from_flags(extra < 0 if bounds is None else bounds.cheapest(extra))
        for at in np.flatnonzero(space.sizes > 2):
            start = space.starts[at]
            codes[:, at] = first_minimum(-marginals[:, start : start + space.sizes[at]])
        return Choice(codes, exact, method)

    def _label_losses(self, space: LabelSpace, truth: Codes, prediction: Codes) -> Floats:
        return (truth != prediction) * self._cost_if_wrong(space, prediction)

    def _label_risks(self, space: LabelSpace, beliefs: Beliefs, prediction: Codes) -> Risk:
        marginals, exact, _ = beliefs.marginals()
        p_right: Array = np.take_along_axis(marginals, prediction + space.starts, axis=1)
        return Risk(np.maximum(1.0 - p_right, 0) * self._cost_if_wrong(space, prediction), exact)

    def _cost_if_wrong(self, space: LabelSpace, prediction: Codes) -> Floats:
        return np.where(prediction == space.positive, *self._costs(space))

    def _costs(self, space: LabelSpace) -> tuple[Floats, Floats]:
        weights, false_positive, false_negative = (
            _by_label(argument, getattr(self, argument), space.names) for argument in _COSTS
        )
        return weights * false_positive, weights * false_negative


@dataclass(frozen=True)
class PrecisionAtK(Loss):
    """One minus the share of ``k`` predicted labels that are relevant.

    The decision names the ``k`` labels with the largest marginals; a tie goes to the earlier one.
    In a shorter prediction the empty places count as wrong. A longer one is scored on its share.

    Examples
    --------
    >>> PrecisionAtK(2).score([[1, 0, 1]], [[1, 1, 0]])
    0.5
    """

    k: int

    def __post_init__(self) -> None:
        check_count("k", self.k)
        object.__setattr__(self, "k", int(self.k))

    @property
    def name(self) -> str:
        """Such as ``"precision@3"``."""
        return f"precision@{self.k}"

    def _check(self, space: LabelSpace) -> None:
        space.require_binary(f"The {self.name} loss")
        if self.k > len(space):
            raise BayesNetError(f"{self.name} needs {self.k} labels, and there are {len(space)}.")

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return self._missed(truth == space.positive, prediction == space.positive)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        marginals, exact, _ = beliefs.marginals()
        return Risk(self._missed(space.p_positive(marginals), prediction == space.positive), exact)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        marginals, exact, method = beliefs.marginals()
        costs = -space.p_positive(marginals)
        chosen = smallest(costs, self.k)
        if (bounds := beliefs.constraints) is not None:
            broken = ~bounds.allows(chosen)
            try:
                chosen[broken] = bounds.with_at_most(self.k).cheapest(costs[broken])
            except ImpossibleEvidenceError:
                raise ImpossibleEvidenceError(
                    f"No prediction of {self.k} labels or fewer satisfies the constraints. Raise k."
                ) from None
        return Choice(space.from_flags(chosen), exact, method)

    def _missed(self, relevance: Array, chosen: Array) -> Floats:
        return 1 - (relevance * chosen).sum(axis=1) / np.maximum(chosen.sum(axis=1), self.k)


def _checked_costs(argument: str, costs: Any) -> Any:
    if isinstance(costs, Mapping | pd.Series):
        return {name: checked_cost(argument, cost) for name, cost in costs.items()}
    if isinstance(costs, np.ndarray):
        costs = costs.tolist()
    if isinstance(costs, Iterable) and not isinstance(costs, str):
        return tuple(checked_cost(argument, cost) for cost in costs)
    return checked_cost(argument, costs)


def _by_label(argument: str, costs: Any, names: tuple[str, ...]) -> Floats:
    if isinstance(costs, dict):
        if unknown := costs.keys() - set(names):
            raise BayesNetError(
                f"{argument} names the unknown labels {listing(sorted(unknown, key=str))}. "
                f"The targets are {listing(names)}."
            )
        return np.array([costs.get(name, 1.0) for name in names])
    if isinstance(costs, tuple) and len(costs) != len(names):
        raise BayesNetError(f"{argument} has {len(costs)} values for {len(names)} labels.")
    return np.full(len(names), costs)
