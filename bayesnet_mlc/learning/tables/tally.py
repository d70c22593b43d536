"""A table model as counts, and the networks that they give."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.learning.tables.sample import Counts, Scope
from bayesnet_mlc.learning.tables.smoothing import Family, Smoothing
from bayesnet_mlc.network.cpd import TableCPD
from bayesnet_mlc.network.information import mutual_informations
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable


@dataclass(frozen=True)
class Blueprint:
    """All that decides one network except the counts, and the network's weight in a mixture."""

    families: Sequence[Family]
    smoothing: Smoothing
    weight: float = 1.0


def scopes_of(blueprints: Iterable[Blueprint]) -> list[Scope]:
    """List the scopes to count for the networks' tables and arc strengths.

    This order is part of the saved format, which holds the counts without their scopes, so it
    must never change. It goes by blueprint, then by family. A family gives its levels of
    smoothing, then a scope for each arc. A scope is listed only where it first occurs.
    """
    scopes: list[Scope] = []
    for blueprint in blueprints:
        for family in blueprint.families:
            scopes += blueprint.smoothing.levels(family) + _arc_scopes(family)
    return list(dict.fromkeys(scopes))


def _arc_scopes(family: Family) -> list[Scope]:
    """Give, for each arc into a family, the scope on which its strength is measured."""
    child, given, parents = family
    return [(label, child) for label in given] + [(*given, parent, child) for parent in parents]


@dataclass(frozen=True)
class Tally:
    """The structures of a table model, with the counts of their tables."""

    blueprints: Sequence[Blueprint]
    variables: tuple[Variable, ...]
    counts: Counts
    n_targets: int = 1

    @classmethod
    def of(cls, blueprints: Sequence[Blueprint], sample: Any) -> "Tally":
        """Count a `Sample` or a `PartitionedSample`."""
        counts = sample.count(scopes_of(blueprints))
        return cls(blueprints, sample.variables, counts, sample.n_targets)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Tally":
        """Undo `plain`."""
        blueprints = [
            Blueprint([Family(*family) for family in families], Smoothing(*smoothing), weight)
            for families, smoothing, weight in plain["members"]
        ]
        counts = dict(zip(scopes_of(blueprints), plain["counts"], strict=True))
        return cls(blueprints, plain["variables"], counts)

    def plain(self) -> dict[str, Any]:
        """Give a tally of one class in the built-in containers that a saved model may hold."""
        members = [
            ([*map(tuple, b.families)], astuple(b.smoothing), b.weight) for b in self.blueprints
        ]
        counts = [self.counts[scope] for scope in scopes_of(self.blueprints)]
        return {"members": members, "variables": self.variables, "counts": counts}

    def network(self) -> Network | Mixture:
        """Smooth the counts into the network of a single blueprint, or the mixture of several."""
        networks = [
            self.network_of(b.families, b.smoothing.tables(b.families, self.counts), check=False)
            for b in self.blueprints
        ]
        return mixture_of(networks, [blueprint.weight for blueprint in self.blueprints])

    def network_of(
        self, families: Sequence[Family], tables: Sequence[Floats], check: bool = True
    ) -> Network:
        """Make a network of these tables, with arc strengths from the counts."""
        names, cpds = [variable.name for variable in self.variables], []
        for family, table in zip(families, tables, strict=True):
            variable = self.variables[family.child]
            parents = [names[parent] for parent in family.given + family.parents]
            strengths = tuple(self._strengths[scope] for scope in _arc_scopes(family))
            if check:
                cpds.append(TableCPD(variable.name, variable, parents, table, strengths=strengths))
            else:
                cpds.append(TableCPD.unchecked(variable, parents, table, strengths))
        return Network(cpds, names[: self.n_targets])

    @cached_property
    def _strengths(self) -> dict[Scope, tuple[float, str]]:
        arcs = {scope for b in self.blueprints for f in b.families for scope in _arc_scopes(f)}
        measures = "mutual information", "conditional mutual information"
        found = mutual_informations([self.counts[arc] for arc in arcs]).tolist()
        return {arc: (own, measures[len(arc) > 2]) for arc, own in zip(arcs, found, strict=True)}


def mixture_of(networks: Sequence[Network], weights: Any = None) -> Network | Mixture:
    """Mix several networks, or give the only one."""
    return networks[0] if len(networks) == 1 else Mixture(networks, weights)
