"""How a chain's fit grows with rows, features and labels, in time and in peak memory.

A fit costs passes × filled cells × labels, where the parents' indicators count as cells.
"""

import resource
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import bayesnet_mlc as bm
from benchmarks.harness import peak_bytes, report

BASE = {"n_rows": 5_000, "n_features": 2_000, "n_labels": 10}
DENSITY = 0.01
# Ten times the work also leaves the processor's caches, and can take a few more passes.
SLACK = 2


def make_texts(n_rows, n_features, n_labels, density):
    """Give random word indicators, and labels that depend on them and on a hidden topic."""
    random = np.random.default_rng(0)
    X = sparse.random_array(
        (n_rows, n_features), density=density, format="csr", random_state=random
    )
    X.data[:] = 1
    weights = random.normal(size=(n_features, n_labels)) * 2 / np.sqrt(density * n_features)
    logits = X @ weights + random.normal(size=(n_rows, 1)) - 3
    return X, (random.logistic(size=logits.shape) < logits).astype(np.int8)


def cost(**sizes):
    """Give the seconds and the peak bytes allocated by one default fit."""
    X, Y = make_texts(**sizes, density=DENSITY)
    start = time.process_time()
    bm.ProbabilisticClassifierChain().fit(X, Y)
    seconds = time.process_time() - start
    tracemalloc.start()
    bm.ProbabilisticClassifierChain().fit(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def large_fit():
    """Give the seconds of a large fit, and the peak resident bytes of its whole process."""
    X, Y = make_texts(100_000, 50_000, 50, density=0.002)
    start = time.perf_counter()
    bm.ProbabilisticClassifierChain().fit(X, Y)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def many_classes(n_rows=9000, n_features=20, n_classes=1500):
    """Compare a default logistic node with scikit-learn's, in time and in memory."""
    random, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = random.normal(size=(n_rows, n_features)) + random.normal(size=(n_classes, n_features))[y]
    costs = []
    for model in bm.BinaryRelevance(), LogisticRegression():
        start = time.process_time()
        peak = peak_bytes(partial(model.fit, X, y))
        costs.append((time.process_time() - start, peak))
    for name, ratio in zip(("time", "memory"), np.divide(*costs), strict=True):
        what = f"a logistic node with {n_classes:,} classes: {name} over scikit-learn's"
        report(what, f"{ratio:.2f}×", "≤ 1×", ratio <= 1)


def main() -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        seconds, peak = fresh.submit(large_fit).result()
    what = f"chain fit, 100,000 × 50,000 sparse (100 a row) × 50 labels, {seconds:.0f} s: memory"
    report(what, f"{peak / 1e9:.2f} GB", "< 4 GB", peak < 4e9)

    cost(**BASE)
    many_classes()
    base = cost(**BASE)
    for name, size in BASE.items():
        grown = cost(**BASE | {name: 10 * size})
        axis = f"chain fit, 10× {name.removeprefix('n_')} ({size:,} to {10 * size:,})"
        time_ratio, memory_ratio = grown / base
        what = f"{axis}: {base[0]:.2f} s to {grown[0]:.2f} s"
        report(what, f"{time_ratio:.1f}×", f"≤ {10 * SLACK}×", time_ratio <= 10 * SLACK)
        what = f"{axis}: {base[1] / 1e6:.0f} MB to {grown[1] / 1e6:.0f} MB"
        report(what, f"{memory_ratio:.1f}×", "≤ 10×", memory_ratio <= 10)


if __name__ == "__main__":
    main()
