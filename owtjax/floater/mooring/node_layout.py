"""How the lumped-mass model stores all its lines in one flat array, so that one loop computes them all.

A line of n segments has n + 1 nodes, from its fairlead to its anchor, and the lines follow each other. Three sizes of
array occur, for N nodes in all:

    PerNode        N        the nodes
    PerSegment     N + 1    the segment before each node and the one after the last; those outside a line are inactive
    PaddedNodes    N + 2    the nodes, with a ghost node at each end
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from owtjax.backend.padding import pad_last_axis
from owtjax.floater.mooring.lines import AnyArray

PerNode = Float[Array, "*batch nodes"]
PerSegment = Float[Array, "*batch nodes+1"]
PaddedNodes = Float[Array, "*batch nodes+2"]


def flatten_nodes(values: Float[AnyArray, "*batch lines segments"]) -> PerNode:
    """Return `values` at the fairlead end of each segment as one array of nodes, with a zero for each anchor."""
    with_anchors = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, 1)])
    return with_anchors.reshape(*values.shape[:-2], -1)


def flatten_segments(values: Float[AnyArray, "*batch lines segments"]) -> PerSegment:
    """Return the segments' `values` as one array, with a zero for the inactive segment before and after each line."""
    return jnp.pad(flatten_nodes(values), [(0, 0)] * (values.ndim - 2) + [(1, 0)])


def subtract_neighbours(values: Array) -> Array:
    """Return `values[i + 1] - values[i]`, which maps padded nodes to segments, or segments to nodes."""
    return pad_last_axis(values, -1, 0) - pad_last_axis(values, 0, -1)


def add_neighbours(values: PerSegment) -> PerNode:
    """Return, at each node, the sum of the `values` of its two segments."""
    return pad_last_axis(values, -1, 0) + pad_last_axis(values, 0, -1)


def add_ghost_nodes(values: PerNode) -> PaddedNodes:
    """Return the nodes' `values` with a zero at each end."""
    return pad_last_axis(values, 1, 1)


def remove_ghost_nodes(values: PaddedNodes) -> PerNode:
    """Return `values` without the first and last entries."""
    return pad_last_axis(values, -1, -1)
