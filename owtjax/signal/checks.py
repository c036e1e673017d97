"""Checks on the samples and options that a user passes to `owtjax.signal`."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from owtjax.errors import InputError

MAX_WORKING_ELEMENTS = 10**9  # samples times trials, or samples times SSA's window
TIME_STEP_TOLERANCE = 0.25  # as a fraction of the median step


def check_integer(parameter: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    """Return `value` as an int, or raise an InputError for `parameter` unless it is an integer within the bounds."""
    if not isinstance(value, Integral) or int(value) < minimum or (maximum is not None and int(value) > maximum):
        bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum:,}"
        raise InputError(f"{parameter} must be an integer {bounds}, not {value}.", parameter=parameter)
    return int(value)


def check_memory_limit(parameter: str, row_count: int, sample_count: int) -> None:
    """Raise an InputError if `parameter` asks for working arrays, (`row_count`, `sample_count`), of many gigabytes."""
    if sample_count * row_count > MAX_WORKING_ELEMENTS:
        raise InputError(
            f"{sample_count:,} samples with {parameter} = {row_count:,} need too much memory: the product may be "
            f"{MAX_WORKING_ELEMENTS:,} at most.",
            parameter=parameter,
            advice=f"Lower {parameter}, or take a shorter span.",
        )


def check_finite(values: np.ndarray, parameter: str) -> None:
    """Raise an InputError that locates the first NaN or infinity in `values`, (samples,) or (windows, samples)."""
    if np.isfinite(values).all():
        return
    indices = np.argwhere(~np.isfinite(values))
    first = tuple(indices[0])
    location = f"sample {first[0]}" if values.ndim == 1 else f"sample {first[1]} of window {first[0]}"
    raise InputError(
        f"{location} is {values[first]} ({len(indices):,} in all are not finite).",
        parameter=parameter,
        advice="Fill the missing samples, or take a span without them.",
    )


def check_spacing(time: ArrayLike, sample_count: int) -> None:
    """Raise an InputError unless `time` holds `sample_count` evenly spaced times, with any origin and unit."""
    time = np.asarray(time)
    if time.shape != (sample_count,):
        raise InputError(
            f"time has the shape {time.shape}, but the signal has {sample_count:,} samples.", parameter="time"
        )
    steps = np.diff(time).astype(float)
    median_step = np.nanmedian(steps)
    is_even = np.abs(steps - median_step) < TIME_STEP_TOLERANCE * median_step
    if not is_even.all():
        index = is_even.argmin()
        raise InputError(
            f"the samples are not evenly spaced: time goes from {time[index]} to {time[index + 1]} after sample "
            f"{index}.",
            parameter="time",
            advice="Resample the signal, or take a span without the gap.",
        )
