"""Time every feature through the command line and Python, cold and warm, small and ten times larger.

Each row is three processes: the command with an empty compilation cache, the command again with other values, and
Python with no cache, which makes the same two calls. "compiled again" counts what the second command added to the
cache. Then each benchmark that stands beside a peer is run, if that peer is installed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cyclopts
import numpy as np


class FeatureBenchmark(NamedTuple):
    """One feature's workload. In its templates, {n} is the size, and {v} is 1 in the first call and 2 in the second."""

    size: int  # the smaller of the two that are timed; 0 if the workload has no size
    size_unit: str
    command: str  # the arguments of `owtjax`
    python: str  # the same as a statement; empty to time only the command
    setup_command: str = ""  # creates the input


class ProcessMeasurement(NamedTuple):
    """The cost and output of one process."""

    wall_time: float  # s
    peak_memory: float  # GB
    stdout: str


def build_simulation_benchmark(case_name: str, duration: int, settings: str) -> FeatureBenchmark:
    """Return the benchmark of simulating a case for `duration` seconds, with space-separated KEY=VALUE `settings`."""
    assignments = f"duration={{n}} seed={{v}} {settings}".split()
    command = f"simulate {case_name} -o run.nc " + " ".join(f"--set {assignment}" for assignment in assignments)
    dict_items = []
    for assignment in assignments:
        key, value = assignment.split("=")
        is_number = value[0].isdigit() or value.startswith("{")
        dict_items.append(f"{key!r}: {value if is_number else repr(value)}")
    overrides = "{{" + ", ".join(dict_items) + "}}"  # the braces are doubled for str.format
    python = f"owtjax.simulate(owtjax.load_case('{case_name}', {overrides})).to_xarray()"
    return FeatureBenchmark(duration, "s", command, python)


def build_training_benchmark(model: str, decomposition: str) -> FeatureBenchmark:
    """Return the benchmark of training `model` with `decomposition` on a synthetic record."""
    return FeatureBenchmark(
        2_000,
        "samples",
        f"train {RECORD} --target c0 --horizon 30 --model {model} --decompose {decomposition} -o model{{v}}",
        f"owtjax.train('{RECORD}', target='c0', horizon=30, model='{model}', decompose='{decomposition}')",
    )


