"""`owtjax decompose`: one channel, split into its components."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from owtjax.cli.record_options import DEFAULT_RECORD_OPTIONS, RecordOptions

if TYPE_CHECKING:
    import numpy as np

    from owtjax.signal.decomposition import SignalDecomposition

PLOT_SUFFIXES = (".html", ".png")
PLOT_DPI = 110
JSON_FIELDS = ["name", "std", "peak_hz", "sample_entropy", "correlation", "kept"]

Method = Literal["ceemdan-issa", "ceemdan-pearson", "ceemdan", "iceemdan", "emd", "none"]


def decompose(
    record: Path,
    /,
    *,
    channel: str,
    output: Annotated[Path, Parameter(alias="-o")],
    method: Annotated[Method, Parameter(alias="--decompose")] = "ceemdan-issa",
    trials: int = 100,
    seed: int = 0,
    noise: float | None = None,
    rows: int | None = None,
    window: int | Literal["search"] | None = None,
    fill: bool = False,
    plot: Path | None = None,
    no_plot: bool = False,
    json: bool = False,
    reading: RecordOptions = DEFAULT_RECORD_OPTIONS,
) -> None:
    """Split one channel into components that sum to it, and plot them with their entropy, spectrum and correlation.

    Parameters
    ----------
    record
        The file that holds the channel.
    channel
        The channel's name.
    output
        The components, one column each: a .csv or .nc file.
    method
        The decomposition.
    trials
        The number of noisy copies that are averaged.
    seed
        The seed of the added noise.
    noise
        The added noise, as a fraction of the signal's standard deviation. By default the method's own.
    rows
        The largest number of modes, plus one for the residue. Slower modes stay in the residue.
    window
        ISSA's window in samples (10 by default), or "search".
    fill
        Interpolate missing samples and gaps linearly, instead of rejecting them.
    plot
        The plot's path: a .html page or a .png image. By default the output's name with .html added.
    no_plot
        Write no plot.
    json
        Print JSON in place of the table.
    """
    import xarray as xr
    from tqdm import tqdm

    from owtjax.io.records import record as records
    from owtjax.io.records.gaps import extract_contiguous_samples
    from owtjax.io.store.output import check_output, write_file_atomically

    plot_path = None if no_plot else plot or Path(f"{output}.html")
    check_output(output, [record], suffixes=records.RECORD_SUFFIXES)
    if plot_path:
        check_output(plot_path, [record], suffixes=PLOT_SUFFIXES)

    dataset = reading.read_record(record)
    source = records.get_channel(dataset, channel)
    name = str(source.name)
    unit = source.attrs["units"]
    sample_rate = dataset.attrs["sample_rate"]
    time, samples = extract_contiguous_samples(source, sample_rate, fill)

    from owtjax import signal  # after the checks, so that a bad path or record is reported without waiting for JAX

    progress = partial(tqdm, desc="Sifting", unit="mode", leave=False, delay=1)
    result = signal.decompose(
        samples, method, trials=trials, seed=seed, noise=noise, rows=rows, window=window, progress=progress
    )

    labelled_rows = zip(result.labels, result.components, strict=True)
    variables = {label: ("time", row, {"units": unit}) for label, row in labelled_rows}
    settings = {"channel": name, "method": method, "trials": trials, "seed": seed, "sample_rate": sample_rate}
    optional_settings = {"noise": noise, "rows": rows, "window": window}
    settings |= {key: value for key, value in optional_settings.items() if value is not None}
    components = xr.Dataset(variables, coords={"time": ("time", time, dataset.time.attrs)}, attrs=settings)

    with ExitStack() as outputs:  # the plot appears only if the components are written too
        if plot_path:
            temporary_path = outputs.enter_context(write_file_atomically(plot_path, [record]))
            _write_plot(temporary_path, plot_path.suffix, record.name, time, result, name, unit, method)
        records.write_record(components, output, inputs=[record])

    _print_components(time, result, as_json=json)
    if not json:
        print(f"Wrote {output} and {plot_path}." if plot_path else f"Wrote {output}.")


def _write_plot(
    path: Path,
    suffix: str,
    title: str,
    time: "np.ndarray",
    result: "SignalDecomposition",
    channel: str,
    unit: str,
    method: str,
) -> None:
    """Plot the `result` of `method` on `get_channel` to `path`: an image if `suffix` is ".png", else a titled page."""
    from owtjax.report.page import render_page
    from owtjax.report.signal import build_component_sections, plot_components

    if suffix.lower() == ".png":
        plot_components(time, result, channel, unit).savefig(path, dpi=PLOT_DPI)
    else:
        page = render_page(title, build_component_sections(time, result, channel, unit, method))
        path.write_text(page, encoding="utf-8")


def _print_components(time: "np.ndarray", result: "SignalDecomposition", as_json: bool) -> None:
    """Print each component's standard deviation, peak frequency, entropy and correlation, as a table or as JSON."""
    from owtjax.report.signal import build_component_table

    table = build_component_table(time, result, "")
    if as_json:
        fields = table.set_axis(JSON_FIELDS, axis="columns").assign(kept=result.kept)
        print(fields.to_json(orient="records", indent=1, double_precision=15))
    else:
        print(table.to_string(index=False, float_format="{:.3g}".format, na_rep=""))
