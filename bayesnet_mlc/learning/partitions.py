"""Training rows in partitions: one in memory, or those of a Dask DataFrame.

A learner that reaches its rows only through `Partitions` is the same learner on both. Tasks are
pure, so one that is lost with its worker is simply run again, and results are merged in a fixed
tree, so that they do not depend on the schedule.
"""

import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError

Part = TypeVar("Part")
Result = TypeVar("Result")

SAMPLE_ROWS = 100_000
"""Rows that are brought to one machine: enough to settle an encoding and a few settings."""
_FAN_IN = 4
"""Results merged by one task. Few, so that no worker holds those of many partitions."""
_ROWS_PER_VALUE = 10
"""A value with fewer rows in the sample gets more, so that it is not taken for a stray one."""
_ROWS_PER_CODE = 100
"""Numbers that repeat less often than this in the sample are measurements, not codes."""


@dataclass(frozen=True)
class Partitions(Generic[Part]):
    """Objects that are here, or that Dask's workers make. ``work`` must leave them unchanged.

    Examples
    --------
    >>> Partitions([np.arange(3), np.arange(4)]).map(np.multiply, 2).sum(np.sum).item()
    18
    """

    parts: Sequence[Any]
    is_delayed: bool = False

    def map(self, work: Callable[..., Result], *arguments: Any) -> "Partitions[Result]":
        """Give ``work(part, *arguments)`` for each part. Dask repeats it for each use."""
        if not self.is_delayed:
            return Partitions([work(part, *arguments) for part in self.parts])
        from dask import delayed

        shared = delayed(_Call(work, arguments), traverse=False)  # It is sent only once.
        return Partitions([delayed(_Call.run)(shared, part) for part in self.parts], True)

    def kept(self) -> "Partitions[Part]":
        """Have the workers make the parts now, and keep them for as long as the result lives."""
        return Partitions(_submitted("persist", self.parts), True) if self.is_delayed else self

    def where(self, test: Callable[[Part], Any]) -> "Partitions[Part]":
        """Keep the parts that pass a test."""
        passed = self.reduce(lambda part: [bool(test(part))], lambda lists: [*chain(*lists)])
        return replace(self, parts=[*compress(self.parts, passed)])

    def reduce(
        self, work: Callable[..., Result], merge: Callable[[list[Result]], Result], *arguments: Any
    ) -> Result:
        """Do ``work`` on each part, and merge the results in order. A lone one is not merged."""
        parts = list(self.map(work, *arguments).parts)
        if self.is_delayed:
            from dask import delayed

            merge = delayed(merge)
        while len(parts) > 1:
            parts = [merge(parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
        return _submitted("compute", parts)[0] if self.is_delayed else parts[0]

    def sum(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Add up the results of ``work``, which are arrays, or lists or tuples of arrays."""
        return self.reduce(work, _total, *arguments)


@dataclass(frozen=True)
class _Call:
    work: Callable[..., Any]
    arguments: tuple[Any, ...]

    def run(self, part: Any) -> Any:
        return self.work(part, *self.arguments)


def _submitted(action: str, tasks: Sequence[Any]) -> Sequence[Any]:
    import dask

    with warnings.catch_warnings():
        # Weights travel in the graph, because scattered data would be lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return getattr(dask, action)(*tasks, optimize_graph=False)


def _total(results: list[Any]) -> Any:
    if isinstance(results[0], list | tuple):
        return [_total(list(column)) for column in zip(*results, strict=True)]
    return sum(results[1:], results[0])


@dataclass(frozen=True)
class Batch:
    """Raw rows that have a target and a weight, each with a key that is uniform on [0, 1)."""

    X: pd.DataFrame
    y: pd.Series | pd.DataFrame
    weights: Floats
    keys: Floats

    def take(self, rows: Indices) -> "Batch":
        """Select rows by position."""
        return Batch(self.X.iloc[rows], self.y.iloc[rows], self.weights[rows], self.keys[rows])


def read_batches(X: Any, y: Any, sample_weight: Any, seed: int) -> Partitions[Batch]:
    """Pair the partitions of a Dask DataFrame with those of its targets and weights."""
    from dask import delayed
    from dask.dataframe import DataFrame, Series

    for name, own, kind in ("y", y, Series | DataFrame), ("sample_weight", sample_weight, Series):
        fits = isinstance(own, kind) and own.npartitions == X.npartitions
        if not fits and (name == "y" or own is not None):
            raise BayesNetError(
                f"With a Dask DataFrame, {name} must be a Dask Series in the same "
                f"{X.npartitions} partitions, such as a column of the same frame."
            )
    # Optimising each on its own could fuse their partitions differently.
    parts = [d.to_delayed(optimize_graph=False) for d in (X, y, sample_weight) if d is not None]
    numbered = enumerate(zip(*parts, strict=True))
    return Partitions([delayed(_batch)((seed, at), *part) for at, part in numbered], True)


def draw(batches: Partitions[Batch]) -> Batch:
    """Give a uniform sample of `SAMPLE_ROWS` rows, or all of them if there are fewer."""
    return batches.reduce(_least_keys, lambda parts: _least_keys(_joined(parts)))


def read_sample(
    batches: Partitions[Batch],
    screened: Callable[[Batch], TrainingSet],
    categories: Collection[str] = (),
) -> tuple[TrainingSet, Floats]:
    """Give a sample with several rows for every class, tag and category, and its rows' keys.

    Rows that are added for a rare value weigh less, so that the sample stays unbiased.
    ``categories`` names any columns of numbers that count as such, however many values they have.
    """
    drawn = draw(batches)
    training = screened(drawn)
    if len(drawn.keys) < SAMPLE_ROWS:
        return training, drawn.keys
    frame = training.usable.without([*training.prose, *training.features.derived])
    most_codes = SAMPLE_ROWS / _ROWS_PER_CODE
    names = [
        name
        for name, kind in frame.kinds.items()
        if kind == "text" or name in categories or len(pd.unique(frame.column(name))) <= most_codes
    ]
    counts = (cells.value_counts() for cells in _values(drawn, names))
    common = [own.index[own >= _ROWS_PER_VALUE] for own in counts]
    rare = batches.reduce(_rare_rows, partial(_merged_rare_rows, names, common), names, common)
    share = drawn.keys.max()
    drawn = _joined([drawn, rare.take(np.flatnonzero(rare.keys > share))])
    chances = np.maximum(_chances(drawn, names, common), share)
    with warnings.catch_warnings(action="ignore"):  # They were given for the uniform sample.
        fuller = screened(replace(drawn, weights=drawn.weights * (share / chances)))
    return replace(fuller, left_out=training.left_out, prose=training.prose), drawn.keys


def _batch(seed: tuple[int, int], X: pd.DataFrame, y: Any, weights: Any = None) -> Batch:
    y, weights = in_row_order(y, X.index, "y"), in_row_order(weights, X.index, "sample_weight")
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, dtype=np.float64)
    if not len(X) == len(y) == len(weights):
        raise BayesNetError(
            f"Partition {seed[1]} has {len(X)} rows of X, {len(y)} of y and {len(weights)} "
            "weights. Take them all from one Dask DataFrame."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise BayesNetError("sample_weight must be finite, and not negative.")
    batch = Batch(X, y, weights, np.random.default_rng(seed).random(len(X)))
    counted = pd.DataFrame(y.notna()).to_numpy().any(axis=1) & (weights != 0)
    return batch if counted.all() else batch.take(np.flatnonzero(counted))


def _least_keys(batch: Batch) -> Batch:
    if len(batch.keys) <= SAMPLE_ROWS:
        return batch
    return batch.take(np.sort(np.argpartition(batch.keys, SAMPLE_ROWS)[:SAMPLE_ROWS]))


def _joined(batches: list[Batch]) -> Batch:
    batches = [batch for batch in batches if len(batch.y)] or batches[:1]
    X = pd.concat([batch.X for batch in batches], ignore_index=True)
    # Partitions whose categories differ lose the type when they are joined.
    categorical = batches[0].X.select_dtypes("category").columns
    return Batch(
        X.astype(dict.fromkeys(categorical, "category")),
        pd.concat([batch.y for batch in batches], ignore_index=True),
        np.concatenate([batch.weights for batch in batches]),
        np.concatenate([batch.keys for batch in batches]),
    )


def _values(batch: Batch, names: Sequence[str]) -> Iterator[pd.Series]:
    """Yield the targets, the named columns, and which cells of each column are blank, by row."""
    frame = Frame(batch.X)
    for _, target in pd.DataFrame(batch.y).reset_index(drop=True).items():
        is_text = isinstance(target.dtype, pd.StringDtype)  # pandas 2 cannot explode Arrow's.
        yield (target if is_text else target.explode()).dropna()
    yield from (pd.Series(frame.column(name)).dropna() for name in names)
    yield from (pd.Series(pd.isna(frame.column(name))) for name in frame.names)


def _chances(batch: Batch, names: Sequence[str], common: list[pd.Index]) -> Floats:
    """Give the key up to which a row is kept for a rare value of its own, or 0 if it has none."""
    chances = np.zeros(len(batch.keys))
    for cells, usual in zip(_values(batch, names), common, strict=True):
        cells = cells[~cells.isin(usual)]
        keys, values = pd.Series(batch.keys[cells.index]), pd.factorize(cells)[0]
        last = keys.where(keys.groupby(values).rank() == _ROWS_PER_VALUE, 1.0)
        least = last.groupby(values).transform("min")
        np.maximum.at(chances, cells.index.to_numpy(), least.to_numpy())
    return chances


def _rare_rows(batch: Batch, names: Sequence[str], common: list[pd.Index]) -> Batch:
    return batch.take(np.flatnonzero(batch.keys <= _chances(batch, names, common)))


def _merged_rare_rows(names: Sequence[str], common: list[pd.Index], parts: list[Batch]) -> Batch:
    return _rare_rows(_joined(parts), names, common)
