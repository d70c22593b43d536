"""A posterior as plain arrays, each computed once. This is what a loss sees.

Every question is reduced to the planner's tasks and put to each member of the mixture. A single
network is a mixture of one. A pool differs only in its weights; see `Answers.log_weights`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, starmap, takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Codes, Flags, Floats, Indices
from bayesnet_mlc.decisions.beliefs import Answer, SizeTable, Support
from bayesnet_mlc.decisions.constraints import Constraint, CountBounds
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.errors import warn
from bayesnet_mlc.inference import mixing, refusals
from bayesnet_mlc.inference.arithmetic import log_sum
from bayesnet_mlc.inference.counters import constrained, with_counters
from bayesnet_mlc.inference.engine import (
    DISTRUSTED,
    Cases,
    Draws,
    Estimate,
    Methods,
    Plan,
    Ranking,
    Settings,
    gathered,
    merged_methods,
    method_names,
    overwrite,
)
from bayesnet_mlc.inference.planner import Planner
from bayesnet_mlc.inference.tree.particles import Particles
from bayesnet_mlc.network.forms import all_vectors, log_of, vectors_at
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

# Up to this many vectors, sorting the whole joint is quicker than searching it. A mixture's search
# must also score each member's vectors under all the others, so there it pays later.
_SMALL_JOINT, _SMALL_JOINT_OF_MIXTURE = 64, 1024
# A chunk of listed vectors stays near the processor's cache, yet has rows to share Python's cost.
_CHUNK_BYTES, _LEAST_CHUNK_ROWS = 2**25, 16
# Even a member of little weight gets samples, since evidence can make it the likeliest.
_LEAST_SAMPLES_PER_MEMBER = 64
# Multiples of the samples that are tried to meet a tolerance. Each halves the standard error.
_EFFORTS = (4, 16, 64)


class Member(NamedTuple):
    """One network of a mixture, with the rows bound to it."""

    planner: Planner
    cases: Cases
    log_weight: float


@dataclass(eq=False)
class Answers:
    """Implements `Beliefs`, and refuses rows whose evidence is impossible."""

    members: list[Member]
    variables: tuple[Variable, ...]
    index: pd.Index
    constraints: CountBounds | None
    settings: Settings
    is_batch: bool
    """Whether the query has several rows, so that an error must say which one it means."""
    pooled: tuple[slice, ...] = ()
    """In a pool, the networks that make up each of its members."""

    @classmethod
    def bind(
        cls,
        network: Network | Mixture,
        variables: tuple[Variable, ...],
        evidence: Evidence,
        constraints: Sequence[Constraint],
        settings: Settings,
        stand_ins: Sequence[tuple[Network, dict[str, Floats]]] = (),
    ) -> "Answers":
        """Apply evidence and constraints to each member, or to its stand-in with log densities."""
        members, total = [], settings.budget.samples_per_row
        names = tuple(variable.name for variable in variables)
        named = constrained(network, variables, constraints) if constraints != () else None
        labels, bounds, on_decisions = named or (names, None, None)
        for number, (member, weight) in enumerate(network.weighted_members()):
            member, densities = stand_ins[number] if stand_ins else (member, {})
            member, rules = with_counters(member, labels, bounds) if bounds else (member, {})
            targets, counters = (tuple(member.positions[n] for n in ns) for ns in (names, rules))
            own = replace(settings, seed=(settings.seed * 1_000_003 + number) % 2**62)
            n_samples = max(math.ceil(total * weight), min(total, _LEAST_SAMPLES_PER_MEMBER))
            planner = Planner(member, targets, counters, own, n_samples)
            cases = Cases.bind(member, evidence, network.positions, rules, densities)
            members.append(Member(planner, cases, math.log(weight)))
        return cls(members, variables, evidence.index, on_decisions, settings, len(cases) > 1)

    @classmethod
    def pool(cls, parts: list["Answers"], weights: Floats) -> "Answers":
        """Average the answers of a pool's members."""
        members = [
            member._replace(log_weight=member.log_weight + math.log(weight))
            for part, weight in zip(parts, weights, strict=True)
            for member in part.members
        ]
        ends = accumulate((len(part.members) for part in parts), initial=0)
        first = parts[0].using()  # A label tree's answers are of this class only when asked so.
        return replace(first, members=members, pooled=tuple(starmap(slice, pairwise(ends))))

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: slice | Indices) -> "Answers":
        """Select rows by position."""
        members = [member._replace(cases=member.cases.take(rows)) for member in self.members]
        return replace(self, members=members, index=self.index[rows])

    def using(self, *, method: str | None = None, effort: int = 1) -> "Answers":
        """Ask the same by another method, or with ``effort`` times the samples."""
        members = [m._replace(planner=m.planner.using(method, effort)) for m in self.members]
        settings = replace(self.settings, method=method or self.settings.method)
        return replace(self, members=members, settings=settings)

    @cached_property
    def n_vectors(self) -> int:
        """The number of joint states of the targets."""
        return math.prod(self._sizes)

    @property
    def _sizes(self) -> list[int]:
        return [variable.size for variable in self.variables]

    @cached_property
    def plan(self) -> Plan:
        """The least exact, then widest, plan for the marginals, at the cost of all the members."""

        def severity(plan: Plan) -> tuple[bool, bool, int]:
            return not plan.exact_fits, not plan.exact, plan.largest_factor

        worst = [max(planner.plans(cases), key=severity) for planner, cases, _ in self.members]
        return replace(max(worst, key=severity), cost=sum(plan.cost for plan in worst))

    @cached_property
    def marginal_estimate(self) -> Estimate:
        """The marginals with their errors."""
        estimate = self.estimate("marginals")
        if self.settings.budget.tolerance is not None and estimate.sample_size is not None:
            self._meet_tolerance(estimate, self.settings.budget.tolerance)
        return self._checked(estimate)

    @cached_property
    def evidence_estimate(self) -> Estimate:
        """The probability of the evidence."""
        return self._checked(self.log_evidence())

    def marginals(self) -> Answer:
        estimate = self.marginal_estimate
        return Answer(estimate.values, estimate.exact, method_names(estimate.methods))

    def mode(self) -> Answer:
        return self._mode

    def log_prob(self, codes: Codes) -> Answer:
        if self.settings.method == "greedy" and len(self):
            paths = self._particles()
            mass = paths.weights @ (paths.vectors == codes[paths.rows]).all(axis=1)
            return Answer(log_of(np.minimum(mass, 1.0)), paths.exact, "greedy")
        evidence = self.evidence_estimate
        joint = self.log_joint(slice(None), np.asarray(codes, dtype=np.int16))
        self._check(joint.log_evidence, None, joint.methods)
        logs = np.minimum(joint.log_evidence - evidence.log_evidence, 0.0)
        method = method_names(joint.methods | evidence.methods)
        return Answer(logs, joint.exact & evidence.exact, method)

    def supports(self) -> Iterator[Support]:
        if not len(self):
            return
        limit, must_be_exact = self.settings.memory_limit, self.settings.method == "exact"
        # A loss keeps each vector's codes, and two copies of them as floats.
        listed_bytes = self.n_vectors * (18 * len(self.variables) + 64)
        if self.settings.tries_exact and listed_bytes <= limit and self.plan.exact_fits:
            yield from self._listed_supports()
            return
        n_paths = sum(self.settings.beam_width or m.planner.n_samples for m in self.members)
        for _, part in self._chunks(n_paths * (4 * len(self.members[0].cases.codes) + 100)):
            paths = part._particles()
            if must_be_exact and not paths.exact.all():
                raise refusals.too_large(
                    "This loss's exact risk", self.n_vectors, listed_bytes, limit
                )
            yield Support(paths.vectors, paths.weights, paths.exact, method_names(paths.methods))

    def size_tables(self, rough: bool) -> Iterator[SizeTable]:
        # A loss keeps a few arrays of sizes × labels for each row.
        for rows, part in self._chunks(64 * len(self.variables) ** 2):
            own = (planner.size_table(cases, rough) for planner, cases, _ in part.members)
            if len(tables := list(takewhile(bool, own))) < len(self.members):
                return
            weights = np.exp([member.log_weight for member in self.members])
            values, dropped = (np.tensordot(weights, each, 1) for each in zip(*tables, strict=True))
            if len(kept := np.flatnonzero(np.isfinite(dropped))):
                yield SizeTable(rows.start + kept, values[kept], dropped[kept])

    def joint(self) -> Estimate:
        """Give the probability of every vector, with the last target varying fastest."""
        return gathered(self._joints(), len(self))

    def top_k(self, k: int) -> tuple[Codes, Floats, Flags]:
        """Give the most probable vectors, their log probabilities, and whether both are exact."""
        ranking, is_normalised = self._ranking(min(k, self.n_vectors))
        if is_normalised:
            return ranking.codes, ranking.log_joint, ranking.proved
        evidence = self.evidence_estimate
        # A sampled estimate may fall short of what the listed vectors alone are known to hold.
        log_total = np.maximum(evidence.log_evidence, log_sum(ranking.log_joint, 1))
        logs = ranking.log_joint - log_total[:, None]
        return ranking.codes, logs, ranking.proved & evidence.exact

    def credible_sets(
        self, share: float, max_size: int
    ) -> Iterator[tuple[Indices, Codes, Floats, Flags]]:
        """Yield some rows at a time with their `top_k`, cut by -inf once it holds ``share``.

        The lists of the rows that hold less are made eight times as long, up to ``max_size``.
        """
        rows, k, most = np.arange(len(self)), 1, min(max_size, self.n_vectors)
        while True:
            k, short = min(8 * k, most), []
            # A list has a few copies of its codes, and of its scores, while it is being made.
            list_bytes = k * (8 * len(self.variables) + 64)
            if list_bytes > self.settings.memory_limit:
                raise refusals.too_large(
                    "This credible set", k, list_bytes, self.settings.memory_limit
                )
            for chunk, part in self.take(rows)._chunks(list_bytes):
                codes, logs, exact = part.top_k(k)
                held = np.exp(logs).cumsum(axis=1)
                done = (held[:, -1] >= share) | (logs[:, -1] == -np.inf) | (k == most)
                logs[:, 1:][held[:, :-1] >= share] = -np.inf
                short.append(rows[chunk][~done])
                yield rows[chunk][done], codes[done], logs[done], exact[done]
            if not len(rows := np.concatenate(short)):
                return

    def draws(self, n_draws: int) -> Draws:
        """Draw vectors from each row's posterior."""
        parts = self.of_members("draws", n_draws)
        draws = parts[0] if len(parts) == 1 else mixing.mixed_draws(self, parts)
        self._check(draws.log_evidence, draws.exact, draws.methods)
        return draws

    def possible(self) -> Flags:
        """Say which rows can be answered. An approximate method must find a path that fits."""
        found = self.log_evidence() if self.settings.tries_exact else self.estimate("marginals")
        possible = found.log_evidence > -np.inf
        self._check(found.log_evidence, None, found.methods * ~possible)
        return possible

    def of_members(self, task: str, size: int = 1) -> list[Any]:
        """Give each member's own result of a task."""
        return [planner.answer(task, cases, size) for planner, cases, _ in self.members]

    def estimate(self, task: str) -> Estimate:
        """Give the "marginals" or the "joint", without refusing impossible rows."""
        parts = self.of_members(task)
        return parts[0] if len(parts) == 1 else mixing.mixed_estimate(self, parts)

    def log_evidence(self) -> Estimate:
        """Give the probability of the evidence, without refusing impossible rows."""
        parts = [planner.log_evidence(cases) for planner, cases, _ in self.members]
        return parts[0] if len(parts) == 1 else mixing.mixed_estimate(self, parts)

    def log_joint(self, rows: slice | Indices, codes: Codes) -> Estimate:
        """Give the probability of the evidence together with one vector in each of some rows."""
        parts = [planner.log_joint(cases, rows, codes) for planner, cases, _ in self.members]
        if len(parts) == 1:
            return parts[0]
        logs = log_sum(self.take(rows).log_weights() + [part.log_evidence for part in parts], 0)
        return Estimate(logs, parts[0].values, mixing.all_exact(parts), merged_methods(parts))

    def log_weights(self, log_evidence: list[Floats] | None = None) -> Floats:
        """Give what to add to each network's log P(vector, evidence), as networks × rows.

        In a pool, each member is also divided by its own P(evidence), so that evidence leaves its
        weight as it was. A caller that has each network's ``log_evidence`` saves a query.
        """
        priors = np.array([[member.log_weight] for member in self.members])
        logs = priors.repeat(len(self), axis=1)
        if self.pooled and log_evidence is None:
            log_evidence = [p.log_evidence(cases).log_evidence for p, cases, _ in self.members]
        for own in self.pooled:
            assert log_evidence is not None
            total = log_sum(priors[own] + log_evidence[own], 0) - log_sum(priors[own], 0)
            logs[own] -= np.where(total > -np.inf, total, 0.0)
        return logs

    def weighted(self, log_evidence: list[Floats]) -> Floats:
        """Add each network's log weight to its log P(evidence), as networks × rows."""
        return self.log_weights(log_evidence) + log_evidence

    def _particles(self) -> Particles:
        parts = [planner.particles(cases) for planner, cases, _ in self.members]
        if len(parts) > 1:
            log_weights = self.log_weights([part.log_evidence for part in parts])
            parts = list(map(Particles.scaled, parts, log_weights))
        found = Particles.joined([(np.arange(len(self)), part) for part in parts], len(self))
        self._check(found.log_evidence, found.exact, found.methods)
        return found

    @cached_property
    def _mode(self) -> Answer:
        if self.settings.method == "greedy":
            codes = mixing.majority(self.marginal_estimate.values, self.variables)
            if self.constraints is not None and len(codes):
                # Each member's path keeps the constraints, but their vote may break one.
                broken = ~self.constraints.allows(codes == [v.positive for v in self.variables])
                codes[broken] = self._ranking(1)[0].codes[broken, 0]
            return Answer(codes, np.zeros(len(codes), dtype=bool), "greedy")
        if len(self.variables) == 1:
            values, exact, method = self.marginals()
            return Answer(values.argmax(axis=1).astype(np.int16)[:, None], exact, method)
        ranking, _ = self._ranking(1)
        return Answer(ranking.codes[:, 0], ranking.proved, method_names(ranking.methods))

    def _ranking(self, k: int) -> tuple[Ranking, bool]:
        """Give the best vectors, and whether their scores are already divided by P(evidence)."""
        limit, is_mixture = self.settings.memory_limit, len(self.members) > 1
        if not len(self):
            return self.of_members("top_k", k)[0], True
        if self.settings.method == "greedy":
            codes, logs = (paths := self._particles()).heaviest(k)
            return Ranking.of(codes, logs - paths.log_evidence[:, None], k, np.inf), True
        can_list = self.settings.tries_exact and self._joint_bytes <= limit
        small = max(_SMALL_JOINT_OF_MIXTURE if is_mixture else _SMALL_JOINT, 4 * k)
        if can_list and self.n_vectors <= small and self.plan.exact_fits:
            return self._sorted_joint(k, normalised=True), True
        ranking = mixing.mixed_top_k(self, k) if is_mixture else self.of_members("top_k", k)[0]
        self._check(ranking.log_joint[:, 0], ranking.proved, ranking.methods)
        rows = np.flatnonzero(~ranking.proved)
        if is_mixture and len(rows) and can_list and (rest := self.take(rows)).plan.exact_fits:
            listed = rest._sorted_joint(k, normalised=False)
            overwrite(ranking, rows[listed.proved], listed, listed.proved)
        if self.settings.method == "exact" and not ranking.proved.all():
            raise refusals.too_large("Proving this mode", self.n_vectors, self._joint_bytes, limit)
        return ranking, False

    def _sorted_joint(self, k: int, normalised: bool) -> Ranking:
        def rank(joint: Estimate) -> Ranking:
            if k == 1:
                best = joint.values.argmax(axis=1)[:, None]
            else:
                best = np.argsort(-joint.values, axis=1, kind="stable")[:, :k]
            logs = log_of(np.take_along_axis(joint.values, best, axis=1))
            logs += 0.0 if normalised else joint.log_evidence[:, None]
            ceiling = np.where(joint.exact, -np.inf, np.inf)
            return Ranking.of(vectors_at(best, self._sizes), logs, k, ceiling, joint.methods)

        return gathered(((rows, rank(joint)) for rows, joint in self._joints()), len(self))

    def _listed_supports(self) -> Iterator[Support]:
        vectors = all_vectors(self._sizes)
        for _, (_, values, exact, methods, *_) in self._joints():
            columns = np.tile(np.arange(self.n_vectors), len(values))
            arrays = values.ravel(), columns, np.arange(len(values) + 1) * self.n_vectors
            weights = sparse.csr_array(arrays, shape=values.shape)
            yield Support(vectors, weights, exact, method_names(methods))

    def _joints(self) -> Iterator[tuple[slice, Estimate]]:
        for rows, part in self._chunks(self._joint_bytes):
            yield rows, part._checked(part.estimate("joint"))

    @property
    def _joint_bytes(self) -> int:
        """What one row's joint takes: a copy for each member, and three while they are mixed."""
        return 8 * self.n_vectors * (len(self.members) + 3)

    def _chunks(self, row_bytes: int) -> Iterator[tuple[slice, "Answers"]]:
        room = min(max(_CHUNK_BYTES, _LEAST_CHUNK_ROWS * row_bytes), self.settings.memory_limit / 4)
        step = max(1, int(room // row_bytes))
        for start in range(0, max(len(self), 1), step):
            rows = slice(start, start + step)
            yield rows, self if len(self) <= step else self.take(rows)

    def _meet_tolerance(self, estimate: Estimate, tolerance: float) -> None:
        """Spend more samples on the rows whose uneven weights missed the tolerance."""
        assert estimate.errors is not None
        for effort in (*_EFFORTS, None):
            misses = estimate.errors.max(axis=1) > tolerance
            rows = np.flatnonzero(misses & (estimate.log_evidence > -np.inf))
            if not len(rows):
                return
            if effort is not None:
                better = self.take(rows).using(effort=effort).estimate("marginals")
                overwrite(estimate, rows, better)
        warn(
            f"{len(rows):,} rows miss the tolerance of {tolerance} even with {_EFFORTS[-1]} times "
            "the samples, as their evidence is rare. See marginal_error(), or raise n_samples."
        )

    def _checked(self, estimate: Estimate) -> Estimate:
        self._check(estimate.log_evidence, estimate.exact, estimate.methods, estimate.values)
        return estimate

    def _check(self, logs: Floats, proved: Flags | None, methods: Methods, *more: Floats) -> None:
        """Refuse NaN and, given what is ``proved``, impossible rows. Warn of doubtful samples."""
        if proved is not None and logs.min(initial=0.0) == -np.inf:
            row = int(logs.argmin())
            raise refusals.impossible_evidence(self.take(slice(row, row + 1)), bool(proved[row]))
        for values in (logs, *more):
            if np.isnan(values.min(initial=0.0)):
                raise refusals.not_a_number(self.index[np.argwhere(np.isnan(values))[0, 0]])
        if np.count_nonzero(distrusted := methods & DISTRUSTED):
            refusals.warn_of_samples(self.index[np.broadcast_to(distrusted > 0, len(self))])
