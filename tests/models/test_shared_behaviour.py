"""What every estimator promises, whatever network it learns."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayesnet_mlc as bm

MODELS = {
    "br": bm.BinaryRelevance(C=1.0),
    "cc": bm.ProbabilisticClassifierChain(C=1.0, method="greedy"),
    "pcc": bm.ProbabilisticClassifierChain(C=1.0),
    "epcc": bm.ChainEnsemble(n_chains=2, C=1.0),
    "tan": bm.AugmentedNaiveBayes("tan"),
    "aode": bm.AugmentedNaiveBayes("aode"),
    "mlbn": bm.MultiLabelBayesNet(),
}


def table(n_rows=120):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "flag": rng.random(n_rows) < 0.5,
            "grade": rng.integers(1, 4, n_rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n_rows), "D"),
        }
    )
    X.loc[::9, "size"] = np.nan
    late = X["day"] > X["day"].median()
    Y = pd.DataFrame({"late": late, "big": (X["size"] > 0) | (X["colour"] == "red") & X["flag"]})
    return X, Y


@pytest.fixture(params=MODELS)
def case(request):
    X, Y = table()
    y = Y["late"] if request.param in ("tan", "aode") else Y
    return clone(MODELS[request.param]).fit(X, y), X, y


def test_columns_are_matched_by_name_and_a_target_column_is_not_evidence(case):
    model, X, y = case
    shuffled = X.iloc[:, ::-1].rename(columns={"size": " Size"}).join(~y).assign(extra="?")
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(X))
    with pytest.raises(bm.BayesNetError, match="needs the feature columns 'colour'"):
        model.predict(X.drop(columns="colour"))


def test_values_spelt_as_text_give_the_same_answers(case):
    model, X, _ = case
    spelt = X.assign(
        flag=X["flag"].map({True: "yes", False: "FALSE"}),
        grade=X["grade"].astype(float).astype(str),
        day=X["day"].dt.strftime("%Y-%m-%d"),
    )
    np.testing.assert_array_equal(model.predict_proba(spelt), model.predict_proba(X))
    dates = X.assign(day=[datetime.date(2020, 1, 1) + datetime.timedelta(n) for n in range(len(X))])
    np.testing.assert_array_equal(model.predict_proba(dates), model.predict_proba(X))
    with pytest.raises(bm.BayesNetError, match="'day' held dates"):
        model.predict(X.assign(day=43831))


def test_an_unseen_category_is_unobserved_with_one_warning_or_an_error(case):
    model, X, _ = case
    novel = X.assign(colour="mauve", grade="top")
    for memory_limit in (2**30, 2**16):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = model.set_params(memory_limit=memory_limit).predict_proba(novel)
        assert len(caught) == 1 and "'mauve' in 'colour'" in str(caught[0].message)
        np.testing.assert_allclose(found, model.predict_proba(X.assign(colour=None, grade=None)))
    with pytest.raises(bm.BayesNetError, match=r"Unknown state 'mauve' of 'colour'.*'blue'"):
        model.set_params(on_unknown="raise").predict(novel)


def test_the_order_and_batching_of_rows_change_nothing(case):
    model, X, _ = case
    whole = model.predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X[::-1])[::-1], whole, atol=1e-12)
    alone = np.vstack([model.predict_proba(X[row : row + 1]) for row in range(12)])
    np.testing.assert_allclose(alone, whole[:12], atol=1e-12)
    assert model.predict_proba(X[:0]).shape == (0, 2) and len(model.predict(X[:0])) == 0


def test_a_failed_fit_leaves_the_model_as_it_was(case, monkeypatch):
    model, X, y = case
    before = model.predict_proba(X)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(bm.Network, "__init__", interrupt)
        for each in (model, fresh := clone(model)):
            with pytest.raises(KeyboardInterrupt):
                each.fit(X[["size"]], y)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    with pytest.raises(NotFittedError):
        fresh.predict(X)


def test_no_call_alters_its_input(case):
    model, X, y = case
    model.predict(X), model.posterior(X).top_k(2), model.score(X, y)
    pristine_X, pristine_Y = table()
    assert X.equals(pristine_X) and y.equals(pristine_Y if y.ndim == 2 else pristine_Y["late"])


def test_pickling_pipelines_and_grid_search(case):
    model, X, y = case
    assert (pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)).all()
    pipeline = make_pipeline(FunctionTransformer(), clone(model))
    grid = {f"{pipeline.steps[-1][0]}__loss": ["hamming", "subset"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.predict(X).dtype == bool and (search.predict(X) == y).to_numpy().mean() > 0.8


def test_duplicate_names_and_mismatched_lengths_are_refused(case):
    model, X, y = case
    with pytest.raises(bm.BayesNetError, match="Duplicate column names: 'size'"):
        model.fit(X[["size", "size"]], y)
    with pytest.raises(bm.BayesNetError, match="X has 119 rows and y has 120"):
        model.fit(X[1:], y)


def test_an_identifier_is_left_out_and_an_empty_column_is_harmless(case):
    model, X, y = case
    wider = X.assign(id=[f"row {n}" for n in range(len(X))], empty=np.nan)
    with pytest.warns(bm.BayesNetWarning, match="'id'.*identifier"):
        refitted = clone(model).fit(wider, y)
    assert refitted.ignored_features_ == ["id", "empty"]
    assert (refitted.predict(wider.drop(columns="id")) == model.predict(X)).mean() > 0.95


def test_a_dask_frame_is_predicted_partition_by_partition(case):
    dd = pytest.importorskip("dask.dataframe")
    model, X, _ = case
    frame = dd.from_pandas(X, npartitions=3)
    assert model.predict(frame).npartitions == 3
    np.testing.assert_array_equal(model.predict(frame).compute(), model.predict(X))
    np.testing.assert_allclose(model.predict_proba(frame).compute(), model.predict_proba(X))


def test_known_labels_in_another_order_are_matched_by_label():
    X, Y = table()
    chain = clone(MODELS["pcc"]).fit(X, Y)
    expected = chain.posterior(X, Y[["big"]]).marginals()
    assert chain.posterior(X, Y["big"][::-1]).marginals().equals(expected)


def test_arrow_columns_give_the_same_model(case):
    pytest.importorskip("pyarrow")
    model, X, y = case
    arrow = X.convert_dtypes(dtype_backend="pyarrow")
    found = clone(model).fit(arrow, y).predict_proba(arrow)
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("form", ["dok", "lil", "coo", "csc"])
def test_every_sparse_format_is_read(case, form):
    model, _, y = case
    X = sparse.random_array((len(y), 4), density=0.4, format="csr", random_state=0)
    found = clone(model).fit(X.asformat(form), y).predict_proba(X.asformat(form))
    np.testing.assert_allclose(found, clone(model).fit(X, y).predict_proba(X))


def test_classes_that_are_dates_stay_dates():
    X, Y = table()
    y = Y["late"].map({False: pd.Timestamp("2020"), True: pd.Timestamp("2021")})
    model = bm.AugmentedNaiveBayes().fit(X, y)
    assert model.predict(X[:1]).tolist() == [pd.Timestamp("2020")] and model.score(X, y) > 0.9


def test_numbered_columns_are_matched_by_number_and_masked_cells_are_missing():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)))
    chain = clone(MODELS["pcc"]).fit(X, X[[0, 1]] > 0)
    np.testing.assert_array_equal(chain.predict_proba(X[[2, 0, 1]]), chain.predict_proba(X))
    assert chain.posterior(X, {1: True}).marginals()["y1", True].eq(1).all()
    masked = np.ma.masked_greater(X.to_numpy(), 1)
    np.testing.assert_array_equal(chain.predict_proba(masked), chain.predict_proba(X.mask(X > 1)))


def test_a_clash_with_the_name_given_to_an_unnamed_target_is_explained():
    with pytest.raises(bm.BayesNetError, match="without names gets 'class'"):
        bm.AugmentedNaiveBayes().fit(pd.DataFrame({"class": ["first", "third"]}), [1, 0])
