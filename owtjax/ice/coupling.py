"""The interface of an ice model, and its coupling to a structure that takes much longer steps.

Ice is far stiffer than the rest of the system. Within one step of the structure, an ice model therefore moves its own
copy of the pile's waterline,

    ẍ = a(t) + W f,

under its force f. W is the structure's inverse mass at that point, and a, the acceleration from everything else, is
extrapolated from the last two steps. The structure then receives the mean of f over the step.

Models work in the drift frame, whose first axis points along the drift.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree, Scalar

from owtjax.channels import Channel, Fault
from owtjax.dynamics import Load, Motion
from owtjax.ice.parameters import CONE_DIAMETER_RATIO, IceParameters
from owtjax.ice.strength import compute_transition_speed
from owtjax.ice.type_aliases import HorizontalVector, RealScalar

COUPLING_STEP = 0.01  # s, the structure's longest step at an `ice.step_scale` of 1
SWITCH_TIME = 0.02  # s in which the load turns on and off, so that the start and the stop have gradients
FLEXURAL_STRENGTH_RATIO = 0.35  # the default flexural strength over the crushing strength

ICE_FORCE_X = Channel("ice_force_x", "N")
ICE_FORCE_Y = Channel("ice_force_y", "N")
ICE_FORCE_Z = Channel("ice_force_z", "N")


class Pile(eqx.Module):
    """The pile's waterline at the start of a step, in the drift frame.

    Attributes:
        position: In m, from where the pile was when the ice arrived.
        velocity: In m/s.
        free_acceleration: a, the acceleration in m/s² from all loads but the ice, at the middle of the step.
        free_jerk: The rate of change of a, in m/s³.
        inverse_mass: W in 1/kg, times the fraction of the model's force that acts in this step.
    """

    position: HorizontalVector
    velocity: HorizontalVector
    free_acceleration: HorizontalVector
    free_jerk: HorizontalVector
    inverse_mass: Float[Array, "2 2"]

    def compute_acceleration(self, time: RealScalar, force: HorizontalVector) -> HorizontalVector:
        """Return ẍ in m/s² under an ice `force` (N), at a `time` (s) counted from the middle of the step."""
        return self.free_acceleration + time * self.free_jerk + (self.inverse_mass * force).sum(-1)


@dataclass(frozen=True)
class IcePlan:
    """The static values that fix an ice model's steps and array shapes. A model that needs more subclasses it.

    Attributes:
        max_step: The longest step in s at which a structure may call the load.
        substep_count: The steps that the model takes within one such step.
    """

    max_step: float
    substep_count: int = 1


class IceModel(eqx.Module):
    """Ice that is given a moving pile and returns a force. Only `advance` is required.

    Attributes:
        label: The model's name in a report, completing "simulated with ...".
        cpu_cost: Approximate CPU seconds for each simulated second of ice.
        is_chaotic: Whether the ice breaks at random, so that no run repeats a record's time series.
        fills_accelerator: Whether a single run has arrays large enough to gain from a GPU or TPU.
        supports_cone: Whether the model fails in bending, as it must to accept an `ice.cone_angle`.
    """

    label: ClassVar[str] = "a custom ice model"
    cpu_cost: ClassVar[float] = 1e-3
    is_chaotic: ClassVar[bool] = False
    fills_accelerator: ClassVar[bool] = False
    supports_cone: ClassVar[bool] = False

    @classmethod
    def compute_default_transition_speed(cls, parameters: IceParameters) -> RealScalar:
        """Return the default `ice.transition_speed` in m/s: that of a loaded width of one thickness."""
        return compute_transition_speed(parameters.thickness)

    @classmethod
    def resolve_defaults(cls, parameters: IceParameters, pile_diameter: RealScalar) -> dict[str, RealScalar]:
        """Return the keys of `parameters` whose default depends on other keys or on `pile_diameter` (m).

        Each has its given value, or else its default. "cone_diameter" is present only if there is a cone.
        """
        defaults = {
            "transition_speed": cls.compute_default_transition_speed(parameters),
            "area": pile_diameter * parameters.thickness,
            "flexural_strength": FLEXURAL_STRENGTH_RATIO * parameters.strength,
        }
        if parameters.cone_angle is not None:
            defaults["cone_diameter"] = CONE_DIAMETER_RATIO * pile_diameter
        given = {name: parameters.get(name) for name in defaults}
        return defaults | {name: value for name, value in given.items() if value is not None}

    @classmethod
    def plan_steps(cls, parameters: IceParameters, pile_diameter: float) -> IcePlan:
        """Return the steps and shapes for the nominal values of `parameters` and a `pile_diameter` in m."""
        return IcePlan(COUPLING_STEP * parameters.step_scale)

    @classmethod
    def build_model(
        cls,
        parameters: IceParameters,
        plan: IcePlan,
        pile_diameter: RealScalar,
        water_density: RealScalar,
        key: PRNGKeyArray,
    ) -> Self:
        """Return the model for a case. Unless this is overridden, its fields take their defaults.

        Args:
            parameters: The case's [ice] table, whose continuous values may be traced.
            plan: The result of `plan_steps`.
            pile_diameter: In m, at the waterline.
            water_density: In kg/m³.
            key: The source of the model's random numbers.
        """
        return cls()

    def init(self) -> PyTree:
        """Return the state of the ice before it meets the pile."""
        return None

    @abstractmethod
    def advance(self, state: PyTree, pile: Pile, dt: float, presence: Scalar) -> tuple[PyTree, HorizontalVector]:
        """Step the ice against the pile.

        Args:
            state: The result of `init`, or of the last call.
            pile: The waterline at the start of the step.
            dt: The step in s.
            presence: 1 between `ice.start` and `ice.stop`, and 0 outside, where the ice must not drift.

        Returns:
            The state after `dt`, and the mean force on the pile in N, in the drift frame.
        """

    def get_vertical_force(self, state: PyTree) -> Scalar | None:
        """Return the last step's mean upward force in N on a sloping structure, or None. It is only recorded."""
        return None

    def faults(self, state: PyTree) -> dict[Fault, Scalar]:
        """Return, for each fault that can fail this model, whether `state` has it."""
        return {}


