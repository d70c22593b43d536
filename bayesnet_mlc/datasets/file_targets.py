"""Which columns of a file are the targets, and what their values mean."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._files import parse_xml, read_bytes
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.datasets.cells import sparse_frame
from bayesnet_mlc.datasets.file_errors import check_dense_size, notify
from bayesnet_mlc.datasets.table_options import find_columns
from bayesnet_mlc.encoding.tags import label_of_tag, tag_of_label
from bayesnet_mlc.errors import BayesNetError, FileFormatError, listing, option
from bayesnet_mlc.values import tags as tag_cells
from bayesnet_mlc.values.words import TICKS, TRUTH, fold, to_truth

_MOST_DENSE_FLAGS = 2**24  # Past this many cells, the labels from a column of tags are sparse.


def split_targets(
    table: pd.DataFrame,
    targets: str | Sequence[str] | None,
    relation: str,
    tag_separator: str | None,
    source: FilePath,
) -> tuple[pd.DataFrame, pd.DataFrame | pd.Series]:
    """Return the features, and either a DataFrame of labels or one class column."""
    has_nulls, stated = table.attrs.pop("has_nulls", False), table.attrs.pop("targets", None)
    if targets is None:
        targets = stated or _stated_targets(list(table.columns), relation, source)
    is_one = isinstance(targets, str) or not np.iterable(targets)
    names = find_columns([str(targets)] if is_one else targets, table.columns, "targets", source)
    if not names or len(set(names)) < len(names):
        raise BayesNetError(f"targets must name at least one column, each once, not {targets!r}.")
    check_dense_size(len(table), len(names), source, "Name fewer targets.")
    X, columns = table.drop(columns=names), [_dense(table[name]) for name in names]
    is_sparse = "first_index" in (options := X.attrs.get("read_options", {}))  # as LIBSVM is
    found = (_separator(c, tag_separator, len(names) == 1, not stated, source) for c in columns)
    separators = {name: own for name, own in zip(names, found, strict=True) if own}
    if separators:
        X.attrs["read_options"] = options | {"tag_columns": separators}
    elif tag_separator not in (None, "auto"):
        raise BayesNetError(
            f"None of {listing(names)} has tags separated by {tag_separator!r}. Correct "
            f"{option('tag_separator')}, or leave it out."
        )
    tags = {n: _as_tags(table[n], own, has_nulls, is_sparse) for n, own in separators.items()}
    if not relation:  # In ARFF, a missing value is never an empty box.
        columns = _with_clear_boxes(columns, source)
    if is_one and not tags:
        return X, columns[0]
    parts = [tags[c.name] if c.name in tags else _as_label(c).to_frame() for c in columns]
    uses = Counter(name for part in parts for name in part)
    for name, labels in tags.items():  # A tag may share its name with a column, or another's tag.
        labels.columns = [f"{name}={t}" if uses[t] > 1 else label_of_tag(t, X) for t in labels]
    return X, pd.concat(parts, axis=1)


def targets_like(table: pd.DataFrame, model: Any, source: FilePath) -> pd.DataFrame:
    """Give a fitted model's targets from the table of a file that is laid out like its own."""
    targets, parts = list(model.network_.targets), []
    separators = model.schema_.read_options.get("tag_columns", {})
    known = {fold(tag_of_label(target)): target for target in targets}
    for name, separator in separators.items():
        (column,) = find_columns([name], table.columns, "targets", source)
        labels = _as_tags(table[column], separator, table.attrs.get("has_nulls", False))
        # A tag has its column's name before it if another target has the same name.
        names = [known.get(fold(f"{name}={t}"), known.get(fold(t), t)) for t in labels]
        if others := [tag for tag in names if tag not in targets]:
            notify(f"{source}: tags that the model lacks are left out: {listing(others)}.")
        parts.append(labels.set_axis(names, axis=1))
    plain = [t for t in targets if not separators or (t in table and t not in separators)]
    columns = [_dense(table[name]) for name in find_columns(plain, table, "targets", source)]
    if columns and not model.single_target_:
        columns = _with_clear_boxes(columns, source)
    parts += [column.rename(name) for name, column in zip(plain, columns, strict=True)]
    return pd.concat(parts, axis=1).reindex(columns=targets, fill_value=0)


