"""Decimation of a record with a causal anti-aliasing filter, and the factor that an oversampled channel allows."""

from itertools import pairwise

import numpy as np
import pandas as pd

from owtjax.errors import InputError
from owtjax.io.records.columns import RawTable
from owtjax.io.records.time_grid import TimeGrid

FILTER_ORDER = 8  # of the Butterworth low-pass filter
RELATIVE_CUTOFF = 0.7  # of the new Nyquist frequency
GROUP_DELAY = 1 / (np.sin(np.pi / (2 * FILTER_ORDER)) * np.pi * RELATIVE_CUTOFF)  # at low frequency, in new samples

SAMPLES_PER_PERIOD = 10  # that a suggested factor leaves
_VARIANCE_FRACTION = 0.95
_MIN_SUGGESTED_FACTOR = 4
_MIN_ANALYSED_SAMPLES = 500
_MAX_ANALYSED_SAMPLES = 1 << 18
_DRIFT_BINS = 3  # the lowest frequency bins, which hold drift rather than motion
_MIN_CYCLE_COUNT = 20
_MIN_JUMP_STEPS = 1.5


def find_contiguous_segments(time: np.ndarray, sample_rate: float) -> list[slice]:
    """Return the slices of `time` (s) between its jumps, within which it advances at `sample_rate` (Hz)."""
    starts_after_jumps = np.flatnonzero(np.diff(time) > _MIN_JUMP_STEPS / sample_rate) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *starts_after_jumps, len(time)])]


def decimate_table(table: RawTable, grid: TimeGrid, factor: int) -> TimeGrid:
    """Decimate in place by `factor` the columns of `table`, whose values are on `grid`, and return their new grid."""
    segments = find_contiguous_segments(grid.time, grid.sample_rate)
    time = np.concatenate([grid.time[segment][::factor] for segment in segments])
    if len(time) < 2:
        problem = f"it has only {len(grid.time):,} samples, too few for --decimate {factor}."
        raise InputError(problem, parameter="decimate")
    for column in table.columns:
        column.values = _decimate_values(column.values, factor, segments)
    sample_rate = grid.sample_rate / factor
    delay = GROUP_DELAY / sample_rate
    table.notes.append(f"Decimated by {factor}. The filter is causal, so channels lag by {delay:.2g} s.")
    return TimeGrid(time, sample_rate, rows=None)


def suggest_decimation_factor(values: np.ndarray) -> int:
    """Return the factor that leaves 10 samples in a period of the frequency below which 95% of the variance lies.

    Return 1 unless that factor is at least 4. A slow drift in `values` is not counted as motion.
    """
    values = values[:_MAX_ANALYSED_SAMPLES]
    values = values[np.isfinite(values)]
    if len(values) < _MIN_ANALYSED_SAMPLES or np.ptp(values) == 0:
        return 1
    values = (values - values.mean()) / np.ptp(values)
    amplitudes = abs(np.fft.rfft(values * np.hanning(len(values))))
    cumulative_power = np.cumsum(amplitudes[_DRIFT_BINS:] ** 2)
    cycle_count = _DRIFT_BINS + int(np.searchsorted(cumulative_power, _VARIANCE_FRACTION * cumulative_power[-1]))
    factor = int(len(values) / (SAMPLES_PER_PERIOD * max(cycle_count, _MIN_CYCLE_COUNT)))
    return factor if factor >= _MIN_SUGGESTED_FACTOR else 1


def _decimate_values(values: np.ndarray, factor: int, segments: list[slice]) -> np.ndarray:
    """Return one low-pass filtered sample in `factor` from each of the `segments` of `values`, concatenated.

    The filter starts at rest at a segment's first value. It is fed the last value during missing samples, which stay
    NaN in the result.
    """
    from scipy.signal import butter, sosfilt  # slow to import, and most records are not decimated

    sections = butter(FILTER_ORDER, RELATIVE_CUTOFF / factor, output="sos")
    decimated = []
    for segment in segments:
        samples = values[segment]
        first_value = samples[np.isfinite(samples).argmax()]
        deviations = pd.Series(samples - first_value).ffill().fillna(0).to_numpy()
        filtered = sosfilt(sections, deviations)[::factor] + first_value
        decimated.append(np.where(np.isnan(samples[::factor]), np.nan, filtered))
    return np.concatenate(decimated)
