"""The loops over a forest's arrays. Each takes a chunk of the rows in turn.

A row's words add their sparse weights to the nodes' scores. Known tags then send messages up each
tree, after which the posterior is again a mixture of trees, whose marginals are products along
paths. No node is likelier than its parent, so a search can leave unlikely branches unopened.
"""

from typing import NamedTuple

import numpy as np

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Array, Flags, Floats, Indices
from bayesnet_mlc.network.label_forest import ForestArrays

FREE, ABOVE_EVIDENCE, ON, OFF = range(4)
"""What is known of a node."""


class Rows(NamedTuple):
    """The CSR arrays of the design, and of the tags that are known to be `ON` or `OFF`."""

    chunk: Indices
    starts: Indices
    columns: Indices
    values: Floats
    known_starts: Indices
    known_tags: Indices
    known_states: Indices
    log_evidence: Floats
    """Every loop fills this in."""


class Work(NamedTuple):
    """One row's scratch arrays. Most are trees × nodes, with the root last, and × contexts."""

    scores: Floats
    states: Array
    lifts: Floats
    """log P(the evidence under a node | it is true, context)."""
    masses: Floats
    """P(a node is true, context | tree, evidence), once its parent has been opened."""
    totals: Floats
    """The masses, summed over the contexts."""
    marks: Flags
    """The nodes that were opened."""
    shares: Floats
    """P(tree | evidence)."""
    logs: Floats
    """log P(tree, context, evidence)."""
    stack: Indices

    @classmethod
    def of(cls, forest: ForestArrays) -> "Work":
        """Set the arrays aside."""
        n_trees, n_nodes, n_contexts = forest.offsets.shape
        nodes = n_trees, n_nodes + 1
        return cls(
            np.empty(len(forest.intercepts)),
            np.empty(nodes, np.int8),
            np.empty((*nodes, n_contexts)),
            np.empty((*nodes, n_contexts)),
            np.empty(nodes),
            np.empty(nodes, np.bool_),
            np.empty(n_trees),
            np.empty((n_trees, n_contexts)),
            np.empty(n_nodes + 1, np.intp),
        )


@compiled
def find_marginals(
    forest: ForestArrays, work: Work, rows: Rows, nodes: Indices, out: Floats
) -> None:
    """Fill rows × ``nodes`` with P(true)."""
    for row in rows.chunk:
        _start(forest, work, rows, row)
        _add_marginals(forest, work, nodes, out[row])


@compiled
def find_top_tags(forest: ForestArrays, work: Work, rows: Rows, tags: Indices, p: Floats) -> None:
    """Fill rows × k with the likeliest tags and their marginals, which must start below zero.

    A tag that reaches a floor in the mixture does so in some tree, along with all its ancestors.
    So the trees are opened down to a floor, which sinks until k tags have reached it.
    """
    n_trees, root = forest.parents.shape
    first_child, children, totals = forest.first_child, forest.children, work.totals
    seen, found = np.empty(forest.n_tags, np.bool_), np.empty(forest.n_tags, np.intp)
    waiting, precedence = np.empty(root + 1, np.intp), forest.precedence
    for row in rows.chunk:
        _start(forest, work, rows, row)
        seen[:], floor = False, 1.0
        while floor > 0 and p[row, -1] < floor:
            floor, n_found = max(p[row, -1], floor / 3) if floor > 1e-9 else 0.0, 0
            for tree in range(n_trees):
                waiting[0], n_waiting = root, 1
                while n_waiting:
                    n_waiting -= 1
                    parent = waiting[n_waiting]
                    _open(forest, work, tree, parent)
                    for at in range(first_child[tree, parent], first_child[tree, parent + 1]):
                        node = children[tree, at]
                        if totals[tree, node] < floor:
                            continue
                        if node < len(seen) and not seen[node]:
                            seen[node], found[n_found], n_found = True, node, n_found + 1
                        if first_child[tree, node] < first_child[tree, node + 1]:
                            waiting[n_waiting], n_waiting = node, n_waiting + 1
            marginals = np.zeros(n_found)
            _add_marginals(forest, work, found[:n_found], marginals)
            for at in range(n_found):
                _insert(found[at], marginals[at], precedence, tags[row], p[row])


