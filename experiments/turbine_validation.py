"""The turbine against OpenFAST: frequencies, steady curves, turbulent wind, waves, a decay test and Määttänen's ice."""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, SupportsFloat

import numpy as np
import pandas as pd

import owtjax
from owtjax.signal.fatigue import damage_equivalent_load

OPENFAST_COLUMNS = {  # OpenFAST's column for each channel, and the factor that converts it to the channel's unit
    "power": ("generator_power_kW", 1e3),
    "thrust": ("aero_thrust_kN", 1e3),
    "rotor_speed": ("rotor_speed_rpm", 1),
    "blade_pitch": ("pitch_deg", 1),
    "tower_top_x": ("tower_top_x_m", 1),
    "waterline_x": ("waterline_x_m", 1),
    "mudline_my": ("mudline_my_kNm", 1e3),
    "blade_root_flap": ("blade1_root_flap_kNm", 1e3),
    "ice_force_x": ("ice_force_x_kN", 1e3),
}
PARKED = {"turbine.parked": True, "wind.speed": 0, "wind.air_density": 0, "initial.undeflected": True}
ICEFLOE = {"ice.model": "maattanen", "ice.area": 0.32, "ice.ramp": 10, "ice.start": 0}
WOHLER_EXPONENTS = {"tower_top_x": 4, "mudline_my": 4, "blade_root_flap": 10}
TURBULENT_SAMPLE_RATE = 10  # Hz

# The samples after each case's initial transient.
STEADY_SAMPLES = slice(250, None)
TURBULENT_SAMPLES = slice(1000, None)
ICE_SAMPLES = slice(1200, None)
POWER_CURVE_SAMPLES = slice(300, None)


class Comparison(NamedTuple):
    """One figure of a case beside its reference. `difference` and `limit` are in the unit that `figure` names."""

    case: str
    figure: str
    owtjax: float
    reference: float
    difference: float
    limit: float


def load_turbine_case(overrides: Mapping[str, object]) -> owtjax.Case:
    """Return the built-in turbine in still water with no ice, with the dotted keys in `overrides` set."""
    return owtjax.load_case("ec2", {"ice.model": "none", "current.speed": 0, **overrides})


