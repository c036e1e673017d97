"""Identification of the rows of column names and of units, among the lines above a text table's data."""

import re
from itertools import pairwise

from owtjax import units
from owtjax.errors import InputError
from owtjax.io.records import cells
from owtjax.io.records.text_lines import COMMENT_PREFIX, SEPARATOR_NAMES, is_comment_or_blank, split_line, trim_row
from owtjax.io.records.text_sample import DataSample
from owtjax.io.records.time_names import rank_time_name

# Units that loggers write but owtjax.units does not convert.
_OTHER_UNITS = re.compile(r"[(\[].*|[mk]?V(/V)?|m?A|(°|[dD]eg ?)?[CFK]|(?i:volts?|counts?|utc|psi|dbar|degT|TS|RN)")
# Excel's "sep=;" line, or a horizontal rule.
_DECORATION = re.compile(r"(?i)sep=.|[\s=_+|,;-]*[=-]{3}[\s=_+|,;-]*")
_NAME_WITH_UNIT = re.compile(r"[^\s(\[]+(?:\s*(?:\[.*?\]|\(.*?\)))?")
_ENCLOSED_IN_BRACKETS = re.compile(r"^[(\[](.*)[)\]]$")
_MAX_BACKWARD_STEPS = 2  # in the sampled rows of a time column


def find_names_and_units(lines: list[str], sample: DataSample) -> tuple[list[str], list[str]]:
    """Return the row of column names and the row of units among the `lines` above the data; [] for one that is absent.

    Raise `InputError` if the last line looks like names, but their number does not fit the data rows in `sample`.
    """
    rows = _split_header_lines(lines, sample)
    uncommented = [index for index in rows if not is_comment_or_blank(lines[index])]
    names_index = _select_names_row(rows, uncommented, sample)
    if names_index is None:
        if uncommented:
            _reject_mismatched_names(rows[uncommented[-1]], uncommented[-1] + 1, sample)
        return [], []
    for index, row in rows.items():
        if index > names_index and _is_units_row(row) and len(row) > sample.value_indices[-1]:
            return rows[names_index], [_ENCLOSED_IN_BRACKETS.sub(r"\1", cell).strip() for cell in row]
    return rows[names_index], []


def split_header_line(line: str, sample: DataSample) -> list[str]:
    """Return the cells of a `line` above the data rows in `sample`, without a comment prefix; [] if it is a rule."""
    comment = COMMENT_PREFIX.match(line)
    # A "#" that the separator follows is the name of a counter column.
    if comment and '"' not in comment[0] and line[comment.end() :][:1] != sample.separator.strip():
        line = line[comment.end() :]
    if _DECORATION.fullmatch(line):
        return []
    row = split_line(line, sample.separator)
    if sample.separator != " " or len(row) == sample.column_count:
        return row
    # Names and units may themselves contain spaces.
    split_at_wide_gaps = re.split(r"\s{2,}|\t|,", line.strip())
    if len(split_at_wide_gaps) == sample.column_count:
        return split_at_wide_gaps
    names_with_units = _NAME_WITH_UNIT.findall(line)
    return names_with_units if len(names_with_units) in (sample.column_count, sample.column_count - 1) else row


def _split_header_lines(lines: list[str], sample: DataSample) -> dict[int, list[str]]:
    """Return the cells of each non-empty one of the `lines` above the data rows in `sample`, by line index."""
    # With spaces between the columns, one name may cover both a date and its time of day.
    starts_with_date = sample.separator == " " and cells.DATE_TIME.fullmatch(sample.columns[0][0])
    rows = {}
    for index, line in enumerate(lines):
        row = split_header_line(line, sample)
        if any(row):
            rows[index] = [row[0], "", *row[1:]] if starts_with_date and len(row) == sample.column_count - 1 else row
    return rows


def _select_names_row(rows: dict[int, list[str]], uncommented: list[int], sample: DataSample) -> int | None:
    """Return the key of the one of `rows` that names the columns of `sample`, or None if none fits them.

    `uncommented` holds the keys of the rows that are not comments. These are preferred, as are rows that name a time
    column. Among equals the last is used, unless it is a row of units.
    """
    # Only the last uncommented row may name further columns that the data rows omit.
    extensible = uncommented[-1:] if sample.separator != " " else []
    fitting = [
        index for index, row in rows.items() if _is_candidate_names_row(row, sample, allow_extra=index in extensible)
    ]
    with_time = [index for index in fitting if _has_time_name(rows[index], sample)]
    fitting_uncommented = [index for index in fitting if index in uncommented]
    uncommented_with_time = [index for index in with_time if index in uncommented]
    uncommented_below = [
        index
        for index in fitting_uncommented
        if not with_time or (index > with_time[-1] and not _is_units_row(rows[index]))
    ]
    candidates = uncommented_with_time or uncommented_below or with_time or fitting
    if not candidates:
        return None
    return next((index for index in reversed(candidates[1:]) if not _is_units_row(rows[index])), candidates[0])


def _is_candidate_names_row(row: list[str], sample: DataSample, *, allow_extra: bool) -> bool:
    """Return whether `row` covers every value column of `sample`, and has no further cells unless `allow_extra`.

    A row with a date or time is a setting, as in `Date,2024-05-01`, and not names.
    """
    names = trim_row(row)
    if len(names) <= sample.value_indices[-1] or (len(names) > sample.column_count and not allow_extra):
        return False
    return not any(cells.DATE_TIME.fullmatch(name) or cells.TIME_OF_DAY.fullmatch(name) for name in names)


def _has_time_name(row: list[str], sample: DataSample) -> bool:
    """Return whether `row` has a name for time above a column of `sample` that seldom decreases."""
    pairs = zip(row, sample.columns, strict=False)
    return any(rank_time_name(name) and _is_mostly_nondecreasing(column) for name, column in pairs)


def _is_mostly_nondecreasing(column: tuple[str, ...]) -> bool:
    """Return whether the numbers in `column` decrease at most twice. A cell's last "." or "," is its decimal mark."""
    values = [cells.parse_number(cell, max(".,", key=cell.rfind)) or 0 for cell in column]
    return sum(later < earlier for earlier, later in pairwise(values)) <= _MAX_BACKWARD_STEPS


def _is_units_row(row: list[str]) -> bool:
    """Return whether at least half of the non-empty cells of `row` are units."""
    nonempty_cells = [cell for cell in row if cell]
    unit_count = sum(bool(_OTHER_UNITS.fullmatch(cell) or units.parse_unit(cell)) for cell in nonempty_cells)
    return 2 * unit_count >= len(nonempty_cells)


def _reject_mismatched_names(row: list[str], line_number: int, sample: DataSample) -> None:
    """Raise `InputError` if `row`, which does not fit the columns of `sample`, looks like names and not a title."""
    name_count = len(trim_row(row))
    # One name above two columns may be one column with decimal commas.
    is_delimited = sample.separator != " " and (name_count > 1 or sample.column_count == 2)
    if is_delimited or _has_time_name(row, sample):
        raise InputError(
            f"line {line_number} has {name_count} names, but the rows below have {sample.column_count} fields between "
            f"{SEPARATOR_NAMES[sample.separator]}.",
            advice="Give each column one name; if a comma is the decimal mark, add --decimal ,",
        )
