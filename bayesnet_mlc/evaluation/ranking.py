"""The measures by which taggers are compared, with nothing of size rows × tags."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc.analysis.suspects import unseen_rows
from bayesnet_mlc.decisions.shortlist import Shortlist
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import check_count
from bayesnet_mlc.evaluation.model_names import as_model
from bayesnet_mlc.network.label_forest import LabelForest

_CUTOFFS, _N_BINS = (1, 3, 5), 10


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
    frame, parts = Frame.of(X), []
    for judge, rows, tags, n_unseen in unseen_rows(as_model(model), frame, y, cv):
        true = (
            tags @ judge.network_.implied if isinstance(judge.network_, LabelForest) else tags
        ) > 0
        top = Shortlist.of(judge.posterior(frame.rows(rows)).answers, max(_CUTOFFS))
        hits = true[np.arange(len(rows))[:, None], top.labels].toarray()
        commonest = np.argsort(-true.sum(axis=0), kind="stable")[: hits.shape[1]]
        parts.append(
            (hits, true[:, commonest].toarray(), top.p, true.sum(axis=1) + n_unseen.astype(int))
        )
    hits, constant_hits, p, n_true = map(np.concatenate, zip(*parts, strict=True))
    discounts, scores = 1 / np.log2(np.arange(hits.shape[1]) + 2), {}
    for k in (k for k in _CUTOFFS if k <= hits.shape[1]):
        scores[f"precision@{k}"] = hits[:, :k].mean()
        scores[f"constant_precision@{k}"] = constant_hits[:, :k].mean()
        scores[f"recall@{k}"] = hits[:, :k].sum() / max(n_true.sum(), 1)
        scores[f"ndcg@{k}"] = np.mean(
            hits[:, :k] @ discounts[:k] / discounts.cumsum()[n_true.clip(1, k) - 1]
        )
    bins = (p * _N_BINS).astype(int).clip(max=_N_BINS - 1).ravel()
    scores["calibration_error"] = abs(np.bincount(bins, (p - hits).ravel())).sum() / p.size
    return pd.Series(scores, name="value").rename_axis("measure")
