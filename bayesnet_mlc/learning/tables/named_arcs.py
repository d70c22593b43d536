"""Arcs between features as a user names them, checked and turned into positions."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np

from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.variable import Variable

Arc = tuple[int, int]


class FeatureNames:
    """Finds the variables of features that are given by name, or by position among the columns."""

    def __init__(
        self, variables: Sequence[Variable], n_targets: int, columns: Sequence[str]
    ) -> None:
        self.names = [variable.name for variable in variables]
        self.targets, self.columns = self.names[:n_targets], columns
        self.features = {name: at for at, name in enumerate(self.names) if at >= n_targets}

    def position(self, argument: str, feature: Any) -> int:
        """Give one feature's place among the variables."""
        is_column = isinstance(feature, Integral) and 0 <= int(feature) < len(self.columns)
        name = self.columns[feature] if is_column else feature
        if isinstance(name, str) and name in self.features:
            return self.features[name]
        problem = "is a target" if name in self.targets else "is not a feature of the model"
        raise BayesNetError(
            f"{argument} names {name!r}, which {problem}. Choose from {listing(self.features)}."
        )

    def arcs(self, argument: str, arcs: Any) -> list[Arc]:
        """Give (parent, child) pairs, once each."""
        ends = _pairs(argument, arcs)
        found = [(self.position(argument, p), self.position(argument, c)) for p, c in ends]
        return list(dict.fromkeys(found))

    def acyclic(self, argument: str, arcs: Any) -> list[Arc]:
        """Give arcs that make no cycle. Those from the class are implied, and may be listed."""
        implied = self.targets if len(self.targets) == 1 else ()
        found = self.arcs(argument, [a for a in _pairs(argument, arcs) if a[0] not in implied])
        if found and not nx.is_directed_acyclic_graph(graph := nx.DiGraph(found)):
            cycle = [self.names[parent] for parent, _ in nx.find_cycle(graph)]
            path = " -> ".join(map(repr, [*cycle, cycle[0]]))
            raise BayesNetError(f"The arcs of {argument} form a cycle: {path}. Remove one of them.")
        return found

    def constraints(self, required: Any, forbidden: Any) -> tuple[list[Arc], list[Arc]]:
        """Give the arcs that a search must have, and those that it must not."""
        needed = self.acyclic("required_arcs", () if required is None else required)
        barred = self.arcs("forbidden_arcs", () if forbidden is None else forbidden)
        if both := [f"{self.names[p]} -> {self.names[c]}" for p, c in needed if (p, c) in barred]:
            raise BayesNetError(f"{listing(both)} is both required and forbidden.")
        n_parents = Counter(child for _, child in needed)
        if crowded := [self.names[child] for child, count in n_parents.items() if count > 1]:
            raise BayesNetError(
                f"required_arcs gives {listing(crowded)} more than one feature as a parent, and "
                "a search allows one. Keep one of the arcs."
            )
        return needed, barred


def _pairs(argument: str, arcs: Any) -> list[tuple[Any, ...]]:
    listed = list(arcs.edges()) if isinstance(arcs, nx.DiGraph) else arcs
    if _is_list(listed):
        pairs = [tuple(arc) if _is_list(arc) else () for arc in listed]
        if all(len(pair) == 2 for pair in pairs):
            return pairs
    raise BayesNetError(f"{argument} must be a list of (parent, child) pairs, not {arcs!r}.")


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)
