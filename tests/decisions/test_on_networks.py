"""Decisions through real queries, against brute force on the joint that the query reports."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from tests.decisions import joints
from tests.decisions.joints import Joint, binary

PLAIN = {
    "hamming": joints.hamming,
    "subset": joints.subset,
    "f1": joints.f_beta(1),
    "jaccard": joints.jaccard,
    joints.lopsided: joints.lopsided,
}
NAMES = [f"y{at}" for at in range(5)]
RULES = [bm.ExactlyOne("y0", "y1", "y2"), bm.Implies("y3", "y4")]
CASES = pd.DataFrame({"u": np.linspace(-2, 2, 9)}, index=list("abcdefghi"))


def chain(seed):
    rng, x = np.random.default_rng(seed), bm.Input(["u"])
    return bm.Network(
        [
            bm.LogisticCPD(name, (0, 1), NAMES[:at], rng.normal(0, 2, at), input=x, weights=[w])
            for at, (name, w) in enumerate(zip(NAMES, rng.normal(size=5), strict=True))
        ]
    )


@pytest.mark.parametrize("rules", [[], RULES])
@pytest.mark.parametrize("mixed", [False, True])
def test_exact_queries_give_the_least_risk(mixed, rules):
    network = bm.Mixture([chain(0), chain(1)]) if mixed else chain(0)
    joint = Joint(binary(5), bm.query(network, NAMES, CASES).joint(), rules)
    posterior = bm.query(network, NAMES, CASES, constraints=rules)
    for loss, plain in PLAIN.items():
        decision = pickle.loads(pickle.dumps(posterior.decide(loss)))
        assert_allclose(joint.risks(plain, decision.values.tolist()), joint.least_risks(plain))
        assert_allclose(decision.risk, joint.least_risks(plain))
        assert decision.exact.all()
        assert decision.prediction.index.equals(CASES.index)


@pytest.mark.parametrize("method", ["sample", "beam", "greedy"])
def test_approximate_queries_obey_constraints_and_claim_no_false_proof(method):
    network = bm.Mixture([chain(seed) for seed in range(4)])
    joint = Joint(binary(5), bm.query(network, NAMES, CASES).joint(), RULES)
    posterior = bm.query(network, NAMES, CASES, constraints=RULES, method=method)
    for loss, plain in PLAIN.items():
        decision = posterior.decide(loss)
        regret = joint.risks(plain, decision.values.tolist()) - joint.least_risks(plain)
        assert all(joints.obeys(rule, joint, y) for rule in RULES for y in decision.values)
        assert_allclose(regret[decision.exact], 0, atol=1e-11)


def test_impossible_rows_are_marked():
    network = bm.Network(
        [
            bm.TableCPD("a", [0, 1], [], [0.3, 0.7]),
            bm.TableCPD("seen", [0, 1], ["a"], [[1, 0], [1, 0]]),
        ]
    )
    posterior = bm.query(network, ["a"], pd.DataFrame({"seen": [1, 0]}), on_impossible="mark")
    decision = posterior.decide("f1")
    assert_allclose(decision.values[:, 0], [np.nan, 1])
    assert_allclose(decision.risk, [np.nan, 0.3])
    assert decision.exact.tolist() == [False, True]
