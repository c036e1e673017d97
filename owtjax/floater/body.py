"""A floating body's constant coefficients: those of its file, with the case's values in their place."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Scalar

from owtjax.floater.hull import Hull, Matrix, compute_weight_stiffness
from owtjax.floater.radiation import Radiation
from owtjax.floater.tables import FloaterTable
from owtjax.schema import fill_default

MATRIX_KEYS = ("mass_matrix", "extra_stiffness", "extra_damping", "quadratic_damping")


class Body(eqx.Module):
    """A hull's constant coefficients, named as the keys of the floater's table are."""

    water_density: Scalar  # kg/m³
    mass_matrix: Matrix
    hydrostatic: Matrix
    extra_stiffness: Matrix
    extra_damping: Matrix
    quadratic_damping: Matrix
    radiation: Radiation
    drag: dict[str, Scalar]  # the keys of wind and current drag
    excludes_weight: bool = eqx.field(static=True)  # whether `hydrostatic` still lacks the weight term

    @classmethod
    def from_hull(cls, hull: Hull, radiation: Radiation) -> Self:
        """Return the body as its file gives it. Where the file's mass is known, its weight term is taken out."""
        mass = np.zeros((6, 6)) if hull.mass is None else hull.mass
        drag = {
            "wind_area_x": hull.wind_area[0],
            "wind_area_y": hull.wind_area[1],
            "wind_centre": hull.wind_centre,
            "gust_length": hull.gust_length,
            "current_area_x": hull.current_area[0],
            "current_area_y": hull.current_area[1],
            "current_centre": hull.current_centre,
        }
        return cls(
            water_density=jax.tree.map(np.asarray, hull.density),
            mass_matrix=mass,
            hydrostatic=hull.stiffness - hull.includes_weight * compute_weight_stiffness(mass),
            extra_stiffness=np.zeros((6, 6)),
            extra_damping=hull.extra_damping,
            quadratic_damping=hull.quadratic_damping,
            radiation=radiation,
            drag=jax.tree.map(np.asarray, drag),
            excludes_weight=hull.mass is not None or not hull.includes_weight,
        )

    def apply_table(self, table: FloaterTable) -> Self:
        """Return the body with the values of `table` and the weight term.

        In water of another density, the file's mass is scaled to keep the same draught.
        """
        density = fill_default(table.water_density, self.water_density)
        density_ratio = density / self.water_density
        matrices = {key: getattr(table, key).fill_array(density_ratio * getattr(self, key)) for key in MATRIX_KEYS}
        weight_term = self.excludes_weight * compute_weight_stiffness(matrices["mass_matrix"])
        radiation = replace(
            self.radiation,
            added_mass=density_ratio * self.radiation.added_mass,
            shape=density_ratio**0.5 * self.radiation.shape,
        )
        return replace(
            self,
            **matrices,
            water_density=density,
            hydrostatic=density_ratio * self.hydrostatic + weight_term,
            radiation=radiation,
            drag={key: fill_default(getattr(table, key), value) for key, value in self.drag.items()},
            excludes_weight=False,
        )
