"""Which nodes and arcs a picture shows, and the note that says what it leaves out."""

import math
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import pandas as pd

from bayesnet_mlc.errors import BayesNetError, check_count, counted, listing
from bayesnet_mlc.exchange.graph_files import annotated_graph
from bayesnet_mlc.network.pool import AnyNetwork

# Past the first number of each pair, no page is readable. Such a graph is cut well below it, so
# that what is left is easy to read.
_MOST_NODES, _NODES_OF_A_CUT_GRAPH = 75, 50
_MOST_ARCS, _ARCS_OF_A_CUT_GRAPH = 130, 70
_MOST_LABEL_ARCS = 20  # More arcs from labels to features than this hide all the others.
# Layers become a tangle from about this many arcs a node. Under an input's arcs they do so sooner.
_DENSE, _DENSE_WITH_INPUT = 2.4, 2.0


@dataclass(frozen=True)
class Selection:
    """The part of a graph that is drawn.

    Attributes
    ----------
    hub : str or None
        The class or input that points at nearly everything. Its arcs are bundled and muted.
    badges : dict
        Where arcs from labels to features would bury the rest, they are not in ``graph``. Each
        label then carries its number, and each feature the numbers of its labels.
    """

    graph: nx.DiGraph
    hub: str | None
    badges: dict[str, list[int]]
    focus: list[str]
    note: str

    @property
    def has_input(self) -> bool:
        """Whether the hub is a chain's input."""
        return self.hub is not None and self.graph.nodes[self.hub]["kind"] == "input"

    @property
    def is_dense(self) -> bool:
        """Whether, the hub apart, there are too many arcs for layers, or some have no direction."""
        rest = nx.restricted_view(self.graph, [self.hub], [])
        n_nodes, n_arcs = len(rest), rest.number_of_edges()
        if any(both for *_, both in rest.edges(data="both_ways")):
            return True
        if not self.has_input:
            return n_arcs > _DENSE * n_nodes
        return n_arcs > _DENSE_WITH_INPUT * n_nodes or 0 < n_arcs == n_nodes * (n_nodes - 1) // 2


def weighted_graph(network: AnyNetwork) -> nx.DiGraph:
    """Give the graph with ``strength``, ``measure`` and ``both_ways`` on each arc.

    A mixture's members may link a pair in either direction. Such arcs become one, with the mean
    strength over the members that have it.
    """
    directed = annotated_graph(network)
    graph = nx.create_empty_copy(directed)
    for parent, child, arc in directed.edges(data=True):
        if graph.has_edge(child, parent):
            kept = graph.edges[child, parent]
            share = arc["share"] / (arc["share"] + kept["share"])
            kept["strength"] += share * (arc["strength"] - kept["strength"])
            kept["both_ways"] = True
        else:
            graph.add_edge(parent, child, **arc, both_ways=False)
    return graph


def without_groupings(graph: nx.DiGraph, network: AnyNetwork) -> nx.DiGraph:
    """Give a feature the arcs of the hidden node that was learned as a grouping of its states."""
    members = network.weighted_members() if network.hidden and network.features else []
    found = (own for member, _ in members for own in member.groupings.items())
    features = {name: feature for name, (feature, _) in found if name == f"{feature} (grouped)"}
    if not features:
        return graph
    merged = nx.create_empty_copy(graph)
    merged.remove_nodes_from(features)
    for *ends, arc in sorted(graph.edges(data=True), key=lambda own: -magnitude(own[2])):
        parent, child = (features.get(name, name) for name in ends)
        if parent != child and child not in nx.all_neighbors(merged, parent):
            merged.add_edge(parent, child, **arc)
    return merged


