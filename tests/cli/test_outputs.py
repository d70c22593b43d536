"""No command loses a file, and what it writes reads back as it was."""

import csv
import json
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main, output

TEXTS = ["+ve", "=1+1", "'=quoted", "one\r=1+1", "two\nlines", 'a "b", c', "a\uffffb", "_x0041_"]
TEXTS += ["\x07bell", "@home", "-", "tab\there"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    X["y"] = np.where(X["a"] > 0, "+ve", "-ve")
    X.to_csv("d.csv", index=False)
    bm.save(bm.ProbabilisticClassifierChain(C=1.0).fit(X[["a", "b"]], X["y"]), "m.bnm")
    for name in "graph.csv", "other.txt", "other":
        Path(name).write_text("parent,child\ny,a\n")
    Path("copy").write_bytes(Path("m.bnm").read_bytes())
    Path("link.csv").symlink_to("d.csv")


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate d.csv --graph graph.csv -o graph.csv", "also an input"),
        ("bootstrap d.csv --graph graph.csv -o graph.csv", "also an input"),
        ("predict m.bnm d.csv -o link.csv", "also an input"),
        ("predict m.bnm . -o graph.csv", "in the folder of the data"),
        ("fit d.csv -o graph.csv", "is a table, and would hold a model"),
        ("fit d.csv -o new.xlsx", "is named like a table"),
        ("fit d.csv -o other.txt", "another kind"),
        ("page m.bnm -o other", "another kind"),
        ("page m.bnm -o copy", "is a saved model, and would hold a page"),
        ("predict m.bnm d.csv -o copy", "is a saved model, and would hold a table"),
        ("show m.bnm --export graph.csv", "is a table"),
        ("evaluate d.csv --plot graph.csv", "picture format"),
        ("evaluate d.csv --plot new.svg -o new.svg", "its own file"),
    ],
)
def test_an_output_is_refused_before_the_work(line, message, capsys, monkeypatch):
    before = files()
    monkeypatch.setattr(bm, "read_dataset", None)
    assert main(line.split()) == 1
    assert message in capsys.readouterr().err
    assert files() == before


def test_a_model_replaces_a_model_under_any_name():
    assert main(["fit", "d.csv", "--model", "naive", "-o", "copy"]) == 0
    assert bm.load("copy").structure == "naive"


def test_a_terminated_command_leaves_nothing_behind(monkeypatch):
    def half_written(tables):
        yield "y\n"
        assert any(name.endswith(".part") for name in files())
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        os.kill(os.getpid(), signal.SIGTERM)

    before = files()
    monkeypatch.setitem(output._TEXTUAL, "csv", half_written)
    with pytest.raises(SystemExit, match="143"):
        main(["predict", "m.bnm", "d.csv", "-o", "out.csv"])
    assert files() == before
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx"])
def test_what_is_written_reads_back_and_starts_no_formula(ending):
    rows = [{"a": at / 7 - 1, "b": 0.5, "=note": text} for at, text in enumerate(TEXTS)]
    Path("new.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert main(f"predict m.bnm new.jsonl --keep =note --proba -o out.{ending}".split()) == 0
    table = bm.read_table(f"out.{ending}")
    assert list(table["=note"]) == TEXTS
    assert (table.iloc[:, 1:] == bm.load("m.bnm").predict_proba(pd.DataFrame(rows))).all(axis=None)
    if ending == "csv":
        with open("out.csv", newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert len(cells) == 3 * (len(TEXTS) + 1)
        assert not any(cell.startswith(("=", "+", "@")) for cell in cells)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
def test_an_empty_row_keeps_its_place(ending):
    rows, path = pd.DataFrame({"a": [-2, None, 2], "b": [1, None, 1]}), f"new.{ending}"
    if ending == "jsonl":
        rows.to_json(path, orient="records", lines=True)
    else:
        (rows.to_csv if ending == "csv" else rows.to_excel)(path, index=False)
    assert main(["predict", "m.bnm", path, "-o", "out.csv"]) == 0
    assert list(bm.read_table("out.csv")["y"]) == list(bm.load("m.bnm").predict(rows))
