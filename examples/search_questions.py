"""Three questions about hill-climbing search (HCS) and SuperParent, answered by experiment.

It uses the benchmark sets if BAYESNET_MLC_DATA names their folder, else scikit-learn's own.
"""

import os
from collections import Counter

import numpy as np
import pandas as pd
from sklearn import datasets

import bayesnet_mlc as bm

if os.environ.get("BAYESNET_MLC_DATA"):
    data = {name: bm.load_benchmark(name) for name in ("vote", "car", "vehicle", "kr-vs-kp")}
else:
    loaders = {"wine": datasets.load_wine, "breast cancer": datasets.load_breast_cancer}
    data = {name: load(return_X_y=True, as_frame=True) for name, load in loaders.items()}


def arcs(search, X, y, **options):
    history = bm.AugmentedNaiveBayes(search, **options).fit(X, y).history_
    return frozenset(zip(history["parent"], history["child"], strict=True))


def most_children(found):
    return max(Counter(parent for parent, _ in found).values(), default=0)


def distinct_results(search, X, y, **options):
    """Arcs are tried in column order, so shuffling the columns changes the order of trial."""
    orders = [np.random.default_rng(seed).permutation(X.columns) for seed in range(4)]
    return len({arcs(search, X[order], y, **options) for order in orders})


overlap, children, order = {}, {}, {}
for name, (X, y) in data.items():
    hcs, superparent = arcs("hcs", X, y), arcs("superparent", X, y)
    overlap[name] = {
        "HCS arcs": len(hcs),
        "SuperParent arcs": len(superparent),
        "shared": len(hcs & superparent),
        "reversed": len(hcs & {(child, parent) for parent, child in superparent}),
    }
    children[name] = {
        "HCS": most_children(hcs),
        "SuperParent": most_children(superparent),
        "possible": X.shape[1] - 1,
    }
    order[name] = {
        (scoring, search): distinct_results(search, X, y, scoring=scoring, max_arcs=6)
        for scoring in ("accuracy", "log_loss")
        for search in ("hcs", "superparent")
    }

print("1. Does SuperParent find the same arcs as HCS?")
print("   HCS takes the best of all arcs; SuperParent, the best from one parent.")
print(pd.DataFrame(overlap).T, end="\n\n")
print("2. How many children can an attribute have?")
print("   Any number, since only parents are limited. The most that one attribute got:")
print(pd.DataFrame(children).T, end="\n\n")
print("3. Does the order in which arcs are tried change the result?")
print("   Only through ties. Accuracy counts rows and often ties; log loss hardly ever does.")
print("   Distinct sets of the first six arcs, in four orders:")
print(pd.DataFrame(order).T)
