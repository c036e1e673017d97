"""Records prepared for fitting: split in time, scaled by the fitting rows alone, and indexed by origin."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from owtjax.errors import InputError
from owtjax.forecast.layout import ForecastLayout, ModelChannel
from owtjax.forecast.series import (
    MAX_IMPUTED_GAP,
    find_scorable_origins,
    fit_recurrence,
    impute_short_gaps,
    subsample_evenly,
)

DEFAULT_WINDOW = 300  # samples
MIN_DEFAULT_WINDOW = 8  # samples
MIN_FITTING_ORIGINS = 40  # in addition to two horizons
MAX_RECURRENCE_ORDER = 16
INPUT_BOUND_FACTOR = 10  # times an input's largest excursion in the fitting rows
SCALING_CHUNK_ROWS = 65_536  # scaled at a time, so that a long record is never copied whole
QUANTILE_SAMPLE_COUNT = 50_000

# The role of each row of the concatenated records.
SEPARATOR_ROW = 0
FITTING_ROW = 1
TEST_ROW = 2
SEPARATOR_LENGTH = MAX_IMPUTED_GAP + 1  # rows of NaN after each record: too many to be imputed


@dataclass(frozen=True)
class ForecastDataset:
    """Records concatenated in time, with rows of NaN after each so that no window spans two.

    Attributes:
        layout: The channels, with the scaling of `series`.
        time: The time of each row in s, with shape (rows,).
        series: The scaled values with short dropouts imputed, with shape (rows, channels).
        missing: Which values of `series` were not measured.
        fitting: The origins whose window and horizon lie in the first part of a record.
        testing: The origins whose horizon lies in the remainder.
    """

    layout: ForecastLayout
    time: np.ndarray
    series: np.ndarray
    missing: np.ndarray
    fitting: np.ndarray
    testing: np.ndarray


def build_dataset(
    records: Sequence[tuple[np.ndarray, np.ndarray]],
    layout: ForecastLayout,
    test_fraction: float,
    are_inputs_explicit: bool,
) -> ForecastDataset:
    """Concatenate, split and scale `records`.

    Args:
        records: Each record's times (rows,) in s and values (rows, channels), on an even grid.
        layout: The channels, not yet scaled. A `window` of 0 is replaced by one that suits the records' length.
        test_fraction: The fraction at the end of each record that is held out for scoring.
        are_inputs_explicit: Whether the user named the inputs, in which case only empty or constant ones are dropped.

    Raises:
        InputError: If the records are too short, a target is empty or constant, or no input remains.
    """
    lengths = [len(time) for time, _ in records]
    fitting_lengths = [int((1 - test_fraction) * length + 1e-9) for length in lengths]
    time, series, row_roles = _concatenate_records(records, fitting_lengths)

    layout = replace(layout, window=layout.window or _choose_default_window(fitting_lengths, layout))
    if max(fitting_lengths) < layout.window + layout.horizon:
        raise _make_too_short_error(sum(lengths), 0, layout, test_fraction)
    layout, kept_columns = _fit_layout(series, row_roles == FITTING_ROW, layout, are_inputs_explicit)
    if len(kept_columns) < series.shape[1]:
        series = series[:, kept_columns]
    for start in range(0, len(series), SCALING_CHUNK_ROWS):
        rows = slice(start, start + SCALING_CHUNK_ROWS)
        series[rows] = layout.scale_values(series[rows])
    missing = np.isnan(series)
    impute_short_gaps(series, missing, layout.recurrences)
    series[row_roles == SEPARATOR_ROW] = np.nan

    origins = find_scorable_origins(series, missing, layout)
    is_fitting = (row_roles[origins] == FITTING_ROW) & (row_roles[origins + layout.horizon] == FITTING_ROW)
    fitting_origins = origins[is_fitting]
    fitting_origins = fitting_origins[np.isfinite(series[fitting_origins + 1]).all(axis=1)]
    test_origins = origins[row_roles[origins + 1] == TEST_ROW]
    if len(fitting_origins) < _count_required_origins(layout):
        raise _make_too_short_error(sum(lengths), len(fitting_origins), layout, test_fraction)
    if test_fraction and not len(test_origins):
        raise InputError(
            f"the last {test_fraction:.0%} of the record has no whole window followed by {layout.horizon} samples, so "
            "nothing can be scored.",
            parameter="test_fraction",
            advice="Raise --test-fraction, or give --test-fraction 0 to train without a score.",
        )
    return ForecastDataset(layout, time, series, missing, fitting_origins, test_origins)


def _concatenate_records(
    records: Sequence[tuple[np.ndarray, np.ndarray]], fitting_lengths: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the times, values and row roles of the (time, values) `records`, with separator rows after each.

    The first `fitting_lengths` rows of each record are fitting rows, and its others are test rows.
    """
    times = []
    values = []
    row_roles = []
    for (record_time, record_values), fitting_length in zip(records, fitting_lengths, strict=True):
        times += [record_time, np.full(SEPARATOR_LENGTH, np.nan)]
        values += [record_values, np.full((SEPARATOR_LENGTH, record_values.shape[1]), np.nan)]
        row_counts = [fitting_length, len(record_time) - fitting_length, SEPARATOR_LENGTH]
        row_roles.append(np.repeat([FITTING_ROW, TEST_ROW, SEPARATOR_ROW], row_counts))
    return np.concatenate(times), np.ascontiguousarray(np.concatenate(values)), np.concatenate(row_roles)


