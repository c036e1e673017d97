"""Set-up work that `vmap` does a few lanes at a time, since making its result takes more memory than holding it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, PyTree

from owtjax.backend.settings import is_fusion_enabled

MAX_CHUNK_SIZE = 32


def vmap_in_chunks(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Return `function`, changed so that `vmap` applies it to `MAX_CHUNK_SIZE` lanes at a time.

    It takes arrays by position. Take any derivative inside it, not through it.
    """
    if not is_fusion_enabled():
        return function
    chunked = jax.custom_batching.custom_vmap(function)

    @chunked.def_vmap
    def map_chunks(lane_count: int, is_batched: list[bool], *arguments: Array) -> tuple[PyTree, PyTree]:
        chunk_size = min(lane_count, MAX_CHUNK_SIZE)

        def compute_lane(lane: ArrayLike) -> PyTree:
            pairs = zip(arguments, is_batched, strict=True)
            return function(*(argument[lane] if batched else argument for argument, batched in pairs))

        def write_chunk(chunk_index: Array, buffers: PyTree) -> PyTree:
            first_lane = jnp.minimum(chunk_index * chunk_size, lane_count - chunk_size)
            return jax.tree.map(
                lambda buffer, rows: jax.lax.dynamic_update_slice_in_dim(
                    buffer, rows.reshape(chunk_size, -1), first_lane, 0
                ),
                buffers,
                jax.vmap(compute_lane)(first_lane + jnp.arange(chunk_size)),
            )

        # Each lane is kept flat, or XLA lays the whole batch out one way here and copies it to another for the run.
        shapes = jax.eval_shape(compute_lane, 0)
        buffers = jax.tree.map(lambda shape: jnp.zeros((lane_count, shape.size), shape.dtype), shapes)
        buffers = jax.lax.fori_loop(0, -(-lane_count // chunk_size), write_chunk, buffers)
        results = jax.tree.map(lambda buffer, shape: buffer.reshape(lane_count, *shape.shape), buffers, shapes)
        return results, jax.tree.map(lambda _: True, shapes)

    return chunked
