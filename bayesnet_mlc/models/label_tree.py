"""The probabilistic label tree, for thousands of tags."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._options import POSITIVE, checked, one_of, whole_number
from bayesnet_mlc._typing import Floats
from bayesnet_mlc.decisions.constraints import Constraint
from bayesnet_mlc.decisions.decision import LossLike
from bayesnet_mlc.decisions.loss import LabelSpace
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.hierarchy import hierarchy_pairs, with_ancestors, with_hierarchy
from bayesnet_mlc.encoding.tagged import TaggedSet, read_tags
from bayesnet_mlc.encoding.tags import check_label_cells
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning import partitions
from bayesnet_mlc.learning.chains.chain_fit import as_seed
from bayesnet_mlc.learning.chains.options import InputOptions
from bayesnet_mlc.learning.label_tree.learner import FittedLabelTree, TreeOptions, fit_to_tags
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.learning.selection import Verdict, selection_table
from bayesnet_mlc.models.base import NetworkClassifier, PartitionLearner

SampleOf = tuple[Floats, Partitions[Batch]]

_MOST_TREES = 32


@dataclass(eq=False, repr=False)
class LabelTree(NetworkClassifier, InputOptions):
    """A mixture of probabilistic label trees, for thousands of tags and their hierarchy.

    A tag's probability is the product of those along its path, each given the node above it
    (Jasinska and others, ICML 2016). The nodes are the hierarchy's tags, and hidden groups of tags
    with similar words. ``y`` is lists of tags, a sparse or dense table of binary labels, or a
    column of classes, each of which then counts as a tag.

    Parameters
    ----------
    hierarchy : (parent, child) pairs, a table of them or the path of one, optional
        A tag then implies its ancestors. Those that ``y`` lacks become labels after its own.
    n_trees : int
        Time and size grow in proportion, and accuracy a little.
    C : "auto" or float
        The inverse L2 strength of the nodes, on rows of about unit length. A lower one gives a
        smaller model. By default 1, or 0.5 for many rows.
    categorical, text, text_encoder, positive, loss, method, budget, memory_limit, on_unknown
        As in `ProbabilisticClassifierChain`, and so are ``random_state``, ``n_jobs`` and
        ``constraints``.

    Attributes
    ----------
    network_ : Mixture
        Its ``members`` are the trees, and ``arcs()`` lists them.
    text_features_ : list of str
        The columns that were read as prose.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"says": ["woof", "yap", "miaow"] * 20})
    >>> tags = pd.Series([["collie"], ["pug"], ["cat"]] * 20)
    >>> model = LabelTree([("dog", "collie"), ("dog", "pug")]).fit(X, tags)
    >>> model.posterior({"says": "yap"}).top_labels(2)["label"].tolist()
    ['dog', 'pug']
    """

    hierarchy: Any = None
    _: KW_ONLY
    n_trees: int = checked(4, whole_number(1, most=_MOST_TREES))
    C: float | str = checked("auto", one_of("auto") | POSITIVE)
    loss: LossLike = "auto"
    method: str = "auto"
    constraints: Sequence[Constraint] = ()

    text_features_: list[str] = field(init=False)

    _naming_options = ("categorical",)

    def label_table(self, X: Any, y: Any) -> pd.DataFrame:
        """Give ``y`` as this model reads it: a column for every tag, with ancestors filled in.

        A fitted model puts its own tags first, in the order of `predict_proba`.
        """
        features = Frame.of(X)
        y = in_row_order(y, features.labels, "y")
        given, tags, is_known = read_tags(y, features, self.positive)
        labels, parents = with_hierarchy(given, self._tree_options().hierarchy, features)
        check_label_cells(len(is_known), len(labels))
        space = LabelSpace(labels)
        codes = space.from_flags(with_ancestors(tags, parents).toarray() > 0)
        values = space.decode(np.where(is_known[:, None], codes, -1), not is_known.all())
        table = pd.DataFrame(values, features.labels, space.names)
        own = pd.Index(self.network_.targets if hasattr(self, "network_") else [])
        if set(table).isdisjoint(own):  # Columns with no names are matched by position.
            return table
        check_label_cells(len(table), len(names := own.union(table.columns, sort=False)))
        table = table.reindex(columns=names, fill_value=0)
        return table if is_known.all() else table.where(is_known[:, None].repeat(len(names), 1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of rows whose likeliest set of tags is right, ancestors included."""
        self._check_fitted()
        table, targets = self.label_table(X, y), list(self.network_.targets)
        return super().score(X, table[targets] if targets[0] in table else y, sample_weight)

    @classmethod
    def fit_for(
        cls, chooser: NetworkClassifier, training: TaggedSet, sample_of: SampleOf | None
    ) -> FittedLabelTree:
        """Fit with the options of a model that has turned to a label tree, and say so."""
        options = chooser.get_params(deep=False)
        options["n_trees"] = min(cls.n_trees, options["max_members"])
        twin = cls(**{name: options[name] for name in cls().get_params() if name in options})
        fitted = twin._learn(training, sample_of)
        verdict = Verdict(np.full(1, np.nan), np.ones(1), ["it suits this many tags"])
        selection = selection_table(["label tree"], verdict, rows=len(training.features))
        return replace(fitted, selection=selection)

    def _read(self, X: Any, y: Any, weights: Any) -> TaggedSet:
        return TaggedSet.read(X, y, weights, self.positive)

    def _screened(self, training: TrainingSet, complete: bool = False) -> TrainingSet:
        return super()._screened(training.with_prose(self.text, self.categorical), complete)

    def _partition_learner(self) -> PartitionLearner:
        return lambda sample, keys, batches: self._learn(sample, (keys, batches))

    def _learn(self, training: TrainingSet, sample_of: SampleOf | None = None) -> FittedLabelTree:
        batches = None
        if sample_of and len(sample_of[0]) >= partitions.SAMPLE_ROWS:  # It is not the whole table.
            batches = sample_of[1].where(lambda batch: len(batch.keys))
        return fit_to_tags(TaggedSet.of(training), self._tree_options(), batches)

    def _tree_options(self) -> TreeOptions:
        hierarchy = self.hierarchy
        if isinstance(hierarchy, str | PathLike):
            from bayesnet_mlc.datasets.read import read_table

            names = list(read_table(hierarchy, missing=()))
            hierarchy = read_table(hierarchy, missing=(), text_columns=names)
        pairs = () if hierarchy is None else hierarchy_pairs(hierarchy)
        shared = {name: getattr(self, name) for name in TreeOptions._fields[2:]}
        return TreeOptions(pairs, as_seed(self.random_state), **shared)
