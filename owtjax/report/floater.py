"""The report's sections on a floater: its motions, lines, forces, natural periods and response to waves."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from owtjax.floater import MOTIONS
from owtjax.floater.wave_loads import GHOST_COUNT, WaveForceInterpolator
from owtjax.report.page import ReportSection, create_figure, escape_mathtext
from owtjax.simulation.case import Case
from owtjax.simulation.platform import PlatformBuilder, response_operators
from owtjax.simulation.result import Mode, Result
from owtjax.workflows.platform_inputs import read_platform_inputs

PLOTTED_CYCLE_COUNT = 10  # of heave, in the plot of the forces
MAX_CURVE_COUNT = 5  # in each plot of the forces
NEWTONS_PER_KILONEWTON = 1e3
TRANSLATIONS = MOTIONS[:3]
RAO_HEADINGS = (0, 45, 90)  # deg, plotted beside the case's own heading
RAO_FREQUENCY_COUNT = 500


def build_floater_sections(case: Case, result: Result, modes: list[Mode]) -> list[ReportSection]:
    """Return the report sections of a floater `case`, from its simulation `result` and its natural `modes`.

    The mooring section needs lines, and the section on the response to waves needs excitation coefficients.
    """
    sections = [ReportSection("Motions", [_plot_motions(result)])]
    if tension_names := [name for name in result if name.startswith("tension_")]:
        is_dynamic = case.mooring.model == "dynamic"
        line_model = "lumped-mass chains" if is_dynamic else "static catenaries, which understate swings"
        text = f"Tensions are at the fairleads. The lines are {line_model}."
        sections.append(ReportSection("Mooring", [text, _plot_tensions(result, tension_names)]))
    sections += [_build_force_section(case, result), _build_period_section(modes)]
    builder = read_platform_inputs(case)
    if builder.excitation is not None:
        sections.append(_build_rao_section(case, builder, builder.excitation))
    return sections


def _plot_motions(result: Result) -> Figure:
    """Plot the wave elevation and the six motions in `result` against time."""
    names = ("wave_elevation", *MOTIONS)
    figure, axes = create_figure(len(names), height=1.05, sharex=True)
    for axis, name in zip(axes, names, strict=True):
        axis.plot(result.time, result[name], linewidth=0.6, color="C0" if name in MOTIONS else "C7")
        axis.set_ylabel(f"{name.partition('_')[0]} [{result.units[name]}]")
    axes[-1].set_xlabel("time [s]")
    figure.suptitle("The sea's surface, and the six motions of the body's origin")
    return figure


def _plot_tensions(result: Result, names: list[str]) -> Figure:
    """Plot the tension channels `names` of `result` against time, with the least variable drawn on top."""
    figure, axis = create_figure(height=3)
    for name in sorted(names, key=lambda name: -float(result[name].std())):
        tension = result[name] / NEWTONS_PER_KILONEWTON
        axis.plot(result.time, tension, linewidth=0.5, label=name.replace("tension_", "line "))
    axis.set(xlabel="time [s]", ylabel="tension [kN]", title="Tension in each line")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _build_force_section(case: Case, result: Result) -> ReportSection:
    """Return the section that tabulates and plots each force on the body in `result`, over the span of `case`."""
    start, stop = case.get_analysis_span()
    deviations = _tabulate_force_deviations(result, start, stop)
    figure = _plot_dominant_forces(result, deviations, start, stop)
    table = deviations[deviations.any(axis=1)].round(6)
    table.columns = [f"{motion} [{_get_force_unit(motion)}]" for motion in MOTIONS]
    text = (
        "Each force is a channel, such as diffraction_roll, which is the whole first-order wave force. They sum to the "
        "body's mass times its acceleration. The table gives their standard deviations."
    )
    return ReportSection("Forces on the body", [text, table.reset_index(names="force"), figure])


def _get_force_unit(motion: str) -> str:
    """Return the report's unit for a force on `motion`: "kN" for a translation, or "kN m" for a rotation."""
    return "kN" if motion in TRANSLATIONS else "kN m"


def _tabulate_force_deviations(result: Result, start: float, stop: float) -> pd.DataFrame:
    """Return the standard deviations in kN or kN m from `start` to `stop` (s), by force (row) and motion (column).

    A force, such as "diffraction", is a name that has a channel in `result` for each of the six motions.
    """
    candidates = [name.removesuffix("_yaw") for name in result if name.endswith("_yaw")]
    force_names = [name for name in candidates if all(f"{name}_{motion}" in result for motion in MOTIONS)]
    deviations = {
        motion: [float(result.span(f"{name}_{motion}", start, stop).std()) for name in force_names]
        for motion in MOTIONS
    }
    return pd.DataFrame(deviations, force_names) / NEWTONS_PER_KILONEWTON


