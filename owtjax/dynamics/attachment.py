"""Attaching a load to some points of a structure.

With r the structure's coordinates, the points move by B r, and a force f on them acts on the structure as Bᵀ f.
"""

from abc import abstractmethod

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from owtjax.backend.kernel import materialize_arrays, materialize_result
from owtjax.dynamics.load import ChannelValues, Coordinates, FaultFlags, Load, LoadState, Motion
from owtjax.errors import InputError

LocalCoordinates = Float[Array, " local_coordinates"]


class LoadAttachment(eqx.Module):
    """The linear map B from a structure's coordinates to those that a load sees."""

    @abstractmethod
    def map_to_local(self, coordinates: Coordinates) -> LocalCoordinates:
        """Return B r, for the structure's positions or velocities r."""

    @abstractmethod
    def map_to_structure(self, force: LocalCoordinates) -> Coordinates:
        """Return the generalized force Bᵀ f, for a local `force` f."""


class ShapeAttachment(LoadAttachment):
    """Points that move with a flexible structure's shapes."""

    shapes: Float[Array, "local_coordinates coordinates"]  # B

    @materialize_result
    def map_to_local(self, coordinates: Coordinates) -> LocalCoordinates:
        """Return the points' displacements or velocities, from the structure's `coordinates` or their rates."""
        return self.shapes @ coordinates

    @materialize_result
    def map_to_structure(self, force: LocalCoordinates) -> Coordinates:
        """Return the generalized force on the structure's coordinates, of a `force` on the points."""
        return materialize_arrays(force) @ self.shapes


class OriginAttachment(LoadAttachment):
    """The origin of a rigid body, whose six motions are the first of its `coordinate_count` coordinates."""

    coordinate_count: int = eqx.field(static=True)

    def map_to_local(self, coordinates: Coordinates) -> LocalCoordinates:
        """Return the six rigid-body entries of the structure's `coordinates` or their rates."""
        return coordinates[:6]

    def map_to_structure(self, force: LocalCoordinates) -> Coordinates:
        """Return the six entries of `force`, with zeros on the structure's other coordinates."""
        return jnp.pad(force, (0, self.coordinate_count - 6))


class AttachedLoad(Load):
    """A `load` that sees and acts on the local coordinates of an `attachment`, as a load on the whole structure."""

    load: Load
    attachment: LoadAttachment

    @property
    def slow(self) -> bool:  # type: ignore[override]
        """Whether the attached load is evaluated once a sample."""
        return self.load.slow

    def init(self, motion: Motion) -> LoadState:
        return self.load.init(self._compute_local_motion(motion))

    def force(self, state: LoadState, motion: Motion) -> Coordinates:
        local_motion = self._compute_local_motion(motion)
        force = jnp.asarray(self.load.force(state, local_motion))
        if force.shape != local_motion.position.shape:
            raise InputError(
                f"{type(self.load).__name__}.force must return shape {local_motion.position.shape}, with one entry "
                f"for each coordinate of motion.position, but returned shape {force.shape}.",
                parameter="forces",
            )
        return self.attachment.map_to_structure(force)

    def advance(self, state: LoadState, motion: Motion, dt: float) -> LoadState:
        return self.load.advance(state, self._compute_local_motion(motion), dt)

    def channels(self, state: LoadState, motion: Motion) -> ChannelValues:
        return self.load.channels(state, self._compute_local_motion(motion))

    def faults(self, state: LoadState) -> FaultFlags:
        return self.load.faults(state)

    def _compute_local_motion(self, motion: Motion) -> Motion:
        """Return the motion of the attached points, from the structure's `motion`."""
        position = self.attachment.map_to_local(motion.position)
        velocity = self.attachment.map_to_local(motion.velocity)
        return Motion(motion.time, position, velocity)
