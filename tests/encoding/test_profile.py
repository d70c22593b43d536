"""The summary of the training rows, against plain counts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayesnet_mlc as bm


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"height": rng.normal(170, 10, n), "town": rng.choice(list("abc"), n)})
    X["weight"] = X["height"] - 100 + rng.normal(0, 3, n)
    return X, pd.Series(X["height"] + rng.normal(0, 5, n) > 170, name="tall")


def test_the_usual_range_is_the_outer_percentiles_and_no_edge_is_a_rows_value():
    X, y = people(3000)
    profile = bm.AugmentedNaiveBayes("tan").fit(X, y).profile_
    assert_allclose(profile.usual_ranges["height"], X["height"].quantile([0.01, 0.99]), atol=0.3)
    assert not np.isin(profile.edges, X[["height", "weight"]]).any()
    assert_array_equal(profile.counts.sum(axis=1), [3000] * 3)
    assert [{profile.names[at] for at in pair} for pair in profile.pairs] == [{"height", "weight"}]


def test_an_extreme_row_leaves_no_trace_in_the_edges():
    X, y = people(40)
    moved = X.assign(height=X["height"].mask(X["height"] == X["height"].max(), 1e6))
    first, second = (bm.BinaryRelevance(C=1.0).fit(rows, y).profile_ for rows in (X, moved))
    assert_array_equal(first.edges, second.edges)
    assert bm.BinaryRelevance(C=1.0).fit(X[:12], y[:12]).profile_.usual_ranges == {}


def test_batches_add_up_and_are_saved(tmp_path):
    X, y = people(600)
    model = bm.AugmentedNaiveBayes("tan").partial_fit(X[:200], y[:200])
    bm.save(model, tmp_path / "m.bnm")
    profile = bm.load(tmp_path / "m.bnm").partial_fit(X[200:], y[200:]).profile_
    assert_array_equal(profile.counts[2, 2:5], X["town"].value_counts().sort_index())
    assert profile.pair_counts.sum() == 600


def test_sparse_columns_are_counted_by_sign():
    X = sparse.csr_array([[0, 2.0], [-1, 0], [np.nan, 0], [0, 3]])
    profile = bm.BinaryRelevance(C=1.0).fit(X, [0, 1, 0, 1]).profile_
    assert profile.counts.tolist() == [[1, 1, 2, 0], [0, 0, 2, 2]]


def test_the_states_of_a_network_that_keeps_no_counts_are_counted_with_weights():
    X, y = people(300)
    weights = np.arange(300) % 3 + 1
    model = bm.BayesNetClassifier([("tall", "town")]).fit(X, y, weights)
    counts = model.profile_.state_counts[(model.network_.variable("town"),)]
    assert counts == pytest.approx(pd.Series(weights).groupby(X["town"]).sum().to_numpy())
