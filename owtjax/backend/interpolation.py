"""Linear interpolation in a table on a regular grid, in a form that compiles to plain loads."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from owtjax.backend.kernel import materialize_arrays


def interpolate_table(
    table: Float[ArrayLike, "*grid components"], *indices: ArrayLike
) -> Float[Array, "components ..."]:
    """Return the components of `table` at `indices`, one array for each axis of its grid, which broadcast together.

    An integer index selects an entry. A float index is interpolated, and held at the ends of its axis.
    """
    table = jnp.asarray(table)
    shape = jnp.broadcast_shapes(*map(jnp.shape, indices))
    starts = []
    fractions = {}
    for axis, unbroadcast_index in enumerate(indices):
        index = jnp.broadcast_to(unbroadcast_index, shape)
        if jnp.issubdtype(index.dtype, jnp.floating):
            last = table.shape[axis] - 1
            starts.append(jnp.clip(index.astype(int), 0, last - 1))
            fractions[axis] = materialize_arrays(jnp.clip(index, 0, last) - starts[-1])
        else:
            starts.append(index)

    grid_axes = tuple(range(len(indices)))
    cell_shape = (*(2 if axis in fractions else 1 for axis in grid_axes), table.shape[-1])
    dimensions = jax.lax.GatherDimensionNumbers(tuple(range(1, table.ndim + 1)), (), grid_axes)
    corners = materialize_arrays(jnp.stack(starts, -1).reshape(-1, len(grid_axes)))
    cells = jax.lax.gather(table, corners, dimensions, cell_shape, mode="promise_in_bounds")
    for axis, fraction in fractions.items():
        low, high = jnp.split(cells, 2, axis + 1)
        cells = low + fraction.reshape(-1, *[1] * table.ndim) * (high - low)
    return materialize_arrays(cells.reshape(-1, table.shape[-1]).T).reshape(-1, *shape)
