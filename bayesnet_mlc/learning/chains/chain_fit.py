"""From a chain estimator's options and a training set to its fitted network."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc import limits as size_limits
from bayesnet_mlc._parallel import one_blas_thread, parallel_map
from bayesnet_mlc._typing import Array, Indices
from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.decisions.thresholds import fit_thresholds, has_thresholds
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.tags import tags_as_labels
from bayesnet_mlc.encoding.training import TrainingSet, target_frame
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing
from bayesnet_mlc.learning import partitions
from bayesnet_mlc.learning.arcs import Arc, ArcLimits, ArcReader
from bayesnet_mlc.learning.chains.gap_models import add_gap_models
from bayesnet_mlc.learning.chains.graph_search import GraphSearch
from bayesnet_mlc.learning.chains.inputs import learn_input
from bayesnet_mlc.learning.chains.kernel_nodes import holds_word_counts, kernel_nodes
from bayesnet_mlc.learning.chains.labels import ChainGraph, Labels
from bayesnet_mlc.learning.chains.logistic_nodes import LogisticNodes
from bayesnet_mlc.learning.chains.nodes import Marginals, Nodes, TrainingRows
from bayesnet_mlc.learning.chains.options import LINEAR_KINDS, ChainOptions, as_seed, node_kinds  # noqa: F401
from bayesnet_mlc.learning.chains.ridge_nodes import ridge_stack
from bayesnet_mlc.learning.chains.scaling import Basis, compact, has_sparse_text, scaled_for
from bayesnet_mlc.learning.chains.stacking import StackedNodes
from bayesnet_mlc.learning.chains.tree_nodes import tree_nodes
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.learning.folds import canonical_rows
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.learning.selection import Verdict, select, selection_table, verdict
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.text import Census

_MANY_LABELS = 64
"""Among more labels than this, most are rare."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedChain(Fitted):
    """The fields are the chain estimators' attributes of the same names."""

    text_features: list[str]
    C: pd.Series | None
    order: list[str] | None
    orders: list[list[str]] | None


