"""Losses that charge for mistakes: each wrong label, any wrong label, or each confused class."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.costs import RowCost, checked_cost, has_row_costs, stacked
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss, Risk
from bayesnet_mlc.decisions.ties import TIE, first_minimum
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.variable import Variable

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
        A mistake costs the label's weight times the cost of its kind. A value may be a Series
        with a cost for each row, such as ``X["amount"]``. If the rows' labels are text, which
        would be taken for the labels' names, give it by name: ``{"status": X["amount"]}``.

    Examples
    --------
    >>> HammingLoss(false_negative=3).score([[1, 0]], [[0, 1]])
    2.0
    """

    weights: Any = 1.0
    false_positive: Any = 1.0
    false_negative: Any = 1.0

    def __post_init__(self) -> None:
        costs = {name: _checked_costs(name, getattr(self, name)) for name in _COSTS}
        vars(self).update(costs, has_row_costs=has_row_costs(costs))

    @property
    def name(self) -> str:
        """``"hamming"``, or ``"weighted_hamming"`` with costs."""
        plain = not self.has_row_costs and all(getattr(self, name) == 1 for name in _COSTS)
        return "hamming" if plain else "weighted_hamming"

    def _check(self, space: LabelSpace) -> None:
        differ: Any = np.atleast_2d(np.not_equal(*self.label_costs(space))).any(axis=0)
        space.require_binary("A cost for each kind of error", differ)

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return self._label_losses(space, truth, prediction).mean(axis=1)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        risks, exact = self._label_risks(space, beliefs, prediction)
        return Risk(risks.mean(axis=1), exact)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs, cap: float = math.inf) -> Choice:
        """Minimise the sum of the labels' risks, each counted up to ``cap``."""
        marginals, exact, method = beliefs.marginals()
        false_positive, false_negative = self.label_costs(space)
        p = space.p_positive(marginals)
        if cap == math.inf:  # ``extra`` is what a positive prediction costs beyond a negative one.
            total = false_positive + false_negative
            extra = np.multiply(p, -total, out=p)
            extra += false_positive + TIE * total
        else:
            extra = np.minimum(false_positive * (1 - p), cap) - np.minimum(false_negative * p, cap)
        return Choice(space.cheapest(marginals, extra, beliefs.constraints), exact, method)

    def _label_losses(self, space: LabelSpace, truth: Codes, prediction: Codes) -> Floats:
        return (truth != prediction) * self._cost_if_wrong(space, prediction)

    def _label_risks(self, space: LabelSpace, beliefs: Beliefs, prediction: Codes) -> Risk:
        marginals, exact, _ = beliefs.marginals()
        p_right: Array = np.take_along_axis(marginals, prediction + space.starts, axis=1)
        return Risk(np.maximum(1.0 - p_right, 0) * self._cost_if_wrong(space, prediction), exact)

    def _cost_if_wrong(self, space: LabelSpace, prediction: Codes) -> Floats:
        return np.where(prediction == space.positive, *self.label_costs(space))

    def label_costs(self, space: LabelSpace) -> tuple[Floats, Floats]:
        """Give what a false positive and a false negative of each label cost."""
        weights, false_positive, false_negative = (
            _by_label(argument, getattr(self, argument), space.names) for argument in _COSTS
        )
        return weights * false_positive, weights * false_negative


@dataclass(frozen=True)
class SubsetLoss(Loss):
    """1 unless every target is right. For one class column it is the error rate.

    Examples
    --------
    >>> SubsetLoss().score([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.5
    """

    name = "subset"

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return (truth != prediction).any(axis=1).astype(np.float64)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        log_prob, exact, _ = beliefs.log_prob(np.ascontiguousarray(prediction))
        return Risk(np.abs(np.expm1(np.minimum(log_prob, 0.0))), exact)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        codes, exact, method = beliefs.mode()
        bounds = beliefs.constraints
        if bounds is not None and not (allowed := bounds.allows(codes == space.positive)).all():
            # An approximate mode may break a constraint. The Hamming decision never does.
            nearest = HammingLoss()._minimise(space, beliefs).values
            codes, exact = np.where(allowed[:, None], codes, nearest), exact & allowed
        return Choice(codes, exact, method)


