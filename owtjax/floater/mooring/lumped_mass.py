"""Mooring lines as chains of point masses (Hall and Goupee 2015).

    (m + added mass) r'' = tension of the two segments + drag + seabed contact - submerged weight

A segment's tension T follows from its strain by EA ε + BA ε' = T - T₀² / T. It is elastic when taut, and goes slack
gradually, as a sagging length of chain does. An abrupt max(0, ·) would make slack segments chatter chaotically, and the
gradient useless.

A node carries half of each neighbouring segment: its submerged weight, Morison's drag and added mass normal to the line
and along it, and the seabed's spring and dashpot. The water moves with the current alone. The nodes are integrated by
the symplectic Euler method, in substeps short enough for the axial waves, while the fairleads follow a cubic through
the body's last two samples.

The state is the nodes' displacement from the initial shape, which keeps the strain accurate in float32. `node_layout`
describes the arrays.
"""

import math
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from owtjax.backend.fusion import fuse_and_checkpoint
from owtjax.backend.kernel import materialize_result
from owtjax.channels import Channel, Fault
from owtjax.dynamics import Load, Motion
from owtjax.dynamics.vector import Vector
from owtjax.environment.current import CurrentTable, compute_current_velocity
from owtjax.floater.mooring.catenary import compute_fairlead_forces, compute_fairlead_span
from owtjax.floater.mooring.lines import (
    AnyArray,
    LineVectors,
    MooringLines,
    compute_resultant,
    compute_tension_channels,
    rotate_points,
)
from owtjax.floater.mooring.node_layout import (
    PerNode,
    PerSegment,
    add_ghost_nodes,
    add_neighbours,
    flatten_nodes,
    flatten_segments,
    remove_ghost_nodes,
    subtract_neighbours,
)
from owtjax.floater.mooring.segments import LumpedCatenary, compute_axial_damping, compute_max_stable_substep

SUBSTEP_SAFETY_FACTOR = 0.85  # of the stable substep; the margin lets a traced stiffness grow
SUBSTEP_COUNTS_PER_OCTAVE = 4
CONTACT_SMOOTHING_RATIO = 0.2  # of a node's weight: the force over which seabed contact sets in
# A seabed too stiff for the substep Δt is softened to these: either stops a node within millimetres.
MAX_SEABED_STIFFNESS = 0.25  # × mass / Δt²
MAX_SEABED_DAMPING = 0.75  # × mass / Δt
SQRT_EPSILON = 1e-14  # N²; keeps a square root differentiable on inactive segments

SUBSTEP_UNSTABLE = Fault(
    "mooring.substep_unstable",
    "the chains are too stiff for the substep planned; set nearer mooring values before tracing them",
)


class NodeState(NamedTuple):
    """The motion of every node, ghost nodes included."""

    displacement: Vector  # m, from the initial shape
    velocity: Vector  # m/s


class PrescribedVelocity(NamedTuple):
    """The velocity in m/s of the lines' end nodes, as a quadratic in the elapsed fraction of the body's step."""

    constant: Vector
    linear: Vector
    quadratic: Vector

    def evaluate_at(self, step_fraction: Scalar) -> Vector:
        """Return the velocity in m/s at `step_fraction`, from 0 to 1. It is zero at every node but the fairleads."""
        return self.constant + (self.linear + self.quadratic * step_fraction) * step_fraction


