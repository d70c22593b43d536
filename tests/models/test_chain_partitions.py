"""Chains fitted to all the rows of a Dask DataFrame."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import bayesnet_mlc as bm
from bayesnet_mlc.learning import partitions

dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
PCC = bm.ProbabilisticClassifierChain


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 1000)
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield


def orders(n, seed=0):
    """Sorted rows, of which only the last few have the town Deal. Each word moves the odds."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(300, 2))
    said = random.integers(0, 300, (n, 5))
    X = pd.DataFrame({"size": np.sort(random.normal(size=n)), "town": random.choice([*"AB"], n)})
    X["note"] = [" ".join(f"w{word}" for word in row) for row in said]
    X.loc[X.index >= 0.99 * n, "town"] = "Deal"
    logits = effects[said].sum(axis=1) + np.c_[X["size"] - 7 * (X.town == "Deal"), np.zeros(n)]
    first = random.logistic(size=n) < logits[:, 0]
    second = random.logistic(size=n) < logits[:, 1] + 2 * first - 1
    return X, pd.DataFrame({"late": first, "torn": second}) * 1


def in_parts(*tables):
    return [dd.from_pandas(table, npartitions=3) for table in tables]


def test_logistic_weights_are_those_of_the_fit_in_memory():
    X, Y = orders(3000)
    X, Y = X.drop(columns="note"), Y.mask(np.arange(6000).reshape(-1, 2) % 14 == 0)
    weights = pd.Series(1.0 + X.index % 3)
    found, expected = PCC(C=10).fit(*in_parts(X, Y, weights)), PCC(C=10).fit(X, Y, weights)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=0.003)


def test_prose_and_tags_are_learned_from_all_the_rows():
    (X, Y), (new, truth) = orders(6000), orders(4000, seed=1)
    tags = pd.Series([[*Y.columns[row > 0]] for row in Y.to_numpy()])
    whole, parts, sample = (
        log_loss(truth.to_numpy().ravel(), PCC().fit(*rows).predict_proba(new).ravel())
        for rows in ((X, tags), in_parts(X, tags), (X[::6], tags[::6]))
    )
    assert parts < 1.02 * whole < 0.95 * sample


def test_a_class_is_learned_beside_an_empty_partition():
    X, Y = orders(3000)
    table = X.drop(columns="note").assign(kind=np.array([*"abc"])[Y.late + Y.torn])
    (parts,), kept = in_parts(table), table[table["size"] > -0.3]
    parts = parts[parts["size"] > -0.3]
    found = PCC(C=10).fit(parts[["size", "town"]], parts["kind"]).predict_proba(kept)
    assert_allclose(
        found, PCC(C=10).fit(kept.iloc[:, :2], kept.kind).predict_proba(kept), atol=0.01
    )
