"""Messages that point at a place in a file, and the limits on a table's size."""

import inspect
import traceback
import warnings
from itertools import takewhile

from bayesnet_mlc import limits
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.errors import BayesNetWarning, FileFormatError, TooLargeError


def line_error(source: FilePath, line: int, problem: str) -> FileFormatError:
    """Make the error for a fault on one line."""
    return FileFormatError(f"{source}, line {line}: {problem}")


def excerpt(text: str) -> str:
    """Quote a text for a message, cutting a long one short."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def notify(message: str) -> None:
    """Warn that something in a file was set aside or assumed, at the caller's own line."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda f: f.f_globals["__name__"].startswith(f"{__package__}."), frames)
    warnings.warn(message, BayesNetWarning, stacklevel=1 + sum(1 for _ in inside))


def check_dense_size(n_rows: int, n_columns: int, source: FilePath, remedy: str) -> None:
    """Refuse a table whose cells, at 8 bytes each, would pass ``MAX_FILE_BYTES``."""
    if (n_bytes := 8 * n_rows * n_columns) > limits.MAX_FILE_BYTES:
        raise TooLargeError(
            f"{source} would take {n_bytes:,} bytes as a dense table of {n_rows:,} rows and "
            f"{n_columns:,} columns. The limit is {limits.MAX_FILE_BYTES:,} "
            f"(limits.MAX_FILE_BYTES). {remedy}"
        )


def oversized_cell(source: FilePath, line: int) -> TooLargeError:
    """Make the error for a cell past ``MAX_CELL_CHARACTERS``."""
    return TooLargeError(
        f"{source}, line {line}: a cell has more than {limits.MAX_CELL_CHARACTERS:,} characters, "
        "which is the limit (limits.MAX_CELL_CHARACTERS). Shorten it, or close its quote."
    )
