"""F-measures over all rows together, and the thresholds on the marginals that maximise them.

These losses do not split by row. Their best decision cuts each label's marginal at a threshold
that depends on the whole population, so a model finds its thresholds once, when it is fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Floats, Indices
from bayesnet_mlc.decisions.beliefs import Beliefs
from bayesnet_mlc.decisions.loss import Choice, LabelSpace, Loss, Risk, ratio_terms
from bayesnet_mlc.errors import BayesNetError, check_choice
from bayesnet_mlc.network.variable import Variable

_MOST_CELLS = 500_000  # Sorting these takes under 0.1 s, and further rows move a threshold little.
_LEAST_CUT = 5e-7  # Keeps the logarithm finite for a label whose marginal is always zero.
_POSITIVES_PER_BAND, _MOST_BANDS = 200, 6  # Fewer positive cells would show a cut only by chance.
_BETAS: Floats = np.exp2(np.arange(-3, 4))  # The best cut changes slowly enough to interpolate.
_F_MEASURES = pd.Index([f"f{beta:g}" for beta in _BETAS])


@dataclass(frozen=True)
class AveragedF1Loss(Loss):
    """One minus the F1 of all cells together (``"micro"``), or each label's mean F1 (``"macro"``).

    The scores equal scikit-learn's. On one class column, every class counts as a label.

    Examples
    --------
    >>> AveragedF1Loss("macro").score([[1, 1], [1, 0]], [[1, 0], [1, 0]])
    0.5
    """

    average: str

    by_row = False

    def __post_init__(self) -> None:
        check_choice("average", self.average, ("micro", "macro"))

    @property
    def name(self) -> str:
        """``"micro_f1"`` or ``"macro_f1"``."""
        return f"{self.average}_f1"

    def _check(self, space: LabelSpace) -> None:
        space.require_binary(f"The {self.name} loss", len(space) > 1)

    def _losses(self, space: LabelSpace, truth: Codes, prediction: Array) -> Floats:
        return self.row_terms(space, truth, prediction, np.ones(len(truth)))

    def row_terms(
        self, space: LabelSpace, truth: Codes, prediction: Array, weights: Floats
    ) -> Floats:
        wanted = space.positive if len(space) > 1 else np.union1d(truth, prediction)
        true, chosen = truth == wanted, prediction == wanted
        shared, whole = 2.0 * (true & chosen), 1.0 * true + chosen
        if self.average == "micro":
            return ratio_terms(shared.sum(axis=1), whole.sum(axis=1), weights, if_empty=0.0)
        return ratio_terms(shared, whole, weights, if_empty=0.0).mean(axis=1)

    def _risk(self, space: LabelSpace, beliefs: Beliefs, prediction: Array) -> Risk:
        return Risk(np.full(len(prediction), np.nan), np.zeros(len(prediction), dtype=bool))

    def _minimise(self, space: LabelSpace, beliefs: Beliefs) -> Choice:
        unproved = np.zeros(len(beliefs.index), dtype=bool)
        if len(space) == 1:
            codes, _, method = beliefs.mode()
            return Choice(codes, unproved, f"likeliest class on {method}")
        if space.thresholds is None:
            raise BayesNetError(
                f"The {self.name} loss needs the thresholds that a model finds when it is fitted, "
                "and a bare network or a model saved by an older version has none. Fit the model "
                "again and use its predict or posterior, or use loss='f1', which needs none."
            )
        marginals, _, method = beliefs.marginals()
        p = space.p_positive(marginals)
        # Where a constraint forces a change, the likelier labels are added first and dropped last.
        cuts = space.thresholds.loc[list(space.names), self.name].to_numpy()
        codes = space.cheapest(marginals, np.where(p > cuts, 0, 2) - p, beliefs.constraints)
        return Choice(codes, unproved, f"thresholds on {method}")


def class_threshold(space: LabelSpace, beta: float) -> float | None:
    """Give the cut of a lone target for any β, if its model has thresholds."""
    table = space.thresholds
    if len(space) > 1 or table is None or list(table.index) != list(space.names):
        return None
    best = table[_F_MEASURES].to_numpy()[0] * (1 + _BETAS**2)
    return float(np.interp(np.log(beta), np.log(_BETAS), best) / (1 + beta**2))


def has_thresholds(variables: Sequence[Variable]) -> bool:
    """Say whether every target has two states, so that thresholds can be found."""
    return all(variable.size == 2 for variable in variables)


def check_thresholds(thresholds: object, labels: Sequence[str]) -> None:
    """Refuse thresholds, such as a damaged file's, that lack a number for some label."""
    if thresholds is not None:
        columns = ["micro_f1", "macro_f1"] if len(labels) > 1 else _F_MEASURES
        table = pd.DataFrame(thresholds).reindex(index=labels, columns=columns)
        if not isinstance(thresholds, pd.DataFrame) or table.astype(float).isna().any(axis=None):
            raise BayesNetError("the model's thresholds do not fit its labels")


