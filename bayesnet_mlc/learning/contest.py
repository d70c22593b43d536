"""The learner of `AutoClassifier`: try the models that the budget allows, and keep the best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, TooLargeError, option
from bayesnet_mlc.inference.engine import Settings
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.learning import partitions
from bayesnet_mlc.learning.augmented import AugmentedOptions, learn_augmented
from bayesnet_mlc.learning.boosting.learner import BoostedModel, class_thresholds
from bayesnet_mlc.learning.chains.chain_fit import ChainFit, partitioned_fit
from bayesnet_mlc.learning.chains.options import LINEAR_KINDS, ChainOptions
from bayesnet_mlc.learning.chains.scaling import has_sparse_text
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.learning.folds import N_FOLDS, canonical_training, stratified_order
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.learning.selection import Verdict, about_as_good, select, selection_table
from bayesnet_mlc.learning.tables.sample import labelled
from bayesnet_mlc.network.pool import AnyNetwork, Pool

_AUGMENTED: dict[str, dict[str, Any]] = {
    "gaussian": {"structure": "full", "numeric": "gaussian"},
    "discriminative tan": {"parameters": "discriminative"},
    "tan": {},
}
"""The options of `AugmentedNaiveBayes` for the other candidates that model the features too."""
_OPAQUE = ("kernel", "trees")
_NODE_KINDS = (*LINEAR_KINDS, *_OPAQUE)
"""The rest are chains, named by their nodes."""
_NO_CHOICE = "too little data to choose by"

# A candidate's budget at an effort of 1, in steps of about a nanosecond. The part for each row
# lets the cheap candidates take any number of rows.
_FIXED_WORK, _WORK_PER_ROW = 4e10, 4e4
# Labels share the budget, which grows by the root of their number, up to this factor.
_MOST_LABEL_FACTOR = 2.5
# One row that a candidate was sure of, and wrong about, must not decide the choice by itself.
_LEAST_PROBABILITY = 1e-3
# Boosting takes any number of rows, but weighs every pair of columns, and so takes only so many.
_MOST_BOOSTED_COLUMNS = 1000
# Held-out scores on fewer rows than this are mostly noise.
_FEWEST_ROWS_TO_CHOOSE = 30
# A chain that can afford fewer rows than this would lose to the candidates that see them all.
_FEWEST_CHAIN_ROWS = 2000
# Past this many rows, a kernel is held back by its few landmarks, and more rows only fill memory.
_MOST_KERNEL_ROWS = 50_000
# This many held-out rows are enough to compare candidates and weigh them.
_MOST_HELD_ROWS = 10_000
# One class needs far fewer landmarks than labels do, as the other candidates fill the gaps.
_LANDMARKS_FOR_CLASS, _LANDMARKS_FOR_LABELS, _FEWEST_LANDMARKS = 400, 2000, 250
# Exact queries on a full chain double in cost with each label.
_MOST_FULLY_LINKED = 12
# Among more labels most are rare, and ridge nodes, which share their penalty, do better.
_MOST_LOGISTIC_LABELS = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class Winner(Fitted):
    """The network that was kept, and the columns that it reads as prose."""

    text_features: list[str] = field(default_factory=list)


class _Trial(NamedTuple):
    """A candidate's probabilities for rows that it did not see, and the way to its network."""

    rows: Indices
    proba: Floats
    n_fitted: int
    network: Callable[[], AnyNetwork]


