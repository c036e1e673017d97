"""The reader of Excel and OpenDocument workbooks. A sheet is parsed as a text table, with the same header rules."""

import io
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from owtjax.errors import InputError
from owtjax.io.records.columns import RawTable, format_names, match_name
from owtjax.io.records.options import ReaderOptions
from owtjax.io.records.text_table import parse_text_table

MAX_WORKBOOK_BYTES = 1_000_000_000  # unpacked
MAX_SHEET_CELLS = 20_000_000
_MIN_TABLE_ROWS = 20  # a sheet with fewer numeric rows, beside a longer one, holds notes
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}  # of Excel and of OpenDocument
_SHEET_MEMBER = re.compile(r"xl/worksheets/[^/]+\.xml")
_SHEET_DIMENSION = re.compile(r'<dimension ref="\w+:(?P<column>[A-Z]+)(?P<row>\d+)"')
_SHEET_HEADER_BYTES = 4096

type SheetRows = Sequence[Sequence[object]]


def read_workbook(path: Path, options: ReaderOptions) -> RawTable:
    """Return the columns of the sheet `options.sheet` of the workbook at `path`, or else of its only table."""
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        _check_workbook_archive(path)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        names = workbook.sheet_names
        if options.sheet:
            names = [match_name(options.sheet, names, "sheet", parameter="sheet")]
        sheets = {name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    text = "\n".join(map(_format_row, _select_table_sheet(sheets)))
    table, _ = parse_text_table(io.StringIO(text), len(text), options, row_label="row")
    return table


def _select_table_sheet(sheets: Mapping[str, SheetRows]) -> SheetRows:
    """Return the rows of the one of `sheets` that holds a table of numbers. Raise `InputError` if several do."""
    numeric_row_counts = {
        name: sum(any(isinstance(cell, int | float) for cell in row) for row in rows) for name, rows in sheets.items()
    }
    min_row_count = min(max(numeric_row_counts.values()), _MIN_TABLE_ROWS)
    candidates = [name for name, count in numeric_row_counts.items() if count >= min_row_count]
    if len(candidates) > 1 and min_row_count > 0:
        problem = f"it has several sheets of numbers: {format_names(candidates)}."
        raise InputError(problem, parameter="sheet", advice="Choose one with --sheet.")
    return max((sheets[name] for name in candidates), key=len)


def _format_row(row: Iterable[object]) -> str:
    """Return the cells in `row` as one tab-separated line that needs no quoting.

    It ends in a tab, so that even a single column is recognised as tab-separated.
    """
    return "\t".join(" ".join(str(cell).replace('"', "'").split()) for cell in row) + "\t"


def _check_workbook_archive(path: Path) -> None:
    """Raise `InputError` unless the zip archive at `path` is a workbook within the size limits."""
    with zipfile.ZipFile(path) as archive:
        if _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
            raise InputError("it is a zip archive.", advice="Unpack it, and give the record that it holds.")
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            problem = f"it unpacks to over {MAX_WORKBOOK_BYTES:,} bytes, which is the limit."
            raise InputError(problem, advice="Save it as CSV.")
        for name in filter(_SHEET_MEMBER.fullmatch, archive.namelist()):
            with archive.open(name) as member:
                _check_sheet_extent(member.read(_SHEET_HEADER_BYTES).decode("latin-1"))


def _check_sheet_extent(xml_header: str) -> None:
    """Raise `InputError` if the start of an Excel sheet's XML, `xml_header`, declares too many cells.

    A sheet is read as a full rectangle, so one stray cell far from the table could exhaust the memory.
    """
    corner = _SHEET_DIMENSION.search(xml_header)
    if not corner:
        return
    column_count = 0
    for letter in corner["column"]:
        column_count = 26 * column_count + ord(letter) - ord("A") + 1
    if column_count * int(corner["row"]) > MAX_SHEET_CELLS:
        raise InputError(
            f"a sheet reaches to cell {corner['column']}{corner['row']}; the limit is {MAX_SHEET_CELLS:,} cells.",
            advice="Delete any stray cells, or save it as CSV.",
        )
