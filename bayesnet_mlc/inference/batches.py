"""Running rows in chunks and groups, and putting the answers back in order."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from bayesnet_mlc._typing import Flags, Indices
from bayesnet_mlc.inference.cases import Cases, row_groups
from bayesnet_mlc.inference.plan import Plan
from bayesnet_mlc.inference.settings import Settings

Result = TypeVar("Result", bound=tuple[Any, ...])

_ALL = slice(None)
_LEAST_ROWS_TO_POOL = 64
_LEAST_COST_TO_POOL = 8
"""In steps for each observed variable, which is about what finding equal rows costs."""


def in_chunks(
    run: Callable[[Cases], Result], cases: Cases, plan: Plan, settings: Settings
) -> Result:
    """Answer equal rows once, and the rest in chunks whose size does not depend on ``n_jobs``."""
    if len(cases) >= _LEAST_ROWS_TO_POOL and not cases.network.input and not cases.likelihoods:
        observed = np.flatnonzero(cases.codes.max(axis=1) >= 0)
        if plan.cost >= _LEAST_COST_TO_POOL * max(len(observed), 1) ** 1.5:
            groups = row_groups(cases.codes[observed] + 1, max(cases.network.sizes) + 1)
            examples = np.empty(groups.max() + 1, dtype=np.intp)
            examples[groups] = np.arange(len(groups))
            if len(examples) < 0.9 * len(cases):
                answer = _chunked(run, cases.take(examples), plan, settings)
                return _like(answer, (None if part is None else part[groups] for part in answer))
    return _chunked(run, cases, plan, settings)


def _chunked(
    run: Callable[[Cases], Result], cases: Cases, plan: Plan, settings: Settings
) -> Result:
    step = plan.rows_per_chunk(settings.memory_limit)
    if len(cases) <= step:
        return run(cases)
    chunks = [slice(start, start + step) for start in range(0, len(cases), step)]
    affordable = int(settings.memory_limit / 2 // plan.chunk_memory(step))
    n_jobs = min(effective_n_jobs(settings.n_jobs), affordable)
    if n_jobs <= 1:
        answers: Iterable[Result] = (run(cases.take(rows)) for rows in chunks)
    else:
        parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
        answers = parallel(delayed(run)(cases.take(rows)) for rows in chunks)
    return gathered(zip(chunks, answers, strict=True), len(cases))


def gathered(parts: Iterable[tuple[slice | Indices, Result]], n_rows: int) -> Result:
    """Assemble the answers for sets of rows. A field that some part lacks is zero there."""
    fields: dict[int, Any] = {}
    for rows, part in parts:
        for at, values in enumerate(part):
            if values is not None:
                if at not in fields:
                    fields[at] = np.zeros((n_rows, *values.shape[1:]), dtype=values.dtype)
                fields[at][rows] = values
    return _like(part, (fields.get(at) for at in range(len(part))))


def _like(example: Any, fields: Iterable[Any]) -> Any:
    return example._make(fields)


def overwrite(whole: Result, rows: Indices, part: Result, kept: slice | Flags = _ALL) -> None:
    """Put better answers, or the ``kept`` ones among them, in the place of some rows."""
    for old, new in zip(whole, part, strict=True):
        if new is not None:
            old[rows] = new[kept]
