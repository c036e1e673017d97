"""A structure as a vector field: M r'' + C r' + K r = F, solved for r''."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from owtjax.channels import Channel, Fault
from owtjax.dynamics.linear_algebra import invert_matrix
from owtjax.dynamics.load import Coordinates, LoadState, Motion

Matrix = Float[Array, "coordinates coordinates"]
DIVERGED = Fault("structure.diverged", "the structure's motion diverged")


class Structure(eqx.Module):
    """The left side of the equation of motion.

    Attributes:
        is_small: Whether a whole sample is worth compiling as one CPU kernel, if the loads allow it.
    """

    is_small: ClassVar[bool] = False

    @abstractmethod
    def compute_acceleration(self, motion: Motion, force: Coordinates) -> Coordinates:
        """Return r'' = M⁻¹ (F - C r' - K r), for r and r' in `motion` and the sum of all loads, `force`."""

    def add_implicit_inertia(self, dt: float) -> Self:
        """Return the structure with M + C dt / 2 + K dt² / 4 for its mass, which `ImplicitMidpoint` steps with."""
        raise NotImplementedError(f"{type(self).__name__} cannot be stepped by the implicit midpoint rule.")

    def freeze_slow_terms(self, states: dict[str, LoadState], interval: float) -> Self:
        """Return the structure with its slowly changing terms evaluated once, for the next `interval` seconds.

        `states` holds each load's state, by the load's name.
        """
        return self

    def compute_channels(
        self, motion: Motion, forces: dict[str, Coordinates], states: dict[str, LoadState]
    ) -> dict[Channel, Scalar]:
        """Return the values to record at this sample. `forces` and `states` hold each load's, by the load's name."""
        return {}

    def detect_faults(self, motion: Motion) -> dict[Fault, Scalar]:
        """Return, for each limit of the model, whether `motion` has passed it."""
        return {DIVERGED: ~jnp.isfinite(motion.position).all()}


class LinearStructure(Structure):
    """Constant mass, damping and stiffness. Build it with `from_matrices`."""

    mass: Matrix
    damping: Matrix
    stiffness: Matrix
    inverse_mass: Matrix

    @classmethod
    def from_matrices(cls, mass: Matrix, damping: Matrix, stiffness: Matrix) -> Self:
        """Return the structure with the matrices M, C and K."""
        return cls(mass, damping, stiffness, invert_matrix(mass))

    def compute_acceleration(self, motion: Motion, force: Coordinates) -> Coordinates:
        """Return r'' = M⁻¹ (F - C r' - K r), for r and r' in `motion` and the sum of all loads, `force`."""
        return self.inverse_mass @ (force - self.damping @ motion.velocity - self.stiffness @ motion.position)

    def add_implicit_inertia(self, dt: float) -> Self:
        """Return the structure with M + C dt / 2 + K dt² / 4 for its mass, for a step of `dt` seconds."""
        implicit_mass = compute_implicit_mass(self.mass, self.damping, self.stiffness, dt)
        return replace(self, inverse_mass=invert_matrix(implicit_mass))


def compute_implicit_mass(mass: Matrix, damping: Matrix, stiffness: Matrix, dt: float) -> Matrix:
    """Return M + C dt / 2 + K dt² / 4, the matrix that an implicit midpoint step of `dt` seconds solves with."""
    return mass + dt / 2 * damping + dt**2 / 4 * stiffness
