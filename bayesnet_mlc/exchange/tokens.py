"""A cursor over the words, strings and punctuation of a BIF or NET file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bayesnet_mlc.errors import BayesNetError

_STRING = r'"(?:[^"\\]|\\.)*+"'


class Tokens:
    """Text read one token at a time, skipping space and comments.

    ``marks`` are the characters that are tokens on their own. ``comment`` matches a whole
    comment, and ``opener`` its first characters, which also end a word.
    """

    def __init__(self, text: str, marks: str, comment: str, opener: str) -> None:
        self._text, self._marks = text, frozenset(marks)
        listed = re.escape(marks)
        self._pattern = re.compile(
            rf'(?:\s++|{comment})*+({_STRING}|[{listed}]|(?:(?!{opener})[^\s"{listed}])++|\Z)',
            re.DOTALL,
        )
        self.position = 0
        """Where the token that was taken last ends."""

    def peek(self) -> str:
        """Give the next token without taking it, or "" at the end."""
        return self._match()[1]

    def take(self) -> str:
        """Take the next token, whatever it is."""
        match = self._match()
        if not match[1]:
            raise BayesNetError("The file ends in the middle of a block. Is it cut off?")
        self.position = match.end()
        return match[1]

    def accept(self, token: str) -> bool:
        """Take the next token if it is this one."""
        match = self._match()
        if match[1] == token:
            self.position = match.end()
        return match[1] == token

    def expect(self, *choices: str) -> str:
        """Take the next token, which must be one of these keywords or marks."""
        token = self.take()
        if token.lower() not in choices:
            raise BayesNetError(f"Expected {' or '.join(map(repr, choices))}, not {token[:40]!r}.")
        return token.lower()

    def until(self, closer: str) -> list[str]:
        """Take the tokens before ``closer``, and ``closer`` too."""
        return list(iter(self.take, closer))

    def name(self, token: str) -> str:
        """Give the text of a word or a string."""
        if token in self._marks:
            raise BayesNetError(f"Expected a name, not {token!r}.")
        return re.sub(r'\\(["\\])', r"\1", token[1:-1]) if token.startswith('"') else token

    @contextmanager
    def located(self) -> Iterator[None]:
        """Put the current line's number before any error's message."""
        try:
            yield
        except BayesNetError as error:
            line = self._text.count("\n", 0, self.position) + 1
            raise type(error)(f"Line {line}: {error}") from None

    def _match(self) -> re.Match[str]:
        match = self._pattern.match(self._text, self.position)
        if match is None:
            raise BayesNetError("The next quotation or comment is never closed.")
        return match
