"""Pile and tower as one beam in a vertical plane, reduced to a few shapes. Both planes use the same ones.

The shapes are the first modes under a rigid rotor, and one more that makes the static response to a force at the
waterline exact.

A *section cut* is a further shape that never moves: a hinge at some height. The force needed to hold it is the bending
moment there, summed from every load and all the inertia above.
"""

from collections.abc import Sequence
from dataclasses import replace

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Scalar

from owtjax.dynamics.linear_algebra import compute_modal_loads, orthonormalize_load
from owtjax.environment.constants import GRAVITY
from owtjax.schema import fill_default
from owtjax.turbine.design import Design
from owtjax.turbine.support.elements import (
    WATERLINE_NODE,
    Nodes,
    compute_flexibility,
    compute_interpolation_weights,
    compute_nodal_masses,
    compute_node_heights,
    compute_tributary_lengths,
)
from owtjax.turbine.table import MassDamperTable, TurbineTable

HINGE_TOLERANCE = 1e-4  # m: a node this far below a hinge still turns with it

ShapeMatrix = Float[Array, "shapes shapes"]
NodeShapes = Float[Array, "nodes shapes"]


class Support(eqx.Module):
    """The shapes, in order: the modes, a tuned mass's stroke if there is one, the mudline's shear, and the hinges."""

    heights: Nodes  # m
    displacements: NodeShapes
    tilts: NodeShapes
    mass: ShapeMatrix  # without rotor and nacelle
    damping: ShapeMatrix
    stiffness: ShapeMatrix  # with gravity
    damping_ratio: Scalar  # of the first mode
    twist_flexibility: Scalar  # of the pile, in rad/(N m)
    mode_count: int = eqx.field(static=True)  # counting the waterline's static shape
    free_shape_count: int = eqx.field(static=True)  # the modes, and a tuned mass's stroke

    def interpolate_displacement(self, height: ArrayLike) -> Float[Array, " shapes"]:
        """Return each shape's displacement at `height` (m)."""
        return compute_interpolation_weights(self.heights, height) @ self.displacements

    def interpolate_tilt(self, height: ArrayLike) -> Float[Array, " shapes"]:
        """Return each shape's tilt in rad at `height` (m)."""
        return compute_interpolation_weights(self.heights, height) @ self.tilts


def build_support(
    design: Design, table: TurbineTable, top_mass: Float[Array, "2 2"], hinge_heights: Sequence[ArrayLike]
) -> Support:
    """Return the reduced beam, with a section cut at each of `hinge_heights` (m).

    `top_mass` is the mass matrix of rotor and nacelle, for the tower top's displacement and tilt.
    """
    heights = compute_node_heights(design)
    steel_mass, water_mass = compute_nodal_masses(design, table, heights)
    nodal_mass = steel_mass + water_mass
    flexibility = compute_flexibility(design, table, heights)

    # The beam's own coordinates are each node's displacement, then the top's tilt.
    beam_mass = jnp.diag(jnp.append(nodal_mass, 0)).at[-2:, -2:].add(top_mass)
    loads = compute_modal_loads(flexibility.whole, beam_mass, table.support_modes)
    waterline_load = orthonormalize_load(flexibility.whole, loads, jnp.eye(len(beam_mass))[WATERLINE_NODE])
    loads = jnp.vstack([loads, waterline_load]).T
    modes = flexibility.whole @ loads
    mode_count = loads.shape[1]

    stroke_count = int(table.mass_damper is not None)
    displacements, tilts = _append_section_cuts(
        modes[:-1], flexibility.tilt @ loads, stroke_count, heights, hinge_heights
    )
    padding = (0, displacements.shape[1] - mode_count)

    weight = GRAVITY * steel_mass.at[-1].add(top_mass[0, 0])
    if table.mass_damper is not None:
        damper_height = fill_default(table.mass_damper.height, design.top)
        weight += GRAVITY * table.mass_damper.mass * compute_interpolation_weights(heights, damper_height)
    softening = _compute_gravity_softening(heights, displacements, weight) + GRAVITY * top_mass[0, 1] * _outer_square(
        tilts[-1]
    )
    stiffness = jnp.pad(modes.T @ loads, padding) - softening

    modal_mass = jnp.diag(modes.T @ beam_mass @ modes)
    critical_damping = 2 * modal_mass * jnp.sqrt(jnp.abs(jnp.diag(stiffness)[:mode_count]) / modal_mass)
    design_ratios = _compute_tower_damping(design, heights, flexibility.tower, loads) / critical_damping
    first_ratio = fill_default(table.damping_ratio, design_ratios[0])
    ratios = first_ratio + jnp.maximum(design_ratios - design_ratios[0], 0)

    support = Support(
        heights=heights,
        displacements=displacements,
        tilts=tilts,
        mass=displacements.T @ (nodal_mass[:, None] * displacements),
        damping=jnp.pad(jnp.diag(critical_damping * ratios), padding),
        stiffness=stiffness,
        damping_ratio=first_ratio,
        twist_flexibility=flexibility.twist,
        mode_count=mode_count,
        free_shape_count=mode_count + stroke_count,
    )
    for dashpot in table.dampers:
        translation = dashpot.damping * _outer_square(support.interpolate_displacement(dashpot.height))
        rocking = dashpot.rocking_damping * _outer_square(support.interpolate_tilt(dashpot.height))
        support = replace(support, damping=support.damping + (translation + rocking))
    return support if table.mass_damper is None else _add_mass_damper(support, table.mass_damper, damper_height)


