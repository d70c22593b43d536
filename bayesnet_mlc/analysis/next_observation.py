"""What to find out next: the value and the information of each thing not yet observed."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.analysis.inquiry import Inquiry, Model
from bayesnet_mlc.decisions.decision import Decision, LossLike
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.inference.answers import Answers
from bayesnet_mlc.inference.continuous import LikelihoodNode
from bayesnet_mlc.inference.density import Density
from bayesnet_mlc.inference.engine import Budget
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.network.cpd import TableCPD
from bayesnet_mlc.network.forms import log_of, vectors_at
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import Pool
from bayesnet_mlc.network.ranges import COARSE
from bayesnet_mlc.network.variable import UNOBSERVED

_MOST_JOINT_CELLS = 2**12
"""Past this many vectors of the targets, their entropies are summed one target at a time."""
# A number's outcomes are summed over twice this many slices, which gives about four decimals.
_N_SLICES, _TAIL = 100, 1e-7

Outlook = tuple[list[Floats], Answers, bool]
"""The chances of each candidate's outcomes, the posterior after each, and whether all are exact."""


def value_of_information(
    model: Model,
    row: Any,
    loss: LossLike = "subset",
    *,
    targets: Sequence[str] | None = None,
    costs: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Rank a row's missing cells by how far observing each would lower the expected loss.

    Often no single observation could change the decision, and every gain is zero. Ties are
    therefore ranked by information. A chain has no model of its features, so its candidates are
    its labels. An empty cell counts as not yet observed, even where a blank is a state.

    Parameters
    ----------
    model : fitted estimator, Network or Mixture
    row : dict, Series, or a table of one row
    loss : str, loss object or callable
    targets : sequence of str, optional
        What is being decided. The network's own targets by default.
    costs : dict, optional
        What it costs to observe each variable, in the units of the loss. Only these are then
        candidates. They get the columns ``cost`` and ``net_gain``, and are ranked by the latter.

    Returns
    -------
    DataFrame
        For each unobserved variable, best first: the ``risk`` to expect once it is seen, the
        ``gain`` over ``attrs["risk"]``, the risk now, and ``information``, the expected fall in
        the targets' entropy, in nats. For more than 4,096 vectors of targets, that is the sum over
        the single targets. ``attrs["exact"]`` covers them all. It is false if a candidate is
        continuous, as its outcomes are then integrated numerically.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> network = bm.Network([
    ...     bm.TableCPD("ill", ["no", "yes"], [], [0.9, 0.1]),
    ...     bm.TableCPD("test", ["-", "+"], ["ill"], [[0.8, 0.2], [0.1, 0.9]]),
    ... ], targets=["ill"])
    >>> value_of_information(network, {}).round(3)
              risk  gain  information
    variable
    test       0.1   0.0          0.1
    """
    inquiry = Inquiry.of(model, row)
    network, decided = inquiry.network, inquiry.targets(targets)
    if costs is not None:
        _check_costs(inquiry, costs)
    for name in inquiry.telling_blanks.intersection(inquiry.case):
        if pd.isna(inquiry.case[name]) is True and (costs is None or name in costs):
            inquiry.case[name] = UNOBSERVED
    # A range or a set leaves the state itself still to be found out.
    known = [
        name
        for name in inquiry.seen
        if not isinstance(inquiry.case[name], COARSE) or name in network.continuous
    ]
    is_chain = network.inputs and not network.features
    barred = {*known, *network.hidden, *(() if is_chain else decided)}
    names = [n for n in network.positions if n not in barred and (costs is None or n in costs)]
    now = inquiry.ask(decided)
    decision = now.decide(loss)
    risk, entropy = decision.risk.item(), _entropies(now.answers).item()
    if math.isnan(risk):
        raise BayesNetError(f"The {decision.loss} loss has no value for one row. Try 'f1'.")
    exact, rows = bool(decision.exact.item() and decision.risk_exact.item()), np.empty((0, 2))
    if names:
        has_joint = not (network.inputs or isinstance(network, Pool))
        is_listed = has_joint and now.answers.n_vectors <= _MOST_JOINT_CELLS
        chances, then, is_exact = (_from_joints if is_listed else _from_cases)(inquiry, now, names)
        decision = Decision(then, loss, thresholds=inquiry.thresholds(decided))
        weighted = np.concatenate(chances)[:, None] * np.c_[decision.risk, _entropies(then)]
        rows = np.add.reduceat(weighted, np.cumsum([0, *map(len, chances[:-1])]))
        exact &= bool(is_exact and decision.exact.all() and decision.risk_exact.all())
    frame = pd.DataFrame(rows, pd.Index(names, name="variable"), ["risk", "information"], float)
    # Rounding keeps noise in the last digits from ranking ties.
    frame.insert(1, "gain", (risk - frame["risk"]).clip(lower=0).round(12))
    frame["information"] = (entropy - frame["information"]).clip(lower=0).round(12)
    if costs is not None:
        frame["cost"] = [float(costs[name]) for name in names]
        frame["net_gain"] = frame["gain"] - frame["cost"]
    keys = ["gain" if costs is None else "net_gain", "information"]
    frame = frame.sort_values(keys, ascending=False, kind="stable")
    frame.attrs = {"risk": risk, "exact": exact}
    return frame


def _from_joints(inquiry: Inquiry, now: Posterior, names: list[str]) -> Outlook:
    """Use Bayes' rule on P(outcome | targets), which one pass up and one down gives for all."""
    prior, variables = now.answers.joint(), now.answers.variables
    possible = np.flatnonzero(prior.values[0])
    vectors = vectors_at(possible, [variable.size for variable in variables]).T
    settings = {v.name: (v.states, codes) for v, codes in zip(variables, vectors, strict=True)}
    given = inquiry.ask(names, inquiry.table(settings, len(possible)))
    shares, kept = {}, possible[~given.impossible.to_numpy()]
    numbers = [name for name in names if name in inquiry.network.continuous]
    if numbers:
        before, after = Density.each(inquiry.ask(numbers), numbers), Density.each(given, numbers)
        shares = {n: after[n].in_bins(_slices(before[n]))[0] for n in numbers}
    if len(numbers) < len(names):
        shares |= _by_name(given)
    chances, joints = [], []
    for name in names:
        joint = np.zeros((shares[name].shape[1], prior.values.size))
        joint[:, kept] = shares[name].T * prior.values[0, kept]
        joints.append(joint[joint.any(axis=1)])
        chances.append(joints[-1].sum(axis=1))
    is_exact = not numbers and given.exact and bool(prior.exact.all())
    return chances, _with_joints(now.answers, np.vstack(joints)), is_exact


def _with_joints(answers: Answers, joints: Floats) -> Answers:
    """Answer for the same targets and constraints, in rows with these joints, up to scale."""
    roots = [TableCPD(v.name, v, [], np.full(v.size, 1 / v.size)) for v in answers.variables]
    network = Network([*roots, LikelihoodNode("(joint)", ["given"], [r.name for r in roots])])
    codes = np.full((len(network.cpds), len(joints)), -1, dtype=np.int16)
    codes[-1], logs = 0, {"(joint)": log_of(joints / joints.max(axis=1, keepdims=True))}
    evidence = Evidence(pd.RangeIndex(len(joints)), codes, {}, {})
    settings = replace(answers.settings, method="auto", budget=Budget())
    found = Answers.bind(network, answers.variables, evidence, (), settings, [(network, logs)])
    return replace(found, constraints=answers.constraints)


def _from_cases(inquiry: Inquiry, now: Posterior, names: list[str]) -> Outlook:
    """Put each outcome to the model as a case of its own, all in one query."""
    outcomes: dict[str, tuple[Any, Floats]] = {}
    by_network, is_exact = defaultdict(list), True
    for name in names:  # A pool has no one outlook on what its members model differently.
        by_network[inquiry.network_for(name)].append(name)
    for network, own in by_network.items():
        asked = inquiry if network is inquiry.network else inquiry.of_member(network)
        numbers = [name for name in own if name in asked.network.continuous]
        for name, density in Density.each(asked.ask(numbers), numbers).items() if numbers else ():
            shares, centres, _ = density.in_bins(_slices(density))
            outcomes[name] = density.variable.restored(centres[0]), shares[0]
        is_exact &= asked is inquiry and not numbers
        if states := [name for name in own if name not in outcomes]:
            # Labels are asked for together, so that their samples are those of the risk now.
            outlook = now if set(states) <= set(now.targets) else asked.ask(states)
            is_exact &= outlook.exact
            for name, (shares,) in _by_name(outlook).items():
                values = inquiry.findings(asked.network.variable(name))
                outcomes[name] = list(compress(values, shares)), shares[shares > 0]
    ends = np.cumsum([len(outcomes[name][1]) for name in names])
    moves = {name: outcomes[name][0] for name in names}
    then = inquiry.ask(now.targets, inquiry.variants(moves, np.c_[: ends[-1]]))
    possible = np.split(~then.impossible.to_numpy(), ends[:-1])
    chances = [outcomes[n][1][own] for n, own in zip(names, possible, strict=True)]
    return chances, then.answers, is_exact


def _by_name(posterior: Posterior) -> dict[str, Floats]:
    """Give each discrete target's marginals, as possible rows × states."""
    answers = posterior.answers
    tables = np.hsplit(answers.marginals().values, np.cumsum([v.size for v in answers.variables]))
    return {v.name: table for v, table in zip(answers.variables, tables, strict=False)}


def _slices(density: Density) -> Floats:
    """Cut a number's range. Quantiles follow the bulk, and even steps reach a rare class's tail."""
    bulk = density.quantiles([_TAIL, *np.arange(1, _N_SLICES) / _N_SLICES, 1 - _TAIL])[0]
    return np.union1d(bulk, np.linspace(bulk[0], bulk[-1], _N_SLICES + 1)[1:-1])


def _entropies(answers: Answers) -> Floats:
    table = answers.joint() if answers.n_vectors <= _MOST_JOINT_CELLS else answers.marginals()
    return entr(table.values).sum(axis=1)


def _check_costs(inquiry: Inquiry, costs: Any) -> None:
    if not isinstance(costs, Mapping | pd.Series):
        raise BayesNetError(f"costs must be a dict such as {{'xray': 0.05}}, not {costs!r}.")
    for name, cost in costs.items():
        inquiry.network.position(name)
        if not isinstance(cost, Real) or not 0 <= float(cost) < np.inf:
            raise BayesNetError(f"The cost of {listing([name])} must be 0 or more, not {cost!r}.")