RECORD = "record_{n}_{v}.csv"
RECORD_PATTERN = re.compile(r"record_(?P<sample_count>\d+)_(?P<seed>\d+)\.csv")
TRAIN_COMMAND = "train record_2000_0.csv --target c0 --horizon 30 -o model"
TURBINE_SETTINGS = "wind.speed=16.{v} turbine.stiffness_scale=0.9{v} ice.start=0 ice.stop=9000"
FEATURES = {
    "help": FeatureBenchmark(0, "", "--help", "pass"),
    "inspect": FeatureBenchmark(100_000, "samples", f"inspect {RECORD}", f"owtjax.read_record('{RECORD}')"),
    "modes": FeatureBenchmark(
        0,
        "",
        "modes ec2 --set turbine.nacelle_mass=2.{v}e5",
        "owtjax.modes(owtjax.load_case('ec2', {{'turbine.nacelle_mass': 2.{v}e5}}))",
    ),
    "turbine": build_simulation_benchmark("ec2", 400, f"{TURBINE_SETTINGS} ice.model=none waves.height=2.{{v}}"),
    "reduced-ice": build_simulation_benchmark(
        "ec2", 100, f"{TURBINE_SETTINGS} ice.model=hendrikse ice.speed=0.07{{v}}"
    ),
    "dem": build_simulation_benchmark("ec2", 3, f"{TURBINE_SETTINGS} ice.thickness=0.47 ice.speed=0.07{{v}}"),
    "floater": build_simulation_benchmark("platform", 900, "waves.height=4.{v} waves.period=9.{v}"),
    "decompose": FeatureBenchmark(
        2_000,
        "samples",
        f"decompose {RECORD} --channel c0 -o parts.csv",
        f"owtjax.signal.decompose(owtjax.read_record('{RECORD}')['c0'].values, 'ceemdan-issa')",
    ),
    "train": build_training_benchmark("auto", "none"),
    "f-transformer": build_training_benchmark("f-transformer", "ceemdan-issa"),
    "bilstm": build_training_benchmark("cnn-bilstm-attention", "ceemdan-pearson"),
    "forecast": FeatureBenchmark(
        100_000,
        "samples",
        f"forecast model {RECORD} -o next.csv",
        f"owtjax.load_forecaster('model').forecast('{RECORD}')",
        TRAIN_COMMAND,
    ),
    "monitor": FeatureBenchmark(
        10_000,
        "samples",
        f"monitor model {RECORD}",
        f"owtjax.load_forecaster('model').monitor('{RECORD}')",
        TRAIN_COMMAND,
    ),
    "calibrate": FeatureBenchmark(
        60,
        "s",
        "calibrate platform measured.nc --set mooring.model=none --set waves.height=3.{v} --fit waves.height -o fit{v}",
        "owtjax.calibrate(owtjax.load_case('platform', {{'mooring.model': 'none', 'waves.height': 3.{v}}}), "
        "'measured.nc', 'waves.height')",
        "simulate platform --set mooring.model=none --set waves.height=2.6 --set duration={n} -o measured.nc",
    ),
    "sweep": FeatureBenchmark(
        10,
        "cases",
        "sweep ec2 --set ice.model=none --set wind.speed=16.{v} --vary seed=1..{n} -o study{v}",
        "owtjax.sweep(owtjax.load_case('ec2', {{'ice.model': 'none', 'wind.speed': 16.{v}}}), {{'seed': range({n})}})",
    ),
    "animate": FeatureBenchmark(4, "frames", "animate ec2 --set seed={v} --duration 1 --frames {n} -o film{v}", ""),
    "run-ec2": FeatureBenchmark(0, "", "run ec2 --set seed=4{v} --set wind.speed=11.{v} -o study{v}", ""),
    "run-platform": FeatureBenchmark(0, "", "run platform --set seed=4{v} -o study{v}", ""),
}
PEER_REQUIREMENTS = {  # each script, and the packages or programs that it compares owtjax with
    "turbine.py": ("openfast",),
    "ice.py": ("lmp",),
    "floater.py": ("moordyn", "moorpy"),
    "decomposition.py": ("PyEMD",),
    "forecast_training.py": ("torch",),
    "loading.py": ("pandas",),
}
TWO_CALL_PROGRAM = """
import time
start = time.perf_counter()
import owtjax
{0}
middle = time.perf_counter()
{1}
print(middle - start, time.perf_counter() - middle)
"""
TABLE_HEADERS = ("Feature", "Size", "Cold [s]", "Again [s]", "Compiled again", "Peak [GB]", "Python [s]", "Again [s]")
QUICK_FEATURE_COUNT = 3
LARGE_SIZE_FACTOR = 10
RECORD_SAMPLE_RATE = 8  # Hz


def write_synthetic_record(path: Path, sample_count: int, seed: int) -> None:
    """Write four channels of a lightly damped, hardening oscillator under random force, with sensor noise, as CSV."""
    rng = np.random.default_rng(seed)
    positions = [0.0, 0.0]
    for force in rng.normal(0, 0.05, sample_count).tolist():
        previous, current = positions[-2:]
        hardening = 0.05 * current * min(current**2, 4)
        positions.append(1.88 * current - 0.97 * previous - hardening + force)
    channels = np.column_stack([positions[2:], np.diff(positions)[1:], np.square(positions[2:]), np.diff(positions, 2)])
    channels += rng.normal(0, 0.02, channels.shape)
    table = np.column_stack([np.arange(sample_count) / RECORD_SAMPLE_RATE, channels])
    np.savetxt(path, table, fmt=["%.3f", *["%.5g"] * 4], delimiter=",", header="time [s],c0,c1,c2,c3", comments="")


