"""New rows are read as the training rows were, and answers go out in every format."""

import csv
import gzip
import io
import json
import os
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(text, options=""):
    Path("old.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert main(f"fit old.csv --target y --model naive -o m.bnm {options}".split()) == 0


def predict(text, options=""):
    Path("new.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert main(f"predict m.bnm new.csv -o out.csv {options}".split()) == 0
    return [",".join(row) for row in csv.reader(Path("out.csv").read_text().splitlines())][1:]


def table(header, *rows):
    return header + "".join(f"{row}\n" for row in rows) * 20


@pytest.mark.parametrize(
    ("old", "options", "new", "expected"),
    [
        (table("f,y\n", "01,u", "1,v", "2A,w"), "", "f\n1\n01\n", "vu"),
        (table("f,y\n", "1.10,u", "1.1,v"), "--text-columns f", "f\n1.1\n1.10\n", "vu"),
        (table("f,y\n", "-5.5,u", "5.5,v", "6.5,v"), "--missing=-99", "f\n-99\n-99.0\n-6\n", "vvu"),
        (table("f,y\n", "NA,u", "EU,v", "-,v"), "--missing=-", "f\nNA\n", "u"),
        (table("f;g;y\n", "1,5;a;u", "1400,5;a;v"), "", "f;g\n1.400;a\n1,400;a\n", "vu"),
        (table("f,y\n", "13/01/2024,u", "01/11/2024,v"), "", "f\n01/11/2024\n", "v"),
        (table("f,y\n", "01/13/2024,u", "11/01/2024,v"), "", "f\n11/01/2024\n", "v"),
        (table("f,y\n", "x,u", "x,u", ",v"), "", "f,note\n,a\n", "v"),
        (table("f,y\n", "yes,u", "no,v", "no,v"), "", "F\nY\n", "u"),
        (table("f,y\n", "red,u", "blue,v", "blue,v"), "", "f\nRed.\n", "u"),
        (table("f,g,y\n", "1.5,a,u", "9.5,a,v"), "", "f,g\nkg,\n9,a\n", "v"),
        (table("f,g,y\n", "1.5,a,u", "9.5,a,v"), "", 'f,g,junk\n9,a,"1,234"\n', "v"),
        (table("f:g:y\n", "p:a:u", "q:a:v"), "--separator :", "g:f\na:q\n", "v"),
        (table("", "u,p,7", "v,q,8"), "--names y,f,id --drop id", "q,9\np,9\n", "vu"),
        (table("", "u,p", "v,q"), "--names y,f", "y,f\nu,q\n", "v"),
        (table("A,B,C\nf,g,y\n", "p,a,u", "q,a,v"), "--header-row 2", "A,B\nf,g\nq,a\n", "v"),
        (table("A,B,C\nf,g,y\n", "p,a,u", "q,a,v"), "--header-row 2", "f,g\nq,a\n", "v"),
    ],
    ids=lambda value: value[:24],
)
def test_predict_reads_as_fit_did(old, options, new, expected):
    fit(old, options)
    assert predict(new) == list(expected)


def test_each_file_has_its_own_encoding():
    fit(table("f,y\n", "чай,u", "мёд,v", "мёд,v").encode("cp1251"), "--encoding cp1251")
    assert predict("f\nчай\n".encode("cp1251"), "--encoding cp1251") == predict("f\nчай\n") == ["u"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5", "2024-01-02", "line 2: column 'f' held numbers in training"),
        ("2024-01-02", "soon", "line 2: column 'f' held dates in training"),
        ("2024-01-02", "01/02/2024", "Pass --day-first or --no-day-first"),
    ],
)
def test_a_column_of_another_kind_is_refused(old, new, message, capsys):
    fit(table("f,y\n", f"{old},u", f"{old.replace('1', '9')},v"))
    Path("new.csv").write_text(f"f\n{new}\n")
    assert main(["predict", "m.bnm", "new.csv"]) == 1
    assert message in capsys.readouterr().err


def test_python_reads_like_a_model_too():
    fit(table("f,g,y\n", "01,1.5,u", "2A,2.5,v"), "--missing=-1")
    Path("new.csv").write_text("f,g\n01,-1\n")
    row = bm.read_table("new.csv", like=bm.load("m.bnm")).iloc[0]
    assert row["f"] == "01" and np.isnan(row["g"])


def test_a_state_from_python_is_not_taken_for_a_missing_value():
    rows = pd.DataFrame({"f": ["NA", "EU", "EU"] * 9})
    bm.save(bm.AugmentedNaiveBayes().fit(rows, list("uvv") * 9), "m.bnm")
    assert predict("f\nNA\n") == ["u"]


def test_kept_columns_come_out_as_they_were_written():
    fit(table("f,y\n", "1.5,u", "9.5,v"))
    rows = predict("f,id\n1.50,NA\n09,007\n1e1,\n", "--keep id --keep f --chunk-rows 2")
    assert rows == ["NA,1.50,u", "007,09,v", ",1e1,v"]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("o.xlsx", lambda path: pd.read_excel(path, dtype=str)),
        ("o.parquet", pd.read_parquet),
        ("o.jsonl", lambda path: pd.read_json(path, lines=True, dtype=False)),
        ("o.tsv.gz", lambda path: pd.read_csv(path, sep="\t", dtype=str)),
    ],
)
def test_the_ending_chooses_the_format(name, read):
    fit(table("f,y\n", "1.5,u", "9.5,v"))
    Path("new.csv").write_text('f,id\n1,007\n9,"a\n""b"""\n')
    assert main(f"predict m.bnm new.csv --keep id --chunk-rows 1 -o {name}".split()) == 0
    assert read(name).to_dict("list") == {"id": ["007", 'a\n"b"'], "y": ["u", "v"]}


