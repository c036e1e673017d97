"""Parsing of one block of a text table's data lines with pandas.

pandas pads a short row silently. So its result is accepted only if every line was a full row of data. Otherwise the
block is checked line by line, which finds the malformed lines.
"""

import csv
import io
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from owtjax.io.records import cells
from owtjax.io.records.text_layout import TextLayout
from owtjax.io.records.text_lines import is_comment_or_blank, resize_row, split_line

_TIMESTAMP_DTYPE = "S40"  # date-times are read as bytes, which saves a Python object for each row
_MINUTES_END = len("2024-03-25T23:59")
_UNIT_SEPARATOR = "\x1f"  # ASCII's own field separator, which needs no quoting
_BLANK_LINE_PROBE_LENGTH = 4096  # characters


@dataclass(frozen=True)
class BadLine:
    """A line that is not a data row.

    Attributes:
        number: Its line number, counted as in the object that holds it.
        problem: The predicate of a sentence about it, as in "has 2 fields, not 3".
        is_text: Whether it is plain text, such as a footer, rather than a data row of the wrong length.
    """

    number: int
    problem: str
    is_text: bool


@dataclass(frozen=True)
class ParsedBlock:
    """The parsed rows of consecutive lines. Line numbers count from 0 at the block's first line.

    Attributes:
        columns: One array of shape (rows,) for each column, or [] if there are no rows.
        line_numbers: The line number of each row.
        line_count: The number of lines, comments and bad lines included.
        bad_lines: The lines that are neither data, comments, blank nor repeated headers.
    """

    columns: list[np.ndarray]
    line_numbers: np.ndarray
    line_count: int
    bad_lines: list[BadLine] = field(default_factory=list)


def parse_block(text: str, layout: TextLayout) -> ParsedBlock:
    """Parse `text`, which is whole lines from below the header of a table with this `layout`."""
    if not text.endswith("\n"):
        text += "\n"
    if "\n\n" not in text[:_BLANK_LINE_PROBE_LENGTH] and (columns := _parse_full_rows(text, layout)) is not None:
        row_count = len(columns[0])
        return ParsedBlock(columns, np.arange(row_count), row_count)
    line_count = text.count("\n")
    lines = {number: line for number, line in enumerate(text.split("\n")) if line and not is_comment_or_blank(line)}
    columns = _parse_full_rows("\n".join(lines.values()) + "\n", layout)
    if columns is not None:
        return ParsedBlock(columns, np.fromiter(lines, int), line_count)
    return _parse_line_by_line(lines, line_count, layout)


def _parse_full_rows(text: str, layout: TextLayout) -> list[np.ndarray] | None:
    """Return the columns of `text`, or None unless its every line is a data row with all the fields of `layout`."""
    if "\0" in text or text.startswith("\n"):
        return None
    try:
        columns = _parse_with_pandas(text, r"\s+" if layout.separator == " " else layout.separator, layout)
    except (pd.errors.ParserError, pd.errors.EmptyDataError):
        return None
    row_count = len(columns[0])
    if len(columns) != layout.column_count or ('"' in text and text.count("\n") != row_count):
        return None
    first_values = columns[layout.first_value_index]
    if first_values.dtype.kind not in "fiM" and not np.char.isdigit(first_values.astype("U1")).all():
        return None
    if pd.isna(columns[-1]).any():  # a missing value, or a row that pandas has padded
        field_count = len(text.split()) if layout.separator == " " else text.count(layout.separator) + row_count
        if field_count != row_count * layout.column_count:
            return None
    return columns


def _parse_line_by_line(lines: dict[int, str], line_count: int, layout: TextLayout) -> ParsedBlock:
    """Parse the valid rows of a block of `line_count` lines, whose non-comment `lines` are given by line number."""
    valid_lines = {}
    bad_lines = []
    for number, line in lines.items():
        row = split_line(line.replace("\0", "\ufffd"), layout.separator)
        if row in layout.header_rows:
            continue
        first_value = row[min(layout.first_value_index, len(row) - 1)]
        if not first_value[:1].isdigit() and cells.is_text(first_value):
            bad_lines.append(BadLine(number, f"is not a row of data: {cells.quote_cell(line)}", is_text=True))
        elif len(row) < layout.min_field_count or any(map(cells.is_value, row[layout.column_count :])):
            problem = f"has {len(row)} fields, not {layout.column_count}: {cells.quote_cell(line)}"
            bad_lines.append(BadLine(number, problem, is_text=False))
        else:
            fields = [cell.replace(_UNIT_SEPARATOR, " ") for cell in resize_row(row, layout.column_count)]
            valid_lines[number] = _UNIT_SEPARATOR.join(fields) + "\n"
    text = "".join(valid_lines.values())
    columns = _parse_with_pandas(text, _UNIT_SEPARATOR, layout, quoting=csv.QUOTE_NONE) if text else []
    return ParsedBlock(columns, np.fromiter(valid_lines, int), line_count, bad_lines)


def _parse_with_pandas(
    text: str, separator: str, layout: TextLayout, quoting: int = csv.QUOTE_MINIMAL
) -> list[np.ndarray]:
    """Return the columns of `text` split at `separator`, with the decimal mark and date columns of `layout`."""
    frame = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=separator,
        decimal=layout.decimal or ".",
        header=None,
        na_values=cells.MISSING_MARKERS,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        dtype=dict.fromkeys(layout.iso_date_indices, _TIMESTAMP_DTYPE),
        quoting=quoting,
    )
    return [
        _parse_iso_date_times(column) if index in layout.iso_date_indices else column.to_numpy()
        for index, column in frame.items()
    ]


def _parse_iso_date_times(column: pd.Series) -> np.ndarray:
    """Return a `column` of byte strings as datetime64 in UTC, or as strings if any is not an ISO date-time.

    NumPy parses the bytes directly, which is faster than pandas, if none has a UTC offset.
    """
    timestamps = np.array(column, _TIMESTAMP_DTYPE)
    characters = timestamps.view(np.uint8).reshape(len(timestamps), -1)
    tails = characters[:, _MINUTES_END:]
    have_minutes = characters[:, _MINUTES_END - 1].all()
    if have_minutes and not ((tails == ord("+")) | (tails == ord("-")) | (tails == ord(" "))).any():
        tails[tails == ord("Z")] = 0
        with suppress(ValueError):
            return timestamps.astype("datetime64[ns]")
    strings = np.array([timestamp.decode(errors="replace") for timestamp in timestamps.tolist()], object)
    times = pd.to_datetime(strings, format="ISO8601", utc=True, errors="coerce", cache=False)
    return strings if (strings[times.isna()] != "").any() else times.tz_localize(None).to_numpy()
