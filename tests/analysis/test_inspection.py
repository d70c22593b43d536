import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.datasets import load_wine

import bayesnet_mlc as bm
from tests.inference.reference import brute_force, grouped_network, random_network


@pytest.fixture(scope="module")
def wine():
    return load_wine(return_X_y=True, as_frame=True)


@pytest.fixture(scope="module")
def labelled(wine):
    X, y = wine
    X = X.iloc[:, :4].assign(shade=np.where(X["hue"] > 1, "pale", "deep"))
    return X, pd.DataFrame({"first": y == 0, "second": y == 1, "strong": wine[0]["proline"] > 700})


@pytest.mark.parametrize("structure", ["naive", "tan", "aode"])
@pytest.mark.parametrize("hidden", [[], ["flavanoids", "hue"]])
def test_contributions_add_up_to_the_posterior_log_odds(wine, structure, hidden):
    X, y = wine
    model = bm.AugmentedNaiveBayes(structure).fit(X, y)
    row = X.iloc[[70]].assign(**dict.fromkeys(hidden, np.nan))
    found = bm.explain(model, row)
    second, best = np.sort(model.predict_proba(row)[0])[-2:]
    assert found["contribution"].sum() == pytest.approx(np.log(best / second), abs=1e-9)
    assert found.attrs["state"] == model.predict(row)[0] and found.attrs["exact"]
    assert set(found.index) == {"(baseline)", *X.columns} - set(hidden)


def test_a_features_term_in_tan_is_its_likelihood_ratio(wine):
    X, y = wine
    model = bm.AugmentedNaiveBayes("tan").fit(X, y)
    found = bm.explain(model, X.iloc[3], state=2, against=0)["contribution"]
    for name in X:
        cpd = model.network_.cpd(name)
        codes = [v.code(X[v.name][3]) for v in (*cpd.parent_variables[1:], cpd.variable)]
        assert found[name] == pytest.approx(np.log(cpd.table[2, *codes] / cpd.table[0, *codes]))


def test_a_chains_terms_add_up_to_the_log_odds_given_the_parent_labels(labelled):
    X, Y = labelled
    chain = bm.ProbabilisticClassifierChain(C=1.0).fit(X, Y)
    row = X.iloc[[5]]
    found = bm.explain(chain, row, "strong")
    parents = found.loc[["first", "second"], "value"].to_dict()
    assert list(parents.values()) == chain.predict(row)[0, :2].tolist()
    given = chain.posterior(row, parents).marginals()["strong", True].item()
    assert found["contribution"].drop("(other labels)").sum() == pytest.approx(logit(given))
    weight = chain.network_.cpd("strong").to_frame().loc["alcohol"].item()
    distance = row["alcohol"].item() - X["alcohol"].mean()
    assert found.loc["alcohol", "contribution"] == pytest.approx(weight * distance)


def test_an_ensembles_terms_add_up_to_its_marginal_log_odds(labelled):
    X, Y = labelled
    ensemble = bm.ChainEnsemble(n_chains=3, C=1.0).fit(X, Y)
    found = bm.explain(ensemble, X.iloc[[5]], "strong")
    assert found.attrs["log_odds"] == pytest.approx(logit(ensemble.predict_proba(X[5:6])[0, 2]))
    with pytest.raises(bm.BayesNetError, match=r"which target.*'first', 'second', 'strong'"):
        bm.explain(ensemble, X.iloc[[5]])
    with pytest.raises(bm.BayesNetError, match="one row, got 2"):
        bm.explain(ensemble, X[:2], "first")
    with pytest.raises(bm.BayesNetError, match="two different states"):
        bm.explain(ensemble, X[:1], "first", state="maybe")


