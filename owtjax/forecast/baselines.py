"""The regressions that models start from. Each is fitted from a search over ridge regressions, with held-out errors."""

import numpy as np

from owtjax.forecast.linear.regression import Regression
from owtjax.forecast.linear.stacking import Baseline, RidgeSearch
from owtjax.forecast.series import gather_futures


def fit_tuned_ridge(search: RidgeSearch) -> Baseline:
    """Return the ridge regression of `search` whose lookback and penalty are the best at each lead."""
    return search.fit_best_candidate()


def fit_stacked_ridge(search: RidgeSearch) -> Baseline:
    """Return the convex combination, by lead, of all the candidate regressions of `search`."""
    return search.stack_candidates()


def fit_stacked_ridge_without_radial_basis(search: RidgeSearch) -> Baseline:
    """Return the convex combination, by lead, of the candidates of `search` that have no radial basis functions."""
    return search.stack_candidates(lambda candidate: candidate.term_set != "bumps")


def fit_persistence(search: RidgeSearch) -> Baseline:
    """Return the forecast that repeats each target's value at the origin, with its errors at `search.origins`."""
    return _build_constant_forecast(search, held_columns=search.data.layout.target_input_columns)


def fit_training_mean(search: RidgeSearch) -> Baseline:
    """Return the forecast that is the mean of the fitting rows, with its errors at `search.origins`."""
    return _build_constant_forecast(search, held_columns=())


def _build_constant_forecast(search: RidgeSearch, held_columns: tuple[int, ...]) -> Baseline:
    """Return the forecast that repeats the last value of the targets in `held_columns`, and is 0 for other targets.

    A scaled value of 0 is the mean of the fitting rows.
    """
    layout = search.data.layout
    series = search.data.series
    columns = np.array(held_columns, int)
    is_same_channel = columns[:, None] == np.array(layout.targets)
    weights = np.repeat(is_same_channel[:, None], layout.horizon, axis=1).astype(float)
    errors = gather_futures(series, search.origins, layout.horizon, layout.targets)
    errors -= np.tensordot(series[search.origins[:, None], columns], weights, 1)
    last_sample_entries = (layout.window - 1) * layout.inputs + columns
    return Baseline(
        Regression.from_linear_weights(last_sample_entries, weights), search.origins, errors.astype(np.float32)
    )
