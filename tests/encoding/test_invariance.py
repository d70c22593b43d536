"""The order of labelled rows, the names of states and the frame library change no answer."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

import bayesnet_mlc as bm

pytestmark = pytest.mark.filterwarnings("error:.*(label|row|weight):bayesnet_mlc.BayesNetWarning")

MODELS = {
    "tan": bm.AugmentedNaiveBayes("tan"),
    "mlbn": bm.MultiLabelBayesNet(),
    "pcc": bm.ProbabilisticClassifierChain(C=1.0),
}


def sample(seed, n=90):
    random = np.random.default_rng(seed)
    z = random.normal(size=n)
    X = pd.DataFrame(
        {
            "real": np.where(random.random(n) < 0.1, np.nan, z),
            "word": np.array(["a", "b", "c", None])[random.integers(4, size=n)],
            "kind": pd.Categorical(np.where(z + random.normal(size=n) > 0, "u", "v")),
            "visits": pd.array(np.array([0, 0, 0, 0, 1, 2, None])[np.arange(n) % 7], dtype="Int64"),
            "flag": pd.array(np.array([True, False, None])[random.integers(3, size=n)], "boolean"),
            "day": pd.Timestamp("2020", tz="Asia/Tokyo") + pd.to_timedelta((9 * z).round(), "D"),
        },
        index=1000 + random.permutation(n),
    )
    Y = pd.DataFrame({"p": z > 0, "q": (z > 0.5) | (X["word"] == "a")}, X.index).astype(int)
    return X, Y, pd.Series(random.integers(1, 4, n), X.index)


@pytest.fixture(params=list(zip(MODELS, range(3), strict=True)), ids=str)
def case(request):
    name, seed = request.param
    X, Y, weights = sample(seed)
    y = Y["p"] if name == "tan" else Y
    return clone(MODELS[name]).fit(X, y, weights), X, y, weights


@pytest.fixture(scope="module")
def chain():
    X, Y, _ = sample(0)
    return clone(MODELS["pcc"]).fit(X, Y), X[:6], Y[:6]


def shuffled(data, seed):
    return data.sample(frac=1, random_state=seed)


def test_shuffling_any_labelled_input_changes_nothing(case):
    model, X, y, weights = case
    mixed = shuffled(X, 1), shuffled(y, 2), shuffled(weights, 3)
    assert_allclose(clone(model).fit(*mixed).predict_proba(X), model.predict_proba(X), atol=1e-9)
    assert model.score(*mixed) == pytest.approx(model.score(X, y, weights))


def test_renaming_states_changes_nothing(case):
    model, X, y, weights = case
    renamed = X.assign(
        word=X["word"].map({"a": "9", "b": "09", "c": "Ä"}),
        kind=X["kind"].cat.rename_categories({"u": 7, "v": -1}),
    )
    found = clone(model).fit(renamed, y.astype(str).replace({"0": "N", "1": "Y"}), weights)
    assert_allclose(found.predict_proba(renamed), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_changing_the_frame_library_changes_nothing(case, library):
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")

    def convert(data):
        if library == "polars":
            return pl.from_pandas(data)
        is_frame = data.ndim == 2
        return (
            pa.Table.from_pandas(data, preserve_index=False)
            if is_frame
            else pa.chunked_array([data])
        )

    model, X, y, weights = case
    expected, backwards = model.predict_proba(X), convert(X.iloc[:, ::-1])
    found = clone(model).fit(convert(X), convert(y), convert(weights))
    assert found.schema_.kinds == model.schema_.kinds
    assert_allclose(found.predict_proba(X), expected, atol=1e-9)
    assert_allclose(model.predict_proba(backwards), expected, atol=1e-12)
    assert model.score(backwards, convert(y if y.ndim == 1 else y[["q", "p"]])) == model.score(X, y)
    if y.ndim == 2:
        found = model.posterior(backwards, convert(y[["q"]])).marginals()
        assert_allclose(found, model.posterior(X, y[["q"]]).marginals(), atol=1e-12)


def test_later_batches_are_matched_by_label():
    X, Y, weights = sample(0)
    plain, mixed = (clone(MODELS["tan"]).fit(X, Y["p"]) for _ in range(2))
    plain.partial_fit(X, Y["p"], sample_weight=weights)
    mixed.partial_fit(X, shuffled(Y["p"], 1), sample_weight=shuffled(weights, 2))
    assert_allclose(mixed.predict_proba(X), plain.predict_proba(X), atol=1e-12)


def test_labels_in_doubt_are_reported_or_refused():
    X, Y, _ = sample(0)
    model, y = bm.AugmentedNaiveBayes("naive"), Y["p"]
    expected = model.fit(X, y).predict_proba(X)
    plain_X, plain_y = X.reset_index(drop=True), y.reset_index(drop=True)
    for pair, message in [
        ((plain_X, shuffled(plain_y, 0)), "matched by label"),
        ((plain_X, y), "by position"),
    ]:
        with pytest.warns(bm.BayesNetWarning, match=message):
            assert_array_equal(model.fit(*pair).predict_proba(X), expected)
    with pytest.raises(bm.BayesNetError, match="cannot be matched one to one"):
        model.fit(X, y.set_axis(y.index + 500))
    for pair, message in [
        ((shuffled(plain_X, 0), plain_y), "another order"),
        ((X[1:], y[:-1]), "cannot be matched"),
        ((X.set_axis(X.index // 2), y.set_axis(y.index // 2)[::-1]), "cannot be matched"),
    ]:
        with pytest.raises(bm.BayesNetError, match=message):
            model.fit(*pair)


def test_rows_without_labels_are_paired_by_position():
    X, Y, _ = sample(0)
    X, Y = X[["real"]].set_axis(X.index - 1000), Y.set_axis(Y.index - 1000)
    model = clone(MODELS["pcc"]).fit(X.to_numpy(), Y)
    assert model.score(X.to_numpy(), Y) > 0.6
    assert_array_equal(model.posterior(X.to_numpy(), Y[["q"]]).marginals()["q", 1], Y["q"])


def test_evidence_and_likelihoods_reach_only_the_rows_that_they_name(chain):
    model, X, Y = chain
    soft = pd.DataFrame({0: np.arange(6.0), 1: 2.0}, X.index)
    for rows in ([4], [5, 2], [3, 0, 5, 1, 4, 2]):
        named = X.index.isin(X.index[rows])[:, None]
        found = model.posterior(X, Y[["q"]].iloc[rows], likelihoods={"p": soft.iloc[rows]})
        known = {"q": np.where(named[:, 0], Y["q"], np.nan)}
        expected = model.posterior(X, known, likelihoods={"p": np.where(named, soft, 1)})
        assert found.marginals().equals(expected.marginals())
    one = model.posterior(X, Y[["q"]].iloc[4]).marginals()
    assert one.equals(model.posterior(X, Y[["q"]].iloc[[4]]).marginals())


def test_one_labelled_row_is_never_spread_in_silence(chain):
    model, X, Y = chain
    with pytest.raises(bm.BayesNetError, match=r"labelled \d+, and no case has that label"):
        model.posterior(X[1:], Y[:1])
    with pytest.raises(bm.BayesNetError, match="Pass a dict to mean every case"):
        model.posterior(X.reset_index(drop=True), pd.DataFrame({"q": [1]}))


def test_likelihoods_are_matched_with_each_other():
    network = bm.Network([bm.TableCPD(name, [0, 1], [], [0.5, 0.5]) for name in "ab"])
    soft = pd.DataFrame([[1, 3], [4, 1]], ["mon", "tue"])
    found = bm.query(network, ["a", "b"], likelihoods={"a": soft, "b": soft[::-1]}).marginals()
    assert_allclose(found.loc[["mon", "tue"], [("a", 1), ("b", 1)]], [[0.75, 0.75], [0.2, 0.2]])


@pytest.mark.parametrize("total", [1, 0.8, 1e-9])
def test_weights_that_are_shares_count_as_many_rows_as_there_are(case, total):
    model, X, y, weights = case
    expected = clone(model).fit(X, y, weights / weights.mean()).predict_proba(X)
    assert_allclose(
        model.fit(X, y, total * weights / weights.sum()).predict_proba(X), expected, atol=1e-6
    )


def test_a_chains_memory_follows_its_cells_and_not_its_states():
    def peak(n_states):
        random = np.random.default_rng(0)
        X = pd.DataFrame(random.integers(n_states, size=(3000, 10)))
        tracemalloc.start()
        bm.BinaryRelevance(C=1.0, categorical="all").fit(X, random.integers(2, size=(3000, 2)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(6)
    peaks = [peak(n_states) for n_states in (5, 6, 30, 100, 103)]
    assert max(peaks) < 2.5 * min(peaks)


def test_a_classifier_that_needs_dense_features_gets_them():
    X = pd.DataFrame({"shop": np.arange(60) % 12}).astype("category")
    y = np.arange(60) % 12 < 5
    assert bm.BinaryRelevance(GaussianNB()).fit(X, y).score(X, y) == 1
