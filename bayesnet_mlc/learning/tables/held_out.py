"""Leave-one-out probabilities by subtraction from the counts, never by refitting."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.tables.sample import Sample, Scope, check_memory
from bayesnet_mlc.learning.tables.smoothing import Family, Smoothing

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
        mass = np.bincount(found.ravel(), sample.weights[complete])
        kept = np.sort(np.argsort(-mass, kind="stable")[:most_vectors])
        used = np.isin(found.ravel(), kept)
        return cls(
            sample, complete[used], vectors[:, kept], np.searchsorted(kept, found.ravel()[used])
        )

    def thinned(self, most_rows: int, seed: int) -> "HeldOut":
        """Score a seeded sample of the rows, if there are too many. All still count."""
        if len(self.rows) <= most_rows:
            return self
        drawn = np.sort(
            np.random.default_rng(seed).choice(len(self.rows), most_rows, replace=False)
        )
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
    def matrix_bytes(self) -> int:
        """The size of one matrix of scores."""
        return 8 * self.shape[0] * self.shape[1]

    @property
    def working_bytes(self) -> int:
        """What scoring needs at least: some matrices, some columns and a copy of the codes."""
        row_bytes = 8 * _WORKING_COLUMNS + 2 * len(self.sample.sizes)
        return _WORKING_MATRICES * self.matrix_bytes + len(self.rows) * row_bytes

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

    def _probability(self, family: Family, smoothing: Smoothing) -> Floats:
        size = self.sample.sizes[family.child]
        proba = np.ones(self.shape)
        for level, (scope, counts) in enumerate(self.sample.count(family.levels).items()):
            backs_off = level > 0 and smoothing.kind == "backoff"
            pull = smoothing.backoff if backs_off else smoothing.pseudo_count(counts.size) * size
            _shrink(
                proba,
                counts.ravel(),
                counts.sum(axis=-1).ravel(),
                self._cells(scope),
                self._cells(scope[:-1]),
                self.truth,
                self.removed,
                pull,
                0.0 if backs_off else 1 / size,
            )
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


def leave_one_out_loss(sample: Any, smoothing: Smoothing, families: Iterable[Family]) -> float:
    """Give the mean log loss of the class."""
    held = HeldOut.of_class(sample)
    logs = log_softmax(held.log_joint(families, smoothing), axis=1)
    return -float(np.average(logs[np.arange(len(sample)), held.truth], weights=sample.weights))


@compiled
def _shrink(
    proba: Floats,
    counts: Floats,
    totals: Floats,
    cells: tuple[Indices, Indices],
    settings: tuple[Indices, Indices],
    truth: Indices,
    removed: Floats,
    pull: float,
    uniform: float,
) -> None:
    """Replace ``proba`` by held-out shares, pulled toward ``uniform`` or, if that is 0, itself."""
    (row_cell, outcome_cell), (row_setting, outcome_setting) = cells, settings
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
