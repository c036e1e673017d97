"""From rows of samples to windows. A series is (rows, channels), and a row of NaN marks a break that no window spans.

An origin is the last row of a window, from which a forecast starts. A gap of a few samples is imputed by each channel's
own linear prediction, so it draws on the past alone.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from owtjax.forecast.layout import ForecastLayout

MAX_IMPUTED_GAP = 5  # samples
MAX_RECURRENCE_SEGMENTS = 20_000
MIN_SEGMENTS_PER_WEIGHT = 5
RECURRENCE_PENALTY = 1e-6  # per segment, on scaled data


def count_elapsed_rows(elapsed: np.ndarray | float, sample_rate: float, preview: int = 0) -> np.ndarray:
    """Return how many rows apart two samples go that are `elapsed` seconds apart, at `sample_rate` in Hz.

    A long gap is shortened to the least that neither imputation nor a `preview` of that many samples can cross.
    """
    return np.clip(np.rint(elapsed * sample_rate), 1, MAX_IMPUTED_GAP + 2 + preview).astype(int)


def insert_gap_rows(
    time: np.ndarray, values: np.ndarray, sample_rate: float, preview: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `time` (s) and `values` (rows, channels), with rows of NaN where the time skips samples.

    `sample_rate` is in Hz. `preview` is the most samples by which a channel is known ahead, which a gap must exceed.
    """
    rows = np.r_[0, np.cumsum(count_elapsed_rows(np.diff(time), sample_rate, preview))]
    row_count = rows[-1] + 1
    if row_count == len(time):
        return time, values
    padded_time = np.full(row_count, np.nan)
    padded_time[rows] = time
    padded_values = np.full((row_count, values.shape[1]), np.nan)
    padded_values[rows] = values
    return padded_time, padded_values


def fit_recurrence(x: np.ndarray, order: int) -> np.ndarray:
    """Return the weights, oldest first, that predict the scaled channel `x` from its last `order` samples.

    If `x` has too few segments without NaN, the weights repeat the last sample.
    """
    segments = subsample_evenly(sliding_window_view(x, order + 1), MAX_RECURRENCE_SEGMENTS)
    segments = segments[np.isfinite(segments).all(axis=1)]
    if len(segments) < MIN_SEGMENTS_PER_WEIGHT * order:
        return np.eye(order)[-1]
    past = segments[:, :-1]
    present = segments[:, -1]
    return np.linalg.solve(past.T @ past + RECURRENCE_PENALTY * len(past) * np.eye(order), past.T @ present)


def impute_short_gaps(series: np.ndarray, missing: np.ndarray, recurrences: np.ndarray, start: int = 0) -> None:
    """Fill the first MAX_IMPUTED_GAP samples of each gap in `series`, in place, from row `start` on.

    `missing` marks the samples that were never measured. `recurrences`, (order, channels), are the weights that predict
    each channel from its previous samples.
    """
    before_start = np.ones((MAX_IMPUTED_GAP, missing.shape[1]), bool)
    recently_missing = sliding_window_view(np.r_[before_start, missing], MAX_IMPUTED_GAP + 1, axis=0)
    for row in start + np.flatnonzero(missing[start:].any(axis=1)):
        is_imputed = missing[row] & ~recently_missing[row].all(axis=1)
        if is_imputed.any():
            past = series[max(row - len(recurrences), 0) : row, is_imputed]
            precedes_break = np.isnan(past)[::-1].cumsum(axis=0)[::-1] > 0
            past[precedes_break] = 0
            series[row, is_imputed] = (past * recurrences[-len(past) :, is_imputed]).sum(axis=0)


def find_complete_windows(series: np.ndarray, length: int) -> np.ndarray:
    """Return, for each row of `series`, whether it is the last of `length` consecutive rows without NaN."""
    rows = np.arange(len(series))
    last_break = np.maximum.accumulate(np.where(np.isnan(series).any(axis=1), rows, -1))
    return rows - last_break >= length


def find_scorable_origins(series: np.ndarray, missing: np.ndarray, layout: ForecastLayout) -> np.ndarray:
    """Return the rows of `series` that end a complete window of inputs and start a complete horizon of targets.

    The horizon's last sample must have been measured, not imputed: `missing` marks those that were not.
    """
    targets = list(layout.targets)
    ends_window = find_complete_windows(series[:, : layout.inputs], layout.window)
    ends_horizon = find_complete_windows(series[:, targets], layout.horizon + 1) & ~missing[:, targets].any(axis=1)
    return np.flatnonzero(ends_window[: -layout.horizon] & ends_horizon[layout.horizon :])


def gather_windows(series: np.ndarray, origins: np.ndarray, window: int) -> np.ndarray:
    """Return the `window` rows of `series` that end at each of `origins`, as (origins, window, channels)."""
    return series[origins[:, None] + np.arange(1 - window, 1)]


def gather_futures(series: np.ndarray, origins: np.ndarray, horizon: int, columns: tuple[int, ...]) -> np.ndarray:
    """Return `columns` of the `horizon` rows of `series` after each of `origins`, as (origins, horizon, columns)."""
    rows = origins[:, None] + np.arange(1, horizon + 1)
    return series[rows[..., None], list(columns)]


def subsample_evenly(items: np.ndarray, max_count: int) -> np.ndarray:
    """Return every k-th of `items`, with the least k that leaves at most `max_count`."""
    stride = math.ceil(len(items) / max(max_count, 1))
    return items[:: max(stride, 1)]


def subsample_stratified(items: np.ndarray, max_count: int) -> np.ndarray:
    """Return one random item from each k consecutive `items`, with the least k that leaves at most `max_count`.

    Evenly spaced origins would see few phases of whatever repeats in a record. The random seed is fixed.
    """
    starts = subsample_evenly(np.arange(len(items)), max_count)
    stops = np.r_[starts[1:], len(items)]
    return items[np.random.default_rng(0).integers(starts, stops)]


def iterate_chunks(items: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Yield consecutive slices of `items` with `size` entries each; the last may be shorter."""
    return (items[start : start + size] for start in range(0, len(items), size))
