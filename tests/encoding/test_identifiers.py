"""Columns that only name rows are left out, and real features are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayesnet_mlc as bm
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.identifiers import (
    COUNTER,
    IDENTIFIER,
    LONE_NUMBERS,
    NO_SIGNAL,
    find_identifiers,
)

N = 600
RANDOM = np.random.default_rng(0)
Y = np.arange(N) >= N // 2
FLAG = RANDOM.integers(2, size=N)
LEVEL = RANDOM.normal(3 * Y)
SURNAMES = RANDOM.integers(150, size=N).astype(str)
TEN = RANDOM.integers(10, size=N)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("id", np.arange(N), IDENTIFIER),
        ("order_no", 7 * np.arange(N), IDENTIFIER),
        ("week_no", np.arange(N), IDENTIFIER),
        ("bonus", [np.nan] * (N - 2) + [0.37, 12.5], LONE_NUMBERS),
        ("claim", [48213.0] + [0] * (N - 1), LONE_NUMBERS),
        ("word", [0.37] + [0] * (N - 1), None),
        ("mach number", 7 * np.arange(N), IDENTIFIER),
        ("customer_id", (1e6 * LEVEL).round(), None),
        ("berth", np.where(Y, np.arange(N).astype(str), None), None),
        ("PassengerId", RANDOM.permutation(10**5)[:N], IDENTIFIER),
        ("Unnamed: 0", np.arange(N, dtype=float), IDENTIFIER),
        ("case no.", (10**18 + np.arange(N)).astype(object), IDENTIFIER),
        ("patient", 1001 + np.arange(N), COUNTER),
        ("n", RANDOM.permutation(N + N // 2)[:N], COUNTER),
        ("ref", pd.array([None, *range(1, N)], dtype="Int64"), COUNTER),
        ("name", [f"person {at}" for at in range(N)], IDENTIFIER),
        ("family", SURNAMES, NO_SIGNAL),
        ("family", pd.Categorical(SURNAMES.astype(int)), NO_SIGNAL),
        ("sorted", np.sort(RANDOM.normal(size=N)), None),
        ("income", np.sort(RANDOM.permutation(10**5)[:N]), COUNTER),
        ("pulse", np.sort(RANDOM.integers(N, size=N)), None),
        ("year", 1400 + np.arange(N), COUNTER),
        ("store_id", TEN, None),
        ("uric acid", RANDOM.permutation(10**5)[:N], None),
        ("when", pd.date_range("2020", periods=N), None),
        ("shop", (2 * RANDOM.integers(75, size=N) + (Y ^ (TEN == 0))).astype(str), None),
        ("cabin", np.where(Y & (TEN > 2), SURNAMES, None), None),
        ("country", np.where(TEN > 1, "home", SURNAMES), None),
        ("with_flag", (2 * RANDOM.integers(30, size=N) + (Y ^ FLAG)).astype(str), None),
    ],
)
def test_each_column_is_judged_for_what_it_is(name, values, reason):
    frame = Frame(pd.DataFrame({"flag": FLAG, "level": LEVEL, name: values}))
    assert find_identifiers(frame, Y[None].astype(np.int16)) == ({name: reason} if reason else {})


@pytest.mark.parametrize(
    "model", [bm.AugmentedNaiveBayes(), bm.MultiLabelBayesNet(), bm.BinaryRelevance(C=1.0)]
)
def test_they_change_no_answer_and_the_warning_says_why(model):
    X = pd.DataFrame({"level": LEVEL, "flag": FLAG})
    expected = model.fit(X, Y).predict_proba(X)
    with pytest.warns(bm.BayesNetWarning, match="'n': a row counter.*'family': many.*categorical"):
        model.fit(X.assign(n=np.arange(N), family=SURNAMES), Y)
    assert model.ignored_features_ == ["n", "family"]
    assert_array_equal(model.predict_proba(X), expected)


def test_a_counter_in_an_array_is_found_unless_it_is_the_only_column():
    X = np.column_stack([np.arange(N), LEVEL])
    with pytest.warns(bm.BayesNetWarning, match="'x0': a row counter"):
        assert bm.AugmentedNaiveBayes().fit(X, Y).ignored_features_ == ["x0"]
    assert bm.AugmentedNaiveBayes().fit(X[:, :1], Y).score(X[:, :1], Y) == 1


def test_a_column_that_an_option_names_is_kept():
    X = pd.DataFrame({"n": np.arange(N), "family": SURNAMES})
    model = bm.AugmentedNaiveBayes(categorical=["family"], bins={"n": 4}).fit(X, Y)
    assert model.network_.features == ("n", "family")
    assert bm.AugmentedNaiveBayes().partial_fit(X[["family"]], Y).ignored_features_ == []


def test_a_number_with_one_bin_is_reported():
    X = pd.DataFrame({"level": LEVEL, "noise": np.random.default_rng(1).normal(size=N)})
    with pytest.warns(bm.BayesNetWarning, match="^'noise' ended with one bin.*bins=5"):
        model = bm.AugmentedNaiveBayes().fit(X, Y)
    assert model.schema_.left_out == {"noise": "a number that ended with one bin"}


def test_a_dask_frame_loses_the_same_columns():
    dd = pytest.importorskip("dask.dataframe")
    X = pd.DataFrame({"level": LEVEL, "n": np.arange(N), "family": SURNAMES, "y": Y})
    parts = dd.from_pandas(X, npartitions=2)
    with pytest.warns(bm.BayesNetWarning, match="Left out"):
        model = bm.AugmentedNaiveBayes().fit(parts.drop(columns="y"), parts["y"])
    assert model.ignored_features_ == ["n", "family"]


@pytest.mark.filterwarnings("ignore::bayesnet_mlc.errors.BayesNetWarning")
@pytest.mark.parametrize("name", ["id", "house_number", "year", "Zeile", "x"])
@pytest.mark.parametrize("numbers", [np.arange(N), np.arange(N) * 277 % N], ids=["rising", "mixed"])
def test_the_data_tell_a_counter_from_a_measurement_whatever_the_name(name, numbers):
    rng = np.random.default_rng(1)

    def is_kept(y, other):
        frame = Frame(pd.DataFrame({name: numbers, "other": other}))
        return not find_identifiers(frame, y[None].astype(np.int16))

    noise, is_high = rng.normal(size=N), numbers >= N // 2
    noisy, blocks = rng.random(N) < 0.2 + 0.6 * numbers / N, numbers // 150 % 2
    assert is_kept(noisy, noise + noisy)
    assert is_kept(rng.random(N) < np.where(abs(numbers - N / 2) < N / 4, 0.8, 0.2), noise)
    assert is_kept(is_high ^ FLAG, FLAG)
    assert is_kept(is_high, noise)
    assert not is_kept(is_high, noise + is_high)  # A file that was sorted, then numbered.
    assert not is_kept(blocks, noise + blocks)
    assert not is_kept(FLAG, noise + FLAG)


def test_a_number_that_alone_sorts_the_classes_is_kept_with_a_warning():
    X = pd.DataFrame({"dose": np.arange(N), "flag": FLAG})
    with pytest.warns(bm.BayesNetWarning, match="'dose' alone decides a target"):
        assert bm.AugmentedNaiveBayes().fit(X, Y).score(X, Y) == 1
