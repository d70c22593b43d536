"""The learner of the boosted network: smooth terms, scouting trees, arcs, boosted terms, tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import softmax

from bayesnet_mlc._options import NONE, satisfying
from bayesnet_mlc._parallel import one_blas_thread
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.decisions.thresholds import fit_thresholds
from bayesnet_mlc.encoding.derived import with_date_parts
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning import partitions
from bayesnet_mlc.learning.arcs import ArcReader
from bayesnet_mlc.learning.boosting.graph import Gains, Plan, plan_network
from bayesnet_mlc.learning.boosting.rounds import Rows, Schedule, boost, fold_numbers
from bayesnet_mlc.learning.boosting.smooth import smooth_terms
from bayesnet_mlc.learning.boosting.tables import as_network
from bayesnet_mlc.learning.boosting.terms import Coded, Terms
from bayesnet_mlc.learning.boosting.trees import Design
from bayesnet_mlc.learning.boosting.twins import Sum, Twins, find_twins, with_sums
from bayesnet_mlc.learning.boosting.views import View, fine_variables, whole_views
from bayesnet_mlc.learning.folds import canonical_rows, deal_folds, stratified_order
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.learning.tables.options import SearchOptions, TableFit, seed_of
from bayesnet_mlc.learning.tables.sample import Scope, check_memory, labelled
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

_SCOUTING = Schedule(4, rate=0.3, noise=1.0, most_rounds=50, patience=6, has_free_roots=True)
"""Scouts only rank pairs of features, for which a few large steps do as well as many small ones."""
_BOOSTING = Schedule(
    depth=5,
    rate=0.15,
    noise=0.3,
    most_rounds=300,
    patience=8,
    tolerance=3e-4,
    penalty=0.1,
    prior_rows=10,
    column_share=1.0,
)
"""Few splits are pruned, since the mean over folds smooths out those that chance has chosen."""
_SCOUTING_START = 0.55
"""Scouts get this share of the smooth terms. With all of them, a first split would be blind."""
_N_FOLDS = 8
"""Eight folds lower the log loss by 1% over five, and sixteen no further."""
_MANY_ROWS, _FOLDS_OF_MANY, _MODELS_OF_MANY = 80_000, 16, 2
"""On more rows than this, averaging gains little, and two folds' models see every row."""
_SCOUTED_ROWS, _SCOUTED_LOGITS = 2**16, 2**18
"""The rows, and the rows × logits, from which arcs are chosen."""
_THREADED_CELLS = 100_000
"""On smaller tables, starting threads takes longer than they save."""
_BYTES = 80, 300
"""For each class and fold: a number's bin, and a category's state with its optimiser's history."""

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
    if len(training.features) < partitions.SAMPLE_ROWS:  # The sample is the whole table.
        batches = None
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

        training, self._seed = _with_date_parts(training, options), seed_of(options)
        frame, monotone = training.features, options.monotone or {}
        if like is None:
            variables, codes = fine_variables(training, options)
        else:
            variables = [like.variable(name) for name in (*like.targets, *like.features)]
            codes = np.vstack([training.targets.codes, frame.codes(variables[1:], "ignore")])
        self._views, names = whole_views(variables, monotone, frame), [v.name for v in variables]
        reader = ArcReader(names, "feature", 1, frame.names, names[:1], numbered=not frame.is_named)
        limits = reader.limits(options.required_arcs, options.forbidden_arcs)
        months = [(date, name) for name, (date, part) in frame.derived.items() if part == "month"]
        tied = reader.arcs("dates", [pair for pair in months if set(pair) <= set(names)])

        is_many = batches is not None or len(frame) > _MANY_ROWS
        n_folds, n_models = (_FOLDS_OF_MANY, _MODELS_OF_MANY) if is_many else (_N_FOLDS, _N_FOLDS)
        n_bytes = (
            sum(variables[0].size * _BYTES[v.cuts is None] * v.size for v in variables[1:]) + 1
        )
        check_memory("Boosting", n_bytes, options.memory_limit)
        n_models = int(min(n_models, options.memory_limit // n_bytes))
        self._rows, coded = _dealt(codes, training, n_folds, self._seed)
        self._parts, self._n_jobs = Partitions[Coded]([coded]), options.n_jobs
        if batches is not None:
            self._parts = batches.map(_coded, Schema.of(frame), variables, n_folds).kept()
        elif options.n_jobs is None and codes.size > _THREADED_CELLS:
            self._n_jobs = -1

        hidden = None if options.progress else True  # None hides it where there is no terminal.
        with tqdm(unit=" rounds", delay=3, leave=False, disable=hidden) as bar:
            self._smooth = smooth_terms(self._views, coded, self._parts, n_models, self._n_jobs)
            sample = coded.first(min(_SCOUTED_ROWS, _SCOUTED_LOGITS // variables[0].size))
            if like is None:
                findings = self._scout(sample, bar.update)
                self.plan = plan_network(self._views, sample, *findings, limits, tied)
            else:
                self.plan = Plan.of(like, self._views)
            self.terms = self._boost(sample, bar.update)

    @cached_property
    def network(self) -> Network:
        """The network of tables that has the model's P(class | features)."""
        with one_blas_thread():
            return as_network(self.plan, self.terms, self._parts)

    def held_out(self) -> tuple[Indices, Floats]:
        """Give rising positions of training rows, and their folds' P(class | features)."""
        rows, logits = self._located.parts[0].held_out(self._values)
        rows, first = np.unique(self._rows[rows], return_index=True)
        return rows, self._proba(logits[first])

    def _scout(self, sample: Coded, on_round: Callable[[], Any]) -> tuple[Gains, list[Twins]]:
        """Grow trees on any features, to see which of them act together."""
        constant, *tables = self._smooth
        states = [view.read(sample.codes) for view in self._views[1:]]
        logits = constant.repeat(len(sample.weights), axis=0)
        for table, own in zip(tables, states, strict=True):
            logits += table[own]
        twins = list(find_twins(self._views, sample, self._proba(logits.mean(axis=1))))
        mean = np.average(logits, axis=0, weights=sample.weights)
        start, seed = mean + _SCOUTING_START * (logits - mean), [self._seed, 0]
        design = Design.of([len(sample.weights)], [map(View.column, self._views[1:], states)])
        rows = Rows.apart(sample.codes[0], sample.weights, sample.folds)
        groves, _ = boost(design, rows.sums, start, _SCOUTING, seed, self._n_jobs, on_round)
        return Gains.of(groves, self._views, _SCOUTING.rate / start.shape[1]), twins

    def _boost(self, sample: Coded, on_round: Callable[[], Any]) -> list[tuple[Scope, Floats]]:
        """Grow trees within each feature and each clique, and add them up in a table for each."""
        views, effects = self.plan.views, [own.mean(axis=1) for own in self._smooth]
        cliques = [[views[at] for at in clique] for clique in self.plan.cliques()]
        scopes = [[], *([view] for view in self._views[1:]), *cliques]
        terms = Terms(self._parts, [*scopes, *with_sums(cliques, effects, sample)], self._n_jobs)
        design, start, seed = terms.design(), np.vstack(self._smooth), [self._seed, 1]
        start = np.pad(start, ((0, sum(terms.sizes) - len(start)), (0, 0), (0, 0)))
        groves, self._values = boost(
            design, terms.sums, start, _BOOSTING, seed, self._n_jobs, on_round
        )
        self._located, tables = terms.rows, terms.tables(design, groves, start.shape[2])
        for table, effect in zip(tables, effects, strict=False):
            table += effect[: math.prod(table.shape[:-1])].reshape(table.shape)
        found = []
        for scope, table in zip(terms.scopes, tables, strict=True):
            if scope and isinstance(first := scope[0], Sum):
                bins = first.groups[(slice(-1),) * len(first.numbers)]
                scope, table = [*first.numbers, *scope[1:]], table[bins]
            found.append((tuple(map(views.index, scope)), table))
        return found

    def _proba(self, logits: Floats) -> Floats:
        n_lacking = self._views[0].size - logits.shape[1]
        return softmax(np.pad(logits, ((0, 0), (n_lacking, 0))), axis=1)


def _with_date_parts(training: TrainingSet, options: BoostingOptions) -> TrainingSet:
    """Add the parts of the dates that are features, unless they would undo a monotone rule."""
    frame, plain = (
        with_date_parts(training.features),
        {*(options.monotone or ()), *training.left_out},
    )
    unused = {name: "" for name, (date, _) in frame.derived.items() if date in plain}
    return replace(training, features=frame, left_out={**training.left_out, **unused})


def _dealt(codes: Codes, training: TrainingSet, n_folds: int, seed: int) -> tuple[Indices, Coded]:
    """Deal the rows to folds, in an order in which any first few are a fair sample."""
    rows, weights = canonical_rows(codes[1:].T, codes[:1], training.weights, training.is_resample)
    order = stratified_order(codes[0, rows], seed)
    codes = codes.take(rows[order], axis=1)
    folds = fold_numbers(deal_folds(len(rows), seed, n_folds=n_folds, strata=codes[0]))
    return rows[order], Coded(codes, weights[order], folds)


def _coded(batch: Batch, schema: Schema, variables: Sequence[Variable], n_folds: int) -> Coded:
    """Encode a partition. A value that the sample lacked counts as missing."""
    codes = np.empty((len(variables), len(batch.keys)), np.int16)
    if len(batch.keys):
        codes[0] = variables[0].encode(batch.y.to_numpy().ravel())
        codes[1:] = schema.read(batch.X).codes(variables[1:], "ignore")
    return Coded(codes, batch.weights, (batch.keys * 2**40 % n_folds).astype(np.int8))
