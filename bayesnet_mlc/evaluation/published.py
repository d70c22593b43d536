"""Dembczyński, Cheng and Hüllermeier (ICML 2010): their figures as printed, and their protocol."""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold

from bayesnet_mlc.datasets.artificial import artificial_network
from bayesnet_mlc.datasets.catalogue import commonest_labels, load_benchmark
from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.evaluation.folds import Split
from bayesnet_mlc.evaluation.model_names import make_model
from bayesnet_mlc.inference.query import query

METHODS = ("BR", "CC", "PCC", "ECC", "EPCC")
LOSSES = ("hamming", "rank", "subset")
OPTIMUM = "Bayes-optimal"
_MOST_ROWS_TO_CROSS_VALIDATE = 10_000  # The paper tests larger sets on one split.
_MOST_SPARSE_DENSITY = 0.15  # Word counts lie below this, and measured features far above.
_QUADRATURE_POINTS = 90_000  # 300 a side in two dimensions, for risks to about four decimals.

_TABLE1 = {
    ("independent", "BR"): (0.4178, 0.5527, 0.8108),
    ("independent", "CC"): (0.4189, 0.5934, 0.8124),
    ("independent", "PCC"): (0.4178, 0.5528, 0.8088),
    ("independent", "ECC"): (0.4189, 0.5907, 0.8120),
    ("independent", "EPCC"): (0.4178, 0.5528, 0.8088),
    ("independent", OPTIMUM): (0.4179, 0.5532, 0.8088),
    ("dependent", "BR"): (0.3921, 0.5675, 0.7374),
    ("dependent", "CC"): (0.4308, 0.6930, 0.6100),
    ("dependent", "PCC"): (0.3920, 0.5676, 0.6052),
    ("dependent", "ECC"): (0.4320, 0.6954, 0.6112),
    ("dependent", "EPCC"): (0.3920, 0.5674, 0.6051),
    ("dependent", OPTIMUM): (0.3920, 0.5671, 0.6057),
}
_TABLE2 = {
    "image": (2000, 135, 5, 1.236),
    "scene": (2407, 294, 6, 1.074),
    "emotions": (593, 72, 6, 1.868),
    "reuters": (7119, 243, 7, 1.241),
    "yeast-10": (2389, 103, 10, 3.971),
    "mediamill-10": (41583, 120, 10, 3.175),
    "enron-10": (1677, 1001, 10, 2.513),
    "medical-10": (785, 1449, 10, 1.195),
    "slashdot-10": (3279, 1079, 10, 1.134),
    "ohsumed-10": (11934, 1002, 10, 1.461),
    "tmc2007-500-10": (27409, 500, 10, 1.979),
    "imdb-10": (86290, 1001, 10, 1.623),
}
PAPER_SETS = tuple(name for name in _TABLE2 if name not in ("mediamill-10", "imdb-10"))
"""The ten of the paper's twelve sets that are available in full."""


def published_table1() -> pd.DataFrame:
    """Give the losses on the artificial data, as (data set, model) × loss."""
    index = pd.MultiIndex.from_tuples(_TABLE1, names=["dataset", "model"])
    return pd.DataFrame(_TABLE1.values(), index, LOSSES)


def published_table2() -> pd.DataFrame:
    """Give the size of each benchmark set."""
    index = pd.Index(_TABLE2, name="dataset")
    return pd.DataFrame(_TABLE2.values(), index, ["rows", "features", "labels", "cardinality"])


def published_table3() -> pd.DataFrame:
    """Give the chain paper's losses on its twelve benchmark sets, laid out as `compare` does.

    Examples
    --------
    >>> published_table3().iloc[0].to_dict()
    {'dataset': 'image', 'model': 'BR', 'loss': 'hamming', 'mean': 0.2063}
    """
    with (files("bayesnet_mlc.evaluation") / "table3.csv").open("rb") as file:
        tidy = pd.read_csv(file).melt(["loss", "dataset"], var_name="model", value_name="mean")
    return tidy[["dataset", "model", "loss", "mean"]]


class PaperSplits:
    """Three shuffled folds, or the first of them alone above 10,000 rows."""

    def split(self, X: Any, y: Any = None) -> list[Split]:
        """Give the training and the test positions."""
        splits = list(KFold(3, shuffle=True, random_state=0).split(X))
        return splits if X.shape[0] <= _MOST_ROWS_TO_CROSS_VALIDATE else splits[:1]


def paper_dataset(name: str) -> tuple[Any, pd.DataFrame]:
    """Load one of ``PAPER_SETS`` with its 10 commonest labels. Word counts come as CSR."""
    X, Y = commonest_labels(*load_benchmark(name.partition("-")[0]))
    numbers = X.to_numpy(dtype=np.float64)
    is_sparse = np.count_nonzero(numbers) <= _MOST_SPARSE_DENSITY * numbers.size
    return sparse.csr_array(numbers) if is_sparse else numbers, Y


def paper_models(*, order: str | None = None, **params: Any) -> dict[str, Any]:
    """Give the five methods. ``order`` is that of CC and PCC; the ensembles' orders are random."""
    orders = {"CC": {"order": order}, "PCC": {"order": order}}
    return {name: make_model(name.lower(), **orders.get(name, {}), **params) for name in METHODS}


def optimal_losses(kind: str, X: pd.DataFrame, Y: pd.DataFrame) -> list[float]:
    """Give the mean losses of the true network's decisions on an artificial sample."""
    posterior = query(artificial_network(kind), list(Y.columns), X)
    return [as_loss(loss).score(Y, posterior.decide(loss).values) for loss in LOSSES]


def exact_risks(kind: str, features: list[str]) -> pd.DataFrame:
    """Give what BR, CC and PCC would lose with endless data, by the midpoint rule over x."""
    n_steps = round(_QUADRATURE_POINTS ** (1 / len(features)))
    steps = (np.arange(n_steps) + 0.5) / n_steps - 0.5
    grid = pd.MultiIndex.from_product([steps] * len(features), names=features).to_frame(index=False)
    network = artificial_network(kind)
    truth = query(network, network.targets, grid)
    path = query(network, network.targets, grid, method="greedy").decide("subset").values
    best = {loss: truth.decide(loss).values for loss in LOSSES}
    predictions = {
        "BR": best | {"subset": best["hamming"]},
        "CC": dict.fromkeys(LOSSES, path),
        **dict.fromkeys(["PCC", OPTIMUM], best),
    }
    risks = {
        method: [truth.expected_loss(own[loss], loss).mean() for loss in LOSSES]
        for method, own in predictions.items()
    }
    return pd.DataFrame.from_dict(risks, orient="index", columns=LOSSES)
