import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone

import bayesnet_mlc as bm
from bayesnet_mlc.analysis import conformal as module
from bayesnet_mlc.cli import main


def labelled(n_rows, n_labels=5, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=list("abc"))
    scores = X.to_numpy() @ np.random.default_rng(9).normal(0, 2.5, (3, n_labels))
    scores += 2 * random.normal(size=(n_rows, 1))
    return X, pd.DataFrame(1 * (random.random(scores.shape) < expit(scores))).add_prefix("y")


def classes(n_rows, seed=0):
    X, Y = labelled(n_rows, 3, seed)
    return X, Y.sum(axis=1).map(dict(enumerate(["none", "one", "two", "all"]))).rename("count")


@pytest.mark.filterwarnings("ignore:.*one bin")
@pytest.mark.parametrize("is_good", [True, False])
@pytest.mark.parametrize(
    ("model", "draw"),
    [(bm.AugmentedNaiveBayes(), classes), (bm.ProbabilisticClassifierChain(C=1.0), labelled)],
    ids=["classes", "labels"],
)
def test_the_coverage_holds_even_for_a_model_that_gives_all_rows_one_answer(model, draw, is_good):
    X, y = draw(400)
    blind = {"bins": 1} if draw is classes else {"C": 1e-30}
    model = clone(model).set_params(**{} if is_good else blind).fit(X, y)
    X, y = draw(1000, seed=1)
    rates = []
    for seed in range(12):
        held, new = np.split(np.random.default_rng(seed).permutation(1000), 2)
        sure = bm.conformal(model, X.iloc[held], y.iloc[held])
        rates.append(sure.contains(X.iloc[new], y.iloc[new]).mean())
    assert 0.885 < np.mean(rates) < 0.915


@pytest.mark.parametrize("small_joint", [1024, 1])
def test_sets_and_labels_equal_brute_force(small_joint, monkeypatch):
    monkeypatch.setattr(module, "_SMALL_JOINT", small_joint)
    monkeypatch.setattr(module, "_FIRST_LIST", 2)
    X, Y = labelled(500, 6)
    chain = bm.ProbabilisticClassifierChain(C=1.0).fit(X[:200], Y[:200])
    sure, new = bm.conformal(chain, X[200:440], Y[200:440]), X[440:]
    vectors = np.array(list(itertools.product([0, 1], repeat=6)))
    calibration = chain.posterior(X[200:440]).log_prob(Y[200:440])
    inside = chain.posterior(new).joint().to_numpy() >= np.exp(np.sort(calibration)[23])
    sets, labels = sure.sets(new), sure.labels(new)
    for row, own in zip(new.index, inside, strict=True):
        members = vectors[own]
        assert sorted(sets.loc[row, Y.columns].to_numpy().tolist()) == members.tolist()
        agreed = np.where(np.ptp(members, axis=0) == 0, members[0], np.nan)
        np.testing.assert_array_equal(labels.loc[row], agreed)
    assert sure.contains(new, Y[440:]).tolist() == [
        own[code] for own, code in zip(inside, Y[440:] @ 2 ** np.arange(6)[::-1], strict=True)
    ]
    assert labels.isna().any(axis=None) and labels.notna().any(axis=None)


def test_a_set_that_is_too_large_to_list_can_still_be_asked():
    X, Y = labelled(300, 30)
    chain = bm.BinaryRelevance(C=1e-3).fit(X[:100], Y[:100])
    sure = bm.conformal(chain, X[100:200], Y[100:200])
    assert 0.8 < sure.contains(X[200:], Y[200:]).mean() < 1
    with pytest.warns(bm.BayesNetWarning, match="cut off at 20 vectors in 2 rows"):
        sets = sure.sets(X[:2], max_size=20)
    assert len(sets) == 40 and sets.attrs == {"exact": False, "cut_off": 2}


