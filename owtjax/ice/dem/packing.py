"""Bonded spheres in motion: the time step and the fracture that the sheet and the test specimens share."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import diffrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Scalar

from owtjax.backend.loop_buffers import BUFFER_MARGIN, write_into_buffers
from owtjax.backend.sparse_updates import update_if
from owtjax.dynamics.vector import Vector
from owtjax.ice.dem.bonds import (
    BondArray,
    allocate_load_buffers,
    compute_bond_integrity,
    compute_bond_stresses,
    sum_bond_loads,
    write_bond_loads,
)
from owtjax.ice.dem.contacts import SphereLoads, add_contact_loads, create_zero_loads
from owtjax.ice.dem.lattice import Lattice
from owtjax.ice.dem.material import Material, SpherePose, SphereRates, Wrench
from owtjax.ice.dem.neighbours import NeighbourList, append_broken_bonds, is_list_stale, rebuild_neighbour_list
from owtjax.ice.dem.rotation import Quaternion
from owtjax.ice.type_aliases import RealScalar

REMOVED_SPHERE_OFFSET = 1e4  # m along y, further than any window is wide
STEPS_PER_CHECK = 9  # bonds are tested this often, which lets a crack run at a fifth of the speed of sound


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packing:
    """The state of the spheres and their bonds. The tuples have one array for each bond family of the lattice."""

    pose: SpherePose
    rates: SphereRates
    present: Bool[Array, " sites"]
    integrity: tuple[BondArray, ...]  # the fraction of its stiffness that a bond has kept
    strength_factors: tuple[BondArray, ...]  # a bond's strength over the material's
    neighbours: NeighbourList

    @classmethod
    def create_at_rest(cls, lattice: Lattice, present: ArrayLike, strength_factors: tuple[BondArray, ...]) -> Self:
        """Return unstrained spheres at the `present` sites, with a bond of `strength_factors` between neighbours."""
        zero = Vector.zeros(lattice.site_count)
        occupied = jnp.asarray(present)
        integrity = tuple(
            (family.slice_first_ends(occupied) & family.slice_second_ends(occupied) & bond_mask).astype(float)
            for family, bond_mask in zip(lattice.families, lattice.bond_masks, strict=True)
        )
        pose = SpherePose(zero, Quaternion.create_identity(lattice.site_count))
        neighbours = NeighbourList.create_empty(lattice)
        return cls(pose, SphereRates(zero, zero), occupied, integrity, strength_factors, neighbours)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StepBuffers:
    """Intermediate results that each step overwrites. `backend.loop_buffers` explains why a loop carries them."""

    extrapolated_pose: SpherePose
    bond_loads: list[Wrench]

    @classmethod
    def create_zeros(cls, lattice: Lattice) -> Self:
        """Return zeroed buffers for the spheres and bonds of `lattice`."""
        length = lattice.site_count + BUFFER_MARGIN
        return cls(SpherePose(Vector.zeros(length), Quaternion.create_identity(length)), allocate_load_buffers(lattice))


def sample_strength_factors(lattice: Lattice, scatter: RealScalar, key: PRNGKeyArray) -> tuple[BondArray, ...]:
    """Return log-normal factors on the bonds' strengths, with a mean of one and a logarithmic deviation `scatter`."""
    normal_samples = jax.random.normal(key, (len(lattice.families), lattice.site_count))
    factors = jnp.exp(scatter * normal_samples - scatter**2 / 2)
    return tuple(family.slice_first_ends(row) for family, row in zip(lattice.families, factors, strict=True))


def _compute_pose_rate(pose: SpherePose, rates: SphereRates) -> SpherePose:
    """Return the time derivative of `pose` for spheres that move at `rates`."""
    return SpherePose(rates.velocity, pose.rotation.compute_rate(rates.angular_velocity))