def _stated_targets(names: list[str], relation: str, path: FilePath) -> str | list[str]:
    """Give the labels that Mulan's or MEKA's convention names, or else the last column."""
    mulans = _mulan_labels(set(names), Path(path))
    if labels := [name for name in names if name in mulans] or meka_labels(relation, names, path):
        return labels
    notify(
        f"{path} does not say which columns are the targets, so the last one, {names[-1]!r}, was "
        f"taken. Pass {option('targets')} to choose."
    )
    return names[-1]


def meka_labels(relation: str, names: Sequence[str], source: FilePath) -> list[str]:
    """Return the columns that MEKA's ``-C n`` names: the first n, or the last if n is negative."""
    name, colon, options = relation.partition(":")
    # Weka appends each filter that it applied to the relation's name, and filters have a -C too.
    options, filtered, _ = (options if colon else name).partition("-weka.")
    counts = re.findall(r"(?:^|[\s:])-([Cc])\s+([-+]?[0-9]{1,9})(?![\w.])", options)
    count = int(min(counts, key=lambda found: found[0])[1]) if counts else 0  # -C outranks -c.
    if abs(count) > len(names):
        raise FileFormatError(
            f"{source} says -C {count} in @relation, but has only {len(names)} attributes. "
            f"Correct it, or pass {option('targets')}."
        )
    if count and filtered:
        notify(
            f"{source} says -C {count}, but Weka has filtered it since, which may have moved the "
            f"labels. Put its Mulan XML label file beside it, or pass {option('targets')}."
        )
    return list(names[:count] if count >= 0 else names[count:])


def _mulan_labels(names: set[str], path: Path) -> frozenset[str]:
    """Return the labels of the fitting XML file that shares the longest stem with ``path``."""
    stem = _stem(path)
    fitting: dict[tuple[int, bool], dict[frozenset[str], str]] = {}
    for file in sorted(path.parent.glob("*.[xX][mM][lL]*")):
        if not file.name.lower().endswith((".xml", ".xml.gz")):
            continue
        is_namesake = _stem(file) == stem
        try:
            root = parse_xml(read_bytes(file), file)
        except (BayesNetError, OSError):
            if is_namesake:
                raise
            continue  # Someone else's XML is no reason to refuse this file.
        inner = root.iterfind(".//{*}label") if root.tag.rpartition("}")[2] == "labels" else ()
        labels = frozenset(label.get("name", "") for label in inner)
        if labels and labels <= names:
            n_shared = sum(stem.startswith(start) for start in accumulate(_stem(file)))
            fitting.setdefault((n_shared, is_namesake), {})[labels] = file.name
        elif labels and is_namesake:
            notify(f"{file} was passed over: {path} has no {listing(sorted(labels - names), 5)}.")
    best = fitting[max(fitting)] if fitting else {}
    if len(best) > 1:
        problem = f"The label files {listing(best.values())} fit {path} equally well."
        raise FileFormatError(f"{problem} Pass {option('targets')}.")
    return next(iter(best), frozenset())


def _stem(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).stem


def _dense(column: pd.Series) -> pd.Series:
    return column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column.copy()


def _with_clear_boxes(columns: list[pd.Series], source: FilePath) -> list[pd.Series]:
    """Take an empty cell for no where a form writes only its ticks: yes, 1, or the label's name."""
    if len(columns[0]) == 0 or not any(column.hasnans for column in columns):
        return columns
    boxes, has_written_no = [], False
    for at, column in enumerate(columns):
        texts = {fold(str(value)) for value in column.dropna().unique()}
        meanings = {TRUTH.get(t, TICKS.get(t, t == fold(str(column.name)) or None)) for t in texts}
        if column.hasnans and meanings <= {1}:
            boxes.append(at)
        # Where a file writes no for one label, an empty cell of another is unknown.
        has_written_no |= column.hasnans and 0 in meanings
    if has_written_no or not boxes or all(column.isna().all() for column in columns):
        return columns
    notify(
        f"{source}: {listing(columns[at].name for at in boxes)} never say no, so an empty cell was "
        "taken for no, as in a tick box. If it means unknown, write no where that is known."
    )
    return [c.notna().astype(np.int64) if at in boxes else c for at, c in enumerate(columns)]


