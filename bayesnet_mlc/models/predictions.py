"""How every estimator predicts: by a query on its network, a block of rows at a time."""

import sys
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, cast

import numpy as np
from sklearn.exceptions import NotFittedError

from bayesnet_mlc._typing import Array
from bayesnet_mlc.decisions.constraints import Constraint, as_rules
from bayesnet_mlc.decisions.decision import LossLike, as_loss, own_loss
from bayesnet_mlc.decisions.shortlist import check_dense_answer
from bayesnet_mlc.decisions.vectors import share_right
from bayesnet_mlc.encoding.alignment import in_rows_of
from bayesnet_mlc.encoding.evidence import Evidence, bytes_per_case
from bayesnet_mlc.encoding.frame import Frame, one_warning
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.errors import option, warn
from bayesnet_mlc.inference.engine import Budget, Settings
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.learning.fitted import ModelOptions
from bayesnet_mlc.models.predictor import Predictor
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.pool import AnyNetwork


class Predictions(ModelOptions):
    """The methods of a `NetworkClassifier` that use its fitted network."""

    network_: AnyNetwork
    schema_: Schema
    single_target_: bool

    loss: LossLike
    method: str
    constraints: Sequence[Constraint] = ()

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
        network, cuts = self.network_, getattr(self, "thresholds_", None)
        return Posterior(network, network.targets, cases, settings, constraints, thresholds=cuts)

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
        return Predictor(cast(Any, self), loss)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of rows in which the most probable vector is right in every known target.

        A row with no known target is left out. A class unseen in training is an error, and warns.
        """
        y, sample_weight = in_rows_of(X, y=y, sample_weight=sample_weight)
        best = self.predict(X, "subset")
        mode = Frame(best[:, None] if self.single_target_ else best, self.network_.targets)
        return share_right(list(map(self.network_.variable, mode.names)), y, mode, sample_weight)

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
            from dask.dataframe.utils import make_meta

            meta = self._by_blocks(make_meta(X), answer)  # It tells Dask the shape and the type.
            return X.map_partitions(lambda rows: self._by_blocks(rows, answer, whole), meta=meta)
        frame = self._rows_to_predict(X)
        if isinstance(self.network_, LabelForest):
            check_dense_answer(len(frame), len(self.network_.targets), 8)
        step = max(1, int(self.memory_limit / 4 / bytes_per_case(self.network_, frame)))
        if whole or len(frame) <= step:
            return answer(frame)
        for start in range(0, len(frame), step):
            block = answer(frame.rows(slice(start, start + step)))
            if not start:
                result = np.empty((len(frame), *block.shape[1:]), dtype=block.dtype)
            result = result.astype(np.result_type(result, block), copy=False)
            result[start : start + step] = block
        return result


def query_settings(
    model: Predictions,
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
        # A model gives one answer, even if its seed was not fixed.
        seed=int(model.random_state) if isinstance(model.random_state, Integral) else 0,
        n_jobs=model.n_jobs,
    )


def is_dask_frame(data: Any) -> bool:
    """Recognise a Dask DataFrame or Series without importing Dask."""
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(data, dask.DataFrame | dask.Series)
