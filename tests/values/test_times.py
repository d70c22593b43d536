"""Dates, times of day and durations, against Python's own formatting."""

import math
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from bayesnet_mlc.values.reading import Reading
from bayesnet_mlc.values.times import to_clock, to_date, to_duration, to_zone, zone_name

SECONDS = np.random.default_rng(0).integers(0, 2 * 10**9, 50).tolist()
FORMS = {
    "%Y-%m-%dT%H:%M:%S%z": None,
    "%Y-%m-%d %H:%M:%S %z": None,
    "%Y/%m/%d %H:%M:%S GMT%z": None,
    "%Y%m%dT%H%M%S%z": None,
    "%Y年%m月%d日 %H:%M:%S%z": None,
    "%d.%m.%Y, %H:%M:%S %z": None,
    "%a, %d %b %Y %H:%M:%S %z": None,
    "%a %b %d %H:%M:%S %z %Y": None,
    "%a %b %d %Y %H:%M:%S GMT%z (India Standard Time)": None,
    "%d/%b/%Y:%H:%M:%S %z": None,
    "%A, %B %d, %Y %I:%M:%S %p %z": None,
    "%d%b%Y:%H:%M:%S%z": None,
    "%Y-%m-%d %H:%M:%S.%f %z IST": None,
    "%Y-%m-%dT%H:%M:%S%z[Asia/Kolkata]": None,
    "%a %m/%d/%Y %H:%M:%S %z": "mdy",
    "%d/%m/%y %H:%M:%S %z": "dmy",
    "%m-%d-%Y %I:%M:%S%p Asia/Kolkata": "mdy",
}


@pytest.mark.parametrize(("form", "order"), FORMS.items())
def test_a_timestamp_comes_back_as_it_was_written(form, order):
    for seconds in SECONDS:
        moment = datetime.fromtimestamp(seconds, timezone(timedelta(hours=5.5)))
        assert to_date(moment.strftime(form), order) == moment


@pytest.mark.parametrize(
    "text",
    [
        "1/2/2024",
        "May",
        "May 5",
        "1.2.10",
        "12345",
        "2024-02-30",
        "2024-01-02 10:00 IST",
        "mar 5 kg 12",
    ],
)
def test_what_is_no_date_or_is_in_doubt_is_not_read(text):
    assert to_date(text) is None


@pytest.mark.parametrize("text", ["16:9", "24:30", "13:00 pm", "5", "5 apples"])
def test_what_is_no_time_of_day_is_not_read(text):
    assert math.isnan(to_clock(text))


def test_the_time_may_come_first_or_lack_its_minutes():
    assert to_date("3:00 PM 3/14/2024") == to_date("2024-03-14 3 PM") == datetime(2024, 3, 14, 15)


def test_durations_come_back_as_python_and_pandas_write_them():
    for seconds in (0, 59, 5400, 200_000, -90):
        span = pd.Timedelta(seconds=seconds)
        assert to_duration(str(span)) == to_duration(str(span.to_pytimedelta())) == seconds
    texts = "2 weeks", "3d", "2 hrs 5 mins", "1.5 Hours", "P1DT2H"
    assert list(map(to_duration, texts)) == [1_209_600, 259_200, 7500, 5400, 93_600]
    assert np.isnan(list(map(to_duration, ["1,5 h", "1-2 days", "P1M", "3 months"]))).all()


@pytest.mark.parametrize("zone", ["Europe/Paris", "dateutil/Europe/Paris", "+02:00", UTC])
def test_a_zone_is_found_again_by_its_name(zone):
    moment = pd.Timestamp("2024-07-01", tz=zone)
    assert to_zone(zone_name(moment)).utcoffset(datetime(2024, 7, 1)) == moment.utcoffset()


@pytest.mark.parametrize("order", ["dmy", "mdy"])
@pytest.mark.parametrize(
    "odd", ["1/2/2024 0:05", "13/12/1999 23:59", "2/30/2024 1:00", "1/2/2024 24:00"]
)
@pytest.mark.parametrize("seconds", ["", ":07", ":60"])
def test_many_timestamps_are_read_as_each_one_is(order, odd, seconds):
    reading, texts = Reading("date", order), ["03/04/2021 05:26" + seconds, odd + seconds]
    found = reading.texts(np.array(texts, object))
    np.testing.assert_array_equal(found, list(map(reading.text, texts)))
