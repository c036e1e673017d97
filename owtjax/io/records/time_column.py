"""Identification of a table's time column, and its conversion to seconds."""

import re

import numpy as np
import pandas as pd

from owtjax import units
from owtjax.errors import InputError
from owtjax.io.records import cells, date_times
from owtjax.io.records.columns import Column, RawTable, format_names
from owtjax.io.records.numeric_columns import parse_numeric_column
from owtjax.io.records.time_names import TimeNameRank, find_time_unit, find_unit_suffix, rank_time_name

_COUNTER_NAME = re.compile(r"(?i)|#|index|idx|record|row|samples?|step|no\.?|nr|n|id|unnamed: 0")
_CONTAINS_COLON = re.compile(".*:.*")
_REQUIRED_CALENDAR_FIELDS = ("year", "month", "day", "hour", "minute")
_CALENDAR_FIELDS = (*_REQUIRED_CALENDAR_FIELDS, "second")
_UNSPECIFIED_UNITS = ("", "-", "utc", "gmt", "epoch", "unix")

# Numbers of leading rows that are examined.
_PATTERN_PROBE_ROWS = 20
_NUMBER_PROBE_ROWS = 200
_COUNTER_PROBE_ROWS = 10_000

_DATE_ONLY_PENALTY = 0.5  # ranks a column of dates below one that has times of day too
_MIN_NONDECREASING_FRACTION = 0.95
_MAX_STEP_DEVIATION = 0.3  # median absolute deviation of an unnamed time column's steps, relative to their median
_MAX_STEP_RANGE = 1e-3  # the relative range of those steps, when a sample rate is given too

# Ranges of unitless times that may not be seconds.
_EXCEL_DAYS = (25_000, 80_000)
_MATLAB_DAYS = (7e5, 8e5)
_MAX_STEP_IN_DAYS = 1e-3
_COMPACT_DATE_TIMES = (1.9e13, 2.2e13)  # 20240325235958
_MIN_EPOCH_COUNT_BY_UNIT = {"ns": 1e17, "us": 1e14, "ms": 1e11}


def extract_time(
    table: RawTable, time_column: str | None, date_format: str | None, *, has_sample_rate: bool
) -> np.ndarray | None:
    """Remove the time column from `table` and return it in seconds; return None if rows are to be counted instead.

    `time_column` is the column's name, "none" to discard it and count rows, or None to infer it. `date_format` is the
    `strptime` format of its date-times. A table with no time column raises `InputError` unless `has_sample_rate`.
    """
    _merge_date_time_columns(table)
    counts_rows = time_column is not None and time_column.lower() == "none"
    column: Column | None
    if time_column and not counts_rows:
        column = table.find_column(time_column, "time_column")
    else:
        column = _find_time_column(table, has_sample_rate)
    if column is None:
        if has_sample_rate:
            return None
        names = format_names([other.name for other in table.columns])
        raise InputError(
            "it has no time column that can be recognised.",
            parameter="time_column",
            advice=f"Name it with --time-column, or give --sample-rate. Its columns are: {names}.",
        )
    table.columns = [other for other in table.columns if other is not column]
    if find_unit_suffix(column.name):  # a name such as time_s shows that this file's names end in units
        for other in table.columns:
            other.unit = other.unit or find_unit_suffix(other.name)
    if counts_rows:
        return None
    time, description = _convert_to_seconds(table, column, date_format)
    table.notes.append(f'Time is column "{column.name}", {description}.')
    return time


def is_counter_or_clock(column: Column) -> bool:
    """Return whether a numeric `column` only numbers the rows or is a second clock, and so is not a measurement."""
    has_time_name = bool(rank_time_name(column.name, column.unit))
    if not (has_time_name or _COUNTER_NAME.fullmatch(column.name) or not column.has_name):
        return False
    steps = np.diff(column.values[:_COUNTER_PROBE_ROWS])
    return len(steps) > 1 and bool((steps == 1).all() or (has_time_name and (steps > 0).all()))


