"""The floater's speed and memory, beside MoorDyn and MoorPy on the same lines (`pip install moordyn moorpy`).

The peers are given the motion that owtjax computed and solve the lines alone, so their times exclude the body and the
sea. Pin the run to one core, as with `taskset -c 0`, so that idle threads add no CPU time.
"""

import argparse
import resource
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

import owtjax
from owtjax.environment.constants import SEAWATER_DENSITY
from owtjax.floater import MOTIONS
from owtjax.workflows.platform_inputs import DATA
from owtjax.workflows.simulate import read_inputs

OUTPUT_DIRECTORY = Path("results/floater_benchmark")
LINE_COUNT = 4
TENSION_CHANNELS = [f"tension_{number}" for number in range(1, LINE_COUNT + 1)]
LONG_DURATION = 3 * 3600  # s
MOORDYN_OPTIONS = "0.001 dtM\n9.81 g\n100 TmaxIC\n1 disableOutput\n1 disableOutTime\n"
# MoorDyn moves a fairlead in a straight line during a call, so it is called several times a sample, along a spline.
MOORDYN_CALLS_PER_SAMPLE = 5


def time_simulation(case: owtjax.Case) -> tuple[owtjax.Result, float, float]:
    """Return the result of `case`, the CPU seconds of the first call, and the least of two more with other seeds."""
    cpu_times = []
    for seed in (2, 1, 0):
        start = time.process_time()
        result = jax.block_until_ready(owtjax.simulate(case.set({"seed": seed})))
        cpu_times.append(time.process_time() - start)
    return result, cpu_times[0], min(cpu_times[1:])


def compute_fairlead_positions(case: owtjax.Case, result: owtjax.Result) -> np.ndarray:
    """Return the fairleads' positions in m during `result`, with shape (samples, lines, 3)."""
    pose = np.array([result[name] for name in MOTIONS], float).T
    rotation = Rotation.from_euler("xyz", pose[:, 3:], degrees=True).as_matrix()
    return pose[:, None, :3] + read_inputs(case).lines.fairlead @ rotation.transpose(0, 2, 1)


def run_moordyn(times: np.ndarray, fairlead_positions: np.ndarray) -> tuple[np.ndarray, float]:
    """Return MoorDyn's fairlead tensions in N at `times[1:]`, with shape (samples - 1, lines), and its CPU seconds."""
    import moordyn

    options_header = "--- OPTIONS ---\n"
    path = OUTPUT_DIRECTORY / "lines.dat"
    path.write_text(
        (DATA / "twin_hull_chains.dat").read_text().replace(options_header, options_header + MOORDYN_OPTIONS)
    )
    system = moordyn.Create(str(path))
    moordyn.SetVerbosity(system, moordyn.LEVEL_NONE)
    moordyn.Init(system, fairlead_positions[0].ravel().tolist(), [0.0] * (3 * LINE_COUNT))

    call_times, step = np.linspace(0, times[-1], MOORDYN_CALLS_PER_SAMPLE * (len(times) - 1) + 1, retstep=True)
    trajectory = CubicSpline(times, fairlead_positions.reshape(len(times), -1))(call_times)
    positions = trajectory[:-1].tolist()
    velocities = (np.diff(trajectory, axis=0) / step).tolist()
    start = time.process_time()
    forces = [
        moordyn.Step(system, position, velocity, call_time, step)
        for call_time, position, velocity in zip(call_times[:-1], positions, velocities, strict=True)
    ]
    cpu_time = time.process_time() - start
    moordyn.Close(system)
    sampled_forces = forces[MOORDYN_CALLS_PER_SAMPLE - 1 :: MOORDYN_CALLS_PER_SAMPLE]
    return np.linalg.norm(np.reshape(sampled_forces, (-1, LINE_COUNT, 3)), axis=-1), cpu_time


def run_moorpy(case: owtjax.Case, fairlead_positions: np.ndarray) -> tuple[np.ndarray, float]:
    """Return MoorPy's fairlead tensions in N after the first sample, as (samples - 1, lines), and its CPU seconds."""
    from moorpy.Catenary import catenary

    lines = read_inputs(case).lines
    weights, _ = lines.compute_submerged_weights(SEAWATER_DENSITY)
    properties = lines.sections.length[0, 0], lines.sections.stiffness[0, 0], weights[0, 0]
    offsets = fairlead_positions[1:] - lines.anchor
    tensions = np.zeros(offsets.shape[:2])
    guesses = [(0.0, 0.0)] * LINE_COUNT
    start = time.process_time()
    for sample, line in np.ndindex(tensions.shape):
        x, y, z = offsets[sample, line]
        horizontal, vertical = guesses[line]
        solution = catenary(np.hypot(x, y), z, *properties, HF0=horizontal, VF0=vertical, plots=0)[4]
        guesses[line] = solution["HF"], solution["VF"]
        tensions[sample, line] = np.hypot(*guesses[line])
    return tensions, time.process_time() - start


def benchmark_long_run() -> dict[str, float]:
    """Return the CPU times of a three-hour sea with dynamic lines, and the process's peak memory."""
    _, cold_time, warm_time = time_simulation(owtjax.load_case("platform", {"duration": LONG_DURATION}))
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"cold [s]": cold_time, "ours [ms/s]": 1e3 * warm_time / LONG_DURATION, "peak memory [GB]": peak_memory}


def benchmark_mooring(model: str, duration: float) -> dict[str, float]:
    """Return the CPU times of a run with this mooring `model`, and its peer's time and tension errors if installed."""
    case = owtjax.load_case("platform", {"mooring.model": model, "duration": duration, "current.speed": 0})
    result, cold_time, warm_time = time_simulation(case)
    row = {"cold [s]": cold_time, "ours [ms/s]": 1e3 * warm_time / duration}
    positions = compute_fairlead_positions(case, result)
    try:
        expected, peer_time = run_moordyn(result.time, positions) if model == "dynamic" else run_moorpy(case, positions)
    except ImportError as error:
        print(f"{error.name} is not installed, so its comparison is skipped")
        return row
    actual = np.array([result[name][1:] for name in TENSION_CHANNELS]).T
    return row | {
        "peer's lines alone [ms/s]": 1e3 * peer_time / duration,
        "ratio": peer_time / warm_time,
        "tension std error [%]": 100 * np.abs(actual.std(axis=0) / expected.std(axis=0) - 1).max(),
        "largest tension's error [%]": 100 * (actual.max() / expected.max() - 1),
        "RMS difference [% of std]": 100 * ((actual - expected).std(axis=0) / expected.std(axis=0)).max(),
    }


def main() -> None:
    """Run the benchmarks, and print and save their table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 s runs, and no three-hour sea")
    quick = parser.parse_args().quick
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    columns = {}
    if not quick:  # first, so that the peak memory is its own
        columns["dynamic, 3 h"] = benchmark_long_run()
    for model in ("catenary", "dynamic"):
        columns[model] = benchmark_mooring(model, duration=20 if quick else 400)
    table = pd.DataFrame(columns)
    table.to_csv(OUTPUT_DIRECTORY / "speed.csv")
    print(table.to_string(float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()
