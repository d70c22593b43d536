"""Choosing an engine by planned cost, never by the kind of model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesnet_mlc._typing import Indices
from bayesnet_mlc.inference.cases import Cases, Pattern
from bayesnet_mlc.inference.decoding import Decoder
from bayesnet_mlc.inference.elimination import JointElimination, MarginalElimination
from bayesnet_mlc.inference.enumeration import Enumeration, can_enumerate
from bayesnet_mlc.inference.factors import Scope
from bayesnet_mlc.inference.ordering import TooWide, relevant_nodes
from bayesnet_mlc.inference.plan import Plan, too_large
from bayesnet_mlc.inference.settings import Settings
from bayesnet_mlc.inference.walk import Walk
from bayesnet_mlc.network.network import Network

MOST_CLASSIFIER_CALLS = 2**16
"""Predictions a row that ``"auto"`` will ask of foreign classifiers for an exact answer."""

# Rough costs in table cells, used only to compare plans.
_PER_SAMPLED_NODE = 8
_PER_ELIMINATED_CELL = 4
_PER_PLANNED_VARIABLE = 100_000
_PER_TABULATED_NODE = 100


class Exact(NamedTuple):
    """The cheapest exact engine. There is none if planning gave up, but still a size to report."""

    engine: Any
    plan: Plan


class Route(NamedTuple):
    """Rows that are answered together: by ``exact.engine`` if it is usable, else by a walk."""

    rows: Indices | None
    pattern: Pattern
    exact: Exact
    usable: bool


class Router:
    """Plans the tasks of one query on one network, and keeps the plans with the network.

    A task is "marginals", "joint", "top_k" or "draws".
    """

    def __init__(
        self, network: Network, targets: Scope, counters: Scope, settings: Settings
    ) -> None:
        self.network, self.targets, self.counters = network, targets, counters
        self.settings = settings

    def routes(self, cases: Cases, task: str) -> list[Route]:
        """Keep the rows together unless their different evidence makes that too costly."""
        pattern = cases.pattern()
        pooled = self._route(None, pattern, task)
        if not pattern.soft - cases.likelihoods.keys() or len(cases) < 2:
            return [pooled]
        overhead = _PER_PLANNED_VARIABLE * len(self.network.cpds)
        if pooled.usable and pooled.exact.plan.cost * len(cases) < overhead:
            return [pooled]
        groups = cases.by_pattern()
        if pooled.usable:
            worth = [len(rows) * pooled.exact.plan.cost > overhead for rows in groups]
            rest = [rows for rows, apart in zip(groups, worth, strict=True) if not apart]
            groups = [rows for rows, apart in zip(groups, worth, strict=True) if apart]
            groups += [np.sort(np.concatenate(rest))] if rest else []
        return self._merged([self._route(r, cases.take(r).pattern(), task) for r in groups])

    def walk(self, pattern: Pattern) -> Walk:
        """Give the tree over the variables that matter."""
        nodes = self.nodes(pattern)
        key = "walk", self.targets, nodes
        return self.network.memo(key, lambda: Walk(self.network, self.targets, nodes))

    def nodes(self, pattern: Pattern) -> Scope:
        """Give the variables that are not barren."""
        asked = pattern.fixed.union(pattern.soft, self.targets)
        return self.network.memo(("nodes", asked), lambda: relevant_nodes(self.network, asked))

    def has_hidden(self, pattern: Pattern) -> bool:
        """Say whether some variable must be summed out to score a vector of the targets."""
        accounted = pattern.fixed.union(self.targets, self.counters)
        return len(self.nodes(pattern)) > len(accounted)

    def walk_plan(self, pattern: Pattern, method: str, width: int) -> Plan:
        """Give the cost of following ``width`` paths a row."""
        nodes = self.nodes(pattern)
        widest = max(self.network.sizes[node] for node in nodes)
        memory = width * (6 * len(nodes) + 64 * widest) + 64 * sum(self.network.sizes)
        order = tuple(self.network.variables[node].name for node in nodes)
        return Plan(method, False, width * len(nodes), width * len(nodes), memory, order)

    def refuse_if_exact(self, route: Route) -> None:
        """Stop where ``method="exact"`` is about to be approximated."""
        if self.settings.method == "exact":
            plan, limit = route.exact.plan, self.settings.memory_limit
            raise too_large("The exact answer", plan.largest_factor, plan.memory, limit)

    def _route(self, rows: Indices | None, pattern: Pattern, task: str) -> Route:
        key = task, self.targets, pattern
        exact = self.network.memo(key, lambda: self._cheapest(pattern, task))
        return Route(rows, pattern, exact, self._is_usable(exact, pattern))

    def _is_usable(self, exact: Exact, pattern: Pattern) -> bool:
        settings = self.settings
        if exact.engine is None or exact.plan.memory > settings.memory_limit:
            return False
        if settings.method != "auto":
            return settings.method == "exact"
        if settings.budget.tolerance is not None:
            n_nodes = settings.budget.samples_per_row * len(self.nodes(pattern))
            if exact.plan.cost > _PER_SAMPLED_NODE * n_nodes:
                return False
        return exact.engine.classifier_calls <= MOST_CLASSIFIER_CALLS

    def _cheapest(self, pattern: Pattern, task: str) -> Exact:
        network, targets, nodes = self.network, self.targets, self.nodes(pattern)
        try:
            if task in ("top_k", "draws"):
                decided = (*targets, *self.counters) if task == "top_k" else ()
                engine: Any = Decoder(network, targets, pattern, decided)
            else:
                kind = JointElimination if task == "joint" else MarginalElimination
                engine = kind(network, targets, pattern)
        except TooWide as error:
            return Exact(None, Plan("elimination", True, error.cells, error.cells, 8 * error.cells))
        if task in ("marginals", "joint") and can_enumerate(network, nodes):
            listing = Enumeration(network, targets, nodes, pattern.fixed, task == "joint")
            rival = _PER_ELIMINATED_CELL * engine.plan.cost + _PER_TABULATED_NODE * len(nodes)
            if listing.plan.cost < rival and listing.plan.memory <= max(engine.plan.memory, 2**12):
                engine = listing
        return Exact(engine, engine.plan)

    def _merged(self, routes: list[Route]) -> list[Route]:
        """Let rows that walk the same tree go together, as walks read each row's own evidence."""
        walking: dict[tuple[Scope, bool], list[Route]] = {}
        for route in routes:
            if not route.usable:
                key = self.nodes(route.pattern), self.has_hidden(route.pattern)
                walking.setdefault(key, []).append(route)
        merged = [
            alike[0]._replace(rows=np.sort(np.concatenate([np.asarray(r.rows) for r in alike])))
            for alike in walking.values()
        ]
        return [route for route in routes if route.usable] + merged


def with_room_for(plan: Plan, n_vectors: int, n_variables: int) -> Plan:
    """Add the memory that decoding several vectors a row takes."""
    extra = n_vectors * (6 * n_variables + 256)
    return replace(plan, memory=plan.memory + extra, cost=plan.cost + n_vectors * n_variables)
