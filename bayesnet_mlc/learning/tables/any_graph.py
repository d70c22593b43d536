"""The learner of tables on any graph: an expert's, or a search's within an expert's limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._options import collection, whole_number
from bayesnet_mlc._typing import Flags
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, counted, listing, option, warn
from bayesnet_mlc.learning.arcs import ArcLimits, ArcReader, hidden_nodes
from bayesnet_mlc.learning.tables.dag_search import DagSearch, Graph, Limits
from bayesnet_mlc.learning.tables.em import family_counts, fit_tables, tables_of
from bayesnet_mlc.learning.tables.family_scores import Score
from bayesnet_mlc.learning.tables.options import (
    TableFit,
    TableOptions,
    encoding_of,
    has_structure,
    most_cells,
    seed_of,
    smoothing_of,
)
from bayesnet_mlc.learning.tables.refit import other_than_tables, warn_of_absent
from bayesnet_mlc.learning.tables.sample import Sample, check_memory
from bayesnet_mlc.learning.tables.smoothing import Family
from bayesnet_mlc.learning.tables.tally import Blueprint
from bayesnet_mlc.limits import MAX_STATES
from bayesnet_mlc.network.cpd import TableCPD, check_table_size
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

_STATES = whole_number(2, most=MAX_STATES) | collection("a list of states")
# Low, middle and high: for a number that tells nothing about the targets by itself.
_FALLBACK_BINS = 3
# A table is held as counts, as probabilities, and twice more while it is smoothed.
_BYTES_PER_CELL = 32


@dataclass(eq=False, repr=False, kw_only=True)
class GraphOptions(TableOptions):
    """The options of `BayesNetClassifier` that its learner reads."""

    hidden: Mapping[str, int | Sequence[Any]] | Sequence[str] | None = None
    scoring: str = "bic"
    max_parents: int | None = None
    tiers: Sequence[Sequence[str]] | None = None
    max_width: int | None = None
    tabu: int = 10
    restarts: int | None = None


def learn_graph(training: TrainingSet, options: GraphOptions) -> TableFit:
    """Read or search for the graph, and estimate its tables."""
    drawn = DrawnGraph.read(options.structure, options.hidden, training)
    if drawn.hidden and options.missing not in ("auto", "em"):
        raise BayesNetError("Hidden variables need missing='em'.")
    sample = Sample.like(drawn.variables(training, options), training, options, "raise")
    names, n_targets = [variable.name for variable in sample.variables], sample.n_targets
    advice = f" Declare a variable that has no column with {option('hidden')}."
    reader = ArcReader(
        names,
        "variable",
        columns=training.features.names,
        numbered=training.features.is_numbered,
        advice=advice,
    )
    arcs = reader.limits(options.required_arcs, options.forbidden_arcs)
    if has_structure(options, "search"):
        limits = _search_limits(reader, arcs, sample.sizes.tolist(), options)
        _check_sizes(sample, limits.required)
        score = Score(options.scoring, options.alpha)
        graph = DagSearch(score, limits, options.tabu, options.restarts, seed_of(options)).run(
            sample
        )
        if all((p < n_targets) == (at < n_targets) for at, own in enumerate(graph) for p in own):
            warn(
                f"The search linked no feature to {listing(names[:n_targets])}, so every row gets "
                "the same answer. With few rows, the BIC may favour no arc. Name some in "
                f"{option('required_arcs')}, or use a model that links every feature, such as TAN."
            )
    else:
        graph = drawn.parents(reader, arcs, n_targets)
    _check_sizes(sample, graph)
    families = [Family(child, (), parents) for child, parents in enumerate(graph)]
    source = drawn.start(sample.variables, graph) or drawn.source
    blueprint = Blueprint(families, smoothing_of(options))
    return estimate_graph(blueprint, sample, options, source, [*drawn.hidden])


def estimate_graph(
    blueprint: Blueprint,
    sample: Sample,
    options: GraphOptions,
    source: Network | None,
    hidden: Sequence[str],
) -> TableFit:
    """Estimate and score a graph. A ``source`` gives its layout, and a start if any is hidden."""
    options = replace(options, missing="em") if options.missing == "auto" else options
    fit = fit_tables([blueprint], sample, options, source if hidden else None)
    network = cast(Network, fit.network)
    if hidden or source:
        layout = source.layout if source else None
        network = Network(network.cpds, network.targets, hidden=hidden, layout=layout)
    score, counts = Score(options.scoring, options.alpha), family_counts(network, sample)
    penalty, prior_rows = score.constants(sample.weights.sum())
    if sample.codes.min() >= 0:
        found = sum(map(score.of, counts))
    elif prior_rows or fit.log_likelihoods is None:
        found = math.nan
    else:
        found = fit.log_likelihoods[-1] - penalty * sum(n.size - n[..., 0].size for n in counts)
    return replace(fit, network=network, structure_score=float(found))


def _check_sizes(sample: Sample, graph: Graph) -> None:
    for variable, parents in zip(sample.variables, graph, strict=True):
        shape = [*sample.sizes[list(parents)].tolist(), variable.size]
        check_table_size(variable.name, shape)
        work = f"The table of {variable.name!r}, with {counted(len(parents), 'parent')},"
        check_memory(work, _BYTES_PER_CELL * math.prod(shape), sample.memory_limit)


@dataclass(frozen=True)
class DrawnGraph:
    """A graph as it was given, and the variables that come with it."""

    arcs: Any
    hidden: dict[str, Variable]
    observed: dict[str, Variable]
    """The features whose states and bins are known without the data."""
    source: Network | None = None

    @classmethod
    def read(cls, structure: Any, hidden: Any, training: TrainingSet) -> "DrawnGraph":
        """Read the options of these names. A graph may mark hidden variables itself."""
        columns = {*training.features.names, *training.targets.names}
        declared = _declared(hidden)
        if seen := [name for name in declared if name in columns]:
            raise BayesNetError(
                f"{listing(seen)} is hidden, but the data has it. Drop the column, or leave it "
                f"out of {option('hidden')}."
            )
        if isinstance(structure, Network):
            return cls._of_network(structure, declared, columns, training)
        if isinstance(structure, nx.Graph):
            marked = [name for name in hidden_nodes(structure) if name not in columns]
            declared = _declared(marked) | declared
        return cls(structure, declared, {})

    @classmethod
    def _of_network(
        cls, network: Network, declared: Mapping[str, Any], columns: set[str], training: TrainingSet
    ) -> "DrawnGraph":
        if others := other_than_tables(network):
            raise BayesNetError(
                f"structure must be a network of tables, and {listing(others)} are nodes of "
                "another kind. Pass a list of arcs instead."
            )
        if unknown := [
            n for n in (*training.targets.names, *declared) if n not in network.positions
        ]:
            raise BayesNetError(
                f"structure has no variable {listing(unknown)}. It has "
                f"{listing(network.positions)}. Name each target or hidden variable as it does."
            )
        hidden = {v.name: v for v in network.variables if v.name not in columns}
        warn_of_absent([name for name in hidden if name not in (*declared, *network.hidden)])
        observed = {v.name: v for v in network.variables if v.name in training.features}
        arcs = [(parent, cpd.name) for cpd in network.cpds for parent in cpd.parents]
        return cls(arcs, hidden, observed, network)

    def variables(self, training: TrainingSet, options: GraphOptions) -> list[Variable]:
        """Give the targets, the features in their own order, then the hidden variables."""
        encoding, found = encoding_of(options), dict(self.observed)

        def learn(names: Sequence[str], **changes: Any) -> None:
            others = dict.fromkeys(set(training.features.names).difference(names), "")
            own = replace(encoding, **changes).learn(replace(training, left_out=others))[0]
            found.update({variable.name: variable for variable in own})

        new = [name for name in training.usable.names if name not in found]
        # Where an expert shapes the graph, a variable means what it says: a blank is not known.
        knowledge = options.required_arcs, options.forbidden_arcs, options.tiers
        is_free = has_structure(options, "search") and all(own is None for own in knowledge)
        is_drawn = options.missing == "auto" and not is_free
        learn(new, missing="em" if is_drawn else options.missing)
        if is_drawn and (
            ticks := [n for n in new if found[n].size == 1 and found[n].edges is None]
        ):
            learn(ticks)
        ruled = options.bins if isinstance(options.bins, Mapping) else {}
        uncut = [name for name in new if found[name].edges == () and name not in ruled]
        if uncut and isinstance(options.bins, str | Mapping):
            learn(uncut, bins=_FALLBACK_BINS, missing="em" if is_drawn else options.missing)
        observed = (found[name] for name in training.usable.names)
        return [*training.targets.variables, *observed, *self.hidden.values()]

    def parents(self, reader: ArcReader, limits: ArcLimits, n_targets: int) -> Graph:
        """Give each variable's parents, in the order in which their arcs were listed."""
        arcs = reader.acyclic("structure", self.arcs)
        barred = (arc for arc in arcs if arc in limits.forbidden)
        limits.refuse(barred, "is in structure and in forbidden_arcs. Take it out of one.")
        absent = (arc for arc in limits.required if arc not in arcs)
        limits.refuse(
            absent, "is required, but no arc is added to a given structure. Add it there."
        )
        linked = {reader.names[node] for arc in arcs for node in arc}
        if unused := [name for name in self.hidden if name not in linked and not self.source]:
            raise BayesNetError(
                f"The hidden {listing(unused)} is in no arc of structure. Add some."
            )
        if alone := [name for name in reader.names[:n_targets] if name not in linked]:
            warn(
                f"The target {listing(alone)} is in no arc of structure, so no feature has any "
                "effect on it. Add arcs, or use AugmentedNaiveBayes, which links it to them all."
            )
        graph: Graph = [()] * len(reader.names)
        for parent, child in arcs:
            graph[child] += (parent,)
        return graph

    def start(self, variables: Sequence[Variable], graph: Graph) -> Network | None:
        """Give a network's own tables, from which hidden states keep their sense under EM."""
        if self.source is None or not self.hidden:
            return None
        source, cpds = self.source, []
        tables = dict(zip(source.positions, tables_of(source), strict=True))
        for variable, parents in zip(variables, graph, strict=True):
            table = np.ones(variable.size)
            if variable.name in tables:
                family = [*(variables[at] for at in parents), variable]
                table = tables[variable.name][np.ix_(*(self._codes(each) for each in family))]
            # A target has only the states that y has, which may leave a row of zeros.
            table = table + (table.sum(axis=-1, keepdims=True) == 0)
            names = [variables[at].name for at in parents]
            cpds.append(
                TableCPD(variable.name, variable, names, table / table.sum(-1, keepdims=True))
            )
        return Network(cpds, layout=source.layout)

    def _codes(self, variable: Variable) -> list[int]:
        assert self.source is not None
        own = self.source.variable(variable.name)
        if unknown := [state for state in variable.states if own.code(state) < 0]:
            raise BayesNetError(
                f"Unknown state {listing(unknown)} of {own.name!r}. In structure, it has "
                f"{own.describe_states()}."
            )
        return list(map(own.code, variable.states))


