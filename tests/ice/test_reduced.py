import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from owtjax.ice import IceTable
from owtjax.ice.rig import drift_test

MAATTANEN = IceTable(model="maattanen")
HENDRIKSE = IceTable(model="hendrikse")
MASS = 2e6  # kg
STIFFNESS = 4e8  # N/m
DURATION = 12.0  # s


def simulate_channels(table, **changes):
    channels = drift_test(table.set(changes), 6.0, DURATION).channels
    return {name.split()[0]: np.asarray(values) for name, values in channels.items()}


def compute_maattanen_force(relative_speed):
    """Return F in N by the monopile paper's equations 6 and 7 (w = 2h, A = D h), for 0.4 m ice on a 6 m pile."""
    s = np.minimum(relative_speed * 8 * 2 / (np.pi * 0.8), 1.3287)
    return np.maximum(2 + 7.8 * s - 18.57 * s**2 + 13 * s**3 - 2.91 * s**4, 0) * 1e6 * np.sqrt(2.4)


def test_slow_ice_settles_on_the_curve_and_scales_with_strength():
    np.testing.assert_allclose(
        simulate_channels(MAATTANEN, speed=0.01)["ice_force_x"][-1], compute_maattanen_force(0.01), rtol=2e-3
    )
    np.testing.assert_allclose(
        simulate_channels(MAATTANEN, speed=0.01, strength=1e6)["ice_force_x"][-1],
        compute_maattanen_force(0.01) / 2,
        rtol=2e-3,
    )


def test_lock_in_matches_a_stiff_solver_at_the_longest_step():
    def compute_rates(_, y):
        damping = 2 * 0.03 * np.sqrt(STIFFNESS * MASS)
        return y[1], (compute_maattanen_force(0.12 - y[1]) - damping * y[1] - STIFFNESS * y[0]) / MASS

    times = np.arange(600, 1200) / 100
    x, v = solve_ivp(compute_rates, (0, DURATION), [0, 0], "LSODA", times, rtol=1e-8, atol=1e-11).y
    actual = simulate_channels(MAATTANEN, speed=0.12)
    np.testing.assert_allclose(
        [actual["waterline_x"][600:].std(), actual["waterline_vx"][600:].max()], [x.std(), v.max()], rtol=0.02
    )
    assert 1 < v.max() / 0.12 < 2


def test_heading_rotates_the_force_and_start_and_stop_bound_it():
    aligned, rotated = (simulate_channels(MAATTANEN, start=2.0, stop=8.0, heading=heading) for heading in (0.0, 120.0))
    expected = np.outer([-0.5, 0.75**0.5], aligned["ice_force_x"])
    np.testing.assert_allclose([rotated["ice_force_x"], rotated["ice_force_y"]], expected, atol=5e3)
    assert not aligned["ice_force_x"][:201].any() and not aligned["ice_force_x"][801:].any()
    assert aligned["ice_force_x"][300:790].min() > 1e6


def test_elements_creep_below_the_transition_speed():
    """All elements then carry the load at which they creep at the drift speed: f³ / C2 = v."""
    force = simulate_channels(HENDRIKSE, speed=0.02, transition_speed=0.16)["ice_force_x"][-1]
    np.testing.assert_allclose(force, compute_maattanen_force(0.0458) * (1 / 8) ** (1 / 3), rtol=5e-3)


def test_fast_elements_have_the_mean_of_a_sawtooth():
    """Each rises over δf and then waits for 0.75 δf on average."""
    force = simulate_channels(HENDRIKSE, speed=0.39)["ice_force_x"][200:]
    np.testing.assert_allclose(force.mean(), compute_maattanen_force(0.0458) / 2 / 1.75, rtol=0.03)


@pytest.mark.parametrize("table", [MAATTANEN, HENDRIKSE], ids=lambda table: table.model)
def test_gradients_match_finite_differences(table):
    values = {
        "thickness": 0.4,
        "speed": 0.12,
        "strength": 2e6,
        "start": 0.3,
        "stop": 2.6,
        "ramp": 0.21,
        "heading": 20.0,
    }

    def compute_log_amplitude(logs):
        changed = table.set(
            {name: value * jax.numpy.exp(log) for (name, value), log in zip(values.items(), logs, strict=True)}
        )
        return jax.numpy.log(drift_test(changed, 6.0, 3.0).channels["waterline_x [m]"].std())

    with jax.enable_x64():
        value_and_gradient = jax.jit(jax.value_and_grad(compute_log_amplitude))
        zero = np.zeros(len(values))
        differences = [
            (value_and_gradient(1e-7 * step)[0] - value_and_gradient(-1e-7 * step)[0]) / 2e-7
            for step in np.eye(len(values))
        ]
        np.testing.assert_allclose(value_and_gradient(zero)[1], differences, rtol=1e-4)
        assert np.abs(differences).min() > 1e-4
