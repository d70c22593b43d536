"""Columns of prose as columns of a chain's design: by a vocabulary, or by any transformer."""

import re
import sys
import unicodedata
from abc import ABC, abstractmethod
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, count, pairwise, repeat
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import regex
from numpy.typing import ArrayLike
from scipy import sparse

from bayesnet_mlc._typing import Array, Floats, Matrix
from bayesnet_mlc.errors import BayesNetError, check_choice, listing
from bayesnet_mlc.values.words import fold

UNSPACED = "".join(
    rf"\p{{Script={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
)
"""Scripts without spaces between words. Each character is a token, so pairs stand in for words."""

_LETTERS = rf"(?:(?![{UNSPACED}])[\p{{L}}\p{{N}}\p{{M}}_])+"
TOKEN = regex.compile(rf"{_LETTERS}(?:'{_LETTERS})?|\S\p{{M}}*")
"""A word, or any other single sign: punctuation and emoji carry meaning too."""
_ASCII_TOKEN = re.compile(r"\w+(?:'\w+)?|\S", re.ASCII)  # The same, in a third of the time.

PIECE_LENGTHS = 4, 5
"""Long enough to be a stem or an ending, so that a word shares strength with its relatives."""

_LEAST_ROWS = 2
"""A term that only one training row holds teaches nothing about other rows."""
_LEAST_COMMON = 10
"""A term in fewer different texts may be one person's name or address, so it is not written out."""
_HASHES_PER_TERM = 256
"""One guess in this many matches some rare term, so trying all names or codes finds mostly false
ones. A long hash would confirm each guess, and a shorter one would mistake too many new words."""
_LEAST_WORDS = 3
"""The rare pieces of fewer words would overlap to spell those words, even as hashes."""
_NUMBER, _LONG_NUMBER, _DIGITS = map(re.compile, (r"\b\d+\b|\d{6}", r"\d{6}", r"\d{3}"))
_OWN_COLUMN_LENGTH = 0.5
"""A word mostly means the same in every column, so what it means in just one counts for less."""

Texts = Sequence[Sequence[str]]
"""For each column of prose, the text of each row. A missing cell is an empty text."""


class TextFeatures(ABC):
    """The fitted way from the texts in ``columns`` to numbers."""

    columns: tuple[str, ...]
    width: int
    """The number of design columns."""

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """What each design column stands for."""

    @abstractmethod
    def encode(self, texts: Texts) -> Matrix:
        """Give a row of numbers for each row of texts."""

    def contributions(self, row: Sequence[str], weights: Floats) -> dict[tuple[str, str], float]:
        """Split ``encode(row) @ weights`` by (column, word), as finely as the encoding allows."""
        total = self.encode([[text] for text in row]) @ weights
        return {(" + ".join(self.columns), ""): total.item()}


class TermCounts(NamedTuple):
    """Every term of one block that some rows hold, and how widely."""

    terms: list[str]
    n_rows: Array
    n_texts: Array
    """Different texts. Over several partitions, the most in any one."""
    n_words: Array
    """Different words that hold a piece, counted in the same way."""


class Census(NamedTuple):
    """What a vocabulary is learned from. Those of several partitions can be merged."""

    n_rows: int
    blocks: list[TermCounts]

    @classmethod
    def of(cls, texts: Texts) -> "Census":
        """Count the terms of some rows."""
        return _census(_tokenise(texts))

    @classmethod
    def merged(cls, parts: Sequence["Census"]) -> "Census":
        """Give the census of all the parts' rows."""
        blocks = []
        for alike in zip(*(part.blocks for part in parts), strict=True):
            places, terms = _numbered(own.terms for own in alike)
            totals = np.zeros((3, len(terms)), np.int64)
            for at, merge in enumerate((np.add, np.maximum, np.maximum)):
                merge.at(totals[at], places.indices, np.concatenate([own[at + 1] for own in alike]))
            blocks.append(TermCounts(terms, *totals))
        return cls(sum(part.n_rows for part in parts), blocks)


