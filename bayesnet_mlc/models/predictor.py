"""A fitted model as a function of one row, for a service that answers requests as they come."""

import copy
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnet_mlc._compiled import stop_interpreting
from bayesnet_mlc._typing import Codes
from bayesnet_mlc.decisions.beliefs import Answer
from bayesnet_mlc.decisions.constraints import as_rules
from bayesnet_mlc.decisions.decision import LossLike, as_loss, own_loss
from bayesnet_mlc.decisions.loss import LabelSpace
from bayesnet_mlc.decisions.mistakes import CostMatrix, HammingLoss, SubsetLoss
from bayesnet_mlc.decisions.shortlist import Shortlist
from bayesnet_mlc.decisions.wrappers import Abstain
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.encoding.row import Row, RowReader, UnusualRow
from bayesnet_mlc.errors import BayesNetError, TooLargeError, check_count, listing
from bayesnet_mlc.inference.one_row import Shortcut, Unsure, exact_shortcut, search_shortcut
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
        self._model = copy.copy(model)
        self._loss = own_loss(model) if loss is None else as_loss(loss)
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
        self._shortcut = Shortcut()
        with suppress(TooLargeError):
            self._find_shortcut(self._read(dict.fromkeys(model.schema_.names)))

    def __call__(self, row: Row) -> Any:
        """Give the decision of least expected loss: the class, or a dict from label to value."""
        return self._by_target(self._decide(self._read(row)))

    def proba(self, row: Row) -> dict[Any, Any]:
        """Give the probabilities of ``predict_proba``, by name.

        Returns
        -------
        dict
            From each class to its probability, or from each binary label to P(positive). If a
            target has more than two states, from each target to a dict of its states.
        """
        evidence, space = self._read(row), self._space
        try:
            marginals = self._shortcut.marginals(evidence)
        except Unsure:
            marginals = self._posterior(evidence).answers.marginals().values[0]
        if self._are_labels:
            positive = marginals.take(space.starts + space.positive).tolist()
            return dict(zip(space.names, positive, strict=True))
        shares = iter(marginals.tolist())
        tables = [dict(zip(states, shares, strict=False)) for states in self._states]
        return self._by_target(tables)

    def top_labels(self, row: Row, k: int) -> dict[Any, float]:
        """Give the ``k`` likeliest labels, or classes, with their probabilities, best first."""
        check_count("k", k)
        top = Shortlist.of(self._posterior(self._read(row)).answers, k)
        return dict(zip(top.names(self._space.variables).tolist(), top.p[0].tolist(), strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self._model, self._loss)

    def __repr__(self) -> str:
        return f"<Predictor of {listing(self._space.names, most=4)} under {self._loss.name} loss>"

    def _by_target(self, values: list[Any]) -> Any:
        if self._model.single_target_:
            return values[0]
        return dict(zip(self._space.names, values, strict=True))

    def _find_shortcut(self, blank: Evidence) -> None:
        """Choose the shortcut, and answer a row of gaps so that its code is loaded."""
        network, budget, found = self._model.network_, self._settings.budget, None
        posterior = self._posterior(blank)
        if isinstance(network, LabelForest):  # Its own engine is the shortcut.
            posterior.top_labels(1)
        elif self._settings.tries_exact and not self._rules:
            if budget.tolerance is None and posterior.plan.exact:
                found = exact_shortcut(network)
            if self._is_subset and not found:
                is_searched = posterior.decide("subset").method.startswith("search")
                found = search_shortcut(network, budget.max_nodes, is_searched)
        self._shortcut = found or self._shortcut
        with suppress(Unsure):
            self._shortcut.mode(blank)
        if not (found and self._is_simple):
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
        try:
            if self._is_subset:
                return self._space.decode(self._shortcut.mode(evidence)).tolist()
            if self._is_simple:
                beliefs: Any = _RowBeliefs(self._shortcut, evidence)
                codes = self._loss.best_codes(self._space, beliefs)
                return self._actions.decode(codes[0], self._loss.may_abstain).tolist()
        except Unsure:
            pass
        return self._posterior(evidence).decide(self._loss).values[0].tolist()

    def _posterior(self, evidence: Evidence) -> Posterior:
        network, thresholds = self._model.network_, getattr(self._model, "thresholds_", None)
        return Posterior(
            network, network.targets, evidence, self._settings, self._rules, thresholds=thresholds
        )


class _RowBeliefs(NamedTuple):
    """The part of `Beliefs` that the simple losses use."""

    shortcut: Shortcut
    evidence: Evidence
    constraints: None = None

    def marginals(self) -> Answer:
        return Answer(self.shortcut.marginals(self.evidence)[None], _EXACT, "")

    def mode(self) -> Answer:
        return Answer(self.shortcut.mode(self.evidence)[None], _EXACT, "")

    def log_prob(self, codes: Codes) -> Answer:
        return Answer(np.log(self.shortcut.probability(self.evidence, codes)), _EXACT, "")


def _as_dict(row: Any) -> dict[Any, Any]:
    if not isinstance(row, Mapping | pd.Series):
        raise BayesNetError(
            f"A predictor takes one row, as a dict from feature to value, not a "
            f"{type(row).__name__}. For a table of rows, use the model's predict."
        )
    return dict(row.items())
