"""The part of an endless sheet that is simulated: a window that stays with the pile while the ice drifts through it.

Spheres enter upstream and leave downstream, a column at a time. The rest of the floe acts on the window's edges as
springs, and as dashpots of the sheet's own impedance that absorb waves. Under the net force the whole window is also
displaced, as elastic ice out to FAR_FIELD_RADIUS would be. That motion has the ice's true impedance, so the load on
the pile hardly depends on the size of the window or on mass scaling.

With fixed edges the sheet is the monopile paper's instead: its sides are held in y and z, its rear is driven, and
nothing flows in.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar

from owtjax.dynamics.vector import Vector
from owtjax.ice.dem.lattice import ROW_SPACING, Lattice
from owtjax.ice.dem.material import Material, SpherePose
from owtjax.ice.dem.packing import Packing, sample_strength_factors
from owtjax.ice.type_aliases import RealScalar

FAR_FIELD_RADIUS = 60.0  # m: how far a shear wave in sea ice runs in a radian of a 2 Hz vibration
PLATE_COMPLIANCE = 0.3  # an elastic plate deflects by this times ln(r2 / r1) F / E h
MIN_FAR_COMPLIANCE = 0.01  # in units of 1 / E h, for a window that reaches the far field
IMPEDANCE_FACTOR = 0.8  # times √(E ρ): between the impedance of pressure waves and that of shear waves
RUBBLE_DISPLACEMENT = 0.25  # a sphere further than this many diameters from its site is rubble
INFLOW_COLUMN_COUNT = 3  # columns whose bonds never fail
EDGE_INSET = 1.5  # diameters from each end of the lattice to the line on which the floe acts
ESCAPE_MARGIN = 2  # diameters beyond an edge at which a thrown sphere is removed
MIN_CLEARANCE = 2  # thicknesses of ice between the structure and an edge


class FloeSupport(NamedTuple):
    """The spring and the dashpot by which the surrounding floe holds the whole window."""

    stiffness: RealScalar  # k, N/m
    damping: RealScalar  # c, N s/m


@dataclass(frozen=True)
class SheetWindow:
    """A lattice, and the position of the pile in it."""

    lattice: Lattice
    pile_offset: float  # diameters from the upstream end to the pile's axis
    has_fixed_edges: bool = False

    @property
    def boundary_mask(self) -> np.ndarray:
        """The sites along the open sides and the inflow. Their bonds represent the floe beyond, and never fail."""
        is_inflow = self.lattice.column_position < INFLOW_COLUMN_COUNT
        return (self._side_mask | is_inflow) & (not self.has_fixed_edges)

    @property
    def _side_mask(self) -> np.ndarray:
        """The sites in the first and the last row."""
        return (self.lattice.row_index == 0) | (self.lattice.row_index == self.lattice.row_count - 1)

    @property
    def _equivalent_radius(self) -> float:
        """The radius in diameters of a circle with the window's area."""
        return math.sqrt(self.lattice.column_count * self.lattice.row_count * ROW_SPACING / math.pi)

    def locate_sites(self, diameter: RealScalar, drift: RealScalar) -> Vector:
        """Return each site in m from the pile's axis at rest, for spheres of `diameter` (m) after a `drift` (m)."""
        x, y, z = jnp.asarray(self.lattice.sites)
        return Vector((x - self.pile_offset) * diameter + drift, y * diameter, z * diameter)

    def is_too_small(self, structure_radius: RealScalar, thickness: RealScalar) -> Array | bool:
        """Return whether less than twice the ice's `thickness` (m) lies between `structure_radius` (m) and an edge."""
        diameter = thickness / self.lattice.thickness
        edge_distance = min(self.pile_offset, self.lattice.width / 2) * diameter
        return edge_distance < structure_radius + MIN_CLEARANCE * thickness

    def find_escaped_spheres(self, position: Vector, diameter: RealScalar) -> Bool[Array, " sites"]:
        """Return which spheres of `diameter` (m) have been thrown to a `position` (m) beside or upstream of the ice."""
        is_beside = jnp.abs(position.y) > (self.lattice.width / 2 + ESCAPE_MARGIN) * diameter
        return is_beside | (position.x < -(self.pile_offset + ESCAPE_MARGIN) * diameter)

    def compute_edge_supports(
        self, material: Material, modulus: Scalar, drift: Scalar
    ) -> tuple[Vector, Float[Array, " sites"]]:
        """Return the stiffness (N/m, by axis) and the damping (N s/m) that tie each sphere to its drifting site.

        Both are zero away from the edges. `modulus` (Pa) is the sheet's, and `drift` (m) is since the last shift.
        """
        lattice = self.lattice
        diameter = material.diameter
        side_weight = jnp.asarray(self._side_mask, float)
        if self.has_fixed_edges:
            side_stiffness = side_weight * material.stiffness
            rear_stiffness = jnp.asarray(lattice.column_position < 1) * material.stiffness
            return Vector(rear_stiffness, side_stiffness, side_stiffness), jnp.zeros_like(side_weight)

        # An edge is stationary, and passes its load smoothly from one column to the next as they drift past it.
        x = lattice.column_position + drift / diameter
        inflow_weight = jnp.maximum(1 - jnp.abs(x - EDGE_INSET), 0)
        outflow_weight = jnp.maximum(1 - jnp.abs(x - (lattice.column_count - EDGE_INSET)), 0)
        side_weight = side_weight * jnp.clip(jnp.minimum(x - 0.5, lattice.column_count - 0.5 - x), 0, 1)
        spring_weight = jnp.maximum(side_weight, ROW_SPACING * inflow_weight)
        dashpot_weight = jnp.maximum(spring_weight, ROW_SPACING * outflow_weight)
        layer_thickness = lattice.thickness * diameter / lattice.layer_count
        # An elastic plate deflects under a pressure p in a hole of radius r by p r / E.
        stiffness = spring_weight * (modulus * layer_thickness / self._equivalent_radius)
        damping = _compute_impedance(modulus, self._compute_scaled_density(material)) * layer_thickness * diameter
        return Vector(stiffness, stiffness, stiffness), dashpot_weight * damping

    def compute_floe_support(self, material: Material, modulus: Scalar, density: Scalar) -> FloeSupport:
        """Return the spring and dashpot under the window's net force, in ice of `modulus` (Pa) and `density` (kg/m³).

        With fixed edges the damping is infinite, so the window does not move.
        """
        lattice = self.lattice
        diameter = material.diameter
        thickness = lattice.thickness * diameter
        # Compliances are in units of 1 / E h. The edges' own springs give a part of the plate's.
        edge_compliance = self._equivalent_radius / (2 * lattice.column_count + lattice.width)
        plate_compliance = PLATE_COMPLIANCE * jnp.log(FAR_FIELD_RADIUS / (self._equivalent_radius * diameter))
        far_compliance = jnp.maximum(plate_compliance - edge_compliance, MIN_FAR_COMPLIANCE)
        stiffness = modulus * thickness / far_compliance
        if self.has_fixed_edges:
            return FloeSupport(stiffness, jnp.inf)

        # In series, dashpots count by their spring's compliance squared. The two together damp as true ice does.
        true_impedance = _compute_impedance(modulus, density)
        edge_impedance = _compute_impedance(modulus, self._compute_scaled_density(material))
        remainder = (edge_compliance + far_compliance) ** 2 * true_impedance - edge_compliance**2 * edge_impedance
        impedance = jnp.maximum(remainder / far_compliance**2, true_impedance)
        return FloeSupport(stiffness, impedance * thickness * 2 * (lattice.column_count + lattice.width) * diameter)

    def _compute_scaled_density(self, material: Material) -> RealScalar:
        """Return the density in kg/m³ of a sheet of the spheres of `material`, mass scaling included."""
        return material.mass / (self.lattice.site_volume * material.diameter**3)


