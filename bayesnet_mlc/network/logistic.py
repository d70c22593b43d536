"""The node that is a logistic regression on the input and its parents."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.forms import AdditiveForm
from bayesnet_mlc.network.gaps import GapModel
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.variable import Variable


class LogisticCPD(CPD, saved_as="LogisticCPD"):
    """A logistic or softmax distribution.

    Each state but the first has a logit, its log odds against the first. The logits are
    ``intercept + design @ weights``, plus a row of ``parent_weights`` for every parent that is
    not in its first state. A binary variable may leave out the last axis of each array.

    Parameters
    ----------
    name : str
    states : sequence or Variable
    parents : sequence of str
    parent_weights : array of shape (n_parent_indicators, n_states - 1)
        A row for each state of each parent, except its first.
    intercept : float or array of shape (n_states - 1,)
    input : Input, optional
    weights : array of shape (input.width, n_states - 1), optional
        In the features' raw units.
    gaps : GapModel, optional
        Makes the node unsure where features are missing. Without it, their means stand in.

    Examples
    --------
    >>> LogisticCPD("b", [0, 1], ["a"], [2.0], intercept=-1.0)
    <LogisticCPD P(b | a), 2 states>
    """

    saved_fields: ClassVar[Mapping[str, Any]] = {
        "parent_weights": np.ndarray,
        "intercept": np.ndarray,
        "input": Input | None,
        "weights": np.ndarray,
        "gaps": GapModel | None,
    }

    def __init__(
        self,
        name: str,
        states: Sequence[Any] | Variable,
        parents: Sequence[str] = (),
        parent_weights: ArrayLike = (),
        intercept: ArrayLike = 0.0,
        *,
        input: Input | None = None,
        weights: ArrayLike = (),
        gaps: GapModel | None = None,
    ) -> None:
        super().__init__(name, states, parents)
        self.input, self.gaps = input, gaps
        checked = AdditiveForm(self, *deepcopy((intercept, parent_weights, weights)), gaps=gaps)
        self.intercept, self.weights = checked.intercept, checked.weights
        self.parent_weights = checked.parent_weights

    def form(self) -> AdditiveForm:
        return AdditiveForm(self, self.intercept, self.parent_weights, self.weights, gaps=self.gaps)
