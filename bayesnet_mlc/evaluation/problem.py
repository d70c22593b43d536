"""A data set as all its folds see it: the targets' states, the losses, and how rows are split."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from bayesnet_mlc._typing import Array, Floats, Indices
from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.decisions.loss import LabelSpace, Loss
from bayesnet_mlc.decisions.mistakes import CostMatrix
from bayesnet_mlc.decisions.scorer import final_step
from bayesnet_mlc.decisions.vectors import score_weights, vector_table
from bayesnet_mlc.decisions.wrappers import Abstain
from bayesnet_mlc.encoding.alignment import in_rows_of
from bayesnet_mlc.encoding.frame import Frame, as_array, as_pandas
from bayesnet_mlc.encoding.tags import Tags, tags_as_labels
from bayesnet_mlc.encoding.training import encode_targets
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing, option, warn
from bayesnet_mlc.evaluation.folds import Split, make_splits
from bayesnet_mlc.evaluation.predictions import ConstantPredictions, Predictions
from bayesnet_mlc.network.variable import Variable

PROBABILITY_MEASURES = "log_loss", "calibration_error"
MOST_SCORED_CELLS = 2**25
"""Rows × labels. Scoring holds some ten tables of this size, which then take 3 GB."""


class Problem:
    """Finds the targets' states on all rows, so that every fold is scored alike.

    The positive states are those that ``model`` names. ``codes`` is rows × targets, with -1 where
    one is not known.
    """

    def __init__(
        self, X: Any, y: Any, losses: Any, model: Any, groups: Any, time: Any, sample_weight: Any
    ) -> None:
        given = {"groups": groups, "time": time, "sample_weight": sample_weight}
        y, *matched = in_rows_of(X, y=y, **given)
        X = _indexable(as_pandas(X))
        groups, time, weights = map(column_of, [X] * 3, matched, given)
        if isinstance(sample_weight, str):  # A weight is no feature.
            X = X.drop(columns=sample_weight)
        self.y = y = _target_table(model, X, y)
        targets = encode_targets(y, positive=model.positive if _has_positive(model) else None)
        if X.shape[0] != len(y):
            raise BayesNetError(f"X has {X.shape[0]} rows, and y has {len(y)}.")
        labelled = [own.index for own in (y, X) if hasattr(own, "iloc")]
        self.index = labelled[0] if labelled else pd.RangeIndex(len(y))
        self.X = X.set_axis(self.index) if hasattr(X, "iloc") else X  # A converted X has no labels.
        self.space, self.codes = LabelSpace(targets.variables), targets.codes.T
        if n_gaps := (self.codes < 0).any(axis=1).sum():
            warn(f"{n_gaps} rows have a missing target. They train, and are not scored.", 3)
        self.losses = _named_losses(losses, targets.variables, targets.single)
        self.weights = score_weights(weights, len(y))
        self.scored = (self.codes.min(axis=1) >= 0) & (self.weights > 0)
        self.groups, self.times = _group_numbers(groups), _seconds_or_numbers(time)
        self.clusters = np.arange(len(y)) if self.groups is None else self.groups
        for loss in self.losses.values():
            loss.for_rows(self.index).check(self.space)

    def splits(self, cv: Any, stratify: bool | str, random_state: int | None) -> list[Split]:
        """Split the rows, and keep as test rows those whose targets are all known."""
        known, sampling = self.scored, (self.groups, self.times)
        splits = make_splits(self.X, self.y, len(known), cv, stratify, random_state, *sampling)
        splits = [(train, test[known[test]]) for train, test in splits if known[test].any()]
        if not splits:
            raise BayesNetError("No test row has all its targets, so there is nothing to score.")
        unseen = [
            f"{variable.name}={variable.states[code]}"
            for variable, codes in zip(self.space.variables, self.codes.T, strict=True)
            if variable.size > 2 or len(self.space) == 1
            for code in np.unique(np.hstack([np.setdiff1d(codes[b], codes[a]) for a, b in splits]))
        ]
        if unseen:
            warn(
                f"The classes {listing(unseen, most=5)} are absent from the training rows of a "
                "fold that tests them, where they count as errors. Merge rare classes.",
                stacklevel=3,
            )
        return splits

    def fit(self, model: Any, train: Indices, test: Indices) -> tuple[Any, Any]:
        """Give the classifier fitted on ``train``, and the ``test`` rows as it sees them."""
        model, options = clone(model), {}
        if _has_positive(model):  # The rarer state may differ from fold to fold.
            pairs = zip(self.space.variables, self.codes[train].T, strict=True)
            agreed = {v.name: v.states[v.positive] for v, own in pairs if v.positive in own}
            model.set_params(positive=agreed)
        if (self.weights != 1).any():
            options[_weight_parameter(model)] = self.weights[train]
        fitted = model.fit(take_rows(self.X, train), take_rows(self.y, train), **options)
        return final_step(fitted, take_rows(self.X, test))

    def constant(self, train: Indices, test: Indices) -> Predictions:
        """Give what a model without features, fitted on ``train``, says about the ``test`` rows."""
        return ConstantPredictions(self.space, self.codes[train], self.weights[train], len(test))

    def for_rows(self, loss: Loss, rows: Indices) -> Loss:
        """Give a loss whose costs differ by row those of some rows."""
        kept: Any = rows  # Positions keep the order of a split, as flags would not.
        return loss.for_rows(self.index, kept)

    def encoded(self, prediction: Array, loss: Loss) -> Array:
        """Give a prediction as the codes or scores that a loss compares with ``codes``."""
        table = vector_table(prediction, "prediction", self.space.names)
        return loss.encode(self.space, table, "prediction")

    def mean_and_error(self, terms: Floats, rows: Indices) -> tuple[float, float]:
        """Give a weighted mean and its standard error. The rows of a group may be dependent."""
        weights, clusters = self.weights[rows], self.clusters[rows]
        mean = float(np.average(terms, weights=weights))
        spread = np.linalg.norm(np.bincount(clusters, weights * (terms - mean)))
        return mean, float(spread / weights.sum())


def column_of(X: Any, given: Any, argument: str) -> pd.Series | None:
    """Give the column of X that an argument names, or the argument's own value for each row."""
    if given is None:
        return None
    if isinstance(given, str):
        if given not in (names := getattr(X, "columns", ())):
            raise BayesNetError(
                f"{option(argument)} names {given!r}, and the columns are [{listing(names)}]."
            )
        return X[given]
    if np.shape(given) != X.shape[:1]:
        raise BayesNetError(
            f"{argument} must name a column, or give a value for each of the {X.shape[0]} rows. "
            f"It has shape {np.shape(given)}."
        )
    return pd.Series(given)


