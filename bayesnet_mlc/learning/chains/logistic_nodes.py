"""Chains whose nodes are logistic regressions, and the choice of each node's C."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import stats

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Array, Floats, Indices, Matrix
from bayesnet_mlc.learning.chains.labels import LOGITS_PER_BATCH, ChainGraph, Labels
from bayesnet_mlc.learning.chains.newton import (
    Block,
    Design,
    Likelihood,
    logits_of,
    minimise,
    probabilities,
)
from bayesnet_mlc.learning.chains.scaling import Basis, compact, variances
from bayesnet_mlc.learning.folds import Fold
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.logistic import LogisticCPD

PARENT_C_FACTOR = 4.0
"""Parents are few and often decisive, so their C is this many times max(1, the features' C)."""
_ABSENT_STATE_PRECISION = 0.01
"""A weak penalty on the intercept, which a state that never occurs would send to infinity."""
_ROWS_FOR_MARGINALS = 2000
"""Enough to place decision thresholds, at a small fraction of the cost of a fit."""
_CELLS_PER_CHUNK, _ROWS_PER_TERM = 2**18, 8
"""With many classes, rows are fitted in chunks that stay in the cache, though not in chunks so
short that adding up their gradients would cost more."""

# A fit stops when a step promises less than its tolerance, in nats a row.
_SCORING_TOLERANCE = 3e-5
"""For fits that are only scored: far below the noise of a held-out loss."""
_FINAL_TOLERANCE = 1e-8
"""For fits that are kept: probabilities are then right to about four decimals."""
_SMALL_FIT_TOLERANCE, _SMALL_FIT_CELLS = 1e-16, 300_000
"""Up to this many cells × logits, full precision costs only milliseconds."""
_MOST_CROWDING = 60
"""Past a batch of classes the tolerances grow, up to this many batches: with so many weights, a
fit's own statistical error is far larger, and is measured in whole nats."""

_FIRST_LOGIT_VARIANCE = 0.1
"""The first C lets the features move a logit by about this variance, which is very little."""
_C_STEP, _MAX_C_STEPS = 4.0, 10
"""Held-out loss is nearly a parabola in log C over such steps. Ten span a factor of 260,000."""
_CLEAR_RISE = 5.0
"""A rise of the held-out loss, in nats over all rows and labels, that noise seldom causes."""
_PRIOR_DEGREES_OF_FREEDOM = 4
"""Tails heavy enough to let a label with clear evidence keep a C far from the others'."""


@dataclass(frozen=True)
class TrainingRows:
    """Scaled features and labels of some rows, with the keys by which the rows are known."""

    features: Matrix
    labels: Labels
    keys: Array
    expected: Floats | None = None
    """The labels' indicators, if unknown cells hold something better than base rates."""

    def select(self, rows: Indices | slice) -> "TrainingRows":
        """Select rows by position."""
        expected = None if self.expected is None else self.expected[rows]
        return TrainingRows(self.features[rows], self.labels.rows(rows), self.keys[rows], expected)

    def without(self, keys: Array) -> "TrainingRows":
        """Leave out the rows with these keys."""
        return self.select(np.flatnonzero(np.isin(self.keys, keys, invert=True)))

    @cached_property
    def indicators(self) -> Floats:
        """The labels, as their children see them."""
        return self.labels.indicators() if self.expected is None else self.expected

    @cached_property
    def first_parent_term(self) -> int:
        """Coefficients run over the intercept, the features, and then all the indicators."""
        return 1 + self.features.shape[1]

    @cached_property
    def block(self) -> Block:
        """The features, ready for products."""
        return Block(self.features)

    def logits(self, coefficients: Sequence[Floats]) -> list[Floats]:
        """Give rows × logits for each of some nodes."""
        joined = Design([self.block, Block(self.indicators)]).times(np.hstack(coefficients))
        return np.split(joined, np.cumsum([c.shape[1] for c in coefficients[:-1]], dtype=int), 1)

    def likelihood(self, which: Sequence[int], columns: Indices, unit: float) -> Likelihood:
        """Give what some nodes are fitted to, on the features and these of the indicators."""
        design = Design([self.block, Block(compact(self.indicators[:, columns]))])
        return self.labels.likelihood(design, which, unit)

    def with_expected(self, fits: Mapping[int, Floats]) -> "TrainingRows":
        """Give these labels' unknown cells their expected values."""
        labels, expected = self.labels, self.indicators.copy()
        for label, fit in fits.items():
            if len(gaps := np.flatnonzero(~labels.known[label])):
                proba = probabilities(self.select(gaps).logits([fit])[0])
                columns = labels.columns([label])
                expected[np.ix_(gaps, columns)] = proba[:, proba.shape[1] - len(columns) :]
        return replace(self, expected=expected)


@dataclass(frozen=True)
class Validation:
    """What the nodes of one graph did on held-out rows."""

    graph: ChainGraph
    C: Floats
    """Each label's C."""
    fits: list[dict[int, Floats]]
    """For each fold, each label's coefficients. The final fit starts from the first fold's."""
    losses: Floats
    """For each held-out row, fold by fold, the log loss of its known labels."""
    weights: Floats
    """The weights of those rows, relative to the mean."""

    @property
    def log_loss(self) -> float:
        """The mean over the held-out rows."""
        return float(np.average(self.losses, weights=self.weights))


class Marginals(NamedTuple):
    """P(label | x) for some rows, as a rows × states array for each label."""

    proba: list[Floats]
    rows: Indices


@dataclass(frozen=True)
class LogisticNodes:
    """Fits any graph on one basis of the features. Call `tuned` first, unless C is fixed."""

    input: Input
    basis: Basis
    rows: TrainingRows
    """The rows on which C and the graph are chosen: all of them, or a sample."""
    partitions: Partitions[TrainingRows]
    """All the rows, to which the nodes are fitted in the end."""
    fixed_C: float | None
    folds: list[Fold]
    n_jobs: int | None
    validation: Validation | None = None

    @property
    def labels(self) -> Labels:
        """Those of `rows`."""
        return self.rows.labels

    @property
    def C(self) -> Floats:
        """Each label's C."""
        if self.fixed_C is not None:
            return np.full(len(self.labels), self.fixed_C)
        assert self.validation is not None
        return self.validation.C

    def validate(self, graph: ChainGraph) -> Validation:
        """Score a graph's nodes on the held-out rows, each at its best C unless C is fixed."""
        if self.validation is not None and self.validation.graph == graph:
            return self.validation
        return _validate(self.rows, graph, self.folds, self.fixed_C, self.n_jobs)

    def validated(self, graph: ChainGraph) -> "LogisticNodes":
        """Give these nodes together with their validation on ``graph``."""
        return replace(self, validation=self.validate(graph))

    def tuned(self, graph: ChainGraph) -> "LogisticNodes":
        """Give these nodes with the C that suits ``graph``."""
        return self.validated(graph) if self.fixed_C is None else self

    def held_out_losses(self, graph: ChainGraph, folds: Sequence[Fold]) -> Floats:
        """Give the log loss of each row held out by ``folds``, which are these nodes' first."""
        return self.validate(graph).losses[: sum(len(held) for _, held in folds)]

    def held_out_logits(self, graph: ChainGraph, which: Sequence[int], fold: Fold) -> list[Floats]:
        """Fit some nodes on a fold's training rows, and give their logits on its other rows."""
        train, held = map(self.rows.select, fold)
        C = {label: self.C[label] for label in which}
        fits = _Fitter.for_scoring(train, self.n_jobs).nodes(graph, C, {})
        return held.logits([fits[label] for label in which])

    def fit(self, graphs: Sequence[ChainGraph]) -> tuple[list[list[LogisticCPD]], Marginals]:
        """Fit the nodes of each graph, and give the first graph's approximate marginals.

        These are for the rows that were held out to tune C, or else for some training rows.
        """
        tuning = self.validation if self.fixed_C is None else None
        starts = tuning.fits[0] if tuning else {}
        # Without a penalty there may be no optimum whose last digits could be found.
        is_small = self.rows.features.size * len(self.labels.owners) <= _SMALL_FIT_CELLS
        is_precise = is_small and np.isfinite(self.C).all() and not self.partitions.is_delayed
        tolerance = _SMALL_FIT_TOLERANCE if is_precise else _FINAL_TOLERANCE
        inner_jobs = self.n_jobs if len(graphs) == 1 else 1
        fitter = _Fitter(self.rows, self.partitions, tolerance, inner_jobs)
        fits = parallel_map(partial(fitter.graph, self.C, starts), graphs, n_jobs=self.n_jobs)
        chains = [
            [self._cpd(label, graph.parents[label], fit[label]) for label in graph.order]
            for graph, fit in zip(graphs, fits, strict=True)
        ]
        if tuning:
            rows, fits = [held for _, held in self.folds], tuning.fits
        else:
            n_rows = len(self.labels.weights)
            step = math.ceil(n_rows / _ROWS_FOR_MARGINALS)
            rows, fits = [np.arange(0, n_rows, step)], fits[:1]
        parts = map(partial(_forward_pass, graphs[0]), map(self.rows.select, rows), fits)
        proba = [np.vstack(by_fold) for by_fold in zip(*parts, strict=True)]
        return chains, Marginals(proba, np.concatenate(rows))

    def _cpd(self, label: int, parents: tuple[int, ...], coefficients: Floats) -> LogisticCPD:
        first = self.rows.first_parent_term
        by_parent = coefficients[first + self.labels.columns(parents)]
        raw = self.basis.raw(coefficients[0], coefficients[1:first])
        return self.labels.logistic_node(label, parents, self.input, by_parent, *raw)


def _forward_pass(graph: ChainGraph, rows: TrainingRows, fit: dict[int, Floats]) -> list[Floats]:
    """Approximate the marginals by giving each node its parents' probabilities as their values."""
    labels, first = rows.labels, rows.first_parent_term
    expected = np.zeros(rows.indicators.shape, order="F")
    given_x = replace(rows, expected=expected).logits([fit[n] for n in range(len(labels))])
    marginals = {}
    for label in graph.order:
        own = probabilities(given_x[label] + expected @ fit[label][first:])
        marginals[label] = np.hstack([1 - own, own]) if labels.variables[label].size == 2 else own
        if len(labels) > 1:
            expected[:, labels.columns([label])] = marginals[label][:, 1:]
    return [marginals[label] for label in range(len(labels))]


@dataclass(frozen=True)
class _Fitter:
    """Gives terms × logits coefficients, by label, for the rows of some partitions."""

    sample: TrainingRows
    partitions: Partitions[TrainingRows]
    tolerance: float
    n_jobs: int | None

    @classmethod
    def for_scoring(cls, rows: TrainingRows, n_jobs: int | None) -> "_Fitter":
        return cls(rows, Partitions([rows]), _SCORING_TOLERANCE, n_jobs)

    def graph(self, C: Floats, starts: dict[int, Floats], graph: ChainGraph) -> dict[int, Floats]:
        """Fit all nodes, giving each unknown cell its expected value before a child needs it."""
        fitter, fits = self, dict[int, Floats]()
        *earlier, last = self.sample.labels.stages(graph)
        for stage in earlier:
            fits |= (own := fitter.nodes(graph, {n: C[n] for n in stage}, starts))
            filled = fitter.partitions.map(TrainingRows.with_expected, own).kept()
            fitter = replace(self, partitions=filled)
        return fits | fitter.nodes(graph, {n: C[n] for n in last}, starts)

    def nodes(
        self, graph: ChainGraph, C: Mapping[int, float], starts: Mapping[int, Floats]
    ) -> dict[int, Floats]:
        """Fit the labels that are keys of ``C``, in batches that do not depend on ``n_jobs``."""
        batches = self.sample.labels.batches([label for label in graph.order if label in C])
        fits = parallel_map(partial(self._batch, graph, C, starts), batches, n_jobs=self.n_jobs)
        return {label: fit for batch in fits for label, fit in batch.items()}

    def _batch(
        self,
        graph: ChainGraph,
        C: Mapping[int, float],
        starts: Mapping[int, Floats],
        batch: list[int],
    ) -> dict[int, Floats]:
        labels, first = self.sample.labels, self.sample.first_parent_term
        columns = [labels.columns(graph.parents[label]) for label in batch]
        used = np.unique(np.concatenate(columns))
        terms = np.concatenate([np.arange(first), first + used])
        precision = np.empty((len(terms), len(batch), 1))
        for at, label in enumerate(batch):
            precision[0, at] = 0 if labels.counts[label].all() else _ABSENT_STATE_PRECISION
            precision[1:first, at] = 1 / C[label]
            of_parents = 1 / (PARENT_C_FACTOR * max(1, C[label]))
            precision[first:, at, 0] = np.where(np.isin(used, columns[at]), of_parents, np.inf)
        unit = labels.weights.mean()  # Keeps any weights within the range of single precision.
        own = [starts[label] if label in starts else self._base_rates(label) for label in batch]
        rows = self._chunks(own[0].shape[1]).map(TrainingRows.likelihood, batch, used, unit)
        start = np.stack([each[terms] for each in own], axis=1)
        crowding = np.clip(own[0].shape[1] / LOGITS_PER_BATCH, 1, _MOST_CROWDING)
        tolerance = min(self.tolerance * crowding**3, _SCORING_TOLERANCE * crowding**2)
        coefficients = np.zeros((len(batch), *own[0].shape))
        coefficients[:, terms] = minimise(rows, precision / unit, start, tolerance).swapaxes(0, 1)
        return dict(zip(batch, coefficients, strict=True))

    def _chunks(self, n_logits: int) -> Partitions[TrainingRows]:
        if self.partitions.is_delayed or n_logits <= LOGITS_PER_BATCH:
            return self.partitions
        (rows,) = self.partitions.parts
        step = max(_CELLS_PER_CHUNK // n_logits, _ROWS_PER_TERM * rows.first_parent_term)
        filled = replace(rows, expected=rows.indicators)
        return Partitions(
            [filled.select(slice(at, at + step)) for at in range(0, len(rows.keys), step)]
        )

    def _base_rates(self, label: int) -> Floats:
        intercept = logits_of(self.sample.labels.shares(label))
        n_terms = self.sample.first_parent_term + self.sample.labels.n_indicators
        start = np.zeros((n_terms, len(intercept)))
        start[0] = intercept
        return start


def _validate(
    rows: TrainingRows, graph: ChainGraph, folds: list[Fold], C: float | None, n_jobs: int | None
) -> Validation:
    """Score the nodes on held-out rows at the given C, or else at a rising series of values.

    A rare label says little about its own C, so each log C has a Student's t prior around the
    value that is best for all labels together. A node's C rises for as long as that pays.
    """
    spread = variances(rows.features, rows.labels.weights).sum() * rows.labels.weights.mean()
    series = _FIRST_LOGIT_VARIANCE / (spread or 1) * _C_STEP ** np.arange(_MAX_C_STEPS)
    series = series if C is None else np.array([C])
    splits = [(rows.select(train), rows.select(held)) for train, held in folds]
    held_out = rows.labels.rows(np.concatenate([held for _, held in folds]))
    weights = held_out.weights / rows.labels.weights.mean()
    n_labels = len(rows.labels)
    scores = np.full((len(series), n_labels), np.inf)
    fits: list[dict[int, Floats]] = [{} for _ in splits]
    history: dict[tuple[int, int], tuple[list[Floats], Floats]] = {}
    rising = list(range(n_labels))
    for step, value in enumerate(series):
        trial = dict.fromkeys(rising, value)
        fits = [
            _Fitter.for_scoring(train, n_jobs).nodes(graph, trial, starts)
            for (train, _), starts in zip(splits, fits, strict=True)
        ]
        by_fold = [
            held.logits([fit[label] for label in rising])
            for (_, held), fit in zip(splits, fits, strict=True)
        ]
        for label, *parts in zip(rising, *by_fold, strict=True):
            losses = held_out.losses(label, np.vstack(parts))
            scores[step, label] = weights @ losses
            history[step, label] = [fit[label] for fit in fits], losses
        criteria = _with_prior(scores)
        best = criteria.argmin(axis=0)
        # The loss can lie flat for a while before a direction of little variance comes into play.
        all_rise = scores[step].sum() < scores.sum(axis=1).min() + _CLEAR_RISE
        rising = [label for label in rising if all_rise or best[label] == step]
        if not rising:
            break
    by_label, chosen = zip(*(history[best[label], label] for label in range(n_labels)), strict=True)
    return Validation(
        graph,
        series[best] * _C_STEP ** np.array([_vertex(column) for column in criteria.T]),
        [dict(enumerate(fold)) for fold in zip(*by_label, strict=True)],
        np.sum(chosen, axis=0),
        weights,
    )


def _with_prior(scores: Floats) -> Floats:
    pooled = scores.sum(axis=1)
    distances = (np.arange(len(scores)) - pooled.argmin() - _vertex(pooled)) * math.log(_C_STEP)
    return scores - stats.t.logpdf(distances, _PRIOR_DEGREES_OF_FREEDOM)[:, None]


def _vertex(values: Floats) -> float:
    """Give the offset from the least value to the bottom of the parabola through it."""
    at = int(values.argmin())
    if not 0 < at < len(values) - 1 or np.isinf(values[at + 1]):
        return 0.0
    before, after = values[at - 1] - values[at], values[at + 1] - values[at]
    return (before - after) / (before + after) / 2
