"""Matching the rows of one argument to those of another, by their pandas labels or by position."""

from typing import Any, NamedTuple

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
    labels: Any = labels_of(first)
    aligned = []
    for argument, given in others.items():
        data = as_pandas(in_row_order(given, labels, argument))
        labels = labels_of(given) if labels is None else labels
        has_labels = labels is not None and isinstance(data, pd.DataFrame | pd.Series)
        aligned.append(data.set_axis(labels) if has_labels and len(data) == len(labels) else data)
    return aligned


class CaseRows(NamedTuple):
    """The rows that a query answers, to which its other arguments are matched."""

    size: int
    labels: pd.Index | None
    are_features: bool = False

    def spread(self, rows: Any, own: pd.Index | None, argument: str, neutral: float) -> Any:
        """Give a row for each case. A case that the labels ``own`` do not name gets ``neutral``."""
        is_whole = len(rows) == self.size
        order = row_order(own, self.labels, argument) if is_whole else self._some(own, argument)
        if order is not None:
            return np.vstack([rows, np.full((1, rows.shape[1]), neutral, rows.dtype)])[order]
        if not is_whole and len(rows) != 1:
            raise BayesNetError(
                f"There are {self.size} cases, but {len(rows)} rows in {argument}. "
                "Give one row for all, or one for each."
            )
        return rows if is_whole else np.broadcast_to(rows, (self.size, rows.shape[1]))

    def _some(self, own: pd.Index | None, argument: str) -> Indices | None:
        """Find the cases for which there are rows, if the rows are labelled as some of them."""
        labels = self.labels
        if own is None or not self.size or (labels is None and not self.are_features):
            return None
        if len(own) == 1 and isinstance(own, pd.RangeIndex) and is_default_index(own):
            raise BayesNetError(
                f"The one row of {argument} is labelled 0, as pandas labels any new row. Pass a "
                "dict to mean every case, or add .reindex(X.index) to mean the case labelled 0."
            )
        if len(own) > 1 and is_default_index(own):
            return None
        is_comparable = labels is not None and own.is_unique and own.nlevels == labels.nlevels
        if is_comparable and own.isin(labels).all():
            return own.get_indexer(labels)
        if len(own) == 1:
            raise BayesNetError(
                f"The one row of {argument} is labelled {listing(own)}, and no case has that "
                "label. Pass a dict to apply it to every case."
            )
        return None
