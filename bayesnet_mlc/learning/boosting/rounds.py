"""Boosting on several folds at once, for as long as the loss of held-out rows falls.

A row's logits are a sum over terms, of the values in the cells where it lies. All that a round
needs of the rows is their sums by cell, which add up over partitions of the rows. *Values* are
cells × folds × logits. One logit stands for two classes, and is the log odds of the second.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.learning.boosting.trees import Design, Grove, Limits, grow
from bayesnet_mlc.learning.folds import Fold

_LEAST_PROGRESS = 0.01
"""In nats over all rows. A class that is already certain would otherwise never stop."""
_LEAST_GAIN = 0.25
"""Twice the nats that a split must promise, beyond what chance gives."""
_MOST_SPEEDUP = 1.5
"""How fast the rate may rise from one round to the next."""
_MEMORY, _DOUBT, _LEAST_TRUST = 0.8, 20.0, 0.05
"""A term's record fades by the first each round, and has the second added to its promises."""
_LUCK = 0.5
"""So many standard errors of what held-out rows bear out are put down to chance."""
_PACE = 0.3
"""The share of their joint Newton step that a round's trees take."""
_LEAST_CHANCE = 1e-4
"""Added to a held-out row's probability, so that one wrong label does not decide when to stop."""
_LEAST_LOGIT = -30
"""Lower ones would bring subnormal numbers, on which processors are slow."""
_BLOCK_ROWS = 2**14
"""A thread takes so many rows at a time, or as many as there are cells."""

ERRORS, CURVATURES, WEIGHT, HELD_ERRORS = range(4)
"""What is added up by cell. The first three are of training rows, and the weight has no logits."""


class Sums(NamedTuple):
    """What some rows say about the folds' models."""

    by_cell: Array
    """Cells × folds × sums, from `ERRORS` on."""
    totals: Floats
    """The held-out loss, the training loss, and the squared errors, curvatures and weights."""


@dataclass(frozen=True)
class Rows:
    """Rows as boosting sees them."""

    cells: Array
    """Rows × terms, counted from the start of each term, so that few bytes hold them."""
    starts: Array
    classes: Array
    weights: Floats
    folds: Array
    """The fold that holds each row out, if there are that many."""
    n_jobs: int | None = None

    @classmethod
    def apart(cls, classes: Array, weights: Floats, folds: Indices) -> "Rows":
        """Give rows for one term, in which each has a cell of its own."""
        cells = np.arange(len(classes), dtype=np.int32)[:, None]
        return cls(cells, np.zeros(1, np.int32), classes, weights, folds)

    def sums(self, values: Array, last: int) -> Sums:
        """Add up the rows, as far as the ``last`` kind of sum.

        Single precision is ample for finding a step, and several times as quick.
        """
        step = max(_BLOCK_ROWS, len(values))
        work = partial(self._sums, np.asarray(values, np.float32), last)
        blocks = [slice(at, at + step) for at in range(0, len(self.classes) or 1, step)]
        found = parallel_map(work, blocks, n_jobs=self.n_jobs, workers="shared memory")
        return Sums(*(sum(others, first) for first, *others in zip(*found, strict=True)))

    def held_out(self, values: Floats) -> tuple[Indices, Floats]:
        """Give the held-out rows, and their logits under the models that did not see them."""
        rows = np.flatnonzero(self.folds < values.shape[1])
        by_term = (self.cells[rows] + self.starts).T
        return rows, reduce(np.add, (values[cells, self.folds[rows]] for cells in by_term))

    def _sums(self, values: Array, last: int, rows: slice) -> Sums:
        (n_cells, n_folds, n_logits), cells = values.shape, self.cells[rows] + self.starts
        pointers = np.arange(0, cells.size + 1, cells.shape[1], dtype=np.int32)
        ones = np.ones(cells.size, np.float32)
        places = sparse.csr_array((ones, cells.ravel(), pointers), (len(cells), n_cells))
        # With the rows last, each of the steps below runs in SIMD lanes.
        logits = np.zeros((n_folds, max(2, n_logits), len(cells)), np.float32)
        by_row = places @ values.reshape(n_cells, -1)
        logits[:, -n_logits:] = by_row.T.reshape(n_folds, n_logits, -1)
        proba = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(_LEAST_LOGIT))
        proba /= proba.sum(axis=1, keepdims=True)
        truth = np.equal.outer(np.arange(proba.shape[1]), self.classes[rows])
        chances, proba = (proba * truth).sum(axis=1), proba[:, -n_logits:]
        weights, errors = self.weights[rows].astype(np.float32), truth[-n_logits:] - proba
        held = weights * np.equal.outer(np.arange(n_folds), self.folds[rows])[:, None]
        seen = weights - held
        kinds = [seen * errors, seen * proba * (1 - proba), seen, held * errors]
        losses = -held[:, 0] * np.log(chances + _LEAST_CHANCE), -seen[:, 0] * np.log(chances)
        totals = [own.sum() for own in (*losses, kinds[ERRORS] ** 2, kinds[CURVATURES], seen)]
        parts = np.concatenate(kinds[: last + 1], axis=1)
        by_cell = places.T @ parts.reshape(n_folds * parts.shape[1], -1).T
        return Sums(by_cell.reshape(n_cells, n_folds, -1), np.array(totals, float))


