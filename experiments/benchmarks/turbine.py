"""The turbine's CPU time beside OpenFAST's. Pin it to one core, as in `taskset -c 0 python ...`."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp

import owtjax

DECK_SECONDS = 60  # simulated by OpenFAST's deck
WARM_CALL_COUNT = 3
BATCH_SIZE = 16
ICE_OVERRIDES = {"ice.model": "maattanen", "ice.start": 0, "ice.stop": 650}
TRACED_VALUES = {
    "wind.speed": 11.4,
    "turbine.nacelle_mass": 240e3,
    "turbine.stiffness_scale": 1.0,
    "turbine.water_depth": 20.0,
}


def time_warm_calls(label: str, function: Callable[[], object], case_count: int = 1) -> float:
    """Print and return the least CPU seconds per case of `function`, which runs `case_count`, after its first call."""
    times = []
    for _ in range(1 + WARM_CALL_COUNT):
        start_time = time.process_time()
        jax.block_until_ready(function())
        times.append(time.process_time() - start_time)
    seconds = min(times[1:]) / case_count
    print(f"{label:<44}{seconds:8.3f} s   (first call {times[0]:.1f} s)", flush=True)
    return seconds


def time_process(label: str, command: list[str], working_directory: Path, **environment: str) -> float:
    """Run `command` with the extra variables in `environment`, then print and return its CPU seconds."""
    child = subprocess.Popen(
        command,
        cwd=working_directory,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed with exit code {os.waitstatus_to_exitcode(status)}")
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{label:<44}{seconds:8.3f} s   ({usage.ru_maxrss / 1e3:.0f} MB)", flush=True)
    return seconds


def time_simulate_commands(working_directory: Path) -> None:
    """Print the CPU time of `owtjax simulate`, with its compilation cache in `working_directory` empty and filled."""
    command = [sys.executable, "-m", "owtjax", "simulate", "ec2", "--set", "ice.model=none", "-o", "record.nc"]
    cache_directory = str(working_directory / "cache")
    for label, options in ("cold", []), ("compiled before", []), ("an hour, cold", ["--set", "duration=3600"]):
        time_process(
            f"owtjax simulate, {label}", command + options, working_directory, JAX_COMPILATION_CACHE_DIR=cache_directory
        )


def time_openfast(executable: str, deck_directory: Path, working_directory: Path) -> float:
    """Run OpenFAST on a copy of `deck_directory` in `working_directory`. Return its CPU s per simulated second."""
    deck_copy = shutil.copytree(deck_directory, working_directory / "deck")
    deck_copy.chmod(0o700)
    return time_process(f"OpenFAST, {DECK_SECONDS} s", [executable, "monopile.fst"], deck_copy) / DECK_SECONDS


def time_transformations(case: owtjax.Case, run_seconds: float) -> None:
    """Print the CPU time of `case` under `grad`, also in runs of `run_seconds`, and under `vmap`."""

    def compute_displacement_std(values: jax.Array) -> jax.Array:
        """Return the standard deviation of `tower_top_x` in m, with the keys of TRACED_VALUES set to `values`."""
        return owtjax.simulate(case.set(dict(zip(TRACED_VALUES, values, strict=True))))["tower_top_x"].std()

    values = jnp.array(list(TRACED_VALUES.values()))
    compute_gradient = jax.jit(jax.grad(compute_displacement_std))
    gradient_seconds = time_warm_calls("its gradient", lambda: compute_gradient(values))
    print(f"a gradient costs {gradient_seconds / run_seconds:.1f} runs")

    run_batch = jax.jit(jax.vmap(compute_displacement_std))
    batch_values = values * jnp.linspace(0.9, 1.1, BATCH_SIZE)[:, None]
    time_warm_calls(f"each of {BATCH_SIZE} cases under vmap", lambda: run_batch(batch_values), BATCH_SIZE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", nargs="?", type=Path, default=Path("../shared"))
    parser.add_argument("--openfast", default=shutil.which("openfast"), help="OpenFAST 5's program")
    parser.add_argument("--quick", action="store_true", help="one short warm run")
    arguments = parser.parse_args()
    case = owtjax.load_case("ec2", {"ice.model": "none", "duration": 20 if arguments.quick else 650})
    if arguments.quick:
        time_warm_calls("20 s with turbulence", lambda: owtjax.simulate(case).series)
        return

    # Whole processes go first: a child's peak memory counts what its parent held when it started.
    openfast_cost = None
    with tempfile.TemporaryDirectory() as directory:
        time_simulate_commands(Path(directory))
        if arguments.openfast:
            openfast_cost = time_openfast(arguments.openfast, arguments.reference / "turbine" / "deck", Path(directory))

    run_seconds = time_warm_calls("650 s with turbulence", lambda: owtjax.simulate(case).series)
    time_warm_calls("650 s with Määttänen's ice throughout", lambda: owtjax.simulate(case.set(ICE_OVERRIDES)).series)
    time_transformations(case, run_seconds)
    if openfast_cost:
        print(f"owtjax is {openfast_cost * case.duration / run_seconds:.0f} times as fast as OpenFAST")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


if __name__ == "__main__":
    main()
