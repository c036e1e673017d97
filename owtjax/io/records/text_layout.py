"""Inference of a text table's layout from its first lines: separator, decimal mark, names, units and first data row.

The last of those lines are taken to be data. They show the separator and which columns hold values. The data begin at
the first line that resembles them, and the names and units are sought above it.
"""

import re
from dataclasses import dataclass

import numpy as np

from owtjax.io.records import cells
from owtjax.io.records.columns import Column
from owtjax.io.records.text_header import find_names_and_units, split_header_line
from owtjax.io.records.text_lines import is_comment_or_blank, resize_row, split_line, trim_row
from owtjax.io.records.text_sample import DataSample, find_digit_lines, sample_data_rows
from owtjax.io.records.time_names import rank_time_name

_ISO_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.+Z-]+$")
_NAMES_SEARCH_LINES = 30  # below the first line that resembles data
_MAX_DATA_LINES_IN_TITLE = 2


@dataclass(frozen=True)
class TextLayout:
    """The layout of a text table.

    Attributes:
        separator: The field separator; " " for any run of whitespace.
        decimal: The decimal mark, or None if the first lines do not show it.
        column_count: The number of columns.
        min_field_count: The number of fields that a row must have. Later columns hold no values.
        first_value_index: The index of the first column of numbers or times, by which a data row is recognised.
        data_start: The number of lines above the data.
        headers: The cells of the row of names, or [] if there is none.
        units: The cells of the row of units, or [] if there is none.
        header_rows: The cells of every line above the data. They recur where files were concatenated.
        iso_date_indices: The indices of the columns of ISO date-times.
    """

    separator: str
    decimal: str | None
    column_count: int
    min_field_count: int
    first_value_index: int
    data_start: int
    headers: list[str]
    units: list[str]
    header_rows: list[list[str]]
    iso_date_indices: list[int]

    def build_columns(self, arrays: list[np.ndarray]) -> list[Column]:
        """Return `arrays`, one for each column, labelled with the table's names and units."""
        headers = resize_row(self.headers, self.column_count)
        units = resize_row(self.units, self.column_count)
        return list(map(Column.from_header, headers, arrays, units))


def infer_text_layout(lines: list[str], decimal: str | None) -> TextLayout:
    """Return the layout of the table that begins with `lines`. `decimal` is the user's decimal mark, if any."""
    digit_lines = find_digit_lines(lines)
    sample = sample_data_rows([lines[index] for index in digit_lines], decimal)
    data_start = _find_data_start(lines, digit_lines, sample)
    header_lines = lines[:data_start]
    headers, units = find_names_and_units(header_lines, sample)
    name_count = len(trim_row(headers))
    return TextLayout(
        separator=sample.separator,
        decimal=decimal or _infer_table_decimal_mark(sample),
        column_count=max(sample.column_count, name_count),
        min_field_count=_count_required_fields(sample, name_count),
        first_value_index=sample.value_indices[0],
        data_start=data_start,
        headers=headers,
        units=units,
        header_rows=[split_line(line, sample.separator) for line in header_lines if not is_comment_or_blank(line)],
        iso_date_indices=[
            index for index in sample.value_indices if all(map(_ISO_DATE_TIME.match, sample.columns[index]))
        ],
    )


def _infer_table_decimal_mark(sample: DataSample) -> str | None:
    """Return the decimal mark of the value columns of `sample`, or None. Between semicolons, `1,234` is a decimal."""
    value_columns = [sample.columns[index] for index in sample.value_indices]
    decimal = cells.infer_decimal_mark(cell for column in value_columns for cell in column)
    if decimal is None and sample.separator == ";" and any("," in column[0] for column in value_columns):
        return ","
    return decimal


def _count_required_fields(sample: DataSample, name_count: int) -> int:
    """Return how many fields a row needs to reach every value column, and every one of `name_count` without text.

    Named columns beyond the rows of `sample` are required only between spaces, where the empty field could be any.
    """
    if sample.separator == " " and name_count > sample.column_count:
        return name_count
    named_columns = sample.columns[:name_count]
    without_text = [index for index, column in enumerate(named_columns) if not any(map(cells.is_text, column))]
    return max(sample.value_indices + without_text) + 1


def _find_data_start(lines: list[str], digit_lines: list[int], sample: DataSample) -> int:
    """Return the index of the first of `lines` that is a data row like those in `sample`.

    `digit_lines` holds the indices of the lines that contain a digit and are not comments.
    """
    data_lines = (index for index in digit_lines if _is_data_line(lines[index], sample))
    start = next(data_lines)
    # A first row whose time is damaged is not part of the header.
    while start > 1 and _has_values_after_first(lines[start - 1], sample) and _has_names(lines[: start - 1], sample):
        start -= 1

    # A date or a count in the title resembles data, but the names then follow it.
    search_range = range(start, min(start + _NAMES_SEARCH_LINES, digit_lines[-1]))
    names_index = next((index for index in search_range if _is_names_line(lines[index], sample)), None)
    if names_index is None or _has_names(lines[:start], sample):
        return start
    full_row_count = sum(_is_full_data_line(line, sample) for line in lines[start:names_index])
    if full_row_count > _MAX_DATA_LINES_IN_TITLE:
        return start
    return next((index for index in digit_lines if index > names_index and _is_data_line(lines[index], sample)), start)


def _is_data_line(line: str, sample: DataSample) -> bool:
    """Return whether, in the value columns of `sample`, `line` starts with a value, or has values and no text."""
    row = sample.extract_value_cells(line)
    return any(map(cells.is_value, row)) and (cells.is_value(row[0]) or not any(map(cells.is_text, row)))


def _is_full_data_line(line: str, sample: DataSample) -> bool:
    """Return whether `line` is a data row that reaches every value column of `sample`."""
    return len(sample.extract_value_cells(line)) == len(sample.value_indices) and _is_data_line(line, sample)


def _has_values_after_first(line: str, sample: DataSample) -> bool:
    """Return whether `line` is not a comment, and has a value in every value column of `sample` after the first."""
    row = sample.extract_value_cells(line)
    is_complete = len(row) == len(sample.value_indices) > 1
    return is_complete and all(map(cells.is_value, row[1:])) and not is_comment_or_blank(line)


def _has_names(lines: list[str], sample: DataSample) -> bool:
    """Return whether any of `lines` is a row of names for the columns of `sample`."""
    return any(_is_names_line(line, sample) for line in lines)


def _is_names_line(line: str, sample: DataSample) -> bool:
    """Return whether `line` has text above every value column of `sample`, and a name for time."""
    row = split_header_line(line, sample)
    max_name_count = sample.column_count if sample.separator == " " else sample.column_count + 1
    if not sample.value_indices[-1] < len(trim_row(row)) <= max_name_count:
        return False
    return all(cells.is_text(row[index]) for index in sample.value_indices) and any(map(rank_time_name, row))
