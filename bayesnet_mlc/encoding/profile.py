"""What a model keeps of its training rows: counts in coarse bins, which single out no row."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.network.pool import AnyNetwork
from bayesnet_mlc.network.variable import Variable, distinct_values, match_key

LEVELS = np.array([0.01, *np.arange(1, 10) / 10, 0.99])
"""The quantiles at which a number is cut: the deciles, and the ends of its usual range."""
GAP, OTHER = 0, 1
"""The bin of a missing cell, and that of a category's values which have no bin of their own."""
_LEAST_ROWS = 5
"""An edge is the mean of this many rows, with as many beyond it. A rare value has fewer."""
_MOST_STATES = 20
"""A category with more is hashed into this many bins. Its commonest would seem to drift."""
_MOST_ROWS, _LEAST_SAMPLE, _MOST_CELLS = 5_000, 400, 2**17
"""A sample gives shares to a point or two, and is quick to count beside any fit."""
_ROWS_FOR_PAIRING, _MOST_PAIR_CELLS = 500, 2**21
_MOST_LINKED = 500
"""Beyond this many columns, finding the related pairs would slow a fit."""
_N_PARTNERS, _LEAST_R2 = 2, 0.05
"""A column is paired with the two that tell most about it, if they explain this share of it."""

Scope = tuple[Variable, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """The distribution of a model's training rows: its ``profile_``.

    Attributes
    ----------
    numbers : tuple of str
    edges : array
        For each number, its quantiles at `LEVELS`. Sparse numbers are only cut around zero.
    categories : dict
        For each other column, the states that have a bin each, or None if values are hashed.
    prose : tuple of str
        The columns among those whose value is taken to be their middle word.
    rare_shares : dict
        For each hashed category, the share of the rows that have a rare value.
    counts : array
        Rows in each bin, as features × bins.
    pairs, pair_counts : array
        The positions of related features, and their rows as pairs × bins × bins.
    state_counts : dict
        The weight of all rows in each state of the network's features, and of its linked pairs.
        A model that keeps the counts of its tables needs none.
    rate : float
        The share of the training rows that were binned.
    """

    numbers: tuple[str, ...]
    edges: Floats
    categories: dict[str, tuple[Any, ...] | None]
    prose: tuple[str, ...]
    rare_shares: dict[str, float]
    counts: Floats
    pairs: Indices
    pair_counts: Floats
    state_counts: dict[Scope, Floats]
    rate: float

    def __post_init__(self) -> None:
        n_bins = self.counts.shape[-1]
        shapes: list[Any] = [(self.counts.shape, (len(self.names), n_bins))]
        shapes += [(self.edges.shape[:-1], (len(self.numbers),))]
        shapes += [(self.pair_counts.shape, (len(self.pairs), n_bins, n_bins))]
        shapes += [(c.shape, tuple(v.size for v in s)) for s, c in self.state_counts.items()]
        if any(found != wanted for found, wanted in shapes):
            raise BayesNetError("The counts of the training rows do not fit their columns.")

    @classmethod
    def learn(cls, training: TrainingSet, schema: Schema, network: AnyNetwork | None) -> "Profile":
        """Bin a seeded sample of the rows, and count the states of any ``network`` in them all."""
        frame = training.features.without([*training.left_out, *training.features.derived])
        n_rows = min(max(_MOST_CELLS // max(len(frame.names), 1), _LEAST_SAMPLE), _MOST_ROWS)
        # Drawing over half of the rows would take longer than counting them all.
        rate = 1.0 if frame.is_sparse or 2 * n_rows >= len(frame) else n_rows / len(frame)
        frame, categories = _sampled(frame, rate), dict.fromkeys(training.prose)
        for name in [] if sparse.issparse(frame.data) else frame.names:
            states = schema.states.get(name, ())
            if states or schema.kinds[name] in ("text", "empty"):
                categories.setdefault(name, states if len(states) <= _MOST_STATES else None)
        numbers = tuple(name for name in frame.names if name not in categories)
        hashed = [n for n, own in categories.items() if own is None and n not in training.prose]
        edges = np.zeros((len(numbers), 2 if frame.is_sparse else len(LEVELS)))
        if numbers and not frame.is_sparse:
            edges = safe_quantiles(frame.numbers(numbers), LEVELS)
        widths = [_MOST_STATES if own is None else len(own) for own in categories.values()]
        n_bins = 2 + max([edges.shape[1], *widths])
        rare_shares = {name: _rare_share(frame, name) for name in hashed}
        no_counts = np.zeros((len(frame.names), n_bins))
        no_pairs = np.empty((0, 2), np.intp), np.empty((0, n_bins, n_bins))
        state_counts = {} if network is None else _state_counts(training, schema, network)
        columns = numbers, edges, categories, training.prose, rare_shares
        return cls(*columns, no_counts, *no_pairs, state_counts, rate)._with_rows(frame)

    def plus(self, frame: Frame) -> "Profile":
        """Add a batch of rows, in the same bins."""
        return self._with_rows(_sampled(frame, self.rate))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The features, in the order of the counts."""
        return (*self.numbers, *self.categories)

    @cached_property
    def usual_ranges(self) -> dict[str, tuple[float, float]]:
        """For each number with enough rows, about its 1st and 99th percentiles."""
        known = np.isfinite(self.edges).all(axis=1) & (self.edges.shape[1] == len(LEVELS))
        ends = map(tuple, self.edges[known][:, [0, -1]].tolist())
        return dict(zip(np.array(self.numbers, object)[known], ends, strict=True))

    def bins(self, frame: Frame) -> Codes:
        """Give the bin of each cell, as features × rows."""
        bins = np.empty((len(self.names), len(frame)), np.int16)
        if self.numbers:
            values = frame.numbers(self.numbers)
            values = values.toarray() if sparse.issparse(values) else values
            bins[: len(self.numbers)] = number_bins(values.T, self.edges[:, None])
        for row, name in zip(bins[len(self.numbers) :], self.categories, strict=True):
            row[:] = self._category_bins(frame, name)
        return bins

    def count(self, frame: Frame) -> Floats:
        """Count rows as ``counts`` does."""
        if not frame.is_sparse:
            return _tally(self.bins(frame), self.counts.shape[1])
        values, counts = frame.numbers(self.numbers).tocoo(), np.zeros_like(self.counts)
        np.add.at(counts, (values.col, number_bins(values.data, self.edges[values.col])), 1)
        at = np.arange(len(self.numbers))
        n_zeros = len(frame) - counts[at].sum(axis=1)
        counts[at, number_bins(np.zeros(len(at)), self.edges)] += n_zeros
        for own, name in zip(counts[len(at) :], self.categories, strict=True):
            own += np.bincount(self._category_bins(frame, name), minlength=len(own))
        return counts

    def was_made_of(self, frame: Frame) -> bool:
        """Say whether these rows give the very same counts, as only the training rows would."""
        return np.array_equal(self.count(_sampled(frame, self.rate)), self.counts)

    def __repr__(self) -> str:
        return f"<Profile of {len(self.names):,} features>"

    def _with_rows(self, frame: Frame) -> "Profile":
        if frame.is_sparse or len(self.names) > _MOST_LINKED:
            return replace(self, counts=self.counts + self.count(frame))
        bins, n_bins = self.bins(frame), self.counts.shape[1]
        pairs, is_first = self.pairs, not self.counts.any()
        if is_first:
            pairs = self._related(bins[:, :: len(frame) // _ROWS_FOR_PAIRING + 1])
        joint = _tally(bins[pairs[:, 0]] * n_bins + bins[pairs[:, 1]], n_bins**2)
        joint, counts = joint.reshape(-1, n_bins, n_bins), np.zeros_like(self.counts)
        counts[pairs[:, 0]], counts[pairs[:, 1]] = joint.sum(axis=2), joint.sum(axis=1)
        is_unpaired = ~counts.any(axis=1)
        counts[is_unpaired] = _tally(bins[is_unpaired], n_bins)
        joint += 0 if is_first else self.pair_counts
        return replace(self, counts=self.counts + counts, pairs=pairs, pair_counts=joint)

    def _category_bins(self, frame: Frame, name: str) -> Codes:
        if name in self.prose:
            texts = (text.split() for text in frame.texts([name])[0])
            words = np.array([own[len(own) // 2] if own else None for own in texts], object)
            positions, found = distinct_values(words, name)
        else:
            positions, found = frame.factorized(name)
        if found == (states := self.categories[name]):
            return (positions + 2) * (positions >= 0)  # A gap's bin is 0.
        if states:  # The codes of an unknown value and of a gap are -2 and -1.
            codes = list(map(Variable(name, states).code, found))
            bins = np.array([*range(2, len(states) + 2), OTHER, GAP])[codes].tolist()
        else:
            bins = [OTHER if states == () else 2 + _hashed(value) for value in found]
        return np.array([*bins, GAP], np.int16).take(positions)

    def _related(self, bins: Codes) -> Indices:
        """Pair features by the squared correlations of numbers' bins and states' indicators."""
        n_numbers, widths = len(self.numbers), (len(own or ()) for own in self.categories.values())
        # The second of two states says no more than the first. A hashed bin says nothing.
        sizes = np.array([1] * n_numbers + [n if n > 2 else 1 for n in widths], np.intp)
        if len(sizes) < 2:
            return self.pairs
        starts, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        indicated = 2 + np.arange(len(owners)) - starts[owners]
        scores = (bins[owners] == indicated[:, None]).astype(np.float32)
        scores[starts[n_numbers:][[not own for own in self.categories.values()]]] = 0
        numbers = bins[:n_numbers]
        scores[:n_numbers] = np.where(numbers == GAP, numbers.mean(axis=1)[:, None], numbers)
        scores -= scores.mean(axis=1, keepdims=True)
        scores /= np.linalg.norm(scores, axis=1, keepdims=True).clip(min=1e-9)
        shared = np.add.reduceat(np.add.reduceat((scores @ scores.T) ** 2, starts), starts, axis=1)
        shared -= 2 * np.outer(sizes, sizes) / bins.shape[1]  # Twice what chance would give.
        np.fill_diagonal(shared, 0)
        best = np.argpartition(-shared.round(4), _N_PARTNERS - 1, axis=1)[:, :_N_PARTNERS]
        own, ranks = np.nonzero(np.take_along_axis(shared, best, axis=1) > _LEAST_R2)
        low, high = np.sort([own, best[own, ranks]], axis=0)
        return np.column_stack(np.divmod(np.unique(low * len(sizes) + high), len(sizes)))


def number_bins(values: Floats, edges: Floats) -> Codes:
    """Bin numbers by edges along the last axis. Both ends of the usual range lie inside it."""
    bins = (values >= edges[..., 0]).astype(np.int16) + (values == values)
    for at in range(1, edges.shape[-1]):
        bins += values > edges[..., at]
    return bins


def _tally(bins: Codes, n_bins: int) -> Floats:
    # Row by row, the indices stay in the processor's cache.
    return np.array([np.bincount(row, minlength=n_bins) for row in bins], float).reshape(-1, n_bins)


def _sampled(frame: Frame, rate: float) -> Frame:
    if rate == 1:
        return frame
    rows = np.random.default_rng(0).choice(len(frame), math.ceil(rate * len(frame)), replace=False)
    return frame.rows(np.sort(rows))


def safe_quantiles(values: Floats, levels: Floats) -> Floats:
    """Give each column's quantiles, each as the mean of some neighbours. Too few give infinity."""
    ordered = np.sort(np.where(np.isfinite(values), values, np.nan).T)
    n_known = (ordered == ordered).sum(axis=1, keepdims=True)
    starts = (levels * n_known).astype(np.intp) - _LEAST_ROWS // 2
    starts = np.clip(starts, _LEAST_ROWS, n_known - 2 * _LEAST_ROWS)
    places = (starts[..., None] + np.arange(_LEAST_ROWS)).clip(0, len(values) - 1)
    near = ordered[np.arange(len(ordered))[:, None, None], places]
    edges = np.where(near[..., 0] == near[..., -1], near[..., 0], (near / _LEAST_ROWS).sum(axis=2))
    return np.where(n_known >= 3 * _LEAST_ROWS, edges, np.inf)


def _rare_share(frame: Frame, name: str) -> float:
    counts = np.bincount(frame.factorized(name)[0] + np.intp(1))[1:]
    return float(counts[counts < _LEAST_ROWS].sum() / len(frame))


def _hashed(value: Any) -> int:
    key = match_key(value)
    text = f"{key:.15g}" if isinstance(key, int | float) else str(key)
    return crc32(text.encode(errors="replace")) % _MOST_STATES


def _scopes(network: AnyNetwork) -> list[Scope]:
    """List the discrete features, and the linked pairs of any network that links only pairs.

    The counts of larger families would come near to listing the rows.
    """
    scopes: dict[Scope, None] = {}
    for member, _ in network.weighted_members() if network.features else ():
        named = {name: member.variable(name) for name in member.features}
        own = {name: v for name, v in named.items() if not v.is_continuous}
        families = [[own[n] for n in (*c.parents, c.name) if n in own] for c in member.cpds]
        scopes |= dict.fromkeys((variable,) for variable in own.values())
        if max(map(len, families)) == 2 and not member.groupings:
            scopes |= dict.fromkeys(tuple(family) for family in families if len(family) == 2)
    is_small = sum(math.prod(v.size for v in scope) for scope in scopes) <= _MOST_PAIR_CELLS
    return [scope for scope in scopes if is_small or len(scope) == 1]


def _state_counts(
    training: TrainingSet, schema: Schema, network: AnyNetwork
) -> dict[Scope, Floats]:
    scopes, counted = _scopes(network), {}
    singles = [scope[0] for scope in scopes if len(scope) == 1]
    frame = schema.read(training.features) if schema.derived else training.features
    codes = dict(zip(singles, frame.codes(singles, "ignore"), strict=True))
    for scope in scopes:
        shape = [variable.size + 1 for variable in scope]  # A gap's code wraps round to the end.
        cells = np.ravel_multi_index([codes[variable] for variable in scope], shape, mode="wrap")
        counts = np.bincount(cells, training.weights, math.prod(shape)).reshape(shape)
        counted[scope] = counts[(slice(-1),) * len(scope)].astype(float)
    return counted
