"""Interventions as ordinary evidence on another network, so that every engine can answer them.

A variable that is set no longer depends on its causes. It gets a distribution that favours no
value, and is then observed. If only some rows set it, an observed switch chooses in each row
between that distribution and the variable's own.
"""

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.errors import TooLargeError
from bayesnet_mlc.limits import MAX_TABLE_CELLS
from bayesnet_mlc.network.cpd import CPD, TableCPD
from bayesnet_mlc.network.forms import AdditiveForm, GaussianForm
from bayesnet_mlc.network.gaussian import GaussianCPD
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import MISSING, ContinuousVariable

# Under this multiple of its own noise, all values that a number takes have the same density.
_FLAT = 1e50


class _EvenOdds(CPD):
    """Equal odds in the additive form, which keeps a chain's engines fast."""

    def form(self) -> AdditiveForm:
        return AdditiveForm(self)


def intervened(network: Network | Mixture, evidence: Evidence) -> tuple[Any, Evidence, Floats]:
    """Cut the arcs into the variables that ``evidence`` sets, and give the question to put instead.

    Last comes what to add to each row's log evidence, since a value that is set is certain.
    """
    log_scale = np.zeros(len(evidence.index))
    switched = {name: not rows.all() for name, rows in evidence.actions.items()}
    members, weights = zip(*network.weighted_members(), strict=True)
    forms = {name: members[0].forms[members[0].positions[name]] for name in switched}
    numbers = {name: form for name, form in forms.items() if isinstance(form, GaussianForm)}
    sds = {name: min(_FLAT * float(form.sd.max()), 1e300) for name, form in numbers.items()}
    key = "do", *switched.items(), *sds.values()
    cuts = [member.memo(key, partial(_cut, member, switched, sds)) for member in members]
    cut = cuts[0] if isinstance(network, Network) else Mixture(cuts, weights)
    codes = np.full((len(cut.variables), len(log_scale)), MISSING, dtype=np.int16)
    codes[[cut.positions[name] for name in network.positions]] = evidence.codes
    for name, rows in evidence.actions.items():
        variable = network.variable(name)
        if isinstance(variable, ContinuousVariable):
            log_flat = -math.log(sds[name] * math.sqrt(2 * math.pi))
            log_scale -= rows * (log_flat + variable.log_slope(evidence.numbers[name]))
        else:
            log_scale += rows * math.log(variable.size)
        if switched[name]:
            codes[cut.positions[_switch_of(name)]] = rows
            log_scale += math.log(2)
    return cut, replace(evidence, codes=codes), log_scale


def _cut(network: Network, switched: Mapping[str, bool], flat_sds: Mapping[str, float]) -> Network:
    cpds: list[CPD] = []
    for cpd, form in zip(network.cpds, network.forms, strict=True):
        if cpd.name not in switched:
            cpds.append(cpd)
        elif switched[cpd.name]:
            cpds.append(TableCPD(_switch_of(cpd.name), [False, True], [], [0.5, 0.5]))
            if isinstance(form, GaussianForm):
                cpds.append(_switched_number(cpd, form, flat_sds[cpd.name]))
            else:
                cpds += _switched_states(cpd)
        elif isinstance(variable := cpd.variable, ContinuousVariable):
            cpds.append(GaussianCPD(cpd.name, [], 0.0, flat_sds[cpd.name], asinh=variable.asinh))
        elif isinstance(form, AdditiveForm):
            cpds.append(_EvenOdds(cpd.name, variable, []))
        else:
            cpds.append(TableCPD(cpd.name, variable, [], np.full(variable.size, 1 / variable.size)))
    return Network(cpds, network.targets, hidden=network.hidden)


def _switched_states(cpd: CPD) -> list[CPD]:
    """Keep the node under another name, and copy its state in the rows that leave it alone."""
    size, unset = cpd.variable.size, copy(cpd)
    if 2 * size**2 > MAX_TABLE_CELLS:
        raise TooLargeError(
            f"{cpd.name!r} has too many states to be set in some rows only. Query those apart."
        )
    unset.variable = replace(cpd.variable, name=f"({cpd.name} if left alone)")
    table = [np.eye(size), np.full((size, size), 1 / size)]
    return [unset, TableCPD(cpd.name, cpd.variable, [_switch_of(cpd.name), unset.name], table)]


def _switched_number(cpd: CPD, form: GaussianForm, flat_sd: float) -> CPD:
    def or_else(own: Floats, if_set: float) -> Floats:
        return np.stack([own, np.full_like(own, if_set)])

    weights = {v.name: or_else(form.weights[..., at], 0.0) for at, v in enumerate(form.numeric)}
    parents = [_switch_of(cpd.name), *cpd.parents]
    intercept, sd = or_else(form.intercept, 0.0), or_else(form.sd, flat_sd)
    return GaussianCPD(cpd.name, parents, intercept, sd, weights, asinh=getattr(cpd, "asinh", None))


def _switch_of(name: str) -> str:
    return f"(do {name})"
