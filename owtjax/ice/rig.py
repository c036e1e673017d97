"""An ice model on its own: the sheet drifts against a pile on a spring, with no turbine."""

import math
from functools import partial
from typing import NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Scalar

from owtjax.channels import Channel
from owtjax.dynamics import Clock, History, LinearStructure, Motion, System, integrate
from owtjax.dynamics.integrators import SingleStepIntegrator
from owtjax.dynamics.load import Coordinates, LoadState
from owtjax.environment.constants import SEAWATER_DENSITY
from owtjax.ice import IcePlan, IceTable, build_ice_load, plan_ice

SAMPLE_RATE = 100.0  # Hz


class PileProperties(NamedTuple):
    """The pile of `drift_test`, in SI units."""

    diameter: Scalar
    stiffness: Scalar
    mass: Scalar
    damping_ratio: Scalar


class SprungPile(LinearStructure):
    """One mass that moves in x and y."""

    def compute_channels(
        self, motion: Motion, forces: dict[str, Coordinates], states: dict[str, LoadState]
    ) -> dict[Channel, Scalar]:
        """Return the pile's displacement and velocity along x."""
        return {Channel("waterline_x", "m"): motion.position[0], Channel("waterline_vx", "m/s"): motion.velocity[0]}


def drift_test(
    table: IceTable,
    diameter: float,
    duration: float,
    *,
    stiffness: ArrayLike = 4e8,
    mass: ArrayLike = 2e6,
    damping_ratio: ArrayLike = 0.03,
    seed: int = 0,
) -> History:
    """Run some ice against a pile on a spring. The defaults are near a 6 m monopile's stiffness and second mode.

    Args:
        table: The ice.
        diameter: The pile's diameter in m.
        duration: The simulated time in s.
        stiffness: The spring's stiffness in N/m.
        mass: The pile's modal mass in kg.
        damping_ratio: Its fraction of critical damping.
        seed: Picks the ice's flaws.

    Returns:
        The run at 100 Hz. Its `channels` are keyed by header, and its `faults` give the time of any failure.
    """
    plan = plan_ice(table, diameter)
    steps_per_sample = math.ceil(1 / (SAMPLE_RATE * plan.max_step) - 1e-9)
    clock = Clock(round(duration * SAMPLE_RATE), SAMPLE_RATE, steps_per_sample)
    cast_to_float = partial(jax.tree.map, partial(jnp.asarray, dtype=float))
    pile = PileProperties(*cast_to_float((diameter, stiffness, mass, damping_ratio)))
    return _run_rig(cast_to_float(table.drop_nominal_values()), pile, np.uint32(seed), plan, clock)


@eqx.filter_jit
def _run_rig(table: IceTable, pile: PileProperties, seed: ArrayLike, plan: IcePlan, clock: Clock) -> History:
    """Build the sprung `pile` and the ice of `table`, and integrate them from rest by Bogacki and Shampine's method."""
    identity = jnp.eye(2)
    damping = 2 * pile.damping_ratio * jnp.sqrt(pile.stiffness * pile.mass)
    structure = SprungPile.from_matrices(pile.mass * identity, damping * identity, pile.stiffness * identity)
    ice = build_ice_load(table, plan, pile.diameter, SEAWATER_DENSITY, jax.random.key(seed), structure.inverse_mass)
    at_rest = Motion(jnp.zeros(()), jnp.zeros(2), jnp.zeros(2))
    integrator = SingleStepIntegrator(diffrax.Bosh3(scan_kind="bounded"))
    return integrate(System(structure, {"ice": ice}, at_rest, integrator), clock)
