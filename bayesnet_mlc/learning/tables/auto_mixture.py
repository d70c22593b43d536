"""``structure="auto"``: the mixture of structures with the least leave-one-out log loss.

The searches take no part: they pick arcs for their leave-one-out score, which therefore flatters
them beside structures that never saw it.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.selection import selection_table, verdict
from bayesnet_mlc.learning.tables.held_out import HeldOut, Scoring
from bayesnet_mlc.learning.tables.structures import Structures
from bayesnet_mlc.learning.tables.tally import Blueprint, Family, Smoothing

# More rows than this hardly change the ranking of eight candidates.
_MOST_ROWS = 10_000
# These keep a candidate's counts to 64 MiB, and AODE's d² tables affordable on wide data.
_MOST_CELLS, _MOST_AODE_TABLES = 2**23, 4096
# Multiples of alpha and backoff to try: the user's own, then less or more of each.
_SCALES = ((1.0, 1.0), (0.2, 0.2), (1.0, 5.0), (0.2, 1.0))
# A member with a smaller share costs as much to query as any, and changes few answers.
_LEAST_SHARE = 0.02
# A weak pull toward equal shares, which keeps the log weights finite.
_RIDGE = 0.1
# How far a log weight may lie from that of the best, so that none underflows.
_WIDEST_GAP = 300.0


class _Candidate(NamedTuple):
    """One or more structures of equal weight, with their scores on the held-out rows."""

    name: str
    structures: list[list[Family]]
    smoothing: Smoothing
    log_own: Floats
    """log P(own class, row)."""
    log_row: Floats
    """log P(row)."""
    accuracy: float
    log_loss: float


def auto_mixture(
    structures: Structures, smoothing: Smoothing, seed: int
) -> tuple[list[Blueprint], pd.DataFrame]:
    """Give the members of the mixture, and a table of all that was tried."""
    sample: Any = structures.sample
    held = HeldOut.of_class(sample).thinned(_MOST_ROWS, seed)
    smoothings = dict.fromkeys(
        replace(smoothing, alpha=a * smoothing.alpha, backoff=b * smoothing.backoff)
        for a, b in _SCALES
        if smoothing.kind == "backoff" or a == b
    )

    def best_smoothed(named: tuple[str, list[list[Family]]]) -> _Candidate:
        tried = [_scored(held, *named, each) for each in smoothings]
        return min(tried, key=lambda candidate: round(candidate.log_loss, 10))

    candidates = sample.map(best_smoothed, _affordable(structures).items())
    weights, shares, together = _weigh(candidates, held.scored.weights)
    members = [
        Blueprint(families, candidate.smoothing, float(weight) / len(candidate.structures))
        for candidate, weight in zip(candidates, weights, strict=True)
        for families in candidate.structures
        if weight > 0
    ]
    tried = [(c.name, c.smoothing.alpha, c.smoothing.backoff, c.accuracy) for c in candidates]
    columns = pd.DataFrame(tried, columns=["structure", "alpha", "backoff", "accuracy"])
    outcome = verdict(np.array([c.log_loss for c in candidates]), weights, together)
    settings: Any = columns.to_dict("list") | {"share": shares}
    return members, selection_table(settings["structure"], outcome, rows=len(sample), **settings)


def _affordable(structures: Structures) -> dict[str, list[list[Family]]]:
    """List the distinct structures whose tables are of a reasonable size, simplest first."""
    sample, least = structures.sample, structures.limits.most_parents
    offered = {
        **{name: [families] for name, families in structures.candidates().items()},
        **{f"kdb{k}": [structures.k_dependence(k)] for k in range(max(1, least), 5)},
        "aode": structures.stars(max(1, _MOST_AODE_TABLES // max(1, structures.n_features))),
    }
    found = {"naive": offered["naive"]}
    most_cells = min(_MOST_CELLS, sample.memory_limit / 128)
    for name, members in offered.items():
        scopes = (family.levels[-1] for families in members for family in families)
        n_cells = sum(math.prod(sample.variables[at].size for at in scope) for scope in scopes)
        if n_cells <= most_cells and members not in found.values():
            found[name] = members
    return found


def _scored(
    held: HeldOut, name: str, structures: list[list[Family]], smoothing: Smoothing
) -> _Candidate:
    log_joint = held.log_joint(structures[0], smoothing)
    for families in structures[1:]:
        np.logaddexp(log_joint, held.log_joint(families, smoothing), out=log_joint)
    log_joint -= math.log(len(structures))
    log_own, log_row = log_joint[np.arange(len(held.truth)), held.truth], logsumexp(log_joint, 1)
    errors = held.mean_loss(log_joint, Scoring())
    log_loss = np.average(log_row - log_own, weights=held.scored.weights)
    return _Candidate(name, structures, smoothing, log_own, log_row, 1 - errors, log_loss)


def _weigh(candidates: list[_Candidate], row_weights: Floats) -> tuple[Floats, Floats, float]:
    """Give each candidate's weight, its mean weight once a row is seen, and their log loss.

    A row reweights the members by their P(row), which can differ by many orders of magnitude.
    So the weights start where they cancel that on average.
    """
    log_own = np.array([candidate.log_own for candidate in candidates])
    log_row = np.array([candidate.log_row for candidate in candidates])
    best = int(np.argmin([round(candidate.log_loss, 10) for candidate in candidates]))
    offsets = np.average(log_row[best] - log_row, axis=1, weights=row_weights)[:, None]
    log_own, log_row = log_own + offsets, log_row + offsets
    kept: Indices = np.flatnonzero(np.abs(offsets) < _WIDEST_GAP)
    weights, shares = np.zeros((2, len(candidates)))
    while len(kept) > 1:
        shifts, loss = _fit_shifts(log_own[kept], log_row[kept], row_weights)
        seen = np.average(softmax(log_row[kept] + shifts, axis=0), axis=1, weights=row_weights)
        if loss >= candidates[best].log_loss - 1e-10:
            break
        if seen.min() >= _LEAST_SHARE:
            weights[kept], shares[kept] = softmax(offsets[kept] + shifts).ravel(), seen
            return weights, shares, loss
        kept = kept[seen >= _LEAST_SHARE]
    weights[best] = shares[best] = 1.0
    return weights, shares, candidates[best].log_loss


def _fit_shifts(log_own: Floats, log_row: Floats, row_weights: Floats) -> tuple[Floats, float]:
    """Give the column of log weights that classifies best, and its mean log loss."""

    def penalised(shifts: Floats) -> tuple[float, Floats]:
        own, row = log_own + shifts[:, None], log_row + shifts[:, None]
        mixed_own, mixed_row = logsumexp(own, axis=0), logsumexp(row, axis=0)
        slope = (np.exp(row - mixed_row) - np.exp(own - mixed_own)) @ row_weights
        loss = (mixed_row - mixed_own) @ row_weights
        return loss + _RIDGE * (shifts @ shifts) / 2, slope + _RIDGE * shifts

    start = np.zeros(len(log_own))
    found = minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=[(-30, 30)] * len(start))
    loss = found.fun - _RIDGE * (found.x @ found.x) / 2
    return found.x[:, None], loss / row_weights.sum()
