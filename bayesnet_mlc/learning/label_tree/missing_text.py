"""What a label tree answers when its text is missing: each tag's share of the training rows."""

import numpy as np
from scipy import sparse
from scipy.special import log_expit, logit

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.label_forest import LabelForest, lineage

_N_STEPS = 12  # Each step settles a level of the tree, or refines one.


def with_blank_flag(forest: LabelForest, counts: Floats) -> LabelForest:
    """Add a column that is 1 where the text is blank, as no words would say that no tag applies.

    ``counts`` are the training rows of each tree's nodes and contexts. A flag that was learned
    stays, and with several columns of prose a blank one only adds no words.
    """
    old = forest.input
    if not old.text or len(old.text.columns) > 1 or old.text.columns[0] in old.flagged:
        return forest
    same = {name: getattr(old, name) for name in ("name", "text", "bounds", "fillers")}
    flags = {"means": np.append(old.means, 0.0), "flagged": (*old.flagged, *old.text.columns)}
    input, plain = Input(old.numeric, old.categories, **same | flags), len(old.means)
    at_means = (old.means @ forest.coefficients[:plain]).reshape(counts.shape) + forest.intercepts
    wanted = np.array(list(map(_scores_of_shares, forest.parents, forest.offsets, counts)))
    weights, row = forest.coefficients, (wanted - at_means).ravel()
    start = weights.indptr[plain]
    arrays = (
        np.insert(weights.data, start, row),
        np.insert(weights.indices, start, np.arange(len(row))),
        np.append(weights.indptr[: plain + 1], weights.indptr[plain:] + len(row)),
    )
    longer = sparse.csr_array(arrays, (input.width, len(row)))
    return LabelForest(
        forest.labels, input, forest.parents, longer, forest.intercepts, forest.offsets
    )


def _scores_of_shares(parents: Indices, offsets: Floats, counts: Floats) -> Floats:
    """Find the scores at which each node and context of a tree has its share of the rows."""
    nodes, contexts = np.split(counts, [len(parents)])
    above, shares = (
        np.append(nodes, contexts.sum())[parents],
        (contexts + 0.5) / (contexts + 0.5).sum(),
    )
    wanted, paths = logit(((nodes + 0.5) / (above + 1)).clip(1e-9, 1 - 1e-9)), lineage(parents)
    scores = wanted - offsets @ shares
    for _ in range(_N_STEPS):
        p = np.append(np.exp(paths @ log_expit(scores[:, None] + offsets)) @ shares, 1.0)
        scores += wanted - logit((p[:-1] / np.maximum(p[parents], 1e-300)).clip(1e-12, 1 - 1e-12))
    return np.append(scores, np.log(shares))
