"""Logistic nodes that are stacked on the held-out scores of other learners.

Each node starts from its own calibrated scores. A small logistic regression then corrects them,
and adds its parents' scores and states. Every score is linear in the input's design, so the
result is an ordinary `LogisticCPD`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Array, Floats, Indices, Matrix
from bayesnet_mlc.learning.chains.labels import ChainGraph, Labels
from bayesnet_mlc.learning.chains.logistic_nodes import Marginals
from bayesnet_mlc.learning.chains.newton import Block, Design, Likelihood, minimise, probabilities
from bayesnet_mlc.learning.folds import Fold
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.logistic import LogisticCPD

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


@dataclass(frozen=True)
class _Fit:
    terms: Indices
    coefficients: Floats
    """Those terms × the node's logits."""


@dataclass(frozen=True)
class StackedNodes:
    """Fits any graph on one stack of scores."""

    input: Input
    stack: Stack
    labels: Labels
    n_jobs: int | None

    @property
    def C(self) -> Floats:
        """The stack's inverse penalty, for each label."""
        return np.full(len(self.labels), self.stack.C)

    def tuned(self, graph: ChainGraph) -> "StackedNodes":
        """Give these nodes, whose penalties do not depend on the graph."""
        return self

    def held_out_logits(self, graph: ChainGraph, which: Sequence[int], fold: Fold) -> list[Floats]:
        """Fit some nodes on a fold's training rows, and give their logits on its other rows."""
        fits = self._fit_nodes(graph, which, fold[0])
        return [self._logits(fits[label])[fold[1]] for label in which]

    def held_out_losses(self, graph: ChainGraph, folds: Sequence[Fold]) -> Floats:
        """Give the log loss of each row that ``folds`` hold out, fold by fold."""
        losses = []
        for fold in folds:
            held, everyone = self.labels.rows(fold[1]), range(len(self.labels))
            logits = self.held_out_logits(graph, everyone, fold)
            losses.append(np.sum(list(map(held.losses, everyone, logits)), axis=0))
        return np.concatenate(losses)

    @cached_property
    def logits_alone(self) -> list[Floats]:
        """Each label's held-out logits from the features alone."""
        return [self._logits(self._fits_alone[label]) for label in range(len(self.labels))]

    def fit(self, graphs: Sequence[ChainGraph]) -> tuple[list[list[LogisticCPD]], Marginals]:
        """Fit the nodes of each graph, and give approximate held-out marginals."""
        chains = []
        for graph in graphs:
            children = [label for label in graph.order if graph.parents[label]]
            fits = self._fits_alone | self._fit_nodes(graph, children)
            chains.append([self._cpd(n, graph.parents[n], fits[n]) for n in graph.order])
        proba = map(probabilities, self.logits_alone)
        tables = [np.hstack([1 - p, p]) if p.shape[1] == 1 else p for p in proba]
        return chains, Marginals(tables, np.arange(len(self.labels.weights)))

    @cached_property
    def _terms(self) -> Array:
        """Terms × rows: ones, then the columns of each kind of score, then the indicators."""
        ones = np.ones((len(self.labels.weights), 1))
        parts = ones, *(scores.held_out for scores in self.stack.scores), self.labels.indicators()
        terms = np.empty((sum(part.shape[1] for part in parts), len(ones)), np.float32)
        return np.concatenate([part.T for part in parts], out=terms)

    @cached_property
    def _firsts(self) -> Indices:
        """The first term of each kind of score, and of the indicators."""
        return np.cumsum([1, *(scores.held_out.shape[1] for scores in self.stack.scores)])

    @cached_property
    def _fits_alone(self) -> dict[int, _Fit]:
        return self._fit_nodes(ChainGraph.empty(len(self.labels)), range(len(self.labels)))

    def _logits(self, fit: _Fit) -> Floats:
        return self._terms[fit.terms].T @ fit.coefficients

    def _fit_nodes(
        self, graph: ChainGraph, which: Sequence[int], rows: Indices | slice = slice(None)
    ) -> dict[int, _Fit]:
        fit = partial(self._fit_batch, graph, rows, self.labels.rows(rows))
        fits = parallel_map(fit, self.labels.batches(which), n_jobs=self.n_jobs)
        return {label: own for batch in fits for label, own in batch.items()}

    def _fit_batch(
        self, graph: ChainGraph, rows: Indices | slice, labels: Labels, batch: Sequence[int]
    ) -> dict[int, _Fit]:
        priors = zip(*(self._prior(label, graph.parents[label]) for label in batch), strict=True)
        means, precision = (np.stack(part, axis=1) for part in priors)
        used = np.flatnonzero(np.isfinite(precision).any(axis=(1, 2)))
        means, free, unit = means[used], np.isfinite(precision[used]), self.labels.weights.mean()
        design = Design([Block(self._terms[used[1:]][:, rows].T.astype(float, order="C"))])
        likelihood = labels.likelihood(design, batch, unit, design.times(means))
        fits = means + minimise(likelihood, precision[used] / unit, 0 * means, _TOLERANCE)
        return {
            label: _Fit(used[free[:, at, 0]], fits[free[:, at, 0], at])
            for at, label in enumerate(batch)
        }

    def _prior(self, label: int, parents: Sequence[int]) -> tuple[Floats, Floats]:
        """Give a node's means, as terms × logits, and precisions, which are infinite if unused."""
        own, parents_own = self.labels.logits([label]), self.labels.logits(parents)
        means = np.zeros((len(self._terms), len(own)))
        precision = np.full((len(self._terms), 1), np.inf)
        means[0], precision[0] = self.stack.intercepts[own], self.stack.precision
        crowding = max(1, len(parents) / _PARENTS_WITH_FULL_PRIOR)
        for first, scores in zip(self._firsts, self.stack.scores, strict=False):
            if scores.own is None:
                precision[first : first + scores.held_out.shape[1]] = scores.precision
            else:
                means[first + own, np.arange(len(own))] = scores.own
                precision[first + own] = scores.precision
                precision[first + parents_own] = scores.precision * crowding
        precision[self._firsts[-1] + self.labels.columns(parents)] = _PARENT_PRECISION * crowding
        return means, precision

    def _cpd(self, label: int, parents: Sequence[int], fit: _Fit) -> LogisticCPD:
        """Fold a node's coefficients into weights on the design."""
        full = np.zeros((len(self._terms), fit.coefficients.shape[1]))
        full[fit.terms] = fit.coefficients
        (intercept,), *by_score, by_parent = np.vsplit(full, self._firsts)
        weights = np.zeros((self.input.width, full.shape[1]))
        for scores, part in zip(self.stack.scores, by_score, strict=True):
            used = slice(None) if scores.own is None else np.flatnonzero(part.any(axis=1))
            intercept = intercept + scores.intercepts[used] @ part[used]
            weights += scores.weights[:, used] @ part[used]
        by_parent = by_parent[self.labels.columns(parents)]
        return self.labels.logistic_node(label, parents, self.input, by_parent, intercept, weights)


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
    rows = Likelihood(Design([Block(cells)]), outcomes, weights, (cells @ means)[:, None, None])
    precisions = np.reshape([np.inf, *[precision] * len(terms)], (-1, 1, 1))
    return means + minimise(rows, precisions, np.zeros(precisions.shape), 1e-8).ravel()[1:]
