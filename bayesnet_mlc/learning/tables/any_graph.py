"""The learner of tables on any graph: an expert's, or a search's within an expert's limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, cast

import numpy as np

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._options import NONE, checked, collection, one_of, satisfying, whole_number
from bayesnet_mlc._typing import Flags
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, counted, listing, option, warn
from bayesnet_mlc.learning.arcs import ARCS, ArcLimits, ArcReader, hidden_nodes, most_cells
from bayesnet_mlc.learning.tables.dag_search import DagSearch, Graph, Limits
from bayesnet_mlc.learning.tables.em import family_counts, fit_tables, shares, tables_of
from bayesnet_mlc.learning.tables.family_scores import Score
from bayesnet_mlc.learning.tables.options import TableFit, TableOptions, encoding_of, seed_of
from bayesnet_mlc.learning.tables.refit import other_than_tables, warn_of_absent
from bayesnet_mlc.learning.tables.sample import Sample, check_memory
from bayesnet_mlc.learning.tables.tally import SMOOTHINGS, Blueprint, Family, Smoothing
from bayesnet_mlc.limits import MAX_STATES
from bayesnet_mlc.network.cpd import TableCPD, check_table_size
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

_STATES = whole_number(2, most=MAX_STATES) | collection("a list of states")
# Low, middle and high: for a number that tells nothing about the targets by itself.
_FALLBACK_BINS = 3
# A table is held as counts, as probabilities, and twice more while it is smoothed.
_BYTES_PER_CELL = 32
_NETWORK = satisfying("a Network", lambda value: isinstance(value, Network))
_HIDDEN = collection("a list of names, or a dict of their states") | NONE
_TIERS = collection("a list of lists of names") | NONE


@dataclass(eq=False, repr=False)
class GraphOptions(TableOptions):
    """The options of `BayesNetClassifier` that its learner reads."""

    structure: Any = checked("search", one_of("search") | ARCS | _NETWORK)
    _: KW_ONLY
    smoothing: str = checked("laplace", SMOOTHINGS)
    hidden: Mapping[str, int | Sequence[Any]] | Sequence[str] | None = checked(None, _HIDDEN)
    scoring: str = checked("bic", one_of("bic", "bdeu"))
    max_parents: int | None = checked(None, whole_number(0) | NONE)
    tiers: Sequence[Sequence[str]] | None = checked(None, _TIERS)
    max_width: int | None = checked(None, whole_number(0) | NONE)
    tabu: int = checked(10, whole_number(0, most=10_000))
    restarts: int | None = checked(None, whole_number(0, most=100_000) | NONE)


def learn_graph(training: TrainingSet, options: GraphOptions) -> TableFit:
    """Read or search for the graph, and estimate its tables."""
    source = options.structure if isinstance(options.structure, Network) else None
    hidden = _hidden_variables(training, options)
    if hidden and options.missing not in ("auto", "em"):
        raise BayesNetError("Hidden variables need missing='em'.")
    variables = [*training.targets.variables, *_features(training, options, source), *hidden]
    sample = Sample.like(variables, training, options, "raise")
    advice = f" Declare a variable that has no column with {option('hidden')}."
    reader = ArcReader.of(variables, training.features, "variable", advice=advice)
    limits = reader.limits(options.required_arcs, options.forbidden_arcs)
    if isinstance(options.structure, str):
        graph = _searched(sample, reader, limits, options)
    else:
        graph = _given(options.structure, reader, limits, sample.n_targets, len(hidden))
    _check_sizes(sample, graph)
    families = [Family(child, (), parents) for child, parents in enumerate(graph)]
    source = _rearranged(source, variables, graph) if source and hidden else source
    blueprint = Blueprint(families, Smoothing.of(options))
    return estimate_graph(blueprint, sample, options, source, [own.name for own in hidden])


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


def _hidden_variables(training: TrainingSet, options: GraphOptions) -> list[Variable]:
    """Give those that the option declares, and those of the structure that have no column."""
    columns, graph = {*training.features.names, *training.targets.names}, options.structure
    named = () if options.hidden is None else options.hidden
    declared = dict(named) if isinstance(named, Mapping) else dict.fromkeys(named, 2)
    for name, states in declared.items():
        _STATES.check(f"hidden[{name!r}]", states)
    if seen := [name for name in declared if name in columns]:
        raise BayesNetError(
            f"{listing(seen)} is hidden, but the data has it. Drop the column, or leave it out "
            f"of {option('hidden')}."
        )
    if not isinstance(graph, Network):
        marked = hidden_nodes(graph) if isinstance(graph, nx.Graph) else ()
        declared = {name: 2 for name in marked if name not in columns} | declared
        return [Variable(n, tuple(s if np.iterable(s) else range(s))) for n, s in declared.items()]
    if others := other_than_tables(graph):
        raise BayesNetError(
            f"structure must be a network of tables, and {listing(others)} are nodes of another "
            "kind. Pass a list of arcs instead."
        )
    if unknown := [n for n in (*training.targets.names, *declared) if n not in graph.positions]:
        raise BayesNetError(
            f"structure has no variable {listing(unknown)}. It has {listing(graph.positions)}. "
            "Name each target or hidden variable as it does."
        )
    hidden = [variable for variable in graph.variables if variable.name not in columns]
    warn_of_absent([own.name for own in hidden if own.name not in (*declared, *graph.hidden)])
    return hidden


def _features(rows: TrainingSet, options: GraphOptions, source: Network | None) -> list[Variable]:
    """Give the features' variables. A ``source`` has the states and bins of its own."""
    found = {variable.name: variable for variable in source.variables} if source else {}

    def learn(names: Sequence[str], **changes: Any) -> None:
        others = dict.fromkeys(set(rows.features.names).difference(names), "")
        own = replace(encoding_of(options), **changes).learn(replace(rows, left_out=others))[0]
        found.update({variable.name: variable for variable in own})

    # Where an expert shapes the graph, a variable means what it says: a blank is not known.
    knowledge = options.required_arcs, options.forbidden_arcs, options.tiers
    is_free = isinstance(options.structure, str) and all(own is None for own in knowledge)
    missing = "em" if options.missing == "auto" and not is_free else options.missing
    learn(new := [name for name in rows.usable.names if name not in found], missing=missing)
    if missing != options.missing:  # But in a column of one value, a blank is the other.
        learn([name for name in new if found[name].size == 1 and found[name].edges is None])
    if isinstance(options.bins, str | Mapping):
        ruled = options.bins if isinstance(options.bins, Mapping) else {}
        uncut = [name for name in new if found[name].edges == () and name not in ruled]
        learn(uncut, bins=_FALLBACK_BINS, missing=missing)
    return [found[name] for name in rows.usable.names]


