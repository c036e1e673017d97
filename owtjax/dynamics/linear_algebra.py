"""Small dense linear algebra as plain loops.

On the CPU, two batched LAPACK calls that run at once can deadlock JAX's thread pool, and `vmap` batches every call.
These also compile faster, and have gradients where eigenvalues repeat.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

# A beam's successive eigenvalues differ by a factor of 1.5 or more, so this many iterations reach rounding error.
INVERSE_ITERATION_COUNT = 40


def invert_matrix(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """Return the inverse of a positive definite `matrix`, by Gauss-Jordan elimination with no pivoting."""

    def eliminate_column(matrix: Array, pivot_mask: Array) -> tuple[Array, None]:
        column = matrix @ pivot_mask
        row = pivot_mask @ matrix
        other_mask = 1 - pivot_mask
        update = jnp.outer(column * other_mask - pivot_mask, row * other_mask + pivot_mask) / (row @ pivot_mask)
        return matrix * jnp.outer(other_mask, other_mask) - update, None

    return jax.lax.scan(eliminate_column, matrix, jnp.eye(len(matrix)))[0]


def invert_submatrix(matrix: Float[Array, "n n"], is_free: Bool[np.ndarray, " n"]) -> Float[Array, "n n"]:
    """Return the inverse of `matrix` on the rows and columns where `is_free` is true, with zeros elsewhere."""
    mask = np.outer(is_free, is_free)
    return mask * invert_matrix(jnp.where(mask, matrix, np.eye(len(is_free))))


def compute_modal_loads(
    flexibility: Float[Array, "n n"], mass: Float[Array, "n n"], mode_count: int
) -> Float[Array, "modes n"]:
    """Return the loads whose deflections are the lowest `mode_count` modes, by inverse iteration.

    Each load does unit work on its own deflection.
    """

    def add_mode(basis: Array, row_mask: Array) -> tuple[Array, None]:
        def iterate_load(load: Array, _: None) -> tuple[Array, None]:
            return orthonormalize_load(flexibility, basis, mass @ (flexibility @ load)), None

        load, _ = jax.lax.scan(iterate_load, jnp.ones(len(mass)), length=INVERSE_ITERATION_COUNT)
        return basis + jnp.outer(row_mask, load), None

    return jax.lax.scan(add_mode, jnp.zeros((mode_count, len(mass))), jnp.eye(mode_count))[0]


def orthonormalize_load(
    flexibility: Float[Array, "n n"], basis: Float[Array, "loads n"], load: Float[Array, " n"]
) -> Float[Array, " n"]:
    """Return the part of `load` that does no work on the deflections of the `basis` loads, scaled to do unit work."""
    load -= basis @ (flexibility @ load) @ basis
    return load / jnp.sqrt(load @ (flexibility @ load))
