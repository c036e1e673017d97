"""How signal processing is compiled and spread over vector lanes and devices.

Sifting amplifies rounding errors, and the batch sizes here fix the compiled program and the order of its sums. Changing
one therefore changes the components on which saved forecasters were trained.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
from jaxtyping import Array, PyTree

from owtjax.backend.kernel import mark_as_kernel
from owtjax.backend.placement import get_active_devices
from owtjax.backend.settings import is_fusion_enabled

WIDE_VECTOR_OPTIONS = {"xla_cpu_prefer_vector_width": 512}  # a third faster with AVX-512

CPU_LANE_COUNT = 80  # signals sifted side by side: enough to fill the vector lanes, with a short latency for one window
ACCELERATOR_BATCH_SAMPLES = 2**22
NOISE_BLOCK_SAMPLES = 2**23
MIN_BLOCK_PAIRS = 20
MAX_BLOCK_PAIRS = 128

TASKS_PER_DEVICE = 250  # each device compiles its own program, which fewer tasks would not amortise
QUEUED_TASKS_PER_DEVICE = 4


def jit_with_wide_vectors(function: Callable[..., Any], **jit_options: Any) -> Any:
    """Return `jax.jit(function, **jit_options)` with 512-bit CPU vectors. It cannot be called inside another jit."""
    return jax.jit(function, compiler_options=WIDE_VECTOR_OPTIONS if is_fusion_enabled() else None, **jit_options)


def run_scalar_loop(loop: Callable[[Array], PyTree], values: Array) -> PyTree:
    """Return `loop(values)`, compiled as one CPU kernel. `loop` must hold one loop of small operations and no more."""
    return mark_as_kernel(loop)(values)


def choose_window_group_size(signals_per_window: int, sample_count: int) -> int:
    """Return how many windows of `sample_count` samples one call sifts, if each takes `signals_per_window` lanes."""
    is_cpu = get_active_devices()[0].platform == "cpu"
    lane_count = CPU_LANE_COUNT if is_cpu else ACCELERATOR_BATCH_SAMPLES // sample_count
    return max(1, lane_count // signals_per_window)


def choose_noise_blocks(pair_count: int, sample_count: int) -> tuple[int, int]:
    """Return the number of blocks in which `pair_count` pairs of trials are sifted, and the pairs in each block.

    A larger `sample_count` gives narrower blocks, to bound memory. The last block may hold unused pairs.
    """
    max_pairs = min(max(NOISE_BLOCK_SAMPLES // sample_count, MIN_BLOCK_PAIRS), MAX_BLOCK_PAIRS)
    block_count = math.ceil(pair_count / max_pairs)
    return block_count, math.ceil(pair_count / max(block_count, 1))


def replicate_array(array: Array, devices: Iterable[jax.Device]) -> list[Array]:
    """Return one copy of `array` on each of `devices`."""
    return [jax.device_put(array, device) for device in devices]


def map_over_devices(
    run_task: Callable[[int, Array], Array], task_count: int, replicas: Sequence[Array], progress: Callable = iter
) -> Iterator[Array]:
    """Yield `run_task(index, replica)` for each index below `task_count`, in order.

    Tasks go round-robin to the devices that hold `replicas`, and each device has a few queued ahead of the result that
    is yielded. `progress` wraps the range of indices, as `tqdm` does.
    """
    device_count = min(len(replicas), 1 + task_count // TASKS_PER_DEVICE)
    pending: deque[Array] = deque()
    for index in progress(range(task_count)):
        pending.append(run_task(index, replicas[index % device_count]))
        if len(pending) > QUEUED_TASKS_PER_DEVICE * device_count:
            yield pending.popleft()
    yield from pending
