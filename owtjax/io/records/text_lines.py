"""Splitting and classification of one line of a text table."""

import csv
import re

# The separator " " stands for any run of whitespace.
SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
# A line that starts with a spreadsheet's error value, such as #N/A, is data.
COMMENT_PREFIX = re.compile(r'\s*"?(?:#(?!N/A|NV|VALUE|DIV|NUM|REF)|%|!|//)+')
_BLANK_CHARACTERS = ' \t,;|"\x1a\ufeff\xa0'
_MAX_QUOTED_LINE_LENGTH = 131_000  # below the csv module's limit on a field


def split_line(line: str, separator: str) -> list[str]:
    """Return the stripped cells of `line`, which may be quoted. The `separator` " " means any run of whitespace."""
    if '"' not in line:
        return line.split() if separator == " " else [cell.strip() for cell in line.split(separator)]
    if separator == " ":
        line = line.replace("\t", " ").strip()
    reader = csv.reader([line[:_MAX_QUOTED_LINE_LENGTH]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def is_comment_or_blank(line: str) -> bool:
    """Return whether `line` is a comment, or has nothing but separators."""
    return not line.strip(_BLANK_CHARACTERS) or bool(COMMENT_PREFIX.match(line))


def resize_row(row: list[str], column_count: int) -> list[str]:
    """Return `row` truncated, or padded with empty cells, to `column_count` cells."""
    return (row + [""] * column_count)[:column_count]


def trim_row(row: list[str]) -> list[str]:
    """Return `row` without its trailing empty cells."""
    return row[: max((index + 1 for index, cell in enumerate(row) if cell), default=0)]
