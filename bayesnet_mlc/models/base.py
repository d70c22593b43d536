"""How every estimator is fitted: check the rows, call a learner, and keep its result or nothing."""

import copy
import sys
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags

from bayesnet_mlc._options import check_options
from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.decisions.constraints import count_bounds
from bayesnet_mlc.decisions.decision import as_loss, own_loss
from bayesnet_mlc.decisions.thresholds import fit_thresholds, has_thresholds
from bayesnet_mlc.decisions.wrappers import usual_loss
from bayesnet_mlc.encoding.profile import Profile
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.tagged import TaggedSet
from bayesnet_mlc.encoding.training import TrainingSet, weight_scale
from bayesnet_mlc.errors import BayesNetError, ImpossibleEvidenceError, check_choice
from bayesnet_mlc.inference.engine import Budget
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.learning.folds import canonical_training, deal_folds
from bayesnet_mlc.learning.partitions import Batch, Partitions, draw, read_batches, read_sample
from bayesnet_mlc.learning.tables.batches import with_classes, with_targets
from bayesnet_mlc.learning.tables.options import seed_of
from bayesnet_mlc.models.predictions import Predictions, is_dask_frame, query_settings
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork

# Without held-out rows, thresholds come from a query that is small beside the fit itself.
_THRESHOLD_ROWS, _THRESHOLD_SAMPLES, _THRESHOLD_ROWS_OF_CLASS = 250, 64, 2000
_THRESHOLD_FOLDS = 4  # Each fold's model sees enough of the rows to resemble the final one.
_ARC_OPTIONS = "structure", "required_arcs", "forbidden_arcs", "root", "tiers"

PartitionLearner = Callable[[TrainingSet, Floats, Partitions[Batch]], Fitted]
"""Takes a sample of the rows, that sample's keys, and all the rows."""


class LabelClasses(list[Array]):
    """The states of each label: a list with the ``shape`` that scikit-learn asks of classes."""

    @property
    def shape(self) -> tuple[int]:
        """The number of labels, which ``cross_val_predict`` compares with its columns."""
        return (len(self),)


