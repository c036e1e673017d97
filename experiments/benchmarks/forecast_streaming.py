"""The time that one streaming update takes, on a model as it is loaded from its directory.

    taskset -c 0 python experiments/benchmarks/forecast_streaming.py [--quick]

The record has 8 channels, the window 300 samples and the horizon 70. The target lags other channels, so that updating
refits many terms. `auto` drops a network that does not help, and the column `network` tells whether a model has one.
Wall time includes waiting for a core, and so shows other work on the machine.
"""

import argparse
import tempfile
import time

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import owtjax

# The options of `owtjax.train` for each model, and its training steps.
MODELS = [
    ({"model": "auto", "decompose": "none", "update": False}, 2000),
    ({"model": "auto", "decompose": "none", "update": True}, 2000),
    ({"model": "f-transformer", "decompose": "ceemdan-issa", "update": False}, 25),
]


def make_record() -> pd.DataFrame:
    """Return 6,000 samples of eight channels, of which "a" is a nonlinear, delayed function of "b" and "c"."""
    values = lfilter([1], [1, -1.8, 0.95], np.random.default_rng(0).normal(size=(6000, 8)), axis=0)
    values[:, 0] = np.sin(np.roll(values[:, 1], 3) / 4) + 0.02 * np.roll(values[:, 2], 35)
    return pd.DataFrame(values, columns=list("abcdefgh"))


def benchmark_stream(record: pd.DataFrame, options: dict, step_count: int, sample_count: int) -> dict:
    """Train with `options` on `record`, reload the model, and return its times in ms over `sample_count` updates."""
    dataset = owtjax.read_record(record, sample_rate=10)
    trained = owtjax.train(dataset, target="a", horizon=70, steps=step_count, budget=5, test_fraction=0, **options)
    with tempfile.TemporaryDirectory() as directory:
        trained.save(directory)
        stream = owtjax.load_forecaster(directory).stream()
    wall_times = []
    cpu_times = []
    for sample in record[:sample_count].to_dict("records"):
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        if stream.update(sample) is not None:
            wall_times.append(time.perf_counter() - wall_start)
            cpu_times.append(time.process_time() - cpu_start)
    return {
        "network": stream.forecaster.predictor.correction is not None,
        "cpu_ms": 1e3 * np.median(cpu_times),
        "cpu_p99_ms": 1e3 * np.percentile(cpu_times, 99),
        "wall_ms": 1e3 * np.median(wall_times),
        "wall_p99_ms": 1e3 * np.percentile(wall_times, 99),
    }


def main() -> None:
    """Print the median and 99th percentile of the update time for each model."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    record = make_record()
    models = MODELS[:1] if quick else MODELS
    sample_count = 400 if quick else 1000
    rows = [options | benchmark_stream(record, options, step_count, sample_count) for options, step_count in models]
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
