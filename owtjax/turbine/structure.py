"""The turbine as a vector field: r'' = M(azimuth, pitch)⁻¹ (F - C r' - K r).

The mass matrix is evaluated once a sample, at the azimuth of the sample's middle.
"""

from dataclasses import replace
from typing import ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from owtjax.backend.kernel import materialize_result
from owtjax.channels import Fault
from owtjax.dynamics.load import Coordinates, LoadState, Motion
from owtjax.dynamics.structure import Structure, compute_implicit_mass
from owtjax.turbine.assembly import Turbine
from owtjax.turbine.coordinates import BLADE_COUNT, BLADE_MODES, MODES_PER_BLADE, SUPPORT
from owtjax.turbine.inverse_mass import InverseMass

ROTOR = "rotor"  # the name of the load whose state holds the azimuth and the pitch
MAX_TOP_ROTATION = np.radians(15)
BLADES_DIVERGED = Fault("turbine.blades_diverged", "the blades diverged: a tip moved by over half the rotor's radius")
SUPPORT_DIVERGED = Fault(
    "turbine.support_diverged", "the support structure diverged: its top turned by over 15 degrees"
)
TOWER_BUCKLED = Fault("turbine.buckled", "the tower buckles under the weight that it carries")


class TurbineStructure(Structure):
    """A turbine's equation of motion. Build it with `from_turbine`."""

    is_small: ClassVar[bool] = True

    turbine: Turbine
    diagonal_terms: Float[Array, "2 machinery"]  # K and C of the blades, yaw and drivetrain, which are diagonal
    support_terms: Float[Array, "support 2*support"]  # K and C of the support's free shapes, side by side
    inverse_mass: InverseMass
    pitch: Scalar  # rad, at which `inverse_mass` is evaluated
    blade_coupling: Float[Array, "blade_modes coordinates"]  # the blades' rows of the mass matrix there
    is_parked: bool = eqx.field(static=True)
    implicit_step: float | None = eqx.field(static=True)  # s: the dt that `add_implicit_inertia` last took

    @classmethod
    def from_turbine(cls, turbine: Turbine, pitch: Scalar, is_parked: bool, **subclass_fields: object) -> Self:
        """Return the structure of `turbine` with its true mass matrix, at an initial blade `pitch` in rad."""
        support = slice(SUPPORT, turbine.frame.stop)
        matrices = turbine.stiffness, turbine.damping
        coupling = jnp.zeros((BLADE_MODES.stop, len(turbine.mass)))
        inverse_mass = InverseMass.factorize(turbine, turbine.mass, is_parked)
        return cls(
            turbine=turbine,
            diagonal_terms=jnp.stack([jnp.diag(matrix)[:SUPPORT] for matrix in matrices]),
            support_terms=jnp.hstack([matrix[support, support] for matrix in matrices]),
            inverse_mass=inverse_mass.evaluate_at(pitch, coupling[:, turbine.frame]),
            pitch=pitch,
            blade_coupling=coupling,
            is_parked=is_parked,
            implicit_step=None,
            **subclass_fields,
        )

    @materialize_result
    def compute_acceleration(self, motion: Motion, force: Coordinates) -> Coordinates:
        """Return r'' = M⁻¹ (F - C r' - K r), for r and r' in `motion` and the sum of all loads, `force`."""
        blades, frame = self.inverse_mass.solve(self._compute_net_force(motion, force))
        section_cuts = jnp.zeros(len(force) - self.turbine.frame.stop)
        return jnp.concatenate([blades, frame, section_cuts])

    def add_implicit_inertia(self, dt: float) -> Self:
        """Return the structure with M + C dt / 2 + K dt² / 4 for its mass, for a step of `dt` seconds."""
        known_step = dt if isinstance(dt, float) else None
        if known_step is not None and known_step == self.implicit_step:
            return self
        turbine = self.turbine
        mass = compute_implicit_mass(turbine.mass, turbine.damping, turbine.stiffness, dt)
        inverse_mass = InverseMass.factorize(turbine, mass, self.is_parked)
        inverse_mass = inverse_mass.evaluate_at(self.pitch, self.inverse_mass.frame_coupling)
        return replace(self, inverse_mass=inverse_mass, implicit_step=known_step)

    def freeze_slow_terms(self, states: dict[str, LoadState], interval: float) -> Self:
        """Return the structure with its mass matrix at the rotor's position halfway through `interval` seconds."""
        rotor = states[ROTOR]
        pitch = rotor.command.pitch
        middle_azimuth = rotor.azimuth + rotor.speed * interval / 2
        coupling = self.turbine.compute_blade_coupling(middle_azimuth, pitch)
        inverse_mass = self.inverse_mass.evaluate_at(pitch, coupling[:, self.turbine.frame])
        return replace(self, inverse_mass=inverse_mass, pitch=pitch, blade_coupling=coupling)

    def detect_faults(self, motion: Motion) -> dict[Fault, Scalar]:
        """Flag blades or a support that `motion` has bent too far, and a tower with no stiffness left."""
        blade = self.turbine.design.blade
        modal_amplitudes = motion.position[BLADE_MODES].reshape(BLADE_COUNT, MODES_PER_BLADE, 1)
        tip_deflections = jnp.sum(modal_amplitudes * blade.shapes[..., -1], axis=1)
        top_rotation = self.turbine.hub_shapes[3:] @ motion.position
        # Each comparison is negated so that NaN fails it too.
        return {
            BLADES_DIVERGED: ~(jnp.sum(tip_deflections**2, 1) < (blade.radius[-1] / 2) ** 2).all(),
            SUPPORT_DIVERGED: ~(jnp.sum(top_rotation**2) < MAX_TOP_ROTATION**2),
            TOWER_BUCKLED: self.turbine.stiffness[SUPPORT, SUPPORT] <= 0,
        }

    def compute_point_inverse_mass(self, shapes: Float[Array, "rows coordinates"]) -> Float[Array, "rows rows"]:
        """Return the acceleration per unit force, B M⁻¹ Bᵀ, of the motions of the support that `shapes` (B) gives."""
        frame_shapes = shapes[:, self.turbine.frame]
        return frame_shapes @ self.inverse_mass.frame_inverse @ frame_shapes.T

    @materialize_result
    def _compute_net_force(self, motion: Motion, force: Coordinates) -> Float[Array, " free_coordinates"]:
        """Return F - C r' - K r on the coordinates that move, with the nacelle's weight added to `force`."""
        end = self.turbine.frame.stop
        stiffness, damping = self.diagonal_terms
        machinery = stiffness * motion.position[:SUPPORT] + damping * motion.velocity[:SUPPORT]
        support = self.support_terms @ jnp.concatenate([motion.position[SUPPORT:end], motion.velocity[SUPPORT:end]])
        return (force + self.turbine.weight)[:end] - jnp.concatenate([machinery, support])
