"""`AutoClassifier` keeps what held-out rows favour, and then behaves as any other model."""

from contextlib import suppress
from unittest import SkipTest

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import estimator_checks_generator

import bayesnet_mlc as bm
from bayesnet_mlc.learning import partitions
from bayesnet_mlc.learning.chains import tree_nodes
from bayesnet_mlc.learning.selection import select
from tests.learning.test_boosted import applicants

QUICK = ["discriminative tan", "tan", "gaussian", "logistic"]


def choose(likelihoods, weights, generative, readable, max_members):
    kinds = {"generative": generative, "readable": readable}
    return select(-np.log(likelihoods), weights, max_members=max_members, **kinds)


def ring(n_rows, seed=0):
    """A ring that suits Gaussian nodes, shifted by a category and a skewed number that do not."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["u", "v", "w"])
    X["size"], X["kind"] = rng.exponential(size=n_rows), rng.choice(["a", "b", "c"], n_rows)
    score = (
        (X["u"] + X["v"] + X["w"]) ** 2 / 2 - 1 + 3 * (X["size"] % 1 > 0.5) - 2 * (X["kind"] == "a")
    )
    return X, pd.Series(np.where(2 * score > rng.logistic(size=n_rows), "yes", "no"), name="out")


@pytest.fixture(scope="module")
def pooled():
    return bm.AutoClassifier(candidates=QUICK).fit(*ring(400))


def test_the_pool_beats_each_of_its_members_on_new_rows(pooled):
    X, y = ring(3000, seed=1)
    pool, table = pooled.network_, pooled.selection_
    own = [bm.query(member, "out", X).marginals().to_numpy() for member in pool.members]
    assert_allclose(pooled.predict_proba(X), np.tensordot(pool.weights, own, 1), atol=1e-12)
    assert log_loss(y, pooled.predict_proba(X)) < min(log_loss(y, proba) for proba in own)
    kept = table[table["weight"] > 0].sort_values("weight", ascending=False)
    assert_allclose(kept["weight"], pool.weights)
    assert_allclose(kept["log_loss"], [log_loss(y, proba) for proba in own], atol=0.1)


def test_a_pooled_model_is_explained_and_saved(pooled, tmp_path):
    X, _ = ring(5, seed=2)
    proba = pooled.predict_proba(X)
    terms = bm.explain(pooled, X.iloc[[0]])["contribution"]
    assert_allclose(terms.sum(), np.log(proba[0, 1] / proba[0, 0]))
    bm.save(pooled, tmp_path / "model.bnm")
    loaded = bm.load(tmp_path / "model.bnm")
    assert_array_equal(loaded.predict_proba(X), proba)
    pd.testing.assert_frame_equal(loaded.selection_, pooled.selection_)


def test_one_readable_network_is_kept_where_it_is_about_as_good():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    X = pd.DataFrame(y[:, None] ^ (rng.random((len(y), 4)) < 0.25), columns=list("abcd"))
    model = bm.AutoClassifier(candidates=["tan", "gaussian", "trees"]).fit(X, y)
    assert model.selection_["weight"].tolist() == [1, 0, 0]
    assert model.selection_["reason"]["gaussian"] == "not tried: no column is continuous"
    assert_array_equal(model.predict_proba(X), bm.AugmentedNaiveBayes().fit(X, y).predict_proba(X))


def test_the_weights_minimise_the_held_out_log_loss():
    likelihoods = np.random.default_rng(0).beta([2, 1, 1], [1, 1, 9], size=(20_000, 3))
    best = minimize_scalar(lambda w: -np.log(likelihoods @ [w, 1 - w, 0]).sum(), bounds=(0, 1)).x
    arguments = likelihoods, np.ones(len(likelihoods)), *np.ones((2, 3), dtype=bool)
    assert_allclose(choose(*arguments, max_members=3).weights, [best, 1 - best, 0], atol=0.005)
    assert choose(*arguments, max_members=1).weights.tolist() == [1, 0, 0]


def test_generative_members_keep_half_of_the_weight_only_where_that_costs_little():
    def weights(*likelihoods):
        generative = np.array([True, False])
        return choose(
            np.tile(likelihoods, (1000, 1)), np.ones(1000), generative, generative, 2
        ).weights

    assert weights(0.899, 0.9).tolist() == [1, 0]
    assert_allclose(weights(0.87, 0.9), [0.5, 0.5])
    assert weights(0.5, 0.9).tolist() == [0, 1]


def test_the_budget_leaves_candidates_out_and_says_what_effort_they_need():
    X, y = ring(100)
    frugal = bm.AutoClassifier(candidates=["gaussian", "logistic"], effort=1e-6).fit(X, y)
    assert frugal.selection_["weight"].tolist() == [0, 1]
    needed = float(frugal.selection_["reason"]["gaussian"].partition("effort=")[2])
    assert frugal.set_params(effort=needed).fit(X, y).selection_["log_loss"].notna().all()
    with pytest.raises(bm.BayesNetError, match=r"No candidate can be tried.*over the budget"):
        bm.AutoClassifier(candidates=["trees"], effort=1e-6).fit(X, y)


def test_a_chain_on_fewer_rows_still_knows_every_class_and_category():
    X, y = ring(6000)
    X.loc[:19, "kind"], y[20:22] = [f"rare {at % 10}" for at in range(20)], "odd"
    model = bm.AutoClassifier(candidates=["logistic"], effort=1e-6, on_unknown="raise").fit(X, y)
    assert model.selection_["rows"].item() < len(X)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(2 / len(X), rel=1)


def test_rare_and_unknown_classes_weights_and_workers():
    X, y = ring(120)
    y[0], y[1:4], weights = "once", None, np.where(y == "no", 20.0, 1.0)
    model = bm.AutoClassifier(candidates=QUICK).fit(X, y, weights)
    proba = model.predict_proba(X)
    assert model.classes_.tolist() == ["no", "once", "yes"] and proba[:, 0].mean() > 0.6
    assert_array_equal(clone(model).set_params(n_jobs=2).fit(X, y, weights).predict_proba(X), proba)


def test_a_few_rows_get_one_network_without_a_choice():
    model = bm.AutoClassifier().fit([[0.1], [0.2], [0.8], [0.9]] * 2, list("aabb") * 2)
    assert model.predict([[0.0], [1.0]]).tolist() == ["a", "b"]
    assert model.selection_["reason"].str.contains("too little data").all()


def test_labels_get_a_chain_with_thresholds_and_constraints():
    X, y = ring(200)
    Y = pd.DataFrame({"out": y == "yes", "big": X["size"] > 1, "left": X["u"] < 0})
    rules = [bm.AtLeastOne(*Y)]
    model = bm.AutoClassifier(candidates=["tan", "logistic", "ridge"], constraints=rules).fit(X, Y)
    assert model.selection_["log_loss"].notna().tolist() == [False, True, True]
    assert isinstance(model.network_, bm.Network)
    assert all(model.predict(X, loss).any(axis=1).all() for loss in ("subset", "macro_f1"))
    assert (model.predict(X, "hamming") == Y)[["big", "left"]].mean(axis=None) > 0.8


def test_prose_is_read_for_tags_and_for_a_class():
    rng = np.random.default_rng(0)
    words = rng.choice(["cat", "dog", "sun", "rain", "tea", "road", "lamp", "boat"], (150, 4))
    X = pd.DataFrame({"note": [" ".join(row) for row in words]})
    tags = [sorted({"cat", "rain"}.intersection(row)) for row in words]
    model = bm.AutoClassifier(loss="micro_f1").fit(X, tags)
    assert model.text_features_ == ["note"]
    assert model.posterior(X).decide("micro_f1").tags().tolist() == tags
    assert bm.AutoClassifier().fit(X, y := (words == "cat").any(axis=1)).score(X, y) == 1


@pytest.mark.parametrize("option", [{"candidates": ["svm"]}, {"effort": 0}, {"max_members": 0}])
def test_bad_options_are_refused(option):
    with pytest.raises(bm.BayesNetError, match=f"{next(iter(option))} must be"):
        bm.AutoClassifier(**option).fit(*ring(10))


def test_the_boosted_network_stays_alone_unless_a_pool_is_clearly_better():
    X, y, _ = applicants(1000)
    model = bm.AutoClassifier().fit(X, y)
    assert model.selection_["weight"]["boosted"] == 1 and model.network_.hidden
    assert model.selection_["log_loss"].notna().sum() == 5
    X = np.random.default_rng(0).normal(size=(1000, 7))
    y = X[:, :3].sum(1) * X[:, 3:6].sum(1) + 1.2 * np.sign(np.sin(3 * X[:, 6])) > 0
    model.set_params(candidates=["boosted", "gaussian"]).fit(X, y)
    assert model.selection_["weight"]["gaussian"] > 0 and isinstance(model.network_, bm.Pool)


def test_monotone_leaves_only_the_boosted_network_and_is_refused_for_labels():
    X, y, _ = applicants(300)
    model = bm.AutoClassifier(monotone={"rent": 1}).fit(X, y)
    assert model.selection_["reason"][1:].str.contains("cannot obey").all()
    rising = X.iloc[[0] * 30].assign(rent=np.linspace(-4, 4, 30))
    assert np.diff(model.predict_proba(rising)[:, 1]).min() > -1e-12
    with pytest.raises(bm.BayesNetError, match="cannot obey"):
        model.fit(X, pd.DataFrame({"a": y, "b": ~y}))


@pytest.mark.filterwarnings("ignore::bayesnet_mlc.BayesNetWarning")
@pytest.mark.parametrize("candidate", ["boosted", "gaussian", "logistic"])
def test_a_wild_value_does_not_outweigh_the_rest_of_its_row(candidate):
    y = np.arange(300) % 2
    X = np.random.default_rng(0).normal(size=(300, 5)) + np.outer(y, [2, 2, 2, 2, 0.2])
    rows = [[own] * 4 + [wild] for wild in (-1e4, 1e4) for own in (0, 2)]
    assert bm.AutoClassifier(candidates=[candidate]).fit(X, y).predict(rows).tolist() == [0, 1] * 2


@pytest.mark.parametrize("targets", ["bad", ["bad", "owner"]])
def test_a_dask_frame_is_learned_about_as_well_as_rows_in_memory(targets, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 2000)
    table, new = (pd.concat(applicants(n_rows, n_rows)[:2], axis=1) for n_rows in (6000, 3000))
    model = bm.AutoClassifier(candidates=["boosted", "logistic"])

    def loss(rows):
        proba = model.fit(rows.drop(columns=targets), rows[targets]).predict_proba(new)
        return log_loss(new["bad"], proba[:, 1 if targets == "bad" else 0])

    assert loss(dd.from_pandas(table.sort_values("bad", ignore_index=True), 3)) < 1.01 * loss(table)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks(monkeypatch):
    monkeypatch.setattr(tree_nodes, "_MOST_TREES", 30)
    for model, check in estimator_checks_generator(bm.AutoClassifier()):
        with suppress(SkipTest):
            check(model)
