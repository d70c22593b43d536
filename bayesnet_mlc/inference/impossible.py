"""Naming the evidence that a network rules out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesnet_mlc.errors import ImpossibleEvidenceError
from bayesnet_mlc.inference.blend import Blend

_MOST_NAMED = 30


def impossible_evidence(
    blend: Blend, index: pd.Index, row: int, proved: bool
) -> ImpossibleEvidenceError:
    """Word the error for one row."""
    solver, cases, _ = blend.members[0]
    variables = solver.network.variables
    observed = [int(node) for node in np.flatnonzero(cases.codes[:, row] >= 0)]
    if proved and len(observed) > _MOST_NAMED and len(blend.members) == 1:
        observed = _conflict(blend.take(slice(row, row + 1)), observed)
    parts = [f"{variables[n].name}={variables[n].states[cases.codes[n, row]]!r}" for n in observed]
    soft = [node for node in cases.likelihoods if node not in solver.counters]
    parts += [f"the likelihoods of {variables[node].name}" for node in soft]
    parts += ["the constraints"] * bool(solver.counters)
    named = ", ".join(parts[:_MOST_NAMED]) + (", ..." if len(parts) > _MOST_NAMED else "")
    place = f" in row {index[row]}" if len(index) > 1 else ""
    if proved:
        return ImpossibleEvidenceError(
            f"Impossible evidence{place}: the network gives probability 0 to {named}. Correct it, "
            "or pass on_impossible='mark' to answer the other rows."
        )
    return ImpossibleEvidenceError(
        f"No path that was tried agrees with the evidence{place}: {named}. It is impossible or "
        "very rare. Correct it, or use method='auto' with a larger budget or memory_limit."
    )


def _conflict(blend: Blend, observed: list[int]) -> list[int]:
    """Drop runs of observations for as long as the rest stays provably impossible."""
    solver, cases, _ = blend.members[0]
    solver = solver.using(method="auto")
    run = len(observed) // 2
    while run and len(observed) > _MOST_NAMED:
        for dropped in [observed[at : at + run] for at in range(0, len(observed), run)]:
            codes = cases.codes.copy()
            codes[dropped] = -1
            evidence = solver.log_evidence(replace(cases, codes=codes))
            if evidence.exact[0] and evidence.log_evidence[0] == -np.inf:
                cases = replace(cases, codes=codes)
                observed = [node for node in observed if node not in dropped]
        run //= 2
    return observed
