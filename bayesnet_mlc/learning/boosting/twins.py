"""Sums and differences of numbers, which trees could only follow by a staircase of splits.

*Twins* are numbers that nearly repeat each other, such as a planned and an actual time. One can
stand for the others in large tables, and what they say apart lies in their small differences.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.learning.boosting.terms import Coded
from bayesnet_mlc.learning.boosting.views import View
from bayesnet_mlc.network.variable import Variable

_LEAST_CORRELATION = 0.97
"""Of normal scores. A cut in one twin then agrees with one in the other on nine rows in ten."""
_FEWEST_OF_TWIN, _FEWEST_OF_SUM = 25, 4
"""Numbers with fewer bins than these can share a table as they are."""
_LEAST_SHARE = 0.02
"""A number with less of a sum's variance is left out of it."""
_N_BINS = 32
"""Of a sum. The numbers' own bins allow few more."""
_MOST_PAIRS = 20
"""The closest pairs, whose differences are tried."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Sum(View):
    """A binned, weighted sum of some numbers' normal scores. ``groups`` has an axis for each."""

    numbers: Sequence[View]

    @classmethod
    def of(cls, numbers: Sequence[View], weights: Floats, rows: Coded) -> "Sum":
        """Cut the sum at its quantiles. It is blank wherever one of the numbers is."""
        parts = (weight * _scores(own, rows) for own, weight in zip(numbers, weights, strict=True))
        table = reduce(np.add.outer, parts)
        seen = np.nan_to_num(table[tuple(own.read(rows.codes) for own in numbers)])
        edges = np.unique(np.quantile(seen, np.arange(1, _N_BINS) / _N_BINS))
        groups = np.where(np.isnan(table), len(edges) + 1, edges.searchsorted(table))
        return cls(Variable.binned("", edges, True), 0, groups, numbers=numbers)

    @classmethod
    def between(cls, twins: Sequence[View], rows: Coded) -> "Sum":
        """Give the difference of two numbers, or their sum if one falls as the other rises."""
        first, second = (_by_row(own, rows) for own in twins)
        return cls.of(twins, np.array([1, 1 if first @ second < 0 else -1]), rows)

    def read(self, codes: Codes) -> Indices:
        return self.groups[tuple(own.read(codes) for own in self.numbers)]


def with_sums(
    cliques: Sequence[Sequence[View]], effects: Sequence[Floats], rows: Coded
) -> Iterator[list[View]]:
    """Yield each clique again, with a sum in the place of its numbers, or a difference of twins.

    A sum's weights are the slopes of the features' own ``effects``, as states × logits.
    """
    for clique in cliques:
        numbers = [view for view in clique if view.n_ordered >= _FEWEST_OF_SUM and not view.sign]
        if len(numbers) < 2:
            continue
        if len(twins := list(filter(_can_be_twin, numbers))) == 2:
            yield [Sum.between(twins, rows)]
        slopes = [_by_row(v, rows) @ effects[v.feature][rows.codes[v.feature]] for v in numbers]
        weights = np.linalg.svd(slopes)[0][:, 0]
        if (is_kept := weights**2 > _LEAST_SHARE).sum() > 1:
            numbers = [numbers[at] for at in np.flatnonzero(is_kept)]
            yield [
                Sum.of(numbers, weights[is_kept], rows),
                *(v for v in clique if v not in numbers),
            ]


class Twins(NamedTuple):
    """Two variables by position, and the nats that a term for their difference would gain."""

    first: int
    second: int
    gain: float


def find_twins(views: Sequence[View], rows: Coded, proba: Floats) -> Iterator[Twins]:
    """Yield the pairs of twins. ``proba`` is rows × classes, under a model without differences."""
    numbers = list(filter(_can_be_twin, views))
    scores = np.reshape([_by_row(view, rows) for view in numbers], (-1, len(proba)))
    closeness = np.triu(abs(scores @ scores.T), 1)
    pairs = np.argwhere(closeness > _LEAST_CORRELATION)
    errors = rows.weights * (np.equal.outer(np.arange(len(proba.T)), rows.codes[0]) - proba.T)
    for rank, pair in enumerate(pairs[np.argsort(-closeness[*pairs.T], kind="stable")]):
        first, second, gain = numbers[pair[0]], numbers[pair[1]], 0.0
        if rank < _MOST_PAIRS:
            bins = Sum.between([first, second], rows).read(rows.codes)
            tests = [
                np.bincount(bins, own) ** 2 / (np.bincount(bins, own**2) + 1) for own in errors
            ]
            # By chance each is about 1, and only half of those of two classes are free.
            gain = (np.sum(tests) - 2 * np.size(tests)) * (1 - 1 / len(errors)) / 2
        yield Twins(first.feature, second.feature, gain)


def _can_be_twin(view: View) -> bool:
    return view.n_ordered >= _FEWEST_OF_TWIN and not view.sign


def _scores(view: View, rows: Coded) -> Floats:
    """Give each state's mean rank as a normal quantile, and NaN for a blank or a gap."""
    counts = rows.counts(view)[: view.n_ordered] + 1
    scores = ndtri((counts.cumsum() - counts / 2) / counts.sum())
    return np.append(scores, np.full(view.size + 1 - view.n_ordered, np.nan))


def _by_row(view: View, rows: Coded) -> Floats:
    """Give the rows' scores, centred and with a length of 1."""
    scores = np.nan_to_num(_scores(view, rows))[view.read(rows.codes)]
    return (scores := scores - scores.mean()) / (np.linalg.norm(scores) + 1e-9)