@dataclass(frozen=True, eq=False)
class Terms:
    """One block of TF-IDF columns, counted over some columns of prose together.

    A term's value is ``(1 + log(count)) * weight``, and each row is then scaled to ``length``.
    """

    kind: str
    """Either "words", "phrases" (words and pairs of neighbours) or "pieces" (of words)."""
    columns: tuple[int, ...]
    length: float
    terms: tuple[str, ...]
    """The common terms, which have the first columns."""
    weights: Floats
    hashes: Array = field(default_factory=lambda: np.empty(0, np.uint32))
    """The rare terms, each as its CRC-32 modulo ``n_hashes``, in rising order."""
    n_hashes: int = 1

    def __post_init__(self) -> None:
        check_choice("kind of term", self.kind, ("words", "phrases", "pieces"))
        shape = (len(self.terms) + self.hashes.size,)
        if self.weights.shape != shape or not (self.weights > 0).all():
            raise BayesNetError("A vocabulary needs a positive weight for each term.")
        is_sorted = self.hashes.ndim == 1 and (self.hashes[1:] > self.hashes[:-1]).all()
        if not (is_sorted and 0 < self.n_hashes < 2**32):
            raise BayesNetError("A vocabulary needs rising hashes, in a range of at most 32 bits.")

    @classmethod
    def learn(cls, layout: "_Layout", counts: TermCounts, n_rows: int, most_terms: int) -> "Terms":
        """Keep the terms that most rows hold, less any that would give a person away."""
        found = np.flatnonzero(counts.n_rows >= _LEAST_ROWS)
        terms = map(counts.terms.__getitem__, found.tolist())
        listed = zip(terms, *(numbers[found].tolist() for numbers in counts[1:]), strict=True)
        kept = sorted((-own[1], own[0], own[2]) for own in listed if _is_safe(layout.kind, *own))
        common: dict[str, int] = {}
        rare: dict[str, int] = {}
        for minus_rows, term, n_texts in kept[:most_terms]:
            is_common = n_texts >= _LEAST_COMMON and not _LONG_NUMBER.search(term)
            (common if is_common else rare)[term] = -minus_rows
        n_hashes = max(1, _HASHES_PER_TERM * len(rare))
        hashes, firsts = np.unique(_hashes(rare) % n_hashes, return_index=True)
        rows = np.concatenate([[*common.values()], np.array([*rare.values()])[firsts]])
        return cls(*layout, tuple(common), 1 + np.log((1 + n_rows) / (1 + rows)), hashes, n_hashes)

    def places(self, words: Iterable[str]) -> tuple[Array, Array]:
        """Pair the positions of words or pairs of words with their columns, or their pieces'."""
        terms = list(words)
        sources = np.arange(len(terms))
        if self.kind == "pieces":
            pieces = list(map(_pieces, terms))
            sources, terms = sources.repeat(list(map(len, pieces))), [*chain.from_iterable(pieces)]
        found = np.array([*map(self._positions.get, terms, repeat(-1))], np.intp)
        if self.hashes.size:
            others = np.flatnonzero(found < 0)
            hashes = _hashes(map(terms.__getitem__, others.tolist())) % self.n_hashes
            at = self.hashes.searchsorted(hashes) % self.hashes.size
            found[others] = np.where(self.hashes[at] == hashes, len(self.terms) + at, -1)
        return sources[found >= 0], found[found >= 0]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.terms, count()))


