"""The reader of a table of cases, as a spreadsheet saves it: a column for each case key, and a row for each case."""

import csv
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from owtjax.errors import InputError
from owtjax.io.records.case_values import parse_value

METADATA_COLUMNS = ("label", "probability")  # columns that describe a case without changing it
MAX_TABLE_BYTES = 50_000_000
_HEADER_SEARCH_LINES = 100
_SEPARATORS = ",;\t"
_LIST_INDEX = re.compile(r"\.\d+\.")  # as in sensors.0.height
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_case_table(path: Path, keys: Collection[str]) -> list[dict[str, Any]]:
    """Return the non-empty rows of the table at `path`, each as values by case key. An empty cell sets no key.

    The header is the first line that has one of the dotted case `keys`, "label" or "probability".
    """
    lines = _read_lines(path)
    header_index, separator = _find_header(path, lines, {*keys, *METADATA_COLUMNS})
    reader = csv.reader(lines[header_index:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        names = [_normalize_key(cell) for cell in next(reader)]
        duplicates = [name for name in names if name and names.count(name) > 1]
        if duplicates:
            raise InputError(f'{path} has two columns named "{duplicates[0]}".')
        rows = [_parse_row(names, cells, f"{path}, line {header_index + reader.line_num}") for cells in reader]
    except csv.Error as error:
        raise InputError(f"cannot read {path}: {error}.") from None
    return [row for row in rows if row]


def _read_lines(path: Path) -> list[str]:
    """Return the lines of the UTF-8 file at `path`. Raise `InputError` if it is unreadable or over the size limit."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than {MAX_TABLE_BYTES // 10**6} MB, the limit for a table of cases.")
        return path.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", advice='Save it as "CSV UTF-8".') from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def _normalize_key(cell: str) -> str:
    """Return a header `cell` in lower case, without quotes or surrounding spaces."""
    return cell.strip().strip('"').strip().lower()


def _find_header(path: Path, lines: list[str], keys: set[str]) -> tuple[int, str]:
    """Return the index and the separator of the first of `lines`, read from `path`, with one of `keys` as a cell."""
    for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        separator = max(_SEPARATORS, key=line.count)
        if any(_LIST_INDEX.sub(".", _normalize_key(cell)) in keys for cell in line.split(separator)):
            return index, separator
    raise InputError(f"{path} has no line of case keys, such as wind.speed,seed.")


def _parse_row(names: list[str], cells: list[str], location: str) -> dict[str, Any]:
    """Return the non-empty `cells` as values, keyed by the column `names`. Errors start with the row's `location`."""
    row = {}
    for index, text in enumerate(cell.strip() for cell in cells):
        if not text:
            continue
        name = names[index] if index < len(names) else ""
        if not name:
            raise InputError(f'{location}: "{text}" is under no key.')
        row[name] = text if name == "label" else _parse_cell(text, name, location)
    if row.get("label", "").lower() in ("total", "sum"):
        raise InputError(f"{location} is a row of totals, which would run as a case.", advice="Delete it.")
    if row and any(names[len(cells) :]):
        raise InputError(f"{location} has {len(cells)} cells, fewer than the header.")
    return row


def _parse_cell(text: str, key: str, location: str) -> Any:
    """Return the `text` for the case `key` as a TOML value, allowing a decimal comma. Errors start with `location`."""
    if _AMBIGUOUS_COMMA.fullmatch(text):
        problem = f'{location}: the comma in "{text}" may mark decimals or thousands.'
        raise InputError(problem, parameter=key, advice="Write it with a point.")
    return parse_value(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
