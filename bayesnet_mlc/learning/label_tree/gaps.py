"""What a label tree answers when a cell is missing. On average, a gap moves no tag.

A mean in place of the cell would understate every tag that depends on it, and no words would say
that no tag applies. So a gap gets a design column, whose weights restore the tags' shares.
"""

import numpy as np
from scipy import sparse
from scipy.special import log_expit, logit, softmax

from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.encoding.features import with_missing_state
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.label_forest import LabelForest, lineage
from bayesnet_mlc.network.variable import MISSING_STATE

_N_STEPS = 12  # Each step settles a level of the tree, or refines one.
_MOST_TRIALS = 64  # More features than this are hidden several at a time.
_FEWEST_ROWS, _MOST_CELLS = 32, 2**22  # Rows × nodes × trials, for about a second's work.
_LEAST_SHIFT = 0.05  # For mostly empty columns, which may be many thousands of words.


def with_gap_weights(forest: LabelForest, design: Matrix, counts: Floats) -> LabelForest:
    """Give the gaps of each number, category and lone text a column, unless training did.

    ``design`` has some training rows, and ``counts`` the weight of each tree's nodes and contexts.
    """
    old, n_plain = forest.input, len(forest.input.means)
    n_numbers, sizes = len(old.numeric), [variable.size for variable in old.categories]
    owners = np.repeat(np.arange(n_numbers + len(sizes)), [1] * n_numbers + sizes)
    parts = sparse.eye_array(n_numbers + len(sizes), format="csr")[owners].T.tocsr()
    parts.resize(parts.shape[0], n_plain)  # Features × their design columns.
    n_rows = _MOST_CELLS // (counts.size * np.clip(parts.shape[0], 1, _MOST_TRIALS))
    rows = np.random.default_rng(0).permutation(design.shape[0])[: max(n_rows, _FEWEST_ROWS)]
    weights, means = forest.coefficients[:n_plain], old.means.copy()
    shifts = _gap_shifts(forest, design, rows, parts, counts)

    # A category's gap becomes a state, which an unseen category takes too.
    lacking = n_numbers + np.flatnonzero([MISSING_STATE not in v.states for v in old.categories])
    added = [(parts[lacking] * means) @ weights + shifts[lacking]]
    means[: len(owners)][np.isin(owners, lacking)] = 0
    categories = [v if MISSING_STATE in v.states else with_missing_state(v) for v in old.categories]
    is_flagged = np.isin(old.numeric, old.flagged)
    numbers = np.flatnonzero(np.diff(shifts.indptr)[:n_numbers] * ~is_flagged)
    flags, added = [old.numeric[at] for at in numbers.tolist()], [*added, shifts[numbers]]
    # With several columns of prose, a blank one only adds no words.
    if old.text and len(old.text.columns) == 1 and old.text.columns[0] not in old.flagged:
        wordless = (design[rows[: None if n_plain else 1], :n_plain] @ weights).toarray()
        flags += old.text.columns
        added.append(sparse.csr_array([_shifts_to_shares(forest, wordless, counts)]))

    places = np.append(owners.searchsorted(lacking, "right"), np.full(len(flags), n_plain))
    order = np.insert(np.arange(n_plain), places, n_plain + np.arange(len(places)))
    plain = sparse.vstack([weights, *added], format="csr", dtype=np.float32)[order]
    longer = sparse.vstack([plain, _rows_from(forest.coefficients, n_plain)], format="csr")
    means = np.concatenate([means, np.ones(len(lacking)), np.zeros(len(flags))])[order]
    same = {name: getattr(old, name) for name in ("name", "text", "bounds", "fillers")}
    input = Input(old.numeric, categories, means=means, flagged=[*old.flagged, *flags], **same)
    arrays = forest.parents, longer, forest.intercepts, forest.offsets
    return LabelForest(forest.labels, input, *arrays)


