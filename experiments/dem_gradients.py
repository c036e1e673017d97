"""Three ways to a gradient from the DEM: learn its force, fit a reduced model to it, or take differences over seeds.

The DEM's records are kept in results/dem_gradients, and made again only if that directory is removed.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import owtjax
from owtjax.signal.fatigue import damage_equivalent_load

TRAINING_SPEEDS = (0.005, 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12, 0.16, 0.2, 0.3)  # m/s
TEST_SPEEDS = (0.015, 0.025, 0.05, 0.1, 0.14, 0.25)
TURBULENCE = 0.16
DURATION = 40.0  # s
SETTLING_TIME = 5.0  # s
RATE = 40  # Hz
OUTPUT_DIRECTORY = Path("results/dem_gradients")


def build_ice_case(speed: float, turbulence: float, seed: int, quick: bool) -> owtjax.Case:
    """Return ec2 with a drift `speed` (m/s), `turbulence` and `seed`. `quick` replaces the DEM with Hendrikse."""
    ice = {"model": "hendrikse" if quick else "dem", "speed": speed, "start": 0, "stop": DURATION + 1}
    return owtjax.load_case("ec2", {"duration": DURATION, "ice": ice, "wind.turbulence": turbulence, "seed": seed})


def load_or_simulate_record(case: owtjax.Case) -> xr.Dataset:
    """Return a record of every step of `case`, with the CPU time that it took. It is cached in a file."""
    path = OUTPUT_DIRECTORY / f"{case.ice.model}_{case.ice.speed}_{case.wind.turbulence}.nc"
    if not path.exists():
        start_time = time.process_time()
        record = owtjax.simulate(case.set({"sample_rate": 3 * RATE})).to_xarray()
        owtjax.write_record(record.assign_attrs(cpu=time.process_time() - start_time), path)
    return owtjax.read_record(path)


def compute_settled_del(moment: np.ndarray) -> float:
    """Return the damage-equivalent load in MN m of a `moment` (N m) at 40 Hz, after the settling time."""
    return damage_equivalent_load(moment[round(SETTLING_TIME * RATE) :], RATE) / 1e6


def evaluate_learned_force(quick: bool) -> pd.DataFrame:
    """Return the mudline DEL in MN m at the test speeds: of one DEM run, and of eight with a learned force."""
    training_records = [
        load_or_simulate_record(build_ice_case(speed, TURBULENCE, seed, quick))
        for seed, speed in enumerate(TRAINING_SPEEDS[:: 6 if quick else 1])
    ]
    start_time = time.process_time()
    ice = owtjax.learn_ice(training_records, updates=20 if quick else 10_000)
    print(f"Learning took {time.process_time() - start_time:.0f} CPU s.")
    rows = []
    for turbulence in (TURBULENCE, 0.0):
        for seed, speed in enumerate(TEST_SPEEDS[: 1 if quick else None], 100):
            case = build_ice_case(speed, turbulence, seed, quick)
            record = load_or_simulate_record(case)
            ice_free = case.set({"ice.model": "none", "current.speed": speed})
            loads, times = [], []
            for ice_seed in range(8):
                start_time = time.process_time()
                moment = np.asarray(
                    owtjax.simulate(ice_free, [replace(ice, speed=speed, seed=float(ice_seed))]).fine("mudline_my")
                )
                times.append(time.process_time() - start_time)
                loads.append(compute_settled_del(moment))
            dem_load = compute_settled_del(record["mudline_my"].values[::3])
            row = {"turbulence": turbulence, "speed": speed, "DEM": dem_load, "learned": np.mean(loads)}
            row |= {"±": np.std(loads, ddof=1), "error [%]": 100 * (np.mean(loads) / dem_load - 1)}
            row["no ice"] = compute_settled_del(np.asarray(owtjax.simulate(ice_free).fine("mudline_my")))
            rows.append(row | {"times faster": float(record.attrs["cpu"]) / np.median(times)})
    return pd.DataFrame(rows)


def evaluate_reduced_model(quick: bool) -> pd.DataFrame:
    """Fit Hendrikse's model to the DEM's records at three speeds, and return the DEL in MN m at the test speeds."""
    speeds = (0.02, 0.04, 0.08)
    keys = ["ice.strength", "ice.transition_speed", "ice.failure_deflection"]
    records = [
        load_or_simulate_record(build_ice_case(speed, TURBULENCE, TRAINING_SPEEDS.index(speed), quick))
        for speed in speeds
    ]
    # Without their case the records are as any measured ones, so the model runs at its own rate.
    decimated = [record.sel(time=slice(SETTLING_TIME, None)).isel(time=slice(None, None, 3)) for record in records]
    decimated = [record[["ice_force_x", "waterline_vx"]].drop_attrs(deep=False) for record in decimated]
    start = build_ice_case(speeds[-1], TURBULENCE, 0, quick).set({"ice.model": "hendrikse"})
    fitted = owtjax.calibrate(
        start, decimated, keys, each={"ice.speed": speeds}, seeds=2, iterations=1 if quick else 60
    )
    print(fitted)
    rows = []
    for seed, speed in enumerate(TEST_SPEEDS[: 1 if quick else None], 100):
        record = load_or_simulate_record(build_ice_case(speed, TURBULENCE, seed, quick))
        row = {"speed": speed, "DEM": compute_settled_del(record["mudline_my"].values[::3])}
        for name, case in {"before": start, "fitted": fitted.case}.items():
            moment = owtjax.simulate(case.set({"ice.speed": speed, "seed": seed})).fine("mudline_my")
            row[name] = compute_settled_del(np.asarray(moment))
        rows.append(row)
    return pd.DataFrame(rows)


def estimate_ensemble_slope(quick: bool) -> pd.DataFrame:
    """Return d ln(mean force) / d ln(strength). The load scales with the strength, so this should be near 1."""
    thick = build_ice_case(0.3, 0.0, 0, quick).set({"duration": 10, "sample_rate": RATE, "ice.thickness": 0.8})
    slopes = owtjax.ensemble_gradient(
        lambda result: np.log(result.span("ice_force_x", 2, 10).mean()),
        thick,
        "ice.strength",
        seeds=2 if quick else 4,
    )
    return slopes[["slope", "error"]].mul(slopes["value"], axis=0)


STUDIES = {"learned": evaluate_learned_force, "reduced": evaluate_reduced_model, "ensemble": estimate_ensemble_slope}


def main() -> None:
    """Run the studies that the command line selects, and print their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", action="append", choices=STUDIES, help="by default all")
    parser.add_argument("--quick", action="store_true", help="the ensemble alone, with Hendrikse's ice for the DEM")
    arguments = parser.parse_args()
    for name in arguments.study or (["ensemble"] if arguments.quick else STUDIES):
        table = STUDIES[name](arguments.quick)
        print(f"\n{STUDIES[name].__doc__}\n{table.to_string(float_format='{:.3g}'.format)}", flush=True)


if __name__ == "__main__":
    main()
