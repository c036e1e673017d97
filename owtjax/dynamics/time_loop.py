"""The time loop: a checkpointed scan over samples, with a diffrax solver inside.

Each sample advances the slow loads and records the channels. Each step within it advances the other loads, then
integrates the structure with every load's state held.

`integrate` runs a system as one program. A caller that shows progress or filters the state makes the same calls itself:
`initialize_carry`, then `run_block` or `run_samples` repeatedly.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Int, Scalar

from owtjax.backend.fusion import scan_fused
from owtjax.channels import Fault
from owtjax.dynamics.clock import Clock
from owtjax.dynamics.equation import EquationOfMotion, ExtrapolatedForce, PhaseState
from owtjax.dynamics.history import History, SampleRows
from owtjax.dynamics.integrators import Integrator, SingleStepIntegrator
from owtjax.dynamics.load import Coordinates, Load, LoadState, Motion, Sampled
from owtjax.dynamics.structure import Structure


class System(eqx.Module):
    """A structure, its loads by name, its motion at time zero, and what integrates it.

    `setup_faults` flags mistakes in traced values, which no check could refuse before the run.
    """

    structure: Structure
    loads: dict[str, Load]
    initial_motion: Motion
    integrator: Integrator
    setup_faults: dict[Fault, Scalar] = eqx.field(default_factory=dict)


class Carry(NamedTuple):
    """The state that one sample passes to the next. Saved Kalman gains depend on the order of its leaves."""

    position: Coordinates
    velocity: Coordinates
    states: dict[str, LoadState]
    slow_force: Coordinates  # the sum of the slow loads at the last sample


def integrate(system: System, clock: Clock) -> History:
    """Run `system` from time zero to the end of `clock`, and return what it recorded."""
    indices = jnp.arange(clock.padded_sample_count)
    carry, rows = _scan_samples(system, clock, initialize_carry(system), indices, _get_sampled_tables(system))
    return History.from_rows(rows, clock.sample_count, clock.sample_rate, carry.states)


def initialize_carry(system: System) -> Carry:
    """Return the state of `system`'s structure and loads at time zero."""
    motion = system.initial_motion
    loads = _select_sampled_rows(system, [table[0] for table in _get_sampled_tables(system)]).loads
    states = {name: load.init(motion) for name, load in loads.items()}
    return Carry(motion.position, motion.velocity, states, jnp.zeros_like(motion.position))


def run_block(system: System, clock: Clock, carry: Carry, block_index: ArrayLike) -> tuple[Carry, SampleRows]:
    """Advance `carry` over the block of `clock` at `block_index`, and return it with the rows that were recorded."""
    indices = block_index * clock.samples_per_block + jnp.arange(clock.samples_per_block)
    return run_samples(system, clock, carry, indices)


def run_samples(
    system: System, clock: Clock, carry: Carry, indices: Int[Array, " samples"] | np.ndarray
) -> tuple[Carry, SampleRows]:
    """Advance `carry` over the samples at `indices`, and return it with the rows that were recorded."""
    return _scan_samples(
        system, clock, carry, jnp.asarray(indices), [table[indices] for table in _get_sampled_tables(system)]
    )


def _scan_samples(
    system: System, clock: Clock, carry: Carry, indices: Int[Array, " samples"], tables: list[Array]
) -> tuple[Carry, SampleRows]:
    """Do the work of `run_samples`. `tables` holds the rows at `indices` of each `Sampled` in `system`."""

    def run_sample(carry: Carry, inputs: tuple[Array, list[Array]]) -> tuple[Carry, SampleRows]:
        index, table_rows = inputs
        return _run_sample(_select_sampled_rows(system, table_rows), clock, carry, index)

    if system.structure.is_small and isinstance(system.integrator, SingleStepIntegrator):
        return scan_fused(run_sample, carry, (indices, tables))
    return jax.lax.scan(jax.checkpoint(run_sample, prevent_cse=False), carry, (indices, tables))


