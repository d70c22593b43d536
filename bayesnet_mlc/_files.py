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
_BOMB_SAMPLE_BYTES = 2**26
_BOMB_RATIO = 200
_MAX_LINE = 2**24
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_UNMARKED_UTF_16 = {0: ["utf_16_be"], 1: ["utf_16_le"]}  # by the place of the first zero byte


@contextmanager
def open_bytes(path: FilePath) -> Iterator[IO[bytes]]:
    """Open a file as a stream of its content, unpacking gzip whatever the file is called."""
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise BayesNetError(f"{path} is a pipe or a device. Save its content to a file first.")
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
    check_file(path)
    with open_bytes(path) as stream:
        return stream.read()


def check_file(path: FilePath) -> None:
    """Measure a file's content without keeping it, and refuse it if it is too large."""
    with open_bytes(path) as stream:
        if not isinstance(stream, gzip.GzipFile):
            check_size(os.path.getsize(path), path)
            return
        while stream.read(_BLOCK_BYTES):
            size = stream.tell()
            ratio = size // cast(IO[bytes], stream.fileobj).tell()
            # Unpacking all the way to the limit takes seconds, so a bomb is judged by its start.
            is_bomb = size >= _BOMB_SAMPLE_BYTES and ratio >= _BOMB_RATIO
            check_size(ratio * os.path.getsize(path) if is_bomb else size, path)


def check_size(n_bytes: int, source: FilePath) -> None:
    """Refuse content that is larger than ``MAX_FILE_BYTES``."""
    if n_bytes > limits.MAX_FILE_BYTES:
        raise TooLargeError(
            f"{source} would come to more than {limits.MAX_FILE_BYTES:,} bytes once decompressed, "
            "the limit for one file (limits.MAX_FILE_BYTES). Split it into smaller files."
        )


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """Return a file's text, with no byte-order mark and every line end as a line feed."""
    check_file(path)
    return "".join(read_lines(path, encoding))


def read_lines(path: FilePath, encoding: str | None = None) -> Iterator[str]:
    """Stream the lines of ``read_text``, however many there are."""
    encoding = encoding or _find_encoding(path)
    with open_bytes(path) as stream:
        try:
            with io.TextIOWrapper(stream, encoding=encoding) as text:
                while line := text.readline(_MAX_LINE + 1):
                    if len(line) > _MAX_LINE:
                        raise TooLargeError(
                            f"{path} has a line of over {_MAX_LINE:,} characters, "
                            "which is the limit. Check that it is "
                            "the right file."
                        )
                    yield line.removeprefix("\ufeff")
        except LookupError:
            raise BayesNetError(
                f"Unknown encoding {encoding!r}. Use a name such as 'utf-8', 'utf-16' or 'cp1252'."
            ) from None
        except UnicodeError as error:
            raise FileFormatError(
                f"{path} is not {encoding} text ({error}). Name its encoding with encoding=."
            ) from error


def _find_encoding(path: FilePath) -> str:
    """Choose among UTF-8, UTF-16 and Windows-1252, from the first block that tells them apart."""
    with open_bytes(path) as stream:
        while (sample := stream.read(_BLOCK_BYTES)).isascii() and b"\0" not in sample[:2]:
            if not sample:
                return "utf_8"
        for _ in range(_BLOCK_BYTES // 64):  # Stop at the end of a character.
            if sample[-1:].isascii():
                break
            sample += stream.read(2)

    from charset_normalizer import from_bytes

    names = _UNMARKED_UTF_16.get(sample[:2].find(b"\0"), _ENCODINGS)
    # A table is not prose, so how odd its characters look says nothing: hence the threshold.
    matches = from_bytes(sample, cp_isolation=names, threshold=float("inf"), steps=1)
    possible = {name for match in matches for name in match.could_be_from_charset}
    if not possible:
        raise FileFormatError(
            f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with encoding=."
        )
    return min(possible, key=names.index)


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
