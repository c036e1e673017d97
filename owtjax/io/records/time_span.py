"""Selection of the rows between a start and a stop time."""

import numpy as np
import pandas as pd

from owtjax.errors import InputError
from owtjax.io.records.columns import RawTable
from owtjax.io.records.date_times import MIN_EPOCH_SECONDS, convert_to_epoch_seconds

_TIME_TOLERANCE = 1e-9  # s


def select_rows(
    table: RawTable, time: np.ndarray, start: float | str | None, stop: float | str | None
) -> np.ndarray | None:
    """Return the indices of the rows whose `time` (s) is in [`start`, `stop`], or None if that is every row.

    A row that has values but no readable time is reported to `table` as a bad row.
    """
    is_selected = np.isfinite(time)
    if not is_selected.all():
        _report_rows_without_time(table, np.flatnonzero(~is_selected))
        if not is_selected.any():
            raise InputError("it has no time that can be read.")
    if start is not None or stop is not None:
        first_time = time.min(where=is_selected, initial=np.inf)
        last_time = time.max(where=is_selected, initial=-np.inf)
        lower = -np.inf if start is None else _parse_time_bound(start, first_time, "start")
        upper = np.inf if stop is None else _parse_time_bound(stop, first_time, "stop")
        tolerance = _TIME_TOLERANCE + 4 * np.spacing(abs(last_time))
        is_selected &= (time >= lower - tolerance) & (time <= upper + tolerance)
        if not is_selected.any():
            raise InputError(
                f"it has no samples between --start and --stop: it runs from {first_time:.15g} to {last_time:.15g} s.",
                parameter="stop" if start is None or upper < first_time else "start",
            )
    return None if is_selected.all() else np.flatnonzero(is_selected)


def _report_rows_without_time(table: RawTable, rows: np.ndarray) -> None:
    """Report as bad those of the untimed `rows` that hold a finite value; the others are merely empty."""
    has_value = np.any([np.isfinite(column.values[rows]) for column in table.columns], axis=0)
    bad_rows = rows[has_value]
    if len(bad_rows):
        table.report_bad_items(f"{table.locate_row(bad_rows[0])} has no time that can be read", len(bad_rows), "rows")


def _parse_time_bound(bound: float | str, first_time: float, parameter: str) -> float:
    """Return `bound`, a number or an ISO date-time given as the argument `parameter`, in seconds.

    If the record's `first_time` is a date-time and `bound` is too small to be one, it counts from `first_time`.
    """
    try:
        seconds = float(bound)
    except (ValueError, TypeError):
        date_time = pd.to_datetime([str(bound)], format="ISO8601", utc=True, errors="coerce")
        if date_time.hasnans:
            problem = f'--{parameter} "{bound}" is neither seconds nor a date-time such as 2024-05-31T12:00:00.'
            raise InputError(problem, parameter=parameter) from None
        return convert_to_epoch_seconds(date_time)[0]
    return seconds + first_time if seconds < MIN_EPOCH_SECONDS < first_time else seconds
