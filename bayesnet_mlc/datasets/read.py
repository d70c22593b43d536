"""Read a table from a file: whole, in chunks, or as features and targets."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.datasets.file_targets import split_targets
from bayesnet_mlc.datasets.table_file import TableFile
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.values.words import MISSING


def read_dataset(
    path: FilePath,
    targets: str | Sequence[str] | None = None,
    *,
    sparse: bool = False,
    bags: str | None = None,
    tag_separator: str | None = "auto",
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    missing: Collection[str] = MISSING,
    text_columns: Collection[str] = (),
    names: Sequence[str] = (),
    drop: Collection[str] = (),
) -> tuple[pd.DataFrame, pd.DataFrame | pd.Series]:
    """Read features and targets from a file, which may be gzipped.

    The formats are ARFF, CSV, TSV, workbooks, Parquet (also a folder of parts), JSON Lines,
    fastText, LIBSVM and that of the extreme-classification repository. The layout is found from the
    content. Where it is in doubt, the error names the line, the value and the option that settles
    it. A model fitted to ``X`` keeps the options.

    Parameters
    ----------
    path : str or path
    targets : str or list of str, optional
        One class column, or a list of labels. By default they come from a Mulan XML file in the
        same folder, else from MEKA's ``-C n``, else they are the last column, with a warning.
    sparse : bool
        Return the numeric features as sparse columns. A sparse ARFF file is never made dense.
    bags : {"concat", "rows"}, optional
        For relational ARFF: join each bag into one row, or make each inner row a row.
    tag_separator : str or None
        Split a target column of tags at this text into 0/1 labels. ``"auto"`` recognises the usual
        separators, lists and annotation objects, with a warning; ``None`` never splits.
    separator : str, optional
        The character between the fields of a text file.
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether a date such as 01/02/2024 starts with the day.
    encoding : str, optional
        Needed for any text that is not UTF-8, such as ``"cp1252"`` or ``"utf-16"``.
    header_row : int, optional
        The line that holds the column names, from 1. With 0, the columns are ``x0``, ``x1``...
    sheet : str, optional
        The sheet of a workbook.
    missing : list of str
        What means missing besides an empty cell. The default has ``?``, ``NA`` and the like.
    text_columns : list of str
        Columns whose text is kept as it is, even if it looks like numbers or dates.
    names : list of str
        A name for each column of a file that has no header.
    drop : list of str
        Columns to leave out.

    Returns
    -------
    X : DataFrame
        Nominal columns are categoricals, but ARFF's ``{0,1}`` is integers.
    Y : DataFrame or Series
        Labels, with no and yes as 0 and 1; or one class column, with the file's own values.
    """
    options = TableOptions.among(locals())
    if tag_separator is not None and not (isinstance(tag_separator, str) and tag_separator):
        raise BayesNetError(f"tag_separator must be text or None, not {tag_separator!r}.")
    is_one = isinstance(targets, str) or not np.iterable(targets)
    named = [] if targets is None else [str(targets)] if is_one else list(targets)
    if tag_separator not in (None, "auto") and len(named) == 1:  # "1,2" is no number here.
        options = replace(options, text_columns=[*options.text_columns, *named])
    file = TableFile(path, options, targets=named)
    table = file.frame()
    X, Y = split_targets(table, targets if is_one else named, file.relation, tag_separator, path)
    if "names" in (read_options := X.attrs.get("read_options", {})):
        read_options["targets"] = [name for name in table if name not in X]
    return X, Y


def read_table(path: FilePath, *, like: Any = None, **options: Any) -> pd.DataFrame:
    """Read all the columns of a file, with the options of ``read_dataset`` but no targets.

    A column of numbers with a stray word, or of ambiguous dates, is not refused, since the caller
    may have no use for it. It comes back as text, with a warning.

    With ``like``, a fitted model, each feature is read as it was in training, and by the options
    of the training file. The other columns stay text.
    """
    return TableFile(path, TableOptions(**options).like(like)).frame()


def iter_table(
    path: FilePath, chunk_rows: int = 10_000, *, like: Any = None, **options: Any
) -> Iterator[pd.DataFrame]:
    """Yield the rows of ``read_table`` in chunks, numbered from 0 across all of them.

    CSV, TSV and Parquet of any size take bounded memory. They are read twice: first to settle each
    column's type, so that values do not depend on the chunks and a fault is raised before the
    first one. Text columns hold plain strings. A file with no rows gives one empty chunk.
    """
    check_count("chunk_rows", chunk_rows)
    pairs = iter_with_kept(path, chunk_rows, (), TableOptions(**options).like(like))
    return (chunk for chunk, _ in pairs)


def iter_with_kept(
    path: FilePath, chunk_rows: int, keep: Collection[str], options: TableOptions
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield the chunks of ``iter_table``, each with the ``keep`` columns as they were written."""
    waiting, n_read, n_given = list[Sequence[pd.DataFrame]](), 0, 0
    for frame, kept in TableFile(path, options, keep=keep).parts():
        # The lists of categories would differ from block to block.
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("category").columns, object))
        index = pd.RangeIndex(n_read, n_read := n_read + len(frame))
        waiting.append((frame.set_axis(index), kept.set_axis(index)))
        while n_read - n_given > chunk_rows:
            frame, kept = _joined(waiting)
            yield frame.iloc[:chunk_rows].copy(), kept.iloc[:chunk_rows]
            waiting = [(frame.iloc[chunk_rows:], kept.iloc[chunk_rows:])]
            n_given += chunk_rows
    yield _joined(waiting)


def _joined(pairs: list[Sequence[pd.DataFrame]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    frames, kept = zip(*pairs, strict=True)
    return (pd.concat(frames), pd.concat(kept)) if len(pairs) > 1 else (frames[0], kept[0])
