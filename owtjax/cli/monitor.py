"""`owtjax monitor`."""

from collections.abc import Sequence
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from owtjax.cli.networks import import_network
from owtjax.cli.record_options import DEFAULT_RECORD_OPTIONS, RecordOptions

if TYPE_CHECKING:
    from owtjax.forecast.monitor import ControlChart


def monitor(
    model: Path,
    *records: Annotated[Path, Parameter(required=True)],
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    subset: int | None = None,
    weight: float = 0.2,
    coefficient: float = 4.0,
    network: str | None = None,
    json: bool = False,
    reading: RecordOptions = DEFAULT_RECORD_OPTIONS,
) -> None:
    """Tell whether a model still applies to new records, by the dual-stage EWMA chart of its errors.

    Parameters
    ----------
    model
        A directory that `train` or `run` wrote.
    records
        Records that hold the model's inputs and targets.
    output
        An .html page with the chart, or a .csv file with a row for each subset.
    subset
        Samples in each subset; by default a 24th of the training record.
    weight
        λ, the weight of the newest subset in the moving average.
    coefficient
        X, the standard deviations from the mean to the EWMA limits.
    network
        FILE.py:CLASS, for a model that was trained with your own network.
    json
        Print the limits, the verdicts and every subset as JSON.
    """
    from owtjax.io.store.output import check_output
    from owtjax.report.forecast_chart import describe_control_chart
    from owtjax.workflows.forecast import load_forecaster

    if output:
        check_output(output, [model, *records], suffixes=[".html", ".csv"])
    forecaster = load_forecaster(model, import_network(network) if network else None)
    datasets = [reading.read_record(record) for record in records]
    charts_by_target = forecaster.monitor(
        datasets, subset=subset, weight=weight, coefficient=coefficient, progress=True
    )
    charts = list(charts_by_target.values())
    if output:
        _write_charts(charts, output, forecaster.provenance)
    if json:
        print(dumps({chart.target: _convert_chart_to_json(chart) for chart in charts}))
        return
    for chart in charts:
        print(chart.verdicts().to_string(index=False, float_format="{:.3g}".format))
        print(describe_control_chart(chart))


def _write_charts(charts: Sequence["ControlChart"], output: Path, provenance: dict[str, Any]) -> None:
    """Write `charts` to `output`: a .csv of their subsets with the model's `provenance`, or else an HTML page."""
    import pandas as pd

    from owtjax.io.store.csv_tables import write_csv
    from owtjax.io.store.output import write_file_atomically
    from owtjax.report.forecast_chart import build_control_chart_sections
    from owtjax.report.page import render_page

    if output.suffix.lower() == ".csv":
        subsets = pd.concat([chart.subsets.assign(target=chart.target) for chart in charts])
        write_csv(subsets, output, attrs=provenance)
        return
    page = render_page(
        "Does the model still apply?", [section for chart in charts for section in build_control_chart_sections(chart)]
    )
    with write_file_atomically(output) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _convert_chart_to_json(chart: "ControlChart") -> dict[str, Any]:
    """Return the unit, subset length, control limits, verdicts by record and subsets of `chart` as JSON values."""
    return {
        "unit": chart.unit,
        "subset": chart.subset,
        "limits": chart.limits,
        "records": chart.verdicts().to_dict("records"),
        "subsets": chart.subsets.to_dict("records"),
    }
