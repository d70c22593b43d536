"""The F-measure and the Jaccard index of a row's label set, and the sets that maximise them."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.decisions.beliefs import Beliefs, SizeTable
from bayesnet_mlc.decisions.costs import checked_cost
from bayesnet_mlc.decisions.joint import MOST_LISTED_LABELS, Outcomes, OutcomeSets, TotalLoss
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Risk, ratio_terms
from bayesnet_mlc.decisions.thresholds import class_threshold
from bayesnet_mlc.decisions.ties import TIE, first_minimum, smallest
from bayesnet_mlc.errors import BayesNetError

_MAXIMISER = "F-measure maximiser"


class OverlapLoss(TotalLoss):
    """One minus a ratio of set sizes, in which two empty sets agree fully."""

    def threshold(self, space: LabelSpace) -> float | None:
        # The Jaccard index rises with F1, so the same cut is best for both.
        return class_threshold(space, getattr(self, "beta", 1.0))

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if (cut := self.threshold(space)) is None:
            return self._best_sets_of_rows(space, beliefs)
        marginals, exact, method = beliefs.marginals()
        codes = space.cheapest(marginals, cut - space.p_positive(marginals), beliefs.constraints)
        return Choice(codes, np.zeros_like(exact), f"thresholds on {method}")

    @abstractmethod
    def _best_sets_of_rows(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        """Minimise each row's own expected loss."""

    @abstractmethod
    def ratio(self, hits: Array, n_true: Array, n_predicted: Array) -> tuple[Array, Array]:
        """Give the measure's numerator and denominator."""

    @abstractmethod
    def _propose(self, outcomes: Outcomes) -> Flags:
        """Give each row's best set, or a good one, whatever the constraints."""

    def _worth(self, space: LabelSpace, prediction: Array) -> Flags:
        return prediction == space.positive

    def _of_totals(self, space: LabelSpace, totals: Array, n_true: Array, of_all: Array) -> Floats:
        shared, whole = self.ratio(totals, n_true, of_all)
        return np.divide(whole - shared, whole, out=np.zeros(whole.shape), where=whole > 0)

    def row_terms(
        self, space: LabelSpace, truth: Codes, prediction: Array, weights: Floats
    ) -> Floats:
        if len(space) > 1:
            return self._losses(space, truth, prediction)
        # With one target, the sets to compare are those of the positive rows.
        true, chosen = (1.0 * (codes[:, 0] == space.positive) for codes in (truth, prediction))
        return ratio_terms(*self.ratio(true * chosen, true, chosen), weights, if_empty=1.0)

    def _search(self, space: LabelSpace, beliefs: Beliefs, minimiser: str) -> Choice:
        """Give the proposals, each replaced by the best allowed candidate if it is forbidden."""
        bounds = beliefs.constraints

        def choose(outcomes: Outcomes) -> tuple[Codes, Flags]:
            chosen = self._propose(outcomes)
            codes = space.from_flags(chosen)
            if bounds is None or (allowed := bounds.allows(chosen)).all():
                return codes, outcomes.exact
            # The nearest allowed set, with ties between repairs settled by the marginals.
            p = outcomes.label_means(1.0)
            nearest = bounds.cheapest(1 - 2.0 * chosen - p / (2 * len(space)))
            repairs = map(space.from_flags, (nearest, bounds.cheapest(0.5 - p)))
            best = self._best_of([*repairs, *outcomes.likeliest()], outcomes, bounds)
            return np.where(allowed[:, None], codes, best), outcomes.exact & allowed

        return self._by_chunks(space, beliefs, choose, minimiser)


