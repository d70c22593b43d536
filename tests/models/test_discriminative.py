from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression

import bayesnet_mlc as bm
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning.augmented import STRUCTURES
from bayesnet_mlc.learning.tables import discriminative
from tests.table_reference import assert_same_network, noisy_table

UNLINKED_PARENTS = [("f0", "f2"), ("f1", "f2"), ("f2", "f3")]
LINKED_PARENTS = [("f1", "f0"), ("f0", "f2"), ("f1", "f2"), ("f2", "f3"), ("f1", "f3")]


def fit(structure, X, y, weights=None, **options):
    model = bm.AugmentedNaiveBayes(structure, parameters="discriminative", **options)
    return model.fit(X, y, weights)


def members(model):
    return getattr(model.network_, "members", [model.network_])


@pytest.fixture
def optima(monkeypatch):
    """Each regression that became a network, with its coefficients."""
    found, tables = [], discriminative.Regression.tables

    def recorded(self, coefficients, counts):
        found.append((self, coefficients))
        return tables(self, coefficients, counts)

    monkeypatch.setattr(discriminative.Regression, "tables", recorded)
    return found


@pytest.mark.parametrize("structure", [*STRUCTURES, UNLINKED_PARENTS, LINKED_PARENTS], ids=str)
def test_the_tables_give_the_optimisers_own_probabilities_on_the_same_graph(structure, optima):
    X, y = noisy_table(0, n_rows=200, missing=0.05)
    X["real"] = np.random.default_rng(0).normal(y)
    model = fit(structure, X, y)
    for network, (regression, coefficients) in zip(members(model), optima, strict=True):
        sample = regression.rows.sample
        whole = (sample.codes >= 0).all(axis=0)
        rows = {
            v.name: v.values[c[whole]] for v, c in zip(sample.variables, sample.codes, strict=True)
        }
        found = bm.query(network, ["class"], pd.DataFrame(rows).drop(columns="class")).marginals()
        terms = zip(regression.terms, regression._spans, strict=True)
        tables = np.concatenate([term.table(coefficients[span, 0]) for term, span in terms])
        expected = softmax(tables[regression._all.cells[:, whole]].sum(axis=0), axis=1)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)
        assert all(type(cpd) is bm.TableCPD for cpd in network.cpds)
    if structure != "auto":  # Arcs are chosen on more bins than counts would have.
        X = X.drop(columns="real")
        model, counted = fit(structure, X, y), bm.AugmentedNaiveBayes(structure).fit(X, y)
        for ours, theirs in zip(members(model), members(counted), strict=True):
            assert set(ours.graph.edges) == set(theirs.graph.edges)


def test_naive_bayes_on_categories_is_scikit_learns_logistic_regression(monkeypatch):
    monkeypatch.setattr(discriminative, "_LBFGS", {"ftol": 1e-14, "gtol": 1e-9})
    monkeypatch.setattr(discriminative, "_COUNTED_SHARE", 0.0)
    monkeypatch.setattr(discriminative, "_CLASS_PENALTY", 1e-9)
    X, y = noisy_table(1, n_rows=300)
    X = X.astype(str)
    model, indicators = fit("naive", X, y), pd.get_dummies(X)
    peer = LogisticRegression(C=1 / model.penalty_, tol=1e-10, max_iter=1000).fit(indicators, y)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(indicators), atol=1e-5)


@pytest.mark.parametrize("structure", [UNLINKED_PARENTS, LINKED_PARENTS], ids=["apart", "linked"])
def test_the_gradient_is_that_of_the_loss(structure, optima):
    fit(structure, *noisy_table(2, missing=0.2))
    regression, optimum = optima[0]
    point = np.random.default_rng(0).normal(size=optimum.shape)

    def loss(flat):
        return regression._loss(regression._all, flat.reshape(point.shape))

    expected = approx_fprime(point.ravel(), lambda flat: loss(flat)[0], 1e-7)
    np.testing.assert_allclose(loss(point)[1].ravel(), expected, atol=1e-4)


def test_repeated_evidence_is_not_counted_twice():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = pd.DataFrame(dict.fromkeys("abcdef", y ^ (rng.random(2000) < 0.2)))
    assert fit("naive", X, y).predict_proba(X).max() == pytest.approx(0.8, abs=0.03)
    assert bm.AugmentedNaiveBayes("naive").fit(X, y).predict_proba(X).max() > 0.99


