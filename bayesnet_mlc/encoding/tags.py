"""Lists of tags as targets: one binary label for each tag."""

from collections.abc import Container, Sequence
from functools import cache, partial
from itertools import chain, compress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Flags, Matrix
from bayesnet_mlc.encoding.frame import Frame, as_pandas, labels_of
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing, warn
from bayesnet_mlc.values.tags import LISTS, are_flags, are_lists, find_separator, tags_in

MOST_LABEL_CELLS = 2**27
"""Rows × tags that may be written out as a table, which then takes a gigabyte."""
_TAG_LISTS = (*LISTS, dict)
_AS_TAG = " (the tag)"
"""Ends the label of a tag that shares its name with a feature, as the two need a name each."""


def label_of_tag(tag: str, features: Container[str], labels: Container[str] = ()) -> str:
    """Name a tag's label apart from the ``features``, or as it is named among the ``labels``."""
    return tag + _AS_TAG if tag in features or tag + _AS_TAG in labels else tag


def tag_of_label(label: str) -> str:
    """Undo `label_of_tag`."""
    return label.removesuffix(_AS_TAG)


def tag_text(tag: Any) -> str:
    """Name a tag. A gap in a column turns its whole numbers into floats, which this undoes."""
    return str(int(tag) if isinstance(tag, float) and tag.is_integer() else tag)


class Tags(NamedTuple):
    """Rows of tags, held sparsely."""

    names: list[str]
    """The tags' labels."""
    present: Matrix
    """Rows × tags, as CSR, with a 1 for each tag of a row."""
    is_known: Flags
    """A missing row leaves all its labels unknown, whereas an empty list says that none applies."""

    @classmethod
    def of_lists(
        cls, y: Any, known: Sequence[str] | None = None, features: Container[str] = ()
    ) -> "Tags | None":
        """Read rows of tags, or give None for anything else.

        The tags are the ``known`` ones and any others, or else all in alphabetical order.
        """
        rows, known = as_pandas(y), None if known is None else list(known)
        if not _holds_tags(rows, known):
            return None
        is_list = np.array([isinstance(row, _TAG_LISTS) for row in rows])
        if odd := [r for r, own in zip(rows, is_list, strict=True) if not (own or pd.isna(r))]:
            raise BayesNetError(
                f"y holds lists of tags, and also {listing(odd[:1])}. Make every row a list."
            )
        if are_flags([row for row in rows if isinstance(row, _TAG_LISTS)]):
            blank = [0] * len(next(compress(rows, is_list)))
            table = [row if own else blank for row, own in zip(rows, is_list, strict=True)]
            flags = Frame(np.array(table, dtype=np.float32), known, prefix="y")
            return cls(list(flags.names), sparse.csr_array(flags.data), is_list)
        label = cache(partial(label_of_tag, features=features, labels=set(known or ())))
        tags = [
            {label(tag_text(tag)) for tag in tags_in(row)} if own else set()
            for row, own in zip(rows, is_list, strict=True)
        ]
        found = set().union(*tags).difference(known or ())
        names = [*(known or ()), *sorted(found, key=lambda n: (tag_of_label(n).casefold(), n))]
        if not names:
            raise BayesNetError("y holds lists of tags, but all are empty. Some row needs a tag.")
        places = {name: at for at, name in enumerate(names)}
        columns = np.array([places[tag] for row in tags for tag in row], dtype=np.int32)
        starts = np.cumsum([0, *map(len, tags)], dtype=np.int32)
        cells = np.ones(len(columns), np.float32), columns, starts
        present = sparse.csr_array(cells, (len(tags), len(names)))
        return cls(names, present.sorted_indices(), is_list)

    @classmethod
    def of(
        cls, y: Any, known: Sequence[str] | None = None, features: Container[str] = ()
    ) -> "Tags | None":
        """Read rows of tags, or a sparse table of 0 and 1. Give None for anything else."""
        if (tags := cls.of_lists(y, known, features)) is not None or not _is_sparse_table(y):
            return tags
        frame = y if isinstance(y, Frame) else Frame(y, prefix="y")
        cells = sparse.csr_array(frame.numbers(frame.names))
        is_gap = np.isnan(cells.data)
        n_gaps = np.diff(np.append(0, is_gap.cumsum())[cells.indptr])
        is_binary = np.isin(cells.data[~is_gap], (0, 1)).all()
        if not (is_binary and np.isin(n_gaps, (0, cells.shape[1])).all()):
            return None
        return cls(list(frame.names), (cells > 0).astype(np.float32), n_gaps == 0)


