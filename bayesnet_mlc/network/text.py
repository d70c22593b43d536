"""Columns of prose as columns of a chain's design: by a vocabulary, or by any transformer."""

import re
import sys
import unicodedata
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

_SPELT_SCRIPTS = "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"
_SPELT = "".join(rf"\p{{Script={script}}}" for script in _SPELT_SCRIPTS)
UNSPACED = rf"\p{{Script=Han}}{_SPELT}"
"""Scripts without spaces between words. Each character is a token, so pairs stand in for words."""

RUN, RUN_LENGTHS = regex.compile(rf"[{_SPELT}ー]+"), (3, 4)
"""Where characters are sounds, a word takes more than two, so longer stretches are phrases too."""
_IN_RUN = "…"  # It marks such a stretch, and no normalised text has it.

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
Tokens = Sequence[Sequence[list[str]]]
Layout = tuple[str, tuple[int, ...], float]
"""The first three fields of a block of `Terms`."""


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
    def learn(cls, layout: Layout, counts: TermCounts, n_rows: int, most_terms: int) -> "Terms":
        """Keep the terms that most rows hold, less any that would give a person away."""
        found = np.flatnonzero(counts.n_rows >= _LEAST_ROWS)
        terms = map(counts.terms.__getitem__, found.tolist())
        listed = zip(terms, *(numbers[found].tolist() for numbers in counts[1:]), strict=True)
        kept = sorted((-own[1], own[0], own[2]) for own in listed if _is_safe(layout[0], *own))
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
            others = [at for at in np.flatnonzero(found < 0).tolist() if _IN_RUN not in terms[at]]
            hashes = _hashes(map(terms.__getitem__, others)) % self.n_hashes
            at = self.hashes.searchsorted(hashes) % self.hashes.size
            found[others] = np.where(self.hashes[at] == hashes, len(self.terms) + at, -1)
        return sources[found >= 0], found[found >= 0]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.terms, count()))


class Vocabulary:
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
        shares = [length**2 for _, _, length in layouts]
        for at, (layout, counts) in enumerate(zip(layouts, census.blocks, strict=True)):
            room = int(most_terms * shares[at] / sum(shares[at:]))
            blocks.append(Terms.learn(layout, counts, census.n_rows, room))
            most_terms -= len(blocks[-1].weights)
        return cls(columns, blocks)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """What each design column stands for."""
        patterns = {"words": '"{1}" in {0}', "phrases": '"{1}"', "pieces": 'piece "{1}"'}
        names, numbers = list[str](), count()
        for block in self.blocks:
            column = self.columns[block.columns[0]]
            names += map(partial(patterns[block.kind].format, column), block.terms)
            names += (f"rare term {next(numbers)}" for _ in block.hashes)
        return tuple(names)

    def encode(self, texts: Texts) -> Matrix:
        """Give a row of numbers for each row of texts."""
        return self._values(_tokenise(texts, self.folded))

    def contributions(self, row: Sequence[str], weights: Floats) -> dict[tuple[str, str], float]:
        """Split ``encode(row) @ weights`` by (column, word). A term's places share equally."""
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

    def _values(self, tokens: Tokens) -> Matrix:
        count_terms = self._counts_of_one if len(tokens[0]) == 1 else self._counts
        counts, columns, starts = count_terms(tokens)
        cells, sizes = (1 + np.log(counts)) * self._weights[columns], np.diff(starts)
        lengths = np.sqrt(np.add.reduceat(cells**2, starts[:-1][sizes > 0]))
        wanted = np.resize([block.length for block in self.blocks], len(sizes))[sizes > 0]
        cells *= (wanted / lengths).repeat(sizes[sizes > 0])
        parts = cells, columns, starts[:: len(self.blocks)].copy()
        return sparse.csr_array(parts, shape=(len(tokens[0]), self.width))

    def _counts(self, tokens: Tokens) -> tuple[Array, ...]:
        """Count the terms, as sorted CSR arrays with a row for each block of each row."""
        parts = []
        for block, start in zip(self.blocks, self._starts, strict=True):
            rows = zip(*(tokens[at] for at in block.columns), strict=True)
            held, words = _numbered(_whole_terms(block.kind, row) for row in rows)
            sources, places = block.places(words)  # Each distinct word is looked up once.
            starts = sources.searchsorted(np.arange(len(words) + 1))
            parts.append((held, _ones(start + places, starts, self.width)))
        by_row = np.arange(len(parts) * len(tokens[0])).reshape(len(parts), -1).T.ravel()
        held, terms = zip(*parts, strict=True)
        counts = sparse.block_diag(held, "csr")[by_row] @ sparse.vstack(terms, "csr")
        counts.sort_indices()  # A row's sums must not depend on the other rows' words.
        return counts.data, counts.indices, counts.indptr

    def _counts_of_one(self, tokens: Tokens) -> tuple[Array, ...]:
        """Do the same without SciPy, whose matrices would take most of a lone row's time."""
        found = [
            start + block.places(_whole_terms(block.kind, (tokens[c][0] for c in block.columns)))[1]
            for block, start in zip(self.blocks, self._starts, strict=True)
        ]
        columns, counts = np.unique(np.concatenate(found), return_counts=True)
        return counts, columns, columns.searchsorted([*self._starts, self.width])


