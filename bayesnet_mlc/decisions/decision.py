"""From a posterior and a loss, or a loss's name, to the prediction of least expected loss."""

import html
import re
from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Array, Flags
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.joint import FunctionLoss
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss, Risk
from bayesnet_mlc.decisions.mistakes import HammingLoss, SubsetLoss
from bayesnet_mlc.decisions.overlap import FBetaLoss, JaccardLoss
from bayesnet_mlc.decisions.rank import NDCGAtK, PrecisionAtK, RankLoss
from bayesnet_mlc.decisions.shortlist import check_dense_answer
from bayesnet_mlc.decisions.thresholds import AveragedF1Loss
from bayesnet_mlc.decisions.tree_distance import TreeDistanceLoss
from bayesnet_mlc.decisions.vectors import vector_table
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.tags import tag_of_label
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.variable import MISSING

LossLike: TypeAlias = str | Loss | Callable[[Any, Any], float]

NAMED_LOSSES: dict[str, Loss] = {
    loss.name: loss
    for loss in (
        HammingLoss(),
        SubsetLoss(),
        RankLoss(),
        RankLoss(normalize=True),
        FBetaLoss(),
        JaccardLoss(),
        AveragedF1Loss("micro"),
        AveragedF1Loss("macro"),
        TreeDistanceLoss(),
    )
}
_NULLABLE_TYPES = {"b": "boolean", "i": "Int64", "f": "float64"}  # By NumPy's kind of type.
_ROWS_SHOWN = 10  # As many as pandas shows of a long table.


def as_loss(loss: LossLike) -> Loss:
    """Give the loss object for a name or a function ``loss(y_true, y_pred) -> float``.

    Examples
    --------
    >>> as_loss("f0.5"), as_loss("precision@3")
    (FBetaLoss(beta=0.5), PrecisionAtK(k=3))
    """
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str):
        if loss in NAMED_LOSSES or loss == "auto":  # Until a fit says more; see `own_loss`.
            return NAMED_LOSSES.get(loss, SubsetLoss())
        if match := re.fullmatch(r"f1_(micro|macro)", loss):  # As scikit-learn spells them.
            return AveragedF1Loss(match[1])
        if match := re.fullmatch(r"f(\d+(?:\.\d+)?)", loss):
            return FBetaLoss(float(match[1]))
        if match := re.fullmatch(r"(precision|ndcg)@(\d+)", loss):
            return (NDCGAtK if match[1] == "ndcg" else PrecisionAtK)(int(match[2]))
    elif isinstance(loss, type):
        raise BayesNetError(f"loss must be an instance, {loss.__name__}(...), not the class.")
    elif callable(loss):
        return FunctionLoss(loss)
    raise BayesNetError(
        f"Unknown loss {loss!r}. Choose from {listing(NAMED_LOSSES)}, an F-measure such as 'f0.5', "
        "'precision@K', 'ndcg@K', a loss object such as CostMatrix(...), or a function of "
        "(y_true, y_pred)."
    )


def own_loss(source: Any) -> Loss:
    """Give a model's ``loss``, or under "auto" the one that its fit chose. A network has none."""
    loss = getattr(source, "loss", "auto")
    return as_loss(getattr(source, "loss_", loss) if loss == "auto" else loss)


