"""Kaimal turbulence with the coherence of IEC 61400-1, by Veers' method.

    S(f) ∝ (1 + 6 f L / U)^(-5/3),    coherence(r, f) = exp(-12 r √((f / U)² + (0.12 / L)²))

Each frequency has a fixed amplitude and a random phase at each grid point. The along-wind phases are mixed by the
Cholesky factor of the coherence; the standard gives the other two components none. The field is periodic.
"""

import math
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, Scalar

from owtjax.environment.kaimal import compute_kaimal_amplitudes

FIELD_TIME_STEP = 0.1  # s
MIN_FIELD_PERIOD = 600.0  # s: a shorter run sees part of a ten-minute field
FIELD_PERIOD_MULTIPLE = 50  # s

# IEC 61400-1. Tuples are for the longitudinal, lateral and vertical components.
SCALE_PARAMETER_PER_HEIGHT = 0.7  # the turbulence scale parameter Λ over the hub height
MAX_SCALE_HEIGHT = 60  # m; Λ is constant above it
INTEGRAL_LENGTH_RATIOS = 8.1, 2.7, 0.66  # L / Λ
STANDARD_DEVIATION_RATIOS = 1.0, 0.8, 0.5
COHERENCE_DECREMENT = 12
COHERENCE_OFFSET = 0.12

PHASE_COUNT = 256  # the values of a uint8
TABULATED_DECAYS = np.geomspace(0.01, 8, 16)  # -ln(coherence) over one grid spacing
MAX_BAND_SIZE = 32  # frequencies
NEGLIGIBLE_FACTOR_ENTRY = 1e-9  # smaller numbers are slow to multiply

# The field's derivative is traced outside any `jax.default_matmul_precision` context, where a GPU would use TF32.
MATMUL_PRECISION = jax.lax.Precision.HIGHEST

Phasors = Float[Array, "points frequencies 2"]  # (real, imaginary)


class FrequencyBands(NamedTuple):
    """Groups of neighbouring frequencies that share one Cholesky factor."""

    indices: Int[np.ndarray, "bands size"]  # of each band's frequencies, padded to MAX_BAND_SIZE
    centre_harmonic: Float[np.ndarray, " bands"]  # in cycles per period of the field
    inverse_indices: Int[np.ndarray, " frequencies"]  # where each frequency is in the flattened `indices`


def count_field_samples(duration: float) -> int:
    """Return the number of time samples in a periodic field that does not repeat within `duration` seconds."""
    period = max(MIN_FIELD_PERIOD, FIELD_PERIOD_MULTIPLE * math.ceil(duration / FIELD_PERIOD_MULTIPLE))
    return round(period / FIELD_TIME_STEP)


