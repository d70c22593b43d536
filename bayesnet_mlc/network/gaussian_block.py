"""Linked Gaussian nodes as arrays: their density, with the missing values integrated out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Floats, Indices

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# A squared residual counts as at most this, so that the sum of a million of them is still finite.
_LARGEST_SQUARE = 1e300
# A compiled call cannot be interrupted, and this many steps take well under a second.
_STEPS_PER_CALL = 2**27


class Conditional(NamedTuple):
    """Some variables given each row's observed values, under each setting."""

    means: Floats
    """Settings × variables × rows. An observed value is its own mean."""
    variances: Floats
    covariance: Floats
    """Settings × variables × variables: the weighted sum of the rows' covariance matrices."""


@dataclass(frozen=True)
class GaussianBlock:
    """A joint Gaussian for each setting of some discrete parents, factorised along arcs.

    The variables are numbered with parents first. Values come as variables × rows, with NaN
    where missing. No sum goes through BLAS, so a row's result is the same in any batch.
    """

    starts: Indices
    """Where each variable's arcs start, and where all end."""
    sources: Indices
    """The parent of each arc. They rise within a variable."""
    means: Floats
    """Settings × variables: the marginal means, from which the parents' effects are measured."""
    weights: Floats
    """Settings × arcs."""
    sds: Floats
    """Settings × variables: the standard deviations given the parents."""

    @classmethod
    def of(
        cls, parents: Sequence[Sequence[int]], means: Floats, weights: Floats, sds: Floats
    ) -> "GaussianBlock":
        """Make a block from each variable's rising parents, whose weights stand end to end."""
        starts = np.cumsum([0, *map(len, parents)])
        sources = np.array([parent for own in parents for parent in own], dtype=np.intp)
        return cls(starts, sources, *(np.array(a, order="C") for a in (means, weights, sds)))

    def settings(self, chosen: slice | Indices) -> "GaussianBlock":
        """Keep some of the settings."""
        parts = self.means[chosen], self.weights[chosen], self.sds[chosen]
        return GaussianBlock(self.starts, self.sources, *parts)

    def log_density(self, values: Floats) -> Floats:
        """Give the log density of each row's observed values, as settings × rows."""
        logs, none = np.empty((len(self.means), values.shape[1])), np.empty(0, dtype=np.intp)
        for rows in self._batches(values.shape[1], len(self.sources) + len(values)):
            part = np.array(values[:, rows], order="C")
            logs[:, rows] = _complete_log_density(part, *self._arrays)
            if len(gaps := np.flatnonzero(np.isnan(part).any(axis=0))):
                logs[:, rows.start + gaps] = self._integrated(part[:, gaps], none, None)[0]
        return logs

    def row_density(self, places: Indices, units: Floats) -> Callable[[Floats, Floats], None]:
        """Give `log_density` for one row, as a compiled call that fills its second argument.

        The block's values are the row's at ``places``, in these ``units``.
        """
        return partial(_row_density.dispatcher, *self._arrays, places, units)

    def conditional(
        self, values: Floats, wanted: Indices, row_weights: Floats | None = None
    ) -> Conditional:
        """Give the moments of the ``wanted`` variables. ``row_weights`` is settings × rows."""
        return self._integrated(values, wanted, row_weights)[1]

    def draws(self, values: Floats, wanted: Indices, settings: Indices, noise: Floats) -> Floats:
        """Draw the ``wanted`` variables given each row's values, as variables × rows × draws.

        ``settings`` is rows × draws, and ``noise`` is standard normal, as draws × variables.
        """
        means = self.conditional(values, wanted).means
        found = means[settings, :, np.arange(len(settings))[:, None]]
        # The covariance depends only on which values are missing.
        _, examples, patterns = np.unique(np.isnan(values), True, True, axis=1)
        for pattern, row in enumerate(examples):
            ones = np.ones((len(self.means), 1))
            covariance = self.conditional(values[:, [row]], wanted, ones).covariance
            sds = np.sqrt(np.einsum("sii->si", covariance))[..., None]
            # Correlations keep the decomposition accurate whatever the units.
            correlation = covariance / np.where(sds * sds.mT > 0, sds * sds.mT, 1.0)
            sizes, axes = np.linalg.eigh(correlation)
            factors = sds * axes * np.sqrt(sizes.clip(min=0))[:, None]
            rows = np.flatnonzero(patterns.ravel() == pattern)
            for setting in np.unique(settings[rows]):
                at, draw = np.nonzero(settings[rows] == setting)
                found[rows[at], draw] += np.einsum("ij,dj->di", factors[setting], noise[draw])
        return np.moveaxis(found, -1, 0)

    def _integrated(
        self, values: Floats, wanted: Indices, row_weights: Floats | None
    ) -> tuple[Floats, Conditional]:
        shape = len(self.means), len(wanted), values.shape[1]
        logs, covariance = np.empty(shape[::2]), np.zeros((*shape[:2], len(wanted)))
        means, variances = np.empty(shape), np.empty(shape)
        steps = len(self.sources) * len(values) + len(values) ** 2
        for rows in self._batches(values.shape[1], steps):
            part = np.array(values[:, rows].T, order="C")
            shares = np.zeros(logs[:, rows].shape) if row_weights is None else row_weights[:, rows]
            logs[:, rows], means[..., rows], variances[..., rows] = _integrate(
                part, wanted, np.array(shares, order="C"), covariance, *self._arrays
            )
        return logs, Conditional(means, variances, covariance)

    def _batches(self, n_rows: int, steps: int) -> Iterator[slice]:
        size = max(1, _STEPS_PER_CALL // (len(self.means) * steps))
        return (slice(start, start + size) for start in range(0, n_rows, size))

    @cached_property
    def _arrays(self) -> tuple[Indices, Indices, Floats, Floats, Floats, Floats]:
        log_peaks = -np.log(self.sds) - _LOG_ROOT_TWO_PI
        return self.starts, self.sources, self.means, self.weights, 1 / self.sds, log_peaks


@compiled
def _complete_log_density(
    values: Floats,
    starts: Indices,
    sources: Indices,
    means: Floats,
    weights: Floats,
    inverse_sds: Floats,
    log_peaks: Floats,
) -> Floats:
    """Add up the nodes' log densities, in blocks of rows that fit the fastest cache."""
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
                inverse_sd, log_peak = inverse_sds[setting, node], log_peaks[setting, node]
                for row in range(n_rows):
                    scaled = residuals[row] * inverse_sd
                    square = scaled * scaled
                    total[row] += log_peak - (
                        0.5 * square if square < _LARGEST_SQUARE else _LARGEST_SQUARE
                    )
    return logs


@compiled
def _integrate(
    rows: Floats,
    wanted: Indices,
    row_weights: Floats,
    covariance: Floats,
    starts: Indices,
    sources: Indices,
    means: Floats,
    weights: Floats,
    inverse_sds: Floats,
    log_peaks: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Integrate out each row's missing values, and give the moments of the wanted variables.

    The log density is quadratic in the missing values. Its integral is the density at their
    conditional mean, times a determinant. Eliminating children first keeps a tree's matrix sparse.
    """
    n_settings, n_nodes = means.shape
    logs = np.zeros((n_settings, len(rows)))
    found_means = np.empty((n_settings, len(wanted), len(rows)))
    found_variances = np.zeros((n_settings, len(wanted), len(rows)))
    needed, slots = np.empty(n_nodes, np.bool_), np.empty(n_nodes, np.intp)
    unknown, places = np.empty(n_nodes, np.intp), np.empty(n_nodes, np.intp)
    offsets, slopes, pull = np.empty(n_nodes), np.empty(n_nodes), np.empty(n_nodes)
    for row in range(len(rows)):
        # A missing value with nothing observed or wanted below it integrates to 1.
        for node in range(n_nodes):
            needed[node] = not np.isnan(rows[row, node])
        for node in wanted:
            needed[node] = True
        for node in range(n_nodes - 1, -1, -1):
            for arc in range(starts[node], starts[node + 1]):
                needed[sources[arc]] |= needed[node]
        n_unknown = 0
        for node in range(n_nodes):
            slots[node] = -1
            if needed[node] and np.isnan(rows[row, node]):
                slots[node], unknown[n_unknown] = n_unknown, node
                n_unknown += 1
        precision, spread = np.empty((n_unknown, n_unknown)), np.empty((n_unknown, n_unknown))
        for setting in range(n_settings):
            # The quadratic, with the missing values at their marginal means. It fills the lower
            # triangle of the precision matrix.
            for a in range(n_unknown):
                pull[a] = 0.0
                for b in range(a + 1):
                    precision[a, b] = 0.0
            for node in range(n_nodes):
                if not needed[node]:
                    continue
                offsets[node] = 0.0 if slots[node] >= 0 else rows[row, node] - means[setting, node]
                inverse_sd, residual, n_terms = inverse_sds[setting, node], offsets[node], 0
                for arc in range(starts[node], starts[node + 1]):
                    residual -= weights[setting, arc] * offsets[sources[arc]]
                    places[n_terms] = slots[sources[arc]]
                    slopes[n_terms] = -weights[setting, arc] * inverse_sd
                    n_terms += slots[sources[arc]] >= 0
                places[n_terms], slopes[n_terms] = slots[node], inverse_sd
                for a in range(n_terms + (slots[node] >= 0)):
                    pull[places[a]] -= slopes[a] * residual * inverse_sd
                    for b in range(a + 1):
                        precision[places[a], places[b]] += slopes[a] * slopes[b]
            total = n_unknown * _LOG_ROOT_TWO_PI
            for last in range(n_unknown - 1, -1, -1):
                # Evidence only adds to a node's own precision, whatever rounding makes of it.
                inverse_sd = inverse_sds[setting, unknown[last]]
                pivot = max(precision[last, last], inverse_sd * inverse_sd)
                precision[last, last] = pivot
                total -= 0.5 * np.log(pivot)
                for a in range(last):
                    if precision[last, a] != 0.0:
                        ratio = precision[last, a] / pivot
                        pull[a] -= ratio * pull[last]
                        for b in range(a + 1):
                            precision[a, b] -= ratio * precision[last, b]
            for a in range(n_unknown):
                for b in range(a):
                    pull[a] -= precision[a, b] * offsets[unknown[b]]
                offsets[unknown[a]] = pull[a] / precision[a, a]
            for node in range(n_nodes):
                if needed[node]:
                    residual = offsets[node]
                    for arc in range(starts[node], starts[node + 1]):
                        residual -= weights[setting, arc] * offsets[sources[arc]]
                    scaled = residual * inverse_sds[setting, node]
                    square = scaled * scaled
                    total += log_peaks[setting, node]
                    total -= 0.5 * square if square < _LARGEST_SQUARE else _LARGEST_SQUARE
            logs[setting, row] = total
            if not len(wanted):
                continue
            # Each missing value is now linear in the earlier ones, with noise of its own.
            for a in range(n_unknown):
                for b in range(a + 1):
                    cell = 1.0 if b == a else 0.0
                    for earlier in range(a):
                        cell -= precision[a, earlier] * spread[b, earlier]
                    spread[a, b] = spread[b, a] = cell / precision[a, a]
            for at in range(len(wanted)):
                node = wanted[at]
                found_means[setting, at, row] = rows[row, node]
                if slots[node] < 0:
                    continue
                found_means[setting, at, row] = means[setting, node] + offsets[node]
                found_variances[setting, at, row] = spread[slots[node], slots[node]]
                for other in range(len(wanted)):
                    if slots[wanted[other]] >= 0:
                        cell = spread[slots[node], slots[wanted[other]]]
                        covariance[setting, at, other] += row_weights[setting, row] * cell
    return logs, found_means, found_variances


@compiled
def _row_density(
    starts: Indices,
    sources: Indices,
    means: Floats,
    weights: Floats,
    inverse_sds: Floats,
    log_peaks: Floats,
    places: Indices,
    units: Floats,
    row: Floats,
    logs: Floats,
) -> None:
    values, log_unit = np.empty((1, len(places))), 0.0
    for at in range(len(places)):
        values[0, at] = row[places[at]] / units[at]
        log_unit += 0.0 if np.isnan(values[0, at]) else np.log(units[at])
    nothing = np.empty(0, np.intp), np.empty((0, 0)), np.empty((0, 0, 0))
    found = _integrate(values, *nothing, starts, sources, means, weights, inverse_sds, log_peaks)[0]
    for setting in range(len(logs)):
        logs[setting] = found[setting, 0] - log_unit
