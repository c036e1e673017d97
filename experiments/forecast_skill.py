"""Forecast skill of the default model, beside ridge regression and the Kalman filter.

    python experiments/forecast_skill.py [--data ../shared] [--quick] [measured] [kalman] [lock-in] [networks] [presets]

Each record's first 80% is for fitting. Errors are mean squares at leads 1, 10, 20 and 70, as ratios to the peer's.
Every study takes the data directory, and whether to run a quick version with a small budget.
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg, signal

import owtjax

if TYPE_CHECKING:
    from owtjax.workflows.train import TrainedForecaster

LEADS = np.array([1, 10, 20, 70])
HORIZON = 70
TRAINING_FRACTION = 0.8
QUICK_OPTIONS = {"budget": 2, "window": 40}
NETWORKS = ["f-transformer", "transformer", "cnn-bilstm-attention"]
MEASURED_RECORDS = ("buoy_humboldt", "owt_tower", "semisub_01", "spotter_clallam")
# The two modes and the slow part of two_modes.csv: a1, a2 and q in x[n] = a1·x[n-1] + a2·x[n-2] + q·e[n].
AUTOREGRESSIONS = (
    (1.957196248, -0.992488531, 0.022923748),
    (1.530456149, -0.986272091, 0.042102411),
    (0.995012479, 0, 0.059850312),
)
MEASUREMENT_NOISE = 0.221919


def train_model(record: pd.DataFrame, quick: bool, **options: object) -> tuple["TrainedForecaster", float]:
    """Train with `options` to forecast the second column of `record`, and return the model and the CPU seconds."""
    if quick:
        options |= QUICK_OPTIONS
    start = time.process_time()
    trained = owtjax.train(record, target=record.columns[1], horizon=HORIZON, **options)
    return trained, time.process_time() - start


def get_mse(trained: "TrainedForecaster", model: str) -> np.ndarray:
    """Return the test MSE at LEADS of `model`, one of those that `trained` was scored with."""
    return trained.scores[trained.scores.model == model].set_index("lead").mse[LEADS].to_numpy()


def compute_geometric_mean(values: ArrayLike) -> float:
    """Return the geometric mean of positive `values`."""
    return float(np.exp(np.mean(np.log(values))))


def make_row(name: str, ratios: ArrayLike, **columns: object) -> dict:
    """Return the table row `name`, with the MSE `ratios` at LEADS, their geometric mean and any other `columns`."""
    return {"case": name, **dict(zip(LEADS, ratios, strict=True)), "mean": compute_geometric_mean(ratios), **columns}


def read_ridge_mse(data_directory: Path, name: str, record: pd.DataFrame) -> np.ndarray:
    """Return the stored MSE at LEADS of tuned multichannel ridge regression on the `record` called `name`."""
    table = pd.read_csv(data_directory / "records/baselines.csv").query("record == @name and method == 'ridge_multi'")
    test_variance = record.iloc[int(TRAINING_FRACTION * len(record)) :, 1].var(ddof=0)
    return table.set_index("horizon").nmse[LEADS].to_numpy() * test_variance


def compute_kalman_mse(x: np.ndarray) -> np.ndarray:
    """Return the test MSE at LEADS of the steady-state Kalman filter on `x`, given the true model of two_modes.csv."""
    transition = linalg.block_diag(*([[a1, a2], [1, 0]] for a1, a2, _ in AUTOREGRESSIONS))
    observation = np.array([1.0, 0] * len(AUTOREGRESSIONS))
    process_covariance = np.diag(np.kron([q**2 for *_, q in AUTOREGRESSIONS], [1, 0]))
    covariance = linalg.solve_discrete_are(transition.T, observation[:, None], process_covariance, MEASUREMENT_NOISE**2)
    gain = covariance @ observation / (observation @ covariance @ observation + MEASUREMENT_NOISE**2)
    predictor = signal.StateSpace(
        transition - np.outer(transition @ gain, observation),
        (transition @ gain)[:, None],
        np.array([observation @ np.linalg.matrix_power(transition, lead - 1) for lead in LEADS]),
        np.zeros((len(LEADS), 1)),
        dt=1,
    )
    _, forecasts, _ = signal.dlsim(predictor, x)
    origins = np.arange(int(TRAINING_FRACTION * len(x)) - 1, len(x) - HORIZON)
    return ((forecasts[origins + 1] - x[origins[:, None] + LEADS]) ** 2).mean(axis=0)


def simulate_lock_in(sample_count: int, seed: int) -> pd.DataFrame:
    """Return a 10 Hz record of a 0.3 Hz mode loaded by ice whose strength falls past a peak speed.

    The drift speed varies at random, in and out of lock-in.
    """
    rng = np.random.default_rng(seed)
    dt = 0.02  # s
    steps_per_sample = 5
    omega = 2 * np.pi * 0.3
    damping_ratio = 0.04
    step_count = steps_per_sample * sample_count
    drift_variation = signal.lfilter([np.sqrt(1 - 0.9995**2)], [1, -0.9995], rng.normal(size=step_count))
    gust_forces = rng.normal(size=step_count) * 0.05 / np.sqrt(dt)
    position = 0.0
    velocity = 0.0
    positions = []
    for drift_speed, gust_force in zip(2.2 * np.exp(0.7 * drift_variation), gust_forces, strict=True):
        relative_speed = max(drift_speed - velocity, 0)
        ice_force = 1.2 * relative_speed * np.exp(1 - relative_speed) + 0.8 * np.tanh(3 * relative_speed)
        velocity += dt * (ice_force + gust_force - 2 * damping_ratio * omega * velocity - omega**2 * position)
        position += dt * velocity
        positions.append(position)
    sway = np.array(positions[::steps_per_sample])
    measured_sway = sway + 0.01 * sway.std() * rng.normal(size=sample_count)
    return pd.DataFrame({"time": np.arange(sample_count) / 10, "sway": measured_sway})


def score_measured_records(data_directory: Path, quick: bool) -> list[dict]:
    """Score `auto` over ridge: frozen after the fitting rows, and updated with the samples up to each origin."""
    rows = []
    for name in ["semisub_01"] if quick else MEASURED_RECORDS:
        record = pd.read_csv(data_directory / f"records/{name}.csv")
        trained, seconds = train_model(record, quick, update=True)
        ridge_mse = read_ridge_mse(data_directory, name, record)
        coverage = trained.scores.groupby("model").coverage.mean()
        for label, model in (("frozen", "frozen"), ("updated", "auto")):
            ratios = get_mse(trained, model) / ridge_mse
            rows.append(make_row(name, ratios, weights=label, coverage=coverage[model], cpu_s=seconds))
    for label, table in pd.DataFrame(rows).groupby("weights"):
        ratios = [compute_geometric_mean(table[lead]) for lead in LEADS]
        rows.append(make_row("all", ratios, weights=label, **table[["coverage", "cpu_s"]].mean()))
    return rows


def score_against_kalman(data_directory: Path, quick: bool) -> list[dict]:
    """Score `auto` over the Kalman filter that knows the true model, which nothing beats but by chance."""
    record = pd.read_csv(data_directory / "signal/two_modes.csv").iloc[:, :2]
    kalman_mse = compute_kalman_mse(record.iloc[:, 1].to_numpy())
    trained, seconds = train_model(record, quick)
    return [
        make_row(f"two_modes, {model}", get_mse(trained, model) / kalman_mse, cpu_s=seconds)
        for model in ("auto", "linear")
    ]


def score_lock_in(_: Path, quick: bool) -> list[dict]:
    """Score `auto` over tuned ridge regression on nonlinear records, and give the mean with its network untrained."""
    records = [(3000, 0)] if quick else [*product([30_000], (1, 2, 20, 21, 22, 23)), *product([8000], (1, 20))]
    rows = []
    for sample_count, seed in records:
        record = simulate_lock_in(sample_count, seed)
        trained, seconds = train_model(record, quick)
        untrained = train_model(record, quick, steps=1)[0]
        ridge_mse = get_mse(trained, "linear")
        columns = {
            "no_network": compute_geometric_mean(get_mse(untrained, "auto") / ridge_mse),
            "coverage": trained.scores.query("model == 'auto'").coverage.mean(),
            "cpu_s": seconds,
        }
        rows.append(make_row(f"{sample_count} samples, seed {seed}", get_mse(trained, "auto") / ridge_mse, **columns))
    return rows


def score_networks(_: Path, quick: bool) -> list[dict]:
    """Score the papers' networks at their default sizes over tuned ridge regression, on 30,000 samples of lock-in."""
    networks = NETWORKS[:1] if quick else NETWORKS
    record = simulate_lock_in(3000 if quick else 30_000, seed=0)
    trained = train_model(record, quick, model="linear", compare=networks)[0]
    return [make_row(network, get_mse(trained, network) / get_mse(trained, "linear")) for network in networks]


