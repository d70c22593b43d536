"""Matching the rows of one argument to those of another, by their pandas labels or by position."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Indices
from bayesnet_mlc.encoding.frame import Frame, as_pandas, labels_of
from bayesnet_mlc.errors import BayesNetError, listing, warn


def is_default_index(labels: pd.Index) -> bool:
    """Say whether the labels are 0, 1, 2..., which pandas also gives to rows without any."""
    return labels.equals(pd.RangeIndex(len(labels)))


def in_row_order(data: Any, labels: pd.Index | None, argument: str) -> Any:
    """Line up the rows of ``data`` with the cases that have these ``labels``.

    See `row_order`. Checking the number of rows is left to the caller.
    """
    order = row_order(labels_of(data), labels, argument)
    if order is None:
        return data
    return data.rows(order) if isinstance(data, Frame) else data.iloc[order]


def row_order(own: pd.Index | None, labels: pd.Index | None, argument: str) -> Indices | None:
    """Give the position in ``own`` of each of the ``labels``, or None to pair by position.

    The same labels in another order are matched by label. If only one side has the default
    labels, rows are paired by position, with a warning. Any other disagreement is refused.
    """
    if own is None or labels is None or len(own) != len(labels) or own.equals(labels):
        return None
    shared = labels.isin(own) if own.nlevels == labels.nlevels else np.zeros(len(own), dtype=bool)
    if own.is_unique and labels.is_unique and shared.all():
        if is_default_index(own):
            raise BayesNetError(
                f"{argument} has the rows 0, 1, 2..., and the cases have those labels in another "
                "order. Add .loc[X.index] to match them by label, or .set_axis(X.index) by "
                "position."
            )
        if is_default_index(labels):
            warn(
                f"{argument} has the row labels of the cases in another order, so its rows were "
                "matched by label. To pair them by position, add .set_axis(X.index)."
            )
        return own.get_indexer(labels)
    if not (is_default_index(own) or is_default_index(labels)):
        at = int(np.argmax(own.to_flat_index().to_numpy() != labels.to_flat_index().to_numpy()))
        raise BayesNetError(
            f"{argument} has the row label {listing([own[at]])} where the cases have "
            f"{listing([labels[at]])}, and the labels cannot be matched one to one. Select the "
            "same rows from both, or add .set_axis(X.index) to pair them by position."
        )
    if len(own) > 1:
        warn(
            f"{argument} has other row labels than the cases, so its rows were paired with them "
            "by position. If that is right, add .set_axis(X.index)."
        )
    return None


def in_rows_of(first: Any, **others: Any) -> list[Any]:
    """Line up the rows of ``others`` with the first argument that has row labels.

    They come back under those labels, so that no later step matches or warns again.
    """
    labels, aligned = labels_of(first), []
    for argument, given in others.items():
        data = as_pandas(in_row_order(given, labels, argument))
        labels = labels_of(given) if labels is None else labels
        if (
            isinstance(data, pd.DataFrame | pd.Series)
            and labels is not None
            and len(data) == len(labels)
        ):
            data = data.set_axis(labels)
        aligned.append(data)
    return aligned
