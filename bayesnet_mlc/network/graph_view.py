"""What a network and a mixture share: named variables, and a graph to inspect."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from html import escape

import networkx as nx
import pandas as pd

from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.variable import Variable

Names = str | Iterable[str]


class GraphView(ABC):
    """Look-ups and graph questions, answered through networkx."""

    variables: tuple[Variable, ...]
    targets: tuple[str, ...]
    inputs: tuple[Input, ...]
    positions: dict[str, int]

    @property
    @abstractmethod
    def graph(self) -> nx.DiGraph:
        """A new graph whose nodes have a ``kind``: "target", "feature" or "input"."""

    @abstractmethod
    def arcs(self) -> pd.DataFrame:
        """Give the arcs with their strengths."""

    def position(self, name: str) -> int:
        """Give a variable's place in ``variables``."""
        if not isinstance(name, str) or name not in self.positions:
            raise BayesNetError(
                f"Unknown variable {name!r}. The network has {listing(self.positions, most=50)}."
            )
        return self.positions[name]

    def variable(self, name: str) -> Variable:
        """Give a variable with its states and bin edges."""
        return self.variables[self.position(name)]

    def markov_blanket(self, name: str) -> list[str]:
        """Give the node's parents, its children and their other parents, in graph order."""
        graph = self.graph
        (node,) = self._nodes(name, graph)
        blanket = set(graph.pred[node]).union(*({c, *graph.pred[c]} for c in graph.succ[node]))
        return [other for other in graph if other in blanket and other != node]

    def d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Say whether the graph makes ``first`` independent of ``second``, given ``given``.

        An input is always observed, so it counts as given unless it is asked about.
        """
        graph = self.graph
        left, right, known = (self._nodes(names, graph) for names in (first, second, given))
        if shared := (left & right) | (known & (left | right)):
            raise BayesNetError(f"{listing(sorted(shared))} may stand in only one of the sets.")
        known |= {node.name for node in self.inputs} - left - right
        return bool(nx.is_d_separator(graph, left, right, known))

    def difference(self, other: "GraphView") -> pd.DataFrame:
        """Compare arcs with another network's.

        Returns
        -------
        DataFrame
            ``parent``, ``child`` and ``status``: "shared", "reversed" (shown in this network's
            direction), "only here" or "only there".
        """
        here, there = self.graph, other.graph
        rows = []
        for parent, child in here.edges:
            status = "reversed" if there.has_edge(child, parent) else "only here"
            rows.append((parent, child, "shared" if there.has_edge(parent, child) else status))
        linked = here.to_undirected(as_view=True)
        rows += [(a, b, "only there") for a, b in there.edges if not linked.has_edge(a, b)]
        return pd.DataFrame(rows, columns=["parent", "child", "status"])

    def _repr_html_(self) -> str:
        arcs = self.arcs()
        strongest = arcs.loc[arcs["strength"].abs().nlargest(15).index]
        table = strongest.to_html(index=False, float_format="{:.3g}".format)
        return f"<p>{escape(repr(self))}<br>Strongest arcs:</p>{table}"

    @staticmethod
    def _nodes(names: Names, graph: nx.DiGraph) -> set[str]:
        nodes = {names} if isinstance(names, str) else set(names)
        if unknown := [node for node in nodes if node not in graph]:
            raise BayesNetError(
                f"Unknown variable {listing(unknown)}. The network has {listing(graph, most=50)}."
            )
        return nodes
