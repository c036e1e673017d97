"""The pile's axis relative to the spheres, through one step of the structure.

The pile moves under the ice's force f. So does the window, by u, on the spring and the dashpot of the floe around it:
c u̇ + k u = −f. The spheres stay in the window's frame, where the pile is displaced by a further −u.
"""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from owtjax.ice.coupling import Pile
from owtjax.ice.dem.window import FloeSupport
from owtjax.ice.type_aliases import HorizontalVector, RealScalar


class PileAxis(eqx.Module):
    """The sheet's own copy of the pile's waterline, and the motion of the floe."""

    position: HorizontalVector  # m
    velocity: HorizontalVector  # m/s
    floe_displacement: HorizontalVector  # −u, m
    floe_velocity: HorizontalVector  # −u̇, m/s
    impulse: Float[Array, "3"]  # N s, on the pile since the start of the structure's step

    @classmethod
    def from_pile(cls, pile: Pile, floe_displacement: HorizontalVector) -> Self:
        """Return the axis at the start of a step of `pile`, with the last step's `floe_displacement` (m)."""
        impulse = jnp.zeros(3, floe_displacement.dtype)
        return cls(pile.position, pile.velocity, floe_displacement, jnp.zeros_like(floe_displacement), impulse)

    def apply_force(
        self, force: Float[Array, "3"], pile: Pile, floe: FloeSupport, time: RealScalar, dt: float
    ) -> "PileAxis":
        """Return the axis after the ice's `force` (N) has acted on `pile` and on `floe` for `dt` (s).

        `time` (s) is the middle of this interval, counted from the middle of the structure's step.
        """
        velocity = self.velocity + dt * pile.compute_acceleration(time, force[:2])
        floe_velocity = (force[:2] - floe.stiffness * self.floe_displacement) / (floe.damping + dt * floe.stiffness)
        return PileAxis(
            position=self.position + dt * velocity,
            velocity=velocity,
            floe_displacement=self.floe_displacement + dt * floe_velocity,
            floe_velocity=floe_velocity,
            impulse=self.impulse + dt * force,
        )
