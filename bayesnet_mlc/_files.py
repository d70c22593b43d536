"""Bytes, text and XML in, within the stated limits; files out, whole or not at all."""

import gzip
import io
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast
from xml.etree.ElementTree import Element, ParseError

from bayesnet_mlc import limits
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.errors import BayesNetError, FileFormatError, TooLargeError

_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 2**20
# Content past this size is measured before it is kept, so that a bomb never sits in memory.
_KEPT_UNMEASURED_BYTES = 2**25
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextmanager
def open_bytes(path: FilePath) -> Iterator[IO[bytes]]:
    """Open a file as a stream of its content, unpacking gzip whatever the file is called."""
    with open(path, "rb") as file:
        if not file.peek(2).startswith(_GZIP_MAGIC):
            yield file
            return
        try:
            with gzip.GzipFile(fileobj=file) as content:
                yield cast(IO[bytes], content)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise FileFormatError(
                f"{path} is a damaged or cut-off gzip file ({error}). Copy or download it again."
            ) from error


def read_bytes(path: FilePath) -> bytes:
    """Return a file's content, unpacking gzip. Content past ``MAX_FILE_BYTES`` is refused."""
    with open_bytes(path) as stream:
        blocks, size = [], 0
        can_read_again = Path(path).is_file()
        while block := stream.read(_BLOCK_BYTES):
            size += len(block)
            check_size(size, path)
            if size <= _KEPT_UNMEASURED_BYTES or not can_read_again:
                blocks.append(block)
        if size <= _KEPT_UNMEASURED_BYTES or not can_read_again:
            return b"".join(blocks)
        blocks.clear()
        stream.seek(0)
        return stream.read(size)


def check_size(n_bytes: int, source: FilePath) -> None:
    """Refuse content that is larger than ``MAX_FILE_BYTES``."""
    if n_bytes > limits.MAX_FILE_BYTES:
        raise TooLargeError(
            f"{source} holds more than {limits.MAX_FILE_BYTES:,} bytes once decompressed, which is "
            "the limit for one file (limits.MAX_FILE_BYTES). Split it into smaller files."
        )


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """Return a file's text, with no byte-order mark and every line end as a line feed."""
    data = read_bytes(path)
    with open_text(io.BytesIO(data), encoding or find_encoding(data, path), path) as stream:
        return stream.read().removeprefix("\ufeff")


def find_encoding(data: bytes, source: FilePath) -> str:
    """Say which of UTF-8, UTF-16 and Windows-1252 the bytes are in."""
    from charset_normalizer import from_bytes

    # A table is not prose, so how odd its characters look says nothing: hence the threshold.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), steps=1)
    possible = {name for match in matches for name in match.could_be_from_charset}
    for name in _ENCODINGS:
        if name in possible:
            return name
    raise FileFormatError(
        f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with encoding=."
    )


@contextmanager
def open_text(stream: IO[bytes], encoding: str, source: FilePath) -> Iterator[IO[str]]:
    """Decode a stream, with every line end as a line feed."""
    try:
        text = io.TextIOWrapper(stream, encoding=encoding)
    except LookupError:
        raise BayesNetError(
            f"Unknown encoding {encoding!r}. Use a name such as 'utf-8', 'utf-16' or 'cp1252'."
        ) from None
    try:
        yield text
    except UnicodeError as error:
        raise FileFormatError(
            f"{source} is not {encoding} text ({error}). Name its encoding with encoding=."
        ) from error


def parse_xml(data: bytes, source: FilePath) -> Element:
    """Return the root of an XML document, refusing entities and nesting past ``MAX_XML_DEPTH``."""
    from defusedxml import DefusedXmlException, ElementTree

    depth = 0
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(data), events=("start", "end")):
            depth += 1 if event == "start" else -1
            root = element
            if depth > limits.MAX_XML_DEPTH:
                raise TooLargeError(
                    f"{source} nests XML elements more than {limits.MAX_XML_DEPTH} deep, which is "
                    "the limit (limits.MAX_XML_DEPTH). Check that it is the right file."
                )
    except DefusedXmlException as error:
        raise FileFormatError(
            f"{source} declares XML entities, which are refused because they can expand without "
            "bound or read other files. Replace them by their text."
        ) from error
    except TooLargeError:
        raise
    except (ParseError, LookupError, ValueError) as error:  # the last two: a bad encoding name
        raise FileFormatError(f"{source} is not well-formed XML: {error}.") from error
    return root


@contextmanager
def atomic_write(path: FilePath) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of ``path`` only if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device can only be written to, and a folder gets the usual error.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
