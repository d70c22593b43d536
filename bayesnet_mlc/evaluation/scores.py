"""Out-of-fold predictions, and the tables that people report from them."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.analysis.levels import NUMERIC_KINDS, Levels
from bayesnet_mlc.decisions.decision import LossLike, as_loss, own_loss
from bayesnet_mlc.decisions.loss import LabelSpace, ratio_terms
from bayesnet_mlc.encoding.alignment import in_rows_of
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import BayesNetError, check_choice, check_count, check_share, listing
from bayesnet_mlc.evaluation.folds import Split
from bayesnet_mlc.evaluation.model_names import as_model
from bayesnet_mlc.evaluation.predictions import Predictions
from bayesnet_mlc.evaluation.problem import Problem, column_of, take_rows
from bayesnet_mlc.evaluation.ranking import CUTOFFS, auc_terms, ks_terms, ndcg_terms
from bayesnet_mlc.network.variable import Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SUBGROUPS = 12  # A number with more values is cut at its quartiles. Other values are pooled.
LEAST_SUBGROUP = 10  # The scores of fewer rows say nothing, and their name might single one out.

Answers = tuple[str, Codes, Floats, Floats]
"""For some rows: the name of the loss, the decisions, the marginals and the log losses."""


class OutOfFold:
    """Each row's prediction by a model that was not fitted on it. `out_of_fold` makes it.

    An event is a binary label's positive state, or one class of any other target.

    Attributes
    ----------
    loss : str
        The name of the loss under which the predictions were decided.
    truth, predicted, probabilities : DataFrame
        Test rows × events: whether each happened, whether it was predicted, and its probability.
    positive
        The positive one of two classes, and otherwise None.
    constant : OutOfFold
        The same for the best answer that ignores the features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> out_of_fold("naive", *load_iris(return_X_y=True)).confusion_matrix().sum(axis=1).tolist()
    [50, 50, 50]
    """

    def __init__(
        self, problem: Problem, rows: Indices, answers: Answers, constant: Any = None
    ) -> None:
        self._problem, self._rows, self._answers, self.constant = problem, rows, answers, constant
        space, (self.loss, codes, marginals, self._log_losses) = problem.space, answers
        events, targets, states = _events(space)
        true, chosen = (own[:, targets] == states for own in (problem.codes[rows], codes))
        self._arrays: Any = true, chosen, marginals[:, space.starts[targets] + states]
        tables = (pd.DataFrame(own, problem.index[rows], events) for own in self._arrays)
        self.truth, self.predicted, self.probabilities = tables
        self._is_class, self._weights = len(space) == 1, problem.weights[rows]
        # Where all weights are 1, counts stay whole numbers.
        self._given_weights = self._weights if (self._weights != 1).any() else None
        self._positive = int(space.positive[0]) if space.sizes.tolist() == [2] else None
        self.positive = None if self._positive is None else events[self._positive]

    def __repr__(self) -> str:
        return f"<OutOfFold predictions of {len(self.truth):,} rows, under {self.loss} loss>"

    def label_report(self) -> pd.DataFrame:
        """Give the table of `label_report`."""
        true, chosen, p = self._arrays
        options = {"zero_division": 0, "sample_weight": self._given_weights}
        scores = partial(metrics.precision_recall_fscore_support, true, chosen, **options)
        precision, recall, f1, support = scores(average=None)
        auc, brier = self._mean(self._auc_terms), self._mean((p - true) ** 2)
        columns = {"precision": precision, "recall": recall, "f1": f1, "auc": auc, "brier": brier}
        table = pd.DataFrame({"support": support, **columns}, self.truth.columns)
        total, weights = support.sum(), self._weights.repeat(p.shape[1])
        pooled_auc = np.average(auc_terms(true.ravel(), p.ravel(), weights), weights=weights)
        rows = {"micro avg": [total, *scores(average="micro")[:3], pooled_auc, brier.mean()]}
        rows["macro avg"] = [total, *table[list(columns)].mean()]
        for k, hits in self._hits_at_k.items():
            found = hits.sum(axis=1)
            shares = self._mean(found) / k, found @ self._weights / (total or 1)
            rows[f"precision@{k}"] = [total, *shares, *[np.nan] * 3]
        averages = pd.DataFrame.from_dict(rows, orient="index", columns=table.columns)
        return pd.concat([table, averages]).rename_axis("class" if self._is_class else "label")

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Give each overall measure's ``value``, its ``low`` and ``high``, and a ``constant``'s.

        The intervals reflect the sampling of test rows or groups, and not that of training sets.
        Accuracy has Wilson's interval, AUC DeLong's, and the rest the normal one, by the delta
        method.
        """
        check_share("level", level)
        problem, z = self._problem, stats.norm.isf((1 - level) / 2)
        found = {name: problem.mean_and_error(own, self._rows) for name, own in self._terms.items()}
        table = pd.DataFrame(found, ["value", "error"]).T.dropna()
        value, error = table["value"], table["error"]
        most = np.where(value.index == "log_loss", np.inf, 1.0)
        bounds = {"low": (value - z * error).clip(0), "high": (value + z * error).clip(upper=most)}
        summary = pd.DataFrame({"value": value, **bounds}).rename_axis("measure")
        share, spread = found["accuracy"]
        n = len(set(problem.clusters[self._rows]))  # Weights and groups change what rows are worth.
        n = max(round(share * (1 - share) / spread**2), 1) if spread > 1e-9 else n
        right = stats.binomtest(round(share * n), n)
        summary.loc["accuracy", ["low", "high"]] = right.proportion_ci(level, method="wilson")
        if self.constant is not None:
            # The folds' constants differ by chance, which is no ranking of the rows.
            summary["constant"] = pd.Series(self.constant._scores | {"auc": 0.5, "ks": 0.0})
        return summary

    def subgroups(self, by: Any) -> pd.DataFrame:
        """Score each subgroup of the rows.

        Parameters
        ----------
        by : column name, list of names, or a value for each row of X
            A number is cut at its quartiles. Rare values are pooled.

        Returns
        -------
        DataFrame
            By ``column`` and ``value``: the ``rows``, ``accuracy``, ``auc`` and ``log_loss``, and
            a constant's log loss. For two classes, also the ``observed`` share of the positive
            one, its mean ``probability``, the share ``predicted``, and the ``recall`` and
            ``false_positive_rate``.
        """
        is_names = isinstance(by, list | tuple) and 0 < len(by) != len(self._problem.codes)
        X, tables = self._problem.X, {}
        for given in by if is_names else [by]:
            column = column_of(X, in_rows_of(self._problem.y, by=given)[0], "by")
            assert column is not None
            codes, names, *_ = _subgroups(column.iloc[self._rows])
            parts = {names[code]: np.flatnonzero(codes == code) for code in np.unique(codes)}
            scores = {name: self._subgroup_scores(rows) for name, rows in parts.items()}
            tables[column.name or "subgroup"] = pd.DataFrame.from_dict(scores, orient="index")
        return pd.concat(tables, names=["column", "value"]).dropna(axis=1, how="all")

    def gains(self, state: Any = None, n_bins: int = 10) -> pd.DataFrame:
        """Rank the rows by the probability of a class or label, and tabulate each tenth of them.

        Returns
        -------
        DataFrame
            For each bin, likeliest first: its ``rows``, mean ``probability`` and ``observed``
            share. Down to that bin: the ``share`` of all rows, the ``gain`` (the share of the
            positive rows among them), ``lift`` and ``ks``. Equal probabilities share a bin.
        """
        check_count("n_bins", n_bins, least=2)
        if np.isnan(self._arrays[2]).any():
            raise BayesNetError("Gains need a model with predict_proba.")
        events = Variable("events", tuple(self.truth.columns))
        if (at := self._positive if state is None else events.code(state)) is None or at < 0:
            names = listing(events.states)
            raise BayesNetError(f"Name the class or label to rank by: one of {names}.")
        true, p, weights = self._arrays[0][:, at], self._arrays[2][:, at], self._weights
        _, ranks = np.unique(-p, return_inverse=True)
        tied = np.bincount(ranks, weights)
        bins = ((tied.cumsum() - tied / 2) * n_bins // weights.sum())[ranks].astype(int) + 1
        sums = pd.DataFrame({"rows": 1, "all": weights, "p": weights * p, "on": weights * true})
        sums = sums.assign(off=weights * ~true).groupby(bins).sum().rename_axis("bin")
        down = sums.cumsum() / sums.sum()
        return sums[["rows"]].assign(
            probability=sums["p"] / sums["all"],
            observed=sums["on"] / sums["all"],
            share=down["all"],
            gain=down["on"],
            lift=down["on"] / down["all"],
            ks=down["on"] - down["off"],
        )

    def confusion_matrix(self) -> pd.DataFrame:
        """Count true × predicted classes, or for labels each one's four kinds of outcome."""
        true, chosen, _ = self._arrays
        events, weights = self.truth.columns, self._given_weights
        if self._is_class:
            counts = (true.T * (1 if weights is None else weights)) @ chosen
            return pd.DataFrame(counts, events.rename("true"), events.rename("predicted"))
        counts = metrics.multilabel_confusion_matrix(true, chosen, sample_weight=weights)
        kinds = ["true_negative", "false_positive", "false_negative", "true_positive"]
        return pd.DataFrame(counts.reshape(-1, 4), events.rename("label"), kinds)

    def risk_coverage(self) -> pd.DataFrame:
        """Give the error rate (``risk``) among the surest ``coverage`` of the predictions.

        A prediction is a row's class, or one label of a row. ``confidence`` is the least
        probability of being right among those that are kept.
        """
        true, chosen, p = self._arrays
        if self._is_class:
            confidence, wrong = (p * chosen).sum(axis=1), (true != chosen).any(axis=1)
        else:
            confidence, wrong = np.where(chosen, p, 1 - p).ravel(), (true != chosen).ravel()
        weights = self._weights.repeat(len(wrong) // len(true))
        kept = pd.DataFrame({"wrong": wrong * weights, "all": weights}).groupby(confidence).sum()
        kept = kept[::-1].cumsum()
        curve = {"coverage": kept["all"] / weights.sum(), "risk": kept["wrong"] / kept["all"]}
        return pd.DataFrame(curve).rename_axis("confidence").reset_index()

    def plot(self, kind: str = "roc", *, ax: "Axes | None" = None) -> "Axes":
        """Draw one picture of the predictions.

        Parameters
        ----------
        kind : {"roc", "precision_recall", "reliability", "gains", "risk_coverage", "confusion"}
            The first four have a curve for the positive one of two classes. Otherwise they have
            one for each event, or for all together beyond seven.
        """
        from bayesnet_mlc.plots import performance

        check_choice("kind", kind, (*performance.CURVES, "risk_coverage", "confusion"))
        if kind == "confusion":
            return performance.draw_confusion(self.confusion_matrix(), ax)
        if np.isnan(self._arrays[2]).any():
            raise BayesNetError(f"The {kind} plot needs a model with predict_proba.")
        if kind == "risk_coverage":
            return performance.draw_risk_coverage(self.risk_coverage(), ax)
        shown = slice(None) if self._positive is None else [self._positive]
        truth, p = self.truth.iloc[:, shown], self.probabilities.iloc[:, shown]
        return performance.draw_curves(kind, truth, p, self._weights, ax)

    @cached_property
    def _auc_terms(self) -> Floats:
        true, _, p = self._arrays
        return np.column_stack(list(map(auc_terms, true.T, p.T, repeat(self._weights))))

    @cached_property
    def _hits_at_k(self) -> dict[int, Flags]:
        """Whether each of the k likeliest labels applies, as rows × k."""
        true, _, p = self._arrays
        if self._is_class or np.isnan(p).any():
            return {}
        hits = np.take_along_axis(true, np.argsort(-p, axis=1, kind="stable"), axis=1)
        return {k: hits[:, :k] for k in CUTOFFS if k <= p.shape[1]}

    @cached_property
    def _terms(self) -> dict[str, Floats]:
        """Each overall measure as a term for each row, whose weighted mean it is."""
        (true, chosen, p), weights = self._arrays, self._weights
        shared, whole = 2.0 * (true & chosen), 1.0 * true + chosen
        terms = {
            "accuracy": 1.0 * (true == chosen).all(axis=1),
            "micro_f1": 1 - ratio_terms(shared.sum(axis=1), whole.sum(axis=1), weights, 0.0),
            "macro_f1": 1 - ratio_terms(shared, whole, weights, 0.0).mean(axis=1),
        }
        terms |= {f"precision@{k}": hits.mean(axis=1) for k, hits in self._hits_at_k.items()}
        for k in sorted(self._hits_at_k.keys() - {1}):
            terms[f"ndcg@{k}"] = ndcg_terms(self._hits_at_k[k], true.sum(axis=1))
        if (defined := ~np.isnan(self._auc_terms[0])).any():
            terms["auc"] = self._auc_terms[:, defined].mean(axis=1)
            if (at := self._positive) is not None:
                terms["ks"] = ks_terms(true[:, at], p[:, at], weights)
        return terms | {"brier": ((p - true) ** 2).mean(axis=1), "log_loss": self._log_losses}

    @cached_property
    def _scores(self) -> dict[str, float]:
        return {name: self._mean(terms) for name, terms in self._terms.items()}

    def _mean(self, terms: Array) -> Any:
        return np.average(terms, axis=0, weights=self._weights)

    def _subgroup_scores(self, rows: Indices) -> dict[str, float]:
        part = OutOfFold(self._problem, self._rows[rows], _taken([self._answers], rows))
        scores: dict[str, float] = {"rows": len(rows)}
        if (at := self._positive) is not None:
            true, chosen, p = (own[:, at] for own in part._arrays)
            observed, predicted, both = map(part._mean, (true, chosen, true & chosen))
            scores |= {"observed": observed, "probability": part._mean(p), "predicted": predicted}
            scores["recall"] = both / observed if true.any() else np.nan
            wrong = predicted - both
            scores["false_positive_rate"] = np.nan if true.all() else wrong / (1 - observed)
        scores |= {name: part._scores.get(name, np.nan) for name in ("accuracy", "auc", "log_loss")}
        return scores | {"constant_log_loss": part._mean(self.constant._log_losses[rows])}


def out_of_fold(
    model: Any,
    X: Any,
    y: Any,
    loss: LossLike | None = None,
    cv: Any = 3,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    stratify: bool | str = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> OutOfFold:
    """Cross-validate one model, and keep its predictions for reports and curves.

    ``loss`` is that under which a model of this package decides, by default its own. The other
    arguments are those of `compare`.
    """
    model, unit = as_model(model), "fit" if progress else None
    problem = Problem(X, y, loss or "subset", model, groups, time, sample_weight)
    splits, work = problem.splits(cv, stratify, random_state), partial(_fold, model, problem, loss)
    folds = parallel_map(work, splits, n_jobs=n_jobs, workers="processes", progress=unit)
    return _gathered(problem, splits, folds)


def as_fitted(model: Any, X: Any, y: Any, groups: Any, sample_weight: Any) -> OutOfFold:
    """Score a fitted model as it is. The constant is fitted to these same rows."""
    problem = Problem(X, y, "subset", model, groups, None, sample_weight)
    rows = np.flatnonzero(problem.scored)
    said = Predictions(copy(model), take_rows(problem.X, rows), problem.space)
    return _gathered(problem, [(rows, rows)], [_answers(said, problem, None, (rows, rows))])


def label_report(
    model: Any, X: Any, y: Any, loss: LossLike | None = None, cv: Any = 3, **options: Any
) -> pd.DataFrame:
    """Give cross-validated measures of each label or class. The arguments are `out_of_fold`'s.

    Returns
    -------
    DataFrame
        ``support``, ``precision``, ``recall``, ``f1``, ``auc`` and ``brier`` of each label or
        class, over all folds together. The rows ``micro avg`` and ``macro avg`` follow, and for
        labels the precision and recall of the 1, 3 and 5 likeliest, as ``precision@k``.

    Examples
    --------
    >>> from bayesnet_mlc import make_artificial
    >>> label_report("br", *make_artificial("dependent", 300)).index.tolist()
    ['y1', 'y2', 'y3', 'micro avg', 'macro avg', 'precision@1', 'precision@3']
    """
    return out_of_fold(model, X, y, loss, cv, **options).label_report()


def _fold(model: Any, problem: Problem, loss: Any, split: Split) -> list[Answers]:
    return _answers(Predictions(*problem.fit(model, *split), problem.space), problem, loss, split)


def _answers(said: Predictions, problem: Problem, loss: Any, split: Split) -> list[Answers]:
    """Give a model's answers for the test rows, and then a constant's."""
    chosen = own_loss(said.model) if said.is_ours and loss is None else as_loss(loss or "subset")
    chosen = problem.for_rows(chosen, split[1])
    if chosen.gives_scores or chosen.actions is not None:
        raise BayesNetError(
            f"A report needs predicted labels or classes, and the {chosen.name} loss gives none. "
            "Choose another, such as 'micro_f1' or 'subset'."
        )
    truth, answers = problem.codes[split[1]], []
    for own in said, problem.constant(*split):
        codes = problem.encoded(own.decide(chosen)[0], chosen)
        if own.has_probabilities:
            answers.append((chosen.name, codes, own.marginals, own.log_losses(truth)))
        else:
            unknown = np.full((len(truth), problem.space.sizes.sum()), np.nan)
            answers.append((chosen.name, codes, unknown, unknown[:, 0]))
    return answers


def _gathered(problem: Problem, splits: list[Split], folds: list[list[Answers]]) -> OutOfFold:
    tested = np.concatenate([test for _, test in splits])
    order = np.argsort(tested, kind="stable")
    own, constant = (_taken(answers, order) for answers in zip(*folds, strict=True))
    return OutOfFold(problem, tested[order], own, OutOfFold(problem, tested[order], constant))


def _taken(parts: Sequence[Answers], rows: Indices) -> Answers:
    """Join some answers, and pick rows of them."""
    names, *arrays = zip(*parts, strict=True)
    codes, marginals, log_losses = (np.concatenate(own)[rows] for own in arrays)
    return names[0], codes, marginals, log_losses


def _subgroups(column: pd.Series) -> Levels:
    frame = Frame(column.to_frame("by"))
    if frame.kinds["by"] in NUMERIC_KINDS and column.nunique() > _MOST_SUBGROUPS:
        return Levels.of_numbers(frame.floats("by"), frame.kinds["by"], 4)
    return Levels.of_states(column, _MOST_SUBGROUPS, LEAST_SUBGROUP)


def _events(space: LabelSpace) -> tuple[pd.Index, Indices, Indices]:
    """Give each event's name, its target's position and its state's code."""
    events: list[tuple[Any, int, int]] = []
    for at, variable in enumerate(space.variables):
        if len(space) > 1 and variable.size == 2:
            events.append((variable.name, at, variable.positive))
            continue
        for code, state in enumerate(variable.states):
            events.append((state if len(space) == 1 else f"{variable.name}={state}", at, code))
    names, targets, states = zip(*events, strict=True)
    return pd.Index(names, tupleize_cols=False), np.array(targets), np.array(states)
