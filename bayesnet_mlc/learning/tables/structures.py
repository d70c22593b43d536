"""Structures that follow from mutual information alone: trees, forests, k-dependence and AODE."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.arcs import Arc, ArcLimits
from bayesnet_mlc.learning.tables.batches import PartitionedSample
from bayesnet_mlc.learning.tables.family_scores import bic_gains
from bayesnet_mlc.learning.tables.sample import MOST_ARC_CELLS, Sample
from bayesnet_mlc.learning.tables.tally import Family
from bayesnet_mlc.network.information import mutual_informations

# Information that differs only by rounding is tied, whatever the order of the rows.
_DECIMALS = 12
# Among the equally good directions of a tree, this much favour picks the preferred root.
_ROOT_FAVOUR = 1e-9


class Structures:
    """The structures of a sample with one class. The class is variable 0.

    All but `naive` obey the ``limits`` on arcs between features.
    """

    def __init__(self, sample: Sample | PartitionedSample, limits: ArcLimits | None = None) -> None:
        self.sample, self.n_features = sample, len(sample.variables) - 1
        self.limits = limits or ArcLimits()

    @cached_property
    def cmi(self) -> Floats:
        """I(A; B | class) for each pair of features, 0 on the diagonal, NaN if no arc fits."""
        upper_rows = self.sample.later_information()  # This refuses a matrix that is too large.
        matrix = np.zeros((self.n_features, self.n_features))
        for at, row in enumerate(upper_rows):
            matrix[at, at + 1 :] = matrix[at + 1 :, at] = row
        return matrix

    @cached_property
    def order(self) -> Indices:
        """The features, numbered from 0, from most to least informative about the class."""
        counts = self.sample.count((0, 1 + at) for at in range(self.n_features))
        return ranked(mutual_informations(counts.values()))

    def cmi_frame(self) -> pd.DataFrame:
        """Give `cmi` with the features' names."""
        names = pd.Index([variable.name for variable in self.sample.variables[1:]])
        return pd.DataFrame(self.cmi, names, names)

    def naive(self, arcs: Iterable[Arc] = ()) -> list[Family]:
        """Give naive Bayes, plus any arcs between variables."""
        features = (Family(1 + at, (0,)) for at in range(self.n_features))
        return with_arcs([Family(0), *features], arcs)

    def tree(self, root: int | None = None, pruned: bool = False) -> list[Family]:
        """Give TAN, or with ``pruned`` the forest of best BIC. ``root`` is a variable."""
        weights = self.cmi
        if pruned:
            n_classes, *sizes = (variable.size for variable in self.sample.variables)
            n_rows = self.sample.count([(0,)])[0,].sum()
            weights = bic_gains(weights, np.array(sizes), n_classes, n_rows)
        return self.naive(limited_forest(weights, 1 + self.order, self.limits, 1, pruned, root))

    def candidates(self) -> dict[str, list[Family]]:
        """Give naive Bayes, the forest and TAN by name, as far as they differ and can be built."""
        offered = {"naive": self.naive(self.limits.required)}
        if self.limits.most_parents <= 1:
            offered |= {"forest": self.tree(pruned=True), "tan": self.tree()}
        first = {tuple(families): name for name, families in reversed(offered.items())}
        return {name: families for name, families in offered.items() if name in first.values()}

    def k_dependence(self, k: int) -> list[Family]:
        """Give each feature the ``k`` more informative ones that tell most about it.

        This is k-dependence Bayes (Sahami, 1996). Required parents come first, then the strongest.
        """
        order, limits, arcs = 1 + self.order, self.limits, []
        limits.check_parents(k, "feature", f"k={k}")
        if limits.required:  # A feature waits for its required parents.
            ranks = np.append(-1, np.argsort(order))
            order = np.array([*nx.lexicographical_topological_sort(limits.graph, ranks.item)][1:])
        for at, child in enumerate(order.tolist()):
            earlier = order[ranked(self.cmi[child - 1, order[:at] - 1])]
            parents = limits.parents(child)
            for parent in earlier.tolist():
                if len(parents) >= k:
                    break
                parents += (parent,) * self._may_add(parent, child, parents)
            arcs += [(parent, child) for parent in parents]
        return self.naive(arcs)

    def stars(self, most: int) -> list[list[Family]]:
        """Give the members of AODE (Webb, Boughton and Wang, 2005), in column order."""
        centres = 1 + np.sort(self.order[:most])
        return [self._star(centre) for centre in centres.tolist()] or [self.naive()]

    def _star(self, centre: int) -> list[Family]:
        """Make a feature the parent of each other one that has no required parent, if it may be."""
        limits = self.limits
        above = nx.ancestors(limits.graph, centre) if limits.required else set()
        arcs = [
            (centre, at)
            for at in range(1, 1 + self.n_features)
            if not (at == centre or at in above or limits.parents(at))
        ]
        return self.naive([*limits.required, *(arc for arc in arcs if self._may_add(*arc))])

    def _may_add(self, parent: int, child: int, parents: Sequence[int] = ()) -> bool:
        cells = math.prod(self.sample.variables[at].size for at in (0, *parents, parent, child))
        is_barred = parent in parents or (parent, child) in self.limits.forbidden
        return cells <= MOST_ARC_CELLS and not is_barred


