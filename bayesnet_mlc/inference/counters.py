"""Constraints as ordinary nodes, so that every engine can condition on them.

A constraint bounds a sum over labels. A counter follows each of those labels and holds the sum so
far; evidence then rules out its last state, which means that the bound can no longer be met.
"""

from collections.abc import Sequence

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.decisions.constraints import Constraint, CountBounds, as_rules, count_bounds
from bayesnet_mlc.network.cpd import CPD, TableCPD
from bayesnet_mlc.network.network import GraphView, Network
from bayesnet_mlc.network.variable import Variable

# Once the remaining labels cannot change the verdict, a counter forgets the sum itself.
_MET, _BROKEN = "met", "broken"


def constrained(
    network: GraphView, asked: tuple[Variable, ...], constraints: Sequence[Constraint]
) -> tuple[tuple[str, ...], CountBounds | None, CountBounds | None]:
    """Give the labels that the rules may name, the bounds on those, and the bounds on ``asked``.

    A rule on one of the network's own targets holds whether or not that target is asked for.
    """
    if not (rules := as_rules(constraints)):
        return (), None, None
    variables = {v.name: v for v in (*asked, *map(network.variable, network.targets))}
    bounds = count_bounds(rules, list(variables.values()))
    assert bounds is not None
    own, others = np.hsplit(bounds.coefficients, [len(asked)])
    lower = np.maximum(bounds.lower - others.clip(min=0).sum(axis=1), own.clip(max=0).sum(axis=1))
    upper = bounds.upper - others.clip(max=0).sum(axis=1)
    kept = own.any(axis=1)
    on_asked = CountBounds(own[kept], lower[kept], upper[kept]) if kept.any() else None
    return tuple(variables), bounds, on_asked


def with_counters(
    network: Network, targets: tuple[str, ...], bounds: CountBounds
) -> tuple[Network, dict[str, Floats]]:
    """Give the network with counters added, and the likelihoods that make them bind."""
    arrays = bounds.coefficients, bounds.lower, bounds.upper
    key = "counters", targets, *(array.tobytes() for array in arrays)
    return network.memo(key, lambda: _build(network, targets, bounds))


def _build(
    network: Network, targets: tuple[str, ...], bounds: CountBounds
) -> tuple[Network, dict[str, Floats]]:
    ordered = [network.cpds[node] for node in network.topological_order]
    followers: dict[str, list[CPD]] = {cpd.name: [] for cpd in ordered}
    for number, row in enumerate(bounds.coefficients.tolist()):
        coefficients = dict(zip(targets, row, strict=True))
        terms = [(c.variable, coefficients[c.name]) for c in ordered if coefficients.get(c.name)]
        previous = None
        for at, (label, step) in enumerate(terms):
            later = [coefficient for _, coefficient in terms[at + 1 :]]
            name = f"(constraint {number} up to {label.name})"
            limits = int(bounds.lower[number]), int(bounds.upper[number])
            previous = _counter(name, previous, label, step, later, *limits)
            followers[label.name].append(previous)
    cpds = [each for cpd in ordered for each in (cpd, *followers[cpd.name])]
    counted = Network(cpds, network.targets, hidden=network.hidden)
    likelihoods = {
        counter.name: np.array([[state != _BROKEN for state in counter.states]], dtype=np.float64)
        for counters in followers.values()
        for counter in counters
    }
    return counted, likelihoods


def _counter(
    name: str,
    previous: CPD | None,
    label: Variable,
    step: int,
    later: list[int],
    lower: int,
    upper: int,
) -> TableCPD:
    least, most = sum(min(c, 0) for c in later), sum(max(c, 0) for c in later)

    def advance(total: int | str, code: int) -> int | str:
        if isinstance(total, str):
            return total
        total += step * (code == label.positive)
        if total + most < lower or total + least > upper:
            return _BROKEN
        return _MET if lower <= total + least and total + most <= upper else total

    moves = [[advance(t, 0), advance(t, 1)] for t in (previous.states if previous else [0])]
    states = list(dict.fromkeys([*(s for move in moves for s in move if s != _BROKEN), _BROKEN]))
    table = np.array([[[s == reached for s in states] for reached in move] for move in moves])
    if previous is None:
        return TableCPD(name, states, [label.name], table[0])
    return TableCPD(name, states, [previous.name, label.name], table)
