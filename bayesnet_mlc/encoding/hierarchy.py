"""A hierarchy of tags, from the forms in which users hold one."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Indices, Matrix
from bayesnet_mlc.encoding.frame import as_pandas
from bayesnet_mlc.encoding.tags import label_of_tag, tag_of_label, tag_text
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing
from bayesnet_mlc.network.label_forest import lineage
from bayesnet_mlc.network.variable import Variable

MOST_TAGS = 200_000  # Past this, the variables alone take a minute to make, to save and to load.


def hierarchy_pairs(hierarchy: Any) -> tuple[tuple[str, str], ...]:
    """Give sorted (parent, child) pairs of a tree, from pairs, a table of them or a graph.

    A pair with no parent is left out, and so is one that other pairs imply.

    Examples
    --------
    >>> hierarchy_pairs([("animal", "dog"), ("dog", "pug"), ("animal", "pug"), (None, "animal")])
    (('animal', 'dog'), ('dog', 'pug'))
    """
    rows = hierarchy.edges if hasattr(hierarchy, "adj") else as_pandas(hierarchy)
    if isinstance(rows, pd.DataFrame):
        named = rows.rename(columns=lambda name: str(name).strip().casefold())
        # A file with no header has lent its first pair to the columns.
        header = [tuple(rows)] * any(isinstance(n, str) and rows.eq(n).any(axis=None) for n in rows)
        is_named = {"parent", "child"} <= {*named}
        rows = named[["parent", "child"]].to_numpy() if is_named else [*header, *rows.to_numpy()]
    pairs = list(rows) if np.iterable(rows) else [rows]
    if any(np.shape(pair) != (2,) for pair in pairs):
        raise BayesNetError(
            "hierarchy must be (parent, child) pairs, or a table with those two columns."
        )
    texts = (tuple("" if pd.isna(tag) else tag_text(tag).strip() for tag in pair) for pair in pairs)
    graph = nx.DiGraph([pair for pair in texts if all(pair)])
    if not nx.is_directed_acyclic_graph(graph):
        cycle = listing(parent for parent, _ in nx.find_cycle(graph))
        raise BayesNetError(f"The hierarchy has a cycle through {cycle}. Remove one of its pairs.")
    for child in [tag for tag, n_parents in graph.in_degree if n_parents > 1]:
        above = set().union(*(nx.ancestors(graph, parent) for parent in graph.pred[child]))
        graph.remove_edges_from((ancestor, child) for ancestor in above)
        if graph.in_degree[child] > 1:
            raise BayesNetError(
                f"In the hierarchy, {child!r} has the parents {listing(sorted(graph.pred[child]))}"
                ". A label tree takes one parent for each tag, so keep one of these pairs."
            )
    return tuple(sorted(graph.edges))


def place_labels(
    pairs: Sequence[tuple[str, str]], labels: Sequence[str]
) -> tuple[list[str], Indices]:
    """Give the hierarchy's tags that are not among the labels, and the parent of each of both.

    The new tags are numbered after the labels. A tag at the top has the number after the last.
    """
    places: Mapping[str, int] = {tag_of_label(label): at for at, label in enumerate(labels)}
    if all(label == f"y{at}" for at, label in enumerate(labels)):  # Columns with no names.
        places = {**places, **{str(at): at for at in range(len(labels))}}
    tags = {tag for pair in pairs for tag in pair}
    if tags and tags.isdisjoint(places):
        raise BayesNetError(
            f"The hierarchy has {listing(sorted(tags), most=3)}, and none of the labels, which are "
            f"{listing(labels, most=3)}. Spell the tags alike in both."
        )
    added = sorted(tags.difference(places), key=lambda tag: (tag.casefold(), tag))
    places = {**places, **{tag: at for at, tag in enumerate(added, len(labels))}}
    parents = np.full(len(labels) + len(added), len(labels) + len(added))
    for parent, child in pairs:
        parents[places[child]] = places[parent]
    return added, parents


def with_hierarchy(
    labels: Sequence[Variable], pairs: Sequence[tuple[str, str]], features: Container[str]
) -> tuple[list[Variable], Indices]:
    """Give the labels with the hierarchy's other tags after them, and the parent of each."""
    added, parents = place_labels(pairs, [label.name for label in labels])
    if len(parents) > MOST_TAGS:
        raise TooLargeError(
            f"There are {len(parents):,} tags, and a label tree takes at most {MOST_TAGS:,}. "
            "Leave out the rarest."
        )
    states = labels[0].states if labels[0].positive == 1 else (0, 1)
    return [*labels, *(Variable(label_of_tag(tag, features), states) for tag in added)], parents


def with_ancestors(tags: Matrix, parents: Indices) -> Matrix:
    """Give rows × all labels, with every tag's ancestors."""
    return sparse.csr_array(tags @ lineage(parents)[: tags.shape[1]] > 0, dtype=np.float32)
