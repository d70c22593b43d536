import itertools
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bayesnet_mlc as bm
from bayesnet_mlc.learning.augmented import STRUCTURES
from tests.table_reference import Reference, assert_same_network, noisy_table, probability


def fit(structure, X, y, **options):
    return bm.AugmentedNaiveBayes(structure, **options).fit(X, y)


def plain_cmi(a, b, y):
    seen = a.notna() & b.notna()
    groups = pd.DataFrame({"a": a, "b": b})[seen].groupby(y[seen])
    return sum(len(rows) * mutual_info_score(rows["a"], rows["b"]) for _, rows in groups) / sum(
        seen
    )


def joint_by_enumeration(network, row):
    """P(class, observed cells), adding up every completion of the row."""
    if isinstance(network, bm.Mixture):
        return network.weights @ [joint_by_enumeration(member, row) for member in network.members]
    joint = np.zeros(network.sizes[0])
    options = [
        range(v.size) if pd.isna(row.get(v.name)) else [v.states.index(row[v.name])]
        for v in network.variables
    ]
    for codes in itertools.product(*options):
        cells = (
            tuple(codes[network.position(n)] for n in (*c.parents, c.name)) for c in network.cpds
        )
        joint[codes[0]] += np.prod([c.table[at] for c, at in zip(network.cpds, cells, strict=True)])
    return joint


def test_naive_bayes_equals_scikit_learns():
    X, y = noisy_table(0, n_rows=100)
    prior = (np.bincount(y) + 0.5) / (100 + 3 * 0.5)
    expected = CategoricalNB(alpha=0.5, class_prior=prior).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(fit("naive", X, y, alpha=0.5).predict_proba(X), expected, atol=1e-12)


@pytest.mark.parametrize("smoothing", ["backoff", "laplace", "bdeu"])
def test_tables_follow_their_formulas_and_count_every_observed_row(smoothing):
    X, y = noisy_table(1, n_rows=120, missing=0.2)
    weights = np.random.default_rng(0).uniform(0.1, 3, 120)
    model = bm.AugmentedNaiveBayes("kdb", k=3, smoothing=smoothing, alpha=0.7, backoff=2)
    data = Reference(X, y).data
    for cpd in model.fit(X, y, weights).network_.cpds:
        for cell in np.ndindex(cpd.table.shape):
            row = dict(zip((*cpd.parents, cpd.name), cell, strict=True))
            given, parents = cpd.parents[:1], cpd.parents[1:]
            expected = probability(data, weights, row, cpd.name, given, parents, smoothing, 0.7, 2)
            assert cpd.table[cell] == pytest.approx(expected, abs=1e-12)


def test_without_smoothing_tables_are_shares_and_unseen_settings_are_uniform():
    X, y = pd.DataFrame({"a": [0, 0, 0, 1], "b": [0, 0, 1, 1]}), [0, 0, 0, 1]
    table = fit([("a", "b")], X, y, smoothing="laplace", alpha=0).network_.cpd("b").table
    np.testing.assert_allclose(table, [[[2 / 3, 1 / 3], [0.5, 0.5]], [[0.5, 0.5], [0, 1]]])


def test_cmi_and_arc_strengths_equal_scikit_learns_and_tan_is_the_best_tree():
    X, y = noisy_table(2, n_rows=200, sizes=(2, 3, 4, 2, 3, 5), missing=0.1)
    model, graph = fit("tan", X, y), nx.Graph()
    for a, b in itertools.combinations(X, 2):
        graph.add_edge(a, b, weight=plain_cmi(X[a], X[b], y))
    expected = nx.to_pandas_adjacency(graph)
    np.testing.assert_allclose(model.cmi_, expected, atol=1e-12)
    pd.testing.assert_frame_equal(bm.conditional_mutual_information(X, y), model.cmi_)
    tree = model.network_.graph.subgraph(X.columns)
    assert nx.is_arborescence(tree)
    assert nx.utils.edges_equal(tree.to_undirected().edges, nx.maximum_spanning_tree(graph).edges)
    for parent, child, strength, measure in model.network_.arcs().itertuples(index=False):
        if parent == "class":
            assert (strength, measure) == (
                pytest.approx(plain_cmi(y, X[child], 0 * y)),
                "mutual information",
            )
        else:
            assert strength == pytest.approx(expected.loc[parent, child])


