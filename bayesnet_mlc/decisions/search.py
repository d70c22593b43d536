"""Minimising a loss that has no shortcut: over every vector, or over promising ones."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.loss import Choice, Risk
from bayesnet_mlc.decisions.sets import Outcomes, outcome_chunks
from bayesnet_mlc.decisions.space import LabelSpace, first_minimum, simplest_first

N_LIKELIEST = 16
"""The most probable vectors of a row that are tried as its prediction."""

_ROWS_AT_ONCE = 2048


def by_enumeration(
    space: LabelSpace, beliefs: Beliefs, loss_matrix: Callable[[Codes, Codes], Floats]
) -> Choice:
    """Try every allowed vector. The truths × predictions matrix is made once for all rows."""
    truths = space.all_vectors()
    options = truths[simplest_first((truths == space.positive) & (space.sizes == 2))]
    if beliefs.constraints is not None:
        options = options[beliefs.constraints.allows(options == space.positive)]
    matrix = loss_matrix(truths, options)
    scale, n_rows = np.abs(matrix).max(), len(beliefs.index)
    best, risk = np.empty(n_rows, dtype=np.intp), Risk(np.empty(n_rows), np.empty(n_rows, bool))
    for outcomes in outcome_chunks(space, beliefs):
        columns = space.positions(outcomes.vectors)[outcomes.vector_of]
        shape = outcomes.n_rows, len(truths)
        joint = sparse.csr_array((outcomes.weights, columns, outcomes.starts), shape=shape)
        risk.exact[outcomes.rows] = outcomes.exact
        for start in range(0, outcomes.n_rows, _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            risks = joint[block].toarray() @ matrix
            best[outcomes.rows][block] = chosen = first_minimum(risks, scale)
            risk.values[outcomes.rows][block] = risks[np.arange(len(risks)), chosen]
    return Choice(options[best], risk.exact, "enumeration", risk)


def likeliest(outcomes: Outcomes) -> list[Codes]:
    """Give each row's most probable vectors, as a rows × targets array for each rank."""
    ranked = np.empty((N_LIKELIEST, outcomes.n_rows), dtype=np.intp)
    for row, (start, stop) in enumerate(zip(outcomes.starts, outcomes.starts[1:], strict=False)):
        order = np.argsort(-outcomes.weights[start:stop], kind="stable")[:N_LIKELIEST]
        ranked[:, row] = np.resize(start + order, N_LIKELIEST)
    return list(outcomes.vectors[outcomes.vector_of[ranked]])


def best_candidate(
    outcomes: Outcomes,
    beliefs: Beliefs,
    candidates: Sequence[Codes],
    losses: Callable[[Outcomes, Array], Floats],
) -> Codes:
    """Give each row's allowed candidate of least expected loss. One must be allowed."""
    stacked = np.stack(candidates, axis=1)
    risks = np.column_stack([outcomes.expect(losses(outcomes, codes)) for codes in candidates])
    if beliefs.constraints is not None:
        risks[~beliefs.constraints.allows(stacked == outcomes.space.positive)] = np.inf
    return stacked[np.arange(len(stacked)), first_minimum(risks)]
