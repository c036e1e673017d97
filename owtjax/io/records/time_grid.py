"""Mapping of a logger's timestamps to a regular time grid.

A timestamp that is slightly early or late moves to its grid point, and its values are not changed. Dropped samples
become NaN. After a long gap, or one that is not a whole number of steps, the grid restarts: that is a "jump". Nothing
is interpolated, so no sample depends on a later one.
"""

from dataclasses import dataclass

import numpy as np

from owtjax.errors import InputError
from owtjax.io.records.columns import RawTable, check_table_size

MAX_FILLED_GAP = 1000  # samples; a longer gap stays a jump in time
MIN_RELATIVE_STEP = 0.25  # of the nominal step
RATE_WINDOW = 50  # samples
RATE_TOLERANCE = 0.04  # the relative error of a regular clock's rate over RATE_WINDOW

_MAX_RELATIVE_STEP = 1.75  # of the median step, in the estimate of the nominal step
_MEDIAN_SAMPLE_COUNT = 100_000
_MIN_FILL_BUDGET = 100_000  # NaN samples that may be inserted into a record, however short it is
_MIN_GAP_STEPS = 1.5
_JITTER_MARGIN = 1.2
_MAX_GAP_REMAINDER = 0.25  # steps by which a filled gap may differ from a whole number, besides the jitter
_MAX_REPEATED_FRACTION = 0.2
_CLOCK_TOLERANCE = 2e-5  # a logger's relative rate error that is attributed to its oscillator
_MIN_REPORTED_SHIFT = 1e-3  # steps
_STATED_RATE_TOLERANCE = 0.01
_MAX_SIGNIFICANT_DIGITS = 15
_MAX_HOLD_STEPS = 5  # nominal steps for which resampling holds a sample
_HOLD_TOLERANCE = 1e-6  # steps


@dataclass(frozen=True)
class TimeGrid:
    """A regular time axis, and the table row that belongs at each of its points.

    Attributes:
        time: The grid points in seconds, of shape (samples,).
        sample_rate: The rate in Hz.
        rows: The row index at each point, -1 where a sample is missing; or None if point i is row i for every row.
    """

    time: np.ndarray
    sample_rate: float
    rows: np.ndarray | None

    def gather_values(self, values: np.ndarray) -> np.ndarray:
        """Return a column's `values`, one per table row, at the grid points, with NaN where a sample is missing."""
        return values if self.rows is None else np.where(self.rows < 0, np.nan, values[self.rows])


def find_time_grid(table: RawTable, time: np.ndarray, rows: np.ndarray | None, sample_rate: float | None) -> TimeGrid:
    """Return the regular grid for the `rows` (None for all) of `table`, whose rows have this `time` in seconds.

    A user's `sample_rate` in Hz must agree with regular times, and resamples irregular ones, which without it raise
    `InputError`. Gaps and jitter are reported in the table's warnings and notes.
    """
    time, rows = _order_rows(table, time, rows)
    if len(time) < 2:
        stated_rate = sample_rate or table.sample_rate
        if not stated_rate:
            raise InputError("it holds only one sample.")
        return TimeGrid(time, stated_rate, rows)
    steps = np.diff(time)
    rounding_error = 4 * np.spacing(max(abs(time[0]), abs(time[-1])))
    if np.ptp(steps) <= max(1e-9 * steps[0], rounding_error):
        duration = time[-1] - time[0]
        _check_stated_rate(len(steps) / duration, sample_rate)
        return TimeGrid(time, _round_rate(len(steps) / duration, rounding_error / duration), rows)

    rows = np.arange(len(time)) if rows is None else rows
    nominal_step = _estimate_nominal_step(steps)
    steps /= nominal_step  # in place, as a record may have tens of millions of rows
    step_counts, is_jump = _count_grid_steps(steps)
    irregular_index = _find_irregular_step(steps, step_counts, is_jump)
    if irregular_index is not None:
        if sample_rate:
            return _resample_with_hold(table, time, rows, sample_rate, nominal_step)
        problem = (
            f"time steps by {steps[irregular_index] * nominal_step:.4g} s, "
            f"where the usual step is {nominal_step:.4g} s."
        )
        raise InputError(
            table.add_row_location(rows[irregular_index + 1], problem),
            advice="Read one regular part with --start and --stop, or resample with --sample-rate.",
        )
    _warn_about_gaps(table, rows, steps, step_counts, nominal_step)
    del steps
    step_counts[is_jump] = 1
    grid_indices = np.concatenate([[0], step_counts.cumsum(dtype=np.int64)])
    return _snap_to_grid(table, time, rows, grid_indices, is_jump, sample_rate)


