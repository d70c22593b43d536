import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import bayesnet_mlc as bm
from bayesnet_mlc.analysis.bootstrap import Bootstrap
from bayesnet_mlc.cli import main
from bayesnet_mlc.learning.tables.held_out import HeldOut
from bayesnet_mlc.learning.tables.sample import Sample
from bayesnet_mlc.learning.tables.structures import Structures
from bayesnet_mlc.learning.tables.tally import Smoothing
from benchmarks.bootstrap_accuracy import drawn, known_tan


@pytest.fixture(scope="module")
def truth():
    return known_tan(0, n_features=6)


@pytest.fixture(scope="module")
def rows(truth):
    return drawn(truth, 600, 0)


@pytest.fixture(scope="module")
def resampled(rows):
    return bm.bootstrap(bm.AugmentedNaiveBayes(), *rows, n=60)


def test_true_arcs_have_more_support_and_the_consensus_can_be_fitted(truth, rows, resampled):
    arcs = resampled.arcs().query("parent != 'class'")
    true = set(map(frozenset, truth.graph.edges))
    is_true = np.array([frozenset(pair) in true for pair in arcs[["parent", "child"]].to_numpy()])
    assert arcs["support"][is_true].mean() > 0.5 + arcs["support"][~is_true].sum() / 10
    assert arcs["support"].sum() == pytest.approx(5) and arcs["direction"].between(0.5, 1).all()
    refitted = bm.AugmentedNaiveBayes(resampled.consensus(0.5)).fit(*rows)
    assert set(refitted.network_.graph.edges) == set(resampled.consensus(0.5))
    assert nx.is_directed_acyclic_graph(nx.DiGraph(resampled.consensus(0)))


def test_intervals_hold_the_true_probability(truth, resampled):
    X, _ = drawn(truth, 300, 1)
    true, (low, high) = bm.query(truth, "class", X).marginals().to_numpy(), resampled.interval(X)
    assert low.shape == true.shape and ((low <= true) & (true <= high)).mean() > 0.85
    inner_low, inner_high = resampled.interval(X, level=0.5)
    assert (low <= inner_low).all() and (inner_high - inner_low).mean() < (high - low).mean() / 2
    with pytest.warns(bm.BayesNetWarning, match="Raise n to 199"):
        resampled.interval(X, level=0.99)
    with pytest.warns(bm.BayesNetWarning, match="unheard"):
        resampled.interval(X.assign(f0="unheard"))


def test_the_seed_alone_decides_the_result(rows):
    from joblib import parallel_config

    def arcs(**options):
        return bm.bootstrap(
            bm.AugmentedNaiveBayes(), rows[0][:60], rows[1][:60], 6, **options
        ).arcs()

    with parallel_config("threading"):
        pd.testing.assert_frame_equal(arcs(), arcs(n_jobs=2))
    assert not arcs().equals(arcs(random_state=1))


def test_bins_are_learned_again_and_a_rare_class_keeps_its_column():
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=80)})
    y = np.where(X["a"] > 0, "up", "down").astype(object)
    y[0] = "rare"
    resampled = bm.bootstrap(bm.AugmentedNaiveBayes(), X, y, n=40)
    assert len({model.network_.variable("a").edges for model in resampled.models}) > 1
    assert resampled.interval(X[:2])[0].shape == (2, 3)


def test_every_copy_of_a_row_is_held_out_together():
    variables = [bm.Variable("c", [0, 1]), bm.Variable("a", [0, 1, 2])]
    codes, copies = np.array([[0, 0, 1, 1], [0, 1, 1, 2]]), np.array([3.0, 1, 2, 4])
    sample = Sample(variables, codes, copies, is_resample=True)
    held = HeldOut.of_class(sample).log_joint(
        Structures(sample).naive(), Smoothing("laplace", 1, 0)
    )
    model = bm.AugmentedNaiveBayes("naive", smoothing="laplace")
    X = pd.DataFrame({"a": codes[1]})
    model.fit(X, codes[0], sample_weight=copies * [1, 1, 0, 1])
    assert np.exp(held[2]) / np.exp(held[2]).sum() == pytest.approx(model.predict_proba(X)[2])