def test_the_root_is_chosen_or_most_informative():
    X, y = noisy_table(3, n_rows=200)
    best = max(X, key=lambda name: mutual_info_score(X[name], y))
    for root, name in [(None, best), ("f2", "f2"), (3, "f3")]:
        network = fit("tan", X, y, root=root).network_
        assert [cpd.name for cpd in network.cpds if cpd.parents == ("class",)] == [name]


def test_the_forest_keeps_real_dependence_only():
    X, y = noisy_table(4, n_rows=1000, sizes=(3, 3, 3))
    X[["n0", "n1"]] = np.random.default_rng(0).integers(3, size=(1000, 2))
    graph = fit("forest", X, y).network_.graph.subgraph(X.columns)
    assert set(map(frozenset, graph.edges)) == {frozenset(("f0", "f1")), frozenset(("f1", "f2"))}


@pytest.mark.parametrize("k", range(5))
def test_k_dependence_takes_the_strongest_earlier_features(k):
    X, y = noisy_table(5, n_rows=300, sizes=(2, 3) * 3)
    model = fit("kdb", X, y, k=k)
    order = sorted(X, key=lambda name: -mutual_info_score(X[name], y))
    for at, name in enumerate(order):
        strongest = model.cmi_.loc[name, order[:at]].nlargest(k).index
        assert model.network_.cpd(name).parents == ("class", *strongest)


def test_aode_has_one_superparent_a_member():
    X, y = noisy_table(6)
    mixture = fit("aode", X, y).network_
    np.testing.assert_allclose(mixture.weights, 0.25)
    for name, member in zip(X, mixture.members, strict=True):
        assert_same_network(member, fit([(name, c) for c in X if c != name], X, y).network_)
    assert len(fit("aode", X, y, max_members=2).network_.members) == 2


def test_auto_reports_true_scores_and_finds_a_three_way_parity():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(300, 3)), columns=list("abc"))
    y = pd.Series(X.sum(axis=1) % 2, name="class")
    model = fit("auto", X, y, smoothing="laplace")
    table = model.selection_.set_index("structure")
    assert table["share"].idxmax() == "kdb2"
    assert table[["weight", "share"]].sum().tolist() == pytest.approx([1, 1])
    assert model.score(X, y) == 1
    reference = Reference(X, y)
    expected = reference.loss(reference.naive(), "log_loss")
    assert table.loc["naive", "log_loss"] == pytest.approx(expected, abs=1e-3)


def test_auto_blends_well_on_new_rows():
    X, y = noisy_table(7, n_rows=4000, sizes=(3, 2, 3) * 3)
    train, test = slice(300), slice(300, None)
    losses = {
        name: -fit(name, X[train], y[train]).posterior(X[test]).log_prob(y[test].to_frame()).mean()
        for name in ("auto", "naive", "tan", "aode", "kdb")
    }
    assert losses.pop("auto") < min(losses.values()) + 0.02


