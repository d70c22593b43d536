"""Decisions among thousands of tags, made from the few likeliest in each row.

Such a decision is a sparse matrix of rows × tags. With every tag, it holds the tag's ancestors.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Array, Flags, Floats, Indices, Matrix
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss
from bayesnet_mlc.decisions.mistakes import HammingLoss, SubsetLoss
from bayesnet_mlc.decisions.overlap import FBetaLoss, JaccardLoss
from bayesnet_mlc.decisions.rank import MOST_LISTED_LABELS, NDCGAtK, PrecisionAtK
from bayesnet_mlc.decisions.thresholds import AveragedF1Loss
from bayesnet_mlc.decisions.ties import TIE
from bayesnet_mlc.decisions.tree_distance import TreeDistanceLoss
from bayesnet_mlc.encoding.tags import tag_of_label
from bayesnet_mlc.errors import TooLargeError, byte_size
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.variable import Variable

_MOST_ANSWER_BYTES = 2**31
_SHORT, _LONG = 16, 64  # The first holds most rows' tags, and the second most of their mass.
_LEAST_LEFT_OUT = 0.1  # A set is sought among more tags for as long as the next is this likely.
_SPACES: WeakKeyDictionary[LabelForest, LabelSpace] = WeakKeyDictionary()


class Shortlist(NamedTuple):
    """Each row's likeliest labels, best first, as rows × ranks."""

    labels: Indices
    p: Floats
    exact: Flags
    method: str

    @classmethod
    def of(cls, beliefs: Any, k: int) -> "Shortlist":
        """Rank any posterior's labels, or a lone target's states. A tie goes to the earlier."""
        if isinstance(beliefs, TreeBeliefs) and beliefs.has_all_tags and len(beliefs.variables) > 1:
            return beliefs.top_labels(k)
        space = LabelSpace(beliefs.variables)
        space.require_binary("A ranking of labels", len(space) > 1)
        marginals, exact, method = beliefs.marginals()
        p = space.p_positive(marginals) if len(space) > 1 else marginals
        labels = np.argsort(-p, axis=1, kind="stable")[:, :k]
        return cls(labels, np.take_along_axis(p, labels, axis=1), exact, method)

    def names(self, variables: Sequence[Variable]) -> Array:
        """Give the listed tags, or a lone target's states, in one flat array."""
        if len(variables) == 1:
            return variables[0].values[self.labels.ravel()]
        used, places = np.unique(self.labels.ravel(), return_inverse=True)
        return np.array([tag_of_label(variables[at].name) for at in used], dtype=object)[places]

    def spread(self, values: Array, n_labels: int) -> Matrix:
        """Turn rows × ranks into a sparse matrix of rows × labels."""
        rows, ranks = np.nonzero(values)
        cells = values[rows, ranks].astype(float), (rows, self.labels[rows, ranks])
        return sparse.csr_array(cells, shape=(len(values), n_labels))


