"""Variable elimination: a `Schedule` run on a batch of rows.

A factor is an array with an axis for each variable of its scope, then an axis of rows. That last
axis has length 1 if the factor is the same for every row.

Sums run on plain probabilities, which is fast. No factor exceeds 1, so what underflows on the
way is negligible unless the total is tiny too; the rows where it is are run again in logs.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial, reduce
from string import ascii_letters
from typing import Any, cast

import numpy as np

from bayesnet_mlc._compiled import compiled, vectorised
from bayesnet_mlc._parallel import one_blas_thread
from bayesnet_mlc._typing import Codes, Flags, Floats, Indices
from bayesnet_mlc.inference.arithmetic import SMALLEST_SAFE_TOTAL, log_sum, normalise
from bayesnet_mlc.inference.engine import Cases, Draws, Estimate, Ranking, Scope, pad_ranks
from bayesnet_mlc.inference.exact.schedule import LARGE_TABLE, Leaf, Schedule, Step
from bayesnet_mlc.network.forms import TableForm
from bayesnet_mlc.network.network import Network

# Factors that are the same for all rows are kept with the plan, up to 1 MiB of them.
_MOST_KEPT_CELLS = 2**17

Factors = dict[int, Floats]
WayBack = list[tuple[int, list[tuple[int, int]]]]
"""Steps from the root: each result, and the operands to pass back to, each with its partner."""
Contraction = Callable[[Sequence[Floats], tuple[Scope, ...], Scope], Floats]
"""Multiplies factors with the given scopes, and removes the variables not in the last argument."""


@dataclass(frozen=True, eq=False)
class Elimination:
    """Runs a schedule. Call the method that has the name of the schedule's task."""

    schedule: Schedule
    _constants: dict[Contraction, Factors] = field(default_factory=dict)
    _ways_back: dict[frozenset[int], WayBack] = field(default_factory=dict)

    def marginals(self, cases: Cases) -> Estimate:
        """Give the targets' marginals, side by side."""
        log_evidence, values = self._normalised(cases, self._read_marginals)
        for node, columns in self._columns.items():
            if node not in self.schedule.free:
                values[columns] = cases.likelihood(node) > 0
        return Estimate.certain(log_evidence, np.minimum(values, 1.0, out=values).T)

    def joint(self, cases: Cases) -> Estimate:
        """Give the joint, with the last target varying fastest."""
        log_evidence, joint = self._normalised(cases, lambda factors, _: self._root(factors))
        return Estimate.certain(log_evidence, joint.T)

    def top_k(self, k: int, cases: Cases) -> Ranking:
        """Give the most probable vectors, by choosing the targets' states in reverse order.

        A partial vector's score is that of its best completion, so a beam of ``k`` is exact.
        """
        factors = self._maximised(cases, k)
        scores = np.broadcast_to(factors[self.schedule.root], len(cases))[:, None]
        rows, steps = np.arange(len(cases))[:, None], self._reversed_steps(self.schedule.last)
        slots = {step.removed: slot for slot, step in enumerate(steps)}
        chosen = np.zeros((len(steps), len(cases), 1), dtype=np.int16)
        for slot, step in enumerate(steps):
            logs = self._state_scores(factors, step, slots, chosen)
            if k == 1:
                chosen[slot] = logs.argmax(axis=0)
                continue
            best = logs.max(axis=0)
            options = scores + (logs - np.where(np.isinf(best), 0.0, best))
            options = np.moveaxis(options, 0, -1).reshape(len(cases), -1)
            kept = np.argsort(-options, axis=1, kind="stable")[:, :k]
            scores, chosen = options[rows, kept], chosen[:, rows, kept // len(logs)]
            chosen[slot] = kept % len(logs)
        codes, scores = pad_ranks(self._vectors(cases, slots, chosen), scores, k)
        return Ranking(codes, scores, scores[:, -1])

    def draws(self, n_draws: int, cases: Cases, seed: int, stratified: bool = False) -> Draws:
        """Draw every variable in reverse order. All rows use the same random numbers.

        ``stratified`` draws form a Latin hypercube. They are not independent, but average better.
        """
        factors, _ = self.forward(cases, _log_sum_product)
        steps = self._reversed_steps(self.schedule.free)
        slots = {step.removed: slot for slot, step in enumerate(steps)}
        chosen = np.zeros((len(steps), len(cases), n_draws), dtype=np.int16)
        for slot, step in enumerate(steps):
            logs = self._state_scores(factors, step, slots, chosen)
            totals = normalise(logs, logs.max(axis=0)).cumsum(axis=0)
            generator = np.random.default_rng([seed, step.removed or 0])
            uniforms = generator.random(n_draws)
            if stratified:
                uniforms = (generator.permutation(n_draws) + uniforms) / n_draws
            chosen[slot] = (totals[:-1] <= uniforms * totals[-1]).sum(axis=0)
        log_evidence = np.broadcast_to(factors[self.schedule.root], len(cases))
        return Draws(log_evidence, self._vectors(cases, slots, chosen), np.ones(len(cases), bool))

    def derivatives(self, cases: Cases) -> tuple[Floats, Floats, float]:
        """Give each row's P(evidence), and its derivative by each cell of `Network.flat_tables`.

        The second has the shape rows × cells. Both are divided by one number, whose log is last.
        """
        contract: Contraction = _sum_product
        factors, log_scale = self.forward(cases, contract)
        if self._root(factors).max() < SMALLEST_SAFE_TOTAL:
            contract = _log_sum_product
            factors, log_scale = self.forward(cases, contract)
        root = np.broadcast_to(self._root(factors)[0], len(cases))
        with np.errstate(divide="ignore"):
            log_totals = log_scale + (np.log(root) if contract is _sum_product else root)
        log_unit = float(np.nan_to_num(log_totals.max(), neginf=0.0))
        shift = log_scale - log_unit
        found = np.zeros((len(cases), len(self.schedule.network.flat_tables.values)))
        wanted = frozenset(at for at, leaf in enumerate(self._leaves) if leaf.tables)
        by_root = [(self.schedule.root, np.array([float(contract is _sum_product)]))]
        for at, derivative in (*by_root, *self.backward(factors, contract, wanted)):
            if at in wanted:
                cells = self._leaves[at].cells(cases)
                own = (
                    derivative * np.exp(shift)
                    if contract is _sum_product
                    else np.exp(derivative + shift)
                )
                found[np.arange(len(cases)), cells] = own.reshape(len(cells), -1)
        return np.exp(log_totals - log_unit), found, log_unit

    def expected_counts(
        self, cases: Cases, weights: Floats, counted: Flags
    ) -> tuple[Floats, Floats]:
        """Give each row's log evidence, and the expected count of each cell of the flat tables.

        The tables are those of ``cases.network``, which needs only the schedule's graph. A row
        adds its weight to a table where ``counted``, of shape variables × rows, says so.
        """
        self._constants.update({_sum_product: {}, _log_sum_product: {}})
        log_evidence, beliefs = self._normalised(cases, self._read_leaves)
        counts = np.zeros(len(cases.network.flat_tables.values))
        for at, cells in self._table_leaves.items():
            leaf = self._leaves[at]
            leaf.spread(cases, beliefs[cells], weights * counted[leaf.tables[0]], counts)
        return log_evidence, counts

    def forward(
        self, cases: Cases, contract: Contraction, maximised: Collection[int] = ()
    ) -> tuple[Factors, Floats | float]:
        """Give every factor, and the log of the scale that was taken out of each row."""
        schedule, factors = self.schedule, dict(self._constants.get(contract, {}))
        log_scale: Floats | float = 0.0
        with np.errstate(divide="ignore"):
            for at, leaf in enumerate(self._leaves):
                if contract is _sum_product and at in self._shared:
                    factors[at] = leaf.whole_table(cases.network)
                elif at not in factors and contract is _sum_product:
                    factors[at], shift = leaf.scaled(cases)
                    log_scale = log_scale if shift is None else log_scale + shift
                elif at not in factors:
                    factors[at] = leaf.logs(cases)
        for (operands, removed, result), scopes in zip(schedule.steps, self._scopes, strict=True):
            if result not in factors:
                operation = partial(_max_product, contract) if removed in maximised else contract
                arrays = [factors[at] for at in operands]
                factors[result] = operation(arrays, scopes, schedule.scopes[result])
        if contract not in self._constants:
            constants = {at: array for at, array in factors.items() if not schedule.varies[at]}
            is_small = sum(array.size for array in constants.values()) <= _MOST_KEPT_CELLS
            self._constants[contract] = constants if is_small else {}
        return factors, log_scale

    def backward(
        self, factors: Factors, contract: Contraction, wanted: frozenset[int]
    ) -> Iterator[tuple[int, Floats]]:
        """Yield each ``wanted`` factor's number with the derivative of the total by that factor.

        A factor times its derivative is P(the factor's variables, evidence).
        """
        scopes = self.schedule.scopes
        derivatives = {self.schedule.root: np.array([1.0 if contract is _sum_product else 0.0])}
        for result, pairs in self._way_back(wanted):
            outer = derivatives.pop(result)
            for own, other in pairs:
                if own == other:
                    derivatives[own] = np.broadcast_to(outer, (len(factors[own]), *outer.shape))
                else:
                    pair = scopes[result], scopes[other]
                    derivatives[own] = contract((outer, factors[other]), pair, scopes[own])
                if own in wanted:
                    yield own, derivatives[own]

    def _maximised(self, cases: Cases, k: int) -> Factors:
        """Give the logs of the root and of the factors from which the targets are maximised out."""
        last, root = set(self.schedule.last), self.schedule.root
        if k == 1 and self.schedule.free - last:  # Sums are much quicker on plain probabilities.
            factors, log_scale = self.forward(cases, _sum_product, last)
            if factors[root].min() >= SMALLEST_SAFE_TOTAL:
                read = {at for step in self._reversed_steps(last) for at in step.operands}
                with np.errstate(divide="ignore"):
                    logs = {at: np.log(factors[at]) for at in read}
                return logs | {root: np.log(factors[root]) + log_scale}
        return self.forward(cases, _log_sum_product, last)[0]

    def _way_back(self, wanted: frozenset[int]) -> WayBack:
        if wanted not in self._ways_back:
            needed, way = set(wanted), []
            for operands, _, result in self.schedule.steps:
                partners = zip(operands, operands[::-1], strict=True)
                if pairs := [pair for pair in partners if pair[0] in needed]:
                    needed.add(result)
                    way.append((result, pairs))
            self._ways_back[wanted] = way[::-1]
        return self._ways_back[wanted]

    def _normalised(
        self, cases: Cases, read: Callable[[Factors, Contraction], Floats]
    ) -> tuple[Floats, Floats]:
        """Give the log evidence, and what ``read`` finds over the total, as cells × rows."""
        factors, log_scale = self.forward(cases, _sum_product)
        total = self._root(factors).sum(axis=0)
        safe_total = np.maximum(total, SMALLEST_SAFE_TOTAL)
        log_evidence = np.log(safe_total) + log_scale
        values = read(factors, _sum_product) / safe_total
        if len(total) < len(cases):
            total, log_evidence = total.repeat(len(cases)), log_evidence.repeat(len(cases))
            values = values.repeat(len(cases), axis=1)
        unsafe = np.flatnonzero(total < SMALLEST_SAFE_TOTAL)
        # In logarithms, each row has its own product with a shared table.
        for rows in unsafe[:, None] if self._shared else [unsafe] * bool(len(unsafe)):
            factors, _ = self.forward(cases.take(rows), _log_sum_product)
            log_evidence[rows] = log_total = log_sum(self._root(factors), 0)
            values[:, rows] = normalise(read(factors, _log_sum_product), log_total)
        return log_evidence, values

    def _root(self, factors: Factors) -> Floats:
        root = factors[self.schedule.root]
        return root.reshape(-1, root.shape[-1])

    def _read_marginals(self, factors: Factors, contract: Contraction) -> Floats:
        n_columns = max((columns.stop for columns in self._columns.values()), default=0)
        zero = 0.0 if contract is _sum_product else -np.inf
        values = np.full((n_columns, len(factors[self.schedule.root])), zero)
        for at, derivative in self.backward(factors, contract, self._target_factors):
            scope = self.schedule.scopes[at]
            marginal = contract((factors[at], derivative), (scope, scope), scope[:1])
            values[self._columns[scope[0]]] = marginal
        return values

    def _read_leaves(self, factors: Factors, contract: Contraction) -> Floats:
        """Give P(variables, evidence) for each leaf that has tables, as cells × rows."""
        root, places = self.schedule.root, self._table_leaves
        values = np.empty((max(cells.stop for cells in places.values()), len(factors[root])))
        if root in places:
            values[places[root]] = factors[root]
        multiply = np.multiply if contract is _sum_product else np.add
        for at, derivative in self.backward(factors, contract, frozenset(places)):
            own = values[places[at]].reshape(*self._leaves[at].shape, -1)
            multiply(factors[at], derivative, out=own)
        return values

    def _reversed_steps(self, nodes: Collection[int]) -> list[Step]:
        removed = set(nodes)
        return [step for step in reversed(self.schedule.steps) if step.removed in removed]

    def _state_scores(
        self, factors: Factors, step: Step, slots: dict[int | None, int], chosen: Codes
    ) -> Floats:
        """Score the removed variable's states given those chosen, as states × rows × vectors."""
        logs: Floats = np.zeros((1, *chosen.shape[1:]))
        for at in step.operands:
            given = [chosen[slots[node]] for node in self.schedule.scopes[at][1:]]
            rows = np.arange(factors[at].shape[-1])[:, None]
            logs = logs + factors[at][(slice(None), *given, rows)]
        return logs

    def _vectors(self, cases: Cases, slots: dict[int | None, int], chosen: Codes) -> Codes:
        vectors = np.empty((*chosen.shape[1:], len(self.schedule.targets)), dtype=np.int16)
        for column, node in enumerate(self.schedule.targets):
            observed = np.maximum(cases.codes[node], 0)[:, None]
            vectors[..., column] = chosen[slots[node]] if node in slots else observed
        return vectors

    @cached_property
    def _leaves(self) -> list["_LeafValues"]:
        pairs = zip(self.schedule.leaves, self.schedule.varies, strict=False)
        return [_LeafValues(self.schedule.network, leaf, varies) for leaf, varies in pairs]

    @cached_property
    def _shared(self) -> set[int]:
        return set(filter(self.schedule.is_shared, range(len(self.schedule.leaves))))

    @cached_property
    def _scopes(self) -> list[tuple[Scope, ...]]:
        """The scopes of each step's operands."""
        return [tuple(self.schedule.scopes[at] for at in s.operands) for s in self.schedule.steps]

    @cached_property
    def _columns(self) -> dict[int, slice]:
        """Where each target's states stand among the marginals."""
        targets, sizes = self.schedule.targets, self.schedule.network.sizes
        starts = np.cumsum([0, *(sizes[node] for node in targets)]).tolist()
        return dict(zip(targets, map(slice, starts, starts[1:]), strict=True))

    @cached_property
    def _table_leaves(self) -> dict[int, slice]:
        """Where the cells of each leaf that has tables stand, when all stand side by side."""
        sizes = {at: math.prod(leaf.shape) for at, leaf in enumerate(self._leaves) if leaf.tables}
        starts = np.cumsum([0, *sizes.values()]).tolist()
        return dict(zip(sizes, map(slice, starts, starts[1:]), strict=True))

    @cached_property
    def _target_factors(self) -> frozenset[int]:
        """For each free target, the smallest factor that has it as the first axis."""
        return frozenset(s.operands[0] for s in self.schedule.steps if s.removed in self._columns)


class _LeafValues:
    """Computes the factor of a `Leaf` for any rows."""

    def __init__(self, network: Network, leaf: Leaf, varies: bool) -> None:
        self.network, self.varies, self.is_single = network, varies, leaf.n_terms == 1
        self.scope, self.tables, self.functions, self.likelihoods = leaf
        self.shape = tuple(network.sizes[node] for node in self.scope)

    def logs(self, cases: Cases) -> Floats:
        """Give the factor's logarithm."""
        terms = [self._tabulate(cases, node) for node in self.functions]
        if self.tables:
            terms.append(self._look_up(cases, cases.network.flat_tables.log_values))
        terms += [np.log(self._likelihood(cases, node)) for node in self.likelihoods]
        return sum(terms[1:], start=terms[0])

    def scaled(self, cases: Cases) -> tuple[Floats, Floats | None]:
        """Give the factor, and the logarithm of any number that each row was divided by."""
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

    def whole_table(self, network: Network) -> Floats:
        """Give the factor of one table with no observed variable, without copying it."""
        (node,) = self.tables
        family = (*network.parent_positions[node], node)
        table = cast(TableForm, network.forms[node]).table
        return table.transpose([family.index(member) for member in self.scope])[..., None]

    def cells(self, cases: Cases) -> Indices:
        """Give where a lone table's entries are in the flat tables, as entries × rows."""
        (cells,), _, nodes, strides = self._addresses
        return cells[:, None] + strides @ np.maximum(cases.codes[nodes], 0)

    def spread(self, cases: Cases, beliefs: Floats, weights: Floats, counts: Floats) -> None:
        """Add weighted ``beliefs``, as cells × rows, where the tables' entries were looked up."""
        _spread_entries(counts, *self._addresses, cases.codes, beliefs, weights)

    def _likelihood(self, cases: Cases, node: int) -> Floats:
        values = cases.likelihood(node)
        return values if self.scope else values.sum(axis=0)

    def _look_up(self, cases: Cases, values: Floats) -> Floats:
        n_rows = len(cases) if self.varies else 1
        return _add_entries(values, *self._addresses, cases.codes, n_rows).reshape(*self.shape, -1)

    @cached_property
    def _addresses(self) -> tuple[Indices, ...]:
        """For each table, where its free cells are, and how its observed variables move them."""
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
def _add_entries(
    values: Floats,
    cells: Indices,
    bounds: Indices,
    nodes: Indices,
    strides: Indices,
    codes: Codes,
    n_rows: int,
) -> Floats:
    """Add up the tables' entries for each cell and row, in blocks that fit the fastest cache."""
    total = np.zeros((cells.shape[1], n_rows))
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
    return total


@vectorised
def _spread_entries(
    counts: Floats,
    cells: Indices,
    bounds: Indices,
    nodes: Indices,
    strides: Indices,
    codes: Codes,
    beliefs: Floats,
    weights: Floats,
) -> None:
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


@_add_entries.in_numpy
def _add_tables(spend: Callable[[float], None], values: Floats, *arguments: Any) -> Floats:
    cells, bounds, nodes, strides, codes, n_rows = arguments
    spend(10 * len(cells) + (cells.size + len(nodes)) * n_rows / 100)
    total = np.zeros((cells.shape[1], n_rows))
    for own, observed in zip(cells, map(slice, bounds, bounds[1:]), strict=True):
        moves = strides[observed] @ np.maximum(codes[nodes[observed], :n_rows], 0)
        total += values.take(own[:, None] + moves)
    return total


def _sum_product(factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope) -> Floats:
    """Sum out, on probabilities."""
    is_shared = factors[-1].size >= LARGE_TABLE and factors[-1].shape[-1] == 1
    if is_shared and len(scopes) == 2 and {*scopes[0]} ^ {*scopes[1]} <= {*scope}:
        return _matrix_product(factors[1][..., 0], factors[0], scopes[1], scopes[0], scope)
    return np.einsum(_subscripts(scopes, scope), *factors)


def _matrix_product(
    table: Floats, other: Floats, own: Scope, theirs: Scope, scope: Scope
) -> Floats:
    """Multiply a factor that all rows share by another, reading it once for all of them."""
    sizes = dict(zip((*own, *theirs, -1), (*table.shape, *other.shape), strict=True))
    both = [node for node in own if node in theirs]
    batch, inner = [n for n in both if n in scope], [n for n in both if n not in scope]
    left, right = [n for n in own if n not in both], [*(n for n in theirs if n not in both), -1]

    def matrices(factor: Floats, axes: Scope, *groups: list[int]) -> Floats:
        moved = factor.transpose([axes.index(node) for group in groups for node in group])
        return moved.reshape([math.prod(sizes[node] for node in group) for group in groups])

    with one_blas_thread():
        product = matrices(table, own, batch, left, inner) @ matrices(
            other, (*theirs, -1), batch, inner, right
        )
    axes = [*batch, *left, *right]
    return product.reshape([sizes[n] for n in axes]).transpose(
        [axes.index(n) for n in (*scope, -1)]
    )


def _log_sum_product(factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope) -> Floats:
    """Sum out, on logarithms."""
    aligned, axes = _aligned(factors, scopes, scope)
    product = reduce(np.add, aligned)
    return log_sum(product, axes) if axes else product


def _max_product(
    summing: Contraction, factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope
) -> Floats:
    """Maximise out, on the scale on which ``summing`` works."""
    aligned, axes = _aligned(factors, scopes, scope)
    return reduce(np.multiply if summing is _sum_product else np.add, aligned).max(axis=axes)


@lru_cache(maxsize=2**14)
def _subscripts(scopes: tuple[Scope, ...], scope: Scope) -> str:
    nodes = dict.fromkeys(node for each in scopes for node in each)
    letters = dict(zip(nodes, ascii_letters[1:], strict=False))
    *inputs, output = ("".join(letters[n] for n in each) + "a" for each in (*scopes, scope))
    return f"{','.join(inputs)}->{output}"


def _aligned(
    factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope
) -> tuple[list[Floats], tuple[int, ...]]:
    removed = [n for n in dict.fromkeys(n for each in scopes for n in each) if n not in scope]
    union = [*removed, *scope]
    aligned = []
    for factor, own in zip(factors, scopes, strict=True):
        axes = [own.index(node) for node in union if node in own]
        spread = tuple(slice(None) if node in own else None for node in union)
        aligned.append(factor.transpose(*axes, -1)[spread])
    return aligned, tuple(range(len(removed)))
