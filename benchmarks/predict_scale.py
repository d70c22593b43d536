"""Time and memory of prediction as the rows grow tenfold, beside ``memory_limit``."""

import numpy as np
import pandas as pd

import bayesnet_mlc as bm
from benchmarks.harness import best_seconds, peak_bytes, report

LIMIT = 2**26


def measure(name, model, X):
    small = X[: len(X) // 10]
    for call in (model.predict, model.predict_proba):
        work = f"{name}, {call.__name__} of {len(X):,} rows"
        growth = best_seconds(lambda c=call: c(X), 1) / best_seconds(lambda c=call: c(small), 3)
        report(f"{work}, time over that of a tenth", f"{growth:.1f}×", "about 10×", growth < 15)
        spare = peak_bytes(lambda c=call: c(X)) - call(X).nbytes
        target = f"≤ {LIMIT / 2**20:.0f} MiB"
        report(
            f"{work}, memory less the output", f"{spare / 2**20:.0f} MiB", target, spare <= LIMIT
        )


def main(n_rows=1_000_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 40))
    Y = X[:5000, :10] + X[:5000, 1:11] + rng.normal(size=(5000, 10)) > 1
    measure(
        "10-label chain", bm.ProbabilisticClassifierChain(memory_limit=LIMIT).fit(X[:5000], Y), X
    )
    codes = np.digitize(X, [-1, 0, 1]).astype(np.int8)
    codes[rng.random(X.shape) < 0.002] = -1
    columns = {f"f{at}": pd.Categorical.from_codes(c, list("abcd")) for at, c in enumerate(codes.T)}
    frame = pd.DataFrame(columns)
    model = bm.AugmentedNaiveBayes(memory_limit=LIMIT).fit(frame[:5000], Y[:, :3].sum(axis=1))
    measure("TAN with missing cells", model, frame)


if __name__ == "__main__":
    main()
