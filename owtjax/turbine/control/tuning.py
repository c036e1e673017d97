"""The baseline controller, tuned to another rotor.

k of k ω² holds the tip-speed ratio of the best power coefficient. The pitch loop, J Ω'' - N S (Kp Ω' + Ki Ω) = 0 with
S the torque's sensitivity to pitch, gets the NREL 5 MW's damping ratio and its natural frequency per rotor speed.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from owtjax.errors import InputError
from owtjax.turbine.control.baseline import BaselineController
from owtjax.turbine.coordinates import BLADE_COUNT
from owtjax.turbine.design import Drivetrain, build_part
from owtjax.turbine.rotor.aerodynamics import compute_element_forces
from owtjax.turbine.rotor.blade import Blade

AIR_DENSITY = 1.225  # kg/m³
DAMPING_RATIO = 0.7
LOOP_FREQUENCY_RATIO = 0.47  # per rated rotor speed
FILTER_CORNER_RATIO = 1.24  # per rated rotor speed
MIN_CUT_IN_RATIO = 0.1  # per rated rotor speed
MAX_CUT_IN_RATIO = 0.8  # per rated rotor speed
TRACKING_SPEED_RATIO = 1.1  # per cut-in speed
MAX_TORQUE_RATIO = 1.1  # per rated torque
MAX_TORQUE_RATE_RATIO = 0.35  # 1/s, per rated torque
TIP_SPEED_RATIOS = np.linspace(2, 16, 141)
PITCH_OFFSETS = np.radians(np.arange(25))  # from fine pitch
MIN_FIT_POINT_COUNT = 4  # pitches above fine pitch at which the rotor reaches its rated torque
MIN_DOUBLING_PITCH = np.radians(5)  # near its best pitch a rotor is hardly sensitive, and the gains would diverge


def tune_controller(
    blade: Blade,
    drivetrain: Drivetrain,
    *,
    rated_power: float,
    rated_speed: float,
    min_speed: float,
    fine_pitch: float,
    pitch_rate: float,
) -> BaselineController:
    """Return the baseline controller with its torque law and pitch gains tuned to `blade` and `drivetrain`.

    Args:
        blade: One of the rotor's identical blades.
        drivetrain: The hub, gearbox and generator.
        rated_power: Electrical power in W.
        rated_speed: Rotor speed at rated power, in rad/s.
        min_speed: Rotor speed at which the generator cuts in, in rad/s. It is clipped to 10-80% of `rated_speed`.
        fine_pitch: Blade pitch below rated power, in rad.
        pitch_rate: Maximum pitch rate in rad/s.

    Raises:
        InputError: If the rotor cannot reach `rated_power` at `rated_speed`.
    """
    gear_ratio = drivetrain.gear_ratio
    mechanical_power = rated_power / drivetrain.efficiency
    wind_speeds = rated_speed * blade.radius[-1] / TIP_SPEED_RATIOS
    pitches = fine_pitch + PITCH_OFFSETS
    torques = np.asarray(_compute_rotor_torques(blade, drivetrain.cone[0], wind_speeds, rated_speed, pitches), float)
    optimal_index = np.argmax(torques[0] / wind_speeds**3)
    rotor_torque_constant = torques[0, optimal_index] / rated_speed**2

    reaches_rated = torques >= mechanical_power / rated_speed
    pitch_indices = np.flatnonzero(reaches_rated.any(axis=1))[1:]
    if not reaches_rated[0].any() or len(pitch_indices) < MIN_FIT_POINT_COUNT:
        raise InputError(
            f"the rotor cannot reach its rated {rated_power / 1e6:g} MW at its rated speed of "
            f"{rated_speed * 30 / np.pi:g} rpm.",
            parameter="rated_power",
        )
    sensitivity_slope, fine_sensitivity = _fit_pitch_sensitivity(torques, reaches_rated, pitch_indices)

    rotor_inertia = drivetrain.hub_inertia + BLADE_COUNT * blade.mass_moments[2]
    inertia = rotor_inertia + gear_ratio**2 * drivetrain.generator_inertia
    loop_frequency = LOOP_FREQUENCY_RATIO * rated_speed
    rated_generator_torque = mechanical_power / (gear_ratio * rated_speed)
    cut_in_rotor_speed = np.clip(min_speed, MIN_CUT_IN_RATIO * rated_speed, MAX_CUT_IN_RATIO * rated_speed)
    return build_part(
        BaselineController,
        filter_corner=FILTER_CORNER_RATIO * rated_speed,
        cut_in_speed=gear_ratio * cut_in_rotor_speed,
        tracking_speed=TRACKING_SPEED_RATIO * gear_ratio * cut_in_rotor_speed,
        torque_constant=rotor_torque_constant / gear_ratio**3,
        reference_speed=gear_ratio * rated_speed,
        rated_power=mechanical_power,
        max_torque=MAX_TORQUE_RATIO * rated_generator_torque,
        max_torque_rate=MAX_TORQUE_RATE_RATIO * rated_generator_torque,
        proportional_gain=2 * DAMPING_RATIO * loop_frequency * inertia / (gear_ratio * fine_sensitivity),
        integral_gain=loop_frequency**2 * inertia / (gear_ratio * fine_sensitivity),
        doubling_pitch=fine_sensitivity / sensitivity_slope,
        fine_pitch=fine_pitch,
        max_pitch_rate=pitch_rate,
    )


def _fit_pitch_sensitivity(
    torques: Float[np.ndarray, "pitches winds"], reaches_rated: np.ndarray, pitch_indices: np.ndarray
) -> tuple[float, float]:
    """Fit a line to -∂torque/∂pitch along the curve of rated torque, where it grows about linearly with pitch.

    Args:
        torques: Rotor torque in N m at `PITCH_OFFSETS` and at descending wind speeds.
        reaches_rated: Whether each entry of `torques` is at least the rated torque.
        pitch_indices: The rows of `torques` to fit.

    Returns:
        The slope in N m/rad², and the value at fine pitch in N m/rad: at least the slope times `MIN_DOUBLING_PITCH`.
    """
    lowest_wind_indices = reaches_rated.shape[1] - 1 - reaches_rated[pitch_indices, ::-1].argmax(axis=1)
    sensitivity = -np.gradient(torques, PITCH_OFFSETS, axis=0)[pitch_indices, lowest_wind_indices]
    slope, intercept = np.polyfit(PITCH_OFFSETS[pitch_indices], sensitivity, 1)
    return slope, max(intercept, slope * MIN_DOUBLING_PITCH)


@jax.jit
def _compute_rotor_torques(
    blade: Blade, cone_cosine: Scalar, wind_speeds: Array, rotor_speed: Scalar, pitches: Array
) -> Float[Array, "pitches winds"]:
    """Return the rigid rotor's torque in N m at `rotor_speed` (rad/s), for `pitches` (rad) and `wind_speeds` (m/s)."""
    lever_arm = cone_cosine * blade.radius

    def compute_torque(pitch: Scalar) -> Float[Array, " winds"]:
        """Return the torque in N m at `pitch` (rad), in each uniform wind."""
        normal, tangential = jnp.broadcast_arrays(cone_cosine * wind_speeds[:, None], rotor_speed * lever_arm)
        _, tangential_force = compute_element_forces(blade, normal, tangential, pitch, jnp.ones(()), jnp.zeros(()))
        return -BLADE_COUNT * AIR_DENSITY * jnp.sum(tangential_force * lever_arm, axis=1)

    return jax.lax.map(compute_torque, pitches)
