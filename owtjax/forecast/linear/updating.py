"""Refit the linear part of a forecast as samples arrive.

Once an origin's future has been measured, its terms z and the saved model's errors e join a ridge regression:

    G ← λG + Σ w·z·zᵀ,    b ← λb + Σ w·z·eᵀ,    change = (G + penalty)⁻¹ b

and later forecasts add z·change. G starts as it was in training and b at zero, so for a ridge model this is the refit
to all samples so far. λ forgets the past over the length of the training record, and w discounts outliers.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from owtjax.forecast.layout import ForecastLayout

REFIT_INTERVAL = 32  # origins between refits
MAX_UPDATE_TERMS = 400  # so that a refit takes a millisecond or two
OUTLIER_RATIO = 9.0  # an origin whose squared error is over this many times the expected one has a lower weight


@dataclass(frozen=True)
class UpdateBand:
    """The initial state of the refit of some neighbouring leads. Saved models store these field names.

    Short leads have a band of their own, since their errors are known sooner.
    """

    leads: np.ndarray  # counted from 0
    entries: np.ndarray  # (terms,): indices in the flattened window
    gram: np.ndarray  # (terms, terms), summed over the training origins
    penalty: np.ndarray  # (terms,)
    variance: np.ndarray  # (leads, targets): the expected squared error
    memory: np.ndarray  # (): the forgetting time in origins, which is the number of training origins


class PendingForecast(NamedTuple):
    """A forecast whose future has not all been measured yet."""

    origin: int  # row
    terms: np.ndarray  # (terms,)
    forecast: np.ndarray  # (leads, targets)


class BandRegression:
    """The running regression of one band's errors on its terms."""

    def __init__(self, band: UpdateBand) -> None:
        self.band = band
        self.gram = band.gram
        self.cross = np.zeros((len(band.entries), band.variance.size))
        self.weight_change = np.zeros_like(self.cross)
        self.pending: deque[PendingForecast] = deque()
        self.scored: list[tuple[np.ndarray, np.ndarray]] = []  # the terms and errors of origins since the last refit

    def add_origin(self, row: int, window: np.ndarray, forecast: np.ndarray, recent_targets: np.ndarray) -> None:
        """Queue the `window` and `forecast` (horizon, targets) of the origin `row`, and refit once enough are scored.

        `recent_targets`, (rows, targets), are the measured targets up to and including `row`.
        """
        leads = self.band.leads
        while self.pending and self.pending[0].origin + leads[-1] < row:
            earlier = self.pending.popleft()
            errors = recent_targets[earlier.origin + leads - row] - earlier.forecast
            self.scored.append((earlier.terms, errors.ravel()))
        self.pending.append(PendingForecast(row, window.ravel()[self.band.entries], forecast[leads]))
        if len(self.scored) >= REFIT_INTERVAL:
            self._refit_weights()

    def __call__(self, window: np.ndarray) -> np.ndarray:
        """Return what to add to the forecast from the scaled `window`, as (the band's leads, targets)."""
        return (window.ravel()[self.band.entries] @ self.weight_change).reshape(self.band.variance.shape)

    def _refit_weights(self) -> None:
        """Add the origins scored since the last refit to the normal equations, and solve for the weights' change."""
        terms, errors = (np.array(part) for part in zip(*self.scored, strict=True))
        relative_errors = (errors**2 / self.band.variance.ravel()).mean(axis=1)
        weighted_terms = terms.T / np.maximum(relative_errors / OUTLIER_RATIO, 1)
        forgetting_factor = np.exp(-len(terms) / self.band.memory)
        self.gram = forgetting_factor * self.gram + weighted_terms @ terms
        self.cross = forgetting_factor * self.cross + weighted_terms @ errors
        self.weight_change = np.linalg.solve(self.gram + np.diag(self.band.penalty), self.cross)
        self.scored = []


class OnlineUpdater:
    """Updates the forecasts along one record or stream, from the saved weights on. With no bands it changes nothing."""

    def __init__(self, layout: ForecastLayout, bands: Sequence[UpdateBand]) -> None:
        self.layout = layout
        self.band_regressions = [BandRegression(band) for band in bands]
        self.last_row = -1
        self.recent_targets = np.zeros((layout.horizon + layout.window, len(layout.targets)))

    def __call__(
        self, rows: np.ndarray, windows: np.ndarray, forecasts: np.ndarray, is_unmeasured: np.ndarray
    ) -> np.ndarray:
        """Return the scaled `forecasts` from `windows`, updated. `rows` are their origins, rising from call to call.

        Nothing is learned at an origin where no input was measured (`is_unmeasured`), since a stream may never see it.
        """
        if not self.band_regressions:
            return forecasts
        updated = forecasts.copy()
        for row, window, forecast, is_skipped in zip(rows, windows, updated, is_unmeasured, strict=True):
            if not is_skipped:
                self._observe_origin(row, window, forecast)
            for regression in self.band_regressions:
                forecast[regression.band.leads] += regression(window)
        return updated

    def _observe_origin(self, row: int, window: np.ndarray, forecast: np.ndarray) -> None:
        """Record the new targets in the `window` that ends at `row`, and pass it and its `forecast` to every band."""
        new_row_count = row - self.last_row
        new_targets = window[-new_row_count:, list(self.layout.targets)]
        self.recent_targets = np.concatenate([self.recent_targets[len(new_targets) :], new_targets])
        for regression in self.band_regressions:
            if new_row_count > len(window):  # a gap, across which no future is known
                regression.pending.clear()
            regression.add_origin(row, window, forecast, self.recent_targets)
        self.last_row = row
