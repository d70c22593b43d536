"""Boosting on several folds at once, for as long as the loss of held-out rows falls.

A row's logits are a sum over terms, of the values in the cells where it lies. All that a round
needs of the rows is their sums by cell, which add up over partitions of the rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Array, Codes, Floats, Indices
from bayesnet_mlc.learning.boosting.trees import Design, Grove, Limits, grow
from bayesnet_mlc.learning.folds import Fold

_LEAST_PROGRESS = 0.01
"""In nats over all rows. A class that is already certain would otherwise never stop."""
_LEAST_GAIN = 0.25
"""Twice the nats that a split must promise, beyond what chance gives."""
_PACE, _MOST_SPEEDUP = 0.3, 1.5
"""The share of their joint Newton step that a round's trees take, and how fast the rate rises."""
_LEAST_CHANCE = 1e-4
"""Added to a held-out row's probability, so that one wrong label does not decide when to stop."""


class Sums(NamedTuple):
    """What some rows say about the folds' models."""

    by_cell: list[Floats]
    """For each fold, cells × sums of its training rows: errors and curvatures by logit, weight."""
    totals: Floats
    """Folds × the held-out loss, the training loss, and the squared errors and curvatures."""


@dataclass(frozen=True)
class Rows:
    """Rows as boosting sees them."""

    cells: Array
    """Rows × terms."""
    classes: Codes
    weights: Floats
    folds: Array
    """The fold that holds each row out, if there are that many."""
    n_jobs: int | None = None

    @classmethod
    def apart(
        cls, classes: Array, weights: Floats, folds: Indices, n_jobs: int | None = None
    ) -> "Rows":
        """Give rows for one term, in which each has a cell of its own."""
        cells = np.arange(len(classes), dtype=np.uint32)[:, None].copy()
        return cls(cells, classes.astype(np.int16), weights, folds, n_jobs)

    def sums(self, values: Floats, scored: bool = False) -> Sums:
        """Add up the rows under ``values``, which is folds × cells × logits.

        The training loss is left at 0 unless it is ``scored``.
        """
        rows = self.cells, self.classes, self.weights, self.folds
        totals = np.zeros((len(values), 4))

        def add(fold: int) -> Floats:
            by_cell = np.zeros((values.shape[1], 2 * values.shape[2] + 1))
            _add_rows(*rows, fold, scored, values[fold], by_cell, totals[fold])
            return by_cell

        folds = range(len(values))
        return Sums(parallel_map(add, folds, n_jobs=self.n_jobs, workers="shared memory"), totals)

    def held_out(self, values: Floats) -> tuple[Indices, Floats]:
        """Give the held-out rows, and their logits under the models that did not see them."""
        rows = np.flatnonzero(self.folds < len(values))
        by_term = (values[self.folds[rows], cells] for cells in self.cells[rows].T)
        return rows, reduce(np.add, by_term)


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
    penalty: float = 1.0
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
    sums_of: Callable[[Floats], Sums],
    start: Floats,
    schedule: Schedule,
    seed: Sequence[int],
    n_jobs: int | None = None,
    on_round: Callable[[], object] = lambda: None,
) -> tuple[list[Grove], Floats]:
    """Boost each fold's model from ``start``, which is folds × cells × logits.

    Returns
    -------
    groves : list of Grove
        Those of all folds, scaled so that they add up to the mean of what the folds have gained.
    values : array
        ``start`` with each fold's own trees added.
    """
    n_folds, _, n_logits = start.shape
    random, groves = np.random.default_rng(seed), list[Grove]()
    values, steps, promised = start.copy(), np.zeros(start.shape), 0.0
    rate = min(schedule.rate, 2 * _PACE / (len(design.term_cells) - 1))
    best_loss, best_round, best_values = np.inf, 0, start.copy()
    for n_rounds in count():
        by_cell, totals = sums_of(values)
        loss, _, squares, curvature = totals.sum(axis=0).tolist()
        if loss < best_loss - _LEAST_PROGRESS:
            best_loss, best_round, best_values[...] = loss, n_rounds, values
        if n_rounds - best_round >= schedule.patience or n_rounds == schedule.most_rounds:
            break
        if (
            promised > 0
        ):  # Terms overlap. What is left of the slope says how far they went together.
            taken = 1 - _slope(by_cell, steps) / promised
            rate = min(schedule.rate, rate * _PACE / max(taken, _PACE / _MOST_SPEEDUP))
        least = _LEAST_GAIN + schedule.noise * max(1, n_logits - 1) * squares / (curvature + 1)
        lead = 0.0 if schedule.looks_ahead else least
        work = partial(grow, design, Limits(rate, schedule.penalty, least, lead, schedule.stride))
        draws = random.random((n_folds, schedule.depth, len(design.n_bins))) / schedule.column_share
        draws[:, 0] *= schedule.column_share if schedule.has_free_roots else 1
        offsets = np.where(draws < 1, draws * schedule.stride, -1).astype(np.intp)
        groves += parallel_map(
            work, by_cell, offsets, steps, n_jobs=n_jobs, workers="shared memory"
        )
        promised = _slope(by_cell, steps)
        values += steps
        on_round()
    kept = groves[: best_round * n_folds]
    return [own._replace(values=own.values / n_folds) for own in kept], best_values


