"""Losses of a ranking of the labels, or of its first k places."""

from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.constraints import bounded_total
from bayesnet_mlc.decisions.joint import MOST_LISTED_LABELS, TotalLoss
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss, Risk
from bayesnet_mlc.decisions.ties import smallest
from bayesnet_mlc.errors import BayesNetError, check_count


@dataclass(frozen=True, kw_only=True)
class RankLoss(TotalLoss):
    """The number of (relevant, irrelevant) pairs in the wrong order. A tied pair counts ½.

    A prediction is a score for each label, and higher ranks first. The best is the marginal.

    Parameters
    ----------
    normalize : bool
        Divide by the number of pairs, r (m − r) for r relevant labels of m, or give 0 if there
        is none. The best score is then E[y / (r (m − r))], whose order can differ.

    Examples
    --------
    >>> RankLoss().score([[1, 0, 0]], [[0.5, 0.9, 0.5]])
    1.5
    """

    normalize: bool = False

    gives_scores = True

    @property
    def name(self) -> str:
        """``"rank"`` or ``"normalized_rank"``."""
        return "normalized_rank" if self.normalize else "rank"

    def _worth(self, space: LabelSpace, prediction: Array) -> Floats:
        return _places(prediction, "average") - 1.0

    def _of_totals(self, space: LabelSpace, totals: Array, n_true: Array, _: Array) -> Floats:
        pairs = totals - n_true * (n_true - 1) / 2  # From the places, as Mann and Whitney count.
        return pairs * _per_pair(len(space))[n_true] if self.normalize else pairs

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if self.normalize:
            return self._weighted_marginals(space, beliefs, _per_pair(len(space)))
        return _marginals(space, beliefs)


@dataclass(frozen=True)
class _AtK(Loss):
    k: int

    needs_binary = True

    def __post_init__(self) -> None:
        check_count("k", self.k)
        vars(self).update(k=int(self.k))


class PrecisionAtK(_AtK):
    """One minus the share of ``k`` predicted labels that are relevant.

    The decision names the ``k`` labels with the largest marginals; a tie goes to the earlier one.
    In a shorter prediction the empty places count as wrong. A longer one is scored on its share.

    Examples
    --------
    >>> PrecisionAtK(2).score([[1, 0, 1]], [[1, 1, 0]])
    0.5
    """

    @property
    def name(self) -> str:
        """Such as ``"precision@3"``."""
        return f"precision@{self.k}"

    def _check(self, space: LabelSpace) -> None:
        super()._check(space)
        if self.k > len(space):
            raise BayesNetError(f"{self.name} needs {self.k} labels, and there are {len(space)}.")

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return self._missed(truth == space.positive, prediction == space.positive)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        marginals, exact, _ = beliefs.marginals()
        return Risk(self._missed(space.p_positive(marginals), prediction == space.positive), exact)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        p, exact, method, _ = _marginals(space, beliefs)
        chosen, bounds = smallest(-p, self.k), beliefs.constraints
        if bounds is not None and (broken := ~bounds.allows(chosen)).any():
            chosen[broken] = bounded_total(len(space), 0, self.k, bounds).cheapest(-p[broken])
        return Choice(space.from_flags(chosen), exact, method)

    def _missed(self, relevance: Array, chosen: Array) -> Floats:
        return 1 - (relevance * chosen).sum(axis=1) / np.maximum(chosen.sum(axis=1), self.k)


class NDCGAtK(_AtK, TotalLoss):
    """One minus the normalised discounted cumulative gain of the first ``k`` places.

    A prediction is a score for each label, and higher ranks first. As in scikit-learn, tied labels
    share their places, and a row with no relevant label has no gain. Up to 10 labels, the decision
    is E[y / the ideal gain], which is the best. Beyond that it is the marginals, and is not proved.

    Examples
    --------
    >>> round(NDCGAtK(3).score([[0, 0, 1]], [[0.9, 0.5, 0.1]]), 3)
    0.5
    """

    gives_scores = True

    @property
    def name(self) -> str:
        """Such as ``"ndcg@5"``."""
        return f"ndcg@{self.k}"

    def _worth(self, space: LabelSpace, prediction: Array) -> Floats:
        first, last = (_places(prediction, end).astype(np.intp) for end in ("min", "max"))
        return (self._ideal(space)[last] - self._ideal(space)[first - 1]) / (last - first + 1)

    def _of_totals(self, space: LabelSpace, totals: Array, n_true: Array, _: Array) -> Floats:
        return 1 - totals / self._ideal(space).clip(1)[n_true]

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if len(space) <= MOST_LISTED_LABELS:
            return self._weighted_marginals(space, beliefs, 1 / self._ideal(space).clip(1))
        return _marginals(space, beliefs).unproved()

    def _ideal(self, space: LabelSpace) -> Floats:
        """Give the gain of the first 0, 1, 2... places, if all are relevant."""
        places = np.arange(len(space))
        return np.append(0.0, np.cumsum((places < self.k) / np.log2(places + 2)))


def _marginals(space: LabelSpace, beliefs: Beliefs) -> Choice:
    marginals, exact, method = beliefs.marginals()
    return Choice(space.p_positive(marginals), exact, method)


def _places(scores: Floats, ties: str) -> Floats:
    from scipy.stats import rankdata

    return rankdata(-scores, ties, axis=1) if len(scores) else scores


def _per_pair(n_labels: int) -> Floats:
    n_pairs = np.arange(n_labels + 1) * np.arange(n_labels, -1, -1)
    return (n_pairs > 0) / np.maximum(n_pairs, 1)
