"""`owtjax inspect`: what was read from a record."""

import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from owtjax.cli.record_options import DEFAULT_RECORD_OPTIONS, RecordOptions

if TYPE_CHECKING:
    import numpy as np
    import xarray as xr

    from owtjax.io.records.summary import RecordSummary

_SPARKLINE_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_LENGTH = 20
_PNG_DPI = 110


def inspect(
    record: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "--plot", "-o"])] = None,
    json: bool = False,
    reading: RecordOptions = DEFAULT_RECORD_OPTIONS,
) -> None:
    """Show what was read from a record: its rate, its channels and their units, and any gaps or omitted columns.

    Parameters
    ----------
    record
        A text table, or an Excel, NetCDF, Parquet, MATLAB, TDMS or OpenFAST file.
    output
        Also plot each channel and its spectrum, to a .html page or a .png image.
    json
        Print JSON instead of the table.
    """
    from owtjax.io.records.summary import summarize_record
    from owtjax.io.store.output import check_output

    if output:
        check_output(output, [record], suffixes=(".html", ".png"))
    dataset = reading.read_record(record)
    summary = summarize_record(dataset)
    if output:
        _write_plots(dataset, summary, output, title=record.name)
    if json:
        print(dumps(summary, indent=1))
    else:
        encoding = sys.stdout.encoding or "utf-8"
        text = _format_summary(dataset, summary, with_sparklines=encoding.lower() == "utf-8")
        print(text.encode(encoding, "replace").decode(encoding))


def _write_plots(record: "xr.Dataset", summary: "RecordSummary", output: Path, title: str) -> None:
    """Write the plots of `record` to `output`: a PNG image, or an HTML page with this `title` and the `summary`."""
    from owtjax.io.store.output import write_file_atomically
    from owtjax.report.page import render_page
    from owtjax.report.record import build_record_sections, plot_record

    with write_file_atomically(output) as temporary_path:
        if output.suffix.lower() == ".png":
            plot_record(record).savefig(temporary_path, dpi=_PNG_DPI)
        else:
            temporary_path.write_text(render_page(title, build_record_sections(record, summary)), encoding="utf-8")


def _format_summary(record: "xr.Dataset", summary: "RecordSummary", *, with_sparklines: bool) -> str:
    """Return the `summary` of `record` as text: a headline, a table with a row for each channel, and the notes."""
    from owtjax.io.records.summary import format_headline

    rows = [["channel", "unit", "mean", "std", "min", "max", "missing", ""]]
    for name, channel in summary["channels"].items():
        values = (channel["mean"], channel["std"], channel["min"], channel["max"])
        statistics = ["" if value is None else f"{value:.5g}" for value in values]
        sparkline = _format_sparkline(record[name].values) if with_sparklines else ""
        rows.append([name, channel["unit"], *statistics, f"{channel['missing']:,}", sparkline])
    headline = f"{record.attrs['source']}: {format_headline(summary)}"
    return "\n".join([headline, "", *_align_columns(rows, "<<>>>>><"), "", *summary["notes"]]).rstrip()


def _align_columns(rows: list[list[str]], alignments: str) -> list[str]:
    """Return `rows` as lines of padded columns. `alignments` has "<" (left) or ">" (right) for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=True)]
    return ["  ".join(map(format, row, specs)).rstrip() for row in rows]


def _format_sparkline(values: "np.ndarray") -> str:
    """Return the maximum of each twentieth of `values` as a row of bars, with a space where all are missing."""
    import numpy as np

    from owtjax.io.records.summary import compute_envelope

    _, minima, maxima = compute_envelope(values, _SPARKLINE_LENGTH)
    minimum = np.fmin.reduce(minima)
    with np.errstate(all="ignore"):
        heights = np.nan_to_num((maxima - minimum) / (np.fmax.reduce(maxima) - minimum))
    levels = np.rint(heights * (len(_SPARKLINE_BARS) - 1)).astype(int)
    return "".join(" " if np.isnan(top) else _SPARKLINE_BARS[level] for top, level in zip(maxima, levels, strict=True))
