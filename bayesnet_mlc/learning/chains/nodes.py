"""What all kinds of node share: their rows, and how a graph of them is fitted and scored."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Array, Floats, Indices, Matrix
from bayesnet_mlc.learning.chains.labels import ChainGraph, Labels
from bayesnet_mlc.learning.chains.newton import Likelihood, minimise
from bayesnet_mlc.learning.chains.products import LANES, Block, Design
from bayesnet_mlc.learning.chains.scaling import compact
from bayesnet_mlc.learning.folds import Fold
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.logistic import LogisticCPD

_SCORING_TOLERANCE = 3e-5
"""In nats a row, for fits that are only scored: far below the noise of a held-out loss."""
_MOST_CROWDING = 60
"""Past a batch of classes the tolerances grow, up to this many batches: with so many weights, a
fit's own statistical error is far larger, and is measured in whole nats."""
_CELLS_PER_CHUNK, _ROWS_PER_TERM = 2**18, 8
"""With many classes, rows are fitted in chunks that stay in the cache, though not in chunks so
short that adding up their gradients would cost more."""

Fits = dict[int, Any]
"""By label. For a linear node, its coefficients as terms × logits."""


@dataclass(frozen=True)
class TrainingRows:
    """Features and labels of some rows, with the keys by which the rows are known.

    A linear node's terms are the intercept, the features, and then the `inputs`.
    """

    features: Matrix
    labels: Labels
    keys: Array
    given: Floats | None = None

    @cached_property
    def inputs(self) -> Floats:
        """The columns that only some nodes use: the labels' indicators, then any ``given`` more."""
        return self.labels.indicators() if self.given is None else self.given

    @cached_property
    def first_input(self) -> int:
        """The place of the first of the `inputs` among the terms."""
        return 1 + self.features.shape[1]

    @cached_property
    def block(self) -> Block:
        """The features, ready for products."""
        return Block(self.features)

    def select(self, rows: Indices | slice) -> "TrainingRows":
        """Select rows by position."""
        given = None if self.given is None else self.given[rows]
        return TrainingRows(self.features[rows], self.labels.rows(rows), self.keys[rows], given)

    def logits(self, fits: Sequence[Floats]) -> list[Floats]:
        """Give rows × logits for the coefficients of each of some linear nodes."""
        first, stops = self.first_input, np.cumsum([fit.shape[1] for fit in fits])
        joined = Design(self.block).times(np.hstack([fit[:first] for fit in fits]))
        logits = np.split(joined, stops[:-1], axis=1)
        for own, fit in zip(logits, fits, strict=True):
            if len(used := np.flatnonzero(fit[first:].any(axis=1))):
                own += self.inputs[:, used] @ fit[first + used]
        return logits

    def likelihood(self, which: Sequence[int], columns: Indices, unit: float) -> Likelihood:
        """Give what some nodes are fitted to, on the features and these of the `inputs`."""
        own = self.inputs[:, columns]
        design = Design(self.block, Block(compact(own) if len(columns) > LANES else own))
        return self.labels.likelihood(design, which, unit)

    def with_expected(self, proba: Callable[..., Floats], fits: Fits) -> "TrainingRows":
        """Give these labels' unknown cells their expected values."""
        labels, inputs = self.labels, self.inputs.copy(order="K")
        for label, fit in fits.items():
            if len(gaps := np.flatnonzero(~labels.known[label])):
                inputs[np.ix_(gaps, labels.columns([label]))] = proba(self, label, fit, gaps)[:, 1:]
        return replace(self, given=inputs)


class Marginals(NamedTuple):
    """P(label | x) for some rows, as a rows × states array for each label."""

    proba: list[Floats]
    rows: Indices


