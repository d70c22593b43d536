"""One fit on one fold, and everything that is measured on it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.decisions.loss import LabelSpace, Loss
from bayesnet_mlc.decisions.mistakes import CostMatrix
from bayesnet_mlc.decisions.scorer import final_step
from bayesnet_mlc.decisions.vectors import vector_table
from bayesnet_mlc.decisions.wrappers import Abstain
from bayesnet_mlc.encoding.alignment import in_rows_of
from bayesnet_mlc.encoding.frame import Frame, as_array, as_pandas
from bayesnet_mlc.encoding.tags import Tags, tags_as_labels
from bayesnet_mlc.encoding.training import checked_weights, encode_targets
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing, option, warn
from bayesnet_mlc.evaluation.folds import Split, make_splits
from bayesnet_mlc.evaluation.predictions import ConstantPredictions, Predictions
from bayesnet_mlc.evaluation.terms import mean_and_error
from bayesnet_mlc.network.variable import Variable

Record = dict[str, Any]
PROBABILITY_MEASURES = "log_loss", "calibration_error"
CONSTANT = "(constant)"
MOST_SCORED_CELLS = 2**25
"""Rows × labels. Scoring holds some ten tables of this size, which then take 3 GB."""


@dataclass(frozen=True)
class Problem:
    """A data set, and the losses to measure on it."""

    X: Any
    y: Any
    space: LabelSpace
    codes: Codes
    """Rows × targets, with -1 where one is not known."""
    losses: dict[str, Loss]
    weights: Floats
    groups: Indices | None
    times: Floats | None

    @classmethod
    def checked(
        cls,
        X: Any,
        y: Any,
        losses: Any,
        model: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
    ) -> "Problem":
        """Find the targets' states on all rows, so that every fold is scored alike.

        The positive states are those that ``model`` names.
        """
        given = {"groups": groups, "time": time, "sample_weight": sample_weight}
        y, *matched = in_rows_of(X, y=y, **given)
        X = _indexable(as_pandas(X))
        groups, time, weights = map(column_of, [X] * 3, matched, given)
        if isinstance(sample_weight, str):  # A weight is no feature.
            X = X.drop(columns=sample_weight)
        if tags := Tags.of(y):
            _check_size(*tags.present.shape)
        y = y.toarray() if sparse.issparse(y) else y
        y = model.label_table(X, y) if hasattr(model, "label_table") else y
        tagged = tags_as_labels(y, features=getattr(X, "columns", [getattr(X, "name", None)]))
        y = _indexable(tagged.data if isinstance(tagged, Frame) else y)  # All folds know all tags.
        targets = encode_targets(y, positive=model.positive if _has_positive(model) else None)
        if X.shape[0] != len(y):
            raise BayesNetError(f"X has {X.shape[0]} rows, and y has {len(y)}.")
        if hasattr(X, "iloc") and hasattr(y, "iloc"):  # A converted frame has no labels of its own.
            X = X.set_axis(y.index)
        if n_gaps := (targets.codes < 0).any(axis=0).sum():
            warn(
                f"{n_gaps} rows have a missing target. They train, and are not scored.",
                stacklevel=3,
            )
        named = _named_losses(losses, targets.variables, targets.single)
        weights = checked_weights(np.ones(len(y)) if weights is None else weights, len(y))
        sampling: Any = weights, _group_numbers(groups), _seconds_or_numbers(time)
        problem = cls(X, y, LabelSpace(targets.variables), targets.codes.T, named, *sampling)
        for loss in named.values():
            loss.for_rows(problem.index).check(problem.space)
        return problem

    @property
    def index(self) -> pd.Index:
        """The rows' labels, or else their positions."""
        labelled = (own.index for own in (self.X, self.y) if hasattr(own, "iloc"))
        return next(labelled, pd.RangeIndex(len(self.codes)))

    @property
    def scored(self) -> Flags:
        """Which rows have all their targets, and a weight."""
        return (self.codes.min(axis=1) >= 0) & (self.weights > 0)

    @property
    def clusters(self) -> Indices:
        """A number for each row, which is shared by the rows that are not independent."""
        return np.arange(len(self.codes)) if self.groups is None else self.groups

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

    def measured(
        self, predict: Callable[[], Predictions], test: Indices, crossed: bool
    ) -> Iterator[Record]:
        """Score each loss's decision under that loss, or if ``crossed`` under every loss."""
        truth, weights, said = self.codes[test], self.weights[test], predict()

        def record(decision: str, loss: str, terms: Floats) -> Record:
            mean, error = mean_and_error(terms, weights, self.clusters[test])
            spread = {"variance": len(test) * error**2, "weight": float(weights.sum())}
            return {"decision": decision, "loss": loss, "mean": mean, **spread}

        losses = {name: self.for_rows(loss, test) for name, loss in self.losses.items()}
        for decision, made_for in losses.items():
            start = perf_counter()
            # A comparison reports each loss's time, so its losses share no posterior.
            prediction, proved = (said if crossed else predict()).decide(made_for)
            facts = {"proved": proved, "predict_seconds": perf_counter() - start}
            for name, loss in losses.items():
                if name == decision or (crossed and _can_score(loss, made_for)):
                    encoded = self.encoded(prediction, loss)
                    terms = loss.row_terms(self.space, truth, encoded, weights)
                    yield record(decision, name, terms) | facts
        if said.has_probabilities:
            start = perf_counter()
            found = said.log_losses(truth), said.calibration_terms(truth, weights)
            facts = {"proved": np.nan, "predict_seconds": perf_counter() - start}
            for name, terms in zip(PROBABILITY_MEASURES, found, strict=True):
                yield record(name, name, terms) | facts

    def for_rows(self, loss: Loss, rows: Indices) -> Loss:
        """Give a loss whose costs differ by row those of some rows."""
        kept: Any = rows  # Positions keep the order of a split, as flags would not.
        return loss.for_rows(self.index, kept)

    def encoded(self, prediction: Array, loss: Loss) -> Array:
        """Give a prediction as the codes or scores that a loss compares with ``codes``."""
        table = vector_table(prediction, "prediction", self.space.names)
        return loss.encode(self.space, table, "prediction")


