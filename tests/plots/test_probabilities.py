"""The plots that show a posterior, checked against sums that can be done by hand."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_hex
from matplotlib.patches import FancyBboxPatch
from scipy import sparse
from sklearn.calibration import calibration_curve

import bayesnet_mlc as bm
from bayesnet_mlc.plots import style
from tests.plots.drawn import (
    AWKWARD_NAMES,
    assert_readable,
    full_chain,
    legend_texts,
    random_dag,
    sprinkler,
    texts,
)


@pytest.fixture(scope="module")
def misleading():
    """P(0, 0, 1) = 0.4, P(1, 0, 1) = 0.25 and P(1, 1, 0) = 0.35."""
    cpds = [
        bm.TableCPD("y1", [0, 1], [], [0.4, 0.6]),
        bm.TableCPD("y2", [0, 1], ["y1"], [[1, 0], [25 / 60, 35 / 60]]),
        bm.TableCPD("y3", [0, 1], ["y2"], [[0, 1], [1, 0]]),
    ]
    return bm.Network(cpds, ["y1", "y2", "y3"])


@pytest.fixture(scope="module")
def fitted():
    X, Y = bm.make_artificial("independent", 400)
    Y = Y.set_axis(AWKWARD_NAMES[:3], axis=1)
    return bm.ProbabilisticClassifierChain(C=1.0).fit(X, Y), X, Y


def bar_lengths(ax, fill):
    boxes = [patch for patch in ax.patches if isinstance(patch, FancyBboxPatch)]
    return np.array([box.get_width() for box in boxes if to_hex(box.get_facecolor()) == fill])


def test_posterior_bars_follow_bayes_rule():
    ax = bm.plot_posterior(sprinkler(), {"wet": "yes"})
    assert texts(ax) == ["rain", "no", "33%", "yes", "67%", "wet", "no", "0%", "yes", "100%"]
    full = bar_lengths(ax, style.BLUE).sum()
    assert bar_lengths(ax, style.BLUE) / full == pytest.approx([1 / 3, 2 / 3])
    assert bar_lengths(ax, style.GREY) / full == pytest.approx([0.8, 0.2, 0.76, 0.24])
    assert legend_texts(ax)[:3] == ["posterior", "prior", "observed"]


def test_evidence_counts_though_its_node_is_not_drawn():
    ax = bm.plot_posterior(sprinkler(), {"wet": "yes"}, focus="rain", radius=0)
    assert "67%" in texts(ax)
    assert "wet" not in texts(ax)


def test_a_known_label_is_drawn_however_long_the_chain():
    chain = full_chain([f"label {at}" for at in range(24)])
    ax = bm.plot_posterior(chain, {"age": 1, "label 23": 1}, max_nodes=4)
    assert {"x", "label 23"} <= set(texts(ax))


def independent_labels(n_labels):
    """Label i applies with probability (i + 1) / (n + 1), and label 0 makes label 1 certain."""
    shares = np.arange(1, n_labels + 1) / (n_labels + 1)
    cpds = [bm.TableCPD(f"tag {at}", [0, 1], [], [1 - p, p]) for at, p in enumerate(shares)]
    cpds[1] = bm.TableCPD("tag 1", [0, 1], ["tag 0"], [cpds[1].table, [0, 1]])
    return bm.Network(cpds, [cpd.name for cpd in cpds])


@pytest.mark.parametrize("n_labels", [30, 499])
def test_many_labels_are_listed_likeliest_first_in_legible_text(n_labels):
    ax = bm.plot_posterior(independent_labels(n_labels), {"tag 0": 1})
    names = [text for text in texts(ax) if text.startswith("tag")]
    assert names[:3] == ["tag 1", f"tag {n_labels - 1}", f"tag {n_labels - 2}"]
    assert (len(names), names[-1]) == (min(n_labels, 40), "tag 0 = 1")
    lengths = bar_lengths(ax, style.BLUE)
    assert lengths[1] / lengths[0] == pytest.approx(n_labels / (n_labels + 1))
    assert ("Left out: 459 of 499, none above 92%." in texts(ax)) == (n_labels == 499)
    assert_readable(ax)
    assert min(text.get_fontsize() for text in ax.texts) > 7
    assert max(ax.figure.get_size_inches()) < 10


def test_a_list_can_be_asked_for_or_declined():
    ax = bm.plot_posterior(sprinkler(), {"wet": "no"}, layout="list")
    assert texts(ax) == ["rain", "5.3%", "wet = no", "100%"]
    labels = independent_labels(13)
    assert "0" in texts(bm.plot_posterior(labels, layout="layers"))
    assert "0" in texts(bm.plot_posterior(labels, focus="tag 0"))


def test_other_plots_take_display_names(misleading):
    options = {"display_names": {"y1": "First", "other": "Unused"}}
    for ax in (
        bm.plot_probability_tree(misleading, **options),
        bm.plot_top_k(bm.query(misleading, ["y1", "y2"]), **options),
        bm.plot_cpd(misleading, "y2", **options),
        bm.plot_cmi(pd.DataFrame(np.ones((2, 2)), ["y1", "y2"], ["y1", "y2"]), **options),
    ):
        assert "First" in texts(ax)
        assert "y1" not in " ".join(texts(ax))
    weights = texts(bm.plot_cpd(full_chain(["y1", "y2"]), "y2", **options))
    assert sum("First" in text for text in weights) == 2


def test_rare_states_are_added_up():
    die = bm.Network([bm.TableCPD("die", list("abcdefghij"), [], np.arange(1, 11) / 55)])
    assert texts(bm.plot_posterior(die))[1::2] == [*"jihgf", "5 others"]
    assert texts(bm.plot_posterior(die))[-1] == "27%"


def test_sampled_bars_say_so():
    ax = bm.plot_posterior(random_dag(list("abcdefgh")), {"h": 1}, method="sample")
    assert "approximate" in texts(ax)[0]


def test_posterior_cards_fit_a_small_axes():
    names = [*AWKWARD_NAMES, "a long name " * 6, *"abcd"]
    ax = plt.subplots(figsize=(4, 3))[1]
    assert bm.plot_posterior(random_dag(names), {"a": 1}, ax=ax) is ax
    assert_readable(ax)


@pytest.mark.parametrize("plot", [bm.plot_posterior, bm.plot_probability_tree])
def test_a_row_may_come_in_any_form(fitted, plot):
    model, X, _ = fitted
    row = X.iloc[[3]]
    expected = plot(model, row)
    assert_readable(expected)
    for form in (X.iloc[3], X.iloc[3].to_dict(), row.to_numpy()[0], sparse.csr_array(row)):
        assert texts(plot(model, form)) == texts(expected)
    with pytest.raises(bm.BayesNetError, match="one row, got 400"):
        plot(model, X)
    with pytest.raises(bm.BayesNetError, match="The row has 3 values, and the model 2 features"):
        plot(model, [1, 2, 3])


def test_the_tree_marks_the_greedy_path_and_the_mode(misleading):
    written = texts(bm.plot_probability_tree(misleading))
    assert {"40%  mode", "35%  greedy", "25%", "60%", "58%", "42%"} <= set(written)


def test_the_greedy_path_is_drawn_though_it_is_not_among_the_likeliest(misleading):
    written = texts(bm.plot_probability_tree(misleading, k=1))
    assert written[0] == "These 2 paths hold 75% of the probability."
    assert {"40%  mode", "35%  greedy"} <= set(written)


def test_a_known_label_conditions_the_tree(misleading):
    written = texts(bm.plot_probability_tree(misleading, {"y3": 1}))
    assert "62%  mode" in written
    assert "y3" not in written


def test_a_long_chain_keeps_the_labels_at_which_paths_fork():
    ax = bm.plot_probability_tree(full_chain([f"label {at}" for at in range(24)]), {"age": 1})
    assert "approximate" not in texts(ax)[0]
    assert "of 24 labels" in texts(ax)[0].replace("\n", " ")
    assert_readable(ax)


def test_a_tree_needs_one_network_with_targets(misleading):
    with pytest.raises(bm.BayesNetError, match=r"members\[0\]"):
        bm.plot_probability_tree(bm.Mixture([misleading, misleading]))
    with pytest.raises(bm.BayesNetError, match="needs targets"):
        bm.plot_probability_tree(sprinkler())


def test_top_k_shows_the_chosen_rows_sets_in_order(misleading):
    posterior = bm.query(misleading, ["y1", "y2"], pd.DataFrame({"y3": [0, 1]}, index=["p", "q"]))
    ax = bm.plot_top_k(posterior, row=1)
    assert texts(ax)[1:] == ["62%", "38%", "y1"]
    assert "1 of 2 labels, in no set" in texts(ax)[0].replace("\n", " ")
    first, second = bar_lengths(ax, style.BLUE)
    assert second / first == pytest.approx(0.25 / 0.4)
    assert len(bar_lengths(ax, style.INK)) == 1
    with pytest.raises(bm.BayesNetError, match="row must be a position below 2, not 2"):
        bm.plot_top_k(posterior, row=2)


def test_top_k_writes_out_states_that_are_not_flags():
    network = bm.Network([bm.TableCPD("$sky$", ["$a^$", "_b", "c"], [], [0.2, 0.5, 0.3])])
    ax = bm.plot_top_k(bm.query(network, ["$sky$"]), 2)
    assert texts(ax) == ["These 2 hold 80% of the probability.", "50%", "30%", "$sky$", "_b", "c"]
    assert_readable(ax)


def test_reliability_agrees_with_scikit_learn(fitted):
    model, X, Y = fitted
    ax = bm.plot_reliability({"_$a^$": model}, X, Y[Y.columns[::-1]])
    observed, predicted = calibration_curve(
        Y.values.ravel(), model.predict_proba(X).ravel(), n_bins=10
    )
    assert ax.lines[-1].get_xydata() == pytest.approx(np.c_[predicted, observed])
    ax.figure.canvas.draw()
    assert legend_texts(ax) == ["_$a^$", "perfectly reliable"]


def test_reliability_pools_the_classes_and_skips_unknown_ones():
    X, y = pd.DataFrame({"a": ["same"] * 6}), pd.Series(list("xyzxyz"))
    model = bm.AugmentedNaiveBayes("naive").fit(X, y)
    ax = bm.plot_reliability(model, X, pd.Series(["x", "x", "y", None, None, None]))
    assert ax.lines[-1].get_xydata() == pytest.approx(np.array([[1 / 3, 1 / 3]]))
    with pytest.raises(bm.BayesNetError, match="X has 6 rows and y has 2"):
        bm.plot_reliability(model, X, y[:2])


def test_reliability_pairs_rows_by_their_labels(fitted):
    model, X, Y = fitted
    in_order, shuffled = (bm.plot_reliability(model, X, truth) for truth in (Y, Y[::-1]))
    assert shuffled.lines[-1].get_xydata() == pytest.approx(in_order.lines[-1].get_xydata())