class TransformedText:
    """A fitted scikit-learn transformer, which gets each row's texts joined by line breaks."""

    def __init__(self, columns: Sequence[str], transformer: Any, width: int) -> None:
        self.columns, self.transformer, self.width = tuple(columns), transformer, width

    @classmethod
    def learn(
        cls, columns: Sequence[str], texts: Texts, transformer: Any
    ) -> tuple["TransformedText", Matrix]:
        """Fit the transformer. Also give the rows' encoding."""
        values = _encoded(transformer.fit_transform, texts)
        return cls(columns, transformer, values.shape[1]), values

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"text {at}" for at in range(self.width))

    def encode(self, texts: Texts) -> Matrix:
        if not len(texts[0]):
            return np.empty((0, self.width))
        return _encoded(self.transformer.transform, texts)

    def contributions(self, row: Sequence[str], weights: Floats) -> dict[tuple[str, str], float]:
        total = self.encode([[text] for text in row]) @ weights  # No word has a part of its own.
        return {(" + ".join(self.columns), ""): total.item()}


TextFeatures = Vocabulary | TransformedText
"""The fitted way from the texts in some ``columns`` to ``width`` numbers."""


def _layouts(n_columns: int) -> list[Layout]:
    everywhere = tuple(range(n_columns))
    own = [("words", (at,), _OWN_COLUMN_LENGTH) for at in everywhere if n_columns > 1]
    return [*own, ("phrases", everywhere, 1.0), ("pieces", everywhere, 1.0)]


def tokens_of(text: str, folded: bool = True) -> list[str]:
    """Split a text into words and signs, whatever their case and however they are encoded."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    plain = unicodedata.normalize("NFKC", text)
    return TOKEN.findall((fold(plain) if folded else plain.lower()).replace("’", "'"))


def _tokenise(texts: Texts, folded: bool = True) -> Tokens:
    # Interned, each occurrence of a word costs a pointer rather than a string.
    return [[list(map(sys.intern, tokens_of(text, folded))) for text in own] for own in texts]


def _whole_terms(kind: str, texts: Iterable[Sequence[str]]) -> list[str]:
    terms: list[str] = []
    for tokens in texts:
        terms += tokens
        if kind == "phrases":
            terms += map(" ".join, pairwise(tokens))
            for run in () if (text := "".join(tokens)).isascii() else RUN.findall(text):
                terms += (f"{_IN_RUN}{own}{_IN_RUN}" for own in _stretches(run, RUN_LENGTHS))
    return terms


def _stretches(text: str, lengths: tuple[int, ...]) -> list[str]:
    return [text[at : at + n] for n in lengths for at in range(len(text) - n + 1)]


def _pieces(word: str) -> list[str]:
    return _stretches(f" {word} ", PIECE_LENGTHS)


def _hashes(terms: Iterable[str]) -> Array:
    as_bytes = map(str.encode, terms, repeat("utf-8"), repeat("replace"))
    return np.fromiter(map(crc32, as_bytes), np.uint32)


def _is_safe(kind: str, term: str, n_rows: int, n_texts: int, n_words: int) -> bool:
    """Say whether a term may be kept at all. Numbers and pieces are few enough to try them all."""
    if _IN_RUN in term:  # Rare stretches would overlap to spell a name, so none is hashed.
        return n_texts >= _LEAST_COMMON and not _DIGITS.search(term)
    if kind == "pieces":
        return (n_texts >= _LEAST_COMMON or n_words >= _LEAST_WORDS) and not _DIGITS.search(term)
    # The pairs of one text that came twice would link up to give it back.
    return n_rows >= _LEAST_COMMON or not (_NUMBER.search(term) or (n_texts == 1 and " " in term))


def _census(tokens: Tokens) -> Census:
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


def _encoded(transform: Any, texts: Texts) -> Matrix:
    values, n_rows = transform(["\n".join(row) for row in zip(*texts, strict=True)]), len(texts[0])
    matrix = (sparse.csr_array if sparse.issparse(values) else np.asarray)(values, dtype=np.float64)
    cells = matrix.data if sparse.issparse(values) else matrix
    if matrix.shape[:-1] != (n_rows,) or not np.isfinite(cells).all():
        raise BayesNetError(
            f"text_encoder must turn a list of {n_rows} texts into as many rows of finite "
            f"numbers. It gave an array of shape {matrix.shape}."
        )
    return matrix
