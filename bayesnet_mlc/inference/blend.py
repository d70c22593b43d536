"""A mixture's answers from its members' answers. A single network is a mixture of one."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._typing import Codes, Flags, Floats, Indices
from bayesnet_mlc.decisions.constraints import CountBounds
from bayesnet_mlc.inference.arithmetic import log_sum, normalise
from bayesnet_mlc.inference.cases import Cases
from bayesnet_mlc.inference.counters import with_counters
from bayesnet_mlc.inference.evidence import Evidence
from bayesnet_mlc.inference.particles import Particles
from bayesnet_mlc.inference.plan import Plan
from bayesnet_mlc.inference.results import Draws, Estimate, Ranking, best_distinct
from bayesnet_mlc.inference.settings import Settings
from bayesnet_mlc.inference.solver import Solver
from bayesnet_mlc.network.mixture import Mixture, weighted_members
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

_LEAST_SAMPLES_PER_MEMBER = 64
_LIST_LENGTHS = (1, 4, 16)
"""Multiples of k to which the members' lists are lengthened in search of a proof."""


class Member(NamedTuple):
    """One network with its rows."""

    solver: Solver
    cases: Cases
    log_weight: float


@dataclass(frozen=True)
class Blend:
    """The members of a mixture, bound to the same rows."""

    members: list[Member]
    settings: Settings

    @classmethod
    def bind(
        cls,
        network: Network | Mixture,
        targets: tuple[str, ...],
        evidence: Evidence,
        bounds: CountBounds | None,
        settings: Settings,
    ) -> "Blend":
        """Apply the evidence and the constraints to each member."""
        members, total = [], settings.budget.samples_per_row
        for number, (member, weight) in enumerate(weighted_members(network)):
            counted, rules = with_counters(member, targets, bounds)
            spread = {name: rule.repeat(len(evidence.index), 0) for name, rule in rules.items()}
            given = replace(evidence, likelihoods=evidence.likelihoods | spread)
            places = [
                tuple(counted.positions[name] for name in names) for names in (targets, rules)
            ]
            own = replace(settings, seed=_member_seed(settings.seed, number))
            n_samples = max(math.ceil(total * weight), min(total, _LEAST_SAMPLES_PER_MEMBER))
            solver = Solver(counted, places[0], places[1], own, n_samples)
            cases = Cases.bind(counted, given, network.positions)
            members.append(Member(solver, cases, math.log(weight)))
        return cls(members, settings)

    def __len__(self) -> int:
        return len(self.members[0].cases)

    def take(self, rows: slice | Indices, effort: int = 1) -> "Blend":
        """Select rows, and multiply the samples spent on them by ``effort``."""
        members = [
            Member(solver.using(n_samples=solver.n_samples * effort), cases.take(rows), weight)
            for solver, cases, weight in self.members
        ]
        return Blend(members, self.settings)

    def plan(self) -> Plan:
        """Give the least exact, then widest, plan, at the cost of all the members together."""
        worst = [max(solver.plans(cases), key=_severity) for solver, cases, _ in self.members]
        return replace(max(worst, key=_severity), cost=sum(plan.cost for plan in worst))

    def estimate(self, task: str) -> Estimate:
        """Give the "marginals" or the "joint". The evidence reweights the members."""
        return self._mixed([solver.estimate(cases, task) for solver, cases, _ in self.members])

    def log_evidence(self) -> Estimate:
        """Give the probability of the evidence."""
        return self._mixed([solver.log_evidence(cases) for solver, cases, _ in self.members])

    def log_joint(self, codes: Codes) -> tuple[Floats, Flags]:
        """Give log P(vector, evidence) for one vector a row, and whether that is exact."""
        found = [solver.log_joint(cases, codes) for solver, cases, _ in self.members]
        exact = np.logical_and.reduce([flags for _, flags in found])
        return log_sum(self._weighted([logs for logs, _ in found]), 0), exact

    def particles(self) -> Particles:
        """Pool the members' weighted vectors."""
        parts = [solver.particles(cases).scaled(weight) for solver, cases, weight in self.members]
        return Particles.joined(parts, len(self))

    def draws(self, n_draws: int) -> Draws:
        """Draw a member for each draw, then a vector from it."""
        found = [solver.draws(cases, n_draws) for solver, cases, _ in self.members]
        if len(found) == 1:
            return found[0]
        logs = self._weighted([draws.log_evidence for draws in found])
        log_evidence = log_sum(logs, 0)
        totals = normalise(logs, log_evidence).cumsum(axis=0)[..., None]
        uniforms = np.random.default_rng(self.settings.seed).random(n_draws)
        picks = (totals[:-1] <= uniforms * totals[-1]).sum(axis=0)
        codes = np.zeros_like(found[0].codes)
        for number, draws in enumerate(found):
            codes[picks == number] = draws.codes[picks == number]
        return Draws(log_evidence, codes, np.logical_and.reduce([d.exact for d in found]))

    def top_k(self, k: int) -> Ranking:
        """Rank the members' own best vectors.

        A vector on no member's list is at most the weighted sum of their last entries.
        """
        if len(self.members) == 1:
            return self.members[0].solver.top_k(self.members[0].cases, k)
        ranking, hopeful = self._rank_lists(k, k)
        for multiple in _LIST_LENGTHS[1:]:
            if len(rows := np.flatnonzero(hopeful & ~ranking.proved)):
                longer, hopeful[rows] = self.take(rows)._rank_lists(
                    k, k * multiple, ranking.codes[rows]
                )
                for field, values in zip(ranking, longer, strict=True):
                    field[rows] = values
        return ranking

    def _rank_lists(self, k: int, length: int, known: Codes | None = None) -> tuple[Ranking, Flags]:
        """Also say for which rows all the lists were proved, so that longer ones could help."""
        lists = [solver.top_k(cases, length) for solver, cases, _ in self.members]
        codes = [each.codes for each in lists] + ([] if known is None else [known])
        scores = [each.log_joint for each in lists]
        scores += [] if known is None else [np.zeros(known.shape[:2])]
        if self.settings.method == "auto" and not all(each.proved.all() for each in lists):
            codes.append(self._rival_candidates())
            scores.append(np.zeros(codes[-1].shape[:2]))
        pooled = np.concatenate(codes, axis=1)
        pooled, logs = best_distinct(pooled, np.concatenate(scores, axis=1), pooled.shape[1])
        rows, ranks = np.nonzero(logs > -np.inf)
        for start in range(0, len(rows), 2**13):
            at = rows[start : start + 2**13], ranks[start : start + 2**13]
            logs[at], _ = self.take(at[0]).log_joint(pooled[at])
        best, logs = best_distinct(pooled, logs, k)
        ceiling = np.logaddexp.reduce(self._weighted([each.log_ceiling for each in lists]))
        # Members that agree reach the ceiling exactly, up to rounding.
        ceiling = np.maximum(ceiling - 1e-12, logs[:, -1])
        return Ranking(best, logs, ceiling), np.logical_and.reduce([e.proved for e in lists])

    def _rival_candidates(self) -> Codes:
        """Give what "greedy" would answer, so that an unproved mode is never worse."""
        greedy = [
            member._replace(solver=member.solver.using(method="greedy")) for member in self.members
        ]
        solver = self.members[0].solver
        votes = Blend(greedy, self.settings).estimate("marginals").values
        return majority(votes, [solver.network.variables[node] for node in solver.targets])[:, None]

    def _weighted(self, logs: list[Floats]) -> Floats:
        return np.array(logs) + np.array([member.log_weight for member in self.members])[:, None]

    def _mixed(self, parts: list[Estimate]) -> Estimate:
        if len(parts) == 1:
            return parts[0]
        logs = self._weighted([part.log_evidence for part in parts])
        log_evidence = log_sum(logs, 0)
        shares = normalise(logs, log_evidence)[..., None]
        values = np.zeros(parts[0].values.shape)
        for share, part in zip(shares, parts, strict=True):
            values += share * part.values
        if self.settings.method == "greedy":  # Vote shares that tie must tie to the bit.
            values = values.round(12)
        np.minimum(values, 1.0, out=values)
        exact = np.logical_and.reduce([part.exact for part in parts])
        if all(part.errors is None for part in parts):
            return Estimate(log_evidence, values, exact)
        if self.settings.method in ("beam", "greedy"):
            return Estimate(log_evidence, values, exact, _mixed_bound(parts, shares, values))
        return Estimate(log_evidence, values, exact, *_mixed_errors(parts, shares, values))


