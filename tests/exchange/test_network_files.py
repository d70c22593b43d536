import gzip
import re
import warnings

import networkx as nx
import numpy as np
import pyagrum
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pgmpy import readwrite

import bayesnet_mlc as bm
from bayesnet_mlc import limits
from tests.exchange.cases import assert_same_network, joint, random_network

ENDINGS = ["bif", "bifxml", "net", "xdsl"]
PGMPY = {"bif": "BIF", "bifxml": "XMLBIF", "net": "NET", "xdsl": "XDSL"}
SIZES = {  # Nodes and arcs, as bnlearn's repository lists them.
    "alarm": (37, 46),
    "andes": (223, 338),
    "asia": (8, 8),
    "cancer": (5, 4),
    "child": (20, 25),
    "earthquake": (5, 4),
    "hepar2": (70, 123),
    "insurance": (27, 52),
    "pigs": (441, 592),
    "sachs": (11, 17),
    "survey": (6, 6),
}
BIF = """network n { }
variable a { type discrete [ 2 ] { no, yes }; }
variable b { type discrete [ 3 ] { x, y, z }; }
probability ( a ) { table 0.25, 0.75; }
probability ( b | a ) {
  (yes) 0.5, 0.25, 0.25;
  (no) 0.125, 0.125, 0.75;
}
"""
NET = """% A comment with { and "
net { node_size = (80 40); }
discrete node a { label = "50% \\"sure\\"; }"; states = ("no" "yes"); }
node b { states = (x y z); position = (1 2); }
potential (b | a) { data = ((0.125 0.125 0.75) % a=no
   (0.5 0.25 0.25)); experience = (1 1); }
potential (a |) { data = (0.25 0.75); }
"""
XMLBIF = """<?xml version="1.0"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> ]>
<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME> a </NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<VARIABLE><NAME>b</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME><OUTCOME>z</OUTCOME></VARIABLE>
<DEFINITION><FOR>a</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
<DEFINITION><FOR>b</FOR><GIVEN>a</GIVEN><TABLE>.125 .125 .75 .5 .25 .25</TABLE></DEFINITION>
</NETWORK></BIF>
"""
JAVABAYES = """/* In a whole table the child varies slowest. */
network "n" { property "credal-set; }" ; }
probability ( "b" "a" ) { table 0.125 0.5 0.125 0.25 0.75 0.25 ; }
variable "a" { // 2 values
  type discrete[2] { "no" "yes" }; property "position = (1, 2)" ; }
variable "b" { type discrete[3] { "x" "y" "z" }; }
probability ( "a" ) { table 0.25 0.75 ; }
"""
HUGIN_CLASS = """class n
{
  inputs = (); outputs = (); node_size = (80 40); HR_Desc = "a { brace";
  node a { position = (10 200); states = ("no" "yes"); HR_State_0 = ""; }
  node b { position = (30 -50); states = ("x" "y" "z"); subtype = label; }
  potential (a) { data = (0.25 0.75); }
  potential (b | a) { model_nodes = (); model_data = (Distribution (1, 1, if (a == "no", 6, 1)));
    data = ((0.125 0.125 0.75) (0.5 0.25 0.25)); }
} % class n
"""
WITH_DEFAULT = BIF.replace("(no)", "default")
EXPECTED = bm.Network(
    [
        bm.TableCPD("a", ["no", "yes"], [], [0.25, 0.75]),
        bm.TableCPD("b", list("xyz"), ["a"], [[0.125, 0.125, 0.75], [0.5, 0.25, 0.25]]),
    ]
)
FUZZ = settings(
    max_examples=100,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "network").write_bytes(text.encode(encoding))
        return bm.read_network(tmp_path / "network", encoding=encoding)

    return read_text


@pytest.fixture
def plain():
    states = {"a": ["lo", "hi"], "b": ["p", "q", "r"], "c": list("wxyz"), "d": ["no", "yes"]}
    return random_network(states, {"c": ["b", "a"], "d": ["a", "c", "b"]})


