"""Our classifiers of one class beside a random forest and LightGBM, all at their defaults.

Stratified 5-fold on 20 UCI sets, with at most 2,000 rows a set and one thread. To add a model, add
a line to `MODELS`, and any target of its own to `report_targets`.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import bayesnet_mlc as bm
from benchmarks.harness import report
from benchmarks.table_accuracy import ONE_CLASS_SETS, print_table

MOST_ROWS = 2000
HIDDEN_SHARE = 0.3
# Without a floor, one zero from the forest would make its log loss infinite.
LEAST_PROBABILITY = 1e-3
# Constants are settled on the first half alone, so the second is a fair check of them.
HALVES = {"tuning": ONE_CLASS_SETS[::2], "check": ONE_CLASS_SETS[1::2]}


def forest():
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    categories = make_column_selector(dtype_exclude="number")
    columns = make_column_transformer((one_hot, categories), remainder="passthrough")
    return make_pipeline(columns, RandomForestClassifier(random_state=0))


def lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(random_state=0, n_jobs=1, verbose=-1)


def discriminative(structure):
    return lambda: bm.AugmentedNaiveBayes(structure, parameters="discriminative", progress=False)


PEERS = {"forest": forest, "lightgbm": lightgbm}
MODELS = PEERS | {
    "tan": bm.AugmentedNaiveBayes,
    "discriminative-tan": discriminative("tan"),
    "boosted": partial(bm.AugmentedNaiveBayes, "boosted", progress=False),
    "AutoClassifier": partial(bm.AutoClassifier, progress=False),
}
ON_REQUEST = {
    f"discriminative-{structure}": discriminative(structure)
    for structure in ("naive", "forest", "hcs", "superparent", "kdb", "aode", "auto")
}
for structure in ("naive", "tan", "full"):
    for suffix, k in (("", 1), ("-components", "auto")):
        ON_REQUEST[f"gaussian-{structure}{suffix}"] = partial(
            bm.AugmentedNaiveBayes, structure, numeric="gaussian", n_components=k
        )
ON_REQUEST["tan-components"] = partial(bm.AugmentedNaiveBayes, n_components="auto")


def folds(name):
    X, y = bm.load_benchmark(name)
    rows = np.sort(np.random.default_rng(0).permutation(len(X))[:MOST_ROWS])
    X, y = X.iloc[rows].set_axis([f"x{at}" for at in range(X.shape[1])], axis=1), y.iloc[rows]
    y = pd.factorize(y, sort=True)[0]
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        yield X.iloc[train], y[train], X.iloc[test], y[test]


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def measure(model_name, set_name):
    """Give the means over the folds. Times are CPU seconds."""
    rows, rng = [], np.random.default_rng(0)
    for X, y, X_test, y_test in folds(set_name):
        model, fit_seconds = timed((MODELS | ON_REQUEST)[model_name]().fit, X, y)
        proba, predict_seconds = timed(model.predict_proba, X_test)
        own = (proba * (model.classes_ == y_test[:, None])).sum(axis=1)
        hidden = X_test.mask(rng.random(X_test.shape) < HIDDEN_SHARE)
        rows.append(
            {
                "accuracy": 100 * np.mean(model.classes_[proba.argmax(axis=1)] == y_test),
                "log loss": -np.log(own.clip(min=LEAST_PROBABILITY)).mean(),
                "accuracy, cells hidden": 100 * np.mean(model.predict(hidden) == y_test),
                "fit": fit_seconds,
                "predict": predict_seconds,
            }
        )
    return pd.DataFrame(rows).mean()


def report_targets(means):
    """Compare the models that were run, as models × measures, with their targets."""
    if "discriminative-tan" not in means.index:
        return
    ours = means.loc["discriminative-tan"]
    for peer, what, margin in [("forest", "accuracy", 0.5), ("tan", "accuracy, cells hidden", 0)]:
        if peer in means.index:
            least = means.loc[peer, what] - margin
            found, target = f"{ours[what]:.2f}%", f"≥ {least:.2f}%, from {peer}"
            report(f"discriminative TAN, {what}", found, target, ours[what] >= least)
    for what, most in [("predict", 1), ("fit", 3)] if "forest" in means.index else []:
        ratio = ours[what] / means.loc["forest", what]
        work = f"discriminative TAN, time to {what} over the forest's"
        report(work, f"{ratio:.2f}×", f"≤ {most}×", ratio <= most)


def report_auto_targets(means):
    if not {"AutoClassifier", "tan", *PEERS} <= set(means.index):
        return
    ours, peers = means.loc["AutoClassifier"], means.loc[list(PEERS)]
    gain, saved = ours["accuracy"] - peers["accuracy"].max(), 1 - ours / peers.min()
    hidden = (ours - means.loc["tan"])["accuracy, cells hidden"]
    ratio, saved = ours["fit"] / peers.loc["forest", "fit"], saved["log loss"]
    for what, found, target, met in [
        ("accuracy above the better peer's", f"{gain:.2f}", "≥ 1", gain >= 1),
        ("log loss below the better peer's", f"{saved:.1%}", "≥ 15%", saved >= 0.15),
        ("accuracy above TAN's, cells hidden", f"{hidden:.2f}", "≥ 0", hidden >= 0),
        ("time to fit over the forest's", f"{ratio:.1f}×", "≤ 30×", ratio <= 30),
    ]:
        report(f"AutoClassifier, {what}", found, target, met)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS | ON_REQUEST, default=list(MODELS))
    parser.add_argument("--sets", nargs="+", default=ONE_CLASS_SETS, help="or 'tuning' or 'check'")
    parser.add_argument("--cache", help="a folder that keeps the peers' results between runs")
    options = parser.parse_args()
    sets = [each for name in options.sets for each in HALVES.get(name, [name])]
    cached = Memory(options.cache, verbose=0).cache(measure)
    warnings.simplefilter("ignore", UserWarning)  # Rare classes, and categories unseen in a fold.
    results = {}
    with threadpool_limits(1):
        for model in options.models:
            if model not in PEERS:
                measure(model, "iris")  # Compilation is not timed.
            for name in sets:
                results[model, name] = (cached if model in PEERS else measure)(model, name)
    table = pd.DataFrame(results).T
    for what in table:
        by_set = table[what].unstack(0).loc[sets, options.models]
        by_set.loc["mean"] = by_set.mean()
        print(f"{what}\n")
        print_table(by_set, 1 if what.startswith("accuracy") else 3)
    report_targets(means := table.groupby(level=0).mean())
    report_auto_targets(means)


if __name__ == "__main__":
    main()
