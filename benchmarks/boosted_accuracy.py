"""The boosted network and `AutoClassifier` on twelve full-size tables, beside CatBoost.

The peers' log losses are read from ``peers.csv``, which has them for the same split. With
``--speed``, CatBoost is also run at its defaults, to be timed. Times are processor times.
"""

import argparse
import json
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

import bayesnet_mlc as bm
from benchmarks.classifier_accuracy import HIDDEN_SHARE, timed
from benchmarks.harness import report
from benchmarks.table_accuracy import print_table

# Constants are settled on validation rows of the first half. docs/results.md has two exceptions.
HALVES = {
    "tuning": ["credit_data", "hpc_data", "mlc_churn", "email", "hotel_rates", "comics"],
    "check": ["wa_churn", "lending_club", "birds", "nassCDS", "diamonds", "InstEval"],
}
LEAST_PROBABILITY, MOST_ROWS, FEWEST_OF_CLASS, FEWEST_OF_STATE = 1e-4, 30_000, 20, 500


def folder():
    return Path(os.environ["BAYESNET_MLC_DATA"], "tables")


def split(name):
    about = json.loads((folder() / "sets.json").read_text())[name]
    X = pd.read_csv(folder() / f"{name}.csv.gz", parse_dates=about.get("dates"))
    X = X.drop(columns=["rownames", *about.get("drop", [])]).dropna(subset=about["target"])
    X = X.astype(dict.fromkeys(about.get("categories", []), str))
    X = X.sample(frac=1, random_state=0)[:MOST_ROWS]
    y = X.pop(about["target"]).astype(str)
    kept = y.map(y.value_counts()) >= FEWEST_OF_CLASS
    return train_test_split(X[kept], y[kept], test_size=0.25, random_state=0, stratify=y[kept])


def log_loss(model, X, y):
    own = (model.predict_proba(X) * (model.classes_ == y.to_numpy()[:, None])).sum(axis=1)
    return -np.log(own.clip(LEAST_PROBABILITY)).mean()


def worst_single_feature(model, X, y):
    """Give the most by which a mean answer to one feature alone is off, in a fifth or a state."""
    worst = 0.0
    for name in X.columns.difference(model.ignored_features_):
        cells = X[name].dropna()
        is_number = cells.dtype.kind in "fiM" and cells.nunique() > 10
        groups = pd.qcut(cells, 5, duplicates="drop") if is_number else cells
        answers = model.posterior(cells.to_frame()).marginals().to_numpy()
        errors = answers - (model.classes_ == y[cells.index].to_numpy()[:, None])
        by_group = pd.DataFrame(errors, cells.index).groupby(groups, observed=True)
        means = by_group.mean()[by_group.size() >= FEWEST_OF_STATE]
        worst = np.abs(means.to_numpy()).max(initial=worst)
    return worst


def speed_over_catboost(model, seconds, X, X_test, y):
    from catboost import CatBoostClassifier

    texts = [name for name in X if X[name].dtype.kind not in "fiM"]
    dates = dict.fromkeys(X.select_dtypes(["datetime", "datetimetz"]), "int64")
    seen, new = (own.fillna(dict.fromkeys(texts, "")).astype(dates) for own in (X, X_test))
    peer = CatBoostClassifier(cat_features=texts, verbose=0, allow_writing_files=False)
    fit_seconds, complete = timed(peer.fit, seen, y)[1], X_test.notna().all(axis=1)
    if complete.mean() < 0.5:  # Blanks are then states of these columns.
        complete[:] = True
    ours, theirs = (
        min(timed(each.predict_proba, rows[complete])[1] for _ in range(5))
        for each, rows in ((model, X_test), (peer, new))
    )
    return {"fit speed": fit_seconds / seconds, "predict speed": theirs / ours}


def measure(name, options):
    X, X_test, y, y_test = split(name)
    model, seconds = timed(bm.AugmentedNaiveBayes("boosted", progress=False).fit, X, y)
    tan = bm.AugmentedNaiveBayes(parameters="discriminative", missing="skip").fit(X, y)
    hidden = X_test.mask(np.random.default_rng(0).random(X_test.shape) < HIDDEN_SHARE)
    found = {
        "boosted": log_loss(model, X_test, y_test),
        "fit, s": seconds,
        "thousand cells": sum(cpd.table.size for cpd in model.network_.cpds) / 1000,
        "one feature": worst_single_feature(model, X, y),
        "hidden, over TAN": log_loss(model, hidden, y_test) / log_loss(tan, hidden, y_test),
    }
    if options.auto:
        auto = bm.AutoClassifier(progress=False).fit(X, y)
        found["AutoClassifier"] = log_loss(auto, X_test, y_test)
        found["boosted's weight"] = auto.selection_["weight"]["boosted"]
    return found | (speed_over_catboost(model, seconds, X, X_test, y) if options.speed else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=list(HALVES), help="or 'tuning' or 'check'")
    parser.add_argument("--auto", action="store_true", help="measure AutoClassifier too")
    parser.add_argument("--speed", action="store_true", help="time CatBoost, which takes long")
    options = parser.parse_args()
    sets = [each for name in options.sets for each in HALVES.get(name, [name])]
    warnings.simplefilter("ignore", UserWarning)  # Unseen categories, and absent features.
    X, _, y, _ = split("hpc_data")
    bm.AugmentedNaiveBayes("boosted").fit(X, y).predict(X)  # Compiling is not timed.
    table = pd.DataFrame({name: measure(name, options) for name in sets}).T
    peers = pd.read_csv(folder() / "peers.csv").pivot(index="set", columns="model")["log_loss"]
    losses = peers.loc[sets].join(table.filter(["boosted", "AutoClassifier"]))
    ratios = losses.div(losses["catboost"], axis=0).drop(columns="catboost")
    table = ratios.join(table.drop(columns=ratios.columns, errors="ignore"))
    means = table.apply(gmean, nan_policy="omit")
    print_table(pd.concat([table, means.to_frame("geometric mean").T]), 3)
    targets = [
        ("log loss over CatBoost's", means["boosted"], 1),
        ("the same on the worst table", table["boosted"].max(), 1.1),
        ("the worst error given one feature", table["one feature"].max(), 0.04),
        ("log loss over the discriminative TAN's, cells hidden", means["hidden, over TAN"], 1),
    ]
    if options.auto:
        n_pooled = (table["boosted's weight"] < 1).sum()
        targets += [("AutoClassifier's log loss over CatBoost's", means["AutoClassifier"], 0.98)]
        targets += [("tables on which it is not the boosted network alone", n_pooled, 3)]
    if options.speed:
        targets += [("time to fit over CatBoost's", 1 / means["fit speed"], 0.2)]
        targets += [("time to predict over CatBoost's", 1 / means["predict speed"], 1)]
    for what, found, most in targets:
        report(what, f"{found:.3g}", f"≤ {most}", found <= most)


if __name__ == "__main__":
    main()
