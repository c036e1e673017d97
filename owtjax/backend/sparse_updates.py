"""Updates, gathers and scatters whose cost follows the entries in use, not the capacity of their arrays."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Scalar


def update_if[State](condition: ArrayLike, update: Callable[[State], State], state: State) -> State:
    """Return `update(state)` if the scalar `condition` is true, and otherwise `state`.

    It is a loop of one pass or none, since `lax.cond` alone would copy the state, and under `vmap` always update it.
    The branch inside keeps XLA from hoisting the update's work out of that loop.
    """

    def apply_update(index: Scalar, state: State) -> State:
        """Return `update(state)` in the loop's only pass, whose `index` is 0."""
        return jax.lax.cond(index == 0, update, lambda state: state, state)

    return jax.lax.fori_loop(0, jnp.asarray(condition, jnp.int32), apply_update, state)


def gather_rows[Tree](arrays: Tree, indices: Int[Array, " selected"]) -> Tree:
    """Return every array of the pytree `arrays` at `indices`, which must be in bounds and are not checked."""
    return jax.tree.map(
        lambda array: array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False), arrays
    )


def scatter_add_columns(
    matrix: Float[Array, "rows columns"],
    indices: Int[Array, " updates"],
    updates: Float[Array, "rows updates"],
    mask: Bool[Array, " updates"],
) -> Float[Array, "rows columns"]:
    """Return `matrix` with `updates` added to its columns at `indices`, wherever `mask` is true.

    The other updates are sent out of bounds, where XLA drops them at almost no cost.
    """
    indices = jnp.where(mask, indices, matrix.shape[1])
    return matrix.at[:, indices].add(updates, mode="drop", wrap_negative_indices=False)


def slice_rows[Tree](arrays: Tree, start: Scalar, count: int) -> Tree:
    """Return `count` rows of every array of the pytree `arrays`, from a traced, non-negative index `start`."""
    return jax.tree.map(
        lambda array: jax.lax.dynamic_slice_in_dim(array, start, count, allow_negative_indices=False), arrays
    )


def find_ranked_indices(running_count: Int[Array, " flags"], ranks: Int[Array, " ranks"]) -> Int[Array, " ranks"]:
    """Return the index of the n-th true flag for each n in `ranks`, from the flags' cumulative sum `running_count`.

    Ranks start at 1. One above the number of true flags gives `len(running_count)`. The binary search is unrolled,
    so that XLA fuses it.
    """
    return jnp.searchsorted(running_count, ranks, method="scan_unrolled")
