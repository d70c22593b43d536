"""Questions about one case keep a model's constraints, whichever targets they name."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import bayesnet_mlc as bm
from tests.inference.reference import brute_force

RULES = [bm.ExactlyOne("p", "q", "r")]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    Y = pd.DataFrame((rng.random((3000, 3)) < [0.08, 0.1, 0.05]) * 1, columns=list("pqr"))
    X = pd.DataFrame({f"{n} test": (rng.random(3000) < 0.03 + 0.6 * Y[n]) * 1 for n in "pq"})
    return bm.BayesNetClassifier(
        [("p", "p test"), ("q", "q test"), ("r", "q test")], constraints=RULES
    ).fit(X, Y)


def allowed(network, case):
    """P(p, q, r, case, constraints)."""
    return brute_force(network, "pqr", case) * (np.indices((2, 2, 2)).sum(axis=0) == 1)


def chance_of_p(network, case):
    joint = allowed(network, case)
    return joint[1].sum() / joint.sum()


@pytest.mark.parametrize("targets", ["pqr", "rqp", "qp", "p"])
def test_outcomes_and_risks_are_weighed_under_the_constraints(model, targets):
    others = tuple(at for at, name in enumerate("pqr") if name not in targets)
    found = bm.value_of_information(model, {}, targets=list(targets))
    for name in ("p test", "q test"):
        joints = [allowed(model.network_, {name: seen}).sum(axis=others) for seen in (0, 1)]
        right = sum(joint.max() for joint in joints) / np.sum(joints)
        assert found.loc[name, "risk"] == pytest.approx(1 - right)


@pytest.mark.parametrize("targets", ["rqp", "q"])
def test_the_smallest_change_starts_from_the_models_own_decision(model, targets):
    case = {"p test": 0, "q test": 0}
    found = bm.smallest_change(model, case, targets=list(targets))
    changed = case | found["changed_to"].to_dict()
    for key, row in {"decision": case, "new_decision": changed}.items():
        predicted = dict(zip("pqr", model.predict(row)[0], strict=True))
        assert found.attrs[key] == {name: predicted[name] for name in targets}


def test_a_feature_is_explained_under_the_constraints(model):
    odds = [allowed(model.network_, {"p test": 1, "q test": seen}).sum() for seen in (0, 1)]
    found = bm.explain(model, {"p test": 1}, "q test")
    assert found["contribution"].sum() == pytest.approx(np.log(odds[1] / odds[0]))
    found = bm.explain(model, {"q test": 1}, "p")
    assert found.attrs["log_odds"] == pytest.approx(
        logit(chance_of_p(model.network_, {"q test": 1}))
    )


def test_sensitivity_is_that_of_the_constrained_answer(model):
    network, case = model.network_, {"p test": 1, "q test": 1}
    cells = bm.sensitivity(model, "p", case)
    assert cells.attrs["probability"] == pytest.approx(chance_of_p(network, case))
    for cell in cells[cells["state"] == 1].itertuples():
        cpd, step = network.cpd(cell.variable), 1e-7
        table = cpd.table.copy()
        table[cell.parents] += [-step, step]
        moved = network.replace(bm.TableCPD(cpd.name, cpd.variable, cpd.parents, table))
        slope = (chance_of_p(moved, case) - chance_of_p(network, case)) / step
        assert cell.derivative == pytest.approx(slope, abs=1e-4)


def test_a_decision_on_some_labels_can_be_completed_within_the_constraints(model):
    posterior = bm.query(model.network_, ["p", "q"], constraints=RULES)
    assert posterior.decide(bm.FBetaLoss(10)).values.sum() == 1
