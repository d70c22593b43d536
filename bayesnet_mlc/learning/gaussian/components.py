"""A hidden variable under the class: where its components start, and EM from there."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.encoding.discretise import bin_edges
from bayesnet_mlc.encoding.rare import LEAST_ROWS
from bayesnet_mlc.learning.em import EM, Ascent
from bayesnet_mlc.learning.gaussian.moments import Moments, Shrinkage
from bayesnet_mlc.learning.gaussian.rows import MixedRows
from bayesnet_mlc.learning.tables.tally import Family, Smoothing
from bayesnet_mlc.network.gaussian_block import GaussianBlock

# During EM the covariances are drawn together a little, so that none collapses on a few rows.
_WHILE_CLIMBING = Shrinkage(0.1, 0.01)
# k-means only has to find the neighbourhood of an optimum, so many short runs serve best.
_N_STARTS, _LLOYD_STEPS = 8, 6
# Of a category, k-means looks at only so many of the commonest states.
_MOST_INDICATORS = 16
# Bins are cut before the number of components is chosen. Bins for this many also suit fewer.
_GUESSED_COMPONENTS = 4
# Without smoothing, a table may hold zeros, whose logarithms could not be added up.
_LEAST_PROBABILITY = 1e-300


class Parameters(NamedTuple):
    """Estimates for each setting: a class, and within it a component."""

    log_prior: Floats
    log_tables: Floats
    """The cells of all the categories' tables × settings."""
    moments: Moments

    def without_strays(self, k: int) -> "Parameters":
        """Rule out the components of a row or two, whose parameters would give those rows away."""
        counts = self.moments.counts.reshape(-1, k)
        is_stray = (counts < LEAST_ROWS) & (counts < counts.max(axis=1, keepdims=True))
        return self._replace(log_prior=np.where(is_stray.ravel(), -np.inf, self.log_prior))


class ComponentEM:
    """Estimates the parameters of one structure from some rows, and scores rows under them.

    A category's table has no say in a row that lacks the category or a parent of it. An arc from
    a category to a number is left to the final estimate.
    """

    def __init__(self, rows: MixedRows, families: Sequence[Family], smoothing: Smoothing) -> None:
        self.rows, self.links, self.smoothing = rows, rows.links(families), smoothing
        self.families = [family for family in families[1:] if family.child not in rows.slots]
        self.shapes = [rows.sample.sizes[[*f.parents, f.child]].tolist() for f in self.families]

    def fit(self, k: int, filler: GaussianBlock | None, seed: int, em: EM) -> Ascent:
        """Run EM from a k-means clustering of each class."""
        weights = self.rows.sample.weights
        if k == 1:
            return Ascent(self.estimate(weights[None], filler), None, [])
        shares = weights * (np.arange(k)[:, None] == _clusters(self.rows, k, seed))
        start = self.estimate(shares, filler)
        return em.run([start], self.expect, lambda found: self.estimate(*found), weights.sum())

    def estimate(self, shares: Floats, filler: GaussianBlock | None) -> Parameters:
        """Take the M step. A component's tables back off to those of its class."""
        moments = Moments.of(self.rows, shares, len(self.links.sources) > 0, filler)
        k, tables = len(shares), self._class_tables
        if k > 1 and self.families:
            counts = (self._cells_by_class.T @ shares.T).reshape(len(tables), -1)
            sizes = np.repeat(*np.transpose([(s[-1], math.prod(s[:-1])) for s in self.shapes]))
            totals = np.add.reduceat(counts, sizes.cumsum() - sizes).repeat(sizes, axis=0)
            pull = max(self.smoothing.backoff, _LEAST_PROBABILITY)
            tables = (counts + pull * tables.repeat(k, axis=1)) / (totals + pull)
        log_tables = np.log(tables.clip(min=_LEAST_PROBABILITY)).reshape(-1, len(moments.counts))
        return Parameters(np.log(moments.counts + 1 / k), log_tables, moments)

    def log_tables(self, parameters: Parameters, rows: MixedRows) -> Floats:
        """Give log P(setting, categories) as settings × rows, but for a constant."""
        return (self._cells(rows, 1) @ parameters.log_tables + parameters.log_prior).T

    def expect(self, parameters: Parameters) -> tuple[float, tuple[Floats, GaussianBlock]]:
        """Take the E step. Give the log likelihood, but for a constant, and `estimate`'s input."""
        gaussians = parameters.moments.gaussians(self.links, _WHILE_CLIMBING)
        sample, k = self.rows.sample, len(parameters.log_prior) // self.rows.n_classes
        logs = parameters.log_prior.reshape(-1, k)[sample.codes[0]]
        if self.families:
            logs += self._cells_by_class @ parameters.log_tables.reshape(-1, k)
        logs = np.ascontiguousarray(logs.T)
        for label, run in self.rows.runs() if self.rows.slots else ():
            own = slice(label * k, (label + 1) * k)
            logs[:, run] += gaussians.settings(own).log_density(self.rows.values[:, run])
        peaks = logs.max(axis=0)
        shares = np.exp(logs - peaks)
        totals = shares.sum(axis=0)
        log_likelihood = float((peaks + np.log(totals)) @ sample.weights)
        return log_likelihood, (shares * (sample.weights / totals), gaussians)

    def _cells(self, rows: MixedRows, n_classes: int) -> sparse.csr_array:
        """Mark each row's cell in each table, and with several classes, under its own class."""
        codes, start = rows.sample.codes, 0
        cells = np.empty((len(rows.sample), len(self.families)), dtype=np.intp)
        for column, family, shape in zip(cells.T, self.families, self.shapes, strict=True):
            own = codes[[*family.parents, family.child]]
            found = (start + np.ravel_multi_index(own, shape, mode="clip")) * n_classes
            column[:] = np.where(own.min(axis=0) < 0, -1, found + codes[0] % n_classes)
            start += math.prod(shape)
        known = cells >= 0
        arrays = np.ones(known.sum()), cells[known], np.append(0, known.sum(axis=1).cumsum())
        return sparse.csr_array(arrays, shape=(len(cells), start * n_classes))

    @cached_property
    def _cells_by_class(self) -> sparse.csr_array:
        return self._cells(self.rows, self.rows.n_classes)

    @cached_property
    def _class_tables(self) -> Floats:
        """The tables without components, as cells × classes."""
        smoothing, n_classes = self.smoothing, self.rows.n_classes
        counts = self.rows.sample.count(s for f in self.families for s in smoothing.levels(f))
        tables = [smoothing.table(f, counts).reshape(n_classes, -1) for f in self.families]
        return np.hstack([np.empty((n_classes, 0)), *tables]).T


