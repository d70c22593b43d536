"""Where results go: checks before the work, and then tables in each output format."""

import csv
import gzip
import io
import json
import math
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from bayesnet_mlc._file_kinds import MODEL, NETWORK, TABLE, ending_of, kind_by_ending, kind_by_start
from bayesnet_mlc._files import atomic_write
from bayesnet_mlc.cli.arguments import TABLE_FORMATS
from bayesnet_mlc.cli.messages import printable, tell
from bayesnet_mlc.datasets.parsers.records import import_pyarrow
from bayesnet_mlc.errors import BayesNetError, TooLargeError, check_choice, listing

Tables = Iterable[pd.DataFrame]
"""The parts of one table, which have the same columns."""

_FORMULA = re.compile(r"'*([\t\r]|\s*[-+=@])")
_HARMLESS = re.compile(r"[-+]([\d.,]+([eE][-+]?\d+)?)?")  # A number, or a bare sign.
_ENDINGS = {form: form for form in TABLE_FORMATS if form != "text"} | {"ndjson": "jsonl"}
_PLAIN_ENDINGS = ("", "txt", "out", "dat", "log")  # These promise no format.
# A program that goes by one of these endings would fail on anything that is written here.
_FOREIGN_ENDINGS = ("xls", "xlsm", "ods", "feather", "arff", "xml", "html", "pdf", "pkl", "zip")
# A workbook spells these as _xHHHH_, and so also an underscore that would start such a code.
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[\dA-Fa-f]{4}_)")
_EXCEL_LIMITS = {"rows": 2**20, "columns": 2**14, "characters in a cell": 2**15 - 1}
_EXCEL_INTEGERS = 10**15  # Excel keeps 15 digits.
_OUTPUTS = ("output", "plot", "export")


def check_outputs(arguments: Namespace) -> None:
    """Refuse a file that cannot be written, that is also read, or that holds something else."""
    if arguments.module == "project":  # These commands write folders.
        return
    outputs = {name: path for name in _OUTPUTS if (path := getattr(arguments, name, None))}
    if len(set(map(os.path.realpath, outputs.values()))) < len(outputs):
        raise BayesNetError(f"Two results would go to {arguments.output}. Give each its own file.")
    for name, path in outputs.items():
        if os.path.isdir(path):
            raise BayesNetError(f"Cannot write {path}: it is a folder. Name a file.")
        if not (folder := Path(path).parent).is_dir():
            raise BayesNetError(f"Cannot write {path}: there is no folder {folder}.")
        if not os.access(path if os.path.exists(path) else folder, os.W_OK):
            raise BayesNetError(f"Cannot write {path}: permission denied.")
        stats = _inputs(arguments) if os.path.isfile(path) else ()
        if any(os.path.samestat(os.stat(path), own) for own in stats):
            raise BayesNetError(f"{path} is also an input, and would be lost. Choose another name.")
        data = getattr(arguments, "data", None)
        if data and Path(data).resolve() in Path(path).resolve().parents:
            raise BayesNetError(f"{path} is in the folder of the data. Write it elsewhere.")
        if name == "plot" or arguments.command == "plot":
            from matplotlib.backend_bases import FigureCanvasBase

            formats = sorted(FigureCanvasBase.get_supported_filetypes())
            check_choice("picture format", Path(path).suffix[1:].lower(), formats)
        elif name == "output" and "format" in arguments:
            _check_kind(path, "a table", barred=(MODEL, NETWORK))
        elif arguments.command == "fit":
            _check_kind(path, "a model", barred=(TABLE, NETWORK), own_endings=("bnm",))
        elif arguments.command in ("page", "report"):
            _check_kind(path, "a page", barred=(TABLE, NETWORK, MODEL), own_endings=("html", "htm"))
        else:
            _check_kind(path, "a network", barred=(TABLE,))
    if "format" in arguments:
        _check_format(arguments)


def _inputs(arguments: Namespace) -> Iterator[os.stat_result]:
    """Find every file that another argument names, so that no command need list its inputs."""
    for name, value in vars(arguments).items():
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and name not in (*_OUTPUTS, "command", "module"):
                with suppress(OSError, ValueError):
                    yield os.fstat(0) if text == "-" else os.stat(text)


def _check_kind(
    path: str, written: str, barred: tuple[str, ...], own_endings: tuple[str, ...] = ()
) -> None:
    """Refuse a ``barred`` kind. Given ``own_endings``, replace only a file of the same kind."""
    has_content = os.path.isfile(path) and os.path.getsize(path) > 0
    found = (kind_by_start(path) if has_content else None) or kind_by_ending(path)
    is_same = ending_of(path) in own_endings or found == MODEL or (has_content and _is_page(path))
    if found in barred or (has_content and own_endings and not is_same):
        cause = f"{'is' if has_content else 'is named like'} {found or 'a file of another kind'}"
        advice = f", such as one that ends in .{own_endings[0]}" if own_endings else ""
        raise BayesNetError(
            f"{path} {cause}, and would hold {written}. Choose another name{advice}."
        )


