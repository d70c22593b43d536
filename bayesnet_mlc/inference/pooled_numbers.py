"""Moments and draws of a pool's continuous targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesnet_mlc._typing import Codes, Flags, Floats, Indices
from bayesnet_mlc.inference.answers import Answers
from bayesnet_mlc.inference.arithmetic import log_sum, normalise
from bayesnet_mlc.inference.continuous import Components, NumberAnswers, mixed_moments
from bayesnet_mlc.inference.mixing import picked


@dataclass(frozen=True)
class PooledNumbers:
    """Answers for a pool's continuous targets, from those of its members."""

    answers: Answers
    members: list[NumberAnswers]

    def take(self, rows: slice | Indices) -> "PooledNumbers":
        """Select rows by position."""
        return PooledNumbers(self.answers.take(rows), [each.take(rows) for each in self.members])

    def moments(self, names: Sequence[str]) -> tuple[Floats, Flags]:
        """Give what `NumberAnswers.moments` does, by the law of total variance."""
        shares, exact = self._shares()
        found = np.zeros((*shares.shape, len(names), 2))
        for own, share, member in zip(found, shares, self.members, strict=True):
            rows = np.flatnonzero(share)
            own[rows], is_exact = member.take(rows).moments(names)
            exact[rows] &= is_exact
        return mixed_moments(shares[..., None], found[..., 0], found[..., 1]), exact

    def components(self, names: Sequence[str]) -> tuple[dict[str, Components], Flags]:
        """Give what `NumberAnswers.components` does, with those of all the members together."""
        shares, exact = self._shares()
        parts: dict[str, list[Floats]] = {name: [] for name in names}
        for share, member in zip(shares, self.members, strict=True):
            rows = np.flatnonzero(share)
            found, is_exact = member.take(rows).components(names)
            exact[rows] &= is_exact
            for name, own in found.items():
                parts[name].append(part := np.ones((3, len(own.shares), len(share))))
                part[..., rows] = own
                part[0] *= share
        return {name: Components(*np.hstack(parts[name])) for name in names}, exact

    def draws(self, names: Sequence[str], n_draws: int) -> tuple[Codes, dict[str, Floats], Flags]:
        """Give what `NumberAnswers.draws` does, with a member drawn for each draw."""
        (shares, exact), n_discrete = self._shares(), len(self.answers.variables)
        found = np.zeros((*shares.shape, n_draws, n_discrete + len(names)))
        for own, share, member in zip(found, shares, self.members, strict=True):
            rows = np.flatnonzero(share)
            codes, numbers, is_exact = member.take(rows).draws(names, n_draws)
            own[rows] = np.dstack([codes, *(numbers[n].reshape(-1, n_draws) for n in names)])
            exact[rows] &= is_exact
        # The members have used the seeds before this one.
        kept = picked(list(found), shares, self.answers.settings.seed + len(found))
        numbers = {name: kept[..., at].ravel() for at, name in enumerate(names, start=n_discrete)}
        return kept[..., :n_discrete].astype(np.int16), numbers, exact

    def _shares(self) -> tuple[Floats, Flags]:
        """Give the weights as members × rows, with none where a member has no posterior."""
        exact = self.answers.evidence_estimate.exact.copy()  # It refuses impossible rows.
        own = [
            planner.log_evidence(cases).log_evidence for planner, cases, _ in self.answers.members
        ]
        logs = self.answers.weighted(own)
        shares = normalise(logs, log_sum(logs, 0))
        return np.array([shares[networks].sum(axis=0) for networks in self.answers.pooled]), exact
