"""From the estimates to a network, whose Gaussian nodes are in the user's own units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.learning.gaussian.components import Structure
from bayesnet_mlc.learning.gaussian.mixed_structures import class_information, number_information
from bayesnet_mlc.learning.gaussian.moments import (
    Gaussians,
    Links,
    Moments,
    Shrinkage,
    variances_of,
)
from bayesnet_mlc.learning.gaussian.rows import MixedRows
from bayesnet_mlc.learning.tables.sample import Sample, check_memory, joint_codes
from bayesnet_mlc.learning.tables.tally import Blueprint, Family, Tally
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.gaussian import GaussianCPD
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

# A category is taken to shift a number equally in every class, as if by so many rows in each cell.
_ADDITIVE_ROWS = 10.0
# Where a category decides a number, this share of its variance is left, so that the few rows that
# break the rule do not decide the class.
_LEAST_NOISE = 1e-3
# The sd of a constant, over its size: about the precision of a measurement in six digits.
_CONSTANT_SD = 1e-6

_GIVEN_CLASS = "conditional mutual information"


def build_networks(
    rows: MixedRows,
    structures: Sequence[Structure],
    shares: Floats,
    moments: Moments,
    shrinkage: Shrinkage,
) -> list[Network]:
    """Make a network of each structure. ``shares`` is the rows' weights, as components × rows."""
    sample, hidden = rows.sample, []
    if len(shares) > 1:
        hidden = [component_name(sample.variables)]
        sample = _with_components(sample, hidden[0], shares)
    context = [sample.variables[0].name, *hidden]
    moments = moments.blurred(rows, shares, shrinkage)
    numbers, networks = (
        _NumberNodes(rows, context, shares, moments, shrinkage),
        [],
    )
    for structure in structures:
        found = {cpd.name: cpd for cpd in _tables(sample, structure, bool(hidden))}
        found |= {cpd.name: cpd for cpd in numbers.cpds(structure)}
        order = [*context, *(variable.name for variable in rows.sample.variables[1:])]
        networks.append(Network(map(found.__getitem__, order), context[:1], hidden=hidden))
    return networks


def component_name(variables: Sequence[Variable]) -> str:
    """Give the hidden variable a name that no other has."""
    name = "component"
    while any(variable.name == name for variable in variables):
        name += "_"
    return name


def _with_components(sample: Sample, name: str, shares: Floats) -> Sample:
    """Add a last variable, and a copy of each row for each of its states."""
    components = np.arange(len(shares), dtype=np.int16).repeat(len(sample))
    codes = np.vstack([np.tile(sample.codes, len(shares)), components])
    variables = *sample.variables, Variable(name, tuple(range(len(shares))))
    return Sample(variables, codes, shares.ravel(), 1, sample.memory_limit)


def _tables(sample: Sample, structure: Structure, has_components: bool) -> Sequence[CPD]:
    families = [f for f in structure.families if not sample.variables[f.child].is_continuous]
    if has_components:  # As the last parent, the component is the first that backoff drops.
        hidden = len(sample.variables) - 1
        features = (family._replace(parents=(*family.parents, hidden)) for family in families[1:])
        families = [families[0], Family(hidden, (0,)), *features]
    tally = Tally.of([Blueprint(families, structure.smoothing)], sample)
    tables = [structure.smoothing.table(family, tally.counts) for family in families]
    return tally.network_of(families, tables).cpds


