"""What a page calls variables, states and units, where its author has better words for them."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.network.variable import Variable
from bayesnet_mlc.plots.selection import node_names
from bayesnet_mlc.values.times import to_zone

# The bidirectional classes of right-to-left letters and digits, and of the marks that turn text.
_RIGHT_TO_LEFT = {"R", "AL", "AN", "RLE", "RLO", "RLI"}


@dataclass(frozen=True)
class Wording:
    """The author's words, each by the name of a variable."""

    display_names: Mapping[str, str]
    state_names: Mapping[str, Mapping[Any, str]]
    units: Mapping[str, str]

    def check(self, variables: Collection[Variable], others: Collection[str]) -> None:
        """Refuse words for a variable or a state that the model does not have."""
        known = dict.fromkeys([*(variable.name for variable in variables), *others])
        for field, given in vars(self).items():
            if not isinstance(given, Mapping):
                raise BayesNetError(f"{field} must be a dict by variable, not {given!r}.")
            node_names(known, list(given), f"variable in the {field.replace('_', ' ')}:")
        for name, states in self.state_names.items():
            if not isinstance(states, Mapping):
                raise BayesNetError(
                    f"state_names[{name!r}] must be a dict from states to text, not {states!r}."
                )
            namesakes = [v for v in variables if v.name == name and not v.is_continuous]
            for state in states:
                if not any(variable.code(state) >= 0 for variable in namesakes):
                    valid = namesakes[0].describe_states() if namesakes else "none"
                    raise BayesNetError(f"{name!r} has no state {state!r}. Its states: {valid}.")

    def label(self, name: str) -> str:
        """Give what to show for a variable."""
        return isolated(self.display_names.get(name, name))

    def named_states(self, variable: Variable) -> dict[int, str]:
        """Give the author's words for some of a variable's states, by code."""
        given = self.state_names.get(variable.name, {}) if variable.states else {}
        return {variable.code(state): text for state, text in given.items()}


def isolated(text: Any) -> str:
    """Fence in right-to-left text, which would otherwise reorder the numbers beside it."""
    is_plain = _RIGHT_TO_LEFT.isdisjoint(map(unicodedata.bidirectional, str(text)))
    return str(text) if is_plain else f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"


def date_labels(variable: Variable, zone: str | None) -> list[str]:
    """Name the bins of a column of dates by days, where their own names count seconds."""
    times = pd.to_datetime(np.round(variable.edges or ()), unit="s", utc=True)
    local = times.tz_convert(to_zone(zone or "UTC")).strftime("%Y-%m-%d %H:%M")
    cuts = [cut.removesuffix(" 00:00") for cut in local]
    bins = [f"up to {cuts[0]}", *map("{} to {}".format, cuts, cuts[1:]), f"after {cuts[-1]}"]
    return [*bins, *variable.states[len(bins) :]]
