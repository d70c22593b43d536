"""A user's own function as a loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs, Support
from bayesnet_mlc.decisions.linear import HammingLoss
from bayesnet_mlc.decisions.loss import Choice, Loss, Risk
from bayesnet_mlc.decisions.search import best_candidate, by_enumeration, likeliest
from bayesnet_mlc.decisions.sets import Outcomes, expected, outcome_chunks
from bayesnet_mlc.decisions.space import LabelSpace
from bayesnet_mlc.errors import BayesNetError

MAX_ENUMERATED_VECTORS = 256
N_JUDGES = 256
"""Draws from a row's posterior on which its candidates are compared."""

_THRESHOLDS = (0.5, 0.35, 0.2, 0.1, 0.65, 0.8)


@dataclass(frozen=True)
class FunctionLoss(Loss):
    """``function(y_true, y_pred) -> float``, on two vectors of the user's own values.

    Up to 256 vectors (8 binary labels), every one is tried. Beyond that the candidates are the
    likeliest vectors and the marginals cut at several thresholds, and ``exact`` is false.
    """

    function: Callable[[Array, Array], float]

    @property
    def name(self) -> str:
        """The function's name."""
        return getattr(self.function, "__name__", "function").strip("<>")

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        rows = np.arange(len(truth))
        return self._of_pairs(space, truth, prediction, rows, rows)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        return expected(space, beliefs, prediction, self._outcome_losses)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        if space.n_vectors <= MAX_ENUMERATED_VECTORS:
            return by_enumeration(space, beliefs, partial(self._matrix, space))
        cuts = [_cut_at(threshold, space, beliefs) for threshold in _THRESHOLDS]
        codes = np.empty_like(cuts[0])
        for outcomes in outcome_chunks(space, beliefs):
            options = [cut[outcomes.rows] for cut in cuts] + likeliest(outcomes)
            judges = _thinned(outcomes)
            codes[outcomes.rows] = best_candidate(judges, beliefs, options, self._outcome_losses)
        return Choice(codes, np.zeros(len(codes), dtype=bool), "candidates")

    def _matrix(self, space: LabelSpace, truths: Codes, predictions: Codes) -> Floats:
        shape = len(truths), len(predictions)
        pairs = np.indices(shape).reshape(2, -1)
        return self._of_pairs(space, truths, predictions, *pairs).reshape(shape)

    def _outcome_losses(self, outcomes: Outcomes, prediction: Array) -> Floats:
        rows = outcomes.spread(np.arange(outcomes.n_rows))
        space, truths = outcomes.space, outcomes.vectors
        return self._of_pairs(space, truths, prediction, outcomes.vector_of, rows)

    def _of_pairs(
        self, space: LabelSpace, truths: Codes, predictions: Codes, left: Array, right: Array
    ) -> Floats:
        """Score ``predictions[right]`` against ``truths[left]``, in one call a distinct pair."""
        true_values, true_ids = _distinct(space, truths)
        predicted_values, predicted_ids = _distinct(space, predictions)
        width = max(len(predicted_values), 1)
        pairs, inverse = np.unique(
            true_ids[left] * width + predicted_ids[right], return_inverse=True
        )
        losses = (
            self._call(true_values[pair // width], predicted_values[pair % width])
            for pair in pairs.tolist()
        )
        return np.fromiter(losses, np.float64, len(pairs))[inverse]

    def _call(self, y_true: Array, y_pred: Array) -> float:
        value: Any = self.function(y_true, y_pred)
        number = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        try:
            if math.isfinite(number):
                return number
        except TypeError:
            pass
        shown = (
            "NaN" if isinstance(number, float | np.floating) and number != number else repr(value)
        )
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


def _cut_at(threshold: float, space: LabelSpace, beliefs: Beliefs) -> Codes:
    loss = HammingLoss(false_positive=threshold, false_negative=1 - threshold)
    return loss._minimise(space, beliefs).values


def _thinned(outcomes: Outcomes) -> Outcomes:
    """Resample long rows systematically, since every outcome costs a call into Python."""
    draws = (np.arange(N_JUDGES) + 0.5) / N_JUDGES
    kept, weights = [], []
    for start, stop in zip(outcomes.starts, outcomes.starts[1:], strict=False):
        places, weight = np.arange(stop - start), outcomes.weights[start:stop]
        if len(places) > N_JUDGES:
            places, counts = np.unique(weight.cumsum().searchsorted(draws), return_counts=True)
            weight = counts / N_JUDGES
        kept.append(outcomes.vector_of[start + places])
        weights.append(weight)
    used, columns = np.unique(np.concatenate(kept), return_inverse=True)
    starts = np.cumsum([0, *map(len, kept)])
    table = sparse.csr_array((np.concatenate(weights), columns, starts))
    support = Support(outcomes.vectors[used], table, np.zeros(outcomes.n_rows, dtype=bool))
    return Outcomes(support, outcomes.space, outcomes.rows.start)
