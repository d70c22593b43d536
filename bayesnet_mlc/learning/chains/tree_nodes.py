"""Logistic nodes on the scores of boosted trees and of a forest.

Boosting finds sharp rules for one label. A forest averages out noise, and its splits serve all
labels. Each node weighs the two by the scores of trees that did not see the row.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import logit

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.encoding.rare import LEAST_ROWS
from bayesnet_mlc.learning.chains.boosting import BinnedDesign, Tree
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.ridge_nodes import ridge_stack
from bayesnet_mlc.learning.chains.scaling import Basis, compact, has_sparse_text
from bayesnet_mlc.learning.chains.stacking import (
    Scores,
    Stack,
    StackedNodes,
    calibration_rows,
    shared_calibration,
)
from bayesnet_mlc.learning.folds import deal_folds
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.trees import LEAF, Trees

_BOOSTING_FOLDS = 4
"""Each fold's model sees three quarters of the rows, and their mean makes up for the rest."""
_FOREST_ROWS, _FEWEST_TREES, _MOST_TREES = 1_500_000, 90, 300
"""Trees × rows, which bounds a forest's size. Small data gets more trees, for steadier scores."""
_GROUPS = 3
"""Each tree leaves out one of this many groups of rows, so a third of the trees score each row."""
_MOST_LEAVES = 20_000
"""A leaf holds a few rows, so that it singles out none, and more to keep the leaves this few."""
_NO_WEIGHT = 1e-30
"""Lost in every sum, but scikit-learn counts a row towards a leaf's size only if it has weight."""
_MOST_TARGETS = 16
"""More outcomes are projected on this many random directions (Joly and others, ECML 2014)."""
_BASE_RATE_SHARE = 0.03
"""Mixed into the forest's probabilities, since no vote from a few dozen trees proves a zero."""
_CALIBRATION_PRECISION = 4.0
"""Without rows to say otherwise, the weights of the two kinds of score stay near a half."""
_DEFAULT_C, _INTERCEPT_PRECISION = 0.05, 4.0
"""A label's weights then move about a fifth from those of all labels, and its intercept a half."""


def tree_nodes(
    input: Input, design: Matrix, labels: Labels, C: float | None, seed: int, n_jobs: int | None
) -> StackedNodes:
    """Grow the trees, and give the nodes that are stacked on them.

    Words are too many and too rare to split on, so they add ridge scores to the stack instead.
    """
    n_columns = len(input.means) if has_sparse_text(input, design) else input.width
    if n_columns < input.width or not n_columns:
        words = compact(design[:, n_columns:])
        basis = Basis(words, np.zeros(words.shape[1]), np.ones(words.shape[1]))
        ridge = ridge_stack(basis, labels, None, 0, seed, n_jobs)
        if not n_columns:
            return StackedNodes(input, ridge, labels, n_jobs)
    trees, sums = _grow_trees(design[:, :n_columns], labels, seed, n_jobs)
    scored = input.through(trees=trees)
    stack = _tree_stack(trees, sums, labels, scored.width, C or _DEFAULT_C, seed)
    if n_columns < input.width:
        margins = (len(trees.names), 0), (0, 0)
        by_words = [replace(own, weights=np.pad(own.weights, margins)) for own in ridge.scores]
        intercepts = stack.intercepts + ridge.intercepts - logit(labels.rates())
        stack = replace(stack, scores=[*stack.scores, *by_words], intercepts=intercepts)
    return StackedNodes(scored, stack, labels, n_jobs)


def _tree_stack(
    trees: Trees, sums: Floats, labels: Labels, width: int, C: float, seed: int
) -> Stack:
    """Centre the held-out scores on the base rates, and find the weights that suit all labels."""
    rates, n_logits = labels.rates(), len(labels.owners)
    odds, rows = logit(rates), calibration_rows(len(sums), n_logits, seed)
    boosted, forest = np.hsplit(sums[rows], 2)
    terms = [odds, boosted - odds, logit(forest) - odds]
    by_odds, *shares = shared_calibration(
        labels.rows(rows), terms, [1, 0.5, 0.5], _CALIBRATION_PRECISION
    )
    centres = trees.linked(np.concatenate([odds, rates])[None])[0]
    held_out, columns = trees.linked(sums) - centres, sparse.eye_array(width, format="csc")
    scores = [
        Scores(held_out[:, own], -centres[own], columns[:, own], 1 / C, share)
        for own, share in zip(np.arange(2 * n_logits).reshape(2, -1), shares, strict=True)
    ]
    return Stack(scores, by_odds * centres[:n_logits], _INTERCEPT_PRECISION, C)


