"""The way from the nodes' margins to log odds, fitted to the tags' marginals on held-out rows.

Nodes that are each calibrated alone give poor marginals, because the errors along a path come from
the same words. So a few slopes and shifts, which all nodes share, are fitted through the product.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse
from scipy.special import softmax

from bayesnet_mlc._typing import Array, Flags, Floats, Indices, Matrix
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.encoding.rare import are_few
from bayesnet_mlc.inference.engine import Settings
from bayesnet_mlc.inference.forest.answers import ForestAnswers
from bayesnet_mlc.learning.label_tree.families import Rows
from bayesnet_mlc.network.label_forest import LabelForest, lineage

_N_LIKELIEST = 64
"""A held-out row's cells come from this many tags by their marginals, and evenly from others."""
_SURE_MARGINAL, _LEAST_CHANCE, _N_OTHERS = 0.06, 0.04, 2
_USUAL_SLOPE, _USUAL_SHIFT = 4.0, 0.5
_PRIOR_ROWS = 0.3  # How firmly the parameters are held at the usual ones, where rows are few.
_MOST_STEPS = 14
_SCORES_AT_ONCE = 2**23


class Scales(NamedTuple):
    """Log odds are ``slope * margin + shift``, each a linear function of the node's traits."""

    traits: Floats
    """Trees × (nodes, then contexts) × traits."""
    fixed: Floats
    """The log odds of a node that was true in no row or just one, or in all its parent's."""
    parameters: Floats

    @classmethod
    def usual(cls, parents: Indices, counts: Floats, n_rows: Floats) -> "Scales":
        """Start from the usual scales, given the weight and number of each node's training rows."""
        n_nodes, total = parents.shape[1], counts[0, parents.shape[1] :].sum()
        above = np.full(counts.shape, total)
        above[:, :n_nodes] = np.take_along_axis(np.insert(counts, n_nodes, total, 1), parents, 1)
        priors = np.log((counts + 0.5) / (np.maximum(above - counts, 0) + 0.5))
        kinds = np.zeros(counts.shape, np.intp)  # Leaves, parents and contexts are scaled apart.
        np.put_along_axis(kinds, parents, 1, axis=1)
        kinds[:, n_nodes:] = 2
        # A node with one row gets no slope, as its weights would spell out that row's words.
        kinds[(n_rows == 1) & are_few(n_rows, n_rows[0, n_nodes:].sum())] = 3
        is_open = (counts > 0) & (counts < above * (1 - 1e-9))
        traits = [flags := np.eye(4)[kinds] * is_open[..., None]]
        for values in (np.log1p(counts), priors):
            sums, sizes = (np.tensordot(each, flags) for each in (values * counts, counts))
            traits.append(flags * (values[..., None] - sums / np.maximum(sizes, 1e-9)) / 3)
        start = np.outer([_USUAL_SLOPE, _USUAL_SHIFT], np.arange(12) < 3)
        return cls(np.dstack(traits), np.where(is_open & (kinds < 3), 0.0, priors), start)

    @property
    def slopes(self) -> Floats:
        """Trees × (nodes, then contexts). None is negative."""
        return np.maximum(self.traits @ self.parameters[0], 0.0)

    @property
    def shifts(self) -> Floats:
        """Trees × (nodes, then contexts)."""
        return self.traits @ self.parameters[1] + self.fixed


class Cells(NamedTuple):
    """A sample of the held-out rows × tags, with weights that make it stand for all of them."""

    rows: Indices
    tags: Indices
    truth: Floats
    weights: Floats

    @classmethod
    def draw(cls, held: Rows, rough: LabelForest, is_seen: Flags, random: Generator) -> Self:
        """Take every true tag, most of the likely ones, and a few of the rest.

        A tag that only held-out rows have is left out, as a new tag of a new row would be.
        """
        (n_rows, n_tags), designs = held.tags.shape, {rough.input: held.design * _USUAL_SLOPE}
        evidence = Evidence(pd.RangeIndex(n_rows), np.empty((0, n_rows), np.int16), {}, designs)
        top = ForestAnswers(rough, rough.labels, evidence, Settings()).top_labels(_N_LIKELIEST)
        true = np.ravel_multi_index(held.tags.nonzero(), held.tags.shape)
        firsts = np.arange(n_rows)[:, None] * n_tags
        listed, chances = firsts + top.labels, (top.p / _SURE_MARGINAL).clip(_LEAST_CHANCE, 1)
        is_drawn = (random.random(chances.shape) < chances) & ~np.isin(listed, true)
        others = firsts + random.integers(n_tags, size=(n_rows, _N_OTHERS))
        others = others[~np.isin(others, np.append(listed, true))]
        rows, tags = np.divmod(np.concatenate([true, listed[is_drawn], others]), n_tags)
        weights = np.append(1 / chances[is_drawn], np.full(len(others), n_tags / _N_OTHERS))
        weights = np.append(np.ones(len(true)), weights) * held.weights[rows]
        columns = rows, tags, 1.0 * (np.arange(len(rows)) < len(true)), weights
        return cls._make(column[is_seen[tags]] for column in columns)


