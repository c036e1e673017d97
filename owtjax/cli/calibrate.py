"""The `owtjax calibrate` command."""

import sys
from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from cyclopts import Parameter

from owtjax.cli.options import CaseName, SettingsOption, load_case_argument, split_setting
from owtjax.cli.record_options import DEFAULT_RECORD_OPTIONS, RecordOptions
from owtjax.errors import InputError, SimulationError
from owtjax.io.records.case_values import parse_value

RepeatedOption = Annotated[tuple[str, ...], Parameter(consume_multiple=False)]


def calibrate(
    case: CaseName,
    /,
    *records: Annotated[Path, Parameter(required=True)],
    fit: RepeatedOption,
    output: Annotated[Path, Parameter(alias="-o")] = Path("calibration"),
    match: RepeatedOption = (),
    bounds: RepeatedOption = (),
    each: RepeatedOption = (),
    method: Literal["auto", "series", "spectra"] = "auto",
    seeds: int = 3,
    iterations: int = 60,
    json: bool = False,
    settings: SettingsOption = None,
    reading: RecordOptions = DEFAULT_RECORD_OPTIONS,
) -> None:
    """Fit keys of a case to records, with 90% intervals. Run it again to resume an interrupted fit.

    Parameters
    ----------
    records
        One or more records. They share the fitted keys.
    fit
        The keys to fit, with commas. Each starts from the case's value.
    output
        The directory for case.toml, estimates.csv and report.html.
    match
        THEIRS=OURS, with commas: a record's channel and the case's. Channels of the same name match anyway.
    bounds
        KEY=LOWER:UPPER, with commas. Either side may be left empty.
    each
        KEY=V,V,...: one value for each record, such as wind.file=a.bts,b.bts. Repeatable.
    method
        Match time series or spectra; by default series if the case has the record's own loads.
    seeds
        The number of runs averaged when spectra are matched.
    iterations
        The maximum number of iterations.
    json
        Print each key's value, lower and upper as JSON.
    """
    from owtjax.io.store.output import check_output, write_directory_atomically
    from owtjax.workflows.load import list_case_files

    loaded_case = load_case_argument(case, settings)
    input_paths = [case, *records, *list_case_files(loaded_case)]
    check_output(output, input_paths, kind="calibration")

    from owtjax.io.store.csv_tables import write_csv
    from owtjax.report.calibration import build_calibration_sections
    from owtjax.report.page import render_page
    from owtjax.workflows.calibrate import calibrate

    calibration = calibrate(
        loaded_case,
        [reading.read_record(record) for record in records],
        ",".join(fit),
        match=dict(_split_settings(match, "--match")),
        bounds={key: _parse_bounds(key, text) for key, text in _split_settings(bounds, "--bounds")},
        each=dict(map(_parse_record_values, each)),
        method=method,
        seeds=seeds,
        iterations=iterations,
        checkpoints=platformdirs.user_cache_path("owtjax") / "calibration",
        progress=True,
    )
    page = render_page("Calibration", build_calibration_sections(calibration))
    with write_directory_atomically(output, "calibration", input_paths) as directory:
        (directory / "case.toml").write_text(calibration.case.to_toml(), encoding="utf-8")
        (directory / "report.html").write_text(page, encoding="utf-8")
        estimates = calibration.table.reset_index()
        write_csv(estimates, directory / "estimates.csv", attrs={"converged": calibration.converged})
    if json:
        print(dumps(calibration.to_dict()))
    summary_stream = sys.stderr if json else sys.stdout
    print(calibration, file=summary_stream)
    print(f"Wrote case.toml, estimates.csv and report.html to {output}.", file=summary_stream)
    if not calibration.converged:
        raise SimulationError(f"the fit did not converge. To continue, start from its result, {output / 'case.toml'}.")


def _split_settings(arguments: tuple[str, ...], option: str) -> list[tuple[str, str]]:
    """Return the (key, value) pairs in the comma-separated KEY=VALUE `arguments` of the flag `option`."""
    settings = ",".join(arguments).split(",")
    return [split_setting(setting, option) for setting in settings if setting.strip()]


def _parse_record_values(setting: str) -> tuple[str, list[Any]]:
    """Parse the KEY=V,V,... `setting` of --each into its key and one value for each record."""
    key, text = split_setting(setting, "--each")
    return key, [parse_value(value.strip()) for value in text.split(",")]


def _parse_bounds(key: str, text: str) -> tuple[float | None, float | None]:
    """Parse the LOWER:UPPER `text` that --bounds gives for `key`. An empty side becomes None."""
    try:
        lower, upper = (float(side) if side.strip() else None for side in text.split(":"))
    except ValueError:
        raise InputError(
            f'--bounds takes KEY=LOWER:UPPER, as in {key}=0.5:2, but got "{text}".', parameter="bounds"
        ) from None
    return lower, upper