def step_spheres(
    material: Material,
    lattice: Lattice,
    packing: Packing,
    buffers: StepBuffers,
    body_force: Vector,
    point_loads: SphereLoads,
    dt: RealScalar,
) -> tuple[Packing, StepBuffers]:
    """Take one semi-implicit Euler step of `dt` (s) under the bonds, the contacts and the external loads.

    Those are `body_force` (N) and `point_loads` (N and N m) on each sphere. Return the new `packing`, and `buffers`
    holding this step's bond loads.
    """
    pose = packing.pose
    rates = packing.rates
    point_loads, neighbours = add_contact_loads(point_loads, material, lattice, pose, rates, packing.neighbours, dt)
    # A spring evaluated one relaxation time ahead equals that spring plus its dashpot.
    extrapolated_pose = jax.tree.map(
        lambda value, rate: value + material.relaxation_time * rate, pose, _compute_pose_rate(pose, rates)
    )
    extrapolated_pose = write_into_buffers(buffers.extrapolated_pose, extrapolated_pose, 0)
    bond_loads = write_bond_loads(material, lattice, extrapolated_pose, packing.integrity, buffers.bond_loads)

    # diffrax needs both halves of the state in one form, so the rates go in as a pose: the angular velocity is a
    # quaternion with no scalar part.
    def compute_accelerations(time: ArrayLike, pose: SpherePose, _: None) -> SpherePose:
        """Return the linear and angular accelerations of spheres at `pose`, by Newton's and Euler's equations."""
        bond_force, bond_torque = sum_bond_loads(material, lattice, pose, bond_loads)
        force = bond_force + body_force + Vector(*point_loads[:3])
        torque = bond_torque + Vector(*point_loads[3:])
        return SpherePose(force * (1 / material.mass), Quaternion(0.0, torque * (1 / material.inertia)))

    def compute_velocities(time: ArrayLike, motion: SpherePose, _: None) -> SpherePose:
        """Return the time derivative of the pose, from the linear and angular velocities in `motion`."""
        return _compute_pose_rate(pose, SphereRates(motion.displacement, motion.rotation.vector))

    terms = diffrax.ODETerm(compute_accelerations), diffrax.ODETerm(compute_velocities)
    motion = SpherePose(rates.velocity, Quaternion(0.0, rates.angular_velocity))
    motion, new_pose = diffrax.SemiImplicitEuler().step(terms, 0.0, dt, (motion, pose), None, None, False)[0]
    new_rates = SphereRates(motion.displacement, motion.rotation.vector)
    packing = replace(packing, pose=new_pose, rates=new_rates, neighbours=neighbours)
    return packing, StepBuffers(extrapolated_pose, bond_loads)


def fracture_bonds(
    material: Material,
    lattice: Lattice,
    packing: Packing,
    buffers: StepBuffers,
    reinforcement: Float[Array, " sites"],
    force_rebuild: Array | bool = False,
) -> Packing:
    """Return `packing` with the bonds that the loads in `buffers` overload damaged, and its neighbour list updated.

    A bond's strength is multiplied by the larger `reinforcement` of its two spheres. `force_rebuild` rebuilds the list
    even if it is not stale. The orientations are normalised too.
    """
    displacement = packing.pose.displacement
    integrity = []
    for index, family in enumerate(lattice.families):
        relative_displacement = family.slice_second_ends(displacement) - family.slice_first_ends(displacement)
        axis = Vector(*family.direction) + relative_displacement * (1 / material.diameter)
        end_reinforcement = jnp.maximum(family.slice_first_ends(reinforcement), family.slice_second_ends(reinforcement))
        load = family.slice_second_ends(buffers.bond_loads[index])
        stresses = compute_bond_stresses(material, axis, load, packing.strength_factors[index] * end_reinforcement)
        integrity.append(compute_bond_integrity(material, stresses, packing.integrity[index]))
    neighbours = _update_neighbour_list(lattice, packing, integrity, material.diameter, force_rebuild)
    pose = SpherePose(displacement, packing.pose.rotation.normalize_length())
    return replace(packing, pose=pose, integrity=tuple(integrity), neighbours=neighbours)


