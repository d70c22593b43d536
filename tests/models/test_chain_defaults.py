"""What a chain does by default with gaps, wild numbers and values that could name a person."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import bayesnet_mlc as bm
from bayesnet_mlc import limits
from bayesnet_mlc.network.text import Census, Vocabulary
from tests.models.chain_samples import linked, words

PCC = bm.ProbabilisticClassifierChain
NODES = ["logistic", "ridge", "kernel", "trees", LogisticRegression(C=100, max_iter=500)]


def measurements(n=500, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n, 2)), columns=["a", "b"])
    X["dose"], X["ward"] = random.lognormal(size=n), random.choice([*"pqrs"], n)
    return X, pd.DataFrame({"sum": X.a + X.b > 0, "high": X.dose > 2.5, "p": X.ward == "p"}) * 1


def notes(n=300):
    random = np.random.default_rng(0)
    Y = pd.DataFrame(random.random((n, 2)) < [0.4, 0.15], columns=["late", "torn"])
    usual = ["the", "my", "box", "order", "came", "again", "today", "very", "small", "new"]
    filler = random.choice(usual, (n, 5))
    texts = [" ".join([*own, *Y.columns[said]]) for own, said in zip(filler, Y.values, strict=True)]
    return pd.DataFrame({"note": texts}), Y * 1


@pytest.mark.parametrize("estimator", NODES)
def test_a_gap_leaves_a_node_as_unsure_as_it_should_be(estimator):
    X, Y = measurements()
    model = PCC(estimator, max_landmarks=150).fit(X, Y)
    row = {"a": 0.6, "b": 0.6, "dose": 6.0, "ward": "p"}
    gaps = [{}, {"b": None}, {"dose": None}, {"ward": None}, dict.fromkeys(row)]
    rows = pd.DataFrame([row | gap for gap in gaps])
    whole, *each, none = proba = model.predict_proba(rows)
    assert_allclose(np.diag(each), [norm.cdf(0.6), *Y.mean()[1:]], atol=0.15)
    assert_allclose(none, Y.mean(), atol=0.04)
    assert whole.min() > 0.8 and each[0][1:].min() > 0.75
    assert_allclose([model.predict_proba(rows[at : at + 1])[0] for at in range(5)], proba)
    quick = model.predictor()
    assert_allclose([[*quick.proba(row | gap).values()] for gap in gaps], proba, atol=1e-12)


def test_a_feature_stands_in_for_its_missing_copy():
    X, _ = measurements()
    model = PCC().fit(X[["a"]].assign(again=3 * X.a + 1), X.a.to_numpy() > 0)
    rows = pd.DataFrame({"a": [0.5, np.nan], "again": np.nan})
    assert_allclose(model.predict_proba(rows)[:, 1], [1, (X.a > 0).mean()], atol=0.02)


def test_gaps_give_the_base_rates_of_several_classes_and_of_sparse_rows():
    X, _ = measurements()
    y = np.digitize(X.dose, [0.5, 3])
    found = PCC().fit(X, y).predict_proba(X[:1].assign(dose=np.nan))[0]
    assert_allclose(found, np.bincount(y) / len(y), atol=0.05)
    counts, _ = words()
    y, row = counts[:, [0]].toarray()[:, 0] > 0, counts[[0]].toarray()
    row[0, 0] = np.nan
    found = PCC().fit(counts, y).predict_proba(sparse.csr_array(row))
    assert y.mean() / 3 < found[0, 1] < 3 * y.mean()


@pytest.mark.parametrize("C", ["auto", 100.0])
def test_missing_prose_gives_the_base_rates_also_after_saving(C, tmp_path):
    X, Y = notes()
    bm.save(PCC(C=C).fit(X, Y), tmp_path / "m.bnm")
    found = bm.load(tmp_path / "m.bnm").predict_proba(pd.DataFrame({"note": [None, " "]}))
    assert_allclose(found, [Y.mean()] * 2, atol=0.02)


@pytest.mark.parametrize("estimator", NODES)
def test_a_blank_that_predicts_is_used(estimator):
    X, _ = measurements(300)
    random = np.random.default_rng(1)
    Y = pd.DataFrame(random.random((300, 2)) < 0.3, columns=["no a", "no ward"])
    X = X.assign(a=X.a.mask(Y["no a"]), ward=X.ward.mask(Y["no ward"]))
    assert PCC(estimator, max_landmarks=150).fit(X[:200], Y[:200]).score(X[200:], Y[200:]) > 0.95


def test_blank_prose_that_predicts_is_used():
    X, Y = notes()
    model = PCC().fit(X.mask(Y[["torn"]].to_numpy() > 0), Y)
    assert model.predict_proba(pd.DataFrame({"note": [None]}))[0, 1] > 0.9


@pytest.mark.parametrize(
    ("estimator", "wild"),
    [*((own, [9999]) for own in NODES), ("logistic", [-999] * 30), ("ridge", [1e4, -1.7e308])],
)
def test_wild_numbers_in_training_do_not_blind_a_node(estimator, wild):
    X, Y = measurements()
    X.loc[: len(wild) - 1, "a"] = wild
    model = PCC(estimator, max_landmarks=100).fit(X[:350], Y["sum"][:350])
    assert model.score(X[350:], Y["sum"][350:]) > 0.85


def test_a_filler_counts_as_a_blank_in_new_rows_too(tmp_path):
    X, Y = measurements()
    bm.save(PCC().fit(X.assign(a=X.a.mask(X.index % 7 == 0, -999)), Y), tmp_path / "m.bnm")
    model, row = bm.load(tmp_path / "m.bnm"), {"b": 0.0, "dose": 1.0, "ward": "p"}
    filled, blank = model.predict_proba(pd.DataFrame({"a": [-999, None]} | row))
    assert_array_equal(filled, blank)
    assert model.predictor().proba(row | {"a": -999})["sum"] == pytest.approx(blank[0])
    assert model.predict_proba(X.assign(a=-999))[:, 0].mean() == pytest.approx(0.5, abs=0.15)


def test_rare_huge_amounts_that_decide_the_class_stay_apart():
    random = np.random.default_rng(0)
    y = np.arange(2000) % 80 == 0
    X = (random.uniform(10, 50, 2000) * np.where(y, random.uniform(100, 900, 2000), 1))[:, None]
    assert PCC().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) == 1


def test_a_wild_count_among_zeros_is_tamed_and_a_far_group_is_not():
    random = np.random.default_rng(0)
    count = random.integers(1, 30, 600) * (random.random(600) < 0.15)
    far = random.normal(size=600) + 100 * (random.random(600) < 0.2)
    X, Y = np.column_stack([count, far]), np.column_stack([count > 10, far > 100])
    X[0, 0] = 99999
    assert PCC().fit(X[:, :1], Y[:, 0]).score(X[:, :1], Y[:, 0]) > 0.98
    assert PCC("trees").fit(X, Y).score(X, Y) > 0.98


@pytest.mark.parametrize("estimator", NODES)
def test_a_wild_number_in_a_new_row_counts_as_the_end_of_the_range(estimator):
    X, Y = measurements(300)
    model = PCC(estimator, max_landmarks=100).fit(X, Y["sum"])
    rows = pd.DataFrame({"a": [-1.0, 1.0], "b": [-1.0, 1.0], "dose": 9999.0, "ward": "p"})
    assert model.predict(rows).tolist() == [0, 1]
    assert_array_equal(model.predict_proba(rows), model.predict_proba(rows.assign(dose=1e200)))
    bounds = model.network_.input.bounds
    assert (bounds[1] > X.max(numeric_only=True)).all() and not X.isin(bounds.ravel()).any(
        axis=None
    )


def test_a_rare_and_an_unseen_count_follow_the_trend():
    random = np.random.default_rng(0)
    late = np.append(random.integers(1, 6, 600), [6])
    y = np.append(random.logistic(size=600) < late[:600] - 4, [True])
    found = (
        PCC().fit(pd.DataFrame({"late": late}), y).predict_proba(pd.DataFrame({"late": [5, 6, 9]}))
    )
    assert 0.6 < found[0, 1] < found[1, 1] == found[2, 1]


@pytest.mark.parametrize("estimator", [*NODES, "auto"])
def test_a_single_class_fits_under_every_node(estimator):
    X, _ = measurements(40)
    assert_array_equal(PCC(estimator).fit(X, ["only"] * 40).predict_proba(X.mask(X == "p")), 1)


@pytest.mark.parametrize("copies", [1, 6])
@pytest.mark.parametrize("sample", [linked, words])
def test_no_landmark_is_a_training_row_or_nearly_one(sample, copies):
    X, Y = sample(120)
    rows = np.repeat(np.arange(120), copies)
    kernel = PCC("kernel", C=1.0).fit(X[rows], Y[rows]).network_.input.kernel
    landmarks, X = (sparse.csr_array(own).toarray() for own in (kernel.landmarks, X))
    nearest = np.sort(cdist(landmarks, np.unique(X, axis=0)), axis=1)
    assert len(landmarks) > 40 and (nearest[:, 0] > 0.3 * nearest[:, 1]).all()


def test_rare_words_are_used_but_cannot_be_read_and_rare_numbers_are_not_kept(tmp_path):
    X, Y = notes()
    Y["odd"] = (Y.index < 4) * 1
    X.loc[:3, "note"] += " from quillfeather on 07700900123 or 555-0199"
    model = PCC().fit(X, Y)
    bm.save(model, tmp_path / "m.bnm")
    with zipfile.ZipFile(tmp_path / "m.bnm") as file:
        content = b"".join(map(file.read, file.namelist()))
    assert not [part for part in (b"quil", b"ther", b"0770", b"0123", b"0199") if part in content]
    guesses = ["quillfeather", "quillfea", "07700900123", "0199", "zzz"]
    assert np.diff(model.network_.input.text.encode([guesses]).indptr).tolist() == [1, 0, 0, 0, 0]
    odds = bm.load(tmp_path / "m.bnm").predict_proba(["box from quillfeather", "box"])[:, 2]
    assert odds[0] > 10 * odds[1]


def test_a_hash_does_not_confirm_a_guess():
    vocabulary = Vocabulary.learn(["note"], [["ref k4711x", "see k4711x"]], 100)[0]
    matches = vocabulary.encode([[f"k{n}x" for n in range(10_000)]]).sum(axis=1) > 0
    assert matches[4711] and 20 < matches.sum() < 80


def test_the_census_of_parts_counts_the_rows_of_the_whole():
    texts = notes()[0].note.tolist()
    census = Census.merged([Census.of([texts[:100]]), Census.of([[]]), Census.of([texts[100:]])])
    for merged, whole in zip(census.blocks, Census.of([texts]).blocks, strict=True):
        assert (merged.terms, merged.n_rows.tolist()) == (whole.terms, whole.n_rows.tolist())
        assert (merged.n_texts <= whole.n_texts).all()


def test_the_vocabulary_does_not_depend_on_the_tags_and_too_many_are_refused(monkeypatch):
    X, Y = notes(100)
    many = pd.DataFrame(np.tile(Y, 40)).add_prefix("tag ")
    few, model = bm.BinaryRelevance().fit(X, Y), bm.BinaryRelevance()
    assert model.fit(X, many).network_.input.text.names == few.network_.input.text.names
    for limit in "MAX_CHAIN_LABELS", "MAX_CHAIN_CELLS", "MAX_CHAIN_WEIGHTS":
        with (
            monkeypatch.context() as patch,
            pytest.raises(bm.TooLargeError, match=f"{limit}.*Tree"),
        ):
            patch.setattr(limits, limit, 50)
            model.fit(X, many)


@pytest.mark.parametrize("model", [PCC, bm.LabelTree, bm.AutoClassifier])
@pytest.mark.parametrize("blank", [np.nan, None])
def test_a_column_that_was_empty_in_training_may_hold_anything_later(model, blank):
    X, Y = measurements(100)
    with pytest.warns(bm.BayesNetWarning, match="'note': empty"):
        fitted = model().fit(X.assign(note=blank), Y)
    assert_array_equal(fitted.predict(X.assign(note="call back")), model().fit(X, Y).predict(X))
