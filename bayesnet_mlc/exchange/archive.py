"""The container of a saved model: a ZIP file of JSON and array bytes, sealed by a checksum."""

import hashlib
import io
import json
import zipfile
import zlib
from typing import Any

from bayesnet_mlc._file_kinds import MODEL, kind_by_ending, mismatch, spare_table
from bayesnet_mlc._files import atomic_write, check_size, open_bytes, read_bytes
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc._version import __version__
from bayesnet_mlc.errors import FileFormatError, TooLargeError, warn

FORMAT = "bayesnet-mlc"
VERSION = 3
MAX_JSON_BYTES = 2**28
"""Bytes of a saved model's JSON, which takes many times its size once parsed."""

_JSON, _ARRAYS = "model.json", "arrays.bin"
_ZIP_MAGIC = b"PK\x03\x04"
_DIGEST_LENGTH = 64
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, ValueError)


def is_archive(path: FilePath) -> bool:
    """Say whether a file starts as a saved model does."""
    with open_bytes(path) as stream:
        return stream.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC


def write_archive(path: FilePath, content: dict[str, Any], arrays: bytes | bytearray) -> None:
    """Write the file, whole or not at all. The same content always gives the same bytes."""
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__, **content}
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    _check_sizes(len(text), len(arrays), path)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_JSON), text, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo(_ARRAYS), arrays, zipfile.ZIP_DEFLATED, compresslevel=1)
        archive.comment = bytes(_DIGEST_LENGTH)
    body = buffer.getbuffer()[:-_DIGEST_LENGTH]
    spare_table(path)
    with atomic_write(path) as file:
        file.writelines([body, _digest(body)])
    if kind := kind_by_ending(path):
        warn(
            f"The ending of {path} is that of {kind}, but it holds a saved model, which only this "
            "package reads. End it in .bnm. For other programs, use write_network or "
            "'bayesnet-mlc show --export'.",
            stacklevel=3,
        )


def read_archive(path: FilePath) -> tuple[dict[str, Any], bytes]:
    """Give the JSON document and the array bytes of a whole, unaltered file of a known version."""
    data = read_bytes(path)
    if not data.startswith(_ZIP_MAGIC):
        raise _foreign(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
            if _JSON not in sizes:
                raise _foreign(path)
            _check_sizes(sizes[_JSON], sizes.get(_ARRAYS, 0), path)
            document = json.loads(_unpack(archive, _JSON))
            _check_version(document, path)  # A later version may be sealed in another way.
            if _digest(memoryview(data)[:-_DIGEST_LENGTH]) != data[-_DIGEST_LENGTH:]:
                raise zipfile.BadZipFile("its checksum does not match")
            return document, _unpack(archive, _ARRAYS)
    except (FileFormatError, TooLargeError):
        raise
    except (*_ZIP_ERRORS, KeyError) as error:
        raise FileFormatError(
            f"{path} is cut off, damaged or altered ({error}). Copy it or save it again."
        ) from error


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("its compression is not deflate")
    with archive.open(entry) as member:
        return member.read(entry.file_size + 1)  # Bounded, even if the stated size is false.


def _check_version(document: Any, path: FilePath) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _foreign(path)
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise zipfile.BadZipFile("it has no format version")
    if version > VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, which is newer than this release can read "
            f"(bayesnet-mlc {__version__} reads up to version {VERSION}). Upgrade bayesnet-mlc."
        )


def _check_sizes(json_bytes: int, array_bytes: int, path: FilePath) -> None:
    check_size(json_bytes + array_bytes, path)
    if json_bytes > MAX_JSON_BYTES:
        raise TooLargeError(
            f"{path} needs {json_bytes:,} bytes of JSON, and the limit is {MAX_JSON_BYTES:,}. "
            "Save the members of a large ensemble one by one."
        )


def _digest(body: memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _foreign(path: FilePath) -> FileFormatError:
    remedy = "Make one with save or 'bayesnet-mlc fit'."
    return FileFormatError(
        mismatch(path, MODEL, remedy) or f"{path} is not a saved model. {remedy}"
    )
