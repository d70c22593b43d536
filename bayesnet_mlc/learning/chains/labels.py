"""The training labels of a chain, and graphs over them."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.learning.arcs import Arc
from bayesnet_mlc.learning.chains.newton import Likelihood, log_losses, probabilities
from bayesnet_mlc.learning.chains.products import LANES, Design
from bayesnet_mlc.learning.folds import Fold, deal_folds
from bayesnet_mlc.network.variable import Variable

_ENOUGH_HELD_OUT_CELLS = 5000
"""With this many held-out label cells, further folds cost time and hardly change a setting."""
_STATES_PER_CELL = 32
"""A label with very many states counts as several cells, as it costs and tells that much more."""


@dataclass(frozen=True)
class ChainGraph:
    """Arcs between labels, which go by their positions in Y."""

    order: tuple[int, ...]
    """Parents come before their children."""
    parents: tuple[tuple[int, ...], ...]
    """For each label, in Y's order."""

    @classmethod
    def full(cls, order: Sequence[int], forbidden: Container[Arc] = ()) -> "ChainGraph":
        """Make each label a child of all that come before it, except by a ``forbidden`` arc."""
        order = tuple(map(int, order))
        parents = (
            tuple(parent for parent in order[:rank] if (parent, child) not in forbidden)
            for child, rank in enumerate(np.argsort(order))
        )
        return cls(order, tuple(parents))

    @classmethod
    def empty(cls, n_labels: int) -> "ChainGraph":
        """Leave the labels independent given the features."""
        return cls(tuple(range(n_labels)), ((),) * n_labels)

    @classmethod
    def from_arcs(cls, arcs: Iterable[Arc], preferred: Sequence[int]) -> "ChainGraph":
        """Put parents before their children, and otherwise keep to the ``preferred`` order."""
        graph = nx.empty_graph(preferred, nx.DiGraph)
        graph.add_edges_from(arcs)
        ranks = {label: rank for rank, label in enumerate(preferred)}
        order = tuple(nx.lexicographical_topological_sort(graph, key=ranks.get))
        parents = (sorted(graph.predecessors(n), key=order.index) for n in range(len(order)))
        return cls(order, tuple(map(tuple, parents)))


