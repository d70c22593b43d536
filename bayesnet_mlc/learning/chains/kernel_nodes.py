"""Logistic nodes on RBF features, and their blend with linear ones."""

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.learning.chains.holdout import Validation
from bayesnet_mlc.learning.chains.labels import LabelGraph
from bayesnet_mlc.learning.chains.logistic_nodes import LogisticNodes
from bayesnet_mlc.learning.chains.scaling import Basis, compact, variances
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.kernel import Kernel

_MOST_FEATURE_CELLS = 2**26
_FEWEST_LANDMARKS = 128
_FIRST_SHARPNESS = 1.5
_SHARPNESS_STEP = 3.0
_MOST_SHARPENINGS = 4
_RELEVANCE_FLOOR = 0.3
_LEAST_BLEND_SHARE = 0.1


def kernel_nodes(
    linear: LogisticNodes, design: Matrix, max_landmarks: int, seed: int
) -> LogisticNodes:
    """Give nodes on the kernel whose width has the least held-out log loss, label by label.

    The search starts at a width near the mean distance between rows. It narrows the kernel for
    as long as that helps, and otherwise tries a wider one.
    """
    design, basis, weights = compact(design), linear.basis, linear.rows.labels.weights
    chosen = _landmark_rows(design.shape[0], max_landmarks, seed)
    is_text = _holds_word_counts(linear.input, basis)
    scales = basis.factors * _relevance(linear) if is_text else basis.factors
    # The first fold's rows alone are unseen by the words' weights.
    folds = linear.folds[:1] if is_text else linear.folds
    mean_distance = 2 * (1 if is_text else variances(basis.matrix, weights).sum() or 1)

    def kernel(sharpness: float) -> Kernel:
        gamma = sharpness / mean_distance
        return Kernel(
            design[chosen], shift=basis.shift, scales=scales, gamma=gamma, unit_length=is_text
        )

    distances = kernel(1).squared_distances(design)

    def nodes(steps: int) -> LogisticNodes:
        plain, rbf = linear.input, kernel(_FIRST_SHARPNESS * _SHARPNESS_STEP**steps)
        node = Input(
            plain.numeric, plain.categories, means=plain.means, name=plain.name, kernel=rbf
        )
        features = _nystroem(np.exp(-rbf.gamma * distances), chosen)
        return LogisticNodes(node, features, linear.rows.labels, linear.C, folds, linear.n_jobs)

    graph = LabelGraph.empty(len(linear.rows.labels))
    best = first = nodes(0)
    for ladder in range(1, _MOST_SHARPENINGS + 1), [-1]:
        for steps in ladder:
            candidate = nodes(steps)
            if candidate.validation(graph).log_loss >= best.validation(graph).log_loss:
                break
            best = candidate
        if best is not first:
            break
    return best


def kernel_share(linear: Validation, kernel: Validation) -> float:
    """Give the kernel chain's weight in the mixture with the least held-out log loss.

    One imagined row for each side keeps the weight off 0 and 1 unless the rows insist. A side
    that would weigh very little is dropped.
    """
    losses = linear.on_rows_of(kernel).losses, kernel.losses
    shares = np.linspace(0.01, 0.99, 99)
    fits = [
        kernel.weights @ np.logaddexp(np.log1p(-share) - losses[0], np.log(share) - losses[1])
        for share in shares
    ]
    share = float(shares[np.argmax(fits + np.log(shares * (1 - shares)))].round(2))
    return share if _LEAST_BLEND_SHARE <= share <= 1 - _LEAST_BLEND_SHARE else float(round(share))


def _landmark_rows(n_rows: int, max_landmarks: int, seed: int) -> Indices:
    count = min(max_landmarks, max(_FEWEST_LANDMARKS, _MOST_FEATURE_CELLS // n_rows))
    return np.sort(np.random.default_rng(seed).permutation(n_rows)[:count])


def _holds_word_counts(node: Input, basis: Basis) -> bool:
    if node.categories or basis.shift.any() or not sparse.issparse(basis.matrix):
        return False
    return bool(basis.matrix.nnz and basis.matrix.data.min() >= 0)


def _relevance(linear: LogisticNodes) -> Floats:
    """Weigh each word by the size of its linear weights, over all labels."""
    fits = linear.validation(LabelGraph.empty(len(linear.rows.labels))).starts.values()
    squares = np.square(np.hstack(list(fits))[1 : linear.rows.first_parent_term]).sum(axis=1)
    return np.sqrt(squares / (squares.mean() or 1) + _RELEVANCE_FLOOR)


def _nystroem(similarities: Floats, landmarks: Indices) -> Basis:
    """Give features whose inner products approximate the kernel, and are exact on landmarks."""
    values, axes = np.linalg.eigh(similarities[landmarks])
    kept = values > 1e-8 * values[-1]
    rotation = axes[:, kept] / np.sqrt(values[kept])
    means = similarities.mean(axis=0)
    similarities -= means
    return Basis(similarities @ rotation, means, np.ones(len(means)), rotation)