@pytest.fixture
def awkward():
    states = {
        "class": [False, True],
        "petal width (cm)": bm.Variable.binned("petal width (cm)", [-1.5, 2], missing_state=True),
        "größe": ["a b", "a_b", "a,b", "", "日本", "中国", 'say "x"', "<&>", "a//b", "\x07\n"],
        "table": [-1, 0, 12],
        "Table_": [0.5, 1e-5, 2.0],
        "defaulted": ["table", "default", "1e5", "1st"],
        "leaf node": ["-->", "};"],
        "7": ["probability", "1", 1],
    }
    parents = {"table": ["leaf node", "größe"], "defaulted": ["class"], "7": ["defaulted", "table"]}
    return random_network(states, parents, targets=["class"])


def write_quietly(network, path):
    with warnings.catch_warnings(action="ignore", category=bm.BayesNetWarning):
        return bm.write_network(network, path)


def as_written(network, changes):
    """Rename a network as the report of write_network says."""
    is_name = changes["state"].isna()
    names = dict(changes.loc[is_name, ["variable", "written"]].to_numpy())
    spelt = changes[~is_name].groupby(["variable", "state"])["written"].agg(list).to_dict()
    cpds = []
    for cpd in network.cpds:
        # Of two states that print alike, the later is renamed.
        states = [(spelt.get((cpd.name, str(s))) or [str(s)]).pop() for s in cpd.states[::-1]][::-1]
        parents = [names.get(parent, parent) for parent in cpd.parents]
        cpds.append(bm.TableCPD(names.get(cpd.name, cpd.name), states, parents, cpd.table))
    return bm.Network(cpds)


@pytest.mark.parametrize(
    "text", [BIF, NET, XMLBIF, JAVABAYES, WITH_DEFAULT, HUGIN_CLASS], ids=range(6)
)
def test_each_dialect_gives_the_same_network(read, text):
    assert_same_network(read(text), EXPECTED)
    assert_same_network(read(text.replace("\n", "\r\n"), "utf-8-sig"), EXPECTED)
    assert_same_network(read(text, "utf-16"), EXPECTED)


def test_a_bif_property_runs_to_its_semicolon(read):
    text = BIF.replace("{", '{ property url = http://a.org/*b, "c; d", 5" ;', 1)
    text = text.replace("type discrete", "property see http://a.org;\n type discrete")
    assert_same_network(read(text.replace("table", "property a // b;\n table")), EXPECTED)


def test_bif_names_may_hold_spaces_and_signs(read):
    network = read(BIF.replace("yes", "Asy/Patchy >=7.5").replace("z", "café"), "cp1252")
    assert [v.states[-1] for v in network.variables] == ["Asy/Patchy >=7.5", "café"]


@pytest.mark.parametrize(
    "states", [("[0_1.5]", "_1.5_9]"), ("[0,1.5]", "(1.5,9]"), ("a|b", "c (d)"), ("5%", "x=1")]
)
def test_bif_as_bnlearn_writes_it_quotes_nothing(read, states):
    text = BIF.replace("no,", f"{states[0]},").replace("(no)", f"({states[0]})")
    text = re.sub(r"\ba\b(?!\|)", "size (cm)", text.replace("yes", states[1]))
    network = read(text)
    assert network.variable("size (cm)").states == states
    assert network.cpd("b").table.tolist() == EXPECTED.cpd("b").table.tolist()


def test_net_as_bnlearn_writes_it_may_have_spaces_in_names(read):
    nodes = "".join(f'node {n} \n{{ states = ("u" "v"); }}' for n in ("age", "age group", "class"))
    roots = "".join(f"potential ( {n} ) {{ data = (1 0); }}" for n in ("age", "age group"))
    child = "potential ( class | age group age ) { data = (((1 0)(0 1))((0 1)(0 1))); }"
    assert read(nodes + roots + child).cpd("class").parents == ("age group", "age")


