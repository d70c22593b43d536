"""From boosted terms to the probability tables of a network with the same P(class | features)."""

from collections.abc import Sequence

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.encoding.rare import LEAST_ROWS
from bayesnet_mlc.learning.boosting.graph import Plan
from bayesnet_mlc.learning.boosting.terms import Coded
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.learning.tables.log_linear import FamilyTree
from bayesnet_mlc.learning.tables.sample import Counts, Scope
from bayesnet_mlc.learning.tables.smoothing import Family
from bayesnet_mlc.network.cpd import TableCPD
from bayesnet_mlc.network.network import Network

_BACKOFF = 5.0


def as_network(
    plan: Plan, terms: Sequence[tuple[Scope, Floats]], parts: Partitions[Coded]
) -> Network:
    """Give the network whose logits are the sum of the terms, each a scope with its table."""
    levels = [level for family in plan.families for level in family.levels]
    counts = dict(zip(levels, parts.sum(_counts, plan, levels), strict=True))
    scopes = [family.levels[-1] for family in plan.families]
    possible = [_possible(plan, family) for family in plan.families]
    potentials = [
        np.where(own, 0.0, -np.inf) + np.zeros(counts[scope].shape)
        for own, scope in zip(possible, scopes, strict=True)
    ]
    for scope, table in terms:
        if table.shape[-1] < plan.views[0].size:  # The first of two classes has a logit of 0.
            table = np.concatenate([-table / 2, table / 2], axis=-1)
        host = next(at for at, own in enumerate(scopes) if set(scope) <= set(own))
        potentials[host] += _laid_out(table, (*scope, 0), scopes[host])
    counted = [
        _counted(family, counts, own) for family, own in zip(plan.families, possible, strict=True)
    ]
    tables = FamilyTree(plan.families).matched(potentials, counted)
    names = [view.variable.name for view in plan.views]
    cpds = [
        TableCPD(
            names[scope[-1]],
            plan.views[scope[-1]].variable,
            [names[at] for at in scope[:-1]],
            table * own,
        )
        for scope, table, own in zip(scopes, tables, possible, strict=True)
    ]
    hidden = [names[at] for at, view in enumerate(plan.views) if view.feature != at]
    return Network(cpds, names[:1], hidden=hidden)


def _counts(part: Coded, plan: Plan, scopes: Sequence[Scope]) -> list[Floats]:
    counts = part.sample(plan.views).count(scopes)
    return [counts[scope] for scope in scopes]


def _possible(plan: Plan, family: Family) -> Floats:
    """Flag the cells in which a feature agrees with its groups, which are its first parent."""
    if not family.parents or (groups := plan.views[family.parents[0]]).feature != family.child:
        return np.ones(1, bool)
    agree = np.arange(groups.size)[:, None] == groups.groups[:-1]
    return _laid_out(agree, (family.parents[0], family.child), family.levels[-1])


def _counted(family: Family, counts: Counts, possible: Floats) -> Floats:
    """Estimate a table from counts, backing off from each parent to those before it."""
    first, *others = (counts[level] for level in family.levels)
    overall = first.reshape(-1, first.shape[-1]).sum(axis=0) + 1
    table = _pulled(first, overall / overall.sum())
    for at, level in enumerate(others):
        prior = table[..., None, :]
        if at == 0 and possible.ndim > 1:
            prior = prior * possible.reshape(level.shape[1:])
            prior /= prior.sum(axis=-1, keepdims=True)
        table = _pulled(level, prior)
    return table


def _pulled(counts: Floats, prior: Floats) -> Floats:
    """Pull counts towards a prior, which also gets those of the cells that would show a row."""
    kept = np.where(counts < LEAST_ROWS, 0.0, counts)
    totals = counts.sum(axis=-1, keepdims=True) + _BACKOFF
    return (kept + (totals - kept.sum(axis=-1, keepdims=True)) * prior) / totals


def _laid_out(table: Floats, axes: Scope, scope: Scope) -> Floats:
    """Arrange a table over some variables so that it broadcasts over those of ``scope``."""
    ordered = table.transpose(np.argsort([scope.index(at) for at in axes]))
    return ordered[tuple(slice(None) if at in axes else None for at in scope)]
