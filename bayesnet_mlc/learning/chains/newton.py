"""Penalised logistic regression for many nodes at once, by truncated Newton steps.

The nodes share each pass over the design, and nothing else: each has its own step, line search
and stopping point. Arrays have the axes (rows or terms, nodes, logits). A binary node has one
logit, and any other has one for each state. The rows are reached only through `Partitions`, which
send back losses, gradients and products with the Hessian.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesnet_mlc._compiled import load_numba
from bayesnet_mlc._typing import Array, Flags, Floats, Matrix
from bayesnet_mlc.learning.partitions import Partitions

_MAX_NEWTON_STEPS = 50
"""A penalised fit takes about ten. The limit ends a fit on separable data."""
_MAX_CONJUGATE_STEPS = 50
"""Past this many, a new Newton step with fresh curvature gains more."""
_MAX_HALVINGS = 30
"""A step that does not help at a billionth of its length is lost in rounding."""
_LEAST_KEPT_PROMISE = 0.3
"""Of a step's first-order gain. A good step keeps a half, and one that overshoots far less."""
_STRAGGLERS = 0.35
"""Once only this share of the nodes still refine their steps, they take the steps as they are."""
_PRIOR_EMPHASIS = 10
"""The preconditioner overweights the penalty, which is all the curvature in most directions."""
_CELLS_PER_CHUNK = 2**18
"""A dense design is squared a megabyte at a time, which stays in the processor's cache."""
_LEAST_SINGLE_TOLERANCE = 1e-10
"""In nats a row. A finer goal is lost in the rounding of single precision."""


class Block:
    """Columns of a design, dense or CSR, that can be multiplied in double or single precision.

    Single precision moves half the bytes, and is enough for all but the last digits.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

    def add_product(self, weights: Array, out: Array) -> None:
        """Add ``matrix @ weights`` to ``out``, in the precision of ``weights``."""
        if weights.dtype == np.float64:
            out += self.matrix @ weights
        else:
            _add_product(self._single, weights, out)

    def add_gathered(self, values: Array, out: Array) -> None:
        """Add ``matrix.T @ values`` to ``out``, in the precision of ``values``."""
        if values.dtype == np.float64:
            out += self.matrix.T @ values
        else:
            _add_product(self._transposed, values, out)

    def add_gathered_squares(self, values: Array, gathered: Array, out: Array) -> None:
        """Add ``(matrix ** 2).T @ values`` to ``out``, given ``gathered = matrix.T @ values``."""
        if not sparse.issparse(self.matrix):
            step = max(1, _CELLS_PER_CHUNK // self.matrix.shape[1])
            for rows in (slice(at, at + step) for at in range(0, len(values), step)):
                out += np.square(self._single[rows]).T @ values[rows]
        elif self._transposed_squares is None:
            out += gathered
        else:
            _add_product(self._transposed_squares, values, out)

    @cached_property
    def _single(self) -> Matrix:
        return self.matrix.astype(np.float32, copy=False)

    @cached_property
    def _transposed(self) -> Matrix:
        return self._single.T.tocsr() if sparse.issparse(self.matrix) else self._single.T

    @cached_property
    def _transposed_squares(self) -> Matrix | None:
        """None for indicators, which are their own squares."""
        cells = self._transposed
        if (cells.data == 1).all():
            return None
        return sparse.csr_array((np.square(cells.data), cells.indices, cells.indptr), cells.shape)


class Design:
    """A column of ones and then some blocks of columns, never joined."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.n_rows = blocks[0].matrix.shape[0]
        stops = np.cumsum([1, *(block.matrix.shape[1] for block in blocks)])
        self.width = int(stops[-1])
        self.blocks = [
            (block, slice(start, stop))
            for block, start, stop in zip(blocks, stops[:-1], stops[1:], strict=True)
            if stop > start
        ]

    def times(self, weights: Array) -> Array:
        """Give ``design @ weights``, in the precision and with the later axes of ``weights``."""
        flat = np.ascontiguousarray(weights).reshape(self.width, -1)
        product = np.repeat(flat[:1], self.n_rows, axis=0)
        for block, span in self.blocks:
            block.add_product(flat[span], product)
        return product.reshape(self.n_rows, *weights.shape[1:])

    def gather(self, values: Array) -> Array:
        """Give ``design.T @ values``, in the precision and with the later axes of ``values``."""
        flat = np.ascontiguousarray(values).reshape(self.n_rows, -1)
        sums = np.zeros((self.width, flat.shape[1]), flat.dtype)
        sums[0] = np.ones(self.n_rows, flat.dtype) @ flat
        for block, span in self.blocks:
            block.add_gathered(flat, sums[span])
        return sums.reshape(self.width, *values.shape[1:])

    def gather_with_squares(self, values: Array) -> tuple[Array, Array]:
        """Give `gather`, and the same with each cell of the design squared."""
        flat = np.ascontiguousarray(values).reshape(self.n_rows, -1)
        sums = self.gather(flat)
        squares = np.zeros_like(sums)
        squares[0] = sums[0]
        for block, span in self.blocks:
            block.add_gathered_squares(flat, sums[span], squares[span])
        return sums.reshape(-1, *values.shape[1:]), squares.reshape(-1, *values.shape[1:])


