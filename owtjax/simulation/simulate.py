"""Running one case: plan its shapes from concrete values, then build and integrate its system in compiled code."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, PyTree

from owtjax.dynamics import Clock, History, System, integrate
from owtjax.dynamics.history import SampleRows
from owtjax.dynamics.integrators import Integrator, SingleStepIntegrator
from owtjax.dynamics.time_loop import Carry, initialize_carry, run_block
from owtjax.environment.wind import drop_wind_sensitivity
from owtjax.errors import InputError
from owtjax.schema import is_traced
from owtjax.simulation.builder import NamedForces, RunPlan, StructureBuilder
from owtjax.simulation.case import AnalysisTable, Case, ForecastTable
from owtjax.simulation.result import Result
from owtjax.simulation.unused_keys import find_unused_keys, refuse_unused_gradients

MAX_SAMPLES = 5_000_000
MAX_STEPS = 1_000_000_000

type ProgressBar = Callable[[range], Iterable[int]]


class RunArguments(eqx.Module):
    """All that a compiled run depends on. Build it with `from_case`, so that a new value compiles nothing."""

    case: Case
    forces: NamedForces
    builder: StructureBuilder
    plan: RunPlan = eqx.field(static=True)
    integrator: Integrator

    @classmethod
    def from_case(
        cls,
        case: Case,
        forces: NamedForces,
        builder: StructureBuilder,
        plan: RunPlan,
        integrator: Integrator | None = None,
    ) -> "RunArguments":
        """Return the arguments with every number as an array. With no `integrator`, the builder's solver is used."""
        integrator = SingleStepIntegrator(builder.default_solver) if integrator is None else integrator
        return cls(*convert_to_arrays(case, forces), builder, plan, integrator)

    def build_system(self) -> System:
        """Return the structure with its loads and initial motion. Call it in compiled code."""
        return self.builder.build_system(self.case, self.plan, self.forces, self.integrator)

    def find_unused_keys(self, *, differentiable_only: bool) -> list[str]:
        """Return the keys that no channel depends on or, if `differentiable_only`, has a derivative along."""
        return find_unused_keys(lambda arguments: run_compiled(arguments).series, self, differentiable_only)


def plan_run(case: Case, builder: StructureBuilder) -> RunPlan:
    """Check `case`, and return the counts that fix its shapes. A run past the size limits raises `InputError`."""
    plan = builder.plan_run(case)
    sample_count = plan.clock.sample_count
    step_count = sample_count * plan.clock.steps_per_sample
    if sample_count > MAX_SAMPLES or step_count > MAX_STEPS:
        raise InputError(
            f"this case needs {sample_count:,} samples and {step_count:,} steps; the limits are {MAX_SAMPLES:,} and "
            f"{MAX_STEPS:,}.",
            parameter="duration",
            advice="Lower duration or sample_rate.",
        )
    return plan


def run_case(
    case: Case,
    builder: StructureBuilder,
    forces: NamedForces,
    integrator: Integrator | None = None,
    progress_bar: ProgressBar | None = None,
) -> Result:
    """Run `case`, whose files are the arrays in `builder`. With a `progress_bar`, Python drives it block by block."""
    plan = plan_run(case, builder)
    arguments = RunArguments.from_case(case, forces, builder, plan, integrator)
    if is_traced(case):
        abstract_arguments = jax.tree.map(_get_shape_and_dtype, arguments)
        checked_case = refuse_unused_gradients(
            case, partial(abstract_arguments.find_unused_keys, differentiable_only=True)
        )
        arguments = RunArguments.from_case(checked_case, forces, builder, plan, integrator)
    is_whole = progress_bar is None or is_traced(arguments)
    history = run_compiled(arguments) if is_whole else _run_in_blocks(arguments, progress_bar or iter)
    result = Result(case, history, plan.clock.sample_rate)
    if not is_traced(history.faults):
        result.check()
    return result


