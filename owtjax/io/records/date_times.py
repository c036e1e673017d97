"""Parsing of date-times and times of day. Date-times become seconds since 1970 in UTC ("epoch seconds")."""

import re
import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.tseries.api import guess_datetime_format

from owtjax.errors import InputError
from owtjax.io.records import cells
from owtjax.io.records.columns import RawTable

MIN_EPOCH_SECONDS = 1e8  # s; a record's times above this are date-times
_SECONDS_PER_HOUR = 3600
_SECONDS_PER_DAY = 86400
_MIN_WRAP_FRACTION = 0.9  # of the clock's period: a larger step backwards is a wrap-around
_FIRST_TWO_DIGIT_YEAR = "70"  # two-digit years run from 1970 to 2069
_PROBE_CELL_COUNT = 20
_NUMERIC_DATE = re.compile(r"(?P<first>\d\d?)(?P<separator>[-/.])(?P<second>\d\d?)(?P=separator)(?P<year>\d+)")
_NON_ISO_TIME = re.compile(
    r"(?i)(?P<hour>\d+):(?P<minute>\d\d?)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<meridiem>[AP]M)? ?(?:UTC|GMT|Z)?"
)


def convert_to_epoch_seconds(date_times: ArrayLike) -> np.ndarray:
    """Return `date_times` as float64 seconds since 1970, with NaN for NaT. One with no time zone is taken as UTC."""
    index = pd.DatetimeIndex(pd.to_datetime(date_times, utc=True))
    ticks_per_second = np.timedelta64(1, "s") // np.timedelta64(1, index.unit)
    seconds, ticks = np.divmod(index.asi8, ticks_per_second)
    return np.where(index.isna(), np.nan, seconds + ticks / ticks_per_second)


def parse_formatted_date_times(table: RawTable, strings: pd.Series, date_format: str) -> np.ndarray:
    """Return the epoch seconds of `strings`, a column of `table` in the `strptime` format `date_format`.

    Loggers omit the fraction of a whole second, so `%S` matches seconds with or without one. A string that does not
    match gives NaN; if none does, raise `InputError`.
    """
    whole_seconds = re.sub(r"%S[.,]%f", "%S", date_format)
    variants = [date_format, whole_seconds, whole_seconds.replace("%S", "%S.%f"), whole_seconds.replace("%S", "%S,%f")]
    time = np.full(len(strings), np.nan)
    for variant in dict.fromkeys(variants):
        is_unparsed = np.isnan(time)
        try:
            parsed = pd.to_datetime(strings[is_unparsed], format=variant, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise InputError(f'--date-format "{date_format}" is not valid: {error}.', parameter="date_format") from None
        time[is_unparsed] = convert_to_epoch_seconds(parsed)
    if np.isnan(time).all():
        problem = f'{cells.quote_cell(strings[0])} does not match --date-format "{date_format}".'
        raise InputError(table.add_row_location(0, problem), parameter="date_format")
    return time


def parse_date_times(table: RawTable, strings: pd.Series) -> np.ndarray:
    """Return the epoch seconds of `strings`, a column of `table` in an unstated format, with NaN where unreadable.

    Each distinct date is parsed once day-first and once month-first. The order with fewer invalid dates is used, or
    else that with the smaller sum of time steps. If the orders tie but differ, raise `InputError`.
    """
    matches = [cells.DATE_TIME.fullmatch(string) for string in strings]
    codes, dates = pd.factorize(np.array([match["date"] if match else "" for match in matches], object))
    times_of_day = _parse_seconds_since_midnight([(match["time"] or "00:00") if match else "" for match in matches])
    day_first = np.array([_parse_date(date, day_first=True) for date in dates])[codes] + times_of_day
    month_first = np.array([_parse_date(date, day_first=False) for date in dates])[codes] + times_of_day
    day_first_cost = _compute_irregularity(day_first)
    month_first_cost = _compute_irregularity(month_first)
    if day_first_cost == month_first_cost and not np.array_equal(day_first, month_first, equal_nan=True):
        raise _make_date_order_error(table, strings[0])
    return day_first if day_first_cost <= month_first_cost else month_first


def parse_times_of_day(strings: pd.Series) -> np.ndarray:
    """Return `h:mm:ss.f`, `h:mm` or a spreadsheet's `mm:ss.f` in seconds, unwrapped past midnight or the hour."""
    lacks_hours = any(re.fullmatch(r"\d+:\d\d[.,]\d+", string) for string in strings[:_PROBE_CELL_COUNT])
    time = _parse_seconds_since_midnight(list("00:" + strings if lacks_hours else strings))
    period = _SECONDS_PER_HOUR if lacks_hours else _SECONDS_PER_DAY
    is_wrap = np.diff(time, prepend=time[0]) < -_MIN_WRAP_FRACTION * period
    return time + period * np.cumsum(is_wrap)


def _compute_irregularity(time: np.ndarray) -> tuple[int, float]:
    """Return the number of NaNs in `time`, and the sum of its absolute steps in whole seconds."""
    return int(np.isnan(time).sum()), np.nansum(abs(np.diff(time))).round()


def _make_date_order_error(table: RawTable, first_string: str) -> InputError:
    """Return the error that asks whether `first_string`, in the first row of `table`, has its day or month first."""
    with warnings.catch_warnings(action="ignore"):
        day_first = guess_datetime_format(first_string, dayfirst=True) or "%d/%m/%y %H:%M:%S"
    month_first = re.sub("%d(.)%m", r"%m\1%d", day_first)
    return InputError(
        table.add_row_location(0, f"{cells.quote_cell(first_string)} may have the day or the month first."),
        parameter="date_format",
        advice=f"Give the order, with --date-format '{day_first}' or --date-format '{month_first}'.",
    )


def _parse_date(date: str, *, day_first: bool) -> float:
    """Return the epoch seconds of midnight on `date`, or NaN. `day_first` orders 01/02/24; 01.02.24 is always so."""
    match = _NUMERIC_DATE.fullmatch(date)
    if not match:
        return convert_to_epoch_seconds(pd.to_datetime([date], format="mixed", errors="coerce"))[0]
    year = match["year"]
    if len(year) <= 2:
        year = ("20" if year < _FIRST_TWO_DIGIT_YEAR else "19") + year
    date_format = "%Y-%d-%m" if day_first or match["separator"] == "." else "%Y-%m-%d"
    parsed = pd.to_datetime([f"{year}-{match['first']}-{match['second']}"], format=date_format, errors="coerce")
    return convert_to_epoch_seconds(parsed)[0]


def _parse_seconds_since_midnight(times_of_day: list[str]) -> np.ndarray:
    """Return `times_of_day` in seconds since midnight UTC, with NaN where unreadable.

    pandas parses those in ISO format quickly, with their zones. The others, such as `1:05 PM`, are parsed one by one.
    """
    timestamps = [f"1970-01-01T{time_of_day}".replace(",", ".") for time_of_day in times_of_day]
    seconds = convert_to_epoch_seconds(pd.to_datetime(timestamps, format="ISO8601", utc=True, errors="coerce"))
    for row in np.flatnonzero(np.isnan(seconds)):
        if match := _NON_ISO_TIME.fullmatch(times_of_day[row]):
            hour = int(match["hour"])
            if match["meridiem"]:
                hour = hour % 12 + (12 if match["meridiem"].upper() == "PM" else 0)
            second = float((match["second"] or "0").replace(",", "."))
            seconds[row] = _SECONDS_PER_HOUR * hour + 60 * int(match["minute"]) + second
    return seconds
