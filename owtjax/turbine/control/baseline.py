"""The baseline controller of Jonkman et al. (2009, NREL/TP-500-38060), with its switches made continuous.

Generator torque follows the filtered speed: none below cut-in, a ramp, k ω² for the best tip-speed ratio, a steep line
up to rated speed, then constant power. Above rated, a gain-scheduled PI loop pitches the blades to hold the speed.
Speeds and torques are the generator's; angles are in radians.
"""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Scalar

FEATHERED_PITCH = jnp.pi / 2
SLIP = 0.1  # the steep line starts from zero torque at the rated speed over 1 + this
RATED_SPEED_FRACTION = 0.99  # of the reference speed: the torque is rated from here on
FULL_POWER_PITCH = jnp.pi / 180  # the power is rated, whatever the speed, around this far from fine pitch and beyond


class Command(NamedTuple):
    """The controller's state and its outputs."""

    filtered_speed: Scalar  # rad/s
    integral: Scalar  # the integral term before gain scheduling
    torque: Scalar  # N m
    pitch: Scalar  # rad


class BaselineController(eqx.Module):
    """Variable speed, and collective pitch to feather."""

    filter_corner: Scalar  # rad/s
    cut_in_speed: Scalar  # rad/s
    tracking_speed: Scalar  # rad/s, where the ramp meets k ω²
    torque_constant: Scalar  # k, N m s²
    reference_speed: Scalar  # rad/s
    rated_power: Scalar  # W, mechanical
    max_torque: Scalar  # N m
    max_torque_rate: Scalar  # N m/s
    proportional_gain: Scalar  # s
    integral_gain: Scalar
    doubling_pitch: Scalar  # the rotor is twice as sensitive this far from fine pitch, so the gains are halved
    fine_pitch: Scalar
    max_pitch_rate: Scalar  # rad/s

    def compute_torque(self, speed: Array, pitch: Array) -> Array:
        """Return the steady generator torque in N m, at a generator `speed` in rad/s and a blade `pitch` in rad."""
        rated_speed = RATED_SPEED_FRACTION * self.reference_speed
        ramp_slope = self.torque_constant * self.tracking_speed**2 / (self.tracking_speed - self.cut_in_speed)
        tracking = jnp.clip(ramp_slope * (speed - self.cut_in_speed), 0, self.torque_constant * speed**2)
        steep_line = self.rated_power / rated_speed * ((1 + SLIP) * speed / rated_speed - 1) / SLIP
        full_load = jnp.minimum(self.rated_power / jnp.maximum(speed, 1e-3 * rated_speed), self.max_torque)
        partial_load = jnp.minimum(jnp.maximum(tracking, steep_line), full_load)
        pitch_weight = jnp.clip((pitch - self.fine_pitch) / FULL_POWER_PITCH - 0.5, 0, 1)
        # A rotor that starts pitched and slow must spin up, not be driven backwards by the full torque.
        speed_weight = jnp.clip(4 * speed / rated_speed - 2, 0, 1)
        return partial_load + pitch_weight * speed_weight * (full_load - partial_load)

    def compute_steady_command(self, speed: Scalar, pitch: Scalar) -> Command:
        """Return the state after a long time at a generator `speed` in rad/s and a blade `pitch` in rad."""
        integral = (pitch - self.fine_pitch) / self._compute_gain_factor(pitch)
        return Command(speed, integral, self.compute_torque(speed, pitch), pitch)

    def compute_command(self, previous: Command, speed: Scalar, dt: Scalar) -> Command:
        """Return the command `dt` seconds after the `previous` one, for a measured generator `speed` in rad/s."""
        filtered_speed = speed + (previous.filtered_speed - speed) * jnp.exp(-self.filter_corner * dt)
        torque = self.compute_torque(filtered_speed, previous.pitch)

        speed_error = filtered_speed - self.reference_speed
        gain_factor = self._compute_gain_factor(previous.pitch)
        pitch_range = FEATHERED_PITCH - self.fine_pitch
        integral = jnp.clip(previous.integral + self.integral_gain * speed_error * dt, 0, pitch_range / gain_factor)
        pitch = self.fine_pitch + jnp.clip(
            gain_factor * (self.proportional_gain * speed_error + integral), 0, pitch_range
        )
        return Command(
            filtered_speed,
            integral,
            _limit_change(torque, previous.torque, self.max_torque_rate * dt),
            _limit_change(pitch, previous.pitch, self.max_pitch_rate * dt),
        )

    def _compute_gain_factor(self, pitch: Scalar) -> Scalar:
        """Return the factor on both gains at `pitch` (rad), which offsets the rotor's rising sensitivity."""
        return 1 / (1 + jnp.maximum(pitch - self.fine_pitch, 0) / self.doubling_pitch)


def _limit_change(target: Scalar, previous: Scalar, max_change: Scalar) -> Scalar:
    """Return `target`, or the value nearest to it within `max_change` of `previous`."""
    return previous + jnp.clip(target - previous, -max_change, max_change)
