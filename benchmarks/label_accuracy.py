"""`AutoClassifier` on ten multilabel sets, beside a LightGBM for each label and extra trees.

All are at their defaults, on the chain paper's sets and splits. Ours decides anew for each loss
from one fit. The peers cut their probabilities at a half, and rank by them.
"""

import argparse

import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.multioutput import MultiOutputClassifier

import bayesnet_mlc as bm
from bayesnet_mlc.evaluation.comparison import compare
from bayesnet_mlc.evaluation.published import LOSSES, PAPER_SETS, PaperSplits, paper_dataset
from benchmarks.chain_accuracy import print_table
from benchmarks.classifier_accuracy import lightgbm
from benchmarks.harness import report


def peers():
    return {
        "LightGBM": MultiOutputClassifier(lightgbm()),
        "extra trees": ExtraTreesClassifier(random_state=0),
    }


def measure(models, name, cache=None):
    data = {name: paper_dataset(name)}
    return compare(models, data, LOSSES, cv=PaperSplits(), progress=False, cache=cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=PAPER_SETS, default=list(PAPER_SETS))
    parser.add_argument("--cache", help="a folder that keeps the peers' results between runs")
    options = parser.parse_args()
    ours, theirs = {"AutoClassifier": bm.AutoClassifier(progress=False)}, peers()
    results = pd.concat(
        measure(models, name, cache)
        for name in options.sets
        for models, cache in ((theirs, options.cache), (ours, None))
    )
    table = results.pivot(index=["loss", "dataset"], columns="model")
    means = table["mean"][[*theirs, *ours]]
    for loss in LOSSES:
        print_table(loss, means.loc[loss].loc[options.sets])
    print_table("seconds to fit", table["fit_seconds"].loc[LOSSES[0]].loc[options.sets])
    cells = means.loc[list(LOSSES)]
    n_level = (cells["AutoClassifier"] <= cells[list(theirs)].min(axis=1)).sum()
    found, least = f"{n_level} of {len(cells)}", len(cells) - 2
    print()
    report("cells at least level with the better peer", found, f"≥ {least}", n_level >= least)


if __name__ == "__main__":
    main()
