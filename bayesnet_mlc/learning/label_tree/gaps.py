"""What a label tree answers when a cell is missing. On average, a gap moves no tag."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_expit, logit, softmax

from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.encoding.features import with_missing_state
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.label_forest import LabelForest, lineage
from bayesnet_mlc.network.variable import MISSING_STATE

_N_STEPS = 12  # Each step settles a level of the tree, or refines one.
_MOST_FEATURES = 64  # Among more, one cell decides little, and its weights would swell the model.
_FEWEST_ROWS, _MOST_CELLS = 32, 2**22  # Rows × nodes × features, for about a second's work.


def with_gap_weights(forest: LabelForest, design: Matrix, counts: Floats) -> LabelForest:
    """Give the gaps in each number and category a column, unless training gave them one.

    A mean in place of the cell would understate every tag that depends on it. The column's weights
    bring the tags back to their shares of the rows in ``design``.
    """
    old, weights = forest.input, forest.coefficients
    n_features = len(old.numeric) + len(old.categories)
    if not 0 < n_features <= _MOST_FEATURES:
        return forest
    n_rows = max(_FEWEST_ROWS, _MOST_CELLS // (counts.size * n_features))
    design = design[np.random.default_rng(0).permutation(design.shape[0])[:n_rows]]
    scores = (design @ weights).toarray() + forest.intercepts.ravel()
    with_all = _shifts_to_shares(forest, scores, counts)

    def gap_weights(columns: slice) -> Floats:
        known = (design[:, columns].toarray() - old.means[columns]) @ weights[columns]
        return _shifts_to_shares(forest, scores - known, counts) - with_all

    start, plain = len(old.numeric), len(old.means)
    blocks, means, categories = [weights[:start]], [old.means[:start]], []
    for variable in old.categories:
        own, start = slice(start, start + variable.size), start + variable.size
        blocks.append(weights[own])
        if MISSING_STATE in variable.states:
            means.append(old.means[own])
            categories.append(variable)
            continue
        blocks.append(sparse.csr_array([old.means[own] @ weights[own] + gap_weights(own)]))
        means.append(np.append(np.zeros(variable.size), 1))  # An unseen category takes these too.
        categories.append(with_missing_state(variable))
    added = {name: at for at, name in enumerate(old.numeric) if name not in old.flagged}
    flags = [sparse.csr_array([gap_weights(slice(at, at + 1))]) for at in added.values()]
    blocks += [weights[start:plain], *flags, weights[plain:]]
    means += [old.means[start:], np.zeros(len(added))]
    longer = sparse.vstack(blocks, format="csr", dtype=weights.dtype)
    changes = {"means": np.concatenate(means), "flagged": (*old.flagged, *added)}
    return _with_input(forest, longer, categories, **changes)


def with_blank_flag(forest: LabelForest, counts: Floats) -> LabelForest:
    """Add a column that is 1 where the text is blank, as no words would say that no tag applies.

    ``counts`` are the training rows of each tree's nodes and contexts. A flag that was learned
    stays, and with several columns of prose a blank one only adds no words.
    """
    old = forest.input
    if not old.text or len(old.text.columns) > 1 or old.text.columns[0] in old.flagged:
        return forest
    plain = len(old.means)
    at_means = (old.means @ forest.coefficients[:plain]).reshape(counts.shape) + forest.intercepts
    shares = counts[:, forest.parents.shape[1] :] + 0.5
    shares /= shares.sum(axis=1, keepdims=True)
    nodes = list(map(_scores_of_shares, forest.parents, forest.offsets, shares, counts))
    wanted = np.hstack([nodes, np.log(shares)])
    weights, row = forest.coefficients, (wanted - at_means).ravel()
    start = weights.indptr[plain]
    arrays = (
        np.insert(weights.data, start, row),
        np.insert(weights.indices, start, np.arange(len(row))),
        np.append(weights.indptr[: plain + 1], weights.indptr[plain:] + len(row)),
    )
    longer = sparse.csr_array(arrays, (old.width + 1, len(row)))
    changes = {"means": np.append(old.means, 0.0), "flagged": (*old.flagged, *old.text.columns)}
    return _with_input(forest, longer, old.categories, **changes)


def _with_input(
    forest: LabelForest, weights: Matrix, categories: Any, **changes: Any
) -> LabelForest:
    same = {name: getattr(forest.input, name) for name in ("name", "text", "bounds", "fillers")}
    input = Input(forest.input.numeric, categories, **same | changes)
    return LabelForest(
        forest.labels, input, forest.parents, weights, forest.intercepts, forest.offsets
    )


def _shifts_to_shares(forest: LabelForest, scores: Floats, counts: Floats) -> Floats:
    """Find what to add to some rows' scores for each node to have its share of the rows."""
    n_rows, n_nodes, shifts = len(scores), forest.parents.shape[1], np.zeros(counts.shape)
    for tree, own in enumerate(np.split(scores.T, len(counts))):
        of_contexts, wanted = shifts[tree, n_nodes:], counts[tree, n_nodes:] + 0.5
        for _ in range(_N_STEPS):
            chances = softmax(own[n_nodes:] + of_contexts[:, None], axis=0)
            of_contexts += np.log(wanted / wanted.sum() / (chances.mean(axis=1) + 1e-12))
        # Each row draws one context, by the same quantile in every call.
        drawn = (chances[:-1].cumsum(axis=0) < (np.arange(n_rows) + 0.5) / n_rows).sum(axis=0)
        cases = own[:n_nodes] + forest.offsets[tree][:, drawn], np.full(n_rows, 1 / n_rows)
        shifts[tree, :n_nodes] = _scores_of_shares(forest.parents[tree], *cases, counts[tree])
    return shifts.ravel()


def _scores_of_shares(parents: Indices, offsets: Floats, shares: Floats, counts: Floats) -> Floats:
    """Find the scores at which each node of a tree has its share of the rows.

    ``offsets`` is nodes × cases, and the cases have these ``shares``.
    """
    nodes, contexts = np.split(counts, [len(parents)])
    above = np.append(nodes, contexts.sum())[parents]
    wanted, paths = logit(((nodes + 0.5) / (above + 1)).clip(1e-9, 1 - 1e-9)), lineage(parents)
    scores = wanted - offsets @ shares
    for _ in range(_N_STEPS):
        p = np.append(np.exp(paths @ log_expit(scores[:, None] + offsets)) @ shares, 1.0)
        scores += wanted - logit((p[:-1] / np.maximum(p[parents], 1e-300)).clip(1e-12, 1 - 1e-12))
    return scores
