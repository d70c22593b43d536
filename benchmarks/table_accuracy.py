"""Test accuracy of the table models on real data, with every setting at its default.

``one-class``: stratified 10-fold accuracy, with the bins learned inside each fold.
``multilabel``: `MultiLabelBayesNet` against one naive Bayes a label, on the chain paper's splits.
``missing``: summing out hidden cells against filling in the commonest value.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, StratifiedKFold

import bayesnet_mlc as bm
from benchmarks.harness import report

ONE_CLASS_SETS = [
    *("vote", "soybean", "kr-vs-kp", "car", "nursery", "tic-tac-toe", "segment", "vehicle"),
    *("letter", "waveform5000", "credit-a", "credit-g", "diabetes", "glass", "ecoli"),
    *("hepatitis", "lymph", "iris", "heart-statlog", "mushroom"),
]
MULTILABEL_SETS = [
    *("image", "scene", "emotions", "reuters", "yeast"),
    *("enron", "medical", "slashdot", "ohsumed", "tmc2007"),
]
STRUCTURES = ["naive", "tan", "forest", "hcs", "superparent", "aode", "kdb", "auto"]
TARGETS = {"tan": 85.5, "hcs": 85.5, "superparent": 85.5, "auto": 87.0}


def accuracies(name, seed):
    warnings.simplefilter("ignore", UserWarning)  # Rare classes, and categories unseen in a fold.
    X, y = bm.load_benchmark(name)
    scores = dict.fromkeys(STRUCTURES, 0.0)
    for train, test in StratifiedKFold(10, shuffle=True, random_state=seed).split(X, y):
        for structure in STRUCTURES:
            model = bm.AugmentedNaiveBayes(structure, progress=False)
            model.fit(X.iloc[train], y.iloc[train])
            scores[structure] += 10 * model.score(X.iloc[test], y.iloc[test])
    return scores


def paper_folds(name):
    warnings.simplefilter("ignore", bm.BayesNetWarning)
    X, Y = bm.commonest_labels(*bm.load_benchmark(name))
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))
    for train, test in folds[:1] if len(X) > 10_000 else folds:
        yield X.iloc[train], Y.iloc[train], X.iloc[test], Y.iloc[test]


def label_log_loss(Y, proba):
    return log_loss(Y.to_numpy().ravel(), proba.ravel())


def calibration_error(Y, proba):
    """The gap between stated and observed frequency, over ten equal-width bins of all labels."""
    bins = np.minimum((10 * proba.ravel()).astype(int), 9)
    return np.abs(np.bincount(bins, proba.ravel() - Y.to_numpy().ravel())).sum() / proba.size


def losses(name):
    rows = []
    for X, Y, X_test, Y_test in paper_folds(name):
        model = bm.MultiLabelBayesNet().fit(X, Y)
        naive = [bm.AugmentedNaiveBayes("naive").fit(X, Y[label]) for label in Y]
        apart = np.column_stack([each.predict_proba(X_test)[:, 1] for each in naive])
        together = model.predict_proba(X_test)
        row = {}
        for side, proba, mode in [
            ("net", together, model.predict(X_test)),
            ("naive", apart, (apart > 0.5).astype(int)),
        ]:
            row[f"subset, {side}"] = bm.SubsetLoss().score(Y_test, mode)
            row[f"Hamming, {side}"] = bm.HammingLoss().score(Y_test, (proba > 0.5).astype(int))
            row[f"rank, {side}"] = bm.RankLoss().score(Y_test, proba)
            row[f"log loss, {side}"] = label_log_loss(Y_test, proba)
            row[f"calibration, {side}"] = calibration_error(Y_test, proba)
        rows.append(row)
    return pd.DataFrame(rows).mean().sort_index(key=lambda names: names.str.lower())


def with_half_hidden(name):
    rows, rng = [], np.random.default_rng(0)
    for X, Y, X_test, Y_test in paper_folds(name):
        model = bm.MultiLabelBayesNet().fit(X, Y)
        hidden = X_test.mask(rng.random(X_test.shape) < 0.5)
        filled = hidden.fillna({c: commonest(X[c], model.network_.variable(c)) for c in X})
        rows.append([label_log_loss(Y_test, model.predict_proba(t)) for t in (hidden, filled)])
    return np.mean(rows, axis=0)


def commonest(column, variable):
    """A value in the column's commonest state."""
    codes = variable.encode(column.to_numpy())
    return column[codes == np.bincount(codes).argmax()].iloc[0]


def print_table(table, decimals):
    print("| " + " | ".join(["set", *table.columns]) + " |")
    print("|---" * (1 + len(table.columns)) + "|")
    for name, row in table.iterrows():
        print("| " + " | ".join([name, *(f"{value:.{decimals}f}" for value in row)]) + " |")
    print()


def one_class(options):
    sets = options.sets or ONE_CLASS_SETS
    rows = Parallel(options.jobs)(delayed(accuracies)(name, options.seed) for name in sets)
    table = pd.DataFrame(rows, sets)
    table.loc["mean"] = means = table.mean()
    print_table(table, 1)
    for structure, target in TARGETS.items():
        found = means[structure]
        report(f"mean accuracy, {structure}", f"{found:.2f}%", f"≥ {target}%", found >= target)


def multilabel(options):
    sets = options.sets or MULTILABEL_SETS
    table = pd.DataFrame(Parallel(options.jobs)(delayed(losses)(name) for name in sets), sets)
    print_table(table, 3)
    wins = (table["subset, net"] < table["subset, naive"]).sum()
    what = "sets with a lower subset loss than one naive Bayes a label"
    report(what, f"{wins} of {len(sets)}", "≥ 8 of 10", wins >= 0.8 * len(sets))


def missing(options):
    for name in options.sets or ["emotions", "scene"]:
        summed, filled = with_half_hidden(name)
        what = f"{name}, half the cells hidden: log loss when summed out"
        report(what, f"{summed:.3f}", f"< {filled:.3f}, when filled in", summed < filled)


if __name__ == "__main__":
    parts = {"one-class": one_class, "multilabel": multilabel, "missing": missing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, help="only this part")
    parser.add_argument("--sets", nargs="+", help="other data sets, for one part")
    parser.add_argument("--seed", type=int, default=0, help="of the one-class folds")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    for part in [arguments.part] if arguments.part else parts:
        parts[part](arguments)
