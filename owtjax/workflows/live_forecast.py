"""Forecast from a text table as its lines arrive on standard input."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from owtjax.errors import InputError
from owtjax.forecast.forecaster import Forecast
from owtjax.forecast.layout import ModelChannel
from owtjax.forecast.streaming import Stream
from owtjax.io.records.columns import Column, match_name
from owtjax.io.records.stream import STANDARD_INPUT, read_row_stream
from owtjax.workflows.forecast_inputs import convert_to_model_unit, warn_if_out_of_distribution

MAX_DETECTION_LINES = 30  # buffered to detect the table's format


class SampleConverter:
    """Converts a table's rows to samples of the model's `channels`. `first_row` gives the columns' names and units."""

    def __init__(self, channels: Sequence[ModelChannel], first_row: Sequence[Column]) -> None:
        names = [column.name for column in first_row]
        self.labels = [channel.label for channel in channels]
        self.column_indices = [names.index(match_name(label, names, "channel")) for label in self.labels]
        self.unit_factors = [
            convert_to_model_unit(np.ones(()), first_row[index].unit, channel, STANDARD_INPUT)
            for index, channel in zip(self.column_indices, channels, strict=True)
        ]

    def convert_row(self, row: Sequence[Column]) -> dict[str, float]:
        """Return the model's inputs in `row`, by label and in the model's units. Raise InputError if one is text."""
        sample = {}
        for label, index, unit_factor in zip(self.labels, self.column_indices, self.unit_factors, strict=True):
            column = row[index]
            if column.values.dtype == object:
                raise InputError(f'"{column.values[0]:.40}" in column "{column.name}" is not a number.')
            sample[label] = float(column.values[0] * unit_factor)
        return sample


def forecast_text_lines(stream: Stream, lines: Iterable[str], **reading_options: Any) -> Iterator[Forecast]:
    """Feed each of the `lines` of a table to `stream`, and yield its forecasts. `reading_options` are `read_record`'s.

    Raises:
        InputError: If a line is invalid, or the lines end before a window is complete.
    """
    layout = stream.forecaster.layout
    converter = None
    has_forecast = False
    for line_number, time, row in read_row_stream(lines, min(layout.window, MAX_DETECTION_LINES), **reading_options):
        try:
            converter = converter or SampleConverter(layout.input_channels, row)
            forecast = stream.update(converter.convert_row(row), time)
        except InputError as error:
            raise error.add_context(f"{STANDARD_INPUT}, line {line_number}") from None
        if forecast is None:
            continue
        if not has_forecast:
            warn_if_out_of_distribution(STANDARD_INPUT, stream.window, layout)
            has_forecast = True
        yield forecast
    if not has_forecast:
        raise InputError(f"{STANDARD_INPUT} ended before {layout.window:,} samples in a row of every input.")