def _choose_default_window(fitting_lengths: Sequence[int], layout: ForecastLayout) -> int:
    """Return a window in samples that holds many periods, yet leaves most of the records' fitting rows as origins."""
    preferred = max(DEFAULT_WINDOW, 2 * layout.horizon)
    longest = min(sum(fitting_lengths) // 8, int(np.median(fitting_lengths)) // 3)
    return layout.longest_preview + max(min(preferred, longest), MIN_DEFAULT_WINDOW)


def _fit_layout(
    series: np.ndarray, is_fitting_row: np.ndarray, layout: ForecastLayout, are_inputs_explicit: bool
) -> tuple[ForecastLayout, list[int]]:
    """Fit each channel's scaling to the fitting rows of `series` (rows, channels), and drop uninformative inputs.

    Returns:
        The `layout` of the remaining channels, and their columns in `series`.
    """
    fitted_channels: dict[int, ModelChannel] = {}
    dropped_by_defect: dict[str, list[str]] = {}
    for column, channel in enumerate(layout.channels):
        values = np.where(is_fitting_row, series[:, column], np.nan)
        is_target = column in layout.targets
        defect = _find_defect(values[is_fitting_row], strict=not (are_inputs_explicit or is_target))
        if defect is None:
            fitted_channels[column] = _fit_channel(channel, values, layout.window, is_target)
        elif is_target:
            raise InputError(
                f'the target "{channel.name}" is {defect} in the rows used for fitting.', parameter="target"
            )
        else:
            dropped_by_defect.setdefault(defect, []).append(channel.label)
    kept_columns = list(fitted_channels)
    reasons = "; ".join(f"{', '.join(labels)} ({defect})" for defect, labels in dropped_by_defect.items())
    input_count = sum(column < layout.inputs for column in kept_columns)
    if not input_count:
        raise InputError(f"no input is left to forecast from: {reasons}.", parameter="inputs")
    if dropped_by_defect:
        warnings.warn(f"inputs left out, based on the rows used for fitting: {reasons}.", stacklevel=1)
    targets = tuple(kept_columns.index(column) for column in layout.targets)
    return replace(layout, channels=tuple(fitted_channels.values()), inputs=input_count, targets=targets), kept_columns


def _fit_channel(channel: ModelChannel, values: np.ndarray, window: int, is_target: bool) -> ModelChannel:
    """Return `channel` with the mean, scale, bound and autoregression of `values`, in which NaN is ignored."""
    mean = float(np.nanmean(values))
    scale = float(np.nanstd(values))
    scaled_values = (values - mean) / scale
    bound = None if is_target else INPUT_BOUND_FACTOR * float(np.nanmax(np.abs(scaled_values)))
    order = min(MAX_RECURRENCE_ORDER, max(window // 4, 1))
    recurrence = tuple(fit_recurrence(scaled_values, order).tolist())
    return replace(channel, mean=mean, scale=scale, bound=bound, recurrence=recurrence)


def _find_defect(values: np.ndarray, strict: bool) -> str | None:
    """Return why a channel with these `values` is uninformative, or None. `strict` also rejects marginal channels."""
    measured = values[np.isfinite(values)]
    if not len(measured):
        return "empty"
    if np.ptp(measured) <= 1e-14 * np.abs(measured).max():
        return "constant"
    if not strict:
        return None
    if len(measured) < len(values) / 2:
        return "mostly missing"
    central_range = np.ptp(np.quantile(subsample_evenly(measured, QUANTILE_SAMPLE_COUNT), [0.05, 0.95]))
    return "nearly always constant" if central_range < 1e-3 * np.ptp(measured) else None


def _count_required_origins(layout: ForecastLayout) -> int:
    """Return the fewest fitting origins from which a model with the horizon of `layout` is fitted."""
    return MIN_FITTING_ORIGINS + 2 * layout.horizon


def _make_too_short_error(
    sample_count: int, origin_count: int, layout: ForecastLayout, test_fraction: float
) -> InputError:
    """Return the error for records of `sample_count` samples that have only `origin_count` fitting origins."""
    required_origins = _count_required_origins(layout)
    required_samples = int(np.ceil((layout.window + layout.horizon + required_origins) / (1 - test_fraction)))
    sizes = f"a window of {layout.window:,} and a horizon of {layout.horizon:,}"
    if sample_count < required_samples:
        problem = f"the record holds {sample_count:,} samples; {sizes} need at least {required_samples:,}."
    else:
        problem = (
            f"gaps and ends of records leave {origin_count:,} whole windows to fit; {sizes} need {required_origins:,}."
        )
    return InputError(problem, parameter="window", advice="Try a shorter --window or --horizon.")
