"""Penalised logistic regression for many nodes at once, by truncated Newton steps.

The nodes share each pass over the design, and nothing else: each has its own step, line search
and stopping point. Arrays have the axes (rows or terms, nodes, logits). A binary node has one
logit, and any other has one for each state. The rows are reached only through `Partitions`, which
send back losses, gradients and products with the Hessian.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesnet_mlc._typing import Array, Flags, Floats
from bayesnet_mlc.learning.chains.products import Design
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
_LEAST_SINGLE_TOLERANCE = 1e-10
"""In nats a row. A finer goal is lost in the rounding of single precision."""
_LARGEST_LOGIT = 50
"""Past this, products with a probability would be subnormal, which slows a processor down."""


class Likelihood(NamedTuple):
    """Some rows of a design, and as rows × nodes their observed states and their weights."""

    design: Design
    states: Array
    weights: Array

    def of(self, nodes: Flags, dtype: Any = None) -> "Likelihood":
        """Select nodes, and perhaps change the precision of their weights."""
        states, weights = (own.compress(nodes, 1) for own in self[1:])
        return Likelihood(self.design, states, np.asarray(weights, dtype))


class _Point:
    """The probabilities of some rows under some coefficients, and the loss's derivatives there."""

    def __init__(self, rows: Likelihood, coefficients: Array, n_steps: int) -> None:
        losses, self.proba = _losses_and_probabilities(rows.design.times(coefficients), rows.states)
        self.rows, self.n_steps = rows, n_steps
        self.loss = (rows.weights * losses).sum(axis=0, dtype=float)

    def of(self, nodes: Flags) -> "_Point":
        point = copy(self)
        point.rows, point.proba = self.rows.of(nodes), self.proba.compress(nodes, 1)
        return point

    def slopes(self) -> tuple[Array, Array]:
        """Give the way downhill, and the design's sums and sums of squares under the curvature."""
        design, states, weights = self.rows
        errors = observed(states, self.proba.shape[-1]) - self.proba
        errors *= weights[..., None]
        curvature = self._curvature if errors.shape[-1] == 1 else self._variances()
        return design.gather(errors), design.gather(curvature, with_squares=True)

    def bent(self, direction: Array) -> Array:
        """Give the Hessian's product with a direction."""
        moved = self.rows.design.times(direction)
        if moved.shape[-1] == 1:
            moved *= self._curvature
        else:
            moved -= np.einsum("rnl,rnl->rn", self.proba, moved)[..., None]
            moved *= self.proba
            moved *= self.rows.weights[..., None]
        return self.rows.design.gather(moved)

    def _variances(self) -> Array:
        variances = 1 - self.proba
        variances *= self.proba
        variances *= self.rows.weights[..., None]
        return variances

    @cached_property
    def _curvature(self) -> Array:
        """A row that is confidently wrong has no variance, and would make early steps overshoot."""
        misses = abs(observed(self.rows.states, 1) - self.proba) * self.rows.weights[..., None]
        return np.maximum(self._variances(), 0.5**self.n_steps * misses)


def observed(states: Array, n_logits: int) -> Array:
    """Flag each observed state along a new last axis, which has a place for each logit."""
    return states[..., None] == (1 if n_logits == 1 else np.arange(n_logits, dtype=states.dtype))


def probabilities(logits: Floats) -> Floats:
    """Give the probability that goes with each logit."""
    if logits.shape[-1] == 1:
        return 1 / (1 + np.exp(np.minimum(-logits, _LARGEST_LOGIT)))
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
    np.exp(np.maximum(logits, -_LARGEST_LOGIT, out=logits), out=logits)
    totals = logits.sum(axis=-1, keepdims=True)
    logits /= totals
    return (np.log(totals) - chosen)[..., 0], logits


