"""`owtjax forecast`."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from owtjax.cli.networks import import_network
from owtjax.cli.options import SettingsOption, split_setting
from owtjax.cli.record_options import DEFAULT_RECORD_OPTIONS, RecordOptions

if TYPE_CHECKING:
    from owtjax.forecast.forecaster import Forecast


def forecast(
    model: Path,
    record: Annotated[str, Parameter(allow_leading_hyphen=True)],
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    every_origin: bool = False,
    above: float | None = None,
    below: float | None = None,
    target: str | None = None,
    network: str | None = None,
    settings: SettingsOption = None,
    reading: RecordOptions = DEFAULT_RECORD_OPTIONS,
) -> None:
    """Forecast from a saved model, in the units that it was trained in, with a 90% interval.

    Parameters
    ----------
    model
        A directory that `train` or `run` wrote.
    record
        A record, or - to forecast from each line of standard input as it arrives.
    output
        The CSV file to write; standard output by default.
    every_origin
        Forecast from every sample that ends a whole window, not from the last alone.
    above
        Add the probability of passing above this value within the horizon.
    below
        Add the probability of passing below this one; with --above, of passing either.
    target
        Which target the limits are for, if the model has several.
    network
        FILE.py:CLASS, for a model that was trained with your own network.
    """
    from owtjax.io.records.case_values import parse_value
    from owtjax.io.store.csv_tables import write_sidecar_attrs
    from owtjax.io.store.forecasts import write_forecasts
    from owtjax.io.store.output import check_output, write_file_atomically
    from owtjax.workflows.forecast import load_forecaster

    if output:
        check_output(output, [model, record], suffixes=[".csv"])
    forecaster = load_forecaster(model, import_network(network) if network else None)
    if settings:
        pairs = (split_setting(setting, "--set") for setting in settings)
        forecaster = forecaster.set_case_keys({key: parse_value(text) for key, text in pairs})
    limits = {key: value for key, value in {"above": above, "below": below}.items() if value is not None}
    probability_options = {**limits, "target": target} if limits else None
    if record == "-":
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(newline=None)  # serial loggers may end a line with a carriage return alone
        origin_count = None
        forecasts = forecaster.forecast_lines(sys.stdin, **reading.to_keywords())
    else:
        origin_count, forecasts = forecaster.forecast_in_chunks(reading.read_record(record), every_origin=every_origin)
    if output is None:
        write_forecasts(forecasts, sys.stdout, probability_options)
        return
    with write_file_atomically(output, [model, record]) as temporary_path:
        with temporary_path.open("w", encoding="utf-8", newline="") as file:
            write_forecasts(_show_progress(forecasts, origin_count), file, probability_options)
        write_sidecar_attrs(temporary_path, forecaster.provenance)
    targets = ", ".join(
        f"{channel.name} [{channel.unit}]" if channel.unit else channel.name
        for channel in forecaster.layout.target_channels
    )
    origins = "the last sample" if origin_count == 1 else "each origin"
    print(f"Wrote {output}: {targets}, up to {forecaster.layout.horizon} samples after {origins}.")


def _show_progress(forecasts: Iterator["Forecast"], origin_count: int | None) -> Iterator["Forecast"]:
    """Yield `forecasts` unchanged, while a progress bar counts their origins up to `origin_count`, if that is known."""
    from tqdm import tqdm

    with tqdm(
        total=origin_count, desc="forecasting", unit=" origins", disable=origin_count == 1, mininterval=0.5
    ) as bar:
        for chunk in forecasts:
            yield chunk
            bar.update(chunk.origin.size)
