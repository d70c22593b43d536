"""Choosing each node's L2 strength by its log loss on held-out rows."""

import math
from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.chains.labels import LabelGraph, Labels
from bayesnet_mlc.learning.chains.newton import log_losses
from bayesnet_mlc.learning.chains.regression import Rows, fit_nodes
from bayesnet_mlc.learning.chains.scaling import variances

N_FOLDS = 5
ENOUGH_HELD_OUT_CELLS = 5000
"""Further folds are held out until they have this many label cells between them."""

_RUNG = 4.0
_MAX_RUNGS = 10
_FIRST_LOGIT_VARIANCE = 0.1
_TOLERANCE = 3e-5

Fold = tuple[Indices, Indices]


@dataclass(frozen=True)
class Validation:
    """What the nodes of one graph did on held-out rows."""

    strengths: Floats
    """Each label's C."""
    starts: dict[int, Floats]
    """Coefficients near the final ones."""
    labels: Labels
    """The held-out rows."""
    logits: list[Floats]
    """For each label, held-out rows × logits."""
    losses: Floats
    """Held-out rows × labels: -log P(label | x, parents), and 0 where the label is unknown."""

    @property
    def total(self) -> float:
        """The weighted log loss of the whole graph."""
        return float(self.labels.weights @ self.losses.sum(axis=1))


def draw_folds(labels: Labels, seed: int, every_row: bool = False) -> list[Fold]:
    """Give (training rows, held-out rows) for as many folds as it takes."""
    n_rows = len(labels.weights)
    if n_rows == 1:
        return [(np.arange(1), np.arange(1))]
    shuffled = np.random.default_rng(seed).permutation(n_rows)
    # Dealing the rows out in the order of their label vectors spreads each vector evenly.
    dealt = shuffled[np.lexsort(labels.codes[:, shuffled])]
    folds = np.empty(n_rows, dtype=np.intp)
    folds[dealt] = np.arange(n_rows) % N_FOLDS
    needed = math.ceil(N_FOLDS * ENOUGH_HELD_OUT_CELLS / max(1, labels.known.sum()))
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in range(min(N_FOLDS, n_rows, N_FOLDS if every_row else needed))
    ]


def validate(
    rows: Rows, graph: LabelGraph, folds: list[Fold], C: float | None, n_jobs: int | None
) -> Validation:
    """Score the nodes on held-out rows, at the given C or at the best on a rising ladder.

    A rare label says little about its own C, so each log C has a standard normal prior around
    the value that is best for all labels together. A node climbs for as long as that pays.
    """
    spread = variances(rows.features, rows.labels.weights).sum() * rows.labels.weights.mean()
    ladder = _FIRST_LOGIT_VARIANCE / (spread or 1) * _RUNG ** np.arange(_MAX_RUNGS)
    ladder = ladder if C is None else np.array([C])
    splits = [(rows.select(train), rows.select(held)) for train, held in folds]
    held_out = rows.select(np.concatenate([held for _, held in folds]))
    weights = held_out.labels.weights / rows.labels.weights.mean()
    n_labels = len(rows.labels)
    scores = np.full((len(ladder), n_labels), np.inf)
    fits: list[dict[int, Floats]] = [{} for _ in splits]
    history: dict[tuple[int, int], tuple[Floats, Floats]] = {}
    climbing = list(range(n_labels))
    for rung, strength in enumerate(ladder):
        strengths = dict.fromkeys(climbing, strength)
        fits = [
            fit_nodes(train, graph, strengths, starts, _TOLERANCE, n_jobs)
            for (train, _), starts in zip(splits, fits, strict=True)
        ]
        by_fold = [
            held.logits([fit[label] for label in climbing])
            for (_, held), fit in zip(splits, fits, strict=True)
        ]
        for label, *parts in zip(climbing, *by_fold, strict=True):
            logits = np.vstack(parts)
            scores[rung, label] = weights @ _losses(held_out, label, logits)
            history[rung, label] = fits[0][label], logits
        criteria = _with_prior(scores)
        best = criteria.argmin(axis=0)
        all_climb = scores.sum(axis=1).argmin() == rung
        climbing = [label for label in climbing if all_climb or best[label] == rung]
        if not climbing:
            break
    starts, chosen = zip(*(history[best[label], label] for label in range(n_labels)), strict=True)
    return Validation(
        ladder[best] * _RUNG ** np.array([_vertex(column) for column in criteria.T]),
        dict(enumerate(starts)),
        held_out.labels,
        list(chosen),
        np.column_stack([_losses(held_out, label, part) for label, part in enumerate(chosen)]),
    )


def _losses(rows: Rows, label: int, logits: Floats) -> Floats:
    return log_losses(logits, rows.outcomes(label))[:, 0] * rows.labels.known[label]


def _with_prior(scores: Floats) -> Floats:
    pooled = scores.sum(axis=1)
    distances = (np.arange(len(scores)) - pooled.argmin() - _vertex(pooled)) * math.log(_RUNG)
    return scores + distances[:, None] ** 2 / 2


def _vertex(values: Floats) -> float:
    """Give the offset from the least value to the bottom of the parabola through it."""
    at = int(values.argmin())
    if not 0 < at < len(values) - 1 or np.isinf(values[at + 1]):
        return 0.0
    before, after = values[at - 1] - values[at], values[at + 1] - values[at]
    return (before - after) / (before + after) / 2
