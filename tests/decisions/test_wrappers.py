"""Bounds on the number of labels, lists of tags, and actions that are no classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from bayesnet_mlc.decisions.decision import Decision, expected_loss
from tests.decisions import joints
from tests.decisions.joints import Joint, binary, random_joint

PLAIN = {"hamming": joints.hamming, "f1": joints.f_beta(1), "jaccard": joints.jaccard}
COSTS = {"well": {"refer": 1, "ill": 4, "well": 0}, "ill": {"refer": 1, "ill": 0, "well": 10}}
PATIENTS = Joint([bm.Variable("state", ("ill", "well"))], [[0.05, 0.95], [0.5, 0.5], [0.9, 0.1]])


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("rules", [[], [bm.Implies("y0", "y1")]])
@pytest.mark.parametrize(("least", "most"), [(1, 5), (0, 1), (3, 3)])
def test_a_bounded_count_equals_brute_force(name, rules, least, most):
    joint = random_joint(binary(5), constraints=rules)
    options = [y for y in joint.codes[joint.allowed].tolist() if least <= sum(y) <= most]
    decision = Decision(joint, bm.LabelCount(name, at_least=least, at_most=most))
    assert all(y in options for y in decision.values.tolist())
    assert_allclose(decision.risk, joint.least_risks(PLAIN[name], options))


def test_a_bounded_count_holds_for_f1_of_many_labels():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3))
    Y = X @ random.normal(size=(3, 12)) + random.normal(size=(200, 12)) > 0
    posterior = bm.ProbabilisticClassifierChain(C=1.0).fit(X, Y).posterior(X[:20])
    free, bound = (posterior.decide(loss) for loss in ("f1", bm.LabelCount("f1", at_most=6)))
    fits = free.values.sum(axis=1) <= 6
    assert 0 < fits.sum() < 20 and (bound.values.sum(axis=1) <= 6).all()
    assert (bound.values[fits] == free.values[fits]).all() and (bound.exact == fits).all()


@pytest.mark.parametrize(
    ("make_loss", "message"),
    [
        (lambda: bm.LabelCount("rank"), "a loss on label vectors"),
        (lambda: bm.LabelCount(at_least=2, at_most=1), "at_most must be a whole number of 2"),
        (lambda: bm.LabelCount(at_least=4), "needs 4 labels, and there are 3"),
        (lambda: bm.LabelCount(at_least=3), "No prediction of 3 to 3 labels"),
        (lambda: bm.Abstain(0.1, loss="macro_f1"), "needs each row's expected loss"),
    ],
)
def test_bad_counts(make_loss, message):
    with pytest.raises(bm.BayesNetError, match=message):
        Decision(random_joint(binary(3), constraints=[bm.AtMostOne("y0", "y1")]), make_loss())


def test_tags_are_the_positive_labels():
    joint = Joint([bm.Variable("a", ("Y", "N")), *binary(1)], np.eye(4)[[1, 2]])
    decision = Decision(joint, "hamming", pd.Index(list("pqr")), possible=np.array([1, 0, 1], bool))
    assert decision.tags().to_dict() == {"p": ["a", "y0"], "q": None, "r": []}
    with pytest.raises(bm.BayesNetError, match="ranks labels, and picks none"):
        Decision(joint, "rank").tags()


def test_an_action_that_is_no_class():
    costs = bm.CostMatrix(COSTS)
    decision = Decision(PATIENTS, costs)
    assert decision.prediction["state"].tolist() == ["well", "refer", "ill"]
    assert_allclose(decision.risk, [0.5, 1, 0.4])
    assert_allclose(expected_loss(PATIENTS, costs, "refer"), 1)
    assert costs.score_rows(["ill", "ill"], ["refer", "well"]).tolist() == [1, 10]
    assert Decision(PATIENTS, bm.Abstain(0.6, loss=costs)).values[:, 0].tolist() == [
        "well",
        None,
        "ill",
    ]


def test_actions_alone():
    costs = bm.CostMatrix([[2, 10], [2, 0]], actions=["treat", "wait"])
    assert Decision(PATIENTS, costs).values[:, 0].tolist() == ["wait", "treat", "treat"]