def _find_time_column(table: RawTable, has_sample_rate: bool) -> Column | None:
    """Return the column whose name and values best indicate time, or else a first column that resembles it, or None."""
    best = max(table.columns, key=lambda column: _score_time_column(table, column))
    if _score_time_column(table, best):
        return best
    return table.columns[0] if _is_first_column_time(table, has_sample_rate) else None


def _score_time_column(table: RawTable, column: Column) -> float:
    """Return how strongly the name and values of `column` indicate time, from 0 (not at all) to 3."""
    rank = rank_time_name(column.name, column.unit)
    holds_times = (
        column.values.dtype.kind in "Mm"
        or " since " in column.unit
        or _has_matching_strings(column, cells.DATE_TIME, cells.TIME_OF_DAY)
    )
    if holds_times:
        return max(rank, TimeNameRank.PARTIAL) - _DATE_ONLY_PENALTY * _has_only_dates(column)
    # A `t` that does not increase is a tension or a temperature.
    return rank if rank == TimeNameRank.EXACT or (rank and _is_increasing(table, column)) else 0


def _is_first_column_time(table: RawTable, has_sample_rate: bool) -> bool:
    """Return whether the first column is time, although its name does not say so.

    It must increase, and either have a unit of time, or be unnamed with even steps that are not those of a row counter.
    """
    first = table.columns[0]
    is_unnamed = not (table.has_header and first.has_name)
    if not (is_unnamed or units.is_time_unit(first.unit)) or len(table.columns) < 2 or not _is_increasing(table, first):
        return False
    if first.unit:
        return True
    steps = np.diff(_parse_leading_numbers(first.values, table.decimal))
    median_step = np.median(steps)
    is_even = np.median(abs(steps - median_step)) < _MAX_STEP_DEVIATION * median_step
    is_constant = np.ptp(steps) < _MAX_STEP_RANGE * steps[0]
    return bool(is_even and (steps != 1).any() and (is_constant or not has_sample_rate))


def _parse_leading_numbers(values: np.ndarray, decimal: str | None) -> np.ndarray:
    """Return the finite numbers among the first cells of `values`, read with this `decimal` mark ("." if None)."""
    leading_cells = values[:_NUMBER_PROBE_ROWS].tolist()
    numbers = np.array([cells.parse_number(cell, decimal or ".") for cell in leading_cells], float)
    return numbers[np.isfinite(numbers)]


def _is_increasing(table: RawTable, column: Column) -> bool:
    """Return whether the first numbers of `column` increase, apart from a few steps backwards."""
    steps = np.diff(_parse_leading_numbers(column.values, table.decimal))
    return bool((steps > 0).any() and (steps >= 0).mean() > _MIN_NONDECREASING_FRACTION)


def _has_matching_strings(column: Column, *patterns: re.Pattern[str]) -> bool:
    """Return whether `column` holds strings, and most of its first cells fully match one of `patterns`."""
    if column.values.dtype.kind not in "OU":
        return False
    strings = [str(cell).strip() for cell in column.values[:_PATTERN_PROBE_ROWS] if pd.isna(cell) is not True]
    match_count = sum(any(pattern.fullmatch(string) for pattern in patterns) for string in strings)
    return 2 * match_count > len(strings)


def _has_only_dates(column: Column) -> bool:
    """Return whether `column` holds date strings with no time of day."""
    return _has_matching_strings(column, cells.DATE_TIME) and not _has_matching_strings(column, _CONTAINS_COLON)


def _merge_date_time_columns(table: RawTable) -> None:
    """Replace a date and a time-of-day column, or columns of year, month, day and so on, by one date-time column."""
    columns_by_name = {column.name.lower(): column for column in table.columns}
    dates = [column for column in table.columns if _has_only_dates(column)]
    times_of_day = [column for column in table.columns if _has_matching_strings(column, cells.TIME_OF_DAY)]
    if dates and times_of_day:
        parts = [dates[0], times_of_day[0]]
        values = (_convert_to_strings(dates[0]) + " " + _convert_to_strings(times_of_day[0])).to_numpy()
    elif all(name in columns_by_name for name in _REQUIRED_CALENDAR_FIELDS):
        parts = [columns_by_name[name] for name in _CALENDAR_FIELDS if name in columns_by_name]
        values = pd.to_datetime({part.name.lower(): part.values for part in parts}, errors="coerce").to_numpy()
    else:
        return
    others = [column for column in table.columns if all(column is not part for part in parts)]
    table.columns = [Column(parts[0].name, values), *others]


