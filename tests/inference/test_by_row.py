"""Elimination for one row at a time, against brute force and the shared plan."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from bayesnet_mlc.inference import planner
from bayesnet_mlc.inference.exact.by_row import ByRow
from tests.inference.reference import (
    brute_force,
    grouped_network,
    marginals_of,
    random_evidence,
    random_network,
)


@pytest.fixture
def answered(monkeypatch):
    """Send even small jobs row by row, and note which rows were not given up."""
    flags, joint = [], ByRow.joint

    def noting(self, cases):
        flags.extend((found := joint(self, cases)).exact)
        return found

    monkeypatch.setattr(planner, "_LEAST_STEPS_BY_ROW", 0)
    monkeypatch.setattr(ByRow, "joint", noting)
    return flags


@pytest.mark.parametrize("seed", range(8))
def test_rows_with_gaps_equal_brute_force(answered, seed):
    network = random_network(seed, n=8, density=0.6, zeros=0.2 * (seed % 2))
    targets = ["v0", "v4"][: 1 + seed // 4]
    names = [name for name in network.positions if name not in targets]
    cases = random_evidence(network, seed, 12, names)
    joints = [brute_force(network, targets, case) for case in cases.to_dict("records")]
    posterior = bm.query(network, targets, cases, on_impossible="mark")
    possible = [joint for joint in joints if joint.any()]
    assert_allclose(np.exp(posterior.log_evidence()), [joint.sum() for joint in joints])
    assert_allclose(posterior.joint().dropna(), [j.ravel() / j.sum() for j in possible], atol=1e-13)
    assert_allclose(posterior.marginals().dropna(), list(map(marginals_of, possible)), atol=1e-13)
    assert posterior.exact and any(answered)


def test_a_missing_hub_with_conflicting_children_does_not_underflow(answered):
    table = [[0.999, 0.001], [0.001, 0.999]]
    cpds = [bm.TableCPD("c", range(2), [], [0.5, 0.5]), bm.TableCPD("hub", range(2), ["c"], table)]
    network = bm.Network(
        cpds + [bm.TableCPD(f"x{at}", range(2), ["hub"], table) for at in range(401)]
    )
    seen = {f"x{at}": int(at > 200) for at in range(401)}
    found = bm.query(network, "c", pd.DataFrame([seen, seen | {"hub": 1}])).marginals()
    assert_allclose(found["c", 0], [0.999**2 + 0.001**2, 0.001])
    assert all(answered) and answered


def test_a_graph_too_wide_for_one_plan_is_exact_where_gaps_are_few(answered):
    network = random_network(0, n=60, density=0.1, sizes=[3] * 60)
    cases = random_evidence(network, 0, 40, [f"v{at}" for at in range(1, 60)], share=0.8)
    posterior = bm.query(network, "v0", cases, memory_limit=2**22, method="exact")
    alone = [bm.query(network, "v0", cases[at : at + 1]).marginals() for at in range(len(cases))]
    assert_allclose(posterior.marginals(), pd.concat(alone))
    assert posterior.exact and posterior.plan.cost < 10**5 and np.mean(answered) > 0.8


def test_hidden_groups_are_filled_in_and_change_no_answer(answered):
    network = grouped_network(np.random.default_rng(0))
    assert {g: (x, codes.tolist()) for g, (x, codes) in network.groupings.items()} == {
        f"g{at}": (f"x{at}", [0, 1, 1, 0]) for at in range(3)
    }
    cases = random_evidence(network, 0, 10, ["x0", "x1", "x2"])
    for targets in (["c"], ["g1", "c"]):
        joints = [brute_force(network, targets, case) for case in cases.to_dict("records")]
        found = bm.query(network, targets, cases).marginals()
        assert_allclose(found, list(map(marginals_of, joints)), atol=1e-13)
    assert bm.query(network, "c", cases.dropna()).plan.order == ("c",)
    assert bm.query(network, "c", {"x0": 0, "g0": 1}, on_impossible="mark").impossible.all()


def test_a_large_table_is_shared_by_the_rows_that_lack_both_its_variables():
    rng, size = np.random.default_rng(0), 400
    shapes = {"c": [2], "a": [2, size], "b": [2, size, size], "u": [size, 2], "v": [size, 2]}
    parents = {"c": [], "a": ["c"], "b": ["c", "a"], "u": ["a"], "v": ["b"]}
    tables = {name: rng.dirichlet(np.ones(s[-1]), s[:-1]) for name, s in shapes.items()}
    network = bm.Network(
        [bm.TableCPD(n, range(s[-1]), parents[n], tables[n]) for n, s in shapes.items()]
    )
    joint = np.einsum("c,ca,cab,au,bv->uvcb", *tables.values(), optimize=True).reshape(4, 2, -1)
    posterior = bm.query(network, ["c", "b"], {"u": [0, 0, 1, 1], "v": [0, 1, 0, 1]})
    assert_allclose(posterior.marginals(), list(map(marginals_of, joint)))


def test_numbers_below_a_missing_category_are_summed_over_it(answered):
    means, shares = (
        np.array([[0.0, 1, 2], [1, 3, 80]]),
        np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]),
    )
    cpds = [bm.TableCPD("c", range(2), [], [0.5, 0.5]), bm.TableCPD("d", range(3), ["c"], shares)]
    cpds += [
        bm.GaussianCPD("x", ["c", "d"], means / 10, 1.0),
        bm.GaussianCPD("far", ["d"], means[1], 1.0),
    ]
    cases = {"d": [None, 1, None], "x": [0.5, 0.5, 7.0], "far": [None, None, 2.0]}
    joint = shares * np.exp(-((np.reshape(cases["x"], (3, 1, 1)) - means / 10) ** 2) / 2)
    joint *= np.array([[1, 1, 1], [0, 1, 0], np.exp(-((2 - means[1]) ** 2) / 2)])[:, None]
    found = bm.query(bm.Network(cpds), "c", cases).marginals()
    assert_allclose(found, [marginals_of(own.sum(axis=1)) for own in joint])
    assert answered == [True, True, False]


def test_only_the_rows_with_a_set_or_a_known_target_leave_the_way_by_row(answered):
    network = grouped_network(np.random.default_rng(0))
    cases = pd.DataFrame({"x0": [0, {0, 1}, None], "x1": [None, 1, 2], "c": [None, None, 1]})
    alone = [bm.query(network, "c", cases[at : at + 1]).marginals() for at in range(3)]
    assert_allclose(bm.query(network, "c", cases).marginals(), pd.concat(alone))
    assert answered == [True, False, False]
