"""Records as a forecaster's inputs: on its time grid and in its units, or refused if they cannot be converted."""

import warnings
from collections.abc import Sequence

import numpy as np
import xarray as xr

from owtjax import units
from owtjax.errors import InputError
from owtjax.forecast.layout import ForecastLayout, ModelChannel
from owtjax.forecast.series import insert_gap_rows
from owtjax.io.records.record import get_channel, read_record
from owtjax.io.records.sources import RecordSource

RATE_TOLERANCE = 0.005  # relative difference between a record's sample rate and the model's

# Beyond these multiples of a channel's standard deviation in training, its values draw a warning.
MAX_MEAN_SHIFT = 30
MAX_DEVIATION_RATIO = 30
MIN_DEVIATION_RATIO = 1 / 300

type Sources = RecordSource | Sequence[RecordSource]


def read_records(sources: Sources) -> list[xr.Dataset]:
    """Return the records that `sources` gives: one path or table, or a non-empty list or tuple of them."""
    if not isinstance(sources, list | tuple):
        return [read_record(sources)]  # type: ignore[arg-type]
    if not sources:
        raise InputError("the list of records is empty.", parameter="records")
    return [read_record(source) for source in sources]


def extract_channels(
    record: xr.Dataset, layout: ForecastLayout, channels: Sequence[ModelChannel]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the times (rows,) in s and the values (rows, channels) of `channels` in `record`, in the model's units.

    Dropped samples become rows of NaN. A channel that is known in advance is shifted earlier by its preview, and the
    rows at the end for which that leaves no value are removed.

    Raises:
        InputError: If `record` lacks a channel, has a unit of another dimension, or has another rate than `layout`.
    """
    _check_sample_rate(record, layout.sample_rate)
    values = np.empty((record.sizes["time"], len(channels)))
    for column, model_channel in enumerate(channels):
        recorded = get_channel(record, model_channel.name)
        unit = recorded.attrs.get("units", "")
        values[:, column] = convert_to_model_unit(recorded.values, unit, model_channel, record.attrs["source"])
    longest_preview = max(model_channel.ahead for model_channel in channels)
    time, values = insert_gap_rows(record.time.values, values, record.attrs["sample_rate"], longest_preview)
    row_count = max(len(time) - longest_preview, 0)
    for column, model_channel in enumerate(channels):
        if preview := model_channel.ahead:
            values[:row_count, column] = values[preview : preview + row_count, column]
    return time[:row_count], values[:row_count]


def convert_to_model_unit(values: np.ndarray, unit: str, model_channel: ModelChannel, source: str) -> np.ndarray:
    """Return `values` converted from `unit` to that of `model_channel`, with a warning if the two differ.

    If either unit is empty, `values` are returned unchanged. `source` names the record in messages.
    """
    name = model_channel.name
    model_unit = model_channel.unit
    if unit == model_unit:
        return values
    if not (unit and model_unit):
        mismatch = f"is in {unit}, but had no unit in training" if unit else f"has no unit; the model's is {model_unit}"
        warnings.warn(f'{source}: "{name}" {mismatch}. They are assumed to be the same.', stacklevel=1)
        return values
    try:
        converted = units.convert_units(values, unit, model_unit)
    except InputError as error:
        raise error.add_context(f'{source}: "{name}" is in {unit}, the model in {model_unit}') from None
    warnings.warn(f'{source}: "{name}" is converted from {unit} to the model\'s {model_unit}.', stacklevel=1)
    return converted


def warn_if_out_of_distribution(source: str, values: np.ndarray, layout: ForecastLayout) -> None:
    """Warn of each input among `values` (rows, inputs) whose mean or deviation is far from that in training.

    A wrong unit, a shifted zero or a dead sensor shows in this way. `source` names the record in the warning.
    """
    for column_values, model_channel in zip(values.T, layout.input_channels, strict=True):
        mean = np.nanmean(column_values)
        deviation = np.nanstd(column_values)
        mean_shift = abs(mean - model_channel.mean) / model_channel.scale
        deviation_ratio = deviation / model_channel.scale
        if mean_shift > MAX_MEAN_SHIFT or not MIN_DEVIATION_RATIO < deviation_ratio < MAX_DEVIATION_RATIO:
            warnings.warn(
                f'{source}: "{model_channel.name}" has mean {mean:.4g} and standard deviation {deviation:.3g}, '
                f"against {model_channel.mean:.4g} and {model_channel.scale:.3g} in training. Check its unit and its "
                "sensor: the forecast cannot be trusted.",
                stacklevel=1,
            )


def _check_sample_rate(record: xr.Dataset, model_rate: float) -> None:
    """Raise InputError if the sample rate of `record` differs from `model_rate` (Hz) by more than RATE_TOLERANCE."""
    record_rate = record.attrs["sample_rate"]
    ratio = record_rate / model_rate
    if abs(ratio - 1) <= RATE_TOLERANCE:
        return
    can_decimate = round(ratio) > 1 and abs(ratio / round(ratio) - 1) < RATE_TOLERANCE
    remedy = f"Give --decimate {round(ratio)}, or train" if can_decimate else "Train"
    raise InputError(
        f"{record.attrs['source']} is sampled at {record_rate:.6g} Hz, but the model at {model_rate:.6g} Hz.",
        advice=f"{remedy} a model at the record's rate.",
    )
