"""Why a query is refused: it is too large, its evidence is impossible, or it has no answer."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesnet_mlc.errors import (
    BayesNetError,
    ImpossibleEvidenceError,
    TooLargeError,
    amount,
    byte_size,
    counted,
    listing,
    option,
    warn,
)
from bayesnet_mlc.inference.engine import Cases

if TYPE_CHECKING:
    from bayesnet_mlc.inference.answers import Answers
    from bayesnet_mlc.inference.planner import Planner

MOST_RESULT_BYTES = 2**32
"""What is asked for by its size may exceed ``memory_limit``, up to this."""

# More observations than this make a message too long to read.
_MOST_NAMED = 30


def too_large(what: str, cells: int, memory: int, memory_limit: float) -> TooLargeError:
    """Word the refusal of an exact answer."""
    return TooLargeError(
        f"{what} needs a table of {amount(cells)} cells or more, or {byte_size(memory)} for one "
        f"row, and the memory limit is {byte_size(memory_limit)}. Ask for fewer targets, or for "
        f"marginals(), mode() or top_k() with {option('method', 'auto')} or 'sample', or pass a "
        f"larger {option('memory_limit')}."
    )


def check_size(n_rows: int, n_vectors: int, vector_bytes: int, memory_limit: float) -> None:
    """Refuse a table with too many vectors for each row."""
    if (n_bytes := n_rows * n_vectors * (vector_bytes + 24)) > max(memory_limit, MOST_RESULT_BYTES):
        raise TooLargeError(
            f"{n_vectors:,} vectors for each of {n_rows:,} rows would take "
            f"{byte_size(n_bytes)}. Ask for fewer, select rows(), or raise memory_limit."
        )


def too_many_paths(n_paths: int, memory: int) -> TooLargeError:
    """Word the refusal of a budget."""
    return TooLargeError(
        f"{n_paths:,} paths would take {byte_size(memory)} for one row. Ask for less in the "
        f"Budget, such as a wider tolerance, or raise {option('memory_limit')}."
    )


def not_a_number(row: object) -> BayesNetError:
    """Word the refusal to pass NaN on as an answer."""
    return BayesNetError(
        f"The network gives NaN in place of a probability in row {row}. Check that every node "
        "has finite parameters, and that a node of your own gives numbers for these values."
    )


def warn_of_samples(rows: pd.Index) -> None:
    """Warn of the rows whose samples cannot be trusted."""
    warn(
        f"The sampled answer cannot be trusted in {counted(len(rows), 'row')} "
        f"({listing(rows, most=5)}), nor can its stated error: the evidence is so rare that the "
        "samples may have missed its likeliest cause. Posterior.unreliable flags such rows. Raise "
        "n_samples in the Budget, or use method='exact' with a larger memory_limit."
    )


def impossible_evidence(row: "Answers", proved: bool) -> ImpossibleEvidenceError:
    """Word the error for one row."""
    planner, cases, _ = row.members[0]
    variables, codes = planner.network.variables, cases.codes[:, 0]
    observed = np.flatnonzero(codes >= 0).tolist()
    if proved and len(row.members) == 1:
        observed = _conflict(planner.using("auto"), cases, observed)
    parts = [f"{variables[n].name}={variables[n].states[codes[n]]!r}" for n in observed]
    soft = [node for node in cases.likelihoods if node not in planner.counters]
    parts += [f"the likelihoods of {variables[node].name} (or its range or set)" for node in soft]
    parts += ["the constraints"] * bool(planner.counters)
    named = ", ".join(parts[:_MOST_NAMED]) + (", ..." if len(parts) > _MOST_NAMED else "")
    place = f" in row {row.index[0]}" if row.is_batch else ""
    if proved:
        return ImpossibleEvidenceError(
            f"Impossible evidence{place}: the network gives probability 0 to {named}. Correct it, "
            f"or pass {option('on_impossible', 'mark')} to answer the other rows."
        )
    return ImpossibleEvidenceError(
        f"No path that was tried agrees with the evidence{place}: {named}. It is impossible or "
        f"very rare. Correct it, or use {option('method', 'auto')} with a larger budget or "
        f"{option('memory_limit')}."
    )


def _conflict(planner: "Planner", cases: Cases, observed: list[int]) -> list[int]:
    """Shorten a long list of observations for as long as the rest stays provably impossible."""
    run = len(observed) // 2
    while run and len(observed) > _MOST_NAMED:
        for dropped in [observed[at : at + run] for at in range(0, len(observed), run)]:
            codes = cases.codes.copy()
            codes[dropped] = -1
            evidence = planner.log_evidence(replace(cases, codes=codes))
            if evidence.exact[0] and evidence.log_evidence[0] == -np.inf:
                cases = replace(cases, codes=codes)
                observed = [node for node in observed if node not in dropped]
        run //= 2
    return observed
