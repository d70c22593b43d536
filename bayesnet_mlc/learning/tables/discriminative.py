"""Tables fitted for P(class | features): a penalised logistic regression with a term a family.

A family's term is a table over its features and the class, spanned by products of the features'
bases. The fitted terms then become probability tables with the same P(class | features).
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayesnet_mlc._compiled import vectorised
from bayesnet_mlc._parallel import one_blas_thread
from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.learning.folds import canonical_rows, deal_folds, stratified_order
from bayesnet_mlc.learning.selection import climb, selection_table, simplest
from bayesnet_mlc.learning.tables.bases import MOST_INDICATORS, FeatureBasis, coarse_states
from bayesnet_mlc.learning.tables.log_linear import FamilyTree, normalised
from bayesnet_mlc.learning.tables.options import TableFit
from bayesnet_mlc.learning.tables.sample import Counts, Sample, check_memory
from bayesnet_mlc.learning.tables.tally import Blueprint, Family, Tally, mixture_of
from bayesnet_mlc.network.network import Network

# From little more than the class prior down to what separable classes need.
_PENALTIES = 16.0 / 4.0 ** np.arange(7)
# On the classes' own terms: only enough to keep that of a class without rows finite.
_CLASS_PENALTY = 0.01
# The penalty pulls toward this share of the counted tables' logarithms, which then fill in what
# P(class | features) leaves open, such as a feature's role when a better one is missing. The share
# falls as the penalty rises, because the fit could no longer correct it.
_COUNTED_SHARE = 0.4
# Held-out rows that are enough to rank the penalties.
_ENOUGH_HELD_ROWS = 500
# The penalty matters less the more rows there are, so its search does not grow past this.
_MOST_TUNING_ROWS = 20_000
# L-BFGS steps. Each penalty starts from the last one's optimum, and so needs few.
_TUNING_STEPS, _FINAL_STEPS = 15, 50
# Stop at this relative gain, which is far below the noise in the loss. Keep a short history.
_LBFGS = {"ftol": 1e-4, "maxcor": 6}
# Copies of the coefficients that L-BFGS holds with that history.
_COEFFICIENT_COPIES = 30


@one_blas_thread()
def fit(sample: Sample, blueprints: Sequence[Blueprint], seed: int) -> TableFit:
    """Fit the tables of given arcs. A mixture's members share one penalty."""
    rows = DistinctRows(sample, seed)
    return _fitted(rows, blueprints, Regression(rows, blueprints[0]).tune())


@one_blas_thread()
def select(sample: Sample, offered: Mapping[str, Blueprint], seed: int) -> TableFit:
    """Fit the best of some distinct structures, which are listed simplest first."""
    rows, names = DistinctRows(sample, seed), list(offered)
    tuned = sample.map(lambda blueprint: Regression(rows, blueprint).tune(), offered.values())
    outcome = simplest([each.log_loss for each in tuned], rows.held_weights.sum())
    settings: Any = {"structure": names, "penalty": [each.penalty for each in tuned]}
    table = selection_table(names, outcome, rows=len(sample), **settings, share=outcome.weights)
    best = int(outcome.weights.argmax())
    return replace(_fitted(rows, [offered[names[best]]], tuned[best]), selection=table)


class Tuned(NamedTuple):
    """The outcome of a search for the penalty."""

    penalty: float
    log_loss: float
    coefficients: Floats
    """The mean over the folds, which is a good start for the fit on all rows."""


def _fitted(rows: "DistinctRows", blueprints: Sequence[Blueprint], first: Tuned) -> TableFit:
    tally = Tally.of(blueprints, rows.sample)

    def network(at: int) -> Network:
        regression = Regression(rows, blueprints[at])
        found = regression.fit(first.penalty, None if at else first.coefficients)
        return tally.network_of(blueprints[at].families, regression.tables(found, tally.counts))

    networks = rows.sample.map(network, range(len(blueprints)))
    return TableFit(mixture_of(networks, [b.weight for b in blueprints]), penalty=first.penalty)