def fit_thresholds(
    variables: Sequence[Variable], marginals: Sequence[Floats], codes: Codes, weights: Floats
) -> pd.DataFrame | None:
    """Find each label's threshold for both losses, or a lone target's for each F-beta.

    Parameters
    ----------
    marginals : list of arrays
        For each label, rows × states: preferably for rows on which the model was not fitted.
    codes : array
        Labels × rows, with -1 where a label is not known.
    """
    if not has_thresholds(variables):
        return None
    rows = slice(None, None, -(-codes.size // _MOST_CELLS))
    p = np.array([table[rows, v.positive] for table, v in zip(marginals, variables, strict=True)])
    positive = [[variable.positive] for variable in variables]
    truth = np.where(codes[:, rows] < 0, p, codes[:, rows] == positive)
    weights = weights[rows] / weights[rows].mean()
    names = [variable.name for variable in variables]
    if len(variables) == 1:
        cuts = _scaled_f(p[0], p[0], weights, _BETAS[:, None])[1].max(axis=1)
        return pd.DataFrame(cuts[None], names, _F_MEASURES.copy())
    micro = _common_threshold(p.ravel(), truth.ravel(), np.tile(weights, len(p)))
    # A rare label has too few positive rows to show its best observed cut. Its expected F1 is noisy
    # too, so the labels' geometric mean is mixed in, with the weight of one positive row.
    cuts = np.array([_scaled_f(own, own, weights)[1].max() for own in p])
    logs, n_positive = np.log(cuts.clip(_LEAST_CUT)), p @ weights
    macro = np.exp((n_positive * logs + logs.mean()) / (n_positive + 1))
    return pd.DataFrame({"micro_f1": micro, "macro_f1": macro}, names)


def fit_tag_thresholds(
    names: Sequence[str], counts: Floats, tags: Indices, p: Floats, truth: Floats, weights: Floats
) -> pd.DataFrame:
    """Find thresholds for many tags from a weighted sample of held-out cells, each of one tag.

    Most tags have too few cells to show a cut of their own. So under macro-F1, tags with similar
    ``counts`` in training share one.
    """
    order = np.argsort(counts, kind="stable")
    n_bands = int(np.clip(truth.sum() // _POSITIVES_PER_BAND, 1, _MOST_BANDS))
    # By square roots, the bands lie between equal numbers of tags and equal numbers of cells.
    shares = np.cumsum(np.sqrt(counts[order]) + 1e-9)
    bands = (shares / shares[-1] * (n_bands - 1e-9)).astype(np.intp)[np.argsort(order)]
    micro, cells = _common_threshold(p, truth, weights), bands[tags] == np.arange(n_bands)[:, None]
    macro = np.array([_common_threshold(p[own], truth[own], weights[own], micro) for own in cells])
    return pd.DataFrame({"micro_f1": micro, "macro_f1": macro[bands]}, names)


def _common_threshold(p: Floats, truth: Floats, weights: Floats, if_none: float = 0.5) -> float:
    """Give the cut with the best observed F1. All labels together have enough rows to show it."""
    if not truth.any():
        return if_none
    ordered, f1 = _scaled_f(p, truth, weights)
    below = np.append(ordered[1:], 0.0)
    best = np.where(ordered > below, f1, 0.0).argmax()  # No cut parts equal marginals.
    return float(ordered[best] + below[best]) / 2 if f1[best] > 0 else 0.5


def _scaled_f(
    p: Floats, truth: Floats, weights: Floats, beta: Floats | float = 1.0
) -> tuple[Floats, Floats]:
    """Sort the marginals downwards, and give F / (1 + β²) of predicting each and all before it.

    For calibrated probabilities, the largest expected value of this is the best cut.
    """
    order = np.argsort(-p)
    hits = (truth * weights)[order].cumsum()
    return p[order], hits / (beta**2 * hits[-1] + weights[order].cumsum())