class Nodes:
    """A kind of node, ready to fit any graph. By itself, it is a regression under normal priors.

    Settings and the graph are chosen on ``rows``. If those are a sample, ``partitions`` has all.
    """

    C: Floats
    """Each label's inverse penalty."""
    tolerance: float
    """A fit stops when a step promises less than this, in nats a row."""

    def __init__(
        self, input: Input, rows: TrainingRows, n_jobs: int | None, partitions: Any = None
    ) -> None:
        self.input, self.rows, self.labels, self.n_jobs = input, rows, rows.labels, n_jobs
        self.partitions: Partitions[TrainingRows] = partitions or Partitions([rows])
        self.starts: Fits = {}

    def but(self, **changes: Any) -> Self:
        """Give a copy with some other attributes."""
        other = copy(self)
        vars(other).update(changes)
        return other

    def for_scoring(self, rows: TrainingRows) -> Self:
        """Give nodes that are fitted roughly, and to these rows alone."""
        own = self.but(rows=rows, labels=rows.labels, partitions=Partitions([rows]))
        return own.but(tolerance=_SCORING_TOLERANCE, starts={})

    def tuned(self, graph: ChainGraph) -> Self:
        """Give these nodes with the settings that suit ``graph``."""
        return self

    def held_out_logits(self, graph: ChainGraph, which: Sequence[int], fold: Fold) -> list[Floats]:
        """Fit some nodes on a fold's training rows, and give their logits on its other rows."""
        train, held = map(self.rows.select, fold)
        fits = self.for_scoring(train).fit_nodes(graph, sorted(which, key=graph.order.index))
        return self.logits(held, [fits[label] for label in which])

    def held_out_losses(self, graph: ChainGraph, folds: Sequence[Fold]) -> Floats:
        """Give the log loss of each row that ``folds`` hold out, fold by fold."""
        losses = []
        for fold in folds:
            logits = self.held_out_logits(graph, graph.order, fold)
            losses.append(sum(map(self.labels.rows(fold.held).losses, graph.order, logits)))
        return np.concatenate(losses)

    def fit(self, graph: ChainGraph) -> Fits:
        """Fit all nodes, giving each unknown cell its expected value before a child needs it."""
        nodes, fits = self, Fits()
        *earlier, last = self.labels.stages(graph)
        for stage in earlier:
            fits |= (own := nodes.fit_nodes(graph, stage))
            filled = nodes.partitions.map(TrainingRows.with_expected, self.proba, own)
            nodes = self.but(partitions=filled.kept())
        return fits | nodes.fit_nodes(graph, last)

    def fit_nodes(self, graph: ChainGraph, which: Iterable[int]) -> Fits:
        """Fit some nodes, in batches that do not depend on ``n_jobs``."""
        batches = self.labels.batches(which)
        fits = parallel_map(partial(self._fit_batch, graph), batches, n_jobs=self.n_jobs)
        return {label: fit for batch in fits for label, fit in batch.items()}

    def logits(self, rows: TrainingRows, fits: Sequence[Any]) -> list[Floats]:
        """Give rows × logits for each of some nodes."""
        return rows.logits(fits)

    @staticmethod
    def proba(rows: TrainingRows, label: int, fit: Any, at: Indices) -> Floats:
        """Give one node's rows × states, for some of the rows."""
        return rows.labels.proba(label, rows.select(at).logits([fit])[0])

    def cpd(self, label: int, parents: Sequence[int], fit: Any) -> Any:
        """Make the node of a fit."""
        variable, names = self.labels.variables[label], self.labels.names
        parts = fit[self.rows.first_input + self.labels.columns(parents)], *self._raw(fit)
        *own, weights = (p if variable.size == 2 else p[..., 1:] - p[..., :1] for p in parts)
        given = [names[parent] for parent in parents]
        return LogisticCPD(variable.name, variable, given, *own, input=self.input, weights=weights)

    def marginals(self, graph: ChainGraph, fits: Fits) -> Marginals:
        """Give approximate marginals, of held-out rows if there are any."""
        raise NotImplementedError

    def _prior(self, label: int, parents: Sequence[int]) -> tuple[Floats, Floats]:
        """Give a node's means, as terms × logits, and precisions, which are infinite if unused."""
        raise NotImplementedError

    def _raw(self, fit: Floats) -> tuple[Floats, Floats]:
        """Give the intercept and the weights that act on the input's design."""
        raise NotImplementedError

    def _fit_batch(self, graph: ChainGraph, batch: list[int]) -> Fits:
        priors = [self._prior(label, graph.parents[label]) for label in batch]
        means, precision = (np.stack(own, axis=1) for own in zip(*priors, strict=True))
        fits = np.stack([self.starts.get(n, means[:, at]) for at, n in enumerate(batch)], axis=1)
        used, n_logits = np.isfinite(precision).any(axis=(1, 2)), means.shape[2]
        columns = np.flatnonzero(used[self.rows.first_input :])
        unit = self.labels.weights.mean()  # Keeps any weights within the range of single precision.
        rows = self._chunks(n_logits).map(TrainingRows.likelihood, batch, columns, unit)
        crowding = np.clip(n_logits / LANES, 1, _MOST_CROWDING)
        tolerance = min(self.tolerance * crowding**3, _SCORING_TOLERANCE * crowding**2)
        means[used] = minimise(rows, means[used], precision[used] / unit, tolerance, fits[used])
        return dict(zip(batch, means.swapaxes(0, 1), strict=True))

    def _chunks(self, n_logits: int) -> Partitions[TrainingRows]:
        if self.partitions.is_delayed or n_logits <= LANES:
            return self.partitions
        (rows,) = self.partitions.parts
        step = max(_CELLS_PER_CHUNK // n_logits, _ROWS_PER_TERM * rows.first_input)
        filled, starts = replace(rows, given=rows.inputs), range(0, len(rows.keys), step)
        return Partitions([filled.select(slice(at, at + step)) for at in starts])
