"""Regression trees for the errors of a classifier, grown from histograms.

A tree never sees rows, only *cells*: sets of rows that agree in all its columns. Each cell has
*sums* over its rows: the errors for each logit, the curvatures for each logit, and the weight.
Trees are grown for several *terms* at once, and each term has its own cells and columns.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.encoding.rare import LEAST_ROWS
from bayesnet_mlc.network.trees import LEAF

COLUMN, LOW, HIGH, CHILD, PARENT = range(5)
"""What describes a node. The bins from low to high go to its child, and others to the next node."""
PRUNED = -2
"""Stands in place of the column of a node below a leaf."""

_LARGEST_STEP = 10.0
"""A Newton step on a pure leaf of a rare class would otherwise overshoot by far."""
_EMPTY = 1e-6
"""A bin with less weight holds only the rounding errors of a subtraction."""


class Column(NamedTuple):
    """The cells that are not in a column's usual bin, and their bins. See `Design`."""

    cells: Array
    bins: Array
    usual: int
    n_bins: int
    n_ordered: int
    sign: int = 0


class Design(NamedTuple):
    """The bin of each cell in each column. A column's usual bin is not stored."""

    term_cells: Indices
    term_columns: Indices
    """Where each term's cells start, and its columns."""
    starts: Indices
    """Where each column starts in the next two arrays."""
    cells: Array
    """Counted from the first cell of the term."""
    bins: Array
    usual: Indices
    n_bins: Indices
    n_ordered: Indices
    """How many of the first bins are in order: none for a category, and never one for blanks."""
    signs: Indices
    """1 or -1 where the first logit must rise or fall with the column, and otherwise 0."""

    @classmethod
    def of(cls, term_sizes: Sequence[int], terms: Iterable[Iterable[Column]]) -> "Design":
        """Put together terms with these numbers of cells."""
        columns = [list(term) for term in terms]
        flat = [column for term in columns for column in term]
        cells = [np.empty(0, np.intp), *(column.cells for column in flat)]
        return cls(
            np.cumsum([0, *term_sizes]),
            np.cumsum([0, *map(len, columns)]),
            np.cumsum([*map(len, cells)]),
            np.concatenate(cells, dtype=np.uint32, casting="unsafe"),
            np.concatenate([[], *(own.bins for own in flat)], dtype=np.uint16, casting="unsafe"),
            *(np.array([column[at] for column in flat], np.intp) for at in range(2, 6)),
        )


class Limits(NamedTuple):
    """What holds a tree back."""

    penalty: float
    """The ridge penalty on a leaf's values."""
    least_gain: float
    """Twice the nats that the splits of a branch must promise on average, or it is pruned."""
    least_lead: float
    """What a split must promise by itself."""
    stride: int
    """Only every so many cuts are tried, if a column has many."""


class Grove(NamedTuple):
    """A tree for each term. Nodes are numbered together, parents before their children."""

    roots: Indices
    nodes: Array
    values: Floats
    """Nodes × logits. Only those of leaves count."""
    gains: Floats

    def scaled(self, shares: Floats) -> "Grove":
        """Take a share of each tree's Newton step."""
        return self._replace(values=self.values * np.repeat(shares, np.diff(self.roots))[:, None])


class _Sapling(NamedTuple):
    """The tree that is being grown. Each array has a place for every node that it may get."""

    nodes: Array
    gains: Floats
    totals: Floats
    """The sums of each node's cells."""
    inside: Floats
    """The sums that its best split so far sends to its child."""
    bounds: Floats
    """The least and the most that its leaves may add to the first logit."""


