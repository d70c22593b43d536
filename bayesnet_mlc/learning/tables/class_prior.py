"""Moving a fitted network to a population in which the classes have other frequencies.

Each case is reweighted by its targets alone, so the features given the targets stay as they were
learned. Only the tables of the targets and of their ancestors change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._options import NONE, collection, one_of, satisfying
from bayesnet_mlc._typing import Floats
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.inference.engine import Cases
from bayesnet_mlc.inference.exact.elimination import Elimination
from bayesnet_mlc.inference.exact.schedule import Schedule
from bayesnet_mlc.learning.tables.em import as_tables, shares, tables_of
from bayesnet_mlc.network.cpd import TableCPD
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

_SHARE = satisfying("that of the positive class", lambda value: isinstance(value, Real))
CLASS_PRIOR = one_of("uniform") | collection("a list or dict of probabilities") | _SHARE | NONE

ByTarget: TypeAlias = dict[str, Floats]
"""For some targets, a number for each state."""

# Shares such as 0.333 are typed to three places.
_SUM_TOLERANCE = 0.005
# Each round of matching several labels leaves a small part of the last one's error.
_MOST_ROUNDS, _RELATIVE_ERROR = 30, 1e-6


def read_prior(prior: Any, targets: Sequence[Variable]) -> ByTarget:
    """Read ``class_prior``. A state that it leaves out is NaN, and shares what is left."""
    if prior is None:
        return {}
    prior = prior.to_dict() if isinstance(prior, pd.Series) else prior
    by_name = {target.name: target for target in targets}
    if isinstance(prior, str):
        prior = dict.fromkeys(by_name, prior)
    elif len(targets) == 1:
        (name,) = by_name
        is_by_target = isinstance(prior, Mapping) and set(prior) == {name}
        prior = prior if is_by_target and targets[0].code(name) < 0 else {name: prior}
    elif not isinstance(prior, Mapping):
        if isinstance(prior, Real) or len(prior) != len(targets):
            raise BayesNetError(f"class_prior needs an entry for each of {listing(by_name)}.")
        prior = dict(zip(by_name, prior, strict=True))
    if unknown := [name for name in prior if name not in by_name]:
        raise BayesNetError(
            f"class_prior names {listing(unknown)}, but the labels are {listing(by_name)}."
        )
    return {name: _read_shares(given, by_name[name]) for name, given in prior.items()}


def _read_shares(given: Any, target: Variable) -> Floats:
    states = f"{target.name!r} has the states {listing(target.states)}"
    if isinstance(given, str) and given == "uniform":
        return np.full(target.size, 1 / target.size)
    if isinstance(given, Real) and target.size == 2:
        given = {target.states[target.positive]: given}
    elif not isinstance(given, Mapping | pd.Series):
        if np.ndim(given) != 1 or len(given) != target.size:
            raise BayesNetError(f"class_prior gives {given!r}, but {states}. Give each a share.")
        given = dict(zip(target.states, given, strict=True))
    found = np.full(target.size, np.nan)
    for state, share in given.items():
        if (code := target.code(state)) < 0:
            raise BayesNetError(f"class_prior names {state!r}, but {states}.")
        if not (isinstance(share, Real) and 0 < float(share) <= 1):
            raise BayesNetError(f"class_prior needs shares above 0 and up to 1, not {share!r}.")
        found[code] = share
    total, is_whole = np.nansum(found), not np.isnan(found).any()
    if abs(total - 1) > _SUM_TOLERANCE if is_whole else total >= 1:
        raise BayesNetError(
            f"class_prior adds up to {total:.4g} for {target.name!r}. It must be 1 if all of "
            f"{listing(target.states)} are given, and less if not."
        )
    return found / total if is_whole else found


def with_prior(whole: Any, class_prior: Any) -> Network | Mixture:
    """Give the network in which the targets have the marginals of ``class_prior``.

    For one target, each class's probability is multiplied by its new share over its old one. For
    several, the reweighting is the least, in relative entropy, that gives all the marginals.
    """
    if not (prior := read_prior(class_prior, list(map(whole.variable, whole.targets)))):
        return whole
    members = [_Ancestry(network, prior) for network, _ in whole.weighted_members()]
    weights = np.array([weight for _, weight in whole.weighted_members()])
    old = {n: weights @ [member.marginals[n] for member in members] for n in prior}
    wanted = {name: _completed(name, prior[name], old[name]) for name in prior}
    if len(prior) > 1:
        return members[0].matched(wanted)  # No mixture has several targets.
    ((name, ratios),) = ((name, wanted[name] / old[name]) for name in prior)
    networks = [member.reweighted({name: np.log(ratios)}) for member in members]
    if isinstance(whole, Network):
        return networks[0]
    return Mixture(networks, weights * [member.marginals[name] @ ratios for member in members])


def under_prior(training: TrainingSet, class_prior: Any) -> TrainingSet:
    """Reweight rows, by proportional fitting, until their targets have about these marginals."""
    targets, codes = training.targets.variables, training.targets.codes
    prior = read_prior(class_prior, targets)
    weights = np.ones(codes.shape[1]) if training.weights is None else training.weights.copy()
    named = [(v, own) for v, own in zip(targets, codes, strict=True) if v.name in prior]
    for target, own in named * _MOST_ROUNDS:
        known = own >= 0
        old = np.bincount(own[known], weights[known], target.size) / weights[known].sum()
        if old.all():
            weights[known] *= (_completed(target.name, prior[target.name], old) / old)[own[known]]
    return replace(training, weights=weights)


def _completed(name: str, given: Floats, old: Floats) -> Floats:
    """Share what is left among the states without a share, in their old proportions."""
    if not old.all():
        raise BayesNetError(
            f"A state of {name!r} has no rows, so class_prior cannot give it a share. Set alpha "
            "above 0, or add rows."
        )
    is_open = np.isnan(given)
    return np.where(is_open, old * (1 - np.nansum(given)) / (old[is_open].sum() or 1), given)


class _Ancestry:
    """Some targets of a network with their ancestors, on which a reweighting is computed."""

    def __init__(self, network: Network, names: Mapping[str, Any]) -> None:
        graph = network.graph
        kept = set(names).union(*(nx.ancestors(graph, name) for name in names))
        self.network, self.names = network, list(names)
        self._cpds: list[Any] = [cpd for cpd in network.cpds if cpd.name in kept]
        self.part = Network(self._cpds)
        self._elimination: Elimination | None = None
        self.marginals = self._marginals(self._joints({})[1])

    def reweighted(self, log_ratios: ByTarget) -> Network:
        """Give the tables nearest to the joint times these ratios."""
        cpds, joints = [], self._joints(log_ratios)[1]
        for cpd, old in zip(self._cpds, tables_of(self.part), strict=True):
            table = shares(joints[cpd.name], old)
            cpds.append(TableCPD.unchecked(cpd.variable, cpd.parents, table, cpd.strengths))
        return self.network.replace(*cpds)

    def matched(self, wanted: ByTarget) -> Network:
        """Reweight again and again, as the graph cannot hold all the dependence that it creates."""
        goal, ancestry = np.concatenate([*wanted.values()]), self
        for _ in range(_MOST_ROUNDS):
            now = np.concatenate([*ancestry.marginals.values()])
            if np.allclose(now, goal, rtol=_RELATIVE_ERROR, atol=0):
                return ancestry.network
            ancestry = _Ancestry(ancestry.reweighted(ancestry._log_ratios(goal)), wanted)
        raise BayesNetError(
            f"No reweighting gives {listing(wanted)} the shares in class_prior, as some of them "
            "decide others. Name fewer labels, or set alpha above 0."
        )

    def _log_ratios(self, goal: Floats) -> ByTarget:
        """Solve for the ratios that give these marginals, which is a convex problem."""
        stops = np.cumsum([len(own) for own in self.marginals.values()])[:-1]
        scale = goal**-0.5  # Evens out the curvature, which is small for a rare state.

        def by_target(scaled: Floats) -> ByTarget:
            return dict(zip(self.names, np.split(scale * scaled, stops), strict=True))

        def objective(scaled: Floats) -> tuple[float, Floats]:
            log_total, joints = self._joints(by_target(scaled))
            found = np.concatenate([*self._marginals(joints).values()])
            return log_total - float((scale * scaled) @ goal), scale * (found - goal)

        options = {"ftol": 0, "gtol": 1e-10, "maxiter": 50}
        start = np.zeros(len(goal))
        return by_target(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)

    def _marginals(self, joints: ByTarget) -> ByTarget:
        return {n: joints[n].reshape(-1, joints[n].shape[-1]).sum(axis=0) for n in self.names}

    def _joints(self, log_ratios: ByTarget) -> tuple[float, ByTarget]:
        """Give the log of the mean ratio, and each family's joint distribution once reweighted."""
        part, n_nodes = self.part, len(self.part.cpds)
        logs = {n: log_ratios.get(n, np.zeros(part.variable(n).size)) for n in self.names}
        ratios = {part.positions[n]: np.exp(each - each.max())[None] for n, each in logs.items()}
        cases = Cases(part, np.full((n_nodes, 1), -1, np.int16), ratios, np.empty((1, 0)), None)
        if self._elimination is None:
            self._elimination = Elimination(Schedule(part, "marginals", (), (), cases.pattern))
        counted = np.ones((n_nodes, 1), dtype=bool)
        log_total, flat = self._elimination.expected_counts(cases, np.ones(1), counted)
        joints = dict(zip(part.positions, as_tables(part, flat), strict=True))
        return log_total.item() + sum(each.max() for each in logs.values()), joints
