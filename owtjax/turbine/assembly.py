"""Assembling the turbine's mass, damping and stiffness matrices from its blades, nacelle and support."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Scalar

from owtjax.backend.kernel import materialize_result
from owtjax.backend.small_products import multiply_small_matrices
from owtjax.dynamics.load import Coordinates
from owtjax.dynamics.structure import Matrix
from owtjax.dynamics.vector import Vector
from owtjax.environment.constants import GRAVITY
from owtjax.turbine.coordinates import (
    BLADE_COUNT,
    BLADE_MODES,
    GENERATOR,
    MODES_PER_BLADE,
    SUPPORT,
    TWIST,
    YAW,
    expand_to_both_planes,
)
from owtjax.turbine.design import Design
from owtjax.turbine.rotor.axes import compute_blade_axes
from owtjax.turbine.support.beam import Support, build_support
from owtjax.turbine.table import TurbineTable

HEIGHT_TOLERANCE = 1e-3  # m: a point this near the tower top yaws with the nacelle


class Turbine(eqx.Module):
    """The constant matrices. `mass` lacks the blades' coupling to the other coordinates, which turns with the rotor."""

    design: Design
    support: Support
    mass: Matrix
    damping: Matrix
    stiffness: Matrix
    weight: Coordinates  # of the overhanging nacelle and hub
    hub_shapes: Float[Array, "6 coordinates"]  # the apex's displacement and the nacelle's rotation
    rotor_shapes: Float[Array, "6 coordinates"]  # the same, with the rotor's spin

    @property
    def frame(self) -> slice:
        """The coordinates that can move, other than the blades'. Those after it are the support's section cuts."""
        return slice(BLADE_MODES.stop, SUPPORT + 2 * self.support.free_shape_count)

    @materialize_result
    def compute_blade_coupling(self, azimuth: ArrayLike, pitch: ArrayLike) -> Float[Array, "blade_modes coordinates"]:
        """Return G, the blade modes' rows of the mass matrix, at a rotor `azimuth` and blade `pitch` in rad.

        It is each mode's momentum, and its moment about the apex, projected on the rotor's motion.
        """
        axes = compute_blade_axes(self.design, azimuth, pitch)
        zeroth_moment, first_moment = self.design.blade.modal_moments
        linear = axes.to_fixed(Vector(zeroth_moment[:, 0], zeroth_moment[:, 1], 0.0))
        angular = axes.to_fixed(Vector(-first_moment[:, 1], first_moment[:, 0], 0.0))
        return multiply_small_matrices(jnp.stack([*linear, *angular]).reshape(6, -1), self.rotor_shapes)


def assemble_turbine(design: Design, table: TurbineTable, cut_heights: Sequence[ArrayLike] = ()) -> Turbine:
    """Return the matrices of `design`, with section cuts at the mudline, the tower base and `cut_heights` (m)."""
    nacelle = design.nacelle
    drivetrain = design.drivetrain
    top_mass = _compute_top_mass(design)
    surge_and_pitch = np.ix_([0, 4], [0, 4])
    hinge_heights = (-design.water_depth, design.tower.heights[0], *cut_heights)
    support = build_support(design, table, top_mass[surge_and_pitch], hinge_heights)

    top_shapes = compute_point_shapes(support, design.top)
    identity = np.eye(top_shapes.shape[1])
    carried_shapes = jnp.vstack([top_shapes, identity[[GENERATOR, TWIST]]])
    hub_shapes = jnp.vstack([_compute_rigid_offset(nacelle.apex) @ top_shapes, top_shapes[3:]])
    spin = jnp.asarray(identity[GENERATOR] + identity[TWIST])
    rotor_shapes = hub_shapes.at[3:].add(jnp.outer(nacelle.shaft, spin))

    # The yaw spring acts in series with the pile's torsion.
    series_factor = 1 / (1 + nacelle.yaw_stiffness * support.twist_flexibility)
    omega = design.blade.frequencies
    mass = _join_blocks(jnp.ones(MODES_PER_BLADE), 0, 0, support.mass) + carried_shapes.T @ top_mass @ carried_shapes
    damping = _join_blocks(
        2 * design.blade.damping_ratio * omega,
        nacelle.yaw_damping * series_factor**2,
        drivetrain.damping,
        support.damping,
    )
    stiffness = _join_blocks(omega**2, nacelle.yaw_stiffness * series_factor, drivetrain.stiffness, support.stiffness)
    nacelle_lift = nacelle.mass * _compute_rigid_offset(nacelle.centre)[2] @ top_shapes
    weight = -GRAVITY * (nacelle_lift + drivetrain.hub_mass * hub_shapes[2])
    return Turbine(design, support, mass, damping, stiffness, weight, hub_shapes, rotor_shapes)


