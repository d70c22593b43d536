"""Texts that a reader takes for the same, and the words for no and yes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from unicodedata import normalize

MISSING = (
    *("?", "NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>"),
    *("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"),
)
"""What R, pandas, Weka, databases and spreadsheets write for a missing value."""

TRUTH = {
    **dict.fromkeys(("0", "0.0", "no", "n", "false", "f"), 0),
    **dict.fromkeys(("1", "1.0", "yes", "y", "true", "t"), 1),
}
"""The meaning of each word for no and yes, folded."""

TICKS = {
    **dict.fromkeys(("-", "–", "☐", "unchecked"), 0),
    **dict.fromkeys(("x", "×", "✓", "✔", "✅", "☑", "☒", "√", "checked"), 1),
}
"""What stands in a box that is left clear or is ticked, folded."""

# NFKC would make these plain too, but it also turns 10² into 102.
_PLAIN = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | dict.fromkeys(
    map(ord, "\xa0\u2009\u202f\u3000"), ord(" ")
)
# In capitals, Turkish loses the difference between ı and i, and Greek loses its accents.
_AS_IN_CAPITALS = str.maketrans("ıάέήίόύώΐΰ", "iαεηιουωϊϋ")


def tidy(text: str) -> str:
    """Drop outer spaces, and store accents and no-break spaces in the usual way."""
    if not text.isascii():
        text = normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")
    return text.strip()


def visible(text: str) -> str:
    """Keep what the eye sees: no soft hyphens, direction marks or full-width forms."""
    if text.isascii():
        return text.strip()
    return normalize("NFC", _invisible_remover()(text).translate(_PLAIN)).strip()


def fold(text: str) -> str:
    """Give the form that a text shares with its capitals, in any script, less what is invisible.

    >>> fold("KIRIK") == fold("kırık"), fold("ΟΔΟΣ") == fold("οδός"), fold(" Dam\xadaged")
    (True, True, 'damaged')
    """
    if text.isascii():
        return text.strip().lower()
    small = visible(text).casefold().replace("i\u0307", "i")
    return normalize("NFC", small).translate(_AS_IN_CAPITALS)


def name_key(name: str) -> str:
    """Reduce a column's name to what its spellings have in common, as Due Date and due_date do."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", fold(name))


def to_truth(value: object) -> int | None:
    """Give 0 for a word or number that means no, 1 for one that means yes, and otherwise None."""
    return TRUTH.get(fold(str(value)))


def spelling_key(text: str) -> str:
    """Ignore a final stop, and the case of words but not that of codes like Aa."""
    text = re.sub(r"(?<=[^.])\.$", "", visible(text))
    is_plain_case = text in (text.lower(), text.upper(), text.title(), text.capitalize())
    return fold(text) if is_plain_case and len(set(fold(text))) > 2 else text


class Respeller:
    """Turns a text into the one state of which it is another spelling, if there is one.

    >>> list(map(Respeller(["red", "blue"]), ["RED.", "green"]))
    ['red', 'green']
    """

    def __init__(self, states: Iterable[object]) -> None:
        self._texts = {state for state in states if isinstance(state, str)}
        is_truth = all(len(text) > 1 and to_truth(text) is not None for text in self._texts)
        self._key = to_truth if is_truth else spelling_key
        uses = Counter(map(self._key, self._texts))
        self._known = {key: text for text in self._texts if uses[key := self._key(text)] == 1}

    def __call__(self, text: str) -> str:
        return text if text in self._texts else self._known.get(self._key(text), text)


@cache
def _invisible_remover() -> Callable[[str], str]:
    import regex

    # The tatweel only stretches an Arabic word.
    return partial(regex.compile(r"[\p{Default_Ignorable_Code_Point}\u0640]+").sub, "")
