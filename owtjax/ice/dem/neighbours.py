"""The Verlet list of spheres that are near each other and not bonded.

It holds every such pair within (1 + SKIN) d. That is less than the distance to a second neighbour, so an intact sheet
lists nothing. A pair joins the list when its bond breaks, and the list is rebuilt, from a grid of cells in plan view,
before any two spheres together have moved by the skin.
"""

from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Scalar

from owtjax.backend.sparse_updates import find_ranked_indices, gather_rows, update_if
from owtjax.dynamics.vector import Vector
from owtjax.ice.dem.lattice import Lattice
from owtjax.ice.type_aliases import RealScalar

SKIN = 0.3  # diameters
CUTOFF = 1 + SKIN  # diameters between the centres of a listed pair, and the size of a cell
STALE_SKIN_FRACTION = 0.8  # the rest of the skin covers the motion between two checks
PAIRS_PER_SPHERE = 7  # the list's capacity; close packing has 6
GRID_MARGIN = 8  # cells added to the lattice's length and width
UPSTREAM_MARGIN = 3  # of those, the cells before x = 0
MIN_CHUNK_SIZE = 512  # pairs
SITES_PER_MIN_CHUNK = 16384
BROKEN_BONDS_PER_SPHERE = 8  # about the most that can start at one sphere; sizes the chunks of broken bonds
DIRECTION_BIN_COUNT = 27  # each component of a direction is negative, near zero or positive
DIRECTION_THRESHOLD = 0.35  # diameters, below which a component is near zero