class Vocabulary(TextFeatures):
    """TF-IDF of words, pairs of words and pieces of words, in any language.

    Only common terms are written out. Rare ones are known by short hashes, and rare numbers are
    left out. With ``folded=False``, words are put in lower case and not folded any further.

    Examples
    --------
    >>> vocabulary, _ = Vocabulary.learn(["note"], [[f"Wet day{n // 2}" for n in range(20)]], 4)
    >>> vocabulary.names
    ('"wet"', 'rare term 0', 'piece " day"', 'piece " wet"')
    """

    def __init__(
        self, columns: Sequence[str], blocks: Sequence[Terms], folded: bool = True
    ) -> None:
        self.columns, self.blocks, self.folded = tuple(columns), tuple(blocks), folded
        if not {at for block in blocks for at in block.columns} <= set(range(len(columns))):
            raise BayesNetError(f"The vocabulary's blocks must be on {listing(columns)}.")
        sizes = [len(block.weights) for block in blocks]
        *self._starts, self.width = np.cumsum([0, *sizes]).tolist()
        self._weights = np.concatenate([[], *(block.weights for block in blocks)])

    @classmethod
    def learn(
        cls, columns: Sequence[str], texts: Texts, most_terms: int
    ) -> tuple["Vocabulary", Matrix]:
        """Keep the terms that most rows hold. Also give the rows' encoding."""
        tokens = _tokenise(texts)
        vocabulary = cls.from_census(columns, _census(tokens), most_terms)
        return vocabulary, vocabulary._values(tokens)

    @classmethod
    def from_census(cls, columns: Sequence[str], census: Census, most_terms: int) -> "Vocabulary":
        """Share ``most_terms`` among the blocks. What one leaves over goes to the next."""
        layouts, blocks = _layouts(len(columns)), []
        for at, (layout, counts) in enumerate(zip(layouts, census.blocks, strict=True)):
            room = int(most_terms * layout.length**2 / sum(own.length**2 for own in layouts[at:]))
            blocks.append(Terms.learn(layout, counts, census.n_rows, room))
            most_terms -= len(blocks[-1].weights)
        return cls(columns, blocks)

    @cached_property
    def names(self) -> tuple[str, ...]:
        patterns = {"words": '"{1}" in {0}', "phrases": '"{1}"', "pieces": 'piece "{1}"'}
        names, numbers = list[str](), count()
        for block in self.blocks:
            names += map(
                partial(patterns[block.kind].format, self.columns[block.columns[0]]), block.terms
            )
            names += (f"rare term {next(numbers)}" for _ in block.hashes)
        return tuple(names)

    def encode(self, texts: Texts) -> Matrix:
        return self._values(_tokenise(texts, self.folded))

    def contributions(self, row: Sequence[str], weights: Floats) -> dict[tuple[str, str], float]:
        # A term's contribution is shared equally among the places where it occurs.
        by_term = self.encode([[text] for text in row]).toarray()[0] * weights
        places = []
        for block, start in zip(self.blocks, self._starts, strict=True):
            for at in block.columns:
                words = _whole_terms(block.kind, [tokens_of(row[at], self.folded)])
                pairs = zip(*block.places(words), strict=True)
                places += [(start + term, (self.columns[at], words[word])) for word, term in pairs]
        repeats = Counter(term for term, _ in places)
        shares: dict[tuple[str, str], float] = defaultdict(float)
        for term, place in places:
            shares[place] += by_term[term] / repeats[term]
        return dict(shares)

    def _values(self, tokens: Sequence[Sequence[list[str]]]) -> Matrix:
        counter, n_blocks = count(), len(self.blocks)
        numbers: list[dict[str, int]] = [defaultdict(counter.__next__) for _ in self.blocks]
        # There is a row for each block of each row, and each distinct word is looked up once.
        words, stops = array("i"), array("i", [0])
        for row in zip(*tokens, strict=True):
            for block, own in zip(self.blocks, numbers, strict=True):
                texts = [row[at] for at in block.columns]
                words.extend(map(own.__getitem__, _whole_terms(block.kind, texts)))
                stops.append(len(words))
        sources, columns = [], []
        for block, start, own in zip(self.blocks, self._starts, numbers, strict=True):
            positions, places = block.places(own)
            sources.append(np.array([*own.values()], np.int32)[positions])
            columns.append(start + places)
        order, n_words = np.concatenate(sources).argsort(), next(counter)
        starts = np.concatenate(sources)[order].searchsorted(np.arange(n_words + 1))
        values = _ones(words, stops, n_words) @ _ones(
            np.concatenate(columns)[order], starts, self.width
        )
        values.sort_indices()  # A row's sums must not depend on the other rows' words.
        cells = (1 + np.log(values.data)) * self._weights[values.indices]
        sizes = np.diff(values.indptr)
        lengths = np.sqrt(np.add.reduceat(cells**2, values.indptr[:-1][sizes > 0]))
        wanted = np.resize([block.length for block in self.blocks], len(sizes))[sizes > 0]
        cells *= (wanted / lengths).repeat(sizes[sizes > 0])
        parts = cells, values.indices, values.indptr[::n_blocks].copy()
        return sparse.csr_array(parts, shape=(len(tokens[0]), self.width))


class TransformedText(TextFeatures):
    """A fitted scikit-learn transformer, which gets each row's texts joined by line breaks."""

    def __init__(self, columns: Sequence[str], transformer: Any, width: int) -> None:
        self.columns, self.transformer, self.width = tuple(columns), transformer, width

    @classmethod
    def learn(
        cls, columns: Sequence[str], texts: Texts, transformer: Any
    ) -> tuple["TransformedText", Matrix]:
        """Fit the transformer. Also give the rows' encoding."""
        documents = _joined(texts)
        values = _checked(transformer.fit_transform(documents), len(documents))
        return cls(columns, transformer, values.shape[1]), values

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"text {at}" for at in range(self.width))

    def encode(self, texts: Texts) -> Matrix:
        if not (documents := _joined(texts)):
            return np.empty((0, self.width))
        return _checked(self.transformer.transform(documents), len(documents))


