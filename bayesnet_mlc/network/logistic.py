"""The CPD whose log odds are a(x) + b(parents)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Codes, Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.variable import Variable


class LogisticCPD(CPD):
    """A logistic or softmax distribution.

    The log odds of each later state against the first are
    ``intercept + design @ weights``, plus a row of ``parent_weights`` for every parent that is
    not in its first state. Each array has a last axis over the later states, which a binary
    variable may leave out.

    Parameters
    ----------
    name : str
    states : sequence or Variable
    parents : sequence of str
    parent_weights : array of shape (n_later_parent_states, n_states - 1)
        A row for each parent's second, third... state, parent by parent.
    intercept : float or array of shape (n_states - 1,)
    input : Input, optional
    weights : array of shape (input.width, n_states - 1), optional
        In the features' raw units.

    Examples
    --------
    >>> LogisticCPD("b", [0, 1], ["a"], [2.0], intercept=-1.0)
    <LogisticCPD P(b | a), 2 states>
    """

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
    ) -> None:
        super().__init__(name, states, parents)
        self.input = input
        self.parent_weights = self._checked(parent_weights, "parent_weights")
        self.weights = self._checked(weights, "weights", input.width if input else 0)
        if np.ndim(intercept) == 0:
            intercept = np.full(self.variable.size - 1, intercept)
        self.intercept = self._checked(intercept, "intercept", 1)[0]

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        return _log_softmax(bound[rows] + self.parent_logits(parent_codes))

    def tabulate(self, bound: Matrix, parent_codes: Codes, free: Sequence[int]) -> Floats:
        # The parents' terms add up, so the table grows by one addition a cell.
        given = parent_codes.copy()
        given[:, free] = 0
        later = bound + self.parent_logits(given)
        for at in reversed(free):
            alone = np.zeros((self.parent_variables[at].size, len(self.parents)), dtype=np.int16)
            alone[:, at] = np.arange(len(alone))
            later = later + np.expand_dims(self.parent_logits(alone), tuple(range(1, later.ndim)))
        return _log_softmax(later)

    def parent_logits(self, parent_codes: Codes) -> Floats:
        """Give b(parents), which is the same for every row."""
        shape = parent_codes.shape[:-1]
        flat = parent_codes.reshape(int(np.prod(shape)), len(self.parents))
        sizes = np.array([parent.size for parent in self.parent_variables], dtype=np.intp)
        logits = _add_parent_weights(np.ascontiguousarray(flat), sizes, self.parent_weights)
        return logits.reshape(*shape, self.variable.size - 1)

    def to_frame(self) -> pd.DataFrame:
        """Give the weights in raw units: a row a term, and a column for each later state."""
        columns = self.input.design_columns if self.input else ()
        later = [(v.name, state) for v in self.parent_variables for state in v.states[1:]]
        terms = [name if state is None else f"{name}={state}" for name, state in (*columns, *later)]
        weights = np.vstack([self.intercept, self.weights, self.parent_weights])
        return pd.DataFrame(
            weights,
            pd.Index(["(intercept)", *terms], name="term") if self._is_attached else None,
            pd.Index(self.variable.values[1:], name=self.name),
        )

    def arc_strengths(self) -> list[tuple[str, float, str]]:
        arcs = []
        if self.input:
            arcs.append((self.input.name, math.hypot(*self.weights.flat), "weight norm"))
        start = 0
        for parent in self.parent_variables:
            block = self.parent_weights[start : start + parent.size - 1]
            start += parent.size - 1
            if block.size == 1:
                sign = 1 if parent.positive == self.variable.positive else -1
                arcs.append((parent.name, sign * block.item(), "weight"))
            else:
                arcs.append((parent.name, math.hypot(*block.flat), "weight norm"))
        return arcs

    @property
    def _is_attached(self) -> bool:
        return len(self.parent_variables) == len(self.parents)

    def _checked(self, values: ArrayLike, argument: str, n_rows: int | None = None) -> Floats:
        array = np.array(values, dtype=np.float64, order="C")
        n_later = self.variable.size - 1
        if array.ndim < 2 and array.size % max(n_later, 1) == 0:
            array = array.reshape(array.size // n_later if n_later else n_rows or 0, n_later)
        if array.ndim != 2 or array.shape[1] != n_later or n_rows not in (None, len(array)):
            raise BayesNetError(
                f"The {argument} of {self.name!r} have shape {np.shape(values)}, and need "
                f"({'n' if n_rows is None else n_rows}, {n_later})."
            )
        if not np.isfinite(array).all():
            raise BayesNetError(f"The {argument} of {self.name!r} must be finite numbers.")
        return array

    def _check_parents(self) -> None:
        n_later = sum(parent.size - 1 for parent in self.parent_variables)
        if len(self.parent_weights) != n_later:
            raise BayesNetError(
                f"The parent_weights of {self.name!r} have {len(self.parent_weights)} rows, and "
                f"need {n_later}: one for each state of each parent but its first."
            )


def _log_softmax(later: Floats) -> Floats:
    """Give log probabilities from the log odds of the later states against the first."""
    logs = np.empty((*later.shape[:-1], later.shape[-1] + 1))
    flat = np.ascontiguousarray(later).reshape(math.prod(later.shape[:-1]), later.shape[-1])
    _normalise_logits(flat, logs.reshape(len(flat), logs.shape[-1]))
    return logs


@compiled
def _normalise_logits(later: Floats, logs: Floats) -> None:
    for case in range(len(later)):
        largest, others = 0.0, 0.0  # The sum over all states but the likeliest, relative to it.
        for state in range(later.shape[1]):
            logit = later[case, state]
            ratio = np.exp(-abs(logit - largest))
            others = (others + 1.0) * ratio if logit > largest else others + ratio
            largest = max(largest, logit)
        log_total = np.log1p(others)
        logs[case, 0] = -largest - log_total
        for state in range(later.shape[1]):
            logs[case, state + 1] = later[case, state] - largest - log_total


def input_logits(design: Matrix, weights: Floats, intercepts: Floats) -> Floats:
    """Give a(x) for many nodes at once.

    A dense row is summed in a fixed order, so that its logits are the same to the bit in any
    batch, which BLAS does not promise.
    """
    if design.shape[1] != len(weights):
        raise BayesNetError(f"Expected {len(weights)} design columns, got {design.shape[1]}.")
    if sparse.issparse(design):
        logits = design @ weights
    else:
        logits = _multiply_rows(np.require(design, np.float64, ["C", "W"]), weights)
    logits += intercepts
    if not np.isfinite(logits).all():
        raise BayesNetError("Feature values are so large that the log odds overflow. Clip them.")
    return logits


@compiled
def _multiply_rows(design: Floats, weights: Floats) -> Floats:
    logits = np.zeros((design.shape[0], weights.shape[1]))
    for row in range(design.shape[0]):
        for column in range(design.shape[1]):
            value = design[row, column]
            if value != 0.0:
                for slot in range(weights.shape[1]):
                    logits[row, slot] += value * weights[column, slot]
    return logits


@compiled
def _add_parent_weights(codes: Codes, sizes: Indices, weights: Floats) -> Floats:
    logits = np.zeros((codes.shape[0], weights.shape[1]))
    for case in range(codes.shape[0]):
        start = 0
        for parent in range(len(sizes)):
            code = codes[case, parent]
            if 0 < code < sizes[parent]:
                for state in range(weights.shape[1]):
                    logits[case, state] += weights[start + code - 1, state]
            start += sizes[parent] - 1
    return logits
