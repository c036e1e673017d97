"""The floater against Capytaine's RAOs, MoorPy's line loads and OpenFAST's records, for one twin hull."""

import argparse
import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import owtjax
from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY, SEAWATER_DENSITY
from owtjax.floater import MOTIONS
from owtjax.floater.mooring.catenary import Catenary
from owtjax.floater.mooring.lines import LineSections, MooringLines

OUTPUT_DIRECTORY = Path("results/floater_validation")
TO_RADIANS = np.repeat([1, np.pi / 180], 3)  # for each motion's channel
MOTION_COLUMNS = ["surge_m", "sway_m", "heave_m", "roll_deg", "pitch_deg", "yaw_deg"]
LINE_NUMBERS = range(1, 5)
SAMPLE_RATE = 4  # Hz, as in OpenFAST's records

RAO_WAVE_AMPLITUDE = 0.1  # m
RAO_DURATION = 800  # s
MIN_RAO_PEAK = 1e-6  # symmetry leaves some motions at rest
MIN_PHASE_AMPLITUDE_RATIO = 0.01  # of the peak; the phase of a smaller response is not compared

OPENFAST_SAMPLE_COUNT = 400 * SAMPLE_RATE  # one period of its sea
DYNAMIC_MOORING_WAVE_SCALE = 20  # the run with MoorDyn has this many times the tabulated amplitudes


def load_reference_case(data_directory: Path, overrides: dict[str, object]) -> owtjax.Case:
    """Return the reference hull with no wind, no current and only radiation damping, and then `overrides` applied."""
    reference = {
        "wind.speed": 0,
        "current.speed": 0,
        "waves.heading": 0,
        "sample_rate": SAMPLE_RATE,
        "floater.file": data_directory / "twinhull/twinhull.nc",
        "mooring.file": data_directory / "mooring/twinhull_moordyn.dat",
    }
    return owtjax.load_case("platform", reference | overrides)


def read_linear_mooring(data_directory: Path) -> dict[str, object]:
    """Return the case overrides that replace the lines by the reference data's stiffness and damping matrices."""
    matrices = json.loads((data_directory / "twinhull/twinhull.json").read_text())["rao_case_moored"]
    return {
        "floater.extra_damping": matrices["extra_linear_damping"],
        "floater.extra_stiffness": matrices["mooring_stiffness"],
        "mooring.model": "none",
    }


def measure_rao(case: owtjax.Case, omega: float) -> np.ndarray:
    """Return the six complex RAOs at `omega` in rad/s, from a sine fitted to the second half of a regular-wave run."""
    result = owtjax.simulate(case.set({"waves.period": 2 * np.pi / omega}))
    time = result.time
    window = np.clip(np.sin(2 * np.pi * (time / RAO_DURATION - 0.5)), 0, None)[:, None]
    basis = np.c_[np.cos(omega * time), np.sin(omega * time), time, np.ones_like(time)]
    motions = np.array([result[motion] for motion in MOTIONS]).T * TO_RADIANS / RAO_WAVE_AMPLITUDE
    cosine, sine = np.linalg.lstsq(basis * window, motions * window)[0][:2]
    return cosine + 1j * sine


def compare_capytaine_raos(data_directory: Path, quick: bool) -> pd.DataFrame:
    """Return each motion's largest RAO error over frequency, in % of its peak and in degrees, by case and heading."""
    table = pd.read_csv(data_directory / "twinhull/twinhull_rao.csv").query("0.299 < omega_rad_s < 1.301")
    if quick:
        table = table.query("case == 'moored' and heading_deg == 45").iloc[::10]
    rows = {}
    for (name, heading), reference in table.groupby(["case", "heading_deg"]):
        overrides = {
            "waves.spectrum": "regular",
            "waves.height": 2 * RAO_WAVE_AMPLITUDE,
            "waves.heading": heading,
            "duration": RAO_DURATION,
        }
        overrides |= read_linear_mooring(data_directory) if name == "moored" else {"mooring.model": "none"}
        case = load_reference_case(data_directory, overrides)
        actual = np.array([measure_rao(case, omega) for omega in reference.omega_rad_s])

        amplitude = reference[[f"{motion}_amp" for motion in MOTIONS]].to_numpy()
        phase = np.deg2rad(reference[[f"{motion}_phase_deg" for motion in MOTIONS]].to_numpy())
        expected = amplitude * np.exp(1j * phase)
        peak = np.where(amplitude.max(axis=0) > MIN_RAO_PEAK, amplitude.max(axis=0), np.nan)
        phase_error = np.abs(np.angle(actual * expected.conj(), deg=True))
        phase_error = np.where(amplitude > MIN_PHASE_AMPLITUDE_RATIO * peak, phase_error, 0)
        rows[name, heading, "% of peak"] = 100 * np.abs(actual - expected).max(axis=0) / peak
        rows[name, heading, "degrees"] = np.where(np.isnan(peak), np.nan, phase_error.max(axis=0))
    return pd.DataFrame(rows, MOTIONS).T


