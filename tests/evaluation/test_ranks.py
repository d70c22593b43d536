"""The Friedman and Nemenyi tests, against the chain paper and SciPy, and their diagram."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import bayesnet_mlc as bm
from bayesnet_mlc.evaluation import friedman, published_table3
from bayesnet_mlc.plots.performance import alike_groups


def test_average_ranks_of_the_paper():
    result = friedman(published_table3(), "hamming")
    assert result.ranks.round(3).to_dict() == {
        "BR": 3.25,
        "CC": 4.792,
        "PCC": 3,
        "ECC": 2.75,
        "EPCC": 1.208,
    }
    assert round(result.critical_difference, 2) == 1.76
    assert "5 models on 12 data sets" in repr(result)


def test_statistic_with_ties_equals_scipy():
    scores = np.random.default_rng(0).integers(4, size=(9, 4))
    result, expected = friedman(pd.DataFrame(scores)), stats.friedmanchisquare(*scores.T)
    assert_allclose([result.statistic, result.p_value], [expected.statistic, expected.pvalue])
    assert_allclose(friedman(pd.DataFrame(scores), higher_is_better=True).ranks, 5 - result.ranks)


def test_pairwise_tests_agree_with_the_critical_difference():
    result = friedman(published_table3(), "rank", alpha=0.1)
    gaps = np.abs(np.subtract.outer(result.ranks.to_numpy(), result.ranks.to_numpy()))
    assert ((result.p_values < 0.1) == (gaps > result.critical_difference)).all(axis=None)
    assert 0 < (result.p_values < 0.1).sum(axis=None).sum() < 20


def test_models_that_differ_by_rounding_tie():
    result = friedman(pd.DataFrame({"a": [0.3, 0.6], "b": [0.1 + 0.2, 0.6]}))
    assert (result.ranks.tolist(), result.p_value) == ([1.5, 1.5], 1)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (published_table3(), {}, "Choose from 'hamming', 'rank', 'subset'"),
        (published_table3(), {"loss": "rank", "alpha": 5}, "alpha must be between"),
        (published_table3()[1:], {"loss": "hamming"}, "'BR' lack some"),
        (pd.DataFrame({"a": [1], "b": [2]}), {}, "two or more data sets"),
    ],
)
def test_bad_scores(scores, options, message):
    with pytest.raises(bm.BayesNetError, match=message):
        friedman(scores, **options)


def test_bars_join_the_longest_runs():
    assert alike_groups([1.2, 2.75, 3, 3.25, 4.8], 1.76) == [(0, 1), (1, 3), (3, 4)]
    assert alike_groups([1, 2, 3], 0.5) == []


@pytest.mark.parametrize("n_models", [2, 13])
def test_diagram_keeps_names_apart_and_literal(n_models):
    names = [f"$\\bad{{model}}$ {at}" for at in range(n_models)]
    scores = pd.DataFrame(np.random.default_rng(0).random((3, n_models)), columns=names)
    ax = bm.plot_critical_difference(friedman(scores))
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert {text.get_text().partition("  (")[0] for text in ax.texts} >= set(names)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    pyplot.close(ax.figure)
