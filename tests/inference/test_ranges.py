"""Ranges and sets as evidence, and rows that have only some of a model's columns."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayesnet_mlc as bm
from bayesnet_mlc import Between

ILL = np.array([0.7, 0.3])
AGES = np.array([[0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]])
HABITS = np.array([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]])
CLINIC = bm.Network(
    [
        bm.TableCPD("ill", ["no", "yes"], [], ILL),
        bm.TableCPD("age", bm.Variable.binned("age", [30, 45, 65]), ["ill"], AGES),
        bm.TableCPD("smoke", ["never", "former", "now"], ["ill"], HABITS),
        bm.TableCPD("visits", [0, 1, 5], ["ill"], HABITS),
    ],
    ["ill"],
)


def by_hand(ages, habits=(1, 1, 1)):
    joint = ILL * (AGES @ ages) * (HABITS @ habits)
    return joint / joint.sum(), np.log(joint.sum())


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=200), "D")
    X = pd.DataFrame({"age": rng.normal(50, 15, 200), "day": days})
    X["smoke"] = rng.choice(["never", "former", "now"], 200)
    y = pd.Series(X["age"] / 15 + (X["smoke"] == "now") + rng.normal(size=200) > 3.7, name="ill")
    return X, y, bm.AugmentedNaiveBayes("tan", bins=4).fit(X, y)


def test_each_cell_of_a_batch_may_be_a_value_a_range_or_a_set():
    ages = [Between(30, 65), Between(None, 45), 50, Between(46, 47), {20, "over 65"}, None]
    habits = [{"former", " NOW"}, None, {"now"}, "never", frozenset({"never", "now"}), None]
    expected = [
        by_hand([0, 1, 1, 0], [0, 1, 1]),
        by_hand([1, 1, 0, 0]),
        by_hand([0, 0, 1, 0], [0, 0, 1]),
        by_hand([0, 0, 1, 0], [1, 0, 0]),
        by_hand([1, 0, 0, 1], [1, 0, 1]),
        by_hand([1, 1, 1, 1]),
    ]
    batch = bm.query(CLINIC, "ill", pd.DataFrame({"age": ages, "smoke": habits}))
    assert batch.exact
    np.testing.assert_allclose(batch.marginals(), [each[0] for each in expected])
    np.testing.assert_allclose(batch.log_evidence(), [each[1] for each in expected], atol=1e-12)
    for age, habit, (truth, _) in zip(ages, habits, expected, strict=True):
        alone = bm.query(CLINIC, "ill", {"age": age, "smoke": habit})
        np.testing.assert_allclose(alone.marginals().iloc[0], truth)


def test_a_set_goes_with_columns_with_likelihoods_and_with_numbered_states():
    found = bm.query(
        CLINIC,
        "ill",
        {"age": [20, 70], "smoke": {"never", "now"}},
        likelihoods={"smoke": [1, 2, 3]},
    )
    truth = [by_hand(ages, [1, 0, 3])[0] for ages in np.eye(4)[[0, 3]]]
    np.testing.assert_allclose(found.marginals(), truth)
    visits = bm.query(CLINIC, "ill", {"visits": Between(0, 5)}).marginals()
    np.testing.assert_allclose(visits.iloc[0], by_hand([1] * 4, [0, 1, 1])[0])


@pytest.mark.parametrize(
    ("cut", "shares"),
    [
        (Between(40, 50), [0, 1 / 3, 1 / 4, 0]),
        (Between(45, 70), [0, 0, 1, 1 / 4]),
        (Between(0, 45), [1, 1, 0, 0]),
    ],
)
def test_a_range_that_cuts_a_bin_takes_its_share_and_is_flagged(cut, shares):
    cases = pd.DataFrame({"age": [cut, Between(30, None)]})
    with pytest.warns(bm.BayesNetWarning, match="cuts the bin .* of 'age'.*'30', '45', '65'"):
        found = bm.query(CLINIC, "ill", cases)
    np.testing.assert_allclose(found.marginals().iloc[0], by_hand(shares)[0])
    tables = found.marginals(), found.top_k(1), found.sample(1), found.expected_loss({"ill": "no"})
    assert not found.exact and not any(table.attrs["exact"] for table in tables)
    assert found.decide().exact.tolist() == found.decide().risk_exact.tolist() == [False, True]
    assert found.marginal_error().isna().all(axis=1).tolist() == [True, False]
    assert found.rows(1).exact
    with pytest.raises(bm.BayesNetError, match="no exact answer"), pytest.warns(bm.BayesNetWarning):
        bm.query(CLINIC, "ill", cases, method="exact")


def test_an_edge_may_be_typed_as_the_name_of_its_bin_shows_it():
    variable = bm.Variable.binned("x", [1 / 3, 2 / 3], missing_state=True)
    assert variable.states[1] == "0.333333 to 0.666667"
    assert Between(0.333333, None).shares(variable).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        (lambda: {"age": Between(5, 5)}, "smaller end first"),
        (lambda: {"age": Between("young", None)}, "numbers, dates or None"),
        (lambda: {"age": Between(np.nan, 4)}, "numbers, dates or None"),
        (lambda: {"smoke": Between(0, 1)}, "Give a set"),
        (lambda: {"visits": Between(1, 4)}, "No state of 'visits' lies in Between"),
        (lambda: {"smoke": set()}, "one or more of its states"),
        (lambda: {"smoke": {"now", None}}, "one or more of its states"),
        (lambda: {"smoke": {"now", "nevre"}}, "Unknown state 'nevre'"),
        (lambda: {"age": pd.Interval(30, 45)}, r"pandas Interval.*Between\(30, 45\)"),
    ],
)
def test_bad_ranges_and_sets_get_the_cause(evidence, message):
    with pytest.raises(bm.BayesNetError, match=message):
        bm.query(CLINIC, "ill", evidence())


def test_a_model_reads_ranges_and_sets_by_its_schema(patients):
    X, _, model = patients
    network = model.network_
    day = pd.Timestamp(network.variable("day").edges[1], unit="s")
    rows = X.iloc[:3].assign(
        age=[Between(network.variable("age").edges[0], None)] * 3,
        day=[Between(None, day), Between(None, day.isoformat()), Between(None, day)],
        smoke=[{"now", "former"}] * 3,
    )
    soft = {"age": [0, 1, 1, 1], "day": [1, 1, 0, 0], "smoke": {"never": 0, "now": 1, "former": 1}}
    truth = bm.query(network, "ill", likelihoods=soft).marginals().to_numpy().repeat(3, axis=0)
    np.testing.assert_allclose(model.predict_proba(rows), truth)
    np.testing.assert_allclose(model.posterior(X.iloc[:3], rows).marginals(), truth)
    np.testing.assert_allclose(
        model.posterior(rows, X.iloc[:3]).marginals(), model.predict_proba(X[:3])
    )
    np.testing.assert_allclose(model.predict_proba(rows.astype({"age": "category"})), truth)
    served = model.predictor().proba(rows.iloc[0])
    np.testing.assert_allclose([*served.values()], truth[0])
    late = model.predict_proba(X[:2].assign(day=[Between(20241020, None), {"20241021"}]))
    np.testing.assert_allclose(late, model.predict_proba(X[:2].assign(day="2024-10-21")))
    with pytest.warns(bm.BayesNetWarning, match="unseen in training.*'pipe'"):
        unseen = model.predict_proba(rows.assign(smoke=[{"now", "former", "pipe"}] * 3))
    np.testing.assert_allclose(unseen, truth)


def test_intervals_are_refused_unless_they_are_the_states(patients):
    X, y, model = patients
    binned, chain = X.assign(age=pd.cut(X["age"], 3)), bm.BinaryRelevance(C=1).fit(X, y.to_frame())
    for each in (model, chain):
        with pytest.raises(bm.BayesNetError, match="'age' was given a pandas Interval"):
            each.predict(binned)
    with pytest.raises(bm.BayesNetError, match="A chain has no model of its features"):
        chain.predict(X.assign(age=Between(30, 40)))
    assert bm.AugmentedNaiveBayes().fit(binned, y).score(binned, y) > 0.6


def test_some_columns_mean_the_same_to_a_model_and_to_its_network(patients):
    X, _, model = patients
    for row in ({"age": 61}, {}, pd.Series({"smoke": "now"})):
        with warnings.catch_warnings(action="error"):
            found = model.posterior(row).marginals()
        pd.testing.assert_frame_equal(found, bm.query(model.network_, "ill", row).marginals())
    with pytest.warns(bm.BayesNetWarning, match="'day', 'smoke' were not given"):
        found = model.posterior(X[["age"]]).marginals()
    pd.testing.assert_frame_equal(found, bm.query(model.network_, "ill", X[["age"]]).marginals())
    with pytest.warns(bm.BayesNetWarning, match="'day', 'smoke' were not given"):
        np.testing.assert_allclose(model.predict_proba({"age": X["age"][0]}), found.iloc[:1])
    with pytest.raises(bm.BayesNetError, match="Unknown feature 'agee'"):
        model.posterior({"agee": 61})
    with pytest.raises(bm.BayesNetError, match="needs the feature columns 'age'"):
        model.posterior(X.rename(columns={"age": "agee"}))


GAUSSIANS = bm.Network(
    [
        bm.TableCPD("c", [0, 1], [], [0.6, 0.4]),
        bm.GaussianCPD("u", ["c"], [0, 1], [1, 2]),
        bm.GaussianCPD("v", ["c", "u"], [0, -1], 1, {"u": [0.5, 2]}, asinh=(1, 2)),
        bm.GaussianCPD("w", ["c"], [2, 0], 1),
    ]
)


@pytest.mark.parametrize(("name", "other"), [("u", {"v": 3.0}), ("v", {"w": 1.0})])
def test_a_range_on_a_gaussian_is_the_integral_over_its_values(name, other):
    grid = np.linspace(-1, 2, 1001)
    points = bm.query(GAUSSIANS, "c", pd.DataFrame({name: grid, **other}))
    joint = integrate.simpson(
        points.marginals().mul(np.exp(points.log_evidence()), 0), x=grid, axis=0
    )
    found = bm.query(GAUSSIANS, "c", pd.DataFrame({name: [Between(-1, 2), -1.0], **other}))
    assert found.exact
    np.testing.assert_allclose(found.marginals(), [joint / joint.sum(), points.marginals().iloc[0]])
    assert found.log_evidence()[0] == pytest.approx(np.log(joint.sum()))


def test_ranges_on_gaussians_multiply_if_independent_and_are_refused_if_not():
    found = bm.query(GAUSSIANS, "c", {"u": Between(40, None), "w": Between(None, 1)})
    logs = np.log([0.6, 0.4]) + stats.norm([0, 1], [1, 2]).logsf(40) + stats.norm([2, 0]).logcdf(1)
    assert found.log_prob({"c": 0}).item() == pytest.approx(logs[0] - np.logaddexp(*logs))
    chances = bm.query(GAUSSIANS, "c", {"u": Between(0, 1)}).marginals().to_numpy()[0]
    mean = bm.query(GAUSSIANS, "w", {"u": Between(0, 1)}).moments()["w", "mean"].item()
    assert mean == pytest.approx(chances @ [2, 0])
    with pytest.raises(bm.BayesNetError, match="correlated Gaussian numbers"):
        bm.query(GAUSSIANS, "c", {"u": Between(0, 1), "v": Between(0, 1)})
    with pytest.raises(bm.BayesNetError, match="'v' is no longer Gaussian"):
        bm.query(GAUSSIANS, "v", {"u": Between(0, 1)})
    with pytest.raises(bm.BayesNetError, match="no states to make a set of"):
        bm.query(GAUSSIANS, "c", {"u": {0, 1}})


def test_questions_about_one_case_take_ranges_and_sets(patients):
    case = {"age": Between(30, 65), "smoke": {"former", "now"}}
    (no, yes), _ = by_hand([0, 1, 1, 0], [0, 1, 1])
    terms = bm.explain(CLINIC, case)
    assert terms.attrs["log_odds"] == pytest.approx(np.log(yes / no))
    assert terms.loc["smoke", "contribution"] == pytest.approx(np.log(0.8 / 0.4))
    assert bm.sensitivity(CLINIC, "ill", case).attrs["probability"] == pytest.approx(yes)
    joint = ILL[:, None] * 0.5 * HABITS[:, 1:]
    risk = bm.value_of_information(CLINIC, case).loc["smoke", "risk"]
    assert risk == pytest.approx(joint.min(axis=0).sum() / joint.sum())
    assert bm.smallest_change(CLINIC, case).attrs["new_decision"] == {"ill": "yes"}
    texts = [text.get_text() for text in bm.plot_explanation(terms).texts]
    assert "smoke = former or now" in texts
    assert f"{yes:.0%}" in [text.get_text() for text in bm.plot_posterior(CLINIC, case).texts]
    model, row = patients[2], {"smoke": {"former", "now"}}
    found = bm.explain(model, row).attrs["probability"]
    assert found == pytest.approx(bm.query(model.network_, "ill", row).marginals().iloc[0, 1])


def test_a_pool_is_flagged_where_a_range_cuts_any_members_bin():
    halves = bm.TableCPD("age", bm.Variable.binned("age", [45]), ["ill"], [[0.7, 0.3], [0.2, 0.8]])
    pool = bm.Pool([CLINIC, bm.Network([CLINIC.cpd("ill"), halves], ["ill"])])
    with pytest.warns(bm.BayesNetWarning, match="cuts the bin"):
        found = bm.query(pool, "ill", {"age": [Between(45, None), Between(30, None)]})
    assert found.decide().exact.tolist() == [True, False]
    truth = (by_hand([0, 0, 1, 1])[0][1] + 0.24 / 0.45) / 2
    assert found.marginals().iloc[0, 1] == pytest.approx(truth)


def test_a_gaussian_models_predictor_takes_a_range(patients):
    X, y, _ = patients
    model = bm.AugmentedNaiveBayes(numeric="gaussian").fit(X, y)
    row = {"age": Between(55, None), "day": X["day"][0], "smoke": "now"}
    truth = bm.query(model.network_, "ill", row).marginals().iloc[0]
    np.testing.assert_allclose([*model.predictor().proba(row).values()], truth)
