"""The plots of parameters, dependence and structure searches."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import bayesnet_mlc as bm
from bayesnet_mlc.plots import style
from tests.plots.drawn import (
    AWKWARD_NAMES,
    arrows,
    assert_readable,
    colour,
    legend_texts,
    node_boxes,
    sprinkler,
    table_network,
    texts,
)


@pytest.fixture(scope="module")
def xor():
    X = pd.DataFrame({"$a^$": [0, 0, 1, 1] * 10, "_b": [0, 1, 0, 1] * 10, "c": [0] * 20 + [1] * 20})
    return X, X["$a^$"] ^ X["_b"]


def cell(ax, row, column):
    """Read the number that stands level with a row's name and below a column's."""
    placed = [(*text.get_position(), text.get_text()) for text in ax.texts]
    _, y = min((x, y) for x, y, text in placed if text == row)
    _, x = min((y, x) for x, y, text in placed if text == column)
    return next((text for *at, text in placed if at == pytest.approx([x, y])), None)


def test_a_table_has_parents_in_rows_and_states_in_columns():
    ax = bm.plot_cpd(sprinkler(), "wet")
    assert (cell(ax, "no", "yes"), cell(ax, "yes", "no")) == ("10%", "20%")
    assert "P(wet | rain)" in texts(ax)
    assert {"P(rain)", "80%", "20%"} <= set(texts(bm.plot_cpd(sprinkler().cpd("rain"))))


def test_a_long_table_is_cut_and_says_so():
    network = table_network({name: [] for name in AWKWARD_NAMES} | {"child": AWKWARD_NAMES})
    ax = bm.plot_cpd(network, "child", max_rows=12, ax=plt.subplots(figsize=(5, 3))[1])
    assert "Left out: the last 20 of 32 rows." in texts(ax)
    assert_readable(ax)


def test_weights_come_largest_first():
    x = bm.Input(["small", "$large^$"])
    node = bm.LogisticCPD("b", [0, 1], ["a"], [1.5], -9, input=x, weights=[0.01, -2])
    ax = bm.plot_cpd(bm.Network([bm.LogisticCPD("a", [0, 1]), node]), "b", max_rows=2)
    assert texts(ax)[-6:] == ["$large^$", "a=1", "(intercept)", "−2", "+1.5", "−9"]
    assert any("the smallest 1 of 3 terms" in text.replace("\n", " ") for text in texts(ax))
    assert_readable(ax)


def test_softmax_weights_have_a_column_for_each_later_state():
    node = bm.LogisticCPD("b", ["p", "q", "r"], input=bm.Input(["age"]), weights=[[0.5, -2]])
    ax = bm.plot_cpd(bm.Network([node]), "b")
    assert (cell(ax, "age", "q"), cell(ax, "age", "r")) == ("+0.5", "−2")


def test_cmi_shows_the_planted_pair(xor):
    ax = bm.plot_cmi(bm.AugmentedNaiveBayes("tan").fit(*xor))
    assert (cell(ax, "$a^$", "_b"), cell(ax, "c", "_b"), cell(ax, "c", "c")) == (
        "0.69",
        "0.00",
        None,
    )
    assert len(ax.patches) == 4  # Each of the tree's two arcs has a dot on either side.
    assert_readable(ax)
    cut = bm.plot_cmi(bm.conditional_mutual_information(*xor), max_variables=2)
    assert "c" not in texts(cut)
    assert "Left out: 1 of 3 variables (weakest first)." in texts(cut)


def test_a_large_heat_map_is_readable():
    values, names = np.random.default_rng(0).random((60, 60)), [f"feature {n}" for n in range(60)]
    assert_readable(bm.plot_cmi(pd.DataFrame(values + values.T, names, names)))


def test_label_dependence_dots_only_the_significant_pair():
    random = np.random.default_rng(0)
    coins = random.integers(2, size=(2, 300))
    Y = pd.DataFrame({"a": coins[0], "copy": coins[0], "other": coins[1]})
    dependence = bm.label_dependence(random.normal(size=(300, 2)), Y)
    ax = bm.plot_label_dependence(dependence, "unconditional")
    assert float(cell(ax, "a", "copy")) == pytest.approx(np.log(2), abs=0.03)
    assert len(ax.patches) == 2


def test_history_runs_from_naive_bayes_through_each_arc(xor):
    model = bm.AugmentedNaiveBayes("hcs").fit(*xor)
    ax = bm.plot_history(model)
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["start", "$a^$ → _b"]
    assert list(ax.lines[0].get_xdata()) == [model.naive_accuracy_, 1.0]


def test_a_difference_tells_the_four_kinds_of_arc_apart():
    def augmented(arcs):
        parents = {name: ["class", *(p for p, c in arcs if c == name)] for name in "abcdef"}
        return table_network({"class": []} | parents, ["class"])

    one, other = augmented(["ab", "bc", "cd"]), augmented(["ab", "cb", "de"])
    ax = bm.plot_difference(one, other, names=["_1", "$2^$"])
    assert legend_texts(ax) == [
        "in both: 1",
        "in both, reversed in $2^$: 1",
        "only in _1: 1",
        "only in $2^$: 1",
    ]
    assert set(node_boxes(ax)) == set("abcde")
    drawn = arrows(ax)
    assert [colour(drawn[arc]) for arc in [("a", "b"), ("c", "d")]] == [style.GREY, style.BLUE]
    assert colour(drawn[None, "e"]) == style.VERMILION
    assert "6 shared arcs from class, and 1 of 7 nodes" in texts(ax)[0]
    assert_readable(ax)


def test_two_structures_may_form_a_cycle_together():
    one = table_network({"a": [], "b": ["a"], "c": ["b"]})
    other = table_network({"a": ["c"], "b": [], "c": []})
    drawn = set(arrows(bm.plot_difference(one, other)))
    assert drawn == {("a", "b"), ("b", "c"), ("c", None), (None, "a")}


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda: bm.plot_network(bm.AugmentedNaiveBayes()), "Call fit first"),
        (lambda: bm.plot_cpd(sprinkler()), "Name the node"),
        (lambda: bm.plot_cpd(sprinkler(), "snow"), "Unknown variable 'snow'"),
        (lambda: bm.plot_cmi(sprinkler()), "conditional_mutual_information"),
        (lambda: bm.plot_history(sprinkler()), "has no history_"),
        (lambda: bm.plot_label_dependence(pd.DataFrame()), "the result of label_dependence"),
        (lambda: bm.plot_top_k(sprinkler()), "Expected a Posterior"),
        (lambda: bm.plot_difference(sprinkler(), sprinkler(), names="ab"), "must be a pair"),
    ],
)
def test_the_wrong_thing_to_draw_is_named(plot, message):
    with pytest.raises(bm.BayesNetError, match=message):
        plot()
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("probability", "text"),
    [(0, "0%"), (1e-9, "<0.1%"), (0.004, "0.4%"), (0.05, "5%"), (0.9996, ">99.9%"), (1, "100%")],
)
def test_only_certainty_is_written_as_certainty(probability, text):
    assert style.percent(probability) == text


def test_saving_goes_by_the_ending_and_closes_the_figure(tmp_path):
    style.save_figure(bm.plot_network(sprinkler()), tmp_path / "net.SVG")
    assert b"<svg" in (tmp_path / "net.SVG").read_bytes()
    with pytest.raises(bm.BayesNetError, match="Unknown picture format 'doc'"):
        style.save_figure(bm.plot_network(sprinkler()), tmp_path / "net.doc")
    assert [path.name for path in tmp_path.iterdir()] == ["net.SVG"]
    assert not plt.get_fignums()
