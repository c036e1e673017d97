import jax
import jax.numpy as jnp
import numpy as np
import pytest

from owtjax.backend.chunked_vmap import MAX_CHUNK_SIZE
from owtjax.environment.gusts import synthesize_wind_speed
from owtjax.environment.turbulence import FIELD_TIME_STEP, count_field_samples
from owtjax.environment.wind import WindTable, make_wind

pytestmark = pytest.mark.compile_bound

SAMPLE_COUNT = count_field_samples(600)
TIMES = FIELD_TIME_STEP * np.arange(SAMPLE_COUNT)


@jax.jit
def make_test_wind(speed, seed):
    """Return class B wind of mean `speed` on a 5 × 5 grid, for a rotor of radius 30 m with its hub at 90 m."""
    table = WindTable(grid_points=5).set({"speed": speed})
    return make_wind(table, SAMPLE_COUNT, jax.random.key(seed), jnp.array(90.0), jnp.array(30.0), None)


@jax.jit
def compute_hub_history(wind):
    return jax.vmap(wind.compute_hub_speed)(TIMES)


@jax.jit
def compute_point_velocity(wind, time, x, y, z):
    return wind.compute_wind_velocity(time, x, y, z)


def compute_probe_velocity(speed, seed):
    """Return the sum of the velocity components at one off-centre point and time."""
    return sum(compute_point_velocity(make_test_wind(speed, seed), 100.0, 0.0, 20.0, 70.0))


differentiate_probe_velocity = jax.jit(jax.value_and_grad(compute_probe_velocity))


@pytest.mark.parametrize("speed", [0.0, 3.0, 25.0])
def test_hub_has_the_mean_and_standard_deviation_of_the_normal_turbulence_model(speed):
    history = np.asarray(compute_hub_history(make_test_wind(speed, 1)))
    expected_deviation = 0.14 * (0.75 * speed + 5.6) * (speed > 0)
    np.testing.assert_allclose([history.mean(), history.std()], [speed, expected_deviation], atol=3e-3)


def test_spectrum_and_coherence_are_those_of_iec_61400():
    grids = [make_test_wind(12.0, seed).grid for seed in range(30)]
    spectra = np.fft.rfft([np.asarray(grid.values)[:-1] for grid in grids], axis=1)
    frequency = np.fft.rfftfreq(SAMPLE_COUNT, FIELD_TIME_STEP)
    integral_lengths = 42 * np.array([8.1, 2.7, 0.66])
    for component, length in enumerate(integral_lengths):
        power = (np.abs(spectra[:, 1:-1, ..., component]) ** 2).mean((0, 2, 3))
        ratio = power * (1 + 6 * frequency[1:-1] * length / 12) ** (5 / 3)
        np.testing.assert_allclose([ratio[5:30].mean(), ratio[30:300].mean()], ratio[300:].mean(), rtol=0.08)
    spacing = float(grids[0].spacing[0])
    for band in slice(5, 15), slice(25, 40), slice(70, 100):
        left = spectra[:, band, :-1, :, 0]
        right = spectra[:, band, 1:, :, 0]
        coherence = (left * right.conj()).real.mean((0, 2, 3)) / (np.abs(left) ** 2).mean((0, 2, 3))
        expected = np.exp(-12 * spacing * np.hypot(frequency[band] / 12, 0.12 / integral_lengths[0]))
        assert abs(coherence.mean() - expected.mean()) < 0.03


def test_vmap_gives_each_batch_element_its_own_field_and_sensitivity():
    speeds = np.linspace(5, 20, MAX_CHUNK_SIZE + 3)
    seeds = np.arange(MAX_CHUNK_SIZE + 3)
    expected = list(map(differentiate_probe_velocity, speeds.tolist(), seeds.tolist()))
    np.testing.assert_allclose(np.transpose(jax.vmap(differentiate_probe_velocity)(speeds, seeds)), expected, rtol=1e-4)


def test_gusts_are_advected_at_the_mean_speed():
    wind = make_test_wind(10.0, 2)
    upwind = compute_point_velocity(wind, 5.0, 0.0, 4.0, 80.0)[0]
    downwind = compute_point_velocity(wind, 7.0, 20.0, 4.0, 80.0)[0]
    np.testing.assert_allclose(downwind, upwind, rtol=1e-5)


def test_mean_speed_follows_the_power_law():
    history = compute_point_velocity(make_test_wind(10.0, 2), TIMES, 0.0, 0.0, 45.0)[0]
    np.testing.assert_allclose(np.asarray(history).mean(), 10 * 0.5**0.14, rtol=1e-4)


def test_speed_gradient_includes_the_change_of_spectrum_and_coherence():
    expected = (compute_probe_velocity(12.02, 3) - compute_probe_velocity(11.98, 3)) / 0.04
    _, gradient = differentiate_probe_velocity(12.0, 3)
    # The mean speed's own slope of 1 is subtracted, so that the tolerance applies to the remainder.
    np.testing.assert_allclose(gradient - 1, expected - 1, rtol=0.01)


def test_gradient_lowers_every_matmul_at_the_highest_precision():
    program = differentiate_probe_velocity.lower(12.0, 3).as_text()
    matmuls = [line for line in program.splitlines() if "stablehlo.dot_general" in line]
    assert matmuls
    assert [line for line in matmuls if "precision = [HIGHEST, HIGHEST]" not in line] == []


def test_point_gusts_have_the_turbulence_intensity_and_kaimal_spectrum():
    table = WindTable(speed=20.0, turbulence=0.1)
    sample_count = 256
    span = 128.0
    series = jax.jit(lambda: synthesize_wind_speed(table, 180.0, span, sample_count, jax.random.key(0)))()
    speed = np.asarray(series.values, float)[:sample_count]
    np.testing.assert_allclose([speed.mean(), speed.std()], [20, 2], rtol=1e-4)
    harmonics = np.arange(1, sample_count // 4)
    ratio = np.abs(np.fft.rfft(speed)[harmonics]) ** 2 * (1 + 6 * harmonics / span * 180 / 20) ** (5 / 3)
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-3)
