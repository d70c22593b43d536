"""Chains beside the paper's best figures and scikit-learn, under the paper's protocol."""

import argparse
import warnings

import pandas as pd
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesnet_mlc as bm
from bayesnet_mlc.evaluation.comparison import compare
from bayesnet_mlc.evaluation.published import (
    LOSSES,
    PAPER_SETS,
    PaperSplits,
    paper_dataset,
    published_table3,
)
from benchmarks.harness import report

PEERS = ["scikit-learn chain", "forest"]
OURS = {
    "default": bm.ProbabilisticClassifierChain(),
    "auto": bm.ProbabilisticClassifierChain(estimator="auto"),
}


def peers(X):
    scaler = StandardScaler(with_mean=not sparse.issparse(X))
    chain = make_pipeline(scaler, ClassifierChain(LogisticRegression()))
    return dict(zip(PEERS, (chain, RandomForestClassifier(100, random_state=0)), strict=True))


def measure(name, n_jobs, cache):
    data = {name: paper_dataset(name)}
    options = {"cv": PaperSplits(), "n_jobs": n_jobs, "progress": False}
    with warnings.catch_warnings():  # The peers keep their default settings.
        warnings.simplefilter("ignore", ConvergenceWarning)
        theirs = compare(peers(data[name][0]), data, LOSSES, cache=cache, **options)
    return pd.concat([theirs, compare(OURS, data, LOSSES, **options)])


def print_table(title, table):
    print(f"\n| {title} | {' | '.join(table.columns)} |\n|---|{'---:|' * table.shape[1]}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(f'{value:.4f}' for value in row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--cache", help="a folder in which to keep scikit-learn's results")
    options = parser.parse_args()
    results = pd.concat([measure(name, options.n_jobs, options.cache) for name in PAPER_SETS])
    means = results.pivot(index=["loss", "dataset"], columns="model", values="mean")
    paper = published_table3().groupby(["loss", "dataset"])["mean"].min()
    means = means[[*PEERS, *OURS]]
    means.insert(0, "paper's best", paper)
    for measured in (*LOSSES, "log_loss", "calibration_error"):
        print_table(measured, means.loc[measured].loc[list(PAPER_SETS)].dropna(axis=1))
    print()
    cells = means.loc[list(LOSSES)]
    for model, rivals, at_least in (
        ("default", ["paper's best"], 28),
        ("auto", ["paper's best"], 30),
        ("auto", PEERS, 23),
    ):
        wins = (cells[model] < cells[rivals].min(axis=1)).sum()
        what = f"cells in which the {model} chain beats: {' and '.join(rivals)}"
        report(what, f"{wins} of {len(cells)}", f"≥ {at_least}", wins >= at_least)


if __name__ == "__main__":
    main()
