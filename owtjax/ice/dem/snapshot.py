"""The sheet at one moment, as plain arrays to draw or to write."""

from dataclasses import dataclass

import jax
import numpy as np

from owtjax.ice.dem.crushing import StructureFace
from owtjax.ice.dem.lattice import Lattice
from owtjax.ice.dem.packing import Packing
from owtjax.ice.dem.sheet import SheetState

MAX_CRACK_OPENING = 2  # diameters between the centres of a broken bond's spheres, beyond which no crack is drawn


@dataclass(frozen=True)
class SheetSnapshot:
    """The spheres that are left, in the drift frame: x runs with the ice, from the pile's axis when the ice arrived."""

    position: np.ndarray  # (spheres, 3), m
    velocity: np.ndarray  # (spheres, 3), m/s, relative to the drifting ice
    damage: np.ndarray  # the fraction of each sphere's bonds that has broken
    compressive_strain: np.ndarray  # the largest among its bonds
    wear: np.ndarray  # m crushed off each sphere's radius
    crack_positions: np.ndarray  # (bonds, 3), m: midway between spheres that have parted and are still neighbours
    yield_positions: np.ndarray  # (bonds, 3), m: the middles of the bonds that have lost stiffness but hold
    broken_count: int  # bonds in the window
    diameter: float  # m, of a sphere
    pile_position: np.ndarray  # (2,), m
    face: StructureFace


def _list_bonds(lattice: Lattice, packing: Packing) -> tuple[np.ndarray, np.ndarray]:
    """Return the sphere indices (2, bonds) and the integrity of every bond between present spheres, broken or not."""
    site_indices = np.arange(lattice.site_count)
    ends = []
    integrity = []
    for family, bond_mask, family_integrity in zip(
        lattice.families, lattice.bond_masks, packing.integrity, strict=True
    ):
        exists = bond_mask & family.slice_first_ends(packing.present) & family.slice_second_ends(packing.present)
        first = family.slice_first_ends(site_indices)[exists]
        ends.append([first, first + family.offset])
        integrity.append(family_integrity[exists])
    return np.concatenate(ends, axis=1), np.concatenate(integrity)


def take_snapshot(state: SheetState) -> SheetSnapshot:
    """Return the spheres, cracks and strains of a concrete, unbatched `state` as NumPy arrays."""
    state = jax.device_get(state)
    lattice = state.window.lattice
    packing = state.packing
    present = packing.present
    diameter = float(state.diameter)
    position = np.stack(list(state.compute_positions()), axis=1)
    ends, integrity = _list_bonds(lattice, packing)
    is_broken = integrity == 0

    position_in_diameters = lattice.sites.T + np.stack(list(packing.pose.displacement), axis=1) / diameter
    bond_lengths = np.linalg.norm(position_in_diameters[ends[1]] - position_in_diameters[ends[0]], axis=1)
    compressive_strain = np.zeros(lattice.site_count)
    for sphere_indices in ends:
        np.maximum.at(compressive_strain, sphere_indices, (1 - bond_lengths) * ~is_broken)

    bond_counts = np.bincount(ends.ravel(), minlength=lattice.site_count)
    broken_counts = np.bincount(ends[:, is_broken].ravel(), minlength=lattice.site_count)
    midpoints = position[ends].mean(axis=0)
    return SheetSnapshot(
        position=position[present],
        velocity=np.stack(list(packing.rates.velocity), axis=1)[present],
        damage=(broken_counts / np.maximum(bond_counts, 1))[present],
        compressive_strain=compressive_strain[present],
        wear=np.asarray(state.wear)[present],
        crack_positions=midpoints[is_broken & (bond_lengths < MAX_CRACK_OPENING)],
        yield_positions=midpoints[~is_broken & (integrity < 1)],
        broken_count=int(is_broken.sum()),
        diameter=diameter,
        pile_position=np.asarray(state.pile_position),
        face=state.face,
    )
