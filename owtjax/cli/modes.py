"""The `owtjax modes` command."""

from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from owtjax.cli.options import CaseName, SettingsOption, load_case_argument

JSON_FIELDS = ("name", "frequency_hz", "damping_ratio")


def modes(
    case: CaseName,
    *,
    output: Annotated[Path | None, Parameter(alias="-o", help="An .html page to write, with the mode shapes.")] = None,
    json: Annotated[bool, Parameter(help="Print the modes as JSON.")] = False,
    settings: SettingsOption = None,
) -> None:
    """Print the natural frequencies at rest. A turbine's generator is locked."""
    from owtjax.io.store.output import check_output, write_file_atomically
    from owtjax.workflows.load import list_case_files
    from owtjax.workflows.simulate import modes

    loaded_case = load_case_argument(case, settings)
    input_paths = [case, *list_case_files(loaded_case)]
    if output is not None:
        check_output(output, input_paths, suffixes=(".html",))
    natural_modes = modes(loaded_case)
    if output is not None:
        from owtjax.report.page import render_page
        from owtjax.report.turbine import build_modes_section

        with write_file_atomically(output, input_paths) as page:
            page.write_text(render_page(f"Modes of {case}", [build_modes_section(natural_modes)]), encoding="utf-8")
    if json:
        print(dumps([{key: getattr(mode, key) for key in JSON_FIELDS} for mode in natural_modes]))
        return
    print(f"{'mode':<26}{'frequency [Hz]':>16}{'period [s]':>12}{'damping [%]':>13}")
    for mode in natural_modes:
        print(f"{mode.name:<26}{mode.frequency_hz:16.4f}{1 / mode.frequency_hz:12.3f}{100 * mode.damping_ratio:13.2f}")
