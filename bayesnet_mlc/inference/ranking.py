"""The most probable vectors, by ever stronger means until proved or the budget is spent."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bayesnet_mlc._typing import Codes, Flags, Floats, Indices
from bayesnet_mlc.inference.beam import run_beam
from bayesnet_mlc.inference.blend import Blend, Member
from bayesnet_mlc.inference.cases import Cases
from bayesnet_mlc.inference.results import Ranking, best_distinct
from bayesnet_mlc.inference.routing import Route, with_room_for
from bayesnet_mlc.inference.search import branch_and_bound
from bayesnet_mlc.inference.solver import Solver
from bayesnet_mlc.inference.walk import Walk
from bayesnet_mlc.network.variable import Variable

_CHEAP_CELLS_PER_NODE = 64
"""Elimination that costs no more than this needs no search before it."""
_LONGER_LISTS = (4, 16)
"""Multiples of k to which the members' lists are lengthened in search of a proof."""
_SPARE_CANDIDATES = 3
_CANDIDATES_PER_CALL = 2**13


def top_k_of(blend: Blend, k: int) -> Ranking:
    """Rank a mixture's vectors by way of its members' own best.

    A vector on no member's list is at most the weighted sum of the lists' ceilings.
    """
    if len(blend.members) == 1:
        return _top_k(*blend.members[0][:2], k)
    ranking, hopeful = _pool_lists(blend, k, k)
    for multiple in _LONGER_LISTS:
        if len(rows := np.flatnonzero(hopeful & ~ranking.proved)):
            longer, hopeful[rows] = _pool_lists(blend.take(rows), k, k * multiple)
            _improve(ranking, rows, longer)
    if blend.settings.method == "auto" and len(rows := np.flatnonzero(~ranking.proved)):
        # An answer without a proof must be no worse than what the cheaper methods give.
        rest = blend.take(rows)
        votes = majority(rest.using(method="greedy").estimate("marginals").values, rest.variables)
        codes = np.hstack([votes[:, None], top_k_of(rest.using(method="beam"), k).codes])
        scored = _rescored(rest, codes, np.zeros(codes.shape[:2]), k)
        _improve(ranking, rows, Ranking(*scored, np.full(len(rows), np.inf)))
    return ranking


def majority(votes: Floats, variables: Sequence[Variable]) -> Codes:
    """Give each target's likeliest state. A binary label is positive only above one half."""
    codes, start = np.empty((len(votes), len(variables)), dtype=np.int16), 0
    for column, variable in enumerate(variables):
        own = votes[:, start : start + variable.size]
        start += variable.size
        is_reversed = variable.size == 2 and variable.positive == 0
        codes[:, column] = own[:, 1] >= own[:, 0] if is_reversed else own.argmax(axis=1)
    return codes


def _pool_lists(blend: Blend, k: int, length: int) -> tuple[Ranking, Flags]:
    """Also say for which rows all the lists were proved, so that longer ones could help."""
    lists = [_top_k(solver, cases, length) for solver, cases, _ in blend.members]
    codes, scores = np.hstack([each.codes for each in lists]), [each.log_joint for each in lists]
    best, logs = _rescored(blend, codes, np.hstack(scores), k)
    ceiling = np.logaddexp.reduce(blend.weighted([each.log_ceiling for each in lists]))
    # Members that agree reach the ceiling exactly, up to rounding.
    ceiling = np.maximum(ceiling - 1e-12, logs[:, -1])
    return Ranking(best, logs, ceiling), np.logical_and.reduce([each.proved for each in lists])


def _rescored(blend: Blend, codes: Codes, scores: Floats, k: int) -> tuple[Codes, Floats]:
    """Keep the ``k`` best candidates by their own probability. A score of -inf is no candidate."""
    codes, scores = best_distinct(codes, scores, codes.shape[1])
    rows, ranks = np.nonzero(scores > -np.inf)
    for start in range(0, len(rows), _CANDIDATES_PER_CALL):
        part = slice(start, start + _CANDIDATES_PER_CALL)
        at = rows[part], ranks[part]
        scores[at], _ = blend.take(rows[part]).log_joint(codes[at])
    return best_distinct(codes, scores, k)


