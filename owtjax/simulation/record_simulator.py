"""Simulation of one record: a case's channels at the record's times, and their derivatives with respect to its keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, Bool, Float

from owtjax.channels import Channel
from owtjax.simulation.builder import NamedForces, RunPlan, StructureBuilder
from owtjax.simulation.case import Case
from owtjax.simulation.keys import set_values
from owtjax.simulation.result import Result
from owtjax.simulation.simulate import RunArguments, plan_run, run_compiled

ChannelSeries = Float[np.ndarray, "channels samples"]

STENCIL_SIZE = 4  # samples in a cubic interpolation


@dataclass(frozen=True)
class ObservedRecord:
    """A record's channels, under the model's names and in the model's units."""

    source: str  # the record's name in messages
    time: Float[np.ndarray, " samples"]  # s of simulation time, evenly spaced
    sample_rate: float  # Hz
    names: tuple[str, ...]
    units: tuple[str, ...]
    values: ChannelSeries  # NaN where a sample is missing

    @cached_property
    def is_present(self) -> Bool[np.ndarray, "channels samples"]:
        """Whether the record has each sample."""
        return np.isfinite(self.values)

    def remove_mean(
        self, series: Float[np.ndarray, "*batch channels samples"]
    ) -> tuple[Float[np.ndarray, "*batch channels samples"], Float[np.ndarray, "*batch channels"]]:
        """Return `series` minus its mean, and that mean. Samples that the record lacks are excluded, and set to 0."""
        mean = np.where(self.is_present, series, 0).sum(-1, keepdims=True) / self.is_present.sum(-1, keepdims=True)
        return np.where(self.is_present, series - mean, 0), mean[..., 0]


@dataclass
class EvaluationCounts:
    """The number of simulations so far, and of exact derivatives of a simulation along one key."""

    run_count: int = 0
    derivative_count: int = 0


@dataclass(frozen=True)
class RecordSimulator:
    """A case paired with a record. Its plan is fixed, so that no trial value recompiles or changes the time step."""

    case: Case
    builder: StructureBuilder
    forces: NamedForces
    plan: RunPlan
    observed: ObservedRecord
    counts: EvaluationCounts = field(default_factory=EvaluationCounts)

    def build_run_arguments(self, overrides: Mapping[str, Any]) -> RunArguments:
        """Return the arguments of the compiled run, with `overrides` by dotted key applied to the case and forces."""
        return RunArguments.from_case(*set_values(self.case, self.forces, overrides), self.builder, self.plan)

    def simulate_case(self, overrides: Mapping[str, Any]) -> Result:
        """Simulate to the end of the record, with `overrides` by dotted key. A failed run raises `SimulationError`."""
        self.counts.run_count += 1
        case, forces = set_values(self.case, self.forces, overrides)
        history = run_compiled(RunArguments.from_case(case, forces, self.builder, self.plan))
        result = Result(case, history, self.plan.clock.sample_rate)
        result.check()
        return result

    def predict_channels(self, overrides: Mapping[str, Any]) -> ChannelSeries:
        """Simulate with `overrides` by dotted key, and return the record's channels at the record's times."""
        return self.resample_series(self.simulate_case(overrides).series)

    def resample_series(self, series: Mapping[str, Array], names: Sequence[str] = ()) -> ChannelSeries:
        """Interpolate `series` from the solver's rate to the record's times. `names` defaults to the record's."""
        names = names or self.observed.names
        return np.array([self._interpolation_matrix @ np.asarray(series[name], float) for name in names])

    def differentiate_channels(
        self, values: Mapping[str, float], tangents: Float[np.ndarray, " keys"]
    ) -> Float[np.ndarray, "keys channels samples"]:
        """Return the exact derivative of `predict_channels` along each key of `values`, times that key's tangent."""
        self.counts.derivative_count += len(values)
        arguments = self.build_run_arguments(values)
        # One key at a time: a batch of tangents does not compile to one kernel, and is slower on a CPU.
        derivatives = (_compute_series_jvp(tuple(values), direction, arguments) for direction in jnp.diag(tangents))
        return np.array([self.resample_series(series) for series in derivatives])

    def get_channel_units(self) -> dict[str, str]:
        """Return the unit of every channel of the model, by name."""
        return {name: channel.unit for name, channel in self.channel_types.items()}

    @cached_property
    def channel_types(self) -> dict[str, Channel]:
        """Every channel of the model, by name. The model is traced, and not run."""
        history = eqx.filter_eval_shape(run_compiled, self.build_run_arguments({}))
        return {channel.name: channel for channel in history.channel_types}

    @property
    def nyquist_frequency(self) -> float:
        """Half the lower of the record's and the solver's sample rates, in Hz."""
        return 0.5 * min(self.observed.sample_rate, self.plan.clock.sample_rate)

    @cached_property
    def _interpolation_matrix(self) -> scipy.sparse.csr_array:
        """Cubic Lagrange interpolation, with shape (record samples, solver samples)."""
        clock = self.plan.clock
        position = self.observed.time * clock.sample_rate
        stencil = np.arange(STENCIL_SIZE)
        first_index = np.clip(np.floor(position).astype(int) - 1, 0, clock.sample_count - STENCIL_SIZE)
        monomials = (position - first_index)[:, None] ** stencil
        weights = monomials @ np.linalg.inv(np.vander(stencil, increasing=True))
        columns = first_index[:, None] + stencil
        row_starts = STENCIL_SIZE * np.arange(len(position) + 1)
        return scipy.sparse.csr_array(
            (weights.ravel(), columns.ravel(), row_starts), (len(position), clock.sample_count)
        )


def build_truncated_plan(case: Case, builder: StructureBuilder, end_time: float) -> RunPlan:
    """Return the plan of `case` and its `builder`, stopped at `end_time` (s) with the same wind, sea and time step."""
    full_plan = plan_run(case, builder)
    clock = full_plan.clock
    sample_count = max(STENCIL_SIZE, int(np.ceil(end_time * clock.sample_rate - 1e-6)) + 1)
    return replace(full_plan, clock=replace(clock, sample_count=min(sample_count, clock.sample_count)))


@eqx.filter_jit
def _compute_series_jvp(
    keys: tuple[str, ...], direction: Float[Array, " keys"], arguments: RunArguments
) -> dict[str, Array]:
    """Return the derivative of every channel as the dotted `keys` of `arguments` move along `direction`."""

    def simulate_series(offsets: Float[Array, " keys"]) -> dict[str, Array]:
        """Return every channel, with `offsets` added to the values of `keys`."""

        def add_offset(path: jax.tree_util.KeyPath, leaf: Array) -> Array:
            """Add its offset to `leaf`, if `path` names one of `keys`."""
            key = jax.tree_util.keystr(path[1:], simple=True, separator=".")
            return leaf + offsets[keys.index(key)] if key in keys else leaf

        return run_compiled(jax.tree.map_with_path(add_offset, arguments)).series

    return jax.jvp(simulate_series, (jnp.zeros_like(direction),), (direction,))[1]
