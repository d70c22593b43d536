"""The state of a structure search: a forest over the features, and its score matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.learning.tables.arc_kernels import Arcs, Rows, Standing, add_arcs, stand, try_arcs
from bayesnet_mlc.learning.tables.held_out import HeldOut
from bayesnet_mlc.learning.tables.sample import Pairs, joint_codes
from bayesnet_mlc.learning.tables.scoring import TIE, Scoring
from bayesnet_mlc.learning.tables.smoothing import Family, Smoothing
from bayesnet_mlc.learning.tables.threads import Map

_CELLS_PER_CALL = 2**27


@dataclass(frozen=True)
class Proposal:
    """An arc that would improve the score."""

    parent: int
    child: int
    candidates: int
    superparent_score: float | None = None


class Climb:
    """A network in which each feature has at most one other feature as a parent.

    Parameters
    ----------
    held : HeldOut
    families : sequence of Family
        The start: one for each variable, with no arcs between features.
    allowed : array of variables × variables
        Whether the arc from a row to a column may be added.
    spread : Map
        Shares out candidates among threads.
    """

    def __init__(
        self,
        held: HeldOut,
        families: Sequence[Family],
        smoothing: Smoothing,
        scoring: Scoring,
        allowed: Flags,
        spread: Map,
    ) -> None:
        self.held, self.smoothing, self.scoring = held, smoothing, scoring
        self.families, self.allowed, self.spread = list(families), allowed, spread
        self.log_scores = held.log_joint(families, smoothing)
        self.roots = np.arange(len(families))
        """The orphan at the top of each variable's tree."""
        scored = held.scored
        self.rows = Rows(scored.codes, held.truth, scored.weights, held.removed)
        self.total_weight = float(scored.weights.sum())
        self.spare_bytes = max(0.0, held.sample.memory_limit - held.working_bytes) / 2
        """For counts or matrices that are kept between steps."""
        self._pairs: dict[int, Pairs] = {}

    @property
    def orphans(self) -> Indices:
        """The features that have no feature as a parent."""
        features = self.held.sample.features
        return features[self.roots[features] == features]

    def legal_parents(self, orphan: int) -> Indices:
        """Give the features whose arc into an orphan is allowed and makes no cycle."""
        return np.flatnonzero(self.allowed[:, orphan] & (self.roots != orphan))

    def legal_children(self, parent: int) -> Indices:
        """Give the orphans to which a feature's arc is allowed and makes no cycle."""
        orphans = self.orphans
        return orphans[self.allowed[parent, orphans] & (orphans != self.roots[parent])]

    def loss(self, log_scores: Floats, scoring: Scoring | None = None) -> float:
        """Give the mean loss of a score matrix."""
        losses = (scoring or self.scoring).losses(log_scores, self.rows.truth)
        return float(np.einsum("i,i", losses, self.rows.weights)) / self.total_weight

    def accept(self, parent: int, child: int) -> None:
        """Add a legal arc."""
        self.apply(self.log_scores[None], np.zeros(1, np.intp), np.array([parent]), child)
        self.families[child] = self.families[child]._replace(parents=(parent,))
        self.roots[self.roots == child] = self.roots[parent]

    def apply(
        self, matrices: Floats, places: Indices, parents: Indices, child: int, sign: float = 1.0
    ) -> None:
        """Add the arc from ``parents[j]`` to ``matrices[places[j]]``, or with -1 take it out."""
        for part in self._batches(len(parents)):
            add_arcs(matrices, places[part], sign, self._arcs(parents[part], child), self.rows)

    def best(self, candidates: Sequence[tuple[Indices, int]], min_gain: float) -> Proposal | None:
        """Find the best arc among (parents, child) groups, if it gains more than ``min_gain``.

        Of equally good arcs, the one from the first parent wins, then the one to the first child.
        """
        standing = stand(self.log_scores, self.rows.truth)
        hardest = np.argsort(standing.log_own)
        standing = Standing._make(part.take(hardest, axis=0) for part in standing)
        rows = Rows._make([np.take(part, hardest, axis=-1) for part in self.rows])
        scoring = self.scoring.kind, self.scoring.costs, self.scoring.choices
        slack = TIE * self.scoring.scale * self.total_weight
        to_beat = (self.loss(self.log_scores) - min_gain) * self.total_weight - slack
        bound = np.array([to_beat])

        def survivors(group: tuple[Indices, int]) -> list[tuple[float, int, int]]:
            parents, child = group
            found = []
            for part in self._batches(len(parents)):
                arcs = self._arcs(parents[part], child)
                losses = try_arcs(arcs, rows, standing, scoring, bound, slack)
                finished = np.flatnonzero(losses < np.inf)
                found += [(losses[at], int(arcs.parents[at]), child) for at in finished]
            return found

        tried = [arc for found in self.spread(survivors, candidates) for arc in found]
        if not tried:
            return None
        least = min(tried)[0]
        parent, child = min((p, c) for loss, p, c in tried if loss <= least + slack)
        return Proposal(parent, child, sum(len(parents) for parents, _ in candidates))

    def keep_counts(self, children: Iterable[int]) -> None:
        """Count all the arcs into these children once, as far as the spare memory goes."""
        sizes, kept = self.held.sample.sizes, []
        for child in children:
            n_contexts = sizes[list(self.families[child].given)].prod()
            n_bytes = (
                8 * (sizes[self.allowed[:, child]] + 1).sum() * (sizes[child] + 1) * n_contexts
            )
            if n_bytes <= self.spare_bytes:
                self.spare_bytes -= n_bytes
                kept.append(child)
        for pairs in self.spread(lambda c: self._count(self.legal_parents(c), c), kept):
            self._pairs[pairs.child] = pairs

    def _count(self, parents: Indices, child: int) -> Pairs:
        return self.held.sample.pairs(child, parents, self.families[child].given)

    def _arcs(self, parents: Indices, child: int) -> Arcs:
        pairs = self._pairs.get(child) or self._count(parents, child)
        at = np.searchsorted(pairs.others, parents)
        given, smoothing = self.families[child].given, self.smoothing
        context, _ = joint_codes(self.held.outcomes, self.held.sample.sizes, given)
        return Arcs(
            int(child),
            parents,
            pairs.starts[at],
            pairs.starts[at + 1],
            pairs.counts,
            context.astype(np.intp),
            smoothing.alpha,
            smoothing.backoff if smoothing.kind == "backoff" else 0.0,
        )

    def _batches(self, n_arcs: int) -> list[slice]:
        """Split arcs so that no compiled call runs for long."""
        step = max(1, _CELLS_PER_CALL // (self.log_scores.size * max(1, self.scoring.n_options)))
        return [slice(first, first + step) for first in range(0, n_arcs, step)]