@pytest.mark.parametrize("structure", STRUCTURES)
def test_missing_cells_are_summed_out_exactly(structure):
    X, y = noisy_table(8, n_rows=150, missing=0.3)
    model = fit(structure, X, y)
    joint = np.array([joint_by_enumeration(model.network_, row) for _, row in X[:12].iterrows()])
    expected = joint / joint.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(X[:12]), expected, atol=1e-10)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_row_order_threads_and_rows_of_unknown_class_change_nothing(structure):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.iloc[:, :6].mask(np.random.default_rng(0).random((178, 6)) < 0.1)
    expected = fit(structure, X, y).network_
    more = pd.concat([X.assign(y=y), 2 * X[:20]]).sample(frac=1, random_state=0)
    found = fit(structure, more[X.columns], more["y"].rename(y.name), n_jobs=2).network_
    assert_same_network(found, expected)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(
    "columns",
    [
        {"one": [0, 1, 0, 1]},
        {"empty": [np.nan] * 4, "none": [None] * 4, "constant": ["k"] * 4},
        {"infinite": [-np.inf, 0.5, 1e308, np.inf], "flag": [True, False, None, True]},
    ],
)
@pytest.mark.parametrize("y", [list("abab"), ["only"] * 4])
def test_degenerate_tables_give_proper_probabilities(structure, columns, y):
    X = pd.DataFrame(columns)
    proba = fit(structure, X, y).predict_proba(X)
    assert proba.shape == (4, len(set(y)))
    np.testing.assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_an_identifier_is_left_out_even_if_it_is_all_there_is(structure):
    X, y = pd.DataFrame({"id": [f"row {at}" for at in range(60)]}), [0, 0, 1] * 20
    with pytest.warns(bm.BayesNetWarning, match="'id'"):
        model = fit(structure, X, y)
    assert model.ignored_features_ == ["id"]
    assert model.predict_proba(X[:1])[0, 0] == pytest.approx(2 / 3, abs=0.01)


def test_an_unseen_category_is_unobserved_or_an_error():
    X, y = pd.DataFrame({"a": list("xyxy"), "b": list("uuvv")}), [0, 1, 0, 1]
    new, blank = pd.DataFrame({"a": ["z"], "b": ["u"]}), pd.DataFrame({"a": [None], "b": ["u"]})
    model = fit("tan", X, y)
    with pytest.warns(bm.BayesNetWarning, match="'z' in 'a'"):
        np.testing.assert_array_equal(model.predict_proba(new), model.predict_proba(blank))
    with pytest.raises(bm.BayesNetError, match="Unknown state 'z' of 'a'"):
        fit("tan", X, y, on_unknown="raise").predict(new)


def test_missing_as_a_state_can_carry_the_class():
    X = pd.DataFrame({"text": ["a", None] * 10, "number": [0.5, np.nan] * 10, "full": [1] * 20})
    model = fit("tan", X, [0, 1] * 10, missing="state")
    assert [v.missing_state for v in model.network_.variables] == [False, True, True, False]
    assert model.predict(X[:2]).tolist() == [0, 1]


def test_bins_by_column_and_evidence_in_raw_units():
    X = pd.DataFrame(
        {"age": np.arange(100.0), "grade": np.arange(100) % 5, "x": np.arange(100) * 37 % 100 / 9}
    )
    network = fit("naive", X, np.arange(100) >= 30, bins={"grade": [1.5], "x": 2}).network_
    assert [v.edges for v in network.variables[1:]] == [(29.5,), (1.5,), (5.5,)]
    old = bm.query(network, network.targets, {"age": 31.2}).mode()
    assert old.iloc[0, 0]


def test_a_sparse_matrix_equals_its_dense_form():
    X = sparse.random(200, 12, density=0.3, format="csr", random_state=0)
    y = (X[:, [0]].toarray().ravel() > 0.2).astype(int)
    found, expected = fit("tan", X, y), fit("tan", X.toarray(), y)
    assert_same_network(found.network_, expected.network_)
    np.testing.assert_allclose(found.predict_proba(X), expected.predict_proba(X.toarray()))


def test_two_thousand_features_do_not_underflow():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=40)
    X = (rng.random((40, 2000)) < 0.2 + 0.6 * y[:, None]).astype(int)
    for model in (fit("tan", X, y), fit("hcs", X[:, :1200], y, scoring="log_loss", max_arcs=0)):
        assert model.score(X[:, : model.n_features_in_], y) == 1
    assert model.naive_score_ == pytest.approx(0)