@dataclass(frozen=True)
class Likelihood:
    """Some rows of a design, and what each node is to predict for them."""

    design: Design
    states: Array
    """Rows × nodes: the observed state."""
    weights: Array
    """Rows × nodes."""
    offsets: Array | None = None
    """Rows × nodes × logits, which add to the logits. One node's may stand for all."""

    def of(self, nodes: Flags) -> "Likelihood":
        """Select nodes."""
        offsets = self.offsets
        if offsets is not None and offsets.shape[1] > 1:
            offsets = offsets.compress(nodes, 1)
        return Likelihood(
            self.design, self.states.compress(nodes, 1), self.weights.compress(nodes, 1), offsets
        )

    def logits(self, coefficients: Array) -> Array:
        """Give rows × nodes × logits, in the precision of ``coefficients``."""
        logits = self.design.times(coefficients)
        if self.offsets is not None:
            logits += self.offsets
        return logits

    def in_precision(self, dtype: type) -> "Likelihood":
        """Store the weights so that products with them stay in one precision."""
        states, weights = np.ascontiguousarray(self.states), self.weights
        return replace(self, states=states, weights=np.ascontiguousarray(weights, dtype))


class _Point:
    """The probabilities of some rows under some coefficients, and the loss's derivatives there."""

    def __init__(self, rows: Likelihood, coefficients: Array, n_steps: int = 0) -> None:
        self.n_steps = n_steps
        self._kept: Array | None = None
        logits = rows.logits(coefficients)
        self.rows, (losses, self.proba) = rows, _losses_and_probabilities(logits, rows.states)
        self.loss = (rows.weights * losses).sum(axis=0, dtype=float)

    def of(self, nodes: Flags) -> "_Point":
        point = copy(self)
        point.rows, point.proba = self.rows.of(nodes), self.proba.compress(nodes, 1)
        return point

    def slopes(self) -> tuple[Array, Array, Array]:
        """Give the way downhill, and the design's sums and sums of squares under the curvature."""
        design, errors = self.rows.design, self._errors()
        return design.gather(errors), *design.gather_with_squares(self._curvature(errors))

    def bent(self, direction: Array) -> Array:
        """Give the Hessian's product with a direction, in single precision."""
        moved = self.rows.design.times(direction)
        if moved.shape[-1] == 1:
            moved *= self._curvature()
        else:
            moved -= np.einsum("rnl,rnl->rn", self.proba, moved)[..., None]
            moved *= self.proba
            moved *= self.rows.weights[..., None]
        return self.rows.design.gather(moved)

    def _errors(self) -> Array:
        errors: Array = observed(self.rows.states, self.proba.shape[-1]) - self.proba
        errors *= self.rows.weights[..., None]
        return errors

    def _curvature(self, errors: Array | None = None) -> Array:
        if self._kept is not None:
            return self._kept
        errors = self._errors() if errors is None else errors
        usual = 1 - self.proba
        usual *= self.proba
        usual *= self.rows.weights[..., None]
        # A row that is confidently wrong has no curvature, and would make early steps overshoot.
        curvature = _single(np.maximum(usual, 0.5**self.n_steps * np.abs(errors), out=usual))
        self._kept = curvature if curvature.shape[-1] == 1 else None  # Others don't need it again.
        return curvature


