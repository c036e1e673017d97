"""Määttänen's model: the ice force is a function of the speed of the ice relative to the pile.

    F = σc(v − ẋ) D h,    F ≥ 0

Below the transition speed it is a very stiff damper, so its substeps are linearly implicit. Above, it is a negative
damper, which locks the structure in to one of its modes.
"""

from typing import Self

import diffrax
import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, PRNGKeyArray, Scalar

from owtjax.ice.coupling import COUPLING_STEP, IceModel, IcePlan, Pile
from owtjax.ice.parameters import IceParameters
from owtjax.ice.strength import apply_size_effect, compute_strength_ratio, compute_transition_speed
from owtjax.ice.type_aliases import HorizontalVector, RealScalar

SUBSTEP_COUNT = 8
MIN_IMPLICIT_DIVISOR = 0.5  # keeps the implicit solve regular where the damper is negative


class Maattanen(IceModel):
    """One equation in the relative speed, with no state."""

    label = "Määttänen's model"
    cpu_cost = 2e-4

    reference_force: Scalar  # N: σ0 √(1 m² / A) D h
    speed: Scalar  # m/s
    transition_speed: Scalar  # m/s

    @classmethod
    def compute_default_transition_speed(cls, parameters: IceParameters) -> RealScalar:
        """Return the transition speed in m/s for a loaded width of two thicknesses, as in OpenFAST's IceFloe."""
        return compute_transition_speed(parameters.thickness * 2)

    @classmethod
    def plan_steps(cls, parameters: IceParameters, pile_diameter: float) -> IcePlan:
        """Return the coupling step times `parameters.step_scale`, with `SUBSTEP_COUNT` substeps."""
        return IcePlan(COUPLING_STEP * parameters.step_scale, SUBSTEP_COUNT)

    @classmethod
    def build_model(
        cls,
        parameters: IceParameters,
        plan: IcePlan,
        pile_diameter: RealScalar,
        water_density: RealScalar,
        key: PRNGKeyArray,
    ) -> Self:
        """Return the model for the ice of `parameters` on a pile of `pile_diameter` (m)."""
        resolved = cls.resolve_defaults(parameters, pile_diameter)
        strength = apply_size_effect(parameters.strength, resolved["area"])
        return cls(
            reference_force=strength * pile_diameter * parameters.thickness,
            speed=jnp.asarray(parameters.speed),
            transition_speed=jnp.asarray(resolved["transition_speed"]),
        )

    def compute_crushing_force(self, pile_speed: Scalar) -> Scalar:
        """Return F in N, not yet floored at zero, for a `pile_speed` along the drift in m/s."""
        return self.reference_force * compute_strength_ratio((self.speed - pile_speed) / self.transition_speed)

    def advance(self, state: None, pile: Pile, dt: float, presence: Scalar) -> tuple[None, HorizontalVector]:
        """Integrate the speed of `pile` over `dt` (s). Return no state, and the mean force in N."""
        substep = dt / SUBSTEP_COUNT
        inverse_mass = pile.inverse_mass[0, 0]

        def compute_rates(time: ArrayLike, values: tuple[Scalar, Scalar], _: None) -> tuple[Scalar, Scalar]:
            """Return the rates of `values`, the pile's speed and the mean force, in the substep from `time`."""
            pile_speed = values[0]
            free_acceleration = pile.free_acceleration[0] + (time + (substep - dt) / 2) * pile.free_jerk[0]
            force, slope = jax.jvp(self.compute_crushing_force, (pile_speed,), (jnp.ones_like(pile_speed),))
            # The force is taken at the middle of the substep, and nearer its end the stiffer the damper is.
            stiffness = jnp.maximum(-substep * slope * inverse_mass, 0)
            force_per_acceleration = substep * slope * (1 + stiffness) / (2 + stiffness)
            force += force_per_acceleration * free_acceleration
            force /= jnp.maximum(1 - force_per_acceleration * inverse_mass, MIN_IMPLICIT_DIVISOR)
            force = jnp.maximum(force, 0)
            return free_acceleration + inverse_mass * force, force / dt

        term = diffrax.ODETerm(compute_rates)
        values = pile.velocity[0], jnp.zeros_like(pile.velocity[0])
        for index in range(SUBSTEP_COUNT):
            values = diffrax.Euler().step(term, index * substep, (index + 1) * substep, values, None, None, False)[0]
        mean_force = values[1]
        return None, jnp.stack([mean_force, jnp.zeros_like(mean_force)])