class LumpedMassLines(eqx.Module):
    """The equations of motion of the nodes, with the properties of every segment and node."""

    initial_segment: Vector  # m, from each node to the next
    unstretched_length: PerSegment  # m; zero for an inactive segment
    axial_stiffness: PerSegment  # EA / L, N/m
    axial_damping: PerSegment  # BA / L, N s/m
    slack_tension: PerSegment  # T₀, N
    initial_height: PerNode  # m, above the seabed
    water_velocity: Vector  # m/s
    weight: PerNode  # N, submerged
    normal_inverse_mass: PerNode  # 1/kg, added mass included; zero at both ends of a line
    axial_inverse_mass: PerNode
    normal_drag: PerNode  # N s²/m²
    axial_drag: PerNode
    seabed_stiffness: PerNode  # N/m
    seabed_damping: PerNode  # N s/m

    def compute_node_forces(self, nodes: NodeState) -> tuple[Vector, Vector]:
        """Return the net force in N on each of the `nodes`, and the line's unit tangent there."""
        segment = self._compute_segment_vectors(nodes.displacement)
        tension = self._compute_tension_vectors(segment, nodes.velocity.map(subtract_neighbours))
        tangent = _compute_tangents(segment)
        displacement = nodes.displacement.map(remove_ghost_nodes)
        velocity = nodes.velocity.map(remove_ghost_nodes)
        drag = self._compute_morison_drag(velocity, tangent)
        contact = self._compute_seabed_contact(displacement.z, velocity.z)
        return self._sum_node_forces(tension, drag, contact), tangent

    @materialize_result
    def _compute_segment_vectors(self, displacement: Vector) -> Vector:
        """Return the vector in m from each node to the next, for the nodes' `displacement`; zero if inactive."""
        is_active = jnp.sign(self.unstretched_length)
        return self.initial_segment + displacement.map(subtract_neighbours) * is_active

    @materialize_result
    def _compute_tension_vectors(self, segment: Vector, segment_rate: Vector) -> Vector:
        """Return each segment's force in N on its first node, from the `segment` vector (m) and its rate (m/s)."""
        length = segment.norm()
        linear_tension = self._compute_linear_tension(length, segment.dot(segment_rate) / length)
        return segment * self._compute_tension_per_length(linear_tension, length)

    @materialize_result
    def _compute_linear_tension(self, length: PerSegment, length_rate: PerSegment) -> PerSegment:
        """Return EA ε + BA ε' in N, from each segment's `length` (m) and `length_rate` (m/s). It may be negative."""
        return self.axial_stiffness * (length - self.unstretched_length) + self.axial_damping * length_rate

    @materialize_result
    def _compute_tension_per_length(self, linear_tension: PerSegment, length: PerSegment) -> PerSegment:
        """Return T / `length` in N/m, where the tension T > 0 solves `linear_tension` = T - T₀² / T."""
        return _rectify_smoothly(linear_tension, self.slack_tension) / length

    def _compute_morison_drag(self, velocity: Vector, tangent: Vector) -> Vector:
        """Return the quadratic drag in N on nodes with `velocity` (m/s), normal to the unit `tangent` and along it."""
        flow = self._compute_relative_flow(velocity)
        axial_speed = _project_on_tangent(flow, tangent)
        normal_flow = flow - tangent * axial_speed
        normal_force = normal_flow * (self.normal_drag * normal_flow.norm())
        axial_force = tangent * (self.axial_drag * jnp.abs(axial_speed) * axial_speed)
        return normal_force + axial_force

    @materialize_result
    def _compute_relative_flow(self, velocity: Vector) -> Vector:
        """Return the water's velocity in m/s relative to nodes that move with `velocity`."""
        return self.water_velocity - velocity

    def _compute_seabed_contact(self, z_displacement: PerNode, z_velocity: PerNode) -> PerNode:
        """Return the seabed's upward force in N on each node: the positive part of its spring and dashpot's force."""
        linear_force = self._compute_linear_seabed_force(z_displacement, z_velocity)
        return _rectify_smoothly(linear_force, CONTACT_SMOOTHING_RATIO * self.weight)

    @materialize_result
    def _compute_linear_seabed_force(self, z_displacement: PerNode, z_velocity: PerNode) -> PerNode:
        """Return the upward force in N of the seabed's spring and dashpot, which is negative above the seabed.

        The spring is preloaded by the node's weight, so that a node at rest on the seabed is at height zero.
        """
        height = self.initial_height + z_displacement
        return self.weight - self.seabed_stiffness * height - self.seabed_damping * z_velocity

    @materialize_result
    def _sum_node_forces(self, tension: Vector, drag: Vector, contact: PerNode) -> Vector:
        """Return each node's net force in N: its two segments' `tension`, `drag`, upward `contact`, and its weight."""
        return tension.map(subtract_neighbours) + drag + Vector(0.0, 0.0, contact - self.weight)

    def _compute_acceleration(self, force: Vector, tangent: Vector) -> Vector:
        """Return the acceleration in m/s² that `force` gives nodes whose added mass differs along the `tangent`."""
        return force * self.normal_inverse_mass + tangent * self._compute_extra_axial_acceleration(force, tangent)

    @materialize_result
    def _compute_extra_axial_acceleration(self, force: Vector, tangent: Vector) -> PerNode:
        """Return what `force` adds to the acceleration along `tangent`, in m/s², as the added mass there is less."""
        return (self.axial_inverse_mass - self.normal_inverse_mass) * force.dot(tangent)

    def integrate_substeps(
        self, nodes: NodeState, end_velocity: PrescribedVelocity, substep: Scalar | float, step_fractions: Array
    ) -> NodeState:
        """Return `nodes` after one symplectic Euler step of `substep` seconds for each of `step_fractions`.

        The fairleads and anchors move with `end_velocity`, evaluated at those fractions of the body's step.
        """

        def take_substep(nodes: NodeState, step_fraction: Scalar) -> tuple[NodeState, None]:
            acceleration = self._compute_acceleration(*self.compute_node_forces(nodes))
            free_velocity = nodes.velocity.map(remove_ghost_nodes) + acceleration * substep
            velocity = free_velocity.map(
                lambda free, prescribed: add_ghost_nodes(jnp.where(self.normal_inverse_mass > 0, free, prescribed)),
                end_velocity.evaluate_at(step_fraction),
            )
            return NodeState(nodes.displacement + velocity * substep, velocity), None

        nodes, _ = jax.lax.scan(jax.checkpoint(take_substep, prevent_cse=False), nodes, step_fractions)
        return nodes


