"""A column's values in a few levels, and in words, for the tables and plots that people read."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.encoding.profile import safe_quantiles
from bayesnet_mlc.network.variable import MISSING_STATE, OTHER_STATE, factorize, state_order

NUMERIC_KINDS = "number", "date", "clock", "duration"
_DAY = 86_400


class Levels(NamedTuple):
    """Each row's level. The last level is for missing cells."""

    codes: Indices
    names: list[str]
    values: Floats | None
    """For a number, the mean of each level's rows."""
    ends: Sequence[str] = ()
    """For a number in ranges, the cuts between them in words."""

    @classmethod
    def of_numbers(cls, values: Floats, kind: str, most: int, edges: Any = None) -> "Levels":
        """Give each value a level if there are few, and else cut at ``edges`` or at quantiles."""
        is_known = np.isfinite(values)
        distinct, ends = np.unique(values[is_known]), list[str]()
        if len(distinct) <= most and 2 * len(distinct) <= is_known.sum():
            edges, names = distinct[:-1], [in_words(value, kind) for value in distinct]
        else:
            edges = _round_quantiles(values, kind, most) if edges is None else np.array(edges)
            shown = rounded(edges, kind) if len(edges) > 1 else edges
            shown = shown if (np.diff(shown) > 0).all() and kind != "number" else edges
            ends = [in_words(edge, kind) for edge in shown]
            between = map("{} to {}".format, ends, ends[1:])
            names = [f"up to {ends[0]}", *between, f"over {ends[-1]}"] if ends else ["any value"]
        codes = np.where(is_known, np.searchsorted(edges, values), len(names))
        means = pd.Series(values).groupby(codes).mean().reindex(range(len(names))).to_numpy()
        return cls(codes, [*names, MISSING_STATE], np.append(means, np.nan), ends)

    @classmethod
    def of_states(cls, column: Any, most: float = math.inf, least_rows: int = 1) -> "Levels":
        """Give the commonest values a level each, and one to all the others."""
        positions, distinct = factorize(column, "")
        counts, states = np.bincount(positions + 1, minlength=len(distinct) + 1)[1:], list(distinct)
        kept = [at for rank, at in enumerate(np.argsort(-counts, kind="stable")) if rank < most]
        kept = [at for at in kept if counts[at] >= least_rows]
        kept.sort(key=lambda at: state_order(states[at]))
        places = np.append(np.full(len(states), len(kept)), len(kept) + 1)
        places[kept] = np.arange(len(kept))
        names = [*(in_words(states[at]) for at in kept), OTHER_STATE, MISSING_STATE]
        return cls(places[positions], names, None)


def in_words(cell: Any, kind: str = "text") -> str:
    """Write a cell as its column's reader knows it. Dates and durations come as seconds."""
    if pd.isna(cell) is True:
        return MISSING_STATE
    if not isinstance(cell, float) or abs(cell) >= 1e15:
        return str(cell)
    if kind == "date":
        return str(np.datetime64(round(cell), "s")).replace("T", " ").removesuffix(" 00:00:00")
    if kind == "clock":
        return "{:02d}:{:02d}".format(*divmod(round(cell * 60), 60))
    if kind == "duration":
        return str(pd.Timedelta(round(cell), "s")).removesuffix(" 00:00:00")
    return f"{cell:.0f}" if abs(cell) >= 1e6 else f"{cell:.7g}"


def rounded(values: Floats, kind: str) -> Floats:
    """Round rising values to about a thousandth of their span, and dates to days if they can be."""
    span = values[-1] - values[0]
    if kind in ("date", "duration") and span > 30 * _DAY:
        return values // _DAY * _DAY
    steps = np.diff(values)
    scale = min(span / 100, steps[steps > 0].min()) if span else abs(values[0]) / 100
    return values.round(-math.floor(math.log10(scale or 1)))


def _round_quantiles(values: Floats, kind: str, n_bins: int) -> Floats:
    (edges,) = safe_quantiles(values[:, None], np.arange(1, n_bins) / n_bins)
    if not np.isfinite(edges).all():
        return np.empty(0)
    is_whole = not (values[np.isfinite(values)] % 1).any()
    edges = np.unique(rounded(np.floor(edges) if is_whole else edges, kind))
    return edges[edges < np.nanmax(values)]
