"""Losses as scikit-learn scorers, for this package's models and for any other."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.encoding.alignment import in_rows_of
from bayesnet_mlc.encoding.training import encode_targets
from bayesnet_mlc.network.variable import Variable, with_both_states

if TYPE_CHECKING:
    from bayesnet_mlc.decisions.loss import Loss


@dataclass(unsafe_hash=True)
class Scorer:
    """Minus a fitted model's loss. It takes row weights as scikit-learn's own scorers do."""

    loss: "Loss"
    decide: bool
    _weights_request: bool | str | None = field(default=None, repr=False, compare=False)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        y, sample_weight = in_rows_of(X, y=y, sample_weight=sample_weight)
        model, features = final_step(estimator, X)
        if hasattr(model, "posterior"):
            names = list(model.network_.targets)
            classes: Any = list(map(model.network_.variable, names))
            if isinstance(y, pd.DataFrame) and set(y.columns) == set(names):
                y = y[names]
            prediction = model.predict(features, self.loss if self.decide else None)
        else:
            n_targets = 1 if np.ndim(y) == 1 else np.shape(y)[1]
            classes = model.classes_ if np.ndim(y) == 1 else None
            prediction = foreign_prediction(model, features, self.loss, n_targets, y)
        return -self.loss.score(y, prediction, sample_weight=sample_weight, classes=classes)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Under metadata routing, ask for the weights (True, or their alias) or decline them."""
        self._weights_request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's routers what `set_score_request` asked for."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self._weights_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Answer a search with several metrics, which asks this when routing is off."""
        return True


def final_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Give the classifier inside pipelines and fitted searches, and X as it sees it."""
    from sklearn.pipeline import Pipeline

    if hasattr(estimator, "best_estimator_"):
        return final_step(estimator.best_estimator_, X)
    if isinstance(estimator, Pipeline):
        return final_step(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    return estimator, X


def foreign_prediction(model: Any, X: Any, loss: "Loss", n_targets: int, y: Any = None) -> Array:
    """Give what a model without a posterior offers: scores to rank by, or else its ``predict``.

    The true ``y`` settles which state is positive, where the spelling leaves that open.
    """
    if loss.gives_scores and hasattr(model, "predict_proba"):
        tables, classes = foreign_marginals(model, X, [(0, 1)] * n_targets)
        labels: Any = [Variable("label", states) for states in with_both_states(classes)]
        labels = labels if y is None else encode_targets(y).variables
        positives = [label.states[label.positive] for label in labels]
        parts = zip(tables, classes, positives, strict=True)
        return np.column_stack([table @ [s == on for s in own] for table, own, on in parts])
    if loss.gives_scores and hasattr(model, "decision_function"):
        return model.decision_function(X)
    return model.predict(X)


def foreign_marginals(
    model: Any, X: Any, states: list[tuple[Any, ...]]
) -> tuple[list[Floats], list[tuple[Any, ...]]]:
    """Give each target's rows × states and its states, however ``predict_proba`` lays them out.

    ``states`` are used where the model gives one column for each label, and so names none.
    """
    proba = model.predict_proba(X)
    if isinstance(proba, list):
        return proba, [tuple(states.tolist()) for states in model.classes_]
    if len(states) == 1 and np.ndim(model.classes_[0]) == 0:
        return [proba], [tuple(model.classes_.tolist())]
    return [np.column_stack([1 - p, p]) for p in np.asarray(proba).T], states
