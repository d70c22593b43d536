"""Rows in partitions, and the sample that stands for them."""

import numpy as np
import pandas as pd
import pytest

from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning import partitions

dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")


@pytest.fixture
def rows():
    table = pd.DataFrame({"size": np.random.default_rng(0).normal(size=6000), "town": "Ayr"})
    table.loc[5940:, "town"], table.loc[:2, "town"] = "Bude", "Cork"
    table["kind"] = np.where(table.index == 3000, "odd", np.where(table["size"] > 0, "a", "b"))
    with dask.config.set(scheduler="sync"):
        parts = dd.from_pandas(table, npartitions=6)
        yield table, partitions.read_batches(parts[["size", "town"]], parts["kind"], None, 0)


def test_sums_over_kept_partitions_are_those_of_all_the_rows(rows):
    table, batches = rows
    sizes = batches.map(lambda batch, factor: factor * batch.X["size"].to_numpy(), 2).kept()
    count, total = sizes.sum(lambda values: (len(values), values.sum()))
    assert (count, total) == (6000, pytest.approx(2 * table["size"].sum()))


def test_a_sample_holds_every_rare_value_at_about_its_true_share(rows, monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 200)
    sample, keys = partitions.read_sample(
        rows[1], lambda batch: TrainingSet.checked(batch.X, batch.y, batch.weights)
    )
    assert sample.targets.variables[0].states == ("a", "b", "odd")
    towns = pd.Series(sample.weights).groupby(sample.features.column("town"))
    assert towns.size()[["Bude", "Cork"]].tolist() == [10, 3] and len(set(keys)) == len(keys) < 220
    assert 30 < towns.sum()["Bude"] / sample.weights.sum() * 6000 < 120
