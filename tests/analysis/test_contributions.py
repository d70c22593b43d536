"""Contributions against brute-force Shapley values, and effects against planted curves."""

import math
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, logit

import bayesnet_mlc as bm

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.BayesNetWarning")


def related(n=400):
    rng = np.random.default_rng(0)
    a = rng.integers(0, 3, n)
    b, c = (a + (rng.random(n) < 0.3)) % 3, rng.integers(0, 2, n)
    X = pd.DataFrame({"a": a, "b": b, "c": c, "d": (b + c + rng.integers(0, 2, n)) % 2})
    y = rng.random(n) < expit(a - b * c + X["d"] - 1)
    return X.astype(str).add("s"), pd.Series(y, name="y")


def brute_force(model, row, background, weights=None):
    """Shapley values by their definition, from predict_proba alone."""
    names, n = list(row.index), len(row)
    values = {}
    for held in (frozenset(own) for size in range(n + 1) for own in combinations(names, size)):
        p = model.predict_proba(background.assign(**row[list(held)]))[:, 1]
        values[held] = np.average(logit(p), weights=weights)
    gains = [
        sum(
            (values[held | {name}] - values[held]) / (n * math.comb(n - 1, len(held)))
            for held in values
            if name not in held
        )
        for name in names
    ]
    return [*gains, values[frozenset()]]


def independent(X):
    shares = [X[name].value_counts(normalize=True) for name in X]
    rows = pd.DataFrame(product(*(own.index for own in shares)), columns=X.columns)
    return rows, np.prod(list(product(*shares)), axis=1)


@pytest.mark.parametrize(
    "model",
    [
        bm.AugmentedNaiveBayes("naive"),
        bm.AugmentedNaiveBayes("tan"),
        bm.AugmentedNaiveBayes("tan", parameters="discriminative"),
        bm.BayesNetClassifier([("a", "y"), ("b", "y"), ("y", "c"), ("d", "c")]),
        bm.ProbabilisticClassifierChain(C=1.0),
    ],
)
def test_shapley_values_against_the_training_rows(model):
    X, y = related()
    parts = bm.contributions(model.fit(X, y), X[:3])
    assert_allclose(parts, [brute_force(model, X.iloc[at], X) for at in range(3)], atol=1e-8)
    assert parts.attrs["exact"]