def _gap_shifts(
    forest: LabelForest, design: Matrix, rows: Indices, parts: Matrix, counts: Floats
) -> Matrix:
    """Give features × nodes: what a gap adds to the log odds, once the mean has filled it.

    Features that are hidden together share each node's shift by the variance that they gave it.
    """
    from sklearn.utils.sparsefuncs import mean_variance_axis

    n_features, n_plain = parts.shape
    if not n_features:
        return sparse.csr_array((0, counts.size))
    weights, plain = forest.coefficients[:n_plain].astype(float), design[:, :n_plain]
    spreads = sparse.coo_array((parts * mean_variance_axis(plain, 0)[1]) @ weights.power(2))
    # The strongest features are dealt first, so that they are hidden apart.
    trials = np.argsort(np.argsort(-spreads.max(axis=1).toarray().ravel())) % _MOST_TRIALS
    scores = (design[rows] @ forest.coefficients).toarray()
    with_all, by_trial = _shifts_to_shares(forest, scores, counts), []
    for trial in range(min(n_features, _MOST_TRIALS)):
        own = parts[trials == trial].indices
        known = (plain[rows][:, own] @ weights[own]).toarray()
        known -= forest.input.means[own] @ weights[own]
        by_trial.append(_shifts_to_shares(forest, scores - known, counts) - with_all)
    cells = trials[spreads.row] * counts.size + spreads.col
    spreads.data *= np.ravel(by_trial)[cells] / np.bincount(cells, spreads.data)[cells]
    is_sparse = parts @ (plain != 0).mean(axis=0) < 0.5
    spreads.data[abs(spreads.data) < _LEAST_SHIFT * is_sparse[spreads.row]] = 0
    spreads.eliminate_zeros()
    return spreads.tocsr()


def _shifts_to_shares(forest: LabelForest, scores: Floats, counts: Floats) -> Floats:
    """Find what to add to some rows' scores for each node to have its share of the rows."""
    n_rows, n_nodes, shifts = len(scores), forest.parents.shape[1], np.zeros(counts.shape)
    for tree, own in enumerate(np.split((scores + forest.intercepts.ravel()).T, len(counts))):
        (of_nodes, of_contexts), parents = np.split(shifts[tree], [n_nodes]), forest.parents[tree]
        nodes, contexts = np.split(counts[tree], [n_nodes])
        wanted = (contexts + 0.5) / (contexts + 0.5).sum()
        for _ in range(_N_STEPS):
            chances = softmax(own[n_nodes:] + of_contexts[:, None], axis=0)
            of_contexts += np.log(wanted / (chances.mean(axis=1) + 1e-12))
        # Each row draws one context, by the same quantile in every call. A lone row takes all.
        drawn = (chances[:-1].cumsum(axis=0) < (np.arange(n_rows) + 0.5) / n_rows).sum(axis=0)
        cases = own[:n_nodes] + forest.offsets[tree][:, drawn if n_rows > 1 else slice(None)]
        shares = np.full(n_rows, 1 / n_rows) if n_rows > 1 else wanted
        above, paths = np.append(nodes, contexts.sum())[parents], lineage(parents)
        wanted = logit(((nodes + 0.5) / (above + 1)).clip(1e-9, 1 - 1e-9))
        of_nodes += wanted - cases @ shares
        for _ in range(_N_STEPS):
            p = np.append(np.exp(paths @ log_expit(of_nodes[:, None] + cases)) @ shares, 1.0)
            given_parent = p[:-1] / np.maximum(p[parents], 1e-300)
            of_nodes += wanted - logit(given_parent.clip(1e-12, 1 - 1e-12))
    return shifts.ravel()


def _rows_from(matrix: Matrix, row: int) -> Matrix:
    """Give ``matrix[row:]`` without a copy, as the words' weights may take half a gigabyte."""
    first, shape = matrix.indptr[row], (matrix.shape[0] - row, matrix.shape[1])
    arrays = matrix.data[first:], matrix.indices[first:], matrix.indptr[row:] - first
    return sparse.csr_array(arrays, shape)
