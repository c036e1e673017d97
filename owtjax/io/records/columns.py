"""The intermediate form that every reader returns: named columns, with the notes and warnings collected so far."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from owtjax import units
from owtjax.errors import InputError
from owtjax.io.store.csv_tables import unescape_formula

MAX_VALUES = 250_000_000  # 2 GB as float64
MAX_CHANNELS = 10_000
_MAX_LISTED_NAMES = 60
_MAX_HEADER_LENGTH = 300  # characters that are searched for a unit
_HEADER_WITH_UNIT = re.compile(
    r"""(?P<name>.*?[^\s_])
    (?: [\s_]*\[(?P<bracketed>[^\[\]]*)\] | \s*\((?P<parenthesized>.*)\) | \s+/\s+(?P<after_slash>.+) )""",
    re.DOTALL | re.VERBOSE,
)


@dataclass
class Column:
    """One column of a file.

    Attributes:
        name: Its name, without the unit.
        values: Its values, of shape (rows,) and of any dtype: numbers, date-times or text.
        unit: Its unit, or "" if unknown.
        attrs: Further metadata that the file stores for it.
        has_name: False if the file gives no name, so that `name` is generated.
    """

    name: str
    values: np.ndarray
    unit: str = ""
    attrs: dict[str, Any] = field(default_factory=dict)
    has_name: bool = True

    @classmethod
    def from_header(cls, header: str, values: np.ndarray, default_unit: str = "") -> Self:
        """Return the column under a `header` such as "heave [m]". `default_unit` applies if the header has no unit."""
        name, unit = split_header(header)
        return cls(name, values, unit or default_unit)


@dataclass
class RawTable:
    """Columns of equal length, which the steps of `read_record` modify in place.

    Attributes:
        columns: The columns, in the file's order.
        line_numbers: Each row's 1-based line number in a text file or sheet; None for other formats.
        row_label: The word for a row in messages, "line" or "row".
        decimal: The decimal mark, or None if it is not known.
        has_header: False if the file names no column.
        sample_rate: The rate in Hz, if the file states one.
        attrs: The file's metadata, which become the record's attributes.
        notes: What the reader inferred, one sentence each.
        warnings: What the reader changed or omitted; each is issued as a `RecordWarning`.
        skip_bad_lines: Whether malformed lines and values give a warning instead of an error.
        is_single_line: Whether this is one line of a stream, whose caller adds the line number to every error.
    """

    columns: list[Column]
    line_numbers: np.ndarray | None = None
    row_label: str = "row"
    decimal: str | None = None
    has_header: bool = True
    sample_rate: float | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skip_bad_lines: bool = False
    is_single_line: bool = False

    @property
    def row_count(self) -> int:
        """The length of the columns, or 0 if there are none."""
        return len(self.columns[0].values) if self.columns else 0

    def locate_row(self, row: int | np.integer) -> str:
        """Return where the row with index `row` is in the file, as in "line 12"."""
        number = row + 1 if self.line_numbers is None else self.line_numbers[row]
        return f"{self.row_label} {number}"

    def add_row_location(self, row: int | np.integer, problem: str) -> str:
        """Return `problem` prefixed with the location of the row with index `row`, as in "line 12: ..."."""
        return problem if self.is_single_line else f"{self.locate_row(row)}: {problem}"

    def find_column(self, name: str, parameter: str) -> Column:
        """Return the column called `name` in any letter case, or raise `InputError` for the argument `parameter`."""
        names = [column.name for column in self.columns]
        return self.columns[names.index(match_name(name, names, "column", parameter=parameter))]

    def report_bad_items(self, first_problem: str, count: int, item_label: str) -> None:
        """Raise `InputError` for `first_problem` or, with `skip_bad_lines`, add a warning that `count` were skipped.

        `item_label` is the plural noun for what is malformed, such as "lines" or "values".
        """
        if not self.skip_bad_lines:
            advice = f"Correct the file, or skip such {item_label} with --skip-bad-lines."
            raise InputError(f"{first_problem}.", advice=advice)
        self.warnings.append(f"Skipped bad {item_label}: {count:,}. The first: {first_problem}.")


def split_header(header: str) -> tuple[str, str]:
    """Return the name and the unit ("" if none) in a column `header`.

    `x [m]`, `x(m)` and `x / m` have a unit. `x[2]` and `x (top)` are names with no unit.
    """
    header = unescape_formula(header.strip())
    match = _HEADER_WITH_UNIT.fullmatch(header[:_MAX_HEADER_LENGTH])
    if not match:
        return header, ""
    bracketed = match["bracketed"]
    if bracketed is not None and (not bracketed.isdigit() or header.endswith(" [1]")):
        return match["name"], bracketed.strip()
    candidate = match["parenthesized"] or match["after_slash"] or ""
    if not candidate.isdigit() and units.parse_unit(candidate):
        return match["name"], candidate.strip()
    return header, ""


def match_name(name: str, names: list[str], noun: str, owner: str = "it", *, parameter: str | None = None) -> str:
    """Return the entry of `names` that equals `name`, in any letter case and with or without a unit suffix.

    Otherwise raise `InputError` for the argument `parameter`, saying that `owner` has no such `noun` ("channel").
    """
    bare_name, _ = split_header(name)
    for candidate in (name, bare_name):
        if candidate in names:
            return candidate
        matches = [entry for entry in names if entry.casefold() == candidate.casefold()]
        if len(matches) == 1:
            return matches[0]
    raise InputError(f'{owner} has no {noun} "{name}". It has: {format_names(names)}.', parameter=parameter)


def format_names(names: list[str]) -> str:
    """Return `names` joined by commas for a message, truncated if there are many."""
    listed = ", ".join(names[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed


def check_table_size(value_count: float = 0, column_count: int = 0) -> None:
    """Raise `InputError` if `value_count` or `column_count` is over its limit. Call it before reading the values."""
    if column_count > MAX_CHANNELS:
        problem = f"it has {column_count:,} columns; the limit is {MAX_CHANNELS:,}."
        raise InputError(problem, advice="Each sample must be a row.")
    if value_count > MAX_VALUES:
        problem = f"it holds about {value_count:,.0f} values; the limit is {MAX_VALUES:,}."
        raise InputError(problem, advice="Split it into several files.")