def _append_section_cuts(
    mode_displacements: NodeShapes,
    mode_tilts: NodeShapes,
    stroke_count: int,
    heights: Nodes,
    hinge_heights: Sequence[ArrayLike],
) -> tuple[NodeShapes, NodeShapes]:
    """Return the nodes' displacements and tilts in every shape: the modes, strokes, a rigid shift and hinges."""
    above_hinge = heights[:, None] - jnp.array(hinge_heights)
    zeros = jnp.zeros((len(heights), 1))
    strokes = [zeros] * stroke_count
    displacements = jnp.hstack([mode_displacements, *strokes, jnp.ones_like(zeros), jnp.maximum(above_hinge, 0)])
    return displacements, jnp.hstack([mode_tilts, *strokes, zeros, above_hinge > -HINGE_TOLERANCE])


def _compute_gravity_softening(heights: Nodes, displacements: NodeShapes, weight: Nodes) -> ShapeMatrix:
    """Return ∫ P φi' φj' dz, the stiffness lost to the compression P from each node's `weight` (N)."""
    lengths = jnp.diff(heights)
    slopes = jnp.diff(displacements, axis=0) / lengths[:, None]
    compression = np.triu(np.ones((len(heights) - 1, len(heights))), 1) @ weight
    return slopes.T @ (slopes * (compression * lengths)[:, None])


def _compute_tower_damping(design: Design, heights: Nodes, tower_flexibility: Array, loads: Array) -> Array:
    """Return the damping coefficient of the shape under each of `loads`, from the damping ratio of the tower alone."""
    tower = design.tower
    mass = jnp.append(tower.density * tower.compute_area(heights) * compute_tributary_lengths(heights), 0)
    tower_modes = compute_modal_loads(tower_flexibility, jnp.diag(mass), loads.shape[1]) @ tower_flexibility
    participation = (tower_modes * mass) @ tower_flexibility @ loads
    # With unit strain energy, a mode's mass is 1 / ω².
    return 2 * design.tower_damping_ratio * (tower_modes**2 @ mass) ** -1.5 @ participation**2


def _add_mass_damper(support: Support, damper: MassDamperTable, height: ArrayLike) -> Support:
    """Return `support` with the mass, dashpot and spring of a tuned mass `damper` at `height` (m)."""
    stroke = jnp.eye(len(support.mass))[support.mode_count]
    omega = 2 * jnp.pi * damper.frequency
    gravity_on_slope = GRAVITY * jnp.outer(stroke, support.interpolate_tilt(height))
    return replace(
        support,
        mass=support.mass + damper.mass * _outer_square(stroke + support.interpolate_displacement(height)),
        damping=support.damping + damper.mass * 2 * damper.damping_ratio * omega * _outer_square(stroke),
        stiffness=support.stiffness
        + damper.mass * (omega**2 * _outer_square(stroke) - gravity_on_slope - gravity_on_slope.T),
    )


def _outer_square(row: Float[Array, " shapes"]) -> ShapeMatrix:
    """Return the outer product of `row` with itself."""
    return jnp.outer(row, row)
