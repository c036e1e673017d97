"""Read a sea from a wave probe's record, or from a table of wave components."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from owtjax.environment.waves import Sea, WavePlan, WavesTable, count_grid_samples
from owtjax.errors import InputError
from owtjax.io.records.record import get_channel, read_record
from owtjax.io.store.file_versions import FileVersions, get_file_versions
from owtjax.units import convert_units

COMPONENT_COLUMNS = ("omega_rad_s", "amplitude_m", "phase_deg", "heading_deg")
HEADER_SEARCH_BYTES = 4000  # a file is a component table if it names omega_rad_s within these
ELEVATION_NAME_FRAGMENTS = ("wave_elevation", "elev", "wave", "")  # by priority; "" matches a file's only channel
MIN_SAMPLE_COUNT = 8
MAX_GAP_PERIODS = 1 / 8  # gaps shorter than this fraction of a wave period are interpolated linearly
TIME_TOLERANCE_STEPS = 1.5  # one sample interval, with an allowance for jitter
TAPER_PERIODS = 2  # the length of the margin that is added at each end of a record


def read_waves(table: WavesTable, duration: float) -> Sea | None:
    """Read the wave components of a case.

    Args:
        table: The case's waves table. Its `file` is a probe's record or a table with the `COMPONENT_COLUMNS`.
        duration: The run's length in s. Time zero is a record's first sample.

    Returns:
        The components, or None if the case has no wave file or its waves are inactive.

    Raises:
        InputError: If a record is shorter than `duration` or has a long gap, or a table is incomplete.
    """
    if table.file is None or not table.active:
        return None
    path = Path(table.file)
    return _read_cached(path, get_file_versions("waves.file", path), table.channel, duration)


@lru_cache(maxsize=16)
def _read_cached(path: Path, version: FileVersions, channel_name: str | None, duration: float) -> Sea:
    """Return the sea in the component table or probe record at `path`. The file's `version` only keys the cache."""
    with path.open("rb") as file:
        is_component_table = re.search(rb"omega.rad.s", file.read(HEADER_SEARCH_BYTES).lower())
    if is_component_table:
        return _read_component_table(path, duration)
    return _read_probe_record(path, channel_name, duration)


def _read_probe_record(path: Path, channel_name: str | None, duration: float) -> Sea:
    """Return the Fourier components of the elevation in `channel_name`, which must cover `duration` seconds."""
    record = read_record(path)
    probe = get_channel(record, channel_name or _find_elevation_channel(path, [str(name) for name in record.data_vars]))
    elevation = np.asarray(convert_units(probe.values, probe.attrs.get("units") or "m", "m"))
    time = record.time.values - record.time.values[0]
    time_step = 1 / record.attrs["sample_rate"]
    if duration > time[-1] + TIME_TOLERANCE_STEPS * time_step:
        raise InputError(
            f"{path} holds {time[-1]:.6g} s of waves, but duration is {duration:g} s.",
            parameter="duration",
            advice="Shorten the run.",
        )
    is_valid = np.isfinite(elevation)
    if is_valid.sum() < MIN_SAMPLE_COUNT:
        raise InputError(
            f'{path}: "{probe.name}" has too few samples to describe waves: {is_valid.sum()}, '
            f"and at least {MIN_SAMPLE_COUNT} are needed."
        )
    uniform_time = np.arange(round(time[-1] / time_step) + 1) * time_step
    resampled = np.interp(uniform_time, time[is_valid], elevation[is_valid])
    sea = _compute_fourier_components(resampled - resampled.mean(), time_step)

    gap_start, gap_length = _find_longest_gap(np.r_[0, time[is_valid], time[-1]], duration)
    if gap_length > max(TIME_TOLERANCE_STEPS * time_step, MAX_GAP_PERIODS * float(sea.period)):
        raise InputError(
            f'{path}: "{probe.name}" has no samples for {gap_length:.3g} s from {gap_start:.6g} s on.',
            advice="Fill the gap, or end the run before it.",
        )
    return sea


def _find_elevation_channel(path: Path, channel_names: list[str]) -> str:
    """Return the one of `channel_names` that is the wave elevation, or raise InputError if that is ambiguous."""
    for fragment in ELEVATION_NAME_FRAGMENTS:
        matches = [name for name in channel_names if fragment in name.lower()]
        if len(matches) == 1:
            return matches[0]
    raise InputError(
        f"{path}: set waves.channel to the wave elevation. The file has: {', '.join(channel_names)}.",
        parameter="waves.channel",
    )


