"""The one rule for a target's positive state: the user's word, the spelling, then the rarer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesnet_mlc._typing import Codes
from bayesnet_mlc.errors import BayesNetError, listing, option
from bayesnet_mlc.network.variable import Variable, match_key
from bayesnet_mlc.values.polarity import spelt_positive


def with_positive_states(
    variables: Sequence[Variable], codes: Codes, positive: Any = None
) -> tuple[Variable, ...]:
    """Give the targets, each of which then keeps its positive state.

    Parameters
    ----------
    codes : array of targets × rows
        Labels with the same two states are counted together, so that they agree on the rarer.
    positive : a state, or a dict of states by label, optional
    """
    pairs = {variable.states for variable in variables if variable.size == 2}
    unspelt = [pair for pair in pairs if spelt_positive(*map(match_key, pair)) is None]
    lead_of_second = dict.fromkeys(unspelt, 0)
    for at, variable in enumerate(variables):
        if variable.states in lead_of_second:
            lead = np.count_nonzero(codes[at] == 1) - np.count_nonzero(codes[at] == 0)
            lead_of_second[variable.states] += int(lead)
    chosen = {v.name: 0 for v in variables if lead_of_second.get(v.states, 0) > 0}
    chosen |= {} if positive is None else _stated(variables, positive)
    return tuple(
        replace(variable, positive_state=variable.states[chosen[variable.name]])
        if variable.name in chosen and chosen[variable.name] != variable.positive
        else variable
        for variable in variables
    )


def _stated(variables: Sequence[Variable], positive: Any) -> dict[str, int]:
    """Give the code of each positive state that the user named. One may serve many labels."""
    by_name = {variable.name: variable for variable in variables}
    if not isinstance(positive, Mapping):
        fitting = [v.name for v in variables if v.code(positive) >= 0] or [variables[0].name]
        positive = dict.fromkeys(fitting, positive)
    names = f"{option('positive')} names"
    for name, state in positive.items():
        if name not in by_name:
            raise BayesNetError(f"{names} {name!r}, and the targets are {listing(by_name)}.")
        if by_name[name].code(state) < 0:
            states = listing(by_name[name].states)
            raise BayesNetError(f"{names} the state {state!r}, and {name!r} has {states}.")
    return {name: by_name[name].code(state) for name, state in positive.items()}
