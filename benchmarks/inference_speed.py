"""Queries on chains and on public networks, beside scikit-learn, pyAgrum and pgmpy."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyagrum
from pgmpy.inference import VariableElimination
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

import bayesnet_mlc as bm
from benchmarks.harness import best_seconds, peak_bytes, report, report_speed

GREEDY = "scikit-learn's greedy chain"


def split(name, n_test, n_labels=None):
    """Give training and test features as arrays or CSR, training labels, and a test DataFrame."""
    X, Y = bm.load_benchmark(name)
    if n_labels:
        X, Y = bm.commonest_labels(X, Y, n_labels)
    order = np.random.default_rng(0).permutation(len(X))
    test, train = order[:n_test], order[n_test:]
    Y = Y.iloc[train]
    Y = Y.loc[:, Y.nunique() == 2]  # scikit-learn refuses a constant label.
    numbers = X.to_numpy(dtype=float)
    numbers = numbers if name == "yeast" else sparse.csr_matrix(numbers)
    return numbers[train], numbers[test], Y.to_numpy(), X.iloc[test]


def peer_chain(X, Y):
    return ClassifierChain(LogisticRegression(max_iter=1000)).fit(X, Y)


def compare(work, ours, peer, at_least, peer_name=GREEDY):
    report_speed(work, best_seconds(ours, 15, 3), peer_name, best_seconds(peer, 15, 3), at_least)


def report_frames(work, call, frame):
    milliseconds = 1e3 * best_seconds(lambda: call(frame))
    print(f"| {work}, from a dense DataFrame | {milliseconds:.2f} ms | none | |")


def long_chain(name):
    X, test, Y, frame = split(name, 500)
    chain, peer = bm.ProbabilisticClassifierChain().fit(X, Y), peer_chain(X, Y)
    compare(
        f"{name}, mode of 500 rows", lambda: chain.predict(test), lambda: peer.predict(test), 10
    )
    report_frames(f"{name}, the same", chain.predict, frame)
    proved = chain.posterior(test).decide("subset").exact.mean()
    report(f"{name}, modes proved", f"{proved:.1%}", "≥ 99%", proved >= 0.99)
    if name != "bibtex":
        return

    def greedy():
        return peer.predict_proba(test)

    compare("bibtex, sampled marginals", lambda: chain.predict_proba(test), greedy, 1 / 5)
    compare("bibtex, F1 decision", lambda: chain.predict(test, "f1"), greedy, 1 / 5)
    error = np.quantile(chain.posterior(test).marginal_error(), 0.95)
    report("bibtex, 95th percentile of reported errors", f"{error:.4f}", "< 0.02", error < 0.02)
    peak = peak_bytes(lambda: (chain.predict_proba(test), chain.predict(test, "f1")))
    report("bibtex, peak memory of both", f"{peak / 1e6:.0f} MB", "< 2,000 MB", peak < 2e9)
    tree = bm.ProbabilisticClassifierChain(structure="tree").fit(X, Y)
    assert tree.posterior(test).exact and tree.posterior(test).decide("subset").exact.all()
    compare("bibtex tree, exact marginals", lambda: tree.predict_proba(test), greedy, 1)
    compare("bibtex tree, exact mode", lambda: tree.predict(test), greedy, 1)


def yeast():
    X, test, Y, frame = split("yeast", 1000, n_labels=10)
    chain, peer = bm.ProbabilisticClassifierChain().fit(X, Y), peer_chain(X, Y)
    work = "yeast-10, exact marginals of 1,000 rows"
    compare(work, lambda: chain.predict_proba(test), lambda: peer.predict_proba(test), 1)
    report_frames("yeast-10, the same", chain.predict_proba, frame)
    X, test, Y, _ = split("yeast", 1000)
    chain = bm.ProbabilisticClassifierChain().fit(X, Y)
    gap = np.abs(chain.predict_proba(test, method="sample") - chain.predict_proba(test)).mean()
    report("yeast-14, mean error of sampled marginals", f"{gap:.4f}", "≤ 0.005", gap <= 0.005)


def uncertain_labels(n_labels=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2200, 20))
    Y = np.zeros((len(X), n_labels), dtype=int)
    for label in range(n_labels):
        weights = rng.normal(0, 0.5, label) * (rng.random(label) < 0.05)
        Y[:, label] = rng.random(len(X)) < expit(
            X @ rng.normal(0, 0.2, 20) + Y[:, :label] @ weights - 2.05
        )
    test = X[2000:]
    chain = bm.ProbabilisticClassifierChain().fit(X[:2000], Y[:2000])
    peer = peer_chain(X[:2000], Y[:2000])
    greedy = best_seconds(lambda: peer.predict_proba(test))
    for loss in ("hamming", "subset", "rank", "normalized_rank", "f1", "jaccard"):
        proved = chain.posterior(test).decide(loss).exact.mean()
        work = f"200 labels, {Y.sum(axis=1).mean():.0f} true a row, {loss} ({proved:.0%} proved)"
        ours = best_seconds(lambda loss=loss: chain.predict(test, loss), 2)
        report_speed(work, ours, GREEDY, greedy, 1 / 100)


def public_network(name, folder, n_cases=10_000):
    network = bm.read_network(folder / f"{name}.bif.gz")
    graph = network.graph
    root = next(node for node in graph if not graph.pred[node] and graph.succ[node])
    leaves = [node for node in graph if graph.pred[node] and not graph.succ[node]]
    leaves = list(np.random.default_rng(0).permutation(leaves)[:10].tolist())
    cases = bm.query(network, leaves).sample(n_cases).reset_index(drop=True)
    records = cases.to_dict("records")
    with tempfile.TemporaryDirectory() as scratch:
        bm.write_network(network, path := f"{scratch}/network.xml")
        theirs = pyagrum.BayesNet()
        theirs.loadBIFXML(path)
    engine = pyagrum.LazyPropagation(theirs)
    engine.addTarget(root)
    engine.setNumberOfThreads(1)  # Its threads only slow it down on cases this small.
    engine.setEvidence(records[0])

    def case_by_case():
        answers = []
        for record in records:
            engine.updateEvidence(record)
            answers.append(engine.posterior(root).tolist())
        return answers

    def batched():
        return bm.query(network, root, cases).marginals()

    np.testing.assert_allclose(batched(), case_by_case(), atol=1e-5)
    compare(f"{name}, {n_cases:,} cases", batched, case_by_case, 20, "pyAgrum")
    elimination = VariableElimination(bm.to_pgmpy(network))
    compare(
        f"{name}, one case",
        lambda: bm.query(network, root, records[0]).marginals(),
        lambda: elimination.query([root], records[0], show_progress=False),
        3,
        "pgmpy",
    )


def main():
    parts = sys.argv[1:] or ["enron", "bibtex", "yeast", "uncertain", "networks"]
    for name in sorted({"enron", "bibtex"}.intersection(parts), reverse=True):
        long_chain(name)
    if "yeast" in parts:
        yeast()
    if "uncertain" in parts:
        uncertain_labels()
    if "networks" in parts:
        for name in ("alarm", "insurance", "hepar2", "andes"):
            public_network(name, Path(os.environ["BAYESNET_MLC_DATA"], "networks"))


if __name__ == "__main__":
    main()