def test_a_search_on_resampled_noise_sees_no_accuracy():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(0, 6, (120, 6))).add_prefix("f")
    models = bm.bootstrap(bm.AugmentedNaiveBayes("hcs"), X, np.arange(120) % 2, n=8).models
    best = [max([model.naive_accuracy_, *model.history_["accuracy"]]) for model in models]
    assert np.mean(best) < 0.72  # Copies on both sides would give over 0.8.


@pytest.mark.parametrize("node", ["logistic", KNeighborsClassifier()], ids=str)
def test_chains_give_intervals_in_the_shape_of_their_probabilities(node):
    X, Y = bm.make_artificial("dependent", 90)
    for labels in Y, Y.assign(y3=Y["y3"] + Y["y1"]):
        chain = bm.ProbabilisticClassifierChain(node, C=1 if node == "logistic" else "auto")
        low, high = bm.bootstrap(chain, X, labels, n=3).interval(X[:5], level=0.5)
        proba = chain.fit(X, labels).predict_proba(X[:5])
        assert list(map(np.shape, low)) == list(map(np.shape, high)) == list(map(np.shape, proba))


def test_an_arc_that_would_close_a_cycle_is_left_out_aloud():
    def model(*arcs):
        X = pd.DataFrame(np.eye(3), columns=list("abc"))
        return bm.AugmentedNaiveBayes(arcs).fit(X, [0, 1, 1])

    ab, bc, ca = ("a", "b"), ("b", "c"), ("c", "a")
    resampled = Bootstrap([model(ab, bc), model(ab, bc), model(ab, ca), model(bc, ca)])
    with pytest.warns(bm.BayesNetWarning, match="c -> a"):
        assert {ab, bc, ca} & set(resampled.consensus(0.5)) == {ab, bc}


def test_the_command_line_gives_support_intervals_and_a_picture(rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows[0].join(rows[1])[:150].to_csv("rows.csv", index=False)
    common = ["bootstrap", "rows.csv", "--target", "class", "-n", "9", "-o"]
    assert main([*common, "arcs.csv"]) == 0
    expected = bm.bootstrap(bm.AugmentedNaiveBayes(), rows[0][:150], rows[1][:150], n=9)
    pd.testing.assert_frame_equal(pd.read_csv("arcs.csv"), expected.arcs())
    assert main([*common, "ends.csv", "--interval", "rows.csv", "--level", "0.8"]) == 0
    low = expected.interval(rows[0][:150], 0.8)[0][:, 1]
    assert pd.read_csv("ends.csv")["P(class=yes) low"].to_numpy() == pytest.approx(low)
    assert main(["fit", "rows.csv", "--target", "class", "-o", "tan.bnm"]) == 0
    assert main(["plot", "tan.bnm", "--support", "arcs.csv", "-o", "tan.svg"]) == 0
    assert "of resamples" in (tmp_path / "tan.svg").read_text()


@pytest.mark.parametrize("notes", [["late"] * 3, ["late", "urgent", "urgent"]], ids=str)
def test_a_resample_that_lacks_a_columns_few_words_still_reads_them(notes):
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=60)})
    X["note"] = notes + [None] * 57
    resampled = bm.bootstrap(bm.BinaryRelevance(C=1.0), X, X["a"].to_numpy() > 0, n=40)
    low, high = resampled.interval(X)
    assert (low < high).all()


def test_the_consensus_of_a_model_with_components_can_be_fitted():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=list("abc"))
    y, options = X["a"].to_numpy() > 0, {"numeric": "gaussian", "n_components": 2}
    arcs = bm.bootstrap(bm.AugmentedNaiveBayes(**options), X, y, n=3).consensus()
    assert set(bm.AugmentedNaiveBayes(arcs, **options).fit(X, y).network_.graph.edges) == set(arcs)