def _slope(by_cell: Sequence[Floats], steps: Floats) -> float:
    pairs = zip(by_cell, steps, strict=True)
    return float(sum(np.einsum("ck,ck->", sums[:, : own.shape[1]], own) for sums, own in pairs))


@compiled
def _add_rows(
    cells: Array,
    classes: Codes,
    weights: Floats,
    folds: Array,
    fold: int,
    scored: bool,
    values: Floats,
    by_cell: Floats,
    totals: Floats,
) -> None:
    """One logit stands for two classes, and is the log odds of the second."""
    n_logits, width = np.uintp(values.shape[1]), np.uintp(by_cell.shape[1])
    own = np.empty(width)
    held_loss = loss = squares = curvatures = 0.0
    for row in range(len(classes)):
        weight, truth, is_held = weights[row], int(classes[row]), folds[row] == fold
        if n_logits == 1:  # The commonest case is far quicker without inner loops.
            odds = 0.0
            for term in range(cells.shape[1]):
                odds += values[cells[row, term], 0]
            own[0] = 1 / (1 + math.exp(min(-odds, 700.0)))
            chance, truth = own[0] if truth else 1 - own[0], truth - 1
        else:
            top, total = -np.inf, 0.0
            for logit in range(n_logits):
                odds = 0.0
                for term in range(cells.shape[1]):
                    odds += values[cells[row, term], logit]
                own[logit], top = odds, max(top, odds)
            for logit in range(n_logits):
                own[logit] = math.exp(own[logit] - top)
                total += own[logit]
            for logit in range(n_logits):
                own[logit] /= total
            chance = own[truth]
        if is_held:
            held_loss -= weight * math.log(chance + _LEAST_CHANCE)
            continue
        if scored:
            loss -= weight * math.log(chance + 1e-300)
        for logit in range(n_logits):
            error = weight * ((np.intp(logit) == truth) - own[logit])
            own[n_logits + logit], own[logit] = weight * own[logit] * (1 - own[logit]), error
            squares += error * error
            curvatures += own[n_logits + logit]
        own[2 * values.shape[1]] = weight
        if n_logits == 1:
            error, curvature = own[0], own[1]
            for term in range(cells.shape[1]):
                cell = cells[row, term]
                by_cell[cell, 0] += error
                by_cell[cell, 1] += curvature
                by_cell[cell, 2] += weight
        else:
            for term in range(cells.shape[1]):
                cell = cells[row, term]
                for part in range(width):
                    by_cell[cell, part] += own[part]
    totals[0], totals[1], totals[2], totals[3] = held_loss, loss, squares, curvatures
