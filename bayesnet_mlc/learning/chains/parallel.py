"""Spreading fits over workers, with the same result for any number of them."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


def run_all(
    work: Callable[..., Result],
    tasks: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
) -> list[Result]:
    """Give ``work(*task)`` for each task, in order, through the active joblib backend."""
    tasks = list(tasks)
    with one_blas_thread():
        if len(tasks) < 2 or effective_n_jobs(n_jobs) == 1:
            return [work(*task) for task in tasks]
        return Parallel(n_jobs, prefer="threads")(delayed(_run_one)(work, *task) for task in tasks)


def _run_one(work: Callable[..., Result], *task: Any) -> Result:
    # OpenMP's limit belongs to the calling thread, so workers need not agree on it.
    with one_blas_thread(), _libraries("openmp").limit(limits=1):
        return work(*task)


class _SharedLimit:
    """A limit on the whole process, held for as long as any thread needs it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.restore = ExitStack()


_limit = _SharedLimit()


@cache
def _libraries(kind: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=kind)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread: more would crowd the workers, and would change its rounding."""
    with _limit.lock:
        if not _limit.holders:
            _limit.restore.enter_context(_libraries("blas").limit(limits=1))
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            if not _limit.holders:
                _limit.restore.close()
