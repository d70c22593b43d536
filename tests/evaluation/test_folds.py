"""Seeded and stratified splits."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

import bayesnet_mlc as bm
from bayesnet_mlc.evaluation import IterativeStratifiedKFold
from bayesnet_mlc.evaluation.folds import make_splits

Y = (np.random.default_rng(0).random((503, 6)) < [0.5, 0.3, 0.1, 0.05, 0.02, 0.01]).astype(int)


def folds(splitter, y):
    return [test.tolist() for _, test in splitter.split(y, y)]


def test_folds_partition_the_rows_evenly_and_follow_the_seed():
    tests = folds(IterativeStratifiedKFold(5), Y)
    assert sorted(np.concatenate(tests)) == list(range(503))
    assert list(map(len, tests)) == [101, 101, 101, 100, 100]
    assert tests == folds(IterativeStratifiedKFold(5), Y)
    assert tests != folds(IterativeStratifiedKFold(5, random_state=1), Y)


def test_every_label_is_shared_out():
    def spread(splitter):
        return np.ptp([Y[test].sum(axis=0) for test in folds(splitter, Y)], axis=0).max()

    assert spread(IterativeStratifiedKFold(5)) <= 2 < spread(KFold(5, shuffle=True, random_state=0))


def test_a_class_column_with_a_rare_class_and_gaps():
    y = np.array(["a"] * 30 + ["b"] * 6 + ["c", None, None], dtype=object)
    for test in folds(IterativeStratifiedKFold(3), y):
        assert ((y[test] == "a").sum(), (y[test] == "b").sum(), len(test)) == (10, 2, 13)


def test_labels_are_shuffled_as_the_paper_is_unless_asked():
    tests = [test.tolist() for _, test in make_splits(Y, Y, len(Y), 3, "auto", 0)]
    assert tests == folds(KFold(3, shuffle=True, random_state=0), Y)


@pytest.mark.parametrize(
    ("cv", "stratify", "message"),
    [
        (1, True, "cv must be a whole number of 2 or more"),
        ("3", True, "cv must be a whole number"),
        (600, False, "Cannot make 600 folds of 503 rows"),
        (3, "yes", "stratify must be"),
        ([], True, "one or more splits"),
        ([([0], [999])], True, "positions among the 503 rows"),
    ],
)
def test_bad_splits(cv, stratify, message):
    with pytest.raises(bm.BayesNetError, match=message):
        make_splits(Y, Y, len(Y), cv, stratify, 0)
