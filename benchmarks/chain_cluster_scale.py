"""Chains fitted on a local cluster of two worker processes, beside the same fits in memory."""

import logging
import os
import signal
import threading
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.metrics import log_loss

import bayesnet_mlc as bm
from benchmarks.harness import report

N_ROWS, N_WORDS = 250_000, 5000


def orders(n_rows, seed):
    """Give rows sorted by their first label, of which only the last few have the town Deal."""
    random, truth = np.random.default_rng(seed), np.random.default_rng(99)
    numbers, said = random.normal(size=(n_rows, 10)), random.integers(0, N_WORDS, (n_rows, 5))
    is_deal = random.random(n_rows) < 0.002
    logits = numbers @ truth.normal(0, 0.4, (10, 3)) + 9 * is_deal[:, None] - 1
    logits += truth.normal(0, 0.7, (N_WORDS, 3))[said].sum(axis=1) + random.normal(size=(n_rows, 1))
    Y = pd.DataFrame(random.logistic(size=logits.shape) < logits, columns=[*"abc"]) * 1
    X = pd.DataFrame(numbers).add_prefix("v")
    X["town"] = np.where(is_deal, "Deal", random.choice(["Ayr", "Bude"], n_rows))
    X["note"] = [" ".join(f"w{word}" for word in row) for row in said]
    order = np.lexsort((Y["a"], is_deal))
    return X.iloc[order].reset_index(drop=True), Y.iloc[order].reset_index(drop=True)


def timed_fit(X, Y):
    start = time.perf_counter()
    return bm.ProbabilisticClassifierChain().fit(X, Y), time.perf_counter() - start


def main() -> None:
    (table, Y), (new, truth) = orders(N_ROWS, 0), orders(20_000, 1)
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as cluster, Client(cluster):
        for name, X in ("logistic nodes", table.drop(columns="note")), ("prose", table):
            parts = [dd.from_pandas(own, npartitions=4) for own in (X, Y)]
            (whole, alone), (spread, together) = timed_fit(X, Y), timed_fit(*parts)
            losses = [
                log_loss(truth.to_numpy().ravel(), model.predict_proba(new).ravel())
                for model in (whole, spread)
            ]
            what = f"{name}, {N_ROWS:,} sorted rows, {together:.0f} s against {alone:.0f} s"
            ratio = losses[1] / losses[0]
            report(f"{what}: log loss over that in memory", f"{ratio:.4f}", "≤ 1.01", ratio <= 1.01)

            process = next(iter(cluster.workers.values())).process.process
            killer = threading.Timer(0.6 * together, os.kill, (process.pid, signal.SIGKILL))
            killer.start()
            again = timed_fit(*parts)[0]
            killer.cancel()
            change = abs(again.predict_proba(new) - spread.predict_proba(new)).max()
            is_met = change == 0 and not process.is_alive()
            report(f"{name}: change when a worker is killed", f"{change:.1g}", "0", is_met)


if __name__ == "__main__":
    main()
