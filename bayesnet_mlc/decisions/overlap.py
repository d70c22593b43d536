"""Losses that compare the true and the predicted set of labels by their overlap."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesnet_mlc._typing import Array, Codes, Flags, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.loss import Choice, Loss, Risk, checked_cost
from bayesnet_mlc.decisions.overlap_kernels import climb_jaccard, maximise_f
from bayesnet_mlc.decisions.search import best_candidate, by_enumeration, likeliest
from bayesnet_mlc.decisions.sets import Outcomes, expected, outcome_chunks
from bayesnet_mlc.decisions.space import LabelSpace
from bayesnet_mlc.errors import BayesNetError

MAX_ENUMERATED_LABELS = 10


class _OverlapLoss(Loss):
    """One minus a ratio of set sizes, in which two empty sets agree fully."""

    @abstractmethod
    def _ratio(self, hits: Array, n_true: Array, n_predicted: Array) -> tuple[Array, Array]:
        """Give the measure's numerator and denominator."""

    @abstractmethod
    def _propose(self, outcomes: Outcomes) -> Flags:
        """Give each row's best set, or a good one, whatever the constraints."""

    def _check(self, space: LabelSpace) -> None:
        space.require_binary(f"The {self.name} loss")

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        true, chosen = truth == space.positive, prediction == space.positive
        return self._of_counts((true & chosen).sum(axis=1), true.sum(axis=1), chosen.sum(axis=1))

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        return expected(space, beliefs, prediction, self._outcome_losses)

    def _enumerate(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        return by_enumeration(space, beliefs, partial(self._matrix, space))

    def _search(self, space: LabelSpace, beliefs: Beliefs) -> tuple[Codes, Flags]:
        """Give the proposals, mended where a constraint forbids them, and say which are sound.

        A sound row comes from the whole posterior and needed no mending.
        """
        codes = np.empty((len(beliefs.index), len(space)), dtype=np.int16)
        sound = np.empty(len(codes), dtype=bool)
        bounds = beliefs.constraints
        for outcomes in outcome_chunks(space, beliefs):
            chosen = self._propose(outcomes)
            codes[outcomes.rows], sound[outcomes.rows] = space.from_flags(chosen), outcomes.exact
            if bounds is not None and not (allowed := bounds.allows(chosen)).all():
                # The nearest allowed set, with ties between repairs settled by the marginals.
                p = outcomes.label_means(np.ones_like(outcomes.weights))
                nearest = bounds.cheapest(1 - 2.0 * chosen - p / (2 * len(space)))
                options = [*map(space.from_flags, (nearest, bounds.cheapest(0.5 - p)))]
                options += likeliest(outcomes)
                mended = best_candidate(outcomes, beliefs, options, self._outcome_losses)
                codes[outcomes.rows][~allowed] = mended[~allowed]
                sound[outcomes.rows] &= allowed
        return codes, sound

    def _outcome_losses(self, outcomes: Outcomes, prediction: Array) -> Floats:
        chosen = prediction == outcomes.space.positive
        n_predicted = outcomes.spread(chosen.sum(axis=1))
        return self._of_counts(outcomes.totals(chosen), outcomes.sizes, n_predicted)

    def _matrix(self, space: LabelSpace, truths: Codes, predictions: Codes) -> Floats:
        true, chosen = 1.0 * (truths == space.positive), 1.0 * (predictions == space.positive)
        return self._of_counts(true @ chosen.T, true.sum(axis=1)[:, None], chosen.sum(axis=1))

    def _of_counts(self, hits: Array, n_true: Array, n_predicted: Array) -> Floats:
        shared, whole = self._ratio(hits, n_true, n_predicted)
        return np.divide(whole - shared, whole, out=np.zeros(whole.shape), where=whole > 0)


@dataclass(frozen=True)
class FBetaLoss(_OverlapLoss):
    """One minus a row's F-measure: (1 + β²) hits / (β² true labels + predicted labels).

    Two empty sets have F = 1. The general F-measure maximiser (Dembczyński, Waegeman, Cheng and
    Hüllermeier, 2011) finds the best set for any number of labels. A tie gives the smaller set.

    Parameters
    ----------
    beta : float
        How many times more recall counts than precision.

    Examples
    --------
    >>> FBetaLoss().score([[1, 1, 1, 0]], [[1, 0, 0, 0]])
    0.5
    """

    beta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "beta", checked_cost("beta", self.beta))
        if not 1e-6 <= self.beta <= 1e6:
            raise BayesNetError(f"beta must be between 1e-6 and 1e6, not {self.beta!r}.")

    @property
    def name(self) -> str:
        """Such as ``"f1"`` or ``"f0.5"``."""
        return f"f{self.beta:g}"

    def _ratio(self, hits: Array, n_true: Array, n_predicted: Array) -> tuple[Array, Array]:
        return self.beta**2 * hits + hits, self.beta**2 * n_true + n_predicted

    def _propose(self, outcomes: Outcomes) -> Flags:
        chosen = np.zeros((outcomes.n_rows, len(outcomes.space)), dtype=bool)
        maximise_f(*outcomes.arrays, self.beta**2, chosen)
        return chosen

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if beliefs.constraints is not None and len(space) <= MAX_ENUMERATED_LABELS:
            return self._enumerate(space, beliefs)
        return Choice(*self._search(space, beliefs), "F-measure maximiser")


@dataclass(frozen=True)
class JaccardLoss(_OverlapLoss):
    """One minus a row's Jaccard index: labels in both sets over labels in either.

    Two empty sets have index 1. Up to 10 labels every set is tried. Beyond that, a local search
    starts from the F1 decision, and ``exact`` is false.

    Examples
    --------
    >>> JaccardLoss().score([[1, 1, 1, 0]], [[1, 0, 0, 1]])
    0.75
    """

    name = "jaccard"

    def _ratio(self, hits: Array, n_true: Array, n_predicted: Array) -> tuple[Array, Array]:
        return hits, n_true + n_predicted - hits

    def _propose(self, outcomes: Outcomes) -> Flags:
        chosen = FBetaLoss()._propose(outcomes)
        climb_jaccard(*outcomes.arrays, chosen)
        return chosen

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if len(space) <= MAX_ENUMERATED_LABELS:
            return self._enumerate(space, beliefs)
        codes, _ = self._search(space, beliefs)
        return Choice(codes, np.zeros(len(codes), dtype=bool), "local search")