def _plot_dominant_forces(result: Result, deviations: pd.DataFrame, start: float, stop: float) -> Figure:
    """Plot the forces with the largest `deviations` in roll and heave, for the last cycles of `start` to `stop` (s).

    `deviations` holds standard deviations, with a row for each force and a column for each motion.
    """
    heave = np.asarray(result.span("heave", start, stop))
    mean_crossing_count = np.count_nonzero(np.diff(heave > heave.mean()))
    cycle_count = max(mean_crossing_count / 2, PLOTTED_CYCLE_COUNT)
    plot_start = stop - (stop - start) * PLOTTED_CYCLE_COUNT / cycle_count
    is_plotted = (result.time >= plot_start) & (result.time <= stop)
    force_names = list(deviations.index)
    figure, axes = create_figure(2, height=2.6, sharex=True)
    for axis, motion in zip(axes, ("roll", "heave"), strict=True):
        for name in deviations[motion].nlargest(MAX_CURVE_COUNT).index:
            force = np.asarray(result[f"{name}_{motion}"])[is_plotted] / NEWTONS_PER_KILONEWTON
            label = escape_mathtext(name.replace("_", " "))
            axis.plot(result.time[is_plotted], force, linewidth=0.9, label=label, color=f"C{force_names.index(name)}")
        axis.set_ylabel(f"{motion} [{_get_force_unit(motion)}]")
        axis.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes[-1].set_xlabel("time [s]")
    figure.suptitle("The forces that vary most in roll and heave, at the end of the analysis span")
    return figure


def _build_period_section(modes: list[Mode]) -> ReportSection:
    """Return the section that tabulates the period, frequency and damping of the natural `modes`."""
    rows = [(mode.name, 1 / mode.frequency_hz, mode.frequency_hz, 100 * mode.damping_ratio) for mode in modes]
    table = pd.DataFrame(rows, columns=["mode", "period [s]", "frequency [Hz]", "linear damping [% of critical]"])
    text = "The coupled modes at rest, each with the added mass at its own frequency. A free motion has none."
    return ReportSection("Natural periods", [text, table])


def _build_rao_section(case: Case, builder: PlatformBuilder, excitation: WaveForceInterpolator) -> ReportSection:
    """Return the section that plots the response amplitude operators (RAOs) of `case`, whose files `builder` holds.

    The frequencies and headings lie within the table of the body's wave `excitation`.
    """
    omega = np.linspace(excitation.omega[GHOST_COUNT], excitation.omega[-GHOST_COUNT - 1], RAO_FREQUENCY_COUNT)
    to_plot_units = np.repeat([1, 180 / np.pi], 3)  # translations stay in m; rotations go from rad to deg
    figure, axes = create_figure(2, 3, sharex=True)
    for heading in _select_rao_headings(excitation, float(case.waves.heading)):
        amplitudes = np.abs(response_operators(case, builder, omega, heading)) * to_plot_units
        for axis, amplitude in zip(axes.flat, amplitudes.T, strict=True):
            axis.plot(omega, amplitude, linewidth=1, label=f"{heading:g}°")
    for axis, motion in zip(axes.flat, MOTIONS, strict=True):
        axis.set_ylabel(f"{motion} [{'m' if motion in TRANSLATIONS else 'deg'}/m]")
    for axis in axes[-1]:
        axis.set_xlabel("wave frequency [rad/s]")
    axes[0, 0].legend(title="heading", frameon=False)
    figure.suptitle("Response amplitude operators")
    text = (
        "Motion per metre of wave amplitude, from the model linearised at rest: the catenaries' stiffness and the "
        "linear damping count, but drag, quadratic damping and the lines' own dynamics do not."
    )
    return ReportSection("Response to waves", [text, figure])


def _select_rao_headings(excitation: WaveForceInterpolator, case_heading: float) -> np.ndarray:
    """Return those of RAO_HEADINGS and `case_heading` that `excitation` covers, or else its first heading, in deg."""
    headings = np.unique(np.round([*RAO_HEADINGS, case_heading], 1))
    headings = headings[~excitation.lacks_heading(np.deg2rad(headings))]
    return headings if len(headings) else np.rad2deg(excitation.heading[GHOST_COUNT : GHOST_COUNT + 1])
