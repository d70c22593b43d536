"""Constraints as bounds, and the cheapest vector within them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from bayesnet_mlc.decisions.constraints import count_bounds
from tests.decisions.joints import Joint, binary

NAMES = [f"y{at}" for at in range(13)]
LADDER = [bm.Implies(NAMES[at], NAMES[at // 2]) for at in range(1, 13)]


@pytest.mark.parametrize(
    "rules",
    [
        [bm.ExactlyOne(NAMES)],
        [bm.AtLeastOne(NAMES[:2]), bm.AtMostOne(NAMES[5:])],
        [*LADDER[:5], bm.AtMostOne("y4", "y5")],
        [*LADDER, bm.ExactlyOne(NAMES[7:])],
    ],
)
def test_cheapest_vector_equals_brute_force(rules):
    joint = Joint(binary(13), np.ones(2**13), rules)
    costs = np.random.default_rng(0).normal(size=(10, 13))
    chosen = joint.constraints.cheapest(costs)
    assert (joint.constraints.allows(joint.codes == 1) == joint.allowed).all()
    assert joint.constraints.allows(chosen).all()
    assert_allclose(
        (costs * chosen).sum(axis=1), (costs @ joint.codes[joint.allowed].T).min(axis=1)
    )


def test_no_constraints_and_a_bare_one():
    assert count_bounds((), binary(2)) is None
    assert count_bounds(bm.Implies("y1", "y0"), binary(2)).coefficients.tolist() == [[1, -1]]


def test_constraints_are_values():
    rule = bm.Implies("a", "b")
    assert pickle.loads(pickle.dumps(rule)) == rule
    assert bm.AtMostOne("a", "b") != bm.ExactlyOne("a", "b")


@pytest.mark.parametrize("more", [[], LADDER])
def test_constraints_that_nothing_satisfies(more):
    rules = [bm.AtLeastOne("y0"), bm.Implies("y0", "y1"), bm.AtMostOne("y0", "y1"), *more]
    with pytest.raises(bm.ImpossibleEvidenceError, match=r"satisfies the constraints AtLeastOne\("):
        count_bounds(rules, binary(13))


@pytest.mark.parametrize(
    ("make_rule", "message"),
    [
        (lambda: bm.ExactlyOne("y0", "z"), "Unknown label 'z' .* The targets are 'y0', 'size'"),
        (lambda: bm.ExactlyOne("y0", "size"), "needs binary labels"),
        (lambda: bm.ExactlyOne([]), "one or more distinct label names"),
        (lambda: bm.ExactlyOne(0, 1), "one or more distinct label names"),
        (lambda: bm.Implies("y0", "y0"), "distinct"),
        (lambda: "y0", "must be an ExactlyOne"),
    ],
)
def test_bad_constraints(make_rule, message):
    with pytest.raises(bm.BayesNetError, match=message):
        count_bounds([make_rule()], [*binary(1), bm.Variable("size", (1, 2, 3))])
