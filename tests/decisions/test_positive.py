"""However a binary label is spelled, every answer is that of the same label as 0 and 1."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier

import bayesnet_mlc as bm

SPELLINGS = [(-1, 1), ("N", "Y"), (2, 1), ("-", "+"), ("absent", "present"), ("no", "flu")]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
BITS = np.column_stack([X + RNG.normal(size=X.shape) > 0, np.zeros(120), np.ones(120)]).astype(int)
NAMES = ["a", "b", "never", "always"]


@pytest.mark.parametrize("states", SPELLINGS)
def test_the_order_of_the_states_does_not_matter(states):
    assert bm.Variable("y", states).positive == 1
    assert bm.Variable("y", states[::-1]).positive == 0


@pytest.mark.parametrize("states", SPELLINGS)
def test_a_fitted_model_agrees_with_zeros_and_ones(states):
    truths = pd.DataFrame(BITS, columns=NAMES), pd.DataFrame(np.take(states, BITS), columns=NAMES)
    plain, spelt = (bm.BinaryRelevance(C=1.0).fit(X, Y) for Y in truths)
    assert_allclose(spelt.predict_proba(X), plain.predict_proba(X), atol=1e-6)
    rules = [bm.AtMostOne("a", "b")]
    for name in ("f1", "precision@2"):
        found, expected = (m.predict(X, name, constraints=rules) for m in (spelt, plain))
        assert (found == np.take(states, expected)).all()
    for name in ("f1", "rank"):
        scorer = bm.as_loss(name).scorer()
        assert scorer(spelt, X, truths[1]) == pytest.approx(scorer(plain, X, truths[0]))


@pytest.mark.parametrize("states", SPELLINGS[:3])
def test_a_foreign_model_ranks_by_the_same_state(states):
    scorer, forest = bm.RankLoss().scorer(), RandomForestClassifier(3, random_state=0)
    found, expected = (scorer(forest.fit(X, Y), X, Y) for Y in (np.take(states, BITS), BITS))
    assert found == pytest.approx(expected)


def test_a_constant_of_unknown_sign_is_refused():
    Y = pd.DataFrame({"a": BITS[:, 0], "odd": "blue"})
    with pytest.raises(
        bm.BayesNetError, match="which state is positive, and 'odd' has only 'blue'"
    ):
        bm.BinaryRelevance(C=1.0).fit(X, Y).predict(X, "rank")


@pytest.mark.parametrize(
    "states",
    [
        ("not fraud", "fraud"),
        ("Non-smoker", "Smoker"),
        ("nonspam", "spam"),
        ("NO_CHURN", "CHURN"),
        ("-ve", "+ve"),
        ("tested_negative", "tested_positive"),
        ("none", "mild"),
        (0, -1),
    ],
)
def test_a_negated_state_is_never_positive_however_rare(states):
    Y = pd.DataFrame({"y": np.take(states, X[:, 0] > -1), "other": BITS[:, 1]})
    variable = bm.BinaryRelevance(C=1.0).fit(X, Y).network_.variable("y")
    assert variable.states[variable.positive] == states[1]


@pytest.mark.parametrize("states", [("good", "bad"), ("benign", "malignant"), (4, 2), ("m", "f")])
def test_the_rarer_state_is_the_last_resort_and_is_kept_in_files(states, tmp_path):
    model = bm.AugmentedNaiveBayes().fit(X, np.take(states, X[:, 0] > 1))
    bm.save(model, tmp_path / "m.bnm")
    bm.write_network(model.network_, tmp_path / "m.bif")
    for network in bm.load(tmp_path / "m.bnm").network_, bm.read_network(tmp_path / "m.bif"):
        variable = network.variable("class")
        assert variable.states[variable.positive] == states[1]


def test_labels_with_the_same_states_agree_on_the_rarer():
    Y = pd.DataFrame(np.where(X > [2, -0.3], "bad", "good"), columns=["a", "b"])
    proba = bm.BinaryRelevance(C=1.0).fit(X, Y).predict_proba(X)
    assert_allclose(proba.mean(axis=0), (Y == "bad").mean(), atol=0.01)
