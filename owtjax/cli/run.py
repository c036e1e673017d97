"""The `owtjax run` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from owtjax.cli.options import CaseName, SettingsOption, load_case_argument

OutputDirectory = Annotated[Path | None, Parameter(alias="-o", help="The directory to write; by default results/CASE.")]


def run(case: CaseName, *, output: OutputDirectory = None, settings: SettingsOption = None) -> None:
    """Simulate a case, decompose its motion, and train and score forecasters.

    Writes record.nc, model/, case.toml and report.html.
    """
    from owtjax.io.store.output import check_output, write_directory_atomically
    from owtjax.workflows.load import list_case_files

    loaded_case = load_case_argument(case, settings)
    output = output or Path("results", Path(case).stem)
    input_paths = [case, *list_case_files(loaded_case)]
    check_output(output, input_paths, kind="run")

    from owtjax.io.records.record import write_record
    from owtjax.report.page import render_page
    from owtjax.report.study import build_study_sections, summarize_study
    from owtjax.workflows.run import run

    study = run(loaded_case, progress=True)
    page = render_page(f"Case {Path(case).stem}", build_study_sections(study))
    with write_directory_atomically(output, "run", input_paths) as directory:
        write_record(study.result.to_xarray(), directory / "record.nc")
        study.trained.save(directory / "model")
        (directory / "case.toml").write_text(loaded_case.to_toml(), encoding="utf-8")
        (directory / "report.html").write_text(page, encoding="utf-8")
    print(*summarize_study(study), sep="\n")
    print(f"Wrote record.nc, model/ and case.toml. The report is {output / 'report.html'}")