def test_a_table_past_the_limit_is_refused_and_the_old_fit_stays():
    X, y = noisy_table(0)
    model = fit("naive", X, y)
    before = model.network_
    wide = pd.DataFrame({name: np.arange(500) for name in "abcd"})
    model.set_params(structure=[("a", "d"), ("b", "d"), ("c", "d")], categorical="all")
    with pytest.raises(bm.TooLargeError, match="table of 'd' would have"):
        model.fit(wide, np.arange(500) % 2)
    assert model.network_ is before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": "tree"}, "Unknown structure 'tree'. Choose from 'naive', 'tan'"),
        ({"structure": [("f0", "f1"), ("f1", "f0")]}, "cycle: 'f0' -> 'f1' -> 'f0'"),
        ({"structure": [("f0", "f0")]}, "cycle: 'f0' -> 'f0'"),
        ({"structure": [("f0", "zz")]}, "'zz', which is not a feature. Use the names 'f0'"),
        ({"structure": ["f0", "f1"]}, r"list of \(parent, child\) pairs"),
        ({"structure": None}, r"list of \(parent, child\) pairs"),
        ({"root": "class"}, "root names 'class', which is a target"),
        ({"smoothing": "none"}, "Unknown smoothing 'none'"),
        ({"alpha": -1}, "alpha must be a number of 0 or more"),
        ({"missing": "drop"}, "Unknown missing 'drop'"),
        ({"bins": "equal"}, "bins must be 'mdl', a number of quantile bins"),
        ({"bins": {"zz": 3}}, "bins names 'zz'"),
        ({"bins": {"f0": [2, 1]}}, "must be finite, rising"),
        ({"structure": "kdb", "k": -1}, "k must be a whole number of 0 or more"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(bm.BayesNetError, match=message):
        bm.AugmentedNaiveBayes(**options).fit(*noisy_table(0))


def test_an_option_without_effect_is_reported_and_still_checked():
    with pytest.warns(bm.BayesNetWarning, match="'k' has no effect with structure='tan'"):
        fit("tan", *noisy_table(0), k=3)
    for options, message in ({"k": -5}, "k must be"), ({"scoring": "nonsense"}, "Unknown scoring"):
        with pytest.warns(bm.BayesNetWarning), pytest.raises(bm.BayesNetError, match=message):
            fit("tan", *noisy_table(0), **options)


@pytest.mark.filterwarnings("ignore:.* no effect")
@pytest.mark.parametrize("model", [bm.AugmentedNaiveBayes, bm.MultiLabelBayesNet])
def test_no_option_takes_nonsense(model):
    for name in model().get_params().keys() - {"random_state"}:
        with pytest.raises(bm.BayesNetError, match=f"{name}.*'nonsense'"):
            model(**{name: "nonsense"}).fit(*noisy_table(0))


def test_it_is_a_chains_node_with_label_parents_as_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "z": rng.normal(size=600)})
    first = rng.integers(2, size=600)
    Y = pd.DataFrame({"first": first, "second": first ^ (rng.random(600) < 0.1)})
    chain = bm.ProbabilisticClassifierChain(bm.AugmentedNaiveBayes()).fit(X, Y)
    node = chain.network_.cpd("second").classifier.network_
    assert (node.variables[-1].states, node.variables[-1].edges) == ((0, 1), None)
    given = chain.posterior(X[:5], {"first": 1}).marginals()["second", 1]
    np.testing.assert_allclose(given, 0.9, atol=0.05)


def test_it_tunes_in_a_pipeline_and_pickles():
    X, y = load_wine(return_X_y=True, as_frame=True)
    grid = {"augmentednaivebayes__structure": ["naive", "hcs"]}
    search = GridSearchCV(make_pipeline(bm.AugmentedNaiveBayes()), grid, cv=3).fit(X, y)
    assert search.best_score_ > 0.9
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("structure", ["tan", "hcs"])
def test_scikit_learns_checks(structure):
    check_estimator(bm.AugmentedNaiveBayes(structure))
