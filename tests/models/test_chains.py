import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import bayesnet_mlc as bm
from tests.models.chain_samples import linked, raw_table, weights_of, words

PCC = bm.ProbabilisticClassifierChain
NODES = [
    "logistic",
    ["logistic", "kernel"],
    RandomForestClassifier(3),
    bm.AugmentedNaiveBayes("naive"),
]


@pytest.mark.parametrize("model", [bm.BinaryRelevance(C=1.0), PCC(), bm.ChainEnsemble(2, C=1.0)])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks(model):
    results = check_estimator(model, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed


@pytest.mark.parametrize(
    ("kind", "risks"),
    [("independent", (0.419, 0.557, 0.804)), ("dependent", (0.390, 0.560, 0.603))],
)
def test_a_chain_reaches_the_bayes_risk(kind, risks):
    model = PCC().fit(*bm.make_artificial(kind, 30_000))
    X, _ = bm.make_artificial(kind, 20_000, random_state=1)
    truth = bm.query(bm.artificial_network(kind), model.network_.targets, X)
    for loss, risk in zip(("hamming", "rank", "subset"), risks, strict=True):
        found = truth.expected_loss(model.predict(X, loss), loss).mean()
        assert found == pytest.approx(risk, abs=0.005)


def test_the_order_never_rearranges_the_output():
    X, Y = linked()
    model = PCC(order=["y2", 0, "y1"]).fit(X, Y)
    assert model.order_ == ["y2", "y0", "y1"]
    rearranged = PCC().fit(X, Y[:, [2, 0, 1]]).predict_proba(X)[:, [1, 2, 0]]
    assert_allclose(model.predict_proba(X), rearranged, atol=0.02)


def test_an_ensemble_averages_the_joints_of_its_chains():
    X, Y = linked(n_labels=4)
    ensemble = bm.ChainEnsemble(3, C=1.0).fit(X, Y)
    chains = [PCC(C=1.0, order=order).fit(X, Y) for order in ensemble.orders_]
    assert len(set(map(tuple, ensemble.orders_))) == 3
    joints = [chain.posterior(X).joint() for chain in chains]
    assert_allclose(ensemble.posterior(X).joint(), sum(joints) / 3, atol=1e-12)
    votes = np.mean([chain.predict(X, method="greedy") for chain in chains], axis=0)
    assert_array_equal(ensemble.predict(X, method="greedy"), votes > 0.5)


@pytest.mark.parametrize("estimator", NODES)
def test_raw_columns_and_labels_keep_their_values(estimator):
    X, Y = raw_table()
    before = X.copy()
    model = PCC(estimator).fit(X, Y)
    prediction = model.predict(X[X.columns[::-1]])
    assert ((prediction == Y.to_numpy()).mean(axis=0) > 0.65).all()
    assert [p.shape[1] for p in model.predict_proba(X)] == [2, 2, 3]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), prediction)
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize("estimator", [*NODES, "auto"])
@pytest.mark.parametrize(("structure", "n_rows"), [("full", 2), ("greedy", 1), ("greedy", 12)])
def test_degenerate_data_works(estimator, structure, n_rows):
    X = pd.DataFrame({"empty": np.nan, "flat": 2.5, "x": np.arange(n_rows) / 7})
    Y = pd.DataFrame({"never": 0, "always": "yes", "only": "a", "once": np.arange(n_rows) == 0})
    model = PCC(estimator, structure=structure, order="learned").fit(X, Y)
    assert model.predict(X)[:, :3].tolist() == [[0, "yes", "a"]] * n_rows
    assert np.isfinite(model.posterior(X, {"never": 1}).marginals()).all(axis=None)


def test_a_label_called_x_leaves_the_input_another_name():
    X, Y = linked(30, n_labels=2)
    graph = PCC().fit(X, pd.DataFrame(Y, columns=["x", "y"])).network_.graph
    assert dict(graph.nodes("kind")) == {"x_": "input", "x": "target", "y": "target"}


