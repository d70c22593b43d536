"""Probabilities on one network, each sent to the engine that suits it."""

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
from bayesnet_mlc.inference.results import Estimate
from bayesnet_mlc.inference.routing import Route, Router
from bayesnet_mlc.inference.sampling import sample_marginals, sample_particles
from bayesnet_mlc.inference.search import branch_and_bound
from bayesnet_mlc.inference.settings import Settings
from bayesnet_mlc.inference.walk import Walk
from bayesnet_mlc.network.network import Network


class Solver:
    """Answers for rows of one network. ``counters`` are the nodes that stand for constraints."""

    def __init__(
        self, network: Network, targets: Scope, counters: Scope, settings: Settings, n_samples: int
    ) -> None:
        self.network, self.targets, self.counters = network, targets, counters
        self.settings, self.n_samples = settings, n_samples
        self.router = Router(network, targets, counters, settings)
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
            else self.walk_plan(route)
            for route in self.router.routes(cases, "marginals")
        ]

    def estimate(self, cases: Cases, task: str) -> Estimate:
        """Give the "marginals" or the "joint"."""

        def answer(route: Route, rows: Cases) -> Estimate:
            if route.usable:
                return self.run(route.exact.engine.estimate, rows, route.exact.plan)
            self.router.refuse_if_exact(route)
            walk = self.router.walk(route.pattern)
            return self.run(partial(self._walk_estimate, walk, task), rows, self.walk_plan(route))

        return self.by_route(cases, task, answer)

    def log_evidence(self, cases: Cases) -> Estimate:
        """Give the probability of the evidence alone. It is not a matter for a beam or a path."""
        pattern = cases.pattern()
        if not len(cases) or not (pattern.fixed or pattern.soft):
            return Estimate.certain(np.zeros(len(cases)), np.empty((len(cases), 0)))
        method = "exact" if self.settings.method == "exact" else "auto"
        settings = replace(self.settings, method=method)
        solver = Solver(self.network, (), self.counters, settings, self.n_samples)
        router = solver.router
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

    def particles(self, cases: Cases) -> Particles:
        """Give weighted vectors: all of them for the rows that have few left to choose from."""
        pattern = cases.pattern()
        varied = bool(pattern.soft - cases.likelihoods.keys())
        groups: dict[tuple[Walk, bool], list[np.ndarray]] = {}
        for rows in cases.by_pattern() if varied else [np.arange(len(cases))]:
            own = cases.take(rows).pattern() if varied else pattern
            walk = self.router.walk(own)
            known = own.fixed.union(self.counters)
            bits = sum(np.log2(self.network.sizes[n]) for n in walk.nodes if n not in known)
            is_short = bits <= np.log2(self.n_samples) and self.settings.method in ("auto", "exact")
            groups.setdefault((walk, is_short), []).append(rows)
        parts = []
        for (walk, is_short), alike in groups.items():
            rows = np.sort(np.concatenate(alike))
            part = cases.take(rows)
            found = run_beam(walk, part, self.n_samples).particles() if is_short else None
            parts.append((found or self.walk_particles(walk, part)).moved(rows, len(cases)))
        return Particles.joined(parts, len(cases))

    def by_route(self, cases: Cases, task: str, answer: Callable[[Route, Cases], Result]) -> Result:
        """Answer each group of rows by the route that the router gives it."""
        routes = self.router.routes(cases, task)
        if len(routes) == 1:
            return answer(routes[0], cases)
        groups = [(np.asarray(route.rows), route) for route in routes]
        return gathered(((r, answer(route, cases.take(r))) for r, route in groups), len(cases))

    def run(self, run: Callable[[Cases], Result], cases: Cases, plan: Plan) -> Result:
        """Run an engine in chunks that fit."""
        return in_chunks(run, cases, plan, self.settings)

    def walk_plan(self, route: Route) -> Plan:
        """Give the plan of the walk that stands in for an exact answer."""
        widths = {"greedy": 1, "beam": self.settings.budget.beam_width}
        method = self.settings.method if self.settings.method in widths else "sampling"
        return self.router.walk_plan(route.pattern, method, widths.get(method, self.n_samples))

    def walk_particles(self, walk: Walk, cases: Cases) -> Particles:
        """Follow the greedy path, a beam or samples, as the method says."""
        if self.settings.method == "beam":
            return run_beam(walk, cases, self.settings.budget.beam_width).particles()
        if self.settings.method == "greedy":
            return _greedy_paths(walk, cases)
        return sample_particles(walk, cases, self.n_samples, self.settings.seed)

    def _walk_estimate(self, walk: Walk, task: str, cases: Cases) -> Estimate:
        method = self.settings.method
        if task == "joint":
            return self.walk_particles(walk, cases).joint(self._sizes)
        if method not in ("beam", "greedy"):
            return sample_marginals(walk, cases, self.n_samples, self.settings.seed)
        estimate = self.walk_particles(walk, cases).marginals(self._sizes)
        # One path says nothing of the mass that it left out.
        errors = np.ones_like(estimate.values) if method == "greedy" else estimate.errors
        return estimate._replace(errors=errors)


def _greedy_paths(walk: Walk, cases: Cases) -> Particles:
    """Put all the mass of each row on its greedy path, if that reaches an end."""
    if walk.is_compiled and not any(walk.closes):  # No table's evidence can guide a choice.
        path = branch_and_bound(walk, cases, 1, len(walk.nodes))
    else:
        path = run_beam(walk, cases, 1).ranking(1)
    rows = np.flatnonzero(path.log_joint[:, 0] > -np.inf)
    return Particles(path.codes[rows, 0], rows, np.zeros(len(rows)), None, np.zeros(len(cases)))
