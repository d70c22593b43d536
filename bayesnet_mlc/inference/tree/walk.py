"""A network as a probability tree: one variable a level, parents first.

Search, beams and sampling all walk this tree. Nodes of the table and additive forms are walked by
compiled loops, and any other through its ``log_proba``, batched over rows and prefixes. The
search, `branch_and_bound`, is the plainest walk and stands here beside the tree.
"""

from functools import cached_property

import numpy as np

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.inference.engine import Cases, Estimate, Plan, Ranking, Scope
from bayesnet_mlc.network.forms import TableForm
from bayesnet_mlc.network.network import Network

# The search returns to Python after this many steps, a fraction of a second, to let Ctrl-C in.
_STEPS_PER_CALL = 2**26

SIZE, FIRST_SLOT, FIRST_STATE, FIRST_LOGIT, TABLE, PARENTS, CLOSES, CLOSES_END = range(8)
"""What describes a level. Slots number the tree's states, and ``TABLE`` is -1 if it is additive."""

Program = tuple[Indices, Indices, Floats, Floats]
"""The levels, their links, the logs of the tables and the parents' weights.

A level's links are the (level, stride) of its table's parents, then the tables that it closes.
"""
Rows = tuple[Floats, Codes, Indices, Floats]
"""a(x), the codes by level, where each level's soft evidence starts, and the logs of that."""
Prefix = tuple[Codes, Indices, Indices, Floats]
"""The path, its states with a code above 0, how many of those precede each level, and its branches.
"""
Found = tuple[Codes, Floats, Floats]
"""Each row's best paths so far, their scores, and the most that any other could score."""
Place = tuple[int, int, int, float]
"""Where a search stands: the row, the level, the nodes visited and the prefix's score."""


class Walk:
    """The tree over ``nodes``, whose paths are reported by the states of ``targets``."""

    def __init__(self, network: Network, targets: Scope, nodes: Scope) -> None:
        self.network, self.targets, self.nodes = network, targets, nodes
        self.is_compiled = not network.has_general_nodes
        self.sizes = [network.sizes[node] for node in nodes]
        self.state_starts = np.cumsum([0, *self.sizes])
        self.target_sizes = [network.sizes[node] for node in targets]
        level_of = {node: level for level, node in enumerate(nodes)}
        self.target_levels = np.array([level_of[node] for node in targets], dtype=np.intp)
        self.parent_levels = [
            np.array([level_of[parent] for parent in network.parent_positions[node]], dtype=np.intp)
            for node in nodes
        ]
        # A level closes the tables whose last parent it is. Their evidence can guide its choice.
        self.closes: list[list[int]] = [[] for _ in nodes]
        for level, (node, parents) in enumerate(zip(nodes, self.parent_levels, strict=True)):
            if len(parents) and isinstance(network.forms[node], TableForm):
                self.closes[parents.max()].append(level)

    @classmethod
    def of(cls, network: Network, targets: Scope, nodes: Scope) -> "Walk":
        """Give the walk that is kept with the network."""
        return network.memo(("walk", targets, nodes), lambda: cls(network, targets, nodes))

    def plan(self, method: str, width: int) -> Plan:
        """Give the cost of following ``width`` paths a row."""
        # A path has three copies of its 16-bit codes, and eight scores for each next state.
        memory = width * (6 * len(self.nodes) + 64 * max(self.sizes))
        memory += 64 * int(self.network.state_starts[-1])
        n_prefixes = width * len(self.nodes)
        return Plan(
            method, False, n_prefixes, n_prefixes, memory, self.network.names_at(self.nodes)
        )

    @cached_property
    def program(self) -> Program:
        """The tree as arrays."""
        network, tables = self.network, self.network.flat_tables
        levels, links = [], [(0, 0)]
        for level, node in enumerate(self.nodes):
            table, first_parent = -1, len(links)
            if isinstance(network.forms[node], TableForm):
                table = tables.starts[node]
                links += zip(self.parent_levels[level], tables.strides[node], strict=False)
            first_closed = len(links)
            links += [(child, 0) for child in self.closes[level]]
            starts = (
                self.state_starts[level],
                network.state_starts[node],
                network.logit_starts[node],
            )
            levels.append(
                (self.sizes[level], *starts, table, first_parent, first_closed, len(links))
            )
        arrays = np.array(levels, dtype=np.intp), np.array(links, dtype=np.intp)
        return *arrays, tables.log_values, network.parent_weights

    def rows(self, cases: Cases) -> Rows:
        """Give the cases as arrays."""
        columns = np.full(len(self.nodes), -1, dtype=np.intp)
        blocks = [np.empty((len(cases), 0))]
        for node, values in cases.likelihoods.items():
            columns[self.nodes.index(node)] = sum(block.shape[1] for block in blocks)
            blocks.append(values)
        with np.errstate(divide="ignore"):
            log_soft = np.ascontiguousarray(np.log(np.hstack(blocks)))
        codes = np.ascontiguousarray(cases.codes[list(self.nodes)].T)
        return np.ascontiguousarray(cases.logits), codes, columns, log_soft

    def branches(
        self, cases: Cases, level: int, rows: Indices, paths: Codes
    ) -> tuple[Floats, Floats]:
        """Score the next states of some prefixes, as prefixes × states.

        Gives log P(state, its evidence | prefix), and that plus the evidence that it closes.
        """
        own = guided = self._weighted(cases, level, rows, paths[:, self.parent_levels[level]])
        for child in self.closes[level]:
            if self._has_evidence(cases, child):
                parents = self.parent_levels[child]
                codes = np.repeat(paths[:, None, parents], self.sizes[level], axis=1)
                codes[..., parents.argmax()] = np.arange(self.sizes[level])
                logs = self._weighted(cases, child, rows[:, None], codes)
                guided = guided + np.logaddexp.reduce(logs, axis=-1)
        return own, guided

    def _has_evidence(self, cases: Cases, level: int) -> bool:
        node = self.nodes[level]
        return node in cases.likelihoods or cases.codes[node].max(initial=-1) >= 0

    def _weighted(self, cases: Cases, level: int, rows: Indices, parent_codes: Codes) -> Floats:
        node = self.nodes[level]
        logs = self.network.forms[node].log_proba(cases.bound(node), rows, parent_codes)
        if not self._has_evidence(cases, level):
            return logs
        with np.errstate(divide="ignore"):
            return logs + np.log(cases.likelihood(node).T)[rows]


