import numpy as np
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from sklearn.naive_bayes import GaussianNB

import bayesnet_mlc as bm
from bayesnet_mlc.exchange import selector
from tests.exchange.cases import assert_same_network, joint, made_up_rows, random_network

X, Y, y = made_up_rows()
STATES = {"a": [True, False], "b": [3, 1, 2], "c": list("wxyz"), "member": [0.5, 1.5]}


def pgmpy_joint(model, names, evidence=None):
    factor = VariableElimination(model).query(list(names), evidence, show_progress=False)
    return factor.values.transpose([factor.variables.index(name) for name in names])


def test_a_round_trip_keeps_parent_order_states_and_numbers():
    network = random_network(STATES, {"c": ["b", "a"], "member": ["a", "c", "b"]})
    model = bm.to_pgmpy(network)
    assert model.check_model()
    assert model.get_cpds("c").get_value(c="y", b=1, a=True) == network.cpd("c").table[1, 0, 2]
    assert_same_network(bm.from_pgmpy(model), network)


@pytest.mark.parametrize("structure", ["naive", "tan", "kdb", "aode"])
def test_pgmpy_gives_a_table_models_posteriors(structure):
    model = bm.AugmentedNaiveBayes(structure, bins=3).fit(X, y)
    evidence = {"legs": 2, "colour": "red"}
    ours = bm.query(model.network_, ["kind", "size"], evidence).joint().to_numpy().ravel()
    theirs = pgmpy_joint(bm.to_pgmpy(model), ["kind", "size"], evidence)
    np.testing.assert_allclose(theirs.ravel(), ours, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        bm.BinaryRelevance(C=1),
        bm.ProbabilisticClassifierChain(C=1, order=[2, 0, 3, 1]),
        bm.ProbabilisticClassifierChain(GaussianNB()),
        bm.ChainEnsemble(4, C=1),
    ],
    ids=["br", "pcc", "foreign", "epcc"],
)
def test_pgmpy_gives_a_chains_posterior_for_one_row(model):
    labels, row = Y.assign(kind=y), X.iloc[[3]]
    ours = model.fit(X, labels).posterior(row).joint().to_numpy().ravel()
    for source, x in ((model.network_, row), (model, X.iloc[3]), (model, row.to_numpy())):
        theirs = pgmpy_joint(bm.to_pgmpy(source, x=x), labels.columns)
        np.testing.assert_allclose(theirs.ravel(), ours, rtol=0, atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_the_selector_gives_the_mixtures_joint_whatever_the_orders(seed):
    random, members = np.random.default_rng(seed), []
    for _ in range(3):
        order = random.permutation(list(STATES)).tolist()
        parents = {
            n: [p for p in order[:at] if random.random() < 0.6] for at, n in enumerate(order)
        }
        members.append(random_network(STATES, parents, random))
    mixture = bm.Mixture(members, [1, 2, 5])
    expected = sum(w * joint(m, STATES) for m, w in zip(members, mixture.weights, strict=True))
    np.testing.assert_allclose(joint(bm.from_pgmpy(bm.to_pgmpy(mixture)), STATES), expected)


@pytest.mark.parametrize("kept", [range(7), range(2, 5), (0, 5)], ids=["all", "stars", "two"])
def test_hidden_copies_give_the_mixtures_joint_with_small_nodes(kept, monkeypatch):
    monkeypatch.setattr(selector, "_HANDY_STATES", 0)
    arcs = [
        {"c": ["b"], "member": ["c", "b"]},
        {"member": ["b"]},
        *({n: [centre] for n in STATES if n not in ("a", centre)} for centre in list(STATES)[1:]),
        {"b": ["c"], "c": ["member"]},
        {"c": ["b"], "b": ["member"]},
    ]
    random, features = np.random.default_rng(0), list(STATES)[1:]
    members = [
        random_network(STATES, {n: ["a", *arcs[at].get(n, [])] for n in features}, random)
        for at in kept
    ]
    mixture = bm.Mixture(members, np.arange(len(members)) + 1)
    exported = bm.to_pgmpy(mixture)
    expected = sum(w * joint(m, STATES) for m, w in zip(members, mixture.weights, strict=True))
    np.testing.assert_allclose(pgmpy_joint(exported, STATES), expected, atol=1e-14)
    assert max(exported.get_cardinality().values()) <= max(4, len(members))


def test_a_selector_with_too_many_states_is_refused(monkeypatch):
    monkeypatch.setattr(selector, "MAX_STATES", 3)
    members = [random_network(STATES, parents) for parents in ({"c": ["a"]}, {"a": ["c"]})]
    with pytest.raises(bm.TooLargeError, match=r"selector of 5 states.*each of \.members"):
        bm.to_pgmpy(bm.Mixture(members))


def test_what_cannot_be_converted_is_told_why():
    chain = bm.BinaryRelevance(C=1).fit(X, Y)
    for source, x, message in [
        (chain, None, "Pass them for one row"),
        (chain, X, "one row, and has 120"),
        (random_network(STATES, {}), X[:1], "x= is for a chain"),
        (bm.BinaryRelevance(), None, "Call fit first"),
    ]:
        with pytest.raises(bm.BayesNetError, match=message):
            bm.to_pgmpy(source, x)


def test_a_long_chain_is_refused_before_its_tables_are_made():
    names = [f"y{at}" for at in range(40)]
    cpds = [bm.LogisticCPD(n, [0, 1], names[:at], np.zeros(at)) for at, n in enumerate(names)]
    with pytest.raises(bm.TooLargeError, match="The table of 'y26' would have"):
        bm.to_pgmpy(bm.Network(cpds))


def test_from_pgmpy_matches_a_parents_states_by_name():
    model = DiscreteBayesianNetwork([(0, "b")])
    with pytest.raises(bm.BayesNetError, match="no CPD for 0, 'b'"):
        bm.from_pgmpy(model)
    names = {0: ["hi", "lo"], "b": ["no", "yes"]}
    model.add_cpds(
        TabularCPD(0, 2, [[0.5], [0.5]], state_names={0: ["lo", "hi"]}),
        TabularCPD("b", 2, [[0.9, 0.2], [0.1, 0.8]], [0], [2], state_names=names),
    )
    assert bm.from_pgmpy(model).cpd("b").to_frame().loc["hi", "no"] == 0.9
    model.remove_edge(0, "b")
    with pytest.raises(bm.BayesNetError, match="the graph gives it the parents"):
        bm.from_pgmpy(model)
    with pytest.raises(bm.BayesNetError, match="takes a pgmpy DiscreteBayesianNetwork"):
        bm.from_pgmpy("asia.bif")


def test_hidden_variables_are_pgmpys_latents():
    nodes = random_network({"cause": [0, 1], "sign": [0, 1]}, {"sign": ["cause"]}).cpds
    model = bm.to_pgmpy(bm.Network(nodes, hidden=["cause"]))
    assert model.latents == {"cause"} and bm.from_pgmpy(model).hidden == ("cause",)
