"""Threads for kernels that release the interpreter lock."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias

from joblib import effective_n_jobs

Map: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""A ``map`` that may use threads. The results keep their order."""

SERIAL: Map = map


@contextmanager
def threads(n_jobs: int | None) -> Iterator[Map]:
    """Give a ``map`` over ``n_jobs`` threads. A search step is too short for a joblib call."""
    n_threads = effective_n_jobs(n_jobs)
    if n_threads == 1:
        yield SERIAL
        return
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
