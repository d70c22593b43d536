"""The nodes' weights. A family of siblings sees only its parent's rows, and only their words.

Each node is a linear classifier with the squared hinge loss, whose weights are far sparser than
those of a logistic one. Dual coordinate descent (Hsieh and others, ICML 2008) fits all the siblings
side by side, so that they share every read of a row.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._compiled import compiled, vectorised
from bayesnet_mlc._typing import Array, Flags, Floats, Indices, Matrix
from bayesnet_mlc.learning.label_tree.grouping import Contexts
from bayesnet_mlc.network.label_forest import lineage

_LEAST_WEIGHT = 0.1
"""Smaller weights of words are dropped. They are most of all weights, and add no accuracy."""
_LANES = 16  # A family is padded to a multiple of this, so that its loops run in whole vectors.
_ROWS_AT_ONCE = 2**15  # They take well under a second, so Ctrl-C is prompt.


class Rows(NamedTuple):
    """Training rows. The design is in single precision, with rows of about unit length."""

    design: Matrix
    tags: Matrix
    """Rows × tags, with all ancestors."""
    weights: Floats
    keys: Floats
    """Uniform on [0, 1). Rows are held out, and dealt to workers, by them."""

    def take(self, rows: Flags) -> "Rows":
        """Select rows."""
        return self if rows.all() else Rows(*(part[np.flatnonzero(rows)] for part in self))

    @staticmethod
    def joined(parts: list["Rows"]) -> "Rows":
        """Put rows end to end."""
        designs, tags, weights, keys = zip(*parts, strict=True)
        matrices = (sparse.vstack(each, format="csr") for each in (designs, tags))
        return Rows(*matrices, np.concatenate(weights), np.concatenate(keys))  # type: ignore[call-arg, arg-type]


class Tree(NamedTuple):
    """The shape of one tree. Its nodes are followed by the root, and then by the contexts."""

    parents: Indices
    contexts: Contexts

    @property
    def families(self) -> Indices:
        """The parent of each node and context. The contexts are a family of their own."""
        n_nodes, n_contexts = len(self.parents), len(self.contexts.centres)
        return np.append(self.parents, np.full(n_contexts, n_nodes + 1))

    def truths(self, tags: Matrix) -> Matrix:
        """Give rows × (nodes, then contexts), with a 1 where one is true."""
        contexts = sparse.eye_array(len(self.contexts.centres), format="csr")[
            self.contexts.of(tags)
        ]
        nodes = tags @ lineage(self.parents)[: tags.shape[1]]
        return sparse.hstack([nodes, contexts], format="csr") > 0


class Solver(NamedTuple):
    """The settings that all families share."""

    C: float
    n_sweeps: int
    held_share: float
    seed: int
    is_dense: Flags
    """The columns that most rows have, whose weights are all kept."""
    is_held_word: Flags
    """The columns that some held-out row has."""

    def fit(self, rows: Rows, tree: Tree, families: Indices, scale: int) -> list[Matrix]:
        """Give some families' weights without the held-out rows, and then with them.

        Both are (columns, the intercept, then the contexts) × (nodes, then contexts). The rows
        stand for ``scale`` times as many, and the weights are that share of the answer.
        """
        truths, contexts = sparse.csc_array(tree.truths(rows.tags)), tree.contexts.of(rows.tags)
        n_columns, owners, n_nodes = rows.design.shape[1], tree.families, len(tree.parents)
        biases = n_columns + np.arange(1 + len(tree.contexts.centres), dtype=np.int32)
        always = np.append(self.is_dense, np.ones(len(biases), dtype=bool))
        wanted = np.append(self.is_held_word, always[n_columns:]), np.ones_like(always)
        design, slots = rows.design, np.full(n_columns, -1, np.int32)
        order = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[order], [families, families + 1])
        found: tuple[list[Array], ...] = tuple(
            [[np.empty(0, np.float32), *np.empty((2, 0), np.int32)]] for _ in wanted
        )
        for parent, (first, stop) in zip(families, starts.T, strict=True):
            children = order[first:stop].astype(np.int32)
            own = _true_rows(truths, parent) if parent < n_nodes else np.arange(len(contexts))
            signs = np.zeros((len(own), -(-len(children) // _LANES) * _LANES), np.float32)
            signs[:, : len(children)] = -1
            for lane, child in enumerate(children):
                signs[np.searchsorted(own, _true_rows(truths, child)), lane] = 1
            *cells, words = _gather(
                design.indptr.astype(np.intp, copy=False), design.indices, design.data, own, slots
            )
            columns = np.append(words, biases)
            bias_rows = len(words) + 1 + contexts[own] * (parent <= n_nodes)
            ridges = (0.5 / (self.C * scale * rows.weights[own])).astype(np.float32)
            duals, weights = (
                np.zeros_like(signs),
                np.zeros((len(columns), signs.shape[1]), np.float32),
            )
            random, is_held = (
                np.random.default_rng((self.seed, parent)),
                rows.keys[own] < self.held_share,
            )
            stages = (
                [np.flatnonzero(~is_held)] * self.n_sweeps,
                [np.flatnonzero(is_held), np.arange(len(own))],
            )
            for stage, is_wanted, parts in zip(stages, wanted, found, strict=True):
                turns = np.concatenate([random.permutation(each) for each in stage])
                for start in range(0, len(turns), _ROWS_AT_ONCE):
                    some = turns[start : start + _ROWS_AT_ONCE]
                    _sweep(some, *cells, len(words), bias_rows, signs, ridges, duals, weights)
                floors = np.where(is_wanted[columns], _LEAST_WEIGHT * ~always[columns], np.inf)
                at, lanes = np.divmod(
                    np.flatnonzero(abs(weights) > floors.astype(np.float32)[:, None]),
                    signs.shape[1],
                )
                parts.append([weights[at, lanes] / scale, columns[at], children[lanes]])
        return [_matrix(parts, (len(always), len(owners))) for parts in found]


def _true_rows(truths: Matrix, node: int) -> Indices:
    return truths.indices[truths.indptr[node] : truths.indptr[node + 1]].astype(np.intp)


def _matrix(parts: list[Array], shape: tuple[int, int]) -> Matrix:
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape)


@compiled
def _gather(
    starts: Indices, columns: Array, values: Array, rows: Indices, slots: Array
) -> tuple[Indices, Array, Array, Array]:
    """Give some rows' CSR arrays over just the columns that they use, and those columns."""
    ends = np.zeros(len(rows) + 1, np.intp)
    for at, row in enumerate(rows):
        ends[at + 1] = ends[at] + starts[row + 1] - starts[row]
    places, cells = np.empty(ends[-1], np.uint32), np.empty(ends[-1], np.float32)
    used, n_used = np.empty(min(len(slots), ends[-1]), np.int32), 0
    for at, row in enumerate(rows):
        for step in range(starts[row + 1] - starts[row]):
            column = columns[starts[row] + step]
            if slots[column] < 0:
                slots[column], used[n_used], n_used = n_used, column, n_used + 1
            places[ends[at] + step], cells[ends[at] + step] = (
                slots[column],
                values[starts[row] + step],
            )
    for column in used[:n_used]:
        slots[column] = -1
    return ends, places, cells, used[:n_used]


