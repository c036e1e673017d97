"""Instruments on the structure. Each becomes a channel."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, Float

from owtjax.channels import Channel
from owtjax.schema import Table, continuous_field, static_field
from owtjax.units import convert_units

Quantity = Literal["displacement", "velocity", "acceleration", "tilt", "moment", "strain"]
DEFAULT_UNITS = {
    "displacement": "m",
    "velocity": "m/s",
    "acceleration": "m/s^2",
    "tilt": "deg",
    "moment": "N m",
    "strain": "m/m",
}


class SensorTable(Table):
    """One instrument. Tilt, moment and strain are positive when the structure leans towards `direction`."""

    name: str = static_field(..., "", "The channel's name.", pattern=r"^[^\[\]]*[^\[\]\s]$")
    quantity: Quantity = static_field(..., "", "What it measures. Acceleration includes gravity along a tilted axis.")
    height: float | None = continuous_field(
        None, "m", "On a turbine: height above the waterline; by default the tower top."
    )
    point: tuple[float, float, float] | None = continuous_field(
        None, "m", "On a floater: x, y and z in the body's axes; by default the origin."
    )
    direction: Literal["x", "y", "z"] | float = continuous_field(
        "x", "deg", "Its axis: x, y, z, or a horizontal angle from x towards y."
    )
    unit: str | None = static_field(None, "", "The channel's unit; by default SI, with tilt in degrees.")

    @property
    def channel(self) -> Channel:
        """The channel that it records."""
        return Channel.from_name(self.name, self.unit or DEFAULT_UNITS[self.quantity])

    @property
    def is_vertical(self) -> bool:
        """Whether it measures along z."""
        return isinstance(self.direction, str) and self.direction == "z"

    def compute_axis(self) -> Float[Array, " 3"]:
        """Return the unit vector along which it measures."""
        if isinstance(self.direction, str):
            return jnp.eye(3)["xyz".index(self.direction)]
        angle = jnp.radians(self.direction)
        return jnp.array([jnp.cos(angle), jnp.sin(angle), 0.0])

    def convert_reading(self, values: Array) -> Array:
        """Return `values`, which are in the default unit of its quantity, in the unit of its channel."""
        return convert_units(values, DEFAULT_UNITS[self.quantity], self.channel.unit)