class Decision:
    """The best prediction for each row under one loss. `Posterior.decide` makes it.

    Attributes
    ----------
    loss : str
        The loss's name.
    method : str
        How the prediction was found.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> network = bm.Network([bm.TableCPD("rain", ["no", "yes"], [], [0.75, 0.25])])
    >>> decision = bm.query(network, ["rain"]).decide("hamming")
    >>> decision.values.tolist(), decision.risk.tolist(), decision.exact.tolist()
    ([['no']], [0.25], [True])
    """

    def __init__(
        self,
        beliefs: Any,
        loss: LossLike,
        index: pd.Index | None = None,
        *,
        possible: Flags | None = None,
        thresholds: pd.DataFrame | None = None,
        exact_evidence: Flags | bool = True,
    ) -> None:
        # ``beliefs`` covers the rows of ``index`` that are ``possible``, and the others get gaps.
        self._possible = None if possible is None or possible.all() else possible
        self._index = beliefs.index if index is None else index
        loss, space = _checked(loss, beliefs, self._index, self._possible, thresholds)
        choice = beliefs.choose(loss, space) if hasattr(beliefs, "choose") else None
        choice, self._exact_evidence = choice or loss._minimise(space, beliefs), exact_evidence
        self._choice: Choice = choice._replace(exact=choice.exact & exact_evidence)
        self.loss, self.method, self._gives_scores = loss.name, choice.method, loss.gives_scores
        self._space = space.of_actions(loss.actions)
        self._has_gaps = loss.may_abstain or self._possible is not None
        self._find_risk = partial(loss._risk, space, beliefs)

    def __len__(self) -> int:
        return len(self._index)

    @cached_property
    def values(self) -> Array:
        """The prediction as a plain rows × targets array. A gap is NaN or None."""
        if self._gives_scores:
            return _widened(self._dense, self._possible, np.nan)
        return self._space.decode(_widened(self._dense, self._possible), self._has_gaps)

    @cached_property
    def prediction(self) -> pd.DataFrame:
        """Rows × targets, in the caller's values. Under a rank loss, scores: higher ranks first."""
        if self._gives_scores or not (self._has_gaps or self.values.dtype == object):
            return pd.DataFrame(self.values, self._index, list(self._space.names), copy=True)
        pairs = zip(self._space.variables, _widened(self._dense, self._possible).T, strict=True)
        columns = {v.name: _column(v.values, codes, self._has_gaps) for v, codes in pairs}
        return pd.DataFrame(columns).set_axis(self._index)

    @property
    def exact(self) -> pd.Series:
        """For each row, whether the prediction is proved optimal under the model."""
        return _series(self._choice.exact, self._index, self._possible, "exact")

    @property
    def risk(self) -> pd.Series:
        """Each row's expected loss, computed when first asked for. NaN under micro- or macro-F1."""
        return _series(self._risk.values, self._index, self._possible, "risk")

    @property
    def risk_exact(self) -> pd.Series:
        """For each row, whether `risk` is exact rather than estimated."""
        return _series(self._risk.exact, self._index, self._possible, "risk_exact")

    def tags(self) -> pd.Series:
        """Give each row's list of positive labels, in the targets' order.

        A row with no answer, because it abstains or its evidence is impossible, has None.
        """
        if self._gives_scores:
            raise BayesNetError(
                f"The {self.loss} loss ranks labels, and picks none. For the best k tags, decide "
                "under 'precision@K'."
            )
        self._space.require_binary("A list of tags")
        names = np.array(list(map(tag_of_label, self._space.names)), dtype=object)
        chosen: Any = self._choice.values
        answered = np.arange(chosen.shape[0])
        if not sparse.issparse(chosen):
            answered[(chosen == MISSING).all(axis=1)] = MISSING
            chosen = sparse.csr_array(chosen == self._space.positive)
        own = [names[chosen.indices[slice(*ends)]].tolist() for ends in pairwise(chosen.indptr)]
        lists = [None if at < 0 else own[at] for at in _widened(answered, self._possible)]
        return pd.Series(lists, self._index, dtype=object, name="tags")

    def __repr__(self) -> str:
        table = self.prediction.to_string(max_rows=_ROWS_SHOWN, max_cols=10, line_width=100)
        return f"{self._summary()}\n{table}"

    def _repr_html_(self) -> str:
        table = self.prediction.to_html(max_rows=_ROWS_SHOWN, max_cols=20, escape=True)
        return f"<div><p>{html.escape(self._summary())}</p>{table}</div>"

    def __getstate__(self) -> dict[str, Any]:
        # The risk travels in place of the posterior and the loss, which may be large or a lambda.
        state = vars(self) | {"_risk": self._risk}
        state.pop("_find_risk", None)
        return state

    @cached_property
    def _risk(self) -> Risk:
        risk = self._choice.risk or self._find_risk(self._dense)
        return risk._replace(exact=risk.exact & self._exact_evidence)

    @property
    def _dense(self) -> Array:
        """The answered rows' codes or scores. A label tree's decision is sparse until here."""
        chosen: Any = self._choice.values
        if not sparse.issparse(chosen):
            return chosen
        check_dense_answer(chosen.shape[0], chosen.shape[1], 8)
        if self._gives_scores:
            return chosen.toarray()
        return self._space.from_flags(chosen.astype(bool).toarray())

    def _summary(self) -> str:
        proved = f"{self._choice.exact.sum():,} of {len(self):,} rows proved optimal"
        return f"Decision under {self.loss} loss, by {self.method}: {proved}"


decide = Decision


def expected_loss(
    beliefs: Beliefs,
    loss: LossLike,
    prediction: Any,
    index: pd.Index | None = None,
    *,
    possible: Flags | None = None,
) -> pd.Series:
    """Give the expected loss of a prediction for each row, or of one prediction for all rows.

    ``attrs["exact"]`` of the result says whether every value is exact rather than estimated.
    """
    index = beliefs.index if index is None else index
    chosen, space = _checked(loss, beliefs, index, possible)
    prediction = prediction.prediction if isinstance(prediction, Decision) else prediction
    table = vector_table(in_row_order(prediction, index, "prediction"), "prediction", space.names)
    if len(table) not in (1, len(index)):
        raise BayesNetError(
            f"prediction has {len(table)} rows, and the posterior has {len(index)}. "
            "Give one row for each, or one for all."
        )
    if possible is not None and len(table) == len(index):
        table = table.rows(np.flatnonzero(possible))
    encoded, shape = chosen.encode(space, table, "prediction"), (len(beliefs.index), len(space))
    risk = chosen._risk(space, beliefs, np.broadcast_to(encoded, shape).copy())
    series = _series(risk.values, index, possible, "risk")
    series.attrs["exact"] = bool(risk.exact.all())
    return series


def _checked(
    loss: LossLike, beliefs: Any, index: pd.Index, possible: Flags | None, thresholds: Any = None
) -> tuple[Loss, LabelSpace]:
    space = beliefs.label_space() if hasattr(beliefs, "choose") else LabelSpace(beliefs.variables)
    space.thresholds, chosen = thresholds, as_loss(loss).for_rows(index, possible)
    chosen._check(space)
    return chosen, space


def _widened(values: Array, possible: Flags | None, fill: float = MISSING) -> Array:
    if possible is None:
        return values
    wide = np.full((len(possible), *values.shape[1:]), fill, dtype=values.dtype)
    wide[possible] = values
    return wide


def _series(values: Array, index: pd.Index, possible: Flags | None, name: str) -> pd.Series:
    fill = False if values.dtype == bool else np.nan
    return pd.Series(_widened(values, possible, fill), index, name=name, copy=True)


def _column(states: Array, codes: Array, has_gaps: bool) -> Any:
    if not has_gaps:
        return states[codes]
    if states.dtype == object:
        return np.append(states, np.array([None]))[codes]
    return pd.array(states, dtype=_NULLABLE_TYPES[states.dtype.kind]).take(codes, allow_fill=True)
