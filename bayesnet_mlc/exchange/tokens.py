"""A cursor over the words, strings and punctuation of a BIF or NET file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bayesnet_mlc.errors import BayesNetError

STRING = r'"(?:[^"\\]|\\.)*+"'
# A quote that is not closed on its line is a mere character, such as an inch mark.
_STATEMENT = re.compile(r'((?:"(?:[^"\\\n]|\\.)*+"|[^;])*+);')


def unquoted(text: str) -> str:
    """Give what a string stands for. Any other text stands for itself."""
    is_string = text.startswith('"') and re.fullmatch(STRING, text, re.DOTALL)
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if is_string else text


class Tokens:
    """Text read one token at a time, skipping space and comments.

    ``marks`` are the characters that are tokens on their own. ``comment`` matches a whole
    comment, and ``opener`` its first characters, which also end a word.
    """

    def __init__(self, text: str, marks: str, comment: str, opener: str) -> None:
        self._text = text
        listed = re.escape(marks)
        self._pattern = re.compile(
            rf'(?:\s++|{comment})*+({STRING}|[{listed}]|(?:(?!{opener})[^\s"{listed}])++|\Z)',
            re.DOTALL,
        )
        self.position = 0
        """Where the token that was taken last ends."""

    def peek(self) -> str:
        """Give the next token without taking it, or "" at the end."""
        return self._match()[1]

    def take(self) -> str:
        """Take the next token, whatever it is."""
        return self._take()[1]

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

    def text_until(self, closer: str) -> str:
        """Take what `until` takes, as one text with a space where the file has any.

        bnlearn quotes nothing, so a name such as ``(0,2.5]`` may hold marks.
        """
        pieces = []
        while (match := self._take())[1] != closer:
            pieces.append(" " * (match.start(1) > match.start()) + match[1])
        return "".join(pieces).strip()

    def rest_of_statement(self) -> str:
        """Take free text up to a semicolon outside quotes. Nothing in it is a comment."""
        if not (match := _STATEMENT.match(self._text, self.position)):
            raise BayesNetError("The file ends in the middle of a property. End it with ';'.")
        self.position = match.end()
        return " ".join(match[1].split())

    @contextmanager
    def located(self) -> Iterator[None]:
        """Put the current line's number before any error's message."""
        try:
            yield
        except BayesNetError as error:
            line = self._text.count("\n", 0, self.position) + 1
            raise type(error)(f"Line {line}: {error}") from None

    def _take(self) -> re.Match[str]:
        match = self._match()
        if not match[1]:
            raise BayesNetError("The file ends in the middle of a block. Is it cut off?")
        self.position = match.end()
        return match

    def _match(self) -> re.Match[str]:
        match = self._pattern.match(self._text, self.position)
        if match is None:
            raise BayesNetError("The next quotation or comment is never closed.")
        return match
