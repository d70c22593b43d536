"""Means and covariances in each class and component, and the Gaussian nodes that they give."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.encoding.rare import LEAST_ROWS
from bayesnet_mlc.learning.gaussian.rows import MixedRows
from bayesnet_mlc.learning.tables.sample import check_memory
from bayesnet_mlc.learning.tables.tally import Family
from bayesnet_mlc.network.gaussian_block import GaussianBlock

LEAST_VARIANCE = 1e-10
"""Of a standardised number. It is above the rounding in the sums, so no matrix is singular."""
_NO_ROWS = 1e-300
"""Stands for a count of zero in a ratio."""
# The arrays of settings × numbers × numbers that a fit holds at one time.
_MATRIX_COPIES = 6
# A variance is as unsure as the kurtosis is large. Beyond what Gaussian rows show by chance,
# each unit of kurtosis draws it towards the pooled variance as if by so many rows.
_USUAL_EXCESS_KURTOSIS, _ROWS_PER_KURTOSIS = 3.0, 10.0


class Shrinkage(NamedTuple):
    """How far the covariances are drawn from each class's own (Friedman, 1989)."""

    pooling: float
    """The share of the covariance pooled over classes. A small class gets more, a large less."""
    ridge: float
    """The share of the pooled variances alone, which weakens every correlation."""


@dataclass(frozen=True)
class Links:
    """The arcs between numbers, which are renumbered with parents first."""

    order: Indices
    """The slot in `MixedRows.values` of each number."""
    parents: Sequence[Sequence[int]]

    @classmethod
    def of(cls, rows: MixedRows, families: Sequence[Family]) -> "Links":
        """Pick out the arcs from a number to a number."""
        slots = rows.slots
        parents = {
            slot: [slots[parent] for parent in families[at].parents if parent in slots]
            for at, slot in slots.items()
        }
        order = list(parents)
        if any(max(own, default=-1) > slot for slot, own in parents.items()):
            order = list(nx.topological_sort(nx.DiGraph(parents)))[::-1]
        places = {slot: place for place, slot in enumerate(order)}
        renumbered = [sorted(places[parent] for parent in parents[slot]) for slot in order]
        return cls(np.array(order, dtype=np.intp), renumbered)

    @classmethod
    def among(cls, n_numbers: int, linked: bool) -> "Links":
        """Link all the numbers, or none."""
        return cls(np.arange(n_numbers), [range(at * linked) for at in range(n_numbers)])

    @cached_property
    def arcs(self) -> tuple[Indices, Indices]:
        """The ``starts`` and ``sources`` of a `GaussianBlock`."""
        sources = np.array([parent for own in self.parents for parent in own], dtype=np.intp)
        return np.cumsum([0, *map(len, self.parents)]), sources

    @property
    def n_arcs(self) -> int:
        """The number of arcs."""
        return len(self.arcs[1])

    def gaussians(self, means: Floats, covariances: Floats) -> "Gaussians":
        """Regress each number on its parents, in each setting."""
        order, (starts, sources) = self.order, self.arcs
        variances = variances_of(covariances)[:, order]
        weights = np.empty((len(means), self.n_arcs))
        if 0 < 2 * self.n_arcs == len(order) * (len(order) - 1):
            # One factorisation holds all the regressions of a complete graph.
            factors = np.linalg.cholesky(covariances[:, order[:, None], order]).astype(float)
            sds, (children, parents) = variances_of(factors), np.tril_indices(len(order), -1)
            weights = -np.linalg.inv(factors)[:, children, parents] * sds[:, children]
            variances = sds**2
        else:
            for nodes, arcs in self._by_number_of_parents:
                given, own = order[sources[arcs]], order[nodes, None]
                among, with_child = given[..., None], covariances[:, given, own]
                found = np.linalg.solve(covariances[:, among, among.mT], with_child[..., None])
                weights[:, arcs] = found[..., 0]
                variances[:, nodes] -= (found[..., 0] * with_child).sum(axis=-1)
        sds = np.sqrt(variances.clip(min=LEAST_VARIANCE))
        arrays = (np.ascontiguousarray(each) for each in (means[:, order], weights, sds))
        return Gaussians(order, GaussianBlock(starts, sources, *arrays))

    @cached_property
    def _by_number_of_parents(self) -> list[tuple[Indices, Indices]]:
        """Nodes whose regressions can be solved together, with their arcs as nodes × parents."""
        groups = defaultdict(list)
        for node, parents in enumerate(self.parents):
            groups[len(parents)].append(node)
        starts = self.arcs[0][:, None]
        return [(np.array(own), starts[own] + np.arange(n)) for n, own in groups.items() if n]


class Gaussians(NamedTuple):
    """A joint Gaussian for each setting: a class, or a class and then a component."""

    order: Indices
    block: GaussianBlock

    def log_density(self, values: Floats, settings: slice = slice(None)) -> Floats:
        """Give settings × rows."""
        if not len(self.order):
            return np.zeros((len(self.block.means[settings]), values.shape[1]))
        return self.block.settings(settings).log_density(values[self.order])

    def expected(self, values: Floats, shares: Floats, settings: Indices) -> tuple[Floats, Floats]:
        """Fill in missing numbers, as settings × numbers × rows, and sum up how unsure they are.

        The sums are covariance matrices, or only variances if there are no arcs.
        """
        block, back, values = (
            self.block.settings(settings),
            self.order.argsort(),
            values[self.order],
        )
        if not len(block.sources):
            gaps = np.isnan(values)
            doubt = shares @ gaps.T * block.sds**2
            return np.where(gaps, block.means[..., None], values)[:, back], doubt[:, back]
        means, _, doubt = block.conditional(values, np.arange(len(back)), shares)
        return means[:, back], doubt[:, back[:, None], back]


