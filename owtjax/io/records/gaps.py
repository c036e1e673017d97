"""Gap-free samples of a channel, for offline analysis. Interpolation is not causal, so no forecast uses it."""

import numpy as np
import xarray as xr

from owtjax.errors import InputError

_MIN_SAMPLE_COUNT = 4


def extract_contiguous_samples(channel: xr.DataArray, sample_rate: float, fill: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the times (s) and values of `channel`, sampled at `sample_rate` (Hz), with no sample missing.

    With `fill`, missing samples between the first and the last are interpolated linearly. Without it, or if most
    samples are missing, a gap raises `InputError`.
    """
    is_present = np.isfinite(channel.values)
    time = channel.time.values[is_present]
    values = channel.values[is_present]
    if len(values) < _MIN_SAMPLE_COUNT:
        raise InputError(
            f'channel "{channel.name}" has {len(values)} samples; a decomposition needs at least {_MIN_SAMPLE_COUNT}.'
        )
    grid_indices = np.append(0, np.cumsum(np.maximum(np.rint(np.diff(time) * sample_rate), 1)))
    missing_count = int(grid_indices[-1]) + 1 - len(values)
    if fill:
        if missing_count > len(values):
            problem = f'most of channel "{channel.name}" is missing.'
            raise InputError(problem, advice="Choose a span with --start and --stop.")
        all_indices = np.arange(grid_indices[-1] + 1)
        return np.interp(all_indices, grid_indices, time), np.interp(all_indices, grid_indices, values)
    if missing_count or not is_present.all():
        gap_times = time[:-1][np.diff(grid_indices) > 1] + 1 / sample_rate
        first_missing_time = np.concatenate([channel.time.values[~is_present], gap_times]).min()
        raise InputError(
            f'channel "{channel.name}" has missing samples, the first at {first_missing_time:.12g} s.',
            advice="Choose a span without any by --start and --stop, or interpolate them with --fill.",
        )
    return time, values
