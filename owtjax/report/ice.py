"""The ice in a report: its force with the tower's motion, the design loads beside it, and the cracked sheet."""

import numpy as np
import pandas as pd
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from owtjax.ice import IceModel, get_ice_model
from owtjax.ice.dem.sheet import SheetState
from owtjax.ice.dem.snapshot import SheetSnapshot, take_snapshot
from owtjax.ice.design import design_loads
from owtjax.report.page import ReportBlock, ReportSection, create_figure
from owtjax.simulation.case import Case
from owtjax.simulation.result import Result

MIN_SAMPLE_COUNT = 4  # in ice, for a section to be written
SETTLING_FRACTION = 2 / 7  # of the time in ice, left out of the mean while the load builds up
MARGIN_FRACTION = 0.1  # of the time in ice, plotted before and after it
MAX_CLOSE_UP_DURATION = 10.0  # s
COLOUR_LIMIT_QUANTILE = 0.995  # of the spheres' strains
MIN_COLOUR_LIMIT = 1e-3  # mm/m


def build_ice_sections(case: Case, result: Result) -> list[ReportSection]:
    """Return the report's "Ice" section for the `result` of `case`, or an empty list if the run met no ice."""
    ice = case.ice
    state = result.states.get("ice")
    start = float(ice.start)
    stop = min(float(ice.stop or np.inf), case.duration)
    if state is None or (stop - start) * result.fine_rate < MIN_SAMPLE_COUNT:
        return []
    heading = np.radians(ice.heading)
    force = np.asarray(np.cos(heading) * result.fine("ice_force_x") + np.sin(heading) * result.fine("ice_force_y"))
    time = np.arange(len(force)) / result.fine_rate
    settled_time = start + SETTLING_FRACTION * (stop - start)
    mean = force[(time >= settled_time) & (time <= stop)].mean()
    peak = force.max()
    loads = design_loads(ice, float(state.diameter))
    table = pd.DataFrame(
        [(name, load / 1e6, round(100 * mean / load), round(100 * peak / load)) for name, load in loads.items()],
        columns=["design load", "its value [MN]", "simulated mean [%]", "simulated peak [%]"],
    )
    label = (get_ice_model(ice) or IceModel).label
    blocks: list[ReportBlock] = [
        f"Ice {ice.thickness:g} m thick drifted at {ice.speed:g} m/s from {start:g} to {stop:g} s, simulated with "
        f"{label}. Along the drift, its force peaked at {peak / 1e6:.2f} MN and averaged {mean / 1e6:.2f} "
        f"MN from {settled_time:.4g} s on. The design loads are maxima, which one run need not reach.",
        table,
        _plot_time_series(result, force, start, stop, next(iter(loads.items()))),
    ]
    if isinstance(state.model, SheetState):
        blocks += _build_sheet_blocks(state.model, stop)
    return [ReportSection("Ice", blocks)]


def _build_sheet_blocks(state: SheetState, time: float) -> list[ReportBlock]:
    """Return a paragraph on the size and the damage of the DEM's `state` at `time` (s), and its plan view."""
    sheet = take_snapshot(state)
    lattice = state.window.lattice
    return [
        f"The sheet had {lattice.site_count:,} sites for spheres of {sheet.diameter:.3g} m, in {lattice.layer_count} "
        f"layers. {int(state.crushed_count):,} spheres were crushed away, and at the end {sheet.broken_count:,} of the "
        f"bonds in the window were broken and {len(sheet.yield_positions):,} had yielded. On a vertical pile the ice "
        "is crushed at the face and cracks little; on a cone it breaks in bending.",
        plot_sheet(sheet, time),
    ]