def _find_longest_gap(times: np.ndarray, duration: float) -> tuple[float, float]:
    """Return the start and length in s of the longest interval between `times` that begins before `duration`."""
    intervals = np.where(times[:-1] < duration, np.diff(times), 0)
    return times[intervals.argmax()], intervals.max()


def _compute_fourier_components(elevation: np.ndarray, time_step: float) -> Sea:
    """Return the harmonics that sum to a zero-mean `elevation` in m, sampled every `time_step` seconds."""
    record_omega = 2 * np.pi * np.fft.rfftfreq(len(elevation), time_step)
    period = _estimate_peak_period(record_omega[1:], np.fft.rfft(elevation)[1:])
    margin_length = min(round(TAPER_PERIODS * period / time_step), len(elevation) - 1)
    tapered = _add_tapered_margins(elevation, margin_length)

    fft_length = 2 ** int(np.ceil(np.log2(len(tapered))))
    padded = np.pad(tapered, (0, fft_length - len(tapered)))
    amplitude = 2 / fft_length * np.fft.rfft(np.roll(padded, -margin_length))  # the first sample is at time zero
    plan = WavePlan(count_grid_samples(fft_length * time_step, period), fft_length * time_step, harmonic=True)
    harmonics = np.arange(1, min(fft_length, plan.samples) // 2)
    omega = 2 * np.pi * harmonics / plan.span
    return _build_sea(omega, amplitude[harmonics], np.zeros(len(harmonics)), period, plan)


def _add_tapered_margins(elevation: np.ndarray, margin_length: int) -> np.ndarray:
    """Extend `elevation` smoothly to zero over `margin_length` samples at each end, so that its FFT has no jump.

    The components have no constant term, so the margins are also offset to make the result's mean zero.
    """
    taper = np.sin(np.linspace(0, np.pi / 2, margin_length)) ** 2
    extended = np.pad(elevation, margin_length, mode="reflect", reflect_type="odd")
    extended *= np.r_[taper, np.ones(len(elevation)), taper[::-1]]
    margin_weights = taper * (1 - taper)
    offset_weights = np.r_[margin_weights, np.zeros(len(elevation)), margin_weights[::-1]]
    return extended - extended.sum() / offset_weights.sum() * offset_weights


def _read_component_table(path: Path, duration: float) -> Sea:
    """Return the sea whose components are the rows at `path`, for a run of `duration` seconds.

    A row stands for amplitude · cos(ω t + phase). Its optional heading is relative to `waves.heading`.
    """
    # The rows are not samples, but the file has a record's layout, so any sample rate serves.
    table = read_record(path, sample_rate=1).dropna("time", how="all")
    columns = {re.sub(r"\W+", "_", str(name).lower()): column.values for name, column in table.data_vars.items()}
    columns.setdefault("heading_deg", np.zeros(table.sizes["time"]))
    for name in COMPONENT_COLUMNS:
        if name not in columns:
            raise InputError(f"{path}: a table of wave components needs a column of numbers named {name}.")
    components = np.array([columns[name] for name in COMPONENT_COLUMNS])
    omega, amplitude, phase, heading = components
    if not len(omega) or not np.isfinite(components).all() or omega.min() <= 0:
        raise InputError(f"{path}: every wave component needs a number in each column, and omega_rad_s above zero.")
    period = _estimate_peak_period(omega, amplitude)
    plan = WavePlan(count_grid_samples(duration, period), duration, harmonic=False)
    return _build_sea(omega, amplitude * np.exp(1j * np.deg2rad(phase)), np.deg2rad(heading), period, plan)


def _estimate_peak_period(omega: np.ndarray, amplitude: np.ndarray) -> float:
    """Return the period in s at the median of the variance of components with `amplitude` at `omega` (rad/s).

    It is capped at four times the period at the 99th percentile, so that a tide or swell does not hide short waves.
    """
    order = np.argsort(omega)
    cumulative_variance = np.cumsum(np.abs(amplitude[order]) ** 2)
    quantile_indices = np.searchsorted(cumulative_variance, np.array([0.5, 0.99]) * cumulative_variance[-1])
    median_omega, upper_omega = omega[order][quantile_indices]
    return float(2 * np.pi / max(median_omega, upper_omega / 4))


def _build_sea(omega: np.ndarray, amplitude: np.ndarray, heading: np.ndarray, period: float, plan: WavePlan) -> Sea:
    """Return a `Sea` of NumPy arrays in SI units, so that a cached one serves float32 and float64 runs alike."""
    return Sea(omega, amplitude, heading, np.asarray(period), plan)  # type: ignore[arg-type]
