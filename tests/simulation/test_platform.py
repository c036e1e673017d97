"""Whole runs of a moored body. Each distinct plan compiles for seconds, so the tests share a few."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import owtjax
from owtjax.errors import InputError
from owtjax.floater import MOTIONS
from owtjax.report.floater import build_floater_sections
from owtjax.report.page import render_page
from owtjax.simulation import platform
from owtjax.workflows.simulate import read_inputs

RADIANS = np.repeat([1, np.pi / 180], 3)
CALM = {"waves.height": 0.0, "wind.speed": 0.0, "current.speed": 0.0}
SENSORS = [
    {"name": "mast", "quantity": "acceleration", "point": [3.0, 4.0, 9.0], "direction": "y", "unit": "g"},
    {"name": "bow", "quantity": "displacement", "point": [15.0, 0.0, 0.0], "direction": "z"},
]
STORM = owtjax.load_case("platform", {"duration": 200.0, "sensors": SENSORS, "floater.pull.surge": 0.0})


def stack_motions(result, part=""):
    return np.array([result[part + name] for name in MOTIONS], float).T * (1 if part else RADIANS)


def compute_second_difference(values, step=0.05):
    return np.diff(values, 2, axis=0) / step**2


@pytest.fixture(scope="module")
def storm():
    return owtjax.simulate(STORM)


def test_force_channels_sum_to_mass_times_acceleration(storm):
    parts = [name.removesuffix("yaw") for name in storm if name.endswith("_yaw")]
    assert {"diffraction_", "radiation_", "hydrostatic_", "linear_damping_", "drift_", "wind_", "current_"} < {*parts}
    inertia = compute_second_difference(stack_motions(storm)) @ read_inputs(STORM).body.mass_matrix
    total = sum(stack_motions(storm, part) for part in parts)[1:-1]
    # A second difference smooths the chains' snaps.
    assert ((total - inertia).std(axis=0) < 0.03 * inertia.std(axis=0)).all()


def test_sensors_follow_the_rigid_body():
    result = owtjax.simulate(STORM.set(CALM | {"waves.height": 0.2}))
    _, sway, heave, roll, pitch, yaw = stack_motions(result).T
    np.testing.assert_allclose(result["bow"], heave - 15 * pitch, atol=1e-5)
    felt = compute_second_difference(sway + 3 * yaw - 9 * roll) / 9.81 + roll[1:-1]
    np.testing.assert_allclose(result["mast"][1:-1], felt, atol=0.03 * np.abs(felt).max())


def test_chains_start_in_equilibrium_with_moorpys_tension():
    result = owtjax.simulate(STORM.set(CALM))
    assert np.abs(stack_motions(result)).max() < 2e-3
    np.testing.assert_allclose(result["tension_2"], 84572.78, rtol=0.01)


def test_steady_pull_settles_where_moorpys_lines_balance_it():
    result = owtjax.simulate(STORM.set(CALM | {"floater.pull.surge": 7442.86}))  # MoorPy's stiffness, times 1 m
    np.testing.assert_allclose(result["surge"][-1000:].mean(), 1, rtol=0.04)


def test_drag_and_drift_push_downstream(storm):
    np.testing.assert_allclose(storm["wind_surge"].mean(), 0.5 * 1.225 * 75 * 28**2 * np.sqrt(0.5), rtol=0.08)
    np.testing.assert_allclose(storm["current_sway"][0], 0.5 * 1025 * 93 * np.sqrt(0.5), rtol=0.01)
    np.testing.assert_allclose(storm["wind_speed"].std(), 0.12 * 28, rtol=0.01)
    assert storm["drift_sway"].mean() > 0
    assert storm["tension_3"].mean() > 2 * storm["tension_1"].mean()


def test_basin_model_reproduces_the_full_scale(storm):
    time = 30**0.5
    model = {"floater.scale": 30.0, "duration": 200 / time, "sample_rate": 20 * time, "sensors": []}
    model |= {"waves.height": 5 / 30, "waves.period": 9 / time, "wind.speed": 28 / time, "current.speed": 1 / time}
    result = owtjax.simulate(STORM.set(model))
    for name, factor in {"surge": 30, "heave": 30, "roll": 1, "yaw": 1, "tension_3": 30**3}.items():
        assert (factor * result[name] - storm[name]).std() < 0.01 * storm[name].std(), name


def test_report_has_every_section(storm):
    page = render_page("platform", build_floater_sections(STORM, storm, owtjax.modes(STORM)))
    assert all(title in page for title in ("Mooring", "Forces on the body", "Natural periods", "Response to waves"))
    assert page.count("<img") == 4


class Spring(owtjax.Load):
    stiffness: float

    def force(self, state, motion):
        return -self.stiffness * motion.position * jnp.eye(6)[0]


REGULAR = owtjax.load_case(
    "platform",
    CALM
    | {"waves.spectrum": "regular", "waves.height": 0.02, "waves.period": 7.0, "waves.heading": -52.0}
    | {"mooring.model": "none", "duration": 240.0, "initial.surge": 0.0}
    | {"floater.extra_stiffness": np.diag([0, 3e4, 0, 0, 0, 4e6]), "floater.extra_damping.sway.sway": 1e5},
)


def test_regular_wave_gives_the_frequency_domain_response():
    result, omega = owtjax.simulate(REGULAR, [Spring(2e4)]), 2 * np.pi / 7
    late = slice(-1400, None)  # ten periods
    amplitude = np.exp(-1j * omega * result.time[late]) @ stack_motions(result)[late] / 700 / 0.01
    case = REGULAR.set({"floater.extra_stiffness.surge.surge": 2e4})
    expected = platform.response_operators(case, read_inputs(case), np.array([omega]), -52.0)[0]
    np.testing.assert_allclose(amplitude, expected, rtol=0.01)


def test_decay_has_the_modes_period_and_damping():
    result = owtjax.simulate(REGULAR.set({"waves.height": 0.0, "initial.surge": 0.01}), [Spring(2e4)])
    modes = owtjax.modes(REGULAR.set({"floater.extra_stiffness.surge.surge": 2e4}))
    mode = next(mode for mode in modes if mode.name == "surge")
    surge = np.asarray(result["surge"])
    peak = 300 + surge[300:].argmax()
    np.testing.assert_allclose(result.time[peak] * mode.frequency_hz, 1, rtol=0.01)
    np.testing.assert_allclose(np.log(0.01 / surge[peak]) / (2 * np.pi), mode.damping_ratio, rtol=0.03)


def test_gradient_matches_differences():
    values = {
        "waves.period": 9.0,
        "waves.heading": 45.0,
        "wind.speed": 28.0,
        "floater.water_density": 1025.0,
        "floater.mass_matrix.roll.roll": 2.5e7,
        "mooring.length": 165.0,
    }
    case = owtjax.load_case("platform", {"duration": 10.0, "floater.ramp": 0.5, "mooring.model": "catenary"})

    def response(change):
        result = owtjax.simulate(case.set({key: values[key] * (1 + change[i]) for i, key in enumerate(values)}))
        return jnp.log(result["roll"].std() * result["tension_3"].std())

    with jax.enable_x64():
        both = jax.jit(jax.value_and_grad(response))
        differences = [float(both(step)[0] - both(-step)[0]) / 2e-6 for step in 1e-6 * np.eye(6)]
        np.testing.assert_allclose(both(np.zeros(6))[1], differences, rtol=1e-5)


def test_water_density_leaves_the_periods_of_a_body_at_the_same_draught():
    salt, fresh = (
        owtjax.modes(STORM.set({"mooring.model": "none", "floater.water_density": density})) for density in (1025, 900)
    )
    assert {mode.name for mode in salt} == {"heave", "roll", "pitch"}
    np.testing.assert_allclose([mode.frequency_hz for mode in fresh], [mode.frequency_hz for mode in salt], rtol=1e-6)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"floater.extra_stiffness.roll.roll": -2e8}, "unstable in roll"),
        ({"floater.mass_matrix.roll.roll": 1e3}, "negative inertia"),
        ({"floater.mass_matrix": [[1, 2]]}, "six rows of six"),
        ({"mooring.length": 140.0}, "line 1 is too short to reach"),
        ({"mooring.mass_per_length": 5.0}, "floating piece"),
        ({"waves.spectrum": "regular", "waves.period": 1.0}, "outside the periods"),
        ({"waves.period": 90.0}, "outside the periods"),
        ({"floater.symmetric": False, "waves.heading": 270.0}, "heading"),
        ({"floater.file": "absent.nc"}, "no such file"),
        ({"initial.tower_top_x": 1.0}, "does not apply to a floater"),
    ],
)
def test_impossible_case_names_its_cause(keys, message):
    with pytest.raises(InputError, match=message):
        owtjax.simulate(STORM.set(keys))


@pytest.fixture
def reference(shared):
    """The reference twin hull, with its damping and chains."""
    folder = shared / "floater"
    matrices = json.loads((folder / "twinhull/twinhull.json").read_text())["rao_case_moored"]
    keys = {"floater.file": folder / "twinhull/twinhull.nc", "floater.extra_damping": matrices["extra_linear_damping"]}
    return owtjax.load_case("platform", keys | CALM | {"waves.heading": 0.0, "sample_rate": 4.0})


def test_new_file_brings_none_of_the_built_in_hulls_damping_or_drag(reference):
    values = read_inputs(reference).get_file_values(reference)
    assert values["floater.wind_area_y"] == values["floater.quadratic_damping.roll.roll"] == 0


def test_response_operators_match_capytaine(shared, reference):
    table = pd.read_csv(shared / "floater/twinhull/twinhull_rao.csv")
    table = table.query("case == 'moored' and heading_deg == 45 and 0.29 < omega_rad_s < 1.31")
    theirs = table.filter(like="_amp").to_numpy() * np.exp(-1j * np.deg2rad(table.filter(like="_phase").to_numpy()))
    ours = platform.response_operators(reference, read_inputs(reference), table.omega_rad_s.to_numpy(), 45.0)
    assert (np.abs(ours - theirs).max(axis=0) < 0.01 * np.abs(theirs).max(axis=0)).all()


def test_motions_and_tensions_match_openfast_with_moordyn(shared, reference, tmp_path):
    components = pd.read_csv(shared / "floater/timeseries/wave_components.csv")
    components.assign(amplitude_m=20 * components.amplitude_m).to_csv(tmp_path / "waves.csv", index=False)
    result = owtjax.simulate(reference.set({"waves.file": str(tmp_path / "waves.csv"), "duration": 800.0}))
    theirs = pd.read_csv(shared / "floater/timeseries/openfast_chain_mooring.csv").std()
    np.testing.assert_allclose(
        (stack_motions(result) / RADIANS)[1600:].std(axis=0), theirs["surge_m":"yaw_deg"], rtol=0.1
    )
    np.testing.assert_allclose([result[f"tension_{n}"][1600:].std() for n in range(1, 5)], theirs["T1_N":], rtol=0.06)


def test_semisubmersible_has_its_published_periods(shared):
    mass, height = 14072718.0, -9.878
    matrix = np.diag([mass, mass, mass, 12.699e9, 12.699e9, 12.26e9])
    matrix[[0, 4, 1, 3], [4, 0, 3, 1]] = mass * height * np.array([1, 1, -1, -1])
    floater = {"file": shared / "floater/wamit/marin_semi.1", "length_scale": 1, "stiffness_includes_weight": False}
    floater |= {"mass_matrix": matrix, "extra_stiffness": np.diag([70800, 70800, 19100, 87.3e6, 87.3e6, 0])}
    modes = owtjax.modes(owtjax.load_case("platform", {"floater": floater, "mooring.model": "none"}))
    periods = {mode.name: 1 / mode.frequency_hz for mode in modes}
    np.testing.assert_allclose([periods[name] for name in ("surge", "heave", "pitch")], [113.3, 17.3, 25.4], rtol=0.005)
