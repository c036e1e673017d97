"""Score several forecasters on the same origins, in the targets' units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from owtjax.forecast.dataset import ForecastDataset
from owtjax.forecast.forecaster import Forecaster, predict_in_chunks
from owtjax.forecast.layout import ForecastLayout
from owtjax.forecast.series import gather_futures

EXCERPT_ORIGIN_COUNT = 600  # origins kept for plots
KEY_LEADS = (1, 10, 20)
MIN_VARIANCE = 1e-24  # of a scaled target: below it the target is constant, and R² is undefined


@dataclass(frozen=True)
class ForecastExcerpt:
    """The first model's forecasts from the first scored origins, as (origins, horizon, targets) in physical units."""

    origins: np.ndarray  # (origins,): rows of the data set
    truth: np.ndarray  # NaN where it was not measured
    mean: np.ndarray
    half_width: np.ndarray  # of the 90% interval


def score_forecasters(
    forecasters: Sequence[Forecaster],
    data: ForecastDataset,
    origins: np.ndarray,
    report_progress: Callable[[int], object],
) -> tuple[pd.DataFrame, ForecastExcerpt]:
    """Forecast from `origins` of `data`, and return the scores and an excerpt of the first of `forecasters`.

    The table has a row for each model, target and lead. A sample that was never measured is not scored.
    `report_progress` is called with the number of origins in each batch.
    """
    layout = data.layout
    # The three sums are of the squared error, the absolute error and the interval's hits; and of target⁰, ¹ and ².
    error_sums = np.zeros((len(forecasters), 3, layout.horizon, len(layout.targets)))
    target_sums = np.zeros((3, layout.horizon, len(layout.targets)))
    predictors = [forecaster.predictor for forecaster in forecasters]
    updaters = [forecaster.create_online_update(data.missing) for forecaster in forecasters]
    excerpt_batches = []
    scored_count = 0
    for batch, windows, frozen_means in predict_in_chunks(predictors, data.series, origins, layout):
        targets = gather_futures(data.series, batch, layout.horizon, layout.targets)
        is_measured = ~gather_futures(data.missing, batch, layout.horizon, layout.targets)
        target_sums += [(is_measured * targets**power).sum(axis=0) for power in range(3)]
        for index, forecaster in enumerate(forecasters):
            mean = updaters[index](batch, windows, frozen_means[index])
            errors = np.abs(targets - mean)
            half_width = forecaster.compute_error_scale(windows) * forecaster.uncertainty.half_width
            error_sums[index] += [
                (is_measured * term).sum(axis=0) for term in (errors**2, errors, errors <= half_width)
            ]
            if index == 0 and scored_count < EXCERPT_ORIGIN_COUNT:
                truth = layout.unscale_targets(np.where(is_measured, targets, np.nan))
                excerpt_batches.append((batch, truth, layout.unscale_targets(mean), half_width * layout.target_scales))
        scored_count += len(batch)
        report_progress(len(batch))

    tables = [
        _build_score_table(forecaster.name, layout, sums, target_sums)
        for forecaster, sums in zip(forecasters, error_sums, strict=True)
    ]
    excerpt_fields = (np.concatenate(parts)[:EXCERPT_ORIGIN_COUNT] for parts in zip(*excerpt_batches, strict=True))
    return pd.concat(tables, ignore_index=True), ForecastExcerpt(*excerpt_fields)


def choose_key_leads(horizon: int) -> list[int]:
    """Return the few leads that tables show: 1, 10, 20 and `horizon`, or the first, middle and last of a short one."""
    if horizon > KEY_LEADS[-1]:
        return [*KEY_LEADS, horizon]
    return sorted({1, (horizon + 1) // 2, horizon})


def _build_score_table(
    model: str, layout: ForecastLayout, error_sums: np.ndarray, target_sums: np.ndarray
) -> pd.DataFrame:
    """Return the scores of `model` by target and lead, from sums over origins of shape (3, horizon, targets).

    `error_sums` are of the scaled squared error, absolute error and interval hits. `target_sums` are the number of
    measured targets, their sum and their sum of squares.
    """
    origin_counts, sums, square_sums = target_sums
    divisor = np.where(origin_counts > 0, origin_counts, np.nan)
    variance = square_sums / divisor - (sums / divisor) ** 2
    variance[variance < MIN_VARIANCE] = np.nan
    scaled_mse, scaled_mae, coverage = error_sums / divisor
    tables = []
    for column, target in enumerate(layout.target_channels):
        mse = scaled_mse[:, column] * target.scale**2
        table = {
            "model": model,
            "target": target.name,
            "lead": np.arange(1, layout.horizon + 1),
            "mse": mse,
            "rmse": np.sqrt(mse),
            "mae": scaled_mae[:, column] * target.scale,
            "r2": 1 - scaled_mse[:, column] / variance[:, column],
            "coverage": coverage[:, column],
            "origins": origin_counts[:, column].astype(int),
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)
