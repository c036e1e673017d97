"""Decompose many windows, each from its own samples alone.

Sifting turns a rounding error into a moved extremum, so a window would change with its batch if batches of different
sizes ran different programs. Here every batch runs one compiled program on groups of a fixed size, and no operation in
it mixes two windows.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.typing
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from owtjax.backend.placement import get_active_devices, use_cpu_device
from owtjax.backend.signal_execution import (
    choose_window_group_size,
    jit_with_wide_vectors,
    map_over_devices,
    replicate_array,
)
from owtjax.schema import is_traced
from owtjax.signal.ceemdan import DEFAULT_SIFTS, check_seed, count_modes, resolve_noise_level
from owtjax.signal.checks import check_integer, check_memory_limit
from owtjax.signal.ensemble_sifting import EnsembleSpec, compute_noise_terms, sift_columns
from owtjax.signal.extension import extend_columns
from owtjax.signal.issa import MIN_ISSA_LENGTH, IssaWindow
from owtjax.signal.methods import build_method_spec, denoise_modes, resolve_issa_window
from owtjax.signal.samples import ProgressWrapper, Samples, get_array_module, scale_signal

WINDOW_TRIALS = 20


class WindowSpec(NamedTuple):
    """The options that fix the compiled program for a group of windows."""

    ensemble: EnsembleSpec
    mode_count: int
    extension: int  # samples appended before sifting
    issa_window: IssaWindow | None  # None for no ISSA

    @property
    def row_count(self) -> int:
        """The number of rows before the residue: the modes, and ISSA's noise."""
        return self.mode_count + (self.issa_window is not None)


def decompose_windows(
    windows: ArrayLike,
    method: str = "ceemdan-issa",
    *,
    trials: int = WINDOW_TRIALS,
    seed: int = 0,
    noise: float | None = None,
    rows: int | None = None,
    sifts: int = DEFAULT_SIFTS,
    window: IssaWindow | None = None,
    extension: int | None = None,
    progress: ProgressWrapper = iter,
) -> Samples:
    """Decompose each window from its own samples alone, so that the components can feed a forecast.

    Args:
        windows: Evenly spaced samples, (windows, samples), in any unit. They may be traced.
        method: "ceemdan-issa", "ceemdan-pearson", "ceemdan", "iceemdan", "emd" or "none". "ceemdan-pearson" gives every
            mode: filter them with `choose_modes` and `keep_modes`.
        trials: The number of noisy copies that are averaged. An odd number is rounded up.
        seed: The seed of the added noise, which all windows share.
        noise: The added noise, as a fraction of a standard deviation. The default is the method's own.
        rows: The number of modes plus one for the residue. The default is ⌊log₂ samples⌋.
        sifts: The number of sifts for each mode.
        window: ISSA's window in samples, or "search". The default is 10.
        extension: The number of samples forecast from each window and appended to it while it is sifted. The default
            is a fifth of its length.
        progress: A function that wraps the range of groups of windows, such as `tqdm`.

    Returns:
        Components that sum to their window, (windows, rows, samples). `row_labels` names the rows.

    Raises:
        InputError: `windows` is not a finite two-dimensional array, or an option is out of range.
    """
    ensemble = build_method_spec(method, trials, sifts)
    signal = scale_signal(windows, ndim=2, min_length=1 if method == "none" else MIN_ISSA_LENGTH, parameter="windows")
    if method == "none":
        return signal.match_input_type(signal.values[:, None].copy())
    window_count, length = signal.values.shape
    spec = WindowSpec(
        ensemble,
        mode_count=count_modes(length, rows),
        extension=length // 5 if extension is None else check_integer("extension", extension, 0, length),
        issa_window=resolve_issa_window(method, window, length),
    )
    noise_seed = check_seed(seed)
    noise_level = resolve_noise_level(noise, ensemble.schedule)
    check_memory_limit("trials", 2 * ensemble.pair_count, length)

    with use_cpu_device(windows, seed, noise):
        groups = _group_windows(signal.normalize_samples(length), ensemble.pair_count)
        if is_traced((groups, seed, noise)):
            modes: Samples = _decompose_traced_groups(groups, noise_seed, noise_level, spec)
        else:
            modes = _decompose_concrete_groups(groups, int(seed), noise_level, spec, progress)
    group_count, group_size, _ = groups.shape
    modes = modes.reshape(group_count * group_size, spec.row_count, length)[:window_count]
    return signal.match_input_type(signal.append_residue(modes))


