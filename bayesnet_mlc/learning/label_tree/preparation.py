"""From a user's rows and hierarchy to the matrices that the learner of label trees takes."""

from collections.abc import Container, Sequence

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Indices, Matrix
from bayesnet_mlc.encoding.hierarchy import place_labels
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.tagged import TaggedSet, in_order_of, read_tags
from bayesnet_mlc.encoding.tags import label_of_tag
from bayesnet_mlc.errors import TooLargeError
from bayesnet_mlc.learning.chains.inputs import learn_input
from bayesnet_mlc.learning.folds import canonical_rows
from bayesnet_mlc.learning.label_tree.families import Rows
from bayesnet_mlc.learning.label_tree.learner import (
    FittedLabelTree,
    Scaling,
    TreeOptions,
    fit_label_tree,
)
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.label_forest import lineage
from bayesnet_mlc.network.text import Census
from bayesnet_mlc.network.variable import Variable

MOST_TAGS = 200_000
"""Past this, the variables alone take a minute to make, to save and to load."""
_MOST_TERMS = 1_000_000  # A node has weights only for its own rows' terms, so all tags keep theirs.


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
        scaling = Scaling.learn(
            input, design, training.copies if training.weights is None else training.weights
        )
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
    return fit_label_tree(parts, labels, parents, input, scaling, options)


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


def with_hierarchy(
    labels: Sequence[Variable], pairs: Sequence[tuple[str, str]], features: Container[str]
) -> tuple[list[Variable], Indices]:
    """Give the labels with the hierarchy's other tags after them, and the parent of each."""
    added, parents = place_labels(pairs, [label.name for label in labels])
    if len(parents) > MOST_TAGS:
        raise TooLargeError(
            f"There are {len(parents):,} tags, and a label tree takes at most {MOST_TAGS:,}. "
            "Leave out the rarest."
        )
    states = labels[0].states if labels[0].positive == 1 else (0, 1)
    return [*labels, *(Variable(label_of_tag(tag, features), states) for tag in added)], parents


def with_ancestors(tags: Matrix, parents: Indices) -> Matrix:
    """Give rows × all labels, with every tag's ancestors."""
    return sparse.csr_array(tags @ lineage(parents)[: tags.shape[1]] > 0, dtype=np.float32)
