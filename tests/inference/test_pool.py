"""A pool's answers are the weighted means of its members' own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm

WEIGHTS = np.array([0.5, 0.3, 0.2])


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["u", "v"])
    X["kind"] = rng.choice(["a", "b", "c"], len(X))
    scores = X[["u", "v"]].to_numpy() @ rng.normal(size=(2, 11)) + rng.logistic(size=(len(X), 11))
    return X, pd.DataFrame((scores > 0).astype(int)).add_prefix("y")


@pytest.fixture(scope="module")
def models(data):
    """Other bins, a member that lacks a column, and a mixture of chains."""
    X, Y = data
    return [
        bm.MultiLabelBayesNet(bins=3).fit(X, Y),
        bm.MultiLabelBayesNet(bins=5).fit(X[["u", "kind"]], Y),
        bm.ChainEnsemble(2, C=1.0).fit(X, Y),
    ]


def mean_of(tables):
    return np.tensordot(WEIGHTS, [np.asarray(table) for table in tables], 1)


@pytest.mark.parametrize("rules", [(), [bm.AtMostOne("y1", "y2", "y3")]])
def test_every_answer_is_that_of_the_mean_joint(data, models, rules):
    X, Y = data[0][:6].mask(np.eye(6, 3, dtype=bool)), data[1]
    known = pd.DataFrame({"y0": [1, 0, None, 1, None, 0]})
    own = [model.posterior(X, known, constraints=rules) for model in models]
    joint = mean_of(each.joint() for each in own)
    posterior = bm.query(bm.Pool(models, 10 * WEIGHTS), list(Y), X.join(known), constraints=rules)
    assert_allclose(posterior.joint(), joint, atol=1e-12)
    assert_allclose(posterior.marginals(), mean_of(each.marginals() for each in own), atol=1e-12)
    assert_allclose(
        np.exp(posterior.log_evidence()), mean_of(np.exp(p.log_evidence()) for p in own)
    )
    best = posterior.top_k(3)
    assert best.attrs["exact"]
    assert_allclose(best["probability"], -np.sort(-joint)[:, :3].ravel())
    assert_allclose(np.exp(posterior.log_prob(posterior.mode())), joint.max(axis=1))
    for loss in ("hamming", "f1"):
        decision = posterior.decide(loss)
        assert_allclose(decision.risk, mean_of(p.expected_loss(decision.values, loss) for p in own))
    assert_allclose(posterior.rows([4, 1]).joint(), joint[[4, 1]], atol=1e-12)


def test_approximate_answers_stay_within_their_stated_errors(data, models):
    pool, labels, case = bm.Pool(models, WEIGHTS), list(data[1]), data[0][:2].assign(y0=1)
    exact = bm.query(pool, labels, case)
    for method, n_errors in (("sample", 5), ("beam", 1)):
        found = bm.query(pool, labels, case, method=method)
        gaps = (found.marginals() - exact.marginals()).abs()
        assert not found.exact and (gaps <= n_errors * found.marginal_error() + 1e-12).all(
            axis=None
        )
    drawn = exact.sample(4000).groupby(level=0).mean()
    assert_allclose(drawn, exact.marginals().xs(1, axis=1, level="state"), atol=0.04)


def witness(*rows):
    rain = bm.TableCPD("rain", ["no", "yes"], [], [0.5, 0.5])
    return bm.Network([rain, bm.TableCPD("wet", ["no", "yes"], ["rain"], rows)])


def test_a_member_that_rules_the_evidence_out_leaves_it_to_the_others():
    dry, usual = witness([1, 0], [1, 0]), witness([0.75, 0.25], [0, 1])
    found = bm.query(bm.Pool([dry, usual]), "rain", pd.DataFrame({"wet": ["yes", "no"]}))
    assert_allclose(found.marginals(), [[0.2, 0.8], [0.75, 0.25]])
    with pytest.raises(bm.ImpossibleEvidenceError):
        bm.query(bm.Pool([dry, dry]), "rain", {"wet": "yes"}).marginals()


def test_numbers_are_pooled_by_the_law_of_total_variance():
    members = [bm.Network([bm.GaussianCPD("t", [], mean, sd=sd)]) for mean, sd in ((0, 1), (4, 3))]
    posterior = bm.query(bm.Pool(members, [3, 1]), "t")
    assert_allclose(posterior.moments(), [[1, np.sqrt(0.75 * 2 + 0.25 * 18)]])
    assert_allclose(posterior.sample(20_000)["t"].agg(["mean", "std"]), [1, 6**0.5], atol=0.06)


def test_a_pool_of_pools_is_spread_out_and_survives_saving(data, models, tmp_path):
    pool = bm.Pool([bm.Pool(models[:2], [5, 3]), models[2]], [4, 1])
    assert_allclose(pool.weights, WEIGHTS)
    bm.save(pool, tmp_path / "pool.bnm")
    before, after = (bm.query(p, "y3", data[0]) for p in (pool, bm.load(tmp_path / "pool.bnm")))
    assert after.marginals().equals(before.marginals())
    terms = bm.explain(pool, data[0].iloc[0], "y3")["contribution"]
    assert_allclose(terms.sum(), np.diff(np.log(before.marginals().iloc[0])))


@pytest.fixture(scope="module")
def varied(data):
    """For one class: other bins, Gaussian nodes and a chain."""
    X, y = data[0], data[1]["y0"]
    options = {"bins": 4}, {"bins": 3}, {"numeric": "gaussian"}
    members = [bm.AugmentedNaiveBayes(**each).fit(X, y) for each in options]
    return bm.Pool([*members, bm.BinaryRelevance(C=1.0).fit(X, y)], [4, 3, 2, 1])


def p_yes(pool, case):
    return bm.query(pool, "y0", case).marginals().iloc[0, 1]


def test_a_feature_that_is_not_given_is_a_missing_cell_to_a_chain(varied):
    assert p_yes(varied, {"u": 1.0}) == p_yes(varied, {"u": 1.0, "v": None, "kind": None})


def test_sensitivity_gives_the_pools_answer_when_a_members_cell_moves(varied):
    case = {"u": 0.3, "v": -1.0, "kind": "b"}
    cell = bm.sensitivity(varied, "y0", case).query("member == 1 and variable == 'y0'").iloc[1]
    first, second, *rest = varied.members

    def moved_to(p):
        member = second.replace(bm.TableCPD("y0", [0, 1], [], [1 - p, p]))
        return p_yes(bm.Pool([first, member, *rest], varied.weights), case)

    p = cell["value"]
    assert_allclose(cell["doubled"], moved_to(2 * p / (1 + p)))
    assert_allclose(cell["derivative"], (moved_to(p + 1e-6) - moved_to(p - 1e-6)) / 2e-6, rtol=1e-6)


def test_questions_about_a_case_use_numbers_that_every_member_understands(varied):
    case = {"u": 0.3, "v": -1.0, "kind": "b"}
    changed = case | bm.smallest_change(varied, case)["changed_to"].to_dict()
    assert (p_yes(varied, case) > 0.5) != (p_yes(varied, changed) > 0.5)
    found = bm.value_of_information(varied, {"kind": "b"})
    assert set(found.index) == {"u", "v"} and not found.attrs["exact"]
    assert found["information"].max() > 0
    texts = [text.get_text() for text in bm.plot_posterior(varied, {"u": 0.3}).texts]
    assert {"y0", "u", "v", "kind"} <= set(texts)


def test_what_a_pool_cannot_do_is_refused_with_a_remedy(data, models):
    pool = bm.Pool(models[:2])
    for message, call in {
        r"do not all model 'u' in the same way.*members\[1\]": lambda: bm.query(pool, "u"),
        "no states to give likelihoods": lambda: bm.query(pool, "y0", likelihoods={"v": [1, 2, 3]}),
        "Unknown variable 'w'": lambda: bm.query(pool, "y0", {"w": 1}),
        "Export each of its .members": lambda: bm.to_pgmpy(pool),
        "no joint distribution to mix": lambda: bm.Mixture([pool]),
        "A pool has no single CPD": lambda: pool.cpd("u"),
        "same targets": lambda: bm.Pool([models[0], witness([1, 0], [1, 0])]),
        "A pool needs 2 positive weights": lambda: bm.Pool(models[:2], [1, 0]),
        "networks or fitted models": lambda: bm.Pool([bm.ChainEnsemble()]),
    }.items():
        with pytest.raises(bm.BayesNetError, match=message):
            call()