def calibrate(
    scales: Scales, parents: Indices, weights: Matrix, design: Matrix, cells: Cells
) -> tuple[Scales, Floats]:
    """Give the scales of least log loss in the cells, and the cells' marginals under them."""
    from scipy.optimize import minimize

    if not len(cells.rows):
        return scales, np.empty(0)
    (n_trees, width), n_nodes = scales.fixed.shape, parents.shape[1]
    n_rows, n_columns = design.shape
    # A step is a node of one tree in one row. The paths to that row's cells share their steps.
    paths = sparse.block_diag([lineage(tree) for tree in parents], format="csr")
    paths = paths[(cells.tags[:, None] + n_nodes * np.arange(n_trees)).ravel()]
    rows = cells.rows.repeat(n_trees).repeat(np.diff(paths.indptr))
    places, distinct = pd.factorize(rows * paths.shape[1] + paths.indices)
    along = sparse.csr_array((paths.data, places, paths.indptr))  # It adds up a path's steps.
    rows, trees, nodes = np.unravel_index(distinct, (n_rows, n_trees, n_nodes))
    steps = trees * width + nodes
    contexts = np.arange(n_trees * width).reshape(n_trees, width)[:, n_nodes:]
    design = sparse.hstack([design, np.ones((n_rows, 1), np.float32)], format="csr")
    design.resize(n_rows, weights.shape[0])
    margins = weights[n_columns + 1 :].toarray().T[steps]
    margins += _products(design, weights, rows, steps)[:, None]
    of_contexts = (design @ weights[:, contexts.ravel()]).toarray()
    of_contexts = of_contexts.reshape(n_rows, *contexts.shape)
    by_row = sparse.eye_array(n_rows, dtype=np.float32, format="csc")[:, cells.rows]
    traits = scales.traits.reshape(n_trees * width, -1)

    def marginals(parameters: Floats) -> tuple[Floats, Array, Array, Array]:
        own = scales._replace(parameters=parameters.reshape(2, -1))
        slopes, shifts = (each.ravel().astype(np.float32) for each in (own.slopes, own.shifts))
        logits = np.maximum(margins * slopes[steps, None] + shifts[steps, None], -30)
        chances = 1 / (1 + np.exp(-logits))
        priors = softmax(of_contexts * slopes[contexts] + shifts[contexts], axis=2) / n_trees
        # Lower logarithms would give subnormal numbers, on which arithmetic is very slow.
        masses = np.exp((along @ np.log(chances)).clip(-50)).reshape(-1, *contexts.shape)
        masses *= priors[cells.rows]
        return masses.sum(axis=(1, 2), dtype=float).clip(1e-15, 1 - 1e-6), chances, priors, masses

    def loss(parameters: Floats) -> tuple[float, Floats]:
        p, chances, priors, masses = marginals(parameters)
        masses *= (cells.weights * (p - cells.truth) / (p * (1 - p)))[:, None, None]
        by_step = along.T @ masses.reshape(paths.shape[0], -1) * (1 - chances)
        masses = (by_row @ masses.reshape(len(p), -1)).reshape(priors.shape)
        by_context = masses - priors * (n_trees * masses.sum(axis=2, keepdims=True))
        by_node = np.zeros((2, len(traits)))
        by_node[0] = np.bincount(steps, np.einsum("sc,sc->s", by_step, margins), len(traits))
        by_node[1] = np.bincount(steps, np.einsum("sc->s", by_step), len(traits))
        by_node[:, contexts] = (by_context * of_contexts).sum(axis=0), by_context.sum(axis=0)
        by_node[0] *= traits @ parameters[: traits.shape[1]] > 0
        away = parameters - scales.parameters.ravel()
        value = _PRIOR_ROWS * away @ away / 2 - cells.weights @ np.log(abs(1 - cells.truth - p))
        return float(value), (by_node @ traits).ravel() + _PRIOR_ROWS * away

    options = {"maxiter": _MOST_STEPS, "ftol": 1e-4}
    best = minimize(loss, scales.parameters.ravel(), jac=True, method="L-BFGS-B", options=options).x
    return scales._replace(parameters=best.reshape(2, -1)), marginals(best)[0]


def _products(design: Matrix, weights: Matrix, rows: Indices, columns: Indices) -> Array:
    """Give some cells of ``design @ weights``, which would be too large to hold."""
    found, step = np.empty(len(rows), np.float32), max(1, _SCORES_AT_ONCE // weights.shape[1])
    for start in range(0, design.shape[0], step):
        own = (rows >= start) & (rows < start + step)
        block = (design[start : start + step] @ weights).toarray()
        found[own] = block[rows[own] - start, columns[own]]
    return found
