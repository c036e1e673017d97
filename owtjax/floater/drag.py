"""Wind and current drag on the hull, from the flow u relative to it along each of its horizontal axes.

F = ½ ρ (Cd A) |u| u
"""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from owtjax.channels import Channel
from owtjax.dynamics import Load, Motion
from owtjax.dynamics.load import Sampled

SPEED_EPSILON = 1e-18  # m²/s²; keeps |u| differentiable at zero


class Drag(Load):
    """The drag of air or water, acting on the body's centreline at one height."""

    slow: ClassVar[bool] = True
    speed: Sampled  # m/s, of the flow
    heading: Scalar  # rad, the direction of the flow
    coefficient: Float[Array, " 2"]  # ½ ρ Cd A, along the body's x and y axes
    height: Scalar  # m
    channel: Channel = eqx.field(static=True)  # records `speed`

    def force(self, state: None, motion: Motion) -> Float[Array, " 6"]:
        """Return the drag's force (N) and moment (N m) in earth axes, for the body's yaw and velocity in `motion`."""
        surge_rate, sway_rate, _, roll_rate, pitch_rate, _ = motion.velocity
        flow_x = self.speed.values * jnp.cos(self.heading) - surge_rate - self.height * pitch_rate
        flow_y = self.speed.values * jnp.sin(self.heading) - sway_rate + self.height * roll_rate
        relative_speed = jnp.sqrt(flow_x**2 + flow_y**2 + SPEED_EPSILON)

        cos_yaw = jnp.cos(motion.position[5])
        sin_yaw = jnp.sin(motion.position[5])
        longitudinal = self.coefficient[0] * relative_speed * (cos_yaw * flow_x + sin_yaw * flow_y)
        lateral = self.coefficient[1] * relative_speed * (cos_yaw * flow_y - sin_yaw * flow_x)
        force_x = cos_yaw * longitudinal - sin_yaw * lateral
        force_y = sin_yaw * longitudinal + cos_yaw * lateral
        return jnp.stack([force_x, force_y, 0, -self.height * force_y, self.height * force_x, 0])

    def channels(self, state: None, motion: Motion) -> dict[Channel, Scalar]:
        """Return the flow's speed at this sample."""
        return {self.channel: self.speed.values}
