import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import bayesnet_mlc as bm
from bayesnet_mlc.learning.chains import boosting, tree_nodes
from bayesnet_mlc.learning.folds import deal_folds
from bayesnet_mlc.network.forms import AdditiveForm
from bayesnet_mlc.network.trees import Trees
from tests.models.chain_samples import label_graph, raw_table, words

PCC = bm.ProbabilisticClassifierChain


@pytest.fixture(autouse=True, scope="module")
def small_forests():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree_nodes, "_MOST_TREES", 18)
        yield


def rules(n_rows, seed=0):
    """A band, a rule on a blank and a category, and a noisy copy of the first label."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "noise"])
    X["town"] = random.choice(["Ayr", "Bude", "Cork"], n_rows)
    X.loc[random.random(n_rows) < 0.2, "b"] = np.nan
    band = np.where(X.a.abs() > 1, 0.8, 0.1)
    blank = np.where(X.b.isna() & (X.town != "Ayr"), 0.9, 0.02)
    truth = np.column_stack([band, blank, 0.1 + 0.8 * band])
    Y = pd.DataFrame(random.random((n_rows, 2)) < truth[:, :2], columns=["band", "blank"])
    Y["copy"] = Y.band ^ (random.random(n_rows) < 0.1)
    return X, Y.astype(int), truth


@pytest.fixture(scope="module")
def chain():
    return PCC("trees", structure="auto").fit(*rules(1500)[:2])


def test_tree_nodes_recover_rules_and_the_one_dependence(chain):
    X, _, truth = rules(1000, seed=1)
    assert np.abs(chain.predict_proba(X) - truth).mean(axis=0).max() < 0.05
    assert [set(arc) for arc in label_graph(chain).edges] == [{"band", "copy"}]
    assert all(isinstance(form, AdditiveForm) for form in chain.network_.forms)
    assert chain.posterior(X).exact


def test_a_rows_answer_does_not_depend_on_its_batch(chain):
    X = rules(300, seed=1)[0]
    assert_array_equal(chain.predict_proba(X)[[299]], chain.predict_proba(X.iloc[[299]]))


def test_an_explanation_names_the_features_and_not_the_scores(chain):
    row = {"a": 2.0, "b": 0.3, "noise": 0.1, "town": "Ayr"}
    terms = bm.explain(chain, row, "band")["contribution"]
    assert terms.index[1] == "a"
    assert_allclose(expit(terms.sum()), chain.predict_proba(pd.DataFrame([row]))[0, 0])


def test_the_weights_on_the_scores_are_drawn(chain):
    assert "boosted score of band" in chain.network_.cpd("band").to_frame().index
    assert bm.plot_cpd(chain, "band").patches


def test_a_saved_model_gives_the_same_answers(chain, tmp_path):
    X = rules(50, seed=1)[0]
    bm.save(chain, tmp_path / "model")
    assert_array_equal(bm.load(tmp_path / "model").predict_proba(X), chain.predict_proba(X))


def test_the_first_split_is_the_best_of_all_splits():
    random = np.random.default_rng(0)
    X = random.integers(-4, 5, (200, 3)) * (random.random((200, 3)) < 0.6) * 1.0
    y, weights = (X[:, 1] + random.logistic(size=200) < -1.5) * 1.0, random.uniform(1, 2, 200)
    design, folds = boosting.BinnedDesign.of(sparse.csr_array(X)), deal_folds(200, 0)
    (tree, *_), _ = design.boosted(y, weights, 0.0, folds, [0])
    weights[folds[0].held] = 0

    def gain(split):
        first = X[:, split[0]] <= split[1]
        return sum(
            (weights @ ((y - 0.5) * s)) ** 2 / (weights @ s / 4 + 0.5) for s in (first, ~first)
        )

    best = max(((column, cut) for column in range(3) for cut in np.arange(-3.5, 4)), key=gain)
    assert (tree.columns[0], design.thresholds(tree.columns, tree.cuts)[0]) == best


def test_no_leaf_holds_a_row_or_two():
    X, Y = words(120, 8)
    X = X.toarray() + np.random.default_rng(0).normal(size=X.shape)
    trees = PCC("trees").fit(X, Y).network_.input.trees
    nodes, n_rows = np.repeat(trees.roots[:, None], len(X), 1), np.arange(len(X))
    while (is_inner := trees.columns[nodes] >= 0).any():
        is_above = X[n_rows, trees.columns[nodes]] > trees.thresholds[nodes]
        nodes = np.where(is_inner, trees.children[nodes, is_above * 1], nodes)
    assert np.bincount(nodes.ravel(), minlength=len(trees.columns))[trees.columns < 0].min() >= 3
    assert not trees.holds_rows


@pytest.mark.parametrize("estimator", ["trees", ["logistic", "trees"]])
def test_a_single_class_is_certain(estimator):
    model = PCC(estimator).fit(np.arange(40.0)[:, None] / 7, ["only"] * 40)
    assert_allclose(model.predict_proba([[1.5]]), [[1]])


def test_sparse_rows_and_workers_change_nothing():
    X, Y = words(150, 20)
    dense = bm.BinaryRelevance("trees").fit(X.toarray(), Y).predict_proba(X.toarray())
    assert_array_equal(bm.BinaryRelevance("trees", n_jobs=2).fit(X, Y).predict_proba(X), dense)


def test_an_ensemble_shares_its_trees_and_takes_many_states_and_unknown_labels():
    X, Y = raw_table(300)
    given = Y.assign(plan=Y.plan.mask(np.arange(300) % 7 == 0))
    model = bm.ChainEnsemble(2, estimator="trees").fit(X, given)
    assert len(model.network_.inputs) == 1
    gold = model.posterior(X).marginals()["plan", "gold"]
    assert gold[X.member].min() > 0.9 and gold[~X.member].max() < 0.1


def test_weights_move_the_probabilities_as_copies_of_rows_would():
    random = np.random.default_rng(0)
    X, y = random.integers(0, 2, (600, 1)), random.integers(0, 2, 600)
    model = PCC("trees").fit(X, y, sample_weight=np.where(X[:, 0] & y, 4, 1))
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.5, 0.8], atol=0.06)


@pytest.mark.parametrize("columns", [["note"], ["note", "size"]])
def test_words_enter_linearly_beside_the_trees(columns, tmp_path):
    random = np.random.default_rng(0)
    notes = [" ".join(random.choice([f"word{n}" for n in range(30)], 8)) for _ in range(400)]
    X = pd.DataFrame({"note": notes, "size": random.normal(size=400)})
    Y = pd.DataFrame({"said": X.note.str.contains(r"word7\b"), "note": X["size"].abs() > 1})
    Y = Y.set_axis(["said", "size is extreme"], axis=1).iloc[:, : len(columns)]
    model = PCC("trees", text=["note"]).fit(X[columns][:300], Y[:300])
    bm.save(model, tmp_path / "model")
    found = np.reshape(bm.load(tmp_path / "model").predict(X[columns][300:]), Y[300:].shape)
    assert (found == Y[300:]).mean().min() > 0.9


def test_a_list_of_kinds_keeps_what_predicts_best():
    X, Y, _ = rules(400)
    model = PCC(["logistic", "trees"]).fit(X, Y)
    assert model.selection_["weight"].to_dict() == {"logistic": 0, "trees": 1}
    assert model.selection_["log_loss"].idxmin() == "trees"


@pytest.mark.parametrize("X, y", [([[1.0]] * 4, [0, 1, 1, 1]), ([[0.0], [1.0]], [0, 1])])
def test_constant_columns_and_tiny_samples_give_probabilities(X, y):
    proba = PCC("trees").fit(X, y).predict_proba(X)
    assert_allclose(proba[:, 1], np.mean(y), atol=0.3)


@pytest.mark.parametrize("estimator", ["trees", "ridge", ["logistic", "trees"]])
def test_with_no_feature_left_the_labels_get_their_base_rates(estimator):
    X, y = pd.DataFrame({"id": np.arange(200)}), np.random.default_rng(0).random(200) < 0.3
    with pytest.warns(bm.BayesNetWarning, match="'id'"):
        model = PCC(estimator).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], y.mean(), atol=0.02)


def test_one_row_is_enough():
    assert PCC("trees").fit([[1.0]], [[0, 1]]).predict([[2.0]]).tolist() == [[0, 1]]


@pytest.mark.parametrize("columns, children", [([0, -1], [[0, 1]] * 2), ([1, -1], [[1, 1]] * 2)])
def test_trees_that_would_lead_a_row_astray_are_refused(columns, children):
    with pytest.raises(bm.BayesNetError, match="children after their parents"):
        Trees(1, [0], columns, [0, 0], children, [[0], [1]], [0], [False], [True], ["score"])
