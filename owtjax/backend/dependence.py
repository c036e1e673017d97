"""Which inputs of a traced program its outputs can depend on, read from the program without running it.

Each value carries a bit mask of the inputs that reach it. An operation that is not looked into passes every input to
every output, so an input that is found unused surely is.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Var, jaxprs_in_params

CALL_PRIMITIVES = {"jit", "closed_call", "remat2", "fused"}


def find_used_inputs(jaxpr: Jaxpr, *, differentiable_only: bool) -> list[bool]:
    """Return whether each input of `jaxpr` reaches an output.

    If `differentiable_only`, a path through a comparison or an integer does not count.
    """
    indices = range(len(jaxpr.invars))
    used_mask = _merge_masks(_propagate_masks(jaxpr, [1 << index for index in indices], differentiable_only))
    return [bool(used_mask >> index & 1) for index in indices]


def _propagate_masks(jaxpr: Jaxpr, input_masks: Sequence[int], differentiable_only: bool) -> list[int]:
    """Return the mask of each output of `jaxpr`, given those of its inputs, which may leave out its constants."""
    masks = dict(zip([*jaxpr.constvars, *jaxpr.invars][::-1], input_masks[::-1], strict=False))

    def get_mask(atom: object) -> int:
        if not isinstance(atom, Var):
            return 0
        is_blocked = differentiable_only and not jnp.issubdtype(atom.aval.dtype, jnp.inexact)  # type: ignore[attr-defined]
        return 0 if is_blocked else masks.get(atom, 0)

    for equation in jaxpr.eqns:
        output_masks = _propagate_through_equation(equation, list(map(get_mask, equation.invars)), differentiable_only)
        masks.update(zip(equation.outvars, output_masks, strict=True))
    return list(map(get_mask, jaxpr.outvars))


def _propagate_through_equation(equation: JaxprEqn, input_masks: list[int], differentiable_only: bool) -> list[int]:
    """Return the mask of each output of one `equation`, given those of its inputs."""
    name = equation.primitive.name
    bodies = list(jaxprs_in_params(equation.params))
    if name in CALL_PRIMITIVES:
        return _propagate_masks(bodies[0], input_masks, differentiable_only)
    if name == "optimization_barrier":
        return input_masks
    if name == "scan":  # the carry feeds back, but that brings in no input that one pass of the body does not read
        input_masks = _propagate_masks(bodies[0], input_masks, differentiable_only)
    return [_merge_masks(input_masks)] * len(equation.outvars)


def _merge_masks(masks: Sequence[int]) -> int:
    """Return the bitwise union of `masks`."""
    return reduce(or_, masks, 0)
