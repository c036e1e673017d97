"""The floating sheet of bonded spheres.

Within a step of the structure the sheet takes its own substeps, and moves its copy of the pile with them. It lists the
spheres near the face once, and tests its bonds every few substeps.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Scalar

from owtjax.backend.sparse_updates import find_ranked_indices, gather_rows, update_if
from owtjax.dynamics.vector import Vector
from owtjax.environment.constants import GRAVITY
from owtjax.ice.coupling import Pile
from owtjax.ice.dem.contacts import add_sphere_loads, create_zero_loads
from owtjax.ice.dem.crushing import CrushingSpring, FaceContacts, StructureFace, step_face_contacts
from owtjax.ice.dem.lattice import ROW_SPACING
from owtjax.ice.dem.material import Material, SphereRates, Wrench
from owtjax.ice.dem.packing import (
    STEPS_PER_CHECK,
    Packing,
    StepBuffers,
    fracture_bonds,
    remove_spheres,
    sample_strength_factors,
    step_spheres,
)
from owtjax.ice.dem.pile_axis import PileAxis
from owtjax.ice.dem.window import SheetWindow, find_sheet_spheres, shift_packing
from owtjax.ice.strength import MAX_FLAKE_RATIO, compute_strength_ratio
from owtjax.ice.type_aliases import HorizontalVector, RealScalar

DRAG_COEFFICIENT = 0.5
# The face loads single spheres, where real ice would spread the load through crushed ice. The contact's own failure
# represents the damage to the ice nearby, so bonds there are made stronger to avoid counting it twice.
FACE_REINFORCEMENT = 3.0
REINFORCED_DISTANCE = 1.5  # thicknesses from the face, over the outer half of which the reinforcement fades
CONTACT_MARGIN = 0.05  # diameters from the face within which even a sphere at rest is listed
ROUNDING_TOLERANCE = 1e-6  # keeps a whole number of substeps from being rounded up


class SheetState(eqx.Module):
    """The sheet between two steps of the structure. It holds all that is needed to draw it."""

    packing: Packing
    wear: Float[Array, " sites"]  # m crushed off each sphere's radius
    slip: Vector  # m, of its friction spring on the face
    drift: Scalar  # m since the window last shifted
    pile_position: HorizontalVector  # m, in the window
    floe_displacement: HorizontalVector  # m by which the floe has let the window move upstream
    vertical_force: Scalar  # N, upward on the structure, over the last step
    crushed_count: Int[Array, ""]  # spheres
    contact_overflow: Bool[Array, ""]  # whether more spheres touched the face than its list holds
    step_count: Int[Array, ""]  # of the structure
    diameter: RealScalar  # m, of a sphere
    face: StructureFace
    window: SheetWindow = eqx.field(static=True)

    def compute_positions(self) -> Vector:
        """Return the spheres' centres in m, in the drift frame."""
        return self.window.locate_sites(self.diameter, self.drift) + self.packing.pose.displacement


class _SubstepCarry(NamedTuple):
    """The values that change within one step of the structure."""

    packing: Packing
    buffers: StepBuffers
    contacts: FaceContacts
    axis: PileAxis