def _convert_to_seconds(table: RawTable, column: Column, date_format: str | None) -> tuple[np.ndarray, str]:
    """Return the time `column` in seconds, and a phrase for the notes that says how it was read ("in ms")."""
    if column.values.dtype.kind == "M":
        return date_times.convert_to_epoch_seconds(column.values), "as date-times"
    if column.values.dtype.kind == "m":
        return column.values / np.timedelta64(1, "s"), "as durations"
    if date_format:
        return date_times.parse_formatted_date_times(table, _convert_to_strings(column), date_format), "as date-times"
    if _has_matching_strings(column, cells.DATE_TIME):
        return date_times.parse_date_times(table, _convert_to_strings(column)), "as date-times"
    if _has_matching_strings(column, cells.TIME_OF_DAY):
        return date_times.parse_times_of_day(_convert_to_strings(column)), "as times of day"
    seconds, unit = _convert_numeric_time(table, column)
    return seconds, f"in {unit}"


def _convert_numeric_time(table: RawTable, column: Column) -> tuple[np.ndarray, str]:
    """Return a numeric time `column` in seconds, and its original unit. The unit may be CF's "UNIT since DATE"."""
    values = parse_numeric_column(table, column)
    if values is None:
        problem = f'cannot read {cells.quote_cell(column.values[0])} in column "{column.name}" as a time.'
        raise InputError(
            table.add_row_location(0, problem),
            parameter="date_format",
            advice="Give its format with --date-format, or name another --time-column.",
        )
    unit, since, origin = (column.unit or find_time_unit(column.name)).partition(" since ")
    if unit.lower() in _UNSPECIFIED_UNITS:
        unit = _infer_unit_from_magnitude(table, column.name, values)
    if not units.is_time_unit(unit):
        advice = f'Give one, as in --unit "{column.name}=s".'
        raise InputError(f'time is in "{unit}", which is not a unit of time.', parameter="units", advice=advice)
    units_per_second = units.convert_units(1.0, "s", unit)
    if units_per_second == 1 and not since:
        return values, unit
    # An origin that is not a date, as in `s since start`, adds no offset.
    origin_date = pd.to_datetime([origin], format="mixed", utc=True, errors="coerce")
    offset = np.nan_to_num(date_times.convert_to_epoch_seconds(origin_date)[0])
    return values / round(units_per_second, 20) + offset, unit


def _infer_unit_from_magnitude(table: RawTable, name: str, values: np.ndarray) -> str:
    """Return the unit of the unitless times `values`: "s", unless they are so large as to be epoch ms, us or ns.

    Raise `InputError` if column `name` may instead count days, or hold date-times written as digits.
    """
    leading = _parse_leading_numbers(values, table.decimal)
    if len(leading) < 2:
        return "s"
    first = leading[0]
    step = np.median(np.diff(leading))
    is_in_day_range = any(lower < first < upper for lower, upper in (_EXCEL_DAYS, _MATLAB_DAYS))
    if is_in_day_range and (0 < step < _MAX_STEP_IN_DAYS or "date" in name.lower()):
        problem = f"the time {first} may be in seconds, or in days as Excel and MATLAB count dates."
        advice = f'Give the unit, with --unit "{name}=s" or --unit "{name}=d".'
        raise InputError(table.add_row_location(0, problem), parameter="units", advice=advice)
    if _COMPACT_DATE_TIMES[0] < first < _COMPACT_DATE_TIMES[1]:
        problem = table.add_row_location(0, f"the time {first:.0f} looks like a date.")
        raise InputError(problem, parameter="date_format", advice="Give --date-format %Y%m%d%H%M%S.")
    return next((unit for unit, minimum in _MIN_EPOCH_COUNT_BY_UNIT.items() if first > minimum), "s")


def _convert_to_strings(column: Column) -> pd.Series:
    """Return the cells of `column` as stripped strings."""
    return pd.Series([str(cell).strip() for cell in column.values], dtype=object)
