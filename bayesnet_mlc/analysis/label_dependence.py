"""Whether labels depend on each other, and whether a chain can profit from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesnet_mlc._parallel import one_blas_thread, parallel_map
from bayesnet_mlc._typing import Floats
from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.training import Targets, TrainingSet
from bayesnet_mlc.errors import BayesNetError, check_choice, check_count, check_share
from bayesnet_mlc.learning.chains.chain_fit import as_seed
from bayesnet_mlc.learning.chains.graph_search import PairScorer, recalibrated
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.newton import logits_of
from bayesnet_mlc.learning.folds import Fold, deal_folds
from bayesnet_mlc.models.base import fit_for_queries, training_set
from bayesnet_mlc.models.chains import BinaryRelevance, ProbabilisticClassifierChain
from bayesnet_mlc.network.variable import Variable

_KINDS = ("unconditional", "conditional")
_LEAST_PROBABILITY = 1e-6
"""A floor, since one wrong zero from a classifier would outweigh all other rows."""


@dataclass(frozen=True, repr=False, eq=False)
class LabelDependence:
    """The result of `label_dependence`. Printing it gives the tables and the verdict.

    Divergences are in nats a row. They are measured on held-out rows, so they fall a little
    below zero where there is no dependence.

    Attributes
    ----------
    pairs : DataFrame
        For the labels ``first`` and ``second``, the ``unconditional`` and the ``conditional``
        divergence from independence, each with a p-value adjusted for the number of pairs.
        The strongest conditional dependence comes first.
    overall : DataFrame
        The same two divergences for the whole vector: ``kl``, ``standard_error``, ``p_value``.
    losses : DataFrame
        For each loss, the held-out mean of ``independent`` models (BR) and of the ``chain``,
        and the chain's ``gain`` with its ``standard_error`` and adjusted ``p_value``.
    labels : tuple of str
    significance : float
    """

    pairs: pd.DataFrame
    overall: pd.DataFrame
    losses: pd.DataFrame
    labels: tuple[str, ...]
    significance: float

    def matrix(self, kind: str = "conditional") -> pd.DataFrame:
        """Give the pairs' divergences as a symmetric table of labels × labels."""
        check_choice("kind", kind, _KINDS)
        names = pd.Index(self.labels)
        first, second = (names.get_indexer(self.pairs[side]) for side in ("first", "second"))
        cells = np.zeros((len(names), len(names)))
        cells[first, second] = cells[second, first] = self.pairs[kind]
        return pd.DataFrame(cells, names, names)

    @property
    def verdict(self) -> str:
        """Whether a chain beats binary relevance on this data, and under which loss."""
        level = self.significance / 2  # Either of two tests may find each kind.
        found = {
            kind: min(self.overall.p_value[kind], self.pairs[f"{kind}_p"].min()) < level
            for kind in _KINDS
        }
        if found["conditional"]:
            cause = "The labels depend on each other even given the features."
        elif found["unconditional"]:
            cause = "The labels go together, but the features account for it."
        else:
            cause = "No dependence between the labels was found."
        wins = self.losses[self.losses.p_value < self.significance]
        figures = [
            f"{name} loss ({row.chain:.4f} against {row.independent:.4f})"
            for name, row in wins.iterrows()
        ]
        if not figures:
            return f"{cause} A chain is not significantly better than BR under any loss tried."
        rest = " and ".join(self.losses.index.difference(wins.index, sort=False))
        ties = f" Under {rest} loss it is not significantly better." if rest else ""
        return f"{cause} A chain beats BR under {' and '.join(figures)}.{ties}"

    def __repr__(self) -> str:
        tables = (self.pairs.head().round(4), self.overall.round(4), self.losses.round(4))
        return "\n\n".join([*(table.to_string() for table in tables), self.verdict])


