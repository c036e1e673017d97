import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import owtjax
from owtjax.dynamics import Clock, LinearStructure, Motion, System, integrate
from owtjax.dynamics.integrators import SingleStepIntegrator
from owtjax.dynamics.solvers import SSPRK3

SCALES = {"position_scale": 2.0, "velocity_scale": 4.0, "force_scale": 8.0}


class RecordedBody(LinearStructure):
    def compute_channels(self, motion, forces, states):
        return {"roll": motion.position[3]}


def test_a_linear_network_is_a_spring_and_dashpot_and_has_their_gradient():
    network = nnx.Linear(2, 1, use_bias=False, rngs=nnx.Rngs(0))
    network.kernel[...] = jnp.array([[-1.0], [-0.1]])  # a stiffness of 4 and a damping of 0.2

    def simulate_final_roll(force):
        structure = RecordedBody.from_matrices(jnp.eye(6), jnp.zeros((6, 6)), jnp.zeros((6, 6)))
        start = Motion(jnp.zeros(()), jnp.eye(6)[3], jnp.zeros(6))
        return integrate(
            System(structure, {"net": force}, start, SingleStepIntegrator(SSPRK3())), Clock(51, 10, 8)
        ).series["roll"][-1]

    def compute_exact_roll(kernel):
        decay = -kernel[1, 0]
        omega = jnp.sqrt(-4 * kernel[0, 0] - decay**2)
        return jnp.exp(-5 * decay) * (jnp.cos(5 * omega) + decay / omega * jnp.sin(5 * omega))

    value, gradient = jax.jit(jax.value_and_grad(simulate_final_roll))(owtjax.LearnedForce(network, "roll", **SCALES))
    np.testing.assert_allclose(value, compute_exact_roll(network.kernel[...]), rtol=1e-3)
    np.testing.assert_allclose(
        gradient.network.kernel[...], jax.grad(compute_exact_roll)(network.kernel[...]), rtol=1e-3
    )


def test_a_wrong_motion_or_output_size_is_named():
    with pytest.raises(owtjax.InputError, match='Did you mean "roll"'):
        owtjax.LearnedForce(jnp.tanh, "rol", **SCALES)
    with pytest.raises(owtjax.InputError, match="one number for each"):
        owtjax.LearnedForce(jnp.tanh, "roll", **SCALES)(jnp.ones(1), jnp.ones(1))
