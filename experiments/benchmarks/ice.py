"""The DEM beside LAMMPS's bpm/rotational: the same elastic waves, then particle-steps per CPU second.

It needs `lmp` with the BPM and GRANULAR packages (pip install "lammps[mpi]"). Run it pinned: taskset -c 0.

For speed, both codes push the same notched sheet against a rigid 3 m pile at 0.5 m/s, with weak bonds, so that
bonds break and loose spheres touch. Ours is timed on the usual ice too, since its cost grows with the contacts. It
counts only the spheres that are there, and includes the moving window. Neither side counts its setting up.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from owtjax.environment.constants import SEAWATER_DENSITY
from owtjax.ice import IceModel, IcePlan, IceTable, build_ice_load, plan_ice
from owtjax.ice.coupling import Pile
from owtjax.ice.dem.lattice import Lattice
from owtjax.ice.dem.packing import STEPS_PER_CHECK, simulate_free_motion
from owtjax.ice.dem.sheet import SheetState
from owtjax.ice.dem.snapshot import take_snapshot
from owtjax.ice.dem.window import SheetWindow

sys.path.insert(0, str(Path(__file__).parents[1]))
from ice_mechanics import DENSITY, DIAMETER, ELASTIC, STIFFNESS, TIME_SCALE, create_moving_packing

SPEED = 0.5  # m/s
PILE = 3.0  # m, its diameter
DURATION = 0.5  # s
SPHERES = [2_000, 10_000, 50_000]
REPEATS = 3  # each side gives its median
EMPTY_SITE_COUNT = 400  # about this many sites are empty, for the pile and its channel
FLEXURAL_STRENGTHS = {"usual ice": 0.7e6, "weak ice": 0.3e6}  # flexural strength, Pa


def run_lammps(
    program: str, position: np.ndarray, velocity: np.ndarray, diameter: float, bond_strength: float, commands: str
) -> tuple[str, str]:
    """Run LAMMPS's `program` on bonded spheres, with further input `commands`. Return the log and the last dump.

    `position` (m) and `velocity` (m/s) are (spheres, 3), `diameter` is in m and `bond_strength` in Pa.
    """
    stiffness = STIFFNESS * diameter / DIAMETER
    r = diameter / 2
    low, high = position.min(0) - 3, position.max(0) + 3
    force = bond_strength * np.pi * r**2
    numbers = range(1, len(position) + 1)
    data = [
        f"spheres\n\n{len(position)} atoms\n1 atom types\n1 bond types",
        *(f"{a} {b} {axis}lo {axis}hi" for a, b, axis in zip(low, high, "xyz", strict=True)),
        "\nAtoms\n",
        *(
            f"{n} 1 1 {diameter} {DENSITY} {x:.12g} {y:.12g} {z:.12g}"
            for n, (x, y, z) in zip(numbers, position, strict=True)
        ),
        "\nVelocities\n",
        *(f"{n} {x} {y} {z} 0 0 0" for n, (x, y, z) in zip(numbers, velocity, strict=True)),
    ]
    limits = f"{force} {force} {force * r / 2} {force * r / 4}"  # in tension, shear, twist and bending
    contact = f"hooke {stiffness} 0.3 tangential linear_history {stiffness / 2} 0.5 0.15 damping coeff_restitution"
    script = f"""
        units si
        atom_style bpm/sphere
        boundary m m m
        newton on off
        comm_modify vel yes cutoff {2 * diameter}
        special_bonds lj 0 1 1 coul 0 1 1
        read_data sheet.data extra/bond/per/atom 12 extra/special/per/atom 12
        neighbor {0.3 * diameter} bin
        pair_style granular
        pair_coeff * * {contact}
        create_bonds many all all 1 {0.99 * diameter} {1.01 * diameter}
        special_bonds lj 0 1 1 coul 1 1 1
        bond_style bpm/rotational smooth no
        bond_coeff 1 {stiffness} {stiffness / 2} {stiffness * r**2 / 4} {stiffness * r**2 / 4} {limits} 0 0 0 0
        fix step all nve/bpm/sphere
        timestep {0.2 * TIME_SCALE * diameter / DIAMETER}
        {commands.replace("CONTACT", contact)}
        write_dump all custom last.txt x y z modify sort id format float %.14g
    """
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "sheet.data").write_text("\n".join(data) + "\n")
        process = subprocess.run([program, "-log", "none"], input=script, cwd=directory, capture_output=True, text=True)
        if process.returncode:
            raise SystemExit(process.stdout[-1500:] + process.stderr)
        return process.stdout, Path(directory, "last.txt").read_text()


def compare_elastic_waves(program: str) -> None:
    """Print how far our displacements are from those of LAMMPS's `program`, after an impulse on a free plate.

    The impulse sends out stretching, shear and bending waves.
    """
    lattice = Lattice(2, 24, 20)
    check_count = 40
    sites = DIAMETER * lattice.sites
    impulse = np.exp(-((sites[0] - 1.5) ** 2 + sites[1] ** 2) / 0.3**2)
    velocity = np.outer([0.05, 0.03, 0.04], impulse)
    ours = simulate_free_motion(
        ELASTIC, lattice, create_moving_packing(lattice, velocity, 0 * velocity), 0.2 * TIME_SCALE, check_count
    )
    dump = run_lammps(program, sites.T, velocity.T, DIAMETER, 1e12, f"run {check_count * STEPS_PER_CHECK}")[1]
    reference = np.loadtxt(dump.splitlines()[9:]).T - sites
    errors = np.linalg.norm(np.array(list(ours.pose.displacement)) - reference, axis=1) / np.linalg.norm(
        reference, axis=1
    )
    print(
        f"{lattice.site_count} spheres, {check_count * STEPS_PER_CHECK} steps: displacements in x, y and z differ by",
        errors,
    )


def choose_ice_table(spheres: int) -> IceTable:
    """Return the ice whose window holds nearest to `spheres` spheres, keeping the default window's step if it can."""
    guess = np.sqrt((spheres + EMPTY_SITE_COUNT) / 3000)
    scales = np.clip(guess * np.linspace(0.7, 1.1, 41), 0.6, 50)
    ice = IceTable(speed=SPEED, transition_speed=SPEED)
    tables = [
        ice.set({"window_scale": scale, "mass_scaling": min(ice.mass_scaling * max(scale, 1) ** 2, 100)})
        for scale in scales.tolist()
    ]
    return min(
        tables, key=lambda table: abs(plan_ice(table, PILE).window.lattice.site_count - EMPTY_SITE_COUNT - spheres)
    )