class Sheet(eqx.Module):
    """The properties of a sheet of close-packed spheres, and its step against a moving pile."""

    material: Material
    face: StructureFace
    modulus: Scalar  # Pa, of the sheet
    density: Scalar  # kg/m³, without mass scaling
    water_density: Scalar  # kg/m³
    speed: Scalar  # m/s
    face_strength: Scalar  # Pa, against the face: σ0 √(1 m² / A)
    transition_speed: Scalar  # m/s
    failure_deflection: Scalar  # m
    friction: Scalar  # on the face
    scatter: Scalar  # the logarithmic deviation of the bonds' strengths
    key_data: Array  # of the random key
    window: SheetWindow = eqx.field(static=True)
    max_substep: float = eqx.field(static=True)  # s
    contact_capacity: int = eqx.field(static=True)  # spheres that may touch the face at once

    @property
    def thickness(self) -> RealScalar:
        """The thickness of the ice in m."""
        return self.material.diameter * self.window.lattice.thickness

    def init_state(self) -> SheetState:
        """Return the sheet at rest, with the pile at the head of a channel, so that the load is steady at once."""
        lattice = self.window.lattice
        diameter = self.material.diameter
        bond_key, flake_key = self._derive_step_keys(0)
        site = self.window.locate_sites(diameter, 0.0)
        channel_distance, _ = self.face.compute_signed_distance(replace(site, x=jnp.minimum(site.x, 0)))
        gaps = jax.random.uniform(flake_key, channel_distance.shape) * (1 + MAX_FLAKE_RATIO) * self.failure_deflection
        wear = jnp.maximum(diameter / 2 - channel_distance + gaps, 0)
        strength_factors = sample_strength_factors(lattice, self.scatter, bond_key)
        return SheetState(
            packing=Packing.create_at_rest(lattice, wear < ROW_SPACING * diameter, strength_factors),
            wear=wear,
            slip=Vector.zeros(lattice.site_count),
            drift=jnp.zeros(()),
            pile_position=jnp.zeros(2),
            floe_displacement=jnp.zeros(2),
            vertical_force=jnp.zeros(()),
            crushed_count=jnp.zeros((), jnp.int32),
            contact_overflow=jnp.array(False),
            step_count=jnp.zeros((), jnp.int32),
            diameter=diameter,
            face=self.face,
            window=self.window,
        )

    def advance_state(self, state: SheetState, pile: Pile, dt: float) -> tuple[SheetState, HorizontalVector]:
        """Return `state` after a step `dt` (s) of the structure against `pile`, and the mean force on it in N."""
        site_count = self.window.lattice.site_count
        bond_key, flake_key = self._derive_step_keys(state.step_count + 1)
        state = replace(state, pile_position=pile.position + state.floe_displacement, step_count=state.step_count + 1)
        state = self._remove_spent_spheres(state)
        state, has_shifted = self._shift_window_if_due(state, bond_key)
        contacts, reinforcement, overflowed = self._list_face_contacts(state, pile, dt, flake_key)
        packing, _, contacts, axis = self._integrate_substeps(state, contacts, reinforcement, has_shifted, pile, dt)

        def store_contact_values(by_site: Array, by_contact: Array) -> Array:
            """Return `by_site` with each valid contact's entry of `by_contact` written at its sphere's index."""
            indices = jnp.where(contacts.is_valid, contacts.sphere_indices, site_count)
            return by_site.at[indices].set(by_contact, mode="drop")

        state = replace(
            state,
            packing=packing,
            wear=store_contact_values(state.wear, contacts.wear),
            slip=Vector.zeros(site_count).map(store_contact_values, contacts.slip),
            drift=state.drift + self.speed * dt,
            contact_overflow=state.contact_overflow | overflowed,
            floe_displacement=axis.floe_displacement,
            vertical_force=axis.impulse[2] / dt,
        )
        return state, axis.impulse[:2] / dt

    def _derive_step_keys(self, step_index: Scalar | int) -> PRNGKeyArray:
        """Return two random keys for step `step_index` of the structure: for new bonds, and for flakes."""
        return jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(self.key_data), step_index))

    def _remove_spent_spheres(self, state: SheetState) -> SheetState:
        """Return `state` without the spheres that are fully crushed, which are counted, or have left the window."""
        diameter = self.material.diameter
        present = state.packing.present
        crushed = present & (state.wear >= ROW_SPACING * diameter)
        removed = crushed | (present & self.window.find_escaped_spheres(state.compute_positions(), diameter))
        packing = update_if(
            removed.any(), lambda packing: remove_spheres(self.window.lattice, packing, removed), state.packing
        )
        return replace(state, packing=packing, crushed_count=state.crushed_count + crushed.sum(dtype=jnp.int32))

    def _shift_window_if_due(self, state: SheetState, key: PRNGKeyArray) -> tuple[SheetState, Bool[Array, ""]]:
        """Admit a new column, with bonds drawn from `key`, once the ice of `state` has drifted by one diameter.

        Return the state, and whether the window shifted. A window with fixed edges never does.
        """
        if self.window.has_fixed_edges:
            return state, jnp.array(False)
        lattice = self.window.lattice
        diameter = self.material.diameter

        def shift_downstream(by_site: Array) -> Array:
            """Return `by_site` moved one site downstream, with zeros in the first column."""
            return jnp.where(lattice.column_position < 1, 0, jnp.roll(by_site, 1))

        def shift_state(state: SheetState) -> SheetState:
            """Return `state` with every sphere one site downstream, and one diameter less of drift."""
            return replace(
                state,
                packing=shift_packing(lattice, state.packing, diameter, self.scatter, key),
                wear=shift_downstream(state.wear),
                slip=state.slip.map(shift_downstream),
                drift=state.drift - diameter,
            )

        is_due = state.drift >= diameter
        return update_if(is_due, shift_state, state), is_due

    def _list_face_contacts(
        self, state: SheetState, pile: Pile, dt: float, key: PRNGKeyArray
    ) -> tuple[FaceContacts, Float[Array, " sites"], Bool[Array, ""]]:
        """List the spheres of `state` that can reach the face of `pile` within `dt` (s), with flakes drawn from `key`.

        Returns:
            The list, the factor on the strength of every sphere's bonds, and whether the list overflowed.
        """
        diameter = self.material.diameter
        packing = state.packing
        site = self.window.locate_sites(diameter, state.drift)
        pile_position = Vector(state.pile_position[0], state.pile_position[1], 0.0)
        distance, normal = self.face.compute_signed_distance(site + packing.pose.displacement - pile_position)
        relative_velocity = packing.rates.velocity + Vector(self.speed - pile.velocity[0], -pile.velocity[1], 0.0)
        max_speed = relative_velocity.norm() + dt * jnp.abs(pile.free_acceleration).sum()
        can_touch = distance + state.wear - diameter / 2 < CONTACT_MARGIN * diameter + 2 * dt * max_speed

        running_count = jnp.cumsum(packing.present & can_touch, dtype=jnp.int32)
        ranks = 1 + jnp.arange(self.contact_capacity)
        indices = jnp.minimum(find_ranked_indices(running_count, ranks), len(running_count) - 1)
        site, wear, slip, is_in_sheet, is_face_vertical = gather_rows(
            (site, state.wear, state.slip, find_sheet_spheres(packing, diameter), normal.z == 0), indices
        )
        contacts = FaceContacts(
            sphere_indices=indices,
            is_valid=ranks <= running_count[-1],
            site=site,
            is_loose=~is_in_sheet,
            vertical_arm=-site.z * (is_in_sheet & is_face_vertical),  # a vertical face loads the sheet's mid-plane
            wear=wear,
            slip=slip,
            flake_fraction=jax.random.uniform(key, (self.contact_capacity,)),
        )
        return contacts, self._compute_reinforcement(distance), running_count[-1] > self.contact_capacity

    def _compute_reinforcement(self, face_distance: Float[Array, " sites"]) -> Float[Array, " sites"]:
        """Return the factor on the bond strength of spheres at `face_distance` (m). It is infinite on the boundary."""
        proximity = jnp.clip(2 - 2 * face_distance / (REINFORCED_DISTANCE * self.thickness), 0, 1)
        return jnp.where(self.window.boundary_mask, jnp.inf, 1 + (FACE_REINFORCEMENT - 1) * proximity)

    def _integrate_substeps(
        self,
        state: SheetState,
        contacts: FaceContacts,
        reinforcement: Float[Array, " sites"],
        has_shifted: Bool[Array, ""],
        pile: Pile,
        dt: float,
    ) -> _SubstepCarry:
        """Step the spheres of `state`, their `contacts` with the face, and `pile` together over `dt` (s).

        `reinforcement` multiplies the strength of each sphere's bonds. If the window `has_shifted`, the neighbour list
        is rebuilt at the first test of the bonds.
        """
        material = self.material
        lattice = self.window.lattice
        check_count = math.ceil(dt / self.max_substep / STEPS_PER_CHECK - ROUNDING_TOLERANCE)
        substeps_per_check = math.ceil(dt / self.max_substep / check_count - ROUNDING_TOLERANCE)
        substep = dt / (check_count * substeps_per_check)
        edge_stiffness, edge_damping = self.window.compute_edge_supports(material, self.modulus, state.drift)
        edge_stiffness *= find_sheet_spheres(state.packing, material.diameter) | self.window.boundary_mask
        floe = self.window.compute_floe_support(material, self.modulus, self.density)
        spring = self._build_crushing_spring()

        def take_substep(carry: _SubstepCarry, time: Scalar, damping: Float[Array, " sites"]) -> _SubstepCarry:
            """Advance `carry` by one substep from `time` (s into the step), with `damping` (N s/m) on each sphere."""
            packing, buffers, contacts, axis = carry
            contacts, face_load = self._crush_against_face(carry, spring, time, substep)
            loads = add_sphere_loads(create_zero_loads(lattice), contacts.sphere_indices, face_load, contacts.is_valid)
            body_force = self._compute_buoyancy(packing.pose.displacement.z) - packing.rates.velocity * damping
            body_force -= edge_stiffness.map(jnp.multiply, packing.pose.displacement)
            packing, buffers = step_spheres(material, lattice, packing, buffers, body_force, loads, substep)
            pile_force = -jnp.stack([component.sum() for component in face_load[0]])
            axis = axis.apply_force(pile_force, pile, floe, time + (substep - dt) / 2, substep)
            return _SubstepCarry(packing, buffers, contacts, axis)

        def step_and_fracture(check_index: Scalar, carry: _SubstepCarry) -> _SubstepCarry:
            """Advance `carry` through the substeps before test `check_index` of the bonds, and make that test."""
            damping = edge_damping + self._compute_drag_damping(carry.packing.rates.velocity)
            carry = jax.lax.fori_loop(
                0,
                substeps_per_check,
                lambda index, carry: take_substep(carry, (check_index * substeps_per_check + index) * substep, damping),
                carry,
            )
            force_rebuild = has_shifted & (check_index == 0)
            packing = fracture_bonds(material, lattice, carry.packing, carry.buffers, reinforcement, force_rebuild)
            return carry._replace(packing=packing)

        axis = PileAxis.from_pile(pile, state.floe_displacement)
        initial = _SubstepCarry(state.packing, StepBuffers.create_zeros(lattice), contacts, axis)
        return jax.lax.fori_loop(0, check_count, step_and_fracture, initial)

    def _build_crushing_spring(self) -> CrushingSpring:
        """Return the spring that reaches `face_strength` over one sphere's part of the face at `failure_deflection`.

        If that is stiffer than a bond, which would shorten the stable step, the deflection is raised instead.
        """
        material = self.material
        failure_force = self.face_strength * self.window.lattice.site_volume * material.diameter**2 / ROW_SPACING
        stiffness = failure_force / self.failure_deflection
        return CrushingSpring(
            stiffness=jnp.minimum(stiffness, material.stiffness),
            failure_deflection=self.failure_deflection * jnp.maximum(1, stiffness / material.stiffness),
            max_flake=MAX_FLAKE_RATIO * self.failure_deflection,
            friction=self.friction,
        )

    def _crush_against_face(
        self, carry: _SubstepCarry, spring: CrushingSpring, time: Scalar, substep: float
    ) -> tuple[FaceContacts, Wrench]:
        """Step the face contacts of `carry` by `substep` (s) from `time` (s into the step), at Määttänen's strength.

        Return the contacts, and the force (N) and torque (N m) that their `spring` puts on each listed sphere.
        """
        packing, _, contacts, axis = carry
        displacement, rates = gather_rows((packing.pose.displacement, packing.rates), contacts.sphere_indices)
        face_x, face_y = axis.position + axis.floe_displacement
        face_vx, face_vy = axis.velocity + axis.floe_velocity
        position = contacts.site + displacement + Vector(self.speed * time - face_x, -face_y, 0.0)
        rates = SphereRates(rates.velocity + Vector(self.speed - face_vx, -face_vy, 0.0), rates.angular_velocity)
        strength_ratio = compute_strength_ratio(jnp.maximum(self.speed - axis.velocity[0], 0) / self.transition_speed)
        return step_face_contacts(self.material, self.face, spring, contacts, position, rates, strength_ratio, substep)

    def _compute_buoyancy(self, heave: Float[Array, " sites"]) -> Vector:
        """Return buoyancy less weight in N, for spheres that have risen by `heave` (m) from their sites.

        A sphere counts as its slab of the sheet, so the sheet floats as ice does.
        """
        lattice = self.window.lattice
        draft_in_layers = lattice.layer_count * self.density / self.water_density - lattice.layer_index
        submerged_fraction = jnp.clip(draft_in_layers - heave * (lattice.layer_count / self.thickness), 0, 1)
        volume = lattice.site_volume * self.material.diameter**3
        net_density = self.water_density * submerged_fraction - self.density
        return Vector(0.0, 0.0, net_density * (GRAVITY * volume))

    def _compute_drag_damping(self, velocity: Vector) -> Float[Array, " sites"]:
        """Return the quadratic drag on spheres at `velocity` (m/s) as a dashpot in N s/m, scaled as their mass is.

        The water drifts with the ice.
        """
        material = self.material
        true_mass = self.density * (self.window.lattice.site_volume * material.diameter**3)
        drag_per_mass = 0.5 * self.water_density * DRAG_COEFFICIENT * material.bond_area / true_mass
        return material.mass * drag_per_mass * velocity.norm()
