"""A generative network over several labels and the features."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayesnet_mlc.decisions.constraints import Constraint
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.learning.tables.label_structure import MultiLabelOptions, learn_multilabel
from bayesnet_mlc.models.table_model import TableClassifier


@dataclass(eq=False, repr=False, kw_only=True)
class MultiLabelBayesNet(MultiLabelOptions, TableClassifier):
    """A graph of labels, in which a feature is the child of a few labels and at most one feature.

    It models the features too, so missing ones are summed out exactly, and `query` answers in
    any direction. Unknown labels (NaN) cost only the tables in which they appear.

    Parameters
    ----------
    structure : {"tan", "forest", "naive", "hcs", "superparent"}
        How the arcs between features are found, as in `AugmentedNaiveBayes`, with a feature's
        label parents in place of the class. A search scores up to 2,000 rows against the 64
        commonest label vectors, and on wide data tries only the most informative parents.
    max_parents : int
        Parents of a label. Like those of a feature, they are added while the BIC rises.
    labels_per_feature : int
        The most label parents of a feature. It has at least one.
    max_width : int
        Bounds the cost of exact queries, however many labels there are: the labels can be
        eliminated through factors of at most ``2 ** (max_width + 1)`` joint states.
    scoring : {"loss", "accuracy", "log_loss"}
        What a search improves: the model's own ``loss``, or that score of the whole label vector.
    smoothing, alpha, backoff, categorical, bins, missing, em_steps, em_tol
        As in `AugmentedNaiveBayes`. Each MDL cut is placed by the label that gains most from it.
    required_arcs, forbidden_arcs : list of (parent, child), optional
        Arcs that the graph must have, or must not: between labels, from a label to a feature, or
        between features. Required arcs are kept even where they pass ``max_width``.
    superparent_by, min_gain, max_arcs, progress
        As in `AugmentedNaiveBayes`.
    positive, loss, method, budget, memory_limit, on_unknown, random_state, n_jobs
        The defaults of predictions. ``memory_limit`` and ``n_jobs`` also hold for fitting.
    constraints : sequence of constraints
        Rules that every posterior and prediction of the model obeys.
    class_prior : dict or list, optional
        Some or all labels' shares where the model will be used, if the training rows have others.
        Each entry is as in `AugmentedNaiveBayes`, such as ``{"flu": 0.02}``.

    Attributes
    ----------
    network_ : Network
    log_likelihoods_, n_iter_, converged_
        EM's record, as in `BayesNetClassifier`.
    history_ : DataFrame
    naive_accuracy_, naive_score_ : float
        A search's record, as in `AugmentedNaiveBayes`. Accuracy is that of the whole vector.

    Examples
    --------
    >>> import pandas as pd
    >>> Y = pd.DataFrame({"flu": [0, 0, 1, 1] * 25, "allergy": [0, 1, 0, 1] * 25})
    >>> X = pd.DataFrame({"fever": Y["flu"], "sneeze": Y["flu"] | Y["allergy"]})
    >>> model = MultiLabelBayesNet("naive").fit(X, Y)
    >>> model.network_.cpd("sneeze").parents
    ('flu', 'allergy')
    >>> model.predict(pd.DataFrame({"fever": [0], "sneeze": [1]})).tolist()
    [[0, 1]]
    """

    constraints: Sequence[Constraint] = ()

    def _learn(self, training: TrainingSet) -> Fitted:
        return learn_multilabel(training, self)
