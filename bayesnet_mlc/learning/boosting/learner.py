"""The learner of the boosted network: smooth terms, scouting trees, arcs, boosted terms, tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import softmax

from bayesnet_mlc._options import NONE, satisfying
from bayesnet_mlc._parallel import one_blas_thread
from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.decisions.thresholds import fit_thresholds
from bayesnet_mlc.encoding.derived import with_date_parts
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning.arcs import ArcReader
from bayesnet_mlc.learning.boosting.graph import Gains, Plan, plan_network
from bayesnet_mlc.learning.boosting.rounds import Rows, Schedule, boost
from bayesnet_mlc.learning.boosting.smooth import smooth_terms
from bayesnet_mlc.learning.boosting.tables import as_network
from bayesnet_mlc.learning.boosting.terms import Coded, Terms
from bayesnet_mlc.learning.boosting.trees import Design
from bayesnet_mlc.learning.boosting.views import fine_variables, whole_views
from bayesnet_mlc.learning.folds import canonical_rows, stratified_order
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.learning.tables.options import SearchOptions, TableFit, encoding_of, seed_of
from bayesnet_mlc.learning.tables.sample import Scope, check_memory, labelled
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

_SCOUTING = Schedule(
    depth=4,
    stride=4,
    rate=0.3,
    pace=1,
    penalty=1,
    noise=1,
    column_share=0.5,
    most_rounds=50,
    patience=6,
)
_BOOSTING = Schedule(
    depth=5,
    rate=0.1,
    pace=0.3,
    penalty=1,
    noise=0.3,
    column_share=0.5,
    most_rounds=300,
    patience=10,
    stride=4,
)
_SCOUTING_START, _BOOSTING_START = 0.4, 1.0
_SCOUTED_CELLS = 2**18
_SCOUTS = 4
_N_FOLDS = 8
_MANY_ROWS, _FOLDS_OF_MANY, _MODELS_OF_MANY = 80_000, 10, 2
_THREADED_CELLS = 100_000


MONOTONE = NONE | satisfying(
    "a dict with 1 or -1 for each feature's name",
    lambda v: (
        isinstance(v, Mapping) and all(isinstance(s, Real) and abs(s) in (0, 1) for s in v.values())
    ),
)
"""The legal values of ``monotone``."""


@dataclass(eq=False, repr=False, kw_only=True)
class BoostingOptions(SearchOptions):
    """The options of `AugmentedNaiveBayes` that this learner reads."""

    monotone: Mapping[str, int] | None = None


def learn_boosted(
    training: TrainingSet,
    options: BoostingOptions,
    batches: Partitions[Batch] | None = None,
    like: Network | None = None,
) -> TableFit:
    """Learn a boosted network. The arguments are those of `BoostedModel`."""
    model = BoostedModel(training := labelled(training), options, batches, like)
    if batches is not None:
        return TableFit(model.network)
    return TableFit(model.network, thresholds=class_thresholds(training, *model.held_out()))


def class_thresholds(training: TrainingSet, rows: Indices, proba: Floats) -> Any:
    """Give the thresholds for two classes, from the probabilities of some held-out rows."""
    weights = np.ones(len(rows)) if training.weights is None else training.weights[rows]
    targets = training.targets
    return fit_thresholds(targets.variables, [proba], targets.codes[:, rows], weights)


class BoostedModel:
    """The mean of several folds' boosted models of P(class | features), and its network.

    Parameters
    ----------
    training : TrainingSet
        Rows whose class is known.
    batches : Partitions, optional
        All the rows, if ``training`` is only a sample of them.
    like : Network, optional
        A boosted network whose variables and arcs are kept.
    """

    @one_blas_thread()
    def __init__(
        self,
        training: TrainingSet,
        options: BoostingOptions,
        batches: Partitions[Batch] | None = None,
        like: Network | None = None,
    ) -> None:
        from tqdm.auto import tqdm

        self._seed = seed_of(options)
        frame = with_date_parts(training.features)
        steady = [
            name
            for name, (source, _) in frame.derived.items()
            if source in (options.monotone or ()) or source in training.left_out
        ]
        training = replace(
            training, features=frame, left_out={**training.left_out, **dict.fromkeys(steady, "")}
        )
        if like is None:
            variables, codes = fine_variables(
                training, encoding_of(options), options.monotone, options.required_arcs
            )
        else:
            variables = [like.variable(name) for name in (*like.targets, *like.features)]
            codes = np.vstack([training.targets.codes, frame.codes(variables[1:], "ignore")])
        self._views = whole_views(variables, options.monotone or {}, training.features)
        reader = ArcReader(
            [v.name for v in variables], "feature", 1, frame.names, [variables[0].name]
        )
        limits = reader.limits(options.required_arcs, options.forbidden_arcs)

        rows, weights = canonical_rows(
            codes[1:].T, codes[:1], training.weights, training.is_resample
        )
        order = stratified_order(codes[0, rows], self._seed)
        self._rows, weights = rows[order], weights[order]
        codes = codes.take(self._rows, axis=1)
        is_many = len(rows) > _MANY_ROWS
        n_folds, self._n_models = (
            (_FOLDS_OF_MANY, _MODELS_OF_MANY) if is_many else (_N_FOLDS, _N_FOLDS)
        )
        folds = np.argsort(np.argsort(codes[0], kind="stable")) % n_folds
        coded = Coded(codes, weights, folds)
        self._parts = Partitions([coded])
        if batches is not None:
            self._parts = batches.map(_coded, Schema.of(frame), variables, n_folds).kept()
        self._n_logits = 1 if variables[0].size == 2 else variables[0].size
        self._n_jobs = options.n_jobs or (
            -1 if codes.size > _THREADED_CELLS and batches is None else 1
        )
        n_states = sum(variable.size for variable in variables)
        check_memory(
            "Boosting", 400 * self._n_models * self._n_logits * n_states, options.memory_limit
        )

        hidden = None if options.progress else True  # None hides it where there is no terminal.
        with tqdm(unit=" rounds", delay=3, leave=False, disable=hidden) as bar:
            self._smooth = smooth_terms(
                self._views, coded, self._parts, self._n_models, self._n_jobs
            )
            if like is None:
                sample = coded.first(_SCOUTED_CELLS // max(4, self._n_logits))
                self.plan = plan_network(
                    self._views, sample, self._scout(sample, bar.update), limits
                )
            else:
                self.plan = Plan.of(like, self._views)
            self.terms = self._boost(bar.update)

    @cached_property
    def network(self) -> Network:
        """The network of tables that has the model's P(class | features)."""
        with one_blas_thread():
            return as_network(self.plan, self.terms, self._parts)

    def held_out(self) -> tuple[Indices, Floats]:
        """Give rising positions of training rows, and their folds' P(class | features)."""
        rows, logits = self._located.parts[0].held_out(self._values)
        rows, first = np.unique(self._rows[rows], return_index=True)
        n_lacking = self._views[0].size - self._n_logits
        return rows, softmax(np.pad(logits[first], ((0, 0), (n_lacking, 0))), axis=1)

    def _scout(self, sample: Coded, on_round: Callable[[], object]) -> Gains:
        """Grow trees on any features, to see which of those act together."""
        n_rows, features = len(sample.weights), self._views[1:]
        constant, *tables = (table[:_SCOUTS] for table in self._smooth)
        logits = sum(
            (own[:, v.read(sample.codes)] for v, own in zip(features, tables, strict=True)),
            constant + np.zeros((n_rows, 1)),
        )
        mean = np.average(logits, axis=1, weights=sample.weights, keepdims=True)
        start = np.ascontiguousarray(mean + _SCOUTING_START * (logits - mean))
        design = Design.of([n_rows], [[view.column(view.read(sample.codes)) for view in features]])
        rows = Rows.apart(sample.codes[0], sample.weights, sample.folds, self._n_jobs)
        groves, _ = boost(
            design, rows.sums, start, _SCOUTING, [self._seed, 0], self._n_jobs, on_round
        )
        return Gains.of(groves, self._views, _SCOUTING.rate / _SCOUTS)

    def _boost(self, on_round: Callable[[], object]) -> list[tuple[Scope, Floats]]:
        """Grow trees within each feature and each clique, and add them up in a table for each."""
        scopes = [(), *((at,) for at in range(1, len(self._views))), *self.plan.cliques()]
        views = [[self.plan.views[at] for at in scope] for scope in scopes]
        terms = Terms(self._parts, views, self._n_jobs)
        design, start = terms.design(), np.hstack(self._smooth)
        start = np.pad(start, ((0, 0), (0, sum(terms.sizes) - start.shape[1]), (0, 0)))
        seed = [self._seed, 1]
        groves, self._values = boost(
            design, terms.sums, start, _BOOSTING, seed, self._n_jobs, on_round
        )
        self._located, tables = terms.rows, terms.tables(design, groves, self._n_logits)
        for table, smooth in zip(tables, self._smooth, strict=False):
            table += smooth.mean(axis=0)[: table.size // self._n_logits].reshape(table.shape)
        return list(zip(scopes, tables, strict=True))


def _coded(batch: Batch, schema: Schema, variables: Sequence[Variable], n_folds: int) -> Coded:
    """Encode a partition. A value that the sample lacked counts as missing."""
    codes = np.empty((len(variables), len(batch.keys)), np.int16)
    if len(batch.keys):
        codes[0] = variables[0].encode(batch.y.to_numpy().ravel())
        codes[1:] = schema.read(batch.X).codes(variables[1:], "ignore")
    return Coded(codes, batch.weights, (batch.keys * 2**40).astype(np.intp) % n_folds)
