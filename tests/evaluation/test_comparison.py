"""Comparisons, against scikit-learn's cross-validation and metrics."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesnet_mlc as bm
from bayesnet_mlc.evaluation import MODEL_NAMES, compare, loss_table, make_model

X, Y = bm.make_artificial("dependent", 300)
IRIS = load_iris(return_X_y=True)
FOLDS = KFold(3, shuffle=True, random_state=0)
STABLE = ["dataset", "model", "loss", "mean", "standard_error", "proved", "arcs"]


def run(models, data=(X, Y), losses=None, **options):
    results = compare(models, {"data": data}, losses, progress=False, **options)
    return results.set_index(["model", "loss"])


@pytest.fixture
def fits(monkeypatch):
    """The chains fitted so far."""
    seen, fit = [], bm.ProbabilisticClassifierChain.fit

    def counted(self, X, y):
        seen.append(self)
        return fit(self, X, y)

    monkeypatch.setattr(bm.ProbabilisticClassifierChain, "fit", counted)
    return seen


@pytest.mark.parametrize("name", ["cc", "pcc"])
def test_means_equal_cross_val_score(name):
    results = run(["cc", "pcc"])
    for loss in ("hamming", "subset", "rank", "f1"):
        scores = cross_val_score(
            make_model(name), X, Y, cv=FOLDS, scoring=bm.as_loss(loss).scorer()
        )
        assert results.at[(name, loss), "mean"] == pytest.approx(-scores.mean())
        assert results.at[(name, loss), "proved"] == (name == "pcc")
    assert (results["arcs"] == 3).all()


def test_one_fit_a_fold_serves_all_losses_and_both_decoders(fits):
    results = run({"first": "cc", "other": "br", "last": "pcc"})
    assert len(fits) == 3
    assert results.index.unique("model").tolist() == ["first", "other", "last"]


def test_foreign_classifier_of_one_class():
    model = make_pipeline(StandardScaler(), LogisticRegression())
    results = run({"ours": model, "ridge": RidgeClassifier()}, IRIS, cv=FOLDS)
    proba = cross_val_predict(model, *IRIS, cv=FOLDS, method="predict_proba")
    wrong = proba.argmax(axis=1) != IRIS[1]
    assert results.at[("ours", "error"), "mean"] == pytest.approx(wrong.mean())
    assert results.at[("ours", "error"), "standard_error"] == pytest.approx(stats.sem(wrong))
    assert results.at[("ours", "log_loss"), "mean"] == pytest.approx(
        metrics.log_loss(IRIS[1], proba)
    )
    assert results.loc["ridge"].index.tolist() == ["error"]


@pytest.mark.parametrize("wrapper", [ClassifierChain, MultiOutputClassifier])
def test_foreign_classifier_of_labels(wrapper):
    model, train, test = wrapper(LogisticRegression()), np.arange(200), np.arange(200, 300)
    results = run({"m": model}, (sparse.coo_array(X), Y.to_numpy()), cv=[(train, test)]).loc["m"]
    model.fit(X.iloc[train], Y.iloc[train])
    truth, proba = Y.to_numpy()[test], np.array(model.predict_proba(X.iloc[test]))
    proba = proba if proba.ndim == 2 else proba[:, :, 1].T
    cells = pd.DataFrame({"p": np.maximum(proba, 1 - proba).ravel()})
    cells["gap"] = cells["p"] - ((proba > 0.5) == truth).ravel()
    expected = {
        "hamming": metrics.hamming_loss(truth, model.predict(X.iloc[test])),
        "rank": bm.RankLoss().score(truth, proba),
        "log_loss": 3 * metrics.log_loss(truth.ravel(), proba.ravel()),
        "calibration_error": cells.groupby(cells["p"] // 0.1)["gap"].sum().abs().sum() / len(cells),
    }
    assert results["mean"][list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)


def test_log_loss_is_that_of_the_whole_vector():
    train, test = np.arange(200), np.arange(200, 300)
    model = make_model("pcc").fit(X.iloc[train], Y.iloc[train])
    expected = -model.posterior(X.iloc[test]).log_prob(Y.iloc[test]).mean()
    assert run("pcc", cv=[(train, test)]).at[("pcc", "log_loss"), "mean"] == pytest.approx(expected)


def test_models_inside_pipelines_and_searches_decide_for_each_loss():
    search = GridSearchCV(make_model("pcc"), {"C": [1.0]}, cv=2, scoring=bm.FBetaLoss().scorer())
    results = run({"plain": make_model("pcc", C=1.0), "wrapped": make_pipeline(search)})
    pd.testing.assert_series_equal(results.loc["plain", "mean"], results.loc["wrapped", "mean"])


def test_parallel_run_gives_the_same_answer():
    with joblib.parallel_config("threading"):
        parallel = run(["br", "pcc"], n_jobs=2)
    assert parallel.reset_index()[STABLE].equals(run(["br", "pcc"]).reset_index()[STABLE])


def test_folds_on_a_dask_cluster_give_the_same_answer():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    client = distributed.Client(n_workers=2, processes=False, **loopback)
    with client, joblib.parallel_config(backend="dask"):
        spread = run(["br", "pcc"], n_jobs=2)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 0
    assert spread.reset_index()[STABLE].equals(run(["br", "pcc"]).reset_index()[STABLE])


def test_resuming_fits_only_what_is_missing(tmp_path, fits):
    first = run("pcc", cache=tmp_path)
    assert run("pcc", cache=tmp_path).equals(first)
    assert len(fits) == 3
    next(tmp_path.iterdir()).write_text("[{")
    assert run("pcc", cache=tmp_path)["mean"].equals(first["mean"])
    assert len(fits) == 4
    run("pcc", (X, 1 - Y), cache=tmp_path)
    run({"pcc": make_model("pcc", C=0.1)}, cache=tmp_path)
    assert len(fits) == 10


def test_an_interrupted_run_keeps_its_finished_folds(tmp_path):
    with pytest.raises(ValueError, match="y"):
        run(["br", LogisticRegression()], cache=tmp_path)
    assert len(list(tmp_path.glob("*.json"))) == 3


def test_loss_table_is_least_on_its_diagonal():
    table = loss_table("pcc", *bm.make_artificial("dependent", 3000))
    losses = ["hamming", "subset", "rank", "f1"]
    assert table.columns.tolist() == [*losses, "log_loss", "calibration_error", "proved"]
    assert table[losses].idxmin().tolist() == losses
    assert table.isna().sum(axis=1)[:4].to_dict() == {"hamming": 0, "subset": 0, "rank": 3, "f1": 0}


def test_text_labels_score_as_numbers_do():
    words = Y.map({0: "no", 1: "yes"}.get)
    pd.testing.assert_frame_equal(loss_table("pcc", X, words), loss_table("pcc", X, Y))


def test_many_valued_targets():
    table = loss_table("pcc", X, Y.assign(y3=Y["y3"] + Y["y2"] + Y["y1"]))
    assert table.index.tolist() == ["hamming", "subset", "(constant)"]
    assert table[:2].notna().all(axis=None)


@pytest.mark.parametrize("model", ["tan", LogisticRegression(max_iter=500)])
def test_a_class_absent_from_a_fold(model):
    y = pd.Series(IRIS[1]).map(dict(enumerate("abc")))
    y[0] = "rare"
    table = loss_table(model, IRIS[0], y)
    assert 0.9 < table.at["error", "accuracy"] <= 149 / 150
    assert -np.log(1e-15) / 150 < table.at["error", "log_loss"] < 0.7
    costs = bm.CostMatrix(1 - np.eye(4))
    by_cost = loss_table(model, IRIS[0], y, [costs, bm.Abstain(1, loss=costs)])
    assert np.diag(by_cost.iloc[:, :2]) == pytest.approx([table.at["error", "error"]] * 2)


def test_rows_with_a_missing_label_train_and_are_not_scored():
    gappy = Y.astype(float)
    gappy.iloc[:30, 1] = np.nan
    with pytest.warns(bm.BayesNetWarning, match="30 rows have a missing target"):
        table = loss_table("pcc", X, gappy, ["subset"])
    assert (table.at["subset", "subset"] * 270) % 1 == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_named_model_beats_chance(name):
    one_class = isinstance(make_model(name), bm.AugmentedNaiveBayes)
    y = IRIS[1] if one_class else np.eye(3, dtype=int)[IRIS[1]]
    assert loss_table(name, IRIS[0], y, "subset", cv=2).at["subset", "subset"] < 0.35


def test_benchmark_sets_by_name(data_dir):
    results = compare("naive", ["iris", "vote"], progress=False)
    assert (results.query("loss == 'error'")["mean"] < 0.12).tolist() == [True, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run("forest"), "Unknown model 'forest'. Choose from 'br'"),
        (lambda: run([RidgeClassifier(), RidgeClassifier(2)]), "distinct names"),
        (lambda: run({"m": RidgeClassifier}), "must be an estimator instance"),
        (lambda: run("br", (X[:10], Y)), "X has 10 rows, and y has 300"),
        (lambda: run("br", losses=["f1", "f1"]), "distinct names"),
        (lambda: run("naive", IRIS, ["f1"]), "needs binary labels"),
        (lambda: compare("br", (X, Y)), "datasets must be a dict"),
        (lambda: make_model("br", depth=3), "'br' has no parameter 'depth'. It takes 'C'"),
    ],
)
def test_bad_comparisons(call, message):
    with pytest.raises(bm.BayesNetError, match=message):
        call()


def test_a_lambda_works_but_cannot_be_cached(tmp_path):
    losses = {"subset": "subset", "own": lambda y, h: float((y != h).any())}
    means = run("pcc", losses=losses).loc["pcc", "mean"]
    assert means["own"] == means["subset"]
    with pytest.raises(bm.BayesNetError, match="must be picklable"):
        run("pcc", losses=losses, cache=tmp_path)


def test_an_unseen_category_is_reported_once_a_fold():
    colours = X.assign(colour=["rare"] + ["red", "blue", "blue"] * 99 + ["red"] * 2)
    with pytest.warns(bm.BayesNetWarning, match="'rare' in 'colour'") as caught:
        loss_table("pcc", colours, Y)
    assert len(caught) == 1
