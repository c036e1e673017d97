"""The rotor as a load: air, weight and the inertia of turning on each blade element, and the generator's torque.

An element at p from the apex, moving at u̇ on a rotor that spins at Ω and whose shaft swings at ω, carries

    f = f_air + m (g - (Ω + 2 ω) × (Ω × p) - 2 Ω × u̇).

Bending draws an element inwards, so the work of f along the span stiffens a turning blade. What depends on
accelerations is in the structure's mass matrix.
"""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from owtjax.backend.kernel import materialize_result
from owtjax.backend.small_products import sum_last_axes
from owtjax.channels import Channel
from owtjax.dynamics.load import Coordinates, Load, Motion
from owtjax.dynamics.vector import Vector
from owtjax.environment.constants import GRAVITY
from owtjax.environment.wind import Wind
from owtjax.turbine.control.baseline import Command
from owtjax.turbine.coordinates import BLADE_MODES, GENERATOR, MODES_PER_BLADE, TWIST
from owtjax.turbine.design import Design
from owtjax.turbine.rotor.aerodynamics import compute_aerodynamic_force
from owtjax.turbine.rotor.axes import BladeAxes, compute_blade_axes
from owtjax.turbine.rotor.blade import Blade
from owtjax.turbine.rotor.inflow import compute_inflow
from owtjax.turbine.rotor.kinematics import (
    BladeDeflection,
    ElementMotion,
    compute_blade_deflection,
    compute_element_motion,
    compute_hub_motion,
    get_rotor_speed,
)

RPM_PER_RAD_S = 30 / np.pi
AZIMUTH = Channel("azimuth", "deg", period=360.0)


class RotorLoads(NamedTuple):
    """The sums over all blade elements."""

    force: Coordinates  # generalized, on each of the turbine's coordinates
    thrust: Scalar  # N, aerodynamic, along the shaft
    root_moment: Float[Array, " 2"]  # N m, of blade 1 along its x and y, without the inertia of its own acceleration


class RotorState(NamedTuple):
    """The rotor at the start of a sample."""

    azimuth: Scalar  # rad; kept apart from the generator's coordinate, which grows until float32 cannot resolve a step
    speed: Scalar  # rad/s
    command: Command
    loads: RotorLoads


class BladeLoads(NamedTuple):
    """Each blade's loads, integrated over its span. The arrays end in the shape (blades, 1)."""

    shear: Vector  # N, in blade axes
    moment: Vector  # N m, about the apex, in blade axes
    modal_forces: Float[Array, "modes blades 1"]
    thrust: Float[Array, "blades 1"]  # N


