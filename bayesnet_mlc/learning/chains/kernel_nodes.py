"""Logistic nodes on RBF features."""

from functools import partial
from operator import attrgetter

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Floats, Matrix
from bayesnet_mlc.encoding.rare import LEAST_ROWS
from bayesnet_mlc.learning.chains.labels import ChainGraph
from bayesnet_mlc.learning.chains.logistic_nodes import LogisticNodes
from bayesnet_mlc.learning.chains.scaling import Basis, compact, variances
from bayesnet_mlc.learning.selection import climb
from bayesnet_mlc.network.kernel import Kernel, squared_distances

_MOST_FEATURE_CELLS = 2**26
"""Rows × landmarks that take half a gigabyte. More rows get fewer landmarks."""
_FEWEST_LANDMARKS = 128
"""With fewer, the features are too coarse to be worth fitting, whatever the memory."""
_FIRST_GAMMA, _GAMMA_STEP, _MOST_NARROWINGS = 1.5, 3.0, 4
"""Gamma times the mean squared distance starts near the usual 1, and can rise to about 120."""
_RELEVANCE_FLOOR = 0.3
"""Keeps a word that has no linear weight in the distance, since it may act with others."""
_ROWS_PER_LANDMARK, _NEIGHBOURS = 5, 10
"""A landmark is the mean of the first number of rows, drawn from the second number near a row."""
_POOL_PER_LANDMARK = 3
"""Neighbours are sought among this many rows for each landmark, to bound the search."""
_LEAST_DISTANCE_RATIO = 0.5
"""A mean is dropped if one row is nearer to it than this, relative to the next nearest."""


def kernel_nodes(
    linear: LogisticNodes, design: Matrix, max_landmarks: int, seed: int
) -> LogisticNodes:
    """Give nodes on the kernel whose width has the least held-out log loss, label by label.

    The search starts at a width near the mean distance between rows. It narrows the kernel for
    as long as that helps, and otherwise tries a wider one.
    """
    design, basis, weights = compact(design), linear.basis, linear.labels.weights
    is_text = holds_word_counts(linear)
    scales = basis.factors * _relevance(linear) if is_text else basis.factors
    # The words' weights come from the first fold, so only its held-out rows are a fair test.
    folds = linear.folds[:1] if is_text else linear.folds
    mean_distance = 2 * (1 if is_text else variances(basis.matrix, weights).sum() or 1)
    space = partial(Kernel, shift=basis.shift, scales=scales, unit_length=is_text)
    landmarks = _landmarks(design, space(design[:1], gamma=1), max_landmarks, seed)
    points = space(landmarks, gamma=1).points
    distances = squared_distances(points(design), points(landmarks))
    between = squared_distances(points(landmarks), points(landmarks))
    graph = ChainGraph.empty(len(linear.labels))

    def nodes(steps: int) -> LogisticNodes:
        gamma = _FIRST_GAMMA * _GAMMA_STEP**steps / mean_distance
        features = _nystroem(np.exp(-gamma * distances), np.exp(-gamma * between))
        node = linear.input.through(kernel=space(landmarks, gamma=gamma))
        found = LogisticNodes(node, features, linear.labels, linear.fixed_C, folds, linear.n_jobs)
        return found.validated(graph)

    log_loss = attrgetter("validation.log_loss")
    n_cells = len(linear.labels) * sum(len(held) for _, held in folds)
    best, tried = climb(map(nodes, range(_MOST_NARROWINGS + 1)), log_loss, n_cells)
    return min(best, nodes(-1), key=log_loss) if best is tried[0] else best


def _landmarks(design: Matrix, kernel: Kernel, max_landmarks: int, seed: int) -> Matrix:
    """Give means of a few distinct rows that lie near each other, so that none is a row."""
    n_rows, random = design.shape[0], np.random.default_rng(seed)
    count = min(max_landmarks, max(_FEWEST_LANDMARKS, _MOST_FEATURE_CELLS // n_rows))
    rows = random.permutation(n_rows)
    keys = (kernel.points(design) @ random.uniform(1, 2, design.shape[1]))[rows]
    rows = rows[np.sort(np.unique(keys.round(9), return_index=True)[1])]
    pool = design[rows[: _POOL_PER_LANDMARK * max(count, _FEWEST_LANDMARKS)]]
    points, n_near = kernel.points(pool), min(_NEIGHBOURS, pool.shape[0])
    # Some means will be dropped, so half as many again are made.
    distances = squared_distances(points[: count + count // 2], points)
    near = distances.argpartition(n_near - 1, axis=1)[:, :n_near]
    size = min(_ROWS_PER_LANDMARK, max(2, n_near - 1), n_near)
    groups = np.sort(random.permuted(np.sort(near), axis=1)[:, :size])
    groups = random.permutation(np.unique(groups, axis=0))
    parts = np.ones(groups.size), groups.ravel(), np.arange(0, groups.size + 1, size)
    members = sparse.csr_array(parts, (len(groups), pool.shape[0]))
    means = members @ pool / size
    if sparse.issparse(pool):  # A word that only a row or two have would point to them.
        means = sparse.csr_array(means * ((pool != 0).sum(axis=0) >= LEAST_ROWS))
        means.eliminate_zeros()
    if pool.shape[0] > 1:
        first, second = np.partition(squared_distances(kernel.points(means), points), 1)[:, :2].T
        means = means[np.flatnonzero(first > _LEAST_DISTANCE_RATIO**2 * second)[:count]]
    return means if means.shape[0] and pool.shape[0] > 1 else kernel.shift[None]


def holds_word_counts(linear: LogisticNodes) -> bool:
    """Say whether the features are sparse numbers, none of them negative."""
    basis = linear.basis
    if linear.input.categories or basis.shift.any() or not sparse.issparse(basis.matrix):
        return False
    return bool(basis.matrix.nnz and basis.matrix.data.min() >= 0)


def _relevance(linear: LogisticNodes) -> Floats:
    """Weigh each word by the size of its linear weights, over all labels."""
    fits = linear.validated(ChainGraph.empty(len(linear.labels))).validation.fits[0].values()
    squares = np.square(np.hstack(list(fits))[1 : linear.rows.first_input]).sum(axis=1)
    return np.sqrt(squares / (squares.mean() or 1) + _RELEVANCE_FLOOR)


def _nystroem(similarities: Floats, between_landmarks: Floats) -> Basis:
    """Give features whose inner products approximate the kernel, and are exact on landmarks."""
    values, axes = np.linalg.eigh(between_landmarks)
    kept = values > 1e-8 * values[-1]
    rotation = axes[:, kept] / np.sqrt(values[kept])
    means = similarities.mean(axis=0)
    similarities -= means
    return Basis(similarities @ rotation, means, np.ones(len(means)), rotation)
