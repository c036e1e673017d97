"""Recurrences over the rows of (samples, signals) arrays, with the signals side by side in the vector lanes.

A sweep calls `carry, new_row = step(carry, time, row)` for each row. `row` has one entry for each of the swept arrays,
and `time` is its index as a float. Each entry of `new_row` replaces that of `row`, unless it is None.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jaxtyping import PyTree

from owtjax.backend.kernel import mark_as_kernel
from owtjax.backend.placement import get_active_devices

MIN_TILED_COLUMN_COUNT = 8
MIN_VECTORIZED_WIDTH = 40  # the CPU compiler vectorizes loops over this many lanes or more
VECTOR_WIDTH = 16  # whole vectors treat every column alike
NARROW_TILE_WIDTH = 48
WIDE_TILE_WIDTH = 128
MAX_WIDE_TILE_ROW_COUNT = 2**12  # longer signals take narrow tiles, to stay in the cache
MAX_NARROW_TILE_ROW_COUNT = 2**19  # for longer signals, memory matters more than speed

type RowStep[Carry] = Callable[[Carry, Array, PyTree], tuple[Carry, PyTree]]


def select_tree[T](condition: Array, if_true: T, if_false: T) -> T:
    """Return `jnp.where(condition, if_true, if_false)`, leaf by leaf, for two pytrees of the same structure."""
    return jax.tree.map(partial(jnp.where, condition), if_true, if_false)


def fuse_sweeps[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Return `function`, a loop of in-place sweeps, as one kernel.

    `vmap` applies it to one lane at a time, since a batched write is a scatter, which no kernel can hold.
    """
    return sequential_vmap(mark_as_kernel(function))


def sweep_in_place[Carry](
    step: RowStep[Carry],
    carry: Carry,
    arrays: tuple[PyTree, ...],
    length: Array,
    reverse: bool = False,
    read_count: int | None = None,
) -> tuple[Carry, tuple[PyTree, ...]]:
    """Run `step` over the first `length` rows of `arrays`, and return the last carry and the updated arrays.

    If `read_count` is given, `row` holds only that many of the first arrays. The loop has a traced number of
    iterations, so it has no reverse-mode derivative.
    """
    # With several cores XLA keeps the loop in one kernel only if its accesses are grouped (see `mark_as_kernel`).
    # A kernel for the whole body copies the carry. Kernels for the reads and writes stall on arrays beyond the cache.
    is_long = len(arrays[0]) > MAX_WIDE_TILE_ROW_COUNT
    read_rows = _read_rows if is_long else mark_as_kernel(_read_rows)
    write_rows = _write_rows if is_long else mark_as_kernel(_write_rows)

    def update_row(iteration: Array, state: tuple[Carry, tuple]) -> tuple[Carry, tuple]:
        """Apply `step` to the row that `iteration` visits, and write its result into the arrays of `state`."""
        carry, arrays = state
        index = length - 1 - iteration if reverse else iteration
        carry, new_row = step(carry, index.astype(arrays[0].dtype), read_rows(arrays[:read_count], index))
        return carry, tuple(
            array if entry is None else write_rows(array, entry, index)
            for array, entry in zip(arrays, new_row, strict=True)
        )

    loop_body = mark_as_kernel(update_row) if is_long else update_row
    return lax.fori_loop(jnp.zeros_like(length), length, loop_body, (carry, arrays))


def sweep_masked[Carry](
    step: RowStep[Carry],
    carry: Carry,
    arrays: tuple[PyTree, ...],
    length: Array,
    reverse: bool = False,
    read_count: int | None = None,
) -> tuple[Carry, tuple[PyTree, ...]]:
    """Run `step` over all rows of `arrays`, and return the last carry and the updated arrays.

    Rows from `length` on leave the carry unchanged, and their new values are meaningless. The fixed number of
    iterations allows reverse-mode differentiation. `read_count` is as in `sweep_in_place`.
    """

    def scan_row(carry: Carry, inputs: tuple[Array, PyTree]) -> tuple[Carry, PyTree]:
        """Apply `step` to the time and row in `inputs`, and keep `carry` if that time is `length` or more."""
        time, row = inputs
        next_carry, new_row = step(carry, jnp.minimum(time, length - 1), row)
        return select_tree(time < length, next_carry, carry), new_row

    times = jnp.arange(len(arrays[0]), dtype=arrays[0].dtype)
    carry, new_arrays = lax.scan(scan_row, carry, (times, arrays[:read_count]), reverse=reverse)
    return carry, tuple(old if new is None else new for old, new in zip(arrays, new_arrays, strict=True))


def map_column_tiles(function: Callable[[Array], Array], matrix: Array) -> Array:
    """Return `function(matrix)`, computed on tiles of columns that suit the device.

    `function` must keep its argument's shape and treat each column independently. The last tile is padded with zeros.
    """
    row_count, column_count = matrix.shape
    tile_count, tile_width = _choose_tiling(row_count, column_count)
    padded = jnp.pad(matrix, ((0, 0), (0, tile_count * tile_width - column_count)))
    tiles = padded.reshape(row_count, tile_count, tile_width).swapaxes(0, 1)
    return lax.map(function, tiles).swapaxes(0, 1).reshape(row_count, -1)[:, :column_count]


def _choose_tiling(row_count: int, column_count: int) -> tuple[int, int]:
    """Return the number of tiles that cover `column_count` columns of `row_count` rows, and the width of each."""
    if column_count < MIN_TILED_COLUMN_COUNT or get_active_devices()[0].platform != "cpu":
        return 1, column_count
    if row_count > MAX_NARROW_TILE_ROW_COUNT:
        return math.ceil(column_count / MIN_VECTORIZED_WIDTH), MIN_VECTORIZED_WIDTH
    max_width = WIDE_TILE_WIDTH if row_count <= MAX_WIDE_TILE_ROW_COUNT else NARROW_TILE_WIDTH
    tile_count = math.ceil(column_count / max_width)
    vector_count = math.ceil(column_count / (VECTOR_WIDTH * tile_count))
    return tile_count, max(NARROW_TILE_WIDTH, vector_count * VECTOR_WIDTH)


def _read_rows[T](arrays: T, index: Array) -> T:
    """Return the row at `index`, which must not be negative, of each array in the pytree `arrays`."""
    read_row = partial(lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False)
    return jax.tree.map(read_row, arrays)


def _write_rows[T](arrays: T, rows: T, index: Array) -> T:
    """Return the pytree `arrays` with each one's row at `index` replaced by its entry of `rows`."""
    write_row = partial(lax.dynamic_update_index_in_dim, index=index, axis=0, allow_negative_indices=False)
    return jax.tree.map(write_row, arrays, rows)