@eqx.filter_jit
def build_sheet(table: IceTable, plan: IcePlan) -> tuple[IceModel, SheetState]:
    """Return the DEM for `table` and `plan` on a rigid pile, and its initial state."""
    sheet = build_ice_load(table, plan, PILE, SEAWATER_DENSITY, jax.random.key(0), np.zeros((2, 2))).model
    return sheet, sheet.init()


@eqx.filter_jit
def simulate_drift(sheet: IceModel, state: SheetState, dt: float) -> SheetState:
    """Return `state` after `sheet` has drifted against a fixed pile for DURATION, in steps of `dt` (s)."""
    rest = jnp.zeros(2)
    pile = Pile(rest, rest, rest, rest, jnp.zeros((2, 2)))
    return jax.lax.fori_loop(0, round(DURATION / dt), lambda _, now: sheet.advance(now, pile, dt, 1.0)[0], state)


def time_owtjax(table: IceTable) -> tuple[float, float, SheetState]:
    """Return the particle-steps per CPU second and per wall-clock second in the ice of `table`, and the final state."""
    plan = plan_ice(table, PILE)
    sheet, start = jax.block_until_ready(build_sheet(jax.tree.map(jnp.asarray, table.drop_nominal_values()), plan))
    times = []
    for _ in range(1 + REPEATS):  # the first compiles
        cpu, clock = time.process_time(), time.perf_counter()
        end = jax.block_until_ready(simulate_drift(sheet, start, plan.max_step))
        times.append((time.process_time() - cpu, time.perf_counter() - clock))
    cpu, clock = np.median(times[1:], axis=0)
    if faults := [fault for fault, occurred in sheet.faults(end).items() if occurred]:
        raise SystemExit(faults[0].message)
    work = int(end.packing.present.sum()) * DURATION * plan.substep_count / plan.max_step
    return work / cpu, work / clock, end


def time_lammps(program: str, window: SheetWindow, diameter: float, steps: int) -> float:
    """Return the particle-steps per CPU second of LAMMPS's `program`, over `steps` in a `window` of `diameter` (m)."""
    lattice = window.lattice
    sites = diameter * lattice.sites.T - [window.pile_offset * diameter, 0, 0]
    sites = sites[np.hypot(np.minimum(sites[:, 0], 0), sites[:, 1]) > (PILE + diameter) / 2]
    commands = f"""
        region pile cylinder z 0 0 {PILE / 2} -100 100 side out
        fix wall all wall/gran/region granular CONTACT region pile
        region rear block INF {sites[:, 0].min() + diameter} INF INF INF INF
        group rear region rear
        fix drive rear setforce 0 0 0
        run {steps} post no
        run {steps}
    """
    log = run_lammps(program, sites, np.tile([SPEED, 0, 0], (len(sites), 1)), diameter, 0.22e6, commands)[0]
    wall, use = re.findall(r"Loop time of (\S+)", log)[-1], re.findall(r"(\S+)% CPU use", log)[-1]
    return len(sites) * steps / (float(wall) * float(use) / 100)


def main(*, quick: bool = False, lmp: str = "lmp", alone: bool = False, spheres: list[int] | None = None) -> None:
    """With --alone, time owtjax without LAMMPS, as on a GPU. --spheres may be repeated."""
    steps = 50 if quick else 200
    if not alone:
        compare_elastic_waves(lmp)
    for count in spheres or SPHERES[: 1 if quick else None]:
        table = choose_ice_table(count)
        ours = {
            name: time_owtjax(table.set({"flexural_strength": value})) for name, value in FLEXURAL_STRENGTHS.items()
        }
        window, diameter = ours["weak ice"][2].window, float(ours["weak ice"][2].diameter)
        reference = None if alone else np.median([time_lammps(lmp, window, diameter, steps) for _ in range(REPEATS)])
        size = f"{window.lattice.width * diameter:.0f} × {window.lattice.column_count * diameter:.0f} m"
        print(f"{size} on {jax.devices()[0].device_kind}" + (f"; LAMMPS {reference:.3g}" if reference else ""))
        for name, (by_cpu, by_clock, end) in ours.items():
            sheet, ratio = take_snapshot(end), f" ({by_cpu / reference:.1f} times)" if reference else ""
            notes = f"{len(sheet.position)} spheres, {sheet.broken_count} bonds broken"
            print(f"    {name}: {by_cpu:.3g} per CPU s{ratio}, {by_clock:.3g} per s; {notes}", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
