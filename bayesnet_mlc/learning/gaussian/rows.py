"""Training rows with both categories and unbinned numbers, and the folds that choices rest on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.learning.folds import canonical_rows, deal_folds
from bayesnet_mlc.learning.gaussian.scales import Scale
from bayesnet_mlc.learning.tables.sample import Sample, check_memory
from bayesnet_mlc.learning.tables.tally import Family
from bayesnet_mlc.network.gaussian_block import Links
from bayesnet_mlc.network.variable import ContinuousVariable

# Held-out rows that are enough to rank a few settings.
_ENOUGH_HELD_ROWS = 1000
# Choices are made on at most about this many rows, among which even a rare class has some.
_MOST_ROWS, _LEAST_ROWS_PER_CLASS = 10_000, 200
# A run of rows takes 2 MiB for each component, which stays near the processor's cache.
_RUN_CELLS = 2**18


@dataclass(frozen=True)
class MixedRows:
    """Rows in order of class. In ``sample``, a number is a variable with one state."""

    sample: Sample
    values: Floats
    """Numbers × rows, standardised, with NaN where missing."""
    scales: Sequence[Scale]

    @classmethod
    def of(cls, sample: Sample, features: Frame) -> "MixedRows":
        """Read the numbers of a sample whose classes are all known."""
        order = np.argsort(sample.codes[0], kind="stable")
        sample = sample.rows(order)
        numbers = [v for v in sample.variables if isinstance(v, ContinuousVariable)]
        check_memory("Holding the numbers", 8 * len(numbers) * len(sample), sample.memory_limit)
        values, scales = np.empty((len(numbers), len(sample))), []
        for row, variable in zip(values, numbers, strict=True):
            column = variable.numbers(features.floats(variable.name))[order]
            scales.append(Scale.learn(variable.name, column, sample.codes[0], sample.weights))
            row[:] = scales[-1].standardised(column)
        return cls(sample, values, scales)

    @property
    def n_classes(self) -> int:
        """The number of classes, some of which may have no rows."""
        return int(self.sample.sizes[0])

    @cached_property
    def slots(self) -> dict[int, int]:
        """For the position of each number among the variables, its row of ``values``."""
        numbers = [at for at, v in enumerate(self.sample.variables) if v.is_continuous]
        return {at: slot for slot, at in enumerate(numbers)}

    @cached_property
    def by_class(self) -> list[slice]:
        """The rows of each class."""
        starts = np.searchsorted(self.sample.codes[0], np.arange(self.n_classes + 1))
        return [slice(*span) for span in pairwise(starts.tolist())]

    def links(self, families: Sequence[Family]) -> Links:
        """Pick out the arcs from a number to a number."""
        slots = self.slots
        return Links.of([[slots[p] for p in families[at].parents if p in slots] for at in slots])

    def runs(self) -> Iterator[tuple[int, slice]]:
        """Yield short runs of rows, each with its class."""
        step = max(256, _RUN_CELLS // max(len(self.values), 1))
        for label, rows in enumerate(self.by_class):
            for start in range(rows.start, rows.stop, step):
                yield label, slice(start, min(start + step, rows.stop))

    def take(self, rows: Indices, weights: Floats | None = None) -> "MixedRows":
        """Select rows, keeping them in order of class, and perhaps give them new weights."""
        sample = self.sample.rows(rows)
        if weights is not None:
            sample.weights = weights
        return replace(self, sample=sample, values=self.values.take(rows, axis=1))

    def for_choices(self, seed: int) -> "MixedRows":
        """Give a bounded number of rows, in an order that depends on their contents alone."""
        few = self._thinned(seed)
        sample, classes = few.sample, few.sample.codes[:1]
        features = np.vstack([few.values, sample.codes[1:][sample.sizes[1:] > 1]]).T
        rows, weights = canonical_rows(features, classes, sample.weights, sample.is_resample)
        order = np.argsort(classes[0, rows], kind="stable")
        return few.take(rows[order], weights[order])._thinned(seed)

    def folds(self, seed: int) -> list[tuple["MixedRows", "MixedRows"]]:
        """Give rows to fit and rows to score."""
        classes = self.sample.codes[0]
        folds = deal_folds(len(classes), seed, strata=classes, enough=_ENOUGH_HELD_ROWS)
        return [(self.take(train), self.take(held)) for train, held in folds]

    def _thinned(self, seed: int) -> "MixedRows":
        if (share := _MOST_ROWS / len(self.sample)) > 0.8:
            return self
        sizes = np.array([own.stop - own.start for own in self.by_class]).clip(min=1)
        chances = (_LEAST_ROWS_PER_CLASS / sizes).clip(share, 1)[self.sample.codes[0]]
        kept = np.flatnonzero(np.random.default_rng(seed).random(len(chances)) < chances)
        return self.take(kept, self.sample.weights[kept] * share / chances[kept])
