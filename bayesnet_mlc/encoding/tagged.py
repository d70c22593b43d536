"""A training set whose tags stay sparse, however many there are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Array, Flags, Matrix
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.frame import Frame, labels_of
from bayesnet_mlc.encoding.tags import Tags, label_of_tag, tag_text, warn_if_like_tags
from bayesnet_mlc.encoding.training import Targets, TrainingSet, checked_weights, encode_targets
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.variable import Variable

_N_SCREENING_TAGS = 16  # Whether a column tells anything is tested on the commonest tags.


@dataclass(frozen=True, kw_only=True)
class TaggedSet(TrainingSet):
    """Rows with all their tags. ``targets`` has only the commonest, to screen columns by."""

    labels: tuple[Variable, ...]
    tags: Matrix
    """Rows × labels, with a 1 where a label is positive."""

    @property
    def always_tagged(self) -> bool:
        return bool(np.diff(self.tags.indptr).all())

    def rows(self, rows: Array) -> Self:
        return replace(super().rows(rows), tags=self.tags[rows])

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None, positive: Any = None) -> "TaggedSet":
        """Check what a user passed to ``fit``. Rows whose tags are unknown are left out."""
        features = Frame.of(X)
        index = labels_of(y) if features.labels is None else features.labels
        labels, tags, is_known = read_tags(in_row_order(y, index, "y"), features, positive)
        if shared := [label.name for label in labels if label.name in features]:
            raise BayesNetError(
                f"{listing(shared)} is both a feature and a target. Drop it from X, or rename it."
            )
        commonest = np.argsort(-tags.sum(axis=0), kind="stable")[:_N_SCREENING_TAGS]
        names = [labels[at].name for at in commonest]
        table = Frame(tags[:, commonest].toarray().astype(np.int8), names)
        weights = checked_weights(
            in_row_order(sample_weight, index, "sample_weight"), len(features)
        )
        plain = TrainingSet.checked(features, table)
        targets = replace(plain.targets, are_tags=True)
        whole = cls(plain.features, targets, weights, labels=labels, tags=tags)
        is_kept = is_known if weights is None else is_known & (weights > 0)
        if not is_kept.any():
            raise BayesNetError("No row has both a weight and known tags. Pass some that do.")
        return whole if is_kept.all() else whole.rows(np.flatnonzero(is_kept))

    @classmethod
    def of(cls, training: TrainingSet) -> "TaggedSet":
        """Take the tags from a training set that holds them densely."""
        if isinstance(training, cls):
            return training
        labels, tags, is_known = _of_targets(training.targets, training.features)
        return cls(**vars(training), labels=labels, tags=tags).rows(np.flatnonzero(is_known))


def read_tags(
    y: Any, features: Any = (), positive: Any = None
) -> tuple[tuple[Variable, ...], Matrix, Flags]:
    """Give binary labels, where they are positive, and the rows for which that is known.

    ``y`` is lists of tags, a table of labels, or a column of classes, which has one tag a row.
    """
    if isinstance(y, list) and all(isinstance(row, list) for row in y):
        # Even if they are equally long, lists with more than two values are no binary labels.
        y = pd.Series(y) if len({str(cell) for row in y for cell in row} - {"nan"}) > 2 else y
    if (tags := Tags.of(y, features=features)) is None:
        warn_if_like_tags(y)
        return _of_targets(encode_targets(y, positive=positive), features)
    return _binary(tags.names), tags.present, tags.is_known


def _of_targets(targets: Targets, features: Any) -> tuple[tuple[Variable, ...], Matrix, Flags]:
    is_known = (targets.codes >= 0).any(axis=0)
    if targets.single:
        states = targets.variables[0].states
        labels = _binary([label_of_tag(tag_text(state), features) for state in states])
        cells = sparse.eye_array(len(states) + 1, len(states), dtype=np.float32, format="csr")
        return labels, cells[targets.codes[0]], is_known
    for variable, codes in zip(targets.variables, targets.codes, strict=True):
        if variable.size != 2 or ((codes < 0) & is_known).any():
            fault = (
                "has gaps" if variable.size == 2 else f"has the states {listing(variable.states)}"
            )
            raise BayesNetError(
                f"A label tree needs to know of every tag whether a row has it, and "
                f"{variable.name!r} {fault}. Make it 0 or 1 in every row, or use a chain."
            )
    is_positive = [variable.positive for variable in targets.variables] == targets.codes.T
    return targets.variables, sparse.csr_array(is_positive, dtype=np.float32), is_known


def _binary(names: Sequence[str]) -> tuple[Variable, ...]:
    return tuple(Variable(name, (0, 1)) for name in names)
