"""The scale on which a column is modelled: its own, or an asinh that tames skew and heavy tails."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.encoding.rare import are_few
from bayesnet_mlc.network.variable import ContinuousVariable

# A transform bends the linear relations between columns, so it must make a column this many nats
# a row more likely within the classes, beside what its two parameters would gain by chance.
_LEAST_GAIN, _CHANCE_GAIN = 0.05, 5.0
# A transform that fits the bulk can imply far wider tails than the column has, which spoils its
# moments. It pays this many nats for each unit of log(implied sd / actual sd).
_PRICE_OF_SPREAD = 0.5
# With less squared skewness + excess kurtosis / 4 than this, no transform comes near that gain.
_NEARLY_GAUSSIAN = 0.5
# A class with fewer rows, or with one value, is judged by the pooled variance and not by its own.
# It is no whole number, so that rounding in the weights cannot matter.
_LEAST_CLASS_ROWS = 19.5
# A transform has two parameters, which this many rows settle.
_MOST_ROWS = 10_000
# A value is wild if it is in such a tail of its class, and lies so many times the range of the
# other values beyond them. That range means little unless it holds some distinct values.
_TAIL, _WILD_GAP, _LEAST_DISTINCT = 0.05, 3.0, 10
# In a new row, a value counts up to so many sds from the mean, or one more than any training value.
_LEAST_REACH = 5


class Scale(NamedTuple):
    """A column's variable, with the mean and standard deviation of its transformed values."""

    variable: ContinuousVariable
    mean: float
    sd: float
    """It is 0 for a column that is constant or empty."""
    excess_kurtosis: float
    """Within the classes. The larger it is, the less a variance can be trusted."""

    @classmethod
    def learn(cls, name: str, values: Floats, classes: Codes, weights: Floats) -> "Scale":
        """Choose the scale of a column in which NaN is missing, and set its wild values to NaN."""
        variable, seen = ContinuousVariable(name), np.flatnonzero(~np.isnan(values))
        column = _Column(values[seen], classes[seen].astype(np.intp), weights[seen])
        if not len(seen) or are_few(column.weights.sum(), weights.sum()):
            values[:] = np.nan
            return cls(variable, 0.0, 0.0, 0.0)
        if column.values.min() == column.values.max():
            return cls(variable, float(column.values[0]), 0.0, 0.0)
        shape = column.shape(column.values)
        if shape.skewness**2 + shape.excess_kurtosis / 4 > _NEARLY_GAUSSIAN:
            if len(wild := column.wild_rows()):
                values[seen[wild]] = np.nan
                return cls.learn(name, values, classes, weights)
            variable = column.thinned().likeliest(variable, shape.skewness)
            shape = column.shape(variable.transformed(column.values))
        ends = variable.transformed(np.array([column.values.min(), column.values.max()]))
        with np.errstate(over="ignore"):
            reach = np.ceil(abs(ends / shape.sd - shape.mean / shape.sd) + 1.01).clip(_LEAST_REACH)
            low, high = np.nan_to_num(variable.restored(shape.mean + reach * [-shape.sd, shape.sd]))
        limited = replace(variable, limits=(low, high))
        return cls(limited, shape.mean, shape.sd, shape.excess_kurtosis)

    def standardised(self, values: Floats) -> Floats:
        """Give the transformed values with a mean of 0 and a standard deviation of 1."""
        return (self.variable.transformed(values) - self.mean) / (self.sd or 1.0)


class _Shape(NamedTuple):
    mean: float
    sd: float
    log_sd_within: float
    skewness: float
    excess_kurtosis: float


