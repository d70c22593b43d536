"""The refit command fits a saved model in the way that it was fitted."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.BayesNetWarning")

KEEP_THE_GRAPH = [
    bm.AugmentedNaiveBayes("kdb", alpha=3, class_prior="uniform"),
    bm.AugmentedNaiveBayes("auto"),
    bm.AugmentedNaiveBayes(missing="em"),
    bm.AugmentedNaiveBayes(parameters="discriminative"),
    bm.AugmentedNaiveBayes(numeric="gaussian"),
    bm.MultiLabelBayesNet(),
    bm.BayesNetClassifier(),
]
OTHERS = [bm.AugmentedNaiveBayes("boosted"), bm.ProbabilisticClassifierChain(), bm.AutoClassifier()]


def rows(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    table = pd.DataFrame(
        {"a": rng.normal(y), "word": np.array([*"uvw"])[(y + rng.poisson(0.4, n)) % 3]}
    )
    table["b"] = (table["a"] + rng.normal(size=n)).mask(rng.random(n) < 0.1)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(50, size=n) * 7 + y, "D"
    )
    return table.round({"a": 3, "b": 3}), pd.Series(np.array(["low", "mid", "top"])[y], name="kind")


def refit(model, X, y, folder, *flags):
    bm.save(model, folder / "old.bnm")
    X.assign(kind=y).to_csv(folder / "rows.csv", index=False)
    paths = [str(folder / name) for name in ("old.bnm", "rows.csv", "new.bnm")]
    status = main(["refit", *paths[:2], "-o", paths[2], *flags])
    return None if status else bm.load(paths[2])


def arcs(model):
    return [set(member.graph.edges) for member, _ in model.network_.weighted_members()]


@pytest.mark.parametrize("model", KEEP_THE_GRAPH + OTHERS, ids=str)
def test_its_own_rows_give_the_model_again(model, tmp_path):
    X, y = rows(300, 0)
    again = refit(model.fit(X, y), X, y, tmp_path)
    assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("model", KEEP_THE_GRAPH, ids=str)
def test_a_few_other_rows_keep_the_graph_and_the_classes_and_rule_nothing_out(model, tmp_path):
    (X, y), (new, truth) = rows(300, 0), rows(40, 1)
    again = refit(model.fit(X, y), new[truth != "top"], truth[truth != "top"], tmp_path)
    assert arcs(again) == arcs(model) and again.classes_.tolist() == ["low", "mid", "top"]
    assert again.predict_proba(X)[:, :2].min() > 0
    assert np.abs(again.predict_proba(X) - model.predict_proba(X)).max() > 0.05


def test_counting_a_prior_into_discriminative_tables_is_refused(tmp_path, capsys):
    X, y = rows(100, 0)
    model = bm.AugmentedNaiveBayes(parameters="discriminative").fit(X, y)
    assert refit(model, X, y, tmp_path, "--prior-strength", "50") is None
    assert "fitted in another way" in capsys.readouterr().err


def test_the_weights_of_the_first_fit_are_used_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = rows(200, 0)
    X.assign(kind=y, cases=np.where(y == "low", 9, 1)).to_csv("rows.csv", index=False)
    assert (
        main(
            [
                "fit",
                "rows.csv",
                "--target",
                "kind",
                "--model",
                "tan",
                "--weight",
                "cases",
                "-o",
                "old.bnm",
            ]
        )
        == 0
    )
    assert main(["refit", "old.bnm", "rows.csv", "-o", "new.bnm"]) == 0
    assert_allclose(bm.load("new.bnm").predict_proba(X), bm.load("old.bnm").predict_proba(X))
