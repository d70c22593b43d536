"""Approximate answers from some of the tree's paths, and the beams that choose such paths."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesnet_mlc._typing import Codes, Floats
from bayesnet_mlc.inference.arithmetic import log_sum, normalise
from bayesnet_mlc.inference.engine import METHOD_BITS, Cases, Draws, Estimate, Plan, Ranking
from bayesnet_mlc.inference.tree.particles import Particles
from bayesnet_mlc.inference.tree.walk import Walk, branch_and_bound


@dataclass(frozen=True)
class Paths(ABC):
    """Follows ``width`` paths a row, and answers as if they were the whole posterior."""

    method: ClassVar[str]
    walk: Walk
    width: int
    seed: int

    @property
    def plan(self) -> Plan:
        """What that costs."""
        return self.walk.plan(self.method, self.width)

    @abstractmethod
    def particles(self, cases: Cases) -> Particles:
        """Give the paths with their weights."""

    @abstractmethod
    def marginals(self, cases: Cases) -> Estimate:
        """Give the marginals, and how far they may be off."""

    def joint(self, cases: Cases) -> Estimate:
        """Give the joint, with the last target varying fastest."""
        found = self.particles(cases)
        joint = found.joint(self.walk.target_sizes)
        return Estimate(found.log_evidence, joint, found.exact, found.methods)

    def draws(self, n_draws: int, cases: Cases) -> Draws:
        """Draw from the weighted paths."""
        found = self.particles(cases)
        codes = found.resampled(n_draws, self.seed)
        return Draws(found.log_evidence, codes, found.exact, found.methods)


class Beam(Paths):
    """Keeps the likeliest prefixes at each level. A tie goes to the earlier state."""

    method = "beam"

    def particles(self, cases: Cases) -> Particles:
        codes, scores, _, log_dropped = self._grow(cases)
        kept = np.nonzero(scores > -np.inf)
        return Particles(codes[kept], kept[0], scores[kept], log_dropped, METHOD_BITS["beam"])

    def marginals(self, cases: Cases) -> Estimate:
        found = self.particles(cases)
        values = np.minimum(found.by_state(found.shares, self.walk.target_sizes), 1.0)
        lost = normalise(found.log_dropped, np.logaddexp(found.log_dropped, found.log_evidence))
        bounds = lost[:, None] * np.maximum(values, 1 - values)
        return Estimate(found.log_evidence, values, found.exact, errors=bounds)

    def top_k(self, k: int, cases: Cases) -> Ranking:
        """Give the ``k`` best paths. They are proved if they beat every prefix that was dropped."""
        codes, scores, best_dropped, _ = self._grow(cases)
        return Ranking.of(codes, scores, k, best_dropped)

    def _grow(self, cases: Cases) -> tuple[Codes, Floats, Floats, Floats]:
        """Give the paths that are left, best first, and three log probabilities.

        They are the paths' own, that of the best prefix that was dropped, and that of all those.
        """
        walk, width = self.walk, self.width
        rows = np.arange(len(cases))[:, None]
        paths = np.zeros((len(cases), 1, len(walk.nodes)), dtype=np.int16)
        scores = np.zeros((len(cases), 1))
        best_dropped = all_dropped = np.full(len(cases), -np.inf)
        for level, size in enumerate(walk.sizes):
            flat_rows, flat_paths = rows.repeat(scores.shape[1]), paths.reshape(-1, paths.shape[2])
            own, guided = (
                (scores.reshape(-1, 1) + logs).reshape(len(cases), -1)
                for logs in walk.branches(cases, level, flat_rows, flat_paths)
            )
            order = np.argsort(-guided, axis=1, kind="stable")
            n_kept = min(width, max(1, int((guided > -np.inf).sum(axis=1).max())))
            kept, dropped = order[:, :n_kept], guided[rows, order[:, width:]]
            if dropped.size:
                best_dropped = np.maximum(best_dropped, dropped[:, 0])
                all_dropped = np.logaddexp(all_dropped, log_sum(dropped, 1))
            scores = np.where(guided[rows, kept] > -np.inf, own[rows, kept], -np.inf)
            paths = paths if width == 1 else paths[rows, kept // size]
            paths[..., level] = kept % size
        return paths.take(walk.target_levels, axis=2), scores, best_dropped, all_dropped


class Greedy(Beam):
    """A beam of one, whose path gets all of a row's mass if it reaches an end."""

    method = "greedy"

    def particles(self, cases: Cases) -> Particles:
        # The search's first descent is greedy too, and faster, but does not look ahead to evidence.
        is_searched = self.walk.is_compiled and not any(self.walk.closes)
        path = branch_and_bound(self.walk, 1, 0, cases) if is_searched else self.top_k(1, cases)
        rows = np.flatnonzero(path.log_joint[:, 0] > -np.inf)
        log_weights, log_dropped = np.zeros(len(rows)), np.zeros(len(cases))
        return Particles(path.codes[rows, 0], rows, log_weights, log_dropped, METHOD_BITS["greedy"])

    def marginals(self, cases: Cases) -> Estimate:
        estimate = super().marginals(cases)  # One path says nothing of the mass that it left out.
        return estimate._replace(errors=np.ones_like(estimate.values))
