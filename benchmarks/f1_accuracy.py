"""Test F1 of the F1 decision on full label sets, beside the Hamming decision and scikit-learn."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import bayesnet_mlc as bm
from benchmarks.harness import report

SETS = ("yeast", "enron", "medical", "bibtex")


def f1_scores(name: str) -> tuple[float, float, float]:
    """Give the three mean F1 scores on the first of three shuffled folds."""
    X, Y = (table.to_numpy(dtype=np.float64) for table in bm.load_benchmark(name))
    X = X if name == "yeast" else sparse.csr_array(X)
    train, test = next(KFold(3, shuffle=True, random_state=0).split(Y))
    chain = bm.ProbabilisticClassifierChain().fit(X[train], Y[train])
    seen = Y[train].any(axis=0)  # scikit-learn refuses a constant label.
    peer = make_pipeline(MaxAbsScaler(), ClassifierChain(LogisticRegression(max_iter=1000)))
    theirs = np.zeros_like(Y[test])
    theirs[:, seen] = peer.fit(X[train], Y[train][:, seen]).predict(X[test])
    by_f1, by_hamming, by_peer = (
        1 - bm.FBetaLoss().score(Y[test], prediction)
        for prediction in (chain.predict(X[test], "f1"), chain.predict(X[test], "hamming"), theirs)
    )
    return by_f1, by_hamming, by_peer


def main() -> None:
    n_best = 0
    for name in SETS:
        ours, hamming, peer = f1_scores(name)
        is_best = ours > max(hamming, peer)
        n_best += is_best
        others = f"> {hamming:.3f} (Hamming decision), {peer:.3f} (scikit-learn's chain)"
        report(f"{name}, test F1 of the F1 decision", f"{ours:.3f}", others, is_best)
    report("sets on which the F1 decision is best", f"{n_best} of {len(SETS)}", "≥ 3", n_best >= 3)


if __name__ == "__main__":
    main()
