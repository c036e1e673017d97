"""The index of each degree of freedom in the turbine's vector of coordinates."""

import jax.numpy as jnp
from jaxtyping import Array, Float

BLADE_COUNT = 3
MODES_PER_BLADE = 3
BLADE_MODES = slice(0, MODES_PER_BLADE * BLADE_COUNT)  # blade by blade, in axes that turn and pitch with it
YAW = 9
GENERATOR = 10  # its angle, taken on the rotor's side of the gearbox
TWIST = 11  # of the shaft
SUPPORT = 12  # from here on, each of the support's shapes along x and then along y


def expand_to_both_planes(rows: Float[Array, "*rows shapes"]) -> Float[Array, "*rows 2 coordinates"]:
    """Return each of `rows`, given on the support's shapes, as two rows on all coordinates: along x, and along y."""
    pairs = (rows[..., None, :, None] * jnp.eye(2)[:, None, :]).reshape(*rows.shape[:-1], 2, -1)
    return jnp.pad(pairs, [(0, 0)] * rows.ndim + [(SUPPORT, 0)])
