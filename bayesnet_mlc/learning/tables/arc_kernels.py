"""The loops that apply and try arcs. An arc b → a multiplies a row by P(a | c, b) / P(a | c).

Here c is the *context*: the state of a's class or label parents under an outcome. The row is
held out of the counts of its own context, and of no other.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.learning.tables.held_out import ERRORS, LOG_LOSS, TIE, Scoring


class Arcs(NamedTuple):
    """Arcs from several parents into one child."""

    child: int
    parents: Indices
    starts: Indices
    stops: Indices
    """Each parent's rows in ``counts``."""
    counts: Floats
    """As in `Pairs`, but with the sum over an axis in the place of its missing cells."""
    context: Indices
    """The child's context under each outcome."""
    pull: float
    pulls: Floats
    """The `Smoothing.pull` of the child's table without an arc, and with one from each variable."""
    backs_off: bool


class ScoredRows(NamedTuple):
    """The rows that are scored."""

    codes: Codes
    truth: Indices
    weights: Floats
    removed: Floats
    """The weight that each row takes out of the counts."""


@inlined
def _ratio(
    pair: float, parent: float, child: float, total: float, removed: float, prior: Any
) -> float:
    """Give an arc's factor from a cell's count and its margins, once ``removed`` is taken out."""
    plain_pull, pull, backs_off, size = prior
    plain = (child - removed + plain_pull / size) / (total - removed + plain_pull)
    share = plain if backs_off else 1 / size
    return (pair - removed + pull * share) / ((parent - removed + pull) * plain)


@compiled
def _factors(arcs: Arcs, j: int, as_logs: bool) -> tuple[Floats, Floats, Floats, Any]:
    """Tabulate arc j's factor as counted, and less one row. Give its counts and prior too."""
    n = arcs.counts[arcs.starts[j] : arcs.stops[j]]
    n_b, n_a, n_c = n.shape
    prior = arcs.pull, arcs.pulls[arcs.parents[j]], arcs.backs_off, n_a - 1
    factors = np.full((2, n_b, n_a, n_c), 0.0 if as_logs else 1.0)  # So a missing cell has none.
    for removed in range(2):
        for b in range(1, n_b):
            for a in range(1, n_a):
                for c in range(n_c):
                    ratio = _ratio(n[b, a, c], n[b, 0, c], n[0, a, c], n[0, 0, c], removed, prior)
                    if ratio > 0:  # Or no whole row is in this cell.
                        factors[removed, b, a, c] = math.log(ratio) if as_logs else ratio
    return factors[0], factors[1], n, prior


@compiled
def add_arcs(matrices: Floats, places: Indices, sign: float, arcs: Arcs, rows: ScoredRows) -> None:
    """Add ``sign`` times the logarithm of arc j's factor to ``matrices[places[j]]``."""
    (codes, truth, _, removed), context = rows, arcs.context
    for j in range(len(places)):
        full, held, n, prior = _factors(arcs, j, True)
        matrix, parent, child = matrices[places[j]], codes[arcs.parents[j]], codes[arcs.child]
        for i in range(len(truth)):
            b, a = np.uintp(parent[i] + 1), np.uintp(child[i] + 1)
            c = context[np.uintp(truth[i])]
            own = held[b, a, np.uintp(c)]
            if removed[i] != 1 and a > 0 and b > 0:
                own = _ratio(n[b, a, c], n[b, 0, c], n[0, a, c], n[0, 0, c], removed[i], prior)
                own = math.log(own)
            for k in range(len(context)):
                other = full[b, a, np.uintp(context[k])]
                matrix[i, k] += sign * (own if context[k] == c else other)


@compiled
def try_arcs(
    arcs: Arcs, rows: ScoredRows, verdicts: Any, scoring: Scoring, bound: Floats, slack: float
) -> Floats:
    """Give the total loss with each arc added, or inf once it is known to pass ``bound[0]``.

    ``verdicts`` are the present P(outcome | row), its logarithm at the row's own outcome, and the
    likeliest other outcome. A finished arc lowers the bound to its own loss plus ``slack``. Threads
    share it without a lock: whichever value they read, no arc that close to the best is dropped.
    """
    (codes, truth, weights, removed), (proba, log_own, rivals) = rows, verdicts
    (kind, costs, choices, _), context = scoring, arcs.context
    losses, risks = np.empty(len(arcs.parents)), np.empty(costs.shape[1])
    for j in range(len(losses)):
        full, held, n, prior = _factors(arcs, j, False)
        parent, child, loss, limit = codes[arcs.parents[j]], codes[arcs.child], 0.0, bound[0]
        for i in range(len(truth)):
            if loss > limit:
                break
            b, a, true = np.uintp(parent[i] + 1), np.uintp(child[i] + 1), np.uintp(truth[i])
            c = context[true]
            own = held[b, a, np.uintp(c)]
            if removed[i] != 1 and a > 0 and b > 0:
                own = _ratio(n[b, a, c], n[b, 0, c], n[0, a, c], n[0, 0, c], removed[i], prior)
            if kind == ERRORS:
                low, high = proba[i, true] * own * (1 - TIE), proba[i, true] * own * (1 + TIE)
                # The old rival settles most wrong rows, and with two outcomes it settles every row.
                rival = np.uintp(rivals[i])
                other = full[b, a, np.uintp(context[rival])]
                mass = proba[i, rival] * (own if context[rival] == c else other)
                wrong = mass > (low if rival < true else high)
                for k in range(len(context) if len(context) > 2 and not wrong else 0):
                    other = full[b, a, np.uintp(context[k])]
                    mass = proba[i, k] * (own if context[k] == c else other)
                    wrong |= mass > (low if k < truth[i] else high)
                loss += weights[i] * wrong
                continue
            total, risks[:] = 0.0, 0.0
            for k in range(len(context)):
                other = full[b, a, np.uintp(context[k])]
                mass = proba[i, k] * (own if context[k] == c else other)
                total += mass
                for option in range(len(risks)):
                    risks[option] += mass * costs[k, option]
            if kind == LOG_LOSS:
                loss += weights[i] * (math.log(total / own) - log_own[i])
            for choice in range(len(choices) - 1):
                taken = choices[choice]
                least = risks[taken]
                for option in range(taken + 1, choices[choice + 1]):
                    least = min(least, risks[option])
                while risks[taken] > least * (1 + TIE):
                    taken += 1
                loss += weights[i] * costs[true, taken]
        losses[j] = loss if loss <= limit else np.inf
        bound[0] = min(bound[0], losses[j] + slack)
    return losses
