import jax
import jax.numpy as jnp
import numpy as np
import pytest

from owtjax.backend.dependence import find_used_inputs
from owtjax.backend.fusion import fuse_and_checkpoint


@pytest.mark.parametrize("wrap", [jax.jit, jax.checkpoint, fuse_and_checkpoint])
def test_only_a_path_of_real_numbers_is_smooth_and_dead_work_is_no_path(wrap):
    def program(gain, dead, threshold, relayed, unread):
        def step(carry, _):
            first, second = carry
            return (second * gain, jnp.where(first > threshold, relayed, 0.5)), jnp.sin(dead)

        return jax.lax.scan(wrap(lambda carry, _: (step(carry, _)[0], None)), (1.0, 1.0), length=3)[0][0]

    traced = jax.make_jaxpr(program)(*np.ones(5)).jaxpr
    slopes = jax.grad(program, range(5))(2.0, 1.0, 0.0, 3.0, 1.0)
    assert (
        find_used_inputs(traced, differentiable_only=True)
        == [slope != 0 for slope in slopes]
        == [True, False, False, True, False]
    )
    assert find_used_inputs(traced, differentiable_only=False) == [True, False, True, True, False]
