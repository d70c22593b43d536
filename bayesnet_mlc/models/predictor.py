"""A fitted model as a function of one row, for a service that answers requests as they come."""

import copy
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesnet_mlc._compiled import stop_interpreting
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.decisions.beliefs import Answer
from bayesnet_mlc.decisions.constraints import as_rules
from bayesnet_mlc.decisions.decision import LossLike, as_loss
from bayesnet_mlc.decisions.loss import LabelSpace
from bayesnet_mlc.decisions.mistakes import CostMatrix, HammingLoss, SubsetLoss
from bayesnet_mlc.decisions.shortlist import Shortlist
from bayesnet_mlc.decisions.usual import own_loss
from bayesnet_mlc.decisions.wrappers import Abstain
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.encoding.row import Row, RowReader, UnusualRow
from bayesnet_mlc.errors import BayesNetError, TooLargeError, check_count, listing
from bayesnet_mlc.inference.exact.by_row import all_vectors
from bayesnet_mlc.inference.one_row import (
    NEAR_TIE,
    Shortcut,
    joint_shortcut,
    mode_shortcut,
)
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.network.label_forest import LabelForest

if TYPE_CHECKING:
    from bayesnet_mlc.models.base import NetworkClassifier

_EXACT = np.ones(1, dtype=bool)


