"""Boosted trees for one yes-or-no outcome of a chain, on the binned columns of its design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Array, Floats, Matrix
from bayesnet_mlc.encoding.discretise import bin_edges
from bayesnet_mlc.encoding.rare import LEAST_ROWS
from bayesnet_mlc.learning.boosting.rounds import Rows, Schedule, boost, fold_numbers
from bayesnet_mlc.learning.boosting.trees import CHILD, COLUMN, HIGH, PRUNED, Column, Design, Grove
from bayesnet_mlc.learning.folds import Fold
from bayesnet_mlc.network.trees import LEAF

_ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS = 8, 32, 511
"""A rare label often hangs on one sharp cut in a column's tail. Still finer bins only cost time."""
_SCHEDULE = Schedule(
    6, 0.1, 4.0, most_rounds=400, patience=15, penalty=0.5, stride=1, looks_ahead=False
)
"""Deep trees hold rules with several conditions, and a noisy label gets few splits."""
_COLUMN_SHARE, _FEWEST_COLUMNS = 0.2, 32
"""Each level of a tree tries a random part of the columns, which is faster and fits less noise."""


class Tree(NamedTuple):
    """One tree, with arrays as in `Trees`. Node 0 is the root."""

    columns: Array
    cuts: Array
    """The highest bin that goes to the first child."""
    children: Array
    values: Matrix


@dataclass(frozen=True)
class BinnedDesign:
    """A design with each cell replaced by its bin. Zero's bin is 0, so sparse data stays sparse."""

    bins: sparse.csc_array
    lowest: Array
    """Each column's first bin, which is negative if the column has negative values."""
    edges: Floats
    """Column by column, the upper end of each bin but the last."""
    starts: Array
    """Where each column's edges start."""

    @classmethod
    def of(cls, design: Matrix) -> "BinnedDesign":
        """Cut each column at the quantiles of its cells that are not zero."""
        cells, (n_rows, n_columns) = sparse.csc_array(design, copy=True), design.shape
        n_bins = int(np.clip(n_rows // _ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
        edges, lowest = [], np.zeros(n_columns, np.int32)
        for column in range(n_columns):
            filled = cells.data[cells.indptr[column] : cells.indptr[column + 1]]
            n_zeros = min(n_rows - len(filled), LEAST_ROWS + 2 * len(filled) // n_bins)
            values = np.append(filled, np.zeros(n_zeros))
            edges.append(bin_edges(values, n_bins, np.empty((0, len(values)), np.int16), None))
            lowest[column] = -np.searchsorted(edges[-1], 0.0)
            filled[:] = np.searchsorted(edges[-1], filled) + lowest[column]
        cells.eliminate_zeros()
        indices, pointers = cells.indices.astype(np.int32), cells.indptr.astype(np.int32)
        bins = sparse.csc_array((cells.data.astype(np.int16), indices, pointers), design.shape)
        return cls(bins, lowest, np.concatenate([[], *edges]), np.cumsum([0, *map(len, edges)]))

    def thresholds(self, columns: Array, cuts: Array) -> Floats:
        """Turn the nodes' cuts between bins into the columns' own units. A leaf gets 0."""
        thresholds, inner = np.zeros(len(columns)), columns != LEAF
        tested = columns[inner]
        thresholds[inner] = self.edges[self.starts[tested] + cuts[inner] - self.lowest[tested]]
        return thresholds

    def boosted(
        self,
        outcome: Array,
        weights: Floats,
        start: float,
        folds: Sequence[Fold],
        seed: Sequence[int],
    ) -> tuple[list[Tree], Floats]:
        """Give trees that add up to the folds' mean model, and each row's held-out log odds."""
        share = max(_COLUMN_SHARE, _FEWEST_COLUMNS / len(self.lowest))
        schedule = replace(_SCHEDULE, column_share=share)
        rows = Rows.apart(outcome, weights, fold_numbers(folds))
        logits = np.full((len(outcome), len(folds), 1), start)
        groves, logits = boost(self._design, rows.sums, logits, schedule, seed)
        return list(map(self._tree, groves)), rows.held_out(logits)[1][:, 0]

    @cached_property
    def _design(self) -> Design:
        cells, bins = (
            np.split(own, self.bins.indptr[1:-1]) for own in (self.bins.indices, self.bins.data)
        )
        parts = zip(cells, bins, self.lowest, np.diff(self.starts) + 1, strict=True)
        columns = (Column(rows, own - low, -low, size, size) for rows, own, low, size in parts)
        return Design.of([self.bins.shape[0]], [columns])

    def _tree(self, grove: Grove) -> Tree:
        is_kept = grove.nodes[:, COLUMN] != PRUNED
        nodes, places = grove.nodes[is_kept], is_kept.cumsum() - 1
        columns, children = nodes[:, COLUMN], places[nodes[:, CHILD], None] + [0, 1]
        values = grove.values[is_kept, 0] * (columns == LEAF)
        return Tree(columns, nodes[:, HIGH] + self.lowest[columns], children, values)
