"""Kaimal's spectrum of wind turbulence, for the integral length L and the mean speed U.

S(f) ∝ (1 + 6 f L / U)^(-5/3)
"""

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float


def compute_kaimal_amplitudes(
    frequency: Float[np.ndarray, " frequencies"],
    integral_length: ArrayLike,
    mean_speed: ArrayLike,
    standard_deviation: ArrayLike,
) -> Float[Array, "*components frequencies"]:
    """Return the amplitudes of cosines at the evenly spaced `frequency` (Hz) whose sum has `standard_deviation`.

    `integral_length` (m) and `standard_deviation` are scalars, or columns with a row for each velocity component.
    `mean_speed` (m/s) may be 0.
    """
    shape = (mean_speed + 6 * frequency * jnp.asarray(integral_length)) ** (-5 / 6)
    normalization = standard_deviation * jnp.sqrt(2 / jnp.sum(shape**2, axis=-1, keepdims=True))
    return shape * normalization