@pytest.mark.parametrize("seed", range(4))
def test_the_value_of_information_equals_brute_force(seed):
    network = random_network(seed, n=6, sizes=[3, 2, 3, 2, 2, 3], density=0.7, zeros=0.1)
    case = bm.query(network, "v5").mode().iloc[0].to_dict()
    found = bm.value_of_information(network, case, targets=["v0"])
    assert sorted(found.index) == ["v1", "v2", "v3", "v4"] and found["gain"].is_monotonic_decreasing
    for name in found.index:
        joint = brute_force(network, [name, "v0"], case)
        after, before = joint.max(axis=1).sum() / joint.sum(), joint.sum(axis=0).max() / joint.sum()
        assert found.loc[name, :"gain"].tolist() == pytest.approx(
            [1 - after, after - before], abs=1e-9
        )


def test_a_fitted_models_candidates_are_its_missing_cells(wine):
    X, y = wine
    model = bm.AugmentedNaiveBayes().fit(X, y)
    row = X.iloc[[60]].copy()
    row.iloc[0, 1:] = np.nan
    found = bm.value_of_information(model, row)
    assert set(found.index) == set(X.columns[1:]) and found["gain"].iloc[0] > 0
    assert bm.value_of_information(model, X.iloc[0]).empty


@pytest.mark.parametrize(
    "model",
    [
        bm.ProbabilisticClassifierChain(C=1.0),
        bm.ProbabilisticClassifierChain(C=0.1, method="sample"),
        bm.ProbabilisticClassifierChain("kernel", C=1.0),
        bm.BinaryRelevance(C=1.0, constraints=[bm.AtMostOne(["second", "strong"])]),
        bm.MultiLabelBayesNet(bins=3),
    ],
    ids=repr,
)
def test_the_terms_add_up_to_predict_proba_and_name_their_state(labelled, model):
    X, Y = labelled
    found = bm.explain(model.fit(X, Y), X.iloc[[70]], "strong")
    proba = model.predict_proba(X.iloc[[70]])[0, 2]
    assert found["contribution"].sum() == pytest.approx(logit(proba), abs=1e-8)
    assert found.attrs["exact"] == (model.method == "auto") == (found.attrs["error"] == 0)
    assert "strong = True against False" in str(found)


def test_information_ranks_tests_that_cannot_change_the_decision_and_costs_rank_the_rest():
    tests = {"weak": 0.6, "strong": 0.9, "fair": 0.75}
    network = bm.Network(
        [
            bm.TableCPD("ill", [0, 1], [], [0.95, 0.05]),
            *(bm.TableCPD(n, [0, 1], ["ill"], [[p, 1 - p], [1 - p, p]]) for n, p in tests.items()),
        ],
        ["ill"],
    )
    found = bm.value_of_information(network, {})
    assert found.index.tolist() == ["strong", "fair", "weak"] and not found["gain"].any()
    joint = brute_force(network, ["ill", "strong"], {})
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    assert found["information"].iloc[0] == pytest.approx(
        (joint * np.log(joint / independent)).sum()
    )
    loss, costs = bm.CostMatrix([[0, 1], [19, 0]]), {"strong": 0.5, "fair": 0.1}
    priced = bm.value_of_information(network, {}, loss, costs=costs)
    assert priced["net_gain"].to_dict() == pytest.approx({"fair": 0.375, "strong": 0.26})
    assert priced.index[0] == "fair"


@pytest.mark.parametrize("seed", range(6))
def test_the_smallest_change_is_as_small_as_brute_force_finds(seed):
    network = random_network(seed, n=5, sizes=[2, 2, 3, 2, 3], density=0.8)
    names = ["v1", "v2", "v3", "v4"]
    joint = brute_force(network, [*names, "v0"], {}).argmax(axis=-1)
    others = np.argwhere(joint != joint[0, 0, 0, 0])
    fewest = np.count_nonzero(others, axis=1).min() if len(others) else 0
    found = bm.smallest_change(network, dict.fromkeys(names, "s0"), targets="v0", max_changes=4)
    assert len(found) == fewest and found.attrs["exact"]
    changed = tuple(int(found["changed_to"].get(name, "s0")[1]) for name in names)
    assert (joint[changed] != joint[0, 0, 0, 0]) == bool(fewest)


