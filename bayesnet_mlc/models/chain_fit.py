"""From a chain estimator's settings and a training set to its networks."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from bayesnet_mlc.data.encoding import learn_input
from bayesnet_mlc.errors import BayesNetError, check_choice
from bayesnet_mlc.learning.chains.classifier_nodes import ClassifierNodes
from bayesnet_mlc.learning.chains.given_graphs import graph_of, read_arcs, read_order
from bayesnet_mlc.learning.chains.holdout import draw_folds
from bayesnet_mlc.learning.chains.labels import LabelGraph, Labels
from bayesnet_mlc.learning.chains.logistic_nodes import LogisticNodes
from bayesnet_mlc.learning.chains.scaling import decorrelated, standardised
from bayesnet_mlc.models.training import TrainingSet
from bayesnet_mlc.network.mixture import Mixture


@dataclass
class ChainFit:
    """One run of fitting."""

    training: TrainingSet
    estimator: Any
    C: Any
    calibration: Any
    categorical: Any
    random_state: Any
    n_jobs: int | None

    def __post_init__(self) -> None:
        if isinstance(self.estimator, str):
            check_choice("estimator", self.estimator, ("logistic",))
        if self.C != "auto" and not (isinstance(self.C, Real) and 0 < self.C <= math.inf):
            raise BayesNetError(f"C must be 'auto' or a positive number, not {self.C!r}.")
        targets, weights = self.training.targets, self.training.weights
        weights = np.ones(targets.codes.shape[1]) if weights is None else weights
        self.names = targets.names
        self.labels = Labels(targets.variables, targets.codes, weights)
        seed = self.random_state
        self.seed = int(
            seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        )
        self.random = np.random.default_rng(self.seed)
        self.input, self.design, self.ignored = learn_input(
            self.training.features, self.categorical, weights, self.names
        )

    def graph(self, structure: Any, order: Any) -> LabelGraph:
        if order is None:
            order = range(len(self.names))
        elif isinstance(order, str) and order == "random":
            order = self.random.permutation(len(self.names))
        order = read_order(order, self.names)
        if isinstance(structure, str) and structure == "full":
            return LabelGraph.full(order)
        return graph_of(read_arcs(structure, self.names, self.input.name), order, self.names)

    @cached_property
    def _nodes(self) -> LogisticNodes:
        weights = self.labels.weights
        basis = decorrelated(standardised(self.design, weights), weights)
        C = None if self.C == "auto" else float(self.C)
        folds = draw_folds(self.labels, self.seed)
        return LogisticNodes(self.input, basis, self.labels, C, folds, self.n_jobs)

    def attributes(self, graphs: list[LabelGraph], as_mixture: bool = False) -> dict[str, Any]:
        fitted: dict[str, Any] = {"ignored_features_": self.ignored}
        if isinstance(self.estimator, str):
            networks = self._nodes.networks(graphs)
            fitted["C_"] = pd.Series(self._nodes.strengths(graphs[0]), self.names, name="C")
        else:
            networks = ClassifierNodes(
                self.estimator, self.calibration, self.input, self.design, self.labels, self.seed
            ).networks(graphs, self.n_jobs)
        return fitted | {"network_": Mixture(networks) if as_mixture else networks[0]}