def _plot_time_series(
    result: Result, force: np.ndarray, start: float, stop: float, design_load: tuple[str, float]
) -> Figure:
    """Plot the ice `force` (N) and the tower's motion in `result` from `start` to `stop` (s), and a close-up.

    `design_load` is a label and a load in N, drawn as a line across the force.
    """
    time = np.arange(len(force)) / result.fine_rate
    series = {
        "ice force [MN]": force / 1e6,
        "waterline x [mm]": 1e3 * np.asarray(result.fine("waterline_x")),
        "tower top x [m]": np.asarray(result.fine("tower_top_x")),
    }
    margin = MARGIN_FRACTION * (stop - start)
    middle = (start + stop) / 2
    half_close_up = min(MAX_CLOSE_UP_DURATION, (stop - start) / 4) / 2
    time_ranges = [(start - margin, stop + margin), (middle - half_close_up, middle + half_close_up)]
    figure, axes = create_figure(3, 2, height=1.8, sharex="col", sharey="row", width_ratios=(5, 2))
    for column, (first_time, last_time) in enumerate(time_ranges):
        in_range = (time >= first_time) & (time <= last_time)
        for axis, values in zip(axes[:, column], series.values(), strict=True):
            axis.plot(time[in_range], values[in_range], linewidth=0.7)
        axes[-1, column].set_xlabel("time [s]")
    for axis, label in zip(axes[:, 0], series, strict=True):
        axis.set_ylabel(label)
    design_label, design_force = design_load
    axes[0, 0].axhline(design_force / 1e6, color="C3", linestyle="--", linewidth=1, label=design_label)
    axes[0, 0].legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0)
    axes[0, 1].set_title("close-up", fontsize="medium")
    figure.suptitle("Ice force and the tower's motion")
    return figure


def _project_to_plan(points: np.ndarray) -> np.ndarray:
    """Return (y, x) of `points`, whose last axis starts with x and y, so that the drift runs along a plot's height."""
    return points[..., 1::-1]


def plot_sheet(sheet: SheetSnapshot, time: float) -> Figure:
    """Plot `sheet` from above with the drift running down the page: strains, wear and cracks at `time` (s)."""
    figure, axis = create_figure(height=5.5)
    bottom_up = np.argsort(sheet.position[:, 2])
    centres = _project_to_plan(sheet.position[bottom_up])
    diameter = sheet.diameter
    spheres = EllipseCollection(diameter, diameter, 0, units="xy", offsets=centres, offset_transform=axis.transData)
    strain = 1e3 * sheet.compressive_strain[bottom_up]
    colour_limit = max(np.quantile(strain, COLOUR_LIMIT_QUANTILE), MIN_COLOUR_LIMIT)
    spheres.set(array=strain, cmap="YlGnBu", clim=(0, colour_limit))
    axis.add_collection(spheres)

    worn = _project_to_plan(sheet.position[sheet.wear > 0])
    axis.plot(*worn.T, "o", color="C1", markersize=4, fillstyle="none", zorder=3, label="partly crushed sphere")
    axis.plot(*_project_to_plan(sheet.yield_positions).T, "+", color="C6", markersize=4, label="yielded bond")
    axis.plot(*_project_to_plan(sheet.crack_positions).T, ".", color="C3", markersize=3, label="broken bond")
    pile = tuple(_project_to_plan(sheet.pile_position))
    axis.add_patch(Circle(pile, float(sheet.face.radius), color="0.55", label="pile"))
    if sheet.face.cone_radius is not None:
        cone = Circle(pile, float(sheet.face.cone_radius), fill=False, linestyle="--", label="cone at the waterline")
        axis.add_patch(cone)

    axis.update_datalim([centres.min(0) - diameter, centres.max(0) + diameter])
    axis.set(aspect="equal", xlabel="across the drift [m]", ylabel="along the drift [m]")
    axis.set_title(f"The sheet at {time:g} s from above: its load paths, crushing and cracks")
    axis.autoscale()
    axis.invert_yaxis()
    axis.grid(False)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    figure.colorbar(spheres, label="compression of a sphere's bonds [mm/m]", shrink=0.7)
    return figure
