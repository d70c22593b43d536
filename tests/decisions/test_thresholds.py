"""Micro- and macro-F1: their scores, their thresholds, and the models that keep them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import f1_score

import bayesnet_mlc as bm
from bayesnet_mlc.decisions.thresholds import fit_thresholds
from bayesnet_mlc.evaluation import loss_table
from tests.decisions.joints import binary

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(2600, 4))
P = expit(FEATURES - [0, 1.5, 2.5, 3])
LABELS = pd.DataFrame((RNG.random(P.shape) < P).astype(int), columns=list("abcd"))
X, Y, X_NEW, Y_NEW = FEATURES[:600], LABELS[:600], FEATURES[600:], LABELS[600:]


def thresholds_of(p, codes, weights):
    marginals = [np.column_stack([1 - own, own]) for own in p.T]
    return fit_thresholds(binary(4), marginals, codes.T, weights)


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_scores_equal_scikit_learns(average):
    loss, weights = bm.as_loss(f"f1_{average}"), np.arange(600)
    guess = (P[:600] > 0.4) * [1, 1, 1, 0]
    for truth, found in [(Y, guess), (Y.sum(axis=1), guess.sum(axis=1)), (Y["a"], guess[:, 0])]:
        expected = 1 - f1_score(truth, found, average=average, sample_weight=weights)
        assert loss.score(truth, found, sample_weight=weights) == pytest.approx(expected)
    with pytest.raises(bm.BayesNetError, match="no value for one row"):
        loss.score_rows(Y, guess)


def test_thresholds_equal_a_search_over_all_cuts():
    found, truth = thresholds_of(P, LABELS.to_numpy(), np.ones(len(P))), LABELS.to_numpy()
    cuts = np.linspace(0.01, 0.6, 240)
    chosen = cuts[:, None, None] < P
    observed = 2 * (chosen * truth).sum(axis=(1, 2)) / (chosen.sum(axis=(1, 2)) + truth.sum())
    assert f1_score(truth, found["micro_f1"].iloc[0] < P, average="micro") >= observed.max() - 1e-12
    expected = 2 * (chosen * P).sum(axis=1) / (chosen.sum(axis=1) + P.sum(axis=0))
    assert_allclose(found["macro_f1"], cuts[expected.argmax(axis=0)], atol=0.005)


@pytest.mark.parametrize(
    "model",
    [
        bm.ProbabilisticClassifierChain(),
        bm.BinaryRelevance(C=1.0),
        bm.BinaryRelevance(C=1.0, loss="macro_f1"),
        bm.MultiLabelBayesNet("naive"),
        bm.MultiLabelBayesNet("naive", loss="micro_f1"),
    ],
)
def test_any_model_keeps_thresholds_that_beat_one_half(model, tmp_path):
    bm.save(model.fit(X, Y), tmp_path / "model.bnm")
    loaded, plain = bm.load(tmp_path / "model.bnm"), model.predict(X_NEW, "hamming")
    for name, gain in (("micro_f1", 0), ("macro_f1", 0.01)):
        found, loss = model.predict(X_NEW, name), bm.as_loss(name)
        assert loss.score(Y_NEW, found) <= loss.score(Y_NEW, plain) - gain
        assert_array_equal(found, model.predict_proba(X_NEW) > model.thresholds_[name].to_numpy())
        assert_array_equal(loaded.posterior(X_NEW).rows(slice(7)).decide(name).values, found[:7])


def test_a_model_with_the_loss_is_not_misled_by_its_training_rows():
    noise = np.random.default_rng(1).normal(size=(80, 60))
    seen, unseen = (
        bm.BinaryRelevance(C=10.0, loss=loss).fit(noise, Y[:80]).thresholds_["micro_f1"]
        for loss in ("hamming", "micro_f1")
    )
    assert seen["a"] > unseen["a"] + 0.2


def test_a_bare_network_has_no_thresholds():
    network = bm.Network([bm.TableCPD(name, [0, 1], [], [0.5, 0.5]) for name in "ab"])
    with pytest.raises(bm.BayesNetError, match=r"has none\. Fit the model again"):
        bm.query(network, ["a", "b"]).decide("macro_f1")


def test_counts_and_constraints_are_kept_with_a_model(tmp_path):
    loss, rules = bm.LabelCount("macro_f1", at_least=1, at_most=2), [bm.Implies("d", "c")]
    bm.save(bm.MultiLabelBayesNet("naive", loss=loss, constraints=rules).fit(X, Y), tmp_path / "m")
    model = bm.load(tmp_path / "m")
    assert (model.loss, model.constraints) == (loss, rules)
    found = model.predict(X_NEW, constraints=bm.AtMostOne("a", "b"))
    assert set(found.sum(axis=1)) == {1, 2}
    assert (found[:, 3] <= found[:, 2]).all()
    assert not (found[:, 0] & found[:, 1]).any()


def test_a_row_with_no_tag_gets_its_likeliest():
    model = bm.BinaryRelevance(C=1.0).fit(X, Y)
    posterior = model.posterior(X_NEW)
    plain, topped = (posterior.decide(bm.LabelCount("micro_f1", at_least=n)).tags() for n in (0, 1))
    likeliest = Y.columns[model.predict_proba(X_NEW).argmax(axis=1)]
    assert (plain.str.len() == 0).any()
    assert topped.tolist() == [tags or [best] for tags, best in zip(plain, likeliest, strict=True)]


def test_each_average_is_best_under_its_own_decision():
    table = loss_table(
        bm.BinaryRelevance(C=1.0), FEATURES, LABELS, ["micro_f1", "macro_f1", "hamming"]
    )
    assert table[["micro_f1", "macro_f1", "hamming"]].idxmin().tolist() == table.index[:3].tolist()


def test_score_leaves_out_unknown_labels_and_names_unseen_classes():
    model = bm.BinaryRelevance(C=1.0).fit(X, Y)
    right = (model.predict(X) == Y)[["a", "b"]].all(axis=1)
    partly = Y.assign(c=np.nan, d=np.nan).mask(Y.index.to_series() < 100)
    assert model.score(X, partly) == pytest.approx(right[100:].mean())
    with pytest.warns(bm.BayesNetWarning, match="The true values 7 of 'a'"):
        assert model.score(X, Y.assign(a=7)) == 0
