"""Functions and scans that the CPU runs as one kernel, with their derivatives, wherever XLA can compile them so.

`kernel.mark_as_kernel` marks a call for good, but `vmap` or a user's force may later put an operation in it that no
kernel can hold. The primitive here carries a function unopened through `jit`, `vmap` and `grad`, and decides when it is
lowered, from the operations that it has by then.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Primitive, jaxprs_in_params
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, PyTree

from owtjax.backend.kernel import mark_as_kernel
from owtjax.backend.settings import is_fusion_enabled

MAX_ELEMENT_COUNT = 4095  # XLA hands a larger sum to a library, which a kernel cannot call
MAX_CHUNK_LENGTH = 512  # of a scan; XLA refuses to fuse a loop that fills several arrays of over 256 kB
STRUCTURAL_PRIMITIVES = set(
    "fused inlined jit closed_call custom_jvp_call remat2 scan while reshape stop_gradient".split()  # noqa: SIM905
)
INDEXING_PRIMITIVES = {"gather", "dynamic_slice"}
ARITHMETIC_PRIMITIVES = set(
    """abs add add_any and atan2 broadcast_in_dim clamp concatenate convert_element_type copy cos div dot_general
    dynamic_update_slice eq exp expm1 floor ge gt integer_pow iota is_finite le log log1p logistic lt materialize max
    min mul ne neg not optimization_barrier or pad pad_last_axis pow reduce_and reduce_max reduce_min reduce_or
    reduce_sum rem rev round rsqrt select_n shift_right_logical sign sin slice split sqrt square squeeze stack sub tanh
    tile transpose unstack unvmap_any""".split()  # noqa: SIM905
)

# Its `body` is a jaxpr. With `checkpointed` set, its derivative saves only the inputs and recomputes the rest.
fused_p = Primitive("fused")
fused_p.multiple_results = True


class _InlinedCall(Primitive):
    """Replaces `fused_p` in a jaxpr, and leaves its bare operations when that jaxpr is evaluated."""

    multiple_results = True

    def bind(self, *inputs: Array, body: Jaxpr, checkpointed: bool) -> list[Array]:  # type: ignore[override]
        return _evaluate_body(body, *inputs)


def fuse_and_checkpoint[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Return `function`, checkpointed and if possible compiled as one kernel. It takes pytrees of arrays by position.

    One such function may call another. The inner one is a kernel of its own only where the outer one cannot be.
    """
    if not is_fusion_enabled():
        return jax.checkpoint(function, prevent_cse=False)

    def call(*arguments: P.args, **_: P.kwargs) -> T:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        inputs = [*traced.consts, *jax.tree.leaves(arguments)]
        if _can_be_kernel(traced.jaxpr):
            outputs = fused_p.bind(*inputs, body=traced.jaxpr, checkpointed=True)
        else:
            outputs = jax.checkpoint(partial(_evaluate_body, traced.jaxpr), prevent_cse=False)(*inputs)
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return call


