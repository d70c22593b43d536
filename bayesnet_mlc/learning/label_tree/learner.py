"""Fitting a forest of label trees: shape them, fit their nodes, and calibrate them together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._parallel import one_blas_thread, parallel_map
from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.decisions.thresholds import fit_tag_thresholds
from bayesnet_mlc.encoding.hierarchy import with_ancestors, with_hierarchy
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.tagged import TaggedSet, in_order_of, read_tags
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.chains.inputs import learn_input
from bayesnet_mlc.learning.chains.scaling import standardised
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.learning.folds import canonical_rows
from bayesnet_mlc.learning.label_tree.calibration import Cells, Scales, calibrate
from bayesnet_mlc.learning.label_tree.families import Rows, Solver, Tree
from bayesnet_mlc.learning.label_tree.gaps import with_gap_weights
from bayesnet_mlc.learning.label_tree.grouping import Contexts, tag_profiles, with_groups
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.text import Census
from bayesnet_mlc.network.variable import Variable

_MOST_TERMS = 1_000_000  # A node has weights only for its own rows' terms, so all tags keep theirs.
_HELD_SHARE, _MOST_HELD_ROWS = 0.2, 1500
_MANY_ROWS = 75_000
"""Past this, a stronger penalty saves many weights and loses little, and the held-out rows are too
few to repay a second set of weights."""
_CONTEXT_ROWS = 5000  # Enough to place a few dozen clusters.
_LEAST_SWEEPS, _MOST_SWEEPS, _SWEPT_ROWS = 3, 20, 100_000  # Few rows can afford more sweeps.
_BESIDE_TEXT = 0.3  # All the other columns together count as a few words of a text.
_MOST_DIGITS = 32  # Single precision holds weights of this many digits before or after the point.
_COLUMNS_AT_ONCE = 1024
_WORD_SHARE, _FEWEST_WORDS = 0.25, 50  # So many columns, each so seldom filled, count as words.
_LEAST_WEIGHT = 0.1
"""Smaller weights are dropped, except in columns that most rows have. They add only size."""
_BLOCK_CELLS = 2**25
"""Cells of the design that one worker gathers. A family with more is fitted in blocks."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedLabelTree(Fitted):
    """A forest, and the columns that it reads as prose."""

    text_features: list[str]


class TreeOptions(NamedTuple):
    """The options of `LabelTree` that shape a fit."""

    hierarchy: tuple[tuple[str, str], ...]
    seed: int
    n_trees: int
    C: float | str
    categorical: Any
    text_encoder: Any
    n_jobs: int | None


