"""Decompose one whole signal into labelled components.

Every component then depends on later samples too. That suits analysis; a forecast needs `decompose_windows`.
"""

from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from owtjax.backend.placement import use_cpu_device
from owtjax.errors import InputError
from owtjax.schema import is_traced
from owtjax.signal.ceemdan import DEFAULT_SIFTS, DEFAULT_TRIALS, check_seed, count_modes, resolve_noise_level
from owtjax.signal.checks import check_spacing
from owtjax.signal.ensemble_sifting import sift_signal
from owtjax.signal.issa import MIN_ISSA_LENGTH, IssaWindow
from owtjax.signal.methods import (
    build_method_spec,
    denoise_modes,
    estimate_mode_entropy,
    resolve_issa_window,
    row_labels,
)
from owtjax.signal.pearson import choose_modes, compute_mode_correlations, keep_modes
from owtjax.signal.samples import ProgressWrapper, scale_signal


class SignalDecomposition(NamedTuple):
    """Components that sum to the signal.

    Attributes:
        labels: The name of each component, such as "imf_1".
        components: (rows, samples), in the signal's unit, fastest first. The last is the slow residue.
        entropy: Each component's sample entropy, (rows,), in nats.
        correlation: Each component's Pearson correlation with the signal, (rows,).
        kept: (rows,): False for ISSA's noise, and for the modes that the Pearson filter drops.
    """

    labels: tuple[str, ...]
    components: np.ndarray
    entropy: np.ndarray
    correlation: np.ndarray
    kept: np.ndarray

    @property
    def filtered(self) -> np.ndarray:
        """The signal without the components that the method rejects, (samples,)."""
        return np.asarray(keep_modes(self.components, self.kept))


@use_cpu_device()
def decompose(
    x: ArrayLike,
    method: str = "ceemdan-issa",
    *,
    trials: int = DEFAULT_TRIALS,
    seed: int = 0,
    noise: float | None = None,
    rows: int | None = None,
    sifts: int = DEFAULT_SIFTS,
    window: IssaWindow | None = None,
    time: ArrayLike | None = None,
    progress: ProgressWrapper = iter,
) -> SignalDecomposition:
    """Decompose a whole signal, and measure each component's entropy and correlation.

    Args:
        x: Evenly spaced samples, (samples,), in any unit. They must not be traced.
        method: "ceemdan-issa", "ceemdan-pearson", "ceemdan", "iceemdan", "emd" or "none".
        trials: The number of noisy copies that are averaged. An odd number is rounded up.
        seed: The seed of the added noise.
        noise: The added noise, as a fraction of a standard deviation. The default is the method's own.
        rows: The largest number of modes, plus one for the residue. The default is ⌊log₂ samples⌋.
        sifts: The number of sifts for each mode.
        window: ISSA's window in samples, or "search". The default is 10.
        time: The samples' times, (samples,), in any unit. They are only checked to be evenly spaced.
        progress: A function that wraps the range of modes, such as `tqdm`.

    Returns:
        The components, without the modes that are all zero.

    Raises:
        InputError: `x` is traced or is not one finite signal, `time` has a gap, or an option is out of range.
    """
    if is_traced(x):
        advice = "Under jit, vmap or grad use ceemdan or decompose_windows."
        raise InputError("decompose needs concrete samples.", parameter="x", advice=advice)
    spec = build_method_spec(method, trials, sifts)
    signal = scale_signal(x, min_length=MIN_ISSA_LENGTH)
    if time is not None:
        check_spacing(time, signal.length)
    window = resolve_issa_window(method, window, signal.length)
    mode_count = 0 if method == "none" else count_modes(signal.length, rows)
    noise_level = resolve_noise_level(noise, spec.schedule)

    normalized = signal.normalize_samples()
    modes = sift_signal(normalized, signal.length, mode_count, spec, check_seed(seed), noise_level, progress)
    if window is not None:
        modes = denoise_modes(modes, signal.length, window)
    components = np.asarray(signal.append_residue(modes))

    is_reported = np.append(components[:-1].any(axis=1), True)  # the residue always is
    components = components[is_reported]
    labels = np.array(row_labels(method, signal.length, rows))[is_reported]
    entropies = [estimate_mode_entropy(scale_signal(row).normalize_samples(), signal.length) for row in components]
    kept = choose_modes(components) if method == "ceemdan-pearson" else labels != "noise"
    return SignalDecomposition(
        labels=tuple(labels.tolist()),
        components=components,
        entropy=np.array(jax.device_get(entropies)),
        correlation=np.asarray(compute_mode_correlations(components)),
        kept=np.asarray(kept),
    )