def _group_windows(windows: Samples, pair_count: int) -> Samples:
    """Return `windows` as (groups, group size, samples), zero-padded, for sifting with `pair_count` trial pairs."""
    window_count, length = windows.shape
    group_size = choose_window_group_size(2 * max(pair_count, 1), length)
    padded = get_array_module(windows).pad(windows, ((0, -window_count % group_size), (0, 0)))
    return padded.reshape(-1, group_size, length)


def _decompose_traced_groups(
    groups: Samples, seed: jax.typing.ArrayLike, noise_level: float, spec: WindowSpec
) -> Array:
    """Return every row but the residue, (groups, windows, rows, samples), inside a caller's jit, vmap or grad."""
    noise_terms = compute_noise_terms(seed, groups.shape[-1] + spec.extension, spec.mode_count, spec.ensemble)
    return _map_groups(groups, noise_terms, noise_level, spec)


def _decompose_concrete_groups(
    groups: Samples, seed: int, noise_level: float, spec: WindowSpec, progress: ProgressWrapper
) -> np.ndarray:
    """Return every row but the residue, (groups, windows, rows, samples), with the `groups` shared among devices."""

    def run_group(index: int, noise_terms: Array) -> Array:
        """Start the decomposition of group `index` on the device that holds `noise_terms`."""
        return _decompose_compiled_group(groups[index], noise_terms, noise_level, spec)

    group_count, group_size, length = groups.shape
    modes = np.empty((group_count, group_size, spec.row_count, length), groups.dtype)
    with jax.core.eval_context():  # a caller may be tracing, and the cache must not hold its tracers
        devices = tuple(get_active_devices())
        extended_length = length + spec.extension
        replicas = _get_noise_replicas(seed, extended_length, spec.mode_count, spec.ensemble, groups.dtype, devices)
        for index, group_modes in enumerate(map_over_devices(run_group, group_count, replicas, progress)):
            modes[index] = group_modes
    return modes


@lru_cache(maxsize=4)
def _get_noise_replicas(
    seed: int, length: int, mode_count: int, ensemble: EnsembleSpec, dtype: np.dtype, devices: tuple[jax.Device, ...]
) -> list[Array]:
    """Return a cached copy of every stage's noise term on each of `devices`. `dtype` is only a key of the cache."""
    return replicate_array(compute_noise_terms(np.uint32(seed), length, mode_count, ensemble), devices)


def _decompose_group(windows: Array, noise_terms: Array, noise_level: Array, spec: WindowSpec) -> Array:
    """Extend, sift and denoise normalised `windows`, and return all rows but the residue, (windows, rows, samples)."""
    length = windows.shape[1]
    extended = extend_columns(windows.T, spec.extension)
    modes = jnp.moveaxis(sift_columns(extended, noise_terms, noise_level, spec.ensemble), 2, 0)
    if spec.issa_window is not None:
        modes = lax.map(partial(denoise_modes, length=len(extended), window=spec.issa_window), modes)
    return modes[..., :length]


_decompose_compiled_group = jit_with_wide_vectors(_decompose_group, static_argnames="spec")


@partial(jax.jit, static_argnames="spec")
def _map_groups(groups: Array, noise_terms: Array, noise_level: Array, spec: WindowSpec) -> Array:
    """Decompose `groups` of windows one at a time, and recompute each in a gradient rather than store its steps."""
    decompose_group = partial(_decompose_group, noise_terms=noise_terms, noise_level=noise_level, spec=spec)
    return lax.map(jax.checkpoint(decompose_group), groups)
