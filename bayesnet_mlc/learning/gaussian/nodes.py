"""From the estimates to a network, whose Gaussian nodes are in the user's own units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.gaussian.mixed_structures import class_information, number_information
from bayesnet_mlc.learning.gaussian.moments import (
    Moments,
    Shrinkage,
    all_links,
    regressed,
    variances_of,
)
from bayesnet_mlc.learning.gaussian.rows import MixedRows
from bayesnet_mlc.learning.tables.sample import Sample, check_memory, joint_codes
from bayesnet_mlc.learning.tables.tally import Blueprint, Family, Smoothing, Tally
from bayesnet_mlc.network.gaussian import GaussianCPD
from bayesnet_mlc.network.gaussian_block import GaussianBlock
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


def component_name(variables: Sequence[Variable]) -> str:
    """Give the hidden variable a name that no other has."""
    name = "component"
    while any(variable.name == name for variable in variables):
        name += "_"
    return name


class Estimates:
    """Makes the network of any structure. ``shares`` is the rows' weights, as components × rows."""

    def __init__(
        self, rows: MixedRows, shares: Floats, moments: Moments, shrinkage: Shrinkage
    ) -> None:
        self.rows, self.shares, self.shrinkage, sample = rows, shares, shrinkage, rows.sample
        self.moments = moments = moments.blurred(rows, shares, shrinkage)
        self.covariances = moments.covariances(shrinkage)
        self.means, self.sds = np.reshape([(s.mean, s.sd) for s in rows.scales], (-1, 2)).T
        self.of_class = class_information(moments, rows.n_classes)
        self.of_numbers: Any = number_information(moments) if moments.scatter.ndim > 2 else None
        self.context, self.sample = [sample.variables[0]], sample
        """The class and any hidden variable; and the rows, with a copy for each component."""
        if (k := len(shares)) > 1:
            self.context.append(Variable(component_name(sample.variables), tuple(range(k))))
            codes = np.tile(sample.codes, k), np.arange(k, dtype=np.int16).repeat(len(sample))
            variables = *sample.variables, self.context[1]
            self.sample = Sample(
                variables, np.vstack(codes), shares.ravel(), 1, sample.memory_limit
            )

    def network(self, families: Sequence[Family], smoothing: Smoothing) -> Network:
        """Give the class, any hidden variable, and then the features in their order."""
        rows, tabular = self.rows, [f for f in families if f.child not in self.rows.slots]
        if self.context[1:]:  # As the last parent, the component is the first that backoff drops.
            features = (f._replace(parents=(*f.parents, len(families))) for f in tabular[1:])
            tabular = [families[0], Family(len(families), (0,)), *features]
        tally = Tally.of([Blueprint(tabular, smoothing)], self.sample)
        tables = [smoothing.table(family, tally.counts) for family in tabular]
        found = {cpd.name: cpd for cpd in tally.network_of(tabular, tables).cpds}
        block = regressed(rows.links(families), self.moments.means, self.covariances)
        for (at, slot), (variable, mean, sd, _) in zip(
            rows.slots.items(), rows.scales, strict=True
        ):
            if not sd:  # A constant says nothing, even in a row where it has another value.
                node = GaussianCPD(variable.name, [], mean, _CONSTANT_SD * (abs(mean) or 1.0))
            elif categories := [p for p in families[at].parents if p not in rows.slots]:
                node = self._under_categories(block, slot, categories)
            else:
                node = self._cpd(block, slot, np.arange(len(rows.slots)), {})
            found[variable.name] = node
        names = [variable.name for variable in (*self.context, *rows.sample.variables[1:])]
        return Network(
            map(found.__getitem__, names), names[:1], hidden=names[1 : len(self.context)]
        )

    def _cpd(
        self, block: GaussianBlock, node: int, slots: Indices, categories: dict[Variable, float]
    ) -> GaussianCPD:
        """Make a node of a block on these ``slots``. Categories come with their arcs' strengths."""
        (_, starts, sources), slot, scales = block.links, slots[node], self.rows.scales
        arcs = np.arange(starts[node], starts[node + 1])
        arcs = arcs[self.sds[slots[sources[arcs]]] > 0]
        parents, (variable, mean, sd, _) = slots[sources[arcs]], scales[slot]
        weights = block.weights[:, arcs] * (sd / self.sds[parents])
        means = self.means[parents] + self.sds[parents] * block.means[:, sources[arcs]]
        intercept = mean + sd * block.means[:, node] - (weights * means).sum(axis=1)
        discrete, names = [*self.context, *categories], [scales[p].variable.name for p in parents]
        first, *others = self.of_class[: len(self.context), slot].tolist()
        others += categories.values()
        others += self.of_numbers[slot, parents].tolist() if names else []
        shape = [parent.size for parent in discrete]
        return GaussianCPD(
            variable.name,
            [*(parent.name for parent in discrete), *names],
            intercept.reshape(shape),
            sd * block.sds[:, node].reshape(shape),
            dict(zip(names, weights.T.reshape(-1, *shape), strict=True)),
            asinh=variable.asinh,
            limits=variable.limits,
            strengths=[(first, "mutual information"), *((s, _GIVEN_CLASS) for s in others)],
        )

    def _under_categories(self, whole: GaussianBlock, slot: int, given: list[int]) -> GaussianCPD:
        """Estimate a node afresh from its complete rows, with an intercept for each state."""
        sample, (_, starts, sources) = self.rows.sample, whole.links
        slots = np.append(sources[starts[slot] : starts[slot + 1]], slot)
        states, n_states = joint_codes(sample.codes, sample.sizes, tuple(given))
        check_memory("An arc from a category", 8 * n_states * self.shares.size, sample.memory_limit)
        values, scales = self.rows.values[slots], [self.rows.scales[slot] for slot in slots]
        states[np.isnan(values).any(axis=0)] = -1
        shares = self.shares[:, None] * (states == np.arange(n_states)[:, None])
        rows = replace(self.rows, values=np.nan_to_num(values), scales=scales)
        own = Moments.of(rows, shares.reshape(-1, len(sample)), linked=True)
        arrays = own.counts, own.means, own.scatter
        counts, means, scatter = (each.reshape(-1, n_states, *each.shape[1:]) for each in arrays)
        within = replace(own, counts=counts.sum(axis=1) + 1e-9, scatter=scatter.sum(axis=1))
        covariances, before = within.covariances(self.shrinkage), variances_of(self.covariances)
        variances_of(covariances)[...] += _LEAST_NOISE * before[:, slots].mean(axis=0)
        means = _nearly_additive(means, counts[..., None]).reshape(-1, len(slots))
        block = regressed(all_links(len(slots)), means, covariances.repeat(n_states, axis=0))
        gain = np.average(np.log(before[:, slot] / covariances[:, -1, -1]), weights=within.counts)
        strengths = {sample.variables[at]: max(float(gain) / 2, 0.0) for at in given}
        return self._cpd(block, len(slots) - 1, slots, strengths)


def _nearly_additive(means: Floats, counts: Floats) -> Floats:
    """Draw settings × states × numbers towards a state's mean plus a shift for each setting."""
    by_state = (counts * means).sum(axis=0) / (counts.sum(axis=0) + 1e-300)
    shifts = (counts * (means - by_state)).sum(axis=1) / (counts.sum(axis=1) + 1e-300)
    additive = by_state + shifts[:, None]
    return (counts * means + _ADDITIVE_ROWS * additive) / (counts + _ADDITIVE_ROWS)
