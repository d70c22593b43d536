"""Training data that is read a part at a time, by the workers of a Dask cluster."""

import importlib.util
import logging
import os
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from joblib import cpu_count

import bayesnet_mlc as bm
from bayesnet_mlc._file_kinds import ending_of
from bayesnet_mlc.cli.arguments import flag
from bayesnet_mlc.cli.inputs import reading_options, weights_of
from bayesnet_mlc.cli.losses import states_a_loss
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.cli.training import model_name, new_model, target_options
from bayesnet_mlc.datasets.file_targets import split_targets
from bayesnet_mlc.datasets.parsers.records import import_pyarrow
from bayesnet_mlc.errors import BayesNetError, byte_size, counted, listing
from bayesnet_mlc.limits import MEMORY_LIMIT
from bayesnet_mlc.models.base import learns_in_parts
from bayesnet_mlc.values import tags
from bayesnet_mlc.values.words import to_truth

_PART_ROWS = 200_000  # Of a text file: enough to outweigh a task's cost, and tens of megabytes.
_HEAD_ROWS = 10_000  # Enough to tell tags from classes.


class Training(NamedTuple):
    """What ``fit`` takes, and the first targets in memory, by which options are read."""

    X: Any
    y: Any
    weights: Any
    first_targets: Any
    read_options: dict[str, Any]


def needs_cluster(arguments: Namespace) -> bool:
    """Say whether a cluster was named, or the data passes ``memory_limit`` and can be split."""
    if arguments.cluster:
        return True
    limit = arguments.memory_limit or dict(arguments.set).get("memory_limit", MEMORY_LIMIT)
    size = _size_in_memory(arguments.data)
    if not (isinstance(limit, int | float) and size > limit and _has_dask()) or arguments.commonest:
        return False
    targets = pd.DataFrame(columns=arguments.target or [""]).squeeze(axis=1)
    name = arguments.model or model_name(arguments, targets)
    if not learns_in_parts(new_model(name, arguments, targets)):
        return False
    tell(f"The data takes about {byte_size(size)}, past --memory-limit, so it is read in parts.")
    return True


@contextmanager
def on_cluster(arguments: Namespace) -> Iterator[Training]:
    """Give the data as Dask frames, for as long as the cluster is there."""
    if not _has_dask():
        raise BayesNetError("--cluster needs Dask: pip install 'bayesnet-mlc[dask]'.")
    if arguments.commonest:
        raise BayesNetError("--commonest needs all rows in memory. Leave it out, or use a sample.")
    import dask

    with ExitStack() as stack:
        # Dask would otherwise turn lists of tags into text.
        stack.enter_context(dask.config.set({"dataframe.convert-string": False}))
        is_parquet = _is_parquet(arguments.data)
        table, head = _parquet(arguments) if is_parquet else _text(arguments, stack)
        training = _split(table, head, arguments)
        _connect(arguments, stack)
        yield training


def _has_dask() -> bool:
    return importlib.util.find_spec("distributed") is not None


def _is_parquet(path: str) -> bool:
    return os.path.isdir(path) or os.fspath(path).lower().endswith(".parquet")


def _size_in_memory(path: str) -> int:
    """Estimate it for the formats that can be read in parts, and give 0 for the others."""
    if not _is_parquet(path):
        return os.path.getsize(path) if ending_of(path) in ("csv", "tsv") else 0
    pyarrow = import_pyarrow()
    try:
        parts = [part.metadata for part in pyarrow.parquet.ParquetDataset(path).fragments]
    except (pyarrow.ArrowException, OSError):
        return 0  # The reader says what is wrong.
    groups = [part.row_group(at) for part in parts for at in range(part.num_row_groups)]
    return sum(max(g.total_byte_size, 8 * g.num_rows * g.num_columns) for g in groups)


