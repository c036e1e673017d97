"""The physics forecaster against ridge regression: OpenFAST's tower 5 s ahead, and an unmeasured ice force."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.signal

import owtjax
from owtjax.io.formats.turbsim import HEADER, read_bts

SAMPLE_RATE = 10  # Hz, of the records and the wind fields
HORIZON = 50  # samples
TARGET = "tower_top_x_m"
MATCH = {
    TARGET: "tower_top_x",
    "tower_top_ax_m_s2": "tower_top_ax",
    "tower_top_y_m": "tower_top_y",
    "rotor_speed_rpm": "rotor_speed",
    "pitch_deg": "blade_pitch",
    "azimuth_deg": "azimuth",
}
PREVIEW_RADII = {"rotor-averaged wind": 63.0, "hub wind": 1.0}  # m
NOISE_FRACTION = 0.05  # of each sensor's standard deviation


def write_averaged_field(field_path: Path, radius: float, output_path: Path) -> np.ndarray:
    """Copy a TurbSim field to `output_path`, with its only fluctuation the along-wind mean within `radius` of the hub.

    `field_path` is the .bts file, and `radius` is in m. Return the new along-wind speed at the hub, in m/s.
    """
    data = field_path.read_bytes()
    header = HEADER.unpack_from(data)
    _, z_count, y_count, _, sample_count, dz, dy, _, _, hub_height, bottom_height, *_, description_length = header
    data_offset = HEADER.size + description_length
    velocities = np.frombuffer(data, "<i2", offset=data_offset).reshape(sample_count, z_count, y_count, 3)
    z = bottom_height + dz * np.arange(z_count)[:, None] - hub_height
    y = dy * (np.arange(y_count) - y_count // 2)
    mean_profile = velocities.mean(axis=0)
    fluctuation = (velocities - mean_profile)[:, np.hypot(z, y) < radius, 0].mean(axis=1)
    averaged = mean_profile + fluctuation[:, None, None, None] * [1, 0, 0]
    output_path.write_bytes(data[:data_offset] + averaged.round().clip(-(2**15), 2**15 - 1).astype("<i2").tobytes())
    hub_index = round((hub_height - bottom_height) / dz)
    return np.asarray(read_bts(output_path).values[:-1, y_count // 2, hub_index, 0])


def compare_tower_forecasts(
    shared_directory: Path, name: str, wind_speed: float, work_directory: Path, quick: bool
) -> dict[tuple[str, str], float]:
    """Return the RMSE of each (preview, model), relative to ridge regression on the target's own history.

    Args:
        shared_directory: The directory of reference data.
        name: The wind speed as the reference files spell it, such as "11p4".
        wind_speed: The mean wind speed in m/s.
        work_directory: Where averaged wind fields are written.
        quick: Whether to score only the physics model with the whole wind field.
    """
    record = owtjax.read_record(shared_directory / f"turbine/turbulent_{name}_quasisteady.csv", start=30)
    field_path = shared_directory / f"turbine/turbulent_{name}.bts"
    case = owtjax.load_case("ec2", {"ice.model": "none", "wind.speed": wind_speed})

    def compute_rmse(model: str, inputs: list[str], **options: object) -> float:
        """Train `model` on the channels `inputs`, and return its RMSE at the horizon in the last 30% of the record."""
        options |= {"model": model, "inputs": inputs, "match": MATCH, "window": 150, "test_fraction": 0.3}
        trained = owtjax.train(record, target=TARGET, horizon=HORIZON, **options)
        return trained.scores.set_index(["model", "lead"])["rmse"][model, HORIZON]

    sensors = list(MATCH)
    case_with_field = case.set({"wind.file": field_path})
    errors = {("wind field", "physics"): compute_rmse("physics", sensors, case=case_with_field)}
    if not quick:
        miscalibrated = case_with_field.set({"turbine.stiffness_scale": 0.93, "wind.air_density": 1.17})
        errors["wind field", "physics, miscalibrated"] = compute_rmse("physics", sensors, case=miscalibrated)
        for preview, radius in PREVIEW_RADII.items():
            path = work_directory / f"{name} {radius}.bts"
            hub_wind = write_averaged_field(field_path, radius, path)
            indices = np.round(SAMPLE_RATE * record.time.values).astype(int) % len(hub_wind)
            record[preview] = "time", hub_wind[indices], {"units": "m/s"}
            errors[preview, "ridge"] = compute_rmse("linear", sensors, ahead=[preview])
            errors[preview, "physics"] = compute_rmse("physics", sensors, case=case.set({"wind.file": path}))
        errors["none", "ridge"] = compute_rmse("linear", sensors)
        errors["none", "physics"] = compute_rmse("physics", sensors[:-1], case=case)  # without the azimuth
    baseline = compute_rmse("linear", [TARGET])
    return {label: error / baseline for label, error in errors.items()}


def correlate_load_estimates(duration: float) -> pd.Series:
    """Return the correlation below 1 Hz of the DEM's loads with their estimates, in a run of `duration` seconds."""
    case = owtjax.load_case("ec2", {"duration": duration, "ice.start": 5, "ice.stop": 540})
    reference = owtjax.simulate(case).to_xarray().sel(time=slice(20, None))
    record = reference[["waterline_x", "tower_top_x"]].copy(deep=True)
    rng = np.random.default_rng(0)
    for sensor in record.values():
        sensor.values = sensor.values + NOISE_FRACTION * sensor.values.std() * rng.normal(size=sensor.size)
    targets = ["ice_force_x", "mudline_my"]
    trained = owtjax.train(record, target=targets, horizon=1, window=40, model="physics", case=case)
    estimates = trained.forecast(record, every_origin=True).mean[:-1, 0].T
    low_pass = scipy.signal.butter(4, 1, fs=SAMPLE_RATE, output="sos")
    correlations = {}
    for name, estimate in zip(targets, estimates, strict=True):
        filtered = scipy.signal.sosfiltfilt(low_pass, [estimate, reference[name].values[-len(estimate) :]])
        correlations[name] = np.corrcoef(filtered)[0, 1]
    return pd.Series(correlations)


def main() -> None:
    """Print the forecast errors for each wind speed and, unless --quick is given, the load correlations."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="the directory of reference data")
    parser.add_argument("--quick", action="store_true", help="one wind field, and no ice")
    arguments = parser.parse_args()
    wind_speeds = {"18": 18.0} if arguments.quick else {"11p4": 11.4, "18": 18.0}
    with TemporaryDirectory() as directory:
        columns = {
            f"{speed:g} m/s": compare_tower_forecasts(arguments.shared, name, speed, Path(directory), arguments.quick)
            for name, speed in wind_speeds.items()
        }
    print("RMSE 5 s ahead in the last 30% of a record, over that of ridge on the tower's own history.")
    print(pd.DataFrame(columns).rename_axis(["preview", "model"]).round(2), flush=True)
    if not arguments.quick:
        print("\nThe correlation under 1 Hz of the DEM's loads with their estimates from two noisy sensors.")
        print(correlate_load_estimates(duration=70).round(3).to_string())


if __name__ == "__main__":
    main()