@dataclass(frozen=True)
class CostMatrix(Loss):
    """What it costs to predict each class, or take each action (columns), for each class (rows).

    A tie goes to the first class or action.

    Parameters
    ----------
    costs : array, DataFrame, or mapping of true class to predicted class to cost
        A DataFrame or a mapping names its classes, and may name more than a model has seen. Its
        further columns are actions that are no classes, such as ``"refer"``. In a mapping, a cost
        may be a Series or an array with one for each row, such as ``X["amount"]``.
    classes : sequence, optional
        The classes of an array's rows and columns. By default, the model's ``classes_``.
    actions : sequence, optional
        The names of all the columns, where these are not the classes.

    Examples
    --------
    >>> costs = CostMatrix([[0, 10], [1, 0]], classes=["ill", "well"])
    >>> costs.score_rows(["ill", "well"], ["well", "ill"]).tolist()
    [10.0, 1.0]
    """

    costs: Any
    classes: Any = field(default=None, kw_only=True)
    actions: Any = field(default=None, kw_only=True)

    name = "cost_matrix"

    def __post_init__(self) -> None:
        costs, classes, actions = self.costs, self.classes, self.actions
        if isinstance(costs, Mapping):
            cells = {true: _with_row_costs(row) for true, row in costs.items()}
            costs = pd.DataFrame.from_dict(cells, orient="index")
        if isinstance(costs, pd.DataFrame):
            costs, classes = _aligned(costs, actions), costs.index if classes is None else classes
            if actions is None and costs.shape[1] > costs.shape[0]:
                actions = costs.columns
        classes = None if classes is None else Variable("classes", tuple(classes)).states
        actions = None if actions is None else Variable("actions", tuple(actions)).states
        matrix = _checked_matrix(costs, actions)
        vars(self).update(costs=tuple(map(tuple, matrix.tolist())), classes=classes)
        vars(self).update(actions=actions, has_row_costs=matrix.dtype == object)
        if classes is not None:
            self._check_size("classes", classes)

    def matrix(self, variable: Variable) -> Floats:
        """Give the costs as true × predicted, in the order of a variable's states.

        Costs that differ by row add a first axis of rows.
        """
        cells = list(chain(*self.costs))
        costs = stacked(cells) if self.has_row_costs else np.array(cells)
        costs = costs.reshape(*costs.shape[:-1], len(self.costs), len(self.costs[0]))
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
        return costs[..., order, :][..., order if self.actions is None else slice(None)]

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
        return self._of_prediction(space, prediction)[np.arange(len(truth)), truth[:, 0]]

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        marginals, exact, _ = beliefs.marginals()
        return Risk((marginals * self._of_prediction(space, prediction)).sum(axis=1), exact)

    def _of_prediction(self, space: LabelSpace, prediction: Array) -> Floats:
        """Give the cost of each row's prediction, as rows × true classes."""
        costs = self.matrix(space.variables[0])
        costs = np.broadcast_to(costs, (len(prediction), *costs.shape[-2:]))
        return costs[np.arange(len(prediction)), :, prediction[:, 0]]

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        marginals, exact, method = beliefs.marginals()
        costs = self.matrix(space.variables[0])
        risks = np.einsum("rt,rtp->rp", marginals, costs) if costs.ndim > 2 else marginals @ costs
        if beliefs.constraints is not None and self.actions is None:
            risks[:, ~beliefs.constraints.allows(space.all_vectors() == space.positive)] = np.inf
        best = first_minimum(risks, np.abs(costs).max(axis=(-2, -1))[..., None])
        return Choice(best.astype(np.int16)[:, None], exact, method)

    def _check_size(self, owner: str, states: tuple[Any, ...]) -> None:
        if len(states) != len(self.costs):
            raise BayesNetError(
                f"The cost matrix has shape {np.shape(self.costs)}, and {owner} has "
                f"{len(states)} states: {listing(states)}. It needs a row and a column for each."
            )


def _checked_costs(argument: str, costs: Any) -> Any:
    def checked(cost: Any) -> float | RowCost:
        if isinstance(cost, pd.Series | np.ndarray) and cost.ndim == 1:
            return RowCost.checked(argument, cost)
        return cost if isinstance(cost, RowCost) else checked_cost(argument, cost)

    is_series = isinstance(costs, pd.Series)
    if isinstance(costs, Mapping) or (is_series and costs.index.inferred_type == "string"):
        return {name: checked(cost) for name, cost in costs.items()}
    costs = costs.tolist() if isinstance(costs, np.ndarray) else costs
    if isinstance(costs, Iterable) and not (is_series or isinstance(costs, str)):
        return tuple(map(checked, costs))
    return checked(costs)


def _by_label(argument: str, costs: Any, names: tuple[str, ...]) -> Floats:
    """Give a cost for each label, or rows × labels."""
    advice = f" For a cost in each row, pass {{{names[0]!r}: costs}}."
    if isinstance(costs, dict):
        if unknown := costs.keys() - set(names):
            raise BayesNetError(
                f"{argument} names the unknown labels {listing(sorted(unknown, key=str))}. "
                f"The targets are {listing(names)}.{advice * (len(costs) > len(names))}"
            )
        costs = tuple(costs.get(name, 1.0) for name in names)
    if not isinstance(costs, tuple):
        return stacked([costs]).repeat(len(names), axis=-1)
    if len(costs) != len(names):
        raise BayesNetError(f"{argument} has {len(costs)} values for {len(names)} labels.{advice}")
    return stacked(list(costs))


def _with_row_costs(row: Any) -> Any:
    if not isinstance(row, Mapping):
        return row
    return {
        action: RowCost.checked("A cost", cost, -math.inf) if np.ndim(cost) == 1 else cost
        for action, cost in row.items()
    }


def _aligned(costs: pd.DataFrame, actions: Any) -> pd.DataFrame:
    """Put the columns in the order of the actions, or else of the rows with any others last."""
    columns = Variable("cost matrix", tuple(costs.columns))
    wanted = costs.index if actions is None else actions
    order = [columns.code(state) for state in wanted]
    if min(order, default=0) < 0 or len(set(order)) < len(order):
        raise BayesNetError(
            f"The columns of a cost matrix ({listing(costs.columns)}) must name the same classes "
            f"as its rows, or those in actions=, and so include {listing(wanted)}."
        )
    return costs.iloc[:, order + [at for at in range(columns.size) if at not in order]]


def _checked_matrix(costs: Any, actions: tuple[Any, ...] | None) -> Array:
    """Give an array of floats, or of objects if some cost is a `RowCost`."""
    try:
        cells = np.asarray(costs)
        by_row = cells.dtype == object and np.vectorize(has_row_costs, [bool])(cells)
        matrix = (np.where(by_row, 0, cells) if np.any(by_row) else cells).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise BayesNetError(f"A cost matrix must be a table of numbers: {error}") from None
    if matrix.ndim != 2 or not matrix.size or matrix.shape[1] != len(actions or matrix):
        raise BayesNetError(
            "A cost matrix must be square, true × predicted classes, or have a column for each "
            f"name in actions=. This one has shape {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise BayesNetError("A cost matrix must hold a finite number in every cell, and no NaN.")
    return np.where(by_row, cells, matrix) if np.any(by_row) else matrix