class IceState(eqx.Module):
    """The model's own state, and the structure's motion in the last step, in the drift frame."""

    model: PyTree
    force: HorizontalVector  # N, the mean over the step
    origin: HorizontalVector  # m, where the pile was when the ice arrived
    velocity: HorizontalVector  # m/s
    free_acceleration: HorizontalVector  # m/s²
    diameter: Scalar  # m, of the pile, for the design loads that are shown beside a result
    force_fraction: Scalar  # of the model's force that acts in this step


def _rotate_vector(vector: Float[Array, "2 ..."], angle: Scalar) -> Float[Array, "2 ..."]:
    """Return `vector` rotated by `angle` (rad) from x toward y. Of a matrix, each column is rotated."""
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([cos * vector[0] - sin * vector[1], sin * vector[0] + cos * vector[1]])


class IceLoad(Load):
    """An ice model as a load on the pile's two coordinates at the waterline, x and y."""

    model: IceModel
    diameter: Scalar  # m
    heading: Scalar  # rad
    start: Scalar  # s
    stop: Scalar | None  # s
    ramp: Scalar  # s
    inverse_mass: Float[Array, "2 2"]  # W in 1/kg, in the structure's axes

    def init(self, motion: Motion) -> IceState:
        """Return the state with no force, and with the pile's position in `motion` as the origin."""
        zero = jnp.zeros_like(motion.position)
        return IceState(
            model=self.model.init(),
            force=zero,
            origin=_rotate_vector(motion.position, -self.heading),
            velocity=_rotate_vector(motion.velocity, -self.heading),
            free_acceleration=zero,
            diameter=self.diameter,
            force_fraction=zero[0],
        )

    def force(self, state: IceState, motion: Motion) -> HorizontalVector:
        """Return the step's mean ice force in N, in the structure's axes."""
        return _rotate_vector(state.force, self.heading)

    def advance(self, state: IceState, motion: Motion, dt: float) -> IceState:
        """Return the state after the model has run for `dt` (s) against a pile that starts with `motion`."""
        position = _rotate_vector(motion.position, -self.heading)
        velocity = _rotate_vector(motion.velocity, -self.heading)
        inverse_mass = _rotate_vector(_rotate_vector(self.inverse_mass, -self.heading).T, -self.heading)

        free_acceleration = (velocity - state.velocity) / dt - (inverse_mass * state.force).sum(-1)
        has_two_steps = motion.time > 1.5 * dt
        acceleration_change = jnp.where(has_two_steps, free_acceleration - state.free_acceleration, 0)

        time = motion.time + dt / 2
        start_factor = jnp.clip((time - self.start) / SWITCH_TIME, 0, 1)
        ramp_factor = jnp.clip((time - self.start) / (self.ramp + SWITCH_TIME), 0, 1)
        stop_factor = 1.0 if self.stop is None else jnp.clip((self.stop - time) / SWITCH_TIME, 0, 1)
        force_fraction = ramp_factor * stop_factor
        origin = start_factor * state.origin + (1 - start_factor) * position

        pile = Pile(
            position=position - origin,
            velocity=velocity,
            free_acceleration=free_acceleration + acceleration_change,
            free_jerk=acceleration_change / dt,
            inverse_mass=force_fraction * inverse_mass,
        )
        model_state, force = self.model.advance(state.model, pile, dt, start_factor * stop_factor)
        force = force_fraction * force
        return IceState(model_state, force, origin, velocity, free_acceleration, self.diameter, force_fraction)

    def channels(self, state: IceState, motion: Motion) -> dict[Channel, Scalar]:
        """Return the force in N along x and y, and along z if the model has a vertical force."""
        force = self.force(state, motion)
        channels = {ICE_FORCE_X: force[0], ICE_FORCE_Y: force[1]}
        vertical_force = self.model.get_vertical_force(state.model)
        if vertical_force is not None:
            channels[ICE_FORCE_Z] = state.force_fraction * vertical_force
        return channels

    def faults(self, state: IceState) -> dict[Fault, Scalar]:
        """Return the model's faults, each with whether it has occurred."""
        return self.model.faults(state.model)