@dataclass(frozen=True)
class Labels:
    """Encoded labels and row weights."""

    variables: tuple[Variable, ...]
    codes: Codes
    """Labels × rows, with -1 where a label is not known."""
    weights: Floats

    def __len__(self) -> int:
        return len(self.variables)

    @cached_property
    def names(self) -> list[str]:
        """The labels' names, in Y's order."""
        return [variable.name for variable in self.variables]

    def rows(self, rows: Indices | slice) -> "Labels":
        """Select rows by position."""
        return Labels(self.variables, self.codes[:, rows], self.weights[rows])

    @cached_property
    def known(self) -> Flags:
        """Labels × rows: which cells are known."""
        return self.codes >= 0

    @cached_property
    def counts(self) -> list[Array]:
        """The weight of the rows in each state of each label."""
        return [
            np.bincount(codes.astype(np.intp) + 1, self.weights, variable.size + 1)[1:]
            for variable, codes in zip(self.variables, self.codes, strict=True)
        ]

    def shares(self, label: int) -> Floats:
        """Give a label's base rates, with half a row added to each state."""
        counts = self.counts[label] + self.weights.mean() / 2
        return counts / counts.sum()

    def indicators(self) -> Floats:
        """Give a 0/1 column for each state but a label's first. Unknown cells hold base rates."""
        table = np.empty((len(self.weights), self._starts[-1]), order="F")
        for label, variable in enumerate(self.variables if self._starts[-1] else ()):
            block = table[:, self._starts[label] : self._starts[label + 1]]
            block[:] = self.codes[label][:, None] == np.arange(1, variable.size)
            if not self.known[label].all():
                block[~self.known[label]] = self.shares(label)[1:]
        return table

    def proba(self, label: int, logits: Floats) -> Floats:
        """Give rows × states. A label with one or two states has a single logit."""
        own, size = probabilities(logits), self.variables[label].size
        return own if size > 2 else np.hstack([1 - own, own])[:, :size]

    def losses(self, label: int, logits: Floats) -> Floats:
        """Give each row's log loss, which is 0 where the label is unknown."""
        return log_losses(logits, self.codes[label]) * self.known[label]

    def likelihood(self, design: Design, which: Sequence[int], unit: float = 1) -> Likelihood:
        """Give what the nodes of some labels are fitted to. Weights are divided by ``unit``."""
        codes = self.codes[[*which]].T
        return Likelihood(design, codes, (codes >= 0) * (self.weights / unit)[:, None])

    def columns(self, labels: Iterable[int]) -> Indices:
        """Give the labels' columns in `indicators`."""
        return _spans(self._starts, labels)

    def logits(self, labels: Iterable[int]) -> Indices:
        """Give the labels' columns in `cells`."""
        return _spans(self._logit_starts, labels)

    @cached_property
    def owners(self) -> Indices:
        """The label of each logit."""
        return np.repeat(np.arange(len(self)), np.diff(self._logit_starts))

    def cells(self, logits: Any = slice(None), unit: float = 0) -> tuple[Array, Array]:
        """Give rows × logits of 0/1 outcomes, and of their weights, which are 0 where unknown.

        The weights are divided by ``unit``, or by their mean.
        """
        owners, starts = self.owners[logits], np.array(self._logit_starts)
        sizes = np.array([variable.size for variable in self.variables])[owners]
        states = np.where(sizes == 2, 1, np.arange(starts[-1])[logits] - starts[owners])
        codes = np.ascontiguousarray(self.codes[owners].T)
        weights = (self.weights / (unit or self.weights.mean())).astype(np.float32)[:, None]
        return (codes == states).astype(np.float32), ((codes >= 0) & (sizes > 1)) * weights

    def rates(self) -> Floats:
        """Give each logit's base rate. A label with one state has no odds, and gets a half."""
        shares = map(self.shares, range(len(self)))
        return np.concatenate([{1: own / 2, 2: own[1:]}.get(len(own), own) for own in shares])

    def tuning_folds(self, seed: int) -> list[Fold]:
        """Give as many stratified folds as it takes to choose a setting: one on large data."""
        sizes = np.array([variable.size for variable in self.variables])
        cells_per_row = self.known.mean(axis=1) @ np.maximum(1, sizes / _STATES_PER_CELL)
        enough = _ENOUGH_HELD_OUT_CELLS / cells_per_row
        return deal_folds(len(self.weights), seed, strata=self.codes, enough=enough)

    def batches(self, labels: Iterable[int]) -> list[list[int]]:
        """Group labels that can be fitted together, because they have as many states."""
        by_size: dict[int, list[int]] = {}
        for label in labels:
            by_size.setdefault(self.variables[label].size, []).append(label)
        batches = []
        for size, alike in by_size.items():
            step = max(1, LANES // (1 if size == 2 else size))
            batches += [alike[at : at + step] for at in range(0, len(alike), step)]
        return batches

    def stages(self, graph: ChainGraph) -> list[list[int]]:
        """Group the labels so that a parent with unknown cells is in an earlier group."""
        has_gaps, depths = [not own.all() for own in self.known], dict[int, int]()
        for label in graph.order:
            depths[label] = max((depths[p] + has_gaps[p] for p in graph.parents[label]), default=0)
        return [[n for n in depths if depths[n] == own] for own in range(max(depths.values()) + 1)]

    @cached_property
    def _starts(self) -> list[int]:
        # A lone label is nobody's parent, so its many classes need no indicators.
        return np.cumsum([0, *((v.size - 1) * (len(self) > 1) for v in self.variables)]).tolist()

    @cached_property
    def _logit_starts(self) -> list[int]:
        return np.cumsum([0, *(1 if v.size == 2 else v.size for v in self.variables)]).tolist()


def _spans(starts: Sequence[int], labels: Iterable[int]) -> Indices:
    spans = (range(starts[label], starts[label + 1]) for label in labels)
    return np.array([column for span in spans for column in span], dtype=np.intp)
