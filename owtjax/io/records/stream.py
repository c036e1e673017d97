"""The reader of a text table that arrives line by line. It parses layout, numbers and times as `read_record` does."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from owtjax.errors import InputError
from owtjax.io.records import cells
from owtjax.io.records.channels import label_columns
from owtjax.io.records.columns import Column, RawTable
from owtjax.io.records.options import format_flag
from owtjax.io.records.text_layout import TextLayout, infer_text_layout
from owtjax.io.records.text_lines import is_comment_or_blank, resize_row, split_line
from owtjax.io.records.time_column import extract_time

STANDARD_INPUT = "standard input"


def read_row_stream(
    lines: Iterable[str],
    layout_row_count: int,
    *,
    sample_rate: float | None = None,
    time_column: str | None = None,
    date_format: str | None = None,
    units: Mapping[str, str] | None = None,
    missing: Sequence[float] = (),
    decimal: str | None = None,
    skip_bad_lines: bool = False,
    density_ratio: float = 1.0,
    **file_options: object,
) -> Iterator[tuple[int, float, list[Column]]]:
    """Yield the line number, time (s) and one-value columns of each data row in `lines`, as it arrives.

    The layout is inferred from the first `layout_row_count` rows. The keywords are those of `read_record`. Those that
    need a whole file, `density_ratio` and `file_options`, raise `InputError` unless they have their default values.
    """
    _reject_file_options({**file_options, "density_ratio": None if density_ratio == 1 else density_ratio})
    remaining_lines = _strip_lines(lines)
    head = _read_head(remaining_lines, layout_row_count)
    try:
        layout = infer_text_layout(head, decimal)
    except InputError as error:
        raise error.add_context(STANDARD_INPUT) from None
    rows = _split_data_lines(chain(head[layout.data_start :], remaining_lines), layout)
    for row_index, (line_number, row) in enumerate(rows):
        try:
            table = _parse_row(row, layout)
            label_columns(table, units or {})
            times = extract_time(table, time_column, date_format, has_sample_rate=bool(sample_rate))
            time = row_index / (sample_rate or np.nan) if times is None else float(times[0])
            if not np.isfinite(time):
                raise InputError("it has no time that can be read.")
        except InputError as error:
            # An error in the first row is more likely a wrong option than a bad line.
            if not skip_bad_lines or row_index == 0:
                raise error.add_context(f"{STANDARD_INPUT}, line {line_number}") from None
            warnings.warn(f"{STANDARD_INPUT}, line {line_number} is skipped: {error}", stacklevel=1)
            continue
        for column in table.columns:
            if column.values[0] in missing or (skip_bad_lines and column.values.dtype == object):
                column.values = np.array([np.nan])
        yield line_number, time, table.columns


def _reject_file_options(options: Mapping[str, object]) -> None:
    """Raise `InputError` for the first of `options`, which all need a whole file, that is not None."""
    for parameter, value in options.items():
        if value is not None:
            problem = f"{format_flag(parameter)} needs a file; it does not apply to {STANDARD_INPUT}."
            raise InputError(problem, parameter=parameter)


def _strip_lines(lines: Iterable[str]) -> Iterator[str]:
    """Yield `lines` without line ends or a byte-order mark. Raise `InputError` if they cannot be decoded."""
    try:
        for line in lines:
            yield line.rstrip("\r\n").removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise InputError(f"{STANDARD_INPUT} is not UTF-8 text.") from None


def _read_head(lines: Iterator[str], row_count: int) -> list[str]:
    """Consume and return `lines` until `row_count` of them have contained a digit."""
    head = []
    digit_line_count = 0
    for line in lines:
        head.append(line)
        digit_line_count += bool(re.search(r"\d", line))
        if digit_line_count >= row_count:
            break
    return head


def _split_data_lines(lines: Iterable[str], layout: TextLayout) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each of the `lines` below the header, except comments and repeated headers."""
    for line_number, line in enumerate(lines, layout.data_start + 1):
        if not is_comment_or_blank(line) and (row := split_line(line, layout.separator)) not in layout.header_rows:
            yield line_number, row


def _parse_row(row: list[str], layout: TextLayout) -> RawTable:
    """Return the cells in `row` as a table of one row. A column has dtype object if its cell is not a number."""
    if len(row) < layout.min_field_count or any(row[layout.column_count :]):
        raise InputError(f"it has {len(row)} fields, not {layout.column_count}.")
    arrays = []
    for cell in resize_row(row, layout.column_count):
        number = cells.parse_number(cell, layout.decimal or ".")
        arrays.append(np.array([cell], object) if number is None else np.array([number]))
    return RawTable(layout.build_columns(arrays), decimal=layout.decimal, is_single_line=True)
