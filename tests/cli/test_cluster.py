"""Data in parts gives the model that the whole table gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from bayesnet_mlc.cli import cluster, main

distributed = pytest.importorskip("distributed")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.normal(size=600), "b": RNG.choice(["p", "q", "r"], 600)})
TABLE["y"] = np.where(TABLE["a"] + (TABLE["b"] == "p") > RNG.normal(size=600), "yes", "no")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    for at in range(3):
        TABLE[200 * at : 200 * (at + 1)].to_parquet(f"parts/{at}.parquet")


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, processes=False, **options) as own:
        yield own.scheduler_address


def fitted(line):
    assert main(f"fit {line} -o m.bnm".split()) == 0
    return bm.load("m.bnm")


def assert_as_in_memory(model):
    expected = bm.AugmentedNaiveBayes().fit(TABLE[["a", "b"]], TABLE["y"])
    assert_allclose(model.predict_proba(TABLE), expected.predict_proba(TABLE))


def test_a_folder_is_fitted_on_the_cluster_that_is_named(address, capsys):
    assert_as_in_memory(fitted(f"parts --target y --model tan --threshold 0.3 --cluster {address}"))
    assert "on 2 workers" in capsys.readouterr().err


def test_a_text_file_beyond_the_limit_starts_a_cluster_and_keeps_its_options(monkeypatch, capsys):
    monkeypatch.setattr(cluster, "_PART_ROWS", 250)
    TABLE.assign(note="." * 200).to_csv("d.csv", index=False, sep=";", decimal=",")
    options = "--drop note --missing none --jobs 1 --memory-limit 100000"
    model = fitted(f"d.csv --target y --model tan {options}")
    assert "to 3 parts" in capsys.readouterr().err
    assert "none" in model.schema_.read_options["missing"]
    assert_as_in_memory(model)


def test_a_model_that_needs_all_rows_reads_them_into_memory(monkeypatch, capsys):
    monkeypatch.setattr(cluster, "_size_in_memory", lambda path: 2**40)
    fitted("parts --target y --model hcs")
    assert "to 600 rows" in capsys.readouterr().err


def test_a_cluster_that_is_elsewhere_needs_parquet(address, capsys):
    TABLE.to_csv("d.csv", index=False)
    assert main(f"fit d.csv --target y --cluster {address} -o m.bnm".split()) == 1
    assert "need Parquet files" in capsys.readouterr().err
