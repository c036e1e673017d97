"""Buffers that a loop carries, to make XLA compute an intermediate result once.

XLA fuses elementwise arithmetic into each of its uses, so a result that is read at many offsets is computed many
times. A write into a carried buffer ends the fusion. For the DEM's bond loads it is four times faster than padding.
"""

import jax
from jaxtyping import Scalar

# Entries by which a buffer must be longer than its values. XLA removes a write that covers the whole buffer.
BUFFER_MARGIN = 1


def write_into_buffers[Tree](buffers: Tree, values: Tree, start: Scalar | int) -> Tree:
    """Return the pytree of 1-D `buffers`, each overwritten from index `start` by the matching array of `values`."""
    return jax.tree.map(lambda buffer, array: jax.lax.dynamic_update_slice(buffer, array, (start,)), buffers, values)
