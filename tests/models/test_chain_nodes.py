import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.multioutput import ClassifierChain
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import bayesnet_mlc as bm
from bayesnet_mlc.learning.chains.products import Block
from tests.models.chain_samples import linked, raw_table, weights_of, words

PCC = bm.ProbabilisticClassifierChain


def reference(C):
    return LogisticRegression(C=C, solver="newton-cg", tol=1e-11, max_iter=1000)


@pytest.mark.parametrize("C", [0.01, 1.0, 100.0, np.inf])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_node_is_scikit_learns_regression_on_scaled_features(C, n_classes):
    X, Y = linked()
    X, y = X * [1, 1e3, 1e-3, 5] + [0, 1e5, 0, -7], (Y[:, 0] + 2 * Y[:, 1]) % n_classes
    expected = make_pipeline(StandardScaler(), reference(C)).fit(X, y).predict_proba(X)
    found = PCC(C=C).fit(X, y).predict_proba(X)
    assert_allclose(found, expected, atol=1e-4 if np.isinf(C) else 1e-7)


def test_word_indicators_are_not_scaled_and_parents_are_penalised_less():
    X, Y = words()
    cpd = PCC(C=1.0).fit(X, Y).network_.cpd("y2")
    # Doubling a column quarters its penalty.
    expected = reference(1.0).fit(np.hstack([X.toarray(), 2 * Y[:, :2]]), Y[:, 2]).coef_[0]
    assert_allclose(cpd.weights[:, 0], expected[:-2], atol=1e-6)
    assert_allclose(cpd.parent_weights[:, 0], 2 * expected[-2:], atol=1e-6)


def test_nodes_in_a_large_batch_are_each_their_own_regression():
    X, Y = linked(n_labels=40)
    model, scaled = bm.BinaryRelevance(C=0.5).fit(X, Y), StandardScaler().fit_transform(X)
    expected = [reference(0.5).fit(scaled, y).predict_proba(scaled)[:, 1] for y in Y.T]
    assert_allclose(model.predict_proba(X), np.transpose(expected), atol=1e-7)


def test_auto_c_is_strong_on_noise_and_weak_on_signal():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 30))
    Y = np.column_stack([random.random(400) < 0.5, X[:, 0] + X[:, 1] > 0])
    strengths = bm.BinaryRelevance().fit(X, Y).C_
    assert strengths["y0"] < 0.05 < 1 < strengths["y1"]


def test_auto_c_finds_a_signal_in_the_small_difference_of_two_features():
    random = np.random.default_rng(3)
    X, gap = random.normal(size=(2000, 5)), random.normal(size=2000)
    X, y = np.column_stack([X, X[:, 0] + 0.02 * gap]), random.logistic(size=2000) < 3 * gap
    assert PCC().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.8


@pytest.mark.parametrize("n_features", [2, 200])
def test_unregularised_weights_stay_finite_on_separable_rows(n_features):
    X = np.random.default_rng(0).normal(size=(60, n_features))
    Y = np.column_stack([X[:, 0] > 0, X[:, 0] > 0, X[:, 1] > 0]).astype(int)
    model = PCC(C=np.inf).fit(X, Y)
    assert_allclose(model.predict_proba(X), Y, atol=1e-4)
    assert np.isfinite(model.posterior(X).log_prob(1 - Y)).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_and_the_order_of_columns_change_nothing(scale):
    X, Y = linked()
    other = (X[:, ::-1] + 5) * scale
    expected = PCC().fit(X, Y).predict_proba(X)
    assert_allclose(PCC().fit(other, Y).predict_proba(other), expected, atol=1e-5)


@pytest.mark.parametrize("estimator", ["logistic", "kernel"])
@pytest.mark.parametrize("sample", [words, linked])
def test_dense_sparse_and_frames_give_one_model(sample, estimator):
    X, Y = sample(120)
    dense = X.toarray() if sparse.issparse(X) else X
    frame = pd.DataFrame(dense)
    forms = sparse.csc_matrix(dense), frame, frame.astype(pd.SparseDtype(float, 0))
    model = PCC(estimator, C="auto" if estimator == "logistic" else 10)
    expected = model.fit(dense, Y).predict_proba(dense)
    for form in forms:
        assert_array_equal(model.fit(form, Y).predict_proba(form), expected)


