"""Drift and unusual rows, on planted changes."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import bayesnet_mlc as bm

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.BayesNetWarning")


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(45, 12, n).round(), "height": rng.normal(170, 10, n)})
    X["weight"] = X["height"] - 100 + rng.normal(0, 4, n)
    X["sex"] = rng.choice(["f", "m"], n)
    X["pregnant"] = np.where((X["sex"] == "f") & (rng.random(n) < 0.3), "yes", "no")
    X["town"] = [f"town {at}" for at in rng.integers(0, 40, n)]
    return X


X = people(2000)


@pytest.fixture(scope="module", params=["tables", "chain"])
def model(request):
    kind = bm.AugmentedNaiveBayes if request.param == "tables" else bm.BinaryRelevance
    return kind(categorical=["town"]).fit(X, X["age"].to_numpy() > 50)


def test_a_changed_unit_comes_first(model):
    new = people(300, 1)
    table = bm.drift(model, new.assign(weight=new["weight"] * 2.2))
    assert table.index[0] == "weight" and set(table.index) == set(X)
    assert table["p_value"].iloc[0] < 1e-20 and table["psi"].iloc[1] < 0.2


def test_the_test_and_the_index_are_the_usual_ones(model):
    new = people(1000, 1).assign(sex=["f"] * 550 + ["m"] * 450)
    counts = np.array([own["sex"].value_counts().sort_index() for own in (X, new)])
    before, now = counts / counts.sum(axis=1, keepdims=True)
    expected = (now - before) @ np.log(now / before), stats.chi2_contingency(counts, False).pvalue
    assert bm.drift(model, new).loc["sex"].tolist()[:2] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("n_rows", [20, 500])
def test_false_alarms_come_at_the_stated_rate(n_rows):
    rng = np.random.default_rng(0)
    old, new = rng.exponential(size=(1000, 600)), rng.exponential(size=(n_rows, 600))
    model = bm.BinaryRelevance(C=1e-3).fit(old, old[:, 0] > 1)
    assert 0.01 < (bm.drift(model, new)["p_value"] < 0.05).mean() < 0.075


def test_partitions_are_counted_as_one_table(model):
    import dask.dataframe as dd

    new = people(300, 1)
    pd.testing.assert_frame_equal(bm.drift(model, dd.from_pandas(new, 3)), bm.drift(model, new))
    found = bm.unusual(model, dd.from_pandas(new, 3)).compute()
    assert found["score"].tolist() == bm.unusual(model, new)["score"].tolist()


def test_odd_cells_are_found_alone_and_together(model):
    usual = {"age": 45, "height": 170, "weight": 70, "sex": "f", "pregnant": "no", "town": "town 1"}
    changes = [
        {"age": 250},
        {"height": 185, "weight": 56},
        {"sex": "m", "pregnant": "yes"},
        {"town": "elsewhere"},
        {"age": None},
        {"height": 185, "weight": 85},
    ]
    found = bm.unusual(model, pd.DataFrame([usual | change for change in changes], list("uvwxyz")))
    pairs = [{own, other} - {None} for own, other in found[["feature", "given"]].values]
    assert pairs[:5] == [{"age"}, {"height", "weight"}, {"sex", "pregnant"}, {"town"}, {"age"}]
    ordinary = bm.unusual(model, people(1000, 1))["score"]
    assert found["score"]["u"] > ordinary.max()
    assert found["score"][:5].min() > ordinary.quantile(0.99) > found["score"]["z"]


def test_sparse_columns():
    rows = sparse.csr_array((np.random.default_rng(0).random((400, 3)) < [0.3, 0.3, 0.01]) * 1.0)
    model = bm.BinaryRelevance(C=1.0).fit(rows, rows[:, [0]].toarray().ravel())
    new = sparse.csr_array([[1.0, 0, 1], [0, 1, 1]] * 10)
    assert bm.drift(model, new).index[0] == "x2"
    assert set(bm.unusual(model, new)["feature"]) == {"x2"}


def test_a_model_from_an_earlier_format_says_what_it_lacks():
    model = bm.AugmentedNaiveBayes("tan").fit(X, X["age"].to_numpy() > 50)
    del model.profile_
    with pytest.raises(bm.BayesNetError, match=r"kept no summary .* Fit it again"):
        bm.drift(model, X)