def _order_rows(table: RawTable, time: np.ndarray, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the strictly increasing times of the `rows` (None for all) of `table`, and their row indices.

    A table that runs backwards throughout is reversed. Otherwise a repeated or earlier time is reported as a bad row.
    """
    time = time if rows is None else time[rows]
    if (time[1:] > time[:-1]).all():
        return time, rows
    rows = np.arange(len(time)) if rows is None else rows
    if len(time) > 2 and (time[1:] < time[:-1]).all():
        table.warnings.append("The rows run from the newest to the oldest, and were reversed.")
        return time[::-1], rows[::-1]
    is_out_of_order = np.concatenate([[False], time[1:] <= np.maximum.accumulate(time)[:-1]])
    index = is_out_of_order.argmax()
    if time[index] < time[index - 1]:
        problem = f"time goes backwards, from {time[index - 1]:.15g} s to {time[index]:.15g} s"
    else:
        problem = f"the time {time[index]:.15g} s is repeated"
        if is_out_of_order.mean() >= _MAX_REPEATED_FRACTION:
            raise InputError(
                table.add_row_location(rows[index], f"{problem}, as are {is_out_of_order.mean():.0%} of them."),
                advice="If the timestamps are coarser than the sampling, count the rows with --time-column none and "
                "--sample-rate.",
            )
    table.report_bad_items(table.add_row_location(rows[index], problem), int(is_out_of_order.sum()), "rows")
    return time[~is_out_of_order], rows[~is_out_of_order]


def _estimate_nominal_step(steps: np.ndarray) -> float:
    """Return the mean of those time `steps` that are near their median, which excludes gaps."""
    median = np.quantile(steps[:: len(steps) // _MEDIAN_SAMPLE_COUNT + 1], 0.5, method="lower")
    return steps.mean(where=(steps > MIN_RELATIVE_STEP * median) & (steps < _MAX_RELATIVE_STEP * median))


def _count_grid_steps(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the whole number of grid steps in each of `steps` (in nominal steps), and whether each is a jump.

    A jump is a gap that is too long to fill with NaN, or that is not a whole number of steps.
    """
    # Jitter lengthens steps as much as it shortens them, and such a step is not a gap.
    jitter = min(max(1 - steps.min(), 0), 1 - MIN_RELATIVE_STEP)
    step_counts = np.where(steps < max(_MIN_GAP_STEPS, 1 + _JITTER_MARGIN * jitter), 1, np.rint(steps))
    # If filling the gaps would more than double a long record, fill only single dropped samples.
    fill_count = (step_counts - 1).sum(where=step_counts <= MAX_FILLED_GAP)
    max_step_count = MAX_FILLED_GAP if fill_count < max(len(steps) + 1, _MIN_FILL_BUDGET) else 2
    is_off_grid = (step_counts > 2) & (abs(steps - step_counts) > _MAX_GAP_REMAINDER + jitter)
    return step_counts, (step_counts > max_step_count) | is_off_grid


def _find_irregular_step(steps: np.ndarray, step_counts: np.ndarray, is_jump: np.ndarray) -> int | None:
    """Return the index of a step that is far too short or lies where the rate changes, or None if there is none.

    `steps` are in nominal steps, `step_counts` are their whole numbers of grid steps, and `is_jump` marks restarts.
    """
    if steps.min() < MIN_RELATIVE_STEP:
        return int((steps < MIN_RELATIVE_STEP).argmax())
    window_starts = np.arange(0, len(steps), RATE_WINDOW)
    drifts = abs(np.add.reduceat(np.where(is_jump, 0, steps - step_counts), window_starts))
    if drifts.max() < RATE_TOLERANCE * RATE_WINDOW:
        return None
    start = window_starts[(drifts >= RATE_TOLERANCE * RATE_WINDOW).argmax()]
    return int(start + abs(steps - step_counts)[start : start + RATE_WINDOW].argmax())


def _warn_about_gaps(
    table: RawTable, rows: np.ndarray, steps: np.ndarray, step_counts: np.ndarray, nominal_step: float
) -> None:
    """Add a warning to `table` if any of the `steps` between its `rows` spans more than one grid step.

    `steps` are in multiples of `nominal_step` (s), and `step_counts` are their whole numbers of grid steps.
    """
    gaps = np.flatnonzero(step_counts > 1)
    if len(gaps):
        longest = gaps[steps[gaps].argmax()]
        table.warnings.append(
            f"Gaps in time: {len(gaps):,}, with {(step_counts[gaps] - 1).sum():,.0f} samples missing. The longest is "
            f"{steps[longest] * nominal_step:.4g} s, before {table.locate_row(rows[longest + 1])}."
        )


def _snap_to_grid(
    table: RawTable,
    time: np.ndarray,
    rows: np.ndarray,
    grid_indices: np.ndarray,
    is_jump: np.ndarray,
    sample_rate: float | None,
) -> TimeGrid:
    """Return the grid that puts the `rows` of `table`, measured at `time` (s), at the points `grid_indices`.

    The grid restarts at the measured time after each step marked in `is_jump`. Its rate is the roundest that fits the
    times, and must agree with the user's `sample_rate` (Hz) if there is one.
    """
    point_count = grid_indices[-1] + 1
    check_table_size(point_count * len(table.columns))
    segment_starts = np.concatenate([[0], np.flatnonzero(is_jump) + 1])
    segment_ends = np.append(segment_starts[1:], len(time)) - 1
    segment_steps = grid_indices[segment_ends] - grid_indices[segment_starts]

    def build_grid_times(rate: float) -> np.ndarray:
        """Return the grid points in seconds at `rate` (Hz), each segment starting at its first measured time."""
        offsets = np.arange(point_count) - np.repeat(grid_indices[segment_starts], segment_steps + 1)
        return np.repeat(time[segment_starts], segment_steps + 1) + offsets / rate

    duration = (time[segment_ends] - time[segment_starts]).sum()
    measured_rate = segment_steps.sum() / duration
    _check_stated_rate(measured_rate, sample_rate)
    # Rounding the rate may move the end of the longest segment by half a step for jitter, or a quarter for drift.
    max_residual = abs(build_grid_times(measured_rate)[grid_indices] - time).max()
    jitter_tolerance = min(2 * max_residual * np.sqrt(len(segment_starts)) / duration, 0.5 / segment_steps.max())
    drift_tolerance = min(_CLOCK_TOLERANCE, 0.25 / segment_steps.max())
    rate = _round_rate(measured_rate, max(jitter_tolerance, drift_tolerance))

    grid_times = build_grid_times(rate)
    max_shift = abs(grid_times[grid_indices] - time).max()
    if max_shift * rate > _MIN_REPORTED_SHIFT:
        messages = table.warnings if max_shift * rate > 1 else table.notes
        messages.append(
            f"The clock jitters or drifts: times moved by up to {max_shift:.2g} s, onto a grid of {rate:g} Hz."
        )
    if point_count == len(time) == table.row_count and rows[0] == 0:
        return TimeGrid(grid_times, rate, None)
    grid_rows = np.full(point_count, -1)
    grid_rows[grid_indices] = rows
    return TimeGrid(grid_times, rate, grid_rows)


def _check_stated_rate(measured_rate: float, sample_rate: float | None) -> None:
    """Raise `InputError` if the user gave a `sample_rate` that differs from the time column's `measured_rate` (Hz)."""
    if sample_rate and abs(sample_rate / measured_rate - 1) > _STATED_RATE_TOLERANCE:
        raise InputError(
            f"its time column steps at {measured_rate:.6g} Hz, but --sample-rate is {sample_rate:g}.",
            parameter="sample_rate",
            advice="To lower the rate use --decimate; to ignore the column, add --time-column none.",
        )


def _round_rate(measured_rate: float, tolerance: float) -> float:
    """Return the rate within a relative `tolerance` of `measured_rate` that has the fewest digits, in Hz or as 1/Hz."""
    for digits in range(1, _MAX_SIGNIFICANT_DIGITS + 1):
        rounded_rate = float(f"{measured_rate:.{digits}g}")
        rounded_step = float(f"{1 / measured_rate:.{digits}g}")
        for rate in (rounded_rate, 1 / rounded_step):
            if abs(rate / measured_rate - 1) <= tolerance:
                return rate
    return float(measured_rate)


def _resample_with_hold(
    table: RawTable, time: np.ndarray, rows: np.ndarray, sample_rate: float, nominal_step: float
) -> TimeGrid:
    """Return a grid at `sample_rate` (Hz) whose points take the latest of the `rows` measured at irregular `time` (s).

    This is a zero-order hold. A point is missing if that row is older than a grid step and several `nominal_step` (s).
    """
    step_count = (time[-1] - time[0]) * sample_rate
    check_table_size(step_count * len(table.columns))
    grid_times = time[0] + np.arange(int(step_count + _HOLD_TOLERANCE) + 1) / sample_rate
    latest = np.searchsorted(time, grid_times + _HOLD_TOLERANCE / sample_rate, side="right") - 1
    is_stale = grid_times - time[latest] > max(1 / sample_rate, _MAX_HOLD_STEPS * nominal_step)
    table.warnings.append(
        f"The times are irregular: each sample at {sample_rate:g} Hz is the latest one measured by then."
    )
    return TimeGrid(grid_times, sample_rate, np.where(is_stale, -1, rows[latest]))
