import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.learning.folds import (
    canonical_rows,
    canonical_training,
    deal_folds,
    stratified_order,
)


def table(kind, n=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 6)) if kind == "numbers" else rng.integers(2, size=(n, 3)).astype(float)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, rng.integers(3, size=(1, n)), rng.integers(1, 5, size=n)


@pytest.mark.parametrize("kind", ["numbers", "flags"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_weights_order_and_units_change_nothing(kind, container):
    X, y, weights = table(kind)
    rows, found = canonical_rows(container(X), y, weights.astype(float))
    copies = np.random.default_rng(1).permutation(np.arange(len(X)).repeat(weights))
    converted = X[copies] * np.geomspace(1e-9, 1e9, X.shape[1]) + [0, 32, 5] * (X.shape[1] // 3)
    others, same = canonical_rows(container(converted), y[:, copies], None)
    assert_array_equal(X[rows], X[copies[others]])
    assert_array_equal(y[:, rows], y[:, copies[others]])
    assert_allclose(found, same)
    assert found.sum() == pytest.approx(weights.sum())


def test_the_order_of_the_columns_changes_nothing():
    X, y, _ = table("numbers")
    assert_array_equal(canonical_rows(X, y, None)[0], canonical_rows(X[:, ::-1], y, None)[0])


def test_copies_are_held_out_whole_and_chance_repeats_are_not():
    X, y, weights = table("numbers")
    assert sorted(canonical_rows(X, y, weights.astype(float))[0]) == list(range(len(X)))
    X, y, weights = table("flags")
    assert (canonical_rows(X, y, weights.astype(float))[1] == 1).all()
    assert len(canonical_rows(X, y, weights.astype(float), is_resample=True)[0]) == len(X)
    assert len(canonical_rows(X, y, weights * 1e9)[0]) < 51_000


def test_a_wild_value_merges_no_rows():
    X, y, _ = table("numbers")
    X[0] = [1e308, -1e308, np.inf, 1e300, 1e300, 1e300]
    assert len(set(canonical_rows(X, y, None)[0])) == len(X)


def test_a_training_set_with_words_is_put_in_the_same_order():
    X = pd.DataFrame({"a": list("xyzxyz") * 5, "b": np.arange(30.0) % 7})
    y, back = np.arange(30) % 2, slice(None, None, -1)
    one, other = (canonical_training(TrainingSet.checked(*d)) for d in [(X, y), (X[back], y[back])])
    assert_array_equal(one.features.data, other.features.data)
    assert_array_equal(one.targets.codes, other.targets.codes)


def test_folds_hold_each_row_out_once_and_spread_the_classes():
    classes = np.arange(100) % 10 == 0
    folds = deal_folds(100, 0, strata=classes)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(100))
    assert all(sorted([*train, *held]) == list(range(100)) for train, held in folds)
    assert [classes[fold.held].sum() for fold in folds] == [2] * 5
    assert len(deal_folds(100, 0, enough=30)) == 2
    assert classes[stratified_order(classes, 0)[:20]].sum() == 2


def test_groups_stay_together():
    groups = np.arange(60) % 7
    for train, held in deal_folds(60, 0, groups=groups):
        assert len(held)
        assert not set(groups[train]) & set(groups[held])