def scan_fused[Carry, X, Y](step: Callable[[Carry, X], tuple[Carry, Y]], carry: Carry, xs: X) -> tuple[Carry, Y]:
    """Return `jax.lax.scan(step, carry, xs)`, with each step checkpointed and if possible compiled as one kernel.

    Between two steps XLA copies the carry on its thread pool, which is slower with two cores than with one. So each
    chunk of steps is a kernel too. The chunk's length divides the scan's, so a prime length gains nothing.
    """
    scan_steps = partial(jax.lax.scan, fuse_and_checkpoint(step))
    if not is_fusion_enabled():
        return scan_steps(carry, xs)
    length = len(jax.tree.leaves(xs)[0])
    chunk_length = max(size for size in range(1, MAX_CHUNK_LENGTH + 1) if length % size == 0)
    chunks = jax.tree.map(lambda x: x.reshape(length // chunk_length, chunk_length, *x.shape[1:]), xs)

    def scan_chunk(carry: Carry, chunk: X) -> tuple[Carry, Y]:
        traced, shapes = jax.make_jaxpr(scan_steps, return_shape=True)(carry, chunk)
        inputs = [*traced.consts, *jax.tree.leaves((carry, chunk))]
        if _can_be_kernel(traced.jaxpr):
            outputs = fused_p.bind(*inputs, body=traced.jaxpr, checkpointed=False)
        else:
            outputs = _evaluate_body(traced.jaxpr, *inputs)
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    carry, ys = jax.lax.scan(scan_chunk, carry, chunks)
    return carry, jax.tree.map(lambda y: y.reshape(length, *y.shape[2:]), ys)


def _evaluate_body(body: Jaxpr, *inputs: Any) -> list[Array]:
    """Evaluate `body` on `inputs`, which start with its constants."""
    return jax.core.eval_jaxpr(body, inputs[: len(body.constvars)], *inputs[len(body.constvars) :])


def _inline_fused_calls(body: Jaxpr) -> Jaxpr:
    """Return `body` with the fused calls at its top level replaced by their operations."""
    inlined = _InlinedCall("inlined")
    equations = [eqn.replace(primitive=inlined) if eqn.primitive is fused_p else eqn for eqn in body.eqns]
    return body.replace(eqns=equations)


def _walk_equations(body: Jaxpr) -> Iterator[JaxprEqn]:
    """Yield every equation of `body`, nested ones included."""
    for equation in body.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _walk_equations(inner)


def _can_be_kernel(body: Jaxpr) -> bool:
    """Return whether every operation in `body` is small, and of a kind that XLA emits as plain loops."""
    return not body.effects and all(map(_is_plain_loop, _walk_equations(body)))


def _is_plain_loop(equation: JaxprEqn) -> bool:
    """Return whether XLA emits `equation` with no call to a library."""
    name = equation.primitive.name
    if name in STRUCTURAL_PRIMITIVES:
        return True
    variables: list[Any] = [*equation.outvars] if name in INDEXING_PRIMITIVES else [*equation.invars, *equation.outvars]
    if name == "dot_general":  # a product of two matrices goes to a library too
        (contracted_axes, _), (batch_axes, _) = equation.params["dimension_numbers"]
        if batch_axes or (contracted_axes and min(variable.aval.ndim for variable in variables[:2]) > 1):
            return False
    is_small = all(math.prod(variable.aval.shape) <= MAX_ELEMENT_COUNT for variable in variables)
    return is_small and name in ARITHMETIC_PRIMITIVES | INDEXING_PRIMITIVES


def _bind_function(function: Callable[..., PyTree], *arguments: PyTree, checkpointed: bool) -> PyTree:
    """Return `function(*arguments)` as one fused call. An output that is an input bypasses the call, uncopied."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    body = traced.jaxpr
    inputs = [*traced.consts, *jax.tree.leaves(arguments)]
    forwarded = dict(zip(map(id, [*body.constvars, *body.invars]), inputs, strict=True))
    computed = [variable for variable in body.outvars if id(variable) not in forwarded]
    trimmed = body.replace(outvars=computed, debug_info=body.debug_info.with_unknown_names())
    results = iter(fused_p.bind(*inputs, body=trimmed, checkpointed=checkpointed))
    outputs = [forwarded[id(variable)] if id(variable) in forwarded else next(results) for variable in body.outvars]
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def _evaluate_float_outputs(body: Jaxpr, inputs: Sequence[Any], varied: dict[int, Array]) -> dict[int, Array]:
    """Return the differentiable outputs of `body` by index, with the `inputs` at the indices of `varied` replaced."""
    outputs = _evaluate_body(body, *(varied.get(index, value) for index, value in enumerate(inputs)))
    return _select_floats(outputs)


def _select_floats(values: Sequence[Array]) -> dict[int, Array]:
    """Return the floating-point entries of `values`, by index."""
    return {index: value for index, value in enumerate(values) if jnp.issubdtype(jnp.result_type(value), jnp.inexact)}


def _compute_jvp(
    inputs: Sequence[Array], tangents: Sequence[Any], *, body: Jaxpr, checkpointed: bool
) -> tuple[list[Array], list[Any]]:
    """Return the outputs and their tangents, each from a fused call, so that reverse mode can transpose the second."""
    nonzero = {index: tangent for index, tangent in enumerate(tangents) if type(tangent) is not ad.Zero}
    differentiate = _differentiate_by_recomputing if checkpointed else _differentiate_from_residuals
    outputs, output_tangents = differentiate(body, list(inputs), nonzero)
    zeros = [ad.Zero(jax.typeof(output).to_tangent_aval()) for output in outputs]
    return outputs, [output_tangents.get(index, zero) for index, zero in enumerate(zeros)]


def _differentiate_by_recomputing(
    body: Jaxpr, inputs: list[Array], tangents: dict[int, Array]
) -> tuple[list[Array], dict[int, Array]]:
    """Return the outputs of `body`, and their tangents by index from a call that evaluates `body` again."""
    whole_body = _inline_fused_calls(body) if _can_be_kernel(body) else body

    def push_forward(inputs: list[Array], tangents: dict[int, Array]) -> dict[int, Array]:
        varied = {index: inputs[index] for index in tangents}
        return jax.jvp(partial(_evaluate_float_outputs, whole_body, inputs), (varied,), (tangents,))[1]

    outputs = fused_p.bind(*inputs, body=body, checkpointed=True)
    return outputs, _bind_function(push_forward, inputs, tangents, checkpointed=True)


def _differentiate_from_residuals(
    body: Jaxpr, inputs: list[Array], tangents: dict[int, Array]
) -> tuple[list[Array], dict[int, Array]]:
    """Return the outputs of `body`, and their tangents by index from a call that reads the first one's residuals."""

    def linearize_body(inputs: list[Array]) -> tuple[list[Array], Callable]:
        def evaluate(varied: dict[int, Array]) -> tuple[dict[int, Array], list[Array]]:
            outputs = _evaluate_body(body, *(varied.get(index, value) for index, value in enumerate(inputs)))
            return _select_floats(outputs), outputs

        _, linear_map, outputs = jax.linearize(evaluate, {index: inputs[index] for index in tangents}, has_aux=True)
        return outputs, linear_map

    outputs, linear_map = _bind_function(linearize_body, inputs, checkpointed=False)
    return outputs, _bind_function(lambda apply, tangents: apply(tangents), linear_map, tangents, checkpointed=False)


def _transpose_call(cotangents: Sequence[Any], *inputs: Any, body: Jaxpr, checkpointed: bool) -> list[Array | None]:
    """Return the cotangent of each input in which `body` is linear, from one fused call."""
    linear_types = {index: value.aval for index, value in enumerate(inputs) if ad.is_undefined_primal(value)}

    def pull_back(known_inputs: list[Array | None], cotangents: dict[int, Array]) -> dict[int, Array]:
        def evaluate(varied: dict[int, Array]) -> dict[int, Array]:
            outputs = _evaluate_float_outputs(body, known_inputs, varied)
            return {index: outputs[index] for index in cotangents}

        return jax.linear_transpose(evaluate, linear_types)(cotangents)[0]

    known_inputs = [None if index in linear_types else value for index, value in enumerate(inputs)]
    nonzero = {index: cotangent for index, cotangent in enumerate(cotangents) if type(cotangent) is not ad.Zero}
    input_cotangents = _bind_function(pull_back, known_inputs, nonzero, checkpointed=checkpointed)
    return [input_cotangents.get(index) for index in range(len(inputs))]


def _batch_call(
    _: object, inputs: Sequence[Array], batch_axes: Sequence[int | None], *, body: Jaxpr, checkpointed: bool
) -> tuple[list[Array], list[int | None]]:
    """Apply a fused call under `vmap`, and return its outputs with their batch axes."""
    if all(axis is None for axis in batch_axes):
        return fused_p.bind(*inputs, body=body, checkpointed=checkpointed), [None] * len(body.outvars)
    batched = jax.vmap(partial(_evaluate_body, body), tuple(batch_axes))
    outputs = _bind_function(batched, *inputs, checkpointed=checkpointed)
    return outputs, [0] * len(outputs)


def _lower_for_cpu(*inputs: Array, body: Jaxpr, checkpointed: bool) -> list[Array]:
    """Evaluate `body` as one marked call if it can be a kernel, and as plain operations otherwise."""
    if not _can_be_kernel(body):
        return _evaluate_body(body, *inputs)
    nonempty = {index: value for index, value in enumerate(inputs) if value.size}

    def run_kernel(passed: dict[int, Array]) -> tuple[list[Array], dict[int, Array]]:
        filled = [passed[index] if index in passed else jnp.zeros_like(value) for index, value in enumerate(inputs)]
        # XLA aborts on a kernel with an input that it has found no use for, so each is an output as well.
        return _evaluate_body(_inline_fused_calls(body), *filled), passed

    # The barrier keeps XLA from moving constants inside, which would leave their inputs unused after all.
    return mark_as_kernel(run_kernel)(jax.lax.optimization_barrier(nonempty))[0]


fused_p.def_impl(lambda *inputs, body, checkpointed: _evaluate_body(body, *inputs))
fused_p.def_abstract_eval(lambda *inputs, body, checkpointed: [variable.aval for variable in body.outvars])
mlir.register_lowering(fused_p, mlir.lower_fun(fused_p.impl))
mlir.register_lowering(fused_p, mlir.lower_fun(_lower_for_cpu), platform="cpu")
ad.primitive_jvps[fused_p] = _compute_jvp
ad.primitive_transposes[fused_p] = _transpose_call
batching.fancy_primitive_batchers[fused_p] = _batch_call
