"""Names as each file format can hold them, such that pgmpy and pyAgrum both read them back."""

import re
import unicodedata
from collections.abc import Callable, Iterable

_SIGNS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_", "+": "_plus"}
_BIF_KEYWORDS = {"network", "variable", "probability", "property", "type", "discrete"}
_NET_KEYWORDS = {"net", "node", "potential", "data", "experience", "discrete", "continuous"}
_NOT_XML = re.compile("[^\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def distinct_spellings(
    texts: Iterable[str], spell: Callable[[str], str], ignore_case: bool = False
) -> list[str]:
    """Spell each text, numbering clashes. A text that needs no change has first claim."""
    fold = str.lower if ignore_case else str
    given = list(texts)
    written = [spell(text) for text in given]
    taken: set[str] = set()
    numbers: dict[str, int] = {}
    for at in sorted(range(len(given)), key=lambda at: written[at] != given[at]):
        stem = written[at]
        while fold(written[at]) in taken:
            numbers[stem] = numbers.get(stem, 1) + 1
            written[at] = spell(f"{stem}_{numbers[stem]}")
        taken.add(fold(written[at]))
    return written


def bif_name(text: str) -> str:
    """Spell a variable for BIF."""
    # pgmpy finds these two keywords even inside a name, if a number could follow.
    return re.sub(r"(table|default)(?=[-.\deE])", lambda word: word[0].title(), _bif_word(text))


def bif_state(text: str) -> str:
    """Spell a state for BIF, where it may also start with a whole number."""
    return text if re.fullmatch(r"-?\d+|\d+(?![eE])[A-Za-z_]\w*", text, re.A) else _bif_word(text)


def net_name(text: str) -> str:
    """Spell a variable for NET."""
    return _word(text, "", _NET_KEYWORDS)


def net_state(text: str) -> str:
    """Spell a state for NET, where it is quoted."""
    return re.sub(r'(?:[^!-~]|[,()"\\]|/(?=[/*]))+', "_", _plain(text)) or "_"


def xml_text(text: str) -> str:
    """Spell anything for XML, which has no control characters and whose readers trim space."""
    return _NOT_XML.sub("_", " ".join(text.split())) or "_"


def _bif_word(text: str) -> str:
    return _word(text, ".?%-", _BIF_KEYWORDS | {"table", "default"})


def _word(text: str, signs: str, keywords: set[str]) -> str:
    word = re.sub(r"[<>]=?|\+", lambda sign: _SIGNS[sign[0]], _plain(text))
    word = re.sub(rf"[^\w{signs}]+", "_", word, flags=re.ASCII)
    if not re.match("[A-Za-z_]", word):
        word = f"_{word}"
    return f"{word}_" if word in keywords else word


def _plain(text: str) -> str:
    """Put an interval into words, and take accents off letters."""
    text = re.sub(r"\A\((\S+), (\S+)[\])]\Z", r"\1_to_\2", text)
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
