"""Out-of-fold reports, against scikit-learn's cross-validation and metrics."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main
from bayesnet_mlc.evaluation import compare, label_report, loss_table, out_of_fold
from bayesnet_mlc.evaluation.folds import make_splits

X, Y = bm.make_artificial("dependent", 300)
IRIS = load_iris(return_X_y=True)
FOLDS = KFold(3, shuffle=True, random_state=0)
MODEL = bm.BinaryRelevance(C=1.0)


def test_label_report_equals_scikit_learns_metrics():
    guess, p = np.empty(Y.shape, dtype=int), np.empty(Y.shape)
    for train, test in FOLDS.split(X):
        MODEL.fit(X.iloc[train], Y.iloc[train])
        guess[test] = MODEL.predict(X.iloc[test], "f1")
        p[test] = MODEL.predict_proba(X.iloc[test])
    report = label_report(MODEL, X, Y.replace({0: "N", 1: "Y"}), loss="f1", cv=FOLDS)
    expected = metrics.classification_report(Y, guess, target_names=list(Y), output_dict=True)
    expected = pd.DataFrame(expected).T[:5].rename(columns={"f1-score": "f1"})
    assert_allclose(report.loc[expected.index, expected.columns], expected)
    aucs = [metrics.roc_auc_score(Y, p, average=how) for how in (None, "micro", "macro")]
    assert_allclose(report["auc"][:5], np.hstack(aucs))
    assert report.at["y2", "brier"] == pytest.approx(metrics.brier_score_loss(Y["y2"], p[:, 1]))
    best_is_right = Y.to_numpy()[np.arange(300), p.argmax(axis=1)]
    assert report.at["precision@1", "precision"] == pytest.approx(best_is_right.mean())


def test_one_class_column_of_a_foreign_model():
    model, (features, y) = LogisticRegression(max_iter=300), IRIS
    held = out_of_fold(model, features[:, :2], y, cv=FOLDS)
    p = cross_val_predict(model, features[:, :2], y, cv=FOLDS, method="predict_proba")
    assert_allclose(held.confusion_matrix(), metrics.confusion_matrix(y, p.argmax(axis=1)))
    expected = {
        "accuracy": metrics.accuracy_score(y, p.argmax(axis=1)),
        "macro_f1": metrics.f1_score(y, p.argmax(axis=1), average="macro"),
        "auc": metrics.roc_auc_score(y, p, multi_class="ovr"),
        "log_loss": metrics.log_loss(y, p),
    }
    assert held.summary()["value"][list(expected)].to_dict() == pytest.approx(expected)
    curve = held.risk_coverage().iloc[40]
    kept = p.max(axis=1) >= curve["confidence"] - 1e-12
    assert curve["coverage"] == pytest.approx(kept.mean())
    assert curve["risk"] == pytest.approx((p.argmax(axis=1) != y)[kept].mean())


def test_intervals_are_as_wide_as_the_bootstraps():
    held = out_of_fold(MODEL, X, Y, "hamming")
    true, chosen, p = (
        table.to_numpy() for table in (held.truth, held.predicted, held.probabilities)
    )
    draws = []
    for rows in np.random.default_rng(0).integers(300, size=(400, 300)):
        t, c = true[rows], chosen[rows]
        pairs = (stats.rankdata(p[rows], axis=0) * t).sum(0) - t.sum(0) * (t.sum(0) + 1) / 2
        f1 = 2 * (t & c).sum(0) / (t.sum(0) + c.sum(0))
        draws.append([f1.mean(), (pairs / t.sum(0) / (~t).sum(0)).mean()])
    summary = held.summary().loc[["macro_f1", "auc"]]
    assert_allclose(summary["high"] - summary["low"], 2 * 1.96 * np.std(draws, axis=0), rtol=0.12)


def test_a_model_without_probabilities():
    held = out_of_fold(RidgeClassifier(), *IRIS)
    assert held.label_report()["auc"].isna().all()
    assert held.summary().index.tolist() == ["accuracy", "micro_f1", "macro_f1"]
    with pytest.raises(bm.BayesNetError, match="needs a model with predict_proba"):
        held.plot("roc")


def test_a_ranking_cannot_be_reported():
    with pytest.raises(bm.BayesNetError, match="the rank loss gives none"):
        label_report(MODEL, X, Y, "rank")


def test_rows_are_matched_by_label():
    named, labels = X.rename(index=str), Y.rename(index=str)
    for table in (label_report, loss_table):
        pd.testing.assert_frame_equal(table(MODEL, named, labels[::-1]), table(MODEL, X, Y))


def test_a_class_that_a_fold_never_saw_is_named():
    with pytest.warns(bm.BayesNetWarning, match="'class=7' are absent from the training rows"):
        report = label_report("naive", IRIS[0], np.append(7, IRIS[1][1:]))
    assert report.loc[7, ["support", "recall"]].tolist() == [1, 0]


@pytest.mark.parametrize("kind", ["roc", "precision_recall", "reliability", "confusion"])
def test_plots_show_names_as_plain_text(kind):
    ax = out_of_fold(MODEL, X, Y.rename(columns={"y1": r"$\oops$"})).plot(kind)
    ax.figure.canvas.draw()
    texts = ax.get_yticklabels() if kind == "confusion" else ax.get_legend().get_texts()
    assert texts[0].get_text().startswith(r"$\oops$")
    pyplot.close(ax.figure)


def test_the_command_line_gives_the_same_report(tmp_path, capsys):
    data, table, picture = (str(tmp_path / name) for name in ("d.csv", "out.csv", "curves.png"))
    pd.concat([X, Y], axis=1).to_csv(data, index=False)
    command = ["evaluate", data, "--model", "br", *(f"--target={name}" for name in Y), "-o", table]
    assert main([*command, "--report", "--plot", picture, "--loss", "micro_f1"]) == 0
    assert "under micro_f1 loss" in capsys.readouterr().err
    assert_allclose(pd.read_csv(table, index_col="label"), label_report("br", X, Y, "micro_f1"))
    assert pyplot.imread(picture).std() > 0
    assert main([*command, "--report", "confusion", "--loss", "hamming"]) == 0
    assert pd.read_csv(table, index_col="label").sum(axis=1).tolist() == [300] * 3
    assert main([*command, "--report", "--model", "pcc"]) != 0
    assert "one model and one loss" in capsys.readouterr().err


def loans(n=600):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=n), "town": rng.choice(["x", "y"], n)})
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 50, n), "D")
    is_bad = rng.random(n) < 1 / (1 + np.exp(1 - 2 * rows["a"]))
    return rows, pd.Series(np.where(is_bad, "bad", "good"), name="status")


def test_a_constant_is_scored_as_scikit_learns_dummy():
    rows, y = loans()
    p = cross_val_predict(DummyClassifier(), rows, y, cv=FOLDS, method="predict_proba")
    expected = {"accuracy": (y == "good").mean(), "log_loss": metrics.log_loss(y, p)}
    summary = out_of_fold("naive", rows, y, cv=FOLDS).summary()
    assert summary["constant"][list(expected)].to_dict() == pytest.approx(expected)
    table = loss_table("naive", rows, y, cv=FOLDS)
    assert table.loc["(constant)", list(expected)].to_dict() == pytest.approx(expected)
    both = compare(["naive"], {"d": (rows, y)}, cv=FOLDS, progress=False).set_index("loss")
    assert both.at["log_loss", "constant"] == pytest.approx(expected["log_loss"])


def test_weights_count_in_the_fits_and_the_scores():
    rows, y = loans()
    weights, true, p = np.arange(600) % 4 + 1.0, y == "bad", np.empty(600)
    model = LogisticRegression()
    for train, test in FOLDS.split(rows):
        model.fit(rows[["a"]].iloc[train], y[train], weights[train])
        p[test] = model.predict_proba(rows[["a"]].iloc[test])[:, 0]
    held = out_of_fold(model, rows[["a"]].assign(w=weights), y, cv=FOLDS, sample_weight="w")
    passed, found, _ = metrics.roc_curve(true, p, sample_weight=weights)
    expected = {
        "accuracy": metrics.accuracy_score(true, p > 0.5, sample_weight=weights),
        "auc": metrics.roc_auc_score(true, p, sample_weight=weights),
        "ks": (found - passed).max(),
        "log_loss": metrics.log_loss(true, p, sample_weight=weights),
    }
    assert held.summary()["value"][list(expected)].to_dict() == pytest.approx(expected)
    table = loss_table(model, rows[["a"]], y, cv=FOLDS, sample_weight=weights)
    assert table.at["error", "log_loss"] == pytest.approx(expected["log_loss"])
    counts = metrics.confusion_matrix(~true, p <= 0.5, sample_weight=weights)
    assert_allclose(held.confusion_matrix(), counts)


def test_groups_stop_a_leak_and_widen_the_intervals():
    rng = np.random.default_rng(0)
    person = np.arange(60).repeat(10)
    rows, y = rng.normal(size=(60, 3))[person], rng.integers(0, 2, 60)[person]
    model = KNeighborsClassifier(1)
    assert out_of_fold(model, rows, y).summary().at["accuracy", "value"] == 1
    value, low, high = out_of_fold(model, rows, y, groups=person).summary().iloc[0, :3]
    assert value < 0.7
    wilson = stats.binomtest(round(60 * value), 60).proportion_ci(method="wilson")
    assert (low, high) == pytest.approx(wilson)
    with pytest.raises(bm.BayesNetError, match="a group on both sides"):
        out_of_fold(model, rows, y, cv=[(np.arange(5), np.arange(5, 600))], groups=person)


def test_folds_by_time_train_on_the_past_alone():
    days = np.random.default_rng(0).integers(0, 40, 400) * 1.0
    splits = make_splits(days, days, 400, 3, "auto", 0, times=days)
    assert [days[train].max() < days[test].min() for train, test in splits] == [True] * 3
    assert [len(test) for _, test in splits] == pytest.approx([100] * 3, abs=15)
    rows, y = loans()
    assert rows["day"][out_of_fold("naive", rows, y, time="day").truth.index].min().day > 10
    with pytest.raises(bm.BayesNetError, match="time= names 'date', and the columns are"):
        out_of_fold("naive", rows, y, time="date")
    with pytest.raises(bm.BayesNetError, match="1 rows have no 'day'"):
        out_of_fold("naive", rows, y, time=rows["day"].shift())


def test_subgroups_and_gains_are_those_of_the_rare_class():
    rows, y = loans()
    held = out_of_fold(bm.BinaryRelevance(C=1.0), rows[["a", "town"]], y)
    true, p, own = y == "bad", held.probabilities["bad"], rows["town"] == "x"
    table = held.subgroups(["town", "a"])
    expected = {
        "rows": own.sum(),
        "observed": true[own].mean(),
        "auc": metrics.roc_auc_score(true[own], p[own]),
        "recall": metrics.recall_score(true[own], p[own] > 0.5),
        "false_positive_rate": (p[own & ~true] > 0.5).mean(),
    }
    assert table.loc[("town", "x"), list(expected)].to_dict() == pytest.approx(expected)
    assert table.loc["a", "rows"].tolist() == pytest.approx([150] * 4, abs=5)
    found = true[p.nlargest(120).index].sum() / true.sum()
    assert held.gains().loc[2, ["gain", "lift"]].tolist() == pytest.approx([found, found / 0.2])
    ks = stats.ks_2samp(p[true], p[~true]).statistic
    assert held.summary().at["ks", "value"] == pytest.approx(ks)
    ax = held.plot("gains")
    assert ax.get_legend().get_texts()[0].get_text() == f"bad (KS {ks:.3f})"
    pyplot.close(ax.figure)


def test_ndcg_is_scikit_learns():
    held = out_of_fold(MODEL, X, Y)
    expected = metrics.ndcg_score(held.truth, held.probabilities, k=3)
    assert held.summary().at["ndcg@3", "value"] == pytest.approx(expected)


def test_validation_from_the_command_line(tmp_path, capsys):
    (rows, y), data, table = loans(), str(tmp_path / "d.csv"), str(tmp_path / "out.csv")
    rows.assign(w=np.arange(600) % 2 + 1, status=y).to_csv(data, index=False)
    command = ["evaluate", data, "--model", "naive", "-o", table]
    assert main([*command, "--time", "day", "--weight", "w", "--by", "town"]) == 0
    assert "a constant has" in capsys.readouterr().err
    held = out_of_fold("naive", rows, y, time="day", sample_weight=np.arange(600) % 2 + 1)
    assert_allclose(pd.read_csv(table, index_col=[0, 1]), held.subgroups("town"))
    assert main([*command, "--groups", "day", "--report", "gains"]) == 0
    assert pd.read_csv(table)["gain"].iloc[-1] == pytest.approx(1)
    assert main([*command, "--false-negative", "1000*w", "--report"]) == 0
    assert pd.read_csv(table, index_col=0).at["bad", "recall"] == 1


def test_costs_that_differ_by_row_follow_their_rows_into_the_folds():
    (rows, y), amounts = loans(), np.arange(600) / 60
    loss, model = bm.HammingLoss(false_negative={"status": amounts}), bm.BinaryRelevance(C=1.0)
    p = cross_val_predict(model, rows[["a"]], y, cv=FOLDS, method="predict_proba")[:, 0]
    shares = cross_val_predict(DummyClassifier(), rows, y, cv=FOLDS, method="predict_proba")[:, 0]
    refused = [own * amounts > 1 - own for own in (p, shares)]
    expected = [np.where(y == "bad", amounts * ~own, own).mean() for own in refused]
    assert loss_table(model, rows[["a"]], y, loss, cv=FOLDS).iloc[:, 0].tolist() == pytest.approx(
        expected
    )