@pytest.mark.parametrize(
    ("attributes", "states"),
    [
        ("subtype = interval; state_values = (-infinity 0 2.5);", ("[-infinity, 0)", "[0, 2.5)")),
        ("subtype = number; state_values = (-1 0.5);", ("-1", "0.5")),
        ("subtype = boolean;", ("false", "true")),
        ("", ("state_0", "state_1")),
    ],
)
def test_net_states_without_labels_are_named_by_their_values(read, attributes, states):
    network = read(NET.replace('("no" "yes");', f'("" ""); {attributes}'))
    assert network.variable("a").states == states


def test_net_counts_are_scaled_and_absent_numbers_are_uniform_with_a_warning(read):
    with pytest.warns(bm.BayesNetWarning, match="tables of 'b' have rows that do not sum to 1"):
        assert_same_network(read(NET.replace("0.5 0.25 0.25", "8 4 4")), EXPECTED)
    with pytest.warns(bm.BayesNetWarning, match="tables of 'a' have no numbers"):
        assert read(NET.replace("data = (0.25 0.75);", "")).cpd("a").table.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("encoding", "state"), [("ISO-8859-2", "żółć"), ("KOI8-R", "да"), ("Shift_JIS", "はい")]
)
def test_xml_is_read_in_the_encoding_that_it_declares(read, encoding, state):
    text = XMLBIF.replace("?>", f" encoding='{encoding}'?>").replace("yes", state)
    assert read(text, encoding).variable("a").states == ("no", state)


def test_the_encoding_of_other_files_can_be_named(tmp_path):
    (tmp_path / "n").write_bytes(BIF.replace("yes", "да").encode("cp1251"))
    assert bm.read_network(tmp_path / "n", encoding="cp1251").variable("a").states == ("no", "да")


@pytest.mark.parametrize(
    ("ending", "name", "state", "written"),
    [
        ("bif", "Sepal.Length", "a.b", {"Sepal_Length"}),
        ("bif", "in-flow?", "ok", {"in_flow_"}),
        ("net", "class", "5%", {"class_", "5pct"}),
        ("net", "NaN", "{x}", {"NaN_", "_x_"}),
        ("net", "sentinel_node", "ok", {"sentinel_node_"}),
        ("xdsl", "_a", "1", {"x_a", "x_1"}),
    ],
)
def test_names_avoid_what_bnlearn_samiam_and_genie_reject(tmp_path, ending, name, state, written):
    network = random_network({name: [state, "other"]}, {})
    assert set(write_quietly(network, tmp_path / f"n.{ending}")["written"]) == written


def test_positions_are_read_with_y_growing_downwards(read):
    assert read(HUGIN_CLASS).layout == {"a": (10, -50), "b": (30, 200)}
    assert read(JAVABAYES).layout == {"a": (1, 2)}
    weka = XMLBIF.replace("<NAME>b</NAME>", "<NAME>b</NAME><PROPERTY>position = (7,8)</PROPERTY>")
    assert read(weka).layout == {"b": (7, 8)}


@pytest.mark.parametrize("ending", ENDINGS)
def test_positions_roles_and_order_survive_and_other_tools_still_read_it(plain, tmp_path, ending):
    layout = {"a": (50, 40), "b": (210, 45), "c": (120, 160), "d": (60, 300)}
    network = bm.Network(plain.cpds[::-1], ["d"], hidden=["c"], layout=layout)
    bm.write_network(network, path := str(tmp_path / f"n.{ending}"))
    found = bm.read_network(path)
    assert_same_network(found, network)
    assert (found.layout, found.hidden) == (layout, ("c",))
    assert pyagrum.loadBN(path).sizeArcs() == 5
    assert len(getattr(readwrite, f"{PGMPY[ending]}Reader")(path).get_model().edges) == 5