def _grow_trees(
    design: Matrix, labels: Labels, seed: int, n_jobs: int | None
) -> tuple[Trees, Floats]:
    """Give trees with a boosted and a forest score for each logit, and their held-out sums."""
    binned, weights = BinnedDesign.of(design), labels.weights / labels.weights.mean()
    (outcomes, cell_weights), rates = labels.cells(), labels.rates()
    outcomes, n_logits = np.where(cell_weights > 0, outcomes, rates), len(rates)

    def boost_logit(at: int) -> tuple[list[Tree], Floats]:
        label = labels.owners[at]
        strata = labels.codes[label]
        folds = deal_folds(len(weights), seed, n_folds=_BOOSTING_FOLDS, strata=strata)
        cells = outcomes[:, at] == 1, weights * labels.known[label]
        return binned.boosted(*cells, logit(rates[at]), folds, (seed, at))

    boosted, logits = zip(*parallel_map(boost_logit, range(n_logits), n_jobs=n_jobs), strict=True)
    forest, proba = _forest(binned, outcomes, weights, seed, n_jobs)

    values = [_in_column(own, at, n_logits) for at, own in enumerate(boosted)]
    leaves = sparse.vstack([tree.values for tree in forest]) * (1 - _BASE_RATE_SHARE) / len(forest)
    trees = [*(tree for own in boosted for tree in own), *forest]
    sizes = [len(tree.columns) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    columns, cuts, children = (np.concatenate([tree[at] for tree in trees]) for at in range(3))
    names = [
        name
        for v in labels.variables
        for name in ([v.name] if v.size == 2 else [f"{v.name}={state}" for state in v.states])
    ]
    joined = Trees(
        design.shape[1],
        roots,
        columns,
        binned.thresholds(columns, cuts),
        children + np.repeat(roots, sizes)[:, None],
        sparse.block_diag([sparse.vstack(values), leaves]),
        np.concatenate([logit(rates), _BASE_RATE_SHARE * rates]),
        np.repeat([False, True], n_logits),
        np.tile([labels.variables[label].size == 2 for label in labels.owners], 2),
        [f"{kind} score of {name}" for kind in ("boosted", "forest") for name in names],
    )
    proba = (1 - _BASE_RATE_SHARE) * proba + _BASE_RATE_SHARE * rates
    return joined, np.column_stack([*logits, proba])


def _in_column(trees: list[Tree], column: int, n_columns: int) -> Matrix:
    values = np.concatenate([[], *(tree.values for tree in trees)])
    nodes = np.flatnonzero(values)
    places = nodes, np.full(len(nodes), column)
    return sparse.csr_array((values[nodes], places), (len(values), n_columns))


def _forest(
    design: BinnedDesign, outcomes: Floats, weights: Floats, seed: int, n_jobs: int | None
) -> tuple[list[Tree], Floats]:
    """Grow extremely randomised trees for all outcomes at once, and give out-of-bag means."""
    n_rounds = int(np.clip(_FOREST_ROWS // len(weights), _FEWEST_TREES, _MOST_TREES)) // _GROUPS
    bins = compact(design.bins).astype(np.float32)
    grow = partial(_forest_round, bins, outcomes, weights)
    trees, total = [], np.zeros(outcomes.shape)
    for own, proba in parallel_map(grow, [(seed, n) for n in range(n_rounds)], n_jobs=n_jobs):
        trees += own
        total += proba
    return trees, total / n_rounds


def _forest_round(
    bins: Matrix, outcomes: Floats, weights: Floats, seed: tuple[int, int]
) -> tuple[list[Tree], Floats]:
    """Grow a tree without each group of rows, and give its scores for that group.

    The group has no say in the cuts, but its rows help to fill the leaves, whose final values are
    means of all their rows. So the cuts can be finer, and still no leaf singles out a row.
    """
    from sklearn.tree import ExtraTreeRegressor

    random, (n_rows, n_outcomes) = np.random.default_rng(seed), outcomes.shape
    trees, held_out = [], np.zeros(outcomes.shape)
    groups = random.permutation(n_rows) % _GROUPS
    for group in range(_GROUPS):
        is_held = groups == group
        targets, seen = outcomes, weights * (~is_held | (n_rows == 1))
        if n_outcomes > _MOST_TARGETS:
            targets = outcomes @ random.normal(size=(n_outcomes, _MOST_TARGETS))
        grown = ExtraTreeRegressor(
            max_features="sqrt",
            min_samples_leaf=max(LEAST_ROWS, math.ceil(n_rows / _MOST_LEAVES)),
            min_weight_fraction_leaf=seen[seen > 0].min() / seen.sum() / 2,  # One seen row.
            random_state=random.integers(2**31),
        ).fit(bins, targets * (seen > 0)[:, None], seen + _NO_WEIGHT)
        leaves, nodes = grown.apply(bins), grown.tree_
        means = partial(_leaf_means, outcomes, leaves, nodes.node_count)
        held_out[is_held] = means(seen)[leaves[is_held]].toarray()
        children = np.column_stack([nodes.children_left, nodes.children_right]).astype(np.int32)
        columns = np.where(children[:, 0] < 0, LEAF, nodes.feature).astype(np.int32)
        cuts = np.floor(nodes.threshold).astype(np.int32)
        trees.append(Tree(columns, cuts, children, means(weights)))
    return trees, held_out


def _leaf_means(outcomes: Floats, leaves: Indices, n_nodes: int, weights: Floats) -> Matrix:
    shares = weights / np.bincount(leaves, weights)[leaves]
    members = sparse.csr_array((shares, (leaves, np.arange(len(leaves)))), (n_nodes, len(leaves)))
    return members @ sparse.csr_array(outcomes)
