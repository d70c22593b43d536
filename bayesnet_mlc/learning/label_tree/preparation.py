"""From a user's rows and hierarchy to the matrices that the learner of label trees takes."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Indices, Matrix
from bayesnet_mlc.encoding.features import learn_input, learn_text
from bayesnet_mlc.encoding.hierarchy import place_labels
from bayesnet_mlc.encoding.tagged import TaggedSet
from bayesnet_mlc.encoding.tags import label_of_tag
from bayesnet_mlc.errors import TooLargeError
from bayesnet_mlc.learning.folds import canonical_rows
from bayesnet_mlc.learning.label_tree.families import Rows
from bayesnet_mlc.learning.label_tree.learner import FittedLabelTree, Scaling, fit_label_tree
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.network.blanks import known_part
from bayesnet_mlc.network.label_forest import lineage
from bayesnet_mlc.network.text import Vocabulary
from bayesnet_mlc.network.variable import Variable

MOST_TAGS = 200_000
"""Past this, the variables alone take a minute to make, to save and to load."""
_MOST_TERMS = 1_000_000  # A node has weights only for its own rows' terms, so all tags keep theirs.


class TreeOptions(NamedTuple):
    """The options of `LabelTree` that shape a fit."""

    hierarchy: tuple[tuple[str, str], ...]
    seed: int
    n_trees: int
    C: float
    categorical: Any
    text_encoder: Any
    n_jobs: int | None


def fit_in_memory(training: TaggedSet, options: TreeOptions) -> FittedLabelTree:
    """Encode the rows, and fit to them in an order that depends only on what they hold."""
    labels, parents = _with_hierarchy(training, options)
    frame, names = training.usable, [label.name for label in labels]
    if options.text_encoder is None and training.prose:
        text = Vocabulary.learn(training.prose, frame.texts(training.prose), _MOST_TERMS)
    else:
        text = learn_text(training, options.text_encoder)
    input, design = learn_input(frame, options.categorical, training.weights, set(names), text=text)
    del text
    design, tags = known_part(design), _closed(training.tags, parents)
    random = np.random.default_rng(options.seed)
    sets = (tags @ random.integers(2**40, size=len(labels)).astype(float)).astype(np.int64)
    rows, weights = canonical_rows(design, sets[None], training.weights, training.is_resample)
    design = design[rows]
    scaling = Scaling.learn(input, design, weights, frame.is_sparse)
    design = scaling.apply(design)
    keys = (random.permutation(len(rows)) + 0.5) / len(rows)
    parts = Partitions([Rows(design, tags[rows], weights, keys)])
    shared = {name: getattr(options, name) for name in ("n_trees", "C", "seed", "n_jobs")}
    return fit_label_tree(parts, labels, parents, input, scaling, **shared)


def _with_hierarchy(training: TaggedSet, options: TreeOptions) -> tuple[list[Variable], Indices]:
    """Give the labels with the hierarchy's other tags after them, and the parent of each."""
    added, parents = place_labels(options.hierarchy, [label.name for label in training.labels])
    if len(parents) > MOST_TAGS:
        raise TooLargeError(
            f"There are {len(parents):,} tags, and a label tree takes at most {MOST_TAGS:,}. "
            "Leave out the rarest."
        )
    first = training.labels[0]
    states = (0, 1) if first.positive != 1 else first.states
    others = [Variable(label_of_tag(tag, training.features), states) for tag in added]
    return [*training.labels, *others], parents


def _closed(tags: Matrix, parents: Indices) -> Matrix:
    """Give rows × all labels, with every tag's ancestors."""
    return sparse.csr_array(tags @ lineage(parents)[: tags.shape[1]] > 0, dtype=np.float32)
