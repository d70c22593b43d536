"""The choice of a method for each query, by planned cost and never by the kind of model.

`Planner.answer` takes a task and some rows. It groups the rows, picks the engines for each group in
`Planner._engines`, and runs them. Rows with gaps in a network of tables first go one by one, in
`Planner._by_row`. There are four tasks: "marginals", "joint", "top_k" and "draws".
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.inference.arithmetic import drawn
from bayesnet_mlc.inference.engine import (
    Cases,
    Draws,
    Engine,
    Estimate,
    Pattern,
    Plan,
    Ranking,
    Scope,
    Settings,
    gathered,
    merged_methods,
)
from bayesnet_mlc.inference.exact.by_row import ByRow, has_program, is_plain
from bayesnet_mlc.inference.exact.elimination import Elimination
from bayesnet_mlc.inference.exact.enumeration import Enumeration, enumeration_plan
from bayesnet_mlc.inference.exact.forward import entangled_nodes, forward_pass
from bayesnet_mlc.inference.exact.schedule import Schedule, TooWide, relevant_nodes
from bayesnet_mlc.inference.mixing import improve, rescored
from bayesnet_mlc.inference.refusals import MOST_RESULT_BYTES, too_large, too_many_paths
from bayesnet_mlc.inference.tree.importance import Sampler
from bayesnet_mlc.inference.tree.particles import Particles
from bayesnet_mlc.inference.tree.paths import Beam, Greedy, Paths
from bayesnet_mlc.inference.tree.pruning import MOST_DROPPED, MOST_NODES, Pruning
from bayesnet_mlc.inference.tree.sampling import independent_draws
from bayesnet_mlc.inference.tree.walk import Walk, branch_and_bound, follow_evidence
from bayesnet_mlc.network.forms import AdditiveForm, all_vectors
from bayesnet_mlc.network.network import Network

# A foreign classifier makes this many predictions in about a second, which is too long for a row.
_MOST_GENERAL_CALLS = 2**16

# An exact answer of this many steps takes a quarter of a millisecond, so it is not pruned.
_MOST_UNPRUNED_STEPS = 2**18
# Rows are eliminated one by one if their shared plan would take longer than the first number of
# steps, since a small job should not wait for compiled code. One row may take the second number.
_LEAST_STEPS_BY_ROW, _MOST_STEPS_BY_ROW = 2**23, 2**23
# With so few nodes the whole joint is short enough to list, and a schedule is quick to make.
_FEW_NODES = 10
_FEW_VECTORS = 64  # Their joint takes no more room than a row's evidence may.
# A size table with this many paths takes 10 ms a row at worst. In a larger tree, a row that keeps
# more than the second number of prefixes is given up and sampled.
_MOST_WHOLE_PATHS, _MOST_PRUNED_PREFIXES = 2**21, 2**19
# Dropping this much more is about three times as fast, and still proves most F decisions.
_ROUGH_MULTIPLE = 30
_SPARE_CANDIDATES = 3  # Paths rank vectors only roughly, so a few more get their true score.
_NO_EVIDENCE = Pattern(frozenset(), frozenset())

# Rough costs, used only to compare plans. The unit is one step of a compiled loop.
_PER_SAMPLED_NODE = 8  # A sample takes an exponential and a random number at each node.
_PER_ADAPTED_NODE = 256  # Rare evidence takes several trial runs, and then more samples.
_PER_ELIMINATED_CELL = 4  # NumPy writes out each product, where enumeration works in place.
_PER_TABULATED_NODE = 100  # Elimination first turns each logistic node into a table for each row.
_PER_PLANNED_VARIABLE = 100_000  # Planning runs in Python.
_PER_PRUNED_PREFIX = 4  # Pruning looks up, compares and moves each prefix that it keeps.
_PER_SEARCHED_NODE = 64  # A search backtracks, so it visits each level many times.


class Group(NamedTuple):
    """Rows that share a plan, with their cheapest exact engine and whether that may be used."""

    rows: Indices | slice
    pattern: Pattern
    exact: Engine
    affordable: bool


@dataclass(frozen=True)
class Planner:
    """Plans and runs the tasks of one query on one network. Plans are kept with the network."""

    network: Network
    targets: Scope
    counters: Scope
    """The nodes that stand for constraints."""
    settings: Settings
    n_samples: int

    @property
    def sizes(self) -> list[int]:
        """The targets' numbers of states."""
        return [self.network.sizes[node] for node in self.targets]

    def answer(self, task: str, cases: Cases, size: int = 1) -> Any:
        """Give an `Estimate`, or a `Ranking` or `Draws` of ``size`` vectors a row."""
        if not len(cases):
            return self._no_rows(task, size)
        is_few = len(self.targets) == 1 or math.prod(self.sizes) <= _FEW_VECTORS
        if task == "draws" and is_few and self.settings.tries_exact and cases.has_evidence.any():
            found, is_left = self._listed_draws(cases, size), ~cases.has_evidence
        elif by_row := self._by_row(task, cases := cases.grouped()):
            found = Engine(by_row.plan, getattr(by_row, task)).answer(cases, self.settings)
            is_left = ~found.exact
        else:
            return self._in_groups(task, cases, size)
        if not len(rest := np.flatnonzero(is_left)):
            return found
        others = self._in_groups(task, cases.take(rest), size)
        return gathered([(slice(None), found), (rest, others)], len(cases))

    def plans(self, cases: Cases) -> list[Plan]:
        """Give the plan for the marginals of each group of rows, even one that would be refused."""
        cases, own = cases.grouped(), []
        if by_row := self._by_row("marginals", cases):
            steps = by_row.steps(cases)
            own = [replace(by_row.plan, cost=int(steps.max()))] * int(steps.max() >= 0)
            if not len(cases := cases.take(np.flatnonzero(steps < 0))):
                return own
        groups = self._groups("marginals", cases)
        if self.settings.method == "exact":
            return own + [group.exact.plan for group in groups]
        return own + [self._engines("marginals", group, 1)[0].plan for group in groups]

    def log_evidence(self, cases: Cases) -> Estimate:
        """Give the probability of the evidence. It is exact or sampled, whatever the method."""
        if not any(cases.pattern):
            return Estimate.certain(np.zeros(len(cases)), np.empty((len(cases), 0)))
        planner = self if self.settings.tries_exact else self.using("auto")
        return replace(planner, targets=()).answer("marginals", cases)

    def log_joint(self, cases: Cases, rows: slice | Indices, codes: Codes) -> Estimate:
        """Give P(vector, evidence) for a vector in each of some rows, by adding it as evidence."""
        cases, targets = cases.take(rows), list(self.targets)
        observed, merged = cases.codes[targets].T, cases.codes.copy()
        merged[targets] = codes.T
        found = self.log_evidence(replace(cases, codes=merged))
        agrees = ((observed < 0) | (observed == codes)).all(axis=1)
        return found._replace(log_evidence=np.where(agrees, found.log_evidence, -np.inf))

    def particles(self, cases: Cases) -> Particles:
        """Give weighted vectors. Rows that have few vectors get them all."""
        groups: dict[Paths, list[Indices]] = {}
        for rows in cases.by_pattern():
            pattern = cases.take(rows).pattern
            paths, known = self._paths(pattern), pattern.fixed.union(self.counters)
            n_paths = math.prod(self.network.sizes[n] for n in paths.walk.nodes if n not in known)
            if self.settings.tries_exact and n_paths <= self.n_samples:
                paths = Beam(paths.walk, paths.width, paths.seed)
            groups.setdefault(paths, []).append(rows)
        merged = [(np.sort(np.concatenate(alike)), paths) for paths, alike in groups.items()]
        parts = [(rows, paths.particles(cases.take(rows))) for rows, paths in merged]
        return Particles.joined(parts, len(cases))

    def size_table(self, cases: Cases, rough: bool) -> tuple[Floats, Floats] | None:
        """Give the arrays of a `SizeTable`, with infinite mass dropped from rows that have none."""
        pruning, n_nodes = self._pruning(), len(self._nodes(_NO_EVIDENCE))
        if pruning is None:
            return None
        is_exact, n_paths = self.settings.method == "exact", 2**n_nodes
        allowance = MOST_DROPPED * (_ROUGH_MULTIPLE if rough else 1)
        # The rough table only has to prove a decision, so it is pruned from fewer labels on.
        if is_exact or _PER_PRUNED_PREFIX * n_paths * (4 if rough else 1) <= _MOST_UNPRUNED_STEPS:
            allowance = 0.0
        most_steps = n_paths if is_exact or n_paths <= _MOST_WHOLE_PATHS else _MOST_PRUNED_PREFIXES
        return pruning.by_size(allowance, most_steps, cases)

    def using(self, method: str | None, effort: int = 1) -> "Planner":
        """Give a planner for another method, or for ``effort`` times the samples."""
        settings = replace(self.settings, method=method or self.settings.method)
        return replace(self, settings=settings, n_samples=self.n_samples * effort)

    def _by_row(self, task: str, cases: Cases) -> ByRow | None:
        """Give the engine for rows with different gaps, unless their shared plan is cheap."""
        network, settings = self.network, self.settings
        if task not in ("marginals", "joint") or not (cases.pattern.soft and settings.tries_exact):
            return None
        whole = self._group(task, cases, slice(None))
        cost = whole.exact.plan.cost if whole.affordable else math.inf
        if cost * len(cases) < _LEAST_STEPS_BY_ROW or not has_program(network):
            return None
        # A row that costs more than this is better off under the shared plan, or one of its own.
        most = min(_PER_ELIMINATED_CELL * cost, _PER_PLANNED_VARIABLE * len(network.cpds))
        most = int(min(most, _MOST_STEPS_BY_ROW))
        room = min(most, int(settings.memory_limit / 32))
        fits = math.prod(self.sizes) * len(network.cpds) <= room
        if fits and is_plain(cases, self.targets).any():
            return ByRow(network, self.targets, (most, room))
        return None

    def _engines(self, task: str, group: Group, size: int) -> list[Engine]:
        """Choose the method. Each engine after the first takes the rows that are still unproved."""
        pattern, seed = group.pattern, self.settings.seed
        if task == "top_k":
            return self._ranking_engines(group, size)
        if task == "draws" and not any(pattern) and self.settings.beam_width is None:
            plan = (walk := self._walk(pattern)).plan("sampling", size)
            return [Engine(plan, partial(independent_draws, walk, size, seed))]
        is_one_path = not self.targets and not self._must_sum_out(pattern)
        if is_one_path and self.network.input and (walk := self._walk(pattern)).is_compiled:
            return [Engine(walk.plan("search", 1), partial(follow_evidence, walk))]
        if group.affordable and task == "draws":
            return [self._for_vectors(group.exact, size, seed=seed)]
        if group.affordable:
            may_prune = task == "marginals" and not any(pattern)
            return [self._pruned(group.exact) if may_prune else group.exact]
        self._refuse_if_exact(group)
        paths = self._paths(pattern, least_samples=size)
        engine = Engine(paths.plan, getattr(paths, task))
        return [self._for_vectors(engine, size) if task == "draws" else engine]

    def _ranking_engines(self, group: Group, k: int) -> list[Engine]:
        """Choose the methods for the ``k`` most probable vectors, the cheapest first."""
        pattern, method, budget = group.pattern, self.settings.method, self.settings.budget
        exact = [self._for_vectors(group.exact, k)] if group.affordable else []
        must_sum_out, cost = self._must_sum_out(pattern), group.exact.plan.cost
        if exact and (must_sum_out or cost <= (_PER_SEARCHED_NODE + k) * len(self._nodes(pattern))):
            return exact
        walk, width = self._walk(pattern), max(budget.beam_width, k)
        beams = {n: Beam(walk, n, 0) for n in sorted({1, 2 * k, width, 4 * width})}
        if must_sum_out or method == "sample":  # The best path need not hold the best vector.
            self._refuse_if_exact(group)
            sources = [self._paths(pattern), *([beams[1], beams[width]] * (method == "auto"))]
            return [Engine(sources[0].plan, partial(self._best_of, sources, k))]
        plans = {n: walk.plan("beam", max(n, k)) for n in beams}
        by_beam = {n: Engine(plans[n], partial(beam.top_k, k)) for n, beam in beams.items()}
        if method == "beam":
            return [by_beam[width]]
        if not walk.is_compiled:
            return [*by_beam.values(), *exact]
        # Past the cost of elimination, the search is no longer the cheaper way to a proof.
        max_nodes = min(budget.max_nodes, cost) if exact else budget.max_nodes
        search = Engine(walk.plan("search", k), partial(branch_and_bound, walk, k, max_nodes))
        return [search, *(exact or [by_beam[1], by_beam[width]])]

    def _best_of(self, sources: list[Paths], k: int, cases: Cases) -> Ranking:
        """Rank the vectors that samples and beams turn up. That proves nothing."""
        found = [source.particles(cases) for source in sources]
        pools = [particles.heaviest(k + _SPARE_CANDIDATES) for particles in found]
        codes, logs = map(np.hstack, zip(*pools, strict=True))
        best = rescored(partial(self.log_joint, cases), codes, logs, k)
        return best._replace(methods=merged_methods(found))

    def _cheapest_exact(self, task: str, pattern: Pattern) -> Engine:
        """Cost elimination and enumeration from shapes alone, and give the cheaper."""
        network, nodes = self.network, self._nodes(pattern)
        if task == "marginals" and not any(pattern) and (forward := self._forward_pass(nodes)):
            return forward
        try:
            schedule = Schedule(network, task, self.targets, self.counters, pattern)
        except TooWide as error:
            cells = error.cells
            return Engine(Plan("elimination", True, cells, cells, 8 * cells), None)
        if task in ("marginals", "joint") and self._are_binary_additive(nodes):
            fixed = pattern.fixed.difference(self.targets) if task == "joint" else pattern.fixed
            plan, rival = enumeration_plan(network, task, nodes, fixed), schedule.plan
            rival_cost = _PER_ELIMINATED_CELL * rival.cost + _PER_TABULATED_NODE * len(nodes)
            # Below 4 KiB, memory is no reason to take the slower engine.
            if plan.cost < rival_cost and plan.memory <= max(rival.memory, 2**12):
                return Engine(plan, Enumeration(network, task, self.targets, nodes, fixed).estimate)
        return Engine(schedule.plan, getattr(Elimination(schedule), task), schedule.general_calls)

    def _forward_pass(self, nodes: Scope) -> Engine | None:
        """Give the one pass that answers a sparse graph of labels, if it answers most of them."""
        if len(nodes) <= _FEW_NODES or not self._are_binary_additive(nodes):
            return None
        entangled = entangled_nodes(self.network, nodes)
        if 2 * len(entangled) > len(nodes) or set(self.targets).issubset(entangled):
            return None
        others = replace(self, targets=entangled)
        rest = others._cheapest_exact("marginals", _NO_EVIDENCE) if entangled else None
        is_planned = rest is None or rest.run is not None
        return forward_pass(self.network, self.targets, nodes, rest) if is_planned else None

    def _pruned(self, exact: Engine) -> Engine:
        """Put pruning before a long enumeration, which is left the rows that it cannot shorten."""
        is_long = exact.plan.method == "enumeration" and exact.plan.cost > _MOST_UNPRUNED_STEPS
        if not is_long or self.settings.method == "exact" or not (pruning := self._pruning()):
            return exact
        plan = replace(exact.plan, method="pruning", exact=False)
        rest = partial(exact.answer, settings=replace(self.settings, n_jobs=None))
        return Engine(plan, partial(pruning.marginals, plan.cost // _PER_PRUNED_PREFIX, rest))

    def _pruning(self) -> Pruning | None:
        """Give the engine for rows with no evidence, where their whole tree would be affordable."""
        network, nodes, settings = self.network, self._nodes(_NO_EVIDENCE), self.settings
        if not (_FEW_NODES < len(nodes) <= MOST_NODES and self._are_binary_additive(nodes)):
            return None
        whole = Engine(enumeration_plan(network, "marginals", nodes, frozenset()), Pruning)
        is_tolerated = (settings.budget.tolerance or 1.0) >= MOST_DROPPED
        if not (is_tolerated and self._is_affordable(whole, _NO_EVIDENCE)):
            return None
        key = "pruning", self.targets
        pruning = network.memo(key, partial(Pruning, network, self.targets, nodes))
        return pruning if pruning.is_safe else None

    def _are_binary_additive(self, nodes: Scope) -> bool:
        sizes, forms = self.network.sizes, self.network.forms
        return all(sizes[node] == 2 and isinstance(forms[node], AdditiveForm) for node in nodes)

    def _is_affordable(self, exact: Engine, pattern: Pattern) -> bool:
        settings = self.settings
        if exact.run is None or exact.plan.memory > settings.memory_limit:
            return False
        if settings.method != "auto":
            return settings.method == "exact"
        if settings.budget.tolerance is not None:
            n_nodes = settings.budget.samples_per_row * len(self._nodes(pattern))
            if exact.plan.cost > _PER_SAMPLED_NODE * n_nodes:
                return False
        return exact.general_calls <= _MOST_GENERAL_CALLS

    def _groups(self, task: str, cases: Cases) -> list[Group]:
        """Keep the rows together unless their different missing cells make that too costly."""
        if task == "draws":  # A row's draws depend on its plan, which must not depend on its batch.
            return [self._group(task, cases.take(rows), rows) for rows in cases.by_pattern()]
        is_mixed = task == "marginals" and cases.pattern.soft and self._pruning()
        if is_mixed and len(bare := np.flatnonzero(~cases.has_evidence)):
            rest = np.flatnonzero(cases.has_evidence)  # The others are pruned in any batch.
            others = [g._replace(rows=rest[g.rows]) for g in self._groups(task, cases.take(rest))]
            return [self._group(task, cases.take(bare), bare), *others]
        whole = self._group(task, cases, slice(None))
        cost, replanning = whole.exact.plan.cost, _PER_PLANNED_VARIABLE * len(self.network.cpds)
        replanning += _PER_ELIMINATED_CELL * whole.exact.plan.shared_cells
        is_cheap = whole.affordable and cost * len(cases) < replanning
        if is_cheap or len(parts := cases.by_pattern()) < 2:
            return [whole]
        if whole.affordable:  # A pattern with few rows does not repay a plan of its own.
            few = [rows for rows in parts if cost * len(rows) <= replanning]
            parts = [rows for rows in parts if cost * len(rows) > replanning]
            parts += [np.sort(np.concatenate(few))] if few else []
        # Walks read each row's own evidence, so rows that walk the same tree can go together.
        alike: dict[Any, list[Group]] = {}
        for at, rows in enumerate(parts):
            group = self._group(task, cases.take(rows), rows)
            tree = self._nodes(group.pattern), self._must_sum_out(group.pattern)
            alike.setdefault(at if group.affordable else tree, []).append(group)
        return [
            groups[0]._replace(rows=np.sort(np.concatenate([group.rows for group in groups])))
            for groups in alike.values()
        ]

    def _listed_draws(self, cases: Cases, n_draws: int) -> Draws:
        """Draw from the listed joint, so that rows with different evidence need no plan each."""
        rows = np.flatnonzero(cases.has_evidence)
        joint = self.answer("joint", cases.take(rows))
        uniforms = np.random.default_rng([self.settings.seed, 0]).random(n_draws)
        codes = all_vectors(self.sizes)[[drawn(own, uniforms) for own in joint.values]]
        found = Draws(joint.log_evidence, codes, joint.exact, joint.methods)
        return gathered([(rows, found)], len(cases))

    def _in_groups(self, task: str, cases: Cases, size: int) -> Any:
        groups = self._groups(task, cases)
        if len(groups) == 1:
            return self._run(task, groups[0], cases, size)
        parts = ((g.rows, self._run(task, g, cases.take(g.rows), size)) for g in groups)
        return gathered(parts, len(cases))

    def _group(self, task: str, cases: Cases, rows: Indices | slice) -> Group:
        pattern = cases.pattern
        key = task, self.targets, pattern
        exact = self.network.memo(key, lambda: self._cheapest_exact(task, pattern))
        return Group(rows, pattern, exact, self._is_affordable(exact, pattern))

    def _run(self, task: str, group: Group, cases: Cases, size: int) -> Any:
        first, *retries = self._engines(task, group, size)
        result = first.answer(cases, self.settings)
        for engine in retries:
            if len(rows := np.flatnonzero(~result.proved)):
                improve(result, rows, engine.answer(cases.take(rows), self.settings))
        if task == "top_k" and not result.proved.all():
            self._refuse_if_exact(group)
        return result

    def _for_vectors(self, engine: Engine, size: int, **options: int) -> Engine:
        """Ask an engine for ``size`` vectors a row, and add what they take to its plan."""
        plan, n_nodes = engine.plan, len(self.network.cpds)
        # Each vector has three copies of its 16-bit codes, and the scores of its next states.
        memory, cost = plan.memory + size * (6 * n_nodes + 256), plan.cost + size * n_nodes
        return Engine(replace(plan, memory=memory, cost=cost), partial(engine.run, size, **options))

    def _paths(self, pattern: Pattern, least_samples: int = 0) -> Paths:
        """Give the approximation that the method asks for: the greedy path, a beam or samples."""
        walk, width, seed = self._walk(pattern), self.settings.beam_width, self.settings.seed
        paths: Paths = Sampler(walk, max(self.n_samples, least_samples), seed, self._exact_draws)
        if width:
            paths = (Greedy if self.settings.method == "greedy" else Beam)(walk, width, seed)
        if paths.plan.memory > max(self.settings.memory_limit, MOST_RESULT_BYTES):
            raise too_many_paths(paths.width, paths.plan.memory)
        return paths

    def _exact_draws(self, n_draws: int, case: Cases) -> Draws | None:
        """Draw from one row's posterior by elimination, unless fitting a proposal is cheaper."""
        exact = self._group("draws", case, slice(None)).exact
        most = _PER_ADAPTED_NODE * n_draws * len(self._nodes(case.pattern))
        is_cheap = exact.plan.cost <= most and exact.general_calls <= _MOST_GENERAL_CALLS
        if is_cheap and exact.plan.memory <= self.settings.memory_limit:
            return exact.run(n_draws, case, self.settings.seed, stratified=True)
        return None

    def _walk(self, pattern: Pattern) -> Walk:
        return Walk.of(self.network, self.targets, self._nodes(pattern))

    def _nodes(self, pattern: Pattern) -> Scope:
        asked = pattern.fixed.union(pattern.soft, self.targets)
        return self.network.memo(("nodes", asked), lambda: relevant_nodes(self.network, asked))

    def _must_sum_out(self, pattern: Pattern) -> bool:
        """Say whether a vector of the targets leaves some relevant variable open."""
        return len(self._nodes(pattern)) > len(pattern.fixed.union(self.targets, self.counters))

    def _refuse_if_exact(self, group: Group) -> None:
        if self.settings.method == "exact":
            plan, limit = group.exact.plan, self.settings.memory_limit
            raise too_large("The exact answer", plan.largest_factor, plan.memory, limit)

    def _no_rows(self, task: str, size: int) -> Estimate | Ranking | Draws:
        codes = np.empty((0, size, len(self.targets)), dtype=np.int16)
        if task == "top_k":
            return Ranking(codes, np.empty((0, size)), np.empty(0))
        if task == "draws":
            return Draws(np.empty(0), codes, np.empty(0, dtype=bool))
        width = math.prod(self.sizes) if task == "joint" else sum(self.sizes)
        return Estimate.certain(np.empty(0), np.empty((0, width)))
