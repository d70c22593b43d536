"""Encoded training rows, and the counts that every table model is made from."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from threading import Lock
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Codes, Flags, Floats, Indices
from bayesnet_mlc.encoding.features import Encoding
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, TooLargeError, option
from bayesnet_mlc.learning.fitted import ModelOptions
from bayesnet_mlc.learning.tables.bit_counts import BitCounts
from bayesnet_mlc.limits import MAX_STATES, MEMORY_LIMIT
from bayesnet_mlc.network.cpd import check_table_size
from bayesnet_mlc.network.information import stacked_information
from bayesnet_mlc.network.variable import MISSING, Variable

Scope: TypeAlias = tuple[int, ...]
"""Positions of variables, one for each axis of a table."""
Counts: TypeAlias = dict[Scope, Floats]

MOST_ARC_CELLS = 2**24
"""No learner adds an arc that makes a larger table, which would be almost empty anyway."""
_ROWS_PER_CALL = 2**14
"""Few enough that their positions and weights stay in cache while every column is counted."""


class Pairs(NamedTuple):
    """The counts of one child with each of several other variables.

    ``counts[starts[j] + 1 + state of others[j], 1 + child's state, context]``: on both of the
    first axes, the place before the first state is for missing cells.
    """

    counts: Floats
    starts: Indices


@dataclass(eq=False, repr=False)
class Sample:
    """Codes as variables × rows, targets first, and the memory and threads for work on them."""

    variables: Sequence[Variable]
    codes: Codes
    weights: Any = None
    n_targets: int = 1
    memory_limit: float = MEMORY_LIMIT
    n_jobs: int | None = None
    is_resample: bool = False

    def __post_init__(self) -> None:
        self.variables = tuple(self.variables)
        self.codes = np.require(self.codes, np.int16, ["C", "W"])
        codes, weights = self.codes, self.weights
        self.weights = np.ones(codes.shape[1]) if weights is None else np.array(weights, float)
        self.sizes = np.array([variable.size for variable in self.variables], dtype=np.intp)
        self.features = np.arange(self.n_targets, len(self.sizes))
        self._contexts: dict[Scope, tuple[Codes, Floats, Flags]] = {}
        self._bits: BitCounts | None = None
        self._lock, self._starts = Lock(), padded_starts(self.sizes)
        fits = codes.shape == (len(self.sizes), len(self.weights))
        if not fits or (codes.size and (codes.min() < -1 or any(codes.max(axis=1) >= self.sizes))):
            raise BayesNetError("The codes do not fit the variables' states or the weights.")

    @classmethod
    def of(cls, training: TrainingSet, encoding: Encoding, n_jobs: int | None = None) -> "Sample":
        """Learn the variables of a table model, and encode the rows."""
        settings = len(training.targets.variables), encoding.memory_limit, n_jobs
        variables, codes = encoding.learn(training)
        return cls(variables, codes, training.weights, *settings, training.is_resample)

    @classmethod
    def like(
        cls, given: Sequence[Variable], rows: TrainingSet, options: ModelOptions, on_unknown: str
    ) -> "Sample":
        """Encode the rows into given variables, targets first. One without a column is hidden."""
        n_targets, frame = len(rows.targets.variables), rows.features
        codes = np.full((len(given), len(frame)), MISSING, dtype=np.int16)
        seen = [at for at in range(n_targets, len(given)) if given[at].name in frame]
        codes[:n_targets] = rows.targets.codes
        codes[seen] = frame.codes([given[at] for at in seen], on_unknown)
        settings = n_targets, options.memory_limit, options.n_jobs, rows.is_resample
        return cls(given, codes, rows.weights, *settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sample, tuple(getattr(self, own.name) for own in fields(self))  # A lock can't go.

    def __len__(self) -> int:
        return len(self.weights)

    def rows(self, rows: Indices) -> "Sample":
        """Select rows by position."""
        return replace(self, codes=self.codes.take(rows, axis=1), weights=self.weights[rows])

    def map(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Do ``work`` on each item, in threads that share this sample and its cached counts."""
        return parallel_map(work, items, n_jobs=self.n_jobs, workers="shared memory")

    def count(self, scopes: Iterable[Scope]) -> Counts:
        """Count each scope over the rows in which all its variables are observed."""
        shapes = table_shapes(self.variables, scopes, self.memory_limit)
        counts = {scope: np.zeros(shape) for scope, shape in shapes.items()}
        for scope, table in counts.items():
            if self._bits and scope[0] == 0 and len(scope) in (2, 3) and all(scope[1:]):
                self._bits.count(scope[1:], table)
            else:
                _count(self.codes, np.array(scope), self.sizes, self.weights, table.reshape(-1))
        return counts

    def pairs(self, child: int, others: Indices, given: Scope) -> Pairs:
        """Count ``child`` with each of ``others``, in each joint state of ``given``."""
        contexts, totals = self._totals(given, np.append(others, child))
        starts = padded_starts(self.sizes[others])
        shape = (int(starts[-1]), int(self.sizes[child]) + 1, totals.shape[1])
        work = f"Counting {self.variables[child].name!r} against the other features"
        check_memory(work, 8 * math.prod(shape), self.memory_limit)
        # Rows in the child's commonest state are never visited: they are what the rest leave over.
        common = totals[self._starts[child] : self._starts[child + 1]].sum(axis=1).argmax()
        rows, cells = _rarer_rows(self.codes[child], common - 1, contexts, shape[2])
        counts = np.zeros(shape)
        self._add(others, starts, rows, cells, counts.reshape(shape[0], shape[1] * shape[2]))
        _fill_commonest(counts, starts, totals, self._starts[others], common)
        return Pairs(counts, starts)

    def information(self, child: int, others: Indices, given: Scope) -> Floats:
        """Give I(child; other | given) for each of ``others``, or NaN where no arc would fit."""
        found = np.full(len(others), np.nan)
        cells = self.sizes[others] * self.sizes[[*given, child]].prod()
        fitting = np.flatnonzero(cells <= MOST_ARC_CELLS)
        batches = cells[fitting].cumsum() // MOST_ARC_CELLS
        for own in (fitting[batches == batch] for batch in set(batches.tolist())):
            found[own] = stacked_information(*self.pairs(child, others[own], given))
        return found

    def later_information(self) -> list[Floats]:
        """Give each feature's mutual information with those after it, given the class."""
        features = self.features
        check_memory("The matrix of feature pairs", 16 * len(features) ** 2, self.memory_limit)
        is_plain = self.n_targets == 1 and (self.weights == 1).all() and (self.codes[0] >= 0).all()
        if not (is_plain and BitCounts.pay_off(self.sizes, len(self), self.memory_limit)):
            return self.map(lambda at: self.information(at, features[at:], (0,)), features)
        bits = self._bits = BitCounts(self.codes, self.sizes)
        return [row for rows in self.map(bits.later_information, bits.batches()) for row in rows]

    def _totals(self, given: Scope, needed: Indices) -> tuple[Codes, Floats]:
        """Give each row's joint state of ``given``, and ``needed`` variables' counts in each."""
        with self._lock:
            if given not in self._contexts:
                codes, size = joint_codes(self.codes, self.sizes, given)
                totals = np.zeros((self._starts[-1], size))
                # The cache of contexts gets an eighth of the memory, and leaves the rest to counts.
                if len(self._contexts) * (codes.nbytes + totals.nbytes) > self.memory_limit / 8:
                    self._contexts.clear()
                self._contexts[given] = codes, totals, np.zeros(len(self.sizes), bool)
            codes, totals, is_counted = self._contexts[given]
            if len(new := needed[~is_counted[needed]]):
                rows = np.flatnonzero(codes >= 0)
                self._add(new, self._starts[new], rows, codes[rows].astype(np.intp), totals)
                is_counted[new] = True
        return codes, totals

    def _add(
        self, others: Indices, starts: Indices, rows: Indices, cells: Indices, counts: Floats
    ) -> None:
        """Add each row to ``counts[starts[j] + 1 + its state of others[j], its cell]``."""
        for first in range(0, len(rows), _ROWS_PER_CALL):
            part = slice(first, first + _ROWS_PER_CALL)
            weights = self.weights.take(rows[part])
            _count_pairs(self.codes, others, starts, (rows[part], cells[part]), weights, counts)


def labelled(training: TrainingSet) -> TrainingSet:
    """Drop the rows of unknown class, which no table counts."""
    kept = np.flatnonzero(training.targets.codes[0] >= 0)
    if len(kept) == len(training.features):
        return training
    if not len(kept):
        raise BayesNetError("Every row with a known class has a sample_weight of 0.")
    return training.rows(kept)


def joint_codes(codes: Codes, sizes: Indices, scope: Scope) -> tuple[Codes, int]:
    """Number the joint states of ``scope``, last fastest, with -1 where any is missing."""
    size = math.prod(int(sizes[member]) for member in scope)
    if size > MAX_STATES:
        raise TooLargeError(
            f"A feature's label parents have {size:,} joint states, and the limit is "
            f"{MAX_STATES:,}. Give it fewer label parents."
        )
    joint = np.zeros(codes.shape[1], dtype=np.int16)
    for member in scope:
        known = (joint >= 0) & (codes[member] >= 0)
        joint = np.where(known, joint * int(sizes[member]) + codes[member], np.int16(-1))
    return joint, size


def table_shapes(
    variables: Sequence[Variable], scopes: Iterable[Scope], memory_limit: float
) -> dict[Scope, tuple[int, ...]]:
    """Give each scope's shape, having refused tables that are too large alone or together."""
    shapes = {scope: tuple(variables[at].size for at in scope) for scope in scopes}
    for scope, shape in shapes.items():
        check_table_size(variables[scope[-1]].name, shape)
    check_memory("Counting the tables", 8 * sum(map(math.prod, shapes.values())), memory_limit)
    return shapes


def check_memory(work: str, n_bytes: float, memory_limit: float) -> None:
    """Refuse work that would pass ``memory_limit``, before anything is allocated."""
    if n_bytes > memory_limit:
        raise TooLargeError(
            f"{work} needs {n_bytes:,.0f} bytes, and memory_limit is {memory_limit:,.0f}. Use "
            "fewer features, fewer states, a simpler structure or a larger "
            f"{option('memory_limit')}."
        )


def padded_starts(sizes: Indices) -> Indices:
    """Give the ``starts`` of `Pairs`, for other variables of these sizes."""
    starts = np.zeros(len(sizes) + 1, dtype=np.intp)
    np.add.accumulate(sizes + 1, out=starts[1:])
    return starts


@compiled
def _count(codes: Codes, scope: Indices, sizes: Indices, weights: Floats, counts: Floats) -> None:
    cells = np.empty(1024, dtype=np.int64)  # A block that stays in the fastest cache.
    for first in range(0, len(weights), len(cells)):
        part = weights[first : first + len(cells)]
        cells[:] = 0
        for member in scope:
            column, size = codes[member, first : first + len(cells)], sizes[member]
            for i in range(len(part)):
                # A missing cell makes the position negative, and it stays so.
                cells[i] = -1 if column[i] < 0 else cells[i] * size + column[i]
        for i in range(len(part)):
            if cells[i] >= 0:
                counts[cells[i]] += part[i]


@compiled
def _rarer_rows(
    column: Codes, common: int, context: Codes, n_contexts: int
) -> tuple[Indices, Indices]:
    rows, cells = np.empty(len(column), np.intp), np.empty(len(column), np.intp)
    found = 0
    for i in range(len(column)):
        rows[found], cells[found] = i, (column[i] + 1) * n_contexts + context[i]
        found += (column[i] != common) & (context[i] >= 0)
    return rows[:found], cells[:found]


@compiled
def _count_pairs(
    codes: Codes, others: Indices, starts: Indices, places: Any, weights: Floats, counts: Floats
) -> None:
    rows, cells = places
    # Four columns a pass share the reading of each row, and their additions overlap.
    n_grouped = len(others) - len(others) % 4
    flat, width = counts.reshape(-1), counts.shape[1]
    for j in range(0, n_grouped, 4):
        a, b = codes[others[j]], codes[others[j + 1]]
        c, d = codes[others[j + 2]], codes[others[j + 3]]
        at_a, at_b, at_c, at_d = starts[j], starts[j + 1], starts[j + 2], starts[j + 3]
        for i in range(len(rows)):
            # Unsigned indices spare the test for a negative one.
            row, cell, weight = np.uintp(rows[i]), width + cells[i], weights[i]
            flat[np.uintp((at_a + a[row]) * width + cell)] += weight
            flat[np.uintp((at_b + b[row]) * width + cell)] += weight
            flat[np.uintp((at_c + c[row]) * width + cell)] += weight
            flat[np.uintp((at_d + d[row]) * width + cell)] += weight
    for j in range(n_grouped, len(others)):
        for i in range(len(rows)):
            counts[starts[j] + 1 + codes[others[j], rows[i]], cells[i]] += weights[i]


@compiled
def _fill_commonest(
    counts: Floats, starts: Indices, totals: Floats, total_starts: Indices, common: int
) -> None:
    for j in range(len(total_starts)):
        for state in range(starts[j + 1] - starts[j]):
            for context in range(counts.shape[2]):
                rest = totals[total_starts[j] + state, context]
                for own in range(counts.shape[1]):
                    rest -= counts[starts[j] + state, own, context]
                counts[starts[j] + state, common, context] = max(rest, 0.0)
