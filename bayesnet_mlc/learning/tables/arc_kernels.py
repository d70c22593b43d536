"""The loops that apply and try arcs. An arc b → a multiplies a row by P(a | c, b) / P(a | c).

Here c is the *context*: the state of a's class or label parents under an outcome. The row is
held out of the counts of its own context, and of no other.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.learning.tables.scoring import ERRORS, LOG_LOSS, TIE

_BLOCK_ROWS = 256
"""Rows between checks of the bound: enough to hide the call, few enough to give up early."""

_Prior: TypeAlias = tuple[float, float, float]
_Scoring: TypeAlias = tuple[int, Floats, Indices]


class Arcs(NamedTuple):
    """Arcs from several parents into one child."""

    child: int
    parents: Indices
    starts: Indices
    stops: Indices
    """Each parent's rows in ``counts``."""
    counts: Floats
    """As in `Pairs`."""
    context: Indices
    """The child's context under each outcome."""
    alpha: float
    pair_alphas: Floats
    """What a cell of the child's table gains without an arc, and with one from each variable."""
    backoff: float
    """Zero unless smoothing backs off."""


class ScoredRows(NamedTuple):
    """The rows that are scored."""

    codes: Codes
    truth: Indices
    weights: Floats
    removed: Floats
    """The weight that each row takes out of the counts."""


class Verdicts(NamedTuple):
    """What the current network says about each row."""

    proba: Floats
    """P(outcome | row)."""
    log_own: Floats
    """The logarithm of that at the row's own outcome, which cannot underflow."""
    rival: Indices
    """The likeliest other outcome."""


@inlined
def _ratio(
    pair: float, parent: float, child: float, total: float, size: int, prior: _Prior
) -> float:
    alpha, pair_alpha, backoff = prior
    plain = (child + alpha) / (total + alpha * size)
    if backoff > 0:
        return (pair + backoff * plain) / ((parent + backoff) * plain)
    return (pair + pair_alpha) / ((parent + pair_alpha * size) * plain)


@compiled
def _ratios(arcs: Arcs, j: int, removed: float) -> Floats:
    """Tabulate an arc's factor with ``removed`` taken from each cell in turn; 1 where missing."""
    counts = arcs.counts[arcs.starts[j] : arcs.stops[j]]
    n_b, n_a, n_c = counts.shape
    by_parent, by_child, totals = _margins(counts)
    ratios, prior = (
        np.ones(counts.shape),
        (arcs.alpha, arcs.pair_alphas[arcs.parents[j]], arcs.backoff),
    )
    for b in range(1, n_b):
        for a in range(1, n_a):
            for c in range(n_c):
                ratios[b, a, c] = _ratio(
                    counts[b, a, c] - removed,
                    by_parent[b, c] - removed,
                    by_child[a, c] - removed,
                    totals[c] - removed,
                    n_a - 1,
                    prior,
                )
    return ratios


@compiled
def _margins(counts: Floats) -> tuple[Floats, Floats, Floats]:
    n_b, n_a, n_c = counts.shape
    by_parent, by_child, totals = np.zeros((n_b, n_c)), np.zeros((n_a, n_c)), np.zeros(n_c)
    for b in range(n_b):
        for a in range(1, n_a):
            for c in range(n_c):
                by_parent[b, c] += counts[b, a, c]
                by_child[a, c] += counts[b, a, c]
                totals[c] += counts[b, a, c]
    return by_parent, by_child, totals


@compiled
def _own_ratios(
    arcs: Arcs, j: int, held: Floats, rows: ScoredRows, first: int, ratios: Floats, uneven: bool
) -> None:
    """Fill in the factor at each row's own context, for the rows from ``first`` on."""
    parent, child = rows.codes[arcs.parents[j], first:], rows.codes[arcs.child, first:]
    truth, removed, context = rows.truth[first:], rows.removed[first:], arcs.context
    for i in range(len(ratios)):
        c = context[np.uintp(truth[i])]
        ratios[i] = held[np.uintp(parent[i] + 1), np.uintp(child[i] + 1), np.uintp(c)]
    if not uneven:
        return
    counts = arcs.counts[arcs.starts[j] : arcs.stops[j]]
    by_parent, by_child, totals = _margins(counts)
    for i in range(len(ratios)):
        b, a, c, out = parent[i] + 1, child[i] + 1, context[truth[i]], removed[i]
        if out != 1 and a > 0 and b > 0:
            ratios[i] = _ratio(
                counts[b, a, c] - out,
                by_parent[b, c] - out,
                by_child[a, c] - out,
                totals[c] - out,
                counts.shape[1] - 1,
                (arcs.alpha, arcs.pair_alphas[arcs.parents[j]], arcs.backoff),
            )


@compiled
def add_arcs(matrices: Floats, places: Indices, sign: float, arcs: Arcs, rows: ScoredRows) -> None:
    """Add ``sign`` times the logarithm of arc j's factor to ``matrices[places[j]]``."""
    uneven = rows.removed.min() < 1 or rows.removed.max() > 1
    child, truth, context = rows.codes[arcs.child], rows.truth, arcs.context
    own = np.empty(len(truth))
    for j in range(len(places)):
        full, held = _ratios(arcs, j, 0.0), _ratios(arcs, j, 1.0)
        _take_logs(full.reshape(-1))
        if not uneven:
            _take_logs(held.reshape(-1))
        _own_ratios(arcs, j, held, rows, np.intp(0), own, uneven)
        if uneven:
            _take_logs(own)
        matrix, parent = matrices[places[j]], rows.codes[arcs.parents[j]]
        for i in range(len(truth)):
            b, a, mine = np.uintp(parent[i] + 1), np.uintp(child[i] + 1), context[truth[i]]
            for k in range(len(context)):
                other = full[b, a, np.uintp(context[k])]
                matrix[i, k] += sign * (own[i] if context[k] == mine else other)


