"""A table model as counts: the networks that they give, and how more rows are added."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.encoding.features import with_missing_state
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.training import Targets, TrainingSet, encode_targets, target_frame
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.tables.sample import Counts, Sample, Scope, labelled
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

    def plus(self, sample: Sample) -> "Tally":
        """Add rows that were encoded with the same variables."""
        more = sample.count(self.counts)
        return replace(self, counts={scope: self.counts[scope] + more[scope] for scope in more})

    def network(self) -> Network | Mixture:
        """Smooth the counts into the network of a single blueprint, or the mixture of several."""
        networks = [
            self.network_of(b.families, b.smoothing.tables(b.families, self.counts), check=False)
            for b in self.blueprints
        ]
        weights = [blueprint.weight for blueprint in self.blueprints]
        return networks[0] if len(networks) == 1 else Mixture(networks, weights)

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

    def seen_only(self) -> "Tally":
        """Leave out the states of features that no row has had yet, as one ``fit`` would."""
        variables, kept = [self.variables[0]], [np.arange(self.variables[0].size)]
        for at, variable in enumerate(self.variables[1:], start=1):
            seen = self.counts[0, at].sum(axis=0) > 0
            if variable.edges is not None:
                seen[: len(variable.edges) + 1] = True
            kept.append(np.flatnonzero(seen))
            variables.append(_narrowed(variable, kept[-1]))
        counts = {
            scope: table[np.ix_(*(kept[at] for at in scope))]
            for scope, table in self.counts.items()
        }
        return Tally(self.blueprints, tuple(variables), counts)

    def announced(self, features: Frame, missing: str) -> tuple[Variable, ...]:
        """Give the variables with the states that a category type or ``missing`` says may come."""
        variables = [self.variables[0]]
        for variable in self.variables[1:]:
            dtype = features.dtype(variable.name)
            if isinstance(dtype, pd.CategoricalDtype) and variable.edges is None:
                variable = Variable(variable.name, tuple(dtype.categories.tolist()))
            needs_room = missing == "state" and not variable.missing_state
            variables.append(with_missing_state(variable) if needs_room else variable)
        return tuple(variables)


def _narrowed(variable: Variable, kept: Indices) -> Variable:
    if len(kept) == variable.size:
        return variable
    has_missing = variable.missing_state and bool(kept[-1] == variable.size - 1)
    return replace(
        variable, states=tuple(variable.states[at] for at in kept), missing_state=has_missing
    )


def with_classes(training: TrainingSet, classes: Any) -> TrainingSet:
    """Give the class these states, of which the rows may hold only some."""
    states = encode_targets(classes, one_class=True).variables[0].states
    return _recoded(training, Variable(training.targets.names[0], states))


def encode_batch(
    features: Frame, y: Any, sample_weight: Any, variables: Sequence[Variable], memory_limit: float
) -> Sample:
    """Encode a batch, perhaps with nothing to count, into states that are already fixed."""
    target, *others = variables
    features.require([variable.name for variable in others])
    if _counts_for_nothing(features, y, sample_weight):
        return Sample(variables, np.empty((len(variables), 0), np.int16), None, 1, memory_limit)
    training = labelled(TrainingSet.checked(features, y, sample_weight, one_class=True))
    try:
        classes = _recoded(training, target).targets.codes
        codes = np.vstack([classes, training.features.codes(others)])
    except BayesNetError as error:
        raise BayesNetError(
            f"{error} The first rows fixed the states: announce all of them there, with a pandas "
            "category type or classes=, or fit anew."
        ) from None
    return Sample(variables, codes, training.weights, 1, memory_limit)


def _recoded(training: TrainingSet, target: Variable) -> TrainingSet:
    seen = Frame(training.targets.variables[0].values[:, None], [target.name])
    codes = np.append(seen.codes([target]), np.int16(-1))[training.targets.codes]
    return replace(training, targets=Targets((target,), codes, True))


def _counts_for_nothing(features: Frame, y: Any, sample_weight: Any) -> bool:
    frame, _ = target_frame(y)
    weights = np.ones(len(frame)) if sample_weight is None else np.asarray(sample_weight)
    if frame.data.shape != (len(features), 1) or weights.shape != (len(features),):
        return False  # The usual checks will say what is wrong.
    return not weights[~pd.isna(frame.column(frame.names[0]))].any()
