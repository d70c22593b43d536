"""Chains whose nodes are logistic regressions."""

from collections.abc import Sequence

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.learning.chains.holdout import ROUGH_TOLERANCE, Fold, Validation, validate
from bayesnet_mlc.learning.chains.labels import LabelGraph, Labels
from bayesnet_mlc.learning.chains.newton import probabilities
from bayesnet_mlc.learning.chains.parallel import run_all
from bayesnet_mlc.learning.chains.regression import Rows, fit_nodes
from bayesnet_mlc.learning.chains.scaling import Basis
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.logistic import LogisticCPD
from bayesnet_mlc.network.network import Network

TOLERANCE = 1e-8
"""The gain, in nats a row, below which a final fit stops."""

_FINE_TOLERANCE = 1e-16
_MOST_CELLS_TO_POLISH = 2_000_000


class LogisticNodes:
    """Fits any label graph on one basis of the features. ``C=None`` is chosen on ``folds``."""

    def __init__(
        self,
        input: Input,
        basis: Basis,
        labels: Labels,
        C: float | None,
        folds: list[Fold],
        n_jobs: int | None,
    ) -> None:
        self.input, self.basis, self.C, self.folds, self.n_jobs = input, basis, C, folds, n_jobs
        self.rows = Rows(basis.matrix, labels, labels.indicators())
        self._validations: dict[LabelGraph, Validation] = {}

    def validation(self, graph: LabelGraph) -> Validation:
        """Score a graph's nodes on the held-out rows."""
        if graph not in self._validations:
            self._validations[graph] = validate(self.rows, graph, self.folds, self.C, self.n_jobs)
        return self._validations[graph]

    def strengths(self, graph: LabelGraph) -> Floats:
        """Give each label's C."""
        if self.C is None:
            return self.validation(graph).strengths
        return np.full(len(graph.order), self.C)

    def held_out_logits(self, graph: LabelGraph, which: Sequence[int], fold: Fold) -> list[Floats]:
        """Fit some nodes on a fold's training rows, and give their logits on its other rows."""
        strengths = self.strengths(LabelGraph.empty(len(graph.order)))
        train, held = map(self.rows.select, fold)
        chosen = {label: strengths[label] for label in which}
        fits = fit_nodes(train, graph, chosen, {}, ROUGH_TOLERANCE, self.n_jobs)
        return held.logits([fits[label] for label in which])

    def networks(self, graphs: Sequence[LabelGraph]) -> list[Network]:
        """Fit a network for each graph, all at the strengths that suit the first."""
        strengths = self.strengths(graphs[0])
        starts = self.validation(graphs[0]).starts if self.C is None else {}
        # The last digits cost next to nothing on small data, but only a penalty makes them exist.
        is_small = self.rows.features.size * len(strengths) <= _MOST_CELLS_TO_POLISH
        tolerance = _FINE_TOLERANCE if is_small and np.isfinite(strengths).all() else TOLERANCE
        inner_jobs = self.n_jobs if len(graphs) == 1 else 1
        tasks = [(self.rows, graph, strengths, starts, tolerance, inner_jobs) for graph in graphs]
        fits = run_all(_fit_graph, tasks, self.n_jobs)
        names = [variable.name for variable in self.rows.labels.variables]
        return [
            Network([self._cpd(n, graph.parents[n], fit[n]) for n in graph.order], names)
            for graph, fit in zip(graphs, fits, strict=True)
        ]

    def _cpd(self, label: int, parents: tuple[int, ...], coefficients: Floats) -> LogisticCPD:
        labels, first = self.rows.labels, self.rows.first_parent_term
        variable = labels.variables[label]
        if variable.size != 2:
            coefficients = coefficients[:, 1:] - coefficients[:, :1]
        intercept, weights = self.basis.raw(coefficients[0], coefficients[1:first])
        return LogisticCPD(
            variable.name,
            variable,
            [labels.variables[parent].name for parent in parents],
            coefficients[first + labels.columns(parents)],
            intercept,
            input=self.input,
            weights=weights,
        )


def _fit_graph(
    rows: Rows,
    graph: LabelGraph,
    strengths: Floats,
    starts: dict[int, Floats],
    tolerance: float,
    n_jobs: int | None,
) -> dict[int, Floats]:
    """Fit the nodes, giving each unknown cell its expected value before a child needs it."""
    labels = rows.labels
    if not labels.known.all():
        rows = Rows(rows.features, labels, rows.indicators.copy())
    fits: dict[int, Floats] = {}
    for wave in labels.waves(graph):
        fits |= fit_nodes(rows, graph, {n: strengths[n] for n in wave}, starts, tolerance, n_jobs)
        for label in wave:
            if len(gaps := np.flatnonzero(~labels.known[label])):
                proba = probabilities(rows.select(gaps).logits([fits[label]])[0])
                later = proba if labels.variables[label].size == 2 else proba[:, 1:]
                rows.indicators[np.ix_(gaps, labels.columns([label]))] = later
    return fits
