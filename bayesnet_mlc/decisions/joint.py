"""Losses that need the whole joint: their risks, and searches for the best prediction."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.decisions.beliefs import Beliefs, Support
from bayesnet_mlc.decisions.constraints import CountBounds
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss, Risk
from bayesnet_mlc.decisions.ties import TIE, first_minimum, simplest_first
from bayesnet_mlc.errors import BayesNetError

MAX_LISTED_VECTORS = 256  # A Python function is called for their 65,536 pairs in under a second.
MOST_LISTED_LABELS = 10  # The losses of all pairs of their sets take 8 MB.
N_LIKELIEST = 16  # A row's most probable vectors that are candidates. Each costs a pass over it.
N_JUDGES = 256  # Draws on which candidates are compared: a standard error of 0.03 or less.
_CUTS = (0.5, 0.35, 0.2, 0.1, 0.65, 0.8)  # Further candidates cut the marginals; ties favour 0.5.
_ROWS_AT_ONCE = 2048  # Their risks of 1,024 vectors take 16 MB.


class OutcomeSets(NamedTuple):
    """Outcomes for compiled loops, as two CSR matrices: rows × vectors, and vectors × labels."""

    starts: Indices
    vector_of: Indices
    weights: Floats
    offsets: Indices
    labels: Indices


class Outcomes:
    """The posterior of a chunk of rows. An outcome is one vector of one row, with its probability.

    Row ``r`` has the outcomes ``starts[r]:starts[r + 1]``, and outcome ``o`` is the vector
    ``vector_of[o]``.
    """

    def __init__(self, support: Support, space: LabelSpace, first_row: int) -> None:
        self.space, self.vectors, self.exact = space, support.vectors, support.exact
        self.n_rows, self.method = support.weights.shape[0], support.method
        self.rows = slice(first_row, first_row + self.n_rows)
        self.starts = support.weights.indptr.astype(np.intp, copy=False)
        self.vector_of = support.weights.indices.astype(np.intp, copy=False)
        self.weights = np.require(support.weights.data, np.float64, ["C", "W"])

    @cached_property
    def sets(self) -> OutcomeSets:
        """The same, with each vector as its positive labels."""
        positive, width = self.space.positive, len(self.space)
        # Against one number, the comparison runs as a single flat loop.
        wanted = positive[0] if (positive == positive[0]).all() else positive
        owners = (cells := np.flatnonzero(self.vectors == wanted)) // width
        offsets = np.bincount(owners + 1, minlength=len(self.vectors) + 1).cumsum()
        labels = cells - owners * width
        return OutcomeSets(self.starts, self.vector_of, self.weights, offsets, labels)

    @cached_property
    def sizes(self) -> Indices:
        """The number of positive labels in each outcome."""
        return np.diff(self.sets.offsets)[self.vector_of]

    def spread(self, by_row: Array) -> Array:
        """Repeat each row's value for each of its outcomes."""
        return np.repeat(by_row, np.diff(self.starts), axis=0)

    def expect(self, by_outcome: Array) -> Floats:
        """Give each row's expectation."""
        return np.add.reduceat(self.weights * by_outcome, self.starts[:-1])

    def totals(self, values: Array) -> Floats:
        """Add up a row's values, given as rows × labels, over each outcome's positive labels."""
        return _totals(self.sets, np.array(values, dtype=np.float64, order="C"))

    def label_means(self, by_outcome: Array | float) -> Floats:
        """Give E[is_positive × value] as rows × labels."""
        sums = np.zeros((self.n_rows, len(self.space)))
        _add_by_label(self.sets._replace(weights=self.weights * by_outcome), sums)
        return sums

    def likeliest(self) -> list[Codes]:
        """Give each row's most probable vectors, as a rows × targets array for each rank."""
        ranked = np.empty((N_LIKELIEST, self.n_rows), dtype=np.intp)
        for row, (start, stop) in enumerate(pairwise(self.starts)):
            order = np.argsort(-self.weights[start:stop], kind="stable")[:N_LIKELIEST]
            ranked[:, row] = np.resize(start + order, N_LIKELIEST)
        return list(self.vectors[self.vector_of[ranked]])

    def thinned(self) -> "Outcomes":
        """Keep at most ``N_JUDGES`` outcomes a row, by systematic resampling."""
        draws = (np.arange(N_JUDGES) + 0.5) / N_JUDGES
        kept, weights = [], []
        for start, stop in pairwise(self.starts):
            places, weight = np.arange(stop - start), self.weights[start:stop]
            if len(places) > N_JUDGES:
                places, counts = np.unique(weight.cumsum().searchsorted(draws), return_counts=True)
                weight = counts / N_JUDGES
            kept.append(self.vector_of[start + places])
            weights.append(weight)
        used, columns = np.unique(np.concatenate(kept), return_inverse=True)
        starts = np.cumsum([0, *map(len, kept)])
        table = sparse.csr_array((np.concatenate(weights), columns, starts))
        support = Support(self.vectors[used], table, np.zeros(self.n_rows, dtype=bool))
        return Outcomes(support, self.space, self.rows.start)


