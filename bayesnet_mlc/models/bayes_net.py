"""A classifier on any graph: one that an expert has drawn, or one that a search finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from sklearn.utils import Tags

from bayesnet_mlc._options import warn_of_unused
from bayesnet_mlc.decisions.constraints import Constraint
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.tables.any_graph import GraphOptions, estimate_graph, learn_graph
from bayesnet_mlc.learning.tables.options import TableFit, has_structure
from bayesnet_mlc.learning.tables.sample import Sample
from bayesnet_mlc.learning.tables.tally import Blueprint
from bayesnet_mlc.models.table_model import TableClassifier
from bayesnet_mlc.network.network import Network


@dataclass(eq=False, repr=False, kw_only=True)
class BayesNetClassifier(GraphOptions, TableClassifier):
    """A Bayesian network of tables on any graph over the features and one or more targets.

    A target is a variable like any other: it may have parents, and no arc is implied.

    Parameters
    ----------
    structure : "search", (parent, child) pairs, DataFrame, DiGraph, pgmpy DAG or Network
        A given graph is used exactly as it is, and a column that it leaves out has no arcs. A
        `Network` also brings its features' states and bins, and its layout. ``"search"`` climbs
        from the required arcs, adding, removing or reversing one arc at a time.
    hidden : dict or list of str, optional
        Variables of a given graph that no column holds, each with its states or their number. A
        list gives each two. A `Network` has its own, and EM then starts from its tables.
    scoring : {"bic", "bdeu"}
        What a search maximises. BDeu's equivalent sample size is ``alpha``.
    max_parents : int, optional
    tiers : list of lists of str, optional
        Variables in their order of time or cause. No arc points to an earlier tier. A variable
        that is in no tier is free.
    required_arcs, forbidden_arcs : list of (parent, child), optional
    max_width : int, optional
        Bounds the cost of exact queries: a searched graph can be eliminated through factors of at
        most ``2 ** (max_width + 1)`` joint states, whichever cells are missing.
    tabu : int
        How many moves in a row may fail to find a better graph, and for how many moves such a
        move cannot be undone.
    restarts : int, optional
        How often the best graph is partly reversed for a further climb. By default six times for
        each variable, up to 1,500.
    smoothing, alpha, backoff, categorical, bins, class_prior, positive
        As in `AugmentedNaiveBayes`. Smoothing is Laplace's by default, as backoff depends on the
        order of the parents. Under ``bins="mdl"``, a number that gets no cut has three quantile
        bins, as it may matter through other variables.
    missing : {"auto", "em", "skip", "state"}
        ``"em"`` is expectation maximisation. ``"skip"`` counts each table over the rows in which
        its family is complete. ``"state"`` makes a missing cell a state. ``"auto"`` is EM, except
        that a blank is a state in a column of one value, and where it predicts in a search that
        has no tiers, required arcs or forbidden ones.
    em_steps, em_tol
        EM stops after ``em_steps`` steps, with a warning, or once a step changes the log
        likelihood by at most ``em_tol`` a row, by default 10⁻⁷.
    loss, method, budget, memory_limit, on_unknown, random_state, n_jobs
        The defaults of predictions. ``memory_limit``, ``random_state`` and ``n_jobs`` also hold
        for fitting.
    constraints : sequence of constraints
        Rules that every posterior and prediction of the model obeys.

    Attributes
    ----------
    network_ : Network
    structure_score_ : float
        The graph's BIC or BDeu in nats, where higher is better. With missing cells, BIC takes
        EM's log likelihood, and without EM or under BDeu the score is NaN.
    log_likelihoods_ : array
        Under EM, that of the observed cells: at the start, then after each step.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"smoker": [0, 0, 1, 1] * 25, "cough": [0, 0, 0, 1] * 25})
    >>> y = pd.Series(["no", "no", "no", "yes"] * 25, name="ill")
    >>> model = BayesNetClassifier([("smoker", "ill"), ("ill", "cough")]).fit(X, y)
    >>> model.network_
    <Network: 3 variables, 2 arcs, targets 'ill'>
    >>> model.predict(pd.DataFrame({"smoker": [1, 1], "cough": [0, 1]})).tolist()
    ['no', 'yes']
    """

    constraints: Sequence[Constraint] = ()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Only under this tag does scikit-learn allow a mode that is not the rounded marginals.
        tags.classifier_tags.poor_score = True
        return tags

    def _check_options(self) -> None:
        super()._check_options()
        if not has_structure(self, "search"):
            unused = "max_parents", "tiers", "max_width", "tabu", "restarts"
            warn_of_unused(self, unused, "a given graph")
        elif self.hidden is not None and len(self.hidden):
            raise BayesNetError(
                "A search cannot place hidden variables. Give the whole graph, with their arcs."
            )
        if self.scoring == "bdeu" and self.alpha == 0:
            raise BayesNetError("scoring='bdeu' needs alpha, its equivalent sample size, above 0.")

    def _runs_em(self) -> bool:
        return self.missing in ("auto", "em")

    def _learn(self, training: TrainingSet) -> TableFit:
        return learn_graph(training, self)

    def _estimate(self, blueprints: Sequence[Blueprint], sample: Sample) -> TableFit:
        network = cast(Network, self.network_)
        return estimate_graph(blueprints[0], sample, self, network, network.hidden)
