"""Means and covariances in each class and component, and the Gaussian nodes that they give."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.encoding.rare import LEAST_ROWS
from bayesnet_mlc.learning.gaussian.rows import MixedRows
from bayesnet_mlc.learning.tables.sample import check_memory
from bayesnet_mlc.network.gaussian_block import GaussianBlock, Links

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
class Moments:
    """What the Gaussians are estimated from. A setting is a class, or one of its components."""

    counts: Floats
    means: Floats
    """Settings × numbers."""
    scatter: Floats
    """Sums of products about the means: settings × numbers, and × numbers again if linked."""
    excess_kurtosis: Floats

    @classmethod
    def of(
        cls, rows: MixedRows, shares: Floats, linked: bool, filler: GaussianBlock | None = None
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
                block = filler.settings(np.r_[own] * len(filler.means) // n_settings)
                if len(block.links.sources):
                    values, _, doubt = block.conditional(values[0], np.arange(n_numbers), weights)
                    doubt *= block.sds[..., None] * block.sds[:, None]
                    scatter[own] += doubt if linked else variances_of(doubt)
                else:
                    values = np.where(gaps, block.means[..., None], values)
                    variances_of(scatter)[own] += weights @ gaps.T * block.sds**2
            weighted = values * weights[:, None]
            sums[own] += weighted.sum(axis=-1)
            scatter[own] += weighted @ values.mT if linked else (weighted * values).sum(axis=-1)
        is_seen = seen > 1e-9 * counts[:, None]
        means = np.divide(sums, seen, out=np.zeros(sums.shape), where=is_seen)
        if linked:
            scatter -= means[..., None] * sums[:, None]
        else:  # Where no value was seen, the whole column's variance stands in.
            overall = np.tile([float(scale.sd > 0) for scale in rows.scales], (n_settings, 1))
            variances = np.divide(scatter - means * sums, seen, overall, where=is_seen)
            scatter = counts[:, None] * variances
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
        seen = np.vstack([shares[:, at] @ ~np.isnan(rows.values[:, at].T) for at in rows.by_class])
        is_telling, rounded = (
            is_one_value | (seen < LEAST_ROWS),
            steps * np.round(self.means / steps),
        )
        return replace(self, means=np.where(is_telling, rounded, self.means))

    def gaussians(self, links: Links, shrinkage: Shrinkage) -> GaussianBlock:
        """Estimate the nodes."""
        return regressed(links, self.means, self.covariances(shrinkage))


def all_links(n_numbers: int, linked: bool = True) -> Links:
    """Make each number a child of all earlier ones, or of none."""
    return Links.of([range(at * linked) for at in range(n_numbers)])


def regressed(links: Links, means: Floats, covariances: Floats) -> GaussianBlock:
    """Regress each number on its parents, in each setting."""
    (order, starts, sources), n_parents = links, np.diff(links.starts)
    variances, weights = variances_of(covariances).copy(), np.empty((len(means), len(sources)))
    if 0 < 2 * len(sources) == len(order) * (len(order) - 1):
        # One factorisation holds all the regressions of a complete graph.
        factors, ranks = np.linalg.cholesky(covariances[:, order[:, None], order]), order.argsort()
        sds, children = variances_of(factors), ranks.repeat(n_parents)
        weights = -np.linalg.inv(factors)[:, children, ranks[sources]] * sds[:, children]
        variances = sds[:, ranks] ** 2
    else:
        for count in set(n_parents.tolist()) - {0}:
            nodes = np.flatnonzero(n_parents == count)
            given = sources[arcs := starts[nodes, None] + np.arange(count)]
            among, with_child = given[..., None], covariances[:, given, nodes[:, None]]
            found = np.linalg.solve(covariances[:, among, among.mT], with_child[..., None])[..., 0]
            weights[:, arcs] = found
            variances[:, nodes] -= (found * with_child).sum(axis=-1)
    return GaussianBlock(links, means, weights, np.sqrt(variances.clip(min=LEAST_VARIANCE)))


def variances_of(covariances: Array) -> Floats:
    """View the diagonals of a stack of matrices. A stack of variances is left as it is."""
    return np.einsum("sii->si", covariances) if covariances.ndim > 2 else covariances
