"""Hendrikse and Nord's model: independent elements that creep, soften and crush.

Each element is a spring K2 in series with a Kelvin element (K1, C1) and a cubic creep damper C2. With u2 its middle,
u3 its rear and x the structure,

    f = K2 max(u2 − x, 0),    u̇3 = v − f³ / C2,    u̇2 = u̇3 + (K1 (u3 − u2) − f) / C1,    F = Σ f.

An element fails when u2 − x reaches δf, and comes back unloaded a random gap away. Slowly loaded, the elements soften
and so come to share the load. The force is highest at the transition speed, where all creep at their failure load.

The moment of each failure is found within the step, and an element's gaps depend only on how often it has failed. The
result is therefore continuous in the parameters, and its gradient includes the shift of the failures in time.
"""

import math
from typing import Self

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Scalar, UInt32

from owtjax.ice.congruential import advance_generator, hash_seed
from owtjax.ice.coupling import COUPLING_STEP, IceModel, IcePlan, Pile
from owtjax.ice.parameters import IceParameters
from owtjax.ice.strength import MAX_FLAKE_RATIO, PEAK_STRENGTH_RATIO, apply_size_effect
from owtjax.ice.type_aliases import HorizontalVector, RealScalar

ELEMENT_COUNT = 58
DEFAULT_TRANSITION_SPEED = 0.002  # m/s
KELVIN_STIFFNESS = 0.26  # K1 / K2
KELVIN_DAMPING = 0.47  # C1 over K2 δf / v_t
DIVISION_EPSILON = 1e-9  # times δf, added to a divisor that is zero when an element just touches

ElementArray = Float[Array, " elements"]


class HendrikseState(eqx.Module):
    """The state of the elements."""

    middle: ElementArray  # u2, m
    kelvin_compression: ElementArray  # u3 − u2, m
    random_state: UInt32[Array, " elements"]  # of each element's own generator
    force: Scalar  # N, the mean over the last substep


def _convert_to_uniform(random_state: UInt32[Array, " elements"]) -> ElementArray:
    """Return a number in [0, 1) from the 24 high bits of each `random_state`, which float32 holds exactly."""
    return (random_state >> 8).astype(float) / 2**24


