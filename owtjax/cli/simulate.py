"""The `owtjax simulate` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from owtjax.cli.options import CaseName, SettingsOption, load_case_argument


def simulate(
    case: CaseName,
    *,
    output: Annotated[Path, Parameter(alias="-o", help="The record to write: a .csv or .nc file.")],
    settings: SettingsOption = None,
) -> None:
    """Simulate a case and write its record."""
    from owtjax.io.records.record import RECORD_SUFFIXES, write_record
    from owtjax.io.store.output import check_output
    from owtjax.workflows.load import list_case_files
    from owtjax.workflows.simulate import simulate

    loaded_case = load_case_argument(case, settings)
    input_paths = [case, *list_case_files(loaded_case)]
    check_output(output, input_paths, suffixes=RECORD_SUFFIXES)
    result = simulate(loaded_case, progress=True)
    write_record(result.to_xarray(), output, inputs=input_paths)
    print(f"Wrote {output}: {loaded_case.samples:,} samples at {loaded_case.sample_rate:g} Hz.")