def compute_point_shapes(support: Support, height: ArrayLike) -> Float[Array, "6 coordinates"]:
    """Return the three displacements and three rotations of `support` at `height` (m), per unit of each coordinate."""
    x, y = expand_to_both_planes(support.interpolate_displacement(height))
    tilt_to_x, tilt_to_y = expand_to_both_planes(support.interpolate_tilt(height))
    yaw = (np.arange(len(x)) == YAW) * (height >= support.heights[-1] - HEIGHT_TOLERANCE)
    return jnp.stack([x, y, jnp.zeros_like(x), -tilt_to_y, tilt_to_x, yaw])


def _join_blocks(blade_diagonal: Array, yaw: ArrayLike, twist: ArrayLike, support_block: Array) -> Matrix:
    """Return the block-diagonal matrix with these terms for each blade, the yaw, the shaft and each support plane."""
    diagonal = jnp.append(jnp.tile(blade_diagonal, BLADE_COUNT), jnp.array([yaw, 0, twist]))
    return jax.scipy.linalg.block_diag(jnp.diag(diagonal), jnp.kron(support_block, jnp.eye(2)))


def _compute_rigid_offset(arm: Float[Array, " 3"]) -> Float[Array, "3 6"]:
    """Return the displacement of the point at `arm` on a rigid body, per unit of the six motions of its origin."""
    return jnp.hstack([jnp.eye(3), jnp.cross(jnp.eye(3), arm).T])


def _compute_top_mass(design: Design) -> Float[Array, "8 8"]:
    """Return the mass matrix of the nacelle and rigid rotor.

    Its coordinates are the tower top's six motions, the generator's angle and the drivetrain's twist.
    """
    nacelle = design.nacelle
    drivetrain = design.drivetrain
    rotor_mass, first_moment, second_moment = BLADE_COUNT * design.blade.mass_moments
    cone_cos, cone_sin = drivetrain.cone
    identity = np.eye(8)
    translation_and_rotation, rotation, generator, twist = identity[:6], identity[3:6], identity[6], identity[7]

    def compute_point_mass(mass: Scalar, centre: Array) -> Array:
        shapes = _compute_rigid_offset(centre) @ translation_and_rotation
        return mass * shapes.T @ shapes

    def compute_shaft_inertia(inertia: Scalar, spin: ArrayLike) -> Array:
        shape = nacelle.shaft @ rotation + spin
        return inertia * jnp.outer(shape, shape)

    transverse_inertia = second_moment * (cone_sin**2 + cone_cos**2 / 2) - (first_moment * cone_sin) ** 2 / rotor_mass
    inertia = jnp.diag(nacelle.inertia) + transverse_inertia * (jnp.eye(3) - jnp.outer(nacelle.shaft, nacelle.shaft))
    return (
        compute_point_mass(nacelle.mass, nacelle.centre)
        + compute_point_mass(drivetrain.hub_mass, nacelle.apex)
        + compute_point_mass(rotor_mass, nacelle.apex - nacelle.shaft * cone_sin * first_moment / rotor_mass)
        + rotation.T @ inertia @ rotation
        + compute_shaft_inertia(drivetrain.hub_inertia + second_moment * cone_cos**2, generator + twist)
        + compute_shaft_inertia(drivetrain.generator_inertia, drivetrain.gear_ratio * generator)
    )