@dataclass(frozen=True)
class Schedule:
    """How trees are grown, and for how long."""

    depth: int
    rate: float
    """The largest share of its Newton step that a tree takes."""
    noise: float
    """A split must gain this many times what one would by chance."""
    most_rounds: int
    patience: int
    """Boosting stops once this many rounds in a row have not lowered the held-out loss."""
    tolerance: float = 0.0
    """The share by which they must lower it."""
    penalty: float = 1.0
    """The ridge penalty on a leaf's values."""
    prior_rows: float = 0.0
    """The curvature of so many average rows is added to it, so it fades as classes grow certain."""
    column_share: float = 0.5
    """Each level of a tree tries a random part of the columns, which fits less noise."""
    stride: int = 4
    """It tries only every so many cuts, from a random one, which smooths the sum of the trees."""
    has_free_roots: bool = False
    """Whether the first level tries all columns, so that none gets there for want of a better."""
    looks_ahead: bool = True
    """Whether a weak split is tried, in case those below it make up for it."""


def fold_numbers(folds: Sequence[Fold]) -> Array:
    """Give the fold that holds out each row."""
    numbers = np.zeros(sum(len(fold.held) for fold in folds), np.int8)
    for number, fold in enumerate(folds):
        numbers[fold.held] = number
    return numbers


def boost(
    design: Design,
    sums_of: Callable[[Floats, int], Sums],
    start: Floats,
    schedule: Schedule,
    seed: Sequence[int],
    n_jobs: int | None = None,
    on_round: Callable[[], object] = lambda: None,
) -> tuple[list[Grove], Floats]:
    """Boost each fold's model from the values ``start``.

    Some terms go on finding signal long after others have only noise left. So each takes steps in
    proportion to the share of its recent promises that held-out rows have borne out.

    Returns
    -------
    groves : list of Grove
        Those of all folds, scaled so that they add up to the mean of what the folds have gained.
    values : array
        ``start`` with each fold's own trees added.
    """
    (_, n_folds, n_logits), sizes = start.shape, np.diff(design.term_cells)
    random, groves = np.random.default_rng(seed), list[Grove]()
    values, steps, promised = start, np.zeros((n_folds, len(start), n_logits)), 0.0
    rate = min(schedule.rate, 2 * _PACE / len(sizes))
    best_loss, best_round, best_values = np.inf, 0, start
    record, trust = np.zeros((2, len(sizes))), np.ones(len(sizes))
    for n_rounds in count():
        by_cell, totals = sums_of(values, HELD_ERRORS if len(sizes) > 1 else WEIGHT)
        loss, _, squares, curvature, weight = totals
        if loss < best_loss * (1 - schedule.tolerance) - _LEAST_PROGRESS:
            best_loss, best_round, best_values = loss, n_rounds, values
        if n_rounds - best_round >= schedule.patience or n_rounds == schedule.most_rounds:
            break
        by_fold = by_cell.swapaxes(0, 1)
        errors, held_errors = by_fold[..., :n_logits].copy(), by_fold[..., -n_logits:]
        # Terms overlap. What is left of the slope says how far they went together.
        if promised > 0:
            taken = 1 - np.vdot(errors, steps) / promised
            rate = min(schedule.rate, rate / max(taken / _PACE, 1 / _MOST_SPEEDUP))
        least = _LEAST_GAIN + schedule.noise * max(1, n_logits - 1) * squares / (curvature + 1)
        lead = 0.0 if schedule.looks_ahead else least
        by_row = curvature / (weight or 1) / min(n_logits, 2)  # Two logits count it twice.
        penalty = schedule.penalty + schedule.prior_rows * by_row
        work = partial(grow, design, Limits(penalty, least, lead, schedule.stride))
        draws = random.random((n_folds, schedule.depth, len(design.n_bins))) / schedule.column_share
        draws[:, 0] *= schedule.column_share if schedule.has_free_roots else 1
        offsets = np.where(draws < 1, draws * schedule.stride, -1).astype(np.intp)
        new = parallel_map(work, by_fold, offsets, steps, n_jobs=n_jobs, workers="shared memory")
        if len(sizes) > 1:
            gains = [np.einsum("fck,fck->c", own, steps) for own in (errors, held_errors)]
            record += (1 - _MEMORY) * (np.add.reduceat(gains, design.term_cells[:-1], 1) - record)
            promises = record[0].clip(0)
            borne_out = (record[1] - _LUCK * np.sqrt(promises)) / (promises + _DOUBT * n_folds)
            trust[1:] = (borne_out[1:] / borne_out.max(initial=1e-9)).clip(_LEAST_TRUST)
        steps *= np.repeat(rate * trust, sizes)[:, None]
        groves += [own.scaled(rate * trust / n_folds) for own in new]
        promised, values = float(np.vdot(errors, steps)), values + steps.swapaxes(0, 1)
        on_round()
    return groves[: best_round * n_folds], best_values
