"""The platform paper's dual-stage EWMA control chart, which tests whether a model still applies.

e is the RMSE of a subset of consecutive origins, over all leads. Stage one smooths it, z = λe + (1 − λ)z. Stage two
sets limits from subsets of the training record, with c = √(λ / (2 − λ)):

    ewma       e ≤ mean(z) + X·std(z) / c      our reading of the paper's rule
    smoothed   z ≤ mean(e) + X·c·std(e)        the textbook chart
    iqr        e ≤ Q3 + 1.5·(Q3 − Q1)
    3-sigma    e ≤ mean(e) + 3·std(e)
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from owtjax.errors import InputError
from owtjax.forecast.forecaster import Forecaster, predict_in_chunks
from owtjax.forecast.series import find_scorable_origins, gather_futures, impute_short_gaps

REFERENCE_SUBSETS = 24
MIN_SUBSET_COUNT = 6
MAX_DEFAULT_SUBSET = 2000  # samples
MIN_PASS_FRACTION = 0.8
RULES = ("ewma", "smoothed", "iqr", "3-sigma")


@dataclass(frozen=True)
class ControlChart:
    """One target's EWMA chart. Errors and limits are in its unit.

    Attributes:
        target: The target's name.
        unit: The target's unit.
        subset: The length of a subset, in samples.
        reference: The RMSE of the training record's subsets, each forecast by models that had not seen it.
        limits: The control limit of each rule.
        subsets: A row for each monitored subset: record, start and stop (s), rmse, z, and whether it passes each rule.
    """

    target: str
    unit: str
    subset: int
    reference: np.ndarray
    limits: dict[str, float]
    subsets: pd.DataFrame

    def verdicts(self) -> pd.DataFrame:
        """Summarise the chart by record.

        Returns:
            A row for each record, with its number of subsets, its RMSE and the fraction of subsets that pass each rule.
            `applies` is true if at least 80% pass the rule "ewma".
        """
        records = self.subsets.groupby("record", sort=False)
        table = records.agg(subsets=("rmse", "size"), rmse=("rmse", lambda errors: np.sqrt((errors**2).mean())))
        table = table.join(records[list(RULES)].mean())
        return table.assign(applies=table.ewma >= MIN_PASS_FRACTION).reset_index()


def compute_ewma(errors: np.ndarray, start: float, weight: float) -> np.ndarray:
    """Return z = λe + (1 − λ)z after each of `errors`, from z = `start`, with λ = `weight` (stage one)."""
    return pd.Series(np.r_[start, errors]).ewm(alpha=weight, adjust=False).mean().to_numpy()[1:]


def compute_control_limits(reference: np.ndarray, weight: float, coefficient: float) -> dict[str, float]:
    """Return each rule's limit from the `reference` subsets' RMSE, for λ = `weight`, X = `coefficient` (stage two)."""
    mean = reference.mean()
    std = reference.std(ddof=1)
    ewma = compute_ewma(reference, mean, weight)
    std_ratio = np.sqrt(weight / (2 - weight))  # c: the standard deviation of z over that of independent errors
    lower_quartile, upper_quartile = np.quantile(reference, [0.25, 0.75])
    return {
        "ewma": float(ewma.mean() + coefficient * ewma.std(ddof=1) / std_ratio),
        "smoothed": float(mean + coefficient * std_ratio * std),
        "iqr": float(upper_quartile + 1.5 * (upper_quartile - lower_quartile)),
        "3-sigma": float(mean + 3 * std),
    }


def count_subset_origins(forecaster: Forecaster, subset: int | None) -> int:
    """Return how many of the `forecaster`'s reference origins make a `subset` of that many samples.

    By default the reference has 24 subsets, none shorter than the horizon. It must have at least 6.
    """
    origin_count = len(forecaster.uncertainty.reference)
    spacing = int(forecaster.uncertainty.spacing)
    max_origins = origin_count // MIN_SUBSET_COUNT
    if subset is None:
        default_subset = min(origin_count * spacing // REFERENCE_SUBSETS, MAX_DEFAULT_SUBSET)
        default_subset = max(default_subset, forecaster.layout.horizon)
        return max(min(default_subset // spacing, max_origins), 1)
    if not spacing <= subset <= max_origins * spacing:
        raise InputError(
            f"for this model a subset must be {spacing:,} to {max_origins * spacing:,} samples, not {subset:,}.",
            parameter="subset",
        )
    return subset // spacing


def compute_squared_errors(
    forecaster: Forecaster, values: np.ndarray, report_progress: Callable[[int], object]
) -> tuple[np.ndarray, np.ndarray]:
    """Forecast along a record's physical `values`, (rows, channels), at the spacing of the reference origins.

    `report_progress` is called with the number of origins in each batch.

    Returns:
        The origins' rows, and the mean squared scaled error over the horizon at each, (origins, targets).
    """
    layout = forecaster.layout
    series = layout.scale_values(values)
    missing = np.isnan(series)
    impute_short_gaps(series, missing, layout.recurrences)
    origins = find_scorable_origins(series, missing, layout)[:: int(forecaster.uncertainty.spacing)]
    mse = np.empty((len(origins), len(layout.targets)))
    start = 0
    for batch, _, (mean,) in predict_in_chunks([forecaster.predictor], series, origins, layout):
        errors = gather_futures(series, batch, layout.horizon, layout.targets) - mean
        mse[start : start + len(batch)] = (errors**2).mean(axis=1)
        start += len(batch)
        report_progress(len(batch))
    return origins, mse


def build_control_chart(
    forecaster: Forecaster,
    target_index: int,
    records: dict[str, tuple[np.ndarray, np.ndarray]],
    subset_size: int,
    weight: float,
    coefficient: float,
) -> ControlChart:
    """Return the chart of the `forecaster`'s target `target_index`, with λ = `weight` and X = `coefficient`.

    `records` maps a record's name to its origins' times (s) and mean squared scaled errors, (origins, targets). A
    subset has at least `subset_size` origins, and the EWMA restarts in each record.
    """
    target = forecaster.layout.target_channels[target_index]

    def split_subsets(values: np.ndarray) -> list[np.ndarray]:
        """Split `values`, one for each origin, into consecutive subsets."""
        return np.array_split(values, len(values) // subset_size)

    def compute_subset_rmse(mse: np.ndarray) -> np.ndarray:
        """Return each subset's RMSE in the target's unit, from the scaled `mse` at each origin."""
        return target.scale * np.sqrt([float(subset.mean()) for subset in split_subsets(mse[:, target_index])])

    reference = compute_subset_rmse(forecaster.uncertainty.reference)
    limits = compute_control_limits(reference, weight, coefficient)
    tables = []
    for name, (times, mse) in records.items():
        start, stop = np.array([subset[[0, -1]] for subset in split_subsets(times)]).T
        rmse = compute_subset_rmse(mse)
        ewma = compute_ewma(rmse, reference.mean(), weight)
        passes = {rule: (ewma if rule == "smoothed" else rmse) <= limit for rule, limit in limits.items()}
        tables.append(pd.DataFrame({"record": name, "start": start, "stop": stop, "rmse": rmse, "z": ewma, **passes}))
    subset_length = subset_size * int(forecaster.uncertainty.spacing)
    subsets = pd.concat(tables, ignore_index=True)
    return ControlChart(target.name, target.unit, subset_length, reference, limits, subsets)