def branch_and_bound(walk: Walk, k: int, max_nodes: int, cases: Cases) -> Ranking:
    """Give the ``k`` best paths found within ``max_nodes`` a row, and a bound on the others.

    A prefix is at least as probable as any of its completions. The first descent is the greedy
    path, and from then on a prefix is dropped unless it beats the k-th best path so far.
    """
    # The prefix outlives each call, so that the search can stop in the middle of a row.
    prefix, found = new_prefix(walk.program[0]), _no_paths(len(cases), k, len(walk.nodes))
    rows, place = walk.rows(cases), (0, 0, 0, 0.0)
    while place[0] < len(cases):
        place = _search(walk.program, rows, (max_nodes, _STEPS_PER_CALL), place, prefix, found)
    return Ranking(found[0].take(walk.target_levels, axis=2), *found[1:])


def follow_evidence(walk: Walk, cases: Cases) -> Estimate:
    """Give the probability of evidence that leaves a single path."""
    log_evidence = branch_and_bound(walk, 1, 0, cases).log_joint[:, 0]
    return Estimate.certain(log_evidence, np.empty((len(cases), 0)))


@compiled
def new_prefix(levels: Indices) -> Prefix:
    """Give the root of the tree."""
    n_levels, widest = len(levels), 2
    for level in range(n_levels):  # An array's max is slow to compile.
        widest = max(widest, levels[level, SIZE])
    active, n_active = np.zeros(n_levels, np.intp), np.zeros(n_levels + 1, np.intp)
    return np.zeros(n_levels, np.int16), active, n_active, np.zeros((n_levels, widest))


@compiled
def _no_paths(n_rows: int, k: int, n_levels: int) -> Found:
    paths = np.zeros((n_rows, k, n_levels), np.int16)
    return paths, np.full((n_rows, k), -np.inf), np.full(n_rows, -np.inf)


@inlined
def logit(weights: Floats, logits: Floats, row: int, column: int, active: Indices, n: int) -> float:
    """Give a(x) + b(prefix), for a prefix with ``n`` active states."""
    total = logits[row, column]
    for at in range(n):
        total += weights[column, np.uintp(active[at])]
    return total


@inlined
def table_row(levels: Indices, links: Indices, level: int, path: Codes) -> int:
    """Give where a table node's probabilities start, for the parents' states on ``path``."""
    start = levels[level, TABLE]
    for link in range(levels[level, PARENTS], levels[level, CLOSES]):
        start += path[links[link, 0]] * links[link, 1]
    return start