def test_fine_bins_follow_a_slanted_border_and_keep_a_sharp_cut():
    X = pd.DataFrame(np.random.default_rng(0).random((2400, 3)), columns=list("abc"))
    y = np.where(X["c"] > 0.93, 2, X["a"] > X["b"])
    model, counted = fit("tan", X[:400], y[:400]), bm.AugmentedNaiveBayes().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95 > counted.score(X[400:], y[400:])
    assert set(counted.network_.variable("c").edges) < set(model.network_.variable("c").edges)
    assert fit("tan", X, y, bins={"a": [0.5]}).network_.variable("a").edges == (0.5,)


def test_reverse_queries_and_missing_cells_agree_with_the_data():
    X, y = noisy_table(3, n_rows=6000)
    model = fit("tan", X, y)
    found = bm.query(model.network_, ["f1", "f2"]).joint().to_numpy().ravel()
    np.testing.assert_allclose(found, pd.crosstab(X["f1"], X["f2"]).stack() / 6000, atol=0.003)
    given_class = bm.query(model.network_, ["f1"], {"class": 2}).marginals().iloc[0]
    np.testing.assert_allclose(
        given_class, np.bincount(X["f1"][y == 2].astype(int)) / 2000, atol=0.03
    )
    only_two = X[:1].assign(f0=1, f1=2, f2=np.nan, f3=np.nan)
    alike = y[(X["f0"] == 1) & (X["f1"] == 2)]
    expected = np.bincount(alike) / len(alike)
    np.testing.assert_allclose(model.predict_proba(only_two)[0], expected, atol=0.04)


def test_a_class_that_is_a_rule_of_the_features_keeps_its_shares():
    X = np.random.default_rng(0).integers(4, size=(600, 5))
    y = np.digitize(X.sum(axis=1), [8.5, 11.5])
    found = bm.query(fit("tan", X, y).network_, ["class"]).marginals().iloc[0]
    np.testing.assert_allclose(found, np.bincount(y) / 600, atol=0.01)


@pytest.mark.parametrize("structure", ["tan", "aode", "auto"])
def test_row_order_threads_and_weights_as_repeats_change_nothing(structure):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X, weights = X.iloc[:, :3], np.arange(178) % 3
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(178), weights))
    repeated = fit(structure, X.iloc[rows], y.iloc[rows], n_jobs=2)
    assert_same_network(repeated.network_, fit(structure, X, y, weights).network_)


@pytest.mark.filterwarnings("ignore::bayesnet_mlc.BayesNetWarning")
@pytest.mark.parametrize("structure", ["tan", "kdb", "auto"])
@pytest.mark.parametrize("missing", ["skip", "state"])
def test_degenerate_tables_give_proper_probabilities(structure, missing):
    X = pd.DataFrame({"empty": np.nan, "constant": "k", "huge": [-np.inf, 0.5, 1e308, 1.7e308]})
    X[["flag", "gaps"]] = [[True, 0.5], [False, np.nan], [None, 1.5], [True, 2.5]]
    for y in (list("abab"), list("abcd"), ["only"] * 4):
        proba = fit(structure, X, y, missing=missing).predict_proba(X)
        np.testing.assert_allclose(proba.sum(axis=1), 1)


def test_copies_of_a_resampled_row_do_not_pass_for_new_rows():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(60, 12)), rng.integers(2, size=60)
    training = TrainingSet.checked(X, y, np.full(60, 5), one_class=True)
    model = bm.AugmentedNaiveBayes(parameters="discriminative")
    assert model._fit_checked(training).penalty_ == 16
    assert model._fit_checked(replace(training, is_resample=True)).penalty_ == 16


def test_auto_shows_its_choice_and_is_saved(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 3)), columns=list("abc"))
    model = fit("auto", X, X["a"] ^ X["b"])
    bm.save(model, tmp_path / "model.bnm")
    loaded = bm.load(tmp_path / "model.bnm")
    chosen = loaded.selection_.set_index("structure").query("weight == 1")
    assert chosen.index[0] != "naive" and chosen["penalty"].tolist() == [loaded.penalty_]
    assert loaded.score(X, X["a"] ^ X["b"]) == 1


def test_what_it_cannot_do_is_said():
    X, y = noisy_table(0)
    with pytest.raises(bm.BayesNetError, match="partial_fit adds up counts"):
        fit("tan", X, y).partial_fit(X, y)
    with pytest.raises(bm.BayesNetError, match="needs alpha and backoff above 0"):
        fit("tan", X, y, alpha=0)
    with pytest.raises(bm.TooLargeError, match="Fitting discriminative parameters needs"):
        fit("tan", X, y, memory_limit=20_000)
