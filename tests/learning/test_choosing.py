"""The one selection rule and the one EM loop, and that the learners use them."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import bayesnet_mlc as bm
from bayesnet_mlc.learning.em import EM
from bayesnet_mlc.learning.selection import climb, pool_weights, select, selection_table, simplest

LAYOUT = ["log_loss", "accuracy", "weight", "rows", "reason"]


def corners(n=200):
    rng = np.random.default_rng(0)
    where = rng.integers(2, size=(n, 2))
    X = pd.DataFrame(3 * where + rng.normal(size=(n, 2)), columns=["a", "b"])
    return X, where[:, 0] ^ where[:, 1]


def test_a_gain_within_noise_keeps_the_simpler_candidate_until_there_are_more_rows():
    losses = [0.5, 0.49]
    assert simplest(losses, 500).weights.tolist() == [1, 0]
    assert simplest(losses, 50_000).weights.tolist() == [0, 1]
    assert simplest([np.nan, 0.7], 500).weights.tolist() == [0, 1]
    assert climb([0.5, 0.49, 0.3, 0.3, 0.3, 0.1], float, 500, patience=2)[0] == 0.3


def test_pool_weights_maximise_the_likelihood_under_their_prior():
    likelihoods = np.random.default_rng(0).random((300, 2)) ** [1, 1.5]

    def cost(w):
        return -np.log(likelihoods @ [w, 1 - w]).sum() - np.log(w * (1 - w))

    expected = minimize_scalar(cost, bounds=(0.01, 0.99)).x
    assert pool_weights(likelihoods, np.ones(300), 2)[0] == pytest.approx(expected, abs=0.003)
    assert pool_weights(likelihoods, np.ones(300), 1).tolist() == [1, 0]


def test_a_candidate_that_gives_nan_loses():
    losses = np.column_stack([np.full(50, np.nan), np.full(50, 0.6)])
    outcome = select(losses, np.ones(50), max_members=2, readable=np.zeros(2, bool))
    assert outcome.weights.tolist() == [0, 1]
    table = selection_table(["a", "b"], outcome, rows=50, not_tried={"c": "too slow"})
    assert list(table) == LAYOUT
    assert table.loc["c", ["weight", "rows", "reason"]].tolist() == [0, 0, "not tried: too slow"]


@pytest.mark.parametrize(
    "options",
    [
        {"bins": 4},
        {"parameters": "discriminative"},
        {"numeric": "gaussian", "n_components": "auto"},
    ],
    ids=str,
)
def test_every_choice_is_reported_in_one_layout(options):
    table = bm.AugmentedNaiveBayes("auto", **options).fit(*corners()).selection_
    assert list(table)[-5:] == LAYOUT
    assert table.index.name == "candidate" and table.index.is_unique
    assert table["weight"].sum() == pytest.approx(1)


def test_em_undoes_a_step_that_gives_nan_and_stops():
    run = EM(10**6, 0.0).run([0], lambda x: (x if x < 3 else np.nan, x), lambda x: x + 1, 1)
    assert (run.parameters, run.log_likelihoods, run.converged) == (2, [0, 1, 2], False)


def test_em_goes_on_from_the_start_that_leads():
    run = EM(30, 0.0).run([0, 100, 50], lambda x: (x, x), lambda x: x + 1, 1)
    assert run.log_likelihoods == list(range(100, 131))


def test_the_options_of_em_reach_the_components():
    def fit(**options):
        model = bm.AugmentedNaiveBayes("naive", numeric="gaussian", n_components=3, **options)
        return model.fit(*corners())

    assert fit(em_tol=0.1).n_iter_ < fit().n_iter_ < fit(em_tol=1e-7).n_iter_
    with pytest.warns(bm.BayesNetWarning, match="did not converge in 2 steps"):
        assert not fit(em_steps=2, em_tol=0).converged_


def test_thresholds_from_the_tables_are_those_from_a_query():
    X, y = corners()
    model = bm.AugmentedNaiveBayes(bins=4)
    looked_up = model.fit(X, y).thresholds_
    shares = model.network_.cpd("class").table
    queried = model.set_params(class_prior=list(shares)).fit(X, y).thresholds_
    pd.testing.assert_frame_equal(looked_up, queried, atol=0.01)


def test_a_favourite_whose_score_is_flattered_gives_way_to_the_pool():
    losses = np.tile([[0.40, 0.52], [0.52, 0.42]], (100, 1))
    flags = {"readable": np.ones(2, bool), "favourite": np.array([True, False])}
    plain, wary = (
        select(losses, np.ones(200), max_members=2, optimism=own, **flags) for own in (0, 0.1)
    )
    assert plain.weights.tolist() == [1, 0] and wary.weights.all()
