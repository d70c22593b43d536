"""Linked Gaussian nodes as arrays: their density, with the missing values integrated out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Floats, Indices

# A squared residual counts as at most this, so that the sum of a million of them is still finite.
_LARGEST_SQUARE = 1e300
# A compiled call cannot be interrupted, and this many steps take well under a second.
_STEPS_PER_CALL = 2**27
# The last arguments of `_integrate` when no moments are wanted.
_NO_MOMENTS = np.empty(0, np.intp), np.empty((0, 0, 0, 0)), np.empty((0, 0)), np.empty((0, 0, 0))


class Links(NamedTuple):
    """The arcs between some numbers."""

    order: Indices
    """The numbers, parents first."""
    starts: Indices
    """Where each number's arcs start, and where all end."""
    sources: Indices
    """The parent of each arc."""

    @classmethod
    def of(cls, parents: Sequence[Sequence[int]]) -> "Links":
        """Read each number's parents."""
        order: Any = range(len(parents))
        if any(max(own, default=-1) > child for child, own in enumerate(parents)):
            order = [*TopologicalSorter(dict(enumerate(parents))).static_order()]
        sources = np.array([parent for own in parents for parent in own], np.intp)
        return cls(np.array(order, np.intp), np.cumsum([0, *map(len, parents)]), sources)


@dataclass(frozen=True)
class GaussianBlock:
    """A joint Gaussian for each setting of some discrete parents, factorised along arcs.

    Values come as numbers × rows, with NaN where missing. No sum goes through BLAS, so a row's
    result is the same in any batch.
    """

    links: Links
    means: Floats
    """Settings × numbers: the marginal means, from which the parents' effects are measured."""
    weights: Floats
    """Settings × arcs."""
    sds: Floats
    """Settings × numbers: the standard deviations given the parents."""

    def settings(self, chosen: slice | Indices) -> "GaussianBlock":
        """Keep some of the settings."""
        return GaussianBlock(self.links, self.means[chosen], self.weights[chosen], self.sds[chosen])

    def log_density(self, values: Floats) -> Floats:
        """Give the log density of each row's observed values, as settings × rows."""
        logs = np.empty((len(self.means), values.shape[1]))
        for rows in self._batches(values.shape[1], 1):
            logs[:, rows] = _complete_log_density(self._nodes, values[:, rows].copy())
        gaps = np.flatnonzero(np.isnan(values).any(axis=0))
        for some in (gaps[rows] for rows in self._batches(len(gaps), len(values))):
            found = np.empty((len(some), len(logs)))
            _integrate(self._nodes, values.T[some].copy(), found, *_NO_MOMENTS)
            logs[:, some] = found.T
        return logs

    def row_density(self) -> Callable[[Floats, Floats], None]:
        """Give a quick `log_density`, which takes 1 × numbers and fills in 1 × settings."""
        integrate = partial(_integrate.dispatcher, self._nodes)
        return lambda row, logs: integrate(row, logs, *_NO_MOMENTS)

    def conditional(self, values: Floats, wanted: Indices, shares: Any = 1.0) -> tuple[Floats, ...]:
        """Give the means and sds of the ``wanted`` numbers, as settings × numbers × rows.

        Also give the sum of the rows' covariance matrices in units of `sds`, for each setting.
        ``shares`` weighs that sum, as settings × rows. An observed value is its own mean.
        """
        shape = values.shape[1], len(self.means), len(wanted)
        logs, moments = np.empty(shape[:2]), np.empty((*shape, 2))
        shares, covariance = (
            np.full(shape[:2], np.transpose(shares)),
            np.zeros((*shape[1:], shape[2])),
        )
        for rows in self._batches(len(logs), len(values)):
            results = logs[rows], wanted, moments[rows], shares[rows], covariance
            _integrate(self._nodes, values.T[rows].copy(), *results)
        return *moments.transpose(3, 1, 2, 0), covariance

    def correlations(self, row: Floats, wanted: Indices) -> Floats:
        """Give settings × wanted × wanted for one row. They depend only on where its gaps are."""
        covariance = self.conditional(row[:, None], wanted)[2]
        sds = np.sqrt(np.einsum("sii->si", covariance))[..., None]
        return covariance / np.where(sds * sds.mT > 0, sds * sds.mT, 1.0)

    def draws(self, values: Floats, wanted: Indices, settings: Indices, noise: Floats) -> Floats:
        """Draw the ``wanted`` numbers given each row's values, as numbers × rows × draws.

        ``settings`` is rows × draws, and ``noise`` is standard normal, as draws × numbers.
        """
        cells = settings, slice(None), np.arange(len(settings))[:, None]
        found, sds = (own[cells] for own in self.conditional(values, wanted)[:2])
        _, examples, patterns = np.unique(np.isnan(values), True, True, axis=1)
        for pattern, row in enumerate(examples):
            sizes, axes = np.linalg.eigh(self.correlations(values[:, row], wanted))
            factors = axes * np.sqrt(sizes.clip(min=0))[:, None]
            rows = np.flatnonzero(patterns.ravel() == pattern)
            for setting in np.unique(settings[rows]):
                at, draw = np.nonzero(settings[rows] == setting)
                linked = np.einsum("ij,dj->di", factors[setting], noise[draw])
                found[rows[at], draw] += sds[rows[at], draw] * linked
        return np.moveaxis(found, -1, 0)

    def _batches(self, n_rows: int, n_passes: int) -> Iterator[slice]:
        size = 1 + _STEPS_PER_CALL // (1 + n_passes * (self.weights.size + self.means.size))
        return (slice(start, start + size) for start in range(0, n_rows, size))

    @cached_property
    def _nodes(self) -> tuple[Array, ...]:
        arrays = self.means, self.weights, self.sds, -np.log(self.sds) - math.log(2 * math.pi) / 2
        return *self.links, *(np.array(own, order="C") for own in arrays)


