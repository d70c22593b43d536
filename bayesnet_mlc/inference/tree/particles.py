"""Weighted target vectors that stand in for a posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.inference.arithmetic import drawn, normalise
from bayesnet_mlc.inference.engine import Methods


@dataclass(frozen=True)
class Particles:
    """Each row's vectors, row after row."""

    vectors: Codes
    rows: Indices
    log_weights: Floats
    """A row's weights add up to its estimate of P(evidence)."""
    log_dropped: Floats
    """For each row, a bound on the mass of the paths that are not here."""
    methods: Methods

    @staticmethod
    def joined(parts: Sequence[tuple[Indices, "Particles"]], n_rows: int) -> "Particles":
        """Pool particles, each with the rows that it stands for. Those of no weight are dropped."""
        if len(parts) == 1:
            return parts[0][1]
        log_dropped, methods = np.full(n_rows, -np.inf), np.zeros(n_rows, dtype=np.uint8)
        for rows, part in parts:
            log_dropped[rows] = np.logaddexp(log_dropped[rows], part.log_dropped)
            methods[rows] |= part.methods
        arrays = [(part.vectors, rows[part.rows], part.log_weights) for rows, part in parts]
        vectors, rows, logs = map(np.concatenate, zip(*arrays, strict=True))
        order = np.argsort(rows, kind="stable")
        order = order[logs[order] > -np.inf]
        return Particles(vectors[order], rows[order], logs[order], log_dropped, methods)

    def thinned(self, most: int) -> "Particles":
        """Keep at most so many vectors of a single row, by systematic resampling."""
        if len(self.rows) <= most:
            return self
        picks = self.shares.cumsum()[:-1].searchsorted((np.arange(most) + 0.5) / most)
        kept, counts = np.unique(picks, return_counts=True)
        logs = self.log_evidence + np.log(counts / most)
        return Particles(self.vectors[kept], self.rows[kept], logs, self.log_dropped, self.methods)

    def scaled(self, log_factors: Floats) -> "Particles":
        """Multiply each row's mass, as a mixture does."""
        log_weights = self.log_weights + log_factors[self.rows]
        return replace(self, log_weights=log_weights, log_dropped=self.log_dropped + log_factors)

    @property
    def exact(self) -> Flags:
        """For each row, whether every path is here."""
        return self.log_dropped == -np.inf

    @cached_property
    def log_evidence(self) -> Floats:
        """Each row's total weight."""
        largest = np.full(len(self.log_dropped), -np.inf)
        np.maximum.at(largest, self.rows, self.log_weights)
        shares = normalise(self.log_weights, largest[self.rows])
        with np.errstate(divide="ignore"):
            return largest + np.log(np.bincount(self.rows, shares, len(largest)))

    @cached_property
    def shares(self) -> Floats:
        """Each vector's share of its row's weight."""
        return normalise(self.log_weights, self.log_evidence[self.rows])

    @cached_property
    def weights(self) -> sparse.csr_array:
        """The posterior, as rows × vectors."""
        shape = len(self.log_dropped), len(self.rows)
        bounds = np.searchsorted(self.rows, np.arange(shape[0] + 1))
        return sparse.csr_array((self.shares, np.arange(shape[1]), bounds), shape=shape)

    def by_state(self, values: Floats, sizes: Sequence[int]) -> Floats:
        """Add up a value of each vector, as rows × (each target's states, side by side)."""
        n_rows = len(self.log_dropped)
        sums = [
            np.bincount(self.rows * size + codes, values, n_rows * size).reshape(n_rows, size)
            for codes, size in zip(self.vectors.T, sizes, strict=True)
        ]
        return np.hstack([np.empty((n_rows, 0)), *sums])

    def joint(self, sizes: Sequence[int]) -> Floats:
        """Give the joint, with the last target varying fastest."""
        joint = np.zeros((len(self.log_dropped), math.prod(sizes)))
        np.add.at(
            joint, (self.rows, np.ravel_multi_index(tuple(self.vectors.T), sizes)), self.shares
        )
        return joint

    def heaviest(self, k: int) -> tuple[Codes, Floats]:
        """Give each row's ``k`` heaviest vectors, equal ones pooled, with their log weights."""
        codes = np.zeros((len(self.log_dropped), k, self.vectors.shape[1]), dtype=np.int16)
        scores = np.full(codes.shape[:2], -np.inf)
        if not len(self.rows):
            return codes, scores
        order = np.lexsort((vector_hashes(self.vectors), self.rows))
        rows, vectors = self.rows[order], self.vectors[order]
        differs = (rows[1:] != rows[:-1]) | (vectors[1:] != vectors[:-1]).any(axis=1)
        firsts = np.flatnonzero(np.r_[True, differs])
        pooled = np.logaddexp.reduceat(self.log_weights[order], firsts)
        by_weight = np.lexsort((order[firsts], -pooled, rows[firsts]))
        firsts, pooled = firsts[by_weight], pooled[by_weight]
        ranks = np.arange(len(firsts)) - np.searchsorted(rows[firsts], rows[firsts])
        firsts, pooled, ranks = firsts[ranks < k], pooled[ranks < k], ranks[ranks < k]
        codes[rows[firsts], ranks], scores[rows[firsts], ranks] = vectors[firsts], pooled
        return codes, scores

    def resampled(self, n_draws: int, seed: int) -> Codes:
        """Draw from the particles, as rows × draws × targets."""
        uniforms = np.random.default_rng(seed).random(n_draws)
        codes = np.zeros((len(self.log_dropped), n_draws, self.vectors.shape[1]), dtype=np.int16)
        bounds = self.weights.indptr
        for row in np.flatnonzero(np.diff(bounds)):
            own = slice(bounds[row], bounds[row + 1])
            codes[row] = self.vectors[own][drawn(self.shares[own], uniforms)]
        return codes


def vector_hashes(codes: Codes) -> Array:
    """Give 64 bits for each vector on the last axis, by which equal vectors sort together."""
    multipliers = np.random.default_rng(0).integers(2**62, size=codes.shape[-1])
    return np.einsum("...m,m->...", codes, multipliers, dtype=np.int64)