def extract_reference_channel(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return the channel `name` from OpenFAST's `table`, in owtjax's unit."""
    column, factor = OPENFAST_COLUMNS[name]
    return factor * np.asarray(table[column])


def compare_in_percent(
    case_label: str, figure: str, actual: SupportsFloat, expected: SupportsFloat, limit: float
) -> Comparison:
    """Return the comparison of `actual` with the reference value `expected`, whose difference and `limit` are in %."""
    difference = 100 * (float(actual) / float(expected) - 1)
    return Comparison(case_label, f"{figure} [%]", float(actual), float(expected), difference, limit)


def compare_frequencies(reference_directory: Path) -> Iterator[Comparison]:
    """Yield each natural frequency below 2.5 Hz, with the generator locked."""
    table = pd.read_csv(reference_directory / "natural_frequencies.csv").query("configuration == 'generator_locked'")
    frequencies = {mode.name: mode.frequency_hz for mode in owtjax.modes(load_turbine_case({}))}
    for row in table.query("frequency_hz < 2.5").itertuples():
        yield compare_in_percent("frequencies", row.mode, frequencies[row.mode], row.frequency_hz, limit=3)


def compare_steady_curves(reference_directory: Path) -> Iterator[Comparison]:
    """Yield each channel's steady value at the wind speed where it differs most from OpenFAST's."""
    table = pd.read_csv(reference_directory / "steady_curves_quasisteady.csv").query("wind_m_s >= 5")
    uniform_wind = {"duration": 60, "wind.turbulence": 0, "wind.shear": 0}
    runs = [owtjax.simulate(load_turbine_case({**uniform_wind, "wind.speed": speed})) for speed in table["wind_m_s"]]
    for name in "power", "thrust", "rotor_speed", "tower_top_x", "blade_pitch":
        series = np.array([run[name] for run in runs])[:, STEADY_SAMPLES]
        actual = np.average(series, axis=1, weights=np.hanning(series.shape[1]))
        expected = extract_reference_channel(table, name)
        is_angle = name == "blade_pitch"
        errors = actual - expected if is_angle else 100 * (actual / expected - 1)
        index = np.abs(errors).argmax()
        figure = f"{name} at {table['wind_m_s'].iloc[index]:g} m/s [{'deg' if is_angle else '%'}]"
        yield Comparison("steady", figure, actual[index], expected[index], errors[index], limit=0.5 if is_angle else 3)


def compare_turbulent_runs(reference_directory: Path) -> Iterator[Comparison]:
    """Yield fatigue loads and statistics in OpenFAST's own wind fields, and fatigue loads with its waves too."""
    for label, field_label, pitch in ("11p4", "11p4", 0), ("18", "18", 14.92), ("11p4_waves", "11p4", 0):
        record_path = reference_directory / f"turbulent_{label}_quasisteady.csv"
        has_waves = label.endswith("waves")
        overrides = {
            "duration": 400,
            "initial.undeflected": True,
            "initial.rotor_speed": 12.1,
            "initial.blade_pitch": pitch,
            "wind.file": str(reference_directory / f"turbulent_{field_label}.bts"),
        }
        if has_waves:
            overrides["waves.file"] = str(record_path)
        run = owtjax.simulate(load_turbine_case(overrides))
        table = pd.read_csv(record_path)
        names = [name for name in OPENFAST_COLUMNS if name in run]
        actual = {name: np.asarray(run[name])[TURBULENT_SAMPLES] for name in names}
        expected = {name: extract_reference_channel(table, name)[TURBULENT_SAMPLES] for name in names}
        for name, exponent in WOHLER_EXPONENTS.items():
            actual_load = damage_equivalent_load(actual[name], TURBULENT_SAMPLE_RATE, exponent)
            expected_load = damage_equivalent_load(expected[name], TURBULENT_SAMPLE_RATE, exponent)
            yield compare_in_percent(label, f"DEL of {name}", actual_load, expected_load, limit=10 if has_waves else 7)
        if has_waves:
            continue
        yield compare_in_percent(label, "mean power", actual["power"].mean(), expected["power"].mean(), limit=5)
        for name in "tower_top_x", "mudline_my":
            for statistic in np.mean, np.std:
                figure = f"{statistic.__name__} of {name}"
                yield compare_in_percent(label, figure, statistic(actual[name]), statistic(expected[name]), limit=5)
        correlation = np.corrcoef(actual["tower_top_x"], expected["tower_top_x"])[0, 1]
        yield Comparison(label, "correlation of tower_top_x", correlation, 1, correlation - 1, limit=0.05)


def compare_free_decay(reference_directory: Path) -> Iterator[Comparison]:
    """Yield the RMS difference of the parked turbine's free decay from a tower-top offset of 0.5 m."""
    run = owtjax.simulate(load_turbine_case({**PARKED, "duration": 60, "sample_rate": 20, "initial.tower_top_x": 0.5}))
    table = pd.read_csv(reference_directory / "free_decay.csv")
    for name in "tower_top_x", "mudline_my":
        expected = extract_reference_channel(table, name)
        error = 100 * float(np.std(run[name] - expected) / np.std(expected))
        figure = f"rms difference in {name} [%]"
        yield Comparison("decay", figure, float(np.std(run[name])), np.std(expected), error, limit=10)


def compare_ice_runs(reference_directory: Path) -> Iterator[Comparison]:
    """Yield the parked turbine's statistics in Määttänen's ice at two speeds, against OpenFAST with IceFloe."""
    for label, speed, statistics in ("v0p02", 0.02, [np.mean]), ("v0p10", 0.1, [np.mean, np.std]):
        table = pd.read_csv(reference_directory / f"ice_coupled_{label}.csv")
        sampling = {"duration": table["time_s"].iloc[-1], "sample_rate": 100}
        run = owtjax.simulate(load_turbine_case({**PARKED, **ICEFLOE, **sampling, "ice.speed": speed}))
        case_label = f"ice at {speed:g} m/s"
        for name in "ice_force_x", "waterline_x", "tower_top_x", "mudline_my":
            actual = np.asarray(run[name])[ICE_SAMPLES]
            expected = extract_reference_channel(table, name)[ICE_SAMPLES]
            for statistic in statistics:
                figure = f"{statistic.__name__} of {name}"
                yield compare_in_percent(case_label, figure, statistic(actual), statistic(expected), limit=10)


def compare_time_steps() -> Iterator[Comparison]:
    """Yield fatigue loads at the default time step against a quarter of it, in turbulent wind and waves."""
    for speed in 3, 11.4, 25:
        overrides = {"duration": 300, "wind.speed": speed, "waves.height": 3}
        cases = [load_turbine_case({**overrides, "turbine.time_step": step}) for step in (0.025, 0.00625)]
        runs = [owtjax.simulate(case) for case in cases]
        for name, exponent in WOHLER_EXPONENTS.items():
            actual, expected = (damage_equivalent_load(run.fine(name), run.fine_rate, exponent) for run in runs)
            yield compare_in_percent(f"step, {speed:g} m/s", f"DEL of {name}", actual, expected, limit=2)


def compare_iea_15mw(windio_path: Path) -> Iterator[Comparison]:
    """Yield the first frequency and the rated point of the turbine at `windio_path`, against NREL/TP-5000-75698."""
    case = load_turbine_case({"turbine.file": str(windio_path), "duration": 60, "wind.turbulence": 0, "wind.shear": 0})
    yield compare_in_percent("IEA 15 MW", "first frequency", owtjax.modes(case)[0].frequency_hz, 0.17, limit=10)
    speeds = np.arange(9.6, 12, 0.05)
    runs = (owtjax.simulate(case.set({"wind.speed": speed})) for speed in speeds)
    power = np.array([run["power"][POWER_CURVE_SAMPLES].mean() for run in runs])
    rated_speed = speeds[np.argmax(power > 0.999 * power[-1])]
    yield compare_in_percent("IEA 15 MW", "rated power", power[-1], 15e6, limit=3)
    yield compare_in_percent("IEA 15 MW", "rated wind speed", rated_speed, 10.59, limit=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", nargs="?", type=Path, default=Path("../shared"))
    parser.add_argument("--quick", action="store_true", help="the frequencies only")
    parser.add_argument("--windio", type=Path, help="IEA-15-240-RWT.yaml from the windIO package, to check it too")
    arguments = parser.parse_args()
    reference_directory = arguments.reference / "turbine"
    comparisons = list(compare_frequencies(reference_directory))
    if not arguments.quick:
        comparisons += compare_steady_curves(reference_directory)
        comparisons += compare_turbulent_runs(reference_directory)
        comparisons += compare_free_decay(reference_directory)
        comparisons += compare_ice_runs(reference_directory)
        comparisons += compare_time_steps()
    if arguments.windio:
        comparisons += compare_iea_15mw(arguments.windio)
    table = pd.DataFrame(comparisons)
    table["within"] = table["difference"].abs() <= table["limit"]
    print(table.to_string(index=False, float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
