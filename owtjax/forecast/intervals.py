"""Intervals and warning probabilities, from a model's own errors on samples that it had not seen.

Errors grow with the sea, so each is divided by an *error scale* that comes from its window's *activity*: the window's
standard deviation times the RMS of its one-step innovation. The scale is about the square root of the activity relative
to that in training. The interval is a quantile of these normalised errors (split conformal prediction), times the error
scale of the window at hand.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from owtjax.forecast.layout import ForecastLayout
from owtjax.forecast.series import gather_windows, iterate_chunks, subsample_evenly

COVERAGE_LEVEL = 0.9
MAX_ERROR_PATHS = 500
MAX_CALIBRATION_ORIGINS = 20_000
WINDOW_CHUNK_SIZE = 256
ACTIVITY_FLOOR = 0.1  # of the mean in training: a calm window still gets an interval, since a calm can end
EPSILON = 1e-30


@dataclass(frozen=True)
class Uncertainty:
    """A model's held-out errors, in scaled units. Saved models store these field names."""

    usual: np.ndarray  # (primary inputs,): the mean activity in training
    half_width: np.ndarray  # (horizon, targets), at an error scale of 1
    paths: np.ndarray  # (paths, horizon, targets): errors over whole horizons, which keep the correlation between leads
    reference: np.ndarray  # (origins, targets): mean squared error over the horizon, in order of time, for monitoring
    spacing: np.ndarray  # (): samples between those origins

    @classmethod
    def from_errors(cls, layout: ForecastLayout, series: np.ndarray, origins: np.ndarray, errors: np.ndarray) -> Self:
        """Calibrate on held-out `errors`, (origins, horizon, targets), made at `origins` of the scaled `series`."""
        origins = subsample_evenly(origins, MAX_CALIBRATION_ORIGINS)
        errors = subsample_evenly(errors, MAX_CALIBRATION_ORIGINS)
        batches = (gather_windows(series, chunk, layout.window) for chunk in iterate_chunks(origins, WINDOW_CHUNK_SIZE))
        activity = np.concatenate([_compute_activity(layout, windows) for windows in batches])
        mean_activity = activity.mean(axis=0) + EPSILON
        normalized_errors = errors / _convert_to_error_scale(layout, activity / mean_activity)
        spacing = np.array(np.median(np.diff(origins)))
        return cls(
            usual=mean_activity,
            half_width=_compute_conformal_quantiles(normalized_errors, spacing),
            paths=subsample_evenly(normalized_errors, MAX_ERROR_PATHS).astype(np.float32),
            reference=(errors**2).mean(axis=1),
            spacing=spacing,
        )

    def compute_error_scale(self, layout: ForecastLayout, windows: np.ndarray) -> np.ndarray:
        """Return the expected error after scaled `windows` relative to that in training, as (batch, 1, targets)."""
        return _convert_to_error_scale(layout, _compute_activity(layout, windows) / self.usual)


def _compute_conformal_quantiles(errors: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the bound, (horizon, targets), on COVERAGE_LEVEL of `errors` from origins `spacing` samples apart.

    The level has conformal prediction's factor (n + 1) / n, where errors less than a lead apart count as one.
    """
    origin_count, horizon, _ = errors.shape
    independent_counts = origin_count * np.minimum(spacing / np.arange(1, horizon + 1), 1)
    levels = np.minimum(COVERAGE_LEVEL * (1 + 1 / independent_counts), 1)
    return np.array([np.quantile(np.abs(errors[:, lead]), level, axis=0) for lead, level in enumerate(levels)])


def _compute_activity(layout: ForecastLayout, windows: np.ndarray) -> np.ndarray:
    """Return the standard deviation times the RMS one-step innovation of `windows`, as (batch, primary inputs)."""
    columns = list(layout.primary_columns)
    x = windows[:, :, columns]
    recurrences = layout.recurrences[:, columns]
    order = len(recurrences)
    predicted = np.einsum("btck,kc->btc", sliding_window_view(x[:, :-1], order, axis=1), recurrences)
    innovations = x[:, order:] - predicted
    return x.std(axis=1) * np.sqrt((innovations**2).mean(axis=1))


def _convert_to_error_scale(layout: ForecastLayout, relative_activity: np.ndarray) -> np.ndarray:
    """Return each target's error scale, (batch, 1, targets), from `relative_activity`, (batch, primary inputs).

    A target that is an input takes its own channel's activity, and any other takes the median input's.
    """
    median_activity = np.median(relative_activity, axis=1)
    target_activities = [
        relative_activity[:, layout.target_input_columns.index(column)]
        if column in layout.target_input_columns
        else median_activity
        for column in layout.targets
    ]
    return np.sqrt(ACTIVITY_FLOOR + (1 - ACTIVITY_FLOOR) * np.stack(target_activities, axis=1))[:, None]