def test_rounded_rows_are_scaled(read):
    table = read(BIF.replace("0.5, 0.25, 0.25", "0.33, 0.33, 0.33")).cpd("b").table
    np.testing.assert_allclose(table[1], 1 / 3, atol=1e-15)


@pytest.mark.parametrize("name", SIZES)
def test_published_networks_are_read_and_survive_every_format(data_dir, tmp_path, name):
    network = bm.read_network(data_dir / "networks" / f"{name}.bif.gz")
    assert (len(network.graph), network.graph.number_of_edges()) == SIZES[name]
    for ending in ENDINGS:
        write_quietly(network, tmp_path / f"n.{ending}.gz")
        assert_same_network(bm.read_network(tmp_path / f"n.{ending}.gz"), network)


@pytest.mark.parametrize("name", ["child"])
def test_published_tables_equal_pgmpys_reading(data_dir, name):
    path = data_dir / "networks" / f"{name}.bif.gz"
    theirs = readwrite.BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()
    assert_same_network(bm.read_network(path), bm.from_pgmpy(theirs), 1e-15)


@pytest.mark.parametrize("ending", ENDINGS)
def test_own_round_trip_keeps_names_types_bins_and_targets(awkward, tmp_path, ending):
    with pytest.warns(bm.BayesNetWarning, match="cannot hold every name: .* became"):
        bm.write_network(awkward, tmp_path / f"n.{ending}")
    assert_same_network(bm.read_network(tmp_path / f"n.{ending}"), awkward)


@pytest.mark.parametrize("ending", ["bif", "bifxml", "net"])  # XDSL has tests of its own.
@pytest.mark.parametrize("case", ["plain", "awkward"])
def test_pgmpy_and_pyagrum_read_what_the_report_says(request, tmp_path, case, ending):
    network, path = request.getfixturevalue(case), str(tmp_path / f"n.{ending}")
    changes = write_quietly(network, path)
    assert changes.empty == (case == "plain")
    expected = as_written(network, changes)
    reader = getattr(readwrite, f"{PGMPY[ending]}Reader")
    assert_same_network(bm.from_pgmpy(reader(path).get_model()), expected)
    theirs = pyagrum.loadBN(path)
    for cpd in expected.cpds:
        assert theirs.variable(cpd.name).labels() == cpd.states
        table = theirs.cpt(cpd.name).reorganize([cpd.name, *reversed(cpd.parents)]).toarray()
        np.testing.assert_allclose(table, cpd.table, atol=1e-6)  # It parses single precision.


def test_pgmpy_reads_xdsl_as_the_report_says(awkward, tmp_path):
    expected = as_written(awkward, write_quietly(awkward, tmp_path / "n.xdsl"))
    found = bm.from_pgmpy(readwrite.XDSLReader(str(tmp_path / "n.xdsl")).get_model())
    assert_same_network(bm.Network(map(found.cpd, expected.positions)), expected)


@pytest.mark.parametrize("ending", ["bif", "bifxml", "net"])
def test_files_of_pgmpy_and_pyagrum_are_read(plain, tmp_path, ending):
    path = str(tmp_path / f"n.{ending}")
    getattr(readwrite, f"{PGMPY[ending]}Writer")(bm.to_pgmpy(plain)).write(path)
    assert_same_network(bm.read_network(path), plain, 1e-4)
    bm.write_network(plain, path)
    pyagrum.saveBN(pyagrum.loadBN(path), path)
    found = bm.read_network(path)  # pyAgrum may list the parents in another order.
    assert found.variables == plain.variables
    np.testing.assert_allclose(joint(found, "abcd"), joint(plain, "abcd"), atol=1e-5)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_variable_of_one_state_gains_one_that_never_occurs(tmp_path, ending):
    states = {"a": ["never"], "b": ["p", "q"], "c": ["only"]}
    network, path = random_network(states, {"b": ["a"], "c": ["b"]}), str(tmp_path / f"n.{ending}")
    with pytest.warns(bm.BayesNetWarning, match="'a', 'c' got a second one, of probability 0"):
        bm.write_network(network, path)
    assert_same_network(bm.read_network(path), network, 1e-15)
    theirs = pyagrum.getPosterior(pyagrum.loadBN(path), target="b", evs={"c": "only"}).toarray()
    np.testing.assert_allclose(theirs, network.cpd("b").table[0], atol=1e-6)