def select(
    graph: nx.DiGraph,
    focus: str | Iterable[str] | None = None,
    radius: int = 1,
    strongest: int | None = None,
    max_nodes: int | None = None,
    keep: Sequence[str] = (),
    *,
    with_hub: bool = True,
    with_badges: bool = False,
    least: str = "weakest first",
) -> Selection:
    """Cut a graph down to a neighbourhood, then to the arcs and nodes that matter most.

    Nodes in ``focus`` or ``keep``, and then targets, are the last to go. ``least`` words the
    order in which the others went, for the note.
    """
    check_count("radius", radius, least=0)
    for argument, value in (("strongest", strongest), ("max_nodes", max_nodes)):
        if value is not None:
            check_count(argument, value)
    hub, centres = find_hub(graph) if with_hub else None, node_names(graph, focus, "focus")
    shown, reasons = graph.copy(), []
    if centres:
        shown.remove_nodes_from(set(graph) - neighbourhood(graph, centres, radius, hub))
        reasons.append(f"more than {counted(radius, 'arc')} from {listing(centres, most=3)}")
    n_near = len(shown), shown.number_of_edges()
    if strongest is not None:
        shown.remove_edges_from(_ranked_arcs(shown, hub)[strongest:])
    if max_nodes is None:
        max_nodes = len(shown) if len(shown) <= _MOST_NODES else _NODES_OF_A_CUT_GRAPH
    shown.remove_nodes_from(_by_importance(shown, hub, [*centres, *keep])[max_nodes:])
    badges, n_badged = _arcs_to_badges(shown) if with_badges and hub is None else ({}, 0)
    if strongest is None and len(arcs := _ranked_arcs(shown, hub)) > _MOST_ARCS:
        shown.remove_edges_from(arcs[_ARCS_OF_A_CUT_GRAPH:])
    n_shown = len(shown), shown.number_of_edges() + n_badged
    if n_shown != n_near:
        reasons.append(least)
    counts = zip(("nodes", "arcs"), (len(graph), graph.number_of_edges()), n_shown, strict=True)
    parts = [f"{n - kept:,} of {n:,} {noun}" for noun, n, kept in counts if kept < n]
    note = f"Left out: {' and '.join(parts)} ({', then '.join(reasons)})." if parts else ""
    return Selection(shown, hub if hub in shown else None, badges, centres, note)


def node_names(nodes: Collection[str], given: Any, argument: str) -> list[str]:
    """Give an argument's name or names as a list, having checked that each is a node."""
    if given is None:
        return []
    names = list(given) if pd.api.types.is_list_like(given) else [given]
    if unknown := [name for name in names if name not in nodes]:
        raise BayesNetError(
            f"Unknown {argument} {listing(unknown)}. The network has {listing(nodes, most=50)}."
        )
    return names


def magnitude(arc: dict[str, Any]) -> float:
    """Give an arc's strength without its sign, and 0 where it is unknown."""
    return 0.0 if math.isnan(arc["strength"]) else min(abs(arc["strength"]), sys.float_info.max)


def find_hub(graph: nx.DiGraph) -> str | None:
    """Give the input, or else a lone class that points at half of the nodes or more."""
    kinds = dict(graph.nodes(data="kind"))
    if inputs := [node for node in graph if kinds[node] == "input"]:
        return inputs[0]
    targets = [node for node in graph if kinds[node] == "target"]
    if len(targets) != 1 or graph.in_degree(targets[0]):
        return None
    return targets[0] if graph.out_degree(targets[0]) >= max(2, len(graph) / 2) else None


def neighbourhood(graph: nx.DiGraph, centres: list[str], radius: int, hub: str | None) -> set[str]:
    """Give the nodes near the centres, but not through the hub, which is near everything."""
    barred = [hub] if hub is not None and hub not in centres else []
    paths = nx.restricted_view(graph, barred, []).to_undirected()
    near = nx.multi_source_dijkstra_path_length(paths, set(centres), cutoff=radius)
    return {*near, *barred}


def _ranked_arcs(graph: nx.DiGraph, hub: str | None) -> list[tuple[str, str]]:
    arcs = [arc for arc in graph.edges if hub not in arc]
    return sorted(arcs, key=lambda arc: -magnitude(graph.edges[arc]))


def _arcs_to_badges(graph: nx.DiGraph) -> tuple[dict[str, list[int]], int]:
    """Take out the arcs from labels to features, if they are many. Give badges, and their count."""
    labels = [node for node, kind in graph.nodes(data="kind") if kind == "target"]
    numbers = {label: number for number, label in enumerate(labels, start=1)}
    arcs = [(label, child) for label, child in graph.edges(labels) if child not in numbers]
    if len(arcs) <= _MOST_LABEL_ARCS:
        return {}, 0
    graph.remove_edges_from(arcs)
    badges = {label: [number] for label, number in numbers.items()}
    for label, child in arcs:
        badges.setdefault(child, []).append(numbers[label])
    return badges, len(arcs)


def _by_importance(graph: nx.DiGraph, hub: str | None, first: list[str]) -> list[str]:
    """Order nodes by their strongest arc, after the hub and those that must stay."""
    arcs = _ranked_arcs(graph, hub)
    # Among several labels, a feature matters for what it says about them.
    arcs.sort(key=lambda arc: graph.nodes[arc[0]]["kind"] != "target")
    by_arc = [node for arc in arcs for node in arc]
    from_hub = graph.succ.get(hub, {})
    by_hub = sorted(from_hub, key=lambda node: -magnitude(from_hub[node]))
    ranked = list(dict.fromkeys([*by_arc, *by_hub, *graph]))
    targets = [node for node in ranked if graph.nodes[node]["kind"] == "target"]
    hubs = [] if hub is None else [hub]
    return [node for node in dict.fromkeys([*first, *hubs, *targets, *ranked]) if node in graph]