def _run_sample(system: System, clock: Clock, carry: Carry, index: Array) -> tuple[Carry, SampleRows]:
    """Record the sample at `index`, and advance `carry` to the next one."""
    slow_loads = {name: load for name, load in system.loads.items() if load.slow}
    fast_loads = {name: load for name, load in system.loads.items() if not load.slow}
    interval = 1 / clock.sample_rate
    motion = Motion(index * interval, carry.position, carry.velocity)
    states = carry.states | _advance_loads(slow_loads, carry.states, motion, interval)
    structure = system.structure.freeze_slow_terms(states, interval)

    forces = {name: load.force(states[name], motion) for name, load in system.loads.items()}
    slow_sum = sum((forces[name] for name in slow_loads), jnp.zeros_like(motion.position))
    slow_force = ExtrapolatedForce(
        motion.time, slow_sum, jnp.where(index > 0, slow_sum - carry.slow_force, 0) / interval
    )

    equation = EquationOfMotion(
        structure, slow_force, fast_loads, {name: states[name] for name in fast_loads}, motion.time
    )
    (position, velocity), fast_states, solver_faults = _run_steps(system.integrator, equation, motion, clock)

    channels = [load.channels(states[name], motion) for name, load in system.loads.items()]
    faults = [load.faults(states[name]) for name, load in system.loads.items()]
    row = SampleRows.stack_parts(
        [structure.compute_channels(motion, forces, states), *channels],
        [
            system.setup_faults,
            structure.detect_faults(motion),
            *faults,
            _detect_nonfinite_forces(motion, forces),
            solver_faults,
        ],
    )
    return Carry(position, velocity, states | fast_states, slow_sum), row


def _run_steps(
    integrator: Integrator, first_equation: EquationOfMotion, motion: Motion, clock: Clock
) -> tuple[PhaseState, dict[str, LoadState], dict[Fault, Scalar]]:
    """Take the steps of one sample from `motion`, with the structure, loads and states of `first_equation`.

    Return the last position and velocity, the fast loads' last states, and whether the solver failed in any step.
    """
    # Recomputing a load's substeps costs a gradient less than storing their hundreds of small numbers.
    advance_fast_loads = jax.checkpoint(
        partial(_advance_loads, first_equation.fast_loads, dt=clock.step), prevent_cse=False
    )

    def take_step(
        carry: tuple[PhaseState, dict[str, LoadState]], step_index: Array
    ) -> tuple[tuple[PhaseState, dict[str, LoadState]], dict[Fault, Scalar]]:
        y, states = carry
        time = motion.time + step_index * clock.step
        states = advance_fast_loads(states, Motion(time, *y))
        y, faults = integrator.integrate_step(replace(first_equation, states=states, start_time=time), y, clock.step)
        return (y, states), faults

    start = (motion.position, motion.velocity), first_equation.states
    (y, states), faults = jax.lax.scan(take_step, start, jnp.arange(clock.steps_per_sample))
    return y, states, {fault: flags.any() for fault, flags in faults.items()}


def _advance_loads(
    loads: dict[str, Load], states: dict[str, LoadState], motion: Motion, dt: float
) -> dict[str, LoadState]:
    """Return the state of each of `loads` for the `dt` seconds that start at `motion`."""
    return {name: load.advance(states[name], motion, dt) for name, load in loads.items()}


def _detect_nonfinite_forces(motion: Motion, forces: dict[str, Coordinates]) -> dict[Fault, Scalar]:
    """Flag each of `forces` that is NaN or infinite although `motion` is finite, so that its load is the cause."""
    is_motion_finite = jnp.isfinite(motion.velocity).all()
    return {
        Fault(f"{name}.not_finite", f'the load "{name}" is not a finite number'): is_motion_finite
        & ~jnp.isfinite(force).all()
        for name, force in forces.items()
    }


def _is_sampled(node: object) -> bool:
    """Return whether a pytree's `node` is a `Sampled` table."""
    return isinstance(node, Sampled)


def _get_sampled_tables(system: System) -> list[Array]:
    """Return the values of every `Sampled` in `system`, in the order of its leaves."""
    return [node.values for node in jax.tree.leaves(system, is_leaf=_is_sampled) if _is_sampled(node)]


def _select_sampled_rows(system: System, rows: list[Array]) -> System:
    """Return `system` with each `Sampled` table replaced by its entry of `rows`."""
    remaining_rows = iter(rows)
    return jax.tree.map(
        lambda node: Sampled(next(remaining_rows)) if _is_sampled(node) else node, system, is_leaf=_is_sampled
    )
