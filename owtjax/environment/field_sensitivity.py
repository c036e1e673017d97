"""The derivative of a turbulence field with respect to the mean wind speed, at low cost in time and memory.

Differentiating a look-up in the field would build a cotangent as large as the whole field at every time step. The field
varies with one scalar, so its derivative is instead tabulated once, in forward mode, and looked up beside the values.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Scalar

from owtjax.backend.chunked_vmap import vmap_in_chunks


def tabulate_with_sensitivity(
    synthesize_field: Callable[..., Array], speed: Scalar, *arguments: Array
) -> tuple[Array, Array]:
    """Return `synthesize_field(speed, *arguments)` and its derivative with respect to `speed`, both as constants.

    The derivative is computed only when the caller is being differentiated. Otherwise the second result is a
    placeholder, which `attach_speed_derivative` does not read. `synthesize_field` must not close over a tracer.
    """
    return jax.lax.stop_gradient(_tabulate_field(synthesize_field, speed, *arguments))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _tabulate_field(synthesize_field: Callable[..., Array], *arguments: Array) -> tuple[Array, Array]:
    """Return `synthesize_field(*arguments)` twice. Under differentiation, the JVP rule replaces the second copy."""
    field = vmap_in_chunks(synthesize_field)(*arguments)
    return field, field


@_tabulate_field.defjvp
def _tabulate_field_jvp(
    synthesize_field: Callable[..., Array], primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Return the field and its derivative with respect to the speed `primals[0]` as the outputs, with zero tangents."""

    def differentiate_field(speed: Scalar, *arguments: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda speed: synthesize_field(speed, *arguments), (speed,), (jnp.ones_like(speed),))

    outputs = vmap_in_chunks(differentiate_field)(*primals)
    return outputs, jax.tree.map(jnp.zeros_like, outputs)


@jax.custom_jvp
def attach_speed_derivative(values: Array, sensitivity: Array, speed: Scalar) -> Array:
    """Return `values` unchanged, with `sensitivity` added to their derivative with respect to `speed`."""
    return values


@partial(attach_speed_derivative.defjvp, symbolic_zeros=True)
def _attach_speed_derivative_jvp(
    primals: tuple[Array, Array, Scalar], tangents: tuple[Array | SymbolicZero, ...]
) -> tuple[Array, Array]:
    """Return the values, and their own tangent plus the sensitivity times the speed's tangent."""
    values, sensitivity, _ = primals
    values_tangent, _, speed_tangent = tangents
    if isinstance(values_tangent, SymbolicZero):
        values_tangent = jnp.zeros_like(values)
    if isinstance(speed_tangent, SymbolicZero):
        return values, values_tangent
    return values, values_tangent + sensitivity * speed_tangent