def test_each_class_can_have_its_own_coverage_and_a_row_is_answered_alone():
    X, y = classes(4000)
    model = bm.AugmentedNaiveBayes(bins=2).fit(X[:500], y[:500])
    calibration, new = (X[500:2200], y[500:2200]), (X[2200:], y[2200:])
    assert bm.conformal(model, *calibration).report(*new)["coverage"].min() < 0.85
    sure = bm.conformal(model, *calibration, by_class=True)
    assert sure.report(*calibration)["coverage"].between(0.9, 0.906).all()
    assert sure.report(*new)["coverage"].min() > 0.86
    sets, held = sure.sets(new[0]), sure.contains(*new)
    listed = set(zip(sets.index.get_level_values(0), sets["count"], strict=True))
    assert [pair in listed for pair in new[1].items()] == held.tolist()
    backwards = new[0][::-1].reset_index(drop=True)[list("cba")]
    assert sure.contains(backwards, new[1][::-1].tolist()).tolist() == held[::-1].tolist()
    labels = sure.labels(new[0])
    assert ((labels != 0).sum(axis=1) == sets.groupby(level=0).size()).all()


def test_too_few_rows_and_unseen_classes_are_named():
    X, y = classes(300)
    model = bm.AugmentedNaiveBayes().fit(X, y)
    with pytest.raises(bm.BayesNetError, match="at least 99 calibration rows, and there are 98"):
        bm.conformal(model, X[:98], y[:98], coverage=0.99)
    assert bm.conformal(model, X[:9], y[:9]).contains(X[:9], y[:9]).all()
    with pytest.raises(bm.BayesNetError, match=r"9 calibration rows of '\w+'"):
        bm.conformal(model, X[:20], y[:20], by_class=True)
    with pytest.warns(match="'ALL!'"), pytest.raises(bm.BayesNetError, match="the model lacks"):
        bm.conformal(model, X, y.replace("all", "ALL!"))
    with pytest.raises(bm.BayesNetError, match="Call fit first"):
        bm.conformal(bm.AugmentedNaiveBayes(), X, y)


def test_thresholds_reach_the_precision_on_new_rows():
    X, Y = labelled(9000)
    Y["noise"] = np.arange(9000) % 2
    chain = bm.BinaryRelevance(C=1.0).fit(X[:500], Y[:500])
    found = bm.precision_thresholds(chain, X[500:3000], Y[500:3000], 0.9)
    chosen = chain.predict_proba(X[3000:]) > found["threshold"].to_numpy()
    precision = Y[3000:].where(chosen).mean().dropna()
    assert len(precision) >= 4 and precision.between(0.9, 0.985).all() and "noise" not in precision


def test_the_command_line_calibrates_on_a_file_of_tags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, Y = labelled(500)
    rows = X.assign(tags=[";".join(Y.columns[row == 1]) for row in Y.to_numpy()], id=X.index)
    rows[:200].drop(columns="id").to_csv("train.csv", index=False)
    rows[200:400].assign(tags=rows["tags"].str.upper()).to_csv("held.csv", index=False)
    rows[400:].to_csv("new.csv", index=False)
    assert main(["fit", "train.csv", "--target", "tags", "-o", "tags.bnm"]) == 0
    sure = bm.conformal(bm.load("tags.bnm"), X[200:400], Y[200:400])
    command = ["conformal", "tags.bnm", "held.csv", "new.csv", "-o", "out.csv"]
    assert main([*command, "--keep", "id"]) == 0
    assert pd.read_csv("out.csv")["id"].tolist() == [row for row, _ in sure.sets(X[400:]).index]
    assert main([*command, "--labels"]) == 0
    np.testing.assert_array_equal(pd.read_csv("out.csv"), sure.labels(X[400:]))
    assert main([*command, "--report"]) == 0
    assert pd.read_csv("out.csv")["coverage"][0] == sure.contains(X[400:], Y[400:]).mean()


def test_large_sets_stay_near_the_memory_limit_and_keep_their_values():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(300, 2)), (rng.random((300, 60)) < 0.3) * 1
    model = bm.BinaryRelevance(C=1.0).fit(X[:200], Y[:200])
    with pytest.warns(bm.BayesNetWarning, match="cut off"):
        roomy = bm.conformal(model, X[200:], Y[200:]).sets(X[:30], max_size=500)
        sure = bm.conformal(model.set_params(memory_limit=2**20), X[200:], Y[200:])
        tracemalloc.start()
        tight = sure.sets(X[:30], max_size=500)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 2 * 2**20 < roomy.memory_usage().sum() / 3
    pd.testing.assert_frame_equal(tight, roomy, check_dtype=False)