def synthesize_kaimal_field(
    key: PRNGKeyArray, mean_speed: Scalar, hub_height: Scalar, spacing: Scalar, side_count: int, sample_count: int
) -> Float[Array, "samples across up 3"]:
    """Return one period of velocity fluctuations, scaled so that the along-wind variance at the hub is exactly 1.

    The grid is square and centred on the hub, with `side_count` points `spacing` metres apart along each side.
    `mean_speed` is in m/s and `hub_height` in m. `key` draws the phases.
    """
    period = sample_count * FIELD_TIME_STEP
    frequency = np.arange(1, sample_count // 2) / period
    lengths = np.array(INTEGRAL_LENGTH_RATIOS) * SCALE_PARAMETER_PER_HEIGHT * jnp.minimum(hub_height, MAX_SCALE_HEIGHT)
    standard_deviations = np.array(STANDARD_DEVIATION_RATIOS)
    amplitude = compute_kaimal_amplitudes(frequency, lengths[:, None], mean_speed, standard_deviations[:, None])

    bands = _group_frequencies(len(frequency))
    decay = spacing * _compute_coherence_decay(bands.centre_harmonic / period, lengths[0], mean_speed)
    phasors = _draw_phasors(key, (3, side_count**2, len(frequency)))
    along_wind = _correlate_phasors(phasors[0], _interpolate_cholesky_factors(side_count, decay), bands)
    coefficients = jnp.concatenate([along_wind[None], phasors[1:]]) * (amplitude / 2)[:, None, :, None]

    spectrum = jax.lax.complex(coefficients[..., 0], coefficients[..., 1])
    spectrum = jnp.pad(spectrum, ((0, 0), (0, 0), (1, 1)))  # no mean and no Nyquist component
    field = jnp.fft.irfft(spectrum * sample_count)
    return field.reshape(3, side_count, side_count, sample_count).transpose(3, 1, 2, 0)


def _compute_coherence_decay(
    frequency: Float[np.ndarray, " bands"], integral_length: Scalar, mean_speed: Scalar
) -> Float[Array, " bands"]:
    """Return -ln(coherence) per metre of separation at each `frequency` in Hz, by IEC 61400-1's exponential model."""
    return COHERENCE_DECREMENT * jnp.sqrt((frequency / mean_speed) ** 2 + (COHERENCE_OFFSET / integral_length) ** 2)


def _draw_phasors(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape 2"]:
    """Return the cosine and sine of independent uniform phases, in an array of `shape` with a last axis added."""
    # Phases are drawn as integers, so that a seed is the same wind in any precision.
    phase_indices = jax.random.bits(key, shape, jnp.uint8)
    phases = 2 * np.pi * np.arange(PHASE_COUNT) / PHASE_COUNT
    return jnp.asarray(np.column_stack([np.cos(phases), np.sin(phases)]), float)[phase_indices]


def _correlate_phasors(
    phasors: Phasors, cholesky_factors: Float[Array, "bands points points"], bands: FrequencyBands
) -> Phasors:
    """Return independent `phasors` made coherent between grid points, by the Cholesky factor of each one's band."""
    correlated = jnp.einsum("bij,jbkc->ibkc", cholesky_factors, phasors[:, bands.indices], precision=MATMUL_PRECISION)
    return correlated.reshape(len(phasors), -1, 2)[:, bands.inverse_indices]


def _group_frequencies(frequency_count: int) -> FrequencyBands:
    """Return the first `frequency_count` harmonics grouped into bands, each within ±12% of its centre."""
    edges = [0]
    while edges[-1] < frequency_count:
        band_size = int(np.clip(edges[-1] // 4, 1, MAX_BAND_SIZE))
        edges.append(min(edges[-1] + band_size, frequency_count))
    starts = np.array(edges[:-1])
    stops = np.array(edges[1:])
    indices = starts[:, None] + np.arange(MAX_BAND_SIZE)
    return FrequencyBands(
        indices=np.minimum(indices, frequency_count - 1),
        centre_harmonic=(starts + stops + 1) / 2,
        inverse_indices=np.flatnonzero(indices < stops[:, None]),
    )


def _interpolate_cholesky_factors(
    side_count: int, decay: Float[Array, " bands"]
) -> Float[Array, "bands points points"]:
    """Return a square root of the coherence matrix exp(-`decay` r) for each band, with r in grid spacings.

    The factors for a square grid of `side_count`² points are interpolated in ln(`decay`) between tabulated ones. Their
    rows are then normalised, so that each point keeps its variance.
    """
    table_indices = np.arange(len(TABULATED_DECAYS), dtype=float)
    fractional_index = jnp.interp(jnp.log(decay), np.log(TABULATED_DECAYS), table_indices)
    weights = jnp.maximum(1 - jnp.abs(fractional_index[:, None] - table_indices), 0)
    table = _tabulate_cholesky_factors(side_count).astype(weights.dtype)
    factors = jnp.tensordot(weights, table, 1, precision=MATMUL_PRECISION)
    return factors / jnp.sqrt(jnp.sum(factors**2, axis=-1, keepdims=True))


@cache
def _tabulate_cholesky_factors(side_count: int) -> Float[np.ndarray, "decays points points"]:
    """Return the Cholesky factor of the coherence of `side_count`² grid points, for each of `TABULATED_DECAYS`.

    The factorisation starts at the hub, so that no other point's phase is mixed into the hub's.
    """
    hub_index = side_count**2 // 2
    coordinates = np.roll(np.indices((side_count, side_count)).reshape(2, -1), -hub_index, axis=1)
    distance = np.hypot(*(coordinates[:, :, None] - coordinates[:, None, :]))
    coherence = np.exp(-TABULATED_DECAYS[:, None, None] * distance)
    factors = np.roll(np.linalg.cholesky(coherence), (hub_index, hub_index), axis=(1, 2))
    return np.where(np.abs(factors) > NEGLIGIBLE_FACTOR_ENTRY, factors, 0)