def observed(states: Array, n_logits: int) -> Array:
    """Flag each observed state along a new last axis, which has a place for each logit."""
    return states[..., None] == (1 if n_logits == 1 else np.arange(n_logits, dtype=states.dtype))


def probabilities(logits: Floats) -> Floats:
    """Give the probability that goes with each logit."""
    if logits.shape[-1] == 1:
        return 1 / (1 + np.exp(np.minimum(-logits, _floor(logits))))
    return _losses_and_probabilities(logits.copy(), np.zeros(logits.shape[:-1], np.intp))[1]


def logits_of(proba: Floats) -> Floats:
    """Turn the positive probabilities of all of a node's states into its logits."""
    logs = np.log(proba)
    return np.diff(logs) if logs.shape[-1] == 2 else logs - logs.mean(axis=-1, keepdims=True)


def log_losses(logits: Floats, states: Array) -> Floats:
    """Give -log P(observed state)."""
    return _losses_and_probabilities(logits.copy(), states)[0]


def _losses_and_probabilities(logits: Array, states: Array) -> tuple[Array, Array]:
    """Work in place, so that many classes need only one array of rows × classes."""
    if logits.shape[-1] == 1:
        own = logits[..., 0]
        losses = np.log(1 + np.exp(-np.abs(own))) + (np.maximum(own, 0) - (states == 1) * own)
        return losses, probabilities(logits)
    logits -= logits.max(axis=-1, keepdims=True)
    chosen = np.take_along_axis(logits, states[..., None], -1)
    np.exp(np.maximum(logits, -_floor(logits), out=logits), out=logits)
    totals = logits.sum(axis=-1, keepdims=True)
    logits /= totals
    return (np.log(totals) - chosen)[..., 0], logits


def _floor(logits: Array) -> int:
    """Give the logit past which a probability would be subnormal, which slows a processor down."""
    return 700 if logits.dtype == np.float64 else 50


def minimise(
    rows: Partitions[Likelihood] | Likelihood, precision: Floats, start: Floats, tolerance: float
) -> Floats:
    """Minimise each node's weighted log loss plus ``sum(precision * coefficient**2) / 2``.

    ``precision`` is terms × nodes × 1, and infinite where a coefficient must be zero. A node stops
    once a step promises less than ``tolerance`` nats for each row, when no step helps, or after
    `_MAX_NEWTON_STEPS`. So weights stay finite on separable data.
    """
    dtype = np.float64 if tolerance < _LEAST_SINGLE_TOLERANCE else np.float32
    parts = rows if isinstance(rows, Partitions) else Partitions([rows])
    free, slack = np.isfinite(precision), 1 + max(1e-12, 10 * np.finfo(dtype).eps)
    result, precision = start * free, np.where(free, precision, 0).astype(dtype)
    coefficients: Array = result.astype(dtype)
    parts = parts.map(Likelihood.in_precision, dtype).kept()
    points = parts.map(_Point, coefficients).kept()
    values, totals = points.sum(lambda own: (own.loss, own.rows.weights.sum(axis=0, dtype=float)))
    values = values + _dot(coefficients, precision * coefficients) / 2
    nodes = np.arange(start.shape[1])
    for n_steps in range(_MAX_NEWTON_STEPS):
        enough = 2 * tolerance * totals
        step, promise = _newton_step(points, precision, free, coefficients, enough)
        lengths = np.ones((len(nodes), 1), dtype)
        for _ in range(_MAX_HALVINGS):
            moved = coefficients + lengths * step
            del points  # Its probabilities make room for the new ones.
            points = parts.map(_Point, moved, n_steps + 1).kept()
            trial = points.sum(lambda own: own.loss) + _dot(moved, precision * moved) / 2
            worse = ~(trial <= values * slack - _LEAST_KEPT_PROMISE * lengths[:, 0] * promise)
            if not worse.any():
                break
            lengths[worse] /= 2
        result[:, nodes[~worse]] = moved[:, ~worse]
        going = ~worse & (promise > enough)
        if not going.any():
            break
        nodes, values, totals, coefficients = nodes[going], trial[going], totals[going], moved
        if not going.all():
            coefficients, precision, free = (a.compress(going, 1) for a in (moved, precision, free))
            points = points.map(_Point.of, going).kept()
            parts = points.map(lambda own: own.rows).kept()
    return result


