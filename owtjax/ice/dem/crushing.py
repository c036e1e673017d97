"""The structure's face, and the crushing of the spheres that touch it.

Ice crushes to powder on a scale far below a sphere's, and that takes a thousand times the energy that bonds can
store. So a sphere against the face is a spring that fails when its pressure reaches Määttänen's σc(v − ẋ). It then
loses that compression and a random flake from its radius. Once it has lost a row's spacing it is removed, and the work
done on it is the mean pressure times the volume of ice that it represented.

On a slope the ice slides up and is not confined, so nothing flakes off. The edge is ground down at the strength at
rest, and its contact grows until the sheet fails in bending.
"""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Scalar

from owtjax.dynamics.vector import Vector
from owtjax.ice.dem.contacts import compute_contact_force
from owtjax.ice.dem.lattice import ROW_SPACING
from owtjax.ice.dem.material import Material, SphereRates, Wrench
from owtjax.ice.type_aliases import RealScalar

AXIS_EPSILON = 1e-12  # m², keeps the normal finite on the pile's axis
# Adding the golden ratio modulo 1 spreads the flakes of a sphere that fails again before the next random draw.
GOLDEN_FRACTION = 0.618


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StructureFace:
    """A vertical pile, with or without a cone that narrows upward into it. The origin is on the waterline."""

    radius: RealScalar  # m, of the pile
    cone_radius: RealScalar | None = None  # m, at the waterline
    cone_angle: RealScalar | None = None  # rad, from the horizontal

    @property
    def waterline_radius(self) -> RealScalar:
        """The radius in m at the waterline: the cone's if there is one."""
        return self.radius if self.cone_radius is None else self.cone_radius

    def compute_signed_distance(self, point: Vector) -> tuple[Array, Vector]:
        """Return the distance in m of each `point` (m) outside the face, and the face's outward normal there."""
        axis_distance = jnp.sqrt(point.x**2 + point.y**2 + AXIS_EPSILON)
        pile_normal = Vector(point.x / axis_distance, point.y / axis_distance, jnp.zeros_like(axis_distance))
        pile_distance = axis_distance - self.radius
        if self.cone_angle is None:
            return pile_distance, pile_normal
        sin, cos = jnp.sin(self.cone_angle), jnp.cos(self.cone_angle)
        cone_distance = (axis_distance - self.waterline_radius) * sin + point.z * cos
        cone_normal = Vector(pile_normal.x * sin, pile_normal.y * sin, cos)
        normal = cone_normal.map(lambda cone, pile: jnp.where(cone_distance < pile_distance, cone, pile), pile_normal)
        return jnp.minimum(pile_distance, cone_distance), normal


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FaceContacts:
    """A fixed-capacity list of the spheres that may touch the face during one step of the structure."""

    sphere_indices: Int[Array, " capacity"]
    is_valid: Bool[Array, " capacity"]  # false for the entries that only pad the list
    site: Vector  # m, from the pile's axis at rest
    is_loose: Bool[Array, " capacity"]  # only loose spheres have a dashpot; the sheet damps its own
    vertical_arm: Float[Array, " capacity"]  # m up from a sphere's centre to where the face presses on it
    wear: Float[Array, " capacity"]  # m lost from its radius
    slip: Vector  # m, of its friction spring
    flake_fraction: Float[Array, " capacity"]  # the size of its next flake over the largest


@dataclass(frozen=True)
class CrushingSpring:
    """The spring by which a sphere bears on the face."""

    stiffness: Scalar  # N/m
    failure_deflection: Scalar  # m at which it reaches the strength at rest
    max_flake: Scalar  # m
    friction: Scalar


def step_face_contacts(
    material: Material,
    face: StructureFace,
    spring: CrushingSpring,
    contacts: FaceContacts,
    position: Vector,
    rates: SphereRates,
    strength_ratio: Scalar,
    dt: float,
) -> tuple[FaceContacts, Wrench]:
    """Step the crushing of the spheres in `contacts` against `face` by `dt` (s).

    Their `position` (m) and `rates` are relative to the face. On a vertical face a contact fails at `strength_ratio`
    times the strength of `spring` at rest, and loses a flake. On a slope it is ground down.

    Returns:
        `contacts` with their new wear and slip, and the force (N) and torque (N m) on each of their spheres.
    """
    distance, normal = face.compute_signed_distance(position)
    is_active = contacts.is_valid & (contacts.wear < ROW_SPACING * material.diameter)
    overlap = jnp.where(is_active, material.diameter / 2 - contacts.wear - distance, 0)
    arm = normal * -distance + Vector(0.0, 0.0, contacts.vertical_arm)
    velocity = rates.velocity + rates.angular_velocity.cross(arm)

    is_sloping = normal.z > 0
    failure_overlap = strength_ratio * spring.failure_deflection
    failed = ~is_sloping & (overlap > failure_overlap)
    grinding_wear = is_sloping * jnp.maximum(overlap - spring.failure_deflection, 0)
    overlap = jnp.where(failed, 0, overlap - grinding_wear)

    material = replace(material, relaxation_time=material.relaxation_time * contacts.is_loose, friction=spring.friction)
    force, slip = compute_contact_force(material, spring.stiffness, overlap, normal, velocity, contacts.slip, dt)

    flake_fraction = contacts.flake_fraction
    wear = contacts.wear + jnp.where(failed, failure_overlap + spring.max_flake * flake_fraction, grinding_wear)
    increment = jnp.where(flake_fraction < 1 - GOLDEN_FRACTION, GOLDEN_FRACTION, GOLDEN_FRACTION - 1)
    flake_fraction = jnp.where(failed, flake_fraction + increment, flake_fraction)
    return replace(contacts, wear=wear, slip=slip, flake_fraction=flake_fraction), (force, arm.cross(force))
