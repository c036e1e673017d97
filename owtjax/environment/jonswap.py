"""The JONSWAP wave spectrum, and cos² directional spreading for a short-crested sea.

    S(ω) ∝ ω⁻⁵ exp(-5/4 (ωp / ω)⁴) γ^r,    r = exp(-(ω / ωp - 1)² / (2 σ²))

ωp is the peak frequency, γ the peak enhancement factor and σ the peak's relative width.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, Scalar

WIDTH_BELOW_PEAK = 0.07  # σ
WIDTH_ABOVE_PEAK = 0.09
MIN_FREQUENCY_RATIO = 0.2  # ω / ωp; the spectrum is zero below it, and its powers would overflow
MAX_FREQUENCY_RATIO = 5.0  # ω / ωp; the spectrum is cut off here, which drops 0.2% of its variance
TAPER_WIDTH = 0.5  # in ω / ωp, of the smooth decay to the cutoff
GOLDEN_RATIO_CONJUGATE = (math.sqrt(5) - 1) / 2
SPREADING_TABLE_SIZE = 257


def compute_jonswap_amplitudes(
    frequency_ratio: Float[Array, " components"], significant_height: ArrayLike, peak_factor: ArrayLike
) -> Float[Array, " components"]:
    """Return the amplitudes in m of components at the evenly spaced `frequency_ratio` = ω / ωp.

    They are normalised so that the elevation's standard deviation is exactly `significant_height` / 4. `peak_factor`
    is γ.
    """
    ratio = jnp.maximum(frequency_ratio, MIN_FREQUENCY_RATIO)
    peak_width = jnp.where(ratio < 1, WIDTH_BELOW_PEAK, WIDTH_ABOVE_PEAK)
    peak_exponent = jnp.exp(-0.5 * ((ratio - 1) / peak_width) ** 2)
    log_density = peak_exponent * jnp.log(peak_factor) - 5 * jnp.log(ratio) - 1.25 / ratio**4
    taper = jnp.sin(jnp.pi / 2 * jnp.clip((MAX_FREQUENCY_RATIO - ratio) / TAPER_WIDTH, 0, 1)) ** 2
    shape = taper * jnp.exp(0.5 * log_density)
    return significant_height / 4 * shape * jnp.sqrt(2 / jnp.sum(shape**2))


def sample_directional_spreading(
    harmonics: Int[np.ndarray, " components"], quantile_offset: Scalar
) -> Float[Array, " components"]:
    """Return one relative direction x in (-1, 1) for each of `harmonics`, distributed with density cos²(π x / 2).

    With one direction per frequency, the variance is the same at every point. The quantiles start at the random
    `quantile_offset` in [0, 1) and step by the golden ratio, so any few neighbouring frequencies cover them evenly.
    """
    x = np.linspace(-1, 1, SPREADING_TABLE_SIZE)
    cumulative_probability = (x + 1 + np.sin(np.pi * x) / np.pi) / 2
    quantile = (harmonics * GOLDEN_RATIO_CONJUGATE % 1 + quantile_offset) % 1
    return jnp.interp(quantile, cumulative_probability, x)
