"""The CPD that is any scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from bayesnet_mlc._typing import Codes, Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.network.cpd import CPD, Strengths
from bayesnet_mlc.network.gaps import GapModel
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.variable import MISSING, Variable

_CELLS_PER_CALL = 2**22
"""Keeps the features of one call to the classifier at about 32 MB."""
_MOST_DENSE_INDICATORS = 1024
"""Some classifiers refuse sparse features, so indicators reach them dense up to 8 kB a row."""
BASE_RATE_SHARE = 0.01
"""Mixed into probabilities that become logits, where one wrong zero would outweigh all else."""


class ClassifierCPD(CPD, saved_as="ClassifierCPD"):
    """A fitted classifier of state codes, on the input's design and the parents' indicators."""

    input: Input
    saved_fields: ClassVar[Mapping[str, Any]] = {
        "classifier": Any,
        "input": Input,
        "strengths": Strengths,
        "gaps": GapModel | None,
    }

    def __init__(
        self,
        name: str,
        states: Sequence[Any] | Variable,
        parents: Sequence[str],
        classifier: Any,
        *,
        input: Input,
        strengths: Sequence[tuple[float, str]],
        gaps: GapModel | None = None,
    ) -> None:
        super().__init__(name, states, parents)
        self.classifier, self.input, self.gaps = classifier, input, gaps
        if gaps:
            gaps.check(input.n_parts, self.variable.size)
        self.strengths = tuple(strengths)
        if len(self.strengths) != len(self.parents) + 1:
            raise BayesNetError(f"{name!r} needs a strength for its input and each parent.")
        if not set(np.asarray(classifier.classes_).tolist()) <= set(range(self.variable.size)):
            raise BayesNetError(f"The classifier of {name!r} must predict codes of its states.")

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        shape = np.broadcast_shapes(rows.shape, parent_codes.shape[:-1])
        rows, parents = np.broadcast_to(rows, shape).ravel(), self.parent_variables
        codes = np.broadcast_to(parent_codes, (*shape, len(parents))).reshape(
            len(rows), len(parents)
        )
        owners = [at for at, parent in enumerate(parents) for _ in range(1, parent.size)]
        states = [state for parent in parents for state in range(1, parent.size)]
        proba = np.zeros((len(rows), self.variable.size))
        step = max(1, _CELLS_PER_CALL // (bound.shape[1] + len(parents) + 1))
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            design, gaps = self.input.split(bound[rows[part]])
            proba[part] = found = self.proba(design, parents, (codes[part, owners] == states) * 1.0)
            if self.gaps and gaps is not None:
                logits = self.gaps.adjusted(finite_log_odds(found, self.gaps.rates), gaps)
                adjusted = softmax(np.pad(logits, [(0, 0), (1, 0)]), axis=1)
                proba[part] = np.where(gaps.sum(axis=1)[:, None] > 0, adjusted, found)
        with np.errstate(divide="ignore"):
            return np.log(proba).reshape(*shape, self.variable.size)

    def proba(self, design: Matrix, parents: Sequence[Variable], indicators: Floats) -> Floats:
        """Give the classifier's own rows × states, with no regard to gaps."""
        features = classifier_features(self.input, design, parents, indicators)
        return state_proba(self.classifier, features, self.variable)

    def to_frame(self) -> pd.DataFrame:
        raise BayesNetError(f"{self.name!r} has no table of weights. Inspect its .classifier.")

    def arc_strengths(self) -> list[tuple[str, float, str]]:
        sources = (self.input.name, *self.parents)
        return [(name, *pair) for name, pair in zip(sources, self.strengths, strict=True)]


def classifier_features(
    input: Input, design: Matrix, parents: Sequence[Variable], indicators: Floats
) -> Any:
    """Join the design and the parents' indicators: one for each state but the first.

    A coded input gives a DataFrame, in which categories and parents are categories of codes. A
    parent that is only expected, not known, is a missing cell there.
    """
    if input.coded:
        return _frame(input, design, parents, indicators)
    n_indicators = sum(variable.size for variable in input.categories)
    if sparse.issparse(design) and len(input.numeric) < n_indicators <= _MOST_DENSE_INDICATORS:
        design = design.toarray()
    if not sparse.issparse(design):
        return np.hstack([design, indicators])
    return with_short_indices(sparse.hstack([design, sparse.csr_array(indicators)], format="csr"))


def with_short_indices(matrix: Matrix) -> Matrix:
    """Give a CSR matrix 32-bit indices if they fit. Many classifiers refuse any other."""
    if max(matrix.nnz, *matrix.shape) >= 2**31:
        return matrix
    indices, starts = (a.astype(np.int32, copy=False) for a in (matrix.indices, matrix.indptr))
    return sparse.csr_array((matrix.data, indices, starts), shape=matrix.shape)


def state_proba(classifier: Any, features: Any, variable: Variable) -> Floats:
    """Give rows × states, with 0 for a state that the classifier never saw."""
    proba = np.zeros((features.shape[0], variable.size))
    proba[:, classifier.classes_] = classifier.predict_proba(features)
    totals = proba.sum(axis=1, keepdims=True)
    if not ((proba >= 0).all() and np.allclose(totals, 1, atol=1e-3)):
        raise BayesNetError(
            f"The {type(classifier).__name__} of {variable.name!r} gave probabilities that are "
            "NaN, negative or do not sum to 1. Check its settings, or choose another estimator."
        )
    return proba / totals


def finite_log_odds(proba: Floats, rates: Floats) -> Floats:
    """Give the log odds of each state against the first, however sure a classifier is."""
    logs = np.log(proba + BASE_RATE_SHARE * rates)
    return logs[:, 1:] - logs[:, :1]


def _frame(
    input: Input, design: Floats, parents: Sequence[Variable], indicators: Floats
) -> pd.DataFrame:
    n_numeric, stops = len(input.numeric), np.cumsum([p.size - 1 for p in parents], dtype=int)
    codes = list(np.nan_to_num(design[:, n_numeric:], nan=MISSING).T)
    for parent, block in zip(parents, np.hsplit(indicators, stops), strict=False):
        is_known = ((block == 0) | (block == 1)).all(axis=1)
        codes.append(np.where(is_known, block @ np.arange(1, parent.size), MISSING))
    categories = {
        variable.name: pd.Categorical.from_codes(column.astype(np.int16), range(variable.size))
        for variable, column in zip((*input.categories, *parents), codes, strict=True)
    }
    numbers = pd.DataFrame(design[:, :n_numeric], columns=list(input.numeric))
    return pd.concat([numbers, pd.DataFrame(categories)], axis=1) if categories else numbers
