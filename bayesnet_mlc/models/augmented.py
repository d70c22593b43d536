"""Naive Bayes, with arcs between the features."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from bayesnet_mlc._options import available_after, warn_of_unused
from bayesnet_mlc.encoding.discretise import Bins
from bayesnet_mlc.encoding.features import Encoding
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning import augmented as learner
from bayesnet_mlc.learning.boosting.learner import learn_boosted
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.learning.tables.batches import plus_batch, seen_only, with_classes
from bayesnet_mlc.learning.tables.class_prior import with_prior
from bayesnet_mlc.learning.tables.options import SEARCHES, has_structure
from bayesnet_mlc.learning.tables.sample import Sample, labelled
from bayesnet_mlc.learning.tables.structures import Structures
from bayesnet_mlc.learning.tables.tally import Blueprint, Tally
from bayesnet_mlc.models.base import PartitionLearner
from bayesnet_mlc.models.table_model import TableClassifier
from bayesnet_mlc.network.network import Network


@dataclass(eq=False, repr=False)
class AugmentedNaiveBayes(learner.AugmentedOptions, TableClassifier):
    """A network in which the class is a parent of every feature.

    Missing cells cost no row at fitting, and are summed out exactly at prediction.

    Parameters
    ----------
    structure : str, list of (parent, child) or callable, default "tan"
        The arcs between features. ``"naive"``: none. ``"tan"``: the maximum spanning tree under
        conditional mutual information (Friedman, Geiger and Goldszmidt, 1997). ``"forest"``: that
        tree pruned by BIC. ``"hcs"`` (hill-climbing search) and ``"superparent"``: arcs added
        while a leave-one-out score improves (Keogh and Pazzani, 2002). ``"aode"``: the average of
        the networks in which one feature is the parent of all. ``"kdb"``: up to ``k`` parents
        each. ``"auto"``: a mixture of those that need no search, by leave-one-out log loss.
        ``"full"``: every pair of Gaussian numbers linked, and a tree of the categories.
        ``"boosted"``, the most accurate: several parents each where they pay, and tables that are
        boosted for P(class | features). A feature may get a hidden parent that groups its states.
        A function is your own search: it takes an `ArcScorer` and returns arcs.
    parameters : {"counts", "discriminative"}
        ``"counts"`` estimates each table from its own counts. ``"discriminative"`` fits the tables
        together for P(class | features), with finer bins and a penalty chosen on held-out rows.
        It is slower and usually more accurate. ``"auto"`` then keeps the best single tree.
    smoothing : {"backoff", "laplace", "bdeu"}
        ``"laplace"`` is (count + alpha) / (total + alpha × states) in every table. ``"backoff"``
        is that for P(a | c), and P(a | c, b) = (N_abc + backoff × P(a | c)) / (N_bc + backoff).
        ``"bdeu"`` spreads ``alpha`` imaginary rows evenly over the cells of each table.
    alpha, backoff : float
    categorical : "auto", "all" or list of str
        Which numeric columns are categories. ``"auto"``: whole numbers with at most 10 values.
    bins : "mdl", int, list of float, Cuts, or a dict of those by column
        How to cut the other numbers: by Fayyad and Irani's rule, into quantiles, or at edges.
        `Cuts` also names the bins, and says on which side they are closed.
    missing : {"auto", "skip", "state", "em"}
        ``"skip"`` counts each table over the rows in which its family is complete. ``"state"``
        makes a missing cell a state, and ``"auto"`` does so where a blank predicts the class.
        ``"em"`` fits the tables by expectation maximisation, also from rows of unknown class.
    em_steps, em_tol
        When EM stops, as in `BayesNetClassifier`. For components, ``em_tol`` defaults to 0.0002.
    root : str or int, optional
        The feature at the root of the tree. By default, the most informative about the class.
    k : int
        Feature parents under ``"kdb"``.
    max_members : int
        The most networks to average under ``"aode"``. The most informative features get one.
    scoring : "accuracy", "log_loss", "loss" or matrix
        What a search improves: that score, the model's own ``loss``, or costs of true × predicted.
    superparent_by : {"score", "change"}
        Whether the SuperParent is the one with the best score, or the one that changes
        log P(class, row) most.
    min_gain : float
        A search stops unless an arc improves the score by more than this.
    max_arcs : int, optional
    required_arcs, forbidden_arcs : list of (parent, child), optional
        Arcs between features that every structure must have, or must not. A forbidden arc's
        reverse stays allowed.
    progress : bool
        Whether a search that takes over three seconds counts its arcs on a terminal.
    monotone : dict, optional
        For ``"boosted"`` and two classes: 1 for each feature whose rise must never make the
        positive class less likely, and -1 for the reverse. It holds in every complete row.
    positive : optional
        The positive class. By default it is 1, True or "yes", or else the rarer of two.
    loss, method, budget, memory_limit, on_unknown, random_state, n_jobs
        The defaults of predictions. ``memory_limit`` and ``n_jobs`` also hold for fitting.
    numeric : {"bins", "gaussian"}
        Under ``"gaussian"``, a number is a `GaussianCPD`, linear in the numbers among its parents,
        unless ``bins`` is a dict that names it. ``"auto"`` then keeps the best single structure.
    n_components : int or "auto"
        The states of a hidden variable under the class, which is a parent of every feature and is
        fitted by EM. It suits classes with several modes. ``"auto"`` chooses on held-out rows.
    shrinkage : "auto" or (pooling, ridge)
        The shares by which each class's covariance moves towards the pooled covariance, and then
        towards the pooled variances alone. ``(0, 0)`` is maximum likelihood.
    class_prior : dict, list, float or "uniform", optional
        The classes' shares where the model will be used, if the training rows have others: by
        class, in the order of ``classes_``, or that of the positive class. Classes that a dict
        leaves out share the rest. P(features | class) stays as it was learned.

    Attributes
    ----------
    network_ : Network or Mixture
    cmi_ : DataFrame
        I(A; B | class) in nats, unless the structure is "naive", "aode" or given.
    history_ : DataFrame
        A search's arcs in order, with ``accuracy``, ``score``, ``gain``, ``candidates`` and, for
        SuperParent, ``superparent_score``. These are leave-one-out figures that the search chose
        for being good: they overstate accuracy on new rows.
    naive_accuracy_, naive_score_ : float
        Where a search started.
    selection_ : DataFrame
        What ``"auto"`` tried, as in `AutoClassifier`, with each candidate's settings.
    penalty_ : float
        The ridge penalty of discriminative parameters.
    n_components_, shrinkage_ : int, (float, float)
        What was used, in a model with a hidden variable or Gaussian nodes.
    log_likelihoods_, n_iter_, converged_
        EM's record, as in `BayesNetClassifier`. For a mixture, the log likelihood is the members'
        weighted mean, and for components it lacks a constant.
    tally_ : dict
        The counts to which `partial_fit` adds.

    Examples
    --------
    >>> X = pd.DataFrame({"a": [0, 0, 1, 1] * 5, "b": [0, 1, 0, 1] * 5})
    >>> model = AugmentedNaiveBayes("hcs").fit(X, X["a"] ^ X["b"])
    >>> model.history_[["parent", "child", "accuracy"]]
      parent child  accuracy
    0      a     b       1.0
    >>> model.predict(X[:4]).tolist()
    [0, 1, 1, 0]
    """

    tally_: dict[str, Any] = field(init=False)
    n_components_: int = field(init=False)

    _one_class = True

    @available_after(lambda self: self._require_counts("partial_fit"))
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the counts. The first call fixes the arcs, the bins and the states.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. A pandas category in the first call announces states that are yet to come.
        classes : array, optional
            All the classes, if the first call does not hold them all. Later calls ignore it.
        """
        self._check_options()
        if not hasattr(self, "network_"):
            positive = self.positive if classes is None else None  # These rows may lack it.
            training = self._screened(TrainingSet.checked(X, y, sample_weight, True, positive))
            if classes is not None:
                training = with_classes(training, classes, self.positive)
            return self._fit_checked(training, lambda rows: learner.learn_first_batch(rows, self))
        if not hasattr(self, "tally_"):
            raise BayesNetError("This model's tables are not plain counts to add to. Call fit.")
        frame = self._features(X)
        tally = plus_batch(Tally.from_plain(self.tally_), frame, y, sample_weight, self)
        network = with_prior(seen_only(tally).network(), self.class_prior)
        changes: dict[str, Any] = {"network_": network, "tally_": tally.plain()}
        changes["schema_"] = self.schema_.with_states(network)
        if hasattr(self, "profile_"):  # A model that was saved in format 1 or 2 has none.
            changes["profile_"] = self.profile_.plus(frame)
        if n_before := getattr(self, "n_samples_seen_", None):
            changes["n_samples_seen_"] = n_before + len(frame)
        self.__dict__ |= changes
        return self

    def _partition_learner(self) -> PartitionLearner:
        if has_structure(self, "boosted"):
            return lambda sample, _, batches: learn_boosted(sample, self, batches)
        self._require_counts("A Dask DataFrame")
        if has_structure(self, *SEARCHES, "auto") or callable(self.structure):
            raise BayesNetError(
                f"structure={self.structure!r} scores all rows together, on one machine. Pass "
                "X.compute() or a sample, or choose 'naive', 'tan', 'forest', 'kdb' or 'aode'."
            )
        return lambda sample, _, batches: learner.learn_partitions(sample, batches, self)

    def _check_options(self) -> None:
        super()._check_options()
        if has_structure(self, "boosted"):
            unused = ["parameters", "smoothing", "alpha", "backoff", "numeric", "n_components"]
            warn_of_unused(self, unused, "structure='boosted'")
        elif self.monotone:
            raise BayesNetError("Only structure='boosted' can obey monotone. Choose that one.")
        if self.missing == "em" and (setting := self._beyond_counts):
            warn_of_unused(self, ["missing"], f"{setting}, which has its own way with gaps")
        if self.numeric == "bins":
            warn_of_unused(self, ["shrinkage"], "numeric='bins'")
        elif not isinstance(self.bins, Mapping):
            warn_of_unused(self, ["bins"], "numeric='gaussian', unless it is a dict by column")
        if has_structure(self, "full") and self.numeric == "bins":
            raise BayesNetError(
                "structure='full' links all the numbers, and no table could hold that. Pass "
                "numeric='gaussian' too, or use structure='kdb'."
            )
        if has_structure(self, "aode") and self.n_components != 1:
            raise BayesNetError(
                "structure='aode' already mixes many networks, which cannot share one hidden "
                "variable. Leave n_components out, or choose another structure."
            )
        if self.parameters != "counts" and (setting := self._other_nodes):
            raise BayesNetError(
                f"parameters='discriminative' needs a table of observed features at every node, "
                f"for its fit to be a logistic regression, and {setting} has other nodes. Leave "
                "one of the two out, or fit both and combine them in a Pool."
            )

    @property
    def _other_nodes(self) -> str | None:
        """The option, if any, that makes the network more than tables of observed features."""
        if self.numeric != "bins":
            return f"numeric={self.numeric!r}"
        return None if self.n_components == 1 else f"n_components={self.n_components!r}"

    @property
    def _beyond_counts(self) -> str | None:
        if has_structure(self, "boosted"):
            return "structure='boosted'"
        if self.parameters != "counts":
            return f"parameters={self.parameters!r}"
        return self._other_nodes

    def _runs_em(self) -> bool:
        return self.missing == "em" or self._other_nodes is not None

    def _require_counts(self, work: str) -> None:
        if setting := self._beyond_counts or (self.missing == "em" and "missing='em'"):
            raise BayesNetError(
                f"{work} adds up counts, and {setting} needs all rows at once. Call fit on rows "
                "in memory, or leave that option at its default."
            )

    def _learn(self, training: TrainingSet) -> Fitted:
        return learner.learn_augmented(training, self)

    def _relearn(self, training: TrainingSet) -> Fitted:
        if has_structure(self, "boosted") and isinstance(self.network_, Network):
            return learn_boosted(training, self, like=self.network_)
        if not (self.network_.continuous or self.network_.hidden):
            return super()._relearn(training if self.missing == "em" else labelled(training))
        options = copy.copy(self)
        if len(members := list(self.network_.weighted_members())) == 1:
            between_features = members[0][0].graph.subgraph(self.network_.features)
            options.structure, options.n_components = between_features, self.n_components_
        return learner.learn_augmented(training, options)

    def _estimate(self, blueprints: Sequence[Blueprint], sample: Sample) -> Fitted:
        if hasattr(self, "tally_"):  # It knows the smoothing that "auto" chose for each member.
            blueprints = Tally.from_plain(self.tally_).blueprints
        return learner.estimate_tables(blueprints, sample, self)


def conditional_mutual_information(
    X: Any, y: Any, *, categorical: str | Sequence[str] = "auto", bins: Bins = "mdl"
) -> pd.DataFrame:
    """Give I(A; B | class) in nats for each pair of features, with zeros on the diagonal.

    A pair counts the rows in which both are observed. Numbers are binned as in
    `AugmentedNaiveBayes`. A pair with too many states for an arc gets NaN.

    Examples
    --------
    >>> X = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    >>> conditional_mutual_information(X, X["a"] ^ X["b"]).round(3)
           a      b
    a  0.000  0.693
    b  0.693  0.000
    """
    rows = labelled(TrainingSet.checked(X, y, one_class=True).screened())
    return Structures(Sample.of(rows, Encoding(categorical, bins))).cmi_frame()