def with_arcs(families: Sequence[Family], arcs: Iterable[Arc]) -> list[Family]:
    """Add arcs between features."""
    families = list(families)
    for parent, child in arcs:
        at, given, parents = families[child]
        families[at] = Family(at, given, (*parents, int(parent)))
    return families


def ranked(values: Floats) -> Indices:
    """Give positions from the largest value down, the earlier first among equals."""
    return np.argsort(-values.round(_DECIMALS), kind="stable")


@compiled
def _prim(weights: Floats, roots: Indices) -> tuple[Indices, Indices]:
    """Grow a maximum spanning forest. Give the nodes as they join, and each one's parent or -1.

    -inf or NaN is no edge. Each tree points away from the first of ``roots`` that it holds. Of
    equal edges, the one to the earlier node wins, and then the one from the node that joined first.
    """
    n_nodes, next_root = len(weights), 0
    joined, sources = np.empty(n_nodes, dtype=np.intp), np.full(n_nodes, -1, dtype=np.intp)
    best, outside = np.full(n_nodes, -np.inf), np.ones(n_nodes, dtype=np.bool_)
    for step in range(n_nodes):
        node = best.argmax()
        if best[node] == -np.inf:
            while not outside[roots[next_root]]:
                next_root += 1
            node = roots[next_root]
        joined[step], outside[node], best[node] = node, False, -np.inf
        for other in range(n_nodes):
            if outside[other] and weights[node, other] > best[other]:
                best[other], sources[other] = weights[node, other], node
    return joined, sources


def limited_forest(
    weights: Floats,
    roots: Indices,
    limits: ArcLimits,
    first: int,
    pruned: bool,
    root: int | None = None,
) -> list[Arc]:
    """Give the best forest that obeys the limits, with as few trees as can be unless ``pruned``.

    ``weights`` is between the nodes from ``first`` on. ``roots`` has them in order of preference,
    and ``root`` gets no parent.
    """
    roots = (roots if root is None else np.append(root, roots[roots != root])) - first
    joined, sources = _prim(np.ascontiguousarray(weights).round(_DECIMALS), roots.astype(np.intp))
    arcs = [(first + int(sources[at]), first + at) for at in joined.tolist() if sources[at] >= 0]
    if not limits or limits.admit(arcs):
        return arcs
    n_nodes = len(weights)
    allowed = limits.allowed(first + n_nodes)[first:, first:] & ~np.isnan(weights)
    offers = np.where(allowed, weights, -np.inf)
    as_root = np.full(n_nodes, 0.0 if pruned else -1 - n_nodes * offers.max(initial=0.0))
    as_root[roots] += np.linspace(_ROOT_FAVOUR, 0, n_nodes)
    if root is not None:
        if limits.parents(root):
            raise BayesNetError(
                f"required_arcs gives the root, {limits.names[root]!r}, a parent. Choose another "
                "root, or leave root out."
            )
        offers[:, root - first] = -np.inf
    for parent, child in limits.required:
        offers[:, child - first] = as_root[child - first] = -np.inf
        offers[parent - first, child - first] = 0.0
    return [(first + parent, first + child) for parent, child in _branching(offers, as_root)]


def _branching(weights: Floats, as_root: Floats) -> list[Arc]:
    """Give the directed forest of greatest weight, by the method of Chu, Liu and Edmonds.

    Each group of nodes takes its best arc from outside, and groups in a cycle merge. That is
    quadratic in the nodes, where networkx's version is cubic and too slow for wide data.
    """
    n_nodes = len(weights)
    offers = list(np.vstack([weights, as_root]).T)  # The last source stands for no parent.
    entries = [np.full(n_nodes + 1, node) for node in range(n_nodes)]
    groups, pending = np.append(np.arange(n_nodes), -1), list(range(n_nodes))
    taken: dict[int, Arc] = {}
    merged_into: dict[int, int] = {}
    while pending:
        group = pending.pop()
        offers[group][groups == group] = -np.inf
        source = int(offers[group].argmax())
        taken[group] = source, int(entries[group][source])
        offers[group] -= offers[group][source]
        path = [group]
        while (above := int(groups[taken[path[-1]][0]])) in taken and above != group:
            path.append(above)
        if above == group:
            pending.append(merged := len(offers))
            merged_into |= dict.fromkeys(path, merged)
            groups[np.isin(groups, path)] = merged
            best = np.argmax([offers[at] for at in path], axis=0), np.arange(n_nodes + 1)
            for columns in (offers, entries):
                columns.append(np.array([columns[at] for at in path])[best])
    for group in reversed(range(len(offers))):  # An arc into a group displaces those on its way in.
        inner = taken[group][1] if group in taken else group
        while inner != group:
            del taken[inner]
            inner = merged_into[inner]
    return [arc for arc in taken.values() if arc[0] < n_nodes]