def compare_moorpy_poses(data_directory: Path) -> pd.Series:
    """Return the largest % error of the mooring force, moment and tension, in runs that start at MoorPy's poses."""
    table = pd.read_csv(data_directory / "mooring/twinhull_offsets.csv")
    overrides = {"mooring.model": "catenary", "waves.spectrum": "none", "duration": 1 / SAMPLE_RATE}
    case = load_reference_case(data_directory, overrides)
    channels = [f"mooring_{motion}" for motion in MOTIONS] + [f"tension_{number}" for number in LINE_NUMBERS]

    def compute_initial_loads(pose: jax.Array) -> list[jax.Array]:
        initial = {f"initial.{motion}": pose[index] for index, motion in enumerate(MOTIONS)}
        result = owtjax.simulate(case.set(initial))
        return [result[name][0] for name in channels]

    actual = np.transpose(jax.vmap(compute_initial_loads)(table[MOTION_COLUMNS].to_numpy()))
    expected = table.loc[:, "Fx_N":"T4_N"].to_numpy()
    error = np.abs(actual - expected)
    force = np.linalg.norm(expected[:, :3], axis=1, keepdims=True)
    moment = np.linalg.norm(expected[:, 3:6], axis=1, keepdims=True).clip(min=force)  # at least the force at 1 m
    relative_errors = {
        "force": error[:, :3] / force,
        "moment": error[:, 3:6] / moment,
        "tension": error[:, 6:] / expected[:, 6:],
    }
    return 100 * pd.Series({name: values.max() for name, values in relative_errors.items()})


def compare_moorpy_single_lines(data_directory: Path) -> float:
    """Return the largest error in either component of a uniform line's fairlead tension, in % of the tension."""
    table = pd.read_csv(data_directory / "mooring/single_line.csv")
    zeros = np.zeros((len(table), 1))
    sections = LineSections(
        length=table[["length_m"]].to_numpy(),
        diameter=zeros,
        mass=table[["wet_weight_N_per_m"]].to_numpy() / HYDRODYNAMIC_GRAVITY,
        stiffness=table[["EA_N"]].to_numpy(),
        damping=zeros,
        drag=zeros,
        added_mass=zeros,
        axial_drag=zeros,
        axial_added_mass=zeros,
        clump_mass=zeros,
        clump_volume=zeros,
    )
    depth = np.array(100.0)  # any depth will do, with the anchors on the seabed
    fairleads = np.zeros((len(table), 3))
    lines = MooringLines(fairleads, fairleads - depth, sections, depth, np.zeros(()), np.zeros(()), segments=1)
    span = table.span_m.to_numpy(), table.height_m.to_numpy()
    actual = jax.jit(Catenary.solve_tensions)(Catenary(lines, SEAWATER_DENSITY), span)
    error = np.abs(np.transpose(actual) - table[["H_fairlead_N", "V_fairlead_N"]].to_numpy())
    return 100 * (error.max(axis=1) / table.T_fairlead_N).max()


def compare_openfast_record(data_directory: Path, dynamic_mooring: bool, quick: bool) -> pd.DataFrame:
    """Return each channel's error against OpenFAST, with MoorDyn's lines if `dynamic_mooring` or else linear springs.

    Both records are the last period of the same repeating sea.
    """
    label = "chain" if dynamic_mooring else "linear"
    components = pd.read_csv(data_directory / "timeseries/wave_components.csv")
    wave_path = OUTPUT_DIRECTORY / f"waves_{label}.csv"
    overrides = read_linear_mooring(data_directory) | {"waves.file": wave_path, "duration": 800 if quick else 1600}
    channels = {"elevation_m": "wave_elevation", "excitation_Mx_Nm": "diffraction_roll"}  # by OpenFAST's column
    channels |= dict(zip(MOTION_COLUMNS, MOTIONS, strict=True))
    if dynamic_mooring:
        components["amplitude_m"] *= DYNAMIC_MOORING_WAVE_SCALE
        overrides |= {"mooring.model": "dynamic", "floater.extra_stiffness": np.zeros((6, 6))}
        channels |= {f"T{number}_N": f"tension_{number}" for number in LINE_NUMBERS}
    components.to_csv(wave_path, index=False)

    result = owtjax.simulate(load_reference_case(data_directory, overrides))
    last_period = slice(-OPENFAST_SAMPLE_COUNT - 1, -1)
    actual = pd.DataFrame({column: np.asarray(result[name][last_period], float) for column, name in channels.items()})
    record = pd.read_csv(data_directory / f"timeseries/openfast_{label}_mooring.csv")
    expected = record.iloc[:OPENFAST_SAMPLE_COUNT][list(channels)]
    errors = {
        "OpenFAST's std": expected.std(),
        "std error %": 100 * (actual.std() / expected.std() - 1),
        "RMS difference %": 100 * ((actual - expected) ** 2).mean() ** 0.5 / expected.std(),
    }
    return pd.DataFrame(errors).rename(index=channels)


def save_table(name: str, table: pd.DataFrame) -> None:
    """Print `table` and write it to `name`.csv in the output directory."""
    table.to_csv(OUTPUT_DIRECTORY / f"{name}.csv")
    print(f"\n{name}\n{table.to_string(float_format='{:.3g}'.format, na_rep='-')}", flush=True)


def main() -> None:
    """Run the four comparisons, and print and save their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared"), help="the reference data directory")
    parser.add_argument("--quick", action="store_true", help="three RAO frequencies and shorter records")
    arguments = parser.parse_args()
    data_directory = arguments.data / "floater"
    quick = arguments.quick
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    save_table("capytaine_raos", compare_capytaine_raos(data_directory, quick))
    moorpy_errors = compare_moorpy_poses(data_directory)
    moorpy_errors["single line"] = compare_moorpy_single_lines(data_directory)
    save_table("moorpy_percent", moorpy_errors.to_frame("worst"))
    save_table("openfast_linear", compare_openfast_record(data_directory, dynamic_mooring=False, quick=quick))
    save_table("openfast_moordyn", compare_openfast_record(data_directory, dynamic_mooring=True, quick=quick))


if __name__ == "__main__":
    main()
