"""The orientations of many spheres, held as one array for each component."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array

from owtjax.dynamics.vector import Vector


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Quaternion:
    """Unit quaternions, or their time derivatives."""

    scalar: Array | float
    vector: Vector

    @classmethod
    def create_identity(cls, count: int) -> Self:
        """Return `count` orientations with no rotation."""
        return cls(jnp.ones(count), Vector.zeros(count))

    def compute_rate(self, angular_velocity: Vector) -> "Quaternion":
        """Return the time derivative under an `angular_velocity` in rad/s, in fixed axes."""
        return Quaternion(
            -0.5 * angular_velocity.dot(self.vector),
            (angular_velocity * self.scalar + angular_velocity.cross(self.vector)) * 0.5,
        )

    def normalize_length(self) -> "Quaternion":
        """Return the quaternions scaled to unit length, from which time stepping lets them drift."""
        scale = jax.lax.rsqrt(self.scalar**2 + self.vector.dot(self.vector))
        return Quaternion(self.scalar * scale, self.vector * scale)

    def compute_relative_rotation(self, other: "Quaternion") -> Vector:
        """Return the rotation from this orientation to `other`, as 2 sin(θ / 2) times its axis."""
        return (other.vector * self.scalar - self.vector * other.scalar + self.vector.cross(other.vector)) * 2

    def compute_axis_displacements(self) -> tuple[Vector, Vector, Vector]:
        """Return how far the rotation R moves the unit x, y and z vectors: the columns of R − I.

        Without the identity, a small rotation keeps its precision in float32.
        """
        w = self.scalar
        x, y, z = self.vector
        return (
            Vector(-(y * y + z * z), x * y + w * z, x * z - w * y) * 2,
            Vector(x * y - w * z, -(x * x + z * z), y * z + w * x) * 2,
            Vector(x * z + w * y, y * z - w * x, -(x * x + y * y)) * 2,
        )
