"""Where the hub and the blade elements are, and how they move.

Element arrays have the shape (blades, elements), and their components are along each blade's own axes.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jaxtyping import Array, Float, Scalar

from owtjax.backend.kernel import materialize_result
from owtjax.dynamics.load import Coordinates, Motion
from owtjax.dynamics.vector import Vector
from owtjax.turbine.coordinates import BLADE_COUNT, BLADE_MODES, GENERATOR, MODES_PER_BLADE, TWIST
from owtjax.turbine.rotor.blade import Blade

ModalAmplitudes = Float[Array, "modes blades 1"]


class HubMotion(NamedTuple):
    """The apex's translation and the nacelle's small rotation, in fixed axes."""

    displacement: Vector  # m
    rotation: Vector  # rad
    velocity: Vector  # m/s
    angular_velocity: Vector  # rad/s


class ElementMotion(NamedTuple):
    """The blade elements, relative to the apex."""

    position: Vector  # m
    bending_velocity: Vector  # m/s
    spin_velocity: Vector  # m/s, from the rotor's turning


class BladeDeflection(NamedTuple):
    """What bending does to each element, beside moving it."""

    slope: Vector  # of the blade's axis, along x and y
    shortening: list[Array]  # m by which a unit of each mode draws the element inwards


def get_rotor_speed(motion: Motion) -> Scalar:
    """Return the rotor's speed in rad/s: the generator's, on the rotor's side, plus the shaft's rate of twist."""
    return motion.velocity[GENERATOR] + motion.velocity[TWIST]


def compute_hub_motion(hub_shapes: Float[Array, "6 coordinates"], motion: Motion) -> HubMotion:
    """Return the hub's motion, from its six motions per unit of each coordinate (`hub_shapes`)."""
    displacement, rotation = _project_on_hub(hub_shapes, motion.position).reshape(2, 3)
    velocity, angular_velocity = _project_on_hub(hub_shapes, motion.velocity).reshape(2, 3)
    return HubMotion(Vector(*displacement), Vector(*rotation), Vector(*velocity), Vector(*angular_velocity))


def compute_blade_deflection(blade: Blade, motion: Motion) -> BladeDeflection:
    """Return the slope and the shortening of each element of the blades, bent as in `motion`."""
    amplitudes = _get_modal_amplitudes(motion.position)
    flap_slope = blade.prebend[1] + _sum_modes(amplitudes, blade.slopes[:, 0])
    edge_slope = _sum_modes(amplitudes, blade.slopes[:, 1])
    shortening = [_sum_modes(amplitudes, row) for row in blade.shortening]
    return BladeDeflection(Vector(flap_slope, edge_slope, 0.0), shortening)


@materialize_result
def compute_element_motion(blade: Blade, motion: Motion, deflection: BladeDeflection, spin: Vector) -> ElementMotion:
    """Return the elements' positions and velocities. `spin` is the rotor's angular velocity in blade axes (rad/s)."""
    amplitudes = _get_modal_amplitudes(motion.position)
    rates = _get_modal_amplitudes(motion.velocity)
    flap_shapes = blade.shapes[:, 0]
    edge_shapes = blade.shapes[:, 1]
    position = Vector(
        blade.prebend[0] + _sum_modes(amplitudes, flap_shapes),
        _sum_modes(amplitudes, edge_shapes),
        blade.radius - _sum_modes(amplitudes, deflection.shortening) / 2,
    )
    bending_velocity = Vector(
        _sum_modes(rates, flap_shapes), _sum_modes(rates, edge_shapes), -_sum_modes(rates, deflection.shortening)
    )
    return ElementMotion(position, bending_velocity, spin.cross(position))


@materialize_result
def _project_on_hub(hub_shapes: Float[Array, "6 coordinates"], coordinates: Coordinates) -> Float[Array, " 6"]:
    """Return the hub's three translations and three rotations, for the turbine's positions or velocities."""
    return hub_shapes @ coordinates


def _get_modal_amplitudes(coordinates: Coordinates) -> ModalAmplitudes:
    """Return the blade modes' entries of the turbine's positions or velocities, shaped to broadcast over elements."""
    return coordinates[BLADE_MODES].reshape(BLADE_COUNT, MODES_PER_BLADE).T[..., None]


def _sum_modes(amplitudes: ModalAmplitudes, shapes: Array | Sequence[Array]) -> Float[Array, "blades elements"]:
    """Return the sum over the three blade modes of each one's amplitude times its entry of `shapes`."""
    return amplitudes[0] * shapes[0] + amplitudes[1] * shapes[1] + amplitudes[2] * shapes[2]
