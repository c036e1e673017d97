"""The wind speed at a single point, for a structure that is small compared with the gusts."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray, Scalar

from owtjax.environment.kaimal import compute_kaimal_amplitudes
from owtjax.environment.series import CubicSeries, list_sample_indices
from owtjax.environment.wind import WindTable


def synthesize_wind_speed(
    wind: WindTable, integral_length: Scalar, span: float, sample_count: int, key: PRNGKeyArray
) -> CubicSeries:
    """Return the history of the speed in m/s: the mean of `wind` plus gusts with Kaimal's spectrum.

    `integral_length` is the gusts' length scale in m, and `key` draws their phases. The series repeats after `span`
    seconds, which it covers with `sample_count` samples.
    """
    frequency = np.arange(1, sample_count // 4) / span  # up to half the Nyquist frequency
    amplitude = compute_kaimal_amplitudes(frequency, integral_length, wind.speed, wind.standard_deviation)
    # Drawn in float32 whatever the precision in use, so that a seed is the same wind in both.
    phase = 2 * jnp.pi * jax.random.uniform(key, frequency.shape, jnp.float32).astype(float)
    spectrum = jnp.pad(amplitude / 2 * jnp.exp(1j * phase), (1, 0))
    gusts = jnp.fft.irfft(spectrum, sample_count, norm="forward")
    return CubicSeries(wind.speed + gusts[list_sample_indices(sample_count) % sample_count], span / sample_count)
