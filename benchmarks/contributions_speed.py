"""Contributions for 100,000 rows of a boosted network, beside LightGBM's and EBM's."""

import copy
import time

from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier

import bayesnet_mlc as bm
from benchmarks.harness import report_speed
from benchmarks.review_accuracy import read_table

N_ROWS = 100_000


def seconds(work, *arguments, **options):
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def main():
    for name in "credit_data", "mlc_churn", "lending_club":
        X, y = read_table(name)
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        rows = X.sample(N_ROWS, replace=True, random_state=0)
        model = bm.AugmentedNaiveBayes("boosted").fit(X, y)
        # Each copy has to prepare its tables again, as a model that was just loaded would.
        ours = min(seconds(bm.contributions, copy.deepcopy(model), rows) for _ in range(3))
        trees = LGBMClassifier(n_jobs=1, verbose=-1).fit(X, y)
        peer = seconds(trees.predict, rows, pred_contrib=True, num_threads=1)
        report_speed(name, ours, "LightGBM", peer, 50)
        # More bags would be averaged into the same tables.
        ebm = ExplainableBoostingClassifier(n_jobs=1, outer_bags=1).fit(X, y)
        peer = min(seconds(ebm.eval_terms, rows) for _ in range(3))
        print(f"| {name}: EBM's terms, which are no Shapley values | {peer / ours:.3g}× | | |")


if __name__ == "__main__":
    main()