@materialize_result
def _compute_tangents(segment: Vector) -> Vector:
    """Return the line's unit tangent at each node, along the chord between its neighbours, from `segment` vectors."""
    chord = _compute_chords(segment)
    return chord * (1 / chord.norm())


@materialize_result
def _compute_chords(segment: Vector) -> Vector:
    """Return the vector from each node's previous neighbour to its next, as the sum of its two `segment` vectors."""
    return segment.map(add_neighbours)


@materialize_result
def _project_on_tangent(vector: Vector, tangent: Vector) -> PerNode:
    """Return the component of `vector` along the unit `tangent`."""
    return vector.dot(tangent)


def _rectify_smoothly(force: Array, smoothing: Array) -> Array:
    """Return max(0, `force`) with a rounded corner: the P > 0 for which `force` = P - `smoothing`² / P."""
    return (force + jnp.sqrt(force**2 + 4 * smoothing**2 + SQRT_EPSILON)) / 2


def plan_substeps(lines: MooringLines, step: float) -> int:
    """Return the number of stable substeps of `lines` in one `step` of the body, in s.

    It is rounded up on a geometric scale, so that similar lines share compiled code.
    """
    min_count = step / (SUBSTEP_SAFETY_FACTOR * compute_max_stable_substep(lines))
    octaves = math.ceil(SUBSTEP_COUNTS_PER_OCTAVE * math.log2(min_count)) / SUBSTEP_COUNTS_PER_OCTAVE
    return math.ceil(2**octaves)


class LumpedMassState(NamedTuple):
    """The lines at the latest sample. Saved Kalman gains depend on the order and shapes of its array leaves."""

    equations: LumpedMassLines
    nodes: NodeState
    initial_fairlead_offset: LineVectors  # m, from the anchors
    fairlead_velocity: LineVectors  # m/s
    fairlead_forces: LineVectors  # N, on the body
    force: Float[Array, " 6"]  # their resultant