class NetworkClassifier(Predictions, ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """A classifier whose whole fitted state is a network.

    Attributes
    ----------
    network_ : Network or Mixture
    classes_ : array, or a list with an array for each label
    schema_ : Schema
        Each training column's kind, states and unit, by which new rows are read.
    profile_ : Profile
        Coarse counts of the training rows, for `drift`, `unusual` and `contributions`.
    feature_names_ : tuple of str
        The training columns: ``x0``, ``x1`` and so on if they had no names.
    n_samples_seen_ : int or None
        The number of training rows, unless they came from Dask.
    ignored_features_ : list of str
        Identifiers, row counters and the like, which were left out and need not be passed again.
    single_target_ : bool
        Whether the model was fitted to one class column.
    thresholds_ : DataFrame
        For binary labels, the marginal above which each is predicted under ``"micro_f1"`` and
        ``"macro_f1"``.
    """

    classes_: Any
    loss_: Any
    thresholds_: Any
    profile_: Profile
    feature_names_: tuple[str, ...]
    n_samples_seen_: int | None
    ignored_features_: list[str]

    _one_class = False
    _naming_options: ClassVar[Sequence[str]] = ("categorical", "bins", "monotone", *_ARC_OPTIONS)
    """The options that may name columns of X."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the network. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix or Dask DataFrame of shape (n_samples, n_features)
            Raw columns: numbers, text, categories and booleans, with NaN where missing. With a
            Dask DataFrame, y and the weights come in the same partitions.
        y : Series, DataFrame or array
            One class column, or a column for each label. NaN is an unknown label. Rows are
            matched to those of X by their pandas labels, and so are the weights.
        sample_weight : array of shape (n_samples,), optional
            A row of weight 2 counts as two rows. Weights that are all below 1, or far below
            it on average, are relative, and are scaled to a mean of 1. So are a survey's heavy
            weights, unless the rows form a table of counts.
        """
        if not is_dask_frame(X):
            return self._fit_checked(training_set(self, X, y, sample_weight))
        if (learn := self._partition_learner()) is None:
            return self.fit(*sys.modules["dask"].compute(X, y, sample_weight))
        self._check_options()
        batches = read_batches(X, y, sample_weight, seed_of(self))
        if sample_weight is not None:
            drawn = draw(batches)
            rows = self._read(drawn.X, drawn.y, drawn.weights)
            if (scale := weight_scale(drawn.weights, rows.features, rows.targets.codes)) != 1:
                batches = read_batches(X, y, sample_weight * scale, seed_of(self))

        def screened(batch: Batch) -> TrainingSet:
            rows = training_set(self, batch.X, batch.y, batch.weights)
            if sample_weight is None or not rows.targets.single:
                return rows
            # A class counts even if its rows weigh nothing, and no batch holds those.
            return with_classes(rows, y.dropna().drop_duplicates().compute(), self.positive)

        named = getattr(self, "categorical", "auto")
        categories = {"auto": (), "all": X.columns}[named] if isinstance(named, str) else named
        sample, keys = read_sample(batches, screened, categories)
        self._fit_checked(sample, lambda _: learn(sample, keys, batches))
        self.n_samples_seen_ = None
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = not self._one_class
        return tags

    def _repr_html_inner(self) -> str:
        """Show a fitted model's graph in a notebook, below scikit-learn's view of its options."""
        graph = self.network_._repr_html_() if hasattr(self, "network_") else ""
        return super()._repr_html_inner() + graph

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | html

    @abstractmethod
    def _learn(self, training: TrainingSet) -> Fitted:
        """Call the learner, and leave ``self`` alone."""

    def _relearn(self, training: TrainingSet) -> Fitted:
        """Learn from other rows, and keep as much of the present graph as the learner can."""
        return self._learn(training)

    def _partition_learner(self) -> PartitionLearner | None:
        """Give the learner for a Dask DataFrame, or None if the rows are to be collected."""
        return None

    def _read(self, X: Any, y: Any, weights: Any) -> TrainingSet:
        """Check the rows, and encode the targets."""
        return TrainingSet.checked(X, y, weights, self._one_class, self.positive)

    def _screened(self, training: TrainingSet, complete: bool = False) -> TrainingSet:
        """Set aside the columns that are no features, unless one of the options names them."""
        options = {name: getattr(self, name, None) for name in self._naming_options}
        if isinstance(drawn := options.get("structure"), Network):
            options["structure"] = list(drawn.positions)
        return training.screened(training.named_in(options), complete)

    def _fit_checked(
        self, training: TrainingSet, learn: Callable[[TrainingSet], Fitted] | None = None
    ) -> Self:
        """Learn, add what every model keeps, and only then replace the fitted attributes."""
        variables = training.targets.variables
        if not isinstance(training, TaggedSet):  # Its targets are only some of the tags.
            count_bounds(self.constraints, variables)  # Bad ones are refused before the work.
        model = copy.copy(self)._adopt((learn or self._learn)(training), training)
        if self.loss == "auto":
            model.loss_ = usual_loss(training)
        if not hasattr(model, "thresholds_") and has_thresholds(variables):
            model.thresholds_ = model._find_thresholds(training)
        uncounted = None if hasattr(model, "tally_") else model.network_
        model.profile_ = Profile.learn(training, model.schema_, uncounted)
        self.__dict__ = model.__dict__
        return self

    def _find_thresholds(self, training: TrainingSet) -> Any:
        """Find the thresholds of a fitted model whose learner held out no rows.

        Refitting on folds is worth its time only if the model's own loss uses the thresholds.
        Otherwise they come from some of the training rows.
        """
        model, variables = copy.copy(self), training.targets.variables
        model.on_unknown = "ignore"

        def marginals(rows: Array, **options: Any) -> Array:
            features = training.features.rows(rows)
            with suppress(ImpossibleEvidenceError):  # Looking for such rows takes another pass.
                return model.posterior(features, **options).answers.marginal_estimate.values
            posterior = model.posterior(features, on_impossible="mark", **options)
            return np.nan_to_num(posterior.marginals().to_numpy())

        if own_loss(self).by_row or len(training.features) < _THRESHOLD_FOLDS:
            most = _THRESHOLD_ROWS if variables[1:] else _THRESHOLD_ROWS_OF_CLASS
            rows = np.random.default_rng(0).permutation(len(training.features))[:most]
            method = "sample" if variables[1:] and self.network_.inputs else "auto"
            tables = [marginals(rows, method=method, budget=Budget(n_samples=_THRESHOLD_SAMPLES))]
        else:
            training, tables = canonical_training(training), []
            folds = deal_folds(len(training.features), 0, n_folds=_THRESHOLD_FOLDS)
            for train, held in folds:
                model._adopt(model._learn(training.rows(train)), training, warn=False)
                tables.append(marginals(held))
            rows = np.concatenate([held for _, held in folds])
        by_label = np.hsplit(np.vstack(tables), len(variables))
        weights = np.ones(len(rows)) if training.weights is None else training.weights[rows]
        return fit_thresholds(variables, by_label, training.targets.codes[:, rows], weights)

    def _adopt(self, fitted: Fitted, training: TrainingSet, warn: bool = True) -> Self:
        """Replace all fitted attributes by those that prediction needs."""
        network = fitted.network
        schema = Schema.learn(training.features, network, training.left_out)
        if warn:
            schema.warn_of_single_bins()
        classes = [network.variable(name).values.copy() for name in network.targets]
        state = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        state["single_target_"] = single = training.targets.single
        state["classes_"] = classes[0] if single else LabelClasses(classes)
        state["n_samples_seen_"] = len(training.features)
        self.__dict__ = state | _column_attributes(schema, training.left_out) | fitted.attributes()
        return self

    def _check_options(self) -> None:
        check_options(self)
        check_prediction_options(self)


def _column_attributes(schema: Schema, left_out: Iterable[str]) -> dict[str, Any]:
    names = schema.names
    own = {"schema_": schema, "feature_names_": names, "ignored_features_": list(left_out)}
    for_scikit_learn = {"feature_names_in_": np.array(names, dtype=object)} if schema.named else {}
    return own | for_scikit_learn | {"n_features_in_": len(names)}


def training_set(model: NetworkClassifier, X: Any, y: Any, weights: Any = None) -> TrainingSet:
    """Check a model's options and these rows, and set aside the columns that are no features."""
    model._check_options()
    return model._screened(model._read(X, y, weights), complete=True)


def fit_for_queries(model: NetworkClassifier, training: TrainingSet) -> NetworkClassifier:
    """Fit a copy to a resample or a fold, without the thresholds and the profile of a whole fit."""
    twin = clone(model).set_params(on_unknown="ignore")  # These rows can miss a rare category.
    return twin._adopt(twin._learn(training), training, warn=False)


def refitted(model: NetworkClassifier, X: Any, y: Any, weights: Any = None) -> NetworkClassifier:
    """Give a copy that is fitted to other rows as this one was, and has the same classes."""
    network, rows = model.network_, model._rows_to_predict(X)
    if network.inputs:
        training = training_set(model, rows, y, weights)
    else:  # The features are the network's variables, whatever these rows make of them.
        model._check_options()
        left_out = {n: model.schema_.left_out[n] for n in model.ignored_features_ if n in rows}
        training = replace(model._read(rows, y, weights).screened(rows.names), left_out=left_out)
    if not isinstance(training, TaggedSet):
        training = with_targets(training, list(map(network.variable, network.targets)))
    twin = copy.copy(model)._fit_checked(training, model._relearn)
    if twin.network_.variables == network.variables and not network.inputs:
        twin.__dict__.pop("feature_names_in_", None)
        twin.__dict__.update(_column_attributes(model.schema_, model.ignored_features_))
    return twin


def check_prediction_options(model: NetworkClassifier) -> None:
    """Refuse illegal values of the options that every model's predictions read."""
    as_loss(model.loss)
    check_choice("on_unknown", model.on_unknown, ("warn", "raise", "ignore"))
    query_settings(model)


def learns_in_parts(model: NetworkClassifier) -> bool:
    """Say whether a model, with its options, learns from Dask's partitions where they are."""
    try:
        return model._partition_learner() is not None
    except BayesNetError:
        return False


def network_of(source: Any) -> AnyNetwork:
    """Give a network or mixture as it is, or a fitted model's own."""
    if not isinstance(network := getattr(source, "network_", source), AnyNetwork):
        raise _expected("network or a fitted model", source)
    return network


def checked_model(model: Any, fitted: bool = True) -> NetworkClassifier:
    """Refuse anything but one of this package's estimators, which by default must be fitted."""
    if not isinstance(model, NetworkClassifier) or (fitted and not hasattr(model, "network_")):
        raise _expected("fitted model" if fitted else "model", model)
    return model


def _expected(what: str, source: Any) -> BayesNetError:
    return BayesNetError(f"Expected a {what}, not this {type(source).__name__}. {_advice(source)}")


def _advice(source: Any) -> str:
    if hasattr(source, "calibrated_classifiers_"):
        return (
            "It rescales a model's probabilities, and no network gives the result. Ask the model "
            "inside it: .calibrated_classifiers_[0].estimator."
        )
    if hasattr(source, "best_estimator_"):
        return "Pass its best_estimator_."
    if hasattr(source, "steps"):
        return "Pass its last step, pipeline[-1], with rows from pipeline[:-1].transform(X)."
    if isinstance(source, NetworkClassifier):
        return "Call fit first."
    if isinstance(source, Network):
        return "To learn on its graph, pass it to BayesNetClassifier as the structure."
    if isinstance(source, AnyNetwork):
        return "Pass the model that it came from. AutoClassifier fits a pool of several models."
    return "Fit one of this package's models, or pass a Network."
