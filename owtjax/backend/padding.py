"""Padding and slicing whose gradient XLA vectorises on a CPU.

The transpose of a slice is a pad, which XLA emits as a scalar loop. This primitive writes into zeros instead.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from owtjax.backend.settings import is_fusion_enabled


def pad_last_axis(array: jax.Array, before: int, after: int) -> jax.Array:
    """Return `array` with `before` and `after` zeros added along its last axis. A negative count removes entries."""
    pad = pad_last_axis_p.bind if is_fusion_enabled() else _pad_or_slice
    return pad(array, before=before, after=after)


def _pad_or_slice(array: jax.Array, *, before: int, after: int) -> jax.Array:
    """Compute `pad_last_axis` with plain JAX operations."""
    if max(before, after) <= 0:
        return array[..., -before : array.shape[-1] + after]
    return jax.lax.pad(array, jnp.zeros((), array.dtype), [(0, 0, 0)] * (array.ndim - 1) + [(before, after, 0)])


def _write_into_zeros(array: jax.Array, *, before: int, after: int) -> jax.Array:
    """Compute `pad_last_axis` as an update of a zero array. The barrier keeps XLA from rewriting that as a pad."""
    if min(before, after) < 0:
        return _pad_or_slice(array, before=before, after=after)
    zeros = jnp.zeros((*array.shape[:-1], before + array.shape[-1] + after), array.dtype)
    return jax.lax.dynamic_update_slice_in_dim(zeros, array, jax.lax.optimization_barrier(jnp.uint32(before)), -1)


def _batch_padding(
    _: object, arrays: Sequence[jax.Array], batch_axes: Sequence[int | None], *, before: int, after: int
) -> tuple[jax.Array, int | None]:
    """Apply `pad_last_axis` under `vmap`, and return the result with its batch axis."""
    if batch_axes[0] is None:
        return pad_last_axis(arrays[0], before, after), None
    return pad_last_axis(jnp.moveaxis(arrays[0], batch_axes[0], 0), before, after), 0


pad_last_axis_p = Primitive("pad_last_axis")
pad_last_axis_p.def_impl(_pad_or_slice)
pad_last_axis_p.def_abstract_eval(
    lambda array, before, after: array.update(shape=(*array.shape[:-1], before + array.shape[-1] + after))
)
mlir.register_lowering(pad_last_axis_p, mlir.lower_fun(_pad_or_slice, multiple_results=False))
mlir.register_lowering(pad_last_axis_p, mlir.lower_fun(_write_into_zeros, multiple_results=False), platform="cpu")
ad.deflinear2(pad_last_axis_p, lambda cotangent, _, before, after: [pad_last_axis(cotangent, -before, -after)])
batching.fancy_primitive_batchers[pad_last_axis_p] = _batch_padding