@compiled
def _complete_log_density(nodes: tuple[Array, ...], values: Floats) -> Floats:
    """Add up the nodes' log densities, in blocks of rows that fit the fastest cache."""
    _, starts, sources, means, weights, sds, log_peaks = nodes
    logs, residuals = np.zeros((len(means), values.shape[1])), np.empty(256)
    for first in range(0, values.shape[1], len(residuals)):
        n_rows = min(len(residuals), values.shape[1] - first)
        for setting in range(len(means)):
            total = logs[setting, first:]
            for node in range(len(values)):
                own, mean = values[node, first:], means[setting, node]
                for row in range(n_rows):
                    residuals[row] = own[row] - mean
                for arc in range(starts[node], starts[node + 1]):
                    parent, mean = values[sources[arc], first:], means[setting, sources[arc]]
                    weight = weights[setting, arc]
                    for row in range(n_rows):
                        residuals[row] -= weight * (parent[row] - mean)
                inverse_sd, log_peak = 1 / sds[setting, node], log_peaks[setting, node]
                for row in range(n_rows):
                    total[row] += log_peak - _half_square(residuals[row] * inverse_sd)
    return logs


@compiled
def _half_square(score: float) -> float:
    return 0.5 * score * score if score * score < _LARGEST_SQUARE else _LARGEST_SQUARE