def _as_label(column: pd.Series) -> pd.Series:
    """Turn no and yes, however typed, into 0 and 1. Leave any other column as it is."""
    values = column.astype("category").cat
    meanings = [to_truth(value) for value in values.categories]
    # A lone letter is a truth value only beside its opposite: F alone may well be a sex.
    letters = {str(value).lower() for value in values.categories} & set("nyft")
    if None in meanings or (letters & set("ft") and letters != set("ft")):
        return column
    labels = pd.Series(np.array([*meanings, np.nan])[values.codes], column.index, name=column.name)
    return labels if labels.hasnans else labels.astype(np.int64)


def _separator(
    column: pd.Series, given: str | None, is_alone: bool, announce: bool, source: FilePath
) -> str | None:
    """Give what stands between the tags of a column, or None if it holds classes."""
    if given is None or (column.dtype.kind not in "Oi" and (given == "auto" or not is_alone)):
        return None
    cells, name = list(map(str, column.dropna().unique())), column.name
    if given != "auto":
        return given if is_alone or any(given in cell for cell in cells) else None
    in_lists = column.dtype.kind == "O" and tag_cells.are_lists(cells)
    found = "," if in_lists else tag_cells.find_separator(cells)
    possible = found or next((s for s in tag_cells.SEPARATORS if s in "".join(cells)), None)
    start, as_classes = f"{source}: the cells of column {name!r}", option("tag_separator", None)
    choice = f"Pass {option('tag_separator', possible)} if they do, or {as_classes} if they do not."
    if not found and announce and tag_cells.may_be_bits(cells):
        raise FileFormatError(
            f"{start} may be bit strings that lost their leading zeros. If so, restore those, or "
            f"give each label a column. If they are classes, pass {as_classes}."
        )
    if found and found not in (*tag_cells.SEPARATORS, tag_cells.BITS):
        raise FileFormatError(f"{start} may list tags. {choice}")
    if found and announce:
        form = "in lists" if in_lists or found == tag_cells.BITS else f"separated by {found!r}"
        notify(
            f"{source}: column {name!r} was read as tags {form}, one label to a tag. Pass "
            f"{as_classes} to keep each cell as one class."
        )
    elif possible and not found:
        notify(f"{start} were kept as one class, but may list tags. {choice}")
    return found


def _as_tags(
    column: pd.Series, separator: str, has_nulls: bool, as_sparse: bool = False
) -> pd.DataFrame:
    """Make a 0/1 label of each tag, whatever its case. Beside lists, a null leaves all unknown."""
    codes, distinct = pd.factorize(column)
    texts = list(map(str, distinct))
    cells = [tag_cells.split(text, separator) for text in texts]
    are_flags = tag_cells.are_flags(cells)
    if separator == tag_cells.BITS and not are_flags:
        raise BayesNetError(f"The bit strings of {column.name!r} differ in length. Correct them.")
    if are_flags:
        names = [f"{column.name}_{at + 1}" for at in range(len(cells[0]))]
        places = [np.flatnonzero(cell).tolist() for cell in cells]
    else:
        lists = [[t for tag in tag_cells.tags_in(c) if (t := str(tag).strip())] for c in cells]
        spelling: dict[str, str] = {}
        for tag, _ in Counter(tag for tags in lists for tag in tags).most_common():
            spelling.setdefault(fold(tag), tag)
        place = {key: at for at, key in enumerate(sorted(spelling))}
        names = [spelling[key] for key in place]
        places = [sorted({place[fold(tag)] for tag in tags}) for tags in lists]
    is_unknown = (codes < 0).any() and (are_flags or (has_nulls and tag_cells.are_lists(texts)))
    places.append(list(range(len(names))) if is_unknown else [])  # for an empty cell
    starts = np.cumsum([0, *map(len, places)])
    flags = np.ones(starts[-1], np.float32 if is_unknown else np.int8)
    if is_unknown:
        flags[starts[-2] :] = np.nan
    parts = flags, np.fromiter(chain.from_iterable(places), np.intp), starts
    matrix = sparse.csr_array(parts, shape=(len(places), len(names)))[codes]
    if as_sparse or len(column) * len(names) > _MOST_DENSE_FLAGS:
        return sparse_frame(matrix, names).set_axis(column.index)
    return pd.DataFrame(matrix.toarray().astype(float if is_unknown else int), column.index, names)
