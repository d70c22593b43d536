"""Time to fit a chain, beside scikit-learn's ClassifierChain on the same input."""

from functools import partial

from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

import bayesnet_mlc as bm
from benchmarks.harness import best_seconds, report_speed


def main() -> None:
    for name in ("enron", "bibtex"):
        frame, labels = bm.load_benchmark(name)
        X, Y = sparse.csr_matrix(frame.to_numpy(float)), labels.to_numpy()
        peer = best_seconds(partial(ClassifierChain(LogisticRegression(C=1.0)).fit, X, Y))
        for form, data, C, at_least in (
            ("CSR", (X, Y), 1.0, 1),
            ("CSR", (X, Y), "auto", 1 / 4),
            ("DataFrame", (frame, labels), 1.0, 1),
        ):
            ours = best_seconds(partial(bm.ProbabilisticClassifierChain(C=C).fit, *data))
            work = f"chain fit, {name}, {form}, C={C!r}"
            report_speed(work, ours, "scikit-learn on CSR", peer, at_least)


if __name__ == "__main__":
    main()
