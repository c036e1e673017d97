"""Summary statistics of a record, as `owtjax inspect` shows them."""

from datetime import UTC, datetime
from typing import TypedDict

import numpy as np
import xarray as xr

from owtjax.io.records.columns import format_names
from owtjax.io.records.date_times import MIN_EPOCH_SECONDS
from owtjax.io.records.decimation import SAMPLES_PER_PERIOD, suggest_decimation_factor

_MAX_EPOCH_SECONDS = 1e10  # the year 2286


class ChannelSummary(TypedDict):
    """A channel's statistics in its `unit`, None where not finite, and its number of `missing` samples."""

    unit: str
    mean: float | None
    std: float | None
    min: float | None
    max: float | None
    missing: int


class RecordSummary(TypedDict):
    """The output of `owtjax inspect --json`."""

    samples: int  # the number of times at which any channel has a value
    sample_rate: float  # Hz
    start: float  # s
    stop: float  # s
    channels: dict[str, ChannelSummary]
    notes: list[str]


def summarize_record(record: xr.Dataset) -> RecordSummary:
    """Return the size, time span, channel statistics and notes of `record`, as JSON-serializable values."""
    is_measured = np.zeros(record.sizes["time"], bool)
    channels = {}
    for name, variable in record.data_vars.items():
        is_present = np.isfinite(variable.values)
        is_measured |= is_present
        channels[str(name)] = _summarize_channel(variable, is_present)
    return RecordSummary(
        samples=int(is_measured.sum()),
        sample_rate=record.attrs["sample_rate"],
        start=float(record.time[0]),
        stop=float(record.time[-1]),
        channels=channels,
        notes=record.attrs.get("notes", "").splitlines() + _list_summary_notes(record, channels),
    )


def format_headline(summary: RecordSummary) -> str:
    """Return one sentence with the sample count, rate and time span in `summary`."""
    start = summary["start"]
    stop = summary["stop"]
    if MIN_EPOCH_SECONDS < start < _MAX_EPOCH_SECONDS:
        span = f"for {stop - start:.7g} s from {datetime.fromtimestamp(start, UTC):%Y-%m-%d %H:%M:%S} UTC"
    else:
        span = f"from {start:.10g} to {stop:.10g} s"
    return f"{summary['samples']:,} samples at {summary['sample_rate']:.7g} Hz, {span}."


def compute_envelope(values: np.ndarray, bin_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first index, minimum and maximum of each of at most `bin_count` equal bins of `values`."""
    bin_starts = np.unique(np.arange(bin_count) * len(values) // bin_count)
    return bin_starts, np.fmin.reduceat(values, bin_starts), np.fmax.reduceat(values, bin_starts)


def _summarize_channel(channel: xr.DataArray, is_present: np.ndarray) -> ChannelSummary:
    """Return the statistics of the samples of `channel` that the mask `is_present` selects."""
    values = channel.values if is_present.all() else channel.values[is_present]
    missing_count = len(is_present) - len(values)
    if not len(values):
        values = np.array([np.nan])
    with np.errstate(over="ignore", invalid="ignore"):
        return ChannelSummary(
            unit=channel.attrs["units"],
            mean=_convert_to_json_number(values.mean()),
            std=_convert_to_json_number(values.std()),
            min=_convert_to_json_number(values.min()),
            max=_convert_to_json_number(values.max()),
            missing=missing_count,
        )


def _convert_to_json_number(value: float) -> float | None:
    """Return `value` as a float, or None if it is NaN or infinite, which JSON cannot represent."""
    return float(value) if np.isfinite(value) else None


def _list_summary_notes(record: xr.Dataset, channels: dict[str, ChannelSummary]) -> list[str]:
    """Return notes on which version wrote `record`, which of its `channels` are constant, and any oversampling."""
    notes = []
    if version := record.attrs.get("owtjax_version"):
        seed = f", with seed {record.attrs['seed']}" if "seed" in record.attrs else ""
        notes.append(f"Written by owtjax {version}{seed}.")
    constant_names = [
        name for name, summary in channels.items() if summary["min"] is not None and summary["min"] == summary["max"]
    ]
    if constant_names:
        notes.append(f"Constant: {format_names(constant_names)}.")
    factors = [suggest_decimation_factor(record[name].values) for name in channels if name not in constant_names]
    factor = min(factors, default=1)
    if factor > 1:
        notes.append(
            f"The record is oversampled: --decimate {factor} would still give {SAMPLES_PER_PERIOD} samples a period."
        )
    return notes
