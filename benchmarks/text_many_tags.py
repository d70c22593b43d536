"""`LabelTree` from raw text, beside Omikuji and napkinXC at their defaults, with one thread each.

    python -m benchmarks.text_many_tags [debtags] [yso-3000] [yso]

Each system has a process of its own, and its times are processor seconds with the features counted.
The peers get sublinear TF-IDF of words, pairs of words and pieces of four or five characters.
"""

import os
import resource
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer
from threadpoolctl import threadpool_limits

import bayesnet_mlc as bm
from benchmarks.harness import report, report_speed

SETS = "debtags", "yso-3000", "yso"


def tagged_texts(name):
    """Give the training rows and the test rows, each with ``text`` and ``tags``."""
    file = "debtags/packages" if name == "debtags" else "yso/titles"
    rows = pd.read_json(
        Path(os.environ["BAYESNET_MLC_DATA"], "text", f"{file}.jsonl.gz"), lines=True
    )
    if name == "yso-3000":
        counts = Counter(rows["tags"][rows["split"] == "train"].explode())
        common = {tag for tag, _ in counts.most_common(3000)}
        rows["tags"] = [[tag for tag in tags if tag in common] for tags in rows["tags"]]
        rows = rows[rows["tags"].map(bool)]
    train, test = (rows[rows["split"] == part] for part in ("train", "test"))
    return train[:30_000] if name == "yso-3000" else train, test


def timed(work, *arguments, **options):
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def ours(train, test, folder):
    """Give the top five tags, the seconds to fit and to rank, and other figures."""
    warm = bm.LabelTree(n_trees=1).fit(train[["text"]][:300], train["tags"][:300])
    warm.predictor()  # Compiling is no part of a fit.
    model, fit = timed(bm.LabelTree().fit, train[["text"]], train["tags"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    top, rank = timed(lambda: model.posterior(test[["text"]]).top_labels(5))
    bm.save(model, folder / "model.bnm")
    predictor, rows = model.predictor(), [{"text": text} for text in test["text"][:200]]
    one = timed(lambda: [predictor.top_labels(row, 5) for row in rows])[1] / len(rows)
    others = {"p": top["probability"].to_numpy(), "one": one, "peak": peak}
    return top["label"].to_numpy().reshape(-1, 5), fit, rank, others


def peer_features(train, lengths=None):
    options = {"sublinear_tf": True, "min_df": 2, "dtype": np.float32}
    words = TfidfVectorizer(ngram_range=(1, 2), **options)
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=lengths or (4, 5), **options)
    features = make_pipeline(make_union(words, pieces), Normalizer())
    X, seconds = timed(features.fit_transform, train["text"])
    names = pd.Index(train["tags"].explode().unique())
    labels = [sorted(map(names.get_loc, tags)) for tags in train["tags"]]
    return features, X.sorted_indices(), labels, names.to_numpy(), seconds


def cells(X):
    for start, stop in zip(X.indptr, X.indptr[1:], strict=False):
        yield list(zip(X.indices[start:stop].tolist(), X.data[start:stop].tolist(), strict=True))


def omikuji(train, test, folder, lengths=None, k=5):
    from omikuji import Model

    silent = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):  # Its progress bars have no switch, and this process is its own.
        os.dup2(silent, stream)
    features, X, labels, names, seconds = peer_features(train, lengths)
    with tempfile.NamedTemporaryFile("w") as file:  # Writing this is not in its time.
        print(*X.shape, len(names), file=file)
        for own, row in zip(labels, cells(X), strict=True):
            print(",".join(map(str, own)), *(f"{at}:{value:.5f}" for at, value in row), file=file)
        file.flush()
        model, fit = timed(Model.train_on_data, file.name, n_threads=1)
    model.save(str(folder / "model"))
    model.densify_weights(n_threads=1)  # As its command line does before it predicts.
    model.init_prediction_thread_pool(1)

    def rank():
        rows = cells(features.transform(test["text"]).sorted_indices())
        return [[label for label, _ in model.predict(row, top_k=k)] for row in rows]

    top, rank_seconds = timed(rank)
    return names[top], seconds + fit, rank_seconds, {}


def napkinxc(train, test, folder):
    from napkinxc.models import PLT

    features, X, labels, names, seconds = peer_features(train)
    model = PLT(str(folder / "model"), threads=1, seed=0)
    _, fit = timed(model.fit, sparse.csr_matrix(X), labels)
    model.load()
    top, rank = timed(
        lambda: model.predict(
            sparse.csr_matrix(features.transform(test["text"])).sorted_indices(), top_k=5
        )
    )
    return names[top], seconds + fit, rank, {}


def measured(system, name):
    """Run one system on one set, and give its figures."""
    train, test = tagged_texts(name)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        top, fit, rank, found = system(train, test, Path(folder))
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    hits = np.array([np.isin(*pair) for pair in zip(top, test["tags"], strict=True)])
    if (p := found.pop("p", None)) is not None:
        gaps = np.bincount((10 * p).astype(int).clip(max=9), p - hits.ravel())
        found["calibration"] = abs(gaps).sum() / len(p)
    return found | {1: hits[:, 0].mean(), 5: hits.mean(), "fit": fit, "rank": rank, "size": size}


def compare(name, own, peers):
    for k in (1, 5):
        listed = ", ".join(f"{peer} {figures[k]:.4f}" for peer, figures in peers.items())
        best = max(figures[k] for figures in peers.values())
        report(
            f"{name}: precision at {k} ({listed})", f"{own[k]:.4f}", f"≥ {best:.4f}", own[k] >= best
        )
    report_speed(f"{name}: fit", own["fit"], "omikuji", peers["omikuji"]["fit"], 1)
    quickest = min(peers, key=lambda peer: peers[peer]["rank"])
    report_speed(f"{name}: ranking", own["rank"], quickest, peers[quickest]["rank"], 2)
    for what, value, most in (
        ("calibration error of the top five", own["calibration"], 0.03),
        ("one document, ms", own["one"] * 1e3, 2),
        ("peak memory of the fit, GB", own["peak"] / 1e9, 3),
        ("saved file, MB, beside Omikuji's", own["size"] / 1e6, peers["omikuji"]["size"] / 1e6),
    ):
        report(f"{name}: {what}", f"{value:.3g}", f"≤ {most:.3g}", value <= most)


def main(names):
    for name in names:
        figures = {}
        for system in (ours, omikuji, napkinxc):
            with ProcessPoolExecutor(1) as process:
                found = figures[system.__name__] = process.submit(measured, system, name).result()
            print(
                f"{name}, {system.__name__}: precision {found[1]:.4f} and {found[5]:.4f}, fit "
                f"{found['fit']:.1f} s, rank {found['rank']:.2f} s, {found['size'] / 1e6:.1f} MB",
                flush=True,
            )
        compare(name, figures.pop("ours"), figures)


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
