"""Costs as users give them: one number, or one for each row, such as a loan's amount."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Flags, Floats
from bayesnet_mlc.encoding.alignment import is_default_index, row_order
from bayesnet_mlc.errors import BayesNetError, listing


@dataclass(frozen=True, eq=False, repr=False)
class RowCost:
    """A cost for each row, with the rows' pandas labels if they have any."""

    values: Floats
    labels: Any

    @classmethod
    def checked(cls, argument: str, costs: Any, least: float = 0.0) -> "RowCost":
        """Read a Series or an array."""
        values = np.asarray(pd.to_numeric(pd.Series(costs), errors="coerce"), dtype=np.float64)
        labels = costs.index if isinstance(costs, pd.Series) else None
        if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= least)))):
            raise BayesNetError(
                f"{argument} must be a finite number{' of 0 or more' * (least == 0)} in every row, "
                f"and is not in row {listing(bad if labels is None else labels[bad], most=3)}. "
                "Fill those in, or leave such rows out."
            )
        return cls(values, labels)

    def for_rows(self, index: pd.Index, kept: Any) -> Floats:
        """Give the costs of these rows, which by their labels may be some of those with a cost."""
        own, kept = self.labels, slice(None) if kept is None else kept
        if len(index) == len(self.values):
            order = row_order(own, index, "The cost")
            return (self.values if order is None else self.values[order])[kept]
        # The labels 0, 1, 2... may be mere positions in an array.
        is_labelled = own is not None and own.is_unique and not is_default_index(index)
        if is_labelled and ((places := own.get_indexer(index)) >= 0).all():
            return self.values[places[kept]]
        raise BayesNetError(
            f"There are {len(index):,} rows, and costs for {len(self.values):,}. Take the costs "
            "from the same table as the rows, as in X['amount']."
        )

    def __repr__(self) -> str:
        return f"<a cost for each of {len(self.values):,} rows>"


def checked_cost(argument: str, value: object) -> float:
    """Refuse anything but a finite number from zero up."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise BayesNetError(f"{argument} must be a finite number of 0 or more, not {value!r}.")
    return float(value)


def has_row_costs(costs: Any) -> bool:
    """Say whether a cost, or any within tuples and dicts, differs by row."""
    parts = costs.values() if isinstance(costs, dict) else costs if type(costs) is tuple else ()
    return isinstance(costs, RowCost) or any(map(has_row_costs, parts))


def for_rows(costs: Any, index: pd.Index, kept: Flags | None) -> Any:
    """Replace each `RowCost` by an array for the rows of ``index`` that ``kept`` flags."""
    if hasattr(costs, "for_rows"):  # So has the loss inside another.
        return costs.for_rows(index, kept)
    if isinstance(costs, dict):
        return {name: for_rows(cost, index, kept) for name, cost in costs.items()}
    return tuple(for_rows(cost, index, kept) for cost in costs) if type(costs) is tuple else costs


def stacked(costs: list[Any]) -> Floats:
    """Put costs side by side: as rows × costs if any is an array of rows."""
    if any(isinstance(cost, RowCost) for cost in costs):
        raise BayesNetError(
            "A cost that differs by row needs the table of those rows, so it works in predict, "
            "decide and score. Here, give one number."
        )
    if any(isinstance(cost, np.ndarray) for cost in costs):
        return np.stack(np.broadcast_arrays(*costs), axis=-1)
    return np.array(costs, dtype=np.float64)
