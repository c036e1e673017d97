"""What a turbine's structure records: the built-in channels and the case's sensors.

Each is linear in the coordinates, their velocities and accelerations, and the external force, so all of them are one
matrix product a sample. The rows of that matrix are built here, mostly in pairs: along x, and along y.
"""

from collections.abc import Iterator

import equinox as eqx
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Scalar

from owtjax.backend.kernel import materialize_result
from owtjax.backend.small_products import multiply_vector
from owtjax.channels import COMPOSITE_WOHLER_EXPONENT, Channel
from owtjax.dynamics.load import Coordinates, LoadState, Motion
from owtjax.dynamics.vector import Vector
from owtjax.environment.constants import GRAVITY
from owtjax.schema import fill_default
from owtjax.simulation.case import Case
from owtjax.simulation.sensors import SensorTable
from owtjax.turbine.assembly import Turbine
from owtjax.turbine.coordinates import BLADE_MODES, MODES_PER_BLADE, expand_to_both_planes
from owtjax.turbine.design import Design
from owtjax.turbine.rotor.axes import compute_blade_axes
from owtjax.turbine.rotor.loads import RotorState
from owtjax.turbine.structure import ROTOR, TurbineStructure

POSITION, VELOCITY, ACCELERATION, FORCE = range(4)  # the blocks of the output matrix's columns
MUDLINE_SHEAR_CUT, MUDLINE_MOMENT_CUT, TOWER_BASE_CUT, FIRST_SENSOR_CUT = range(4)
ROOT_MOMENT_CHANNELS = tuple(
    Channel(f"blade_root_{direction}", "N m", wohler_exponent=COMPOSITE_WOHLER_EXPONENT)
    for direction in ("flap", "edge")
)

OutputRows = Float[Array, "rows 4*coordinates"]


class InstrumentedTurbine(TurbineStructure):
    """A turbine's structure, with the matrix that gives its channels."""

    output_matrix: OutputRows
    output_channels: tuple[Channel, ...] = eqx.field(static=True)

    def compute_channels(
        self, motion: Motion, forces: dict[str, Coordinates], states: dict[str, LoadState]
    ) -> dict[Channel, Scalar]:
        """Return the built-in channels, the sensors and blade 1's root moments, under the loads' `forces`."""
        force = sum(forces.values(), jnp.zeros_like(motion.position))
        acceleration = self.compute_acceleration(motion, force)
        outputs = self._compute_outputs(motion, acceleration, force)
        flap, edge = states[ROTOR].loads.root_moment - self._compute_root_inertia(acceleration, states[ROTOR])
        return dict(zip((*self.output_channels, *ROOT_MOMENT_CHANNELS), (*outputs, flap, -edge), strict=True))

    @materialize_result
    def _compute_outputs(self, motion: Motion, acceleration: Coordinates, force: Coordinates) -> Float[Array, " rows"]:
        """Return the value of each of `output_channels`. `force` is the sum of the loads."""
        external_force = force + self.turbine.weight - acceleration[BLADE_MODES] @ self.blade_coupling
        inputs = jnp.concatenate([motion.position, motion.velocity, acceleration, external_force])
        return multiply_vector(self.output_matrix, inputs)

    def _compute_root_inertia(self, acceleration: Coordinates, rotor: RotorState) -> Float[Array, " 2"]:
        """Return the part in N m of blade 1's root moments that the blade's own acceleration takes."""
        blade = self.turbine.design.blade
        axes = compute_blade_axes(self.turbine.design, rotor.azimuth, rotor.command.pitch)
        hub_acceleration = (self.turbine.rotor_shapes @ acceleration).reshape(2, 3)
        linear, angular = (axes.to_blade(Vector(*components)) for components in hub_acceleration)
        first_moment, second_moment = blade.mass_moments[1:] - blade.hub_radius * blade.mass_moments[:2]
        flapwise = first_moment * linear.x + second_moment * angular.y
        edgewise = first_moment * linear.y - second_moment * angular.x
        modal_moments = blade.modal_moments[1] - blade.hub_radius * blade.modal_moments[0]
        return jnp.stack([flapwise, edgewise])[:, 0, 0] + acceleration[:MODES_PER_BLADE] @ modal_moments


def get_cut_heights(design: Design, sensors: tuple[SensorTable, ...]) -> list[ArrayLike]:
    """Return the height in m of each of `sensors` that needs the bending moment, and so a section cut."""
    return [fill_default(sensor.height, design.top) for sensor in sensors if sensor.quantity in ("moment", "strain")]


