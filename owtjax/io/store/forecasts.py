"""Forecasts as CSV rows of origin, lead, mean, lower and upper. They are streamed, so any number fit in memory."""

from collections.abc import Iterable, Mapping
from typing import Any, TextIO

import numpy as np
import pandas as pd

from owtjax.forecast.forecaster import Forecast
from owtjax.io.store.csv_tables import escape_formula


def tabulate_forecast(forecast: Forecast, limits: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Return `forecast` with a row for each origin, target and lead. Several targets add the column `target`.

    `limits`, the keyword arguments of `Forecast.probability`, add the column `probability` for the limited target.
    """
    origins = np.atleast_1d(forecast.origin)
    target_count = len(forecast.targets)
    horizon = forecast.mean.size // (len(origins) * target_count)
    origin_index, target_index, lead_index = np.indices((len(origins), target_count, horizon)).reshape(3, -1)
    table = pd.DataFrame({"origin": origins[origin_index], "lead": lead_index + 1})
    for name, values in {"mean": forecast.mean, "lower": forecast.lower, "upper": forecast.upper}.items():
        table[name] = values.reshape(-1, horizon, target_count)[origin_index, lead_index, target_index]
    if target_count > 1:
        table["target"] = np.array([escape_formula(name) for name in forecast.targets])[target_index]
    if limits:
        probabilities = np.atleast_1d(forecast.probability(**limits))
        limited_index = forecast.targets.index(limits["target"]) if limits.get("target") else 0
        table["probability"] = np.where(target_index == limited_index, probabilities[origin_index], np.nan)
    return table


def write_forecasts(forecasts: Iterable[Forecast], file: TextIO, limits: Mapping[str, Any] | None = None) -> None:
    """Write `forecasts` to `file` as one CSV table, flushing each for a reader at the other end of a pipe.

    `limits`, the keyword arguments of `Forecast.probability`, add the column `probability`.
    """
    for index, forecast in enumerate(forecasts):
        tabulate_forecast(forecast, limits).to_csv(file, header=index == 0, index=False, lineterminator="\n")
        file.flush()
