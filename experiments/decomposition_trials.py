"""How the number of trials, and the window's extension, affect a forecast from causal components.

Ridge regression forecasts the raw signal from the last samples of every component of a 300-sample window. It is fitted
on the first 60% of the origins, its lags and penalty are chosen on the next 20%, and it is scored on the rest. The
table gives its mean square error over that of the same regression on the raw window, averaged over records and leads.
"End error" is the RMS difference of the components' newest sample from the value that it has in a later window, 100
samples from the end, as a fraction of the signal's standard deviation.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from owtjax import signal

WINDOW = 300  # samples
EXTENSION = 60  # samples
END_ERROR_DELAY = 100  # samples
ORIGIN_STRIDE = 2  # samples
LEADS = np.array([1, 10, 20, 70])
MEASURED_COLUMNS = {"owt_tower.csv": "acc_lat69_x_g"}
WARM_UP_SAMPLES = 4000


def simulate_two_modes(sample_count: int, seed: int) -> np.ndarray:
    """Return randomly driven modes at 0.3 and 1.1 Hz plus a slow drift, at 10 Hz, with 18% measurement noise."""
    rng = np.random.default_rng(seed)
    poles = np.exp(2 * np.pi * np.array([0.03 * (-0.02 + 1j), 0.11 * (-0.01 + 1j)]))
    denominators = [*(np.poly([pole, pole.conj()]) for pole in poles), [1, -0.995]]
    x = np.zeros(sample_count)
    for denominator, std in zip(denominators, (1, 0.4, 0.6), strict=True):
        response = lfilter([1], denominator, rng.normal(size=sample_count + WARM_UP_SAMPLES))[-sample_count:]
        x += std * response / response.std()
    return x + rng.normal(0, 0.18 * x.std(), sample_count)


def compute_ridge_mse(components: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the test MSE at each lead of a ridge regression whose lags and penalty are tuned for that lead.

    `components` is (origins, rows, samples) and `targets` is (origins, leads).
    """
    validation_start = int(0.6 * len(targets))
    test_start = int(0.8 * len(targets))
    gap = LEADS[-1] // ORIGIN_STRIDE
    training = slice(validation_start - gap)
    targets = targets - targets[training].mean(axis=0)
    validation_mse = []
    test_mse = []
    for lag_count in (4, 16, 64):
        inputs = components[:, :, -lag_count:].reshape(len(components), -1)
        inputs = inputs - inputs[training].mean(axis=0)
        eigenvalues, eigenvectors = np.linalg.eigh(inputs[training].T @ inputs[training] / validation_start)
        projected = eigenvectors.T @ inputs[training].T @ targets[training] / validation_start
        for penalty in np.logspace(-4, 1, 11):
            weights = eigenvectors @ (projected / (eigenvalues + penalty)[:, None])
            squared_errors = (inputs @ weights - targets) ** 2
            validation_mse.append(squared_errors[validation_start : test_start - gap].mean(axis=0))
            test_mse.append(squared_errors[test_start:].mean(axis=0))
    return np.array(test_mse)[np.argmin(validation_mse, axis=0), np.arange(len(LEADS))]


def score_decomposition(x: np.ndarray, trials: int, extension: int) -> dict[str, float]:
    """Return the MSE ratio at each lead, the end error and the CPU time for windows of the record `x`."""
    x = x / x[: len(x) // 2].std()
    spans = np.lib.stride_tricks.sliding_window_view(x, WINDOW + LEADS[-1])[::ORIGIN_STRIDE]
    windows = spans[:, :WINDOW]
    targets = spans[:, WINDOW - 1 + LEADS]
    signal.decompose_windows(windows[:1], trials=trials, extension=extension)  # compiles
    start = time.process_time()
    components = signal.decompose_windows(windows, trials=trials, extension=extension)
    seconds = time.process_time() - start
    ratios = compute_ridge_mse(components, targets) / compute_ridge_mse(windows[:, None], targets)
    shift = END_ERROR_DELAY // ORIGIN_STRIDE
    end_errors = components[:-shift, :, -1] - components[shift:, :, -1 - END_ERROR_DELAY]
    return {
        **{f"lead {lead}": ratio for lead, ratio in zip(LEADS, ratios, strict=True)},
        "end error": np.sqrt(np.mean(np.sum(end_errors**2, axis=1))),
        "ms per window": 1e3 * seconds / len(windows),
    }


def main() -> None:
    """Print the scores for each number of trials, averaged over the records."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    options = parser.parse_args()
    if options.quick:
        records = [simulate_two_modes(1500, seed=0)]
        settings = [(4, EXTENSION)]
    else:
        records = [simulate_two_modes(6000, seed) for seed in range(2)]
        settings = [(20, 0), *product((2, 4, 10, 20, 100), [EXTENSION])]
        for name, column in MEASURED_COLUMNS.items():
            if (path := options.shared / "records" / name).exists():
                records.append(pd.read_csv(path)[column].to_numpy())
    rows = [
        {"trials": trials, "extension": extension, **score_decomposition(x, trials, extension)}
        for (trials, extension), x in product(settings, records)
    ]
    table = pd.DataFrame(rows).groupby(["extension", "trials"]).mean()
    print(f"MSE over the raw window's, mean of {len(records)} records", table.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
