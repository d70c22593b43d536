"""Small jobs that between them run every compiled loop, and so fill the cache of machine code.

A test fails if some loop is not reached from here.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

import bayesnet_mlc as bm
from bayesnet_mlc._compiled import stop_interpreting

_N_ROWS, _N_ASKED = 60, 3  # Rows to fit and to ask about: compiling needs only a few.
_MANY_LABELS = 19  # Enough for the tree of labels to be pruned rather than listed.


def warm_up(announce: Callable[[str], None] = lambda part: None) -> None:
    """Compile whatever is not cached yet. ``announce`` is told of each part before it starts."""
    stop_interpreting()
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(_N_ROWS, _MANY_LABELS)) + rng.normal(size=(_N_ROWS, 1))
    labels = pd.DataFrame(numbers + rng.normal(size=numbers.shape) > 0).add_prefix("y")
    X = pd.DataFrame(numbers[:, :4]).add_prefix("x")
    X = X.assign(x3=pd.cut(X["x3"], 3, labels=["low", "mid", "high"]), x4=labels.iloc[:, -1])
    X.loc[0, "x0"] = X.loc[1, "x3"] = np.nan
    with warnings.catch_warnings(action="ignore", category=bm.BayesNetWarning):
        for part in _parts(X, labels):
            announce(part)


def _parts(X: pd.DataFrame, labels: pd.DataFrame) -> Iterator[str]:
    yield "models of tables"
    y, few = labels["y0"], labels.iloc[:, :3]
    for options in _TABLE_OPTIONS:
        _ask(bm.AugmentedNaiveBayes(progress=False, **options).fit(X, y), X)
    wide = np.random.default_rng(0).integers(2, size=(_N_ROWS * 10, 20))  # It is counted in bits.
    bm.AugmentedNaiveBayes(categorical="all").fit(wide, wide[:, 0])
    pairs = np.random.default_rng(0).normal(size=(_N_ROWS * 10, 2))  # They are linked by groups.
    _ask(bm.AugmentedNaiveBayes("boosted").fit(pairs, pairs.prod(axis=1) > 0), pairs)
    _ask(bm.BayesNetClassifier().fit(X, y), X)
    network = _ask(bm.MultiLabelBayesNet().fit(X, few), X).network_
    network.fit(X.join(few))
    _ask(bm.MultiLabelBayesNet().fit(X, labels), X)

    yield "chains"
    words = sparse.csr_array(np.eye(_N_ROWS)[:, ::2])
    _ask(bm.ProbabilisticClassifierChain().fit(words, few), words)
    _ask(bm.ProbabilisticClassifierChain("trees").fit(X, y), X)
    _ask(bm.BinaryRelevance(C=1.0).fit(X, labels), X)
    long = _ask(bm.ProbabilisticClassifierChain(C=1.0).fit(X, labels), X)
    short = _ask(bm.ProbabilisticClassifierChain(C=1.0).fit(X, few), X)
    foreign = _ask(bm.ProbabilisticClassifierChain(GaussianNB()).fit(X, few), X)

    yield "label trees"
    tree = bm.LabelTree(n_trees=1).fit(X, labels)
    tree.posterior(X[:_N_ASKED]).decide("subset").risk  # noqa: B018
    tree.predict_proba(X[:_N_ASKED])

    yield "losses and approximate queries"
    rows = X[:_N_ASKED]
    long.predict(rows, "f1")
    long.predict(rows, "jaccard", method="sample")
    for method in ("exact", "beam", "sample"):
        for model in (short, foreign):
            model.posterior(rows, {"y2": True}, method=method).marginals()
        for loss in ("subset", "f1", "jaccard", "normalized_rank"):
            short.posterior(rows, method=method).decide(loss).risk  # noqa: B018
        bm.query(network, "x3", {"y0": True, "x4": False}, method=method).marginals()


_TABLE_OPTIONS: list[dict[str, Any]] = [
    {"structure": "tan"},
    {"structure": "tan", "parameters": "discriminative"},
    {"structure": "tan", "numeric": "gaussian"},
    {"structure": "hcs"},
    {"structure": "hcs", "numeric": "gaussian"},
    {"structure": "superparent", "scoring": "log_loss"},
    {"structure": "auto"},
]


def _ask(model: Any, X: Any) -> Any:
    rows = X[:_N_ASKED]
    model.predict(rows)
    model.predict_proba(rows)
    model.predictor()
    return model