@compiled
def find_log_probs(
    forest: ForestArrays, work: Work, rows: Rows, sets: tuple[Indices, ...], out: Floats
) -> None:
    """Give each row's sets of tags, whose ancestors are implied, their log P(exactly these)."""
    first_set, starts, tags = sets
    empty, logs = np.empty((2, work.logs.size)), np.empty((2, work.logs.size))
    for row in rows.chunk:
        _start(forest, work, rows, row)
        _rule_out_all(forest, work, empty)
        for at in range(first_set[row], first_set[row + 1]):
            before = empty
            for tag in tags[starts[at] : starts[at + 1]]:
                _add_tag(forest, work, tag, before, logs)
                before = logs
            for tag in tags[starts[at] : starts[at + 1]]:
                _drop_tag(forest, work, tag)
            out[at] = _log_sum(before[0])


@compiled
def find_modes(
    forest: ForestArrays,
    work: Work,
    rows: Rows,
    tags: Indices,
    p: Floats,
    may_be_empty: bool,
    most_steps: int,
    chosen: Flags,
    chances: Floats,
    finished: Flags,
) -> None:
    """Find the likeliest set among each row's top ``tags``, by branch and bound.

    No set is likelier than that all its tags are true, or than that a tag outside it is false.
    """
    width = tags.shape[1]
    places, logs = np.empty(width, np.intp), np.empty((width + 1, 2, work.logs.size))
    for row in rows.chunk:
        _start(forest, work, rows, row)
        _rule_out_all(forest, work, logs[0])
        best, size, place, log_evidence = 0.0, 0, 0, rows.log_evidence[row]
        if may_be_empty and p[row, 0] < 1:
            best = np.exp(_log_sum(logs[0, 0]) - log_evidence)
        for _ in range(most_steps):
            if place < width and p[row, place] > best:
                _add_tag(forest, work, tags[row, place], logs[size], logs[size + 1])
                places[size], size, place = place, size + 1, place + 1
                if np.exp(_log_sum(logs[size, 1]) - log_evidence) >= best:
                    chance = np.exp(_log_sum(logs[size, 0]) - log_evidence)
                    # Known tags rank first, and a set must have them all.
                    if chance > best and (place == width or p[row, place] < 1):
                        best, chosen[row, :] = chance, False
                        for at in range(size):
                            chosen[row, places[at]] = True
                    continue
            if size == 0:
                finished[row] = True
                break
            size, place = size - 1, places[size - 1]
            _drop_tag(forest, work, tags[row, place])
            place = place + 1 if 1 - p[row, place] > best else width
        chances[row] = best


@compiled
def _start(forest: ForestArrays, work: Work, rows: Rows, row: int) -> None:
    """Score the nodes for a row, and take in its known tags."""
    scores, states, lifts, intercepts = work.scores, work.states, work.lifts, forest.intercepts
    starts, columns, weights = forest.starts, forest.columns, forest.weights
    for at in range(len(scores)):
        scores[at] = intercepts[at]
    for cell in range(rows.starts[row], rows.starts[row + 1]):
        column, value = rows.columns[cell], rows.values[cell]
        for at in range(np.uintp(starts[column]), np.uintp(starts[column + 1])):
            scores[np.uint32(columns[at])] += value * weights[at]
    states.fill(FREE)
    work.marks.fill(False)
    for at in range(rows.known_starts[row], rows.known_starts[row + 1]):
        states[:, rows.known_tags[at]] = rows.known_states[at]
        lifts[:, rows.known_tags[at]] = 0.0
    knows_none = rows.known_starts[row] == rows.known_starts[row + 1]
    is_possible = knows_none or _pass_up(forest, work, states)
    total = _weigh_contexts(forest, work, states)
    rows.log_evidence[row] = total if is_possible else -np.inf


