"""The wind: a mean profile, and a grid of turbulence that it carries past unchanged (Taylor's hypothesis).

    V(t, x, y, z) = U (z / z_hub)^α + σ v(t - x / U, y, z)

The grid is interpolated linearly and is constant beyond its edges.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import pydantic
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray, PyTree, Scalar

from owtjax.backend.interpolation import interpolate_table
from owtjax.environment.constants import AIR_DENSITY
from owtjax.environment.field_sensitivity import attach_speed_derivative, tabulate_with_sensitivity
from owtjax.environment.turbulence import FIELD_TIME_STEP, synthesize_kaimal_field
from owtjax.schema import Table, continuous_field, static_field

# IEC 61400-1's normal turbulence model: σ = I_ref (0.75 U + 5.6 m/s)
REFERENCE_INTENSITY = {"A+": 0.18, "A": 0.16, "B": 0.14, "C": 0.12}
NORMAL_TURBULENCE_SLOPE = 0.75
NORMAL_TURBULENCE_OFFSET = 5.6  # m/s

MIN_TURBULENT_SPEED = 0.5  # m/s: below it, a class's σ falls linearly to zero and the field stops changing
GRID_WIDTH_RATIO = 1.03  # a generated grid's width over the rotor's diameter
MIN_RELATIVE_HEIGHT = 1e-3  # z / z_hub; keeps the power law's logarithm finite


class WindTable(Table):
    """The wind. x points along the rotor's shaft, downwind."""

    speed: float = continuous_field(11.4, "m/s", "Mean speed at the hub; 0 is still air.", ge=0, le=100)
    turbulence: Annotated[float, pydantic.Field(ge=0, le=1)] | Literal["A+", "A", "B", "C"] = continuous_field(
        "B", "", "An IEC class (A+, A, B, C), or the intensity as a fraction of the mean speed; 0 is steady."
    )
    shear: float = continuous_field(0.14, "", "Exponent of the mean speed's power law in height.", ge=-1, le=1)
    heading: float = continuous_field(
        0.0, "deg", "Direction of travel, from x towards y. The nacelle stays along x.", ge=-180, le=180
    )
    air_density: float = continuous_field(AIR_DENSITY, "kg/m^3", "Density of the air; 0 is a vacuum.", ge=0, le=2)
    grid_points: int = static_field(11, "", "Points across the turbulence grid, and up it; odd.", ge=3, le=21)
    file: str | None = static_field(None, "", "A TurbSim .bts field, in place of speed, turbulence and shear.")

    @pydantic.field_validator("grid_points")
    @classmethod
    def _check_odd_grid_points(cls, grid_points: int) -> int:
        """Return `grid_points`, or raise ValueError if it is even."""
        if grid_points % 2 == 0:
            raise ValueError("it should be odd, so that the hub is a grid point")
        return grid_points

    @property
    def standard_deviation(self) -> Scalar:
        """σ of the along-wind speed, in m/s. A turbulence class gives that of IEC 61400-1's normal turbulence model."""
        speed = jnp.asarray(self.speed, float)
        if not isinstance(self.turbulence, str):
            return self.turbulence * speed
        intensity = REFERENCE_INTENSITY[self.turbulence]
        low_speed_taper = jnp.minimum(speed / MIN_TURBULENT_SPEED, 1)
        return intensity * (NORMAL_TURBULENCE_SLOPE * speed + NORMAL_TURBULENCE_OFFSET) * low_speed_taper


class WindGrid(eqx.Module):
    """Velocities on a grid across the wind, centred on y = 0. The last plane of a periodic one repeats the first."""

    values: Float[Array, "samples across up 3"]
    step: Scalar  # s between planes
    spacing: Float[Array, " 2"]  # m, across and up
    bottom: Scalar  # m, the height of the lowest row
    speed: Scalar  # m/s at which the grid is advected
    periodic: bool = eqx.field(static=True)

    def compute_grid_indices(
        self, time: ArrayLike, x: ArrayLike, y: ArrayLike, z: ArrayLike
    ) -> tuple[Array, Array, Array]:
        """Return the fractional indices into `values` at `time` (s) of the points (`x` downwind, `y`, `z`), in m."""
        step_count = self.values.shape[0] - 1
        centre_column = (self.values.shape[1] - 1) / 2
        # As in OpenFAST, a grid that does not repeat starts half its width downwind of the tower.
        initial_x = 0 if self.periodic else centre_column * self.spacing[0]
        plane = (time + (initial_x - jnp.asarray(x)) / self.speed) / self.step
        if self.periodic:
            plane -= step_count * jnp.floor(plane / step_count)
        return plane, y / self.spacing[0] + centre_column, (z - self.bottom) / self.spacing[1]


