"""Hexagonal close packing, numbered so that every neighbour is a fixed offset away in memory.

Rows run along x. They hold n + 1 and n spheres in turn, for a `column_count` n, so that the neighbours of sphere k in
the next row are always k + n and k + n + 1. The even layers come first, then the odd ones. All bonds of one direction,
a family, then join one slice of an array to another, and moving the sheet by a sphere is a roll by one.

Lengths here are in sphere diameters.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

ROW_SPACING = math.sqrt(3) / 2
LAYER_SPACING = math.sqrt(2 / 3)


def compute_thickness_ratio(layer_count: int) -> float:
    """Return h / d: the thickness of `layer_count` close-packed layers, in sphere diameters."""
    return 1 + (layer_count - 1) * LAYER_SPACING


@dataclass(frozen=True)
class BondFamily:
    """The bonds from each sphere k in [start, stop) to sphere k + offset, which lies in `direction`."""

    start: int
    stop: int
    offset: int
    direction: tuple[float, float, float]

    def slice_first_ends[Tree](self, arrays: Tree) -> Tree:
        """Return the pytree `arrays`, which has one row for each sphere, at the first sphere of each bond."""
        return jax.tree.map(lambda array: array[self.start : self.stop], arrays)

    def slice_second_ends[Tree](self, arrays: Tree) -> Tree:
        """Return the pytree `arrays`, which has one row for each sphere, at the second sphere of each bond."""
        return jax.tree.map(lambda array: array[self.start + self.offset : self.stop + self.offset], arrays)


@dataclass(frozen=True)
class Lattice:
    """A rectangular block of sites for spheres."""

    layer_count: int
    row_count: int
    column_count: int

    @property
    def sites_per_layer(self) -> int:
        """The number of sites in one layer, whose rows hold `column_count` + 1 and `column_count` in turn."""
        return math.ceil(self.row_count * (self.column_count + 0.5))

    @property
    def site_count(self) -> int:
        """The number of sites in all layers."""
        return self.layer_count * self.sites_per_layer

    @property
    def width(self) -> float:
        """The extent along y, in diameters."""
        return self.row_count * ROW_SPACING

    @property
    def thickness(self) -> float:
        """The extent along z, in diameters."""
        return compute_thickness_ratio(self.layer_count)

    @property
    def site_volume(self) -> float:
        """The volume of sheet that one sphere represents, voids included, in diameters cubed."""
        return ROW_SPACING * self.thickness / self.layer_count

    @cached_property
    def layer_index(self) -> np.ndarray:
        """Each site's layer, from the bottom."""
        even_then_odd = np.r_[0 : self.layer_count : 2, 1 : self.layer_count : 2]
        return np.repeat(even_then_odd, self.sites_per_layer)

    @cached_property
    def row_index(self) -> np.ndarray:
        """Each site's row within its layer, from the lowest y."""
        return np.tile(2 * np.arange(self.sites_per_layer) // (2 * self.column_count + 1), self.layer_count)

    @cached_property
    def column_position(self) -> np.ndarray:
        """Each site's x in diameters, less the half diameter by which the odd layers are shifted."""
        return np.tile(np.arange(self.sites_per_layer) % (self.column_count + 0.5), self.layer_count)

    @cached_property
    def sites(self) -> np.ndarray:
        """The coordinates in diameters, of shape (3, site_count): x from zero on; y and z centred."""
        is_odd_layer = self.layer_index % 2
        x = self.column_position + is_odd_layer / 2
        y = (self.row_index + is_odd_layer / 3) * ROW_SPACING
        z = (self.layer_index - (self.layer_count - 1) / 2) * LAYER_SPACING
        return np.stack([x, y - y.max() / 2, z])

    @cached_property
    def families(self) -> tuple[BondFamily, ...]:
        """The bonds by direction: three within a layer, then three up and three down from the even layers."""
        in_layer = {1: (1.0, 0.0), self.column_count: (-0.5, ROW_SPACING), self.column_count + 1: (0.5, ROW_SPACING)}
        families = [BondFamily(0, self.site_count - offset, offset, (x, y, 0.0)) for offset, (x, y) in in_layer.items()]
        even_count = (self.layer_count + 1) // 2 * self.sites_per_layer
        odd_count = self.layer_count // 2 * self.sites_per_layer
        between_layers = {
            0: (0.5, ROW_SPACING / 3),
            -1: (-0.5, ROW_SPACING / 3),
            -self.column_count - 1: (0.0, -ROW_SPACING / 1.5),
        }
        for offset, (x, y) in between_layers.items():
            families.append(BondFamily(0, odd_count, even_count + offset, (x, y, LAYER_SPACING)))
            downward_offset = even_count - self.sites_per_layer + offset
            families.append(BondFamily(self.sites_per_layer, even_count, downward_offset, (x, y, -LAYER_SPACING)))
        return tuple(family for family in families if family.stop > family.start)

    @cached_property
    def bond_masks(self) -> tuple[np.ndarray, ...]:
        """For each family, which entries join neighbours. The others wrap round an edge of the block."""
        masks = []
        for family in self.families:
            separation = family.slice_second_ends(self.sites.T) - family.slice_first_ends(self.sites.T)
            masks.append(np.isclose(separation, family.direction).all(axis=1))
        return tuple(masks)

    def pack_bond_flags(self, flags: Sequence[Bool[Array, " bonds"]]) -> Int[Array, " sites"]:
        """Return an integer for each site, whose bit n is that site's entry in `flags[n]`, the flags of family n.

        A bond's flag is stored at its first sphere.
        """
        site_flags = [
            jnp.pad(family_flags, (family.start, self.site_count - family.stop))
            for family_flags, family in zip(flags, self.families, strict=True)
        ]
        return jnp.asarray(sum(flag.astype(jnp.int32) << bit for bit, flag in enumerate(site_flags)))