class Rotor(Load):
    """Blades, hub and generator. Unless `is_controlled`, the pitch stays as it starts and the generator is off."""

    slow: ClassVar[bool] = True

    design: Design
    wind: Wind
    hub_shapes: Float[Array, "6 coordinates"]  # the apex's displacement and the nacelle's rotation
    initial_azimuth: Scalar  # rad
    initial_pitch: Scalar  # rad
    is_controlled: bool = eqx.field(static=True)

    def init(self, motion: Motion) -> RotorState:
        speed = get_rotor_speed(motion)
        command = self.design.controller.compute_steady_command(
            self.design.drivetrain.gear_ratio * speed, self.initial_pitch
        )
        command = command._replace(torque=self.is_controlled * command.torque)
        no_loads = RotorLoads(jnp.zeros_like(motion.position), jnp.zeros_like(self.initial_pitch), jnp.zeros(2))
        return RotorState(self.initial_azimuth, speed, command, no_loads)

    def advance(self, state: RotorState, motion: Motion, dt: float) -> RotorState:
        elapsed = jnp.where(motion.time > 0, dt, 0)
        speed = get_rotor_speed(motion)
        azimuth = state.azimuth + elapsed * (state.speed + speed) / 2
        azimuth -= 2 * jnp.pi * jnp.floor(azimuth / (2 * jnp.pi))
        command = state.command
        if self.is_controlled:
            generator_speed = self.design.drivetrain.gear_ratio * motion.velocity[GENERATOR]
            command = self.design.controller.compute_command(command, generator_speed, elapsed)
        return RotorState(azimuth, speed, command, self.compute_loads(motion, azimuth, command.pitch))

    def force(self, state: RotorState, motion: Motion) -> Coordinates:
        is_generator = np.arange(len(motion.position)) == GENERATOR
        return state.loads.force - jnp.where(is_generator, self.design.drivetrain.gear_ratio * state.command.torque, 0)

    def channels(self, state: RotorState, motion: Motion) -> dict[Channel, Scalar]:
        drivetrain = self.design.drivetrain
        torque = state.command.torque
        return {
            Channel("wind_speed", "m/s"): self.wind.compute_hub_speed(motion.time),
            Channel("rotor_speed", "rpm"): RPM_PER_RAD_S * state.speed,
            Channel("blade_pitch", "deg"): jnp.degrees(state.command.pitch),
            AZIMUTH: jnp.degrees(state.azimuth),
            Channel("generator_torque", "N m"): torque,
            Channel("power", "W"): drivetrain.efficiency * torque * drivetrain.gear_ratio * motion.velocity[GENERATOR],
            Channel("thrust", "N"): state.loads.thrust,
        }

    def compute_loads(self, motion: Motion, azimuth: Scalar, pitch: Scalar) -> RotorLoads:
        """Return the rotor's loads for the turbine's `motion`, at a rotor `azimuth` and blade `pitch` in rad."""
        blade = self.design.blade
        axes = compute_blade_axes(self.design, azimuth, pitch)
        shaft = Vector(*self.design.nacelle.shaft)
        hub = compute_hub_motion(self.hub_shapes, motion)
        spin = axes.to_blade(shaft * get_rotor_speed(motion))
        swing = axes.to_blade(hub.angular_velocity)
        deflection = compute_blade_deflection(blade, motion)
        elements = compute_element_motion(blade, motion, deflection, spin)

        inflow = compute_inflow(self.design, self.wind, motion, axes, hub, elements)
        air_force = compute_aerodynamic_force(blade, inflow, deflection.slope, pitch, self.wind.density)
        force = _add_weight_and_inertia(air_force, blade, axes, elements, spin, swing)
        blade_loads = _integrate_over_span(blade, elements, deflection, force, air_force.dot(axes.to_blade(shaft)))
        return RotorLoads(
            self._compute_generalized_force(blade_loads, axes, shaft),
            blade_loads.thrust.sum(),
            _compute_root_moment(blade, blade_loads),
        )

    def _compute_generalized_force(self, loads: BladeLoads, axes: BladeAxes, shaft: Vector) -> Coordinates:
        """Return the force of the blades' `loads` on each coordinate: through the hub, the shaft and their modes."""
        coordinate_count = self.hub_shapes.shape[1]
        hub_loads = _sum_over_blades(loads, axes, shaft)
        turns_with_rotor = np.isin(np.arange(coordinate_count), (GENERATOR, TWIST))
        on_frame = hub_loads[:6] @ self.hub_shapes + jnp.where(turns_with_rotor, hub_loads[6], 0)
        on_blades = loads.modal_forces[..., 0].T.reshape(-1)
        return on_frame + jnp.pad(on_blades, (0, coordinate_count - BLADE_MODES.stop))


@materialize_result
def _add_weight_and_inertia(
    air_force: Vector, blade: Blade, axes: BladeAxes, elements: ElementMotion, spin: Vector, swing: Vector
) -> Vector:
    """Return f, the whole force on each element in N. `spin` is Ω and `swing` is ω, both in blade axes."""
    gravity = axes.to_blade(Vector(0.0, 0.0, -GRAVITY))
    centripetal_and_gyroscopic = (spin + swing * 2).cross(elements.spin_velocity)
    coriolis = (spin * 2).cross(elements.bending_velocity)
    return air_force + (gravity - (centripetal_and_gyroscopic + coriolis)) * blade.mass


def _integrate_over_span(
    blade: Blade, elements: ElementMotion, deflection: BladeDeflection, force: Vector, thrust: Array
) -> BladeLoads:
    """Return each blade's loads, from the `force` on each element and the air's part along the shaft, `thrust`."""
    modal_forces = [
        force.x * blade.shapes[mode, 0] + force.y * blade.shapes[mode, 1] - force.z * deflection.shortening[mode]
        for mode in range(MODES_PER_BLADE)
    ]
    sums = sum_last_axes([*force, *elements.position.cross(force), *modal_forces, thrust])
    return BladeLoads(Vector(*sums[:3]), Vector(*sums[3:6]), sums[6:9], sums[9])


@materialize_result
def _sum_over_blades(loads: BladeLoads, axes: BladeAxes, shaft: Vector) -> Float[Array, " 7"]:
    """Return the force and the moment on the hub in fixed axes, then the torque about the `shaft`."""
    moment = axes.to_fixed(loads.moment)
    return jnp.stack([*axes.to_fixed(loads.shear), *moment, moment.dot(shaft)]).sum((1, 2))


def _compute_root_moment(blade: Blade, loads: BladeLoads) -> Float[Array, " 2"]:
    """Return the moments in N m at the root of blade 1 that bend it along its x and y axes."""
    flapwise = loads.moment.y - blade.hub_radius * loads.shear.x
    edgewise = -loads.moment.x - blade.hub_radius * loads.shear.y
    return jnp.stack([flapwise, edgewise])[:, 0, 0]
