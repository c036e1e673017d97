"""Forecasts as samples arrive. They equal those made from the same samples in a record."""

from collections.abc import Mapping

import numpy as np

from owtjax.errors import InputError
from owtjax.forecast.forecaster import Forecast, Forecaster
from owtjax.forecast.linear.updating import OnlineUpdater
from owtjax.forecast.series import MAX_IMPUTED_GAP, count_elapsed_rows, impute_short_gaps

RATE_TOLERANCE = 0.01  # relative difference from the model's sample rate
MIN_CHECKED_STEPS = 16  # time steps from which the sample rate is estimated


class Stream:
    """A buffer of the last window of `forecaster`'s inputs, which forecasts after each new sample."""

    def __init__(self, forecaster: Forecaster) -> None:
        layout = forecaster.layout
        self.forecaster = forecaster
        self._series = np.full((max(layout.window, MAX_IMPUTED_GAP + 1), layout.inputs), np.nan)  # scaled
        self._missing = np.ones(self._series.shape, bool)
        self._learner = OnlineUpdater(layout, forecaster.updating)
        self._row_index = -1  # of the latest sample, counting dropped ones
        self._time: float | None = None  # s, of the latest sample
        self._time_steps = np.ones(max(layout.window, MIN_CHECKED_STEPS))  # the latest, in the model's sample intervals
        # Compile now, so that the first forecast is as fast as the rest.
        forecaster.forecast_from_origins(np.zeros_like(self._series), np.array([len(self._series) - 1]), 0.0)

    def update(self, sample: Mapping[str, float | None], time: float | None = None) -> Forecast | None:
        """Append one sample and forecast from it.

        Up to five consecutive missing or dropped samples are imputed; after more, the window restarts.

        Args:
            sample: A value for each input, by its label and in the model's unit. None or NaN is a missing value.
            time: The sample's time in s, in which a jump shows dropped samples. By default samples are consecutive.

        Returns:
            The forecast, or None until a complete window has arrived.

        Raises:
            InputError: If an input is absent or not a number, or `time` does not increase at the model's sample rate.
                The stream is then unchanged.
        """
        layout = self.forecaster.layout
        row = layout.scale_values(self._parse_sample(sample))
        time, elapsed_rows = self._advance_clock(time)
        for _ in range(elapsed_rows - 1):
            self._append_row(np.full_like(row, np.nan))
        self._append_row(row)
        if np.isnan(self._series[-layout.window :]).any():
            return None
        origins = np.array([len(self._series) - 1])
        return self.forecaster.forecast_from_origins(self._series, origins, time, self._apply_online_update)

    @property
    def window(self) -> np.ndarray:
        """The buffered inputs in their units, with shape (samples, inputs)."""
        channels = self.forecaster.layout.input_channels
        return self._series * [channel.scale for channel in channels] + [channel.mean for channel in channels]

    def _append_row(self, row: np.ndarray) -> None:
        """Shift the scaled `row` (inputs,) into the buffer, and impute its NaN values if the dropout is short."""
        layout = self.forecaster.layout
        self._series[:-1] = self._series[1:]
        self._series[-1] = row
        self._missing[:-1] = self._missing[1:]
        self._missing[-1] = np.isnan(row)
        self._row_index += 1
        impute_short_gaps(self._series, self._missing, layout.recurrences[:, : layout.inputs], len(self._series) - 1)

    def _apply_online_update(self, _origins: np.ndarray, windows: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
        """Return the latest window's scaled `forecasts` after online updating, with rows counted along the stream."""
        is_unmeasured = np.all(self._missing[-1:], axis=1)
        return self._learner(np.array([self._row_index]), windows, forecasts, is_unmeasured)

    def _parse_sample(self, sample: Mapping[str, float | None]) -> np.ndarray:
        """Return the values of `sample` in the order of the inputs, with NaN for any that is None or not finite."""
        labels = [channel.label for channel in self.forecaster.layout.input_channels]
        if absent := [label for label in labels if label not in sample]:
            raise InputError(
                f"the sample lacks {', '.join(absent)}.",
                parameter="sample",
                advice="Give None for a value that was not measured.",
            )
        try:
            values = np.array([sample[label] for label in labels], float).reshape(len(labels))
        except (TypeError, ValueError):
            raise InputError(
                f"each of {', '.join(labels)} must be one number, but the sample is {sample}.", parameter="sample"
            ) from None
        return np.where(np.isfinite(values), values, np.nan)

    def _advance_clock(self, time: float | None) -> tuple[float, int]:
        """Validate and store a new sample's `time` (s). Return it, and the number of rows since the previous sample."""
        sample_rate = self.forecaster.layout.sample_rate
        if time is None:
            time = 0.0 if self._time is None else self._time + 1 / sample_rate
        time = float(time)
        if not np.isfinite(time):
            raise InputError(f"a sample's time cannot be {time}.", parameter="time")
        if self._time is None:
            self._time = time
            return time, 1
        elapsed = time - self._time
        if elapsed <= 0:
            raise InputError(f"time must increase, but {time!r} s comes after {self._time!r} s.", parameter="time")
        time_steps = np.r_[self._time_steps[1:], elapsed * sample_rate]
        if _has_other_rate(time_steps):
            raise InputError(
                f"samples are arriving at another rate than the model's {sample_rate:g} Hz: {1 / elapsed:.4g} Hz.",
                parameter="time",
            )
        self._time = time
        self._time_steps = time_steps
        return time, int(count_elapsed_rows(elapsed, sample_rate))


def _has_other_rate(time_steps: np.ndarray) -> bool:
    """Return whether `time_steps`, in the model's sample intervals, differ from 1 on average, ignoring gaps."""
    median_step = np.median(time_steps)
    regular_steps = time_steps[np.abs(time_steps - median_step) < 0.5 * median_step]
    return len(regular_steps) > 0 and abs(regular_steps.mean() - 1) > RATE_TOLERANCE + 1 / len(regular_steps)
