"""Logistic nodes that are stacked on the held-out scores of other learners.

Each node starts from its own calibrated scores. A small logistic regression then corrects them,
and adds its parents' scores and states. Every score is linear in the input's design, so the
result is an ordinary `LogisticCPD`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Array, Floats, Indices, Matrix
from bayesnet_mlc.learning.chains.labels import ChainGraph, Labels
from bayesnet_mlc.learning.chains.newton import Likelihood, minimise
from bayesnet_mlc.learning.chains.nodes import Fits, Marginals, Nodes, TrainingRows
from bayesnet_mlc.learning.chains.products import Block, Design
from bayesnet_mlc.network.input import Input

_PARENT_PRECISION = 0.5
"""Lets a parent move its child's log odds by one or two, and by more if the rows insist."""
_PARENTS_WITH_FULL_PRIOR = 8
"""Of more parents than this most must be irrelevant, so they share the prior variance."""
_CALIBRATION_CELLS = 500_000
"""Far more than the few weights of a shared calibration need."""
_TOLERANCE = 1e-6
"""In nats a row: far below the noise of the held-out scores."""


@dataclass(frozen=True)
class Scores:
    """Columns that are ``intercepts + design @ weights``, and their values on held-out rows."""

    held_out: Array
    intercepts: Floats
    weights: Matrix
    precision: float
    """Of the normal prior on each coefficient."""
    own: float | None = None
    """If there is a column for each logit, the prior mean of its coefficient in that logit. Only
    a label and its children then use its columns. Otherwise all nodes use all columns."""


@dataclass(frozen=True)
class Stack:
    """The scores on which nodes are fitted, and the normal prior of each logit's intercept."""

    scores: Sequence[Scores]
    intercepts: Floats
    precision: float
    C: float
    """The inverse penalty to report."""


class StackedNodes(Nodes):
    """Fits any graph on one stack of scores, which follow the indicators among the inputs."""

    tolerance = _TOLERANCE

    def __init__(self, input: Input, stack: Stack, labels: Labels, n_jobs: int | None) -> None:
        parts = labels.indicators(), *(scores.held_out for scores in stack.scores)
        inputs = np.concatenate([part.T for part in parts], dtype=np.float32).T
        rows = TrainingRows(
            inputs[:, :0], labels, np.arange(len(inputs)), np.asfortranarray(inputs)
        )
        super().__init__(input, rows, n_jobs)
        self.stack, self.C = stack, np.full(len(labels), stack.C)
        self._firsts = 1 + np.cumsum([part.shape[1] for part in parts[:-1]])
        self.starts = self.fit(ChainGraph.empty(len(labels)))
        self.logits_alone = self.logits(rows, [self.starts[label] for label in range(len(labels))])
        """Each label's held-out logits from the features alone."""

    def marginals(self, graph: ChainGraph, fits: Fits) -> Marginals:
        proba = [self.labels.proba(*own) for own in enumerate(self.logits_alone)]
        return Marginals(proba, self.rows.keys)

    def _prior(self, label: int, parents: Sequence[int]) -> tuple[Floats, Floats]:
        own, parents_own = self.labels.logits([label]), self.labels.logits(parents)
        precision = np.full((1 + self.rows.inputs.shape[1], 1), np.inf)
        means = np.zeros((len(precision), len(own)))
        means[0], precision[0] = self.stack.intercepts[own], self.stack.precision
        crowding = max(1, len(parents) / _PARENTS_WITH_FULL_PRIOR)
        precision[1 + self.labels.columns(parents)] = _PARENT_PRECISION * crowding
        for first, scores in zip(self._firsts, self.stack.scores, strict=True):
            if scores.own is None:
                precision[first : first + scores.held_out.shape[1]] = scores.precision
            else:
                means[first + own, np.arange(len(own))] = scores.own
                precision[first + own] = scores.precision
                precision[first + parents_own] = scores.precision * crowding
        return means, precision

    def _raw(self, fit: Floats) -> tuple[Floats, Floats]:
        intercept, weights = fit[0], np.zeros((self.input.width, fit.shape[1]))
        for scores, part in zip(self.stack.scores, np.vsplit(fit, self._firsts)[1:], strict=True):
            used = slice(None) if scores.own is None else np.flatnonzero(part.any(axis=1))
            intercept = intercept + scores.intercepts[used] @ part[used]
            weights += scores.weights[:, used] @ part[used]
        return intercept, weights


def calibration_rows(n_rows: int, n_logits: int, seed: int) -> Indices:
    """Draw enough rows for `shared_calibration`."""
    return np.random.default_rng(seed).permutation(n_rows)[: 1 + _CALIBRATION_CELLS // n_logits]


def shared_calibration(
    labels: Labels, terms: Sequence[Array], means: Sequence[float], precision: float
) -> Floats:
    """Weigh ``terms``, which are rows × logits, by one logistic regression for all logits.

    It has no intercept, so that it makes no difference which state of a label comes first.
    """
    outcomes, weights = (array.reshape(-1, 1) for array in labels.cells())
    cells = np.stack(np.broadcast_arrays(*terms), axis=-1).reshape(-1, len(terms))
    rows = Likelihood(Design(Block(cells)), outcomes, weights)
    prior = np.array([[0, *means], [np.inf, *[precision] * len(terms)]])[..., None, None]
    return minimise(rows, prior[0], prior[1], 1e-8).ravel()[1:]
