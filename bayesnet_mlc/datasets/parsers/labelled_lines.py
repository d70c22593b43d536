"""Files with a row's labels at the start of its line: fastText, LIBSVM and their variants."""

import io
import json
import re
from typing import Any

import pandas as pd

from bayesnet_mlc._files import read_lines, read_text
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.datasets.cells import sparse_frame
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.errors import FileFormatError, TooLargeError

LABELS = "labels"
"""The name of the column that holds a row's labels."""

SIZES = r"\d+ \d+ \d+ *\r?\n"
"""The line of rows, features and labels with which the extreme-classification format starts."""

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_MOST_FEATURES = 2**21  # Each is a pandas column, which takes a kilobyte however empty it is.


def read_fasttext(path: FilePath, options: TableOptions) -> pd.DataFrame:
    """Return each line's text and its labels."""
    lines = [line for line in read_lines(path, options.encoding) if line.strip()]
    texts = pd.Series([_LABEL.sub("", line).strip() or None for line in lines], dtype=object)
    return _with_labels(texts.to_frame("text"), list(map(_LABEL.findall, lines)), format="fasttext")


def read_libsvm(path: FilePath, options: TableOptions) -> pd.DataFrame:
    """Return sparse features ``x0``, ``x1``... and the labels. A model's features all appear."""
    from sklearn.datasets import load_svmlight_file

    text, precedent = read_text(path, options.encoding), options.precedent
    sizes = re.match(SIZES, text)
    try:
        rows = io.BytesIO(text[sizes.end() if sizes else 0 :].encode())
        X, numbers = load_svmlight_file(rows, multilabel=True, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise FileFormatError(
            f"{path} starts as a LIBSVM file, but cannot be read as one ({error}). Write each row "
            "as 'label,label index:value index:value', with rising indices."
        ) from error
    n_rows, width = map(int, sizes[0].split()[:2]) if sizes else X.shape
    if n_rows != X.shape[0]:
        raise FileFormatError(
            f"{path} states {n_rows:,} rows, and has {X.shape[0]:,}. Is it cut off?"
        )
    first = precedent.options.get("first_index", int(not sizes and 0 not in X.indices))
    if (width := max(width, X.shape[1], len(precedent.kinds) + first)) > _MOST_FEATURES:
        raise TooLargeError(
            f"{path} has {width:,} features, and the limit is {_MOST_FEATURES:,}. Read it with "
            "sklearn.datasets.load_svmlight_file, and pass the sparse matrix to the model."
        )
    X.resize(n_rows, width)
    frame = sparse_frame(X[:, first:], [f"x{at}" for at in range(width - first)])
    labels = [[int(n) if n.is_integer() else n for n in own] for own in numbers]
    return _with_labels(frame, labels, bool(sizes), first_index=first)


def _with_labels(
    frame: pd.DataFrame, labels: list[list[Any]], are_tags: bool = False, **options: Any
) -> pd.DataFrame:
    """Add the labels: as classes if each row has one, and otherwise as lists of tags."""
    if are_tags or any(len(own) != 1 for own in labels):
        column: Any = [json.dumps(list(map(str, own))) for own in labels]
    else:
        column = [own[0] for own in labels]
    frame = pd.concat([frame, pd.Series(column, name=LABELS)], axis=1)
    frame.attrs = {"targets": LABELS, "read_options": options}
    return frame
