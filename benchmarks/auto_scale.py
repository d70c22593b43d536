"""Time and memory of the boosted network and `AutoClassifier`, from 100,000 rows to a million.

Each fit runs in a new process, whose peak includes the interpreter, the libraries and the input.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import bayesnet_mlc as bm
from benchmarks.harness import report
from benchmarks.table_scale import NOISE_ALLOWANCE, table

N_CATEGORIES, N_NUMBERS = 5, 5
MODELS = {"boosted": bm.AugmentedNaiveBayes("boosted"), "AutoClassifier": bm.AutoClassifier()}


def rows(n_rows, seed=0):
    data, rng = table(n_rows, N_CATEGORIES, seed), np.random.default_rng([1, seed])
    previous = 0.0
    for at in range(N_NUMBERS):
        data[f"n{at}"] = previous = np.sin(previous + data["label"]) + rng.normal(size=n_rows)
    return data


def peak_gigabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure(name, n_rows):
    y = (data := rows(n_rows)).pop("label")
    model = MODELS[name].set_params(progress=False).fit(data[:500], y[:500])  # It compiles.
    start = time.process_time()
    model.fit(data, y)
    return time.process_time() - start, peak_gigabytes()


def main():
    for name in sys.argv[1:] or MODELS:
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
            small, large = pool.map(measure, [name] * 2, (100_000, 1_000_000))
        for what, before, after in zip(("CPU seconds", "peak GB"), small, large, strict=True):
            ratio, most = after / before, 10 * NOISE_ALLOWANCE
            work = f"{name}, {what}, from 100,000 rows to a million: {before:.3g} to {after:.3g}"
            report(work, f"{ratio:.1f}×", f"≤ {most:g}×", ratio <= most)


if __name__ == "__main__":
    main()