def take_rows(data: Any, rows: Indices) -> Any:
    """Select rows by position."""
    return data.iloc[rows] if hasattr(data, "iloc") else data[rows]


def _target_table(model: Any, X: Any, y: Any) -> Any:
    """Turn tags into labels, so that all folds know all tags."""
    if (tags := Tags.of(y)) and math.prod(shape := tags.present.shape) > MOST_SCORED_CELLS:
        raise TooLargeError(
            f"This scores every one of {shape[0]:,} rows × {shape[1]:,} tags, and the limit is "
            f"{MOST_SCORED_CELLS:,} cells. evaluation.ranking_report, and the evaluate command "
            "with no other report, give precision and nDCG at k for any number of tags."
        )
    y = y.toarray() if sparse.issparse(y) else y
    y = clone(model).label_table(X, y) if hasattr(model, "label_table") else y
    tagged = tags_as_labels(y, features=getattr(X, "columns", [getattr(X, "name", None)]))
    return _indexable(tagged.data if isinstance(tagged, Frame) else y)


def _group_numbers(groups: pd.Series | None) -> Indices | None:
    """Number the groups. A row without one is a group of its own."""
    if groups is None:
        return None
    numbers = pd.factorize(groups)[0]
    return np.where(numbers < 0, numbers.max() + (numbers < 0).cumsum(), numbers)


def _seconds_or_numbers(time: pd.Series | None) -> Floats | None:
    if time is None:
        return None
    name = time.name if isinstance(time.name, str) else "time"
    if n_gaps := np.isnan(times := Frame(time.to_frame(name)).floats(name)).sum():
        raise BayesNetError(f"{n_gaps} rows have no {name!r}, and so no fold. Leave them out.")
    return times


def _has_positive(model: Any) -> bool:
    return hasattr(model, "posterior") and hasattr(model, "positive")


def _weight_parameter(model: Any) -> str:
    if hasattr(model, "steps"):
        return f"{model.steps[-1][0]}__{_weight_parameter(model[-1])}"
    if not (has_fit_parameter(model, "sample_weight") or hasattr(model, "estimator")):
        raise BayesNetError(f"A {type(model).__name__} takes no sample_weight. Leave it out.")
    return "sample_weight"


def _named_losses(losses: Any, variables: tuple[Variable, ...], single: bool) -> dict[str, Loss]:
    if losses is None:
        binary = all(variable.size <= 2 for variable in variables)
        losses = {"error": "subset"} if single else ["hamming", "subset", *["rank", "f1"] * binary]
    if isinstance(losses, Mapping):
        pairs = [(str(name), as_loss(loss)) for name, loss in losses.items()]
    else:
        many = hasattr(losses, "__iter__") and not isinstance(losses, str)
        pairs = [(loss.name, loss) for loss in map(as_loss, losses if many else [losses])]
    named = {name: _for_all_classes(loss, variables) for name, loss in pairs}
    if not named or len(named) < len(pairs) or named.keys() & set(PROBABILITY_MEASURES):
        raise BayesNetError(
            f"losses needs one or more losses with distinct names, not {[n for n, _ in pairs]}. "
            "Name them in a dict. The log loss and the calibration error are always measured."
        )
    return named


def _for_all_classes(loss: Loss, variables: tuple[Variable, ...]) -> Loss:
    """Name a cost matrix's classes, since a fold may lack one of them."""
    if isinstance(loss, CostMatrix) and loss.classes is None and len(variables) == 1:
        return replace(loss, classes=variables[0].states)
    if isinstance(loss, Abstain):
        return replace(loss, loss=_for_all_classes(loss.loss, variables))
    return loss


def _indexable(data: Any) -> Any:
    if sparse.issparse(data):
        return data.tocsr()
    return data if isinstance(data, pd.DataFrame | pd.Series) else as_array(data)
