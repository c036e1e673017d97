"""The report's section on any structure's response: statistics, fatigue and spectra over the analysis span."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from owtjax.report.page import ReportSection, create_figure, escape_mathtext
from owtjax.signal.spectra import spectrum
from owtjax.simulation.result import Result
from owtjax.simulation.statistics import compute_channel_statistics

SPECTRUM_CHANNELS = (
    "tower_top_x",
    "tower_top_y",
    "mudline_my",
    "blade_root_flap",
    "wave_elevation",
    "heave",
    "roll",
    "pitch",
)
MAX_SPECTRUM_COUNT = 4
MIN_RELATIVE_DENSITY = 1e-9  # the lower limit of a spectrum's axis, as a fraction of its peak


def build_response_sections(result: Result) -> list[ReportSection]:
    """Return the report section with the statistics of every channel of `result`, and the main channels' spectra."""
    start, stop = result.case.get_analysis_span()
    statistics = compute_channel_statistics(result)
    rows = [{"channel": name, "unit": result.units[name], **row} for name, row in statistics.items()]
    note = (
        f"From {start:g} to {stop:g} s, at the solver's {result.fine_rate:g} Hz. DEL is the damage-equivalent range "
        "for one cycle a second, from rainflow counts, with a Wöhler exponent of 10 for blades and 4 for the rest."
    )
    table = pd.DataFrame(rows).rename(columns={"del": "DEL"})
    return [ReportSection("Statistics and fatigue", [note, table, *_plot_spectra(result, start, stop)])]


def _plot_spectra(result: Result, start: float, stop: float) -> list[Figure]:
    """Return one figure of the power spectra of the first SPECTRUM_CHANNELS that vary from `start` to `stop` (s).

    The list is empty if `result` has no such channel.
    """
    series = {name: np.asarray(result.span(name, start, stop)) for name in SPECTRUM_CHANNELS if name in result}
    varying_names = [name for name, values in series.items() if np.ptp(values) > 0][:MAX_SPECTRUM_COUNT]
    if not varying_names:
        return []
    figure, axes = create_figure(1, len(varying_names), height=2.6, squeeze=False)
    figure.suptitle("Spectra over the analysis span")
    for axis, name in zip(axes[0], varying_names, strict=True):
        frequency, density = spectrum(series[name], result.fine_rate)
        axis.loglog(frequency[1:], density[1:], linewidth=0.9)
        axis.set(title=escape_mathtext(name), xlabel="frequency [Hz]", ylabel=f"density [({result.units[name]})²/Hz]")
        axis.set_ylim(bottom=MIN_RELATIVE_DENSITY * density.max())
    return [figure]
