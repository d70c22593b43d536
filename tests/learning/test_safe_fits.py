"""What a fit must get right without being told: wild values, units, wide columns and privacy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.BayesNetWarning")


def gaussian(structure="full", **options):
    return bm.AugmentedNaiveBayes(structure, numeric="gaussian", **options)


def measurements(n=400, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    X = pd.DataFrame({name: rng.normal(37 + 2 * y) for name in "abc"})
    return X.assign(noise=rng.normal(50, 5 + y)), y


@pytest.mark.parametrize("structure", ["naive", "full"])
def test_a_wild_value_in_a_new_row_counts_as_unobserved(structure, tmp_path):
    X, y = measurements()
    bm.save(gaussian(structure).fit(X, y), tmp_path / "model.bnm")
    model = bm.load(tmp_path / "model.bnm")
    for name, wild in [("noise", 9999.0), ("a", -999.0), ("b", 1e300)]:
        with pytest.warns(bm.BayesNetWarning, match=f"in '{name}'"):
            found = model.predict_proba(X.assign(**{name: wild}))
        assert_allclose(found, model.predict_proba(X.assign(**{name: np.nan})))
        row = model.predictor().proba(X.iloc[0].to_dict() | {name: wild})
        assert_allclose(list(row.values()), found[0])
    assert model.predict_proba(X[:1].assign(a=42.0, b=np.nan, c=np.nan))[0, 1] > 0.99


@pytest.mark.parametrize("wild", [[9999], [-999] * 8, [0, 1e30]], ids=str)
def test_wild_values_in_training_count_as_missing(wild):
    X, y = measurements()
    spoilt, blank = X.copy(), X.copy()
    spoilt.loc[: len(wild) - 1, "a"], blank.loc[: len(wild) - 1, "a"] = wild, np.nan
    found, expected = (gaussian().fit(rows, y).predict_proba(X) for rows in (spoilt, blank))
    assert_allclose(found, expected, atol=1e-9)


def test_a_rare_class_far_from_the_others_is_not_wild():
    X, y = measurements()
    X.loc[:5, "noise"] += 5000
    y[:6] = 2
    model = gaussian().fit(X, y)
    assert model.predict(X[:6].assign(a=np.nan, b=np.nan, c=np.nan)).tolist() == [2] * 6


@pytest.mark.parametrize("unit", [1e-160, 1e160, -3.0])
def test_answers_do_not_depend_on_units(unit):
    X, y = measurements()
    X = X.assign(b=np.exp(X["b"] - 37)).mask(np.random.default_rng(1).random(X.shape) < 0.1)
    other = X.assign(a=X["a"] * unit, b=X["b"] * unit)
    found = gaussian().fit(other, y).predict_proba(other)
    assert_allclose(found, gaussian().fit(X, y).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"n_components": 4}], ids=str)
def test_no_gaussian_node_holds_the_value_of_one_row(options):
    X, y = measurements(60)
    y[7] = 1
    X = X.assign(
        skewed=np.exp(2 * X["a"] - 74), once=np.where((X.index == 7) | (y == 0), X["c"] * 3, np.nan)
    )
    X.iloc[1, :3] += [7, -7, 7]  # A stray row, which a component would take for itself.
    y[0] = 2
    network = gaussian("naive", missing="skip", **options).fit(X, y).network_
    for name, column in X.items():
        node = network.cpd(name)
        means = node.variable.restored(np.ravel(node.intercept))
        held = np.array([*means, *(node.asinh or ()), *(node.limits or ())])
        assert not np.isclose(held[:, None], column.to_numpy(), rtol=1e-9, atol=0).any(), name


def test_a_tally_announces_no_addresses():
    people = [f"person{at}@example.org" for at in range(40)]
    X = pd.DataFrame(
        {"contact": pd.Categorical(["none", "phone"] * 30, ["none", "phone", *people])}
    )
    model = bm.AugmentedNaiveBayes().partial_fit(X, [0, 1] * 30)
    assert model.tally_["variables"][1].states == ("none", "phone")
    assert not hasattr(
        bm.AugmentedNaiveBayes(parameters="discriminative").fit(*measurements(60)), "tally_"
    )


def test_batches_that_are_sorted_by_class_still_learn_from_numbers():
    y = np.repeat([1, 0, 2], 200)
    X, model = pd.DataFrame({"a": np.random.default_rng(0).normal(5 * y)}), bm.AugmentedNaiveBayes()
    for at in range(0, 600, 100):
        model.partial_fit(X[at : at + 100], y[at : at + 100], classes=[0, 1, 2])
    assert model.score(X, y) > 0.95


def test_one_finding_gives_the_rate_of_the_rows_that_have_it():
    rng = np.random.default_rng(1)
    cost, margin, other = rng.normal(size=(3, 6000))
    X = pd.DataFrame({"other": other, "price": cost + margin, "cost": cost})
    y = rng.logistic(size=6000) < 2 * margin + other
    model = bm.AugmentedNaiveBayes(parameters="discriminative").fit(X, y)
    for name, column in X.items():
        said = model.predict_proba(X.assign(**dict.fromkeys(X.columns.drop(name), np.nan)))[:, 1]
        quarters = pd.qcut(column, 4, labels=False)
        assert pd.Series(said - y).groupby(quarters).mean().abs().max() < 0.04, name


WIDE_MODELS = [
    *(
        bm.AugmentedNaiveBayes(name)
        for name in ("tan", "kdb", "aode", "hcs", "superparent", "auto")
    ),
    bm.AugmentedNaiveBayes(parameters="discriminative"),
    bm.AugmentedNaiveBayes(numeric="gaussian"),
    bm.MultiLabelBayesNet(),
    bm.MultiLabelBayesNet("hcs"),
    bm.BayesNetClassifier(),
]


@pytest.mark.parametrize("model", WIDE_MODELS, ids=str)
def test_two_columns_of_twelve_thousand_states_fit(model):
    rng, codes = np.random.default_rng(0), np.arange(36_000) % 12_000
    y = codes % 2
    X = pd.DataFrame({"shop": codes, "item": rng.permutation(codes)}).astype(str)
    X["sign"] = y ^ (rng.random(len(y)) < 0.1)
    X["size"] = rng.normal(size=len(y))
    model.set_params(categorical=["shop", "item", "sign"]).fit(X, y)
    assert model.network_.variable("item").size == 12_000
    assert model.score(X[:300], y[:300]) > 0.85


@pytest.mark.parametrize(
    "model",
    [
        bm.AugmentedNaiveBayes(n_components=100_000),
        bm.BayesNetClassifier(restarts=10**9),
        bm.BayesNetClassifier(tabu=10**9),
        bm.BayesNetClassifier([("h", "a")], hidden={"h": 10**9}),
    ],
    ids=str,
)
def test_an_absurd_option_is_refused(model):
    with pytest.raises(bm.BayesNetError, match="up to"):
        model.fit(*measurements(30))


def test_probabilities_that_are_estimates_say_so():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    Y = rng.normal(size=(100, 1)) + rng.normal(size=(100, 30)) > 0
    model = bm.ProbabilisticClassifierChain(C=1.0).fit(X, Y)
    assert not model.posterior(X[:2]).exact
    with pytest.warns(bm.BayesNetWarning, match="are estimates"):
        model.predict_proba(X[:2])


def test_every_state_of_a_wide_category_counts_in_discriminative_tables():
    rng = np.random.default_rng(0)
    shop = rng.integers(1000, size=10_000)
    X, y = pd.DataFrame({"shop": shop.astype(str)}), (shop % 2) ^ (rng.random(10_000) < 0.1)
    model = bm.AugmentedNaiveBayes(parameters="discriminative").fit(X[:8000], y[:8000])
    assert np.mean(model.predict_proba(X[8000:])[np.arange(2000), y[8000:]]) > 0.72


def test_a_number_in_an_arc_is_a_position_unless_it_could_be_a_label():
    X, y = measurements(60)
    named = bm.AugmentedNaiveBayes([(1, 2)]).fit(X.set_axis(["x1", "x2", "x3", "x4"], axis=1), y)
    assert ("x2", "x3") in named.network_.graph.edges
    with pytest.raises(bm.BayesNetError, match="position or its label"):
        bm.AugmentedNaiveBayes([(1, 2)]).fit(X.set_axis([1, 2, 3, 4], axis=1), y)
