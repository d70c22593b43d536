"""The nodes' weights. A family of siblings sees only its parent's rows, and only their words.

Each node is a linear classifier with the squared hinge loss, whose weights are far sparser than
those of a logistic one. Dual coordinate descent (Hsieh and others, ICML 2008) fits all the siblings
side by side, so that they share every read of a row.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._compiled import compiled, vectorised
from bayesnet_mlc._typing import Array, Flags, Floats, Indices, Matrix
from bayesnet_mlc.encoding.hierarchy import with_ancestors
from bayesnet_mlc.learning.label_tree.grouping import Contexts

_INTERCEPT_PACE = np.float32(0.05)
"""Every row moves the intercept, so at the pace of a word it would follow the last few rows."""
_LANES = 16  # A family is padded to a multiple of this, so that its loops run in whole vectors.
_PACKED_LANES = 32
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
        each = sparse.eye_array(len(self.contexts.centres), format="csr")
        parts = with_ancestors(tags, self.parents), each[self.contexts.of(tags)]
        return sparse.hstack(parts, format="csr") > 0


class _Family(NamedTuple):
    """A parent's rows, as CSR over their own words. After those come the intercept and contexts."""

    starts: Indices
    columns: Array
    values: Array
    intercept: int
    contexts: Indices
    has_contexts: bool
    signs: Array
    """Rows × nodes: 1 where a node is true, -1 where only its parent is, and otherwise 0."""
    ridges: Array


class Solver(NamedTuple):
    """The settings that all families share."""

    C: float
    n_sweeps: int
    held_share: float
    seed: int
    floors: Array
    """The least weight to keep in each column: without the held-out rows, then maybe with them."""

    def fit(self, rows: Rows, tree: Tree, families: Indices, scale: int) -> list[Matrix]:
        """Give some families' weights for each row of ``floors``.

        They are (columns, the intercept, then the contexts) × (nodes, then contexts). The rows
        stand for ``scale`` times as many, and the weights are that share of the answer.
        """
        truths, contexts = sparse.csc_array(tree.truths(rows.tags)), tree.contexts.of(rows.tags)
        n_columns, n_nodes, owners = rows.design.shape[1], len(tree.parents), tree.families
        design = rows.design.indptr.astype(np.intp), rows.design.indices, rows.design.data
        biases = n_columns + np.arange(1 + len(tree.contexts.centres), dtype=np.int32)
        floors = np.pad(self.floors, ((0, 0), (0, len(biases))))
        slots = np.full(n_columns, -1, np.int32)
        found: list[list[Any]] = [[] for _ in floors]
        order = np.argsort(owners, kind="stable").astype(np.int32)
        children_of = np.split(order, owners[order].searchsorted(np.arange(1, n_nodes + 2)))
        rows_of = [*np.split(truths.indices.astype(np.intp), truths.indptr[1:-1])]
        under = [*rows_of[:n_nodes], *[np.arange(len(contexts))] * 2]  # A family's rows.
        for parent, children in _packed(families, children_of, under).items():
            own = under[parent]
            signs = np.zeros((len(own), -(-len(children) // _LANES) * _LANES), np.float32)
            for lane, child in enumerate(children.tolist()):
                is_top = owners[child] == parent
                signs[... if is_top else own.searchsorted(under[owners[child]]), lane] = -1
                signs[own.searchsorted(rows_of[child]), lane] = 1
            *cells, words = _gather(*design, own, slots)
            columns, has_contexts = np.append(words, biases), parent <= n_nodes and len(biases) > 2
            ridges = (0.5 / (self.C * scale * rows.weights[own])).astype(np.float32)
            family = _Family._make((*cells, len(words), contexts[own], has_contexts, signs, ridges))
            stages = self._descend(family, len(columns), rows.keys[own], parent)
            for least, weights, parts in zip(floors, stages, found, strict=False):
                kept = np.flatnonzero(abs(weights) > least[columns, None])
                at, lanes = np.divmod(kept, signs.shape[1])
                parts.append((weights[at, lanes] / scale, columns[at], children[lanes]))
        return [_matrix(parts, (floors.shape[1], len(owners))) for parts in found]

    def _descend(self, family: _Family, n_columns: int, keys: Floats, seed: int) -> Iterator[Array]:
        """Yield the weights without the held-out rows, and go on from them to those with all."""
        signs, random = family.signs, np.random.default_rng((self.seed, seed))
        duals, weights = np.zeros_like(signs), np.zeros((n_columns, signs.shape[1]), np.float32)
        weights[family.intercept] = signs.sum(axis=0) / abs(signs).sum(axis=0).clip(1)
        held, rest = np.flatnonzero(keys < self.held_share), np.flatnonzero(keys >= self.held_share)
        for sweeps in [rest] * self.n_sweeps, [held, np.arange(len(keys))]:
            turns = np.concatenate([random.permutation(rows) for rows in sweeps])
            for start in range(0, len(turns), _ROWS_AT_ONCE):
                _sweep(family, turns[start : start + _ROWS_AT_ONCE], duals, weights)
            yield weights


def _packed(families: Indices, children_of: list[Array], under: list[Indices]) -> dict[int, Array]:
    """Give the nodes to fit together on each of some parents' rows.

    A deep hierarchy has narrow families. These take further lanes in the passes of one above.
    """
    packs: dict[int, Array] = {}
    pack_of: dict[int, int] = {}
    for parent in sorted(families.tolist(), key=lambda own: -len(under[own])):
        top, nodes = pack_of.get(parent, parent), children_of[parent]
        if top == parent or len(packs[top]) + len(nodes) > _PACKED_LANES:
            top, packs[parent] = parent, nodes[:0]
        packs[top] = np.append(packs[top], nodes)
        pack_of |= dict.fromkeys(nodes[nodes < len(under) - 2].tolist(), top)
    return packs


def _matrix(parts: list[tuple[Array, Array, Array]], shape: tuple[int, int]) -> Matrix:
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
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
        for cell in range(starts[row], starts[row + 1]):
            column, place = columns[cell], ends[at] + cell - starts[row]
            if slots[column] < 0:
                slots[column], used[n_used], n_used = n_used, column, n_used + 1
            places[place], cells[place] = slots[column], values[cell]
    for column in used[:n_used]:
        slots[column] = -1
    return ends, places, cells, used[:n_used]


@vectorised
def _sweep(family: _Family, rows: Indices, duals: Array, weights: Array) -> None:
    """Minimise over each row's dual variables in turn, and move the siblings' weights with them."""
    starts, columns, values, intercept, contexts, has_contexts, signs, ridges = family
    context_pace = np.float32(has_contexts)
    n_lanes = weights.shape[1]
    steps = np.empty(n_lanes, np.float32)
    for row in rows:
        ridge, context = ridges[row], intercept + 1 + contexts[row]
        curvature = ridge + _INTERCEPT_PACE + context_pace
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
            weights[intercept, lane] += _INTERCEPT_PACE * steps[lane]
            weights[context, lane] += context_pace * steps[lane]
        for cell in range(starts[row], starts[row + 1]):
            column, value = columns[cell], values[cell]
            for lane in range(n_lanes):
                weights[column, lane] += value * steps[lane]