class TreeBeliefs(ABC):
    """`Beliefs` that can find their likeliest tags without going through all of them."""

    forest: LabelForest
    variables: tuple[Variable, ...]
    index: pd.Index
    has_all_tags: bool

    @abstractmethod
    def take(self, rows: Indices) -> Any:
        """Select rows by position."""

    @abstractmethod
    def top_labels(self, k: int) -> Shortlist:
        """Give the ``k`` likeliest tags. None comes before its parent."""

    @abstractmethod
    def likeliest_set(self, among: Shortlist, may_be_empty: bool) -> tuple[Flags, Flags]:
        """Flag the likeliest set of the listed tags, and the rows in which it is the mode."""

    def label_space(self, thresholds: pd.DataFrame | None) -> LabelSpace:
        """Give the targets' space. That of all the tags is made only once."""
        if not self.has_all_tags:
            return LabelSpace(self.variables, thresholds)
        if self.forest not in _SPACES:
            _SPACES[self.forest] = space = LabelSpace(self.variables)
            space.decode(space.positive)  # Its copies then share the table of values.
        space = copy.copy(_SPACES[self.forest])
        space.thresholds = thresholds
        return space

    def choose(self, loss: Any, space: LabelSpace, k: int = 0) -> Choice | None:
        """Give the decision as a sparse matrix, or None if the loss must find it by itself.

        It is made among at least ``k`` tags. A row that has more likely ones is done again.
        """
        least, most = getattr(loss, "at_least", 0), getattr(loss, "at_most", None) or len(space)
        inner = loss.loss if hasattr(loss, "at_least") else loss
        is_usual = self.has_all_tags and len(space) > 1 and not loss.has_row_costs
        if not is_usual or (found := self._propose(inner, space, least, max(k, least))) is None:
            return None
        top, chosen, exact, method, floor = found
        if loss.gives_scores:
            return Choice(top.spread(top.p, len(space)), exact, method)
        k, rows = chosen.shape[1], np.arange(len(chosen))
        if self.forest.implied.nnz > len(space) and len(rows):  # Ancestors rank first.
            closed = top.spread(chosen, len(space)) @ self.forest.implied
            chosen = closed[rows[:, None], top.labels].toarray() > 0
        counts = chosen.sum(axis=1, keepdims=True)
        if (is_outside := (counts < least) | (counts > most)).any():
            order = np.argsort(~chosen, axis=1, kind="stable")
            np.put_along_axis(chosen, order, np.arange(k) < counts.clip(least, most), axis=1)
            exact = exact & (~is_outside[:, 0] | (inner == HammingLoss()))
        values = top.spread(chosen, len(space))
        if k < len(space) and len(again := rows[top.p[:, -1] > floor]):
            longer = self.take(again).choose(loss, space, 4 * k)
            rows[again], exact[again] = len(rows) + np.arange(len(again)), longer.exact
            values = sparse.vstack([values, longer.values], format="csr")[rows]
        return Choice(values, exact, method)

    def _propose(
        self, loss: Loss, space: LabelSpace, least: int, k: int
    ) -> tuple[Shortlist, Flags, Flags, str, float] | None:
        """Give a shortlist, its best tags, which are proved, how, and the least that may matter."""
        is_many, unproved = len(space) > MOST_LISTED_LABELS, np.zeros(len(self.index), dtype=bool)
        if isinstance(loss, PrecisionAtK) or (isinstance(loss, NDCGAtK) and is_many):
            top = self.top_labels(max(loss.k, k))
            chosen = np.tile(np.arange(top.p.shape[1]) < loss.k, (len(unproved), 1))
            return top, chosen, unproved | (not loss.gives_scores), "top labels", 1.0
        if (cuts := _cuts(loss, space)) is not None:
            top = self.top_labels(max(k, _SHORT))
            is_closed = self.forest.implied.nnz == len(space) or np.ptp(cuts) == 0
            exact = unproved | (loss.by_row and is_closed)
            return top, top.p > cuts[top.labels], exact, "thresholds on top labels", cuts.min()
        if type(loss) is SubsetLoss:
            top = self.top_labels(max(k, _LONG))
            return top, *self.likeliest_set(top, not least), "search", _LEAST_LEFT_OUT
        if isinstance(loss, FBetaLoss | JaccardLoss) and is_many:
            top = self.top_labels(max(k, _LONG))
            sizes, hits = np.arange(1, top.p.shape[1] + 1), top.p.cumsum(axis=1)
            # Where a tag is a hit, the true set has that tag and the expected number of others.
            n_true = hits[:, -1:] + 1 - (top.p**2).cumsum(axis=1) / np.maximum(hits, TIE)
            scores = np.divide(*loss._ratio(hits, n_true, sizes))
            of_none = np.prod(1 - top.p, axis=1) * (not (least or self.forest.always_tagged))
            best = np.column_stack([of_none, scores]).argmax(axis=1)
            return top, sizes <= best[:, None], unproved, "expected counts", _LEAST_LEFT_OUT
        return None


def _cuts(loss: Loss, space: LabelSpace) -> Floats | None:
    """Give the marginal above which the loss picks each label, if that is how it picks."""
    if isinstance(loss, TreeDistanceLoss):
        return np.full(len(space), 0.5 + TIE)
    if isinstance(loss, HammingLoss):
        false_positive, false_negative = loss.label_costs(space)
        total = false_positive + false_negative
        return np.divide(false_positive, total, out=np.ones(len(space)), where=total > 0) + TIE
    if isinstance(loss, AveragedF1Loss) and space.thresholds is not None:
        return space.thresholds[loss.name].to_numpy()
    return None


def dense_prediction(chosen: Matrix, space: LabelSpace | None) -> Array:
    """Write out a decision that is sparse: as codes in a ``space``, or else as scores."""
    if not sparse.issparse(chosen):
        return chosen
    check_dense_answer(chosen.shape[0], chosen.shape[1], 8)
    return chosen.toarray() if space is None else space.from_flags(chosen.astype(bool).toarray())


def check_dense_answer(n_rows: int, n_labels: int, cell_bytes: int) -> None:
    """Refuse a table of rows × labels that is past the limit, and say what would work."""
    if (n_bytes := n_rows * n_labels * cell_bytes) > _MOST_ANSWER_BYTES:
        raise TooLargeError(
            f"A table of {n_rows:,} rows by {n_labels:,} labels would take {byte_size(n_bytes)}, "
            f"and the limit is {byte_size(_MOST_ANSWER_BYTES)}. Ask posterior(X) for "
            "top_labels(5) or decide(loss).tags(), or pass fewer rows at a time."
        )
