"""What an expert can tell a table model: a prior, arcs and bins."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.naive_bayes import CategoricalNB

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main
from bayesnet_mlc.learning import augmented
from bayesnet_mlc.learning.tables import label_structure
from bayesnet_mlc.learning.tables.class_prior import with_prior
from tests.table_reference import assert_same_network, noisy_table


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_bdeu_tables_are_pgmpys():
    from pgmpy.estimators import BayesianEstimator
    from pgmpy.models import DiscreteBayesianNetwork

    X, y = noisy_table(0, n_rows=60)
    network = bm.AugmentedNaiveBayes("kdb", smoothing="bdeu", alpha=7).fit(X, y).network_
    peer = BayesianEstimator(DiscreteBayesianNetwork(list(network.graph.edges)), X.join(y))
    for cpd in network.cpds:
        theirs = peer.estimate_cpd(cpd.name, prior_type="BDeu", equivalent_sample_size=7)
        axes = [theirs.variables.index(name) for name in (*cpd.parents, cpd.name)]
        np.testing.assert_allclose(cpd.table, theirs.values.transpose(axes), atol=1e-14)


def members(model):
    return [network for network, _ in model.network_.weighted_members()]


def feature_arcs(network):
    return set(network.graph.subgraph(network.features).edges)


def labelled_table(n_labels=4):
    table, _ = noisy_table(0, n_rows=400, sizes=(2,) * n_labels + (3,) * 4, n_classes=1)
    return table.iloc[:, n_labels:], table.iloc[:, :n_labels].astype(int)


@pytest.mark.parametrize("parameters", ["counts", "discriminative"])
@pytest.mark.parametrize("structure", [*augmented.STRUCTURES, [("f2", "f4")]], ids=str)
def test_every_structure_obeys_the_limits(structure, parameters):
    X, y = noisy_table(0, n_rows=150, sizes=(3,) * 5)
    required, forbidden = {("f3", "f0"), ("f4", "f3")}, {("f1", "f2"), ("f2", "f1"), ("f0", "f1")}
    limits = {"required_arcs": required, "forbidden_arcs": forbidden}
    for network in members(
        bm.AugmentedNaiveBayes(structure, parameters=parameters, **limits).fit(X, y)
    ):
        assert required <= feature_arcs(network)
        assert not forbidden & feature_arcs(network)


@pytest.mark.parametrize("structure", ["naive", "kdb", "aode", "auto"])
def test_structures_other_than_trees_take_several_required_parents(structure):
    required = [("f0", "f3"), ("f1", "f3")]
    model = bm.AugmentedNaiveBayes(structure, required_arcs=required).fit(*noisy_table(0))
    assert all(set(required) <= feature_arcs(network) for network in members(model))


@pytest.mark.parametrize("seed", range(12))
def test_the_limited_tree_is_the_best_of_all_that_obey_the_limits(seed):
    X, y = noisy_table(seed, n_rows=100, sizes=(2, 3, 2, 3, 4))
    pairs = list(itertools.permutations(X, 2))
    np.random.default_rng(seed).shuffle(pairs)
    required, forbidden = pairs[: seed % 2], pairs[1 : 4 + seed]
    model = bm.AugmentedNaiveBayes(required_arcs=required, forbidden_arcs=forbidden).fit(X, y)
    cmi = model.cmi_.stack().to_dict()

    def worth(arcs):
        return len(arcs), sum(cmi[arc] for arc in arcs)

    options = [[None, *(p for p in X if p != c and (p, c) not in forbidden)] for c in X]
    graphs = (
        {(p, c) for p, c in zip(ps, X, strict=True) if p} for ps in itertools.product(*options)
    )
    best = next(
        arcs
        for arcs in sorted(graphs, key=worth, reverse=True)
        if set(required) <= arcs and nx.is_directed_acyclic_graph(nx.DiGraph(list(arcs)))
    )
    assert worth(feature_arcs(model.network_)) == pytest.approx(worth(best))


def test_a_forbidden_direction_turns_the_tree_unless_the_root_is_fixed():
    X, y = noisy_table(0, n_rows=600)
    free = bm.AugmentedNaiveBayes(root="f0").fit(X, y).network_
    assert feature_arcs(free) == {("f0", "f1"), ("f1", "f2"), ("f2", "f3")}
    turned = bm.AugmentedNaiveBayes("forest", forbidden_arcs=[("f2", "f3")]).fit(X, y).network_
    assert feature_arcs(turned) == {("f3", "f2"), ("f2", "f1"), ("f1", "f0")}
    fixed = bm.AugmentedNaiveBayes(root="f0", forbidden_arcs=[("f2", "f3")]).fit(X, y).network_
    assert fixed.cpd("f0").parents == ("class",) and len(feature_arcs(fixed)) == 3
    met = bm.AugmentedNaiveBayes(root="f0", required_arcs=[("f1", "f2")]).fit(X, y).network_
    assert_same_network(met, free)


@pytest.mark.parametrize("max_width", [1, 9])
@pytest.mark.parametrize("structure", label_structure.STRUCTURES)
def test_the_multilabel_network_obeys_the_limits(structure, max_width):
    X, Y = labelled_table()
    required = {("f3", "f0"), ("f0", "f1"), ("f0", "f7"), ("f2", "f7"), ("f7", "f4")}
    forbidden = {("f2", "f3"), ("f3", "f2"), ("f5", "f6"), ("f6", "f5"), ("f4", "f0")}
    forbidden |= {(label, "f4") for label in Y}
    limits = {"required_arcs": required, "forbidden_arcs": forbidden}
    model = bm.MultiLabelBayesNet(structure, max_width=max_width, **limits).fit(X, Y)
    assert required <= set(model.network_.graph.edges)
    assert not forbidden & set(model.network_.graph.edges)
    assert model.posterior(X[:5]).exact


def test_a_forbidden_arc_between_labels_is_reversed_and_not_lost():
    X, Y = labelled_table(2)
    for arc in itertools.permutations(Y):
        assert (
            bm.MultiLabelBayesNet(forbidden_arcs=[arc])
            .fit(X, Y)
            .network_.graph.has_edge(*arc[::-1])
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required_arcs": [("f0", "f1"), ("f1", "f0")]}, "cycle: 'f0' -> 'f1' -> 'f0'"),
        ({"forbidden_arcs": [("f0", "age")]}, "has 'age', which is not a feature"),
        ({"required_arcs": [(0, 1)], "forbidden_arcs": [("f0", "f1")]}, "f0 -> f1' is both"),
        ({"required_arcs": [(0, 2), (1, 2)]}, "'f2' more than one feature .* structure='tan'"),
        ({"structure": "kdb", "k": 1, "required_arcs": [(0, 2), (1, 2)]}, "k=1 does not allow"),
        ({"required_arcs": [(0, 1)], "root": "f1"}, "gives the root, 'f1', a parent"),
        ({"structure": [(0, 1)], "forbidden_arcs": [(0, 1)]}, "in structure and in forbidden"),
        ({"structure": [(0, 1)], "required_arcs": [(1, 0)]}, "and required_arcs form a cycle"),
    ],
)
def test_limits_that_cannot_be_met_are_named(options, message):
    with pytest.raises(bm.BayesNetError, match=message):
        bm.AugmentedNaiveBayes(**options).fit(*noisy_table(0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required_arcs": [("f0", "f1"), ("f1", "f0")]}, "cycle: 'f0' -> 'f1' -> 'f0'"),
        ({"required_arcs": [("f0", "age")]}, "'age', which is not a label or feature"),
        ({"required_arcs": [("f5", "f0")]}, "no feature is a label's parent"),
        ({"required_arcs": [("f0", "f1")], "max_parents": 0}, "max_parents=0 does not allow"),
        ({"required_arcs": [("f0", "f5"), ("f1", "f5")], "labels_per_feature": 1}, "one label"),
    ],
)
def test_limits_that_the_multilabel_network_cannot_meet_are_named(options, message):
    with pytest.raises(bm.BayesNetError, match=message):
        bm.MultiLabelBayesNet(**options).fit(*labelled_table())


def marginal(network, name):
    return bm.query(network, [name]).marginals().to_numpy()[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"structure": "auto"},
        {"structure": "aode", "parameters": "discriminative"},
        {"numeric": "gaussian"},
        {"n_components": 2},
    ],
    ids=str,
)
def test_a_class_prior_reweights_every_answer_by_bayes_rule(options):
    X, y = noisy_table(0, n_rows=150, missing=0.1)
    X["real"], prior = np.random.default_rng(0).normal(2 * y), np.array([0.9, 0.09, 0.01])
    plain = bm.AugmentedNaiveBayes(**options).fit(X, y)
    moved = bm.AugmentedNaiveBayes(class_prior=prior, **options).fit(X, y)
    np.testing.assert_allclose(marginal(plain.network_, "class"), 1 / 3, atol=0.03)
    np.testing.assert_allclose(marginal(moved.network_, "class"), prior)
    expected = plain.predict_proba(X) * prior / marginal(plain.network_, "class")
    np.testing.assert_allclose(moved.predict_proba(X), expected / expected.sum(1, keepdims=True))


@pytest.mark.parametrize(
    "prior",
    [0.1, [0.9, 0.1], {"yes": 0.1}, {"class": {"no": 0.9}}, pd.Series({"yes": 0.1, "no": 0.9})],
    ids=range(5),
)
def test_a_class_prior_is_scikit_learns_however_it_is_written(prior):
    X, y = noisy_table(0, n_classes=2)
    y = y.map({0: "no", 1: "yes"})
    expected = CategoricalNB(class_prior=[0.9, 0.1]).fit(X, y).predict_proba(X)
    model = bm.AugmentedNaiveBayes("naive", class_prior=prior)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected)
    model = clone(model).partial_fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    np.testing.assert_allclose(model.predict_proba(X), expected)


def test_classes_without_a_share_keep_their_proportions():
    X, y = noisy_table(0, n_rows=60)
    model = bm.AugmentedNaiveBayes(alpha=0, class_prior={2: 0.2}).fit(X, y, 1 + 2 * (y == 0))
    np.testing.assert_allclose(marginal(model.network_, "class"), [0.6, 0.2, 0.2])
    only = bm.AugmentedNaiveBayes(class_prior="uniform").fit(X, ["only"] * 60)
    assert only.predict_proba(X[:1]).tolist() == [[1]]


def test_label_priors_set_the_marginals_and_leave_the_features_tables_alone():
    X, Y = labelled_table()
    plain = bm.MultiLabelBayesNet().fit(X, Y)
    moved = bm.MultiLabelBayesNet(class_prior={"f1": 0.02, "f3": 0.9}).fit(X, Y)
    assert marginal(moved.network_, "f1")[1] == pytest.approx(0.02)
    assert marginal(moved.network_, "f3")[1] == pytest.approx(0.9)
    assert marginal(moved.network_, "f0")[1] < marginal(plain.network_, "f0")[1] - 0.1
    for name in X:
        np.testing.assert_array_equal(
            moved.network_.cpd(name).table, plain.network_.cpd(name).table
        )
    assert moved.thresholds_.loc["f1", "macro_f1"] < plain.thresholds_.loc["f1", "macro_f1"]
    with pytest.raises(bm.BayesNetError, match="names 'f9', but the labels are 'f0'"):
        bm.MultiLabelBayesNet(class_prior={"f9": 0.1}).fit(X, Y)


def test_a_prior_on_a_class_with_parents_moves_them_too():
    smokes = bm.TableCPD("smokes", [0, 1], [], [0.6, 0.4])
    ill = bm.TableCPD("ill", [0, 1], ["smokes"], [[0.7, 0.3], [0.2, 0.8]])
    network = bm.Network([smokes, ill], ["ill"])
    moved = with_prior(network, 0.01)
    joint = np.array([[0.42, 0.18], [0.08, 0.32]]) * [0.99 / 0.5, 0.01 / 0.5]
    np.testing.assert_allclose(bm.query(moved, ["smokes", "ill"]).joint().iloc[0], joint.ravel())


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ([0.5, 0.5], "has the states 0, 1, 2. Give each a share"),
        (0.1, "Give each a share"),
        ({3: 0.1}, "names 3, but 'class' has"),
        ([0.5, 0.2, 0.1], "adds up to 0.8"),
        ({0: 0.5, 1: 0.5}, "and less if not"),
        ([1, 0, 0], "above 0"),
        ({0: "half"}, "not 'half'"),
    ],
)
def test_a_bad_class_prior_is_named(prior, message):
    with pytest.raises(bm.BayesNetError, match=message):
        bm.AugmentedNaiveBayes(class_prior=prior).fit(*noisy_table(0))


AGES = pd.DataFrame({"age": [10.0, 17.9, 18, 40, 65, 65.1, np.nan] * 4})
OLD = (AGES["age"] > 65).rename("old")


@pytest.mark.parametrize("closed", ["left", "right"])
def test_cuts_bin_as_pandas_does(closed):
    labels = ["child", "adult", "senior"]
    model = bm.AugmentedNaiveBayes(bins={"age": bm.Cuts([18, 65], labels, closed)}).fit(AGES, OLD)
    expected = pd.cut(AGES["age"], [-np.inf, 18, 65, np.inf], closed == "right", labels)
    age = model.network_.variable("age")
    assert age.states == tuple(labels)
    assert age.encode(AGES["age"].to_numpy()).tolist() == expected.cat.codes.tolist()
    assert [age.code(value) for value in AGES["age"]] == expected.cat.codes.tolist()
    np.testing.assert_allclose(model.predict_proba(expected.to_frame()), model.predict_proba(AGES))


def test_plain_edges_give_states_in_words():
    model = bm.AugmentedNaiveBayes(bins=[18, 65], missing="state").fit(AGES, OLD)
    node = model.network_.cpd("age")
    assert list(node.to_frame()) == ["up to 18", "18 to 65", "over 65", "(missing)"]
    rows = [{"age": value} for value in (70, "over 65")]
    assert len({tuple(model.predict_proba(row)[0]) for row in rows}) == 1
    assert bm.explain(model, {"age": 70}).attrs["bins"] == {"age": "over 65"}
    assert bm.smallest_change(model, {"age": 70})["changed_to"].tolist() == ["18 to 65"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([65, 18],), "finite, rising points"),
        (([18, np.inf],), "finite, rising points"),
        (([18], ["young"]), "need 2 distinct labels"),
        (([18], ["same", "same"]), "need 2 distinct labels"),
        (([18], ["1", "2"]), "taken for a number"),
        (([18], None, "both"), "closed must be"),
        (([18], None, ["left", "left"]), "closed must be"),
    ],
)
def test_bad_cuts_are_named(arguments, message):
    with pytest.raises(bm.BayesNetError, match=message):
        bm.Cuts(*arguments)


def test_the_command_line_takes_and_saves_what_the_expert_knows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X = AGES.assign(a=[0, 1] * 14, weight=np.arange(28) + 0.5, height=np.arange(28) % 9 + 0.5)
    X.join(OLD.map({True: "<=old", False: "young"})).to_csv("visits.csv", index=False)
    flags = "--cuts age=child<18<=adult<=65<senior --cuts weight=10,20 --class-prior <=old=0.01"
    flags += " --required-arcs a,age --forbidden-arcs age,weight --smoothing bdeu"
    assert main(f"fit visits.csv -o m.bnm --set bins={{'height':[4]}} {flags}".split()) == 0
    model = bm.load("m.bnm")
    network = model.network_
    assert model.bins["age"] == bm.Cuts([18, 65], ["child", "adult", "senior"], ["left", "right"])
    assert network.variable("age").encode(np.array([17.99, 18, 65])).tolist() == [0, 1, 1]
    assert network.variable("weight").states == ("up to 10", "10 to 20", "over 20")
    assert network.cpd("age").parents == ("old", "a") and not network.graph.has_edge(
        "age", "weight"
    )
    np.testing.assert_allclose(marginal(network, "old"), [0.01, 0.99])
    for form, shown in [("text", "height=up to 4"), ("csv", "height=up to 4")]:
        assert main(["show", "m.bnm", "--cpd", "height", "--format", form]) == 0
        assert shown in capsys.readouterr().out
    for bad in ("age=child<18<adult", "age=child<18", "age=young"):
        assert main(["fit", "visits.csv", "-o", "m.bnm", "--cuts", bad]) != 0
        assert "--cuts cannot read" in capsys.readouterr().err
