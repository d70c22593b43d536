"""What every estimator shares: a fit that is all or nothing, and predictions as queries."""

import copy
import sys
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from bayesnet_mlc._options import Legal, check_options
from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.decisions.constraints import Constraint, as_rules, count_bounds
from bayesnet_mlc.decisions.decision import LossLike, as_loss
from bayesnet_mlc.decisions.shortlist import check_dense_answer
from bayesnet_mlc.decisions.thresholds import fit_thresholds, has_thresholds
from bayesnet_mlc.decisions.usual import own_loss, usual_loss
from bayesnet_mlc.decisions.vectors import share_right
from bayesnet_mlc.encoding.alignment import in_rows_of
from bayesnet_mlc.encoding.evidence import Evidence, bytes_per_case
from bayesnet_mlc.encoding.frame import Frame, one_warning
from bayesnet_mlc.encoding.profile import Profile
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.tagged import TaggedSet
from bayesnet_mlc.encoding.training import TrainingSet, weight_scale
from bayesnet_mlc.errors import BayesNetError, ImpossibleEvidenceError, check_choice, option, warn
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.inference.settings import Budget, Settings
from bayesnet_mlc.learning.fitted import Fitted, ModelOptions
from bayesnet_mlc.learning.folds import canonical_training, deal_folds
from bayesnet_mlc.learning.partitions import Batch, Partitions, draw, read_batches, read_sample
from bayesnet_mlc.learning.tables.batches import with_classes, with_targets
from bayesnet_mlc.learning.tables.options import seed_of
from bayesnet_mlc.models.predictor import Predictor
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, Pool

# Without held-out rows, thresholds come from a query that is small beside the fit itself.
_THRESHOLD_ROWS, _THRESHOLD_SAMPLES, _THRESHOLD_ROWS_OF_CLASS = 250, 64, 2000
_THRESHOLD_FOLDS = 4  # Each fold's model sees enough of the rows to resemble the final one.

PartitionLearner = Callable[[TrainingSet, Floats, Partitions[Batch]], Fitted]
"""Takes a sample of the rows, that sample's keys, and all the rows."""


class LabelClasses(list[Array]):
    """The states of each label: a list with the ``shape`` that scikit-learn asks of classes."""

    @property
    def shape(self) -> tuple[int]:
        """The number of labels, which ``cross_val_predict`` compares with its columns."""
        return (len(self),)


