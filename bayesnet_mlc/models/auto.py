"""The classifier that chooses its own network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from bayesnet_mlc._options import FLAG, NONE, POSITIVE, checked, one_of, satisfying, whole_number
from bayesnet_mlc._typing import Floats
from bayesnet_mlc.decisions.constraints import Constraint
from bayesnet_mlc.decisions.decision import LossLike
from bayesnet_mlc.encoding.tagged import TaggedSet
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import listing
from bayesnet_mlc.learning.augmented import AugmentedOptions
from bayesnet_mlc.learning.boosting.learner import MONOTONE
from bayesnet_mlc.learning.chains.options import TEXT, TEXT_ENCODER, ChainOptions, as_seed
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.learning.tables.options import CATEGORICAL
from bayesnet_mlc.models.base import NetworkClassifier, PartitionLearner

_USUAL = "boosted", "gaussian", "logistic", "ridge", "kernel", "trees"
_CANDIDATES = *_USUAL, "discriminative tan", "tan"
_SOME_CANDIDATES = satisfying(
    f"a list of some of {listing(_CANDIDATES)}",
    lambda v: isinstance(v, list | tuple) and bool(v) and all(map(one_of(*_CANDIDATES).accepts, v)),
)


@dataclass(eq=False, repr=False, kw_only=True)
class AutoClassifier(NetworkClassifier):
    """Tries the package's models on held-out rows, and keeps the best or an average of several.

    For one class column, the result is the boosted network, unless another or a `Pool` is clearly
    better. For labels or prose, it is one chain or a `Mixture` of chains, and for many tags a
    `LabelTree`. The same rows always give the same model. With a Dask DataFrame the choice is made
    on a sample, and the boosted network and linear chains then learn from all the rows.

    Parameters
    ----------
    candidates : "auto" or list of str
        What to try. ``"boosted"`` and ``"gaussian"`` are forms of `AugmentedNaiveBayes`, as are
        ``"tan"`` and ``"discriminative tan"``, which ``"auto"`` leaves out. ``"logistic"``,
        ``"ridge"``, ``"kernel"`` and ``"trees"`` are chains with those nodes.
    effort : float
        Scales each candidate's budget, which counts work and never seconds. At 1 it is worth about
        40 seconds, and another for every 25,000 rows. A candidate over its budget is left out,
        except that a chain for one class is fitted to fewer rows.
    max_members : int
        The most networks to average. 1 gives a single network.
    monotone : dict, optional
        As in `AugmentedNaiveBayes`. Only the boosted network is then tried.
    categorical, text, text_encoder, positive
        As in `ProbabilisticClassifierChain`.
    progress : bool
        Whether a fit that takes over three seconds shows a bar on a terminal.
    loss, method, budget, memory_limit, on_unknown, constraints
        The defaults of predictions. Candidates are compared by log loss, which serves every loss.
        Under ``loss="auto"``, tags are decided under micro-F1 and other targets under the subset
        loss, and ``loss_`` holds the choice.
    random_state : int, RandomState or None
        Seeds the held-out rows and the candidates.
    n_jobs : int, optional
        Workers, through joblib. The result is the same for any number.

    Attributes
    ----------
    network_ : Network, Pool or Mixture
    selection_ : DataFrame
        For each candidate: its held-out ``log_loss``, its ``accuracy`` for one class column, the
        ``weight`` that it got, the ``rows`` that it could learn from, and the ``reason``. The
        scores also chose each candidate's settings, so they are a little too good.
    text_features_ : list of str
        The columns that were read as prose.

    Examples
    --------
    >>> X = pd.DataFrame({"a": [0, 0, 1, 1] * 25, "b": [0, 1, 0, 1] * 25})
    >>> model = AutoClassifier(candidates=["tan", "logistic"]).fit(X, X["a"] ^ X["b"])
    >>> model.selection_[["weight", "reason"]]
               weight              reason
    candidate
    tan           1.0  the least log loss
    logistic      0.0     adds too little
    >>> model.predict(X[:4]).tolist()
    [0, 1, 1, 0]
    """

    candidates: str | Sequence[str] = checked("auto", one_of("auto") | _SOME_CANDIDATES)
    effort: float = checked(1.0, POSITIVE)
    max_members: int = checked(4, whole_number(1))
    monotone: Mapping[str, int] | None = checked(None, MONOTONE)
    categorical: Any = checked("auto", CATEGORICAL)
    text: Any = checked("auto", TEXT)
    text_encoder: Any = checked(None, TEXT_ENCODER)
    progress: bool = checked(True, FLAG | NONE)
    loss: LossLike = "auto"
    method: str = "auto"
    constraints: Sequence[Constraint] = ()

    selection_: pd.DataFrame = field(init=False)
    text_features_: list[str] = field(init=False)

    def _read(self, X: Any, y: Any, weights: Any) -> TrainingSet:
        is_usual = isinstance(self.candidates, str) and self.monotone is None
        many = TaggedSet.if_many(X, y, weights, self.positive) if is_usual else None
        return super()._read(X, y, weights) if many is None else many

    def _screened(self, training: TrainingSet, complete: bool = False) -> TrainingSet:
        return super()._screened(training.with_prose(self.text, self.categorical), complete)

    def _adopt(self, fitted: Fitted, training: TrainingSet, warn: bool = True) -> Self:
        # Numbers end with one bin only if the candidates that could use them did no better.
        return super()._adopt(fitted, training, warn=False)

    def _partition_learner(self) -> PartitionLearner:
        return lambda sample, keys, batches: self._learn(sample, (keys, batches))

    def _learn(
        self, training: TrainingSet, sample_of: tuple[Floats, Partitions[Batch]] | None = None
    ) -> Fitted:
        # A program that only loads the model and predicts is spared these imports.
        from tqdm.auto import tqdm

        from bayesnet_mlc.learning.contest import Contest
        from bayesnet_mlc.models.label_tree import LabelTree

        if isinstance(training, TaggedSet):
            return LabelTree.fit_for(self, training, sample_of)
        names = _USUAL if isinstance(self.candidates, str) else [*dict.fromkeys(self.candidates)]
        shared = {name: getattr(self, name) for name in ("categorical", "n_jobs")}
        shared["random_state"] = as_seed(self.random_state)
        chain = ChainOptions(text_encoder=self.text_encoder, loss=self.loss, **shared)
        tables = AugmentedOptions(
            monotone=self.monotone, memory_limit=self.memory_limit, progress=False, **shared
        )
        hidden = None if self.progress else True  # None hides it where there is no terminal.
        with tqdm(total=len(names) + 1, unit="step", delay=3, leave=False, disable=hidden) as bar:

            def on_step(step: str) -> None:
                bar.set_description(step, refresh=False)
                bar.update(bar.total - bar.n - 1 if step == "final fit" else 1)

            limits = self.effort, self.max_members
            return Contest(training, names, *limits, chain, tables, on_step, sample_of).winner()
