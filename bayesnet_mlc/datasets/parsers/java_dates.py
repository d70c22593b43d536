"""Dates in the patterns of Java's ``SimpleDateFormat``, which ARFF uses.

``strptime`` cannot stand in. It differs on two-digit years, milliseconds, the default year and
zones, and it takes the names of months from the locale.
"""

import re
from datetime import UTC, date, datetime, timedelta

from dateutil.parser import parserinfo

from bayesnet_mlc.datasets.file_errors import notify
from bayesnet_mlc.values.times import OFFSET, ZONES, to_zone

_MONTHS, _WEEKDAYS = (
    {name.lower(): number for number, names in enumerate(table, start=1) for name in names}
    for table in (parserinfo.MONTHS, parserinfo.WEEKDAYS)
)
_WORDS = {"M": _MONTHS, "L": _MONTHS, "E": _WEEKDAYS, "a": {"am": 1, "pm": 2}}
_WORDS |= dict.fromkeys("zZX", dict.fromkeys((OFFSET, *ZONES), 0))
_WORDS["G"] = {"ad": 1, "anno domini": 1}
_NUMBER_LETTERS = "yYMLwWDdFuHkKhmsS"
# For each letter of an hour, its first value and how many there are.
_CLOCKS = {"H": (0, 24), "k": (1, 24), "K": (0, 12), "h": (1, 12)}
_YEARS_BACK = 80  # Java puts a two-digit year in the century that began this many years ago.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PART = re.compile(r"'((?:[^']|'')+)'(?!')|('')|(([A-Za-z])\4*)|(.)", re.DOTALL)


class DatePattern:
    """A date pattern. Without one, dates are ISO 8601, which includes Weka's default.

    Examples
    --------
    >>> DatePattern("d MMM yyyy HH:mm z").milliseconds("1 Jan 1970 01:00 CET")
    0
    """

    def __init__(self, pattern: str | None) -> None:
        self.text = pattern or "yyyy-MM-dd'T'HH:mm:ss"
        self._takes_iso = not pattern
        parts = _PART.findall(self.text)
        runs = [run for _, _, run, _, _ in parts]
        self._runs = list(filter(None, runs))
        letters = {run[0] for run in self._runs}
        self.has_zone = not letters.isdisjoint("zZX")
        if "Y" in letters and "w" not in letters:
            raise ValueError("has Y, the year of a week, but no week w. Write y for the year.")
        regex = ""
        for (quoted, quote, run, _, sign), following in zip(parts, [*runs[1:], ""], strict=True):
            literal = (quoted or quote or sign).replace("''", "'")
            regex += _field_regex(run, following) if run else re.escape(literal)
        self._regex = re.compile(regex, re.IGNORECASE | re.ASCII)

    def milliseconds(self, text: str) -> int:
        """Return the time from 1970 to a date, or raise ``ValueError`` or ``OverflowError``."""
        if self._takes_iso and not self._regex.fullmatch(text):
            moment = datetime.fromisoformat(text)
        elif found := self._regex.match(text):
            if text[found.end() :].strip():
                notify(f"Dates go on past their format {self.text!r}. The rest was left out.")
            moment = _moment(dict(zip(self._runs, found.groups(), strict=True)))
        else:
            raise ValueError(text)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)


def _is_number(run: str) -> bool:
    return bool(run) and run[0] in _NUMBER_LETTERS and not (run[0] in "ML" and len(run) > 2)


def _field_regex(run: str, following: str) -> str:
    if _is_number(run):
        # The number of letters matters only where it must part two numbers, as in yyyyMMdd.
        digits = f"{{1,{len(run)}}}+" if _is_number(following) else "{1,9}+"
        return rf"[ \t]*(\d{digits})"
    if run[0] not in _WORDS:
        raise ValueError(f"has {run!r} in its date format, which Java does not define.")
    return rf"[ \t]*({'|'.join(sorted(_WORDS[run[0]], key=len, reverse=True))})"


def _moment(texts: dict[str, str]) -> datetime:
    """Put the fields together. Those that the pattern lacks are the ones of 1 January 1970."""
    fields, zone, two_digit_year = {}, None, False
    for run, text in texts.items():
        letter = {"L": "M", "Y": "y", "E": "u"}.get(run[0], run[0])
        if text.isdigit():
            fields[letter] = int(text)
            two_digit_year |= letter == "y" and len(run) <= 2 and len(text) == 2
        elif letter in "zZX":
            if (zone := to_zone(text)) is None:
                raise ValueError(text)
        else:
            fields[letter] = _WORDS[run[0]][text.lower()]
    year = fields.get("y", _EPOCH.year)
    if two_digit_year:
        today = date.today()
        first = today.year - _YEARS_BACK
        year = first + (year - first) % 100
        if (year, fields.get("M", 1), fields.get("d", 1)) < (first, today.month, today.day):
            year += 100
    clock = _hour(fields), fields.get("m", 0), fields.get("s", 0), 1000 * fields.get("S", 0)
    return datetime(*_day(year, fields).timetuple()[:3], *clock).replace(tzinfo=zone)


def _day(year: int, fields: dict[str, int]) -> date:
    """Find the day, and check it against the other fields. Weeks are those of the US locale."""
    day = date(year, fields.get("M", 1), fields.get("d", 1))
    weekday = fields.get("u", 7)  # From 1 for Monday to 7 for Sunday, with which a week starts.
    if "d" in fields:
        pass
    elif "D" in fields:
        day = datetime.strptime(f"{year:04} {fields['D']}", "%Y %j").date()
    elif "F" in fields:
        day += timedelta(days=(weekday - day.isoweekday()) % 7, weeks=fields["F"] - 1)
    elif "w" in fields or "W" in fields:
        start = day if "W" in fields else day.replace(month=1)
        week = fields["W" if "W" in fields else "w"]
        day = start + timedelta(days=weekday % 7 - start.isoweekday() % 7, weeks=week - 1)
    elif "u" in fields:
        day += timedelta(days=(weekday - day.isoweekday()) % 7)
    found = {"M": day.month, "u": day.isoweekday(), "D": day.timetuple().tm_yday}
    if any(fields.get(letter, value) != value for letter, value in found.items()):
        raise ValueError(day)
    return day


def _hour(fields: dict[str, int]) -> int:
    afternoon = fields.get("a") == 2
    for letter, (first, count) in _CLOCKS.items():
        if letter in fields:
            hour = fields[letter] % count + 12 * (afternoon and count == 12)
            contradicted = "a" in fields and afternoon != (hour >= 12)
            if contradicted or not first <= fields[letter] < first + count:
                raise ValueError(fields[letter])
            return hour
    return 12 * afternoon
