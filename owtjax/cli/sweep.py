"""The `owtjax sweep` command."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from owtjax.cli.options import CaseName, SettingsOption, load_case_argument, split_setting
from owtjax.errors import InputError
from owtjax.io.records.case_values import parse_value

RepeatedOption = Annotated[list[str] | None, Parameter(json_list=False)]


def sweep(
    case: CaseName,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    vary: RepeatedOption = None,
    table: Path | None = None,
    probability: RepeatedOption = None,
    years: float = 25.0,
    series: str | None = None,
    lanes: int | None = None,
    distributed: bool = False,
    settings: SettingsOption = None,
) -> None:
    """Run a case over many values, on every core or device. The same command resumes after an interruption.

    Parameters
    ----------
    output
        The directory for summary.csv and report.html.
    vary
        KEY=V,V,... or KEY=FIRST..LAST for integers. Repeat it for a cross product.
    table
        A CSV file with a column for each key and a row for each case; it may have label and probability columns.
    probability
        KEY=P,P,...: each varied value's fraction of the lifetime, for lifetime fatigue. Repeatable.
    years
        The lifetime, in years.
    series
        Keep each case's record in series/: "all", or channel names with commas.
    lanes
        The number of cases in one batch on one device.
    distributed
        Join the other processes of a SLURM or MPI job, which must all see the output directory.
    """
    if not years > 0:
        raise InputError(f"--years must be positive, not {years:g}.", parameter="years")
    if distributed:
        _initialize_distributed()

    import jax

    from owtjax.io.store.csv_tables import write_csv
    from owtjax.io.store.output import write_file_atomically
    from owtjax.report.page import render_page
    from owtjax.report.sweep import build_sweep_sections
    from owtjax.workflows.lifetime import lifetime_fatigue
    from owtjax.workflows.sweep import sweep

    summary = sweep(
        load_case_argument(case, settings),
        _parse_value_lists(vary, "--vary"),
        table=table,
        probability=_parse_value_lists(probability, "--probability"),
        output=output,
        series=_parse_series(series),
        lanes=lanes,
        progress=True,
    )
    if jax.process_index() > 0:
        return
    failed = summary["status"] != "ok"
    if failed.any():
        warnings.warn(f"{failed.sum():,} case(s) failed; the status column says why.", stacklevel=1)
    lifetime = None
    if "probability" in summary and summary["probability"][failed].sum():
        warnings.warn("there is no lifetime fatigue, as it would be too low without the failed cases.", stacklevel=1)
    elif "probability" in summary:
        lifetime = lifetime_fatigue(summary, years)
        write_csv(lifetime, output / "lifetime.csv", attrs={"years": years}, inputs=[table])
    page = render_page(f"Sweep of {Path(case).stem}", build_sweep_sections(summary, lifetime, years))
    with write_file_atomically(output / "report.html") as path:
        path.write_text(page, "utf-8")
    print(f"Wrote {len(summary):,} cases to {output / 'summary.csv'}. The report is {output / 'report.html'}")


def _parse_value_lists(settings: list[str] | None, option: str) -> dict[str, Sequence[Any]]:
    """Parse the KEY=V,V,... or KEY=FIRST..LAST `settings` of the flag `option` into values by key."""
    values_by_key: dict[str, Sequence[Any]] = {}
    for setting in settings or ():
        key, text = split_setting(setting, option)
        if key in values_by_key:
            raise InputError(f'{option} names "{key}" twice.')
        if integer_range := re.fullmatch(r"(\d+)\.\.(\d+)", text):
            values_by_key[key] = range(int(integer_range[1]), int(integer_range[2]) + 1)
        elif isinstance(values := parse_value(f"[{text}]"), list):  # a TOML array, whose entries may hold commas
            values_by_key[key] = values
        else:
            values_by_key[key] = [parse_value(word.strip()) for word in text.split(",")]
    return values_by_key


def _parse_series(text: str | None) -> bool | list[str]:
    """Parse the `text` of --series: False if it is absent, True for "all", and else a list of channel names."""
    if text is None:
        return False
    if text == "all":
        return True
    return [name.strip() for name in text.split(",")]


def _initialize_distributed() -> None:
    """Connect this process to the others of its job. JAX reads their layout from SLURM's or Open MPI's variables."""
    import jax

    try:
        jax.distributed.initialize()
    except ValueError as error:
        raise InputError(
            f"--distributed needs a SLURM or MPI job, as started by srun or mpirun: {error}", parameter="distributed"
        ) from None
