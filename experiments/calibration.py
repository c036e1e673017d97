"""Calibration against known answers: simulated records with noise, OpenFAST's records, and a measured tower."""

import argparse
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.optimize
import xarray as xr

import owtjax
from owtjax.calibration.fitting import SearchState, minimize_with_restart
from owtjax.calibration.parameters import choose_parameters
from owtjax.calibration.result import Calibration
from owtjax.calibration.series import SeriesObjective
from owtjax.workflows.record_pairing import build_record_simulator

NOISE_FRACTION = 0.05  # of each channel's standard deviation
TARGET_ERROR = 0.02  # relative, in every key, at which a derivative-free optimiser stops
STIFFNESS_KEY = "turbine.stiffness_scale"
TRUE_VALUES = {
    STIFFNESS_KEY: 1.0,
    "turbine.soil.rocking_stiffness": 2.6e11,
    "turbine.nacelle_mass": 240e3,
    "turbine.damping_ratio": 0.01,
    "ice.strength": 1e6,
}
ACCELEROMETERS = ("tower_top_ax", "tower_top_ay")
SENSORS = ("tower_top_x", "tower_top_y", *ACCELEROMETERS, "waterline_x", "mudline_my")
STEADY_CRUSHING = {"speed": 0.5}
SELF_EXCITED_VIBRATION = {"speed": 0.02, "transition_speed": 0.02289}


def simulate_noisy_record(case: owtjax.Case, names: Sequence[str], seed: int) -> xr.Dataset:
    """Simulate `case`, and return the channels `names` with white noise drawn from `seed`, and no stored case."""
    record = owtjax.simulate(case).to_xarray()[list(names)].drop_attrs(deep=False)
    rng = np.random.default_rng(seed)
    for name in names:
        noise = NOISE_FRACTION * float(record[name].std()) * rng.normal(size=len(record.time))
        record[name].values = record[name].values + noise
    return record


def summarize_fit(calibration: Calibration, true_values: dict[str, float]) -> dict[str, float]:
    """Return the largest error of `calibration`, the fraction of intervals that hold `true_values`, and its cost."""
    table = calibration.table
    expected = pd.Series(true_values)
    return {
        "worst error [%]": 100 * (table["value"] / expected - 1).abs().max(),
        "covered": ((table["lower"] <= expected) & (expected <= table["upper"])).mean(),
        "converged": calibration.converged,
        "runs": calibration.run_count,
        "derivatives": calibration.derivative_count,
    }


def build_ice_case(drift: dict[str, float]) -> owtjax.Case:
    """Return the turbine at `TRUE_VALUES` in Määttänen's ice, with the ice keys in `drift`."""
    ice = {"model": "maattanen", "start": 100, "ramp": 10, **drift}
    return owtjax.load_case("ec2", {"duration": 200, "ice": ice, **TRUE_VALUES})


def perturb_values(true_values: dict[str, float], seed: int) -> dict[str, float]:
    """Return each of `true_values` 30% too high or too low, with the signs drawn from `seed`."""
    rng = np.random.default_rng(seed)
    return {key: value * rng.choice([0.7, 1.3]) for key, value in true_values.items()}


def build_first_objective() -> SeriesObjective:
    """Return the objective of the first repeat in fast ice, with its case at the perturbed start values."""
    case = build_ice_case(STEADY_CRUSHING)
    record = owtjax.read_record(simulate_noisy_record(case, SENSORS, seed=0))
    simulator, _ = build_record_simulator(case.set(perturb_values(TRUE_VALUES, seed=0)), {}, record, {}, {})
    return SeriesObjective(simulator)


def fit_in_ice(repeat_count: int, drift: dict[str, float]) -> pd.DataFrame:
    """Fit all of `TRUE_VALUES` `repeat_count` times with the ice keys in `drift`, and return a row for each fit."""
    rows = []
    for repeat in range(repeat_count):
        start_time = time.process_time()
        case = build_ice_case(drift).set({"seed": repeat})
        record = simulate_noisy_record(case, SENSORS, repeat)
        calibration = owtjax.calibrate(case.set(perturb_values(TRUE_VALUES, repeat)), record, list(TRUE_VALUES))
        rows.append(summarize_fit(calibration, TRUE_VALUES) | {"CPU [s]": time.process_time() - start_time})
    return pd.DataFrame(rows)


def fit_in_fast_ice(options: argparse.Namespace) -> pd.DataFrame:
    """Fit five keys from 30% off, with a new wind, new noise and new start values in each repeat."""
    return fit_in_ice(options.repeats, STEADY_CRUSHING)