def _update_neighbour_list(
    lattice: Lattice, packing: Packing, integrity: list[BondArray], diameter: RealScalar, force_rebuild: Array | bool
) -> NeighbourList:
    """Return the neighbour list of `packing` after its bonds have fallen to `integrity`.

    It is rebuilt if it is stale or `force_rebuild` is true. Otherwise the newly broken bonds are appended.
    """
    displacement = packing.pose.displacement
    newly_broken = [(old > 0) & (new == 0) for old, new in zip(packing.integrity, integrity, strict=True)]
    needs_rebuild = force_rebuild | is_list_stale(packing.neighbours, displacement, packing.present, diameter)
    has_broken = jnp.stack([flags.any() for flags in newly_broken]).any()

    def append_new_pairs(neighbours: NeighbourList) -> NeighbourList:
        """Return `neighbours` with the ends of each newly broken bond as a pair."""
        return append_broken_bonds(neighbours, lattice, lattice.pack_bond_flags(newly_broken))

    def rebuild_list(neighbours: NeighbourList) -> NeighbourList:
        """Return a new list for the present positions and bonds, with the slip of `neighbours`."""
        bonded_bits = lattice.pack_bond_flags([family_integrity > 0 for family_integrity in integrity])
        return rebuild_neighbour_list(neighbours, lattice, displacement, packing.present, bonded_bits, diameter)

    neighbours = update_if(has_broken & ~needs_rebuild, append_new_pairs, packing.neighbours)
    return update_if(needs_rebuild, rebuild_list, neighbours)


def compute_bonded_fraction(lattice: Lattice, packing: Packing) -> Scalar:
    """Return the number of bonds that hold in `packing`, over the number that as many spheres have when unbroken."""
    unbroken_count = sum(bond_mask.sum() for bond_mask in lattice.bond_masks) * packing.present.mean()
    return jnp.asarray(sum((integrity > 0).sum() for integrity in packing.integrity) / unbroken_count)


def remove_spheres(lattice: Lattice, packing: Packing, removed: Bool[Array, " sites"]) -> Packing:
    """Return `packing` without the `removed` spheres and their bonds.

    They are displaced far along y, so that their pairs in the neighbour list cannot touch.
    """
    present = packing.present & ~removed
    integrity = tuple(
        family_integrity * (family.slice_first_ends(present) & family.slice_second_ends(present))
        for family, family_integrity in zip(lattice.families, packing.integrity, strict=True)
    )
    displacement = packing.pose.displacement
    displacement = replace(displacement, y=jnp.where(removed, REMOVED_SPHERE_OFFSET, displacement.y))
    return replace(packing, pose=replace(packing.pose, displacement=displacement), present=present, integrity=integrity)


@partial(jax.jit, static_argnames="lattice")
def simulate_free_motion(
    material: Material, lattice: Lattice, packing: Packing, dt: RealScalar, check_count: int
) -> Packing:
    """Return `packing` after `check_count` times `STEPS_PER_CHECK` steps of `dt` (s) under no external load."""
    no_force = Vector(0.0, 0.0, 0.0)
    reinforcement = jnp.ones(lattice.site_count)

    def take_step(_: Scalar, carry: tuple[Packing, StepBuffers]) -> tuple[Packing, StepBuffers]:
        """Return `carry` after one unloaded step."""
        return step_spheres(material, lattice, *carry, no_force, create_zero_loads(lattice), dt)

    def step_and_fracture(_: Scalar, carry: tuple[Packing, StepBuffers]) -> tuple[Packing, StepBuffers]:
        """Return `carry` after `STEPS_PER_CHECK` steps and one test of the bonds."""
        packing, buffers = jax.lax.fori_loop(0, STEPS_PER_CHECK, take_step, carry)
        return fracture_bonds(material, lattice, packing, buffers, reinforcement), buffers

    return jax.lax.fori_loop(0, check_count, step_and_fracture, (packing, StepBuffers.create_zeros(lattice)))[0]
