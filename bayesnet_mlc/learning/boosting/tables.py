"""From boosted terms to the probability tables of a network with the same P(class | features).

The terms leave the features' own distribution free, and it decides what a partial row is told. It
is fitted to the rows, and then adjusted until any one feature gives the class its observed rates.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._typing import Array, Flags, Floats, Indices
from bayesnet_mlc.encoding.rare import LEAST_ROWS
from bayesnet_mlc.learning.boosting.graph import Plan
from bayesnet_mlc.learning.boosting.terms import Coded
from bayesnet_mlc.learning.boosting.views import View
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.learning.tables.log_linear import FamilyTree
from bayesnet_mlc.learning.tables.sample import Counts, Scope
from bayesnet_mlc.learning.tables.tally import Family
from bayesnet_mlc.network.cpd import TableCPD
from bayesnet_mlc.network.network import Network

_BACKOFF = 5.0
"""The imaginary rows, for each state seen, that pull a table to the one with a parent fewer.
Partial rows have nearly 2% more log loss with 1, as fine bins make the counts noisy."""
_N_BANDS = 10
"""A number's rates are observed in so many equal bands, or half as many if rows are few."""
_CLOSE_RATE = 0.012
"""A rate that is off by less, or by less than its standard error, is left as it is."""
_MANY_ROWS = 500
"""The rate of a band with fewer rows counts for less."""
_STEPS = 40
"""Of L-BFGS toward those rates, at most. It stops once all are close."""
_TINY = 1e-200
"""Stands for a probability that has underflowed, since a zero would rule a row out."""


def as_network(
    plan: Plan, terms: Sequence[tuple[Scope, Floats]], parts: Partitions[Coded]
) -> Network:
    """Give the network whose logits are the sum of the terms, each a scope with its table."""
    levels = [level for family in plan.families for level in family.levels]
    counts = dict(zip(levels, parts.sum(_counts, plan.views, levels), strict=True))
    scopes = [family.levels[-1] for family in plan.families]
    possible = [_possible(plan.views, family) for family in plan.families]
    potentials = [
        np.where(own, np.zeros(counts[scope].shape), -np.inf)
        for own, scope in zip(possible, scopes, strict=True)
    ]
    for scope, table in terms:
        if table.shape[-1] < plan.views[0].size:  # Two classes have one logit between them.
            table = np.concatenate([-table / 2, table / 2], axis=-1)
        host = next(at for at in scope or [0] if set(scope) <= set(scopes[at]))
        potentials[host] += _laid_out(table, (*scope, 0), scopes[host])
    counted = list(map(partial(_counted, counts), plan.families, possible))
    features = [at for at, view in enumerate(plan.views) if 0 < at == view.feature]
    rates = {at: _Rates.of(plan.views[at], counts[0, at]) for at in features}
    tables = FamilyTree(plan.families).matched(potentials, counted, partial(_misfit, rates), _STEPS)
    names, cpds = [view.variable.name for view in plan.views], []
    for view, scope, table, own in zip(plan.views, scopes, tables, possible, strict=True):
        parents = [names[at] for at in scope[:-1]]
        cpds.append(TableCPD(view.variable.name, view.variable, parents, table.clip(_TINY) * own))
    return Network(cpds, names[:1], hidden=names[len(features) + 1 :])


def _counts(part: Coded, views: Sequence[View], scopes: Sequence[Scope]) -> list[Floats]:
    return list(part.sample(views).count(scopes).values())


def _possible(views: Sequence[View], family: Family) -> Flags:
    """Flag the cells in which a feature agrees with its groups, which are its first parent."""
    if not family.parents or (coarse := views[family.parents[0]]).feature != family.child:
        return np.ones(1, bool)
    agree = np.arange(coarse.size)[:, None] == coarse.groups[:-1]
    return _laid_out(agree, (family.parents[0], family.child), family.levels[-1])