@compiled
def _integrate(
    nodes: tuple[Array, ...],
    rows: Floats,
    logs: Floats,
    wanted: Indices,
    moments: Floats,
    shares: Floats,
    covariance: Floats,
) -> None:
    """Integrate out each row's missing values, and fill in the moments of the wanted numbers.

    The log density is quadratic in the missing values, each measured in its node's own sd so that
    no square overflows. Its integral is the density at their conditional mean, times a
    determinant. Eliminating children first keeps a tree's matrix sparse.
    """
    order, starts, sources, means, weights, sds, log_peaks = nodes
    n = len(order)
    slots, unknown, places = np.empty(n, np.intp), np.empty(n, np.intp), np.empty(n, np.intp)
    needed, offsets, slopes, pull = np.empty(n, np.bool_), np.empty(n), np.empty(n), np.empty(n)
    for row in range(len(rows)):
        # A missing value with nothing observed or wanted below it integrates to 1.
        for node in order:
            needed[node], slots[node] = not np.isnan(rows[row, node]), -1
        for node in wanted:
            needed[node] = True
        for node in order[::-1]:
            for arc in range(starts[node], starts[node + 1]):
                needed[sources[arc]] |= needed[node]
        kept, n_unknown = order[needed[order]], 0
        for node in kept:
            if np.isnan(rows[row, node]):
                slots[node], unknown[n_unknown] = n_unknown, node
                n_unknown += 1
        precision, spread = np.empty((n_unknown, n_unknown)), np.empty((n_unknown, n_unknown))
        for setting in range(len(means)):
            # The quadratic, in the lower triangle, with the missing values at their marginal means.
            precision[:], pull[:n_unknown], total = 0.0, 0.0, 0.0
            for node in kept:
                offsets[node] = 0.0 if slots[node] >= 0 else rows[row, node] - means[setting, node]
                inverse_sd, residual, n_terms = 1 / sds[setting, node], offsets[node], 0
                for arc in range(starts[node], starts[node + 1]):
                    parent, weight = sources[arc], weights[setting, arc]
                    residual -= weight * offsets[parent]
                    places[n_terms] = slots[parent]
                    slopes[n_terms] = -weight * sds[setting, parent] * inverse_sd
                    n_terms += slots[parent] >= 0
                places[n_terms], slopes[n_terms] = slots[node], 1.0
                for a in range(n_terms + (slots[node] >= 0)):
                    pull[places[a]] -= slopes[a] * (residual * inverse_sd)
                    for b in range(a + 1):
                        later, earlier = max(places[a], places[b]), min(places[a], places[b])
                        precision[later, earlier] += slopes[a] * slopes[b]
            for last in range(n_unknown - 1, -1, -1):
                # Evidence only adds to a node's own precision, whatever rounding makes of it.
                precision[last, last] = pivot = max(precision[last, last], 1.0)
                total -= 0.5 * np.log(pivot)
                for a in range(last):
                    if precision[last, a] != 0.0:
                        ratio = precision[last, a] / pivot
                        pull[a] -= ratio * pull[last]
                        for b in range(a + 1):
                            precision[a, b] -= ratio * precision[last, b]
            for a in range(n_unknown):
                for b in range(a):
                    pull[a] -= precision[a, b] * pull[b]
                pull[a] /= precision[a, a]
                offsets[unknown[a]] = pull[a] * sds[setting, unknown[a]]
            for node in kept:
                residual = offsets[node]
                for arc in range(starts[node], starts[node + 1]):
                    residual -= weights[setting, arc] * offsets[sources[arc]]
                total += log_peaks[setting, node] if slots[node] < 0 else 0.0
                total -= _half_square(residual / sds[setting, node])
            logs[row, setting] = total
            # Each missing value is now linear in the earlier ones, with noise of its own.
            for a in range(n_unknown if len(wanted) else 0):
                for b in range(a + 1):
                    cell = 1.0 if b == a else 0.0
                    for earlier in range(a):
                        cell -= precision[a, earlier] * spread[b, earlier]
                    spread[a, b] = spread[b, a] = cell / precision[a, a]
            for at, node in enumerate(wanted):
                mean, sd, slot = rows[row, node], 0.0, slots[node]
                if slot >= 0:
                    mean = means[setting, node] + offsets[node]
                    sd = sds[setting, node] * np.sqrt(spread[slot, slot])
                    for other in range(len(wanted)):
                        if slots[wanted[other]] >= 0:
                            cell = spread[slot, slots[wanted[other]]]
                            covariance[setting, at, other] += shares[row, setting] * cell
                moments[row, setting, at, 0], moments[row, setting, at, 1] = mean, sd