class ChainFit:
    """One run of fitting: encode the rows, settle the graphs, tune the nodes and fit them.

    The rows keep their places unless `in_canonical_rows` is called. ``census`` is as in
    `learn_input`.
    """

    held_out: Marginals
    """After `fitted` with built-in nodes, the marginals from which thresholds are found."""

    sample_of: tuple[Array, Partitions[TrainingRows]] | None = None
    """If the rows are a sample: their keys, and all the rows in the coordinates of `basis`."""

    def __init__(
        self, training: TrainingSet, options: ChainOptions, census: Census | None = None
    ) -> None:
        self.options, self.seed = options, as_seed(options.random_state)
        self.fixed_C = None if isinstance(options.C, str) else float(options.C)
        targets, weights = training.targets, training.weights
        weights = np.ones(len(training.features)) if weights is None else weights
        self.labels = Labels(targets.variables, targets.codes, weights)
        _check_size("labels", len(self.labels), "MAX_CHAIN_LABELS")
        _check_size("rows × labels", len(weights) * len(self.labels.owners), "MAX_CHAIN_CELLS")
        self.no_arcs, self.is_resample = ChainGraph.empty(len(self.labels)), training.is_resample
        encoding, coded = (options.categorical, options.text_encoder), options.coded
        self.input, self.design = learn_input(
            training, *encoding, census=census, coded=coded, marks_gaps=not coded
        )
        if node_kinds(options.estimator) and not self.input.text:
            self.design = compact(self.design)

    @cached_property
    def basis(self) -> Basis:
        """The coordinates in which linear nodes are fitted."""
        return scaled_for(self.input, self.design, self.labels.weights)

    def in_canonical_rows(self) -> "ChainFit":
        """Give a fit that depends neither on the rows' order nor on how weights are written."""
        if not node_kinds(self.options.estimator):  # Merged copies would need sample_weight.
            return self
        codes, weights = self.labels.codes, self.labels.weights
        rows, weights = canonical_rows(compact(self.design), codes, weights, self.is_resample)
        other = self.variant(rows)
        other.labels = replace(other.labels, weights=weights)
        return other

    def variant(self, rows: Indices | None = None, **options: Any) -> "ChainFit":
        """Give a fit on the same encoding, with other options, and perhaps on only some rows."""
        other = copy(self)
        other.options = replace(self.options, **options)
        if rows is not None:
            other.design, other.labels = self.design[rows], self.labels.rows(rows)
            other.sample_of = None
            vars(other).pop("basis", None)
        return other

    @one_blas_thread()
    def fitted(self, orders: Sequence[Any], as_mixture: bool = False) -> FittedChain:
        """Fit a chain for each ``order`` option.

        The first chain settles C, the kernel and the weights of the kinds of node for all.
        """
        options, names = self.options, self.labels.names
        n_weights = len(orders) * len(self.labels.owners) * (self.input.width + len(names))
        _check_size("weights (terms × labels × chains)", n_weights, "MAX_CHAIN_WEIGHTS")
        graphs, candidates = self._graphs(orders)
        candidates, outcome = self._tuned(candidates, graphs[0])
        options.on_step("final fit")
        shares = outcome.weights[outcome.weights > 0]
        used = [*compress(candidates.values(), outcome.weights)]
        networks, marginals, C, thresholds, selection = [], [], None, None, None
        for nodes in used:
            inner = nodes if len(graphs) == 1 else nodes.but(n_jobs=1)
            fits = parallel_map(inner.fit, graphs, n_jobs=options.n_jobs)
            # Workers may hold copies of the input, so the CPDs that share it are built here.
            chains = [
                [nodes.cpd(label, graph.parents[label], own[label]) for label in graph.order]
                for graph, own in zip(graphs, fits, strict=True)
            ]
            add_gap_models([*chain(*chains)], self.design, self.labels, self.seed)
            networks += [Network(cpds, names) for cpds in chains]
            if node_kinds(options.estimator):
                marginals.append(nodes.marginals(graphs[0], fits[0]))
        if marginals:
            C = pd.Series(used[shares.argmax()].C, names, name="C")
            proba, rows = self.held_out = _mixed(marginals, shares)
            truth = self.labels.rows(rows)
            # A fixed C holds no rows out, so the model refits if its own loss uses thresholds.
            will_do = self.fixed_C is None or as_loss(options.loss).by_row or self.sample_of
            if will_do and has_thresholds(truth.variables):
                thresholds = fit_thresholds(truth.variables, proba, truth.codes, truth.weights)
        if self._compares(candidates):
            selection = selection_table([*candidates], outcome, rows=len(self.labels.weights))
        found = [[names[label] for label in graph.order] for graph in graphs]
        is_one = len(networks) == 1 and not as_mixture
        return FittedChain(
            networks[0] if is_one else Mixture(networks, np.repeat(shares, len(graphs))),
            selection=selection,
            thresholds=thresholds,
            text_features=list(self.input.text.columns) if self.input.text else [],
            C=C,
            order=None if as_mixture else found[0],
            orders=found if as_mixture else None,
        )

    def _graphs(self, orders: Sequence[Any]) -> tuple[list[ChainGraph], dict[str, Nodes]]:
        """Read or learn a graph for each order. Also give the kinds of node, as tuned so far."""
        options, structure = self.options, self.options.structure
        reader = ArcReader(self.labels.names, "label", implied=[self.input.name])
        arcs = None if isinstance(structure, str) else reader.acyclic("structure", structure)
        limits = reader.limits(options.required_arcs, options.forbidden_arcs)
        random = np.random.default_rng(self.seed)
        given = [_read_order(order, reader, random) for order in orders]
        self._check_limits(limits, arcs, None if isinstance(orders[0], str | None) else given[0])
        candidates = self._candidates()
        if len(self.labels) == 1:
            return [self.no_arcs] * len(orders), candidates
        if None in given or (arcs is None and structure != "full"):
            candidates, outcome = self._tuned(candidates, self.no_arcs)
            heaviest = [*candidates.values()][outcome.weights.argmax()]
            search = GraphSearch(heaviest, options, self.seed, limits)

        def graph(order: Sequence[int], is_binding: bool) -> ChainGraph:
            if arcs is not None:
                return ChainGraph.from_arcs(arcs, order)
            order = ChainGraph.from_arcs(limits.required, order).order
            if structure == "full":
                return ChainGraph.full(order, limits.forbidden)
            return search.graph(structure, order, is_binding)

        pairs = zip(given, orders, strict=True)
        return [graph(at or search.order(), order is not None) for at, order in pairs], candidates

    def _check_limits(
        self, limits: ArcLimits, arcs: list[Arc] | None, order: list[int] | None
    ) -> None:
        """Refuse limits that contradict a graph or an order that the user wrote, or a bound."""
        structure, max_parents = self.options.structure, self.options.max_parents
        if arcs is not None:
            lacking = sorted(set(limits.required).difference(arcs))
            limits.refuse(lacking, "is required, but structure lacks it. Add it there.")
            barred = sorted(limits.forbidden.intersection(arcs))
            limits.refuse(barred, "is forbidden, but structure has it. Take it out of one of them.")
        elif structure == "tree":
            limits.check_parents(1, "label", "structure='tree'")
        else:
            if structure != "full":
                limits.check_parents(max_parents, "label", f"max_parents={max_parents}")
            against = [(p, c) for p, c in limits.required if order and p in order[order.index(c) :]]
            limits.refuse(against, "is required, but order has the child first. Change the order.")

    def _candidates(self) -> dict[str, Nodes]:
        """Prepare each kind of node that ``estimator`` asks for."""
        options, labels, input, C = self.options, self.labels, self.input, self.fixed_C
        if not (kinds := node_kinds(options.estimator)):
            from bayesnet_mlc.learning.chains.classifier_nodes import ClassifierNodes

            rows = TrainingRows(self.design, labels, np.arange(len(labels.weights)))
            return {"classifier": ClassifierNodes(input, rows, options, self.seed)}
        has_words, is_many = has_sparse_text(input, self.design), len(labels) > _MANY_LABELS
        is_crowded = is_many and isinstance(options.structure, str) and options.structure == "auto"
        # Tuning a C for each label would then be slower and less accurate than sharing one.
        if options.estimator in ("logistic", "auto") and not C and (has_words or is_crowded):
            has_table = len(input.means) and not is_many
            kinds = ["ridge", "trees"] if has_table and "trees" in kinds else ["ridge"]
        seed, n_jobs, found = self.seed, options.n_jobs, dict[str, Nodes]()

        @cache
        def linear() -> LogisticNodes:
            everything, folds = self.sample_of and self.sample_of[1], labels.tuning_folds(seed)
            nodes = LogisticNodes(input, self.basis, labels, C, folds, n_jobs, everything)
            # The kernel weighs each word by its linear weights.
            weighs_words = "kernel" in kinds and holds_word_counts(nodes)
            return nodes.validated(self.no_arcs) if weighs_words else nodes

        for kind in kinds:
            options.on_step(kind)
            if kind == "logistic" or all(variable.size == 1 for variable in labels.variables):
                found[kind] = linear()  # If no label varies, the kind makes no difference.
            elif kind == "kernel":
                found[kind] = kernel_nodes(linear(), self.design, options.max_landmarks, seed)
            elif kind == "trees":
                found[kind] = tree_nodes(input, self.design, labels, C, seed, n_jobs)
            else:
                n_beside = len(input.means) if has_words else 0
                stack = ridge_stack(self.basis, labels, C, n_beside, seed, n_jobs, self.sample_of)
                found[kind] = StackedNodes(input, stack, labels, n_jobs)
        return found

    def _compares(self, candidates: dict[str, Nodes]) -> bool:
        return len(candidates) > 1 or isinstance(self.options.estimator, list | tuple)

    def _tuned(
        self, candidates: dict[str, Nodes], graph: ChainGraph
    ) -> tuple[dict[str, Nodes], Verdict]:
        """Choose C for ``graph``, and the weights if there are several kinds of node."""
        tuned = {kind: nodes.tuned(graph) for kind, nodes in candidates.items()}
        if not self._compares(candidates):
            return tuned, verdict(np.zeros(1), np.ones(1))
        own = (nodes.folds for nodes in tuned.values() if isinstance(nodes, LogisticNodes))
        folds = min(own, key=len, default=None) or self.labels.tuning_folds(self.seed)
        return tuned, select(
            np.column_stack([nodes.held_out_losses(graph, folds) for nodes in tuned.values()]),
            self.labels.weights[np.concatenate([held for _, held in folds])],
            max_members=self.options.max_members,
            readable=np.isin([*tuned], self.options.preferred),
            n_targets=len(self.labels),
        )