@vectorised
def _sweep(
    rows: Indices,
    starts: Indices,
    columns: Array,
    values: Array,
    intercept: int,
    contexts: Indices,
    signs: Array,
    ridges: Array,
    duals: Array,
    weights: Array,
) -> None:
    """Minimise over each row's dual variables in turn, and move the siblings' weights with them."""
    n_lanes = weights.shape[1]
    steps = np.empty(n_lanes, np.float32)
    for row in rows:
        ridge, context = ridges[row], contexts[row]
        curvature = ridge + np.float32(2)
        for lane in range(n_lanes):
            steps[lane] = weights[intercept, lane] + weights[context, lane]
        for cell in range(starts[row], starts[row + 1]):
            column, value = columns[cell], values[cell]
            curvature += value * value
            for lane in range(n_lanes):
                steps[lane] += value * weights[column, lane]
        for lane in range(n_lanes):
            slack = np.float32(1) - signs[row, lane] * steps[lane] - ridge * duals[row, lane]
            step = max(slack / curvature, -duals[row, lane])
            duals[row, lane] += step
            steps[lane] = step * signs[row, lane]
            weights[intercept, lane] += steps[lane]
            weights[context, lane] += steps[lane]
        for cell in range(starts[row], starts[row + 1]):
            column, value = columns[cell], values[cell]
            for lane in range(n_lanes):
                weights[column, lane] += value * steps[lane]