def instrument_turbine(turbine: Turbine, pitch: Scalar, case: Case) -> InstrumentedTurbine:
    """Return the structure of `turbine`, at an initial `pitch` in rad, with the channels and sensors of `case`.

    `turbine` must have been assembled with `get_cut_heights`.
    """
    pairs = _build_standard_rows(turbine)
    channels = [Channel(name, unit) for *names, unit in pairs for name in names]
    rows = list(pairs.values())
    cut_indices = iter(range(FIRST_SENSOR_CUT, FIRST_SENSOR_CUT + len(case.sensors)))
    for sensor in case.sensors:
        pair = _build_sensor_rows(turbine, sensor, cut_indices, case.turbine.stiffness_scale)
        rows.append(sensor.convert_reading(sensor.compute_axis()[None, :2] @ pair))
        channels.append(sensor.channel)
    return InstrumentedTurbine.from_turbine(
        turbine, pitch, case.turbine.parked, output_matrix=jnp.vstack(rows), output_channels=tuple(channels)
    )


def _build_standard_rows(turbine: Turbine) -> dict[tuple[str, str, str], OutputRows]:
    """Return the pairs of rows that every turbine records, keyed by their two channel names and their unit."""
    design = turbine.design
    support = turbine.support
    top = expand_to_both_planes(support.interpolate_displacement(design.top))
    waterline = expand_to_both_planes(support.interpolate_displacement(0.0))
    moment_signs = jnp.array([[1], [-1]])  # bending towards x is a moment about y, and towards y one about -x
    blade_tip = jnp.pad(design.blade.shapes[:, :, -1].T, ((0, 0), (0, top.shape[1] - MODES_PER_BLADE)))
    pairs = {
        ("tower_top_x", "tower_top_y", "m"): _place_in_block(POSITION, top),
        ("tower_top_ax", "tower_top_ay", "m/s^2"): _place_in_block(ACCELERATION, top),
        ("waterline_x", "waterline_y", "m"): _place_in_block(POSITION, waterline),
        ("waterline_vx", "waterline_vy", "m/s"): _place_in_block(VELOCITY, waterline),
        ("mudline_fx", "mudline_fy", "N"): _build_cut_rows(turbine, MUDLINE_SHEAR_CUT),
        ("mudline_my", "mudline_mx", "N m"): moment_signs * _build_cut_rows(turbine, MUDLINE_MOMENT_CUT),
        ("tower_base_my", "tower_base_mx", "N m"): moment_signs * _build_cut_rows(turbine, TOWER_BASE_CUT),
        ("blade_tip_flap", "blade_tip_edge", "m"): _place_in_block(POSITION, blade_tip),
    }
    if support.free_shape_count > support.mode_count:
        pairs["mass_damper_x", "mass_damper_y", "m"] = _place_in_block(
            POSITION, _select_shape(turbine, support.mode_count)
        )
    return pairs


def _build_sensor_rows(
    turbine: Turbine, sensor: SensorTable, cut_indices: Iterator[int], stiffness_scale: ArrayLike
) -> OutputRows:
    """Return the rows of `sensor`'s quantity along x and y. A moment or a strain takes the next of `cut_indices`."""
    height = fill_default(sensor.height, turbine.design.top)
    displacement = expand_to_both_planes(turbine.support.interpolate_displacement(height))
    tilt = expand_to_both_planes(turbine.support.interpolate_tilt(height))
    match sensor.quantity:
        case "displacement":
            return _place_in_block(POSITION, displacement)
        case "velocity":
            return _place_in_block(VELOCITY, displacement)
        case "acceleration":
            return _place_in_block(ACCELERATION, displacement) - GRAVITY * _place_in_block(POSITION, tilt)
        case "tilt":
            return _place_in_block(POSITION, jnp.degrees(tilt))
        case "moment":
            return _build_cut_rows(turbine, next(cut_indices))
        case "strain":
            moment = _build_cut_rows(turbine, next(cut_indices))
            return moment * _compute_strain_per_moment(turbine.design, height) / stiffness_scale


def _build_cut_rows(turbine: Turbine, cut_index: int) -> OutputRows:
    """Return the rows of F - K r - C r' - M r'' on a section cut, which is the shear or moment that it carries."""
    rows = _select_shape(turbine, turbine.support.free_shape_count + cut_index)
    return jnp.hstack([-rows @ turbine.stiffness, -rows @ turbine.damping, -rows @ turbine.mass, rows])


def _select_shape(turbine: Turbine, shape_index: int) -> Float[Array, "2 coordinates"]:
    """Return the rows that pick one of the support's shapes from the coordinates, along x and along y."""
    return expand_to_both_planes(jnp.eye(len(turbine.support.mass))[shape_index])


def _place_in_block(block: int, rows: Float[Array, "rows coordinates"]) -> OutputRows:
    """Return `rows` as rows of the output matrix that act on one `block` of its columns, such as `POSITION`."""
    coordinate_count = rows.shape[-1]
    return jnp.pad(rows, ((0, 0), (block * coordinate_count, (FORCE - block) * coordinate_count)))


def _compute_strain_per_moment(design: Design, height: ArrayLike) -> Scalar:
    """Return the strain per N m at `height` (m), on the outside of the wall that the moment stretches."""
    in_pile, in_tower = (
        tube.interpolate_diameter(height) / (2 * tube.youngs_modulus * tube.compute_second_moment(height))
        for tube in (design.pile, design.tower)
    )
    return jnp.where(height < design.tower.heights[0], in_pile, in_tower)