@pytest.mark.parametrize(("first", "tolerance"), [(0.5, 1e-8), (9999, 1e-3)])
def test_a_linear_chain_of_numbers(first, tolerance):
    """A chain's mean holds a wild number back more than its predictions do."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("uvw"))
    y = X.sum(axis=1) > 0
    X.iloc[0, 0] = first
    model = bm.BinaryRelevance(C=0.01).fit(X, y)
    expected = [brute_force(model, X.iloc[at], X) for at in range(2)]
    assert_allclose(bm.contributions(model, X[:2]), expected, atol=tolerance)


def test_larger_tables_draw_each_feature_on_its_own():
    X, y = related()
    model = bm.AugmentedNaiveBayes("kdb", k=3).fit(X, y)
    expected = [brute_force(model, X.iloc[at], *independent(X)) for at in range(3)]
    assert_allclose(bm.contributions(model, X[:3]), expected, atol=1e-8)


def test_a_grouping_counts_as_its_feature():
    rng, classes = np.random.default_rng(0), ["no", "yes"]
    inside = rng.dirichlet(np.ones(2), (2, 2))[..., None, :] * np.eye(2)[:, :, None]
    network = bm.Network(
        [
            bm.TableCPD("y", classes, [], [0.6, 0.4]),
            bm.TableCPD("a (grouped)", [0, 1], ["y"], rng.dirichlet(np.ones(2), 2)),
            bm.TableCPD("a", list("pqrs"), ["y", "a (grouped)"], inside.reshape(2, 2, 4)),
            bm.TableCPD("b", classes, ["y", "a (grouped)"], rng.dirichlet(np.ones(2), (2, 2))),
            bm.TableCPD("c", classes, ["y", "a (grouped)", "b"], rng.dirichlet([1, 1], (2, 2, 2))),
        ],
        ["y"],
        hidden=["a (grouped)"],
    )
    rows = bm.query(network, ["a", "b", "c", "y"]).sample(300).reset_index(drop=True)
    X, model = rows[["a", "b", "c"]], bm.AugmentedNaiveBayes("naive")
    model.fit(X, rows["y"]).network_ = network
    expected = [brute_force(model, X.iloc[at], *independent(X)) for at in range(4)]
    assert_allclose(bm.contributions(model, X[:4]), expected, atol=1e-8)
    ax = bm.plot_network(network)
    assert {"a", "b", "c", "y"} == {text.get_text() for text in ax.texts}
    pyplot.close(ax.figure)


def test_the_order_of_the_columns_plays_no_part():
    X, y = related()
    for model in bm.AugmentedNaiveBayes("tan", root="a"), bm.BinaryRelevance(C=1.0):
        first = bm.contributions(model.fit(X, y), X)
        second = bm.contributions(model.fit(X.iloc[:, ::-1], y), X)
        assert_allclose(first, second[first.columns], atol=1e-5)


def mixed(n=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["u", "v", "idle"], index=range(5, n + 5))
    X["kind"] = rng.choice(["p", "q"], n)
    X["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 9000, n), "h")
    score = 3 * X["u"] + X["v"] + (X["kind"] == "p") + rng.normal(size=n)
    Y = pd.DataFrame({"one": score > 0, "two": score + rng.normal(size=n) > 1}).astype(int)
    return X.mask(rng.random(X.shape) < 0.05), Y


@pytest.mark.parametrize(
    ("model", "targets", "state"),
    [
        (bm.AugmentedNaiveBayes("tan"), "three", 2),
        (bm.AugmentedNaiveBayes("aode"), "one", 0),
        (bm.AugmentedNaiveBayes("tan", numeric="gaussian"), "one", None),
        (bm.BinaryRelevance(C=1.0), "three", 0),
        (bm.ProbabilisticClassifierChain(C=1.0, order=[0, 1]), ["one", "two"], "two"),
        (bm.ChainEnsemble(n_chains=2, C=1.0), ["one", "two"], "one"),
        (bm.MultiLabelBayesNet(constraints=[bm.Implies("two", "one")]), ["one", "two"], "two"),
        (bm.AutoClassifier(candidates=["tan", "kernel"]), "one", None),
    ],
)
def test_parts_add_up_to_the_log_odds_and_find_the_strong_feature(model, targets, state):
    X, Y = mixed()
    parts = bm.contributions(model.fit(X, Y.assign(three=Y.sum(axis=1))[targets]), X, state)
    column = targets.index(state) if isinstance(state, str) else 1 if state is None else state
    assert_allclose(parts.sum(axis=1), logit(model.predict_proba(X)[:, column]), atol=1e-6)
    assert parts.index.equals(X.index) and list(parts) == [*X, "(base)"]
    assert parts[list(X)].abs().mean().idxmax() == "u"
    assert not parts.attrs["exact"]
    assert_allclose(bm.contributions(model, X[7:8], state), parts[7:8], atol=1e-9)


def test_gaussian_parts_are_shapley_values_against_the_typical_row():
    X, Y = mixed()
    X = X[["u", "v", "idle"]].dropna()
    model = bm.AugmentedNaiveBayes("full", numeric="gaussian").fit(X, Y["one"][X.index])
    typical = pd.DataFrame([model.profile_.edges[:, 5]], columns=X.columns)
    assert_allclose(typical.iloc[0], X.median(), atol=0.03)
    assert_allclose(bm.contributions(model, X[:1]), [brute_force(model, X.iloc[0], typical)], 1e-6)


def test_sparse_rows_and_partitions_give_the_same_parts():
    import dask.dataframe as dd

    X = pd.DataFrame(np.random.default_rng(0).poisson(0.3, (200, 4)) * 1.5).add_prefix("x")
    model = bm.BinaryRelevance(C=1.0).fit(X, X["x0"] > X["x1"])
    parts = bm.contributions(model, X)
    assert_allclose(bm.contributions(model, sparse.csr_array(X.to_numpy())), parts, atol=1e-12)
    assert_allclose(bm.contributions(model, dd.from_pandas(X, 3)).compute(), parts, atol=1e-12)


def test_a_label_must_be_named():
    model = bm.BinaryRelevance(C=1.0).fit(*mixed())
    with pytest.raises(bm.BayesNetError, match=r"Name the label .* 'one', 'two'"):
        bm.contributions(model, mixed()[0])
    with pytest.raises(bm.BayesNetError, match="states of 'one', which has 0, 1, not 7"):
        bm.contributions(model, mixed()[0], ("one", 7))


def test_reasons_give_the_rows_own_values():
    X, Y = mixed()
    model = bm.BinaryRelevance(C=1.0).fit(X, Y["one"].map({0: "good", 1: "bad"}))
    rows = X[:2].assign(u=[1.0, -1.25], v=[0.0, 1.0], kind=["p", "q"])
    factors = np.exp(bm.contributions(model, rows, "bad"))
    found = bm.reasons(model, rows, 5)
    assert found.iloc[0, 0] == f"u is 1 (odds of bad × {factors['u'].iloc[0]:.3g})"
    assert found.iloc[1, 0] == f"u is -1.25 (odds of good × {1 / factors['u'].iloc[1]:.3g})"
    assert f"v is 1 (odds of good × {1 / factors['v'].iloc[1]:.3g})" in found.iloc[1, 2:].tolist()


@pytest.mark.parametrize("model", [bm.AugmentedNaiveBayes, bm.BinaryRelevance])
def test_a_gap_is_a_reason_only_where_blanks_predict(model):
    a = np.random.default_rng(0).normal(size=300)
    gap, y = pd.DataFrame({"a": [np.nan]}), a > 1
    assert bm.reasons(model().fit(pd.DataFrame({"a": a}), y), gap).isna().all(axis=None)
    telling = model().fit(pd.DataFrame({"a": np.where(y, np.nan, a)}), y)
    assert bm.reasons(telling, gap).iloc[0, 0].startswith("a is missing")


def test_words_of_a_tag():
    rng, filler = np.random.default_rng(0), ["the", "my", "our", "new", "old", "big", "box"]
    Y = pd.DataFrame(rng.integers(0, 2, (200, 2)), columns=["money", "fault"])
    X = pd.DataFrame(
        {
            "text": [
                " ".join([*rng.choice(filler, 5), *["refund"] * a, *["broken"] * b])
                for a, b in Y.values
            ]
        }
    )
    model = bm.ProbabilisticClassifierChain(C=10.0).fit(X, Y)
    assert bm.effect(model, X, "text", "fault").index[0] == "broken"
    assert bm.importance(model, X, "money").query("kind == 'word'").index[0] == '"refund" in text'
    reason = bm.reasons(model, pd.DataFrame({"text": ["my refund, old box"]})).iloc[0, 0]
    assert reason.startswith('text has "refund" (odds of money × ')


def planted(n=6000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, (n, 5)), columns=list("abcde"))
    score = np.sin(2 * X["a"]) + (X["b"] ** 2 - 4 / 3) / 2 + np.sign(X["c"]) * np.sign(X["d"])
    return X, rng.random(n) < expit(score)


@pytest.mark.parametrize(
    "model", [bm.AugmentedNaiveBayes("tan", bins=10), bm.AugmentedNaiveBayes("boosted")]
)
def test_planted_curves_and_their_one_interaction_are_recovered(model):
    X, y = planted()
    model.fit(X, y)
    for name, curve in {"a": lambda a: np.sin(2 * a), "b": lambda b: (b**2 - 4 / 3) / 2}.items():
        found = bm.effect(model, X, name)
        assert np.abs(found["effect"] - curve(found.index)).mean() < 0.2
        assert found["rows"].sum() == len(X)
    ranked = bm.importance(model, X)
    assert ranked.query("kind == 'pair'").index[0] == "c × d"
    assert ranked.at["a", "importance"] == pytest.approx(
        bm.contributions(model, X)["a"].abs().mean()
    )
    corners = bm.effect(model, X, ("c", "d"))["effect"]
    assert corners.iloc[0] > 0.4 and corners.iloc[-1] > 0.4


def test_a_bootstrap_gives_a_band_as_wide_as_the_standard_error():
    X, y = related(2000)
    model = bm.AugmentedNaiveBayes("naive").fit(X, y)
    found = bm.effect(model, X, "d", bootstrap=bm.bootstrap(model, X, y, n=60))
    error = np.sqrt((1 / pd.crosstab(X["d"], y)).sum(axis=None)) / 2
    assert_allclose(found["high"] - found["low"], 2 * 1.645 * error, rtol=0.3)
    with pytest.raises(bm.BayesNetError, match="feature must be one of 'a', 'b'"):
        bm.effect(model, X, "e")
