"""Chains whose nodes are logistic regressions, and the choice of each node's C."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.learning.chains.labels import ChainGraph, Labels
from bayesnet_mlc.learning.chains.newton import logits_of
from bayesnet_mlc.learning.chains.nodes import Fits, Marginals, Nodes, TrainingRows
from bayesnet_mlc.learning.chains.scaling import Basis, variances
from bayesnet_mlc.learning.folds import Fold
from bayesnet_mlc.network.input import Input

PARENT_C_FACTOR = 4.0
"""Parents are few and often decisive, so their C is this many times max(1, the features' C)."""
_ABSENT_STATE_PRECISION = 0.01
"""A weak penalty on the intercept, which a state that never occurs would send to infinity."""
_ROWS_FOR_MARGINALS = 2000
"""Enough to place decision thresholds, at a small fraction of the cost of a fit."""
_TOLERANCE = 1e-8
"""Probabilities are then right to about four decimals."""
_SMALL_FIT_TOLERANCE, _SMALL_FIT_CELLS = 1e-16, 100_000
"""Up to this many cells × logits, full precision costs only milliseconds."""

_FIRST_LOGIT_VARIANCE = 0.1
"""The first C lets the features move a logit by about this variance, which is very little."""
_C_STEP, _MAX_C_STEPS = 4.0, 10
"""Held-out loss is nearly a parabola in log C over such steps. Ten span a factor of 260,000."""
_CLEAR_RISE = 5.0
"""A rise of the held-out loss, in nats over all rows and labels, that noise seldom causes."""
_FREEDOM = 4
"""Of the prior on log C, whose tails let a label with clear evidence differ from the others."""


class Validation(NamedTuple):
    """What the nodes of one graph did on held-out rows."""

    graph: ChainGraph
    fits: list[Fits]
    """For each fold."""
    losses: Floats
    """For each held-out row, fold by fold, the log loss of its known labels."""
    log_loss: float


class LogisticNodes(Nodes):
    """Fits any graph on one basis of the features. Call `tuned` first, unless C is fixed.

    If the rows are a sample, ``partitions`` has all of them in the same basis.
    """

    validation: Validation

    def __init__(
        self,
        input: Input,
        basis: Basis,
        labels: Labels,
        C: float | None,
        folds: list[Fold],
        n_jobs: int | None,
        partitions: Any = None,
    ) -> None:
        rows = TrainingRows(basis.matrix, labels, np.arange(len(labels.weights)))
        super().__init__(input, rows, n_jobs, partitions)
        self.basis, self.folds, self.fixed_C, self.C = basis, folds, C, np.full(len(labels), C or 0)
        # Without a penalty there may be no optimum whose last digits could be found.
        is_small = basis.matrix.size * len(labels.owners) <= _SMALL_FIT_CELLS
        is_precise = is_small and math.inf != C and not partitions
        self.tolerance = _SMALL_FIT_TOLERANCE if is_precise else _TOLERANCE

    def tuned(self, graph: ChainGraph) -> Self:
        return self if self.fixed_C else self.validated(graph)

    def held_out_losses(self, graph: ChainGraph, folds: Sequence[Fold]) -> Floats:
        return self.validated(graph).validation.losses[: sum(len(held) for _, held in folds)]

    def validated(self, graph: ChainGraph) -> Self:
        """Score a graph's nodes on held-out rows at the fixed C, or else at a rising series.

        A rare label says little about its own C, so each log C has a Student's t prior around the
        value that is best for all labels together. A node's C rises for as long as that pays.
        """
        if hasattr(self, "validation") and self.validation.graph == graph:
            return self
        labels, n_labels, trainer = self.labels, len(self.labels), self._for_all_folds()
        spread = variances(self.rows.features, labels.weights).sum() * labels.weights.mean()
        series = _FIRST_LOGIT_VARIANCE / (spread or 1) * _C_STEP ** np.arange(_MAX_C_STEPS)
        series = np.array([self.fixed_C]) if self.fixed_C else series
        held = [self.rows.select(fold.held) for fold in self.folds]
        truth = labels.rows(np.concatenate([fold.held for fold in self.folds]))
        weights = truth.weights / labels.weights.mean()
        copies = np.arange(len(trainer.labels)).reshape(-1, n_labels)
        copied = replace(graph, parents=graph.parents * len(held))
        scores, history = np.full((len(series), n_labels), np.inf), {}
        rising = list(graph.order)
        for step, value in enumerate(series):
            trainer.C = np.full(copies.size, value)
            trainer.starts = fits = trainer.fit_nodes(copied, copies[:, rising].T.ravel().tolist())
            logits = map(self.logits, held, ([fits[n] for n in own[rising]] for own in copies))
            for label, *parts in zip(rising, *logits, strict=True):
                losses = truth.losses(label, np.vstack(parts))
                scores[step, label] = weights @ losses
                history[step, label] = [fits[n] for n in copies[:, label]], losses
            best = (criteria := _with_prior(scores)).argmin(axis=0)
            # The loss can lie flat for a while before a direction of little variance matters.
            all_rise = scores[step].sum() < scores.sum(axis=1).min() + _CLEAR_RISE
            if not (rising := [label for label in rising if all_rise or best[label] == step]):
                break
        by_label, chosen = zip(*(history[best[n], n] for n in range(n_labels)), strict=True)
        by_fold = [dict(enumerate(own)) for own in zip(*by_label, strict=True)]
        total = np.sum(chosen, axis=0)
        return self.but(
            C=series[best] * _C_STEP ** np.array([_vertex(column) for column in criteria.T]),
            starts={} if self.fixed_C else by_fold[0],
            validation=Validation(graph, by_fold, total, np.average(total, weights=weights)),
        )

    def marginals(self, graph: ChainGraph, fits: Fits) -> Marginals:
        if self.fixed_C:
            n_rows = len(self.labels.weights)
            rows, by_fold = [np.arange(0, n_rows, math.ceil(n_rows / _ROWS_FOR_MARGINALS))], [fits]
        else:
            rows, by_fold = [fold.held for fold in self.folds], self.validation.fits
        pairs = zip(map(self.rows.select, rows), by_fold, strict=True)
        parts = zip(*(_forward_pass(graph, *pair) for pair in pairs), strict=True)
        return Marginals([np.vstack(own) for own in parts], np.concatenate(rows))

    def _for_all_folds(self) -> Self:
        """Give a copy of each label for each fold, which is unknown where the fold holds it out.

        All folds then share each pass over the rows, whose cost on small data is mostly fixed.
        """
        if len(self.folds) == 1:
            return self.for_scoring(self.rows.select(self.folds[0].train))
        labels, rows = self.labels, self.rows
        codes = [np.where(np.isin(rows.keys, own.train), labels.codes, -1) for own in self.folds]
        copies = Labels(labels.variables * len(codes), np.vstack(codes), labels.weights)
        return self.for_scoring(replace(rows, labels=copies, given=rows.inputs))

    def _prior(self, label: int, parents: Sequence[int]) -> tuple[Floats, Floats]:
        labels, first, C = self.labels, self.rows.first_input, self.C[label]
        precision = np.full((first + self.rows.inputs.shape[1], 1), np.inf)
        precision[0] = 0 if labels.counts[label].all() else _ABSENT_STATE_PRECISION
        precision[1:first] = 1 / C
        precision[first + labels.columns(parents)] = 1 / (PARENT_C_FACTOR * max(1, C))
        means = np.zeros((len(precision), len(intercept := logits_of(labels.shares(label)))))
        means[0] = intercept
        return means, precision

    def _raw(self, fit: Floats) -> tuple[Floats, Floats]:
        return self.basis.raw(fit[0], fit[1 : self.rows.first_input])


def _forward_pass(graph: ChainGraph, rows: TrainingRows, fits: Fits) -> list[Floats]:
    """Approximate the marginals by giving each node its parents' probabilities as their values."""
    labels, first, expected = rows.labels, rows.first_input, np.zeros(rows.inputs.shape, order="F")
    found = rows.logits([fits[label][:first] for label in range(len(labels))])
    for label in graph.order:
        logits, columns = found[label] + expected @ fits[label][first:], labels.columns([label])
        found[label] = labels.proba(label, logits)
        expected[:, columns] = found[label][:, 1 : 1 + len(columns)]
    return found


def _with_prior(scores: Floats) -> Floats:
    pooled = scores.sum(axis=1)
    distances = (np.arange(len(scores)) - pooled.argmin() - _vertex(pooled)) * math.log(_C_STEP)
    return scores + (_FREEDOM + 1) / 2 * np.log1p(distances[:, None] ** 2 / _FREEDOM)


def _vertex(values: Floats) -> float:
    """Give the offset from the least value to the bottom of the parabola through it."""
    at = int(values.argmin())
    if not 0 < at < len(values) - 1 or np.isinf(values[at + 1]):
        return 0.0
    before, after = values[at - 1] - values[at], values[at + 1] - values[at]
    return (before - after) / (before + after) / 2
