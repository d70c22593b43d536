"""Each kind of model against each feature: it gives the model's own answer, or says why not."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main
from tests.exchange.cases import made_up_rows
from tests.exchange.test_onnx import run as run_onnx

X, LABELS, CLASS = made_up_rows(160)
X["mass"] = np.random.default_rng(1).normal(X["legs"] / 2 + X["size"].fillna(0)).round(2)
NOTES = X.assign(note=[f"a {kind} was seen at dusk by hide {at}" for at, kind in enumerate(CLASS)])
Bayes, Chain = bm.AugmentedNaiveBayes, bm.ProbabilisticClassifierChain
MODELS = {
    "tan": (Bayes(), X, CLASS),
    "boosted": (Bayes("boosted"), X, CLASS),
    "aode": (Bayes("aode"), X, CLASS),
    "discriminative": (Bayes(parameters="discriminative"), X, CLASS),
    "gaussian": (Bayes(numeric="gaussian"), X, CLASS),
    "components": (Bayes("naive", n_components=2), X, CLASS),
    "searched": (bm.BayesNetClassifier(), X, CLASS),
    "pool": (bm.AutoClassifier(candidates=["tan", "logistic"]), X, CLASS),
    "label network": (bm.MultiLabelBayesNet(), X, LABELS),
    "chain": (Chain(C=1.0), X, LABELS),
    "ensemble": (bm.ChainEnsemble(2, C=1.0), X, LABELS),
    "text": (Chain(structure="auto"), NOTES, LABELS),
    "kernel": (Chain("kernel", C=1.0, max_landmarks=20), X, LABELS),
    "trees": (Chain("trees"), X, LABELS),
    "label tree": (bm.LabelTree(), NOTES, LABELS),
    "foreign": (Chain(LogisticRegression()), X, LABELS),
}

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.errors.BayesNetWarning")


class Subject:
    """A fitted model, one row, and that row's distribution of the last target."""

    def __init__(self, model, X, y):
        self.model, self.X, self.y, self.row = clone(model).fit(X, y), X, y, X.iloc[[1]]
        if isinstance(model, bm.AutoClassifier):  # So few rows would never call for a pool.
            others = [subject(name).model for name in ("tan", "gaussian")]
            self.model.network_ = bm.Pool([self.model, *others])
        self.case, self.target = self.row.iloc[0].to_dict(), self.model.network_.targets[-1]
        proba = self.model.predict_proba(self.row)[0]
        self.proba = proba if y.ndim == 1 else np.array([1 - proba[-1], proba[-1]])
        self.states = self.model.network_.variable(self.target).states
        self.event = self.target, self.states[1]

    def agrees(self, network, evidence, within=1e-9):
        found = bm.query(network, self.target, evidence).marginals().to_numpy()[0]
        return found == pytest.approx(self.proba, abs=within)


def query(it):
    assert it.agrees(it.model.network_, it.case)
    assert it.model.posterior(it.row).top_k(99)["probability"].sum() == pytest.approx(1)


def explain(it):
    terms = bm.explain(it.model, it.row, it.target, state=it.states[1], against=it.states[0])
    assert terms["contribution"].sum() == pytest.approx(np.log(it.proba[1] / it.proba[0]), abs=1e-8)


def change(it):
    found = bm.smallest_change(it.model, it.row)
    changed = it.row.assign(**found["changed_to"])
    assert (it.model.predict(changed) != it.model.predict(it.row)).any()


def next_test(it):
    gains = bm.value_of_information(it.model, it.case | {"colour": None})
    assert len(gains) and (gains[["gain", "information"]] >= 0).all(axis=None)


def sensitivity(it):
    cells = bm.sensitivity(it.model, it.target, it.row, it.states[1])
    assert cells.attrs["probability"] == pytest.approx(it.proba[1])


def plot(it):
    for ax in bm.plot_network(it.model), bm.plot_posterior(it.model, it.row):
        assert any(it.target in text.get_text() for text in ax.texts)
    plt.close("all")


