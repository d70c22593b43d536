"""A table model as counts, and their smoothing into the tables of networks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._options import FLAG, NOT_NEGATIVE, check_options, checked, one_of
from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.tables.sample import Counts, Scope
from bayesnet_mlc.network.cpd import TableCPD
from bayesnet_mlc.network.information import mutual_informations
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

SMOOTHINGS = one_of("backoff", "laplace", "bdeu")
# Two variables with more states than this leave most of their pairs to a row or two.
_NARROW_STATES = 16


class Family(NamedTuple):
    """A variable with its parents, by position."""

    child: int
    given: Scope = ()
    """The class or label parents of a feature. They are in every level of smoothing."""
    parents: Scope = ()
    """The other parents. Backoff smoothing drops the last one first."""

    @property
    def levels(self) -> list[Scope]:
        """The scopes from no other parent up to all of them."""
        child, given, parents = self
        return [(*given, *parents[:step], child) for step in range(len(parents) + 1)]

    @property
    def arcs(self) -> list[Scope]:
        """For each arc into the child, the scope on which its strength is measured."""
        child, given, parents = self
        return [(label, child) for label in given] + [(*given, own, child) for own in parents]


@dataclass(frozen=True)
class Smoothing:
    """Laplace or BDeu smoothing of every table, or backoff from each parent to those before it."""

    kind: str = checked("backoff", SMOOTHINGS)
    alpha: float = checked(1.0, NOT_NEGATIVE)
    backoff: float = checked(5.0, NOT_NEGATIVE)
    widens: bool = checked(False, FLAG)
    """Whether backoff grows with the states of a wide pair. In older saved models it does not."""

    def __post_init__(self) -> None:
        check_options(self)  # These also come from saved models, whose options no fit has checked.

    @classmethod
    def of(cls, options: Any) -> "Smoothing":
        """Give the smoothing of a table model's options."""
        return cls(options.smoothing, float(options.alpha), float(options.backoff), widens=True)

    def levels(self, family: Family) -> list[Scope]:
        """Give the scopes whose counts make a family's table."""
        return family.levels if self.kind == "backoff" else family.levels[-1:]

    def pull(self, shape: Sequence[Any], backs_off: bool = False) -> Any:
        """Give the imaginary rows that each setting of the parents gains in a table of this shape.

        They are spread evenly or, if it ``backs_off``, as in the table without the last parent.
        """
        if backs_off:
            width = (shape[-2] * shape[-1]) ** 0.5 / _NARROW_STATES
            return self.backoff * (np.maximum(width, 1.0) if self.widens else 1.0)
        return self.alpha / math.prod(shape[:-1]) if self.kind == "bdeu" else self.alpha * shape[-1]

    def table(self, family: Family, counts: Counts) -> Floats:
        """Give P(child | given, parents), with the axes in that order."""
        return self.tables([family], counts)[0]

    def tables(self, families: Iterable[Family], counts: Counts) -> list[Floats]:
        """Give the `table` of each family, which is far quicker than one by one."""
        levels, steps, pulls, lasts, stop = [], [], [], [], 0
        for family in families:
            for depth, scope in enumerate(self.levels(family)):
                levels.append(level := counts[scope])
                start, stop = stop, stop + level.size
                steps.append((start, stop, level.shape[-1], depth))
                pulls.append(self.pull(level.shape, depth > 0))
            lasts.append((start, stop, level.shape))
        cells = np.concatenate(levels, axis=None, dtype=np.float64)
        _shrink(cells, np.array(steps, dtype=np.intp), np.array(pulls, dtype=np.float64))
        return [cells[start:stop].reshape(shape) for start, stop, shape in lasts]

    def require_positive(self, work: str = "Leave-one-out scoring") -> None:
        """Refuse settings under which a held-out row could have probability zero."""
        if self.alpha == 0 or (self.kind == "backoff" and self.backoff == 0):
            raise BayesNetError(
                f"{work} needs alpha and backoff above 0, or a held-out row could be impossible "
                "under every class."
            )


@compiled
def _shrink(cells: Floats, steps: Indices, pulls: Floats) -> None:
    """Turn each level's counts into shares, pulled toward the level before it or toward uniform."""
    for j in range(len(steps)):
        start, stop, size, depth = steps[j, 0], steps[j, 1], steps[j, 2], steps[j, 3]
        prior = cells[steps[j - 1, 0] : start] if depth else np.full(size, 1 / size)
        run = (stop - start) // len(prior)  # The rows that share one row of the prior.
        for row in range((stop - start) // size):
            first, own, total = start + row * size, row // run * size, 0.0
            for state in range(size):
                total += cells[first + state]
            pull = 1.0 if pulls[j] + total == 0 else pulls[j]  # Without data, the prior is left.
            for state in range(size):
                count = cells[first + state] + pull * prior[own + state]
                cells[first + state] = count / (total + pull)


class Blueprint(NamedTuple):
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
    by_family = (b.smoothing.levels(f) + f.arcs for b in blueprints for f in b.families)
    return list(dict.fromkeys(scope for scopes in by_family for scope in scopes))


@dataclass(frozen=True)
class Tally:
    """The structures of a table model, with the counts of their tables in `scopes_of` them."""

    blueprints: Sequence[Blueprint]
    variables: Sequence[Variable]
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
            ([*map(tuple, families)], tuple(vars(smoothing).values()), weight)
            for families, smoothing, weight in self.blueprints
        ]
        return {"members": members, "variables": self.variables, "counts": [*self.counts.values()]}

    def network(self) -> Network | Mixture:
        """Smooth the counts into the network of a single blueprint, or the mixture of several."""
        networks = [self.network_of(f, own.tables(f, self.counts)) for f, own, _ in self.blueprints]
        return mixture_of(networks, [blueprint.weight for blueprint in self.blueprints])

    def network_of(self, families: Sequence[Family], tables: Sequence[Floats]) -> Network:
        """Make a network that takes over these tables, with arc strengths from the counts."""
        names, cpds = [variable.name for variable in self.variables], []
        for family, table in zip(families, map(np.ascontiguousarray, tables), strict=True):
            parents = [names[parent] for parent in family.given + family.parents]
            strengths = tuple(self._strengths[scope] for scope in family.arcs)
            cpds.append(TableCPD.unchecked(self.variables[family.child], parents, table, strengths))
        return Network(cpds, names[: self.n_targets])

    @cached_property
    def _strengths(self) -> dict[Scope, tuple[float, str]]:
        arcs = {scope for b in self.blueprints for family in b.families for scope in family.arcs}
        measures = "mutual information", "conditional mutual information"
        found = mutual_informations([self.counts[arc] for arc in arcs]).tolist()
        return {arc: (own, measures[len(arc) > 2]) for arc, own in zip(arcs, found, strict=True)}


def mixture_of(networks: Sequence[Network], weights: Any = None) -> Network | Mixture:
    """Mix several networks, or give the only one."""
    return networks[0] if len(networks) == 1 else Mixture(networks, weights)
