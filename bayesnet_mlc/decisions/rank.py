"""Losses of a ranking of the labels, or of its first k places."""

from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Array, Codes, Flags, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.constraints import CountBounds
from bayesnet_mlc.decisions.joint import JointLoss, Outcomes, by_chunks
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss, Risk
from bayesnet_mlc.decisions.ties import smallest
from bayesnet_mlc.errors import BayesNetError, ImpossibleEvidenceError, check_count

MOST_LISTED_LABELS = 10
"""Up to here, the joint of a row is quick to list."""


@dataclass(frozen=True, kw_only=True)
class RankLoss(JointLoss):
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

    def _check(self, space: LabelSpace) -> None:
        space.require_binary(f"The {self.name} loss")

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        relevant = truth == space.positive
        places = (_places(prediction) * relevant).sum(axis=1)
        return self._misordered(places, relevant.sum(axis=1), len(space))

    def _outcome_losses(self, outcomes: Outcomes, prediction: Array) -> Floats:
        places = outcomes.totals(_places(prediction))
        return self._misordered(places, outcomes.sizes, len(outcomes.space))

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if not self.normalize:
            marginals, exact, method = beliefs.marginals()
            return Choice(space.p_positive(marginals), exact, method)

        def weigh(outcomes: Outcomes) -> tuple[Floats, Flags]:
            return outcomes.label_means(_per_pair(outcomes.sizes, len(space))), outcomes.exact

        return by_chunks(space, beliefs, weigh, "weighted marginals", np.float64)

    def _misordered(self, places: Floats, n_relevant: Array, n_labels: int) -> Floats:
        """Count wrong pairs from the sum of the relevant labels' places, as Mann and Whitney do."""
        pairs = places - n_relevant * (n_relevant - 1) / 2
        return pairs * _per_pair(n_relevant, n_labels) if self.normalize else pairs


@dataclass(frozen=True)
class PrecisionAtK(Loss):
    """One minus the share of ``k`` predicted labels that are relevant.

    The decision names the ``k`` labels with the largest marginals; a tie goes to the earlier one.
    In a shorter prediction the empty places count as wrong. A longer one is scored on its share.

    Examples
    --------
    >>> PrecisionAtK(2).score([[1, 0, 1]], [[1, 1, 0]])
    0.5
    """

    k: int

    def __post_init__(self) -> None:
        check_count("k", self.k)
        object.__setattr__(self, "k", int(self.k))

    @property
    def name(self) -> str:
        """Such as ``"precision@3"``."""
        return f"precision@{self.k}"

    def _check(self, space: LabelSpace) -> None:
        space.require_binary(f"The {self.name} loss")
        if self.k > len(space):
            raise BayesNetError(f"{self.name} needs {self.k} labels, and there are {len(space)}.")

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return self._missed(truth == space.positive, prediction == space.positive)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        marginals, exact, _ = beliefs.marginals()
        return Risk(self._missed(space.p_positive(marginals), prediction == space.positive), exact)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        marginals, exact, method = beliefs.marginals()
        costs = -space.p_positive(marginals)
        chosen = smallest(costs, self.k)
        if (bounds := beliefs.constraints) is not None:
            broken = ~bounds.allows(chosen)
            capped = CountBounds.on_total(len(space), 0, self.k, bounds)
            try:
                chosen[broken] = capped.cheapest(costs[broken])
            except ImpossibleEvidenceError:
                raise ImpossibleEvidenceError(
                    f"No prediction of {self.k} labels or fewer satisfies the constraints. Raise k."
                ) from None
        return Choice(space.from_flags(chosen), exact, method)

    def _missed(self, relevance: Array, chosen: Array) -> Floats:
        return 1 - (relevance * chosen).sum(axis=1) / np.maximum(chosen.sum(axis=1), self.k)


@dataclass(frozen=True)
class NDCGAtK(JointLoss):
    """One minus the normalised discounted cumulative gain of the first ``k`` places.

    A prediction is a score for each label, and higher ranks first. As in scikit-learn, tied labels
    share their places, and a row with no relevant label has no gain. Up to 10 labels, the decision
    is E[y / the ideal gain], which is the best. Beyond that it is the marginals, and is not proved.

    Examples
    --------
    >>> round(NDCGAtK(3).score([[0, 0, 1]], [[0.9, 0.5, 0.1]]), 3)
    0.5
    """

    k: int

    gives_scores = True

    def __post_init__(self) -> None:
        check_count("k", self.k)
        object.__setattr__(self, "k", int(self.k))

    @property
    def name(self) -> str:
        """Such as ``"ndcg@5"``."""
        return f"ndcg@{self.k}"

    def _check(self, space: LabelSpace) -> None:
        space.require_binary(f"The {self.name} loss")

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        relevant = truth == space.positive
        gains = (self._discounts(prediction) * relevant).sum(axis=1)
        return 1 - gains * self._per_ideal(relevant.sum(axis=1), len(space))

    def _outcome_losses(self, outcomes: Outcomes, prediction: Array) -> Floats:
        gains = outcomes.totals(self._discounts(prediction))
        return 1 - gains * self._per_ideal(outcomes.sizes, len(outcomes.space))

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if len(space) > MOST_LISTED_LABELS:
            marginals, exact, method = beliefs.marginals()
            return Choice(space.p_positive(marginals), np.zeros_like(exact), method)

        def weigh(outcomes: Outcomes) -> tuple[Floats, Flags]:
            return outcomes.label_means(self._per_ideal(outcomes.sizes, len(space))), outcomes.exact

        return by_chunks(space, beliefs, weigh, "weighted marginals", np.float64)

    def _ideal(self, n_labels: int) -> Floats:
        """Give the gain of the first 0, 1, 2... places, if all are relevant."""
        places = np.arange(n_labels)
        return np.append(0.0, np.cumsum((places < self.k) / np.log2(places + 2)))

    def _per_ideal(self, n_relevant: Array, n_labels: int) -> Floats:
        return 1 / np.maximum(self._ideal(n_labels)[n_relevant], 1.0)

    def _discounts(self, scores: Floats) -> Floats:
        from scipy.stats import rankdata

        if not len(scores):
            return scores
        first, last = (rankdata(-scores, end, axis=1).astype(np.intp) for end in ("min", "max"))
        ideal = self._ideal(scores.shape[1])
        return (ideal[last] - ideal[first - 1]) / (last - first + 1)


def _places(scores: Floats) -> Floats:
    """Count the labels ranked above each label, and half of those tied with it."""
    from scipy.stats import rankdata

    return rankdata(-scores, axis=1) - 1.0 if len(scores) else scores


def _per_pair(n_relevant: Array, n_labels: int) -> Floats:
    n_pairs = n_relevant * (n_labels - n_relevant)
    return (n_pairs > 0) / np.maximum(n_pairs, 1)
