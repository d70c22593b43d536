"""Prose as features, tags as labels, and the ridge nodes that serve both."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logit
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import bayesnet_mlc as bm
from bayesnet_mlc import evaluation
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.nodes import TrainingRows
from bayesnet_mlc.learning.chains.ridge_nodes import _Ridge
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.network.text import Vocabulary, tokens_of
from bayesnet_mlc.network.variable import Variable

Chain = bm.ProbabilisticClassifierChain
LANGUAGES = {
    "English": (" ", "rain snow wind the a day city later early cold over very some then"),
    "Hindi": (" ", "बारिश बर्फ़ हवा दिन शहर बाद जल्दी ठंडा ऊपर बहुत कुछ फिर आज कल"),
    "Chinese": ("", "下雨 冰雪 大风 今天 城市 以后 早上 寒冷 附近 非常 一些 然后 明日 山区"),
}


def reports(n=240, language="English", seed=0):
    """Three words each decide a tag, and a number decides a fourth."""
    (space, words), rng = LANGUAGES[language], np.random.default_rng(seed)
    words, said = words.split(), rng.random((n, 3)) < 0.3
    rows = [[*np.compress(own, words[:3]), *rng.choice(words[3:], 6)] for own in said]
    X = pd.DataFrame({"report": [space.join(rng.permutation(row)) for row in rows]})
    X["degrees"] = rng.normal(10, 8, n)
    flags = np.column_stack([said, X.degrees > 15])
    return X, pd.Series([np.compress(f, ["rain", "snow", "wind", "Warm"]).tolist() for f in flags])


@pytest.fixture(scope="module")
def tagger():
    return Chain(structure="auto").fit(*reports())


@pytest.mark.parametrize("language", LANGUAGES)
def test_prose_in_any_script_is_read_beside_numbers(language):
    model = Chain().fit(*reports(language=language))
    X, tags = reports(100, language, seed=1)
    assert (model.text_features_, model.ignored_features_) == (["report"], [])
    assert model.network_.targets == ("rain", "snow", "Warm", "wind")
    found = model.posterior(X).decide("hamming").tags()
    assert np.mean([set(a) == set(b) for a, b in zip(found, tags, strict=True)]) > 0.9
    assert model.score(X, tags) > 0.9


def test_words_of_an_alphabet_without_spaces_are_told_apart_by_more_than_pairs():
    # The two words have the same letters, and the same pairs of letters.
    rng, words = np.random.default_rng(0), ["กขกคกงก", "กคกขกงก"]
    y, around = np.arange(200) % 2, rng.choice(list("จฉชซญดตถทน"), (200, 2, 5))
    texts = [words[at].join(map("".join, own)) for at, own in zip(y, around, strict=True)]
    texts[:3] = [text + "สมชายรมยล" for text in texts[:3]]
    model = Chain(C=10.0).fit(texts[:150], y[:150])
    assert model.score(texts[150:], y[150:]) > 0.95
    # A name that few rows hold has no stretches, which would overlap to spell it.
    phrases = model.network_.input.text.blocks[0]
    assert len(phrases.places(["…กขก…"])[0]) == 1 and not len(phrases.places(["…สมช…"])[0])


def test_tokens_do_not_depend_on_how_a_character_is_encoded():
    assert tokens_of("Cafe\u0301 ＤＯＮ’T 東京2 :)") == ["café", "don't", "東", "京", "2", ":", ")"]


def test_the_phrase_columns_are_scikit_learns_tf_idf():
    texts = reports()[0].report.tolist()
    vocabulary, ours = Vocabulary.learn(["report"], [texts], 10_000)
    peer = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    theirs, phrases = peer.fit_transform(texts), vocabulary.blocks[0]
    _, columns = phrases.places(peer.get_feature_names_out())
    assert sorted(columns) == list(range(len(phrases.weights))) and len(phrases.hashes)
    np.testing.assert_allclose(ours[:, columns].toarray(), theirs.toarray())
    assert (vocabulary.encode([texts]) != ours).nnz == 0
    assert len(Vocabulary.learn(["report"], [texts], 30)[0].names) == 30


@pytest.mark.parametrize(
    ("values", "is_prose"),
    [
        (lambda i: f"red cotton shirt {i}", True),
        (lambda i: f"3f2a-{i:04x}-beef-{i}", False),
        (lambda i: f"person{i}@mail.example.org", False),
        (lambda i: f"I agree with this statement to degree {i % 5}", False),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_codes_and_stock_answers_are_not_prose(values, is_prose):
    X = pd.DataFrame({"c": [values(i) for i in range(80)], "f": np.linspace(0, 1, 80)})
    assert Chain(C=1.0).fit(X, X.f.to_numpy() > 0.5).text_features_ == ["c"] * is_prose


def test_prose_can_be_turned_off_and_is_kept_from_nodes_that_need_dense_features():
    for model in (Chain(text=[]), Chain(GaussianNB())):
        with pytest.warns(bm.BayesNetWarning, match="can read 'report' as prose"):
            assert model.fit(*reports()).ignored_features_ == ["report"]
    with pytest.raises(bm.BayesNetError, match="names 'body'"):
        Chain(text=["body"]).fit(*reports())


def test_a_rows_answer_is_its_own_and_survives_saving(tagger, tmp_path):
    X = reports(6, seed=2)[0]
    X.loc[:2, "report"] = [None, "", "nothing known 🙂"]
    bm.save(tagger, tmp_path / "m.bnm")
    loaded = bm.load(tmp_path / "m.bnm")
    one_by_one = np.vstack([loaded.predict_proba(X[at : at + 1]) for at in range(len(X))])
    np.testing.assert_array_equal(one_by_one, tagger.predict_proba(X))
    assert tagger.predict_proba(X[:0]).shape == (0, 4)


def test_an_explanation_names_the_words_and_adds_up():
    X, tags = reports()
    X.insert(0, "title", reports(seed=5)[0].report)
    model, row = bm.BinaryRelevance().fit(X, tags), X[:1].assign(report="very cold Snow later")
    terms = bm.explain(model, row, "snow")["contribution"]
    assert terms.idxmax() == '"snow" in report'
    assert terms.sum() == pytest.approx(logit(model.predict_proba(row)[0, 1]))


@pytest.mark.parametrize("estimator", ["logistic", "kernel"])
def test_any_transformer_can_encode_the_text(estimator):
    encoder = make_pipeline(TfidfVectorizer(), TruncatedSVD(12, random_state=0))
    model = Chain(estimator, text_encoder=encoder).fit(*reports())
    assert len(model.network_.input.text.names) == 12 and not hasattr(encoder[0], "vocabulary_")
    assert model.score(*reports(100, seed=1)) > 0.8


def test_one_class_can_be_learned_from_a_plain_list_of_texts():
    X, tags = reports()
    y = ["both" if {"rain", "snow"} <= set(t) else "rain" if "rain" in t else "dry" for t in tags]
    model = Chain().fit(X.report.tolist(), y)
    assert model.predict(["rain and snow over the city", "a cold day"]).tolist() == ["both", "dry"]


def test_a_huge_cell_is_refused(tagger):
    with pytest.raises(bm.TooLargeError, match="MAX_CELL_CHARACTERS"):
        tagger.predict({"report": "rain " * 2**18, "degrees": 3.0})


def test_tags_are_scored_as_their_indicators_and_a_missing_row_is_unknown(tagger):
    truth, guess = [["a", "b"], [], ["b"]], [["a"], ["c"], ["b"]]
    assert bm.as_loss("hamming").score(truth, guess) == pytest.approx(2 / 9)
    X, tags = reports()
    gaps = tags.where(tags.index % 3 > 0, None)
    assert Chain().fit(X, gaps).predict_proba(X).mean() == pytest.approx(0.3, abs=0.05)
    with pytest.warns(bm.BayesNetWarning, match="left out: 'fog'"):
        tagger.score(X[:2], [["fog"], ["rain", "wind"]])


def test_ridge_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    X = sparse.random_array((80, 30), density=0.2, format="csr", random_state=rng)
    codes, weights = rng.integers(-1, 2, (2, 80), np.int16), rng.random(80)
    labels = Labels((Variable("a", (0, 1)), Variable("b", (0, 1))), codes, weights)
    rows = TrainingRows(X, labels, np.arange(80))
    halves = Partitions([rows.select(slice(30)), rows.select(slice(30, None))])
    ours = _Ridge(halves, 1.0).solve(slice(2), 2.0)
    for label in range(2):
        peer = Ridge(2.0).fit(X.toarray(), codes[label], weights * (codes[label] >= 0))
        np.testing.assert_allclose(ours[:, label], [peer.intercept_, *peer.coef_], atol=5e-3)


def rare_labels(n, n_labels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5))
    truth = expit(X @ rng.normal(0, 0.5, (5, n_labels)) - 2.5)
    return X, (rng.random(truth.shape) < truth) * 1, truth


def test_ridge_nodes_recover_probabilities_whichever_state_comes_first():
    X, Y, truth = rare_labels(2000, 12)
    proba = bm.BinaryRelevance("ridge").fit(X, Y).predict_proba(X)
    logistic = bm.BinaryRelevance().fit(X, Y).predict_proba(X)
    assert np.abs(proba - truth).mean() < 1.4 * np.abs(logistic - truth).mean()
    mirrored = bm.BinaryRelevance("ridge").fit(X, 1 - Y).predict_proba(X)
    assert np.abs(1 - mirrored - proba).mean() < 0.003  # The folds differ.


@pytest.mark.parametrize("n_labels", [5, 70])
def test_an_automatic_graph_keeps_the_real_arcs_alone(n_labels):
    X, Y, _ = rare_labels(1500, n_labels)
    Y[:, 3] = Y[:, 1] ^ (np.arange(len(Y)) % 20 == 0)
    model = Chain(structure="auto").fit(X, Y)
    arcs = model.network_.arcs().query("parent != 'x'")
    assert arcs[["parent", "child"]].to_numpy().tolist() == [["y1", "y3"]]
    assert model.posterior(X[:1], {"y1": 1}).marginals()["y3", 1].item() > 0.8


def test_lists_of_tags_are_evaluated_even_if_a_fold_lacks_one():
    X, tags = reports(90)
    tags[0] = [*tags[0], "hail"]
    reversed_rows = X[::-1], tags[::-1].tolist()
    for data in (X, tags), reversed_rows:
        report = evaluation.label_report(Chain(), *data, loss="micro_f1", cv=2)
        assert report.loc["hail", "support"] == 1 and report.loc["rain", "f1"] > 0.8


def test_words_are_explained_where_the_nodes_are_not_linear(tagger):
    row = {"report": "Cold rain over the city, rain later", "degrees": 3.0}
    pool = bm.Pool([tagger, Chain(C=1.0).fit(*reports(80))])
    terms = bm.explain(pool, row, "rain")["contribution"]
    assert terms.drop("(baseline)").idxmax() == '"rain" in report'
    assert terms.sum() == pytest.approx(logit(bm.query(pool, "rain", row).marginals().iloc[0, 1]))


def test_a_pipeline_is_saved_whole_and_its_model_stays_within_reach(tmp_path):
    X, tags = reports(80)
    pipeline = make_pipeline(TfidfVectorizer(), Chain(C=1.0)).fit(X["report"], tags)
    bm.save(pipeline, tmp_path / "pipeline.bnm")
    loaded = bm.load(tmp_path / "pipeline.bnm")
    decision = loaded[-1].posterior(loaded[:-1].transform(X["report"])).decide("f1")
    assert (decision.values == pipeline.predict(X["report"], loss="f1")).all()


def test_label_dependence_reads_prose():
    X, tags = reports(120)
    with warnings.catch_warnings(action="error", category=bm.BayesNetWarning):
        found = bm.label_dependence(
            X[["report"]], tags.map(lambda t: t + ["wet"] * ("rain" in t)), cv=2
        )
    assert found.losses.loc["hamming", "independent"] < 0.1


def test_a_tag_may_be_named_like_a_column():
    X, tags = reports(60)
    clash, model = X.set_axis(["snow", "Warm"], axis=1), bm.BinaryRelevance(C=1.0)
    expected = model.fit(X, tags).posterior(X).decide("hamming").tags()
    score, report = model.score(X, tags), evaluation.label_report(model, X, tags, cv=2)
    assert model.fit(clash, tags).posterior(clash).decide("hamming").tags().equals(expected)
    assert model.score(clash, tags) == score
    found = evaluation.label_report(model, clash, tags, cv=2)
    assert found.loc["snow (the tag)"].equals(report.loc["snow"])


def test_plain_lists_of_tags_may_hold_numbers_and_warn_if_they_count_as_a_table():
    X, model = np.eye(3), bm.BinaryRelevance(C=1.0)
    assert model.fit(X, [[0, 7], [], [2]]).network_.targets == ("0", "2", "7")
    with pytest.warns(bm.BayesNetWarning, match="If they are tags"):
        model.fit(X, [["a", "b"], ["b", "c"], ["a", "c"]])


def test_ridge_nodes_take_a_single_class():
    X, _ = reports(10)
    assert (Chain("ridge").fit(X, ["dry"] * 10).predict_proba(X) == 1).all()


def test_the_smallest_change_to_prose_leaves_out_the_deciding_word(tagger):
    row = {"report": "very cold Snow over the city later", "degrees": 5.0}
    found = bm.smallest_change(tagger, row, targets=["snow"])
    assert found["changed_to"].to_dict() == {"report": "very cold over the city later"}
