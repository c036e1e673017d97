"""The report sections on a turbine's time series and load cycles, and on a structure's natural modes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from owtjax.report.page import ReportSection, create_figure
from owtjax.signal.fatigue import count_cycles
from owtjax.simulation.case import Case
from owtjax.simulation.result import Mode, Result
from owtjax.turbine.modes import ModeShape


class TimeSeriesPanel(NamedTuple):
    """Channels that share a pair of axes."""

    channel_names: tuple[str, ...]
    y_label: str
    unit_factor: float = 1.0  # from the channels' unit to the label's


TIME_SERIES_PANELS = (
    TimeSeriesPanel(("wind_speed",), "wind_speed [m/s]"),
    TimeSeriesPanel(("power",), "power [MW]", 1e-6),
    TimeSeriesPanel(("rotor_speed",), "rotor_speed [rpm]"),
    TimeSeriesPanel(("blade_pitch",), "blade_pitch [deg]"),
    TimeSeriesPanel(("tower_top_x", "tower_top_y"), "tower_top [m]"),
    TimeSeriesPanel(("mudline_my", "mudline_mx"), "mudline [MN m]", 1e-6),
)
FATIGUE_CHANNELS = ("mudline_my", "tower_base_my", "blade_root_flap")
MODE_SHAPES_PER_ROW = 5


def build_turbine_sections(case: Case, result: Result, modes: Sequence[Mode]) -> list[ReportSection]:
    """Return the sections on the time series and rainflow cycles in the `result` of `case`, and on its `modes`."""
    figures = [_plot_time_series(case, result), _plot_rainflow_cycles(case, result)]
    return [ReportSection("Turbine", figures), build_modes_section(modes)]


def build_modes_section(modes: Sequence[Mode]) -> ReportSection:
    """Return the section with a table of any structure's `modes`, and a plot of their shapes if it is a turbine."""
    rows = [(mode.name, mode.frequency_hz, 100 * mode.damping_ratio) for mode in modes]
    table = pd.DataFrame(rows, columns=["mode", "frequency [Hz]", "damping [% of critical]"])
    if not modes or not isinstance(modes[0].shape, ModeShape):
        return ReportSection("Natural modes", [table])
    note = "At rest, with the generator locked and blade 1 up. The damping is the structure's own, without the air's."
    return ReportSection("Natural modes", [note, table, _plot_mode_shapes(modes)])


def _plot_time_series(case: Case, result: Result) -> Figure:
    """Plot the main channels of `result` over the whole run, shading the analysis span of `case` if it is shorter."""
    figure, axes = create_figure(len(TIME_SERIES_PANELS) // 2, 2, height=1.9, sharex=True)
    start, stop = case.get_analysis_span()
    spans_whole_run = start == 0 and stop >= result.time[-1]
    figure.suptitle("The whole run" if spans_whole_run else "The whole run, with the analysis span shaded")
    for axis, panel in zip(axes.flat, TIME_SERIES_PANELS, strict=True):
        for name in panel.channel_names:
            axis.plot(result.time, panel.unit_factor * np.asarray(result[name]), linewidth=0.7, label=name)
        axis.set_ylabel(panel.y_label)
        if len(panel.channel_names) > 1:
            axis.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderpad=0)
        if not spans_whole_run:
            axis.axvspan(start, stop, color="0.5", alpha=0.15, linewidth=0)
    for axis in axes[-1]:
        axis.set_xlabel("time [s]")
    return figure


def _plot_rainflow_cycles(case: Case, result: Result) -> Figure:
    """Plot load range against cumulative cycle count for the bending moments in `result`, over the analysis span."""
    figure, axes = create_figure(1, len(FATIGUE_CHANNELS), height=2.4)
    figure.suptitle("Rainflow cycles over the analysis span")
    for axis, name in zip(axes, FATIGUE_CHANNELS, strict=True):
        ranges, _, counts = count_cycles(result.span(name, *case.get_analysis_span()))
        descending = np.argsort(-ranges)
        axis.step(np.cumsum(counts[descending]), ranges[descending] / 1e6)
        axis.set(title=name, xlabel="cycles with at least this range", ylabel="range [MN m]")
        axis.set_xscale("log" if len(ranges) else "linear")
    return figure


def _plot_mode_shapes(modes: Sequence[Mode]) -> Figure:
    """Plot the support's and the blades' displacements against height, in one panel for each of a turbine's `modes`."""
    row_count = math.ceil(len(modes) / MODE_SHAPES_PER_ROW)
    figure, axes = create_figure(row_count, MODE_SHAPES_PER_ROW, height=2.2, squeeze=False)
    figure.suptitle("Mode shapes, against height above the waterline, with each blade drawn upright")
    for axis, mode in zip(axes.flat, modes, strict=False):
        assert isinstance(mode.shape, ModeShape)
        heights, support, radii, blades = mode.shape
        axis.plot(support[:, 0], heights, "C0", label="support along x")
        axis.plot(support[:, 1], heights, "C1", label="support along y")
        for direction, (label, colour) in enumerate((("blades flapwise", "C2"), ("blades edgewise", "C3"))):
            lines = axis.plot(blades[..., direction].T, heights[-1] + radii, colour, linewidth=0.9)
            lines[0].set_label(label)
        axis.set_title(f"{mode.name}\n{mode.frequency_hz:.3f} Hz", fontsize=9)
        axis.set(xlim=(-1.1, 1.1))
    for axis in axes[:, 0]:
        axis.set_ylabel("height [m]")
    for axis in axes.flat[len(modes) :]:
        axis.set_visible(False)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure
