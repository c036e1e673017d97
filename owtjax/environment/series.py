"""A time series that is synthesised before the time loop and interpolated inside it."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

STENCIL_SIZE = 4  # samples in a cubic


class CubicSeries(eqx.Module):
    """Uniform samples that can be evaluated at any time. `values[0]` is one `step` before time zero."""

    values: Float[Array, "samples ..."]
    step: float = eqx.field(static=True)  # s

    def __call__(self, time: ArrayLike) -> Float[Array, "..."]:
        """Return the value at the scalar `time` in s, from the Lagrange cubic through the four nearest samples."""
        fractional_index = jnp.asarray(time) / self.step
        index = jnp.clip(jnp.floor(fractional_index), 0, len(self.values) - STENCIL_SIZE)
        s = fractional_index - index  # 0 at sample b, 1 at sample c
        a, b, c, d = jax.lax.dynamic_slice_in_dim(
            self.values, index.astype(int), STENCIL_SIZE, allow_negative_indices=False
        )
        return s * (s - 1) / 6 * ((s + 1) * d - (s - 2) * a) + (s + 1) * (s - 2) / 2 * ((s - 1) * b - s * c)


def list_sample_indices(step_count: int) -> Int[np.ndarray, " samples"]:
    """Return the times, in steps, that a `CubicSeries` must hold to cover times from 0 to `step_count` steps."""
    return np.arange(-1, step_count + STENCIL_SIZE - 1)