def score_presets(_: Path, quick: bool) -> list[dict]:
    """Score the default sizes beside the papers', on lock-in with a window of 100. The times include compilation."""
    records = [(3000, 0)] if quick else [(3000, 0), (8000, 20)]
    presets = ["default"] if quick else ["default", "paper"]
    rows = []
    for (sample_count, seed), network, preset in product(records, ["f-transformer", "cnn-bilstm-attention"], presets):
        jax.clear_caches()
        record = simulate_lock_in(sample_count, seed)
        trained, seconds = train_model(record, quick, model=network, preset=preset, window=100)
        scores = {
            "validation": trained.fits[network].history[:, 2].min(),
            "test_over_ridge": compute_geometric_mean(get_mse(trained, network) / get_mse(trained, "linear")),
            "cpu_s": seconds,
        }
        rows.append({"samples": sample_count, "network": network, "sizes": preset, **scores})
    return rows


STUDIES = {
    "measured": score_measured_records,
    "kalman": score_against_kalman,
    "lock-in": score_lock_in,
    "networks": score_networks,
    "presets": score_presets,
}


def main() -> None:
    """Run the studies named on the command line, and print a table for each."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", default=["measured", "kalman", "lock-in"])
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.studies:
        if name in ("measured", "kalman") and not arguments.data.is_dir():
            print(f"{name}: skipped, as {arguments.data} is absent.")
            continue
        table = pd.DataFrame(STUDIES[name](arguments.data, arguments.quick))
        print(STUDIES[name].__doc__)
        print(table.to_string(index=False, float_format="{:.3f}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
