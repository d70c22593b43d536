"""What every loss does: score a prediction, give its risk, and find the best prediction."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Flags, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.constraints import CountBounds
from bayesnet_mlc.decisions.costs import for_rows
from bayesnet_mlc.decisions.scorer import Scorer
from bayesnet_mlc.decisions.ties import first_minimum
from bayesnet_mlc.decisions.vectors import as_codes, as_scores, read_pair, score_weights
from bayesnet_mlc.encoding.alignment import in_rows_of
from bayesnet_mlc.encoding.frame import Frame, labels_of
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.variable import Variable


class LabelSpace:
    """The targets' states as arrays, so that a loss handles all targets in one operation.

    ``thresholds`` is a fitted model's ``thresholds_``, for the losses that need them.
    """

    def __init__(
        self, variables: Sequence[Variable], thresholds: pd.DataFrame | None = None
    ) -> None:
        self.variables, self.thresholds = tuple(variables), thresholds
        self.names = tuple(variable.name for variable in variables)
        self.sizes = np.array([variable.size for variable in variables], dtype=np.int16)
        self.starts = np.cumsum(self.sizes, dtype=np.intp) - self.sizes
        self.positive = np.array([variable.positive for variable in variables], dtype=np.int16)
        self.negative = self.sizes - 1 - self.positive

    def __len__(self) -> int:
        return len(self.variables)

    @property
    def n_vectors(self) -> int:
        """The number of joint states."""
        return math.prod(self.sizes.tolist())

    def require_binary(self, purpose: str, among: Flags | bool = True) -> None:
        """Refuse, by name, a target that does not have two states."""
        for at in np.flatnonzero((self.sizes > 2) & among):
            variable = self.variables[at]
            raise BayesNetError(
                f"{purpose} needs binary labels, and {variable.name!r} has {variable.size} states: "
                f"{listing(variable.states)}. Use 'hamming', 'subset' or a callable."
            )
        for at in np.flatnonzero((self.sizes == 1) & among):
            raise BayesNetError(
                f"{purpose} needs to know which state is positive, and {self.names[at]!r} has only "
                f"{listing(self.variables[at].states)}. Write it as 0/1 or no/yes, and fit again."
            )

    def of_actions(self, actions: tuple[Any, ...] | None) -> "LabelSpace":
        """Give the space of predictions, which is this one unless a loss names its own actions."""
        return self if actions is None else LabelSpace([Variable(self.names[0], actions)])

    def p_positive(self, marginals: Array) -> Floats:
        """Pick P(positive), as rows × targets, from rows × states."""
        return marginals.take(self.starts + self.positive, axis=1)

    def from_flags(self, is_positive: Flags) -> Codes:
        """Give the codes of binary labels."""
        return self.negative + is_positive * (self.positive - self.negative)

    def all_vectors(self) -> Codes:
        """List every vector, with the last target varying fastest."""
        return np.array(list(np.ndindex(*self.sizes)), dtype=np.int16)

    def cheapest(self, marginals: Array, costs: Floats, bounds: CountBounds | None) -> Codes:
        """Give the allowed vectors whose positive labels cost least in total.

        ``costs`` is rows × targets. A target with more than two states gets its likeliest one.
        """
        codes = self.from_flags(costs < 0 if bounds is None else bounds.cheapest(costs))
        for at in np.flatnonzero(self.sizes > 2):
            start = self.starts[at]
            codes[:, at] = first_minimum(-marginals[:, start : start + self.sizes[at]])
        return codes

    def decode(self, codes: Codes, with_gaps: bool = False) -> Array:
        """Give the user's values. With gaps, code -1 becomes NaN among numbers and else None."""
        values = self._values.take(codes + self.starts)
        if not with_gaps:
            return values
        kind = values.dtype.kind
        if kind == "f" or (kind == "i" and np.abs(self._values).max() <= 2**53):  # Floats hold it.
            return np.where(codes < 0, np.nan, values)
        return np.where(codes < 0, np.array(None), values.astype(object))

    @cached_property
    def _values(self) -> Array:
        parts = [variable.values for variable in self.variables]
        same_type = len({part.dtype for part in parts}) == 1
        return np.concatenate(parts, dtype=None if same_type else object)


class Risk(NamedTuple):
    """Each row's expected loss, and whether it is exact or estimated."""

    values: Floats
    exact: Flags


class Choice(NamedTuple):
    """Each row's prediction, as codes or scores, and whether it is proved optimal."""

    values: Array
    exact: Flags
    method: str
    risk: Risk | None = None
    """The expected loss, where finding the prediction gave it for free."""

    def unproved(self) -> "Choice":
        """Give the same predictions, with no claim that they are the best."""
        return self._replace(exact=np.zeros_like(self.exact))


