"""The forms that a node's arithmetic can have. Engines ask for these, never for a node's class.

Every form gives log P(state | rows, parent states) in the same two steps. ``bind`` takes what it
needs from a batch of inputs, once, and ``log_proba`` answers for any rows of that batch. An engine
that knows a form can also read its arrays, which is much faster.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Codes, Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.network.gaps import GapModel
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.variable import ContinuousVariable

if TYPE_CHECKING:
    from bayesnet_mlc.network.cpd import CPD


class Form(ABC):
    """A node's distribution, given parents with ``parent_sizes`` states."""

    parent_sizes: tuple[int, ...]

    def bind(self, design: Matrix) -> Matrix:
        """Give what `log_proba` needs of the input's design matrix, with a row for each row."""
        return design

    @abstractmethod
    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        """Give log P(state | rows, parent states), as `CPD.log_proba` describes."""

    def tabulate(self, bound: Matrix, parent_codes: Codes, free: Sequence[int]) -> Floats:
        """Give `log_proba` for all rows and every setting of the parents at the ``free`` places.

        The other parents are as in ``parent_codes``: rows × parents, or one row for all. The
        axes of the result are the free parents, the rows, then the states.
        """
        shape = [self.parent_sizes[at] for at in free]
        codes = np.broadcast_to(parent_codes, (*shape, *parent_codes.shape)).copy()
        for at, states in zip(free, np.indices(shape, sparse=True), strict=True):
            codes[..., at] = states[..., None]
        return self.log_proba(bound, np.arange(bound.shape[0]), codes)


class TableForm(Form):
    """Probabilities that are the same for every row.

    Parameters
    ----------
    table : array
        An axis for each parent, then one for the node's own states, along which it sums to 1.

    Examples
    --------
    >>> TableForm([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]]).parent_sizes
    (3,)
    """

    def __init__(self, table: ArrayLike) -> None:
        self.table: Floats = np.ascontiguousarray(table, dtype=np.float64)
        self.parent_sizes = self.table.shape[:-1]

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        found = log_of(self.table[tuple(np.moveaxis(parent_codes, -1, 0))])
        shape = np.broadcast_shapes(rows.shape, parent_codes.shape[:-1])
        return np.broadcast_to(found, (*shape, self.table.shape[-1]))