@dataclass(frozen=True)
class FBetaLoss(OverlapLoss):
    """One minus a row's F-measure: (1 + β²) hits / (β² true labels + predicted labels).

    Two empty sets have F = 1. The general F-measure maximiser (Dembczyński, Waegeman, Cheng and
    Hüllermeier, 2011) finds the best set for any number of labels. A tie gives the smaller set.

    On one class column of two states, it is the measure of the positive class over all rows. A
    fitted model then predicts that class above the threshold which maximises it.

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
        vars(self).update(beta=checked_cost("beta", self.beta))
        if not 1e-6 <= self.beta <= 1e6:
            raise BayesNetError(f"beta must be between 1e-6 and 1e6, not {self.beta!r}.")

    @property
    def name(self) -> str:
        """Such as ``"f1"`` or ``"f0.5"``."""
        return f"f{self.beta:g}"

    def ratio(self, hits: Array, n_true: Array, n_predicted: Array) -> tuple[Array, Array]:
        return self.beta**2 * hits + hits, self.beta**2 * n_true + n_predicted

    def _propose(self, outcomes: Outcomes) -> Flags:
        chosen = np.zeros((outcomes.n_rows, len(outcomes.space)), dtype=bool)
        _maximise_f(outcomes.sets, self.beta**2, chosen)
        return chosen

    def _best_sets_of_rows(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if (bounds := beliefs.constraints) is not None and len(space) <= MOST_LISTED_LABELS:
            return self._try_all(space, beliefs)
        codes = np.empty((len(beliefs.index), len(space)), dtype=np.int16)
        exact, dropped = np.zeros(len(codes), dtype=bool), np.full(len(codes), np.inf)
        rows, part = np.arange(len(codes)), beliefs
        for rough in (True, False):  # A rough table is much quicker, and proves most decisions.
            for table in part.size_tables(rough):
                at, (chosen, lead) = rows[table.rows], self._best_sets(table)
                codes[at], dropped[at] = space.from_flags(chosen), table.dropped
                # What was dropped can add at most its own mass to the F-measure of any rival.
                exact[at] = (table.dropped == 0) | (lead > table.dropped)
                if bounds is not None:  # Where the best set is forbidden, the search finds another.
                    dropped[at[~bounds.allows(chosen)]] = np.inf
            if not len(rows := np.flatnonzero(~exact & (dropped < np.inf))):
                break
            part = beliefs.take(rows)
        if len(rows := np.flatnonzero(dropped == np.inf)) == len(codes):
            return self._search(space, beliefs, _MAXIMISER)
        method = "pruning" if dropped[dropped < np.inf].any() else "enumeration"
        if len(rows):
            rest = self._search(space, beliefs.take(rows), _MAXIMISER)
            codes[rows], exact[rows] = rest.values, rest.exact
            method += rest.method.replace(f"{_MAXIMISER} on", " and")
        return Choice(codes, exact, f"{_MAXIMISER} on {method}")

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        risk = Risk(np.full(len(prediction), np.nan), np.empty(len(prediction), dtype=bool))
        for table in beliefs.size_tables(rough=False):
            chosen = prediction[table.rows] == space.positive
            gains = self._gains(table)[np.arange(len(chosen)), chosen.sum(axis=1)]
            scores = (gains * chosen).sum(axis=1) + table.values[:, 0, -1] * ~chosen.any(axis=1)
            risk.values[table.rows] = (1 - scores / (1 - table.dropped)).clip(0)
            risk.exact[table.rows] = table.dropped == 0
        if len(rows := np.flatnonzero(np.isnan(risk.values))):
            rest = beliefs if len(rows) == len(prediction) else beliefs.take(rows)
            risk.values[rows], risk.exact[rows] = super()._risk(space, rest, prediction[rows])
        return risk

    def _gains(self, table: SizeTable) -> Floats:
        """Give what each label adds to a prediction's expected F, as rows × its sizes × labels."""
        sizes = np.arange(table.values.shape[1])
        shared, whole = self.ratio(np.ones(1), sizes[1:], sizes[:, None])
        return (shared / whole) @ table.values[:, 1:, :-1]

    def _best_sets(self, table: SizeTable) -> tuple[Flags, Floats]:
        """Give each row's best set, and its lead in expected F over the next best."""
        gains, rows = self._gains(table), np.arange(len(table.rows))
        end = np.full((*gains.shape[:2], 1), np.inf)  # No set can swap a label for one of these.
        ranked = np.dstack([end, -np.sort(-gains), -end])
        scores = np.tril(ranked[..., 1:-1], -1).sum(axis=2)
        scores[:, 0] = table.values[:, 0, -1]
        size = first_minimum(-scores)
        by_swap = ranked[rows, size, size] - ranked[rows, size, size + 1]
        best, scores[rows, size] = scores[rows, size], -np.inf
        lead = np.minimum(by_swap, best - scores.max(axis=1))
        return smallest(-gains[rows, size], size[:, None]), lead