def _top_k(solver: Solver, cases: Cases, k: int) -> Ranking:
    return solver.by_route(cases, "top_k", partial(_rank, solver, k))


def _rank(solver: Solver, k: int, route: Route, cases: Cases) -> Ranking:
    router, method = solver.router, solver.settings.method
    has_hidden = router.has_hidden(route.pattern)
    cheap = (_CHEAP_CELLS_PER_NODE + k) * len(router.nodes(route.pattern))
    if route.usable and (has_hidden or route.exact.plan.cost <= cheap):
        return _by_elimination(solver, route, k, cases)
    if has_hidden or method == "sample":
        router.refuse_if_exact(route)
        by_candidates = partial(_by_candidates, solver, router.walk(route.pattern), k)
        return solver.run(by_candidates, cases, solver.walk_plan(route))
    first, *retries = _attempts(solver, route, k)
    ranking = first(cases)
    for retry in retries:
        if len(rows := np.flatnonzero(~ranking.proved)):
            _improve(ranking, rows, retry(cases.take(rows)))
    if not ranking.proved.all():
        router.refuse_if_exact(route)
    return ranking


def _attempts(solver: Solver, route: Route, k: int) -> list[Callable[[Cases], Ranking]]:
    width = max(solver.settings.budget.beam_width, k)
    beam = partial(_by_beam, solver, route, k)
    if solver.settings.method == "beam":
        return [partial(beam, width)]
    exact = [partial(_by_elimination, solver, route, k)] if route.usable else []
    if solver.router.walk(route.pattern).is_compiled:
        fallback = exact or [partial(beam, 1), partial(beam, width)]
        return [partial(_by_search, solver, route, k), *fallback]
    return [*(partial(beam, each) for each in sorted({1, 2 * k, width, 4 * width})), *exact]


def _by_elimination(solver: Solver, route: Route, k: int, cases: Cases) -> Ranking:
    plan = with_room_for(route.exact.plan, k, len(cases.codes))
    return solver.run(partial(route.exact.engine.top_k, k=k), cases, plan)


def _by_search(solver: Solver, route: Route, k: int, cases: Cases) -> Ranking:
    max_nodes = solver.settings.budget.max_nodes
    if route.usable:  # Past this point elimination would have been cheaper.
        max_nodes = min(max_nodes, route.exact.plan.cost)
    search = partial(branch_and_bound, solver.router.walk(route.pattern), k=k, max_nodes=max_nodes)
    return solver.run(search, cases, solver.router.walk_plan(route.pattern, "search", k))


def _by_beam(solver: Solver, route: Route, k: int, width: int, cases: Cases) -> Ranking:
    walk = solver.router.walk(route.pattern)
    plan = solver.router.walk_plan(route.pattern, "beam", max(width, k))
    return solver.run(lambda part: run_beam(walk, part, width).ranking(k), cases, plan)


def _by_candidates(solver: Solver, walk: Walk, k: int, cases: Cases) -> Ranking:
    """Rank what samples and beams turn up. That proves nothing."""
    pools = [solver.walk_particles(walk, cases)]
    if solver.settings.method == "auto":
        width = max(k, solver.settings.budget.beam_width)
        pools += [run_beam(walk, cases, each).particles() for each in (1, width)]
    codes, scores = zip(*(pool.heaviest(k + _SPARE_CANDIDATES) for pool in pools), strict=True)
    alone = Blend([Member(solver, cases, 0.0)], solver.settings)
    best, logs = _rescored(alone, np.hstack(codes), np.hstack(scores), k)
    return Ranking(best, logs, np.full(len(cases), np.inf))


def _improve(ranking: Ranking, rows: Indices, other: Ranking) -> None:
    """Merge a second attempt at some rows into the first."""
    codes = np.hstack([ranking.codes[rows], other.codes])
    scores = np.hstack([ranking.log_joint[rows], other.log_joint])
    ranking.codes[rows], ranking.log_joint[rows] = best_distinct(codes, scores, codes.shape[1] // 2)
    ceilings = np.minimum(ranking.log_ceiling[rows], other.log_ceiling)
    ranking.log_ceiling[rows] = np.maximum(ceilings, ranking.log_joint[rows, -1])
