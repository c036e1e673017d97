"""The primitives that shape CPU kernels must leave every value and derivative as plain JAX gives them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from owtjax.backend.fusion import fuse_and_checkpoint, scan_fused
from owtjax.backend.interpolation import interpolate_table
from owtjax.backend.padding import pad_last_axis


def run_recurrence(scan, matrix, x):
    def take_step(carry, count):
        y, unused = carry
        return (jnp.tanh(matrix @ y) + 0.1 * count, unused), y[0]

    return scan(take_step, (x, jnp.ones(2)), jnp.arange(4))[1].sum()


@pytest.mark.parametrize(
    ("transform", "is_one_kernel"),
    [
        (lambda f: f, True),
        (jax.grad, True),
        (jax.jacfwd, None),
        (jax.hessian, None),
        (lambda f: lambda m, x: jax.vmap(jax.grad(f), (0, None))(jnp.stack([m, 2 * m]), x), False),
        (lambda f: jax.grad(lambda m, x: jax.vmap(f, (None, 0))(m, jnp.stack([x, -x])).sum()), False),
    ],
)
def test_fused_scan_transforms_as_the_plain_one(transform, is_one_kernel):
    arguments = np.random.default_rng(0).normal(size=(5, 5)) / 3, np.linspace(0, 1, 5)
    fused = jax.jit(transform(lambda m, x: run_recurrence(scan_fused, m, x)))
    plain = jax.jit(transform(lambda m, x: run_recurrence(jax.lax.scan, m, x)))
    np.testing.assert_allclose(fused(*arguments), plain(*arguments), rtol=1e-4, atol=1e-6)
    if is_one_kernel is not None and jax.default_backend() == "cpu":
        assert ("xla_cpu_small_call" in fused.lower(*arguments).as_text()) == is_one_kernel


def test_kernel_takes_constants():
    arguments = np.eye(20) / 2, np.linspace(0, 1, 20)
    fused, plain = (
        jax.jit(lambda scan=scan: run_recurrence(scan, *arguments))() for scan in (scan_fused, jax.lax.scan)
    )
    np.testing.assert_allclose(fused, plain, rtol=1e-5)


def test_operations_that_no_kernel_can_hold_still_run():
    sort_and_scatter = fuse_and_checkpoint(lambda x: jnp.sort(x).at[jnp.argmax(x)].add(1))
    np.testing.assert_allclose(jax.jit(sort_and_scatter)(np.linspace(1, 0, 5)), [1, 0.25, 0.5, 0.75, 1])


def run_diffusion(x, pad, wrap):
    def diffuse(x):
        return jax.lax.scan(
            lambda x, _: (x + 0.1 * pad(jnp.sin(pad(x, -2, 0) - pad(x, -1, -1)), 1, 1), None), x, length=3
        )

    return wrap(lambda x: jnp.sum(wrap(diffuse)(2 * x)[0] ** 2))(x)


@pytest.mark.parametrize(
    "transform", [lambda f: f, jax.grad, jax.jacfwd, lambda f: lambda x: jax.vmap(jax.grad(f), 1)(jnp.outer(x, x))]
)
def test_nested_kernels_match_plain_jax(transform):
    def pad_plainly(x, before, after):
        return jax.lax.pad(x, 0.0, [(before, after, 0)])

    x = np.linspace(0, 1, 9, dtype=np.float32) ** 2
    fused = jax.jit(transform(lambda x: run_diffusion(x, pad_last_axis, fuse_and_checkpoint)))(x)
    plain = jax.jit(transform(lambda x: run_diffusion(x, pad_plainly, lambda f: f)))(x)
    np.testing.assert_allclose(fused, plain, rtol=1e-5, atol=1e-6)


def test_interpolation_is_exact_for_a_multilinear_table_and_held_past_its_ends():
    i, j, k = np.indices((3, 4, 5))
    table = np.stack([i + j * k, 2.0 * j], -1)
    y = np.array([0.5, -2, 2.25, 9])
    z = np.array([1.5, 3.5, 7, 0])
    expected = [2 + np.clip(y, 0, 3) * np.clip(z, 0, 4), 2 * np.clip(y, 0, 3)]
    np.testing.assert_allclose(jax.jit(interpolate_table)(table, 2, y, z), expected, rtol=1e-6)
