"""The one rule for a target's positive state: the user's word, the spelling, then the rarer."""

from collections import Counter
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
    chosen = _stated(variables, positive)
    pairs = {variable.states for variable in variables if variable.size == 2}
    open_pairs = {pair for pair in pairs if spelt_positive(*map(match_key, pair)) is None}
    lead_of_second: Counter[tuple[Any, ...]] = Counter()
    for at, variable in enumerate(variables):
        if variable.states in open_pairs:
            lead = np.count_nonzero(codes[at] == 1) - np.count_nonzero(codes[at] == 0)
            lead_of_second[variable.states] += int(lead)
    rarer = {variable.name: 0 for variable in variables if lead_of_second[variable.states] > 0}
    chosen = rarer | chosen
    return tuple(
        replace(variable, positive_state=variable.states[chosen[variable.name]])
        if variable.name in chosen and chosen[variable.name] != variable.positive
        else variable
        for variable in variables
    )


def _stated(variables: Sequence[Variable], positive: Any) -> dict[str, int]:
    """Give the code of each positive state that the user named. One may serve many labels."""
    if positive is None:
        return {}
    by_name = {variable.name: variable for variable in variables}
    if not isinstance(positive, Mapping):
        names = [v.name for v in variables if v.code(positive) >= 0] or [variables[0].name]
        positive = dict.fromkeys(names, positive)
    codes = {}
    for name, state in positive.items():
        if name not in by_name:
            raise BayesNetError(
                f"{option('positive')} names {name!r}, and the targets are {listing(by_name)}."
            )
        codes[name] = by_name[name].code(state)
        if codes[name] < 0:
            raise BayesNetError(
                f"{option('positive')} names the state {state!r}, and {name!r} has "
                f"{listing(by_name[name].states)}."
            )
    return codes
