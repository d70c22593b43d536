"""Variable elimination: a `Schedule` run on a batch of rows.

A factor is an array with an axis for each variable of its scope, then an axis of rows. That last
axis has length 1 if the factor is the same for every row.

Sums run on plain probabilities, which is fast. No factor exceeds 1, so what underflows on the
way is negligible unless the total is tiny too; the rows where it is are run again in logs.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from itertools import accumulate
from string import ascii_letters
from typing import Any, cast

import numpy as np

from bayesnet_mlc._compiled import compiled, vectorised
from bayesnet_mlc._parallel import one_blas_thread
from bayesnet_mlc._typing import Codes, Flags, Floats, Indices
from bayesnet_mlc.inference.arithmetic import SMALLEST_SAFE_TOTAL, log_sum, normalise
from bayesnet_mlc.inference.engine import Cases, Draws, Estimate, Ranking, Scope
from bayesnet_mlc.inference.exact.schedule import LARGE_TABLE, Schedule, Step
from bayesnet_mlc.network.forms import TableForm, log_of

# Factors that are the same for all rows are kept with the plan, up to 1 MiB of them.
_MOST_KEPT_CELLS = 2**17

Addresses = tuple[Indices, ...]
"""For each table of a leaf, where its free cells are, and how its observed variables move them."""


@dataclass(frozen=True, eq=False)
class Elimination:
    """Runs a schedule. Call the method that has the name of the schedule's task."""

    schedule: Schedule
    constants: dict[bool, dict[int, Floats]] = field(default_factory=dict)
    """The factors that no row changes, by whether they are logarithms."""

    @cached_property
    def leaves(self) -> list["LeafValues"]:
        """What computes each starting factor."""
        return [LeafValues(self.schedule, at) for at in range(len(self.schedule.leaves))]

    def marginals(self, cases: Cases) -> Estimate:
        """Give the targets' marginals, side by side."""
        schedule, sizes = self.schedule, [cases.network.sizes[n] for n in self.schedule.targets]
        log_evidence, values = np.empty(len(cases)), np.empty((sum(sizes), len(cases)))
        spans = zip(schedule.targets, sizes, accumulate(sizes), strict=True)
        blocks = {node: values[end - size : end] for node, size, end in spans}
        # For each free target, the smallest factor that has it as the first axis.
        smallest = {step.operands[0] for step in schedule.steps if step.removed in blocks}
        for rows, run in self._safe_runs(cases):
            log_evidence[rows] = run.log_evidence
            for at, derivative in run.derivatives(smallest):
                scope = schedule.scopes[at]
                marginal = run.contract((run.factors[at], derivative), (scope, scope), scope[:1])
                blocks[scope[0]][:, rows] = run.shares(marginal)
        for node in blocks.keys() - schedule.free:
            blocks[node][:] = cases.likelihood(node) > 0
        return Estimate.certain(log_evidence, np.minimum(values, 1.0, out=values).T)

    def joint(self, cases: Cases) -> Estimate:
        """Give the joint, with the last target varying fastest."""
        n_vectors = self.schedule.cells(self.schedule.targets)
        log_evidence, joint = np.empty(len(cases)), np.empty((n_vectors, len(cases)))
        for rows, run in self._safe_runs(cases):
            log_evidence[rows], joint[:, rows] = run.log_evidence, run.shares(run.root)
        return Estimate.certain(log_evidence, joint.T)

    def top_k(self, k: int, cases: Cases) -> Ranking:
        """Give the most probable vectors, by choosing the targets' states in reverse order.

        A partial vector's score is that of its best completion, so a beam of ``k`` is exact.
        """
        last = set(self.schedule.last)
        # Sums are much quicker on plain probabilities.
        run = Run(self, cases, in_logs=k > 1 or self.schedule.free <= last, maximised=last)
        if not run.in_logs and run.root.min() < SMALLEST_SAFE_TOTAL:
            run = Run(self, cases, in_logs=True, maximised=last)
        scores = np.broadcast_to(run.log_evidence, len(cases))[:, None]
        rows, (steps, slots) = np.arange(len(cases))[:, None], self._reversed_steps(last)
        chosen = np.zeros((len(steps), len(cases), 1), dtype=np.int16)
        for slot, step in enumerate(steps):
            logs = run.state_scores(step, slots, chosen)
            if k == 1:
                chosen[slot] = logs.argmax(axis=0)
                continue
            best = logs.max(axis=0)
            options = scores + (logs - np.where(np.isinf(best), 0.0, best))
            options = np.moveaxis(options, 0, -1).reshape(len(cases), -1)
            kept = np.argsort(-options, axis=1, kind="stable")[:, :k]
            scores, chosen = options[rows, kept], chosen[:, rows, kept // len(logs)]
            chosen[slot] = kept % len(logs)
        return Ranking.of(self._vectors(cases, slots, chosen), scores, k, -np.inf)

    def draws(self, n_draws: int, cases: Cases, seed: int, stratified: bool = False) -> Draws:
        """Draw every variable in reverse order. All rows use the same random numbers.

        ``stratified`` draws form a Latin hypercube. They are not independent, but average better.
        """
        run = Run(self, cases, in_logs=True)
        steps, slots = self._reversed_steps(self.schedule.free)
        chosen = np.zeros((len(steps), len(cases), n_draws), dtype=np.int16)
        for slot, step in enumerate(steps):
            logs = run.state_scores(step, slots, chosen)
            totals = normalise(logs, logs.max(axis=0)).cumsum(axis=0)
            generator = np.random.default_rng([seed, step.removed or 0])
            uniforms = generator.random(n_draws)
            if stratified:
                uniforms = (generator.permutation(n_draws) + uniforms) / n_draws
            chosen[slot] = (totals[:-1] <= uniforms * totals[-1]).sum(axis=0)
        log_evidence = np.broadcast_to(run.log_evidence, len(cases))
        return Draws(log_evidence, self._vectors(cases, slots, chosen), np.ones(len(cases), bool))

    def expected_counts(
        self, cases: Cases, weights: Floats, counted: Flags
    ) -> tuple[Floats, Floats]:
        """Give each row's log evidence, and the expected count of each cell of the flat tables.

        The tables are those of ``cases.network``, which needs only the schedule's graph. A row
        adds its weight to a table where ``counted``, of shape variables × rows, says so.
        """
        log_evidence, counts = np.empty(len(cases)), np.zeros(len(cases.network.flat_tables.values))
        for rows, run in self._safe_runs(cases):
            log_evidence[rows] = run.log_evidence
            own = weights[rows] if run.in_logs else weights * run.is_safe / run.total
            for at, derivative in run.derivatives():
                beliefs = run.multiply(run.factors[at], derivative, order="C")
                leaf, beliefs = self.leaves[at], run.shares(beliefs) if run.in_logs else beliefs
                leaf.spread(run.cases, beliefs, own * counted[leaf.tables[0], rows], counts)
        return log_evidence, counts

    def _safe_runs(self, cases: Cases) -> Iterator[tuple[slice | Indices, "Run"]]:
        """Yield a run of all the rows, and then runs in logarithms of those that need them."""
        yield slice(None), (run := Run(self, cases, in_logs=False))
        if not run.is_safe.all():
            unsafe = np.flatnonzero(~np.broadcast_to(run.is_safe, len(cases)))
            # In logarithms, each row has its own product with a shared table.
            is_shared = any(leaf.is_shared for leaf in self.leaves)
            for rows in unsafe[:, None] if is_shared else [unsafe]:
                yield rows, Run(self, cases.take(rows), in_logs=True)

    def _reversed_steps(self, nodes: set[int]) -> tuple[list[Step], dict[int | None, int]]:
        """Give the steps that remove some variables, last first, and each variable's place."""
        steps = [step for step in reversed(self.schedule.steps) if step.removed in nodes]
        return steps, {step.removed: slot for slot, step in enumerate(steps)}

    def _vectors(self, cases: Cases, slots: dict[int | None, int], chosen: Codes) -> Codes:
        vectors = np.empty((*chosen.shape[1:], len(self.schedule.targets)), dtype=np.int16)
        for column, node in enumerate(self.schedule.targets):
            own = chosen[slots[node]] if node in slots else cases.codes[node, :, None].clip(min=0)
            vectors[..., column] = own
        return vectors


class Run:
    """Every factor of a schedule for some rows, as probabilities or as their logarithms."""

    def __init__(
        self, elimination: Elimination, cases: Cases, in_logs: bool, maximised: Collection[int] = ()
    ) -> None:
        self.schedule, self.cases, self.in_logs = (schedule := elimination.schedule), cases, in_logs
        self.multiply = np.add if in_logs else np.multiply
        self.contract = _log_sum_product if in_logs else _sum_product
        is_own = cases.network is schedule.network  # EM runs one schedule on changing tables.
        self.factors = factors = dict(elimination.constants.get(in_logs, {}) if is_own else {})
        self.log_scale: Floats | float = 0.0
        """What was taken out of each row."""
        for at, leaf in enumerate(elimination.leaves):
            if at not in factors:
                factors[at], shift = (leaf.logs(cases), None) if in_logs else leaf.scaled(cases)
                self.log_scale = self.log_scale if shift is None else self.log_scale + shift
        for operands, removed, result in schedule.steps:
            if result not in factors:
                scopes = schedule.operand_scopes[result]
                arrays, scope = [factors[at] for at in operands], schedule.scopes[result]
                if removed in maximised:
                    product = _product(self.multiply, arrays, scopes, (removed, *scope))
                    factors[result] = product.max(axis=0)
                else:
                    factors[result] = self.contract(arrays, scopes, scope)
        if is_own and in_logs not in elimination.constants:
            same = {at: array for at, array in factors.items() if not schedule.varies[at]}
            is_small = sum(array.size for array in same.values()) <= _MOST_KEPT_CELLS
            elimination.constants[in_logs] = same if is_small else {}
        self.root = factors[schedule.root].reshape(-1, factors[schedule.root].shape[-1])
        if in_logs:
            self.total = log_sum(self.root, 0) if len(self.root) > 1 else self.root[0]
            self.log_evidence = self.total
        else:
            self.total = np.maximum(self.root.sum(axis=0), SMALLEST_SAFE_TOTAL)
            self.is_safe = self.total > SMALLEST_SAFE_TOTAL
            self.log_evidence = np.log(self.total) + self.log_scale

    def shares(self, factor: Floats) -> Floats:
        """Give a factor as probabilities, over each row's total."""
        return normalise(factor, self.total) if self.in_logs else factor / self.total

    def derivatives(self, wanted: set[int] | None = None) -> Iterator[tuple[int, Floats]]:
        """Yield each ``wanted`` factor's number with the derivative of the total by that factor.

        A factor times its derivative is P(the factor's variables, evidence). By default, the
        leaves that have tables are wanted.
        """
        if wanted is None:
            wanted = {at for at, leaf in enumerate(self.schedule.leaves) if leaf.tables}
        scopes, root, needed, steps = self.schedule.scopes, self.schedule.root, set(wanted), []
        for step in self.schedule.steps:
            if not needed.isdisjoint(step.operands):
                needed.add(step.result)
                steps.append(step)
        found = {root: np.full(1, float(not self.in_logs))}
        if root in wanted:
            yield root, found[root]
        for operands, _, result in reversed(steps):
            outer = found.pop(result)
            for own, other in zip(operands, operands[::-1], strict=True):
                if own in needed and own == other:
                    found[own] = np.broadcast_to(outer, (len(self.factors[own]), *outer.shape))
                elif own in needed:
                    pair = scopes[result], scopes[other]
                    found[own] = self.contract((outer, self.factors[other]), pair, scopes[own])
                if own in wanted:
                    yield own, found[own]

    def state_scores(self, step: Step, slots: dict[int | None, int], chosen: Codes) -> Floats:
        """Score the removed variable's states given those chosen, as states × rows × vectors."""
        logs: Floats = np.zeros((1, *chosen.shape[1:]))
        for at in step.operands:
            given = [chosen[slots[node]] for node in self.schedule.scopes[at][1:]]
            own = (factor := self.factors[at])[:, *given, np.arange(factor.shape[-1])[:, None]]
            logs = logs + (own if self.in_logs else log_of(own))
        return logs


class LeafValues:
    """Computes the factor of a schedule's `Leaf` for any rows."""

    def __init__(self, schedule: Schedule, at: int) -> None:
        self.network, leaf = schedule.network, schedule.leaves[at]
        self.scope, self.tables, self.functions, self.likelihoods = leaf
        self.varies, self.is_single = schedule.varies[at], leaf.n_terms == 1
        self.is_shared = schedule.is_shared(at)
        self.shape = tuple(self.network.sizes[node] for node in self.scope)

    def logs(self, cases: Cases) -> Floats:
        """Give the factor's logarithm."""
        terms = [self._tabulate(cases, node) for node in self.functions]
        if self.tables:
            terms.append(self._look_up(cases, cases.network.flat_tables.log_values))
        terms += [log_of(self._likelihood(cases, node)) for node in self.likelihoods]
        return sum(terms[1:], start=terms[0])

    def scaled(self, cases: Cases) -> tuple[Floats, Floats | None]:
        """Give the factor, and the logarithm of any number that each row was divided by."""
        if self.is_shared:  # It is used where it is, without a copy.
            family = (*self.network.parent_positions[node := self.tables[0]], node)
            table = cast(TableForm, cases.network.forms[node]).table
            return table.transpose([family.index(each) for each in self.scope])[..., None], None
        if self.is_single and self.tables:
            return self._look_up(cases, cases.network.flat_tables.values), None
        if self.is_single and self.likelihoods:
            return self._likelihood(cases, self.likelihoods[0]), None
        logs = self.logs(cases)
        if self.is_single:
            return np.exp(logs), None
        shift = logs.reshape(-1, logs.shape[-1]).max(axis=0)
        shift[np.isinf(shift)] = 0.0
        logs -= shift
        return np.exp(logs, out=logs), shift

    def cells(self, cases: Cases) -> Indices:
        """Give where a lone table's entries are in the flat tables, as entries × rows."""
        (cells,), _, nodes, strides = self._addresses
        return cells[:, None] + strides @ np.maximum(cases.codes[nodes], 0)

    def spread(self, cases: Cases, beliefs: Floats, weights: Floats, counts: Floats) -> None:
        """Add weighted ``beliefs``, as cells × rows, where the tables' entries were looked up."""
        beliefs = beliefs.reshape(-1, beliefs.shape[-1])
        beliefs = beliefs if beliefs.shape[1] == len(cases) else beliefs.repeat(len(cases), axis=1)
        _spread_entries(counts, self._addresses, cases.codes, beliefs, weights)

    def _likelihood(self, cases: Cases, node: int) -> Floats:
        values = cases.likelihood(node)
        return values if self.scope else values.sum(axis=0)

    def _look_up(self, cases: Cases, values: Floats) -> Floats:
        total = np.zeros((math.prod(self.shape), len(cases) if self.varies else 1))
        _add_entries(values, self._addresses, cases.codes, total)
        return total.reshape(*self.shape, -1)

    @cached_property
    def _addresses(self) -> Addresses:
        flat = self.network.flat_tables
        cells, bounds = [], [0]
        nodes: list[int] = []
        strides: list[int] = []
        for table in self.tables:
            family = (*self.network.parent_positions[table], table)
            steps = dict(zip(family, flat.strides[table], strict=True))
            offsets = flat.starts[table : table + 1]
            for node, size in zip(self.scope, self.shape, strict=True):
                offsets = np.add.outer(offsets, np.arange(size) * steps.pop(node))
            cells.append(offsets.ravel())
            nodes += steps.keys()
            strides += steps.values()
            bounds.append(len(nodes))
        return tuple(np.array(each, dtype=np.intp) for each in (cells, bounds, nodes, strides))

    def _tabulate(self, cases: Cases, node: int) -> Floats:
        parents = self.network.parent_positions[node]
        axes = [other for other in self.scope if other != node]
        free = [parents.index(other) for other in axes]
        varies = len(free) < len(parents)
        codes = np.maximum(cases.codes[list(parents), : len(cases) if varies else 1].T, 0)
        logs = self.network.forms[node].tabulate(cases.bound(node), codes, free)
        rows = np.arange(len(cases))
        if node not in self.scope:
            return logs[..., rows, np.maximum(cases.codes[node], 0)]
        return np.ascontiguousarray(np.moveaxis(logs, -1, self.scope.index(node)))


@compiled
def _add_entries(values: Floats, addresses: Addresses, codes: Codes, total: Floats) -> None:
    """Add up the tables' entries for each cell and row, in blocks that fit the fastest cache."""
    (cells, bounds, nodes, strides), n_rows = addresses, total.shape[1]
    moves = np.empty(256, dtype=np.uint32)  # Wide enough for any table, and quick to multiply.
    for first in range(0, n_rows, len(moves)):
        n_block = min(len(moves), n_rows - first)
        for table in range(len(cells)):
            moves[:] = 0
            for at in range(bounds[table], bounds[table + 1]):
                observed, stride = codes[nodes[at], first:], strides[at]
                for row in range(n_block):
                    # A variable with a single state needs no evidence to be looked up.
                    moves[row] += np.uint32(max(observed[row], 0) * stride)
            for cell in range(1, cells.shape[1], 2):  # Two cells share the reading of each move.
                source, target = values[cells[table, cell - 1] :], total[cell - 1, first:]
                next_source, next_target = values[cells[table, cell] :], total[cell, first:]
                for row in range(n_block):
                    move = np.uintp(moves[row])
                    target[row] += source[move]
                    next_target[row] += next_source[move]
            if cells.shape[1] % 2:
                source, target = values[cells[table, -1] :], total[-1, first:]
                for row in range(n_block):
                    target[row] += source[np.uintp(moves[row])]


@_add_entries.in_numpy
def _add_tables(spend: Callable[[float], None], *arguments: Any) -> None:
    values, (cells, bounds, nodes, strides), codes, total = arguments
    spend(10 * len(cells) + (cells.size + len(nodes)) * total.shape[1] / 100)
    for own, observed in zip(cells, map(slice, bounds, bounds[1:]), strict=True):
        moves = strides[observed] @ np.maximum(codes[nodes[observed], : total.shape[1]], 0)
        total += values.take(own[:, None] + moves)


@vectorised
def _spread_entries(
    counts: Floats, addresses: Addresses, codes: Codes, beliefs: Floats, weights: Floats
) -> None:
    cells, bounds, nodes, strides = addresses
    moves = np.empty(len(weights), dtype=np.intp)
    for table in range(len(cells)):
        moves[:] = 0
        for at in range(bounds[table], bounds[table + 1]):
            for row in range(len(moves)):
                moves[row] += max(codes[nodes[at], row], 0) * strides[at]
        for cell in range(cells.shape[1]):
            target, total = counts[cells[table, cell] :], 0.0
            if bounds[table] == bounds[table + 1]:  # All rows add to one entry.
                for row in range(len(moves)):
                    total += beliefs[cell, row] * weights[row]
                target[0] += total
            else:
                for row in range(len(moves)):
                    target[np.uintp(moves[row])] += beliefs[cell, row] * weights[row]


def _sum_product(factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope) -> Floats:
    """Multiply factors with these scopes, and sum out the variables that ``scope`` lacks."""
    is_shared = factors[-1].size >= LARGE_TABLE and factors[-1].shape[-1] == 1
    if is_shared and len(scopes) == 2 and {*scopes[0]} ^ {*scopes[1]} <= {*scope}:
        return _by_matrices(factors[1][..., 0], factors[0], scopes[1], scopes[0], scope)
    return np.einsum(_subscripts(scopes, scope), *factors)


def _by_matrices(table: Floats, other: Floats, own: Scope, theirs: Scope, scope: Scope) -> Floats:
    """Multiply a factor that all rows share by another, reading it once for all of them."""
    sizes = dict(zip((*own, *theirs, -1), (*table.shape, *other.shape), strict=True))
    both = [node for node in own if node in theirs]
    batch, inner = [n for n in both if n in scope], [n for n in both if n not in scope]
    left, right = [n for n in own if n not in both], [*(n for n in theirs if n not in both), -1]

    def matrices(factor: Floats, axes: Scope, *groups: list[int]) -> Floats:
        moved = factor.transpose([axes.index(node) for group in groups for node in group])
        return moved.reshape([math.prod(sizes[node] for node in group) for group in groups])

    shared = matrices(table, own, batch, left, inner)
    by_row = matrices(other, (*theirs, -1), batch, inner, right)
    with one_blas_thread():
        product = (shared @ by_row).reshape([sizes[node] for node in (*batch, *left, *right)])
    return product.transpose([[*batch, *left, *right].index(node) for node in (*scope, -1)])


def _log_sum_product(factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope) -> Floats:
    removed = [n for n in dict.fromkeys(n for each in scopes for n in each) if n not in scope]
    product = _product(np.add, factors, scopes, (*removed, *scope))
    return log_sum(product, tuple(range(len(removed)))) if removed else product


def _product(
    multiply: np.ufunc, factors: Sequence[Floats], scopes: tuple[Scope, ...], union: Any
) -> Floats:
    aligned = []
    for factor, own in zip(factors, scopes, strict=True):
        axes = [own.index(node) for node in union if node in own]
        spread = tuple(slice(None) if node in own else None for node in union)
        aligned.append(factor.transpose(*axes, -1)[spread])
    return reduce(multiply, aligned)


@lru_cache(maxsize=2**14)
def _subscripts(scopes: tuple[Scope, ...], scope: Scope) -> str:
    nodes = dict.fromkeys(node for each in scopes for node in each)
    letters = dict(zip(nodes, ascii_letters[1:], strict=False))
    *inputs, output = ("".join(letters[n] for n in each) + "a" for each in (*scopes, scope))
    return f"{','.join(inputs)}->{output}"
