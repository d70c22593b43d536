"""Arrays of codes and probabilities, as tables in the caller's names, values and index."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Indices
from bayesnet_mlc.network.variable import Variable, typed_array


def state_columns(variables: tuple[Variable, ...]) -> pd.Index:
    """Label each state of each variable as (variable, state)."""
    types = tuple(type(variable.states[0]).__name__ for variable in variables)
    return _state_columns(variables, types).view()


@lru_cache(maxsize=64)
def _state_columns(variables: tuple[Variable, ...], _types: tuple[str, ...]) -> pd.Index:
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


def vector_frame(variables: Sequence[Variable], codes: Codes, index: pd.Index) -> pd.DataFrame:
    """Decode vectors × targets."""
    columns = {v.name: v.values[column] for v, column in zip(variables, codes.T, strict=True)}
    return pd.DataFrame(columns).set_axis(index)


def nested_index(index: pd.Index, rows: Indices, inner: Array, name: str) -> pd.Index:
    """Label several results for each row as (row, ``name``)."""
    outer = index.to_flat_index().take(rows)
    return pd.MultiIndex.from_arrays([outer, inner], names=[index.name or "row", name])
