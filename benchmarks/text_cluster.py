"""A label tree fitted on a local cluster of two worker processes, beside the same fit in memory."""

import logging
import os
import signal
import threading

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import bayesnet_mlc as bm
from benchmarks.harness import best_seconds, report

N_ROWS, N_TAGS, N_WORDS = 120_000, 200, 3000


def notes(n_rows, seed):
    """Give texts with two tags each, sorted by tag. Each tag has ten words of its own."""
    random = np.random.default_rng(seed)
    tags = np.sort(random.integers(N_TAGS, size=n_rows))[:, None] + [0, 0]
    tags[:, 1] = (tags[:, 1] + random.integers(1, 5, n_rows)) % N_TAGS
    own = 10 * tags.repeat(2, axis=1) + random.integers(10, size=(n_rows, 4))
    said = np.where(random.random(own.shape) < 0.5, own, random.integers(N_WORDS, size=own.shape))
    spell = str.maketrans("0123456789", "abcdefghij")
    texts = [" ".join(map(str, row)).translate(spell) for row in said]
    return pd.DataFrame({"text": texts, "tags": [[f"t{tag}" for tag in row] for row in tags]})


def main():
    rows, new = notes(N_ROWS, 0), notes(20_000, 1)
    whole, spread = (
        bm.LabelTree(n_trees=2).fit(rows[["text"]], rows["tags"]),
        bm.LabelTree(n_trees=2),
    )
    truth = whole.label_table(new, new["tags"]).to_numpy()
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        dask.config.set({"dataframe.convert-string": False}),  # Or lists would become texts.
        LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as cluster,
        Client(cluster),
    ):
        parts = dd.from_pandas(rows, npartitions=4)
        seconds = best_seconds(lambda: spread.fit(parts[["text"]], parts["tags"]), repeats=0)
        alone, together = (model.predict_proba(new) for model in (whole, spread))
        ratio = np.log(abs(1 - truth - together)).sum() / np.log(abs(1 - truth - alone)).sum()
        what = f"{N_ROWS:,} sorted rows: log loss over that in memory"
        report(what, f"{ratio:.4f}", "≤ 1.01", ratio <= 1.01)

        worker = next(iter(cluster.workers.values()))
        pid = worker.pid
        threading.Timer(0.3 * seconds, os.kill, (pid, signal.SIGKILL)).start()
        change = abs(spread.fit(parts[["text"]], parts["tags"]).predict_proba(new) - together).max()
        report(
            "change when a worker is killed",
            f"{change:.1g}",
            "0",
            change == 0 and worker.pid != pid,
        )


if __name__ == "__main__":
    main()
