"""What the sensors on a floating body read.

Displacement and velocity are along an earth axis. An accelerometer turns with the body, and measures gravity too.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from owtjax.channels import Channel
from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY
from owtjax.floater.body import Body
from owtjax.floater.mooring.lines import rotate_points
from owtjax.floater.structure import FloaterStructure, RigidMotions
from owtjax.schema import fill_default
from owtjax.simulation.sensors import SensorTable


class InstrumentedFloater(FloaterStructure):
    """A floater's structure, with the case's sensors."""

    sensors: tuple[SensorTable, ...]

    def __init__(self, body: Body, reserve_buoyancy: RigidMotions, sensors: tuple[SensorTable, ...]) -> None:
        super().__init__(body, reserve_buoyancy)
        self.sensors = sensors

    def read_sensors(
        self, position: RigidMotions, velocity: RigidMotions, acceleration: RigidMotions
    ) -> dict[Channel, Scalar]:
        """Return each sensor's reading in its own unit, from the body's six motions and their two derivatives."""
        return {
            sensor.channel: sensor.convert_reading(_read_sensor(sensor, position, velocity, acceleration))
            for sensor in self.sensors
        }


def _read_sensor(
    sensor: SensorTable, position: RigidMotions, velocity: RigidMotions, acceleration: RigidMotions
) -> Scalar:
    """Return what `sensor` measures, in its quantity's default unit, from the body's six motions and their rates."""
    axis = sensor.compute_axis()
    up = jnp.array([0.0, 0.0, 1.0])
    point = up * fill_default(sensor.height, 0.0) if sensor.point is None else jnp.asarray(sensor.point)

    def compute_displacement(position: RigidMotions) -> Float[Array, " 3"]:
        return position[:3] + (rotate_points(position[3:], point) - point)

    def compute_velocity(position: RigidMotions, velocity: RigidMotions) -> Float[Array, " 3"]:
        return jax.jvp(compute_displacement, (position,), (velocity,))[1]

    match sensor.quantity:
        case "displacement":
            return axis @ compute_displacement(position)
        case "velocity":
            return axis @ compute_velocity(position, velocity)
        case "acceleration":
            point_acceleration = jax.jvp(compute_velocity, (position, velocity), (velocity, acceleration))[1]
            specific_force = point_acceleration + HYDRODYNAMIC_GRAVITY * up
            return rotate_points(position[3:], axis) @ specific_force - HYDRODYNAMIC_GRAVITY * axis[2]
        case _:
            return jnp.rad2deg(jnp.arcsin(axis @ rotate_points(position[3:], up)))
