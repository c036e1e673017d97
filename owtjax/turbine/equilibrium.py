"""The steady state in the wind of time zero, from which a run starts without a transient.

The controller keeps the rotor on its operating curve: fine pitch up to the reference speed, then rising pitch at that
speed. A position on the curve runs from 0 (at rest) through 1 (rated) to 2. The steady state is where the air's torque,
averaged over a turn, falls below the generator's. Each round tries a few positions, with the blades bent as the last
round left them, and narrows the search.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Scalar

from owtjax.backend.fusion import fuse_and_checkpoint
from owtjax.dynamics.linear_algebra import invert_submatrix
from owtjax.dynamics.load import Coordinates, Motion
from owtjax.dynamics.structure import Matrix
from owtjax.schema import fill_default
from owtjax.turbine.assembly import Turbine
from owtjax.turbine.coordinates import BLADE_COUNT, BLADE_MODES, GENERATOR, MODES_PER_BLADE
from owtjax.turbine.rotor.blade_element_momentum import PITCHES
from owtjax.turbine.rotor.loads import Rotor

TRIAL_COUNT = 9  # positions on the curve in each round
AZIMUTH_COUNT = 4  # over which the loads are averaged
AZIMUTHS = 2 * np.pi / BLADE_COUNT * np.arange(AZIMUTH_COUNT) / AZIMUTH_COUNT
SEARCH_HALF_WIDTHS = tuple(max(0.5**index, 0.01) for index in range(10))  # of each round, along the curve


class SteadyState(NamedTuple):
    """The turbine's coordinates, their rates, and the blade pitch in rad."""

    position: Coordinates
    velocity: Coordinates
    pitch: Scalar


def compute_static_flexibility(turbine: Turbine) -> Matrix:
    """Return the static deflection of `turbine` per unit force, with the generator held."""
    index = np.arange(len(turbine.stiffness))
    return invert_submatrix(turbine.stiffness, (index != GENERATOR) & (index < turbine.frame.stop))


def find_steady_state(
    turbine: Turbine,
    rotor: Rotor,
    constant_force: Coordinates,
    fixed_speed: ArrayLike | None,
    fixed_pitch: ArrayLike | None,
) -> SteadyState:
    """Return the equilibrium of `turbine` under `rotor` and `constant_force`.

    A `fixed_speed` (rad/s) or `fixed_pitch` (rad) that is not None replaces that of the operating curve.
    """
    controller = turbine.design.controller
    gear_ratio = turbine.design.drivetrain.gear_ratio
    flexibility = compute_static_flexibility(turbine)
    index = np.arange(len(constant_force))

    def get_speed_and_pitch(curve_position: Scalar) -> tuple[Scalar, Scalar]:
        speed = controller.reference_speed / gear_ratio * jnp.clip(curve_position, 0, 1)
        pitch = controller.fine_pitch + PITCHES[-1] * jnp.maximum(curve_position - 1, 0)
        return fill_default(fixed_speed, speed), fill_default(fixed_pitch, pitch)

    @fuse_and_checkpoint
    def compute_trial_force(trial: tuple[Scalar, Coordinates, Scalar]) -> Coordinates:
        curve_position, position, azimuth = trial
        speed, pitch = get_speed_and_pitch(curve_position)
        motion = Motion(jnp.zeros(()), position, _compute_steady_velocity(position, speed))
        # Just below the reference speed constant power makes the torque fall, which would allow two steady states.
        rising_torque = controller.rated_power * gear_ratio * speed / controller.reference_speed**2
        torque = jnp.minimum(controller.compute_torque(gear_ratio * speed, pitch), rising_torque)
        force = rotor.compute_loads(motion, rotor.initial_azimuth + azimuth, pitch).force
        return force - rotor.is_controlled * gear_ratio * torque * (index == GENERATOR)

    def narrow_search(estimate: tuple[Scalar, Array], half_width: ArrayLike) -> tuple[tuple[Scalar, Array], None]:
        curve_position, positions = estimate
        candidates = curve_position + half_width * np.linspace(-1, 1, TRIAL_COUNT)
        trials = candidates.repeat(AZIMUTH_COUNT), jnp.tile(positions, (TRIAL_COUNT, 1)), np.tile(AZIMUTHS, TRIAL_COUNT)
        forces = jax.lax.map(compute_trial_force, trials).reshape(TRIAL_COUNT, *positions.shape)
        weights = _locate_last_crossing(forces[..., GENERATOR].mean(axis=1))
        forces = jnp.tensordot(weights, forces, 1)
        # The tower cannot follow three pulses a turn, so it takes their mean.
        forces = jnp.where(index < BLADE_MODES.stop, forces, forces.mean(axis=0)) + constant_force + turbine.weight
        return (jnp.clip(weights @ candidates, 0, 2), forces @ flexibility), None

    rated_and_straight = jnp.ones(()), jnp.zeros((AZIMUTH_COUNT, len(constant_force)))
    (curve_position, positions), _ = jax.lax.scan(narrow_search, rated_and_straight, jnp.array(SEARCH_HALF_WIDTHS))
    speed, pitch = get_speed_and_pitch(curve_position)
    return SteadyState(positions[0], _compute_steady_velocity(positions[0], speed), jnp.asarray(pitch))


def _compute_steady_velocity(position: Coordinates, speed: Scalar) -> Coordinates:
    """Return the rates at a rotor `speed` in rad/s, where each blade bends towards the shape of the blade ahead."""
    amplitudes = position[BLADE_MODES]
    difference = jnp.roll(amplitudes, -MODES_PER_BLADE) - jnp.roll(amplitudes, MODES_PER_BLADE)
    bending_rates = jnp.pad(speed * difference / np.sqrt(3), (0, len(position) - len(amplitudes)))
    return bending_rates + speed * (np.arange(len(position)) == GENERATOR)


def _locate_last_crossing(values: Float[Array, " trials"]) -> Float[Array, " trials"]:
    """Return interpolation weights for where `values` last fall through zero, or else for the end nearest to that."""
    index = np.arange(len(values))
    last_positive = jnp.minimum(jnp.max(jnp.where(values > 0, index, 0)), len(values) - 2)
    before = values[last_positive]
    after = values[last_positive + 1]
    crosses = (before > 0) & (after <= 0)
    fraction = jnp.where(crosses, before / jnp.where(crosses, before - after, 1), after > 0)
    return (index == last_positive) * (1 - fraction) + (index == last_positive + 1) * fraction