@dataclass(frozen=True)
class Trial:
    """A model to fit on some rows and to test on others."""

    model: Any
    variants: dict[str, dict[str, Any]]
    """For each name to report under, the prediction settings to give the fitted model."""
    problem: Problem
    train: Indices
    test: Indices
    crossed: bool
    """Whether each decision is scored under every loss, rather than its own alone."""

    def run(self) -> list[Record]:
        """Give a record for each variant, decision and measure."""
        start, problem = perf_counter(), self.problem
        model, X = problem.fit(self.model, self.train, self.test)
        shared = {"fit_seconds": perf_counter() - start, "arcs": _n_arcs(model)}
        records = []
        for name, settings in self.variants.items():
            predict = partial(Predictions, model.set_params(**settings), X, problem.space)
            found = problem.measured(predict, self.test, self.crossed)
            records += [{"model": name} | record | shared for record in found]
        return records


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


def _check_size(n_rows: int, n_tags: int) -> None:
    if n_rows * n_tags > MOST_SCORED_CELLS:
        raise TooLargeError(
            f"This scores every one of {n_rows:,} rows × {n_tags:,} tags, and the limit is "
            f"{MOST_SCORED_CELLS:,} cells. evaluation.ranking_report, and the evaluate command "
            "with no other report, give precision and nDCG at k for any number of tags."
        )


def _has_positive(model: Any) -> bool:
    return hasattr(model, "posterior") and hasattr(model, "positive")


def _weight_parameter(model: Any) -> str:
    if hasattr(model, "steps"):
        return f"{model.steps[-1][0]}__{_weight_parameter(model[-1])}"
    if not (has_fit_parameter(model, "sample_weight") or hasattr(model, "estimator")):
        raise BayesNetError(f"A {type(model).__name__} takes no sample_weight. Leave it out.")
    return "sample_weight"


def _can_score(loss: Loss, made_for: Loss) -> bool:
    """Say whether the prediction made for one loss has a form that another can score."""
    if made_for.may_abstain or made_for.actions != loss.actions:
        return False
    return loss.gives_scores or not made_for.gives_scores


def _n_arcs(model: Any) -> float:
    """Count the learned arcs: those between two targets, or between two features."""
    if not hasattr(model, "network_"):
        return np.nan
    graph = model.network_.graph
    return sum(graph.nodes[tail]["kind"] == graph.nodes[head]["kind"] for tail, head in graph.edges)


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


def take_rows(data: Any, rows: Indices) -> Any:
    """Select rows by position."""
    return data.iloc[rows] if hasattr(data, "iloc") else data[rows]
