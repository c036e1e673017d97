"""The flow that each blade element meets, before the rotor's own induction."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Scalar

from owtjax.backend.kernel import materialize_result
from owtjax.dynamics.load import Motion
from owtjax.dynamics.vector import Vector
from owtjax.environment.wind import Wind
from owtjax.turbine.design import Design, Tube
from owtjax.turbine.rotor.axes import BladeAxes
from owtjax.turbine.rotor.kinematics import ElementMotion, HubMotion, get_rotor_speed

SKEW_FACTOR = 15 * np.pi / 32  # Pitt and Peters
SPEED_FLOOR = 1e-6  # keeps speeds and angles differentiable in still air


class Inflow(NamedTuple):
    """The undisturbed flow at each element, and the state of the wake that the rotor sheds into it."""

    velocity: Vector  # m/s, relative to the element, in blade axes
    induction_weight: Scalar  # the fraction of momentum theory's induction that acts
    skew: Array  # the relative rise of the axial induction in a skewed wake


def compute_inflow(
    design: Design, wind: Wind, motion: Motion, axes: BladeAxes, hub: HubMotion, elements: ElementMotion
) -> Inflow:
    """Return the inflow at the blades' `elements`: the `wind`, deflected by the tower, less their own velocity."""
    tip_radius = design.blade.radius[-1]
    from_apex = _rotate_to_fixed(axes, elements.position)
    from_top = Vector(*design.nacelle.apex) + from_apex
    nacelle_wind = _compute_nacelle_wind(wind, motion.time, hub, from_top + hub.displacement, design.top)
    mean_wind = nacelle_wind.map(jnp.mean)
    return Inflow(
        _subtract_element_velocity(add_tower_influence(nacelle_wind, from_top, design.tower), axes, hub, elements),
        _compute_induction_weight(get_rotor_speed(motion) * tip_radius, mean_wind),
        _compute_wake_skew(mean_wind, Vector(*design.nacelle.shaft), from_apex) / tip_radius,
    )


def add_tower_influence(wind: Vector, position: Vector, tower: Tube) -> Vector:
    """Return `wind` (m/s) in potential flow round `tower`, at a `position` in m from the tower top."""
    depth_fraction = jnp.clip(-position.z / (tower.heights[-1] - tower.heights[0]), 0, 1)
    radius = (tower.diameters[-1] + (tower.diameters[0] - tower.diameters[-1]) * depth_fraction) / 2
    squared_distance = jnp.maximum(position.x**2 + position.y**2, radius**2)
    doublet = jnp.clip(1 - position.z / radius, 0, 1) * (radius / squared_distance) ** 2
    even = doublet * (position.y**2 - position.x**2)
    odd = -2 * doublet * position.x * position.y
    return wind + Vector(even * wind.x + odd * wind.y, odd * wind.x - even * wind.y, 0.0)


@materialize_result
def _rotate_to_fixed(axes: BladeAxes, position: Vector) -> Vector:
    """Return the elements' `position` in fixed axes, from blade `axes`."""
    return axes.to_fixed(position)


@materialize_result
def _compute_nacelle_wind(wind: Wind, time: Scalar, hub: HubMotion, position: Vector, top_height: Scalar) -> Vector:
    """Return the wind in m/s as the moving nacelle meets it, at a `position` in m from the undeflected top."""
    velocity = Vector(*wind.compute_wind_velocity(time, *(position + Vector(0.0, 0.0, top_height))))
    return velocity - hub.rotation.cross(velocity) - hub.velocity


@materialize_result
def _subtract_element_velocity(wind: Vector, axes: BladeAxes, hub: HubMotion, elements: ElementMotion) -> Vector:
    """Return `wind` in blade axes, relative to elements that spin, swing with the nacelle and bend."""
    swing_velocity = axes.to_blade(hub.angular_velocity).cross(elements.position)
    return axes.to_blade(wind) - elements.spin_velocity - swing_velocity - elements.bending_velocity


def _compute_induction_weight(tip_speed: Scalar, mean_wind: Vector) -> Scalar:
    """Return 0 up to a tip-speed ratio of 1, rising to 1 at 2: momentum theory describes only a turning rotor."""
    return jnp.clip(tip_speed / jnp.sqrt(mean_wind.dot(mean_wind) + SPEED_FLOOR) - 1, 0, 1)


def _compute_wake_skew(mean_wind: Vector, shaft: Vector, position: Vector) -> Array:
    """Return Pitt and Peters' relative rise of the induction at a `position` from the apex, times the tip radius."""
    axial_speed = mean_wind.dot(shaft)
    crosswind = mean_wind - shaft * axial_speed
    speed = jnp.sqrt(mean_wind.dot(mean_wind) + SPEED_FLOOR)
    return SKEW_FACTOR * crosswind.dot(position) / (speed + jnp.abs(axial_speed))
