from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from owtjax.dynamics import Clock, History, LinearStructure, Load, Motion, Sampled, System, integrate
from owtjax.dynamics.integrators import SingleStepIntegrator
from owtjax.dynamics.solvers import SSPRK3
from owtjax.dynamics.time_loop import initialize_carry, run_block

pytestmark = pytest.mark.compile_bound


class RecordedOscillator(LinearStructure):
    def compute_channels(self, motion, forces, states):
        return {"x [m]": motion.position[0]}


class TabulatedForce(Load):
    slow: ClassVar[bool] = True
    table: Sampled

    def force(self, state, motion):
        return self.table.values[None]


def build_forced_oscillator(clock):
    """Return x'' + x = sin 2t from rest, whose solution is (2 sin t - sin 2t) / 3."""
    structure = RecordedOscillator.from_matrices(jnp.eye(1), jnp.zeros((1, 1)), jnp.eye(1))
    loads = {"push": TabulatedForce(Sampled(jnp.sin(2 * clock.compute_sample_times())))}
    return System(structure, loads, Motion(jnp.zeros(()), jnp.zeros(1), jnp.zeros(1)), SingleStepIntegrator(SSPRK3()))


def test_slow_load_converges_at_second_order():
    errors = []
    for rate in 10, 20:
        clock = Clock(5 * rate + 1, rate, 2)
        time = np.arange(clock.sample_count) / rate
        x = jax.jit(lambda clock=clock: integrate(build_forced_oscillator(clock), clock))().series["x"]
        errors.append(np.abs(x - (2 * np.sin(time) - np.sin(2 * time)) / 3).max())
    assert 3.3 < errors[0] / errors[1] < 4.7


def test_blocks_match_the_whole_run():
    clock = Clock(211, 20, 2)  # a prime count, so the last block overshoots
    system = build_forced_oscillator(clock)
    carry = initialize_carry(system)
    blocks = []
    for block_index in range(clock.block_count):
        carry, rows = jax.jit(run_block, static_argnums=1)(system, clock, carry, np.int32(block_index))
        blocks.append(rows)
    history = History.from_rows(jax.tree.map(lambda *arrays: np.stack(arrays), *blocks), 211, 20, carry.states)
    np.testing.assert_allclose(history.channels["x [m]"], integrate(system, clock).series["x"], atol=1e-6)
