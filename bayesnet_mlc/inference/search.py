"""The most probable paths of a tree, by depth-first branch and bound.

A prefix is at least as probable as any of its completions. The first descent is the greedy path,
and from then on a prefix is dropped unless it beats the k-th best path so far.
"""

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.inference.cases import Cases
from bayesnet_mlc.inference.results import Ranking
from bayesnet_mlc.inference.walk import (
    FIRST_LOGIT,
    FIRST_STATE,
    SIZE,
    TABLE,
    Program,
    Walk,
    log_branches,
    log_likelihood,
    logit,
)

_NODES_PER_CALL = 2**22


def branch_and_bound(walk: Walk, cases: Cases, k: int, max_nodes: int) -> Ranking:
    """Give the ``k`` best paths found within ``max_nodes`` a row, and a bound on the others."""
    paths = np.zeros((len(cases), k, len(walk.nodes)), dtype=np.int16)
    scores = np.full((len(cases), k), -np.inf)
    ceilings = np.empty(len(cases))
    evidence, budget = walk.evidence_arrays(cases), max(max_nodes, len(walk.nodes))
    row = 0
    while row < len(cases):  # Come back to Python now and then, so that Ctrl-C is heard.
        row = _search(walk.program, *evidence, budget, row, paths, scores, ceilings)
    return Ranking(paths.take(walk.target_levels, axis=2), scores, ceilings)


@compiled
def _search(
    program: Program,
    logits: Floats,
    codes: Codes,
    soft_columns: Indices,
    log_soft: Floats,
    max_nodes: int,
    row: int,
    paths: Codes,
    scores: Floats,
    ceilings: Floats,
) -> int:
    levels, weights = program.levels, program.parent_weights
    n_levels, last = len(levels), scores.shape[1] - 1
    untried = np.empty((n_levels, max(2, levels[:, SIZE].max())))
    path = np.zeros(n_levels, dtype=np.int16)
    active, n_active = np.zeros(n_levels + 1, np.intp), np.zeros(n_levels + 1, np.intp)
    spent = 0
    while row < len(codes) and spent < _NODES_PER_CALL:
        level, score, n_nodes, ceiling, is_new = 0, 0.0, 0, -np.inf, True
        while level >= 0:
            if is_new:
                n_nodes += 1
                size, depth = levels[level, SIZE], n_active[level]
                if size == 2 and levels[level, TABLE] < 0:
                    odds = logit(weights, logits, row, levels[level, FIRST_LOGIT], active, depth)
                    likelier = -np.log(1.0 + np.exp(-abs(odds)))
                    untried[level, 0] = likelier - max(odds, 0.0)
                    untried[level, 1] = likelier + min(odds, 0.0)
                else:
                    log_branches(program, logits, row, level, path, active, depth, untried)
                for state in range(size):
                    untried[level, state] += score
                if codes[row, level] >= 0 or soft_columns[level] >= 0:
                    for state in range(size):
                        verdict = log_likelihood(codes, soft_columns, log_soft, row, level, state)
                        untried[level, state] += verdict
            best = 0
            for state in range(1, levels[level, SIZE]):
                if untried[level, state] > untried[level, best]:
                    best = state
            score, is_new = untried[level, best], False
            if score <= scores[row, last] or (n_nodes >= max_nodes and level + 1 < n_levels):
                ceiling = max(ceiling, score)
                level -= 1
                continue
            untried[level, best], path[level] = -np.inf, best
            if level + 1 == n_levels:
                _insert(paths[row], scores[row], path, score)
                continue
            active[n_active[level]] = levels[level, FIRST_STATE] + best
            n_active[level + 1] = n_active[level] + (best > 0)
            level, is_new = level + 1, True
        ceilings[row] = max(ceiling, scores[row, last])
        spent += n_nodes
        row += 1
    return row


@compiled
def _insert(paths: Codes, scores: Floats, path: Codes, score: float) -> None:
    rank = len(scores) - 1
    while rank > 0 and scores[rank - 1] < score:
        scores[rank] = scores[rank - 1]
        for level in range(len(path)):
            paths[rank, level] = paths[rank - 1, level]
        rank -= 1
    scores[rank] = score
    for level in range(len(path)):
        paths[rank, level] = path[level]
