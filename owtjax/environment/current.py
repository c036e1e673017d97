"""A steady current that varies with depth."""

from typing import Literal

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from owtjax.schema import Table, continuous_field, static_field

PROFILE_EXPONENTS = {"linear": 1.0, "power": 1 / 7, "uniform": 0.0}  # of the height above the seabed
MIN_RELATIVE_HEIGHT = 1e-9  # keeps the power law's slope finite at the seabed


class CurrentTable(Table):
    """The current."""

    speed: float | None = continuous_field(
        None, "m/s", "At the surface; by default the ice's speed, or else zero", ge=0
    )
    heading: float = continuous_field(0.0, "deg", "Where the water flows to: 0 is +x, 90 is +y")
    profile: Literal["linear", "power", "uniform"] = static_field(
        "linear", "", "How the speed falls to zero at the seabed: linearly, by the 1/7 power law, or not at all"
    )


def compute_current_speed(table: CurrentTable, z: ArrayLike, depth: ArrayLike, default_speed: ArrayLike = 0.0) -> Array:
    """Return the current's speed in m/s at the heights -`depth` ≤ `z` ≤ 0, in m.

    The surface speed is `table.speed`, or `default_speed` if that is None.
    """
    surface_speed = default_speed if table.speed is None else table.speed
    relative_height = jnp.clip(1 + jnp.asarray(z) / depth, MIN_RELATIVE_HEIGHT, None)
    return relative_height ** PROFILE_EXPONENTS[table.profile] * surface_speed


def compute_current_velocity(
    table: CurrentTable, z: ArrayLike, depth: ArrayLike, default_speed: ArrayLike = 0.0
) -> Float[Array, "*points 2"]:
    """Return the current's (x, y) velocity in m/s at the heights -`depth` ≤ `z` ≤ 0, in m.

    The surface speed is `table.speed`, or `default_speed` if that is None.
    """
    heading = jnp.deg2rad(table.heading)
    direction = jnp.stack([jnp.cos(heading), jnp.sin(heading)])
    return compute_current_speed(table, z, depth, default_speed)[..., None] * direction
