"""A cost for each pair of a true and a predicted class."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.loss import Choice, Loss, Risk
from bayesnet_mlc.decisions.space import LabelSpace, first_minimum
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.variable import Variable


@dataclass(frozen=True)
class CostMatrix(Loss):
    """What it costs to predict each class (columns) when each class is true (rows).

    A tie goes to the first class.

    Parameters
    ----------
    costs : square array, DataFrame, or mapping of true class to predicted class to cost
        A DataFrame or a mapping names its classes, and may name more than a model has seen.
    classes : sequence, optional
        The classes of an array's rows and columns. By default, the model's ``classes_``.

    Examples
    --------
    >>> costs = CostMatrix([[0, 10], [1, 0]], classes=["ill", "well"])
    >>> costs.score_rows(["ill", "well"], ["well", "ill"]).tolist()
    [10.0, 1.0]
    """

    costs: Any
    classes: Any = field(default=None, kw_only=True)

    name = "cost_matrix"

    def __post_init__(self) -> None:
        costs, classes = self.costs, self.classes
        if isinstance(costs, Mapping):
            costs = pd.DataFrame.from_dict(dict(costs), orient="index")
        if isinstance(costs, pd.DataFrame):
            costs, classes = _aligned(costs), costs.index if classes is None else classes
        matrix = _checked_matrix(costs)
        object.__setattr__(self, "costs", tuple(map(tuple, matrix.tolist())))
        if classes is not None:
            object.__setattr__(self, "classes", Variable("classes", tuple(classes)).states)
            self._check_size("classes", self.classes)

    def matrix(self, variable: Variable) -> Floats:
        """Give the costs as true × predicted, in the order of a variable's states."""
        costs = np.array(self.costs)
        if self.classes is None:
            self._check_size(repr(variable.name), variable.states)
            return costs
        named = Variable("classes", self.classes)
        order = [named.code(state) for state in variable.states]
        if absent := [state for state, at in zip(variable.states, order, strict=True) if at < 0]:
            raise BayesNetError(
                f"The cost matrix has no row for {listing(absent)} of {variable.name!r}. "
                f"It names {listing(self.classes)}."
            )
        return costs[np.ix_(order, order)]

    def _classes(self) -> Any:
        return self.classes

    def _check(self, space: LabelSpace) -> None:
        if len(space) != 1:
            raise BayesNetError(
                f"A cost matrix is for one class column, and there are {len(space)} targets. "
                "For labels, use HammingLoss(false_positive=..., false_negative=...)."
            )
        self.matrix(space.variables[0])

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return self.matrix(space.variables[0])[truth[:, 0], prediction[:, 0]]

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        marginals, exact, _ = beliefs.marginals()
        costs = self.matrix(space.variables[0]).T[prediction[:, 0]]
        return Risk((marginals * costs).sum(axis=1), exact)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        marginals, exact, method = beliefs.marginals()
        costs = self.matrix(space.variables[0])
        risks = marginals @ costs
        if beliefs.constraints is not None:
            risks[:, ~beliefs.constraints.allows(space.all_vectors() == space.positive)] = np.inf
        best = first_minimum(risks, np.abs(costs).max())
        return Choice(best.astype(np.int16)[:, None], exact, method)

    def _check_size(self, owner: str, states: tuple[Any, ...]) -> None:
        if len(states) != len(self.costs):
            raise BayesNetError(
                f"The cost matrix has shape {np.shape(self.costs)}, and {owner} has "
                f"{len(states)} states: {listing(states)}. It needs a row and a column for each."
            )


def _aligned(costs: pd.DataFrame) -> pd.DataFrame:
    if costs.shape[0] != costs.shape[1]:
        return costs
    columns = Variable("cost matrix", tuple(costs.columns))
    order = [columns.code(state) for state in costs.index]
    if sorted(order) != list(range(len(order))):
        raise BayesNetError(
            f"The rows of a cost matrix ({listing(costs.index)}) must name the same classes as "
            f"its columns ({listing(costs.columns)})."
        )
    return costs.iloc[:, order]


def _checked_matrix(costs: Any) -> Floats:
    try:
        matrix = np.array(costs, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise BayesNetError(f"A cost matrix must be a square table of numbers: {error}") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise BayesNetError(
            f"A cost matrix must be square, true × predicted classes, not of shape {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise BayesNetError("A cost matrix must hold a finite number in every cell, and no NaN.")
    return matrix
