"""Time and peak memory of `read_record` beside plain pandas, on a CSV file of time and eight channels.

Each measurement runs in its own process, and the imports are excluded from both figures.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from owtjax import read_record

CHANNEL_COUNT = 8
SAMPLE_RATE = 100  # Hz
BLOCK_ROWS = 50_000  # the channels' values repeat after this many rows
ROWS_PER_GAP = 30_000
JITTER = 0.1  # samples
PANDAS_OPTIONS_BY_DIALECT = {
    "clean": {},
    "dated": {"parse_dates": [0]},
    "messy": {"sep": ";", "decimal": ",", "skiprows": [0, 2]},
}


def format_timestamps(indices: np.ndarray, dialect: str, generator: np.random.Generator) -> list[str]:
    """Return the times of the rows `indices` in this `dialect`. `generator` draws the messy dialect's jitter."""
    if dialect == "dated":
        milliseconds = indices * (1000 // SAMPLE_RATE)
        return np.datetime_as_string(np.datetime64("2024-03-25", "ms") + milliseconds).tolist()
    if dialect == "messy":
        indices = indices + indices // ROWS_PER_GAP + generator.uniform(-JITTER, JITTER, len(indices))
    return [f"{seconds:.4f}" for seconds in (indices / SAMPLE_RATE).tolist()]


def write_table(path: Path, row_count: int, dialect: str) -> None:
    """Write a CSV file of `row_count` rows to `path`.

    The `dialect` "dated" has ISO times. "messy" has a title, a units row, decimal commas, jitter and gaps.
    """
    generator = np.random.default_rng(0)
    rows = [",".join(f"{value:.6f}" for value in row) for row in generator.normal(size=(BLOCK_ROWS, CHANNEL_COUNT))]
    header = ",".join(["time", *(f"a{index}" for index in range(CHANNEL_COUNT))]) + "\n"
    punctuation = {}
    if dialect == "messy":
        header = f"Tower log\n{header}s{',g' * CHANNEL_COUNT}\n"
        punctuation = str.maketrans(",.", ";,")
    with path.open("w") as file:
        file.write(header.translate(punctuation))
        for start in range(0, row_count, BLOCK_ROWS):
            timestamps = format_timestamps(start + np.arange(BLOCK_ROWS), dialect, generator)
            file.write("".join(map("{},{}\n".format, timestamps, rows)).translate(punctuation))


def get_peak_memory() -> int:
    """Return this process's peak resident memory so far, in bytes."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def measure_reader(reader: str, path: str, dialect: str) -> None:
    """Read `path` with `reader`, and print as JSON the wall time (s), CPU time (s) and peak memory growth (bytes)."""
    start_memory = get_peak_memory()
    start_wall_time = time.perf_counter()
    start_cpu_time = time.process_time()
    if reader == "owtjax":
        read_record(path)
    else:
        pd.read_csv(path, **PANDAS_OPTIONS_BY_DIALECT[dialect])
    wall_time = time.perf_counter() - start_wall_time
    cpu_time = time.process_time() - start_cpu_time
    print(json.dumps([wall_time, cpu_time, get_peak_memory() - start_memory]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="200,000 rows instead of ten million")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure_reader(*arguments.measure)
        return
    row_count = 200_000 if arguments.quick else 10_000_000
    array_bytes = row_count * CHANNEL_COUNT * np.dtype(np.float64).itemsize
    output_directory = Path("results/loading")
    output_directory.mkdir(parents=True, exist_ok=True)
    results = []
    for dialect in PANDAS_OPTIONS_BY_DIALECT:
        with tempfile.TemporaryDirectory(dir=output_directory) as temporary_directory:
            path = Path(temporary_directory, "record.csv")
            write_table(path, row_count, dialect)
            for reader in ("pandas", "owtjax"):
                command = [sys.executable, "-W", "ignore", __file__, "--measure", reader, str(path), dialect]
                wall_time, cpu_time, memory = json.loads(subprocess.check_output(command))
                results.append([dialect, reader, wall_time, cpu_time, memory / 1e6, memory / array_bytes])
    frame = pd.DataFrame(results, columns=["file", "reader", "wall [s]", "CPU [s]", "memory [MB]", "memory / array"])
    print(f"{row_count:,} rows of {CHANNEL_COUNT} channels. pandas is told the messy file's dialect; owtjax infers it.")
    print(frame.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
