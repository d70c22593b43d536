"""Measures of a ranking, as a term for each row, and the report by which taggers are compared.

A measure is the mean of its terms, and their spread gives its error.
"""

from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.analysis.suspects import unseen_rows
from bayesnet_mlc.decisions.loss import ratio_terms
from bayesnet_mlc.decisions.shortlist import Shortlist
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import check_count
from bayesnet_mlc.evaluation.model_names import as_model
from bayesnet_mlc.evaluation.predictions import N_BINS
from bayesnet_mlc.network.label_forest import LabelForest

CUTOFFS = (1, 3, 5)  # The values of k at which work on tagging reports precision.


def ranking_report(model: Any, X: Any, y: Any, cv: int = 3) -> pd.Series:
    """Give precision, recall and nDCG at 1, 3 and 5, for any number of tags.

    A fitted model is scored on these rows, and an unfitted one on ``cv`` random folds. Ancestors
    in a model's hierarchy count as true. ``calibration_error`` is that of the top five.
    ``constant_precision@k`` is that of naming the scored rows' commonest tags every time.

    Examples
    --------
    >>> X, tags = [[0], [1]] * 30, [{"cat", "pet"}, {"oak"}] * 30
    >>> ranking_report("br", X, tags)[["precision@1", "precision@3", "ndcg@3"]].round(3).tolist()
    [1.0, 0.5, 1.0]
    """
    check_count("cv", cv, least=2)
    frame, parts, scores = Frame.of(X), [], {}
    for judge, rows, tags, n_unseen in unseen_rows(as_model(model), frame, y, cv):
        network = judge.network_
        true = (tags @ network.implied if isinstance(network, LabelForest) else tags) > 0
        top = Shortlist.of(judge.posterior(frame.rows(rows)).answers, max(CUTOFFS))
        hits = true[np.arange(len(rows))[:, None], top.labels].toarray()
        commonest = np.argsort(-true.sum(axis=0), kind="stable")[: hits.shape[1]]
        n_true = true.sum(axis=1) + n_unseen.astype(int)
        parts.append((hits, true[:, commonest].toarray(), top.p, n_true))
    hits, constant_hits, p, n_true = map(np.concatenate, zip(*parts, strict=True))
    for k in (k for k in CUTOFFS if k <= hits.shape[1]):
        scores[f"precision@{k}"] = hits[:, :k].mean()
        scores[f"constant_precision@{k}"] = constant_hits[:, :k].mean()
        scores[f"recall@{k}"] = hits[:, :k].sum() / max(n_true.sum(), 1)
        scores[f"ndcg@{k}"] = ndcg_terms(hits[:, :k], n_true).mean()
    bins = (p * N_BINS).astype(int).clip(max=N_BINS - 1).ravel()
    scores["calibration_error"] = abs(np.bincount(bins, (p - hits).ravel())).sum() / p.size
    return pd.Series(scores, name="value").rename_axis("measure")


def ndcg_terms(hits: Flags, n_true: Indices) -> Floats:
    """Give each row's nDCG, from whether each of its first k labels applies."""
    discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return hits @ discounts / discounts.cumsum()[n_true.clip(1, len(discounts)) - 1]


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


def _rank_shares(true: Flags, p: Floats, weights: Floats) -> tuple[Indices, Floats, Floats]:
    """Rank the probabilities. For the positive and the negative rows, give each rank's share."""
    _, ranks = np.unique(p, return_inverse=True)
    on, off = (np.bincount(ranks, weights * own) for own in (true, ~true))
    return ranks, on / on.sum(), off / off.sum()
