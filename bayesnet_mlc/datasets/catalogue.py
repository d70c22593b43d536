"""The benchmark data sets, by name."""

import hashlib
import os
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._files import atomic_write, read_bytes
from bayesnet_mlc.datasets.file_errors import notify
from bayesnet_mlc.datasets.file_targets import split_targets
from bayesnet_mlc.datasets.read import read_table
from bayesnet_mlc.errors import BayesNetError, FileFormatError, check_choice, check_count, listing

_HOST = "https://raw.githubusercontent.com"
_FOLDER_VARIABLE = "BAYESNET_MLC_DATA"
_UNAVAILABLE = {
    "imdb": "no pinned public copy of it is known.",
    "mediamill": "no pinned public copy of the whole set is known. 'mediamill-excerpt' holds "
    "2,500 of its rows, and results on it cannot be compared with published ones.",
}


def benchmark_names(kind: str | None = None) -> list[str]:
    """List the benchmark sets: all, or those of kind ``"multilabel"`` or ``"classification"``.

    >>> benchmark_names("multilabel")[:3]
    ['bibtex', 'emotions', 'enron']
    """
    if kind is not None:
        check_choice("kind", kind, ("multilabel", "classification"))
    return [name for name, entry in _catalogue().items() if kind in (None, entry["kind"])]


def benchmark_credits() -> pd.DataFrame:
    """Return each set's ``kind``, the people to ``credit``, and its ``licence``, by name."""
    return pd.DataFrame.from_dict(_catalogue(), orient="index")[["kind", "credit", "licence"]]


def load_benchmark(
    name: str, *, sparse: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame | pd.Series]:
    """Return the features and targets of a benchmark set, as ``read_dataset`` would.

    Its files come from the folder that ``BAYESNET_MLC_DATA`` names if they are there. Otherwise
    they are downloaded from a pinned commit, checked against a SHA-256, and cached.

    Parameters
    ----------
    name : str
        One of ``benchmark_names()``.
    sparse : bool
        Return the numeric features as sparse columns.
    """
    if isinstance(name, str) and name in _UNAVAILABLE:
        raise BayesNetError(f"The benchmark set {name!r} is not available: {_UNAVAILABLE[name]}")
    check_choice("benchmark set", name, _catalogue())
    entry = _catalogue()[name]
    parts = [read_table(_find(f), sparse=sparse, bags=entry.get("bags")) for f in entry["files"]]
    table = pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0]
    names, count = list(table.columns), entry.get("labels")
    targets = names[-1] if count is None else names[:count] if count > 0 else names[count:]
    return split_targets(table, targets, "", None, name)


def commonest_labels(X: Any, Y: pd.DataFrame, n: int = 10) -> tuple[Any, pd.DataFrame]:
    """Keep the ``n`` commonest labels, then drop the rows that have all or none of them.

    This is the selection of Dembczyński, Cheng and Hüllermeier (2010). Labels keep their order,
    a tie goes to the earlier one, and rows keep their index.

    >>> Y = pd.DataFrame({"rare": [0, 0, 1], "a": [1, 1, 0], "b": [1, 0, 1]})
    >>> commonest_labels(np.eye(3), Y, n=2)[1]
       a  b
    1  1  0
    2  0  1
    """
    check_count("n", n, least=2)
    if not isinstance(Y, pd.DataFrame) or X.shape[0] != len(Y):
        raise BayesNetError("Y must be a DataFrame of 0/1 labels, with one row for each row of X.")
    if others := list(Y.columns[~Y.isin([0, 1]).all()]):
        raise BayesNetError(f"Labels must hold only 0 and 1, and {listing(others)} do not.")
    flags = Y.to_numpy(dtype=np.int64)
    kept = np.sort(np.argsort(-flags.sum(axis=0), kind="stable")[:n])
    n_relevant = flags[:, kept].sum(axis=1)
    rows = (n_relevant > 0) & (n_relevant < len(kept))
    return X[rows], Y.iloc[rows, kept]


@cache
def _catalogue() -> dict[str, Any]:
    return tomllib.loads((files("bayesnet_mlc.datasets") / "catalogue.toml").read_text("utf-8"))


def _find(file: dict[str, str]) -> Path:
    """Return the user's copy of a file, else the cached one, downloading it if need be."""
    url = f"{_HOST}/{file['source']}"
    if folder := os.environ.get(_FOLDER_VARIABLE):
        for path in (Path(folder, file["path"] + ".gz"), Path(folder, file["path"])):
            if path.is_file():
                if not _is_intact(path, file):
                    notify(f"{path} differs from {url}, so results may differ too.")
                return path

    import pooch

    path = Path(pooch.os_cache("bayesnet_mlc"), file["path"])
    if _is_intact(path, file):
        return path
    remedy = (
        f"Get that file another way, save it as {file['path']} (or gzipped, with .gz added) "
        f"under a folder, and set {_FOLDER_VARIABLE} to that folder."
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as target:
            pooch.HTTPDownloader(timeout=30)(url, target, None)
    except OSError as error:  # which the errors of requests are, too
        raise BayesNetError(f"Cannot download {url} ({type(error).__name__}). {remedy}") from error
    if not _is_intact(path, file):
        path.unlink()
        problem = f"does not have the SHA-256 {file['sha256']}, and was discarded"
        raise FileFormatError(f"The download of {url} {problem}. {remedy}")
    return path


def _is_intact(path: Path, file: dict[str, str]) -> bool:
    try:
        return hashlib.sha256(read_bytes(path)).hexdigest() == file["sha256"]
    except (FileNotFoundError, BayesNetError):
        return False
