"""Time `owtjax sweep` on ten-minute turbulent cases: cold, from the command line, wind generation included."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

WIND_SPEEDS = range(5, 25, 2)  # m/s


def parse_arguments() -> argparse.Namespace:
    """Return the command line's options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="a multiple of 10")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--ice", default="none", help="an ice model, which then acts throughout each run")
    parser.add_argument("--duration", type=float, default=600)
    parser.add_argument("--quick", action="store_true", help="ten cases")
    return parser.parse_args()


def build_sweep_command(case_count: int, ice_model: str, duration: float, output_directory: str) -> list[str]:
    """Return the command that sweeps `case_count` runs of `duration` seconds over the `WIND_SPEEDS` and seeds."""
    settings = [f"ice.model={ice_model}", "ice.start=0", "analysis.start=0"]
    settings += [f"{key}={duration}" for key in ("duration", "ice.stop", "analysis.stop")]
    command = [sys.executable, "-m", "owtjax", "sweep", "ec2", "-o", output_directory]
    command += ["--vary", f"wind.speed={','.join(map(str, WIND_SPEEDS))}"]
    command += ["--vary", f"seed=1..{case_count // len(WIND_SPEEDS)}"]
    return command + [f"--set={setting}" for setting in settings]


def main() -> None:
    """Run one sweep with an empty compilation cache, and print its wall time, CPU time and peak memory."""
    options = parse_arguments()
    case_count = len(WIND_SPEEDS) if options.quick else options.cases
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    with tempfile.TemporaryDirectory() as directory:
        command = build_sweep_command(case_count, options.ice, options.duration, f"{directory}/study")
        start_time = time.perf_counter()
        process = subprocess.Popen(command, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{directory}/cache"})
        _, exit_status, usage = os.wait4(process.pid, 0)
        wall_time = time.perf_counter() - start_time
    if exit_status:
        raise SystemExit(f"the sweep failed with exit code {os.waitstatus_to_exitcode(exit_status)}")
    cpu_time = usage.ru_utime + usage.ru_stime
    print(
        f"{case_count} cases, ice {options.ice}, {options.cores} core(s): {wall_time:.1f} s, {cpu_time:.1f} CPU s "
        f"({cpu_time / case_count / options.duration:.2e} for each simulated second), {usage.ru_maxrss / 1e6:.2f} GB"
    )


if __name__ == "__main__":
    main()
