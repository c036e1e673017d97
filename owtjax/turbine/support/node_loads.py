"""What the fluid loads on the support's nodes share. Their coordinates are the nodes' x, then the nodes' y."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from owtjax.dynamics import Load, Motion
from owtjax.dynamics.attachment import AttachedLoad, ShapeAttachment
from owtjax.turbine.coordinates import expand_to_both_planes
from owtjax.turbine.support.beam import Support

SQUARED_SPEED_FLOOR = 1e-12  # m²/s²: keeps the relative speed differentiable at rest


def attach_to_nodes(load: Load, support: Support, nodes: slice) -> Load:
    """Return `load`, which acts on these `nodes` of `support`, as a load on the whole turbine."""
    shapes = jnp.vstack(expand_to_both_planes(support.displacements[nodes]).swapaxes(0, 1))
    return AttachedLoad(load, ShapeAttachment(shapes))


def compute_quadratic_drag(factor: Float[Array, " nodes"], flow: Float[Array, "2 nodes"], motion: Motion) -> Array:
    """Return `factor` |u - v| (u - v) in N, for the `flow` u and the nodes' velocity v in `motion`."""
    relative = flow - motion.velocity.reshape(2, -1)
    return (factor * jnp.sqrt(relative[0] ** 2 + relative[1] ** 2 + SQUARED_SPEED_FLOOR) * relative).reshape(-1)
