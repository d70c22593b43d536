"""Beam search: keep the most probable prefixes at each level, and account for those dropped."""

from typing import NamedTuple

import numpy as np

from bayesnet_mlc._typing import Codes, Floats
from bayesnet_mlc.inference.arithmetic import log_sum
from bayesnet_mlc.inference.cases import Cases
from bayesnet_mlc.inference.particles import Particles
from bayesnet_mlc.inference.results import Ranking, pad_ranks
from bayesnet_mlc.inference.walk import Walk


class Beam(NamedTuple):
    """The paths that survived, best first, and bounds on all the others."""

    codes: Codes
    log_joint: Floats
    log_best_dropped: Floats
    log_all_dropped: Floats

    def ranking(self, k: int) -> Ranking:
        """Give the ``k`` best paths."""
        codes, scores = pad_ranks(self.codes[:, :k], self.log_joint[:, :k], k)
        return Ranking(codes, scores, np.maximum(self.log_best_dropped, scores[:, -1]))

    def particles(self) -> Particles:
        """Take the paths for the whole posterior, with the dropped mass as the error."""
        rows, ranks = np.nonzero(self.log_joint > -np.inf)
        weights = self.log_joint[rows, ranks]
        return Particles(self.codes[rows, ranks], rows, weights, None, self.log_all_dropped)


def run_beam(walk: Walk, cases: Cases, width: int) -> Beam:
    """Walk all rows together. A width of 1 is the greedy path; a tie takes the earlier state."""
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
    return Beam(paths.take(walk.target_levels, axis=2), scores, best_dropped, all_dropped)
