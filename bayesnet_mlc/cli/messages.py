"""Errors and warnings on standard error, one line each and in the command line's own words."""

import re
import sys
from typing import Any

from bayesnet_mlc.errors import BayesNetError

PROGRAM = "bayesnet-mlc"

_MOST_WARNINGS = 20
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_OPTIONS = "bags|decimal|encoding|header_row|missing|separator|sheet|tag_separator|text_columns"
_REWORDINGS = {
    r"\btargets=|^targets(?= names)": "--target",
    r"Pass them for one row, as x=.*": "Export its graph instead, as .dot or .graphml.",
    r"\bsparse=True": "--sparse",
    r"\bday_first=True": "--day-first",
    r"\bday_first=False": "--no-day-first",
    r"\btag_separator=None": "--tag-separator none",
    r"\btrusted=\[(.*)\] to (?:save and to )?load": r"--trust for each of \1",
    r"\bBudget\(n_samples=(\d+)\)": r"--samples \1",
    r"\bmethod=(?=')": "--method ",
    r"\bon_impossible='mark'": "--on-impossible mark",
    r"\b(?<=raise )memory_limit\b": "--memory-limit",
}


def tell(message: str) -> None:
    """Print one line on standard error."""
    print(f"{PROGRAM}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def describe(error: Exception) -> str:
    """Say what went wrong."""
    if isinstance(error, BayesNetError):
        return _with_option_names(str(error))
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}"
    if isinstance(error, MemoryError):
        return "Out of memory. Try fewer rows at a time, or --sparse."
    return f"{type(error).__name__}: {error} (--traceback shows where)"


class WarningPrinter:
    """Stands in for ``warnings.showwarning``: each message once, and not without end."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, message: Any, *place: Any, **more: Any) -> None:
        text = _with_option_names(str(message))
        if text in self._seen or len(self._seen) > _MOST_WARNINGS:
            return
        self._seen.add(text)
        tell(f"warning: {text if len(self._seen) <= _MOST_WARNINGS else 'more are not shown.'}")


def _with_option_names(message: str) -> str:
    """Put options in place of the keyword arguments that a message recommends."""
    for pattern, option in _REWORDINGS.items():
        message = re.sub(pattern, option, message)
    return re.sub(
        rf"\b({_OPTIONS})=(['\"\d])?",
        lambda found: f"--{found[1].replace('_', '-')}{f' {found[2]}' if found[2] else ''}",
        message,
    )