class _Layout(NamedTuple):
    kind: str
    columns: tuple[int, ...]
    length: float


def _layouts(n_columns: int) -> list[_Layout]:
    everywhere = tuple(range(n_columns))
    own = [_Layout("words", (at,), _OWN_COLUMN_LENGTH) for at in everywhere if n_columns > 1]
    return [*own, _Layout("phrases", everywhere, 1.0), _Layout("pieces", everywhere, 1.0)]


def tokens_of(text: str, folded: bool = True) -> list[str]:
    """Split a text into words and signs, whatever their case and however they are encoded."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    plain = unicodedata.normalize("NFKC", text)
    return TOKEN.findall((fold(plain) if folded else plain.lower()).replace("’", "'"))


def _tokenise(texts: Texts, folded: bool = True) -> list[list[list[str]]]:
    # Interned, each occurrence of a word costs a pointer rather than a string.
    return [[list(map(sys.intern, tokens_of(text, folded))) for text in own] for own in texts]


def _whole_terms(kind: str, texts: Iterable[Sequence[str]]) -> list[str]:
    terms: list[str] = []
    for tokens in texts:
        terms += tokens
        terms += map(" ".join, pairwise(tokens)) if kind == "phrases" else ()
    return terms


def _pieces(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[at : at + n] for n in PIECE_LENGTHS for at in range(len(padded) - n + 1)]


def _hashes(terms: Iterable[str]) -> Array:
    return np.fromiter(
        map(crc32, map(str.encode, terms, repeat("utf-8"), repeat("replace"))), np.uint32
    )


def _is_safe(kind: str, term: str, n_rows: int, n_texts: int, n_words: int) -> bool:
    """Say whether a term may be kept at all. Numbers and pieces are few enough to try them all."""
    is_common = n_rows >= _LEAST_COMMON
    if kind == "pieces":
        return (n_texts >= _LEAST_COMMON or n_words >= _LEAST_WORDS) and not _DIGITS.search(term)
    # The pairs of one text that came twice would link up to give it back.
    return is_common or not (_NUMBER.search(term) or (n_texts == 1 and " " in term))


def _census(tokens: Sequence[Sequence[list[str]]]) -> Census:
    blocks = []
    for kind, columns, _ in _layouts(len(tokens)):
        copies = Counter(zip(*(map(tuple, tokens[at]) for at in columns), strict=True))
        held, terms = _numbered(_whole_terms(kind, row) for row in copies)
        n_words = np.ones(len(terms), np.int64)
        if kind == "pieces":  # Each distinct word is cut up only once.
            pieces, terms = _numbered(map(_pieces, terms))
            pieces.sum_duplicates()
            held, n_words = held @ pieces, np.bincount(pieces.indices, minlength=len(terms))
        else:
            held.sum_duplicates()
        held.data[:] = 1
        n_rows, n_texts = np.array([[*copies.values()], np.ones(len(copies))]) @ held
        blocks.append(TermCounts(terms, n_rows.astype(np.int64), n_texts.astype(np.int64), n_words))
    return Census(len(tokens[0]), blocks)


def _numbered(documents: Iterable[Iterable[str]]) -> tuple[Matrix, list[str]]:
    """Give documents × distinct terms, with a 1 for each occurrence in turn, and those terms."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    columns, stops = array("i"), array("i", [0])
    for terms in documents:
        columns.extend(map(numbers.__getitem__, terms))
        stops.append(len(columns))
    return _ones(columns, stops, len(numbers)), list(numbers)


def _ones(columns: ArrayLike, stops: ArrayLike, width: int) -> Matrix:
    indices, starts = np.array(columns, np.int32), np.array(stops, np.int32)
    return sparse.csr_array((np.ones(len(indices)), indices, starts), (len(starts) - 1, width))


def _joined(texts: Texts) -> list[str]:
    return ["\n".join(row) for row in zip(*texts, strict=True)]


def _checked(values: Any, n_rows: int) -> Matrix:
    is_sparse = sparse.issparse(values)
    matrix = (sparse.csr_array if is_sparse else np.asarray)(values, dtype=np.float64)
    if (
        matrix.shape[:-1] != (n_rows,)
        or not np.isfinite(matrix.data if is_sparse else matrix).all()
    ):
        raise BayesNetError(
            f"text_encoder must turn a list of {n_rows} texts into as many rows of finite "
            f"numbers. It gave an array of shape {matrix.shape}."
        )
    return matrix
