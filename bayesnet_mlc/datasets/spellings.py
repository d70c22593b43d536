"""The texts of a column that are one category, spelt in several ways."""

import re
from collections import Counter, defaultdict

from bayesnet_mlc.values.reading import Texts
from bayesnet_mlc.values.tags import are_bits
from bayesnet_mlc.values.words import fold, spelling_key, to_truth, visible

_MOST_CATEGORIES = 1000  # More distinct texts than this are free text, which is left alone.
_PROSE_SPACES = 4  # Texts with more than this on average are sentences, not names of categories.
_USES_PER_SLIP = 10  # A spelling that is this much rarer than another may be a typing slip.
_NUMBERED_TAGS = re.compile(r"\d+(?:[,;|] ?\d+)*[,;|] ?0*[1-9]\d*")


class Spellings(Counter[str]):
    """How many rows have each text, for as long as the texts are few enough to be categories."""

    def add(self, texts: Texts) -> None:
        """Take note of one more block."""
        if len(self) <= _MOST_CATEGORIES:
            most = slice(_MOST_CATEGORIES + 1)
            for text, count in zip(texts.distinct[most], texts.counts[most].tolist(), strict=True):
                self[text] += count

    @property
    def is_truth(self) -> bool:
        """Whether every text is a word for no or yes."""
        return all(to_truth(text) is not None for text in self)

    @property
    def are_initials(self) -> bool:
        """Whether every text is a few capitals, as the codes of countries and regions are."""
        return not self.is_truth and all(re.fullmatch("[A-Z]{2,5}", text) for text in self)

    def respellings(self) -> dict[str, str]:
        """Map each of the other spellings of a category to the one that is kept."""
        if len(self) > _MOST_CATEGORIES or "".join(self).count(" ") > _PROSE_SPACES * len(self):
            return {}
        if self.is_truth and any(len(text) > 1 for text in self):
            is_logic = all(fold(text) in ("false", "true") for text in self)
            pair = ("false", "true") if is_logic else ("no", "yes")
            words = {text: pair[bool(to_truth(text))] for text in self}
            return words if len(set(words.values())) < len(words) else {}
        # 2.0 is 2 as a spreadsheet writes it, unless other codes show that decimals matter.
        dotted = [text for text in self if re.search(r"\d\.\d", text)]
        idle_decimals = ".0" * all(re.fullmatch(r"\d+\.0", text) for text in dotted)
        groups = defaultdict(list)
        for text in sorted(self, key=self._merit, reverse=True):
            groups[spelling_key(text.removesuffix(idle_decimals))].append(text)
        merged = (texts for texts in groups.values() if not _are_other_words(texts))
        return {other: commonest for commonest, *others in merged for other in others}

    def case_slips(self) -> dict[str, str]:
        """Map each rare text to a common one that it equals but for case, as Ill does ill.

        Such short words are not merged, because they may be codes, such as the genotype Aa.
        """
        texts = sorted(self, key=self._merit) if len(self) <= _MOST_CATEGORIES else []
        usual = {text.casefold(): text for text in texts}
        pairs = ((text, usual[text.casefold()]) for text in texts)
        return {rare: text for rare, text in pairs if _USES_PER_SLIP * self[rare] < self[text]}

    def are_codes(self, as_classes: bool) -> bool:
        """Say whether reading the texts as numbers would lose what tells them apart.

        It would if 01 stands beside 1. Among classes, 01 alone counts, as does 1.1 beside 1.10,
        and 2,3 beside 2 and 3, which are then tags.
        """
        lists = (re.split("[,;|]", text) for text in self if _NUMBERED_TAGS.fullmatch(text))
        if as_classes and (are_bits(self) or any({*map(str.strip, t)} <= {*self} for t in lists)):
            return True
        is_padded = any(re.match(r"0\d", text) for text in self)
        if not (is_padded or as_classes) or not all(re.fullmatch(r"\d+(\.\d+)?", t) for t in self):
            return False
        spellings = {text.removesuffix(".0") for text in self}
        return (is_padded and as_classes) or len(set(map(float, spellings))) < len(spellings)

    def _merit(self, text: str) -> tuple[int, bool, int, str]:
        """Prefer the commonest spelling, then the plainest, then lower case."""
        return self[text], text.isascii(), -len(text), text


def _are_other_words(texts: list[str]) -> bool:
    """Tell apart words such as kır and kir, which only their capitals would confuse."""
    return len({visible(text).rstrip(".") for text in texts if text.islower()}) > 1