class Predictor:
    """Predicts one row at a time, with the model's own answers. ``model.predictor()`` makes it.

    A row is a dict, or a Series, with a value for each feature: None or NaN where it is not known.
    Other keys are ignored. A row with a range, a set or an absent feature takes the slower way
    of ``predict``. Any number of threads may share a predictor, and fitting the model again
    does not change it.

    Examples
    --------
    >>> from bayesnet_mlc import AugmentedNaiveBayes
    >>> X = pd.DataFrame({"sky": ["grey", "grey", "blue", "blue"]})
    >>> predict = AugmentedNaiveBayes().fit(X, ["rain", "rain", "dry", "dry"]).predictor()
    >>> predict({"sky": "grey"})
    'rain'
    >>> predict.proba({"sky": None})
    {'dry': 0.5, 'rain': 0.5}
    """

    def __init__(self, model: "NetworkClassifier", loss: LossLike | None = None) -> None:
        model._check_fitted()
        stop_interpreting()  # No request should be the one that waits for Numba.
        self._model, self._loss = (
            copy.copy(model),
            own_loss(model) if loss is None else as_loss(loss),
        )
        network, self._settings = model.network_, model._settings()
        self._rules = as_rules(model.constraints) if model.constraints else ()
        self._reader = RowReader(network, model.schema_, model.on_unknown)
        self._space = space = LabelSpace([network.variable(name) for name in network.targets])
        self._loss.check(space)
        self._states = [variable.values.tolist() for variable in space.variables]
        self._actions = space.of_actions(self._loss.actions)
        self._are_labels = not model.single_target_ and bool((space.sizes == 2).all())
        self._is_subset = type(self._loss) is SubsetLoss
        # These losses need only the marginals or the mode, and do not let rounding decide a tie.
        inner = self._loss.loss if type(self._loss) is Abstain else self._loss
        self._is_simple = type(inner) in (SubsetLoss, HammingLoss, CostMatrix)
        self._joint: Shortcut | None = None
        self._mode: Shortcut | None = None
        with suppress(TooLargeError):
            self._find_shortcuts(self._read(dict.fromkeys(model.schema_.names)))

    def __call__(self, row: Row) -> Any:
        """Give the decision of least expected loss: the class, or a dict from label to value."""
        values = self._decide(self._read(row))
        if self._model.single_target_:
            return values[0]
        return dict(zip(self._space.names, values, strict=True))

    def proba(self, row: Row) -> dict[Any, Any]:
        """Give the probabilities of ``predict_proba``, by name.

        Returns
        -------
        dict
            From each class to its probability, or from each binary label to P(positive). If a
            target has more than two states, from each target to a dict of its states.
        """
        evidence, space = self._read(row), self._space
        if self._joint and (joint := self._joint(evidence)) is not None:
            marginals = self._marginals(joint)
        else:
            marginals = self._posterior(evidence).answers.marginals().values[0]
        if self._are_labels:
            positive = marginals.take(space.starts + space.positive).tolist()
            return dict(zip(space.names, positive, strict=True))
        shares = iter(marginals.tolist())
        tables = [dict(zip(states, shares, strict=False)) for states in self._states]
        return (
            tables[0] if self._model.single_target_ else dict(zip(space.names, tables, strict=True))
        )

    def top_labels(self, row: Row, k: int) -> dict[Any, float]:
        """Give the ``k`` likeliest labels, or classes, with their probabilities, best first."""
        check_count("k", k)
        top = Shortlist.of(self._posterior(self._read(row)).answers, k)
        return dict(zip(top.names(self._space.variables).tolist(), top.p[0].tolist(), strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self._model, self._loss)

    def __repr__(self) -> str:
        return f"<Predictor of {listing(self._space.names, most=4)} under {self._loss.name} loss>"

    def _find_shortcuts(self, blank: Evidence) -> None:
        """Choose the shortcuts, and answer a row of gaps so that their code is loaded."""
        network, settings, space = self._model.network_, self._settings, self._space
        posterior = self._posterior(blank)
        if isinstance(network, LabelForest):  # Its own engine is the shortcut.
            posterior.top_labels(1)
        elif settings.tries_exact and not self._rules:
            if settings.budget.tolerance is None and posterior.plan.exact:
                self._joint = joint_shortcut(network, space.names)
            if self._joint:
                self._vectors = all_vectors(space.sizes.tolist()).T.astype(np.int16)
                self._cells: Indices = (self._vectors + space.starts).ravel()
                self._joint(blank)
            elif self._is_subset:
                is_searched = posterior.decide("subset").method.startswith("search")
                self._mode = mode_shortcut(network, settings.budget.max_nodes, is_searched)
        if not (self._joint and self._is_simple):
            self._decide(blank)

    def _read(self, row: Row) -> Evidence:
        if type(row) is not dict:
            row = _as_dict(row)
        try:
            return self._reader.read(row)
        except UnusualRow:
            pass
        model = self._model
        cells = {name: cell for name, cell in row.items() if isinstance(cell, Hashable | set)}
        if nested := [name for name in model.schema_.names if name in row and name not in cells]:
            raise BayesNetError(
                f"{listing(nested)} must have one value, not a {type(row[nested[0]]).__name__}. "
                "For several rows, use the model's predict."
            )
        features = model._rows_to_predict(cells)
        return Evidence.gather(model.network_, None, None, features, model.on_unknown)

    def _decide(self, evidence: Evidence) -> list[Any]:
        if self._mode and (codes := self._mode(evidence)) is not None:
            return self._space.decode(codes).tolist()
        if self._joint and self._is_simple and (joint := self._joint(evidence)) is not None:
            with suppress(_NearTie):
                if self._is_subset:
                    return self._space.decode(self._vectors[_likeliest(joint)]).tolist()
                beliefs: Any = _JointBeliefs(joint, self._vectors, self._marginals(joint))
                codes = self._loss.best_codes(self._space, beliefs)
                return self._actions.decode(codes[0], self._loss.may_abstain).tolist()
        return self._posterior(evidence).decide(self._loss).values[0].tolist()

    def _marginals(self, joint: Floats) -> Floats:
        if len(self._states) == 1:
            return joint
        return np.minimum(np.bincount(self._cells, joint.repeat(len(self._states))), 1.0)

    def _posterior(self, evidence: Evidence) -> Posterior:
        network, thresholds = self._model.network_, getattr(self._model, "thresholds_", None)
        return Posterior(
            network, network.targets, evidence, self._settings, self._rules, thresholds=thresholds
        )


class _NearTie(Exception):
    """Two vectors are so nearly equal that the engines must choose between them."""


class _JointBeliefs:
    """The part of `Beliefs` that the simple losses use, for one row whose joint is listed."""

    constraints = None

    def __init__(self, joint: Floats, vectors: Codes, marginals: Floats) -> None:
        self._joint, self._vectors, self._marginals = joint, vectors, marginals

    def marginals(self) -> Answer:
        return Answer(self._marginals[None], _EXACT, "")

    def mode(self) -> Answer:
        return Answer(self._vectors[_likeliest(self._joint)][None], _EXACT, "")

    def log_prob(self, codes: Codes) -> Answer:
        return Answer(np.log(self._joint[(self._vectors == codes).all(axis=1)]), _EXACT, "")


def _likeliest(joint: Floats) -> int:
    best = int(joint.argmax())
    if np.count_nonzero(joint > joint[best] * (1 - NEAR_TIE)) > 1:
        raise _NearTie
    return best


def _as_dict(row: Any) -> dict[Any, Any]:
    if not isinstance(row, Mapping | pd.Series):
        raise BayesNetError(
            f"A predictor takes one row, as a dict from feature to value, not a "
            f"{type(row).__name__}. For a table of rows, use the model's predict."
        )
    return dict(row.items())