def _counted(counts: Counts, family: Family, possible: Flags) -> Floats:
    """Estimate a table from counts, backing off from each parent to those before it.

    Where a class has few rows, a parent has the effect that it has in all the classes together.
    """
    first, *others = (counts[level] for level in family.levels)
    pooled = first.reshape(-1, first.shape[-1]).sum(axis=0) + 1
    table = _pulled(first, pooled)
    for level in others:
        is_first = level is others[0] and possible.ndim > 1
        before = pooled[..., None, :]
        pooled = _pulled(
            level.sum(axis=0), before * (possible.reshape(level.shape[1:]) if is_first else 1)
        )
        table = _pulled(level, table[..., None, :] * (pooled / (before + _TINY)))
    return table


def _pulled(counts: Floats, prior: Floats) -> Floats:
    """Pull counts towards a prior, the more so the more states they have seen (Witten and Bell).

    The prior also gets the counts of cells that would single out a row.
    """
    kept = np.where(counts < LEAST_ROWS, 0.0, counts)
    totals = (counts + _BACKOFF * (counts > 0)).sum(axis=-1, keepdims=True) + 1
    spare = (totals - kept.sum(axis=-1, keepdims=True)) / prior.sum(axis=-1, keepdims=True)
    return (kept + spare * prior) / totals


class _Rates(NamedTuple):
    """The observed shares of the classes in bands of one feature's states, as classes × bands."""

    bands: Indices
    """The band of each state."""
    shares: Floats
    slack: Floats
    weights: Floats

    @classmethod
    def of(cls, view: View, counts: Floats) -> "_Rates":
        bands, ordered = np.arange(view.size), counts[:, : view.n_ordered].sum(axis=0)
        if view.n_ordered > _N_BANDS:
            # As with quantile bins, a state that straddles two bands joins the lower.
            below = (ordered.cumsum() - ordered) / (ordered.sum() + 1)
            n_bands = _N_BANDS if ordered.sum() >= _N_BANDS * _MANY_ROWS else _N_BANDS // 2
            bands[: view.n_ordered] = n_bands * below
        counts = _banded(counts, bands)
        totals = counts.sum(axis=0) + _TINY
        shares = counts / totals
        errors = np.sqrt(shares * (1 - shares) / totals) + LEAST_ROWS / totals
        return cls(
            bands, shares, errors.clip(_CLOSE_RATE, 1), (totals / _MANY_ROWS).clip(0, 1) ** 3
        )


def _misfit(rates: dict[int, _Rates], joints: dict[int, Floats]) -> tuple[float, dict[int, Floats]]:
    """Give the squared errors of the answers to single features, or 0 if all are small."""
    loss, worst, falls = 0.0, 0.0, {at: np.zeros(own.shape[-1]) for at, own in joints.items()}
    for at, (bands, shares, slack, weights) in rates.items():
        joint = _banded(joints[at].reshape(len(shares), -1, len(bands)).sum(axis=1), bands)
        answers = joint / (totals := joint.sum(axis=0) + _TINY)
        errors = (answers - shares - (answers - shares).clip(-slack, slack)) / _CLOSE_RATE
        loss, worst = (
            loss + (weights * errors**2).sum() / 2,
            max(worst, abs(weights * errors).max()),
        )
        slopes = weights * (errors - (errors * answers).sum(axis=0)) / totals / _CLOSE_RATE
        falls[at] = -slopes[:, bands].reshape(len(shares), *[1] * (joints[at].ndim - 2), -1)
    return (loss, falls) if worst > 1 else (0.0, {at: 0 * own for at, own in falls.items()})


def _banded(by_state: Floats, bands: Indices) -> Floats:
    return np.array([np.bincount(bands, own) for own in by_state])


def _laid_out(table: Array, axes: Scope, scope: Scope) -> Array:
    """Arrange a table over some variables so that it broadcasts over those of ``scope``."""
    ordered = table.transpose(np.argsort([scope.index(at) for at in axes]))
    return ordered[tuple(slice(None) if at in axes else None for at in scope)]
