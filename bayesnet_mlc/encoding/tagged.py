"""A training set whose tags stay sparse, however many there are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Array, Flags, Matrix
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.frame import Frame, as_pandas, labels_of
from bayesnet_mlc.encoding.prose import find_prose
from bayesnet_mlc.encoding.tags import (
    MOST_LABEL_CELLS,
    Tags,
    label_of_tag,
    tag_text,
    warn_if_like_tags,
)
from bayesnet_mlc.encoding.training import Targets, TrainingSet, checked_weights, encode_targets
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.variable import Variable
from bayesnet_mlc.values.tags import split

_MANY_TAGS, _TOO_MANY_TAGS = 256, 1024
_N_BUNDLES = 16  # One tag of thousands has too few rows to show whether a column tells anything.


@dataclass(frozen=True, kw_only=True)
class TaggedSet(TrainingSet):
    """Rows with all their tags. ``targets`` are a few bundles of them, to screen columns by."""

    labels: tuple[Variable, ...]
    tags: Matrix
    """Rows × labels, with a 1 where a label is positive."""

    @property
    def always_tagged(self) -> bool:
        return bool(np.diff(self.tags.indptr).all())

    def rows(self, rows: Array) -> Self:
        return replace(super().rows(rows), tags=self.tags[rows])

    @classmethod
    def read(cls, X: Any, y: Any, weights: Any = None, positive: Any = None) -> "TaggedSet":
        """Check what a user passed to ``fit``. Rows whose tags are unknown are left out."""
        features = Frame.of(X)
        index = labels_of(y) if features.labels is None else features.labels
        labels, tags, is_known = read_tags(in_row_order(y, index, "y"), features, positive)
        if shared := listing(label.name for label in labels if label.name in features):
            remedy = "Drop it from X, or rename it."
            raise BayesNetError(f"{shared} is both a feature and a target. {remedy}")
        n_bundles = min(len(labels), _N_BUNDLES)
        bundles = tags @ np.eye(n_bundles, dtype=np.float32)[np.arange(len(labels)) % n_bundles]
        table = Frame((bundles > 0).astype(np.int8), [label.name for label in labels[:n_bundles]])
        plain = TrainingSet.checked(features, table)
        weights = checked_weights(in_row_order(weights, index, "sample_weight"), len(features))
        targets = replace(plain.targets, are_tags=True)
        whole = cls(plain.features, targets, weights, labels=labels, tags=tags)
        is_kept = is_known if weights is None else is_known & (weights > 0)
        if not is_kept.any():
            raise BayesNetError("No row has both a weight and known tags. Pass some that do.")
        return whole if is_kept.all() else whole.rows(np.flatnonzero(is_kept))

    @classmethod
    def if_many(
        cls, X: Any, y: Any, weights: Any = None, positive: Any = None
    ) -> "TaggedSet | None":
        """Read the rows if a label tree suits them better than a chain, and else give None.

        It is the more accurate on prose with hundreds of tags, and a chain cannot hold thousands.
        """
        tags = Tags.of(y)
        shape: Any = getattr(as_pandas(y), "shape", ()) if tags is None else tags.present.shape
        if len(shape) != 2 or (shape[1] <= _MANY_TAGS and math.prod(shape) <= MOST_LABEL_CELLS):
            return None
        if tags is None and not np.isin(y, (0, 1)).all():
            return None
        training = cls.read(X, y, weights, positive)
        is_too_many = shape[1] > _TOO_MANY_TAGS or math.prod(shape) > MOST_LABEL_CELLS
        return training if is_too_many or find_prose(training.features, "auto") else None

    @classmethod
    def of(cls, training: TrainingSet) -> "TaggedSet":
        """Take the tags from a training set that holds them densely."""
        if isinstance(training, cls):
            return training
        labels, tags, is_known = _of_targets(training.targets, training.features)
        return cls(**vars(training), labels=labels, tags=tags).rows(np.flatnonzero(is_known))


def read_tags(
    y: Any, features: Any = (), positive: Any = None, known: Sequence[str] | None = None
) -> tuple[tuple[Variable, ...], Matrix, Flags]:
    """Give binary labels, where they are positive, and the rows for which that is known.

    ``y`` is lists of tags, a table of labels, or a column of classes, which has one tag a row.
    """
    if isinstance(y, list) and all(isinstance(row, list) for row in y):
        # Even if they are equally long, lists with more than two values are no binary labels.
        y = pd.Series(y) if len({str(cell) for row in y for cell in row} - {"nan"}) > 2 else y
    if isinstance(y, pd.Series) and pd.api.types.infer_dtype(y) == "string":
        # Dask, and a trip through a CSV file, turn lists into their texts.
        is_listed = y.str.fullmatch(r"\[(['\"].*)?\]").all()
        y = y.astype(object).map(lambda text: split(text, ","), "ignore") if is_listed else y
    if (tags := Tags.of(y, known, features)) is None:
        warn_if_like_tags(y)
        return _of_targets(encode_targets(y, positive=positive), features)
    return _binary(tags.names), tags.present, tags.is_known


def in_order_of(targets: Sequence[str], labels: Sequence[Variable], tags: Matrix) -> Matrix:
    """Move the columns of some labels to their places among a model's. Others are left out."""
    names = [label.name for label in labels]
    places = pd.Index(targets).get_indexer(names)
    is_unnamed = names == [f"y{at}" for at in range(len(names))] and len(names) <= len(targets)
    if is_unnamed and (places < 0).all():
        places = np.arange(len(names))
    if (places < 0).all():
        raise BayesNetError(f"y has {listing(names, most=3)}, and none of the model's labels.")
    return tags @ sparse.eye_array(len(targets) + 1, len(targets), format="csr")[places]


def _of_targets(targets: Targets, features: Any) -> tuple[tuple[Variable, ...], Matrix, Flags]:
    is_known = targets.codes.max(axis=0) >= 0
    if targets.single:
        states = targets.variables[0].states
        labels = _binary([label_of_tag(tag_text(state), features) for state in states])
        cells = sparse.eye_array(len(states) + 1, len(states), dtype=np.float32, format="csr")
        return labels, cells[targets.codes[0]], is_known
    for variable, codes in zip(targets.variables, targets.codes, strict=True):
        if variable.size != 2 or ((codes < 0) & is_known).any():
            fault = "gaps" if variable.size == 2 else f"the states {listing(variable.states)}"
            raise BayesNetError(
                f"A label tree needs to know of every tag whether a row has it, and "
                f"{variable.name!r} has {fault}. Make it 0 or 1 in every row, or use a chain."
            )
    is_positive = [variable.positive for variable in targets.variables] == targets.codes.T
    return targets.variables, sparse.csr_array(is_positive, dtype=np.float32), is_known


def _binary(names: Sequence[str]) -> tuple[Variable, ...]:
    return tuple(Variable(name, (0, 1)) for name in names)