class LumpedMassMooring(Load):
    """Dynamic mooring: lines with inertia and drag, each already split into its segments."""

    slow: ClassVar[bool] = True
    lines: MooringLines
    density: Scalar  # kg/m³, of the water
    current: CurrentTable
    substeps: int = eqx.field(static=True)  # in each step
    step: float = eqx.field(static=True)  # s, of the body

    def init(self, motion: Motion) -> LumpedMassState:
        """Return the lines at rest, in static equilibrium with the body at its position in `motion`."""
        statics = LumpedCatenary(self.lines, self.density)
        offset = self._compute_fairlead_offsets(motion.position)
        span, direction = compute_fairlead_span(offset, statics.total_length)
        tensions = statics.solve_tensions(span)
        x, z = statics.compute_section_spans(*tensions)
        x *= (span[0] / x.sum(axis=1))[:, None]  # a slack line's excess length is compressed on the seabed
        equations = self._build_equations(statics, -jnp.stack([x * direction[:, :1], x * direction[:, 1:], z]))
        zeros = Vector.zeros(len(equations.weight) + 2)
        fairlead_forces = compute_fairlead_forces(tensions, direction)
        force = self._compute_body_force(motion.position, fairlead_forces)
        return LumpedMassState(equations, NodeState(zeros, zeros), offset, 0 * offset, fairlead_forces, force)

    def _build_equations(self, statics: LumpedCatenary, segment: Float[Array, "3 lines segments"]) -> LumpedMassLines:
        """Return the segments' and nodes' properties, for the initial `segment` vectors in m that `statics` gave."""
        lines = self.lines
        sections = lines.sections
        substep = self.step / self.substeps
        mass = self._lump_at_nodes(sections.mass, sections.clump_mass)
        contact_area = self._lump_at_nodes(sections.diameter)
        node_z = lines.anchor[:, 2:] - jnp.cumsum(segment[2, :, ::-1], axis=1)[:, ::-1]
        seabed_z = jnp.where(lines.grounded, lines.anchor[:, 2], -lines.depth)
        current = compute_current_velocity(self.current, flatten_nodes(jnp.minimum(node_z, 0)), lines.depth)
        return LumpedMassLines(
            initial_segment=Vector(*flatten_segments(segment)),
            unstretched_length=flatten_segments(sections.length),
            axial_stiffness=flatten_segments(sections.stiffness / sections.length),
            axial_damping=flatten_segments(compute_axial_damping(lines) / sections.length),
            slack_tension=flatten_segments(statics.slack_tension),
            initial_height=flatten_nodes(node_z - seabed_z[:, None]),
            water_velocity=Vector(current[:, 0], current[:, 1], jnp.zeros_like(mass)),
            weight=self._lump_at_nodes(*lines.compute_submerged_weights(self.density)),
            normal_inverse_mass=self._compute_inverse_mass(mass, sections.added_mass),
            axial_inverse_mass=self._compute_inverse_mass(mass, sections.axial_added_mass),
            normal_drag=self._lump_at_nodes(self.density / 2 * sections.diameter * sections.drag),
            axial_drag=self._lump_at_nodes(self.density / 2 * np.pi * sections.diameter * sections.axial_drag),
            seabed_stiffness=jnp.minimum(lines.bed_stiffness * contact_area, MAX_SEABED_STIFFNESS * mass / substep**2),
            seabed_damping=jnp.minimum(lines.bed_damping * contact_area, MAX_SEABED_DAMPING * mass / substep),
        )

    def _lump_at_nodes(self, per_length: AnyArray, clump: AnyArray | float = 0.0) -> PerNode:
        """Return each node's share of a quantity given `per_length` of segment: half of each neighbouring segment's.

        `clump` is an amount concentrated at each segment's anchor end. The anchors themselves get zero.
        """
        half = per_length * self.lines.sections.length / 2
        from_previous_segment = jnp.pad((half + clump)[:, :-1], ((0, 0), (1, 0)))
        return flatten_nodes(half + from_previous_segment)

    def _compute_inverse_mass(self, mass: PerNode, added_mass_coefficient: AnyArray) -> PerNode:
        """Return 1 / (`mass` + added mass) in 1/kg at each free node, and zero at the fairleads and anchors."""
        sections = self.lines.sections
        added_mass = self._lump_at_nodes(self.density * np.pi / 4 * sections.diameter**2 * added_mass_coefficient)
        is_below_fairlead = np.arange(sections.length.shape[1]) > 0
        is_free = flatten_nodes(np.ones(sections.length.shape) * is_below_fairlead)
        return is_free / (mass + added_mass + (1 - is_free))

    def advance(self, state: LumpedMassState, motion: Motion, dt: float) -> LumpedMassState:
        """Return the lines integrated over the `dt` seconds from the body's last sample to the one in `motion`."""
        node_count = self.lines.sections.length.shape[1] + 1  # in each line
        offset, fairlead_velocity = jax.jvp(self._compute_fairlead_offsets, (motion.position,), (motion.velocity,))
        previous_displacement = jnp.stack(list(state.nodes.displacement))[:, 1:-1:node_count].T
        mean_velocity = (offset - state.initial_fairlead_offset - previous_displacement) / dt
        end_velocity = self._interpolate_fairlead_velocity(state.fairlead_velocity, mean_velocity, fairlead_velocity)

        step_fractions = (jnp.arange(self.substeps) + 0.5) / self.substeps
        nodes = fuse_and_checkpoint(LumpedMassLines.integrate_substeps)(
            state.equations, state.nodes, end_velocity, dt / self.substeps, step_fractions
        )
        node_forces, _ = state.equations.compute_node_forces(nodes)
        fairlead_forces = jnp.stack(list(node_forces))[:, ::node_count].T
        return state._replace(
            nodes=nodes,
            fairlead_velocity=fairlead_velocity,
            fairlead_forces=fairlead_forces,
            force=self._compute_body_force(motion.position, fairlead_forces),
        )

    def _interpolate_fairlead_velocity(
        self, start: LineVectors, mean: LineVectors, end: LineVectors
    ) -> PrescribedVelocity:
        """Return the quadratic that gives the fairleads these `start`, `mean` and `end` velocities over a step."""
        linear = 6 * mean - 4 * start - 2 * end
        quadratic = 3 * (start + end - 2 * mean)
        coefficients = jnp.stack([start.T, linear.T, quadratic.T])
        is_fairlead = np.arange(self.lines.sections.length.shape[1]) == 0
        node_coefficients = flatten_nodes(coefficients[..., None] * is_fairlead)
        return PrescribedVelocity(*(Vector(*components) for components in node_coefficients))

    def _compute_fairlead_offsets(self, pose: Float[Array, " 6"]) -> LineVectors:
        """Return the vector in m from each anchor to its fairlead, for the body's six motions `pose` (m and rad)."""
        return pose[:3] + rotate_points(pose[3:], self.lines.fairlead) - self.lines.anchor

    def _compute_body_force(self, pose: Float[Array, " 6"], fairlead_forces: LineVectors) -> Float[Array, " 6"]:
        """Return the total force (N) and moment (N m) of `fairlead_forces` on the body with the six motions `pose`."""
        return compute_resultant(rotate_points(pose[3:], self.lines.fairlead), fairlead_forces)

    def force(self, state: LumpedMassState, motion: Motion) -> Float[Array, " 6"]:
        """Return the lines' total force (N) and moment (N m) on the body."""
        return state.force

    def channels(self, state: LumpedMassState, motion: Motion) -> dict[Channel, Scalar]:
        """Return each line's fairlead tension."""
        return compute_tension_channels(state.fairlead_forces)

    def faults(self, state: LumpedMassState) -> dict[Fault, Scalar]:
        """Return whether traced line properties have made the planned substep unstable."""
        return {SUBSTEP_UNSTABLE: jnp.asarray(self.step / self.substeps > compute_max_stable_substep(self.lines))}