class Wind(eqx.Module):
    """The air's density and its velocity field."""

    density: Scalar  # kg/m³
    direction: Float[Array, " 2"]  # the unit vector of travel
    speed: Scalar  # U, m/s; zero if the grid holds the mean as well
    shear: Scalar  # α
    hub_height: Scalar  # m
    standard_deviation: Scalar  # σ, which multiplies the grid's values
    grid: WindGrid
    sensitivity: Float[Array, "samples across up 3"] | None  # the derivative of the grid's values with respect to U

    def compute_wind_velocity(
        self, time: ArrayLike, x: ArrayLike, y: ArrayLike, z: ArrayLike
    ) -> tuple[Array, Array, Array]:
        """Return the velocity's x, y and z components in m/s, at `time` (s) and the points (`x`, `y`, `z`), in m."""
        cos, sin = self.direction
        u, v, w = self._compute_velocity_in_wind_axes(time, cos * x + sin * y, cos * y - sin * x, z)
        return cos * u - sin * v, sin * u + cos * v, w

    def compute_hub_speed(self, time: Scalar) -> Scalar:
        """Return the along-wind speed in m/s at `time` (s), on the tower's axis at hub height."""
        return self._compute_velocity_in_wind_axes(time, 0.0, 0.0, self.hub_height)[0]

    def _compute_velocity_in_wind_axes(
        self, time: ArrayLike, x: ArrayLike, y: ArrayLike, z: ArrayLike
    ) -> tuple[Array, Array, Array]:
        """Return the along-wind, lateral and vertical velocity in m/s, at points whose `x` axis points downwind."""
        indices = self.grid.compute_grid_indices(time, x, y, z)
        gusts = interpolate_table(self.grid.values, *indices)
        if self.sensitivity is not None:
            gusts = attach_speed_derivative(gusts, interpolate_table(self.sensitivity, *indices), self.speed)
        relative_height = jnp.maximum(z / self.hub_height, MIN_RELATIVE_HEIGHT)
        mean_speed = self.speed * jnp.exp(self.shear * jnp.log(relative_height))
        sigma = self.standard_deviation
        return mean_speed + sigma * gusts[0], sigma * gusts[1], sigma * gusts[2]


def make_wind(
    table: WindTable,
    sample_count: int,
    key: PRNGKeyArray,
    hub_height: Scalar,
    rotor_radius: Scalar,
    measured: WindGrid | None,
) -> Wind:
    """Return the wind that `table` describes, over a rotor of `rotor_radius` at `hub_height`, both in m.

    `measured` is the grid read from `table.file`, if any, which holds the whole velocity. Without one, `key` draws a
    Kaimal field that repeats after `sample_count` time samples.
    """
    density = jnp.asarray(table.air_density, float)
    heading = jnp.radians(table.heading)
    direction = jnp.stack([jnp.cos(heading), jnp.sin(heading)])
    if measured is not None:
        zero = jnp.zeros(())
        return Wind(density, direction, zero, zero, hub_height, jnp.ones(()), measured, sensitivity=None)

    speed = jnp.asarray(table.speed, float)
    half_width = GRID_WIDTH_RATIO * rotor_radius
    spacing = 2 * half_width / (table.grid_points - 1)
    synthesize_field = partial(_synthesize_periodic_field, side_count=table.grid_points, sample_count=sample_count)
    values, sensitivity = tabulate_with_sensitivity(synthesize_field, speed, key, hub_height, spacing)
    grid = WindGrid(
        values,
        step=jnp.asarray(FIELD_TIME_STEP, float),
        spacing=spacing * jnp.ones(2),
        bottom=hub_height - half_width,
        speed=jnp.maximum(speed, MIN_TURBULENT_SPEED),
        periodic=True,
    )
    shear = jnp.asarray(table.shear, float)
    return Wind(density, direction, speed, shear, hub_height, table.standard_deviation, grid, sensitivity)


def _synthesize_periodic_field(
    speed: Scalar, key: PRNGKeyArray, hub_height: Scalar, spacing: Scalar, *, side_count: int, sample_count: int
) -> Float[Array, "samples across up 3"]:
    """Return a Kaimal field for the mean `speed`, with its first plane repeated at the end so that look-ups wrap."""
    speed = jnp.maximum(speed, MIN_TURBULENT_SPEED)
    values = synthesize_kaimal_field(key, speed, hub_height, spacing, side_count, sample_count)
    return jnp.concatenate([values, values[:1]])


def drop_wind_sensitivity(tree: PyTree) -> PyTree:
    """Return `tree` with no `sensitivity` in any `Wind`, which halves their memory in a run with no derivatives."""

    def is_wind(node: object) -> bool:
        return isinstance(node, Wind)

    return jax.tree.map(lambda node: replace(node, sensitivity=None) if is_wind(node) else node, tree, is_leaf=is_wind)