@dataclass(frozen=True)
class Moments:
    """What the Gaussians of each setting are estimated from."""

    counts: Floats
    means: Floats
    """Settings × numbers."""
    scatter: Floats
    """Sums of products about the means: settings × numbers, and × numbers again if linked."""
    excess_kurtosis: Floats

    @classmethod
    def of(
        cls, rows: MixedRows, shares: Floats, linked: bool, filler: Gaussians | None = None
    ) -> "Moments":
        """Sum up rows whose weights are shared out as components × rows.

        ``filler`` says what to expect of missing numbers, by class or by class and component.
        Without it they are skipped, which is right only if the numbers are not ``linked``.
        """
        k, n_numbers = len(shares), len(rows.values)
        n_settings = rows.n_classes * k
        n_bytes = 8 * _MATRIX_COPIES * n_settings * n_numbers ** (1 + linked)
        check_memory("Holding the covariances", n_bytes, rows.sample.memory_limit)
        counts, (seen, sums) = np.zeros(n_settings), np.zeros((2, n_settings, n_numbers))
        scatter = np.zeros((n_settings, *[n_numbers] * (1 + linked)))
        for label, run in rows.runs():
            own, weights = slice(label * k, (label + 1) * k), shares[:, run]
            values, gaps = rows.values[None, :, run], np.isnan(rows.values[:, run])
            counts[own] += weights.sum(axis=1)
            seen[own] += weights.sum(axis=1, keepdims=True)
            if gaps.any() and filler is None:
                values = np.where(gaps, 0.0, values)
                seen[own] -= weights @ gaps.T
            elif gaps.any() and filler is not None:
                settings = np.arange(own.start, own.stop) * len(filler.block.means) // n_settings
                values, doubt = filler.expected(values[0], weights, settings)
                if doubt.ndim == scatter.ndim:
                    scatter[own] += doubt
                else:
                    variances_of(scatter)[own] += variances_of(doubt)
            weighted = values * weights[:, None]
            sums[own] += weighted.sum(axis=-1)
            scatter[own] += weighted @ values.mT if linked else (weighted * values).sum(axis=-1)
        is_seen = seen > 1e-9 * counts[:, None]
        means = np.divide(sums, seen, out=np.zeros(sums.shape), where=is_seen)
        if linked:
            scatter -= means[..., None] * sums[:, None]
        else:  # Where no value was seen, the whole column's variance stands in.
            overall = np.tile([float(scale.sd > 0) for scale in rows.scales], (n_settings, 1))
            scatter = counts[:, None] * np.divide(
                scatter - means * sums, seen, overall, where=is_seen
            )
        return cls(counts, means, scatter, np.array([s.excess_kurtosis for s in rows.scales]))

    @cached_property
    def pooled(self) -> Floats:
        """The covariance within the settings."""
        return self.scatter.sum(axis=0) / self.counts.sum()

    @cached_property
    def mean_count(self) -> float:
        """The rows in a setting that has any."""
        return float(self.counts.sum() / np.count_nonzero(self.counts))

    def pooled_rows(self, shrinkage: Shrinkage) -> tuple[float, float]:
        """Give the weight of one of a setting's own rows, and that of the pooled covariance."""
        return 1 - shrinkage.pooling, shrinkage.pooling * self.mean_count + _NO_ROWS

    def ridges(self, shrinkage: Shrinkage) -> Floats:
        """Give each number's ridge. It is larger where a few rows make up most of a variance."""
        if not any(shrinkage):  # Maximum likelihood was asked for.
            return np.zeros(self.means.shape[1])
        doubt = _ROWS_PER_KURTOSIS * (self.excess_kurtosis - _USUAL_EXCESS_KURTOSIS).clip(min=0)
        return np.maximum(shrinkage.ridge, doubt / (doubt + self.mean_count))

    def covariances(self, shrinkage: Shrinkage) -> Floats:
        """Give each setting's covariance matrix, or its variances if the numbers are not linked."""
        (own, prior), ridges = self.pooled_rows(shrinkage), self.ridges(shrinkage)
        totals = (own * self.counts + prior).reshape(-1, *[1] * self.pooled.ndim)
        kept = np.sqrt(np.outer(1 - ridges, 1 - ridges)) if self.pooled.ndim > 1 else 1 - ridges
        found = (own * self.scatter / totals + prior / totals * self.pooled) * kept
        variances_of(found)[...] += ridges * variances_of(self.pooled[None]) + LEAST_VARIANCE
        return found

    def blurred(self, rows: MixedRows, shares: Floats, shrinkage: Shrinkage) -> "Moments":
        """Round to half an sd the means that come from a row or two, and would give those away."""
        steps = np.sqrt(variances_of(self.covariances(shrinkage))) / 2
        is_one_value = variances_of(self.scatter) <= LEAST_VARIANCE * self.counts[:, None]
        seen = np.vstack(
            [shares[:, own] @ ~np.isnan(rows.values[:, own].T) for own in rows.by_class]
        )
        rounded = steps * np.round(self.means / steps)
        return replace(
            self, means=np.where(is_one_value | (seen < LEAST_ROWS), rounded, self.means)
        )

    def gaussians(self, links: Links, shrinkage: Shrinkage) -> Gaussians:
        """Estimate the nodes."""
        return links.gaussians(self.means, self.covariances(shrinkage))


def variances_of(covariances: Floats) -> Floats:
    """View the diagonals of a stack of matrices. A stack of variances is left as it is."""
    return np.einsum("sii->si", covariances) if covariances.ndim > 2 else covariances