class _Column(NamedTuple):
    """The observed cells of a column."""

    values: Floats
    classes: Indices
    weights: Floats

    def shape(self, values: Floats) -> _Shape:
        """Describe some transform of the values. All but the mean and sd are within the classes."""
        shares, size = self.weights / self.weights.sum(), np.abs(values).max()
        values = values / size  # Powers of the largest floats would overflow.
        mean = shares @ values
        sd = math.sqrt(shares @ (values - mean) ** 2)
        values = (values - mean) / sd
        counts = np.bincount(self.classes, shares).clip(min=1e-300)
        residuals = values - (np.bincount(self.classes, shares * values) / counts)[self.classes]
        pooled = max(shares @ residuals**2, 1e-12)  # The class may decide the value.
        variances = np.bincount(self.classes, shares * residuals**2) / counts
        is_unsure = (counts * self.weights.sum() < _LEAST_CLASS_ROWS) | (variances < 1e-9 * pooled)
        variances[is_unsure] = pooled
        residuals /= np.sqrt(variances)[self.classes]
        squares = residuals**2
        skewness, excess = shares @ (squares * residuals), max(shares @ squares**2 - 3, 0.0)
        log_sd_within = math.log(size * sd) + counts @ np.log(variances) / 2
        return _Shape(mean * size, sd * size, log_sd_within, skewness, excess)

    def wild_rows(self) -> Indices:
        """Find the few values beyond a wide gap, such as a code of 9999."""
        order = self.values.argsort()
        values, weights = self.values[order] / np.abs(self.values).max(), self.weights[order]
        below = pd.Series(weights).groupby(self.classes[order]).cumsum().to_numpy()
        totals = np.bincount(self.classes, self.weights)[self.classes[order]]
        tails = np.where(totals < 5, 0, np.maximum(_TAIL * totals, 1)) + 1e-9
        ends = (below > tails).argmax(), (totals - below + weights > tails)[::-1].argmax()
        first, last = ends[0], len(values) - 1 - ends[1]
        if values[first] == values[last]:  # All but a row or two may hold one value.
            others = order[values != values[first]]
            return others if are_few(self.weights[others].sum(), weights.sum()) else others[:0]
        gaps, at = np.diff(values), np.arange(len(values) - 1)
        if np.count_nonzero(gaps[first:last]) < _LEAST_DISTINCT:
            return order[:0]
        low = (at < first) & (gaps > _WILD_GAP * (values[last] - values[1:]))
        high = (at >= last) & (gaps > _WILD_GAP * (values[:-1] - values[first]))
        return np.delete(
            order, slice(at[low].max(initial=-1) + 1, at[high].min(initial=len(at)) + 1)
        )

    def thinned(self) -> "_Column":
        """Keep a sample, and the extremes, which may be all that is odd about the column."""
        if len(self.values) <= _MOST_ROWS:
            return self
        drawn = np.random.default_rng(0).choice(len(self.values), _MOST_ROWS, replace=False)
        rows = np.append(drawn, [self.values.argmin(), self.values.argmax()])
        return _Column(*(part[rows] for part in self))

    def likeliest(self, plain: ContinuousVariable, skewness: float) -> ContinuousVariable:
        """Choose among a few transforms by the likelihood of a Gaussian in each class."""
        levels = [0.1, 0.25, 0.5, 0.75, 0.9]
        order, total = self.values.argsort(), self.weights.sum()
        ranks = np.searchsorted(self.weights[order].cumsum(), total * (np.array(levels) - 1e-9))
        quantiles = self.values[order[ranks]]
        median, spread = quantiles[2], quantiles[3] - quantiles[1]
        edge = self.values[order[0 if skewness > 0 else -1]]
        # Centred on the median, asinh draws in both tails. On an edge, it is like a logarithm.
        offers = [(median, spread / 2), (median, spread)]
        offers += [(edge, abs(q - edge)) for q in quantiles[::2]]
        if not spread:  # Most cells hold one value, so the others set the scale.
            others = self.values != median
            distances = np.log(np.abs(self.values[others] - median))
            offers = [(median, math.exp(np.average(distances, weights=self.weights[others])))]

        usual = self.shape(self.values)

        def merit(variable: ContinuousVariable) -> float:
            if variable.asinh is None:
                return -usual.log_sd_within
            shape = self.shape(variable.transformed(self.values))
            slope = self.weights @ variable.log_slope(self.values) / total
            with np.errstate(over="ignore", divide="ignore"):
                unit = replace(variable, asinh=(0, 1)).moments(*np.array([shape.mean, shape.sd**2]))
                excess = np.log(unit[1]) / 2 + math.log(variable.asinh[1]) - math.log(usual.sd)
            price = _LEAST_GAIN + _CHANCE_GAIN / total + _PRICE_OF_SPREAD * np.clip(excess, 0, 9)
            return slope - shape.log_sd_within - price

        def blurred(centre: float, scale: float) -> tuple[float, float]:
            """Round a transform's two numbers, which would give away the values of some rows."""
            step = usual.sd * 2 ** (round(4 * (math.log2(scale) - math.log2(usual.sd))) / 4 - 3)
            return usual.mean + step * np.round((centre - usual.mean) / step), 8 * step

        bent = (replace(plain, asinh=blurred(*pair)) for pair in offers if pair[1] > 0)
        return max([plain, *bent], key=merit)