def component_bins(rows: MixedRows, n_components: int | str, seed: int) -> dict[str, list[float]]:
    """Cut each number by MDL wherever the class changes, or a first guess at the component does."""
    rows, found = rows.for_choices(seed), {}
    k = _GUESSED_COMPONENTS if isinstance(n_components, str) else n_components
    classes = rows.sample.codes[0].astype(np.intp)
    guides, weights = (classes, classes * k + _clusters(rows, k, seed)), rows.sample.weights
    for values, scale in zip(rows.values, rows.scales, strict=True):
        cuts = [cut for own in guides for cut in bin_edges(values, "mdl", own[None], weights)]
        edges = scale.variable.restored(scale.mean + scale.sd * np.array(cuts))
        found[scale.variable.name] = np.unique(edges).tolist()
    return found


def _clusters(rows: MixedRows, k: int, seed: int) -> Indices:
    """Split each class in ``k`` by k-means."""
    points, weights = _points(rows), rows.sample.weights
    clusters = np.zeros(len(points), dtype=np.intp)
    for own in rows.by_class:
        if own.stop - own.start > 1 and points.shape[1]:
            known = ~np.isnan(points[own])
            centre = weights[own] @ np.nan_to_num(points[own]) / (weights[own] @ known + 1e-300)
            centred = np.where(known, points[own] - centre, 0.0)
            clusters[own] = _k_means(centred, weights[own], k, np.random.default_rng(seed))
    return clusters


def _points(rows: MixedRows) -> Floats:
    """Give rows × coordinates: numbers, the ranks of bins, and indicators of other states."""
    sample, parts = rows.sample, [rows.values]
    for at in sample.features[sample.sizes[1:] > 1]:
        codes = sample.codes[at]
        counts = np.bincount(codes + 1, sample.weights, sample.sizes[at] + 1)[1:]
        shares = counts / (counts.sum() or 1.0)
        if sample.variables[at].edges is None:
            found = 2**0.5 * (codes == np.argsort(-counts, kind="stable")[:_MOST_INDICATORS, None])
        else:
            found = 12**0.5 * (shares.cumsum() - shares / 2)[None, codes]
        parts.append(np.where(codes < 0, np.nan, found))
    return np.vstack(parts).T


def _k_means(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Indices:
    """Run Lloyd's method from several k-means++ starts at once, and give the tightest clustering.

    Unlike scikit-learn's, it treats a row of weight 2 exactly as two rows, and has no overhead.
    """
    lengths, centres = (points**2).sum(axis=1), np.empty((k, _N_STARTS, points.shape[1]))

    def distances(centres: Floats) -> Floats:
        return (centres**2).sum(axis=-1)[..., None] - 2 * centres @ points.T + lengths

    nearest = np.ones((_N_STARTS, len(points)))
    for at in range(k):
        totals = (nearest * weights).cumsum(axis=1)
        centres[at] = points[(totals < rng.random((_N_STARTS, 1)) * totals[:, -1:]).sum(axis=1)]
        nearest = np.minimum(nearest if at else np.inf, distances(centres[at]).clip(min=0))
    for _ in range(_LLOYD_STEPS):
        found = distances(centres).round(9)  # Rounding errors must not decide between equals.
        clusters = found.argmin(axis=0)
        members = weights * (clusters == np.arange(k)[:, None, None])
        centres = members @ points / (members.sum(axis=-1, keepdims=True) + 1e-300)
    return clusters[(found.min(axis=0) @ weights).round(6).argmin()]
