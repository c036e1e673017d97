"""Waves and current on the pile, by Morison's equation. Per unit length,

    f = ρ (1 + Ca) A u̇ + ½ ρ Cd D |u - v| (u - v),

for a flow u past a section that moves at v. The added mass is in the structure, and the water ends at its mean level.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from owtjax.channels import Channel
from owtjax.dynamics import Clock, Load, Motion, Sampled
from owtjax.environment.waves import Sea
from owtjax.turbine.assembly import Turbine
from owtjax.turbine.support.elements import WATERLINE_NODE, compute_tributary_lengths
from owtjax.turbine.support.node_loads import attach_to_nodes, compute_quadratic_drag
from owtjax.turbine.table import TurbineTable

WET_NODES = slice(WATERLINE_NODE + 1)


class SampledWaves(NamedTuple):
    """The waves at the pile, at each sample."""

    velocity: Sampled  # (2, nodes), m/s
    inertia_force: Sampled  # (2, nodes), N
    elevation: Sampled  # m


class Morison(Load):
    """The water's force on the wet nodes' x coordinates, then their y coordinates."""

    slow: ClassVar[bool] = True

    drag_factor: Float[Array, " nodes"]  # ½ ρ Cd D times the node's length
    current: Float[Array, "2 nodes"]  # m/s
    waves: SampledWaves | None

    def force(self, state: None, motion: Motion) -> Array:
        if self.waves is None:
            return compute_quadratic_drag(self.drag_factor, self.current, motion)
        drag = compute_quadratic_drag(self.drag_factor, self.current + self.waves.velocity.values, motion)
        return drag + self.waves.inertia_force.values.reshape(-1)

    def channels(self, state: None, motion: Motion) -> dict[Channel, Scalar]:
        return {} if self.waves is None else {Channel("wave_elevation", "m"): self.waves.elevation.values}


def build_morison_load(
    turbine: Turbine, table: TurbineTable, current: Float[Array, "nodes 2"], sea: Sea | None, clock: Clock
) -> Load:
    """Return the water's load on the pile of `turbine`. `current` is its velocity in m/s at the wet nodes."""
    heights = turbine.support.heights[WET_NODES]
    depth = turbine.design.water_depth
    diameter = turbine.design.pile.interpolate_diameter(heights)
    density_times_length = table.water_density * compute_tributary_lengths(heights)
    waves = None
    if sea is not None:
        inertia = (1 + table.added_mass_coefficient) * density_times_length * jnp.pi / 4 * diameter**2
        velocity = sea.synthesize_series(sea.compute_velocity_transfer(heights, depth).mT)
        inertia_force = sea.synthesize_series(inertia * sea.compute_acceleration_transfer(heights, depth).mT)
        times = clock.compute_sample_times()
        waves = SampledWaves(
            *(Sampled(jax.vmap(series)(times)) for series in (velocity, inertia_force, sea.synthesize_elevation()))
        )
    load = Morison(table.drag_coefficient / 2 * density_times_length * diameter, current.T, waves)
    return attach_to_nodes(load, turbine.support, WET_NODES)