def label_dependence(
    X: Any,
    Y: Any,
    *,
    estimator: Any = "logistic",
    categorical: Any = "auto",
    cv: int = 3,
    significance: float = 0.05,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> LabelDependence:
    """Measure how the labels depend on each other, with and without the features.

    Labels are unconditionally dependent if P(y) is not the product of its marginals, and
    conditionally dependent if P(y | x) is not. Neither implies the other, and only the second
    lets a chain beat binary relevance (BR). Both models are cross-validated to find out.

    Parameters
    ----------
    X, Y
        As for a chain's ``fit``, with two or more labels.
    estimator, categorical, random_state, n_jobs
        As in `ProbabilisticClassifierChain`. Whatever the nodes cannot learn from the features
        shows up as conditional dependence, so use ``"auto"`` if the features act non-linearly.
    cv : int
        The number of folds.
    significance : float
        The level at which the verdict takes a p-value as a finding.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> x = random.normal(size=(600, 1))
    >>> Y = random.logistic(size=(600, 2)) < 3 * x
    >>> label_dependence(x, Y).verdict
    'The labels go together, but the features account for it. A chain is not significantly ...'
    """
    check_count("cv", cv, least=2)
    check_share("significance", significance)
    training = training_set(BinaryRelevance(estimator, categorical=categorical), X, Y)
    seed = as_seed(random_state)
    labels = _numbered(training.targets)
    if len(labels) < 2 or len(training.features) < 2 * cv:
        raise BayesNetError(
            f"The analysis needs 2 or more labels and {2 * cv} or more rows, not {len(labels)} "
            f"and {len(training.features)}."
        )
    folds = deal_folds(len(training.features), seed, n_folds=cv)
    blind = Frame(np.zeros((len(training.features), 1)), [training.features.names[0]])
    targets = Targets(labels.variables, labels.codes, single=False)

    def held_out(data: TrainingSet, **options: Any) -> list[_HeldOut]:
        kinds = BinaryRelevance, ProbabilisticClassifierChain
        models = (kind(**options, random_state=seed, n_jobs=n_jobs) for kind in kinds)
        return [_HeldOut(model, data, labels, folds) for model in models]

    features = TrainingSet(training.usable, targets, None, prose=training.prose)
    given_x = held_out(features, estimator=estimator, categorical=categorical)
    given_nothing = held_out(TrainingSet(blind, targets, None), C=1.0)
    pairs, overall = pd.DataFrame(combinations(labels.names, 2), columns=["first", "second"]), {}
    for kind, (independent, chain) in zip(_KINDS, (given_nothing, given_x), strict=True):
        pairs[kind], pairs[f"{kind}_p"] = _pair_dependence(labels, independent.logits, seed, n_jobs)
        overall[kind] = _mean_gain(chain.log_likelihoods - independent.log_likelihoods)
    pairs = pairs.sort_values("conditional", ascending=False, kind="stable", ignore_index=True)
    divergences, losses = pd.DataFrame(overall).T.rename(columns={"gain": "kl"}), _losses(*given_x)
    return LabelDependence(pairs, divergences, losses, training.targets.names, significance)


class _HeldOut:
    """A model's answers, each row's from the fit that did not see it."""

    def __init__(self, model: Any, data: TrainingSet, labels: Labels, folds: list[Fold]) -> None:
        truth = pd.DataFrame(np.where(labels.known, labels.codes, np.nan).T, columns=labels.names)
        self.labels, self.posteriors, logs = labels, [], []
        self.unshuffle = np.argsort(np.concatenate([held for _, held in folds]))
        for train, held in folds:
            model, rows = fit_for_queries(model, data.rows(train)), data.features.rows(held)
            known = truth.iloc[held].set_axis(rows.index)
            self.posteriors.append(model.posterior(rows))
            if labels.known.all():
                logs.append(self.posteriors[-1].log_prob(known))
            else:
                logs.append(model.posterior(rows, known, on_impossible="mark").log_evidence())
        found, floor = self._joined(logs), len(labels) * np.log(_LEAST_PROBABILITY)
        self.log_likelihoods = np.where(np.isfinite(found), found, floor)

    @property
    def logits(self) -> list[Floats]:
        proba = self._joined([posterior.marginals() for posterior in self.posteriors])
        stops = np.cumsum([variable.size for variable in self.labels.variables])
        return [logits_of(part) for part in np.split(proba + _LEAST_PROBABILITY, stops[:-1], 1)]

    def losses(self, name: str) -> Floats:
        """Give each row's loss, to which an unknown label adds nothing."""
        loss, known = as_loss(name), self.labels.known.T
        decided = self._joined([posterior.decide(loss).prediction for posterior in self.posteriors])
        decided = np.where(known, decided, decided.min() - 1 if loss.gives_scores else 0)
        classes = [list(variable.states) for variable in self.labels.variables]
        return loss.score_rows(np.where(known, self.labels.codes.T, 0), decided, classes=classes)

    def _joined(self, parts: list[Any]) -> Floats:
        return np.concatenate(parts)[self.unshuffle]


def _numbered(targets: Targets) -> Labels:
    """Make each state its own code, with 1 for a binary label's positive state."""
    codes = targets.codes.copy()
    for row, variable in zip(codes, targets.variables, strict=True):
        if variable.size == 2:
            row[row >= 0] = row[row >= 0] == variable.positive
    variables = tuple(Variable(v.name, tuple(range(v.size))) for v in targets.variables)
    return Labels(variables, codes, np.ones(codes.shape[1]))


def _losses(independent: _HeldOut, chain: _HeldOut) -> pd.DataFrame:
    is_binary, rows = all(variable.size == 2 for variable in chain.labels.variables), {}
    for name in ("hamming", "rank", "subset") if is_binary else ("hamming", "subset"):
        old, new = independent.losses(name), chain.losses(name)
        rows[name] = {"independent": old.mean(), "chain": new.mean(), **_mean_gain(old - new)}
    table = pd.DataFrame(rows).T
    return table.assign(p_value=_holm(table.p_value.to_numpy()))


@one_blas_thread()
def _pair_dependence(
    labels: Labels, logits: Sequence[Floats], seed: int, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """Give each pair's KL divergence from independence given ``logits``, and its p-value.

    Pairs run as in `numpy.triu_indices`. The divergence is the held-out gain for each row in
    which both labels are known, averaged over the two directions. The p-values are those of a
    likelihood-ratio test, adjusted by Holm's method for the number of pairs.
    """
    everyone = range(len(labels))
    logits = [recalibrated(labels, label, own) for label, own in enumerate(logits)]
    others = [[parent for parent in everyone if parent != child] for child in everyone]
    scorer, gains = PairScorer(labels, logits, seed), np.zeros((2, len(labels), len(labels)))
    found = parallel_map(scorer.gains, everyone, logits, others, n_jobs=n_jobs)
    gains[:, ~np.eye(len(labels), dtype=bool)] = np.hstack(found)
    first, second = np.triu_indices(len(labels), 1)
    held_out, in_sample = (gains[:, first, second] + gains[:, second, first]) / 2
    n_rows = ((labels.known * labels.weights) @ labels.known.T)[first, second]
    freedoms = np.array([np.count_nonzero(counts) - 1 for counts in labels.counts])
    degrees = freedoms[first] * freedoms[second]
    testable = (degrees > 0) & (n_rows > 0)
    p_values = np.where(testable, stats.chi2.sf(2 * in_sample, np.maximum(degrees, 1)), 1)
    return np.where(testable, held_out / np.where(testable, n_rows, 1), 0), _holm(p_values)


def _mean_gain(gains: Floats) -> pd.Series:
    """Give the rows' mean gain, its standard error, and the p-value against no gain or a loss."""
    mean, error = gains.mean(), stats.sem(gains)
    p_value = stats.t.sf(mean / error, len(gains) - 1) if error > 1e-12 else float(mean <= 1e-9)
    return pd.Series({"gain": mean, "standard_error": error, "p_value": p_value})


def _holm(p_values: Floats) -> Floats:
    """Adjust p-values so that a level bounds the chance of any false finding among them."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