def _is_page(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(14).lower() == b"<!doctype html"


def _check_format(arguments: Namespace) -> None:
    """Check a table's format, before any long work."""
    form, ending = format_of(arguments), ending_of(arguments.output or "")
    if form == "parquet":
        import_pyarrow()
    if form in _BINARY and arguments.output is None and sys.stdout.isatty():
        raise BayesNetError(f"A terminal cannot show {form}. Name a file with -o.")
    if arguments.format or ending in (*_ENDINGS, *_PLAIN_ENDINGS):
        return
    cause = f"The ending of {arguments.output} names no format that can be written"
    remedy = f"End it in one of {listing(f'.{known}' for known in _ENDINGS)}, or pass --format."
    if ending in _FOREIGN_ENDINGS:
        raise BayesNetError(f"{cause}. {remedy}")
    tell(f"warning: {cause}, so it holds {form}. {remedy}")


def format_of(arguments: Namespace) -> str:
    """Give the format asked for, else that of the output file's ending, else the usual one."""
    ending = ending_of(arguments.output or "")
    return arguments.format or _ENDINGS.get(ending, arguments.usual_format)


def write_tables(tables: Tables, arguments: Namespace) -> None:
    """Write a table. Text goes out as soon as a part is ready."""
    form = format_of(arguments)
    if form in _BINARY:
        _write_bytes([_BINARY[form](tables)], arguments.output)
    else:
        write_text(_TEXTUAL[form](tables), arguments.output)


def write_text(pieces: Iterable[str], path: str | None) -> None:
    """Write UTF-8: to a file whole or not at all, or else to standard output."""
    if path is not None:
        _write_bytes((piece.encode(errors="backslashreplace") for piece in pieces), path)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    for piece in pieces:
        sys.stdout.write(piece)
        sys.stdout.flush()


def write_plot(path: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """Call a plot without a window, and save its figure."""
    import matplotlib

    from bayesnet_mlc.plots.style import save_figure

    matplotlib.use("Agg")
    save_figure(plot(*arguments, **options), path)


def _write_bytes(pieces: Iterable[bytes], path: str | None) -> None:
    if path is None:
        sys.stdout.buffer.writelines(pieces)
        return
    with atomic_write(path) as file:
        file.writelines(map(gzip.compress, pieces) if path.lower().endswith(".gz") else pieces)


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


def _as_text(tables: Tables) -> Iterator[str]:
    for at, table in enumerate(tables):
        yield aligned(table, header=at == 0)


def as_csv(tables: Tables, separator: str = ",") -> Iterator[str]:
    """Give CSV in which no text is a formula."""
    for at, table in enumerate(tables):
        lines: list[str] = []
        # A cell is quoted if it holds any character of the writer's own line ending, CR LF.
        writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator)
        if at == 0:
            writer.writerow(map(_inert, table.columns))
        columns = [
            _cells(column) if column.dtype.kind in "biuf" else map(_inert, _cells(column))
            for _, column in table.items()
        ]
        writer.writerows(zip(*columns, strict=True))
        yield "".join(f"{line[:-2]}\n" for line in lines)


def _as_json(tables: Tables) -> Iterator[str]:
    """Give one array, with an object a line."""
    start = "[\n"
    for lines in filter(None, map(_json_objects, tables)):
        yield start + ",\n".join(lines)
        start = ",\n"
    yield "[]\n" if start == "[\n" else "\n]\n"


def _as_json_lines(tables: Tables) -> Iterator[str]:
    return ("".join(f"{line}\n" for line in _json_objects(table)) for table in tables)


def _json_objects(table: pd.DataFrame) -> list[str]:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    names = list(map(str, table.columns))
    return [encode(dict(zip(names, row, strict=True))) for row in _finite_rows(table)]


def _as_workbook(tables: Tables) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        is_number = isinstance(value, int | float)
        is_too_long = isinstance(value, int) and abs(value) >= _EXCEL_INTEGERS
        is_time = isinstance(value, datetime) and value.tzinfo is None
        if value is None or is_time or (is_number and not is_too_long):
            if not isinstance(value, float) or float(f"{value:.16g}") == value:
                return value
            stored, kind = repr(value), "n"  # openpyxl would drop the seventeenth digit.
        else:  # Unless its type is set, text that starts with = is stored as a formula.
            stored, kind = _NOT_IN_XML.sub(lambda c: f"_x{ord(c[0]):04X}_", str(value)), "s"
        written = WriteOnlyCell(sheet, stored)
        written.data_type = kind
        return written

    table = pd.concat(tables)
    rows = [list(table.columns), *_finite_rows(table)]
    longest = max((len(v) for row in rows for v in row if isinstance(v, str)), default=0)
    sizes = len(rows), table.shape[1], longest
    for size, (what, most) in zip(sizes, _EXCEL_LIMITS.items(), strict=True):
        if size > most:
            raise TooLargeError(f"A workbook holds {most:,} {what}, not {size:,}. Write CSV.")
    book, content = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(list(map(cell, row)))
    book.save(content)
    return content.getvalue()


def _as_parquet(tables: Tables) -> bytes:
    table = pd.concat(tables).infer_objects().rename(columns=str)
    # A Parquet column has one type, and the states of several variables may not.
    mixed = [name for name in table if infer_dtype(table[name]) in ("mixed", "mixed-integer")]
    lists = [name for name in mixed if table[name].map(pd.api.types.is_list_like).any()]
    return table.astype({n: "string" for n in mixed if n not in lists}).to_parquet(index=False)


def _finite_rows(table: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Give the rows with infinities as text, since neither JSON nor a workbook has them."""
    table = table.replace({math.inf: "inf", -math.inf: "-inf"})
    return zip(*(_cells(column) for _, column in table.items()), strict=True)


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


_TEXTUAL: dict[str, Callable[[Tables], Iterator[str]]] = {
    "csv": as_csv,
    "tsv": partial(as_csv, separator="\t"),
    "json": _as_json,
    "jsonl": _as_json_lines,
    "text": _as_text,
}
_BINARY = {"xlsx": _as_workbook, "parquet": _as_parquet}