def tags_as_labels(
    y: Any, known: Sequence[str] | None = None, features: Container[str] = ()
) -> Any:
    """Turn rows of tags into a 0/1 column for each, as `Tags` reads them. Leave anything else."""
    if _is_sparse_table(y):
        check_label_cells(*Frame.of(y).data.shape)
    if (tags := Tags.of_lists(y, known, features)) is None:
        return y
    check_label_cells(*tags.present.shape)
    table = tags.present.astype(np.int64 if tags.is_known.all() else np.float32).toarray()
    if not tags.is_known.all():
        table[~tags.is_known] = np.nan
    frame = pd.DataFrame(table, labels_of(as_pandas(y)), tags.names, copy=False)
    return Frame(frame).view(labels=labels_of(y))


def check_label_cells(n_rows: int, n_labels: int) -> None:
    """Refuse to write out tags as a table that is past the stated limit."""
    if n_rows * n_labels > MOST_LABEL_CELLS:
        raise TooLargeError(
            f"{n_rows:,} rows of {n_labels:,} tags make a table of {n_rows * n_labels:,} cells, "
            f"and the limit is {MOST_LABEL_CELLS:,}. LabelTree and AutoClassifier keep tags "
            "sparse, and can fit them. For anything else, pass fewer rows."
        )


def on_common_tags(truth: Any, prediction: Any) -> tuple[Any, Any]:
    """Give true and predicted tags the same columns, so that a tag in only one of them counts."""
    pair = truth, prediction
    if not any(_holds_tags(as_pandas(rows), None) for rows in pair):
        return pair
    # Beside lists of tags, lists of texts are tags too, even if they have equal lengths.
    truth, prediction = (pd.Series(rows) if _are_text_lists(rows) else rows for rows in pair)
    predicted = tags_as_labels(prediction)
    names = predicted.names if isinstance(predicted, Frame) else getattr(predicted, "columns", None)
    return tags_as_labels(truth, names), prediction


def warn_if_like_tags(y: Any) -> None:
    """Point out lists that count as a table, for their equal lengths, but may well be tags."""
    if getattr(y, "ndim", 0) == 1 and y.dtype.kind in "OU":
        texts = [cell for cell in pd.unique(y) if isinstance(cell, str)]
        if are_lists(texts) or find_separator(texts):
            warn(
                f"Each text in y, such as {max(texts, key=len)[:60]!r}, counts as one class. If it "
                "lists tags, split it first, as y.str.split(';') or y.map(json.loads) does.",
                stacklevel=4,
            )
    if not (_are_text_lists(y) and y and all(isinstance(row, list) for row in y)):
        return
    cells, columns = {cell for row in y for cell in row}, list(map(set, zip(*y, strict=False)))
    # A table's columns have values of their own, or else some row holds the same value twice.
    is_shared = len(columns) == 1 or len(cells) < sum(map(len, columns))
    if is_shared and all(len(set(row)) == len(row) for row in y):
        warn(
            "The lists in y are all equally long, so they count as a table with a column for each "
            "target. If they are tags, pass pandas.Series(y). If not, pass a DataFrame.",
            stacklevel=4,
        )


def _is_sparse_table(y: Any) -> bool:
    return sparse.issparse(y) or (isinstance(y, pd.DataFrame | Frame) and Frame.of(y).is_sparse)


def _are_text_lists(rows: Any) -> bool:
    return isinstance(rows, list | tuple) and all(
        isinstance(cell, str) for row in rows if isinstance(row, _TAG_LISTS) for cell in row
    )


def _holds_tags(rows: Any, known: Sequence[str] | None) -> bool:
    is_column = isinstance(rows, pd.Series | np.ndarray) and rows.ndim == 1
    if not (rows.dtype.kind == "O" if is_column else isinstance(rows, list | tuple)):
        return False
    is_category = isinstance(getattr(rows, "dtype", None), pd.CategoricalDtype)
    values = rows.dtype.categories if is_category else rows
    types = set(map(type, np.asarray(values) if is_column else values))
    has_lists = any(issubclass(each, _TAG_LISTS) for each in types)  # Far quicker than row by row.
    if not (has_lists and (lists := [row for row in rows if isinstance(row, _TAG_LISTS)])):
        return False
    if is_column:
        # A column of tuples may also be a column of classes.
        return known is not None or not all(isinstance(row, tuple) for row in lists)
    if isinstance(lists[0], set | frozenset | dict):
        return True
    is_ragged = len(set(map(len, lists))) > 1
    if not _are_text_lists(rows):
        # Tags may be numbered. Only a 0/1 table with a cell too few would have no other numbers.
        are_whole = is_ragged and all(isinstance(cell, Integral) for cell in chain(*lists))
        return are_whole and max(chain(*lists)) > 1
    cells = set(chain(*lists))
    # Lists of equal length are a table with a column for each target, unless they name labels.
    is_ragged |= len(lists) < len(rows) or not cells
    return is_ragged or bool(known and cells <= set(known))
