"""Tables as CSV, JSON or aligned text, on standard output or in a file."""

import csv
import io
import json
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from bayesnet_mlc._files import atomic_write
from bayesnet_mlc.cli.messages import printable

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@]")
_HARMLESS = re.compile(r"[-+]((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?")  # A number, or a bare sign.


def write_tables(tables: Iterable[pd.DataFrame], arguments: Namespace) -> None:
    """Write tables with the same columns as one, each as soon as it is ready."""
    pieces = {"csv": as_csv, "json": _as_json, "text": _as_text}[format_of(arguments)]
    write_text(pieces(tables), arguments.output)


def format_of(arguments: Namespace) -> str:
    """Give the format asked for, else that of the output file's ending, else the usual one."""
    ending = Path(arguments.output or "").suffix.lower().removeprefix(".")
    return arguments.format or (ending if ending in ("csv", "json") else arguments.usual_format)


def write_text(pieces: Iterable[str], path: str | None) -> None:
    """Write UTF-8: to a file whole or not at all, or else to standard output."""
    if path is not None:
        with atomic_write(path) as file:
            file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    for piece in pieces:
        sys.stdout.write(piece)
        sys.stdout.flush()


def aligned(table: pd.DataFrame, header: bool = True) -> str:
    """Lay a table out for reading: text to the left, and numbers to the right."""
    columns = []
    for name, column in table.items():
        texts = [printable(text) for text in (str(name), *map(_short, _cells(column)))]
        width, pad = max(map(len, texts)), str.rjust if column.dtype.kind in "iuf" else str.ljust
        columns.append([pad(text, width) for text in texts[0 if header else 1 :]])
    return "".join("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def side_by_side(*tables: pd.DataFrame) -> pd.DataFrame:
    """Join tables row by row. Where two columns share a name, the later gains an underscore."""
    joined = pd.concat([table.reset_index(drop=True) for table in tables], axis=1)
    names: dict[str, None] = {}
    for name in map(str, joined.columns):
        while name in names:
            name += "_"
        names[name] = None
    return joined.set_axis(list(names), axis=1)


def _as_text(tables: Iterable[pd.DataFrame]) -> Iterator[str]:
    for at, table in enumerate(tables):
        yield aligned(table, header=at == 0)


def as_csv(tables: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Give CSV in which no text is a formula."""
    for at, table in enumerate(tables):
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        if at == 0:
            writer.writerow(map(_inert, table.columns))
        columns = [
            _cells(column) if column.dtype.kind in "biuf" else map(_inert, _cells(column))
            for _, column in table.items()
        ]
        writer.writerows(zip(*columns, strict=True))
        yield buffer.getvalue()


def _as_json(tables: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Give one array, with an object a line."""
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    start = "[\n"
    for table in tables:
        table = table.replace({float("inf"): "inf", float("-inf"): "-inf"})  # JSON has neither.
        names = list(map(str, table.columns))
        rows = zip(*(_cells(column) for _, column in table.items()), strict=True)
        if lines := [encode(dict(zip(names, row, strict=True))) for row in rows]:
            yield start + ",\n".join(lines)
            start = ",\n"
    yield "[]\n" if start == "[\n" else "\n]\n"


def _cells(column: pd.Series) -> list[Any]:
    return column.to_numpy(dtype=object, na_value=None).tolist()


def _inert(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell


def _short(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.1e}" if 0 < abs(cell) < 1e-4 else f"{cell:.4f}"
    return "-" if cell is None else str(cell)
