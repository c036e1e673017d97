"""Which device work runs on, and how it is spread there.

One case, or the sifting of one signal, is a long chain of small steps. An accelerator launches each step separately,
which costs more than a CPU core needs for the whole step. So such work stays on the host, unless the user has chosen
with `jax.default_device` or has left the CPU out of `JAX_PLATFORMS`. Traced work runs where the caller's program does.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import jax
from jaxtyping import PyTree

from owtjax.schema import is_traced

# For a program that runs on every CPU device at once. A threaded FFT queues work on XLA's pool and waits for it, and on
# JAX 0.11 it deadlocks once every thread of the pool is waiting so. Each device has a core of its own anyway.
SINGLE_THREADED_FFT = {"xla_cpu_multi_thread_eigen": False}


@contextmanager
def use_cpu_device(*values: PyTree) -> Iterator[None]:
    """Make the CPU the default device, unless one of `values` is traced or the user has chosen. Also a decorator."""
    is_unchosen = jax.default_device.value is None and "cpu" in (jax.config.values["jax_platforms"] or "cpu")
    moves_to_cpu = is_unchosen and jax.default_backend() != "cpu" and not is_traced(values)
    with jax.default_device("cpu") if moves_to_cpu else nullcontext():
        yield


def get_active_devices() -> list[jax.Device]:
    """Return this host's devices, or those that `jax.default_device` names."""
    chosen = jax.default_device.value
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def map_rows(function: Callable[[PyTree], PyTree], rows: PyTree) -> PyTree:
    """Apply `function` along the first axis of `rows`: one at a time on a CPU, and all at once on an accelerator."""
    return jax.lax.platform_dependent(rows, cpu=partial(jax.lax.map, function), default=jax.vmap(function))