@compiled
def log_branches(program: Program, logits: Floats, prefix: Prefix, row: int, level: int) -> None:
    """Write log P(state | prefix) among the prefix's branches."""
    (levels, links, log_tables, weights), (path, active, n_active, logs) = program, prefix
    size, column, depth = levels[level, SIZE], levels[level, FIRST_LOGIT], n_active[level]
    if levels[level, TABLE] >= 0:
        start = table_row(levels, links, level, path)
        for state in range(size):
            logs[level, state] = log_tables[start + state]
        return
    logs[level, 0] = largest = total = 0.0
    for state in range(1, size):
        logs[level, state] = logit(weights, logits, row, column + state - 1, active, depth)
        largest = max(largest, logs[level, state])
    for state in range(size):
        logs[level, state] -= largest
        total += np.exp(logs[level, state]) if logs[level, state] else 1.0
    log_total = np.log(total)
    for state in range(size):
        logs[level, state] -= log_total


@inlined
def log_likelihood(
    codes: Codes, soft_columns: Indices, log_soft: Floats, row: int, level: int, state: int
) -> float:
    """Give log P(a level's evidence | its state)."""
    if codes[row, level] >= 0 and codes[row, level] != state:
        return -np.inf
    return log_soft[row, soft_columns[level] + state] if soft_columns[level] >= 0 else 0.0


@compiled
def _search(
    program: Program, rows: Rows, most: tuple[int, int], place: Place, prefix: Prefix, found: Found
) -> Place:
    """Search on from a place, for the ``most`` nodes a row and steps in all. Give the new place."""
    (levels, _, _, weights), (logits, codes, soft_columns, log_soft) = program, rows
    (path, active, n_active, untried), (paths, scores, ceilings) = prefix, found
    row, level, n_nodes, score = place
    n_levels, last, steps = len(levels), scores.shape[1] - 1, 0
    max_nodes = max(most[0], n_levels)
    while row < len(codes):
        is_new = True
        while level >= 0:
            size, depth = levels[level, SIZE], n_active[level]
            if is_new:
                if steps > most[1]:
                    return row, level, n_nodes, score
                n_nodes += 1
                steps += size * (size + depth + 8)  # An exponential is about 8 additions.
                if size == 2 and levels[level, TABLE] < 0:
                    odds = logit(weights, logits, row, levels[level, FIRST_LOGIT], active, depth)
                    likelier = -np.log(1.0 + np.exp(-abs(odds)))
                    untried[level, 0] = likelier - max(odds, 0.0)
                    untried[level, 1] = likelier + min(odds, 0.0)
                else:
                    log_branches(program, logits, prefix, row, level)
                for state in range(size):
                    untried[level, state] += score
                if codes[row, level] >= 0 or soft_columns[level] >= 0:
                    for state in range(size):
                        verdict = log_likelihood(codes, soft_columns, log_soft, row, level, state)
                        untried[level, state] += verdict
            best = 0
            for state in range(1, size):
                if untried[level, state] > untried[level, best]:
                    best = state
            score, is_new = untried[level, best], False
            if score <= scores[row, last] or (n_nodes >= max_nodes and level + 1 < n_levels):
                ceilings[row] = max(ceilings[row], score)
                level -= 1
                continue
            untried[level, best], path[level] = -np.inf, best
            if level + 1 == n_levels:
                steps += n_levels * _insert(paths[row], scores[row], path, score)
                continue
            active[depth], n_active[level + 1] = (
                levels[level, FIRST_STATE] + best,
                depth + (best > 0),
            )
            level, is_new = level + 1, True
        ceilings[row] = max(ceilings[row], scores[row, last])
        row, level, n_nodes, score = row + 1, 0, 0, 0.0
    return row, level, n_nodes, score


@compiled
def best_path(program: Program, k: int, max_nodes: int, row: Rows, best: Codes) -> float:
    """Write one row's best path, and give its lead in logs over the ``k``-th.

    The lead is infinite if ``k`` is 1, and 0 if nothing was proved.
    """
    zero, most = np.intp(0), (max_nodes, np.intp(_STEPS_PER_CALL))
    paths, scores, ceilings = found = _no_paths(zero + 1, k, len(best))
    place = _search(program, row, most, (zero, zero, zero, 0.0), new_prefix(program[0]), found)
    for level in range(len(best)):
        best[level] = paths[0, 0, level]
    if place[0] == 0 or scores[0, k - 1] < ceilings[0]:
        return 0.0
    return np.inf if k == 1 else scores[0, 0] - scores[0, k - 1]


@compiled
def _insert(paths: Codes, scores: Floats, path: Codes, score: float) -> int:
    """Put a path in its place in the ranking, and give the number of paths that were written."""
    rank = len(scores) - 1
    while rank > 0 and scores[rank - 1] < score:
        scores[rank] = scores[rank - 1]
        for level in range(len(path)):
            paths[rank, level] = paths[rank - 1, level]
        rank -= 1
    scores[rank] = score
    for level in range(len(path)):
        paths[rank, level] = path[level]
    return len(scores) - rank