@compiled
def _pass_up(forest: ForestArrays, work: Work, states: Array) -> bool:
    """Fill the lifts above the known nodes, and say whether these agree with each other."""
    n_trees, n_nodes, n_contexts = forest.offsets.shape
    lifts, scores, offsets = work.lifts, work.scores, forest.offsets
    order, parents, is_possible = forest.order, forest.parents, True
    for tree in range(n_trees):
        for at in range(n_nodes - 1, -1, -1):
            node = order[tree, at]
            state, parent = states[tree, node], parents[tree, node]
            if state == FREE:
                continue
            if states[tree, parent] == FREE:
                states[tree, parent], lifts[tree, parent, :] = ABOVE_EVIDENCE, 0.0
            if state == ON:
                is_possible = is_possible and states[tree, parent] != OFF
                states[tree, parent] = ON
            for context in range(n_contexts):
                logit = scores[tree * (n_nodes + n_contexts) + node] + offsets[tree, node, context]
                lifted = logit + lifts[tree, node, context]
                if state != ON:
                    lifted = 0.0 if state == OFF else _softplus(lifted)
                lifts[tree, parent, context] += lifted - _softplus(logit)
    return is_possible


@compiled
def _weigh_contexts(forest: ForestArrays, work: Work, states: Array) -> float:
    """Fill the logs, the shares and the roots' masses, and give the log of the evidence."""
    n_trees, root, n_contexts = forest.offsets.shape
    for tree in range(n_trees):
        logs = work.logs[tree]
        scores = work.scores[tree * (root + n_contexts) + root :][:n_contexts]
        log_total = _log_sum(scores) + np.log(n_trees)
        for context in range(n_contexts):
            lift = 0.0 if states[tree, root] == FREE else work.lifts[tree, root, context]
            logs[context] = scores[context] - log_total + lift
        work.shares[tree] = _log_sum(logs)
        for context in range(n_contexts):
            work.masses[tree, root, context] = np.exp(logs[context] - work.shares[tree])
    log_evidence = _log_sum(work.shares)
    for tree in range(n_trees):
        work.shares[tree] = np.exp(work.shares[tree] - log_evidence)
    return 0.0 if states[0, root] == FREE else log_evidence


@compiled
def _open(forest: ForestArrays, work: Work, tree: int, parent: int) -> None:
    """Give a node's children their masses, unless they have them."""
    if work.marks[tree, parent]:
        return
    work.marks[tree, parent] = True
    _, n_nodes, n_contexts = forest.offsets.shape
    masses, odds_against = work.masses, forest.odds_against
    for at in range(forest.first_child[tree, parent], forest.first_child[tree, parent + 1]):
        node, total = forest.children[tree, at], 0.0
        state, score = work.states[tree, node], work.scores[tree * (n_nodes + n_contexts) + node]
        against = 0.0 if state == ON else np.inf if state == OFF else np.exp(-score)
        for context in range(n_contexts):
            if state == ABOVE_EVIDENCE:
                against = np.exp(-score - work.lifts[tree, node, context])
            mass = masses[tree, parent, context] / (1 + against * odds_against[tree, node, context])
            masses[tree, node, context], total = mass, total + mass
        work.totals[tree, node] = total


@compiled
def _add_marginals(forest: ForestArrays, work: Work, nodes: Indices, out: Floats) -> None:
    """Add the trees' marginals of some nodes to zeros, opening the paths to them."""
    n_trees, root = forest.parents.shape
    parents, marks, stack = forest.parents, work.marks, work.stack
    for tree in range(n_trees):
        for at in range(len(nodes)):
            node, n_closed = nodes[at], 0
            while node != root and not marks[tree, parents[tree, node]]:
                node = parents[tree, node]
                stack[n_closed], n_closed = node, n_closed + 1
            for level in range(n_closed - 1, -1, -1):
                _open(forest, work, tree, stack[level])
            total = out[at] + work.shares[tree] * work.totals[tree, nodes[at]]
            out[at] = 1.0 if work.states[tree, nodes[at]] == ON else min(total, 1.0)


