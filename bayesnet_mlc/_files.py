"""Bytes, text and XML in, within the stated limits; files out, whole or not at all."""

import gzip
import io
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from bayesnet_mlc import limits
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.errors import BayesNetError, FileFormatError, TooLargeError, option

_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 2**20  # Large enough that Python's cost for each read does not show.
_BOMB_SAMPLE_BYTES = 2**26  # Unpacked in a tenth of a second; the whole limit would take seconds.
_BOMB_RATIO = 200  # Real tables pack up to about 100 to 1, and a run of one byte 1,000 to 1.
_MAX_LINE = 2**24  # Characters: room for a row of a million numbers.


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
    return "".join(read_blocks(path, encoding))


def read_lines(path: FilePath, encoding: str | None = None, returns: bool = False) -> Iterator[str]:
    """Stream the lines of ``read_text``. With ``returns``, a lone carriage return stays one."""
    for block in read_blocks(path, encoding, newline="" if returns else None):
        yield from io.StringIO(block.replace("\r\n", "\n"), newline="")


def read_blocks(
    path: FilePath, encoding: str | None = None, size: int = 2**16, newline: str | None = None
) -> Iterator[str]:
    """Stream ``read_text`` in whole lines, about ``size`` characters at a time."""
    encoding = encoding or "utf-8"
    try:
        with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding, None, newline) as text:
            while block := text.read(size) + text.readline(_MAX_LINE):
                if len(block) - block.rfind("\n", 0, -1) > _MAX_LINE:
                    raise TooLargeError(
                        f"{path} has a line of over {_MAX_LINE:,} characters, which is the limit. "
                        "Check that it is the right file."
                    )
                if "\0" in block and 2 * block.count("\n\0") > block.count("\n") > 1:
                    raise UnicodeError("its lines start with zero bytes, as in UTF-16")
                # Joined exports repeat the byte-order mark, and fixed-width ones pad with NUL.
                yield block.replace("\ufeff", "").replace("\0", "")
    except LookupError:
        raise BayesNetError(
            f"Unknown encoding {encoding!r}. Use a name such as 'utf-8', 'utf-16' or 'cp1252'."
        ) from None
    except UnicodeError as error:
        raise FileFormatError(
            f"{path} is not {encoding} text ({error}). Name its encoding, as in "
            f"{option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}."
        ) from error


@dataclass(frozen=True)
class _Copy:
    """A temporary file that goes by the name of its original in messages."""

    path: Path
    name: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return self.name


@contextmanager
def rereadable(path: str) -> Iterator[FilePath]:
    """Give a path that can be read twice: a pipe, or ``-`` for standard input, is copied first."""
    if path != "-" and not Path(path).is_fifo():
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = _Copy(Path(folder, Path(path).name), "standard input" if path == "-" else path)
        source = nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")  # noqa: SIM115
        with source as pipe, open(copy, "wb") as file:
            while file.write(pipe.read(_BLOCK_BYTES)):
                check_size(file.tell(), copy)
        yield copy


def parse_xml(data: bytes, source: FilePath) -> Any:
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
    except (SyntaxError, LookupError, ValueError) as error:  # the last two: a bad encoding name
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
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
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
