"""The orders and label graphs that a user writes down."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import networkx as nx

from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.learning.chains.labels import LabelGraph


def read_order(order: Any, names: Sequence[str]) -> tuple[int, ...]:
    """Turn a list of all the labels, by name or position, into positions."""
    if isinstance(order, str | set | frozenset) or not isinstance(order, Iterable):
        raise BayesNetError(
            "order must be None, 'random', 'learned' or a list of the labels' names or "
            f"positions, not {order!r}."
        )
    positions = [_position(label, names, "order") for label in order]
    for problem, found in (
        ("repeats", [name for at, name in enumerate(names) if positions.count(at) > 1]),
        ("leaves out", [name for at, name in enumerate(names) if at not in positions]),
    ):
        if found:
            raise BayesNetError(f"order {problem} {listing(found)}. It must list each label once.")
    return tuple(positions)


def read_arcs(structure: Any, names: Sequence[str], input_name: str) -> list[tuple[int, int]]:
    """Turn (parent, child) pairs, a networkx graph or a pgmpy DAG into pairs of positions.

    Arcs from the input go without saying, so a fitted chain's own graph is accepted too.
    """
    if isinstance(structure, nx.Graph):
        if not structure.is_directed():
            raise BayesNetError("structure must be a directed graph. Give each edge a direction.")
        for node in structure:
            if node != input_name:
                _position(node, names, "structure")
        structure = structure.edges()
    is_list = isinstance(structure, Iterable) and not isinstance(structure, str)
    pairs = list(structure) if is_list else [structure]
    if odd := [pair for pair in pairs if not _is_pair(pair)]:
        raise BayesNetError(
            "structure must be 'full', 'tree', 'greedy', a directed graph or a list of "
            f"(parent, child) pairs of labels, but it holds {odd[0]!r}."
        )
    return [
        (_position(parent, names, "structure"), _position(child, names, "structure"))
        for parent, child in pairs
        if parent != input_name
    ]


def graph_of(
    arcs: Iterable[tuple[int, int]], preferred: Sequence[int], names: Sequence[str]
) -> LabelGraph:
    """Put parents before their children, and otherwise keep to the ``preferred`` order."""
    graph = nx.DiGraph()
    graph.add_nodes_from(preferred)
    graph.add_edges_from(arcs)
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [names[parent] for parent, _ in nx.find_cycle(graph)]
        path = " -> ".join(map(repr, [*cycle, cycle[0]]))
        raise BayesNetError(f"The arcs in structure form a cycle: {path}. Remove one of them.")
    ranks = {label: rank for rank, label in enumerate(preferred)}
    order = tuple(nx.lexicographical_topological_sort(graph, key=ranks.get))
    parents = (sorted(graph.predecessors(label), key=order.index) for label in range(len(names)))
    return LabelGraph(order, tuple(map(tuple, parents)))


def _is_pair(pair: Any) -> bool:
    return hasattr(pair, "__len__") and not isinstance(pair, str | set) and len(pair) == 2


def _position(label: Any, names: Sequence[str], argument: str) -> int:
    if isinstance(label, str) and label in names:
        return names.index(label)
    if isinstance(label, Integral) and not isinstance(label, bool) and 0 <= int(label) < len(names):
        return int(label)
    raise BayesNetError(
        f"{argument} has {listing([label])}, which is not a label. Use the names {listing(names)}, "
        f"or positions from 0 to {len(names) - 1}."
    )