@pytest.mark.parametrize("sample", [words, linked])
def test_the_order_of_training_rows_changes_nothing_at_a_fixed_c(sample):
    X, Y = sample()
    rows = np.random.default_rng(1).permutation(len(Y))
    assert_array_equal(weights_of(PCC(C=1).fit(X[rows], Y[rows])), weights_of(PCC(C=1).fit(X, Y)))


def test_a_weight_counts_as_repeated_rows():
    X, Y = raw_table()
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    rows = np.repeat(np.arange(len(X)), counts)
    weighted, repeated = PCC(C=1.0).fit(X, Y, counts), PCC(C=1.0).fit(X.iloc[rows], Y.iloc[rows])
    assert_allclose(weights_of(weighted), weights_of(repeated), atol=1e-6)


def test_an_unknown_parent_takes_its_expected_value():
    X, Y = linked(n_labels=2)
    hidden = Y.astype(float)
    hidden[::3, 0] = hidden[1::4, 1] = np.nan
    first, second = ~np.isnan(hidden.T)
    root = reference(np.inf).fit(X[first], Y[first, 0])
    parent = np.where(first, Y[:, 0], root.predict_proba(X)[:, 1])
    child = reference(np.inf).fit(np.column_stack([X, parent])[second], Y[second, 1])
    cpd = PCC(C=np.inf).fit(X, hidden).network_.cpd("y1")
    assert_allclose(np.append(cpd.weights, cpd.parent_weights), child.coef_[0], atol=1e-3)
    foreign = PCC(reference(np.inf)).fit(X, hidden).network_.cpd("y1").classifier
    assert_allclose(foreign.coef_, child.coef_, atol=1e-6)


@pytest.mark.parametrize("sample", [words, linked])
def test_a_foreign_node_gives_scikit_learns_chain(sample):
    X, Y = sample()
    expected = ClassifierChain(reference(1.0), order=[2, 0, 1]).fit(X, Y).predict(X)
    found = PCC(reference(1.0), order=[2, 0, 1], method="greedy").fit(X, Y).predict(X)
    assert_array_equal(found, expected)


def test_a_node_that_takes_no_weights_takes_repeated_rows():
    X, Y = (np.repeat(own, 2, axis=0) for own in linked(60, n_labels=1))
    expected = KNeighborsClassifier(4).fit(X, Y[:, 0]).predict_proba(X)
    assert_allclose(PCC(KNeighborsClassifier(4)).fit(X, Y[:, 0]).predict_proba(X), expected)


def test_weights_reach_the_last_step_of_a_pipeline():
    X, Y = linked()
    weights = 1 + 9 * Y[:, 0]
    node = make_pipeline(StandardScaler(), reference(1.0))
    found = bm.BinaryRelevance(node).fit(X, Y, weights).predict_proba(X)[:, 0]
    node.fit(X, Y[:, 0], logisticregression__sample_weight=weights)
    assert_allclose(found, node.predict_proba(X)[:, 1])
    with pytest.raises(bm.BayesNetError, match="KNeighborsClassifier takes no sample_weight"):
        PCC(KNeighborsClassifier()).fit(X, Y, weights)


@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])
def test_calibration_tames_an_overconfident_node(calibration):
    X, Y = linked(2000, n_labels=1)
    X, y = np.tile(X, 10), Y[:, 0]
    raw, calibrated = (
        log_loss(y[1000:], model.fit(X[:1000], y[:1000]).predict_proba(X[1000:]))
        for model in (PCC(GaussianNB()), PCC(GaussianNB(), calibration=calibration))
    )
    assert calibrated < 0.6 * raw


def test_calibration_gives_probabilities_to_a_margin_classifier_even_for_a_label_seen_once():
    X, Y = linked(100)
    Y[:, 2] = np.arange(100) == 0
    proba = PCC(LinearSVC(), calibration="sigmoid").fit(X, Y).predict_proba(X)
    assert_allclose(proba.mean(axis=0), Y.mean(axis=0), atol=0.05)


def test_a_table_model_as_node_sees_categories_and_missing_cells():
    X, Y = raw_table()
    node = bm.AugmentedNaiveBayes("naive")
    chain = PCC(node).fit(X, Y)
    direct = node.fit(X.join(Y[["buys", "moves"]]), Y.plan)
    found = chain.posterior(X, Y[["buys", "moves"]]).marginals()["plan"]
    assert_allclose(found, direct.predict_proba(X.join(Y[["buys", "moves"]])), atol=1e-12)


