"""The DEM's loads beside the design loads: on piles of several sizes, and on a cone.

The pile is a mass on a spring, both scaled by area from a 6 m monopile's. Ice meets a pile at the transition
speed. It meets a cone at 0.2 m/s, for long enough that the pieces ride up and the sheet breaks again under them.
"""

import time
from pathlib import Path

import cyclopts
import numpy as np
import pandas as pd

from owtjax.ice import IceTable, plan_ice
from owtjax.ice.dem.snapshot import take_snapshot
from owtjax.ice.design import design_loads
from owtjax.ice.rig import SAMPLE_RATE, drift_test
from owtjax.ice.strength import compute_transition_speed
from owtjax.report.ice import plot_sheet
from owtjax.report.page import create_figure

PILES = [(h, diameter) for h in (0.6, 0.4, 0.2) for diameter in (3.0, 8.0)] + [(0.4, 6.0)]  # m
CONES = [(0.4, 6.0, 60.0)]  # thickness and pile in m, slope in degrees
PILE_TIME = 10.0  # s
CONE_SPEED = 0.2  # m/s
OUTPUT_DIRECTORY = Path("results/ice_loads")


def measure_loads(table: IceTable, diameter: float, duration: float, seeds: int) -> dict[str, float]:
    """Return a table row for `seeds` runs of `duration` (s) in the ice of `table` on `diameter` (m), and plot them.

    The statistics leave out the first fifth of each run, which holds the impact of the ice's arrival.
    """
    area_ratio = (diameter / 6) ** 2
    started = time.process_time()
    runs = [
        drift_test(table, diameter, duration, stiffness=4e8 * area_ratio, mass=2e6 * area_ratio, seed=seed)
        for seed in range(seeds)
    ]
    assert all(np.isinf(fault_time) for run in runs for fault_time in run.faults.values()), [run.faults for run in runs]
    forces = np.array([run.channels["ice_force_x [N]"] for run in runs]) / 1e6
    first, settled = np.split(forces, [forces.shape[1] // 5], axis=1)
    standard, design = next(iter(design_loads(table, diameter).items()))

    name = f"{'cone' if table.cone_angle else 'pile'}_{table.thickness:g}_{diameter:g}"
    plot_sheet(take_snapshot(runs[0].states["ice"].model), duration).savefig(OUTPUT_DIRECTORY / f"{name}.png")
    figure, axis = create_figure()
    axis.plot(np.arange(forces.shape[1]) / SAMPLE_RATE, forces.T, linewidth=0.6)
    axis.axhline(design / 1e6, color="k", linestyle="--", label=standard)
    axis.set(xlabel="time [s]", ylabel="force [MN]", title=f"Each seed's force in {table.thickness:g} m ice")
    axis.legend()
    figure.savefig(OUTPUT_DIRECTORY / f"{name}_force.png")

    cells = {
        "h [m]": table.thickness,
        "D [m]": diameter,
        "spheres": plan_ice(table, diameter).window.lattice.site_count,
        "mean [MN]": settled.mean(),
        "its error": pd.Series(settled.mean(1)).sem(),
        "peak [MN]": settled.max(1).mean(),
        "design [MN]": design / 1e6,
        "lowest peak / design": settled.max(1).min() * 1e6 / design,
        "highest": settled.max() * 1e6 / design,
        "CPU [s]": time.process_time() - started,
    }
    if table.cone_angle:
        down = -np.array([run.channels["ice_force_z [N]"] for run in runs]) / 1e6
        cells |= {"slope": table.cone_angle, "first": first.max(1).mean(), "down / along": down.mean() / forces.mean()}
    return cells


def main(
    *, quick: bool = False, seeds: int = 2, piles: bool = True, cones: bool = True, cone_time: float = 60.0
) -> None:
    """Print the loads on `piles` and on `cones` (run for `cone_time` s) over `seeds`; `quick` runs one short case."""
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    crushing = [(IceTable(thickness=h, speed=compute_transition_speed(h)), d) for h, d in PILES]
    bending = [(IceTable(thickness=h, speed=CONE_SPEED, cone_angle=angle), d) for h, d, angle in CONES]
    groups = [(crushing * piles, PILE_TIME), (bending * cones, cone_time)]
    if quick:
        groups, seeds = [(crushing[:1], 2.0)], 1
    for cases, duration in groups:
        for index, (table, diameter) in enumerate(cases):
            frame = pd.DataFrame([measure_loads(table, diameter, duration, seeds)]).round(2)
            print(frame.to_string(index=False).split("\n", min(index, 1))[-1], flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
