"""The labels of a posterior's tables, in the caller's own values."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.inference.refusals import check_size
from bayesnet_mlc.network.variable import Variable, typed_array

Listed = tuple[Indices, Codes, Floats, Flags]
"""Some rows, their best vectors with log probabilities, and which of those to keep."""


def ranked_table(
    lists: Iterable[Listed], variables: tuple[Variable, ...], index: pd.Index, memory_limit: float
) -> pd.DataFrame:
    """Give listed vectors with their probabilities, indexed by (row, rank)."""
    is_binary, parts, n_listed = all(v.size <= 2 for v in variables), [], 0
    for rows, codes, logs, kept in lists:
        vectors = np.packbits(codes[kept], axis=1) if is_binary else codes[kept]
        ranks = kept.cumsum(axis=1, dtype=np.int32)[kept] - 1
        owners = rows.astype(np.int32).repeat(kept.sum(axis=1))
        parts.append((owners, ranks, vectors, logs[kept]))
        n_listed += len(ranks)
        vector_bytes = len(variables) * (1 if is_binary else 8)
        check_size(len(index), n_listed // max(len(index), 1), vector_bytes, memory_limit)
    order = np.argsort(np.concatenate([part[0] for part in parts]), kind="stable")
    rows, ranks, vectors, logs = (np.concatenate(a)[order] for a in zip(*parts, strict=True))
    del parts, order
    index = nested_index(index, rows, ranks, "rank")
    # In a table that would pass the memory limit, whole numbers take the fewest bytes.
    is_large = 8 * n_listed * len(variables) > memory_limit
    columns = {}
    for at, variable in enumerate(variables):
        values = variable.values
        if is_large and values.dtype.kind == "i":
            values = pd.to_numeric(values, downcast="integer")
        own = vectors[:, at // 8] >> 7 - at % 8 & 1 if is_binary else vectors[:, at]
        columns[variable.name] = values[own]
    name = "probability"
    while name in columns:
        name = f"({name})"
    return pd.DataFrame(columns | {name: np.exp(logs, out=logs)}, index, copy=not is_large)


def state_columns(variables: tuple[Variable, ...]) -> pd.Index:
    """Label each state of each variable as (variable, state)."""
    types = tuple(type(variable.states[0]).__name__ for variable in variables)
    return _kept_columns(variables, types).view()


@lru_cache(maxsize=64)
def _kept_columns(variables: tuple[Variable, ...], _types: tuple[str, ...]) -> pd.Index:
    """The states' types are part of the key, as variables with 1 and with True are equal."""
    states = {state: None for variable in variables for state in variable.states}
    places = {state: place for place, state in enumerate(states)}
    owners = np.repeat(np.arange(len(variables)), [variable.size for variable in variables])
    # True and 1 are one entry of the level. Only as an object can it be looked up by either.
    dtype = typed_array([state for variable in variables for state in variable.states]).dtype
    level = pd.Index(np.fromiter(states, dtype), dtype=dtype, tupleize_cols=False)
    return pd.MultiIndex(
        [pd.Index([variable.name for variable in variables]), level],
        [owners, [places[state] for variable in variables for state in variable.states]],
        names=["variable", "state"],
        verify_integrity=False,
    )


def nested_index(index: pd.Index, rows: Indices, inner: Array, name: str) -> pd.Index:
    """Label several results for each row as (row, ``name``)."""
    can_sort = index.dtype != object and index.nlevels == 1
    codes, labels = index.to_flat_index().factorize(sort=can_sort)
    levels = [labels, pd.Index(np.arange(inner.max(initial=-1) + 1))]
    names = [index.name or "row", name]
    return pd.MultiIndex(levels, [codes[rows], inner], names=names, verify_integrity=False)
