"""From structures and counts to networks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bayesnet_mlc.learning.tables.information import information
from bayesnet_mlc.learning.tables.sample import Counts, Scope
from bayesnet_mlc.learning.tables.smoothing import Family, Smoothing
from bayesnet_mlc.network.cpd import TableCPD
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable


@dataclass(frozen=True)
class Member:
    """All that decides one network but the counts, and its weight in a mixture."""

    families: Sequence[Family]
    smoothing: Smoothing
    weight: float = 1.0


def scopes_of(members: Iterable[Member]) -> list[Scope]:
    """List, once each, the scopes to count for the members' tables and arc strengths."""
    scopes: list[Scope] = []
    for member in members:
        for family in member.families:
            scopes += member.smoothing.levels(family) + _arc_scopes(family)
    return list(dict.fromkeys(scopes))


def build(
    members: Sequence[Member], variables: Sequence[Variable], counts: Counts, n_targets: int = 1
) -> Network | Mixture:
    """Make the network of a single member, or the mixture of several."""
    targets = [variable.name for variable in variables[:n_targets]]
    arcs = {scope for member in members for f in member.families for scope in _arc_scopes(f)}
    strengths = {scope: _strength(scope, counts) for scope in arcs}

    def cpd(family: Family, smoothing: Smoothing) -> TableCPD:
        return TableCPD(
            variables[family.child].name,
            variables[family.child],
            [variables[parent].name for parent in family.given + family.parents],
            smoothing.table(family, counts),
            strengths=[strengths[scope] for scope in _arc_scopes(family)],
        )

    networks = [Network([cpd(f, m.smoothing) for f in m.families], targets) for m in members]
    return networks[0] if len(members) == 1 else Mixture(networks, [m.weight for m in members])


def _arc_scopes(family: Family) -> list[Scope]:
    """Give, for each arc into a family, the scope on which its strength is measured."""
    child, given, parents = family
    return [(label, child) for label in given] + [(*given, parent, child) for parent in parents]


def _strength(scope: Scope, counts: Counts) -> tuple[float, str]:
    measure = "conditional mutual information" if len(scope) > 2 else "mutual information"
    return information(counts[scope]), measure
