"""What a decision looks like to its user, and the input that it refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from bayesnet_mlc.decisions.decision import Decision, expected_loss
from tests.decisions import joints
from tests.decisions.joints import Joint, binary, random_joint

NAMED = ["hamming", "subset", "rank", "normalized_rank", "f1", "jaccard", "precision@1"]
MIXED = [bm.Variable("a", ("yes", "no")), bm.Variable("b", (True, False)), *binary(1)]
THREE_STATES = [bm.Variable("colour", ("red", "green", "blue"))]


@pytest.mark.parametrize("loss", ["hamming", "f1", "jaccard", joints.hamming])
@pytest.mark.parametrize(("states", "negative"), [((0, 1), 0), (("yes", "no"), "no")])
def test_a_tie_gives_the_negative_state(loss, states, negative):
    joint = Joint([bm.Variable("a", states)], [0.5, 0.5])
    assert Decision(joint, loss).values.tolist() == [[negative]]


@pytest.mark.parametrize("loss", NAMED)
def test_positive_state_need_not_be_the_second(loss):
    joint = random_joint(binary(3))
    mirrored = Joint([bm.Variable(f"y{at}", (1, 0)) for at in range(3)], joint.table[:, ::-1])
    assert_allclose(Decision(mirrored, loss).values, Decision(joint, loss).values)
    assert_allclose(Decision(mirrored, loss).risk, Decision(joint, loss).risk)


def test_prediction_keeps_values_types_and_index():
    index = pd.Index(["only"], name="id")
    decision = Decision(Joint(MIXED, np.eye(8)[3]), "subset", index)
    expected = pd.DataFrame({"a": ["yes"], "b": [False], "y0": [1]}, index)
    pd.testing.assert_frame_equal(decision.prediction, expected)
    assert decision.values.tolist() == [["yes", False, 1]]
    assert decision.risk.to_dict() == {"only": 0}
    assert Decision(random_joint(binary(2)), "hamming").values.dtype == np.int64


@pytest.mark.parametrize("variables", [MIXED, binary(3)])
@pytest.mark.parametrize("loss", NAMED)
def test_impossible_rows_are_marked(variables, loss):
    joint, index = random_joint(variables, n_rows=2), pd.Index(list("abc"))
    possible = np.array([True, False, True])
    marked, plain = Decision(joint, loss, index, possible=possible), Decision(joint, loss)
    assert marked.prediction.loc["b"].isna().all()
    assert pd.isna(marked.values[1]).all()
    assert marked.values[possible].tolist() == plain.values.tolist()
    assert marked.exact.tolist() == possible.tolist()
    assert_allclose(marked.risk, np.insert(plain.risk, 1, np.nan))
    assert_allclose(expected_loss(joint, loss, marked, index, possible=possible), marked.risk)


@pytest.mark.parametrize("n_labels", [2, 11])
@pytest.mark.parametrize("loss", [*NAMED, joints.hamming, bm.Abstain(0.1)])
def test_no_rows(loss, n_labels):
    decision = Decision(random_joint(binary(n_labels), n_rows=0), loss)
    assert decision.prediction.shape == (0, n_labels)
    assert decision.risk.empty


def test_pickle_keeps_the_risk_and_drops_the_function():
    for loss in ("f1", lambda y, h: float(y[0] != h[1])):
        decision = Decision(random_joint(binary(3)), loss)
        copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(decision))))
        assert copy.prediction.equals(decision.prediction)
        assert copy.risk.equals(decision.risk)


def test_displays_summarise_and_escape():
    decision = Decision(Joint([bm.Variable("<b>", ("<i>", "x"))], [0.9, 0.1]), "subset")
    assert repr(decision).startswith("Decision under subset loss, by table: 1 of 1 rows proved")
    page = decision._repr_html_()
    assert "&lt;b&gt;" in page
    assert "<i>" not in page


def test_a_proposal_may_come_in_any_container():
    joint = random_joint(MIXED, n_rows=2)
    vector = {"y0": 1, "a": "no", "b": True}
    expected = joint.risks(joints.hamming, [("no", True, 1)] * 2)
    for proposal in (vector, pd.Series(vector), ["no", True, 1], pd.DataFrame([vector] * 2)):
        assert_allclose(expected_loss(joint, "hamming", proposal), expected)
    joint = random_joint(THREE_STATES, n_rows=2)
    for proposal in ("red", ["red", "red"], pd.Series(["red", "red"], name="guess")):
        assert_allclose(expected_loss(joint, "subset", proposal), 1 - joint.table[:, 0])


def test_a_proposal_with_the_same_row_labels_is_lined_up():
    joint, index = random_joint(binary(3)), pd.Index(list("abcdef"))
    decision = Decision(joint, "f1", index)
    assert_allclose(expected_loss(joint, "f1", decision.prediction[::-1], index), decision.risk)


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        ([0, 1], "a column for each of the 3 targets .* has 2 columns"),
        ({"y0": 1, "y1": 0, "z": 1}, "a column for each of the 3 targets .* has 'y0', 'y1', 'z'"),
        ([[0, 1, 1]] * 2, "prediction has 2 rows, and the posterior has 6"),
        ([0, 1, 7], "Unknown state 7 of 'y2'"),
        ([0, np.nan, 1], "missing a value of 'y1'"),
    ],
)
def test_bad_proposals(proposal, message):
    with pytest.raises(bm.BayesNetError, match=message):
        expected_loss(random_joint(binary(3)), "hamming", proposal)


@pytest.mark.parametrize("loss", NAMED[2:])
def test_set_losses_refuse_a_many_valued_target_by_name(loss):
    with pytest.raises(bm.BayesNetError, match="binary labels, and 'colour' has 3 states"):
        Decision(random_joint([*binary(1), *THREE_STATES]), loss)


@pytest.mark.parametrize(
    ("make_loss", "message"),
    [
        (lambda: "haming", "Unknown loss 'haming'. Choose from 'hamming', 'subset', 'rank'"),
        (lambda: bm.SubsetLoss, "must be an instance"),
        (lambda: lambda y, h: np.nan, r"returned NaN for y_true=\['red'\]"),
        (lambda: lambda y, h: None, "returned None"),
        (lambda: bm.CostMatrix(np.ones((2, 3))), r"square.* shape \(2, 3\)"),
        (lambda: bm.CostMatrix(np.ones((2, 2))), r"shape \(2, 2\), and 'colour' has 3 states"),
        (lambda: bm.CostMatrix([[0, np.nan], [1, 0]]), "no NaN"),
        (lambda: bm.CostMatrix(np.eye(2), classes=["red", "blue"]), "no row for 'green'"),
        (lambda: bm.CostMatrix(pd.DataFrame(np.eye(2), ["a", "b"])), "the same classes"),
        (lambda: bm.HammingLoss(weights=[1, 2]), "2 values for 1 labels"),
        (lambda: bm.HammingLoss(weights={"size": 2}), "unknown labels 'size'"),
        (lambda: bm.HammingLoss(false_negative=-1), "false_negative must be a finite number"),
        (lambda: bm.HammingLoss(false_negative=2), "each kind of error needs binary labels"),
        (lambda: bm.FBetaLoss(0), "beta must be between"),
        (lambda: bm.PrecisionAtK(0), "k must be a whole number"),
        (lambda: bm.Abstain(0.1, loss="rank"), "a loss on label vectors"),
        (lambda: bm.Abstain(0.1, per_label=True), "needs loss='hamming'"),
    ],
)
def test_bad_losses(make_loss, message):
    with pytest.raises(bm.BayesNetError, match=message):
        Decision(random_joint(THREE_STATES), make_loss())


def test_losses_that_do_not_fit_the_labels():
    joint = random_joint(binary(2), constraints=[bm.AtLeastOne("y0"), bm.AtLeastOne("y1")])
    with pytest.raises(bm.BayesNetError, match="for one class column, and there are 2 targets"):
        Decision(joint, bm.CostMatrix(np.eye(2)))
    with pytest.raises(bm.BayesNetError, match="needs 3 labels, and there are 2"):
        Decision(joint, "precision@3")
    with pytest.raises(bm.ImpossibleEvidenceError, match="Raise k"):
        Decision(joint, "precision@1")
