"""Chains whose nodes are any scikit-learn classifier."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.chains.labels import ChainGraph
from bayesnet_mlc.learning.chains.newton import logits_of
from bayesnet_mlc.learning.chains.nodes import Fits, Nodes, TrainingRows
from bayesnet_mlc.learning.chains.options import ChainOptions
from bayesnet_mlc.network.classifier import (
    BASE_RATE_SHARE,
    ClassifierCPD,
    classifier_features,
    state_proba,
)
from bayesnet_mlc.network.information import mutual_information
from bayesnet_mlc.network.input import Input

_ROUTING = "enable_metadata_routing"
_CALIBRATION_FOLDS = 5
"""As in scikit-learn."""
_ROWS_FOR_STRENGTHS = 500
"""Enough to give an arc's strength to about two digits."""


class _Fit(NamedTuple):
    input: Input
    label: int
    parents: Sequence[int]
    classifier: Any

    def features(self, rows: TrainingRows, at: Indices | slice) -> Any:
        variables = [rows.labels.variables[parent] for parent in self.parents]
        given = rows.inputs[:, rows.labels.columns(self.parents)]
        return classifier_features(self.input, rows.features[at], variables, given[at])


class ClassifierNodes(Nodes):
    """Fits a clone of the options' estimator for each node, with any open seed set to ``seed``."""

    def __init__(self, input: Input, rows: TrainingRows, options: ChainOptions, seed: int) -> None:
        super().__init__(input, rows, options.n_jobs)
        unset = [name for name, value in options.estimator.get_params().items() if value is None]
        seeds = {name: seed for name in unset if name.endswith("random_state")}
        self.estimator = clone(options.estimator).set_params(**seeds)
        self.calibration, self.is_weighted = options.calibration, (rows.labels.weights != 1).any()
        # scikit-learn's settings belong to a thread, so workers have to be handed them.
        self.config = get_config()
        if self.is_weighted and self.config[_ROUTING]:
            routing = get_routing_for_object(self.estimator)
            self.config[_ROUTING] = bool(routing.consumes("fit", ["sample_weight"]))

    def fit_nodes(self, graph: ChainGraph, which: Iterable[int]) -> Fits:
        fits = parallel_map(partial(self._fit_node, graph), which, n_jobs=self.n_jobs)
        return {fit.label: fit for fit in fits}

    @staticmethod
    def proba(rows: TrainingRows, label: int, fit: _Fit, at: Any = slice(None)) -> Floats:
        return state_proba(fit.classifier, fit.features(rows, at), rows.labels.variables[label])

    def logits(self, rows: TrainingRows, fits: Sequence[_Fit]) -> list[Floats]:
        def of(fit: _Fit) -> Floats:
            floor = BASE_RATE_SHARE * self.labels.shares(fit.label)
            return logits_of(self.proba(rows, fit.label, fit) + floor)

        return parallel_map(of, fits, n_jobs=self.n_jobs)

    def cpd(self, label: int, parents: Sequence[int], fit: _Fit) -> ClassifierCPD:
        labels, variable = self.labels, self.labels.variables[label]
        known = np.flatnonzero(labels.known[label])
        proba = self.proba(self.rows, label, fit, known[:: 1 + len(known) // _ROWS_FOR_STRENGTHS])
        strengths = [(mutual_information(proba), "predicted information")]
        for parent in parents:
            counts = np.zeros((labels.variables[parent].size + 1, variable.size + 1))
            np.add.at(counts, tuple(labels.codes[[parent, label]]), labels.weights)
            strengths.append((mutual_information(counts[:-1, :-1]), "mutual information"))
        names = [labels.variables[parent].name for parent in parents]
        return ClassifierCPD(
            variable.name, variable, names, fit.classifier, input=self.input, strengths=strengths
        )

    def _fit_node(self, graph: ChainGraph, label: int) -> _Fit:
        fit, known = _Fit(self.input, label, graph.parents[label], None), self.labels.known[label]
        features = fit.features(self.partitions.parts[0], np.flatnonzero(known))
        codes, weights = self.labels.codes[label, known], self.labels.weights[known]
        if features.shape[1] and len(np.unique(codes)) > 1:
            return fit._replace(classifier=self._classifier(features, codes, weights))
        # Many classifiers refuse a constant label or an empty table, so give the base rates.
        states, shares = np.arange(self.labels.variables[label].size), self.labels.shares(label)
        return fit._replace(classifier=DummyClassifier().fit(states[:, None], states, shares))

    def _classifier(self, features: Any, codes: Codes, weights: Floats) -> Any:
        classifier, counts = clone(self.estimator), np.bincount(codes)
        n_folds = min(_CALIBRATION_FOLDS, int(counts[counts > 0].min()))
        if self.calibration and (n_folds > 1 or not hasattr(classifier, "predict_proba")):
            # A state seen once cannot be held out, so the training rows have to stand in.
            folds = n_folds if n_folds > 1 else [(np.arange(len(codes)),) * 2]
            classifier = CalibratedClassifierCV(
                classifier, method=self.calibration, cv=folds, ensemble=n_folds == 1
            )
        names: set[str] = set()
        if self.is_weighted:
            names = {"sample_weight"} if self.config[_ROUTING] else _weight_arguments(classifier)
        with config_context(**self.config), ExitStack() as stack:
            if len(names) > 1:  # A calibrator cannot see that its pipeline gets the weights.
                stack.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", "Since .* does not appear to accept sample_w")
            return classifier.fit(features, codes.astype(np.intp), **dict.fromkeys(names, weights))


def _weight_arguments(estimator: Any) -> set[str]:
    """Name the arguments of ``fit`` that take the weights to the classifier, without routing."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return {f"{name}__{argument}" for argument in _weight_arguments(last)}
    if isinstance(estimator, CalibratedClassifierCV) and estimator.estimator is not None:
        return {"sample_weight", *_weight_arguments(estimator.estimator)}
    if hasattr(estimator, "refit"):  # A parameter search passes its arguments on.
        return _weight_arguments(estimator.estimator)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise BayesNetError(
            f"{type(estimator).__name__} takes no sample_weight. Repeat rows instead, or choose "
            "another estimator."
        )
    return {"sample_weight"}