@compiled
def _take_logs(values: Floats) -> None:
    for at in range(len(values)):
        values[at] = math.log(values[at]) if values[at] > 0 else 0.0  # No row is in such a cell.


@compiled
def try_arcs(
    arcs: Arcs,
    rows: ScoredRows,
    verdicts: Verdicts,
    scoring: _Scoring,
    bound: Floats,
    slack: float,
) -> Floats:
    """Give the total loss with each arc added, or inf once it is known to pass ``bound[0]``.

    A finished arc lowers the bound to its own loss plus ``slack``. Threads share the bound
    without a lock: whichever value they read, no arc within ``slack`` of the best is dropped.
    """
    uneven = rows.removed.min() < 1 or rows.removed.max() > 1
    losses, block = np.zeros(len(arcs.parents)), np.empty(_BLOCK_ROWS)
    for j in range(len(losses)):
        full, held = _ratios(arcs, j, 0.0), _ratios(arcs, j, 1.0)
        for first in range(0, len(rows.truth), len(block)):
            own = block[: len(rows.truth) - first]
            _own_ratios(arcs, j, held, rows, first, own, uneven)
            losses[j] += _block_loss(arcs, j, full, own, rows, first, verdicts, scoring)
            if losses[j] > bound[0]:
                losses[j] = np.inf
                break
        bound[0] = min(bound[0], losses[j] + slack)
    return losses


@compiled
def _block_loss(
    arcs: Arcs,
    j: int,
    full: Floats,
    own: Floats,
    rows: ScoredRows,
    first: int,
    verdicts: Verdicts,
    scoring: _Scoring,
) -> float:
    """Give the loss, with arc j, of the rows from ``first`` on that ``own`` has factors for."""
    (kind, costs, choices), context = scoring, arcs.context
    parent, child = rows.codes[arcs.parents[j], first:], rows.codes[arcs.child, first:]
    truth, weights = rows.truth[first:], rows.weights[first:]
    proba, log_own, rivals = (
        verdicts.proba[first:],
        verdicts.log_own[first:],
        verdicts.rival[first:],
    )
    loss, risks = 0.0, np.empty(costs.shape[1])
    for i in range(len(own)):
        b, a, true = np.uintp(parent[i] + 1), np.uintp(child[i] + 1), np.uintp(truth[i])
        mine, score = context[true], proba[i, true] * own[i]
        if kind == ERRORS:
            low, high = score * (1 - TIE), score * (1 + TIE)
            # The old rival settles most wrong rows, and with two outcomes it settles every row.
            rival = np.uintp(rivals[i])
            other = full[b, a, np.uintp(context[rival])]
            mass = proba[i, rival] * (own[i] if context[rival] == mine else other)
            wrong = mass > (low if rival < true else high)
            for k in range(len(context) if len(context) > 2 and not wrong else 0):
                other = full[b, a, np.uintp(context[k])]
                mass = proba[i, k] * (own[i] if context[k] == mine else other)
                wrong |= mass > (low if k < truth[i] else high)
            loss += weights[i] * wrong
            continue
        total, risks[:] = 0.0, 0.0
        for k in range(len(context)):
            other = full[b, a, np.uintp(context[k])]
            mass = proba[i, k] * (own[i] if context[k] == mine else other)
            total += mass
            for option in range(len(risks)):
                risks[option] += mass * costs[k, option]
        if kind == LOG_LOSS:
            loss += weights[i] * (math.log(total / own[i]) - log_own[i])
        for choice in range(len(choices) - 1):
            taken = choices[choice]
            least = risks[taken]
            for option in range(taken + 1, choices[choice + 1]):
                least = min(least, risks[option])
            while risks[taken] > least * (1 + TIE):
                taken += 1
            loss += weights[i] * costs[true, taken]
    return loss


@compiled
def judge(log_scores: Floats, truth: Indices) -> Verdicts:
    """Normalise rows of log scores, and find each row's rival."""
    proba, n_outcomes = np.empty_like(log_scores), log_scores.shape[1]
    log_own, rival = np.empty(len(truth)), np.empty(len(truth), dtype=np.intp)
    for i in range(len(truth)):
        rival[i], strongest = truth[i], -np.inf
        for k in range(n_outcomes):
            if k != truth[i] and log_scores[i, k] > strongest:
                rival[i], strongest = k, log_scores[i, k]
        top, total = max(strongest, log_scores[i, truth[i]]), 0.0
        for k in range(n_outcomes):
            proba[i, k] = math.exp(log_scores[i, k] - top)
            total += proba[i, k]
        for k in range(n_outcomes):
            proba[i, k] /= total
        log_own[i] = log_scores[i, truth[i]] - top - math.log(total)
    return Verdicts(proba, log_own, rival)
