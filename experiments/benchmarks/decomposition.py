"""CEEMDAN, entropies and SSA beside PyEMD, emd, antropy and pyts, warm and in CPU time.

Run it on one core, as in `taskset -c 0 python experiments/benchmarks/decomposition.py`. A peer that is not installed
is left out. The signal is three tones and white noise at 10 Hz; quality is the best row's correlation with the weakest
tone. `--million` adds a million samples, for time and peak memory.
"""

import argparse
import resource
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from owtjax import signal

NOISE_LEVEL = 0.2
MAX_PEER_WORK = 420_000  # samples × trials; beyond it a peer runs fewer trials, and its time is scaled up


def make_three_tones(sample_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return three tones plus white noise at 10 Hz, and the weakest tone, at 1.1 Hz."""
    phase = 2 * np.pi * np.arange(sample_count) / 10
    tone = 0.5 * np.sin(1.1 * phase + 1)
    others = np.sin(0.3 * phase) + 0.8 * np.sin(0.05 * phase + 2)
    return tone + others + np.random.default_rng(0).normal(0, 0.2, sample_count), tone


def time_call(function: Callable, *arguments: Any, duration: float = 0.5) -> tuple[Any, float]:
    """Return `function(*arguments)`, and the median CPU time of as many calls as start within `duration` seconds."""
    times: list[float] = []
    while not times or sum(times) < duration:
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
    return result, float(np.median(times))


def run_pyemd(x: np.ndarray, trials: int) -> np.ndarray:
    """Return the CEEMDAN rows of `x` from PyEMD."""
    from PyEMD import CEEMDAN

    return CEEMDAN(trials, epsilon=NOISE_LEVEL, parallel=False, seed=0)(x)


def run_emd_package(x: np.ndarray, trials: int) -> np.ndarray:
    """Return the CEEMDAN rows of `x` from the package `emd`."""
    from emd.sift import complete_ensemble_sift

    return complete_ensemble_sift(x, nensembles=trials, ensemble_noise=NOISE_LEVEL, noise_seed=0).T


def benchmark_ceemdan(sizes: list[tuple[int, int]]) -> pd.DataFrame:
    """Return each tool's time and tone correlation for each of `sizes`, a sample count and a trial count."""
    peers = {name: run for name, run in (("PyEMD", run_pyemd), ("emd", run_emd_package)) if find_spec(name)}
    ours = {
        "ceemdan": lambda x, trials: signal.ceemdan(x, trials, noise=NOISE_LEVEL),
        "iceemdan": lambda x, trials: signal.iceemdan(x, trials, noise=NOISE_LEVEL),
    }
    table = []
    for sample_count, trials in sizes:
        x, tone = make_three_tones(sample_count)
        times = {}
        for name, run in (peers | ours).items():
            if name in peers:
                run(x[:100], 2)  # imports
                trials_run = min(trials, MAX_PEER_WORK // sample_count)
            else:
                run(x, trials)  # compiles
                trials_run = trials
            rows, seconds = time_call(run, x, trials_run)
            times[name] = seconds * trials / trials_run
            table.append(
                {
                    "size": f"{sample_count} x {trials}",
                    "tool": name + (f" ({trials_run} trials, scaled)" if trials_run < trials else ""),
                    "seconds": times[name],
                    "times PyEMD": times.get("PyEMD", np.nan) / times[name],
                    "times emd": times.get("emd", np.nan) / times[name],
                    "tone": max(np.corrcoef(row, tone)[0, 1] for row in rows if np.ptp(row) > 0),
                    "sum error": np.abs(rows.sum(axis=0) - x).max(),
                }
            )
    return pd.DataFrame(table)


def benchmark_entropy_and_ssa(lengths: list[int]) -> pd.DataFrame:
    """Return the times of the entropies and SSA beside each installed peer's, for signals of these `lengths`."""
    pairs: dict[str, tuple[Callable, Callable]] = {}
    if find_spec("antropy"):
        import antropy

        pairs["sample entropy"] = signal.sample_entropy, antropy.sample_entropy
        pairs["permutation entropy"] = signal.permutation_entropy, lambda x: antropy.perm_entropy(x) * np.log(2)
    if find_spec("pyts"):
        from pyts.decomposition import SingularSpectrumAnalysis

        pairs["SSA, window 50"] = lambda x: signal.ssa(x, 50), lambda x: SingularSpectrumAnalysis(50).transform([x])[0]
    table = []
    for name, functions in pairs.items():
        for sample_count in lengths:
            x = make_three_tones(sample_count)[0]
            for function in functions:
                function(x)
            ours, our_time = time_call(functions[0], x, duration=0.2)
            theirs, their_time = time_call(functions[1], x, duration=0.2)
            speed = {"ours [ms]": 1e3 * our_time, "peer [ms]": 1e3 * their_time, "times peer": their_time / our_time}
            table.append({"measure": name, "samples": sample_count, **speed, "difference": np.abs(ours - theirs).max()})
    return pd.DataFrame(table)


def benchmark_windows(sample_count: int) -> pd.DataFrame:
    """Return the times of `decompose_windows` on the 300-sample windows of a record of `sample_count` samples."""
    windows = np.lib.stride_tricks.sliding_window_view(make_three_tones(sample_count)[0], 300)
    table = []
    for method in ("ceemdan-issa", "ceemdan-pearson"):
        _, first_call_time = time_call(signal.decompose_windows, windows[:1], method, duration=0)
        _, window_time = time_call(signal.decompose_windows, windows[:1], method, duration=0.2)
        _, record_time = time_call(signal.decompose_windows, windows, method, duration=0)
        times = {"first call [s]": first_call_time, "one window [ms]": 1e3 * window_time, "all [s]": record_time}
        table.append({"method": method, "windows": len(windows), **times})
    return pd.DataFrame(table)


def benchmark_long_signals(lengths: list[int]) -> pd.DataFrame:
    """Return the time and peak memory of CEEMDAN with 100 trials, for signals of these `lengths`."""
    table = []
    for sample_count in lengths:
        rows, seconds = time_call(signal.ceemdan, make_three_tones(sample_count)[0], duration=0)
        cost = {
            "seconds": seconds,
            "ns per sample, mode and trial": 1e9 * seconds / sample_count / (len(rows) - 1) / 100,
        }
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        table.append({"samples": sample_count, **cost, "peak memory [GB]": peak})
    return pd.DataFrame(table)


def main() -> None:
    """Run the benchmarks that the options select, and print a table for each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--million", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.million:
        jobs = [(benchmark_long_signals, [100_000, 1_000_000])]
    elif options.quick:
        jobs = [(benchmark_ceemdan, [(300, 20)]), (benchmark_entropy_and_ssa, [300])]
    else:
        jobs = [
            (benchmark_ceemdan, [(300, 100), (1400, 300), (20_000, 200)]),
            (benchmark_entropy_and_ssa, [1400, 20_000]),
            (benchmark_windows, 6000),
        ]
    for job, sizes in jobs:
        print(job(sizes).to_string(index=False, float_format="{:.3g}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
