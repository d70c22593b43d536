"""Numbers that nearly repeat each other, such as a planned and an actual time.

One of them can stand for the others in large tables. What they say apart lies in their small
differences, which groups hide, and which trees can only follow by a staircase of splits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.learning.boosting.terms import Coded
from bayesnet_mlc.learning.boosting.views import View
from bayesnet_mlc.network.variable import Variable

_LEAST_CORRELATION = 0.97
"""Of ranks. A cut in one twin then puts nine rows in ten on the right side of one in the other."""
_FEWEST_STATES = 25
"""Numbers with fewer states can share a table as they are."""
_N_BINS = 32
"""Of a difference. The numbers' own bins allow few more."""
_MOST_PAIRS = 20
"""The closest pairs, whose differences are tried."""


@dataclass(frozen=True, kw_only=True)
class Difference(View):
    """The binned difference between two numbers' ranks. ``groups`` has an axis for each."""

    other: int

    @classmethod
    def of(cls, first: View, second: View, rows: Coded) -> "Difference":
        """Cut the difference at its quantiles. It has a gap wherever either number is blank."""
        left, right = _ranks(first, rows), _ranks(second, rows)
        states = first.read(rows.codes), second.read(rows.codes)
        is_falling = np.nansum(left[states[0]] * right[states[1]]) < 0
        table = np.add.outer(left, right if is_falling else -right)
        seen = np.nan_to_num(table[states])
        edges = np.unique(np.quantile(seen, np.arange(1, _N_BINS) / _N_BINS))
        groups = np.where(np.isnan(table), len(edges) + 1, edges.searchsorted(table))
        return cls(Variable.binned("", edges), first.feature, groups, other=second.feature)

    def read(self, codes: Codes) -> Indices:
        return self.groups[codes[self.feature], codes[self.other]]

    def spread(self, table: Floats) -> Floats:
        """Turn bins × logits into a table over the two numbers. With a blank, it holds the mean."""
        return np.pad(table, ((0, 1), (0, 0)), "mean")[self.groups[:-1, :-1]]


class Twins(NamedTuple):
    """Two variables by position, and the nats that a term for their difference would gain."""

    first: int
    second: int
    gain: float


def can_be_twin(view: View) -> bool:
    """Say whether a view is of a number in many bins, which is free to rise and fall."""
    return view.n_ordered >= _FEWEST_STATES and not view.sign


def find_twins(views: Sequence[View], rows: Coded, proba: Floats) -> Iterator[Twins]:
    """Yield the pairs of twins. ``proba`` is rows × classes, under a model without differences."""
    numbers = list(filter(can_be_twin, views))
    if len(numbers) < 2:
        return
    ranks = np.nan_to_num([_ranks(view, rows)[view.read(rows.codes)] for view in numbers])
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-9
    closeness = np.triu(abs(ranks @ ranks.T), 1)
    pairs = np.argwhere(closeness > _LEAST_CORRELATION)
    errors = rows.weights * (np.equal.outer(np.arange(len(proba.T)), rows.codes[0]) - proba.T)
    for rank, pair in enumerate(pairs[np.argsort(-closeness[*pairs.T], kind="stable")]):
        first, second, gain = numbers[pair[0]], numbers[pair[1]], 0.0
        if rank < _MOST_PAIRS:
            bins = Difference.of(first, second, rows).read(rows.codes)
            scores = [
                np.bincount(bins, own) ** 2 / (np.bincount(bins, own**2) + 1) for own in errors
            ]
            # By chance a score is about 1, and only half of those of two classes are free.
            gain = (np.sum(scores) - 2 * np.size(scores)) * (1 - 1 / len(errors)) / 2
        yield Twins(first.feature, second.feature, gain)


def _ranks(view: View, rows: Coded) -> Floats:
    """Give each state's mean rank, from -1/2 to 1/2, and NaN for a blank or a gap."""
    counts = rows.counts(view)[: view.n_ordered]
    ranks = (counts.cumsum() - counts / 2) / (counts.sum() or 1.0) - 0.5
    return np.append(ranks, np.full(view.size + 1 - view.n_ordered, np.nan))