def test_a_file_edited_by_hand_is_read_as_it_stands(read, tmp_path):
    bm.write_network(random_network({"a": [0, 1], "b": [0, 1]}, {}), tmp_path / "n.net")
    text = (tmp_path / "n.net").read_text().replace('"0" "1"', '"off" "on"', 1)
    assert [variable.states for variable in read(text).variables] == [("off", "on"), (0, 1)]


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (BIF, "(yes)", "(maybe)", "Line 6: 'a' has no state 'maybe', only 'no', 'yes'"),
        (BIF, "(yes)", "(no)", "Line 7: The table of 'b' gives a row twice"),
        (BIF, "(no) 0.125, 0.125, 0.75;", "", "The table of 'b' lacks the row ('no')"),
        (BIF, "0.25, 0.75", "0.25", "has 1 numbers where it needs 2"),
        (BIF, "0.25, 0.75", "0.25, 0.25", "must sum to 1"),
        (BIF, "0.25, 0.75", "-0.25, 1.25", "negative"),
        (BIF, "0.25, 0.75", "inf, -inf", "infinite or missing"),
        (BIF, "0.25, 0.75", "0.25, much", "must hold numbers"),
        (BIF, "[ 3 ]", "[ 4 ]", "'b' is said to have 4 states, and has 3"),
        (BIF, "b | a", "b | c", "names 'c', not declared"),
        (BIF, "variable b", "variable a", "'a' is declared twice"),
        (BIF, "( a ) { table 0.25, 0.75;", "( a | b ) { default 0.5, 0.5;", "form a cycle"),
        (BIF, "0.75;\n}", "0.75", "Is it cut off?"),
        (BIF, "variable b", "/* variable b", "never closed"),
        (BIF, "{ }", "{ }\n// bayesnet-mlc-note:[1]", "is damaged. Delete its line"),
        (NET, "node b", "continuous node b", "Line 4: 'continuous' is not supported"),
        (NET, "data = (0.25 0.75);", "model_data = (1);", "The potential of 'a' has no data"),
        (NET, "(0.25 0.75)", "(0 0)", "must sum to 1, and one sums to 0"),
        (NET, "(0.25 0.75)", "(-1 -3)", "negative"),
        (NET, "(b | a)", "(b a)", "must be that of one variable, not ['b', 'a']"),
        (NET, "node b", "instance i : c (); node b", "'instance' is not supported"),
        (HUGIN_CLASS, "% class n", "class m { }", "several classes"),
        (XMLBIF, "nature", "utility", "'a' is a utility node"),
        (XMLBIF, "<FOR>a</FOR>", "", "A DEFINITION needs one FOR element"),
        (XMLBIF, "<!ELEMENT BIF ( NETWORK )*>", '<!ENTITY e "x">', "declares XML entities"),
        ("a,b\n1,2\n", "", "", "is not a BIF, XMLBIF, NET or XDSL file"),
        ("PK\x03\x04", "", "", "If it is a saved model, use load"),
    ],
    ids=lambda value: value[:12],
)
def test_a_faulty_file_is_refused_with_the_cause(read, text, old, new, message):
    with pytest.raises(bm.FileFormatError, match=re.escape(message)):
        read(text.replace(old, new))


@pytest.mark.parametrize(("states", "n_parents"), [("x, y", 40), ("x", 70)])
def test_a_short_file_cannot_ask_for_a_huge_table(read, states, n_parents):
    names = [f"v{at}" for at in range(n_parents + 1)]
    size = len(states.split())
    text = "".join(f"variable {n} {{ type discrete [{size}] {{ {states} }}; }}" for n in names)
    with pytest.raises(bm.TooLargeError, match="limit"):
        read(f"{text} probability ( v0 | {', '.join(names[1:])} ) {{ default 1, 0; }}")


