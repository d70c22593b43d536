"""A new process that loads a model and predicts, beside scikit-learn doing the same.

Each job is also run with no compiled code cached. Both sides read the same CSV file.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import joblib
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

import bayesnet_mlc as bm
from benchmarks.harness import report, report_speed

N_ROWS, ROUNDS = 100, 5
# Linux's own figure, since getrusage counts the parent's memory too.
PEAK = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
PEER = "import joblib, pandas; joblib.load('peer.joblib').predict(pandas.read_csv('rows.csv'))"
OURS = "import bayesnet_mlc as bm, pandas; bm.load('ours.bnm').predict(pandas.read_csv('rows.csv'))"
PREDICT = "-m", "bayesnet_mlc", "predict", "ours.bnm", "rows.csv"
FIT = "-m", "bayesnet_mlc", "fit", "train.csv", "-o", "new.bnm"


def run(folder, *arguments, cold=False):
    """Give the seconds that Python takes, and what it prints."""
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True
        )
    done.check_returncode()
    return time.perf_counter() - start, done.stdout


def report_cold(work, folder, arguments, warm):
    cold = run(folder, *arguments, cold=True)[0]
    report(f"{work}, no cache: {cold:.2f} s", f"{cold / warm:.2f}× warm", "≤ 3×", cold <= 3 * warm)


def compare(name, ours, peer, folder):
    X, Y = bm.load_benchmark(name)
    X[:N_ROWS].to_csv(folder / "rows.csv", index=False)
    bm.save(ours.fit(X, Y), folder / "ours.bnm")
    joblib.dump(peer.fit(X, Y.to_numpy()), folder / "peer.joblib")
    jobs = ("-c", PEER + PEAK), ("-c", OURS + PEAK), PREDICT
    rounds = [[run(folder, *job) for job in jobs] for _ in range(ROUNDS)]
    (theirs, their_peak), (python, peak), (command, _) = map(min, zip(*rounds, strict=True))
    report_speed(f"{name}, Python", python, "scikit-learn", theirs, 1)
    report_speed(f"{name}, command line", command, "scikit-learn", theirs, 1)
    print(f"| {name}, peak memory | {int(peak) / int(their_peak):.2f}× scikit-learn's | none | |")
    report_cold(f"{name}, command line", folder, PREDICT, command)
    labels = Y.to_frame() if Y.ndim == 1 else Y.iloc[:, :6]
    X.iloc[:, :20].join(labels).sample(200, random_state=0).to_csv(
        folder / "train.csv", index=False
    )
    fit = (*FIT, *(f"--target={label}" for label in labels))
    warm = min(run(folder, *fit)[0] for _ in range(2))
    report_cold(f"{name}, a fit to 200 × 20", folder, fit, warm)


def main(names):
    warnings.simplefilter("ignore", ConvergenceWarning)  # Only the size of the peer matters.
    linear = LogisticRegression(max_iter=20)
    models = {
        "vehicle": (bm.AugmentedNaiveBayes(), linear),
        "emotions": (bm.ProbabilisticClassifierChain(C=1), ClassifierChain(linear)),
        "enron": (bm.ProbabilisticClassifierChain(C=1), ClassifierChain(linear)),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name in names or models:
            compare(name, *models[name], Path(folder))
        seconds = min(run(folder, "-m", "bayesnet_mlc", "--help")[0] for _ in range(ROUNDS))
    report("--help", f"{seconds:.2f} s", "≤ 0.2 s", seconds <= 0.2)


if __name__ == "__main__":
    main(sys.argv[1:])
