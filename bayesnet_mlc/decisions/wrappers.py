"""Losses that change another loss's options: abstaining, and bounds on the number of labels."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np

from bayesnet_mlc._typing import Array, Codes, Flags, Floats
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.constraints import CountBounds, bounded_total
from bayesnet_mlc.decisions.costs import checked_cost
from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss, Risk
from bayesnet_mlc.decisions.mistakes import HammingLoss
from bayesnet_mlc.decisions.ties import TIE
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.network.variable import MISSING


@dataclass(frozen=True)
class Abstain(Loss):
    """Another loss, with the option of predicting a missing value at a fixed cost.

    The decision abstains where the best answer's expected loss exceeds ``cost``.

    Parameters
    ----------
    cost : float
    loss : str, Loss or callable
        The loss of an answer. By default, 1 if it is wrong.
    per_label : bool
        Abstain on single labels, each at ``cost``, rather than on whole rows. It needs a Hamming
        loss.

    Examples
    --------
    >>> Abstain(0.2).score_rows(["a", "b", "b"], ["a", None, "a"]).tolist()
    [0.0, 0.2, 1.0]
    """

    cost: float
    _: KW_ONLY
    loss: Any = "subset"
    per_label: bool = False

    may_abstain = True

    def __post_init__(self) -> None:
        vars(self).update(cost=checked_cost("cost", self.cost), **_taken_over(self))
        if not self.loss.by_row:
            raise BayesNetError(
                f"Abstain needs each row's expected loss, and {self.loss.name!r} has none. "
                "Use 'f1' or 'hamming'."
            )
        if self.per_label and not isinstance(self.loss, HammingLoss):
            raise BayesNetError(
                f"per_label=True needs loss='hamming' or a HammingLoss, not {self.loss.name!r}."
            )

    @property
    def name(self) -> str:
        """Such as ``"subset_or_abstain"``."""
        return f"{self.loss.name}_or_abstain"

    def _check(self, space: LabelSpace) -> None:
        self.loss._check(space)

    def _classes(self) -> Any:
        return self.loss._classes()

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        score = self.loss._label_losses if self.per_label else self.loss._losses
        return self._priced(self._gaps(prediction), score(space, truth, np.maximum(prediction, 0)))

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        risks, exact = self._answer_risk(space, beliefs, np.maximum(prediction, 0))
        return Risk(self._priced(self._gaps(prediction), risks), exact)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        options = {"cap": self.cost} if self.per_label else {}
        answer = self.loss._minimise(space, beliefs, **options)
        risks, exact = answer.risk or self._answer_risk(space, beliefs, answer.values)
        gaps = risks > self.cost * (1 + TIE) + TIE
        codes = np.where(gaps if self.per_label else gaps[:, None], MISSING, answer.values)
        risk = Risk(self._priced(gaps, risks), exact)
        return Choice(codes, answer.exact & exact, answer.method, risk)

    def _answer_risk(self, space: LabelSpace, beliefs: Beliefs, codes: Codes) -> Risk:
        risk = self.loss._label_risks if self.per_label else self.loss._risk
        return risk(space, beliefs, codes)

    def _priced(self, gaps: Flags, losses: Floats) -> Floats:
        priced = np.where(gaps, self.cost, losses)
        return priced.mean(axis=1) if self.per_label else priced

    def _gaps(self, prediction: Codes) -> Flags:
        gaps = prediction < 0
        if self.per_label:
            return gaps
        if (partial := gaps.any(axis=1) & ~gaps.all(axis=1)).any():
            raise BayesNetError(
                f"Row {partial.argmax()} of the prediction abstains on some labels only. "
                "For that, use Abstain(cost, loss='hamming', per_label=True)."
            )
        return gaps[:, 0]


@dataclass(frozen=True)
class LabelCount(Loss):
    """Another loss, whose decision names at least or at most so many labels.

    Unlike a constraint, this binds only the prediction, and leaves the posterior as it is.

    Parameters
    ----------
    loss : str, Loss or callable
    at_least, at_most : int
        ``at_least=1`` gives every row a tag, and ``at_most=k`` keeps the best k.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> network = bm.Network([bm.TableCPD("a", [0, 1], [], [0.9, 0.1]),
    ...                       bm.TableCPD("b", [0, 1], [], [0.7, 0.3])])
    >>> bm.query(network, ["a", "b"]).decide(LabelCount(at_least=1)).tags().tolist()
    [['b']]
    """

    loss: Any = "hamming"
    _: KW_ONLY
    at_least: int = 0
    at_most: int | None = None

    def __post_init__(self) -> None:
        vars(self).update(_taken_over(self))
        check_count("at_least", self.at_least, least=0)
        if self.at_most is not None:
            check_count("at_most", self.at_most, least=max(self.at_least, 1))

    @property
    def name(self) -> str:
        """Such as ``"macro_f1_at_least_1"``."""
        bounds = {"at_least": self.at_least, "at_most": self.at_most}
        return "_".join([self.loss.name, *(f"{word}_{n}" for word, n in bounds.items() if n)])

    def _check(self, space: LabelSpace) -> None:
        space.require_binary("LabelCount")
        if len(space) < max(self.at_least, 2):
            raise BayesNetError(
                f"{self.name} needs {max(self.at_least, 2)} labels, and there are {len(space)}."
            )
        self.loss._check(space)

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return self.loss._losses(space, truth, prediction)

    def row_terms(
        self, space: LabelSpace, truth: Codes, prediction: Array, weights: Floats
    ) -> Floats:
        return self.loss.row_terms(space, truth, prediction, weights)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        return self.loss._risk(space, beliefs, prediction)

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        counts = self.at_least, self.at_most or len(space)
        bounds = bounded_total(len(space), *counts, beliefs.constraints)
        return self.loss._minimise(space, cast(Beliefs, _Rebound(beliefs, bounds)))


def usual_loss(training: TrainingSet) -> Loss:
    """Choose the loss that "auto" stands for: micro-F1 for tags, and otherwise the subset loss.

    Tags are 0/1 labels that came as lists, a column of tags or a sparse table, or that belong to
    prose. Their likeliest whole set is often empty. If every training row has a tag, so does every
    answer.
    """
    targets = training.targets
    read_options = getattr(training.features.data, "attrs", {}).get("read_options", {})
    are_labels = len(targets.names) > 1 and all(v.states == (0, 1) for v in targets.variables)
    if not (are_labels and (targets.are_tags or training.prose or "tag_columns" in read_options)):
        return as_loss("subset")
    return LabelCount("micro_f1", at_least=1) if training.always_tagged else as_loss("micro_f1")


@dataclass(frozen=True)
class _Rebound:
    """The same posterior, with other bounds on the prediction."""

    beliefs: Beliefs
    constraints: CountBounds

    def __getattr__(self, name: str) -> Any:
        return getattr(self.beliefs, name)

    def take(self, rows: Any) -> "_Rebound":
        return _Rebound(self.beliefs.take(rows), self.constraints)


def _taken_over(wrapper: Abstain | LabelCount) -> dict[str, Any]:
    """Give a wrapper's loss as an object, and the traits that the two share."""
    loss, owner = as_loss(wrapper.loss), type(wrapper).__name__
    if loss.gives_scores or loss.may_abstain:
        raise BayesNetError(f"{owner} needs a loss on label vectors, not {loss.name!r}.")
    return {"loss": loss} | {n: getattr(loss, n) for n in ("actions", "by_row", "has_row_costs")}