def _compute_impedance(modulus: RealScalar, density: RealScalar) -> Scalar:
    """Return the impedance in Pa s/m to in-plane waves of ice with `modulus` (Pa) and `density` (kg/m³)."""
    return IMPEDANCE_FACTOR * jnp.sqrt(modulus * density)


def find_sheet_spheres(packing: Packing, diameter: RealScalar) -> Bool[Array, " sites"]:
    """Return which spheres of `packing` are present and not rubble: within a quarter `diameter` (m) of their site."""
    displacement = packing.pose.displacement
    return packing.present & (displacement.dot(displacement) < (RUBBLE_DISPLACEMENT * diameter) ** 2)


def shift_packing(
    lattice: Lattice, packing: Packing, diameter: RealScalar, scatter: Scalar, key: PRNGKeyArray
) -> Packing:
    """Return `packing` with every sphere moved one site downstream, the last column dropped and a new first one.

    `diameter` is in m. The new bonds are intact, with strengths of logarithmic deviation `scatter` drawn from `key`.
    """
    is_new = jnp.asarray(lattice.column_position < 1)
    # A new sphere continues the one it lands behind, so that the bonds between them start unstrained.
    rotation = packing.pose.rotation
    new_pose = SpherePose(packing.pose.displacement - rotation.compute_axis_displacements()[0] * diameter, rotation)
    pose, rates = jax.tree.map(
        lambda old, new: jnp.where(is_new, new, jnp.roll(old, 1)),
        (packing.pose, packing.rates),
        (new_pose, packing.rates),
    )
    new_factors = sample_strength_factors(lattice, scatter, key)
    integrity = []
    factors = []
    for index, family in enumerate(lattice.families):
        is_new_bond = family.slice_first_ends(is_new) | family.slice_second_ends(is_new)
        integrity.append(jnp.where(is_new_bond, 1, jnp.roll(packing.integrity[index], 1)) * lattice.bond_masks[index])
        factors.append(jnp.where(is_new_bond, new_factors[index], jnp.roll(packing.strength_factors[index], 1)))
    neighbours = replace(
        packing.neighbours,
        first=(packing.neighbours.first + 1) % lattice.site_count,
        second=(packing.neighbours.second + 1) % lattice.site_count,
    )
    return Packing(pose, rates, is_new | jnp.roll(packing.present, 1), tuple(integrity), tuple(factors), neighbours)