class DistinctRows:
    """The distinct training rows, each feature's basis, and the folds that choose the penalty.

    ``held_weights`` is the weight that each fold holds out of each of the ``tuning`` rows.
    """

    def __init__(self, sample: Sample, seed: int) -> None:
        codes = sample.codes
        rows, weights = canonical_rows(codes[1:].T, codes[:1], sample.weights, sample.is_resample)
        is_first = np.diff(rows, prepend=-1) != 0
        owners, distinct = is_first.cumsum() - 1, codes.take(rows[is_first], axis=1)
        self.sample = replace(sample, codes=distinct, weights=np.bincount(owners, weights))
        self.coarse = {at: coarse_states(self.sample, at) for at in sample.features.tolist()}
        self.bases = {
            at: FeatureBasis.of(sample.variables[at], self.coarse[at], counts)
            for (at,), counts in self.sample.count((at,) for at in self.coarse).items()
        }
        few = stratified_order(codes[0, rows], seed)[:_MOST_TUNING_ROWS]
        self.tuning, places = np.unique(owners[few], return_inverse=True)
        self.tuning_weights: Array = np.bincount(places, weights[few])[:, None]
        folds = deal_folds(len(few), seed, strata=codes[0, rows[few]], enough=_ENOUGH_HELD_ROWS)
        self.held_weights: Array = np.column_stack(
            [np.bincount(places[own], weights[few[own]], len(self.tuning)) for _, own in folds]
        )


class _Term:
    """A family's log potential, as a function of its coefficients.

    ``bases`` holds one for each parent, then the child's. If ``base`` is given, as parents'
    states × child's states, the term tilts that table and is normalised over the child. An
    ``offset``, as cells × classes, is added as it is.
    """

    def __init__(self, bases: Sequence[FeatureBasis], base: Floats | None = None) -> None:
        self.bases, self.base = [basis.values for basis in bases], base
        self.offset: Floats | None = None
        self.shape = [values.shape[0] for values in self.bases]
        self.variances = reduce(np.multiply.outer, [b.variances for b in bases], np.ones(1)).ravel()

    def table(self, coefficients: Floats) -> Floats:
        """Turn coefficients × columns into cells × columns."""
        found, n_before = coefficients, len(coefficients)
        for basis in reversed(self.bases):
            n_before //= basis.shape[1]
            found = _times(basis, found, n_before)
        if self.base is not None:
            observed = found.reshape(len(self.base), self.shape[-1], -1)[:, 1:]
            observed -= observed.max(axis=1, keepdims=True)
            observed -= np.log(self.base[:, None] @ np.exp(observed))
        found = found.reshape(-1, coefficients.shape[1])
        return found if self.offset is None else found + self.offset

    def slope(self, by_cell: Floats, table: Floats) -> Floats:
        """Turn a gradient by cell, taken at ``table``, into one by coefficient."""
        if self.base is not None:
            shape = len(self.base), self.shape[-1], -1
            observed, tilts = by_cell.reshape(shape)[:, 1:], np.exp(table.reshape(shape)[:, 1:])
            observed -= self.base[..., None] * tilts * observed.sum(axis=1, keepdims=True)
        found, n_before = by_cell, 1
        for basis in self.bases:
            found = _times(basis.T, found, n_before)
            n_before *= basis.shape[1]
        return found.reshape(-1, by_cell.shape[1])


def _times(basis: Any, stack: Floats, n_matrices: int) -> Floats:
    shape = n_matrices, basis.shape[1], -1
    return basis @ stack.reshape(shape[n_matrices == 1 :])  # A sparse basis takes no stack.


class _Weighted(NamedTuple):
    """Rows as one or more fits weigh them."""

    cells: Array
    """Terms × rows: where each row falls in the terms' tables, which stand end to end."""
    truth: Indices
    weights: Floats
    """Rows × fits."""


