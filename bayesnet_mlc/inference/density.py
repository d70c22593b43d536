"""The whole posterior of a number, for those who need more than its moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.special import ndtr

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.inference.query import query
from bayesnet_mlc.network.cpd import product_index
from bayesnet_mlc.network.pool import AnyNetwork
from bayesnet_mlc.network.variable import ContinuousVariable, Variable

# A Gaussian has nothing beyond this many sd, to double precision. Halving the span this often
# finds a quantile to about nine digits.
_REACH, _HALVINGS = 9.0, 36


@dataclass(frozen=True)
class Density:
    """A mixture of Gaussians for each row, on the variable's transformed scale.

    The arrays are components × rows × 1, and points on that scale take the last axis.
    """

    variable: ContinuousVariable
    shares: Floats
    means: Floats
    sds: Floats

    @classmethod
    def of(cls, posterior: Posterior, name: str) -> "Density":
        """Give the density of a continuous target, in the rows that are possible."""
        return cls.each(posterior, [name])[name]

    @classmethod
    def each(cls, posterior: Posterior, names: Sequence[str]) -> dict[str, "Density"]:
        """Give `of` for several targets, at the cost of one."""
        found = {}
        for name, (shares, means, sds) in posterior.number_answers.components(names)[0].items():
            variable = cast(ContinuousVariable, posterior.network.variable(name))
            sds = sds.clip(min=np.finfo(float).tiny)  # An observed number has none.
            found[name] = cls(variable, shares[..., None], means[..., None], sds[..., None])
        return found

    @classmethod
    def by_setting(
        cls, network: AnyNetwork, name: str, given: Sequence[Variable] = ()
    ) -> "Density":
        """Give a row for each setting of discrete variables. An impossible one has the prior."""
        prior = cls.of(query(network, name), name)
        if not given:
            return prior
        settings = product_index([v.values for v in given], [v.name for v in given])
        posterior = query(network, name, settings.to_frame(index=False), on_impossible="mark")
        own, possible = cls.of(posterior, name), ~posterior.impossible.to_numpy()
        arrays = np.array([prior.shares, prior.means, prior.sds]).repeat(len(settings), axis=2)
        arrays[:, :, possible] = own.shares, own.means, own.sds
        return cls(prior.variable, *arrays)

    def cdf(self, points: Floats) -> Floats:
        """Give P(number ≤ point), as rows × points."""
        with np.errstate(over="ignore"):
            return (self.shares * ndtr((points - self.means) / self.sds)).sum(axis=0)

    def quantiles(self, levels: Sequence[float] | Floats) -> Floats:
        """Give the points below which these shares of the probability lie, as rows × levels."""
        low = (self.means - _REACH * self.sds).min(axis=0)
        high = (self.means + _REACH * self.sds).max(axis=0)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_below = self.cdf(middle) < levels
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return (low + high) / 2

    def in_bins(self, edges: Floats) -> tuple[Floats, Floats, Floats]:
        """Give the probability, mean and variance in each of the bins, as rows × bins."""
        ends = np.concatenate([[-np.inf], edges, [np.inf]])
        scores = ((ends - self.means) / self.sds).clip(-_REACH, _REACH)
        heights = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
        masses, pulls = np.diff(ndtr(scores)), -np.diff(heights)
        squares = masses - np.diff(scores * heights)
        # Measuring from a point in the bin keeps the digits, and serves a bin with no probability.
        anchors = np.append(edges, edges[-1:]) if len(edges) else self.means[0]
        offsets = self.means - anchors
        total, first, second = (
            (self.shares * each).sum(axis=0)
            for each in (
                masses,
                offsets * masses + self.sds * pulls,
                offsets**2 * masses + 2 * offsets * self.sds * pulls + self.sds**2 * squares,
            )
        )
        mean, square = np.where(total > 1e-12, (first, second), 0.0) / total.clip(min=1e-12)
        return total, anchors + mean, (square - mean**2).clip(min=0)