@compiled
def _rule_out_all(forest: ForestArrays, work: Work, logs: Floats) -> None:
    """Start from the set with no tag. Any other's probability follows from the lifts of this one.

    A set's ``logs`` are of P(exactly it) and P(at least it), together with each tree and context.
    """
    states, (n_trees, root, n_contexts) = np.zeros_like(work.states), forest.offsets.shape
    states[:, : forest.n_tags], work.lifts[:, : forest.n_tags] = OFF, 0.0
    _pass_up(forest, work, states)
    _weigh_contexts(forest, work, states)
    work.totals.fill(0)
    for at in range(n_trees * n_contexts):
        logs[0, at] = work.logs[at // n_contexts, at % n_contexts]
        logs[1, at] = logs[0, at] - work.lifts[at // n_contexts, root, at % n_contexts]


@compiled
def _add_tag(forest: ForestArrays, work: Work, tag: int, before: Floats, after: Floats) -> None:
    """Find a set's logs with one more tag. The totals count the set's tags under each node."""
    n_trees, root, n_contexts = forest.offsets.shape
    gains, log_chances, n_under = work.lifts, work.masses, work.totals
    for at in range(before.shape[1]):
        after[0, at], after[1, at] = before[0, at], before[1, at]
    for tree in range(n_trees):
        node = tag
        while node != root:
            for context in range(0 if work.marks[tree, node] else n_contexts):
                logit = work.scores[tree * (root + n_contexts) + node]
                logit += forest.offsets[tree, node, context]
                # The odds of the node with nothing under it, against no tag at or under it.
                gain = logit + gains[tree, node, context]
                gains[tree, node, context] = gain if node < forest.n_tags else -_softplus(-gain)
                log_chances[tree, node, context] = -_softplus(-logit)
            for context in range(0 if n_under[tree, node] else n_contexts):
                after[0, tree * n_contexts + context] += gains[tree, node, context]
                after[1, tree * n_contexts + context] += log_chances[tree, node, context]
            work.marks[tree, node], n_under[tree, node] = True, n_under[tree, node] + 1
            node = forest.parents[tree, node]


@compiled
def _drop_tag(forest: ForestArrays, work: Work, tag: int) -> None:
    for tree, parents in enumerate(forest.parents):
        node = tag
        while node != len(parents):
            work.totals[tree, node], node = work.totals[tree, node] - 1, parents[node]


@inlined
def _insert(tag: int, marginal: float, precedence: Indices, tags: Indices, p: Floats) -> None:
    """Put a tag in its place in a ranking, if it has one."""
    at = len(tags)
    while at and (
        marginal > p[at - 1]
        or (marginal == p[at - 1] and precedence[tag] < precedence[tags[at - 1]])
    ):
        at -= 1
        if at + 1 < len(tags):
            tags[at + 1], p[at + 1] = tags[at], p[at]
    if at < len(tags):
        tags[at], p[at] = tag, marginal


@compiled
def _softplus(x: float) -> float:
    small = np.exp(-abs(x))
    # For most nodes the series is as exact as the logarithm, and much quicker.
    rest = small * (1 - small * (0.5 - small / 3)) if small < 1e-5 else np.log1p(small)
    return max(x, 0.0) + rest


@compiled
def _log_sum(logs: Floats) -> float:
    largest, total = -np.inf, 0.0
    for log in logs:
        largest = max(largest, log)
    for log in logs:
        total += np.exp(log - largest) if log > largest - 40 else 0.0  # The rest is rounding.
    return largest + np.log(total)
