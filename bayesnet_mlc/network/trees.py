"""Scores from decision trees, as the features of a chain."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import log_expit, logit

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Flags, Floats, Matrix
from bayesnet_mlc.errors import BayesNetError

LEAF = -1
"""Stands in place of a leaf's column."""

_CELLS_PER_BLOCK, _MOST_ROWS_PER_BLOCK = 2**17, 256
"""Rows pass through the trees in dense blocks that stay in the processor's cache."""
_LEAST_PROBABILITY = 1e-9
"""Keeps log odds finite, whatever the leaves hold."""


class Trees:
    """Named scores, each an offset plus the values in the leaves that a row reaches.

    The nodes of all the trees are numbered together, parents before their children.

    Parameters
    ----------
    n_columns : int
        The width of the design.
    roots : array of shape (n_trees,)
    columns : array of shape (n_nodes,)
        The design column that each node tests, or -1 for a leaf.
    thresholds : array of shape (n_nodes,)
    children : array of shape (n_nodes, 2)
        Where a row goes if its value is at most the threshold, and where it goes otherwise.
    values : sparse matrix of shape (n_nodes, n_scores)
    offsets : array of shape (n_scores,)
    is_probability : array of shape (n_scores,)
        Which sums are probabilities. The others are log odds.
    is_binary : array of shape (n_scores,)
        Which scores are given as log odds. The others, which suit a softmax, are log probabilities.
    names : sequence of str
    holds_rows : bool
        Whether a leaf may hold a single training row, as in files of format 2.

    Examples
    --------
    >>> stump = Trees(1, [0], [0, -1, -1], [0.5, 0, 0], [[1, 2], [0, 0], [0, 0]],
    ...               [[0], [-1], [2]], [0.5], [False], [True], ["score"])
    >>> stump.scores(np.array([[0.0], [1.0]])).tolist()
    [[-0.5], [2.5]]
    """

    def __init__(
        self,
        n_columns: int,
        roots: Array,
        columns: Array,
        thresholds: Floats,
        children: Array,
        values: Matrix,
        offsets: Floats,
        is_probability: Flags,
        is_binary: Flags,
        names: Sequence[str],
        holds_rows: bool = False,
    ) -> None:
        self.roots, self.columns, self.children = (
            np.array(numbers, np.int32, order="C") for numbers in (roots, columns, children)
        )
        self.thresholds, self.offsets = np.array(thresholds, float), np.array(offsets, float)
        self.values = sparse.csr_array(values, dtype=np.float32)
        # SciPy chooses the width of these, and each width would be compiled apart.
        self.values.indptr = self.values.indptr.astype(np.int32)
        self.values.indices = self.values.indices.astype(np.int32)
        self.is_probability = np.array(is_probability, bool)
        self.is_binary, self.names = np.array(is_binary, bool), tuple(names)
        self.n_columns, self.holds_rows = n_columns, holds_rows
        self._check()

    def scores(self, design: Matrix) -> Floats:
        """Give rows × scores. A row's values are the same to the bit in any batch."""
        if design.shape[1] != self.n_columns:
            raise BayesNetError(f"The trees need {self.n_columns} columns, not {design.shape[1]}.")
        sums = self.offsets[None].repeat(design.shape[0], axis=0)
        step = min(_MOST_ROWS_PER_BLOCK, 1 + _CELLS_PER_BLOCK // max(1, design.shape[1]))
        splits = self.roots, self.columns, self.thresholds, self.children
        leaves = self.values.indptr, self.values.indices, self.values.data
        for start in range(0, len(sums), step):
            block = design[start : start + step]
            block = np.array(block.toarray() if sparse.issparse(block) else block, float, order="C")
            _add_leaves(block, *splits, *leaves, sums[start : start + step])
        return self.linked(sums)

    def linked(self, sums: Floats) -> Floats:
        """Turn rows × sums over the leaves into scores."""
        odds = logit(sums.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        odds = np.where(self.is_probability, odds, sums)
        return np.where(self.is_binary, odds, log_expit(odds))

    def _check(self) -> None:
        """Refuse arrays, such as a damaged file's, that would lead a row astray."""
        n_nodes, n_scores = self.columns.size, len(self.names)
        self.values.check_format()
        if not (
            self.columns.shape == self.thresholds.shape == (n_nodes,)
            and self.children.shape == (n_nodes, 2)
            and self.values.shape == (n_nodes, n_scores)
            and self.offsets.shape
            == self.is_probability.shape
            == self.is_binary.shape
            == (n_scores,)
            and self.roots.ndim == 1
        ):
            raise BayesNetError("The arrays of the trees do not fit each other in shape.")
        inner = np.flatnonzero(self.columns != LEAF)
        below = self.children[inner]
        if not (
            ((self.roots >= 0) & (self.roots < n_nodes)).all()
            and ((below > inner[:, None]) & (below < n_nodes)).all()
            and ((self.columns >= LEAF) & (self.columns < self.n_columns)).all()
            and all(np.isfinite(a).all() for a in (self.thresholds, self.values.data, self.offsets))
        ):
            raise BayesNetError(
                "Trees need finite numbers, valid columns, and children after their parents."
            )


@compiled
def _add_leaves(
    design: Floats,
    roots: Array,
    columns: Array,
    thresholds: Floats,
    children: Array,
    starts: Array,
    scores: Array,
    values: Array,
    sums: Floats,
) -> None:
    # Many pairs of a tree and a row go down in step, so that the processor overlaps their look-ups.
    n_rows = len(design)
    n_trees = _MOST_ROWS_PER_BLOCK // n_rows
    nodes, moving = np.empty(n_trees * n_rows, np.uint32), np.empty(n_trees * n_rows, np.uint32)
    rows = (np.arange(len(nodes)) % n_rows).astype(np.uint32)
    for first in range(0, len(roots), n_trees):
        own, n_moving = roots[first : first + n_trees], 0
        for tree in range(len(own)):
            nodes[tree * n_rows : (tree + 1) * n_rows] = own[tree]
        for pair in range(len(own) * n_rows):
            moving[np.uintp(n_moving)] = pair
            n_moving += int(columns[nodes[pair]] != LEAF)
        while n_moving:
            n_before, n_moving = n_moving, 0
            for at in range(n_before):
                lane = moving[at]
                node = nodes[lane]
                is_above = design[rows[lane], np.uint32(columns[node])] > thresholds[node]
                child = np.uint32(children[node, np.uintp(is_above)])
                nodes[lane], moving[np.uintp(n_moving)] = child, lane
                n_moving += int(columns[child] != LEAF)
        for pair in range(len(own) * n_rows):
            row, leaf = rows[pair], nodes[pair]
            for at in range(np.uint32(starts[leaf]), np.uint32(starts[leaf + np.uint32(1)])):
                sums[row, np.uint32(scores[at])] += values[at]
