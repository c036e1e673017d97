"""Contact with friction, between loose spheres, across cracks, and against the structure.

A contact pushes with a spring and a dashpot, and never pulls. A second spring, across the contact, stretches as the
surfaces slide and slips at Coulomb's limit (Cundall and Strack).
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Scalar

from owtjax.backend.kernel import materialize_arrays, materialize_result
from owtjax.backend.loop_buffers import write_into_buffers
from owtjax.backend.sparse_updates import gather_rows, scatter_add_columns, slice_rows
from owtjax.dynamics.vector import Vector
from owtjax.ice.dem.lattice import Lattice
from owtjax.ice.dem.material import SHEAR_STIFFNESS_RATIO, Material, SpherePose, SphereRates, Wrench
from owtjax.ice.dem.neighbours import NeighbourList, compute_chunk_size, count_chunks
from owtjax.ice.type_aliases import RealScalar

SphereLoads = Float[Array, "6 sites"]  # the force in N, then the torque in N m


@materialize_result
def _deform_contact_springs(
    material: Material, overlap: Array, normal: Vector, velocity: Vector, slip: Vector, dt: RealScalar
) -> tuple[Array, Vector]:
    """Return the normal spring's compression, with its dashpot's share, and the tangential spring's trial stretch.

    Both are in m. The stretch is `slip` plus the sliding at `velocity` over `dt`, in the plane across `normal`.
    """
    compression = jnp.maximum(overlap - material.relaxation_time * velocity.dot(normal), 0)
    return jnp.where(overlap > 0, compression, 0), (slip + velocity * dt).project_onto_plane(normal)


@materialize_result
def _sum_spring_forces(stiffness: RealScalar, normal: Vector, compression: Array, slip: Vector) -> Vector:
    """Return the force in N of contacts of a normal `stiffness` (N/m), from their `compression` and `slip` in m."""
    return (normal * compression - slip * SHEAR_STIFFNESS_RATIO) * stiffness


def compute_contact_force(
    material: Material,
    stiffness: RealScalar,
    overlap: Array,
    normal: Vector,
    velocity: Vector,
    slip: Vector,
    dt: RealScalar,
) -> tuple[Vector, Vector]:
    """Step linear spring-dashpot contacts with Coulomb friction.

    Args:
        material: Gives the friction coefficient and the dashpot's relaxation time.
        stiffness: Of the normal spring, in N/m.
        overlap: Of the two surfaces in m; negative for a gap.
        normal: The unit vector that points into the body on which the force acts.
        velocity: Of that body's surface relative to the other's, in m/s.
        slip: The tangential spring's stretch in m before the step.
        dt: The step in s.

    Returns:
        The force in N, and the `slip` after the step.
    """
    compression, slip = _deform_contact_springs(material, overlap, normal, materialize_arrays(velocity), slip, dt)
    max_slip = material.friction / SHEAR_STIFFNESS_RATIO * compression
    slip_length = jnp.maximum(slip.norm(), max_slip)
    slip = slip.map(lambda component: component * max_slip / slip_length)
    return _sum_spring_forces(stiffness, normal, compression, slip), slip


def create_zero_loads(lattice: Lattice) -> SphereLoads:
    """Return a zero force and torque for every site of `lattice`."""
    return jnp.zeros((6, lattice.site_count))


def add_sphere_loads(
    loads: SphereLoads, sphere_indices: Int[Array, " contacts"], wrench: Wrench, mask: Bool[Array, " contacts"]
) -> SphereLoads:
    """Return `loads` with the forces and torques of `wrench` added at `sphere_indices`, wherever `mask` is true."""
    return scatter_add_columns(loads, sphere_indices, jnp.stack(jax.tree.leaves(wrench)), mask)


@materialize_result
def _compute_pair_kinematics(
    sites: Vector, diameter: RealScalar, displacement: Vector, rates: SphereRates, first: Array, second: Array
) -> tuple[Vector, Vector, Vector]:
    """Return the position (m) and velocity (m/s) of spheres `first` relative to `second`, and their summed rad/s.

    `first` and `second` are indices into `sites` (in diameters), `displacement` and `rates`.
    """
    first_site, first_displacement, first_rates = gather_rows((sites, displacement, rates), first)
    second_site, second_displacement, second_rates = gather_rows((sites, displacement, rates), second)
    return (
        (first_site - second_site) * diameter + (first_displacement - second_displacement),
        first_rates.velocity - second_rates.velocity,
        first_rates.angular_velocity + second_rates.angular_velocity,
    )


def add_contact_loads(
    loads: SphereLoads,
    material: Material,
    lattice: Lattice,
    pose: SpherePose,
    rates: SphereRates,
    neighbours: NeighbourList,
    dt: RealScalar,
) -> tuple[SphereLoads, NeighbourList]:
    """Return `loads` plus the contact loads between the pairs in `neighbours`, and that list with its slip updated.

    The spheres are at `pose`, and slide at `rates` for `dt` (s).
    """
    sites = Vector(*jnp.asarray(lattice.sites))
    chunk_size = compute_chunk_size(lattice.site_count)

    def add_chunk_loads(chunk_index: Scalar, carry: tuple[SphereLoads, Vector]) -> tuple[SphereLoads, Vector]:
        """Update `carry`, the spheres' loads and all pairs' slip, for the pairs in chunk `chunk_index`."""
        loads, all_slips = carry
        start = chunk_index * chunk_size
        first, second, slip = slice_rows((neighbours.first, neighbours.second, all_slips), start, chunk_size)
        separation, relative_velocity, angular_velocity_sum = _compute_pair_kinematics(
            sites, material.diameter, pose.displacement, rates, first, second
        )
        distance = separation.norm()
        normal = separation * (1 / distance)
        overlap = jnp.where(start + jnp.arange(chunk_size) < neighbours.count, material.diameter - distance, 0)
        surface_velocity = relative_velocity - angular_velocity_sum.cross(separation) * 0.5
        force, slip = compute_contact_force(material, material.stiffness, overlap, normal, surface_velocity, slip, dt)
        torque = force.cross(separation) * 0.5
        on_first = first, (force, torque), overlap > 0
        on_second = second, (force * -1, torque), overlap > 0
        loads = add_sphere_loads(loads, *jax.tree.map(jnp.append, on_first, on_second))
        return loads, write_into_buffers(all_slips, slip, start)

    chunk_count = count_chunks(neighbours.count, chunk_size)
    loads, slip = jax.lax.fori_loop(0, chunk_count, add_chunk_loads, (loads, neighbours.slip))
    return loads, replace(neighbours, slip=slip)