def fit_in_slow_ice(options: argparse.Namespace) -> pd.DataFrame:
    """Fit five keys from 30% off in self-excited ice, where least squares on time series has local minima."""
    return fit_in_ice(min(options.repeats, 2), SELF_EXCITED_VIBRATION)


def trace_convergence(options: argparse.Namespace) -> pd.DataFrame:
    """Give the cumulative cost and the error of the first fit in fast ice, after each iteration."""
    objective = build_first_objective()
    simulator = objective.simulator
    parameters = choose_parameters(simulator.case, simulator.builder, {}, list(TRUE_VALUES), {})
    rows = []

    def record_iteration(state: SearchState) -> None:
        """Append the evaluation counts and the largest error at `state`."""
        counts = simulator.counts
        error = np.abs(parameters.compute_values(state.x) / list(TRUE_VALUES.values()) - 1).max()
        rows.append({"runs": counts.run_count, "derivatives": counts.derivative_count, "worst error [%]": 100 * error})

    initial_state = SearchState(parameters.compute_coordinates(parameters.start))
    minimize_with_restart([objective], parameters, initial_state, max_iterations=60, callback=record_iteration)
    return pd.DataFrame(rows)


def minimize_without_derivatives(
    compute_cost: Callable[[dict[str, float]], float], method: str, max_run_count: int
) -> dict[str, float]:
    """Minimize `compute_cost` with SciPy's `method`, restarting it whenever it stalls.

    Stop when every key is within `TARGET_ERROR`, or after `max_run_count` runs. Return the runs and the largest error.
    """
    true_values = np.array(list(TRUE_VALUES.values()))
    trials: list[tuple[float, list[float]]] = []  # the cost, and the logarithm of each value over the true one

    def compute_best_error() -> float:
        """Return the largest relative error of any key, in the trial with the lowest cost."""
        return np.abs(np.expm1(min(trials)[1])).max()

    def is_finished() -> bool:
        """Return whether the best trial is accurate enough, or the limit on runs is reached."""
        return bool(trials) and (compute_best_error() < TARGET_ERROR or len(trials) >= max_run_count)

    def evaluate_trial(log_ratios: np.ndarray) -> float:
        """Record and return the cost at the true values times exp(`log_ratios`)."""
        cost = compute_cost(dict(zip(TRUE_VALUES, true_values * np.exp(log_ratios), strict=True)))
        trials.append((cost, log_ratios.tolist()))
        if is_finished():
            raise StopIteration
        return cost

    rng = np.random.default_rng(0)
    key_count = len(true_values)
    start = np.log(np.array(list(perturb_values(TRUE_VALUES, seed=0).values())) / true_values)
    while not is_finished():
        radius = rng.uniform(0.1, 0.4) if trials else 0.2
        if method == "Nelder-Mead":
            simplex = start + radius * np.eye(key_count + 1, key_count, -1)
            settings = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": np.inf}
        else:
            settings = {"initial_tr_radius": radius, "final_tr_radius": 1e-3}
        with suppress(StopIteration):
            scipy.optimize.minimize(
                evaluate_trial, start, method=method, bounds=[(-1, 1)] * key_count, options=settings
            )
        start = np.array(min(trials)[1])
    return {"runs": len(trials), "worst error [%]": 100 * compute_best_error()}


def compute_squared_error(objective: SeriesObjective, values: dict[str, float]) -> float:
    """Return the sum over `objective`'s channels of the error variance at `values`, relative to the record's."""
    observed = objective.simulator.observed.values
    return ((objective.simulator.predict_channels(values) - observed).var(1) / observed.var(1)).sum()


def compare_derivative_free(options: argparse.Namespace) -> pd.DataFrame:
    """Repeat the first fit in fast ice with SciPy's derivative-free optimisers, until all keys are within 2%."""
    objective = build_first_objective()
    costs = {
        "squared error": partial(compute_squared_error, objective),
        "Whittle's": lambda values: objective.compute_cost(objective.compute_residuals(values)),
    }
    rows = [
        {"cost": name, "method": method} | minimize_without_derivatives(costs[name], method, 100 * options.repeats)
        for name, method in product(costs, ("Nelder-Mead", "COBYQA"))
    ]
    return pd.DataFrame(rows)


def fit_with_unknown_wind(options: argparse.Namespace) -> pd.DataFrame:
    """Fit the stiffness from 30% off, to accelerations under a wind that the case does not have."""
    case = owtjax.load_case("ec2", {"duration": 400, "ice.model": "none"})
    true_values = {STIFFNESS_KEY: 1.0}
    rows = []
    for repeat in range(options.repeats):
        record = simulate_noisy_record(case.set({"seed": 100 + repeat}), ACCELEROMETERS, repeat)
        start_case = case.set({"seed": 20 * repeat + 1000, **perturb_values(true_values, repeat)})
        rows.append(summarize_fit(owtjax.calibrate(start_case, record, STIFFNESS_KEY), true_values))
    return pd.DataFrame(rows)