@dataclass(frozen=True)
class _NumberNodes:
    rows: MixedRows
    context: Sequence[str]
    """The class, and any hidden variable."""
    shares: Floats
    moments: Moments
    shrinkage: Shrinkage

    def cpds(self, structure: Structure) -> list[GaussianCPD]:
        """Make a node for each number."""
        gaussians = structure.links.gaussians(self.moments.means, self._covariances)
        positions, found = list(self.rows.slots), []
        for node, slot in enumerate(gaussians.order.tolist()):
            family, scale = structure.families[positions[slot]], self.rows.scales[slot]
            if not scale.sd:  # A constant says nothing, even in a row where it has another value.
                sd = _CONSTANT_SD * (abs(scale.mean) or 1.0)
                found.append(GaussianCPD(scale.variable.name, [], scale.mean, sd))
            elif categories := [at for at in family.parents if at not in self.rows.slots]:
                found.append(self._under_categories(gaussians, node, categories))
            else:
                found.append(self._cpd(gaussians, node, {}))
        return found

    def _cpd(
        self, gaussians: Gaussians, node: int, categories: dict[Variable, float]
    ) -> GaussianCPD:
        """Make one node, under categories that are given with the strengths of their arcs."""
        (order, block), scales = gaussians, self.rows.scales
        arcs = np.arange(block.starts[node], block.starts[node + 1])
        arcs = arcs[self._sds[order[block.sources[arcs]]] > 0]
        sources, slot = block.sources[arcs], order[node]
        parents, scale = order[sources], scales[slot]
        weights = block.weights[:, arcs] * (scale.sd / self._sds[parents])
        means = self._means[parents] + self._sds[parents] * block.means[:, sources]
        intercept = scale.mean + scale.sd * block.means[:, node] - (weights * means).sum(axis=1)
        shape = [self.rows.n_classes, len(self.shares)][: len(self.context)]
        shape += [variable.size for variable in categories]
        names = [scales[parent].variable.name for parent in parents]
        of_class, of_component = self._class_information[:, slot].tolist()
        others = [of_component] if self.context[1:] else []
        others += categories.values()
        others += self._number_information[slot, parents].tolist() if names else []
        return GaussianCPD(
            scale.variable.name,
            [*self.context, *(variable.name for variable in categories), *names],
            intercept.reshape(shape),
            scale.sd * block.sds[:, node].reshape(shape),
            dict(zip(names, weights.T.reshape(-1, *shape), strict=True)),
            asinh=scale.variable.asinh,
            limits=scale.variable.limits,
            strengths=[(of_class, "mutual information"), *((s, _GIVEN_CLASS) for s in others)],
        )

    def _under_categories(self, whole: Gaussians, node: int, categories: list[int]) -> GaussianCPD:
        """Estimate a node afresh from its complete rows, with an intercept for each state."""
        sample, block = self.rows.sample, whole.block
        slots = whole.order[[*block.sources[block.starts[node] : block.starts[node + 1]], node]]
        states, n_states = joint_codes(sample.codes, sample.sizes, tuple(categories))
        check_memory("An arc from a category", 8 * n_states * self.shares.size, sample.memory_limit)
        values, scales = self.rows.values[slots], [self.rows.scales[slot] for slot in slots]
        states[np.isnan(values).any(axis=0)] = -1
        shares = self.shares[:, None] * (states == np.arange(n_states)[:, None])
        rows = replace(self.rows, values=np.nan_to_num(values), scales=scales)
        own = Moments.of(rows, shares.reshape(-1, len(sample)), linked=True)
        counts, means, scatter = (
            each.reshape(-1, n_states, *each.shape[1:])
            for each in (own.counts, own.means, own.scatter)
        )
        within = replace(own, counts=counts.sum(axis=1) + 1e-9, scatter=scatter.sum(axis=1))
        covariances = within.covariances(self.shrinkage)
        variances_of(covariances)[...] += _LEAST_NOISE * variances_of(self._covariances)[
            :, slots
        ].mean(axis=0)
        means = _nearly_additive(means, counts[..., None]).reshape(-1, len(slots))
        links = Links.among(len(slots), True)
        gaussians = links.gaussians(means, covariances.repeat(n_states, axis=0))
        ratios = variances_of(self._covariances)[:, slots[-1]] / covariances[:, -1, -1]
        strength = max(np.average(np.log(ratios), weights=within.counts) / 2, 0.0)
        strengths = {sample.variables[at]: float(strength) for at in categories}
        return self._cpd(gaussians._replace(order=slots), len(slots) - 1, strengths)

    @cached_property
    def _covariances(self) -> Floats:
        return self.moments.covariances(self.shrinkage)

    @cached_property
    def _means(self) -> Floats:
        return np.array([scale.mean for scale in self.rows.scales])

    @cached_property
    def _sds(self) -> Floats:
        return np.array([scale.sd for scale in self.rows.scales])

    @cached_property
    def _class_information(self) -> Floats:
        return class_information(self.moments, self.rows.n_classes)

    @cached_property
    def _number_information(self) -> Floats:
        return number_information(self.moments)


def _nearly_additive(means: Floats, counts: Floats) -> Floats:
    """Draw settings × states × numbers towards a state's mean plus a shift for each setting."""
    by_state = (counts * means).sum(axis=0) / (counts.sum(axis=0) + 1e-300)
    shifts = (counts * (means - by_state)).sum(axis=1) / (counts.sum(axis=1) + 1e-300)
    additive = by_state + shifts[:, None]
    return (counts * means + _ADDITIVE_ROWS * additive) / (counts + _ADDITIVE_ROWS)
