"""Vectors in space, held as one array for each component.

Each operation is then elementwise, so XLA fuses a whole equation into one loop of vector instructions. On arrays with
an axis of three it does not.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array

SQUARED_NORM_FLOOR = 1e-20  # added under the square root, which has no derivative at zero


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Vector:
    """Three components: arrays that broadcast against each other, or numbers."""

    x: Any
    y: Any
    z: Any

    @staticmethod
    def zeros(count: int) -> "Vector":
        """Return `count` zero vectors: each component has the shape (count,)."""
        return Vector(jnp.zeros(count), jnp.zeros(count), jnp.zeros(count))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x, self.y, self.z))

    def map(self, function: Callable[..., Any], *others: "Vector") -> "Vector":
        """Return the vector of `function` applied to each component, with the same component of each of `others`."""
        return Vector(*map(function, self, *others))

    def __getitem__(self, index: Any) -> "Vector":
        return self.map(lambda component: component[index])

    def __add__(self, other: "Vector") -> "Vector":
        return self.map(operator.add, other)

    def __sub__(self, other: "Vector") -> "Vector":
        return self.map(operator.sub, other)

    def __mul__(self, factor: ArrayLike) -> "Vector":
        return self.map(lambda component: component * factor)

    def dot(self, other: "Vector") -> Array:
        """Return the dot product with `other`, elementwise over the components' shape."""
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: "Vector") -> "Vector":
        """Return the cross product self × `other`."""
        return Vector(
            self.y * other.z - self.z * other.y,
            self.z * other.x - self.x * other.z,
            self.x * other.y - self.y * other.x,
        )

    def norm(self) -> Array:
        """Return the Euclidean length. It is at least 1e-10, so that its gradient is finite at the zero vector."""
        return jnp.sqrt(self.dot(self) + SQUARED_NORM_FLOOR)

    def project_onto_plane(self, normal: "Vector") -> "Vector":
        """Return the projection onto the plane perpendicular to the unit vector `normal`."""
        return self - normal * self.dot(normal)


def sum_weighted_vectors(vectors: Sequence[Vector], weights: Sequence[float]) -> Vector:
    """Return the sum of `vectors` times their constant `weights`, of which at least one must be non-zero.

    Terms with a weight of zero are omitted, since XLA would not drop a product with zero by itself.
    """
    terms = [vector * weight for vector, weight in zip(vectors, weights, strict=True) if weight]
    return reduce(operator.add, terms)
