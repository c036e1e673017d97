"""Whole runs. They share three compiled shapes; OpenFAST's figures are from version 5.0.0, with static polars."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import owtjax
from owtjax.errors import InputError, SimulationError
from owtjax.report.page import render_page
from owtjax.report.turbine import build_turbine_sections
from owtjax.simulation.case import Case

pytestmark = pytest.mark.compile_bound

STEADY = {"duration": 40, "wind.turbulence": 0.0, "wind.shear": 0, "wind.grid_points": 3, "turbine.hub_mass": 56780}
SENSORS = [
    {"name": "strain", "quantity": "strain", "height": -12.0, "unit": "microstrain"},
    {"name": "moment", "quantity": "moment", "height": -12.0, "direction": 0.0, "unit": "kN m"},
    {"name": "tilt", "quantity": "tilt", "height": 60.0, "direction": "y"},
    {"name": "felt", "quantity": "acceleration", "height": 60.0, "direction": "y"},
]


class Pull(owtjax.Load):
    """A steady pull along y, and a dashpot both ways."""

    pull: float
    damping: float

    def force(self, state, motion):
        return self.pull * jnp.eye(6)[1] - self.damping * motion.velocity * (np.arange(6) < 2)


@pytest.fixture(scope="module")
def parked(tmp_path_factory):
    """Run a parked turbine in a vacuum that has one of everything, all idle until a key or argument says otherwise."""
    file = tmp_path_factory.mktemp("force") / "force.csv"
    file.write_text("time [s],force_x [kN]\n" + "".join(f"{t},{min(t, 10) * 100}\n" for t in range(61)))
    case = Case().set(
        {
            "duration": 60,
            "sample_rate": 20,
            "sensors": SENSORS,
            "wind": {"speed": 0, "air_density": 0, "grid_points": 3},
        }
        | {"turbine.parked": True, "turbine.force.file": str(file), "turbine.force.scale": 0}
        | {"turbine.mass_damper.mass": 1e-2, "turbine.damping_ratio": 0.0016, "turbine.dampers": [{}]}
        | {"waves.spectrum": "regular", "waves.height": 0}
    )
    return lambda changes, pull=0.0, damping=0.0: owtjax.simulate(case.set(changes), [Pull(pull, damping)])


def measure_decay(x):
    """The frequency and damping ratio of a ringing series at 20 Hz."""
    x = np.asarray(x, float)
    roots = np.roots([1, *-np.linalg.lstsq(np.c_[x[15:-15], x[:-30], np.ones(len(x) - 30)], x[30:])[0][:2]])
    pole = np.log(roots[0]) * 20 / 15
    return abs(pole) / (2 * np.pi), -pole.real / abs(pole)


@pytest.mark.parametrize(
    ("wind", "pitch", "openfast"),
    [
        (5, 0, [396.34e3, 171.81e3, 7.4961, 0.11899, 18210e3, 2958.2e3]),
        (11, 0, [4428e3, 678.72e3, 11.864, 0.53356, 76760e3, 9562.7e3]),
        (25, 22.977, [5000e3, 272.71e3, 12.1, 0.25025, 39671e3, 3180.7e3]),
    ],
)
def test_a_run_starts_and_stays_at_openfasts_steady_state(wind, pitch, openfast):
    result = owtjax.simulate(Case().set({**STEADY, "wind.speed": wind}))
    names = "power", "thrust", "rotor_speed", "tower_top_x", "mudline_my", "blade_root_flap"
    np.testing.assert_allclose([np.average(result[name], weights=np.hanning(401)) for name in names], openfast, 0.02)
    np.testing.assert_allclose(result["blade_pitch"], pitch, atol=0.3)
    np.testing.assert_allclose(result["tower_top_x"], openfast[3], atol=0.012)
    np.testing.assert_allclose(result["rotor_speed"], openfast[2], rtol=0.01)


def test_the_start_has_no_jump_at_rated_wind():
    runs = (owtjax.simulate(Case().set({**STEADY, "wind.speed": speed})) for speed in np.arange(11.3, 11.6, 0.005))
    speeds = np.array([run["rotor_speed"][0] for run in runs])
    assert speeds[0] < 12 < speeds[-1]
    assert np.abs(np.diff(speeds)).max() < 0.02


def test_the_report_draws_a_run():
    case = Case().set(STEADY)
    assert render_page("", build_turbine_sections(case, owtjax.simulate(case), [])).count("data:image/png") == 2


def test_the_gradient_follows_differences():
    case = Case().set({**STEADY, "wind.turbulence": 0.1})
    values = {"wind.speed": 16.0, "turbine.hub_mass": 56780.0, "turbine.stiffness_scale": 1.0}

    def sway(factors):
        changes = {key: value * factor for (key, value), factor in zip(values.items(), factors, strict=True)}
        return owtjax.simulate(case.set(changes))["tower_top_x"].mean()

    differences = [(sway(1 + step) - sway(1 - step)) / 0.02 for step in 0.01 * np.eye(3)]
    np.testing.assert_allclose(jax.jit(jax.grad(sway))(jnp.ones(3)), differences, rtol=0.02)


def test_a_decay_has_the_first_frequency_and_the_damping_that_was_set(parked):
    result = parked({"initial.tower_top_x": 0.5, "turbine.damping_ratio": 0.01})
    frequency, damping = measure_decay(result["tower_top_x"])
    np.testing.assert_allclose(frequency, 0.2724, rtol=3e-3)
    np.testing.assert_allclose(damping, 0.01, rtol=0.05)


def test_a_dashpot_of_the_case_is_the_same_as_a_users(parked):
    start = {"initial.tower_top_x": 0.1, "turbine.dampers.0.height": 87.6}
    ours, users = parked({**start, "turbine.dampers.0.damping": 1e5}), parked(start, damping=1e5)
    np.testing.assert_allclose(ours["tower_top_x"], users["tower_top_x"], atol=1e-4)
    np.testing.assert_allclose(ours["mudline_my"], users["mudline_my"], atol=1e5)
    assert measure_decay(ours["tower_top_x"])[1] > 0.05


def test_a_tuned_mass_takes_the_motion_out(parked):
    result = parked({"initial.tower_top_y": 0.1, "turbine.mass_damper.mass": 2e4})
    assert np.abs(result["tower_top_y"][-200:]).max() < 0.003 < 0.1 < np.abs(result["mass_damper_y"]).max()


def test_sensors_read_the_statics_of_two_steady_forces(parked):
    result, rest = parked({"turbine.force.scale": 1}, pull=1e5, damping=5e5), parked({})
    last = {name: float((result[name] - rest[name])[-300:].mean()) for name in result}
    # The weight above, on the leaning tower, adds a few percent to each moment.
    assert 1 < last["mudline_my"] / (1e6 * 20) < 1.01
    assert 1 < last["mudline_mx"] / (-1e5 * 107.6) < 1.05
    np.testing.assert_allclose([last["mudline_fx"], last["mudline_fy"], last["force_x"]], [1e6, 1e5, 1e6], rtol=1e-3)
    np.testing.assert_allclose(last["moment"], 1e3 * 12, rtol=0.015)
    np.testing.assert_allclose(last["strain"], 1e9 * last["moment"] * 3 / 1.03713e12, rtol=1e-3)
    np.testing.assert_allclose(last["felt"], -9.80665 * np.radians(last["tilt"]), rtol=1e-2)
    assert last["tilt"] > 0


def test_a_long_wave_pushes_with_morisons_inertia_force_along_its_heading(parked):
    result = parked({"waves.height": 1, "waves.heading": 90, "turbine.drag_coefficient": 0}, damping=5e5)
    force = 2 * 1027 * np.pi * 9 * 9.81 * 0.5 * np.tanh(0.05183 * 20)  # the wave number of 10 s in 20 m
    np.testing.assert_allclose(np.ptp(result["mudline_fy"][600:]) / 2, force, rtol=0.02)
    assert np.ptp(result["mudline_fx"]) < 0.01 * force


def test_any_stiffness_is_stable_and_a_divergence_says_when_and_where(parked):
    assert np.abs(parked({"turbine.stiffness_scale": 1e3, "initial.tower_top_x": 1e-3})["tower_top_x"]).max() < 2e-3
    with pytest.raises(SimulationError, match=r"failed at [1-9].* s: the support structure diverged"):
        parked({"initial.tower_top_x": 0.1}, damping=-3e5)
    with pytest.raises(SimulationError, match=r'failed at 0 s: the load "forces\.0"'):
        parked({}, pull=float("nan"))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"sensors": [{"name": "a", "quantity": "tilt", "height": 95}]}, "tower top at 87.6 m"),
        ({"sensors": [{"name": "a", "quantity": "tilt", "unit": "kN"}]}, "not a unit of tilt"),
        ({"sensors": [{"name": "a", "quantity": "tilt", "direction": "z"}]}, "only bends"),
        ({"initial.pitch": 3}, "does not apply to a turbine"),
        ({"turbine.parked": True, "initial.rotor_speed": 5}, "cannot turn"),
        ({"turbine.pile_diameter": 0.1}, "thicker than its radius"),
        ({"turbine.soil.coupling_stiffness": 1e9}, "needs both"),
        ({"wind.file": "absent.bts"}, "no such file"),
    ],
)
def test_a_mistake_is_named(changes, reason):
    with pytest.raises(InputError, match=reason):
        owtjax.simulate(Case().set(changes))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("time [s],force_x [kN]\n0,1\n1,1\n2,1\n", "holds 2 s of force"),
        ("time [s],push\n0,1\n300,1\n600,1\n", "needs a unit of force"),
        ("time [s],a [N],b [N]\n0,1,1\n300,1,1\n600,1,1\n", "set turbine.force.x"),
    ],
)
def test_an_unusable_force_record_is_refused(tmp_path, text, reason):
    (tmp_path / "force.csv").write_text(text)
    with pytest.raises(InputError, match=reason):
        owtjax.simulate(Case().set({"turbine.force.file": str(tmp_path / "force.csv")}))
