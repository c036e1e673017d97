"""Parallel bonds: elastic discs between neighbours, which carry force and moment until they fail.

A bond joins the point of sphere i that faced sphere j to the point of j that faced i. With δ the gap between those
points, r the line of centres and θ the rotation from i to j, the load on sphere i is

    F = ks δ + (kn − ks) (r² − d²) r / 2d²,    M = kn R² θ / 4.

Neither changes under a rigid rotation of any size. For small strains these are the springs of a beam of radius R:
kn along it, ks = kn / 2 across it, kn R² / 4 in bending and ks R² / 2 in twist. Beam theory gives the stresses

    σ = Fn / A + |Ms| R / I,    τ = |Fs| / A + |Mn| R / J,

with tension positive, and the bond fails when σ > σb or τ > τb + μb max(−σ, 0): the monopile paper's equations 1 to 5.

Ice is brittle in tension, but under compression it yields, and absorbs hundreds of times the elastic energy as it is
crushed. So a bond that reaches the shear limit while it is compressed, or that is compressed to its own crushing
strength, does not break at once. It loses just enough stiffness to stay at the limit, and breaks when little is left.
A bond's integrity is the fraction of its stiffness that remains.

A material with `softening` has no brittle failure, which gives specimens a gradient: past σb a bond's stress falls
along a straight line, to zero at that many times the strain of the peak, and shear always yields.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from owtjax.backend.loop_buffers import write_into_buffers
from owtjax.dynamics.vector import Vector, sum_weighted_vectors
from owtjax.ice.dem.lattice import Lattice
from owtjax.ice.dem.material import BOND_FRICTION, SHEAR_STIFFNESS_RATIO, Material, SpherePose, Wrench

DUCTILITY = 50.0  # a crushed bond breaks at this many times the strain at which it yielded
UNIT_AXES = Vector(1.0, 0.0, 0.0), Vector(0.0, 1.0, 0.0), Vector(0.0, 0.0, 1.0)

BondArray = Float[Array, " bonds"]


class BondStresses(NamedTuple):
    """The stresses of bonds in Pa, with tension positive, each divided by its bond's strength factor."""

    axial: BondArray  # Fn / A
    normal: BondArray  # σ, the maximum over the cross-section
    shear: BondArray  # τ, the maximum over the cross-section


def compute_bond_load(material: Material, direction: Sequence[float], first: SpherePose, second: SpherePose) -> Wrench:
    """Return the force F (N) and the moment M (N m) that intact bonds put on their `first` spheres.

    `first` and `second` are the poses at the two ends. `direction` is the unit vector between them when unstrained.
    """
    diameter = material.diameter
    stiffness = material.stiffness
    relative_displacement = second.displacement - first.displacement
    rest_separation = Vector(*direction) * diameter
    first_axes = first.rotation.compute_axis_displacements()
    second_axes = second.rotation.compute_axis_displacements()
    axis_sums = [first_axis + second_axis for first_axis, second_axis in zip(first_axes, second_axes, strict=True)]
    gap = relative_displacement - sum_weighted_vectors(axis_sums, direction) * (diameter / 2)
    axial_strain = relative_displacement.dot(relative_displacement + rest_separation * 2) * (0.5 / diameter**2)
    gap_force = gap * (SHEAR_STIFFNESS_RATIO * stiffness)
    axial_force = (rest_separation + relative_displacement) * (axial_strain * ((1 - SHEAR_STIFFNESS_RATIO) * stiffness))
    moment = first.rotation.compute_relative_rotation(second.rotation) * (stiffness * diameter**2 / 16)
    return gap_force + axial_force, moment


def compute_bond_stresses(material: Material, axis: Vector, load: Wrench, strength_factor: BondArray) -> BondStresses:
    """Return the beam stresses of bonds along the unit `axis` under `load`: the monopile paper's equations 1 to 3.

    σ = Fn / A + |Ms| R / I and τ = |Fs| / A + |Mn| R / J, with I = A R² / 4 and J = A R² / 2. Each is divided by the
    bond's `strength_factor`, so that it compares with the strengths of `material`.
    """
    force, moment = load
    radius = material.diameter / 2
    stress_per_force = 1 / (material.bond_area * strength_factor)
    axial_force = force.dot(axis)
    return BondStresses(
        axial=axial_force * stress_per_force,
        normal=(axial_force + moment.project_onto_plane(axis).norm() * (4 / radius)) * stress_per_force,
        shear=(force.project_onto_plane(axis).norm() + jnp.abs(moment.dot(axis)) * (2 / radius)) * stress_per_force,
    )


