"""Scores as a term for each row, whose mean is the score and whose spread gives its error."""

import numpy as np

from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.decisions.loss import ratio_terms


def mean_and_error(terms: Floats, weights: Floats, clusters: Indices) -> tuple[float, float]:
    """Give a weighted mean and its standard error. The rows of a cluster may be dependent."""
    mean = float(np.average(terms, weights=weights))
    return mean, float(
        np.linalg.norm(np.bincount(clusters, weights * (terms - mean))) / weights.sum()
    )


def _rank_shares(true: Flags, p: Floats, weights: Floats) -> tuple[Indices, Floats, Floats]:
    """Rank the probabilities. For the positive and the negative rows, give each rank's share."""
    _, ranks = np.unique(p, return_inverse=True)
    on, off = (np.bincount(ranks, weights * own) for own in (true, ~true))
    return ranks, on / on.sum(), off / off.sum()


def auc_terms(true: Flags, p: Floats, weights: Floats) -> Floats:
    """Split the AUC into row terms whose mean it is, and whose spread gives DeLong's error."""
    if true.all() or not true.any() or np.isnan(p).any():
        return np.full(len(p), np.nan)
    ranks, on, off = _rank_shares(true, p, weights)
    in_order = np.where(true, (off.cumsum() - off / 2)[ranks], (1 - on.cumsum() + on / 2)[ranks])
    auc, share = on @ (off.cumsum() - off / 2), np.average(true, weights=weights)
    return auc + (in_order - auc) / np.where(true, share, 1 - share)


def ks_terms(true: Flags, p: Floats, weights: Floats) -> Floats:
    """Split the greatest excess of the true over the false positive rate into row terms."""
    ranks, on, off = _rank_shares(true, p, weights)
    is_above = ranks > (off - on).cumsum().argmax()
    missed, passed = (ratio_terms(own & is_above, own, weights, 0.0) for own in (true, ~true))
    return passed - missed


def ndcg_terms(hits: Flags, n_true: Indices) -> Floats:
    """Give each row's nDCG, from whether each of its first k labels applies."""
    discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return hits @ discounts / discounts.cumsum()[n_true.clip(1, len(discounts)) - 1]
