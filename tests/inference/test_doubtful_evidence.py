"""Evidence and options that are easy to misread mean what was meant, or are refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from tests.inference.reference import random_chain, random_features

HOSE = bm.Network(
    [
        bm.TableCPD("hose", [0, 1], [], [0.5, 0.5]),
        bm.TableCPD("wet", ["no", "yes"], ["hose"], [[0.9, 0.1], [0.2, 0.8]]),
    ]
)


def in_units(unit):
    return bm.Network(
        [
            bm.TableCPD("c", ["low", "high"], [], [0.1, 0.9]),
            bm.GaussianCPD("a", ["c"], [0.0, 2 * unit], sd=[unit, 2 * unit]),
            bm.GaussianCPD("b", ["c", "a"], [0.0, 1.0], sd=1.0, weights={"a": 0.5 / unit}),
        ]
    )


@pytest.mark.parametrize("argument", ["evidence", "do"])
@pytest.mark.parametrize("shares", [{0: 1.0, 1: 0.0}, pd.Series([1.0, 0.0], [1, 0])])
def test_a_probability_for_each_state_is_not_taken_for_several_cases(argument, shares):
    with pytest.raises(bm.BayesNetError, match=r"not a number for each state.*likelihoods"):
        bm.query(HOSE, "wet", **{argument: {"hose": shares}})


def test_evidence_labelled_zero_is_for_that_row_or_is_refused():
    X = pd.DataFrame({"wet": ["yes", "no", "no"]})
    model = bm.AugmentedNaiveBayes().fit(X, pd.Series([1, 0, 1], name="hose"))
    found = model.posterior(X[::-1], pd.DataFrame({"hose": [0]}, pd.Index([0]))).marginals()
    assert found.loc[0, ("hose", 0)] == 1
    assert_allclose(found.loc[[1, 2]], model.predict_proba(X[1:]))
    for rows in (X, X[1:]):
        with pytest.raises(bm.BayesNetError, match="Pass a dict to mean every case"):
            model.posterior(rows, pd.DataFrame({"hose": [0]}))


@pytest.mark.parametrize("unit", [1e-200, 1e-160, 1e160, 1e200])
def test_gaussian_answers_do_not_depend_on_units(unit):
    def answers(unit):
        network = in_units(unit)
        cases = pd.DataFrame({"a": [np.nan, unit, bm.Between(0, unit)], "b": [1.5, np.nan, 0.5]})
        posterior = bm.query(network, ["c", "a"], cases[:2])
        done = bm.query(network, "c", {"b": 1.0}, do={"a": [3 * unit, None]})
        numbers = posterior.moments() / unit, posterior.sample(2)["a"] / unit
        return bm.query(network, "c", cases).marginals(), done.marginals(), *numbers

    for found, expected in zip(answers(unit), answers(1.0), strict=True):
        assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("fill", [-1e20, 1e20, -1e300])
@pytest.mark.parametrize("as_mixture", [False, True])
def test_a_fill_value_goes_to_the_nearest_mean_and_is_not_called_exact(fill, as_mixture):
    def network(prior, means):
        root = bm.TableCPD("c", ["low", "high"], [], prior)
        return bm.Network([root, bm.GaussianCPD("x", ["c"] * np.ndim(means), means, 1.0)])

    members = network([1, 0], 0.0), network([0, 1], 5.0)
    asked = bm.Mixture(members, [1, 9]) if as_mixture else network([0.1, 0.9], [0.0, 5.0])
    with pytest.warns(bm.BayesNetWarning, match="'x' is so far from all"):
        posterior = bm.query(asked, "c", {"x": [fill, 2.5, 1e6]})
    assert_allclose(posterior.marginals()["c", "high"], [fill > 0, 0.9, 1])
    assert posterior.decide().exact.tolist() == [False, True, True]
    assert not posterior.exact


@pytest.mark.parametrize("ask", ["marginals", "joint", "mode", "log_evidence"])
@pytest.mark.parametrize("on_impossible", ["raise", "mark"])
def test_nan_is_never_an_answer(ask, on_impossible):
    class Broken(bm.CPD):
        def form(self):
            return bm.TableForm([[np.nan, np.nan], [0.5, 0.5]])

    network = HOSE.replace(Broken("wet", ["no", "yes"], ["hose"]))
    with pytest.raises(bm.BayesNetError, match="gives NaN in place of a probability"):
        getattr(bm.query(network, "hose", {"wet": "no"}, on_impossible=on_impossible), ask)()


def test_a_target_called_probability_keeps_its_column():
    network = bm.Network([bm.TableCPD("probability", ["low", "high"], [], [0.3, 0.7])])
    posterior = bm.query(network, "probability")
    for table in (posterior.top_k(2), posterior.credible_set()):
        assert table["probability"].tolist() == ["high", "low"]
        assert_allclose(table["(probability)"], [0.7, 0.3])


def test_absurd_budgets_are_refused_at_once():
    endless = {"budget": bm.Budget(max_nodes=10**30)}  # It is only a bound, so it costs nothing.
    chain = random_chain(0, [2] * 14)
    assert bm.query(chain, chain.targets, random_features(0, 1), **endless).mode().attrs["exact"]
    for name in ("n_samples", "beam_width"):
        with pytest.raises(bm.TooLargeError, match=f"{name} may be at most"):
            bm.Budget(**{name: 10**12})
    for tolerance in (1e-6, 1e-300):
        options = {"method": "sample", "budget": bm.Budget(tolerance=tolerance)}
        with pytest.raises(bm.TooLargeError, match="wider tolerance"):
            bm.query(random_chain(0, [2] * 3), "y2", random_features(0, 1), **options).marginals()