def _newton_step(
    points: Partitions[_Point],
    precision: Array,
    free: Flags,
    coefficients: Array,
    enough: Floats,
) -> tuple[Array, Floats]:
    """Give a step by conjugate gradients, and twice its promised gain."""
    residual, sums, squares = points.sum(_Point.slopes)
    residual -= precision * coefficients
    precondition = _preconditioner(sums, squares, precision, free)
    step, direction = np.zeros_like(coefficients), precondition(residual)
    size = _dot(residual, direction)
    # Far from the optimum a rough step will do; near it, accuracy buys fast convergence.
    goal = np.maximum(size * np.minimum(0.1, np.sqrt(np.abs(size)) / 30), enough / 10)
    going, promise = size > 0, np.zeros(len(size))
    for _ in range(_MAX_CONJUGATE_STEPS):
        bent = points.sum(_Point.bent, _single(direction)) + precision * direction
        bend = _dot(direction, bent)
        going &= bend > 1e-14 * size
        length = _ratio(size, bend, going)
        promise += length[:, 0] * size
        step += length * direction
        residual -= length * bent
        eased = precondition(residual)
        size, before = _dot(residual, eased), size
        going &= size > goal
        if going.mean() <= _STRAGGLERS and (promise > enough)[going].all():
            break
        direction = eased + _ratio(size, before, going) * direction
    return step, promise


def _preconditioner(
    sums: Array, squares: Array, precision: Array, free: Flags
) -> Callable[[Array], Array]:
    """Invert the Hessian's diagonal, as it would be with each column centred for each node."""
    floor = 1e-9 + 1e-12 * sums[0]
    total = sums[0] + precision[0] + floor
    centres = sums / total
    centres[0] = 0
    diagonal = np.maximum(squares - centres * sums, 1e-5 * squares)
    inverse = free / (diagonal + _PRIOR_EMPHASIS * precision + floor)

    def precondition(residual: Array) -> Array:
        eased = (residual - centres * residual[0]) * inverse
        eased[0] -= np.einsum("tnl,tnl->nl", centres, eased)
        return eased

    return precondition


def _single(values: Floats) -> Array:
    """Round to single precision, without the subnormal numbers that slow a processor down."""
    rounded = values.astype(np.float32)
    rounded *= np.abs(rounded) > 1e-25
    return rounded


def _dot(left: Floats, right: Floats) -> Floats:
    return np.einsum("tnl,tnl->n", left, right)


def _ratio(above: Floats, below: Floats, where: Flags) -> Floats:
    return np.divide(above, below, out=np.zeros_like(above), where=where)[:, None]


def _add_product(matrix: Matrix, right: Array, out: Array) -> None:
    if not sparse.issparse(matrix):
        out += matrix @ right
        return
    load_numba()  # The next import needs it, so it waits until here.
    from bayesnet_mlc.learning.chains.sparse_product import add_sparse_product

    add_sparse_product(matrix, right, out)
