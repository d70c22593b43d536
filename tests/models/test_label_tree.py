"""Label trees against brute force, and what they promise of hierarchies and of size."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.metrics import ndcg_score

import bayesnet_mlc as bm
from bayesnet_mlc import evaluation
from bayesnet_mlc.learning import partitions
from bayesnet_mlc.learning.label_tree import learner
from bayesnet_mlc.network import label_forest
from bayesnet_mlc.network.label_forest import LabelForest

N_TAGS, NAMES = 6, list("abcdef")
# Tags 0 to 5, groups 6 and 7, and the root. In both trees, c and d are under b.
PARENTS = np.array([[6, 6, 1, 1, 7, 8, 8, 6], [8, 7, 6, 1, 7, 7, 1, 8]])
VECTORS = np.array(list(itertools.product([0, 1], repeat=N_TAGS)))
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["u", "v"])
PETS = [("animal", "dog"), ("animal", "cat"), ("dog", "pug"), ("dog", "collie"), ("dog", "husky")]


def small_forest():
    random = np.random.default_rng(1)
    weights = sparse.csr_array(random.normal(size=(2, 22)).astype(np.float32))
    labels = [bm.Variable(name, (0, 1)) for name in NAMES]
    arrays = weights, random.normal(0.5, size=(2, 11)), random.normal(size=(2, 8, 3))
    return LabelForest(labels, bm.Input(["u", "v"]), PARENTS, *arrays)


def brute_joint(forest):
    """Rows × vectors, by summing over every setting of every node."""
    scores = (ROWS.to_numpy() @ forest.coefficients.toarray()).reshape(
        -1, 2, 11
    ) + forest.intercepts
    nodes = np.array(list(itertools.product([0, 1], repeat=8)))
    joint = np.zeros((len(ROWS), len(nodes)))
    for tree, context in itertools.product(range(2), range(3)):
        gates = np.column_stack([nodes, np.ones(len(nodes))])[:, PARENTS[tree]]
        on = expit(scores[:, tree, None, :8] + forest.offsets[tree, :, context]) * gates
        share = softmax(scores[:, tree, 8:], axis=1)[:, [context]] / 2
        joint += share * np.where(nodes, on, 1 - on).prod(axis=2)
    return joint.reshape(len(ROWS), len(VECTORS), 4).sum(axis=2)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("known", [{}, {"c": 1}, {"b": 0, "e": 1}, {"a": 0, "c": 0, "d": 0}])
def test_answers_equal_brute_force(known, is_large, monkeypatch):
    monkeypatch.setattr(label_forest, "MOST_SEPARATE_NODES", 0 if is_large else 100)
    forest = small_forest()
    agrees = (VECTORS[:, [NAMES.index(name) for name in known]] == list(known.values())).all(axis=1)
    joint = brute_joint(forest) * agrees
    posterior = bm.query(forest, forest.targets, ROWS.assign(**known))
    assert np.exp(posterior.log_evidence().to_numpy()) == pytest.approx(joint.sum(1), abs=1e-12)
    joint /= joint.sum(axis=1, keepdims=True)
    p = joint @ VECTORS
    assert posterior.marginals().to_numpy()[:, 1::2] == pytest.approx(p, abs=1e-12)
    assert (posterior.mode().to_numpy() == VECTORS[joint.argmax(axis=1)]).all()
    assert posterior.decide("subset").exact.all()
    tagged = posterior.decide(bm.LabelCount("subset", at_least=1)).values
    assert (tagged == VECTORS[1 + joint[:, 1:].argmax(axis=1)]).all()
    for at in (0, 8, 24, 26, 63):
        found = np.exp(posterior.log_prob(VECTORS[at]).to_numpy())
        assert found == pytest.approx(joint[:, at], abs=1e-12)
    top = posterior.top_labels(3)
    assert top["probability"].to_numpy() == pytest.approx(-np.sort(-p)[:, :3].ravel(), abs=1e-12)
    assert p[top["row"], top["label"].map(NAMES.index)] == pytest.approx(top["probability"])
    if not is_large:  # The trees are ordinary networks, which the other engines answer alike.
        assert posterior.joint().to_numpy() == pytest.approx(joint, abs=1e-12)


def test_a_child_without_its_parent_is_impossible():
    rows = ROWS[:2].assign(b=[0, 1], c=1)
    with pytest.raises(bm.ImpossibleEvidenceError, match=r"row 0.*ancestor"):
        bm.query(small_forest(), NAMES, rows).top_labels(2)
    marked = bm.query(small_forest(), NAMES, rows, on_impossible="mark")
    assert marked.decide("precision@2").tags().tolist() == [None, ["b", "c"]]
    assert marked.top_labels(1)["row"].tolist() == [1]


def test_ndcg_scores_as_scikit_learn_does_and_its_decision_is_the_best_ranking():
    random = np.random.default_rng(0)
    truth, scores = random.integers(2, size=(40, 6)), random.integers(4, size=(40, 6)) / 4
    assert 1 - bm.NDCGAtK(3).score(truth, scores) == pytest.approx(ndcg_score(truth, scores, k=3))
    joint, ideal = (
        brute_joint(forest := small_forest()),
        np.array([1, 1, *[1 + 1 / np.log2(3)] * 5]),
    )
    pairs = itertools.permutations(range(N_TAGS), 2)
    gains = [(VECTORS[:, a] + VECTORS[:, b] / np.log2(3)) / ideal[VECTORS.sum(1)] for a, b in pairs]
    risk = bm.query(forest, NAMES, ROWS).decide("ndcg@2").risk
    assert risk.to_numpy() == pytest.approx(1 - (joint @ np.transpose(gains)).max(axis=1))


def topics(n_rows, n_tags, seed):
    """Texts with a word for each of their two tags, one of which is sometimes left out."""
    random = np.random.default_rng(seed)
    first = random.integers(n_tags, size=n_rows)
    second = (first + random.integers(1, 3, size=n_rows)) % n_tags
    word = ["".join(chr(97 + int(digit)) for digit in f"{at:03}") + "x" for at in range(n_tags)]
    noise = random.choice(["some", "more", "plain", "words", "here", "and", "there"], (n_rows, 4))
    texts = [
        " ".join([word[a], *[word[b]] * (random.random() < 0.5), *rest])
        for a, b, rest in zip(first, second, noise, strict=True)
    ]
    tags = pd.Series([[f"t{a}", f"t{b}"] for a, b in zip(first, second, strict=True)])
    return pd.DataFrame({"text": texts}), tags


@pytest.fixture(scope="module")
def tagger():
    return bm.LabelTree(n_trees=2).fit(*topics(4000, 150, 0))


@pytest.mark.parametrize("are_many", [False, True])
def test_it_finds_the_tags_and_is_calibrated(tagger, are_many, monkeypatch):
    if are_many:
        monkeypatch.setattr(learner, "_MANY_ROWS", 1000)
        tagger = bm.LabelTree().fit(*topics(4000, 150, 0))
    X, tags = topics(1500, 150, 1)
    top = tagger.posterior(X).top_labels(3)
    hits = pd.Series([t in tags[row] for row, t in zip(top["row"], top["label"], strict=True)])
    assert len(tagger.network_.hidden) > 5 and hits[top["rank"] == 0].mean() > 0.95
    gaps = (hits - top["probability"]).groupby(top["probability"] // 0.2).sum()
    assert gaps.abs().sum() / len(top) < 0.1
    expected = -np.sort(-tagger.predict_proba(X))[:, :3].ravel()
    assert top["probability"].to_numpy() == pytest.approx(expected, abs=1e-12)


def test_sparse_decisions_equal_those_from_all_the_marginals(tagger):
    X, _ = topics(50, 150, 2)
    p = tagger.predict_proba(X)
    assert (tagger.predict(X, "hamming") == (p > 0.5)).all()
    assert (tagger.predict(X, bm.HammingLoss(false_negative=999)) == (p > 0.001)).all()
    assert (tagger.predict(X, "macro_f1") == (p > tagger.thresholds_["macro_f1"].to_numpy())).all()
    assert (tagger.predict(X, bm.LabelCount(at_least=3, at_most=3)).sum(axis=1) == 3).all()
    assert (tagger.predict(X, "f1")[np.arange(50), p.argmax(axis=1)] == 1).all()
    assert tagger.predict({"text": "nothing known"}).any()


def test_the_form_and_the_order_of_the_rows_change_nothing(tmp_path):
    X, tags = topics(300, 8, 0)
    model, names = bm.LabelTree(n_trees=2).fit(X, tags), [f"t{at}" for at in range(8)]
    table = np.array([[name in row for name in names] for row in tags], dtype=int)
    bm.save(model, tmp_path / "tree.bnm")
    twins = [
        bm.LabelTree(n_trees=2, n_jobs=2).fit(X[::-1], tags[::-1]),
        bm.LabelTree(n_trees=2).fit(X, sparse.csr_array(table)),
        bm.LabelTree(n_trees=2).fit(X, table == 1),
        bm.LabelTree(n_trees=2).fit(X, tags.map(str)),
        bm.load(tmp_path / "tree.bnm"),
        pickle.loads(pickle.dumps(model)),
    ]
    for twin in twins:
        assert (twin.predict_proba(X) == model.predict_proba(X)).all()
    top = model.posterior(X[:1]).top_labels(2)
    expected = list(zip(top["label"], top["probability"], strict=True))
    assert list(model.predictor().top_labels(X.iloc[0], 2).items()) == expected


def test_lists_of_known_tags_are_evidence(tagger, monkeypatch):
    X, _ = topics(3, 150, 3)
    table = pd.DataFrame({"t1": [1, None, 1], "t7": [None, None, 1]})
    expected = tagger.posterior(X, table).top_labels(4)
    for most_nodes in (1000, 0):
        monkeypatch.setattr(label_forest, "MOST_SEPARATE_NODES", most_nodes)
        found = tagger.posterior(X, [["t1"], [], ["t7", "t1"]]).top_labels(4)
        pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(bm.BayesNetError, match="unknown tag 'cat'"):
        tagger.posterior(X, [["cat"], [], []])
    with pytest.raises(bm.TooLargeError, match=r"node by node.*top_labels"):
        tagger.posterior(X, do={"t1": 1})


@pytest.fixture(scope="module")
def pets():
    says = ["yap", "bark", "miaow", "woof", "woof", "woof", "rustle"] * 30
    tags = pd.Series(["pug", "collie", "cat", "pug", "collie", "dog", "oak"] * 30)
    return bm.LabelTree(PETS).fit(pd.DataFrame({"says": says}), tags)


@pytest.mark.parametrize(
    "loss",
    [
        "subset",
        "hamming",
        "macro_f1",
        "f1",
        "precision@1",
        bm.HammingLoss(false_negative={"pug": 99}),
    ],
)
def test_no_decision_has_a_tag_without_its_parent(pets, loss):
    X = pd.DataFrame({"says": ["yap", "miaow", "woof", "rustle", None]})
    p = pd.DataFrame(pets.predict_proba(X), columns=pets.network_.targets)
    chosen = pets.posterior(X).decide(loss).prediction
    for parent, child in PETS:
        assert (p[parent] >= p[child]).all() and (chosen[parent] >= chosen[child]).all()
    assert 0 < p["husky"].max() < 0.02  # It has no training rows.


def test_the_tree_distance_stops_where_the_evidence_does(pets):
    decision = pets.posterior(pd.DataFrame({"says": ["yap", "woof"]})).decide("tree_distance")
    assert list(map(set, decision.tags())) == [{"animal", "dog", "pug"}, {"animal", "dog"}]
    assert bm.TreeDistanceLoss(PETS).score_rows([{"pug"}], [{"cat"}]).tolist() == [3]


@pytest.mark.parametrize(
    ("hierarchy", "message"),
    [
        ([("a", "pug"), ("pug", "a")], "cycle"),
        ([("dog", "pug"), ("toy", "pug")], "'pug' has the parents 'dog', 'toy'"),
        ([("x", "y")], "none of the labels"),
        (["dog", "pug"], r"\(parent, child\) pairs"),
    ],
)
def test_a_hierarchy_that_is_no_tree_of_the_tags_is_refused(hierarchy, message):
    with pytest.raises(bm.BayesNetError, match=message):
        bm.LabelTree(hierarchy).fit([[0], [1]], [{"pug"}, {"cat"}])


def test_other_models_refuse_too_many_cells_and_name_the_label_tree():
    X, Y = np.zeros((20_000, 1)), sparse.eye_array(20_000, format="csr")
    with pytest.raises(bm.TooLargeError, match="LabelTree"):
        bm.BinaryRelevance().fit(X, Y)


@pytest.mark.parametrize("model", [bm.LabelTree(n_trees=2), bm.ProbabilisticClassifierChain(C=1.0)])
def test_a_suspects_probability_is_that_given_all_the_other_tags(model):
    X, tags = topics(300, 5, 0)
    model, names = model.fit(X, tags), [f"t{at}" for at in range(5)]
    X, given = X[:3].set_axis(list("xyz")), [["t0", "t3"], [], ["t1"]]
    found = bm.suspect_labels(model, X, given, below=1)
    assert len(found) == 15 and found["probability"].is_monotonic_increasing
    for row, label, value, probability in found.itertuples(index=False):
        own = given["xyz".index(row)]
        others = {name: int(name in own) for name in names if name != label}
        expected = model.posterior(X.loc[[row]], others).marginals()[label, value].item()
        assert value == (label in own) and probability == pytest.approx(expected, abs=1e-9)


def test_an_unfitted_model_finds_the_wrong_tags_of_its_own_rows():
    X, tags = topics(600, 12, 0)
    wrong = {(row, f"t{(int(tags[row][0][1:]) + 6) % 12}") for row in range(0, 600, 60)}
    for row, tag in wrong:
        tags[row].append(tag)
    found = bm.suspect_labels(bm.LabelTree(n_trees=1), X, tags)[:10]
    assert len(wrong & set(zip(found["row"], found["label"], strict=True))) >= 8


def test_the_label_table_of_a_fitted_tree_lines_up_with_its_probabilities():
    tags = pd.Series([["pug"], ["cat"], ["husky", "cat"]] * 4)
    model = bm.LabelTree(hierarchy=PETS).fit(ROWS, tags)
    table = model.label_table(ROWS[:3], pd.Series([["husky"], ["ant"], None]))
    assert list(table) == [*model.network_.targets, "ant"]
    assert set(table.columns[table.iloc[0] == 1]) == {"husky", "dog", "animal"}
    assert table.iloc[1].sum() == 1 and table.iloc[2].isna().all()


def test_the_ranking_report_agrees_with_scikit_learn(tagger):
    X, tags = topics(200, 150, 4)
    truth, p = tagger.label_table(X, tags).to_numpy(), tagger.predict_proba(X)
    report = evaluation.ranking_report(tagger, X, tags)
    assert report["ndcg@3"] == pytest.approx(ndcg_score(truth, p, k=3))
    assert report["precision@1"] == truth[np.arange(200), p.argmax(axis=1)].mean()


def test_scores_count_the_ancestors_that_rows_do_not_list(pets):
    X = pd.DataFrame({"says": ["yap", "miaow", "rustle", "bark"]})
    assert pets.score(X, ["pug", "cat", "oak", "pug"]) == 0.75
    assert evaluation.ranking_report(pets, X[:1], [{"pug"}])["precision@3"] == 1
    report = evaluation.ranking_report(pets, X, ["pug", "cat", "oak", "pug"])
    assert report["constant_precision@1"] == 0.75  # Three of the four are animals.


def test_partitions_give_about_the_fit_in_memory(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    import dask

    (X, tags), (X_new, tags_new) = topics(4000, 100, 0), topics(2000, 100, 1)
    table = X.assign(tags=tags).sort_values("text", ignore_index=True)
    table.loc[3999, "tags"].append("lone")
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(learner, "_BLOCK_CELLS", 80_000)  # The top family takes several blocks.
    with dask.config.set({"dataframe.convert-string": False, "scheduler": "sync"}):
        parts = dd.from_pandas(table, 4)
        spread = bm.LabelTree(n_trees=2).fit(parts[["text"]], parts["tags"])
    whole = bm.LabelTree(n_trees=2).fit(table[["text"]], table["tags"])
    assert spread.network_.targets == whole.network_.targets
    truth = np.array([[tag in row for tag in whole.network_.targets] for row in tags_new])
    losses = [-np.log(abs(~truth - m.predict_proba(X_new))).mean() for m in (spread, whole)]
    assert losses[0] == pytest.approx(losses[1], rel=0.1)


def test_the_automatic_classifier_turns_to_a_tree_for_many_tags():
    model = bm.AutoClassifier().fit(*topics(900, 300, 0))
    assert model.selection_.index.tolist() == ["label tree"]
    assert model.predict({"text": "nothing known"}).any()


def test_a_tag_with_one_row_keeps_none_of_its_words():
    X, tags = topics(300, 5, 0)
    tags[0].append("lone")
    tags[1].append("pair"), tags[2].append("pair")
    (tree,) = bm.LabelTree(n_trees=1).fit(X, tags).network_.members
    # The first column is the flag of a blank text.
    assert tree.cpd("lone").weights[:, 1:].nnz == 0 < tree.cpd("pair").weights[:, 1:].nnz


def test_the_units_of_a_dense_column_among_sparse_words_change_nothing():
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=300), random.random((300, 60)) < 0.1])
    Y = np.column_stack([X[:, 0] > 0, X[:, 1:9].any(axis=1)])
    shifted = sparse.csr_array(X * [1e6, *[1] * 60] + [1.7e9, *[0] * 60])
    plain, other = (bm.LabelTree(n_trees=1).fit(own, Y).predict_proba(own) for own in (X, shifted))
    assert ((plain > 0.5) == Y).mean() > 0.9 and other == pytest.approx(plain, abs=0.02)


def test_a_wide_category_that_tells_only_of_rare_tags_is_kept():
    shelves = np.random.default_rng(0).integers(400, size=2000)
    X, tags = pd.DataFrame({"shelf": [f"s{at}" for at in shelves]}), [{f"t{at}"} for at in shelves]
    # A third of the shelves have too few training rows to be a state. Guessing scores 1 in 400.
    assert evaluation.ranking_report(bm.LabelTree(n_trees=1), X, tags)["precision@1"] > 0.5


def test_tags_that_only_held_out_rows_have_do_not_spoil_the_calibration():
    (X, tags), new = topics(900, 100, 0), topics(300, 100, 1)
    tags = pd.Series([[*row, f"once{at}", f"only{at}"] for at, row in enumerate(tags)])
    report = evaluation.ranking_report(bm.LabelTree(n_trees=1).fit(X, tags), *new)
    assert report["precision@1"] > 0.8


def test_a_missing_text_gets_each_tags_share_of_the_rows(tagger):
    X, tags = topics(300, 5, 0)
    for model, y in (bm.LabelTree().fit(X, tags), tags), (tagger, topics(4000, 150, 0)[1]):
        shares = y.explode().value_counts()[list(model.network_.targets)].to_numpy() / len(y)
        for p in model.predict_proba(pd.DataFrame({"text": [None, ""]})):
            assert p == pytest.approx(shares, rel=0.05)


@pytest.mark.parametrize("gap", [{"shop": None}, {"shop": "new"}, {"size": np.nan}], ids=str)
def test_a_gap_leaves_a_tag_that_depends_on_it_near_its_share(gap):
    random = np.random.default_rng(0)
    shops = random.choice(["north", "south", "west"], 900, p=[0.3, 0.4, 0.3])
    X = pd.DataFrame({"shop": shops, "size": random.lognormal(size=900)})
    Y = pd.DataFrame({"shop tag": X["shop"] == "north", "size tag": X["size"] > 1.3}) * 1
    model = bm.LabelTree(on_unknown="ignore").fit(X, Y)
    found = model.predict_proba(X.assign(**gap))
    assert found.mean(axis=0) == pytest.approx(Y.mean().to_numpy(), abs=0.06)
    hidden = int("size" in gap)
    assert np.mean((found[:, 1 - hidden] > 0.5) == Y.iloc[:, 1 - hidden]) > 0.9


@pytest.mark.parametrize("as_words", [False, True])
def test_so_does_a_gap_among_many_columns(as_words):
    random = np.random.default_rng(0)
    cells = random.random((3000, 150)) < 0.2 if as_words else random.normal(size=(3000, 150))
    X = pd.DataFrame(cells * 1.0).add_prefix("x")
    Y = (X[["x3", "x67", "x140"]] > 0.8).add_suffix(" tag")
    model = bm.LabelTree(n_trees=1, categorical=[]).fit(X, Y)
    for at, name in enumerate(["x3", "x67", "x140"]):
        found = model.predict_proba(X[:500].assign(**{name: np.nan}))
        assert found[:, at].mean() == pytest.approx(Y.iloc[:, at].mean(), abs=0.05)
        assert np.mean((found[:, at - 1] > 0.5) == Y.iloc[:500, at - 1]) > 0.9


@pytest.mark.parametrize("tree_is_first", [False, True])
def test_a_pool_averages_a_tree_and_a_chain(tree_is_first, monkeypatch):
    X, tags = topics(300, 5, 0)
    models = [bm.ProbabilisticClassifierChain(C=1.0), bm.LabelTree(n_trees=2)]
    models = [model.fit(X, tags) for model in models[:: 1 - 2 * tree_is_first]]
    pool, rows = bm.Pool(models, [1, 3]), X[:4].assign(t1=1)
    joints = [bm.query(m.network_, ["t0", "t2"], rows).joint().to_numpy() for m in models]
    found = bm.query(pool, ["t0", "t2"], rows)
    assert found.joint().to_numpy() == pytest.approx((joints[0] + 3 * joints[1]) / 4, abs=1e-12)
    assert len(found.top_labels(1)) == len(found.decide("f1").tags()) == 4
    monkeypatch.setattr(label_forest, "MOST_SEPARATE_NODES", 0)
    with pytest.raises(bm.TooLargeError, match="node by node"):
        bm.query(bm.Pool([bm.LabelTree(n_trees=1).fit(X, tags)] * 2), ["t0"], rows).marginals()


def test_f1_never_answers_with_no_tag_if_every_training_row_has_one():
    tags = pd.Series([[f"t{at}"] for at in range(20)] * 10)
    model = bm.LabelTree(n_trees=1).fit(np.zeros((200, 1)), tags)
    assert model.predict_proba([[0]]).max() < 0.1 and model.predict([[0]], "f1").any()
