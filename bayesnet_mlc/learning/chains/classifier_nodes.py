"""Chains whose nodes are any scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bayesnet_mlc._typing import Codes, Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.chains.holdout import Fold
from bayesnet_mlc.learning.chains.labels import LabelGraph, Labels
from bayesnet_mlc.learning.chains.newton import logits_of
from bayesnet_mlc.learning.chains.parallel import run_all
from bayesnet_mlc.network.classifier import ClassifierCPD, classifier_features, state_proba
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.network import Network

_CALIBRATION_FOLDS = 5
_DOUBT = 0.01
_ROWS_FOR_STRENGTHS = 500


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
        self.weight_argument = _weight_argument(estimator) if (labels.weights != 1).any() else None

    def held_out_logits(self, graph: LabelGraph, which: Sequence[int], fold: Fold) -> list[Floats]:
        """Fit some nodes on a fold's training rows, and give their logits on its other rows."""
        indicators = self.labels.indicators()
        tasks = [(label, graph.parents[label], indicators, *fold) for label in which]
        return run_all(self._held_out_logits, tasks, self.n_jobs)

    def networks(self, graphs: Sequence[LabelGraph]) -> list[Network]:
        """Fit a network for each graph."""
        inner_jobs = self.n_jobs if len(graphs) == 1 else 1
        fits = run_all(self._fit_graph, [(graph, inner_jobs) for graph in graphs], self.n_jobs)
        # Workers may hold copies of the input, so the CPDs that share it are built here.
        names = [variable.name for variable in self.labels.variables]
        return [
            Network([self._cpd(n, graph.parents[n], *fit[n]) for n in graph.order], names)
            for graph, fit in zip(graphs, fits, strict=True)
        ]

    def _fit_graph(self, graph: LabelGraph, n_jobs: int | None) -> dict[int, tuple[Any, float]]:
        """Fit the nodes, giving each unknown cell its expected value before a child needs it."""
        labels, indicators = self.labels, self.labels.indicators()
        fits: dict[int, tuple[Any, float]] = {}
        for wave in labels.waves(graph):
            tasks = [(label, graph.parents[label], indicators) for label in wave]
            fits.update(zip(wave, run_all(self._fit_node, tasks, n_jobs), strict=True))
            for label in wave:
                if len(gaps := np.flatnonzero(~labels.known[label])):
                    features = self._features(gaps, graph.parents[label], indicators)
                    proba = state_proba(fits[label][0], features, labels.variables[label])
                    indicators[np.ix_(gaps, labels.columns([label]))] = proba[:, 1:]
        return fits

    def _fit_node(
        self, label: int, parents: tuple[int, ...], indicators: Floats
    ) -> tuple[Any, float]:
        """Give a node's classifier, and the information that it claims to have about its label."""
        rows = np.flatnonzero(self.labels.known[label])
        classifier = self._classifier(label, parents, indicators, rows)
        some = self._features(rows[:: 1 + len(rows) // _ROWS_FOR_STRENGTHS], parents, indicators)
        return classifier, _information(state_proba(classifier, some, self.labels.variables[label]))

    def _cpd(
        self, label: int, parents: tuple[int, ...], classifier: Any, information: float
    ) -> ClassifierCPD:
        labels, variable = self.labels, self.labels.variables[label]
        strengths = [(information, "predicted information")] + [
            (_mutual_information(labels, parent, label), "mutual information") for parent in parents
        ]
        names = [labels.variables[parent].name for parent in parents]
        return ClassifierCPD(
            variable.name, variable, names, classifier, input=self.input, strengths=strengths
        )

    def _held_out_logits(
        self,
        label: int,
        parents: tuple[int, ...],
        indicators: Floats,
        train: Indices,
        held: Indices,
    ) -> Floats:
        known = train[self.labels.known[label, train]]
        classifier = self._classifier(label, parents, indicators, known)
        features = self._features(held, parents, indicators)
        proba = state_proba(classifier, features, self.labels.variables[label])
        # A classifier's zero is no proof, and one wrong zero would outweigh all other rows.
        return logits_of(proba + _DOUBT * self.labels.shares(label))

    def _classifier(
        self, label: int, parents: tuple[int, ...], indicators: Floats, rows: Indices
    ) -> Any:
        labels = self.labels
        features, codes = self._features(rows, parents, indicators), labels.codes[label, rows]
        if features.shape[1] and len(np.unique(codes)) > 1:
            return self._fit(features, codes, labels.weights[rows])
        # Many classifiers refuse a constant label or an empty table, so give the base rates.
        states = np.arange(labels.variables[label].size)
        return DummyClassifier().fit(states[:, None], states, labels.shares(label))

    def _features(self, rows: Indices, parents: tuple[int, ...], indicators: Floats) -> Any:
        variables = [self.labels.variables[parent] for parent in parents]
        seen = indicators[np.ix_(rows, self.labels.columns(parents))]
        return classifier_features(self.input, self.design[rows], variables, seen)

    def _fit(self, features: Any, codes: Codes, weights: Floats) -> Any:
        classifier, argument = clone(self.estimator), self.weight_argument
        counts = np.bincount(codes)
        n_folds = min(_CALIBRATION_FOLDS, int(counts[counts > 0].min()))
        if self.calibration and (n_folds > 1 or not hasattr(classifier, "predict_proba")):
            # A state seen once cannot be held out, so the training rows have to stand in.
            folds = n_folds if n_folds > 1 else [(np.arange(len(codes)),) * 2]
            classifier = CalibratedClassifierCV(
                classifier, method=self.calibration, cv=folds, ensemble=n_folds == 1
            )
            argument = argument and "sample_weight"
        return classifier.fit(
            features, codes.astype(np.intp), **({argument: weights} if argument else {})
        )


def _seeded(estimator: Any, seed: int) -> Any:
    """Fix any seed that the user left open, so that a fit can be repeated."""
    estimator = clone(estimator)
    settings = estimator.get_params().items()
    open_seeds = [
        name for name, value in settings if name.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(open_seeds, seed))


def _weight_argument(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise BayesNetError(
            f"{type(estimator).__name__} takes no sample_weight. Repeat rows instead, or choose "
            "another estimator."
        )
    return "sample_weight"


def _information(proba: Floats) -> float:
    """Give the entropy of the mean prediction, less the mean entropy of the predictions."""
    mean = proba.mean(axis=0)
    return max(0.0, float(xlogy(proba, proba).sum(axis=1).mean() - xlogy(mean, mean).sum()))


def _mutual_information(labels: Labels, first: int, second: int) -> float:
    joint = labels.pair_counts(first, second)
    joint /= joint.sum() or 1
    margins = joint.sum(axis=0), joint.sum(axis=1)
    return max(0.0, float(xlogy(joint, joint).sum() - sum(xlogy(p, p).sum() for p in margins)))
