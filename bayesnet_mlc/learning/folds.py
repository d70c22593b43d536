"""The folds on which every learner holds rows out.

A learner first puts its rows in `canonical_rows`, which depend on what the rows hold and on
nothing else. Whatever it then does with positions and a seed, such as `deal_folds`, gives the same
model for shuffled rows, for other units, and for a row of weight 2 in place of two equal rows.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Array, Floats, Indices, Matrix
from bayesnet_mlc.encoding.training import TrainingSet

N_FOLDS = 5
"""Fits on four fifths of the rows call for nearly the same settings as a fit on all of them."""
# Equal rows are separate cases if at least this share of rows would have an equal by chance.
_LEAST_CHANCE = 0.05
# So they are if the typical row comes more often than this, which no oversampling explains.
_MOST_COPIES = 20
# Heavy rows are split into pieces of weight 1, or into larger ones that make about this many rows.
_MOST_PIECES = 50_000
_CELLS_PER_BLOCK = 2**18
_HUGE = 1e290  # Sums and differences of such numbers are still finite.


class Fold(NamedTuple):
    """Rising positions of rows."""

    train: Indices
    held: Indices


def deal_folds(
    n_rows: int,
    seed: int,
    *,
    n_folds: int = N_FOLDS,
    strata: Array | None = None,
    groups: Array | None = None,
    enough: float = math.inf,
) -> list[Fold]:
    """Shuffle the rows, and deal them to the folds in turn. A lone row is held out from itself.

    Parameters
    ----------
    strata : array of shape (n_rows,) or (n_targets, n_rows), optional
        Each class or label vector is spread evenly. Such folds cannot test for dependence between
        labels, as a chance association then appears in the training and held-out rows alike.
    groups : array of shape (n_rows,), optional
        The rows of a group stay together, in the stratum of the first.
    enough : float
        Give only as many of the folds as it takes to hold out this many rows.

    Examples
    --------
    >>> classes = np.array([0, 0, 1, 1])
    >>> [classes[held].tolist() for _, held in deal_folds(4, 0, n_folds=2, strata=classes)]
    [[0, 1], [0, 1]]
    """
    firsts = members = np.arange(n_rows)
    if groups is not None:
        _, firsts, members = np.unique(groups, return_index=True, return_inverse=True)
    if len(firsts) == 1:
        return [Fold(np.arange(n_rows), np.arange(n_rows))]
    order = np.random.default_rng(seed).permutation(len(firsts))
    if strata is not None:
        order = order[np.lexsort(np.atleast_2d(strata)[:, firsts[order]])]
    numbers = (np.argsort(order) % n_folds)[members]
    n_needed = math.ceil(n_folds * min(1.0, enough / n_rows))
    return [
        Fold(np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold))
        for fold in range(min(n_needed, len(firsts)))
    ]


def stratified_order(classes: Array, seed: int) -> Indices:
    """Shuffle the rows so that any first few hold every class, and in proportion."""
    rows = np.random.default_rng(seed).permutation(len(classes))
    by_class = pd.Series(rows).groupby(classes[rows])
    ranks = by_class.cumcount() / by_class.transform("size")
    return rows[np.argsort(ranks.to_numpy(), kind="stable")]


def canonical_rows(
    features: Matrix, targets: Array, weights: Floats | None, is_resample: bool = False
) -> tuple[Indices, Floats]:
    """Give positions and new weights of rows that may each be held out whole, sorted by content.

    Equal rows that chance cannot explain are copies of one case. They become one heavy row, so
    that no fold is scored on a case that it has seen. Where rows do repeat by chance, as in a
    table of a few categories, a row of weight 3 becomes three rows.

    Parameters
    ----------
    features : array or sparse matrix of shape (n_rows, n_columns)
        Numbers or codes. NaN is allowed.
    targets : array of shape (n_targets, n_rows)
    is_resample : bool
        Whether a weight counts draws of one case, and so is never split.

    Examples
    --------
    >>> canonical_rows(np.array([[7.0], [5.0]]), np.array([[0, 1]]), np.array([2.0, 1.0]))
    (array([0, 0, 1]), array([1., 1., 1.]))
    """
    weights = np.ones(features.shape[0]) if weights is None else weights
    halves, places = _fingerprints(features, weights)
    keys = inputs = halves.sum(axis=1)
    for codes in targets:
        keys = pd.util.hash_array(keys) + codes.astype(np.uint64)
    _, rows, equals, n_equals = np.unique(keys, True, True, True)
    totals = np.bincount(equals, weights).astype(np.float64)
    n_pieces = n_equals.astype(np.float64)
    if not is_resample:
        n_pieces = np.maximum(n_equals, (totals * min(1, _MOST_PIECES / totals.sum())).round())
    if n_pieces.max() > 1 and not _repeat_by_chance(halves[rows], inputs[rows], totals):
        n_pieces = np.ones(len(rows))
    order = np.lexsort((*targets[:, rows], places[rows, 1], places[rows, 0].round(9)))
    order = order.repeat(n_pieces[order].astype(np.intp))
    return rows[order], (totals / n_pieces)[order]


def canonical_training(training: TrainingSet) -> TrainingSet:
    """Give a training set in `canonical_rows`, for a learner that has not encoded it."""
    frame = training.usable
    numeric = [name for name in frame.names if frame.dtype(name).kind in "biuf"]
    texts = frame.texts([name for name in frame.names if frame.dtype(name).kind not in "biuf"])
    codes = [pd.factorize(np.array(column, dtype=object), sort=True)[0] for column in texts]
    features = frame.numbers(numeric)
    if codes:
        parts = [features, np.transpose(codes)]
        features = sparse.hstack(parts, "csr") if sparse.issparse(features) else np.hstack(parts)
    targets = training.targets.codes
    rows, weights = canonical_rows(features, targets, training.weights, training.is_resample)
    return replace(training.rows(rows), weights=None if (weights == 1).all() else weights)


def _repeat_by_chance(halves: Array, inputs: Array, totals: Floats) -> bool:
    """Say whether equal rows are separate cases, from the hashes and weights of distinct rows."""
    n_rows = len(totals)
    # How often two rows agree in one half of the columns tells how often they would in both.
    agreements = [
        np.sum((np.unique(half, return_counts=True)[1] / n_rows) ** 2) for half in halves.T
    ]
    with_other_targets = 1 - len(np.unique(inputs)) / n_rows
    are_counts = np.median(totals) > _MOST_COPIES and not (totals % 1).any()
    return are_counts or max(n_rows * math.prod(agreements), with_other_targets) >= _LEAST_CHANCE


def _fingerprints(features: Matrix, weights: Floats) -> tuple[Array, Floats]:
    """Give each row's hashes of its even and its odd columns, and two keys to sort by.

    The columns' units and signs change neither key, and their order changes only the second.
    """
    n_columns, random = features.shape[1], np.random.default_rng(0)
    if sparse.issparse(features):
        features = sparse.csr_array(features)
        extremes = [own(axis=0).toarray().ravel() for own in (features.nanmin, features.nanmax)]
    else:
        extremes = [own.reduce(features, axis=0) for own in (np.fmin, np.fmax)]
    low, high = np.nan_to_num(np.array(extremes, dtype=np.float64)).clip(-_HUGE, _HUGE)
    spans = np.where(high - low > 1 / _HUGE, high - low, np.maximum(abs(low), 1))
    shares, middles = weights / weights.sum(), low + spans / 2
    means = sum(shares[rows] @ block for rows, block in _blocks(features, middles))
    leans = (means - middles) / spans
    slopes = np.column_stack([np.exp(abs(leans)), random.uniform(1, 2, n_columns)])
    slopes *= (np.where(leans > 1e-9, -1, 1) / spans)[:, None]
    factors = random.integers(2**63, size=(n_columns, 2), dtype=np.uint64) | np.uint64(1)
    factors[::2, 0] = factors[1::2, 1] = 0
    halves, places = np.empty((len(weights), 2), np.uint64), np.empty((len(weights), 2))
    for rows, block in _blocks(features, middles):
        places[rows] = block @ slopes
    for rows, block in _blocks(features, np.full(n_columns, np.nan)):
        if sparse.issparse(block):  # The hash of 0 is 0, so cells that aren't stored add nothing.
            block.data = pd.util.hash_array(block.data)
        else:
            block = pd.util.hash_array(block.ravel()).reshape(block.shape)
        halves[rows] = block @ factors
    return halves, places


def _blocks(features: Matrix, gaps: Floats) -> Iterator[tuple[slice, Any]]:
    """Yield copies of a few rows at a time as floats, with ``gaps`` for missing and huge cells."""
    n_rows = features.shape[0]
    step = max(1, _CELLS_PER_BLOCK * n_rows // max(1, features.size))
    for rows in (slice(start, start + step) for start in range(0, n_rows, step)):
        block = features[rows].astype(np.float64)
        cells, own = (block.data, gaps[block.indices]) if sparse.issparse(block) else (block, gaps)
        np.copyto(cells, own, where=~(abs(cells) <= _HUGE))
        cells += 0.0  # This turns -0 into 0.
        yield rows, block
