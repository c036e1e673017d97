"""The floating body as a vector field: Cummins's equation, with the memory held in oscillators (see `radiation`).

    (M + A∞) r'' + memory + B r' + B₂ |r'| r' + (C + K) r = sum of loads

Its coordinates are the six motions r, about the origin on the still waterline, followed by the oscillators.
"""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from owtjax.channels import Channel, Fault
from owtjax.dynamics.linear_algebra import invert_matrix
from owtjax.dynamics.load import Coordinates, LoadState, Motion
from owtjax.dynamics.structure import Structure
from owtjax.floater.body import Body
from owtjax.floater.tables import MOTIONS

RigidMotions = Float[Array, " 6"]
MOTION_CHANNELS = tuple(map(Channel, MOTIONS, ["m"] * 3 + ["deg"] * 3))
FORCE_UNITS = ["N"] * 3 + ["N m"] * 3
# Tuples, since JAX would keep a module-level array at the precision of its first use.
TO_CHANNEL_UNITS = (1.0,) * 3 + (180 / np.pi,) * 3
MOTION_LIMITS = (np.inf, np.inf, np.inf, np.pi / 2, np.pi / 2, np.inf)
CAPSIZED = Fault("floater.capsized", "the body capsized, or its motion diverged")


class FloaterStructure(Structure):
    """The left side of the equation, with a channel for each motion and for each force on the body."""

    is_small: ClassVar[bool] = True

    body: Body
    reserve_buoyancy: RigidMotions  # beyond the weight: it carries the mooring's downward pull at rest
    inverse_mass: Float[Array, "6 6"]

    def __init__(self, body: Body, reserve_buoyancy: RigidMotions) -> None:
        self.body = body
        self.reserve_buoyancy = reserve_buoyancy
        self.inverse_mass = invert_matrix(body.mass_matrix + body.radiation.added_mass)

    def compute_acceleration(self, motion: Motion, force: Coordinates) -> Coordinates:
        """Return the accelerations of the six motions and the oscillators, under the sum of all loads, `force`."""
        rigid = self.inverse_mass @ sum(self._compute_reactions(motion).values(), force[:6])
        memory = self.body.radiation.compute_oscillator_accelerations(
            motion.velocity[:6], motion.position[6:], motion.velocity[6:]
        )
        return jnp.concatenate([rigid, memory])

    def compute_channels(
        self, motion: Motion, forces: dict[str, Coordinates], states: dict[str, LoadState]
    ) -> dict[Channel, Scalar]:
        """Return the six motions, the six components of each reaction and of each of `forces`, and the sensors."""
        terms = self._compute_reactions(motion) | {name: force[:6] for name, force in forces.items()}
        acceleration = self.inverse_mass @ sum(terms.values())
        terms["radiation"] -= self.body.radiation.added_mass @ acceleration
        channels = dict(zip(MOTION_CHANNELS, motion.position[:6] * np.array(TO_CHANNEL_UNITS), strict=True))
        for term, force in terms.items():
            for index, (name, unit) in enumerate(zip(MOTIONS, FORCE_UNITS, strict=True)):
                channels[Channel(f"{term}_{name}", unit)] = force[index]
        return channels | self.read_sensors(motion.position[:6], motion.velocity[:6], acceleration)

    def read_sensors(
        self, position: RigidMotions, velocity: RigidMotions, acceleration: RigidMotions
    ) -> dict[Channel, Scalar]:
        """Return the readings of the instruments on the body, of which this class has none."""
        return {}

    def detect_faults(self, motion: Motion) -> dict[Fault, Scalar]:
        """Flag a roll or pitch of 90° or more in `motion`, or a motion that is not finite."""
        return {CAPSIZED: ~(jnp.abs(motion.position[:6]) < np.array(MOTION_LIMITS)).all()}

    def _compute_reactions(self, motion: Motion) -> dict[str, RigidMotions]:
        """Return each term of the left side but the inertia, as a force on the body, by the name of its channels."""
        body = self.body
        position = motion.position[:6]
        velocity = motion.velocity[:6]
        return {
            "hydrostatic": self.reserve_buoyancy - body.hydrostatic @ position,
            "radiation": body.radiation.compute_memory_force(motion.velocity[6:]),
            "linear_damping": -body.extra_damping @ velocity,
            "quadratic_damping": -body.quadratic_damping @ (jnp.abs(velocity) * velocity),
            "extra_stiffness": -body.extra_stiffness @ position,
        }
