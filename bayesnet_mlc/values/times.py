"""Dates, times of day and durations, each as a number."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from dateutil import parser

from bayesnet_mlc.values.words import visible

DAY = 86_400
_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)

ORDERS = ("dmy", "mdy", "ymd")
"""The orders in which a date in digits may give its day, month and year."""

ORDER_IF_DAY_FIRST = {True: "dmy", False: "mdy", None: None}

DATE_PARTS = {"hour": DAY, "weekday": 7 * DAY, "month": 366 * DAY}
"""What can be derived from a date, each with the seconds after which it repeats."""

# Hours east of UTC. A name that several zones share, such as IST, is left out, but for the North
# American ones, which mail and Java prefer.
_ZONE_NAMES = {
    -10: "HST, Hawaii Standard Time",
    -9: "AKST, Alaska Standard Time",
    -8: "PST, AKDT, Pacific Standard Time, Alaska Daylight Time",
    -7: "MST, PDT, Mountain Standard Time, Pacific Daylight Time",
    -6: "CST, MDT, Central Standard Time, Mountain Daylight Time",
    -5: "EST, CDT, Eastern Standard Time, Central Daylight Time",
    -4: "EDT, Eastern Daylight Time",
    -3: "BRT, ADT",
    0: "Z, UTC, GMT, WET, Coordinated Universal Time, Greenwich Mean Time",
    1: "CET, BST, WEST, WAT, Central European Standard Time, British Summer Time",
    2: "EET, CEST, SAST, CAT, Eastern European Standard Time, Central European Summer Time",
    3: "EEST, MSK, EAT, Eastern European Summer Time",
    5: "PKT",
    5.5: "India Standard Time",
    8: "HKT, SGT, AWST, China Standard Time",
    9: "JST, KST, Japan Standard Time",
    9.5: "ACST",
    10: "AEST, Australian Eastern Standard Time",
    10.5: "ACDT",
    11: "AEDT, Australian Eastern Daylight Time",
    12: "NZST, New Zealand Standard Time",
    13: "NZDT, New Zealand Daylight Time",
}
ZONES = {name: hours for hours, names in _ZONE_NAMES.items() for name in names.lower().split(", ")}
OFFSET = r"(?:GMT|UTC)?[+-](?:\d\d:?\d\d|\d:\d\d|\d\d?)"

_CLOCK = re.compile(
    r"(?i)(\d\d?)(?::([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?|(?= ?[ap]))(?: ?([ap])\.?m\b\.?)?"
)
# A time and its zone follow the day or, as in "Thu Mar 14 15:15:00 UTC 2024", precede the year.
_TIMESTAMP = re.compile(
    r"(?i)(.{6,}?)(?:,? +(?:at |- )?|T|(?<=\d{4}):)"
    r"(\d\d?(?::\d\d[\d:.,]*+|(?= ?[ap]))(?: ?[ap]\.?m\b\.?)?)"
    rf" ?({OFFSET}(?!\d)|[a-z]+/[\w/]+|[a-z]+(?: [a-z]+)*)?"
    r"(?: \(.*\)|\[.*\]|(?<=\d) [a-z]{3,4})?( \d{4})?"
)
_CLOCK_FIRST = re.compile(r"(?i)^(\d\d?:[\d:]+(?: ?[ap]m)?),? (.*)")
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d)|(1[89]|2[01])\d{6}($|[T ]\d)")
_DIGITS = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)\.?")
_YEAR_FIRST = re.compile(
    r"((?:1[89]|2[01])\d\d)(?:[年년] ?|-(?=\d\d$))(\d\d?)[月월]? ?(\d\d?)?[日일]?"
)
_WITH_NAME = re.compile(r"(?i)(?=.*[a-z]{3})\D*+(\d{1,4}\D++\d{2,4}|\d{4}\D++\d|[12]\d{3})\D*+")
_LONG_CLOCK = r"\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?"
_DURATION = re.compile(
    rf"(?i)[-+]?((\d+(\.\d+)?|\.\d+) ?[a-zµ]++,? ?)*+(\+?{_LONG_CLOCK})?|-?P(\d+[WD])*(T[\d.HMS]+)?"
)
_CENTURY_TURN = 50  # As in a spreadsheet, the year 49 is 2049 and 50 is 1950.


class _EnglishDates(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if year >= 100 else year + (2000 if year < _CENTURY_TURN else 1900)


_ENGLISH = _EnglishDates()


def to_date(text: str, order: str | None = None) -> datetime | None:
    """Read a date, with its time and zone if it has them, or give None.

    Without an ``order``, a date such as 01/02/2024, which could be either of two, gives None.

    >>> print(to_date("3/14/2024 3:15 PM EST"), to_date("01/02/2024", "dmy"), to_date("1/2/2024"))
    2024-03-14 15:15:00-05:00 2024-02-01 00:00:00 None
    """
    text = visible(text)
    if _ISO.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if len(text) > 80:
        return None
    clock_last = _CLOCK_FIRST.sub(r"\2 \1", text) if ":" in text[:3] else text
    if not (parts := _TIMESTAMP.fullmatch(clock_last)):
        return _day(text, order)
    day, hours = _day(parts[1] + (parts[4] or ""), order), to_clock(parts[2])
    zone = to_zone(parts[3]) if parts[3] else None
    if day is None or math.isnan(hours) or (parts[3] and not zone):
        return None
    moment = day + timedelta(hours=hours)
    return moment.replace(tzinfo=zone) if zone else moment


def needs_order(text: str) -> bool:
    """Say whether a text has the form 01/02/2024, whose meaning differs between countries."""
    return re.search(r"(?<![\d:/-])\d\d?([-/]) ?\d\d?\1 ?\d", text) is not None


@lru_cache(maxsize=2**14)  # Timestamps share their days.
def _day(text: str, order: str | None) -> datetime | None:
    text = _WEEKDAY.sub("", text)
    with suppress(ValueError, OverflowError):
        if digits := _DIGITS.fullmatch(text):
            days = {_in_order(digits, each) for each in ([order] if order else ORDERS)} - {None}
            return days.pop() if len(days) == 1 else None
        if found := _YEAR_FIRST.fullmatch(text):
            return datetime(*(int(part or 1) for part in found.groups()))  # type: ignore[arg-type]
        words = re.findall("[A-Za-z]+", text) if len(text) < 40 else ()
        if any(map(_ENGLISH.month, words)) and _WITH_NAME.fullmatch(text):
            return parser.parse(text, _ENGLISH, default=_EPOCH, ignoretz=True)
    return None


def _in_order(digits: re.Match[str], order: str) -> datetime | None:
    first, mark, middle, last = digits.groups()
    # No country puts the day after a leading year, or anything but the day first between points.
    order = "ymd" if len(first) == 4 else "dmy" if mark == "." else order
    fields = dict(zip(order, (first, middle, last), strict=True))
    is_version = len(fields["y"]) < (2 if mark == "/" or len(first + middle) == 4 else 4)
    with suppress(ValueError):
        year = _ENGLISH.convertyear(int(fields["y"]))
        return None if is_version else datetime(year, int(fields["m"]), int(fields["d"]))
    return None


def to_clock(text: str) -> float:
    """Give a time of day as hours since midnight, or NaN.

    >>> to_clock("15:30"), to_clock("3:30 pm"), to_clock("12 a.m.")
    (15.5, 15.5, 0.0)
    """
    if not (found := _CLOCK.fullmatch(visible(text))):
        return math.nan
    hour, half = int(found[1]), (found[4] or "").lower()
    if hour > (12 if half else 23):
        return math.nan
    hour = hour % 12 + 12 * (half == "p") if half else hour
    seconds = float((found[3] or "0").replace(",", "."))
    return (3600 * hour + 60 * int(found[2] or 0) + seconds) / 3600


def to_duration(text: str) -> float:
    """Give the seconds in a duration that states its units, or NaN. 1:30 is an hour and a half.

    >>> to_duration("90 min"), to_duration("1:30"), to_duration("PT1H30M"), to_duration("90")
    (5400.0, 5400.0, 5400.0, nan)
    """
    text = visible(text)
    with suppress(ValueError, OverflowError):
        if len(text) < 60 and re.search(r"\d", text) and _DURATION.fullmatch(text):
            # pandas takes only two digits in each part of PT1H30M, so that becomes 1h30m.
            text = re.sub("[pt]", "", text.lower()) if "P" in text else text.lower()
            # It also wants seconds on a clock, and its own names for units.
            text = re.sub(r"(?<=[\d ])d(?![a-z])", "D", text) + ":00" * (text.count(":") == 1)
            text = re.sub(r"(hr|min|sec)s", r"\1", text)
            text = re.sub(r"(?<=[\d ])w(eeks?)?(?![a-z])", "W", text)
            return pd.Timedelta(text).total_seconds()
    return math.nan


@lru_cache(maxsize=256)
def to_zone(text: str) -> tzinfo | None:
    """Give the zone that an offset, an abbreviation or a name such as Asia/Tokyo stands for."""
    with suppress(ValueError, KeyError, OSError):
        if text.lower() in ZONES:
            return timezone(timedelta(hours=ZONES[text.lower()]))
        if not re.fullmatch(OFFSET, text, re.IGNORECASE):
            return ZoneInfo(text)
        digits = re.sub(r"\D", "", text)
        hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
        if minutes < 60:
            return timezone(timedelta(hours=hours, minutes=minutes) * (-1 if "-" in text else 1))
    return None


def zone_name(moment: Any) -> str | None:
    """Name the zone of a date so that `to_zone` finds it again, whichever library made it."""
    if (zone := getattr(moment, "tzinfo", None)) is None:
        return None
    name = re.sub(r".*zoneinfo/(.*)'\)", r"\1", str(zone))
    return name if "/" in name and to_zone(name) else str(timezone(moment.utcoffset()))


def seconds_of(moment: Any, zone: str | None) -> float:
    """Give seconds since 1970 for a date in a column of that zone, or NaN if that is in doubt.

    A time without a zone is in the column's. If the column has none, nobody knows where it is.
    """
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    elif isinstance(moment, pd.Timestamp):
        moment = moment.to_pydatetime(warn=False)
    if moment.tzinfo is None:
        return moment.replace(tzinfo=to_zone(zone) if zone else UTC).timestamp()
    return moment.timestamp() if zone or not moment.utcoffset() else math.nan


def as_dates(seconds: Any, zone: str | None) -> pd.DatetimeIndex:
    """Turn seconds since 1970 into dates in a zone."""
    dates = pd.DatetimeIndex(np.round(1000 * seconds).astype("datetime64[ms]"))
    return dates.tz_localize("UTC").tz_convert(to_zone(zone)) if zone else dates


def date_part(seconds: Any, part: str, zone: str | None) -> Any:
    """Give the hour (15.5 is 15:30), weekday (1 is Monday) or month of one date or of an array.

    >>> date_part(0.0, "hour", "Asia/Tokyo"), date_part(0.0, "weekday", None)
    (9.0, 4.0)
    """
    if zone and isinstance(seconds, np.ndarray):
        dates = as_dates(seconds, zone)
        offsets = dates.tz_localize(None) - dates.tz_convert(None)
        seconds = seconds + np.asarray(offsets.total_seconds())
    elif zone and seconds == seconds:
        offset = (_UTC_EPOCH + timedelta(seconds=seconds)).astimezone(to_zone(zone)).utcoffset()
        seconds += offset.total_seconds() if offset else 0
    if part == "hour":
        return seconds % DAY / 3600
    if part == "weekday":
        return (seconds // DAY + 3) % 7 + 1
    months = np.asarray(seconds // DAY).astype("datetime64[D]").astype("datetime64[M]")
    return months.astype(np.int64) % 12 + 1 + 0 * seconds  # The last term keeps NaN.
