"""The CPD that is any scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Codes, Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.variable import Variable

_CELLS_PER_CALL = 2**22


class ClassifierCPD(CPD):
    """A fitted classifier of state codes, on the input's design and the parents' indicators."""

    def __init__(
        self,
        name: str,
        states: Sequence[Any] | Variable,
        parents: Sequence[str],
        classifier: Any,
        *,
        input: Input,
        strengths: Sequence[tuple[float, str]],
    ) -> None:
        super().__init__(name, states, parents)
        self.classifier = classifier
        self.input = input
        self.strengths = tuple(strengths)

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        shape = np.broadcast_shapes(rows.shape, parent_codes.shape[:-1])
        flat_rows = np.broadcast_to(rows, shape).ravel()
        flat_codes = np.broadcast_to(parent_codes, (*shape, len(self.parents)))
        flat_codes = flat_codes.reshape(len(flat_rows), len(self.parents))
        proba = np.zeros((len(flat_rows), self.variable.size))
        step = max(1, _CELLS_PER_CALL // (bound.shape[1] + len(self.parents) + 1))
        for start in range(0, len(proba), step):
            part = slice(start, start + step)
            features = with_parents(bound[flat_rows[part]], flat_codes[part], self.parent_variables)
            proba[part, self.classifier.classes_] = self.classifier.predict_proba(features)
        with np.errstate(divide="ignore"):
            return np.log(proba).reshape(*shape, self.variable.size)

    def to_frame(self) -> pd.DataFrame:
        raise BayesNetError(f"{self.name!r} has no table of weights. Inspect its .classifier.")

    def arc_strengths(self) -> list[tuple[str, float, str]]:
        assert self.input is not None
        sources = (self.input.name, *self.parents)
        return [(name, *pair) for name, pair in zip(sources, self.strengths, strict=True)]

    def _check_parents(self) -> None:
        if len(self.strengths) != len(self.parents) + 1:
            raise BayesNetError(f"{self.name!r} needs a strength for its input and each parent.")


def with_parents(design: Matrix, parent_codes: Codes, parents: Sequence[Variable]) -> Matrix:
    """Append an indicator for each later state of each parent."""
    owners = np.repeat(np.arange(len(parents)), [parent.size - 1 for parent in parents])
    states = [state for parent in parents for state in range(1, parent.size)]
    indicators = (parent_codes[:, owners] == states).astype(np.float64)
    if sparse.issparse(design):
        return sparse.hstack([design, indicators], format="csr")
    return np.hstack([design, indicators])
