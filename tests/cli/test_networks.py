"""Given and searched graphs, refitting and correcting tables, from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main
from tests.network.test_fit import drawn

TRUTH = bm.Network(
    [
        bm.TableCPD("dose", [1, 2], [], [0.6, 0.4]),
        bm.TableCPD("ill", ["no", "yes"], ["dose"], [[0.9, 0.1], [0.4, 0.6]]),
        bm.TableCPD("swab", ["-ve", "None"], ["ill"], [[0.8, 0.2], [0.1, 0.9]]),
        bm.TableCPD("rash", [False, True], ["swab", "dose"], [[[0.9, 0.1], [0.5, 0.5]]] * 2),
    ],
    layout={"ill": (1, 2)},
)
ROWS = drawn(TRUTH, 400, 0.1)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    bm.write_network(TRUTH, "truth.xmlbif")
    Path("arcs.csv").write_text("from,to\n" + "".join(f"{a},{b}\n" for a, b in TRUTH.graph.edges))


def run(command):
    assert main(command.split()) == 0


def assert_same_tables(ours, theirs):
    for cpd in theirs.cpds:
        np.testing.assert_allclose(ours.cpd(cpd.name).table, cpd.table, atol=1e-9)


@pytest.mark.parametrize("graph", ["arcs.csv", "truth.xmlbif"])
def test_fit_keeps_a_given_graph_and_reports_em(graph, capsys):
    run(f"fit rows.csv --target ill --graph {graph} -o m.bnm")
    assert set(bm.load("m.bnm").network_.graph.edges) == set(TRUTH.graph.edges)
    assert "EM converged in" in capsys.readouterr().err


def test_fit_takes_tiers_hidden_variables_and_em():
    run("fit rows.csv --target ill --tier swab --tier ill,dose -o m.bnm")
    assert ("swab", "ill") in bm.load("m.bnm").network_.graph.edges
    hidden = "--drop dose --hidden dose=a,b,c --set em_tol=0.01"
    run(f"fit rows.csv --target ill --graph arcs.csv {hidden} -o m.bnm")
    assert bm.load("m.bnm").network_.variable("dose").states == ("a", "b", "c")
    run("fit rows.csv --target ill --model tan --em -o m.bnm")
    assert bm.load("m.bnm").converged_


def test_evaluate_compares_a_given_graph_with_another_model():
    run("evaluate rows.csv --graph arcs.csv --model bn --model naive --folds 2 -o s.csv")
    assert {"bn", "naive"} <= set(pd.read_csv("s.csv").to_numpy().ravel())


@pytest.mark.parametrize(
    ("flags", "options"), [("--prior-strength 50", (50,)), ("--no-em", (0, "skip"))]
)
def test_refit_equals_the_library(flags, options):
    run(f"refit truth.xmlbif rows.csv -o new.xmlbif {flags}")
    assert_same_tables(bm.read_network("new.xmlbif"), TRUTH.fit(ROWS, *options))


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_shown_tables_can_be_put_back(ending):
    blank = TRUTH.fit(ROWS[:30], 1)
    bm.save(blank, "blank.bnm")
    for name in TRUTH.positions:
        run(f"show truth.xmlbif --cpd {name} -o {name}.{ending}")
    run(f"replace blank.bnm {' '.join(f'{name}.{ending}' for name in TRUTH.positions)} -o new.bnm")
    assert_same_tables(bm.load("new.bnm"), TRUTH)


def test_a_corrected_or_refitted_model_is_still_a_model():
    run("fit rows.csv --target ill --model naive -o m.bnm")
    Path("ill.csv").write_text("ill=yes,ill=no\n0.01,0.99\n")
    run("replace m.bnm ill.csv -o fixed.bnm")
    nothing = pd.DataFrame({"dose": [None], "swab": None, "rash": None})
    np.testing.assert_allclose(bm.load("fixed.bnm").predict_proba(nothing), [[0.99, 0.01]])
    with pytest.raises(bm.BayesNetError, match="not plain counts"):
        bm.load("fixed.bnm").partial_fit(nothing, ["no"])
    run("refit fixed.bnm rows.csv -o again.bnm")
    assert_same_tables(bm.load("again.bnm").network_, bm.load("m.bnm").network_)


@pytest.mark.parametrize(
    ("text", "command", "message"),
    [
        ("a,b\nill,dose\n", "fit rows.csv --graph in.csv", "columns parent and child"),
        ("from,to\nill,dose\ndose,ill\n", "fit rows.csv --graph in.csv", "form a cycle"),
        ("from,to\nill,doze\n", "fit rows.csv --graph in.csv", "with --hidden"),
        ("", "fit rows.csv --graph arcs.csv --model tan", "are for --model bn"),
        ("no,yes\n0.5,0.5\n", "replace truth.xmlbif in.csv", "NAME=STATE"),
        ("dose=1,dose=2\n0.5,0.6\n", "replace truth.xmlbif in.csv", "must sum to 1"),
        ("dose,ill=no,ill=yes\n1,0.5,0.5\n", "replace truth.xmlbif in.csv", "'dose'"),
        ("ill\nmaybe\n", "refit truth.xmlbif in.csv", "Unknown state 'maybe'"),
    ],
)
def test_bad_input_is_told_in_one_line(text, command, message, capsys):
    Path("in.csv").write_text(text)
    assert main(f"{command} -o out.bnm".split()) == 1
    assert message in capsys.readouterr().err and not Path("out.bnm").exists()