def compute_shear_limit(material: Material, normal_stress: BondArray) -> BondArray:
    """Return τb + μb max(−σ, 0) in Pa for a `normal_stress` σ (Pa): the monopile paper's equation 5."""
    return material.shear_strength + BOND_FRICTION * jnp.maximum(-normal_stress, 0)


def compute_bond_integrity(material: Material, stresses: BondStresses, integrity: BondArray) -> BondArray:
    """Return the fraction of their stiffness that bonds keep after `stresses`, from the previous `integrity`.

    A bond in tension breaks, to 0, by the monopile paper's fracture criterion (equations 4 and 5). A compressed one
    yields. If `material.softening` is set, the tensile stress falls linearly instead.
    """
    shear_limit = compute_shear_limit(material, stresses.normal)
    overload = jnp.maximum(stresses.shear / shear_limit, -stresses.axial * (1 / material.crushing_strength))
    yielded = integrity / jnp.maximum(overload, 1)
    yielded = jnp.where((overload > 1) & (yielded < 1 / DUCTILITY), 0, yielded)
    if material.softening is None:
        fails_in_tension = stresses.normal > material.tensile_strength
        fails_in_shear = (stresses.shear > shear_limit) & (stresses.axial > 0)
        return jnp.where(fails_in_tension | fails_in_shear, 0, yielded)
    stress_at_peak_strain = material.tensile_strength * jnp.where(integrity > 0, integrity, 1)
    strain_ratio = jnp.maximum(stresses.normal / stress_at_peak_strain, 1)
    return jnp.minimum(yielded, jnp.maximum(material.softening / strain_ratio - 1, 0) / (material.softening - 1))


def allocate_load_buffers(lattice: Lattice) -> list[Wrench]:
    """Return a zeroed buffer for the loads of each bond family of `lattice`.

    A bond's load is stored at the index of its second sphere. A buffer is longer than the sites by its family's
    offset, so that every sphere can read both of its bonds in that family, or else a zero.
    """
    lengths = [lattice.site_count + family.offset for family in lattice.families]
    return [(Vector.zeros(length), Vector.zeros(length)) for length in lengths]


def write_bond_loads(
    material: Material, lattice: Lattice, pose: SpherePose, integrity: Sequence[BondArray], buffers: Sequence[Wrench]
) -> list[Wrench]:
    """Return `buffers`, one for each family, holding every bond's load at `pose` times its `integrity`."""
    loads = []
    for family, family_integrity, buffer in zip(lattice.families, integrity, buffers, strict=True):
        first = family.slice_first_ends(pose)
        second = family.slice_second_ends(pose)
        force, moment = compute_bond_load(material, family.direction, first, second)
        load = force * family_integrity, moment * family_integrity
        loads.append(write_into_buffers(buffer, load, family.start + family.offset))
    return loads


def sum_bond_loads(material: Material, lattice: Lattice, pose: SpherePose, loads: Sequence[Wrench]) -> Wrench:
    """Return the total force (N) and torque (N m) on each sphere at `pose`, from the `loads` of `write_bond_loads`."""
    net_forces = []
    net_moments = []
    arm_forces = []
    for family, (force, moment) in zip(lattice.families, loads, strict=True):
        outgoing = slice(family.offset, None)  # the bond that starts at each sphere
        incoming = slice(lattice.site_count)  # the bond that ends there
        net_forces.append(force[outgoing] - force[incoming])
        net_moments.append(moment[outgoing] - moment[incoming])
        # The two bonds have opposite arms and their forces opposite signs, so both add to the torque.
        arm_forces.append(force[outgoing] + force[incoming])
    ones = [1.0] * len(loads)
    torque = sum_weighted_vectors(net_moments, ones)
    for index, axis_displacement in enumerate(pose.rotation.compute_axis_displacements()):
        arm_components = [family.direction[index] for family in lattice.families]
        if any(arm_components):
            rotated_axis = UNIT_AXES[index] + axis_displacement
            torque = torque + rotated_axis.cross(sum_weighted_vectors(arm_forces, arm_components)) * (
                material.diameter / 2
            )
    return sum_weighted_vectors(net_forces, ones), torque
