"""The axes that turn and pitch with each blade. Blade 1 is up at zero azimuth, and turns clockwise looking downwind."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from owtjax.backend.kernel import materialize_result
from owtjax.dynamics.vector import Vector
from owtjax.turbine.coordinates import BLADE_COUNT
from owtjax.turbine.design import Design


class BladeAxes(NamedTuple):
    """Unit vectors along the flap direction, towards the trailing edge and along the span, for each blade."""

    x: Vector
    y: Vector
    z: Vector

    def to_blade(self, vector: Vector) -> Vector:
        """Return the components along these axes of a `vector` in fixed axes."""
        return Vector(self.x.dot(vector), self.y.dot(vector), self.z.dot(vector))

    def to_fixed(self, vector: Vector) -> Vector:
        """Return the components in fixed axes of a `vector` in these axes."""
        return self.x * vector.x + self.y * vector.y + self.z * vector.z


def compute_blade_axes(design: Design, azimuth: ArrayLike, pitch: ArrayLike) -> BladeAxes:
    """Return each blade's axes at a rotor `azimuth` and blade `pitch` in rad, with components of shape (blades, 1)."""
    components = _compute_axis_components(design, azimuth, pitch).reshape(3, 3, BLADE_COUNT, 1)
    return BladeAxes(*(Vector(*axis) for axis in components))


@materialize_result
def compute_cos_sin(angle: ArrayLike) -> tuple[Array, Array]:
    """Return the cosine and the sine of `angle` (rad)."""
    return jnp.cos(angle), jnp.sin(angle)


@materialize_result
def _compute_axis_components(design: Design, azimuth: ArrayLike, pitch: ArrayLike) -> Float[Array, "9 blades 1"]:
    """Return the fixed-axis components of each blade's x, y and z axes, stacked in that order."""
    shaft = Vector(*design.nacelle.shaft)
    lateral = Vector(0.0, 1.0, 0.0)
    cone_cos, cone_sin = design.drivetrain.cone
    azimuth_cos, azimuth_sin = compute_cos_sin(azimuth + 2 * np.pi / BLADE_COUNT * np.arange(BLADE_COUNT)[:, None])
    pitch_cos, pitch_sin = compute_cos_sin(pitch)

    radial = shaft.cross(lateral) * azimuth_cos - lateral * azimuth_sin
    normal = shaft * cone_cos + radial * cone_sin
    trailing = radial.cross(shaft)
    flapwise = normal * pitch_cos - trailing * pitch_sin
    edgewise = normal * pitch_sin + trailing * pitch_cos
    spanwise = radial * cone_cos - shaft * cone_sin
    return jnp.stack([*flapwise, *edgewise, *spanwise])
