import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY
from owtjax.environment.waves import WavesTable, compute_wave_number, make_sea, plan_waves

PLAN = plan_waves(WavesTable(height=4.0, period=9.0), 600.0)


@jax.jit
def make_sea_and_elevation(table, seed):
    sea = make_sea(table, PLAN, jax.random.key(seed), 30.0)
    return sea, sea.synthesize_elevation()


@given(st.floats(0.01, 60), st.floats(0.1, 1e4))
def test_wave_number_satisfies_the_dispersion_relation(omega, depth):
    k = float(jax.jit(compute_wave_number)(omega, depth))
    np.testing.assert_allclose(HYDRODYNAMIC_GRAVITY * k * np.tanh(k * depth), omega**2, rtol=1e-5)


@given(st.integers(0, 2**31 - 1), st.floats(0.1, 15), st.floats(1, 7))
def test_every_seed_has_the_significant_height(seed, height, peak_factor):
    _, elevation = make_sea_and_elevation(WavesTable(height=height, period=9.0, peak_factor=peak_factor), seed)
    np.testing.assert_allclose(4 * np.std(np.asarray(elevation.values)[1:-3]), height, rtol=1e-4)


def test_jonswap_has_its_published_period_ratio_and_does_not_repeat():
    sea, elevation = make_sea_and_elevation(WavesTable(height=4.0, period=9.0), 0)
    variance = np.abs(sea.amplitude) ** 2
    mean_period = 2 * np.pi * variance.sum() / (variance @ np.asarray(sea.omega))
    np.testing.assert_allclose(mean_period / 9, 0.834, rtol=0.01)  # T1 / Tp
    surface = np.asarray(elevation.values)[: PLAN.samples]
    autocorrelation = np.correlate(surface, surface, "full")[PLAN.samples + 100 :] / (surface @ surface)
    assert np.abs(autocorrelation).max() < 0.3


def test_series_is_the_sum_of_its_components_between_samples():
    sea, elevation = make_sea_and_elevation(WavesTable(height=4.0, period=9.0), 3)
    times = np.array([0, 0.07, 123.456, 600])
    phasors = np.exp(1j * np.outer(times, np.asarray(sea.omega, float)))
    expected = (np.asarray(sea.amplitude) * phasors).real.sum(axis=1)
    actual = jax.jit(lambda series: jax.vmap(series)(times))(elevation)
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_directional_spreading_is_cosine_squared():
    sea, _ = make_sea_and_elevation(WavesTable(height=4.0, period=9.0, heading=30.0, spread=90.0), 1)
    variance = np.abs(sea.amplitude) ** 2
    relative_heading = np.asarray(sea.heading) - np.deg2rad(30)
    assert abs(np.average(relative_heading, weights=variance)) < np.deg2rad(3)
    np.testing.assert_allclose(np.average(np.cos(relative_heading) ** 2, weights=variance), 0.75, atol=0.015)


def test_regular_wave_has_airy_kinematics():
    table = WavesTable(spectrum="regular", height=2.0, period=8.0, heading=90.0)
    depth = 20.0
    z = np.array([-depth, -7.0, 0.0])

    @jax.jit
    def compute_kinematics(time):
        sea = make_sea(table, plan_waves(table, 50.0), jax.random.key(0), depth)
        velocity = sea.synthesize_series(sea.compute_velocity_transfer(z, depth))
        acceleration = sea.synthesize_series(sea.compute_acceleration_transfer(z, depth))
        return velocity(time), acceleration(time)

    omega = np.pi / 4
    k = 0.070762  # rad/m at this depth
    velocity_amplitude = np.outer(omega * np.cosh(k * (z + depth)) / np.sinh(k * depth), [0, 1])
    velocity, acceleration = compute_kinematics(9.0)
    np.testing.assert_allclose(velocity, velocity_amplitude * np.cos(omega * 9), atol=2e-4)
    np.testing.assert_allclose(acceleration, -omega * velocity_amplitude * np.sin(omega * 9), atol=2e-4)


@pytest.mark.parametrize("table", [WavesTable(), WavesTable(spectrum="none", height=3.0)])
def test_sea_is_calm_without_a_height_or_a_spectrum(table):
    assert plan_waves(table, 100.0) is None
