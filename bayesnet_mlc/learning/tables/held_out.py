"""Leave-one-out probabilities by subtraction from the counts, and the losses that score them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.decisions.loss import Loss
from bayesnet_mlc.decisions.mistakes import CostMatrix, HammingLoss, SubsetLoss
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.tables.options import SearchOptions
from bayesnet_mlc.learning.tables.sample import Sample, Scope, check_memory
from bayesnet_mlc.learning.tables.tally import Family, Smoothing
from bayesnet_mlc.network.variable import Variable

ERRORS, LOG_LOSS, COSTS = range(3)
TIE = 1e-10
"""Scores closer than this are equal: they differ only by rounding."""
# The most matrices (rows × outcomes) and columns (rows) that a search holds at one time.
_WORKING_MATRICES, _WORKING_COLUMNS = 6, 10


@dataclass(frozen=True)
class HeldOut:
    """Training rows to score, each as if it had not been counted, against a list of outcomes.

    An outcome is a class, or a vector of labels.
    """

    sample: Sample
    """All the rows that are counted."""
    rows: Indices
    """The rising positions of those that are scored."""
    outcomes: Codes
    """Targets × outcomes."""
    truth: Indices
    """Each scored row's own outcome."""

    @classmethod
    def of_class(cls, sample: Sample) -> "HeldOut":
        """Score all rows, whose classes must be known, against every class."""
        classes = np.arange(sample.sizes[0], dtype=np.int16)[None]
        return cls(sample, np.arange(len(sample)), classes, sample.codes[0].astype(np.intp))

    @classmethod
    def of_labels(cls, sample: Sample, most_vectors: int) -> "HeldOut":
        """Score the rows that have one of the commonest label vectors, against those vectors."""
        labels = sample.codes[: sample.n_targets]
        complete = np.flatnonzero(labels.min(axis=0) >= 0)
        if not len(complete):
            raise BayesNetError("A search needs rows in which every label is known. Use 'tan'.")
        vectors, found = np.unique(labels[:, complete], axis=1, return_inverse=True)
        mass = np.bincount(found := found.ravel(), sample.weights[complete])
        kept = np.sort(np.argsort(-mass, kind="stable")[:most_vectors])
        used = np.isin(found, kept)
        return cls(sample, complete[used], vectors[:, kept], np.searchsorted(kept, found[used]))

    def thinned(self, most_rows: int, seed: int) -> "HeldOut":
        """Score a seeded sample of the rows, if there are too many. All still count."""
        if len(self.rows) <= most_rows:
            return self
        drawn = np.sort(np.random.default_rng(seed).choice(len(self.rows), most_rows, False))
        return replace(self, rows=self.rows[drawn], truth=self.truth[drawn])

    @cached_property
    def scored(self) -> Sample:
        """The rows that are scored."""
        return self.sample if len(self.rows) == len(self.sample) else self.sample.rows(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and outcomes."""
        return len(self.truth), self.outcomes.shape[1]

    @property
    def working_bytes(self) -> int:
        """What scoring needs at least: some matrices, some columns and a copy of the codes."""
        n_numbers = _WORKING_MATRICES * self.shape[1] + _WORKING_COLUMNS
        return len(self.rows) * (8 * n_numbers + 2 * len(self.sample.sizes))

    @cached_property
    def removed(self) -> Floats:
        """What each row takes out of the counts: one row's worth, or in a resample every copy."""
        return np.minimum(self.scored.weights, np.inf if self.sample.is_resample else 1.0)

    def log_joint(self, families: Iterable[Family], smoothing: Smoothing) -> Floats:
        """Give log P(outcome, row) as rows × outcomes.

        A missing cell has no factor. Where a parent is missing, the child backs off to its table
        given the earlier parents.
        """
        smoothing.require_positive()
        limit = self.sample.memory_limit
        check_memory("Scoring every row against every class", self.working_bytes, limit)
        total, product = np.zeros(self.shape), np.ones(self.shape)
        for family in families:
            product *= self._probability(family, smoothing)
            if product.min(initial=1.0) < 1e-100:  # Take logarithms only near underflow.
                total += np.log(product)
                product.fill(1.0)
        return total + np.log(product)

    def mean_loss(self, log_scores: Floats, scoring: "Scoring") -> float:
        """Give the mean loss of a matrix of rows × outcomes."""
        losses, weights = scoring.losses(log_scores, self.truth), self.scored.weights
        return float(np.einsum("i,i", losses, weights) / weights.sum())

    def _probability(self, family: Family, smoothing: Smoothing) -> Floats:
        proba = np.ones(self.shape)
        for level, (scope, counts) in enumerate(self.sample.count(family.levels).items()):
            backs_off = level > 0 and smoothing.kind == "backoff"
            pull = float(smoothing.pull(counts.shape, backs_off))
            cells = counts.ravel(), *self._cells(scope)
            settings = counts.sum(axis=-1).ravel(), *self._cells(scope[:-1])
            uniform = 0.0 if backs_off else 1 / counts.shape[-1]
            _shrink(proba, cells, settings, (self.truth, self.removed), pull, uniform)
        return proba

    def _cells(self, scope: Scope) -> tuple[Indices, Indices]:
        """Split a position in a table into a row's part (negative if missing) and an outcome's."""
        by_row, by_outcome = (np.zeros(length, dtype=np.intp) for length in self.shape)
        for member in scope:
            by_row *= self.sample.sizes[member]
            by_outcome *= self.sample.sizes[member]
            if member < self.sample.n_targets:
                by_outcome += self.outcomes[member]
            else:
                column = self.scored.codes[member]
                by_row += column
                by_row[column < 0] = -1
        return by_row, by_outcome


_Level = tuple[Floats, Indices, Indices]
"""A flat table, with the `HeldOut._cells` of its scope."""


@compiled
def _shrink(
    proba: Floats, cells: _Level, settings: _Level, rows: Any, pull: float, uniform: float
) -> None:
    """Replace ``proba`` by held-out shares, pulled toward ``uniform`` or, if that is 0, itself."""
    (counts, row_cell, outcome_cell), (totals, row_setting, outcome_setting) = cells, settings
    truth, removed = rows
    for i in range(len(truth)):
        if row_cell[i] < 0:
            continue
        own_cell, own_setting = outcome_cell[truth[i]], outcome_setting[truth[i]]
        for k in range(proba.shape[1]):
            count = counts[np.uintp(row_cell[i] + outcome_cell[k])]
            total = totals[np.uintp(row_setting[i] + outcome_setting[k])]
            count -= removed[i] * (outcome_cell[k] == own_cell)
            total -= removed[i] * (outcome_setting[k] == own_setting)
            proba[i, k] = (count + pull * (uniform or proba[i, k])) / (total + pull)


class Scoring(NamedTuple):
    """A loss for each row. Tied classes or options go to the first."""

    kind: int = ERRORS
    costs: Floats = np.zeros((0, 0))
    """Outcomes × options, none negative. The option of least expected cost is taken."""
    choices: Indices = np.zeros(1, dtype=np.intp)
    """Where each separate choice's options start, and where all end. Their costs add up."""
    offset: float = 0.0
    """What was taken off the costs to make none negative, as early abandoning needs."""

    @classmethod
    def by_costs(cls, *choices: Floats) -> "Scoring":
        """Score by one or more matrices of outcomes × options."""
        starts = np.cumsum([0, *(costs.shape[1] for costs in choices)])
        costs = np.ascontiguousarray(np.hstack(choices), dtype=np.float64)
        least = min(float(costs.min()), 0.0)
        return cls(COSTS, costs - least, starts, least * len(choices))

    @property
    def scale(self) -> float:
        """The size of a typical loss, against which rounding is judged."""
        return float(self.costs.max(initial=0.0)) or 1.0

    def losses(self, log_scores: Floats, truth: Indices) -> Floats:
        """Give each row's loss."""
        if self.kind == ERRORS:
            return _errors(log_scores, truth)
        if self.kind == LOG_LOSS:
            return -log_softmax(log_scores, axis=1)[np.arange(len(truth)), truth]
        risks = softmax(log_scores, axis=1) @ self.costs
        losses = np.zeros(len(truth))
        for start, stop in pairwise(self.choices):
            options = risks[:, start:stop]
            least = options.min(axis=1, keepdims=True)
            losses += self.costs[truth, start + (options <= least * (1 + TIE)).argmax(axis=1)]
        return losses

    def reported(self, loss: float) -> float:
        """Give a mean loss as users know it: errors become accuracy."""
        return 1 - loss if self.kind == ERRORS else loss + self.offset


def scoring_of(options: SearchOptions, held: HeldOut) -> Scoring:
    """Score by accuracy, log loss, a cost matrix, or what the model's own decisions lose."""
    scoring, loss, outcomes = options.scoring, as_loss(options.loss), held.outcomes
    labels = held.sample.variables[: held.sample.n_targets]
    if not isinstance(scoring, str):
        costs = scoring if isinstance(scoring, CostMatrix) else CostMatrix(scoring)
        return Scoring.by_costs(costs.matrix(labels[0]))
    if scoring != "loss" or isinstance(loss, SubsetLoss):
        return Scoring(LOG_LOSS if scoring == "log_loss" else ERRORS)
    if loss.gives_scores or not loss.by_row:  # These too are decided by the marginals alone.
        loss = HammingLoss()
    if not isinstance(loss, HammingLoss):
        return Scoring.by_costs(_costs(loss, labels, outcomes, outcomes[:, None, :]))
    choices = []
    for at, label in enumerate(labels):
        guesses = np.repeat(outcomes[:, :, None], label.size, axis=2)
        guesses[at] = np.arange(label.size)
        choices.append(_costs(loss, labels, outcomes, guesses))
    return Scoring.by_costs(*choices)


def _costs(loss: Loss, labels: Sequence[Variable], outcomes: Codes, guesses: Codes) -> Floats:
    """Score labels × outcomes against labels × outcomes × options, as outcomes × options."""
    truths, guesses = np.broadcast_arrays(outcomes[:, :, None], guesses)
    y_true, y_pred = (
        pd.DataFrame({v.name: v.values[row.ravel()] for v, row in zip(labels, codes, strict=True)})
        for codes in (truths, guesses)
    )
    losses = loss.score_rows(y_true, y_pred, classes=[list(label.states) for label in labels])
    return losses.reshape(truths.shape[1:])


@compiled
def _errors(log_scores: Floats, truth: Indices) -> Floats:
    errors = np.empty(len(truth))
    for i in range(len(truth)):
        own, wrong = log_scores[i, truth[i]], False
        for k in range(log_scores.shape[1]):
            wrong |= log_scores[i, k] - own > (-TIE if k < truth[i] else TIE)
        errors[i] = wrong
    return errors