def minimise(
    rows: Partitions[Likelihood] | Likelihood,
    means: Floats,
    precision: Floats,
    tolerance: float,
    start: Floats | None = None,
) -> Floats:
    """Minimise each node's weighted log loss plus ``sum(precision * (coefficient - mean)²) / 2``.

    ``precision`` is terms × nodes × 1, and infinite where a coefficient must stay at its mean. A
    node stops once a step promises less than ``tolerance`` nats for each row, when no step helps,
    or after `_MAX_NEWTON_STEPS`. So weights stay finite on separable data.
    """
    dtype: Any = np.float64 if tolerance < _LEAST_SINGLE_TOLERANCE else np.float32
    free, slack = np.isfinite(precision), 1 + max(1e-12, 10 * np.finfo(dtype).eps)
    result = np.where(free, means if start is None else start, means)
    nodes = np.arange(means.shape[1])
    now, means, precision = (a.astype(dtype) for a in (result, means, np.where(free, precision, 0)))
    parts = rows if isinstance(rows, Partitions) else Partitions([rows])
    parts = parts.map(Likelihood.of, nodes >= 0, dtype).kept()
    enough = 2 * tolerance * parts.sum(lambda own: own.weights.sum(axis=0, dtype=float))

    def visit(coefficients: Array, n_steps: int) -> tuple[Partitions[_Point], Floats]:
        points, away = parts.map(_Point, coefficients, n_steps).kept(), coefficients - means
        return points, points.sum(lambda own: own.loss) + _dot(away, precision * away) / 2

    first = 2 * bool((now != means).any())  # A start from an earlier fit needs less caution.
    points, losses = visit(now, first)
    for n_steps in range(first + 1, first + 1 + _MAX_NEWTON_STEPS):
        step, promise = newton_step(points, now - means, precision, free, enough)
        lengths = np.ones((len(nodes), 1), dtype)
        for _ in range(_MAX_HALVINGS):
            del points  # Its probabilities make room for the new ones.
            points, trial = visit(moved := now + lengths * step, n_steps)
            worse = ~(trial <= losses * slack - _LEAST_KEPT_PROMISE * lengths[:, 0] * promise)
            if not worse.any():
                break
            lengths[worse] /= 2
        result[:, nodes[~worse]] = moved[:, ~worse]
        if not (going := ~worse & (promise > enough)).any():
            break
        now, nodes, losses, enough = moved, nodes[going], trial[going], enough[going]
        if not going.all():
            now, means, precision, free = (a[:, going] for a in (now, means, precision, free))
            points = points.map(_Point.of, going).kept()
            parts = points.map(lambda own: own.rows).kept()
    return result


def newton_step(
    points: Partitions[Any],
    away: Array,
    precision: Array,
    free: Flags | bool,
    enough: Floats,
    is_last: bool = False,
) -> tuple[Array, Floats]:
    """Give a step by conjugate gradients, and twice its promised gain.

    ``points`` have the ``slopes`` and ``bent`` of `_Point`, and are ``away`` from the prior's mean.
    The step leaves well under ``enough`` to gain if it ``is_last``. Otherwise it may be rougher.
    """
    residual, curvatures = points.sum(lambda own: own.slopes())
    residual -= precision * away
    precondition = _preconditioner(curvatures, precision, free)
    step, direction = np.zeros_like(residual), precondition(residual)
    size = _dot(residual, direction)
    # Far from the optimum a rough step will do; near it, accuracy buys fast convergence.
    rough = 0 if is_last else size * np.minimum(0.1, np.sqrt(np.abs(size)) / 30)
    going, promise, goal = size > 0, np.zeros(len(size)), np.maximum(rough, enough / 10)
    for _ in range(_MAX_CONJUGATE_STEPS):
        bent = points.sum(lambda own, way: own.bent(way), direction) + precision * direction
        bend = _dot(direction, bent)
        going &= bend > 1e-14 * size
        length = _ratio(size, bend, going)
        promise += length[:, 0] * size
        step += length * direction
        residual -= length * bent
        eased = precondition(residual)
        size, before = _dot(residual, eased), size
        going &= size > goal
        may_leave = not is_last and going.mean() <= _STRAGGLERS
        if not going.any() or (may_leave and (promise > enough)[going].all()):
            break
        direction = eased + _ratio(size, before, going) * direction
    return step, promise


def _preconditioner(curvatures: Array, precision: Array, free: Any) -> Callable[[Array], Array]:
    """Invert the Hessian's diagonal, as it would be with each column centred for each node."""
    sums, squares = curvatures[: len(precision)], curvatures[len(precision) :]
    floor = 1e-9 + 1e-12 * sums[0]
    centres = sums / (sums[0] + precision[0] + floor) * np.broadcast_to(free, precision.shape)[0]
    centres[0] = 0
    diagonal = np.maximum(squares - centres * sums, 1e-5 * squares)
    inverse = free / (diagonal + _PRIOR_EMPHASIS * precision + floor)

    def precondition(residual: Array) -> Array:
        eased = (residual - centres * residual[0]) * inverse
        eased[0] -= np.einsum("tnl,tnl->nl", centres, eased)
        return eased

    return precondition


def _dot(left: Floats, right: Floats) -> Floats:
    return np.einsum("tnl,tnl->n", left, right)


def _ratio(above: Floats, below: Floats, where: Flags) -> Floats:
    return np.divide(above, below, out=np.zeros_like(above), where=where)[:, None]
