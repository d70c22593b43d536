"""The default model, the positive class, costs and thresholds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main

RNG = np.random.default_rng(0)
X = pd.DataFrame({"score": RNG.normal(size=200), "amount": RNG.lognormal(2, 1, 200)}).round(3)
STATUS = pd.Series(np.where(X["score"] + RNG.normal(size=200) > 0.8, "bad", "good"), name="status")
MODEL = bm.ProbabilisticClassifierChain(C=1.0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.join(STATUS).to_csv("d.csv", index=False)
    bm.save(MODEL.fit(X, STATUS), "m.bnm")


def fitted(options):
    assert main(f"fit d.csv -o new.bnm {options}".split()) == 0
    return bm.load("new.bnm")


def answers(line):
    assert main(f"{line} -o out.csv".split()) == 0
    return pd.read_csv("out.csv")["status"]


def test_the_default_model_is_that_of_python():
    expected = bm.AutoClassifier().fit(X, STATUS).predict_proba(X)
    assert_allclose(fitted("").predict_proba(X), expected)


def test_an_option_of_another_model_chooses_that_model():
    assert isinstance(fitted("--smoothing laplace"), bm.AugmentedNaiveBayes)
    assert isinstance(fitted("--set C=1"), bm.ProbabilisticClassifierChain)


def test_a_column_may_weigh_the_rows():
    expected = bm.AugmentedNaiveBayes().fit(X[["score"]], STATUS, X["amount"]).predict_proba(X)
    assert_allclose(fitted("--model tan --weight amount").predict_proba(X), expected)


@pytest.mark.parametrize("positive", ["good", "status=good"])
def test_a_threshold_is_on_the_positive_class_and_is_kept(positive):
    model = fitted(f"--set C=1 --positive {positive} --threshold 0.9")
    is_good = answers("predict new.bnm d.csv") == "good"
    assert list(is_good) == list(model.predict_proba(X)[:, 1] > 0.9)


@pytest.mark.parametrize("command", ["predict m.bnm d.csv", "query m.bnm --data d.csv"])
@pytest.mark.parametrize(
    "costs",
    [
        "--false-negative 0.5*amount --false-positive 2",
        "--cost bad,good=amount --cost good,bad=4",
        "--cost bad,good=amount --cost good,bad=4 --cost bad,refer=1e9 --cost good,refer=1e9",
    ],
)
def test_a_cost_may_be_a_column(command, costs):
    p = MODEL.predict_proba(X)[:, 0]
    chunks = " --chunk-rows 70" * command.startswith("predict")
    found = answers(f"{command} {costs}{chunks}")
    assert list(found == "bad") == list(p * X["amount"] > 4 * (1 - p))


def test_reasons_are_given_for_what_was_decided():
    decided = answers("predict m.bnm d.csv --threshold 0.1 --reasons 2 --chunk-rows 70")
    found = pd.read_csv("out.csv").drop(columns="status")
    expected = bm.reasons(MODEL, X, 2, decided).fillna("(none)")
    assert found.fillna("(none)").to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m.bnm d.csv --threshold 30", "between 0 and 1"),
        ("predict m.bnm d.csv --threshold 0.3 --loss f1", "each state a loss"),
        ("predict m.bnm d.csv --threshold 0.3 --proba", "belongs to a decision"),
        ("predict m.bnm d.csv --cost bda,good=2", "names 'bda'"),
        ("predict m.bnm d.csv --cost bad,god=2", "--cost good,god=COST"),
        ("predict m.bnm d.csv --false-negative amont", "'amont' is no number or column"),
        ("fit d.csv -o new.bnm --false-negative amount", "are for predict"),
        ("fit d.csv -o new.bnm --positive bda", "--positive names the state 'bda'"),
    ],
)
def test_a_mistake_is_named(line, message, capsys):
    assert main(line.split()) == 1
    assert message in capsys.readouterr().err
