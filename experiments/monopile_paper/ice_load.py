"""Figure 7: the ice load over its 140 s, in each of the three winds.

The paper's text gives no load, so ours stands beside the design load of ISO 19906, which is a maximum.
"""

import pandas as pd
from matplotlib.figure import Figure

from experiments.monopile_paper.conditions import CONDITIONS, simulate_condition
from experiments.papers.store import DEFAULT_OPTIONS, CaptionedTable, ExperimentOptions, run_script, write_results
from owtjax.ice.design import compute_iso_crushing_load
from owtjax.report.page import create_figure

PILE_DIAMETER = 6.0  # m
ICE_THICKNESS = 0.4  # m


def plot_ice_forces(forces: pd.DataFrame, design_load: float) -> Figure:
    """Plot each condition's column of `forces` against time, with a line at `design_load`. Both are in MN."""
    figure, axes = create_figure(len(forces.columns), height=1.7, sharex=True, sharey=True)
    for axis, name in zip(axes, forces.columns, strict=True):
        axis.plot(forces[name], linewidth=0.7)
        axis.axhline(design_load, color="C3", linestyle="--", linewidth=1)
        axis.set(ylabel=f"{name} [MN]")
    axes[-1].set_xlabel("time [s]")
    figure.suptitle("Ice force along the drift; the dashed line is ISO 19906's load for the Baltic")
    return figure


def main(options: ExperimentOptions = DEFAULT_OPTIONS) -> None:
    """Simulate the three conditions, and write their ice force's statistics beside the design load."""
    forces = pd.DataFrame({name: simulate_condition(options, name)["ice_force_x"] / 1e6 for name in CONDITIONS})
    design_load = compute_iso_crushing_load(PILE_DIAMETER, ICE_THICKNESS) / 1e6
    table = pd.DataFrame({"mean": forces.mean(), "std": forces.std(), "peak": forces.max(), "ISO": design_load})
    table["mean / ISO"] = table["mean"] / design_load
    table["peak / ISO"] = table["peak"] / design_load
    ice_model = "Hendrikse and Nord's model" if options.quick else "bonded spheres"
    caption = f"Ice force at 10 Hz [MN], by {ice_model}"
    write_results(options, __file__, plot_ice_forces(forces, design_load), loads=CaptionedTable(caption, table))


if __name__ == "__main__":
    run_script(main)
