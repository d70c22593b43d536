"""The logistic regressions of a label graph on one set of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.learning.chains.labels import LabelGraph, Labels
from bayesnet_mlc.learning.chains.newton import Objective, logits_of, minimise
from bayesnet_mlc.learning.chains.parallel import run_all
from bayesnet_mlc.learning.chains.products import Block, Design
from bayesnet_mlc.learning.chains.scaling import compact

PARENT_FREEDOM = 4.0
"""A label parent's C is this many times the larger of 1 and the features' C."""

_LOGITS_PER_BATCH = 32
_ABSENT_STATE_PRECISION = 0.01


@dataclass(frozen=True)
class Rows:
    """Scaled features, labels, and the labels' indicators as their children see them."""

    features: Matrix
    labels: Labels
    indicators: Floats

    def select(self, rows: Indices) -> "Rows":
        """Select rows by position."""
        return Rows(self.features[rows], self.labels.rows(rows), self.indicators[rows])

    @cached_property
    def first_parent_term(self) -> int:
        """Coefficients run over the intercept, the features, and then all the indicators."""
        return 1 + self.features.shape[1]

    @cached_property
    def block(self) -> Block:
        """The features, ready for products."""
        return Block(self.features)

    def logits(self, coefficients: Sequence[Floats]) -> list[Floats]:
        """Give rows × logits for each of some nodes."""
        joined = Design([self.block, Block(self.indicators)]).times(np.hstack(coefficients))
        return np.split(joined, np.cumsum([c.shape[1] for c in coefficients[:-1]], dtype=int), 1)


def fit_nodes(
    rows: Rows,
    graph: LabelGraph,
    strengths: Mapping[int, float],
    starts: Mapping[int, Floats],
    tolerance: float,
    n_jobs: int | None,
) -> dict[int, Floats]:
    """Give terms × logits coefficients for each label that has a C in ``strengths``.

    The batches do not depend on ``n_jobs``, so neither does the rounding.
    """
    by_size: dict[int, list[int]] = {}
    for label in graph.order:
        if label in strengths:
            by_size.setdefault(rows.labels.variables[label].size, []).append(label)
    batches = []
    for size, labels in by_size.items():
        step = max(1, _LOGITS_PER_BATCH // (1 if size == 2 else size))
        batches += [labels[at : at + step] for at in range(0, len(labels), step)]
    tasks = [
        (rows, [_Node(n, graph.parents[n], strengths[n], starts.get(n)) for n in batch], tolerance)
        for batch in batches
    ]
    return {
        label: fit for fits in run_all(_fit_batch, tasks, n_jobs) for label, fit in fits.items()
    }


@dataclass(frozen=True)
class _Node:
    label: int
    parents: tuple[int, ...]
    strength: float
    start: Floats | None


def _fit_batch(rows: Rows, nodes: Sequence[_Node], tolerance: float) -> dict[int, Floats]:
    labels, first = rows.labels, rows.first_parent_term
    columns = [labels.columns(node.parents) for node in nodes]
    used = np.unique(np.concatenate(columns))
    terms = np.concatenate([np.arange(first), first + used])
    free = np.ones((len(terms), len(nodes), 1), dtype=bool)
    precision = np.empty(free.shape)
    for at, node in enumerate(nodes):
        free[first:, at, 0] = np.isin(used, columns[at])
        # The intercept is free, unless a state never occurs and would send it to infinity.
        precision[0, at] = 0 if labels.counts[node.label].all() else _ABSENT_STATE_PRECISION
        precision[1:first, at] = 1 / node.strength
        precision[first:, at] = 1 / (PARENT_FREEDOM * max(1, node.strength))
    outcomes = np.stack([labels.outcomes(node.label) for node in nodes], axis=1)
    weights = np.stack([labels.known[node.label] * labels.weights for node in nodes], axis=1)
    unit = labels.weights.mean()  # Keeps any weights within the range of single precision.
    starts = [_base_rates(rows, n.label) if n.start is None else n.start for n in nodes]
    coefficients = np.zeros((len(nodes), *starts[0].shape))
    coefficients[:, terms] = minimise(
        Design([rows.block, Block(compact(rows.indicators[:, used]))]),
        Objective(outcomes, weights[..., None] / unit, precision / unit, free),
        np.stack([start[terms] for start in starts], axis=1),
        tolerance,
    ).swapaxes(0, 1)
    return {node.label: fit for node, fit in zip(nodes, coefficients, strict=True)}


def _base_rates(rows: Rows, label: int) -> Floats:
    intercept = logits_of(rows.labels.shares(label))
    start = np.zeros((rows.first_parent_term + rows.indicators.shape[1], len(intercept)))
    start[0] = intercept
    return start