class Regression:
    """The penalised conditional likelihood of the class under one structure.

    Coefficients are held as coefficients × fits × classes, so that all folds are fitted at once.
    A missing cell adds nothing to the terms in which it appears, as an average value would.
    """

    def __init__(self, rows: DistinctRows, blueprint: Blueprint) -> None:
        self.rows, self.families, self.smoothing = rows, blueprint.families, blueprint.smoothing
        self.smoothing.require_positive("parameters='discriminative'")
        sample = rows.sample
        self.tree, self.n_classes = FamilyTree(self.families), int(sample.sizes[0])
        self._check_memory()
        self.terms = [_Term([]), *map(self._term, self.families[1:])]
        scopes = [(*parents, child) for child, _, parents in self.families[1:]]
        is_wide = (sample.sizes > MOST_INDICATORS) & self.tree.is_complete
        self._wide = [at for at in rows.bases if is_wide[at] and sample.variables[at].edges is None]
        for scope, counts in sample.count((at,) for at in self._wide).items():
            self.terms.append(_Term([FeatureBasis.of_rare_states(counts)]))
            scopes.append(scope)
        self._variances = np.concatenate([term.variances for term in self.terms])[:, None, None]
        self._spans = _end_to_end(len(term.variances) for term in self.terms)
        self._cells = _end_to_end(math.prod(term.shape) for term in self.terms)
        cells = np.zeros((len(self.terms), len(sample)), dtype=np.int32)
        for at, scope in enumerate(scopes, start=1):
            own = np.ravel_multi_index(sample.codes[list(scope)] + 1, self.terms[at].shape)
            cells[at] = self._cells[at].start + own
        truth = sample.codes[0].astype(np.intp)
        self._all = _Weighted(cells, truth, sample.weights[:, None].copy())

    def tune(self) -> Tuned:
        """Weaken the penalty for as long as the log loss of held-out rows falls."""
        rows, weights = self.rows.tuning, self.rows.held_weights
        held = _Weighted(self._all.cells.take(rows, axis=1), self._all.truth[rows], weights)
        counted = held._replace(weights=self.rows.tuning_weights - weights)

        def path() -> Iterator[Tuned]:
            found = np.zeros((len(self._variances), weights.shape[1], self.n_classes))
            for penalty in _PENALTIES.tolist():
                found = self._minimise(counted, penalty, found, _TUNING_STEPS)
                loss = self._loss(held, found)[0] / weights.sum()
                yield Tuned(penalty, loss, found.mean(axis=1, keepdims=True))

        return climb(path(), lambda each: each.log_loss, weights.sum())[0]

    def fit(self, penalty: float, start: Floats | None = None) -> Floats:
        """Give the coefficients that minimise log loss + penalty × their squares / 2.

        This sets the terms' offsets. `tune` uses none, as their counts include held-out rows.
        """
        if self.tree.is_complete:
            for family, term in zip(self.families[1:], self.terms[1:], strict=False):
                term.offset = _COUNTED_SHARE / (1 + penalty) * self._counted_logits(family)
        if start is None:
            zeros = np.zeros((len(self._variances), 1, self.n_classes))
            start = self._minimise(self._all, penalty, zeros, _TUNING_STEPS)
        return self._minimise(self._all, penalty, start, _FINAL_STEPS)

    def tables(self, coefficients: Floats, counts: Counts) -> list[Floats]:
        """Give probability tables with the P(class | features) of the coefficients."""
        log_potentials = []
        for term, span in zip(self.terms, self._spans, strict=True):
            table = term.table(coefficients[span, 0]).T.reshape(self.n_classes, *term.shape)
            log_potentials.append(table[(slice(None), *[slice(1, None)] * len(term.shape))].copy())
        for at in reversed(self._wide):  # Its own term joins its family's.
            own = log_potentials.pop()
            log_potentials[at] += own.reshape(len(own), *[1] * len(self.families[at].parents), -1)
        if self.tree.is_complete:
            counted = [self.smoothing.table(family, counts) for family in self.families]
            return self.tree.matched(log_potentials, counted)
        bases = [np.ones(1), *map(self._without_class, self.families[1:])]
        return [normalised(np.log(b) + p)[0] for b, p in zip(bases, log_potentials, strict=True)]

    def _check_memory(self) -> None:
        sample, bases = self.rows.sample, self.rows.bases
        n_numbers = 0
        for child, _, parents in self.families[1:]:
            n_numbers += 3 * math.prod(len(bases[at].values) for at in (*parents, child))
            widths = [len(bases[at].as_parent().variances) for at in parents]
            n_numbers += _COEFFICIENT_COPIES * math.prod(widths) * len(bases[child].variances)
        n_bytes = 8 * self.n_classes * self.rows.held_weights.shape[1] * n_numbers
        n_bytes += len(sample) * (4 * len(self.families) + 8 * self.n_classes)
        check_memory("Fitting discriminative parameters", n_bytes, sample.memory_limit)

    def _term(self, family: Family) -> _Term:
        bases = self.rows.bases
        own = [*(bases[parent].as_parent() for parent in family.parents), bases[family.child]]
        if self.tree.is_complete:
            return _Term(own)
        # Where parents are not linked, no family could absorb a normaliser after the fit.
        base = self._without_class(family)
        for axis in range(len(family.parents)):  # Add a place for a missing parent.
            base = np.concatenate([base.mean(axis, keepdims=True), base], axis)
        return _Term(own, base.reshape(-1, base.shape[-1]))

    def _counted_logits(self, family: Family) -> Floats:
        """Give the centred logarithms of the table counted on coarse bins, as cells × classes."""
        coarse, scope = self.rows.coarse, (*family.parents, family.child)
        counts, states = self.rows.sample.count(family.levels), [coarse[at] for at in scope]
        for level in counts:
            for axis, at in enumerate(level[1:], start=1):
                starts = np.flatnonzero(np.diff(coarse[at], prepend=-1))
                counts[level] = np.add.reduceat(counts[level], starts, axis)
        table = np.log(self.smoothing.table(family, counts))
        table = np.moveaxis(table - table.mean(axis=0), 0, -1)[np.ix_(*states)]
        return np.pad(table, [*[(1, 0)] * len(scope), (0, 0)]).reshape(-1, self.n_classes)

    def _without_class(self, family: Family) -> Floats:
        family = family._replace(given=())
        return self.smoothing.table(family, self.rows.sample.count(family.levels))

    def _minimise(self, rows: _Weighted, penalty: float, start: Floats, n_steps: int) -> Floats:
        penalties = np.full(self._variances.shape, penalty)
        penalties[0] = _CLASS_PENALTY
        # A class's share of the log loss is close to its curvature, so this evens out the Hessian.
        curvature = self._loss(rows, start)[0] / start[0].size
        scale = (curvature * self._variances + penalties) ** -0.5

        def objective(scaled: Floats) -> tuple[float, Floats]:
            coefficients = scale * scaled.reshape(start.shape)
            loss, slope = self._loss(rows, coefficients)
            pull = penalties * coefficients
            return loss + np.vdot(pull, coefficients) / 2, (scale * (slope + pull)).ravel()

        first, options = (start / scale).ravel(), _LBFGS | {"maxiter": n_steps}
        found = minimize(objective, first, jac=True, method="L-BFGS-B", options=options)
        return scale * found.x.reshape(start.shape)

    def _loss(self, rows: _Weighted, coefficients: Floats) -> tuple[float, Floats]:
        """Give the summed log loss of all fits, and its gradient."""
        columns = coefficients.reshape(len(coefficients), -1)
        spans = zip(self.terms, self._spans, strict=True)
        by_cell = np.zeros_like(tables := np.concatenate([t.table(columns[s]) for t, s in spans]))
        loss, terms = _log_loss(tables, *rows, by_cell), zip(self.terms, self._cells, strict=True)
        slopes = [term.slope(by_cell[own], tables[own]) for term, own in terms]
        return loss, np.concatenate(slopes).reshape(coefficients.shape)


