"""Decisions among thousands of tags, made from the few likeliest in each row.

Such a decision is a sparse matrix of rows × tags. With every tag, it holds the tag's ancestors.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Flags, Floats
from bayesnet_mlc.decisions.joint import MOST_LISTED_LABELS
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss
from bayesnet_mlc.decisions.mistakes import HammingLoss, SubsetLoss
from bayesnet_mlc.decisions.overlap import OverlapLoss
from bayesnet_mlc.decisions.rank import NDCGAtK, PrecisionAtK
from bayesnet_mlc.decisions.shortlist import Shortlist
from bayesnet_mlc.decisions.thresholds import AveragedF1Loss
from bayesnet_mlc.decisions.ties import TIE
from bayesnet_mlc.decisions.tree_distance import TreeDistanceLoss
from bayesnet_mlc.decisions.wrappers import LabelCount

if TYPE_CHECKING:
    from bayesnet_mlc.inference.forest.answers import ForestAnswers

_SHORT, _LONG = 16, 64  # The first holds most rows' tags, and the second most of their mass.
_LEAST_LEFT_OUT = 0.1  # A set is sought among more tags for as long as the next is this likely.


def choose(answers: "ForestAnswers", loss: Loss, space: LabelSpace, k: int = 0) -> Choice | None:
    """Give the decision as a sparse matrix, or None if the loss must find it by itself.

    It is made among at least ``k`` tags. A row that has more likely ones is done again.
    """
    inner, least, most = loss, 0, len(space)
    if isinstance(loss, LabelCount):
        inner, least, most = loss.loss, loss.at_least, loss.at_most or most
    is_usual = answers.has_all_tags and not loss.has_row_costs
    if not is_usual or (found := _propose(answers, inner, space, least, max(k, least))) is None:
        return None
    top, chosen, floor = found
    if loss.gives_scores:
        return Choice(top.spread(top.p, len(space)), top.exact, top.method)
    k, rows, exact = chosen.shape[1], np.arange(len(chosen)), top.exact
    if answers.forest.has_hierarchy and len(rows):  # Ancestors rank first.
        closed = top.spread(chosen, len(space)) @ answers.forest.implied
        chosen = closed[rows[:, None], top.labels].toarray() > 0
    counts = chosen.sum(axis=1, keepdims=True)
    if (is_outside := (counts < least) | (counts > most)).any():
        order = np.argsort(~chosen, axis=1, kind="stable")
        np.put_along_axis(chosen, order, np.arange(k) < counts.clip(least, most), axis=1)
        exact = exact & (~is_outside[:, 0] | (inner == HammingLoss()))
    values = top.spread(chosen, len(space))
    if k < len(space) and len(again := rows[top.p[:, -1] > floor]):
        longer: Any = choose(answers.take(again), loss, space, 4 * k)
        rows[again], exact[again] = len(rows) + np.arange(len(again)), longer.exact
        values = sparse.vstack([values, longer.values], format="csr")[rows]
    return Choice(values, exact, top.method)


def _propose(
    answers: "ForestAnswers", loss: Loss, space: LabelSpace, least: int, k: int
) -> tuple[Shortlist, Flags, float] | None:
    """Give a shortlist, its best tags, and the least probability that may matter.

    The list's ``exact`` and ``method`` are those of the choice.
    """

    def listed(length: int, is_exact: bool, method: str) -> Shortlist:
        top = answers.top_labels(max(k, length))
        return top._replace(exact=top.exact & is_exact, method=method)

    is_many = len(space) > MOST_LISTED_LABELS
    if isinstance(loss, PrecisionAtK) or (isinstance(loss, NDCGAtK) and is_many):
        top = listed(loss.k, not loss.gives_scores, "top labels")
        return top, np.indices(top.p.shape)[1] < loss.k, 1.0
    if (cuts := _cuts(loss, space)) is not None:
        is_closed = not (answers.forest.has_hierarchy and np.ptp(cuts))
        top = listed(_SHORT, loss.by_row and is_closed, "thresholds on top labels")
        return top, top.p > cuts[top.labels], cuts.min()
    if type(loss) is SubsetLoss:
        chosen, proved = answers.likeliest_set(top := listed(_LONG, True, "search"), not least)
        return top._replace(exact=proved), chosen, _LEAST_LEFT_OUT
    if isinstance(loss, OverlapLoss) and is_many:
        top = listed(_LONG, False, "expected counts")
        sizes, hits = np.arange(1, top.p.shape[1] + 1), top.p.cumsum(axis=1)
        # Where a tag is a hit, the true set has that tag and the expected number of others.
        n_true = hits[:, -1:] + 1 - (top.p**2).cumsum(axis=1) / np.maximum(hits, TIE)
        of_none = np.prod(1 - top.p, axis=1) * (not (least or answers.forest.always_tagged))
        scores = np.column_stack([of_none, np.divide(*loss.ratio(hits, n_true, sizes))])
        return top, sizes <= scores.argmax(axis=1)[:, None], _LEAST_LEFT_OUT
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
