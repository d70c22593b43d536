"""Arcs among categories and Gaussian numbers. A number is never the parent of a category."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.learning.arcs import Arc, ArcLimits
from bayesnet_mlc.learning.gaussian.moments import (
    LEAST_VARIANCE,
    Moments,
    Shrinkage,
    variances_of,
)
from bayesnet_mlc.learning.gaussian.rows import MixedRows
from bayesnet_mlc.learning.tables.arc_search import BetterArc, Climb, candidate_arcs
from bayesnet_mlc.learning.tables.family_scores import bic_gains
from bayesnet_mlc.learning.tables.held_out import TIE, HeldOut, Scoring
from bayesnet_mlc.learning.tables.structures import Structures, limited_forest, ranked
from bayesnet_mlc.learning.tables.tally import Family, Smoothing
from bayesnet_mlc.network.information import mutual_information

# Enough that a class with two rows, or a copy of a column, has no infinite information.
_FOR_INFORMATION = Shrinkage(0.05, 1e-6)
# An arc from a category multiplies the cost of a query by its states, so there must be few.
_MOST_PARENT_STATES = 16
# Eight points give an arc's strength to about two digits.
_POINTS, _MASSES = np.polynomial.hermite_e.hermegauss(8)


class MixedStructures(Structures):
    """The structures of rows with numbers. ``moments`` has a setting for each class.

    Only a tree links a category to a number of its own accord, and only with ``cross_arcs``.
    """

    def __init__(
        self, rows: MixedRows, moments: Moments, limits: ArcLimits, cross_arcs: bool
    ) -> None:
        check_arcs(rows, limits.required)
        numbers = list(rows.slots)
        categories = [at for at in rows.sample.features.tolist() if at not in rows.slots]
        upward = limits.forbidden.union(product(numbers, categories))
        downward = set(product(categories, numbers)).difference(limits.required)
        super().__init__(rows.sample, replace(limits, forbidden=upward | downward))
        self._tree_limits = replace(limits, forbidden=upward) if cross_arcs else self.limits
        self.rows, self.moments = rows, moments
        self.numbers = np.array(numbers, np.intp) - 1
        self.categories = np.array(categories, np.intp) - 1

    @cached_property
    def cmi(self) -> Floats:
        """I(A; B | class) for each pair of features, where numbers are Gaussian in each class."""
        matrix, numbers = np.zeros((self.n_features, self.n_features)), self.numbers
        for at, category in enumerate(self.categories):
            later = self.categories[at + 1 :]
            matrix[category, later] = self.rows.sample.information(1 + category, 1 + later, (0,))
            matrix[category, numbers] = self._with_numbers(1 + category)
        matrix[np.ix_(numbers, numbers)] = np.triu(number_information(self.moments), 1)
        return matrix + matrix.T

    @cached_property
    def order(self) -> Indices:
        """The features, numbered from 0, from most to least informative about the class."""
        counts = self.sample.count((0, 1 + at) for at in self.categories.tolist())
        found = np.empty(self.n_features)
        found[self.categories] = [mutual_information(table) for table in counts.values()]
        found[self.numbers] = class_information(self.moments, self.rows.n_classes)[0]
        return ranked(found)

    def tree(self, root: int | None = None, pruned: bool = False) -> list[Family]:
        """Give TAN, or the forest of best BIC. An arc from a category to a number must pay."""
        n_rows, sizes = self.moments.counts.sum(), self.rows.sample.sizes[1:].copy()
        sizes[self.numbers] = 2  # An arc between numbers has one parameter in each class.
        gains = bic_gains(self.cmi, sizes, self.rows.n_classes, n_rows)
        weights = gains if pruned else self.cmi.copy()
        across = np.ix_(self.categories, self.numbers)
        is_small = sizes[self.categories, None] <= _MOST_PARENT_STATES
        weights[across] = weights.T[across] = np.where(is_small, gains[across], -np.inf)
        limits = self._tree_limits
        return self.naive(limited_forest(weights, 1 + self.order, limits, 1, pruned, root))

    def full(self) -> list[Family]:
        """Give each number all the earlier ones as parents, and the categories a tree."""
        limits, slots = self.limits, self.rows.slots
        families = self.tree() if len(self.categories) > 1 else self.naive()
        order = nx.lexicographical_topological_sort(limits.graph) if limits.required else slots
        numbers = [at for at in order if at in slots]
        for at, child in enumerate(numbers):
            parents = dict.fromkeys([*limits.parents(child), *numbers[:at]])
            allowed = (parent for parent in parents if (parent, child) not in limits.forbidden)
            families[child] = Family(child, (0,), tuple(allowed))
        return families

    def candidates(self) -> dict[str, list[Family]]:
        """Give the distinct structures that need no search by name, from the simplest."""
        offered = super().candidates()
        if len(self.numbers) > 2 and (full := self.full()) not in offered.values():
            offered["full"] = full
        return offered

    def _with_numbers(self, category: int) -> Floats:
        """Give what a category tells of each number: how far it lowers the variance in a class."""
        sample, found = self.rows.sample, np.zeros(len(self.numbers))
        size, known = int(sample.sizes[category]), sample.codes[category] >= 0
        groups = (sample.codes[0].astype(np.intp) * size + sample.codes[category])[known]
        within = variances_of(self.moments.pooled[None])[0] + LEAST_VARIANCE
        for slot, values in enumerate(self.rows.values):
            values = values[known]
            weights = sample.weights[known] * ~np.isnan(values)
            counts, sums = (
                np.bincount(groups, each, self.rows.n_classes * size).reshape(-1, size)
                for each in (weights, weights * np.nan_to_num(values))
            )
            explained = (sums**2 / (counts + 1e-300)).sum()
            explained -= (sums.sum(axis=1) ** 2 / (counts.sum(axis=1) + 1e-300)).sum()
            found[slot] = explained / (self.moments.counts.sum() * within[slot])
        return -np.log1p(-found.clip(0, 1 - _FOR_INFORMATION.ridge)) / 2


def check_arcs(rows: MixedRows, arcs: Iterable[Arc]) -> None:
    """Refuse arcs from a number to a category."""
    ArcLimits([variable.name for variable in rows.sample.variables]).refuse(
        (arc for arc in arcs if arc[0] in rows.slots and arc[1] not in rows.slots),
        "would make a Gaussian number the parent of a category. Turn the arc round, or bin the "
        "number by naming it in bins={...}.",
    )


def number_information(moments: Moments) -> Floats:
    """Give I(A; B | setting) for each pair of numbers, which is -log(1 - correlation²) / 2."""
    covariances = moments.covariances(_FOR_INFORMATION)
    variances = variances_of(covariances)
    squares = covariances**2 / (variances[..., None] * variances[:, None])
    variances_of(squares)[...] = 0.0
    return np.tensordot(moments.counts / moments.counts.sum(), -np.log1p(-squares) / 2, 1)


def class_information(moments: Moments, n_classes: int) -> Floats:
    """Give I(number; class) and I(number; component | class), by Gauss-Hermite quadrature."""
    shares = moments.counts / moments.counts.sum()
    sds = np.sqrt(variances_of(moments.covariances(_FOR_INFORMATION)))
    priors, found = shares.reshape(n_classes, -1).sum(axis=1), np.zeros((2, sds.shape[1]))
    means, sds = moments.means[..., None], sds[..., None]
    for setting in np.flatnonzero(shares > 1e-12):
        label = setting * n_classes // len(shares)
        distances = (means[setting] + sds[setting] * _POINTS - means) / sds
        densities = np.exp(-(distances**2) / 2) / sds
        joint = shares[:, None, None] * densities
        by_class = joint.reshape(n_classes, len(shares) // n_classes, *joint.shape[1:]).sum(axis=1)
        own = by_class[label] / priors[label]
        ratios = own / by_class.sum(axis=0), densities[setting] / own
        found += shares[setting] * (np.log(ratios) @ _MASSES) / _MASSES.sum()
    return found.clip(min=0)


class MixedClimb(Climb):
    """A search that links categories with categories, and numbers with numbers.

    Each row is scored as if its class's means and covariances had not counted it.
    """

    def __init__(
        self,
        structures: MixedStructures,
        shrinkage: Shrinkage,
        smoothing: Smoothing,
        scoring: Scoring,
    ) -> None:
        rows, moments = structures.rows, structures.moments
        allowed = candidate_arcs(rows.sample, structures.limits)
        held = HeldOut.of_class(rows.sample)
        super().__init__(held, structures.naive(), smoothing, scoring, allowed)
        own, prior = moments.pooled_rows(shrinkage)
        counts, removed = moments.counts[held.truth], held.removed
        removed = np.where(counts - removed > 1e-6, removed, 0.0)  # A class keeps its only row.
        stretch, left = counts / (counts - removed), own * (counts - removed) + prior
        # The factors by which holding a row out changes its residual and its class's covariances.
        leaving = stretch, (own * counts + prior) / left, own * removed * stretch / left
        ridges = moments.ridges(shrinkage)
        ridge = np.sqrt(1 - ridges), ridges * variances_of(moments.pooled[None])[0] + LEAST_VARIANCE
        classes = moments.means, np.ascontiguousarray(moments.covariances(shrinkage)), *ridge
        self.slots, self._arrays = rows.slots, ((rows.values, held.truth, *leaving), classes)
        for child in self.slots:
            self.log_scores += self._logs(child, child)

    def apply(
        self, matrices: Floats, places: Indices, parents: Indices, child: int, sign: float = 1.0
    ) -> None:
        if child not in self.slots:
            return super().apply(matrices, places, parents, child, sign)
        alone = self._logs(child, child)
        for place, parent in zip(places, parents.tolist(), strict=True):
            matrices[place] += sign * (self._logs(parent, child) - alone)
        return None

    def best(self, candidates: Sequence[tuple[Indices, int]], min_gain: float) -> BetterArc | None:
        def losses(group: tuple[Indices, int]) -> list[tuple[float, int, int]]:
            parents, child = group
            rest = self.log_scores - self._logs(child, child)
            return [(self.loss(rest + self._logs(p, child)), p, child) for p in parents.tolist()]

        numeric = [group for group in candidates if group[1] in self.slots]
        tried = [arc for found in self.map(losses, numeric) for arc in found]
        tabular = [group for group in candidates if group[1] not in self.slots]
        if tabular and (arc := super().best(tabular, min_gain)):
            scores = self.log_scores[None].copy()
            self.apply(scores, np.zeros(1, np.intp), np.array([arc.parent]), arc.child)
            tried.append((self.loss(scores[0]), arc.parent, arc.child))
        slack = TIE * self.scoring.scale
        if not tried or (least := min(tried)[0]) >= self.loss(self.log_scores) - min_gain - slack:
            return None
        parent, child = min((p, c) for loss, p, c in tried if loss <= least + slack)
        return BetterArc(parent, int(child), sum(len(parents) for parents, _ in candidates))

    def keep_counts(self, children: Iterable[int]) -> None:
        super().keep_counts([child for child in children if child not in self.slots])

    def _logs(self, parent: int, child: int) -> Floats:
        """Give a number's log density as rows × classes.

        The child itself, a category and a missing cell all count as no parent.
        """
        slot = self.slots[child]
        return _held_out_logs(self.slots.get(parent, slot), slot, *self._arrays)


@compiled
def _held_out_logs(p: int, n: int, rows: tuple[Array, ...], classes: tuple[Array, ...]) -> Floats:
    """Give log p(number ``n`` | number ``p``, class), with each row taken out of its own class."""
    values, truth, stretch, growth, removal = rows
    means, covariances, kept, added = classes
    logs, n_classes = np.zeros((len(truth), len(means))), len(means)
    lines = np.empty((2, n_classes, 3))  # Without and with the parent: slope, precision, log peak.
    for linked in range(2):
        for c in range(n_classes):
            slope = linked * covariances[c, p, n] / covariances[c, p, p]
            variance = max(covariances[c, n, n] - slope * covariances[c, p, n], LEAST_VARIANCE)
            lines[linked, c, 0], lines[linked, c, 1] = slope, 0.5 / variance
            lines[linked, c, 2] = -0.5 * np.log(variance)
    for i in range(len(truth)):
        if np.isnan(values[n, i]):
            continue
        linked = int(p != n and not np.isnan(values[p, i]))
        given = values[p, i] if linked else 0.0
        for c in range(n_classes):
            residual = values[n, i] - means[c, n] - lines[linked, c, 0] * (given - means[c, p])
            logs[i, c] = lines[linked, c, 2] - lines[linked, c, 1] * residual**2
        c = truth[i]
        x, y = linked * (given - means[c, p]), values[n, i] - means[c, n]
        xx = growth[i] * (covariances[c, p, p] - added[p]) - removal[i] * (kept[p] * x) ** 2
        yy = growth[i] * (covariances[c, n, n] - added[n]) - removal[i] * (kept[n] * y) ** 2
        xy = growth[i] * covariances[c, p, n] - removal[i] * kept[p] * x * kept[n] * y
        slope = linked * xy / (max(xx, 0.0) + added[p])
        variance = max(yy + added[n] - slope * xy, LEAST_VARIANCE)
        logs[i, c] = -0.5 * (np.log(variance) + (stretch[i] * (y - slope * x)) ** 2 / variance)
    return logs
