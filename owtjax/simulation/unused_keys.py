"""Keys that a case's models never read. Their gradient would be zero, and would pass for "this does not matter"."""

from collections.abc import Callable
from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, PyTree

from owtjax.backend.dependence import find_used_inputs
from owtjax.errors import InputError
from owtjax.schema import get_leaves_by_key
from owtjax.simulation.case import Case


class HasCase(Protocol):
    """A pytree whose first leaves are those of its `case`."""

    @property
    def case(self) -> Case: ...


def find_unused_keys[T: HasCase](function: Callable[[T], PyTree], arguments: T, differentiable_only: bool) -> list[str]:
    """Return the keys of `arguments.case` that `function(arguments)` does not depend on. It is traced, and not run.

    If `differentiable_only`, a key that acts only through comparisons or integers counts as unused.
    """
    jaxpr = eqx.filter_make_jaxpr(function)(arguments)[0].jaxpr
    is_used = find_used_inputs(jaxpr, differentiable_only=differentiable_only)
    return [key for key, used in zip(get_leaves_by_key(arguments.case), is_used, strict=False) if not used]


def explain_unused_key(case: Case, key: str) -> str:
    """Return a clause that names the choices in `case` that leave `key` unused."""
    table = key.partition(".")[0]
    if key == "seed":
        return "it picks a random draw"
    if table in ("ice", "mooring"):
        return f'this case does not use it, with {table}.model = "{case.get(f"{table}.model")}"'
    if table in ("wind", "waves") and case.get(f"{table}.file") is not None:
        return f"{table}.file takes its place"
    return "nothing in this case uses it"


def refuse_unused_gradients(case: Case, get_unused_keys: Callable[[], list[str]]) -> Case:
    """Return `case`, changed so that differentiating along one of `get_unused_keys()` raises `InputError`.

    Tracing such a key is still allowed. A gradient with respect to the whole case names no key, so there the unused
    ones are zero.
    """
    leaves = get_leaves_by_key(case)
    float_keys = [key for key, value in leaves.items() if jnp.result_type(value).kind == "f"]
    traced_values = {key: leaves[key] for key in float_keys if isinstance(leaves[key], jax.core.Tracer)}

    @jax.custom_jvp
    def pass_values(values: dict[str, Array]) -> dict[str, Array]:
        return values

    def check_tangents(primals: tuple[dict[str, Array]], tangents: tuple[dict[str, Array]]) -> tuple[PyTree, PyTree]:
        varied_keys = [key for key, tangent in tangents[0].items() if not isinstance(tangent, SymbolicZero)]
        unused_keys = get_unused_keys() if len(varied_keys) < len(float_keys) else []
        if refused := [key for key in varied_keys if key in unused_keys]:
            others = f" Nor has {', '.join(refused[1:])}." if refused[1:] else ""
            reason = explain_unused_key(case, refused[0])
            raise InputError(f'"{refused[0]}" has no gradient: {reason}.{others}', parameter=refused[0])
        return primals[0], tangents[0]

    pass_values.defjvp(check_tangents, symbolic_zeros=True)
    return jax.tree.unflatten(jax.tree.structure(case), (leaves | pass_values(traced_values)).values())