def test_a_workbook_holds_text_and_numbers_but_no_formula(capsys):
    fit(table("f,y\n", "1.5,=1+1", "9.5,#REF"))
    Path("new.csv").write_text("f,id\n1,#N/A\n")
    assert main(["predict", "m.bnm", "new.csv", "--keep", "id", "--risk", "-o", "o.xlsx"]) == 0
    cells = openpyxl.load_workbook("o.xlsx").active[2]
    assert [cell.data_type for cell in cells] == ["s", "s", "n", "b"]
    assert [cell.value for cell in cells[:2]] == ["#N/A", "=1+1"]
    assert main(["predict", "m.bnm", "new.csv", "-o", "o.xls"]) == 1
    assert "o.xls names no format that can be written. End it in" in capsys.readouterr().err


def test_a_pipe_goes_in_and_out(monkeypatch, capsys):
    def pipe(content):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))

    pipe(gzip.compress(table("f,y\n", "p,u", "q,v").encode()))
    assert main(["fit", "-", "--model", "tan", "--target", "y", "-o", "m.bnm"]) == 0
    pipe(b'{"f": "q"}\n')
    assert main(["predict", "m.bnm", "-", "-o", "-", "--format", "jsonl"]) == 0
    assert json.loads(capsys.readouterr().out) == {"y": "v"}
    pipe(b"f,g\n1,2\n3\n")
    assert main(["predict", "m.bnm", "-"]) == 1
    assert "standard input, line 3" in capsys.readouterr().err


def test_abstaining_and_constraints_give_the_figures_worked_by_hand(capsys):
    cpds = [bm.TableCPD(name, [0, 1], [], [1 - p, p]) for name, p in (("a", 0.1), ("b", 0.4))]
    bm.save(bm.Network(cpds), "n.bnm")

    def answer(options):
        assert main(f"query n.bnm --format json {options}".split()) == 0
        return list(json.loads(capsys.readouterr().out)[0].values())

    assert answer("--loss subset --abstain 0.5") == [0, 0]
    assert answer("--loss subset --abstain 0.4") == [None, None]
    assert answer("--loss hamming --abstain 0.2 --per-label") == [0, None]
    assert answer("--loss subset --at-least-one all") == [0, 1]
    assert answer("--top-k 1 --implies b,a")[-1] == pytest.approx(0.54 / 0.64)


def test_predict_abstains_on_the_rows_in_doubt():
    fit(table("f,y\n", "p,u", "q,u", "q,v"))
    assert predict("f\np\nq\n", "--abstain 0.2") == ["u", ""]


def test_an_interrupted_answer_leaves_no_file(monkeypatch):
    fit(table("f,y\n", "p,u", "q,v"))

    def interrupt(*_, **__):
        assert any(name.endswith(".part") for name in os.listdir())
        raise KeyboardInterrupt

    monkeypatch.setattr(bm.AugmentedNaiveBayes, "posterior", interrupt)
    assert main(["predict", "m.bnm", "old.csv", "-o", "out.csv"]) == 130
    assert sorted(os.listdir()) == ["m.bnm", "old.csv"]


def test_a_users_text_is_not_mistaken_for_an_option(capsys):
    Path("old.csv").write_text("sheet=1,y\n1,u\n")
    assert main(["fit", "old.csv", "--target", "z", "-o", "m.bnm"]) == 1
    assert "--target names 'z'" in (error := capsys.readouterr().err) and "'sheet=1'" in error
