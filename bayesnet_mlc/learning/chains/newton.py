"""Penalised logistic regression for many nodes at once, by truncated Newton steps.

The nodes share each pass over the design, and nothing else: each has its own step, line search
and stopping point. Arrays have the axes (rows or terms, nodes, logits). A binary node has one
logit, and any other has one for each state.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Array, Flags, Floats
from bayesnet_mlc.learning.chains.products import Design

MAX_NEWTON_STEPS = 50
MAX_CONJUGATE_STEPS = 50
_MAX_HALVINGS = 30
# Few rows are in doubt, so in most directions the penalty is all the curvature there is.
_PRIOR_EMPHASIS = 10


@dataclass(frozen=True)
class Objective:
    """Weighted log loss plus ``sum(precision * coefficient**2) / 2``, for each node."""

    outcomes: Floats
    """Rows × nodes × logits: 1 at the observed state."""
    weights: Floats
    """Rows × nodes × 1."""
    precision: Floats
    """Terms × nodes × 1."""
    free: Flags
    """Terms × nodes × 1: which coefficients may differ from zero."""

    def of(self, nodes: Flags) -> "Objective":
        """Select nodes."""
        return Objective(*(array.compress(nodes, axis=1) for array in vars(self).values()))

    def value(self, logits: Floats, coefficients: Floats) -> Floats:
        """Give each node's objective."""
        loss = _dot(self.weights, log_losses(logits, self.outcomes))
        return loss + _dot(coefficients, self.precision * coefficients) / 2


def probabilities(logits: Floats) -> Floats:
    """Give the probability that goes with each logit."""
    if logits.shape[-1] == 1:
        return 1 / (1 + np.exp(np.minimum(-logits, 700)))
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def logits_of(proba: Floats) -> Floats:
    """Turn the positive probabilities of all of a node's states into its logits."""
    logs = np.log(proba)
    return np.diff(logs) if logs.shape[-1] == 2 else logs - logs.mean(axis=-1, keepdims=True)


def log_losses(logits: Floats, outcomes: Floats) -> Floats:
    """Give -log P(observed state), keeping a last axis of length 1."""
    if logits.shape[-1] == 1:
        return np.log(1 + np.exp(-np.abs(logits))) + (np.maximum(logits, 0) - outcomes * logits)
    logits = logits - logits.max(axis=-1, keepdims=True)
    observed = (outcomes * logits).sum(axis=-1, keepdims=True)
    return np.log(np.exp(logits).sum(axis=-1, keepdims=True)) - observed


def minimise(
    design: Design,
    objective: Objective,
    start: Floats,
    tolerance: float,
    offsets: Floats | float = 0.0,
) -> Floats:
    """Give the best coefficients, searching from ``start``. ``offsets`` add to the logits.

    A node stops once a step promises less than ``tolerance`` nats for each row, when no step
    helps, or after `MAX_NEWTON_STEPS`. So weights stay finite on separable data.
    """
    result = start * objective.free
    nodes, coefficients = np.arange(start.shape[1]), result.copy()
    logits = design.times(coefficients) + offsets
    values = objective.value(logits, coefficients)
    enough = 2 * tolerance * objective.weights.sum(axis=(0, 2))
    for caution in 0.25 ** np.arange(MAX_NEWTON_STEPS):
        step, promise = _newton_step(design, objective, logits, coefficients, enough, caution)
        shift = design.times(step)
        lengths = np.ones((len(nodes), 1))
        for _ in range(_MAX_HALVINGS):
            trial = objective.value(logits + lengths * shift, coefficients + lengths * step)
            worse = ~(trial <= values * (1 + 1e-12) - 1e-4 * lengths[:, 0] * promise)
            if not worse.any():
                break
            lengths[worse] /= 2
        lengths[worse] = 0
        logits, coefficients = logits + lengths * shift, coefficients + lengths * step
        result[:, nodes] = coefficients
        going = ~worse & (promise > enough)
        if not going.any():
            break
        nodes, values, enough = nodes[going], trial[going], enough[going]
        if not going.all():
            logits, coefficients = logits.compress(going, 1), coefficients.compress(going, 1)
            objective = objective.of(going)
    return result


def _newton_step(
    design: Design,
    objective: Objective,
    logits: Floats,
    coefficients: Floats,
    enough: Floats,
    caution: float,
) -> tuple[Floats, Floats]:
    """Solve for a step by conjugate gradients, and give twice the gain that it promises."""
    proba = probabilities(logits)
    weighted = objective.weights * proba
    errors = objective.weights * objective.outcomes - weighted
    downhill = design.gather(errors) - objective.precision * coefficients
    # A row that is confidently wrong has no curvature, and would make early steps overshoot.
    curvature = np.maximum(weighted * (1 - proba), caution * np.abs(errors))
    curvature, weighted, proba = map(_single, (curvature, weighted, proba))
    precondition = _preconditioner(design, objective, curvature)
    step = np.zeros_like(coefficients)
    residual = downhill.copy()
    direction = precondition(residual)
    size = _dot(residual, direction)
    # Far from the optimum a rough step will do; near it, accuracy buys fast convergence.
    goal = np.maximum(size * np.minimum(0.1, np.sqrt(np.abs(size)) / 30), enough / 10)
    going = size > 0
    for _ in range(MAX_CONJUGATE_STEPS):
        moved = design.times(_single(direction))
        if logits.shape[-1] == 1:
            response = curvature * moved
        else:
            response = weighted * (moved - (proba * moved).sum(axis=-1, keepdims=True))
        bent = design.gather(response) + objective.precision * direction
        bend = _dot(direction, bent)
        going &= bend > 1e-14 * size
        length = _ratio(size, bend, going)
        step += length * direction
        residual -= length * bent
        eased = precondition(residual)
        size, before = _dot(residual, eased), size
        going &= size > goal
        if not going.any():
            break
        direction = eased + _ratio(size, before, going) * direction
    return step, _dot(step, downhill)


def _preconditioner(
    design: Design, objective: Objective, curvature: Floats
) -> Callable[[Floats], Floats]:
    """Invert the Hessian's diagonal, as it would be with each column centred for each node."""
    sums, squares = design.gather(curvature), design.gather(curvature, squared=True)
    floor = 1e-12 * objective.weights.sum(axis=0) + 1e-300
    total = sums[0] + objective.precision[0] + floor
    centres = sums / total
    centres[0] = 0
    diagonal = np.maximum(squares - centres * sums, 1e-5 * squares)
    inverse = objective.free / (diagonal + _PRIOR_EMPHASIS * objective.precision + floor)

    def precondition(residual: Floats) -> Floats:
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
