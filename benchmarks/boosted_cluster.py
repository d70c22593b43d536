"""The boosted network from Parquet files on two worker processes, beside LightGBM's Dask fit.

Times are the processor times of the workers and this process together. Each fit gets a new cluster.
"""

import argparse
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
from distributed import Client, LocalCluster
from lightgbm import DaskLGBMClassifier
from sklearn.metrics import log_loss

import bayesnet_mlc as bm
from benchmarks.auto_scale import peak_gigabytes, rows
from benchmarks.harness import report
from benchmarks.table_scale import NOISE_ALLOWANCE

ROWS_PER_FILE, MOST_ROWS_IN_MEMORY, MOST_GIGABYTES = 250_000, 1_000_000, 1.5


def boosted():
    return bm.AugmentedNaiveBayes("boosted", progress=False)


def auto():
    return bm.AutoClassifier(progress=False)


def warm_up():
    y = (X := rows(500)).pop("label")
    boosted().fit(X, y)


def on_cluster(model, files, test):
    """Give the log loss on the test rows, the seconds, and the larger worker's peak."""
    local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as own, Client(own) as client:

        def seconds():
            return time.process_time() + sum(client.run(time.process_time).values())

        client.run(warm_up)
        data = dd.read_parquet(files).astype(test.dtypes.to_dict())
        start = seconds()
        if isinstance(model, DaskLGBMClassifier):  # It needs X and y in the same partitions.
            data = data.persist()
        model.fit(data.drop(columns="label"), data["label"])
        spent, peak = seconds() - start, max(client.run(peak_gigabytes).values())
    return scored(model.to_local() if hasattr(model, "to_local") else model, test), spent, peak


def scored(model, test):
    return log_loss(test["label"], model.predict_proba(test.drop(columns="label")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000_000, 10_000_000])
    sizes, found = parser.parse_args().rows, {}
    test = rows(50_000, seed=2**30)
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{at}.parquet") for at in range(max(sizes) // ROWS_PER_FILE)]
        for seed, path in enumerate(files):
            rows(ROWS_PER_FILE, seed).to_parquet(path)
        for n_rows in sizes:
            own = list(map(str, files[: n_rows // ROWS_PER_FILE]))
            loss, found[n_rows], peak = on_cluster(boosted(), own, test)
            what = f"{n_rows:,} rows in {found[n_rows]:.0f} s, with a log loss of {loss:.4f}"
            report(what, f"{peak:.2f} GB a worker", f"≤ {MOST_GIGABYTES}", peak <= MOST_GIGABYTES)
            loss, spent, peak = on_cluster(DaskLGBMClassifier(verbose=-1), own, test)
            print(
                f"| LightGBM in {spent:.0f} s, with a log loss of {loss:.4f} | {peak:.2f} GB | | |"
            )
        # These come last, since a new worker would inherit the peak memory of a fit in memory.
        own = list(map(str, files[: min(*sizes, MOST_ROWS_IN_MEMORY) // ROWS_PER_FILE]))
        y = (data := dd.read_parquet(own).compute()).pop("label")
        for model in boosted, auto:
            ratio = on_cluster(model(), own, test)[0] / scored(model().fit(data, y), test)
            what = f"{model.__name__}: log loss over the fit in memory"
            report(what, f"{ratio:.4f}", "≤ 1.01", ratio <= 1.01)
    if sizes[1:]:
        ratio, most = found[sizes[-1]] / found[sizes[0]], NOISE_ALLOWANCE * sizes[-1] / sizes[0]
        report("growth of the time", f"{ratio:.1f}×", f"≤ {most:g}×", ratio <= most)


if __name__ == "__main__":
    main()
