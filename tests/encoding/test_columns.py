"""What a column means by default: ordered counts, pooled rare values, blanks and weights."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm

N = 300
RNG = np.random.default_rng(0)
ILL = RNG.random(N) < 0.4
AGE = RNG.normal(40 + 5 * ILL, 8)
TABLE, CHAIN = bm.AugmentedNaiveBayes, lambda: bm.ProbabilisticClassifierChain(C=1.0)
each_family = pytest.mark.parametrize("make", [TABLE, CHAIN], ids=["table", "chain"])


def variable_of(values, weights=None, **options):
    y = np.arange(len(values)) % 2
    return TABLE(**options).fit(pd.DataFrame({"v": values}), y, weights).network_.variable("v")


def saved_bytes(model, path):
    bm.save(model, path)
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@each_family
def test_an_unseen_count_takes_the_nearest_one(make, tmp_path):
    late = np.tile([0, 1, 2, 5, 8], N // 5)
    bm.save(make().fit(pd.DataFrame({"late": late}), late > 2), tmp_path / "m.bnm")
    model = bm.load(tmp_path / "m.bnm").set_params(on_unknown="raise")
    new, nearest = [-1, 3, 4, 6.6, 9, 9999], [0, 2, 5, 8, 8, 8]
    expected = model.predict_proba(pd.DataFrame({"late": nearest}))
    assert_allclose(model.predict_proba(pd.DataFrame({"late": new})), expected)
    assert_allclose([[*model.predictor().proba({"late": n}).values()] for n in new], expected)


def test_a_range_beyond_the_counts_takes_the_last_and_named_codes_have_no_order():
    assert bm.Between(7, None).shares(variable_of([0, 1, 2] * 9)).tolist() == [0, 0, 1]
    assert variable_of([0, 1, 2] * 9, categorical=["v"]).code(3) < 0


@each_family
@pytest.mark.parametrize("weight", [None, 7.0])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_rare_texts_are_pooled_and_new_ones_join_them(make, weight, dtype, tmp_path):
    contact = np.where(ILL, [f"p{at // 2}@example.org" for at in range(N)], "none")
    X = pd.DataFrame({"contact": pd.Series(contact, dtype=dtype), "age": AGE})
    model = make().fit(X, ILL, weight and np.full(N, weight))
    assert b"@example" not in saved_bytes(model, tmp_path / "m.bnm")
    model = bm.load(tmp_path / "m.bnm")
    assert "@example" not in bm.write_page(model).html
    new = X[ILL].assign(contact="new@example.org")
    assert_allclose(model.predict_proba(new), model.predict_proba(X[ILL]))
    assert model.score(X, ILL) > 0.98


@pytest.mark.parametrize(
    ("values", "weights", "states"),
    [
        (["sun", "rain"] * 6 + ["fog"], None, ("fog", "rain", "sun")),
        (["sun", "rain"] * 6 + ["jo@example.org"], None, ("rain", "sun", "(other)")),
        (["sun", "rain"] * 6 + ["0770 090 0123"], None, ("rain", "sun", "(other)")),
        (["sun", "rain"] * 50 + ["fog", "(other)"], None, ("rain", "sun", "(other)")),
        (["sun", "rain"] * 50 + ["Sun "], None, ("rain", "sun")),
        (["no"] * 99 + ["yes"], None, ("no", "yes")),
        (["sun", "rain", "fog"] * 2, [90, 40, 5] * 2, ("fog", "rain", "sun")),
        (["sun", "rain"] * 50 + ["Zoe"], [5] * 101, ("rain", "sun", "(other)")),
        ([0, 1] * 50 + [7, 48213], None, (0, 1, 7)),
    ],
)
def test_only_values_that_single_out_a_row_are_lost(values, weights, states):
    assert variable_of(values, weights).states == states


def test_no_edge_gives_away_a_number():
    lone = [0.0] * 90 + [48213.57, 77123.25, 91002.11, 91002.13, 1e9 + 0.5]
    assert variable_of(lone, bins=10).edges == (24100.0,)


@pytest.mark.parametrize("mark", ["yes", 1, True])
@each_family
def test_a_column_that_is_ticked_or_blank_predicts(make, mark):
    X = pd.DataFrame({"smoker": [mark if ill else None for ill in ILL], "age": AGE})
    assert make().fit(X, ILL).score(X, ILL) == 1


@pytest.mark.parametrize(("blank", "later"), [("", None), (None, " ")])
@each_family
def test_an_empty_text_is_a_blank(make, blank, later):
    X = pd.DataFrame({"smoker": ["yes" if ill else blank for ill in ILL], "age": AGE})
    model, new = make().fit(X, ILL), X[~ILL].assign(smoker=later)
    assert_allclose(model.predict_proba(new), model.predict_proba(X[~ILL]))
    assert model.predictor().proba(new.iloc[0])[True] == pytest.approx(
        model.predict_proba(new)[0, 1]
    )


@pytest.mark.parametrize("numeric", ["bins", "gaussian"])
def test_a_blank_is_a_state_only_where_it_predicts_and_an_absent_feature_is_summed_out(numeric):
    income = np.where(ILL & (np.arange(N) % 4 > 0), np.nan, np.arange(N) % 7 + 0.5)
    X = pd.DataFrame({"income": income, "age": np.where(np.arange(N) % 5, AGE, np.nan)})
    model = TABLE(numeric=numeric).fit(X, ILL)
    assert [model.network_.variable(name).missing_state for name in X] == [True, False]
    blank, absent = (
        model.posterior(row).marginals().to_numpy()[0, 1] for row in ({"income": None}, {})
    )
    assert blank > 0.95
    assert absent == pytest.approx(ILL.mean(), abs=0.01)


@each_family
@pytest.mark.parametrize("scale", [1e-6, 0.01, 0.3])
def test_light_weights_are_relative(make, scale):
    X, weights = pd.DataFrame({"age": AGE}), np.where(ILL, 1.5, 1) / np.where(ILL, 1.5, 1).mean()
    light, plain = (make().fit(X, ILL, w).predict_proba(X) for w in (scale * weights, weights))
    assert_allclose(light, plain, atol=1e-6)


@pytest.mark.parametrize("make", [bm.AugmentedNaiveBayes, bm.ProbabilisticClassifierChain])
@pytest.mark.parametrize(("tick", "clear"), [("yes", "No"), (1, 0)])
def test_a_later_no_is_the_blank_of_a_column_that_was_ticked_or_blank(make, tick, clear):
    model = make().fit(pd.DataFrame({"box": [tick, None] * 30}), ["ill", "well"] * 30)
    right = model.predict_proba(pd.DataFrame({"box": [tick, None]}))
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame({"box": [tick, clear]})), right)
    assert model.predictor()({"box": clear}) == "well"