Chooser = Callable[[Outcomes], tuple[Array, Flags | bool]]
"""Gives the predictions for a chunk of rows, and whether they are optimal."""


class JointLoss(Loss):
    """A loss for which ``name`` and ``_losses`` are enough. The other methods can be made faster.

    Up to 256 vectors (8 binary labels), every one is tried. Beyond that the candidates are the
    likeliest vectors and the marginals cut at several thresholds, and ``exact`` is false.
    """

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        risk = Risk(np.empty(len(prediction)), np.empty(len(prediction), dtype=bool))
        for outcomes in _chunks(space, beliefs):
            losses = self._outcome_losses(outcomes, prediction[outcomes.rows])
            risk.values[outcomes.rows] = outcomes.expect(losses)
            risk.exact[outcomes.rows] = outcomes.exact
        return risk

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if space.n_vectors <= MAX_LISTED_VECTORS:
            return self._try_all(space, beliefs)
        marginals, bounds = beliefs.marginals().values, beliefs.constraints
        p = space.p_positive(marginals)
        cuts = [space.cheapest(marginals, cut + TIE - p, bounds) for cut in _CUTS]

        def choose(outcomes: Outcomes) -> tuple[Codes, bool]:
            candidates = [codes[outcomes.rows] for codes in cuts] + outcomes.likeliest()
            return self._best_of(candidates, outcomes.thinned(), bounds), False

        return self._by_chunks(space, beliefs, choose, "candidates")

    def _by_chunks(
        self, space: LabelSpace, beliefs: Beliefs, choose: Chooser, minimiser: str
    ) -> Choice:
        dtype = np.float64 if self.gives_scores else np.int16
        values: Array = np.empty((len(beliefs.index), len(space)), dtype)
        exact, engines = np.empty(len(values), dtype=bool), set()
        for outcomes in _chunks(space, beliefs):
            values[outcomes.rows], exact[outcomes.rows] = choose(outcomes)
            engines.update(outcomes.method.split(" and "))
        source = " and ".join(sorted(engines))
        return Choice(values, exact, f"{minimiser} on {source}" if source else minimiser)

    def _outcome_losses(self, outcomes: Outcomes, prediction: Array) -> Floats:
        """Give the loss of each outcome under its row's prediction."""
        truths = outcomes.vectors[outcomes.vector_of]
        return self._losses(outcomes.space, truths, outcomes.spread(prediction))

    def _matrix(self, space: LabelSpace, truths: Codes, predictions: Codes) -> Floats:
        """Give the loss of every pair, as truths × predictions."""
        left, right = np.indices((len(truths), len(predictions))).reshape(2, -1)
        return self._losses(space, truths[left], predictions[right]).reshape(len(truths), -1)

    def _try_all(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        """Try every allowed vector. The matrix of losses is made once for all rows."""
        truths = space.all_vectors()
        options = truths[simplest_first((truths == space.positive) & (space.sizes == 2))]
        if beliefs.constraints is not None:
            options = options[beliefs.constraints.allows(options == space.positive)]
        matrix, least = self._matrix(space, truths, options), np.empty(len(beliefs.index))
        scale = np.abs(matrix).max()

        def choose(outcomes: Outcomes) -> tuple[Codes, Flags]:
            places = np.ravel_multi_index(outcomes.vectors.T, space.sizes)
            columns = np.take(places, outcomes.vector_of)
            shape = outcomes.n_rows, len(truths)
            joint = sparse.csr_array((outcomes.weights, columns, outcomes.starts), shape=shape)
            best = np.empty(outcomes.n_rows, dtype=np.intp)
            for start in range(0, outcomes.n_rows, _ROWS_AT_ONCE):
                block = slice(start, start + _ROWS_AT_ONCE)
                risks = joint[block].toarray() @ matrix
                best[block] = first_minimum(risks, scale)
                least[outcomes.rows][block] = risks[np.arange(len(risks)), best[block]]
            return options[best], outcomes.exact

        choice = self._by_chunks(space, beliefs, choose, "exhaustive search")
        return choice._replace(risk=Risk(least, choice.exact))

    def _best_of(
        self, candidates: Sequence[Codes], outcomes: Outcomes, bounds: CountBounds | None
    ) -> Codes:
        """Give each row's allowed candidate of least expected loss. One must be allowed."""
        stacked = np.stack(candidates, axis=1)
        losses = (self._outcome_losses(outcomes, codes) for codes in candidates)
        risks = np.column_stack(list(map(outcomes.expect, losses)))
        if bounds is not None:
            risks[~bounds.allows(stacked == outcomes.space.positive)] = np.inf
        return stacked[np.arange(len(stacked)), first_minimum(risks)]


class TotalLoss(JointLoss):
    """A loss that needs only the number of the true labels, and their total worth."""

    needs_binary = True

    @abstractmethod
    def _worth(self, space: LabelSpace, prediction: Array) -> Array:
        """Give what each label is worth under a prediction, as rows × labels."""

    @abstractmethod
    def _of_totals(self, space: LabelSpace, totals: Array, n_true: Array, of_all: Array) -> Floats:
        """Give the losses. ``of_all`` is the total worth of all labels, true or not."""

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        true, worth = truth == space.positive, self._worth(space, prediction)
        return self._of_totals(space, *(each.sum(axis=1) for each in (true * worth, true, worth)))

    def _outcome_losses(self, outcomes: Outcomes, prediction: Array) -> Floats:
        worth = self._worth(outcomes.space, prediction)
        of_all = outcomes.spread(worth.sum(axis=1))
        return self._of_totals(outcomes.space, outcomes.totals(worth), outcomes.sizes, of_all)

    def _matrix(self, space: LabelSpace, truths: Codes, predictions: Codes) -> Floats:
        true, worth = 1.0 * (truths == space.positive), self._worth(space, predictions)
        return self._of_totals(space, true @ worth.T, true.sum(axis=1)[:, None], worth.sum(axis=1))

    def _weighted_marginals(self, space: LabelSpace, beliefs: Beliefs, by_size: Floats) -> Choice:
        """Score each label by its marginal, with a weight for each number of true labels."""

        def weigh(outcomes: Outcomes) -> tuple[Floats, Flags]:
            return outcomes.label_means(by_size[outcomes.sizes]), outcomes.exact

        return self._by_chunks(space, beliefs, weigh, "weighted marginals")


@dataclass(frozen=True)
class FunctionLoss(JointLoss):
    """``function(y_true, y_pred) -> float``, on two vectors of the user's own values."""

    function: Callable[[Array, Array], float]

    @property
    def name(self) -> str:
        """The function's name."""
        return getattr(self.function, "__name__", "function").strip("<>")

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        """Call the function once for each distinct pair of vectors."""
        true_values, true_ids = _distinct(space, truth)
        predicted_values, predicted_ids = _distinct(space, prediction)
        width = max(len(predicted_values), 1)
        pairs, inverse = np.unique(true_ids * width + predicted_ids, return_inverse=True)
        losses = (
            self._call(true_values[pair // width], predicted_values[pair % width])
            for pair in pairs.tolist()
        )
        return np.fromiter(losses, np.float64, len(pairs))[inverse]

    def _call(self, y_true: Array, y_pred: Array) -> float:
        value: Any = self.function(y_true, y_pred)
        number = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        with suppress(TypeError):
            if math.isfinite(number):
                return number
        shown = "NaN" if str(number) == "nan" else repr(value)
        raise BayesNetError(
            f"The loss {self.name!r} returned {shown} for y_true={y_true.tolist()} and "
            f"y_pred={y_pred.tolist()}. It must return one finite number for every pair."
        )


def _distinct(space: LabelSpace, vectors: Codes) -> tuple[Array, Array]:
    """Give the distinct vectors in the user's values, read-only, and each vector's place there."""
    as_bytes = np.ascontiguousarray(vectors).view(f"V{vectors.itemsize * len(space)}")[:, 0]
    _, firsts, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    values = space.decode(vectors[firsts])
    values.flags.writeable = False
    return values, places


def _chunks(space: LabelSpace, beliefs: Beliefs) -> Iterator[Outcomes]:
    first_row = 0
    for support in beliefs.supports():
        outcomes = Outcomes(support, space, first_row)
        first_row = outcomes.rows.stop
        if outcomes.n_rows:
            yield outcomes


@compiled
def _totals(sets: OutcomeSets, values: Floats) -> Floats:
    starts, vector_of, _, offsets, labels = sets
    totals = np.empty(len(vector_of))
    for row in range(len(starts) - 1):
        for outcome in range(starts[row], starts[row + 1]):
            vector, total = vector_of[outcome], 0.0
            for at in range(offsets[vector], offsets[vector + 1]):
                total += values[row, labels[at]]
            totals[outcome] = total
    return totals


@compiled
def _add_by_label(sets: OutcomeSets, sums: Floats) -> None:
    starts, vector_of, weights, offsets, labels = sets
    for row in range(len(starts) - 1):
        for outcome in range(starts[row], starts[row + 1]):
            for at in range(offsets[vector_of[outcome]], offsets[vector_of[outcome] + 1]):
                sums[row, labels[at]] += weights[outcome]
