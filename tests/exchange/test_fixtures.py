"""Files saved by earlier releases must open, and predict as they did."""

import json

import numpy as np
import pandas as pd
import pytest

import bayesnet_mlc as bm
from bayesnet_mlc.exchange.archive import VERSION
from tests.exchange.cases import made_up_rows
from tests.exchange.fixtures.make import FOLDER, MODELS


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.bnm")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_committed_file_predicts_as_it_did(path):
    recorded = json.loads((path.parent / "expected.json").read_text())
    rows, expected = pd.DataFrame(recorded["rows"]), recorded[path.name.partition(".")[0]]
    loaded = bm.load(path)
    if isinstance(loaded, bm.Network | bm.Mixture | bm.Pool):
        proba = bm.query(loaded, loaded.targets, rows[list(loaded.features)]).marginals()
    else:
        proba = loaded.predict_proba(rows)
        assert loaded.predict(rows).tolist() == expected["prediction"]
    np.testing.assert_allclose(proba, expected["proba"], rtol=0, atol=1e-12)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/tan.bnm")))
def test_a_committed_file_can_take_more_rows(path):
    X, _, y = made_up_rows()
    model = bm.load(path).partial_fit(X, y)
    expected = (2 * y.value_counts().sort_index() + 1) / (2 * len(y) + 3)
    np.testing.assert_allclose(model.network_.cpd("kind").table, expected)


def test_every_model_has_a_file_of_the_current_version():
    assert set(MODELS) <= {path.stem for path in (FOLDER / f"version-{VERSION}").glob("*.bnm")}
