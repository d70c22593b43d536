"""A chunk of a posterior as sets of positive labels, which are far shorter than its vectors."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.decisions.beliefs import Beliefs, Support
from bayesnet_mlc.decisions.loss import Risk
from bayesnet_mlc.decisions.space import LabelSpace


class Outcomes:
    """What may be true of some rows. An outcome is one vector of one row, with its weight.

    Row ``r`` has the outcomes ``starts[r]:starts[r + 1]``, and outcome ``o`` is the vector
    ``vector_of[o]``.
    """

    def __init__(self, support: Support, space: LabelSpace, first_row: int) -> None:
        self.space, self.vectors, self.exact = space, support.vectors, support.exact
        self.n_rows = support.weights.shape[0]
        self.rows = slice(first_row, first_row + self.n_rows)
        self.starts = support.weights.indptr.astype(np.intp, copy=False)
        self.vector_of = support.weights.indices.astype(np.intp, copy=False)
        self.weights = np.require(support.weights.data, np.float64, ["C", "W"])

    @cached_property
    def sets(self) -> tuple[Indices, Indices]:
        """Offsets and labels: vector ``v`` is the set ``labels[offsets[v]:offsets[v + 1]]``."""
        positive = self.space.positive
        # Against one number, the comparison runs as a single flat loop.
        wanted = positive[0] if (positive == positive[0]).all() else positive
        cells = np.flatnonzero(self.vectors == wanted)
        return _split_cells(cells, len(self.vectors), len(self.space)), cells

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The arguments with which every kernel starts."""
        return self.starts, self.vector_of, self.weights, *self.sets

    @cached_property
    def sizes(self) -> Indices:
        """The number of positive labels in each outcome."""
        return np.diff(self.sets[0])[self.vector_of]

    def spread(self, by_row: Array) -> Array:
        """Repeat each row's value for each of its outcomes."""
        return np.repeat(by_row, np.diff(self.starts))

    def expect(self, by_outcome: Array) -> Floats:
        """Give each row's expectation."""
        return np.add.reduceat(self.weights * by_outcome, self.starts[:-1])

    def totals(self, values: Array) -> Floats:
        """Add up a row's values, given as rows × labels, over each outcome's positive labels."""
        values = np.array(values, dtype=np.float64, order="C")
        return _totals(self.starts, self.vector_of, *self.sets, values)

    def label_means(self, by_outcome: Floats) -> Floats:
        """Give E[is_positive × value] as rows × labels."""
        starts, vector_of, weights, offsets, labels = self.arrays
        return _label_sums(
            starts, vector_of, weights * by_outcome, offsets, labels, len(self.space)
        )


def outcome_chunks(space: LabelSpace, beliefs: Beliefs) -> Iterator[Outcomes]:
    """Go through the posterior, a chunk of rows at a time."""
    first_row = 0
    for support in beliefs.supports():
        outcomes = Outcomes(support, space, first_row)
        first_row = outcomes.rows.stop
        if outcomes.n_rows:
            yield outcomes


def expected(
    space: LabelSpace,
    beliefs: Beliefs,
    prediction: Array,
    losses: Callable[[Outcomes, Array], Floats],
) -> Risk:
    """Give the expectation of a loss that is known for each outcome."""
    risk = Risk(np.empty(len(prediction)), np.empty(len(prediction), dtype=bool))
    for outcomes in outcome_chunks(space, beliefs):
        risk.values[outcomes.rows] = outcomes.expect(losses(outcomes, prediction[outcomes.rows]))
        risk.exact[outcomes.rows] = outcomes.exact
    return risk


@compiled
def _split_cells(cells: Indices, n_vectors: int, n_labels: int) -> Indices:
    """Turn sorted flat positions into columns, in place, and give each vector's offset."""
    offsets = np.zeros(n_vectors + 1, dtype=np.intp)
    at = 0
    for vector in range(n_vectors):
        first = vector * n_labels
        while at < len(cells) and cells[at] < first + n_labels:
            cells[at] -= first
            at += 1
        offsets[vector + 1] = at
    return offsets


@compiled
def _totals(
    starts: Indices, vector_of: Indices, offsets: Indices, labels: Indices, values: Floats
) -> Floats:
    totals = np.empty(len(vector_of))
    for row in range(len(starts) - 1):
        for outcome in range(starts[row], starts[row + 1]):
            vector, total = vector_of[outcome], 0.0
            for at in range(offsets[vector], offsets[vector + 1]):
                total += values[row, labels[at]]
            totals[outcome] = total
    return totals


@compiled
def _label_sums(
    starts: Indices,
    vector_of: Indices,
    weights: Floats,
    offsets: Indices,
    labels: Indices,
    n_labels: int,
) -> Floats:
    sums = np.zeros((len(starts) - 1, n_labels))
    for row in range(len(starts) - 1):
        for outcome in range(starts[row], starts[row + 1]):
            vector = vector_of[outcome]
            for at in range(offsets[vector], offsets[vector + 1]):
                sums[row, labels[at]] += weights[outcome]
    return sums
