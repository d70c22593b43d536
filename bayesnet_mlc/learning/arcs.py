"""Nodes and arcs as a user writes them, checked and turned into positions."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._options import collection
from bayesnet_mlc._typing import Flags
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import BayesNetError, listing

Arc: TypeAlias = tuple[int, int]
"""The positions of a parent and its child."""

ARCS = collection("a list of (parent, child) pairs")
"""The legal values of an option that holds arcs. A directed graph passes too."""


@dataclass(frozen=True)
class ArcLimits:
    """The arcs that a learned graph must have, which form no cycle, and those that it must not."""

    names: Sequence[str] = ()
    required: Sequence[Arc] = ()
    forbidden: frozenset[Arc] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.required or self.forbidden)

    @cached_property
    def graph(self) -> "nx.DiGraph":
        """The required arcs, over all the nodes."""
        graph = nx.empty_graph(len(self.names), nx.DiGraph)
        graph.add_edges_from(self.required)
        return graph

    @property
    def most_parents(self) -> int:
        """The most required arcs into one node."""
        return max(Counter(child for _, child in self.required).values(), default=0)

    def parents(self, child: int) -> tuple[int, ...]:
        """Give a node's required parents."""
        return tuple(self.graph.pred[child]) if self.required else ()

    def allowed(self, n_nodes: int) -> Flags:
        """Flag the arcs that are not forbidden, as parents × children."""
        allowed = ~np.eye(n_nodes, dtype=bool)
        for arc in self.forbidden:
            allowed[arc] = False
        return allowed

    def between(self, parents: range, children: range) -> "ArcLimits":
        """Keep the limits on arcs from some nodes to others."""
        required, forbidden = (
            [arc for arc in arcs if arc[0] in parents and arc[1] in children]
            for arcs in (self.required, self.forbidden)
        )
        return ArcLimits(self.names, required, frozenset(forbidden))

    def admit(self, arcs: Collection[Arc]) -> bool:
        """Say whether a graph obeys the limits."""
        return set(self.required) <= set(arcs) and self.forbidden.isdisjoint(arcs)

    def check_parents(self, most: int, kind: str, setting: str) -> None:
        """Refuse more required parents of a ``kind`` than the ``most`` that a setting allows."""
        n_parents = Counter(child for _, child in self.required)
        if crowded := [self.names[child] for child, count in n_parents.items() if count > most]:
            raise BayesNetError(
                f"required_arcs gives {listing(crowded)} more than {'one' if most == 1 else most} "
                f"{kind} as a parent, which {setting} does not allow. Drop an arc, or change that."
            )

    def refuse(self, arcs: Iterable[Arc], reason: str) -> None:
        """Raise an error that names these arcs, if there are any."""
        if named := [f"{self.names[parent]} -> {self.names[child]}" for parent, child in arcs]:
            raise BayesNetError(f"{listing(named)} {reason}")