def fit_openfast_records(options: argparse.Namespace) -> pd.DataFrame:
    """Fit the stiffness from 20% off to OpenFAST's tower-top displacements, with the wind file and without it."""
    match = {f"tower_top_{axis}_m": f"tower_top_{axis}" for axis in "xy"}
    rows = []
    for name, speed in (("11p4", 11.4), ("18", 18.0))[: options.repeats]:
        case = owtjax.load_case("ec2", {"ice.model": "none", "wind.speed": speed})
        record_path = options.shared / f"turbine/turbulent_{name}_quasisteady.csv"
        wind_overrides = ({"wind.file": options.shared / f"turbine/turbulent_{name}.bts"}, {})
        for wind, start in product(wind_overrides, (0.8, 1.2)[: options.repeats]):
            start_case = case.set({STIFFNESS_KEY: start, **wind})
            calibration = owtjax.calibrate(start_case, record_path, STIFFNESS_KEY, match=match)
            row = {"wind": speed, "wind file": bool(wind), "method": calibration.comparisons[0].method, "start": start}
            rows.append(row | calibration[STIFFNESS_KEY]._asdict() | {"converged": calibration.converged})
    return pd.DataFrame(rows)


def fit_measured_tower(options: argparse.Namespace) -> pd.DataFrame:
    """Fit the first mode of a measured tower, which is at 0.37 Hz, to all eight accelerometers and to the top two."""
    sensors = [
        {"name": f"acc_lat{height}_{axis}_g", "quantity": "acceleration", "height": height, "direction": axis}
        for height in (69, 41, 27, 19)
        for axis in "xy"
    ]
    case = owtjax.load_case("ec2", {"ice.model": "none", "sensors": sensors})
    rows = []
    for sensor_count in (8, 2)[: options.repeats]:
        names = [sensor["name"] for sensor in sensors[:sensor_count]]
        record = owtjax.read_record(options.shared / "records/owt_tower.csv", columns=names)
        calibration = owtjax.calibrate(case, record, STIFFNESS_KEY)
        frequency = owtjax.modes(calibration.case)[0].frequency_hz
        row = {"sensors": sensor_count, **calibration.values}
        rows.append(row | {"first mode [Hz]": frequency, "converged": calibration.converged})
    return pd.DataFrame(rows)


def fit_roll_decay(options: argparse.Namespace) -> pd.DataFrame:
    """Fit linear and quadratic roll damping to a noisy decay, from 30% off and, in the last repeat, from zero."""
    true_values = {"floater.extra_damping.roll.roll": 4e6, "floater.quadratic_damping.roll.roll": 6e7}
    still_water = {"waves.spectrum": "none", "wind.speed": 0, "current.speed": 0, "mooring.model": "catenary"}
    case = owtjax.load_case("platform", {"duration": 120, "initial.roll": 10, **still_water, **true_values})
    rows = []
    for repeat in range(options.repeats):
        record = simulate_noisy_record(case, ["roll"], repeat)
        is_last = repeat + 1 == options.repeats
        start = dict.fromkeys(true_values, 0.0) if is_last else perturb_values(true_values, repeat)
        rows.append(summarize_fit(owtjax.calibrate(case.set(start), record, list(true_values)), true_values))
    return pd.DataFrame(rows)


STUDIES = {
    "recovery": fit_in_fast_ice,
    "lock_in": fit_in_slow_ice,
    "by_gradient": trace_convergence,
    "derivative_free": compare_derivative_free,
    "unknown_loads": fit_with_unknown_wind,
    "openfast": fit_openfast_records,
    "tower": fit_measured_tower,
    "decay": fit_roll_decay,
}


def main() -> None:
    """Run the studies that the command line selects, and print a table for each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", action="append", choices=STUDIES, help="by default all")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="the directory of reference data")
    parser.add_argument("--quick", action="store_true", help="one decay")
    options = parser.parse_args()
    if options.quick:
        options.repeats = 1
    for name in options.study or (["decay"] if options.quick else STUDIES):
        table = STUDIES[name](options)
        print(f"\n{STUDIES[name].__doc__}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)
        if "covered" in table:
            print(f"The 90% intervals held the truth {table['covered'].mean():.0%} of the time.")


if __name__ == "__main__":
    main()
