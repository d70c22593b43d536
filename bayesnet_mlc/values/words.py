"""Texts that a reader takes for the same, and the words for no and yes."""

from collections.abc import Callable
from functools import cache, partial
from unicodedata import normalize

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


def to_truth(value: object) -> int | None:
    """Give 0 for a word or number that means no, 1 for one that means yes, and otherwise None."""
    return TRUTH.get(fold(str(value)))


@cache
def _invisible_remover() -> Callable[[str], str]:
    import regex

    # The tatweel only stretches an Arabic word.
    return partial(regex.compile(r"[\p{Default_Ignorable_Code_Point}\u0640]+").sub, "")
