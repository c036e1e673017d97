"""Wind on the tower. Per unit length, f = ½ ρ Cd D |u - v| (u - v), for a wind u past a section that moves at v."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float

from owtjax.dynamics import Load, Motion
from owtjax.environment.wind import Wind
from owtjax.turbine.assembly import Turbine
from owtjax.turbine.support.elements import TOWER_BASE_NODE, compute_tributary_lengths
from owtjax.turbine.support.node_loads import attach_to_nodes, compute_quadratic_drag

TOWER_NODES = slice(TOWER_BASE_NODE, None, 4)


class TowerDrag(Load):
    """The wind's force on some tower nodes' x coordinates, then their y coordinates."""

    slow: ClassVar[bool] = True

    wind: Wind
    heights: Float[Array, " nodes"]  # m
    drag_factor: Float[Array, " nodes"]  # ½ ρ Cd D times the node's length

    def force(self, state: None, motion: Motion) -> Array:
        horizontal_wind = jnp.stack(self.wind.compute_wind_velocity(motion.time, 0.0, 0.0, self.heights)[:2])
        return compute_quadratic_drag(self.drag_factor, horizontal_wind, motion)


def build_tower_drag(turbine: Turbine, wind: Wind) -> Load:
    """Return the load of `wind` on the tower of `turbine`."""
    design = turbine.design
    heights = turbine.support.heights[TOWER_NODES]
    diameter = design.tower.interpolate_diameter(heights)
    drag_factor = wind.density / 2 * design.tower_drag_coefficient * diameter * compute_tributary_lengths(heights)
    return attach_to_nodes(TowerDrag(wind, heights, drag_factor), turbine.support, TOWER_NODES)
