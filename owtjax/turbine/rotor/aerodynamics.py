"""The air's force on blade elements: look up the induction, then lift and drag at the resulting angle of attack.

*Normal* is downwind, out of the rotor's plane, and *tangential* is in that plane, towards the trailing edge.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Scalar

from owtjax.backend.interpolation import interpolate_table
from owtjax.backend.kernel import materialize_result
from owtjax.dynamics.vector import Vector
from owtjax.turbine.rotor.axes import compute_cos_sin
from owtjax.turbine.rotor.blade import Blade
from owtjax.turbine.rotor.blade_element_momentum import ATTACK_ANGLES, FLOW_DIRECTIONS, PITCHES
from owtjax.turbine.rotor.inflow import SPEED_FLOOR, Inflow

SKEW_ANGLE_GAIN = 0.6  # the wake's skew angle is (1 + 0.6 a) times the inflow's


def compute_aerodynamic_force(blade: Blade, inflow: Inflow, slope: Vector, pitch: Scalar, density: Scalar) -> Vector:
    """Return the force in N on each element, in blade axes. Only the flow across the bent blade makes one.

    `slope` is that of the blade's axis, `pitch` is in rad and the air's `density` in kg/m³.
    """
    pitch_cos, pitch_sin = compute_cos_sin(pitch)
    slope_cos = 1 / jnp.sqrt(1 + slope.dot(slope))
    cross_flow = (inflow.velocity - slope * inflow.velocity.z) * slope_cos
    normal_speed, tangential_speed = _rotate_components(cross_flow.x, cross_flow.y, pitch_cos, -pitch_sin)
    forces = compute_element_forces(blade, normal_speed, tangential_speed, pitch, inflow.induction_weight, inflow.skew)
    x, y = _rotate_components(*forces, pitch_cos, pitch_sin)
    return Vector(x, y, -slope.x * x - slope.y * y) * (density * slope_cos)


def compute_element_forces(
    blade: Blade, normal_speed: Array, tangential_speed: Array, pitch: Scalar, induction_weight: Scalar, skew: Array
) -> tuple[Array, Array]:
    """Return each element's normal and tangential force per unit air density, from the undisturbed flow in m/s.

    `induction_weight` is the fraction of the induction that acts, and `skew` its relative rise in a skewed wake.
    """
    normal, tangential = _add_induced_velocity(blade, normal_speed, tangential_speed, pitch, induction_weight, skew)
    attack_angle = jnp.arctan2(normal, tangential) - blade.twist - pitch
    attack_angle = jnp.where(attack_angle < -jnp.pi, attack_angle + 2 * jnp.pi, attack_angle)
    elements = np.arange(len(blade.radius))
    lift, drag = interpolate_table(blade.polars, elements, _compute_grid_index(attack_angle, ATTACK_ANGLES))
    scale = 0.5 * blade.area * jnp.sqrt(normal**2 + tangential**2 + SPEED_FLOOR**2)
    return scale * (lift * tangential + drag * normal), scale * (drag * tangential - lift * normal)


@materialize_result
def _add_induced_velocity(
    blade: Blade, normal: Array, tangential: Array, pitch: Scalar, induction_weight: Scalar, skew: Array
) -> tuple[Array, Array]:
    """Return the `normal` and `tangential` flow at each element in m/s, with the tabulated induction added."""
    speed_sum = jnp.abs(normal) + jnp.abs(tangential) + SPEED_FLOOR
    direction = jnp.sqrt(jnp.maximum(normal / speed_sum, SPEED_FLOOR))
    axial, swirl = interpolate_table(
        blade.induction,
        np.arange(len(blade.radius)),
        _compute_grid_index(pitch, PITCHES),
        _compute_grid_index(direction, FLOW_DIRECTIONS),
    )
    axial *= 1 + skew * (1 + SKEW_ANGLE_GAIN * jnp.clip(axial / direction**2, 0, 1))
    scale = induction_weight * speed_sum
    return normal - scale * axial, tangential + scale * swirl + SPEED_FLOOR


@materialize_result
def _rotate_components(x: Array, y: Array, cos: Array, sin: Array) -> tuple[Array, Array]:
    """Return the plane vector (`x`, `y`) turned anticlockwise by the angle with this `cos` and `sin`."""
    return cos * x - sin * y, sin * x + cos * y


def _compute_grid_index(value: Array, grid: np.ndarray) -> Array:
    """Return the fractional index of `value` in an evenly spaced `grid`."""
    return (value - grid[0]) / (grid[1] - grid[0])