def write_missing_records(arguments: list[str], directory: Path) -> None:
    """Write each synthetic record that `arguments` name and that is not yet in `directory`."""
    for match in RECORD_PATTERN.finditer(" ".join(arguments)):
        path = directory / match[0]
        if not path.exists():
            write_synthetic_record(path, int(match["sample_count"]), int(match["seed"]))


def measure_process(arguments: list[str], directory: Path, cache_directory: str) -> ProcessMeasurement:
    """Run Python with `arguments` in `directory`, after writing its input records, and return its cost and output.

    `cache_directory` is JAX's compilation cache, relative to `directory`. An empty string turns the cache off.
    """
    write_missing_records(arguments, directory)
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache_directory}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=directory, env=environment, stdout=stdout, stderr=stderr
        )
        _, exit_status, usage = os.wait4(process.pid, 0)
        wall_time = time.perf_counter() - start_time
        if exit_status:
            stderr.seek(0)
            raise SystemExit(f"{shlex.join(arguments)} failed:\n{stderr.read()[-2000:]}")
        stdout.seek(0)
        return ProcessMeasurement(wall_time, usage.ru_maxrss / 1e6, stdout.read())


def measure_feature(feature: FeatureBenchmark, size: int, directory: Path) -> list[str]:
    """Time `feature` at `size` in an empty `directory`, and return its table cells from "Size" on."""

    def measure_command(template: str, call_number: int, cache_directory: str) -> ProcessMeasurement:
        arguments = template.format(n=size, v=call_number).split()
        return measure_process(["-m", "owtjax", *arguments], directory, cache_directory)

    if feature.setup_command:
        measure_command(feature.setup_command, 0, "setup_cache")
    cold = measure_command(feature.command, 1, "cache")
    cold_cache_entries = set(directory.glob("cache/*-cache"))
    warm = measure_command(feature.command, 2, "cache")
    recompiled_count = len(set(directory.glob("cache/*-cache")) - cold_cache_entries)

    python_cells = ["", ""]
    if feature.python:
        program = TWO_CALL_PROGRAM.format(feature.python.format(n=size, v=1), feature.python.format(n=size, v=2))
        call_times = measure_process(["-c", program], directory, cache_directory="").stdout.split()
        python_cells = [f"{float(seconds):.2f}" for seconds in call_times]
    return [
        f"{size:,} {feature.size_unit}" if size else "",
        f"{cold.wall_time:.2f}",
        f"{warm.wall_time:.2f}",
        str(recompiled_count),
        f"{cold.peak_memory:.2f}",
        *python_cells,
    ]


def run_peer_benchmarks() -> None:
    """Run each script in `PEER_REQUIREMENTS` whose peers are installed."""
    for script, requirements in PEER_REQUIREMENTS.items():
        missing = [name for name in requirements if not (shutil.which(name) or find_spec(name))]
        if missing:
            print(f"\n{script}: left out, as {missing[0]} is not installed", flush=True)
            continue
        print(f"\n{script}: ", flush=True)
        # On one core, so that idle threads add no CPU time.
        subprocess.run(["taskset", "-c", "0", sys.executable, Path(__file__).with_name(script)], check=True)


def main(*names: str, quick: bool = False, peers: bool = True) -> None:
    """Print a Markdown table of each feature's time and memory.

    Args:
        names: The features to time. By default, all.
        quick: Time only the small size, and by default only the first three features.
        peers: Also run the comparisons with other tools, unless `names` or `quick` is given.
    """
    print("|", " | ".join(TABLE_HEADERS), "|")
    print("|---" * len(TABLE_HEADERS) + "|")
    default_names = list(FEATURES)[:QUICK_FEATURE_COUNT] if quick else list(FEATURES)
    for name in names or default_names:
        feature = FEATURES[name]
        sizes = [feature.size] if quick or not feature.size else [feature.size, LARGE_SIZE_FACTOR * feature.size]
        for size in sizes:
            with tempfile.TemporaryDirectory() as directory:
                print("|", " | ".join([name, *measure_feature(feature, size, Path(directory))]), "|", flush=True)
    if peers and not quick and not names:
        run_peer_benchmarks()


if __name__ == "__main__":
    cyclopts.run(main)