def convert_to_arrays(case: Case, forces: NamedForces) -> tuple[Case, NamedForces]:
    """Return `case` and `forces` with each number as an array of one dtype, and without the keys that no run reads."""
    float_dtype = jax.dtypes.canonicalize_dtype(float)
    physics = case.model_copy(update={"analysis": AnalysisTable(), "forecast": ForecastTable()}).drop_nominal_values()
    physics = jax.tree.map(partial(_cast_value, dtype=float_dtype), physics)
    physics = physics.model_copy(update={"seed": _cast_value(case.seed, "uint32")})
    return physics, jax.tree.map(
        lambda leaf: _cast_value(leaf, float_dtype) if isinstance(leaf, float) else leaf, forces
    )


def compile_physics[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Return `function` compiled with the highest matmul precision. A GPU's or TPU's default has too few digits."""
    return eqx.filter_jit(jax.default_matmul_precision("highest")(function))


@compile_physics
def run_compiled(arguments: RunArguments) -> History:
    """Return the history of a whole run, from one program that `jit`, `vmap` and `grad` can transform."""
    return _mask_failed_run(integrate(arguments.build_system(), arguments.plan.clock))


def initialize_system(arguments: RunArguments) -> tuple[System, Carry]:
    """Return the concrete system of `arguments` and its state at time zero, for a caller that drives the time loop."""
    distinct_leaves, leaf_indices, carry = _initialize_compiled(arguments)
    return jax.tree.map(distinct_leaves.__getitem__, leaf_indices), carry


run_block_compiled = compile_physics(run_block)


@compile_physics
def _initialize_compiled(arguments: RunArguments) -> tuple[list[Array], System, Carry]:
    """Return the system's distinct leaves, a system whose leaves are their indices, and the first carry.

    Several loads hold the same wind field, and compiled code would return a copy for each.
    """
    system = drop_wind_sensitivity(arguments.build_system())
    leaves_by_id = {id(leaf): leaf for leaf in jax.tree.leaves(system)}
    indices = {identity: index for index, identity in enumerate(leaves_by_id)}
    return list(leaves_by_id.values()), jax.tree.map(lambda leaf: indices[id(leaf)], system), initialize_carry(system)


def _run_in_blocks(arguments: RunArguments, progress_bar: ProgressBar) -> History:
    """Return the same history as `run_compiled`, from one compiled call for each block that `progress_bar` yields."""
    clock = arguments.plan.clock
    system, carry = initialize_system(arguments)
    blocks = []
    for block_index in progress_bar(range(clock.block_count)):
        carry, rows = run_block_compiled(system, clock, carry, np.asarray(block_index, np.int32))
        blocks.append(jax.device_get(rows))
    return _collect_history(jax.tree.map(lambda *arrays: np.stack(arrays), *blocks), clock, carry)


@compile_physics
def _collect_history(rows: SampleRows, clock: Clock, carry: Carry) -> History:
    """Return the history of a run from the stacked `rows` of its blocks and its last `carry`."""
    return _mask_failed_run(History.from_rows(rows, clock.sample_count, clock.sample_rate, carry.states))


def _mask_failed_run(history: History) -> History:
    """Return `history` with its channels and their gradients turned to NaN if it had a fault, as `jit` cannot raise."""
    factor = jnp.where(history.ok, 1.0, jnp.nan)
    return replace(history, series={name: factor * values for name, values in history.series.items()})


def _cast_value(value: ArrayLike, dtype: DTypeLike) -> Array | np.ndarray:
    """Return `value` as an array of `dtype`. A host value stays on the host."""
    return jnp.asarray(value, dtype) if isinstance(value, jax.Array) else np.asarray(value, dtype)


def _get_shape_and_dtype(leaf: PyTree) -> PyTree:
    """Return the abstract type of an array `leaf`, and any other leaf as it is."""
    return jax.ShapeDtypeStruct(leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype)) if eqx.is_array(leaf) else leaf
