"""Decisions on one class column: the F-measure's threshold, and costs that differ by row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import fbeta_score

import bayesnet_mlc as bm

RNG = np.random.default_rng(0)
X = pd.DataFrame({"score": RNG.normal(size=3000), "amount": RNG.lognormal(5, 1, 3000)})
BAD = RNG.random(3000) < 1 / (1 + np.exp(2 - 1.5 * X["score"]))
STATUS = pd.Series(np.where(BAD, "bad", "good"), name="status")


@pytest.fixture(scope="module")
def model():
    return bm.ProbabilisticClassifierChain(C=1.0).fit(X, STATUS)


@pytest.mark.parametrize("beta", [0.5, 1, 3])
def test_an_f_measure_is_close_to_that_of_the_best_threshold(model, beta):
    p, loss = model.predict_proba(X)[:, 0], bm.FBetaLoss(beta)
    best = max(fbeta_score(BAD, p > cut, beta=beta) for cut in np.linspace(0.02, 0.7, 18))
    found = model.predict(X, loss)
    assert 1 - loss.score(STATUS, found) == pytest.approx(
        fbeta_score(BAD, found == "bad", beta=beta)
    )
    assert 1 - loss.score(STATUS, found) > best - 0.02
    assert [model.predictor(loss)(row) for _, row in X[:30].iterrows()] == list(found[:30])


def test_a_score_takes_the_positive_class_that_it_is_told(model):
    found = model.predict(X)
    expected = fbeta_score(STATUS, found, beta=1, pos_label="good")
    assert 1 - bm.FBetaLoss().score(STATUS, found, positive="good") == pytest.approx(expected)
    with pytest.raises(bm.BayesNetError, match="names the state 'god', and 'status' has 'bad'"):
        bm.FBetaLoss().score(STATUS, found, positive="god")


def losses_by_amount(amount):
    matrix = {"bad": {"bad": 0, "good": amount}, "good": {"bad": 30, "good": 0}}
    return bm.CostMatrix(matrix), bm.HammingLoss(false_negative=amount, false_positive=30)


@pytest.mark.parametrize("loss", losses_by_amount(X["amount"]), ids=["matrix", "hamming"])
def test_each_row_is_decided_and_scored_by_its_own_cost(model, loss):
    rows = X.sample(200, random_state=0)  # The costs are matched by label.
    p, amount = model.predict_proba(rows)[:, 0], rows["amount"].to_numpy()
    risks = np.column_stack([30 * (1 - p), amount * p])
    decision = model.posterior(rows).decide(loss)
    assert_array_equal(decision.values[:, 0], np.take(["bad", "good"], risks.argmin(axis=1)))
    assert_allclose(decision.risk, risks.min(axis=1))
    truth, approved = STATUS[rows.index], decision.values[:, 0] == "good"
    paid = np.where(truth == "bad", amount * approved, 30 * ~approved)
    assert_allclose(loss.score_rows(truth, decision.values), paid)
    unsure = model.posterior(rows).decide(bm.Abstain(15, loss=loss)).prediction["status"].isna()
    assert_array_equal(unsure, risks.min(axis=1) > 15)


def test_costs_are_never_paired_with_other_rows(model):
    loss = losses_by_amount(X["amount"])[0]
    with pytest.raises(bm.BayesNetError, match="There are 50 rows, and costs for 3,000"):
        model.predict(X.to_numpy()[100:150], loss)
    with pytest.raises(bm.BayesNetError, match="differs by row needs the table"):
        model.predictor(loss)
    with pytest.raises(bm.BayesNetError, match="in every row, and is not in row 7"):
        losses_by_amount(X["amount"].mask(X.index == 7))
