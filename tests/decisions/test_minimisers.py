"""Every decision against the brute-force minimum of its expected loss."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from bayesnet_mlc.decisions.decision import Decision, expected_loss
from tests.decisions import joints
from tests.decisions.joints import Joint, binary, random_joint

VECTOR_LOSSES = {
    "hamming": ("hamming", joints.hamming),
    "subset": ("subset", joints.subset),
    "f1": ("f1", joints.f_beta(1)),
    "f2": (bm.FBetaLoss(2), joints.f_beta(2)),
    "f0.3": ("f0.3", joints.f_beta(0.3)),
    "jaccard": ("jaccard", joints.jaccard),
    "costs": (bm.HammingLoss(weights={"y0": 2}, false_negative=3), joints.costly_misses),
    "function": (joints.lopsided, joints.lopsided),
}
RULES = [
    [bm.ExactlyOne("y0", "y1", "y2")],
    [bm.AtMostOne("y0", "y3"), bm.AtLeastOne("y1", "y2")],
    [bm.Implies("y0", "y1"), bm.Implies("y2", "y1"), bm.ExactlyOne("y1", "y3", "y4")],
]
each_loss = pytest.mark.parametrize(("loss", "plain"), VECTOR_LOSSES.values(), ids=VECTOR_LOSSES)


def assert_optimal(joint, loss, plain, options=None):
    decision = Decision(joint, loss)
    least = joint.least_risks(plain, options)
    assert_allclose(joint.risks(plain, decision.values.tolist()), least, atol=1e-11)
    assert_allclose(decision.risk, least, atol=1e-11)
    assert decision.exact.all()
    assert decision.risk_exact.all()
    return decision


def few_vectors(n_labels, n_rows=5, seed=0, **options):
    """A joint over many labels that gives weight to 60 vectors a row."""
    rng = np.random.default_rng(seed)
    table = np.zeros((n_rows, 2**n_labels))
    for row in table:
        vectors = rng.random((60, n_labels)) < rng.uniform(0, 0.6, n_labels)
        row[vectors @ 2 ** np.arange(n_labels)] = rng.random(60)
    return Joint(binary(n_labels), table, shared=False, **options)


@each_loss
@pytest.mark.parametrize(("n_labels", "shared"), [(1, True), (3, False), (5, True), (8, False)])
def test_decision_has_the_least_risk(loss, plain, n_labels, shared):
    joint = random_joint(binary(n_labels), concentration=2 / 2**n_labels + 0.02, shared=shared)
    assert_optimal(joint, loss, plain)


@each_loss
@pytest.mark.parametrize("rules", RULES)
def test_constraints_bind_the_decision(loss, plain, rules):
    joint = random_joint(binary(5), n_rows=12, concentration=1, constraints=rules)
    for vector in assert_optimal(joint, loss, plain).values:
        assert all(joints.obeys(rule, joint, vector) for rule in rules)


@each_loss
def test_expected_loss_of_any_prediction(loss, plain):
    joint = random_joint(binary(4))
    proposed = np.random.default_rng(1).integers(2, size=(6, 4))
    assert_allclose(expected_loss(joint, loss, proposed), joint.risks(plain, proposed.tolist()))


@pytest.mark.parametrize("name", ["rank", "normalized_rank"])
def test_ranking_beats_every_order(name):
    joint, plain = random_joint(binary(4), n_rows=30), getattr(joints, name)
    assert_optimal(joint, name, plain, list(permutations(range(4))))
    tied = [0.5, 0.1, 0.5, 0.5]
    assert_allclose(expected_loss(joint, name, tied), joint.risks(plain, [tied] * 30))


def test_normalised_ranking_is_not_by_marginals():
    joint = random_joint(binary(5), n_rows=100)
    regret = expected_loss(joint, "normalized_rank", Decision(joint, "rank"))
    regret -= Decision(joint, "normalized_rank").risk
    assert regret.min() > -1e-12
    assert regret.max() > 1e-3


@pytest.mark.parametrize("rules", [[], *RULES])
def test_precision_at_k(rules):
    joint = random_joint(binary(5), n_rows=12, constraints=rules)
    options = [y for y, ok in zip(joint.vectors, joint.allowed, strict=True) if ok and sum(y) <= 2]
    assert_optimal(joint, "precision@2", joints.precision_at_2, options)


@pytest.mark.parametrize("name", ["hamming", "subset"])
def test_many_valued_targets(name):
    variables = [bm.Variable("a", ("x", "y", "z")), bm.Variable("b", (True, False)), *binary(2)]
    joint = random_joint(variables, constraints=[bm.ExactlyOne("b", "y0", "y1")])
    assert_optimal(joint, name, getattr(joints, name))
    assert_optimal(joint, getattr(joints, name), getattr(joints, name))


def test_cost_matrix():
    states = ("ill", "unsure", "well")
    costs = pd.DataFrame([[0, 2, 9], [1, 0, 1], [4, 1, -1]], states, states)
    joint = random_joint([bm.Variable("state", states)], n_rows=30, concentration=1)
    for given in (costs.to_numpy(), costs.iloc[[2, 0, 1], [1, 2, 0]], costs.to_dict("index")):
        assert_optimal(joint, bm.CostMatrix(given), lambda y, h: costs.loc[y[0], h[0]])


@pytest.mark.parametrize("name", ["subset", "hamming", "jaccard"])
def test_abstaining_on_rows(name):
    def plain(y, h):
        return 0.3 if np.isnan(h[0]) else getattr(joints, name)(y, h)

    joint = random_joint(binary(3), n_rows=40)
    loss = bm.Abstain(0.3, loss=name)
    decision = assert_optimal(joint, loss, plain, [*joint.vectors, (np.nan,) * 3])
    assert 0 < decision.prediction["y0"].isna().sum() < 40
    assert_allclose(expected_loss(joint, loss, decision), decision.risk)


@pytest.mark.parametrize("rules", [[], RULES[0]])
def test_abstaining_on_labels(rules):
    def plain(y, h):
        return np.mean([0.2 if np.isnan(b) else a != b for a, b in zip(y, h, strict=True)])

    joint = random_joint(binary(3), n_rows=40, constraints=rules)
    masks = list(product([1, np.nan], repeat=3))
    options = [vector * mask for vector in joint.codes[joint.allowed] for mask in masks]
    assert_optimal(joint, bm.Abstain(0.2, loss="hamming", per_label=True), plain, options)


@pytest.mark.parametrize("beta", [0.5, 1, 3])
def test_f_measure_is_exact_with_many_labels(beta):
    assert_optimal(few_vectors(11, n_rows=2), bm.FBetaLoss(beta), joints.f_beta(beta))


def test_jaccard_with_many_labels_is_a_flagged_local_optimum():
    joint = few_vectors(11, n_rows=20)
    decision = Decision(joint, "jaccard")
    gain = expected_loss(joint, "jaccard", Decision(joint, "f1")) - decision.risk
    assert not decision.exact.any()
    assert gain.min() > -1e-12
    assert gain.max() > 0
    assert_allclose(decision.risk, joint.risks(joints.jaccard, decision.values.tolist()))
    for flip in np.eye(11, dtype=int):
        flipped = expected_loss(joint, "jaccard", decision.values ^ flip)
        assert (flipped >= decision.risk - 1e-11).all()


def test_function_with_many_labels_is_flagged_and_no_worse_than_simple_answers():
    joint = few_vectors(9)
    decision = Decision(joint, joints.jaccard)
    assert not decision.exact.any()
    for other in ("hamming", "subset"):
        assert (
            decision.risk <= expected_loss(joint, "jaccard", Decision(joint, other)) + 1e-12
        ).all()


def test_function_is_judged_on_a_thinned_posterior_but_its_risk_is_exact():
    joint = random_joint(binary(9), n_rows=2, concentration=1)
    decision = Decision(joint, joints.hamming)
    assert_allclose(decision.risk, joint.risks(joints.hamming, decision.values.tolist()))
    assert_allclose(decision.risk, Decision(joint, "hamming").risk, atol=0.02)


@pytest.mark.parametrize("loss", ["f1", "jaccard", joints.jaccard])
def test_constraints_hold_with_many_labels(loss):
    rules = [bm.ExactlyOne(f"y{at}" for at in range(4)), bm.Implies("y5", "y6")]
    joint = few_vectors(11, n_rows=8, constraints=rules)
    decision = Decision(joint, loss)
    assert all(joints.obeys(rule, joint, y) for rule in rules for y in decision.values)
    assert not decision.exact.all()
    if loss == "f1":
        least = joint.least_risks(joints.f_beta(1))
        assert_allclose(decision.risk[decision.exact], least[decision.exact])


def test_function_is_called_once_for_each_pair_however_many_rows():
    calls = []
    decision = Decision(random_joint(binary(4), n_rows=50), lambda y, h: calls.append(1) or 0.0)
    assert (decision.risk == 0).all()
    assert len(calls) == 16 * 16


@pytest.mark.parametrize("loss", ["hamming", "subset", "rank", "normalized_rank", "f1", "jaccard"])
def test_nothing_is_proved_on_a_sample(loss):
    decision = Decision(random_joint(binary(3), exact=False), loss)
    assert not decision.exact.any()
    assert not decision.risk_exact.any()


def test_hamming_and_subset_agree_when_the_mode_has_most_of_the_mass():
    joint = random_joint(binary(4), n_rows=200, concentration=0.1)
    agree = (Decision(joint, "hamming").values == Decision(joint, "subset").values).all(axis=1)
    assert agree[joint.table.max(axis=1) > 0.5].all()
    assert not agree.all()


def test_hamming_and_subset_agree_on_independent_labels():
    p = np.random.default_rng(0).random((50, 1, 4))
    table = np.where(list(product([0, 1], repeat=4)), p, 1 - p).prod(axis=2)
    joint = Joint(binary(4), table)
    assert (Decision(joint, "hamming").values == Decision(joint, "subset").values).all()
