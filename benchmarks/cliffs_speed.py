"""Work that lies one step off the usual path, beside the same work on it or beside a peer.

Usage: python -m benchmarks.cliffs_speed [NAME...], with names of the functions in CLIFFS.
"""

import sys
import warnings
from functools import partial

import catboost
import lightgbm
import numpy as np
import pandas as pd

import bayesnet_mlc as bm
from bayesnet_mlc._compiled import stop_interpreting
from benchmarks.harness import best_seconds, peak_bytes, report
from benchmarks.one_row_speed import seconds_a_row

Bayes = bm.AugmentedNaiveBayes


def numbers(n_rows, n_columns, n_classes=2):
    """Give correlated numbers whose means depend on the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    X = rng.normal(size=(n_rows, n_columns)) + 0.6 * rng.normal(size=(n_rows, 1))
    X += 0.5 * rng.normal(size=(n_classes, n_columns))[y]
    return pd.DataFrame(X).add_prefix("v"), pd.Series(y, name="y")


def mixed_table(n_rows):
    """Give 55 columns, with a category of 1,000 states, and a class with curves and products."""
    rng, X = np.random.default_rng(1), numbers(n_rows, 55)[0]
    shops, cells = rng.zipf(1.2, n_rows) % 1000, X.to_numpy()
    logits = cells[:, :30] @ rng.normal(0, 0.2, 30) + rng.normal(size=1000)[shops]
    logits += np.sin(2 * cells[:, 0]) + (cells[:, 1:6] * cells[:, 6:11]).sum(axis=1) / 2
    for name in X.columns[10::3]:
        X[name] = pd.qcut(X[name], 6, list("abcdef")).cat.as_unordered()
    X["v54"] = pd.Categorical([f"shop {shop}" for shop in shops])
    return X, pd.Series(logits - np.median(logits) > rng.logistic(size=n_rows), name="y")


def with_gaps(X, share):
    return X.mask(np.random.default_rng(1).random(X.shape) < share)


def compare(what, ours, base, at_most, unit=1e-3, name="ms"):
    measured = f"{what}: {ours / unit:,.3g} {name} over {base / unit:,.3g} {name}"
    report(measured, f"{ours / base:.3g}×", f"≤ {at_most}×", ours <= at_most * base)


def compare_gaps(what, model, X, share):
    slow, base = (
        best_seconds(partial(model.predict_proba, each)) for each in (with_gaps(X, share), X)
    )
    compare(f"{what}, {share:.0%} of cells missing over none", slow, base, 20)


def missing_cells():
    X, y = numbers(2000, 60, 3)
    X = np.floor((X + 1.5) * 5 / 3).clip(0, 4)
    compare_gaps("k-dependence, 60 columns", Bayes("kdb", k=3).fit(X, y), X, 0.05)


def many_states():
    (X, y), rng = numbers(6000, 4, 3), np.random.default_rng(2)
    for name in ("zip", "shop"):
        near = np.where(rng.random(len(y)) < 0.7, y, rng.integers(3, size=len(y)))
        X[name] = pd.Series(rng.integers(400, size=len(y)) * 3 + near).map("z{}".format)
    compare_gaps("TAN, two columns of 1,200 states", Bayes().fit(X, y), X[:2000], 0.2)


def wide_rows():
    for ask, model, width in (
        (bm.explain, Bayes(parameters="discriminative"), 700),
        (bm.value_of_information, Bayes(), 400),
    ):
        times = []
        for X, y in (numbers(1000, width), numbers(1000, width // 10)):
            row = X.iloc[0].to_dict() | dict.fromkeys(X.columns[::2] if width == 400 else ())
            times.append(best_seconds(partial(ask, model.fit(X, y), row)))
        compare(f"{ask.__name__}, {width} columns over {width // 10}", *times, 15)


def long_texts():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(3000)]
    y = np.arange(400) % 2
    texts = [" ".join([*rng.choice(words, 40), *["refund"] * label]) for label in y]
    model = bm.BinaryRelevance().fit(pd.DataFrame({"text": texts}), y)
    rows = ({"text": " ".join(rng.choice(words, count))} for count in (3000, 300))
    times = [best_seconds(partial(bm.smallest_change, model, row)) for row in rows]
    compare("smallest_change, 3,000 words over 300", *times, 15)


def conformal_sets():
    X, rng, limit = numbers(1340, 20)[0], np.random.default_rng(3), 2**25
    logits = X.to_numpy() @ rng.normal(0, 0.5, (20, 100)) + rng.logistic(size=(len(X), 100))
    Y = pd.DataFrame((logits > 3) * 1).add_prefix("label")
    model = bm.ProbabilisticClassifierChain(structure="auto", memory_limit=limit)
    sure = bm.conformal(model.fit(X[:800], Y[:800]), X[800:1300], Y[800:1300])
    peak = peak_bytes(partial(sure.sets, X[1300:]))
    compare("Conformal sets of 100 labels, peak over memory_limit", peak, limit, 2, 2**20, "MiB")


def strong_models():
    X, y = mixed_table(30_000)
    train, new, categories = slice(10_000), X[10_000:], list(X.select_dtypes("category"))
    hidden = with_gaps(new, 0.2)
    light = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X[train], y[train])
    cat = catboost.CatBoostClassifier(thread_count=1, verbose=0, allow_writing_files=False)
    cat.fit(X[train], y[train], cat_features=categories)
    floats = new[:300].apply(lambda c: c.cat.codes if c.name in categories else c).to_numpy(float)
    booster = seconds_a_row(partial(light.booster_.predict, num_threads=1), list(floats[:, None]))
    with_cat = best_seconds(partial(cat.predict_proba, new, thread_count=1))
    with_light = best_seconds(partial(light.predict_proba, hidden))
    for title, model in (
        ("Boosted network", Bayes("boosted")),
        ("AutoClassifier", bm.AutoClassifier()),
    ):
        predict = model.fit(X[train], y[train]).predictor()
        whole, gaps = (best_seconds(partial(model.predict_proba, each)) for each in (new, hidden))
        compare(f"{title}, 20,000 complete rows, over CatBoost", whole, with_cat, 1)
        compare(f"{title}, the same with 20% hidden, over LightGBM", gaps, with_light, 10)
        for which, rows in (("complete row", new), ("row with 20% hidden", hidden)):
            ours = seconds_a_row(predict, rows[:300].to_dict("records"))
            compare(f"{title}, one {which}, over LightGBM's booster", ours, booster, 2, 1e-6, "µs")


def pool_predictor():
    X, y = numbers(2000, 20)
    members = Bayes(parameters="discriminative"), Bayes(numeric="gaussian"), bm.BinaryRelevance()
    model = members[0].fit(X, y)
    model.network_ = bm.Pool([model, *(other.fit(X, y) for other in members[1:])])
    peer = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X.to_numpy(), y).booster_
    booster = seconds_a_row(partial(peer.predict, num_threads=1), list(X.to_numpy()[:300, None]))
    ours = seconds_a_row(model.predictor(), X[:300].to_dict("records"))
    what = "Pool of tables, Gaussian nodes and a logistic node, one row, over LightGBM's booster"
    compare(what, ours, booster, 2, 1e-6, "µs")


CLIFFS = (
    missing_cells,
    many_states,
    wide_rows,
    long_texts,
    conformal_sets,
    pool_predictor,
    strong_models,
)


def main(*names):
    warnings.simplefilter("ignore", bm.BayesNetWarning)
    stop_interpreting()
    for cliff in CLIFFS:
        if not names or cliff.__name__ in names:
            cliff()


if __name__ == "__main__":
    main(*sys.argv[1:])