def _declared(hidden: Any) -> dict[str, Variable]:
    given = (
        hidden
        if isinstance(hidden, Mapping)
        else dict.fromkeys(() if hidden is None else hidden, 2)
    )
    for name, states in given.items():
        _STATES.check(f"hidden[{name!r}]", states)
    return {
        name: Variable(name, tuple(states if np.iterable(states) else range(states)))
        for name, states in given.items()
    }


def _search_limits(
    reader: ArcReader, arcs: ArcLimits, sizes: list[int], options: GraphOptions
) -> Limits:
    """Put a search's limits together, and refuse required arcs that break any of the others."""
    in_order = _in_order(reader, () if options.tiers is None else options.tiers)
    backwards = (arc for arc in arcs.required if not in_order[arc])
    arcs.refuse(backwards, "is required, but points to an earlier tier. Change one of the two.")
    if (max_parents := options.max_parents) is not None:
        arcs.check_parents(max_parents, "variable", f"max_parents={max_parents}")
    limits = Limits(
        sizes,
        [tuple(sorted(arcs.parents(child))) for child in range(len(sizes))],
        arcs.allowed(len(sizes)) & in_order,
        math.inf if max_parents is None else max_parents,
        most_cells(options.max_width),
    )
    if not limits.is_narrow(limits.required):
        raise BayesNetError(
            f"The required arcs alone need factors of more than {limits.max_cells:,} cells. Drop "
            f"some of them, or raise {option('max_width')}."
        )
    return limits


def _in_order(reader: ArcReader, tiers: Any) -> Flags:
    """Flag the arcs, as parents × children, that do not point to an earlier tier."""
    ranks = np.full(len(reader.names), np.nan)
    for rank, tier in enumerate(tiers):
        for node in tier if np.iterable(tier) and not isinstance(tier, str) else [tier]:
            if ranks[at := reader.position("tiers", node)] < rank:
                raise BayesNetError(f"{reader.names[at]!r} is in two tiers. Keep it in one.")
            ranks[at] = rank
    return ~(ranks[:, None] > ranks)
