"""A Bayesian network: one CPD a variable, on a graph without cycles."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import networkx as nx
import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError, counted, listing
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.graph_view import GraphView
from bayesnet_mlc.network.logistic import LogisticCPD, input_logits
from bayesnet_mlc.network.strength import table_strengths

T = TypeVar("T")
_MOST_MEMOS = 128


class Network(GraphView):
    """A Bayesian network over named, discrete variables. It does not change once built.

    Parameters
    ----------
    cpds : iterable of CPD
        One for each variable, in any order.
    targets : sequence of str, optional
        The class or labels. By default they are the variables that depend on an input.

    Attributes
    ----------
    cpds, variables : tuple
        In the order given.
    targets : tuple of str
    input : Input or None
        The features on which a chain is conditioned.

    Examples
    --------
    >>> from bayesnet_mlc import TableCPD
    >>> network = Network([
    ...     TableCPD("rain", ["no", "yes"], [], [0.5, 0.5]),
    ...     TableCPD("wet", ["no", "yes"], ["rain"], [[1.0, 0.0], [0.0, 1.0]]),
    ... ])
    >>> network.arcs().round(3)
      parent child  strength             measure
    0   rain   wet     0.693  mutual information
    """

    def __init__(self, cpds: Iterable[CPD], targets: Sequence[str] | None = None) -> None:
        given = list(cpds)
        _check_names(given)
        self.variables = tuple(cpd.variable for cpd in given)
        self.positions = {cpd.name: position for position, cpd in enumerate(given)}
        self.parent_positions = tuple(self._find_parents(cpd) for cpd in given)
        self.topological_order = self._sort()
        self.cpds = tuple(
            cpd.attached([self.variables[parent] for parent in parents])
            for cpd, parents in zip(given, self.parent_positions, strict=True)
        )
        self.sizes = tuple(variable.size for variable in self.variables)
        self.inputs = tuple({id(cpd.input): cpd.input for cpd in given if cpd.input}.values())
        self.input = self.inputs[0] if self.inputs else None
        self._check_input()
        if targets is None:
            targets = [cpd.name for cpd in given if cpd.input]
        names = [targets] if isinstance(targets, str) else targets
        self.targets = tuple(self.variable(name).name for name in names)
        self._memos: dict[Hashable, Any] = {}

    @property
    def graph(self) -> nx.DiGraph:
        """A new graph whose nodes have a ``kind``: "target", "feature" or "input"."""
        graph = nx.DiGraph()
        graph.add_nodes_from([node.name for node in self.inputs], kind="input")
        graph.add_nodes_from(self.positions, kind="feature")
        graph.add_nodes_from(self.targets, kind="target")
        for cpd in self.cpds:
            sources = (cpd.input.name, *cpd.parents) if cpd.input else cpd.parents
            graph.add_edges_from((source, cpd.name) for source in sources)
        return graph

    def cpd(self, name: str) -> CPD:
        """Give a variable's conditional distribution."""
        return self.cpds[self.position(name)]

    def arcs(self) -> pd.DataFrame:
        """Give the arcs: ``parent``, ``child``, ``strength`` and ``measure``.

        A table arc's strength is mutual information in nats, given the class between features.
        A logistic arc's is its signed weight, or the norm of its weights if it has several.
        """
        frame = pd.DataFrame(self._arcs, columns=["parent", "child", "strength", "measure"])
        return frame.astype({"strength": float})

    @cached_property
    def logit_starts(self) -> Indices:
        """Where each node's columns start in the matrix of input logits, and where all end."""
        widths = [len(c.intercept) if isinstance(c, LogisticCPD) else 0 for c in self.cpds]
        return np.cumsum([0, *widths])

    def bind(self, design: Matrix) -> Floats:
        """Give a(x) of every logistic node for the rows of ``design``, in one product."""
        return input_logits(design, *self._stacked_weights)

    def memo(self, key: Hashable, build: Callable[[], T]) -> T:
        """Keep something derived from this network, such as a plan, for the next time."""
        found = self._memos.get(key)
        if found is None:
            if len(self._memos) >= _MOST_MEMOS:
                self._memos = {}
            found = self._memos[key] = build()
        return found

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memos": {}}

    def __repr__(self) -> str:
        n_arcs = sum(len(cpd.parents) + bool(cpd.input) for cpd in self.cpds)
        parts = [counted(len(self.variables), "variable"), counted(n_arcs, "arc")]
        if self.input:
            parts.append(f"given {counted(len(self.input.features), 'feature')}")
        if self.targets:
            parts.append(f"targets {listing(self.targets, most=4)}")
        return f"<Network: {', '.join(parts)}>"

    @cached_property
    def _arcs(self) -> list[tuple[str, str, float, str]]:
        arcs = []
        for position, cpd in enumerate(self.cpds):
            strengths = cpd.arc_strengths()
            if strengths is None:
                strengths = table_strengths(self.cpds, position, self.targets)
            arcs += [(parent, cpd.name, value, measure) for parent, value, measure in strengths]
        return arcs

    @cached_property
    def _stacked_weights(self) -> tuple[Floats, Floats]:
        starts = self.logit_starts
        weights = np.zeros((self.input.width if self.input else 0, starts[-1]))
        intercepts = np.zeros(starts[-1])
        for cpd, start, stop in zip(self.cpds, starts[:-1], starts[1:], strict=True):
            if isinstance(cpd, LogisticCPD):
                weights[: len(cpd.weights), start:stop] = cpd.weights
                intercepts[start:stop] = cpd.intercept
        return weights, intercepts

    def _find_parents(self, cpd: CPD) -> tuple[int, ...]:
        if unknown := [name for name in cpd.parents if name not in self.positions]:
            raise BayesNetError(
                f"{cpd.name!r} has the parent {listing(unknown)}, which has no CPD. "
                f"The network has {listing(self.positions)}."
            )
        return tuple(self.positions[name] for name in cpd.parents)

    def _sort(self) -> tuple[int, ...]:
        families = list(enumerate(self.parent_positions))
        if all(max(parents, default=-1) < child for child, parents in families):
            return tuple(range(len(families)))
        reversed_graph = nx.DiGraph(dict(families))
        try:
            return tuple(nx.lexicographical_topological_sort(reversed_graph.reverse(copy=False)))
        except nx.NetworkXUnfeasible:
            cycle = [self.variables[node].name for node, _ in nx.find_cycle(reversed_graph)][::-1]
            path = " -> ".join(map(repr, [*cycle, cycle[0]]))
            raise BayesNetError(f"The arcs form a cycle: {path}. Remove one of them.") from None

    def _check_input(self) -> None:
        if len(self.inputs) > 1:
            raise BayesNetError("All CPDs of a network must share one Input object.")
        for node in self.inputs:
            if clashes := [n for n in (node.name, *node.features) if n in self.positions]:
                raise BayesNetError(
                    f"{listing(clashes)} is both an input and a variable. Rename one of them."
                )


def _check_names(cpds: Sequence[CPD]) -> None:
    if not cpds or not all(isinstance(cpd, CPD) for cpd in cpds):
        raise BayesNetError("A network takes a list of one or more CPDs, such as TableCPD.")
    if repeated := [name for name, n in Counter(cpd.name for cpd in cpds).items() if n > 1]:
        raise BayesNetError(f"{listing(repeated)} has more than one CPD. Keep one.")