def partitioned_fit(
    sample: TrainingSet, keys: Array, batches: Partitions[Batch], options: ChainOptions
) -> ChainFit:
    """Prepare a fit of linear nodes to all the ``batches``, from the result of `read_sample`.

    The sample settles the scales, C and the graph. The vocabulary and weights come from every row.
    """
    if len(keys) < partitions.SAMPLE_ROWS:  # The sample is the whole table.
        return ChainFit(sample, options).in_canonical_rows()
    batches, census = batches.where(lambda batch: len(batch.keys)), None
    schema, prose = Schema.of(sample.features), sample.prose
    if prose and options.text_encoder is None:
        census = batches.reduce(lambda b: Census.of(schema.read(b.X).texts(prose)), Census.merged)
    fit = ChainFit(sample, options, census)
    # Workers are sent what the next function names, so that must hold none of the sample's rows.
    input, variables, names = fit.input, fit.labels.variables, fit.labels.names
    basis = replace(fit.basis, matrix=fit.basis.matrix[:0].copy())

    def encoded(batch: Batch) -> TrainingRows:
        design = input.assemble(*input.read(schema.read(batch.X), "ignore"))
        codes = target_frame(tags_as_labels(batch.y, names))[0].codes(variables)
        labels = Labels(variables, codes, batch.weights)
        return TrainingRows(basis.applied(design), labels, batch.keys)

    fit.sample_of = keys, batches.map(encoded).kept()
    return fit


