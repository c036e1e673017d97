"""A turbine's motion at time zero: its steady state, with the offsets of the case's `initial` table."""

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Scalar

from owtjax.dynamics.load import Coordinates, Load, Motion
from owtjax.simulation.case import Case
from owtjax.simulation.initial import InitialTable
from owtjax.turbine.assembly import Turbine, compute_point_shapes
from owtjax.turbine.control.baseline import FEATHERED_PITCH
from owtjax.turbine.coordinates import GENERATOR, expand_to_both_planes
from owtjax.turbine.equilibrium import compute_static_flexibility, find_steady_state
from owtjax.turbine.rotor.loads import RPM_PER_RAD_S, Rotor


def compute_initial_motion(
    case: Case, turbine: Turbine, rotor: Rotor, steady_loads: list[Load]
) -> tuple[Motion, Scalar]:
    """Return the motion and the blade pitch in rad at time zero. `steady_loads` act beside the rotor, with no state."""
    zeros = jnp.zeros(len(turbine.mass))
    at_rest = Motion(jnp.zeros(()), zeros, zeros)
    steady_force = sum((load.force(None, at_rest) for load in steady_loads), zeros)
    position, velocity, pitch = find_steady_state(
        turbine, rotor, steady_force, _choose_fixed_speed(case), _choose_fixed_pitch(case, rotor)
    )
    if case.initial.undeflected:
        position = zeros
        velocity = zeros.at[GENERATOR].set(velocity[GENERATOR])
    return Motion(at_rest.time, _add_offsets(position, case.initial, turbine), velocity), pitch


def _choose_fixed_speed(case: Case) -> ArrayLike | None:
    """Return the rotor speed in rad/s that `case` imposes at time zero, or None if it is the steady one."""
    if case.turbine.parked:
        return 0.0
    return None if case.initial.rotor_speed is None else case.initial.rotor_speed / RPM_PER_RAD_S


def _choose_fixed_pitch(case: Case, rotor: Rotor) -> ArrayLike | None:
    """Return the blade pitch in rad that `case` imposes at time zero, or None if it is the steady one.

    Without a controller the blades are feathered in wind, and at fine pitch in still air.
    """
    if case.initial.blade_pitch is not None:
        return jnp.radians(case.initial.blade_pitch)
    if rotor.is_controlled:
        return None
    has_wind = case.wind.file is not None or case.wind.speed > 0
    return jnp.where(has_wind, FEATHERED_PITCH, rotor.design.controller.fine_pitch)


def _add_offsets(position: Coordinates, initial: InitialTable, turbine: Turbine) -> Coordinates:
    """Return `position` with the tower top moved in the first mode's shape, and the waterline by a force there."""
    support = turbine.support
    first_mode = expand_to_both_planes(jnp.eye(len(support.mass))[0] / support.displacements[-1, 0])
    waterline = compute_point_shapes(support, 0.0)[:2]
    deflection = waterline @ compute_static_flexibility(turbine)
    position += jnp.array([initial.tower_top_x, initial.tower_top_y]) @ first_mode
    return position + jnp.array([initial.waterline_x, initial.waterline_y]) @ deflection / (
        deflection[0] @ waterline[0]
    )