def count_chunks[Count: (int, Array)](entry_count: Count, chunk_size: int) -> Count:
    """Return the number of chunks of `chunk_size` that hold `entry_count` entries: their quotient, rounded up."""
    return -(-entry_count // chunk_size)


def compute_chunk_size(site_count: int) -> int:
    """Return the number of pairs that are processed at a time in a lattice of `site_count` sites.

    With chunks, a step's cost follows the pairs that are listed and not the list's capacity.
    """
    return MIN_CHUNK_SIZE * count_chunks(site_count, SITES_PER_MIN_CHUNK)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NeighbourList:
    """Pairs of sphere indices, in arrays of fixed capacity whose first `count` entries are in use."""

    first: Int[Array, " capacity"]
    second: Int[Array, " capacity"]
    slip: Vector  # m: the stretch of each contact's friction spring
    count: Int[Array, ""]
    reference_displacement: Vector  # m, of each sphere when the list was built
    overflowed: Bool[Array, ""]

    @classmethod
    def create_empty(cls, lattice: Lattice) -> Self:
        """Return a list with no pairs, whose capacity is a whole number of chunks for `lattice`."""
        chunk_size = compute_chunk_size(lattice.site_count)
        capacity = chunk_size * count_chunks(PAIRS_PER_SPHERE * lattice.site_count, chunk_size)
        indices = jnp.zeros(capacity, jnp.int32)
        return cls(
            first=indices,
            second=indices,
            slip=Vector.zeros(capacity),
            count=jnp.zeros((), jnp.int32),
            reference_displacement=Vector.zeros(lattice.site_count),
            overflowed=jnp.array(False),
        )

    def append_pairs(self, first: Array, second: Array, mask: Array) -> Self:
        """Return the list with the index pairs (`first`, `second`) appended wherever `mask` is true.

        Pairs beyond the capacity are dropped, and set `overflowed`.
        """
        capacity = len(self.first)
        rank = jnp.cumsum(mask, dtype=jnp.int32)
        destination = jnp.where(mask, self.count + rank - 1, capacity)
        count = self.count + rank[-1]
        return replace(
            self,
            first=self.first.at[destination].set(first.astype(jnp.int32), mode="drop"),
            second=self.second.at[destination].set(second.astype(jnp.int32), mode="drop"),
            count=jnp.minimum(count, capacity),
            overflowed=self.overflowed | (count > capacity),
        )


def is_list_stale(neighbours: NeighbourList, displacement: Vector, present: Array, diameter: RealScalar) -> Array:
    """Return whether two `present` spheres have together moved by most of the skin since `neighbours` was built.

    An unlisted pair could then soon touch. `displacement` and `diameter` are in m.
    """
    travel = present * (displacement - neighbours.reference_displacement).norm()
    exceeds_skin = travel + travel.max() > STALE_SKIN_FRACTION * SKIN * diameter
    return exceeds_skin.sum() > 1  # the sphere that moved furthest is also paired with itself


def append_broken_bonds(neighbours: NeighbourList, lattice: Lattice, broken_bits: Array) -> NeighbourList:
    """Return `neighbours` with a pair for each bond set in `broken_bits`, from `Lattice.pack_bond_flags`."""
    offsets = np.array([family.offset for family in lattice.families])
    running_count = jnp.cumsum(broken_bits != 0, dtype=jnp.int32)
    sphere_count = running_count[-1]
    chunk_size = compute_chunk_size(lattice.site_count) // BROKEN_BONDS_PER_SPHERE

    def append_chunk(chunk_index: Scalar, neighbours: NeighbourList) -> NeighbourList:
        """Append to `neighbours` the broken bonds of chunk `chunk_index` of the spheres that have any."""
        ranks = chunk_index * chunk_size + 1 + jnp.arange(chunk_size)
        first = find_ranked_indices(running_count, ranks)[:, None]
        is_broken = (broken_bits[first] >> np.arange(len(offsets))) & 1 == 1
        mask = (ranks <= sphere_count)[:, None] & is_broken
        second = first + offsets
        return neighbours.append_pairs(jnp.broadcast_to(first, mask.shape).ravel(), second.ravel(), mask.ravel())

    return jax.lax.fori_loop(0, count_chunks(sphere_count, chunk_size), append_chunk, neighbours)


def rebuild_neighbour_list(
    neighbours: NeighbourList,
    lattice: Lattice,
    displacement: Vector,
    present: Bool[Array, " sites"],
    bonded_bits: Int[Array, " sites"],
    diameter: RealScalar,
) -> NeighbourList:
    """Return a new list of the unbonded pairs within the cutoff, keeping the slip of those already in `neighbours`.

    Only `present` spheres are listed. `bonded_bits` marks the bonds that hold, as `Lattice.pack_bond_flags` does.
    `displacement` and `diameter` are in m.
    """
    position = Vector(*jnp.asarray(lattice.sites)) + displacement * (1 / diameter)
    order, range_start, range_stop = _find_candidate_ranges(lattice, position, present)
    sorted_position = position[order]
    own_index = jnp.tile(order, 2)
    own_position = sorted_position.map(lambda component: jnp.tile(component, 2))

    def append_candidates(offset: Scalar, found: NeighbourList) -> NeighbourList:
        """Append to `found` the candidate at `offset` in every range, if it is near its sphere and not bonded."""
        rank = jnp.minimum(range_start + offset, lattice.site_count - 1)
        other_index, other_position = gather_rows((order, sorted_position), rank)
        first = jnp.minimum(own_index, other_index)
        second = jnp.maximum(own_index, other_index)
        separation = other_position - own_position
        family_bits = sum((second - first == family.offset) << bit for bit, family in enumerate(lattice.families))
        is_unbonded = gather_rows(bonded_bits, first) & family_bits == 0
        mask = (range_start + offset < range_stop) & (separation.dot(separation) < CUTOFF**2) & is_unbonded
        return update_if(mask.any(), lambda found: found.append_pairs(first, second, mask), found)

    empty = NeighbourList.create_empty(lattice)
    empty = replace(empty, reference_displacement=displacement, overflowed=neighbours.overflowed)
    found = jax.lax.fori_loop(0, (range_stop - range_start).max(), append_candidates, empty)
    return replace(found, slip=_transfer_slip(neighbours, found, position))


def _find_candidate_ranges(
    lattice: Lattice, position: Vector, present: Bool[Array, " sites"]
) -> tuple[Int[Array, " sites"], Int[Array, " 2*sites"], Int[Array, " 2*sites"]]:
    """Sort the `present` spheres by the grid cell of their `position` (diameters), and find where to seek neighbours.

    Returns:
        The sphere indices in sorted order, and the starts and stops of two ranges in that order for each sphere. The
        first range is the rest of its cell and the next cell in y, and the second the three adjacent cells at the next
        x. Together they hold each pair once.
    """
    y_cell_count = int(lattice.width / CUTOFF) + GRID_MARGIN
    x_cell_count = int(lattice.column_count / CUTOFF) + GRID_MARGIN
    cell_count = x_cell_count * y_cell_count
    x_cell = jnp.clip(position.x / CUTOFF + UPSTREAM_MARGIN, 0, x_cell_count - 2).astype(jnp.int32)
    y_cell = jnp.clip(position.y / CUTOFF + y_cell_count / 2, 1, y_cell_count - 2).astype(jnp.int32)
    cell = jnp.where(present, x_cell * y_cell_count + y_cell, cell_count)
    cell, order = jax.lax.sort_key_val(cell, jnp.arange(lattice.site_count), is_stable=False)
    cell_starts = jnp.cumsum(jnp.zeros(cell_count + 1, jnp.int32).at[cell + 1].add(1, mode="drop"))
    next_x_start = cell_starts.at[cell + y_cell_count - 1].get(mode="clip")
    range_start = jnp.concatenate([jnp.arange(lattice.site_count) + 1, next_x_start])
    range_stop = cell_starts.at[jnp.concatenate([cell + 2, cell + y_cell_count + 2])].get(mode="clip")
    return order, range_start, range_stop


def _hash_pairs(neighbours: NeighbourList, entries: Int[Array, " chunk"], position: Vector) -> Int[Array, " chunk"]:
    """Return a key for the pairs at `entries` of `neighbours`: the first sphere, and the direction to the second.

    `position` is in diameters. Spheres that touch one sphere are 60° apart, so a coarse direction tells them apart.
    """
    first = neighbours.first[entries]
    separation = position[neighbours.second[entries]] - position[first]
    x, y, z = separation.map(lambda length: 1 + (length > DIRECTION_THRESHOLD) - (length < -DIRECTION_THRESHOLD) * 1)
    return first * DIRECTION_BIN_COUNT + 9 * x + 3 * y + z


def _transfer_slip(old: NeighbourList, new: NeighbourList, position: Vector) -> Vector:
    """Return the slip in m of the pairs in `new`: their slip in `old`, or zero. `position` is in diameters."""
    site_count = len(position.x)
    chunk_size = compute_chunk_size(site_count)

    def index_old_chunk(chunk_index: Scalar, hash_table: Array) -> Array:
        """Store in `hash_table` the entry number of each pair with non-zero slip in chunk `chunk_index` of `old`."""
        entries = chunk_index * chunk_size + jnp.arange(chunk_size)
        has_slip = (entries < old.count) & (old.slip[entries].dot(old.slip[entries]) > 0)
        keys = jnp.where(has_slip, _hash_pairs(old, entries, position), len(hash_table))
        return hash_table.at[keys].set(entries, mode="drop")

    hash_table = jnp.zeros(site_count * DIRECTION_BIN_COUNT, int)
    hash_table = jax.lax.fori_loop(0, count_chunks(old.count, chunk_size), index_old_chunk, hash_table)

    def copy_chunk_slip(chunk_index: Scalar, slip: Vector) -> Vector:
        """Write into `slip` the old slip of each pair in chunk `chunk_index` of `new`."""
        entries = chunk_index * chunk_size + jnp.arange(chunk_size)
        old_entries = hash_table[_hash_pairs(new, entries, position)]
        is_same_pair = (old.first[old_entries] == new.first[entries]) & (old.second[old_entries] == new.second[entries])
        old_slip = old.slip[old_entries] * ((entries < new.count) & is_same_pair)
        return slip.map(lambda array, values: array.at[entries].set(values), old_slip)

    return jax.lax.fori_loop(0, count_chunks(new.count, chunk_size), copy_chunk_slip, new.slip)
