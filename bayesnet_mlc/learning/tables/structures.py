"""Structures that follow from mutual information alone: trees, forests and k-dependence.

Nodes are numbered from 0, and a structure is a tuple of parents for each node.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.learning.tables.sample import Scope
from bayesnet_mlc.learning.tables.smoothing import Family

Parents: TypeAlias = list[Scope]

# Information that differs only by rounding is tied, whatever the order of the rows.
_DECIMALS = 12


def ranked(values: Floats) -> Indices:
    """Give positions from the largest value down, the earlier first among equals."""
    return np.argsort(-values.round(_DECIMALS), kind="stable")


def spanning_forest(weights: Floats, roots: Sequence[int] | Indices) -> Parents:
    """Grow a maximum spanning forest by Prim's method. A weight of -inf is no edge.

    Each tree points away from the first of ``roots`` that it holds. Of equal edges, the one to
    the earlier node wins, and then the one from the node that joined first.
    """
    parents: Parents = [()] * len(weights)
    outside = np.ones(len(weights), dtype=bool)
    best, source = np.full(len(weights), -np.inf), np.zeros(len(weights), dtype=np.intp)
    unused_roots = (int(root) for root in roots if outside[root])
    for _ in range(len(weights)):
        node = int(best.argmax())
        if best[node] == -np.inf:
            node = next(unused_roots)
        else:
            parents[node] = (int(source[node]),)
        outside[node], best[node] = False, -np.inf
        edges = weights[node].round(_DECIMALS)
        better = outside & (edges > best)
        best[better], source[better] = edges[better], node
    return parents


def bic_gains(cmi: Floats, sizes: Indices, n_contexts: int | Floats, n_rows: float) -> Floats:
    """Give what each arc adds to the BIC, for each row, with -inf where it adds nothing."""
    price = n_contexts * math.log(max(n_rows, 1.0)) / (2 * n_rows)
    gains = cmi - price * np.outer(sizes - 1, sizes - 1)
    return np.where(gains.round(_DECIMALS) > 0, gains, -np.inf)


def k_dependence(cmi: Floats, order: Indices, k: int) -> Parents:
    """Give each node the ``k`` before it in ``order`` that tell most about it, strongest first."""
    parents: Parents = [()] * len(order)
    for at, node in enumerate(order):
        earlier = order[:at]
        parents[node] = tuple(earlier[ranked(cmi[node, earlier])[:k]].tolist())
    return parents


def star(n_nodes: int, centre: int) -> Parents:
    """Make one node the parent of all others."""
    return [() if node == centre else (int(centre),) for node in range(n_nodes)]


def under_class(parents: Parents) -> list[Family]:
    """Put the class, as variable 0, above a structure of features."""
    return [Family(0), *under_labels(parents, [(0,)] * len(parents), 1)]


def under_labels(parents: Parents, given: Sequence[Scope], n_targets: int) -> list[Family]:
    """Give the families of a structure of features, which follow the targets among variables."""
    return [
        Family(n_targets + node, labels, tuple(n_targets + parent for parent in own))
        for node, (labels, own) in enumerate(zip(given, parents, strict=True))
    ]
