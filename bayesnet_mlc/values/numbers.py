"""Numbers as people type them: with either decimal mark, thousands, signs and units."""

import math
import re

from bayesnet_mlc.values.words import visible

CURRENCIES = "$€£¥₹"

PERCENT, SHARE = "fraction (1 is 100%)", "share (up to 1)"
"""The unit of numbers that were written as 5%, and that of those which never passed 100%."""

MOST_SHARE = 1.5
"""Among percentages, a bare number past this has more likely lost its sign than been divided."""

EXACT_INTEGERS = 2**53
"""A float holds every whole number below this."""

CERTAIN_DECIMAL = {
    mark: re.compile(rf"[{mark}](?:(?!\d{{3}}(?!\d))|(?<=(?<!\d)0.)|(?<=\d{{4}}.))")
    for mark in ".,"
}
"""Finds a mark that cannot separate thousands: as in 1.5, 0.123 or 1234.567, but not 1.234."""

_INFINITY = re.compile(r"[-+]?inf(inity)?", re.ASCII | re.IGNORECASE)
_WORD_UNIT = re.compile(r"[-+−]?[\d.,]*\d ?((?:[^\W\d_]|°)(?:[^\W\d]|/){0,7}[23]?)")
_CURRENCY_FIRST = re.compile(
    r"(USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|R\$|US\$|Rs\.?|kr\.?)"
    r" ?[-−]?\d[\d.,'’ ]*"
)


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{thousands} '’])(?:\d{{2,3}}(?P=gap))*\d{{3}}"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[-+])?(?:[{CURRENCIES}] ?(?P<late_sign>-)?)?"
        rf"(?=[{decimal}]?\d)(?P<whole>{grouped}|\d*+)(?:[{decimal}](?P<fraction>\d*+))?"
        rf"(?P<exponent>[eE][-+]?\d++)?(?: ?(?P<unit>[%{CURRENCIES}]))?"
        r"(?(open)\)|(?P<last_sign>-)?)",
        re.ASCII,
    )


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def to_number(text: str, decimal: str) -> float:
    """Return the number that a text means under a decimal mark, or NaN if it is no number.

    >>> to_number("1.234,5", ","), to_number("(12.5)", "."), to_number("5%", ".")
    (1234.5, -12.5, 0.05)
    """
    text = text.strip() if text.isascii() else re.sub("[−–]", "-", visible(text))
    if not (parts := _NUMBER[decimal].fullmatch(text)):
        return float(text) if _INFINITY.fullmatch(text) else math.nan
    signs = [sign for sign in parts.group("open", "sign", "late_sign", "last_sign") if sign]
    if len(signs) > 1:
        return math.nan
    whole = parts["whole"].replace(parts["gap"] or " ", "")
    number = float(f"0{whole}.{parts['fraction'] or ''}{parts['exponent'] or ''}")
    number = number / 100 if parts["unit"] == "%" else number
    return -number if signs and signs != ["+"] else number


def is_number(text: str) -> bool:
    """Say whether a text is a number under either decimal mark."""
    return any(not math.isnan(to_number(text, decimal)) for decimal in ".,")


def unit_of(text: str) -> str:
    """Give the sign or the word that stands beside a number, or "".

    >>> unit_of("$5"), unit_of("61.5 kg"), unit_of("1e3")
    ('$', 'kg', '')
    """
    if not is_number(text):
        found = _WORD_UNIT.fullmatch(text) or _CURRENCY_FIRST.fullmatch(text)
        return found[1] if found else ""
    return PERCENT if "%" in text else next((sign for sign in CURRENCIES if sign in text), "")


def without_unit(text: str, unit: str) -> str:
    """Take a unit off the end of a number, or a currency's name off its start."""
    return text.removesuffix(unit) if text.endswith(unit) else text.removeprefix(unit)
