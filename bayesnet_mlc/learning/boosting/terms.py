"""Terms of the logits over a few variables each, and the rows' places in them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Codes, Floats, Indices
from bayesnet_mlc.learning.boosting.rounds import Rows, Sums
from bayesnet_mlc.learning.boosting.trees import CHILD, COLUMN, HIGH, LOW, PARENT, Design, Grove
from bayesnet_mlc.learning.boosting.views import View
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.learning.tables.sample import Sample
from bayesnet_mlc.network.trees import LEAF
from bayesnet_mlc.network.variable import MISSING

_MOST_CORNERS = 2**16
"""A leaf below 6 splits has at most 3⁶ corners, and the lists of all its axes are kept."""


class Coded(NamedTuple):
    """One partition of the training rows."""

    codes: Codes
    """The class and then the features, by row."""
    weights: Floats
    folds: Array

    def first(self, n_rows: int) -> "Coded":
        """Give the first rows."""
        return Coded(self.codes[:, :n_rows], self.weights[:n_rows], self.folds[:n_rows])

    def counts(self, view: View) -> Array:
        """Give the weight in each state of a variable, and last that of the gaps."""
        return np.bincount(view.read(self.codes), self.weights, view.size + 1)

    def sample(self, views: Sequence[View]) -> Sample:
        """Give the rows in the states of these variables, for counting."""
        states = np.empty((len(views), len(self.weights)), np.int16)
        for row, view in zip(states, views, strict=True):
            row[:] = np.append(view.groups[:-1], MISSING)[self.codes[view.feature]]
        return Sample([view.variable for view in views], states, self.weights)


class Terms:
    """A term's cells are those of its table that hold a row, and all of them if it has one axis."""

    def __init__(
        self, parts: Partitions[Coded], scopes: Sequence[Sequence[View]], n_jobs: int | None
    ) -> None:
        self.scopes = scopes
        self._keys = parts.reduce(_occupied, _merged, scopes)
        for at, scope in enumerate(scopes):
            if len(scope) < 2:
                self._keys[at] = np.arange(math.prod(_shape(scope)))
            else:  # Additions to the same bin wait for each other, so like cells are kept apart.
                self._keys[at] = np.random.default_rng(0).permutation(np.sort(self._keys[at]))
        self.rows = parts.map(_located, scopes, self._keys, n_jobs).kept()
        self.sizes = [len(keys) for keys in self._keys]

    def sums(self, values: Floats, last: int) -> Sums:
        """Add up `Rows.sums` over the partitions, which are sent only single precision."""
        return Sums(*self.rows.sum(Rows.sums, np.float32(values), last))

    def design(self) -> Design:
        """Give the cells' bins, for growing trees."""
        columns = (
            map(View.column, scope, np.unravel_index(keys, _shape(scope)) if scope else ())
            for scope, keys in zip(self.scopes, self._keys, strict=True)
        )
        return Design.of(self.sizes, columns)

    def tables(self, design: Design, groves: Sequence[Grove], n_logits: int) -> list[Floats]:
        """Add up the trees of each term in a table, whose last axis is for the logits."""
        shapes = [[view.size for view in scope] for scope in self.scopes]
        starts = np.cumsum([0, *map(math.prod, shapes)])
        corners, sizes = np.zeros((starts[-1], n_logits)), design.n_bins - 1
        for grove in groves:
            _add_corners(grove, design.term_columns, sizes, starts, corners)
        tables = []
        for own, shape in zip(np.split(corners, starts[1:-1]), shapes, strict=True):
            tables.append(table := own.reshape(*shape, n_logits))
            for axis in range(len(shape)):
                np.cumsum(table, axis, out=table)
        return tables


def _shape(scope: Sequence[View]) -> list[int]:
    return [view.size + 1 for view in scope]


def _keys(part: Coded, scope: Sequence[View]) -> Array:
    keys = np.zeros(len(part.weights), np.int64)
    for view in scope:
        keys = keys * (view.size + 1) + view.read(part.codes)
    return keys


def _occupied(part: Coded, scopes: Sequence[Sequence[View]]) -> list[Array]:
    return [pd.unique(_keys(part, scope)) if scope[1:] else np.empty(0) for scope in scopes]


def _merged(parts: list[list[Array]]) -> list[Array]:
    return [pd.unique(np.concatenate(keys)) for keys in zip(*parts, strict=True)]


def _located(
    part: Coded, scopes: Sequence[Sequence[View]], keys: Sequence[Array], n_jobs: int | None
) -> Rows:
    sizes = [len(known) for known in keys]
    cells = np.empty((len(part.weights), len(scopes)), np.min_scalar_type(-max(sizes)))
    for column, scope, known in zip(cells.T, scopes, keys, strict=True):
        own = _keys(part, scope)
        column[:] = pd.Index(known).get_indexer(own) if scope[1:] else own
    starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    return Rows(cells, starts, part.codes[0].copy(), part.weights, part.folds, n_jobs)


@compiled
def _add_corners(
    grove: Grove, term_columns: Indices, sizes: Indices, table_starts: Indices, corners: Floats
) -> None:
    """Add the trees to their terms' tables as differences along every axis.

    A leaf covers many cells and has few corners, which are multiplied out an axis at a time.
    """
    places, signs = np.empty(_MOST_CORNERS, np.intp), np.empty(_MOST_CORNERS)
    for term in range(len(grove.roots) - 1):
        root = grove.roots[term]
        nodes = grove.nodes[root : grove.roots[term + 1]]
        for leaf in range(len(nodes)):
            if nodes[leaf, COLUMN] != LEAF:
                continue
            places[0], signs[0], first, stop = 0, 1.0, 0, 1
            for column in range(term_columns[term], term_columns[term + 1]):
                earlier, first, before = range(first, stop), stop, 0
                for state in range(sizes[column]):
                    covered = _covers(nodes, leaf, column, state)
                    if covered != before:
                        for corner in earlier:
                            places[stop] = places[corner] * sizes[column] + state
                            signs[stop] = signs[corner] * (covered - before)
                            stop += 1
                    before = covered
            for corner in range(first, stop):
                for logit in range(corners.shape[1]):
                    value = signs[corner] * grove.values[root + leaf, logit]
                    corners[table_starts[term] + places[corner], logit] += value


@compiled
def _covers(nodes: Array, node: int, column: int, state: int) -> int:
    """Give 1 if the splits above a node let a column's state through, and otherwise 0."""
    while node:
        parent = nodes[node, PARENT]
        is_inside = nodes[parent, LOW] <= state <= nodes[parent, HIGH]
        if nodes[parent, COLUMN] == column and is_inside != (node == nodes[parent, CHILD]):
            return 0
        node = parent
    return 1
