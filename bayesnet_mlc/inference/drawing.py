"""Drawing vectors: exactly by elimination or where there is no evidence, and else by resampling."""

from functools import partial

import numpy as np

from bayesnet_mlc.inference.arithmetic import log_sum, normalise
from bayesnet_mlc.inference.batches import gathered
from bayesnet_mlc.inference.blend import Blend
from bayesnet_mlc.inference.cases import Cases
from bayesnet_mlc.inference.results import Draws
from bayesnet_mlc.inference.routing import Route, with_room_for
from bayesnet_mlc.inference.sampling import sample_particles
from bayesnet_mlc.inference.solver import Solver
from bayesnet_mlc.inference.walk import Walk


def draws_of(blend: Blend, n_draws: int) -> Draws:
    """Draw a member for each draw, then a vector from it."""
    found = [_member_draws(solver, cases, n_draws) for solver, cases, _ in blend.members]
    if len(found) == 1:
        return found[0]
    logs = blend.weighted([draws.log_evidence for draws in found])
    log_evidence = log_sum(logs, 0)
    totals = normalise(logs, log_evidence).cumsum(axis=0)[..., None]
    uniforms = np.random.default_rng(blend.settings.seed).spawn(1)[0].random(n_draws)
    picks = (totals[:-1] <= uniforms * totals[-1]).sum(axis=0)
    codes = np.zeros_like(found[0].codes)
    for number, draws in enumerate(found):
        codes[picks == number] = draws.codes[picks == number]
    return Draws(log_evidence, codes, np.logical_and.reduce([draws.exact for draws in found]))


def _member_draws(solver: Solver, cases: Cases, n_draws: int) -> Draws:
    """Plan each pattern of evidence apart, as a row's draws depend on the order of the plan."""
    draw = partial(_draw, solver, n_draws)
    parts = (
        (rows, solver.by_route(cases.take(rows), "draws", draw)) for rows in cases.by_pattern()
    )
    return gathered(parts, len(cases))


def _draw(solver: Solver, n_draws: int, route: Route, cases: Cases) -> Draws:
    seed, pattern = solver.settings.seed, route.pattern
    is_free = not (pattern.fixed or pattern.soft) and solver.settings.method not in (
        "beam",
        "greedy",
    )
    if route.usable and not is_free:
        plan = with_room_for(route.exact.plan, n_draws, len(cases.codes))
        return solver.run(partial(route.exact.engine.draw, n_draws=n_draws, seed=seed), cases, plan)
    walk, n_samples = solver.router.walk(pattern), max(n_draws, solver.n_samples)
    plan = solver.router.walk_plan(pattern, "sampling", n_draws if is_free else n_samples)
    if is_free:
        return solver.run(partial(_forward, walk, n_draws, seed), cases, plan)
    solver.router.refuse_if_exact(route)
    return solver.run(
        partial(_resample, solver.using(n_samples=n_samples), walk, n_draws), cases, plan
    )


def _forward(walk: Walk, n_draws: int, seed: int, cases: Cases) -> Draws:
    found = sample_particles(walk, cases, n_draws, seed, independent=True)
    codes = found.vectors.reshape(len(cases), n_draws, -1)
    return Draws(np.zeros(len(cases)), codes, np.ones(len(cases), dtype=bool))


def _resample(solver: Solver, walk: Walk, n_draws: int, cases: Cases) -> Draws:
    pool = solver.walk_particles(walk, cases)
    return Draws(pool.log_evidence, pool.resampled(n_draws, solver.settings.seed), pool.exact)