@dataclass(frozen=True)
class ArcReader:
    """Finds the nodes that a user gives by name or by column number.

    Examples
    --------
    >>> ArcReader(["a", "b", "c"], "label").acyclic("structure", [("a", "c"), (1, "c")])
    [(0, 2), (1, 2)]
    """

    names: Sequence[str]
    """The nodes, in the order that gives their positions."""
    kind: str
    """What a message calls a node, such as "label" or "feature"."""
    n_targets: int = 0
    """How many of the first nodes are targets that the user's arcs must not touch."""
    columns: Sequence[str] | None = None
    """The names to which column numbers refer, if not ``names``."""
    implied: Collection[str] = ()
    """Parents of every node. `acyclic` skips their arcs, so that it accepts a fitted graph."""
    advice: str = ""
    """Added to the message about a name that is not known."""
    numbered: bool = False
    """Whether the columns had integers as labels, so that a number could mean either."""

    @classmethod
    def of(cls, variables: Sequence[Any], frame: Frame, kind: str, **others: Any) -> "ArcReader":
        """Read arcs between variables, where a number is a position among a frame's columns."""
        names = [variable.name for variable in variables]
        return cls(names, kind, columns=frame.names, numbered=frame.is_numbered, **others)

    def position(self, argument: str, node: Any) -> int:
        """Give the position of one node."""
        columns = self.names if self.columns is None else self.columns
        is_number = isinstance(node, Integral) and not isinstance(node, bool)
        name = columns[node] if is_number and 0 <= node < len(columns) else node
        # A column that pandas labels 3 is called x3, wherever it stands.
        if self.numbered and is_number and (labelled := f"x{node}") in columns and name != labelled:
            raise BayesNetError(
                f"{argument} has {node}, which could be a column's position or its label. Give "
                f"the column's name, such as {labelled!r}."
            )
        choices = listing(self.names[self.n_targets :])
        if not (isinstance(name, str) and name in self.names):
            raise BayesNetError(
                f"{argument} has {listing([name])}, which is not a {self.kind}. Use the names "
                f"{choices}, or positions from 0 to {len(columns) - 1}.{self.advice}"
            )
        if (at := self.names.index(name)) < self.n_targets:
            raise BayesNetError(
                f"{argument} names {name!r}, which is a target. Use {choices}. "
                "BayesNetClassifier takes any graph over features and targets."
            )
        return at

    def arcs(self, argument: str, arcs: Any, skipped: Collection[str] = ()) -> list[Arc]:
        """Read arcs in any form that `as_pairs` takes. Each arc is given once."""
        if isinstance(arcs, nx.Graph):
            if not arcs.is_directed():
                raise BayesNetError(f"{argument} must be a directed graph. Direct each edge.")
            for node in (node for node in nx.isolates(arcs) if node not in self.implied):
                self.position(argument, node)
        found = [
            (self.position(argument, parent), self.position(argument, child))
            for parent, child in self._pairs(argument, as_pairs(arcs))
            if not (isinstance(parent, str) and parent in skipped)
        ]
        return list(dict.fromkeys(found))

    def acyclic(self, argument: str, arcs: Any) -> list[Arc]:
        """Read arcs as `arcs` does, and refuse a cycle."""
        found = self.arcs(argument, arcs, self.implied)
        if found and not nx.is_directed_acyclic_graph(graph := nx.DiGraph(found)):
            cycle = [self.names[parent] for parent, _ in nx.find_cycle(graph)]
            path = " -> ".join(map(repr, [*cycle, cycle[0]]))
            raise BayesNetError(f"The arcs of {argument} form a cycle: {path}. Remove one of them.")
        return found

    def structure(self, arcs: Any, limits: ArcLimits) -> list[Arc]:
        """Read the arcs of a given ``structure``, and refuse any that are forbidden."""
        given = self.acyclic("structure", arcs)
        barred = (arc for arc in given if arc in limits.forbidden)
        limits.refuse(barred, "is in structure and in forbidden_arcs. Take it out of one.")
        return given

    def limits(self, required: Any, forbidden: Any) -> ArcLimits:
        """Read ``required_arcs`` and ``forbidden_arcs``, and refuse a cycle or a contradiction."""
        needed = self.acyclic("required_arcs", () if required is None else required)
        barred = self.arcs("forbidden_arcs", () if forbidden is None else forbidden)
        limits = ArcLimits(self.names, needed, frozenset(barred))
        both = (arc for arc in needed if arc in limits.forbidden)
        limits.refuse(both, "is both required and forbidden. Take it out of one of the lists.")
        return limits

    def _pairs(self, argument: str, arcs: Any) -> Iterable[tuple[Any, ...]]:
        for arc in arcs if _is_ordered(arcs) or isinstance(arcs, set | frozenset) else [arcs]:
            if not _is_ordered(arc) or len(pair := tuple(arc)) != 2:
                raise BayesNetError(
                    f"{argument} must be a directed graph or a list of (parent, child) pairs of "
                    f"{self.kind}s, but it holds {arc!r}."
                )
            yield pair


def as_pairs(arcs: Any) -> Any:
    """Give the arcs of a networkx graph, a pgmpy DAG or a table. Anything else stays as it is."""
    if isinstance(arcs, nx.Graph):
        return arcs.edges()
    if not isinstance(arcs, pd.DataFrame):
        return arcs
    table = arcs.rename(columns=lambda name: str(name).lower())
    for ends in (["parent", "child"], ["from", "to"]):
        if set(ends) <= set(table):
            return list(table[ends].itertuples(index=False, name=None))
    raise BayesNetError(
        f"A table of arcs needs the columns parent and child, or from and to, not {listing(arcs)}."
    )


def hidden_nodes(graph: "nx.Graph") -> tuple[Any, ...]:
    """Give the nodes that are marked as hidden, as by `Network.graph` or as pgmpy's latents."""
    latents = getattr(graph, "latents", ())
    return tuple(n for n, kind in graph.nodes(data="kind") if kind == "hidden" or n in latents)


def most_cells(max_width: int | None) -> float:
    """Give the largest factor that ``max_width`` allows. No factor could have 2⁶⁴ cells."""
    return np.inf if max_width is None or max_width > 63 else 2 ** (int(max_width) + 1)


def _is_ordered(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str | set | frozenset)
