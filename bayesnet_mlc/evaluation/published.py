"""The figures of Dembczyński, Cheng and Hüllermeier (ICML 2010), as printed."""

from importlib.resources import files

import pandas as pd

METHODS = ("BR", "CC", "PCC", "ECC", "EPCC")
LOSSES = ("hamming", "rank", "subset")
OPTIMUM = "Bayes-optimal"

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
