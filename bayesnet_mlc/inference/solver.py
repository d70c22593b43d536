"""Every question about the targets of one network, each sent to the engine that suits it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesnet_mlc._typing import Codes, Flags, Floats
from bayesnet_mlc.inference.batches import Result, gathered, in_chunks
from bayesnet_mlc.inference.beam import run_beam
from bayesnet_mlc.inference.cases import Cases
from bayesnet_mlc.inference.factors import Scope
from bayesnet_mlc.inference.particles import Particles
from bayesnet_mlc.inference.plan import Plan
from bayesnet_mlc.inference.results import Draws, Estimate, Ranking, best_distinct
from bayesnet_mlc.inference.routing import Route, Router, with_room_for
from bayesnet_mlc.inference.sampling import sample_marginals, sample_particles
from bayesnet_mlc.inference.search import branch_and_bound
from bayesnet_mlc.inference.settings import Settings
from bayesnet_mlc.inference.walk import Walk
from bayesnet_mlc.network.network import Network

# Elimination this cheap for each variable needs no search before it.
_CHEAP_CELLS_PER_NODE = 64
_SPARE_CANDIDATES = 3


class Solver:
    """Answers for rows of one network. ``counters`` are the nodes that stand for constraints."""

    def __init__(
        self, network: Network, targets: Scope, counters: Scope, settings: Settings, n_samples: int
    ) -> None:
        self.network, self.targets, self.counters = network, targets, counters
        self.settings, self.n_samples = settings, n_samples
        self._router = Router(network, targets, counters, settings)
        self._sizes = [network.sizes[node] for node in targets]

    def using(self, *, method: str | None = None, n_samples: int | None = None) -> "Solver":
        """Give a solver for the same question, by other means."""
        settings = self.settings if method is None else replace(self.settings, method=method)
        n_samples = n_samples or self.n_samples
        return Solver(self.network, self.targets, self.counters, settings, n_samples)

    def plans(self, cases: Cases) -> list[Plan]:
        """Give the plan for the marginals of each group of rows."""
        return [
            route.exact.plan
            if route.usable or self.settings.method == "exact"
            else self._plan(route)
            for route in self._router.routes(cases, "marginals")
        ]

    def estimate(self, cases: Cases, task: str) -> Estimate:
        """Give the "marginals" or the "joint"."""

        def answer(route: Route, rows: Cases) -> Estimate:
            if route.usable:
                return self._run(route.exact.engine.estimate, rows, route.exact.plan)
            self._router.refuse_if_exact(route)
            walk = self._router.walk(route.pattern)
            return self._run(partial(self._walk_estimate, walk, task), rows, self._plan(route))

        return self._by_route(cases, task, answer)

    def log_evidence(self, cases: Cases) -> Estimate:
        """Give the probability of the evidence alone. It is not a matter for a beam or a path."""
        pattern = cases.pattern()
        if not len(cases) or not (pattern.fixed or pattern.soft):
            return Estimate.certain(np.zeros(len(cases)), np.empty((len(cases), 0)))
        method = "exact" if self.settings.method == "exact" else "auto"
        settings = replace(self.settings, method=method)
        solver = Solver(self.network, (), self.counters, settings, self.n_samples)
        router = solver._router
        if self.network.input and not router.has_hidden(pattern):
            walk = router.walk(pattern)
            if walk.is_compiled:  # The evidence leaves a single path, and the search follows it.
                path = branch_and_bound(walk, cases, 1, len(walk.nodes))
                return Estimate.certain(path.log_joint[:, 0], np.empty((len(cases), 0)))
        return solver.estimate(cases, "marginals")

    def log_joint(self, cases: Cases, codes: Codes) -> tuple[Floats, Flags]:
        """Give log P(vector, evidence) for one vector a row, and whether that is exact."""
        observed = cases.codes[list(self.targets)].T
        agrees = ((observed < 0) | (observed == codes)).all(axis=1)
        found = self.log_evidence(cases.observing(self.targets, codes))
        return np.where(agrees, found.log_evidence, -np.inf), found.exact

    def top_k(self, cases: Cases, k: int) -> Ranking:
        """Give the most probable vectors, with a ceiling that may prove them."""
        return self._by_route(cases, "top_k", lambda route, rows: self._rank(route, rows, k))

    def draws(self, cases: Cases, n_draws: int) -> Draws:
        """Draw vectors: exactly by elimination or without evidence, and else by resampling."""

        def answer(route: Route, rows: Cases) -> Draws:
            if route.usable and route.exact.plan.cost < n_draws * 2**10 * len(self.network.cpds):
                return self._decode_draws(route, rows, n_draws)
            walk = self._router.walk(route.pattern)
            plan = self._router.walk_plan(route.pattern, "sampling", max(n_draws, self.n_samples))
            has_evidence = bool(rows.likelihoods) or rows.codes.max() >= 0
            if not has_evidence and self.settings.method not in ("beam", "greedy"):
                return self._run(partial(self._ancestral_draws, walk, n_draws), rows, plan)
            if route.usable:
                return self._decode_draws(route, rows, n_draws)
            self._router.refuse_if_exact(route)
            return self._run(partial(self._resampled_draws, walk, n_draws), rows, plan)

        return self._by_route(cases, "draws", answer)

    def particles(self, cases: Cases) -> Particles:
        """Give weighted vectors: all of them for the rows that have few left to choose from."""
        pattern = cases.pattern()
        varied = bool(pattern.soft - cases.likelihoods.keys())
        groups: dict[tuple[Walk, bool], list[np.ndarray]] = {}
        for rows in cases.by_pattern() if varied else [np.arange(len(cases))]:
            own = cases.take(rows).pattern() if varied else pattern
            walk = self._router.walk(own)
            known = own.fixed.union(self.counters)
            bits = sum(np.log2(self.network.sizes[n]) for n in walk.nodes if n not in known)
            is_short = bits <= np.log2(self.n_samples) and self.settings.method in ("auto", "exact")
            groups.setdefault((walk, is_short), []).append(rows)
        parts = []
        for (walk, is_short), alike in groups.items():
            rows = np.sort(np.concatenate(alike))
            part = cases.take(rows)
            found = run_beam(walk, part, self.n_samples).particles() if is_short else None
            parts.append((found or self._walk_particles(walk, part)).moved(rows, len(cases)))
        return Particles.joined(parts, len(cases))

    def _by_route(
        self, cases: Cases, task: str, answer: Callable[[Route, Cases], Result]
    ) -> Result:
        routes = self._router.routes(cases, task)
        if len(routes) == 1:
            return answer(routes[0], cases)
        groups = [(np.asarray(route.rows), route) for route in routes]
        return gathered(((r, answer(route, cases.take(r))) for r, route in groups), len(cases))

    def _run(self, run: Callable[[Cases], Result], cases: Cases, plan: Plan) -> Result:
        return in_chunks(run, cases, plan, self.settings)

    def _plan(self, route: Route) -> Plan:
        widths = {"greedy": 1, "beam": self.settings.budget.beam_width}
        method = self.settings.method if self.settings.method in widths else "sampling"
        return self._router.walk_plan(route.pattern, method, widths.get(method, self.n_samples))

    def _walk_particles(self, walk: Walk, cases: Cases) -> Particles:
        if self.settings.method == "beam":
            return run_beam(walk, cases, self.settings.budget.beam_width).particles()
        if self.settings.method == "greedy":
            path = run_beam(walk, cases, 1).particles()
            return replace(
                path, log_weights=np.zeros(len(path.rows)), log_dropped=np.zeros(len(cases))
            )
        return sample_particles(walk, cases, self.n_samples, self.settings.seed)

    def _walk_estimate(self, walk: Walk, task: str, cases: Cases) -> Estimate:
        method = self.settings.method
        if task == "joint":
            return self._walk_particles(walk, cases).joint(self._sizes)
        if method not in ("beam", "greedy"):
            return sample_marginals(walk, cases, self.n_samples, self.settings.seed)
        estimate = self._walk_particles(walk, cases).marginals(self._sizes)
        # One path says nothing of the mass that it left out.
        errors = np.ones_like(estimate.values) if method == "greedy" else estimate.errors
        return estimate._replace(errors=errors)

    def _decode_draws(self, route: Route, cases: Cases, n_draws: int) -> Draws:
        draw = partial(route.exact.engine.draw, n_draws=n_draws, seed=self.settings.seed)
        return self._run(draw, cases, with_room_for(route.exact.plan, n_draws, len(cases.codes)))

    def _ancestral_draws(self, walk: Walk, n_draws: int, cases: Cases) -> Draws:
        found = sample_particles(walk, cases, n_draws, self.settings.seed, independent=True)
        codes = found.vectors.reshape(len(cases), n_draws, -1)
        return Draws(np.zeros(len(cases)), codes, np.ones(len(cases), dtype=bool))

    def _resampled_draws(self, walk: Walk, n_draws: int, cases: Cases) -> Draws:
        pool = self.using(n_samples=max(self.n_samples, n_draws))._walk_particles(walk, cases)
        return Draws(pool.log_evidence, pool.resampled(n_draws, self.settings.seed), pool.exact)

    def _rank(self, route: Route, cases: Cases, k: int) -> Ranking:
        method, budget = self.settings.method, self.settings.budget
        pattern, exact = route.pattern, route.exact
        n_nodes, has_hidden = len(self._router.nodes(pattern)), self._router.has_hidden(pattern)

        def eliminate(rows: Cases) -> Ranking:
            plan = with_room_for(exact.plan, k, n_nodes)
            return self._run(partial(exact.engine.top_k, k=k), rows, plan)

        is_cheap = exact.plan.cost <= _CHEAP_CELLS_PER_NODE * n_nodes + k * n_nodes
        if route.usable and (has_hidden or is_cheap):
            return eliminate(cases)
        walk = self._router.walk(pattern)

        def by_beam(width: int, rows: Cases) -> Ranking:
            plan = self._router.walk_plan(pattern, "beam", max(width, k))
            return self._run(lambda part: run_beam(walk, part, width).ranking(k), rows, plan)

        if has_hidden or method == "sample":
            self._router.refuse_if_exact(route)
            return self._run(partial(self._rank_candidates, walk, k), cases, self._plan(route))
        width = max(budget.beam_width, k)
        if method == "beam":
            return by_beam(width, cases)
        if walk.is_compiled:
            max_nodes = min(budget.max_nodes, exact.plan.cost) if route.usable else budget.max_nodes
            search = partial(branch_and_bound, walk, k=k, max_nodes=max_nodes)
            ranking = self._run(search, cases, self._router.walk_plan(pattern, "search", k))
            widths = [1, width]
        else:
            ranking, widths = by_beam(1, cases), sorted({2 * k, width, 4 * width})
        retries = [partial(by_beam, each) for each in widths]
        if route.usable:
            retries = [eliminate] if walk.is_compiled else [*retries, eliminate]
        for retry in retries:
            if len(rows := np.flatnonzero(~ranking.proved)):
                _improve(ranking, rows, retry(cases.take(rows)))
        if not ranking.proved.all():
            self._router.refuse_if_exact(route)
        return ranking

    def _rank_candidates(self, walk: Walk, k: int, cases: Cases) -> Ranking:
        """Rank what samples and beams turn up by their own probabilities. This proves nothing."""
        n_kept, width = k + _SPARE_CANDIDATES, max(k, self.settings.budget.beam_width)
        pools = [self._walk_particles(walk, cases)]
        if self.settings.method == "auto":
            pools += [run_beam(walk, cases, each).particles() for each in (1, width)]
        found = [pool.heaviest(n_kept) for pool in pools]
        codes, scores = (np.concatenate(arrays, axis=1) for arrays in zip(*found, strict=True))
        codes, scores = best_distinct(codes, scores, codes.shape[1])
        rows, ranks = np.nonzero(scores > -np.inf)
        if len(rows):
            scores[rows, ranks], _ = self.log_joint(cases.take(rows), codes[rows, ranks])
        return Ranking(*best_distinct(codes, scores, k), np.full(len(cases), np.inf))


def _improve(ranking: Ranking, rows: np.ndarray, other: Ranking) -> None:
    """Merge a second attempt at some rows into the first."""
    codes = np.concatenate([ranking.codes[rows], other.codes], axis=1)
    scores = np.concatenate([ranking.log_joint[rows], other.log_joint], axis=1)
    ranking.codes[rows], ranking.log_joint[rows] = best_distinct(codes, scores, codes.shape[1] // 2)
    ceilings = np.minimum(ranking.log_ceiling[rows], other.log_ceiling)
    ranking.log_ceiling[rows] = np.maximum(ceilings, ranking.log_joint[rows, -1])