def save(it):
    bm.save(it.model, "model.bnm")
    assert (bm.load("model.bnm").predict_proba(it.X) == it.model.predict_proba(it.X)).all()


def export(it):
    network = it.model.network_
    options = {"x": it.row} if network.inputs else {"bins": 40} if network.continuous else {}
    bm.write_network(it.model, "model.xmlbif", **options)
    tables = bm.read_network("model.xmlbif")
    within = 0.1 if network.continuous else 1e-9
    assert it.agrees(tables, {n: it.case[n] for n in it.case if n in tables.positions}, within)


def page(it):
    bm.write_page(it.model, "model.html")  # tests/page checks its answers in a browser.
    with open("model.html", encoding="utf-8") as file:
        assert json.dumps(it.target) in file.read()


def predictor(it):
    answer = it.model.predictor()(it.case)
    found = answer if it.y.ndim == 1 else list(answer.values())
    assert found == it.model.predict(it.row).tolist()[0]


def conformal(it):
    sure = bm.conformal(it.model, it.X[:99], it.y[:99], 0.8)
    assert sure.contains(it.X[:99], it.y[:99]).sum() == 80


def bootstrap(it):
    low, high = bm.bootstrap(it.model, it.X, it.y, n=2).interval(it.X, 0.3)
    assert (low <= high).all() and (low < high).any()


def command_line(it):
    bm.save(it.model, "model.bnm")
    it.row.to_csv("row.csv", index=False)
    assert main(["predict", "model.bnm", "row.csv", "--proba", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv").iloc[0, -1] == pytest.approx(it.proba[-1])
    assert main(["show", "model.bnm"]) == 0


def contributions(it):
    parts = bm.contributions(it.model, it.X[:3], it.event).iloc[1]
    assert parts.sum() == pytest.approx(np.log(it.proba[1] / (1 - it.proba[1])), abs=1e-6)


def effects(it):
    assert bm.importance(it.model, it.X[:40], it.event).iloc[0, 0] > 0
    assert bm.effect(it.model, it.X[:40], "size", it.event)["rows"].sum() == 40


def monitoring(it):
    moved = it.X.assign(size=it.X["size"] * 1000)
    assert bm.drift(it.model, moved)["psi"].idxmax() == "size"
    assert bm.unusual(it.model, it.X[:9].assign(mass=250.0))["feature"].eq("mass").all()


def report(it):
    bm.write_report(it.model, it.X[:40], it.y[:40], "report.html", unseen=True)
    assert it.target in Path("report.html").read_text(encoding="utf-8")


def onnx(it):
    assert run_onnx(bm.to_onnx(it.model), it.row)[0] == pytest.approx(it.proba)


def top_labels(it):
    proba, best = it.model.predict_proba(it.row)[0], it.model.posterior(it.row).top_labels(2)
    assert best["probability"].tolist() == pytest.approx(sorted(proba)[:-3:-1])


FEATURES = [
    *(query, explain, change, next_test, sensitivity, plot, save, export, page, predictor),
    *(conformal, bootstrap, command_line, contributions, effects, monitoring, report, onnx),
    top_labels,
]
CHAINS = "chain", "ensemble", "text", "kernel", "trees", "label tree", "foreign"
REFUSALS = {(sensitivity, name): "has weights instead" for name in CHAINS} | {
    (export, "pool"): "Export each of its .members",
    (page, "foreign"): "runs Python code",
}
TABLES = "tan", "boosted", "aode", "discriminative", "components", "searched"
REFUSALS |= {(onnx, name): "tables with one class" for name in MODELS if name not in TABLES}


@cache
def subject(name):
    return Subject(*MODELS[name])


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.__name__)
@pytest.mark.parametrize("name", MODELS)
def test_each_model_has_each_feature_or_says_why_not(name, feature, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if reason := REFUSALS.get((feature, name)):
        with pytest.raises(bm.BayesNetError, match=reason):
            feature(subject(name))
    else:
        feature(subject(name))
