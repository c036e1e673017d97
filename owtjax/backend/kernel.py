"""Hints that shape the kernels of XLA's CPU backend. Other backends ignore them.

XLA runs each fused operation as a task of its own, which costs more than the arithmetic in a loop over a few dozen
numbers. A call marked as small becomes a single native function instead.
"""

from collections.abc import Callable
from functools import wraps

import jax
import jax.numpy as jnp
from jax.experimental import xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from owtjax.backend.settings import is_fusion_enabled


def mark_as_kernel[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Return `function`, marked to compile as one kernel.

    The function must hold no scatter, sort or library call, even after `vmap` or `grad`: JAX 0.11 aborts on those.
    `fusion.fuse_and_checkpoint` has no such limit.

    With more than one core, XLA ignores the mark on a loop whose body accesses two large arrays independently, and
    spreads each iteration over its threads at a great loss. Group such accesses in marked calls of their own.
    """
    if not is_fusion_enabled():
        return function
    return xla_metadata.xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")


def materialize_arrays[T](arrays: T) -> T:
    """Return the pytree `arrays` unchanged, but computed once. XLA would repeat cheap arithmetic in every use."""
    return jax.tree.map(materialize_p.bind, arrays) if is_fusion_enabled() else arrays


def materialize_result[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `function` so that the arrays it returns are computed once, however often they are used."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        return materialize_arrays(function(*arguments, **keywords))

    return call


def _divide_by_opaque_one(array: jax.Array) -> jax.Array:
    """Return `array` / 1. XLA never repeats a division, and the barrier hides that the divisor is 1."""
    return jax.lax.div(array, jax.lax.optimization_barrier(jnp.ones_like(array)))


materialize_p = Primitive("materialize")
materialize_p.def_impl(lambda array: array)
materialize_p.def_abstract_eval(lambda array: array)
mlir.register_lowering(materialize_p, lambda _, array: [array])
mlir.register_lowering(materialize_p, mlir.lower_fun(_divide_by_opaque_one, multiple_results=False), platform="cpu")
ad.deflinear2(materialize_p, lambda cotangent, _: [materialize_p.bind(cotangent)])
batching.defvectorized(materialize_p)
