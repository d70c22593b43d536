"""The boosted network: its answers against known truths, brute force and pyAgrum."""

import itertools
import os
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, rel_entr

import bayesnet_mlc as bm
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning import partitions
from bayesnet_mlc.learning.boosting import graph, learner
from bayesnet_mlc.learning.boosting.learner import BoostedModel, BoostingOptions


def boosted(**options):
    return bm.AugmentedNaiveBayes("boosted", **options)


def applicants(n_rows, seed=0):
    """A slope, a rule on three features, and a number that only follows another."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["income", "debt"])
    X["rent"] = X["income"] + rng.normal(size=n_rows)
    X["job"], X["owner"] = rng.choice(["a", "b", "c"], n_rows), rng.random(n_rows) < 0.5
    rule = (X["debt"] > 0.3) ^ ((X["job"] == "a") & X["owner"])
    risk = expit(3 * rule - 1.5 * X["income"] - 2).to_numpy()
    return X, pd.Series(rng.random(n_rows) < risk, name="bad"), risk


def excess_loss(model, X, risk):
    return rel_entr(np.c_[1 - risk, risk], model.predict_proba(X)).sum(axis=1).mean()


def every_row(network):
    """Give the log odds for each setting of the features, by summing the whole joint."""
    operands = [
        each
        for cpd in network.cpds
        for each in (cpd.table, [network.position(name) for name in (*cpd.parents, cpd.name)])
    ]
    joint = np.einsum(*operands, range(len(network.features) + 1), optimize="greedy")
    return np.log(joint[1] / joint[0])


@pytest.fixture(scope="module")
def model():
    return boosted().fit(*applicants(3000)[:2])


def test_a_rule_on_three_features_is_learned_where_a_tree_of_arcs_fails(model):
    X, _, risk = applicants(3000, seed=1)
    tan = bm.AugmentedNaiveBayes(parameters="discriminative").fit(*applicants(3000)[:2])
    assert excess_loss(model, X, risk) < min(0.02, excess_loss(tan, X, risk) / 2)
    assert type(model.network_) is bm.Network
    assert all(type(cpd) is bm.TableCPD for cpd in model.network_.cpds)
    assert set(model.network_.hidden) == set(model.network_.groupings)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_tables_give_the_mean_of_the_folds_boosted_logits(n_classes):
    X, y, _ = applicants(800)
    y = y * (1 + (X["rent"] > 0) * (n_classes - 2)).to_numpy()
    found = BoostedModel(TrainingSet.checked(X, y), BoostingOptions())
    rows, (located,) = X.iloc[found._rows], found._located.parts
    logits = found._values.mean(axis=1)[located.cells + located.starts].sum(axis=1)
    answers = bm.query(found.network, "bad", rows).marginals().to_numpy()
    assert_allclose(answers, found._proba(logits), atol=1e-10)


@pytest.mark.filterwarnings("ignore:.* cannot hold every name")
def test_pyagrum_gives_the_same_answers_from_the_exported_file(model, tmp_path):
    gum = pytest.importorskip("pyagrum")
    bm.write_network(model, tmp_path / "model.bifxml")
    theirs, network = gum.loadBN(str(tmp_path / "model.bifxml")), model.network_
    X = applicants(6, seed=2)[0]
    for at, n_given in enumerate([5, 5, 4, 3, 2, 1]):
        row = X.iloc[at, :n_given].to_dict()
        engine = gum.LazyPropagation(theirs)
        engine.setEvidence({name: network.variable(name).code(row[name]) for name in row})
        ours = model.posterior(row).marginals().to_numpy()[0]
        assert_allclose(engine.posterior("bad").toarray(), ours, atol=1e-8)


@pytest.mark.parametrize("name", ["income", "debt", "rent", "job", "owner"])
def test_one_feature_alone_gives_the_observed_rates(model, name):
    X, y, _ = applicants(3000)
    errors = bm.query(model.network_, "bad", X[[name]]).marginals().iloc[:, 1] - y
    groups = pd.qcut(X[name], 5) if X[name].dtype == float else X[name]
    assert errors.groupby(groups, observed=True).mean().abs().max() < 0.04


def test_a_feature_that_is_left_out_is_summed_out_though_its_blank_is_a_state():
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.4
    X = pd.DataFrame({"box": np.where(y, "yes", None), "noise": rng.normal(size=400)})
    fitted = boosted().fit(X, y)
    assert fitted.predict_proba(X.assign(box=None))[:, 1].max() < 0.05
    assert_allclose(fitted.posterior({"noise": 0.0}).marginals().iloc[0, 1], y.mean(), atol=0.04)


@pytest.mark.parametrize("positive", [True, False])
def test_monotone_holds_for_every_setting_of_the_other_features(positive):
    X, y, _ = applicants(600)
    X.loc[::50, "rent"] = np.nan
    X = X.assign(years=(X["income"] * 2).round().clip(-3, 3)).drop(columns="income")
    sign = 1 if positive else -1
    rules = {"years": -sign, "debt": sign, "owner": sign}
    held, free = (boosted(monotone=own, positive=positive).fit(X, y) for own in (rules, None))
    for name, direction in rules.items():
        steps = np.diff(every_row(held.network_), axis=X.columns.get_loc(name))
        assert (steps * direction * sign).min() > -1e-9
    assert np.diff(every_row(free.network_), axis=0).min() < -0.5
    assert held.network_.variable("rent").missing_state
    assert held.score(X, y) > 0.75


@pytest.mark.parametrize(
    "options, y, message",
    [
        ({"monotone": {"incme": 1}}, "owner", "names 'incme'"),
        ({"monotone": {"job": 1}}, "owner", "have no order"),
        ({"monotone": {"debt": 2}}, "owner", "1 or -1"),
        ({"monotone": {"debt": 1}}, "job", "two classes"),
        ({"monotone": {"debt": 1}, "structure": "tan"}, "owner", "boosted"),
    ],
)
def test_a_monotone_rule_that_cannot_hold_is_refused(options, y, message):
    X = applicants(60)[0]
    with pytest.raises(bm.BayesNetError, match=message):
        boosted().set_params(**options).fit(X.drop(columns=y), X[y])


def test_required_and_forbidden_arcs_are_obeyed_also_through_groups():
    forbidden = [("debt", "job"), ("job", "debt"), ("income", "rent")]
    fitted = boosted(required_arcs=[("rent", "income")], forbidden_arcs=forbidden)
    network = fitted.fit(*applicants(800)[:2]).network_
    features = {name: feature for name, (feature, _) in network.groupings.items()}
    arcs = {(features.get(a, a), features.get(b, b)) for a, b in network.graph.edges}
    assert network.graph.has_edge("rent", "income") and arcs.isdisjoint(forbidden)
    required = [("debt", "owner"), ("job", "owner")]
    with pytest.raises(bm.BayesNetError, match="forbidden arc"):
        fitted.set_params(required_arcs=required).fit(*applicants(100)[:2])


def test_weights_the_order_of_rows_and_threads_change_nothing():
    X, y, _ = applicants(300)
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    rows = np.random.default_rng(0).permutation(np.repeat(X.index, weights))
    weighted = boosted(n_jobs=1).fit(X, y, weights).predict_proba(X)
    assert_allclose(boosted(n_jobs=2).fit(X.loc[rows], y.loc[rows]).predict_proba(X), weighted)
    assert (boosted(random_state=1).fit(X, y, weights).predict_proba(X) != weighted).any()


def test_wide_categories_share_strength_and_keep_the_tables_small():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(1000, size=(8000, 2)), rng.normal(size=(2, 1000))
    X = pd.DataFrame(codes, columns=["shop", "item"]).astype(str)
    risk = expit(effects[0, codes[:, 0]] + effects[1, codes[:, 1]])
    fitted = boosted(categorical="all", on_unknown="ignore")
    fitted.fit(X[:7000], (rng.random(len(X)) < risk)[:7000])
    constant = rel_entr(np.c_[1 - risk, risk], 0.5).sum(axis=1).mean()
    assert excess_loss(fitted, X[7000:], risk[7000:]) < 0.7 * constant
    assert sum(cpd.table.size for cpd in fitted.network_.cpds) < 100_000


def test_the_tables_stay_within_the_budget_however_many_features_interact(monkeypatch):
    monkeypatch.setattr(graph, "_MOST_CELLS", 2000)
    X = np.random.default_rng(0).integers(4, size=(1500, 10))
    y = sum((X[:, a] == X[:, b]) * 1 for a, b in itertools.combinations(range(10), 2)) > 10
    network = boosted().fit(X, y).network_
    assert 500 < sum(cpd.table.size for cpd in network.cpds) <= 2000 + 2 + 10 * 8


def test_hours_sharp_cuts_and_the_difference_of_two_close_numbers_are_found():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"when": pd.to_datetime(rng.integers(10**9, 11 * 10**8, 5000), unit="s")})
    X["amount"], X["planned"] = rng.exponential(100, len(X)), rng.uniform(0, 1000, len(X))
    X["actual"] = X["planned"] + rng.normal(0, 20, len(X))
    causes = [X["when"].dt.hour < 3, X["amount"] > 250, X["actual"] - X["planned"] > 20]
    for cause, most_wrong in zip(causes, (0.002, 0.002, 0.05), strict=True):
        fitted = boosted().fit(X[:3000], cause.to_numpy()[:3000])
        assert np.mean(fitted.predict(X[3000:]) != cause[3000:]) <= most_wrong


def test_a_slanted_boundary_is_followed_by_a_sum_and_not_by_a_staircase(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(6000, 2)), columns=["a", "b"])
    total = (X["a"] + X["b"]).to_numpy()
    risk = expit(2 * total - 5 * (total > 1) + 2)
    y = rng.random(len(X)) < risk

    def loss():
        return excess_loss(boosted().fit(X[:2000], y[:2000]), X[2000:], risk[2000:])

    with_sums = loss()
    monkeypatch.setattr(learner, "with_sums", lambda *_: ())
    assert with_sums < 0.85 * loss()


def test_a_combination_that_one_row_has_leaves_no_mark_in_the_tables():
    rng = np.random.default_rng(0)
    a = np.append(rng.choice(["p", "q"], 600), ["r"] * 30)
    b = np.append(rng.choice(["u", "v"], 600), ["w"] * 30)
    X, y = pd.DataFrame({"a": a, "b": b}), rng.random(630) < 0.5

    def chance(rows):
        network = boosted(required_arcs=[("a", "b")]).fit(rows, y).network_
        return bm.query(network, "b", {"a": "p"}).marginals()["b", "w"].item()

    marked = X.copy()
    marked.loc[np.argmax(a == "p"), "b"] = "w"
    assert chance(marked) < 1 / np.sum(a == "p") / 2


@pytest.mark.parametrize(
    "X, y",
    [([[1.0]], [0]), ([[1.0]] * 4, [0, 1, 1, 1]), ([[0.5, np.nan], [1e300, np.nan]], [0, 1])],
)
def test_tiny_and_empty_tables_give_about_the_classes_shares(X, y):
    proba = boosted().fit(X, y).predict_proba(X)
    assert_allclose(proba.mean(axis=0), np.bincount(y) / len(y), atol=0.2)


def test_a_cluster_that_loses_a_worker_matches_the_fit_in_memory(monkeypatch, tmp_path):
    dd, distributed = pytest.importorskip("dask.dataframe"), pytest.importorskip("distributed")
    X, y, _ = applicants(6000)
    X.loc[:29, "job"], y[:30] = "rare", True
    frame = X.join(y).sort_values(["bad", "job"], ignore_index=True)
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 3000)

    def read(rows):
        if len(rows) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    data = dd.from_pandas(frame, npartitions=3)
    steady = boosted().fit(data.drop(columns="bad"), data["bad"])
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    local["preload"] = ["import bayesnet_mlc.learning.partitions as p; p.SAMPLE_ROWS = 3000\n"]
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster),
    ):
        data = data.map_partitions(read, meta=data)
        found = boosted().fit(data.drop(columns="bad"), data["bad"])
    new, _, risk = applicants(3000, seed=1)
    assert (tmp_path / "killed").exists()
    assert_array_equal(found.predict_proba(new), steady.predict_proba(new))
    assert excess_loss(found, new, risk) < excess_loss(boosted().fit(X, y), new, risk) + 0.004
    assert "rare" in found.network_.variable("job").states
