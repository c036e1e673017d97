"""The three kinds of compiled work lower for GPU and TPU, with no call back to the host."""

import jax
import jax.numpy as jnp
import pytest

import owtjax


def lowered(function, *arguments):
    module = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments).mlir_module()
    assert "callback" not in module
    return module


@pytest.mark.parametrize(("name", "channel"), [("ec2", "tower_top_x"), ("platform", "roll")])
def test_a_batch_of_simulations_lowers(name, channel):
    case = owtjax.load_case(name, {"duration": 10})
    run = jax.vmap(lambda seed: owtjax.simulate(case.set({"seed": seed}))[channel])
    assert "stablehlo.while" in lowered(run, jnp.arange(2))


def test_decomposition_lowers():
    windows = jnp.zeros((2, 64))
    assert "stablehlo.while" in lowered(lambda x: owtjax.signal.decompose_windows(x, "ceemdan-issa"), windows)