def _given(
    structure: Any, reader: ArcReader, limits: ArcLimits, n_targets: int, n_hidden: int
) -> Graph:
    """Give each variable's parents, in the order in which their arcs were listed."""
    if is_network := isinstance(structure, Network):
        structure = [(parent, cpd.name) for cpd in structure.cpds for parent in cpd.parents]
    arcs, names = reader.structure(structure, limits), reader.names
    absent = (arc for arc in limits.required if arc not in arcs)
    limits.refuse(absent, "is required, but no arc is added to a given structure. Add it there.")
    linked = {names[node] for arc in arcs for node in arc}
    unused = [name for name in names[len(names) - n_hidden :] if name not in linked]
    if unused and not is_network:
        raise BayesNetError(f"The hidden {listing(unused)} is in no arc of structure. Add some.")
    if alone := [name for name in names[:n_targets] if name not in linked]:
        warn(
            f"The target {listing(alone)} is in no arc of structure, so no feature has any "
            "effect on it. Add arcs, or use AugmentedNaiveBayes, which links it to them all."
        )
    graph: Graph = [()] * len(names)
    for parent, child in arcs:
        graph[child] += (parent,)
    return graph


def _rearranged(source: Network, variables: Sequence[Variable], graph: Graph) -> Network:
    """Give a network's own tables on these variables, so that hidden states keep their sense."""

    def codes(variable: Variable) -> list[int]:
        own = source.variable(variable.name)
        if unknown := [state for state in variable.states if own.code(state) < 0]:
            raise BayesNetError(
                f"Unknown state {listing(unknown)} of {own.name!r}. In structure, it has "
                f"{own.describe_states()}."
            )
        return list(map(own.code, variable.states))

    tables, cpds = dict(zip(source.positions, tables_of(source), strict=True)), []
    for variable, positions in zip(variables, graph, strict=True):
        parents, table = [variables[at] for at in positions], np.ones(variable.size)
        if variable.name in tables:
            table = tables[variable.name][np.ix_(*map(codes, [*parents, variable]))]
        # A target has only the states that y has, which may leave a row of zeros.
        table = shares(table, 1 / variable.size)
        cpds.append(TableCPD(variable.name, variable, [own.name for own in parents], table))
    return Network(cpds, layout=source.layout)


def _searched(sample: Sample, reader: ArcReader, arcs: ArcLimits, options: GraphOptions) -> Graph:
    """Search within all the limits, having refused required arcs that break any of the others."""
    in_order = _in_order(reader, () if options.tiers is None else options.tiers)
    backwards = (arc for arc in arcs.required if not in_order[arc])
    arcs.refuse(backwards, "is required, but points to an earlier tier. Change one of the two.")
    if (most := options.max_parents) is not None:
        arcs.check_parents(most, "variable", f"max_parents={most}")
    required = [tuple(sorted(arcs.parents(child))) for child in range(len(in_order))]
    allowed, max_cells = arcs.allowed(len(in_order)) & in_order, most_cells(options.max_width)
    limits = Limits(sample.sizes, required, allowed, math.inf if most is None else most, max_cells)
    if not limits.is_narrow(required):
        raise BayesNetError(
            f"The required arcs alone need factors of more than {max_cells:,} cells. Drop some of "
            f"them, or raise {option('max_width')}."
        )
    _check_sizes(sample, required)
    score, n_targets = Score(options.scoring, options.alpha), sample.n_targets
    graph = DagSearch(score, limits, options.tabu, options.restarts, seed_of(options)).run(sample)
    if all((p < n_targets) == (at < n_targets) for at, own in enumerate(graph) for p in own):
        warn(
            f"The search linked no feature to {listing(reader.names[:n_targets])}, so every row "
            "gets the same answer. With few rows, the BIC may favour no arc. Name some in "
            f"{option('required_arcs')}, or use a model that links every feature, such as TAN."
        )
    return graph


def _in_order(reader: ArcReader, tiers: Any) -> Flags:
    """Flag the arcs, as parents × children, that do not point to an earlier tier."""
    ranks = np.full(len(reader.names), np.nan)
    for rank, tier in enumerate(tiers):
        for node in tier if np.iterable(tier) and not isinstance(tier, str) else [tier]:
            if ranks[at := reader.position("tiers", node)] < rank:
                raise BayesNetError(f"{reader.names[at]!r} is in two tiers. Keep it in one.")
            ranks[at] = rank
    return ~(ranks[:, None] > ranks)
