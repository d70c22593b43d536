"""A column means at predict what it meant at fit."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesnet_mlc as bm
from bayesnet_mlc.encoding.derived import with_date_parts
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.schema import Schema
from tests.exchange.cases import made_up_rows
from tests.exchange.fixtures.make import FOLDER

pytestmark = pytest.mark.filterwarnings("error::bayesnet_mlc.BayesNetWarning")

LATE = np.arange(60) >= 25
DAYS = pd.Series(pd.date_range("2021-03-01", periods=60))
DIGITS = DAYS.dt.strftime("%Y%m%d")
SPANS = DAYS - DAYS[0]
CLOCKS = pd.Series(pd.date_range("2021-03-01", periods=60, freq="20min"))
# The clocks go forward in the middle of these.
LOCAL = pd.Series(pd.date_range("2021-03-27", periods=60, freq="1h", tz="Europe/Berlin"))
PRICES = pd.Series(np.arange(60) / 4)


@pytest.fixture(params=[bm.AugmentedNaiveBayes, bm.BinaryRelevance])
def fit(request):
    options = {"C": 10.0} if request.param is bm.BinaryRelevance else {}
    return lambda column, y=LATE: request.param(**options).fit(pd.DataFrame({"f": column}), y)


def proba(model, column):
    return model.predict_proba(pd.DataFrame({"f": column}))


SAME = {
    "dates as digit text": (DAYS, DIGITS),
    "dates as digits": (DAYS, DIGITS.astype(int)),
    "dates as floats with a gap": (
        DAYS.mask(DAYS.index == 3),
        DIGITS.astype(float).mask(DAYS.index == 3),
    ),
    "dates with slashes": (DAYS, DAYS.dt.strftime("%Y/%m/%d")),
    "date objects, then text": (DAYS.dt.date, DIGITS.astype("category")),
    "digits, then dates": (DIGITS.astype(int), DAYS),
    "digits, then ISO text": (DIGITS.astype(int), DAYS.astype(str)),
    "durations as text": (SPANS, SPANS.astype(str)),
    "durations in words": (SPANS, (SPANS.dt.days * 24).map("{} hours".format)),
    "dates in words": (DAYS, DAYS.dt.strftime("%a, %d %B %Y")),
    "dates in text from the start": (DAYS.dt.strftime("%d/%m/%Y"), DAYS),
    "times of day": (CLOCKS.dt.time, CLOCKS.dt.strftime("%I:%M %p")),
    "times of day in text": (CLOCKS.dt.strftime("%H:%M"), CLOCKS.dt.time),
    "a zone that was lost": (LOCAL, LOCAL.dt.tz_localize(None)),
    "a zone that text lost": (LOCAL, LOCAL.dt.strftime("%Y-%m-%d %H:%M")),
    "another zone": (LOCAL, LOCAL.dt.tz_convert("Asia/Tokyo")),
    "percentages": (PRICES.map("{}%".format), PRICES / 100),
    "amounts": (PRICES.map("{} kg".format), PRICES),
    "amounts later": (PRICES, PRICES.map("${}".format)),
    "capitals": (np.where(LATE, "kırık", "οδός"), np.where(LATE, "KIRIK", "ΟΔ\xadΟΣ")),
    "decimals": (PRICES.map(Decimal), PRICES),
    "decimals later": (PRICES, PRICES.map(Decimal)),
    "decimals among floats": (PRICES.map(lambda x: Decimal(x) if x % 1 else x), PRICES),
    "numbers as text": (PRICES, PRICES.astype(str)),
    "long codes": ((10**18 + LATE).astype(object), 10**18 + LATE),
    "long codes as text": (10**18 + LATE, (10**18 + LATE).astype(str)),
    "many long codes": (10**18 + np.arange(60) // 5, (10**18 + np.arange(60) // 5).astype(object)),
    "zeros lost by a reader": (np.where(LATE, "01", "02"), np.where(LATE, 1, 2)),
}


@pytest.mark.parametrize(("trained", "later"), SAME.values(), ids=SAME)
def test_the_same_values_in_another_type_give_the_same_answers(fit, trained, later):
    model = fit(trained)
    assert_array_equal(proba(model, later), proba(model, trained))
    assert (proba(model, later).argmax(axis=1) == LATE).mean() > 0.9
    one = model.predictor().proba({"f": list(later)[40]})
    assert_allclose(list(one.values()), proba(model, trained)[40], atol=1e-9)


REFUSED = {
    "serial numbers": (DAYS, 44256 + np.arange(60), "held dates.*44256.*origin="),
    "serial text": (DAYS, ["44256"], "held dates.*holds text"),
    "seconds": (DAYS.dt.date, [1614556800], "held dates.*holds numbers"),
    "day first or not": (DAYS, ["01/02/2021"], "'01/02/2021'.*2024-01-31"),
    "no such day": (DAYS, [20210231], "held dates"),
    "dates for serials": (44256 + np.arange(60), DAYS, "held numbers.*holds dates"),
    "date text for numbers": (PRICES, ["2021-03-01"], "held numbers.*holds dates"),
    "date objects for numbers": (PRICES, DAYS.dt.date, "held numbers.*holds dates"),
    "durations for numbers": (PRICES, SPANS, "held numbers.*holds durations"),
    "numbers for durations": (SPANS, [3], "held durations.*to_timedelta"),
    "a zone for local times": (DAYS, LOCAL, "no time zone in training.*tz_convert"),
    "a lost percent sign": (PRICES.map("{}%".format), [10], "held percentages.*'10%'"),
    "no time of day": (CLOCKS.dt.time, ["25:00"], "held times of day.*'25:00'"),
    "too large": (PRICES, pd.Series([10**400], dtype=object), "too large for a float"),
    "durations for dates": (DAYS, SPANS, "held dates.*holds durations"),
}


@pytest.mark.parametrize(("trained", "later", "message"), REFUSED.values(), ids=REFUSED)
def test_a_column_of_another_kind_is_refused(fit, trained, later, message):
    model = fit(trained).set_params(on_unknown="ignore")
    with pytest.raises(bm.BayesNetError, match=message):
        proba(model, later)
    with pytest.raises(bm.BayesNetError, match=message):
        model.predict({"f": next(iter(later))})
    with pytest.raises(bm.BayesNetError, match=message):
        model.predictor()({"f": next(iter(later))})


@pytest.mark.parametrize("empty", [[np.nan], [None], [pd.NaT], [" "]])
def test_an_empty_column_of_any_type_is_a_missing_date(fit, empty):
    model = fit(DAYS)
    assert_array_equal(proba(model, empty), proba(model, DAYS[:1].mask([True])))


@pytest.mark.parametrize(
    ("states", "later"),
    [
        (("1", "2A"), "01"),
        (("1.1", "2"), "1.10"),
        (("100", "x"), "1e2"),
        ((10**18, 10**18 + 1), 1e18),
    ],
)
def test_a_code_is_not_taken_for_another_of_the_same_value(fit, states, later):
    model = fit(np.where(LATE, *states))
    with pytest.warns(bm.BayesNetWarning, match="unseen"):
        assert_array_equal(proba(model, [later]), proba(model, [None]))


def test_an_earlier_format_takes_times_without_a_zone_for_utc_and_says_so(fit):
    model = fit(LOCAL)
    model.schema_ = replace(model.schema_, current=False)
    with pytest.warns(bm.BayesNetWarning, match="Europe/Berlin in training, and has no time zone"):
        assert_array_equal(proba(model, LOCAL.dt.tz_convert(None)), proba(model, LOCAL))


def test_the_parts_of_a_date_are_derived_in_its_own_zone(tmp_path):
    when = pd.Series(pd.date_range("2021-01-01", periods=900, freq="701min", tz="America/New_York"))
    X, y = pd.DataFrame({"when": when}), (when.dt.hour >= 18) | (when.dt.day_of_week == 6)
    frame = with_date_parts(Frame(X))
    expected = when.dt.hour + when.dt.minute / 60, when.dt.day_of_week + 1, when.dt.month
    assert_allclose(frame.numbers(list(frame.derived)), np.column_stack(expected))
    model = bm.AugmentedNaiveBayes("tan").fit(frame, y)
    bm.save(model, tmp_path / "model.bnm")
    model = bm.load(tmp_path / "model.bnm")
    assert model.feature_names_ == ("when",)
    assert model.schema_.derived["when (hour)"] == ("when", "hour")
    answers = model.predict_proba(X.assign(when=when.dt.tz_convert("Asia/Tokyo")))
    assert (answers.argmax(axis=1) == y).mean() > 0.98
    predictor = model.predictor()
    for row in (0, 333, 600):
        case = {"when": f"{when[row]:%Y-%m-%d %H:%M}"}
        assert_allclose(list(predictor.proba(case).values()), answers[row])
        assert_allclose(model.predict_proba(case)[0], answers[row])
        for evidence in map(model.schema_.as_evidence, (case, pd.DataFrame([case]))):
            assert_allclose(
                bm.query(model.network_, model.network_.targets, evidence).marginals(),
                answers[[row]],
            )
    assert_allclose(predictor.proba({"when": None})[True], y.mean(), atol=0.01)
    early = model.predict_proba({"when": bm.Between(high="2021-06-01")})
    assert_allclose(early[0, 1], y.mean(), atol=0.02)


def test_rows_that_one_model_has_read_are_read_afresh_by_another(fit):
    first, second = fit(LOCAL), fit(LOCAL)
    rows = first.schema_.read(pd.DataFrame({"f": LOCAL.dt.tz_localize(None)}))
    assert_array_equal(second.predict_proba(rows), proba(second, LOCAL))


def test_the_schema_holds_no_value_that_only_one_row_has():
    X = pd.DataFrame({"mail": ["none"] * 59 + ["kim@example.org"], "pay": PRICES + 0.123456})
    schema = bm.AugmentedNaiveBayes(bins=2).fit(X, LATE).schema_
    assert schema.states["mail"] == ("none",) and "123456" not in str(vars(schema))


def test_numbered_columns_are_matched_by_number_and_arrays_by_position():
    X = pd.DataFrame({2: PRICES, 0: PRICES[::-1].to_numpy(), 1: PRICES % 3})
    model = bm.BinaryRelevance(C=1.0).fit(X, LATE)
    for later in (X.to_numpy(), X[[0, 1, 2]], X.assign(z=1).rename(columns={"z": 7})):
        assert_array_equal(model.predict_proba(later), model.predict_proba(X))
    with pytest.raises(bm.BayesNetError, match="needs the feature columns 'x0'"):
        model.predict(X.rename(columns={0: 3}))


def test_evidence_and_later_batches_are_read_by_the_schema():
    X = pd.DataFrame({"f": DAYS})
    model = bm.AugmentedNaiveBayes().fit(X, LATE)
    found = model.posterior({"f": None}, {"f": "20210420"}).marginals()
    assert_array_equal(found, model.predict_proba(X[50:51]))
    twice = bm.AugmentedNaiveBayes().fit(X, LATE).partial_fit(X, LATE)
    model.partial_fit(X.assign(f=DIGITS), LATE)
    assert_array_equal(model.predict_proba(X), twice.predict_proba(X))


def test_the_schema_follows_the_states_of_later_batches():
    X = pd.DataFrame({"f": pd.Categorical(["a", "b", "c"])})
    model = bm.AugmentedNaiveBayes().partial_fit(X[:2], [0, 1])
    assert model.schema_.states == {"f": ("a", "b")}
    assert model.partial_fit(X[2:], [1]).schema_.states == {"f": ("a", "b", "c")}


def test_the_schema_is_saved_with_the_options_and_units_of_its_file(tmp_path):
    X = pd.DataFrame({"mass": PRICES, "day": DAYS, "zone": np.where(LATE, "01", "2"), "no": np.nan})
    X.attrs = {"read_options": {"missing": ["-999"]}, "units": {"mass": "kg"}}
    with pytest.warns(bm.BayesNetWarning, match="Left out 'no'"):
        model = bm.AugmentedNaiveBayes().fit(X, LATE)
    bm.save(model, tmp_path / "model.bnm")
    loaded = bm.load(tmp_path / "model.bnm")
    assert loaded.schema_ == model.schema_
    assert loaded.schema_.read_options == {"missing": ["-999"]}
    assert loaded.schema_.to_frame().T.to_dict("list") == {
        "mass": ["number", None, "kg", None],
        "day": ["date", None, "seconds since 1970", None],
        "zone": ["text", ("01", "2"), None, None],
        "no": ["empty", None, None, "empty"],
    }
    X.attrs["units"] = {"mass": "lb"}
    with pytest.raises(bm.BayesNetError, match="'mass' was in 'kg' in training, and is in 'lb'"):
        loaded.predict(X)


@pytest.mark.parametrize("name", ["tan", "pcc"])
def test_a_model_in_format_1_gets_the_kinds_of_its_training_columns(name):
    model, X = bm.load(FOLDER / "version-1" / f"{name}.bnm"), made_up_rows()[0]
    schema = model.schema_
    assert [schema.kinds[name] for name in ("size", "colour", "legs")] == [
        "number",
        "text",
        "number",
    ]
    assert schema.states["colour"] == ("dark blue", "green", "red") and schema.read_options == {}
    assert_array_equal(model.predict(X.iloc[:, ::-1]), model.predict(X))


def test_a_schema_from_format_1_still_reads_durations_and_says_so(fit):
    model = fit(SPANS)
    expected = proba(model, SPANS)
    model.schema_ = Schema.from_network(model.network_, ["f"], [], [], named=True)
    with pytest.warns(bm.BayesNetWarning, match="'f' holds durations, which count as seconds"):
        assert_allclose(proba(model, SPANS), expected)
