"""The one interface of every model: a pytree that maps scaled windows to scaled forecasts.

forecast = guard(window, regression(window) + correction(window, components))
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import jax
import numpy as np

from owtjax.forecast.drift_fallback import DriftFallback
from owtjax.forecast.linear.regression import Regression
from owtjax.forecast.series import iterate_chunks
from owtjax.forecast.window_decomposition import AnyArray, WindowDecomposition

BATCH_SIZE = 64  # windows in each call of a compiled function


class Correction(Protocol):
    """A pytree, such as a network, whose output is added to the regression's forecast."""

    def __call__(self, windows: AnyArray, components: AnyArray | None) -> jax.Array:
        """Return the scaled correction (batch, horizon, targets) for scaled `windows` and their `components`."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Predictor:
    """A model on scaled data. Its floating-point leaves are the model's weights.

    Attributes:
        regression: The forecast that is linear in its weights.
        correction: A network whose output is added to it, if the model has one.
        decomposition: What gives the `correction` its extra input channels, if anything does.
        guard: What moves the forecast towards a fallback when the inputs drift, if the model has one.
    """

    regression: Regression
    correction: Correction | None = None
    decomposition: WindowDecomposition | None = field(default=None, metadata={"static": True})
    guard: DriftFallback | None = None

    def __call__(self, windows: AnyArray, components: AnyArray | None = None) -> AnyArray:
        """Return scaled forecasts (batch, horizon, targets) from scaled `windows` (batch, window, inputs).

        Pass `components` if `decomposition` has been applied to the windows already.
        """
        forecast = self.regression(windows)  # type: ignore[arg-type]
        if self.decomposition is None:
            components = None
        elif components is None:
            components = self.decomposition(windows)
        if self.correction is not None:
            forecast = forecast + self.correction(windows, components)
        return forecast if self.guard is None else self.guard(windows, forecast)

    def predict_in_batches(self, windows: np.ndarray, components: AnyArray | None) -> np.ndarray:
        """Return the forecasts of `__call__` in float64, without compiling a network for each number of `windows`."""
        if self.correction is None:
            return np.asarray(self(windows), float)
        forecast = call_in_batches(replace(self, guard=None), windows, components).astype(float)
        if self.guard is None:
            return forecast
        # The guard runs in float64, which keeps its precision at a level far from the training mean.
        return np.asarray(self.guard(windows, forecast), float)


def call_in_batches(function: Callable[..., AnyArray], *arrays: AnyArray | None) -> np.ndarray:
    """Return `function(*arrays)`, evaluated on BATCH_SIZE rows at a time so that a jitted function compiles once.

    The last batch is padded, but a single row is not, which keeps streaming fast. None is passed on as it is.
    """
    row_count = next(len(array) for array in arrays if array is not None)
    results = []
    for rows in iterate_chunks(np.arange(row_count), BATCH_SIZE):
        padding = 0 if row_count == 1 else BATCH_SIZE - len(rows)
        padded_rows = np.pad(rows, (0, padding), mode="edge")
        batch = [None if array is None else array[padded_rows] for array in arrays]
        results.append(np.asarray(function(*batch))[: len(rows)])
    return np.concatenate(results)