class Scaling(NamedTuple):
    """The solver's coordinates, ``(design - shift) * factors``, with rows of about unit length."""

    shift: Floats
    """For the first columns, which are numbers and indicators."""
    factors: Floats

    @classmethod
    def learn(cls, input: Input, design: Matrix, weights: Floats) -> "Scaling":
        """Standardise the columns. Prose, and many mostly empty columns, keep their scales."""
        n_plain, shift, factors = len(input.means), np.empty(0), np.ones(design.shape[1])
        if n_plain:
            basis = standardised(design[:, :n_plain], weights)
            numbers = design[:, : len(input.numeric)]
            words = np.flatnonzero((numbers != 0).sum(axis=0) < _WORD_SHARE * len(weights))
            words = words[: None if len(words) >= _FEWEST_WORDS else 0]
            size = np.sqrt(max(len(input.numeric) + len(input.categories) - len(words), 1))
            shift, factors[:n_plain] = basis.shift, basis.factors / size
            factors[:n_plain] *= _BESIDE_TEXT if input.text or len(words) else 1.0
            shift[words], factors[words] = 0.0, 1 / _length(numbers[:, words])
        if len(wild := np.flatnonzero(abs(np.log10(factors + (factors == 0))) > _MOST_DIGITS)):
            raise BayesNetError(
                f"The values of {input.design_columns[wild[0]][0]!r} are too large or too small "
                "for a label tree, whose weights are in single precision. Rescale them."
            )
        some = cls(shift, factors).apply(design[:: len(weights) // _CONTEXT_ROWS + 1])
        return cls(shift, factors / _length(some))

    def apply(self, design: Matrix) -> Matrix:
        """Give rows in these coordinates, as CSR in single precision."""
        design = self._shifted(sparse.csr_array(design), -1)
        values = (design.data * self.factors[design.indices]).astype(np.float32)
        positions = design.indices.astype(np.int32, copy=False), design.indptr.astype(np.int32)
        return sparse.csr_array((values, *positions), design.shape)

    def undo(self, rows: Matrix) -> Matrix:
        """Give scaled rows in their own units again."""
        inverses = 1 / np.where(self.factors, self.factors, np.inf)
        return self._shifted(sparse.csr_array(rows @ sparse.diags_array(inverses)), 1)

    def _shifted(self, design: Matrix, sign: int) -> Matrix:
        if not self.shift.any():
            return design
        shift = sparse.csr_array([np.pad(self.shift, (0, len(self.factors) - len(self.shift)))])
        return design + sign * shift[np.zeros(design.shape[0], np.intp)]


def _length(rows: Matrix) -> float:
    """Give the root mean square length of some rows, or 1 if they are all zero."""
    return math.sqrt((rows * rows).sum(dtype=float) / rows.shape[0]) or 1.0


def fit_to_tags(
    training: TaggedSet, options: TreeOptions, batches: Partitions[Batch] | None = None
) -> FittedLabelTree:
    """Encode the rows and fit the trees. With ``batches``, the rows are only a sample of those."""
    labels, parents = with_hierarchy(training.labels, options.hierarchy, training.features)
    census, schema = None, Schema.of(training.features) if batches else None
    if batches and training.prose and options.text_encoder is None:
        census = batches.reduce(_census, Census.merged, schema, training.prose)
    encoding = options.categorical, options.text_encoder, _MOST_TERMS
    input, design = learn_input(training, *encoding, census=census)
    while input.name in {label.name for label in labels}:
        input.name += "_"
    if batches:
        weights = training.copies if training.weights is None else training.weights
        scaling = Scaling.learn(input, design, weights)
        parts = batches.map(_encoded, schema, input, scaling, training.labels, parents).kept()
    else:  # The rows get an order that depends only on what they hold.
        tags, random = with_ancestors(training.tags, parents), np.random.default_rng(options.seed)
        sets = (tags @ random.integers(2**40, size=len(labels)).astype(float)).astype(np.int64)
        rows, weights = canonical_rows(design, sets[None], training.weights, training.is_resample)
        design = design[rows]
        scaling = Scaling.learn(input, design, weights)
        keys = (random.permutation(len(rows)) + 0.5) / len(rows)
        parts = Partitions([Rows(scaling.apply(design), tags[rows], weights, keys)])
    del design
    return _fit_forest(parts, labels, parents, input, scaling, options)


def _census(batch: Batch, schema: Schema, prose: tuple[str, ...]) -> Census:
    return Census.of(schema.read(batch.X).texts(prose))


def _encoded(
    batch: Batch,
    schema: Schema,
    input: Input,
    scaling: Scaling,
    labels: Sequence[Variable],
    parents: Indices,
) -> Rows:
    design = input.assemble(*input.read(frame := schema.read(batch.X), "ignore"))
    positive = {label.name: label.states[label.positive] for label in labels}
    own, tags, _ = read_tags(batch.y, frame, positive if batch.y.ndim == 2 else None, [*positive])
    tags = with_ancestors(in_order_of([*positive], own, tags), parents)
    return Rows(scaling.apply(design), tags, batch.weights, batch.keys)


def _fit_forest(
    parts: Partitions[Rows],
    labels: Sequence[Variable],
    hierarchy: Indices,
    input: Input,
    scaling: Scaling,
    options: TreeOptions,
) -> FittedLabelTree:
    """Fit the trees to rows that are under ``scaling``. ``hierarchy`` has the tags' parents."""
    n_rows, n_tagged, filled = parts.sum(_sizes)
    held_share = np.clip(_HELD_SHARE, 1 / n_rows, _MOST_HELD_ROWS / n_rows)
    sample = parts.reduce(_with_keys_under, Rows.joined, _CONTEXT_ROWS / n_rows)
    held, random = _with_keys_under(sample, held_share), np.random.default_rng(options.seed)
    profiles = tag_profiles(parts.sum(_sums_by_tag, held_share))
    n_sweeps = int(np.clip(_SWEPT_ROWS // n_rows, _LEAST_SWEEPS, _MOST_SWEEPS))
    floors = np.float32(_LEAST_WEIGHT) * (filled <= n_rows / 2)[None]
    if not (is_many := n_rows > _MANY_ROWS):  # The first weights are only for the held-out rows.
        is_held = np.bincount(held.design.indices, minlength=len(filled)) > 0
        floors = np.vstack([np.where(is_held, floors, np.float32(np.inf)), floors])
    penalty = (0.5 if is_many else 1.0) if isinstance(options.C, str) else options.C

    def grow(own_seed: int) -> tuple[Any, ...]:
        parents = with_groups(hierarchy, profiles, np.random.default_rng(own_seed))
        tree = Tree(parents, Contexts.learn(sample.tags, own_seed))
        sizes = parts.sum(_node_sizes, tree, held_share)
        cells = np.append(sizes[-1, : len(parents)], [filled.sum()] * 2)
        solver = Solver(penalty, n_sweeps, held_share, own_seed, floors)
        return parents, sizes, *_fit_families(parts, solver, tree, cells)

    with one_blas_thread():
        seeds = random.integers(2**31, size=options.n_trees).tolist()
        trees = parallel_map(grow, seeds, n_jobs=options.n_jobs, workers="shared memory")
        parents, sizes, *stages = map(list, zip(*trees, strict=True))
        del trees
        shapes, weights = np.array(parents), list(map(_side_by_side, stages))
        counts, n_true, *in_all_rows, _ = np.swapaxes(sizes, 0, 1)
        scales, is_seen = Scales.usual(shapes, counts, n_true), n_true[0] > 0
        rough = _forest(labels, input, shapes, weights[0], scales, np.empty(0))
        cells = Cells.draw(held, rough, is_seen, random)
        scales, p = calibrate(scales, shapes, weights[0], held.design, cells)
    if not is_many:
        scales = Scales.usual(shapes, *in_all_rows)._replace(parameters=scales.parameters)
    _to_log_odds(weights[-1], scales.slopes.ravel(), scaling.factors)
    forest = _forest(labels, input, shapes, weights[-1], scales, scaling.shift)
    forest = with_gap_weights(forest, scaling.undo(sample.design), in_all_rows[0])
    forest.always_tagged = bool(n_tagged == n_rows)
    scored = counts[0][: len(labels)], cells.tags, p, cells.truth, cells.weights
    thresholds = fit_tag_thresholds(forest.targets, *scored) if labels[1:] else None
    prose = list(input.text.columns) if input.text else []
    return FittedLabelTree(forest, thresholds=thresholds, text_features=prose)


def _fit_families(
    parts: Partitions[Rows], solver: Solver, tree: Tree, cells: Floats
) -> list[Matrix]:
    """Fit every family. On a cluster, a worker gathers the rows of some, and sends their weights.

    A family whose rows have too many ``cells`` is the mean of fits to random blocks of them.
    """
    families = np.unique(tree.families)[: None if len(tree.contexts.centres) > 1 else -1]
    if not parts.is_delayed:
        return parts.sum(solver.fit, tree, families, 1)
    from dask import delayed

    # Small families share a job for as long as their rows fit in a block.
    families, fits = families[np.argsort(cells[families], kind="stable")], list[Any]()
    while len(families):
        n_taken = max(1, int(np.sum(cells[families].cumsum() <= _BLOCK_CELLS)))
        job, families = np.split(families, [n_taken])
        n_blocks = int(cells[job[-1]] // _BLOCK_CELLS) + 1
        for block in range(n_blocks):
            rows = delayed(Rows.joined)(parts.map(_rows_under, tree, job, block, n_blocks).parts)
            fits += Partitions([rows], True).map(solver.fit, tree, job, n_blocks).parts
    return Partitions(fits, True).sum(list)


def _rows_under(rows: Rows, tree: Tree, families: Indices, block: int, n_blocks: int) -> Rows:
    is_in_block = (rows.keys * 2**30).astype(np.intp) % n_blocks == block
    if families.max() < len(tree.parents):
        is_in_block &= tree.truths(rows.tags)[:, families].sum(axis=1) > 0
    return rows.take(is_in_block)


def _sizes(rows: Rows) -> list[Any]:
    filled = np.bincount(rows.design.indices, minlength=rows.design.shape[1])
    return [len(rows.keys), np.count_nonzero(np.diff(rows.tags.indptr)), filled]


def _with_keys_under(rows: Rows, share: float) -> Rows:
    return rows.take(rows.keys < share)


def _sums_by_tag(rows: Rows, held_share: float) -> Matrix:
    # Held-out rows place only the tags that have no others.
    weights = (rows.weights * np.where(rows.keys < held_share, 1e-4, 1)).astype(np.float32)
    return sparse.csr_array((rows.tags * weights[:, None]).T) @ rows.design


def _node_sizes(rows: Rows, tree: Tree, held_share: float) -> Floats:
    """Give each node's weight and rows without the held-out ones, both with them, and its cells."""
    is_kept, n_cells = rows.keys >= held_share, np.diff(rows.design.indptr)
    sizes = rows.weights * is_kept, is_kept, rows.weights, np.ones(len(is_kept)), n_cells
    return np.array(sizes) @ tree.truths(rows.tags)


def _side_by_side(trees: list[Matrix]) -> Matrix:
    """Join the trees' weights, and let go of each in turn. SciPy's hstack holds three copies."""
    n_rows, width = trees[0].shape
    joined = sparse.csr_array((n_rows, width * len(trees)), dtype=np.float32)
    while trees:
        last = trees.pop()
        last.resize(joined.shape)
        last.indices += width * len(trees)
        joined += last
    return joined


def _to_log_odds(weights: Matrix, slopes: Floats, factors: Floats) -> None:
    """Turn the columns' weights, in place, from margins under a scaling to log odds without it."""
    for first in range(0, len(factors), _COLUMNS_AT_ONCE):
        starts = weights.indptr[: len(factors) + 1][first : first + _COLUMNS_AT_ONCE + 1]
        values, nodes = (own[starts[0] : starts[-1]] for own in (weights.data, weights.indices))
        values *= slopes[nodes] * factors[first : first + _COLUMNS_AT_ONCE].repeat(np.diff(starts))
        bits = values.view(np.uint32)
        bits += 1 << 15  # Rounded to 8 significant bits, the weights take half the room in a file.
        bits &= 0xFFFF0000
    weights.eliminate_zeros()


def _forest(
    labels: Sequence[Variable],
    input: Input,
    parents: Indices,
    weights: Matrix,
    scales: Scales,
    shift: Floats,
) -> LabelForest:
    """Make a forest with the columns' weights as they are, and the other rows under ``scales``."""
    n_columns, slopes = input.width, scales.slopes
    biases = weights[n_columns:].toarray().reshape(-1, *slopes.shape) * slopes
    at_shift = (shift @ weights[: len(shift)]).reshape(slopes.shape)
    intercepts = biases[0] + biases[1] + scales.shifts - at_shift
    offsets = np.moveaxis(biases[1:] - biases[1], 0, -1)[:, : parents.shape[1]]
    arrays = weights.data, weights.indices, weights.indptr[: n_columns + 1]
    own = sparse.csr_array(arrays, (n_columns, weights.shape[1]))
    return LabelForest(labels, input, parents, own, intercepts, offsets)
