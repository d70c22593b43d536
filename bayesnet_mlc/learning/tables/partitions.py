"""Counts of a Dask DataFrame, added up partition by partition.

Tasks are pure, so one that is lost with its worker is simply run again, and sums are taken in a
fixed tree, so that the result does not depend on the schedule.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.learning.tables.information import pair_information, symmetric
from bayesnet_mlc.learning.tables.sample import (
    Counts,
    Pairs,
    Sample,
    Scope,
    check_memory,
    table_shapes,
)
from bayesnet_mlc.network.variable import Variable

_FAN_IN = 4


@dataclass(frozen=True)
class PartitionedSample:
    """A sample of one class whose rows are encoded anew, a partition at a time, for each count."""

    partitions: Sequence[Any]
    """A delayed value for each partition."""
    encode: Callable[[Any], Sample]
    variables: tuple[Variable, ...]
    memory_limit: float

    def count(self, scopes: Iterable[Scope]) -> Counts:
        """Count each scope over the rows in which all its variables are observed."""
        wanted = tuple(table_shapes(self.variables, scopes, self.memory_limit))
        tables = map_reduce(self.partitions, partial(_tables, self.encode, wanted), _add_tables)
        return dict(zip(wanted, tables, strict=True))

    def information_matrix(self) -> Floats:
        """Give I(A; B | class) for all pairs of features."""
        n_classes, *sizes = (variable.size for variable in self.variables)
        n_cells = n_classes * ((sum(sizes) + len(sizes)) ** 2 - sum((s + 1) ** 2 for s in sizes))
        check_memory("Counting all pairs of features at once", 4 * n_cells, self.memory_limit)
        found = map_reduce(self.partitions, partial(_pairs, self.encode), _add_pairs)
        return symmetric(map(pair_information, found), len(sizes))


def map_reduce(
    partitions: Sequence[Any], work: Callable[[Any], Any], merge: Callable[[list[Any]], Any]
) -> Any:
    """Do ``work`` on each delayed partition, and merge the results a few at a time."""
    from dask import delayed

    parts = [delayed(work)(partition) for partition in partitions]
    while len(parts) > 1:
        parts = [delayed(merge)(parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return parts[0].compute()


def _tables(encode: Callable[[Any], Sample], scopes: Sequence[Scope], rows: Any) -> list[Floats]:
    return list(encode(rows).count(scopes).values())


def _add_tables(parts: list[list[Floats]]) -> list[Floats]:
    return [sum(tables[1:], tables[0]) for tables in zip(*parts, strict=True)]


def _pairs(encode: Callable[[Any], Sample], rows: Any) -> list[Pairs]:
    sample = encode(rows)
    return [sample.later_pairs(child, (0,)) for child in sample.features.tolist()]


def _add_pairs(parts: list[list[Pairs]]) -> list[Pairs]:
    totals = _add_tables([[pairs.counts for pairs in part] for part in parts])
    return [replace(pairs, counts=total) for pairs, total in zip(parts[0], totals, strict=True)]
