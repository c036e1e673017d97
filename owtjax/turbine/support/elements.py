"""The beam elements of pile and tower: their nodes, masses and flexibility.

The beam is statically determinate, so virtual work over its elements gives the flexibility at its nodes directly:
bending everywhere, shear in the stocky pile, and springs at the mudline. A stiffness matrix would lose most of
float32's digits. The beam's coordinates are each node's displacement, then the top's tilt.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Scalar

from owtjax.turbine.design import Design
from owtjax.turbine.table import SoilTable, TurbineTable

WET_ELEMENT_COUNT = 12
DRY_PILE_ELEMENT_COUNT = 4
TOWER_ELEMENT_COUNT = 32
WATERLINE_NODE = WET_ELEMENT_COUNT
TOWER_BASE_NODE = WET_ELEMENT_COUNT + DRY_PILE_ELEMENT_COUNT
PILE_ELEMENTS = slice(TOWER_BASE_NODE)
TOWER_ELEMENTS = slice(TOWER_BASE_NODE, None)
SHEAR_AREA_FRACTION = 0.53  # of a thin round tube's section

Nodes = Float[Array, " nodes"]


class BeamFlexibility(NamedTuple):
    """The response to a unit load on each of the beam's coordinates."""

    whole: Float[Array, "nodes+1 nodes+1"]  # of those coordinates
    tower: Float[Array, "nodes+1 nodes+1"]  # the part of that from the tower's own bending
    tilt: Float[Array, "nodes nodes+1"]  # rad, at each node
    twist: Scalar  # rad/(N m), of the pile in torsion


def compute_node_heights(design: Design) -> Nodes:
    """Return the nodes' heights in m, from the mudline up. Wet nodes are denser near the surface, as wave loads are."""
    base = design.tower.heights[0]
    wet = -design.water_depth * np.linspace(1, 0, WET_ELEMENT_COUNT + 1) ** 1.5
    dry = base * np.linspace(0, 1, DRY_PILE_ELEMENT_COUNT + 1)
    tower = base + (design.top - base) * np.linspace(0, 1, TOWER_ELEMENT_COUNT + 1)
    return jnp.concatenate([wet, dry[1:], tower[1:]])


def compute_tributary_lengths(heights: Nodes) -> Nodes:
    """Return the length in m that each node at `heights` stands for: half of each element beside it."""
    return _lump_to_nodes(jnp.diff(heights))


def compute_interpolation_weights(heights: Nodes, height: ArrayLike) -> Nodes:
    """Return the weight of each node at `heights` in linear interpolation at `height`."""
    fraction_below = jnp.clip((height - heights[:-1]) / jnp.diff(heights), 0, 1)
    return -jnp.diff(fraction_below, prepend=1, append=0)


def compute_nodal_masses(design: Design, table: TurbineTable, heights: Nodes) -> tuple[Nodes, Nodes]:
    """Return the mass in kg of the steel at each node, and of the water that moves with it."""
    pile = design.pile
    tower = design.tower
    midpoints = (heights[1:] + heights[:-1]) / 2
    lengths = jnp.diff(heights)
    steel_per_length = jnp.append(
        pile.density * pile.compute_area(midpoints[PILE_ELEMENTS]),
        tower.density * tower.compute_area(midpoints[TOWER_ELEMENTS]),
    )
    outer_area = jnp.pi / 4 * pile.interpolate_diameter(midpoints) ** 2
    water_area = table.added_mass_coefficient * outer_area + table.flooded * (outer_area - pile.compute_area(midpoints))
    water_per_length = water_area * (table.water_density * (np.arange(len(midpoints)) < WET_ELEMENT_COUNT))
    steel = _lump_to_nodes(steel_per_length * lengths).at[TOWER_BASE_NODE].add(design.transition_piece_mass)
    return steel, _lump_to_nodes(water_per_length * lengths)


def compute_flexibility(design: Design, table: TurbineTable, heights: Nodes) -> BeamFlexibility:
    """Return the flexibility of the beam with nodes at `heights` (m), by virtual work."""
    pile = design.pile
    tower = design.tower
    scale = table.stiffness_scale
    midpoints = (heights[1:] + heights[:-1]) / 2
    lengths = jnp.diff(heights)
    pile_second_moment = pile.compute_second_moment(midpoints[PILE_ELEMENTS])
    rigidity = jnp.append(
        pile.youngs_modulus * pile_second_moment,
        tower.youngs_modulus * tower.compute_second_moment(midpoints[TOWER_ELEMENTS]),
    )
    shear_rigidity = scale * SHEAR_AREA_FRACTION * pile.shear_modulus * pile.compute_area(midpoints[PILE_ELEMENTS])
    rotation_per_moment = lengths / (scale * rigidity)
    pile_shearing = jnp.pad(lengths[PILE_ELEMENTS] / shear_rigidity, (0, TOWER_ELEMENT_COUNT))
    displacement_per_shear = rotation_per_moment * lengths**2 / 12 + pile_shearing

    # Shear force and mid-element moment in each element, and both at the mudline, under each unit load.
    is_below_node = np.triu(np.ones((len(midpoints), len(heights))), 1)
    shear = np.pad(is_below_node, ((0, 0), (0, 1)))
    moment = jnp.pad(is_below_node * (heights - midpoints[:, None]), ((0, 0), (0, 1)), constant_values=1)
    mudline_loads = jnp.stack([jnp.append(jnp.ones_like(heights), 0), jnp.append(heights - heights[0], 1)])

    def compute_virtual_work(elements: slice) -> Array:
        bending = (moment[elements].T * rotation_per_moment[elements]) @ moment[elements]
        return bending + (shear[elements].T * displacement_per_shear[elements]) @ shear[elements]

    mudline_motion = _compute_soil_flexibility(table.soil) @ mudline_loads
    tower_part = compute_virtual_work(TOWER_ELEMENTS)
    return BeamFlexibility(
        whole=tower_part + compute_virtual_work(PILE_ELEMENTS) + mudline_loads.T @ mudline_motion,
        tower=tower_part,
        tilt=mudline_motion[1] + (rotation_per_moment * is_below_node.T) @ moment,
        twist=jnp.sum(lengths[PILE_ELEMENTS] / (scale * pile.shear_modulus * 2 * pile_second_moment)),
    )


def _compute_soil_flexibility(soil: SoilTable) -> Float[Array, "2 2"]:
    """Return the mudline's displacement and rotation per unit force and moment. A spring that is None is rigid."""
    lateral = 0.0 if soil.lateral_stiffness is None else 1 / soil.lateral_stiffness
    rocking = 0.0 if soil.rocking_stiffness is None else 1 / soil.rocking_stiffness
    cross = soil.coupling_stiffness * lateral * rocking
    return jnp.array([[lateral, cross], [cross, rocking]]) / (1 - soil.coupling_stiffness * cross)


def _lump_to_nodes(element_values: Float[Array, " elements"]) -> Nodes:
    """Return the sum at each node of half of each adjacent element's value."""
    return (jnp.pad(element_values, (0, 1)) + jnp.pad(element_values, (1, 0))) / 2
