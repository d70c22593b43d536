import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main
from bayesnet_mlc.evaluation import Section, loss_table
from bayesnet_mlc.evaluation.model_names import MODEL_NAMES
from tests.exchange.cases import made_up_rows

X, Y, y = made_up_rows()
Y = Y.assign(rare=Y["rare"].astype(int), tame=(Y["tame"] == "yes").astype(int))
LABELS = "--target big --target rare --target tame"
RAIN = bm.Network(
    [
        bm.TableCPD("rain", ["no", "yes"], [], [0.75, 0.25]),
        bm.TableCPD("wet", ["no", "yes"], ["rain"], [[0.75, 0.25], [0, 1]]),
    ]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    X.join(Y).to_csv(folder / "labels.csv", index=False)
    X.join(y).to_csv(folder / "class.csv", index=False)
    bm.save(bm.ProbabilisticClassifierChain(C=1).fit(X, Y), folder / "chain.bnm")
    bm.save(bm.AugmentedNaiveBayes("hcs").fit(X, y), folder / "hcs.bnm")
    bm.save(make_pipeline(bm.load(folder / "hcs.bnm")), folder / "steps.bnm")
    bm.save(RAIN, folder / "rain.bnm")
    bm.write_network(RAIN, folder / "rain.bif")
    (folder / "cut.bnm").write_bytes((folder / "hcs.bnm").read_bytes()[:-99])
    (folder / "cases.csv").write_text("note,Wet\na,yes\nb,?\nc,no\n")
    (folder / "ragged.csv").write_text("a,b\n1,2\n3,4,5\n6,7\n")
    (folder / "header.csv").write_text("a,b\n")
    return folder


class Result:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run_command(line):
        try:
            status = main(line.split())
        except SystemExit as exit:
            status = exit.code
        return Result(status, *capsys.readouterr())

    return run_command


@pytest.fixture
def chain(folder):
    return bm.load(folder / "chain.bnm")


def test_help_and_version_import_nothing_heavy():
    script = """
import contextlib, sys
from bayesnet_mlc.cli import main
for line in ("--version", "--help", "fit --help", "predict --help", "reproduce --help"):
    with contextlib.suppress(SystemExit):
        main(line.split())
sys.exit(", ".join({"numpy", "pandas", "sklearn", "numba", "networkx"} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"bayesnet-mlc {bm.__version__}\n")


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_model_fits_and_predicts(run, name):
    many = name in ("br", "cc", "pcc", "ecc", "epcc", "mlbn")
    data, targets = ("labels.csv", LABELS) if many else ("class.csv", "--target kind")
    fitting = run(f"fit {data} {targets} --model {name} -o m.bnm")
    assert (fitting.status, fitting.out) == (0, "")
    expected = bm.load("m.bnm").predict(X).reshape(len(X), -1)
    assert run(f"predict m.bnm {data}").table.to_numpy().tolist() == expected.tolist()


def test_fit_chooses_by_the_targets_and_takes_parameters(run):
    run(f"fit labels.csv {LABELS} --set C=inf --set order=[2,0,1] --set loss=f1 -o m.bnm")
    model = bm.load("m.bnm")
    assert (model.C, model.order_, model.loss) == (np.inf, ["tame", "big", "rare"], "f1")
    result = run("fit class.csv --model tan -o m.bnm")
    assert bm.load("m.bnm").structure == "tan"
    assert "warning" in result.err
    assert "--target" in result.err


@pytest.mark.parametrize("loss", ["hamming", "subset", "rank", "f1", "jaccard", "precision@2"])
def test_predict_decides_as_the_library_does(run, chain, loss):
    table = run(f"predict chain.bnm labels.csv --loss {loss} --risk").table
    decision = chain.posterior(X).decide(loss)
    assert list(table) == [*Y, "risk", "exact"]
    np.testing.assert_allclose(table[list(Y)], decision.prediction, atol=1e-12)
    np.testing.assert_allclose(table["risk"], decision.risk, atol=1e-12)


def test_predict_gives_probabilities_and_the_top_k(run, chain):
    table = run("predict chain.bnm labels.csv --proba").table
    assert list(table) == ["P(big=1)", "P(rare=1)", "P(tame=1)"]
    np.testing.assert_allclose(table, chain.predict_proba(X), atol=1e-12)
    assert list(run("predict hcs.bnm class.csv --proba").table)[-1] == "P(kind=newt)"
    top = run("predict chain.bnm labels.csv --top-k 2 -e rare=1 --chunk-rows 50").table
    assert list(top) == ["row", "rank", *Y, "probability"]
    expected = chain.posterior(X, {"rare": 1}).top_k(2).reset_index()
    np.testing.assert_allclose(top, expected.astype(float), atol=1e-12)


@pytest.mark.parametrize("options", ["", "--loss hamming --format json"])
def test_answers_do_not_depend_on_chunks_targets_or_column_order(run, options):
    X.iloc[:, ::-1].assign(note="n").to_csv("other.csv", sep=";", decimal=",", index=False)
    whole = run(f"predict hcs.bnm class.csv {options}")
    assert whole.status == 0
    assert run(f"predict hcs.bnm other.csv --chunk-rows 7 {options}").out == whole.out


def test_json_goes_to_a_file_with_the_kept_columns(run, folder, chain):
    X[:2].assign(id=["007", None]).to_csv("ids.csv", index=False)
    assert run("predict chain.bnm ids.csv --keep id -o out.json").out == ""
    rows = json.loads((folder / "out.json").read_text())
    assert [list(row.values()) for row in rows] == [
        [name, *labels] for name, labels in zip(["007", None], chain.predict(X[:2]), strict=True)
    ]


def test_dates_saved_as_serial_numbers_are_not_taken_for_1970(run):
    dated = X.assign(seen=pd.date_range("2023-01-01", periods=len(X))).join(y)
    dated.to_csv("dated.csv", index=False)
    dated.assign(seen=range(44927, 44927 + len(X))).to_csv("serials.csv", index=False)
    run("fit dated.csv --model tan -o m.bnm")
    assert run("predict m.bnm dated.csv").status == 0
    assert "'seen' held dates" in run("predict m.bnm serials.csv").err


def test_a_file_without_rows_gives_a_table_without_rows(run):
    X[:0].to_csv("empty.csv", index=False)
    assert run("predict chain.bnm empty.csv").out == "big,rare,tame\n"
    assert json.loads(run("predict hcs.bnm empty.csv --proba --format json").out) == []


def test_approximate_answers_say_so(run):
    assert run("predict chain.bnm labels.csv --proba").err == ""
    for options in ("--method greedy", "--method sample --proba", "--method greedy --top-k 1"):
        assert "approximate: 120 of 120 rows" in run(f"predict chain.bnm labels.csv {options}").err


def test_formulas_stay_text_and_numbers_stay_numbers(run):
    states = ["=1+1", "+A1", "-x", "@SUM(A1)", " =1", "-1+1", "-1.5", "+", "-", -2, 'a,"b']
    bm.save(bm.Network([bm.TableCPD("=cmd", states, [], np.full(11, 1 / 11))]), "odd.bnm")
    rows = list(csv.reader(io.StringIO(run("query odd.bnm --joint").out)))
    expected = ["'=cmd", *(f"'{state}" for state in states[:6]), *map(str, states[6:])]
    assert [row[0] for row in rows] == expected
    assert [row["state"] for row in json.loads(run("query odd.bnm --format json").out)] == states


@pytest.mark.parametrize("source", ["rain.bif", "rain.bnm"])
def test_query_gives_the_figures_worked_by_hand(run, source):
    table = run(f"query {source} -e wet=yes").table
    assert table.to_numpy().tolist() == [
        ["rain", "no", pytest.approx(3 / 7)],
        ["rain", "yes", pytest.approx(4 / 7)],
    ]
    joint = run(f"query {source} --joint rain wet").table["probability"]
    assert joint.tolist() == pytest.approx([9 / 16, 3 / 16, 0, 1 / 4])
    cases = run(f"query {source} rain --data cases.csv --loss subset --risk")
    assert cases.table["rain"].tolist() == ["yes", "no", "no"]
    assert cases.table["risk"].tolist() == pytest.approx([3 / 7, 1 / 4, 0])
    assert "not used as evidence: 'note'" in cases.err


def test_impossible_rows_can_be_left_empty(run):
    result = run(
        "query rain.bif rain --data cases.csv -e rain=yes --loss subset --on-impossible mark"
    )
    assert (result.out, result.err.count("approximate")) == ("row,rain\n0,yes\n1,yes\n2,\n", 0)


def test_query_takes_features_in_raw_units(run, chain):
    for name, model in (("chain", chain), ("hcs", bm.load("hcs.bnm"))):
        table = run(f"query {name}.bnm -e size=-0.4 -e colour= -e wet=true -e legs=4").table
        row = pd.DataFrame({"size": [-0.4], "colour": None, "wet": True, "legs": 4})
        np.testing.assert_allclose(table["probability"], model.posterior(row).marginals().iloc[0])


def test_show_prints_each_part(run):
    summary = run("show chain.bnm").out
    assert "ProbabilisticClassifierChain(C=1)" in summary
    assert "'dark blue', 'green', 'red'" in summary
    cpd = run("show rain.bif --cpd wet --format csv").out
    assert cpd == "rain,wet=no,wet=yes\nno,0.75,0.25\nyes,0.0,1.0\n"
    model = bm.load("hcs.bnm")
    for option, expected in (("--arcs", model.network_.arcs()), ("--history", model.history_)):
        table = run(f"show hcs.bnm {option} --format csv").table
        pd.testing.assert_frame_equal(table, expected.reset_index(drop=True), check_dtype=False)
    assert run("show hcs.bnm --export out.xmlbif").status == 0
    assert bm.read_network("out.xmlbif").variables == model.network_.variables


def test_a_name_cannot_steer_the_terminal(run):
    bm.save(bm.Network([bm.TableCPD("\x1b[2J", ["a"], [], [1])]), "odd.bnm")
    assert "\\x1b[2J" in run("show odd.bnm").out


@pytest.mark.parametrize(
    "line", ["chain.bnm", "rain.bif -e wet=yes", "hcs.bnm --cpd legs", "hcs.bnm --history"]
)
def test_plot_writes_a_picture(run, tmp_path, line):
    assert run(f"plot {line} -o {tmp_path / 'out.png'}").status == 0
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_prints_the_librarys_tables(run):
    losses = ["hamming", "subset"]
    options = "--set C=1 --loss hamming --loss subset --folds 2 --format csv"
    table = run(f"evaluate labels.csv {LABELS} {options}").table.set_index("decision")
    data = bm.read_dataset("labels.csv", list(Y))
    expected = loss_table(bm.ProbabilisticClassifierChain(C=1), *data, losses, cv=2)
    np.testing.assert_allclose(table[losses], expected[losses])
    both = run("evaluate class.csv --target kind --model naive --model tan --format csv").table
    assert set(both["model"]) == {"naive", "tan"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("fit class.csv", "required: -o"),
        ("fit class.csv --model forest -o new", "invalid choice: 'forest'"),
        ("fit absent.csv -o new", "absent.csv: No such file"),
        ("fit . -o ../new", "a folder of other files than Parquet"),
        ("fit ragged.csv -o new", "--separator"),
        ("fit class.csv --target knd -o new", "Did you mean 'kind'"),
        ("fit class.csv --target kind --set depth=3 -o new", "'depth'"),
        ("fit class.csv --target kind --set alpha=much -o new", "alpha"),
        ("fit class.csv --set a__b=1 -o new", "nested"),
        ("fit class.csv --target kind --commonest 2 -o new", "'kind' is one class column"),
        ("fit header.csv --target b -o new", "no rows"),
        ("fit class.csv --set alpha -o new", "expected NAME=VALUE"),
        ("fit class.csv -o absent/new", "there is no folder absent"),
        ("fit class.csv -o ./class.csv", "also an input"),
        (f"fit labels.csv {LABELS} --model tan -o new", "class"),
        ("predict class.csv hcs.bnm -o new", "class.csv is not a saved model"),
        ("predict cut.bnm class.csv -o new", "cut off"),
        ("predict rain.bnm class.csv -o new", "Use query --data"),
        ("predict steps.bnm class.csv -o new", "holds a scikit-learn Pipeline"),
        ("show steps.bnm", "holds a scikit-learn Pipeline"),
        ("predict chain.bnm cases.csv -o new", "needs the feature columns"),
        ("predict hcs.bnm cases.csv -o new", "needs the feature columns"),
        ("predict chain.bnm labels.csv --loss hammer -o new", "Unknown loss 'hammer'"),
        ("predict chain.bnm labels.csv --method fast -o new", "Unknown method 'fast'"),
        ("predict chain.bnm labels.csv --top-k 0", "from 1 up"),
        ("predict chain.bnm labels.csv --proba --risk", "--risk belongs to a decision"),
        ("predict chain.bnm labels.csv --keep id -o new", "'id', which is not a column"),
        ("predict hcs.bnm class.csv --loss f1 -o new", "'kind'"),
        ("query rain.bif snow", "Unknown variable 'snow'"),
        ("query rain.bif -e wet=damp", "Valid states: 'no', 'yes'"),
        ("query rain.bif -e wet=no -e wet=yes", "twice"),
        ("query rain.bif rain -e rain=yes -e wet=no -o new", "pass --on-impossible mark"),
        ("query rain.bif --data ragged.csv", "line 3"),
        ("query class.csv", "not a BIF, XMLBIF, NET or XDSL file"),
        ("show chain.bnm --history", "Only a search has a history"),
        ("show chain.bnm --export new.bif", "Export its graph instead"),
        ("plot rain.bif -o new.doc", "png"),
        ("evaluate class.csv --target kind --folds 1", "from 2 up"),
        ("reproduce --part table9", "invalid choice"),
        ("demo -o class.csv", "class.csv"),
    ],
)
def test_a_mistake_gives_one_line_and_no_file(run, folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(line)
    assert result.status in (1, 2)
    assert result.out == ""
    (error,) = result.err.splitlines()
    assert error.startswith("bayesnet-mlc: error: ")
    assert message in error
    assert "--traceback" not in error
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_fault_in_a_later_chunk_leaves_the_old_output(run, folder):
    X.assign(size=[*X["size"][:-1], np.inf]).to_csv("late.csv", index=False)
    (folder / "kept.csv").write_text("old")
    assert run("predict chain.bnm late.csv --chunk-rows 10 -o kept.csv").status == 1
    assert (folder / "kept.csv").read_text() == "old"


def test_demo_and_reproduce_pass_their_options_on(run, monkeypatch, tmp_path):
    calls = []
    section = Section(
        "table1", "Title", pd.DataFrame({"loss": [-0.5]}, pd.Index(["=BR"], name="model")), ()
    )
    monkeypatch.setattr("bayesnet_mlc.evaluation.demo.run_demo", calls.append)
    monkeypatch.setattr(
        "bayesnet_mlc.evaluation.reproduce",
        lambda parts, **options: calls.append((parts, options["quick"])) or [section],
    )
    assert run("demo").status == 0
    assert "Title" in run(f"reproduce --quick --part table1 -o {tmp_path}").out
    assert calls == ["demo-output", (["table1"], True)]
    assert (tmp_path / "table1-1.csv").read_text() == "model,loss\n'=BR,-0.5\n"


def test_a_closed_pipe_ends_the_command_quietly(folder):
    pd.concat([X] * 50).to_csv(folder / "long.csv", index=False)
    line = "-m bayesnet_mlc predict hcs.bnm long.csv --proba --chunk-rows 500"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *line.split()], cwd=folder, **pipes) as process:
        assert process.stdout.readline().startswith(b"P(kind=bird)")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
