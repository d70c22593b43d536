"""The reviewer's report, read in a real browser, and the commands around it."""

import base64
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main
from bayesnet_mlc.evaluation import out_of_fold
from tests.page.browser import chromium

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.BayesNetWarning")
MARKUP = "<img src=x onerror=alert(1)> $x$"


def loans(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(50, 9, n), MARKUP: rng.choice(["<b>", "plain"], n)})
    X["contact"] = [f"person{at}@example.org" if at % 9 == 0 else "none" for at in range(n)]
    X["id"] = [f"case-{seed}-{at}" for at in range(n)]
    is_bad = X["debt"] + 6 * (X[MARKUP] == "<b>") + rng.normal(0, 6, n) > 58
    return X, pd.Series(np.where(is_bad, "bad", "good"), name="status")


X, y = loans()


@pytest.fixture(scope="module")
def model():
    return bm.AugmentedNaiveBayes("tan").fit(X, y)


def test_the_report_in_a_browser(model, tmp_path):
    path, mishaps = tmp_path / "report.html", []
    outside = X.assign(answer=y)  # The fits must not use a column that the model lacks.
    bm.write_report(model, outside, y, path, by=[MARKUP, "contact"], title=MARKUP, note=MARKUP)
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 400, "height": 800})
        tab.on(
            "request", lambda sent: sent.url.startswith(("file", "data")) or mishaps.append(sent)
        )
        for event in "dialog", "pageerror", "console":
            tab.on(event, lambda mishap: mishaps.append(mishap))
        tab.goto(path.as_uri())
        assert tab.inner_text("h1") == MARKUP and not tab.locator("b, script").count()
        assert tab.evaluate("[...document.images].map(own => own.naturalWidth > 0)") == [True] * 3
        assert tab.evaluate("document.documentElement.scrollWidth") == 400
        assert tab.evaluate("getComputedStyle(document.body).color") == "rgb(27, 37, 48)"
        assert "each of 400 rows was scored by a fit that had not seen it" in tab.inner_text("main")
        cells = tab.locator("tr", has_text="Log loss").first.locator("td").all_inner_texts()[1:]
        assert "id" in tab.locator(".table", has_text="Left out of").locator("td").all_inner_texts()
        assert 2 <= tab.pdf().count(b"/Type /Page\n") <= 6
    value, low, high, constant = out_of_fold(model, X, y).summary().loc["log_loss"]
    seen = metrics.log_loss(y, model.predict_proba(X))
    assert cells == [f"{value:.3f}", f"{low:.3f} to {high:.3f}", f"{constant:.3f}", f"{seen:.3f}"]
    assert mishaps == []
    html = path.read_text()
    html += "".join(base64.b64decode(own).decode() for own in re.findall('base64,(.*?)"', html))
    assert "@example.org" not in html and "case-0" not in html
    assert not [value for value in X["debt"] if f"{value:.5f}"[:-1] in html.partition("<?xml")[0]]


def test_the_training_rows_cannot_be_called_unseen(model):
    with pytest.raises(bm.BayesNetError, match="on which the model was fitted"):
        bm.write_report(model, X, y, unseen=True)


def test_labels_in_another_order_and_their_constraints():
    rows, Y = bm.make_artificial("dependent", 200)
    chain = bm.BinaryRelevance(C=1.0, constraints=[bm.AtLeastOne("y1", "y2")]).fit(rows, Y)
    rows, Y = bm.make_artificial("dependent", 200, random_state=1)
    html = bm.write_report(chain, rows, Y.iloc[:, ::-1], unseen=True).html
    assert f"{metrics.roc_auc_score(Y, chain.predict_proba(rows)):.3f}" in html
    assert "AtLeastOne(" in html and "has no constraints" not in html


def test_the_commands_give_the_librarys_answers(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bm.save(model, "m.bnm")
    new, truth = loans(100, 1)
    new.join(truth).to_csv("new.csv", index=False)

    def table(line):
        assert main([*line.split(), "-o", "out.csv"]) == 0
        return pd.read_csv("out.csv")

    for line, expected in {
        "effects m.bnm new.csv --plot e.png": bm.importance(model, new)["importance"],
        "effects m.bnm new.csv --feature debt --bootstrap 2": bm.effect(model, new, "debt")[
            "effect"
        ],
        "effects m.bnm new.csv --contributions --state good": -bm.contributions(model, new)["debt"],
        "drift m.bnm new.csv": bm.drift(model, new)["psi"],
        "drift m.bnm new.csv --unusual --keep id": bm.unusual(model, new)["score"],
        "predict m.bnm new.csv --reasons 2": bm.reasons(model, new)["reason_1"],
    }.items():
        assert table(line)[expected.name].tolist() == pytest.approx(expected.tolist())
    assert (tmp_path / "e.png").read_bytes().startswith(b"\x89PNG")
    assert main(["report", "m.bnm", "new.csv", "--unseen", "--title", "Loans", "-o", "r.html"]) == 0
    html = (tmp_path / "r.html").read_text()
    assert ">Loans</h1>" in html and "Held out: 100 rows" in html and "Cross-validated" not in html
    assert f">{metrics.log_loss(truth, model.predict_proba(new)):.3f}<" in html
