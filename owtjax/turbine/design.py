"""One turbine's data, as its file gives them. Units are SI, and heights are above the waterline."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Scalar

from owtjax.schema import fill_default
from owtjax.turbine.control.baseline import BaselineController
from owtjax.turbine.rotor.blade import Blade
from owtjax.turbine.table import TurbineTable

MIN_STATION_SPACING = 1e-6  # m: two stations at one height make a step in the section


class Tube(eqx.Module):
    """A round steel tube. Its section varies linearly between stations, and stays the same past the ends."""

    heights: Float[Array, " stations"]
    diameters: Float[Array, " stations"]
    thicknesses: Float[Array, " stations"]
    youngs_modulus: Scalar
    shear_modulus: Scalar
    density: Scalar  # with an allowance for flanges, bolts and paint

    def interpolate_diameter(self, height: ArrayLike) -> Array:
        """Return the outer diameter in m at `height` (m)."""
        return self._interpolate_stations(self.diameters, height)

    def interpolate_thickness(self, height: ArrayLike) -> Array:
        """Return the wall thickness in m at `height` (m)."""
        return self._interpolate_stations(self.thicknesses, height)

    def compute_area(self, height: ArrayLike) -> Array:
        """Return the area in m² of the steel's section at `height` (m)."""
        thickness = self.interpolate_thickness(height)
        return jnp.pi * thickness * (self.interpolate_diameter(height) - thickness)

    def compute_second_moment(self, height: ArrayLike) -> Array:
        """Return the section's second moment of area in m⁴ at `height` (m)."""
        thickness = self.interpolate_thickness(height)
        return self.compute_area(height) * ((self.interpolate_diameter(height) - thickness) ** 2 + thickness**2) / 8

    def _interpolate_stations(self, values: Array, height: ArrayLike) -> Array:
        """Return the stations' `values` at `height`. `jnp.interp` would add a third to a gradient's compiled set-up."""
        spacing = jnp.maximum(jnp.diff(self.heights), MIN_STATION_SPACING)
        fraction_below = jnp.clip((jnp.asarray(height)[..., None] - self.heights[:-1]) / spacing, 0, 1)
        return values[0] + (fraction_below * jnp.diff(values)).sum(-1)


class Nacelle(eqx.Module):
    """All that yaws but the rotor. Positions are from the tower top."""

    mass: Scalar
    centre: Float[Array, " 3"]
    inertia: Float[Array, " 3"]  # about its centre
    apex: Float[Array, " 3"]  # where the blades' axes meet
    shaft: Float[Array, " 3"]  # the unit vector along it, downwind
    yaw_stiffness: Scalar  # of all that is above the pile
    yaw_damping: Scalar


class Drivetrain(eqx.Module):
    """From the hub to the generator. A direct drive has a gear ratio of 1."""

    hub_mass: Scalar
    hub_inertia: Scalar  # about the shaft
    cone: Float[Array, " 2"]  # the cosine and sine of the angle by which the blades lean upwind
    stiffness: Scalar  # on the rotor's side
    damping: Scalar
    gear_ratio: Scalar
    generator_inertia: Scalar
    efficiency: Scalar


class Design(eqx.Module):
    """A three-bladed upwind turbine on a monopile."""

    blade: Blade
    drivetrain: Drivetrain
    nacelle: Nacelle
    controller: BaselineController
    tower: Tube
    tower_drag_coefficient: Scalar
    tower_damping_ratio: Scalar  # of each mode of the tower alone, clamped and with nothing on top
    pile: Tube
    transition_piece_mass: Scalar
    water_depth: Scalar

    @property
    def top(self) -> Scalar:
        """The height of the tower top in m."""
        return self.tower.heights[-1]

    @property
    def hub_height(self) -> Scalar:
        """The height of the rotor's apex in m."""
        return self.top + self.nacelle.apex[2]

    @property
    def waterline_diameter(self) -> float:
        """The pile's outer diameter in m at the waterline, of a design that is not traced."""
        return float(np.interp(0, self.pile.heights, self.pile.diameters))

    @property
    def waterline_thickness(self) -> float:
        """The pile's wall thickness in m at the waterline, of a design that is not traced."""
        return float(np.interp(0, self.pile.heights, self.pile.thicknesses))

    def apply_table(self, table: TurbineTable) -> Self:
        """Return the design with the values that a case's `table` gives in place of its own."""
        pile = self.pile
        if table.pile_diameter is not None:
            pile = replace(pile, diameters=pile.diameters * table.pile_diameter / pile.interpolate_diameter(0.0))
        if table.pile_thickness is not None:
            pile = replace(pile, thicknesses=pile.thicknesses * table.pile_thickness / pile.interpolate_thickness(0.0))
        return replace(
            self,
            blade=replace(self.blade, frequencies=self.blade.frequencies * table.blade_stiffness_scale**0.5),
            drivetrain=replace(self.drivetrain, hub_mass=fill_default(table.hub_mass, self.drivetrain.hub_mass)),
            nacelle=replace(self.nacelle, mass=fill_default(table.nacelle_mass, self.nacelle.mass)),
            controller=replace(
                self.controller,
                proportional_gain=table.pitch_gain_scale * self.controller.proportional_gain,
                integral_gain=table.pitch_gain_scale * self.controller.integral_gain,
            ),
            pile=pile,
            water_depth=fill_default(table.water_depth, self.water_depth),
        )


def build_part[T](part_type: type[T], **fields: object) -> T:
    """Return `part_type(**fields)` with its numbers as float arrays, so that new values compile nothing."""
    arrays = {
        name: value if isinstance(value, eqx.Module) else np.asarray(value, float) for name, value in fields.items()
    }
    return part_type(**arrays)
