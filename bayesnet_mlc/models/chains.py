"""Binary relevance, probabilistic classifier chains, and ensembles of chains."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from bayesnet_mlc._options import checked, whole_number
from bayesnet_mlc.decisions.constraints import Constraint
from bayesnet_mlc.decisions.decision import LossLike
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.chains import options as legal
from bayesnet_mlc.learning.chains.options import ChainOptions, GraphOptions, NodeOptions, node_kinds
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.models.base import NetworkClassifier, PartitionLearner

_MOST_CHAINS = 1000
"""Every query visits each chain, and a few dozen already agree to two decimals."""


@dataclass(eq=False, repr=False, kw_only=True)
class _Chain(NetworkClassifier, NodeOptions):
    """A model of P(labels | x) with one classifier a label. Only a fit imports the learner."""

    constraints: Sequence[Constraint] = ()

    _naming_options = ("categorical",)  # A chain's arcs are between labels.

    def _partition_learner(self) -> PartitionLearner | None:
        from bayesnet_mlc.learning.chains.chain_fit import partitioned_fit

        self._check_options()
        if not set(node_kinds(self.estimator) or ["classifier"]) <= set(legal.LINEAR_KINDS):
            return None  # Other nodes need all the rows on one machine.
        options = self._chain_options()
        return lambda sample, keys, rows: self._fitted(partitioned_fit(sample, keys, rows, options))

    def _screened(self, training: TrainingSet, complete: bool = False) -> TrainingSet:
        if self._reads_prose():
            training = training.with_prose(self.text, self.categorical)
        elif not isinstance(self.text, str) and len(self.text):
            raise BayesNetError(
                f"{type(self.estimator).__name__} nodes cannot take the many sparse columns of a "
                "vocabulary. Choose other nodes, or leave the prose out."
            )
        return super()._screened(training, complete)

    def _reads_prose(self) -> bool:
        node = self.estimator
        if isinstance(node, NetworkClassifier):
            return False
        has_tags = isinstance(node, BaseEstimator) and self.text_encoder is None
        return not has_tags or get_tags(node).input_tags.sparse

    def _learn(self, training: TrainingSet) -> Fitted:
        from bayesnet_mlc.learning.chains.chain_fit import ChainFit

        return self._fitted(ChainFit(training, self._chain_options()).in_canonical_rows())

    def _fitted(self, fit: Any) -> Fitted:
        return fit.fitted([getattr(self, "order", None)])

    def _chain_options(self) -> ChainOptions:
        names = [field.name for field in fields(ChainOptions) if hasattr(self, field.name)]
        options = {name: getattr(self, name) for name in names}
        if isinstance(self.estimator, NetworkClassifier):
            # The chain reports unseen categories itself, in the user's values.
            node = clone(self.estimator).set_params(on_unknown="ignore")
            options |= {"estimator": node, "coded": True}
        return ChainOptions(**options)

    def _check_options(self) -> None:
        super()._check_options()
        node, name = self.estimator, type(self.estimator).__name__
        if node_kinds(node):
            if self.calibration:
                raise BayesNetError(
                    f"calibration is for scikit-learn classifiers: {node!r} nodes are fitted by "
                    "log loss already. Leave it as None."
                )
        elif self.C != "auto":
            raise BayesNetError(
                f"C is for the built-in nodes. Leave it 'auto', and set {name}'s own."
            )
        elif not hasattr(node, "predict_proba") and not (
            self.calibration and hasattr(node, "decision_function")
        ):
            raise BayesNetError(
                f"{name} has no predict_proba. If it has a decision_function, pass "
                "calibration='sigmoid'; otherwise choose another classifier."
            )


@dataclass(eq=False, repr=False)
class BinaryRelevance(_Chain):
    """Binary relevance (BR): the label network with no arcs between labels.

    Each label is modelled from the features alone. The parameters and attributes are those of
    `ProbabilisticClassifierChain`, less the ones that shape the graph.

    Examples
    --------
    >>> X, Y = [[0], [0], [1], [1]], [[0, 1], [0, 1], [1, 0], [1, 0]]
    >>> model = BinaryRelevance(C=1.0).fit(X, Y)
    >>> model.predict([[1]]).tolist()
    [[1, 0]]
    >>> list(model.network_.graph.edges)
    [('x', 'y0'), ('x', 'y1')]
    """

    estimator: Any = checked("logistic", legal.ESTIMATOR)
    C: float | str = checked("auto", legal.INVERSE_PENALTY)
    _: KW_ONLY
    loss: LossLike = "subset"
    method: str = "auto"


@dataclass(eq=False, repr=False)
class ProbabilisticClassifierChain(_Chain, GraphOptions):
    """A probabilistic classifier chain (PCC): P(y | x) = ∏ P(y_i | x, parents of y_i).

    One fit serves every loss. See Dembczyński, Cheng and Hüllermeier, "Bayes Optimal Multilabel
    Classification via Probabilistic Classifier Chains", ICML 2010.

    Parameters
    ----------
    estimator : {"logistic", "ridge", "kernel", "trees", "auto"}, list of str or classifier
        The nodes: linear, on RBF features, or on boosted trees and a forest. A list of kinds gives
        the choice or mixture of them with the least held-out log loss, and ``"auto"`` does so for
        all but ``"ridge"``. Any scikit-learn classifier with ``predict_proba`` will do
        too, at the price of slower queries. ``"ridge"`` nodes are linear, but share one penalty
        and one calibration. Under ``C="auto"`` they stand in for ``"logistic"`` and ``"auto"`` on
        prose, and on more than 64 labels with ``structure="auto"``.
    C : "auto" or float
        The inverse L2 strength of the built-in nodes, on scaled features. ``"auto"`` chooses it
        for each label by held-out log loss, and ``numpy.inf`` is unregularised. For tree nodes,
        it sets how far a label's weights on the trees' scores may differ from the common ones.
    order : list, "random" or "learned", optional
        All the labels, by name or position. By default, Y's column order.
    structure : {"full", "tree", "greedy", "auto"}, list of (parent, child) or directed graph
        ``"full"`` makes each label a child of all earlier ones. ``"tree"`` is the maximum
        spanning forest on the dependence that remains given x. ``"greedy"`` adds arcs while the
        held-out conditional likelihood improves. ``"auto"`` keeps the arcs that pay for themselves,
        in a graph on which queries are exact and quick, even for a thousand labels.
    loss : str, loss object or callable
        What `predict` minimises unless it is told otherwise.
    method : {"auto", "exact", "beam", "sample", "greedy"}
        How queries are answered. ``"greedy"`` is the classifier chain (CC), which follows the
        likelier branch at each label.
    max_parents, max_width : int
        Under ``"greedy"``, the most label parents of a node, and the most other labels in any
        factor when the labels are summed out.
    required_arcs, forbidden_arcs : list of (parent, child), optional
        Arcs between labels that the graph must have, and must not have, under any ``structure``.
    max_landmarks : int
        The most points that kernel nodes compare each row with. Each is a mean of several rows.
    calibration : {"sigmoid", "isotonic"}, optional
        Calibrate a scikit-learn classifier's probabilities by cross-validation.
    categorical : "auto", "all" or list of str
        Which columns of numbers are categories. ``"auto"`` takes dense columns of at most 10
        whole numbers, unless they are just 0 and 1 or are mostly zero, as counts are.
    text : "auto" or list of str
        The columns of prose, which become word features. ``[]`` turns that off.
    text_encoder : transformer, optional
        Takes the place of the built-in TF-IDF. It gets a list with one string for each row.
    positive : optional
        The positive class, or a dict of them by label.
    budget : Budget, optional
        What a row may cost where the exact answer is out of reach.
    memory_limit : int
        Bytes of working memory for a query.
    on_unknown : {"warn", "raise", "ignore"}
        What to do about a category unseen in training, which counts as missing.
    random_state : int, RandomState or None
        Seeds held-out rows, random orders, landmarks and sampling.
    n_jobs : int, optional
        Workers, through joblib. The result is the same for any number.
    constraints : sequence of constraints
        Rules on the labels that hold in every prediction, such as `AtLeastOne`.

    Attributes
    ----------
    network_ : Network, or a Mixture if several kinds of node are kept
    order_ : list of str
        The labels, parents first. Results always keep Y's column order.
    text_features_ : list of str
        The columns that were read as prose.
    C_ : Series
        Each label's C, for the built-in nodes. In a mixture, those of the heavier member.
    selection_ : DataFrame
        If several kinds of node were tried, each one's held-out ``log_loss`` and ``weight``.

    Examples
    --------
    The likeliest vector need not start with the likeliest first label:

    >>> Y = [[0, 0, 1]] * 40 + [[1, 0, 1]] * 25 + [[1, 1, 0]] * 35
    >>> chain = ProbabilisticClassifierChain(C=float("inf")).fit([[0]] * 100, Y)
    >>> chain.predict_proba([[0]]).round(2).tolist()
    [[0.6, 0.35, 0.65]]
    >>> chain.predict([[0]]).tolist(), chain.predict([[0]], method="greedy").tolist()
    ([[0, 0, 1]], [[1, 1, 0]])
    """

    estimator: Any = checked("logistic", legal.ESTIMATOR)
    C: float | str = checked("auto", legal.INVERSE_PENALTY)
    order: Any = checked(None, legal.ORDER)
    structure: Any = checked("full", legal.STRUCTURE)
    loss: LossLike = "subset"
    method: str = "auto"


@dataclass(eq=False, repr=False)
class ChainEnsemble(_Chain, GraphOptions):
    """An ensemble of chains in random orders (EPCC): the average of their joints.

    Under ``method="greedy"`` the members' greedy paths vote instead (ECC). Every member sees
    all the rows. What is chosen by held-out log loss is chosen once, for the first member.

    Parameters
    ----------
    n_chains : int
        The other parameters are those of `ProbabilisticClassifierChain`.

    Attributes
    ----------
    network_ : Mixture
    orders_ : list of list of str
        Each chain's labels, parents first.

    Examples
    --------
    >>> X, Y = [[0], [0], [1], [1]], [[0, 1], [0, 1], [1, 0], [1, 0]]
    >>> ensemble = ChainEnsemble(4, C=1.0).fit(X, Y)
    >>> ensemble.network_.weights.tolist()
    [0.25, 0.25, 0.25, 0.25]
    >>> ensemble.predict([[1]]).tolist()
    [[1, 0]]
    """

    n_chains: int = checked(10, whole_number(1, _MOST_CHAINS))
    _: KW_ONLY
    structure: Any = checked("full", legal.STRUCTURE)
    loss: LossLike = "subset"
    method: str = "auto"

    def _fitted(self, fit: Any) -> Fitted:
        return fit.fitted(["random"] * self.n_chains, as_mixture=True)
