"""ONNX Runtime's answers against predict_proba's."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main
from tests.exchange.cases import joint, made_up_rows, random_network, visits

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.errors.BayesNetWarning")


def run(exported, rows):
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    feed = {}
    for given in session.get_inputs():
        column = rows[given.name]
        if given.type == "tensor(string)":
            feed[given.name] = column.astype(object).fillna("").to_numpy()
        elif column.dtype.kind == "M":
            feed[given.name] = (column - pd.Timestamp(0, tz="UTC")).dt.total_seconds().array
        feed[given.name] = np.asarray(feed.get(given.name, column.array)).astype(
            object if given.type == "tensor(string)" else float
        )
    return session.run(["probabilities"], feed)[0]


@pytest.mark.parametrize(
    "model",
    [
        bm.AugmentedNaiveBayes("boosted"),
        bm.AugmentedNaiveBayes("kdb", bins=4, missing="state"),
        bm.AugmentedNaiveBayes("aode", bins=3, categorical=["legs", "t1"]),
        bm.AugmentedNaiveBayes("naive", n_components=2),
        bm.BayesNetClassifier(),
    ],
    ids=lambda model: str(model.structure),
)
def test_raw_cells_with_gaps_unseen_values_and_dates_give_predict_proba(model):
    model.fit(*visits(1500, 0))
    rows = visits(300, 1)[0]
    rows.loc[::7, "colour"], rows.loc[1::7, "colour"], rows.loc[::9, "legs"] = "mauve", "RED", 9
    rows = rows.astype({"wet": float})
    gaps = np.random.default_rng(2).random(rows.shape) < np.linspace(-1, 1, len(rows))[:, None]
    rows, exported = rows.mask(gaps), bm.to_onnx(model)
    for part in (rows, rows[2:3], rows[-1:]):
        np.testing.assert_allclose(run(exported, part), model.predict_proba(part), atol=1e-9)
    assert run(exported, rows[:0]).shape == (0, 4)
    assert json.loads(exported.metadata_props[0].value) == list(model.classes_)
    if model.structure == "boosted":
        assert len(model.schema_.derived) == 3


def test_a_written_network_equals_brute_force_and_an_impossible_row_is_nan():
    states = {"a": ["x", "y"], "class": [0, 1, 2], "b": [0.5, 7.0], "c": ["p", "q", "r"]}
    parents = {"class": ["a"], "b": ["a"], "c": ["class", "b"]}
    network = random_network(states, parents, targets=["class"])
    network = network.replace(bm.TableCPD("b", states["b"], ["a"], [[1, 0], [0.3, 0.7]]))
    rows = pd.DataFrame({"a": [None, "y", "x"], "b": [np.nan, 7, 7], "c": ["r", "p", None]})
    found = run(bm.to_onnx(network), rows)
    whole = joint(network, ["a", "b", "c", "class"])
    expected = np.array([whole[:, :, 2].sum(axis=(0, 1)), whole[1, 1, 0]])
    np.testing.assert_allclose(found[:2], expected / expected.sum(axis=1, keepdims=True))
    assert np.isnan(found[2]).all()


def test_other_models_are_refused_with_what_would_work():
    X, Y, y = made_up_rows()
    tan, chain = bm.AugmentedNaiveBayes().fit(X, y), bm.BinaryRelevance(C=1).fit(X, y)
    refused = {
        "is a pool": bm.Pool([tan, chain]),
        "logistic or Gaussian": chain,
        "several targets": bm.MultiLabelBayesNet().fit(X, Y),
    }
    for reason, model in refused.items():
        with pytest.raises(bm.BayesNetError, match=f"{reason}.*AugmentedNaiveBayes"):
            bm.to_onnx(model)


def test_the_command_line_writes_the_file(tmp_path):
    X, _, y = made_up_rows()
    bm.save(model := bm.AugmentedNaiveBayes().fit(X, y), tmp_path / "m.bnm")
    assert main(["show", str(tmp_path / "m.bnm"), "--export", str(tmp_path / "m.ONNX")]) == 0
    np.testing.assert_allclose(run(onnx.load(tmp_path / "m.ONNX"), X), model.predict_proba(X))