def _check_size(what: str, size: int, limit: str) -> None:
    if size > (most := getattr(size_limits, limit)):
        raise TooLargeError(
            f"This chain would have {size:,} {what}, and the limit is {most:,} (limits.{limit}). "
            "LabelTree is made for thousands of tags. Or keep fewer labels, rows or chains."
        )


def _mixed(members: Sequence[Marginals], weights: Array) -> Marginals:
    """Average marginals over the rows that all members have."""
    if len(members) == 1:
        return members[0]
    rows = reduce(np.intersect1d, (member.rows for member in members))
    places = [pd.Index(member.rows).get_indexer(rows) for member in members]
    proba = [
        np.average([table[at] for table, at in zip(tables, places, strict=True)], 0, weights)
        for tables in zip(*(member.proba for member in members), strict=True)
    ]
    return Marginals(proba, rows)


def _read_order(order: Any, reader: ArcReader, random: np.random.Generator) -> list[int] | None:
    """Give the labels' positions in the order asked for, or None if it is to be learned."""
    names = reader.names
    if order is None:
        return list(range(len(names)))
    if isinstance(order, str):
        return random.permutation(len(names)).tolist() if order == "random" else None
    positions = [reader.position("order", label) for label in order]
    for problem, found in (
        ("repeats", [name for at, name in enumerate(names) if positions.count(at) > 1]),
        ("leaves out", [name for at, name in enumerate(names) if at not in positions]),
    ):
        if found:
            raise BayesNetError(f"order {problem} {listing(found)}. It must list each label once.")
    return positions