@dataclass(frozen=True)
class JaccardLoss(OverlapLoss):
    """One minus a row's Jaccard index: labels in both sets over labels in either.

    Two empty sets have index 1. Up to 10 labels every set is tried. Beyond that, a local search
    starts from the F1 decision, and ``exact`` is false.

    Examples
    --------
    >>> JaccardLoss().score([[1, 1, 1, 0]], [[1, 0, 0, 1]])
    0.75
    """

    name = "jaccard"

    def ratio(self, hits: Array, n_true: Array, n_predicted: Array) -> tuple[Array, Array]:
        return hits, n_true + n_predicted - hits

    def _propose(self, outcomes: Outcomes) -> Flags:
        chosen = FBetaLoss()._propose(outcomes)
        _climb_jaccard(outcomes.sets, chosen)
        return chosen

    def _best_sets_of_rows(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if len(space) <= MOST_LISTED_LABELS:
            return self._try_all(space, beliefs)
        return self._search(space, beliefs, "local search").unproved()


@compiled
def _maximise_f(sets: OutcomeSets, beta_squared: float, chosen: Flags) -> None:
    """Run the general F-measure maximiser (Dembczyński et al., 2011) on each row."""
    starts, vector_of, weights, offsets, labels = sets
    table = np.zeros((chosen.shape[1] + 1, chosen.shape[1] + 1))  # As in a `SizeTable`.
    for row in range(len(chosen)):
        for outcome in range(starts[row], starts[row + 1]):
            first, stop = offsets[vector_of[outcome]], offsets[vector_of[outcome] + 1]
            table[stop - first, -1] += weights[outcome]
            for at in range(first, stop):
                table[stop - first, labels[at]] += weights[outcome]
        _choose_best_size(table, beta_squared, chosen[row])
        for size in range(len(table)):
            if table[size, -1] > 0:
                table[size].fill(0.0)


@compiled
def _choose_best_size(table: Floats, beta_squared: float, chosen: Flags) -> None:
    n_labels, best = len(chosen), table[0, -1]
    order = np.arange(n_labels)
    for k in range(1, n_labels + 1):
        # No prediction of k labels or more can score above the ceiling.
        gains, ceiling, total = np.zeros(n_labels), 0.0, 0.0
        for size in range(1, n_labels + 1):
            if table[size, -1] > 0:
                per_hit = (1 + beta_squared) / (beta_squared * size + k)
                ceiling += table[size, -1] * min(1.0, per_hit * size)
                for label in range(n_labels):
                    gains[label] += per_hit * table[size, label]
        if ceiling <= best + TIE:
            return
        _lift_largest(order, gains, k)
        for place in range(k):
            total += gains[order[place]]
        if total > best + TIE:
            best = total
            for place in range(n_labels):
                chosen[order[place]] = place < k


@compiled
def _lift_largest(order: Indices, gains: Floats, k: int) -> None:
    """Sort the k best labels to the front by insertion: the last k's order is nearly right."""
    for start in range(1, len(order)):
        at = start
        while at:
            ahead = min(at, k) - 1
            label, rival = order[at], order[ahead]
            if gains[label] < gains[rival] or (gains[label] == gains[rival] and label > rival):
                break
            order[at], order[ahead], at = rival, label, ahead


@compiled
def _climb_jaccard(sets: OutcomeSets, chosen: Flags) -> None:
    """Flip the label that raises the expected Jaccard index most, until none raises it."""
    for row in range(len(chosen)):
        for _ in range(chosen.shape[1]):
            label = _best_flip(sets, row, chosen[row])
            if label < 0:
                break
            chosen[row, label] = not chosen[row, label]


@compiled
def _best_flip(sets: OutcomeSets, row: int, chosen: Flags) -> int:
    starts, vector_of, weights, offsets, labels = sets
    n_chosen = len(np.flatnonzero(chosen))
    # A flip's gain is what it would be for a label that is never true, plus a correction.
    if_added, if_dropped, corrections = 0.0, 0.0, np.zeros(len(chosen))
    for outcome in range(starts[row], starts[row + 1]):
        first, stop = offsets[vector_of[outcome]], offsets[vector_of[outcome] + 1]
        hits = 0
        for at in range(first, stop):
            hits += chosen[labels[at]]
        weight, union = weights[outcome], stop - first + n_chosen - hits
        now = hits / union if union > 0 else 1.0
        wrongly_added = hits / (union + 1)
        rightly_dropped = hits / (union - 1) if union > 1 else 1.0
        if_added += weight * (wrongly_added - now)
        if_dropped += weight * (rightly_dropped - now)
        on_drop = weight * ((hits - 1) / max(union, 1) - rightly_dropped)
        on_add = weight * ((hits + 1) / max(union, 1) - wrongly_added)
        for at in range(first, stop):
            corrections[labels[at]] += on_drop if chosen[labels[at]] else on_add
    best, best_gain = -1, 0.0
    for label in range(len(chosen)):
        gain = corrections[label] + (if_dropped if chosen[label] else if_added)
        if gain > best_gain + TIE:
            best, best_gain = label, gain
    return best
