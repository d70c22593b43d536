"""The two ways to propose a search's next arc (Keogh and Pazzani, 2002)."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.tables.climb import Climb, Proposal
from bayesnet_mlc.learning.tables.scoring import TIE

# A group is one thread's work. More groups feed more threads, at more calls each.
_N_GROUPS = 8
_LEAST_GROUP_SIZE = 8


def hill_climbing(climb: Climb, min_gain: float) -> Iterator[Proposal]:
    """Propose the best of all legal arcs. The caller accepts each before asking for the next."""
    climb.keep_counts(climb.orphans)
    while proposal := climb.best([(climb.legal_parents(c), c) for c in climb.orphans], min_gain):
        yield proposal


def superparent(climb: Climb, min_gain: float, by_change: bool) -> Iterator[Proposal]:
    """Propose the best parent of all orphans, with its FavoriteChild."""
    groups = _groups(climb)
    while True:
        rated = list(climb.spread(lambda group: group.rate(by_change), groups))
        ratings = np.concatenate([np.empty(0), *rated])
        if not np.isfinite(ratings).any():
            return
        at = int((ratings <= ratings.min() + TIE * climb.scoring.scale).argmax())
        parent = int(climb.held.sample.features[at])
        candidates = [(np.array([parent]), child) for child in climb.legal_children(parent)]
        if not (proposal := climb.best(candidates, min_gain)):
            return
        yield replace(
            proposal,
            candidates=proposal.candidates + int(np.isfinite(ratings).sum()),
            superparent_score=-ratings[at] if by_change else climb.scoring.reported(ratings[at]),
        )


class _Group:
    """Candidate SuperParents, each with the sum of its arcs' log factors to all legal orphans.

    An accepted arc costs each candidate one orphan at most, so sums that are kept take a step
    linear in the features. Those for which memory is short are rebuilt at every step.
    """

    def __init__(self, climb: Climb, parents: Indices, keep: bool) -> None:
        self.climb, self.parents, self.keep = climb, parents, keep
        self.sums: Floats | None = None
        self.included = np.zeros((len(parents), len(climb.roots)), dtype=bool)

    def rate(self, by_change: bool) -> Floats:
        """Give each candidate's rating: lower is better, and inf has no legal child."""
        climb, rows = self.climb, self.climb.rows
        ratings = np.full(len(self.parents), np.inf)
        sums = self._updated()
        for at in np.flatnonzero(self.included.any(axis=1)):
            if by_change:
                change = np.abs(np.take_along_axis(sums[at], rows.truth[:, None], axis=1))
                ratings[at] = -np.average(change[:, 0], weights=rows.weights)
            else:
                ratings[at] = climb.loss(climb.log_scores + sums[at])
        return ratings

    def _updated(self) -> Floats:
        climb, sums = self.climb, self.sums
        if sums is None:
            sums = np.zeros((len(self.parents), *climb.log_scores.shape))
            self.included[:] = False
        legal = np.zeros_like(self.included)
        for row, parent in zip(legal, self.parents, strict=True):
            row[climb.legal_children(parent)] = True
        for sign, changed in ((1.0, legal & ~self.included), (-1.0, self.included & ~legal)):
            for child in np.flatnonzero(changed.any(axis=0)).tolist():
                places = np.flatnonzero(changed[:, child])
                climb.apply(sums, places, self.parents[places], child, sign)
        self.included, self.sums = legal, sums if self.keep else None
        return sums


def _groups(climb: Climb) -> list[_Group]:
    features = climb.held.sample.features
    n_matrices = int(climb.spare_bytes // climb.held.matrix_bytes)
    if n_matrices >= len(features):
        n_kept, size = len(features), max(_LEAST_GROUP_SIZE, math.ceil(len(features) / _N_GROUPS))
    else:  # Half the room goes to the groups that are being rebuilt.
        n_kept, size = n_matrices // 2, max(1, n_matrices // (2 * _N_GROUPS))
    return [
        _Group(climb, features[first : first + size], min(first + size, len(features)) <= n_kept)
        for first in range(0, len(features), size)
    ]
