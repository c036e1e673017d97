"""Many cases of one shape as one compiled program: vectorised on each device, and sharded over this host's devices.

A *lane* is one of the cases that a device runs at once, and a *chunk* is the cases of all lanes of all devices.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import batched
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import PyTreeDef
from jaxtyping import Array, PyTree

from owtjax.backend.placement import SINGLE_THREADED_FFT, get_active_devices
from owtjax.channels import Channel
from owtjax.dynamics import History
from owtjax.simulation.builder import NamedForces, RunPlan, StructureBuilder
from owtjax.simulation.case import Case
from owtjax.simulation.result import Result, compute_index_span
from owtjax.simulation.simulate import RunArguments, convert_to_arrays, run_compiled
from owtjax.simulation.statistics import compute_batch_statistics

BY_CASE = PartitionSpec("cases")
REPLICATED = PartitionSpec()
CPU_LANE_COUNT = 1  # a single case runs as one fused kernel, which a vmap does not beat
MAX_ACCELERATOR_LANE_COUNT = 16384
MEMORY_FRACTION = 0.9  # of what JAX may use of an accelerator's memory
# The peak memory of a run, and of its statistics, as multiples of its record's size
RUN_MEMORY_FACTOR = 2.2
STATISTICS_MEMORY_FACTOR = 6

type Variant = tuple[Case, NamedForces]
type LeavesByIndex = dict[int, Array]


class Outcome(NamedTuple):
    """What one case of a batch gives."""

    failure: str | None  # the message of its earliest fault
    statistics: list[float]  # each channel's `STATISTICS` in turn
    channels: tuple[Channel, ...]
    result: Result | None  # if the series were asked for


def compute_batch_key(case: Case, forces: NamedForces, builder: StructureBuilder, plan: RunPlan) -> Hashable:
    """Return a key that is equal for cases that can run in one batch.

    Static keys name the files, and so settle every array in `builder` but its scalars.
    """
    static_leaves = tuple(
        leaf for leaf in jax.tree.leaves(forces) if not (eqx.is_array(leaf) or isinstance(leaf, float))
    )
    scalars = tuple(np.asarray(leaf).item() for leaf in jax.tree.leaves(builder) if np.ndim(leaf) == 0)
    return _get_compiled_treedef(jax.tree.structure(case)), jax.tree.structure(forces), static_leaves, plan, scalars


@lru_cache(maxsize=32)
def _get_compiled_treedef(treedef: PyTreeDef) -> PyTreeDef:
    """Return the tree structure that a case with `treedef` has in compiled code, where some keys are left out."""
    return jax.tree.structure(convert_to_arrays(treedef.unflatten([0] * treedef.num_leaves), {}))


class CaseGroup:
    """Cases that share one compiled program, of which `example` is the first."""

    def __init__(self, example: Variant, plan: RunPlan) -> None:
        self.example = example
        self.plan = plan
        self.case_numbers: list[int] = []
        self.varying_leaf_indices: set[int] = set()
        self._example_leaves = jax.tree.leaves(example)

    def add_case(self, case_number: int, variant: Variant) -> None:
        """Add `variant` under `case_number`, and note the leaves in which it differs from the example."""
        self.case_numbers.append(case_number)
        for index, (first, leaf) in enumerate(zip(self._example_leaves, jax.tree.leaves(variant), strict=True)):
            if leaf is not first and index not in self.varying_leaf_indices and not np.array_equal(leaf, first):
                self.varying_leaf_indices.add(index)


class Batch:
    """The compiled program for `case_count` cases of a `group`, with `lane_count` lanes or as many as suit a device.

    The cases' series leave the devices only if `keep_series` is set.
    """

    def __init__(
        self,
        group: CaseGroup,
        builder: StructureBuilder,
        case_count: int,
        lane_count: int | None = None,
        keep_series: bool = False,
    ) -> None:
        self.group = group
        self.builder = builder
        self.keep_series = keep_series
        self.leaves, self.treedef = jax.tree.flatten(convert_to_arrays(*group.example))
        devices = get_active_devices()[:case_count]
        self.mesh = Mesh(devices, ("cases",))
        self.cases_per_device = -(-case_count // len(devices))
        self._compile_program(
            lane_count or (CPU_LANE_COUNT if devices[0].platform == "cpu" else self._estimate_lane_count())
        )
        while (
            not lane_count
            and self.lane_count > 1
            and (excess := self._get_required_bytes() / self._available_bytes) > 1
        ):
            self._compile_program(max(int(0.95 * self.lane_count / excess), 1))

    @property
    def chunk_size(self) -> int:
        """The number of cases that one call of the program runs."""
        return self.lane_count * self.mesh.size

    def run_cases(self, variants: Iterable[Variant]) -> Iterator[Outcome]:
        """Yield the outcome of each of `variants`, in order. A failed case is marked in its own outcome alone."""
        previous = None
        # The next chunk starts before this one is handed over, so the devices work while the caller does.
        for chunk in batched(variants, self.chunk_size):
            started = chunk, self.program(*self._place_arguments(chunk))
            if previous:
                yield from self._fetch_outcomes(*previous)
            previous = started
        if previous:
            yield from self._fetch_outcomes(*previous)

    def _compile_program(self, max_lane_count: int) -> None:
        """Compile for at most `max_lane_count` lanes: the count that leaves the last chunk as full as the others."""
        chunk_count = -(-self.cases_per_device // max_lane_count)
        self.lane_count = -(-self.cases_per_device // chunk_count)
        array_indices = [index for index, leaf in enumerate(self.leaves) if eqx.is_array(leaf)]
        # Lanes share whatever they can. A single lane gains nothing by it, and one program then serves every study.
        self.stacked_indices = [
            index for index in array_indices if self.lane_count == 1 or index in self.group.varying_leaf_indices
        ]
        shared_leaves = {index: self.leaves[index] for index in array_indices if index not in self.stacked_indices}
        builder_arrays = eqx.filter(self.builder, eqx.is_array)
        self.shared = jax.device_put((shared_leaves, builder_arrays), NamedSharding(self.mesh, REPLICATED))
        sharded = jax.shard_map(
            self._run_lanes, mesh=self.mesh, in_specs=(BY_CASE, REPLICATED), out_specs=BY_CASE, check_vma=False
        )
        jitted = jax.jit(sharded, compiler_options=SINGLE_THREADED_FFT)
        self.program = jitted.lower(*self._place_arguments((self.group.example,))).compile()

    @cached_property
    def _available_bytes(self) -> float:
        """The memory that the batch may use on each accelerator."""
        return MEMORY_FRACTION * self.mesh.devices[0].memory_stats()["bytes_limit"]

    def _estimate_lane_count(self) -> int:
        """Return how many cases should fit an accelerator. A good estimate saves compiling twice."""
        series = jax.eval_shape(self._run_lane, {}, {}, eqx.filter(self.builder, eqx.is_array)).series.values()
        record_size = sum(values.size for values in series)
        field_size = self.builder.count_field_values(self.group.example[0], self.group.plan)
        peak_size = max(field_size + RUN_MEMORY_FACTOR * record_size, STATISTICS_MEMORY_FACTOR * record_size)
        bytes_per_case = peak_size * next(iter(series)).dtype.itemsize
        return int(np.clip(self._available_bytes / bytes_per_case, 1, MAX_ACCELERATOR_LANE_COUNT))

    def _get_required_bytes(self) -> int:
        """Return the device memory that the compiled program needs, with two chunks under way."""
        analysis = self.program.memory_analysis()
        assert analysis is not None
        return analysis.temp_size_in_bytes + 2 * analysis.output_size_in_bytes

    def _place_arguments(self, chunk: tuple[Variant, ...]) -> tuple[PyTree, PyTree]:
        """Return the program's per-case and shared arguments on the devices. A short `chunk` repeats its last case."""
        sample_rate = self.group.plan.clock.sample_rate
        padded_chunk = chunk + chunk[-1:] * (self.chunk_size - len(chunk))
        case_leaves = [jax.tree.leaves(variant) for variant in padded_chunk]
        index_spans = np.array(
            [compute_index_span(*case.get_analysis_span(), sample_rate) for case, _ in padded_chunk], np.int32
        )
        stacked_leaves = {
            index: np.array([leaves[index] for leaves in case_leaves], self.leaves[index].dtype)
            for index in self.stacked_indices
        }
        return jax.device_put((stacked_leaves, index_spans), NamedSharding(self.mesh, BY_CASE)), self.shared

    def _run_lane(self, own_leaves: LeavesByIndex, shared_leaves: LeavesByIndex, builder_arrays: PyTree) -> History:
        """Return the history, without load states, of the example case with these leaves replaced."""
        leaves = dict(enumerate(self.leaves)) | shared_leaves | own_leaves
        case, forces = jax.tree.unflatten(self.treedef, leaves.values())
        builder = eqx.combine(builder_arrays, self.builder)
        return replace(run_compiled(RunArguments.from_case(case, forces, builder, self.group.plan)), states={})

    def _run_lanes(self, per_case: tuple[LeavesByIndex, Array], shared: PyTree) -> tuple[Array, History]:
        """Run one device's lanes, and return their statistics and their histories."""
        stacked_leaves, index_spans = per_case
        if self.lane_count > 1:
            history = jax.vmap(lambda own: self._run_lane(own, *shared), axis_size=self.lane_count)(stacked_leaves)
        else:  # without vmap a branch stays a branch, so ice costs nothing while there is none
            history = self._run_lane(jax.tree.map(lambda leaf: leaf[0], stacked_leaves), *shared)
            history = jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), history)
        statistics = compute_batch_statistics(history, index_spans, self.group.plan.clock.sample_rate)
        return statistics, history if self.keep_series else replace(history, series={})

    def _fetch_outcomes(self, chunk: tuple[Variant, ...], outputs: tuple[Array, History]) -> Iterator[Outcome]:
        """Wait for the program's `outputs`, and yield the outcome of each case of `chunk`."""
        statistics, histories = jax.device_get(outputs)
        for row, (case, _) in enumerate(chunk):
            history = jax.tree.map(lambda values, row=row: values[row], histories)
            error = history.find_failure()
            result = Result(case, history, self.group.plan.clock.sample_rate) if self.keep_series else None
            yield Outcome(error and str(error), statistics[row].ravel().tolist(), history.channel_types, result)