class NetworkClassifier(ModelOptions, ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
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

    network_: AnyNetwork
    classes_: Any
    schema_: Schema
    profile_: Profile
    feature_names_: tuple[str, ...]
    n_samples_seen_: int | None
    ignored_features_: list[str]
    single_target_: bool

    loss: LossLike
    constraints: Sequence[Constraint] = ()
    method: str

    _one_class = False
    _naming_options: ClassVar[Sequence[str]] = (
        "categorical",
        "bins",
        "structure",
        "required_arcs",
        "forbidden_arcs",
        "root",
        "monotone",
    )
    """The options that may name columns of X."""
    _options: ClassVar[Mapping[str, Legal]] = {}
    """The legal values of a subclass's own options. Those of predictions are checked here."""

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
            weights, on rows that nearly all differ in some column.
        """
        if not is_dask_frame(X):
            return self._fit_checked(training_set(self, X, y, sample_weight))
        if (learn := self._partition_learner()) is None:
            return self.fit(*sys.modules["dask"].compute(X, y, sample_weight))
        self._check_options()
        batches = read_batches(X, y, sample_weight, seed_of(self))
        if sample_weight is not None:
            drawn = draw(batches)
            if (scale := weight_scale(drawn.weights, Frame.of(drawn.X))) != 1:
                batches = read_batches(X, y, sample_weight * scale, seed_of(self))

        def screened(batch: Batch) -> TrainingSet:
            rows = training_set(self, batch.X, batch.y, batch.weights)
            if sample_weight is None or not rows.targets.single:
                return rows
            # A class counts even if its rows weigh nothing, and no batch holds those.
            return with_classes(rows, y.dropna().drop_duplicates().compute(), self.positive)

        sample, keys = read_sample(batches, screened, _named_categories(self, X))
        self._fit_checked(sample, lambda _: learn(sample, keys, batches))
        self.n_samples_seen_ = None
        return self

    def posterior(
        self,
        X: Any,
        evidence: Any = None,
        *,
        likelihoods: Any = None,
        constraints: Sequence[Constraint] = (),
        method: str | None = None,
        budget: Budget | None = None,
        on_impossible: str = "raise",
        do: Any = None,
    ) -> Posterior:
        """Give P(targets | X, evidence) for each row, to query or to decide on.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, or a dict for one row
            Named columns are matched by name, and extra ones are ignored. Except in a chain, a
            cell may be a `Between` or a set of states, and absent features are unobserved. A
            table that lacks some gets a warning.
        evidence : dict or DataFrame, optional
            Known labels, with NaN unknown: a dict for all rows, or rows labelled as those of X.
        likelihoods, constraints, on_impossible
            As in `query`. The model's own ``constraints`` hold as well.
        do : dict or DataFrame, optional
            Interventions, as in `query`. A value that is set replaces the one in X.
        method, budget
            Replace the model's own for this call.
        """
        features = self._features(X)
        settings = query_settings(self, method, budget, on_impossible)
        if self.constraints:
            constraints = as_rules(self.constraints) + as_rules(constraints)
        cases = Evidence.gather(self.network_, evidence, likelihoods, features, self.on_unknown, do)
        network, thresholds = self.network_, getattr(self, "thresholds_", None)
        return Posterior(
            network, network.targets, cases, settings, constraints, thresholds=thresholds
        )

    def predict(
        self,
        X: Any,
        loss: LossLike | None = None,
        *,
        constraints: Sequence[Constraint] = (),
        method: str | None = None,
        budget: Budget | None = None,
    ) -> Array:
        """Give the decision with the least expected loss.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_labels)
            The caller's own values, or scores under a rank loss. ``posterior(X).decide(loss)``
            also gives the risk, and says which rows are proved optimal.
        """
        chosen = own_loss(self) if loss is None else as_loss(loss)

        def decide(rows: Any) -> Array:
            posterior = self.posterior(rows, constraints=constraints, method=method, budget=budget)
            prediction = posterior.decide(chosen).values
            return prediction[:, 0] if self.single_target_ else prediction

        return self._by_blocks(X, decide, whole=chosen.has_row_costs)

    def predict_proba(
        self, X: Any, *, method: str | None = None, budget: Budget | None = None
    ) -> Array | list[Array]:
        """Give marginal probabilities, with a warning if ``method="auto"`` had to estimate them.

        Returns
        -------
        array or list of arrays
            Rows × classes for one class column; rows × labels of P(positive) for binary labels;
            otherwise a rows × states array for each target.
        """
        self._check_fitted()
        variables = [self.network_.variable(name) for name in self.network_.targets]
        binary = not self.single_target_ and all(variable.size == 2 for variable in variables)
        positives = [2 * at + variable.positive for at, variable in enumerate(variables)]
        must_tell = (method or self.method) == "auto"

        def marginals(rows: Any) -> Array:
            nonlocal must_tell
            # No row is marked impossible and the posterior is not kept, so its array needs no copy.
            estimate = self.posterior(rows, method=method, budget=budget).answers.marginal_estimate
            if must_tell and not estimate.exact.all():
                must_tell = False
                warn(
                    "These probabilities are estimates, as exact ones would take too long. See "
                    f"posterior(X).marginal_error(), or choose {option('method', 'exact')} or "
                    f"{option('method', 'sample')}."
                )
            table = estimate.values
            return table.take(positives, axis=1) if binary else np.require(table, None, ["C", "W"])

        proba = self._by_blocks(X, marginals)
        if binary or self.single_target_:
            return proba
        stops = np.cumsum([variable.size for variable in variables])
        return [proba[:, stop - v.size : stop] for v, stop in zip(variables, stops, strict=True)]

    def predictor(self, loss: LossLike | None = None) -> Predictor:
        """Give a function that answers one row, as a dict, far faster than `predict` can.

        It gives the class or a dict of labels, and its ``proba(row)`` gives a dict of
        probabilities. Make it once, and share it among threads.

        Parameters
        ----------
        loss : str, Loss or callable, optional
            By default, the model's own.
        """
        return Predictor(self, loss)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of rows in which the most probable vector is right in every known target.

        A row with no known target is left out. A class unseen in training is an error, and warns.
        """
        y, sample_weight = in_rows_of(X, y=y, sample_weight=sample_weight)
        best = self.predict(X, "subset")
        mode = Frame(best[:, None] if self.single_target_ else best, self.network_.targets)
        return share_right(list(map(self.network_.variable, mode.names)), y, mode, sample_weight)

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
        keep = training.named_in({name: getattr(self, name, None) for name in self._naming_options})
        return training.screened(keep, complete)

    def _fit_checked(
        self, training: TrainingSet, learn: Callable[[TrainingSet], Fitted] | None = None
    ) -> Self:
        """Learn, add what every model keeps, and only then replace the fitted attributes."""
        variables = training.targets.variables
        if not isinstance(training, TaggedSet):  # Its targets are only some of the tags.
            count_bounds(self.constraints, variables)  # Bad ones are refused before the work.
        fitted = (learn or self._learn)(training)
        model = copy.copy(self)._adopt(fitted, training)
        added: dict[str, Any] = {"loss_": usual_loss(training)} if self.loss == "auto" else {}
        model.__dict__ |= added
        if fitted.thresholds is None and has_thresholds(variables):
            added["thresholds_"] = model._find_thresholds(training)
        uncounted = None if hasattr(model, "tally_") else model.network_
        added["profile_"] = Profile.learn(training, model.schema_, uncounted)
        self.__dict__ = vars(model) | added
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
        state |= {
            "classes_": classes[0] if training.targets.single else LabelClasses(classes),
            "single_target_": training.targets.single,
            "schema_": schema,
            "feature_names_": schema.names,
            "n_features_in_": len(schema.names),
            "n_samples_seen_": len(training.features),
            "ignored_features_": list(training.left_out),
        }
        if schema.named:
            state["feature_names_in_"] = np.array(schema.names, dtype=object)
        self.__dict__ = state | fitted.attributes()
        return self

    def _check_options(self) -> None:
        check_options(self, self._options)
        check_prediction_options(self)

    def _check_fitted(self) -> None:
        if not hasattr(self, "network_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _settings(self) -> Settings:
        return query_settings(self)

    def _features(self, X: Any) -> Frame:
        """Read X by the schema."""
        self._check_fitted()
        return self.schema_.read(X, type(self).__name__)

    def _rows_to_predict(self, X: Any) -> Frame:
        """Read X so that no feature is absent unnoticed: a table is refused, and a dict warns."""
        frame = self._features(X)
        if not frame.is_case:
            frame.require(self.network_.features)
        return frame.view(is_case=False)

    @one_warning()
    def _by_blocks(self, X: Any, answer: Callable[[Any], Array], whole: bool = False) -> Any:
        """Answer as many rows at a time as ``memory_limit`` can hold encoded, or the ``whole``."""
        self._check_fitted()
        if is_dask_frame(X):
            return _by_partitions(X, lambda partition: self._by_blocks(partition, answer, whole))
        frame = self._rows_to_predict(X)
        if isinstance(self.network_, LabelForest):
            check_dense_answer(len(frame), len(self.network_.targets), 8)
        step = max(1, int(self.memory_limit / 4 / bytes_per_case(self.network_, frame)))
        if whole or len(frame) <= step:
            return answer(frame)
        first = answer(frame.rows(slice(step)))
        result = np.empty((len(frame), *first.shape[1:]), dtype=first.dtype)
        result[:step] = first
        for start in range(step, len(frame), step):
            block = answer(frame.rows(slice(start, start + step)))
            result = result.astype(np.result_type(result, block), copy=False)
            result[start : start + step] = block
        return result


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
        kept = (
            "schema_",
            "feature_names_",
            "feature_names_in_",
            "n_features_in_",
            "ignored_features_",
        )
        twin.__dict__ |= {name: vars(model)[name] for name in kept if name in vars(model)}
    return twin


def query_settings(
    model: NetworkClassifier,
    method: str | None = None,
    budget: Budget | None = None,
    on_impossible: str = "raise",
) -> Settings:
    """Give the settings of a model's queries, with any that a call replaces."""
    return Settings(
        method=model.method if method is None else method,
        budget=budget or model.budget or Budget(),
        memory_limit=model.memory_limit,
        on_impossible=on_impossible,
        seed=seed_of(model),  # A model gives one answer, even if its seed was not fixed.
        n_jobs=model.n_jobs,
    )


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
    network = getattr(source, "network_", source)
    if not isinstance(network, AnyNetwork):
        raise BayesNetError(
            f"Expected a network or a fitted model, not this {type(source).__name__}. "
            + _advice_for(source)
        )
    return network


def checked_model(model: Any, fitted: bool = True) -> NetworkClassifier:
    """Refuse anything but one of this package's estimators, which by default must be fitted."""
    if not isinstance(model, NetworkClassifier) or (fitted and not hasattr(model, "network_")):
        raise BayesNetError(
            f"Expected a {'fitted ' * fitted}model, not this {type(model).__name__}. "
            + _advice_for(model)
        )
    return model


def _advice_for(source: Any) -> str:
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
    if isinstance(source, Mixture | Pool):
        return "Pass the model that it came from. AutoClassifier fits a pool of several models."
    if isinstance(source, Network):
        return "To learn on its graph, pass it to BayesNetClassifier as the structure."
    return "Fit one of this package's models, or pass a Network."


def is_dask_frame(data: Any) -> bool:
    """Recognise a Dask DataFrame or Series without importing Dask."""
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(data, dask.DataFrame | dask.Series)


def _named_categories(model: NetworkClassifier, X: Any) -> Collection[str]:
    named = getattr(model, "categorical", "auto")
    return {"auto": (), "all": X.columns}[named] if isinstance(named, str) else named


def _by_partitions(frame: Any, answer: Callable[[pd.DataFrame], Array]) -> Any:
    """Give a lazy Dask array. An empty partition tells Dask its shape and type."""
    from dask.dataframe.utils import make_meta

    return frame.map_partitions(answer, meta=answer(make_meta(frame)))
