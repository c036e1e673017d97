"""A sample of a text table's data rows, which shows its separator and which columns hold values."""

import re
from dataclasses import dataclass
from statistics import mode

from owtjax.errors import InputError
from owtjax.io.records import cells
from owtjax.io.records.columns import check_table_size
from owtjax.io.records.text_lines import is_comment_or_blank, split_line

_MIN_SAMPLE_LINES = 3
_MAX_SAMPLE_LINES = 25
_MAX_SAMPLE_CHARACTERS = 20_000


@dataclass(frozen=True)
class DataSample:
    """A few data rows of a text table.

    Attributes:
        separator: The field separator; " " for any run of whitespace.
        columns: The sampled cells, by column.
        value_indices: The indices of the columns that hold more numbers or times than text. There is at least one.
    """

    separator: str
    columns: list[tuple[str, ...]]
    value_indices: list[int]

    @property
    def column_count(self) -> int:
        """The number of fields in a data row."""
        return len(self.columns)

    def extract_value_cells(self, line: str) -> list[str]:
        """Return the cells that `line` has in the value columns; fewer if it is short."""
        row = split_line(line, self.separator)
        return [row[index] for index in self.value_indices if index < len(row)]


def find_digit_lines(lines: list[str]) -> list[int]:
    """Return the indices of the `lines` that contain a digit and are not comments, and so may be data."""
    return [index for index, line in enumerate(lines) if re.search(r"\d", line) and not is_comment_or_blank(line)]


def sample_data_rows(candidates: list[str], decimal: str | None) -> DataSample:
    """Return a sample of the last `candidates`, the lines that may be data. `decimal` is the user's decimal mark."""
    lines = candidates[len(candidates) // 3 :][-_MAX_SAMPLE_LINES:]  # the first third may be a title
    max_line_length = max(map(len, lines), default=1)
    lines = lines[-max(_MIN_SAMPLE_LINES, _MAX_SAMPLE_CHARACTERS // max_line_length) :]
    separator = _infer_separator(lines, decimal)
    rows = [split_line(line, separator) for line in lines]
    rows = [row for row in rows if any(map(cells.is_value, row))]
    if not rows:
        raise InputError("it holds no table of numbers.")
    column_count = mode(len(row) for row in reversed(rows))  # in a tie, the later rows decide
    check_table_size(column_count=column_count)
    columns = list(zip(*(row for row in rows if len(row) == column_count), strict=True))
    value_indices = [
        index
        for index, column in enumerate(columns)
        if sum(map(cells.is_value, column)) > sum(map(cells.is_text, column))
    ]
    if not value_indices:
        raise InputError("it holds no table of numbers.")
    return DataSample(separator, columns, value_indices)


def _infer_separator(lines: list[str], decimal: str | None) -> str:
    """Return the field separator of the data `lines`. With the `decimal` mark ",", only quoted fields allow commas."""
    for separator in "\t;|":
        # After a comma, a tab is only padding.
        separated_count = sum(separator in line and f",{separator}" not in line for line in lines)
        if 2 * separated_count > len(lines) and _compute_value_fraction(lines, separator):
            return separator
    has_commas = any("," in line for line in lines)
    has_quotes = any('"' in line for line in lines)
    if not has_commas or (decimal == "," and not has_quotes):
        return " "
    return max((",", " "), key=lambda separator: _compute_value_fraction(lines, separator))


def _compute_value_fraction(lines: list[str], separator: str) -> float:
    """Return the fraction of the non-empty cells that are numbers or times, when `lines` are split at `separator`."""
    nonempty_cells = [cell for line in lines for cell in split_line(line, separator) if cell]
    return sum(map(cells.is_value, nonempty_cells)) / max(len(nonempty_cells), 1)
