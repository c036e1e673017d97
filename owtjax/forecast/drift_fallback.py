"""Fall back on the targets' own past when what the model learned has stopped holding.

A sensor fails, a zero drifts, or the motion leaves the levels seen in training, and a forecast that relies on them
becomes far worse. The window itself shows it. Its newest samples are forecast from its older ones, by a regression on
every input and by a fallback that needs neither other inputs nor the old mean. With g for each one's squared error
there over its expected one,

    degradation = (g_model + s) / (g_fallback + s) / 1.25,    s = max(g_fallback, 1) / 2

The fallback's weight at a lead rises from 0 to 1 as the degradation, times the model's held-out error over the
fallback's, goes from 1 to 2. A larger sea raises both g, and so changes little.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import jax
import numpy as np

from owtjax.forecast.layout import ForecastLayout
from owtjax.forecast.linear.regression import Regression

CHANCE_RATIO = 1.25  # the two g often differ by this factor in a steady sea
MAX_CHECKED_SAMPLES = 16
AGE_DECAY = 3  # the oldest checked sample has about exp(−3) of the newest one's weight


def choose_drift_checks(window: int, horizon: int) -> tuple[int, np.ndarray]:
    """Return how many of a `window`'s newest samples are checked, and the two leads at which they are forecast.

    Lead 1 shows a sensor fault at once. The other, up to half the `horizon`, shows slow drift.
    """
    quarter_window = max(window // 4, 1)
    long_lead = min(quarter_window, max(horizon // 2, 1))
    return min(quarter_window, MAX_CHECKED_SAMPLES), np.array([1, long_lead])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DriftFallback:
    """A function of the window alone, so it has no state and can be differentiated. Saved models store these fields."""

    fallback: Regression
    model_check: Regression  # for each checked lead, outputs whose squares sum to g
    fallback_check: Regression
    relevance: np.ndarray  # (checked leads, horizon, 1): a check counts for less at leads shorter than its own
    error_ratio: np.ndarray  # (horizon, targets): the model's mean squared error over the fallback's, at most 1

    @classmethod
    def from_regressions(
        cls,
        layout: ForecastLayout,
        model: tuple[Regression, np.ndarray],
        fallback: tuple[Regression, np.ndarray],
        forecast_mse: np.ndarray,
    ) -> Self:
        """Return the fallback for a forecast whose held-out mean squared error is `forecast_mse`, (horizon, targets).

        `model` is a linear regression on every input, and `fallback` one on the targets' own past, each with its MSE.
        """
        fallback_regression, fallback_mse = fallback
        _, check_leads = choose_drift_checks(layout.window, layout.horizon)
        return cls(
            fallback=fallback_regression,
            model_check=_build_error_check(layout, *model),
            fallback_check=_build_error_check(layout, *fallback),
            relevance=np.minimum(np.arange(1, layout.horizon + 1) / check_leads[:, None], 1)[..., None],
            error_ratio=np.minimum(forecast_mse / fallback_mse, 1),
        )

    def __call__(self, windows: np.ndarray | jax.Array, forecast: np.ndarray | jax.Array) -> np.ndarray | jax.Array:
        """Return the scaled `forecast`, moved towards the fallback's as far as the scaled `windows` show drift."""
        fallback_weight = (self._compute_degradation(windows) * self.error_ratio - 1).clip(0, 1)
        return forecast + fallback_weight * (self.fallback(windows) - forecast)

    def compute_interval_widening(self, windows: np.ndarray) -> np.ndarray:
        """Return the factor on the model's errors after `windows`, (batch, horizon, targets), up to the fallback's."""
        return np.sqrt(np.asarray(self._compute_degradation(windows)).clip(1, 1 / self.error_ratio))

    def _compute_degradation(self, windows: np.ndarray | jax.Array) -> np.ndarray | jax.Array:
        """Return the model's relative error within `windows` over the fallback's, as (batch, horizon, targets)."""
        shape = (len(windows), len(self.relevance), -1, self.error_ratio.shape[1])  # batch, leads, samples, targets
        model_error = (self.model_check(windows) ** 2).reshape(shape).sum(axis=2, keepdims=True)
        fallback_error = (self.fallback_check(windows) ** 2).reshape(shape).sum(axis=2, keepdims=True)
        regularizer = fallback_error.clip(1) / 2
        ratios = (model_error + regularizer) / (fallback_error + regularizer)
        return (ratios * self.relevance).max(axis=1) / CHANCE_RATIO


def _build_error_check(layout: ForecastLayout, regression: Regression, mse: np.ndarray) -> Regression:
    """Return a regression whose outputs are the errors of the linear `regression` on a window's newest samples.

    Each error is divided by the root of its expected `mse`, (horizon, targets), and weighted down with age, so that the
    squares for one lead sum to about 1.
    """
    sample_count, leads = choose_drift_checks(layout.window, layout.horizon)
    targets = np.array(layout.targets)
    weights = np.zeros((layout.window * layout.inputs, len(leads), sample_count, len(targets)))
    for (lead_index, lead), age in product(enumerate(leads), range(sample_count)):
        forecast_entries = regression.entries - (age + lead) * layout.inputs
        measured_entries = (layout.window - 1 - age) * layout.inputs + targets
        weights[forecast_entries, lead_index, age] = -regression.weights[:, lead - 1]
        weights[measured_entries, lead_index, age, np.arange(len(targets))] = 1
    age_weights = np.exp(-AGE_DECAY * np.arange(sample_count) / sample_count)
    weights *= np.sqrt(age_weights[:, None] / age_weights.sum() / mse[leads - 1, None])
    entries = np.flatnonzero(weights.any(axis=(1, 2, 3)))
    return Regression.from_linear_weights(entries, weights[entries].reshape(len(entries), -1, len(targets)))