class Loss(ABC):
    """The base of all losses. Lower is better."""

    gives_scores = False
    """Whether a prediction is a ranking rather than a label vector."""
    needs_binary = False
    """Whether every target must have two states."""
    may_abstain = False
    """Whether a prediction may have missing values."""
    by_row = True
    """Whether the loss is a mean over rows, as micro- and macro-averaged F1 are not."""
    has_row_costs = False
    """Whether some cost differs by row. `for_rows` then matches it to the rows in hand."""
    actions: Any = None
    """What may be predicted for one class column, if that is not just its classes."""

    @property
    @abstractmethod
    def name(self) -> str:
        """A short name for tables and messages."""

    def score_rows(
        self, y_true: Any, y_pred: Any, *, classes: Any = None, positive: Any = None
    ) -> Floats:
        """Give the loss of each row.

        Parameters
        ----------
        y_true, y_pred : DataFrame, Series, array or sparse matrix
            Rows are matched by label where both have the same labels, and else by position.
            Columns are matched by name where both have names.
        classes : list, optional
            The states of every target, or a list of them for each, as in a model's ``classes_``.
            A network's target variables also serve. By default they are the values that occur.
        positive : optional
            The positive state, or a dict of them by label. By default it is found in ``y_true``
            as a fit would find it.
        """
        if not self.by_row:
            raise BayesNetError(f"The {self.name} loss has no value for one row. Use score.")
        loss, space, truth, prediction = self._encoded(y_true, y_pred, classes, positive)
        return loss._losses(space, truth, prediction)

    def score(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        sample_weight: Any = None,
        classes: Any = None,
        positive: Any = None,
    ) -> float:
        """Give the loss of all rows together, which for most losses is the mean of `score_rows`.

        The F-measure and Jaccard index of one class column are those of its positive class.
        """
        loss, space, truth, prediction = self._encoded(y_true, y_pred, classes, positive)
        (given,) = in_rows_of(y_true, sample_weight=sample_weight)
        weights = score_weights(given, len(truth))
        return float(np.average(loss.row_terms(space, truth, prediction, weights), weights=weights))

    def scorer(self, *, decide: bool = True) -> Scorer:
        """Give a value for scikit-learn's ``scoring=``: minus the mean loss, so higher is better.

        Parameters
        ----------
        decide : bool
            Whether a model of this package decides under this loss, or keeps to its own ``loss``.
        """
        return Scorer(self, decide)

    def check(self, space: LabelSpace) -> None:
        """Refuse targets on which this loss is not defined."""
        self._check(space)

    def best_codes(self, space: LabelSpace, beliefs: Beliefs) -> Array:
        """Give the predictions of least expected loss as bare codes."""
        return self._minimise(space, beliefs).values

    def of_codes(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        """Give the loss of each pair of encoded rows."""
        return self._losses(space, truth, prediction)

    def threshold(self, space: LabelSpace) -> float | None:
        """Give the probability above which a lone target is positive, if its model found one."""
        return None

    def for_rows(self, index: pd.Index, kept: Flags | None = None) -> Self:
        """Give this loss with the costs of the rows in ``index``, or of those that are ``kept``."""
        if not self.has_row_costs:
            return self
        matched = copy.copy(self)
        vars(matched).update(for_rows(vars(self), index, kept))
        return matched

    @abstractmethod
    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        """Give the loss of each pair of rows."""

    @abstractmethod
    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        """Give the expected loss of one prediction a row."""

    @abstractmethod
    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        """Give the predictions of least expected loss that the constraints allow."""

    def row_terms(
        self, space: LabelSpace, truth: Codes, prediction: Array, weights: Floats
    ) -> Floats:
        """Give a term a row: their weighted mean is the score, and their spread its error."""
        return self._losses(space, truth, prediction)

    def _check(self, space: LabelSpace) -> None:
        if self.needs_binary:
            space.require_binary(f"The {self.name} loss")

    def _classes(self) -> Any:
        """Give the targets' states, if the loss itself names them."""
        return None

    def _encoded(
        self, y_true: Any, y_pred: Any, classes: Any, positive: Any
    ) -> tuple[Self, LabelSpace, Codes, Array]:
        (y_pred,) = in_rows_of(y_true, y_pred=y_pred)
        classes = self._classes() if classes is None else classes
        holds_states = not self.gives_scores and self.actions is None
        variables, codes, prediction = read_pair(y_true, y_pred, classes, positive, holds_states)
        space, labels = LabelSpace(variables), labels_of(y_true)
        loss = self.for_rows(pd.RangeIndex(len(codes)) if labels is None else labels)
        loss._check(space)
        return loss, space, codes, self.encode(space, prediction, "y_pred")

    def encode(self, space: LabelSpace, table: Frame, argument: str) -> Array:
        """Read a prediction as codes, or as scores under a rank loss."""
        if self.gives_scores:
            return as_scores(table, space.variables, argument)
        variables = space.of_actions(self.actions).variables
        return as_codes(table, variables, argument, with_gaps=self.may_abstain)


def ratio_terms(shared: Array, whole: Array, weights: Floats, if_empty: float) -> Floats:
    """Split 1 − Σ shared / Σ whole, for each column, into row terms whose weighted mean it is.

    This is the delta method's linearisation, so the terms' spread gives the standard error.
    """
    top, bottom = (np.average(counts, axis=0, weights=weights) for counts in (shared, whole))
    divisor = np.where(bottom > 0, bottom, 1.0)
    ratio = np.where(bottom > 0, top / divisor, if_empty)
    return 1 - ratio - (shared - ratio * whole) / divisor