def test_all_tables_together_are_limited(read, monkeypatch):
    states = ", ".join(f"s{at}" for at in range(30))
    text = "".join(f"variable {n} {{ type discrete [30] {{ {states} }}; }}" for n in "abc")
    text += "".join(f"probability ( {n} | a ) {{ default 1{' 0' * 29}; }}" for n in "bc")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(bm.TooLargeError, match="10,000 bytes"):
        read(text)


@FUZZ
@given(text=st.sampled_from([BIF, NET, XMLBIF, JAVABAYES, HUGIN_CLASS]), data=st.data())
def test_a_mangled_file_gives_a_network_or_a_clear_error(read, text, data):
    pieces = re.findall(r"[\w.]+|\W", text)
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(pieces) - 1))
        pieces[at] = data.draw(st.sampled_from(["", "nan", "1e999", "\0", *pieces]))
    try:
        network = read("".join(pieces))
    except bm.FileFormatError:
        return
    for cpd in network.cpds:
        np.testing.assert_allclose(cpd.table.sum(axis=-1), 1)


@FUZZ
@given(
    names=st.lists(st.text(max_size=6), min_size=2, max_size=2, unique=True),
    states=st.lists(st.text(max_size=6), min_size=1, max_size=3, unique=True),
    ending=st.sampled_from(ENDINGS),
)
def test_any_names_survive_our_own_round_trip(tmp_path, names, states, ending):
    network = random_network(dict.fromkeys(names, states), {names[1]: names[:1]})
    write_quietly(network, tmp_path / f"n.{ending}")
    assert_same_network(bm.read_network(tmp_path / f"n.{ending}"), network, 1e-15)


def test_graphml_holds_kinds_and_strengths_with_names_as_text(tmp_path):
    name = '<b a="1">&amp;</b>'
    network = random_network({name: [0, 1], "é": [0, 1]}, {"é": [name]}, targets=["é"])
    bm.write_network(network, tmp_path / "n.graphml")
    graph = nx.read_graphml(tmp_path / "n.graphml")
    assert dict(graph.nodes(data="kind")) == {name: "feature", "é": "target"}
    assert graph.edges[name, "é"]["strength"] == network.arcs()["strength"].item()


def test_dot_keeps_names_inside_their_quotes(tmp_path):
    name = 'a\\"]; evil [URL="&lt;'
    bm.write_network(random_network({name: [0, 1], "b": [0]}, {"b": [name]}), tmp_path / "n.dot")
    text = (tmp_path / "n.dot").read_text()
    assert r'"a\\\"]; evil [URL=\"&lt;" -> "b"' in text
    assert r'label="a\\\"]; evil [URL=\"&amp;lt;"' in text
    assert "evil" not in re.sub(r'"(?:[^"\\]|\\.)*"', "", text)


def test_a_mixtures_graph_gives_each_arcs_share(tmp_path):
    states = {"a": [0, 1], "b": [0, 1]}
    members = [random_network(states, {"b": ["a"]} if s else {}, s) for s in range(3)]
    bm.write_network(bm.Mixture(members, [1, 1, 2]), tmp_path / "n", format="graphml")
    arc = nx.read_graphml(tmp_path / "n").edges["a", "b"]
    first, second = (member.arcs()["strength"].item() for member in members[1:])
    assert (arc["share"], arc["strength"]) == pytest.approx((0.75, (first + 2 * second) / 3))


def test_an_unknown_ending_writes_nothing(plain, tmp_path):
    with pytest.raises(bm.BayesNetError, match=r"End it in one of '\.bif', '\.xmlbif'"):
        bm.write_network(plain, tmp_path / "n.uai")
    assert not list(tmp_path.iterdir())