def _parquet(arguments: Namespace) -> tuple[Any, pd.DataFrame]:
    import dask.dataframe as dd

    options = reading_options(arguments)
    drop = options.pop("drop", [])
    if options:
        flags = listing(map(flag, options))
        raise BayesNetError(f"A cluster reads Parquet as it is typed. Leave out {flags}.")
    # The workers need not share this process's working folder.
    table = dd.read_parquet(os.path.abspath(arguments.data), index=False, blocksize="64MiB")
    if unknown := [name for name in drop if name not in table.columns]:
        raise BayesNetError(f"--drop names {listing(unknown)}, and there are {listing(table)}.")
    saved_index = [name for name in table.columns if name.startswith(("__index_", "__null_dask"))]
    table = table.drop(columns=[*drop, *saved_index])
    parts = (part.compute(scheduler="sync") for part in table.partitions)
    return table, next((part for part in parts if len(part)), pd.DataFrame())[:_HEAD_ROWS]


def _text(arguments: Namespace, stack: ExitStack) -> tuple[Any, pd.DataFrame]:
    """Read the file as every command does, and leave its parts in a temporary folder."""
    import dask.dataframe as dd

    if arguments.cluster not in (None, "local"):
        raise BayesNetError(
            f"The workers at {arguments.cluster} need Parquet files that they can all read. "
            "Convert the data, or pass --cluster local."
        )
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    paths: list[Path] = []
    for part in bm.iter_table(arguments.data, _PART_ROWS, **reading_options(arguments)):
        paths.append(folder / str(len(paths)))
        part.to_pickle(paths[-1])
    head = pd.read_pickle(paths[0])[:_HEAD_ROWS]
    return dd.from_map(pd.read_pickle, paths, meta=head[:0], enforce_metadata=False), head


def _split(table: Any, head: pd.DataFrame, arguments: Namespace) -> Training:
    """Find the targets in the first rows, and read them alike in every part."""
    if not len(head):
        raise BayesNetError(f"{arguments.data} has no rows to learn from.")
    targets, separator = target_options(arguments)
    X, Y = split_targets(head, targets, "", separator, arguments.data)
    names = [name for name in head if name not in X]
    weights_of(arguments, X)
    options = X.attrs.get("read_options", {})
    weights = None if arguments.weight is None else table[arguments.weight]
    if "tag_columns" in options:
        if len(names) > 1:
            raise BayesNetError("A cluster takes a column of tags as the only target.")
        mark = options["tag_columns"][names[0]]
        y = table[names[0]].map(lambda cell: _tags(cell, mark), meta=(names[0], object))
    elif Y.ndim == 1:
        y = table[names[0]]
        if states_a_loss(arguments):  # The first rows may lack a class that costs name.
            Y = y.drop_duplicates().compute()
    else:  # Words for yes and no, and empty boxes, become 1 and 0.
        words = [name for name in names if not Y[name].equals(head[name])]
        meanings = {name: dict(zip(head[name], Y[name], strict=True)) for name in words}
        y = table[names].map_partitions(_as_labels, meanings, meta=Y[:0], enforce_metadata=False)
    return Training(table[list(X)], y, weights, Y, options)


def _tags(cell: Any, separator: str) -> list[Any]:
    if pd.isna(cell) is True:
        return []
    return tags.tags_in(tags.split(cell, separator) if isinstance(cell, str) else cell)


def _as_labels(part: pd.DataFrame, meanings: dict[str, dict[Any, Any]]) -> pd.DataFrame:
    def read(name: str, cell: Any) -> Any:
        blank = (own for key, own in meanings[name].items() if pd.isna(key))
        return next(blank, None) if pd.isna(cell) else meanings[name].get(cell, to_truth(cell))

    return part.assign(**{n: part[n].astype(object).map(partial(read, n)) for n in meanings})


def _connect(arguments: Namespace, stack: ExitStack) -> None:
    from distributed import Client, LocalCluster

    cluster = arguments.cluster
    if cluster in (None, "local"):
        cluster = LocalCluster(
            n_workers=arguments.jobs if (arguments.jobs or 0) > 0 else cpu_count(),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # The scheduler opens a port even with no dashboard.
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
        stack.enter_context(cluster)
    try:
        client = stack.enter_context(Client(cluster))
    except (OSError, ValueError) as error:
        raise BayesNetError(
            f"No Dask scheduler answers at {cluster} ({error}). Give its address, as in "
            "tcp://host:8786, or pass --cluster local."
        ) from None
    tell(f"fitting on {counted(len(client.nthreads()), 'worker')}")