@dataclass
class Contest:
    """One run of choosing."""

    training: TrainingSet
    names: Sequence[str]
    effort: float
    max_members: int
    chain_options: ChainOptions
    table_options: AugmentedOptions
    on_step: Callable[[str], None]
    sample_of: tuple[Floats, Partitions[Batch]] | None = None
    """If the training rows are a sample: their keys, and all the rows."""
    passed_over: dict[str, str] = field(default_factory=dict)
    """Why each candidate that was not tried was not."""

    def winner(self) -> Winner:
        """Give one network or a pool for a class, and a chain or a mixture for labels or prose."""
        if self.table_options.monotone:
            self._pass_over(set(self.names) - {"boosted"}, f"cannot obey {option('monotone')}")
        if self._is_class:
            self.training = canonical_training(labelled(self.training))
            return self._for_class()
        self._pass_over({"boosted", *_AUGMENTED}, "takes one class column, and no prose")
        return self._for_labels()

    def _for_class(self) -> Winner:
        """Score each candidate on the same held-out rows, and keep one or a pool."""
        trials = self._trials()
        rows = reduce(np.intersect1d, (trial.rows for trial in trials.values()))
        proba = [own.proba[pd.Index(own.rows).get_indexer(rows)] for own in trials.values()]
        truth, weights = self._classes[rows], self._weights[rows]
        if self._has_choice:
            losses = np.column_stack([_losses(own, truth) for own in proba])
            outcome = select(
                losses,
                weights,
                max_members=self.max_members,
                readable=~np.isin([*trials], _OPAQUE),
                generative=~np.isin([*trials], _NODE_KINDS),
                favourite=np.isin([*trials], "boosted"),
                # Its cuts and arcs were chosen on all the rows, which flatters it if they are few.
                optimism=len(self._classes) ** -0.5,
            )
            accuracy = [np.average(own.argmax(axis=1) == truth, weights=weights) for own in proba]
        else:
            reasons, accuracy = [f"first in line, with {_NO_CHOICE}"], [np.nan]
            outcome = Verdict(np.full(1, np.nan), np.ones(1), reasons)
        self.on_step("final fit")
        kept = np.argsort(-outcome.weights, kind="stable")[: np.count_nonzero(outcome.weights)]
        members = [[*trials.values()][at].network() for at in kept]
        n_rows = [trial.n_fitted for trial in trials.values()]
        table = selection_table(
            [*trials], outcome, rows=n_rows, accuracy=accuracy, not_tried=self._not_tried(trials)
        )
        pooled = np.average(proba, axis=0, weights=outcome.weights)
        network: Any = Pool(members, outcome.weights[kept]) if members[1:] else members[0]
        return Winner(
            network,
            selection=table.loc[list(self.names)],
            thresholds=class_thresholds(self.training, rows, pooled) if self._has_choice else None,
        )

    def _for_labels(self) -> Winner:
        """Fit one chain for each kind of node that the budget allows, and mix the best."""
        n_rows, n_labels = len(self.training.features), len(self.training.targets.names)
        landmarks = _LANDMARKS_FOR_LABELS
        while landmarks > _FEWEST_LANDMARKS and self._rows_for("kernel", landmarks) < n_rows:
            landmarks //= 2
        kinds = [kind for kind in self._kinds() if self._is_affordable(kind, landmarks, n_rows)]
        if not kinds:
            raise self._nothing_to_try()
        fitted = self._chain.variant(
            estimator=kinds if self._has_choice else kinds[:1],
            structure="full" if n_labels <= _MOST_FULLY_LINKED else "auto",
            max_landmarks=landmarks,
            max_members=self.max_members,
            preferred=LINEAR_KINDS,
            on_step=self.on_step,
        ).fitted([None])
        tried = fitted.selection
        assert tried is not None
        outcome = Verdict(
            tried["log_loss"].to_numpy(), tried["weight"].to_numpy(), [*tried["reason"]]
        )
        table = selection_table(
            [*tried.index], outcome, rows=n_rows, not_tried=self._not_tried(tried.index)
        )
        return Winner(
            fitted.network,
            selection=table.loc[list(self.names)],
            thresholds=fitted.thresholds,
            text_features=fitted.text_features,
        )

    def _trials(self) -> dict[str, _Trial]:
        """Try the candidates for one class, each on rows that those before it held out."""
        trials: dict[str, _Trial] = {}
        held = order = stratified_order(self._classes, self.chain_options.random_state)
        for name in sorted(self.names, key=["boosted", *_NODE_KINDS, *_AUGMENTED].index):
            if name in self.passed_over or (trials and not self._has_choice):
                continue
            self.on_step(name)
            try:
                if name == "boosted":
                    trial = self._boosted_trial()
                elif name in _NODE_KINDS:
                    trial = self._chain_trial(name, np.append(held, order[~np.isin(order, held)]))
                else:
                    trial = self._augmented_trial(name, held[:_MOST_HELD_ROWS], order)
            except TooLargeError as error:
                trial, self.passed_over[name] = None, f"too large. {error}"
            if trial is not None:
                trials[name], held = trial, held[np.isin(held, trial.rows)]
        if not trials:
            raise self._nothing_to_try()
        return {name: trials[name] for name in self.names if name in trials}

    def _boosted_trial(self) -> _Trial | None:
        needed = len(self.training.usable.names) / _MOST_BOOSTED_COLUMNS
        if needed > self.effort and {*LINEAR_KINDS} & {*self.names} - {*self.passed_over}:
            self.passed_over["boosted"] = f"over the budget, and needs effort={math.ceil(needed)}"
            return None
        model = BoostedModel(self.training, self.table_options)
        rows, proba = model.held_out()
        loss = np.average(_losses(proba, self._classes[rows]), weights=self._weights[rows])
        if self._has_choice and about_as_good(loss, 0.0, len(rows)):
            self._pass_over(set(self.names) - {"boosted"}, "could not be better by much")

        def network() -> AnyNetwork:
            if self.sample_of is None or len(self.sample_of[0]) < partitions.SAMPLE_ROWS:
                return model.network
            return BoostedModel(self.training, self.table_options, self.sample_of[1]).network

        return _Trial(rows, proba, len(self._classes), network)

    def _chain_trial(self, kind: str, order: Indices) -> _Trial | None:
        fewest = min(len(order), _FEWEST_CHAIN_ROWS)
        if kind not in self._kinds() or not self._is_affordable(kind, _LANDMARKS_FOR_CLASS, fewest):
            return None
        n_rows = max(self._rows_for(kind, _LANDMARKS_FOR_CLASS), fewest)
        rows = np.sort(order[: min(n_rows, _MOST_KERNEL_ROWS) if kind == "kernel" else n_rows])
        chain = self._chain.variant(rows, estimator=[kind], max_landmarks=_LANDMARKS_FOR_CLASS)
        network = chain.fitted([None]).network
        (proba,), held = chain.held_out
        return _Trial(rows[held], proba, len(rows), lambda: network)

    def _augmented_trial(self, name: str, held: Indices, order: Indices) -> _Trial | None:
        if not self._is_affordable(name, 0, len(order)):
            return None
        training, options = self.training, replace(self.table_options, **_AUGMENTED[name])
        n_folds = math.ceil(N_FOLDS * len(held) / len(order))
        held = held[np.argsort(self._classes[held], kind="stable")]
        folds = [held[at::n_folds] for at in range(min(n_folds, len(held)))]

        def proba(fold: Indices) -> Floats | None:
            seen = np.sort(
                order[~np.isin(order, fold) | (len(order) == 1)][: partitions.SAMPLE_ROWS]
            )
            network = learn_augmented(training.rows(seen), options).network
            if options.numeric == "gaussian" and not network.continuous:
                return None
            cases = Evidence.gather(network, None, None, training.features.rows(fold), "ignore")
            posterior = Posterior(network, network.targets, cases, Settings(on_impossible="mark"))
            return np.nan_to_num(posterior.marginals().to_numpy())

        found = parallel_map(proba, folds, n_jobs=options.n_jobs)
        if len(answers := [own for own in found if own is not None]) < len(folds):
            self.passed_over[name] = "no column is continuous"
            return None
        rows, joined = np.concatenate(folds), np.vstack(answers)
        return _Trial(rows, joined, len(order), lambda: learn_augmented(training, options).network)

    def _pass_over(self, names: set[str], why: str) -> None:
        self.passed_over = dict.fromkeys(names, why) | self.passed_over

    def _not_tried(self, tried: Any) -> dict[str, str]:
        return {n: self.passed_over.get(n, _NO_CHOICE) for n in self.names if n not in tried}

    def _nothing_to_try(self) -> BayesNetError:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in self._not_tried(()).items())
        return BayesNetError(f"No candidate can be tried ({reasons}). Offer other candidates.")

    def _kinds(self) -> list[str]:
        """Give the kinds of node that suit the data. A kind is left out only for a better one."""
        chain, kinds = self._chain, [name for name in self.names if name in _NODE_KINDS]
        has_words, is_many = self._has_words, len(chain.labels) > _MOST_LOGISTIC_LABELS
        unsuited = {
            "logistic": (has_words or is_many) and "ridge suits words and many labels better",
            "kernel": has_words and "ridge suits words better",
            "trees": has_words
            and not len(chain.input.means)
            and "there are only words to split on",
        }
        if "ridge" in kinds:
            self.passed_over |= {kind: why for kind, why in unsuited.items() if why}
        if "logistic" in kinds and not unsuited["logistic"] and len(chain.labels) == 1:
            self.passed_over["ridge"] = "logistic suits one class better"
        return [kind for kind in kinds if kind not in self.passed_over]

    def _is_affordable(self, name: str, landmarks: int, n_rows: int) -> bool:
        """Say whether the budget covers so many rows. A linear chain is tried at any cost."""
        affordable = self._rows_for(name, landmarks)
        if affordable < n_rows and name not in LINEAR_KINDS:
            effort = self.effort * self._work(name, landmarks, n_rows) / self._budget
            self.passed_over[name] = f"over the budget, and needs effort={math.ceil(effort)}"
        return name not in self.passed_over

    def _rows_for(self, name: str, landmarks: int) -> int:
        """Give the number of rows that the budget covers."""
        fixed = self._work(name, landmarks, 0)
        return int((self._budget - fixed) / (self._work(name, landmarks, 1) - fixed))

    def _work(self, name: str, landmarks: int, n_rows: int) -> float:
        """Estimate the steps of trying a candidate, from shapes alone."""
        n_logits = sum(1 if v.size == 2 else v.size for v in self.training.targets.variables)
        if name in _AUGMENTED:
            n_columns = max(1, len(self.training.usable.names))
            n_fits = 1 + min(N_FOLDS, partitions.SAMPLE_ROWS / len(self.training.features))
            fixed, per_row = {
                "tan": (2e5 + 100 * n_columns * n_logits, n_columns + 100),
                "discriminative tan": (3e6 + 5e5 * n_logits, n_columns + 300 + 100 * n_logits),
                "gaussian": (5e5 + 50 * n_columns**2 * n_logits, n_columns + 100),
            }[name]
            return n_fits * n_columns * (fixed + per_row * n_rows)
        design = self._chain.design
        width = len(self._chain.input.means) if self._has_words else design.shape[1]
        n_stored = design.nnz / design.shape[0] if sparse.issparse(design) else design.shape[1]
        landmarks = min(landmarks, design.shape[0])
        if name == "kernel":
            per_row = landmarks * (n_stored + landmarks / 10 + 100 + 100 * n_logits)
            return landmarks**3 + per_row * n_rows
        if name == "trees":
            return n_rows * (1e5 * math.sqrt(width) + 2000 * n_logits * (20 + min(n_stored, width)))
        return n_rows * 200 * n_logits * (20 + n_stored)

    @cached_property
    def _budget(self) -> float:
        factor = min(math.sqrt(len(self.training.targets.names)), _MOST_LABEL_FACTOR)
        return self.effort * factor * (_FIXED_WORK + _WORK_PER_ROW * len(self.training.features))

    @cached_property
    def _chain(self) -> ChainFit:
        """The rows as chains encode them, which is done once for all kinds of node."""
        if self._is_class:
            return ChainFit(self.training, self.chain_options)
        if self.sample_of:
            return partitioned_fit(self.training, *self.sample_of, self.chain_options)
        return ChainFit(self.training, self.chain_options).in_canonical_rows()

    @cached_property
    def _has_choice(self) -> bool:
        """Whether held-out rows could tell the candidates apart."""
        codes, has_features = self.training.targets.codes, bool(self.training.usable.names)
        return has_features and codes.shape[1] >= _FEWEST_ROWS_TO_CHOOSE and bool(np.ptp(codes))

    @property
    def _has_words(self) -> bool:
        return has_sparse_text(self._chain.input, self._chain.design)

    @property
    def _classes(self) -> Indices:
        return self.training.targets.codes[0]

    @property
    def _weights(self) -> Floats:
        weights = self.training.weights
        return np.ones(len(self._classes)) if weights is None else weights

    @property
    def _is_class(self) -> bool:
        reads_text = self.training.prose or self.chain_options.text_encoder is not None
        return len(self.training.targets.names) == 1 and not reads_text


def _losses(proba: Floats, truth: Indices) -> Floats:
    return -np.log(proba[np.arange(len(truth)), truth].clip(_LEAST_PROBABILITY))
