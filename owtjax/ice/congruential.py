"""A 32-bit linear congruential generator, for ice that draws a number at every step or at every failure.

Its state is one integer, so it costs one multiplication, and each element of an array can advance on its own.
"""

import jax.numpy as jnp
from jaxtyping import Array, UInt32

MULTIPLIER = 1664525
INCREMENT = 1013904223
HASH_MULTIPLIER = 2654435761  # a prime near 2³² over the golden ratio


def hash_seed(seed: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """Return a generator state for each `seed`, such that consecutive seeds give distant states."""
    return seed * jnp.uint32(HASH_MULTIPLIER)


def advance_generator(random_state: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """Return the generator state that follows each `random_state`."""
    return random_state * jnp.uint32(MULTIPLIER) + jnp.uint32(INCREMENT)