def checkerboard(n_rows, cells):
    X = np.random.default_rng(0).uniform(0, cells, size=(n_rows, 2))
    return X, np.column_stack([np.floor(X).sum(axis=1) % 2, X[:, 0] > cells / 2]).astype(int)


def test_kernel_nodes_narrow_their_width_to_fit_the_data():
    X, Y = checkerboard(1200, 4)
    model = PCC("kernel", C=100, max_landmarks=100).fit(X[:800], Y[:800])
    assert model.score(X[800:], Y[800:]) > 0.85
    assert model.network_.input.width == 100
    smooth = PCC("kernel", C=100, max_landmarks=100).fit(*linked(n_features=2))
    assert model.network_.input.kernel.gamma > 5 * smooth.network_.input.kernel.gamma


def test_a_list_of_kinds_takes_the_kernel_only_where_it_helps():
    curved = PCC(["logistic", "kernel"]).fit(*checkerboard(250, 2))
    assert curved.selection_.weight.to_dict() == {"logistic": 0, "kernel": 1}
    assert curved.network_.input.kernel is not None
    straight = PCC(["logistic", "kernel"], max_landmarks=20).fit(*linked(400, n_features=40))
    assert straight.selection_.weight.to_dict() == {"logistic": 1, "kernel": 0}
    assert straight.network_.input.kernel is None


def test_a_blend_is_a_mixture_with_the_chosen_weights():
    X, Y = linked(150, seed=2)
    model = PCC(["logistic", "kernel"]).fit(X, Y)
    assert_allclose(model.network_.weights, model.selection_.weight)
    parts = [PCC(kind).fit(X, Y).predict_proba(X) for kind in model.selection_.index]
    assert_allclose(model.predict_proba(X), np.tensordot(model.network_.weights, parts, 1))


def test_a_kernel_on_word_counts_ignores_a_texts_length():
    X, Y = words()
    model = PCC("kernel", C=10).fit(X, Y)
    assert_allclose(model.predict_proba(3 * X), model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("sample", [words, linked])
def test_a_rows_kernel_answer_does_not_depend_on_its_batch(sample):
    X, Y = sample(100)
    model = PCC("kernel", C=10).fit(X, Y)
    alone = [model.predict_proba(X[[row]])[0] for row in range(7)]
    assert_array_equal(alone, model.predict_proba(X)[:7])


def shops_with_blanks():
    random = np.random.default_rng(0)
    shop, size = random.integers(0, 20, 400), random.normal(size=400)
    y = (random.logistic(size=400) < 2 * random.normal(size=40)[shop] + size).astype(int)
    names = pd.Series([f"shop {n:02}" for n in shop]).mask(random.random(400) < 0.3)
    return pd.DataFrame({"size": size, "shop": names}), y


def test_many_blanks_in_a_wide_category_are_fitted_as_a_state():
    X, y = shops_with_blanks()
    written = pd.get_dummies(X.shop, dummy_na=True, dtype=float)
    written = np.column_stack([X["size"] / X["size"].std(ddof=0), written])
    expected = reference(1.0).fit(written, y).predict_proba(written)
    assert_allclose(PCC(C=1.0).fit(X, y).predict_proba(X), expected, atol=1e-7)


@pytest.mark.parametrize("estimator", ["ridge", "kernel", "trees", LogisticRegression()])
def test_every_kind_of_node_takes_blanks_in_a_wide_category(estimator):
    X, y = shops_with_blanks()
    assert PCC(estimator, max_landmarks=100).fit(X, y).score(X, y) > 0.65


def test_a_large_fit_in_single_precision_agrees_with_a_converged_one():
    X, Y = words(3000, 600)
    found = bm.BinaryRelevance(C=1.0).fit(X, Y).predict_proba(X)
    assert_allclose(found[:, 0], reference(1.0).fit(X, Y[:, 0]).predict_proba(X)[:, 1], atol=1e-3)


@pytest.mark.parametrize("width", [1, 8, 9, 17, 32, 45])
def test_the_sparse_product_is_scipys_at_any_width(width):
    matrix = words(30, 20)[0] * 0.5
    right = np.random.default_rng(0).normal(size=(20, width)).astype(np.float32)
    assert_allclose(Block(matrix) @ right, matrix @ right, atol=1e-6)
    assert_allclose(Block(matrix.T).T @ right, matrix @ right, atol=1e-6)