def grow(design: Design, limits: Limits, sums: Floats, offsets: Array, steps: Floats) -> Grove:
    """Grow a tree for each term, and write its value in each cell to ``steps``.

    ``offsets`` is levels × columns: where the stride starts, or -1 to leave the column out.
    """
    n_terms, size = len(design.term_cells) - 1, 2 ** (len(offsets) + 1)
    sums = np.ascontiguousarray(sums[:, : (width := 2 * steps.shape[1] + 1)], float)
    most, roots = n_terms * size, np.zeros(n_terms + 1, np.intp)
    grove = Grove(
        roots, np.zeros((most, 5), np.int32), np.empty((most, width // 2)), np.empty(most)
    )
    histogram = np.empty((size // 4 + 1, design.n_bins.max(initial=0), width))
    _grow_all(design, limits, sums, offsets, histogram, grove, steps)
    return Grove(roots, *(own[: roots[-1]].copy() for own in grove[1:]))


@compiled
def _grow_all(
    design: Design,
    limits: Limits,
    sums: Floats,
    offsets: Array,
    histogram: Floats,
    grove: Grove,
    steps: Floats,
) -> None:
    """Grow each tree level by level, with one pass over a column for all the nodes of a level."""
    size, width = 2 ** (len(offsets) + 1), sums.shape[1]
    totals, inside, bounds = np.empty((size, width)), np.empty((size, width)), np.empty((size, 2))
    for term in range(len(grove.roots) - 1):
        root, first_cell = grove.roots[term], design.term_cells[term]
        own = sums[first_cell : design.term_cells[term + 1]]
        tree = _Sapling(grove.nodes[root:], grove.gains[root:], totals, inside, bounds)
        for part in range(width):
            total = 0.0
            for cell in range(len(own)):
                total += own[cell, part]
            totals[0, part] = total
        tree.nodes[0, COLUMN], tree.nodes[0, PARENT], tree.gains[0] = LEAF, -1, limits.least_lead
        bounds[0, 0], bounds[0, 1] = -_LARGEST_STEP, _LARGEST_STEP
        places, first, stop = np.zeros(len(own), np.uint8), np.intp(0), np.intp(1)
        for level in range(len(offsets)):
            for column in range(design.term_columns[term], design.term_columns[term + 1]):
                if offsets[level, column] >= 0:
                    _fill(histogram, design, column, own, places, totals, first, stop)
                    offset = offsets[level, column]
                    _try_splits(histogram, design, column, limits, tree, first, stop, offset)
            end = _add_children(design, limits, tree, first, stop)
            if end == stop:
                break
            places, first, stop = _moved(design, tree.nodes, first, stop, places), stop, end
        leaves = _prune(tree, stop, limits.least_gain)
        for logit in range(steps.shape[1]):
            # Only the first term moves all rows together, or that step would be taken many times.
            common = _step(totals, bounds, 0, logit, limits.penalty) if term else 0.0
            for node in range(stop):
                step = _step(totals, bounds, leaves[node], logit, limits.penalty)
                grove.values[root + node, logit] = step - common
            for cell in range(len(own)):
                steps[first_cell + cell, logit] = grove.values[root + places[cell], logit]
        grove.roots[term + 1] = root + stop


@compiled
def _fill(
    histogram: Floats,
    design: Design,
    column: int,
    sums: Floats,
    places: Array,
    totals: Floats,
    first: int,
    stop: int,
) -> None:
    """Add up the cells by node and bin. Those in earlier leaves go to a spare node."""
    width, n_bins, cells, bins = sums.shape[1], design.n_bins[column], design.cells, design.bins
    for slot in range(stop - first + 1):
        for at in range(n_bins):
            for part in range(width):
                histogram[slot, at, part] = 0.0
    stored = range(np.uintp(design.starts[column]), np.uintp(design.starts[column + 1]))
    if width == 3:  # One logit is the commonest case, and far quicker without an inner loop.
        for at in stored:
            cell, own = cells[at], bins[at]
            to = min(np.uint8(places[cell] - first & 255), np.uint8(stop - first))
            error, curvature, weight = sums[cell, 0], sums[cell, 1], sums[cell, 2]
            histogram[to, own, 0] += error
            histogram[to, own, 1] += curvature
            histogram[to, own, 2] += weight
    else:
        for at in stored:
            cell, own = cells[at], bins[at]
            if places[cell] >= first:
                to = np.uint8(places[cell] - first)
                for part in range(width):
                    histogram[to, own, part] += sums[cell, part]
    for slot in range(stop - first):
        for part in range(width):
            rest = totals[first + slot, part]
            for at in range(n_bins):
                rest -= histogram[slot, at, part]
            histogram[slot, design.usual[column], part] = rest


@compiled
def _try_splits(
    histogram: Floats,
    design: Design,
    column: int,
    limits: Limits,
    tree: _Sapling,
    first: int,
    stop: int,
    offset: int,
) -> None:
    """Keep each node's best split of the column, if it is the node's best so far.

    A state of a category is split from all the others. Ordered bins are cut in two, and the cuts
    are tried from both ends if there are blanks, which so get to join either side.
    """
    totals, n_ordered, n_bins = tree.totals, design.n_ordered[column], design.n_bins[column]
    n_logits, side = totals.shape[1] // 2, np.empty(totals.shape[1])
    stride = limits.stride if n_ordered > 4 * limits.stride else 1
    for node in range(first, stop):
        most_weight, whole, blanks = totals[node, -1] - LEAST_ROWS, 0.0, 0.0
        if most_weight < LEAST_ROWS:
            continue
        for logit in range(n_logits):
            error = totals[node, logit]
            whole += error * error / (totals[node, n_logits + logit] + limits.penalty)
        for at in range(n_ordered, n_bins):
            blanks += histogram[node - first, at, -1]
        for from_top in range(2 if n_ordered and blanks > _EMPTY else 1):
            wait = offset % stride
            for part in range(len(side)):
                side[part] = 0.0
            for turn in range(n_ordered if n_ordered else n_bins):
                at = n_ordered - 1 - turn if from_top else turn
                if histogram[node - first, at, -1] < _EMPTY:
                    continue
                for part in range(len(side)):
                    side[part] = histogram[node - first, at, part] + side[part] * (n_ordered > 0)
                wait = wait - 1 if wait else stride - 1
                if wait or not LEAST_ROWS <= side[-1] <= most_weight:
                    continue
                gain, rise = -whole, 0.0
                for logit in range(n_logits):
                    others, curvature = totals[node, logit] - side[logit], side[n_logits + logit]
                    step = side[logit] / (curvature + limits.penalty)
                    other = others / (totals[node, n_logits + logit] - curvature + limits.penalty)
                    gain += side[logit] * step + others * other
                    rise = step - other if from_top else other - step
                is_allowed = rise * design.signs[column] >= 0 or turn == n_ordered - 1
                if gain > tree.gains[node] and is_allowed:
                    tree.gains[node], tree.nodes[node, COLUMN] = gain, column
                    tree.nodes[node, LOW] = 0 if n_ordered and not from_top else at
                    tree.nodes[node, HIGH] = n_ordered - 1 if from_top else at
                    for part in range(len(side)):
                        tree.inside[node, part] = side[part]


@compiled
def _add_children(design: Design, limits: Limits, tree: _Sapling, first: int, stop: int) -> int:
    """Make the splits of a level, and give the new number of nodes."""
    nodes, totals, bounds, child = tree.nodes, tree.totals, tree.bounds, stop
    for node in range(first, stop):
        column, low, high = nodes[node, COLUMN], nodes[node, LOW], nodes[node, HIGH]
        if column == LEAF:
            continue
        nodes[node, CHILD], middle = child, 0.0
        for part in range(totals.shape[1]):
            totals[child, part] = tree.inside[node, part]
            totals[child + 1, part] = totals[node, part] - tree.inside[node, part]
        for new in range(child, child + 2):
            nodes[new, COLUMN], nodes[new, PARENT], tree.gains[new] = LEAF, node, limits.least_lead
            bounds[new, 0], bounds[new, 1] = bounds[node, 0], bounds[node, 1]
            middle += _step(totals, bounds, new, 0, limits.penalty) / 2
        # After a cut in a monotone column, all leaves on one side stay below all on the other.
        if design.signs[column] and high + 1 - low < design.n_ordered[column]:
            lower = int((design.signs[column] > 0) != (low == 0))
            bounds[child + lower, 1] = bounds[child + 1 - lower, 0] = middle
        child += 2
    return child


@compiled
def _prune(tree: _Sapling, n_nodes: int, least_gain: float) -> Indices:
    """Cut off the branches that gain too little, and give the node that stands for each."""
    nodes, spare, leaves = tree.nodes, np.zeros(n_nodes), np.empty(n_nodes, np.intp)
    for node in range(n_nodes - 1, -1, -1):
        if nodes[node, COLUMN] != LEAF:
            below = spare[nodes[node, CHILD]] + spare[nodes[node, CHILD] + 1]
            spare[node] = max(0.0, tree.gains[node] - least_gain + below)
    for node in range(n_nodes):
        leaves[node] = node
        if node and nodes[nodes[node, PARENT], COLUMN] < 0:
            nodes[node, COLUMN], leaves[node] = PRUNED, leaves[nodes[node, PARENT]]
        elif spare[node] == 0:
            nodes[node, COLUMN] = LEAF
    return leaves


@inlined
def _step(totals: Floats, bounds: Floats, node: int, logit: int, penalty: float) -> float:
    step = totals[node, logit] / (totals[node, totals.shape[1] // 2 + logit] + penalty)
    return max(bounds[node, 0], min(step, bounds[node, 1]))


@compiled
def _moved(design: Design, nodes: Array, first: int, stop: int, places: Array) -> Array:
    """Move the cells as if each had the usual bin, and then set right those that have another."""
    usual, moved = np.empty(stop, np.uint8), np.empty(len(places), np.uint8)
    is_done = np.zeros(stop, np.bool_)
    for node in range(stop):
        usual[node] = node
        if node >= first and nodes[node, COLUMN] != LEAF:
            usual[node] = _child(nodes, node, design.usual[nodes[node, COLUMN]])
    for cell in range(len(places)):
        moved[cell] = usual[places[cell]]
    for node in range(first, stop):
        column = nodes[node, COLUMN]
        if column == LEAF or is_done[node]:
            continue
        for other in range(node, stop):
            is_done[other] |= nodes[other, COLUMN] == column
        for at in range(np.uintp(design.starts[column]), np.uintp(design.starts[column + 1])):
            cell = design.cells[at]
            shift = _child(nodes, places[cell], design.bins[at]) - moved[cell]
            moved[cell] += shift * (nodes[places[cell], COLUMN] == column)
    return moved


@inlined
def _child(nodes: Array, node: int, own: int) -> int:
    return nodes[node, CHILD] + ((own < nodes[node, LOW]) | (own > nodes[node, HIGH]))