def _end_to_end(lengths: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


@vectorised
def _log_loss(
    tables: Floats, cells: Array, truth: Indices, weights: Floats, by_cell: Floats
) -> float:
    """Give the weighted log loss of logits that add up cells, and add its gradient ``by_cell``."""
    loss, logits = 0.0, np.zeros((len(truth), tables.shape[1]))
    for own in cells:
        for i in range(len(own)):
            cell = np.uintp(own[i])
            for k in range(logits.shape[1]):
                logits[i, k] += tables[cell, k]
    scores = logits.reshape(len(truth), weights.shape[1], -1)
    for i in range(len(truth)):
        for fit in range(scores.shape[1]):
            weight, top, total = weights[i, fit], -np.inf, 0.0
            for k in range(scores.shape[2]):
                top = max(top, scores[i, fit, k])
            gap = top - scores[i, fit, truth[i]]
            for k in range(scores.shape[2]):
                scores[i, fit, k] = math.exp(scores[i, fit, k] - top)
                total += scores[i, fit, k]
            loss += weight * (gap + math.log(total))
            for k in range(scores.shape[2]):  # The logits give way to their gradient.
                scores[i, fit, k] *= weight / total
            scores[i, fit, truth[i]] -= weight
    for own in cells:
        for i in range(len(own)):
            cell = np.uintp(own[i])
            for k in range(logits.shape[1]):
                by_cell[cell, k] += logits[i, k]
    return loss