class Hendrikse(IceModel):
    """Identical crushing elements in parallel."""

    label = "Hendrikse and Nord's model"
    cpu_cost = 6e-4
    is_chaotic = True

    peak_force: Scalar  # N: N K2 δf
    speed: Scalar  # m/s
    transition_speed: Scalar  # m/s: (K2 δf)³ / C2
    failure_deflection: Scalar  # δf, m
    seeds: UInt32[Array, " elements"]
    substep_count: int = eqx.field(static=True)

    @classmethod
    def compute_default_transition_speed(cls, parameters: IceParameters) -> float:
        """Return the transition speed in m/s, which is the same for all `parameters`."""
        return DEFAULT_TRANSITION_SPEED

    @classmethod
    def plan_steps(cls, parameters: IceParameters, pile_diameter: float) -> IcePlan:
        """Return a power of two of substeps, in each of which the ice drifts at most half the failure deflection."""
        required_count = (
            2
            * COUPLING_STEP
            * parameters.get_nominal_value("speed")
            / parameters.get_nominal_value("failure_deflection")
        )
        return IcePlan(COUPLING_STEP * parameters.step_scale, 2 ** math.ceil(math.log2(max(required_count, 2))))

    @classmethod
    def build_model(
        cls,
        parameters: IceParameters,
        plan: IcePlan,
        pile_diameter: RealScalar,
        water_density: RealScalar,
        key: PRNGKeyArray,
    ) -> Self:
        """Return elements, seeded from `key`, that fail together at Määttänen's peak force on `pile_diameter` (m)."""
        resolved = cls.resolve_defaults(parameters, pile_diameter)
        strength = apply_size_effect(parameters.strength, resolved["area"])
        return cls(
            peak_force=PEAK_STRENGTH_RATIO * (strength * pile_diameter * parameters.thickness),
            speed=jnp.asarray(parameters.speed),
            transition_speed=jnp.asarray(resolved["transition_speed"]),
            failure_deflection=jnp.asarray(parameters.failure_deflection),
            seeds=jax.random.bits(key, (ELEMENT_COUNT,), jnp.uint32),
            substep_count=plan.substep_count,
        )

    def init(self) -> HendrikseState:
        """Return unloaded elements, at random gaps of up to one failure cycle from the pile."""
        gaps = (1 + MAX_FLAKE_RATIO) * self.failure_deflection * _convert_to_uniform(hash_seed(self.seeds))
        return HendrikseState(-gaps, jnp.zeros_like(gaps), self.seeds, jnp.zeros(()))

    def advance(
        self, state: HendrikseState, pile: Pile, dt: float, presence: Scalar
    ) -> tuple[HendrikseState, HorizontalVector]:
        """Step the elements and `pile` together over `dt` (s). Return the new state, and the mean force in N."""
        substep = dt / self.substep_count
        speed = presence * self.speed
        inverse_mass = pile.inverse_mass[0, 0]

        def take_substep(
            index: Scalar, carry: tuple[HendrikseState, Scalar, Scalar, Scalar]
        ) -> tuple[HendrikseState, Scalar, Scalar, Scalar]:
            """Advance `carry` through substep `index`: the elements, the pile's position and speed, the force's sum."""
            state, position, velocity, force_sum = carry
            free_acceleration = pile.free_acceleration[0] + ((index + 0.5) * substep - dt / 2) * pile.free_jerk[0]
            travel = substep * (velocity + substep / 2 * (free_acceleration + inverse_mass * state.force))
            state = self._step_elements(state, position, travel, speed, substep)
            velocity += substep * (free_acceleration + inverse_mass * state.force)
            return state, position + travel, velocity, force_sum + state.force

        initial = state, pile.position[0], pile.velocity[0], jnp.zeros_like(state.force)
        state, _, _, force_sum = jax.lax.fori_loop(0, self.substep_count, take_substep, initial)
        return state, jnp.stack([force_sum / self.substep_count, jnp.zeros_like(force_sum)])

    def _compute_creep_rates(
        self, time: ArrayLike, values: tuple[ElementArray, ElementArray], inputs: tuple[Scalar, Scalar]
    ) -> tuple[ElementArray, ElementArray]:
        """Return the rates in m/s of `values`, u2 and u3 − u2. `inputs` is the pile's position and the drift speed."""
        middle, kelvin_compression = values
        pile_position, speed = inputs
        load_ratio = jnp.maximum(middle - pile_position, 0) / self.failure_deflection
        kelvin_load_ratio = KELVIN_STIFFNESS * kelvin_compression / self.failure_deflection
        recovery_rate = (kelvin_load_ratio - load_ratio) * (self.transition_speed / KELVIN_DAMPING)
        return speed - self.transition_speed * load_ratio**3 + recovery_rate, -recovery_rate

    def _step_elements(
        self, state: HendrikseState, pile_position: Scalar, pile_travel: Scalar, speed: Scalar, substep: float
    ) -> HendrikseState:
        """Return `state` after a `substep` (s) of creep and failure, with the mean force over it.

        The ice drifts at `speed` (m/s), and the pile moves by `pile_travel` (m) from `pile_position` (m).
        """
        limit = self.failure_deflection
        term = diffrax.ODETerm(self._compute_creep_rates)
        values = state.middle, state.kelvin_compression
        values = diffrax.Euler().step(term, 0.0, substep, values, (pile_position, speed), None, False)[0]
        middle, kelvin_compression = values

        # An element's compression is u2 − x, which is negative while there is a gap.
        start_compression = jnp.minimum(state.middle - pile_position, limit)
        end_compression = middle - pile_position - pile_travel
        failed = end_compression > limit
        excess = jnp.where(failed, end_compression - limit, 0)
        fraction_after_failure = excess / jnp.where(failed, end_compression - start_compression, 1)
        gap = MAX_FLAKE_RATIO * limit * _convert_to_uniform(state.random_state)
        reset_compression = fraction_after_failure * (substep * speed - pile_travel) - gap

        # Twice the mean of max(compression, 0), which varies linearly before the failure and after it.
        end_compression = jnp.minimum(end_compression, limit)
        contact_sum = jnp.maximum(start_compression, 0) + jnp.maximum(end_compression, 0)
        magnitude_sum = jnp.abs(start_compression) + jnp.abs(end_compression) + DIVISION_EPSILON * limit
        before_failure = (1 - fraction_after_failure) * (contact_sum**2 / magnitude_sum)
        after_failure = fraction_after_failure * jnp.maximum(reset_compression, 0)
        return HendrikseState(
            middle=jnp.where(failed, pile_position + pile_travel + reset_compression, middle),
            kelvin_compression=jnp.where(failed, 0, kelvin_compression),
            random_state=jnp.where(failed, advance_generator(state.random_state), state.random_state),
            force=self.peak_force / (2 * limit) * (before_failure + after_failure).mean(),
        )
