"""Arcs between the features of a network with several labels."""

import numpy as np

from bayesnet_mlc._typing import Flags, Floats
from bayesnet_mlc.learning.tables import structures
from bayesnet_mlc.learning.tables.information import pair_information
from bayesnet_mlc.learning.tables.label_graph import LabelGraph
from bayesnet_mlc.learning.tables.sample import Sample, check_memory
from bayesnet_mlc.learning.tables.search import allowed_arcs
from bayesnet_mlc.learning.tables.smoothing import Family
from bayesnet_mlc.learning.tables.threads import Map


def arc_information(sample: Sample, graph: LabelGraph, spread: Map) -> Floats:
    """Give I(parent; child | the child's labels) as parents × children; -inf if not allowed."""
    first, n_features = sample.n_targets, len(sample.features)
    check_memory("The matrix of feature pairs", 32 * n_features**2, sample.memory_limit)
    cmi = np.full((n_features, n_features), -np.inf)

    def into(family: Family) -> tuple[int, np.ndarray, Floats]:
        child = family.child - first
        parents = np.setdiff1d(np.flatnonzero(graph.homes == graph.homes[child]), child)
        pairs = sample.pairs(family.child, first + parents, family.given)
        return child, parents, pair_information(pairs)

    # Features with the same labels come together, so that their totals are counted once.
    for child, parents, found in spread(
        into, sorted(graph.families[first:], key=lambda f: f.given)
    ):
        cmi[parents, child] = found
    return cmi


def tree(sample: Sample, graph: LabelGraph, cmi: Floats, pruned: bool) -> list[Family]:
    """Span the features by the mean of each arc's two directions, pruned by BIC if asked."""
    first = sample.n_targets
    given = [family.given for family in graph.families[first:]]
    weights = (cmi + cmi.T) / 2
    if pruned:
        n_contexts = np.array([sample.sizes[list(labels)].prod() for labels in given])
        mean_contexts = (n_contexts + n_contexts[:, None]) / 2
        n_rows = sample.weights.sum()
        weights = structures.bic_gains(weights, sample.sizes[first:], mean_contexts, n_rows)
    parents = structures.spanning_forest(weights, np.arange(len(given)))
    return graph.families[:first] + structures.under_labels(parents, given, first)


def shortlisted(
    sample: Sample, cmi: Floats, forbidden: list[tuple[int, int]], n_parents: int
) -> Flags:
    """Allow into each feature the arcs from its most informative parents that are not forbidden."""
    allowed, first = allowed_arcs(sample, forbidden), sample.n_targets
    between_features = allowed[first:, first:]
    between_features &= np.isfinite(cmi)
    for child, column in enumerate(between_features.T):
        order = structures.ranked(cmi[:, child])
        column[order[column[order]][n_parents:]] = False
    return allowed
