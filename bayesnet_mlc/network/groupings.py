"""Hidden variables that are functions of a feature, such as its coarser bins."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Codes, Indices
from bayesnet_mlc.network.forms import TableForm
from bayesnet_mlc.network.variable import MISSING

if TYPE_CHECKING:
    from bayesnet_mlc.network.network import Network


class Groupings(dict[str, tuple[str, Codes]]):
    """For each such variable, the feature and the variable's code for each of the feature's states.

    They are read off the zeros of the tables. Any other code would have probability 0, so taking
    that one as observed changes no answer, and leaves nothing to sum over in a complete row.
    """

    def __init__(self, network: "Network") -> None:
        super().__init__(_found(network))
        pairs = [(network.positions[h], network.positions[f]) for h, (f, _) in self.items()]
        maps = [np.append(np.int16(MISSING), codes) for _, codes in self.values()]
        starts = np.cumsum([1, *map(len, maps)])
        self._arrays = np.array(pairs), starts, np.concatenate([np.empty(0, np.int16), *maps])

    def filled(self, codes: Codes) -> Codes:
        """Give variables × rows, with each hidden variable known wherever its feature is."""
        filled = codes.copy()
        _fill(*self._arrays, filled)
        return filled


def _found(network: "Network") -> Iterator[tuple[str, tuple[str, Codes]]]:
    hidden, features = set(network.hidden), set(network.features)
    for cpd, form in zip(network.cpds, network.forms, strict=True):
        family = [*cpd.parents, cpd.name]
        if hidden.isdisjoint(family) or not isinstance(form, TableForm) or form.table.all():
            continue
        for at in range(len(cpd.parents)):
            others = tuple(axis for axis in range(len(cpd.parents)) if axis != at)
            support = form.table.any(axis=others)
            for group, feature, table in (
                (family[at], cpd.name, support),
                (cpd.name, family[at], support.T),
            ):
                if group in hidden and feature in features and table.sum(axis=0).max() == 1:
                    yield group, (feature, table.argmax(axis=0).astype(np.int16))


@compiled
def _fill(pairs: Indices, starts: Indices, maps: Codes, codes: Codes) -> None:
    for at in range(len(pairs)):
        groups, states = codes[pairs[at, 0]], codes[pairs[at, 1]]
        for row in range(len(groups)):
            group = maps[np.uintp(starts[at] + states[row])]
            groups[row] = group if groups[row] < 0 else groups[row]