class AdditiveForm(Form):
    """Logits a(x) + b(parents): a for each row, and b the same for all rows.

    A logit is the log odds of a state against the first state, so a node with k states has k - 1.
    ``a(x) = intercept + design @ weights + function(design)``.

    Parameters
    ----------
    node : CPD
        The node that has this form.
    intercept : float or array of shape (n_logits,)
    parent_weights : array of shape (n_parent_indicators, n_logits)
        A row for each state of each parent, except its first. b is the sum of the rows that apply.
    weights : array of shape (node.input.width, n_logits), optional
        The linear part. The network multiplies those of all its nodes at once.
    function : callable, optional
        Any other part. It takes the design matrix and gives rows × logits.
    gaps : GapModel, optional
        Adjusts a(x) in the rows that lack features.

    A binary node may leave out the last axis of each array.

    Examples
    --------
    >>> from bayesnet_mlc import CPD
    >>> coin = AdditiveForm(CPD("coin", ["tails", "heads"], []), intercept=np.log(3))
    >>> no_input, no_parents = np.empty((1, 0)), np.empty((1, 0), np.int16)
    >>> np.exp(coin.log_proba(coin.bind(no_input), np.arange(1), no_parents)).round(2).tolist()
    [[0.25, 0.75]]
    """

    def __init__(
        self,
        node: "CPD",
        intercept: ArrayLike = 0.0,
        parent_weights: ArrayLike = (),
        weights: ArrayLike | None = None,
        function: Callable[[Matrix], ArrayLike] | None = None,
        gaps: GapModel | None = None,
    ) -> None:
        self.input, self.gaps = node.input, gaps
        if gaps:
            gaps.check(node.input.n_parts if node.input else 0, node.variable.size)
        self.name, self.n_logits, self.function = node.name, node.variable.size - 1, function
        self.parent_sizes = tuple(parent.size for parent in node.parent_variables)
        if np.ndim(intercept) == 0:
            intercept = np.full(self.n_logits, intercept)
        self.intercept = self._checked(intercept, "intercept", 1)[0]
        self.parent_weights = self._checked(parent_weights, "parent_weights")
        width = node.input.width if node.input else 0
        weights = np.zeros((width, self.n_logits)) if weights is None else weights
        self.weights = self._checked(weights, "weights", width)
        n_indicators = sum(self.parent_sizes) - len(self.parent_sizes)
        if node.is_attached and len(self.parent_weights) != n_indicators:
            raise BayesNetError(
                f"The parent_weights of {self.name!r} have {len(self.parent_weights)} rows, and "
                f"need {n_indicators}: one for each state of each parent but its first."
            )

    def bind(self, design: Matrix) -> Floats:
        """Give a(x)."""
        return InputLogits([self], self.input)(design)

    def function_logits(self, design: Matrix) -> Floats:
        """Give the part of a(x) that is not linear."""
        assert self.function is not None
        return self._checked(self.function(design), "logits", design.shape[0])

    def parent_logits(self, parent_codes: Codes) -> Floats:
        """Give b(parents)."""
        shape = parent_codes.shape[:-1]
        flat = np.ascontiguousarray(parent_codes.reshape(math.prod(shape), len(self.parent_sizes)))
        sizes = np.array(self.parent_sizes, dtype=np.intp)
        logits = np.zeros((len(flat), self.n_logits))
        _add_parent_weights(flat, sizes, self.parent_weights, logits)
        return logits.reshape(*shape, self.n_logits)

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        return _log_softmax(bound[rows] + self.parent_logits(parent_codes))

    def tabulate(self, bound: Matrix, parent_codes: Codes, free: Sequence[int]) -> Floats:
        # The parents' terms add up, so the table grows by one addition a cell.
        given = parent_codes.copy()
        given[:, free] = 0
        logits = bound + self.parent_logits(given)
        for at in reversed(free):
            alone = np.zeros((self.parent_sizes[at], len(self.parent_sizes)), dtype=np.int16)
            alone[:, at] = np.arange(len(alone))
            term = self.parent_logits(alone)
            logits = logits + np.expand_dims(term, tuple(range(1, logits.ndim)))
        return _log_softmax(logits)

    def _checked(self, values: ArrayLike, what: str, n_rows: int | None = None) -> Floats:
        array, n_logits = np.asarray(values, dtype=np.float64, order="C"), self.n_logits
        if array.ndim < 2 and array.size % max(n_logits, 1) == 0:
            array = array.reshape(array.size // n_logits if n_logits else n_rows or 0, n_logits)
        if array.ndim != 2 or array.shape[1] != n_logits or n_rows not in (None, len(array)):
            raise BayesNetError(
                f"The {what} of {self.name!r} have shape {np.shape(values)}, and need "
                f"({'n' if n_rows is None else n_rows}, {n_logits})."
            )
        if not np.isfinite(array).all():
            raise BayesNetError(f"The {what} of {self.name!r} must be finite numbers.")
        return array


class GaussianForm(Form):
    """A continuous node: ``intercept + weights @ numeric parents``, plus noise of size ``sd``.

    No engine sees it. A query puts one `LikelihoodForm` in the place of each block of such nodes.

    Attributes
    ----------
    discrete, numeric : list
        The variables of the node's parents, by kind.
    intercept, sd : array
        An axis for each discrete parent.
    weights : array
        The same axes, then one for the numeric parents.
    """

    def __init__(self, node: "CPD", intercept: Floats, weights: Floats, sd: Floats) -> None:
        self.name, self.intercept, self.weights, self.sd = node.name, intercept, weights, sd
        self.parent_sizes = tuple(parent.size for parent in node.parent_variables)
        self.discrete = [parent for parent in node.parent_variables if not parent.is_continuous]
        self.numeric = [v for v in node.parent_variables if isinstance(v, ContinuousVariable)]

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        raise BayesNetError(f"{self.name!r} is continuous, so it has no states to give odds for.")


class LikelihoodForm(Form):
    """An observed node with one state, whose log likelihoods come with the rows.

    They are bound as rows × settings of the parents, with the last parent varying fastest, and
    none is above 0. They stay logarithms, so however small they are, they rule nothing out.
    """

    def __init__(self, parent_sizes: Sequence[int]) -> None:
        self.parent_sizes = tuple(parent_sizes)

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        settings = np.zeros(parent_codes.shape[:-1], dtype=np.intp)
        for at, size in enumerate(self.parent_sizes):
            settings = settings * size + parent_codes[..., at]
        return bound[rows, settings][..., None]


class GeneralForm(Form):
    """Whatever a node's own `CPD.log_proba` computes."""

    def __init__(self, node: "CPD") -> None:
        self.node = node
        self.parent_sizes = tuple(parent.size for parent in node.parent_variables)

    def bind(self, design: Matrix) -> Matrix:
        # A subclass that overrides log_proba gets what the method of its base class expects.
        stated = self.node.form()
        return design if stated is None else stated.bind(design)

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        return self.node.log_proba(bound, rows, parent_codes)


class InputLogits:
    """Gives a(x) of some additive nodes side by side, with one product for all the linear parts."""

    def __init__(self, forms: Sequence[AdditiveForm], input: Input | None) -> None:
        starts = np.cumsum([0, *(form.n_logits for form in forms)]).tolist()
        spans = list(zip(map(range, starts, starts[1:]), forms, strict=True))
        self._input, self._intercepts = input, np.zeros(starts[-1])
        self._weights = np.zeros((input.width if input else 0, starts[-1]))
        for span, form in spans:
            self._weights[: len(form.weights), span.start : span.stop] = form.weights
            self._intercepts[span] = form.intercept
        self._nonlinear = [(slice(s.start, s.stop), form) for s, form in spans if form.function]
        self._gaps = [([*span], form.gaps) for span, form in spans if form.gaps]

    @cached_property
    def _gap_models(self) -> list[tuple[list[int], GapModel]]:
        """The nodes' models of gaps, each with its logits. One serves all the binary nodes."""
        binary = {span[0]: model for span, model in self._gaps if len(span) == 1}
        joined = [([*binary], GapModel.joined([*binary.values()]))] if binary else []
        return joined + [(span, model) for span, model in self._gaps if len(span) > 1]

    def __call__(self, design: Matrix) -> Floats:
        design, gaps = self._input.split(design) if self._input else (design, None)
        used = design if self._input else design[:, :0]
        logits = linear_logits(used, self._weights, self._intercepts)
        for columns, form in self._nonlinear:
            logits[:, columns] += form.function_logits(design)
        for places, model in () if gaps is None else self._gap_models:
            logits[:, places] = model.adjusted(logits[:, places], gaps)
        return logits


def log_of(values: Floats) -> Floats:
    """Give logarithms, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def all_vectors(sizes: Sequence[int]) -> Codes:
    """List every setting of some variables, as cells of their joint × variables."""
    return vectors_at(np.arange(math.prod(sizes)), sizes)


def vectors_at(cells: Indices, sizes: Sequence[int]) -> Codes:
    """Give the settings at some cells of a joint, whose last variable varies fastest."""
    vectors = np.empty((*cells.shape, len(sizes)), dtype=np.int16)
    for column in reversed(range(len(sizes))):
        cells, vectors[..., column] = np.divmod(cells, sizes[column])
    return vectors


def linear_logits(design: Matrix, weights: Floats, intercepts: Floats) -> Floats:
    """Give ``design @ weights + intercepts``.

    A dense row is summed in a fixed order, so that its logits are the same to the bit in any
    batch, which BLAS does not promise.
    """
    if design.shape[1] != len(weights):
        raise BayesNetError(f"Expected {len(weights)} design columns, got {design.shape[1]}.")
    if isinstance(design, np.ndarray):
        logits = np.zeros((len(design), weights.shape[1]))
        is_ready = design.flags.carray and design.dtype == np.float64
        _multiply_rows(design if is_ready else np.array(design, float, order="C"), weights, logits)
    else:
        logits = design @ weights
    logits += intercepts
    if np.count_nonzero(np.isfinite(logits)) < logits.size:
        raise BayesNetError("Feature values are so large that the log odds overflow. Clip them.")
    return logits


def _log_softmax(logits: Floats) -> Floats:
    """Give the log probabilities of all states from the logits of all but the first."""
    logs = np.empty((*logits.shape[:-1], logits.shape[-1] + 1))
    flat = np.ascontiguousarray(logits).reshape(math.prod(logits.shape[:-1]), logits.shape[-1])
    _normalise_logits(flat, logs.reshape(len(flat), logs.shape[-1]))
    return logs


@compiled
def _normalise_logits(logits: Floats, logs: Floats) -> None:
    for case in range(len(logits)):
        largest, others = 0.0, 0.0  # The sum over all states but the likeliest, relative to it.
        for state in range(logits.shape[1]):
            logit = logits[case, state]
            ratio = np.exp(-abs(logit - largest))
            others = (others + 1.0) * ratio if logit > largest else others + ratio
            largest = max(largest, logit)
        log_total = np.log1p(others)
        logs[case, 0] = -largest - log_total
        for state in range(logits.shape[1]):
            logs[case, state + 1] = logits[case, state] - largest - log_total


@compiled
def _multiply_rows(design: Floats, weights: Floats, logits: Floats) -> None:
    for row in range(design.shape[0]):
        for column in range(design.shape[1]):
            value = design[row, column]
            if value != 0.0:
                for slot in range(weights.shape[1]):
                    logits[row, slot] += value * weights[column, slot]


@_multiply_rows.in_numpy
def _multiply_columns(
    spend: Callable[[float], None], design: Floats, weights: Floats, logits: Floats
) -> None:
    columns = np.flatnonzero(design.any(axis=0))
    spend(10 * len(columns) + np.count_nonzero(design) * weights.shape[1] / 100)
    for column in columns:
        rows = design[:, column].nonzero()[0]
        logits[rows] += design[rows, column, None] * weights[column]


@compiled
def _add_parent_weights(codes: Codes, sizes: Indices, weights: Floats, logits: Floats) -> None:
    for case in range(codes.shape[0]):
        start = 0
        for parent in range(len(sizes)):
            code = codes[case, parent]
            if 0 < code < sizes[parent]:
                for state in range(weights.shape[1]):
                    logits[case, state] += weights[start + code - 1, state]
            start += sizes[parent] - 1
