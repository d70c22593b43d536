import networkx as nx
import numpy as np
import pandas as pd
import pytest
from networkx.algorithms.approximation import treewidth_min_fill_in
from sklearn.utils.estimator_checks import check_estimator

import bayesnet_mlc as bm
from bayesnet_mlc.learning.tables.label_structure import STRUCTURES
from tests.table_reference import Reference, assert_same_network


def planted(n_rows, n_labels=3, seed=0):
    """Labels in a chain. Feature a follows a label; b is a XOR the same label's successor."""
    rng = np.random.default_rng(seed)

    def flips(share):
        return (rng.random((n_rows, n_labels)) < share).astype(int)

    labels = (rng.integers(2, size=(n_rows, 1)) + flips(0.25).cumsum(axis=1)) % 2
    a = labels ^ flips(0.25)
    b = (a & np.roll(labels, -1, axis=1)) ^ flips(0.1)
    X = pd.DataFrame(a).add_prefix("a").join(pd.DataFrame(b).add_prefix("b"))
    return X, pd.DataFrame(labels).add_prefix("y")


def test_the_planted_graph_is_found():
    X, Y = planted(4000, 5)
    network = bm.MultiLabelBayesNet().fit(X, Y).network_
    graph = network.graph.to_undirected()
    assert nx.utils.edges_equal(graph.subgraph(Y.columns).edges, nx.path_graph(Y.columns).edges)
    for at in range(5):
        assert [name for name in network.cpd(f"a{at}").parents if name in Y] == [f"y{at}"]
        assert f"y{(at + 1) % 5}" in network.cpd(f"b{at}").parents
        assert graph.has_edge(f"a{at}", f"b{at}")


@pytest.mark.parametrize("method", ["hcs", "superparent"])
def test_searches_equal_a_refit_for_every_row_under_each_loss(method):
    X, Y = planted(90)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    reference = Reference(X, Y)
    naive = bm.MultiLabelBayesNet("naive").fit(X, Y).network_
    start = {c.name: ((), c.parents) if c.name in Y else (c.parents, ()) for c in naive.cpds}
    vectors = reference.outcomes
    f1 = np.array(
        [[bm.FBetaLoss().score([a], [b], classes=[0, 1]) for b in vectors] for a in vectors]
    )
    for options, scoring in [
        ({"loss": "subset"}, "accuracy"),
        ({"loss": "hamming"}, "hamming"),
        ({"loss": "rank"}, "hamming"),
        ({"loss": "f1"}, f1),
        ({"scoring": "log_loss"}, "log_loss"),
    ]:
        history = bm.MultiLabelBayesNet(method, **options).fit(X, Y).history_
        steps = reference.search(method, scoring, start=start)
        assert history[["parent", "child"]].to_numpy().tolist() == [list(s[:2]) for s in steps]
        losses = 1 - history["score"] if options == {"loss": "subset"} else history["score"]
        np.testing.assert_allclose(losses, [step[2] for step in steps], atol=1e-9)
    assert steps


def test_queries_in_both_directions_equal_the_full_joint():
    X, Y = planted(500, 2)
    model = bm.MultiLabelBayesNet().fit(X, Y)
    network, operands = model.network_, []
    for cpd in network.cpds:
        operands += [cpd.table, [network.position(name) for name in (*cpd.parents, cpd.name)]]
    joint = np.einsum(*operands, range(6))  # y0 y1 a0 a1 b0 b1
    row = pd.DataFrame([[1, np.nan, np.nan, 0]], columns=X.columns)
    labels = joint[:, :, 1, :, :, 0].sum(axis=(2, 3))
    np.testing.assert_allclose(model.posterior(row).joint().iloc[0], labels.ravel() / labels.sum())
    feature = joint[1].sum(axis=(0, 1, 2, 3))
    found = bm.query(network, ["b1"], {"y0": 1}).marginals().iloc[0]
    np.testing.assert_allclose(found, feature / feature.sum())


def test_many_labels_stay_narrow_and_exact_with_cells_missing():
    rng = np.random.default_rng(0)
    Y = (rng.random((1500, 40)) < 0.3).astype(int)
    causes = rng.integers(40, size=(120, 3))
    X = (Y[:, causes].any(axis=2) ^ (rng.random((1500, 120)) < 0.05)).astype(float)
    model = bm.MultiLabelBayesNet(max_width=4).fit(X, Y)
    graph = model.network_.graph
    assert treewidth_min_fill_in(nx.moral_graph(graph))[0] <= 4 + 2
    assert max(dict(graph.in_degree).values()) == 3 + 1
    hidden = np.where(rng.random((20, 120)) < 0.5, np.nan, X[:20])
    posterior = model.posterior(hidden)
    assert posterior.exact
    assert posterior.decide("subset").exact.all()


def test_unknown_labels_cost_only_their_own_tables():
    X, Y = planted(400)
    partly = Y.assign(y2=Y["y2"].mask(Y.index >= 200))
    options = {"structure": "naive", "labels_per_feature": 1}
    whole, found = (bm.MultiLabelBayesNet(**options).fit(X, y).network_ for y in (Y, partly))
    half = bm.MultiLabelBayesNet(**options).fit(X[:200], Y[:200]).network_
    np.testing.assert_array_equal(found.cpd("a0").table, whole.cpd("a0").table)
    np.testing.assert_array_equal(found.cpd("a2").table, half.cpd("a2").table)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_row_order_threads_and_weights_as_repeats_change_nothing(structure):
    X, Y = planted(200)
    X["real"] = np.random.default_rng(0).normal(3 * Y["y1"])
    Y = Y.assign(constant=0, three=np.array(list("pqr"))[Y["y0"] + X["a1"]])
    weights = np.arange(200) % 3 + 1
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(200), weights))
    expected = bm.MultiLabelBayesNet(structure).fit(X, Y, weights)
    found = bm.MultiLabelBayesNet(structure, n_jobs=2).fit(X.iloc[rows], Y.iloc[rows])
    assert_same_network(found.network_, expected.network_)
    assert [proba.shape[1] for proba in found.predict_proba(X[:3])] == [2, 2, 2, 2, 3]


def test_with_one_class_it_is_augmented_naive_bayes():
    X, Y = planted(300)
    found = bm.MultiLabelBayesNet("hcs").fit(X, Y["y1"])
    assert_same_network(found.network_, bm.AugmentedNaiveBayes("hcs").fit(X, Y["y1"]).network_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": "aode"}, "Unknown structure 'aode'"),
        ({"scoring": "bic"}, "Unknown scoring 'bic'"),
        ({"labels_per_feature": 0}, "labels_per_feature must be a whole number of 1 or more"),
        ({"structure": "hcs"}, "rows in which every label is known"),
    ],
)
def test_bad_options_are_named(options, message):
    X, Y = planted(30)
    with pytest.raises(bm.BayesNetError, match=message):
        bm.MultiLabelBayesNet(**options).fit(X, Y.mask(np.tile(np.eye(3, dtype=bool), (10, 1))))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(bm.MultiLabelBayesNet())