def majority(votes: Floats, variables: list[Variable]) -> Codes:
    """Give each target's likeliest state. A binary label is positive only above one half."""
    codes, start = np.empty((len(votes), len(variables)), dtype=np.int16), 0
    for column, variable in enumerate(variables):
        own = votes[:, start : start + variable.size]
        start += variable.size
        if variable.size == 2 and variable.positive == 0:
            codes[:, column] = own[:, 1] >= own[:, 0]
        else:
            codes[:, column] = own.argmax(axis=1)
    return codes


def _mixed_bound(parts: list[Estimate], shares: Floats, values: Floats) -> Floats:
    """Bound the error by the mass that the members' beams dropped."""
    missed = np.zeros(values.shape)
    for share, part in zip(shares, parts, strict=True):
        assert part.errors is not None
        lost = np.minimum(part.errors / np.maximum(part.values, 1 - part.values), 1 - 1e-12)
        missed += np.where(np.isinf(part.log_evidence) & ~part.exact, 1e12, 0.0)[:, None]
        missed += share * lost / (1 - lost)
    return missed / (1 + missed) * np.maximum(values, 1 - values)


def _mixed_errors(parts: list[Estimate], shares: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Give standard errors, which allow for the members' weights being estimates too."""
    variance, squares = np.zeros(values.shape), np.zeros((len(values), 1))
    for share, part in zip(shares, parts, strict=True):
        if part.errors is not None and part.sample_size is not None:
            inverse = np.where(part.exact, 0.0, 1 / np.maximum(part.sample_size, 1.0))[:, None]
            variance += share**2 * (part.errors**2 + (part.values - values) ** 2 * inverse)
            squares += share**2 * inverse
    return np.sqrt(variance), 1 / np.maximum(squares[:, 0], 1e-300)


def _severity(plan: Plan) -> tuple[bool, int]:
    return not plan.exact, plan.largest_factor


def _member_seed(seed: int, member: int) -> int:
    return (seed * 1_000_003 + member) % 2**62
