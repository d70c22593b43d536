"""A network's graph, without its tables, as DOT or GraphML."""

from collections.abc import Iterator

import networkx as nx

from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork

_SHAPES = {
    "target": "ellipse, peripheries=2",
    "feature": "ellipse",
    "hidden": "ellipse, style=dashed",
    "input": "box",
}


def annotated_graph(network: AnyNetwork) -> nx.DiGraph:
    """Give the graph with each arc's ``strength`` and ``measure``.

    In a mixture, ``share`` is the weight of the members that have the arc, and its strength is
    the mean over them.
    """
    graph = network.graph
    for member, weight in network.weighted_members():
        for parent, child, strength, measure in member.arcs().itertuples(index=False):
            arc = graph.edges[parent, child]
            share = arc.get("share", 0.0) + weight
            mean = arc.get("strength", strength)
            arc.update(strength=mean + (strength - mean) * weight / share, measure=measure)
            if not isinstance(network, Network):
                arc["share"] = share
    return graph


def dot_lines(graph: nx.DiGraph) -> Iterator[str]:
    """Write Graphviz's DOT language."""
    yield "digraph {"
    for name, kind in graph.nodes(data="kind"):
        label = _quoted(name.replace("&", "&amp;"))  # Graphviz expands entities in a label.
        yield f"  {_quoted(name)} [label={label}, kind={kind}, shape={_SHAPES[kind]}];"
    for parent, child, attributes in graph.edges(data=True):
        listed = ", ".join(f"{key}={_quoted(str(value))}" for key, value in attributes.items())
        yield f"  {_quoted(parent)} -> {_quoted(child)} [{listed}];"
    yield "}"


def graphml_lines(graph: nx.DiGraph) -> Iterator[str]:
    """Write GraphML."""
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield from nx.generate_graphml(graph, named_key_ids=True)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