def test_an_identifier_is_left_out_and_a_new_category_counts_as_missing():
    X, Y = raw_table()
    with pytest.warns(bm.BayesNetWarning, match="Left out 'id'"):
        model = PCC().fit(X.assign(id=[f"row {n}" for n in X.index]), Y[["buys", "moves"]])
    assert model.ignored_features_ == ["id"]
    with pytest.warns(bm.BayesNetWarning, match="'Deal' in 'town'") as caught:
        unseen = model.predict_proba(X.assign(town="Deal"))
    assert len(caught) == 1
    assert_array_equal(unseen, model.predict_proba(X.assign(town=None)))


@pytest.mark.parametrize("estimator", NODES)
def test_with_only_an_identifier_a_chain_gives_the_base_rates(estimator):
    X, Y = pd.DataFrame({"id": [f"row {n}" for n in range(80)]}), linked(80, n_labels=1)[1]
    with pytest.warns(bm.BayesNetWarning, match="Left out 'id'"):
        assert_allclose(PCC(estimator).fit(X, Y).predict_proba(X[:1]), Y.mean(), atol=0.01)


def test_wide_sparse_data_is_never_made_dense():
    random = np.random.default_rng(0)
    X = sparse.random_array((3000, 20_000), density=5e-4, format="csr", random_state=random)
    Y = random.random((3000, 3)) < 0.3
    PCC(C=1.0).fit(X[:50], Y[:50]).predict(X[:5])
    tracemalloc.start()
    PCC().fit(X, Y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 20_000 * 8 / 10


@pytest.mark.parametrize(
    "model",
    [PCC(), PCC(C=1.0, structure="tree"), bm.ChainEnsemble(3, estimator="kernel", C=1.0)],
)
def test_any_number_of_workers_gives_the_same_bits(model):
    X, Y = linked(100, n_labels=34)
    expected = weights_of(model.set_params(n_jobs=1).fit(X, Y))
    assert_array_equal(weights_of(model.set_params(n_jobs=2).fit(X, Y)), expected)


def test_a_dask_cluster_gives_the_same_bits():
    distributed = pytest.importorskip("distributed")
    X, Y = words(100)
    ensemble, forest = bm.ChainEnsemble(3, n_jobs=2), PCC(RandomForestClassifier(3), n_jobs=2)
    expected = weights_of(ensemble.fit(X, Y)), forest.fit(X, Y).predict_proba(X)
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    client = distributed.Client(n_workers=2, processes=False, **loopback)
    with client, joblib.parallel_config(backend="dask"):
        ensemble.fit(X, Y), forest.fit(X, Y)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 0
    assert_array_equal(weights_of(ensemble), expected[0])
    assert_array_equal(forest.predict_proba(X), expected[1])


def test_a_grid_search_tunes_a_chain_in_a_pipeline():
    X, Y = linked()
    grid = {"probabilisticclassifierchain__C": [1e-6, 1.0]}
    search = GridSearchCV(make_pipeline(StandardScaler(), PCC()), grid, cv=2).fit(X, Y)
    assert search.best_estimator_[-1].C_.tolist() == [1.0] * 3


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PCC(C=0), "C must be 'auto', a positive number or numpy.inf, not 0"),
        (PCC(C=np.nan), "C must be"),
        (PCC("svm"), "Unknown estimator 'svm'. Choose from 'logistic', .*'trees', 'auto'"),
        (PCC(["trees", "svm"]), "estimator must be .* a list of some of the first four"),
        (PCC(LogisticRegression), "an instance of a scikit-learn classifier"),
        (PCC(LogisticRegression(), C=1), "set LogisticRegression's own"),
        (PCC(LinearSVC()), "LinearSVC has no predict_proba.*calibration='sigmoid'"),
        (PCC(calibration="sigmoid"), "calibration is for scikit-learn classifiers"),
        (PCC(categorical=["z"]), "categorical must be 'auto', 'all' or a list"),
        (bm.ChainEnsemble(0), "n_chains must be a whole number of 1 or more"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing_fitted(model, message):
    with pytest.raises(bm.BayesNetError, match=message):
        model.fit(*linked(20))
    assert not [name for name in vars(model) if name.endswith("_")]


def test_an_infinite_feature_is_named():
    X, Y = linked(20)
    X[3, 2] = np.inf
    with pytest.raises(bm.BayesNetError, match=r"Infinite values \(inf\) in 'x2'"):
        PCC().fit(X, Y)
