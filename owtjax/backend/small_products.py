"""Products and sums of small arrays, written so that they fit in one CPU kernel and run once."""

from functools import reduce

import jax.numpy as jnp
from jaxtyping import Array, Float

from owtjax.backend.kernel import materialize_arrays, materialize_result


def multiply_small_matrices(left: Float[Array, "k m"], right: Float[Array, "k n"]) -> Float[Array, "m n"]:
    """Return `left`ᵀ `right` as a sum of outer products. XLA would hand a matrix product to a library."""
    columns = materialize_arrays(left)[..., None]
    return reduce(jnp.add, (column * row for column, row in zip(columns, right, strict=True)))


def multiply_vector(matrix: Float[Array, "m n"], vector: Float[Array, " n"]) -> Float[Array, " m"]:
    """Return `matrix` @ `vector`. XLA would otherwise recompute the vector's entries for every row."""
    return matrix @ materialize_arrays(vector)


@materialize_result
def sum_last_axes(arrays: list[Array]) -> Float[Array, "arrays ... 1"]:
    """Return the sums of equally shaped `arrays` over their last axis, stacked, from a single reduction."""
    return jnp.stack(arrays).sum(-1, keepdims=True)
