"""The cells of a workbook, as the text that a CSV export would hold."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from bayesnet_mlc._files import check_size, parse_xml, read_bytes
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.datasets.cells import as_cell
from bayesnet_mlc.datasets.file_errors import check_dense_size
from bayesnet_mlc.datasets.grid import HEAD_ROWS, Row
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.errors import BayesNetError, FileFormatError, check_choice, listing, option

_LAST_ROW = 2**20  # of any sheet that Excel can hold
_FILLED_COLUMN = re.compile(rb'c r="([A-Z]+)\d+"[^>/]*+>')
_FILLED_ROW = re.compile(rb'(?:row r="|c r="[A-Z]+)(\d{6,})"[^>/]*+>')
_NOT_CALCULATED = re.compile(
    rb'c r="(\w+)"(?![^>]*t="str")[^>/]*+><f(?:[^>]*/>|[^<]*+</f>)(?:<v ?/>|<v></v>)?</c>'
)


def workbook_rows(path: FilePath, options: TableOptions) -> Iterator[Row]:
    """Give the rows of the named sheet, or of the only one that holds a table."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    content = read_bytes(path)
    try:
        uncalculated = _inspect(content, path) if content.startswith(b"PK") else {}
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        load = partial(book.get_sheet_by_name, load_merged_cells=True)
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        name, before = options.sheet, options.precedent.options.get("sheet")
        if name is None and (name := before) not in book.sheet_names:
            shown = (each.name for each in sheets if each.visible == SheetVisibleEnum.Visible)
            sheet = _find_sheet(list(map(load, shown)), path)
        else:
            check_choice("sheet", name, [each.name for each in sheets])
            sheet = load(name)
        rows = sheet.to_python(skip_empty_area=False)
    except (BayesNetError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in calamine is no ordinary exception.
        raise FileFormatError(
            f"{path} cannot be read as a workbook ({error}). Save it again as xlsx or CSV, without "
            "a password."
        ) from error
    if cell := uncalculated.get(sheet.name):
        raise FileFormatError(
            f"{path} has a formula in {cell} that was never calculated, so it holds no value. Open "
            "the workbook in a spreadsheet program and save it, or write values in its place."
        )
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        rows += ([""] * len(rows[0]) for _ in range(len(rows), min(bottom + 1, _LAST_ROW)))
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    decimal = options.decimal or "."
    for number, row in enumerate(rows, start=1):
        yield number, [str(v).upper() if isinstance(v, bool) else as_cell(v, decimal) for v in row]


def _inspect(content: bytes, source: FilePath) -> dict[str, str]:
    """Refuse sheets too large to unpack, and find in each a formula that has no saved value."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), source)
        if "[Content_Types].xml" not in (members := archive.namelist()):
            raise FileFormatError(
                f"{source} is a zip archive of {listing(members, 3)}, not a workbook. Unpack it, "
                "and name the file that holds the table."
            )
        if "xl/workbook.xml" not in members:
            return {}
        parts = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
        book, links = (parse_xml(archive.read(part), source) for part in parts)
        paths = {link.get("Id"): link.get("Target", "").split("xl/")[-1] for link in links}
        uncalculated = {}
        for sheet in book.iterfind(".//{*}sheet"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            xml = archive.read(f"xl/{paths[link]}")
            # calamine holds every cell up to the furthest, and aborts if memory runs out.
            letters = max(set(_FILLED_COLUMN.findall(xml)), key=lambda c: (len(c), c), default=b"")
            width = sum(26**at * (letter - 64) for at, letter in enumerate(reversed(letters)))
            if (height := max(map(int, _FILLED_ROW.findall(xml)), default=1)) > _LAST_ROW:
                raise ValueError(f"it has more than {_LAST_ROW:,} rows")
            check_dense_size(height, width, source, "Remove the cells that lie far from its table.")
            if b"<f" in xml and (found := _NOT_CALCULATED.search(xml)):
                uncalculated[sheet.get("name", "")] = found[1].decode()
    return uncalculated


def _find_sheet(sheets: list[Any], source: FilePath) -> Any:
    """Pass over empty sheets, and notes that fill only one column."""
    heads = (sheet.to_python(nrows=HEAD_ROWS) for sheet in sheets)
    widths = [max((len(row) - row.count("") for row in head), default=0) for head in heads]
    tables = [s for s, n in zip(sheets, widths, strict=True) if n >= min(max(*widths, 1), 2)]
    if not tables:
        raise FileFormatError(f"{source} is empty: none of its visible sheets holds a value.")
    if len(tables) > 1:
        raise FileFormatError(
            f"{source} has a table on each of the sheets {listing(s.name for s in tables)}. "
            f"Say which with {option('sheet')}."
        )
    return tables[0]
