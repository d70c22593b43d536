"""Losses of a ranking of the labels."""

from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.loss import Choice, Loss, Risk
from bayesnet_mlc.decisions.sets import Outcomes, expected, outcome_chunks
from bayesnet_mlc.decisions.space import LabelSpace


@dataclass(frozen=True, kw_only=True)
class RankLoss(Loss):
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

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        def losses(outcomes: Outcomes, scores: Array) -> Floats:
            return self._misordered(outcomes.totals(_places(scores)), outcomes.sizes, len(space))

        return expected(space, beliefs, prediction, losses)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if not self.normalize:
            marginals, exact, method = beliefs.marginals()
            return Choice(space.p_positive(marginals), exact, method)
        scores = np.empty((len(beliefs.index), len(space)))
        exact = np.empty(len(scores), dtype=bool)
        for outcomes in outcome_chunks(space, beliefs):
            scores[outcomes.rows] = outcomes.label_means(_per_pair(outcomes.sizes, len(space)))
            exact[outcomes.rows] = outcomes.exact
        return Choice(scores, exact, "weighted marginals")

    def _misordered(self, places: Floats, n_relevant: Array, n_labels: int) -> Floats:
        """Count wrong pairs from the sum of the relevant labels' places, as Mann and Whitney do."""
        pairs = places - n_relevant * (n_relevant - 1) / 2
        return pairs * _per_pair(n_relevant, n_labels) if self.normalize else pairs


def _places(scores: Floats) -> Floats:
    """Count the labels ranked above each label, and half of those tied with it."""
    from scipy.stats import rankdata

    return rankdata(-scores, axis=1) - 1.0 if len(scores) else scores


def _per_pair(n_relevant: Array, n_labels: int) -> Floats:
    n_pairs = n_relevant * (n_labels - n_relevant)
    return (n_pairs > 0) / np.maximum(n_pairs, 1)