def test_a_chains_numbers_change_unless_they_are_fixed(labelled):
    X, Y = labelled
    chain, row = bm.BinaryRelevance(C=1.0).fit(X, Y), X.iloc[[0]]
    found = bm.smallest_change(chain, row, fixed=["alcohol", "shade"])
    after = chain.predict(row.assign(**found["changed_to"]))[0].tolist()
    assert after == list(found.attrs["new_decision"].values()) != chain.predict(row)[0].tolist()
    assert not {"alcohol", "shade"} & set(found.index)


def test_a_wrapper_around_a_model_is_named_as_the_cause(wine):
    from sklearn.calibration import CalibratedClassifierCV

    wrapper = CalibratedClassifierCV(bm.AugmentedNaiveBayes(), cv=2).fit(*wine)
    with pytest.raises(bm.BayesNetError, match=r"calibrated_classifiers_\[0\].estimator"):
        bm.explain(wrapper, wine[0][:1])


@pytest.mark.parametrize("seed", range(4))
def test_each_term_is_the_change_when_its_finding_is_revealed(seed):
    network = grouped_network(np.random.default_rng(seed)) if seed % 2 else random_network(seed, 7)
    target = (
        network.targets[0] if seed % 2 else next(v.name for v in network.variables if v.size > 1)
    )
    names = [network.variables[node].name for node in network.topological_order]
    names = [name for name in names if name not in (target, *network.hidden)][seed // 2 :]
    case = {name: network.variable(name).states[-1] for name in names}
    states = network.variable(target).states
    found = bm.explain(network, case, target, state=states[1], against=states[0])
    joints = [
        brute_force(network, [target], dict([*case.items()][:n])) for n in range(len(case) + 1)
    ]
    expected = np.diff([0, *(np.log(joint[1] / joint[0]) for joint in joints)])
    assert found.loc[["(baseline)", *names], "contribution"].tolist() == pytest.approx(expected)


def test_a_blank_that_is_a_state_is_explained_and_is_still_to_be_observed():
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.4
    smokes = np.where(y ^ (rng.random(400) < 0.1), "yes", None)
    model = bm.AugmentedNaiveBayes().fit(pd.DataFrame({"smokes": smokes}), y)
    found, (proba,) = bm.explain(model, {"smokes": None}), model.predict_proba({"smokes": None})
    assert found.attrs["probability"] == pytest.approx(proba[1]) and proba[1] < 0.15
    assert found.loc["(baseline)", "contribution"] == pytest.approx(logit(y.mean()), abs=0.05)
    assert bm.explain(model, {}).index.tolist() == ["(baseline)"]
    assert bm.value_of_information(model, {"smokes": None}).loc["smokes", "gain"] > 0.2


def test_the_word_that_decides_is_found_at_the_end_of_a_long_text():
    rng = np.random.default_rng(0)
    words = [a + b + c for a in "bcdfghk" for b in "aeiou" for c in "lmnprstvwz"]
    y = np.arange(200) % 2
    texts = [" ".join([*rng.choice(words, 30), *["refund"] * label]) for label in y]
    model = bm.BinaryRelevance(C=100.0).fit(pd.DataFrame({"text": texts}), y)
    row = {"text": " ".join([*words, *["refund"] * 200])}
    assert bm.smallest_change(model, row).loc["text", "changed_to"] == " ".join(words)


def test_a_question_with_too_many_variants_is_refused(monkeypatch):
    monkeypatch.setattr("bayesnet_mlc.analysis.inquiry._MOST_CELLS", 20)
    network = grouped_network(np.random.default_rng(0))
    with pytest.raises(bm.TooLargeError, match="9 variants of a row of 3 cells"):
        bm.smallest_change(network, {"x0": 0, "x1": 0, "x2": 0})
