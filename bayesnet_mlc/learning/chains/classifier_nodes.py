"""Chains whose nodes are any scikit-learn classifier."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Codes, Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.chains.labels import ChainGraph, Labels
from bayesnet_mlc.learning.chains.newton import logits_of
from bayesnet_mlc.learning.folds import Fold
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


class ClassifierNodes:
    """Fits a clone of ``estimator`` for each node of any label graph."""

    def __init__(
        self,
        estimator: Any,
        calibration: str | None,
        input: Input,
        design: Matrix,
        labels: Labels,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.estimator, self.calibration = _seeded(estimator, seed), calibration
        self.input, self.design, self.labels, self.n_jobs = input, design, labels, n_jobs
        self.is_weighted = bool((labels.weights != 1).any())
        # scikit-learn's settings belong to a thread, so workers have to be handed them.
        self.config = get_config()
        if self.is_weighted and self.config[_ROUTING]:
            routing = get_routing_for_object(estimator)
            self.config[_ROUTING] = bool(routing.consumes("fit", ["sample_weight"]))

    def tuned(self, graph: ChainGraph) -> "ClassifierNodes":
        """Give these nodes as they are: a classifier brings its own settings."""
        return self

    def held_out_logits(self, graph: ChainGraph, which: Sequence[int], fold: Fold) -> list[Floats]:
        """Fit some nodes on a fold's training rows, and give their logits on its other rows."""
        score = partial(self._held_out_logits, graph, self.labels.indicators(), fold)
        return parallel_map(score, which, n_jobs=self.n_jobs)

    def fit(self, graphs: Sequence[ChainGraph]) -> tuple[list[list[ClassifierCPD]], None]:
        """Fit the nodes of each graph. No marginals come as a by-product."""
        inner_jobs = self.n_jobs if len(graphs) == 1 else 1
        fits = parallel_map(partial(self._fit_graph, inner_jobs), graphs, n_jobs=self.n_jobs)
        # Workers may hold copies of the input, so the CPDs that share it are built here.
        return [
            [self._cpd(n, graph.parents[n], *fit[n]) for n in graph.order]
            for graph, fit in zip(graphs, fits, strict=True)
        ], None

    def _fit_graph(self, n_jobs: int | None, graph: ChainGraph) -> dict[int, tuple[Any, float]]:
        """Fit the nodes, giving each unknown cell its expected value before a child needs it."""
        labels, indicators = self.labels, self.labels.indicators()
        fits: dict[int, tuple[Any, float]] = {}
        for stage in (stages := labels.stages(graph)):
            fitted = parallel_map(partial(self._fit_node, graph, indicators), stage, n_jobs=n_jobs)
            fits.update(zip(stage, fitted, strict=True))
            for label in stage if stage is not stages[-1] else ():
                if len(gaps := np.flatnonzero(~labels.known[label])):
                    features = self._features(gaps, graph.parents[label], indicators)
                    proba = state_proba(fits[label][0], features, labels.variables[label])
                    indicators[np.ix_(gaps, labels.columns([label]))] = proba[:, 1:]
        return fits

    def _fit_node(self, graph: ChainGraph, indicators: Floats, label: int) -> tuple[Any, float]:
        """Give a node's classifier, and the mutual information that its predictions imply."""
        rows, parents = np.flatnonzero(self.labels.known[label]), graph.parents[label]
        classifier = self._classifier(label, parents, indicators, rows)
        some = self._features(rows[:: 1 + len(rows) // _ROWS_FOR_STRENGTHS], parents, indicators)
        proba = state_proba(classifier, some, self.labels.variables[label])
        return classifier, mutual_information(proba)

    def _cpd(
        self, label: int, parents: tuple[int, ...], classifier: Any, information: float
    ) -> ClassifierCPD:
        labels, variable = self.labels, self.labels.variables[label]
        strengths = [(information, "predicted information")] + [
            (mutual_information(labels.pair_counts(parent, label)), "mutual information")
            for parent in parents
        ]
        names = [labels.variables[parent].name for parent in parents]
        return ClassifierCPD(
            variable.name, variable, names, classifier, input=self.input, strengths=strengths
        )

    def _held_out_logits(
        self, graph: ChainGraph, indicators: Floats, fold: Fold, label: int
    ) -> Floats:
        (train, held), parents = fold, graph.parents[label]
        known = train[self.labels.known[label, train]]
        classifier = self._classifier(label, parents, indicators, known)
        features = self._features(held, parents, indicators)
        proba = state_proba(classifier, features, self.labels.variables[label])
        return logits_of(proba + BASE_RATE_SHARE * self.labels.shares(label))

    def _classifier(
        self, label: int, parents: tuple[int, ...], indicators: Floats, rows: Indices
    ) -> Any:
        labels = self.labels
        features, codes = self._features(rows, parents, indicators), labels.codes[label, rows]
        if features.shape[1] and len(np.unique(codes)) > 1:
            return self._fit(features, codes, labels.weights[rows])
        # Many classifiers refuse a constant label or an empty table, so give the base rates.
        states = np.arange(labels.variables[label].size)
        from sklearn.dummy import DummyClassifier

        return DummyClassifier().fit(states[:, None], states, labels.shares(label))

    def _features(self, rows: Indices, parents: tuple[int, ...], indicators: Floats) -> Any:
        variables = [self.labels.variables[parent] for parent in parents]
        seen = indicators[np.ix_(rows, self.labels.columns(parents))]
        return classifier_features(self.input, self.design[rows], variables, seen)

    def _fit(self, features: Any, codes: Codes, weights: Floats) -> Any:
        classifier = clone(self.estimator)
        counts = np.bincount(codes)
        n_folds = min(_CALIBRATION_FOLDS, int(counts[counts > 0].min()))
        if self.calibration and (n_folds > 1 or not hasattr(classifier, "predict_proba")):
            # A state seen once cannot be held out, so the training rows have to stand in.
            folds = n_folds if n_folds > 1 else [(np.arange(len(codes)),) * 2]
            from sklearn.calibration import CalibratedClassifierCV

            classifier = CalibratedClassifierCV(
                classifier, method=self.calibration, cv=folds, ensemble=n_folds == 1
            )
        arguments: set[str] = set()
        if self.is_weighted:
            arguments = (
                {"sample_weight"} if self.config[_ROUTING] else _weight_arguments(classifier)
            )
        with config_context(**self.config), ExitStack() as stack:
            if len(arguments) > 1:  # A calibrator cannot see that its pipeline gets the weights.
                stack.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", "Since .* does not appear to accept sample_w")
            return classifier.fit(
                features, codes.astype(np.intp), **dict.fromkeys(arguments, weights)
            )


def _seeded(estimator: Any, seed: int) -> Any:
    """Fix any seed that the user left open, so that a fit can be repeated."""
    estimator = clone(estimator)
    settings = estimator.get_params().items()
    open_seeds = [
        name for name, value in settings if name.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(open_seeds, seed))


def _weight_arguments(estimator: Any) -> set[str]:
    """Name the arguments of ``fit`` that take the weights to the classifier, without routing."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.pipeline import Pipeline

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
