"""Fitting a batch or a partition at a time gives the model of one fit."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import crosstab

import bayesnet_mlc as bm
from bayesnet_mlc.learning import partitions
from tests.table_reference import assert_same_network, noisy_table


@pytest.fixture
def dd():
    return pytest.importorskip("dask.dataframe")


@pytest.fixture
def frame():
    X, y = noisy_table(0, n_rows=600, sizes=(2, 3, 4, 3), missing=0.1)
    X["word"] = np.random.default_rng(0).choice(["x", "y", None], 600)
    X["kind"] = pd.Categorical.from_codes(y % 2, ["second", "first", "unused"])
    X.loc[555, ["word", "f0"]] = "rare", 7
    y = y.map({0: "a", 1: "b", 2: "c"}).mask(X.index % 17 == 0)
    y[333] = "rare"
    return X.assign(target=y, weight=np.arange(600) % 4 / 2)


def split(frame):
    return frame.drop(columns=["target", "weight"]), frame["target"], frame["weight"]


@pytest.mark.parametrize("structure", ["naive", "aode", [("f0", "f1"), ("f2", "f1")]], ids=str)
def test_partial_fit_equals_one_fit(structure):
    X, y = noisy_table(1, n_rows=300, missing=0.1)
    X["real"], weights = np.random.default_rng(0).normal(y), np.arange(300) % 3
    whole = bm.AugmentedNaiveBayes(structure, bins={"real": [0, 1]}).fit(X, y, weights)
    for first in ("fit", "partial_fit"):
        model = bm.AugmentedNaiveBayes(structure, bins={"real": [0, 1]})
        getattr(model, first)(X[:100], y[:100], sample_weight=weights[:100])
        for rows in (slice(100, 101), slice(101, 300), slice(0)):
            model.partial_fit(X[rows].iloc[:, ::-1], y[rows], sample_weight=weights[rows])
        model.partial_fit(X, np.full(300, np.nan))
        assert_same_network(model.network_, whole.network_)


def test_the_first_call_fixes_learned_arcs_and_bins():
    X, y = noisy_table(2, n_rows=300)
    X["real"] = np.random.default_rng(0).normal(3 * y)
    model = bm.AugmentedNaiveBayes("tan").partial_fit(X[:60], y[:60])
    arcs, edges = list(model.network_.graph.edges), model.network_.variable("real").edges
    whole = bm.AugmentedNaiveBayes(arcs, bins={"real": edges}).fit(X, y)
    assert_same_network(model.partial_fit(X[60:], y[60:]).network_, whole.network_)


@pytest.mark.parametrize("structure", ["hcs", "auto"])
def test_a_saved_model_goes_on_counting(structure, tmp_path):
    X, y = noisy_table(3, n_rows=300)
    model = bm.AugmentedNaiveBayes(structure).fit(X[:200], y[:200])
    bm.save(model, tmp_path / "model.bnm")
    loaded = bm.load(tmp_path / "model.bnm").partial_fit(X[200:], y[200:])
    assert_same_network(loaded.network_, model.partial_fit(X[200:], y[200:]).network_)


@pytest.mark.parametrize(
    ("smoothing", "scopes"),
    [
        ("backoff", ["y", "ya", "yca", "ycba", "yba", "yb", "yc"]),
        ("laplace", ["y", "ycba", "ya", "yca", "yba", "yb", "yc"]),
    ],
)
def test_the_order_of_counts_is_that_of_saved_models(smoothing, scopes):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.integers(2 + at, size=200) for at, name in enumerate("yabc")})
    model = bm.AugmentedNaiveBayes([("c", "a"), ("b", "a")], smoothing=smoothing)
    saved = model.fit(rows[list("abc")], rows["y"]).tally_["counts"]
    for scope, counts in zip(scopes, saved, strict=True):
        np.testing.assert_array_equal(counts, crosstab(*(rows[name] for name in scope)).count)


def test_announced_states_may_come_later():
    X = pd.DataFrame({"a": pd.Categorical(["z", "z", "x", None], ["x", "never", "z"])})
    y = np.array([2, 2, 0, 1])
    model = bm.AugmentedNaiveBayes("naive", missing="state")
    model.partial_fit(X[:2], y[:2], classes=[0, 1, 2]).partial_fit(X[2:], y[2:])
    whole = bm.AugmentedNaiveBayes("naive", missing="state").fit(X, y)
    assert_same_network(model.network_, whole.network_)


@pytest.mark.parametrize(("a", "y", "message"), [("z", 0, "'z' of 'a'"), ("x", 5, "5 of 'class'")])
def test_a_new_state_is_refused_and_nothing_is_counted(a, y, message):
    model = bm.AugmentedNaiveBayes("naive").partial_fit(pd.DataFrame({"a": ["x", "y"]}), [0, 1])
    with pytest.raises(bm.BayesNetError, match=f"Unknown state {message}.*fixed the states"):
        model.partial_fit(pd.DataFrame({"a": ["x", a]}), [0, y])
    assert model.tally_["counts"][0].tolist() == [1, 1]


@pytest.mark.parametrize("structure", ["naive", "tan", "forest", "aode", "kdb"])
def test_partitions_give_the_model_in_memory_with_states_that_the_sample_misses(
    dd, frame, structure, monkeypatch
):
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 20)
    options = {"missing": "state"} if structure == "naive" else {}
    found = bm.AugmentedNaiveBayes(structure, **options)
    found.fit(*split(dd.from_pandas(frame, npartitions=6)))
    expected = bm.AugmentedNaiveBayes(structure, **options).fit(*split(frame))
    assert "rare" in found.classes_
    assert_same_network(found.network_, expected.network_)


def test_bins_come_from_a_seeded_sample_and_empty_partitions_are_harmless(dd, monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 200)
    x = np.linspace(0, 1, 2000)
    data = dd.from_pandas(pd.DataFrame({"x": x, "y": x > 0.6}), npartitions=5).query("x > 0.3")
    models = [bm.AugmentedNaiveBayes(random_state=s).fit(data[["x"]], data["y"]) for s in (0, 0, 1)]
    first, again, other = (model.network_.variable("x").edges for model in models)
    assert first == again != other
    assert first == pytest.approx([0.6], abs=0.03)
    assert models[0].tally_["counts"][0].sum() == 1400
    assert (models[0].predict(data[["x"]]).compute() == (x[600:] > first[0])).all()


def test_what_partitions_cannot_do_is_said(dd, frame):
    X, y, _ = split(dd.from_pandas(frame, npartitions=3))
    with pytest.raises(bm.BayesNetError, match="'hcs' scores all rows together"):
        bm.AugmentedNaiveBayes("hcs").fit(X, y)
    with pytest.raises(bm.BayesNetError, match="y must be a Dask Series in the same 3 partitions"):
        bm.AugmentedNaiveBayes().fit(X, frame["target"])
    with pytest.raises(bm.BayesNetError, match="Take them all from one Dask DataFrame"):
        bm.AugmentedNaiveBayes().fit(X, y.dropna())


def test_a_cluster_that_loses_a_worker_gives_the_same_model(dd, frame, tmp_path):
    distributed = pytest.importorskip("distributed")

    def read(rows):
        """Kill this worker when the partition is read a second time: while pairs are counted."""
        if rows.index[0] == 300:
            (tmp_path / f"read-{len(list(tmp_path.glob('read-*')))}").touch()
            if len(list(tmp_path.glob("read-*"))) == 2:
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return rows

    data = dd.from_pandas(frame, npartitions=6)
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path),
        ) as cluster,
        distributed.Client(cluster),
    ):
        found = bm.AugmentedNaiveBayes("tan").fit(*split(data.map_partitions(read, meta=data)))
    assert (tmp_path / "killed").exists()
    assert_same_network(found.network_, bm.AugmentedNaiveBayes("tan").fit(*split(frame)).network_)


def test_partitions_keep_a_weightless_class_and_scale_light_weights(dd, frame):
    frame["time"] = [f"{at % 24}:30" for at in range(600)]
    frame["weight"] = np.where(frame["target"] == "c", 0, 1e-3)
    found = bm.AugmentedNaiveBayes().fit(*split(dd.from_pandas(frame, npartitions=3)))
    assert "c" in found.classes_
    assert_same_network(found.network_, bm.AugmentedNaiveBayes().fit(*split(frame)).network_)
